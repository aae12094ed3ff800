"""Python's operators and tests, on any values."""

from __future__ import annotations

import collections
import enum
import functools
import operator
import types
from typing import Any, TypeGuard

import numpy as np

import transpile_runtime as rt
from transpile.frontend import prelude
from transpile.frontend.calling import calls
from transpile.frontend.classes import assigning, formatting, objects, special_methods
from transpile.frontend.flow import control
from transpile.frontend.model import (
    arrays,
    containers,
    deferred,
    dicts,
    dynamic_lists,
    labelled,
    layouts,
    settings,
    static,
    writes,
)
from transpile.frontend.outside import columns, fitting, identities, opaque, stores, unknown_calls
from transpile.frontend.state import widening
from transpile.frontend.state.machine import Machine
from transpile.frontend.state.strategies import Strategy
from transpile.frontend.state.values import (
    Cell,
    Choice,
    External,
    Partial,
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
    opaque_class,
)
from transpile.ir import Node, Op, Opaque, Var, expect
from transpile.ir.control import STOP_GRADIENT
from transpile.ir.types import BOOL, FLOAT, INT, OBJECT, promote
from transpile.ops import python
from transpile.ops.elementwise import (
    IN_PLACE_RESULT,
    NEGATIVE,
    OPERATORS,
    POWER,
    SUBTRACT,
    TO_PYTHON,
)
from transpile.ops.lists import LIST_GET
from transpile.ops.products import times_unknown, unknown_times
from transpile.ops.registry import OPS

# By the name that each has in the module `operator`.
UFUNCS = {function.__name__: ufunc for ufunc, function in OPERATORS.items()}
REFLECTED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le", "eq": "eq", "ne": "ne"}
_BINARY = ["matmul", *(name for name, ufunc in UFUNCS.items() if ufunc.nin == 2)]
# The operator behind each method of an array, and "r" if it is reflected or "i" if in place.
METHODS = {
    f"__{form}{name.rstrip('_')}__": (name, form)
    for name in _BINARY
    for form in ([""] if name in REFLECTED else ["", "r", "i"])
}


def _is_sequence(value: Value) -> bool:
    return type(value) in (tuple, Record) or is_cell(value, "list")


def varies(m: Machine, value: Value) -> bool:
    content = m.get(value.cell) if type(value) is Ref else value
    return is_array(value) and type(content) is Var and not content.fixed


def binary(m: Machine, name: str, a: Value, b: Value) -> Value:
    a, b = m.resolve(a), m.resolve(b)
    if is_array(a) and is_array(b):
        return _numeric(m, name, a, b)
    if labelled.meet(m, (a, b)):
        if name == "matmul":
            return labelled.product(m, a, b)
        return labelled.elementwise(m, functools.partial(binary, m, name), (a, b))
    if (found := special_methods.overloaded(m, name, a, b)) is not NotImplemented:
        return found
    if is_constant(a) and is_constant(b):
        return calls.fold(m, getattr(operator, name), [a, b])
    if is_unknown(a) or is_unknown(b) or isinstance(a, str | bytes) or isinstance(b, str | bytes):
        texts = _is_text(a) or _is_text(b)
        if texts or not (varies(m, a) or varies(m, b)):
            formats = name == "mod" and _is_text(a)
            if formats and formatting.has_effects(m, b):
                return unknown_calls.keep(m, operator.mod, [a, b], {})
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
        return _union(m, a, b)
    elif any(map(_is_numeric_member, (a, b))) and any(map(is_number, (a, b))):
        a, b = (v.value if _is_numeric_member(v) else v for v in map(objects.real_of, (a, b)))
    elif a is None or b is None or not (_is_numpy(a) or _is_numpy(b)):
        kinds = f"{opaque.describe(m, a)} and {opaque.describe(m, b)}"
        if _real_class_may_do(m, name, a, b):
            m.resorts += [Strategy.ESCAPE.at(v.site) for v in (a, b) if type(v) is Cell]
            m.refuse(f"this operator is not supported for {kinds}.", "Write it as a loop.")
        m.throw(TypeError(f"unsupported operand type(s) for {name.rstrip('_')}: {kinds}"))
    return _numeric(m, name, arrays.as_operand(m, a), arrays.as_operand(m, b))


def call_method(m: Machine, name: str, array: Ref, other: Value) -> Value:
    """`array.__add__(other)` and the like. `NotImplemented` if `other` may decide what it does."""
    if not is_array(other := m.resolve(other)) and not _is_sequence(other):
        return NotImplemented
    name, form = METHODS[name]
    if form == "i":
        return in_place(m, name, array, other)
    return binary(m, name, *((other, array) if form == "r" else (array, other)))


