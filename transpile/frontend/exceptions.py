"""The `try` statement.

Each statement of the body is attempted by itself. One that has no effects is first run to see
whether it fails, and then again as ordinary code, so that derivatives pass through it.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import gast

from transpile.frontend import (
    assignments,
    calls,
    control,
    expressions,
    objects,
    opaque,
    scopes,
    statements,
)
from transpile.frontend.machine import Machine, Thrown
from transpile.frontend.values import Value
from transpile.ir import Var
from transpile.ir.control import ATTEMPT, RAISE
from transpile.ir.types import BOOL, OBJECT
from transpile.ops import python
from transpile.ops.shapes import DIM


def run_try(m: Machine, s: Any) -> None:
    if s.finalbody:
        m.refuse(
            "`finally` is not supported.",
            "Move it outside the function, or into a helper that no differentiated value enters.",
        )

    def from_statement(k: int) -> None:
        if k == len(s.body):
            statements.block(m, s.orelse)
        else:
            _attempt(
                m,
                s.body[k],
                lambda: _unless_left(m, lambda: from_statement(k + 1)),
                lambda e: _handle(m, s, e, 0),
            )

    from_statement(0)


def _unless_left(m: Machine, rest: Callable[[], None]) -> None:
    def going() -> None:
        m.heap[m.frame.skip] = False
        rest()

    control.branch(m, m.heap[m.frame.skip], lambda: None, going)


def _attempt(
    m: Machine, statement: Any, success: Callable[[], None], failure: Callable[[Value], None]
) -> None:
    rollback, count, origin = m.checkpoint(), len(m.nodes), m.origin
    caught = None
    try:
        statements.run(m, statement)
    except Thrown as thrown:
        caught = thrown
    if all(
        node.op is DIM or node.op is python.CONSTANT_CALL and not node.operands
        for node in m.nodes[count:]
    ):
        if caught is None or caught.exception is not None:  # it is settled now
            success() if caught is None else failure(caught.exception)
            return
    rollback()
    start = m.moment()
    side = control.explore(m, lambda: statements.run(m, statement))
    own = {
        *m.frame.cells.values(),
        m.frame.skip,
        m.frame.result,
        m.frame.returned,
        *(stop for _, stop in m.frame.loops),
    }
    changed = [cell for cell in side.changes if cell.born < start]
    calls_source = any(type(n) is gast.Call for n in scopes.own_nodes(statement))
    if changed and (hasattr(statement, "body") or (calls_source and len(set(changed) - own) > 1)):
        m.origin = origin
        m.refuse(
            "this `try` holds a statement that may fail after making some of its changes.",
            "Keep only the call that can fail inside the `try`.",
        )
    block, results, finish = control.export(m, side, start)
    effects = any(node.op.effect and node.op is not RAISE for node in block.walk())
    outputs = results if effects else [v.type for v in results]
    error = m.node(ATTEMPT, [], [Var(OBJECT, "error"), *outputs], blocks=[block])[0]

    def succeed() -> None:
        if not side.reached:
            raise Thrown(m.origin)
        finish() if effects else statements.run(m, statement)
        success()

    fine = opaque.call(m, python.CONSTANT_CALL, operator.is_, [error, None], BOOL)
    m.place = statement
    control.branch(m, fine, succeed, lambda: failure(error))


def _handle(m: Machine, s: Any, error: Value, k: int) -> None:
    if k == len(s.handlers):
        raise Thrown(m.origin, error)
    handler, frame = s.handlers[k], m.frame

    def run() -> None:
        if handler.name:
            assignments.bind_name(m, handler.name.id, error)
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
