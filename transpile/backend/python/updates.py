"""The statements that write in place."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import gast

from transpile.backend.python.prepare import holds_arrays
from transpile.backend.python.spelling import (
    BINARY,
    Expression,
    Speller,
    attribute,
    call,
    is_identifier,
    name,
    several,
    subscript,
)
from transpile.backend.python.tapes import APPEND_ROW, POP_ROW
from transpile.ir import Node, Operand, Var, array_type, expect
from transpile.ir.nodes import frozen
from transpile.ops.elementwise import NEGATIVE, OPERATORS
from transpile.ops.indexing import ADD_AT, GETITEM, SETITEM, is_basic, may_repeat
from transpile.ops.lists import APPEND, LIST_ADD, LIST_SET, POP
from transpile.ops.python import Named
from transpile.ops.tables import TABLE_ADD, TABLE_SET
from transpile.optimize.algebra import fits_in_place

Statement = Any
IN_PLACE = frozenset(
    [SETITEM, ADD_AT, APPEND, APPEND_ROW, POP, POP_ROW, LIST_SET, LIST_ADD, TABLE_SET, TABLE_ADD]
)


def assign(targets: Sequence[Expression], value: Expression) -> Statement:
    return gast.Assign([several(targets)], value, None) if targets else gast.Expr(value)


def store(spell: Speller, function: Operand, *args: Operand) -> Statement:
    if function in (Named("operator", "setitem"), Named("builtins", "dict.__setitem__")):
        single = type(args[1]) is tuple and len(args[1]) == 1
        return assign(
            [subscript(spell(args[0]), spell(args[1]) if single else spell.index(args[1]))],
            spell(args[2]),
        )
    if function == Named("builtins", "setattr") and is_identifier(args[1]):
        return assign([attribute(spell(args[0]), expect(str, args[1]))], spell(args[2]))
    return None


def _added(spell: Speller, item: Expression, value: Operand, are_numbers: bool) -> Statement:
    """An array in a list may be held elsewhere too, so it is replaced and not changed."""
    negative = spell.folded(value, NEGATIVE)
    sign, term = (gast.Sub(), negative.args[0]) if negative else (gast.Add(), value)
    if are_numbers:
        return gast.AugAssign(item, sign, spell(term))
    return assign([item], gast.BinOp(item, sign, spell(term)))


def _replaced(spell: Speller, item: Expression, value: Operand, are_numbers: bool) -> Statement:
    new = spell(value)
    if are_numbers and type(new) is gast.BinOp and gast.dump(new.left) == gast.dump(item):
        return gast.AugAssign(item, new.op, new.right)
    return assign([item], new)


def _is_slice(index: Any) -> bool:
    """Whether it gives a view on a device too, where a NumPy integer may be an array."""
    weak = all(array_type(part).weak for part in index if type(part) is Var)
    return weak and is_basic(index) and any(type(part) is slice for part in index)


def update(spell: Speller, node: Node, whole: Expression, maybe_arrays: set[Var]) -> Statement:
    op, schedule = node.op, spell.schedule
    are_numbers = node.result not in maybe_arrays and array_type(node.args[-1]).rank == 0
    if op in (APPEND, APPEND_ROW):
        item = several(map(spell, node.args[1])) if op is APPEND_ROW else spell(node.args[1])
        return gast.Expr(call(attribute(whole, "append"), item))
    if op in (POP, POP_ROW):
        used = any(schedule.uses[v] for v in node.results[1:])
        return assign(
            [name(spell.names[v]) for v in node.results[1:] if used], call(attribute(whole, "pop"))
        )
    if op in (TABLE_SET, TABLE_ADD):
        _, row, column, value = node.args
        place = subscript(subscript(whole, spell(row)), spell(column))
        return (_added if op is TABLE_ADD else _replaced)(spell, place, value, are_numbers)
    a, index, value = node.args
    place = subscript(whole, spell.index(index))
    if op is LIST_ADD:
        if holds_arrays(Var(node.result.type)) and isinstance(value.type, type(a.type)):
            return assign([place], call(spell.function("rt.add_lists"), place, spell(value)))
        return _added(spell, place, value, are_numbers)
    if op is LIST_SET:
        return _replaced(spell, place, value, are_numbers)
    target = whole if index == (...,) and array_type(a).rank else place
    if op is ADD_AT and may_repeat(index):
        plain = all(type(part) is not slice for part in index)
        where = (
            spell.index(index) if plain else subscript(spell.function("np.s_"), spell.index(index))
        )
        # np.add.at reads out of bounds if it has to add axes to the values itself.
        values, rank = spell(value), array_type(value).rank
        if missing := rank and (GETITEM.infer(a, index).rank or rank) - rank:  # type: ignore[misc]
            values = subscript(values, spell.index((None,) * missing)) if missing > 0 else values
        return gast.Expr(call(spell.function("np.add.at"), whole, where, values))
    if op is ADD_AT:
        negative = spell.folded(value, NEGATIVE)
        term = spell(negative.args[0]) if negative else spell.number(value)
        if spell.module.adds_through_out and target is place and _is_slice(index):
            ufunc = spell.function("np.subtract" if negative else "np.add")
            return gast.Expr(call(ufunc, place, term, out=place))
        return gast.AugAssign(target, gast.Sub() if negative else gast.Add(), term)
    inner = schedule.definers[value] if type(value) is Var and value in schedule.folded else None
    symbol = (
        BINARY.get(getattr(OPERATORS.get(inner.op.ufunc), "__name__", ""))
        if inner and inner.op.function is not inner.op.ufunc
        else None
    )
    if (
        inner
        and symbol
        and not inner.op.on_python_numbers
        and fits_in_place(inner)
        and array_type(value).has(array_type(a).dtype)
    ):
        old = spell.folded(inner.args[0], GETITEM)
        if (index == (...,) and inner.args[0] is a) or (
            old and frozen(old.args) == frozen((a, index))
        ):
            return gast.AugAssign(target, symbol(), spell(inner.args[1]))
    return assign([place], spell.number(value) if array_type(a).kind in "fc" else spell(value))
