"""Python that is kept as written: making real objects for it, calling it, and storing outside."""

from __future__ import annotations

import functools
import operator
import types
from collections import defaultdict, namedtuple
from collections.abc import Sequence
from typing import Any, overload

import numpy as np

import transpile_runtime as rt
from transpile import structure
from transpile.frontend import prelude
from transpile.frontend.calling import calls, library_calls
from transpile.frontend.classes import objects, subclasses
from transpile.frontend.model import arrays, containers, deferred, dynamic_lists, labelled
from transpile.frontend.outside import columns, identities, library_objects, stores, tables
from transpile.frontend.state import libraries, source, widening
from transpile.frontend.state.machine import Access, Machine
from transpile.frontend.state.strategies import Strategy
from transpile.frontend.state.values import (
    UNBOUND,
    Cell,
    Closure,
    Columns,
    Escaped,
    External,
    Intrinsic,
    Lazy,
    Partial,
    Record,
    Ref,
    Stream,
    Value,
    is_array,
    is_constant,
    is_lazy,
    is_number,
)
from transpile.frontend.syntax import iteration
from transpile.guards import paths
from transpile.ir import Array, Op, Opaque, Operand, Var, expect
from transpile.ir.types import OBJECT, is_numeric
from transpile.ops import python

LITERALS = (type(None), type(...), str, bytes, np.dtype, np.str_, python.Named)

HOMES_OF_ERRORS = ("builtins", "dataclasses", "transpile", "numpy.linalg")
# These may raise `rt.Refused`, which the program's handlers must let through.
REFUSING = (
    *(rt.Refused, rt.as_array, rt.as_operand, rt.as_result, rt.call_reading, rt.expect),
    *(rt.require_copy, rt.require_immutable, rt.require_no_view, rt.require_same),
    *(rt.add_slot, rt.require_parts, rt.require_unchanged),
    *(rt.labels_of, rt.numbers_of, rt.position_array, rt.require_kept, rt.require_spent),
)


def name_of(value: Value) -> str:
    name = getattr(value, "name", "")
    return f"`{name}`" if name else "this"


def describe(m: Machine, value: Value) -> str:
    """A value in the user's terms, for messages."""
    if is_array(value):
        return f"a value of type {arrays.type_of(value)}"
    real = value.real if type(value) is External else value
    if type(value) is Closure:
        return f"`{value.definition.name}`"
    if type(value) is Var:
        return f"`{value.name}`" if value.name else "this value"
    if is_lazy(value, "method"):
        return f"the method `{value.parts[1]}`"
    if kind := deferred.of_vague(value):
        return kind.noun
    if type(value) is Partial:
        return describe(m, value.function)
    if callable(real) and is_constant(real):
        named = libraries.find_name(real)
        if named and libraries.is_library(real) and type(value) is not External:
            return f"{named.module}.{named.path}".removeprefix("builtins.")
        return f"`{getattr(real, '__name__', type(real).__name__)}`"
    if type(value) in (Cell, Record, External) or is_constant(value):
        real = objects.real_of(objects.class_of(m, value))
        return "None" if value is None else f"an object of type {real.__name__}"
    return "a generator" if type(value) is Stream else f"a {getattr(value, 'kind', 'function')}"


def call(
    m: Machine,
    op: Op,
    function: Any,
    args: Sequence[Operand],
    kind: Any,
    kwargs: dict[str, Operand] | None = None,
    refusal: Any = None,
    access: Access = Access.ANYTHING,
) -> Any:
    """One call node. `kind` is the type of its result, a tuple of types, or `None`.

    `access` says what an unknown call may do.
    """
    if op is python.UNKNOWN:
        m.accesses[access] += 1
    m.may_refuse |= any(function is check for check in REFUSING)
    if m.trusts_objects and op in (python.UNKNOWN, python.STORE):
        m.retry(Strategy.EXPOSED.at())
    kinds = () if kind is None else kind if type(kind) is tuple else (kind,)
    operands = (reify(m, function), *args)
    if m.reads_program:
        given = (*operands, *(kwargs or {}).values())
        op = library_objects.note_call(m, op, function, given, access is Access.READ)
    results = m.node(op, operands, kinds, kwargs, refusal=refusal)
    return results if type(kind) is tuple else results[0] if results else None


