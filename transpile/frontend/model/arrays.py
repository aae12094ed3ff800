"""Arrays: operations on them, views of them, and writes to them."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any, overload
from weakref import WeakKeyDictionary

import numpy as np

import transpile_runtime as rt
from transpile import ir
from transpile.frontend import prelude
from transpile.frontend.calling import calls
from transpile.frontend.classes import objects, special_methods, subclasses
from transpile.frontend.model import (
    containers,
    deferred,
    dynamic_lists,
    indexing,
    labelled,
)
from transpile.frontend.outside import opaque
from transpile.frontend.state import widening
from transpile.frontend.state.machine import Machine
from transpile.frontend.state.strategies import Request, Strategy
from transpile.frontend.state.values import (
    Cell,
    Columns,
    Escaped,
    External,
    Lazy,
    Record,
    Ref,
    Value,
    View,
    is_array,
    is_cell,
    is_constant,
    is_opaque,
    is_unknown,
    opaque_class,
)
from transpile.ir import Array, Op, Operand, Var, expect, variables
from transpile.ir.types import ANY_ARRAY, INT, OBJECT, as_fraction, kind_of, promote
from transpile.ops import python
from transpile.ops.creation import ARANGE
from transpile.ops.elementwise import (
    CAST,
    DIVIDE,
    DTYPE,
    NEGATIVE,
    POWER,
    REAL,
)
from transpile.ops.indexing import (
    GETITEM,
    is_integer,
)
from transpile.ops.lists import STACK_LIST
from transpile.ops.products import MATMUL
from transpile.ops.shapes import BROADCAST_TO, DIM, RESHAPE, SHAPE, STACK

Layout = frozenset[int] | None
DENSE: Layout = frozenset()
_last_read: WeakKeyDictionary[Ref, Var] = WeakKeyDictionary()
# The views among the arguments of the calls being read: what each was of then, and its value.
given_views: WeakKeyDictionary[Ref, tuple[Value, Operand]] = WeakKeyDictionary()
ERRORS = (TypeError, ValueError, IndexError, ArithmeticError)


def type_of(value: Value) -> Any:
    return value.type if type(value) is Ref else ir.type_of(value)


def whole_type(m: Machine, ref: Ref) -> Any:
    """The type of the array that this is a view of."""
    content = m.get(ref.cell)
    return content.type if type(content) is Escaped else ir.type_of(content)


def common_layout(layouts: Sequence[Layout]) -> Layout:
    return None if None in layouts else frozenset().union(*layouts)  # type: ignore[arg-type]


def layout_of(value: Value) -> Layout:
    """What it takes for the plain function's array to be C-contiguous."""
    if type(value) is not Ref:
        return DENSE
    for view in value.path:
        if value.type.rank == 1 and all(map(_is_run, value.path)):
            break
        if view.op is GETITEM:
            parts = [p for p in view.args[0] if p is not None]
            while parts and is_integer(parts[0]):
                del parts[0]
            leading = not parts or (type(parts[0]) is slice and parts[0].step is None)
            if not leading or any(p is not ... and p != slice(None) for p in parts[1:]):
                return None
        elif view.op is not RESHAPE:
            return None
    return value.cell.layout


def _is_run(view: View) -> bool:
    """Whether this keeps the rank, and takes neighbouring elements."""
    return view.op is GETITEM and all(
        part is ... or (type(part) is slice and part.step is None) for part in view.args[0]
    )


def fresh(m: Machine, content: Operand, layout: Layout = None) -> Ref:
    """A new array."""
    kind = type_of(content)
    if type(content) is not Var:
        content = m.node(CAST, (content, kind.dtype), [Array(kind.dtype, 0)])[0]
        kind = content.type
    cell = m.cell("array", content)
    cell.layout = DENSE if kind.rank in (0, 1) else layout
    if m.tried(Strategy.ESCAPE, cell.site):
        buffer = opaque.call(m, python.EFFECT, np.array, [content], OBJECT)
        m.heap.add(cell, Escaped(kind, buffer))
    return Ref(cell, (), kind)


