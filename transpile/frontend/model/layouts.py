"""Where an array lies in memory, for programs that look: `strides`, `flags` and `as_strided`.

Generated code keeps no layout. These are worked out for arrays that the plain function is known to
hold in C order, under a guard on the inputs that decide it, and are refused for others.
"""

from __future__ import annotations

import numpy as np

from transpile.frontend import prelude
from transpile.frontend.calling import calls
from transpile.frontend.classes import array_classes, instances, objects
from transpile.frontend.model import arrays, indexing, operators, writes
from transpile.frontend.state.intrinsics import intrinsic
from transpile.frontend.state.machine import Machine
from transpile.frontend.state.values import (
    Cell,
    Fields,
    Intrinsic,
    Poison,
    Ref,
    Value,
    View,
    is_constant,
    is_unknown,
)
from transpile.ops import registry
from transpile.ops.indexing import GETITEM
from transpile.ops.shapes import COPY


@intrinsic(registry.is_in_c_order)
def _has_c_order(m: Machine, array: Value) -> bool:
    layout = arrays.layout_of(array)
    kind = arrays.type_of(array)
    is_known = layout is not None and kind.rank is not None and kind.dtype is not None
    return is_known and all(m.inputs.layout(step) == "C" for step in layout or ())


def _require_c_order(m: Machine, array: Value, name: str) -> None:
    if not _has_c_order(m, array):
        m.refuse(
            f"`{name}` depends on where the array lies in memory, which transforms do not keep.",
            "Take a copy in C order first, with `.copy()`.",
        )


def attribute(m: Machine, array: Value, name: str) -> Value:
    if name == "flags":
        return instances.instantiate(m, prelude.Flags, [array], {})
    _require_c_order(m, array, ".strides")
    if type(array) is Ref and any(v.op is GETITEM and None in v.args[0] for v in array.path):
        m.refuse("`.strides` of a view with a new axis is not supported.", "Use `reshape`.")
    return calls.call(m, prelude.c_strides, [array])


@intrinsic(prelude.is_in_c_order)
def _is_in_c_order(m: Machine, array: Value) -> bool:
    _require_c_order(m, array, ".flags")
    return True


def input_behind(m: Machine, cell: Cell) -> int | None:
    """The step of the caller's array that this is. A transform has its own variable for that."""
    for protection in reversed(m.protections):
        original = protection.originals.get(cell)
        cell = original.cell if type(original) is Ref and not original.path else cell
    return cell.step


@intrinsic(prelude.is_writeable)
def _is_writeable(m: Machine, array: Value) -> bool:
    if type(array) is not Ref or writes.is_read_only(m, array):
        return False
    step = input_behind(m, array.cell)
    return step is None or m.inputs.observe(step, "writeable")


@intrinsic(np.may_share_memory, np.shares_memory)
def _shares_memory(m: Machine, a: Value, b: Value) -> Value:
    if is_unknown(a) or is_unknown(b):
        m.refuse("where this value lies in memory is not known.", "Do without this test.")
    if type(a) is not Ref or type(b) is not Ref:
        return False
    if a.cell is b.cell and not a.path and not b.path:
        return operators.truth(m, arrays.attribute(m, a, "size"))
    first, second = (input_behind(m, ref.cell) for ref in (a, b))
    overlap = (
        first is not None and second is not None and m.inputs.observe(first, "overlaps", second)
    )
    if overlap or a.cell is b.cell or b.cell in a.cell.aliases:
        m.refuse("whether these arrays overlap is not known.", "Do without this test.")
    return False


@intrinsic(np.lib.stride_tricks.as_strided)
def _as_strided(
    m: Machine,
    x: Value,
    shape: Value = None,
    strides: Value = None,
    subok: Value = False,
    writeable: Value = True,
) -> Value:
    x = arrays.asarray(m, x)
    _require_c_order(m, x, "as_strided")
    made = calls.call(m, prelude.strided, [x, shape, strides])
    if type(made) is Ref and type(x) is Ref:  # a write to either would show in the other
        m.heap.link_all(made.cell, x.cell, None)
        return Ref(made.cell, (View(COPY, ()),), made.type)  # which cannot be written through
    return made


def _view(m: Machine, array: Value, dtype: Value = None, **options: Value) -> Value:
    """`array.view`, as what it is already or as an instance of a subclass."""
    cls = options.get("type", dtype)
    if array_classes.is_class(objects.real_of(cls)) and (dtype is None or dtype is cls):
        return array_classes.viewed_as(m, cls, array, array)
    is_same = dtype is None or dtype is np.ndarray
    if not is_same and is_constant(dtype):
        is_same = calls.fold(m, np.dtype, [dtype]) is arrays.type_of(array).dtype
    if not is_same or any(cls is not np.ndarray for cls in options.values()):
        m.refuse("a view as another dtype or class has no derivative.", "Use `astype`.")
    return indexing.getitem(m, array, ...) if type(array) is Ref else array


registry.METHODS["view"] = Intrinsic(_view)  # type: ignore[assignment]


def set_shape(m: Machine, array: Ref, shape: Value) -> None:
    """`array.shape = shape`. The names for it get a new array, and views of the old are refused."""
    cell = array.cell
    is_shared = any(c.step is not None or c in m.real_slots for c in (cell, *cell.aliases))
    if is_shared or cell.home or arrays.real_object(m, array) is not None:
        m.refuse(
            "assigning to `.shape` of an array that is held elsewhere is not supported.",
            "Use `reshape`.",
        )
    reshaped = calls.call(m, np.reshape, [array, shape])
    made = arrays.fresh(m, arrays.read(m, reshaped), arrays.layout_of(array))

    def renamed(value: Value) -> Value:
        if type(value) is Ref:
            is_same = value is array or (value.cell is cell and not value.path + array.path)
            return made if is_same else value
        if not isinstance(value, tuple | Fields):
            return value
        old = value.values if isinstance(value, Fields) else value
        new = tuple(map(renamed, old))
        if all(a is b for a, b in zip(old, new, strict=True)):
            return value
        return Fields(value.keys, new) if isinstance(value, Fields) else new

    for holder, content in list(m.heap.contents.items()):
        if holder.step is None:
            m.heap[holder] = renamed(content)
    m.set(cell, Poison(cell.name, None), repeat=lambda: None)
