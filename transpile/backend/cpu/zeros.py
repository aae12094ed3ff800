"""Skipping the inner loops of a backward pass that would add only zeros.

A row of a Jacobian starts from a cotangent with one nonzero element, and a mask or a ReLU leaves
many zeros too. One test saves a long loop that only accumulates multiples of a few such numbers.
"""

from __future__ import annotations

from collections import Counter
from functools import reduce

from transpile.backend.loops import nests
from transpile.backend.loops.nests import BOOL, Apply, Buffer, Expr, For, If, Load, Statement, Store
from transpile.backend.loops.speculation import Speculation
from transpile.ir.sizes import variables_of

SHORTEST = 32  # iterations, of a loop that is worth a test
MOST_FACTORS = 4
# Numbers that stay the same in a loop. If all are zero, so is some expression there.
Factors = tuple[Load, ...]


def skip(body: list[Statement], speculation: Speculation) -> None:
    everywhere = Counter(access.buffer for access in nests.accesses(body))
    around = [s for s in nests.walk(body) if isinstance(s, For)]
    for outer in around:
        for k, loop in enumerate(outer.body):
            if isinstance(loop, For) and (speculation.seen(loop.size) or 0) >= SHORTEST:
                if factors := _factors_of_loop(loop, everywhere):
                    outer.body[k] = If(_any(factors), [loop], [], origin=loop.origin)


def _any(factors: Factors) -> Expr:
    tests = [Apply("not_equal", (factor, 0.0), BOOL) for factor in factors]
    return reduce(lambda a, b: Apply("bitwise_or", (a, b), BOOL), tests)


def _factors_of_loop(loop: For, everywhere: Counter[Buffer]) -> Factors:
    stores = [s for s in loop.body if isinstance(s, Store) and s.origin.backward]
    if len(stores) < len(loop.body):
        return ()
    here = Counter(access.buffer for access in nests.accesses(loop.body))
    changing = {loop.counter, *(store.buffer for store in stores)}
    numbers: dict[Buffer, Factors] = {}
    needed: dict[Load, None] = {}
    for store in stores:
        factors = _factors(store.value, changing, numbers)
        if store.add and factors and store.buffer not in numbers:
            needed |= dict.fromkeys(factors)
        elif (
            not (store.add or store.buffer.shape) and here[store.buffer] == everywhere[store.buffer]
        ):
            numbers[store.buffer] = factors
        else:
            return ()
    return tuple(needed) if len(needed) <= MOST_FACTORS else ()


def _factors(expr: Expr, changing: set[Buffer], numbers: dict[Buffer, Factors]) -> Factors:
    """None are given if none will do."""
    if type(expr) is Load and expr.buffer in changing:
        return numbers.get(expr.buffer, ())
    if type(expr) is Load:
        stays = all(changing.isdisjoint(variables_of(part)) for part in expr.at)
        return (expr,) if stays and expr.buffer.dtype.kind == "f" else ()
    if type(expr) is not Apply:
        return ()
    parts = [_factors(arg, changing, numbers) for arg in expr.args]
    if expr.name in ("times", "multiply", "over", "negative"):
        return parts[0]  # the cotangent comes first, and its zero wins over an infinity
    if expr.name in ("add", "subtract") and all(parts):
        return tuple(dict.fromkeys(parts[0] + parts[1]))
    return ()
