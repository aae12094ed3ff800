"""Linear systems, inverses and determinants. Each op takes stacks of matrices."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import transpile_runtime as rt
from transpile.api.solving import levels
from transpile.definitions.numpy.linalg.gaps import vanishing
from transpile.ir import Array, Op, array_type, sizes
from transpile.ops.common import adjoint, aligned, batched, inexact, lift, same_type, squared
from transpile.ops.registry import defines, is_static, static
from transpile.ops.sampling import sampled
from transpile.ops.shapes import UNBROADCAST, axes_of

_ONE = np.ones((1, 1))
SlogdetResult: Any = type(np.linalg.slogdet(_ONE))


def on_matrices(
    name: str, function: Callable[..., Any], *results: str, square: bool = True, **rules: Any
) -> Op:
    """The op of `function(a, *options)`, for one matrix of m rows and n columns or a stack of them.

    Each result is described by its sizes, where k is the smaller of m and n: "mk", "n", "".
    """

    def shape(facts: Any, a: Any, *args: Any, **options: Any) -> Any:
        *stack, m, n = facts.shape(a)
        if square:
            m = n = facts.equate(m, n)
        known = {"m": m, "n": n, "k": m if m == n else sizes.slice_length(m, None, n, None)}
        return [(*stack, *(known.get(letter) for letter in result)) for result in results]

    def infer(a: Any, *args: Any, **options: Any) -> Any:
        given = array_type(a)
        if given.dtype is None:
            found = tuple(Array(None, given.rank and given.rank - 2 + len(r)) for r in results)
            return found if len(found) > 1 else found[0]
        return sampled(function, len(results) if len(results) > 1 else None)(a, *args, **options)

    rules.setdefault("infer", infer)
    op = Op(name, function, shape=shape, **rules)
    op.batch = lambda mapped, a, *args, **options: op(a, *args, **options)
    return op


def matrices(a):
    a = inexact(a)
    if a.ndim < 2:
        raise np.linalg.LinAlgError("Array must be at least two-dimensional")
    return a


def per_matrix(x):
    """One number for each matrix, shaped to broadcast against them."""
    return x[..., None, None] if np.ndim(x) else x


def _sum_each(x):
    return np.sum(x) if x.ndim == 2 else np.sum(x, axis=(-2, -1))


INV = on_matrices(
    "np.linalg.inv",
    np.linalg.inv,
    "nn",
    jvp=(lambda t, out, a: -(out @ t @ out),),
    vjp=(lambda g, out, a: -(out.mT @ g @ out.mT),),
    factors=(),
)
defines(np.linalg.inv)(lambda a: INV(matrices(a)))


def solver_shape(facts: Any, a: Any, b: Any, **options: Any) -> Any:
    a, b = facts.shape(a), facts.shape(b)
    n = facts.equate(facts.equate(a[-1], a[-2]), b[-min(len(b), 2)])
    return (*a[:-2], n) if len(b) == 1 else (*facts.broadcast(a[:-2], b[:-2]), n, b[-1])


def matrix_cotangent(d_b, x, a, b):
    """The cotangent of `a` in `a @ x == b`, from that of `b`."""
    if x.ndim == 1:
        return -d_b[:, None] * x
    d_a = -d_b[..., None] * x[..., None, :] if b.ndim == 1 else -d_b @ x.mT
    return d_a if d_a.ndim == 2 else UNBROADCAST(d_a, a.shape)


def solve_like(solve, a, y, b):
    """`solve(a, y)`, where `y` is a stack of vectors if `b` is a vector."""
    return solve(a, y[..., None])[..., 0] if b.ndim == 1 and y.ndim > 1 else solve(a, y)


def times_like(a, x, b):
    return (a @ x[..., None])[..., 0] if b.ndim == 1 and x.ndim > 1 else a @ x


def solver_batch(solve, mapped, a, b):
    """A matrix that the examples share is factorised once, for all their columns."""
    vector = b.ndim - mapped[1] == 1
    if not mapped[0] and a.ndim == 2:
        if vector:
            return solve(a, b.T).T
        columns = np.moveaxis(b, -2, 0)
        x = solve(a, columns.reshape(len(columns), math.prod(columns.shape[1:])))
        return np.moveaxis(x.reshape(columns.shape), 0, -2)
    x = solve(*aligned(mapped, (a, b[..., None] if vector else b)))
    return x[..., 0] if vector else x


def _right_cotangent(g, out, a, b):
    d_b = solve_like(SOLVE, a.mT, g, b)
    return d_b if a.ndim == 2 else UNBROADCAST(d_b, b.shape)


def _solve_type(a: Any, b: Any) -> Array:
    left, right = array_type(a), array_type(b)
    if (
        left.rank is None
        or right.rank is None
        or (left.dtype is not None and right.dtype is not None)
    ):
        return sampled(np.linalg.solve)(a, b)
    return Array(None, left.rank - 1 if right.rank == 1 else max(left.rank, right.rank))


def _solve_pattern(a, b):
    if b.ndim == 1:
        return np.sum(a, (-2, -1))[..., None] + np.sum(b)
    return np.sum(a, (-2, -1), keepdims=True) + np.sum(b, -2, keepdims=True)


SOLVE: Op = Op(
    "np.linalg.solve",
    np.linalg.solve,
    _solve_type,
    solver_shape,
    pattern=_solve_pattern,
    jvp=(
        lambda t, out, a, b: -solve_like(SOLVE, a, times_like(t, out, b), b),
        lambda t, out, a, b: SOLVE(a, t),
    ),
    vjp=(
        lambda g, out, a, b: matrix_cotangent(solve_like(SOLVE, a.mT, g, b), out, a, b),
        _right_cotangent,
    ),
    factors=(),
    batch=lambda mapped, a, b: solver_batch(SOLVE, mapped, a, b),
)
defines(np.linalg.solve)(lambda a, b: SOLVE(matrices(a), np.asarray(b)))


def _minors(a):
    i, j = np.arange(a.shape[-1]), np.arange(a.shape[-1] - 1)
    rest = j + (j >= i[:, None])
    return a[..., rest[:, None, :, None], rest[:, None, :]]


def _cofactors_rule(t, out, a):
    """It serves both modes. With no inverse, each cofactor is the determinant of its own minor."""
    if np.any(NEARLY_SINGULAR(a)):
        change, i = _sum_each(_minors(t) * COFACTORS(_minors(a))), np.arange(a.shape[-1])
        return np.where((i[:, None] + i) % 2 == 1, -change, change)
    inverse = INV(a).mT
    return per_matrix(_sum_each(t * inverse)) * out - out @ t.mT @ inverse


NEARLY_SINGULAR = on_matrices("rt.nearly_singular", rt.nearly_singular, "", constant=True)
COFACTORS: Op = on_matrices(
    "rt.cofactors", rt.cofactors, "nn", jvp=(_cofactors_rule,), vjp=(_cofactors_rule,)
)
DET: Op = on_matrices(
    "np.linalg.det",
    np.linalg.det,
    "",
    jvp=(lambda t, out, a: _sum_each(t * COFACTORS(a)),),
    vjp=(lambda g, out, a: per_matrix(g) * COFACTORS(a),),
)
defines(np.linalg.det)(lambda a: DET(matrices(a)))


def _slogdet_tangent(t, out, a):
    change = _sum_each(t * INV(a).mT)
    return (1j * out[0] * change.imag, change.real) if np.iscomplexobj(a) else (None, change)


def _slogdet_cotangent(g, out, a):
    weight = g[1] + 1j * np.imag(g[0] * out[0]) if np.iscomplexobj(a) else g[1]
    return per_matrix(weight) * INV(a).mT


SLOGDET = on_matrices(
    "np.linalg.slogdet",
    np.linalg.slogdet,
    "",
    "",
    jvp=(_slogdet_tangent,),
    vjp=(_slogdet_cotangent,),
)
defines(np.linalg.slogdet)(lambda a: SlogdetResult(*SLOGDET(matrices(a))))


def _pinv_tangent(t, p, a, rcond):
    """The rank is taken to stay as it is."""
    left, right = (p @ adjoint(p)) @ adjoint(t), (adjoint(t) @ adjoint(p)) @ p
    return left - (left @ a + p @ t) @ p + right - (p @ a) @ right


def _pinv_batch(mapped, a, rcond):
    if not mapped[1]:
        return PINV(a, rcond)
    a = batched(mapped[0], a, len(rcond))
    return PINV(a, lift(True, rcond, a.ndim - 3))


PINV: Op = on_matrices(
    "np.linalg.pinv",
    np.linalg.pinv,
    "nm",
    square=False,
    infer=same_type,
    jvp=(_pinv_tangent, lambda t, out, a, rcond: np.zeros_like(out)),
)
PINV.batch = _pinv_batch


@defines(np.linalg.pinv)
def pinv(a, rcond=None, hermitian=False, *, rtol=1e-15):
    a = matrices(a)
    a = from_triangle(a, True) if static(hermitian) else a
    if rcond is None and rtol is None:
        return PINV(a, max(a.shape[-2:]) * np.finfo(a.dtype).eps)
    rcond = rtol if rcond is None else rcond
    return PINV(_truncated(a, rcond), rcond)


def _truncated(a, rcond):
    """The matrices without the singular values that are cut off, which the rules take to be 0."""
    if not levels() or (is_static(rcond) and rcond < 1e-14) or a.dtype == np.float16:
        return a
    s = np.linalg.svdvals(a)
    cut = (s <= np.asarray(rcond)[..., None] * s[..., :1]) & ~vanishing(s)
    if not np.any(cut):
        return a
    u, s, vh = np.linalg.svd(a, full_matrices=False)
    return a - (u * np.where(cut, s, 0)[..., None, :]) @ vh


def from_triangle(a, lower):
    """The Hermitian matrices that LAPACK sees, when it reads one triangle."""
    below = np.tri(a.shape[-1], dtype=bool)
    whole = np.where(below, a, adjoint(a)) if lower else np.where(below, adjoint(a), a)
    return np.where(np.eye(a.shape[-1], dtype=bool), a.real, whole) if np.iscomplexobj(a) else whole


def _fit_by_matrix(t, x, a, b, rcond):
    """With the rank held fixed. Every product has the few columns of `b` on one side."""
    p = PINV(a, rcond)
    pulled = adjoint(t) @ (adjoint(p) @ x)
    return pulled + p @ (adjoint(p) @ (adjoint(t) @ (b - a @ x)) - t @ x - a @ pulled)


def _refined_fit(a, b, rcond):
    """The second step wins back the digits that a product with the pseudo-inverse loses."""
    p = PINV(a, rcond)
    x = p @ b
    return x + p @ (b - a @ x)


FIT: Op = Op(
    "rt.least_squares",
    rt.least_squares,
    lambda a, b, rcond: same_type(b),
    lambda facts, a, b, rcond: (facts.shape(a)[1], *facts.shape(b)[1:]),
    jvp=(
        _fit_by_matrix,
        lambda t, x, a, b, rcond: PINV(a, rcond) @ t,
        lambda t, x, a, b, rcond: np.zeros_like(x),
    ),
    expand=_refined_fit,
)


@defines(np.linalg.lstsq)
def lstsq(a, b, rcond=None):
    a, b = matrices(a), inexact(b)
    a, b = np.asarray(a, np.result_type(a, b)), np.asarray(b, np.result_type(a, b))
    m, n = a.shape
    eps = np.finfo(a.dtype).eps
    if rcond is None:
        rcond = max(m, n) * eps
        x = FIT(a, b, rcond)
    else:
        rcond = rcond if 0 < rcond < 1 else eps
        x = FIT(_truncated(a, rcond), b, rcond)
    s = np.linalg.svdvals(a)
    rank = np.sum(s > rcond * s[:1], dtype=np.int32)
    residuals = np.atleast_1d(np.sum(squared(b - a @ x), axis=0))
    return x, residuals[: len(residuals) * int((rank == n) & (m > n))], rank, s


@defines(np.linalg.matrix_power, aliasing=True)  # the first power is the matrix itself
def matrix_power(a, n):
    a = np.asarray(a)
    if a.shape[-2] != a.shape[-1]:
        raise np.linalg.LinAlgError("Last 2 dimensions of the array must be square")
    if is_static(n):
        return _fixed_power(np.linalg.inv(a) if n < 0 else a, abs(n))
    if n == 1:
        return a
    if n < 0:
        a, n = np.linalg.inv(a), -n
    power = _fixed_power(a, 0)
    while n > 0:
        if n % 2:
            power = power @ a
        n = n // 2
        if n > 0:
            a = a @ a
    return power


def _fixed_power(a, n):
    if n == 0:
        return np.full(a.shape, np.eye(a.shape[-1], dtype=a.dtype))
    if n == 1:
        return a
    half = _fixed_power(a, n // 2)
    return half @ half @ a if n % 2 else half @ half


@defines(np.linalg.tensorinv)
def tensorinv(a, ind=2):
    a, ind = np.asarray(a), static(ind)
    flat = a.reshape(math.prod(a.shape[ind:]), -1)
    return np.linalg.inv(flat).reshape((*a.shape[ind:], *a.shape[:ind]))


@defines(np.linalg.tensorsolve)
def tensorsolve(a, b, axes=None):
    a, b = np.asarray(a), np.asarray(b)
    if axes is not None:
        a = np.moveaxis(a, axes, tuple(range(-len(axes_of(axes, a.ndim)), 0)))
    return np.linalg.solve(a.reshape(b.size, -1), b.ravel()).reshape(a.shape[b.ndim :])