def _leave_counters_to_python(m: Machine, *operands: Cell) -> None:
    """Their operators are not those of dicts."""
    if all(v.cls is collections.Counter for v in operands):
        m.resorts += [Strategy.ESCAPE.at(v.site) for v in operands]
        m.refuse("this operator is not supported for a Counter.", "Write it as a loop.")


def _union(m: Machine, a: Cell, b: Cell) -> Value:
    _leave_counters_to_python(m, a, b)
    cls = next((v.cls for v in (a, b) if v.cls not in (None, collections.Counter)), None)
    return dicts.new(m, containers.content(m, a).items() | containers.content(m, b).items(), cls)


def _is_model(value: Value) -> TypeGuard[Cell]:
    return is_cell(value, "dict") or (is_cell(value, "object") and value.cls in prelude.STAND_INS)


def _real_class_may_do(m: Machine, name: str, a: Value, b: Value) -> bool:
    """Whether an operand is our model of a container, whose real class has this operator."""
    plain = name.rstrip("_")
    for value, method in ((a, f"__{plain}__"), (b, f"__{REFLECTED.get(name, f'r{plain}')}__")):
        if _is_model(value) or type(value) is frozenset:
            cls = objects.real_of(objects.class_of(m, value))
            if getattr(cls, method, None) is not getattr(object, method, None):
                return a is not None and b is not None
    return False


def _is_numeric_member(value: Value) -> bool:
    real = objects.real_of(value)
    return isinstance(real, enum.Enum) and isinstance(real, int | float)


def _is_text(value: Value) -> bool:
    return type(value) is str or getattr(value, "type", None) == Opaque(str)


def _may_hold_texts(value: Value) -> bool:
    """Whether an operator may work on it element by element, as on an array of strings."""
    if not is_unknown(value):
        return False
    cls = type(value.real) if type(value) is External else opaque_class(value)
    return cls is None or (hasattr(cls, "__array__") and not issubclass(cls, np.generic))


def _is_numpy(value: Value) -> bool:
    return is_array(value) and not arrays.type_of(value).weak


def _is_count(value: Value) -> bool:
    return is_number(value) and arrays.type_of(value).kind in "bi"


def _repeat(m: Machine, sequence: Value, count: Value) -> Value:
    if type(sequence) is not Cell:
        return tuple(containers.items(m, sequence)) * static.static(m, count, "this count")
    count = settings.specialised(m, count)
    if (
        isinstance(count, int | np.integer)
        and count <= 64
        and type(held := m.get(sequence)) is tuple
    ):
        return containers.new_list(m, held * int(count))
    return calls.call(m, prelude.list_repeat, [sequence, count])


def _numeric(m: Machine, name: str, a: Value, b: Value) -> Value:
    if name == "matmul":
        return calls.call(m, np.matmul, [a, b])
    if name == "pow" and m.tried(Strategy.COMPLEX_ROOT, (m.origin.file, m.origin.line)):
        if arrays.type_of(a) == FLOAT and arrays.type_of(b) == FLOAT:
            return control.branch(
                m,
                compare(m, "lt", a, 0),
                lambda: arrays.apply(m, POWER, calls.call(m, complex, [a]), b),
                lambda: arrays.apply(m, POWER, a, b),
            )
    if name == "pow" and type(b) is Var and arrays.type_of(a) == b.type == INT and not m.in_library:
        return _integer_power(m, a, b)
    if UFUNCS[name] in widening.DIVISIONS and type(b) is Var and b.type == INT:
        return _divide_by_count(m, OPS[UFUNCS[name]], a, b)
    return arrays.apply(m, OPS[UFUNCS[name]], a, b)


def _divide_by_count(m: Machine, op: Op, total: Value, count: Var) -> Value:
    """A sum of no items is still Python's number, which raises where NumPy's gives NaN.

    To tell the two apart takes a flag in the loop. Unless a handler could see the difference, a
    derivative or a batch saves that flag, and divides as Python does on every path.
    """
    requests = widening.as_python_number(m, total)
    if not requests or (has_items := fitting.is_positive(m, count)):
        return arrays.apply(m, op, total, count)
    kind = arrays.type_of(total)
    if m.attempts or m.transforms == ["jit"] or has_items is False or kind.kind != "f":
        for request in requests:
            m.retry(request)
        return arrays.apply(m, op, total, count)
    number = arrays.apply(m, op, m.emit(TO_PYTHON, total, float), count)
    result = arrays.cast(m, number, kind.dtype)
    widening.record(m, result, [widening.Narrower(FLOAT, r, in_loop=True) for r in requests])
    return result


