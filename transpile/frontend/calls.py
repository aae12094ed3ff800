"""Calls: of functions with source, of the library functions in `transpile.ops`, and of the rest."""

from __future__ import annotations

import inspect
import types
from collections.abc import Sequence
from typing import Any

import numpy as np

from transpile.frontend import (
    arrays,
    functions,
    instances,
    kept,
    libraries,
    library_calls,
    objects,
    opaque,
    prelude,
    static,
)
from transpile.frontend.machine import Machine, Refusal
from transpile.frontend.values import (
    Cell,
    Closure,
    Compound,
    External,
    Intrinsic,
    Keywords,
    Lazy,
    Partial,
    Record,
    Value,
    is_array,
    is_cell,
    is_constant,
)
from transpile.ir import Op, Operand, Var

DEEPEST = 200  # calls inside calls


def call(
    m: Machine, function: Value, args: Sequence[Value], kwargs: Keywords | None = None
) -> Value:
    function, kwargs = m.resolve(function), kwargs or {}
    kind = type(function)
    if kind is Closure:
        return _read_or_keep(m, function, function, args, kwargs)
    if kind is Partial:
        return call(
            m, function.function, [*function.args, *args], function.keywords.items() | kwargs
        )
    if kind is Intrinsic:
        return call_intrinsic(m, function.run, args, kwargs)
    if kind is Op:
        return arrays.apply(m, function, *args, **kwargs)
    if kind is External:
        return _external(m, function, args, kwargs)
    if kind is Lazy and function.kind == "method":
        return library_calls.call_method(m, function, [m.resolve(a) for a in args], kwargs)
    if is_cell(function, "object"):
        return call(m, objects.get(m, function, "__call__"), args, kwargs)
    if hasattr(function, "call") and (isinstance(function, Compound) or hasattr(kind, "__built_in__")):
        return function.call(m, args, kwargs)
    if (
        is_array(function)
        or kind in (Cell, tuple, Record)
        or (is_constant(function) and not callable(function))
    ):
        m.throw(TypeError(f"{opaque.describe(m, function)} is not callable"))
    if kind is Var:
        return kept.keep(m, function, args, kwargs)
    return library_calls.call_function(m, function, args, kwargs)


def call_intrinsic(m: Machine, run: Any, args: Sequence[Value], kwargs: Keywords) -> Value:
    try:
        return run(m, *args, **kwargs)
    except TypeError as error:
        if error.__traceback__ is None or error.__traceback__.tb_next is not None:
            raise
        m.refuse(
            f"these arguments are not supported here ({error}).", "Leave out the unusual ones."
        )


def fold(m: Machine, function: Any, args: Any, kwargs: Any = None, raw: bool = False) -> Value:
    """Call a pure function now. What it raises, the plain function would."""
    try:
        result = function(*args, **(kwargs or {}))
    except Exception as error:
        m.throw(error)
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
    if is_cell(function, "object"):
        return signature(m, objects.get(m, function, "__call__"))
    if isinstance(function, Compound) and hasattr(function, "signature"):
        return function.signature(m)
    P = inspect.Parameter
    if type(function) is Partial:
        inner = list(signature(m, function.function).parameters.values())
        filled = [p for p in inner[: len(function.args)] if p.kind <= P.POSITIONAL_OR_KEYWORD]
        return inspect.Signature([p for p in inner if p not in filled])
    if type(function) is Closure:
        if function.wrapped is not None:
            return signature(m, function.wrapped)
        spec = function.definition.node.args
        groups = spec.posonlyargs, spec.args, [spec.vararg], spec.kwonlyargs, [spec.kwarg]
        return inspect.Signature(
            [P(p.id, k) for k, group in zip(type(P.KEYWORD_ONLY), groups) for p in group if p]
        )
    try:
        return inspect.signature(objects.real_of(function))
    except (TypeError, ValueError):
        return inspect.Signature([P("args", P.VAR_POSITIONAL), P("kwargs", P.VAR_KEYWORD)])


def _read_or_keep(
    m: Machine, function: Value, closure: Value, args: Any, kwargs: Keywords
) -> Value:
    """Inline a function of the user's; or, if it cannot be read, call it as it is."""
    rollback = m.checkpoint()
    try:
        return functions.enter(
            m,
            closure if type(closure) is Closure else functions.closure_of(m, closure),
            args,
            kwargs,
        )
    except Refusal as refusal:
        library = type(closure) is Closure and closure.definition.library
        if library or m.inputs is None or refusal.final:
            raise
        rollback()
        try:
            return kept.keep(m, function, args, kwargs, refusal.problems)
        except Refusal:
            raise refusal from None


def _external(m: Machine, function: External, args: Any, kwargs: Keywords) -> Value:
    real = function.real
    if instances.is_generated(real):
        return instances.generated_method(m, function, *args, **kwargs)
    if isinstance(real, types.FunctionType) and libraries.package_of(real) not in libraries.FOREIGN:
        return _read_or_keep(m, function, function, args, kwargs)
    if isinstance(real, type):
        if issubclass(real, BaseException):
            return instances.make_exception(m, function, args, kwargs)
        if instances.can_instantiate(real):
            return instances.instantiate(m, function, args, kwargs)
    if (method := objects.library_method(m, function, "__call__")) is not None:
        return call(m, method, args, kwargs)
    if type(real) is np.vectorize and real.signature is None and not real.excluded:
        inner = m.inputs.child(function.step, "attribute", "pyfunc")
        return call(m, prelude.vectorized, [inner, *args], kwargs)
    return kept.keep(m, function, args, kwargs)
