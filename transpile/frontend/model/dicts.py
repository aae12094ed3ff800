"""Dicts. The keys are constants at first; if they turn out not to be, a slower form takes over."""

from __future__ import annotations

import collections
import functools
import operator
from collections.abc import Callable
from numbers import Real
from typing import Any, TypeGuard

import transpile_runtime as rt
from transpile.frontend import prelude
from transpile.frontend.calling import calls
from transpile.frontend.classes import instances, objects
from transpile.frontend.model import containers, dynamic_lists, operators, static
from transpile.frontend.outside import columns, identities, opaque
from transpile.frontend.state.intrinsics import INTRINSICS
from transpile.frontend.state.machine import Machine, Refusal
from transpile.frontend.state.strategies import Request, Strategy
from transpile.frontend.state.values import (
    Cell,
    External,
    Fields,
    Lazy,
    Value,
    is_cell,
    is_number,
    is_unknown,
)
from transpile.frontend.syntax import iteration
from transpile.guards.kinds import item_kind
from transpile.ir import Opaque, Type, Var, expect
from transpile.ir.types import BOOL, INT
from transpile.limits import LONGEST_CHAIN
from transpile.ops import python

# The fields of a table, and what follows the dict's name in theirs
PARTS = {"held_values": "", "held_keys": "_keys", "slots": "_slots"}


def new(m: Machine, items: dict[Any, Value], cls: Any = None) -> Value:
    """A dict that the program makes. `cls` is `Lazy` for a `defaultdict`."""
    if not m.tried(Strategy.TABLE, m.site) or m.tried(Strategy.ESCAPE, m.site):
        return opaque.escaped(m, m.cell("dict", Fields.of(items), cls))
    m.resorts.append(Strategy.ESCAPE.at(m.site))
    real, args = (collections.defaultdict, cls.parts) if type(cls) is Lazy else (cls or dict, ())
    made = instances.instantiate(m, prelude.TABLES[objects.real_of(real)], args, {})
    for key, value in items.items():
        containers.setitem(m, made, key, value)
    return made


def is_table(value: Value) -> TypeGuard[Cell]:
    """Whether this is a dict whose keys are known only at run time."""
    return is_cell(value, "object") and value.cls in prelude.TABLES.values()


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
    return (Strategy.TABLE if cell.step is None else Strategy.ESCAPE).at(cell.site)


def _position(m: Machine, keys: tuple[Any, ...], key: Value) -> Value:
    """Where a key that is known only at run time is among these, or -1."""
    if len(keys) <= LONGEST_CHAIN and not is_unknown(key):
        return calls.call(m, prelude.position_among, [keys, key])
    return opaque.call(m, python.CONSTANT_CALL, rt.find_key, opaque.reify(m, (keys, key)), INT)


def _is_searched(m: Machine, cell: Cell, key: Value) -> bool:
    """Whether the key is to be looked for at run time."""
    if isinstance(m.resolve(key), Cell | External):
        m.fields(cell)  # an object counts as a constant once it has been met among the keys
    if not m.tried(Strategy.LOOKUP, cell.site):
        return False
    try:
        static.evaluate(m, key)
    except static.NotStatic:
        return True
    return False


def _as_given(m: Machine, cell: Cell, key: Value, form: str) -> Var | None:
    """A real dict to look the key up in, if this is an unchanged one of the caller's.

    It is made before the call, by a step of the kind `form`, so that nothing can change it.
    """
    if cell.step is None or m.inputs.content_if_loaded(cell) is not m.inputs.cells[cell]:
        return None
    if is_number(key) and len(m.inputs.real(cell.step)) <= LONGEST_CHAIN:
        return None  # tests can be batched and compiled
    table = m.inputs.variable(m.inputs.step(cell.step, form))
    table.name = cell.name if form == "contents" else f"{cell.name}_{form}"
    return table


