"""The arrays that a derivative transform is given, which its caller must find unchanged."""

from __future__ import annotations

from typing import TYPE_CHECKING

from transpile.frontend.state.values import (
    UNLOADED,
    Cell,
    Choice,
    Ref,
    Unread,
    Value,
    decompose,
)
from transpile.guards.paths import Step

if TYPE_CHECKING:
    from transpile.frontend.state.machine import Machine


class Protection:
    """Covers what the arguments hold as the call begins, whether or not it has been looked at."""

    def __init__(self, m: Machine, given: tuple[Value, ...], originals: dict[Cell, Ref]) -> None:
        self.routes = m.inputs.routes if m.reads_program else []
        self.originals = originals  # by the cell that is differentiated in place of each
        self.cells: set[Cell] = set()
        self.bare = {v.cell for v in given if type(v) is Ref}  # arguments that are arrays
        self.unread: set[Step] = set()
        self.written: set[Cell] = set()
        self.published: set[Cell] = set()
        self.real_slots: dict[Cell, Cell] = {}  # of the copies
        stack: list[Value] = [given, *originals.values()]
        while stack:
            value = stack.pop()
            if type(value) is Unread:
                self.unread.add((value.parent, value.kind, value.key))
            elif type(value) is Choice:
                stack += [value.first, value.second]
            elif type(value) is Ref:
                self.cells.add(value.cell)
            elif type(value) is Cell and value not in self.cells and value.kind != "variable":
                self.cells.add(value)
                if m.heap[value] is UNLOADED and value.step is not None:
                    self.unread.add(self.routes[value.step])
                stack.append(m.heap[value])
            elif (parts := decompose(value)) is not None:
                stack += parts[1]

    def covers(self, cell: Cell) -> bool:
        return cell.kind == "array" and self.holds(cell)

    def holds(self, cell: Cell) -> bool:
        if cell in self.cells:
            return True
        step = -1 if cell.step is None else cell.step
        while step >= 0:
            if (route := self.routes[step]) in self.unread:
                return True
            step, kind, key = route
            if kind not in ("item", "values", "value list") and not (
                kind == "attribute" and not key.startswith("__")
            ):
                return False
        return False