def look(m: Machine, function: Any, args: Sequence[Operand], kind: Any) -> Any:
    """An unknown call that only reads."""
    return call(m, python.UNKNOWN, function, args, kind, access=Access.READ)


def put(m: Machine, function: Any, args: Sequence[Operand]) -> None:
    """An unknown call that only stores."""
    if m.is_silent:
        call(m, python.SINK, rt.needed, args, None)
    else:
        call(m, python.UNKNOWN, function, args, None, access=Access.BLIND_WRITE)


def snapshot(m: Machine, buffer: Var, kind: Array) -> Var:
    """What an array that unknown code can reach holds now."""
    if kind.dtype is None or kind.rank is None:
        return look(m, rt.as_array, [buffer], kind)
    return look(m, rt.expect, [buffer, kind.dtype, kind.rank], kind)


def field(m: Machine, table: Value, name: Value) -> Value:
    """A field of one of the caller's structured arrays, typed as far as can be; or `None`."""
    if not m.reads_program or type(name) is not str or type(table) not in (External, Var):
        return None
    step = table.step if type(table) is External else m.inputs.step_of.get(table)
    if step is None:
        return None
    real = m.inputs.real(step)
    if type(real) not in (np.ndarray, np.recarray) or name not in (real.dtype.names or ()):
        return None
    whole, rank = m.inputs.observe(step, "dtype")[name], m.inputs.observe(step, "rank")
    if not is_numeric(whole.base):
        return operate(m, operator.getitem, [table, name], Opaque(np.ndarray))
    kind = Array(whole.base, rank + whole.ndim)
    buffer = look(m, operator.getitem, [reify(m, table), name], OBJECT)
    return Ref(m.cell("array", Escaped(kind, buffer)), (), kind)


@overload
def reify(
    m: Machine, value: tuple[Value, ...], seen: dict[Any, Operand] | None = None
) -> tuple[Operand, ...]: ...


@overload
def reify(m: Machine, value: Value, seen: dict[Any, Operand] | None = None) -> Operand: ...


def reify(m: Machine, value: Value, seen: dict[Any, Operand] | None = None) -> Operand:
    """The operand that is this value as a real object. Mutable ones met are added to `seen`."""
    seen = {} if seen is None else seen
    value = m.resolve(m.force(value))

    if m.widened:
        widening.tell(
            m, value, seen.shows if isinstance(seen, identities.Seen) else widening.in_form
        )

    def real(part: Value) -> Any:
        return reify(m, part, seen)

    if isinstance(value, np.dtype) and isinstance(seen, identities.Seen):
        # As an operand it is printed as its scalar class, which only NumPy takes for it.
        return call(m, python.CONSTANT_CALL, np.dtype, [value], Opaque(np.dtype))
    if type(value) is Var or is_number(value) or isinstance(value, LITERALS):
        return value
    if type(value) is tuple:
        return tuple(map(real, value))
    if type(value) is slice:
        return slice(*real((value.start, value.stop, value.step)))
    if type(value) is Ref and isinstance(seen, identities.Publishing):
        return identities.published_array(m, value, seen)
    if type(value) is Ref:
        return _reify_array(m, value, seen)
    if type(value) is Cell and value.cls in prelude.PARTIAL_MODELS:
        m.resorts.append(Strategy.ESCAPE.at(value.site))
        m.refuse(f"{describe(m, value)} cannot be used as a whole here.", "Pass on its parts.")
    if type(value) is Cell:
        return _reify_object(m, value, seen)
    if type(value) is External:
        return m.inputs.variable(value.step)
    if type(value) is Record:
        return call(m, python.CALL, tuple.__new__, [real(value.cls), real(value.items)], OBJECT)
    if type(value) is Partial and (method := _library_method(value)):
        return call(m, python.CALL, getattr, real(method), OBJECT)
    if type(value) is Partial:
        keywords = {key: real(v) for key, v in value.keywords.items().items()}
        parts = real((value.function, *value.args))
        return call(m, python.CALL, functools.partial, parts, OBJECT, keywords)
    if type(value) is Closure:
        return _reify_closure(m, value, seen)
    if is_lazy(value, "method"):
        return call(m, python.CALL, getattr, real(value.parts), OBJECT)
    if type(value) is range or is_lazy(value, "range"):
        return call(m, python.CALL, range, containers.range_bounds(value), Opaque(range))
    if is_lazy(value, "flat"):
        return call(m, python.CALL, getattr, [real(value.parts[0]), "flat"], OBJECT)
    if type(value) is Stream or is_lazy(value, *iteration.ITERATORS):
        items = real(dynamic_lists.map_items(m, value, lambda item: item))
        return call(m, python.EFFECT, iter, [items], OBJECT)
    if hasattr(value, "reify"):
        return value.reify(m, seen)
    if m.reads_program and id(value) in m.inputs.constants and not libraries.find_name(value):
        return m.inputs.variable(m.inputs.constants[id(value)])
    if isinstance(value, BaseException):
        cls = next(
            c
            for c in type(value).__mro__
            if libraries.find_name(c) and c.__module__ in HOMES_OF_ERRORS
        )
        return call(
            m,
            python.CONSTANT_CALL,
            cls,
            [real(value.args[0]) if cls is KeyError and is_constant(value.args) else str(value)],
            Opaque(cls),
        )
    if libraries.is_local(value) and structure.is_namedtuple(value):
        record: Any = value
        parts = [record.__name__, record._fields]
        options = {"defaults": real(tuple(record._field_defaults.values()))}
        return call(m, python.CONSTANT_CALL, namedtuple, parts, OBJECT, options)
    if type(value) is types.UnionType:
        return real(value.__args__)
    if type(value) is frozenset:
        m.retry(Strategy.REAL_SETS.at())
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
    operand: Operand = arrays.real_object(m, ref)
    if operand is None:
        if not ref.path and cell in seen:
            return seen[cell]
        operand = arrays.read(m, ref)
        if ref.type.rank == 0 or (not ref.path and arrays.may_hold_number(cell, operand)):
            operand = call(m, python.CALL, np.asarray, [operand], Opaque(np.ndarray))
        seen[cell if not ref.path else ref] = operand
    elif cell.home or cell.find_real:  # it is real, but a copy of an item or of what may be a view
        seen[ref] = operand
    return operand


