"""Staging the Jacobian of a fitted model as one gradient for each point."""

from __future__ import annotations

import math
from typing import Any

from transpile.frontend.calling.rules import inline
from transpile.ir import Array, Block, Operand, Var, array_type, expect
from transpile.ir.types import INT
from transpile.ops.indexing import GETITEM
from transpile.ops.shapes import BROADCAST_TO, RESHAPE, TRANSPOSE
from transpile.optimize import simplify
from transpile.staging.batching import stack_rows
from transpile.staging.linear_maps import Derivatives
from transpile.staging.one_element import Datum, Pointwise, one_element
from transpile.transforms import linear, tapes
from transpile.transforms.reverse import reverse

FEW_COLUMNS = 3  # up to so many passes of forward mode cost no more


def by_points(derivatives: Derivatives) -> list[Operand] | None:
    """The Jacobian of the one result in each input, if the call has that form."""
    inputs, outputs = derivatives.inputs, derivatives.outputs
    kinds = [array_type(x) for x in (*inputs, *outputs)]
    if len(outputs) > 1 or derivatives.memory or outputs[0] not in derivatives.active:
        return None
    if any(kind.rank is None or kind.kind != "f" or not kind.has(kinds[0].dtype) for kind in kinds):
        return None
    if len(inputs) <= FEW_COLUMNS and all(kind.rank == 0 for kind in kinds[:-1]):
        return None
    block, result = derivatives.block, expect(Var, outputs[0])
    made = next((node for node in block.nodes if result in node.results), None)
    grid = made.args[0] if made and made.op is RESHAPE else result
    found = one_element(block, inputs, grid, derivatives.active, derivatives.facts)
    if found is None:
        return None
    m = derivatives.m
    derivatives.rest = derivatives.staged.leave(block.nodes)
    shape = linear.shape_of(m, grid)
    data = [_by_point(derivatives, datum, shape) for datum in found.data]
    gradient = _gradient(derivatives, found, data)
    rows = stack_rows(m, inline(m, _count, shape), data, gradient, once=True)[0]
    whole = linear.shape_of(m, result)
    return [m.emit(RESHAPE, row, (*whole, *linear.shape_of(m, x))) for row, x in zip(rows, inputs)]


def _by_point(derivatives: Derivatives, datum: Datum, grid: tuple[Operand, ...]) -> Var:
    """The array with a row for each point of the grid."""
    m, (whole, along) = derivatives.m, datum
    shared = [axis for axis, k in enumerate(along) if k is None]
    order = [along.index(k) for k in range(len(grid)) if k in along]
    rest = [linear.shape_of(m, whole)[axis] for axis in shared]
    index = tuple(slice(None) if k in along else None for k in range(len(grid)))
    spread = m.emit(GETITEM, m.emit(TRANSPOSE, whole, (*order, *shared)), index)
    rows = m.emit(BROADCAST_TO, spread, (*grid, *rest))
    return expect(Var, m.emit(RESHAPE, rows, (inline(m, _count, grid), *rest)))


def _gradient(derivatives: Derivatives, found: Pointwise, data: list[Var]) -> Block:
    """The body of the map over the points."""
    m = derivatives.m

    def body(_: Var, *rows: Var) -> Any:
        parts = [
            m.emit(GETITEM, row, tuple(slice(None) if k is None else None for k in datum.along))
            for row, datum in zip(rows, found.data, strict=True)
        ]
        for part, datum in zip(parts, found.data, strict=True):
            part.source = "{}_by_point", datum.whole
        element = simplify(m.block([], lambda: m.splice(found.block, *parts)))
        forward, backward = reverse(element, derivatives.inputs, element.results, is_fused=m.native)
        for node in forward:
            m.add(node)
        (y,) = element.results
        one = m.emit(BROADCAST_TO, linear.fit(m, 1, y, rank=False), linear.shape_of(m, y))
        return m.splice(tapes.freeing(backward), one)

    params = [v.twin(Array(array_type(v).dtype, (array_type(v).rank or 1) - 1)) for v in data]
    return simplify(m.block([Var(INT), *params], body))


def _count(shape: Any) -> Any:
    return math.prod(shape)
