"""The caller's lists and dicts as columns, so that the code does not depend on their items.

A list of like records has a column for each field. An item is then made anew at each use, so
whatever could tell it from the caller's own object has the list read item by item instead.
"""

from __future__ import annotations

from collections.abc import Iterator
from numbers import Real
from typing import TYPE_CHECKING, Any

from transpile import structure
from transpile.frontend.classes import subclasses
from transpile.frontend.model import dynamic_lists, layouts
from transpile.frontend.state import libraries, widening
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

LISTINGS = {"key list": "keys", "value list": "values"}  # kinds of step, and names for them


def _is_compound(kind: Any) -> bool:
    return isinstance(kind, tuple) and isinstance(kind[0], type)


def _parts(kind: Any) -> Iterator[Any]:
    """A kind, and all those inside it."""
    yield kind
    for part in kind[2:] if _is_compound(kind) else ():
        yield from _parts(part)


def _is_object(kind: Any) -> bool:
    return _is_compound(kind) and not issubclass(kind[0], list | tuple) and kind[0] is not dict


def _is_list(kind: Any) -> bool:
    """Whether it is that of a list of any length, and not of a record."""
    return _is_compound(kind) and kind[1] is None


def _can_be_read(kind: Any) -> bool:
    if not _is_compound(kind):
        return True
    cls, keys, first, *_ = kind
    if _is_list(kind):  # `check_records` looks only for the items of the outermost list
        return all(_is_list(p) or p[0] is tuple for p in filter(_is_compound, _parts(first)))
    if _is_object(kind):
        is_plain = libraries.is_plain_class(cls) and not issubclass(cls, libraries.CONTAINERS)
        return is_plain and cls not in structure.REGISTRY and subclasses.ITEMS not in keys
    return all(map(is_literal, keys))


def _may_be_needed_as_given(kind: Any) -> bool:
    """Whether some programs can be transformed only if such items are read one by one."""
    if _is_compound(kind):
        is_row = kind[0] is list and not _is_list(kind)
        return is_row or _is_object(kind) or any(map(_may_be_needed_as_given, kind[2:]))
    return kind is str or kind is object or kind is Real


def _readable_kind(inputs: Inputs, step: int) -> Any:
    m, kind = inputs.m, item_kind(inputs.real(step))
    if kind is None or not all(map(_can_be_read, _parts(kind))):
        return None
    if any(map(_is_object, _parts(kind))):
        if m.tried(Strategy.ALL_LIVE) or m.tried(Strategy.WATCHED):
            return None
    return None if _may_be_needed_as_given(kind) and _is_fixed(inputs, step) else kind


def _is_fixed(inputs: Inputs, step: int) -> bool:
    m = inputs.m
    is_asked = m.tried(Strategy.FIXED_DATA) or m.tried(Strategy.FIXED_LENGTH, inputs.route(step))
    return is_asked or m.in_package or inputs.in_package(step)


def _is_made_for_us(inputs: Inputs, step: int) -> bool:
    """Whether a list has been made of a dict or a table, and so is data however short it is."""
    parent, kind, _ = inputs.routes[step]
    return kind in LISTINGS or (kind == "call" and parent < 0)


def are_worthwhile(inputs: Inputs, step: int) -> bool:
    """Whether to read a list or a dict as columns. A short one may well hold settings."""
    real, is_given = inputs.real(step), inputs.in_arguments(step)
    if isinstance(real, dict):
        if len(real) <= (FEW_ITERATIONS if is_given else MOST_CONSTANT_KEYS):
            return False
        lists = [inputs.step(step, name) for name in LISTINGS]
        is_fixed = any(_is_fixed(inputs, each) for each in (step, *lists))
        return not is_fixed and all(_readable_kind(inputs, each) for each in lists)
    if (kind := _readable_kind(inputs, step)) is None or _is_made_for_us(inputs, step):
        return kind is not None
    parts = list(_parts(kind))
    has_text = any(part is str for part in parts)
    has_records = any(_is_compound(part) and not _is_list(part) for part in parts)
    longest = LONGEST_UNROLLED if has_records or has_text else -1
    if any(part is Real for part in parts):
        longest = FEW_ITERATIONS
    if has_text and inputs.m.native:  # native code has no strings, so they are better as constants
        longest = FEW_ITERATIONS if has_records else MOST_UNROLLED
    if any(part is object for part in parts) or (has_text and not is_given):
        longest = max(longest, MOST_CONSTANT_KEYS)
    return len(real) > longest


