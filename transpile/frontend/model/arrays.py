"""Arrays: operations on them, views of them, and writes to them."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

import transpile_runtime as rt
from transpile import ir
from transpile.frontend import prelude
from transpile.frontend.calling import calls
from transpile.frontend.model import (
    containers,
    deferred,
    dynamic_lists,
    labelled,
    layouts,
    objects,
    subclasses,
)
from transpile.frontend.outside import identities, opaque, stores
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
    is_number,
    is_opaque,
    is_unknown,
    same_constant,
)
from transpile.ir import Array, Op, Operand, Var, variables
from transpile.ir.control import STOP_GRADIENT
from transpile.ir.types import ANY_ARRAY, BOOL, INT, OBJECT, as_fraction, kind_of, promote
from transpile.ops import python
from transpile.ops.creation import ARANGE
from transpile.ops.elementwise import (
    ADD,
    CAST,
    DIVIDE,
    DTYPE,
    FLOOR_DIVIDE,
    IMAG,
    MULTIPLY,
    NEGATIVE,
    POWER,
    REAL,
    TO_PYTHON,
    WHERE,
)
from transpile.ops.indexing import (
    GETITEM,
    POSITION,
    SETITEM,
    is_basic,
    is_integer,
    is_known,
    spell_out,
)
from transpile.ops.lists import STACK_LIST
from transpile.ops.products import MATMUL
from transpile.ops.registry import OPS
from transpile.ops.shapes import BROADCAST_TO, DIM, RESHAPE, SHAPE, STACK, TRANSPOSE

Layout = frozenset[int] | None
DENSE: Layout = frozenset()
_last_read: WeakKeyDictionary[Ref, Var] = WeakKeyDictionary()
# The views among the arguments of the calls being read: what each was of then, and its value.
given_views: WeakKeyDictionary[Ref, tuple[Var, Var]] = WeakKeyDictionary()
ERRORS = (TypeError, ValueError, IndexError, ArithmeticError)


def type_of(value: Value) -> Any:
    return value.type if type(value) is Ref else ir.type_of(value)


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
        return opaque.snapshot(m, _real_view(m, content, value.path), value.type)
    if value.path and (given := given_views.get(value)) and given[0] is content:
        return given[1]
    for view in value.path:
        content = emit(m, view.op, content, *view.args)
    if value.path:  # a view is read again at each use, under the name that it was first given
        earlier = _last_read.get(value)
        content.name, _last_read[value] = earlier.name if earlier else "", content
        if earlier:
            content.take_name(earlier)
    return content


def _constant_in(m: Machine, content: Value) -> Value:
    """The number that an array of rank 0 was made from, if that is a constant."""
    node = m.definers.get(content) if type(content) is Var and not m.in_library else None
    if node is None or node.op is not CAST or node.operands:
        return None
    return cast(m, *node.args)


def _real_view(m: Machine, content: Escaped, path: Sequence[View]) -> Var:
    buffer = content.buffer
    for view in path:
        function = operator.getitem if view.op is GETITEM else view.op.function
        buffer = opaque.call(m, python.EFFECT, function, [buffer, *view.args], OBJECT)
    return buffer


def real_object(m: Machine, ref: Ref) -> Var | None:
    """The NumPy array itself, if unknown code can reach it."""
    content = m.get(ref.cell)
    return _real_view(m, content, ref.path) if type(content) is Escaped else None


def is_read_only(m: Machine, ref: Ref) -> bool:
    """Whether NumPy refuses writes to this view."""
    ops = [view.op for view in ref.path]
    if IMAG in ops and getattr(m.get(ref.cell).type, "kind", "c") in "bif":
        return True
    return any(op is BROADCAST_TO or op.read_only for op in ops)


def write(m: Machine, ref: Ref, index: tuple[Any, ...], value: Operand) -> None:
    """`ref[index] = value`"""
    if is_read_only(m, ref):
        m.throw(ValueError("assignment destination is read-only"))
    if (buffer := real_object(m, ref)) is not None:
        if any(ref.cell in protection.bare for protection in m.protections):
            m.retry(Strategy.COPIED.at(ref.cell.site))
        opaque.put(m, operator.setitem, [buffer, index, value])
        if ref.cell.step is not None or ref.cell.site is None:
            identities.after_unread_write(m)
        m.heap.poison_aliases(ref.cell)
        return
    for request in ref.cell.on_write:
        m.retry(request)
    widening.tell(m, ref, widening.in_form)
    ref, index = _flatten(m, ref, index)
    stages = [m.get(ref.cell)]
    for view in ref.path:
        stages.append(emit(m, view.op, stages[-1], *view.args))
    last = stages.pop()
    if ref.type.dtype is None:
        value = _unless_truncated(m, value, m.emit(DTYPE, last))
    masks = [part for part in index if is_number(part) and type_of(part).kind == "b"]
    if ref.type.rank == 0 and masks:
        for mask in masks:
            value = emit(m, WHERE, mask, cast(m, value, ref.type.dtype), last)
        new = emit(m, RESHAPE, value, ()) if type_of(value).rank else value
    elif ref.type.rank == 0 and not type_of(value).rank:
        number = value if type_of(value).rank == 0 else emit(m, RESHAPE, value, ())
        new = cast(m, number, ref.type.dtype or emit(m, DTYPE, last))
    else:
        new = emit(m, SETITEM, last, index, value)
    for view in reversed(ref.path):
        if view.op.put is None:
            m.refuse(
                f"writing through {view.op.name} is not supported.", "Write to the array itself."
            )
        new = calls.inline(m, view.op.put, stages.pop(), new, *view.args)
    if type(new) is not Var:
        new = m.node(CAST, (new, new.dtype), [ref.type])[0]
    new.name = new.name or ref.cell.name
    m.set(ref.cell, new, lambda: stores.repeat_write(m, ref, index, value, new))


def _unless_truncated(m: Machine, value: Operand, dtype: Var) -> Operand:
    """A value that is converted to this dtype. It has no derivative if that is for integers."""
    if type(value) is not Var or value.fixed or m.in_library or "derivative" not in m.transforms:
        return value
    inexact = opaque.call(m, python.CONSTANT_CALL, np.issubdtype, [dtype, np.inexact], BOOL)
    return m.emit(WHERE, inexact, value, m.node(STOP_GRADIENT, [value], [value.type])[0])


def detach(m: Machine, value: Value, site: Request | None) -> Ref:
    """An array with the same elements in a cell of its own, which may be the original."""
    copy = fresh(m, read(m, value), layout_of(value))
    if type(value) is Ref:
        copy.cell.name, copy.cell.layout = value.cell.name, layout_of(value)
        copy.cell.is_copy = True
        m.heap.link_all(copy.cell, value.cell, site)
    return copy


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
            f"whether {f'`{value.name}`' if getattr(value, 'name', '') else 'this'} is an integer "
            "or a float depends on the data.",
            "Convert it with int() or float(), or give it one type on every path.",
        )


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
        return _view(m, args[0], op, to_operand(m, args[1:]))
    operands = list(to_operand(m, args))
    if op is CAST:
        return wrap(m, cast(m, *operands), layout_of(args[0]))
    if m.in_rule and op in (DIVIDE, POWER) and all(type_of(x).weak for x in operands):
        safe = type(operands[1]) is not Var and (operands[1] >= 0 if op is POWER else operands[1])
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
            return np.asarray(x.real if kind_of(dtype) in "fi" else x).astype(dtype)[()]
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
    made = _gather(m, value)
    if type(made) is Var and made.type == INT and dtype is None:
        objects.settle_powers(m, made)
    if dtype is None and (own := type_of(made).dtype) is not None:
        number, made = made, cast(m, made, own)
        widening.as_array(m, number, made)
    return wrap(m, made if dtype is None else cast(m, made, dtype), DENSE)


def _gather(m: Machine, value: Value) -> Operand:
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
        return _gather(m, dynamic_lists.map_items(m, value, lambda item: asarray(m, item)))
    if is_cell(value, "list") or type(value) in (tuple, Record):
        rows = [_gather(m, item) for item in containers.items(m, value)]
        return emit(m, STACK, rows) if rows else m.emit(BROADCAST_TO, np.float64(0), (0,))
    is_text = is_opaque(value) and value.type.cls is str
    if (is_opaque(value) and not is_text) or type(value) is External:
        return _converted(m, rt.as_array, value)
    if is_cell(value, "object") and objects.has_member(m, value.cls, "__array__"):
        return _gather(m, objects.special(m, value, "array"))
    if is_cell(value, "object") and value.cls is prelude.Deque:
        return _gather(m, calls.call(m, list, [value]))
    if subclasses.items_of(m, value) is not value:
        return _gather(m, subclasses.items_of(m, value))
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
    return wrap(m, _gather(m, value), DENSE)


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
    return len(sizes) if name == "ndim" else calls.call(m, math.prod, [sizes])


def as_index(m: Machine, index: Value) -> tuple[Any, ...]:
    def bound(x: Value) -> Operand:
        return None if x is None else as_integer(m, x)

    def part(x: Value) -> Any:
        x = m.resolve(x)
        if x is None or x is ...:
            return x
        if type(x) is slice:
            return slice(bound(x.start), bound(x.stop), bound(x.step))
        if is_cell(x, "list") and m.get(x) == ():
            return m.emit(BROADCAST_TO, np.int64(0), (0,))
        operand = x if is_opaque(x) else read(m, as_operand(m, x))
        if is_number(operand) and type_of(operand).kind in "fc":
            require_one_type(m, operand, widening.as_index)
        return operand

    return tuple(
        map(part, containers.items(m, index) if type(index) in (tuple, Record) else [index])
    )


def as_integer(m: Machine, value: Value) -> Operand:
    """`operator.index(value)`"""
    value = read(m, m.resolve(value))
    if is_opaque(value) or (
        is_number(value) and (type_of(value).kind == "?" or type_of(value).rank is None)
    ):
        return opaque.call(m, python.CONSTANT_CALL, operator.index, [value], INT)
    if is_cell(value, "object"):
        return as_integer(m, objects.special(m, value, "index"))
    if is_constant(value) and not is_number(value):
        return int(calls.fold(m, operator.index, [value]))
    if type(value) is External:
        return opaque.operate(m, operator.index, [value], INT)
    if not is_number(value) or type_of(value).kind not in "bi" or type_of(value).rank:
        require_one_type(m, value, widening.as_index)
        m.throw(TypeError(f"{opaque.describe(m, value)} cannot be interpreted as an integer"))
    if type(value) is not Var:
        return int(value)
    return value if type_of(value).kind == "i" else m.emit(TO_PYTHON, value, int)


def _is_flag(part: Operand) -> bool:
    return is_number(part) and type_of(part).kind == "b" and type_of(part).rank == 0


def getitem(m: Machine, value: Value, index: Value) -> Value:
    parts = index if type(index) is tuple else (index,)
    copies = any(type(m.resolve(part)) is Ref for part in parts)  # even one of rank 0
    index = as_index(m, index)
    if type(value) is not Ref and type_of(value).weak:
        m.throw(TypeError(f"'{type_of(value)}' object is not subscriptable"))
    if type_of(value).rank == 0 and len(index) == 1 and _is_flag(index[0]):
        row, mask = (m.emit(RESHAPE, x, (1,)) for x in (read(m, value), index[0]))
        return wrap(m, m.emit(GETITEM, row, (mask,)))
    if type(value) is not Ref:
        whole = value if type(value) is Var else read(m, fresh(m, value))
        return wrap(m, emit(m, GETITEM, whole, index))
    picked = _view(m, value, GETITEM, (index,))
    is_view = type(picked) is Ref and picked.cell is value.cell
    return wrap(m, read(m, picked), layout_of(picked)) if copies and is_view else picked


def _view(m: Machine, ref: Ref, op: Op, args: tuple[Any, ...]) -> Value:
    # With `...`, NumPy gives even one element as a view. No rule relies on that.
    dotted = op is GETITEM and not m.in_library and any(part is ... for part in args[0])
    if op is GETITEM:
        ref, index = _flatten(m, ref, args[0])
        args = (index,)
    try:
        kind = op.infer(Var(ref.type), *args)  # type: ignore[misc]
    except ERRORS as error:
        m.throw(error)
    view = Ref(ref.cell, (*ref.path, View(op, args)), kind)
    if op is GETITEM and not (is_basic(args[0]) and (kind.rank or dotted)):
        if kind.rank is None and (is_basic(args[0]) or not is_known(args[0])):
            return view if is_basic(args[0]) else detach(m, view, None)
        # Gathered rows are laid out as the array is. Other fancy indices may give any order.
        rows = len(args[0]) == 1
        return wrap(m, read(m, view), layout_of(ref) if rows else None)
    if op.read_only and (site := Strategy.LIVE_VIEW.at(m.site)) not in m.strategies:
        copy = detach(m, view, site)
        copy.cell.on_write += (site,)
        return copy
    return _reshaped(m, ref, view) if op is RESHAPE else view


def flat(m: Machine, value: Value) -> Ref:
    """The elements in a row, always as a view, as `a.flat` has them."""
    whole = value if type(value) is Ref else fresh(m, value)
    return Ref(whole.cell, (*whole.path, View(RESHAPE, ((-1,),))), Array(whole.type.dtype, 1))


def _reshaped(m: Machine, ref: Ref, view: Ref) -> Ref:
    """A reshaped array is a view or a copy, by the layout in memory. Mostly nothing can tell."""
    layout, site = layout_of(ref), Strategy.BY_LAYOUT.at()
    is_ravel = same_constant(view.path[-1].args[0], (-1,))  # which copies a strided vector
    if layout == DENSE or (ref.type.rank in (0, 1) and not is_ravel):
        return view
    if site in m.strategies and ref.cell.layout is not None:
        contiguous = all(m.inputs.layout(step) == "C" for step in ref.cell.layout)
        if contiguous and layout is not None:
            return view
        turned = (
            [v.op for v in ref.path] == [TRANSPOSE]
            if contiguous
            else not ref.path and _is_input_in_f_order(m, ref.cell)
        )
        if turned and view.type.rank == 1:
            opaque.call(m, python.SINK, rt.require_copy, [shape(m, ref)], None)
            return fresh(m, read(m, view), DENSE)
    copy = detach(m, view, site)
    copy.cell.layout = DENSE if layout is None else layout
    content = m.heap[ref.cell]

    def find_real(m: Machine, cell: Cell, seen: identities.Publishing) -> Operand:
        m.retry(site)
        is_unchanged = m.heap[ref.cell] is content and cell not in m.written
        return identities.published_array(m, view, seen) if is_unchanged else None

    copy.cell.find_real = find_real
    return copy


def _is_input_in_f_order(m: Machine, cell: Cell) -> bool:
    step = layouts.input_behind(m, cell)
    return step is not None and m.inputs.layout(step) == "F"


def is_discontiguous(m: Machine, value: Value) -> bool:
    """Whether this is an input that is not C-contiguous, once the layout has come to matter."""
    if type(value) is not Ref or value.path or not m.tried(Strategy.BY_LAYOUT):
        return False
    for protection in reversed(m.protections):
        value = protection.originals.get(value.cell, value)
    step = None if value.path else value.cell.step
    return step is not None and m.inputs.layout(step) != "C"


def _flatten(m: Machine, ref: Ref, index: tuple[Any, ...]) -> tuple[Ref, tuple[Any, ...]]:
    """Fold an index into the views before it, so that one element costs no more than one."""
    while ref.path and ref.type.rank is not None and is_basic(index):
        view, kind = ref.path[-1], m.get(ref.cell).type
        for earlier in ref.path[:-1]:
            kind = earlier.op.infer(Var(kind), *earlier.args)  # type: ignore[misc]
        base = Ref(ref.cell, ref.path[:-1], kind)
        one_element = len(index) == ref.type.rank and all(map(is_integer, index))
        if view.op is GETITEM and all(map(is_integer, view.args[0])):
            index = (*view.args[0], *(() if index == (...,) else index))
        elif view.op is GETITEM and index == (...,):
            index = view.args[0]
        elif view.op is TRANSPOSE and one_element:
            index = tuple(index[view.args[0].index(k)] for k in range(len(index)))
        elif not one_element or not kind.rank:
            break
        elif view.op is RESHAPE and ref.cell in m.written:
            index = _unraveled(m, ref, base, index)
        elif view.op is GETITEM and None not in view.args[0]:
            whole_axes = all(p == slice(None) or is_integer(p) for p in view.args[0])
            if not whole_axes and ref.cell not in m.written:
                break
            index = _within(m, base, spell_out(view.args[0], kind.rank), list(index))
        else:
            break
        ref = base
    return ref, index


def _within(m: Machine, base: Ref, outer: list[Any], inner: list[Any]) -> tuple[Any, ...]:
    """The index into an array of an element of a slice of it."""
    for axis, part in enumerate(outer):
        if part == slice(None):
            outer[axis] = inner.pop(0)
        elif type(part) is slice:
            length = m.emit(DIM, read(m, base), axis)
            outer[axis] = m.emit(POSITION, length, part.start, part.stop, part.step, inner.pop(0))
    return tuple(outer)


def _unraveled(m: Machine, view: Ref, base: Ref, index: tuple[Any, ...]) -> tuple[Any, ...]:
    """The index into an array of an element of it in another shape."""
    k = index[0]
    for n, i in zip(shape(m, view)[1:], index[1:], strict=True):
        k = m.emit(ADD, m.emit(MULTIPLY, k, n), m.emit(POSITION, n, None, None, None, i))
    found = []
    for n in reversed(shape(m, base)[1:]):
        found.append(m.emit(OPS[np.remainder], k, n))
        k = m.emit(FLOOR_DIVIDE, k, n)
    return k, *reversed(found)


def setitem(m: Machine, target: Value, index: Value, value: Value) -> None:
    if type(target) is not Ref:
        m.throw(TypeError(f"'{type_of(target)}' object does not support item assignment"))
    write(m, target, as_index(m, index), _gather(m, value))


def assign_result(m: Machine, out: Value, result: Value, name: str) -> Value:
    """Put the result of an operation into `out`, as `out=` and `+=` do."""
    if type(out) is not Ref:
        m.refuse("`out` must be an array of a known type here.", "Assign the result instead.")
    source, target = type_of(result).dtype, out.type.dtype
    widening.tell(m, out, widening.in_dtype)
    if source is not None and target is not None and "V" not in (source.kind, target.kind):
        if not np.can_cast(source, target, "same_kind"):
            require_one_type(m, result, widening.in_dtype)
            m.throw(TypeError(f"Cannot cast ufunc {name!r} output from {source!r} to {target!r}"))
    if (type_of(result).rank or 0) > (99 if out.type.rank is None else out.type.rank):
        m.throw(ValueError("non-broadcastable output operand"))
    write(m, out, (...,), read(m, result))
    return out
