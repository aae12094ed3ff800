"""Cholesky, QR, eigenvalue and singular value decompositions.

A complex eigenvector is fixed only up to its phase. The rules follow the phase that LAPACK picks,
so that they are the derivatives of what NumPy returns.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from transpile.definitions.numpy.linalg import gaps
from transpile.definitions.numpy.linalg.gaps import EQUAL_VALUES, over_gaps
from transpile.definitions.numpy.linalg.systems import (
    INV,
    SOLVE,
    from_triangle,
    matrices,
    on_matrices,
)
from transpile.ir import Array, array_type
from transpile.ir.op import Limit
from transpile.ops.common import adjoint, conj, only
from transpile.ops.elementwise import OVER
from transpile.ops.registry import defines, static

_ONE = np.ones((1, 1))
EighResult: Any = type(np.linalg.eigh(_ONE))
EigResult: Any = type(np.linalg.eig(_ONE))
QRResult: Any = type(np.linalg.qr(_ONE))
SVDResult: Any = type(np.linalg.svd(_ONE))


def _diagonal(a):
    return np.diagonal(a, 0, -2, -1)


def _lower_half(a):
    """The lower triangle, with half of the diagonal."""
    n = a.shape[-1]
    return a * (np.tri(n, dtype=a.dtype) - np.eye(n, dtype=a.dtype) / 2)


def _cholesky_tangent(t, factor, a):
    inverse = INV(factor)
    return factor @ _lower_half(inverse @ from_triangle(t, True) @ adjoint(inverse))


def _cholesky_cotangent(g, factor, a):
    inverse = INV(factor)
    whole = inverse.mT @ _lower_half(factor.mT @ g) @ conj(inverse)
    return _lower_half(whole + adjoint(whole))


CHOLESKY = on_matrices(
    "np.linalg.cholesky",
    np.linalg.cholesky,
    "nn",
    jvp=(_cholesky_tangent,),
    vjp=(_cholesky_cotangent,),
    discards=(0,),
)


@defines(np.linalg.cholesky)
def cholesky(a, /, *, upper=False):
    return CHOLESKY(matrices(a).mT).mT if static(upper) else CHOLESKY(matrices(a))


def phase_rate(anchor, change):
    """How fast each vector must turn, for one of its elements to stay real."""
    clear = abs(anchor) > np.finfo(anchor.dtype).eps ** 0.5
    return 1j * (np.imag(change) / np.where(clear, -np.real(anchor), np.inf))


def _eigh_tangent(t, out, a, UPLO="L"):
    w, v = out
    inner = adjoint(v) @ from_triangle(t, UPLO == "L") @ v
    d_v = v @ over_gaps(inner, w)
    if np.iscomplexobj(a):
        row = slice(1) if UPLO == "L" else slice(-1, None)
        d_v = d_v + v * phase_rate(v[..., row, :], d_v[..., row, :])
    return _diagonal(inner).real, d_v


def _eigvalsh_tangent(t, out, a, UPLO="L"):
    v = EIGH(a, UPLO)[1]
    return np.sum(conj(v) * (from_triangle(t, UPLO == "L") @ v), axis=-2).real


def _eigh_displacements(probes, changes, out, a, UPLO="L"):
    w, v = out
    inner = adjoint(v) @ from_triangle(gaps.tangent(probes, changes), UPLO == "L") @ v
    return (gaps.splitting(w), None), (None, v @ gaps.over_splitting(inner, w))


EIGH = on_matrices("np.linalg.eigh", np.linalg.eigh, "n", "nn", jvp=(_eigh_tangent,), discards=(0,))
EIGVALSH = on_matrices(
    "np.linalg.eigvalsh", np.linalg.eigvalsh, "n", jvp=(_eigvalsh_tangent,), discards=(0,)
)
EIGH.limit = Limit(EQUAL_VALUES, gaps.vectors_meet, _eigh_displacements)
EIGVALSH.limit = Limit(EQUAL_VALUES, None, lambda _, __, w, *args: ((gaps.splitting(w),), (None,)))
defines(np.linalg.eigh)(lambda a, UPLO="L": EighResult(*EIGH(matrices(a), static(UPLO).upper())))
defines(np.linalg.eigvalsh)(lambda a, UPLO="L": EIGVALSH(matrices(a), static(UPLO).upper()))


def _eig_type(a: Any) -> tuple[Array, Array]:
    """Before NumPy 2.5 the results are real if all the eigenvalues are."""
    given = array_type(a)
    dtype = None if given.dtype is None else np.linalg.eigvals(_ONE.astype(given.dtype)).dtype
    dtype = dtype if dtype is not None and dtype.kind == "c" else None
    return Array(dtype, given.rank and given.rank - 1), Array(dtype, given.rank)


def _eig_tangent(t, out, a):
    w, v = out
    inner = SOLVE(v, t @ v)
    d_v = v @ over_gaps(inner, w)
    # LAPACK gives each vector the length 1, and makes its largest element real.
    largest = np.argsort(abs(v), axis=-2)[..., -1:, :]
    relative = np.take_along_axis(d_v, largest, -2) / np.take_along_axis(v, largest, -2)
    turn = (relative - np.conj(relative)) / 2
    stretch = np.real(np.sum(np.conj(v) * d_v, axis=-2, keepdims=True))
    return _diagonal(inner), d_v - v * (stretch + turn)


def _defective(w, v):
    """Which values share their vector with another. Those have no derivative of their own."""
    return np.any(gaps.neighbours(w) & (np.abs(adjoint(v) @ v) > 1 - 1e-10), axis=-1)


def eig_reached(wanted, out, *args):
    return gaps.any_meet(out[0]) and (wanted[1] or np.any(_defective(*out)))


def eig_displacements(inner, out):
    w, v = out
    unknown = np.where(_defective(w, v), gaps.rates(w), 0)
    return (gaps.splitting(w), None), (unknown, v @ gaps.over_splitting(inner, w))


def _eig_displacements(probes, changes, out, a):
    return eig_displacements(SOLVE(out[1], gaps.tangent(probes, changes) @ out[1]), out)


EIG = on_matrices("np.linalg.eig", np.linalg.eig, "n", "nn", infer=_eig_type, jvp=(_eig_tangent,))
EIG.limit = Limit(EQUAL_VALUES, eig_reached, _eig_displacements)
defines(np.linalg.eig)(lambda a: EigResult(*EIG(matrices(a))))
defines(np.linalg.eigvals)(lambda a: EIG(matrices(a))[0])


def _completed(basis, d_first):
    """The tangent of an orthonormal basis, from that of its first columns.

    The other columns do not turn among themselves, which is right if there is one and it is real.
    """
    k = d_first.shape[-1]
    first, rest = basis[..., :k], basis[..., k:]
    return np.concatenate([d_first, -(first @ (adjoint(d_first) @ rest))], -1)


def _has_spare(basis, k):
    return basis.shape[-1] - k > (0 if np.iscomplexobj(basis) else 1)


def _with_spare(basis, d_first):
    """A displacement of the first columns, followed by a turn of the others."""
    return np.concatenate([d_first, gaps.stirred(basis[..., d_first.shape[-1] :])], -1)


def _qr_tangent(t, out, a, mode="reduced"):
    k = min(a.shape[-2:])
    q, r = (out[0][..., :k], out[1][..., :k, :]) if mode == "complete" else out
    b = t[..., :k] @ INV(r[..., :k])
    c = adjoint(q) @ b
    half = _lower_half(c)
    turn = half - adjoint(half)
    d_q, d_r = b + q @ (turn - c), np.triu(adjoint(q) @ t - turn @ r)
    if mode != "complete":
        return d_q, d_r
    return _completed(out[0], d_q), np.concatenate([d_r, np.zeros_like(out[1][..., k:, :])], -2)


QR = on_matrices("np.linalg.qr", np.linalg.qr, "mk", "kn", square=False, jvp=(_qr_tangent,))
FULL_QR = on_matrices("np.linalg.qr", np.linalg.qr, "mm", "mn", square=False, jvp=(_qr_tangent,))


def _qr_displacements(probes, changes, out, a, mode):
    q = out[0]
    return (None, None), (_with_spare(q, np.zeros_like(q[..., : min(a.shape[-2:])])), None)


FULL_QR.limit = Limit(
    EQUAL_VALUES,
    lambda wanted, out, a, mode: wanted[0] and _has_spare(out[0], a.shape[-1]),
    _qr_displacements,
)


@defines(np.linalg.qr)
def qr(a, mode="reduced"):
    only("mode", mode, "reduced", "complete", "r")
    q, r = FULL_QR(matrices(a), "complete") if static(mode) == "complete" else QR(matrices(a))
    return r if static(mode) == "r" else QRResult(q, r)


def _first_row(a):
    return np.sum(a[..., :1, :], axis=-2, keepdims=True)  # zeros, if there is none


def _thin(out, full_matrices):
    u, s, vh = out
    k = s.shape[-1]
    return (u[..., :k], s, adjoint(vh[..., :k, :])) if full_matrices else (u, s, adjoint(vh))


def _turned(t, u, v, stretch, turn, over_values):
    """The tangents of the vectors, from the three parts of the rule."""
    m, n = t.shape[-2:]
    d_u, d_v = u @ (stretch + turn), v @ (stretch - turn)
    if m > n:
        d_u = d_u + OVER(t @ v - u @ (adjoint(u) @ t @ v), over_values[..., None, :])
    if n > m:
        d_v = d_v + OVER(
            adjoint(t) @ u - v @ adjoint(adjoint(u) @ t @ v), over_values[..., None, :]
        )
    return d_u, d_v


def _svd_reached(wanted, out, a, full_matrices):
    """A singular value that is 0 meets its own negative, and the null space."""
    (m, n), (u, s, vh) = a.shape[-2:], out
    k, is_lone = s.shape[-1], m != n or np.iscomplexobj(a)
    spare = (wanted[0] and _has_spare(u, k)) or (wanted[2] and _has_spare(vh.mT, k))
    return spare or (
        (wanted[0] or wanted[2]) and (gaps.any_meet(s) or (is_lone and np.any(gaps.vanishing(s))))
    )


def _singular_splitting(s):
    return np.where(gaps.vanishing(s), gaps.rates(s), gaps.splitting(s))


def _svd_displacements(probes, changes, out, a, full_matrices):
    t, (u, s, v) = gaps.tangent(probes, changes), _thin(out, full_matrices)
    inner, rate = adjoint(u) @ t @ v, np.where(gaps.vanishing(s), gaps.rates(s), np.inf)
    stretch = gaps.over_splitting(inner + adjoint(inner), s) / 2
    turn = OVER(inner - adjoint(inner), rate[..., None, :] + rate[..., None]) / 2
    d_u, d_v = _turned(t, u, v, stretch, turn, rate)
    if full_matrices:
        d_u = _completed(out[0], d_u) + _with_spare(out[0], np.zeros_like(d_u))
        d_v = _completed(adjoint(out[2]), d_v) + _with_spare(adjoint(out[2]), np.zeros_like(d_v))
    return (None, _singular_splitting(s), None), (d_u, None, adjoint(d_v))


def _svd_tangent(t, out, a, full_matrices):
    (m, n), (u, s, v), vh = a.shape[-2:], _thin(out, full_matrices), out[2]
    inner, zero = adjoint(u) @ t @ v, gaps.vanishing(s)
    stretch = over_gaps(inner + adjoint(inner), s) / 2
    sums = np.where(zero[..., None, :] & zero[..., None], np.inf, s[..., None, :] + s[..., None])
    turn = OVER(inner - adjoint(inner), sums) / 2
    d_u, d_v = _turned(t, u, v, stretch, turn, np.where(zero, np.inf, s))
    if np.iscomplexobj(a):
        by_u = phase_rate(_first_row(u), _first_row(d_u))
        rate = np.where(m < n, by_u, phase_rate(_first_row(v), _first_row(d_v)))
        d_u, d_v = d_u + u * rate, d_v + v * rate
    if full_matrices:
        d_u, d_v = _completed(out[0], d_u), _completed(adjoint(vh), d_v)
    return d_u, _diagonal(inner).real, adjoint(d_v)


def _svdvals_tangent(t, out, a):
    u, _, vh = SVD(a, False)
    return np.sum(conj(u) * (t @ adjoint(vh)), axis=-2).real


def _svdvals_cotangent(g, out, a):
    u, _, vh = SVD(a, False)
    return conj((u * g[..., None, :]) @ vh)


SVD = on_matrices("np.linalg.svd", np.linalg.svd, "mk", "k", "kn", square=False)
FULL_SVD = on_matrices("np.linalg.svd", np.linalg.svd, "mm", "k", "nn", square=False)
SVD.jvp = FULL_SVD.jvp = (_svd_tangent,)
SVD.limit = FULL_SVD.limit = Limit(EQUAL_VALUES, _svd_reached, _svd_displacements)
SVDVALS = on_matrices(
    "np.linalg.svdvals",
    np.linalg.svdvals,
    "k",
    square=False,
    jvp=(_svdvals_tangent,),
    vjp=(_svdvals_cotangent,),
)
SVDVALS.limit = Limit(EQUAL_VALUES, None, lambda _, __, s, a: ((_singular_splitting(s),), (None,)))
defines(np.linalg.svdvals)(lambda x, /: SVDVALS(matrices(x)))


@defines(np.linalg.svd)
def svd(a, full_matrices=True, compute_uv=True, hermitian=False):
    a = matrices(a)
    if static(hermitian):
        w, v = EIGH(a, "L")
        order = np.argsort(abs(w))[..., ::-1]
        w, u = np.take_along_axis(w, order, -1), np.take_along_axis(v, order[..., None, :], -1)
        vh = adjoint(u * np.copysign(1, w)[..., None, :])
        return SVDResult(u, abs(w), vh) if static(compute_uv) else abs(w)
    if not static(compute_uv):
        return SVDVALS(a)
    return SVDResult(*(FULL_SVD(a, True) if static(full_matrices) else SVD(a, False)))
