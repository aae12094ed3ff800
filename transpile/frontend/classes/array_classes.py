"""Instances of classes that derive from `np.ndarray`.

Such an object holds a plain array, as one of a subclass of `dict` holds a dict. NumPy's functions
and the inherited members work on that. Which of their results are instances again is asked of NumPy
itself, on tiny examples.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn, TypeGuard

import numpy as np

import transpile_runtime as rt
from transpile.frontend.calling import calls
from transpile.frontend.classes import descriptors, objects, special_methods, subclasses
from transpile.frontend.model import arrays, containers, indexing, operators, static
from transpile.frontend.outside import opaque, purity
from transpile.frontend.state import libraries
from transpile.frontend.state.machine import Machine
from transpile.frontend.state.values import (
    Cell,
    Fields,
    Intrinsic,
    Keywords,
    Partial,
    Ref,
    Value,
    is_array,
    is_cell,
    is_constant,
    is_number,
)
from transpile.ir import Operand, Var, expect
from transpile.ir.types import OBJECT, is_numeric
from transpile.ops import python
from transpile.ops.sampling import is_known, sample

# With one of these, a class decides for itself what NumPy's functions do.
PROTOCOLS = ("__array_ufunc__", "__array_function__", "__array__")
NOT_MEMBERS = (
    *("__new__", "__init__", "__array_finalize__", "__array_wrap__"),
    *("__repr__", "__str__", "__reduce__", "__doc__", "__hash__"),
)
MARK = "<instance>"  # beside an example that stands for one
OTHER_UFUNCS = {"abs": np.absolute, "matmul": np.matmul, "pos": np.positive}
CONVERSIONS: dict[str, Callable[..., Any]] = {
    "__array__": np.asarray,
    "__len__": len,
    "__float__": float,
    "__int__": int,
    "__complex__": complex,
    "__bool__": bool,
    "__index__": operator.index,
    "__contains__": operator.contains,
    "__setitem__": operator.setitem,
}


def is_class(real: object) -> bool:
    """Whether this is such a class, with all that it adds written in Python."""
    if not isinstance(real, type) or not issubclass(real, np.ndarray) or real is np.ndarray:
        return False
    added = [base for base in real.__mro__[:-1] if base is not np.ndarray]
    return all(not libraries.is_library(b) and libraries.is_written_in_python(b) for b in added)


def is_readable(real: object) -> bool:
    """Whether one of the caller's objects is an instance whose arithmetic is NumPy's own."""
    cls = type(real)
    has_protocol = any(descriptors.has_own(cls, name) for name in PROTOCOLS)
    return is_class(cls) and not has_protocol and is_numeric(np.asarray(real).dtype)


def is_instance(value: Value) -> TypeGuard[Cell]:
    return is_cell(value, "object") and is_class(objects.real_of(value.cls))


def viewed_as(m: Machine, cls: Value, array: Value, source: Value) -> Cell:
    """An instance over the array. `source` is what `__array_finalize__` is given."""
    real = objects.real_of(cls)
    if own := [name for name in PROTOCOLS if descriptors.has_own(real, name)]:
        _refuse(m, f"`{real.__name__}` is an array with its own `{own[0]}`")
    held = array if type(array) is Ref else arrays.fresh(m, arrays.asarray(m, array))
    m.has_array_classes = True
    made = m.cell("object", Fields.of({subclasses.ITEMS: held}), cls)
    if descriptors.has_own(real, "__array_finalize__"):
        special_methods.special(m, made, "array_finalize", source)
    return made


def with_array(m: Machine, instance: Cell, array: Value) -> Cell:
    """An instance with the same attributes, over another array."""
    fields = containers.content(m, instance).items() | {subclasses.ITEMS: array}
    return m.cell("object", Fields.of(fields), instance.cls)


def beneath(m: Machine, leaf: Value) -> Value:
    """The array of a leaf of a tree, if that is an instance."""
    return subclasses.items_of(m, leaf) if is_instance(leaf) else leaf


def as_row(m: Machine, batch: Value, row: Value) -> Value:
    """An example of a batch, which is an instance if the batch is one."""
    if not is_instance(batch):
        return row
    real = objects.real_of(batch.cls)
    if any(descriptors.has_own(real, name) for name in ("__getitem__", "__iter__")):
        _refuse(m, f"`{real.__name__}` makes its own rows")
    return viewed_as(m, batch.cls, row, batch) if type(row) is Ref else row


def new(m: Machine, cls: Value, shape: Value, dtype: Value = float, buffer: Value = None) -> Cell:
    """`np.ndarray.__new__(cls, ...)`"""
    if buffer is None:
        return viewed_as(m, cls, calls.call(m, np.empty, [shape, dtype]), None)
    buffer = subclasses.items_of(m, buffer)
    is_plain = type(buffer) is Ref and (buffer.type.rank == 1 or arrays.layout_of(buffer) == set())
    if not is_plain or not arrays.type_of(buffer).has(calls.call(m, np.dtype, [dtype])):
        _refuse(m, "this array is made over a buffer of another dtype or layout")
    return viewed_as(m, cls, calls.call(m, np.reshape, [buffer, shape]), None)


def _refuse(m: Machine, reason: str) -> NoReturn:
    m.refuse(f"{reason}, which is not supported.", "Convert it with np.asarray first.")


def member(m: Machine, owner: Cell, real: Any) -> Value:
    """What an instance inherits from `np.ndarray`."""
    if callable(real):
        return Partial(Intrinsic(call_inherited), (real.__name__, owner))
    found = objects.get(m, subclasses.items_of(m, owner), real.__name__)
    return viewed_as(m, owner.cls, found, owner) if type(found) is Ref else found


def call_inherited(m: Machine, name: str, owner: Cell, /, *args: Value, **kwargs: Value) -> Value:
    held, given = subclasses.items_of(m, owner), [plain(m, arg) for arg in args]
    if name in ("__array_finalize__", "__init__"):
        return None
    if name in CONVERSIONS:
        return calls.call(m, CONVERSIONS[name], [held, *given], kwargs)
    if name == "__array_wrap__":
        return _default_wrap(m, owner, *given, **kwargs)
    if name == "__iter__":
        return calls.call(m, _rows, [owner])
    if name == "view" and (args or kwargs):
        return calls.call(m, objects.get(m, held, name), args, kwargs)
    if name == "__getitem__":
        found = indexing.getitem(m, held, *given)
        return viewed_as(m, owner.cls, found, owner) if type(found) is Ref else found
    if not name.startswith("__"):
        return _like_numpy(m, name, owner, [owner, *args], kwargs)
    if hasattr(operator, name):
        found = calls.call(m, getattr(operator, name), [held, *given])
    elif hasattr(operator, f"__{name[3:]}") and name.startswith("__r"):
        found = calls.call(m, getattr(operator, f"__{name[3:]}"), [*given, held])
    else:
        _refuse(m, f"`{name}` is inherited from `np.ndarray` here")
    if not all(_comes_after(owner, arg) for arg in args if is_instance(arg)):
        _refuse(m, "two subclasses of `np.ndarray` meet here")
    if _wraps(owner):
        return _wrapped(m, owner, owner if found is held else found, _context(name, owner, args))
    return owner if found is held else viewed_as(m, owner.cls, found, owner)


def _comes_after(first: Cell, second: Cell) -> bool:
    """Whether the result of an operator on two instances is of the first one's class."""
    one, other = objects.real_of(first.cls), objects.real_of(second.cls)
    priorities = (cls.__array_priority__ is np.ndarray.__array_priority__ for cls in (one, other))
    return one is other or (all(priorities) and not issubclass(other, one))


