"""Cutting loops into chunks for threads, and giving each chunk sums of its own."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable
from functools import partial
from typing import Any

from transpile.backend.cpu import placement
from transpile.backend.cpu.costs import SLOW_FUNCTIONS, cost, trips
from transpile.backend.cpu.placement import LAUNCH, Plan
from transpile.backend.loops import nests
from transpile.backend.loops.dependence import Footprint, only_added, own_axis
from transpile.backend.loops.nests import (
    INT,
    Access,
    Apply,
    Buffer,
    For,
    Launch,
    Load,
    Loop,
    Statement,
    Store,
)
from transpile.backend.loops.speculation import Speculation
from transpile.backend.loops.views import constant
from transpile.ir.sizes import Size, clamp, variables_of

GRAIN = 400_000  # the cost that pays for a thread, whatever the loops around it do
FEW_MERGES = 4  # that the work must be worth, for a loop with such sums to be shared
MERGING = 8  # the cost of each element of a sum that one more chunk makes


def share(body: list[Statement], guesses: Speculation) -> None:
    """Replace the loops that are worth threads at the first call, or may be at a larger one."""
    planned = partial(_plan, Counter(access.buffer for access in nests.accesses(body)))
    chosen = placement.choose(body, planned, guesses)

    def visit(statements: list[Statement], around: tuple[Statement, ...]) -> None:
        result: list[Statement] = []
        for statement in statements:
            plan = chosen.get(statement)
            if not plan and _may_be_long(statement, around):
                is_split = any(inner in chosen for inner in nests.walk([statement]))
                plan = None if is_split else planned(statement)
            if plan and (shared := _launch(plan, statement in chosen, guesses)):
                result += shared
                continue
            for inner in statement.bodies:
                visit(inner, around if isinstance(statement, nests.If) else (*around, statement))
            result.append(statement)
        statements[:] = result

    visit(body, ())


def _as_for(loop: Loop) -> For | None:
    """A loop of the user's over the same range. It does the same if its turns are independent."""
    if loop.go is not None or loop.bounds[2] not in (1, -1):
        return None
    start, stop, step = loop.bounds
    written = Footprint(loop.body).writes
    if not written.isdisjoint(variables_of(start) | variables_of(stop)):
        return None
    if any(b.grows or b.room != 0 for b in written):  # a list may link turns, and show nowhere else
        return None
    low, high = (start, stop) if step == 1 else (stop + 1, start + 1)
    return For(loop.counter, high, loop.body, start=low, origin=loop.origin)


def _plan(everywhere: Counter[Any], statement: Statement) -> Plan | None:
    loop = _as_for(statement) if isinstance(statement, Loop) else statement
    if not isinstance(loop, For):
        return None
    if any(isinstance(s, nests.Request) and s.block for s in nests.walk(loop.body)):
        return None
    inner = Footprint(loop.body)
    here = Counter(access.buffer for access in nests.accesses(loop.body))
    sums, overlap = [], 0
    for buffer in sorted(inner.writes, key=lambda b: b.birth):
        sites = inner.sites[buffer]
        is_private = here[buffer] == everywhere[buffer] and buffer.role == "local"
        if is_private or own_axis(sites, loop.counter, inner.changing) is not None:
            continue
        indexed = all(site.at is not None and not site.by_address for site in sites)
        added = only_added(sites) or (buffer in loop.sums and (buffer.shape or buffer.dtype != INT))
        if buffer.grows or buffer.room != 0 or not indexed or not added:
            return None
        if not any(loop.counter in variables_of(k) for site in sites for k in site.at or ()):
            sums.append(buffer)
        elif only_added(sites) and (span := _span(sites, loop.counter)):
            overlap = max(overlap, span)
        else:
            return None  # each chunk would need a copy of an array that it hardly touches
    return Plan(loop, sums, overlap)


def _span(sites: Iterable[Access], counter: Buffer) -> int:
    """How far apart they are, along an axis where each is the counter plus a constant."""
    indices: list[Any] = [site.at for site in sites]
    for column in zip(*indices, strict=True) if len(set(map(len, indices))) == 1 else ():
        for own in (nests.integer(counter, signed) for signed in (False, True)):
            shifts = [k - own for k in column]
            if all(type(shift) is int for shift in shifts):
                return max(shifts) - min(shifts)  # type: ignore[no-any-return]
    return 0


