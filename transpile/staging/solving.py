"""What the names in `transpile.api.solving` do inside transformed code."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from transpile.api import solving
from transpile.frontend.calling import calls
from transpile.frontend.flow import control
from transpile.frontend.model import arrays, dynamic_lists, static, trees
from transpile.frontend.state.intrinsics import intrinsic
from transpile.frontend.state.machine import Machine, Refusal, Thrown
from transpile.frontend.state.values import Compound, Intrinsic, Keywords, Value
from transpile.graphs import reach
from transpile.ir import Array, Block, ListOf, Operand, Var, array_type, expect, variables
from transpile.ir.calls import called_again
from transpile.ir.control import CUSTOM_VJP, STOP_GRADIENT
from transpile.ir.nodes import clone
from transpile.ir.types import can_vary
from transpile.ops import python
from transpile.ops.elementwise import DIVIDE, MATH
from transpile.ops.lists import LIST_GET, NEW_LIST
from transpile.ops.registry import OPS
from transpile.ops.scalar_math import ROOT
from transpile.ops.shapes import COPY, DIM
from transpile.optimize import simplify
from transpile.staging.custom import held_constant
from transpile.staging.staged import varies
from transpile.transforms.linearity import FORM_ONLY, influence
from transpile.transforms.repeating import silent, unread_effects
from transpile.transforms.reverse import quiet

ANGLES = (OPS[np.arctan2], MATH["atan2"])
LENGTHS = (OPS[np.absolute], OPS[np.fabs], OPS[np.hypot], MATH["fabs"], MATH["hypot"], ROOT)


@dataclass(frozen=True, eq=False)
class BlockFunction(Compound):
    """A function as a block, whose first parameters are what it closed over. A call is silent."""

    STATIC = 1
    block: Block
    captured: tuple[Operand, ...]

    @staticmethod
    def of(block: Block) -> BlockFunction:
        closed = block.replace(params=(*block.free, *block.params))
        return BlockFunction(clone(closed, {}), block.free)

    def call(self, m: Machine, args: Sequence[Value], kwargs: Keywords) -> Value:
        params = self.block.params[len(self.captured) :]
        given = [
            arrays.read(m, arrays.asarray(m, x, array_type(v).dtype))
            for x, v in zip(args, params, strict=True)
        ]
        results = m.splice(called_again(quiet(self.block), m.origin), *self.captured, *given)
        values = tuple(arrays.wrap(m, x, arrays.DENSE) for x in results)
        return values if len(values) > 1 else values[0]


@dataclass(frozen=True, eq=False)
class Opened(Compound):
    """A function as a block. What it closes over is passed to it, with lists item by item."""

    STATIC = 2
    block: Block
    lengths: tuple[int | None, ...]

    def call(self, m: Machine, args: Sequence[Value], kwargs: Keywords) -> Value:
        items = (arrays.read(m, x) for x in expect(tuple, args[0]))

        def gather(kind: Any, length: int | None) -> Operand:
            if length is None:
                return dynamic_lists.convert(m, next(items), kind)
            return m.emit(NEW_LIST, [gather(kind.item, None) for _ in range(length)], kind.item)

        captured = [gather(v.type, n) for v, n in zip(self.block.params, self.lengths)]
        params = self.block.params[len(captured) :]
        given = [
            dynamic_lists.convert(m, arrays.read(m, x), v.type)
            for x, v in zip(args[1:], params, strict=True)
        ]
        result = m.splice(called_again(self.block, m.origin), *captured, *given)[0]
        return arrays.wrap(m, result, arrays.DENSE)


@intrinsic(solving.levels)
def levels(m: Machine) -> tuple[None, ...]:
    return (None,) * m.transforms.count("derivative")


def is_moving(m: Machine, operand: Operand) -> bool:
    """Whether a differentiated input may reach the operand. To be mapped is not enough."""
    parameters = {node.result: node for node in m.bindings}
    pending, seen = variables(operand), set()
    while pending:
        v = pending.pop()
        if v in seen or v.fixed or not can_vary(v.type):
            continue
        seen.add(v)
        node = parameters.get(v) or m.definers.get(v)
        if node is None or (v in parameters and node.op is COPY):  # carried by a loop, or an input
            return True
        pending += () if node.op.constant else node.reads
    return False


@intrinsic(solving.moves)
def moves(m: Machine, tree: Value) -> bool:
    return any(varies(x) and is_moving(m, arrays.read(m, x)) for x in trees.leaves(m, tree))


@intrinsic(solving.is_typed)
def is_typed(m: Machine, array: Value) -> bool:
    kind = arrays.type_of(array)
    return kind.dtype is not None and kind.rank is not None


def _explored(m: Machine, function: Value, args: Sequence[Value]) -> tuple[Block, bool]:
    """A function as a block, and whether it changes anything on the caller's heap."""
    start, params = m.moment(), tuple(Var(arrays.type_of(x)) for x in args)

    def run() -> Value:
        given = [arrays.wrap(m, v, arrays.DENSE) for v in params]
        return arrays.read(m, calls.call(m, function, given))

    side = control.explore(m, run)
    if not side.reached:
        m.splice(Block(params, tuple(side.nodes), ()), *(arrays.read(m, x) for x in args))
        raise Thrown(m.origin)
    block = simplify(Block(params, tuple(side.nodes), (side.value,)))
    return block, any(cell.born < start for cell in side.changes)


