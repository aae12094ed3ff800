"""Branches, loops and recursion that depend on the data."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from transpile.frontend.flow.loop_memo import Guess
from transpile.frontend.flow.merge import Merger, Side, coerce
from transpile.frontend.outside import fitting, opaque
from transpile.frontend.state import widening
from transpile.frontend.state.machine import Machine, Split, Thrown
from transpile.frontend.state.strategies import Request, Retry, Strategy
from transpile.frontend.state.values import DEAD, Cell, Value
from transpile.ir import Block, Operand, Var, type_of
from transpile.ir.control import COND, LOOP, RAISE, RECURSE, RECURSIVE, Label, Loop, known_range
from transpile.ir.nodes import rename
from transpile.ir.types import BOOL, INT
from transpile.limits import MOST_PASSES, MOST_SPLITS
from transpile.ops.elementwise import NOT
from transpile.ops.registry import OPS

Thunk = Callable[[], Value]


def write_raise(m: Machine, thrown: Thrown) -> None:
    if thrown.exception is not None:
        m.origin = thrown.origin
        cause = {"cause": opaque.reify(m, thrown.cause[0])} if thrown.cause else {}
        m.node(RAISE, [opaque.reify(m, thrown.exception)], (), cause)


def splitting(m: Machine, run: Thunk) -> Value:
    """`run()`, once for each side of any choice that it needs to see through."""
    rollback, count = m.checkpoint(), len(m.nodes)
    try:
        return run()
    except Split as split:
        if any(split.flag in node.results for node in m.nodes[count:]):
            m.refuse(
                "the form of this value (its type, rank or structure) depends on the data.",
                "Assign it to a variable first, or give it one form on every path.",
            )
        rollback()
        flag = split.flag
    m.splits += 1
    if m.splits > MOST_SPLITS and m.unlike_handlers:
        m.strategies.cold_problems |= {side: (p,) for side, p in m.unlike_handlers.items()}
        m.strategies.start_over(set(m.unlike_handlers))
        raise Retry
    return branch(m, flag, run, run)


def explore(m: Machine, run: Thunk, facts: dict[Var, bool] | None = None) -> Side:
    """Run one path into a block of its own, and take back what it did to the heap."""
    rollback, mark, began = m.checkpoint(), m.heap.mark(), m.moment()
    m.open.append(m.nodes)
    if facts:
        m.known = {**m.known, **facts}
    try:
        with m.into([]) as nodes:
            try:
                value = splitting(m, run)
            except Thrown as thrown:
                write_raise(m, thrown)
                return Side(nodes, reached=False)
            moments = range(began, m.moment())
            return Side(nodes, m.heap.changes(mark), m.known, value, moments=moments)
    finally:
        m.open.pop()
        rollback()


def implied(m: Machine, flag: Var, truth: bool) -> dict[Var, bool]:
    """The flags that are known where this one is."""
    node = m.definers.get(flag)
    if node is not None and node.op is NOT and type(node.args[0]) is Var:
        return {flag: truth, **implied(m, node.args[0], not truth)}
    return {flag: truth}


def adopt(m: Machine, side: Side) -> Any:
    """Go on from the end of a path."""
    m.nodes.extend(side.nodes)
    for cell, content in side.changes.items():
        m.heap[cell] = content
    if not side.reached:
        raise Thrown(m.origin)
    m.known = side.known
    return side.value


def branch(
    m: Machine, test: Value, then: Thunk, otherwise: Thunk, *, start: int | None = None
) -> Value:
    """`then() if test else otherwise()`, where the test is a bool.

    Cells that have been made since the moment `start` belong to a side.
    """
    test = m.known.get(test, test) if type(test) is Var else test
    if type(test) is not Var:
        return then() if test else otherwise()
    start, site = start or m.moment(), Strategy.EXACT_BRANCH.at(m.site)
    sides = explore(m, then, implied(m, test, True)), explore(m, otherwise, implied(m, test, False))
    for k, side in enumerate(sides):
        if not side.reached:  # only a guard: the rest of the program is the other side
            blocks = [Block((), (), ())] * 2
            blocks[k] = Block((), tuple(side.nodes), ())
            m.node(COND, [test], (), blocks=blocks)
            return adopt(m, sides[1 - k])
    merger = Merger(m, *sides, start, site)
    merger.test = test
    value = merger.run()
    results = [merger.operands(k) for k in (0, 1)]
    blocks = [Block((), tuple(side.nodes), tuple(r)) for side, r in zip(sides, results)]
    for v in merger.phis:
        v.fixed = v.fixed and test.fixed
    if any(block.nodes or block.results for block in blocks):
        m.node(COND, [test], list(merger.phis), blocks=blocks)
    for cell, content in merger.contents.items():
        m.heap[cell] = content
    return value


def export(
    m: Machine, side: Side, start: int, local: Collection[Cell] = ()
) -> tuple[Block, list[Var], Callable[[], Value]]:
    """A path as a block whose results are all that it leaves behind.

    Also gives the variables that must be bound to those results, and a function to call once
    they are, which brings the path's changes into the heap and returns its value. The
    changes to `local` cells stay on the path: what it leaves behind has copies of them.
    """
    merger = Merger(m, side, Side(reached=False), start, None)
    merger.local = local
    value = merger.run()
    results = merger.operands(0)

    def finish() -> Value:
        for cell, content in merger.contents.items():
            m.heap[cell] = content
        return value

    return Block((), tuple(side.nodes), tuple(results)), list(merger.phis), finish


class Head:
    """The state at the start of every iteration, widened until it covers them all."""

    def __init__(self, m: Machine, site: Request | None, value: Value = DEAD) -> None:
        self.m, self.site, self.start = m, site, m.moment()
        self.nodes = m.nodes  # where the first values are computed
        self.value = value
        self.changes: dict[Cell, Value] = {}
        self.initial: dict[Var, Operand] = {}
        self.steady: list[Var] = []  # each iteration leaves these with their own types
        self.passes = 0

    def enter(self) -> None:
        for cell, content in self.changes.items():
            self.m.heap[cell] = content

    def cover(self, side: Side, links: int) -> list[Operand] | None:
        """The side's operand for each variable of the head; or `None`, after widening the head."""
        m = self.m
        here = Side([], self.changes, {}, self.value, hidden=set(self.initial))
        merger = Merger(m, here, side, self.start, self.site, loop=True)
        value = merger.run()
        lasting = [
            pair
            for pair in m.heap.links[links:]
            if all(c.born < self.start or c in self.changes for c in pair)
        ]
        if not merger.changed and not lasting and len(merger.phis) == len(self.initial):
            self.steady = [v for v, phi in merger.phis.items() if _has_only(m, phi.operands[1], v)]
            given = dict(zip(merger.phis, merger.operands(1, lambda phi: phi.var), strict=True))
            return [given[v] for v in self.initial]
        self.passes += 1
        if self.passes > MOST_PASSES:
            m.refuse(
                "the variables of this loop change their form in every iteration.",
                "Give each the same structure and rank throughout.",
            )
        # What the head's side wrote is in terms of the head; before the loop, that is `initial`.
        with m.into(self.nodes):
            for node in rename(Block((), tuple(here.nodes), ()), self.initial).nodes:
                m.add(node)
            firsts = [phi.operands[0] for phi in merger.phis.values()]
            firsts = [self.initial.get(x, x) if type(x) is Var else x for x in firsts]
            self.initial = {v: coerce(m, x, v.type) for v, x in zip(merger.phis, firsts)}
        self.changes, self.value = merger.contents, value
        return None


