"""Repeating on real objects what the program does to its cells.

A write is normally repeated at once, so that an exception or unread code finds it made. `jit` puts
the writes off until the end, which leaves its loops free of effects. If such code raises, the
function is run again without its output (`Repair`), which makes the writes up to there. So nothing
is put off in a function whose second run might take another course.
"""

from __future__ import annotations

import operator
import threading
from typing import Any

from transpile.frontend.model import arrays, dynamic_lists
from transpile.frontend.outside import identities, opaque, watching
from transpile.frontend.state.machine import Machine
from transpile.frontend.state.strategies import Strategy
from transpile.frontend.state.values import (
    UNBOUND,
    Cell,
    Columns,
    Escaped,
    External,
    Fields,
    Poison,
    Ref,
    Value,
    may_be_unbound,
)
from transpile.ir import Operand, Var, expect
from transpile.ir.types import OBJECT
from transpile.limits import LONGEST_FIXED_LIST
from transpile.ops import python
from transpile.ops.indexing import GETITEM

Store = tuple[Any, list[Operand]]  # a function, and its arguments


def repeat_write(m: Machine, ref: Ref, index: Any, value: Operand, content: Var) -> None:
    """`ref[index] = value`, after which the whole array holds `content`."""
    cell = ref.cell
    if (protection := identities.protection_of(m, cell)) is not None:
        if cell in protection.published:
            m.retry(Strategy.COPIED.at(cell.site))
        protection.written.add(cell)
    for other in cell.aliases:  # it may be an argument that has been stored, or a view of one
        if any(other in protection.published for protection in m.protections):
            m.retry(Strategy.COPIED.at(other.site))
    if not _is_repeated_now(m, cell):
        return

    def store(target: Operand) -> None:
        if any(view.op is not GETITEM for view in ref.path):
            opaque.call(m, _op(m, cell), operator.setitem, [target, ..., content], None)
            return
        for view in ref.path:
            target = opaque.call(
                m, python.REAL_ARRAY, operator.getitem, [target, *view.args], OBJECT
            )
        opaque.call(
            m,
            _op(m, cell),
            operator.setitem,
            [target, index[0] if len(index) == 1 else index, value],
            None,
        )

    _on_real(m, cell, store)


def repeat_in_place(m: Machine, ref: Ref, function: Any, other: Value) -> None:
    """`ref += other` and the like, where only the run tells whether `ref` is a number."""
    if m.reads_program and identities.protection_of(m, ref.cell) is None:
        if identities.is_visible(m, ref.cell):
            m.retry(Strategy.AT_ONCE.at())
            operands = [identities.publish(m, ref, False), opaque.reify(m, other)]
            opaque.call(m, python.EFFECT, function, operands, None)


def repeat_on_list(m: Machine, cell: Cell, method: Any, *args: Value) -> None:
    """A change to one item, which leaves the others the objects that they are."""

    def change(real: Operand) -> None:
        op = python.UNKNOWN if _is_lent(m, cell) else python.EFFECT
        opaque.call(m, op, method, [real, *(_kept(m, cell, arg) for arg in args)], None)

    if cell.step is not None and m.inputs.defers_stores:
        m.retry(Strategy.AT_ONCE.at())
    if _is_repeated_now(m, cell):
        _on_real(m, cell, change)


def repeat_change(m: Machine, cell: Cell, content: Value) -> None:
    """A variable, list, dict or object is about to hold this content."""
    if cell in m.real_cells:
        fill_real_cell(m, cell, content)
    if not _is_repeated_now(m, cell):
        return

    def store(owner: Operand) -> None:
        before = UNBOUND if cell.kind == "variable" else m.get(cell)
        for function, operands in _stores(m, cell, owner, before, content):
            opaque.call(m, _op(m, cell), function, operands, None)

    if cell.kind == "variable" and cell.step is not None:
        store(m.inputs.variable(cell.step))
    else:
        _on_real(m, cell, store)


def fill_real_cell(m: Machine, cell: Cell, content: Value) -> None:
    if not may_be_unbound(content):
        operands = [m.real_cells[cell], "cell_contents", identities.publish(m, content)]
        opaque.put(m, setattr, operands)


def before_list_change(m: Machine, cell: Cell, resizes: bool) -> None:
    """One of the caller's lists is written to: model it, or leave it to Python.

    A list that grows would need new code at each call, so it is modelled only as a last resort.
    """
    content = m.heap[cell]
    wanted = m.tried(Strategy.MODELLED_LIST, cell.site)
    is_short = len(m.inputs.real(m.inputs.external(cell).step)) <= LONGEST_FIXED_LIST
    if not wanted and (resizes or not is_short or m.shared_before >= 0):
        if not resizes and any(p.holds(cell) for p in m.protections):
            m.retry(Strategy.MODELLED_LIST.at(cell.site))
        m.retry(Strategy.ESCAPE.at(cell.site))
    if is_short or not resizes or type(content) is not Columns:
        m.retry(Strategy.FIXED_LENGTH.at(cell.site))
    if resizes:
        m.retry(Strategy.AT_ONCE.at())


