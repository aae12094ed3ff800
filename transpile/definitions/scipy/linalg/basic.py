"""`scipy.linalg`. An option that allows overwriting an input promises nothing, and does nothing."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.linalg

from transpile.definitions.numpy.linalg.systems import (
    from_triangle,
    matrices,
    matrix_cotangent,
    on_matrices,
    solver_batch,
    solver_shape,
)
from transpile.definitions.numpy.rearranging import at_least
from transpile.definitions.scipy.linalg.checks import checking
from transpile.ir import Op, sizes
from transpile.ops.common import adjoint, inexact, only, same_type, vector_on
from transpile.ops.registry import defines, is_static, models, static, unsupported
from transpile.ops.sampling import sampled

UNCHECKED = 0  # as `check_finite` of an op, which would drop a `False`


def wide(a):
    """As SciPy hands it to LAPACK, which has no half precision."""
    a = np.asarray(a)
    return np.asarray(a, np.float32) if is_static(a.dtype) and a.dtype.itemsize <= 2 else inexact(a)


def _triangle(a, lower):
    return np.tril(a) if lower else np.triu(a)


def _substituted(a, b, lower):
    return TRIANGULAR(a, b, lower=lower, check_finite=UNCHECKED)


def _triangular_batch(mapped, a, b, lower=False, **options):
    if mapped[0]:
        return solver_batch(np.linalg.solve, mapped, _triangle(a, lower), b)
    return solver_batch(lambda a, b: _substituted(a, b, lower), mapped, a, b)


# For one matrix, and a vector or a matrix.
TRIANGULAR: Op = Op(
    "scipy.linalg.solve_triangular",
    scipy.linalg.solve_triangular,
    sampled(scipy.linalg.solve_triangular),
    solver_shape,
    jvp=(
        lambda t, x, a, b, lower=False, **_: -_substituted(a, _triangle(t, lower) @ x, lower),
        lambda t, x, a, b, lower=False, **_: _substituted(a, t, lower),
    ),
    vjp=(
        lambda g, x, a, b, lower=False, **_: _triangle(
            matrix_cotangent(_substituted(a.T, g, not lower), x, a, b), lower
        ),
        lambda g, x, a, b, lower=False, **_: _substituted(a.T, g, not lower),
    ),
    discards=(0,),
    batch=_triangular_batch,
)


def _transposed(a, trans):
    only("trans", trans, 0, 1, 2, "N", "T", "C")
    return a if trans in (0, "N") else a.mT if trans in (1, "T") else adjoint(a)


@checking(scipy.linalg.solve_triangular, "a", "b")
def solve_triangular(
    a, b, trans=0, lower=False, unit_diagonal=False, overwrite_b=False, check_finite=True
):
    a, b, trans = matrices(wide(a)), wide(b), static(trans)
    a, lower = _transposed(a, trans), bool(static(lower)) == (trans in (0, "N"))
    if static(unit_diagonal):
        a = np.where(np.eye(a.shape[-1], dtype=bool), 1, a)
    if a.ndim > 2 or b.ndim > 2:
        return np.linalg.solve(_triangle(a, lower), b)
    return _substituted(a, b, lower)


def _assumed(a, assume_a, lower):
    """The matrix that SciPy sees, when it is told of a structure."""
    assume_a, lower = static(assume_a), bool(static(lower))
    if assume_a in (None, "gen", "general"):
        return a
    if assume_a in ("her", "hermitian", "pos", "positive definite"):
        return from_triangle(a, lower)
    below = np.tri(a.shape[-1], dtype=bool)
    if assume_a in ("sym", "symmetric"):
        return np.where(below, a, a.mT) if lower else np.where(below, a.mT, a)
    only(
        "assume_a",
        assume_a,
        None,
        "lower triangular",
        "upper triangular",
        "diagonal",
        "tridiagonal",
    )
    if assume_a in ("diagonal", "tridiagonal"):
        width = int(assume_a == "tridiagonal")
        return np.triu(np.tril(a, width), -width)
    return _triangle(a, assume_a == "lower triangular")


@checking(scipy.linalg.solve, "a", "b")
def solve(
    a,
    b,
    lower=False,
    overwrite_a=False,
    overwrite_b=False,
    check_finite=True,
    assume_a=None,
    transposed=False,
):
    a = _assumed(wide(at_least(a, 2)), assume_a, lower)
    a = a.mT if static(transposed) else a
    if static(assume_a) in ("pos", "positive definite"):
        return cho_solve((np.linalg.cholesky(a), True), b)
    return np.linalg.solve(a, wide(at_least(b, 1)))


@checking(scipy.linalg.inv, "a")
def inv(a, overwrite_a=False, check_finite=True, *, assume_a=None, lower=False):
    return np.linalg.inv(_assumed(matrices(wide(a)), assume_a, lower))


@checking(scipy.linalg.det, "a")
def det(a, overwrite_a=False, check_finite=True):
    a = np.asarray(a)
    return np.linalg.det(a.astype(np.result_type(a, np.float64)))


@checking(scipy.linalg.cholesky, "a")
def cholesky(a, lower=False, overwrite_a=False, check_finite=True):
    return np.linalg.cholesky(wide(at_least(a, 2)), upper=not static(lower))


@checking(scipy.linalg.cho_factor, "a")
def cho_factor(a, lower=False, overwrite_a=False, check_finite=True):
    a, lower = at_least(a, 2), static(lower)
    below = np.tri(a.shape[-1], dtype=bool)
    return np.where(below if lower else below.T, cholesky(a, lower), a), lower


@checking(scipy.linalg.cho_solve, "c_and_lower", "b")
def cho_solve(c_and_lower, b, overwrite_b=False, check_finite=True):
    c, lower = np.asarray(c_and_lower[0]), static(c_and_lower[1])
    factor = c if lower else adjoint(c)
    vectors = np.ndim(b) == 1 and c.ndim > 2
    half = solve_triangular(factor, np.asarray(b)[:, None] if vectors else b, lower=True)
    x = solve_triangular(adjoint(factor), half)
    return x[..., 0] if vectors else x


def _row_order(pivots):
    """The order of the rows, after LAPACK's swaps."""
    order = np.arange(len(pivots))
    for i in range(len(pivots)):
        order[i], order[pivots[i]] = order[pivots[i]], order[i]
    return order


