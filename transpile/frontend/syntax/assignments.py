"""Assignment, in all its forms, and `del`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import gast

from transpile.frontend import prelude
from transpile.frontend.calling import calls
from transpile.frontend.classes import assigning, objects
from transpile.frontend.flow import control
from transpile.frontend.model import (
    arrays,
    containers,
    dicts,
    dynamic_lists,
    layouts,
    operators,
    settings,
)
from transpile.frontend.outside import namespaces
from transpile.frontend.state.machine import Machine
from transpile.frontend.state.values import UNBOUND, Cell, Columns, Ref, Value, may_be_unbound
from transpile.frontend.syntax import expressions, statements
from transpile.ir import Var, expect
from transpile.origins import Call


def give_name(m: Machine, value: Value, name: str, call: Call | None = None) -> None:
    """Let generated code call a value what the source calls it, in this call or the current one."""
    current = m.origin.call
    if call is None and current and current.callee.definition is m.frame.definition.node:
        call = current
    if type(value) is Cell:
        value.name = value.name or name
        content = m.heap[value]
        found = dynamic_lists.leaves(content.pattern) if type(content) is Columns else []
        for field, suffix in dicts.PARTS.items() if dicts.is_table(value) and name else ():
            give_name(m, m.fields(value).items()[field], name + suffix)
    elif type(value) is Ref:
        if not value.path:
            value.cell.name = value.cell.name or name
        found = [m.heap[value.cell] if not value.path else None]
        if value.path and type(m.heap[value.cell]) is Var and not m.in_library:
            found = [arrays.read(m, value)]
    else:
        found = [value]
    for var in found:
        if type(var) is Var and call is not None:
            var.call_it(name, call)
        if type(var) is Var and not var.name:
            if not m.in_library:
                var.name = name
            elif var.source is None:
                var.source = name, var


def assign(m: Machine, target: Any, value: Value) -> None:
    kind = type(target)
    if kind is gast.Name:
        if not m.in_library or type(value) is not Ref or type(m.heap[value.cell]) is Var:
            cell_name = value.cell.name if type(value) is Ref else None
            give_name(m, value, target.id)
            if m.in_library and cell_name is not None:
                expect(Ref, value).cell.name = cell_name
        bind_name(m, target.id, value)
    elif kind is gast.Attribute:
        owner = expressions.evaluate(m, target.value)
        if not m.in_library:
            give_name(m, value, target.attr)
        if target.attr == "shape" and type(m.resolve(owner)) is Ref:
            layouts.set_shape(m, expect(Ref, m.resolve(owner)), value)
        else:
            assigning.put(m, owner, expressions.mangled(m, target.attr), value)
    elif kind is gast.Subscript:
        owner, index = expressions.evaluate(m, target.value), expressions.evaluate(m, target.slice)
        index = settings.position(m, owner, index)
        control.splitting(m, lambda: containers.setitem(m, owner, index, value))
    else:
        for part, item in zip(target.elts, _unpacked(m, target.elts, value), strict=True):
            assign(m, getattr(part, "value", None) if type(part) is gast.Starred else part, item)


def bind_name(m: Machine, name: str, value: Value) -> None:
    cell = namespaces.find_cell(m, name)
    if cell is None:
        namespaces.write_global(m, m.frame.module, name, value)
    else:
        namespaces.write_variable(m, cell, value)


def _unpacked(m: Machine, targets: list[Any], value: Value) -> list[Value]:
    star = next((k for k, t in enumerate(targets) if type(t) is gast.Starred), None)
    if star is None:
        return containers.unpack(m, value, len(targets))
    after = len(targets) - star - 1
    whole = dynamic_lists.map_items(m, value, lambda item: item)
    calls.call(m, prelude.check_at_least, [containers.length(m, whole), star + after])
    indices = [*range(star), slice(star, -after or None), *range(-after, 0)]
    return [containers.getitem(m, whole, index) for index in indices]


def run_assign(m: Machine, s: Any) -> None:
    if s.value is not None:
        value = expressions.evaluate(m, s.value)
        for target in s.targets if type(s) is gast.Assign else [s.target]:
            expressions.apply(m, s, assign, target, value)


def run_augmented(m: Machine, s: Any) -> None:
    target, name = s.target, expressions.BINARY[type(s.op)]

    def updated(old: Value, operate: Callable[..., Value] = operators.in_place) -> Value:
        return expressions.apply(m, s, operate, name, old, expressions.evaluate(m, s.value))

    def item(m: Machine, owner: Value, key: Value) -> None:
        owner = m.resolve(owner)
        key = containers.as_key(m, owner, key)
        if dicts.is_table(owner) and objects.has_member(m, owner.cls, "slot_of"):
            entry(owner, key)
            return
        old = containers.getitem(m, owner, key)
        is_copy = type(owner) is type(old) is Ref and not _stays_put(owner, old)
        new = updated(old, operators.on_copy if is_copy else operators.in_place)
        if new is not old or not _stays_put(owner, old):
            expressions.apply(m, s, containers.setitem, owner, key, new)

    def entry(table: Cell, key: Value) -> None:
        """One search serves the read and the write, unless a key has been removed between."""
        slot, count = calls.call(m, objects.get(m, table, "slot_of"), [key]), len(m.writes)
        values = objects.get(m, table, "held_values")
        old = containers.getitem(m, values, slot)
        new = updated(old)
        if new is not old or type(old) is not Ref:
            has_moved = any(write.cell is table for write in m.writes[count:])
            place = (table, key) if has_moved else (values, slot)
            expressions.apply(m, s, containers.setitem, *place, new)

    def attribute(m: Machine, owner: Value, key: str) -> None:
        owner = m.resolve(owner)
        old = objects.get(m, owner, key)
        new = updated(old)
        if not m.in_library:
            give_name(m, new, key)
        if new is not old or not _stays_put(owner, old):
            assigning.put(m, owner, key, new)

    if type(target) is gast.Name:
        assign(m, target, updated(expressions.evaluate(m, target)))
        return
    owner = expressions.evaluate(m, target.value)
    if type(target) is gast.Subscript:
        expressions.apply(m, target, item, owner, expressions.evaluate(m, target.slice))
    else:
        expressions.apply(m, target, attribute, owner, expressions.mangled(m, target.attr))


def _stays_put(owner: Value, value: Value) -> bool:
    """Whether storing an array back where it came from, after `+=`, would change nothing."""
    if type(value) is not Ref:
        return False
    if type(owner) is Ref:
        return value.cell is owner.cell
    return type(owner) is Cell and (owner.kind != "object" or owner.cls in prelude.STAND_INS)


def run_delete(m: Machine, s: Any) -> None:
    for target in s.targets:
        if type(target) is gast.Name:
            cell = namespaces.find_cell(m, target.id)
            if cell is not None and (m.heap[cell] is UNBOUND or may_be_unbound(m.heap[cell])):
                m.resolve(expressions.evaluate(m, target))
            bind_name(m, target.id, UNBOUND)
        elif type(target) is gast.Subscript:
            owner = expressions.evaluate(m, target.value)
            containers.delitem(m, owner, expressions.evaluate(m, target.slice))
        elif type(target) is gast.Attribute:
            owner = m.resolve(expressions.evaluate(m, target.value))
            assigning.delete(m, owner, expressions.mangled(m, target.attr))
        else:
            statements.unsupported(m, s)
