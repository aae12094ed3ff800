"""The `try` statement.

Each statement of the body is attempted by itself. It is first run to see whether it fails, and then
again without its effects as ordinary code, so that derivatives pass through it.
"""

from __future__ import annotations

import functools
import operator
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import gast

import transpile_runtime as rt
from transpile.frontend.calling import calls
from transpile.frontend.classes import objects
from transpile.frontend.flow import attempts, cold, control
from transpile.frontend.flow.merge import Side
from transpile.frontend.outside import namespaces, opaque
from transpile.frontend.state import scopes
from transpile.frontend.state.machine import Frame, Machine, Thrown
from transpile.frontend.state.strategies import Strategy
from transpile.frontend.state.values import UNBOUND, Cell, Fields, Poison, Value, is_constant
from transpile.frontend.syntax import assignments, expressions, statements
from transpile.ir import Block, Node, Opaque, Var, expect
from transpile.ir.control import ATTEMPT
from transpile.ir.nodes import clone
from transpile.ir.types import BOOL, OBJECT, can_vary
from transpile.ops import python
from transpile.ops.shapes import DIM

Step = Callable[[], None]


def run_try(m: Machine, s: Any) -> None:
    cleaned = m.variable(False, "cleaned")

    def cleanup() -> None:
        regardless(m, functools.partial(statements.block, m, s.finalbody))

    def leave(error: Value) -> None:
        """An exception that this statement does not handle."""
        if not s.finalbody:
            m.throw(error)
        cold.unless_ours(m, error, leave_refused, lambda: clean_and_leave(error))

    def clean_and_leave(error: Value) -> None:
        cleanup()
        m.heap[cleaned] = True
        _unless_left(m, lambda: m.throw(error))

    def leave_refused(refusal: Value) -> None:
        """Neither a `return` nor an exception in the `finally` clause may hide a refusal."""
        if s.finalbody:
            guarded(m, [(s, cleanup)], lambda error: m.throw(refusal), lambda: m.throw(refusal))
        m.throw(refusal)

    def run(body: Sequence[Any]) -> None:
        if s.finalbody:
            guarded(m, steps(m, body), leave)
        else:
            statements.block(m, body)

    def handle(error: Value) -> None:
        def own() -> None:
            control.branch(
                m,
                is_consumers(m),
                lambda: leave(error),
                lambda: _handle(m, s.handlers, error, run, leave),
            )

        cold.unless_ours(m, error, leave_refused, own)

    def attempt(body: Sequence[Any]) -> None:
        failure = handle if s.handlers else leave
        k = next((k for k, x in enumerate(body) if s.handlers and _leaves_generator(m, x)), None)
        if k is None:
            guarded(m, steps(m, body), failure, lambda: run(s.orelse))
            return
        item = m.variable()

        def make() -> None:
            m.heap[item] = expressions.evaluate(m, body[k].value.value or gast.Constant(None, None))

        def give() -> None:
            step = body[k], lambda: statements.give(m, m.heap[item])
            rest = functools.partial(attempt, body[k + 1 :])
            if s.finalbody:
                guarded(m, [step], leave, rest)
            else:
                step[1]()
                _unless_left(m, rest)

        guarded(m, [*steps(m, body[:k]), (body[k], make)], failure, give)

    attempt(s.body)
    if s.finalbody:
        control.branch(m, m.heap[cleaned], lambda: None, cleanup)


def _leaves_generator(m: Machine, statement: Any) -> bool:
    """Whether this yields to a loop. Only a `with` throws its exceptions into the generator."""
    return scopes.is_yield(statement) and type(m.calls[-1]) is not gast.With


def start_generator(m: Machine, frame: Frame) -> None:
    """For one with a handler around a `yield`."""
    if type(m.calls[-1]) is gast.With:
        return
    frame.to_wait = Strategy.YIELDING.at((frame.definition.file.name, frame.definition.node.lineno))
    if frame.to_wait in m.strategies:
        frame.waiting = opaque.call(m, python.EFFECT, list, [], Opaque(list))


def run_consumer(m: Machine, frame: Frame, item: Value) -> Value:
    """Hand an item to the loop over a generator, and say whether that has stopped."""
    assert frame.on_yield is not None
    if frame.waiting is not None:
        opaque.call(m, python.EFFECT, list.append, [frame.waiting, None], None)
    count = m.count
    try:
        has_stopped = frame.on_yield(item)
    except Thrown:
        m.retry(frame.to_wait)
        raise
    if m.count > count:
        m.retry(frame.to_wait)
    if frame.waiting is not None:
        count = m.count  # the next call cannot fail, and so interrupts no write
        opaque.call(m, python.EFFECT, list.clear, [frame.waiting], None)
        m.writes[:] = [w._replace(nodes=m.count) if w.nodes == count else w for w in m.writes]
    return has_stopped


