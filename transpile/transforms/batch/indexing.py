"""Reading and writing by index.

A batch that lives among more examples is indexed with the current lanes, so one element costs
O(1). Where the number of elements depends on the example, each row of the result becomes a lane
with integer indices of its own.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

import transpile_runtime as rt
from transpile.ir import Array, Node, Operand, Var, array_type, type_of
from transpile.ir.types import INT
from transpile.ops.batch_helpers import HELPERS
from transpile.ops.elementwise import ADD, WHERE
from transpile.ops.indexing import (
    ADD_AT,
    GETITEM,
    SETITEM,
    indexed_shape,
    is_basic,
    is_known,
    is_mask,
    layout,
    may_repeat,
    spell_out,
)
from transpile.ops.reductions import SUM
from transpile.ops.shapes import RESHAPE, TRANSPOSE
from transpile.transforms.batch import elementwise, python_numbers
from transpile.transforms.batch.lanes import (
    ALL,
    INDICES,
    Batched,
    Level,
    Unbatchable,
    Value,
    form_of,
    named,
    type_for_one,
)
from transpile.transforms.batch.plan import Form, is_regular
from transpile.transforms.batch.sizes import size_of
from transpile.transforms.batch.uniformity import NONZERO

if TYPE_CHECKING:
    from transpile.transforms.batch.batcher import Batcher


@dataclass(eq=False)
class Place:
    """`array[index].transpose(order)` has a row for each lane of `level`."""

    array: Operand
    index: tuple[Operand, ...]
    order: tuple[int, ...]
    level: Level


def _labels(index: Any, rank: int, shift: int = 0) -> list[tuple[str, int]]:
    """A name for each axis of the result. Fancy axes count from the last, as they broadcast."""
    found = layout(index, rank)
    fancy, new = sum(axis.kind == "fancy" for axis in found), iter(range(len(found)))
    return [
        (
            kind,
            source - shift if kind == "slice" else next(new) if kind == "new" else source - fancy,
        )
        for kind, source, _ in found
    ]


def _is_array(part: Any) -> bool:
    return part is not None and type(part) is not slice


def _rank(part: Value) -> int:
    kind = type_for_one(part)
    return 1 if kind.kind == "b" else int(kind.rank)


def _length(b: Batcher, value: Value, axis: int) -> Operand:
    packed = form_of(value) is Form.PACKED and axis == 0
    return b.lengths(value) if packed else size_of(b, value, axis)


def _axis(parts: list[Operand], at: int) -> int:
    """The first axis of the array that a part of the index applies to."""
    used = [array_type(p).rank or 0 if is_mask(p) else 1 for p in parts[:at] if p is not None]
    return sum(used)


def _slice_rows(b: Batcher, value: Value, part: slice, axis: int) -> tuple[Level, list[Value]]:
    bounds = [b.per_lane(b.get(x)) for x in (part.start, part.stop, part.step)]
    size = _length(b, value, axis)
    if part == ALL:
        level = b.row_level(size)
        numbers = b.call(rt.row_numbers, INDICES, size)
    else:
        lengths = named(b.call(rt.slice_lengths, INDICES, size, *bounds), "lengths")
        level, numbers = (
            b.row_level(lengths),
            b.call(rt.slice_rows, INDICES, lengths, size, *bounds),
        )
    return level, [Batched(numbers, Form.DENSE, level, INT)]


def _mask_level(b: Batcher, mask: Batched) -> tuple[Level, Var, list[Value]]:
    """The level of the elements that a mask picks, the mask as one array, and their indices."""
    rank, dense = mask.type.rank, mask.form is Form.DENSE
    whole = b.array(mask) if dense else b.rows(b.compact(mask))
    first, *rest = b.builder.node(HELPERS[np.nonzero], [whole], [INDICES] * (rank + dense))
    axes = tuple(range(1, rank + dense))
    counts = b.emit(SUM, whole, axis=axes[0] if len(axes) == 1 else axes) if axes else whole
    if not dense:
        lengths = b.lengths(mask)
        counts = b.call(rt.sum_rows, INDICES, counts, lengths)
        rest.insert(0, b.emit(GETITEM, b.call(rt.row_numbers, INDICES, lengths), (first,)))
    level = b.row_level(named(counts, "lengths"))
    return level, whole, [Batched(numbers, Form.DENSE, level, INT) for numbers in rest]


def nonzero(b: Batcher, node: Node) -> list[Value]:
    """`np.nonzero` and `np.flatnonzero`, which the frontend keeps as calls."""
    function, *args = node.args
    if function not in NONZERO or type(args[0]) is not Var or not is_regular(node.result.type):
        raise Unbatchable
    mask = b.compact(b.get(args[0]))
    if mask.form not in (Form.DENSE, Form.PACKED) or mask.type.rank != len(node.results):
        raise Unbatchable
    if mask.type.kind != "b":
        dense = mask.form is Form.DENSE
        test = b.cast(mask.var if dense else b.rows(mask), np.dtype(bool))
        mask = b.dense(test) if dense else b.packed(test, b.lengths(mask))
    level, _, numbers = b.remember(("mask", mask.var, b.level), lambda: _mask_level(b, mask))
    return [b.packed(part.var, level.lengths) for part in numbers]


def _fits_mask(b: Batcher, array: Operand, mask: Operand, axis: int) -> bool:
    shape = b.plan.facts.shape(mask)
    return bool(b.plan.facts.shape(array)[axis : axis + len(shape)] == shape)


def locate(b: Batcher, value: Value, array: Operand, index: Any) -> Place:
    """Where `array[index]` is for the current examples. `value` is the array's batch."""
    kind = array_type(array)
    forms = {b.plan.form(v) for part in index for v in _variables(part)} | {form_of(value)}
    if not is_regular(kind) or not is_known(index) or Form.EACH in forms:
        raise Unbatchable
    rank: Any = kind.rank
    wanted, source = _labels(index, rank), spell_out(index, rank)
    parts, level = [b.get(part) for part in source], b.level
    packed = form_of(value) is Form.PACKED
    if any(is_mask(part) and not array_type(part).rank for part in source):
        raise Unbatchable

    slices = [k for k, p in enumerate(source) if type(p) is slice and b.plan.is_mapped(p)]
    slices = sorted({*slices, *([0] if packed and type(source[0]) is slice else [])})
    masks = [k for k, part in enumerate(source) if is_mask(part) and b.plan.is_mapped(part)]
    fancy = [k for k, part in enumerate(source) if _is_array(part) and _rank(part)]
    others_shared = not b.plan.is_mapped(source[1:])
    if slices:
        k, axis = slices[0], _axis(source, slices[0])
        if len(slices) > 1 or wanted[0] != ("slice", axis):
            raise Unbatchable
        if source[k] == ALL and others_shared and value.home is b.level:
            rows = b.row_level(b.lengths(value))
            return _place(b.rows(value), parts, wanted[1:], ("slice", 0), 0, rows)
        level, parts[k : k + 1] = _slice_rows(b, value, source[k], axis)
    elif masks:
        k, axis = masks[0], _axis(source, masks[0])
        if fancy != [k] or wanted[0][0] != "fancy":
            raise Unbatchable
        mask = parts[k]
        level, whole, numbers = b.remember(
            ("mask", mask.var, b.level), lambda: _mask_level(b, mask)
        )
        fits = _fits_mask(b, array, source[k], axis)
        if not fits:
            want = [_length(b, value, axis + j) for j in range(len(numbers))]
            have = [_length(b, mask, j) for j in range(len(numbers))]
            b.builder.node(HELPERS[rt.check_mask], (have, want), ())
        if k == 0 and others_shared and form_of(value) is mask.form and value.home is b.level:
            held = b.rows(value) if packed else value.var
            return _place(held, [whole, *parts[1:]], wanted[1:], wanted[0], int(not packed), level)
        parts[k : k + 1] = numbers
    elif any(form_of(part) is Form.PACKED for part in parts):
        if wanted[0][0] != "fancy" or any(map(is_mask, source)):
            raise Unbatchable
        shape = indexed_shape(b.plan.facts, array, index)[: -wanted[0][1]]
        level = elementwise.common_rows(b, [source[k] for k in fancy], len(shape))
        for k in fancy:
            parts[k] = elementwise.by_row(b, source[k], level, shape)
    wanted = wanted if level is b.level else wanted[1:]
    with b.at(level):
        return _by_lane(b, value, parts, wanted)


