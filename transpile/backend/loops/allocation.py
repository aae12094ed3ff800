"""Deciding where each buffer gets its memory: once, before all loops, if its size allows."""

from __future__ import annotations

import math
from typing import Any

from transpile.backend.loops import nests
from transpile.backend.loops.nests import (
    INT,
    Allocate,
    Buffer,
    For,
    Launch,
    Load,
    Statement,
    Store,
    Swap,
)
from transpile.backend.loops.speculation import is_global, larger
from transpile.backend.loops.views import Unsupported

Path = tuple[tuple[list[Statement], Statement], ...]  # each body on the way, and where in it


def allocate(body: list[Statement]) -> None:
    first: dict[Buffer, Path] = {}  # to the first use, as far as all uses share the way

    def visit(statements: list[Statement], outer: Path) -> None:
        for statement in statements:
            path = (*outer, (statements, statement))
            for access in nests.own_accesses(statement):
                if access.buffer.shape and access.buffer.role == "local":
                    known = first.setdefault(access.buffer, path)
                    shared = sum(a[0] is b[0] for a, b in zip(known, path, strict=False))
                    first[access.buffer] = known[:shared]
            if isinstance(statement, Launch):
                visit([*statement.setup, statement.loop, *statement.finish], path)
            else:
                for inner in statement.bodies:
                    visit(inner, path)

    visit(body, ())
    homes: dict[Buffer, list[Statement]] = {}
    for buffer, path in sorted(first.items(), key=lambda item: -item[0].birth):
        if (buffer.grows or buffer.room != 0) and buffer.swapped:
            raise Unsupported("an array that both changes places and grows")
        statements, before = path[-1]
        owners = [s for _, s in path[:-1] if isinstance(s, Launch | nests.Recursion)]
        owner: Any = owners[-1] if owners else None  # each thread or call has its own
        if all(map(is_global, buffer.shape)) or (
            isinstance(owner, Launch) and path[-2][1] is owner
        ):
            statements, at, origin = owner.bodies[0] if owner else body, 0, nests.Origin()
        else:
            at, origin = statements.index(before), before.origin
        homes[buffer] = statements
        statements.insert(
            at, Allocate(buffer, larger(math.prod(buffer.shape), buffer.room), origin=origin)
        )
    for statements in [body, *(inner for s in nests.walk(body) for inner in s.bodies)]:
        for k, s in enumerate(statements):
            if isinstance(s, Swap) and homes.get(s.first, body) is not homes.get(s.second, body):
                statements[k] = _by_elements(s)


def _by_elements(swap: Swap) -> For:
    """One of the two gets its memory anew while the other lives, so they cannot trade theirs."""
    counter, held = Buffer(INT, (), "place"), Buffer(swap.first.dtype, (), "held")
    at = (nests.integer(counter, False),)
    first, second = Load(swap.first, at), Load(swap.second, at)
    steps: list[Statement] = [
        Store(held, (), first),
        Store(*first, second),
        Store(*second, Load(held)),
    ]
    return For(counter, math.prod(swap.first.shape), steps, origin=swap.origin)
