"""Lists whose length is known only at run time.

Such a list is one IR list for each number or array in an item, so items may be tuples, dicts,
objects or closures, as long as they are all built alike.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import is_dataclass, replace
from typing import Any, NamedTuple, NoReturn, TypeGuard

import numpy as np

from transpile.frontend.classes import objects
from transpile.frontend.model import arrays, containers, operators
from transpile.frontend.outside import identities, live, opaque
from transpile.frontend.state import widening
from transpile.frontend.state.machine import Machine, Refusal
from transpile.frontend.state.strategies import Request, Strategy
from transpile.frontend.state.values import (
    Cell,
    Closure,
    Columns,
    Frozen,
    Option,
    Ref,
    Value,
    compose,
    decompose,
    is_cell,
    is_number,
    same_constant,
)
from transpile.frontend.syntax import iteration
from transpile.ir import Array, ListOf, Operand, Type, Var, expect, type_of
from transpile.ir.types import BOOL, FLOAT, OBJECT, join
from transpile.ops import python
from transpile.ops.elementwise import ADD, SUBTRACT, TO_PYTHON
from transpile.ops.lists import APPEND, LIST_GET, LIST_SET, NEW_LIST, POP
from transpile.ops.shapes import DIM

ROW = "row"  # the kind of a `Frozen` list that keeps its length, and has a column for each item
SHARED = "shared"  # marks a list of which two items may be one object, so none can change alone


class Position(NamedTuple):
    """Where an object was in a list. An item may hold several, which `part` numbers."""

    content: Columns
    place: Operand
    part: int
    is_whole: bool  # it is the item itself
    may_repeat: bool  # the next iteration of a loop may pick the same item


def _is_leaf(part: Value) -> bool:
    return type(part) is Var or is_number(part)


def leaves(pattern: Value) -> list[Any]:
    if _is_leaf(pattern):
        return [pattern]
    parts = decompose(pattern)
    return [leaf for part in parts[1] for leaf in leaves(part)] if parts else []


def with_leaves(pattern: Value, new: Sequence[Any]) -> Value:
    remaining = iter(new)

    def fill(part: Value) -> Value:
        if _is_leaf(part):
            return next(remaining)
        parts = decompose(part)
        return compose(parts[0], [fill(p) for p in parts[1]]) if parts else part

    return fill(pattern)


def refuse_unlike(m: Machine) -> NoReturn:
    m.refuse(
        "the items of this list are not all of one kind, and its length or the index into it is "
        "known only at run time.",
        "Keep items of one structure and rank in it, or use one list for each kind.",
    )


def require_alike(m: Machine, a: Value, b: Value) -> None:
    if not _alike(a, b):
        m.retry(Strategy.EVEN_ROWS.at() if _has_row((a, b)) else None)
        refuse_unlike(m)


def _has_row(pattern: Value) -> bool:
    parts = decompose(pattern)
    is_row = type(pattern) is Frozen and pattern.kind == ROW
    return is_row or (parts is not None and any(map(_has_row, parts[1])))


def _alike(a: Value, b: Value) -> bool:
    if _is_leaf(a) or _is_leaf(b):
        return _is_leaf(a) and _is_leaf(b)
    xs, ys = decompose(a), decompose(b)
    if xs is None or ys is None:
        return same_constant(a, b)
    return xs[0] == ys[0] and all(map(_alike, xs[1], ys[1]))


def _joined(m: Machine, kinds: Sequence[Type]) -> Type:
    kind: Any = ListOf(kinds[0])
    for other in kinds[1:]:
        kind = kind and join(kind, ListOf(other))
    if kind is None:
        refuse_unlike(m)
    return kind.item


def convert(m: Machine, x: Operand, kind: Type) -> Operand:
    """The operand as a value of a type that covers its own."""
    if type_of(x) == kind:
        return x
    if isinstance(kind, Array):
        if kind.weak:
            cls = {"i": int, "f": float, "c": complex}[kind.kind]
            return m.emit(TO_PYTHON, x, cls) if type(x) is Var else cls(x)
        return x if kind.dtype is None else arrays.cast(m, x, kind.dtype)
    if not isinstance(kind, ListOf):
        return x
    node = m.definers.get(x)
    if node is not None and node.op is NEW_LIST:
        return m.emit(NEW_LIST, [convert(m, item, kind.item) for item in node.args[0]], kind.item)
    if node is not None and node.op is APPEND:
        return m.emit(APPEND, convert(m, node.args[0], kind), convert(m, node.args[1], kind.item))

    def body(i: Var, out: Var) -> list[Var]:
        return [m.emit(APPEND, out, convert(m, m.emit(LIST_GET, x, i), kind.item))]

    return m.loop(m.emit(DIM, x, 0), [m.emit(NEW_LIST, [], kind.item)], body)[0]


def _freeze(m: Machine, value: Value, cells: list[Cell], inside: tuple[Cell, ...] = ()) -> Value:
    """An item with operands for leaves. The mutable objects in it are added to `cells`."""
    value = m.resolve(value)
    if type(value) is Ref:
        cells.append(value.cell)
        return arrays.read(m, value)
    if type(value) is Cell:
        if value in inside:
            m.refuse("an item of this list contains itself.", "Keep numbers and arrays in it.")
        cells.append(value)
        content = live.content(m, value)
        if objects.stands_for(value):
            content = _with_options(content)
        if value.kind != "list" or _is_record(m, content):
            kind = ROW if value.kind == "list" else value.kind
            return Frozen(kind, value.cls, _freeze(m, content, cells, (*inside, value)))
        if type(content) is tuple:
            content = from_items(m, content, None, blank=BOOL)
        cells += [c for c in (content.items, *content.items.aliases) if c not in cells]
        return Frozen("list", value.cls, content.pattern)
    if type(value) is str or type(value) is np.str_:  # so that items may differ in it
        return m.node(python.FORMAT, [str(value)], [type_of("")])[0]
    parts = decompose(value)
    return compose(parts[0], [_freeze(m, p, cells, inside) for p in parts[1]]) if parts else value


def _is_record(m: Machine, content: Value) -> bool:
    """Whether a list has unlike items, as `[distance, index]` has. Each then gets a column."""
    if type(content) is not tuple or not m.reads_program or m.tried(Strategy.EVEN_ROWS):
        return False
    kinds = [arrays.type_of(x) for x in content if type(x) in (Var, Ref, str) or is_number(x)]
    forms = {(kind.kind, kind.rank) if isinstance(kind, Array) else kind for kind in kinds}
    return len(forms) > 1


def _with_options(value: Value) -> Value:
    """The fields of a library's object, whose axes, degrees and modes decide the code's form."""
    if type(value) in (bool, int, str):
        return Option(value)
    parts = decompose(value)
    return compose(parts[0], [_with_options(part) for part in parts[1]]) if parts else value


def _thaw(m: Machine, item: Value, cells: list[Cell]) -> Value:
    if type(item) is Option:
        return item.value
    if type(item) is Var:
        value = arrays.wrap(m, item)
        cells += [value.cell] if type(value) is Ref else []
        return value
    if type(item) is Frozen:
        if item.kind == "list":
            cells.append(m.cell("items", None))
            content: Value = Columns(item.content, cells[-1], object())
        else:
            content = _thaw(m, item.content, cells)
        cells.append(m.cell("list" if item.kind == ROW else item.kind, content, item.cls))
        return cells[-1]
    parts = decompose(item)
    return compose(parts[0], [_thaw(m, part, cells) for part in parts[1]]) if parts else item


def _holders(cell: Cell) -> list[Cell]:
    """The lists that an object may have been taken from."""
    return [other for other in cell.aliases if other.kind == "items"] if cell.home else []


def candidates(cell: Cell) -> dict[Cell, Request | None]:
    """The objects that this may be, with those that its lists were given."""
    given = ((c, site) for holder in _holders(cell) for c, site in holder.aliases.items())
    return {c: site for c, site in given if c.position is None} | cell.aliases


def doubt_of_identity(a: Cell, b: Cell) -> list[Request | None]:
    """If the two may be one object, by way of lists: the strategies that might tell."""
    first, second = ({x: None} | candidates(x) for x in (a, b))
    common = [cell for cell in first if cell in second]
    ways = [*(x.aliases[h] for x in (a, b) for h in _holders(x)), *map(first.get, common)]
    return ways if common else []


def require_identity(m: Machine, values: Sequence[Value]) -> None:
    """These are about to be hashed. An item of a list, or of a join, is made anew each time."""
    for value in map(m.narrow, values):
        sources = []
        if is_cell(value, "object") and objects.real_of(value.cls).__hash__ is object.__hash__:
            sources = [other for other in value.aliases if other.born < value.born]
        for source in sources:
            m.retry(expect(Cell, value).aliases[source])
        if sources or type(value) is Closure:
            m.refuse(
                "this is looked up by its identity, which is not followed here.",
                "Look it up by its name, or by its position in a list.",
            )


def _hold(m: Machine, items: Cell, cells: list[Cell], site: Any) -> None:
    """Record that the list now contains these objects."""
    for cell in cells:
        is_picked = m.loop_began and cell.position is not None and cell.position.may_repeat
        if cell in items.aliases or cell.born < m.loop_began or is_picked:
            items.cls = SHARED
        m.heap.link_all(items, cell, site)
        for source in _holders(cell):  # an item of another list may be whatever that was given
            items.cls = items.cls or source.cls
            for given, earlier in list(source.aliases.items()):
                if given.position is None:
                    m.heap.link(items, given, earlier)


def from_items(
    m: Machine, items: Sequence[Value], site: Any, like: Columns | None = None, blank: Type = FLOAT
) -> Columns:
    """A list of known length, as one of any length. An empty one takes its form from `like`."""
    holder, rows = m.cell("items", None), []
    began, m.loop_began = m.loop_began, 0
    for item in items:
        cells: list[Cell] = []
        rows.append(_freeze(m, item, cells))
        require_alike(m, rows[0], rows[-1])
        _hold(m, holder, cells, site)
    m.loop_began = began
    if rows:
        pattern, table = rows[0], list(zip(*map(leaves, rows), strict=True))
        kinds = [_joined(m, [type_of(x) for x in column]) for column in table]
    else:
        pattern = like.pattern if like else 0.0
        kinds = [v.type.item for v in leaves(pattern)] if like else [blank]
        table = [()] * len(kinds)
    if not kinds:
        for empty in (item for item in items if is_cell(item, "dict") and item.step is None):
            m.retry(Strategy.TABLE.at(empty.site))
        m.refuse(
            "the length of this list is known only at run time, and it holds no numbers.",
            "Fill it with numbers or arrays.",
        )
    lists = [
        m.emit(NEW_LIST, [convert(m, x, kind) for x in column], kind)
        for column, kind in zip(table, kinds, strict=True)
    ]
    for made, column in zip(lists, table, strict=True):
        widening.listed(m, made, column, site)
    return Columns(with_leaves(pattern, lists), holder, object(), site)


def are_alike(m: Machine, items: Sequence[Value]) -> bool:
    """Whether `from_items` would take them."""
    rollback, links = m.checkpoint(), m.heap.links[:]
    try:
        rows = [_freeze(m, item, []) for item in items]
        for row in rows:
            require_alike(m, rows[0], row)
        table = zip(*map(leaves, rows), strict=True)
        return bool([_joined(m, [type_of(x) for x in column]) for column in table])
    except Refusal:
        return False
    finally:
        rollback()
        m.heap.links = links


def of_list(m: Machine, variable: Var, cls: Any = None) -> Cell:
    """The value for an IR list."""
    pattern: Value = variable
    kind = variable.type.item  # type: ignore[union-attr]
    while isinstance(kind, ListOf):
        pattern, kind = Frozen("list", None, pattern), kind.item
    return m.cell("list", Columns(pattern, m.cell("items", None), object()), cls)


def can_fix_length(content: Value) -> TypeGuard[Columns]:
    """Whether its length follows from that of one of the caller's lists."""
    site = content.site if type(content) is Columns else None
    return site is not None and site.strategy is Strategy.FIXED_LENGTH


