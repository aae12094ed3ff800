"""A class that stands in for `collections.deque`."""

from __future__ import annotations

import collections
from typing import Any

from transpile.frontend.prelude.tables import STAND_INS
from transpile.ops.registry import is_static

MOST_TAKEN = 64  # items that a deque goes on holding, beyond as many as it has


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

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, collections.deque) and self._items() == list(other)

    def __iadd__(self, items: Any) -> Deque:
        self.extend(list(items))
        return self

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

    def extendleft(self, items: Any) -> None:
        for item in list(items):
            self.appendleft(item)

    def reverse(self) -> None:
        self._items().reverse()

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


STAND_INS[Deque] = collections.deque