def _context(method: str, owner: Cell, others: Sequence[Value]) -> Value:
    """What the ufunc behind an operator tells `__array_wrap__`: itself and its arguments."""
    name, form = operators.METHODS.get(method, (method.strip("_"), ""))
    operands = {"": (owner, *others), "r": (*others, owner), "i": (owner, *others, owner)}
    return operators.UFUNCS.get(name) or OTHER_UFUNCS[name], operands[form], 0


def _wraps(instance: Cell) -> bool:
    return descriptors.has_own(objects.real_of(instance.cls), "__array_wrap__")


def _wrapped(m: Machine, instance: Cell, result: Value, context: Value) -> Value:
    """What the instance's own `__array_wrap__` makes of the result of a ufunc."""
    is_scalar = is_number(result)
    array = arrays.fresh(m, result) if is_scalar else result
    return special_methods.special(m, instance, "array_wrap", array, context, is_scalar)


def _default_wrap(
    m: Machine, owner: Cell, array: Value, context: Value = None, return_scalar: Value = False
) -> Value:
    """`np.ndarray.__array_wrap__`. NumPy is asked whether it gives a scalar."""
    example: np.ndarray = np.zeros(1).view(_probe(objects.real_of(owner.cls)))
    wish = static.static(m, return_scalar)
    kept = isinstance(np.ndarray.__array_wrap__(example, np.zeros(()), None, wish), np.ndarray)
    if kept or arrays.type_of(array).rank != 0:
        return viewed_as(m, owner.cls, array, owner)
    return arrays.read(m, array)


