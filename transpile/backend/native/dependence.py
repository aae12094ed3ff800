"""What statements read and write, and whether the iterations of a loop meet."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from transpile.backend.native import loops
from transpile.backend.native.loops import Access, Apply, Buffer, For, Loop, Require, Statement
from transpile.backend.native.speculation import linear
from transpile.ir.sizes import variables_of

VECTOR_FUNCTIONS = {"exp", "expm1", "log", "log1p", "tanh", "sin", "cos"}
SCALAR_FUNCTIONS = {"index", "pow", "power", "floor_divide", "remainder", "fmod", "hypot", "cbrt"}
SCALAR_FUNCTIONS |= {"exp2", "log2", "log10", "tan", "sinh", "cosh", "erf", "erfc", "atan2"}
SCALAR_FUNCTIONS |= {"asin", "acos", "atan", "asinh", "acosh", "atanh"}


class Footprint:
    """A summary of some statements."""

    def __init__(self, body: list[Statement]) -> None:
        self.sites: dict[Buffer, set[Access]] = {}
        self.writes: set[Buffer] = set()
        self.counters: set[Buffer] = set()
        self.functions: set[str] = set()
        self.kinds: set[type] = set()
        for statement in loops.walk(body):
            self.kinds.add(type(statement))
            if isinstance(statement, For | Loop):
                self.counters.add(statement.counter)
            for expr in loops.expressions(statement):
                self.functions.update(p.name for p in loops.parts(expr) if type(p) is Apply)
            for access in loops.own_accesses(statement):
                self.sites.setdefault(access.buffer, set()).add(access)
                if access.mode != "read":
                    self.writes.add(access.buffer)

    def absorb(self, other: Footprint) -> None:
        for buffer, sites in other.sites.items():
            self.sites.setdefault(buffer, set()).update(sites)
        self.writes |= other.writes
        self.counters |= other.counters
        self.functions |= other.functions
        self.kinds |= other.kinds

    def conflicts(self, other: Footprint) -> set[Buffer]:
        """The buffers that one writes and the other touches."""
        return {b for b in self.writes if b in other.sites} | {
            b for b in other.writes if b in self.sites
        }

    @property
    def changing(self) -> set[Buffer]:
        return self.writes | self.counters


def own_axis(sites: Iterable[Access], counter: Buffer, changing: set[Any]) -> int | None:
    """An axis along which each iteration has a place that no other touches."""
    indices: list[Any] = [site.at for site in sites]
    if None in indices or len(set(map(len, indices))) != 1:
        return None
    for axis, column in enumerate(zip(*indices, strict=True)):
        if (
            len(set(column)) == 1
            and column[0] is not None
            and (split := linear(column[0], counter))
        ):
            slope, rest = split
            if isinstance(slope, int) and slope and changing.isdisjoint(variables_of(rest)):
                return axis
    return None


def only_added(sites: Iterable[Access]) -> bool:
    return all(site.mode == "add" for site in sites)


def is_fixed(sites: Iterable[Access], changing: set[Any]) -> bool:
    """Whether each of these is to one element throughout a loop."""
    return all(
        site.at is not None and all(changing.isdisjoint(variables_of(k)) for k in site.at)
        for site in sites
    )


def is_serial(loop: Loop) -> bool:
    """Whether an iteration may need a result of the one before."""
    footprint = Footprint([loop])
    first = {access.buffer: access.mode for access in reversed(loops.accesses(loop.body))}
    return loop.go is not None or any(
        own_axis(footprint.sites[b], loop.counter, footprint.changing) is None
        if b.shape
        else first[b] != "write"
        for b in footprint.writes
    )


def is_guard(statement: Statement) -> bool:
    """Whether later statements may rely on a check in this one."""
    if isinstance(statement, For) and all(isinstance(s, Require) for s in statement.body):
        return True
    return isinstance(statement, Require) or any(
        isinstance(s, Require) and s.test is False for s in loops.walk([statement])
    )
