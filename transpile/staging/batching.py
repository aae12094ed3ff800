"""Staging `vmap`: from trees of values to a map node, and back."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeGuard

import numpy as np

import transpile_runtime as rt
from transpile.api.vmap import Axes, Vmap
from transpile.errors import Origin, Problem, ShapeError
from transpile.frontend.calling import calls
from transpile.frontend.classes import array_classes
from transpile.frontend.flow import control
from transpile.frontend.model import arrays, containers, dynamic_lists, static, trees, writes
from transpile.frontend.model.arrays import DENSE
from transpile.frontend.outside import fitting, identities, opaque
from transpile.frontend.state.machine import Access, Machine, Thrown
from transpile.frontend.state.strategies import Strategy
from transpile.frontend.state.values import (
    Cell,
    Columns,
    Escaped,
    External,
    Record,
    Ref,
    Value,
    is_array,
    is_cell,
)
from transpile.ir import Array, Block, ListOf, Node, Opaque, Operand, Var, array_type, expect
from transpile.ir.control import MAP
from transpile.ir.facts import Facts
from transpile.ir.nodes import rename, substitute
from transpile.ir.sizes import variables_of
from transpile.ir.types import ANY_ARRAY, INT, OBJECT
from transpile.ops import python
from transpile.ops.indexing import GETITEM
from transpile.ops.lists import LIST_GET, NEW_LIST
from transpile.ops.registry import OPS
from transpile.ops.shapes import BROADCAST_TO, DIM, SHAPE
from transpile.ops.sizes import SIZED, materialize
from transpile.optimize import simplify
from transpile.optimize.dead import remove_dead
from transpile.staging.blocks import stack_within
from transpile.staging.differentiation import settled
from transpile.staging.staged import as_data, is_data
from transpile.transforms.batch import sizes_in, vectorize
from transpile.transforms.library_values import use_models
from transpile.transforms.loops import map_as_loop, replace_nodes, unwrap
from transpile_runtime.batch.generators import generators

GENERATOR = Opaque(np.random.Generator)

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
        if self.item.type == GENERATOR:
            count = arrays.size(m, self.operand, 0)
            return count, f"`{self.path}` has length", count
        size = containers.length(m, self.whole)
        if _is_ragged(self.leaf):
            return size, f"`{self.path}` has length", size
        along = f" (mapped along axis {self.axis})" if self.axis else ""
        return size, f"`{self.path}`{along} has shape", m.emit(SHAPE, arrays.read(m, self.leaf))


def _is_ragged(value: Value) -> TypeGuard[Cell]:
    return is_cell(value, "list") and value.cls is rt.Ragged


def _generators(m: Machine, value: Value, path: str) -> Var | None:
    """The value as a list of random generators, if that is what it is.

    For a list of the caller's only the first item is looked at, so that any length will do.
    """
    inputs = m.inputs
    if type(value) is Var and getattr(value.type, "cls", None) is list:
        step, whole = inputs.step_of.get(value), value
    elif is_cell(value, "list") and value.step is not None and value not in m.written:
        step, whole = value.step, None
    else:
        items = m.get(value) if is_cell(value, "list") else value
        if type(items) is not tuple or not items or not all(map(_is_generator, items)):
            return None
        return m.emit(NEW_LIST, [opaque.reify(m, item) for item in items], GENERATOR)
    if step is not None:
        real = inputs.real(step)
        if type(real) is not list or not real or type(real[0]) is not np.random.Generator:
            return None
        inputs.observe(inputs.step(step, "item", 0), "type")
        whole = inputs.variable(step)
    return opaque.call(m, python.CONSTANT_CALL, generators, [whole, path], ListOf(GENERATOR))


def _is_generator(value: Value) -> bool:
    if type(value) is External:
        return type(value.real) is np.random.Generator
    return type(value) is Var and value.type == GENERATOR


def _with_axes(
    m: Machine, change: Callable[..., Value], axes: Any, tree: Value, path: str, option: str
) -> Value:
    """`change(path, leaf, axis)` for each leaf, where `axes` is a prefix of the tree."""
    tree = m.resolve(tree)
    if axes is None and option == "in_axes":
        return tree
    if axes == 0 and option == "in_axes" and (listed := _generators(m, tree, path)):
        return change(path, listed, axes)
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
    if type(leaf) is Var and leaf.type == ListOf(GENERATOR):
        item = Var(GENERATOR, source=("{}", leaf))
        return _Mapped(path, leaf, axis, leaf, leaf, item, item)
    if _is_ragged(leaf):
        if axis != 0:
            raise ValueError(f"`{path}` is a Ragged, which vmap maps only along axis 0, not {axis}")
        whole: Value = leaf
        held = m.listed(leaf)
        columns = held if type(held) is Columns else dynamic_lists.from_items(m, held, None)
        operand = columns.pattern
        first = m.emit(LIST_GET, operand, 0)
    else:
        leaf = as_data(m, leaf)
        if not is_array(leaf):
            is_objects = type(leaf) is Var and getattr(leaf.type, "cls", None) is np.ndarray
            what = "an array of objects or text" if is_objects else opaque.describe(m, leaf)
            what = "not an array" if what == f"`{path}`" else what
            raise ValueError(
                f"vmap cannot map `{path}`, which is {what}. Give it None in "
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
    if first.type.rank == 0:
        return _Mapped(path, leaf, axis, whole, operand, item, item)
    row = Ref(m.cell("array", item), (), first.type)
    row.cell.site, row.cell.layout = (m.site, path), _layout(whole) if row.type.rank != 1 else DENSE
    if _is_callers(m, whole):
        row.cell.find_real = lambda m, cell, seen: m.retry(Strategy.ESCAPE.at(cell.site))
    return _Mapped(path, leaf, axis, whole, operand, item, row)


def _callers_cell(m: Machine, batch: Value) -> Cell | None:
    """The array or the `Ragged` that the caller can see, if an example's row is a view of one."""
    cell = batch.cell if type(batch) is Ref else batch if _is_ragged(batch) else None
    is_seen = type(cell) is Cell and cell.step is not None and "derivative" not in m.transforms
    return cell if is_seen else None