def _has_only(m: Machine, operand: Operand, like: Var) -> bool:
    is_widened = type(operand) is Var and operand in m.widened
    return operand is not DEAD and type_of(operand) == like.type and not is_widened


def loop(
    m: Machine,
    go: Value,
    bounds: Sequence[Operand],
    body: Callable[[Var], Value],
    reverse: bool = False,
) -> Var:
    """A loop over `range(*bounds)`. `body(counter)` returns whether to go on. Gives the count."""
    head, outer_began = Head(m, Strategy.EXACT_LOOP.at(m.site)), m.loop_began
    m.loop_began = head.start
    exact = Strategy.EXACT_EXIT.at(m.site)
    is_exact = exact in m.strategies
    guess = Guess(m, head.site)
    if (expected := guess.changes()) is not None:
        head.cover(expected, len(m.heap.links))
    try:
        while True:
            counter, links = Var(INT), len(m.heap.links)
            counter.fixed = all(v.fixed for v in bounds if type(v) is Var)

            def iteration(counter: Var = counter) -> Value:
                head.enter()
                return body(counter)

            side = explore(m, iteration)
            go_on, side.value = side.value if side.reached else False, DEAD
            side.hidden.update([counter, *head.initial])
            updated = head.cover(side, links)
            if updated is not None:
                break
    finally:
        m.loop_began = outer_began
    guess.learn(head.changes)
    block = Block((counter, *head.initial), tuple(side.nodes), (go_on, *updated))
    carried = Side([], head.changes, {}, hidden=set(head.initial))
    after, final, finish = export(m, carried, head.start)
    results = dict(zip(after.results, final, strict=True))
    args = [go, *bounds, *head.initial.values()]
    outputs = [INT, *(results.get(v, v.type) for v in head.initial)]
    trips = m.node(LOOP, args, outputs, {"reverse": True} if reverse else {}, [block])[0]
    made = m.nodes[-1]
    before = {cell: m.heap[cell] for cell in head.changes if cell.born < head.start}
    finish()
    surely_runs = go is True and bool(known_range(bounds))
    _settle_flags(m, Loop.of(made), surely_runs)
    for v in head.steady:
        widening.after_loop(m, results.get(v), None if surely_runs or is_exact else exact)
    if is_exact:

        def as_before() -> None:
            for cell, content in before.items():
                m.heap[cell] = content

        branch(m, m.emit(OPS[np.greater], trips, 0), lambda: None, as_before)
    return trips


