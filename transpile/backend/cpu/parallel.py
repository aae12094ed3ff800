"""Choosing the loops that threads share, and giving each thread sums of its own."""

from __future__ import annotations

import math
from collections import Counter
from typing import Any

from transpile.backend.loops import nests
from transpile.backend.loops.dependence import (
    SCALAR_FUNCTIONS,
    VECTOR_FUNCTIONS,
    Footprint,
    only_added,
    own_axis,
)
from transpile.backend.loops.nests import (
    INT,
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

UNKNOWN_TRIPS = 24
COSTS = {
    **dict.fromkeys(VECTOR_FUNCTIONS, 12),
    **dict.fromkeys(SCALAR_FUNCTIONS - {"index"}, 60),
    "pow": 40,
    **dict.fromkeys(["divide", "over", "sqrt"], 6),
}
SCALAR_SLOWDOWN = 6  # of code that waits for each result, against code that vectorises
REQUEST = 100
FEW_MERGES = 4  # that the work must be worth, for a loop with such sums to be shared
MERGING = 8  # the cost of each element of a sum that one more chunk makes


def cost(body: list[Statement], changing: set[Buffer]) -> Size:
    """Roughly how many additions the statements are worth, in sizes that are known before them."""
    total: Size = 0
    for statement in body:
        for expr in nests.expressions(statement):
            total += sum(COSTS.get(p.name, 1) for p in nests.parts(expr) if type(p) is Apply)
        inner: Any = sum(cost(b, changing) for b in statement.bodies) or 1
        if isinstance(statement, For):
            inner *= (
                statement.size
                if changing.isdisjoint(variables_of(statement.size))
                else UNKNOWN_TRIPS
            )
        elif isinstance(statement, Loop):
            is_scalar = not any(isinstance(s, For) for s in nests.walk(statement.body))
            inner *= _trips(statement, changing) * (SCALAR_SLOWDOWN if is_scalar else 1)
        elif isinstance(statement, nests.Recursion):
            inner *= UNKNOWN_TRIPS * SCALAR_SLOWDOWN
        elif isinstance(statement, nests.Draw):
            inner = REQUEST
        elif isinstance(statement, Launch):
            inner = cost(statement.loop.body, changing)
            is_steady = changing.isdisjoint(variables_of(statement.count))
            inner *= statement.count if is_steady else UNKNOWN_TRIPS
        elif isinstance(statement, nests.Request):
            inner = REQUEST
            if statement.kind == "matmul":
                volume = math.prod(statement.inputs[0].shape) * statement.outputs[0].shape[1]
                inner += volume if changing.isdisjoint(variables_of(volume)) else 0
        total += inner
    return total


def _trips(loop: Loop, changing: set[Buffer]) -> Size:
    if loop.go is None and loop.bounds[2] in (1, -1):
        start, stop, step = loop.bounds
        if changing.isdisjoint(variables_of(stop - start)):
            return clamp((stop - start) * step)
    return UNKNOWN_TRIPS


def share(body: list[Statement], guesses: Speculation) -> None:
    """Replace the outermost loops that can run on several threads, and may be worth it."""
    everywhere = Counter(access.buffer for access in nests.accesses(body))

    def visit(statements: list[Statement], repeated: bool) -> None:
        result: list[Statement] = []
        for statement in statements:
            if isinstance(statement, For):
                result += _shared(statement, everywhere, repeated, guesses) or [statement]
                continue
            if isinstance(statement, Loop) and (counted := _as_for(statement)):
                if shared := _shared(counted, everywhere, repeated, guesses):
                    result += shared
                    continue
            for inner in statement.bodies:
                visit(inner, repeated or isinstance(statement, Loop | nests.Recursion))
            result.append(statement)
        statements[:] = result

    visit(body, False)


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


def _shared(
    loop: For, everywhere: Counter[Any], repeated: bool, guesses: Speculation
) -> list[Statement] | None:
    inner = Footprint(loop.body)
    depth = _depth(loop)
    costly = nests.Request in inner.kinds or any(COSTS.get(name, 0) > 6 for name in inner.functions)
    repeats = Loop in inner.kinds or nests.Recursion in inner.kinds
    if not (repeats or depth > 2 or (not repeated and (costly or depth > 1))):
        return None
    work = cost([loop], inner.changing | {loop.counter})
    if nests.Request in inner.kinds and any(
        isinstance(s, nests.Request) and s.block for s in nests.walk(loop.body)
    ):
        return None
    if isinstance(work, int) and work < 100_000:
        return None
    if not repeats and not costly and len(list(nests.walk(loop.body))) < depth + 2:
        return None  # it waits for memory
    here = Counter(access.buffer for access in nests.accesses(loop.body))
    sums = []
    for buffer in sorted(inner.writes, key=lambda b: b.birth):
        sites = inner.sites[buffer]
        if here[buffer] == everywhere[buffer] and buffer.role == "local":
            continue
        if own_axis(sites, loop.counter, inner.changing) is None:
            indexed = all(site.at is not None and not site.by_address for site in sites)
            added = only_added(sites) or (
                buffer in loop.sums and (buffer.shape or buffer.dtype != INT)
            )
            if buffer.grows or buffer.room != 0 or not indexed or not added:
                return None
            if any(loop.counter in variables_of(k) for site in sites for k in site.at or ()):
                return None  # each chunk would need a copy of an array that it hardly touches
            sums.append(buffer)

    pieces, chunk = Buffer(INT, (), "chunks"), Buffer(INT, (), "chunk")
    count, k = nests.integer(pieces, False), nests.integer(chunk, False)
    low, turns = loop.start, clamp(loop.size - loop.start)
    most: Any = turns
    if any(buffer.shape for buffer in sums):
        merging = MERGING * sum(math.prod(buffer.shape) for buffer in sums) + 1
        if (guesses.seen(work - FEW_MERGES * merging) or 0) < 0:
            return None  # even one chunk pays for its own sums
        most = Apply("minimum", (most, Apply("floor_divide", (work, merging), INT)), INT)
    ends = Buffer(INT, (), "start"), Buffer(INT, (), "stop")
    launch = Launch(loop, (chunk, *ends), count, turns, [], [], origin=loop.origin)
    loop.start, loop.size = (low + nests.integer(end, False) for end in ends)
    merge: list[Statement] = []
    for buffer in sums:
        merge += _privatise(launch, buffer, count, k)
    result: list[Statement] = [Store(pieces, (), Apply("chunks", (most, work), INT)), launch]
    if merge:
        result.append(For(chunk, count, merge))
    for statement in result:
        statement.origin = loop.origin
    return result


def _depth(statement: Statement) -> int:
    inner = (_depth(s) for body in statement.bodies for s in body)
    return isinstance(statement, For) + max(inner, default=0)


def _privatise(launch: Launch, buffer: Buffer, count: Size, k: Size) -> list[Statement]:
    """Have each chunk add to a row of its own. Returns what adds row `k` to the buffer."""
    size, zero = math.prod(buffer.shape), constant(0, buffer.dtype)
    rows = Buffer(buffer.dtype, (count, size), f"{buffer.name}_by_chunk")
    number = Buffer(buffer.dtype, (), buffer.name)

    def change(load: Load) -> Load:
        if load.buffer is not buffer:
            return load
        return Load(rows, (k, buffer.address(load.at))) if buffer.shape else Load(number)

    for statement in nests.walk(launch.loop.body):
        nests.redirect(statement, change)
    if not buffer.shape:
        launch.setup.append(Store(number, (), zero))
        launch.finish.append(Store(rows, (k, 0), Load(number)))
        return [Store(buffer, (), Load(rows, (k, 0)), True)]
    counter = Buffer(INT, (), nests.COUNTER)
    i = nests.integer(counter, False)
    launch.setup.append(For(counter, size, [Store(rows, (k, i), zero)]))
    return [For(counter, size, [Store(buffer, (i,), Load(rows, (k, i)), True)])]
