"""What the definition of a solver needs from the compiler: the user's function as a block, that
block as a function for SciPy to call, and calls that no derivative passes through."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import transpile_runtime as rt
from transpile.errors import NoForwardMode, Problem, TranspileError, problems_of
from transpile.frontend.calling import calls
from transpile.frontend.flow import control
from transpile.frontend.model import arrays, dynamic_lists, static, trees
from transpile.frontend.outside import opaque, unknown_calls
from transpile.frontend.state.machine import Machine, Refusal
from transpile.frontend.state.values import Keywords, Ref, Value, is_array
from transpile.graphs import reach
from transpile.ir import Array, Block, ListOf, Operand, Var, array_type, expect, variables
from transpile.ir.control import CLOSURE
from transpile.ir.nodes import clone
from transpile.ir.types import OBJECT, can_vary
from transpile.ops import python, registry
from transpile.optimize import simplify
from transpile.staging.solving import (
    BlockFunction,
    can_open,
    draws,
    is_moving,
    is_switched,
    without_derivatives,
)
from transpile.transforms.linearity import influence
from transpile.transforms.repeating import unread_effects


class staged:
    """A function for definitions to call, which the compiler runs on itself and on values."""

    __built_in__ = True

    def __init__(self, run: Callable[..., Value]) -> None:
        self.run = run

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise TypeError(f"{self.run.__name__} has a meaning only in a definition")

    def call(self, m: Machine, args: Sequence[Value], kwargs: Keywords) -> Value:
        return self.run(m, *args, **kwargs)


def solver(function: Any) -> Callable[[Any], Any]:
    """Like `defines`, for a function that calls the user's. It stays as written if it can."""

    def register(definition: Any) -> Any:
        run = staged(functools.partial(_solve, function, definition))
        registry.defines(function, aliasing=True)(run)
        return definition

    return register


def _solve(function: Any, definition: Any, m: Machine, /, *args: Value, **kwargs: Value) -> Value:
    rollback, count, origin, problems = m.checkpoint(), len(m.nodes), m.origin, None
    if "derivative" in m.transforms or "vmap" in m.transforms:
        try:
            result = calls.call(m, definition, args, kwargs)
            if not all(v.fixed for v in Block((), tuple(m.nodes[count:]), ()).free):
                return result
        except Refusal as refusal:
            problems = refusal.problems
        except TranspileError as error:
            problems = problems_of(error)
        except NoForwardMode:
            reason = (
                "a solver is differentiated in forward mode, which a custom_vjp does not allow."
            )
            problems = (Problem(origin, reason, "Give the function a custom_jvp rule."),)
        rollback()
    try:
        return unknown_calls.keep(m, function, args, kwargs, problems)
    except Refusal as refusal:
        raise Refusal(*(problems or refusal.problems), final=True) from None


def _changes_state(block: Block) -> bool:
    """Whether it draws, stores, or calls unknown code for no result."""
    return draws(block) or any(
        n.op in (python.STORE, python.UNKNOWN) for n in unread_effects(block)
    )


@staged
def as_block(m: Machine, function: Value, *examples: Value, derivatives: int = 0) -> BlockFunction:
    """A function of arrays like the examples, that returns an array or a tuple of them.

    `derivatives` says how many will be taken of it beyond those of the solver's result.
    """
    kinds = [arrays.type_of(x) for x in examples]
    params = tuple(Var(Array(kind.dtype, kind.rank)) for kind in kinds)

    def run() -> Value:
        given = [arrays.wrap(m, v, arrays.DENSE) for v in params]
        result = calls.call(m, function, given)
        if any(type(x) is Ref and x.cell in m.written for x in given):
            m.refuse(
                "the function that this solver calls writes to its argument, which may be the "
                "solver's own state.",
                "Have it work on a copy.",
            )
        return tuple(arrays.read(m, x) for x in (result if type(result) is tuple else [result]))

    start, outer = m.moment(), m.transforms
    m.transforms = outer + ["derivative"] * derivatives
    try:
        side = control.explore(m, run)
    finally:
        m.transforms = outer
    if not side.reached:
        m.refuse("the function that this solver calls always raises.", "Call it by itself to see.")
    block = simplify(Block(params, tuple(side.nodes), side.value))
    if any(cell.born < start for cell in side.changes) or _changes_state(block):
        m.refuse(
            "the function that this solver calls draws random numbers or changes something "
            "outside itself, and the derivative has to call it again.",
            "Have it only compute its result.",
        )
    return BlockFunction.of(block)