def _integer_power(m: Machine, base: Value, exponent: Var) -> Value:
    """A Python int to a negative power is a float. It counts as an int until that could show."""
    made = m.definers.get(exponent)
    is_signed = made is not None and (
        made.op is SUBTRACT or any(arrays.type_of(v).kind == "f" for v in _numbers(made))
    )
    request = Strategy.COMPLEX_ROOT.at((m.origin.file, m.origin.line))

    def fraction() -> Value:
        return arrays.apply(m, POWER, calls.call(m, float, [base]), exponent)

    if request in m.strategies or (is_signed and "vmap" in m.transforms):
        whole = functools.partial(arrays.apply, m, POWER, base, exponent)
        return control.branch(m, compare(m, "lt", exponent, 0), fraction, whole)
    if made is not None and made.op is NEGATIVE:
        result = fraction()
        widening.record(m, result, [widening.Narrower(INT, request)])
        return result
    return arrays.apply(m, POWER, base, exponent)


def _numbers(node: Node) -> list[Var]:
    return [v for v in node.operands if is_number(v)]


def in_place(m: Machine, name: str, a: Value, b: Value) -> Value:
    """`a += b` and the like. Returns what the target is then bound to."""
    a, b, plain = m.resolve(a), m.resolve(b), name.rstrip("_")
    if type(a) is Ref:
        is_whole_call = a.type.rank is None or writes.raises_after_writing(m)
        if is_whole_call and (real := arrays.real_object(m, a)) is not None:
            opaque.put(m, getattr(operator, f"i{plain}"), [real, opaque.reify(m, b)])
            identities.after_unread_write(m)
            return a
        if a.type.rank is None:  # a number or an array; only other names for it could tell
            result = binary(m, name, a, b)
            if (
                not m.in_library
                and is_array(result)
                and not arrays.type_of(result).has(a.type.dtype)
            ):
                target = m.node(STOP_GRADIENT, [arrays.read(m, a)], [a.type])[0]
                result = arrays.apply(m, IN_PLACE_RESULT, result, target)
            stores.repeat_in_place(m, a, getattr(operator, f"i{plain}"), b)
            m.set(a.cell, Poison(a.cell.name, None), repeat=lambda: None)
            return result
        if labelled.is_labelled(m, b):  # the array is written to, and the name gets labels
            in_place(m, name, a, arrays.asarray(m, b))
            return labelled.elementwise(m, lambda *_: a, [a, b])
        b = b if is_array(b) else arrays.asarray(m, b)
        return writes.assign_result(m, a, binary(m, name, a, b), plain)
    if labelled.is_stand_in(a):
        return labelled.in_place(m, name, a, b)
    if type(a) is frozenset:
        m.retry(Strategy.REAL_SETS.at())
    # NumPy's arithmetic goes before a list's own `+=` and `*=`.
    is_arithmetic = type(b) is Ref or (name == "add" and _is_numpy(b))
    if is_cell(a, "list") and name in ("add", "mul") and not is_arithmetic:
        calls.call(m, prelude.LIST["extend"] if name == "add" else prelude.repeat_in_place, [a, b])
        return a
    if is_cell(a, "dict") and name == "or_" and a.cls is not collections.Counter:
        calls.call(m, prelude.DICT["update"], [a, b])
        return a
    if is_cell(a, "object") and objects.has_member(m, a.cls, f"__i{plain}__"):
        if (result := special_methods.special(m, a, f"i{plain}", b)) is not NotImplemented:
            return result
    if (kind := deferred.of_real(a)) and name in ("add", "sub", "mul", "truediv"):
        return deferred.in_place(m, kind, name, a, b)
    if is_unknown(a) and getattr(a, "type", None) != Opaque(str):
        deferred.before_write(m, a, [b])
        unknown_calls.before_write(m, a)
        assigning.check_attached(m, a)
        if m.tried(Strategy.IMMUTABLE) and varies(m, b):
            opaque.call(m, python.SINK, rt.require_immutable, [opaque.reify(m, a)], None)
            return binary(m, name, a, b)
        if varies(m, b):  # if it is a number, nothing has leaked
            m.last_resorts.append(Strategy.IMMUTABLE.at())
        operands = [opaque.reify(m, a), opaque.reify(m, b)]
        result = opaque.call(m, python.UNKNOWN, getattr(operator, f"i{plain}"), operands, OBJECT)
        identities.after_unread_write(m)
        return result
    if _is_model(a) and hasattr(objects.real_of(objects.class_of(m, a)), f"__i{plain}__"):
        m.resorts.append(Strategy.ESCAPE.at(a.site))
        m.refuse(f"this operator is not supported for {opaque.describe(m, a)}.", "Write a loop.")
    return binary(m, name, a, b)


