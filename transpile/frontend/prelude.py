"""Python's builtins and standard library, written in the Python that the frontend understands.

These are only ever read, like a user's functions. None of them is called.
"""

# mypy: ignore-errors
from __future__ import annotations

import copy
import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from transpile.ops.elementwise import MAX, MIN
from transpile.ops.registry import is_static, static

NOTHING = NotImplemented  # stands for an argument that is left out
FUNCTIONS: dict[Any, Callable[..., Any]] = {}
LIST: dict[str, Callable[..., Any]] = {}
DICT: dict[str, Callable[..., Any]] = {}
ARRAY: dict[str, Callable[..., Any]] = {}
RAGGED: dict[str, Callable[..., Any]] = {}


def entry(table: dict[Any, Any], *keys: Any) -> Callable[[Any], Any]:
    def register(definition: Any) -> Any:
        table.update(dict.fromkeys(keys, definition))
        return definition

    return register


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


def only_element(a: Any) -> Any:
    if a.size != 1:
        raise ValueError("only an array of size 1 can be used as a number or a truth value")
    return a[(0,) * a.ndim] if is_static(a.ndim) else a.reshape(-1)[0]


def negation(x: Any) -> bool:
    return not x


# Ranges and sequences


def range_length(start: int, stop: int, step: int) -> int:
    if step > 0:
        return max(
            stop - start if is_static(step) and step == 1 else (stop - start + step - 1) // step, 0
        )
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


def array_contains(a: Any, wanted: Any) -> bool:
    return bool(np.any(a == wanted))


def compare_sequences(compare: Any, a: Any, b: Any) -> bool:
    if compare in (operator.eq, operator.ne):
        equal = len(a) == len(b) and all(x == y for x, y in zip(a, b))
        return equal if compare is operator.eq else not equal
    for x, y in zip(a, b):
        if x != y:
            return compare(x, y)
    return compare(len(a), len(b))


def equal_dicts(a: Any, b: Any) -> bool:
    return len(a) == len(b) and all(key in b and a[key] == b[key] for key in a)


def by_index(sequence: Any) -> Iterator[Any]:
    for i in range(len(sequence)):
        yield sequence[i]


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


# Builtins


@entry(FUNCTIONS, sum)
def _sum(items: Any, /, start: Any = 0) -> Any:
    total = start
    for item in items:
        total = total + item
    return total


@entry(FUNCTIONS, math.fsum)
def _fsum(items: Any, /) -> float:
    return float(sum(items))


@entry(FUNCTIONS, math.prod)
def _prod(items: Any, /, *, start: Any = 1) -> Any:
    product = start
    for item in items:
        product = product * item
    return product


@entry(FUNCTIONS, math.dist)
def _dist(p: Any, q: Any, /) -> float:
    return float(np.linalg.norm(np.asarray(p) - np.asarray(q)))


