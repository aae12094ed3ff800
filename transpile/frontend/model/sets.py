"""Sets. One of constants is a constant, until one is changed or handed to unknown code.

From then on the user's sets are real ones. A package's get a stand-in while they hold constants.
"""

from __future__ import annotations

import functools

from transpile.frontend.flow import control
from transpile.frontend.model import dynamic_lists
from transpile.frontend.outside import identities, opaque
from transpile.frontend.prelude import sets as stand_in
from transpile.frontend.state.intrinsics import INTRINSICS, intrinsic
from transpile.frontend.state.machine import Machine
from transpile.frontend.state.strategies import Strategy
from transpile.frontend.state.values import Cell, Fields, Ref, Value, is_constant, is_unknown
from transpile.ir import Opaque, Operand
from transpile.ops import python


def _listed(m: Machine, items: Value) -> Value:
    items = m.resolve(items)
    if is_unknown(items) or type(items) is Ref:
        return items
    return dynamic_lists.map_items(m, items, lambda item: item)


def _constant(m: Machine, listed: Value) -> frozenset[Value] | None:
    held = m.get(listed) if type(listed) is Cell else listed
    held = tuple(map(m.resolve, held)) if type(held) is tuple else held
    return frozenset(held) if type(held) is tuple and is_constant(held) else None


def _make(cls: type, m: Machine, items: Value = None) -> Value:
    listed = () if items is None else _listed(m, items)
    return control.splitting(m, lambda: _of_list(m, cls, listed))


def _of_list(m: Machine, cls: type, listed: Value) -> Value:
    held = _constant(m, listed)
    if held and (m.in_library or not m.tried(Strategy.REAL_SETS)):
        return held
    site = m.calls[-1:], m.place  # one restart serves all the ways in which a helper is reached
    if held is not None and m.in_package and not m.tried(Strategy.ESCAPE, site):
        m.resorts.append(Strategy.ESCAPE.at(site))
        if cls is not set:
            return held
        cell = m.cell("object", Fields.of({"items": held}), stand_in.Set)
        cell.site = site
        return cell
    operands = [] if listed == () else [_elements(m, listed)]
    return opaque.call(m, python.EFFECT, cls, operands, Opaque(cls))


def _elements(m: Machine, listed: Value) -> Operand:
    """Objects are found by their identity, so the set must hold the program's very ones."""
    held = m.get(listed) if type(listed) is Cell else None
    if type(held) is not tuple:
        return opaque.reify(m, listed)
    dynamic_lists.require_identity(m, held)
    return [identities.publish(m, item, to_unread_code=False) for item in held]


INTRINSICS.update({cls: functools.partial(_make, cls) for cls in (set, frozenset)})


@intrinsic(stand_in.make_real)
def _make_real(m: Machine, owner: Cell) -> None:
    m.retry(Strategy.ESCAPE.at(owner.site))
    m.refuse("this set is not supported.", "Use a list.")


@intrinsic(stand_in.constants)
def _constants(m: Machine, owner: Cell, items: Value) -> Value:
    listed = _listed(m, items)

    def constant() -> Value:
        if (held := _constant(m, listed)) is None:
            _make_real(m, owner)
        return held

    return control.splitting(m, constant)
