"""Which real object, if any, stands outside the function for each cell.

The caller's objects are real from the start. One that the program makes becomes real when it is
*published*: stored in an object of the caller's, or given to unread code to keep. From then on it
is that one object wherever it is stored or returned, and `stores` repeats each write to it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

import transpile_runtime as rt
from transpile.frontend.classes import objects, subclasses
from transpile.frontend.flow import control
from transpile.frontend.model import arrays, dynamic_lists
from transpile.frontend.outside import opaque
from transpile.frontend.state import widening
from transpile.frontend.state.machine import Machine
from transpile.frontend.state.protection import Protection
from transpile.frontend.state.strategies import Strategy
from transpile.frontend.state.values import (
    Cell,
    Choice,
    Columns,
    Escaped,
    External,
    Fields,
    Frozen,
    Poison,
    Record,
    Ref,
    Value,
    decompose,
    is_number,
)
from transpile.ir import Array, Operand, Type, Var, expect
from transpile.ir.types import OBJECT
from transpile.ops import python


class Seen(dict[Any, Operand]):
    """What `opaque.reify` has seen. `shows` picks the differences of type that matter."""

    def __init__(self, shows: Callable[[widening.Narrower, Type], bool]) -> None:
        super().__init__()
        self.shows = shows


class Publishing(Seen):
    """The same, where the objects are to be the very ones of the program."""

    def __init__(self, to_unread_code: bool, shows: Any = widening.in_form) -> None:
        super().__init__(shows)
        self.to_unread_code = to_unread_code


def publish(m: Machine, value: Value, to_unread_code: bool = True) -> Operand:
    """A value for an object outside to keep."""
    if type(value := m.narrow(m.force(value))) is Choice:

        def side() -> Var:
            return m.node(python.LITERAL, [publish(m, value, to_unread_code)], [OBJECT])[0]

        return control.branch(m, value.flag, side, side)
    return opaque.reify(m, value, Publishing(to_unread_code))


def protection_of(m: Machine, cell: Cell) -> Protection | None:
    """The innermost derivative transform whose caller must find this array unchanged."""
    return next((p for p in reversed(m.protections) if p.covers(cell)), None)


def is_copied(m: Machine, cell: Cell) -> bool:
    """Whether the program works on a copy of this array, since it is protected and written to."""
    protection = protection_of(m, cell)
    return protection is not None and (
        cell in protection.written or m.tried(Strategy.COPIED, cell.site)
    )


def slot(m: Machine, cell: Cell) -> Cell:
    """The variable that holds the cell's real object: a `Var`, an `External`, or `None`."""
    protection = protection_of(m, cell) if is_copied(m, cell) else None
    slots = m.real_slots if protection is None else protection.real_slots
    if cell not in slots:
        made = slots[cell] = Cell("real", None)
        made.born = cell.born
        is_callers = cell.step is not None and protection is None
        m.heap.add(made, m.inputs.external(cell) if is_callers else None)
    return slots[cell]


def is_visible(m: Machine, cell: Cell) -> bool:
    """Whether, on some path, a write to this cell can be seen from outside."""
    if cell.kind == "variable" or not m.reads_program:
        return cell.step is not None
    if cell.step is None and cell not in m.real_slots and not m.protections:
        return False
    return m.narrow(m.heap[slot(m, cell)]) is not None


def stored_earlier(m: Machine) -> Cell:
    """Stands for every object that a loop or a branch has published, and that it leaves unnamed."""
    if m.stored_earlier is None:
        cell = m.stored_earlier = m.heap.add(Cell("array", None), None)
        cell.born = -1
        m.heap.add(slot(m, cell), True)
    return m.stored_earlier


def is_followed_by_joins(m: Machine, cell: Cell) -> bool:
    """Whether a cell that is merged from this one takes over its real object."""
    if is_copied(m, cell):
        return True
    if cell.step is None:
        return cell in m.real_slots
    return m.tried(Strategy.IDENTITIES) and protection_of(m, cell) is None


def with_real(m: Machine, cell: Cell, use: Callable[[Value], Value]) -> Value:
    """`use(real)` on each path, where `real` is what the cell's slot holds there."""
    real = m.narrow(m.heap[slot(m, cell)])
    if type(real) is not Choice:
        return use(real)
    return control.branch(m, real.flag, *[lambda: with_real(m, cell, use)] * 2)