def _is_callers(m: Machine, batch: Value) -> bool:
    return type(batch) is Ref and _callers_cell(m, batch) is not None


def _leave_to_python(m: Machine, part: _Mapped, counter: Var) -> None:
    """Make the row a real array, if it has turned out to be stored or given to unread code."""
    if type(part.value) is not Ref or not m.tried(Strategy.ESCAPE, part.value.cell.site):
        return
    if _is_callers(m, part.whole):
        whole = expect(Ref, part.whole)
        m.retry(Strategy.ESCAPE.at(whole.cell.site))
        batch = arrays.real_object(m, whole)
        real = opaque.call(m, python.REAL_ARRAY, operator.getitem, [batch, counter], OBJECT)
    else:
        real = opaque.call(m, python.REAL_ARRAY, np.array, [part.item], OBJECT)
    real.fixed = False
    m.heap[part.value.cell] = Escaped(part.value.type, real)


def _follow_overlaps(m: Machine, written: Sequence[_Mapped], mapped: Sequence[_Mapped]) -> None:
    """An array that is left to Python may share memory, so a write cannot wait for the others."""

    def is_real(part: _Mapped) -> bool:
        return _is_callers(m, part.whole) and type(m.heap[expect(Ref, part.whole).cell]) is Escaped

    for part in filter(is_real, mapped if any(map(is_real, written)) else ()):
        if type(part.value) is not Ref:
            m.refuse(
                f"the examples write to an array that may share memory with `{part.path}`.",
                f"Pass a copy of `{part.path}`.",
            )
        m.request(Strategy.ESCAPE.at(part.value.cell.site))


def _store_at_once(m: Machine, part: _Mapped, counter: Var) -> None:
    """Repeat each write to the row on the caller's array, so that an exception finds it there."""
    if type(part.value) is Ref and m.tried(Strategy.AT_ONCE, part.value.cell.site):
        batch = identities.publish(m, part.whole, False)
        real = opaque.call(m, python.REAL_ARRAY, operator.getitem, [batch, counter], OBJECT)
        m.heap[identities.slot(m, part.value.cell)] = real
        m.inputs.write_target(expect(int, expect(Cell, _callers_cell(m, part.whole)).step))


