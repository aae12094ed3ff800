"""Paths that are left out of the code. A call that reaches one raises `TranspileError` there.

Code that lies on one side of a fork has that side as the `resort` of its origin. If the program is
refused on account of such code, the driver asks for the side to be cold in the next pass.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager

import transpile_runtime as rt
from transpile.errors import Problem, TranspileError
from transpile.frontend.calling import calls
from transpile.frontend.flow import control
from transpile.frontend.model import specialising
from transpile.frontend.state.machine import Machine, Refusal
from transpile.frontend.state.strategies import Request, Retry, Strategy
from transpile.frontend.state.values import Value
from transpile.frontend.syntax import expressions
from transpile.ir import Var

Thunk = Callable[[], Value]
Leave = Callable[[Value], None]  # raises an exception, by way of any `finally` clause
LEVELS = (Strategy.SETTINGS, Strategy.SIZES, Strategy.HELD_DATA, Strategy.ALL_DATA)


def fork(
    m: Machine, name: Hashable, test: Value, then: Thunk, otherwise: Thunk, rarer: bool = True
) -> Value:
    """`control.branch`, for one whose sides may be left out. `name` tells it from others here.

    If only the join of the two is refused, the side for the outcome `rarer` is the one to go. In
    a package it is the side that this call does not take, if that can be told.
    """
    if type(test) is not Var or test in m.known or not m.reads_program:
        return control.branch(m, test, then, otherwise)
    sides = {truth: Strategy.COLD.at((m.site, name, truth)) for truth in (True, False)}
    outer, in_package = m.origin.resort, m.in_package
    if in_package and test.fixed and any(side in m.strategies for side in sides.values()):
        _require_hot(m, sides.get(specialising.likely(m, test)))  # type: ignore[arg-type]
    try:
        return control.branch(
            m,
            test,
            functools.partial(_side, m, sides[True], then),
            functools.partial(_side, m, sides[False], otherwise),
        )
    except Refusal as refusal:
        if in_package and any(p.origin.resort is outer for p in refusal.problems):
            m.strategies.form_follows_data |= test.fixed
            taken = specialising.likely(m, test)
            rarer = rarer if taken is None else not taken
            m.strategies.spare_sides[sides[rarer]] = refusal.problems[0]
        refusal.problems = tuple(
            p.with_resort(sides[rarer]) if p.origin.resort is outer else p for p in refusal.problems
        )
        raise


def _require_hot(m: Machine, taken: Request | None) -> None:
    """Start again with the data as constants, if this very call would reach a cold side."""
    if taken in m.strategies and not m.tried(Strategy.ALL_DATA):
        m.strategies.start_over({level.at() for level in LEVELS})
        raise Retry


def handler(m: Machine, run: Thunk, leave: Leave) -> Value:
    """The body of an `except` clause that only the run can tell is needed."""
    side = Strategy.COLD.at((m.site, "except", True))
    expressions.point_at(m, m.place)
    reason = "this handler gives a variable another rank or structure than the `try` does."
    problem = Problem(m.origin, reason, "Give the variable one form on both paths.")
    if m.in_package:
        reason = "this handler is left out, since the function cannot be transformed with it."
        m.package_handlers[side] = Problem(m.origin, reason, "Avoid the exception.")
    result = _side(m, side, run, leave)
    m.handlers.append((side, problem))
    return result


@contextmanager
def joining_handlers(m: Machine) -> Iterator[None]:
    """Around a `try`: note the handlers to leave out if the forms that they give multiply."""
    count, choices = len(m.handlers), m.choices
    yield
    if m.choices > choices:
        m.unlike_handlers.update(m.handlers[count:])
    del m.handlers[count:]


def _side(m: Machine, side: Request, run: Thunk, leave: Leave | None = None) -> Value:
    m.origin = m.origin._replace(resort=side)
    if side not in m.strategies:
        return run()
    return (leave or m.throw)(m.left_out(side))


def unless_ours(m: Machine, error: Value, leave: Leave, handle: Thunk) -> None:
    """Handle a caught exception, unless it is a refusal and so is not the program's."""
    ours = (TranspileError,) * bool(m.strategies.cold_problems) + (rt.Refused,) * m.may_refuse
    is_ours: Value = False
    if ours and type(error) is Var:
        is_ours = calls.call(m, isinstance, [error, ours if len(ours) > 1 else ours[0]])
    control.branch(m, is_ours, lambda: leave(error), handle)


def let_through(m: Machine, error: Value) -> None:
    unless_ours(m, error, m.throw, lambda: None)
