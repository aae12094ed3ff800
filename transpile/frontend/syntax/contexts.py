"""The `with` statement."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

from transpile.frontend.calling import calls
from transpile.frontend.classes import objects
from transpile.frontend.flow import cold, control
from transpile.frontend.model import operators
from transpile.frontend.outside import opaque
from transpile.frontend.state.machine import Machine, Thrown
from transpile.frontend.state.values import Lazy, Value, is_unknown
from transpile.frontend.syntax import assignments, exceptions, expressions, iteration, statements
from transpile.ir import Var
from transpile.ir.types import OBJECT
from transpile.ops import python

# The code of every function that `contextlib.contextmanager` returns.
CONTEXT_MANAGER = contextlib.contextmanager(lambda: iter(())).__code__
SWALLOWED = "this context manager stopped an exception, which transpile cannot follow. Use `try`."
Steps = list[tuple[Any, Callable[[], None]]]


def run_with(m: Machine, s: Any, k: int = 0) -> None:
    """The statement from its item `k` on."""
    item = s.items[k]
    manager = m.resolve(expressions.evaluate(m, item.context_expr))
    kind = manager.kind if type(manager) is Lazy else None
    last = k + 1 == len(s.items)

    def body() -> None:
        statements.block(m, s.body) if last else run_with(m, s, k + 1)

    def bind(value: Value) -> None:
        if item.optional_vars is not None:
            assignments.assign(m, item.optional_vars, value)

    def enter(value: Value) -> None:
        bind(value)
        body()

    steps: Steps = exceptions.steps(m, s.body) if last else [(s, body)]
    parts = manager.parts if type(manager) is Lazy else ()
    if kind == "errstate":
        _with_errstate(m, dict(parts), lambda: enter(None))
    elif kind == "nullcontext":
        enter(parts[0])
    elif kind == "context":
        m.place = s
        iteration.each(m, parts[0], enter)
    elif kind == "suppress":
        exceptions.guarded(m, steps, lambda error: _suppress(m, error, parts))
    else:
        expressions.point_at(m, item.context_expr)
        _with_methods(m, manager, bind, steps)


def from_generator(m: Machine, function: Value, /, *args: Value, **kwargs: Value) -> Lazy:
    """A call of a function under `contextlib.contextmanager`."""
    return Lazy("context", (calls.call(m, function, args, kwargs),))


def _with_errstate(m: Machine, settings: dict[str, str], body: Callable[[], None]) -> None:
    outer = m.origin.errstate
    settings = ({} if "all" in settings else dict(outer)) | settings
    m.origin = m.origin._replace(errstate=tuple(settings.items()))
    try:
        body()
    finally:
        m.origin = m.origin._replace(errstate=outer)


def _let_through(m: Machine, error: Value) -> None:
    """Raise again what a manager cannot stop."""
    cold.let_through(m, error)
    control.branch(m, exceptions.is_consumers(m), lambda: m.throw(error), lambda: None)


def _suppress(m: Machine, error: Value, classes: Value) -> None:
    _let_through(m, error)
    matches = calls.call(m, isinstance, [error, classes])
    control.branch(m, matches, lambda: None, lambda: m.throw(error))


def _with_methods(m: Machine, manager: Value, bind: Callable[[Value], None], steps: Steps) -> None:
    enter, leave = (objects.get(m, manager, name) for name in ("__enter__", "__exit__"))
    bind(calls.call(m, enter, []))
    origin, suppressed = m.origin, m.variable(False, "suppressed")

    def failure(error: Value) -> None:
        m.origin = origin
        real = error if type(error) is Var else opaque.reify(m, error)
        kind = opaque.call(m, python.CONSTANT_CALL, type, [real], OBJECT)
        trace = opaque.call(m, python.CONSTANT_CALL, getattr, [real, "__traceback__"], OBJECT)
        stops = operators.truth(m, calls.call(m, leave, [kind, real, trace]))
        control.branch(m, stops, lambda: None, lambda: m.throw(real))
        if is_unknown(
            manager
        ):  # assumed not to happen, or all that the body assigns would be in doubt
            raise Thrown(origin, RuntimeError(SWALLOWED), (real,))
        _let_through(m, error)
        m.heap[suppressed] = True

    exceptions.guarded(m, steps, failure)
    m.origin = origin
    control.branch(
        m, m.heap[suppressed], lambda: None, lambda: _ignoring_result(m, leave, None, None, None)
    )


def _ignoring_result(m: Machine, function: Value, *args: Value) -> None:
    calls.call(m, function, args)
