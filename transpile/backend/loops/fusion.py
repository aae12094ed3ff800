"""Merging loops over one range, from the outside in, and shrinking the buffers between them."""

from __future__ import annotations

import math
from collections import Counter
from typing import Any

from transpile.backend.loops import nests
from transpile.backend.loops.dependence import (
    SCALAR_FUNCTIONS,
    VECTOR_FUNCTIONS,
    Footprint,
    is_fixed,
    is_guard,
    only_added,
    own_axis,
)
from transpile.backend.loops.nests import Buffer, For, Load, Statement, Store
from transpile.backend.loops.views import constant

REACH = 400  # how many statements back a loop looks for a partner


class _Unit:
    def __init__(self, statement: Statement, simd: bool) -> None:
        self.statement: Any = statement
        self.footprint = Footprint([statement])
        self.guard = is_guard(statement)
        if isinstance(statement, For):
            inner = Footprint(statement.body)
            self.nested = bool(inner.kinds - {Store, nests.Require})
            self.ordered = not all(
                only_added(inner.sites[b])
                or own_axis(inner.sites[b], statement.counter, inner.changing) is not None
                for b in inner.writes
            )
            self.serial = nests.Require in inner.kinds or not _vectorises(inner, statement.counter)
            self.vector = simd and not self.nested and bool(inner.functions & VECTOR_FUNCTIONS)


def _vectorises(body: Footprint, counter: Buffer) -> bool:
    """Whether a loop with no other loop in it is likely to."""
    return body.functions.isdisjoint(SCALAR_FUNCTIONS) and all(
        own_axis(sites := body.sites[b], counter, body.changing) is not None
        or (only_added(sites) and is_fixed(sites, body.changing | {counter}))
        for b in body.writes
    )


def fuse(body: list[Statement], simd: bool = True) -> None:
    """With `simd`, loops that vectorise stay apart from those that do not."""
    units = [_Unit(statement, simd) for statement in body]
    for dependent in (True, False):
        pending, units = units, []
        for unit in pending:
            units.append(unit)
            at = len(units) - 1 if isinstance(unit.statement, For) else None
            while at is not None:
                at = _merge(units, at, dependent)
    body[:] = [unit.statement for unit in units]
    for statement in body:
        for inner in statement.bodies:
            fuse(inner, simd)


def _merge(units: list[_Unit], at: int, dependent: bool) -> int | None:
    """Merge a loop with an earlier one that it depends on, or else shares an array with."""
    late = units[at]
    above, needed = Footprint([]), set()  # what lies between, and must come before the late one
    for k in range(at - 1, max(at - REACH, -1), -1):
        early = units[k]
        blocked = early.guard or early.footprint.conflicts(above)
        conflicts = early.footprint.conflicts(late.footprint)
        if not blocked and not late.guard and _same_range(early.statement, late.statement):
            related = conflicts or (
                not dependent
                and any(b.shape and b in early.footprint.sites for b in late.footprint.sites)
            )
            if related and _may_merge(early, late, conflicts):
                early.statement.body += late.statement.body
                early.statement.sums |= late.statement.sums
                early.footprint.absorb(late.footprint)
                early.nested |= late.nested
                early.ordered |= late.ordered
                early.serial |= late.serial
                early.vector |= late.vector
                between = range(k + 1, at)
                before = [units[j] for j in between if j in needed]
                units[k : at + 1] = [
                    *before,
                    early,
                    *(units[j] for j in between if j not in needed),
                ]
                return k + len(before)
        if blocked or conflicts:
            above.absorb(early.footprint)
            needed.add(k)
    return None


def _same_range(a: Statement, b: For) -> bool:
    return isinstance(a, For) and a.counter is b.counter and a.size == b.size


def _may_merge(early: _Unit, late: _Unit, conflicts: set[Buffer]) -> bool:
    for a, b in ((early, late), (late, early)):
        if a.vector and not a.serial and (b.nested or b.serial):
            return False  # the vector functions would run one element at a time
        if nests.Request in a.footprint.kinds and not a.ordered and b.ordered:
            return False  # threads could no longer share the products
    counter, changing = late.statement.counter, early.footprint.changing | late.footprint.changing
    for buffer in conflicts:
        sites = early.footprint.sites[buffer] | late.footprint.sites[buffer]
        if only_added(sites) and ((early.nested and late.nested) or is_fixed(sites, changing)):
            continue
        if own_axis(sites, counter, changing) is None:
            return False
    return True


