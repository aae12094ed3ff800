"""What the definition of a solver needs from the compiler: the user's function as a block, that
block as a function for SciPy to call, and calls that no derivative passes through."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import transpile_runtime as rt
from transpile.api.staging import varies
from transpile.errors import Problem, TranspileError, problems_of
from transpile.frontend import arrays, calls, columns, control, kept, opaque, static, trees
from transpile.frontend.machine import Machine, Refusal
from transpile.frontend.values import Compound, Keywords, Ref, Value, is_array
from transpile.ir import Array, Block, ListOf, Operand, Var, array_type, variables
from transpile.ir.control import CLOSURE, STOP_GRADIENT
from transpile.ir.nodes import clone
from transpile.ir.types import OBJECT, can_vary
from transpile.ops import python, registry
from transpile.optimize import simplify
from transpile.records import record
from transpile.transforms.activity import reach
from transpile.transforms.linearity import FORM_ONLY, influence
from transpile.transforms.reverse import quiet

# Besides those with a zero derivative, the ops that jump.
JUMPING = {"rt.where_larger"} | {
    f"np.{name}" for name in "sign heaviside copysign remainder fmod divmod modf".split()
}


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
        except TypeError as error:
            if not str(error).startswith("can't apply forward-mode"):
                raise
            reason = (
                "a solver is differentiated in forward mode, which a custom_vjp does not allow."
            )
            problems = (Problem(origin, reason, "Give the function a custom_jvp rule."),)
        rollback()
    try:
        return kept.keep(m, function, args, kwargs, problems)
    except Refusal as refusal:
        raise Refusal(*(problems or refusal.problems), final=True) from None


@record
class Traced(Compound):
    """A function as a block, whose first parameters are what it closed over. A call is silent."""

    STATIC = 1
    block: Block
    captured: tuple[Operand, ...]

    def call(self, m: Machine, args: Sequence[Value], kwargs: Keywords) -> Value:
        params = self.block.params[len(self.captured) :]
        given = [
            arrays.read(m, arrays.asarray(m, x, array_type(v).dtype))
            for x, v in zip(args, params, strict=True)
        ]
        results = m.splice(quiet(self.block), *self.captured, *given)
        values = tuple(arrays.wrap(m, x, arrays.DENSE) for x in results)
        return values if len(values) > 1 else values[0]


def _changes_state(block: Block) -> bool:
    """Whether it draws, stores, or calls unknown code for no result."""
    nodes = list(block.walk())
    results = [b.results for b in (block, *(inner for n in nodes for inner in n.blocks))]
    read = {v for n in nodes for v in n.operands}.union(variables(results))
    return any(
        (n.op is python.EFFECT and any(isinstance(v.type, Array) for v in n.results))
        or (n.op in (python.STORE, python.UNKNOWN) and read.isdisjoint(n.results))
        for n in nodes
    )


@staged
def traced(m: Machine, function: Value, *examples: Value, derivatives: int = 0) -> Traced:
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
    return Traced(clone(block.replace(params=(*block.free, *params)), {}), block.free)


@staged
def callback(m: Machine, function: Value, *examples: Value, **attributes: Value) -> Var:
    """The function as an object that SciPy can call."""
    own = function if type(function) is Traced else traced.run(m, function, *examples)
    block = clone(own.block, {})
    (code,) = m.node(CLOSURE, [], [Var(OBJECT, source=("function", Var(OBJECT)))], blocks=[block])
    code.fixed = True
    dtypes = tuple(array_type(v).dtype for v in block.params[len(own.captured) :])
    op = python.SINK if any(n.op is python.SINK for n in block.walk()) else python.CONSTANT_CALL
    named = {key: opaque.reify(m, value) for key, value in attributes.items()}
    return opaque.call(m, op, rt.bound, [code, dtypes, *own.captured], OBJECT, named)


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
def levels(m: Machine) -> tuple[None, ...]:
    """An item for each derivative that will be taken of what is being written."""
    return (None,) * m.transforms.count("derivative")


@staged
def moves(m: Machine, value: Value) -> bool:
    """Whether a differentiated value may reach an array."""
    return varies(value) and not all(v.fixed for v in variables(arrays.read(m, value)))


@staged
def left_closed(m: Machine, function: Traced) -> tuple[Operand, ...]:
    """What `open_closure` leaves in the function."""
    return tuple(v for v in function.captured if type(v) is Var and (v.fixed or not varies(v)))


@staged
def moving_parts(m: Machine, function: Traced) -> tuple[Value, ...]:
    """What it closes over that may be differentiated: numbers, arrays and lists of them."""
    parts = (v for v in function.captured if type(v) is Var and can_vary(v.type) and not v.fixed)
    return tuple(
        (columns.of_list if isinstance(v.type, ListOf) else arrays.wrap)(m, v) for v in parts
    )


@staged
def switches(m: Machine, function: Traced, position: int, alone: bool) -> bool:
    """Whether a test or a rounding depends on an argument; unless `alone`, and on what moves."""
    block, count = function.block, len(function.captured)
    edges = influence(block)
    reached = reach(edges, [block.params[count + position]])
    if not alone:
        pairs = zip(block.params, function.captured, strict=False)
        reached &= reach(edges, [v for v, x in pairs if moves.run(m, x)])
    return any(
        (node.op.constant or node.op.name in JUMPING or array_type(node.result).kind in "bi")
        and node.op not in (*FORM_ONLY, STOP_GRADIENT, *python.CALLS)
        for node in block.walk()
        if not reached.isdisjoint(node.results)
    )


@staged
def parameter_count(m: Machine, function: Value) -> int:
    params = calls.signature(m, function).parameters.values()
    return sum(p.kind <= p.POSITIONAL_OR_KEYWORD for p in params)
