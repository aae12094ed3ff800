"""Calls whose value is the library's own, and whose derivatives are those of our model."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from transpile.devices import runs_on_device
from transpile.frontend.calling import ranks
from transpile.frontend.model import arrays, containers
from transpile.frontend.outside import opaque
from transpile.frontend.state.machine import Machine
from transpile.frontend.state.values import (
    Columns,
    Keywords,
    Lazy,
    Record,
    Ref,
    Value,
    is_array,
    is_cell,
    is_constant,
)
from transpile.ir import Array, Operand, Type, Var, array_type
from transpile.ir.types import BOOL, OBJECT
from transpile.ops import python
from transpile.ops.indexing import GETITEM
from transpile.ops.models import MODELLED
from transpile.ops.sampling import sample
from transpile.packages import package_of

WIDEST = tuple(map(np.dtype, (int, float, complex)))


def call(
    m: Machine,
    function: Value,
    model: Callable[..., object],
    args: Sequence[Value],
    kwargs: Keywords,
) -> Value:
    """Write the model, and beside it the library's call. For a method, `args[0]` is its owner."""
    given = args[1:] if type(function) is Lazy else args
    in_sight = not (m.in_model or m.in_rule)
    outer, m.in_model = m.in_model, True
    try:
        result = ranks.call(m, model, args, kwargs, True)
    finally:
        m.in_model = outer
    if not in_sight or _may_overwrite(model, args, kwargs):
        return result
    if not all(_is_plain(m, arg) for arg in (*given, *kwargs.values())):
        return result
    several = type(result) in (tuple, Record)
    parts = list(containers.items(m, result)) if several else [result]
    if any(dtype not in WIDEST for dtype in _dtypes_for_scipy(m, function, args, kwargs)):
        parts = _in_the_precision_of(m, function, given, kwargs, parts)
    wanted = [_needs_the_library(m, function, part) for part in parts]
    if not any(wanted) or (several and len(parts) == 1):
        return result
    operands = [_operand(m, arg) for arg in given]
    keywords = {key: _operand(m, value) for key, value in kwargs.items()}
    kinds = tuple(_type_of(part) if flag else OBJECT for part, flag in zip(parts, wanted))
    values = opaque.call(m, python.CONSTANT_CALL, function, operands, kinds, keywords)
    joined = tuple(
        arrays.wrap(m, m.emit(MODELLED, arrays.read(m, part), value)) if flag else part
        for part, value, flag in zip(parts, values, wanted, strict=True)
    )
    if type(result) is Record:
        return Record(result.cls, joined)
    return joined if several else joined[0]


def check_dtypes(m: Machine, function: Value, args: Sequence[Value], kwargs: Keywords) -> None:
    """Leave a call on small integers alone to SciPy, where they may wrap or become any float."""
    dtypes = [] if m.in_library else _dtypes_for_scipy(m, function, args, kwargs)
    if any(dtype.itemsize < 4 for dtype in dtypes) and all(d.kind in "biu" for d in dtypes):
        m.refuse("SciPy has its own ways with small integers.", "Convert them to floats.")
    if np.dtype(np.float16) in dtypes:
        _leave_to_scipy(m)


def _leave_to_scipy(m: Machine) -> None:
    """Have the call kept as written, for SciPy's own dtypes, unless a derivative may need it."""
    if "derivative" not in m.transforms and not runs_on_device(m.inputs):
        m.refuse("SciPy has its own ways with narrow floats.", "Convert them to float64.")


def _dtypes_for_scipy(
    m: Machine, function: Value, args: Sequence[Value], kwargs: Keywords
) -> list[np.dtype]:
    """Classes and the methods of distributions are left out: they compute in double precision."""
    if isinstance(function, Lazy | type) or package_of(function) != "scipy":
        return []
    return _dtypes(m, (*args, *kwargs.values()))


def _dtypes(m: Machine, values: Sequence[Value]) -> list[np.dtype]:
    """Those of the arrays and the variables among some arguments, also in tuples."""
    found = []
    for value in map(m.resolve, values):
        if type(value) is tuple:
            found += _dtypes(m, value)
        elif type(value) in (Ref, Var) and is_array(value):
            kind = arrays.type_of(value)
            found += [kind.dtype] if kind.dtype is not None and kind != BOOL else []
    return found


def _in_the_precision_of(
    m: Machine, function: Any, args: Sequence[Value], kwargs: Keywords, parts: list[Value]
) -> list[Value]:
    """SciPy's choice of precision differs by function and by version, so it is asked."""
    try:
        keywords = {key: arrays.to_operand(m, value) for key, value in kwargs.items()}
        found = sample(function, arrays.to_operand(m, tuple(args)), keywords)
    except Exception:  # the samples are no valid arguments
        _leave_to_scipy(m)
        return parts
    samples = list(found) if isinstance(found, tuple) else [found]

    def cast(part: Value, like: object) -> Value:
        if type(part) not in (Ref, Var) or not isinstance(like, np.ndarray | np.generic):
            return part
        alike = like.dtype.kind == arrays.type_of(part).kind
        return arrays.asarray(m, part, like.dtype) if alike else part

    return list(map(cast, parts, samples)) if len(samples) == len(parts) else parts


def _operand(m: Machine, value: Value) -> Operand:
    """The simplifier drops the index in `x[()]`, but some functions of SciPy's reject rank 0."""
    operand = opaque.reify(m, value)
    made = m.definers.get(operand) if type(operand) is Var else None
    if made is not None and made.op is GETITEM and array_type(made.args[0]).rank == 0:
        return opaque.call(
            m, python.CONSTANT_CALL, operator.getitem, [operand, ()], made.result.type
        )
    return operand


def _may_overwrite(model: Callable[..., object], args: Sequence[Value], kwargs: Keywords) -> bool:
    """NumPy and SciPy name every option that lets a function destroy its argument alike."""
    given = inspect.signature(model).bind(*args, **kwargs).arguments | kwargs
    return any(name.startswith("overwrite") and given[name] is not False for name in given)


def _is_plain(m: Machine, value: Value) -> bool:
    """Whether the library can be handed this value with no object made for it."""
    value = m.resolve(value)
    if is_cell(value, "list") and type(content := m.get(value)) is Columns:
        return type(content.pattern) is Var
    if type(value) is tuple or is_cell(value, "list"):
        return all(_is_plain(m, item) for item in containers.items(m, value))
    return is_array(value) or is_constant(value)


def _needs_the_library(m: Machine, function: Value, part: Value) -> bool:
    """Whether this is an array of floats, and does not come straight from the library already."""
    if type(part) not in (Ref, Var) or not is_array(part):
        return False
    kind = arrays.type_of(part)
    made = m.definers.get(arrays.read(m, part))
    return kind.kind in "fc" and not kind.weak and not (made and made.op.function is function)


def _type_of(part: Value) -> Type:
    """For a number, the library may return a Python float, or an array of rank 0."""
    kind = arrays.type_of(part)
    return Array(None, 0) if kind.rank == 0 else kind