@entry(FUNCTIONS, math.isclose)
def _isclose(a: Any, b: Any, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> bool:
    near = abs(a - b) <= max(rel_tol * max(abs(a), abs(b)), abs_tol)
    return bool(a == b or (near and math.isfinite(a) and math.isfinite(b)))


@entry(FUNCTIONS, any)
def _any(items: Any, /) -> bool:
    for item in items:
        if item:
            return True
    return False


@entry(FUNCTIONS, all)
def _all(items: Any, /) -> bool:
    for item in items:
        if not item:
            return False
    return True


def _is_real(x: Any) -> bool:
    return isinstance(x, int | float | np.integer | np.floating)


def _extreme(pairwise: Any, beats: Any) -> Callable[..., Any]:
    def better(best: Any, item: Any) -> Any:
        if _is_real(best) and _is_real(item):
            return pairwise(*unify(best, item))
        return item if beats(item, best) else best

    def extreme(*args: Any, key: Any = None, default: Any = NOTHING) -> Any:
        items = args[0] if len(args) == 1 else args
        if key is None and isinstance(items, np.ndarray | list) and len(items) > 0:
            best = items[0]
            for i in range(1, len(items)):
                best = better(best, items[i])
            return best
        best = score = NOTHING
        for item in items:
            if key is None:
                best = item if best is NOTHING else better(best, item)
            else:
                value = key(item)
                if score is NOTHING or beats(value, score):
                    best, score = item, value
        if best is NOTHING:
            if default is NOTHING:
                raise ValueError("min() or max() of an empty sequence")
            return default
        return best

    return extreme


def unify(a: Any, b: Any) -> tuple[Any, Any]:
    """Two numbers, in the type that covers both. The frontend does this itself."""
    return a, b


FUNCTIONS[max], FUNCTIONS[min] = _extreme(MAX, operator.gt), _extreme(MIN, operator.lt)


@entry(FUNCTIONS, sorted)
def _sorted(items: Any, /, *, key: Any = None, reverse: bool = False) -> list[Any]:
    items = list(items)
    keys = items if key is None else [key(item) for item in items]
    if is_static(len(keys)) and is_static(tuple(keys)):
        return [items[i] for i in constant_order(tuple(keys), static(reverse))]
    table = np.array(keys[::-1] if reverse else keys)
    order = np.argsort(table, kind="stable") if table.ndim == 1 else np.lexsort(table.T[::-1])
    if reverse:
        order = len(order) - 1 - order[::-1]
    return [items[order[i]] for i in range(len(items))]


def constant_order(keys: Any, reverse: bool) -> tuple[int, ...]:
    return tuple(sorted(range(len(keys)), key=keys.__getitem__, reverse=reverse))


@entry(FUNCTIONS, map)
def _map(function: Any, first: Any, *others: Any) -> Iterator[Any]:
    if others:
        for items in zip(first, *others):
            yield function(*items)
    else:
        for item in first:
            yield function(item)


@entry(FUNCTIONS, filter)
def _filter(test: Any, items: Any) -> Iterator[Any]:
    for item in items:
        if item if test is None else test(item):
            yield item


@entry(FUNCTIONS, divmod)
def _divmod(a: Any, b: Any) -> Any:
    return a // b, a % b


@entry(FUNCTIONS, round)
def _round(number: Any, ndigits: Any = None) -> Any:
    return int(np.rint(number)) if ndigits is None else rounded(number, ndigits)


def rounded(number: Any, digits: int) -> Any:
    """Python's own `round`, which has no slope. The frontend keeps the call."""
    return round(number, digits)


@entry(FUNCTIONS, functools.reduce)
def _reduce(function: Any, items: Any, initial: Any = NOTHING) -> Any:
    if initial is NOTHING and isinstance(items, np.ndarray | list):
        if len(items) == 0:
            raise TypeError("reduce() of empty iterable with no initial value")
        return _reduce(function, items[1:], items[0])
    total = initial
    for item in items:
        total = item if total is NOTHING else function(total, item)
    if total is NOTHING:
        raise TypeError("reduce() of empty iterable with no initial value")
    return total


@entry(FUNCTIONS, operator.itemgetter)
def _itemgetter(*keys: Any) -> Any:
    return lambda x: x[keys[0]] if len(keys) == 1 else tuple(x[key] for key in keys)


@entry(FUNCTIONS, operator.attrgetter)
def _attrgetter(*names: str) -> Any:
    def get(x: Any, path: str) -> Any:
        return functools.reduce(getattr, tuple(path.split(".")), x)

    return lambda x: get(x, names[0]) if len(names) == 1 else tuple(get(x, n) for n in names)


@entry(FUNCTIONS, copy.deepcopy)
def _deepcopy(x: Any) -> Any:
    return copied(x, True)


@entry(FUNCTIONS, copy.copy)
def _copy(x: Any) -> Any:
    return copied(x, False)


def copied(x: Any, deep: bool) -> Any:
    """The frontend does this itself."""
    return copy.deepcopy(x) if deep else copy.copy(x)


# itertools


@entry(FUNCTIONS, itertools.chain)
def _chain(*iterables: Any) -> Iterator[Any]:
    return _flattened(iterables)


@entry(FUNCTIONS, itertools.chain.from_iterable)
def _flattened(iterables: Any) -> Iterator[Any]:
    for items in iterables:
        yield from items


def _reusable(items: Any) -> Any:
    return items if isinstance(items, range | tuple | list | np.ndarray | str) else list(items)


@entry(FUNCTIONS, itertools.product)
def _product(*iterables: Any, repeat: int = 1) -> Iterator[Any]:
    return _combine(tuple(_reusable(items) for items in iterables) * static(repeat), ())


def _combine(pools: Any, chosen: Any) -> Iterator[Any]:
    if len(pools) == 0:
        yield chosen
    else:
        for item in pools[0]:
            yield from _combine(pools[1:], (*chosen, item))


def _choose(pool: Any, r: int, start: int, gap: int, chosen: Any) -> Iterator[Any]:
    if r == 0:
        yield chosen
    else:
        for i in range(start, len(pool)):
            yield from _choose(pool, r - 1, i + gap, gap, (*chosen, pool[i]))


@entry(FUNCTIONS, itertools.combinations)
def _combinations(iterable: Any, r: int) -> Iterator[Any]:
    return _choose(_reusable(iterable), static(r), 0, 1, ())


@entry(FUNCTIONS, itertools.combinations_with_replacement)
def _with_replacement(iterable: Any, r: int) -> Iterator[Any]:
    return _choose(_reusable(iterable), static(r), 0, 0, ())


@entry(FUNCTIONS, itertools.permutations)
def _permutations(iterable: Any, r: Any = None) -> Iterator[Any]:
    pool = _reusable(iterable)
    for places in itertools.product(range(len(pool)), repeat=len(pool) if r is None else r):
        if all(i != j for i, j in itertools.combinations(places, 2)):
            yield tuple(pool[i] for i in places)


@entry(FUNCTIONS, itertools.pairwise)
def _pairwise(iterable: Any) -> Iterator[Any]:
    pool = _reusable(iterable)
    return zip(pool, pool[1:])


@entry(FUNCTIONS, itertools.accumulate)
def _accumulate(iterable: Any, func: Any = None, *, initial: Any = None) -> Iterator[Any]:
    total = initial
    if initial is not None:
        yield total
    for item in iterable:
        total = item if total is None else total + item if func is None else func(total, item)
        yield total


@entry(FUNCTIONS, itertools.starmap)
def _starmap(function: Any, rows: Any) -> Iterator[Any]:
    for row in rows:
        yield function(*row)


@entry(FUNCTIONS, itertools.islice)
def _islice(items: Any, start: Any, stop: Any = NOTHING, step: Any = None) -> Iterator[Any]:
    if stop is NOTHING:
        start, stop = 0, start
    start, step = start or 0, step or 1
    if stop is None or stop > 0:
        for i, item in enumerate(items):
            if i >= start and (i - start) % step == 0:
                yield item
            if stop is not None and i + 1 >= stop:
                break


@entry(FUNCTIONS, itertools.takewhile)
def _takewhile(test: Any, items: Any) -> Iterator[Any]:
    for item in items:
        if not test(item):
            break
        yield item


@entry(FUNCTIONS, itertools.dropwhile)
def _dropwhile(test: Any, items: Any) -> Iterator[Any]:
    dropping = True
    for item in items:
        dropping = dropping and bool(test(item))
        if not dropping:
            yield item


@entry(FUNCTIONS, itertools.filterfalse)
def _filterfalse(test: Any, items: Any) -> Iterator[Any]:
    return (item for item in items if not (item if test is None else test(item)))


@entry(FUNCTIONS, itertools.compress)
def _compress(data: Any, selectors: Any) -> Iterator[Any]:
    return (item for item, keep in zip(data, selectors) if keep)


@entry(FUNCTIONS, itertools.zip_longest)
def _zip_longest(*iterables: Any, fillvalue: Any = None) -> Iterator[Any]:
    pools = [_reusable(items) for items in iterables]
    for i in range(max(len(pool) for pool in pools)):
        yield tuple(pool[i] if i < len(pool) else fillvalue for pool in pools)


@entry(FUNCTIONS, itertools.tee)
def _tee(iterable: Any, n: int = 2) -> Any:
    pool = _reusable(iterable)
    return tuple(iter(pool) for _ in range(static(n)))


@entry(FUNCTIONS, np.ndindex)
def _ndindex(*shape: Any) -> Iterator[Any]:
    sizes = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape
    return itertools.product(*[range(n) for n in sizes])


@entry(FUNCTIONS, np.ndenumerate)
def _ndenumerate(arr: Any) -> Iterator[Any]:
    a = np.asarray(arr)
    return ((index, a[index]) for index in np.ndindex(a.shape))


@entry(FUNCTIONS, np.vectorize)
def _vectorize(pyfunc: Any) -> Any:
    return functools.partial(vectorized, pyfunc)


def vectorized(function: Any, *args: Any) -> Any:
    spread = np.broadcast_arrays(*args)
    values = [function(*row) for row in zip(*[a.ravel() for a in spread])]
    return np.array(values).reshape(spread[0].shape)


# Methods of lists, dicts and arrays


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


@entry(DICT, "update")
def _update(table: Any, other: Any = (), /, **more: Any) -> None:
    for key, value in [*(other.items() if isinstance(other, dict) else other), *more.items()]:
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
    value = table[key]
    del table[key]
    return value


DICT.update(
    get=lambda table, key, default=None: table[key] if key in table else default,
    keys=lambda table: tuple(table),
    values=lambda table: tuple(table[key] for key in table),
    items=lambda table: tuple((key, table[key]) for key in table),
    copy=lambda table: copy.copy(table),
)


@entry(FUNCTIONS, dict.fromkeys)
def _fromkeys(keys: Any, value: Any = None) -> Any:
    return dict.fromkeys(keys, value)


@entry(ARRAY, "item")
def _item(a: Any, *index: Any) -> Any:
    if len(index) == 0:
        return to_python(only_element(a))
    return to_python(a[index] if len(index) > 1 else a.flat[index[0]])


def to_python(x: Any) -> Any:
    kind = x.dtype.kind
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
    return to_python(a[()]) if a.ndim == 0 else [_tolist(row) for row in a]


ARRAY.update(is_integer=lambda x: x == np.floor(x), conjugate=lambda x: np.conj(x))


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
