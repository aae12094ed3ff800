"""What can be iterated by position: its length, and its item at each place."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from transpile.frontend import prelude
from transpile.frontend.calling import calls
from transpile.frontend.classes import objects, special_methods
from transpile.frontend.model import containers, dicts, dynamic_lists, operators, static, strings
from transpile.frontend.outside import columns
from transpile.frontend.state.intrinsics import intrinsic
from transpile.frontend.state.machine import Machine
from transpile.frontend.state.strategies import Strategy
from transpile.frontend.state.values import (
    Cell,
    Columns,
    Lazy,
    Record,
    Ref,
    Value,
    is_cell,
    is_lazy,
)
from transpile.frontend.syntax import iteration
from transpile.ir import ListOf, Var, expect
from transpile.ir.types import INT
from transpile.limits import FEW_CHARACTERS, FEW_ITERATIONS, MOST_UNROLLED

INDEXED = (tuple, str, bytes, range, frozenset)


@dataclass(eq=False)
class Sequence:
    """Items that can be had in any order."""

    length: Any  # `None` if there is no end
    get: Callable[[Any], Value]
    unlike: int | None = None  # so many items at most, which may differ in kind: unroll
    lists: tuple[Cell, ...] = ()
    is_text: bool = False  # its items are strings, which the loop knows only at run time


def sequence(m: Machine, value: Value) -> Sequence:
    value = m.resolve(value)
    if is_lazy(value, *iteration.ITERATORS):
        start, whole = m.get(value.parts[0]), of_iterator(m, value)
        m.set(value.parts[0], iteration.SPENT)
        if type(start) is int and start == 0:
            return whole
        length = None if whole.length is None else operators.binary(m, "sub", whole.length, start)
        unlike = whole.unlike and whole.unlike - static.static(m, start)
        return replace(
            whole,
            length=length,
            get=lambda i: whole.get(operators.binary(m, "add", i, start)),
            unlike=unlike,
        )
    if is_cell(value, "object") and value.cls in prelude.STAND_INS:
        return sequence(m, iteration.of_object(m, value))
    if type(value) is Record and any(
        special_methods.overrides(m, value, name) for name in ("iter", "len", "getitem")
    ):
        value = tuple(containers.items(m, value))
    if is_lazy(value, "values"):
        return _values(m, *value.parts)
    if is_cell(value, "dict"):
        value = columns.listing(m, value, "key list") or m.fields(value).keys
    if type(value) is frozenset:
        salted = "'" in repr(value)  # the order of strings differs from process to process
        value = tuple(sorted(value, key=repr) if salted else value)
    if containers.is_range(value):
        start, _, step = containers.range_bounds(value)
        return Sequence(containers.length(m, value), lambda i: _nth(m, start, step, i))
    is_flat = is_lazy(value, "flat")
    if (
        type(value) not in (Ref, tuple, Record, str, bytes)
        and not is_flat
        and not containers.is_text(value)
        and not is_cell(value, "list")
    ):
        value = dynamic_lists.map_items(m, value, lambda item: item)
    if type(value) is Ref and value.type.rank == 0:
        m.throw(TypeError("iteration over a 0-d array"))
    strings.go_through(m, value)
    length = containers.length(m, value)
    lists = (value,) if type(value) is Cell else ()
    if _is_long_text(m, value):
        m.last_resorts.append(Strategy.UNROLL.at(m.site))
        return Sequence(length, lambda i: containers.getitem(m, value, i), None, lists, True)
    return Sequence(
        length,
        lambda i: containers.getitem(m, value, i),
        None if type(length) is Var else expect(int, length),
        lists,
        _has_text(m, value),
    )


def _has_text(m: Machine, value: Value) -> bool:
    """Whether the items have strings that are known only at run time."""
    held = m.get(value) if is_cell(value, "list") else None
    if type(held) is not Columns:
        return type(value) is Var
    return any(v.type == ListOf(strings.TEXT) for v in dynamic_lists.leaves(held.pattern))


@intrinsic(prelude.values_of)
def _values_of(m: Machine, table: Value) -> Lazy:
    return Lazy("values", (m.resolve(table),))


@intrinsic(prelude.is_written_later)
def _is_written_later(m: Machine, array: Ref) -> bool:
    request = Strategy.GROWING.at(m.site)
    array.cell.on_write += (request,)
    return request in m.strategies


def _values(m: Machine, table: Cell) -> Sequence:
    if dicts.is_table(table):
        held = objects.get(m, table, "held_values")
        return Sequence(containers.length(m, held), lambda i: containers.getitem(m, held, i))
    if (values := columns.listing(m, table, "value list")) is not None:
        return sequence(m, values)
    keys = m.fields(table).keys

    def get(i: Value) -> Value:
        if type(i) is int and m.fields(table).keys is keys:
            return m.force(m.fields(table).values[i])
        if type(i) is int:
            return containers.getitem(m, table, keys[i])
        return containers.getitem(m, containers.content(m, table).values, i)

    return Sequence(len(keys), get, len(keys))


def _is_long_text(m: Machine, value: Value) -> bool:
    """Whether to loop over a string, or over many. Native code has no strings, and so unrolls."""
    held = m.get(value) if is_cell(value, "list") else value
    if not isinstance(held, str | tuple) or m.native or not m.loops_for_user:
        return False
    most = MOST_UNROLLED if m.in_package else FEW_ITERATIONS  # a package's strings are settings
    is_long = len(held) > (FEW_CHARACTERS if type(held) is str and not m.in_package else most)
    return is_long and all(type(x) is str for x in held) and not m.tried(Strategy.UNROLL, m.site)


def _nth(m: Machine, start: Value, step: Value, i: Value) -> Value:
    return operators.binary(m, "add", start, operators.binary(m, "mul", step, i))


def of_iterator(m: Machine, value: Lazy) -> Sequence:
    """All the items of an iterator, from its beginning."""
    position, parts = m.get(value.parts[0]), expect(Lazy, m.resolve(value)).parts[1:]
    if not (type(position) is int or type(position) is Var and position.type == INT):
        m.retry(Strategy.GROWING.at(value.parts[0].site))
        iteration.used_twice(m)
    if value.kind == "count":
        return Sequence(None, lambda i: _nth(m, parts[0], parts[1], i))
    if value.kind == "repeat":
        return Sequence(parts[1], lambda i: parts[0])
    if (
        value.kind == "zip"
        and len(parts) > 2
        and not parts[0]
        and is_lazy(parts[1], *iteration.ITERATORS)
    ):
        if all(part is parts[1] for part in parts[2:]):
            return _in_groups(m, sequence(m, parts[1]), len(parts) - 1)
    if value.kind == "zip":
        return _zipped(m, [sequence(m, part) for part in parts[1:]], parts[0])
    inner = sequence(m, parts[0])
    if value.kind == "cycle":
        return Sequence(None, lambda i: inner.get(operators.binary(m, "mod", i, inner.length)))
    if value.kind == "enumerate":
        return Sequence(
            inner.length,
            lambda i: (_nth(m, parts[1], 1, i), inner.get(i)),
            inner.unlike,
            inner.lists,
            inner.is_text,
        )
    if value.kind == "reversed":
        length = inner.length if parts[1] is None else parts[1]
        last = operators.binary(m, "sub", length, 1)
        return Sequence(
            length,
            lambda i: inner.get(operators.binary(m, "sub", last, i)),
            length if type(length) is int and inner.unlike is not None else inner.unlike,
            inner.lists,
            inner.is_text,
        )
    return inner


def _in_groups(m: Machine, whole: Sequence, size: int) -> Sequence:
    """`zip(items, items, ...)`, where `items` is one iterator."""
    length = None if whole.length is None else operators.binary(m, "floordiv", whole.length, size)
    return Sequence(
        length,
        lambda i: tuple(whole.get(_nth(m, k, size, i)) for k in range(size)),
        whole.unlike and whole.unlike // size,
        whole.lists,
    )


def _zipped(m: Machine, parts: list[Sequence], strict: bool) -> Sequence:
    unlike = min((p.unlike for p in parts if p.unlike is not None), default=None)
    lengths = []
    for part in parts:
        held = m.get(part.lists[0]) if part.lists and unlike is not None else None
        dynamic_lists.fix_length(m, held)  # one of the caller's lists, beside a tuple
        lengths += [] if part.length is None else [part.length]
    if strict and len(lengths) > 1:
        calls.call(m, prelude.check_lengths, lengths)
        lengths = [unlike] if unlike is not None else lengths[:1]
    length = (calls.call(m, min, lengths) if len(lengths) > 1 else lengths[0]) if lengths else None
    lists = tuple(cell for part in parts for cell in part.lists)
    is_text = any(part.is_text for part in parts)
    return Sequence(
        length if parts else 0, lambda i: tuple(p.get(i) for p in parts), unlike, lists, is_text
    )
