"""Python that is kept as written: making real objects for it, calling it, and storing outside."""

from __future__ import annotations

import functools
import operator
import random
import types
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

import transpile_runtime as rt
from transpile.cache import paths
from transpile.errors import Problem
from transpile.frontend import (
    arrays,
    columns,
    containers,
    control,
    iteration,
    libraries,
    source,
    trees,
)
from transpile.frontend.machine import Machine
from transpile.frontend.values import (
    UNBOUND,
    Cell,
    Choice,
    Closure,
    Columns,
    Escaped,
    External,
    Fields,
    Lazy,
    Partial,
    Record,
    Ref,
    Stream,
    Value,
    decompose,
    is_array,
    is_constant,
    is_number,
)
from transpile.ir import Array, Op, Opaque, Operand, Type, Var, variables
from transpile.ir.types import ANY_ARRAY, OBJECT, type_of_constant
from transpile.ops import python, registry
from transpile.ops.sampling import is_known, sample

LITERALS = (type(None), type(...), str, bytes, np.dtype, np.str_, python.Named)
# Their dtype depends on the values of their arguments.
VALUE_TYPED = frozenset("roots eig eigvals real_if_close poly sqrtm logm min_scalar_type".split())


def describe(m: Machine, value: Value) -> str:
    """A value in the user's terms, for messages."""
    if is_array(value):
        return f"a value of type {arrays.type_of(value)}"
    real = value.real if type(value) is External else value
    if type(value) is Closure:
        return f"`{value.definition.name}`"
    if type(value) is Var:
        return f"`{value.name}`" if value.name else "this value"
    if type(value) is Lazy and value.kind == "method":
        return f"the method `{value.parts[1]}`"
    if type(value) is Partial:
        return describe(m, value.function)
    if callable(real) and is_constant(real):
        named = libraries.find_name(real)
        if named and libraries.is_library(real):
            return f"{named.module}.{named.path}".removeprefix("builtins.")
        return f"`{getattr(real, '__name__', type(real).__name__)}`"
    return f"a {getattr(value, 'kind', None) or type(real).__name__}"


def call(
    m: Machine,
    op: Op,
    function: Any,
    args: Sequence[Operand],
    kind: Any,
    kwargs: dict[str, Operand] | None = None,
    refusal: Any = None,
) -> Any:
    """One call node. `kind` is the type of its result, a tuple of types, or `None`."""
    kinds = () if kind is None else kind if type(kind) is tuple else (kind,)
    results = m.node(op, (reify(m, function), *args), kinds, kwargs, refusal=refusal)
    return results if type(kind) is tuple else results[0] if results else None


def snapshot(m: Machine, buffer: Var, kind: Array) -> Var:
    """What an array that unknown code can reach holds now."""
    if kind.dtype is None or kind.rank is None:
        return call(m, python.UNKNOWN, rt.as_array, [buffer], kind)
    return call(m, python.UNKNOWN, rt.expect, [buffer, kind.dtype, kind.rank], kind)


def reify(m: Machine, value: Value, seen: dict[Any, Operand] | None = None) -> Operand:
    """The operand that is this value as a real object. Mutable ones met are added to `seen`."""
    seen = {} if seen is None else seen
    value = m.resolve(m.force(value))

    def real(part: Value) -> Operand:
        return reify(m, part, seen)

    if type(value) is Var or is_number(value) or isinstance(value, LITERALS):
        return value
    if type(value) is tuple:
        return tuple(map(real, value))
    if type(value) is slice:
        return slice(*real((value.start, value.stop, value.step)))
    if type(value) is Ref:
        return _reify_array(m, value, seen)
    if type(value) is Cell:
        if value.step is not None:
            m.inputs.flush()
            seen[value] = m.inputs.variable(value.step) if value.kind != "list" else None
        if seen.get(value) is None:
            seen[value] = UNBOUND
            seen[value] = _reify_cell(m, value, seen)
        if seen[value] is UNBOUND:
            m.refuse("this object contains itself.", "Pass or return its parts instead.")
        return seen[value]
    if type(value) is External:
        return m.inputs.variable(value.step)
    if type(value) is Record:
        return call(m, python.CALL, tuple.__new__, [real(value.cls), real(value.items)], OBJECT)
    if type(value) is Partial:
        keywords = {key: real(v) for key, v in value.keywords.items().items()}
        parts = real((value.function, *value.args))
        return call(m, python.CALL, functools.partial, parts, OBJECT, keywords)
    if type(value) is Closure:
        return _reify_closure(m, value, seen)
    if type(value) is Lazy and value.kind == "method":
        return call(m, python.CALL, getattr, real(value.parts), OBJECT)
    if type(value) is range or (type(value) is Lazy and value.kind == "range"):
        return call(m, python.CALL, range, containers.range_bounds(value), Opaque(range))
    if type(value) is Lazy and value.kind == "flat":
        return call(m, python.CALL, getattr, [real(value.parts[0]), "flat"], OBJECT)
    if type(value) is Stream or type(value) is Lazy and value.kind in iteration.ITERATORS:
        items = real(columns.map_items(m, value, lambda item: item))
        return call(m, python.EFFECT, iter, [items], OBJECT)
    if hasattr(value, "reify"):
        return value.reify(m, seen)
    if m.inputs is not None and id(value) in m.inputs.constants and not libraries.find_name(value):
        return m.inputs.variable(m.inputs.constants[id(value)])
    if isinstance(value, BaseException):
        cls = next(
            c
            for c in type(value).__mro__
            if libraries.find_name(c) and c.__module__ in ("builtins", "transpile", "numpy.linalg")
        )
        return call(
            m,
            python.CONSTANT_CALL,
            cls,
            [str(value.args[0]) if cls is KeyError else str(value)],
            Opaque(cls),
        )
    if type(value) is types.UnionType:
        return real(value.__args__)
    if type(value) is frozenset:
        return call(m, python.EFFECT, set, [real(tuple(sorted(value, key=repr)))], Opaque(set))
    named = libraries.find_name(value) if is_constant(value) else None
    if named is None:
        m.refuse(
            f"{describe(m, value)} cannot leave the transformed function.",
            "Use it inside the function, and pass on its results.",
        )
    return named