def read(inputs: Inputs, step: int, items: Cell) -> Columns:
    """A list. `items` is the cell that stands for them."""
    kind, site = inputs.observe(step, "items"), Strategy.FIXED_LENGTH.at(items.site)
    if _may_be_needed_as_given(kind) or _is_made_for_us(inputs, step):
        inputs.has_open_data = True
        items.on_write += (site,)
    return Columns(_pattern(inputs, step, kind, 1, items), items, object(), site)


def listing(m: Machine, table: Cell, which: str) -> Value:
    """One of `LISTINGS` for a dict, if that is a long one of the caller's; otherwise `None`."""
    if table.step is None or table.kind != "dict" or table in m.written:
        return None
    if not are_worthwhile(m.inputs, table.step):
        return None
    if (request := Strategy.FIXED_LENGTH.at(table.site)) not in table.on_write:
        table.on_write += (request,)
    step = m.inputs.step(table.step, which)
    m.inputs.names[step] = f"{table.name}_{LISTINGS[which]}"
    return m.inputs.load(step)


def _pattern(inputs: Inputs, step: int, kind: Any, depth: int, items: Cell) -> Value:
    """The form of an item that lies inside `depth` lists, with a column for each leaf."""
    if kind is Real:
        floats = inputs.step(step, "column", ("float", None, depth))
        column = inputs.variable(floats, item_type(float, depth))
        request = Strategy.FIXED_LENGTH.at(items.site)
        widening.record(inputs.m, column, [widening.Narrower(item_type(int, depth), request)])
        return column
    if not _is_compound(kind):
        return inputs.variable(step, item_type(kind, depth))
    cls, keys, *kinds = kind
    if depth == 1 and not issubclass(cls, tuple):
        inputs.records.append((step, cls, items))
    if _is_list(kind):
        return Frozen("list", None, _pattern(inputs, step, kinds[0], depth + 1, items))
    how = "attribute" if _is_object(kind) else "item"
    places = range(len(kinds)) if issubclass(cls, tuple | list) else keys
    steps = [inputs.step(step, "column", (how, place, depth)) for place in places]
    inputs.names.update(zip(steps, filter(lambda key: type(key) is str, keys), strict=False))
    parts = tuple(_pattern(inputs, *pair, depth, items) for pair in zip(steps, kinds, strict=True))
    if cls is tuple or cls is list:
        return parts if cls is tuple else Frozen(dynamic_lists.ROW, None, parts)
    if cls is dict:
        return Frozen("dict", None, Fields(keys, parts))
    first = inputs.step(step, "item", 0)
    if issubclass(cls, tuple):
        return Record(inputs.child(first, "type"), parts)
    inputs.observe(first, "registered")
    return Frozen("object", inputs.child(first, "type"), Fields(keys, parts))


def item_type(kind: Any, depth: int = 0) -> Type:
    """The type of a number, an array or a label of this kind, inside so many lists."""
    if depth:
        return ListOf(item_type(kind, depth - 1))
    if isinstance(kind, tuple):
        return Array(*kind)
    return OBJECT if kind is object else Opaque(str) if kind is str else type_of_constant(kind(0))


def _callers(cell: Cell) -> list[Cell]:
    """The items of the caller's lists that this may be one of."""
    others = dynamic_lists.candidates(cell)
    return [other for other in others if other.kind == "items" and other.step is not None]


def require_original(m: Machine, cell: Cell) -> None:
    """Start again, if this may have been made from the caller's columns."""
    for items in _callers(cell):
        m.retry(Strategy.FIXED_LENGTH.at(items.site))


def before_comparing(m: Machine, a: Cell, b: Cell) -> None:
    """The same before `a is b`, unless positions tell, or one is surely the program's own."""
    if all(layouts.input_behind(m, cell) is not None or _callers(cell) for cell in (a, b)):
        first, second = (cell.position and cell.position.content.items for cell in (a, b))
        if first is second and first and first.step is not None:
            if dynamic_lists.are_told_apart(m, first.step, a, b):
                return
        require_original(m, a)
        require_original(m, b)


def check_records(inputs: Inputs) -> None:
    """The columns are read first, and so must not come from anything that is written to."""
    m = inputs.m
    has_live_stores = any(request.strategy is Strategy.LIVE for request in m.strategies.in_force)
    cells = (c for c in inputs.cells if c in m.written or (has_live_stores and c.kind == "object"))
    changing = [c.step for c in cells if c.kind != "variable" and c.step is not None]
    changing += inputs.left_to_python
    for step, cls, items in inputs.records:
        for other in changing:
            is_like = other != step and type(inputs.real(other)) is cls
            if is_like and inputs.observe(other, "among", step):
                m.request(Strategy.FIXED_LENGTH.at(items.site))