def wrap(m: Machine, operand: Operand, layout: Layout = None) -> Value:
    """The value for an op's result."""
    if type(operand) is Var and isinstance(operand.type, Array) and operand.type.rank != 0:
        return fresh(m, operand, layout)
    return operand


def read(m: Machine, value: Value) -> Operand:
    """What an array holds now."""
    if type(value) is not Ref:
        return value
    content = m.get(value.cell)
    if not value.path and (constant := _constant_in(m, content)) is not None:
        return constant
    if type(content) is Escaped:
        return opaque.snapshot(m, real_view(m, content, value.path), value.type)
    if value.path and (given := given_views.get(value)) and given[0] is content:
        return given[1]
    for view in value.path:
        content = _through(m, expect(Var, content), view)
    if value.path:  # a view is read again at each use, under the name that it was first given
        content, earlier = expect(Var, content), _last_read.get(value)
        content.name, _last_read[value] = earlier.name if earlier else "", content
        if earlier:
            content.take_name(earlier)
    return content


def _through(m: Machine, whole: Var, view: View) -> Value:
    """A number that was taken from an array does not see later writes to it, as a row does."""
    taken = m.definers.get(view.item)
    if taken is not None and taken.args[0] is whole:
        return view.item
    now = emit(m, view.op, whole, *view.args)
    return now if view.item is None else calls.inline(m, _number_or_view, view.item, now)


def _number_or_view(taken: Any, now: Any) -> Any:
    return np.where(np.ndim(taken) == 0, taken, now)[()]


def through_real(m: Machine, op: Op, whole: Operand, view: View) -> Var:
    """A view of a real array, by a call with this op."""
    function = operator.getitem if view.op is GETITEM else view.op.function
    now = opaque.call(m, op, function, [whole, *view.args], OBJECT)
    if view.item is None:
        return now
    return opaque.call(m, op, rt.number_or_view, [view.item, now], OBJECT)


def _constant_in(m: Machine, content: Value) -> Value:
    """The number that an array of rank 0 was made from, if that is a constant."""
    node = m.definers.get(content) if type(content) is Var and not m.in_library else None
    if node is None or node.op is not CAST or node.operands:
        return None
    return cast(m, *node.args)


def real_view(m: Machine, content: Escaped, path: Sequence[View]) -> Var:
    buffer = content.buffer
    for view in path:
        buffer = through_real(m, python.EFFECT, buffer, view)
    return buffer


def may_hold_number(cell: Cell, content: Operand) -> bool:
    """Whether generated code may have a number where the plain function has an array."""
    rank = getattr(ir.type_of(content), "rank", 1)
    return rank == 0 or (rank is None and cell.cls is np.ndarray)


def real_object(m: Machine, ref: Ref) -> Var | None:
    """The NumPy array itself, if unknown code can reach it."""
    content = m.get(ref.cell)
    return real_view(m, content, ref.path) if type(content) is Escaped else None


def detach(m: Machine, value: Value, site: Request | None) -> Ref:
    """An array with the same elements in a cell of its own, which may be the original."""
    copy = fresh(m, read(m, value), layout_of(value))
    if type(value) is Ref:
        copy.cell.name, copy.cell.layout = value.cell.name, layout_of(value)
        copy.cell.is_copy = True
        m.heap.link_all(copy.cell, value.cell, site)
    return copy


def sharing(m: Machine, made: Value, original: Value) -> Value:
    made, original = m.resolve(made), m.resolve(original)
    if type(made) is Ref and type(original) is Ref:
        m.heap.link_all(made.cell, original.cell, None)
    return made


def emit(m: Machine, op: Op, /, *args: Operand, **kwargs: Operand) -> Any:
    """Add a node. What the op rejects on types alone, the plain function rejects too."""
    try:
        return m.emit(op, *args, **kwargs)
    except ERRORS as error:
        for operand in variables(args):
            require_one_type(m, operand, widening.in_dtype)
        m.throw(error)


def require_one_type(m: Machine, value: Value, differs: Any) -> None:
    """What is about to fail on this value may not fail on the type that it has on some path."""
    if widening.tell(m, value, differs):
        m.refuse(
            f"whether {opaque.name_of(value)} is an integer or a float depends on the data.",
            "Convert it with int() or float(), or give it one type on every path.",
        )


