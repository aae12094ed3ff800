"""Classes that stand in for containers which have no value of their own in the frontend."""

from __future__ import annotations

import collections
import copy
from typing import Any

import transpile_runtime as rt
from transpile.frontend.prelude.methods import DICT
from transpile.ops.registry import is_static

MOST_TAKEN = 64  # items that a deque goes on holding, beyond as many as it has


class Table:
    """A dict whose keys are known only at run time. A real dict holds the position of each."""

    def __init__(self, default_factory: Any = None) -> None:
        self.default_factory = default_factory
        self.slots = rt.new_slots()
        self.held_keys: list[Any] = []
        self.held_values: list[Any] = []

    def __len__(self) -> int:
        return len(self.held_keys)

    def __iter__(self) -> Any:
        return iter(list(self.held_keys))  # a copy, so that the loop may assign to items

    def __contains__(self, key: Any) -> bool:
        return rt.find_slot(self.slots, key) >= 0

    def __getitem__(self, key: Any) -> Any:
        slot = rt.find_slot(self.slots, key)
        if slot < 0:
            if self.default_factory is None:
                raise KeyError(key)
            slot = len(self)
            self[key] = self.default_factory()
        return self.held_values[slot]

    def __setitem__(self, key: Any, value: Any) -> None:
        slot = rt.claim_slot(self.slots, key)
        if slot == len(self):
            self.held_keys.append(key)
            self.held_values.append(copy.deepcopy(value))  # the list is given `value` only once
        self.held_values[slot] = value

    def __delitem__(self, key: Any) -> None:
        slot = rt.free_slot(self.slots, key)
        self.held_keys.pop(slot)
        self.held_values.pop(slot)

    def keys(self) -> Keys:
        return Keys(self)

    def values(self) -> Any:
        return self.held_values

    def items(self) -> Items:
        return Items(self)

    def copy(self) -> Table:
        made = Table(self.default_factory)
        made.update(self)
        return made

    __copy__ = copy

    def __deepcopy__(self, memo: Any) -> Table:
        made = Table(self.default_factory)
        made.update([(key, copy.deepcopy(value)) for key, value in self.items()])
        return made

    def recipe(self) -> Any:
        return rt.table, self.held_keys, self.held_values, self.default_factory

    get, pop, update, setdefault = DICT["get"], DICT["pop"], DICT["update"], DICT["setdefault"]
    clear, popitem = DICT["clear"], DICT["popitem"]


class Deque:
    """The items are `held[start:]`, so that taking the first moves no other."""

    def __init__(self, iterable: Any, maxlen: Any) -> None:
        self.maxlen = maxlen
        self.held: list[Any] = []
        self.start = 0
        self.extend(iterable)

    def _items(self) -> list[Any]:
        if self.start:
            self.held, self.start = self.held[self.start :], 0
        return self.held

    def _place(self, index: int) -> int:
        if is_static(self.start) and self.start == 0:
            return index
        if index < -len(self):
            raise IndexError("deque index out of range")
        return index if index < 0 else index + self.start

    def __len__(self) -> int:
        return len(self.held) - self.start

    def __iter__(self) -> Any:
        return iter(self._items())

    def __getitem__(self, index: int) -> Any:
        return self.held[self._place(index)]

    def __setitem__(self, index: int, item: Any) -> None:
        self.held[self._place(index)] = item

    def append(self, item: Any) -> None:
        self.held.append(item)
        if self.maxlen is not None and len(self) > self.maxlen:
            self._items().pop(0)

    def appendleft(self, item: Any) -> None:
        self._items().insert(0, item)
        if self.maxlen is not None and len(self) > self.maxlen:
            self.held.pop()

    def extend(self, items: Any) -> None:
        for item in items:
            self.append(item)

    def pop(self) -> Any:
        self._place(-1)
        return self.held.pop()

    def popleft(self) -> Any:
        if self.maxlen is not None or is_static(len(self.held)):
            return self._items().pop(0)
        item = self.held[self.start]
        self.start += 1
        if self.start > len(self) + MOST_TAKEN:
            self._items()
        return item

    def rotate(self, n: int = 1) -> None:
        cut = -n % max(len(self._items()), 1)
        self.held = self.held[cut:] + self.held[:cut]

    def clear(self) -> None:
        self.held.clear()
        self.start = 0

    def copy(self) -> Deque:
        return Deque(self, self.maxlen)

    __copy__ = copy

    def recipe(self) -> Any:
        return collections.deque, self.held[self.start :], self.maxlen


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
        return set(self.table) == set(other)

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


def values_of(table: Any) -> Any:
    """The frontend does this itself."""
    return table.values()


DICT.update(
    keys=lambda table: Keys(table),
    values=lambda table: Values(table),
    items=lambda table: Items(table),
)


DICT_VIEWS = (Keys, Values, Items)
# The class that each stands for. Its `recipe` gives a function and arguments that make a real one.
STAND_INS = {
    Table: dict,
    Deque: collections.deque,
    Keys: type({}.keys()),
    Values: type({}.values()),
    Items: type({}.items()),
}
