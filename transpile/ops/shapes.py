"""Sizes, views that rearrange an array, broadcasting, and joins."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

import transpile_runtime as rt
from transpile.ir import Array, Op, Opaque, Var, array_type, sizes, type_of
from transpile.ir.types import INT, promote
from transpile.ops.elementwise import CAST
from transpile.ops.registry import (
    ATTRIBUTES,
    compile_time,
    defines,
    is_discontiguous,
    is_in_c_order,
    is_static,
    method,
    static,
    unsupported,
)

# A *shape operand* is a tuple of integers, or a variable from `SHAPE` where the rank is unknown.

# dim(x, axis): a size of an array, or with axis 0 the length of a list.
DIM = Op(
    "dim",
    lambda x, axis: np.shape(x)[axis] if axis else len(x),
    lambda x, axis: INT,
    value=lambda facts, x, axis: (facts.shape(x) or {axis: None})[axis],
    constant=True,
)
SHAPE = Op("np.shape", np.shape, lambda x: Opaque(tuple), constant=True)
# The size of an axis where two meet.
BROADCAST_SIZE = Op(
    "rt.broadcast_size",
    rt.broadcast_size,
    lambda m, n: INT,
    value=lambda facts, m, n: facts.meet(facts.value(m), facts.value(n)),
    constant=True,
    expand=lambda m, n: n if m == 1 else m,
)
# slice_length(n, start, stop, step)
SLICE_LENGTH = Op(
    "rt.slice_length",
    rt.slice_length,
    lambda *args: INT,
    value=lambda facts, *args: sizes.slice_length(*map(facts.value, args)),
    constant=True,
)


@compile_time
def axis_of(axis: int, rank: int) -> int:
    return normalize_axis_index(axis, rank)


@compile_time
def axes_of(axis: Any, rank: int) -> tuple[int, ...]:
    """The axes, counted from 0. `None` means all."""
    return tuple(range(rank)) if axis is None else normalize_axis_tuple(axis, rank)


def as_shape(shape: Any) -> Any:
    """A user's shape as a shape operand."""
    return tuple(shape) if isinstance(shape, tuple | list) or np.ndim(shape) else (shape,)


def _with_shape(x: Any, shape: Any) -> Array:
    return Array(array_type(x).dtype, None if type(shape) is Var else len(shape))


def _given_shape(facts: Any, x: Any, shape: Any) -> Any:
    return tuple(map(facts.value, shape))


def _reshaped(facts: Any, x: Any, shape: Any) -> Any:
    total, wanted = math.prod(facts.shape(x)), [facts.value(n) for n in shape]
    if None in wanted:
        return (None,) * len(wanted)
    if -1 in wanted:
        rest = math.prod(n for n in wanted if n != -1)
        return tuple(sizes.exact_quotient(total, rest) if n == -1 else n for n in wanted)
    facts.equate(total, math.prod(wanted))
    # A size that is known only at run time may be -1.
    return tuple(n if sizes.never_negative(n) else None for n in wanted)


