"""`itertools`, and NumPy's iterators."""

from __future__ import annotations

import functools
import itertools
import sys
from collections.abc import Iterator, Sized
from typing import Any

import numpy as np

from transpile.frontend.prelude.builtins import key_columns
from transpile.frontend.prelude.methods import to_python
from transpile.frontend.prelude.tables import FUNCTIONS, NOTHING, entry
from transpile.ops.registry import static, unsupported


@entry(FUNCTIONS, itertools.chain)
def _chain(*iterables: Any) -> Iterator[Any]:
    return _flattened(iterables)


@entry(FUNCTIONS, itertools.chain.from_iterable)
def _flattened(iterables: Any) -> Iterator[Any]:
    for items in iterables:
        yield from items


def _reusable(items: Any) -> Any:
    """The items as they are now. The rows of a matrix are views, which do see later writes."""
    if isinstance(items, np.ndarray):
        return items.copy() if items.ndim == 1 else items
    return items if isinstance(items, range | tuple | str) else list(items)


def gathered(items: Any) -> list[Any]:
    """`list`, where Python would take each item only in its turn. The frontend checks that."""
    return list(items)


def _pool(items: Any) -> Any:
    return _reusable(items) if isinstance(items, Sized) else gathered(items)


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
            item = pool.start + i * pool.step if isinstance(pool, range) else pool[i]
            yield from _choose(pool, r - 1, i + gap, gap, (*chosen, item))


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
    if not isinstance(iterable, range | tuple | list | np.ndarray | str):
        return _consecutive(iterable)
    if _are_changing_numbers(iterable):
        return _neighbours(iterable)
    return zip(iterable, iterable[1:])


def _are_changing_numbers(items: Any) -> bool:
    if isinstance(items, np.ndarray):
        return items.ndim == 1 and is_written_later(items)
    return isinstance(items, list) and key_columns(items) is not None


def is_written_later(array: Any) -> bool:
    """The frontend tells."""
    return True


def _neighbours(numbers: Any) -> Iterator[Any]:
    """Each number is read once, so a write to it shows in both of its pairs or in neither."""
    if len(numbers) > 0:
        previous = numbers[0]
        for i in range(1, len(numbers)):
            item = numbers[i]
            yield previous, item
            previous = item


def _consecutive(items: Any) -> Iterator[Any]:
    previous = NOTHING
    for item in items:
        if previous is not NOTHING:
            yield previous, item
        previous = item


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


def _batched(iterable: Any, n: int, *, strict: bool = False) -> Iterator[Any]:
    size = static(n)
    if size < 1:
        raise ValueError("n must be at least one")
    batch = []
    for item in iterable:
        batch.append(item)
        if len(batch) == size:
            yield tuple(batch[j] for j in range(size))
            batch = []
    for left in range(1, size):  # the length of a tuple is part of the code
        if len(batch) == left:
            if strict:
                raise ValueError("batched(): incomplete batch")
            yield tuple(batch[j] for j in range(left))


if sys.version_info >= (3, 12):
    FUNCTIONS[itertools.batched] = _batched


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
    first, count = iterables[0], len(iterables)
    if not isinstance(first, Sized) and all(items is first for items in iterables):
        pool = gathered(first)
        pools: Any = [pool[k::count] for k in range(count)]
    elif any(a is b for a, b in itertools.combinations(iterables, 2) if not isinstance(a, Sized)):
        unsupported("one iterator is given twice here, beside another.", "Slice a list instead.")
    else:
        pools = [
            items if isinstance(items, np.ndarray | list) else _pool(items) for items in iterables
        ]
    for i in range(max(len(pool) for pool in pools)):
        yield tuple(pool[i] if i < len(pool) else fillvalue for pool in pools)


@entry(FUNCTIONS, itertools.tee)
def _tee(iterable: Any, n: int = 2) -> Any:
    pool = _pool(iterable)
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
def _vectorize(pyfunc: Any, otypes: Any = None) -> Any:
    return functools.partial(vectorized_as, otypes, pyfunc)


def vectorized_as(otypes: Any, function: Any, *args: Any) -> Any:
    """Unless it is told, `np.vectorize` takes the dtype from a call on the first elements."""

    def on_python_numbers(*row: Any) -> Any:
        return function(*[to_python(x) for x in row])

    if otypes is not None:
        return vectorized(on_python_numbers, *args).astype(otypes[0])
    firsts = [np.ravel(a) for a in args]
    if any(len(a) == 0 for a in firsts):
        raise ValueError("cannot call `vectorize` on size 0 inputs unless `otypes` is set")
    first = function(*[a[0] for a in firsts])
    if isinstance(first, tuple):
        unsupported("this function has several results.", "Write it as a loop.")
    return vectorized(on_python_numbers, *args).astype(np.asarray(first).dtype)


def vectorized(function: Any, *args: Any) -> Any:
    spread = np.broadcast_arrays(*args)
    values = [function(*row) for row in zip(*[a.ravel() for a in spread])]
    return np.array(values).reshape(spread[0].shape)


@entry(FUNCTIONS, itertools.groupby)
def _groupby(iterable: Any, key: Any = None) -> Iterator[Any]:
    pool = _pool(iterable)
    keys = pool if key is None else [key(item) for item in pool]
    start = 0
    for end in range(1, len(pool) + 1):
        if end == len(pool) or keys[end] != keys[start]:
            yield keys[start], iter(pool[start:end])
            start = end
