"""What statements read and write, and whether the iterations of a loop meet."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from transpile.backend.loops import nests
from transpile.backend.loops.nests import Access, Apply, Buffer, For, Loop, Require, Statement
from transpile.backend.loops.speculation import linear
from transpile.ir.sizes import variables_of

VECTOR_FUNCTIONS = {"exp", "expm1", "log", "log1p", "tanh", "sin", "cos"}
VECTOR_FUNCTIONS |= {"pow", "hypot", "sinh", "cosh", "asin", "acos", "atan", "atan2"}
VECTOR_FUNCTIONS |= {"exp2", "log2", "log10", "tan", "asinh", "acosh", "atanh"}
VECTOR_FUNCTIONS |= {"erf", "erfc", "erfcx", "ndtr", "log_ndtr"}
SCALAR_FUNCTIONS = {"index", "power", "floor_divide", "remainder", "fmod", "cbrt", "special"}
SCALAR_FUNCTIONS |= {"lgamma", "tgamma"}


class Footprint:
    """A summary of some statements."""

    def __init__(self, body: list[Statement]) -> None:
        self.sites: dict[Buffer, set[Access]] = {}
        self.writes: set[Buffer] = set()
        self.counters: set[Buffer] = set()
        self.functions: set[str] = set()
        self.kinds: set[type] = set()
        for statement in nests.walk(body):
            if not isinstance(statement, Require) or statement.is_urgent:
                self.kinds.add(type(statement))
            if isinstance(statement, For | Loop):
                self.counters.add(statement.counter)
            for expr in nests.expressions(statement):
                self.functions.update(p.name for p in nests.parts(expr) if type(p) is Apply)
            for access in nests.own_accesses(statement):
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
        return (other.sites.keys() & self.writes) | (self.sites.keys() & other.writes)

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
    first = {access.buffer: access.mode for access in reversed(nests.accesses(loop.body))}
    return loop.go is not None or any(
        own_axis(footprint.sites[b], loop.counter, footprint.changing) is None
        if b.shape
        else first[b] != "write"
        for b in footprint.writes
    )


def is_guard(statement: Statement) -> bool:
    """Whether later statements may rely on a check in this one."""
    checks = statement.body if isinstance(statement, For) else [statement]
    return all(isinstance(s, Require) and s.is_urgent for s in checks) or any(
        isinstance(s, Require) and s.test is False for s in nests.walk([statement])
    )


def read_before_written(body: list[Statement], written: set[Buffer]) -> set[Buffer]:
    """The buffers whose earlier content the statements may use. Adds what they surely write."""
    found: set[Buffer] = set()
    for statement in body:
        touched = nests.own_accesses(statement)
        found |= {access.buffer for access in touched if access.mode != "write"} - written
        written |= {access.buffer for access in touched if access.mode == "write"}
        if isinstance(statement, nests.If):
            sides = [set(written), set(written)]
            for inner, side in zip(statement.bodies, sides, strict=True):
                found |= read_before_written(inner, side)
            written |= sides[0] & sides[1]
        elif isinstance(statement, For | Loop):
            found |= read_before_written(statement.body, {*written, statement.counter})
    return found