def _looked_up(m: Machine, table: Var, key: Value, kind: Type) -> Var:
    operands = table, opaque.reify(m, key)
    value = opaque.call(m, python.CONSTANT_CALL, operator.getitem, operands, kind)
    opaque.call(m, python.SINK, rt.needed, [value], None)  # it may raise KeyError
    return value


def _search(m: Machine, cell: Cell, key: Value) -> Value:
    """The value for a key that is known only at run time."""
    if cell.step is not None and (table := _as_given(m, cell, key, "contents")):
        listed = m.inputs.step(cell.step, "value list")
        kind = item_kind(m.inputs.real(listed))
        if isinstance(kind, type) and kind not in (object, Real):
            m.inputs.observe(listed, "items")
            return _looked_up(m, table, key, columns.item_type(kind))
        if (values := columns.listing(m, cell, "value list")) is not None:
            positions = expect(Var, _as_given(m, cell, key, "positions"))
            return containers.getitem(m, values, _looked_up(m, positions, key, INT))
    held = containers.content(m, cell)
    return calls.call(m, prelude.value_at, [held.values, _position(m, held.keys, key), key])


def get(m: Machine, cell: Cell, key: Value) -> Value:
    fills = type(cell.cls) is Lazy and cell.cls.parts[0] is not None
    is_plain = not fills and cell.cls is not collections.Counter
    if is_plain and _is_searched(m, cell, key):
        return _search(m, cell, key)
    key = key_of(m, key, Strategy.LOOKUP.at(cell.site) if is_plain else _for_any_keys(cell))
    if key not in m.fields(cell).keys:
        if cell.cls is collections.Counter:
            return 0
        if not fills:
            m.throw(KeyError(key))
        put(m, cell, key, calls.call(m, cell.cls.parts[0], []))
    return m.force(m.fields(cell).items()[key])


def contains(m: Machine, cell: Cell, key: Value) -> Value:
    if not _is_searched(m, cell, key):
        return key_of(m, key, Strategy.LOOKUP.at(cell.site)) in m.fields(cell).keys
    if table := _as_given(m, cell, key, "contents"):
        operands = table, opaque.reify(m, key)
        return opaque.call(m, python.CONSTANT_CALL, operator.contains, operands, BOOL)
    return operators.compare(m, "ge", _position(m, m.fields(cell).keys, key), 0)


def put(m: Machine, cell: Cell, key: Value, value: Value) -> None:
    _change(m, cell, {**m.fields(cell).items(), key_of(m, key, _for_any_keys(cell)): value})


def delete(m: Machine, cell: Cell, key: Value) -> None:
    items = m.fields(cell).items()
    key = key_of(m, key, _for_any_keys(cell))
    if key in items or cell.cls is not collections.Counter:
        calls.fold(m, operator.delitem, [items, key])
    _change(m, cell, items)


def _construct(cls: Any, m: Machine, source: Value = (), /, **more: Value) -> Value:
    made = new(m, {}, cls)
    if source != () or more:
        calls.call(m, objects.get(m, made, "update"), [source], more)
    return made


def _counter(m: Machine, items: Value = ()) -> Value:
    cls = collections.Counter
    if m.tried(Strategy.ESCAPE, m.site) or iteration.is_unknown_iterable(items):
        return opaque.call(m, python.EFFECT, cls, [opaque.reify(m, items)], Opaque(cls))
    table = Strategy.TABLE.at(m.site)
    try:
        return calls.call(m, prelude.count_into, [new(m, {}, cls), items])
    except Refusal:
        m.retry(table)  # a real one would give keys and counts of no known type
        raise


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
        rt.has_slot: _slots(rt.has_slot, BOOL),
        rt.slot_of: _slots(rt.slot_of, INT),
        rt.find_slot: _slots(rt.find_slot, INT),
        rt.claim_slot: _slots(rt.claim_slot, INT),
        rt.add_slot: _slots(rt.add_slot, INT),
        rt.free_slot: _slots(rt.free_slot, INT),
    }
)
