"""The vectorised elementary functions, against NumPy in a wider type."""

import os
import re
import subprocess
import sys
from functools import cache

import numpy as np
import pytest

numba = pytest.importorskip("numba")
simd = pytest.importorskip("transpile_runtime.simd")

NAMES = ["exp", "expm1", "log", "log1p", "tanh", "sin", "cos"]
each_function = pytest.mark.parametrize("name", NAMES)
each_dtype = pytest.mark.parametrize("dtype", [np.float64, np.float32])


@cache
def loop_over(name):
    function = getattr(simd, name)

    @numba.njit(error_model="numpy")
    def loop(x, out):
        for i in range(len(x)):
            out[i] = function(x[i])
        return function(x[0])

    return loop


def apply(name, x):
    out = np.empty_like(x)
    loop_over(name)(x, out)
    return out


def is_vectorised(kernel, *args):
    signature = tuple(map(numba.typeof, args))
    return bool(re.search(r"load <\d+ x (double|float)>", kernel.inspect_llvm(signature)))


def samples(dtype, count):
    rng = np.random.default_rng(0)
    any_bits = np.frombuffer(rng.bytes(count * np.dtype(dtype).itemsize), dtype)
    uniform = [rng.uniform(-size, size, count) for size in (1, 4, 20, 110, 750, 5e6)]
    near_zeros = rng.integers(0, 2 ** rng.integers(1, 24, count)) * (np.pi / 2)
    near_one = 1 + rng.normal(size=count) * 1e-4
    return np.concatenate([any_bits, *uniform, near_zeros, near_one], dtype=dtype)


def worst_error(name, x):
    """In ulps. Where long double is only double, NumPy's own error is part of it."""
    with np.errstate(all="ignore"):
        exact = getattr(np, name)(x.astype(np.longdouble if x.dtype == np.float64 else np.float64))
        rounded = exact.astype(x.dtype)
    got, finite = apply(name, x), np.isfinite(rounded)
    np.testing.assert_array_equal(got[~finite], rounded[~finite])
    return np.max(abs(got[finite] - exact[finite]) / np.spacing(abs(rounded[finite])))


@each_function
@each_dtype
@pytest.mark.parametrize("count", [20_000, pytest.param(1_000_000, marks=pytest.mark.slow)])
def test_within_four_ulp(name, dtype, count):
    assert worst_error(name, samples(dtype, count)) <= 4


@each_function
@each_dtype
@pytest.mark.parametrize("copies", [1, 64], ids=["scalar", "vector"])
def test_edges(name, dtype, copies):
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, info.tiny, 1, 2**22, 1e22, info.max, np.inf, np.nan]
    sizes += [np.log(info.max) + step for step in (-1e-3, 1e-3)]
    for size in sizes:
        for x in np.array([size, -size], dtype):
            with np.errstate(all="ignore"):
                expected = getattr(np, name)(x)
            got = apply(name, np.full(copies, x))[0]
            if np.isfinite(expected) and expected != 0:
                assert abs(got - expected) <= 4 * np.spacing(abs(expected)), x
            else:
                np.testing.assert_equal(got, expected, err_msg=str(x))  # tells -0.0 from 0.0


@each_function
@each_dtype
def test_loop_vectorises_and_keeps_its_dtype(name, dtype):
    x = np.ones(3, dtype)
    apply(name, x)
    loop = loop_over(name)
    assert is_vectorised(loop, x, x)
    result = loop.overloads[numba.typeof(x), numba.typeof(x)].signature.return_type
    assert result == numba.from_dtype(x.dtype)


@pytest.mark.parametrize("name", ["sin", "cos"])
def test_a_huge_argument_does_not_change_its_neighbours(name):
    x = np.linspace(-9, 9, 256)
    mixed = np.where(np.arange(256) % 3, x, 1e300)
    np.testing.assert_array_equal(apply(name, mixed)[1::3], apply(name, x)[1::3])


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64, np.complex128])
def test_accumulate(dtype):
    @numba.njit
    def total(x):
        result = x[0]
        for i in range(1, len(x)):
            result = simd.accumulate(result, x[i])
        return result

    x = np.arange(1000).astype(dtype)
    assert total(x) == 499_500
    assert total.nopython_signatures[0].return_type == numba.from_dtype(x.dtype)
    if x.dtype.kind == "f":
        assert is_vectorised(total, x)
        x[500] = np.inf
        assert total(x) == np.inf


KERNEL = """
import numba, numpy as np
from transpile_runtime.simd import cos, exp, sin

@numba.njit(cache=True, error_model="numpy", fastmath={"contract"})
def kernel(x, out):
    for i in range(len(x)):
        out[i] = sin(x[i]) + exp(cos(x[i])) + exp(i % 2)

x, out = np.geomspace(1, 1e30, 100), np.empty(100)
kernel(x, out)
assert np.allclose(out, np.sin(x) + np.exp(np.cos(x)) + np.exp(np.arange(100) % 2), 1e-14, 1e-14)
print(sum(kernel.stats.cache_hits.values()))
"""


def test_a_second_process_loads_the_kernel_from_disk(tmp_path):
    script = tmp_path / "kernel.py"
    script.write_text(KERNEL)
    environment = {
        **os.environ,
        "NUMBA_CACHE_DIR": str(tmp_path),
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    hits = [subprocess.check_output([sys.executable, script], env=environment) for _ in range(2)]
    assert list(map(int, hits)) == [0, 1]