def on_copy(m: Machine, name: str, a: Ref, b: Value) -> Value:
    """`a += b`, where `a` has been picked by an index array and is about to be written back."""
    b = m.resolve(b)
    kind = arrays.type_of(b) if is_array(b) else None
    if kind and kind.rank is not None and a.type.rank and kind.rank <= a.type.rank:
        if a.type.has(promote(a.type, kind)) and a.type.kind in "fc" and name != "matmul":
            return binary(m, name, a, b)  # writing it back checks the shape
    return in_place(m, name, a, b)


def unary(m: Machine, name: str, a: Value) -> Value:
    """`neg`, `pos`, `invert` or `abs`."""
    a = m.resolve(a)
    if is_array(a):
        if name == "pos":
            return a if type(a) is not Ref else arrays.fresh(m, arrays.read(m, a))
        if name == "abs" and "vmap" in m.transforms and arrays.type_of(a).weak:
            for request in objects.roots_behind(m, a):
                m.request(request)
        return arrays.apply(m, OPS[UFUNCS[name]], a)
    if labelled.is_stand_in(a):
        return labelled.elementwise(m, functools.partial(unary, m, name), [a])
    if is_unknown(a):
        if (method := objects.library_method(m, a, f"__{name}__")) is not None:
            return calls.call(m, method, [])
        return opaque.operate(m, getattr(operator, name), [a])
    if is_constant(a):
        return calls.fold(m, getattr(operator, name), [a])
    if is_cell(a, "dict"):
        _leave_counters_to_python(m, a)
    return special_methods.special(m, a, name)


def compare(m: Machine, name: str, a: Value, b: Value) -> Value:
    """`eq`, `ne`, `lt`, `le`, `gt` or `ge`."""
    a, b = m.resolve(a), m.resolve(b)
    if is_constant(a) and is_constant(b):
        return calls.fold(m, getattr(operator, name), [a, b])
    if labelled.meet(m, (a, b)):
        return binary(m, name, a, b)
    if _is_sequence(a) and _is_sequence(b):
        if special_methods.overrides(m, a, name) or (
            type(a) is not Record and special_methods.overrides(m, b, REFLECTED[name])
        ):
            if (found := special_methods.overloaded(m, name, a, b)) is not NotImplemented:
                return found
        if (type(a) is Cell) != (type(b) is Cell) and name in ("eq", "ne"):
            return name == "ne"
        a, b = (v.items if type(v) is Record else v for v in (a, b))
        return calls.call(m, prelude.compare_sequences, [getattr(operator, name), a, b])
    if (found := special_methods.overloaded(m, name, a, b)) is not NotImplemented:
        return found
    if name in ("eq", "ne") and not is_unknown(a) and not is_unknown(b):
        if all(is_cell(v, "dict") or dicts.is_table(v) for v in (a, b)):
            equal = calls.call(m, prelude.equal_dicts, [a, b])
            return equal if name == "eq" else control.negate(m, equal)
        numeric = [is_array(v) or (_is_sequence(v) and any(map(_is_numpy, (a, b)))) for v in (a, b)]
        if not all(numeric):
            if Ref in (type(a), type(b)):
                return opaque.operate(m, getattr(operator, name), [a, b])
            equal = _equal_otherwise(m, a, b)
            return equal if name == "eq" else control.negate(m, equal)
    if is_cell(a, "object") and is_cell(b, "object") and not _real_class_may_do(m, name, a, b):
        m.throw(TypeError(f"`__{name}__` is not supported between these objects"))
    code = type | types.FunctionType | types.ModuleType
    if any(type(v) is External and isinstance(v.real, code) for v in (a, b)):
        if name in ("eq", "ne") and not any(map(is_opaque, (a, b))):
            return identical(m, a, b) == (name == "eq")
    return binary(m, name, a, b)


