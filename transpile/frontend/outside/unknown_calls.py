"""Calls that stay as they are written, and what they may do to their arguments."""

from __future__ import annotations

import functools
import io
import operator
import random
import types
import warnings
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np

import transpile_runtime as rt
from transpile.errors import Origin, Problem
from transpile.frontend import prelude
from transpile.frontend.calling import calls, reading
from transpile.frontend.classes import formatting, objects
from transpile.frontend.model import arrays, deferred, dynamic_lists, operators, static
from transpile.frontend.outside import draws, identities, opaque, purity, tables, watching
from transpile.frontend.state import libraries, widening
from transpile.frontend.state.machine import Access, Machine
from transpile.frontend.state.strategies import Request, Strategy
from transpile.frontend.state.values import (
    Cell,
    Choice,
    Closure,
    External,
    Lazy,
    Poison,
    Record,
    Ref,
    Stream,
    Value,
    decompose,
    is_array,
    is_cell,
    is_constant,
    is_lazy,
)
from transpile.frontend.syntax import iteration
from transpile.ir import Array, Op, Opaque, Operand, Type, Var, expect, variables
from transpile.ir.types import ANY_ARRAY, OBJECT, type_of_constant
from transpile.ops import python, registry
from transpile.ops.sampling import is_known, samples, with_valid_parameters

