"""The vectorised elementary functions, against NumPy in a wider type."""

import decimal
import linecache
import re
from functools import cache

import mpmath
import numpy as np
import pytest
from scipy import special

from transpile_runtime.native import calls as nt
from transpile_runtime.native import code

pytest.importorskip("llvmlite")

NAMES = ["exp", "expm1", "log", "log1p", "tanh", "sin", "cos", "sinh", "cosh"]
NAMES += ["asin", "acos", "atan", "tan", "exp2", "log2", "log10", "asinh", "acosh", "atanh"]
each_function = pytest.mark.parametrize("name", NAMES)
each_dtype = pytest.mark.parametrize("dtype", [np.float64, np.float32])


KERNEL = """
def loop(work, n: "int64", x: "{dtype}*", out: "{dtype}*"):
    total = np.{dtype}(0)
    for i in range(n):
        {statement}
    out[n] = total
"""


@cache
def kernel(statement, dtype):
    text, path = KERNEL.format(dtype=dtype, statement=statement), f"{statement} in {dtype}"
    linecache.cache[path] = len(text), None, text.splitlines(True), path
    scope = {"np": np, "nt": nt}
    exec(compile(text, path, "exec"), scope)
    return nt.kernel()(scope["loop"])


def run(statement, x):
    out = np.empty(len(x) + 1, x.dtype)
    assert kernel(statement, x.dtype)(len(x), id(x), id(out)) == ()
    return out


def apply(name, x):
    return run(f"out[i] = nt.simd.{name}(x[i])", x)[:-1]


def is_vectorised(statement, dtype):
    from transpile_runtime.native import compiler

    loop, host = kernel(statement, np.dtype(dtype)), code.host()
    module = compiler.translate(loop.function, "".join(loop.source), {}, host.vector_bits)
    return bool(re.search(r"load <\d+ x ", str(compiler.optimize(module.text(), host.machine()))))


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
def test_loop_vectorises(name, dtype):
    assert is_vectorised(f"out[i] = nt.simd.{name}(x[i])", dtype)


def apply_to_pairs(name, x, y):
    statement = f"if 2 * i < n: out[i] = nt.simd.{name}(x[i], x[(n >> 1) + i])"
    return run(statement, np.concatenate([x, y]))[: len(x)]


@pytest.mark.parametrize("name", ["pow", "hypot", "atan2"])
@each_dtype
def test_functions_of_two_numbers(name, dtype, rng):
    info, x = np.finfo(dtype), samples(dtype, 20_000)
    sizes = [0, info.smallest_subnormal, info.tiny, 0.5, 1, 2, 3, 2.5, info.max, np.inf, np.nan]
    edges = np.array([*sizes, *(-size for size in sizes)], dtype)
    with np.errstate(all="ignore"):
        far = rng.uniform(-1, 1, len(x)) * np.log(info.max) / np.log(abs(x))
        firsts = [x, abs(x), abs(x), x, np.repeat(edges, len(edges))]
        seconds = [rng.permutation(x), far, rng.normal(size=len(x)), rng.integers(-9, 9, len(x))]
        x = np.concatenate(firsts, dtype=dtype)
        y = np.concatenate([*seconds, np.tile(edges, len(edges))], dtype=dtype)
        x, y = (np.where(np.isnan(z), np.nan, z) for z in (x, y))  # no NaN that signals
        wide = np.longdouble if dtype == np.float64 else np.float64
        exact = getattr(np, name)(x.astype(wide), y.astype(wide))
        rounded = exact.astype(dtype)
        got, finite = apply_to_pairs(name, x, y), np.isfinite(rounded)
        errors = abs(got - exact)[finite] / np.spacing(np.minimum(abs(rounded[finite]), info.max))
    np.testing.assert_array_equal(got[~finite], rounded[~finite])
    np.testing.assert_array_equal(np.signbit(got[finite]), np.signbit(rounded[finite]))
    assert errors.max() <= 4
    assert is_vectorised(f"out[i] = nt.simd.{name}(x[i], out[i])", dtype)


