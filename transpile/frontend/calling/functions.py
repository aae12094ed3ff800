"""Functions with source: finding their definitions, binding arguments, and inlining them."""

from __future__ import annotations

import sys
import types
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from transpile.frontend.calling import tracking
from transpile.frontend.classes import objects
from transpile.frontend.flow import control
from transpile.frontend.model import static
from transpile.frontend.state import bytecode, libraries, source
from transpile.frontend.state.machine import Frame, Machine, Refusal, Thrown
from transpile.frontend.state.scopes import Definition
from transpile.frontend.state.strategies import Request, Retry, Strategy
from transpile.frontend.state.values import (
    DEAD,
    UNBOUND,
    Cell,
    Closure,
    External,
    Fields,
    Keywords,
    Stream,
    Unread,
    Value,
)
from transpile.frontend.syntax import exceptions, statements
from transpile.ir import expect
from transpile.limits import DEEPEST_BY_SIZES, DEEPEST_CALLS


@lru_cache(maxsize=2048)
def _definition(
    code: types.CodeType, file: str, line_table: bytes, namespace: _Namespace
) -> Definition:
    library = namespace.library
    found, node = source.find(code, namespace.names, library)
    return Definition(found, node, library, bytecode.owner_of(code))


class _Namespace:
    """A function's globals, which `linecache` needs but the cache of definitions must not keep."""

    def __init__(self, function: types.FunctionType) -> None:
        self.library = libraries.package_of(function) in libraries.OURS
        keys = ("__name__", "__file__", "__loader__", "__spec__")
        self.names = {k: function.__globals__[k] for k in keys if k in function.__globals__}

    def __hash__(self) -> int:
        return 0

    def __eq__(self, other: object) -> bool:
        return True


def definition_of(m: Machine, function: types.FunctionType) -> Definition:
    code = function.__code__
    try:
        return _definition(code, code.co_filename, code.co_linetable, _Namespace(function))
    except source.NoSource as error:
        m.refuse(*error.args)


def closure_of(m: Machine, function: Value) -> Closure:
    """A real function, ours or the user's, as a closure."""
    real = objects.real_of(function)
    names = real.__code__.co_freevars
    if type(function) is not External:
        held = [m.variable(static.adopt(m, c.cell_contents)) for c in real.__closure__ or ()]
        defaults = static.adopt(m, real.__defaults__ or ())
        keywords = Fields.of(real.__kwdefaults__ or {})
        module = real.__globals__["__name__"]
        return Closure(
            definition_of(m, real), module, Fields(names, tuple(held)), defaults, keywords
        )
    inputs, step = m.inputs, function.step
    inputs.observe(step, "code")
    definition = definition_of(m, real)
    inputs.code_steps[definition] = inputs.step(step, "attribute", "__code__")
    cells = [
        inputs.step(inputs.step(step, "attribute", "__closure__"), "item", k)
        for k in range(len(names))
    ]
    held = [
        inputs.slot(inputs.shared(c), "attribute", "cell_contents", n) for c, n in zip(cells, names)
    ]
    namespace = (
        real.__globals__["__name__"]
        if definition.library
        else inputs.shared(inputs.step(step, "attribute", "__globals__"))
    )
    names = tuple(_as_written(name, definition) for name in names)
    return Closure(definition, namespace, Fields(names, tuple(held)), function, Fields((), ()))


def _as_written(name: str, definition: Definition) -> str:
    """A variable's name in the source, where Python has mangled it as private to a class."""
    prefix = f"_{definition.owner.lstrip('_')}"
    is_mangled = definition.owner and name.startswith(f"{prefix}__") and not name.endswith("__")
    return name.removeprefix(prefix) if is_mangled else name


def defaults_of(m: Machine, closure: Closure) -> dict[str, Value]:
    spec = closure.definition.node.args
    defaults, keywords = closure.defaults, closure.keyword_defaults.items()
    if type(defaults) is External:  # they are read only now that a call leaves some out
        inputs, function = m.inputs, defaults.step
        step, by_name = (inputs.step(function, "attribute", f"__{n}defaults__") for n in ("", "kw"))
        count = inputs.observe(step, "length") if inputs.real(step) else inputs.load(step) or 0
        defaults = tuple(Unread(step, "item", k) for k in range(expect(int, count)))
        if spec.kwonlyargs and inputs.real(by_name):
            keywords = {
                _as_written(key, closure.definition): Unread(by_name, "item", key)
                for key in inputs.observe(by_name, "keys")
            }
    names = [p.id for p in (*spec.posonlyargs, *spec.args)]
    return dict(zip(names[::-1], expect(tuple, defaults)[::-1])) | keywords


