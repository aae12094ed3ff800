"""Calls: of functions with source, of the library functions in `transpile.ops`, and of the rest."""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from transpile.errors import Problem
from transpile.frontend import prelude
from transpile.frontend.calling import (
    defined,
    exported,
    functions,
    library_calls,
    memoised,
    reading,
)
from transpile.frontend.classes import array_classes, instances, objects, special_methods
from transpile.frontend.model import arrays, dicts, static, strings
from transpile.frontend.outside import opaque, tables, unknown_calls
from transpile.frontend.state import libraries
from transpile.frontend.state.machine import Machine, Refusal
from transpile.frontend.state.strategies import Strategy
from transpile.frontend.state.values import (
    Cell,
    Closure,
    Compound,
    External,
    Intrinsic,
    Keywords,
    Partial,
    Record,
    Value,
    is_array,
    is_cell,
    is_constant,
    is_lazy,
)
from transpile.frontend.syntax import contexts
from transpile.ir import Op, Operand, Var
from transpile.wrapping import signature_of

BEARTYPED = "__beartype_wrapper"
PLACEHOLDER = getattr(functools, "Placeholder", object())  # new in Python 3.14
SINGLE_DISPATCH = functools.singledispatch(len).__code__  # type: ignore[attr-defined]


def call(
    m: Machine, function: Value, args: Sequence[Value], kwargs: Keywords | None = None
) -> Value:
    function, kwargs = m.resolve(function), kwargs or {}
    kind = type(function)
    if (substitute := defined.find(m, function)) is not None:
        position, bound = substitute
        return defined.call(m, position, [*bound, *args], kwargs)
    if type(function) is Closure:
        return _read_or_keep(m, function, args, kwargs)
    if type(function) is Partial:
        if type(function.function) is Intrinsic:  # such as a method of one of two lists
            function = replace(function, args=tuple(map(m.resolve, function.args)))
        given = _with_bound(m, function, args)
        try:
            return call(m, function.function, given, function.keywords.items() | kwargs)
        except Refusal:
            if given and dicts.is_table(given[0]):  # a real dict holds anything
                m.resorts.append(Strategy.ESCAPE.at(given[0].site))
            raise
    if type(function) is Intrinsic:
        return call_intrinsic(m, function.run, args, kwargs)
    if type(function) is Op:
        return arrays.apply(m, function, *args, **kwargs)
    if type(function) is External:
        return _external(m, function, args, kwargs)
    if is_lazy(function, "method"):
        return library_calls.call_method(m, function, [m.resolve(a) for a in args], kwargs)
    if is_cell(function, "object") or special_methods.overrides(m, function, "call"):
        return call(m, objects.get(m, function, "__call__"), args, kwargs)
    if hasattr(function, "call") and (
        isinstance(function, Compound) or hasattr(kind, "__built_in__")
    ):
        return function.call(m, args, kwargs)
    if (
        is_array(function)
        or kind in (Cell, tuple, Record)
        or (is_constant(function) and not callable(function))
    ):
        m.throw(TypeError(f"{opaque.describe(m, function)} is not callable"))
    if kind is Var:
        if (method := objects.library_method(m, function, "__call__")) is not None:
            return call(m, method, args, kwargs)
        return unknown_calls.keep(m, function, args, kwargs)
    if (found := array_classes.call_function(m, function, args, kwargs)) is not objects.MISSING:
        return found
    return library_calls.call_function(m, function, args, kwargs)


def _is_placeholder(value: Value) -> bool:
    return (value.real if type(value) is External else value) is PLACEHOLDER


def _with_bound(m: Machine, function: Partial, args: Sequence[Value]) -> list[Value]:
    """The positional arguments of a call. The first fill the partial's placeholders."""
    if sum(map(_is_placeholder, function.args)) > len(args):
        m.throw(TypeError("missing positional arguments in 'partial' call"))
    rest = iter(args)
    return [*(next(rest) if _is_placeholder(bound) else bound for bound in function.args), *rest]


def call_intrinsic(m: Machine, run: Any, args: Sequence[Value], kwargs: Keywords) -> Value:
    try:
        return run(m, *args, **kwargs)
    except TypeError as error:
        if error.__traceback__ is None or error.__traceback__.tb_next is not None:
            raise
        m.refuse(
            f"these arguments are not supported here ({error}).", "Leave out the unusual ones."
        )


