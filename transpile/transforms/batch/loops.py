"""Loops, recursion and inner maps. An example that has finished does no more work."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

import transpile_runtime as rt
from transpile.ir import Block, ListOf, Node, Operand, Var, type_of
from transpile.ir.control import LOOP, RECURSE, RECURSIVE, Loop, Map
from transpile.ir.types import INT
from transpile.ops.creation import ARANGE
from transpile.ops.elementwise import ADD, MULTIPLY, SUBTRACT
from transpile.ops.indexing import GETITEM
from transpile.ops.lists import LIST_GET
from transpile.ops.registry import OPS
from transpile.ops.shapes import DIM, RESHAPE
from transpile.transforms.batch import sizes, sums
from transpile.transforms.batch.lanes import (
    INDICES,
    Batched,
    Level,
    Unbatchable,
    Value,
    form_of,
    held_as,
    named,
)
from transpile.transforms.batch.plan import Form, is_regular

if TYPE_CHECKING:
    from transpile.transforms.batch.batcher import Batcher


def _operand(value: Value) -> Any:
    return value.var if isinstance(value, Batched) else value


def _twin(value: Value, v: Var) -> Value:
    """A value held in the same way, in a new variable that is named after `v`."""
    if isinstance(value, Batched) and value.form is Form.EACH:  # `v` may be of a wider type
        return replace(value, var=v.twin(ListOf(v.type)), type=v.type)
    var = v.twin(type_of(_operand(value)))
    return replace(value, var=var) if isinstance(value, Batched) else var


def _stored(b: Batcher, target: Value, value: Value, like: Var) -> Operand:
    if not isinstance(target, Batched):
        return value
    return b.write(target, value, sizes.is_exact(b, like)).var


def _after(b: Batcher, before: Value, var: Var) -> Value:
    return b.updated(before, var) if isinstance(before, Batched) else var


class _Pace:
    """Which examples run in each iteration, and with what counter: here all, with the same one."""

    def __init__(self, b: Batcher, loop: Loop) -> None:
        self.b, self.loop = b, loop
        self.header = b.get((loop.go, loop.start, loop.stop, loop.step))
        self.reverse = loop.reverse
        self.initial: list[Operand] = []

    def level(self, turn: Var, own: list[Var]) -> Level:
        return self.b.level

    def counter(self, turn: Var) -> Value:
        return turn

    def advance(self, turn: Var, own: list[Var], go_on: Value) -> tuple[Operand, list[Operand]]:
        return go_on, []

    def trips(self, count: Var, own: list[Var]) -> Value:
        return count


class _Apart(_Pace):
    """The parts of a loop whose examples run for different numbers of iterations."""

    def __init__(self, b: Batcher, loop: Loop) -> None:
        super().__init__(b, loop)
        self.outer, self.bounds = b.level, self.header[1:]
        self.shared_range = not any(isinstance(bound, Batched) for bound in self.bounds)
        self.limit: Batched | None = None
        if loop.stop is not None and not self.shared_range:
            start, stop, step = map(b.per_lane, self.bounds)
            if type(step) is int and step == 1 and type_of(stop).dtype == np.intp:  # type: ignore[union-attr]
                limit = b.emit(SUBTRACT, stop, start)
            else:
                limit = b.call(rt.range_lengths, INDICES, start, stop, step)
            self.limit = b.dense(named(b.cast(limit, INDICES.dtype), "trips"), INT)

    def counter(self, turn: Var) -> Value:
        if self.shared_range:
            return turn
        b, (start, _, step), steps = self.b, self.bounds, turn
        if self.loop.reverse and not self.reverse:
            steps = b.emit(SUBTRACT, b.array(self.limit), b.emit(ADD, turn, 1))
        value = b.emit(ADD, b.per_lane(start), b.emit(MULTIPLY, steps, b.per_lane(step)))
        return b.dense(b.cast(value, INDICES.dtype), INT) if value.type.rank else value


class _Scheduled(_Apart):
    """Each example's number of iterations is known beforehand."""

    def __init__(self, b: Batcher, loop: Loop) -> None:
        super().__init__(b, loop)
        self.schedule = named(b.call(rt.schedule, ListOf(INDICES), b.array(self.limit)), "schedule")
        self.header = True, 0, b.emit(DIM, self.schedule, 0), 1

    def level(self, turn: Var, own: list[Var]) -> Level:
        return self.b.subset(named(self.b.emit(LIST_GET, self.schedule, turn), "live"), "live")

    def trips(self, count: Var, own: list[Var]) -> Value:
        return self.b.dense(self.b.emit(OPS[np.maximum], self.b.array(self.limit), 0), INT)