def _reify_object(m: Machine, cell: Cell, seen: dict[Any, Operand]) -> Operand:
    def make() -> Operand:
        seen[cell] = UNBOUND
        return _reify_cell(m, cell, seen)

    if seen.get(cell) is UNBOUND:
        m.refuse("this object contains itself.", "Pass or return its parts instead.")
    if cell.kind == "object" or (cell.kind == "dict" and isinstance(seen, identities.Seen)):
        columns.require_original(m, cell)
    if isinstance(seen, identities.Publishing):
        real = identities.published(m, cell, seen, make)
        seen.pop(cell, None)
        return real
    if cell in seen:
        return seen[cell]
    if cell.step is None and cell.kind == "object" and identities.is_visible(m, cell):
        return identities.publish(m, cell)  # it may be looked up by its identity
    if cell.step is None or cell.kind == "list":
        seen[cell] = make()
    else:
        m.inputs.shows_state = True
        seen[cell] = identities.holding(m, m.inputs.variable(cell.step), cell)
    return seen[cell]


def _library_method(bound: Partial) -> tuple[Value, str] | None:
    """The owner and the name, if this takes the place of a method of a library's object."""
    function, args = bound.function, bound.args
    if bound.keywords.keys:
        return None
    if type(function) is Intrinsic and function.run is library_calls.defined_method:
        return (args[2], expect(str, args[1])) if len(args) == 3 else None
    if len(args) == 1 and type(args[0]) is Cell and objects.stands_for(args[0]):
        name = getattr(function, "__name__", "")
        return (args[0], name) if getattr(args[0].cls, name, None) is function else None
    return None