@overload
def to_operand(m: Machine, value: tuple[Value, ...]) -> tuple[Operand, ...]: ...


@overload
def to_operand(m: Machine, value: Value) -> Operand: ...


def to_operand(m: Machine, value: Value) -> Operand:
    value = m.resolve(value)
    if type(value) is Ref:
        return read(m, value)
    if type(value) is tuple or type(value) is Record:
        return tuple(to_operand(m, v) for v in containers.items(m, value))
    if is_cell(value, "list"):
        return [to_operand(m, v) for v in containers.items(m, value)]
    if type(value) is slice:
        return slice(*to_operand(m, (value.start, value.stop, value.step)))
    return value if type(value) is Var or is_constant(value) else opaque.reify(m, value)


def apply(m: Machine, op: Op, /, *args: Value, **kwargs: Value) -> Value:
    """An op on values. A view of an array stays tied to it."""
    kwargs = {k: to_operand(m, v) for k, v in kwargs.items() if v is not None and v is not False}
    if op.view and type(args[0]) is Ref and (op.put or op.read_only or op is BROADCAST_TO):
        return indexing.view(m, args[0], op, to_operand(m, args[1:]))
    operands = list(to_operand(m, args))
    if op is CAST:
        return wrap(m, cast(m, *operands), layout_of(args[0]))
    if m.in_rule and op in (DIVIDE, POWER) and all(type_of(x).weak for x in operands):
        right: Any = operands[1]
        safe = type(right) is not Var and (right >= 0 if op is POWER else right)
        if not safe:
            k = 0 if type(operands[0]) is Var else 1
            operands[k] = cast(m, operands[k], promote(type_of(operands[k]), type_of(0.0)))
    if (
        op.elementwise
        and not variables(operands)
        and (folded := _fold(m, op, operands)) is not None
    ):
        return folded
    layout = DENSE if op in (MATMUL, BROADCAST_TO) else common_layout([layout_of(a) for a in args])
    out = emit(m, op, *operands, **kwargs)
    return tuple(wrap(m, v, layout) for v in out) if type(out) is tuple else wrap(m, out, layout)


def _fold(m: Machine, op: Op, operands: list[Operand]) -> Value:
    """The result on constants, unless it would read worse than the expression, as `2 * np.pi`."""
    try:
        with np.errstate(all="raise"):
            out = op(*operands)
    except FloatingPointError:
        return None
    except ERRORS as error:
        m.throw(error)
    out = out[()] if isinstance(out, np.ndarray) else out
    long = isinstance(out, float | complex | np.inexact) and len(str(out)) > 9
    readable = not long or op is NEGATIVE or (op is DIVIDE and as_fraction(out) is not None)
    return out if readable else None


def cast(m: Machine, x: Operand, dtype: Any) -> Operand:
    kind = type_of(x)
    if type(dtype) is Var:
        return m.emit(CAST, x, dtype)
    if type(x) is not Var:
        try:
            return (np.asarray(x).real if kind_of(dtype) in "fi" else np.asarray(x)).astype(dtype)[
                ()
            ]
        except ERRORS as error:
            m.throw(error)
    if kind.has(dtype) and not kind.weak:
        return x
    if kind.kind == "c" and kind_of(dtype) in "fi":
        return cast(m, m.emit(REAL, x), dtype)
    return m.emit(CAST, x, dtype)


def asarray(m: Machine, value: Value, dtype: Any = None) -> Value:
    """`np.asarray`. A number stays a number, though no longer a weak one."""
    value = m.resolve(value)
    if type(value) is Ref:
        if dtype is None or value.type.has(dtype):
            return value
        if type(dtype) is Var or value.type.dtype is None:  # it may or may not be a copy
            copy = fresh(m, cast(m, read(m, value), dtype))
            m.heap.link_all(copy.cell, value.cell, None)
            return copy
        return fresh(m, cast(m, read(m, value), dtype), layout_of(value))
    if value is None and isinstance(dtype, np.dtype) and dtype.kind in "fc":
        value = math.nan
    made = gather(m, value)
    if type(made) is Var and made.type == INT and dtype is None:
        objects.settle_powers(m, made)
    if dtype is None and (own := type_of(made).dtype) is not None:
        number, made = made, cast(m, made, own)
        widening.as_array(m, number, made)
    return wrap(m, made if dtype is None else cast(m, made, dtype), DENSE)


