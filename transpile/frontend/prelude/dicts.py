"""Dicts whose keys are known only at run time, and the views of any dict."""

from __future__ import annotations

import collections
import copy
from collections.abc import Set
from typing import Any, Self

import transpile_runtime as rt
from transpile.frontend.prelude.methods import COUNTER, DICT
from transpile.frontend.prelude.tables import STAND_INS


class Table:
    """The keys and the values are two lists. A real dict holds the position of each key."""

    def __init__(self) -> None:
        self.slots = rt.new_slots()
        self.held_keys: list[Any] = []
        self.held_values: list[Any] = []
        self.has_moved = False  # a write to this tells the frontend that positions have changed

    def __len__(self) -> int:
        return len(self.held_values)

    def __iter__(self) -> Any:
        return iter(list(self.held_keys))  # a copy, so that the loop may assign to items

    def __contains__(self, key: Any) -> bool:
        return rt.has_slot(self.slots, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        slot = rt.claim_slot(self.slots, key)
        if slot == len(self):
            self.held_keys.append(key)
            self.held_values.append(double_of(value))
        elif is_number(value):
            self.held_values[slot] = value
        if not is_number(value):  # a list must be given an object on only one path
            self.held_values[slot] = value

    def __delitem__(self, key: Any) -> None:
        slot = rt.free_slot(self.slots, key)
        self.held_keys.pop(slot)
        self.held_values.pop(slot)
        self.has_moved = True

    def keys(self) -> Keys:
        return Keys(self)

    def values(self) -> Any:
        return self.held_values

    def items(self) -> Items:
        return Items(self)

    def _blank(self) -> Self:
        raise NotImplementedError

    def _with(self, pairs: Any) -> Self:
        made = self._blank()
        for key, value in pairs:
            made[key] = value
        return made

    def copy(self) -> Self:
        return self._with(self.items())

    __copy__ = copy

    def __deepcopy__(self, memo: Any) -> Self:
        return self._with([(key, copy.deepcopy(value)) for key, value in self.items()])

    def get(self, key: Any, default: Any = None) -> Any:
        slot = rt.find_slot(self.slots, key)
        return default if slot < 0 else self.held_values[slot]

    pop, update, setdefault = DICT["pop"], DICT["update"], DICT["setdefault"]
    clear, popitem = DICT["clear"], DICT["popitem"]


class Dict(Table):
    def slot_of(self, key: Any) -> int:
        return rt.slot_of(self.slots, key)

    def __getitem__(self, key: Any) -> Any:
        slot = self.slot_of(key)
        return self.held_values[slot]

    def _blank(self) -> Any:
        return Dict()

    def __or__(self, other: Any) -> Any:
        if not isinstance(other, dict):
            return NotImplemented
        made = self.copy()
        made.update(other)
        return made

    def __ior__(self, other: Any) -> Any:
        self.update(other)
        return self

    def recipe(self) -> Any:
        return rt.table, self.held_keys, self.held_values, dict


class OrderedDict(Dict):
    move_to_end = DICT["move_to_end"]

    def _blank(self) -> Any:
        return OrderedDict()

    def recipe(self) -> Any:
        return rt.table, self.held_keys, self.held_values, collections.OrderedDict


class DefaultDict(Dict):
    def __init__(self, default_factory: Any) -> None:
        Table.__init__(self)
        self.default_factory = default_factory

    def slot_of(self, key: Any) -> int:
        if self.default_factory is None:
            return Dict.slot_of(self, key)
        slot = rt.find_slot(self.slots, key)
        if slot < 0:
            value = self.default_factory()
            slot = rt.add_slot(self.slots, key)
            self.held_keys.append(key)
            self.held_values.append(value)
        return slot

    def _blank(self) -> Any:
        return DefaultDict(self.default_factory)

    def recipe(self) -> Any:
        cls = collections.defaultdict
        return rt.table, self.held_keys, self.held_values, cls, self.default_factory


class Counter(Table):
    update, subtract = COUNTER["update"], COUNTER["subtract"]
    total, most_common = COUNTER["total"], COUNTER["most_common"]

    def __getitem__(self, key: Any) -> Any:
        return self.get(key, 0)

    def __delitem__(self, key: Any) -> None:
        if key in self:
            Table.__delitem__(self, key)

    def _blank(self) -> Any:
        return Counter()

    def recipe(self) -> Any:
        return rt.table, self.held_keys, self.held_values, collections.Counter


class Keys:
    """What `dict.keys` gives."""

    def __init__(self, table: Any) -> None:
        self.table = table

    def __len__(self) -> int:
        return len(self.table)

    def __iter__(self) -> Any:
        return iter(self.table)

    def __contains__(self, key: Any) -> bool:
        return key in self.table

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, Set) and set(self.table) == set(other)

    def __sub__(self, other: Any) -> Any:
        return set(self.table) - set(other)

    def __rsub__(self, other: Any) -> Any:
        return set(other) - set(self.table)

    def __and__(self, other: Any) -> Any:
        return set(self.table) & set(other)

    def __or__(self, other: Any) -> Any:
        return set(self.table) | set(other)

    __rand__, __ror__ = __and__, __or__

    def recipe(self) -> Any:
        return dict.keys, self.table


class Values:
    """What `dict.values` gives. Each value is read when its turn comes."""

    def __init__(self, table: Any) -> None:
        self.table = table

    def __len__(self) -> int:
        return len(self.table)

    def __iter__(self) -> Any:
        return iter(values_of(self.table))

    def recipe(self) -> Any:
        return dict.values, self.table


class Items:
    """What `dict.items` gives."""

    def __init__(self, table: Any) -> None:
        self.table = table

    def __len__(self) -> int:
        return len(self.table)

    def __iter__(self) -> Any:
        return zip(self.table, values_of(self.table))

    def __eq__(self, other: Any) -> bool:
        return len(self) == len(other) and self <= other

    def __le__(self, other: Any) -> bool:
        return all(item in other for item in self)

    def __ge__(self, other: Any) -> bool:
        return all(item in self for item in other)

    def recipe(self) -> Any:
        return dict.items, self.table


def double_of(value: Any) -> Any:
    """A value of the same form that shares no cell with it. The frontend does this itself."""
    return copy.deepcopy(value)


def is_number(value: Any) -> bool:
    """The frontend does this itself."""
    return isinstance(value, int | float | complex)


def values_of(table: Any) -> Any:
    """The frontend does this itself."""
    return table.values()


DICT.update(
    keys=lambda table: Keys(table),
    values=lambda table: Values(table),
    items=lambda table: Items(table),
)


DICT_VIEWS = (Keys, Values, Items)
TABLES = {
    dict: Dict,
    collections.OrderedDict: OrderedDict,
    collections.defaultdict: DefaultDict,
    collections.Counter: Counter,
}
STAND_INS.update({ours: real for real, ours in TABLES.items()})
STAND_INS.update({Keys: type({}.keys()), Values: type({}.values()), Items: type({}.items())})