def fix_length(m: Machine, content: Value) -> None:
    """Start again with the length as a constant, if it can be one."""
    if can_fix_length(content):
        m.retry(content.site)


def show_objects(m: Machine, cell: Cell) -> None:
    """Start again if the list has objects that lie in columns, since they are about to be lent."""
    held = m.get(cell)
    if type(held) is Columns and type(held.pattern) is Frozen and held.pattern.kind != "list":
        m.retry(Strategy.ESCAPE.at(cell.site))


def length(m: Machine, content: Columns) -> Var:
    return arrays.size(m, leaves(content.pattern)[0], 0)


def get(m: Machine, content: Columns, index: Operand, owner: Cell | None = None) -> Value:
    """An item. A change to it is put back into `owner`, if the item is still in its place."""
    row = [m.emit(LIST_GET, column, index) for column in leaves(content.pattern)]
    cells: list[Cell] = []
    item = _thaw(m, with_leaves(content.pattern, row), cells)
    if cells:
        m.get(content.items)

    def put_back(m: Machine) -> Cell | None:
        now = m.heap[owner] if owner else None
        if owner is None or type(now) is not Columns or now.items.cls is SHARED:
            return None
        if now.version != content.version:
            return None
        place = index
        if type(index) is Var or expect(int, index) < 0:  # the list may have grown since
            place = operators.binary(m, "mod", index, length(m, content))
        try:
            m.set(owner, _update(m, now, LIST_SET, [place], item, []))
        except Refusal:  # it has a new attribute, say, which only a list of known length allows
            m.retry(content.site)
            raise
        return now.items

    made = m.definers.get(index) if type(index) is Var else None
    is_counted = type(index) is Var and (made is None or made.op in (ADD, SUBTRACT))
    may_repeat = not (is_counted or m.in_library)
    for part, cell in enumerate(cells):
        cell.home = put_back
        cell.position = Position(content, index, part, cell is item, may_repeat)
        cell.on_write = content.items.on_write
        m.heap.link(cell, content.items, content.site)
    steps, held = m.inputs.step_of if m.reads_program else {}, owner and m.heap[owner]
    for cell in cells:
        if cell.kind == "array" and m.heap[cell] in row:
            step = steps.get(leaves(content.pattern)[row.index(m.heap[cell])])
            if step is not None or (owner and m.reads_program and type(content.pattern) is Var):
                cell.find_real = _RealItem(step, owner, held, index).find
                if owner and m.tried(Strategy.TAKEN, owner.site):
                    m.heap[identities.slot(m, cell)] = cell.find_real(m, cell, None)
    return item