def test_a_power_that_a_float_can_hold_is_exact():
    pairs = [(b, e) for b in range(-200, 3000) for e in range(54) if abs(b) ** e < 2**53]
    base, exponent = np.array(pairs, float).T
    powers = np.array([b**e for b, e in pairs], float)
    np.testing.assert_array_equal(apply_to_pairs("pow", base, exponent), powers)
    roots = np.arange(1.0, 50_000)
    np.testing.assert_array_equal(apply_to_pairs("pow", roots**2, 0.5 + 0 * roots), roots)


@each_dtype
def test_whole_logarithms_and_powers_of_two_are_exact(dtype):
    info = np.finfo(dtype)
    tens, twos = np.arange(11, dtype=dtype), np.arange(info.minexp, info.maxexp, dtype=dtype)
    powers = np.ldexp(dtype(1), twos.astype(int))
    np.testing.assert_array_equal(apply("log10", np.array(10 ** np.arange(11), dtype)), tens)
    np.testing.assert_array_equal(apply("log2", powers), twos)
    np.testing.assert_array_equal(apply("exp2", twos), powers)


@pytest.mark.parametrize("name", ["log2", "log10"])
def test_logarithms_ignore_the_precision_of_decimal(name):
    x = np.array([3.0, 1000.0, 1e-7])
    with decimal.localcontext(prec=3):
        got = run(f"out[i] = nt.simd.{name}(x[i] * 1.0)", x)[:-1]  # no other test compiles this
    np.testing.assert_allclose(got, getattr(np, name)(x), rtol=1e-15)


NORMAL_TAILS = {
    "erf": mpmath.erf,
    "erfc": mpmath.erfc,
    "erfcx": lambda x: mpmath.erfc(x) * mpmath.exp(x * x),
    "ndtr": mpmath.ncdf,
    "log_ndtr": lambda x: mpmath.log1p(-mpmath.ncdf(-x)) if x > 0 else mpmath.log(mpmath.ncdf(x)),
}


@pytest.mark.parametrize("name", NORMAL_TAILS)
@each_dtype
def test_error_functions(name, dtype, rng):
    info = np.finfo(dtype)
    spans = [rng.uniform(-size, size, 200) for size in (1e-9, 0.1, 1.5, 6, 40, 1e4)]
    x = np.concatenate(spans, dtype=dtype)
    with mpmath.workdps(40), np.errstate(over="ignore"):
        exact = np.array([float(NORMAL_TAILS[name](mpmath.mpf(float(z)))) for z in x]).astype(dtype)
    np.testing.assert_allclose(apply(name, x), exact, rtol=8 * info.eps, atol=info.tiny)
    edges = np.array([0, -0.0, np.inf, -np.inf, np.nan, info.max, -info.max], dtype)
    expected = getattr(special, name)(edges)
    np.testing.assert_allclose(apply(name, edges), expected, rtol=info.eps, atol=info.tiny)
    assert is_vectorised(f"out[i] = nt.simd.{name}(x[i])", dtype)


@pytest.mark.parametrize("name", ["sin", "cos"])
def test_a_huge_argument_does_not_change_its_neighbours(name):
    x = np.linspace(-9, 9, 256)
    mixed = np.where(np.arange(256) % 3, x, 1e300)
    np.testing.assert_array_equal(apply(name, mixed)[1::3], apply(name, x)[1::3])


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64, np.complex128])
def test_accumulate(dtype):
    statement, x = "total = nt.accumulate(total, x[i])", np.arange(1000).astype(dtype)
    assert run(statement, x)[-1] == 499_500
    assert is_vectorised(statement, dtype)
    if x.dtype.kind == "f":
        x[500] = np.inf
        assert run(statement, x)[-1] == np.inf