def _launch(plan: Plan, is_chosen: bool, guesses: Speculation) -> list[Statement] | None:
    loop, sums, overlap = plan
    work = cost([loop], Footprint([loop]).changing)
    first_work = placement.guess(work, guesses)
    grain = min(LAUNCH, first_work // 2 or 1) if is_chosen else max(GRAIN, first_work)
    low, turns = loop.start, trips(loop)
    most: Any = Apply("floor_divide", (turns, 2 * overlap), INT) if overlap else turns
    if not is_chosen and isinstance(work, int):
        return None
    if any(buffer.shape for buffer in sums):
        merging = MERGING * sum(math.prod(buffer.shape) for buffer in sums) + 1
        if not is_chosen and (guesses.seen(work - FEW_MERGES * merging) or 0) < 0:
            return None  # even one chunk pays for its own sums
        most = Apply("minimum", (most, Apply("floor_divide", (work, merging), INT)), INT)

    pieces, chunk = Buffer(INT, (), "chunks"), Buffer(INT, (), "chunk")
    count, k = nests.integer(pieces, False), nests.integer(chunk, False)
    ends = Buffer(INT, (), "start"), Buffer(INT, (), "stop")
    launch = Launch(loop, (chunk, *ends), count, turns, [], [], origin=loop.origin)
    start: Size = nests.integer(ends[0], False)
    stop: Size = nests.integer(ends[1], False)
    merge = [statement for buffer in sums for statement in _privatise(launch, buffer, count, k)]
    steps: list[Statement] = [launch, For(chunk, count, merge)] if merge else [launch]
    if overlap:  # the last turns of each chunk wait for a second phase, when the next is done
        phase = Buffer(INT, (), "phase")
        late, edge = nests.integer(phase, False), clamp(stop - start - overlap)
        start, stop = start + late * edge, start + edge + late * (stop - start - edge)
        steps = [For(phase, 2, steps)]
    loop.start, loop.size = low + start, low + stop
    worth = Apply("floor_divide", (work, grain), INT)
    result = [Store(pieces, (), Apply("chunks", (most, worth), INT)), *steps]
    for statement in result:
        statement.origin = loop.origin
    return result


def _may_be_long(loop: Statement, around: tuple[Statement, ...]) -> bool:
    if not isinstance(loop, For | Loop) or any(isinstance(s, For) for s in around):
        return False
    inner = Footprint(loop.body)
    if Loop in inner.kinds or nests.Recursion in inner.kinds:
        return True
    depth = _depth(loop) + isinstance(loop, Loop)
    if nests.Request in inner.kinds or not inner.functions.isdisjoint(SLOW_FUNCTIONS):
        return depth > 2 or not around
    waits_for_memory = len(list(nests.walk(loop.body))) < depth + 2
    return depth > 1 + bool(around) and not waits_for_memory


def _depth(statement: Statement) -> int:
    inner = (_depth(s) for body in statement.bodies for s in body)
    return isinstance(statement, For) + max(inner, default=0)


def _privatise(launch: Launch, buffer: Buffer, count: Size, k: Size) -> list[Statement]:
    """Have each chunk hand in its own sum as row `k`. Returns what adds that row to the buffer."""
    size, zero = math.prod(buffer.shape), constant(0, buffer.dtype)
    rows = Buffer(buffer.dtype, (count, size), f"{buffer.name}_by_chunk")
    own = Buffer(buffer.dtype, buffer.shape, buffer.name)
    for statement in nests.walk(launch.loop.body):
        nests.redirect(statement, lambda x: Load(own, x.at) if x.buffer is buffer else x)
    counter = Buffer(INT, (), nests.COUNTER)
    i = nests.integer(counter, False) if buffer.shape else 0
    at = (i,) if buffer.shape else ()

    def each(store: Store) -> Statement:
        return For(counter, size, [store]) if buffer.shape else store

    launch.setup.append(each(Store(own, at, zero)))
    launch.finish.append(each(Store(rows, (k, i), Load(own, at))))
    return [each(Store(buffer, at, Load(rows, (k, i)), True))]