def bind(m: Machine, closure: Closure, args: Sequence[Value], kwargs: Keywords) -> Keywords:
    """The value of each parameter in a call."""
    spec, name = closure.definition.node.args, closure.definition.name
    positional = [p.id for p in (*spec.posonlyargs, *spec.args)]
    named = [p.id for p in (*spec.args, *spec.kwonlyargs)]
    bound = dict(zip(positional, args))
    extra: Keywords = {}

    def fail(problem: str) -> None:
        if closure.definition.library and not closure.module.startswith("transpile.library"):
            m.refuse(f"this call {problem}, which is not supported.", "Leave that argument out.")
        m.throw(TypeError(f"{name}() {problem}"))

    if spec.vararg:
        bound[spec.vararg.id] = tuple(args[len(positional) :])
    elif len(args) > len(positional):
        fail(f"got {len(args)} positional arguments instead of at most {len(positional)}")
    for key, value in kwargs.items():
        if key in named and key in bound:
            fail(f"got multiple values for argument {key!r}")
        elif key not in named and not spec.kwarg:
            fail(f"got an unexpected keyword argument {key!r}")
        (bound if key in named else extra)[key] = value
    if missing := [p for p in (*positional, *named) if p not in bound]:
        defaults = defaults_of(m, closure)
        for key in missing:
            if key not in defaults:
                fail(f"is missing the required argument {key!r}")
            value = defaults[key]
            bound[key] = (
                m.inputs.child(value.parent, value.kind, value.key, key)
                if type(value) is Unread
                else value
            )
    if spec.kwarg:
        bound[spec.kwarg.id] = m.cell("dict", Fields.of(extra))
    return bound


@dataclass(eq=False)
class Activation:
    closure: Closure
    depth: int  # of the open blocks when it began
    site: Request | None
    transforms: int = 0  # that were being staged when it began
    recursion: control.Recursion | None = None


def enter(m: Machine, closure: Closure, args: Sequence[Value], kwargs: Keywords) -> Value:
    definition = closure.definition
    bound = bind(m, closure, args, kwargs)
    if not definition.library:
        m.functions[definition] = None
    if definition.is_generator:
        return _generator(m, closure, bound)
    if len(m.active) > DEEPEST_CALLS:
        raise RecursionError
    arguments, site = Fields.of(dict(sorted(bound.items()))), Strategy.RECURSION.at(m.site)
    earlier = [
        a
        for a in m.active
        if a.closure.definition is definition and _same_cells(a.closure, closure)
    ]
    for activation in reversed(earlier):
        if activation.recursion is not None and activation.depth < len(m.open):
            if activation.transforms < len(m.transforms):
                m.refuse(
                    f"`{definition.name}` calls its own derivative or batch, to a depth that "
                    "depends on the data.",
                    "Let the plain function recur, and transform it under another name.",
                    final=True,
                )
            return activation.recursion.call(arguments)
    if m.by_sizes and len(earlier) > DEEPEST_BY_SIZES:
        m.refuse(f"`{definition.name}` recurses too deeply to be inlined.", "Write it as a loop.")
    if earlier and not definition.library and earlier[-1].depth < len(m.open) and len(earlier) > 2:
        if m.by_sizes:
            m.refuse(
                f"`{definition.name}` is recursive as the data decides, and writes to an argument "
                "that is not the same object in every call, or changes its form.",
                "Pass the whole array with indices into it, or return the new value.",
            )
        m.request(earlier[0].site)
        raise Retry
    activation = Activation(closure, len(m.open), site, len(m.transforms))
    m.active.append(activation)
    by_sizes = m.by_sizes
    try:
        if site not in m.strategies:
            return _run(m, closure, bound)
        if m.tried(Strategy.BY_SIZES, site.place):
            m.by_sizes = True
            return _run(m, closure, bound)
        activation.recursion = control.Recursion(m, definition.name, arguments)
        try:
            return activation.recursion.define(
                lambda given: _run(m, closure, expect(Fields, m.resolve(given)).items())
            )
        except Refusal as refusal:
            if not refusal.final:
                m.retry(Strategy.BY_SIZES.at(site.place))
            raise
    finally:
        m.by_sizes = by_sizes
        m.active.pop()


def _same_cells(a: Closure, b: Closure) -> bool:
    return all(x is y for x, y in zip(a.cells.values, b.cells.values, strict=True))


def _run(m: Machine, closure: Closure, bound: Keywords, on_yield: Any = None) -> Value:
    definition = closure.definition
    outer = m.frame, m.calls, m.place, m.origin
    caller = m.frame.definition if m.frame else None
    cells = closure.variables()
    for name in sorted(definition.locals):
        cells[name] = m.variable(bound.get(name, UNBOUND), name)
    flags = m.variable(DEAD, "result"), m.variable(False, "done"), m.variable(False, "returned")
    m.frame = frame = Frame(definition, closure.module, cells, *flags, on_yield=on_yield)
    frame.handling = outer[0].handling if outer[0] else None
    m.calls = (*m.calls, m.place)
    tracked = tracking.Tracked(m, closure, bound, caller)
    try:
        if definition.catches_at_yield:
            exceptions.start_generator(m, frame)
        statements.block(m, definition.body)
        result = m.heap[frame.result]
        if result is DEAD:  # no path returns
            raise Thrown(m.origin)
        tracked.returns(result)
        return result
    finally:
        tracked.close()
        m.frame, m.calls, m.place, m.origin = outer


def _generator(m: Machine, closure: Closure, bound: Keywords) -> Stream:
    given = m.variable((closure, Fields.of(bound)))

    def run(body: Any, stop: Cell | None) -> None:
        def on_yield(item: Value) -> Value:
            body(item)
            return False if stop is None else m.heap[stop]

        if sum(a.closure.definition is closure.definition for a in m.active) > 20:
            m.refuse("recursive generators are not supported.", "Collect the items in a list.")
        m.active.append(Activation(closure, sys.maxsize, None))
        try:
            function, arguments = expect(tuple, m.heap[given])
            _run(m, function, arguments.items(), on_yield)
        finally:
            m.active.pop()

    return Stream(run, m.variable(False), None if closure.definition.library else m.site)