def published(m: Machine, cell: Cell, seen: Publishing, make: Callable[[], Operand]) -> Operand:
    """The cell's real object, which `make` gives if there is none yet."""
    found = cell.find_real(m, cell, seen) if cell.find_real and not is_visible(m, cell) else None
    if cell.step is None and found is None:
        _settle_aliases(m, cell)
    if seen.to_unread_code:
        m.lent[cell] = None
    was_visible = is_visible(m, cell)

    def use(real: Value) -> Operand:
        if type(real) is External:
            return m.inputs.as_object(real.step)
        if real is None:
            real = found or m.node(python.LITERAL, [make()], [OBJECT])[0]
            m.heap[slot(m, cell)] = real
        return real

    real = with_real(m, cell, use)
    if type(content := m.heap[cell]) is Columns:
        _settle_aliases(m, content.items)
        m.heap[slot(m, content.items)] = real
    return holding(m, real, cell) if was_visible and seen.to_unread_code else real


def published_array(m: Machine, ref: Ref, seen: Publishing) -> Operand:
    cell = ref.cell
    if (real := arrays.real_object(m, ref)) is not None:
        return real
    protection = None if is_copied(m, cell) else protection_of(m, cell)
    if protection is not None:
        protection.published.add(cell)
    if protection is not None and cell in protection.originals:
        whole = published_array(m, protection.originals[cell], seen)
        whole = holding(m, whole, cell) if seen.to_unread_code else whole
    else:
        whole = published(m, cell, seen, lambda: _as_array(m, cell))
    for view in ref.path:
        whole = arrays.through_real(m, python.REAL_ARRAY, whole, view)
    return whole


def _as_array(m: Machine, cell: Cell) -> Var:
    content = expect(Var, m.get(cell))
    if arrays.may_hold_number(cell, content):
        return opaque.call(m, python.REAL_ARRAY, np.array, [content], OBJECT)
    return content


def _settle_aliases(m: Machine, cell: Cell) -> None:
    """Start again if this may be an object that is already real, and a join has hidden which."""
    for other, request in dynamic_lists.candidates(cell).items():
        original = (protection := protection_of(m, other)) and other in protection.originals
        if other.find_real and not other.home and not other.is_copy:  # a row of a batch
            m.retry(request)
        if other is m.stored_earlier or (not original and not is_visible(m, other)):
            continue
        if other.step is not None and other.kind == "items":
            m.retry(request)
        elif other.step is not None and not cell.is_copy and not protection:
            m.retry(Strategy.IDENTITIES.at())
            if cell.position is not None and cell.kind != "array":  # columns have no real objects
                m.retry(request)
        elif not _is_surely_real(m, cell):
            m.retry(request)


def _is_surely_real(m: Machine, cell: Cell) -> bool:
    def is_real(real: Value) -> bool:
        real = m.narrow(real)
        if type(real) is Choice:
            return is_real(real.first) and is_real(real.second)
        return real is not None

    return is_real(m.heap[slot(m, cell)])


def settle_writes(m: Machine, cell: Cell, poisoned: Iterable[Cell]) -> None:
    """After a write: a visible object that this one may be has to be told apart, or is refused."""
    for other in poisoned:
        if not is_visible(m, other):
            continue
        if protection_of(m, other) is not None and not is_copied(m, other):
            continue
        if other.step is not None or not _is_surely_real(m, cell):
            m.get(other)


def holding(m: Machine, real: Operand, value: Value) -> Operand:
    """The real object, marked as depending on whatever varies in the value that it stands for."""
    if sources := varying_in(m, value):
        return opaque.call(m, python.CALL, rt.holding, [real, *sources], OBJECT)
    return real


def reachable(m: Machine, value: Value) -> Iterator[Value]:
    """The value and all that it holds. A cell comes once for each way to it."""
    seen: set[Cell] = set()
    stack = [value]
    while stack:
        yield (value := m.narrow(m.inputs.if_loaded(stack.pop())))
        if type(value) is Ref:
            stack.append(value.cell)
        elif type(value) is Cell and value not in seen:
            seen.add(value)
            stack.append(m.inputs.content_if_loaded(value))
        elif type(value) is Choice:
            stack += [value.first, value.second]
        elif type(value) is Columns:
            stack.append(value.pattern)
        elif type(value) in (tuple, Fields, Record, Frozen):
            stack += decompose(value)[1]  # type: ignore[index]