def can_open(m: Machine, v: Operand) -> bool:
    """Whether `open_closure` takes this out of a function: it moves, and its form is known."""
    if not (type(v) is Var and varies(v) and is_moving(m, v)):
        return False
    try:
        _length(m, v)
    except Refusal:
        return False
    return True


def _length(m: Machine, v: Var) -> int | None:
    return static.static(m, m.emit(DIM, v, 0)) if isinstance(v.type, ListOf) else None


@intrinsic(solving.open_closure)
def open_closure(m: Machine, function: Value, args: tuple[Value, ...]) -> Value:
    if "derivative" not in m.transforms:
        return Intrinsic(lambda m, captured, *given: calls.call(m, function, given)), ()
    block, _ = _explored(m, function, args)
    free = [v for v in block.free if can_open(m, v)]
    lengths = tuple(_length(m, v) for v in free)
    captured = tuple(
        arrays.wrap(m, x)
        for v, length in zip(free, lengths, strict=True)
        for x in ([v] if length is None else [m.emit(LIST_GET, v, k) for k in range(length)])
    )
    return Opened(clone(block.replace(params=(*free, *block.params)), {}), lengths), captured


def draws(block: Block) -> bool:
    effects = (node for node in block.walk() if node.op is python.EFFECT)
    return any(isinstance(v.type, Array) for node in effects for v in node.results)


@intrinsic(solving.without_effects)
def without_effects(m: Machine, function: Value, args: tuple[Value, ...]) -> Value:
    block, changes = _explored(m, function, args)
    changes = changes or any(node.op is not python.SINK for node in unread_effects(block))
    block = silent(block)
    return None if draws(block) else BlockFunction.of(block), changes


@intrinsic(solving.read_once)
def read_once(m: Machine, function: Value, args: tuple[Value, ...]) -> Value:
    return BlockFunction.of(_explored(m, function, args)[0])


def is_switched(block: Block, deciding: Iterable[Var]) -> bool:
    """Whether a test, a rounding, an angle or a direction such as `v / abs(v)` computes any."""
    found = set(deciding)
    nodes = [node for node in block.walk() if not found.isdisjoint(node.results)]
    ops = {node.op for node in nodes}
    divides = any(node.op is DIVIDE and found.issuperset(node.operands) for node in nodes)
    if not ops.isdisjoint(ANGLES) or (divides and not ops.isdisjoint(LENGTHS)):
        return True
    return any(
        (node.op.constant or node.op.jumps or array_type(node.result).kind in "bi")
        and node.op not in (*FORM_ONLY, STOP_GRADIENT, *python.CALLS)
        for node in nodes
    )


@intrinsic(solving.has_switch)
def has_switch(m: Machine, function: Value, args: tuple[Value, ...]) -> bool:
    block, _ = _explored(m, function, args)
    sources = [*block.params, *(v for v in block.free if is_moving(m, v))]
    return is_switched(block, reach(influence(block), sources))  # type: ignore[arg-type]


@intrinsic(solving.has_forward_mode)
def has_forward_mode(m: Machine, function: Value, args: tuple[Value, ...]) -> bool:
    return all(node.op is not CUSTOM_VJP for node in _explored(m, function, args)[0].walk())


@contextmanager
def without_derivatives(m: Machine) -> Iterator[None]:
    """For code that the derivatives around it do not pass through."""
    outer = m.transforms
    m.transforms = [kind for kind in outer if kind != "derivative"]
    try:
        yield
    finally:
        m.transforms = outer


@intrinsic(solving.as_constant)
def as_constant(m: Machine, function: Value) -> Value:
    with without_derivatives(m):
        result = calls.call(m, function, [])
    return held_constant(m, result)
