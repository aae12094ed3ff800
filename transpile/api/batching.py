"""Staging `vmap`: from trees of values to a map node, and back."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import transpile_runtime as rt
from transpile.api.differentiation import settled
from transpile.api.staging import as_data, is_data
from transpile.api.vmap import Axes, Vmap
from transpile.errors import Origin, Problem, ShapeError
from transpile.frontend import arrays, calls, columns, containers, control, opaque, static, trees
from transpile.frontend.machine import Machine, Thrown
from transpile.frontend.values import Record, Ref, Value, is_array, is_cell
from transpile.ir import Array, Block, ListOf, Node, Operand, Var
from transpile.ir.control import MAP
from transpile.ir.types import INT
from transpile.ops import python
from transpile.ops.indexing import GETITEM
from transpile.ops.lists import LIST_GET
from transpile.ops.shapes import DIM, SHAPE
from transpile.ops.sizes import SIZED
from transpile.optimize import simplify
from transpile.optimize.dead import remove_dead
from transpile.records import replace
from transpile.transforms.batch import uneven_axes, vectorize
from transpile.transforms.loops import replace_nodes, unwrap

# These are read by the frontend, since shapes are known only when the code runs.


def _check_size(size: int, other: int, first: str, shape: Any, second: str, its: Any) -> None:
    if size != other:
        raise ValueError(f"vmap needs one batch size, but {first} {shape} and {second} {its}")


def _no_such_axis(path: str, axis: int, shape: Any) -> None:
    raise ValueError(f"vmap cannot map `{path}` along axis {axis}: it has shape {shape}")


class _Mapped(NamedTuple):
    """A leaf of the arguments, and its part for one example."""

    path: str
    leaf: Value
    axis: int
    whole: Value  # with the batch first
    operand: Operand
    item: Var
    value: Value

    def size(self, m: Machine) -> tuple[Value, str, Value]:
        """The batch size, and words and a value that tell the user of it."""
        size = containers.length(m, self.whole)
        if _is_ragged(self.leaf):
            return size, f"`{self.path}` has length", size
        along = f" (mapped along axis {self.axis})" if self.axis else ""
        return size, f"`{self.path}`{along} has shape", m.emit(SHAPE, arrays.read(m, self.leaf))


def _is_ragged(value: Value) -> bool:
    return is_cell(value, "list") and value.cls is rt.Ragged


def _with_axes(
    m: Machine, change: Callable[..., Value], axes: Any, tree: Value, path: str, option: str
) -> Value:
    """`change(path, leaf, axis)` for each leaf, where `axes` is a prefix of the tree."""
    tree = m.resolve(tree)
    if axes is None and option == "in_axes":
        return tree
    node = None if _is_ragged(tree) else trees.level(m, tree)
    if axes is None or type(axes) is int:
        if node is None:
            return change(path, tree, axes)
        parts = [axes] * len(node.items)
    elif node is not None and sorted(axes.labels) == sorted(node.labels):
        parts = [axes.items[axes.labels.index(label)] for label in node.labels]
    elif (
        node is not None
        and type(tree) is Record
        and (axes.kind, len(axes.items)) == ("tuple", len(node.items))
    ):
        parts = axes.items
    else:
        raise ValueError(
            f"{option} has a {axes.kind} with {', '.join(axes.labels) or 'no items'} for `{path}`, "
            f"which is {_summary(m, tree, node)}; it must be an integer, None, or a prefix of "
            "the tree"
        )
    rows = zip(parts, node.items, node.labels, strict=True)
    return node.rebuild([_with_axes(m, change, a, x, path + k, option) for a, x, k in rows])


def _summary(m: Machine, value: Value, node: trees.Node | None) -> str:
    if node is None or node.kind is None:
        return "a Ragged" if _is_ragged(value) else "None" if node else opaque.describe(m, value)
    return f"a {node.kind.__name__} with {', '.join(node.labels) or 'no items'}"


def _enter(m: Machine, path: str, leaf: Value, axis: int) -> _Mapped:
    if _is_ragged(leaf):
        if axis != 0:
            raise ValueError(f"`{path}` is a Ragged, which vmap maps only along axis 0, not {axis}")
        whole, operand = leaf, m.get(leaf).pattern
        first = m.emit(LIST_GET, operand, 0)
    else:
        leaf = as_data(m, leaf)
        if not is_array(leaf):
            raise ValueError(
                f"vmap cannot map `{path}`, which is {opaque.describe(m, leaf)}. Give it None in "
                "in_axes if all examples share it."
            )
        rank = arrays.type_of(leaf).rank
        if rank is None and axis != 0:
            m.refuse(f"the rank of `{path}` is not known here.", "Map it along axis 0.")
        if rank is not None and not -rank <= axis < rank:
            calls.call(m, _no_such_axis, [path, axis, arrays.shape(m, leaf)])
        whole = calls.call(m, np.moveaxis, [leaf, axis, 0]) if axis else leaf
        operand = arrays.read(m, whole)
        first = m.emit(GETITEM, operand, (0,))
    item = Var(first.type)
    m.bindings.append(m.nodes.pop().replace(results=(item,)))
    return _Mapped(path, leaf, axis, whole, operand, item, arrays.wrap(m, item, _layout(whole)))


def _layout(whole: Value) -> Any:
    return arrays.layout_of(whole) if type(whole) is Ref else None


def _batch_size(m: Machine, mapped: Sequence[_Mapped], axis_size: int | None) -> Operand:
    sizes = [(axis_size, "axis_size is", axis_size)] * (axis_size is not None)
    sizes += [part.size(m) for part in mapped]
    if not sizes:
        raise ValueError(
            "vmap has nothing to map: give an array an axis in in_axes, or pass axis_size"
        )
    for size, *told in sizes[1:]:
        calls.call(m, _check_size, [sizes[0][0], size, *sizes[0][1:], *told])
    return sizes[0][0]


def _sized(m: Machine, batch: Operand, size: Operand) -> Operand:
    """The batch, known from here on to have the size that it was checked to have."""
    if not getattr(batch.type, "rank", None):
        return batch
    return m.node(SIZED, (batch, size), [batch.twin()])[0]


def _check_aliases(
    m: Machine, written: Sequence[_Mapped], mapped: Sequence[_Mapped], block: Block
) -> None:
    """An example writes to its own copy of a row, which no other name for that array would see."""

    def cells(part: _Mapped) -> set[Any]:
        cell: Any = getattr(part.whole, "cell", part.whole)
        return {cell, *cell.aliases}

    read = {v for node in block.walk() if node.op is not DIM for v in node.operands}
    for part in written:
        other = next((p.path for p in mapped if p is not part and cells(p) & cells(part)), None)
        held = m.get(part.whole.cell) if type(part.whole) is Ref else part.operand
        if other or held in read:
            m.refuse(
                f"the examples write to `{part.path}`, which shares memory with "
                f"{f'`{other}`' if other else 'an array that they all read'}.",
                "Pass a copy of one of them.",
            )


def _write_back(m: Machine, part: _Mapped, batch: Var) -> None:
    if not _is_ragged(part.leaf):
        return arrays.write(m, part.whole, (...,), batch)
    held = m.get(part.leaf)
    m.heap[part.leaf] = replace(held, pattern=batch, version=object())
    if part.leaf.step is not None and "derivative" not in m.transforms:
        opaque.call(m, python.SINK, rt.overwrite, [m.inputs.variable(part.leaf.step), batch], None)


def vmap(
    m: Machine, options: Vmap, function: Value, args: list[Value], kwargs: dict[str, Value]
) -> Value:
    start, mapped = m.moment(), list[_Mapped]()
    params = calls.signature(m, function).parameters.values()
    names = [p.name for p in params if p.kind <= p.POSITIONAL_OR_KEYWORD]
    names += [f"args[{k}]" for k in range(len(names), len(args))]
    listed = isinstance(options.in_axes, Axes)
    if listed and options.in_axes.kind != "tuple":
        raise ValueError(
            f"in_axes has one entry for each argument, so it is no {options.in_axes.kind}"
        )
    in_axes = options.in_axes.items if listed else (options.in_axes,) * len(args)
    if len(in_axes) != len(args):
        raise ValueError(
            f"in_axes has {len(in_axes)} entries, but the call has {len(args)} positional arguments"
        )

    def enter(path: str, leaf: Value, axis: int) -> Value:
        mapped.append(_enter(m, path, leaf, axis))
        return mapped[-1].value

    given = [_with_axes(m, enter, *row, "in_axes") for row in zip(in_axes, args, names)]
    keywords = {key: _with_axes(m, enter, 0, x, key, "in_axes") for key, x in kwargs.items()}
    size, written = _batch_size(m, mapped, options.axis_size), list[_Mapped]()

    def body() -> Value:
        result = settled(m, calls.call(m, function, given, keywords))
        result = _with_axes(m, lambda path, leaf, _: _result(m, leaf), 0, result, "", "out_axes")
        written[:] = [
            p for p in mapped if type(p.value) is Ref and m.get(p.value.cell) is not p.item
        ]
        found = [p.value for p in written] + [x for x in trees.leaves(m, result) if is_data(x)]
        return tuple(arrays.read(m, x) for x in found), result

    outer, m.shared_before = m.shared_before, start
    try:
        side = control.explore(m, body)
    finally:
        m.shared_before = outer
    rows, result = side.value if side.reached else ((), None)
    block = simplify(Block((Var(INT), *(p.item for p in mapped)), tuple(side.nodes), tuple(rows)))
    if "derivative" not in m.transforms:
        block = replace_nodes(block, unwrap)
    _check_aliases(m, written, mapped, block)
    ragged = {k for k, part in enumerate(written) if _is_ragged(part.leaf)}
    operands = [_sized(m, p.operand, size) if k else p.operand for k, p in enumerate(mapped)]
    batches, varying = stack_rows(m, size, operands, block, ragged=ragged)
    if not side.reached:
        raise Thrown(m.origin, ValueError("the function that vmap was given always raises"))
    for part, batch in zip(written, batches):
        _write_back(m, part, batch)
    for cell, content in side.changes.items():
        if cell.born >= start:
            m.heap[cell] = content
    remaining = iter(list(zip(block.results, batches, varying, strict=True))[len(written) :])

    def leave(path: str, leaf: Value, axis: int | None) -> Value:
        if not is_data(leaf):
            return leaf
        row, batch, varies = next(remaining)
        if axis is None:
            if varies:
                raise ValueError(f"out_axes has None for `{path}`, which depends on the example")
            return _shared(m, block, row, batch)
        if isinstance(batch.type, ListOf):
            if axis != 0:
                raise ShapeError(f"`{path}` is a Ragged, so its out_axes must be 0, not {axis}.")
            return columns.of_list(m, batch, rt.Ragged)
        if axis and not -(batch.type.rank or 0) <= axis < (batch.type.rank or 0):
            raise ValueError(
                f"out_axes has {axis} for `{path}`, which has {batch.type.rank} axes with the batch"
            )
        value = arrays.wrap(m, batch)
        return calls.call(m, np.moveaxis, [value, 0, axis]) if axis else value

    return _with_axes(m, leave, options.out_axes, result, "result", "out_axes")


def _result(m: Machine, leaf: Value) -> Value:
    leaf = as_data(m, leaf)
    if _is_ragged(leaf):
        raise ShapeError(
            "vmap cannot stack results that are Ragged themselves.\nReduce or pad them first."
        )
    if not is_data(leaf) and not (isinstance(leaf, str) or static.is_constant(leaf)):
        m.refuse(
            f"the function that vmap was given returns {opaque.describe(m, leaf)}, which cannot "
            "be stacked.",
            "Return a tree of numbers and arrays, or register its class with tp.tree.register.",
        )
    return leaf


def _shared(m: Machine, block: Block, row: Operand, batch: Var) -> Value:
    """A result that is the same for all examples."""
    pure = tuple(node for node in block.nodes if not node.has_effect)
    alone = remove_dead(Block((), pure, (row,)))
    if block.defined.isdisjoint(alone.free):
        return arrays.wrap(m, m.splice(alone)[0])
    return containers.getitem(m, arrays.wrap(m, batch), 0)


def stack_rows(
    m: Machine,
    size: Operand,
    operands: Sequence[Operand],
    block: Block,
    *,
    once: bool = False,
    ragged: Any = (),
) -> tuple[Sequence[Any], list[bool]]:
    """Map a block. Gives its stacked results, and whether each depends on the example.

    One whose leading size can depend on the example, or whose position is in `ragged`, is a list.
    """

    def node(lists: Sequence[bool]) -> Node:
        made = [
            Var(ListOf(t) if listed else Array(t.dtype, None if t.rank is None else t.rank + 1))
            for t, listed in zip(map(arrays.type_of, block.results), lists, strict=True)
        ]
        for v, row in zip(made, block.results, strict=True):
            if type(row) is Var:
                v.take_name(row)
        return Node(MAP, (size, tuple(operands), ()), {}, tuple(made), (block,), m.origin)

    uneven = uneven_axes(m, node([False] * len(block.results)))
    for row, axes in zip(block.results, uneven, strict=True):
        if axes and any(axes[1:]):
            raise ShapeError(
                Problem(
                    _origin_of(row, block) or m.origin,
                    f"the size of axis {axes.index(True, 1)} of a result of vmap depends on the "
                    "example, which only that of the first axis may.",
                    "Pad it to a fixed size, or reduce it.",
                )
            )
    made = node([any(axes or ()) or k in ragged for k, axes in enumerate(uneven)])
    results = vectorize(m, made, once=once)
    if results is None:
        m.add(made)
    return made.results if results is None else results, [axes is not None for axes in uneven]


def _origin_of(row: Operand, block: Block) -> Origin | None:
    return next((node.origin for node in block.nodes if row in node.results), None)