def holds_arrays(content: Columns) -> bool:
    """Whether each item is just an array."""
    return type(content.pattern) is Var and _lists_arrays(content.pattern)


def _lists_arrays(column: Var) -> bool:
    return isinstance(column.type, ListOf) and bool(getattr(column.type.item, "rank", 0))


def holds_leaf_objects(pattern: Value) -> bool:
    """Whether an item has an object that is no tree."""
    if type(pattern) is Frozen and pattern.kind == "object":
        if not is_dataclass(objects.real_of(pattern.cls)):
            return True
    parts = decompose(pattern)
    return parts is not None and any(map(holds_leaf_objects, parts[1]))


def holds_objects(content: Columns) -> bool:
    """Whether an item has a part that can be written to."""

    def is_mutable(part: Value) -> bool:
        if type(part) is Var:
            return _lists_arrays(part)
        parts = decompose(part)
        return type(part) is Frozen or (parts is not None and any(map(is_mutable, parts[1])))

    return is_mutable(content.pattern)


class _RealItem(NamedTuple):
    """How to find an array in the real list."""

    step: int | None  # if the list is the caller's
    owner: Cell | None
    held: Value  # the list's content when the item was read
    place: Operand

    def find(self, m: Machine, cell: Cell, seen: object) -> Operand:
        step, owner, held, index = self
        is_kept_up = (
            owner is not None and not m.inputs.defers_stores and identities.is_visible(m, owner)
        )
        if cell in m.written or (step is None and not is_kept_up):
            return None
        if owner and is_kept_up and m.heap[owner] is not held:
            m.retry(Strategy.TAKEN.at(owner.site))
            return None
        real = identities.publish(m, owner, False) if step is None else m.inputs.as_object(step)
        return opaque.call(m, python.REAL_ARRAY, operator.getitem, [real, index], OBJECT)


