"""Which inputs each element depends on.

Every element has an integer *label*: 0 for a constant, 1 to n for the inputs, and a new one
wherever elements are combined. Moving elements moves their labels, with NumPy's own indexing.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple


def _with_room(array: np.ndarray, size: int) -> np.ndarray:
    if size <= len(array):
        return array
    larger = np.zeros(max(size, len(array) * 3 // 2), array.dtype)
    larger[: len(array)] = array
    return larger


class Graph:
    """Each label, with edges to the labels that it combines."""

    def __init__(self, inputs: int) -> None:
        self.inputs, self.count = inputs, inputs + 1
        self.depths = np.zeros(self.count, np.int32)  # the longest way down to an input
        self.edges: list[tuple[np.ndarray, np.ndarray]] = []  # (labels, their parts)
        self.pairs: list[int] = []  # label, part, part, for the labels made one at a time

    def combine(self, count: int, groups: np.ndarray, parts: np.ndarray) -> np.ndarray:
        """A label for each of `count` groups. Each part belongs to the group given beside it."""
        varying = parts != 0
        groups, parts = groups[varying], parts[varying]
        labels = np.zeros(count, np.intp)
        labels[groups] = parts  # this serves a group whose parts are all the same
        mixed = np.zeros(count, bool)
        mixed[groups[labels[groups] != parts]] = True
        if made := int(np.count_nonzero(mixed)):
            labels[mixed] = np.arange(self.count, self.count + made)
            self.count += made
            self.depths = _with_room(self.depths, self.count)
            kept = mixed[groups]
            wholes, parts = labels[groups[kept]], parts[kept]
            np.maximum.at(self.depths, wholes, self.depths[parts] + 1)
            self.edges.append((wholes, parts))
        return labels

    def pair(self, first: int, second: int) -> int:
        if first == second or not first or not second:
            return first or second
        self.count += 1
        self.depths = depths = _with_room(self.depths, self.count)
        depths[self.count - 1] = max(depths[first], depths[second]) + 1
        self.pairs += self.count - 1, first, second
        return self.count - 1


def input_labels(graph: Graph, shape: tuple[int, ...]) -> Any:
    return np.arange(1, graph.inputs + 1).reshape(shape)[()]


def constant_labels(items: Any) -> Any:
    """The labels of a list that depends on no input."""
    if isinstance(items, list):
        return [constant_labels(item) for item in items]
    return np.zeros(np.shape(items), np.intp)[()]


def joined(graph: Graph, a: Any, b: Any) -> Any:
    """The labels of an elementwise function of two arrays, or of the sum of two lists."""
    if isinstance(a, list):
        return [joined(graph, x, y) for x, y in zip(a, b, strict=True)]
    if not getattr(a, "ndim", 0) and not getattr(b, "ndim", 0):
        return np.intp(graph.pair(int(a), int(b)))
    a, b = np.broadcast_arrays(a, b)
    groups = np.tile(np.arange(a.size), 2)
    return graph.combine(a.size, groups, np.concatenate([a.ravel(), b.ravel()])).reshape(a.shape)


def joined_along(graph: Graph, a: Any, axis: Any = None, keepdims: bool = False) -> Any:
    """The labels of a sum over axes."""
    a = np.asarray(a)
    axes = range(a.ndim) if axis is None else normalize_axis_tuple(axis, a.ndim)
    shape = tuple(1 if k in axes else n for k, n in enumerate(a.shape))
    # What is repeated along an axis counts once.
    a = a[tuple(slice(1 if k in axes and not step else None) for k, step in enumerate(a.strides))]
    groups = np.broadcast_to(np.arange(math.prod(shape)).reshape(shape), np.shape(a))
    labels = graph.combine(math.prod(shape), groups.ravel(), np.ravel(a)).reshape(shape)
    return (labels if keepdims else labels.squeeze(tuple(axes)))[()]


def joined_to(graph: Graph, a: Any, shape: tuple[int, ...]) -> Any:
    """The labels of `unbroadcast(a, shape)`."""
    have = np.broadcast_shapes(np.shape(a), shape)
    wanted = (1,) * (len(have) - len(shape)) + tuple(shape)
    axes = tuple(k for k, (m, n) in enumerate(zip(have, wanted, strict=True)) if m != n)
    return np.reshape(joined_along(graph, np.broadcast_to(a, have), axes), shape)[()]


def joined_at(graph: Graph, a: np.ndarray, index: Any, values: Any) -> Any:
    """The labels of `a[index]` after `np.add.at(a, index, values)`."""
    old, places = a[index], 0
    for axis, size in enumerate(a.shape):
        along = np.arange(size).reshape(size, *[1] * (a.ndim - axis - 1))
        places = places * size + np.broadcast_to(along, a.shape)[index]
    distinct, groups = np.unique(np.ravel(places), return_inverse=True)
    values = np.reshape(values, np.shape(values)[max(np.ndim(values) - np.ndim(old), 0) :])
    parts = np.concatenate([np.ravel(old), np.broadcast_to(values, np.shape(old)).ravel()])
    return graph.combine(len(distinct), np.tile(groups, 2), parts)[groups].reshape(np.shape(old))


def _runs(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """`range(start, start + size)` for each pair, end to end."""
    ends = np.cumsum(sizes)
    return np.repeat(starts - ends + sizes, sizes) + np.arange(ends[-1])


def _edges_by_depth(graph: Graph, outputs: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """(labels, their parts) for each depth of the parts, deepest first. The graph is used up.

    Each output has a label of its own here, after all others.
    """
    label, first, second = np.array(graph.pairs, np.intp).reshape(-1, 3).T
    varying = np.flatnonzero(outputs)
    graph.edges += [(label, first), (label, second), (graph.count + varying, outputs[varying])]
    wholes, parts = (np.concatenate(side) for side in zip(*graph.edges, strict=True))
    graph.edges, graph.pairs = [], []
    depths = graph.depths[parts]
    order = np.argsort(-depths, kind="stable")
    cuts = np.flatnonzero(np.diff(depths[order])) + 1
    return list(zip(np.split(wholes[order], cuts), np.split(parts[order], cuts), strict=True))


def pattern_of(graph: Graph, labels: Any) -> Any:
    """A boolean matrix with a row for each label, which says what inputs that depends on."""
    from scipy.sparse import csc_array

    outputs = np.ravel(labels)
    count = len(outputs)
    # The outputs that depend on each label are a run of `pool`. They are passed down the edges.
    pool, used = np.arange(count), count
    starts = np.concatenate([np.zeros(graph.count, np.intp), pool])
    sizes = np.concatenate([np.zeros(graph.count, np.intp), np.ones(count, np.intp)])
    for wholes, parts in _edges_by_depth(graph, outputs):
        given = sizes[wholes]
        if not given.any():
            continue
        found = np.sort(np.repeat(parts * count, given) + pool[_runs(starts[wholes], given)])
        owners, rows = np.divmod(found[np.diff(found, prepend=-1) != 0], count)
        firsts = np.flatnonzero(np.diff(owners, prepend=-1))
        starts[owners[firsts]] = used + firsts
        sizes[owners[firsts]] = np.diff(firsts, append=len(rows))
        pool = _with_room(pool, used + len(rows))
        pool[used : used + len(rows)] = rows
        used += len(rows)
    # The inputs came last, and in order.
    indptr = np.concatenate([[0], np.cumsum(sizes[1 : graph.inputs + 1])])
    rows = pool[used - indptr[-1] : used]
    return csc_array((np.ones(len(rows), bool), rows, indptr), (count, graph.inputs))
