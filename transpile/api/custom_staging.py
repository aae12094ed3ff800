"""What the names in `transpile.api.custom` do inside transformed code."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from transpile.api.custom import checked_positions
from transpile.api.custom_rules import RuleCall, apart
from transpile.api.staging import varies
from transpile.frontend import (
    arrays,
    calls,
    columns,
    containers,
    control,
    objects,
    opaque,
    static,
    trees,
)
from transpile.frontend.machine import Machine, Thrown
from transpile.frontend.values import (
    Cell,
    Closure,
    Compound,
    External,
    Fields,
    Intrinsic,
    Partial,
    Ref,
    Unread,
    Value,
    is_cell,
    is_constant,
    is_opaque,
)
from transpile.ir import Block, ListOf, Operand, Var, type_of
from transpile.ir.control import CHECKPOINT, RAISE, STOP_GRADIENT
from transpile.ir.nodes import clone
from transpile.ops.lists import LIST_GET, NEW_LIST
from transpile.ops.shapes import DIM
from transpile.optimize import simplify
from transpile.records import record

Keywords = dict[str, Value]


@record
class Wrapped(Compound):
    """A function with a rule, or a checkpoint, as a value of the frontend."""

    STATIC = 2
    kind: str
    nondiff: tuple[int, ...]
    function: Value
    rules: Value

    def call(self, m: Machine, args: Sequence[Value], kwargs: Keywords) -> Value:
        if "derivative" not in m.transforms:
            return calls.call(m, self.function, args, kwargs)
        if self.kind == "checkpoint":
            return _checkpoint(m, lambda: calls.call(m, self.function, args, kwargs))
        return RuleCall(m, self, args, kwargs).write()

    def signature(self, m: Machine) -> inspect.Signature:
        return calls.signature(m, self.function)


@record
class Loaded(Wrapped):
    """One that the caller made."""

    real: External

    def reify(self, m: Machine, seen: Any) -> Operand:
        return opaque.reify(m, self.real, seen)


def load(inputs: Any, step: int) -> Value:
    real = inputs.real(step)
    inputs.observe(inputs.step(step, "attribute", "_nondiff"), "value")
    function = inputs.child(step, "attribute", "__wrapped__")
    return Loaded(
        real._kind,
        real._nondiff,
        function,
        Unread(step, "attribute", "_rules"),
        External(step, real),
    )


def wrap(m: Machine, cls: Any, function: Value, nondiff: Value) -> Value:
    positions = calls.fold(m, checked_positions, [static.static(m, nondiff, "nondiff_argnums")])
    return m.cell(
        "object", Fields.of({"__wrapped__": function, "_nondiff": positions, "_rules": ()}), cls
    )


def call_wrapper(m: Machine, wrapper: Cell, args: Value, kwargs: Value) -> Value:
    parts = (
        objects.get(m, wrapper, name) for name in ("_kind", "_nondiff", "__wrapped__", "_rules")
    )
    return Wrapped(*parts).call(m, args, containers.content(m, kwargs).items())


def held_constant(m: Machine, tree: Value) -> Value:
    def hold(path: str, leaf: Value) -> Value:
        if is_cell(leaf, "object") or type(leaf) in (Closure, Partial):
            raise TypeError(
                f"stop_gradient takes a tree of numbers, not {opaque.describe(m, leaf)}. Apply it "
                "to the arrays, or register the class with tp.tree.register."
            )
        if is_constant(leaf) or not (varies(leaf) or is_opaque(leaf)):
            return leaf
        operand = arrays.read(m, leaf)
        (held,) = m.node(STOP_GRADIENT, [operand], [type_of(operand)])
        if type(leaf) is not Ref:
            return held
        made = arrays.fresh(m, held, arrays.layout_of(leaf))
        m.heap.link_all(made.cell, leaf.cell, None)
        return made

    return trees.tree_map(m, hold, tree) if "derivative" in m.transforms else tree


def _checkpoint(m: Machine, call: Callable[[], Value]) -> Value:
    start = m.moment()
    side = control.explore(m, call)
    if not side.reached:
        control.adopt(m, side)
    block, results, finish = control.export(m, side, start)
    m.node(CHECKPOINT, (), results, blocks=[block])
    return finish()


@record
class Opened(Compound):
    """A function as a block. What it closes over is passed to it, with lists item by item."""

    STATIC = 2
    block: Block
    lengths: tuple[int | None, ...]

    def call(self, m: Machine, args: Sequence[Value], kwargs: Keywords) -> Value:
        items = (arrays.read(m, x) for x in args[0])

        def gather(kind: Any, length: int | None) -> Operand:
            if length is None:
                return columns.convert(m, next(items), kind)
            return m.emit(NEW_LIST, [gather(kind.item, None) for _ in range(length)], kind.item)

        captured = [gather(v.type, n) for v, n in zip(self.block.params, self.lengths)]
        params = self.block.params[len(captured) :]
        given = [
            columns.convert(m, arrays.read(m, x), v.type)
            for x, v in zip(args[1:], params, strict=True)
        ]
        return arrays.wrap(m, m.splice(self.block, *captured, *given)[0], arrays.DENSE)


def open_closure(m: Machine, function: Value, args: tuple[Value, ...]) -> Value:
    if "derivative" not in m.transforms:
        return Intrinsic(lambda m, captured, *given: calls.call(m, function, given)), ()
    params = tuple(Var(arrays.type_of(x)) for x in args)

    def run() -> Value:
        return arrays.read(
            m, calls.call(m, function, [arrays.wrap(m, v, arrays.DENSE) for v in params])
        )

    side = apart(m, run, "a function that the backward pass calls again", m.moment(), {})
    if not side.reached:
        m.splice(Block(params, tuple(side.nodes), ()), *(arrays.read(m, x) for x in args))
        raise Thrown(m.origin)
    block = simplify(Block(params, tuple(side.nodes), (side.value,)))
    free = [v for v in block.free if varies(v) and not v.fixed]
    lengths = [
        static.static(m, m.emit(DIM, v, 0)) if isinstance(v.type, ListOf) else None for v in free
    ]
    captured = [
        arrays.wrap(m, x)
        for v, length in zip(free, lengths, strict=True)
        for x in ([v] if length is None else [m.emit(LIST_GET, v, k) for k in range(length)])
    ]
    return Opened(clone(block.replace(params=(*free, *params)), {}), tuple(lengths)), tuple(
        captured
    )


def tentative(m: Machine, function: Value) -> Value:
    """`keep` writes the code again. Once derivatives are done, the simplifier merges the two."""
    start = m.moment()
    side = control.explore(m, lambda: tuple(arrays.read(m, x) for x in calls.call(m, function, [])))
    block = Block((), tuple(side.nodes), side.value if side.reached else ())
    effects = any(node.op.effect and node.op is not RAISE for node in block.walk())
    effects = effects or not side.reached or any(cell.born < start for cell in side.changes)

    def values(operands: Sequence[Operand]) -> Value:
        return tuple(arrays.wrap(m, x, arrays.DENSE) for x in operands)

    if effects or "derivative" not in m.transforms:
        found = values(control.adopt(m, side))
        return found, Intrinsic(lambda m: found)
    moving = [v for v in block.free if varies(v) and not v.fixed]
    held = [m.node(STOP_GRADIENT, [v], [v.twin()])[0] for v in moving]
    first = m.splice(block.replace(params=tuple(moving)), *held)
    return values(first), Intrinsic(lambda m: values(m.splice(block)))
