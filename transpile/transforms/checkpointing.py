"""Reversing a loop from checkpoints, on a schedule that is chosen at run time.

The forward pass advances without a tape, and pushes the loop's state now and then. Only the last
segment is taped. The backward pass pops a state, advances in the same way up to the last segment
that it has not yet reversed, and tapes and reverses that. A loop whose whole tape fits is one
segment, and nothing is computed twice.

Steps are numbered from 0, whatever the loop's range.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from transpile.frontend import prelude
from transpile.frontend.calling.rules import inline
from transpile.ir import Block, Builder, ListOf, Node, Operand, Var, control, expect
from transpile.ir.control import Loop
from transpile.ir.nodes import clone
from transpile.ir.types import BOOL, INT
from transpile.ops.elementwise import ADD, MIN, SUBTRACT, TO_PYTHON
from transpile.ops.lists import APPEND, NEW_LIST, POP
from transpile.ops.memory import NEXT_CHECKPOINT
from transpile.ops.shapes import COPY, DIM
from transpile.optimize.dead import remove_dead
from transpile.transforms import replay, tapes
from transpile.transforms.linear import derivative_of
from transpile.transforms.loops import bind
from transpile.transforms.reverse import Cotangents, Reverse, reverse

Operands = Sequence[Operand]


@dataclass(frozen=True)
class Schedule:
    """The variables that hold a loop's plan. See `transpile_runtime.memory.Schedule`."""

    steps: Var
    length: Var
    slots: Var
    nested: Var
    inner: Mapping[Var, Schedule]  # of the loops in its body, by their counters

    def for_copy(self, mapping: Mapping[Var, Any]) -> Schedule:
        """The same, for a clone of the loop's body."""
        inner = {mapping[counter]: other.for_copy(mapping) for counter, other in self.inner.items()}
        return replace(self, inner=inner)

    def __call__(self, sweep: Reverse, node: Node, cotangents: Cotangents) -> list[Node]:
        return _Reversal(sweep, node, self).write(cotangents)


class _Part(NamedTuple):
    """Some steps of a loop, as reverse mode has split them."""

    forward: Block  # its last results are what the backward pass reads
    backward: Block  # (*what was saved, *cotangents) -> cotangents
    own: int  # how many of the forward block's results come before those


class _Place(NamedTuple):
    """Where a forward run has got to."""

    step: Operand
    going: Operand  # whether a `while` loop's test still holds
    state: Operands
    stack: Operands  # a list for the step, for the journal if any, and for each part of the state


def while_loop(
    b: Builder,
    carried: Sequence[Var],
    initial: Operands,
    test: Callable[..., Operand],
    body: Callable[..., Operands],
) -> tuple[Var, ...]:
    """`while test(*values): values = body(*values)`, in variables like `carried`."""

    def turn(_: Var, *params: Var) -> Operands:
        updated = body(*params)
        return test(*updated), *updated

    go = test(*initial)
    block = b.block([Var(INT), *(v.twin() for v in carried)], turn)
    results = [Var(INT), *(v.twin() for v in carried)]
    return b.node(control.LOOP, (go, 0, None, 1, *initial), results, blocks=[block])[1:]


def _has_more(going: bool, step: int, end: int, left: int) -> bool:
    return going and end - step > left


def _counter(k: int, start: int, step: int, steps: int, backwards: bool) -> int:
    return start + (steps - 1 - k if backwards else k) * step


