"""Indices, and the views of an array that they and other operations make."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

import transpile_runtime as rt
from transpile.frontend.calling import calls
from transpile.frontend.classes import special_methods
from transpile.frontend.model import arrays, containers, layouts
from transpile.frontend.outside import identities, opaque
from transpile.frontend.state import widening
from transpile.frontend.state.machine import Machine
from transpile.frontend.state.strategies import Strategy
from transpile.frontend.state.values import (
    Cell,
    External,
    Record,
    Ref,
    Value,
    View,
    is_cell,
    is_constant,
    is_number,
    is_opaque,
    same_constant,
)
from transpile.ir import Array, Op, Operand, Var, expect
from transpile.ir.types import INT, OBJECT
from transpile.ops import python
from transpile.ops.elementwise import (
    ADD,
    FLOOR_DIVIDE,
    MULTIPLY,
    TO_PYTHON,
)
from transpile.ops.indexing import (
    GETITEM,
    POSITION,
    is_basic,
    is_integer,
    is_known,
    spell_out,
)
from transpile.ops.registry import OPS
from transpile.ops.shapes import BROADCAST_TO, DIM, RESHAPE, TRANSPOSE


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
        operand = x if is_opaque(x) else arrays.read(m, arrays.as_operand(m, x))
        if is_number(operand) and arrays.type_of(operand).kind in "fc":
            arrays.require_one_type(m, operand, widening.as_index)
        return operand

    return tuple(
        map(part, containers.items(m, index) if type(index) in (tuple, Record) else [index])
    )


def as_integer(m: Machine, value: Value) -> Var | int:
    """`operator.index(value)`"""
    value = arrays.read(m, m.resolve(value))
    if is_opaque(value) or (
        is_number(value)
        and (arrays.type_of(value).kind == "?" or arrays.type_of(value).rank is None)
    ):
        return opaque.call(m, python.CONSTANT_CALL, operator.index, [value], INT)
    if is_cell(value, "object"):
        return as_integer(m, special_methods.special(m, value, "index"))
    if is_constant(value) and not is_number(value):
        return int(calls.fold(m, operator.index, [value]))
    if type(value) is External:
        return opaque.operate(m, operator.index, [value], INT)
    if not is_number(value) or arrays.type_of(value).kind not in "bi" or arrays.type_of(value).rank:
        arrays.require_one_type(m, value, widening.as_index)
        m.throw(TypeError(f"{opaque.describe(m, value)} cannot be interpreted as an integer"))
    if type(value) is not Var:
        return int(np.asarray(value))
    return value if arrays.type_of(value).kind == "i" else m.emit(TO_PYTHON, value, int)


def _is_flag(part: Operand) -> bool:
    return is_number(part) and arrays.type_of(part).kind == "b" and arrays.type_of(part).rank == 0


def getitem(m: Machine, value: Value, index: Value) -> Value:
    parts = index if type(index) is tuple else (index,)
    copies = any(type(m.resolve(part)) is Ref for part in parts)  # even one of rank 0
    index = as_index(m, index)
    if type(value) is not Ref and arrays.type_of(value).weak:
        m.throw(TypeError(f"'{arrays.type_of(value)}' object is not subscriptable"))
    if arrays.type_of(value).rank == 0 and len(index) == 1 and _is_flag(index[0]):
        row, mask = (m.emit(RESHAPE, x, (1,)) for x in (arrays.read(m, value), index[0]))
        return arrays.wrap(m, m.emit(GETITEM, row, (mask,)))
    if type(value) is not Ref:
        whole = value if type(value) is Var else arrays.read(m, arrays.fresh(m, value))
        return arrays.wrap(m, arrays.emit(m, GETITEM, whole, index))
    picked = view(m, value, GETITEM, (index,))
    is_view = type(picked) is Ref and picked.cell is value.cell
    return (
        arrays.wrap(m, arrays.read(m, picked), arrays.layout_of(picked))
        if copies and is_view
        else picked
    )


def view(m: Machine, ref: Ref, op: Op, args: tuple[Any, ...]) -> Value:
    # With `...`, NumPy gives even one element as a view. No rule relies on that.
    dotted = op is GETITEM and not m.in_library and any(part is ... for part in args[0])
    if op is GETITEM:
        ref, index = flatten(m, ref, args[0])
        args = (index,)
    try:
        kind = op.infer(Var(ref.type), *args)  # type: ignore[misc]
    except arrays.ERRORS as error:
        m.throw(error)
    view = Ref(ref.cell, (*ref.path, View(op, args)), kind)
    if op is GETITEM and not (is_basic(args[0]) and (kind.rank or dotted)):
        if kind.rank is None and all(map(is_integer, args[0])) and not m.in_library:
            return Ref(ref.cell, (*ref.path, View(op, args, arrays.read(m, view))), kind)
        if kind.rank is None and (is_basic(args[0]) or not is_known(args[0])):
            return view if is_basic(args[0]) else arrays.detach(m, view, None)
        # Gathered rows are laid out as the array is. Other fancy indices may give any order.
        rows = len(args[0]) == 1
        return arrays.wrap(m, arrays.read(m, view), arrays.layout_of(ref) if rows else None)
    if op.read_only and (site := Strategy.LIVE_VIEW.at(m.site)) not in m.strategies:
        copy = arrays.detach(m, view, site)
        copy.cell.on_write += (site,)
        return copy
    return _reshaped(m, ref, view) if op is RESHAPE else view


def flat(m: Machine, value: Value) -> Ref:
    """The elements in a row, always as a view, as `a.flat` has them."""
    whole = value if type(value) is Ref else arrays.fresh(m, value)
    return Ref(whole.cell, (*whole.path, View(RESHAPE, ((-1,),))), Array(whole.type.dtype, 1))


def _reshaped(m: Machine, ref: Ref, view: Ref) -> Ref:
    """A reshaped array is a view or a copy, by the layout in memory. Mostly nothing can tell."""
    layout, site = arrays.layout_of(ref), Strategy.BY_LAYOUT.at()
    is_ravel = same_constant(view.path[-1].args[0], (-1,))  # which copies a strided vector
    if layout == arrays.DENSE or (ref.type.rank in (0, 1) and not is_ravel):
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
            opaque.call(m, python.SINK, rt.require_copy, [arrays.shape(m, ref)], None)
            return arrays.fresh(m, arrays.read(m, view), arrays.DENSE)
    copy = arrays.detach(m, view, site)
    copy.cell.layout = arrays.DENSE if layout is None else layout
    content = m.heap[ref.cell]

    def find_real(m: Machine, cell: Cell, seen: identities.Publishing) -> Operand:
        m.retry(site)
        is_unchanged = m.heap[ref.cell] is content and cell not in m.written
        if is_unchanged and is_ravel and ref.type.rank == 1:
            vector = identities.published_array(m, ref, seen)
            return opaque.call(m, python.REAL_ARRAY, np.ravel, [vector], OBJECT)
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


def flatten(m: Machine, ref: Ref, index: tuple[Any, ...]) -> tuple[Ref, tuple[Any, ...]]:
    """Fold an index into the views before it, so that one element costs no more than one."""
    while ref.path and ref.type.rank is not None and is_basic(index):
        view, kind = ref.path[-1], arrays.whole_type(m, ref)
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
            length = m.emit(DIM, arrays.read(m, base), axis)
            outer[axis] = m.emit(POSITION, length, part.start, part.stop, part.step, inner.pop(0))
    return tuple(outer)


def _unraveled(m: Machine, view: Ref, base: Ref, index: tuple[Any, ...]) -> tuple[Any, ...]:
    """The index into an array of an element of it in another shape."""
    k = index[0]
    for n, i in zip(expect(tuple, arrays.shape(m, view))[1:], index[1:], strict=True):
        k = m.emit(ADD, m.emit(MULTIPLY, k, n), m.emit(POSITION, n, None, None, None, i))
    found = []
    for n in reversed(expect(tuple, arrays.shape(m, base))[1:]):
        found.append(m.emit(OPS[np.remainder], k, n))
        k = m.emit(FLOOR_DIVIDE, k, n)
    return k, *reversed(found)
