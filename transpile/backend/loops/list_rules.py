"""Lists, such as tapes, as buffers that grow.

A list whose items have one global shape is a 1-tuple: an array with the items along its first
axis. Any other is *ragged*, a pair: all the elements, and a table of offsets and shapes. An item
that is itself a list is stored as the array of its items, which must then have one shape.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from transpile.backend.loops import indexing, nests
from transpile.backend.loops.array_rules import converted, reshaped, rule
from transpile.backend.loops.nests import FLOAT, INT, Apply, Index
from transpile.backend.loops.scalars import is_size
from transpile.backend.loops.speculation import Speculation, is_global
from transpile.backend.loops.views import View, constant, filled, over, test
from transpile.ir import Array, Block, ListOf, Node, Type, Var, control
from transpile.ir.sizes import Size
from transpile.ops import lists, tables

if TYPE_CHECKING:
    from transpile.backend.loops.lowering import Lowering

List = tuple[View, ...]
STACK_OPS = (lists.NEW_LIST, lists.APPEND, lists.POP)
JOINS = (control.LOOP, control.COND, control.RECURSIVE, control.RECURSE)


class Families:
    """Lists that flow into each other are a family, and are stored alike."""

    def __init__(self, block: Block, speculation: Speculation) -> None:
        self.speculation = speculation
        self.parents: dict[Var, Var] = {}
        self.shapes: dict[Var, Index] = {}  # of the first item seen
        functions: dict[object, Block] = {}
        for node in block.walk():
            if node.op in JOINS:
                groups: list[Any] = control.flows(node, functions)
            else:
                groups = [] if node.blocks else [(*node.operands, *node.results)]
            for group in groups:
                self._unite([v for v in group if type(v) is Var and type(v.type) is ListOf])
        others = [*block.params, *block.results]
        for node in block.walk():
            if node.op not in (*STACK_OPS, *JOINS, control.UNDEFINED):
                others += [*node.operands, *node.results]
        speculation.varying.update((self.root(v), "value") for v in others if type(v) is Var)
        self.values: dict[Var, Size] = {}
        for v in block.params:
            if isinstance(v.type, ListOf) and isinstance(leaf_of(v.type), Array):
                speculation.varying.update((self.root(v), k) for k in range(_rank(v)))

    def _unite(self, group: list[Var]) -> None:
        """A list and the lists that it holds stay apart."""
        first: dict[int, Var] = {}
        for v in group:
            root = self.root(first.setdefault(depth_of(v.type), v))
            if self.root(v) is not root:
                self.parents[self.root(v)] = root

    def root(self, v: Var) -> Var:
        while v in self.parents:
            v = self.parents[v]
        return v

    def is_ragged(self, v: Var) -> bool:
        return any((self.root(v), k) in self.speculation.varying for k in range(_rank(v)))

    def sizes(self, v: Var) -> list[Size | None]:
        """The sizes that all items share."""
        root, guesses = self.root(v), self.speculation
        return [
            None
            if (root, k) in guesses.varying or (root, k) in guesses.doubted
            else guesses.resolve(n)
            for k, n in enumerate(self.shapes.get(root, (0,) * _rank(v)))
        ]

    def admit_value(self, v: Var, value: Any) -> None:
        """A tape of sizes often holds one global size again and again."""
        root, guesses = self.root(v), self.speculation
        if (root, "value") not in guesses.varying:
            if not is_size(value) or not is_global(value):
                guesses.doubted.add((root, "value"))
            elif root not in self.values:
                self.values[root], guesses.learnt = value, True
            elif guesses.resolve(self.values[root]) != guesses.resolve(value):
                guesses.doubted.add((root, "value"))

    def value(self, v: Var) -> Size | None:
        """What every item is equal to."""
        key, guesses = (self.root(v), "value"), self.speculation
        known = key[0] in self.values and key not in guesses.varying and key not in guesses.doubted
        return guesses.resolve(self.values[key[0]]) if known else None

    def admit(self, v: Var, shape: Index) -> None:
        """Note that the list may have an item of this shape."""
        root, guesses = self.root(v), self.speculation
        if shape and root not in self.shapes:
            self.shapes[root], guesses.learnt = shape, True
        elif shape and all(map(is_global, shape)) and not all(map(is_global, self.shapes[root])):
            self.shapes[root], guesses.learnt = shape, True
        for k, (n, usual) in enumerate(zip(shape, self.sizes(v), strict=True)):
            if usual is not None and (not is_global(n) or guesses.resolve(n) != usual):
                guesses.doubted.add((root, k))


def leaf_of(kind: Type) -> Any:
    """The type inside all the lists."""
    return leaf_of(kind.item) if isinstance(kind, ListOf) else kind


def depth_of(kind: Type) -> int:
    return 1 + depth_of(kind.item) if isinstance(kind, ListOf) else 0


def _rank(v: Var) -> int:
    """That of an item, as it is stored."""
    return int(getattr(leaf_of(v.type), "rank", 0)) + depth_of(v.type) - 1


def empty(w: Lowering, v: Var) -> List:
    dtype = leaf_of(v.type).dtype
    if w.families.is_ragged(v):
        return w.empty(dtype, (0,)), w.empty(INT, (0, 1 + _rank(v)), f"{w.name}_table")
    sizes = w.families.sizes(v)
    return (w.empty(dtype, (0, *(n if n is not None and is_global(n) else 0 for n in sizes))),)


def _stacked(w: Lowering, v: Var, xs: List) -> View:
    """The array of a list that is not ragged. Its shape changes only while families are learnt."""
    sizes = [w.natural(0) if n is None else n for n in w.families.sizes(v)]
    return replace(xs[0], shape=(xs[0].shape[0], *sizes))


def _within(elements: View, offset: Size, shape: Index) -> View:
    return elements.reindexed(shape, lambda at: (offset + nests.position(at, shape),))


def _place(w: Lowering, v: Var, table: View, k: Size) -> tuple[Size, Index]:
    offset = w.natural(table.at((k, 0)), f"{w.name}_offset")
    sizes = enumerate(w.families.sizes(v), 1)
    return offset, tuple(w.natural(table.at((k, axis))) if n is None else n for axis, n in sizes)


def item(w: Lowering, v: Var, xs: List, k: Size) -> View:
    """A view of an item that is known to exist."""
    if len(xs) == 1:
        return _stacked(w, v, xs).row(k)
    return _within(xs[0], *_place(w, v, xs[1], k))


def _lengthened(w: Lowering, part: View, count: Size) -> View:
    part = w.writable(part)
    part = part.first(part.shape[0] + count)
    w.grow(part)
    return part


def appended(w: Lowering, v: Var, xs: List, x: View) -> List:
    x, length = converted(w, x, xs[0].dtype), xs[-1].shape[0]
    if x.buffer is not None and x.buffer is xs[0].buffer:
        x = w.copy(x)
    if not x.undefined or len(xs) == 2:
        w.families.admit(v, x.shape)
    if x.dtype == INT and not x.shape:
        w.families.admit_value(v, x.value)
    if len(xs) == 1:
        longer = _lengthened(w, xs[0], 1)
        if not x.undefined or not x.shape:
            w.copy_into(replace(longer.row(length), shape=x.shape), x)
        return (longer,)
    offset = xs[0].shape[0]
    elements, table = _lengthened(w, xs[0], x.size), _lengthened(w, xs[1], 1)
    for column, value in enumerate((offset, *x.shape)):
        w.store(table, (length, column), value)
    w.copy_into(_within(elements, offset, x.shape), x)
    return elements, table


def settled(w: Lowering, view: View) -> View:
    """A number is read at once, before its buffer changes."""
    return view if view.shape else w.copy(view)


def taken(w: Lowering, v: Var, stored: View) -> View | List:
    """An item as the value of `v`."""
    if isinstance(v.type, ListOf):
        return _of_rows(w, v, stored)
    return settled(w, stored) if isinstance(v.type, Array) else stored


def _stored(w: Lowering, operand: Any, value: View | List) -> View:
    """The inverse of `taken`."""
    if isinstance(value, View):
        return value
    if len(value) == 1:
        return _stacked(w, operand, value)
    elements, table = value
    shape = [n if n is not None else w.natural(0) for n in w.families.sizes(operand)]
    with w.into([], conditional=True) as measuring:
        for axis, n in enumerate(w.families.sizes(operand)):
            if n is None:
                w.assign(shape[axis], table.at((0, axis + 1)))
    w.add(nests.If(test("greater", table.shape[0], 0), measuring, []))
    with w.counting(table.shape[0]) as k:
        for axis, n in enumerate(shape, 1):
            w.require(test("equal", table.at((k, axis)), n))
    if elements.dense and elements.buffer:
        return over(elements.buffer, (table.shape[0], *shape))
    return _within(elements, 0, (table.shape[0], *shape))


@rule(lists.NEW_LIST)
def new_list(w: Lowering, node: Node, items: Any, kind: Any = None) -> List:
    xs = empty(w, node.result)
    for operand, x in zip(node.args[0], items, strict=True):
        xs = appended(w, node.result, xs, _stored(w, operand, x))
    return xs


@rule(lists.APPEND)
def append(w: Lowering, node: Node, xs: List, x: View | List) -> List:
    return appended(w, node.result, xs, _stored(w, node.args[1], x))


@rule(lists.POP)
def pop(w: Lowering, node: Node, xs: List) -> list[Any]:
    popped = node.results[1]
    last, w.name = xs[-1].shape[0] - 1, w.name_of(popped)
    w.at_least(last + 1, 1)
    if (value := w.families.value(node.result)) is not None:
        return [(xs[0].first(last),), filled(value, INT)]
    if len(xs) == 1:
        return [(xs[0].first(last),), taken(w, popped, item(w, node.result, xs, last))]
    offset, shape = _place(w, node.result, xs[1], last)
    return [
        (xs[0].first(offset), xs[1].first(last)),
        taken(w, popped, _within(xs[0], offset, shape)),
    ]


def _position(w: Lowering, xs: List, i: View) -> Size:
    return indexing.checked(w, indexing.as_size(w, i), xs[-1].shape[0])


@rule(lists.LIST_GET)
def list_get(w: Lowering, node: Node, xs: List, i: View) -> View | List:
    return taken(w, node.result, item(w, node.args[0], xs, _position(w, xs, i)))


@rule(lists.LIST_SET, lists.LIST_ADD)
def list_set(w: Lowering, node: Node, xs: List, i: View, value: View | List) -> List:
    x = converted(w, _stored(w, node.args[2], value), xs[0].dtype)
    xs = (w.writable(xs[0]), *xs[1:])
    x = w.copy(x) if x.buffer is xs[0].buffer else x
    target = item(w, node.result, xs, _position(w, xs, i))
    shape = tuple(map(w.equate, target.shape, x.shape))
    w.nest(shape, lambda at: w.store(target, at, x.at(at), node.op is lists.LIST_ADD))
    return xs


def _cell(w: Lowering, v: Var, table: List, i: View, j: View) -> tuple[View, Index]:
    row = item(w, v, table, _position(w, table, i))
    return row, (indexing.checked(w, indexing.as_size(w, j), row.shape[0]),)


@rule(tables.TABLE_GET)
def table_get(w: Lowering, node: Node, table: List, i: View, j: View) -> View:
    row, at = _cell(w, node.args[0], table, i, j)
    return w.build(row.dtype, (), lambda _: row.at(at))


@rule(tables.TABLE_SET, tables.TABLE_ADD)
def table_set(w: Lowering, node: Node, table: List, i: View, j: View, x: View) -> List:
    table = (w.writable(table[0]), *table[1:])
    row, at = _cell(w, node.result, table, i, j)
    w.store(row, at, converted(w, x, row.dtype).value, node.op is tables.TABLE_ADD)
    return table


@rule(lists.ZEROS_LIKE_LIST)
def zeros_like_list(w: Lowering, node: Node, xs: List) -> List:
    return (filled(constant(0, xs[0].dtype), xs[0].dtype, xs[0].shape), *xs[1:])


@rule(lists.ADD_LISTS)
def add_lists(w: Lowering, node: Node, xs: List, ys: List) -> List:
    a, b = xs[0], converted(w, ys[0], xs[0].dtype)
    shape = tuple(map(w.equate, a.shape, b.shape))
    return (
        w.build(a.dtype, shape, lambda at: Apply("add", (a.at(at), b.at(at)), a.dtype)),
        *xs[1:],
    )


@rule(lists.STACK_LIST)
def stack_list(w: Lowering, node: Node, xs: List) -> View:
    v, length = node.args[0], xs[-1].shape[0]
    if _rank(v) or xs[0].dtype != FLOAT:
        w.at_least(length, 1)  # NumPy makes an empty list a float64 vector
    return _stored(w, v, xs)


@rule(lists.UNSTACK)
def unstack(w: Lowering, node: Node, a: View) -> List:
    return _of_rows(w, node.result, a)


def _of_rows(w: Lowering, v: Var, a: View) -> List:
    w.families.admit(v, a.shape[1:])
    if not w.families.is_ragged(v):
        return (a,)
    table = w.empty(INT, (a.shape[0], len(a.shape)), f"{w.name}_table")
    with w.counting(a.shape[0]) as k:
        for column, value in enumerate((k * math.prod(a.shape[1:]), *a.shape[1:])):
            w.store(table, (k, column), value)
    return reshaped(w, a, (a.size,)), table