class _Dwindling(_Apart):
    """Examples leave when their test fails. The loop carries the live lanes, and counts trips."""

    def __init__(self, b: Batcher, loop: Loop) -> None:
        super().__init__(b, loop)
        go, size = self.header[0], b.level.size
        if isinstance(go, Batched) or self.limit is not None:
            live = b.call(np.flatnonzero, INDICES, self._both(go, 0))
        else:
            live = b.emit(ARANGE, b.builder.cond(go, lambda: [size], lambda: [0])[0])
        counts = b.array(0)
        self.initial = [named(live, "live"), 0, named(counts, "trips")]
        self.reverse = loop.reverse and self.shared_range
        bounds = self.bounds if self.shared_range else (0, None, 1)
        self.header = b.nonempty(b.subset(live, "live")), *bounds

    def _both(self, go: Value, done: Operand) -> Operand:
        """For each example, whether it goes on after so many iterations."""
        b = self.b
        tests = [] if go is True else [b.array(go)]
        if self.limit is not None:
            tests.append(b.emit(OPS[np.greater], b.array(self.limit), done))
        return b.emit(OPS[np.bitwise_and], *tests) if len(tests) == 2 else (*tests, True)[0]

    def level(self, turn: Var, own: list[Var]) -> Level:
        return self.b.subset(own[0], "live")

    def advance(self, turn: Var, own: list[Var], go_on: Value) -> tuple[Operand, list[Operand]]:
        b, (live, done, counts) = self.b, own
        go = self._both(go_on, b.emit(ADD, turn, 1))
        done = b.emit(ADD, done, 1)
        counts = b.write(Batched(counts, Form.DENSE, self.outer, INT), done).var
        live = live if go is True else b.emit(GETITEM, live, (go,))
        return b.nonempty(b.subset(live, "live")), [live, done, counts]

    def trips(self, count: Var, own: list[Var]) -> Value:
        return self.b.dense(own[2], INT)


def _gather_once(b: Batcher, block: Block) -> None:
    """Take the current examples out of what a loop reads, ahead of the loop."""
    for value in map(b.get, block.free):
        if form_of(value) in (Form.DENSE, Form.PACKED):
            b.compact(value)


