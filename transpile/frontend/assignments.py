"""Assignment, in all its forms, and `del`."""

from __future__ import annotations

from typing import Any

import gast

from transpile.frontend import (
    arrays,
    calls,
    columns,
    containers,
    expressions,
    namespaces,
    objects,
    operators,
    prelude,
    statements,
)
from transpile.frontend.machine import Machine
from transpile.frontend.values import UNBOUND, Cell, Columns, Lazy, Ref, Value
from transpile.ir import Var


def give_name(m: Machine, value: Value, name: str) -> None:
    """Let generated code call a value what the source calls it."""
    if type(value) is Cell:
        value.name = value.name or name
        content = m.heap[value]
        found = columns.leaves(content.pattern) if type(content) is Columns else []
    elif type(value) is Ref:
        if not value.path:
            value.cell.name = value.cell.name or name
        found = [m.heap[value.cell] if not value.path else None]
        if value.path and type(m.heap[value.cell]) is Var and not m.in_library:
            found = [arrays.read(m, value)]
    else:
        found = [value]
    for var in found:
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
                value.cell.name = cell_name
        bind_name(m, target.id, value)
    elif kind is gast.Attribute:
        owner = expressions.evaluate(m, target.value)
        give_name(m, value, target.attr) if not m.in_library else None
        objects.put(m, owner, expressions.mangled(m, target.attr), value)
    elif kind is gast.Subscript:
        owner, index = expressions.evaluate(m, target.value), expressions.evaluate(m, target.slice)
        containers.setitem(m, owner, index, value)
    else:
        for part, item in zip(target.elts, _unpacked(m, target.elts, value), strict=True):
            assign(m, getattr(part, "value", None) if type(part) is gast.Starred else part, item)


def bind_name(m: Machine, name: str, value: Value) -> None:
    cell = expressions.find_cell(m, name)
    if cell is None:
        namespaces.write_global(m, m.frame.module, name, value)
    else:
        namespaces.write_variable(m, cell, value)


def _unpacked(m: Machine, targets: list[Any], value: Value) -> list[Value]:
    star = next((k for k, t in enumerate(targets) if type(t) is gast.Starred), None)
    if star is None:
        return containers.unpack(m, value, len(targets))
    after = len(targets) - star - 1
    whole = columns.map_items(m, value, lambda item: item)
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
    if type(target) is gast.Name:
        old = expressions.evaluate(m, target)
    else:
        owner = m.resolve(expressions.evaluate(m, target.value))
        is_item = type(target) is gast.Subscript
        key = (
            expressions.evaluate(m, target.slice)
            if is_item
            else expressions.mangled(m, target.attr)
        )
        old = containers.getitem(m, owner, key) if is_item else objects.get(m, owner, key)
    operand = expressions.evaluate(m, s.value)
    new = expressions.apply(m, s, operators.in_place, name, old, operand)
    if type(target) is gast.Name:
        assign(m, target, new)
    elif (
        new is old
        and type(old) is Ref
        and (type(owner) is not Ref or old.cell is owner.cell)
        and type(owner) is not Lazy
        and _stays_put(m, owner, old)
    ):
        pass
    elif is_item:
        expressions.apply(m, s, containers.setitem, owner, key, new)
    else:
        give_name(m, new, key) if not m.in_library else None
        objects.put(m, owner, key, new)


def _stays_put(m: Machine, owner: Value, array: Ref) -> bool:
    """Whether storing an array back where it came from, after `+=`, would change nothing."""
    return type(owner) is Ref or (type(owner) is Cell and owner.kind != "object")


def run_delete(m: Machine, s: Any) -> None:
    for target in s.targets:
        if type(target) is gast.Name:
            bind_name(m, target.id, UNBOUND)
        elif type(target) is gast.Subscript:
            owner = expressions.evaluate(m, target.value)
            containers.delitem(m, owner, expressions.evaluate(m, target.slice))
        else:
            statements.unsupported(m, s)
