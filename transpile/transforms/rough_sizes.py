"""Symbolic sizes for estimates, which may be too large but should be simple."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce

from transpile.ir import Node, Var, array_type, sizes, variables
from transpile.ir.facts import Facts
from transpile.ir.sizes import Atom, Poly, Size, symbol, terms_of, variables_of
from transpile.transforms.replay import DRAW, REDRAW, is_draw

SLACK = 8  # elements that a size may be rounded up by


def upper(m: Size, n: Size) -> Size:
    """A size that is at least either one."""
    if m == n:
        return m
    first, second = terms_of(m), terms_of(n)
    terms = {key: max(first.get(key, 0), second.get(key, 0)) for key in first | second}
    return sum(count * _product(monomial, _as_size) for monomial, count in terms.items())


def _as_size(atom: Atom) -> Size:
    return symbol(atom.kind, *atom.args)


def _product(monomial: sizes.Monomial, value: Callable[[Atom], Size]) -> Size:
    return math.prod(value(atom) for atom, power in monomial for _ in range(power))  # type: ignore[misc]


def _substituted(size: Size, value: Callable[[Atom], Size]) -> Size:
    return sum(count * _product(monomial, value) for monomial, count in terms_of(size).items())


def rounded(facts: Facts, size: Size) -> Size:
    """A simpler size that is no smaller: `n` for the length of `x[1:-1]` or of `x[mask]`."""
    if not isinstance(size, Poly):
        return size
    if sizes.is_undefined(size):
        return 0
    if -SLACK <= (constant := size.terms.get(frozenset(), 0)) < 0:
        size = size - constant
    if any(count < 0 for count in terms_of(size).values()):
        return size

    def value(atom: Atom) -> Size:
        kind, args = atom
        if kind == "clamp" and sizes.never_negative(inner := rounded(facts, args[0])):
            return inner
        if kind == "count" and facts.shape(args[0]) is not None:
            return math.prod(rounded(facts, n) for n in facts.shape(args[0]))
        if kind == "later":
            return rounded(facts, args[2])
        if kind == "broadcast":
            return _largest(frozenset(rounded(facts, member) for member in args[0]))
        return _rounded_slice(facts, atom) if kind == "slice" else _as_size(atom)

    return _substituted(size, value)


def guessed(size: Size, hidden: set[Var], guess: Size) -> Size:
    """The size, with a guess for the part of each term that is in hidden variables."""

    def is_known(atom: Atom) -> bool:
        return hidden.isdisjoint(variables_of(_as_size(atom)))

    total: Size = 0
    for monomial, count in terms_of(size).items():
        known = frozenset(factor for factor in monomial if is_known(factor[0]))
        total += max(count, 0) * _product(known, _as_size) * (1 if known == monomial else guess)
    return total


def _largest(members: frozenset[Size]) -> Size:
    """Sizes that broadcast need not do so once they are rounded."""
    if len(members) > 1 and all(isinstance(m, Poly) and m.atom is not None for m in members):
        return symbol("largest", members)
    return reduce(upper, members)


def _rounded_slice(facts: Facts, atom: Atom) -> Size:
    length, start, stop, step = atom.args
    if step is None and stop is not None:
        span = stop - (start or 0)
        if isinstance(span, int) and span >= 0:
            return span
    if step is None and stop is None and isinstance(start, int):
        return -start
    constant = not any(isinstance(bound, Poly) for bound in (start, stop, step))
    return rounded(facts, length) if constant else _as_size(atom)


class WithDraws(Facts):
    """Takes a random draw to have the size that its last argument seems to ask for."""

    def infer(self, node: Node) -> None:
        super().infer(node)
        if node.op not in (DRAW, REDRAW) and not is_draw(node):
            return
        args, rank = node.args[1 if is_draw(node) else 2 :], array_type(node.result).rank
        if not rank or not args and "size" not in node.kwargs:
            return
        if "size" not in node.kwargs and any(array_type(v).rank != 0 for v in variables(args)):
            return  # its parameters may give the shape
        size = node.kwargs.get("size", args[-1] if args else None)
        shape = size if type(size) in (tuple, list) else (size,) if node.kwargs else args[-rank:]
        if all(array_type(n).kind == "i" for n in shape):
            self.assign(node.result, [self.value(n) for n in shape])
