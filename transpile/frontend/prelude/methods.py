"""Methods of lists, dicts and arrays."""

from __future__ import annotations

import copy
from collections import Counter, defaultdict
from typing import Any

import numpy as np

import transpile_runtime as rt
from transpile.frontend.prelude.syntax import only_element
from transpile.frontend.prelude.tables import (
    ARRAY,
    COUNTER,
    DICT,
    FUNCTIONS,
    LIST,
    NOTHING,
    RAGGED,
    entry,
)
from transpile.ops.registry import is_static, unsupported


@entry(LIST, "extend")
def _extend(items: Any, more: Any) -> None:
    for item in list(more) if more is items else more:
        items.append(item)


@entry(LIST, "insert")
def _insert(items: Any, index: int, item: Any) -> None:
    place = max(index + len(items), 0) if index < 0 else min(index, len(items))
    items.append(item)
    for i in range(len(items) - 1, place, -1):
        items[i] = items[i - 1]
    items[place] = item


@entry(LIST, "index")
def _index(items: Any, wanted: Any) -> int:
    for i, item in enumerate(items):
        if item is wanted or item == wanted:
            return i
    raise ValueError("the item is not in the list")


LIST.update(
    copy=lambda items: list(items),
    count=lambda items, wanted: sum(1 for item in items if item is wanted or item == wanted),
    remove=lambda items, wanted: [items.pop(items.index(wanted)), None][1],
    reverse=lambda items: refill(items, items[::-1]),
    sort=lambda items, key=None, reverse=False: refill(
        items, sorted(items, key=key, reverse=reverse)
    ),
    clear=lambda items: refill(items, []),
)


def refill(items: Any, new: Any) -> None:
    """The frontend does this itself."""
    items[:] = new


def _pairs(source: Any) -> Any:
    if isinstance(source, dict):
        return source.items()
    return [(key, source[key]) for key in source.keys()] if hasattr(source, "keys") else source


@entry(DICT, "update")
def _update(table: Any, other: Any = (), /, **more: Any) -> None:
    for key, value in _pairs(other):
        table[key] = value
    for key, value in more.items():
        table[key] = value


@entry(DICT, "setdefault")
def _setdefault(table: Any, key: Any, default: Any = None) -> Any:
    if key not in table:
        table[key] = default
    return table[key]


@entry(DICT, "pop")
def _pop(table: Any, key: Any, default: Any = NOTHING) -> Any:
    if key not in table and default is not NOTHING:
        return default
    if isinstance(table, defaultdict | Counter) and key not in table:
        raise KeyError(key)
    value = table[key]
    del table[key]
    return value


DICT.update(
    get=lambda table, key, default=None: table[key] if key in table else default,
    copy=lambda table: copy.copy(table),
)


@entry(DICT, "clear")
def _clear(table: Any) -> None:
    for key in list(table):
        del table[key]


@entry(DICT, "popitem")
def _popitem(table: Any, last: bool = True) -> Any:
    if len(table) == 0:
        raise KeyError("popitem(): dictionary is empty")
    key = list(table)[-1 if last else 0]
    return key, table.pop(key)


@entry(DICT, "move_to_end")
def _move_to_end(table: Any, key: Any, last: bool = True) -> None:
    table[key] = table.pop(key)
    if not last:
        for other in list(table)[:-1]:
            table[other] = table.pop(other)


@entry(FUNCTIONS, dict.fromkeys)
def _fromkeys(keys: Any, value: Any = None) -> Any:
    table = {}
    for key in keys:
        table[key] = value
    return table


@entry(ARRAY, "item")
def _item(a: Any, *index: Any) -> Any:
    if len(index) == 0:
        return to_python(only_element(a))
    return to_python(a[index] if len(index) > 1 else a.flat[index[0]])


def to_python(x: Any) -> Any:
    kind = x.dtype.kind
    if not is_static(kind) and kind in "fc":  # as one Python type, a real number would be complex
        return x.astype(np.result_type(x.dtype, np.float64))
    return (
        bool(x)
        if kind == "b"
        else int(x)
        if kind in "iu"
        else complex(x)
        if kind == "c"
        else float(x)
    )


@entry(ARRAY, "tolist")
def _tolist(a: Any) -> Any:
    if not is_static(a.ndim):
        unsupported("the rank of this array is not known.", "Give it one with reshape.")
    return to_python(a[()]) if a.ndim == 0 else [_tolist(row) for row in a]


ARRAY.update(__array__=lambda a, dtype=None: np.asarray(a, dtype))
ARRAY.update(is_integer=lambda x: x == np.floor(x))


def array_attribute(a: Any, name: str) -> Any:
    return a.size * a.itemsize if name == "nbytes" else "cpu"


def cycled(values: Any, target: Any) -> Any:
    """What `a.flat[index] = values` writes, where `target` is `a.flat[index]`."""
    if np.ndim(values) == 0:
        return values
    values = np.ravel(values)
    return values[np.arange(np.size(target)).reshape(np.shape(target)) % len(values)]


def harmless(where: Any, x: Any) -> Any:
    """An operand of a ufunc, with ones in the places that `where=` leaves out."""
    return x if is_static(x) else np.where(where, x, np.ones((), np.result_type(x)))


@entry(RAGGED, "lengths")
def _lengths(arrays: Any) -> Any:
    return np.array([len(a) for a in arrays])


@entry(RAGGED, "padded")
def _padded(arrays: Any, fill_value: Any = 0) -> Any:
    shape = len(arrays), max(len(a) for a in arrays), *arrays[0].shape[1:]
    padded = np.full(shape, fill_value, arrays[0].dtype)
    for i, a in enumerate(arrays):
        padded[i, : len(a)] = a
    return padded


def count_into(counts: Any, items: Any) -> Any:
    if isinstance(items, dict):
        _update(counts, items)
    else:
        counts.update(items)
    return counts


def _add_counts(sign: int) -> Any:
    def add(counts: Any, other: Any = (), /, **more: Any) -> None:
        if isinstance(other, dict):
            for key, amount in other.items():
                counts[key] += sign * amount
        else:
            for key in other:
                counts[key] += sign
        for key, amount in more.items():
            counts[key] += sign * amount

    return add


COUNTER.update(
    update=_add_counts(1),
    subtract=_add_counts(-1),
    total=lambda counts: sum(counts.values()),
    most_common=lambda counts, n=None: sorted(counts.items(), key=lambda p: p[1], reverse=True)[:n],
)


def drawn_rows(draw: Any, rows: Any, /, *args: Any, **kwargs: Any) -> Any:
    return np.take(rows, draw(len(rows), *args, **kwargs), axis=0)


def drawn_item(choice: Any, items: Any) -> Any:
    return items[int(choice(range(len(items))))]


def is_that_nan(number: float) -> bool:
    """`number is np.nan`"""
    if number != number:
        raise rt.Refused("`is` cannot be decided for NaN.", "Use math.isnan.")
    return False