class _Reversal:
    def __init__(self, sweep: Reverse, node: Node, schedule: Schedule) -> None:
        self.sweep, self.node, self.schedule = sweep, node, schedule
        self.loop = loop = Loop.of(node)
        self.first = Builder(node.origin)  # of the forward pass
        self.moving = [k for k, v in enumerate(loop.carried) if v in sweep.active]
        self.targets = sweep.captured(node)
        self.wanted = [*(loop.carried[k] for k in self.moving), *self.targets]
        self.journal = replay.journal_of(loop.body)
        self.most: Operand = sys.maxsize
        if loop.stop is not None:
            self.most = inline(self.first, prelude.range_length, loop.start, loop.stop, loop.step)
        marks = [self.journal] if self.journal else []
        self.kept = [Var(INT, "start"), *marks, *loop.carried]
        self.stack = [Var(ListOf(v.type), source=("{}_checkpoints", v)) for v in self.kept]
        self.segment = self._segment()

    def _state(self) -> list[Var]:
        """New variables for the loop's state, with the sizes that it has at every step."""
        loop, facts = self.loop, self.sweep.facts
        state = [v.twin() for v in loop.carried]
        for v, shape in zip(state, facts.outside(loop.body, loop.carried), strict=True):
            facts.assign(v, shape)
        return state

    def _counter(self, b: Builder, k: Var) -> Operand:
        loop = self.loop
        counter = inline(b, _counter, k, loop.start, loop.step, self.most, loop.reverse)
        return b.node(COPY, [counter], [loop.counter.twin()])[0]

    def _split(
        self, block: Block, state: Sequence[Var], ends: Operands, rules: Mapping[Var, Schedule]
    ) -> _Part:
        """Reverse a block that ends with the new state. `ends` stand for that in the old code."""
        sweep, new = self.sweep, block.results[len(block.results) - len(state) :]
        totals = [derivative_of(v) for v in self.targets]
        forward, backward = reverse(
            block,
            [*(state[k] for k in self.moving), *self.targets],
            [new[k] for k in self.moving],
            onto=dict(zip(self.targets, totals, strict=True)),
            facts=sweep.facts,
            whole=[new[k] for k in self.moving if type(ends[k]) is Var and ends[k] in sweep.whole],
            rules=rules,
        )
        taped = block.replace(nodes=forward)
        backward = tapes.freeing(remove_dead(backward))
        saved = [v for v in backward.free if v in taped.defined]
        return _Part(
            taped.replace(results=(*block.results, *saved)),
            backward.replace(params=(*saved, *backward.params, *totals)),
            len(block.results),
        )

    def _segment(self) -> _Part:
        """(start, stop, going, tested, *state) -> (steps, going, *state).

        A `while` loop's test is `tested` in the first run. Later runs know how far to go.
        """
        loop, b, state = self.loop, Builder(self.node.origin), self._state()
        start, stop, going, tested = Var(INT, "start"), Var(INT, "stop"), Var(BOOL), Var(BOOL)

        def step(k: Var, _: Var, *carried: Var) -> Operands:
            go_on, *updated = b.splice(loop.body, self._counter(b, k), *carried)
            if not loop.counted:
                (go_on,) = b.cond(tested, lambda: [b.emit(TO_PYTHON, go_on, bool)], lambda: [True])
            return go_on, go_on, *updated

        body = b.block([Var(INT, "step"), Var(BOOL, "going"), *(v.twin() for v in state)], step)
        args = (True if loop.counted else going, start, stop, 1, going, *state)
        results = [Var(INT), Var(BOOL, "going"), *(v.twin() for v in loop.final)]
        b.node(control.LOOP, args, results, blocks=[body])
        block = Block((start, stop, going, tested, *state), tuple(b.nodes), tuple(results))
        return self._split(block, state, loop.final, {})

    def _single_step(self) -> _Part:
        """(step, *state) -> state, with checkpoints in its inner loops."""
        loop, b, state, k = self.loop, Builder(self.node.origin), self._state(), Var(INT, "step")
        mapping = dict(zip(loop.body.params, (self._counter(b, k), *state), strict=True))
        body = clone(loop.body.replace(params=()), mapping)
        rules = self.schedule.for_copy(mapping).inner
        block = Block((k, *state), (*b.nodes, *body.nodes), body.results[1:])
        return self._split(block, state, loop.updated, rules)

    def _descend(
        self,
        b: Builder,
        place: _Place,
        end: Operand,
        left: Operand,
        reader: Var | None,
        first: bool,
    ) -> _Place:
        """Advance until at most `left` steps remain before `end`, keeping checkpoints."""
        schedule, segment, size = self.schedule, self.segment, len(place.state)
        plain = segment.forward.replace(results=segment.forward.results[: segment.own])
        plain = remove_dead(plain) if first else replay.replayed(plain, reader)

        def turn(step: Var, going: Var, *rest: Var) -> Operands:
            state, stack = rest[:size], rest[size:]
            free = b.emit(SUBTRACT, schedule.slots, b.emit(DIM, stack[0], 0))
            stop = b.emit(NEXT_CHECKPOINT, step, end, schedule.length, free)
            stop.name = "stop"
            marks = [replay.fork(b, reader)] if reader else []
            pushed = [
                b.node(APPEND, (xs, x), [xs.twin()])[0]
                for xs, x in zip(stack, (step, *marks, *state), strict=True)
            ]
            trips, still, *after = b.splice(
                plain, step, stop, going if first else True, first, *state
            )
            if first and not self.loop.counted:
                return b.emit(ADD, step, trips), still, *after, *pushed
            return stop, going, *after, *pushed

        carried = [Var(INT, "start"), Var(BOOL, "going"), *self.loop.carried, *self.stack]
        step, going, *rest = while_loop(
            b,
            carried,
            (place.step, place.going, *place.state, *place.stack),
            lambda step, going, *_: inline(b, _has_more, going, step, end, left),
            turn,
        )
        return _Place(step, going, rest[:size], rest[size:])

    def _forward(self) -> tuple[_Place, Operands]:
        """Write the forward pass. Gives the start of the last segment, and what that has saved."""
        loop, b, schedule = self.loop, self.first, self.schedule
        stack = [b.node(NEW_LIST, ([], xs.type.item), [xs.twin()])[0] for xs in self.stack]  # type: ignore[union-attr]
        end = self.most if loop.counted else b.emit(MIN, schedule.steps, self.most)
        left: Operand = schedule.length
        if schedule.inner:  # then not even one step may be taped as it is
            (left,) = b.cond(schedule.nested, lambda: [0], lambda: [schedule.length])
        start = _Place(0, b.emit(TO_PYTHON, loop.go, bool), loop.initial, stack)
        last = self._descend(b, start, end, left, self.journal, first=True)
        found = b.splice(self.segment.forward, last.step, self.most, last.going, True, *last.state)
        trips, _, *final = found[: self.segment.own]
        bind(b, self.node.results, [b.emit(ADD, last.step, trips), *final])
        return last, found[self.segment.own :]

    def _go_back(self, b: Builder, end: Var, stack: Operands, cotangents: Operands) -> Operands:
        """Reverse the segment before `end`. Gives its start, the stack and the cotangents."""
        schedule = self.schedule
        popped = [
            b.node(POP, [xs], [expect(Var, xs).twin(), v.twin()]) for xs, v in zip(stack, self.kept)
        ]
        step, *state = (item for _, item in popped)
        reader = replay.fork(b, state.pop(0)) if self.journal else None
        checkpoint = _Place(step, True, state, [rest for rest, _ in popped])
        place = self._descend(b, checkpoint, end, schedule.length, reader, first=False)

        def through(part: _Part, *args: Operand) -> Operands:
            again = part.forward.replace(results=part.forward.results[part.own :])
            saved = b.splice(replay.replayed(again, reader), *args, *place.state)
            return b.splice(part.backward, *saved, *cotangents)

        def segment() -> Operands:
            def run() -> Operands:
                return through(self.segment, place.step, end, True, False)

            if reader is None:
                return run()
            # Forks keep the loop around this in Python. The test always holds, and makes one node
            # of the segment, so that `jit` can compile it together with its tapes.
            return b.cond(inline(b, _has_more, True, place.step, end, 0), run, lambda: cotangents)

        if not schedule.inner:
            return place.step, *place.stack, *segment()
        found = b.cond(schedule.nested, lambda: through(self._single_step(), place.step), segment)
        return place.step, *place.stack, *found

    def write(self, cotangents: Cotangents) -> list[Node]:
        """Write the backward pass to the sweep, and return the forward nodes."""
        sweep, loop, size = self.sweep, self.loop, len(self.stack)
        ends = (*(loop.final[k] for k in self.moving), *self.targets)
        given = [sweep.full(cotangents, v) for v in ends]
        last, saved = self._forward()
        sweep.saver.learn(self.first.nodes)
        b = Builder(sweep.origin)
        found = while_loop(
            b,
            [Var(INT, "end"), *self.stack, *map(derivative_of, self.wanted)],
            (last.step, *last.stack, *b.splice(self.segment.backward, *saved, *given)),
            lambda end, *_: inline(b, _has_more, True, 0, end, 0),
            lambda end, *rest: self._go_back(b, end, rest[:size], rest[size:]),
        )[1 + size :]
        for node in b.nodes:
            sweep.add(node)
        cotangents.update(zip(self.targets, found[len(self.moving) :], strict=True))
        for k, g in zip(self.moving, found, strict=False):
            sweep.hand_back(cotangents, loop.initial[k], loop.carried[k], g)
        return self.first.nodes
