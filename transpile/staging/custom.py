"""What the names in `transpile.api.custom` do inside transformed code."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from transpile.api import custom
from transpile.frontend.calling import calls
from transpile.frontend.classes import objects
from transpile.frontend.flow import control
from transpile.frontend.model import arrays, containers, static, trees
from transpile.frontend.outside import opaque
from transpile.frontend.state.intrinsics import intrinsic
from transpile.frontend.state.machine import Machine
from transpile.frontend.state.values import (
    Cell,
    Closure,
    Compound,
    External,
    Fields,
    Partial,
    Ref,
    Unread,
    Value,
    is_cell,
    is_constant,
    is_opaque,
)
from transpile.ir import Operand, type_of
from transpile.ir.control import CHECKPOINT, STOP_GRADIENT
from transpile.staging.custom_rules import RuleCall
from transpile.staging.staged import varies

Keywords = dict[str, Value]


@dataclass(frozen=True, eq=False)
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


@dataclass(frozen=True, eq=False)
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


@intrinsic(custom.wrap)
def wrap(m: Machine, cls: Any, function: Value, nondiff: Value) -> Value:
    positions = calls.fold(
        m, custom.checked_positions, [static.static(m, nondiff, "nondiff_argnums")]
    )
    return m.cell(
        "object", Fields.of({"__wrapped__": function, "_nondiff": positions, "_rules": ()}), cls
    )


@intrinsic(custom.call_wrapper)
def call_wrapper(m: Machine, wrapper: Cell, args: tuple[Value, ...], kwargs: Cell) -> Value:
    parts: Any = (
        objects.get(m, wrapper, name) for name in ("_kind", "_nondiff", "__wrapped__", "_rules")
    )
    return Wrapped(*parts).call(m, args, containers.content(m, kwargs).items())


@intrinsic(custom.held_constant)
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

    return trees.tree_map(m, hold if "derivative" in m.transforms else lambda _, leaf: leaf, tree)


def _checkpoint(m: Machine, call: Callable[[], Value]) -> Value:
    start = m.moment()
    side = control.explore(m, call)
    if not side.reached:
        control.adopt(m, side)
    block, results, finish = control.export(m, side, start)
    m.node(CHECKPOINT, (), results, blocks=[block])
    return finish()
