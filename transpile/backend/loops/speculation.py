"""Sizes in a kernel: what may be assumed of them, and what follows.

Where two sizes meet, a kernel takes them to be equal. If both are *global*, that is functions of
the sizes and integers that the kernel is given, this is checked once before it starts, and one
symbol is replaced by the other throughout. Such a discovery means lowering the region again.
"""

from __future__ import annotations

import math
from typing import Any

from transpile.backend.loops.nests import Buffer, integer
from transpile.ir import sizes
from transpile.ir.sizes import Atom, Poly, Size, never_negative, terms_of

LARGEST = 1 << 56  # elements in an array
SHORT = 4  # elements along an axis
AMPLE = 4  # times
SMALL = 1 << 30  # where products must not overflow, global symbols are assumed to be below this


def replaced(size: Size, values: dict[Any, Size]) -> Size:
    """The size with other values for some of its variables."""
    if not isinstance(size, Poly) or size.variables.isdisjoint(values):
        return size
    return rebuilt(size, values)


def rebuilt(size: Size, values: dict[Any, Size]) -> Size:
    """As `replaced`, and with every quotient in the form that `quotient` gives it."""
    if not isinstance(size, Poly):
        return size

    def atom(factor: Atom) -> Any:
        if factor.kind in ("int", "dim"):
            return values.get(factor.args[0], sizes.symbol(factor.kind, *factor.args))
        args = [rebuilt(arg, values) for arg in factor.args]
        return sizes.clamp(*args) if factor.kind == "clamp" else quotient(*args)

    total: Size = 0
    for monomial, coefficient in size.terms.items():
        total += math.prod(atom(f) for f, power in monomial for _ in range(power)) * coefficient
    return total