def _variables(part: Any) -> list[Var]:
    bounds = (part.start, part.stop, part.step) if type(part) is slice else (part,)
    return [v for v in bounds if type(v) is Var]


def _by_lane(b: Batcher, value: Value, parts: list[Value], wanted: Any) -> Place:
    """The place for an index whose mapped parts are all integers, or dense arrays of them."""
    mapped = [part for part in parts if isinstance(part, Batched)]
    if any(part.form is not Form.DENSE or part.type.kind != "i" for part in mapped):
        raise Unbatchable
    home, packed = getattr(value, "home", None), form_of(value) is Form.PACKED
    if home is b.level and not mapped and not packed:
        return _place(value.var, [ALL, *parts], wanted, ("slice", -1), 1, b.level)
    rank = max((_rank(part) for part in parts if _is_array(part)), default=0)
    index = [b.padded(b.array(p), rank) if isinstance(p, Batched) else p for p in parts]
    batch = ("fancy", -rank - 1)
    if home is None:
        return _place(getattr(value, "var", value), index, wanted, batch, 0, b.level)
    lanes = b.padded(b.lanes_in(home), rank)
    if not packed:
        return _place(value.var, [lanes, *index], wanted, batch, 1, b.level)
    if index[0] is None or is_mask(index[0]):
        raise Unbatchable
    index[0] = b.call(rt.row_at, Array(INDICES.dtype, rank + 1), value.var, lanes, index[0])
    return _place(b.rows(value), index, wanted, batch, 0, b.level)


