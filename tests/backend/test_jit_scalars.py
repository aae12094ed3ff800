"""The arithmetic of kernels at the edges of each dtype, against NumPy and against Numba."""

import itertools

import numpy as np
import pytest

import transpile as tp
from transpile_runtime.native import calls as nt

pytest.importorskip("llvmlite")

INTEGERS = [np.int64, np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32]
FLOATS = [np.float64, np.float32]


def edges(dtype):
    if np.dtype(dtype).kind == "f":
        info = np.finfo(dtype)
        sizes = [0, info.smallest_subnormal, 0.1, 0.5, 1, 1.5, 2.5, 3, 1e17, info.max, np.inf]
        return np.array([*sizes, *(-x for x in sizes), np.nan], dtype)
    info = np.iinfo(dtype)
    numbers = [info.min, info.min + 1, -7, -2, -1, 0, 1, 2, 3, 7, 63, info.max - 1, info.max]
    return np.array([n for n in numbers if n >= info.min], dtype)


def pairs(dtype):
    return np.array(list(itertools.product(edges(dtype), repeat=2)), dtype).T.copy()


def on_floats(a, b):
    return (
        *(a + b, a - b, a * b, a / b, a // b, a % b, -a, abs(a), np.sign(a), np.rint(a)),
        *(np.maximum(a, b), np.minimum(a, b), np.fmax(a, b), np.copysign(a, b), np.fmod(a, b)),
        *(a < b, a >= b, a == b, a != b, a.astype(bool), a.astype(np.float32)),
    )


def on_integers(a, b):
    divisor, count = np.where(b == 0, 5, b), b & 7
    return (
        *(a + b, a - b, a * b, a / b, a // divisor, a % divisor, -a, abs(a), ~a, np.sign(a)),
        *(
            a << count,
            a >> count,
            a**count,
            a & b,
            a | b,
            a ^ b,
            np.maximum(a, b),
            np.minimum(a, b),
        ),
        *(a < b, a >= b, a.astype(np.int8), a.astype(np.uint16), a.astype(np.float32)),
    )


@pytest.mark.parametrize(
    "dtype",
    [*FLOATS, *INTEGERS[:3], *(pytest.param(t, marks=pytest.mark.slow) for t in INTEGERS[3:])],
)
def test_operators_agree_with_numpy(dtype, monkeypatch):
    f, (a, b) = on_floats if dtype in FLOATS else on_integers, pairs(dtype)
    monkeypatch.delattr(nt, "quietly")  # the kernel may not decline
    with np.errstate(all="ignore"):
        expected = f(a, b)
    for k, (got, wanted) in enumerate(zip(tp.jit(f)(a, b), expected, strict=True)):
        np.testing.assert_array_equal(got, wanted, strict=True, err_msg=f"result {k}")


KERNEL = """
import numpy as np

def kernel(work, n: "int64", a: "{dtype}*", b: "{dtype}*", out: "{dtype}*"):
    for i in range(n - 1, -1, -1):
        x, y = a[i], b[i]
        out[i] = {formula}
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "dtype, formula",
    [
        *itertools.product(["float64", "float32", "int64"], ["x // y", "x % y", "-x", "abs(x)"]),
        *itertools.product(["int64"], ["x << (y & 63)", "x >> (y & 63)", "x ** (y & 7)", "~x"]),
        *itertools.product(["int64"], ["np.int8(x) + np.int64(y > x)", "np.uint32(x)"]),
    ],
)
def test_a_printed_kernel_means_what_it_does_to_numba(dtype, formula, write_module):
    numba = pytest.importorskip("numba")
    plain = write_module(KERNEL.format(dtype=dtype, formula=formula)).kernel
    a, b = pairs(dtype)
    usual = b != -1 if dtype == "int64" else np.isfinite(a) & np.isfinite(b)  # Numba has its own
    a, b = a[usual & (b != 0)], b[usual & (b != 0)]
    got, expected = np.empty_like(a), np.empty_like(a)
    assert nt.kernel()(plain)(len(a), id(a), id(b), id(got)) == ()
    numba.njit(plain, error_model="numpy")(0, len(a), a, b, expected)
    np.testing.assert_array_equal(got[np.isfinite(got)], expected[np.isfinite(got)])


def test_a_kernel_with_no_source_is_not_compiled_from_another_text():
    scope = {}
    exec(KERNEL.format(dtype="int64", formula="x"), scope)
    with pytest.warns(RuntimeWarning, match="source of kernel cannot be read"):
        assert nt.kernel()(scope["kernel"])(0, 0, 0, 0) is None
