"""What the syntax does by itself: checks, ranges, slices and comparisons of sequences."""

from __future__ import annotations

import operator
from collections import Counter, OrderedDict
from collections.abc import Iterator
from typing import Any

import numpy as np

import transpile_runtime as rt
from transpile.frontend.prelude.tables import NOTHING
from transpile.ops.elementwise import MAX
from transpile.ops.registry import is_static

# Checks that Python makes by itself


def check_count(length: int, count: int) -> None:
    if length != count:
        raise ValueError(f"expected {count} values to unpack, got {length}")


def check_at_least(length: int, count: int) -> None:
    if length < count:
        raise ValueError(f"not enough values to unpack (expected at least {count}, got {length})")


def check_lengths(first: int, *others: int) -> None:
    for other in others:
        if other != first:
            raise ValueError("zip() arguments have different lengths")


def check_iterable(a: Any) -> None:
    if np.ndim(a) == 0:
        raise TypeError("iteration over a 0-d array")


def only_element(a: Any, error: type = ValueError) -> Any:
    if a.size != 1:
        raise error("only an array of size 1 can be used as a number or a truth value")
    return a[(0,) * a.ndim] if is_static(a.ndim) else a.reshape(-1)[0]


def negation(x: Any) -> bool:
    return not x


# Ranges and sequences


def range_length(start: int, stop: int, step: int) -> int:
    if step > 0:
        n = stop - start if is_static(step) and step == 1 else (stop - start + step - 1) // step
        return MAX(n, 0) if type(n) is int else max(n, 0)  # the op is much quicker to read
    return max((start - stop - step - 1) // -step, 0)


def _bounds(n: int, start: Any, stop: Any, step: Any) -> tuple[int, int, int]:
    step = 1 if step is None else step
    low, high = (0, n) if step > 0 else (-1, n - 1)
    first, last = (low, high) if step > 0 else (high, low)
    if start is not None:
        first = max(start + n, low) if start < 0 else min(start, high)
    if stop is not None:
        last = max(stop + n, low) if stop < 0 else min(stop, high)
    return first, last, step


def range_item(start: int, stop: int, step: int, index: Any) -> Any:
    n = range_length(start, stop, step)
    if isinstance(index, slice):
        first, last, stride = _bounds(n, index.start, index.stop, index.step)
        return range(start + first * step, start + last * step, step * stride)
    if not -n <= index < n:
        raise IndexError("range object index out of range")
    return start + step * (index + n if index < 0 else index)


def list_slice(items: Any, start: Any, stop: Any, step: Any) -> list[Any]:
    return [items[i] for i in range(*_bounds(len(items), start, stop, step))]


def list_add(first: Any, second: Any) -> list[Any]:
    return [*first, *second]


def list_repeat(items: Any, count: int) -> list[Any]:
    return [item for _ in range(count) for item in items]


def pop_inside(items: Any, index: int) -> Any:
    item = items[index]
    for i in range(index % len(items), len(items) - 1):
        items[i] = items[i + 1]
    items.pop()
    return item


def contains(container: Any, wanted: Any) -> bool:
    return any(item is wanted or item == wanted for item in container)


def range_contains(start: int, stop: int, step: int, n: int) -> bool:
    is_within = start <= n < stop if step > 0 else stop < n <= start
    return is_within if step == 1 else is_within and (n - start) % step == 0


def array_contains(a: Any, wanted: Any) -> bool:
    return bool(np.any(a == wanted))


def compare_sequences(compare: Any, a: Any, b: Any) -> bool:
    if compare in (operator.eq, operator.ne):
        equal = len(a) == len(b) and all(x is y or x == y for x, y in zip(a, b))
        return equal if compare is operator.eq else not equal
    for x, y in zip(a, b):
        if x != y:
            return compare(x, y)
    return compare(len(a), len(b))


def equal_dicts(a: Any, b: Any) -> bool:
    if isinstance(a, Counter) and isinstance(b, Counter):  # a count of zero is as good as none
        return all(a[key] == b[key] for key in a) and all(a[key] == b[key] for key in b)
    if isinstance(a, OrderedDict) and isinstance(b, OrderedDict) and list(a) != list(b):
        return False
    return len(a) == len(b) and all(key in b and a[key] == b[key] for key in a)


def repeat_in_place(items: Any, count: int) -> None:
    if count > 0:
        items.extend(items * (count - 1))
    else:
        items.clear()


def by_index(sequence: Any) -> Iterator[Any]:
    """Python goes on until an `IndexError`, which nearly always comes at the length."""
    for i in range(len(sequence)):
        yield sequence[i]
    if ends_at_length(sequence):
        return
    try:
        sequence[len(sequence)]
    except IndexError:
        return
    raise rt.Refused("this object has items beyond its length.", "Give it an `__iter__`.")


def ends_at_length(sequence: Any) -> bool:
    """Whether that `IndexError` is sure to come. The frontend tells."""
    return False


def by_index_error(sequence: Any) -> Iterator[Any]:
    i = 0
    while True:
        try:
            item = sequence[i]
        except IndexError:
            return
        yield item
        i += 1


def stepwise(iterator: Any) -> Iterator[Any]:
    """The items of an iterator that is also advanced elsewhere."""
    while True:
        item = next(iterator, ...)
        if item is ...:
            return
        yield item


def numbered(items: Any, count: int) -> Iterator[Any]:
    for item in items:
        yield count, item
        count += 1


def first_item(items: Any, default: Any) -> Any:
    for item in items:
        return item
    if default is NOTHING:
        raise StopIteration
    return default


def by_next(iterator: Any) -> Iterator[Any]:
    while True:
        try:
            item = iterator.__next__()
        except StopIteration:
            return
        yield item


def position_among(keys: Any, wanted: Any) -> int:
    position = -1
    for i, key in enumerate(keys):
        if key == wanted:
            position = i
    return position


def value_at(values: Any, position: int, key: Any) -> Any:
    if position < 0:
        raise KeyError(key)
    return values[position]


def zip_around(before: Any, leader: Any, after: Any) -> Iterator[Any]:
    """`zip(*before, leader, *after)`, where all but the leader are iterators."""
    left = _one_of_each(before)
    if left is not None:
        for item in leader:
            right = _one_of_each(after)
            if right is None:
                return
            yield (*left, item, *right)
            left = _one_of_each(before)
            if left is None:
                return


def _one_of_each(iterators: Any) -> Any:
    if len(iterators) == 0:
        return ()
    item = next(iterators[0], ...)
    rest = None if item is ... else _one_of_each(iterators[1:])
    return None if rest is None else (item, *rest)


def transposed(rows: Any) -> Iterator[Any]:
    if len(rows) == 0:
        return iter(())
    if isinstance(rows[0], tuple):
        return iter(tuple([row[j] for row in rows] for j in range(len(rows[0]))))
    return iter([[row[j] for row in rows] for j in range(min([len(row) for row in rows]))])


def replace_slice(items: Any, start: Any, stop: Any, values: Any) -> None:
    first, last, _ = _bounds(len(items), start, stop, 1)
    tail = [*values, *items[max(first, last) :]]
    while len(items) > first:
        items.pop()
    items.extend(tail)