def is_consumers(m: Machine) -> Value:
    """Whether the exception in hand is that of the loop to which this generator has yielded."""
    if m.frame.waiting is None:
        return False
    return opaque.call(m, python.EFFECT, bool, [m.frame.waiting], BOOL)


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
    rollback, count, mark = m.checkpoint(), len(m.nodes), m.heap.mark()
    start, written = m.moment(), len(m.writes)
    caught = None
    m.attempts += 1
    try:
        step()
    except Thrown as thrown:
        caught = thrown
    finally:
        m.attempts -= 1
    if all(map(_cannot_fail, m.nodes[count:])) and (caught is None or caught.exception is not None):
        success() if caught is None else failure(caught.exception)
        return
    if caught is not None:
        control.write_raise(m, caught)
    writes = [write for write in m.writes[written:] if write.cell.born < start]
    changed = {write.cell for write in writes if write.nodes < m.count}
    changed -= _assigned_last(m, statement)
    parts, changes, known = attempts.divide(m.nodes[count:]), m.heap.changes(mark), m.known
    rollback()
    recorded = [] if caught else parts.recorded
    block = clone(Block((), tuple(parts.attempt), tuple(recorded)), {})
    error = m.node(ATTEMPT, [], [Var(OBJECT, "error"), *recorded], blocks=[block])[0]

    def succeed() -> None:
        if caught is not None:
            raise Thrown(m.origin)
        earlier = (node for nodes in (*m.open, m.nodes) for node in nodes)
        may_filter = any(map(_catches_warnings, earlier)) or _may_filter_warnings(block)
        replay = [attempts.quietly(node) if may_filter else node for node in parts.replay]
        control.adopt(m, Side(replay, changes, {**m.known, **known}))
        success()

    def fail() -> None:
        for cell in dict.fromkeys(write.cell for write in writes if write.cell in changed):
            m.heap[cell] = _interrupted(m, cell, [w.content for w in writes if w.cell is cell])
        m.carried[error] = [v for v in block.free if can_vary(v.type) and not v.fixed]
        failure(error)

    fine = opaque.call(m, python.CONSTANT_CALL, operator.is_, [error, None], BOOL)
    m.place = statement
    with cold.joining_handlers(m):
        control.branch(m, fine, succeed, fail, start=start)


def _catches_warnings(node: Node) -> bool:
    return any(v.type == Opaque(warnings.catch_warnings) for v in node.results)


def _may_filter_warnings(block: Block) -> bool:
    return any(_catches_warnings(node) or node.op is python.UNKNOWN for node in block.walk())


def _interrupted(m: Machine, cell: Cell, history: list[Value]) -> Value:
    """What a cell holds after a statement that was changing it has failed.

    A setting or a counter of the caller's is stored at once, so the real object tells.
    """
    escape = None if cell.kind == "variable" else Strategy.ESCAPE.at(cell.site)
    unknown = Poison("", escape, interrupted=True)
    if (
        cell.step is None
        or cell.kind not in ("variable", "dict", "object")
        or type(m.heap[cell]) is Poison
    ):
        return unknown
    first, *later = (
        {cell.cls[2]: c} if cell.kind == "variable" else expect(Fields, c).items()
        for c in (m.get(cell), *history)
    )
    stores = [(key, v) for state in later for key, v in state.items() if v is not first.get(key)]
    is_plain = all(
        _is_setting(m.force(v)) and _is_setting(m.force(first.get(key, UNBOUND)))
        for key, v in stores
    )
    if not is_plain or any(state.keys() != first.keys() for state in later):
        return unknown
    if m.inputs.defers_stores:
        m.retry(Strategy.AT_ONCE.at())
    holder = m.inputs.variable(cell.step)
    is_item = cell.kind == "dict" or (cell.kind == "variable" and cell.cls[1] == "item")
    look = operator.getitem if is_item else getattr
    now = {key: opaque.look(m, look, [holder, opaque.reify(m, key)], OBJECT) for key, _ in stores}
    if cell.kind == "variable":
        return (first | now)[cell.cls[2]]
    return Fields.of(first | now)


def _is_setting(value: Value) -> bool:
    return value.fixed if type(value) is Var else is_constant(value) and value is not UNBOUND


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
    return {namespaces.find_cell(m, target.id)} if is_private else set()


def exposed(m: Machine, error: Value) -> Value:
    """An exception for the program to look at. It may hold what the failed statement read."""
    if m.exceptions_hold_objects:
        m.retry(Strategy.CAUGHT.at())
    if type(error) is not Var or not m.carried.get(error):
        return error
    return opaque.call(m, python.CALL, rt.holding, [error, *m.carried[error]], OBJECT)


def _handle(
    m: Machine,
    handlers: Sequence[Any],
    error: Value,
    run_block: Callable[[Sequence[Any]], None],
    leave: Callable[[Value], None],
) -> None:
    if not handlers:
        leave(error)
        return
    handler, frame = handlers[0], m.frame

    def run() -> None:
        if handler.name:
            assignments.bind_name(m, handler.name.id, exposed(m, error))
        outer, frame.handling = frame.handling, error
        try:
            run_block(handler.body)
        finally:
            frame.handling = outer
        if handler.name:
            assignments.bind_name(m, handler.name.id, UNBOUND)

    matches: Value = True
    if handler.type is not None:
        classes = expressions.evaluate(m, handler.type)
        is_class = isinstance(objects.real_of(error), type)
        matches = calls.call(m, issubclass if is_class else isinstance, [error, classes])
    m.place = handler
    may_wait = functools.partial(cold.handler, m, run, leave) if type(error) is Var else run
    control.branch(m, matches, may_wait, lambda: _handle(m, handlers[1:], error, run_block, leave))
