"""Arrays as functions from an index to an element, and writing loops over them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from transpile.backend.loops import nests
from transpile.backend.loops.nests import BOOL, INT, Apply, Buffer, Expr, Index, Load, Statement
from transpile.backend.loops.speculation import Speculation, is_global, larger
from transpile.errors import Origin
from transpile.ir.sizes import Poly, Size

UNROLLED = 4  # arrays of at most this many elements get no loop


class Unsupported(Exception):
    """There is no native code for this. The message says what "this" is."""


@dataclass(frozen=True)
class View:
    shape: Index
    dtype: Any
    at: Callable[[Index], Expr]
    buffer: Buffer | None = None  # where its elements are; None if they are computed
    dense: bool = False  # whether they are the buffer's first, in C order
    undefined: bool = False
    computed: int = 0  # by how many operations on the buffer's elements, at each use

    @property
    def value(self) -> Expr:
        return self.at(())

    @property
    def size(self) -> Size:
        return math.prod(self.shape)

    def reindexed(self, shape: Sequence[Size], index: Callable[[Index], Sequence[Size]]) -> View:
        """The view whose element `at` is this one's element `index(at)`."""
        view = View(tuple(shape), self.dtype, lambda at: self.at(tuple(index(at))), self.buffer)
        return replace(view, computed=self.computed) if self.computed else view

    def row(self, k: Size) -> View:
        return self.reindexed(self.shape[1:], lambda at: (k, *at))

    def first(self, count: Size) -> View:
        return replace(self, shape=(count, *self.shape[1:]))

    def broadcast(self, shape: Index) -> View:
        """For a shape that is known to fit. Leading axes of size 1 may drop out."""
        if shape == self.shape:
            return self
        extra = len(shape) - len(self.shape)
        return self.reindexed(
            shape, lambda at: [0 if n == 1 else at[extra + k] for k, n in enumerate(self.shape)]
        )

    def strided(self) -> nests.Strided:
        assert self.buffer is not None
        rank = len(self.shape)
        corners = [tuple(int(k == axis) for k in range(rank)) for axis in range(-1, rank)]
        indices = [self.at(corner).at for corner in corners]
        offset, *steps = map(self.buffer.address, indices)
        fixed = tuple(k[0] if len(set(k)) == 1 else None for k in zip(*indices, strict=True))
        return nests.Strided(
            self.buffer, offset, self.shape, tuple(s - offset for s in steps), fixed
        )


def filled(value: Expr, dtype: Any, shape: Index = ()) -> View:
    return View(shape, dtype, lambda at: value)


def over(buffer: Buffer, shape: Index | None = None) -> View:
    """The buffer's first elements, as an array of this shape."""
    shape = buffer.shape if shape is None else shape
    if not buffer.shape:
        return filled(nests.integer(buffer) if buffer.dtype == INT else Load(buffer), buffer.dtype)
    if shape and shape[1:] == buffer.shape[1:]:
        return View(shape, buffer.dtype, lambda at: Load(buffer, at), buffer, True)
    return View(
        shape, buffer.dtype, lambda at: Load(buffer, (nests.position(at, shape),)), buffer, True
    )


def constant(value: Any, dtype: Any) -> Expr:
    if dtype.kind == "c":
        part = np.finfo(dtype).dtype
        return Apply("complex", (constant(value.real, part), constant(value.imag, part)), dtype)
    plain = {"b": bool, "f": float}.get(dtype.kind, int)(value)
    return plain if dtype in (BOOL, INT, nests.FLOAT) else Apply("cast", (plain,), dtype)


def test(name: str, a: Expr, b: Expr) -> Apply:
    return Apply(name, (a, b), BOOL)


