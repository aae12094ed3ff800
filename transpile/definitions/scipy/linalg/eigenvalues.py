"""The eigenvalue problems of `scipy.linalg`: Hermitian, tridiagonal, general and generalised."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.linalg

import transpile_runtime as rt
from transpile.definitions.numpy.linalg import gaps
from transpile.definitions.numpy.linalg.decompositions import (
    EIG,
    eig_displacements,
    eig_reached,
    phase_rate,
)
from transpile.definitions.numpy.linalg.gaps import EQUAL_VALUES, over_gaps
from transpile.definitions.numpy.linalg.systems import from_triangle, matrices, on_matrices
from transpile.definitions.scipy.linalg.basic import single, wide
from transpile.definitions.scipy.linalg.checks import checking
from transpile.definitions.scipy.linalg.matrix_equations import alike
from transpile.ir import Array, Op, array_type
from transpile.ir.op import Limit
from transpile.ops.common import adjoint, conj, constant, only, same_shape, same_type
from transpile.ops.registry import static, unsupported
from transpile.ops.sampling import sampled


def _eigh_tangent(d_a, d_b, out, b, lower):
    w, v = out
    d_b = None if d_b is None else from_triangle(d_b, lower)
    if d_b is None:
        inner = adjoint(v) @ from_triangle(d_a, lower) @ v
        d_v = v @ over_gaps(inner, w)
    else:
        metric = adjoint(v) @ d_b @ v
        inner = -(metric * w)
        d_v = v @ (over_gaps(inner, w) - np.where(gaps.meeting(w), metric, 0) / 2)
    if np.iscomplexobj(v):
        if b is None:
            row = slice(1) if lower else slice(-1, None)
            d_v = d_v + v * phase_rate(v[row], d_v[row])
        elif lower:
            first = from_triangle(b, True)[:1]
            change = first @ d_v if d_b is None else first @ d_v + d_b[:1] @ v
            d_v = d_v + v * phase_rate(first @ v, change)
        else:
            d_v = d_v + v * phase_rate(v[-1:], d_v[-1:])
    return np.diagonal(inner).real, d_v


def _eigh_displacements(probes, changes, out, a, b=None, lower=1, driver=None):
    (w, v), product = out, 0
    if probes[0] is not None:
        product = from_triangle(gaps.tangent(probes, changes), lower) @ v
    if b is not None and probes[1] is not None:
        product = product - from_triangle(gaps.tangent(probes, changes, 1), lower) @ v * w
    return _symmetric_displacements(product, out)


def _symmetric_displacements(product, out):
    w, v = out
    return (gaps.splitting(w), None), (None, v @ gaps.over_splitting(adjoint(v) @ product, w))


# `lower` is 0 or left out, because keywords that are False drop out.
EIGH = Op(
    "scipy.linalg.eigh",
    scipy.linalg.eigh,
    sampled(scipy.linalg.eigh, 2),
    lambda facts, a, *args, **options: [facts.shape(a)[:1], facts.shape(a)],
    jvp=(
        lambda t, out, a, b=None, lower=1, driver=None: _eigh_tangent(t, None, out, b, lower),
        lambda t, out, a, b, lower=1, driver=None: _eigh_tangent(None, t, out, b, lower),
    ),
    discards=(0, 1),
    limit=Limit(EQUAL_VALUES, gaps.vectors_meet, _eigh_displacements),
)


def _subset_shape(facts: Any, a: Any, *args: Any, subset_by_index: Any, **options: Any) -> Any:
    first, last = map(facts.value, subset_by_index)
    return [(last - first + 1,), (facts.shape(a)[0], last - first + 1)]


# The vectors that SciPy finds for part of a spectrum, whose signs may be their own.
_SOME_VECTORS = constant(
    "scipy.linalg.eigh",
    scipy.linalg.eigh,
    infer=lambda a, *args, **options: sampled(scipy.linalg.eigh, 2)(a),
    shape=_subset_shape,
)


@checking(scipy.linalg.eigh, "a", "b")
def eigh(
    a,
    b=None,
    *,
    lower=True,
    eigvals_only=False,
    overwrite_a=False,
    overwrite_b=False,
    type=1,
    check_finite=True,
    subset_by_index=None,
    subset_by_value=None,
    driver=None,
):
    only("type", type, 1)
    if subset_by_value is not None and (subset_by_index is not None or not static(eigvals_only)):
        unsupported("subset_by_value is supported for eigenvalues alone.", "Select from them all.")
    given = [single(x) for x in (a, b) if x is not None]
    given = [np.asarray(x, np.result_type(*given)) for x in given]
    lower = None if static(lower) else 0
    if b is None and static(eigvals_only):
        w, v = np.linalg.eigvalsh(given[0], "L" if lower is None else "U"), None
    else:
        w, v = EIGH(*given, lower=lower, driver=static(driver))
    if subset_by_value is not None:
        return w[_by_value(w, *subset_by_value)]
    if subset_by_index is None:
        return w if static(eigvals_only) else (w, v)
    first, last = subset_by_index
    chosen = _by_index(w, first, last)
    if static(eigvals_only):
        return w[chosen]
    found = _SOME_VECTORS(*given, lower=lower, subset_by_index=(first, last), driver=driver)[1]
    return w[chosen], _signed_like(v[:, chosen], found)


def _by_index(w, first, last):
    if not 0 <= first <= last < len(w):
        raise ValueError("Requested eigenvalue indices are not valid.")
    return np.arange(first, last + 1)


def _by_value(w, low, high):
    return np.flatnonzero((w > low) & (w <= high))


def _signed_like(v, found):
    return np.where(np.sum(conj(v) * found.reshape(v.shape), axis=0).real < 0, -v, v)


@checking(scipy.linalg.eigvalsh, "a", "b")
def eigvalsh(a, b=None, **options):
    return eigh(a, b, eigvals_only=True, **options)


def _tridiagonal_tangent(product, out):
    w, v = out
    return np.sum(v * product, axis=0), v @ over_gaps(v.T @ product, w)


def _beside_diagonal(e, v):
    """The symmetric matrix with `e` beside its diagonal, times `v`."""
    product = np.zeros_like(v)
    product[:-1] += e[:, None] * v[1:]
    product[1:] += e[:, None] * v[:-1]
    return product


def _tridiagonal_displacements(probes, changes, out, d, e):
    v, product = out[1], 0
    if probes[0] is not None:
        product = gaps.tangent(probes, changes)[:, None] * v
    if probes[1] is not None:
        product = product + _beside_diagonal(gaps.tangent(probes, changes, 1), v)
    return _symmetric_displacements(product, out)


def _vectors_type(d: Any, *args: Any, **options: Any) -> Any:
    return same_type(d), Array(array_type(d).dtype, 2)


TRIDIAGONAL = Op(
    "scipy.linalg.eigh_tridiagonal",
    scipy.linalg.eigh_tridiagonal,
    _vectors_type,
    lambda facts, d, e: [facts.shape(d), facts.shape(d) * 2],
    jvp=(
        lambda t, out, d, e: _tridiagonal_tangent(t[:, None] * out[1], out),
        lambda t, out, d, e: _tridiagonal_tangent(_beside_diagonal(t, out[1]), out),
    ),
    limit=Limit(EQUAL_VALUES, gaps.vectors_meet, _tridiagonal_displacements),
)
_SOME_TRIDIAGONAL = constant(
    "scipy.linalg.eigh_tridiagonal", scipy.linalg.eigh_tridiagonal, infer=_vectors_type
)


@checking(scipy.linalg.eigh_tridiagonal, "d", "e")
def eigh_tridiagonal(d, e, eigvals_only=False, select="a", select_range=None, check_finite=True):
    only("select", select, "a", "i", "v")
    d, e, select = wide(d), wide(e), static(select)
    d, e = np.asarray(d, np.result_type(d, e)), np.asarray(e, np.result_type(d, e))
    w, v = TRIDIAGONAL(d, e)
    if select == "a":
        return w if static(eigvals_only) else (w, v)
    low, high = select_range
    chosen = _by_index(w, low, high) if select == "i" else _by_value(w, low, high)
    if static(eigvals_only):
        return w[chosen]
    found = _SOME_TRIDIAGONAL(d, e, select=select, select_range=(low, high))[1]
    return w[chosen], _signed_like(v[:, chosen], found)


@checking(scipy.linalg.eigvalsh_tridiagonal, "d", "e")
def eigvalsh_tridiagonal(d, e, select="a", select_range=None, check_finite=True):
    return eigh_tridiagonal(d, e, True, select, select_range)


def _pencil_tangent(change, out, b):
    """`change` is that of `a @ v - b @ v * w` at fixed `v` and `w`. Each vector has length 1."""
    w, v = out
    inner = np.linalg.solve(b @ v, change)
    d_v = v @ over_gaps(inner, w)
    d_v = d_v - v * np.real(np.sum(np.conj(v) * d_v, axis=0))
    return np.diagonal(inner), d_v if np.iscomplexobj(v) else np.real(d_v)


def _pencil_displacements(probes, changes, out, a, b):
    (w, v), change = out, 0
    if probes[0] is not None:
        change = gaps.tangent(probes, changes) @ v
    if probes[1] is not None:
        change = change - gaps.tangent(probes, changes, 1) @ v * w
    return eig_displacements(np.linalg.solve(b @ v, change), out)


def _pencil_type(a: Any, b: Any) -> Any:
    dtype = array_type(a).dtype
    return Array(None if dtype is None else np.result_type(dtype, np.complex64), 1), Array(None, 2)


PENCIL = Op(
    "scipy.linalg.eig",
    scipy.linalg.eig,
    _pencil_type,
    lambda facts, a, b: [facts.shape(a)[:1], facts.shape(a)],
    jvp=(
        lambda t, out, a, b: _pencil_tangent(t @ out[1], out, b),
        lambda t, out, a, b: _pencil_tangent(-(t @ out[1]) * out[0], out, b),
    ),
    limit=Limit(EQUAL_VALUES, eig_reached, _pencil_displacements),
)


def _is_complex(v):
    return np.any(np.imag(v) != 0, axis=0)


def _any_phase(probes, changes, out, v):
    return (None,), (np.where(_is_complex(v), 1j * v * np.sqrt(np.arange(2, len(v) + 2)), 0),)


# A copy, whose complex columns may be used only up to their phase: no rule follows that.
_ANY_PHASE = Op(
    "np.array",
    np.array,
    same_type,
    same_shape,
    jvp=(lambda t, out, v: t,),
    vjp=(lambda g, out, v: g,),
    limit=Limit(EQUAL_VALUES, lambda wanted, out, v: np.any(_is_complex(v)), _any_phase),
)
COMPLEX_EIG = on_matrices("rt.complex_eig", rt.complex_eig, "n", "nn", jvp=EIG.jvp, limit=EIG.limit)


@checking(scipy.linalg.eig, "a", "b")
def eig(a, b=None, left=False, right=True, overwrite_a=False, overwrite_b=False, check_finite=True):
    only("left", left, False)
    if b is None and not static(right):
        return COMPLEX_EIG(matrices(wide(a)))[0]
    if b is None:
        a = single(a)
        w, v = EIG(a)
        w = np.asarray(w, np.result_type(a, np.complex64))
    else:
        w, v = PENCIL(*alike(a, b))
        v = _ANY_PHASE(v)
    return (w, v) if static(right) else w


@checking(scipy.linalg.eigvals, "a", "b")
def eigvals(a, b=None, overwrite_a=False, check_finite=True):
    return eig(a, b, right=False)
