"""Python's operators and tests, on any values."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

import transpile_runtime as rt
from transpile.frontend import (
    arrays,
    calls,
    containers,
    control,
    dicts,
    objects,
    opaque,
    prelude,
    sparse,
    static,
)
from transpile.frontend.machine import Machine
from transpile.frontend.values import (
    Cell,
    Choice,
    External,
    Poison,
    Record,
    Ref,
    Value,
    decompose,
    is_array,
    is_cell,
    is_constant,
    is_lazy,
    is_number,
    is_opaque,
    is_unknown,
)
from transpile.ir import Opaque, Var
from transpile.ir.types import BOOL, OBJECT
from transpile.ops import python
from transpile.ops.elementwise import OPERATORS, TO_PYTHON
from transpile.ops.products import times_unknown, unknown_times
from transpile.ops.registry import OPS

# By the name that each has in the module `operator`.
UFUNCS = {function.__name__: ufunc for ufunc, function in OPERATORS.items()}
REFLECTED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le", "eq": "eq", "ne": "ne"}


def _is_sequence(value: Value) -> bool:
    return type(value) in (tuple, Record) or is_cell(value, "list")


def varies(m: Machine, value: Value) -> bool:
    content = m.get(value.cell) if type(value) is Ref else value
    return is_array(value) and type(content) is Var and not content.fixed


def binary(m: Machine, name: str, a: Value, b: Value) -> Value:
    a, b = m.resolve(a), m.resolve(b)
    if is_array(a) and is_array(b):
        return _numeric(m, name, a, b)
    if (found := objects.overloaded(m, name, a, b)) is not NotImplemented:
        return found
    if is_constant(a) and is_constant(b):
        return calls.fold(m, getattr(operator, name), [a, b])
    if is_unknown(a) or is_unknown(b) or isinstance(a, str | bytes) or isinstance(b, str | bytes):
        texts = _is_text(a) or _is_text(b)
        if texts or not (varies(m, a) or varies(m, b)):
            formats = name == "mod" and _is_text(a)
            many = not formats and any(map(_may_hold_texts, (a, b)))
            kind = OBJECT if many or not texts else BOOL if name in REFLECTED else Opaque(str)
            return opaque.operate(m, getattr(operator, name), [a, b], kind)
        if name == "matmul":
            return calls.call(
                m, *((unknown_times, [a, b]) if is_unknown(a) else (times_unknown, [a, b]))
            )
    elif name == "add" and _is_sequence(a) and _is_sequence(b):
        if (type(a) is Cell) != (type(b) is Cell):
            m.throw(TypeError("can only concatenate a list to a list, or a tuple to a tuple"))
        if type(a) is Cell:
            return calls.call(m, prelude.list_add, [a, b])
        return (*containers.items(m, a), *containers.items(m, b))
    elif name == "mul" and any(_is_sequence(s) and _is_count(n) for s, n in ((a, b), (b, a))):
        return _repeat(m, *((a, b) if _is_sequence(a) else (b, a)))
    elif name == "or_" and is_cell(a, "dict") and is_cell(b, "dict"):
        return dicts.new(m, containers.content(m, a).items() | containers.content(m, b).items())
    elif a is None or b is None or not (_is_numpy(a) or _is_numpy(b)):
        kinds = f"{opaque.describe(m, a)} and {opaque.describe(m, b)}"
        m.throw(TypeError(f"unsupported operand type(s) for {name.rstrip('_')}: {kinds}"))
    return _numeric(m, name, arrays.as_operand(m, a), arrays.as_operand(m, b))


def _is_text(value: Value) -> bool:
    return type(value) is str or getattr(value, "type", None) == Opaque(str)


def _may_hold_texts(value: Value) -> bool:
    """Whether an operator may work on it element by element, as on an array of strings."""
    if not is_unknown(value):
        return False
    cls = type(value.real) if type(value) is External else value.type.cls
    return cls is None or (hasattr(cls, "__array__") and not issubclass(cls, np.generic))


def _is_numpy(value: Value) -> bool:
    return is_array(value) and not arrays.type_of(value).weak


def _is_count(value: Value) -> bool:
    return is_number(value) and arrays.type_of(value).kind in "bi"


def _repeat(m: Machine, sequence: Value, count: Value) -> Value:
    if type(sequence) is not Cell:
        return tuple(containers.items(m, sequence)) * static.static(m, count, "this count")
    if type(count) is not Var and type(m.get(sequence)) is tuple and count <= 64:
        return containers.new_list(m, m.get(sequence) * count)
    return calls.call(m, prelude.list_repeat, [sequence, count])


def _numeric(m: Machine, name: str, a: Value, b: Value) -> Value:
    if name == "matmul":
        return calls.call(m, np.matmul, [a, b])
    return arrays.apply(m, OPS[UFUNCS[name]], a, b)


def in_place(m: Machine, name: str, a: Value, b: Value) -> Value:
    """`a += b` and the like. Returns what the target is then bound to."""
    a, b, plain = m.resolve(a), m.resolve(b), name.rstrip("_")
    if type(a) is Ref:
        if a.type.rank is None:  # a number or an array; only other names for it could tell
            result = binary(m, name, a, b)
            m.heap.poison_aliases(a.cell)
            m.set(a.cell, Poison(a.cell.name, None))
            return result
        return arrays.assign_result(m, a, binary(m, name, a, arrays.as_operand(m, b)), plain)
    if type(a) is frozenset:
        m.retry(containers.REAL_SETS)
    if is_cell(a, "list") and name in ("add", "mul"):
        extra = b if name == "add" else binary(m, "mul", a, binary(m, "sub", b, 1))
        calls.call(m, prelude.LIST["extend"], [a, extra])
        return a
    if is_cell(a, "dict") and name == "or_":
        calls.call(m, prelude.DICT["update"], [a, b])
        return a
    if is_cell(a, "object") and objects.has_member(m, a.cls, f"__i{plain}__"):
        return objects.special(m, a, f"i{plain}", b)
    if sparse.is_real(a) and name in ("add", "sub", "mul", "truediv"):
        return sparse.in_place(m, name, a, b)
    if is_unknown(a) and getattr(a, "type", None) != Opaque(str):
        sparse.before_write(m, a, [b])
        objects.check_attached(m, a)
        if m.tried("numbers", None) and varies(m, b):
            opaque.call(m, python.SINK, rt.require_immutable, [opaque.reify(m, a)], None)
            return binary(m, name, a, b)
        m.updates_unknown |= varies(m, b)
        operands = [opaque.reify(m, a), opaque.reify(m, b)]
        return opaque.call(m, python.UNKNOWN, getattr(operator, f"i{plain}"), operands, OBJECT)
    return binary(m, name, a, b)


def unary(m: Machine, name: str, a: Value) -> Value:
    """`neg`, `pos`, `invert` or `abs`."""
    a = m.resolve(a)
    if is_array(a):
        if name == "pos":
            return a if type(a) is not Ref else arrays.fresh(m, arrays.read(m, a))
        return arrays.apply(m, OPS[UFUNCS[name]], a)
    if is_unknown(a):
        if (method := objects.library_method(m, a, f"__{name}__")) is not None:
            return calls.call(m, method, [])
        return opaque.operate(m, getattr(operator, name), [a])
    if is_constant(a):
        return calls.fold(m, getattr(operator, name), [a])
    return objects.special(m, a, name)


def compare(m: Machine, name: str, a: Value, b: Value) -> Value:
    """`eq`, `ne`, `lt`, `le`, `gt` or `ge`."""
    a, b = m.resolve(a), m.resolve(b)
    if is_constant(a) and is_constant(b):
        return calls.fold(m, getattr(operator, name), [a, b])
    if _is_sequence(a) and _is_sequence(b):
        if (type(a) is Cell) != (type(b) is Cell) and name in ("eq", "ne"):
            return name == "ne"
        return calls.call(m, prelude.compare_sequences, [getattr(operator, name), a, b])
    if (found := objects.overloaded(m, name, a, b)) is not NotImplemented:
        return found
    if name in ("eq", "ne") and not is_unknown(a) and not is_unknown(b):
        if is_cell(a, "dict") and is_cell(b, "dict"):
            equal = calls.call(m, prelude.equal_dicts, [a, b])
            return equal if name == "eq" else control.negate(m, equal)
        numeric = [is_array(v) or (_is_sequence(v) and Ref in (type(a), type(b))) for v in (a, b)]
        if not all(numeric):
            if Ref in (type(a), type(b)):
                return opaque.operate(m, getattr(operator, name), [a, b])
            return (a is b) == (name == "eq")
    if is_cell(a, "object") and is_cell(b, "object"):
        m.throw(TypeError(f"`__{name}__` is not supported between these objects"))
    if any(type(v) is External and isinstance(v.real, type) for v in (a, b)):
        return identical(m, a, b) == (name == "eq")
    return binary(m, name, a, b)


def identical(m: Machine, a: Value, b: Value) -> Value:
    """`a is b`"""
    a, b = m.narrow(a), m.narrow(b)
    if type(b) is Choice and type(a) is not Choice:
        a, b = b, a
    if type(a) is Choice:
        first, second = identical(m, a.first, b), identical(m, a.second, b)
        if type(first) is bool and type(second) is bool:
            return first if first == second else a.flag if first else control.negate(m, a.flag)
        return control.branch(m, a.flag, lambda: first, lambda: second)
    if a is b or (m.in_library and b is prelude.NOTHING):
        return a is b
    if m.in_library and {type(a), type(b)} & {str, bytes, int}:  # the `==` beside it decides
        return False
    if any(
        is_opaque(v) and (v.type.cls is None or not is_constant(w)) for v, w in ((a, b), (b, a))
    ):
        operands = [opaque.reify(m, a), opaque.reify(m, b)]
        return opaque.call(m, python.CONSTANT_CALL, operator.is_, operands, BOOL)
    if is_number(a) and is_number(b) and Var in (type(a), type(b)):
        if arrays.type_of(a) == arrays.type_of(b) and arrays.type_of(a).weak:
            return compare(m, "eq", a, b)
    steps = [getattr(getattr(v, "cell", v), "step", None) for v in (a, b)]
    if (
        type(a) is type(b)
        and None not in steps
        and not getattr(a, "path", ()) + getattr(b, "path", ())
    ):
        return m.inputs.observe(steps[0], "same", steps[1])
    cells = [getattr(v, "cell", v) for v in (a, b)]
    if type(a) is type(b) and type(cells[0]) is Cell:
        if cells[1] in cells[0].aliases:
            m.retry(cells[0].aliases[cells[1]], most=2)
            m.refuse(
                "whether these are one object depends on the data.", "Keep a flag that says so."
            )
        return cells[0] is cells[1] and not getattr(a, "path", ()) and not getattr(b, "path", ())
    if type(a) is type(b) and not m.in_library and (xs := decompose(a)) and not is_constant((a, b)):
        return _identical_wholes(m, a, b) if xs[0] == decompose(b)[0] else False  # type: ignore[index]
    return is_constant(a) and type(a) is type(b) and type(a) in (int, str) and a == b


def _identical_wholes(m: Machine, a: Value, b: Value) -> Value:
    """Tuples and closures are taken apart and rebuilt, so only the caller's have an identity."""
    loaded = m.inputs.values.items()
    steps = [next((step for step, value in loaded if value is v), None) for v in (a, b)]
    if None in steps:
        m.refuse(
            f"`is` cannot be decided for {opaque.describe(m, a)} here.",
            "Compare with `==`, or compare their positions or names.",
            final=True,
        )
    return m.inputs.observe(steps[0], "same", steps[1])


