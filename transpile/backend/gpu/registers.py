"""Keeping in a thread's registers what merged launches no longer need in memory."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection
from dataclasses import replace
from functools import partial

from transpile.backend.gpu.launches import Launch, Part, rewritten
from transpile.backend.gpu.merging import stays_in_one_turn
from transpile.backend.loops import nests
from transpile.backend.loops.nests import Buffer, Load, Statement, Store

IN_REGISTERS = 32  # the most elements of a thread's own array that is declared in the kernel


def fits_registers(buffer: Buffer) -> bool:
    size = math.prod(buffer.shape)
    is_fixed = not (buffer.grows or buffer.swapped or buffer.room != 0)
    return isinstance(size, int) and size <= IN_REGISTERS and is_fixed


def promoted(launch: Launch, unshared: Collection[Buffer]) -> Launch:
    """With a number for each array that is `unshared` with other launches, or written often."""
    if not launch.shape or not launch.is_plain:
        return launch
    numbers: dict[Buffer, Buffer] = {}
    loads: list[Statement] = []
    stores: list[Statement] = []
    in_finish = nests.accesses(launch.finish)
    for buffer in sorted(launch.written - launch.scattered, key=lambda b: b.birth):
        uses, number = launch.uses.get(buffer), Buffer(buffer.dtype, (), buffer.name)
        if not buffer.shape:
            continue
        if not uses:
            if buffer in unshared and len({a.at for a in in_finish if a.buffer is buffer}) == 1:
                numbers[buffer] = number
            continue
        if not stays_in_one_turn(launch, buffer, uses):
            continue
        first, writes = uses[0], [use for use in uses if use.access.mode != "read"]
        if buffer in unshared:
            numbers[buffer] = number
        elif len(writes) > 1 and any(launch.spans(use.part) for use in writes):
            place = Load(buffer, first.access.at or ())
            if all(use.access.at == place.at == launch.turn for use in uses):
                numbers[buffer], number.name = number, f"{buffer.name}_here"
                stores.append(Store(buffer, place.at, Load(number)))
                if not (launch.spans(first.part) and _starts_by_storing(first.part, buffer)):
                    loads.append(Store(number, (), place))

    def change(load: Load) -> Load:
        return Load(numbers[load.buffer]) if load.buffer in numbers else load

    def changed(body: list[Statement]) -> list[Statement]:
        return rewritten(body, partial(nests.map_loads, change=change))

    start = (0,) * len(launch.shape)
    parts = [replace(part, body=changed(part.body)) for part in launch.parts]
    parts = [Part(start, launch.shape, loads), *parts, Part(start, launch.shape, stores)]
    return replace(launch, parts=tuple(parts), finish=changed(launch.finish))


def _starts_by_storing(part: Part, buffer: Buffer) -> bool:
    for statement in part.body:
        modes = [a.mode for a in nests.accesses([statement]) if a.buffer is buffer]
        if modes:
            return isinstance(statement, Store) and modes == ["write"]
    return False


def with_whole_parts(launch: Launch) -> Launch:
    """With one part for each run of them in one box."""
    filled = (part for part in launch.parts if part.body)
    runs = itertools.groupby(filled, lambda part: (part.low, part.size))
    parts = (Part(*box, [s for part in run for s in part.body]) for box, run in runs)
    return replace(launch, parts=tuple(parts))
