"""Ops on arrays whose leading size depends on the example, done on the rows of all at once."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

import transpile_runtime as rt
from transpile.ir import Array, Node, Op, Operand, array_type
from transpile.ir.sizes import never_negative
from transpile.ops.creation import ARANGE
from transpile.ops.elementwise import ADD, MULTIPLY
from transpile.ops.indexing import GETITEM
from transpile.ops.products import MATMUL
from transpile.ops.python import Named
from transpile.ops.reductions import ARGMAX, ARGMIN, SUM
from transpile.ops.shapes import (
    BROADCAST_TO,
    CONCATENATE,
    DIM,
    RESHAPE,
    STACK,
    TRANSPOSE,
    UNBROADCAST,
    axes_of,
)
from transpile.transforms.batch import elementwise
from transpile.transforms.batch.lanes import (
    ALL,
    INDICES,
    RAGGED,
    Batched,
    Unbatchable,
    Value,
    form_of,
)
from transpile.transforms.batch.plan import Form

if TYPE_CHECKING:
    from transpile.transforms.batch.batcher import Batcher


def batch(b: Batcher, node: Node) -> Value:
    if node.op.by_rows:
        return _reduction(b, node)
    if node.op.along_axis:
        return _scan(b, node)
    if node.op not in RULES or b.plan.is_mapped(list(node.kwargs.values())):
        raise Unbatchable
    return RULES[node.op](b, node)


def _unpacked(b: Batcher, operand: Operand) -> tuple[Any, Operand]:
    value = b.convert(b.get(operand), Form.PACKED)
    return b.rows(value), b.lengths(value)


def _shared(b: Batcher, sizes: Any) -> Any:
    if b.plan.is_mapped(sizes):
        raise Unbatchable
    return tuple(b.get(sizes))


def _lengths(b: Batcher, size: Operand) -> Operand:
    """A leading size that an op is given, for each example."""
    lengths = b.array(b.get(size))
    if never_negative(b.plan.facts.value(size)):
        return b.cast(lengths, INDICES.dtype)
    return b.call(rt.checked_lengths, INDICES, lengths)


def _axis(node: Node, default: Any) -> Any:
    if len(node.args) > 2:
        raise Unbatchable
    return node.args[1] if len(node.args) == 2 else node.kwargs.get("axis", default)


def _reduction(b: Batcher, node: Node) -> Value:
    op, kind, keepdims = node.op, array_type(node.result), node.kwargs.get("keepdims", False)
    data, lengths = _unpacked(b, node.args[0])
    rank = data.type.rank
    axes = axes_of(_axis(node, None), rank)
    if 0 not in axes:
        return b.packed(b.emit(op, data, *node.args[1:], **node.kwargs), lengths)
    if others := tuple(k for k in axes if k):
        if op in (ARGMAX, ARGMIN):
            raise Unbatchable
        keywords = {"keepdims": True} if keepdims else {}
        data = b.emit(op, data, axis=others[0] if len(others) == 1 else others, **keywords)
    assert op.by_rows is not None
    found = b.call(op.by_rows, Array(kind.dtype, data.type.rank), data, lengths)
    return b.dense(b.emit(GETITEM, found, (ALL, None)) if keepdims else found)


def _scan(b: Batcher, node: Node) -> Value:
    data, lengths = _unpacked(b, node.args[0])
    axis = _axis(node, -1)
    if axis is None and data.type.rank > 1:
        raise Unbatchable
    if (axis or 0) % data.type.rank:
        return b.packed(b.emit(node.op, data, *node.args[1:], **node.kwargs), lengths)
    function = Named("numpy", node.op.name.removeprefix("np."))
    keywords = {key: value for key, value in node.kwargs.items() if key != "axis"}
    made = b.call(rt.along_rows, node.result.type, function, data, lengths, **keywords)
    return b.packed(made, lengths)


def _transpose(b: Batcher, node: Node) -> Value:
    data, lengths = _unpacked(b, node.args[0])
    if node.args[1][0] != 0:
        raise Unbatchable
    return b.packed(b.emit(TRANSPOSE, data, node.args[1]), lengths)


def _reshape(b: Batcher, node: Node) -> Value:
    x, shape = node.args
    if b.plan.form(node.result) is Form.DENSE or not shape:
        return b.apply_rule(
            node, [b.convert(b.get(x), Form.DENSE), _shared(b, shape)], [node.result.type]
        )
    if array_type(x).rank == 0:
        raise Unbatchable
    (data, lengths), rest = _unpacked(b, x), _shared(b, shape[1:])
    facts = b.plan.facts
    if facts.shape(x)[0] == facts.shape(node.result)[0]:
        return b.packed(b.emit(RESHAPE, data, (b.emit(DIM, data, 0), *rest)), lengths)
    if any(type(n) is int and n < 0 for n in rest):
        raise Unbatchable
    sizes = b.emit(MULTIPLY, lengths, b.inline(_product, b.shape(data, 1)))
    first = b.per_lane(b.get(shape[0]))
    lengths = b.call(rt.reshaped_lengths, INDICES, sizes, first, b.inline(_product, rest))
    return b.packed(b.inline(_with_rows, data, lengths, rest), lengths)


def _product(sizes: Any) -> Any:
    return math.prod(sizes)


def _with_rows(data: Any, lengths: Any, rest: Any) -> Any:
    return RESHAPE(data, (int(np.sum(lengths)), *rest))


def _broadcast_to(b: Batcher, node: Node) -> Value:
    x, shape = node.args
    sizes = b.plan.facts.shape(node.result)
    if b.plan.form(node.result) is Form.DENSE:
        return b.apply_rule(
            node, [elementwise.even(b, x, sizes), _shared(b, shape)], [node.result.type]
        )
    rest, level = _shared(b, shape[1:]), b.row_level(_lengths(b, shape[0]))
    row = elementwise.by_row(b, x, level, sizes)
    with b.at(level):
        array = b.padded(b.array(row), len(rest)) if isinstance(row, Batched) else row
    return b.packed(b.emit(BROADCAST_TO, array, (level.size, *rest)), level.lengths)


def _unbroadcast(b: Batcher, node: Node) -> Value:
    x, shape = node.args
    if array_type(x).rank == 0:
        raise Unbatchable
    (data, lengths), facts = _unpacked(b, x), b.plan.facts
    kind = data.type
    if len(shape) < kind.rank or facts.value(shape[0]) == 1:
        summed = b.call(rt.sum_rows, kind, data, lengths)
        summed = summed if len(shape) < kind.rank else b.emit(GETITEM, summed, (ALL, None))
        return b.apply_rule(node, [b.dense(summed), _shared(b, shape)], [node.result.type])
    if facts.value(shape[0]) != facts.shape(x)[0]:
        lengths = b.array(b.get(shape[0]))
        data = b.call(rt.unstretch, kind, b.convert(b.get(x), Form.PACKED).var, lengths)
    if rest := _shared(b, shape[1:]):
        data = b.emit(UNBROADCAST, data, (b.emit(DIM, data, 0), *rest))
    return b.packed(data, lengths)


def _join(b: Batcher, node: Node) -> Value:
    pieces, kind = node.args[0], array_type(node.result)
    axis = _axis(node, 0) % (kind.rank or 1)
    if node.op is STACK and axis == 0:
        raise Unbatchable
    values = [b.convert(b.get(piece), Form.PACKED) for piece in pieces]
    if axis == 0:
        return b.here(b.call(rt.join_rows, RAGGED, [v.var for v in values]), Form.PACKED, kind)
    lengths = b.lengths(values[0])
    rows = [_same_rows(b, value, lengths) for value in values]
    return b.packed(b.emit(node.op, rows, axis=axis), lengths)


def _same_rows(b: Batcher, value: Batched, lengths: Operand) -> Any:
    """The rows of a packed batch that must have these lengths."""
    if b.lengths(value) is lengths:
        return b.rows(value)
    return b.call(rt.stretch, array_type(b.rows(value)), value.var, lengths, broadcast=False)


def _arange(b: Batcher, node: Node) -> Value:
    if any(array_type(arg).kind != "i" for arg in node.args):
        raise Unbatchable
    given = [b.get(arg) for arg in node.args]
    start, stop, step = (0, *given, 1) if len(given) == 1 else (*given, 1)[:3]
    lengths = b.call(rt.range_lengths, INDICES, *map(b.per_lane, (start, stop, step)))
    with b.at(b.row_level(lengths)):
        steps = b.emit(MULTIPLY, b.call(rt.row_numbers, INDICES, lengths), b.per_lane(step))
        numbers = b.emit(ADD, b.per_lane(start), steps)
    return b.packed(b.cast(numbers, array_type(node.result).dtype), lengths)


def _matmul(b: Batcher, node: Node) -> Value:
    ranks: Any = [array_type(arg).rank for arg in node.args]
    left, right = map(b.get, node.args)
    kind = array_type(node.result)
    if max(ranks) > 2:
        if ranks[1] > 2 or form_of(right) is not Form.SHARED:
            raise Unbatchable
    elif ranks[0] == 1 and form_of(left) is form_of(right) is Form.PACKED:
        if kind.kind == "b":
            raise Unbatchable
        weights, lengths = _unpacked(b, node.args[0])
        weights = b.emit(GETITEM, weights, (ALL, None)) if ranks[1] == 2 else weights
        products = b.emit(MULTIPLY, weights, _same_rows(b, b.compact(right), lengths))
        wide = Array(array_type(b.emit(SUM, products)).dtype, products.type.rank)
        summed = b.call(rt.sum_rows, wide, products, lengths)
        return b.dense(b.cast(summed, kind.dtype))
    # A ragged axis that is contracted with an even one is even too.
    if form_of(right) is Form.PACKED:
        right = b.convert(right, Form.DENSE)
    if ranks[0] == 1 or form_of(left) is not Form.PACKED:
        return b.apply_rule(node, [left, right], [kind])
    data, lengths = _unpacked(b, node.args[0])
    if form_of(right) is Form.SHARED:
        return b.packed(b.emit(MATMUL, data, right), lengths)
    if ranks[1] != 1:
        raise Unbatchable
    with b.at(b.row_level(lengths)):
        vectors = b.array(right)
    vectors = b.emit(RESHAPE, vectors, b.shape(data))  # a product must not broadcast
    sums = b.emit(SUM, b.emit(MULTIPLY, data, vectors), axis=1)
    return b.packed(b.cast(sums, kind.dtype), lengths)


RULES: dict[Op, Callable[[Batcher, Node], Value]] = {
    TRANSPOSE: _transpose,
    RESHAPE: _reshape,
    BROADCAST_TO: _broadcast_to,
    UNBROADCAST: _unbroadcast,
    CONCATENATE: _join,
    STACK: _join,
    ARANGE: _arange,
    MATMUL: _matmul,
}
