"""Calls: of functions with source, of the library functions in `transpile.ops`, and of the rest."""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import Sequence
from typing import Any

import numpy as np

from transpile.errors import Problem
from transpile.frontend import (
    arrays,
    contexts,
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
    is_number,
)
from transpile.ir import Block, Op, Operand, Var
from transpile.ir.control import RAISE, RECURSIVE

MEMOISED = type(functools.cache(len))
DEEPEST = 200  # calls inside calls


def call(
    m: Machine, function: Value, args: Sequence[Value], kwargs: Keywords | None = None
) -> Value:
    function, kwargs = m.resolve(function), kwargs or {}
    kind = type(function)
    if kind is Closure:
        return _read_or_keep(m, function, args, kwargs)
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
    if type(objects.real_of(function)) is MEMOISED:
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
        return inspect.signature(objects.real_of(function))
    except (TypeError, ValueError):
        return inspect.Signature([P("args", P.VAR_POSITIONAL), P("kwargs", P.VAR_KEYWORD)])


def _read_or_keep(m: Machine, function: Value, args: Any, kwargs: Keywords) -> Value:
    """Inline a function of the user's; or, if it cannot be read, call it as it is."""
    if type(function) is Closure and function.definition.library:
        return functions.enter(m, function, args, kwargs)
    if m.tried("generator", m.site):
        return kept.keep(m, function, args, kwargs, _stepped(m, function))
    rollback, resorts, start, writes = m.checkpoint(), len(m.resorts), m.moment(), len(m.writes)
    try:
        closure = function if type(function) is Closure else functions.closure_of(m, function)
        return functions.enter(m, closure, args, kwargs)
    except Refusal as refusal:
        if m.inputs is None or refusal.final or m.by_sizes:
            raise
        for site in reversed(m.resorts[resorts:]):
            if m.loop_began and not m.strategies[site]:
                raise  # unrolling the loop around this call may be enough
            m.retry(site)
        rollback()
        if any(cell.born < start and _holds_data(m, cell) for cell, _ in m.writes[writes:]):
            raise  # as written, it would change a copy
        try:
            return kept.keep(m, function, args, kwargs, refusal.problems)
        except Refusal:
            raise refusal from None


def _holds_data(m: Machine, cell: Cell) -> bool:
    content = m.heap[cell]
    return cell.kind == "array" and type(content) is Var and not content.fixed


def _stepped(m: Machine, function: Value) -> tuple[Problem, ...]:
    reason = f"the generator {opaque.describe(m, function)} is not run by one loop from its start."
    return (Problem(m.origin, reason, "Loop over it once, or have it return a list."),)


def _memoised(m: Machine, function: External, args: Any, kwargs: Keywords) -> Value:
    """A function under `functools.cache` is read like any other, unless its memory shows."""
    rollback, count = m.checkpoint(), len(m.nodes)
    inner = m.inputs.child(function.step, "attribute", "__wrapped__")
    result = remembered(m, inner, *args, **kwargs)
    nodes = [n for node in m.nodes[count:] for n in Block((), (node,), ()).walk()]
    shows = any(n.op is RECURSIVE or (n.op.effect and n.op is not RAISE) for n in nodes)
    if shows and all(v.fixed for v in Block((), tuple(m.nodes[count:]), ()).free):
        rollback()
        return kept.keep(m, function, args, kwargs)
    return result


def remembered(m: Machine, function: Value, /, *args: Value, **kwargs: Value) -> Value:
    """A call of a memoised function. With constant arguments, a number is computed only once."""
    if kwargs or not is_constant(args):
        return call(m, function, args, kwargs)
    key = function, repr(args)
    if key in m.memos:
        result, nodes, count, last = m.memos[key]
        in_sight = any(nodes is block for block in (*m.open, m.nodes))
        if in_sight and nodes[count - 1 : count] == last:
            return result
    result = call(m, function, args)
    if is_number(result):
        m.memos[key] = result, m.nodes, len(m.nodes), m.nodes[-1:]
    return result


def _is_readable(function: types.FunctionType) -> bool:
    return not libraries.is_library(function) or libraries.package_of(function) in libraries.OURS


def _external(m: Machine, function: External, args: Any, kwargs: Keywords) -> Value:
    real = function.real
    if type(real) is MEMOISED:
        return _memoised(m, function, args, kwargs)
    if getattr(real, "__code__", None) is contexts.CONTEXT_MANAGER:
        inner = m.inputs.child(function.step, "attribute", "__wrapped__")
        if type(inner) is External and not m.tried("generator", m.site):
            return contexts.from_generator(m, inner, *args, **kwargs)
    if instances.is_enum(function) and len(args) == 1 and is_constant(args[0]):
        return objects.get(m, function, fold(m, real, args).name)
    if instances.is_generated(real):
        return instances.generated_method(m, function, *args, **kwargs)
    if isinstance(real, types.FunctionType) and _is_readable(real):
        return _read_or_keep(m, function, args, kwargs)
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