def _lu_tangent(t, out, a, **options):
    lu, pivots = out
    half = solve_triangular(lu, t[_row_order(pivots)], lower=True, unit_diagonal=True)
    inner = solve_triangular(lu, half.T, trans="T").T
    below = np.tril(inner, -1)
    return below + np.tril(lu, -1) @ below + np.triu(inner) @ np.triu(lu), None


LU = on_matrices("scipy.linalg.lu_factor", scipy.linalg.lu_factor, "nn", "n", jvp=(_lu_tangent,))
LU.batch = None  # SciPy has no faster way than a loop


def single(a):
    a = matrices(wide(a))
    if a.ndim != 2:
        unsupported("this function is supported for one matrix at a time.", "Use tp.vmap.")
    return a


@checking(scipy.linalg.lu_factor, "a")
def lu_factor(a, overwrite_a=False, check_finite=True):
    a = single(a)
    if a.shape[0] != a.shape[1]:
        raise ValueError("expected square matrix")
    return LU(a, check_finite=UNCHECKED)


@checking(scipy.linalg.lu_solve, "b")
def lu_solve(lu_and_piv, b, trans=0, overwrite_b=False, check_finite=True):
    lu, order, b = single(lu_and_piv[0]), _row_order(lu_and_piv[1]), np.asarray(b)
    if len(b) != len(lu):
        raise ValueError("Shapes of lu and b are incompatible")
    if static(trans) == 0:
        return solve_triangular(lu, solve_triangular(lu, b[order], lower=True, unit_diagonal=True))
    half = solve_triangular(lu, b, trans)
    return solve_triangular(lu, half, trans, lower=True, unit_diagonal=True)[np.argsort(order)]


