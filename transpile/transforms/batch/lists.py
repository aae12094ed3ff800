"""Lists: the user's, and the tapes of reverse mode."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

import transpile_runtime as rt
from transpile.ir import ListOf, Node, Operand, Var
from transpile.ops import lists
from transpile.ops.batch_helpers import HELPERS
from transpile.ops.indexing import GETITEM
from transpile.ops.registry import OPS
from transpile.ops.shapes import BROADCAST_TO, DIM, TRANSPOSE
from transpile.transforms.batch.lanes import (
    LISTS,
    RAGGED,
    Batched,
    Unbatchable,
    Value,
    form_of,
    held_as,
)
from transpile.transforms.batch.plan import Form
from transpile.transforms.batch.sizes import expected_shape

if TYPE_CHECKING:
    from transpile.transforms.batch.batcher import Batcher

CHANGES: dict[Any, Any] = {
    lists.APPEND: rt.push,
    lists.LIST_SET: rt.set_item,
    lists.LIST_ADD: rt.add_item,
}


def _item(b: Batcher, operand: Operand, xs: Batched) -> Var:
    assert xs.items is not None
    return b.convert(b.get(operand), xs.items).var


def _layout(xs: Batched) -> tuple[Any, ...]:
    return (xs.type.item.dtype, xs.type.item.rank) if xs.items is Form.DENSE else ()


def _shaped_by_items(b: Batcher, xs: Batched) -> None:
    b.shaped_by_example(xs.type.item.rank if xs.items is Form.DENSE else 0)


def _new(b: Batcher, node: Node) -> Value:
    xs = b.holding(node.result, node.result)
    items = [_item(b, operand, xs) for operand in node.args[0]]
    if xs.form is Form.STEPS:
        return replace(xs, var=b.emit(lists.NEW_LIST, items, held_as(xs.type.item, xs.items)))
    var = b.call(rt.new_lists, LISTS, b.level.size, *_layout(xs))
    for item in items:
        var = b.call(rt.push, LISTS, var, b.lanes_in(b.level), item)
    return replace(xs, var=var)


def change(b: Batcher, node: Node) -> Value:
    xs = b.writable(node, node.args[0], node.result)
    index, item = [b.per_lane(b.get(i)) for i in node.args[1:-1]], _item(b, node.args[-1], xs)
    if xs.form is not Form.STEPS:
        lanes = b.lanes_in(xs.home)
        return b.updated(xs, b.call(CHANGES[node.op], LISTS, xs.var, lanes, *index, item))
    if node.op is lists.LIST_ADD and xs.items is Form.PACKED:
        raise Unbatchable
    return b.updated(xs, b.emit(node.op, xs.var, *index, item))


def _pop(b: Batcher, node: Node) -> list[Value]:
    xs = b.writable(node, node.args[0], node.result)
    if xs.form is Form.STEPS:
        rest, last = b.emit(lists.POP, xs.var)
        return [b.updated(xs, rest), b.here(last, xs.items, xs.type.item)]
    _shaped_by_items(b, xs)
    kinds = LISTS, held_as(xs.type.item, xs.items)
    rest, last = b.builder.node(HELPERS[rt.pop], (xs.var, b.lanes_in(xs.home)), kinds)
    return [b.updated(xs, rest), b.here(last, xs.items, xs.type.item)]


def _get(b: Batcher, node: Node) -> Value:
    xs, i = b.get(node.args[0]), b.per_lane(b.get(node.args[1]))
    kind = node.result.type
    if form_of(xs) is Form.LISTS:
        _shaped_by_items(b, xs)
        var = b.call(rt.item, held_as(kind, xs.items), xs.var, b.lanes_in(xs.home), i)
        return b.here(var, xs.items, kind)
    if form_of(xs) is Form.STEPS:
        return Batched(b.emit(lists.LIST_GET, xs.var, i), xs.items, xs.home, kind)
    if form_of(xs) is not Form.SHARED:
        raise Unbatchable
    if b.plan.form(node.result) is Form.DENSE:
        return b.dense(b.emit(GETITEM, b.emit(lists.STACK_LIST, xs), (i,)), kind)
    return b.here(b.call(rt.take, ListOf(kind), xs, i), Form.EACH, kind)


def _item_by_item(b: Batcher, node: Node) -> Value:
    given = [b.compact(b.like(b.get(arg), node.result)) for arg in node.args]
    xs, held = given[0], [value.var for value in given]
    if xs.form is Form.LISTS:
        helper = rt.summed_lists if node.op is lists.ADD_LISTS else rt.zeroed_lists
        return replace(xs, var=b.call(helper, LISTS, *held))
    if xs.items is Form.PACKED:
        raise Unbatchable
    return replace(xs, var=b.emit(node.op, *held))


def _swapped(b: Batcher, array: Any) -> Any:
    return b.emit(TRANSPOSE, array, (1, 0, *range(2, array.type.rank)))


def _stack(b: Batcher, node: Node) -> Value:
    xs = b.get(node.args[0])
    if xs.items is not Form.DENSE:
        raise Unbatchable
    if xs.form is Form.LISTS:
        _shaped_by_items(b, xs)
        var = b.call(rt.list_rows, RAGGED, xs.var, b.lanes_in(xs.home))
        return b.here(var, Form.PACKED, node.result.type)
    item = xs.type.item
    empty = (0, *(expected_shape(b, node.result, start=1) or (0,) * item.rank))
    # An empty list has no batch axis of its own.
    (array,) = b.builder.cond(
        b.emit(OPS[np.greater], b.emit(DIM, xs.var, 0), 0),
        lambda: [_swapped(b, b.emit(lists.STACK_LIST, xs.var))],
        lambda: [b.emit(BROADCAST_TO, item.dtype.type(0), (xs.home.size, *empty))],
    )
    return Batched(array, Form.DENSE, xs.home, node.result.type)


def _unstack(b: Batcher, node: Node) -> Value:
    xs, value = b.holding(node.result, node.result), b.get(node.args[0])
    if xs.items is not Form.DENSE or value.form is Form.EACH:
        raise Unbatchable
    if xs.form is Form.STEPS:
        return replace(xs, var=b.emit(lists.UNSTACK, _swapped(b, b.array(value))))
    rows = b.convert(value, Form.PACKED).var
    return replace(xs, var=b.call(rt.as_lists, LISTS, rows, *_layout(xs)))


RULES = {
    lists.NEW_LIST: _new,
    **dict.fromkeys(CHANGES, change),
    lists.POP: _pop,
    lists.LIST_GET: _get,
    lists.ZEROS_LIKE_LIST: _item_by_item,
    lists.ADD_LISTS: _item_by_item,
    lists.STACK_LIST: _stack,
    lists.UNSTACK: _unstack,
}
