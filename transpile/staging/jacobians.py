"""Staging dense Jacobians: a derivative pass, applied to a basis."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from transpile.api.jacobians import Hessian, Jacfwd, Jacobian, Jacrev
from transpile.frontend.calling import calls
from transpile.frontend.calling.rules import inline
from transpile.frontend.model import trees
from transpile.frontend.outside import opaque
from transpile.frontend.state.machine import Machine
from transpile.frontend.state.values import Value
from transpile.ir import Array, Opaque, Operand, Var, array_type, expect, type_of
from transpile.ops import python
from transpile.ops.registry import OPS
from transpile.ops.shapes import RESHAPE
from transpile.staging.blocks import sharing
from transpile.staging.differentiation import (
    Arguments,
    Keywords,
    filled,
    outputs_of,
    split_aux,
    vary_arguments,
)
from transpile.staging.linear_maps import (
    TERMS,
    Derivatives,
    LinearMap,
    apply_to,
    flat_shape,
    size_of,
)
from transpile.staging.pointwise_jacobians import by_points
from transpile.staging.staged import Staged, StagedCall, choose, varies
from transpile.transforms import linear

Table = list[list[Operand]]  # by output, then by input


def _basis(shapes: Any, dtypes: Any, start: int, count: int) -> Any:
    """Some unit vectors of the space of arrays of these shapes, as a batch for each."""
    parts = []
    for shape, dtype in zip(shapes, dtypes):
        unit = np.eye(count, math.prod(shape), start, dtype)
        parts.append(unit if len(shape) == 1 else unit.reshape((count, *shape)))
        start = start - math.prod(shape)
    return parts


def _cut(batch: Any, shapes: Any, last: bool) -> Any:
    """The parts of a batch over a basis, with the axes of each shape first or `last`."""
    start, parts = 0, []
    for shape in shapes:
        part = batch if len(shapes) == 1 else batch[start : start + math.prod(shape)]
        start = start + math.prod(shape)
        part = np.moveaxis(part, 0, -1) if last else part
        if len(shape) != 1:
            part = part.reshape((*part.shape[:-1], *shape) if last else (*shape, *part.shape[1:]))
        parts.append(part)
    return parts


def _over_basis(m: Machine, linear_map: LinearMap, last: bool, unit: complex = 1) -> Table:
    """Each result of a linear map, for each of its sources."""
    sources = linear_map.sources
    if len(sources) == 1 and array_type(sources[0]).rank == 0:
        seed = linear.fit(m, unit, sources[0], rank=False)
        pairs = zip(m.splice(linear_map.block, seed), linear_map.targets, strict=True)
        return [[inline(m, np.ravel, y) if array_type(x).rank is None else y] for y, x in pairs]
    shapes = tuple(flat_shape(m, x) for x in sources)

    def vectors(start: Operand, count: Operand) -> Sequence[Var]:
        basis = inline(m, _basis, shapes, tuple(array_type(x).dtype for x in sources), start, count)
        if unit != 1:
            basis = [inline(m, np.multiply, b, unit if b.type.kind == "c" else 0.0) for b in basis]
        return basis

    batches = apply_to(m, linear_map, size_of(m, sources), vectors)
    return [inline(m, _cut, batch, shapes, last) for batch in batches]


def _by_columns(derivatives: Derivatives) -> Table:
    return _over_basis(derivatives.m, derivatives.columns(), last=True)


def _by_rows(derivatives: Derivatives, first: bool) -> Table:
    m, rows = derivatives.m, derivatives.rows(first)
    table = _over_basis(m, rows, last=False)
    real = [array_type(x).kind != "c" for x in derivatives.inputs]
    imaginary = [array_type(y).kind == "c" for y in derivatives.outputs]
    if any(real) and any(imaginary):  # a real cotangent holds only the real part
        other = _over_basis(m, rows, last=False, unit=-1j)
        for i, j in np.argwhere(np.outer(real, imaginary)).tolist():
            table[i][j] = inline(m, _complex, table[i][j], other[i][j])
    return [list(row) for row in zip(*table, strict=True)]


def _complex(real: Any, imaginary: Any) -> Any:
    return real + 1j * imaginary


def _like_rows(derivatives: Derivatives, table: Table) -> Table:
    """Each part in the dtype of its input, as reverse mode gives it, unless it is complex."""

    def cast(part: Operand, x: Var) -> Operand:
        real = array_type(part).kind == "f"
        return linear.fit(derivatives.m, part, x, rank=False) if real else part

    return [[cast(part, x) for part, x in zip(row, derivatives.inputs)] for row in table]


def _by_either(derivatives: Derivatives) -> Table:
    """Whichever mode takes fewer passes for the sizes at hand."""
    m, inputs = derivatives.m, derivatives.inputs
    tall = m.emit(OPS[np.less_equal], size_of(m, inputs), size_of(m, derivatives.outputs))

    def flat(table: Table) -> list[Operand]:
        return [part for row in table for part in row]

    parts = m.cond(
        tall,
        lambda: flat(_like_rows(derivatives, _by_columns(derivatives))),
        lambda: flat(_by_rows(derivatives, first=False)),
    )
    return [list(parts[k : k + len(inputs)]) for k in range(0, len(parts), len(inputs))]


def wants_columns(options: Jacrev, derivatives: Derivatives) -> bool | None:
    """Whether to use forward mode. `None` if either will do, and their costs are to decide."""
    if not derivatives.has_columns():
        return False
    if type(options) is Jacfwd or any(array_type(y).dtype is None for y in derivatives.outputs):
        return True
    if type(options) is Jacrev or not derivatives.has_forward_rules():
        return False
    return True if type(options) is Hessian or not derivatives.has_rows() else None


def _table(options: Jacrev, derivatives: Derivatives) -> Table:
    if (parts := by_points(derivatives)) is not None:
        return [parts]
    columns = wants_columns(options, derivatives)
    if columns is None:
        columns = derivatives.is_tall()
    if columns is False:
        if any(array_type(y).dtype is None for y in derivatives.outputs):
            derivatives.m.refuse(
                "this Jacobian needs the dtype of each result, and one is not known before the "
                "function runs.",
                "Give that value a dtype, as in np.asarray(y, float).",
            )
        return _by_rows(derivatives, first=True)
    derivatives.run()
    if columns is None:
        return _by_either(derivatives)
    table = _by_columns(derivatives)
    return _like_rows(derivatives, table) if type(options) is Jacobian else table


def _shaped(m: Machine, part: Operand, y: Operand, x: Var) -> Operand:
    """A part of the Jacobian, whose batch has held a value of unknown rank as a vector."""
    if None not in (array_type(y).rank, array_type(x).rank):
        return part
    shapes = [linear.shape_of(m, y), linear.shape_of(m, x)]
    return m.emit(
        RESHAPE, part, opaque.call(m, python.CONSTANT_CALL, operator.add, shapes, Opaque(tuple))
    )


def _closed(m: Machine, tree: Value) -> Value:
    """The tree with each list at its present length, since each item gets a part of the basis."""
    return trees.tree_map(m, lambda path, leaf: leaf, tree, open_lists=False)


def stage_call(
    m: Machine,
    options: Jacrev,
    function: Value,
    args: Arguments,
    kwargs: Keywords,
    instead: Callable[[], Value] | None = None,
) -> tuple[StagedCall, tuple[Value, ...]]:
    """The call, whose other value is (result, aux), and the arguments that it varies.

    What is staged may be something `instead` of the function, on the same `args` and `kwargs`.
    """
    staged, places = StagedCall(m), choose(m, function, options.argnums, args, kwargs)
    for where, key, _ in places:
        where[key] = _closed(m, where[key])
    originals = tuple(vary_arguments(staged, places, options.suffix))

    def call() -> Any:
        result = instead() if instead else calls.call(m, function, args, kwargs)
        value, aux = split_aux(m, result, options.has_aux)
        outputs, value = outputs_of(m, _closed(m, value))
        return outputs, (value, aux)

    with sharing(m, options.memory):
        staged.run((*args, *kwargs.values()), call)
    kinds = [type_of(x) for x in (*staged.inputs, *staged.outputs)]
    if not all(isinstance(kind, Array) for kind in kinds):
        m.refuse(
            "a Jacobian needs arrays, and here is a list whose length is not known before the "
            "function runs.",
            "Make it an array, with np.array.",
        )
    if any(array_type(x).dtype is None for x in staged.inputs):
        m.refuse(
            "a Jacobian needs the dtype of each argument, and one is not known before the "
            "function runs.",
            "Give that value a dtype, as in np.asarray(x, float).",
        )
    return staged, originals


def first_order(options: Jacrev) -> Jacobian:
    """The inner Jacobian of a Hessian. Its bound leaves room for one tangent of each value."""
    shared = options.memory and options.memory.held(1 + TERMS)
    return Jacobian(options.argnums, options.has_aux, shared)


def jacobian(
    m: Machine, options: Jacrev, function: Value, args: Arguments, kwargs: Keywords
) -> Value:
    """Any of the four, by the class of the options."""
    if type(options) is Hessian:
        function = Staged(first_order(options), function)
    return dense(m, options, *stage_call(m, options, function, args, kwargs))


def dense(m: Machine, options: Jacrev, staged: StagedCall, originals: tuple[Value, ...]) -> Value:
    if staged.outputs:
        derivatives = Derivatives(staged, options.memory, shared=type(options) is Hessian)
        table = _table(options, derivatives)
        value, aux = derivatives.rest
    else:
        table, (value, aux) = [], staged.leave(staged.block.nodes)
    rows = zip(table, staged.outputs, strict=True)

    def row(path: str, leaf: Value) -> Value:
        if not varies(leaf):
            return None
        parts, y = next(rows)
        found = filled(m, originals, [_shaped(m, p, y, x) for p, x in zip(parts, staged.inputs)])
        return found if isinstance(options.argnums, tuple) else expect(tuple, found)[0]

    result = trees.tree_map(m, row, value)
    return (result, aux) if options.has_aux else result