def _factors_tangent(t, out, a):
    p, lower, upper = out
    t, k = p.T @ t, len(upper)
    top, left = lower[:k], upper[:, :k]
    across = solve_triangular(top, t[:k], lower=True)
    down = solve_triangular(left, t[:, :k].T, trans="T").T
    inner = solve_triangular(top, down[:k], lower=True)
    d_lower, d_upper = down - lower @ np.triu(inner), across - np.tril(inner, -1) @ upper
    return None, np.tril(d_lower, -1), np.triu(d_upper)


def _factors_shape(facts: Any, a: Any) -> Any:
    m, n = facts.shape(a)
    k = sizes.slice_length(m, None, n, None)
    return [(m, m), (m, k), (k, n)]


PLU = Op(
    "scipy.linalg.lu",
    scipy.linalg.lu,
    sampled(scipy.linalg.lu, 3),
    _factors_shape,
    jvp=(_factors_tangent,),
)


@checking(scipy.linalg.lu, "a")
def lu(a, permute_l=False, overwrite_a=False, check_finite=True):
    p, lower, upper = PLU(single(a))
    return (p @ lower, upper) if static(permute_l) else (p, lower, upper)


def _band_slices(below):
    """The rows and the columns of the diagonal that lies this far below the main one."""
    if below >= 0:
        return slice(below, None), slice(-below or None)
    return slice(below), slice(-below, None)


def _banded(widths, ab, b):
    return BANDED(widths, ab, b, check_finite=UNCHECKED)


def _band_tangent(t, x, widths, ab, b, **options):
    product = np.zeros(x.shape, np.result_type(t, x))
    for below in range(-widths[1], widths[0] + 1):
        rows, columns = _band_slices(below)
        product[rows] += vector_on(t[widths[1] + below, columns], 0, x.ndim) * x[columns]
    return -_banded(widths, ab, product)


def _band_right_cotangent(g, x, widths, ab, b, **options):
    lower, upper = widths
    rows = [np.roll(ab[upper - below], -below) for below in range(-lower, upper + 1)]
    return _banded((upper, lower), np.stack(rows), g)


def _band_cotangent(g, x, widths, ab, b, **options):
    d_b, d_ab = _band_right_cotangent(g, x, widths, ab, b), np.zeros(ab.shape, x.dtype)
    for below in range(-widths[1], widths[0] + 1):
        rows, columns = _band_slices(below)
        terms = d_b[rows] * x[columns]
        d_ab[widths[1] + below, columns] = -(terms if x.ndim == 1 else np.sum(terms, axis=1))
    return d_ab


def _band_batch(mapped, widths, ab, b, **options):
    if len(ab if mapped[1] else b) == 0:  # SciPy 1.13 raises or crashes on an empty system
        return np.zeros(b.shape if mapped[2] else (0, *b.shape), b.dtype)
    if not mapped[1]:
        return solver_batch(lambda ab, b: _banded(widths, ab, b), (False, True), ab, b)
    # The systems side by side are one banded system, once their unused corners are zero.
    size, n = len(ab), ab.shape[-1]
    row = np.arange(-widths[1], widths[0] + 1)[:, None] + np.arange(n)
    joined = np.moveaxis(np.where((row >= 0) & (row < n), ab, 0), 0, 1).reshape(len(row), size * n)
    b = b if mapped[2] else np.broadcast_to(b, (size, *b.shape))
    return _banded(widths, joined, b.reshape(size * n, *b.shape[2:])).reshape(b.shape)


BANDED: Op = Op(
    "scipy.linalg.solve_banded",
    scipy.linalg.solve_banded,
    lambda widths, ab, b, **_: same_type(b),
    lambda facts, widths, ab, b, **_: facts.shape(b),
    jvp=(None, _band_tangent, lambda t, x, widths, ab, b, **_: _banded(widths, ab, t)),
    vjp=(None, _band_cotangent, _band_right_cotangent),
    discards=(1,),
    batch=_band_batch,
)


@checking(scipy.linalg.solve_banded, "ab", "b")
def solve_banded(l_and_u, ab, b, overwrite_ab=False, overwrite_b=False, check_finite=True):
    ab, b = single(ab), wide(b)
    dtype = np.result_type(ab, b)
    return _banded(tuple(static(l_and_u)), np.asarray(ab, dtype), np.asarray(b, dtype))


