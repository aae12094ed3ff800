"""Running sums and products, and products over axes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import transpile_runtime as rt
from transpile.ir import Array, Op, array_type
from transpile.ir.types import promote
from transpile.ops.common import (
    batched,
    cast,
    flat_axis,
    is_foreign,
    keep_axes,
    merge_axes,
    same_shape,
    same_type,
    shifted,
    with_size,
)
from transpile.ops.elementwise import CAST, TIMES
from transpile.ops.reductions import SUM, reduce, reduction, spread
from transpile.ops.registry import OPS, compile_time, defines, is_static, static
from transpile.ops.shapes import BROADCAST_TO, along, axes_of


def backwards(a, axis):
    return a[along(axis, slice(None, None, -1))]


def head(a, axis):
    """All but the last element."""
    return a[along(axis, slice(None, -1))]


def tail(a, axis):
    """All but the first element."""
    return a[along(axis, slice(1, None))]


def _recurrence_loop(factor, term, axis):
    y = np.array(term, np.result_type(factor, term))
    for i in range(1, y.shape[axis]):
        y[along(axis, i)] += TIMES(factor[along(axis, i - 1)], y[along(axis, i - 1)])
    return y


def _by_factor(t, out, factor, term, axis):
    step = np.zeros(out.shape, out.dtype)
    step[along(axis, slice(1, None))] = t * head(out, axis)
    return RECURRENCE(factor, step, axis=axis)


def _term_cotangent(g, out, factor, term, axis):
    return backwards(RECURRENCE(backwards(factor, axis), backwards(g, axis), axis=axis), axis)


def _factor_cotangent(g, out, factor, term, axis):
    return tail(_term_cotangent(g, out, factor, term, axis), axis) * head(out, axis)


def _recurrence_batch(mapped, factor, term, axis):
    size = len(factor if mapped[0] else term)
    factor, term = batched(mapped[0], factor, size), batched(mapped[1], term, size)
    return RECURRENCE(factor, term, axis=shifted(axis))


# y[0] = term[0], and y[i] = factor[i - 1] * y[i - 1] + term[i]. The derivative of a scan is one.
RECURRENCE: Op = Op(
    "rt.recurrence",
    rt.recurrence,
    lambda factor, term, axis: Array(
        promote(array_type(factor), array_type(term)), array_type(term).rank
    ),
    lambda facts, factor, term, axis: facts.shape(term),
    jvp=(_by_factor, lambda t, out, factor, term, axis: RECURRENCE(factor, t, axis=axis)),
    vjp=(_factor_cotangent, _term_cotangent),
    batch=_recurrence_batch,
    expand=_recurrence_loop,
)


def scan(name: str, function: Callable[..., Any], ufunc: np.ufunc) -> Op:
    """The op of `function(a, axis=axis)`, which applies a ufunc from left to right."""
    partials: Any = OPS[ufunc].partials
    selects = bool(OPS[ufunc].discards)

    @compile_time
    def result_dtype(dtype: Any) -> Any:
        return None if dtype is None else function(np.ones(1, dtype), axis=0).dtype

    def infer(a: Any, axis: int) -> Array:
        return Array(result_dtype(array_type(a).dtype), array_type(a).rank)

    def slopes(out, a, axis):
        before = head(out, axis)
        carried, entering = partials(before, tail(a, axis), tail(out, axis))
        weight = np.ones(out.shape, out.dtype)
        weight[along(axis, slice(1, None))] = entering
        return BROADCAST_TO(CAST(carried, out.dtype), before.shape), weight

    def jvp(t, out, a, axis):
        factor, weight = slopes(out, a, axis)
        return RECURRENCE(factor, TIMES(weight, t) if selects else weight * t, axis=axis)

    def vjp(g, out, a, axis):
        factor, weight = slopes(out, a, axis)
        return TIMES(weight, _term_cotangent(g, out, factor, a, axis))

    def expand(a, axis):
        out = np.array(a, result_dtype(a.dtype))
        for i in range(1, a.shape[axis]):
            out[along(axis, i)] = ufunc(out[along(axis, i - 1)], out[along(axis, i)])
        return out

    op = Op(name, function, infer, same_shape, discards=OPS[ufunc].discards[:1], expand=expand)
    op.batch = lambda mapped, a, axis: op(a, axis=shifted(axis))
    if partials is None:
        op.constant = True
    else:
        op.jvp, op.vjp = (jvp,), (vjp,)
    return op


CUMPROD = scan("np.cumprod", np.cumprod, np.multiply)
CUMSUM = scan("np.cumsum", np.cumsum, np.add)
CUMPROD.along_axis = CUMSUM.along_axis = True
CUMSUM.linear, CUMSUM.jvp = (0,), None
CUMSUM.vjp = (lambda g, out, a, axis: backwards(CUMSUM(backwards(g, axis), axis=axis), axis),)


def _define_running(op: Op, identity: int, plain: Any, skipping: Any, standard: Any) -> None:
    @defines(plain)
    def running(a, axis=None, dtype=None):
        a, axis = flat_axis(np.asarray(a, dtype), axis)
        return cast(op(a, axis=axis), dtype)

    @defines(skipping)
    def running_without_nan(a, axis=None, dtype=None):
        a = np.asarray(a)
        a = a if is_foreign(a) else np.where(np.isnan(a), a.dtype.type(identity), a)
        return running(a, axis, dtype)

    def cumulative(x, /, *, axis=None, dtype=None, include_initial=False):
        if axis is None and np.ndim(x) > 1:
            raise ValueError("For arrays which have more than one dimension axis is required.")
        out = running(x, axis, dtype)
        if not static(include_initial):
            return out
        axis = 0 if axis is None else axis
        return np.concatenate(
            [np.full(with_size(out.shape, axis, 1), identity, out.dtype), out], axis
        )

    if standard is not None:
        defines(standard)(cumulative)


_define_running(CUMSUM, 0, np.cumsum, np.nancumsum, getattr(np, "cumulative_sum", None))
_define_running(CUMPROD, 1, np.cumprod, np.nancumprod, getattr(np, "cumulative_prod", None))


def _ungrouped(rows, a, axes):
    """The reverse of `merge_axes`."""
    apart = rows.reshape((*rows.shape[:-1], *[a.shape[k] for k in axes]))
    return np.moveaxis(apart, tuple(range(-len(axes), 0)), axes)


def _before(rows):
    product = np.ones(rows.shape, rows.dtype)
    product[..., 1:] = CUMPROD(rows[..., :-1], axis=-1)
    return product


def _before_tangent(t, rows):
    entering = np.zeros(rows.shape, np.result_type(t, rows))
    entering[..., 1:] = (t * _before(rows))[..., :-1]
    return RECURRENCE(rows[..., :-1], entering, axis=-1)


def _others(a, axis=None):
    rows = merge_axes(a, axis)
    return _ungrouped(_before(rows) * _before(rows[..., ::-1])[..., ::-1], a, axes_of(axis, a.ndim))


def _others_rule(t, out, a, axis=None):
    """It serves both modes, since a Hessian is symmetric."""
    rows, t = merge_axes(a, axis), merge_axes(t, axis)
    left = _before_tangent(t, rows) * _before(rows[..., ::-1])[..., ::-1]
    right = _before_tangent(t[..., ::-1], rows[..., ::-1])[..., ::-1] * _before(rows)
    return _ungrouped(left + right, a, axes_of(axis, a.ndim))


# For each element, the product of all the others. It needs no division, so zeros do no harm.
OTHERS: Op = Op(
    "rt.product_of_others",
    rt.product_of_others,
    same_type,
    same_shape,
    batch=lambda mapped, a, axis=None: OTHERS(
        a, axis=tuple([k + 1 for k in axes_of(axis, a.ndim - 1)])
    ),
    jvp=(_others_rule,),
    vjp=(_others_rule,),
    expand=_others,
)


def _prod_tangent(t, out, a, axis=None, keepdims=False):
    return SUM(t * OTHERS(a, axis=axis), axis=axis, keepdims=keepdims)


def _prod_cotangent(g, out, a, axis=None, keepdims=False):
    return spread(g, axis, keepdims) * OTHERS(a, axis=axis)


def _prod_loop(a, axis=None, keepdims=False):
    rows = merge_axes(a, axis)
    product = np.ones(rows.shape[:-1], np.sum(rows).dtype)[()]
    for i in range(rows.shape[-1]):
        product = product * rows[..., i]
    return keep_axes(product, a, axis, keepdims)


PROD = reduction(
    np.prod, jvp=(_prod_tangent,), vjp=(_prod_cotangent,), factors=(0,), expand=_prod_loop
)


@defines(np.prod)
def prod(a, axis=None, dtype=None, *, keepdims=False, initial=None, where=True):
    a = np.asarray(a, dtype)
    kept = a if is_static(where) and where is True else np.where(where, a, a.dtype.type(1))
    product = cast(reduce(PROD, kept, axis, keepdims), dtype)
    return product if initial is None else product * CAST(initial, product.dtype)