def gather(m: Machine, value: Value) -> Operand:
    """Nested sequences as one array."""
    value = labelled.numbers(m, m.resolve(value))
    if is_array(value):
        return read(m, value)
    if type(value) is range or (type(value) is Lazy and value.kind == "range"):
        return emit(m, ARANGE, *containers.range_bounds(value))
    if type(value) is Lazy and value.kind == "flat":
        return emit(m, RESHAPE, read(m, value.parts[0]), (-1,))
    if is_cell(value, "list") and type(content := m.get(value)) is Columns:
        m.get(content.items)
        if type(content.pattern) is Var and isinstance(type_of(content.pattern).item, Array):
            return m.emit(STACK_LIST, content.pattern)
        return gather(m, dynamic_lists.map_items(m, value, lambda item: asarray(m, item)))
    if is_cell(value, "list") or type(value) in (tuple, Record):
        rows = [gather(m, item) for item in containers.items(m, value)]
        return emit(m, STACK, rows) if rows else m.emit(BROADCAST_TO, np.float64(0), (0,))
    is_text = opaque_class(value) is str
    if (is_opaque(value) and not is_text) or type(value) is External:
        return _converted(m, rt.as_array, value)
    if is_cell(value, "object") and objects.has_member(m, value.cls, "__array__"):
        return gather(m, special_methods.special(m, value, "array"))
    if is_cell(value, "object") and value.cls is prelude.Deque:
        return gather(m, calls.call(m, list, [value]))
    if subclasses.items_of(m, value) is not value:
        return gather(m, subclasses.items_of(m, value))
    if isinstance(value, int | float):  # such as a member of an enum
        return int(value) if isinstance(value, int) else float(value)
    remedy = kind.remedy if (kind := deferred.of_stand_in(value)) else "Use numbers here."
    m.refuse(f"{opaque.describe(m, value)} is not an array of numbers.", remedy)


def as_operand(m: Machine, value: Value) -> Value:
    """A value as arithmetic takes it: Python numbers stay weak."""
    if is_array(value):
        return value
    if is_unknown(value) and not m.in_library and not labelled.is_labelled(m, value):
        return wrap(m, _converted(m, rt.as_operand, value), DENSE)
    return wrap(m, gather(m, value), DENSE)


def _converted(m: Machine, conversion: Any, unknown: Value) -> Var:
    return opaque.call(m, python.EFFECT, conversion, [opaque.reify(m, unknown)], ANY_ARRAY)


def shape(m: Machine, value: Value) -> Value:
    kind = type_of(value)
    if kind.rank == 0:
        return ()
    content = read(m, value)
    if kind.rank is None:
        return m.emit(SHAPE, content)
    return tuple(size(m, content, k) for k in range(kind.rank))


def size(m: Machine, operand: Operand, axis: int) -> Var:
    found = m.emit(DIM, operand, axis)
    found.fixed = "vmap" not in m.transforms or found.fixed
    return found


def attribute(m: Machine, value: Value, name: str) -> Value:
    """The attributes that describe an array. `None` for any other name."""
    kind = type_of(value)
    if name == "shape":
        return shape(m, value)
    if name in ("dtype", "itemsize"):
        widening.tell(m, value, widening.in_result if m.in_library else widening.in_dtype)
    if name == "dtype":
        return m.emit(DTYPE, read(m, value)) if kind.dtype is None else kind.dtype
    if name == "flat":
        return Lazy("flat", (asarray(m, value),))
    if name == "itemsize" and kind.dtype is not None:
        return kind.dtype.itemsize
    if name not in ("ndim", "size"):
        return None
    sizes = shape(m, value)
    if type(sizes) is Var:
        return opaque.call(
            m, python.CONSTANT_CALL, len if name == "ndim" else math.prod, [sizes], INT
        )
    return len(expect(tuple, sizes)) if name == "ndim" else calls.call(m, math.prod, [sizes])
