"""Reading and writing by index.

An *index* is a tuple of integers, slices, `None`, `...`, and integer or boolean arrays.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

import transpile_runtime as rt
from transpile.ir import Array, Op, Var, array_type, sizes, type_of
from transpile.ir.types import INT
from transpile.ops.registry import is_static, on_operands
from transpile.ops.shapes import UNBROADCAST


class Axis(NamedTuple):
    """Where an axis of `a[index]` comes from."""

    kind: str  # "slice", "new", or "fancy" for an axis of the index arrays, broadcast together
    source: int = 0  # the axis of `a`, or the position among the fancy axes
    part: Any = None  # the slice


def _is_plain(part: Any) -> bool:
    return part is None or part is Ellipsis or type(part) is slice


def is_integer(part: Any) -> bool:
    kind = type_of(part)
    return isinstance(kind, Array) and kind.rank == 0 and kind.kind == "i"


def is_mask(part: Any) -> bool:
    return not _is_plain(part) and array_type(part).kind == "b"


def is_basic(index: Any) -> bool:
    """Whether `a[index]` is a view or an element."""
    return all(_is_plain(part) or is_integer(part) for part in index)


def is_known(index: Any) -> bool:
    types = [array_type(part) for part in index if not _is_plain(part)]
    return all(t.dtype is not None and t.rank is not None for t in types)


@on_operands
def may_repeat(index: Any) -> bool:
    """Whether the index can name an element twice."""
    return not all(_is_plain(part) or is_integer(part) or is_mask(part) for part in index)


def inverse_index(index: Any) -> Any:
    """For an index that only adds and reverses axes, the index that undoes it. Else `None`."""
    keeping = (None, Ellipsis, slice(None), slice(None, None, -1))
    if not all(_is_plain(part) and part in keeping for part in index):
        return None
    return tuple(0 if part is None else part for part in index)


def _width(part: Any) -> int:
    """How many axes of the array this part of an index uses up."""
    if part is None or part is Ellipsis:
        return 0
    return (array_type(part).rank or 0) if is_mask(part) else 1


def spell_out(index: Any, rank: int) -> list[Any]:
    """The index with a slice for every axis that `...` or its end leaves implicit."""
    missing = rank - sum(map(_width, index))
    if missing < 0:
        raise IndexError(
            f"too many indices for array: array is {rank}-dimensional, "
            f"but {rank - missing} were indexed"
        )
    at = next((k for k, part in enumerate(index) if part is Ellipsis), len(index))
    return [*index[:at], *[slice(None)] * missing, *index[at + 1 :]]


def layout(index: Any, rank: int) -> list[Axis]:
    """The axes of `a[index]`, by NumPy's rules."""
    if any(not _is_plain(part) and array_type(part).kind not in "bi" for part in index):
        raise IndexError(
            "only integers, slices, ellipsis, None and integer or boolean arrays index"
        )
    axes: list[Axis] = []
    source, first, fancy = 0, None, 0
    for part in spell_out(index, rank):
        if part is None:
            axes.append(Axis("new"))
        elif type(part) is slice:
            axes.append(Axis("slice", source, part))
        else:
            first = len(axes) if first is None else first
            fancy = max(fancy, 1 if is_mask(part) else array_type(part).rank or 0)
        source += _width(part)
    places = [k for k, part in enumerate(index) if not _is_plain(part)]
    at = first or 0 if places and places[-1] - places[0] == len(places) - 1 else 0
    return [*axes[:at], *(Axis("fancy", k) for k in range(fancy)), *axes[at:]]


def _infer_getitem(a: Any, index: Any) -> Array:
    kind = array_type(a)
    known = kind.rank is not None and is_known(index)
    return Array(kind.dtype, len(layout(index, kind.rank or 0)) if known else None)


