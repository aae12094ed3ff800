"""Reverse mode within a bound on memory.

A trial of plain reverse mode shows what each loop would save. The code first measures that for
the sizes at hand, and has the runtime share out the bytes. The loops then follow its schedules.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from transpile.api.memory import Memory
from transpile.frontend.calling.rules import inline
from transpile.ir import Block, Builder, Node, Operand, Var, array_type, control, expect
from transpile.ir.control import Loop, known_range
from transpile.ir.nodes import TapeOf
from transpile.ir.sizes import Size
from transpile.ir.types import BOOL, INT, OBJECT
from transpile.ops.lists import NEW_LIST
from transpile.ops.memory import LEAST_MEMORY, NEEDS, PLAN_LOOPS
from transpile.ops.products import MATMUL
from transpile.ops.shapes import COPY
from transpile.optimize import simplify
from transpile.transforms import replay
from transpile.transforms.activity import find_active
from transpile.transforms.checkpointing import Schedule
from transpile.transforms.footprint import NUMBER_BYTES, Held, Meter
from transpile.transforms.loops import replace_nodes, unwrap
from transpile.transforms.reverse import Linearized, reverse
from transpile.transforms.survey import only_counts, require, sizes_alone, survey

TERMS = 3  # of a cotangent, that are held at once
PLAN_BYTES = 8000  # for the search for schedules, and for the lists themselves
MARK_BYTES = 4000  # of a place in a journal, with the state of a Mersenne Twister
FEW_STEPS = 4  # a loop that is sure to have no more is not worth a schedule


class Bounded(NamedTuple):
    linearized: Linearized
    spare: Operand  # bytes of the bound that are left
    each: Operand  # bytes for the cotangents of one backward pass


def _loops_in(block: Block) -> Iterator[Loop]:
    """The outermost loops that reverse mode goes through step by step."""
    for node in block.nodes:
        if node.op is control.LOOP:
            yield Loop.of(node)
        for side in node.blocks if node.op is control.COND else ():
            yield from _loops_in(side)


def _is_short(loop: Loop) -> bool:
    bounds = loop.start, loop.stop, loop.step
    steps = known_range(bounds)
    few = steps is not None and len(steps) <= FEW_STEPS
    return few and not any(node.op is control.LOOP for node in loop.body.walk())


class _Needs(Meter):
    """Measures the forward pass of a trial, and in it each loop that gets a schedule."""

    def __init__(self, trial: Block, primal: Block, active: set[Var]) -> None:
        super().__init__(trial)
        self.trial, self.active = trial, active
        # The user's loops, by their counters.
        self.own = {
            node.blocks[0].params[0]: node.origin
            for node in primal.walk()
            if node.op is control.LOOP
        }
        starts = (node.result for node in trial.nodes if node.op is NEW_LIST)
        self.tapes = {v for v in starts if type(v.source) is TapeOf and v not in primal.defined}
        self.scheduled: dict[Var, Loop] = {}  # by counter
        self.footprint = self.measure(trial)

    def tapes_of(self, loop: Loop) -> set[Var]:
        return {expect(Var, self.roots[v]) for v in loop.carried if self.roots.get(v) in self.tapes}

    def scheduled_in(self, block: Block) -> list[Loop]:
        return [loop for loop in _loops_in(block) if loop.counter in self.scheduled]

    def first_loop(self, block: Block) -> int:
        """The position of the first node that has a scheduled loop, or else 0."""
        having = (k for k, n in enumerate(block.nodes) if self.scheduled_in(Block((), (n,), ())))
        return next(having, 0)

    def taken_by(self, block: Block) -> set[Var]:
        """The tapes whose size the schedules of the block's loops decide."""
        return {tape for loop in self.scheduled_in(block) for tape in self.tapes_of(loop)}

    def step_peaks(self, loop: Loop, growth: Mapping[Var, Size]) -> Mapping[Hashable, Size]:
        tapes = {v: size for v, size in growth.items() if self.roots[v] in self.tapes}
        if not tapes or loop.counter not in self.own or _is_short(loop):
            return {}
        self.scheduled[loop.counter] = loop
        inner, rows = self.taken_by(loop.body), self._deferred(loop)
        own = sum(size for v, size in tapes.items() if self.roots[v] not in inner)
        return {
            (loop.counter, "state"): self._checkpoint(loop, list(tapes)),
            (loop.counter, "tape"): sum(tapes.values()) + rows,
            (loop.counter, "own"): own + rows,
        }

    def loop_peaks(self, loop: Loop) -> Mapping[Hashable, Size]:
        return {(loop.counter, "steps"): self.trips(loop)} if loop.counter in self.scheduled else {}

    def _checkpoint(self, loop: Loop, tapes: Sequence[Var]) -> Size:
        """The bytes of the part of the state that the tapes are computed from."""
        args = (loop.go, loop.start, loop.stop, loop.step, *loop.initial)
        node = Node(control.LOOP, args, {}, (loop.trips, *loop.final), (loop.body,))
        filled = tuple(last for v, last in zip(loop.carried, loop.final) if v in tapes)
        needed = replay.needed_part(
            Block((), (node,), filled), lambda n: n.op is replay.DRAW or replay.keeps_place(n)
        )
        state = [v for v in Loop.of(needed.nodes[0]).carried if v not in tapes]
        mark = MARK_BYTES if replay.has_effects(loop.body) else 0
        return NUMBER_BYTES + mark + sum(map(self.as_item, state))

    def _deferred(self, loop: Loop) -> Size:
        """For the gradient of a matrix, the backend lists and stacks the vectors that it meets."""
        total: Size = 0
        for node in loop.body.nodes:
            if node.op is MATMUL and array_type(node.result).rank == 1:
                vector, matrix = sorted(node.args, key=lambda x: array_type(x).rank or 0)
                if matrix in self.active:
                    total += 2 * (self.as_item(vector) + self.as_item(node.result))
        return total

    def needs(self, block: Block, native: bool) -> list[dict[str, Any]]:
        """The fields of `transpile_runtime.memory.Needs`, for each of the block's loops."""
        found = []
        for loop in self.scheduled_in(block):
            inner = self.needs(loop.body, native)
            names = ("steps", "state", "tape", "own") if inner else ("steps", "state", "tape")
            fields = {name: self.value(self.footprint.peaks[loop.counter, name]) for name in names}
            fields |= {"buffers": 2} if native else {}
            found.append(fields | ({"inner": inner} if inner else {}))
        return found

    def schedules(self, block: Block, fields: list[Var]) -> dict[Var, Schedule]:
        """A schedule for each of the block's loops. Its variables are added to `fields`."""
        found = {}
        for loop in self.scheduled_in(block):
            own = Var(INT, "planned"), Var(INT, "segment"), Var(INT, "slots"), Var(BOOL, "nested")
            fields += own
            found[loop.counter] = Schedule(*own, self.schedules(loop.body, fields))
        return found


