"""Accumulators. What the examples add to a shared one is summed as it is computed."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from transpile.ir import ListOf, Node, Operand, Var, array_type, expect, type_of
from transpile.ops.elementwise import ADD, CAST, MULTIPLY, NEGATIVE, SUBTRACT
from transpile.ops.indexing import ADD_AT, GETITEM
from transpile.ops.lists import ADD_LISTS, LIST_ADD
from transpile.ops.products import MATMUL
from transpile.ops.reductions import SUM
from transpile.ops.shapes import BROADCAST_TO, RESHAPE, TRANSPOSE, UNBROADCAST
from transpile.transforms.batch import indexing, lists
from transpile.transforms.batch.lanes import ALL, Batched, Unbatchable, Value, form_of
from transpile.transforms.batch.plan import Form, is_regular

if TYPE_CHECKING:
    from transpile.transforms.batch.batcher import Batcher


def started(b: Batcher, initial: Operand, v: Var, inner: Node | None = None) -> Batched:
    """An accumulator. That of an inner map has a row for each example of the outer one."""
    if inner is None:
        kind: Any = v.type
        initial = initial if type(initial) is Var else b.emit(CAST, initial, kind.dtype)
        return Batched(initial, Form.SUM, None, kind)
    value: Batched = b.compact(b.like(b.get(initial), v)) if v in b.plan.mapped else b.get(initial)
    if form_of(value) not in (Form.SUM, Form.DENSE, Form.LISTS):
        raise Unbatchable(inner)
    return replace(value, form=Form.SUM)


def add(b: Batcher, node: Node) -> Value:
    op, args = node.op, list(node.args)
    if op in (ADD, ADD_LISTS) and form_of(b.get(args[0])) is not Form.SUM:
        args.reverse()
    target, (*index, term) = b.get(args[0]), args[1:]
    if form_of(target) is not Form.SUM or form_of(b.get(term)) is Form.SUM:
        raise Unbatchable(b.plan.graph.node)
    if op is ADD_AT and (target.home is not None or b.plan.is_mapped(index)):
        return indexing.write(b, node)
    if op is LIST_ADD and target.home is not None:
        return lists.change(b, node)
    if isinstance(type_of(term), ListOf) or b.plan.is_mapped(index):
        raise Unbatchable
    if target.home is None:
        return b.updated(target, b.emit(op, target.var, *b.get(index), total(b, term)))
    values = b.padded(b.array(b.get(term)), target.type.rank)
    values = b.emit(NEGATIVE, values) if op is SUBTRACT else values
    return b.updated(target, b.emit(ADD_AT, target.var, (b.lanes_in(target.home),), values))


def total(b: Batcher, term: Operand) -> Operand:
    """The sum over the current examples. A product that is only summed is never built."""
    value = b.get(term)
    if not is_regular(type_of(term)):
        raise Unbatchable
    if not isinstance(value, Batched):
        return b.emit(MULTIPLY, b.level.size, value)
    node = b.plan.graph.defs.get(term) if type(term) is Var else None
    if node is not None and b.plan.graph.uses[expect(Var, term)] == 1 and not array_type(term).weak:
        if (found := _through(b, node)) is not None:
            return b.cast(found, array_type(term).dtype)
    return b.emit(SUM, b.array(value), axis=0)


def _through(b: Batcher, node: Node) -> Operand:
    op, plan = node.op, b.plan
    mapped = [plan.is_mapped(arg) for arg in node.args]
    if op is MATMUL and all(mapped) and (found := _contraction(b, *node.args)) is not None:
        return found
    if not all(plan.form(v) in (Form.SHARED, Form.DENSE) for v in node.operands):
        return None
    if any(
        array_type(v).kind not in "fc" or array_type(v).weak
        for v in node.operands
        if v in plan.mapped
    ):
        return None
    if op in (ADD, SUBTRACT, NEGATIVE):
        return b.emit(op, *(total(b, arg) for arg in node.args))
    if op in (UNBROADCAST, BROADCAST_TO, TRANSPOSE, RESHAPE) and mapped == [True, False]:
        return b.emit(op, total(b, node.args[0]), b.get(node.args[1]))
    if op is MULTIPLY and all(mapped):
        return _products(b, *node.args)
    return None


def _contraction(b: Batcher, left: Var, right: Var) -> Operand:
    """The sum of `left @ right` for matrices, also where the inner size is ragged."""
    if (array_type(left).rank, array_type(right).rank) != (2, 2):
        return None
    forms = b.plan.form(left), b.plan.form(right)
    if forms == (Form.DENSE, Form.DENSE):
        return b.inline(_summed_products, b.array(b.get(left)), b.array(b.get(right)))
    turned = b.plan.graph.defs.get(left)
    if turned is None or turned.op is not TRANSPOSE or forms[1] is not Form.PACKED:
        return None
    if b.plan.form(turned.args[0]) is not Form.PACKED:
        return None
    first, second = (b.rows(b.compact(b.get(v))) for v in (turned.args[0], right))
    return b.emit(MATMUL, b.emit(TRANSPOSE, first, (1, 0)), second)


def _summed_products(a: Any, b: Any) -> Any:
    rows = b.shape[0] * b.shape[1]
    return np.swapaxes(a, 1, 2).reshape(rows, a.shape[1]).T @ b.reshape(rows, b.shape[2])


def _products(b: Batcher, first: Var, second: Var) -> Operand:
    """The sum of outer products, or of multiples of a vector, as one matrix product."""
    shape = b.plan.facts.shape
    for u, v in ((first, second), (second, first)):
        column = len(shape(u)) == 2 and shape(u)[1] == 1
        row = len(shape(v)) == 1 or (len(shape(v)) == 2 and shape(v)[0] == 1)
        if shape(u) == () and len(shape(v)) == 1:
            return b.emit(MATMUL, b.array(b.get(u)), b.array(b.get(v)))
        if column and row:
            columns, rows = _vectors(b, u, (ALL, ALL, 0)), _vectors(b, v, (ALL, 0))
            return b.emit(MATMUL, b.emit(TRANSPOSE, columns, (1, 0)), rows)
    return None


def _vectors(b: Batcher, v: Var, index: Any) -> Any:
    """A batch of columns or of rows, without their axis of size 1."""
    node = b.plan.graph.defs.get(v)
    if node is not None and node.op is GETITEM and array_type(node.args[0]).rank == 1:
        if all(part is None or part is Ellipsis or part == ALL for part in node.args[1]):
            v = node.args[0]
    array = b.array(b.get(v))
    return array if array_type(v).rank == 1 else b.emit(GETITEM, array, index)