def fold(m: Machine, function: Any, args: Any, kwargs: Any = None, raw: bool = False) -> Any:
    """Call a pure function now. What it raises, the plain function would."""
    try:
        result = function(*args, **(kwargs or {}))
    except Exception as error:
        m.throw(error)
    if isinstance(result, Iterator) and not raw:  # it has a position, and so is no constant
        return call(m, iter, [fold(m, tuple, [result])])
    if m.reads_program and m.inputs.texts:
        strings.note_folding(m, (getattr(function, "__self__", None), *args), result)
    return result if raw else static.adopt(m, result)


def inline(m: Machine, function: Any, /, *args: Operand, **kwargs: Operand) -> Any:
    """Write a rule, given and giving operands."""
    values = [from_operand(m, arg) for arg in args]
    keywords = {key: from_operand(m, value) for key, value in kwargs.items()}
    return arrays.to_operand(m, call(m, function, values, keywords))


def from_operand(m: Machine, operand: Operand) -> Value:
    if type(operand) is tuple:
        return tuple(from_operand(m, part) for part in operand)
    if type(operand) is list:
        return m.cell("list", tuple(from_operand(m, part) for part in operand))
    return arrays.wrap(m, operand, arrays.DENSE)


def default_of(m: Machine, function: Value, name: str) -> Value:
    """The default of a parameter, or `None`."""
    while type(function) is not Closure and not isinstance(
        objects.real_of(function), types.FunctionType
    ):
        if type(function) is Partial and name in function.keywords.keys:
            return function.keywords.items()[name]
        function = getattr(function, "function", None)
        if function is None:
            return None
    return m.force(
        functions.defaults_of(
            m, function if type(function) is Closure else functions.closure_of(m, function)
        ).get(name)
    )


def signature(m: Machine, function: Value) -> inspect.Signature:
    """What `inspect.signature` would give, with the defaults left out."""
    if type(function) is External and isinstance(function.real, types.FunctionType):
        m.inputs.observe(function.step, "code")
        if m.inputs.observe(function.step, "has attribute", "__wrapped__"):
            return signature(m, m.inputs.child(function.step, "attribute", "__wrapped__"))
    if type(function) is External and type(function.real) is memoised.MEMOISED:
        return signature(m, m.inputs.child(function.step, "attribute", "__wrapped__"))
    if is_cell(function, "object"):
        return signature(m, objects.get(m, function, "__call__"))
    if isinstance(function, Compound) and hasattr(function, "signature"):
        return function.signature(m)
    P = inspect.Parameter
    if type(function) is Partial:
        inner = list(signature(m, function.function).parameters.values())
        filled = [
            p
            for p, bound in zip(inner, function.args)
            if p.kind <= P.POSITIONAL_OR_KEYWORD and not _is_placeholder(bound)
        ]
        return inspect.Signature([p for p in inner if p not in filled])
    if type(function) is Closure:
        if function.wrapped is not None:
            return signature(m, function.wrapped)
        spec = function.definition.node.args
        groups = spec.posonlyargs, spec.args, [spec.vararg], spec.kwonlyargs, [spec.kwarg]
        kinds = (
            P.POSITIONAL_ONLY,
            P.POSITIONAL_OR_KEYWORD,
            P.VAR_POSITIONAL,
            P.KEYWORD_ONLY,
            P.VAR_KEYWORD,
        )
        return inspect.Signature(
            [P(p.id, k) for k, group in zip(kinds, groups) for p in group if p]
        )
    try:
        return signature_of(objects.real_of(function))
    except (TypeError, ValueError):
        return inspect.Signature([P("args", P.VAR_POSITIONAL), P("kwargs", P.VAR_KEYWORD)])


def read_library(m: Machine, function: object, args: Any, kwargs: Keywords) -> Value:
    """A call of a library's function, by its own source."""
    if (readable := reading.external(m, function)) is None:
        return unknown_calls.keep(m, function, args, kwargs)
    return _read_or_keep(m, readable, args, kwargs, function)