def _reify_array(m: Machine, ref: Ref, seen: dict[Any, Operand]) -> Operand:
    cell = ref.cell
    operand = arrays.real_object(m, ref)
    if operand is None:
        if not ref.path and (cell in seen or seen.get("written") and cell in m.inputs.dirty):
            if cell not in seen:  # the caller's own array, which is about to be brought up to date
                seen[cell] = call(
                    m, python.CONSTANT_CALL, np.asarray, [m.inputs.fill(cell)], OBJECT
                )
            return seen[cell]
        operand = arrays.read(m, ref)
        if ref.type.rank == 0:
            operand = call(m, python.CALL, np.asarray, [operand], Opaque(np.ndarray))
        seen[cell if not ref.path else ref] = operand
    return operand


def _reify_cell(m: Machine, cell: Cell, seen: dict[Any, Operand]) -> Operand:
    content = containers.content(m, cell)
    if type(content) is Columns:
        made = columns.as_python_list(m, content, lambda item: reify(m, item))
        return call(m, python.CALL, rt.Ragged, [made], OBJECT) if cell.cls is rt.Ragged else made
    if cell.kind == "list":
        return [reify(m, item, seen) for item in content]
    fields = {reify(m, key): reify(m, v, seen) for key, v in content.items().items()}
    if cell.cls is None:
        return fields
    if cell.kind == "object":
        if cell.cls is types.SimpleNamespace:
            return call(m, python.EFFECT, cell.cls, [], OBJECT, fields)
        return call(m, python.EFFECT, rt.instance, [reify(m, cell.cls)], OBJECT, fields)
    if type(cell.cls) is Lazy:
        return call(m, python.EFFECT, defaultdict, [reify(m, cell.cls.parts[0]), fields], OBJECT)
    return call(m, python.EFFECT, cell.cls, [fields], OBJECT)


def _reify_closure(m: Machine, closure: Closure, seen: dict[Any, Operand]) -> Operand:
    definition = closure.definition
    if definition.declared_nonlocal or definition.library:
        m.refuse(
            f"`{definition.name}` cannot be handed to code that is not transformed"
            + " because it assigns to `nonlocal` variables." * bool(definition.declared_nonlocal),
            "Define it at the top level of a module, and pass its state as arguments.",
        )
    step = m.inputs.code_steps[definition.outermost]
    outer = m.inputs.real(step)
    number = next(k for k, c in enumerate(paths.nested(outer)) if source.is_at(definition.node, c))
    code = m.inputs.variable(m.inputs.step(step, "nested", number))
    held = {}
    for name, cell in closure.cells.items().items():
        content = m.get(cell)
        if content is not UNBOUND and getattr(content, "definition", None) is not definition:
            held[name] = reify(m, content, seen)
    keywords = {key: reify(m, v, seen) for key, v in closure.keyword_defaults.items().items()}
    parts = [code, m.inputs.variable(closure.module), reify(m, closure.defaults, seen), keywords]
    return call(m, python.EFFECT, rt.closure, parts, Opaque(types.FunctionType), held)


def stored(m: Machine, value: Value) -> Operand:
    """A value for an object outside to keep: later writes by the program must not reach it."""
    seen: dict[Any, Operand] = {}
    operand = reify(m, value, seen)
    if any(type(key) is Ref or key.step is None for key in seen):
        return m.node(python.LITERAL, [operand], [OBJECT])[0]
    return operand


def operate(m: Machine, function: Any, args: Sequence[Value], kind: Any = OBJECT) -> Any:
    """An operator, or a look at an attribute or item, where an operand is an unknown object."""
    operands = [reify(m, arg) for arg in args]
    text = all(getattr(x, "type", Opaque(str)) == Opaque(str) or is_number(x) for x in operands[:1])
    shape = any(getattr(x, "type", None) in (Opaque(tuple), Opaque(np.dtype)) for x in operands)
    op = python.CALL if (text and isinstance(operands[0], str | Var)) or shape else python.UNKNOWN
    return call(m, op, function, operands, kind)


