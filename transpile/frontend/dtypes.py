"""The NumPy functions that concern the dtype, layout or identity of an array."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np

from transpile.frontend import (
    arrays,
    calls,
    control,
    opaque,
    static,
)
from transpile.frontend.intrinsics import intrinsic
from transpile.frontend.machine import Machine
from transpile.frontend.values import (
    Cell,
    Ref,
    Value,
    is_array,
    is_opaque,
)
from transpile.ir import Opaque, Var
from transpile.ir.types import BOOL, ZEROS, is_numeric
from transpile.ops import python
from transpile.ops.elementwise import DTYPE
from transpile.ops.shapes import BROADCAST_TO, COPY

# NumPy functions of dtypes, which are simply called when their arguments are constants.
FOLDED = {
    np.issubdtype,
    np.finfo,
    np.iinfo,
    np.promote_types,
    np.can_cast,
    np.isdtype,
    np.broadcast_shapes,
}


@intrinsic(np.dtype)
def _dtype(m: Machine, x: Value) -> Value:
    return x if is_opaque(x) else calls.fold(m, np.dtype, [static.static(m, x, "this dtype")])


@intrinsic(np.asarray, np.asanyarray)
def _asarray(
    m: Machine, a: Value, dtype: Value = None, order: Value = None, *, copy: Value = None
) -> Value:
    dtype = None if dtype is None else _dtype(m, dtype)
    if isinstance(dtype, np.dtype) and not is_numeric(dtype):
        m.refuse(f"arrays of dtype {dtype} are not supported.", "Use a numeric dtype.")
    if order == "F":
        m.refuse("order='F' is not supported here.", "Leave it out.")
    made = arrays.asarray(m, a, dtype)
    if static.static(m, copy):
        return copy(m, made, order or "K")
    return _contiguous(m, made) if order == "C" else made


@intrinsic(np.ascontiguousarray)
def _contiguous(m: Machine, a: Value, dtype: Value = None) -> Value:
    made = calls.call(m, np.atleast_1d, [_asarray(m, a, dtype)])
    if arrays.layout_of(made) == arrays.DENSE and made.type.rank != 1:
        return made
    return arrays.detach(m, made, None)


@intrinsic(np.copy)
def copy(m: Machine, a: Value, order: Value = "K", subok: Value = False) -> Value:
    a, order = arrays.asarray(m, a), static.static(m, order)
    if type(a) is not Ref:
        return a if m.in_library and not m.frame.definition.name == "array" else arrays.fresh(m, a)
    layout = (
        arrays.DENSE
        if order == "C" or any(v.op is BROADCAST_TO for v in a.path)
        else arrays.layout_of(a)
    )
    content = arrays.read(m, a)
    return arrays.fresh(m, m.emit(COPY, content), None if order == "F" else layout)


def _dtype_stand_in(m: Machine, x: Value) -> Any:
    if not is_array(x) and (
        type(x) in (tuple, Cell) or is_opaque(x) and x.type != Opaque(np.dtype)
    ):
        x = arrays.asarray(m, x)
    if not is_array(x):
        return x
    kind = arrays.type_of(x)
    if kind.dtype is None:
        return m.emit(DTYPE, arrays.read(m, x))
    return ZEROS[kind.kind] if kind.weak else kind.dtype


@intrinsic(np.result_type)
def _result_type(m: Machine, *args: Value) -> Value:
    parts = [_dtype_stand_in(m, arg) for arg in args]
    if any(type(part) is Var for part in parts):
        return opaque.call(
            m, python.CONSTANT_CALL, np.result_type, opaque.reify(m, tuple(parts)), Opaque(np.dtype)
        )
    try:
        return np.result_type(*parts)
    except TypeError:  # bfloat16 promotes in arithmetic only
        return calls.fold(m, _dtype_of_sum, [parts])


def _dtype_of_sum(parts: list[Any]) -> Any:
    total: Any = False
    for part in parts:
        total = total + (part if isinstance(part, numbers.Number) else np.zeros((), part))
    return total.dtype


@intrinsic(np.iscomplexobj)
def _iscomplexobj(m: Machine, x: Value) -> Value:
    x = arrays.as_operand(m, x)
    if arrays.type_of(x).dtype is None:
        return opaque.call(m, python.CONSTANT_CALL, np.iscomplexobj, [arrays.read(m, x)], BOOL)
    return arrays.type_of(x).kind == "c"


@intrinsic(np.isrealobj)
def _isrealobj(m: Machine, x: Value) -> Value:
    return control.negate(m, _iscomplexobj(m, x))


@intrinsic(np.isscalar)
def _isscalar(m: Machine, element: Value) -> Value:
    return calls.call(m, isinstance, [element, (np.generic, numbers.Number, str, bytes)])


@intrinsic(np.iterable)
def _iterable(m: Machine, y: Value) -> Value:
    return calls.call(m, hasattr, [y, "__iter__"])