def loop(b: Batcher, node: Node) -> list[Value]:
    parts, plan = Loop.of(node), b.plan
    for value in map(b.get, parts.body.free):
        if form_of(value) is Form.PACKED:
            b.rows(value)
    if node not in plan.divergent:
        pace = _Pace(b, parts)
        _gather_once(b, parts.body)
    else:
        pace = (_Scheduled if parts.counted else _Dwindling)(b, parts)

    # One batch for each carried value. A number that is shared inside the loop is carried as well.
    outside = {*parts.carried, *parts.body.free}
    starts = [
        b.writable(node, start, final, plan.graph.is_updated(new, outside))
        for start, new, final in zip(parts.initial, parts.updated, parts.final, strict=True)
    ]
    uniform = [
        k
        for k, v in enumerate(parts.carried)
        if plan.form(v) is Form.SHARED and isinstance(starts[k], Batched)
    ]
    slots = [_twin(start, v) for start, v in zip(starts, parts.carried, strict=True)]
    numbers = [parts.carried[k].twin() for k in uniform]
    own = [x.twin() if type(x) is Var else named(Var(INT), "count") for x in pace.initial]
    turn = parts.counter.twin(INT)

    def body(*_: Var) -> list[Operand]:
        with b.scope(pace.level(turn, own)):
            b.env[parts.counter] = b.like(pace.counter(turn), parts.counter)
            for k, (v, slot) in enumerate(zip(parts.carried, slots, strict=True)):
                b.env[v] = numbers[uniform.index(k)] if k in uniform else b.like(slot, v)
            go_on, *values = b.run(parts.body)
            b.builder.origin = node.origin
            b.compact(go_on)
            for slot, value in zip(slots, values, strict=True):
                b.prefetch(slot, value)
            stored = [_stored(b, *row) for row in zip(slots, values, parts.final, strict=True)]
            go, advanced = pace.advance(turn, own, go_on)
            return [go, *stored, *(values[k] for k in uniform), *advanced]

    params: list[Var] = [turn, *map(_operand, slots), *numbers, *own]
    block = b.builder.block(params, body)
    initial = [*map(_operand, starts), *(b.get(parts.initial[k]) for k in uniform), *pace.initial]
    made = [v.twin(p.type) for v, p in zip(node.results, params)]
    made += [p.twin() for p in params[len(made) :]]
    keywords = {"reverse": True} if pace.reverse else {}
    b.builder.node(LOOP, (*pace.header, *initial), made, keywords, [block])
    finals = [_after(b, start, var) for start, var in zip(starts, made[1:])]
    return [pace.trips(made[0], made[len(made) - len(own) :]), *finals]


@dataclass(eq=False)
class _Function:
    """A recursion. Where examples part ways in it, its first parameter is their lanes."""

    entry: Level
    body: Block
    divergent: bool
    threaded: dict[int, int]  # results that are updates of parameters, by position
    params: list[Value]

    def arguments(self, b: Batcher, node: Node, batches: dict[int, Batched]) -> list[Operand]:
        given = [
            _stored(b, batches[k], b.get(arg), v)
            if k in batches
            else _operand(b.compact(b.like(b.get(arg), v)))
            for k, (arg, v) in enumerate(zip(node.args, self.body.params, strict=True))
        ]
        return [b.lanes_in(self.entry), *given] if self.divergent else given

    def call(self, b: Batcher, node: Node, given: list[Operand], *blocks: Block) -> list[Value]:
        made, values = [], []
        for j, v in enumerate(node.results):
            if j in self.threaded:
                k = self.threaded[j]
                before = replace(self.params[k], var=given[k + self.divergent], type=v.type)
                values.append(b.updated(before, v.twin(before.var.type)))
            else:
                value = b.holding(v.twin(), v)
                if isinstance(value, Batched):
                    value = replace(value, var=v.twin(held_as(v.type, value.form, value.items)))
                values.append(value)
            made.append(_operand(values[-1]))
        b.builder.node(RECURSIVE if blocks else RECURSE, given, made, dict(node.kwargs), blocks)
        return values