def _rows(array: Any) -> Any:
    for k in range(len(array)):
        yield array[k]


def plain(m: Machine, value: Value) -> Value:
    """The value, with the array beneath in place of each instance."""
    value = m.resolve(value)
    if type(value) is tuple:
        return tuple(plain(m, part) for part in value)
    if is_cell(value, "list") and _instances(m, [value]):
        return m.cell("list", plain(m, m.get(value)))
    return subclasses.items_of(m, value) if is_instance(value) else value


def _instances(m: Machine, values: Sequence[Value]) -> list[Cell]:
    found: list[Cell] = []
    for value in map(m.narrow, values):
        held = m.heap[value] if is_cell(value, "list") else value
        if type(held) is tuple:
            found += _instances(m, held)
        elif is_instance(value):
            found.append(value)
    return found


def call_function(m: Machine, function: Any, args: Sequence[Value], kwargs: Keywords) -> Value:
    """A call of NumPy or SciPy that is given an instance; or else `MISSING`."""
    if not m.has_array_classes or libraries.package_of(function) not in ("numpy", "scipy"):
        return objects.MISSING
    if not (given := _instances(m, [*args, *kwargs.values()])):
        return objects.MISSING
    if getattr(function, "__objclass__", None) is np.ndarray:
        return call_inherited(m, function.__name__, expect(Cell, args[0]), *args[1:], **kwargs)
    if not purity.is_pure(function, args, kwargs):
        _refuse(m, f"{opaque.describe(m, function)} may change a subclass of `np.ndarray`")
    return _like_numpy(m, function, given[0], args, kwargs)


