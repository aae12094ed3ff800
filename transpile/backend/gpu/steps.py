"""The steps that the host takes, and putting them in an order that needs few launches."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from transpile.backend.gpu import merging, registers
from transpile.backend.gpu.launches import Launch
from transpile.backend.loops import cleanup, nests
from transpile.backend.loops.nests import Buffer, If, Load, Loop, Require, Statement, Store, Swap
from transpile.backend.loops.speculation import is_global
from transpile.backend.loops.views import Unsupported

REACH = 100  # how many steps back a launch looks for a partner


@dataclass(frozen=True, eq=False)
class Repeat:
    """A counted loop of the user's, which the host runs."""

    loop: Loop
    steps: list[Step]


Step = Launch | Swap | Repeat


def each_launch(steps: list[Step]) -> Iterator[Launch]:
    for step in steps:
        if isinstance(step, Launch):
            yield step
        elif isinstance(step, Repeat):
            yield from each_launch(step.steps)


def each_swap(steps: list[Step]) -> Iterator[tuple[Buffer, Buffer]]:
    for step in steps:
        if isinstance(step, Launch):
            yield from step.former.items()
        elif isinstance(step, Swap):
            yield step.first, step.second
        else:
            yield from each_swap(step.steps)


@dataclass
class _Effects:
    touched: set[Buffer]
    written: set[Buffer]

    @staticmethod
    def of(step: Step) -> _Effects:
        if isinstance(step, Launch):
            return _Effects(step.touched, step.written)
        swapped = {buffer for pair in each_swap([step]) for buffer in pair}
        inside = list(each_launch([step]))
        touched = swapped.union(*(launch.touched for launch in inside))
        if isinstance(step, Repeat):  # for the numbers that its launches are yet to be given
            touched.update(access.buffer for access in nests.accesses([step.loop]))
        return _Effects(touched, swapped.union(*(launch.written for launch in inside)))

    def conflicts(self, other: _Effects) -> bool:
        apart = self.written.isdisjoint(other.touched) and other.written.isdisjoint(self.touched)
        return not apart


def fused(steps: list[Step]) -> list[Step]:
    """Merge each launch first with those that it depends on, and then with any that fit."""
    for dependent in (True, False):
        pending, steps = steps, []
        for step in pending:
            steps.append(step)
            at: int | None = len(steps) - 1
            while at is not None:
                at = _merge_back(steps, at, dependent)
    return steps


def _merge_back(steps: list[Step], at: int, dependent: bool) -> int | None:
    """Merge a launch with an earlier one. Returns where that leaves them."""
    late = steps[at]
    if not isinstance(late, Launch):
        return None
    above = _Effects(set(), set())  # of what lies between, and must come before the late one
    needed: list[int] = []
    for k in range(at - 1, max(at - REACH, -1), -1):
        early, effects = steps[k], _Effects.of(steps[k])
        is_guard = any(launch.is_guard for launch in each_launch([early]))
        blocked = effects.conflicts(above) or (is_guard and bool(needed))
        related = effects.conflicts(_Effects.of(late))
        if isinstance(early, Launch) and not blocked and (related or not dependent):
            if both := merging.merged(early, late):
                after = [steps[j] for j in range(k + 1, at) if j not in needed]
                steps[k : at + 1] = [*(steps[j] for j in reversed(needed)), both, *after]
                return k + len(needed)
        if blocked or related or is_guard:
            above.touched |= effects.touched
            above.written |= effects.written
            needed.append(k)
    return None


def _changed(steps: list[Step], launches: dict[Launch, Launch]) -> list[Step]:
    done: list[Step] = []
    for step in steps:
        if isinstance(step, Repeat):
            done.append(Repeat(step.loop, _changed(step.steps, launches)))
        elif isinstance(step, Swap):
            done.append(step)
        elif launches[step].statements:
            done.append(launches[step])
    return done


def _unshared(steps: list[Step], settled: list[Store]) -> set[Buffer]:
    """The buffers that only one launch uses."""
    users = Counter(buffer for launch in each_launch(steps) for buffer in launch.touched)
    shared = {buffer for pair in each_swap(steps) for buffer in pair}
    shared.update(
        access.buffer for access in nests.accesses(list(settled)) if access.mode == "read"
    )
    shared.update(launch.when for launch in each_launch(steps) if launch.when)
    return {b for b, count in users.items() if count == 1 and b.role == "local"} - shared


def finished(steps: list[Step], settled: list[Store]) -> list[Step]:
    """With numbers for what needs no memory, tidy expressions, and each launch's own buffers."""
    unshared = _unshared(steps, settled)
    tidy = {
        launch: registers.with_whole_parts(registers.promoted(launch, unshared))
        for launch in each_launch(steps)
    }
    # The passes see the region as one body, in which these branches hold the launches' own lists.
    numbers: list[Statement] = list(settled)
    whole: list[Statement] = [If(True, numbers, [])]
    for launch in tidy.values():
        whole += [If(True, part.body, []) for part in launch.parts]
        whole.append(If(True, launch.finish, []))
        whole += [Require(Load(launch.when))] if launch.when else []
    whole += [Swap(*pair) for pair in each_swap(steps)]
    cleanup.remove_dead(whole)
    cleanup.fold(whole)
    settled = [s for s in numbers if isinstance(s, Store)]
    steps = _changed(steps, {old: _with_setup(new, settled) for old, new in tidy.items()})
    unshared = _unshared(steps, settled)
    owned = {launch: _with_private(launch, unshared) for launch in each_launch(steps)}
    return _changed(steps, owned)


def _with_setup(launch: Launch, settled: list[Store]) -> Launch:
    launch = registers.with_whole_parts(launch)
    if not launch.statements:
        return launch
    needed, setup = set(launch.touched), []
    for store in reversed(settled):
        if store.buffer in needed:
            setup.append(store)
            needed.update(access.buffer for access in nests.own_accesses(store))
    totals = {total: function for total, function in launch.totals.items() if total in needed}
    return replace(launch, setup=tuple(reversed(setup)), totals=totals)


def _with_private(launch: Launch, unshared: set[Buffer]) -> Launch:
    private = {store.buffer for store in launch.setup}
    for buffer in launch.written & unshared:
        if not buffer.shape:
            private.add(buffer)
        elif not launch.is_plain and (launch.shape or registers.fits_registers(buffer)):
            private.add(buffer)
    for buffer in launch.touched - private if launch.shape else ():
        if buffer.grows or not all(map(is_global, buffer.shape)):
            raise Unsupported("an array whose size only the device knows")
    return replace(launch, private=frozenset(private))
