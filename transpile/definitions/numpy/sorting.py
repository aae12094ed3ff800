"""Sorting, searching and sets."""

from __future__ import annotations

from typing import Any

import numpy as np

from transpile.definitions.numpy.selecting import index_along
from transpile.ir import Array, Op, array_type
from transpile.ops.common import (
    constant,
    flat_axis,
    only,
    same_shape,
    same_type,
    shifted,
    vector_on,
)
from transpile.ops.registry import defines, method, static, unsupported
from transpile.ops.shapes import along

INDEX = np.dtype(np.intp)


def _indices_like(a: Any, *args: Any, **kwargs: Any) -> Array:
    return Array(INDEX, array_type(a).rank)


def _along_axis(op: Op) -> Op:
    op.shape = same_shape
    op.batch = lambda mapped, a, *args, axis, **options: op(a, *args, axis=shifted(axis), **options)
    return op


ARGSORT = _along_axis(constant("np.argsort", np.argsort, infer=_indices_like))
ARGSORT.along_axis = True
ARGPARTITION = _along_axis(constant("np.argpartition", np.argpartition, infer=_indices_like))


def _order(a, axis):
    return index_along(a, ARGSORT(a, axis=axis), axis)


SORT = _along_axis(
    Op(
        "np.sort",
        np.sort,
        same_type,
        along_axis=True,
        jvp=(lambda t, out, a, axis: t[_order(a, axis)],),
        vjp=(lambda g, out, a, axis: _unsorted(g, _order(a, axis)),),
    )
)


def _unsorted(g, order):
    back = np.zeros(g.shape, g.dtype)
    back[order] = g
    return back


@defines(np.sort)
def sort(a, axis=-1, kind=None, *, stable=None):
    a, axis = flat_axis(a, axis)
    return SORT(a, axis=axis)


@method("sort")
def sort_in_place(a, axis=-1, kind=None, *, stable=None):
    a[...] = sort(a, axis)


@defines(np.sort_complex)
def sort_complex(a):
    a = sort(a)
    if np.iscomplexobj(a):
        return a
    return a.astype(np.complex64 if a.dtype.char in "bhBH" else np.complex128)


@defines(np.argsort)
def argsort(a, axis=-1, kind=None, *, stable=None):
    a, axis = flat_axis(a, axis)
    return ARGSORT(a, axis=axis, kind="stable" if static(stable) else static(kind))


@defines(np.argpartition)
def argpartition(a, kth, axis=-1, kind="introselect"):
    a, axis = flat_axis(a, axis)
    return ARGPARTITION(a, kth, axis=axis)


def _partition_order(out, a, axis):
    """Where each element came from. `np.argpartition` may arrange them otherwise."""
    return _unsorted(ARGSORT(a, axis=axis), _order(out, axis))


PARTITION = _along_axis(
    Op(
        "np.partition",
        np.partition,
        same_type,
        jvp=(lambda t, out, a, kth, axis: t[index_along(a, _partition_order(out, a, axis), axis)],),
    )
)


@defines(np.partition)
def partition(a, kth, axis=-1, kind="introselect"):
    a, axis = flat_axis(a, axis)
    return PARTITION(a, kth, axis=axis)


@method("partition")
def partition_in_place(a, kth, axis=-1, kind="introselect"):
    a[...] = partition(a, kth, axis)


@defines(np.lexsort)
def lexsort(keys, axis=-1):
    order = argsort(keys[0], axis, "stable")
    for key in keys[1:]:
        next_order = argsort(np.take_along_axis(np.asarray(key), order, axis), axis, "stable")
        order = np.take_along_axis(order, next_order, axis)
    return order


def _bisect(read, n, v, side):
    """Binary search for all of `v` at once. NaN comes last, as in `np.sort`."""
    base = np.zeros(np.shape(v), INDEX)
    while n > 0:
        half = (n + 1) // 2
        probe = read(base + (half - 1))
        if side == "right":
            before = (probe <= v) | (v != v)
        else:
            before = (probe < v) | ((v != v) & (probe == probe))
        base = base + half * before
        n = n - half
    return base[()]


def _searchsorted_batch(mapped, a, v, side=None):
    if not mapped[0]:
        return SEARCHSORTED(a, v, side=side)
    v = v if mapped[1] else np.broadcast_to(v, (len(a), *np.shape(v)))
    rows = vector_on(np.arange(len(a)), 0, v.ndim)
    return _bisect(lambda i: a[rows, i], a.shape[1], v, side)


