"""`inspect`, with which decorators check and rename the arguments that they pass on."""

from __future__ import annotations

import inspect
import types
from collections.abc import Callable
from typing import Any

from transpile.frontend import prelude
from transpile.frontend.calling import calls, functions
from transpile.frontend.classes import instances, objects
from transpile.frontend.model import dicts, static
from transpile.frontend.state.intrinsics import INTRINSICS, intrinsic
from transpile.frontend.state.machine import Machine
from transpile.frontend.state.values import (
    Cell,
    Closure,
    External,
    Partial,
    Record,
    Value,
    is_array,
    is_cell,
    is_constant,
)
from transpile.ir import expect


def _source_of(m: Machine, function: Value) -> tuple[Closure, int]:
    """The function whose parameters `inspect` reports, and how many of them are bound already."""
    function = m.resolve(function)
    if type(function) is Partial and len(function.args) == 1 and not function.keywords.keys:
        inner, bound = _source_of(m, function.function)
        return inner, bound + 1
    if type(function) is Closure:
        return (function, 0) if function.wrapped is None else _source_of(m, function.wrapped)
    if type(function) is External and isinstance(function.real, types.FunctionType):
        if not m.inputs.observe(function.step, "has attribute", "__signature__"):
            if m.inputs.observe(function.step, "has attribute", "__wrapped__"):
                return _source_of(m, m.inputs.child(function.step, "attribute", "__wrapped__"))
            return functions.closure_of(m, function), 0
    m.refuse("the signature of this object is not known here.", "Look it up outside the function.")


@intrinsic(inspect.signature)
def _signature(m: Machine, function: Value) -> Value:
    if is_constant(function):  # a library's
        signature, bound = calls.fold(m, inspect.signature, [function], raw=True), 0
        defaults = {name: static.adopt(m, p.default) for name, p in signature.parameters.items()}
    else:
        closure, bound = _source_of(m, function)
        signature, defaults = calls.signature(m, closure), functions.defaults_of(m, closure)
    parameters: dict[str, Value] = {}
    for name, parameter in list(signature.parameters.items())[bound:]:
        default = m.force(defaults.get(name, parameter.empty))
        parts = [name, parameter.kind, default]
        parameters[name] = instances.instantiate(m, prelude.Parameter, parts, {})
    return instances.instantiate(m, prelude.Signature, [dicts.new(m, parameters)], {})


@intrinsic(inspect.getfullargspec)
def _full_argspec(m: Machine, function: Value) -> Value:
    """Unlike `signature`, this lists a bound `self`, and does not look through a wrapper."""
    function = m.resolve(function)
    if is_constant(function):  # a library's
        spec = calls.fold(m, inspect.getfullargspec, [function], raw=True)
        return Record(inspect.FullArgSpec, tuple(static.adopt(m, field) for field in spec))
    is_bound = type(function) is Partial and len(function.args) == 1 and not function.keywords.keys
    inner = m.resolve(expect(Partial, function).function) if is_bound else function
    if type(inner) is Partial or objects.find(m, inner, "__wrapped__") is not objects.MISSING:
        m.refuse("the signature of this object is not known here.", "Look it up outside.")
    closure, P = _source_of(m, inner)[0], inspect.Parameter
    kinds = {name: p.kind for name, p in calls.signature(m, closure).parameters.items()}
    defaults = {name: m.force(v) for name, v in functions.defaults_of(m, closure).items()}
    positional = [name for name, kind in kinds.items() if kind <= P.POSITIONAL_OR_KEYWORD]
    named = [name for name, kind in kinds.items() if kind is P.KEYWORD_ONLY]
    starred = {kind: name for name, kind in kinds.items()}
    named_defaults = {name: defaults[name] for name in named if name in defaults}
    annotations = instances.instantiate(m, prelude.signatures.Annotations, [], {})
    fields = (
        static.adopt(m, positional),
        starred.get(P.VAR_POSITIONAL),
        starred.get(P.VAR_KEYWORD),
        tuple(defaults[name] for name in positional if name in defaults) or None,
        static.adopt(m, named),
        dicts.new(m, named_defaults) if named_defaults else None,
        annotations,
    )
    return Record(inspect.FullArgSpec, fields)


@intrinsic(prelude.bound_arguments)
def _bound_arguments(
    m: Machine, kinds: tuple[Any, ...], partial: bool, /, *args: Value, **kwargs: Value
) -> Value:
    P = inspect.Parameter
    parameters = [P(name, kind, default=None if has else P.empty) for name, kind, has in kinds]
    signature = inspect.Signature(parameters)
    bind = signature.bind_partial if partial else signature.bind
    found = calls.fold(m, bind, args, kwargs, raw=True).arguments
    return dicts.new(m, {k: dicts.new(m, v) if type(v) is dict else v for k, v in found.items()})


def _by_class(test: Callable[[object], bool], cls: type) -> Callable[[Machine, Value], Value]:
    def run(m: Machine, x: Value) -> Value:
        if type(x) is Partial and cls is types.MethodType:
            m.refuse("a bound method is not told from a partial here.", "Do without this test.")
        return test(x) if is_constant(x) else calls.call(m, isinstance, [x, cls])

    return run


CLASS_TESTS: dict[Callable[[object], bool], type] = {
    inspect.isclass: type,
    inspect.isfunction: types.FunctionType,
    inspect.ismethod: types.MethodType,
    inspect.ismodule: types.ModuleType,
}
INTRINSICS.update({test: _by_class(test, cls) for test, cls in CLASS_TESTS.items()})


@intrinsic(inspect.getattr_static)
def _getattr_static(m: Machine, obj: Value, attr: Value, default: Value = prelude.NOTHING) -> Value:
    """This is used to ask whether an attribute exists, and is supported where it does not."""
    name, cls = static.static(m, attr), objects.class_of(m, obj)
    is_plain = is_array(obj) or type(obj) in (tuple, str, type(None)) or type(obj) is Cell
    if cls is None or not is_plain or objects.has_member(m, cls, name):
        m.refuse("this attribute cannot be looked up statically here.", "Use `getattr`.")
    if is_cell(obj, "object") and name in m.fields(obj).keys:
        return objects.get(m, obj, name)
    if default is prelude.NOTHING:
        m.throw(AttributeError(name))
    return default
