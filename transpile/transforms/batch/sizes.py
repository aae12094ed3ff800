"""Sizes as numbers."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

import transpile_runtime as rt
from transpile.ir import Builder, Node, Operand, Var, type_of
from transpile.ir.sizes import Poly, clamp, is_undefined, variables_of
from transpile.ir.types import INT
from transpile.ops.elementwise import WHERE
from transpile.ops.indexing import POSITION
from transpile.ops.registry import OPS
from transpile.ops.shapes import BROADCAST_SIZE, DIM, SLICE_LENGTH
from transpile.ops.sizes import materialize
from transpile.transforms.batch.lanes import INDICES, Batched, Unbatchable, Value, form_of
from transpile.transforms.batch.plan import Form, is_regular

if TYPE_CHECKING:
    from transpile.transforms.batch.batcher import Batcher


def size_of(b: Batcher, value: Value, axis: int) -> Operand:
    """A size that the current examples agree on."""
    form = form_of(value)
    if form is Form.SHARED:
        return b.emit(DIM, value, axis)
    if form is Form.DENSE:
        return b.emit(DIM, value.var, axis + 1)
    if form is Form.STEPS or (form is Form.SUM and value.items is None):
        return b.emit(DIM, value.var, axis + (form is Form.SUM and value.home is not None))
    if form is Form.PACKED and axis:
        return b.emit(DIM, b.rows(value), axis)
    return b.call(rt.first_size, INT, value.var, b.lanes_in(value.home), axis)


def _dim(b: Batcher, node: Node) -> Value:
    value, axis = b.get(node.args[0]), node.args[1]
    if b.plan.form(node.result) is Form.SHARED or form_of(value) in (Form.DENSE, Form.STEPS):
        return size_of(b, value, axis)
    if axis or form_of(value) is Form.EACH:
        raise Unbatchable
    return b.dense(b.lengths(value), INT)


def _on_lanes(helper: Any) -> Any:
    def rule(b: Batcher, node: Node) -> Batched:
        args = [b.per_lane(b.get(arg)) for arg in node.args]
        return b.dense(b.call(helper, INDICES, *args), INT)

    return rule


def _broadcast_size(b: Batcher, node: Node) -> Batched:
    m, n = (b.per_lane(b.get(arg)) for arg in node.args)
    return b.dense(b.emit(WHERE, b.emit(OPS[np.equal], m, 1), n, m), INT)


RULES = {
    DIM: _dim,
    SLICE_LENGTH: _on_lanes(rt.slice_lengths),
    POSITION: _on_lanes(rt.slice_positions),
    BROADCAST_SIZE: _broadcast_size,
}


def is_exact(b: Batcher, v: Operand) -> bool:
    """Whether all the values that flow into the variable are sure to have its shape."""
    graph, facts = b.plan.graph, b.plan.facts
    if not is_regular(type_of(v)) or (graph.has_placeholders and facts.shape(v)):
        return False
    earlier = graph.earlier.get(v, ()) if type(v) is Var else ()
    return all(facts.shape(old) == facts.shape(v) for old in earlier)


def expected_shape(
    b: Batcher, v: Operand, start: int = 0, typical: bool = False
) -> tuple[Operand, ...] | None:
    """The shape that a result of the node at hand is taken to have, if it can be known by now."""
    plan, shape = b.plan, []
    normal = (plan.sizes.typical() if typical else plan.sizes).normal
    for size in plan.facts.shape(v)[start:]:
        known = all(w in b.env or w not in plan.graph.inner for w in variables_of(size))
        size = size if known and is_exact(b, v) else normal(size)
        if isinstance(size, Poly):
            simple = all(atom.kind in ("dim", "int", "clamp", "broadcast") for atom in size.atoms)
            known = all(w in b.env or w not in plan.graph.inner for w in size.variables)
            if not (simple and known) or is_undefined(size) or plan.sizes.varies(size):
                return None
        shape.append(clamp(size))
    scratch = Builder(b.builder.origin)
    operands = [materialize(scratch, size) for size in shape]
    if any(node.blocks or type_of(node.result) != INT for node in scratch.nodes):
        return None
    for node in scratch.nodes:
        args = b.get(node.args)
        b.env[node.result] = size_of(b, *args) if node.op is DIM else b.emit(node.op, *args)
    return tuple(map(b.get, operands))