SEARCHSORTED: Op = constant(
    "np.searchsorted",
    lambda a, v, side=None: np.searchsorted(a, v, side or "left"),
    infer=lambda a, v, side=None: _indices_like(v),
    shape=lambda facts, a, v, side=None: facts.shape(v),
    batch=_searchsorted_batch,
    expand=lambda a, v, side=None: _bisect(lambda i: a[i], len(a), v, side),
)


@defines(np.searchsorted)
def searchsorted(a, v, side="left", sorter=None):
    only("side", side, "left", "right")
    a = np.asarray(a) if sorter is None else np.asarray(a)[sorter]
    return SEARCHSORTED(a, np.asarray(v), side="right" if static(side) == "right" else None)


@defines(np.digitize)
def digitize(x, bins, right=False):
    bins, side = np.asarray(bins), "left" if static(right) else "right"
    if np.all(bins[1:] >= bins[:-1]):
        return searchsorted(bins, x, side)
    if not np.all(bins[1:] <= bins[:-1]):
        raise ValueError("bins must be monotonically increasing or decreasing")
    return len(bins) - searchsorted(bins[::-1], x, side)


def _unique_type(a: Any, *flags: bool, axis: Any = None, equal_nan: Any = True) -> Any:
    rank = array_type(a).rank
    values = Array(array_type(a).dtype, 1 if axis is None else rank)
    return values, Array(INDEX, 1), Array(INDEX, 1), Array(INDEX, 1)


# unique(a, True, True, True), for a vector or with an axis. Only the three indices are used.
UNIQUE = constant("np.unique", np.unique, infer=_unique_type, sized_by_data=True)


def _unique_all(a, axis=None, equal_nan=True):
    rows = np.ravel(a) if axis is None else np.asarray(a)
    axis, merge = static(axis), None if static(equal_nan) else 0  # an op would drop a `False`
    _, first, inverse, counts = UNIQUE(rows, True, True, True, axis=axis, equal_nan=merge)
    values = rows[along(axis or 0, first)]
    return values, first, inverse.reshape(np.shape(a) if axis is None else -1), counts


def _require_sorted(a):
    """Where it need not sort, NumPy finds unique values by hashing, unless they are real floats."""
    if np.asarray(a).dtype.kind not in "fV":  # the second is bfloat16
        unsupported("the order of these values is NumPy's own.", "Use np.unique.")


@defines(np.unique)
def unique(
    ar,
    return_index=False,
    return_inverse=False,
    return_counts=False,
    axis=None,
    *,
    equal_nan=True,
    sorted=True,
):
    if not static(sorted):
        _require_sorted(ar)
    wanted = (True, static(return_index), static(return_inverse), static(return_counts))
    found = tuple([part for part, asked in zip(_unique_all(ar, axis, equal_nan), wanted) if asked])
    return found[0] if len(found) == 1 else found


def _unique_parts(function: Any, *parts: int) -> None:
    result = type(function(np.zeros(1)))

    @defines(function)
    def unique_parts(x):
        found = _unique_all(x, equal_nan=False)
        return result(*[found[k] for k in parts])


_unique_parts(np.unique_all, 0, 1, 2, 3)
_unique_parts(np.unique_inverse, 0, 2)
_unique_parts(np.unique_counts, 0, 3)


@defines(np.unique_values)
def unique_values(x):
    _require_sorted(x)
    return unique(x, equal_nan=False)


@defines(np.union1d)
def union1d(ar1, ar2):
    return unique(np.concatenate([ar1, ar2], None))


@defines(np.setdiff1d)
def setdiff1d(ar1, ar2, assume_unique=False):
    a = np.ravel(ar1) if static(assume_unique) else unique(ar1)
    return a[~np.isin(a, ar2)]


@defines(np.intersect1d)
def intersect1d(ar1, ar2, assume_unique=False, return_indices=False):
    (a, left), (b, right) = unique(ar1, True), unique(ar2, True)
    shared = np.isin(a, b)
    values = a[shared].astype(np.result_type(a, b))
    return (values, left[shared], right[np.isin(b, a)]) if static(return_indices) else values


@defines(np.setxor1d)
def setxor1d(ar1, ar2, assume_unique=False):
    return union1d(setdiff1d(ar1, ar2), setdiff1d(ar2, ar1))
