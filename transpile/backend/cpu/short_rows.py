"""Running `exp` and the like along many short rows at once, since one row fills no vectors."""

from __future__ import annotations

import math
from dataclasses import replace

from transpile.backend.loops import nests
from transpile.backend.loops.dependence import VECTOR_FUNCTIONS
from transpile.backend.loops.nests import (
    INT,
    UNNAMED,
    Apply,
    Buffer,
    Expr,
    For,
    Load,
    Statement,
    Store,
)
from transpile.backend.loops.speculation import Speculation
from transpile.ir.sizes import variables_of

LONG = 16  # elements, from which a loop is long enough by itself


def join(body: list[Statement], guesses: Speculation) -> None:
    """For the loop nests of single ops, before they are fused."""
    result: list[Statement] = []
    for statement in body:
        loops = _short_rows(statement, guesses)
        for inner in () if loops else statement.bodies:
            join(inner, guesses)
        result += _joined(loops) if loops else [statement]
    body[:] = result


def _short_rows(statement: Statement, guesses: Speculation) -> list[For]:
    """The loops of a nest that fills an array's last axes, and is long only as a whole."""
    loops = []
    while isinstance(statement, For) and len(statement.body) == 1:
        loops.append(statement)
        statement = statement.body[0]
    if len(loops) < 2 or not isinstance(statement, Store) or statement.add:
        return []
    lengths = [guesses.seen(loop.size) or 0 for loop in loops]
    is_suited = math.prod(lengths[1:]) < LONG <= math.prod(lengths) and lengths[-1] > 1
    names = {part.name for part in nests.parts(statement.value) if type(part) is Apply}
    target = Load(statement.buffer, statement.at)
    if not is_suited or names.isdisjoint(VECTOR_FUNCTIONS) or not _is_in_order(target, loops):
        return []
    loads = (part for part in nests.parts(statement.value) if type(part) is Load)
    return loops if all(x == target for x in loads if x.buffer is target.buffer) else []


def _is_in_order(load: Load, loops: list[For]) -> bool:
    """Whether the loops go through the last axes of the buffer, from end to end."""
    count, counters = len(loops), {loop.counter for loop in loops}
    return (
        len(load.at) == len(load.buffer.shape)
        and load.at[-count:] == tuple(nests.integer(loop.counter, False) for loop in loops)
        and load.buffer.shape[-count:] == tuple(loop.size for loop in loops)
        and all(counters.isdisjoint(variables_of(k)) for k in load.at[:-count])
    )


def _joined(loops: list[For]) -> list[Statement]:
    """Nests that put the operands in order, and one loop whose index runs on past a row's end."""
    store = loops[-1].body[0]
    assert isinstance(store, Store)
    counters, shape = {loop.counter for loop in loops}, tuple(loop.size for loop in loops)
    at = tuple(nests.integer(loop.counter, False) for loop in loops)
    before: list[Statement] = []

    def along(load: Load) -> Load:
        front = load.at[: -len(loops)]
        return Load(load.buffer, (*front, *[0] * (len(loops) - 1), at[0]) if front else at[:1])

    def operand(expr: Expr) -> Expr:
        inside = list(nests.parts(expr))
        if all(counters.isdisjoint(variables_of(part)) for part in inside):
            return expr
        if any(type(part) is Apply and part.name in VECTOR_FUNCTIONS for part in inside):
            return expr._replace(args=tuple(map(operand, expr.args)))
        if type(expr) is Load and _is_in_order(expr, loops):
            return along(expr)
        dtype = expr.buffer.dtype if type(expr) is Load else getattr(expr, "dtype", INT)
        copy = Buffer(dtype, shape, f"{UNNAMED}argument")
        nest: Statement = Store(copy, at, expr, origin=store.origin)
        for loop in reversed(loops):
            nest = replace(loop, body=[nest])
        before.append(nest)
        return along(Load(copy, at))

    place = along(Load(store.buffer, store.at)).at
    joined = replace(store, at=place, value=operand(store.value))
    return [*before, replace(loops[0], size=math.prod(shape), body=[joined])]