def _is_repeated_now(m: Machine, cell: Cell) -> bool:
    if not m.reads_program or not identities.is_visible(m, cell):
        return False
    if cell.step is None or identities.is_copied(m, cell):
        return True
    m.inputs.dirty[cell] = None
    return not m.inputs.defers_stores


def _on_real(m: Machine, cell: Cell, use: Any) -> None:
    def given(real: Value) -> None:
        if type(real) is External:
            if m.inputs.defers_stores:
                return  # the cell that it may be is poisoned, which `write_back` settles
            target = m.inputs.write_target(real.step)
            use(m.inputs.as_object(real.step) if _is_lent(m, cell) else target)
        elif real is not None:
            use(real)

    identities.with_real(m, cell, given)


def _op(m: Machine, cell: Cell) -> Any:
    """Unread code may give back what is written to an object that it keeps."""
    return python.UNKNOWN if _is_lent(m, cell) else python.STORE


def _is_lent(m: Machine, cell: Cell) -> bool:
    return cell in m.lent or watching.is_on(m)


def _kept(m: Machine, holder: Cell, value: Value) -> Operand:
    return identities.publish(m, value, to_unread_code=_is_lent(m, holder))


def _stores(m: Machine, cell: Cell, owner: Operand, before: Value, after: Value) -> list[Store]:
    """What turns the real object's content from `before` into `after`."""
    if cell.kind == "list":
        return _list_stores(m, cell, owner, before, after)
    if cell.kind == "variable":
        _, kind, key = cell.cls
        changes, is_item = [(key, after)], kind == "item"
    else:
        changes = _changed_fields(m, expect(Fields, before), expect(Fields, after))
        is_item = cell.kind == "dict"
    put, delete = (operator.setitem, operator.delitem) if is_item else (setter_of(cell), delattr)
    return [
        (delete, [owner, opaque.reify(m, key)])
        if value is UNBOUND
        else (put, [owner, opaque.reify(m, key), _kept(m, cell, value)])
        for key, value in changes
    ]


def _changed_fields(m: Machine, before: Fields, after: Fields) -> list[tuple[Any, Value]]:
    """Each key to delete, with `UNBOUND`, and then each to set, so that the order is `after`'s."""
    old, new = before.items(), after.items()
    remaining = iter(old)
    staying = set()
    for key in new:
        if key not in remaining:  # it goes last, and so must all that follow it
            break
        staying.add(key)
    changes: list[tuple[Any, Value]] = [(key, UNBOUND) for key in old if key not in staying]
    return changes + [
        (key, value)
        for key, value in new.items()
        if key not in staying or not _is_same(m, old[key], value)
    ]


def setter_of(cell: Cell) -> Any:
    """What assigns an attribute, past any hook of the class that has been read already."""
    is_plain = cell.kind == "object" and cell.cls is not threading.local
    return object.__setattr__ if is_plain else setattr


def _list_stores(
    m: Machine, cell: Cell, owner: Operand, before: Value, after: Value
) -> list[Store]:
    if type(before) is tuple and type(after) is tuple and len(before) == len(after):
        return [
            (operator.setitem, [owner, k, _kept(m, cell, new)])
            for k, (old, new) in enumerate(zip(before, after, strict=True))
            if not _is_same(m, old, new)
        ]
    if cell.step is not None and type(after) is Columns and dynamic_lists.holds_objects(after):
        m.refuse(
            "the caller's list of arrays or objects is changed where the data decides.",
            "Change a list that the function makes, and return it.",
        )
    return [(operator.setitem, [owner, slice(None), _kept(m, cell, m.cell("list", after))])]


def _is_same(m: Machine, old: Value, new: Value) -> bool:
    old, new = m.inputs.if_loaded(old), m.inputs.if_loaded(new)
    if type(old) is Ref and type(new) is Ref and not old.path and not new.path:
        return old.cell is new.cell
    return old is new


def write_back(m: Machine) -> None:
    """Make the stores that have been put off."""
    inputs, stores = m.inputs, list[Store]()
    # A write under another name may have reached these. Reading one settles that, or refuses.
    doubtful = [c for c in inputs.cells if type(m.heap[c]) is Poison]
    for cell in dict.fromkeys([*inputs.dirty, *doubtful]):
        if getattr(m.heap[cell], "interrupted", False):
            m.retry(Strategy.AT_ONCE.at())
        before, content = inputs.fill(cell), m.get(cell)
        inputs.dirty[cell] = None
        if type(content) is Escaped or content is before or cell.step is None:
            continue
        if cell.kind == "array":
            if not inputs.observe(cell.step, "writeable"):
                m.retry(Strategy.AT_ONCE.at())
            target = before if arrays.type_of(before).rank != 0 else inputs.as_object(cell.step)
            stores.append((operator.setitem, [target, ..., content]))
        elif cell.kind != "items":
            stores += _stores(m, cell, inputs.variable(cell.step), before, content)
    if len(stores) > 1:  # a value may be a view of an array that an earlier store overwrites
        for _, operands in stores:
            if type(operands[-1]) is Var and arrays.type_of(operands[-1]) != OBJECT:
                if getattr(operands[-1].type, "rank", None):
                    operands[-1] = m.node(python.LITERAL, [operands[-1]], [OBJECT])[0]
    for function, operands in stores:
        opaque.call(m, python.STORE, function, operands, None)
