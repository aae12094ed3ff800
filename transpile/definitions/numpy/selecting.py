"""Functions that pick elements by index or by a condition, or write to the picked ones."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Sized

import numpy as np

from transpile.definitions.numpy.ufunc_methods import add_at
from transpile.ops.common import flat_axis, vector_on
from transpile.ops.elementwise import CAST, operand
from transpile.ops.registry import defines, is_static, method, static
from transpile.ops.shapes import along, axes_of, axis_of


def bounded(indices, n, mode):
    is_empty = isinstance(indices, list | tuple) and is_static(len(indices)) and len(indices) == 0
    indices = np.zeros(0, int) if is_empty else np.asarray(indices)
    indices = CAST(indices, np.dtype(int)) if indices.dtype == bool else indices
    if static(mode) == "wrap":
        return indices % n
    return np.clip(indices, 0, n - 1) if static(mode) == "clip" else indices


@defines(np.take)
def take(a, indices, axis=None, *, mode="raise"):
    a, axis = flat_axis(a, axis)
    return a[along(axis, bounded(indices, a.shape[axis], mode))]


def index_along(a, indices, axis):
    """The index that takes `indices` along one axis, and each position along the others."""
    if indices.ndim != a.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    return tuple(
        [
            indices if k == axis else vector_on(np.arange(a.shape[k]), k, a.ndim)
            for k in range(a.ndim)
        ]
    )


@defines(np.take_along_axis)
def take_along_axis(arr, indices, axis=-1):
    a, axis = flat_axis(arr, axis)
    return a[index_along(a, indices, axis)]


@defines(np.put_along_axis, aliasing=True)
def put_along_axis(arr, indices, values, axis):
    if axis is None:
        put(arr, indices, np.broadcast_to(values, indices.shape))
    else:
        arr[index_along(arr, indices, axis_of(axis, arr.ndim))] = values


@defines(np.put, aliasing=True)
def put(a, ind, v, mode="raise"):
    if a.size == 0 and np.size(ind):
        raise IndexError("cannot replace elements of an empty array")
    places = np.ravel(bounded(ind, a.size, mode))
    places = places if np.size(v) else places[:0]
    values = v if np.ndim(v) == 0 else np.resize(v, len(places))
    if a.ndim == 1:
        a[places] = values
    else:
        flat = a.flatten()
        flat[places] = values
        a[...] = flat.reshape(a.shape)


method("put")(lambda a, indices, values, mode="raise": put(a, indices, values, mode))


@defines(np.copyto, aliasing=True)
def copyto(dst, src, casting="same_kind", where=True):
    src = operand(src)
    if not np.can_cast(
        np.result_type(src, dst) if np.isscalar(src) else src.dtype, dst.dtype, casting
    ):
        raise TypeError("Cannot cast array data according to the casting rule")
    dst[...] = src if where is True else np.where(where, CAST(src, dst.dtype), dst)


@defines(np.putmask, aliasing=True)
def putmask(a, /, mask, values):
    if np.size(values) == 0:
        return
    values = values if np.ndim(values) == 0 else np.resize(values, a.shape)
    a[...] = np.where(np.reshape(mask, a.shape), CAST(values, a.dtype), a)


@defines(np.place, aliasing=True)
def place(arr, mask, vals):
    mask = np.asarray(mask, bool).reshape(arr.shape)
    put(arr, np.flatnonzero(mask), vals)


@defines(np.compress)
def compress(condition, a, axis=None):
    return take(a, np.flatnonzero(condition), axis)


method("compress")(lambda a, condition, axis=None: compress(condition, a, axis))


@defines(np.extract)
def extract(condition, arr):
    return compress(condition, arr)


@defines(np.choose)
def choose(a, choices, *, mode="raise"):
    a = bounded(a, len(choices), mode)
    if np.any((a < 0) | (a >= len(choices))):
        raise ValueError("invalid entry in choice array")
    chosen = np.where(a == 0, choices[0], choices[0])
    for k in range(1, len(choices)):
        chosen = np.where(a == k, choices[k], chosen)
    return chosen


@defines(np.select)
def select(condlist, choicelist, default=0):
    if len(condlist) != len(choicelist):
        raise ValueError("list of cases must be same length as list of conditions")
    chosen = np.where(condlist[-1], choicelist[-1], default)
    for k in range(len(condlist) - 2, -1, -1):
        chosen = np.where(condlist[k], choicelist[k], chosen)
    return chosen


@defines(np.piecewise, aliasing=True)  # always inlined, as are all that call the user's functions
def piecewise(x, condlist, funclist, *args, **kw):
    x = np.asarray(x)
    several = isinstance(condlist, list | tuple) and (x.ndim == 0 or np.ndim(condlist[0]) > 0)
    if isinstance(condlist, np.ndarray) and condlist.ndim == x.ndim + 1:
        several, condlist = True, [condlist[k] for k in range(static(len(condlist)))]
    masks = [np.asarray(c, bool) for c in (condlist if several else [condlist])]
    if len(funclist) == len(masks) + 1:
        masks.append(~np.any(np.stack(masks), axis=0))
    if len(funclist) != len(masks):
        raise ValueError("piecewise needs a function for each condition, or one more")
    flat = x.ravel()
    y = np.zeros(flat.shape, x.dtype)
    for mask, piece in zip(masks, funclist):
        mask = mask.ravel()
        if not callable(piece):
            y[mask] = piece
        elif np.any(mask):
            y[mask] = piece(flat[mask], *args, **kw)
    return y.reshape(x.shape)


@defines(np.bincount)
def bincount(x, /, weights=None, minlength=0):
    x = np.asarray(x)
    x = CAST(x, np.dtype(int)) if x.dtype == bool else x
    if np.any(x < 0):
        raise ValueError("'list' argument must have no negative elements")
    if weights is not None and len(weights) != len(x):
        raise ValueError("The weights and list don't have the same length.")
    length = max(int(np.max(x, initial=0)) + min(len(x), 1), minlength)
    totals = np.zeros(length, int if weights is None else float)
    add_at(totals, x, 1 if weights is None else np.asarray(weights))
    return totals


@defines(np.apply_along_axis, aliasing=True)
def apply_along_axis(func1d, axis, arr, *args, **kwargs):
    a = np.asarray(arr)
    axis = axis_of(axis, a.ndim)
    rows = np.moveaxis(a, axis, -1)
    if a.ndim == 1:
        return np.array(func1d(rows, *args, **kwargs))
    if 0 in rows.shape[:-1]:
        raise ValueError("Cannot apply_along_axis when any iteration dimensions are 0")
    results = _each_row(func1d, rows, args, kwargs)
    new = tuple(range(a.ndim - 1, results.ndim))
    return np.moveaxis(results, new, tuple(range(axis, axis + len(new))))


def _each_row(function, a, args, kwargs, dtype=None):
    """The first row's result decides the dtype."""
    if a.ndim == 1:
        return np.array(function(a, *args, **kwargs), dtype)
    if dtype is not None:
        return np.stack([_each_row(function, part, args, kwargs, dtype) for part in a])
    first = _each_row(function, a[0], args, kwargs)
    out = np.zeros((len(a), *first.shape), first.dtype)
    out[0] = first
    for k in range(1, len(a)):
        out[k] = _each_row(function, a[k], args, kwargs, first.dtype)
    return out


@defines(np.apply_over_axes, aliasing=True)
def apply_over_axes(func, a, axes):
    a = np.asarray(a)
    for axis in axes_of(axes, a.ndim):
        out = func(a, axis)
        a = out if out.ndim == a.ndim else np.expand_dims(out, axis)
    return a


@defines(np.fromfunction, aliasing=True)
def fromfunction(function, shape, *, dtype=float, **kwargs):
    return function(
        *np.meshgrid(*[np.arange(n, dtype=dtype) for n in shape], indexing="ij"), **kwargs
    )


@defines(np.fromiter, aliasing=True)
def fromiter(iter, dtype, count=-1):
    if not isinstance(iter, Sized) and not (is_static(count) and count < 0):
        iter = itertools.islice(iter, count if count >= 0 else sys.maxsize)
    items = np.array([item for item in iter], dtype)  # noqa: C416
    if count > len(items):
        raise ValueError("iterator too short")
    return items[: len(items) if count < 0 else count]
