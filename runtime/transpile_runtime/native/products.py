"""Products, convolutions and triangular systems: loops if small, and otherwise NumPy's BLAS.

Each matrix is given as (pointer, offset, shape, strides).
"""

from __future__ import annotations

import numpy as np

from transpile_runtime.native import tiles
from transpile_runtime.native import workspace as host
from transpile_runtime.native.primitives import (
    Outlined,
    add_product,
    call_c,
    is_known,
    kind_of,
    library,
    require,
    stack,
    vector_dtype,
    viewed,
    where,
)
from transpile_runtime.native.requests import send
from transpile_runtime.native.tiles import TILE, place
from transpile_runtime.native.values import Value

UNROLLED = 64  # multiplications, in a product whose sizes are known while compiling
BY_BLAS = 128  # from here on, a direct call of BLAS is faster than loops
NARROW = 96  # with a side as short as this, a product gains little from how BLAS packs factors
BY_NUMPY = 4096  # and from here on, so is a call of NumPy
LARGEST = 1 << 31  # some builds of BLAS take sizes in 32 bits
ROW_MAJOR, PLAIN, TRANSPOSED = 101, 111, 112
GEMM = {"f": "sgemm", "d": "dgemm", "F": "cgemm", "D": "zgemm"}
TRMM = {"f": "strmm", "d": "dtrmm"}
TRSM, TRSV = {"f": "strsm", "d": "dtrsm"}, {"f": "strsv", "d": "dtrsv"}
UPPER, LOWER, NOT_UNIT, LEFT = 121, 122, 131, 141


def matmul(work: Value, a: Value, b: Value, out: Value) -> None:
    """`out = a @ b`."""
    volume = a[2][0] * a[2][1] * b[2][1]
    if is_known(volume) and volume <= UNROLLED:
        _by_loops(a, b, out)
    else:
        _by_size(work, _plain(a), _plain(b), _plain(out))


def solve_triangular(a: Value, x: Value, lower: bool) -> None:
    """Overwrite the dense matrix `x` with the solution of `a @ solution == x`."""
    _substitute(_plain(a), _plain(x), lower)


def multiply_triangular(a: Value, x: Value, lower: bool) -> None:
    """Overwrite the dense matrix `x` with `a @ x`."""
    (n, m), routine = x[2], library(TRMM[x[0].dtype.char])
    fits, order, step = layout(a)
    require(fits and routine != 0 and m < LARGEST)
    stored = np.int32(where(lower == (order == PLAIN), LOWER, UPPER))
    options = np.int32(ROW_MAJOR), np.int32(LEFT), stored, order, np.int32(NOT_UNIT)
    call_c(routine, None, options, n, m, x[0].dtype.type(1), _plain(a)[0], step, _plain(x)[0], m)


@Outlined
def _substitute(a: Value, x: Value, lower: Value) -> None:
    dtype, (n, m) = x[0].dtype, x[2]
    fits, order, step = layout(a)
    if fits and n * n * m >= BY_BLAS:
        stored = np.int32(where(lower == (order == PLAIN), LOWER, UPPER))
        options = (stored, order, np.int32(NOT_UNIT))
        routine = where(m == 1, library(TRSV[dtype.char]), library(TRSM[dtype.char]))
        require(routine != 0 and m < LARGEST)
        if m == 1:
            call_c(routine, None, np.int32(ROW_MAJOR), options, n, a[0], step, x[0], 1)
        else:
            side = np.int32(ROW_MAJOR), np.int32(LEFT)
            call_c(routine, None, side, options, n, m, dtype.type(1), a[0], step, x[0], m)
        return
    for turn in range(n):
        i = where(lower, turn, n - 1 - turn)
        for j in range(m):
            rest = place(x, i, j)[0]
            for k in range(where(lower, 0, i + 1), where(lower, i, n)):
                rest -= place(a, i, k)[0] * place(x, k, j)[0]
            place(x, i, j)[0] = rest / place(a, i, i)[0]


def _plain(matrix: Value) -> Value:
    """With no offset, and a pointer of one axis."""
    pointer, offset, shape, strides = matrix
    return pointer + offset, 0, shape, strides


def _by_loops(a: Value, b: Value, out: Value) -> None:
    rows, columns = out[2]
    for i in range(rows):
        for j in range(columns):
            total = out[0].dtype.type(0)
            for k in range(a[2][1]):
                total = add_product(total, place(a, i, k)[0], place(b, k, j)[0])
            place(out, i, j)[0] = total


def layout(matrix: Value) -> tuple[Value, Value, Value]:
    """Whether BLAS can read the matrix, whether as transposed, and its leading dimension."""
    _, _, (rows, columns), (down, along) = matrix
    is_plain = along == 1
    leading, width = where(is_plain, down, along), where(is_plain, columns, rows)
    fits = (
        (is_plain or down == 1) and leading >= width and max(leading, max(rows, columns)) < LARGEST
    )
    return fits, np.int32(where(is_plain, PLAIN, TRANSPOSED)), leading


def coefficient(dtype: Value, value: int) -> Value:
    """BLAS takes a complex number by its address."""
    number = dtype.type(value)
    if kind_of(number) != "c":
        return number
    cell = stack(1, dtype)
    cell[0] = number
    return cell


def convolve(a: Value, v: Value, out: Value) -> None:
    """The "valid" or the "full" convolution of two dense vectors, whichever fills `out`."""
    _convolve((a[0] + a[1], a[2][0]), (v[0] + v[1], v[2][0]), out[0] + out[1], out[2][0])


@Outlined
def _convolve(first: Value, second: Value, out: Value, count: Value) -> None:
    (a, m), (v, n) = first, second
    if m < n:
        a, m, v, n = v, n, a, m
    vector = vector_dtype(out.dtype)
    lanes, edge = vector.shape[0], (count - (m - n + 1)) >> 1
    tiled = where(m - n + 1 >= TILE * lanes, m - n + 1, 0)
    sums = stack(TILE, vector)
    for start in range(0, tiled, TILE * lanes):
        i = min(start, tiled - TILE * lanes)
        for t in range(TILE):
            sums[t] = 0
        for k in range(n):
            for t in range(TILE):
                sums[t] += v[n - 1 - k] * viewed(a + (i + k), vector)[t]
        for t in range(TILE):
            viewed(out + (edge + i), vector)[t] = sums[t]
    for other in range(count - tiled):
        at = where(other < edge, other, other + tiled)
        shift, total = at - edge, 0.0
        for k in range(max(-shift, 0), min(n, m - shift)):
            total = add_product(total, v[n - 1 - k], a[shift + k])
        out[at] = total


@Outlined
def _by_size(work: Value, a: Value, b: Value, out: Value) -> None:
    dtype, (rows, columns), inner = out[0].dtype, out[2], a[2][1]
    gemm = library(GEMM[dtype.char])
    a_fits, a_order, a_step = layout(a)
    b_fits, b_order, b_step = layout(b)
    one, zero = coefficient(dtype, 1), coefficient(dtype, 0)
    if dtype.kind == "f":
        if rows > 1 and min(min(rows, columns), inner) <= NARROW:
            tiles.multiply(work, a, b, out)
            return
    if a_fits and b_fits and gemm != 0 and rows * inner * columns >= BY_BLAS:
        call_c(
            gemm, None, np.int32(ROW_MAJOR), a_order, b_order, rows, columns, inner,
            one, a[0], a_step, b[0], b_step, zero, out[0], out[3][0],
        )  # fmt: skip
    elif rows * inner * columns < BY_NUMPY:
        _by_loops(a, b, out)
    else:
        send(work, host.MULTIPLY, 0, (a, b, out))
