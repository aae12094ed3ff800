"""Writes to arrays, also through views."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from transpile.frontend.calling import calls
from transpile.frontend.model import (
    arrays,
    indexing,
)
from transpile.frontend.outside import identities, opaque, stores
from transpile.frontend.state import widening
from transpile.frontend.state.machine import Machine
from transpile.frontend.state.strategies import Strategy
from transpile.frontend.state.values import (
    Ref,
    Value,
    is_number,
)
from transpile.ir import Operand, Var, type_of
from transpile.ir.control import STOP_GRADIENT
from transpile.ir.types import BOOL, PYTHON_NUMBERS
from transpile.ops import python
from transpile.ops.elementwise import (
    CAST,
    DTYPE,
    IMAG,
    WHERE,
)
from transpile.ops.indexing import (
    SETITEM,
)
from transpile.ops.shapes import BROADCAST_TO, RESHAPE


def is_read_only(m: Machine, ref: Ref) -> bool:
    """Whether NumPy refuses writes to this view."""
    ops = [view.op for view in ref.path]
    if IMAG in ops and arrays.whole_type(m, ref).kind in "bif":
        return True
    return any(op is BROADCAST_TO or op.read_only for op in ops)


def write(m: Machine, ref: Ref, index: tuple[Any, ...], value: Operand) -> None:
    """`ref[index] = value`"""
    if is_read_only(m, ref):
        m.throw(ValueError("assignment destination is read-only"))
    if type_of(value) == PYTHON_NUMBERS[complex] and ref.type.kind in ("f", "i", "u"):
        arrays.require_one_type(m, value, widening.in_dtype)
        m.throw(TypeError("a complex number cannot be written to a real array"))
    if (buffer := arrays.real_object(m, ref)) is not None:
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
    ref, index = indexing.flatten(m, ref, index)
    stages = [m.get(ref.cell)]
    for view in ref.path:
        stages.append(arrays.emit(m, view.op, stages[-1], *view.args))
    last = stages.pop()
    if ref.type.dtype is None:
        value = _unless_truncated(m, value, m.emit(DTYPE, last))
    masks = [part for part in index if is_number(part) and arrays.type_of(part).kind == "b"]
    if ref.type.rank == 0 and masks:
        for mask in masks:
            value = arrays.emit(m, WHERE, mask, arrays.cast(m, value, ref.type.dtype), last)
        new = arrays.emit(m, RESHAPE, value, ()) if arrays.type_of(value).rank else value
    elif ref.type.rank == 0 and not arrays.type_of(value).rank:
        number = value if arrays.type_of(value).rank == 0 else arrays.emit(m, RESHAPE, value, ())
        new = arrays.cast(m, number, ref.type.dtype or arrays.emit(m, DTYPE, last))
    else:
        new = arrays.emit(m, SETITEM, last, index, value)
    for view in reversed(ref.path):
        if view.op.put is None:
            m.refuse(
                f"writing through {view.op.name} is not supported.", "Write to the array itself."
            )
        new = calls.inline(m, view.op.put, stages.pop(), new, *view.args)
    if type(new) is not Var:
        new = m.node(CAST, (new, arrays.type_of(new).dtype), [ref.type])[0]
    new.name = new.name or ref.cell.name
    m.set(ref.cell, new, lambda: stores.repeat_write(m, ref, index, value, new))


def _unless_truncated(m: Machine, value: Operand, dtype: Var) -> Operand:
    """A value that is converted to this dtype. It has no derivative if that is for integers."""
    if type(value) is not Var or value.fixed or m.in_library or "derivative" not in m.transforms:
        return value
    inexact = opaque.call(m, python.CONSTANT_CALL, np.issubdtype, [dtype, np.inexact], BOOL)
    return m.emit(WHERE, inexact, value, m.node(STOP_GRADIENT, [value], [value.type])[0])


def setitem(m: Machine, target: Value, index: Value, value: Value) -> None:
    if type(target) is not Ref:
        m.throw(TypeError(f"'{arrays.type_of(target)}' object does not support item assignment"))
    write(m, target, indexing.as_index(m, index), arrays.gather(m, value))


def raises_after_writing(m: Machine) -> bool:
    """Whether a ufunc may raise `FloatingPointError` here, which it does once `out` is filled."""
    return any(mode == "raise" for _, mode in m.origin.errstate)


def assign_result(m: Machine, out: Value, result: Value, name: str) -> Value:
    """Put the result of an operation into `out`, as `out=` and `+=` do."""
    if type(out) is not Ref:
        m.refuse("`out` must be an array of a known type here.", "Assign the result instead.")
    source, target = arrays.type_of(result).dtype, out.type.dtype
    widening.tell(m, out, widening.in_dtype)
    if source is not None and target is not None and "V" not in (source.kind, target.kind):
        if not np.can_cast(source, target, "same_kind"):
            arrays.require_one_type(m, result, widening.in_dtype)
            m.throw(TypeError(f"Cannot cast ufunc {name!r} output from {source!r} to {target!r}"))
    if (arrays.type_of(result).rank or 0) > (99 if out.type.rank is None else out.type.rank):
        m.throw(ValueError("non-broadcastable output operand"))
    written = len(m.writes)
    write(m, out, (...,), arrays.read(m, result))
    if raises_after_writing(m):
        m.writes[written:] = [w._replace(nodes=0) for w in m.writes[written:]]
    return out
