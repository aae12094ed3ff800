"""Definitions that need the rank of an array from unknown code are written once for each rank."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from transpile.frontend.calling import calls
from transpile.frontend.flow import control
from transpile.frontend.model import arrays, operators
from transpile.frontend.state.machine import Machine, Refusal, Thrown
from transpile.frontend.state.values import Keywords, Ref, Value, is_array
from transpile.ir import Array, Block, Var
from transpile.ir.types import OBJECT
from transpile.ops.shapes import COPY, DIM, RESHAPE

RANKS = (1, 2, 0, 3)


def call(m: Machine, definition: Any, args: Any, kwargs: Keywords, may_copy: bool) -> Value:
    if not may_copy or m.in_library or not any(map(_has_any_rank, args)):
        return calls.call(m, definition, args, kwargs)
    rollback, count = m.checkpoint(), len(m.nodes)
    try:
        result = calls.call(m, definition, args, kwargs)
        written = Block((), tuple(m.nodes[count:]), ())
        if any(operators.varies(m, arg) for arg in args):
            for node in written.walk():
                if node.refusal:
                    raise Refusal(*node.refusal)
        return result
    except Refusal as refusal:
        rollback()
        k = next(k for k, arg in enumerate(args) if _has_any_rank(arg))
        array, found = arrays.asarray(m, args[k]), []

        def given(ranked: Value) -> Value:
            found.append(call(m, definition, [*args[:k], ranked, *args[k + 1 :]], kwargs, True))
            return found[-1]

        try:
            result = _by_rank(m, array, given, RANKS)
        except Thrown:
            if found:
                raise
        if not found:
            raise refusal from None
        return result


def _has_any_rank(value: Value) -> bool:
    if type(value) is Ref:
        return value.type.rank is None
    return type(value) is Var and value.type == OBJECT


def _by_rank(
    m: Machine, array: Value, use: Callable[[Value], Value], ranks: Sequence[int]
) -> Value:
    if not ranks:
        m.throw(
            TypeError(
                "an array from code that is not transformed has a rank that is not supported here"
            )
        )

    def here() -> Value:
        operand = arrays.read(m, array)
        shape = tuple(m.emit(DIM, operand, axis) for axis in range(ranks[0]))
        try:
            return of_any_rank(m, use(arrays.wrap(m, m.emit(RESHAPE, operand, shape))))
        except Refusal:
            return _by_rank(m, array, use, ())

    fits = operators.compare(m, "eq", arrays.attribute(m, array, "ndim"), ranks[0])
    return control.branch(m, fits, here, lambda: _by_rank(m, array, use, ranks[1:]))


def of_any_rank(m: Machine, value: Value) -> Value:
    """The value, in a type that merges with that of the other ranks."""
    if type(value) is tuple:
        return tuple(of_any_rank(m, part) for part in value)
    if not is_array(value):
        return value
    operand = arrays.read(m, value)
    kind = Array(arrays.type_of(operand).dtype, None)
    return arrays.wrap(m, m.node(COPY, [operand], [kind])[0])
