"""Spending a bound on memory: where loops keep checkpoints, and how large blocks are.

A loop is cut into segments whose tapes fit. The segments are reversed on the binomial schedule of
Griewank and Walther's `revolve`, which recomputes the least for a given number of checkpoints.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

USUAL_BLOCK = 16_000_000  # bytes. Larger blocks are no faster, since they leave the cache.
HEADROOM = 1.25  # in a suggested bound, since the batches inside a call take a share of any
MOST_PASSES = 20  # over one loop. With fewer checkpoints the time would grow as its square.


class Needs(NamedTuple):
    """What a loop asks for, in bytes."""

    steps: int
    state: int  # one checkpoint
    tape: int  # what one step saves for the backward pass
    own: int = 0  # the part of that which the inner loops do not save
    inner: tuple[Needs, ...] = ()
    # Tapes of one segment that are held at once. Native code keeps the first one's buffer.
    buffers: int = 1


class Schedule(NamedTuple):
    """How one loop is reversed."""

    steps: int
    length: int  # of a segment
    slots: int  # for checkpoints
    nested: bool  # one step's tape does not fit, so the inner loops have checkpoints too


class _Plan(NamedTuple):
    passes: float  # how often each step runs forward, on average
    held: int  # bytes
    schedules: tuple[Schedule, ...]  # of each loop, followed by those of its inner loops


def next_checkpoint(start: int, end: int, length: int, slots: int) -> int:
    """How far to advance from a checkpoint at `start`, so as to reverse the steps up to `end`.

    `slots` counts that checkpoint. Segments have `length` steps, and are counted from the end.
    """
    segments = (end - start + length - 1) // length
    # `reach` is how many segments can be reversed if none is advanced over more than `times` times.
    times, reach, before = 0, 1, 1
    while reach < segments:
        times += 1
        before = reach
        reach = reach * (max(slots, 1) + times) // times
    with_one_less = before * max(slots, 1) // max(slots + times - 1, 1)
    return end - (segments - max(min(before, segments - with_one_less), 1)) * length


def _advances(segments: int, slots: int) -> float:
    """How many segments run without a tape, in all."""
    for times in range(MOST_PASSES):
        if math.comb(slots + times, times) >= segments:
            return times * segments - math.comb(slots + times, slots + 1)
    return math.inf


def _slot_counts(most: int, ratio: float) -> Iterator[int]:
    slots = 1
    while slots <= most:
        yield slots
        slots = max(slots + 1, int(slots * ratio))


def _whole(loop: Needs) -> tuple[Schedule, ...]:
    own = Schedule(loop.steps, max(loop.steps, 1), 1, False)
    return (own, *(schedule for inner in loop.inner for schedule in _whole(inner)))


def _plans(loop: Needs, budget: int) -> Iterator[_Plan]:
    """The ways to reverse a loop within a budget."""
    steps, state, tape = loop.steps, loop.state, loop.tape
    if steps * tape <= budget:
        yield _Plan(1, steps * tape, _whole(loop))
        return
    tape *= loop.buffers
    for slots in _slot_counts(min((budget - tape) // state, steps), 1.03):
        length = (budget - slots * state) // tape
        segments = -(-steps // length)
        # The first segment is the short one, so this much less is advanced over.
        advanced = _advances(segments, slots) * length - (segments * length - steps)
        schedules = Schedule(steps, length, slots, False), *_whole(loop)[1:]
        yield _Plan(1 + advanced / steps, slots * state + length * tape, schedules)
    for slots in _slot_counts(min(budget // state, 2 * steps), 1.5) if loop.inner else ():
        held = (slots + 1) * state + loop.own
        if inner := _share(loop.inner, budget - held):
            passes = inner.passes + (_advances(steps, slots) + 1) / steps
            yield _Plan(
                passes, held + inner.held, (Schedule(steps, 1, slots, True), *inner.schedules)
            )


@functools.lru_cache(maxsize=64)
def _best(loop: Needs, budget: int) -> _Plan | None:
    plan = min(_plans(loop, budget), default=None)
    return plan if plan and plan.passes < math.inf else None


@functools.lru_cache(maxsize=64)
def _least(loop: Needs) -> int:
    """The smallest budget that a loop can be reversed in."""
    least = loop.steps * loop.tape
    for slots in _slot_counts(min(loop.steps, 64), 1):
        length = -(-loop.steps // math.comb(slots + MOST_PASSES - 1, slots))
        least = min(least, slots * loop.state + length * loop.tape * loop.buffers)
    if loop.inner:
        counts = _slot_counts(2 * loop.steps, 1.5)
        slots = next((n for n in counts if _advances(loop.steps, n) < math.inf), 0)
        least = min(least, (slots + 1) * loop.state + loop.own + sum(map(_least, loop.inner)))
    return least


def _share(loops: tuple[Needs, ...], budget: int) -> _Plan | None:
    """One plan for loops that follow each other, and so hold their checkpoints at once."""
    spare = budget - sum(map(_least, loops))
    if spare < 0:
        return None
    # What a loop needs to recompute each step just once grows as this weight.
    weights = [1 + math.isqrt(loop.steps * loop.tape * loop.state) for loop in loops]
    wishes = [loop.steps * loop.tape - _least(loop) for loop in loops]
    plans, remaining = {}, sum(weights)
    for k in sorted(range(len(loops)), key=lambda k: wishes[k] / weights[k]):
        plan = _best(loops[k], _least(loops[k]) + spare * weights[k] // remaining)
        assert plan is not None
        plans[k] = plan
        spare -= plan.held - _least(loops[k])
        remaining -= weights[k]
    work = [loop.steps * loop.tape for loop in loops]
    return _Plan(
        sum(plans[k].passes * work[k] for k in plans) / max(sum(work), 1),
        sum(plan.held for plan in plans.values()),
        tuple(schedule for k in sorted(plans) for schedule in plans[k].schedules),
    )


def _as_needs(loop: Needs) -> Needs:
    """With Python's integers, which do not overflow."""
    steps, state, tape, own = map(int, (loop.steps, loop.state, loop.tape, loop.own))
    return Needs(steps, max(state, 1), tape, own, tuple(map(_as_needs, loop.inner)), loop.buffers)


def least_memory(*loops: Needs) -> int:
    """The bytes that loops which follow each other cannot do without."""
    return sum(_least(_as_needs(loop)) for loop in loops)


def plan_loops(budget: int, *loops: Needs) -> tuple[int, ...]:
    """The bytes left over, and then the fields of each loop's `Schedule`, outer loops first."""
    plan = _share(tuple(map(_as_needs, loops)), int(budget))
    assert plan is not None
    return (budget - plan.held, *(field for schedule in plan.schedules for field in schedule))


def block_size(each: int, room: int = USUAL_BLOCK) -> int:
    """How many items to compute at once, if each takes this many bytes."""
    return max(room // max(each, 1), 1)


def bytes_of(value: Any) -> int:
    """For an array whose rank was not known beforehand."""
    return int(getattr(value, "nbytes", 0) or np.asarray(value).nbytes)


def in_units(count: int) -> str:
    """A number of bytes, rounded up to three digits, as `memory=` takes it."""
    for unit, size in (("TB", 10**12), ("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if count >= size:
            step = 10 ** (len(str(count)) - 3)
            return f"{-(-count // step) * step / size:g}{unit}"
    return f"{count}B"


def too_little(memory: int, needed: int) -> MemoryError:
    return MemoryError(
        f"this call cannot run in {in_units(memory)} beyond its arguments and results. "
        f'It would run with memory="{in_units(int(needed * HEADROOM))}".'
    )
