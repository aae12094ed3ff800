"""Matrices with a structure in `scipy.linalg`: making them, and solving with them."""

from __future__ import annotations

import math

import numpy as np
import scipy.linalg

import transpile_runtime as rt
from transpile.definitions.numpy.calculus import CONVOLVE_EACH
from transpile.definitions.numpy.linalg.systems import solver_batch
from transpile.definitions.numpy.rearranging import at_least
from transpile.definitions.scipy.linalg.basic import single, solve_banded, wide
from transpile.definitions.scipy.linalg.checks import checking
from transpile.ir import Op
from transpile.ops.common import conj, only, same_shape, same_type, vector_on
from transpile.ops.registry import defines, models, static, unsupported


@defines(scipy.linalg.block_diag)
def block_diag(*arrs):
    blocks = [at_least(a, 2) for a in arrs]
    rows, columns = sum([a.shape[-2] for a in blocks]), sum([a.shape[-1] for a in blocks])
    stack = np.broadcast_shapes(*[a.shape[:-2] for a in blocks])
    out, i, j = np.zeros((*stack, rows, columns), np.result_type(*blocks)), 0, 0
    for a in blocks:
        out[..., i : i + a.shape[-2], j : j + a.shape[-1]] = a
        i, j = i + a.shape[-2], j + a.shape[-1]
    return out


def _vector(v):
    v = at_least(v, 1)
    if v.ndim != 1:
        unsupported("this function is supported for one vector at a time.", "Use tp.vmap.")
    return v


@defines(scipy.linalg.toeplitz)
def toeplitz(c, r=None):
    c = _vector(c)
    r = conj(c) if r is None else _vector(r)
    line = np.concatenate([c[::-1], r[1:]])
    return line[np.arange(len(c) - 1, -1, -1)[:, None] + np.arange(len(r))]


@defines(scipy.linalg.hankel)
def hankel(c, r=None):
    c = _vector(c)
    r = np.zeros_like(c) if r is None else _vector(r)
    return np.concatenate([c, r[1:]])[np.arange(len(c))[:, None] + np.arange(len(r))]


@defines(scipy.linalg.circulant)
def circulant(c):
    c = at_least(c, 1)
    return c[..., np.arange(c.shape[-1])[:, None] - np.arange(c.shape[-1])]


@defines(scipy.linalg.companion)
def companion(a):
    a = _vector(a)
    if len(a) < 2 or a[0] == 0:
        raise ValueError("there must be two coefficients or more, and the first must not be zero")
    first = -a[1:] / (1.0 * a[0])
    out = np.eye(len(first), k=-1, dtype=first.dtype)
    out[0] = first
    return out


@defines(scipy.linalg.leslie)
def leslie(f, s):
    f, s = _vector(f), _vector(s)
    if len(f) != len(s) + 1 or len(s) == 0:
        raise ValueError("the length of s must be one less than that of f, and at least 1")
    out = np.diag(np.asarray(s, np.result_type(f, s)), -1)
    out[0] = f
    return out


@defines(scipy.linalg.convolution_matrix)
def convolution_matrix(a, n, mode="full"):
    only("mode", mode, "full", "same", "valid")
    a = _vector(a)
    if n <= 0 or len(a) == 0:
        raise ValueError("n and the length of a must be positive")
    short = min(n, len(a))
    dropped = {"full": 0, "same": short - 1, "valid": 2 * (short - 1)}[static(mode)]
    rows = np.arange(len(a) + n - 1 - dropped) + dropped // 2
    return np.pad(a, n - 1)[rows[:, None] - np.arange(n) + n - 1]


@defines(scipy.linalg.khatri_rao)
def khatri_rao(a, b):
    a, b = np.asarray(a), np.asarray(b)
    if a.ndim != 2 or b.ndim != 2:
        unsupported("khatri_rao is supported for one pair of matrices at a time.", "Use tp.vmap.")
    if a.shape[1] != b.shape[1]:
        raise ValueError("The number of columns for both arrays should be equal.")
    return (a[:, None] * b).reshape(len(a) * len(b), a.shape[1])


def _columns(b):
    b = np.asarray(b)
    if b.ndim > 2:
        unsupported("the right-hand side must be a vector or a matrix here.", "Use tp.vmap.")
    return b


def _toeplitz_times(line, x):
    return np.convolve(line, x, "valid") if x.ndim == 1 else CONVOLVE_EACH(line, x.T, "valid").T


def _line_cotangent(g, x, line, b):
    d_b = TOEPLITZ(line[::-1], g)
    if x.ndim == 1:
        return -np.convolve(d_b, x[::-1])
    return -np.sum(CONVOLVE_EACH(d_b.T, x[::-1].T, "full"), axis=0)


