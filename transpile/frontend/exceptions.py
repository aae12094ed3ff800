"""The `try` statement.

Each statement of the body is attempted by itself. One that has no effects is first run to see
whether it fails, and then again as ordinary code, so that derivatives pass through it.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import gast

import transpile_runtime as rt
from transpile.frontend import (
    assignments,
    calls,
    control,
    expressions,
    objects,
    opaque,
    statements,
)
from transpile.frontend.machine import INTERRUPTED, Machine, Thrown
from transpile.frontend.values import Cell, Value
from transpile.ir import Node, Var
from transpile.ir.control import ATTEMPT, RAISE
from transpile.ir.types import BOOL, OBJECT, can_vary
from transpile.ops import python
from transpile.ops.shapes import DIM

Step = Callable[[], None]


def run_try(m: Machine, s: Any) -> None:
    def handled() -> None:
        rest = functools.partial(statements.block, m, s.orelse)
        guarded(m, steps(m, s.body), lambda error: _handle(m, s, error, 0), rest)

    def cleanup() -> None:
        regardless(m, functools.partial(statements.block, m, s.finalbody))

    def failure(error: Value) -> None:
        cleanup()
        _unless_left(m, lambda: m.throw(error))

    if not s.finalbody:
        handled()
    else:
        guarded(m, [(s, handled)] if s.handlers else steps(m, s.body), failure)
        cleanup()


def steps(m: Machine, body: Sequence[Any]) -> list[tuple[Any, Step]]:
    return [(s, functools.partial(statements.run, m, s)) for s in body]


def guarded(
    m: Machine,
    body: Sequence[tuple[Any, Step]],
    failure: Callable[[Value], None],
    success: Step = lambda: None,
) -> None:
    """Take the steps, each with its statement, and then `success`; or `failure(exception)`."""
    if not body:
        success()
        return
    rest = functools.partial(guarded, m, body[1:], failure, success)
    _attempt(m, *body[0], lambda: _unless_left(m, rest), failure)


def regardless(m: Machine, cleanup: Step) -> None:
    """Run something even if a `return`, `break` or `continue` is under way."""
    frame = m.frame
    flags = [frame.skip, frame.returned, *(stop for _, stop in frame.loops)]
    pending = {cell: m.heap[cell] for cell in (*flags, frame.result)}
    for cell in flags:
        m.heap[cell] = False
    cleanup()

    def resume() -> None:
        for cell, content in pending.items():
            m.heap[cell] = content

    _unless_left(m, resume)


def _unless_left(m: Machine, rest: Callable[[], None]) -> None:
    def going() -> None:
        m.heap[m.frame.skip] = False
        rest()

    control.branch(m, m.heap[m.frame.skip], lambda: None, going)


def _attempt(
    m: Machine, statement: Any, step: Step, success: Step, failure: Callable[[Value], None]
) -> None:
    rollback, count = m.checkpoint(), len(m.nodes)
    caught = None
    try:
        step()
    except Thrown as thrown:
        caught = thrown
    if all(map(_cannot_fail, m.nodes[count:])) and (caught is None or caught.exception is not None):
        success() if caught is None else failure(caught.exception)
        return
    rollback()
    start, written = m.moment(), len(m.writes)
    side = control.explore(m, step)
    early = {cell for cell, count in m.writes[written:] if cell.born < start and count < m.count}
    changed = early - _assigned_last(m, statement)
    block, results, finish = control.export(m, side, start)
    effects = any(node.op.effect and node.op is not RAISE for node in block.walk())
    outputs = results if effects else [v.type for v in results]
    error = m.node(ATTEMPT, [], [Var(OBJECT, "error"), *outputs], blocks=[block])[0]

    def succeed() -> None:
        if not side.reached:
            raise Thrown(m.origin)
        finish() if effects else step()
        success()

    def fail() -> None:
        for cell in changed:
            m.heap[cell] = INTERRUPTED
        m.carried[error] = [v for v in block.free if can_vary(v.type) and not v.fixed]
        failure(error)

    fine = opaque.call(m, python.CONSTANT_CALL, operator.is_, [error, None], BOOL)
    m.place = statement
    control.branch(m, fine, succeed, fail)


def _cannot_fail(node: Node) -> bool:
    return node.op is DIM or (
        node.op in (python.CALL, python.CONSTANT_CALL) and _is_exception(node)
    )


def _is_exception(node: Node) -> bool:
    cls = getattr(node.results[0].type, "cls", None) if node.results else None
    return cls is not None and issubclass(cls, BaseException)


def _assigned_last(m: Machine, statement: Any) -> set[Cell | None]:
    if type(statement) not in (gast.Assign, gast.AugAssign, gast.AnnAssign):
        return set()
    target = statement.targets[-1] if type(statement) is gast.Assign else statement.target
    is_private = type(target) is gast.Name and target.id in m.frame.definition.changed_by(statement)
    return {expressions.find_cell(m, target.id)} if is_private else set()


def exposed(m: Machine, error: Value) -> Value:
    """An exception for the program to look at. It may hold what the failed statement read."""
    if type(error) is not Var or not m.carried.get(error):
        return error
    return opaque.call(m, python.CALL, rt.caught, [error, *m.carried[error]], OBJECT)


def _handle(m: Machine, s: Any, error: Value, k: int) -> None:
    if k == len(s.handlers):
        raise Thrown(m.origin, error)
    handler, frame = s.handlers[k], m.frame

    def run() -> None:
        if handler.name:
            assignments.bind_name(m, handler.name.id, exposed(m, error))
        outer, frame.handling = frame.handling, error
        try:
            statements.block(m, handler.body)
        finally:
            frame.handling = outer

    matches: Value = True
    if handler.type is not None:
        classes = expressions.evaluate(m, handler.type)
        is_class = isinstance(objects.real_of(error), type)
        matches = calls.call(m, issubclass if is_class else isinstance, [error, classes])
    m.place = handler
    control.branch(m, matches, run, lambda: _handle(m, s, error, k + 1))
