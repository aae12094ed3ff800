"""The caller's lists as columns, so that the code depends on neither their length nor their items.

A list of like records has a column for each field. An item is then made anew at each use, so
whatever could tell it from the caller's own object has the list read item by item instead.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from transpile import structure
from transpile.frontend.classes import subclasses
from transpile.frontend.model import dynamic_lists
from transpile.frontend.state import libraries
from transpile.frontend.state.machine import Machine
from transpile.frontend.state.strategies import Strategy
from transpile.frontend.state.values import Cell, Columns, Fields, Frozen, Record, Value
from transpile.guards.kinds import item_kind
from transpile.guards.paths import is_literal
from transpile.ir import Array, ListOf, Opaque, Type
from transpile.ir.types import OBJECT, type_of_constant
from transpile.limits import FEW_ITERATIONS, LONGEST_UNROLLED, MOST_CONSTANT_KEYS, MOST_UNROLLED

if TYPE_CHECKING:
    from transpile.frontend.outside.inputs import Inputs


def _is_compound(kind: Any) -> bool:
    return isinstance(kind, tuple) and isinstance(kind[0], type)


def _parts(kind: Any) -> Iterator[Any]:
    """A kind, and all those inside it."""
    yield kind
    for part in kind[2:] if _is_compound(kind) else ():
        yield from _parts(part)


def _is_object(kind: Any) -> bool:
    return _is_compound(kind) and not issubclass(kind[0], list | tuple) and kind[0] is not dict


def _can_be_read(kind: Any) -> bool:
    if not _is_compound(kind):
        return True
    cls, keys, first, *_ = kind
    if cls is list:  # the columns of its rows would not be one for each item
        return not _is_compound(first) or first[0] is list
    if _is_object(kind):
        is_plain = libraries.is_plain_class(cls) and not issubclass(cls, libraries.CONTAINERS)
        return is_plain and cls not in structure.REGISTRY and subclasses.ITEMS not in keys
    return all(map(is_literal, keys))


def are_worthwhile(inputs: Inputs, step: int) -> bool:
    """Whether to read this list as columns. A short one may well hold settings, and not data."""
    m, real = inputs.m, inputs.real(step)
    if (kind := item_kind(real)) is None:
        return False
    parts = list(_parts(kind))
    if not all(map(_can_be_read, parts)):
        return False
    has_text, has_labels = (any(part is cls for part in parts) for cls in (str, object))
    has_objects = any(map(_is_object, parts))
    if has_text or has_labels or has_objects:
        is_fixed = m.tried(Strategy.FIXED_DATA) or m.tried(
            Strategy.FIXED_LENGTH, inputs.route(step)
        )
        if is_fixed or m.in_package or inputs.in_package(step):
            return False
        if has_objects and (m.tried(Strategy.ALL_LIVE) or m.tried(Strategy.WATCHED)):
            return False
    has_records = any(_is_compound(part) and part[0] is not list for part in parts)
    shortest = LONGEST_UNROLLED if has_records or has_text else -1
    if has_text and m.native:  # native code has no strings, so they are better off as constants
        shortest = FEW_ITERATIONS if has_records else MOST_UNROLLED
    if has_labels or (has_text and not inputs.in_arguments(step)):
        shortest = max(shortest, MOST_CONSTANT_KEYS)
    return len(real) > shortest


def read(inputs: Inputs, step: int, items: Cell) -> Columns:
    """`items` is the cell that stands for them."""
    kind, site = inputs.observe(step, "items"), Strategy.FIXED_LENGTH.at(items.site)
    parts = list(_parts(kind))
    if any(map(_is_object, parts)) or any(part is str or part is object for part in parts):
        inputs.has_open_data = True
        items.on_write += (site,)
    return Columns(_pattern(inputs, step, kind, 1, items), items, object(), site)


def _pattern(inputs: Inputs, step: int, kind: Any, depth: int, items: Cell) -> Value:
    if not _is_compound(kind):
        item = item_type(kind)
        for _ in range(depth):
            item = ListOf(item)
        return inputs.variable(step, item)
    cls, keys, *kinds = kind
    if cls is list:
        if depth == 1:
            inputs.records.append((step, cls, items))
        return Frozen("list", None, _pattern(inputs, step, kinds[0], depth + 1, items))
    how = "attribute" if _is_object(kind) else "item"
    places = range(len(kinds)) if issubclass(cls, tuple) else keys
    steps = [inputs.step(step, "column", (how, place)) for place in places]
    inputs.names.update(zip(steps, filter(lambda key: type(key) is str, keys), strict=False))
    parts = tuple(_pattern(inputs, *pair, 1, items) for pair in zip(steps, kinds, strict=True))
    if cls is tuple:
        return parts
    if cls is dict:
        inputs.records.append((step, cls, items))
        return Frozen("dict", None, Fields(keys, parts))
    owner = inputs.child(inputs.step(step, "item", 0), "type")
    if issubclass(cls, tuple):
        return Record(owner, parts)
    inputs.records.append((step, cls, items))
    inputs.observe(inputs.step(step, "item", 0), "registered")
    return Frozen("object", owner, Fields(keys, parts))


def item_type(kind: Any) -> Type:
    """The type of a number, an array or a label of this kind."""
    if isinstance(kind, tuple):
        return Array(*kind)
    return OBJECT if kind is object else Opaque(str) if kind is str else type_of_constant(kind(0))


def _callers(cell: Cell) -> list[Cell]:
    """The items of the caller's lists that a dict or an object may be one of."""
    others = dynamic_lists.candidates(cell) if cell.kind in ("dict", "object") else ()
    return [other for other in others if other.kind == "items" and other.step is not None]


def require_original(m: Machine, cell: Cell) -> None:
    """Start again, if this may be a record that has been made from the caller's columns."""
    for items in _callers(cell):
        m.retry(Strategy.FIXED_LENGTH.at(items.site))


def before_comparing(m: Machine, a: Cell, b: Cell) -> None:
    """The same before `a is b`, unless positions tell, or one is surely the program's own."""
    if all(cell.step is not None or _callers(cell) for cell in (a, b)):
        first, second = (cell.position and cell.position.content.items for cell in (a, b))
        if first is second and first and first.step is not None:
            if a.position.is_whole and b.position.is_whole:
                if m.inputs.observe(first.step, "distinct"):
                    return
        require_original(m, a)
        require_original(m, b)


def check_records(inputs: Inputs) -> None:
    """The columns are read first, and so must not come from anything that is written to."""
    m = inputs.m
    cells = (
        c for c in inputs.cells if c.kind == "object" or (c.kind != "variable" and c in m.written)
    )
    changing = [
        step for step in (*(c.step for c in cells), *inputs.left_to_python) if step is not None
    ]
    for step, cls, items in inputs.records:
        for other in changing:
            is_like = other != step and type(inputs.real(other)) is cls
            if is_like and inputs.observe(other, "among", step):
                m.request(Strategy.FIXED_LENGTH.at(items.site))