def _toeplitz_batch(mapped, line, b):
    if not mapped[0]:
        x = TOEPLITZ(line, np.moveaxis(b, 0, -1).reshape(b.shape[1], math.prod(b.shape[::2])))
        return np.moveaxis(x.reshape(*b.shape[1:], len(b)), -1, 0)
    k = np.arange((line.shape[1] + 1) // 2)
    return solver_batch(np.linalg.solve, mapped, line[:, k[:, None] - k + len(k) - 1], b)


TOEPLITZ: Op = Op(
    "rt.solve_toeplitz",
    rt.solve_toeplitz,
    lambda line, b: same_type(b),
    lambda facts, line, b: facts.shape(b),
    jvp=(
        lambda t, x, line, b: -TOEPLITZ(line, _toeplitz_times(t, x)),
        lambda t, x, line, b: TOEPLITZ(line, t),
    ),
    vjp=(_line_cotangent, lambda g, x, line, b: TOEPLITZ(line[::-1], g)),
    batch=_toeplitz_batch,
)


@checking(scipy.linalg.solve_toeplitz, "c_or_cr", "b")
def solve_toeplitz(c_or_cr, b, check_finite=True):
    c, r = c_or_cr if isinstance(c_or_cr, tuple) else (c_or_cr, conj(_vector(c_or_cr)))
    c, r, b = _vector(c), _vector(r), _columns(b)
    if not len(c) == len(r) == len(b):
        raise ValueError("Incompatible dimensions.")
    dtype = np.result_type(c, r, b, float)
    return TOEPLITZ(np.concatenate([r[:0:-1], c], dtype=dtype), np.asarray(b, dtype))


@models(scipy.linalg.solve_circulant)
def solve_circulant(c, b, singular="raise", tol=None):
    only("singular", singular, "raise", "lstsq")
    c, b = _vector(c), _columns(b)
    if len(c) != len(b):
        raise ValueError("Shapes of c and b are incompatible")
    spectrum = np.fft.fft(c)
    tol = np.max(abs(spectrum)) * len(c) * np.finfo(float).eps if tol is None else tol
    lost = abs(spectrum) <= tol
    if static(singular) == "raise" and np.any(lost):
        raise np.linalg.LinAlgError("near singular circulant matrix.")
    inverse = np.where(lost, 0, 1 / np.where(lost, 1, spectrum))
    x = np.fft.ifft(np.fft.fft(b, axis=0) * vector_on(inverse, 0, b.ndim), axis=0)
    return x if np.iscomplexobj(c) or np.iscomplexobj(b) else x.real


def _mirrored(ab, lower):
    """The band of the conjugate transpose of a triangular matrix."""
    width = len(ab) - 1
    steps = np.arange(width, -1, -1) if lower else -np.arange(width + 1)
    columns = np.arange(ab.shape[1]) - steps[:, None]
    inside = (columns >= 0) & (columns < ab.shape[1])
    taken = np.take_along_axis(ab[::-1], np.where(inside, columns, 0), 1)
    return np.where(inside, conj(taken), 0)


DEFINITE: Op = Op(
    "rt.definite_bands",
    rt.definite_bands,
    same_type,
    same_shape,
    jvp=(lambda t, out, bands: t,),
    vjp=(lambda g, out, bands: g,),
    batch=lambda mapped, bands: DEFINITE(bands),
    view=True,
)


@checking(scipy.linalg.solveh_banded, "ab", "b", register=models)
def solveh_banded(ab, b, overwrite_ab=False, overwrite_b=False, lower=False, check_finite=True):
    ab, lower = single(ab), static(lower)
    below, above = (ab, _mirrored(ab, True)) if lower else (_mirrored(ab, False), ab)
    below = DEFINITE(below)
    band = np.concatenate([above[:-1], below[:1].real, below[1:]])
    return solve_banded((len(ab) - 1,) * 2, band, _columns(b))


@checking(scipy.linalg.cholesky_banded, "ab", register=models)
def cholesky_banded(ab, overwrite_ab=False, lower=False, check_finite=True):
    ab, lower = single(ab), static(lower)
    band, (height, n) = np.copy(ab) if lower else _mirrored(ab, False), ab.shape
    for j in range(n):
        if not band[0, j].real > 0:
            raise np.linalg.LinAlgError("a leading minor is not positive definite")
        count, pivot = min(height, n - j), np.sqrt(band[0, j].real)
        column = band[1:count, j] / pivot
        band[0, j], band[1:count, j] = pivot, column
        for k in range(count - 1):
            band[: count - 1 - k, j + 1 + k] -= column[k:] * conj(column[k])
    if lower:
        return band
    unused = np.arange(height)[:, None] + np.arange(n) < height - 1
    return np.where(unused, ab, _mirrored(band, True))


@checking(scipy.linalg.cho_solve_banded, "cb_and_lower", "b", register=models)
def cho_solve_banded(cb_and_lower, b, overwrite_b=False, check_finite=True):
    cb, lower = single(cb_and_lower[0]), static(cb_and_lower[1])
    below, above = (cb, _mirrored(cb, True)) if lower else (_mirrored(cb, False), cb)
    half = solve_banded((len(cb) - 1, 0), below, wide(_columns(b)))
    return solve_banded((0, len(cb) - 1), above, half)
