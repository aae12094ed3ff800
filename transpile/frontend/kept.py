"""Calls that stay as they are written, and what they may do to their arguments."""

from __future__ import annotations

import io
import operator
import random
import types
from collections.abc import Sequence
from typing import Any

import numpy as np

import transpile_runtime as rt
from transpile.errors import Problem
from transpile.frontend import (
    arrays,
    libraries,
    objects,
    opaque,
    sparse,
    static,
)
from transpile.frontend.machine import Machine
from transpile.frontend.values import (
    Cell,
    Choice,
    Closure,
    External,
    Lazy,
    Record,
    Ref,
    Value,
    decompose,
    is_array,
    is_constant,
    is_lazy,
)
from transpile.ir import Array, Op, Opaque, Operand, Type, Var, variables
from transpile.ir.types import ANY_ARRAY, OBJECT, type_of_constant
from transpile.ops import python, registry
from transpile.ops.sampling import is_known, sample

# Their dtype depends on the values of their arguments.
VALUE_TYPED = frozenset("roots eig eigvals real_if_close poly sqrtm logm min_scalar_type".split())


def _runs_user_code(value: Value) -> bool:
    if type(value) is External:
        return isinstance(value.real, types.FunctionType | type | types.ModuleType)
    if type(value) is Closure or type(value) is Cell and value.kind == "object":
        return not objects.is_stand_in(value)
    if type(value) is Choice:
        return _runs_user_code((value.first, value.second))
    parts = decompose(value)
    return parts is not None and any(map(_runs_user_code, parts[1]))


def _no_derivative(m: Machine, function: Value) -> tuple[Problem, ...]:
    reason = (
        registry.REFUSED.get(function) if is_constant(function) and callable(function) else None
    )
    name = opaque.describe(m, function)
    return (
        Problem(
            m.origin,
            f"{name} has no derivative{f' ({reason.rstrip(chr(46))})' if reason else ''}.",
            "Give it one with tp.custom_jvp, or write tp.stop_gradient on its argument if that "
            "should count as a constant.",
        ),
    )


def keep(
    m: Machine,
    function: Value,
    args: Sequence[Value],
    kwargs: dict[str, Value],
    refusal: tuple[Problem, ...] | None = None,
) -> Value:
    """A call that stays as it is written. It is refused later if a derivative must pass through."""
    refusal = refusal or _no_derivative(m, function)
    owner, name = function.parts if is_lazy(function, "method") else (None, "")
    real = function if owner is None else _unbound(m, owner, name)
    if name == "setdiag" or (name == "at" and args):
        sparse.before_write(m, function if name == "setdiag" else args[0], args)
    library = is_constant(real) and real is not None
    user_code = _runs_user_code((function, *args, *kwargs.values()))
    seen: dict[Any, Operand] = {}
    callee, operands = opaque.reify(m, function, seen), [opaque.reify(m, arg, seen) for arg in args]
    keywords = {key: opaque.reify(m, value, seen) for key, value in kwargs.items()}

    def emit(op: Op, kind: Any) -> Any:
        return opaque.call(m, op, callee, operands, kind, keywords, refusal)

    if library and libraries.is_sink(real) and not _is_readable(kwargs.get("file")):
        return emit(python.SINK, None if real is print else OBJECT)
    if (
        library
        and not user_code
        and libraries.is_random(real)
        and not (getattr(real, "__name__", "") == "shuffle" or "out" in kwargs)
    ):
        remedy = "Draw with fixed parameters, then scale and shift: mu + sigma * rng.normal()."
        refusal = (Problem(m.origin, "a random draw has no derivative.", remedy),)
        return _typed(m, emit, python.EFFECT, _scratch(real), operands, keywords, {})
    if library and not user_code and libraries.is_pure(real, kwargs):
        op = python.CONSTANT_CALL if real in registry.CONSTANTS else python.CALL
        given = (
            operands
            if owner is None or not is_array(owner)
            else [opaque.reify(m, owner), *operands]
        )
        return _typed(m, emit, op, real, given, keywords, seen)
    if library and getattr(real, "__objclass__", None) in (list, dict, set):
        operands[:] = [opaque.stored(m, arg) for arg in args]
        return emit(python.UNKNOWN, OBJECT)
    if user_code:
        m.retry("unknown code")
    return _unknown(m, callee, operands, keywords, seen, refusal)


def declared(
    m: Machine, constant: bool, function: Value, results: Value, /, *args: Value, **kwargs: Value
) -> Value:
    """A call that a definition keeps as written, with the types that it says the results have."""
    function = Lazy("method", function) if type(function) is tuple else function
    op, refusal = python.CONSTANT_CALL if constant else python.CALL, _no_derivative(m, function)
    operands = [opaque.reify(m, arg) for arg in args]
    keywords = {key: opaque.reify(m, value) for key, value in kwargs.items()}
    wanted = static.static(m, results)
    if isinstance(wanted, type):
        return opaque.call(m, op, function, operands, Opaque(wanted), keywords, refusal)
    several = isinstance(wanted, list)
    kinds = tuple(Array(np.dtype(d), rank) for d, rank in (wanted if several else [wanted]))
    made = opaque.call(m, op, function, operands, kinds, keywords, refusal)
    values = tuple(arrays.wrap(m, v) for v in made)
    return values if several else values[0]


def typed(
    m: Machine, op: Op, function: Value, args: Any, kwargs: dict[str, Value], kind: Type
) -> Value:
    """A call of a library that only reads its arguments, and whose result has this type."""
    seen: dict[Any, Operand] = {}
    operands = [opaque.reify(m, arg, seen) for arg in args]
    keywords = {key: opaque.reify(m, value, seen) for key, value in kwargs.items()}
    made = opaque.call(m, op, function, operands, kind, keywords)
    if not isinstance(kind, Array):
        return _held(m, made, seen)
    if is_known(kind):
        made = opaque.call(m, python.CALL, rt.expect, [made, kind.dtype, kind.rank], kind)
    return arrays.wrap(m, made)


