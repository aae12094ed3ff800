"""Guessing what a loop carries from the last time that it was read.

Finding that out takes two or three passes over a loop, each of which reads the inner loops again.
With a guess they take one, so the time for a nest of loops is not exponential in its depth.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

from transpile.frontend.flow.merge import Side
from transpile.frontend.model import dynamic_lists
from transpile.frontend.state.machine import Frame, Machine
from transpile.frontend.state.values import Cell, Columns, Ref, Value, is_cell, is_number
from transpile.ir import Var, expect, type_of

# By loop and by name: the types of the parts before the loop, and their variables inside it.
_seen: WeakKeyDictionary[Machine, dict[Any, dict[Any, Any]]] = WeakKeyDictionary()


def _parts(content: Value) -> list[Any]:
    if type(content) is Columns:
        return dynamic_lists.leaves(content.pattern)
    return [content] if is_number(content) else []


def _reachable(m: Machine) -> Iterator[tuple[Any, Cell]]:
    """The function's variables, and the arrays and lists that they name."""
    frame: Frame | None = m.frame
    if frame is not None:
        yield "returned", frame.returned
    while frame is not None:
        for name, cell in frame.cells.items():
            value = m.heap[cell]
            yield (name, "variable"), cell
            if type(value) is Ref or is_cell(value, "list"):
                yield (name, "content"), value.cell if type(value) is Ref else expect(Cell, value)
        frame = frame.parent


class Guess:
    def __init__(self, m: Machine, site: Any) -> None:
        self.m, self.cells = m, dict(_reachable(m))
        self.earlier = _seen.setdefault(m, {}).setdefault(site, {})

    def _types(self, cell: Cell) -> list[Any]:
        return [type_of(part) for part in _parts(self.m.heap[cell])]

    def changes(self) -> Side | None:
        """A path that changes what the loop changed before, where it starts from the same types."""
        side = Side()
        for key, (before, inside) in self.earlier.items():
            cell = self.cells.get(key)
            if cell is not None and self._types(cell) in (before, [v.type for v in inside]):
                fresh, content = [Var(v.type) for v in inside], self.m.heap[cell]
                for new, old in zip(fresh, inside, strict=True):
                    new.fixed = old.fixed
                side.hidden.update(fresh)
                if type(content) is Columns:
                    side.changes[cell] = replace(
                        content, pattern=dynamic_lists.with_leaves(content.pattern, fresh)
                    )
                else:
                    side.changes[cell] = fresh[0]
        return side if side.changes else None

    def learn(self, head: dict[Cell, Value]) -> None:
        self.earlier.clear()
        for key, cell in self.cells.items():
            inside, before = _parts(head.get(cell)), self._types(cell)
            changed = all(type(v) is Var and v not in self.m.definers for v in inside)
            if inside and changed and len(inside) == len(before):
                self.earlier[key] = before, inside