def recursive(b: Batcher, node: Node) -> list[Value]:
    plan, body, divergent = b.plan, node.blocks[0], node in b.plan.divergent
    threaded: dict[int, int] = {}
    for j, (result, v) in enumerate(zip(body.results, node.results, strict=True)):
        old, form = plan.graph.origin(result, set(body.params)), plan.form(v)
        written = divergent and plan.graph.is_updated(result, set(body.params))
        if old and form is plan.form(old) and form is not Form.SHARED:
            if (written or form is Form.SUM) and body.params.index(old) not in threaded.values():
                threaded[j] = body.params.index(old)
    if any(plan.form(v) is Form.SUM and j not in threaded for j, v in enumerate(node.results)):
        raise Unbatchable(node)
    starts = [
        b.writable(node, arg, v, k in threaded.values())
        for k, (arg, v) in enumerate(zip(node.args, body.params, strict=True))
    ]
    params = [_twin(start, v) for start, v in zip(starts, body.params, strict=True)]
    function = b.calls[node.kwargs["label"]] = _Function(b.level, body, divergent, threaded, params)
    lanes = [named(Var(INDICES), "live")] if divergent else []

    def inside(*_: Var) -> list[Operand]:
        with b.scope(b.subset(lanes[0], "live") if divergent else b.level):
            for k, (v, param) in enumerate(zip(body.params, params, strict=True)):
                compact = isinstance(param, Batched) and k not in threaded.values()
                b.env[v] = replace(param, home=b.level) if compact else param
            values = b.run(body)
            b.builder.origin = node.origin
            return [
                _stored(b, params[threaded[j]], value, v)
                if j in threaded
                else _operand(b.compact(b.like(value, v)))
                for j, (v, value) in enumerate(zip(node.results, values, strict=True))
            ]

    block = b.builder.block([*lanes, *map(_operand, params)], inside)
    given = [*([b.lanes_in(b.level)] if divergent else []), *map(_operand, starts)]
    return function.call(b, node, given, block)


def recurse(b: Batcher, node: Node) -> list[Value]:
    label = node.kwargs["label"]
    function: _Function | None = b.calls.get(label)
    if function is None:
        raise Unbatchable(b.plan.graph.node)
    owner = b.plan.graph.recursions[label]
    levels = list(b.level.outwards())
    repeats = any(level.lengths is not None for level in levels[: levels.index(function.entry)])
    pairs = zip(node.results, owner.results, strict=True)
    if repeats or any(b.plan.form(v) is not b.plan.form(w) for v, w in pairs):
        raise Unbatchable(owner)
    batches = {k: function.params[k] for k in function.threaded.values()}
    return function.call(b, node, function.arguments(b, node, batches))


def inner_map(b: Batcher, node: Node) -> list[Value]:
    """Each example of the inner map, in each example of the outer, becomes a lane."""
    m, outer = Map.of(node), b.level
    size = b.get(m.size)
    if not all(is_regular(v.type) for v in m.stacked):
        raise Unbatchable
    lengths = b.array(size)
    level = b.row_level(lengths)
    numbers = b.call(rt.row_numbers, INDICES, lengths)
    bound = {m.counter: Batched(numbers, Form.DENSE, level, m.counter.type)}
    for item, operand in zip(m.items, m.mapped, strict=True):
        batch = b.get(operand)
        if isinstance(type_of(operand), ListOf) and not isinstance(batch, Batched):
            var = b.call(rt.take, batch.type, batch, numbers)
            bound[item] = Batched(var, Form.EACH, level, item.type)
        elif form_of(batch) in (Form.SHARED, Form.DENSE, Form.PACKED) and is_regular(item.type):
            bound[item] = Batched(
                b.rows(b.convert(batch, Form.PACKED)), Form.DENSE, level, item.type
            )
        else:
            raise Unbatchable
    starts = [sums.started(b, start, v, node) for start, v in zip(m.initial, m.sums, strict=True)]

    with b.at(level):
        for v, value in bound.items():
            b.env[v] = b.like(value, v)
        b.env.update(zip(m.accumulators, starts, strict=True))
        values = b.run(m.body)
        b.builder.origin = node.origin
        if any(form_of(value) not in (Form.SHARED, Form.DENSE) for value in values[: len(m.rows)]):
            raise Unbatchable
        rows = [b.array(value) for value in values[: len(m.rows)]]
    found: list[Any] = [
        b.packed(row, lengths)
        if isinstance(size, Batched)
        else b.dense(b.emit(RESHAPE, row, (outer.size, size, *b.shape(row, 1))))
        for row in rows
    ]
    for total, v in zip(values[len(rows) :], m.sums, strict=True):
        found.append(total if b.plan.form(v) is Form.SUM else b.holding(total.var, v))
    return found