def _reshape_batch(mapped: Any, x: Any, shape: Any) -> Any:
    total, rest = math.prod(x.shape[1:]), -math.prod(shape)
    return RESHAPE(x, (len(x), *[total // rest if n == -1 else n for n in shape]))


RESHAPE: Op = Op(
    "np.reshape",
    np.reshape,
    _with_shape,
    _reshaped,
    linear=(0,),
    vjp=(lambda g, out, x, shape: RESHAPE(g, x.shape),),
    batch=_reshape_batch,
    view=True,
    put=lambda x, new, shape: RESHAPE(new, x.shape),
)


@compile_time
def _inverse(axes: tuple[int, ...] | None) -> tuple[int, ...] | None:
    return None if axes is None else tuple(map(axes.index, range(len(axes))))


# transpose(x, axes). The axes count from 0, and are `None` only where the rank is unknown.
TRANSPOSE: Op = Op(
    "np.transpose",
    np.transpose,
    lambda x, axes: Array(array_type(x).dtype, None if axes is None else len(axes)),
    lambda facts, x, axes: tuple(facts.shape(x)[k] for k in axes),
    linear=(0,),
    vjp=(lambda g, out, x, axes: TRANSPOSE(g, _inverse(axes)),),
    batch=lambda mapped, x, axes: TRANSPOSE(x, (0, *[k + 1 for k in axes])),
    view=True,
    put=lambda x, new, axes: TRANSPOSE(new, _inverse(axes)),
)
# For arrays of unknown rank; others are indexed with `None`.
EXPAND_DIMS = Op(
    "np.expand_dims",
    np.expand_dims,
    lambda x, axis: Array(array_type(x).dtype, None),
    linear=(0,),
    vjp=(lambda g, out, x, axis: RESHAPE(g, x.shape),),
    view=True,
    put=lambda x, new, axis: RESHAPE(new, x.shape),
)


def _broadcast_batch(mapped: Any, x: Any, shape: Any) -> Any:
    return BROADCAST_TO(x[:, *[None] * (len(shape) + 1 - x.ndim)], (len(x), *shape))


def _unbroadcast_batch(mapped: Any, x: Any, shape: Any) -> Any:
    if x.ndim - 1 > len(shape):
        x = np.sum(x, axis=tuple(range(1, x.ndim - len(shape))))
    return UNBROADCAST(x, (len(x), *shape))


# Of a number this is a new array, which is how `np.zeros` and `np.full` are written.
BROADCAST_TO = Op(
    "np.broadcast_to",
    np.broadcast_to,
    _with_shape,
    _given_shape,
    linear=(0,),
    vjp=(lambda g, out, x, shape: UNBROADCAST(g, x.shape),),
    batch=_broadcast_batch,
    view=True,
)
# The sum of x over the axes along which an array of this shape would be broadcast to it.
UNBROADCAST: Op = Op(
    "rt.unbroadcast",
    rt.unbroadcast,
    _with_shape,
    _given_shape,
    linear=(0,),
    vjp=(lambda g, out, x, shape: BROADCAST_TO(g, x.shape),),
    batch=_unbroadcast_batch,
    view=True,
)


def _identity(name: str, **rules: Any) -> Op:
    return Op(
        name,
        rt.copy,
        type_of,
        lambda facts, x: facts.shape(x),
        lambda facts, x: facts.value(x),
        linear=(0,),
        vjp=(lambda g, out, x: g,),
        expand=lambda x: x,
        **rules,
    )


# The same value under a new name. The simplifier drops these, since in the IR nothing changes an
# array; the backend adds its own, which are real copies.
COPY = _identity("copy")
# The same value, hidden from the simplifier, so that what is computed from it is computed again.
BARRIER = _identity("barrier", view=True)
# like(x, shape, name): x, which must have that shape.
LIKE: Op = Op(
    "rt.like",
    rt.like,
    lambda x, shape, name: _with_shape(x, shape),
    lambda facts, x, shape, name: _given_shape(facts, x, shape),
    linear=(0,),
    vjp=(lambda g, out, x, shape, name: g,),
    batch=lambda mapped, x, shape, name: LIKE(x, (len(x), *shape), name),
    view=True,
)


def _joined_type(arrays: Any, axis: int, new_axes: int) -> Array:
    types = [array_type(a) for a in arrays]
    ranks = {t.rank for t in types if t.rank is not None}
    if len(ranks) > 1:
        raise ValueError("all the input arrays must have same number of dimensions")
    dtype = promote(*(Array(t.dtype, 0) for t in types))
    return Array(dtype, ranks.pop() + new_axes if ranks else None)


def _common(facts: Any, shapes: Any, skip: int | None = None) -> list[Any]:
    common = list(shapes[0])
    for shape in shapes[1:]:
        common = [m if k == skip else facts.equate(m, shape[k]) for k, m in enumerate(common)]
    return common


def _stacked(facts: Any, arrays: Any, axis: int = 0) -> Any:
    shape = _common(facts, [facts.shape(a) for a in arrays])
    shape.insert(axis % (len(shape) + 1), len(arrays))
    return tuple(shape)


def _concatenated(facts: Any, arrays: Any, axis: int = 0) -> Any:
    shapes = [facts.shape(a) for a in arrays]
    shape = _common(facts, shapes, axis % len(shapes[0]))
    shape[axis] = sum(s[axis] for s in shapes)
    return tuple(shape)


def along(axis: int, index: Any) -> Any:
    """An index that applies to one axis."""
    if axis < 0:
        return (..., index, *[slice(None)] * (-axis - 1))
    return (*[slice(None)] * axis, index)


def _split(g: Any, out: Any, arrays: Any, axis: int = 0) -> Any:
    pieces, start = [], 0
    for a in arrays[:-1]:
        pieces.append(g[along(axis, slice(start, start + a.shape[axis]))])
        start = start + a.shape[axis]
    return [*pieces, g[along(axis, slice(start, None))]]


def _all_mapped(mapped: Any, arrays: Any) -> Any:
    size = len(arrays[mapped.index(True)])
    return [a if m else BROADCAST_TO(a, (size, *np.shape(a))) for m, a in zip(mapped, arrays)]


def _shifted(axis: int) -> int:
    return axis if axis < 0 else axis + 1


STACK: Op = Op(
    "np.stack",
    np.stack,
    lambda arrays, axis=0: _joined_type(arrays, axis, 1),
    _stacked,
    linear=(0,),
    vjp=(lambda g, out, arrays, axis=0: [g[along(axis, k)] for k in range(len(arrays))],),
    batch=lambda mapped, arrays, axis=0: STACK(_all_mapped(mapped[0], arrays), axis=_shifted(axis)),
)
CONCATENATE: Op = Op(
    "np.concatenate",
    np.concatenate,
    lambda arrays, axis=0: _joined_type(arrays, axis, 0),
    _concatenated,
    linear=(0,),
    vjp=(_split,),
    batch=lambda mapped, arrays, axis=0: CONCATENATE(
        _all_mapped(mapped[0], arrays), axis=_shifted(axis)
    ),
)


@defines(np.shape)
def shape_of(a: Any) -> Any:
    return np.asarray(a).shape


@defines(np.ndim)
def ndim(a: Any) -> Any:
    return np.asarray(a).ndim


@defines(np.size)
def size(a: Any, axis: Any = None) -> Any:
    if isinstance(axis, tuple):
        return math.prod([np.shape(a)[k] for k in static(axis)])
    return np.asarray(a).size if axis is None else np.shape(a)[static(axis)]


@defines(np.reshape, aliasing=True)
def reshape(a: Any, shape: Any = None, order: Any = "C", *, newshape: Any = None) -> Any:
    a, shape = np.asarray(a), as_shape(newshape if shape is None else shape)
    if static(order) == "F":
        return RESHAPE(a.T, shape[::-1]).T
    is_run = is_static(a.ndim) and a.ndim <= 1 and len(shape) == 1
    if order != "C" and not is_run and not is_in_c_order(a):
        unsupported(f"order={order!r} depends on the layout in memory.", "Pass 'C' or 'F'.")
    is_same = is_run and a.ndim == 1 and is_static(shape[0]) and shape[0] == -1
    return a[:] if is_same else RESHAPE(a, shape)


@method("reshape")
def reshape_method(a: Any, *shape: Any, order: Any = "C") -> Any:
    return reshape(a, shape[0] if len(shape) == 1 else shape, order)


@defines(np.ravel, aliasing=True)
def ravel(a: Any, order: Any = "C") -> Any:
    is_vector = is_static(np.ndim(a)) and np.ndim(a) == 1
    flat = RESHAPE(np.asarray(a), (-1,)) if is_vector else reshape(a, -1, order)
    return np.copy(flat) if order == "C" and is_discontiguous(a) else flat


@method("flatten")
def flatten(a: Any, order: Any = "C") -> Any:
    return np.copy(reshape(a, -1, order))


@defines(np.transpose, np.permute_dims, aliasing=True)
def transpose(a: Any, axes: Any = None) -> Any:
    a = np.asarray(a)
    if axes is None and not is_static(a.ndim):
        return TRANSPOSE(a, None)
    order = axes_of(None, a.ndim)[::-1] if axes is None else axes_of(axes, a.ndim)
    if len(order) != a.ndim:
        raise ValueError("axes don't match array")
    return a if order == axes_of(None, a.ndim) else TRANSPOSE(a, order)


@method("transpose")
def transpose_method(a: Any, *axes: Any) -> Any:
    return transpose(a, None if not axes else axes[0] if len(axes) == 1 else axes)


@compile_time
def _moved(source: Any, destination: Any, rank: int) -> tuple[int, ...]:
    source, destination = axes_of(source, rank), axes_of(destination, rank)
    order = [k for k in range(rank) if k not in source]
    for to, axis in sorted(zip(destination, source, strict=True)):
        order.insert(to, axis)
    return tuple(order)


@defines(np.moveaxis, aliasing=True)
def moveaxis(a: Any, source: Any, destination: Any) -> Any:
    return transpose(a, _moved(source, destination, np.ndim(a)))


@defines(np.swapaxes, aliasing=True)
def swapaxes(a: Any, axis1: Any, axis2: Any) -> Any:
    order = list(axes_of(None, np.ndim(a)))
    i, j = axis_of(axis1, len(order)), axis_of(axis2, len(order))
    order[i], order[j] = j, i
    return transpose(a, order)


ATTRIBUTES.update(T=transpose, mT=lambda a: swapaxes(a, -1, -2), real=np.real, imag=np.imag)


@compile_time
def _with_new_axes(axis: Any, rank: int) -> tuple[Any, ...]:
    new = axes_of(axis, rank + (len(axis) if isinstance(axis, tuple | list) else 1))
    return tuple(None if k in new else slice(None) for k in range(max((-1, *new)) + 1))


@defines(np.expand_dims, aliasing=True)
def expand_dims(a: Any, axis: Any) -> Any:
    a, axis = np.asarray(a), static(axis)
    if not is_static(a.ndim):
        return EXPAND_DIMS(a, axis)
    return a[_with_new_axes(axis, a.ndim)]


@defines(np.broadcast_to, aliasing=True)
def broadcast_to(array: Any, shape: Any) -> Any:
    return BROADCAST_TO(np.asarray(array), as_shape(shape))


@defines(np.stack)
def stack(arrays: Any, axis: Any = 0, *, dtype: Any = None) -> Any:
    if not is_static(len(arrays)):
        if len(arrays) == 0:
            raise ValueError("need at least one array to stack")
        return np.moveaxis(np.array(arrays, dtype), 0, axis)
    if len(arrays) == 0:
        raise ValueError("need at least one array to stack")
    items = [np.asarray(a, dtype) for a in arrays]
    return STACK(items) if static(axis) == 0 else STACK(items, axis=static(axis))


@defines(np.concatenate)
def concatenate(arrays: Any, axis: Any = 0, *, dtype: Any = None) -> Any:
    if len(arrays) == 0:
        raise ValueError("need at least one array to concatenate")
    items = [np.ravel(a) if axis is None else np.asarray(a) for a in arrays]
    axis = static(axis) or 0
    if is_static(len(items)):
        joined = CONCATENATE(items, axis=axis) if axis else CONCATENATE(items)
    else:
        joined = np.moveaxis(_end_to_end([np.moveaxis(a, axis, 0) for a in items]), 0, axis)
    return joined if dtype is None else CAST(joined, np.dtype(dtype))


def _end_to_end(items: Any) -> Any:
    """Concatenate a list whose length is known only at run time."""
    joined = np.zeros((sum(len(a) for a in items), *items[0].shape[1:]), items[0].dtype)
    start = 0
    for a in items:
        if a.shape[1:] != joined.shape[1:]:
            raise ValueError("all the input array dimensions except for one must match exactly")
        joined[start : start + len(a)] = a
        start += len(a)
    return joined
