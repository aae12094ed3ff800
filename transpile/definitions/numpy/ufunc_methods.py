"""The methods of ufuncs: `reduce`, `accumulate`, `outer`, `at` and `reduceat`."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

import transpile_runtime as rt
from transpile.definitions.numpy.scans import CUMPROD, CUMSUM, scan
from transpile.ir import Op
from transpile.ops.common import (
    batched,
    cast,
    keep_axes,
    kind,
    merge_axes,
    same_shape,
    same_type,
    with_size,
)
from transpile.ops.elementwise import CAST, operand
from transpile.ops.indexing import ADD_AT
from transpile.ops.registry import OPS, UFUNC_METHODS, compile_time, static, unsupported
from transpile.ops.shapes import along, axis_of
from transpile.packages import package_of

_REDUCTIONS: dict[Any, Any] = {
    np.add: np.sum,
    np.multiply: np.prod,
    np.maximum: np.max,
    np.minimum: np.min,
}


@compile_time
def _reduction_of(ufunc: np.ufunc) -> Any:
    return _REDUCTIONS.get(ufunc)


@cache
def _scan(ufunc: np.ufunc) -> Op:
    known: dict[Any, Op] = {np.add: CUMSUM, np.multiply: CUMPROD}
    return known.get(ufunc) or scan(f"{OPS[ufunc].name}.accumulate", ufunc.accumulate, ufunc)


@compile_time
def _scan_of(ufunc: np.ufunc) -> Op | None:
    op = OPS.get(ufunc)
    if op is None or ufunc.nin != 2 or ufunc.nout != 1:
        return None
    whole = all(kind(signature[-1]) in "bi" for signature in ufunc.types if signature[-1] in "?ld")
    return (
        _scan(ufunc)
        if op.partials or op.constant or (whole and package_of(ufunc) == "numpy")
        else None
    )


@compile_time
def _identity(ufunc: np.ufunc) -> Any:
    return ufunc.identity


def accumulate(ufunc, array, axis=0, dtype=None):
    op, a = _scan_of(ufunc), np.asarray(array, dtype)
    if op is None:
        unsupported("this ufunc cannot be accumulated or reduced.", "Write the loop out.")
    return cast(op(a, axis=axis_of(axis, a.ndim)), dtype)


def reduce(ufunc, array, axis=0, dtype=None, *, keepdims=False, initial=None, where=True):
    a = np.asarray(array, dtype)
    axis = None if a.ndim == 0 else static(axis)
    function = _reduction_of(ufunc)
    if function is not None:
        if initial is None:
            return cast(function(a, axis, keepdims=keepdims, where=where), dtype)
        return cast(function(a, axis, keepdims=keepdims, initial=initial, where=where), dtype)
    if initial is None and (ufunc is np.logical_and or ufunc is np.logical_or):
        test = np.all if ufunc is np.logical_and else np.any
        return cast(test(a, axis, keepdims=keepdims, where=where), dtype)
    if where is not True:
        if _identity(ufunc) is None:
            unsupported("`where` needs a ufunc with an identity.", "Select the elements first.")
        a = np.where(where, a, CAST(_identity(ufunc), a.dtype))
    rows = merge_axes(a, axis)
    start = _identity(ufunc) if initial is None else initial
    if start is not None:
        rows = np.concatenate(
            [np.full(with_size(rows.shape, -1, 1), CAST(start, a.dtype)), rows], -1
        )
    elif rows.shape[-1] == 0:
        raise ValueError("zero-size array to reduction operation which has no identity")
    return keep_axes(accumulate(ufunc, rows, -1, dtype)[..., -1][()], a, axis, keepdims)


def outer(ufunc, a, b, /, *, dtype=None):
    a, b = np.asarray(a, dtype), np.asarray(b, dtype)
    return ufunc(a[..., *[None] * b.ndim], b)


def _as_index(indices):
    parts = indices if isinstance(indices, tuple) else (indices,)
    return tuple([operand(part) for part in parts])


def add_at(a, indices, values):
    a[...] = ADD_AT(a, _as_index(indices), values)


def _one_by_one(ufunc, a, places, values):
    a = np.copy(a)
    for i in range(len(places)):
        a[places[i]] = ufunc(a[places[i]]) if values is None else ufunc(a[places[i]], values[i])
    return a


def _extreme_at(ufunc: np.ufunc, function: Any) -> Op:
    """The op of `ufunc.at` on vectors, for the maximum or the minimum. Ties share evenly."""

    def ties(out, a, places, values):
        count = CAST(a == out, out.dtype)
        add_at(count, places, values == out[places])
        return count

    def by_values(t, out, a, places, values):
        total = np.zeros_like(out)
        add_at(total, places, np.where(values == out[places], t, 0))
        return total / ties(out, a, places, values)

    def batch(mapped, *args):
        size = len(args[mapped.index(True)])
        a, places, values = [batched(m, x, size) for m, x in zip(mapped, args)]
        places = places + a.shape[1] * np.arange(size)[:, None]
        return op(a.ravel(), places.ravel(), values.ravel()).reshape(a.shape)

    op: Op = Op(
        f"rt.{function.__name__}",
        function,
        same_type,
        same_shape,
        jvp=(
            lambda t, out, a, *rest: np.where(a == out, t, 0) / ties(out, a, *rest),
            None,
            by_values,
        ),
        discards=(0, 2),
        batch=batch,
        expand=lambda *args: _one_by_one(ufunc, *args),
    )
    return op


MAXIMUM_AT = _extreme_at(np.maximum, rt.maximum_at)
MINIMUM_AT = _extreme_at(np.minimum, rt.minimum_at)


def at(ufunc, a, indices, b=None, /):
    if ufunc is np.add or ufunc is np.subtract:
        add_at(a, indices, operand(b) if ufunc is np.add else -operand(b))
        return
    places = np.arange(a.size).reshape(a.shape)[_as_index(indices)]
    values = None if b is None else np.broadcast_to(b, places.shape).ravel()
    if ufunc is np.maximum or ufunc is np.minimum:
        op = MAXIMUM_AT if ufunc is np.maximum else MINIMUM_AT
        a[...] = op(a.ravel(), np.ravel(places), CAST(values, a.dtype)).reshape(a.shape)
    else:
        a[...] = _one_by_one(ufunc, a.ravel(), np.ravel(places), values).reshape(a.shape)


def reduceat(ufunc, array, indices, axis=0, dtype=None):
    a, starts = np.asarray(array, dtype), np.asarray(indices)
    axis = axis_of(axis, a.ndim)
    if np.any((starts < 0) | (starts >= a.shape[axis])):
        raise IndexError("index out-of-bounds in reduceat")
    stops = np.maximum(np.append(starts[1:], a.shape[axis]), starts + 1)
    made = reduce(ufunc, np.ones(1, a.dtype), 0, dtype).dtype
    out = np.zeros(with_size(a.shape, axis, len(starts)), made)
    if ufunc is np.add:
        lengths = stops - starts
        segment = np.repeat(np.arange(len(starts)), lengths)
        source = np.arange(len(segment)) + (stops - np.cumsum(lengths))[segment]
        add_at(out, along(axis, segment), a[along(axis, source)])
    else:
        for i in range(len(starts)):
            out[along(axis, i)] = reduce(ufunc, a[along(axis, slice(starts[i], stops[i]))], axis)
    return out


UFUNC_METHODS.update(reduce=reduce, accumulate=accumulate, outer=outer, at=at, reduceat=reduceat)
