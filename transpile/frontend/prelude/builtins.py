"""The builtins, and functions of `math`, `operator`, `functools` and `copy`."""

from __future__ import annotations

import copy
import functools
import itertools
import math
import operator
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import transpile_runtime as rt
from transpile.frontend.prelude.tables import FUNCTIONS, NOTHING, entry
from transpile.limits import MOST_ALTERNATIVES
from transpile.ops.elementwise import MAX, MIN
from transpile.ops.lists import ROW_ORDER
from transpile.ops.reductions import FSUM
from transpile.ops.registry import class_of, is_static, static


@entry(FUNCTIONS, sum)
def _sum(items: Any, /, start: Any = 0) -> Any:
    total = start
    for item in items:
        total = total + item
    return total


@entry(FUNCTIONS, math.fsum)
def _fsum(items: Any, /) -> float:
    terms = items if isinstance(items, np.ndarray) else list(items)
    return float(FSUM(np.asarray(terms, float)))


@entry(FUNCTIONS, math.remainder)
def _remainder(x: float, y: float) -> float:
    """Exactly, with a tie going to the even multiple."""
    sign, y = math.copysign(1.0, x), abs(float(y))
    below = math.fmod(sign * x, y)
    if below == y - below:
        return sign * (below - 2 * math.fmod(0.5 * (sign * x - below), y))
    return sign * (below if below < y - below else below - y)


@entry(FUNCTIONS, math.ldexp)
def _ldexp(x: float, i: int) -> float:
    with np.errstate(over="ignore"):
        scaled = float(np.ldexp(float(x), i))
    if math.isinf(scaled) and not math.isinf(x):
        raise OverflowError("math range error")
    return scaled


@entry(FUNCTIONS, math.frexp)
def _frexp(x: float) -> tuple[float, int]:
    mantissa, exponent = np.frexp(float(x))
    return float(mantissa), int(exponent)


@entry(FUNCTIONS, math.modf)
def _modf(x: float) -> tuple[float, float]:
    fraction, whole = np.modf(float(x))
    return float(fraction), float(whole)


@entry(FUNCTIONS, math.prod)
def _prod(items: Any, /, *, start: Any = 1) -> Any:
    product = start
    for item in items:
        product = product * item
    return product


def _sumprod(p: Any, q: Any, /) -> Any:
    return sum(x * y for x, y in zip(p, q, strict=True))


if sys.version_info >= (3, 12):
    FUNCTIONS[math.sumprod] = _sumprod


@entry(FUNCTIONS, math.dist)
def _dist(p: Any, q: Any, /) -> float:
    if len(p) != len(q):
        raise ValueError("both points must have the same number of dimensions")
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
    real = isinstance(x, int | float | np.integer | np.floating)
    return is_static(real) and real


def _is_numeric(x: Any) -> bool:
    return class_of(x) in (np.ndarray, None)


def _default(default: Any) -> Any:
    if default is NOTHING:
        raise ValueError("min() or max() of an empty sequence")
    return default


def winner(items: list[Any], beats: Any) -> int:
    """Where the first item is that none beats. Its derivative is then that of one read."""
    best = 0
    for i in range(1, len(items)):
        if beats(items[i], items[best]):
            best = i
    return best


def _extreme(pairwise: Any, beats: Any) -> Callable[..., Any]:
    def better(best: Any, item: Any) -> Any:
        if _is_real(best) and _is_real(item):
            return extreme_of(pairwise, beats, best, item)
        return item if beats(item, best) else best

    def extreme(*args: Any, key: Any = None, default: Any = NOTHING) -> Any:
        items = args[0] if len(args) == 1 else args
        if key is None and isinstance(items, np.ndarray | list):
            if len(items) == 0:
                return _default(default)
            if isinstance(items, list) and not is_static(len(items)) and _is_real(items[0]):
                return items[winner(items, beats)]
            best = items[0]
            for i in range(1, len(items)):
                best = better(best, items[i])
            return best
        best = score = NOTHING
        is_sized = key is not None and isinstance(items, list | tuple | dict)
        if is_sized and (not is_static(len(items)) or len(items) > MOST_ALTERNATIVES):
            items, place = items if isinstance(items, list) else list(items), 0
            for i, item in enumerate(items):
                value = _comparable(key(item))
                if score is NOTHING or beats(value, score):
                    place, score = i, value
            return items[place] if len(items) > 0 else _default(default)
        for item in items:
            if key is None:
                best = item if best is NOTHING else better(best, item)
            else:
                value = _comparable(key(item))
                if score is NOTHING or beats(value, score):
                    best, score = item, value
        if best is NOTHING:
            return _default(default)
        return best

    return extreme


def extreme_of(pairwise: Any, beats: Any, best: Any, item: Any) -> Any:
    """The frontend does this itself: by `pairwise`, in a type that covers both, where it may."""
    return item if beats(item, best) else best


FUNCTIONS[max], FUNCTIONS[min] = _extreme(MAX, operator.gt), _extreme(MIN, operator.lt)


@entry(FUNCTIONS, sorted)
def _sorted(items: Any, /, *, key: Any = None, reverse: bool = False) -> list[Any]:
    items = list(items)
    keys = items if key is None else [_comparable(key(item)) for item in items]
    if is_static(len(keys)) and is_static(tuple(keys)):
        return [items[i] for i in constant_order(tuple(keys), static(reverse))]
    columns = key_columns(keys)
    if columns is None:
        order = rt.sorted_order(keys, reverse)
    else:
        order = ROW_ORDER(*columns, reverse=True) if reverse else ROW_ORDER(*columns)
    return [items[order[i]] for i in range(len(items))]


def _comparable(key: Any) -> Any:
    """A key that may be `None`, as `dict.get` gives, would not merge with numbers."""
    if not is_static(key is None) and key is None:
        raise TypeError("'<' not supported between instances of 'NoneType' and the other keys")
    return key


def key_columns(keys: Any) -> Any:
    """An array for each part, if the keys are real numbers or rows of them. The frontend tells."""
    return (np.array(keys),)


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
    if not _is_numeric(a) and hasattr(type(a), "__divmod__"):
        return a.__divmod__(b)
    return a // b, a % b


@entry(FUNCTIONS, round)
def _round(number: Any, ndigits: Any = None) -> Any:
    if not _is_numeric(number) and hasattr(type(number), "__round__"):
        return number.__round__() if ndigits is None else number.__round__(ndigits)
    if ndigits is None and is_static(isinstance(number, int)) and isinstance(number, int):
        return int(number)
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


@entry(FUNCTIONS, operator.methodcaller)
def _methodcaller(name: str, /, *args: Any, **kwargs: Any) -> Any:
    return lambda x: getattr(x, name)(*args, **kwargs)


# `function(*items)` as a function of the list, for when only the run tells its length.
SPREAD = {
    max: max,
    min: min,
    itertools.chain: itertools.chain.from_iterable,
    math.hypot: lambda items: float(np.linalg.norm(np.array(items))),
}
