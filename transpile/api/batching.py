"""Staging `vmap`: from trees of values to a map node, and back."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from transpile.api.staging import as_data, is_data
from transpile.api.vmap import Vmap
from transpile.errors import ShapeError
from transpile.frontend import arrays, calls, columns, containers, control, opaque, static, trees
from transpile.frontend.machine import Machine, Thrown
from transpile.frontend.values import Ref, Value, is_array, is_cell
from transpile.ir import Array, Block, ListOf, Node, Operand, Var
from transpile.ir.control import MAP
from transpile.ir.types import INT
from transpile.ops.indexing import GETITEM
from transpile.ops.lists import LIST_GET
from transpile.optimize import simplify
from transpile.transforms.batch import uneven_axes, vectorize
from transpile.transforms.loops import replace_nodes, unwrap

import transpile_runtime as rt


def _check_size(size: int, other: int, first: str, second: str) -> None:
    if size != other:
        raise ShapeError(f"vmap needs one batch size, but {first} has {size} and {second} has {other}")


def _with_axes(m: Machine, change: Any, axes: Value, tree: Value, path: str) -> Value:
    """`change(path, leaf, axis)` for each leaf, where `axes` is a prefix of the tree."""
    tree = m.resolve(tree)
    if axes is None:
        return change(path, tree, None)
    if is_cell(tree, "list") and tree.cls is rt.Ragged:
        return change(path, tree, axes)
    node = trees.level(m, tree)
    if type(axes) is int:
        parts = [axes] * len(node.items) if node else None
    else:
        given = trees.level(m, axes)
        if node is None or given is None or sorted(given.labels) != sorted(node.labels):
            raise ValueError(f"the axes given to vmap do not fit the structure of {path}")
        parts = [given.items[given.labels.index(label)] for label in node.labels]
    if node is None or parts is None:
        return change(path, tree, axes)
    return node.rebuild([_with_axes(m, change, a, x, path + k) for a, x, k in zip(parts, node.items, node.labels)])


def vmap(m: Machine, options: Vmap, function: Value, args: list[Value], kwargs: dict[str, Value]) -> Value:
    start = m.moment()
    names = [*calls.signature(m, function).parameters, *(f"argument {k}" for k in range(len(args)))]
    in_axes = static.adopt(m, options.in_axes)
    if type(in_axes) is tuple and len(in_axes) != len(args):
        raise ValueError(f"in_axes has {len(in_axes)} entries, but the call has {len(args)} positional arguments")
    mapped: list[tuple[str, Value, Operand, Var, Value]] = []

    def enter(path: str, leaf: Value, axis: int | None) -> Value:
        if axis is None:
            return leaf
        if is_cell(leaf, "list"):
            whole, operand = leaf, m.get(leaf).pattern
            first = m.emit(LIST_GET, operand, 0)
        else:
            leaf = as_data(m, leaf)
            rank = arrays.type_of(leaf).rank if is_array(leaf) else 0
            if not rank or not -rank <= axis < rank:
                raise ShapeError(f"vmap cannot map `{path}` along axis {axis}: it is {opaque.describe(m, leaf)}")
            whole = calls.call(m, np.moveaxis, [leaf, axis, 0])
            operand = arrays.read(m, whole)
            first = m.emit(GETITEM, operand, (0,))
        item = Var(first.type)
        m.bindings.append(m.nodes.pop().replace(results=(item,)))
        value = arrays.wrap(m, item)
        mapped.append((path, whole, operand, item, value))
        return value

    given = [_with_axes(m, enter, in_axes[k] if type(in_axes) is tuple else in_axes, x, names[k]) for k, x in enumerate(args)]
    keywords = {key: _with_axes(m, enter, 0, x, key) for key, x in kwargs.items()}
    sizes = [("axis_size", options.axis_size)] * (options.axis_size is not None)
    sizes += [(f"`{path}`", containers.length(m, whole)) for path, whole, *_ in mapped]
    if not sizes:
        raise ValueError("vmap needs at least one mapped argument, or axis_size")
    for path, size in sizes[1:]:
        calls.call(m, _check_size, [sizes[0][1], size, sizes[0][0], path])

    rows: list[Operand] = []
    written: list[tuple[Value, int]] = []

    def body() -> Value:
        result = trees.tree_map(m, lambda path, leaf: as_data(m, leaf), calls.call(m, function, given, keywords), open_lists=False)
        changed = [(whole, value) for _, whole, _, item, value in mapped if type(value) is Ref and m.get(value.cell) is not item]
        written[:] = [(whole, k) for k, (whole, _) in enumerate(changed)]
        found = [value for _, value in changed] + [x for x in trees.leaves(m, result, False) if is_data(x)]
        return tuple(arrays.read(m, x) for x in found), result

    outer, m.shared_before = m.shared_before, start
    try:
        side = control.explore(m, body)
    finally:
        m.shared_before = outer
    rows, result = side.value if side.reached else ((), None)
    block = simplify(Block((Var(INT), *(item for *_, item, _ in mapped)), tuple(side.nodes), tuple(rows)))
    if "derivative" not in m.transforms:
        block = replace_nodes(block, unwrap)
    stacked = _map(m, sizes[0][1], [operand for _, _, operand, *_ in mapped], block)
    if not side.reached:
        raise Thrown(m.origin)
    for whole, k in written:
        arrays.write(m, whole, (...,), stacked[k])
    for cell, content in side.changes.items():
        if cell.born >= start:
            m.heap[cell] = content
    remaining = iter(stacked[len(written) :])

    def leave(path: str, leaf: Value, axis: int | None) -> Value:
        if not is_data(leaf):
            return leaf
        batch = next(remaining)
        if isinstance(batch.type, ListOf):
            return columns.of_list(m, batch, rt.Ragged)
        if axis is None:
            return containers.getitem(m, arrays.wrap(m, batch), 0)
        return calls.call(m, np.moveaxis, [arrays.wrap(m, batch), 0, axis])

    return _with_axes(m, leave, static.adopt(m, options.out_axes), result, "the result")


def _map(m: Machine, size: Operand, operands: Sequence[Operand], block: Block, once: bool = False) -> Sequence[Operand]:
    """The stacked results of a block. One whose leading size depends on the example is a list."""

    def node(ragged: Sequence[bool]) -> Node:
        kinds = [arrays.type_of(row) for row in block.results]
        types = [
            ListOf(kind) if listed else Array(kind.dtype, None if kind.rank is None else kind.rank + 1)
            for kind, listed in zip(kinds, ragged, strict=True)
        ]
        return Node(MAP, (size, tuple(operands), ()), {}, tuple(map(Var, types)), (block,), m.origin)

    uneven = uneven_axes(m, node([False] * len(block.results)))
    if any(any(axes[1:]) for axes in uneven):
        raise ShapeError("an axis of the result other than the first depends on the example; pad it")
    made = node([any(axes) for axes in uneven])
    results = vectorize(m, made, once=once)
    if results is None:
        m.add(made)
    return made.results if results is None else results