def quotient(a: Size, b: Size) -> Size:
    """a // b, where b is above 0."""
    if isinstance(b, int) and b > 0 and (whole := terms_of(a).get(frozenset(), 0) // b) > 0:
        return quotient(a - whole * b, b) + whole
    result = sizes.floordiv(a, b)
    assert result is not None
    return sizes.clamp(result) if never_negative(a) else result


def larger(a: Size, b: Size) -> Size:
    if never_negative(a - b):
        return a
    return sizes.clamp(a) if b == 0 else a + sizes.clamp(b - a)


def linear(size: Size, variable: Any) -> tuple[Size, Size] | None:
    """(a, b) with size = a * variable + b, if neither depends on the variable."""
    if not isinstance(size, Poly) or variable not in size.variables:
        return 0, size
    for monomial in size.terms:
        for factor, power in monomial:
            if factor.kind in ("int", "dim"):
                if factor.args[0] is variable and power > 1:
                    return None
            elif any(variable in sizes.variables_of(arg) for arg in factor.args):
                return None
    rest = replaced(size, {variable: 0})
    return replaced(size, {variable: 1}) - rest, rest


def is_global(size: Size) -> bool:
    return all(v.role == "input" for v in sizes.variables_of(size))  # type: ignore[attr-defined]


class Speculation:
    """What has been learnt about one region. It outlives each attempt at lowering it."""

    def __init__(self) -> None:
        self.example: dict[Any, Size] = {}  # global symbols at the first call, to choose guesses by
        self.lengths: set[Buffer] = set()  # the global symbols that are sizes of arrays
        self.bound: dict[Any, Size] = {}  # global symbols that equal a function of the others
        self.natural: set[Buffer] = set()  # integer inputs that are taken not to be negative
        self.varying: set[Any] = set()  # the axes whose sizes change while the kernel runs
        self.steps: dict[Any, Size] = {}  # by how much a list grows on each turn of its loop
        self.begin()

    def begin(self) -> None:
        self.learnt = False
        self.doubted: set[Any] = set()  # axes that vary, unless an equality is yet to be found
        self.conditions: dict[Size, None] = {}  # none may be negative when the kernel starts
        self.needs_small = False
        # For each open loop's counter: its least and greatest value, and whether it takes them.
        self.ranges: dict[Any, tuple[Size, Size, bool]] = {}

    def settled(self) -> bool:
        """Whether the last attempt stands."""
        if not self.learnt:
            self.varying |= self.doubted
        return not self.learnt and not self.doubted

    def resolve(self, size: Size) -> Size:
        unsigned = {v: integer(v, signed=False) for v in self.natural}
        return replaced(replaced(size, self.bound), unsigned)  # type: ignore[arg-type]

    def seen(self, size: Size) -> int | None:
        """What a size was at the first call, if that is known."""
        value = replaced(size, self.example)
        return value if isinstance(value, int) else None

    def stretches(self, m: Size, n: Size) -> bool:
        """Whether `m` is 1 where it meets `n`. An argument that was broadcast is expected to be."""
        m = self.resolve(m)
        return m == 1 or (self.seen(m) == 1 and self.seen(n) not in (1, None) and self.bind(m, 1))

    def bind(self, m: Size, n: Size) -> bool:
        """Make two global sizes equal by replacing a symbol, if one can be solved for."""
        difference = m - n
        if self.seen(difference):
            return False
        options = []
        for v in sizes.variables_of(difference):
            if (split := linear(difference, v)) and split[0] in (1, -1):
                value = split[1] * -split[0]
                options.append((never_negative(value), v.birth, v, value))  # type: ignore[attr-defined]
        if not options:
            return False
        *_, v, value = max(options, key=lambda option: option[:2])
        self.bound = {u: replaced(size, {v: value}) for u, size in self.bound.items()}
        self.bound[v] = value
        self.learnt = True
        return True

    def take_natural(self, size: Size) -> None:
        """Assume that the integer inputs in this size are not negative."""
        for atom in size.atoms if isinstance(size, Poly) else ():
            v = atom.args[0]
            if atom.kind == "int" and v.role == "input" and (self.seen(integer(v)) or 0) >= 0:
                self.natural.add(v)
                self.learnt = True

    def least(self, size: Size) -> tuple[Size, bool]:
        """A bound with as few counters as can be, and whether the size is sure to reach it."""
        reached = True
        for counter, (low, high, exact) in reversed(self.ranges.items()):
            if counter in sizes.variables_of(size) and (split := linear(size, counter)):
                slope, rest = split
                if never_negative(slope) or never_negative(-slope):
                    size = slope * (low if never_negative(slope) else high) + rest
                    reached = reached and exact and is_global(low) and is_global(high)
        return size, reached

    def proves(self, size: Size) -> bool:
        """Whether the size is never negative here."""
        if never_negative(size):
            return True
        least = self.least(size)[0]
        return never_negative(least) or any(never_negative(least - c) for c in self.conditions)

    def assume(self, size: Size) -> bool:
        """Have it checked before the kernel starts that the size is never negative, if likely."""
        least, reached = self.least(size)
        likely = any(monomial and c > 0 for monomial, c in terms_of(least).items())
        if reached and likely and is_global(least) and (self.seen(least) or 0) >= 0:
            self.conditions[least] = None
            return True
        return False

    def decides(self, margin: Size) -> bool | None:
        """Whether `margin >= 0`, if that is sure, or only very short arrays would change it."""
        for size, verdict in ((margin, True), (-margin - 1, False)):
            if self.proves(size):
                return verdict
            on_lengths = self.lengths.issuperset(sizes.variables_of(size))
            if on_lengths and self._is_ample(size) and self.assume(size):
                return verdict
        return None

    def _is_ample(self, size: Size) -> bool:
        """Whether at the first call it was a length less something small, or far smaller."""
        gains = sizes._collect(term for term in terms_of(size).items() if term[1] > 0)
        seen, lost = self.seen(size), self.seen(gains - size)
        if seen is None or lost is None or seen < 0:
            return False
        return never_negative(size + SHORT) or seen >= AMPLE * lost

    def fits(self, size: Size) -> bool:
        """Whether a size is sure to be within 64 bits."""
        if self._magnitude(size, 1 << 48) < 1 << 63:
            return True
        if self._magnitude(size, SMALL) < 1 << 63:
            self.needs_small = True
            return True
        if is_global(size) and never_negative(size):
            self._require(LARGEST - size)
            return True
        return False

    def _require(self, size: Size) -> None:
        """Add a condition unless another implies it, and drop those that it implies."""
        if not any(never_negative(size - c) for c in self.conditions):
            self.conditions = {c: None for c in self.conditions if not never_negative(c - size)}
            self.conditions[size] = None

    def _magnitude(self, size: Size, limit: int) -> int:
        def atom(factor: Atom) -> int:
            first = factor.args[0]
            if factor.kind not in ("int", "dim"):
                return self._magnitude(first, limit)
            if first in self.ranges:
                return max(self._magnitude(end, limit) for end in self.ranges[first][:2])
            return limit if first.role == "input" else 1 << (63 if factor.kind == "int" else 56)

        return sum(
            abs(c) * math.prod(atom(factor) ** power for factor, power in monomial)
            for monomial, c in terms_of(size).items()
        )
