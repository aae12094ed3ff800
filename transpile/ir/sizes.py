"""Symbolic sizes: polynomials over atoms. Equal expressions are equal objects."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

from transpile.ir.nodes import Var

LONGEST = 200  # atoms


class Atom(NamedTuple):
    """A size that is no sum or product of others.

    name (text,)             a declared size
    dim (variable, axis)     the size of that axis of an array, or the length of a list (axis 0)
    int (variable,)          the value of an integer, which may be negative
    clamp (size,)            max(size, 0)
    count (variable,)        how many elements of a boolean array are true
    floordiv (size, size)
    slice (n, start, stop, step)   len(range(n)[start:stop:step])
    broadcast (frozenset,)   the size that these broadcast to
    largest (frozenset,)     the greatest of these, in an estimate
    later (counter, first, size)   1 while a loop's counter is `first`, and `size` afterwards
    undefined ()             a size of a placeholder, which agrees with any other
    """

    kind: str
    args: tuple[Any, ...]


Monomial = frozenset[tuple[Atom, int]]


class Poly:
    """A polynomial that is not a constant."""

    def __init__(self, terms: dict[Monomial, int]) -> None:
        self.terms = terms
        self._hash = hash(frozenset(terms.items()))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Poly) and self.terms == other.terms)

    def __add__(self, other: Size) -> Size:
        return self if other == 0 else _collect([*self.terms.items(), *terms_of(other).items()])

    __radd__ = __add__

    def __mul__(self, other: Size) -> Size:
        def times(a: Monomial, b: Monomial) -> Monomial:
            powers = dict(a)
            for factor, power in b:
                powers[factor] = powers.get(factor, 0) + power
            return frozenset(powers.items())

        if isinstance(other, int):
            return _collect([(monomial, m * other) for monomial, m in self.terms.items()])
        theirs = other.terms.items()
        return _collect((times(a, b), m * n) for a, m in self.terms.items() for b, n in theirs)

    __rmul__ = __mul__

    def __neg__(self) -> Size:
        return self * -1

    def __sub__(self, other: Size) -> Size:
        return self + -other

    def __rsub__(self, other: Size) -> Size:
        return -self + other

    @cached_property
    def atom(self) -> Atom | None:
        """The atom that this is, if it is no more than that."""
        (monomial, coefficient), *rest = self.terms.items()
        if rest or coefficient != 1 or len(monomial) != 1:
            return None
        ((factor, power),) = monomial
        return factor if power == 1 else None

    @cached_property
    def atoms(self) -> tuple[Atom, ...]:
        return tuple(dict.fromkeys(factor for monomial in self.terms for factor, _ in monomial))

    @cached_property
    def variables(self) -> frozenset[Var]:
        """The variables that the size is a function of."""
        found: set[Var] = set()
        for part in self._parts():
            found.update([part] if isinstance(part, Var) else variables_of(part))
        return frozenset(found)

    @cached_property
    def undefined(self) -> bool:
        own = any(factor.kind == "undefined" for factor in self.atoms)
        return own or any(map(is_undefined, self._parts()))

    @cached_property
    def length(self) -> int:
        """How many atoms it takes to write this out."""
        return len(self.atoms) + sum(p.length for p in self._parts() if isinstance(p, Poly))

    def _parts(self) -> Iterable[Any]:
        for factor in self.atoms:
            yield from factor.args[0] if factor.kind in ("broadcast", "largest") else factor.args

    def __repr__(self) -> str:
        def name(factor: Atom) -> str:
            return factor.args[0] if factor.kind == "name" else f"{factor.kind}{factor.args}"

        rows = [
            (sorted(name(factor) for factor, power in monomial for _ in range(power)), coefficient)
            for monomial, coefficient in self.terms.items()
        ]
        return " + ".join(
            " ".join(([str(coefficient)] if coefficient != 1 or not names else []) + names)
            for names, coefficient in sorted(rows, key=lambda row: (len(row[0]), row[0]))
        )


Size = int | Poly
Shape = tuple[Size, ...]


def terms_of(size: Size) -> dict[Monomial, int]:
    return size.terms if isinstance(size, Poly) else {frozenset(): size}


def _collect(terms: Iterable[tuple[Monomial, int]]) -> Size:
    total: dict[Monomial, int] = {}
    for monomial, coefficient in terms:
        total[monomial] = total.get(monomial, 0) + coefficient
    total = {monomial: coefficient for monomial, coefficient in total.items() if coefficient}
    return Poly(total) if any(total) else sum(total.values())


def symbol(kind: str, *args: Any) -> Poly:
    return Poly({frozenset([(Atom(kind, args), 1)]): 1})


UNDEFINED_SIZE = symbol("undefined")


def is_undefined(size: Any) -> bool:
    return isinstance(size, Poly) and size.undefined


def is_unwieldy(size: Any) -> bool:
    """Whether to take it for unknown. A size that repeats its parts may double at each step."""
    return isinstance(size, Poly) and size.length > LONGEST


def variables_of(size: Any) -> frozenset[Var]:
    return size.variables if isinstance(size, Poly) else frozenset()


def atom_of(size: Any, kind: str) -> Atom | None:
    atom = size.atom if isinstance(size, Poly) else None
    return atom if atom is not None and atom.kind == kind else None


def never_negative(size: Size) -> bool:
    signed = isinstance(size, Poly) and any(a.kind in ("int", "floordiv") for a in size.atoms)
    return not signed and all(coefficient >= 0 for coefficient in terms_of(size).values())


def clamp(size: Size) -> Size:
    """max(size, 0)"""
    if isinstance(size, int):
        return max(size, 0)
    constant = size.terms.get(frozenset(), 0)
    if constant < 0 and (inner := atom_of(size - constant, "clamp")):
        return clamp(inner.args[0] + constant)
    return size if never_negative(size) else symbol("clamp", size)


def floordiv(a: Size, b: Size) -> Size | None:
    if isinstance(a, int) and isinstance(b, int):
        return a // b if b else None
    if isinstance(b, int) and b and all(c % b == 0 for c in terms_of(a).values()):
        return _collect((monomial, c // b) for monomial, c in terms_of(a).items())
    return symbol("floordiv", a, b) if b != 0 else None


def exact_quotient(a: Size, b: Size) -> Size | None:
    """a / b, where b is known to divide a."""
    if isinstance(b, Poly) and len(b.terms) == 1:
        ((divisor, n),) = b.terms.items()
        terms = terms_of(a).items()
        if all(divisor <= monomial and m % n == 0 for monomial, m in terms):
            return _collect((monomial - divisor, m // n) for monomial, m in terms)
    return 1 if a == b else floordiv(a, b)


def slice_length(n: Size, start: Size | None, stop: Size | None, step: Size | None) -> Size:
    """len(range(n)[start:stop:step])"""
    bounds: Any = (start, stop, step)
    fixed = not any(isinstance(bound, Poly) for bound in bounds)
    if fixed and isinstance(n, int) and step != 0:
        return len(range(n)[slice(*bounds)])
    if step == -1 and start is None and stop is None:
        return n
    if step not in (None, 1):
        return symbol("slice", n, start, stop, step)
    start = start or 0
    if never_negative(start):
        if stop is None:
            return clamp(n - start)
        if isinstance(stop, int) and stop < 0:
            return clamp(n - start + stop)
        if never_negative(stop) and never_negative(n - stop):
            return clamp(stop - start)
    return symbol("slice", n, start, stop, None)


def members(size: Size) -> frozenset[Size]:
    """The sizes that this one is the broadcast of."""
    atom = atom_of(size, "broadcast")
    return atom.args[0] if atom else frozenset([size]) - {1}


def broadcast(m: Size, n: Size) -> Size:
    """The size of an axis where two meet. It is not `m`, which may be 1 at run time."""
    if m == n or n == 1 or is_undefined(n):
        return m
    if m == 1 or is_undefined(m):
        return n
    if isinstance(m, int) or isinstance(n, int):
        return m if isinstance(m, int) else n
    both = members(m) | members(n)
    both -= {s for s in both if (later := atom_of(s, "later")) and members(later.args[2]) <= both}
    return next(iter(both)) if len(both) == 1 else symbol("broadcast", both)