def _trial(
    block: Block, inputs: Sequence[Var], outputs: Sequence[Operand], active: set[Var]
) -> Block:
    """The forward pass of plain reverse mode, with just the tapes that are read."""
    forward, backward = reverse(block, inputs, outputs)
    cut = Node(control.UNDEFINED, (), {}, (mark := Var(INT),))
    both = simplify(
        Block(
            backward.params,
            (*forward, cut, *backward.nodes),
            (mark, *block.results, *backward.results),
        )
    )

    def with_tapes(b: Builder, node: Node) -> bool:
        """The backward pass of a map runs its examples again, and tapes them all at once."""
        if node.op is not control.MAP or active.isdisjoint(node.results):
            return False
        body = node.blocks[0]
        moving = [v for v in (*body.params, *body.free) if v in active]
        taped = reverse(body, moving, [x for x in body.results if type(x) is Var and x in active])
        b.add(node.replace(blocks=(body.replace(nodes=taped.forward),)))
        return True

    end = next(k for k, node in enumerate(both.nodes) if mark in node.results)
    read = Block((), both.nodes[end:], both.results).free
    return replace_nodes(Block((), both.nodes[:end], read), with_tapes)


def _as_objects(
    b: Builder, needs: Sequence[dict[str, Any]], meter: _Needs, block: Block
) -> tuple[Var, ...]:
    made: list[Var] = []
    for loop, fields in zip(meter.scheduled_in(block), needs, strict=True):
        inner = (
            {"inner": _as_objects(b, fields["inner"], meter, loop.body)}
            if "inner" in fields
            else {}
        )
        b.origin = meter.own[loop.counter]
        made += b.node(NEEDS, (), [Var(OBJECT, "loop")], fields | inner)
    return tuple(made)


