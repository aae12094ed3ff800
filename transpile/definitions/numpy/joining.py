"""Joining and splitting arrays, beyond `concatenate` and `stack`."""

from __future__ import annotations

import numpy as np

from transpile.definitions.numpy.rearranging import at_least
from transpile.ops.common import flat_axis, with_size
from transpile.ops.elementwise import CAST
from transpile.ops.registry import OBJECT_METHODS, defines, is_static, static, unsupported
from transpile.ops.shapes import along, axis_of


def _are_vectors(tup):
    return is_static(len(tup)) and all(is_static(np.ndim(a)) and np.ndim(a) == 1 for a in tup)


@defines(np.hstack)
def hstack(tup, *, dtype=None):
    arrays = [at_least(a, 1) for a in tup]
    return np.concatenate(arrays, 0 if arrays[0].ndim == 1 else 1, dtype=dtype)


@defines(np.vstack, getattr(np, "row_stack", np.vstack))
def vstack(tup, *, dtype=None):
    if dtype is None and _are_vectors(tup):
        return np.stack(tup)
    return np.concatenate([at_least(a, 2) for a in tup], dtype=dtype)


@defines(np.dstack)
def dstack(tup):
    return np.concatenate([np.atleast_3d(a) for a in tup], 2)


@defines(np.column_stack)
def column_stack(tup):
    if _are_vectors(tup):
        return np.stack(tup, 1)
    return np.concatenate([at_least(a, 2).T if np.ndim(a) < 2 else a for a in tup], 1)


@defines(np.append)
def append(arr, values, axis=None):
    return np.concatenate([arr, values], axis)


def _depth(blocks):
    if isinstance(blocks, tuple):
        raise TypeError("Only lists can be used to arrange blocks")
    return 1 + _depth(blocks[0]) if isinstance(blocks, list) else 0


def _rank(blocks):
    return max([_rank(b) for b in blocks]) if isinstance(blocks, list) else np.ndim(blocks)


def _assemble(blocks, depth, rank):
    if _depth(blocks) != depth:
        raise ValueError("List depths are mismatched.")
    if depth == 0:
        return at_least(blocks, rank)
    return np.concatenate([_assemble(b, depth - 1, rank) for b in blocks], rank - depth)


@defines(np.block)
def block(arrays):
    return _assemble(arrays, _depth(arrays), max(_depth(arrays), _rank(arrays)))


def _line(part):
    """What a slice stands for in `np.r_` and `np.mgrid`."""
    start = 0 if part.start is None else part.start
    if part.step is not None and np.iscomplexobj(part.step):
        return np.linspace(start, part.stop, int(abs(part.step)))
    return np.arange(start, part.stop, part.step)


def _join_items(key, axis, rank):
    items = key if isinstance(key, tuple) else (key,)
    if any(isinstance(item, str) for item in items):
        unsupported("a string in np.r_ or np.c_ is not supported.", "Use np.concatenate.")
    items = [_line(item) if isinstance(item, slice) else item for item in items]
    dtype = np.result_type(*[x if np.isscalar(x) else np.asarray(x) for x in items])
    arrays = [np.asarray(x, dtype) for x in items]
    return np.concatenate([at_least(a, rank).T if a.ndim < rank else a for a in arrays], axis)


def _grid(key, sparse):
    if isinstance(key, slice):
        return _line(key)
    lines = [_line(part) for part in key]
    steps = [abs(part.step) for part in key if part.step is not None]
    bounds = [x for part in key for x in (part.start, part.stop) if x is not None]
    dtype = np.result_type(*bounds, *steps)
    grids = np.meshgrid(*[CAST(line, dtype) for line in lines], sparse=sparse, indexing="ij")
    return grids if sparse else np.stack(grids)


OBJECT_METHODS[type(np.r_), "__getitem__"] = lambda self, key: _join_items(key, 0, 1)
OBJECT_METHODS[type(np.c_), "__getitem__"] = lambda self, key: _join_items(key, -1, 2)
OBJECT_METHODS[type(np.mgrid), "__getitem__"] = lambda self, key: _grid(key, False)
OBJECT_METHODS[type(np.ogrid), "__getitem__"] = lambda self, key: _grid(key, True)
OBJECT_METHODS[type(np.s_), "__getitem__"] = lambda self, key: (
    (key,) if self is np.index_exp and not isinstance(key, tuple) else key
)


