"""The NumPy functions that concern the dtype, layout or identity of an array."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np

from transpile.frontend.calling import calls
from transpile.frontend.flow import control
from transpile.frontend.model import arrays, builtins, static
from transpile.frontend.outside import opaque
from transpile.frontend.state import widening
from transpile.frontend.state.intrinsics import intrinsic
from transpile.frontend.state.machine import Machine
from transpile.frontend.state.values import (
    Cell,
    Lazy,
    Ref,
    Stream,
    Value,
    is_array,
    is_opaque,
    is_unknown,
)
from transpile.ir import Opaque, Var
from transpile.ir.types import BOOL, ZEROS, is_numeric
from transpile.ops import python
from transpile.ops.creation import always_copies
from transpile.ops.elementwise import DTYPE
from transpile.ops.shapes import BROADCAST_TO, COPY

NAMESPACE_INFO = getattr(np, "__array_namespace_info__", np.finfo)  # new in NumPy 2.1
# NumPy functions of dtypes, which are simply called when their arguments are constants.
FOLDED = {
    np.issubdtype,
    np.finfo,
    np.iinfo,
    np.promote_types,
    np.can_cast,
    np.isdtype,
    np.broadcast_shapes,
    NAMESPACE_INFO,
}


@intrinsic(np.dtype)
def _dtype(m: Machine, x: Value, *, metadata: Value = None) -> Value:
    """Packages use `metadata` as a cache that NumPy may drop at any step, and so it is dropped."""
    if metadata is not None and not m.in_package:
        m.refuse("a dtype's `metadata` is not kept.", "Keep it in a variable.")
    return x if is_opaque(x) else calls.fold(m, np.dtype, [static.static(m, x, "this dtype")])


@intrinsic(np.asarray, np.asanyarray)
def _asarray(
    m: Machine, a: Value, dtype: Value = None, order: Value = None, *, copy: Value = None
) -> Value:
    dtype = None if dtype is None else _dtype(m, dtype)
    if isinstance(dtype, np.dtype) and not is_numeric(dtype):
        m.refuse(f"arrays of dtype {dtype} are not supported.", "Use a numeric dtype.")
    made, order = arrays.asarray(m, a, dtype), static.static(m, order)
    if always_copies(static.static(m, copy)):
        return calls.call(m, np.copy, [made, order or "K"])
    if type(made) is not Ref or order not in ("C", "F") or made.type.rank == 0:
        return made
    if order == "C":
        return _contiguous(m, made)
    either = arrays.detach(m, made, None)
    either.cell.layout = arrays.DENSE if made.type.rank == 1 else None
    return either


@intrinsic(np.ascontiguousarray)
def _contiguous(m: Machine, a: Value, dtype: Value = None) -> Value:
    made = calls.call(m, np.atleast_1d, [_asarray(m, a, dtype)])
    made = arrays.asarray(m, made)
    if arrays.layout_of(made) == arrays.DENSE and arrays.type_of(made).rank != 1:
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


def _dtype_example(m: Machine, x: Value) -> Any:
    if not is_array(x) and (
        type(x) in (tuple, Cell) or is_opaque(x) and x.type != Opaque(np.dtype)
    ):
        x = arrays.asarray(m, x)
    if not is_array(x):
        return x
    kind = arrays.type_of(x)
    widening.tell(m, x, widening.in_result)
    if kind.dtype is None:
        return m.emit(DTYPE, arrays.read(m, x))
    return ZEROS[kind.kind] if kind.weak else kind.dtype


@intrinsic(np.result_type)
def _result_type(m: Machine, *args: Value) -> Value:
    parts = [_dtype_example(m, arg) for arg in args]
    if any(type(part) is Var for part in parts):
        return opaque.call(
            m, python.CONSTANT_CALL, np.result_type, opaque.reify(m, tuple(parts)), Opaque(np.dtype)
        )
    try:
        return np.result_type(*parts)
    except ValueError as error:
        m.throw(error)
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
    widening.tell(m, x, lambda _, kind: getattr(kind, "kind", "") == "c" and not m.in_library)
    return arrays.type_of(x).kind == "c"


@intrinsic(np.isrealobj)
def _isrealobj(m: Machine, x: Value) -> Value:
    return control.negate(m, _iscomplexobj(m, x))


@intrinsic(np.isscalar)
def _isscalar(m: Machine, element: Value) -> Value:
    return calls.call(m, isinstance, [element, (np.generic, numbers.Number, str, bytes)])


@intrinsic(np.iterable)
def _iterable(m: Machine, y: Value) -> Value:
    if is_unknown(y) or (is_array(y) and arrays.type_of(y).rank is None):
        return opaque.call(m, python.CONSTANT_CALL, np.iterable, [opaque.reify(m, y)], BOOL)
    return type(y) in (Lazy, Stream) or builtins.can_iterate(m, y)
