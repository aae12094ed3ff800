"""Which sizes depend on the example.

Where two sizes meet, as after a branch, `Facts` gives a new symbol unless they are provably equal.
Here they also count as equal if they are so unless something broadcasts from size 1 or a slice is
cut short. The runtime checks that, and raises an error if it does not hold.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from functools import reduce
from itertools import combinations, product, starmap
from typing import Any

from transpile.ir import Block, Node, Var, array_type, sizes
from transpile.ir.facts import Facts
from transpile.ir.sizes import UNDEFINED_SIZE, Atom, Poly, Size, is_undefined, variables_of
from transpile.ops.python import CONSTANT_CALL, Named
from transpile.ops.reductions import SUM

NONZERO = Named("numpy", "nonzero"), Named("numpy", "flatnonzero")


class Meetings(Facts):
    """Facts that remember which sizes have met, and in which block."""

    def __init__(self, *args: Any) -> None:
        self.pairs: dict[tuple[Size, Size, Block | None], None] = {}
        self._block: Block | None = None
        super().__init__(*args)

    def meet(self, m: Size, n: Size) -> Size:
        if m != 1 and n != 1:
            self.pairs[m, n, self._block] = None
        return super().meet(m, n)

    def equate(self, m: Size, n: Size) -> Size:
        self.pairs[m, n, self._block] = None
        return super().equate(m, n)

    def visit(self, block: Block) -> None:
        outer, self._block = self._block, block
        super().visit(block)
        self._block = outer

    def infer(self, node: Node) -> None:
        super().infer(node)
        if node.op is SUM and array_type(node.args[0]).kind == "b" and not node.kwargs:
            self.values[node.result] = sizes.symbol("count", node.args[0])
        if node.op is CONSTANT_CALL and node.args[0] in NONZERO and type(node.args[1]) is Var:
            for v in node.results:
                self.assign(v, [sizes.symbol("count", node.args[1])])

    def look_at(self, node: Node) -> None:
        self.pairs = {}
        self.infer(node)


class Junction:
    """A symbol for whichever of some sizes arrives. `None` is one that nothing is known of."""

    def __init__(self, inner: set[Var]) -> None:
        self.arriving: list[Size | None] = []
        self.inner = inner  # variables that change from one arrival to the next
        self.mixes = False  # whether different examples may hold different arrivals


def _as_size(atom: Atom) -> Poly:
    return sizes.symbol(atom.kind, *atom.args)


class Evenness:
    """If `hopeful`, sizes that are merely unrelated count as equal."""

    def __init__(self, facts: Meetings, mapped: set[Var], hopeful: bool) -> None:
        self.facts, self.mapped, self.hopeful = facts, mapped, hopeful
        self.inner: set[Var] = set()  # the variables of the map's body
        self.junctions: dict[Atom, Junction] = {}
        self.uneven: set[Atom] = set()
        self.unsteady: set[Atom] = set()  # junctions whose arrivals differ
        self._doubtful: set[Atom] = set()
        self._equal: dict[Atom, Size] = {}
        self._normal: dict[Size, Size] = {}

    def varies(self, size: Any) -> bool:
        return isinstance(size, Poly) and any(map(self._atom_varies, size.atoms))

    def _atom_varies(self, atom: Atom) -> bool:
        if atom.kind in ("int", "count"):
            return atom.args[0] in self.mapped
        if atom.kind in ("dim", "item"):
            return atom in self.uneven
        return any(map(self.varies, atom.args[0] if atom.kind == "broadcast" else atom.args))

    def spread(self) -> None:
        """Mark the junctions that the latest findings make uneven."""
        for atom, junction in self.junctions.items():
            differs = atom in self.unsteady and not (self.hopeful and atom in self._doubtful)
            if (differs and junction.mixes) or any(map(self.varies, junction.arriving)):
                self.uneven.add(atom)

    def broadcast_by_some(self) -> set[Size]:
        """The sizes that meet on the way to a junction, which some examples reach without that."""
        found: set[Size] = set()
        for atom, junction in self.junctions.items():
            if junction.mixes and atom not in self.uneven:
                arriving = [size for size in junction.arriving if size is not None]
                # What has met a constant is that constant.
                if any(isinstance(size, int) or len(sizes.members(size)) > 1 for size in arriving):
                    found.update(*map(sizes.members, arriving))
        return found

    def normal(self, size: Size) -> Size:
        """One spelling for the sizes that count as equal."""
        if not isinstance(size, Poly):
            return size
        if size not in self._normal:
            self._normal[size] = sum(
                math.prod((self._atom(a) for a, n in monomial for _ in range(n)), start=factor)
                for monomial, factor in size.terms.items()
            )
        return self._normal[size]

    def _atom(self, atom: Atom) -> Size:
        kind, args = atom
        if atom in self._equal:
            return self.normal(self._equal[atom])
        if atom in self.junctions and atom not in self.unsteady:
            return UNDEFINED_SIZE
        if kind in ("later", "clamp"):
            return self.normal(args[-1])
        if kind == "broadcast":
            return reduce(sizes.broadcast, map(self.normal, args[0]))
        if kind == "slice":
            n, start, stop, step = (None if a is None else self.normal(a) for a in args)
            if step is None and isinstance(start, int) and isinstance(stop, int | None):
                ends: Any = [k if k >= 0 else n + k for k in (start, stop) if k is not None]  # type: ignore[operator]
                return (n if stop is None else ends[1]) - ends[0]
            return sizes.symbol(kind, n, start, stop, step)
        if kind == "floordiv":
            return sizes.floordiv(*map(self.normal, args)) or 0
        return _as_size(atom)

    def settle(self) -> None:
        """Find the junctions whose arrivals differ, taking all to agree until they do not."""
        while self.junctions:
            self._equal, self._normal = {}, {}
            while sum(self._guess(atom, j) for atom, j in self.junctions.items()):
                pass
            for m, n, block in [*self.facts.pairs] * 2:  # the second time, broadcasts are resolved
                for first, second in self._implied(m, n, block):
                    self._unify(self.normal(first) - self.normal(second))
            failed = [a for a, j in self.junctions.items() if not self._holds(a, j)]
            if not failed:
                return
            self.unsteady.update(failed)

    def typical(self) -> Evenness:
        """The sizes as they would be if each junction held its first arrival."""
        made = Evenness(self.facts, self.mapped, self.hopeful)
        made.junctions = self.junctions
        while sum(made._guess(atom, j) for atom, j in self.junctions.items()):
            pass
        return made

    def _implied(self, m: Size, n: Size, block: Block | None) -> Iterable[tuple[Size, Size]]:
        """The pairs of sizes that are equal if these two are.

        Inside a branch, a junction may be known to hold one of its arrivals only, so what it meets
        there says nothing of the others.
        """
        for first, second in product(sizes.members(m) or [m], sizes.members(n) or [n]):
            first, second = (first, second) if self._mentions_junction(first) else (second, first)
            if not self._mentions_junction(first):
                yield first, second
            elif all(self._is_carried(size) for size in (first, second)):
                yield first, second  # they meet even if the loop does not run
            elif not self._mentions_junction(second) and isinstance(first, Poly):
                atom = first.atom
                if atom in self.junctions and atom not in self.unsteady:
                    junction = self.junctions[atom]
                    if junction.inner or (block is not None and atom.args[0] in block.defined):
                        yield from ((size, second) for size in self._defined(junction) if size != 1)

    def _is_carried(self, size: Size) -> bool:
        atom = sizes.atom_of(size, "dim")
        return atom is not None and atom in self.junctions and bool(self.junctions[atom].inner)

    def _mentions_junction(self, size: Any) -> bool:
        def mentions(atom: Atom) -> bool:
            parts = atom.args[0] if atom.kind == "broadcast" else atom.args
            return atom in self.junctions or any(map(self._mentions_junction, parts))

        return _any_atom([size], mentions)

    def _assume(self, atom: Atom, size: Size) -> None:
        self._equal[atom] = size
        self._normal.clear()

    def _defined(self, junction: Junction) -> Iterable[Size]:
        found = (self.normal(size) for size in junction.arriving if size is not None)
        return (size for size in found if not is_undefined(size))

    def _guess(self, atom: Atom, junction: Junction) -> bool:
        if atom not in self._equal and atom not in self.unsteady:
            for size in self._defined(junction):
                self._assume(atom, size)
                return True
        return False

    def _is_plain(self, atom: Atom) -> bool:
        if atom.kind == "int":
            return atom.args[0] not in self.inner
        return atom.kind == "dim" and atom not in self.uneven and atom not in self.unsteady

    def _unify(self, zero: Size) -> None:
        if isinstance(zero, Poly) and all(map(self._is_plain, zero.atoms)):
            for atom in zero.atoms:
                for sign in (1, -1):
                    rest = _as_size(atom) - sign * zero
                    if not isinstance(rest, Poly) or atom not in rest.atoms:
                        return self._assume(atom, rest)

    def _holds(self, atom: Atom, junction: Junction) -> bool:
        if atom in self.unsteady:
            return True
        found = list(dict.fromkeys(self._defined(junction)))
        fixed = all(junction.inner.isdisjoint(variables_of(size)) for size in found)
        if fixed and len(found) <= 1 and None not in junction.arriving:
            return True
        counts = not fixed and _any_atom(found, lambda a: a.kind not in ("dim", "broadcast"))
        cuts = _any_atom(junction.arriving, lambda a: a.kind == "slice")
        if not (counts or cuts or any(starmap(_related, combinations(found, 2)))):
            self._doubtful.add(atom)
        return False


def _related(m: Size, n: Size) -> bool:
    """Whether two unlike sizes differ by design, as 2 and 3 or n and n + 1 do."""
    if isinstance(m, Poly) and isinstance(n, Poly):
        return not set(m.atoms).isdisjoint(n.atoms)
    return isinstance(m, int) and isinstance(n, int)


def _any_atom(found: Iterable[Any], test: Callable[[Atom], bool]) -> bool:
    return any(isinstance(size, Poly) and any(map(test, size.atoms)) for size in found)
