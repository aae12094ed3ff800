"""A set of constants that a package changes, such as one of names or of flags."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from transpile.frontend.prelude.tables import STAND_INS


def constants(owner: Set, items: Iterable[Any]) -> frozenset[Any]:
    """The items. If one is no constant, the frontend starts again with a real set as the owner."""
    raise NotImplementedError


def make_real(owner: Set) -> None:
    """The frontend does this itself."""
    raise NotImplementedError


class Set:
    def __init__(self, items: frozenset[Any]) -> None:
        self.items = items

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.items)

    def __contains__(self, item: Any) -> bool:
        return item in self.items

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, (set, frozenset)) and self.items == constants(self, other)

    def __ne__(self, other: Any) -> bool:
        return not self == other

    def __lt__(self, other: Any) -> bool:
        return self.items < constants(self, other)

    def __gt__(self, other: Any) -> bool:
        return self.items > constants(self, other)

    def __rsub__(self, other: Any) -> Set:
        return Set(constants(self, other) - self.items)

    def __getattr__(self, name: str) -> None:
        if hasattr(set, name):
            make_real(self)
        raise AttributeError(name)

    def issubset(self, other: Any) -> bool:
        return self.items <= constants(self, other)

    def issuperset(self, other: Any) -> bool:
        return self.items >= constants(self, other)

    def isdisjoint(self, other: Any) -> bool:
        return self.items.isdisjoint(constants(self, other))

    def union(self, *others: Any) -> Set:
        return Set(self.items.union(*[constants(self, other) for other in others]))

    def intersection(self, *others: Any) -> Set:
        return Set(self.items.intersection(*[constants(self, other) for other in others]))

    def difference(self, *others: Any) -> Set:
        return Set(self.items.difference(*[constants(self, other) for other in others]))

    def symmetric_difference(self, other: Any) -> Set:
        return Set(self.items ^ constants(self, other))

    def copy(self) -> Set:
        return Set(self.items)

    def update(self, *others: Any) -> None:
        self.items = self.union(*others).items

    def difference_update(self, *others: Any) -> None:
        self.items = self.difference(*others).items

    def add(self, item: Any) -> None:
        self.update([item])

    def discard(self, item: Any) -> None:
        self.difference_update([item])

    def remove(self, item: Any) -> None:
        if item not in self.items:
            raise KeyError(item)
        self.discard(item)

    def pop(self) -> Any:
        if len(self.items) != 1:  # only the real set knows which comes first
            make_real(self)
        (item,) = self.items
        self.discard(item)
        return item

    def __ior__(self, other: Any) -> Set:  # type: ignore[misc]
        self.update(other)
        return self

    def __isub__(self, other: Any) -> Set:  # type: ignore[misc]
        self.difference_update(other)
        return self

    def __iand__(self, other: Any) -> Set:  # type: ignore[misc]
        self.items = self.intersection(other).items
        return self

    def __ixor__(self, other: Any) -> Set:  # type: ignore[misc]
        self.items = self.symmetric_difference(other).items
        return self

    __le__, __ge__, __sub__ = issubset, issuperset, difference
    __or__ = __ror__ = union
    __and__ = __rand__ = intersection
    __xor__ = __rxor__ = symmetric_difference

    def recipe(self) -> Any:
        return set, tuple(self.items)


STAND_INS[Set] = set