def _like_numpy(m: Machine, callee: Any, first: Cell, args: Any, kwargs: Keywords) -> Value:
    """Call a function, or a method by its name, on the plain arrays."""
    real = objects.real_of(first.cls)
    if any(objects.real_of(x.cls) is not real for x in _instances(m, [*args, *kwargs.values()])):
        _refuse(m, "two subclasses of `np.ndarray` meet here")
    given = [plain(m, arg) for arg in args]
    named = {key: plain(m, value) for key, value in kwargs.items()}
    if type(callee) is str:
        found = calls.call(m, objects.get(m, given[0], callee), given[1:], named)
    else:
        found = calls.call(m, callee, given, named)
    parts = found if type(found) is tuple else (found,)
    if not any(map(is_array, parts)) or callee in (np.shape, np.ndim, np.size):
        return found
    example, wraps = _example_result(m, callee, _probe(real), args, kwargs)
    if wraps and _wraps(first):
        if len(wraps) > 1 or wraps[0].result is not example or "out" in kwargs:
            _refuse(m, f"NumPy calls `{real.__name__}.__array_wrap__` on its way here")
        context = wraps[0].context and (wraps[0].context[0], tuple(args), 0)
        return _wrapped(m, first, found, context)
    examples = example if type(found) is tuple else (example,)
    if any(arg is found for arg in given) and callee is np.asanyarray:
        return first
    made = tuple(
        viewed_as(m, first.cls, part, first) if isinstance(x, _probe(real)) else part
        for part, x in zip(parts, examples, strict=True)
    )
    return made if type(found) is tuple else made[0]


class _Overridden(BaseException):
    pass


class _Wrap(NamedTuple):
    """A call of a probe's `__array_wrap__`."""

    context: Any
    result: Any


@functools.cache
def _probe(cls: type) -> type:
    """A subclass with no behaviour, which tells if NumPy uses a member that `cls` overrides."""

    def used(*args: Any) -> NoReturn:
        raise _Overridden

    def wrap(self: Any, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        result = np.ndarray.__array_wrap__(self, array, context, False)
        type(self).wraps.append(_Wrap(context, result))
        return result

    added = {name for base in cls.__mro__[:-1] if base is not np.ndarray for name in vars(base)}
    members: dict[str, Any] = {"wraps": []}
    members |= {name: property(used) for name in added - {*NOT_MEMBERS} if name in vars(np.ndarray)}
    if "__array_wrap__" in added:
        members["__array_wrap__"] = wrap
    return type("Probe", (np.ndarray,), members)


def _example_result(
    m: Machine, callee: Any, probe: Any, args: Any, kwargs: Keywords
) -> tuple[Any, list[_Wrap]]:
    def operand(value: Value) -> Operand:
        value = m.resolve(value)
        if type(value) is tuple or is_cell(value, "list"):
            items = containers.items(m, value)
            return (tuple if type(value) is tuple else list)(map(operand, items))
        if is_constant(value):
            return value
        held = plain(m, value)
        if not is_array(held) or not is_known(arrays.type_of(held)):
            _refuse(m, "a subclass of `np.ndarray` meets a value of unknown type here")
        var = Var(arrays.type_of(held))
        return (MARK, var) if is_instance(value) else var

    def run(*given: Any, **named: Any) -> Any:
        given, named = _unmarked((given, named), probe)
        probe.wraps = []
        function = getattr(np.ndarray, callee) if type(callee) is str else callee
        return function(*given, **named), probe.wraps

    try:
        return sample(run, operand(tuple(args)), {k: operand(v) for k, v in kwargs.items()})
    except (Exception, _Overridden):
        _refuse(m, "what NumPy does here depends on a subclass of `np.ndarray`")


def _unmarked(value: Any, probe: type) -> Any:
    if type(value) is tuple and value[:1] and value[0] is MARK:
        return np.asarray(value[1]).view(probe)
    if type(value) is dict:
        return {key: _unmarked(part, probe) for key, part in value.items()}
    if type(value) in (tuple, list):
        return type(value)(_unmarked(part, probe) for part in value)
    return value


def made_real(m: Machine, cell: Cell, fields: dict[Operand, Operand]) -> Operand:
    """The real object, given operands for all that it holds."""
    attributes = {name: value for name, value in fields.items() if name != subclasses.ITEMS}
    own = opaque.call(m, python.EFFECT, np.array, [fields[subclasses.ITEMS]], OBJECT)
    made = opaque.call(m, python.EFFECT, np.ndarray.view, [own, opaque.reify(m, cell.cls)], OBJECT)
    return opaque.call(m, python.EFFECT, rt.amended, [made, attributes], OBJECT)
