"""The contents of the cells, with a trail that lets a branch or an attempt be undone."""

from __future__ import annotations

from typing import Any

from transpile.frontend.state.strategies import Request
from transpile.frontend.state.values import Cell, Escaped, Poison, Value


def nowhere(machine: Any) -> None:
    """The `home` of a cell that may be an item of a list, though it is not known which."""


class Heap:
    def __init__(self) -> None:
        self.contents: dict[Cell, Value] = {}
        self.trail: list[tuple[Cell, Value]] = []
        self.links: list[tuple[Cell, Cell]] = []

    def __getitem__(self, cell: Cell) -> Value:
        return self.contents[cell]

    def __setitem__(self, cell: Cell, content: Value) -> None:
        if self.contents[cell] is not content:
            self.trail.append((cell, self.contents[cell]))
            self.contents[cell] = content

    def add(self, cell: Cell, content: Value) -> Cell:
        self.contents[cell] = content
        return cell

    def mark(self) -> int:
        return len(self.trail)

    def changes(self, mark: int) -> dict[Cell, Value]:
        return {cell: self.contents[cell] for cell, _ in self.trail[mark:]}

    def undo(self, mark: int) -> None:
        while len(self.trail) > mark:
            cell, content = self.trail.pop()
            self.contents[cell] = content

    def link(self, a: Cell, b: Cell, site: Request | None) -> None:
        """Record that two cells may be one object. The strategy `site` might tell."""
        if a is not b and b not in a.aliases:
            a.aliases[b] = b.aliases[a] = site
            self.links.append((a, b))

    def link_all(self, a: Cell, b: Cell, site: Request | None) -> None:
        """Link `a` to `b`, and to whatever `b` may be."""
        if b.home and a.kind != "items":
            a.home = a.home or nowhere
        for other, earlier in list(b.aliases.items()):
            self.link(a, other, earlier)
        self.link(a, b, site)

    def _are_real(self, a: Cell, b: Cell) -> bool:
        """Whether each is read from the very array that the plain function has."""
        return all(type(self.contents[c]) is Escaped and not (c.is_copy or c.home) for c in (a, b))

    def escaped_with_aliases(self) -> list[Cell]:
        linked = dict.fromkeys(cell for pair in self.links for cell in pair)
        return [cell for cell in linked if type(self.contents[cell]) is Escaped]

    def poison_aliases(self, cell: Cell, spare: Cell | None = None) -> list[Cell]:
        """Mark the cells that a write to this one may have changed, and return them."""
        found = dict(cell.aliases)
        for holder in [c for c in found if c.kind == "items"]:
            # An item that was taken from a list may be any object that the list was given.
            taken = (c for c in holder.aliases if c is not cell and (c.home or cell.home))
            found |= {c: holder.aliases[c] for c in taken}
        for other, site in found.items():
            sibling = spare is not None and other.home is cell.home  # a part of the same item
            if self._are_real(cell, other):
                continue
            if other is not spare and not sibling and type(self.contents[other]) is not Poison:
                self[other] = Poison(cell.name, site)
        return [other for other in found if type(self.contents[other]) is Poison]