def frechet(a, t):
    """The derivative of the exponential is a corner of that of a block matrix."""
    n = a.shape[-1]
    exponent = np.frexp(np.max(abs(t), axis=(-2, -1), keepdims=True, initial=0))[1]
    scale = np.ldexp(a.real.dtype.type(1), exponent)  # a large `t` would cost accuracy
    block = np.block([[a, t / scale], [np.zeros_like(a), a]])
    return EXPM(block)[..., :n, n:] * scale


EXPM: Op = on_matrices(
    "scipy.linalg.expm",
    scipy.linalg.expm,
    "nn",
    jvp=(lambda t, out, a: frechet(a, t),),
    vjp=(lambda g, out, a: frechet(a.mT, g),),
)
defines(scipy.linalg.expm)(lambda A: EXPM(wide(at_least(A, 2))))


def length(v):
    """The Euclidean norm of a vector, which is scaled so that no square overflows or vanishes."""
    scale = np.ldexp(v.real.dtype.type(0.5), np.frexp(np.max(abs(v), initial=0))[1])
    return scale * np.linalg.norm(v / scale)


@checking(scipy.linalg.norm, "a", register=models)
def norm(a, ord=None, axis=None, keepdims=False, check_finite=True):
    a = np.asarray(a)
    # BLAS and LAPACK take a whole array, and give a Python float.
    whole = a.dtype.char in "fdFD" and axis is None and not static(keepdims)
    if whole and a.ndim == 1 and (ord is None or (is_static(ord) and ord == 2)):
        return float(length(a))
    out = np.linalg.norm(a, ord, axis, keepdims)
    return float(out) if whole and a.ndim == 2 and static(ord) in (1, np.inf) else out


@checking(scipy.linalg.svdvals, "a")
def svdvals(a, overwrite_a=False, check_finite=True):
    return np.linalg.svdvals(wide(a))


@checking(scipy.linalg.svd, "a")
def svd(
    a,
    full_matrices=True,
    compute_uv=True,
    overwrite_a=False,
    check_finite=True,
    lapack_driver="gesdd",
):
    if static(compute_uv):  # the other driver gives other signs
        only("lapack_driver", lapack_driver, "gesdd")
    out = np.linalg.svd(wide(a), full_matrices, compute_uv)
    return tuple(out) if static(compute_uv) else out


@checking(scipy.linalg.qr, "a")
def qr(a, overwrite_a=False, lwork=None, mode="full", pivoting=False, check_finite=True):
    only("pivoting", pivoting, False)
    only("mode", mode, "full", "economic", "r")
    q, r = np.linalg.qr(wide(a), "reduced" if static(mode) == "economic" else "complete")
    return (r,) if static(mode) == "r" else (q, r)


@checking(scipy.linalg.pinv, "a", register=models)
def pinv(a, *, atol=None, rtol=None, check_finite=True):
    a = wide(a)
    if atol is not None:
        rtol = max(a.shape[-2:]) * np.finfo(a.dtype).eps if rtol is None else rtol
        rtol = rtol + atol / np.maximum(np.linalg.svdvals(a)[..., 0], np.finfo(a.dtype).tiny)
    return np.linalg.pinv(a, rtol=rtol)


@checking(scipy.linalg.pinvh, "a", register=models)
def pinvh(a, atol=None, rtol=None, lower=True, return_rank=False, check_finite=True):
    only("return_rank", return_rank, False)
    return pinv(from_triangle(matrices(wide(a)), static(lower)), atol=atol, rtol=rtol)


@checking(scipy.linalg.lstsq, "a", "b")
def lstsq(
    a, b, cond=None, overwrite_a=False, overwrite_b=False, check_finite=True, lapack_driver=None
):
    only("lapack_driver", lapack_driver, None, "gelsd")
    x, residuals, rank, s = np.linalg.lstsq(wide(a), wide(b), -1 if cond is None else cond)
    if x.ndim == 1 and len(residuals):
        return x, residuals[0], rank, s
    return x, residuals, rank, s
