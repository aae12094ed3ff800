"""`heapq`, `bisect`, `statistics` and `cmath`. Imported when a program calls one of them."""

from __future__ import annotations

import bisect
import cmath
import heapq
import math
import statistics
from typing import Any

import numpy as np

from transpile.frontend.prelude.tables import FUNCTIONS, entry


def _rise(heap: Any, top: int, place: int) -> None:
    item = heap[place]
    while place > top and item < heap[(place - 1) // 2]:
        heap[place] = heap[(place - 1) // 2]
        place = (place - 1) // 2
    heap[place] = item


def _sink(heap: Any, top: int) -> None:
    """In the order of moves that `heapq` makes, which decides where equal items end up."""
    item, place = heap[top], top
    while 2 * place + 1 < len(heap):
        child = 2 * place + 1
        if child + 1 < len(heap) and not heap[child] < heap[child + 1]:
            child += 1
        heap[place] = heap[child]
        place = child
    heap[place] = item
    _rise(heap, top, place)


@entry(FUNCTIONS, heapq.heappush)
def _heappush(heap: Any, item: Any) -> None:
    heap.append(item)
    _rise(heap, 0, len(heap) - 1)


@entry(FUNCTIONS, heapq.heapreplace)
def _heapreplace(heap: Any, item: Any) -> Any:
    least, heap[0] = heap[0], item
    _sink(heap, 0)
    return least


@entry(FUNCTIONS, heapq.heappushpop)
def _heappushpop(heap: Any, item: Any) -> Any:
    return _heapreplace(heap, item) if len(heap) > 0 and heap[0] < item else item


@entry(FUNCTIONS, heapq.heappop)
def _heappop(heap: Any) -> Any:
    last = heap.pop()
    return _heapreplace(heap, last) if len(heap) > 0 else last


@entry(FUNCTIONS, heapq.heapify)
def _heapify(heap: Any) -> None:
    for top in reversed(range(len(heap) // 2)):
        _sink(heap, top)


@entry(FUNCTIONS, heapq.nsmallest)
def _nsmallest(n: int, iterable: Any, key: Any = None) -> Any:
    return sorted(iterable, key=key)[: max(n, 0)]


@entry(FUNCTIONS, heapq.nlargest)
def _nlargest(n: int, iterable: Any, key: Any = None) -> Any:
    return sorted(iterable, key=key, reverse=True)[: max(n, 0)]


def _bisection(goes_before: Any) -> Any:
    def search(a: Any, x: Any, lo: int = 0, hi: Any = None, *, key: Any = None) -> int:
        hi = len(a) if hi is None else hi
        while lo < hi:
            middle = (lo + hi) // 2
            if goes_before(x, a[middle] if key is None else key(a[middle])):
                hi = middle
            else:
                lo = middle + 1
        return lo

    return search


FUNCTIONS[bisect.bisect_right] = _bisection(lambda x, item: x < item)
FUNCTIONS[bisect.bisect_left] = _bisection(lambda x, item: not item < x)
FUNCTIONS[bisect.insort_right] = lambda a, x: a.insert(bisect.bisect_right(a, x), x)
FUNCTIONS[bisect.insort_left] = lambda a, x: a.insert(bisect.bisect_left(a, x), x)


def _sample(data: Any, least: int = 1) -> Any:
    values = np.array(list(data), float)
    if len(values) < least:
        raise statistics.StatisticsError(f"at least {least} data points are needed")
    return values


def _mean(data: Any) -> Any:
    """That of integers is an integer, if it can be."""
    items = list(data)
    mean = float(np.mean(_sample(items)))
    if all(isinstance(item, np.integer) for item in items):
        return int(mean)  # `statistics` converts to the type of the data
    return int(mean) if all(isinstance(item, int) for item in items) and mean % 1 == 0 else mean


def _median(data: Any) -> Any:
    items = sorted(data)
    middle = len(_sample(items)) // 2
    return items[middle] if len(items) % 2 == 1 else (items[middle - 1] + items[middle]) / 2


FUNCTIONS.update(
    {
        statistics.mean: _mean,
        statistics.fmean: lambda data, weights=None: float(np.average(_sample(data), 0, weights)),
        statistics.median: _median,
        statistics.pvariance: lambda data: float(np.var(_sample(data))),
        statistics.pstdev: lambda data: float(np.std(_sample(data))),
        statistics.variance: lambda data: float(np.var(_sample(data, 2), ddof=1)),
        statistics.stdev: lambda data: float(np.std(_sample(data, 2), ddof=1)),
        cmath.phase: lambda z: float(np.angle(z)),
        cmath.polar: lambda z: (abs(complex(z)), cmath.phase(z)),
        cmath.rect: lambda r, phi: complex(r * math.cos(phi), r * math.sin(phi)),
    }
)


def _on_complex(ufunc: Any) -> Any:
    return lambda z: complex(ufunc(complex(z)))


for _name in "exp log10 sqrt sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh".split():
    FUNCTIONS[getattr(cmath, _name)] = _on_complex(getattr(np, _name))


@entry(FUNCTIONS, cmath.log)
def _complex_log(z: Any, base: Any = None) -> complex:
    if z == 0:
        raise ValueError("math domain error")
    logarithm = complex(np.log(complex(z)))
    return logarithm if base is None else logarithm / complex(np.log(complex(base)))


FUNCTIONS[cmath.isnan] = lambda z: bool(np.isnan(z))
FUNCTIONS[cmath.isinf] = lambda z: bool(np.isinf(z))
FUNCTIONS[cmath.isfinite] = lambda z: bool(np.isfinite(z))