def _is_written_back(m: Machine, part: _Mapped) -> bool:
    if type(part.value) is not Ref or (content := m.get(part.value.cell)) is part.item:
        return False
    return not (type(content) is Escaped and _is_callers(m, part.whole))


def _layout(whole: Value) -> Any:
    return arrays.layout_of(whole) if type(whole) is Ref else None


def _batch_size(m: Machine, mapped: Sequence[_Mapped], axis_size: int | None) -> Operand:
    sizes: list[tuple[Value, str, Value]] = []
    if axis_size is not None:
        sizes.append((axis_size, "axis_size is", axis_size))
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
    if type(batch) is not Var or not getattr(batch.type, "rank", None):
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
        return writes.write(m, expect(Ref, part.whole), (...,), batch)
    held = m.listed(part.leaf)
    if type(held) is not Columns:  # its length is fixed, and each row has a cell
        for k, row in enumerate(held):
            writes.write(m, expect(Ref, row), (...,), m.emit(LIST_GET, batch, k))
        return None
    m.heap[part.leaf] = replace(held, pattern=batch, version=object())
    m.heap.poison_aliases(held.items)
    m.written.add(part.leaf)
    if part.leaf.step is not None and "derivative" not in m.transforms:
        m.accesses[Access.DRAW] += 1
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
        return array_classes.as_row(m, leaf, mapped[-1].value)

    given = [_with_axes(m, enter, *row, "in_axes") for row in zip(in_axes, args, names)]
    keywords = {key: _with_axes(m, enter, 0, x, key, "in_axes") for key, x in kwargs.items()}
    size, written = _batch_size(m, mapped, options.axis_size), list[_Mapped]()
    counter = Var(INT)

    def body() -> Value:
        for part in mapped:
            _leave_to_python(m, part, counter)
            _store_at_once(m, part, counter)
        tree = settled(m, calls.call(m, function, given, keywords))
        result = control.splitting(
            m, lambda: _with_axes(m, lambda path, x, _: _result(m, x), 0, tree, "", "out_axes")
        )
        written[:] = [part for part in mapped if _is_written_back(m, part)]
        _follow_overlaps(m, written, mapped)
        for part in written if m.reads_program and not m.inputs.defers_stores else ():
            if _callers_cell(m, part.whole) and not m.native:
                m.retry(Strategy.AT_ONCE.at(expect(Ref, part.value).cell.site))
        found = [p.value for p in written] + [x for x in trees.leaves(m, result) if is_data(x)]
        return tuple(arrays.read(m, x) for x in found), result

    outer, m.shared_before, accesses = m.shared_before, start, m.accesses.copy()
    try:
        side = control.explore(m, body)
    finally:
        m.shared_before = outer
    m.inputs.require_restored(side.changes)
    rows, result = side.value if side.reached else ((), None)
    block = fitting.guarded(m, Block((), tuple(side.nodes), tuple(rows)))
    block = simplify(block.replace(params=(counter, *(p.item for p in mapped))))
    if "derivative" not in m.transforms:
        block = replace_nodes(block, unwrap)
    _check_aliases(m, written, mapped, block)
    ragged = {k for k, part in enumerate(written) if _is_ragged(part.leaf)}
    operands = [_sized(m, p.operand, size) if k else p.operand for k, p in enumerate(mapped)]
    in_turn = m.is_silent or _may_interfere(m.accesses - accesses)
    varying: list[bool] = []

    def stack(count: Operand, parts: Sequence[Operand], example: Block) -> Sequence[Any]:
        batches, flags = stack_rows(m, count, parts, example, ragged=ragged, in_turn=in_turn)
        varying[:] = flags[: len(block.results)]
        return batches

    memory = options.memory or m.batch_bytes
    if memory is None or not side.reached:
        batches = stack(size, operands, block)
    else:
        batches = stack_within(m, memory, stack, size, operands, use_models(block))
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
            return dynamic_lists.of_list(m, batch, rt.Ragged)
        if axis and not -(batch.type.rank or 0) <= axis < (batch.type.rank or 0):
            raise ValueError(
                f"out_axes has {axis} for `{path}`, which has {batch.type.rank} axes with the batch"
            )
        value = arrays.wrap(m, batch)
        return calls.call(m, np.moveaxis, [value, 0, axis]) if axis else value

    return _with_axes(m, leave, options.out_axes, result, "result", "out_axes")