def indexed_shape(facts: Any, a: Any, index: Any) -> Any:
    if not is_known(index):
        return None
    shape, parts = facts.shape(a), [part for part in index if not _is_plain(part)]
    fancy = facts.broadcast(
        *((sizes.symbol("count", p),) if is_mask(p) else facts.shape(p) for p in parts)
    )

    def size(axis: Axis) -> Any:
        if axis.kind == "slice":
            bounds = (axis.part.start, axis.part.stop, axis.part.step)
            return sizes.slice_length(shape[axis.source], *map(facts.value, bounds))
        return 1 if axis.kind == "new" else fancy[axis.source]

    return tuple(map(size, layout(index, len(shape))))


def _infer_update(a: Any, index: Any, value: Any) -> Array:
    _infer_getitem(a, index)
    return Array(array_type(a).dtype, array_type(a).rank)


def _updated_shape(facts: Any, a: Any, index: Any, value: Any) -> Any:
    if (target := indexed_shape(facts, a, index)) is not None:
        facts.broadcast(target, facts.shape(value))
    return facts.shape(a)


def _written(g: Any, a: Any, index: Any, value: Any) -> Any:
    """The cotangent of a value that was broadcast into `a[index]`."""
    if is_static(np.ndim(value)) and is_static(g.ndim) and np.ndim(value) > g.ndim:
        return UNBROADCAST(g, value.shape[value.ndim - g.ndim :]).reshape(value.shape)
    return UNBROADCAST(g, np.shape(value))


def _setitem_value(g: Any, out: Any, a: Any, index: Any, value: Any) -> Any:
    part = GETITEM(g, index)
    if may_repeat(index):
        part = np.where(LAST_WRITES(a.shape, index), part, 0)
    return _written(part, a, index, value)


def _last_writes(shape: Any, index: Any) -> Any:
    slots = np.empty(shape, np.intp)
    taken = GETITEM(slots, index)
    turn = np.arange(taken.size).reshape(taken.shape)
    return GETITEM(SETITEM(slots, index, turn), index) == turn


def _blank(shape: Any) -> Var:
    return Var(Array(np.dtype(bool), None if type(shape) is Var else len(shape)))


def _last_writes_shape(facts: Any, shape: Any, index: Any) -> Any:
    blank = _blank(shape)
    facts.assign(blank, [facts.value(n) for n in shape])
    return indexed_shape(facts, blank, index)


# The transforms turn the cotangent of a read into `ADD_AT`, and batch these three themselves.
GETITEM = Op(
    "getitem",
    lambda a, index: a[index],
    _infer_getitem,
    indexed_shape,
    linear=(0,),
    vjp=(lambda g, out, a, index: ADD_AT(np.zeros(a.shape, g.dtype), index, g),),
    discards=(0,),
    view=True,
    put=lambda a, new, index: SETITEM(a, index, new),
)
# setitem(a, index, value). Where an index repeats, the last value wins.
SETITEM: Op = Op(
    "setitem",
    None,
    _infer_update,
    _updated_shape,
    linear=(0, 2),
    vjp=(lambda g, out, a, index, value: SETITEM(g, index, 0), None, _setitem_value),
    discards=(0,),
    updates=True,
)
# add_at(a, index, value). Where an index repeats, all the values are added.
ADD_AT: Op = Op(
    "add_at",
    None,
    _infer_update,
    _updated_shape,
    linear=(0, 2),
    vjp=(
        lambda g, out, a, index, value: g,
        None,
        lambda g, out, a, index, value: _written(GETITEM(g, index), a, index, value),
    ),
    updates=True,
)
# Which of the elements written through an index are not overwritten by the same write.
LAST_WRITES = Op(
    "rt.last_writes",
    rt.last_writes,
    lambda shape, index: _infer_getitem(_blank(shape), index),
    _last_writes_shape,
    constant=True,
    expand=_last_writes,
)
# position(n, start, stop, step, i): range(n)[start:stop:step][i]
POSITION = Op("rt.position", rt.position, lambda *args: INT, constant=True)