def are_told_apart(m: Machine, step: int, a: Cell, b: Cell) -> bool:
    """Whether positions in this list of the caller's tell two cells apart, as whole items."""
    return a.position.is_whole and b.position.is_whole and m.inputs.observe(step, "distinct")


def same_item(m: Machine, a: Cell, b: Cell) -> Value:
    """`a is b`, if both were taken from one list of distinct objects; otherwise `None`."""
    first, second = a.position, b.position
    if first is None or second is None or first.content.version != second.content.version:
        return None
    holders = first.content.items, second.content.items
    if any(items.cls is SHARED for items in holders):
        return None
    if not all(items.step is None or are_told_apart(m, items.step, a, b) for items in holders):
        return None
    if first.part != second.part:
        return False
    places = [operators.binary(m, "mod", p.place, length(m, p.content)) for p in (first, second)]
    return operators.compare(m, "eq", *places)


def _update(m: Machine, content: Columns, op: Any, where: Any, item: Value, cells: Any) -> Columns:
    row = _freeze(m, item, cells)
    require_alike(m, content.pattern, row)
    lists = []
    for column, x in zip(leaves(content.pattern), leaves(row), strict=True):
        kind = _joined(m, [column.type.item, type_of(x)])
        lists.append(m.emit(op, convert(m, column, ListOf(kind)), *where, convert(m, x, kind)))
        lists[-1].name = column.name
        widening.merged(m, lists[-1], [column], None)
        widening.listed(m, lists[-1], [x], content.site)
    return replace(content, pattern=with_leaves(content.pattern, lists))