def _shared_out(memory: int, copies: int, fixed: int, least: int, native: bool) -> tuple[int, int]:
    """The bytes that the call needs, and those that the bound leaves for its loops."""
    if not native:
        return copies * (fixed + least), memory // copies - fixed
    # A native list grows by an eighth at a time.
    return copies * (fixed + (9 * least + 7) // 8), (memory // copies - fixed) * 8 // 9


def _without_checkpoints(b: Builder, node: Node) -> bool:
    return node.op is control.CHECKPOINT and unwrap(b, node)


def _measured(
    block: Block, inputs: Sequence[Var], outputs: Sequence[Operand], native: bool
) -> tuple[_Needs, Block]:
    """The meter, and its code for the fixed bytes, those of a backward pass, and the loops'."""
    active = find_active(block, inputs, outputs)
    meter = _Needs(_trial(block, inputs, outputs, active), block, active)
    footprint, taken = meter.footprint, meter.taken_by(meter.trial)
    lists = {v: size for v, size in footprint.lists.items() if v not in taken}
    # One backward pass has a cotangent for each input, and for each active variable and list.
    each = sum(map(meter.bytes_of, inputs)) + sum(size for v, size in lists.items() if v in active)
    copies = 2 if meter.scheduled else 1  # the code that runs again has variables of its own
    each += copies * footprint.of(Held.ACTIVE_WORK) + TERMS * footprint.of(Held.ACTIVE_PASSING)
    fixed = footprint.of(Held.WORK, Held.PASSING, Held.LASTING) + sum(lists.values()) + each
    fixed += PLAN_BYTES if meter.scheduled else 0
    results = meter.value(fixed), meter.value(each), meter.needs(meter.trial, native)
    return meter, Block((), tuple(meter.nodes), results)


def reverse_within(
    memory: Memory,
    block: Block,
    inputs: Sequence[Var],
    outputs: Sequence[Operand],
    *,
    native: bool,
    sparse: bool = False,
) -> Bounded:
    """`reverse`, in code that holds no more than this. It is `native` if `jit` will compile it."""
    find_active(block, inputs, outputs)  # refuse the user's code, before it is changed
    b, start = Builder(block.nodes[0].origin.place if block.nodes else None), None
    plain = replace_nodes(block, _without_checkpoints)
    block = replay.record_loops(plain)
    meter, metered = _measured(block, inputs, outputs, native)
    # The survey waits until the first loop, so that it can look at the arrays made before that.
    opening = block.nodes[: meter.first_loop(block)]
    given = {v for node in opening for v in node.results}
    done = {n for n in metered.nodes[: meter.first_loop(metered)] if given.issuperset(n.results)}
    metered = metered.replace(nodes=tuple(n for n in metered.nodes if n not in done))
    if replay.has_effects(metered) and not only_counts(sizes_alone(metered)):
        # The survey has to run the call with all its effects, which are then replayed.
        opening, (block, start) = (), replay.with_journal(b, plain)
        meter, metered = _measured(block, inputs, outputs, native)
    (fixed_bytes, each_bytes, needs), ran = survey(b, metered)
    loops = _as_objects(b, expect(list, needs), meter, meter.trial)
    least = b.node(LEAST_MEMORY, loops, [INT])[0] if loops else 0
    fixed_bytes = b.node(COPY, [fixed_bytes], [Var(INT, "working")])[0]
    needed, spare = inline(b, _shared_out, memory.bytes, memory.copies, fixed_bytes, least, native)
    require(b, memory, needed)
    fields = [Var(INT, "spare")]
    if rules := meter.schedules(meter.trial, fields):
        spare = b.node(PLAN_LOOPS, (spare, *loops), fields)[0]
    if ran:
        before, block = b.nodes, replay.replayed(block, start and replay.fork(b, start))
    else:
        before, rest = [], block.nodes[len(opening) :]
        block = block.replace(nodes=(*opening, *b.nodes, *rest))
    forward, backward = reverse(block, inputs, outputs, sparse=sparse, rules=rules)
    return Bounded(Linearized((*before, *forward), backward), spare, each_bytes)
