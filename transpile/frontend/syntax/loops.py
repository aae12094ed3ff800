"""The statements `for`, `while`, `break` and `continue`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from transpile.frontend.flow import control
from transpile.frontend.model import static
from transpile.frontend.state import scopes
from transpile.frontend.state.machine import Machine, Refusal
from transpile.frontend.state.strategies import Strategy
from transpile.frontend.state.values import DEAD, Cell, Value
from transpile.frontend.syntax import assignments, expressions, iteration, statements
from transpile.ir import Var
from transpile.limits import MOST_UNROLLED


def run_break(m: Machine, s: Any) -> None:
    loop, stop = m.frame.loops[-1]
    m.heap[stop] = True
    statements.leave(m, m.frame.definition.live_after[loop])


def run_continue(m: Machine, s: Any) -> None:
    statements.leave(m, m.frame.definition.live_at_head[m.frame.loops[-1][0]])


def _loop(m: Machine, s: Any, drive: Callable[[Callable[[], None], Cell], None]) -> None:
    """The part of `for` and `while` that is the same: flags, dead variables and `else`."""
    frame, stop = m.frame, m.variable(False, "stop")
    table, loops = frame.definition, m.frame.loops

    def iteration() -> None:
        m.heap[frame.returned], m.heap[frame.result] = False, DEAD
        outer, frame.loops = frame.loops, [*loops, (s, stop)]
        for _, flag in loops:
            m.heap[flag] = False
        try:
            statements.block(m, s.body)
        finally:
            frame.loops = outer
        m.heap[frame.skip] = False
        broken = table.live_after[s] if m.heap[stop] is not False else frozenset()
        statements.forget(m, [s], table.live_at_head[s] | broken)

    statements.forget(m, [s], table.live_at_head[s] | scopes.loaded(getattr(s, "iter", [])))
    drive(iteration, stop)
    m.heap[frame.skip] = m.heap[frame.returned]
    if s.orelse:
        m.place = s.orelse[0]

        def otherwise() -> None:
            m.heap[frame.skip] = False
            statements.block(m, s.orelse)

        control.branch(
            m,
            m.heap[stop],
            lambda: statements.forget(
                m, s.orelse, table.live_after[s] | statements.live_on_exit(m)
            ),
            otherwise,
        )


def run_for(m: Machine, s: Any) -> None:
    iterable = expressions.evaluate(m, s.iter)

    def drive(iteration_: Callable[[], None], stop: Cell) -> None:
        def step(item: Value) -> None:
            m.origin = origin._replace(call=m.origin.call)
            assignments.assign(m, s.target, item)
            iteration_()

        expressions.point_at(m, s)
        origin = m.origin
        iteration.each(m, iterable, step, stop)

    control.splitting(m, lambda: _loop(m, s, drive))


def run_while(m: Machine, s: Any) -> None:
    origin = m.origin

    def drive(iteration_: Callable[[], None], stop: Cell) -> None:
        def test() -> Value:
            m.origin = origin
            truth = expressions.test(m, s.test)
            expressions.point_at(m, s)
            return truth

        def step(counter: Var | None = None) -> Value:
            m.heap[stop] = False
            iteration_()
            m.place = s.test
            return control.branch(m, m.heap[stop], lambda: False, test)

        go = test()
        unroll = m.tried(Strategy.UNROLL, m.site)
        if m.tried(Strategy.PEEL, m.site):
            go = control.branch(m, go, step, lambda: False)
            expressions.point_at(m, s)
        rollback = m.checkpoint()
        try:
            if go is not False and not (unroll and go is True):
                control.loop(m, go, (0, None, 1), step)
                return
            problem = None
        except Refusal as refusal:
            rollback()
            problem = refusal
        for _ in range(MOST_UNROLLED):
            try:
                if not static.evaluate(m, go):
                    return
            except static.NotStatic:
                break
            go = step()
        if problem:
            raise problem
        expressions.point_at(m, s)
        control.loop(m, go, (0, None, 1), step)

    _loop(m, s, drive)