class Writer:
    """Appends statements to the current body."""

    def __init__(self, speculation: Speculation) -> None:
        self.speculation = speculation
        self.body: list[Statement] = []
        self.origin = Origin()
        self.name = ""  # for the next buffers
        self.conditional = False  # whether a branch may skip the current body
        self.counters: list[Buffer] = []
        self.depth = 0
        self.choices: dict[Size, set[Size]] = {}  # the values that a branch picks a size from

    def add(self, statement: Statement) -> None:
        statement.origin = self.origin
        self.body.append(statement)

    @contextmanager
    def into(self, body: list[Statement], conditional: bool = False) -> Iterator[list[Statement]]:
        outer = self.body, self.conditional, self.origin, self.name
        self.body, self.conditional = body, self.conditional or conditional
        try:
            yield body
        finally:
            self.body, self.conditional, self.origin, self.name = outer

    @contextmanager
    def counting(self, size: Size, sums: frozenset[Buffer] = frozenset()) -> Iterator[Size]:
        """Write the body of a loop over `range(size)`."""
        if self.depth == len(self.counters):
            self.counters.append(Buffer(INT, (), nests.COUNTER))
        counter = self.counters[self.depth]
        self.speculation.ranges[counter] = (0, size - 1, True)
        self.depth += 1
        try:
            with self.into([]) as body:
                yield nests.integer(counter, signed=False)
        finally:
            self.depth -= 1
            del self.speculation.ranges[counter]
        if size != 0:
            self.add(nests.For(counter, size, body, sums))

    def nest(self, shape: Index, visit: Callable[[Index], Any], at: Index = ()) -> None:
        """Write `visit(index)` for each index of the shape, in C order."""
        fixed = [n for n in shape if isinstance(n, int)]
        if not at and len(fixed) == len(shape) and math.prod(fixed) <= UNROLLED:
            for index in itertools.product(*map(range, fixed)) if all(fixed) else ():
                visit(index)
        elif len(at) == len(shape):
            visit(at)
        elif shape[len(at)] == 1:
            self.nest(shape, visit, (*at, 0))
        else:
            with self.counting(shape[len(at)]) as counter:
                self.nest(shape, visit, (*at, counter))

    def store(self, target: View, at: Index, value: Expr, add: bool = False) -> None:
        place = target.at(at)
        buffer, index = place if type(place) is Load else (place.atom.args[0], ())
        self.add(nests.Store(buffer, index, value, add))

    def empty(self, dtype: Any, shape: Index = (), name: str = "") -> View:
        buffer = Buffer(dtype, shape, name or self.name)
        return over(buffer)

    def build(self, dtype: Any, shape: Index, element: Callable[[Index], Expr]) -> View:
        """A new array, or a number that stays as it is now."""
        if not shape:
            return filled(self.hold(element(()), dtype), dtype)
        result = self.empty(dtype, shape)
        self.nest(shape, lambda at: self.store(result, at, element(at)))
        return result

    def hold(self, value: Expr, dtype: Any, name: str = "") -> Expr:
        """An expression for the present value that is free to repeat. An int64 is a size."""
        is_variable = type(value) is Load and not value.buffer.shape and dtype != INT
        if is_variable or type(value) not in (Load, Apply):
            return value
        return self.variable(value, dtype, name).value

    def variable(self, value: Expr, dtype: Any, name: str = "") -> View:
        result = self.empty(dtype, (), name)
        self.store(result, (), value)
        return result

    def natural(self, value: Expr | None = None, name: str = "") -> Poly:
        """A new variable for an integer that is never negative."""
        buffer = Buffer(INT, (), name or f"{self.name}_size")
        if value is not None:
            self.add(nests.Store(buffer, (), value))
        return nests.integer(buffer, signed=False)

    def assign(self, variable: Any, value: Expr) -> None:
        self.store(filled(variable, None), (), value)

    def copy(self, source: View) -> View:
        return self.build(source.dtype, source.shape, source.at)

    def copy_into(self, target: View, source: View) -> None:
        self.nest(target.shape, lambda at: self.store(target, at, source.at(at)))

    def in_memory(self, view: View) -> View:
        return view if view.buffer is not None and not view.computed else self.copy(view)

    def grow(self, view: View) -> None:
        """Make sure that a dense view's buffer has room for it."""
        assert view.buffer is not None
        count, each = view.shape[0], math.prod(view.shape[1:])
        if not is_global(each):
            count, each = view.size, 1
        least, reached = self.speculation.least(-count)
        if is_global(least) and (reached or not self.conditional):
            view.buffer.room = larger(view.buffer.room, -least * each)
        else:
            view.buffer.grows = True
            self.add(nests.Allocate(view.buffer, view.size))

    def require(self, condition: Expr) -> None:
        if condition is not True:
            self.add(nests.Require(condition))

    def check(self, condition: Expr) -> None:
        """Give up sooner or later unless it holds. A loop with such a test can still vectorise."""
        self.add(nests.Require(condition, is_urgent=False))

    def likely(self, size: Size) -> bool:
        """Whether the size is never negative here, perhaps by a check before the kernel starts."""
        guesses = self.speculation
        on_every_turn = not self.conditional or is_global(size)
        return guesses.proves(size) or (on_every_turn and guesses.assume(size))

    def at_least(self, size: Size, least: Size = 0) -> None:
        """Give up where `size < least`."""
        if not self.likely(size - least):
            self.require(test("greater_equal", size, least))

    def equate(self, m: Size, n: Size) -> Size:
        """Give up where two sizes differ. Returns the one that is better known."""
        m, n = self.speculation.resolve(m), self.speculation.resolve(n)
        if m == n:
            return m
        if is_global(m) and is_global(n) and self.speculation.bind(m, n):
            return self.speculation.resolve(m)
        self.require(test("equal", m, n))
        return n if isinstance(n, int) or (is_global(n) and not is_global(m)) else m

    def meet(self, m: Size, n: Size) -> Size:
        stretches = self.speculation.stretches
        return n if stretches(m, n) else m if stretches(n, m) else self.equate(m, n)

    def common_shape(self, *shapes: Index) -> Index:
        result = []
        for column in itertools.zip_longest(*(shape[::-1] for shape in shapes), fillvalue=1):
            size = column[0]
            for other in column[1:]:
                size = self.meet(size, other)
            result.append(size)
        return tuple(result[::-1])

    def stretch(self, view: View, shape: Index) -> View:
        """The view, broadcast to a shape that it must fit."""
        for n, wanted in itertools.zip_longest(view.shape[::-1], shape[::-1], fillvalue=1):
            if not self.speculation.stretches(n, wanted):
                self.equate(wanted, n)
        return view.broadcast(shape)
