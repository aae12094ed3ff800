"""Sweeping a grid along its diagonals, where each cell would wait for the one on its left.

That is the form of a table in dynamic programming, and of a Gauss-Seidel sweep. The cells of a
diagonal seldom need each other, so the processor works on several at once. The rows are taken in
bands, to keep them in the cache.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import product
from typing import Any

from transpile.backend.loops import nests
from transpile.backend.loops.dependence import (
    SCALAR_FUNCTIONS,
    VECTOR_FUNCTIONS,
    Footprint,
    only_added,
    read_before_written,
)
from transpile.backend.loops.nests import INT, Access, Apply, Buffer, For, Loop, Statement, Store
from transpile.backend.loops.speculation import linear
from transpile.ir.sizes import Size, variables_of

BAND = 16
SLOW = {"divide", "over", "sqrt", *VECTOR_FUNCTIONS, *SCALAR_FUNCTIONS} - {"index"}
# How many rows and columns later one cell comes than another. `None` is any number.
Distance = tuple[int | None, int | None]


def skew(body: list[Statement]) -> None:
    everywhere = Counter(access.buffer for access in nests.accesses(body))
    for statements in [body, *(inner for s in nests.walk(body) for inner in s.bodies)]:
        for k, outer in enumerate(statements):
            if _is_plain(outer) and len(outer.bodies[0]) == 1 and _is_plain(outer.bodies[0][0]):
                grid = _Grid(outer, everywhere)
                if grid.is_worthwhile() and grid.is_legal():
                    statements[k] = grid.by_diagonals()


def _is_plain(s: Statement) -> bool:
    return isinstance(s, Loop) and s.go is None and s.bounds[2:] in ((1,), (-1,))


def _trips(loop: Loop) -> Size:
    start, stop, step = loop.bounds
    return (stop - start) * step


class _Grid:
    def __init__(self, outer: Any, everywhere: Counter[Any]) -> None:
        self.outer, self.inner = outer, outer.body[0]
        self.cell = Footprint(self.inner.body)
        self.changing = self.cell.writes | {outer.counter, self.inner.counter}
        here = Counter(access.buffer for access in nests.accesses(self.inner.body))
        inherited = read_before_written(self.inner.body, {outer.counter, self.inner.counter})
        self.private = {  # the numbers that each cell has for itself
            b
            for b in self.changing - inherited
            if not b.shape and b.role == "local" and here[b] == everywhere[b]
        }

    def sites(self, buffer: Buffer) -> list[Access]:
        """Making more room in a tape moves it, but changes no element."""
        return [s for s in self.cell.sites[buffer] if s.at is not None or not buffer.grows]

    def meetings(self) -> Iterator[tuple[Access, Distance]]:
        """The accesses that may touch an element that another cell writes, and how far that is."""
        for buffer in self.cell.writes - self.private:
            for first, second in product(self.sites(buffer), repeat=2):
                if first.mode != "read" and not only_added((first, second)):
                    distance = self.distance(first.at, second.at)
                    if distance is not None and distance != (0, 0):
                        yield second, distance

    def distance(self, first: Any, second: Any) -> Distance | None:
        """From a cell to one whose index `second` is the same as its `first`, if there is one."""
        rows = columns = None
        if first is None or second is None or len(first) != len(second):
            return rows, columns
        for a, b in zip(first, second, strict=True):
            gap, slopes = a - b, self.slopes(a)
            if not isinstance(gap, int) or slopes is None:
                continue
            if slopes == (0, 0) and gap:
                return None
            if slopes in ((1, 0), (-1, 0)):
                rows = gap * slopes[0]
            elif slopes in ((0, 1), (0, -1)):
                columns = gap * slopes[1]
            elif slopes[1] in (1, -1) and slopes[0] == slopes[1] * _trips(self.inner) and not gap:
                return 0, 0  # a place of its own for each cell, as in a tape
        return rows, columns

    def slopes(self, index: Size) -> tuple[Any, Any] | None:
        """What an index gains from one row to the next, and from one column to the next."""
        found = []
        for loop in (self.outer, self.inner):
            if (split := linear(index, loop.counter)) is None:
                return None
            found.append(split[0] * loop.bounds[2])
            index = split[1]
        fixed = all(self.changing.isdisjoint(variables_of(part)) for part in (*found, index))
        return (found[0], found[1]) if fixed else None

    def is_worthwhile(self) -> bool:
        simple = self.cell.kinds <= {Store, nests.If, nests.Require, nests.Allocate}
        return (
            simple
            and not SLOW.isdisjoint(self.cell.functions)
            and any(
                access.mode == "read" and not rows and columns in (1, 2)
                for access, (rows, columns) in self.meetings()
            )
        )

    def is_legal(self) -> bool:
        bounds = (*self.outer.bounds, *self.inner.bounds)
        return (
            all(self.changing.isdisjoint(variables_of(bound)) for bound in bounds)
            and {self.outer.counter, self.inner.counter} <= self.private
            and all(_keeps_order(distance) for _, distance in self.meetings())
        )

    def by_diagonals(self) -> Statement:
        outer, inner = self.outer, self.inner
        names = ("band", "rows", "diagonal", "first", "last", "row")
        made = [Buffer(INT, (), name) for name in names]
        band, rows, diagonal, first, last, row = (nests.integer(b, False) for b in made)
        height, width = _trips(outer), _trips(inner)
        places = [
            Store(outer.counter, (), outer.bounds[0] + outer.bounds[2] * (band + row)),
            Store(inner.counter, (), inner.bounds[0] + inner.bounds[2] * (diagonal - row)),
        ]
        along = [
            Store(made[3], (), Apply("maximum", (diagonal - width + 1, 0), INT)),
            Store(made[4], (), Apply("minimum", (diagonal + 1, rows), INT)),
            For(made[5], last, [*places, *inner.body], start=first, origin=inner.origin),
        ]
        across = [
            Store(made[1], (), Apply("minimum", (height - band, BAND), INT)),
            Loop(made[2], (0, rows + width - 1, 1), None, along, origin=outer.origin),
        ]
        return Loop(made[0], (0, height, BAND), None, across, origin=outer.origin)


def _keeps_order(distance: Distance) -> bool:
    """A diagonal goes from the top down, so a cell that is one row on may be one column back."""
    rows, columns = distance
    if rows == 0 or columns == 0:
        return True
    if columns is None:
        return False
    return abs(columns) <= (1 if rows is None else abs(rows)) or (rows or 0) * columns > 0
