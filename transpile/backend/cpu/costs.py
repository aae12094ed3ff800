"""Rough estimates of the time that statements take, in additions of a loop that vectorises."""

from __future__ import annotations

import math
from typing import Any

from transpile.backend.loops import nests
from transpile.backend.loops.dependence import SCALAR_FUNCTIONS, VECTOR_FUNCTIONS
from transpile.backend.loops.nests import Apply, Buffer, For, Launch, Load, Loop, Statement
from transpile.ir.sizes import Size, clamp, variables_of

UNKNOWN_TRIPS = 24
SLOW_FUNCTIONS = {
    **dict.fromkeys(VECTOR_FUNCTIONS, 24),
    **dict.fromkeys(SCALAR_FUNCTIONS - {"index"}, 120),
    "pow": 60,
}
FUNCTIONS = {**SLOW_FUNCTIONS, **dict.fromkeys(["divide", "over", "sqrt", "index"], 6)}
SCALAR_SLOWDOWN = 6  # of code that waits for each result, against code that vectorises
REQUEST = 100


def cost(body: list[Statement], changing: set[Buffer]) -> Size:
    """In sizes that are known before the statements, which leaves out those that are `changing`."""

    def steady(size: Size) -> Size:
        return size if changing.isdisjoint(variables_of(size)) else UNKNOWN_TRIPS

    total: Size = 0
    for statement in body:
        for expr in nests.expressions(statement):
            total += sum(map(_own_cost, nests.parts(expr)))
        inner: Any = sum(cost(b, changing) for b in statement.bodies) or 1
        if isinstance(statement, For):
            inner *= steady(statement.size)
        elif isinstance(statement, Loop):
            is_scalar = not any(isinstance(s, For) for s in nests.walk(statement.body))
            inner *= steady(trips(statement)) * (SCALAR_SLOWDOWN if is_scalar else 1)
        elif isinstance(statement, nests.Recursion):
            inner *= UNKNOWN_TRIPS * SCALAR_SLOWDOWN
        elif isinstance(statement, nests.Draw):
            inner = REQUEST
        elif isinstance(statement, Launch):
            inner = cost(statement.loop.body, changing) * steady(statement.count)
        elif isinstance(statement, nests.Request):
            inner = REQUEST + (steady(volume(statement)) if statement.kind == "matmul" else 0)
        total += inner
    return total


def _own_cost(expr: Any) -> int:
    if type(expr) is Load:
        return int(bool(expr.at))
    return FUNCTIONS.get(expr.name, 1) if type(expr) is Apply else 0


def volume(product: nests.Request) -> Size:
    return math.prod(product.inputs[0].shape) * product.outputs[0].shape[1]  # type: ignore[no-any-return]


def trips(loop: For | Loop) -> Size:
    if isinstance(loop, For):
        return clamp(loop.size - loop.start)
    if loop.go is None and loop.bounds[2] in (1, -1):
        start, stop, step = loop.bounds
        return clamp((stop - start) * step)
    return UNKNOWN_TRIPS