def _settle_flags(m: Machine, made: Loop, surely_runs: bool) -> None:
    """Learn the flags after a loop that follow from whether it has run."""
    if not any(type(x) is bool for x in made.updated):
        return
    runs: bool | None = surely_runs or None
    if not surely_runs and m.tried(Strategy.LOOPS_RUN) and not m.inputs.any_rank:
        runs = fitting.loop_runs(m, Block((), (), ()), False, "value")(made)
    if runs is not None:
        last = zip(made.final, made.updated if runs else made.initial, strict=True)
        m.known = m.known | {v: x for v, x in last if type(x) is bool}


class _Widened(BaseException):
    def __init__(self, recursion: Recursion) -> None:
        self.recursion = recursion


class Recursion:
    """A function that calls itself for as long as the data says so.

    What it is given and what it leaves are each widened as the head of a loop is.
    """

    def __init__(self, m: Machine, name: str, arguments: Value) -> None:
        self.m, self.label = m, Label(name)
        self.entry = Head(m, None, arguments)
        self.exit = Head(m, None)
        self.exit.nodes, self.exit.start = [], self.entry.start
        self.mark = m.heap.mark()

    def define(self, body: Callable[[Value], Value]) -> Value:
        m, entry = self.m, self.entry
        self.pending: list[tuple[Side, int]] = []

        def run() -> Value:
            entry.enter()
            return body(entry.value)

        while True:
            links = len(m.heap.links)
            try:
                side = explore(m, run)
            except _Widened as signal:
                if signal.recursion is not self:
                    raise
                entry.cover(*self.pending.pop())
                continue
            side.hidden.update(entry.initial)
            if any(c.born >= entry.start and c in m.written and c.aliases for c in entry.changes):
                m.refuse(
                    f"`{self.label.name}` is recursive, and writes to an argument that is not the "
                    "same object in every call.",
                    "Pass the whole array with indices into it, or return the new value.",
                )
            results = self.exit.cover(side, links)
            if results is not None:
                break
        block = Block(tuple(entry.initial), tuple(side.nodes), tuple(results))
        return self._leave(RECURSIVE, list(entry.initial.values()), [block])

    def call(self, arguments: Value) -> Value:
        m, entry = self.m, self.entry
        side = Side([], m.heap.changes(self.mark), m.known, arguments)
        side.hidden.update(v for nodes in (*m.open, m.nodes) for n in nodes for v in n.results)
        side.hidden.update(entry.initial)
        rollback = m.checkpoint()
        operands = self._probe(side)
        if operands is None:
            rollback()
            self.pending.append((side, len(m.heap.links)))
            raise _Widened(self)
        m.nodes.extend(side.nodes)
        if self.exit.value is DEAD:  # no path returns yet
            raise Thrown(m.origin)
        return self._leave(RECURSE, operands, [])

    def _probe(self, side: Side) -> list[Operand] | None:
        """The operands of a call, if the entry covers it as it is."""
        m, entry = self.m, self.entry
        before = {}
        for cell, content in reversed(m.heap.trail[self.mark :]):
            before[cell] = content
        here = Side([], {**before, **entry.changes}, {}, entry.value, hidden=set(entry.initial))
        merger = Merger(m, here, side, entry.start, None, loop=True)
        merger.run()
        if merger.changed or len(merger.phis) != len(entry.initial):
            return None
        given = dict(zip(merger.phis, merger.operands(1), strict=True))
        return [given[v] for v in entry.initial]

    def _leave(self, op: Any, args: list[Operand], blocks: list[Block]) -> Value:
        m, head = self.m, self.exit
        left = Side([], head.changes, {}, head.value, hidden=set(head.initial))
        after, final, finish = export(m, left, head.start)
        results = dict(zip(after.results, final, strict=True))
        outputs = [results.get(v, v.type) for v in head.initial]
        m.node(op, args, outputs, {"label": self.label}, blocks)
        return finish()


def negate(m: Machine, flag: Value) -> Value:
    if type(flag) is not Var:
        return not flag
    node = m.definers.get(flag)
    if node is not None and node.op is NOT and getattr(node.args[0], "type", None) == BOOL:
        return node.args[0]
    return not m.known[flag] if flag in m.known else m.emit(NOT, flag)
