"""Running statements. `break`, `continue` and `return` set flags that guard what follows."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import gast

import transpile_runtime as rt
from transpile.errors import FAULTS, TranspileError, our_fault
from transpile.frontend.calling import calls
from transpile.frontend.classes import objects
from transpile.frontend.flow import cold, control
from transpile.frontend.model import arrays, static
from transpile.frontend.outside import namespaces, opaque
from transpile.frontend.state import scopes
from transpile.frontend.state.machine import REFUSED, Frame, Machine, Refusal, Split, Thrown
from transpile.frontend.state.values import DEAD, Value, is_array
from transpile.frontend.syntax import (
    assignments,
    classes,
    contexts,
    exceptions,
    expressions,
    iteration,
    loops,
    patterns,
)
from transpile.ir import Var
from transpile.ir.types import can_vary
from transpile.limits import DEEPEST_BRANCHES, MOST_STATEMENTS
from transpile.ops import python

CHECKS = (gast.Call, gast.Subscript)


def block(m: Machine, body: Sequence[Any]) -> None:
    frame, k = m.frame, 0
    while k < len(body):
        skip = m.heap[frame.skip]
        skip = m.known.get(skip, skip) if type(skip) is Var else skip
        if skip is True:
            return
        if type(skip) is Var:
            end = next((j + 1 for j in range(k, len(body)) if scopes.may_exit(body[j])), len(body))
            _unless_skipped(m, skip, body[k:end])
            k = end
        elif _holds_the_rest(body[k]) and k + 1 < len(body) and _may_nest(frame, body):
            _with_place(m, body[k], functools.partial(_if, m, body[k], body[k + 1 :]))
            return
        else:
            _run_or_look_on(m, body, k)
            k += 1


def _run_or_look_on(m: Machine, body: Sequence[Any], k: int) -> None:
    """Run a statement. If it is refused, look for more to report in those that follow."""
    if m.in_library or m.in_package or m.frame.loops or k + 1 == len(body):
        run(m, body[k])
        return
    rollback = m.checkpoint()
    try:
        run(m, body[k])
    except Refusal as refusal:
        rollback()
        for name in scopes.assigned(body[k]) & m.frame.definition.locals:
            m.heap[m.frame.cells[name]] = REFUSED
        try:
            block(m, body[k + 1 :])
        except Refusal as later:
            refusal.problems += later.problems
        except (Thrown, Split):
            pass
        raise


def _may_nest(frame: Frame, body: Sequence[Any]) -> bool:
    return frame.depth + sum(map(_holds_the_rest, body)) <= DEEPEST_BRANCHES


def _holds_the_rest(s: Any) -> bool:
    return type(s) is gast.If and scopes.always_exits(s.body) != scopes.always_exits(s.orelse)


def _unless_skipped(m: Machine, skip: Var, group: Sequence[Any]) -> None:
    frame = m.frame

    def skipped() -> None:
        m.heap[frame.skip] = True
        loop = frame.loops[-1][0] if frame.loops else None
        table = frame.definition
        forget(m, group, table.live_at_head[loop] | table.live_after[loop] if loop else frozenset())

    def going() -> None:
        for flag in (frame.skip, frame.returned, *(stop for _, stop in frame.loops)):
            m.heap[flag] = False
        m.heap[frame.result] = DEAD
        block(m, group)

    m.place = group[0]
    cold.fork(m, "rest", skip, skipped, going, rarer=False)


def forget(m: Machine, body: Sequence[Any], live: frozenset[str]) -> None:
    """Mark what these statements assign, and nothing will read, so that it merges with anything."""
    frame = m.frame
    for statement in body:
        for name in frame.definition.changed_by(statement) - live:
            m.heap[frame.cells[name]] = DEAD


def _with_place(m: Machine, statement: Any, action: Callable[[], Any]) -> None:
    expressions.point_at(m, statement)
    m.strategies.statements += 1
    if m.strategies.statements > MOST_STATEMENTS:
        raise RecursionError
    if not m.in_library:
        m.origin = m.origin._replace(statement=_text(m, statement))
    if not m.in_package:
        control.splitting(m, action)
        return
    m.has_read_package = True
    m.strategies.package_statements += 1
    try:
        control.splitting(m, action)
    except (*FAULTS, TypeError, ValueError) as fault:
        if isinstance(fault, TranspileError) or os.environ.get("TRANSPILE_VERIFY"):
            raise
        raise Refusal(our_fault(m.origin, fault)) from fault  # the call may never come here


def _text(m: Machine, s: Any) -> str:
    """A simple statement, or the head of a compound one, on one line."""
    file = m.frame.definition.file
    head = getattr(s, "iter", None) or (getattr(s, "test", None) if hasattr(s, "body") else None)
    last = head or s
    lines = [file.line(n) for n in range(s.lineno, min(last.end_lineno, s.lineno + 8) + 1)]
    if last.end_lineno < s.lineno + 9:
        lines[-1] = lines[-1][: file.column(last.end_lineno, last.end_col_offset)]
    lines[0] = lines[0][file.column(s.lineno, s.col_offset) :]
    text = " ".join(" ".join(lines).split()).replace("( ", "(").replace(" )", ")")
    return text + (":" if head is not None else "")


def run(m: Machine, statement: Any) -> None:
    handler = _handlers().get(type(statement), unsupported)
    _with_place(m, statement, lambda: handler(m, statement))


def unsupported(m: Machine, s: Any) -> None:
    m.refuse(f"this kind of statement ({type(s).__name__}) is not supported.", "Move it outside.")


def _if(m: Machine, s: Any, rest: Sequence[Any] = ()) -> None:
    frame, truth = m.frame, expressions.test(m, s.test)
    last = rest[-1] if rest else s
    if m.by_sizes and not m.in_library and _depends_on_integers(m, truth):
        with contextlib.suppress(static.NotStatic):
            truth = bool(static.evaluate(m, truth))

    def side(body: Sequence[Any]) -> None:
        frame.depth += type(truth) is Var and bool(rest)
        try:
            block(m, body if scopes.always_exits(body) else [*body, *rest])
        finally:
            frame.depth -= type(truth) is Var and bool(rest)
        if frame.definition.library and type(truth) is not Var:
            return  # most rules never part ways, and so need no analysis of what is live
        if m.heap[frame.skip] is False and last in frame.definition.live_after:
            forget(m, [s, *rest], frame.definition.live_after[last])
        elif m.heap[frame.skip] is not True and last in frame.definition.live_after:
            forget(m, [s, *rest], frame.definition.live_after[last] | live_on_exit(m))

    expressions.point_at(m, s)
    rarer = scopes.always_exits(s.body) or not scopes.always_exits(s.orelse)
    cold.fork(m, "if", truth, lambda: side(s.body), lambda: side(s.orelse), rarer)


def _depends_on_integers(m: Machine, truth: Value) -> bool:
    node = m.definers.get(truth)
    return node is not None and not any(can_vary(v.type) for v in node.operands)


def live_on_exit(m: Machine) -> frozenset[str]:
    if not m.frame.loops:
        return frozenset()
    loop, table = m.frame.loops[-1][0], m.frame.definition
    return table.live_at_head[loop] | table.live_after[loop]


def leave(m: Machine, live: frozenset[str]) -> None:
    frame = m.frame
    m.heap[frame.skip] = True
    for name in frame.definition.locals - frame.definition.captured - live:
        m.heap[frame.cells[name]] = DEAD


def _return(m: Machine, s: Any) -> None:
    _return_value(m, None if s.value is None else expressions.evaluate(m, s.value))


def _return_value(m: Machine, value: Value) -> None:
    frame = m.frame
    m.heap[frame.result] = value
    for flag in (frame.returned, *(stop for _, stop in frame.loops)):
        m.heap[flag] = True
    leave(m, frozenset())


def give(m: Machine, item: Value, frame: Frame | None = None) -> None:
    """`yield item`"""
    has_stopped = exceptions.run_consumer(m, frame or m.frame, item)
    control.branch(m, has_stopped, lambda: _return_value(m, None), lambda: None)


def _expression(m: Machine, s: Any) -> None:
    node, frame = s.value, m.frame
    if type(node) is gast.Yield:
        give(m, None if node.value is None else expressions.evaluate(m, node.value))
    elif type(node) is gast.YieldFrom:
        items = expressions.evaluate(m, node.value)
        iteration.each(m, items, lambda item: give(m, item, frame), frame.returned)
    else:
        _for_its_errors(m, node)


def _for_its_errors(m: Machine, node: Any) -> None:
    """An expression by itself. If it does nothing, it is there to raise, as `cholesky(A)` may."""
    count, writes, line = len(m.nodes), len(m.writes), m.origin.line
    value = m.narrow(expressions.evaluate(m, node))
    made = m.nodes[count:]
    if m.in_library or not is_array(value) or not made:
        return
    if any(write.cell.kind != "variable" for write in m.writes[writes:]):
        return
    if all(n.origin.line == line and not n.op.effect for n in made) and type(node) in CHECKS:
        opaque.call(m, python.SINK, rt.needed, [arrays.read(m, value)], None)


def _define(m: Machine, s: Any) -> None:
    decorators = [expressions.evaluate(m, d) for d in s.decorator_list]
    function: Value = expressions.function(m, s)
    for decorator in reversed(decorators):
        function = calls.call(m, decorator, [function])
    assignments.bind_name(m, s.name, function)


def _import(m: Machine, s: Any) -> None:
    package = (
        namespaces.read_global(m, m.frame.module, "__package__") if getattr(s, "level", 0) else None
    )

    def module(name: str) -> Value:
        return namespaces.import_module(m, name, package)

    for alias in s.names:
        if type(s) is gast.Import:
            value = module(alias.name)
            name = alias.asname or alias.name.partition(".")[0]
            assignments.bind_name(m, name, value if alias.asname else module(name))
            continue
        base = "." * s.level + (s.module or "")
        value = objects.find(m, module(base), alias.name)
        if value is objects.MISSING:
            value = module(f"{base}.{alias.name}" if s.module else base + alias.name)
        assignments.bind_name(m, alias.asname or alias.name, value)


@contextlib.contextmanager
def _raising(m: Machine) -> Iterator[None]:
    outer, m.is_raising = m.is_raising, True
    try:
        yield
    finally:
        m.is_raising = outer


def _raise(m: Machine, s: Any) -> None:
    with _raising(m):
        exception = m.frame.handling if s.exc is None else m.resolve(expressions.evaluate(m, s.exc))
    cause = () if s.cause is None else (m.resolve(expressions.evaluate(m, s.cause)),)
    expressions.point_at(m, s)
    raise Thrown(m.origin, exception or RuntimeError("No active exception to reraise"), cause)


def _assert(m: Machine, s: Any) -> None:
    def fail() -> None:
        message = [] if s.msg is None else [expressions.evaluate(m, s.msg)]
        expressions.point_at(m, s)
        with _raising(m):
            m.throw(calls.call(m, AssertionError, message))

    if __debug__:
        control.branch(m, expressions.test(m, s.test), lambda: None, fail)


@functools.cache
def _handlers() -> dict[type, Callable[[Machine, Any], None]]:
    return {
        gast.Assign: assignments.run_assign,
        gast.AnnAssign: assignments.run_assign,
        gast.AugAssign: assignments.run_augmented,
        gast.Expr: _expression,
        gast.If: _if,
        gast.For: loops.run_for,
        gast.While: loops.run_while,
        gast.Break: loops.run_break,
        gast.Continue: loops.run_continue,
        gast.Return: _return,
        gast.FunctionDef: _define,
        gast.ClassDef: classes.run_class,
        gast.Delete: assignments.run_delete,
        gast.Import: _import,
        gast.ImportFrom: _import,
        gast.With: contexts.run_with,
        gast.Raise: _raise,
        gast.Assert: _assert,
        gast.Try: exceptions.run_try,
        gast.Match: patterns.run_match,
        **dict.fromkeys([gast.Pass, gast.Global, gast.Nonlocal], lambda m, s: None),
    }