def _may_interfere(accesses: Counter[Access]) -> bool:
    """Whether one example could see what another does to the world outside, if they alternated."""
    free, reads = accesses[Access.ANYTHING], accesses[Access.READ]
    writes = free + accesses[Access.BLIND_WRITE]
    return writes > 0 and (reads > 0 or (free > 0 and writes > 1))


def _result(m: Machine, leaf: Value) -> Value:
    if type(leaf) is Var and leaf.type == OBJECT:
        leaf = arrays.wrap(m, opaque.call(m, python.EFFECT, rt.as_result, [leaf], ANY_ARRAY))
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
    in_turn: bool = False,
) -> tuple[Sequence[Any], list[bool]]:
    """Map a block. Gives its stacked results, and whether each depends on the example.

    One whose leading size can depend on the example, or whose position is in `ragged`, is a list.
    With `in_turn`, each example finishes before the next begins.
    """
    block = use_models(block)

    def node(lists: Sequence[bool]) -> Node:
        made = [
            Var(ListOf(t) if listed else Array(t.dtype, None if t.rank is None else t.rank + 1))
            for t, listed in zip(map(arrays.type_of, block.results), lists, strict=True)
        ]
        for v, row in zip(made, block.results, strict=True):
            if type(row) is Var:
                v.take_name(row)
        return Node(MAP, (size, tuple(operands), ()), {}, tuple(made), (block,), m.origin)

    uneven, relied_on = sizes_in(m, node([False] * len(block.results)))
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
    pinned = _with_ones(m, relied_on)
    operands, block = substitute(list(operands), pinned), rename(block, pinned)
    made = node([any(axes or ()) or k in ragged for k, axes in enumerate(uneven)])
    stays = in_turn or any(param.type == GENERATOR for param in block.params)
    results = None if stays else vectorize(m, made, once=once)
    if in_turn:
        results = _in_turn(m, made)
    elif results is None:
        m.add(made)
    return made.results if results is None else results, [axes is not None for axes in uneven]


def _in_turn(m: Machine, node: Node) -> tuple[Operand, ...]:
    """Write the map as a loop. With no examples, its results still have their other sizes."""
    facts, size = Facts(), node.args[0]
    facts.infer(node)
    map_as_loop(m, node)

    def shaped(v: Var) -> Operand:
        shape = (facts.shape(v) or ())[1:] if isinstance(v.type, Array) and v.type.dtype else ()
        is_known = all(n is not None and set(variables_of(n)) <= set(node.reads) for n in shape)
        if not shape or not is_known:
            return v

        def nothing() -> list[Operand]:
            sizes = (0, *(materialize(m, n) for n in shape))
            return [m.emit(BROADCAST_TO, np.dtype(array_type(v).dtype).type(0), sizes)]

        return m.cond(m.emit(OPS[np.greater], size, 0), lambda: [v], nothing)[0]

    return tuple(map(shaped, node.results))


def _with_ones(m: Machine, axes: Sequence[tuple[Var, int]]) -> dict[Var, Operand]:
    """Those of the arrays that have size 1 along these axes, known from here on to have it."""
    pinned: dict[Var, Operand] = {}
    for v, axis in axes:
        if static.is_one(m, m.emit(DIM, v, axis)) is True:
            known = pinned.get(v, v)
            sizes = [m.emit(DIM, known, k) for k in range(axis)]
            pinned[v] = m.node(SIZED, (known, *sizes, 1), [v.twin()])[0]
    return pinned


def _origin_of(row: Operand, block: Block) -> Origin | None:
    return next((node.origin for node in block.nodes if row in node.results), None)