def contract(body: list[Statement]) -> None:
    """Drop an axis of a buffer if a loop has it to itself, and needs one place on it at a time."""
    everywhere = Counter(access.buffer for access in nests.accesses(body))

    def visit(statements: list[Statement]) -> None:
        for statement in statements:
            if isinstance(statement, For):
                _contract_loop(statement, everywhere)
            for inner in statement.bodies:
                visit(inner)

    visit(body)


def _contract_loop(loop: For, everywhere: Counter[Any]) -> None:
    here = Counter(access.buffer for access in nests.accesses(loop.body))
    footprint = Footprint([loop])
    smaller: dict[Buffer, tuple[Buffer, int]] = {}
    for buffer, count in here.items():
        if (
            buffer.shape
            and buffer.role == "local"
            and count == everywhere[buffer]
            and buffer.room == 0
        ):
            sites = footprint.sites[buffer]
            axis = own_axis(sites, loop.counter, footprint.changing)
            if any(site.by_address for site in sites) and (axis or len(buffer.shape) < 2):
                continue
            if axis is not None and len(next(iter(sites)).at or ()) == len(buffer.shape):
                shape = buffer.shape[:axis] + buffer.shape[axis + 1 :]
                smaller[buffer] = Buffer(buffer.dtype, shape, buffer.name), axis
                everywhere[smaller[buffer][0]] = count

    def change(load: Load) -> Load:
        if load.buffer not in smaller:
            return load
        buffer, axis = smaller[load.buffer]
        return Load(buffer, load.at[:axis] + load.at[axis + 1 :])

    def within(x: Any) -> Any:
        if type(x) is not nests.Strided or x.buffer not in smaller:
            return x
        row, k = smaller[x.buffer][0], x.at[0] or 0
        return x._replace(buffer=row, offset=x.offset - k * math.prod(row.shape), at=x.at[1:])

    for statement in nests.walk(loop.body) if smaller else ():
        nests.redirect(statement, change)
        if isinstance(statement, nests.Request):
            statement.inputs = tuple(map(within, statement.inputs))
            statement.outputs = tuple(map(within, statement.outputs))


def split(body: list[Statement]) -> None:
    """Turn each buffer that is only ever indexed by constants into single numbers."""
    found = nests.accesses(body)
    whole = {
        a.buffer
        for a in found
        if a.at is None or a.by_address or not isinstance(a.buffer.address(a.at), int)
    }
    written = (a for a in found if a.mode != "read" and a.at and a.buffer not in whole)
    stored = {(a.buffer, a.buffer.address(a.at or ())) for a in written}
    numbers: dict[Any, Buffer] = {}

    def change(load: Load) -> Any:
        buffer = load.buffer
        if not buffer.shape or buffer.role != "local" or buffer in whole:
            return load
        key = buffer, buffer.address(load.at)
        if key not in stored:
            return constant(0, buffer.dtype)
        if key not in numbers:
            numbers[key] = Buffer(buffer.dtype, (), f"{buffer.name}_{key[1]}")
        return Load(numbers[key])

    for statement in nests.walk(body):
        nests.redirect(statement, change)


def keep_sums_in_registers(body: list[Statement]) -> None:
    """In an innermost loop, add up in a number what would go to one element again and again."""
    result: list[Statement] = []
    for statement in body:
        for inner in statement.bodies:
            keep_sums_in_registers(inner)
        after = []
        if isinstance(statement, For) and not any(s.bodies for s in statement.body):
            footprint = Footprint([statement])
            for store in statement.body:
                if isinstance(store, Store) and store.at:
                    sites = footprint.sites[store.buffer]
                    if only_added(sites) and is_fixed(sites, footprint.changing):
                        total, where = Buffer(store.buffer.dtype, (), "total"), store.origin
                        result.append(Store(total, (), constant(0, total.dtype), origin=where))
                        after.append(Store(store.buffer, store.at, Load(total), True, origin=where))
                        store.buffer, store.at = total, ()
        result += [statement, *after]
    body[:] = result
