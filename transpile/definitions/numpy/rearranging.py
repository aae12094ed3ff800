"""Flipping, rolling, repeating and padding, and adding or dropping axes of size 1."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from transpile.ir import Array, Op, array_type
from transpile.ops.common import (
    batched,
    constant,
    flat_axis,
    kind,
    only,
    same_shape,
    same_type,
    shifted,
    vector_on,
    with_size,
)
from transpile.ops.elementwise import CAST
from transpile.ops.registry import compile_time, defines, is_one, is_static, static, unsupported
from transpile.ops.shapes import BROADCAST_SIZE, BROADCAST_TO, along, as_shape, axes_of, axis_of


@defines(np.flip, aliasing=True)
def flip(m, axis=None):
    m = np.asarray(m)
    axes = axes_of(axis, m.ndim)
    steps = [-1 if k in axes else None for k in range(max((-1, *axes)) + 1)]
    return m[tuple([slice(None, None, step) for step in steps])]


@defines(np.flipud, aliasing=True)
def flipud(m):
    return flip(m, 0)


@defines(np.fliplr, aliasing=True)
def fliplr(m):
    return flip(m, 1)


@defines(np.rot90, aliasing=True)
def rot90(m, k=1, axes=(0, 1)):
    m, turns, (first, second) = np.asarray(m), k % 4, static(axes)
    if turns == 0:
        return m[:]
    if turns == 2:
        return flip(m, (first, second))
    return np.swapaxes(flip(m, second if turns == 1 else first), first, second)


@defines(np.matrix_transpose, np.linalg.matrix_transpose, aliasing=True)
def matrix_transpose(x, /):
    return np.swapaxes(x, -1, -2)


@defines(np.rollaxis, aliasing=True)
def rollaxis(a, axis, start=0):
    axis, start = axis_of(axis, a.ndim), static(start)
    start = start + a.ndim if start < 0 else start
    return np.moveaxis(a, axis, start - 1 if axis < start else start)


@defines(np.squeeze, aliasing=True)
def squeeze(a, axis=None):
    a = np.asarray(a)
    if axis is None:
        for k in range(a.ndim - 1, -1, -1):
            if is_one(a.shape[k]):
                a = a[*along(k, 0), ...]
        return a
    axes = axes_of(axis, a.ndim)
    for k in axes:
        if a.shape[k] != 1:
            raise ValueError("cannot select an axis to squeeze out which has size not equal to one")
    return a[*[0 if k in axes else slice(None) for k in range(max((-1, *axes)) + 1)], ...]


def at_least(a, rank):
    """With new leading axes, up to this rank."""
    a = np.asarray(a)
    return a[(None,) * (rank - a.ndim)] if a.ndim < rank else a


def _one_or_all(arrays):
    return arrays[0] if len(arrays) == 1 else tuple(arrays)


@defines(np.atleast_1d, aliasing=True)
def atleast_1d(*arys):
    return _one_or_all([at_least(a, 1) for a in arys])


@defines(np.atleast_2d, aliasing=True)
def atleast_2d(*arys):
    return _one_or_all([at_least(a, 2) for a in arys])


@defines(np.atleast_3d, aliasing=True)
def atleast_3d(*arys):
    return _one_or_all(
        [at_least(a, 2)[:, :, None] if np.ndim(a) < 3 else np.asarray(a) for a in arys]
    )


@defines(np.broadcast_shapes, aliasing=True)  # always inlined, so that the sizes stay symbolic
def broadcast_shapes(*args):
    shapes = [as_shape(shape) for shape in args]
    rank = max([0, *[len(shape) for shape in shapes]])
    common = [1] * rank
    for shape in shapes:
        for k in range(-len(shape), 0):
            if shape[k] != 1 and common[k] != 1 and shape[k] != common[k]:
                raise ValueError("shape mismatch: objects cannot be broadcast to a single shape")
            common[k] = BROADCAST_SIZE(common[k], shape[k])
    return tuple(common)


def _unstretched(x, new, shape):
    if x.ndim != new.ndim or x.shape != new.shape:
        unsupported("this array has been stretched by np.broadcast_arrays.", "Write to a copy.")
    return new


# `np.broadcast_to`, as a view that may be written to where it has stretched nothing.
BROADCAST_VIEW = replace(BROADCAST_TO, put=_unstretched, expand=lambda x, n: BROADCAST_TO(x, n))


@defines(np.broadcast_arrays, aliasing=True)
def broadcast_arrays(*args, subok=False):
    shape = broadcast_shapes(*[np.shape(a) for a in args])
    return tuple([BROADCAST_VIEW(np.asarray(a), shape) for a in args])


@defines(np.meshgrid, aliasing=True)
def meshgrid(*xi, copy=True, sparse=False, indexing="xy"):
    if static(indexing) not in ("xy", "ij"):
        raise ValueError("Valid values for `indexing` are 'xy' and 'ij'.")
    axes = list(range(len(xi)))
    if static(indexing) == "xy" and len(xi) > 1:
        axes[0], axes[1] = 1, 0
    lines = [np.ravel(x) if static(copy) else np.reshape(x, -1) for x in xi]
    grids = [at_least(vector_on(x, k, len(xi)), len(xi)) for x, k in zip(lines, axes)]
    if not static(sparse):
        grids = [BROADCAST_VIEW(grid, tuple([len(lines[k]) for k in axes])) for grid in grids]
    return tuple([np.copy(grid) if static(copy) else grid for grid in grids])


@defines(np.astype, aliasing=True)
def astype(x, dtype, /, *, copy=True):
    return x.astype(dtype, copy=copy)


@defines(np.asfortranarray, aliasing=True)
def asfortranarray(a, dtype=None):
    return np.ascontiguousarray(np.asarray(a).T, dtype).T


def _if_finite(a):
    if not np.all(np.isfinite(a)):
        raise ValueError("array must not contain infs or NaNs")
    return a


FINITE: Op = Op(
    "np.asarray_chkfinite",
    np.asarray_chkfinite,
    same_type,
    same_shape,
    jvp=(lambda t, out, a: t,),
    vjp=(lambda g, out, a: g,),
    batch=lambda mapped, a: FINITE(a),
    expand=_if_finite,
    view=True,
)


def finite(a):
    """As an array, which is checked only where its values are needed."""
    a = np.asarray(a)
    return a if kind(a.dtype) in "bi" else FINITE(a) if a.ndim else _if_finite(a)


defines(np.asarray_chkfinite, aliasing=True)(lambda a, dtype=None: _if_finite(np.asarray(a, dtype)))


@defines(np.require, aliasing=True)
def require(a, dtype=None, requirements=None):
    # With any requirement, the layout in memory decides whether the result is a copy.
    return np.asarray(a, dtype, order="F" if requirements else None)


def _rolled(a, shift, axis):
    n = a.shape[axis]
    return a[along(axis, np.arange(n) - shift % max(n, 1))]


def _roll_batch(mapped, a, shift, axis):
    if not mapped[1]:
        return ROLL(a, shift, axis=shifted(axis))
    a, axis = batched(mapped[0], a, len(shift)), shifted(axis)
    n = a.shape[axis]
    source = vector_on(np.arange(n), axis, a.ndim) - vector_on(shift % max(n, 1), 0, a.ndim)
    return np.take_along_axis(a, source, axis)


ROLL: Op = Op(
    "np.roll",
    np.roll,
    same_type,
    same_shape,
    linear=(0,),
    vjp=(lambda g, out, a, shift, axis: ROLL(g, -shift, axis=axis),),
    batch=_roll_batch,
    expand=_rolled,
)


@defines(np.roll)
def roll(a, shift, axis=None):
    a, axis = np.asarray(a), static(axis)
    if axis is None and a.ndim != 1:
        return roll(a.ravel(), shift, 0).reshape(a.shape)
    axis = 0 if axis is None else axis
    if not isinstance(axis, tuple | list):
        total = shift if np.ndim(shift) == 0 else np.sum(shift)
        return ROLL(a, int(total), axis=axis_of(axis, a.ndim))
    if len(axis) == 1:
        return roll(a, shift, axis[0])
    if np.ndim(shift) and len(shift) != len(axis) and len(shift) != 1:
        raise ValueError("'shift' and 'axis' should be scalars or 1D sequences of one length")
    for k in range(len(axis)):
        a = roll(a, shift[k % len(shift)] if np.ndim(shift) else shift, axis[k])
    return a


# repeat(indices, counts), for a vector of integers.
REPEAT = constant(
    "np.repeat",
    np.repeat,
    infer=lambda a, counts: Array(array_type(a).dtype, 1),
    sized_by_data=True,
)


@defines(np.repeat)
def repeat(a, repeats, axis=None):
    a, axis = flat_axis(a, axis)
    n = a.shape[axis]
    if np.ndim(repeats):
        return a[along(axis, REPEAT(np.arange(n), np.asarray(repeats)))]
    copies = np.broadcast_to(
        np.expand_dims(a, axis + 1), (*a.shape[: axis + 1], repeats, *a.shape[axis + 1 :])
    )
    return copies.reshape(with_size(a.shape, axis, n * repeats))


@defines(np.tile)
def tile(A, reps):
    reps = as_shape(reps)
    a = at_least(A, len(reps))
    reps = (1,) * (a.ndim - len(reps)) + reps
    index, wide = [], []
    for count, n in zip(reps, a.shape):
        once = is_static(count) and count == 1
        index += [slice(None)] if once else [None, slice(None)]
        wide += [n] if once else [count, n]
    copies = np.broadcast_to(a[tuple(index)], tuple(wide))
    return copies.reshape(tuple([count * n for count, n in zip(reps, a.shape)]))


@defines(np.resize)
def resize(a, new_shape):
    a, shape = np.ravel(a), as_shape(new_shape)
    if len(a) == 0:
        return np.zeros(shape, a.dtype)
    return a[np.arange(math.prod(shape)) % len(a)].reshape(shape)


def _gather_windows(x, size, axis):
    starts = np.arange(x.shape[axis] - size + 1)
    return np.moveaxis(x[along(axis, starts[:, None] + np.arange(size))], axis + 1, -1)


def _add_windows(g, out, x, size, axis):
    total, count = np.zeros(x.shape, g.dtype), g.shape[axis]
    for k in range(size):
        total[along(axis, slice(k, k + count))] += g[..., k]
    return total


def _windows_shape(facts: Any, x: Any, size: Any, axis: int) -> Any:
    shape, n = facts.shape(x), facts.value(size)
    return (*with_size(shape, axis, shape[axis] - n + 1), n)


WINDOWS: Op = Op(
    "np.lib.stride_tricks.sliding_window_view",
    sliding_window_view,
    lambda x, size, axis: Array(array_type(x).dtype, (array_type(x).rank or 0) + 1),
    _windows_shape,
    linear=(0,),
    vjp=(_add_windows,),
    batch=lambda mapped, x, size, axis: WINDOWS(x, size, axis + 1),
    expand=_gather_windows,
    view=True,
    read_only=True,
)


@defines(sliding_window_view, aliasing=True)
def windows(x, window_shape, axis=None, *, subok=False, writeable=False):
    only("writeable", writeable, False)
    x, sizes, axis = np.asarray(x), as_shape(window_shape), static(axis)
    axes = tuple(range(x.ndim)) if axis is None else as_shape(axis)
    if len(sizes) != len(axes):
        raise ValueError("Must provide matching length window_shape and axis")
    for size, k in zip(sizes, [axis_of(k, x.ndim) for k in axes]):
        if size > x.shape[k]:
            raise ValueError("window shape cannot be larger than input array shape")
        x = WINDOWS(x, size, k)
    return x


def _pairs(value, rank):
    """An option of `pad` as a pair (before, after) for each axis."""
    if rank == 0 or np.ndim(value) == 0:
        return [(value, value)] * rank
    if not isinstance(value, tuple | list):
        table = np.broadcast_to(value, (rank, 2))
        return [(table[k, 0], table[k, 1]) for k in range(rank)]
    rows = [value] if np.ndim(value) == 1 else value
    if len(rows) not in (1, rank) or len(rows[0]) not in (1, 2):
        raise ValueError("pad needs a number, a pair, or a pair for each axis")
    return [(row[0], row[-1]) for row in rows] * (rank // len(rows))


def _source(i, n, mode):
    """The element that stands at position `i`, outside `range(n)`."""
    if mode == "edge":
        return np.minimum(np.maximum(i, 0), n - 1)
    if mode == "wrap":
        return i % n
    period = max(2 * n - 2, 1) if mode == "reflect" else 2 * n
    return np.minimum(i % period, (-i if mode == "reflect" else -i - 1) % period)


def _border(a, axis, width, side, mode, value, reflect_type):
    """What `pad` puts before (side 0) or after (side 1) the array along one axis."""
    n, shape = a.shape[axis], with_size(a.shape, axis, width)
    if mode == "constant":
        return np.full(shape, value, a.dtype)
    edge = a[*along(axis, -1 if side else 0), None]
    if mode == "edge":
        return np.broadcast_to(edge, shape)
    i = np.arange(n, n + width) if side else np.arange(-width, 0)
    if mode == "linear_ramp":
        fraction = vector_on(
            (n + width - 1 - i if side else i + width) / max(width, 1), axis, a.ndim
        )
        ramp = value + fraction * (edge - value)
        return CAST(np.floor(ramp) if kind(a.dtype) in "bi" else ramp, a.dtype)
    if mode in ("wrap", "reflect", "symmetric"):
        mirrored = a[along(axis, _source(i, n, mode))]
        if reflect_type == "even":
            return mirrored
        if width <= (n - 1 if mode == "reflect" else n):
            return 2 * edge - mirrored
        # Two reflections give the array again, raised by twice its rise.
        period = max(2 * n - 2, 1) if mode == "reflect" else 2 * n
        first, last = a[*along(axis, 0), None], a[*along(axis, -1), None]
        turned = np.where(vector_on(i % period < n, axis, a.ndim), mirrored, 2 * last - mirrored)
        return turned + CAST(vector_on(2 * (i // period), axis, a.ndim), a.dtype) * (last - first)
    part = a if value is None else a[along(axis, slice(-value, None) if side else slice(value))]
    statistic = _statistic(mode)(part, axis, keepdims=True)
    return np.full(shape, np.rint(statistic) if kind(a.dtype) in "bi" else statistic, a.dtype)


@compile_time
def _statistic(mode: str) -> Any:
    known = {"maximum": np.max, "minimum": np.min, "mean": np.mean, "median": np.median}
    if mode not in known:
        raise ValueError(f"mode '{mode}' is not supported")
    return known[mode]


@defines(np.pad)
def pad(
    array,
    pad_width,
    mode="constant",
    *,
    constant_values=0,
    end_values=0,
    stat_length=None,
    reflect_type="even",
):
    a, mode = np.asarray(array), static(mode)
    if not isinstance(mode, str) or isinstance(pad_width, dict):
        unsupported("pad takes no function or dict here.", "Name a mode, and give pairs of widths.")
    widths = _pairs(pad_width, a.ndim)
    for before, after in widths:
        if before < 0 or after < 0:
            raise ValueError("index can't contain negative values")
    if mode == "empty" or (mode == "constant" and np.ndim(constant_values) == 0):
        shape = tuple([n + before + after for n, (before, after) in zip(a.shape, widths)])
        padded = np.full(shape, constant_values, a.dtype)
        padded[tuple([slice(w[0], w[0] + n) for n, w in zip(a.shape, widths)])] = a
        return padded
    option = constant_values if mode == "constant" else end_values
    option = option if mode in ("constant", "linear_ramp") else stat_length
    values = [(None, None)] * a.ndim if option is None else _pairs(option, a.ndim)
    for axis in range(a.ndim):
        if mode != "constant" and max(widths[axis]) > 0 and a.shape[axis] == 0:
            raise ValueError(f"can't extend empty axis {axis} in mode {mode!r}")
        pieces = [a]
        for side in (0, 1):
            width = widths[axis][side]
            if not (is_static(width) and width == 0):
                made = _border(a, axis, width, side, mode, values[axis][side], static(reflect_type))
                pieces = [*pieces, made] if side else [made, *pieces]
        a = np.concatenate(pieces, axis) if len(pieces) > 1 else a
    return a
