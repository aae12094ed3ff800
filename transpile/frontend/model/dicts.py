"""Dicts. The keys are constants at first; if they turn out not to be, a slower form takes over."""

from __future__ import annotations

import collections
import functools
import operator
from collections.abc import Callable
from typing import Any

import transpile_runtime as rt
from transpile.frontend import prelude
from transpile.frontend.calling import calls
from transpile.frontend.classes import instances, objects
from transpile.frontend.model import containers, dynamic_lists, operators, static
from transpile.frontend.outside import identities, opaque
from transpile.frontend.state.intrinsics import INTRINSICS
from transpile.frontend.state.machine import Machine, Refusal
from transpile.frontend.state.strategies import Request, Strategy
from transpile.frontend.state.values import Cell, External, Fields, Lazy, Value, is_cell, is_unknown
from transpile.ir import Opaque, expect
from transpile.ir.types import INT
from transpile.limits import LONGEST_CHAIN
from transpile.ops import python


def new(m: Machine, items: dict[Any, Value], cls: Any = None) -> Value:
    """A dict that the program makes. `cls` is `Lazy` for a `defaultdict`."""
    if (
        cls is collections.Counter
        or not m.tried(Strategy.TABLE, m.site)
        or m.tried(Strategy.ESCAPE, m.site)
    ):
        return opaque.escaped(m, m.cell("dict", Fields.of(items), cls))
    m.resorts.append(Strategy.ESCAPE.at(m.site))
    made = instances.instantiate(m, prelude.Table, cls.parts if type(cls) is Lazy else (), {})
    for key, value in items.items():
        containers.setitem(m, made, key, value)
    return made


def key_of(m: Machine, key: Value, resort: Request | None = None) -> Any:
    """A key as a constant. If it is not one, `resort` is the site whose strategy would help."""
    key = m.resolve(key)
    if isinstance(key, Cell | External) and key.step is not None:
        real = m.inputs.real(key.step)
        if id(real) in m.inputs.constants:  # a key of one of the caller's dicts
            m.inputs.observe(key.step, "same", m.inputs.constants[id(real)])
            return real
    try:
        found = static.static(m, key, "this key")
    except Refusal:
        m.resorts += [] if resort is None else [resort]
        raise
    calls.fold(m, hash, [found])
    return found


def _change(m: Machine, cell: Cell, items: dict[Any, Value]) -> None:
    if len(items) != len(m.fields(cell).keys) and cell.depth < len(m.open):
        m.resorts.append(_for_any_keys(cell))  # its keys may come to depend on the path
    m.set(cell, Fields.of(items))


def _for_any_keys(cell: Cell) -> Request:
    is_own = cell.step is None and cell.cls is not collections.Counter
    return (Strategy.TABLE if is_own else Strategy.ESCAPE).at(cell.site)


def _position(m: Machine, keys: tuple[Any, ...], key: Value) -> Value:
    """Where a key that is known only at run time is among these, or -1."""
    if len(keys) <= LONGEST_CHAIN and not is_unknown(key):
        return calls.call(m, prelude.position_among, [keys, key])
    return opaque.call(m, python.CONSTANT_CALL, rt.find_key, opaque.reify(m, (keys, key)), INT)


def _is_searched(m: Machine, cell: Cell, key: Value) -> bool:
    """Whether the key is to be looked for at run time."""
    if not m.tried(Strategy.LOOKUP, cell.site):
        return False
    try:
        static.evaluate(m, key)
    except static.NotStatic:
        return True
    return False


def get(m: Machine, cell: Cell, key: Value) -> Value:
    fills = type(cell.cls) is Lazy and cell.cls.parts[0] is not None
    is_plain = not fills and cell.cls is not collections.Counter
    if is_plain and _is_searched(m, cell, key):
        held = containers.content(m, cell)
        return calls.call(m, prelude.value_at, [held.values, _position(m, held.keys, key), key])
    key = key_of(m, key, Strategy.LOOKUP.at(cell.site) if is_plain else _for_any_keys(cell))
    if key not in m.fields(cell).keys:
        if cell.cls is collections.Counter:
            return 0
        if not fills:
            m.throw(KeyError(key))
        put(m, cell, key, calls.call(m, cell.cls.parts[0], []))
    return m.force(m.fields(cell).items()[key])


def contains(m: Machine, cell: Cell, key: Value) -> Value:
    keys = m.fields(cell).keys
    if _is_searched(m, cell, key):
        return operators.compare(m, "ge", _position(m, keys, key), 0)
    return key_of(m, key, Strategy.LOOKUP.at(cell.site)) in keys


def put(m: Machine, cell: Cell, key: Value, value: Value) -> None:
    _change(m, cell, {**m.fields(cell).items(), key_of(m, key, _for_any_keys(cell)): value})


def delete(m: Machine, cell: Cell, key: Value) -> None:
    items = m.fields(cell).items()
    calls.fold(m, operator.delitem, [items, key_of(m, key, _for_any_keys(cell))])
    _change(m, cell, items)


def _construct(cls: Any, m: Machine, source: Value = (), /, **more: Value) -> Value:
    made = new(m, {}, cls)
    if source != () or more:
        calls.call(m, objects.get(m, made, "update"), [source], more)
    return made


def _counter(m: Machine, items: Value = ()) -> Value:
    cls = collections.Counter
    if m.tried(Strategy.ESCAPE, m.site) or is_unknown(items) or is_cell(items, "dict"):
        return opaque.call(m, python.EFFECT, cls, [opaque.reify(m, items)], Opaque(cls))
    return calls.call(m, prelude.count_into, [new(m, {}, cls), items])


def _deque(m: Machine, iterable: Value = (), maxlen: Value = None) -> Value:
    if m.tried(Strategy.ESCAPE, m.site):
        items = opaque.stored(m, calls.call(m, list, [iterable]))
        cls = collections.deque
        return opaque.call(m, python.EFFECT, cls, [items, maxlen], Opaque(cls))
    m.resorts.append(Strategy.ESCAPE.at(m.site))
    return instances.instantiate(m, prelude.Deque, [iterable, maxlen], {})


def _slots(function: Any, kind: Any) -> Callable[..., Value]:
    """An operation on the real dict in which a `Table` keeps the position of each key."""

    def run(m: Machine, *args: Value) -> Value:
        dynamic_lists.require_identity(m, args)
        operands = expect(tuple, identities.publish(m, args, to_unread_code=False))
        return opaque.call(m, python.EFFECT, function, operands, kind)

    return run


INTRINSICS.update(
    {
        dict: functools.partial(_construct, None),
        collections.OrderedDict: functools.partial(_construct, collections.OrderedDict),
        collections.defaultdict: lambda m, make=None, *rest: _construct(
            Lazy("defaultdict", (make,)), m, *rest
        ),
        collections.Counter: _counter,
        collections.deque: _deque,
        rt.new_slots: _slots(rt.new_slots, Opaque(dict)),
        rt.find_slot: _slots(rt.find_slot, INT),
        rt.claim_slot: _slots(rt.claim_slot, INT),
        rt.free_slot: _slots(rt.free_slot, INT),
    }
)