@staged
def as_constant_block(m: Machine, function: Value, *examples: Value) -> BlockFunction:
    """The same for a function that no derivative will pass through."""
    with without_derivatives(m):
        return expect(BlockFunction, as_block.run(m, function, *examples))


@staged
def callback(m: Machine, function: Value, *examples: Value, **attributes: Value) -> Var:
    """The function as an object that SciPy can call."""
    own = (
        function
        if type(function) is BlockFunction
        else expect(BlockFunction, as_constant_block.run(m, function, *examples))
    )
    block = clone(own.block, {})
    (code,) = m.node(CLOSURE, [], [Var(OBJECT, source=("function", Var(OBJECT)))], blocks=[block])
    code.fixed = True
    dtypes = tuple(array_type(v).dtype for v in block.params[len(own.captured) :])
    op = python.SINK if any(n.op is python.SINK for n in block.walk()) else python.CONSTANT_CALL
    named = {key: opaque.reify(m, value) for key, value in attributes.items()}
    return opaque.call(m, op, rt.bound, [code, dtypes, *own.captured], OBJECT, named)


@staged
def optional_callback(m: Machine, function: Value, *examples: Value) -> Var | None:
    """The same for a faster way to do something, or `None` if that is refused."""
    rollback = m.checkpoint()
    try:
        return expect(Var, callback.run(m, function, *examples))
    except (Refusal, TranspileError):
        rollback()
        return None


@staged
def outside(m: Machine, kinds: Value, function: Value, /, *args: Value, **kwargs: Value) -> Value:
    """A call with constant results, each of a (dtype, rank); or an object if `kinds` is `None`."""
    operands = [opaque.reify(m, x) for x in args]
    named = {key: opaque.reify(m, value) for key, value in kwargs.items()}
    makers = [m.definers.get(v) for v in variables((operands, named))]
    prints = any(n is not None and n.op is python.SINK and function is not rt.found for n in makers)
    op = python.SINK if prints else python.CONSTANT_CALL
    if kinds is None:
        return opaque.call(m, op, function, operands, OBJECT, named)
    types = tuple(Array(np.dtype(dtype), rank) for dtype, rank in static.static(m, kinds))
    results = opaque.call(m, op, function, operands, types, named)
    values = tuple(arrays.wrap(m, v) for v in results)
    return values if len(values) > 1 else values[0]


@staged
def underived(m: Machine, value: Value, sources: Value, reason: str, remedy: str) -> Value:
    """A number or object, which is refused if a derivative passes from the sources through it."""
    operands = [
        v
        for leaf in trees.leaves(m, sources)
        for v in variables(arrays.read(m, leaf) if is_array(leaf) or type(leaf) is Var else ())
        if can_vary(v.type)
    ]
    if not operands:
        return value
    refusal, kind = (Problem(m.origin, reason, remedy),), arrays.type_of(value)
    return opaque.call(m, python.CALL, rt.depending, [value, *operands], kind, refusal=refusal)


@staged
def left_closed(m: Machine, function: BlockFunction) -> tuple[Operand, ...]:
    """What `open_closure` leaves in the function."""
    return tuple(v for v in function.captured if type(v) is Var and not can_open(m, v))


@staged
def moving_parts(m: Machine, function: BlockFunction) -> tuple[Value, ...]:
    """What it closes over that may be differentiated: numbers, arrays and lists of them."""
    parts = (v for v in function.captured if type(v) is Var and is_moving(m, v))
    return tuple(
        (dynamic_lists.of_list if isinstance(v.type, ListOf) else arrays.wrap)(m, v) for v in parts
    )


@staged
def switches(m: Machine, function: BlockFunction, position: int, alone: bool) -> bool:
    """Whether a test or a rounding depends on an argument; unless `alone`, and on what moves."""
    block, count = function.block, len(function.captured)
    edges = influence(block)
    reached = reach(edges, [block.params[count + position]])
    if not alone:
        pairs = zip(block.params, function.captured, strict=False)
        reached &= reach(edges, [v for v, x in pairs if is_moving(m, x)])
    return is_switched(block, reached)  # type: ignore[arg-type]


@staged
def parameter_count(m: Machine, function: Value) -> int:
    params = calls.signature(m, function).parameters.values()
    return sum(p.kind <= p.POSITIONAL_OR_KEYWORD for p in params)