def truth(m: Machine, value: Value) -> Any:
    """`bool(value)`: a constant, or a variable of rank 0."""
    value = m.narrow(value)
    if type(value) is Choice:
        return control.branch(m, value.flag, lambda: truth(m, value), lambda: truth(m, value))
    if is_array(value):
        operand, kind = arrays.read(m, value), arrays.type_of(value)
        if type(operand) is not Var:
            return bool(operand)
        if kind.rank == 0 and kind.kind == "b":
            return m.known.get(operand, operand)
        if kind.rank == 0:
            return compare(m, "ne", operand, 0)
        if kind.rank is None:
            return opaque.call(m, python.CONSTANT_CALL, bool, [operand], BOOL)
        return m.emit(TO_PYTHON, calls.call(m, prelude.only_element, [value]), bool)
    if is_unknown(value):
        if type(value) is External and callable(value.real):
            return True
        return opaque.operate(m, bool, [value], BOOL)
    if is_cell(value, "object"):
        if objects.has_member(m, value.cls, "__bool__"):
            return truth(m, objects.special(m, value, "bool"))
        if not objects.has_member(m, value.cls, "__len__"):
            return True
    if type(value) in (Cell, tuple, Record) or is_lazy(value, "range"):
        return truth(m, containers.length(m, value))
    return bool(value)