def _runs_user_code(value: Value) -> bool:
    if type(value) is External:
        return isinstance(value.real, types.FunctionType | type | types.ModuleType)
    if type(value) is Closure or type(value) is Cell and value.kind == "object":
        return True
    if type(value) is Choice:
        return _runs_user_code((value.first, value.second))
    parts = decompose(value)
    return parts is not None and any(map(_runs_user_code, parts[1]))


def _no_derivative(m: Machine, function: Value) -> tuple[Problem, ...]:
    reason = (
        registry.REFUSED.get(function) if is_constant(function) and callable(function) else None
    )
    name = describe(m, function)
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
    owner, name = (
        function.parts if type(function) is Lazy and function.kind == "method" else (None, "")
    )
    real = function if owner is None else _unbound(m, owner, name)
    library = is_constant(real) and real is not None
    user_code = _runs_user_code((function, *args, *kwargs.values()))
    seen: dict[Any, Operand] = {}
    callee, operands = reify(m, function, seen), [reify(m, arg, seen) for arg in args]
    keywords = {key: reify(m, value, seen) for key, value in kwargs.items()}

    def emit(op: Op, kind: Any) -> Any:
        return call(m, op, callee, operands, kind, keywords, refusal)

    if library and libraries.is_sink(real):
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
        given = operands if owner is None or not is_array(owner) else [reify(m, owner), *operands]
        return _typed(m, emit, op, real, given, keywords, seen)
    if library and getattr(real, "__objclass__", None) in (list, dict, set):
        operands[:] = [stored(m, arg) for arg in args]
        return emit(python.UNKNOWN, OBJECT)
    if user_code:
        m.retry("unknown code")
    return _unknown(m, callee, operands, keywords, seen, refusal)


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
    results = emit(op, tuple(kinds)) if several else (emit(op, kinds[0]),)
    if op is python.CALL and libraries.package_of(real) == "scipy":
        results = [
            call(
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
        return call(m, python.UNKNOWN, callee, args, OBJECT, kwargs, refusal)
    given = m.node(python.LITERAL, [(callee, tuple(args), kwargs)], [OBJECT])[0]
    return call(m, python.UNKNOWN, rt.call_reading, [given], OBJECT, refusal=refusal)


def escaped(m: Machine, cell: Cell) -> Value:
    """A new list, dict or object; as a real one, if unknown code turned out to be given it."""
    if not m.strategies or not m.strategies["escape", cell.site]:
        return cell
    seen: dict[Any, Operand] = {}
    operand = reify(m, cell, seen)
    for key in seen:
        if key is not cell:
            m.retry(("escape", getattr(key, "cell", key).site))
    kind = Opaque({"list": list, "dict": dict}.get(cell.kind) if cell.cls is None else None)
    return operand if type(operand) is Var else m.node(python.LITERAL, [operand], [kind])[0]


def write_back(m: Machine, final: bool) -> None:
    """Store what the program has done to the caller's arrays, attributes, items and variables."""
    inputs, stores = m.inputs, []
    for cell in list(inputs.dirty):
        before, content = inputs.fill(cell), m.get(cell)
        if content is before or content is inputs.cells[cell] or type(content) is Escaped:
            continue
        if cell.kind == "array":
            if final and cell not in trees.arrays_in(m, tuple(m.protected)):
                stores.append((operator.setitem, [before, ..., content]))
        elif cell.kind == "variable":
            parent, kind, key = cell.cls
            function = operator.setitem if kind == "item" else setattr
            stores.append((function, [inputs.variable(parent), key, _outside(m, content)]))
        else:
            stores += _changed_fields(m, cell, before, content)
    if len(stores) > 1:  # a value may be a view of an array that an earlier store overwrites
        for _, operands in stores:
            if type(operands[-1]) is Var and getattr(operands[-1].type, "rank", 0):
                operands[-1] = m.node(python.LITERAL, [operands[-1]], [OBJECT])[0]
    for function, operands in stores:
        call(m, python.STORE, function, operands, None)


def _changed_fields(m: Machine, cell: Cell, before: Fields, content: Fields) -> list[Any]:
    owner, old, new = m.inputs.variable(cell.step), before.items(), content.items()
    put, remove = (
        (operator.setitem, operator.delitem)
        if cell.kind == "dict"
        else (object.__setattr__, delattr)
    )
    return [
        *((remove, [owner, key]) for key in old if key not in new),
        *(
            (put, [owner, key, _outside(m, v)])
            for key, v in new.items()
            if v is not old.get(key, UNBOUND)
        ),
    ]


def _outside(m: Machine, value: Value) -> Operand:
    value = m.narrow(value)
    if type(value) is Choice:
        return control.branch(
            m,
            value.flag,
            *(
                lambda part=part: m.node(python.LITERAL, [_outside(m, part)], [OBJECT])[0]
                for part in (value.first, value.second)
            ),
        )
    if type(value) is Ref and not value.path and value.cell.step is not None:
        return m.inputs.variable(value.cell.step)
    return stored(m, value)