def _cut(a, cuts, axis):
    if isinstance(cuts, tuple | list) and is_static(len(cuts)):
        return [a[along(axis, slice(i, j))] for i, j in zip([None, *cuts], [*cuts, None])]
    bounds = np.concatenate([[0], np.asarray(cuts, int), [a.shape[axis]]])
    return [a[along(axis, slice(bounds[k], bounds[k + 1]))] for k in range(len(bounds) - 1)]


@defines(np.array_split, aliasing=True)
def array_split(ary, indices_or_sections, axis=0):
    a, count = np.asarray(ary), indices_or_sections
    axis = axis_of(axis, a.ndim)
    if np.ndim(count):
        return _cut(a, count, axis)
    if count <= 0:
        raise ValueError("number sections must be larger than 0.")
    size, extra = a.shape[axis] // count, a.shape[axis] % count
    return [
        a[along(axis, slice(k * size + min(k, extra), (k + 1) * size + min(k + 1, extra)))]
        for k in range(count)
    ]


@defines(np.split, aliasing=True)
def split(ary, indices_or_sections, axis=0):
    a, count = np.asarray(ary), indices_or_sections
    axis = axis_of(axis, a.ndim)
    if np.ndim(count):
        return _cut(a, count, axis)
    if a.shape[axis] % count:
        raise ValueError("array split does not result in an equal division")
    size = a.shape[axis] // count
    return [a[along(axis, slice(k * size, (k + 1) * size))] for k in range(count)]


@defines(np.hsplit, aliasing=True)
def hsplit(ary, indices_or_sections):
    return split(ary, indices_or_sections, 1 if np.ndim(ary) > 1 else 0)


@defines(np.vsplit, aliasing=True)
def vsplit(ary, indices_or_sections):
    if np.ndim(ary) < 2:
        raise ValueError("vsplit only works on arrays of 2 or more dimensions")
    return split(ary, indices_or_sections, 0)


@defines(np.dsplit, aliasing=True)
def dsplit(ary, indices_or_sections):
    return split(ary, indices_or_sections, 2)


def unstack(x, /, *, axis=0):
    return tuple([row for row in np.moveaxis(x, axis, 0)])  # noqa: C416


if hasattr(np, "unstack"):
    defines(np.unstack, aliasing=True)(unstack)


@defines(np.delete)
def delete(arr, obj, axis=None):
    a, axis = flat_axis(arr, axis)
    n = a.shape[axis]
    if not isinstance(obj, slice) and np.ndim(obj) == 0:
        if not -n <= obj < n:
            raise IndexError("index is out of bounds for the axis")
        kept = np.arange(n - 1)
        return a[along(axis, kept + (kept >= obj % n))]
    keep = np.ones(n, bool)
    if isinstance(obj, slice) or np.asarray(obj).dtype == bool:
        keep[obj] = False
    else:
        keep[np.asarray(obj, int)] = False
    return a[along(axis, keep)]


@defines(np.insert)
def insert(arr, obj, values, axis=None):
    a, axis = flat_axis(arr, axis)
    n, values = a.shape[axis], at_least(np.asarray(values, a.dtype), a.ndim)
    places = np.arange(n)[obj] if isinstance(obj, slice) else np.asarray(obj)
    places = np.flatnonzero(places) if places.dtype == bool else places
    if np.any((places < -n) | (places > n)):
        raise IndexError("index is out of bounds for the axis")
    if places.ndim == 0:
        values = np.moveaxis(values, 0, axis)
        new = np.broadcast_to(values, with_size(a.shape, axis, values.shape[axis]))
        before, after = a[along(axis, slice(obj))], a[along(axis, slice(obj, None))]
        return np.concatenate([before, new, after], axis)
    count = values.shape[axis] if len(places) == 1 else len(places)
    places = np.broadcast_to(np.where(places < 0, places + n, places), count)
    order = np.argsort(np.concatenate([places, np.arange(n)]), kind="stable")
    new = np.broadcast_to(values, with_size(a.shape, axis, count))
    return np.concatenate([new, a], axis)[along(axis, order)]


@defines(np.trim_zeros, aliasing=True)
def trim_zeros(filt, trim="fb"):
    a, trim = np.asarray(filt), static(trim).lower()
    if a.ndim != 1:
        unsupported("trim_zeros is supported only for vectors.", "Slice the array instead.")
    found = np.flatnonzero(a)
    start, stop = 0, 0
    if len(found):
        start = int(found[0]) if "f" in trim else 0
        stop = int(found[-1]) + 1 if "b" in trim else len(a)
    return a[start:stop]