def _is_readable(file: Value) -> bool:
    """Whether the program might read back what is printed there."""
    return file is not None and not isinstance(objects.real_of(file), io.TextIOWrapper)


def _unbound(m: Machine, owner: Value, name: str) -> Any:
    """The library function behind a method, if the owner's class is known."""
    if is_array(owner):
        return getattr(np.ndarray, name, None)
    cls = (
        type(owner.real)
        if type(owner) is External
        else getattr(getattr(owner, "type", None), "cls", None)
    )
    if cls is None or not libraries.is_library(cls):
        return None
    if cls in (np.random.Generator, np.random.RandomState, random.Random):
        return getattr(
            np.random.default_rng(0) if cls is np.random.Generator else cls(0), name, None
        )
    return getattr("" if cls is str else cls, name, None)


def _scratch(function: Any) -> Any:
    """The same draw from a generator that is not the user's."""
    owner = getattr(function, "__self__", None)
    if isinstance(owner, np.random.RandomState | random.Random):
        return getattr(type(owner)(0), function.__name__)
    return function if function.__name__ not in ("seed", "set_state") else lambda *args: None


def _typed(m: Machine, emit: Any, op: Op, real: Any, args: Any, kwargs: Any, seen: Any) -> Value:
    """A call of a library function, with the types that it gives on stand-ins."""
    parts = (args, kwargs)
    if real is np.random.default_rng:
        return emit(python.EFFECT, Opaque(np.random.Generator))
    try:
        if not all(is_known(v.type) for v in variables(parts)):
            raise TypeError
        out = sample(real, *_resolve_names(parts))
    except Exception:
        textual = real in (str, repr, format) or isinstance(getattr(real, "__self__", None), str)
        if real is str or textual and real.__name__ in ("repr", "format", "join"):
            return emit(op, Opaque(str))
        return _held(m, emit(python.EFFECT if op is not python.CONSTANT_CALL else op, OBJECT), seen)
    several = isinstance(out, tuple) and all(isinstance(type_of_constant(x), Array) for x in out)
    kinds: list[Type] = [type_of_constant(x) for x in (out if several else [out])]
    if not all(isinstance(kind, Array) for kind in kinds):
        made = emit(op if isinstance(out, str | bytes) else python.EFFECT, kinds[0])
        return _held(m, made, {} if isinstance(out, str | bytes) else seen)
    name, module = getattr(real, "__name__", ""), str(getattr(real, "__module__", ""))
    if name in VALUE_TYPED or "scimath" in module or name == "squeeze":
        kinds = [ANY_ARRAY if name == "squeeze" else Array(None, k.rank) for k in kinds]  # type: ignore[union-attr]
    if several and len(kinds) == 1:  # a node with one result is not unpacked
        results = [opaque.call(m, op, operator.getitem, [emit(op, OBJECT), 0], kinds[0])]
    else:
        results = emit(op, tuple(kinds)) if several else [emit(op, kinds[0])]
    if op is python.CALL and libraries.package_of(real) == "scipy":
        results = [
            opaque.call(
                m,
                op,
                rt.expect,
                [v, v.type.dtype, v.type.rank],
                v.type,
                refusal=m.nodes[-1].refusal,
            )
            if is_known(v.type)
            else v
            for v in results
        ]
    values = tuple(arrays.wrap(m, v) for v in results)
    for value, x in zip(values, out if several else [out], strict=True):
        if type(value) is Ref and op is python.CALL and getattr(x, "base", None) is not None:
            for key in seen:  # it may be a view
                m.heap.link_all(value.cell, getattr(key, "cell", key), None)
    if not several:
        return values[0]
    return Record(type(out), values) if hasattr(out, "_fields") else values


def _resolve_names(operand: Any) -> Any:
    if type(operand) is python.Named:
        module = libraries.import_module(operand.module, None)
        return operator.attrgetter(operand.path)(module) if operand.path else module
    if type(operand) in (tuple, list):
        return type(operand)(map(_resolve_names, operand))
    return {k: _resolve_names(v) for k, v in operand.items()} if type(operand) is dict else operand


def _held(m: Machine, result: Var, seen: dict[Any, Operand]) -> Var:
    """A library's object, which may keep the arrays that it was made from."""
    for key, operand in seen.items():
        cell = getattr(key, "cell", key)
        if cell.kind == "array" and cell in m.written and all(v.fixed for v in variables(operand)):
            m.retry(("escape", cell.site))
    return result


def _unknown(m: Machine, callee: Any, args: Any, kwargs: Any, seen: Any, refusal: Any) -> Var:
    """Unknown code may write to what it is given, and keep it.

    What no derivative reaches is handed over for good. The rest is lent as a checked copy.
    """
    lent = False
    for key, operand in seen.items():
        cell = getattr(key, "cell", key)
        if all(v.fixed for v in variables(operand)) and cell.kind != "variable":
            m.retry(("escape", cell.site))
        lent = lent or cell.step is None or cell.kind != "object"
    if m.inputs is not None:
        m.inputs.flush()
    if not lent:
        return opaque.call(m, python.UNKNOWN, callee, args, OBJECT, kwargs, refusal)
    given = m.node(python.LITERAL, [(callee, tuple(args), kwargs)], [OBJECT])[0]
    return opaque.call(m, python.UNKNOWN, rt.call_reading, [given], OBJECT, refusal=refusal)