def _equal_otherwise(m: Machine, a: Value, b: Value) -> Value:
    """`a == b`, for what is no number and has no `__eq__` of the user's."""
    if containers.is_range(a) and containers.is_range(b):
        return calls.call(m, prelude.compare_sequences, [operator.eq, a, b])
    if type(a) is type(b) is slice:
        return compare(m, "eq", (a.start, a.stop, a.step), (b.start, b.stop, b.step))
    if type(a) is type(b) is Partial and a.function is b.function:
        is_method = not a.keywords.keys and not b.keywords.keys
        return compare(m, "eq", a.args, b.args) if is_method else a is b
    if all(
        is_cell(v, "object") and objects.real_of(v.cls) is types.SimpleNamespace for v in (a, b)
    ):
        return compare(m, "eq", *(objects.get(m, v, "__dict__") for v in (a, b)))
    return _same_object(m, a, b) if is_cell(a, "object") and is_cell(b, "object") else a is b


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
        is_opaque(v) and (opaque_class(v) is None or not is_constant(w))
        for v, w in ((a, b), (b, a))
    ):
        operands = [opaque.reify(m, a), opaque.reify(m, b)]
        return opaque.call(m, python.CONSTANT_CALL, operator.is_, operands, BOOL)
    if is_number(a) and is_number(b) and Var in (type(a), type(b)):
        made = [m.definers.get(v) for v in (a, b)]
        if not m.in_library and all(n and n.op is LIST_GET for n in made):
            m.refuse("`is` cannot be decided for numbers in a list.", "Compare their positions.")
        if not m.in_library and any(type(v) is float and v != v for v in (a, b)):
            if not any(n and n.op.elementwise for n in made):  # arithmetic makes a new number
                if m.transforms == ["jit"]:
                    m.refuse("`is` cannot be decided for NaN.", "Use math.isnan.", final=True)
                return calls.call(m, prelude.is_that_nan, [a if type(a) is Var else b])
        if arrays.type_of(a) == arrays.type_of(b) and arrays.type_of(a).weak:
            return compare(m, "eq", a, b)
    if type(a) is type(b) is External:
        return m.inputs.observe(a.step, "same", b.step)
    for given, other in ((a, b), (b, a)):
        if type(given) is External and given.real is other:  # such as a library's sentinel
            m.inputs.observe(given.step, "identity")
            return True
    if type(a) is type(b) is Cell:
        return _same_object(m, a, b, is_shortcut=m.in_library)
    if type(a) is type(b) is Ref:
        return not a.path and not b.path and _same_object(m, a.cell, b.cell, m.in_library)
    if type(a) is type(b) and not m.in_library and (xs := decompose(a)) and not is_constant((a, b)):
        return _identical_wholes(m, a, b) if xs[0] == decompose(b)[0] else False  # type: ignore[index]
    return is_constant(a) and type(a) is type(b) and type(a) in (int, str) and a == b


def _same_object(m: Machine, a: Cell, b: Cell, is_shortcut: bool = False) -> Value:
    """If `is_shortcut`, an `==` follows, so that this may say no where it cannot tell."""
    steps = [layouts.input_behind(m, cell) for cell in (a, b)] if m.reads_program else [None]
    if a is b or None not in steps:
        return a is b or m.inputs.observe(steps[0], "same", steps[1])  # type: ignore[arg-type]
    if a.kind == b.kind and (a.kind == "object" or not is_shortcut):
        columns.before_comparing(m, a, b)
        for step, taken in zip(steps, (b, a)):  # one array of the caller's may have two cells
            for other, request in (
                dynamic_lists.candidates(taken).items() if step is not None else ()
            ):
                is_like = other.step is not None and other.kind == taken.kind
                if is_like and m.inputs.observe(expect(int, step), "same", other.step):
                    m.retry(request)
                    m.retry(Strategy.SAME_ARRAY.at())
    requests = [a.aliases[b]] if b in a.aliases else dynamic_lists.doubt_of_identity(a, b)
    if not requests:
        return False
    if (found := dynamic_lists.same_item(m, a, b)) is not None:
        return found
    if is_shortcut and b not in a.aliases:
        return False
    for request in requests:
        m.retry(request)
    m.refuse("whether these are one object depends on the data.", "Keep a flag that says so.")


def _identical_wholes(m: Machine, a: Value, b: Value) -> Value:
    """Tuples and closures are taken apart and rebuilt, so only the caller's have an identity."""
    loaded = m.inputs.values.items()
    first, second = (next((step for step, value in loaded if value is v), None) for v in (a, b))
    if first is None or second is None:
        m.refuse(
            f"`is` cannot be decided for {opaque.describe(m, a)} here.",
            "Compare with `==`, or compare their positions or names.",
            final=True,
        )
    return m.inputs.observe(first, "same", second)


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
    if special_methods.defines(m, value, "bool"):
        return truth(m, special_methods.special(m, value, "bool"))
    if is_cell(value, "object") and not special_methods.defines(m, value, "len"):
        return True
    if type(value) in (Cell, tuple, Record) or is_lazy(value, "range"):
        return truth(m, containers.length(m, value))
    return calls.fold(m, bool, [value])