def varying_in(m: Machine, value: Value) -> list[Var]:
    """The variables that a transform may reach, in all that a value holds."""
    return list(dict.fromkeys(v for v in reachable(m, value) if type(v) is Var and not v.fixed))


def returned(m: Machine, result: Value) -> Operand:
    """The function's result. It is published if it shares an object with itself or the outside."""
    cells = [part for part in reachable(m, result) if type(part) is Cell]
    has_state = bool(m.inputs.dirty) or any(is_visible(m, cell) for cell in list(m.real_slots))

    def may_be_outside(cell: Cell) -> bool:
        if cell.kind in ("dict", "object") and not m.ever_protected:
            if any(other.step is not None for other in dynamic_lists.candidates(cell)):
                return True
        # Without state, a loop that never ran may well give a copy of the argument.
        return (
            is_visible(m, cell)
            or bool(cell.find_real and cell.home)
            or any(
                is_visible(m, other)
                for other, request in cell.aliases.items()
                if has_state or (request and request.strategy is Strategy.EXACT_BRANCH)
            )
        )

    is_shared = has_state or len(set(cells)) < len(cells) or any(map(may_be_outside, cells))
    seen = Publishing(False, widening.in_result) if is_shared else Seen(widening.in_result)
    return opaque.reify(m, result, seen)


def after_unread_write(m: Machine) -> None:
    """Code that is not read may have written to any object that it was given to keep."""
    if not m.reads_program:
        return
    m.inputs.has_unread_writes = True
    for protection in m.protections:
        for cell in protection.published:
            if getattr(protection.originals.get(cell), "cell", cell) in m.lent:
                m.request(Strategy.COPIED.at(cell.site))
    for cell in m.heap.escaped_with_aliases():
        poisoned = m.heap.poison_aliases(cell)
        if cell.is_copy or cell.home:  # a write to it has not reached the original
            settle_writes(m, cell, poisoned)
    for cell in list(m.lent):
        content = m.heap[cell]
        if type(content) in (Poison, Escaped) or not is_visible(m, cell):
            continue
        if not varying_in(m, cell):
            if not m.tried(Strategy.ESCAPE, cell.site):
                m.heap[cell] = Poison("", Strategy.ESCAPE.at(cell.site))
        elif cell.kind != "array" and _plain_parts(m, cell) is None:
            continue
        elif not m.tried(Strategy.VERIFIED, cell.site):
            m.heap[cell] = Poison("", Strategy.VERIFIED.at(cell.site))
        else:
            with_real(m, cell, functools.partial(_require_unchanged, m, cell))


def _plain_parts(m: Machine, cell: Cell) -> dict[Any, Value] | None:
    """The numbers and whole arrays, by key, in a list, dict or object that the program made."""
    content = m.heap[cell]
    if (
        cell.step is not None
        or objects.is_stand_in(cell)
        or not isinstance(content, tuple | Fields)
    ):
        return None
    parts: dict[Any, Value]
    parts = content.items() if isinstance(content, Fields) else dict(enumerate(content))
    parts.pop(subclasses.ITEMS, None)
    return {k: v for k, v in parts.items() if is_number(v) or (type(v) is Ref and not v.path)}


def _require_unchanged(m: Machine, cell: Cell, real: Value) -> None:
    if type(real) is External and cell.kind == "array":
        m.retry(Strategy.AT_ONCE.at() if m.inputs.defers_stores else None)
        real = m.inputs.as_object(real.step)
    if type(real) is not Var:
        return
    if cell.kind == "array":
        opaque.call(m, python.SINK, rt.require_unchanged, [real, m.heap[cell]], None)
        return
    parts = _plain_parts(m, cell) or {}
    expected = [(opaque.reify(m, key), publish(m, part)) for key, part in parts.items()]
    content = m.heap[cell]
    keys = content.keys if type(content) is Fields else expect(tuple, content)
    length = None if cell.kind == "object" else len(keys)
    opaque.call(m, python.SINK, rt.require_parts, [real, length, expected], None)


def borrowed(m: Machine, real: Var, kind: Array) -> Ref:
    """An array that unread code may still hold."""
    if m.tried(Strategy.ESCAPE, m.site):
        return Ref(m.cell("array", Escaped(kind, real)), (), kind)
    array = arrays.fresh(m, opaque.call(m, python.EFFECT, rt.as_array, [real], kind))
    m.heap[slot(m, array.cell)], m.lent[array.cell] = real, None
    return array
