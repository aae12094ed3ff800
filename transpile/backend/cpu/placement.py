"""Which loops are worth sharing among threads, at the sizes of the first call.

An array that one thread has written is slow for another to read. So a light loop should run as its
neighbours do, and the best choice for all of them is a minimum cut.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from transpile.backend.cpu.costs import UNKNOWN_TRIPS, cost, trips, volume
from transpile.backend.loops import nests
from transpile.backend.loops.dependence import Footprint
from transpile.backend.loops.nests import Buffer, For, Loop, Statement
from transpile.backend.loops.speculation import Speculation, replaced
from transpile.graphs import SINK, SOURCE, Network
from transpile.ir.sizes import Size, variables_of
from transpile_runtime.native.tiles import THREAD_BITS

LAUNCH = 25_000  # the cost of handing a loop to the team, and of waiting for it
TRANSFER = 5  # and for each element of an array, where half of them pass to another thread


class Plan(NamedTuple):
    """How a loop can be shared."""

    loop: For
    sums: list[Buffer]  # of which each chunk needs its own
    overlap: int  # by how many turns neighbouring chunks add to the same elements


@dataclass(eq=False)
class _Step:
    statement: Statement
    around: tuple[For | Loop, ...]  # the loops that repeat it
    plan: Plan | None


def guess(size: Size, guesses: Speculation) -> int:
    size = replaced(size, guesses.example)
    value = replaced(size, dict.fromkeys(variables_of(size), UNKNOWN_TRIPS))
    return max(value, 0) if isinstance(value, int) else UNKNOWN_TRIPS


def choose(
    body: list[Statement], planned: Callable[[Statement], Plan | None], guesses: Speculation
) -> dict[Statement, Plan]:
    placement = _Placement(planned, guesses)
    steps = list(placement.steps(body, ()))
    if not any(step.plan for step in steps):
        return {}
    users: dict[Buffer, list[_Step]] = defaultdict(list)
    for step in steps:
        placement.weigh(step)
        for buffer in placement.footprint(step).sites:
            if buffer.shape and buffer.role != "input":
                users[buffer].append(step)
    for buffer, found in users.items():
        for first, second in _handovers(found):
            placement.link(first, second, buffer)
    shared = placement.network.sink_side()
    return {step.statement: step.plan for step in steps if step.plan and step in shared}


def _handovers(steps: list[_Step]) -> Iterator[tuple[_Step, _Step]]:
    """Each step with the next, and in each loop, or the whole kernel, the last with the first."""
    yield from pairwise(steps)
    for loop in dict.fromkeys([None, *(loop for step in steps for loop in step.around)]):
        inside = [step for step in steps if loop is None or loop in step.around]
        if len(inside) > 1:
            yield inside[-1], inside[0]


class _Placement:
    """Steps that run on one thread are on the side of the source."""

    def __init__(self, planned: Callable[[Statement], Plan | None], guesses: Speculation) -> None:
        self.planned, self.guesses = planned, guesses
        self.network = Network()
        self.footprints: dict[_Step, Footprint] = {}

    def guess(self, size: Size) -> int:
        return guess(size, self.guesses)

    def footprint(self, step: _Step) -> Footprint:
        if step not in self.footprints:
            self.footprints[step] = Footprint([step.statement])
        return self.footprints[step]

    def steps(self, body: list[Statement], around: tuple[For | Loop, ...]) -> Iterator[_Step]:
        for statement in body:
            work = self.guess(cost([statement], set())) if statement.bodies else 0
            loops = (statement,) if isinstance(statement, For | Loop) else ()
            turns = self.repeats(loops)
            if turns > 1 and work > LAUNCH // 4 and (plan := self.planned(statement)):
                yield _Step(statement, around, plan)
            elif work > turns * LAUNCH:
                for inner in statement.bodies:
                    yield from self.steps(inner, around + loops)
            else:
                yield _Step(statement, around, None)

    def repeats(self, loops: tuple[For | Loop, ...]) -> int:
        return math.prod(self.guess(trips(loop)) for loop in loops)

    def weigh(self, step: _Step) -> None:
        if step.plan:
            loop, sums, overlap = step.plan
            turns, work = self.guess(trips(loop)), self.guess(cost([step.statement], set()))
            merging = 2 * TRANSFER * sum(self.guess(math.prod(b.shape)) for b in sums)
            gain = work * (turns // 2) // turns - (LAUNCH + merging) * (2 if overlap else 1)
            start, end = (step, SINK) if gain > 0 else (SOURCE, step)
            self.network.connect(start, end, abs(gain) * self.repeats(step.around))

    def side(self, step: _Step) -> Hashable:
        """The step itself, unless its side is settled."""
        statement = step.statement
        if isinstance(statement, nests.Request) and statement.kind == "matmul":
            return SINK if self.guess(volume(statement)) >> THREAD_BITS > 1 else SOURCE
        return step if step.plan else SOURCE

    def link(self, first: _Step, second: _Step, buffer: Buffer) -> None:
        if any(step.plan and buffer in step.plan.sums for step in (first, second)):
            return
        touched = min(self.elements([step.statement], buffer) for step in (first, second))
        times = min(self.repeats(step.around) for step in (first, second))
        transfer = TRANSFER * times * min(touched, self.guess(math.prod(buffer.shape)))
        a, b = self.side(first), self.side(second)
        axes = {self.axis(step, buffer) for step in (first, second) if step.plan}
        if len(axes) > 1 or None in axes:  # then it also moves if both are shared
            transfer //= 2
            for side in {a, b} - {SOURCE, SINK}:
                self.network.connect(SOURCE, side, transfer)
        if not {a, b} <= {SOURCE, SINK}:
            self.network.connect(a, b, transfer)
            self.network.connect(b, a, transfer)

    def elements(self, body: list[Statement], buffer: Buffer) -> int:
        """At most about how many of the buffer's elements the statements touch."""
        most = 0
        for statement in body:
            if isinstance(statement, nests.Request):
                given = (
                    x for x in (*statement.inputs, *statement.outputs) if type(x) is nests.Strided
                )
                count = sum(self.guess(math.prod(x.shape)) for x in given if x.buffer is buffer)
            elif statement.bodies:
                count = max(self.elements(inner, buffer) for inner in statement.bodies)
                count *= self.repeats((statement,)) if isinstance(statement, For | Loop) else 1
            else:
                count = any(access.buffer is buffer for access in nests.own_accesses(statement))
            most = max(most, count)
        return most

    def axis(self, step: _Step, buffer: Buffer) -> int | None:
        """Along which of its axes the threads share the buffer."""
        assert step.plan is not None
        counter = step.plan.loop.counter
        places = (enumerate(site.at or ()) for site in self.footprint(step).sites[buffer])
        return min((k for at in places for k, n in at if counter in variables_of(n)), default=None)
