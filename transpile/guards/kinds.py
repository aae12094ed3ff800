"""What the items of a list have in common, so that one loop can serve lists of any length.

A *kind* is a class of numbers, `Real` for ints among floats, `str`, a `(dtype, rank)`, or `object`
for other values that cannot change. That of a record is `(class, keys, *the kinds of its fields)`,
and that of a list of any length is `(list, None, the kind of its items)`.
"""

from __future__ import annotations

import datetime
import enum
from numbers import Real
from types import MemberDescriptorType, NoneType, SimpleNamespace
from typing import Any

import numpy as np

LABELS = (NoneType, str, bytes, enum.Enum, datetime.date, datetime.timedelta, np.datetime64)
WIDEST_ROW = 32  # items, of a list that is taken for a record


def slots(cls: type) -> list[str]:
    members = [item for base in cls.__mro__ for item in vars(base).items()]
    found = [name for name, member in members if isinstance(member, MemberDescriptorType)]
    return [name for name in found if not name.startswith("__")]


def item_kind(items: Any, depth: int = 6) -> Any:
    """The kind of all the items of a list, or `None`."""
    if not isinstance(items, list):  # a Ragged
        return items.data.dtype, items.data.ndim
    classes = set(map(type, items))
    if classes and classes != {str} and all(map(_is_label, classes)):
        return object
    if int in classes and classes <= {int, float}:
        limit = 2**53 if float in classes else 2**63
        if any(abs(x) >= limit for x in (items if float in classes else (min(items), max(items)))):
            return None
    if classes == {int, float}:
        return Real
    if len(classes) != 1 or not depth:
        return None
    (cls,) = classes
    if cls in (float, int, complex, bool, str) or issubclass(cls, np.number):
        return cls
    if cls is np.ndarray:
        (dtype, rank), *others = {(x.dtype, x.ndim) for x in items}
        return (dtype, rank) if rank and dtype.kind in "biufcV" and not others else None
    if cls is not tuple:  # in a graph, each node is reached in many ways
        items = list({id(item): item for item in items}.values())
    if cls is list:
        kind = item_kind([x for row in items for x in row], depth - 1)
        if kind in (None, Real, object) and len(items[0]) <= WIDEST_ROW:
            if (row := _record(cls, items, depth)) is not None:
                return row
        return None if kind is None else (list, None, kind)
    return _record(cls, items, depth)


def _record(cls: type, items: list[Any], depth: int) -> Any:
    if cls is dict:
        keys, columns = _columns(items)
    elif cls in (tuple, list) or (issubclass(cls, tuple) and hasattr(cls, "_fields")):
        is_even = len(set(map(len, items))) == 1
        keys, columns = getattr(cls, "_fields", ()), list(map(list, zip(*items))) if is_even else []
    else:
        keys, columns = _attributes(cls, items)
    parts = []
    for column in columns:
        parts.append(item_kind(column, depth - 1))
        if parts[-1] is None:
            return None
    return (cls, keys, *parts) if parts else None


def _is_label(cls: type) -> bool:
    return issubclass(cls, LABELS) and not issubclass(cls, int | float)


def _columns(tables: list[Any]) -> tuple[Any, list[list[Any]]]:
    keys, *others = set(map(tuple, tables))
    return keys, [] if others else [[table[key] for table in tables] for key in keys]


def _attributes(cls: type, items: list[Any]) -> tuple[Any, list[list[Any]]]:
    """The names and the columns, unless reading them would run code of the class."""
    members = {name: x for base in cls.__mro__[-2::-1] for name, x in vars(base).items()}
    if "__getattribute__" in members and cls is not SimpleNamespace:
        return (), []
    keys, columns = _columns(list(map(vars, items))) if "__dict__" in members else ((), [])
    if (keys and not columns) or any(hasattr(members.get(key), "__set__") for key in keys):
        return (), []
    try:
        more = [list(map(members[name].__get__, items)) for name in slots(cls)]
    except AttributeError:
        return (), []
    return (*keys, *slots(cls)), columns + more


def are_distinct(items: list[Any]) -> bool:
    return len(set(map(id, items))) == len(items)


def is_among(x: Any, items: list[Any]) -> bool:
    return id(x) in map(id, items)
