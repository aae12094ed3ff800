"""The ops on the labels from which a sparse pattern is found. See `transforms/sparsity.py`."""

from __future__ import annotations

from typing import Any

import numpy as np

import transpile_runtime as rt
from transpile.ir import Array, Op
from transpile.ops.common import aligned
from transpile.ops.elementwise import broadcast_rank
from transpile.ops.reductions import SUM
from transpile.ops.shapes import axes_of

LABEL = np.dtype(np.intp)


def _helper(function: Any, **rules: Any) -> Op:
    return Op(f"rt.{function.__name__}", function, constant=True, **rules)


def _along_type(graph: Any, a: Any, **options: Any) -> Array:
    assert SUM.infer is not None
    return Array(LABEL, SUM.infer(a, **options).rank)


def _along_batch(mapped: Any, graph: Any, a: Any, axis: Any = None, keepdims: bool = False) -> Any:
    axes = tuple([k + 1 for k in axes_of(axis, a.ndim - 1)])
    return JOINED_ALONG(graph, a, axis=axes, keepdims=keepdims)


def _to_batch(mapped: Any, graph: Any, a: Any, shape: Any) -> Any:
    if a.ndim - 1 > len(shape):
        a = JOINED_ALONG(graph, a, axis=tuple(range(1, a.ndim - len(shape))))
    return JOINED_TO(graph, a, (len(a), *shape))


JOINED: Op = _helper(
    rt.joined,
    infer=lambda graph, a, b: Array(LABEL, broadcast_rank(a, b)),
    batch=lambda mapped, graph, a, b: JOINED(graph, *aligned(mapped[1:], (a, b))),
)
JOINED_ALONG: Op = _helper(rt.joined_along, infer=_along_type, batch=_along_batch)
JOINED_TO: Op = _helper(
    rt.joined_to,
    infer=lambda graph, a, shape: Array(LABEL, len(shape) if type(shape) is tuple else None),
    batch=_to_batch,
)
# Whoever emits one of these types its result.
JOINED_AT, JOINED_LISTS = _helper(rt.joined_at), _helper(rt.joined)
GRAPH, PATTERN_OF, PROBE = _helper(rt.Graph), _helper(rt.pattern_of), _helper(rt.probe)
INPUT_LABELS, CONSTANT_LABELS = _helper(rt.input_labels), _helper(rt.constant_labels)
