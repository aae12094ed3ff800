"""Choosing the loops that look for signals, so that Ctrl-C stops a kernel.

A loop that looks cannot vectorise. So those that pass once over an array do not: like a call of
NumPy, they take no longer than memory allows. Their cost counts in the loop around them.
"""

from __future__ import annotations

from transpile.backend.cpu.costs import cost
from transpile.backend.loops import nests
from transpile.backend.loops.dependence import Footprint
from transpile.backend.loops.nests import For, Loop
from transpile.backend.loops.speculation import linear
from transpile.ir.sizes import Monomial, Size, _collect, terms_of

FEW = 64  # turns


def cost_between_polls(loop: For | Loop) -> Size:
    """About what one turn of the loop costs, or 0 if it need not look."""
    inside = list(nests.walk(loop.body))
    if isinstance(loop, For):
        if not any(isinstance(s, Loop) and not _is_short(s) for s in inside):
            return 0
    elif _is_short(loop) or (_passes_over_an_array(loop) and all(map(_is_brief, inside))):
        return 0
    return roughly(cost(loop.body, Footprint([loop]).changing) + 1)


def roughly(size: Size) -> Size:
    """Something shorter and no smaller: each term is added to one that has all its factors."""
    terms = {m: c for m, c in terms_of(size).items() if c > 0}

    def largest_multiple(monomial: Monomial) -> Monomial:
        multiples = (m for m in terms if all(dict(m).get(a, 0) >= power for a, power in monomial))
        return max(multiples, key=lambda m: sum(power for _, power in m)) if monomial else monomial

    return _collect((largest_multiple(m), c) for m, c in terms.items())


def _is_short(loop: Loop) -> bool:
    extent = loop.bounds[1] - loop.bounds[0] if loop.bounds else None
    is_few = isinstance(extent, int) and abs(extent) <= FEW
    return is_few and all(map(_is_brief, nests.walk(loop.body)))


def _is_brief(statement: nests.Statement) -> bool:
    if isinstance(statement, For):
        return isinstance(statement.size, int) and statement.size <= FEW
    if isinstance(statement, Loop):
        return _is_short(statement)
    return not isinstance(statement, nests.Request | nests.Launch | nests.Recursion)


def _passes_over_an_array(loop: Loop) -> bool:
    """Whether each turn is sure to touch an element of its own."""
    for statement in loop.body:
        for access in nests.own_accesses(statement):
            for index in access.at or ():
                split = None if index is None else linear(index, loop.counter)
                if split and split[0] != 0:
                    return True
    return False
