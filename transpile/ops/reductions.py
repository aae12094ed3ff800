"""Sums, extremes and tests over axes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import transpile_runtime as rt
from transpile.ir import Array, Op, array_type
from transpile.ops.elementwise import CAST
from transpile.ops.registry import defines, is_static, static, unsupported
from transpile.ops.shapes import BROADCAST_TO, axes_of, axis_of

_BY_ROWS: dict[Callable[..., Any], Callable[..., Any]] = {
    np.sum: rt.sum_rows,
    np.prod: rt.prod_rows,
    np.max: rt.max_rows,
    np.min: rt.min_rows,
    np.any: rt.any_rows,
    np.all: rt.all_rows,
    np.argmax: rt.argmax_rows,
    np.argmin: rt.argmin_rows,
}


def reduction(function: Callable[..., Any], **rules: Any) -> Op:
    """The op of `function(a, axis=None, keepdims=False)`."""

    def infer(a: Any, axis: Any = None, keepdims: bool = False) -> Array:
        kind = array_type(a)
        dtype = None if kind.dtype is None else function(np.ones(1, kind.dtype)).dtype
        if keepdims or (axis is not None and kind.rank is None):
            return Array(dtype, kind.rank)
        return Array(
            dtype, 0 if axis is None else (kind.rank or 0) - len(axes_of(axis, kind.rank or 0))
        )

    def shape(facts: Any, a: Any, axis: Any = None, keepdims: bool = False) -> Any:
        given = facts.shape(a)
        axes = axes_of(axis, len(given))
        return tuple(
            1 if k in axes else n for k, n in enumerate(given) if keepdims or k not in axes
        )

    def batch(mapped: Any, a: Any, axis: Any = None, keepdims: bool = False) -> Any:
        axes = tuple(k + 1 for k in axes_of(axis, a.ndim - 1))
        return op(a, axis=axes[0] if len(axes) == 1 else axes, keepdims=keepdims)

    rules.setdefault("batch", batch)
    rules.setdefault("by_rows", _BY_ROWS.get(function))
    op = Op(f"np.{function.__name__}", function, infer, shape, **rules)
    return op


def spread(g: Any, axis: Any, keepdims: bool) -> Any:
    """A reduced array, with the axes that it needs to broadcast against the whole."""
    return g if keepdims or axis is None else np.expand_dims(g, axis)


def count(a: Any, axis: Any) -> Any:
    """How many elements go into each result of a reduction."""
    if axis is None:
        return a.size
    return math.prod(a.shape[k] for k in (axis if isinstance(axis, tuple) else (axis,)))


def _sum_cotangent(g: Any, out: Any, a: Any, axis: Any = None, keepdims: bool = False) -> Any:
    return BROADCAST_TO(spread(g, axis, keepdims), a.shape)


SUM = reduction(np.sum, linear=(0,), vjp=(_sum_cotangent,))


def _compensated_sum(a: Any) -> Any:
    """Each rounding error is found exactly, and those are summed with the same care."""
    total = error = residue = np.float64(0)
    for term in a:
        total, lost = _two_sum(total, term)
        error, lost = _two_sum(error, lost)
        residue = residue + lost
    return total + error + residue if np.isfinite(total) else total


def _two_sum(a: Any, b: Any) -> Any:
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


# `math.fsum` along the last axis.
FSUM: Op = Op(
    "rt.fsum",
    rt.fsum,
    lambda a: Array(np.dtype(float), (array_type(a).rank or 1) - 1),
    lambda facts, a: facts.shape(a)[:-1],
    jvp=(lambda t, out, a: SUM(t, axis=-1),),
    vjp=(lambda g, out, a: _sum_cotangent(g, out, a, -1),),
    batch=lambda mapped, a: FSUM(a),
    expand=lambda a: _compensated_sum(a) if a.ndim == 1 else FSUM(a),
)


def _extreme_tangent(t: Any, out: Any, a: Any, axis: Any = None, keepdims: bool = False) -> Any:
    ties = a == spread(out, axis, keepdims)
    total = SUM(np.where(ties, t, 0), axis=axis, keepdims=keepdims)
    return total / CAST(SUM(ties, axis=axis, keepdims=keepdims), out.dtype)


def _extreme_cotangent(g: Any, out: Any, a: Any, axis: Any = None, keepdims: bool = False) -> Any:
    ties = a == spread(out, axis, keepdims)
    share = g / CAST(SUM(ties, axis=axis, keepdims=keepdims), out.dtype)
    return np.where(ties, spread(share, axis, keepdims), 0)


AMAX, AMIN = (
    reduction(f, jvp=(_extreme_tangent,), vjp=(_extreme_cotangent,), discards=(0,))
    for f in (np.max, np.min)
)
ANY, ALL = (reduction(f, constant=True) for f in (np.any, np.all))


def _position(function: Callable[..., Any]) -> Op:
    def batch(mapped: Any, a: Any, axis: Any = None, keepdims: bool = False) -> Any:
        if axis is not None:
            return op(a, axis=axis_of(axis, a.ndim - 1) + 1, keepdims=keepdims)
        found = op(a.reshape(len(a), math.prod(a.shape[1:])), axis=1)
        return found[:, *[None] * (a.ndim - 1)] if keepdims else found

    op = reduction(function, constant=True, batch=batch)
    return op


ARGMAX, ARGMIN = _position(np.argmax), _position(np.argmin)


def reduce(op: Op, a: Any, axis: Any, keepdims: Any) -> Any:
    a, axis = np.asarray(a), static(axis)
    axis = int(axis) if isinstance(axis, np.integer) else axis
    if axis in (0, -1) and is_static(a.ndim) and a.ndim == 0:
        axis = None
    return op(a, axis=axis, keepdims=bool(static(keepdims)))


@defines(np.sum)
def sum_(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: Any = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    a = np.asarray(a, dtype)
    total = reduce(SUM, a if where is True else np.where(where, a, a.dtype.type(0)), axis, keepdims)
    total = total if dtype is None else CAST(total, np.dtype(dtype))
    return total if initial is None else total + CAST(initial, total.dtype)


@defines(np.mean)
def mean(
    a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False, where: Any = True
) -> Any:
    a, axis = np.asarray(a, dtype), static(axis)
    if is_static(a.dtype) and a.dtype.kind in "iu":  # a sum of integers could wrap
        if dtype is not None:
            unsupported("a mean in integers is not supported.", "Leave out `dtype`.")
        return mean(a, axis, float, keepdims=keepdims, where=where)
    if is_static(a.dtype) and a.dtype.itemsize == 2 and a.dtype.kind in "fV":
        return CAST(mean(a, axis, np.float32, keepdims=keepdims, where=where), a.dtype)
    total = sum_(a, axis, keepdims=keepdims, where=where)
    if where is True:
        return total / count(a, axis)
    return total / sum_(np.broadcast_to(where, a.shape), axis, total.dtype, keepdims=keepdims)


def _extreme(op: Op, pairwise: Any) -> Callable[..., Any]:
    def extreme(
        a: Any, axis: Any = None, *, keepdims: Any = False, initial: Any = None, where: Any = True
    ) -> Any:
        if initial is None:
            if where is not True:
                raise ValueError("a maximum or minimum with `where` needs `initial`")
            return reduce(op, a, axis, keepdims)
        a = np.asarray(a)
        start = CAST(initial, a.dtype)
        if count(a, static(axis)) == 0:
            return start + CAST(reduce(SUM, a, axis, keepdims), a.dtype)
        kept = a if where is True else np.where(where, a, start)
        return pairwise(reduce(op, kept, axis, keepdims), start)

    return extreme


defines(np.max, np.amax)(_extreme(AMAX, np.maximum))
defines(np.min, np.amin)(_extreme(AMIN, np.minimum))


@defines(np.any)
def any_(a: Any, axis: Any = None, *, keepdims: Any = False, where: Any = True) -> Any:
    return reduce(ANY, a if where is True else np.logical_and(a, where), axis, keepdims)


@defines(np.all)
def all_(a: Any, axis: Any = None, *, keepdims: Any = False, where: Any = True) -> Any:
    return reduce(ALL, a if where is True else np.where(where, a, True), axis, keepdims)


@defines(np.argmax)
def argmax(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return reduce(ARGMAX, a, axis, keepdims)


@defines(np.argmin)
def argmin(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return reduce(ARGMIN, a, axis, keepdims)
