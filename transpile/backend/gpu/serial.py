"""Recurrences over small values, which one thread runs from start to end."""

from __future__ import annotations

import math
from collections.abc import Iterator

from transpile.backend.loops import nests
from transpile.backend.loops.nests import Apply, For, If, Loop, Request, Require, Statement
from transpile.backend.loops.speculation import is_global
from transpile.backend.loops.views import Unsupported
from transpile.ir.sizes import Size

# Turns of one loop nest, for which a thread is expected to take about as long as a launch does:
TINY = 64  # if a graph replays it
SMALL = 512  # if it comes from a call of CuPy's
ROUTINES = ("matmul", "eliminate", "cholesky")  # those that kernels have


def most_turns(statement: Statement) -> int:
    """How large its nests may be for one thread to run it. That depends on the alternative."""
    for s in nests.walk([statement]):
        if isinstance(s, Request) or (isinstance(s, Loop) and s.go is not None):
            return SMALL
    return TINY


def volumes(body: list[Statement], outer: Size = 1) -> Iterator[Size]:
    """The number of turns of each nest over arrays. The user's own loops do not count."""
    for statement in body:
        if isinstance(statement, For):
            yield outer * statement.size
            yield from volumes(statement.body, outer * statement.size)
        elif isinstance(statement, Request) and statement.kind in ROUTINES:
            first, second = statement.inputs[:2]
            columns = second.shape[1] if statement.kind == "matmul" else first.shape[1]
            yield outer * math.prod(first.shape) * columns
        else:
            for inner in statement.bodies:
                yield from volumes(inner, outer)


def without_calls(body: list[Statement]) -> None:
    """Where Python would be called for large operands, the kernel declines them."""
    done: list[Statement] = []
    for statement in body:
        for inner in statement.bodies[:1]:
            without_calls(inner)
        if isinstance(statement, If) and _calls_if_large(statement):
            done += [Require(statement.test, origin=statement.origin), *statement.then]
            continue
        for inner in statement.bodies[1:]:
            without_calls(inner)
        if isinstance(statement, Request) and statement.kind not in ROUTINES:
            raise Unsupported("a call of a library from inside a kernel")
        done.append(statement)
    body[:] = done


def _calls_if_large(branch: If) -> bool:
    test = branch.test
    by_size = type(test) is Apply and all(is_global(part) for part in nests.parts(test))
    by_size = by_size and not any(type(part) is nests.Load for part in nests.parts(test))
    return by_size and any(isinstance(s, Request) and s.block for s in branch.otherwise)
