"""Which other cells, and which real objects, the cells that a join has made may be."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from transpile.frontend.outside import identities
from transpile.frontend.state.strategies import Request
from transpile.frontend.state.values import DEAD, Cell, Value

if TYPE_CHECKING:
    from transpile.frontend.flow.merge import Merger


def merge_real_objects(merger: Merger, cell: Cell, x: Any, y: Any) -> None:
    """A merged cell has the real object of whichever it is."""
    m = merger.m
    if cell.kind == "variable" or not m.reads_program:
        return

    def real(k: int, source: Any) -> Value:
        if source is DEAD or not identities.is_followed_by_joins(m, source):
            return DEAD if source is DEAD else None
        return merger.content_on(k, identities.slot(m, source))

    reals = real(0, x), real(1, y)
    if any(r is not None and r is not DEAD for r in reals):
        merger.contents[identities.slot(m, cell)] = merger.value(*reals, "")
        if x in m.lent or y in m.lent:
            m.lent[cell] = None


def link(merger: Merger) -> None:
    """A merged cell may be any older cell that one of its sources may be."""
    for k in (0, 1):
        made_from: dict[Cell, list[Cell]] = {}
        for pair, cell in merger.merged.items():
            if pair[k] is not DEAD:
                made_from.setdefault(pair[k], []).append(cell)
        for source, cells in made_from.items():
            for other, site in [(source, merger.site), *_may_be(merger, source).items()]:
                twins = made_from.get(other, [])
                twins = [*twins, other] if merger.is_old(other) else twins
                if not twins and _is_real(merger, k, other) and not _is_real(merger, k, source):
                    twins = [identities.stored_earlier(merger.m)]
                for cell in cells:
                    merger.changed |= _inherit_requests(cell, other)
                    for twin in twins:
                        merger.m.heap.link(cell, twin, site)


def _inherit_requests(cell: Cell, other: Cell) -> bool:
    """What a write to the other calls for, so does one to this cell. Says if that is news."""
    new = [request for request in other.on_write if request not in cell.on_write]
    cell.on_write += tuple(dict.fromkeys(new))
    return bool(new)


def _is_real(merger: Merger, k: int, cell: Cell) -> bool:
    slot = merger.m.real_slots.get(cell)
    real = None if slot is None else merger.narrow(k, merger.content_on(k, slot))
    return real not in (None, DEAD) or merger.is_escaped(k, cell)


def _may_be(merger: Merger, cell: Cell) -> dict[Cell, Request | None]:
    """The cell's aliases. An item may be any object of a list that ends with this path."""
    found = dict(cell.aliases)
    for holder in cell.aliases:
        if holder.kind == "items" and cell.home and not merger.is_old(holder):
            found = {c: site for c, site in holder.aliases.items() if c is not cell} | found
    return found
