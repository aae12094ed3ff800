"""Staging Jacobians: one derivative pass, mapped over a basis."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from transpile.api.batching import stack_rows
from transpile.api.differentiation import (
    Arguments,
    Keywords,
    filled,
    outputs_of,
    split_aux,
    vary_arguments,
)
from transpile.api.jacobians import Jacrev
from transpile.api.staging import Staged, Trace, choose, varies
from transpile.frontend import calls, trees
from transpile.frontend.machine import Machine
from transpile.frontend.rules import inline
from transpile.frontend.values import Value
from transpile.ir import Block, Builder, Node, Operand, Var, array_type, type_of
from transpile.ir.control import RAISE
from transpile.ir.nodes import clone
from transpile.ir.types import INT
from transpile.optimize import simplify
from transpile.transforms import linear
from transpile.transforms.batch.plan import is_regular
from transpile.transforms.forward import forward
from transpile.transforms.loops import replace_nodes, unwrap
from transpile.transforms.reverse import reverse

Table = list[list[Operand]]  # by output, then by input


def _basis(shapes: Any, dtypes: Any) -> Any:
    """The number of elements in arrays of these shapes, and for each a batch of unit vectors."""
    sizes = [math.prod(shape) for shape in shapes]
    total, start, parts = sum(sizes), 0, []
    for shape, size, dtype in zip(shapes, sizes, dtypes):
        unit = np.eye(total, dtype=dtype) if len(sizes) == 1 else np.eye(total, size, -start, dtype)
        parts.append(unit if len(shape) == 1 else unit.reshape((total, *shape)))
        start = start + size
    return total, parts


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


def _over_basis(
    m: Machine, spanned: Sequence[Operand], block: Block, last: bool, unit: Any = 1
) -> Table:
    """Each result of a linear block, for each of its parameters."""
    if m.transforms.count("derivative") <= 1:
        block = replace_nodes(block, unwrap)
    if len(spanned) == 1 and array_type(spanned[0]).rank == 0:
        seed = linear.fit(m, unit, spanned[0], rank=False)
        return [[result] for result in m.splice(block, seed)]
    shapes = tuple(linear.shape_of(m, x) for x in spanned)
    total, basis = inline(m, _basis, shapes, tuple(array_type(x).dtype for x in spanned))
    if unit != 1:
        basis = [inline(m, np.multiply, b, unit * (b.type.kind == "c") or 0.0) for b in basis]
    body = simplify(clone(block.replace(params=(Var(INT), *block.params)), {}))
    batches, _ = stack_rows(m, total, basis, body, once=True)
    return [inline(m, _cut, batch, shapes, last) for batch in batches]


def _by_rows(m: Machine, trace: Trace) -> tuple[Table, Value]:
    nodes, backward = reverse(trace.block, trace.inputs, trace.outputs, sparse=True)
    rest = trace.leave(nodes)
    table = _over_basis(m, trace.outputs, backward, last=False)
    real = [array_type(x).kind != "c" for x in trace.inputs]
    imaginary = [array_type(y).kind == "c" for y in trace.outputs]
    if any(real) and any(imaginary):  # a real cotangent holds only the real part
        other = _over_basis(m, trace.outputs, backward, last=False, unit=-1j)
        for i, j in np.argwhere(np.outer(real, imaginary)).tolist():
            table[i][j] = inline(m, _complex, table[i][j], other[i][j])
    return [list(row) for row in zip(*table, strict=True)], rest


def _complex(real: Any, imaginary: Any) -> Any:
    return real + 1j * imaginary


def _is_check(b: Builder, node: Node) -> bool:
    return node.op is RAISE


def _by_columns(m: Machine, trace: Trace) -> tuple[Table, Value]:
    tangents = {x: linear.derivative_of(x) for x in trace.inputs}
    block = forward(trace.block, tangents, trace.outputs, sparse=True)
    slopes = Block(tuple(tangents.values()), block.nodes, block.results[len(trace.block.results) :])
    table = _over_basis(m, trace.inputs, slopes, last=True)
    # The checks have been made by now, and the rest is dropped unless `aux` needs it.
    return table, trace.leave(replace_nodes(trace.block, _is_check).nodes)


def _closed(m: Machine, tree: Value) -> Value:
    """The tree with each list at its present length, since each item gets a part of the basis."""
    return trees.tree_map(m, lambda path, leaf: leaf, tree, open_lists=False)


def _jacobian(
    m: Machine,
    options: Jacrev,
    function: Value,
    args: Arguments,
    kwargs: Keywords,
    method: Callable[[Machine, Trace], tuple[Table, Value]],
) -> Value:
    trace, places = Trace(m), choose(m, function, options.argnums, args, kwargs)
    for where, key, _ in places:
        where[key] = _closed(m, where[key])
    originals = tuple(vary_arguments(trace, places, options.suffix))

    def call() -> Any:
        value, aux = split_aux(m, calls.call(m, function, args, kwargs), options.has_aux)
        outputs, value = outputs_of(m, _closed(m, value))
        return outputs, (value, aux)

    trace.run((function, *args, *kwargs.values()), call)
    kinds: list[Any] = [type_of(x) for x in (*trace.inputs, *trace.outputs)]
    if any(not is_regular(kind) for kind in kinds):
        m.refuse(
            "a Jacobian needs the rank and the dtype of each argument and result, and one is not "
            "known before the function runs.",
            "Give that value a shape and a dtype, as in np.asarray(y, float).reshape(n).",
        )
    # Columns would repeat the effects, and a complex input would need two for each element.
    effects = any(node.op.effect and node.op is not RAISE for node in trace.block.walk())
    if effects or any(array_type(x).kind == "c" for x in trace.inputs):
        method = _by_rows
    table, (value, aux) = (
        method(m, trace) if trace.outputs else ([], trace.leave(trace.block.nodes))
    )
    rows = iter(table)

    def row(path: str, leaf: Value) -> Value:
        if not varies(leaf):
            return None
        found = filled(m, originals, next(rows))
        return found if isinstance(options.argnums, tuple) else found[0]

    result = trees.tree_map(m, row, value)
    return (result, aux) if options.has_aux else result


def jacfwd(
    m: Machine, options: Jacrev, function: Value, args: Arguments, kwargs: Keywords
) -> Value:
    return _jacobian(m, options, function, args, kwargs, _by_columns)


def jacrev(
    m: Machine, options: Jacrev, function: Value, args: Arguments, kwargs: Keywords
) -> Value:
    return _jacobian(m, options, function, args, kwargs, _by_rows)


def hessian(
    m: Machine, options: Jacrev, function: Value, args: Arguments, kwargs: Keywords
) -> Value:
    inner = Staged(Jacrev(options.argnums, options.has_aux), function)
    rollback = m.checkpoint()
    try:
        return _jacobian(m, options, inner, list(args), dict(kwargs), _by_columns)
    except TypeError as error:
        if not str(error).startswith("can't apply forward-mode"):
            raise
    rollback()
    return _jacobian(m, options, inner, args, kwargs, _by_rows)