# Their dtype depends on the values of their arguments.
VALUE_TYPED = frozenset(
    """roots eig eigvals real_if_close poly sqrtm logm fractional_matrix_power
    min_scalar_type""".split()
)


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
    name, real = opaque.describe(m, function), objects.real_of(function)
    return (
        Problem(
            m.origin,
            f"{name} has no derivative{f' ({reason.rstrip(chr(46))})' if reason else ''}.",
            "Give it one with tp.custom_jvp, or write tp.stop_gradient on its argument if that "
            "should count as a constant.",
            culprit=real if is_constant(real) and callable(real) else None,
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
    if (found := tables.read_ahead(m, function, args, kwargs)) is not None:
        return found
    kwargs = tables.variables_of_query(m, function, args) | kwargs
    owner, name = function.parts if is_lazy(function, "method") else (None, "")
    is_python = refusal is not None or Var in (type(function), type(owner))
    refusal = reading.offered(m, function, refusal or _no_derivative(m, function))
    real = function if owner is None else _unbound(m, owner, name)
    if name:
        deferred.before_call(m, function, args)
    library = is_constant(real) and real is not None
    is_draw = library and purity.is_random(real)
    if (
        is_draw
        and (found := draws.by_position(m, function, real, args, kwargs)) is not prelude.NOTHING
    ):
        return found
    is_patcher = purity.is_patcher(objects.real_of(function if owner is None else owner))
    if is_patcher and m.transforms == ["jit"]:
        m.refuse("this may replace any function.", "Make the change outside.", final=True)
    m.request(Strategy.PATCHED.at() if is_patcher else None)
    changes_state = is_patcher or formatting.has_effects(m, (*args, *kwargs.values()))
    user_code = changes_state or _runs_user_code((function, *args, *kwargs.values()))
    if library and getattr(real, "__objclass__", None) in (list, dict, set, deque):
        return _on_container(m, function, args, kwargs, refusal)
    is_numerical = library and libraries.package_of(real) in ("numpy", "scipy")
    may_be_moved = m.native or "vmap" in m.transforms or owner is not None
    if is_numerical and may_be_moved and _reads_layout(m, real, owner, args, kwargs):
        reason = f"{opaque.describe(m, function)} depends on the layout in memory here."
        m.refuse(reason, "Pass order='C' or order='F'.", final=True)
    seen: dict[Any, Operand] = {} if is_numerical else identities.Seen(widening.in_form)
    if is_numerical and (isinstance(real, type) or real is np.frompyfunc):
        for arg in (*args, *kwargs.values()):
            opaque.call_later(m, arg)
    runs_to_end = library and libraries.package_of(real) in ("builtins", "numpy", "scipy")
    if not runs_to_end and any(map(_is_iterator, args)):
        return _with_iterators(m, function, args, kwargs, refusal)
    if is_draw and args and is_cell(args[0], "list"):
        dynamic_lists.show_objects(m, args[0])
    callee, operands = opaque.reify(m, function, seen), [opaque.reify(m, arg, seen) for arg in args]
    keywords = {key: opaque.reify(m, value, seen) for key, value in kwargs.items()}

    def emit(op: Op, kind: Any) -> Any:
        return opaque.call(m, op, callee, operands, kind, keywords, refusal)

    if (
        library
        and purity.is_sink(real)
        and not changes_state
        and not _is_readable(kwargs.get("file"))
    ):
        if m.is_silent and getattr(real, "__name__", "") in purity.SHOWING:
            return opaque.call(m, python.SINK, rt.needed, [*operands, *keywords.values()], None)
        m.accesses[Access.ANYTHING if purity.filters_warnings(real) else Access.SHOW] += 1
        kind = Opaque(real) if real is warnings.catch_warnings else OBJECT
        return emit(python.SINK, None if real is print else kind)
    if (
        is_draw
        and not user_code
        and not _may_give_back(real, args, seen)
        and not (getattr(real, "__name__", "") == "shuffle" or "out" in kwargs)
    ):
        is_input = type(owner) is External and isinstance(owner.real, np.random.Generator)
        m.accesses[Access.INPUT_DRAW if is_input else Access.DRAW] += 1
        remedy = "Draw with fixed parameters, then scale and shift: mu + sigma * rng.normal()."
        refusal = (Problem(m.origin, "a random draw has no derivative.", remedy),)
        return _typed(m, emit, python.EFFECT, _scratch(real), operands, keywords, {})
    is_bound = owner is None or getattr(real, "__self__", None) is not None
    all_args = args if is_bound else [owner, *args]
    is_trusted = library and not user_code and not reading.is_internal(m, real)
    if is_trusted and purity.is_pure(real, all_args, kwargs):
        op = python.CONSTANT_CALL if real in registry.CONSTANTS else python.CALL
        given = (
            operands
            if owner is None or not is_array(owner)
            else [opaque.reify(m, owner), *operands]
        )
        return _typed(m, emit, op, real, given, keywords, seen)
    if is_trusted and purity.copies_items(real) and all(map(_is_container, seen)):
        return emit(python.EFFECT, OBJECT)
    if _not_a_copy(m.origin) in m.strategies:
        operands = [_shared(m, arg, x) for arg, x in zip(args, operands, strict=True)]
        if type(owner) is Ref and operators.varies(m, owner):
            callee = opaque.look(m, getattr, [_shared(m, owner, None), name], OBJECT)
    if user_code and not m.tried(Strategy.WATCHED):
        m.request(Strategy.ALL_LIVE.at())
    may_keep = isinstance(real, type) if library else is_python
    if {"derivative", "rule"}.isdisjoint(m.transforms) and may_keep:
        _hand_over(m, seen)
    if user_code and watching.is_on(m):
        return watching.around(m, lambda: _unknown(m, callee, operands, keywords, seen, refusal))
    return _unknown(m, callee, operands, keywords, seen, refusal)


def _may_give_back(draw: Any, args: Sequence[Value], seen: dict[Any, Operand]) -> bool:
    """Whether a draw may return objects that it finds in a list. NumPy's copy arrays and rows."""
    inner = [getattr(key, "cell", key) for key in seen if not any(key is arg for arg in args)]
    if libraries.package_of(getattr(draw, "__self__", draw)) == "numpy":
        return any(cell.kind in ("dict", "object") for cell in inner)
    return bool(inner) and any(is_cell(arg, "list") or type(arg) is tuple for arg in args)


def _is_container(key: object) -> bool:
    return type(key) is Cell and key.kind in ("dict", "list", "set")


def _is_iterator(value: Value) -> bool:
    return type(value) is Stream or is_lazy(value, *iteration.ITERATORS)


def _with_iterators(
    m: Machine, function: Value, args: Sequence[Value], kwargs: dict[str, Value], refusal: Any
) -> Value:
    """Unread code may stop early or take its time, though the items are made beforehand."""
    given, acting = list(args), []
    for k, arg in enumerate(args):
        if not _is_iterator(arg):
            continue
        position = arg.used if type(arg) is Stream else expect(Lazy, arg).parts[0]
        drain = functools.partial(opaque.reify, m, arg, identities.Seen(widening.in_form))
        given[k], has_effects = iteration.with_effects(m, drain)
        if has_effects:
            if type(arg) is Stream and arg.site:
                m.retry(Strategy.GENERATOR.at(arg.site))
            acting.append(given[k])
        m.heap[position] = Poison("", None, handed_over=True)
    result = keep(m, function, given, kwargs, refusal)
    for items in acting:
        opaque.call(m, python.SINK, rt.require_spent, [items], None)
    return result


def _reads_layout(m: Machine, real: Any, owner: Value, args: Any, kwargs: Any) -> bool:
    """Whether a call tells the order in memory, which kernels, batches and copies do not keep."""
    given = [owner, *args, *kwargs.values()]
    has_axes = any(type(v) is Ref and v.type.rank not in (0, 1) for v in given)
    by_order = any(type(v) is str and v in ("A", "K") for v in given)
    return has_axes and (by_order or (real is np.nditer and "order" not in kwargs))


def _not_a_copy(origin: Origin) -> Request:
    """Has the unread code on this line given the program's very arrays, which it may keep."""
    return Strategy.VERIFIED.at((origin.file, origin.line))


def _shared(m: Machine, value: Value, operand: Operand) -> Operand:
    is_lent = type(value) is Ref and operators.varies(m, value)
    return identities.publish(m, value) if is_lent else operand


def before_write(m: Machine, target: Value) -> None:
    """Start again, if this may be a view of an array that unread code was only lent."""
    seen, stack = set(), [target]
    while stack:
        node = m.definers.get(stack.pop())
        if node is None or node in seen or node.op not in python.CALLS:
            continue
        seen.add(node)
        if node.args[0] == python.Named("transpile_runtime", "call_reading"):
            m.retry(_not_a_copy(node.origin))
        stack += node.operands


def _on_container(
    m: Machine, method: Value, args: Sequence[Value], kwargs: dict[str, Value], refusal: Any
) -> Value:
    """A method of a real container, which may keep its arguments but not change them."""
    if is_lazy(method, "method") and method.parts[1] == "extend" and type(args[0]) is Stream:
        return calls.call(m, prelude.LIST["extend"], [method.parts[0], args[0]])
    adds = is_lazy(method, "method") and method.parts[1] in ("append", "extend", "add")
    if is_lazy(method, "method") and method.parts[1] in ("add", "discard", "get", "setdefault"):
        dynamic_lists.require_identity(m, tuple(args[:1]))
    operands = [identities.publish(m, arg) for arg in args]
    if adds and m.is_silent:
        return opaque.call(m, python.SINK, rt.needed, operands, None)
    keywords = {key: identities.publish(m, value) for key, value in kwargs.items()}
    access = Access.BLIND_WRITE if adds else Access.ANYTHING
    return opaque.call(m, python.UNKNOWN, method, operands, OBJECT, keywords, refusal, access)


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
    if isinstance(owner, str | bytes):
        return getattr(owner, name, None)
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
    if isinstance(owner, np.random.Generator):
        return with_valid_parameters(function)
    return function if function.__name__ not in ("seed", "set_state") else lambda *args: None


def _typed(m: Machine, emit: Any, op: Op, real: Any, args: Any, kwargs: Any, seen: Any) -> Value:
    """A call of a library function, with the types that it gives on stand-ins."""
    parts = (args, kwargs)
    if real is np.random.default_rng:
        return emit(python.EFFECT, Opaque(np.random.Generator))
    try:
        if not all(is_known(v.type) for v in variables(parts)):
            raise TypeError
        found = samples(lambda *a, **k: (real(*a, **k), (a, k)), *libraries.resolve_names(parts))
        out, examples = next(found)
        other, _ = next(found, (out, examples))
        if isinstance(out, tuple) and len(out) != len(other):  # sizes or integers decide it
            raise TypeError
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
    kinds = list(map(_agreed, kinds, other if several else [other]))
    name, module = getattr(real, "__name__", ""), str(getattr(real, "__module__", ""))
    any_rank = name == "squeeze" or (name == "lstsq" and module.startswith("scipy"))
    if name in VALUE_TYPED or "scimath" in module or any_rank:
        kinds = [ANY_ARRAY if any_rank else Array(None, k.rank) for k in kinds]  # type: ignore[union-attr]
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
        if type(value) is Ref and op is python.CALL and _may_be_view(x, examples):
            for key in seen:
                m.heap.link_all(value.cell, getattr(key, "cell", key), None)
    if not several:
        return values[0]
    return Record(type(out), values) if hasattr(out, "_fields") else values


def _agreed(kind: Any, other: Any) -> Array:
    """The type of a result, without what another example has shown to depend on the data."""
    theirs = type_of_constant(other)
    if not isinstance(theirs, Array):
        return ANY_ARRAY
    dtype = kind.dtype if theirs.has(kind.dtype) else None
    rank = kind.rank if theirs.rank == kind.rank else None
    return kind if dtype is not None and rank is not None else Array(dtype, rank)


def _may_be_view(result: Any, given: Any) -> bool:
    if type(given) in (tuple, list, dict):
        parts = given.values() if type(given) is dict else given
        return any(_may_be_view(result, part) for part in parts)
    return result is given or getattr(result, "base", None) is not None


def _held(m: Machine, result: Var, seen: dict[Any, Operand]) -> Var:
    """A library's object, which may keep the arrays that it was made from."""
    for key, operand in seen.items():
        cell = getattr(key, "cell", key)
        if cell.kind == "array" and all(v.fixed for v in variables(operand)):
            cell.on_write += (Strategy.ESCAPE.at(cell.site),)
            if cell in m.written:
                m.request(Strategy.ESCAPE.at(cell.site))
    return result


def _hand_over(m: Machine, seen: dict[Any, Operand]) -> None:
    """Python code may well write to its arguments. An example of a batch can give up its own."""
    for key in seen:
        cell = getattr(key, "cell", key)
        if cell.kind != "variable":
            m.request(Strategy.ESCAPE.at(cell.site))


def _unknown(m: Machine, callee: Any, args: Any, kwargs: Any, seen: Any, refusal: Any) -> Var:
    """Unknown code may write to what it is given, and keep it.

    What no derivative reaches is handed over for good. The rest is lent as a checked copy.
    """
    lent = False
    for key, operand in seen.items():
        cell = getattr(key, "cell", key)
        if all(v.fixed for v in variables(operand)) and cell.kind != "variable":
            m.request(Strategy.ESCAPE.at(cell.site))
            for request in cell.aliases.values() if cell.kind == "object" and cell.home else ():
                m.request(request)  # it is a copy of an item of a list
        elif cell.kind == "array":
            cell.on_write += (_not_a_copy(m.origin),)
        lent = lent or cell.step is None or cell.kind != "object"
    if lent:
        # A method or a callable object does not show the objects that it holds.
        made = [
            x for k, x in seen.items() if type(k) is Cell and k.kind == "object" and k.step is None
        ]
        m.unread_changes += refusal if made and refusal else ()
        given = m.node(python.LITERAL, [(callee, tuple(args), kwargs, *made)], [OBJECT])[0]
        callee, args, kwargs = rt.call_reading, [given], {}
    result = opaque.call(m, python.UNKNOWN, callee, args, OBJECT, kwargs, refusal)
    identities.after_unread_write(m)
    return result