def _read_or_keep(
    m: Machine, function: Value, args: Any, kwargs: Keywords, public: Value = None
) -> Value:
    """Inline a function of the user's; or, if it cannot be read, call it as it is."""
    if type(function) is Closure and function.definition.library:
        return functions.enter(m, function, args, kwargs)
    if m.tried(Strategy.GENERATOR, m.site):
        return unknown_calls.keep(m, function, args, kwargs, _stepped(m, function))
    rollback, resorts, start, writes = m.checkpoint(), len(m.resorts), m.moment(), len(m.writes)
    try:
        closure = function if type(function) is Closure else functions.closure_of(m, function)
        return functions.enter(m, closure, args, kwargs)
    except Refusal as refusal:
        if not m.reads_program or refusal.final or m.by_sizes:
            raise
        for site in reversed(m.resorts[resorts:]):
            if m.loop_began and site not in m.strategies:
                raise  # unrolling the loop around this call may be enough
            m.retry(site)
        rollback()
        m.refused_early |= any(r.strategy is not Strategy.ALL_LIVE for r in m.strategies.requested)
        if any(w.cell.born < start and _holds_data(m, w.cell) for w in m.writes[writes:]):
            raise  # as written, it would change a copy
        try:
            return unknown_calls.keep(m, public or function, args, kwargs, refusal.problems)
        except Refusal:
            raise refusal from None


def _holds_data(m: Machine, cell: Cell) -> bool:
    content = m.heap[cell]
    return cell.kind == "array" and type(content) is Var and not content.fixed


def _stepped(m: Machine, function: Value) -> tuple[Problem, ...]:
    reason = f"the generator {opaque.describe(m, function)} is not run by one loop from its start."
    return (Problem(m.origin, reason, "Loop over it once, or have it return a list."),)


def _is_readable(function: types.FunctionType) -> bool:
    return not libraries.is_library(function) or libraries.package_of(function) in libraries.OURS


def _implementation(m: Machine, function: External, cls: type) -> Value:
    """What a function under `functools.singledispatch` runs for this class."""
    table = m.inputs.step(function.step, "attribute", "registry")
    m.inputs.observe(table, "keys")
    position = list(function.real.registry.values()).index(function.real.dispatch(cls))
    return m.inputs.child(m.inputs.step(table, "values"), "item", position)


def _external(m: Machine, function: External, args: Any, kwargs: Keywords) -> Value:
    real = function.real
    if type(real) is memoised.MEMOISED:
        return memoised.call(m, function, args, kwargs)
    if getattr(real, "__code__", None) is contexts.CONTEXT_MANAGER:
        inner = m.inputs.child(function.step, "attribute", "__wrapped__")
        if type(inner) is External and not m.tried(Strategy.GENERATOR, m.site):
            return contexts.from_generator(m, inner, *args, **kwargs)
    if getattr(real, "__code__", None) is SINGLE_DISPATCH and args:
        if (cls := objects.class_of(m, m.resolve(args[0]))) is not None:
            return call(m, _implementation(m, function, objects.real_of(cls)), args, kwargs)
    if instances.is_enum(function) and len(args) == 1 and is_constant(args[0]):
        name = fold(m, real, args).name
        if name in real.__members__:
            return objects.get(m, function, name)
        if (step := tables.constant_call(m, function, args, kwargs)) is not None:
            return m.inputs.load(step)  # a union of flags
    if instances.is_generated(real):
        return instances.generated_method(m, function, *args, **kwargs)
    if isinstance(real, types.FunctionType) and _is_readable(real):
        if hasattr(real, BEARTYPED):  # its wrapper only checks types, and has no source
            m.inputs.observe(function.step, "has attribute", BEARTYPED)
            return call(m, m.inputs.child(function.step, "attribute", "__wrapped__"), args, kwargs)
        if op := exported.op_copied_by(m.inputs, function.step):
            return arrays.apply(m, op, *args, **kwargs)
        return _read_or_keep(m, function, args, kwargs)
    if reading.is_wanted(m, real, args):
        return _read_or_keep(m, function, args, kwargs)
    if isinstance(real, type):
        if issubclass(real, BaseException):
            return instances.make_exception(m, function, args, kwargs)
        if instances.can_instantiate(real) or reading.is_opened(m, real):
            return instances.instantiate(m, function, args, kwargs)
    if (method := objects.library_method(m, function, "__call__")) is not None:
        return call(m, method, args, kwargs)
    if type(real) is np.vectorize and real.signature is None and not real.excluded:
        parts = [m.inputs.child(function.step, "attribute", name) for name in ("otypes", "pyfunc")]
        return call(m, prelude.vectorized_as, [*parts, *args], kwargs)
    return unknown_calls.keep(m, function, args, kwargs)