def _place(
    array: Any, index: list[Any], wanted: Any, batch: Any, shift: int, level: Level
) -> Place:
    have = _labels(index, array_type(array).rank or 0, shift)
    while index and type(index[-1]) is slice and index[-1] == ALL:
        index = index[:-1]
    return Place(array, tuple(index), tuple(map(have.index, [batch, *wanted])), level)


def _transposed(b: Batcher, array: Any, order: tuple[int, ...]) -> Any:
    return array if order == tuple(sorted(order)) else b.emit(TRANSPOSE, array, order)


def read(b: Batcher, node: Node) -> Value:
    array, index = node.args
    if b.plan.form(node.result) is Form.EACH or form_of(b.get(array)) is Form.SUM:
        raise Unbatchable
    value = b.get(array)
    if is_basic(index) and not b.plan.is_mapped(index) and not any(map(_is_array, index)):
        whole = all(part is None or part is Ellipsis or part == ALL for part in index)
        value = b.compact(value) if whole or form_of(value) is Form.PACKED else value
    place = locate(b, value, array, index)
    found = b.emit(GETITEM, place.array, place.index) if place.index else place.array
    found = _transposed(b, found, place.order)
    if place.level is b.level:
        return b.dense(found, node.result.type)
    return b.packed(found, place.level.lengths)


def write(b: Batcher, node: Node) -> Value:
    """A write or an addition, also to an accumulator."""
    array, index, new = node.args
    if b.plan.form(node.result) is Form.EACH or not is_regular(type_of(new)):
        raise Unbatchable
    target = b.writable(node, array, node.result)
    python_numbers.check_store(b, node)
    if node.op is SETITEM and (selected := _select(b, node, target)):
        return selected
    place = locate(b, target, array, index)
    shape = indexed_shape(b.plan.facts, array, index)
    if place.level is b.level:
        value = elementwise.even(b, new, shape)
    else:
        value = elementwise.by_row(b, new, place.level, shape)
    with b.at(place.level):
        values = _laid_out(b, value, place.order, node.op is ADD_AT)

    op, at = node.op, place.index or (ALL,)
    if op is ADD_AT and not (is_basic(at) or may_repeat(index) or target.form is Form.SUM):
        op, values = SETITEM, b.emit(ADD, b.emit(GETITEM, place.array, at), values)
    if target.form is not Form.PACKED:
        return b.updated(target, b.emit(op, target.var, at, values))
    helper = rt.set_rows if op is SETITEM else rt.add_rows
    return b.updated(target, b.call(helper, target.var.type, target.var, at, values))


def _laid_out(b: Batcher, value: Value, order: tuple[int, ...], adds: bool) -> Operand:
    """A value to write, with its axes as the batched index has them.

    `np.add.at` reads out of bounds when it has to add axes to the value itself.
    """
    rank, extra = len(order) - 1, type_for_one(value).rank - len(order) + 1
    if isinstance(value, Batched):
        array = b.array(value)
        if extra > 0:
            array = b.emit(RESHAPE, array, (b.level.size, *b.shape(array, 1 + extra)))
        array = b.padded(array, rank)
    elif extra + rank == 0 or (order == tuple(sorted(order)) and not adds):
        return value if extra <= 0 else b.emit(RESHAPE, value, b.shape(value, extra))
    elif extra > 0:
        array = b.emit(RESHAPE, value, (1, *b.shape(value, extra)))
    else:
        array = b.emit(GETITEM, value, (None,) * (1 - extra))
    return _transposed(b, array, tuple(map(order.index, range(len(order)))))


def _select(b: Batcher, node: Node, target: Batched) -> Batched | None:
    """`a[mask] = number` as a `where`, in which no size depends on the example."""
    array, index, new = node.args
    if len(index) != 1 or not is_mask(index[0]) or array_type(new).rank != 0:
        return None
    mask = b.get(index[0])
    dense = form_of(mask) is Form.DENSE and target.form is Form.DENSE and target.home is b.level
    if not dense or not _fits_mask(b, array, index[0], 0):
        return None
    rank, value = target.type.rank, b.get(new)
    test = b.array(mask)
    test = (
        b.emit(GETITEM, test, (..., *[None] * (rank - mask.type.rank)))
        if rank > mask.type.rank
        else test
    )
    value = b.padded(b.array(value), rank) if isinstance(value, Batched) else value
    return b.dense(b.emit(WHERE, test, b.cast(value, target.type.dtype), target.var))
