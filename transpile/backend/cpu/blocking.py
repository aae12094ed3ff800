"""Cutting a loop with a chain of vector functions into one loop for each, over short blocks.

The chain is too long for a processor to overlap one element's work with the next one's.
"""

from __future__ import annotations

from collections import Counter
from typing import Any

from transpile.backend.loops import nests
from transpile.backend.loops.dependence import VECTOR_FUNCTIONS, Footprint, only_added, own_axis
from transpile.backend.loops.nests import INT, Apply, Buffer, For, Load, Statement, Store
from transpile.ir.sizes import clamp

BLOCK = 64  # elements, few enough for a block's temporaries to be on the stack


def stage(body: list[Statement]) -> None:
    """Do it for every loop that threads share. Such a loop is long, if its time matters."""
    everywhere = Counter(access.buffer for access in nests.accesses(body))
    for launch in [s for s in nests.walk(body) if isinstance(s, nests.Launch)]:
        loop = launch.loop
        if all(isinstance(s, Store) for s in loop.body):
            _stage(launch, everywhere)


def _stages(body: list[Any]) -> list[list[Store]]:
    """The statements, with a cut before each vector function that waits for another."""
    stages: list[list[Store]] = [[]]
    late: set[Buffer] = set()  # what depends on a vector function of the last stage

    def isolate(expr: Any, origin: Any) -> tuple[Any, bool]:
        if type(expr) is not Apply:
            return expr, type(expr) is Load and expr.buffer in late
        done = [isolate(arg, origin) for arg in expr.args]
        args, waits = tuple(arg for arg, _ in done), any(flag for _, flag in done)
        if expr.name not in VECTOR_FUNCTIONS:
            return expr._replace(args=args), waits
        if waits:
            given, args = (
                args,
                tuple(Load(Buffer(expr.dtype, (), f"{expr.name}_argument")) for _ in args),
            )
            stages[-1] += [
                Store(x.buffer, (), value, origin=origin) for x, value in zip(args, given)
            ]
            stages.append([])
            late.clear()
        return expr._replace(args=args), True

    for store in body:
        value, waits = isolate(store.value, store.origin)
        stages[-1].append(Store(store.buffer, store.at, value, store.add, origin=store.origin))
        late.update([store.buffer] * waits)
    return stages


def _stage(launch: nests.Launch, everywhere: Counter[Any]) -> None:
    loop = launch.loop
    inner, stages = Footprint(loop.body), _stages(loop.body)
    here = Counter(access.buffer for access in nests.accesses(loop.body))
    for buffer in inner.writes:
        sites = inner.sites[buffer]
        is_number = not buffer.shape and buffer.dtype != INT and here[buffer] == everywhere[buffer]
        if not (
            is_number
            or only_added(sites)
            or own_axis(sites, loop.counter, inner.changing) is not None
        ):
            return
    if len(stages) < 2:
        return
    first, last = Buffer(INT, (), "first"), Buffer(INT, (), "last")
    place = nests.integer(loop.counter, False) - nests.integer(first, False)
    footprints = [Footprint(list(statements)) for statements in stages]
    blocks = {
        buffer: Buffer(buffer.dtype, (BLOCK,), buffer.name)
        for footprint in footprints
        for buffer in sorted(footprint.writes, key=lambda b: b.birth)
        if not buffer.shape and not only_added(footprint.sites[buffer])
        if sum(buffer in other.sites for other in footprints) > 1
    }
    for statements in stages:
        for store in statements:
            nests.redirect(
                store, lambda x: Load(blocks[x.buffer], (place,)) if x.buffer in blocks else x
            )
    start, stop = nests.integer(first, False), nests.integer(last, False)
    end = loop.size - clamp(loop.size - start - BLOCK)
    launch.loop = For(first, loop.size, [Store(last, (), end)], start=loop.start, step=BLOCK)
    launch.loop.body += [For(loop.counter, stop, list(s), start=start) for s in stages]