def _reify_cell(m: Machine, cell: Cell, seen: dict[Any, Operand]) -> Operand:
    if cell.kind == "object" and (cell.cls in prelude.STAND_INS or deferred.of_stand_in(cell)):
        make, *parts = expect(tuple, calls.call(m, objects.get(m, cell, "recipe"), []))
        return call(m, python.EFFECT, make, [stored(m, part) for part in parts], OBJECT)
    if (real := objects.stands_for(cell)) is not None:
        make, *parts = expect(tuple, calls.call(m, objects.get(m, cell, "_recipe"), []))
        return call(
            m,
            python.EFFECT,
            make,
            [stored(m, part) for part in parts],
            Opaque(real),
            refusal=labelled.leaving(m, cell),
        )
    content = containers.content(m, cell)
    if type(content) is Columns:
        for column in dynamic_lists.leaves(content.pattern):
            widening.tell(m, column, widening.in_dtype)
        made = dynamic_lists.as_python_list(m, content, lambda item: reify(m, item))
        return call(m, python.CALL, rt.Ragged, [made], OBJECT) if cell.cls is rt.Ragged else made
    if cell.kind == "list":
        return [reify(m, item, seen) for item in content]
    fields: dict[Any, Operand] = {
        reify(m, key): reify(m, v, seen) for key, v in content.items().items()
    }
    if cell.cls is None:
        return fields
    if cell.kind == "object":
        if subclasses.ITEMS in fields:
            return subclasses.filled(m, cell, fields)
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
    number = source.number_among(definition.node, paths.nested(outer))
    code = m.inputs.variable(m.inputs.step(step, "nested", number))
    held: dict[str, Operand] = {}
    for name, cell in closure.variables().items():
        content = m.get(cell)
        if getattr(content, "definition", None) is definition:
            continue
        if cell in m.real_cells:
            stores.fill_real_cell(m, cell, content)
            held[name] = m.real_cells[cell]
        elif content is not UNBOUND:
            held[name] = reify(m, content, seen)
    if isinstance(seen, identities.Seen):
        call_later(m, closure)
    keywords = {key: reify(m, v, seen) for key, v in closure.keyword_defaults.items().items()}
    parts = [code, m.inputs.variable(closure.module), reify(m, closure.defaults, seen), keywords]
    made = call(m, python.EFFECT, rt.closure, parts, Opaque(types.FunctionType), held)
    if closure.attributes is None:
        return made
    fields = {key: reify(m, v, seen) for key, v in m.fields(closure.attributes).items().items()}
    return call(m, python.EFFECT, rt.amended, [made, fields], Opaque(types.FunctionType))


def call_later(m: Machine, function: Value) -> None:
    """Unread code may keep this. If it is a closure, it must see later assignments."""
    for cell in function.variables().values() if type(function) is Closure else ():
        if cell.step is None:
            cell.on_write += (Strategy.ESCAPE.at(cell.site),)
            if cell.born < m.loop_began and cell in m.written:
                m.request(Strategy.ESCAPE.at(cell.site))


def stored(m: Machine, value: Value) -> Operand:
    """A value for a library's object to keep, which the program's later writes do not reach."""
    seen: dict[Any, Operand] = {}
    operand = reify(m, value, seen)
    if any(type(key) is Ref or key.step is None for key in seen):
        return m.node(python.LITERAL, [operand], [OBJECT])[0]
    return operand


def operate(m: Machine, function: Any, args: Sequence[Value], kind: Any = OBJECT) -> Any:
    """An operator, or a look at an attribute or item, where an operand is an unknown object."""
    if (found := tables.read_ahead(m, function, args, {})) is not None:
        return found
    operands = [reify(m, arg) for arg in args]
    text = all(getattr(x, "type", Opaque(str)) == Opaque(str) or is_number(x) for x in operands[:1])
    shape = any(getattr(x, "type", None) in (Opaque(tuple), Opaque(np.dtype)) for x in operands)
    if (text and isinstance(operands[0], str | Var)) or shape:
        makes_state = any(function is maker for maker in (iter, list, reversed))
        return call(m, python.EFFECT if makes_state else python.CALL, function, operands, kind)
    access = Access.ANYTHING if kind is None or function is next else Access.READ
    return call(m, python.UNKNOWN, function, operands, kind, access=access)


def escaped(m: Machine, cell: Cell) -> Value:
    """A new list, dict or object; as a real one, if unknown code turned out to be given it."""
    if not m.tried(Strategy.ESCAPE, cell.site):
        return cell
    seen: dict[Any, Operand] = {}
    operand = reify(m, cell, seen)
    for key in seen:
        if key is not cell:
            m.request(Strategy.ESCAPE.at(getattr(key, "cell", key).site))
    kind = Opaque({"list": list, "dict": dict}.get(cell.kind) if cell.cls is None else None)
    return operand if type(operand) is Var else m.node(python.LITERAL, [operand], [kind])[0]