def append(m: Machine, content: Columns, item: Value) -> Columns:
    cells: list[Cell] = []
    content = _update(m, content, APPEND, [], item, cells)
    _hold(m, content.items, cells, content.site)
    return content


def put(m: Machine, content: Columns, index: Operand, item: Value) -> Columns:
    cells: list[Cell] = []
    content = _update(m, content, LIST_SET, [index], item, cells)
    _hold(m, content.items, cells, content.site)
    return replace(content, version=object()) if cells else content


def pop(m: Machine, content: Columns, owner: Cell) -> tuple[Columns, Value]:
    item = get(m, content, -1, owner)
    rest = [m.emit(POP, column)[0] for column in leaves(content.pattern)]
    return replace(content, pattern=with_leaves(content.pattern, rest), version=object()), item


def map_items(m: Machine, iterable: Value, change: Callable[[Value], Value]) -> Cell:
    """`[change(item) for item in iterable]`"""
    made = m.cell("list", ())
    iteration.each(m, iterable, lambda item: containers.append(m, made, change(item)))
    return made


def as_python_list(m: Machine, content: Columns, reify: Callable[[Value], Operand]) -> Var:
    """One IR list that holds the items themselves."""
    m.get(content.items)
    pattern = content.pattern
    while type(pattern) is Frozen and pattern.kind == "list":
        pattern = pattern.content
    if type(pattern) is Var:
        return pattern

    def body(i: Var, out: Var) -> list[Var]:
        item = m.node(python.LITERAL, [reify(get(m, content, i))], [OBJECT])[0]
        return [m.emit(APPEND, out, item)]

    return m.loop(length(m, content), [m.emit(NEW_LIST, [], OBJECT)], body)[0]
