"""Merging the values and heaps of two paths, after a branch or at the head of a loop."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from transpile.frontend.flow import aliases
from transpile.frontend.model import arrays, dynamic_lists
from transpile.frontend.outside import identities
from transpile.frontend.state import libraries, widening
from transpile.frontend.state.heap import nowhere
from transpile.frontend.state.machine import Machine, Split
from transpile.frontend.state.strategies import Request, Strategy
from transpile.frontend.state.values import (
    DEAD,
    UNBOUND,
    UNLOADED,
    Cell,
    Choice,
    Columns,
    Escaped,
    Fields,
    Marker,
    Poison,
    Ref,
    Stream,
    Value,
    View,
    compose,
    decompose,
    is_array,
    is_number,
    is_opaque,
    same_constant,
)
from transpile.frontend.state.widening import Narrower
from transpile.ir import ListOf, Node, Operand, Type, Var, expect, type_of
from transpile.ir.types import BOOL, OBJECT, join
from transpile.limits import MOST_ALTERNATIVES
from transpile.ops.elementwise import NOT
from transpile.ops.registry import OPS
from transpile.ops.shapes import TRANSPOSE


@dataclass(eq=False)
class Side:
    """What one path did."""

    nodes: list[Node] = field(default_factory=list)
    changes: dict[Cell, Value] = field(default_factory=dict)
    known: dict[Var, bool] = field(default_factory=dict)
    value: Any = DEAD  # whatever the path's function returns
    reached: bool = True  # false if the path always raises
    hidden: set[Var] = field(default_factory=set)  # variables that only this path can see
    moments: range = range(0)  # in which its own cells were born, if it was explored by itself

    def __post_init__(self) -> None:
        self.hidden.update(v for node in self.nodes for v in node.results)


@dataclass(eq=False)
class Phi:
    """A variable that takes one operand from each side. `DEAD` stands for any."""

    var: Var
    operands: list[Operand]


class Merger:
    """Merges side `a` with side `b`. Cells from before `start` keep their identity.

    At the head of a loop, `a` is the head itself: its own variables and cells are used again where
    they fit, and `changed` says whether anything did not.
    """

    def __init__(
        self, m: Machine, a: Side, b: Side, start: int, site: Request | None, loop: bool = False
    ):
        self.m, self.sides, self.start, self.site, self.loop = m, (a, b), start, site, loop
        self.phis: dict[Var, Phi] = {}
        self.merged: dict[tuple[Any, Any], Cell] = {}
        self.contents: dict[Cell, Value] = {}
        self.changed, self.began = False, m.moment()
        # Exact merging keeps older cells apart, as a choice. A loop tries it before unrolling.
        self.exact = (
            site is not None and site in m.strategies and not m.tried(Strategy.PEEL, site.place)
            if loop
            else site is not None and site in m.strategies
        )
        # For each choice being merged: its flag on each side, and which alternative is in hand
        self.alternatives: list[tuple[tuple[Value, Value], bool]] = []
        self.local: Collection[Cell] = ()  # older cells that count as made on the path
        self.kept: set[Cell] = set()  # newer cells that keep their identity
        self.test: Var | None = None  # of a branch: true on side `a`

    def run(self) -> Value:
        """Merge the heaps into `contents`, and return the merged value."""
        a, b = self.sides
        for cell in {**a.changes, **b.changes}:
            if self.is_old(cell):
                self.contents[cell] = self._content(cell, cell, cell)
        value = self.value(a.value, b.value, "")
        aliases.link(self)
        return value

    @contextmanager
    def on(self, k: int) -> Iterator[None]:
        """Work as at the end of one side."""
        m, side = self.m, self.sides[k]
        mark, count = m.heap.mark(), len(side.nodes)
        for cell, content in side.changes.items():
            m.heap[cell] = content
        try:
            with m.into(side.nodes):
                yield
        finally:
            m.heap.undo(mark)
            side.hidden.update(v for node in side.nodes[count:] for v in node.results)

    def is_old(self, cell: Cell) -> bool:
        return (cell.born < self.start and cell not in self.local) or cell in self.kept

    def _hides_cells(self, value: Value) -> bool:
        """Whether this is a new generator, or a class from inside a function or an instance."""
        if type(value) is Stream:
            return not self.is_old(value.used)
        cls = value.cls if type(value) is Cell and not self.is_old(value) else value
        return libraries.is_local(cls) and not issubclass(cls, tuple)

    def _keep_cells(self, k: int) -> None:
        """Such a value may read any cell that its side has made."""
        others = self.sides[1 - k].moments
        cells = [c for c in self.m.heap.contents if not self.is_old(c) and c.born not in others]
        cells = [c for c in cells if self.start <= c.born < self.began]
        self.kept.update(cells)
        for cell in cells:
            self.contents[cell] = self._content(cell, *((cell, DEAD) if k == 0 else (DEAD, cell)))

    def content_on(self, k: int, cell: Any) -> Value:
        side = self.sides[k]
        if cell is DEAD or not side.reached:
            return DEAD
        content = side.changes[cell] if cell in side.changes else self.m.heap[cell]
        return self.m.inputs.fill(cell) if content is UNLOADED else content

    def narrow(self, k: int, value: Value) -> Value:
        known, value = self.sides[k].known, self.m.force(value)
        while type(value) is Choice and value.flag in known:
            value = value.first if known[value.flag] else value.second
        return value

    def value(self, x: Value, y: Value, name: str) -> Value:
        if x is not y:
            x, y = self.narrow(0, x), self.narrow(1, y)
            y = self._as_one(y) if self.loop and type(x) is not Choice else y
        if x is DEAD and y is DEAD:
            return DEAD
        if type(x) is Choice or type(y) is Choice or not self._alike(x, y):
            return self._choice(x, y, name)
        either = y if x is DEAD else x
        self.changed |= x is DEAD
        if (x is DEAD or y is DEAD) and not self.loop and self._hides_cells(either):
            self._keep_cells(int(x is DEAD))
        if Ref in (type(x), type(y)):
            return self._array(x, y, name)
        if type(either) is Cell:
            return self._cell(x, y)
        if Var in (type(x), type(y)) or is_number(either):
            return self._operand(x, y, name)
        if type(either) is Fields:  # each value is called after its key
            names = [key if type(key) is str else name for key in either.keys]
            sides = (
                (DEAD,) * len(names) if v is DEAD else expect(Fields, v).values for v in (x, y)
            )
            return Fields(either.keys, tuple(map(self.value, *sides, names)))
        if (parts := decompose(either)) is None:
            return either
        key, blank = parts[0], (DEAD,) * len(parts[1])
        xs, ys = (blank if v is DEAD else decompose(v)[1] for v in (x, y))  # type: ignore[index]
        return compose(key, [self.value(p, q, name) for p, q in zip(xs, ys, strict=True)])

    def _as_one(self, value: Value) -> Value:
        """Arrays that an inner join kept apart, and that this one has no reason to."""
        if type(value) is not Choice:
            return value
        pair = [self.narrow(1, v) for v in (value.first, value.second)]
        if not all(type(v) is Choice or type(v) is Ref and v.cell.born >= self.start for v in pair):
            return value
        first, second = map(self._as_one, pair)
        if not (type(first) is type(second) is Ref and first.type == second.type):
            return value
        with self.on(1):
            m = self.m
            if any(identities.is_visible(m, v.cell) for v in (first, second)):
                return value  # a write must reach the real object of whichever it is
            reads = (lambda v=v: [arrays.read(m, v)] for v in (first, second))
            made = arrays.fresh(m, m.cond(value.flag, *reads)[0], None)
            for v in (first, second):
                m.heap.link_all(made.cell, v.cell, self.site)
        return made

    def _alike(self, x: Value, y: Value) -> bool:
        """Whether the two merge without a choice."""
        if x is DEAD or y is DEAD or x is y:
            return True
        x, y = self.m.force(x), self.m.force(y)
        if is_array(x) and is_array(y):
            if self.exact and type(x) is type(y) is Ref:
                same = x.cell is y.cell and _same_route(x, y)
                if not same and min(x.cell.born, y.cell.born) < self.start:
                    return False
                if self._merged_otherwise(x.cell, y.cell):
                    return False
            types = arrays.type_of(x), arrays.type_of(y)
            is_same = types[0] == types[1] and (type(x) is Ref) == (type(y) is Ref)
            if not is_same and self._apart(*types) in self.m.strategies:
                return False
            return join(*types) is not None
        if is_opaque(x) or is_opaque(y):
            other = y if is_opaque(x) else x
            return is_opaque(other) or type(other) is str or (is_number(other) and _fixed(other))
        if type(x) is Cell and type(y) is Cell:
            if (
                (x.kind, x.cls) != (y.kind, y.cls)
                or self.exact
                and min(x.born, y.born) < self.start
            ):
                return False
            return x.kind not in ("dict", "object") or self._alike(
                self.content_on(0, x), self.content_on(1, y)
            )
        xs, ys = decompose(x), decompose(y)
        if xs is None or ys is None:
            return same_constant(x, y)
        return xs[0] == ys[0] and all(
            self._alike(p, q) for p, q in zip(xs[1], ys[1]) if type(p) is tuple or _is_table(p)
        )

    def _apart(self, *types: Type) -> Request | None:
        """The strategy that keeps values of these types apart here."""
        return self.site and widening.join_request(self.site, *types)

    def _merged_otherwise(self, x: Any, y: Any) -> Cell | None:
        """After a branch: what one of these cells has become with another partner."""
        if self.loop or not self.exact or (x, y) in self.merged:
            return None
        pairs = (
            pair for pair in self.merged if pair[0] is x is not DEAD or pair[1] is y is not DEAD
        )
        return self.merged.get(next(pairs, (DEAD, DEAD)))

    def _choice(self, x: Value, y: Value, name: str) -> Value:
        first = next((v.first for v in (x, y) if type(v) is Choice), y if x is DEAD else x)
        self.changed |= type(x) is not Choice
        if len(self.alternatives) >= MOST_ALTERNATIVES:
            self.m.refuse(
                f"{f'`{name}`' if name else 'this value'} takes too many different forms here.",
                "Give it the same structure and rank on every path.",
            )
        (fx, x1, x2), (fy, y1, y2) = self._separate(0, x, first), self._separate(1, y, first)
        flag = self._operand(fx, fy, "")
        merged = []
        for is_first, pair in ((True, (x1, y1)), (False, (x2, y2))):
            self.alternatives.append(((fx, fy), is_first))
            merged.append(self.value(*pair, name))
            self.alternatives.pop()
        if type(flag) is not Var:
            return merged[0 if flag else 1]
        if name and not flag.name:
            flag.name = f"{name}_is_{_describe(first)}"
        self.m.choices += 1
        return Choice(flag, *merged)

    def _separate(self, k: int, value: Value, like: Value) -> tuple[Value, Value, Value]:
        """(whether the value is of the same form as `like`, the value if so, the value if not)"""
        value = self.narrow(k, value)
        if value is DEAD:
            return DEAD, DEAD, DEAD
        if type(value) is not Choice:
            return (True, value, DEAD) if self._alike(like, value) else (False, DEAD, value)
        if self._alike(like, value.first):
            return self._with_later_arrays(k, value, like)
        flag, alike, rest = self._separate(k, value.second, like)
        if flag is False:
            return False, DEAD, value
        with self.on(k):
            here = self.m.emit(NOT, value.flag)
            flag = here if flag is True else self.m.emit(OPS[np.bitwise_and], here, flag)
        return flag, alike, value.first if rest is DEAD else Choice(value.flag, value.first, rest)

    def _with_later_arrays(self, k: int, value: Choice, like: Value) -> tuple[Value, Value, Value]:
        """`_separate`, if the first is alike. A loop has one variable for its new arrays."""
        if self.loop and k == 1 and type(like) is Ref and like.cell.born >= self.start:
            flag, alike, rest = self._separate(k, value.second, like)
            if type(flag) is Var:
                with self.on(k):
                    flag = self.m.emit(OPS[np.bitwise_or], value.flag, flag)
                return flag, Choice(value.flag, value.first, alike), rest
        return value.flag, value.first, value.second

    def _visible(self, k: int, operand: Operand) -> bool:
        return type(operand) is not Var or operand not in self.sides[k].hidden

    def _operand(self, x: Operand, y: Operand, name: str) -> Operand:
        if x is DEAD and self._visible(1, y):
            return y
        if (y is DEAD or same_constant(x, y)) and self._visible(0, x):
            return x
        if x is True and y is False and self.test is not None and self.test.type == BOOL:
            return self.test
        present = [v for v in (x, y) if v is not DEAD]
        kind = join(type_of(present[0]), type_of(present[-1])) or OBJECT
        if isinstance(kind, ListOf) != isinstance(type_of(present[0]), ListOf):
            self.m.refuse(
                f"the items of `{name}` differ in rank from path to path.", "Give them one rank."
            )
        fixed, apart = all(map(_fixed, present)), self._apart(*map(type_of, present))
        if self.loop and type(x) is Var and not self._visible(0, x) and x not in self.phis:
            if x.type == kind and (fixed or not x.fixed) and x not in self.m.definers:
                self.phis[x] = Phi(x, [x, y])
                self.changed |= widening.merged(self.m, x, present[1:], apart)
                return x
        self.changed = True
        like = next((v for v in present if type(v) is Var and v.name), None)
        var = Var(kind, name, None if like is None else ("{}", like))
        var.fixed = fixed
        self.phis[var] = Phi(var, [x, y])
        widening.merged(self.m, var, present, apart, x if self.loop else None)
        return var

    def _array(self, x: Any, y: Any, name: str) -> Value:
        pair = [x, y]
        refs = [v for v in pair if v is not DEAD]
        one = all(type(v) is Ref and v.cell is refs[0].cell for v in refs)
        if one and self.is_old(refs[0].cell) and _same_route(refs[0], refs[-1]):
            path = self.value(_part(x, "path"), _part(y, "path"), "")
            return Ref(refs[0].cell, expect(tuple, path), refs[0].type)
        pair = [self._real_view(k, v) for k, v in enumerate(pair)]
        refs = [v for v in pair if v is not DEAD]
        escaped = [type(v) is Ref and self.is_escaped(k, v.cell) for k, v in enumerate(pair)]
        stays_escaped = sum(escaped) == len(refs) and refs[0].type == refs[-1].type
        if any(escaped) and not stays_escaped and "derivative" not in self.m.transforms:
            for v in refs:  # rather than have unread code write to a copy
                self.m.request(Strategy.ESCAPE.at(v.cell.site) if type(v) is Ref else None)
        for k, v in enumerate(() if stays_escaped else pair):
            if v is not DEAD and (type(v) is not Ref or v.path or escaped[k]):
                pair[k] = self._detached(k, v)
                self.changed |= k == 0
        kept = [v is not DEAD and self.is_escaped(k, v.cell) for k, v in enumerate(pair)]
        if any(kept) and pair[k := kept.index(True) ^ 1] is not DEAD and not kept[k]:
            with self.on(k):  # unknown code will reach the copies that are made here
                pair[k] = arrays.detach(self.m, pair[k], self.site)
        cell = self._cell(_part(pair[0], "cell"), _part(pair[1], "cell"), name)
        content = self.contents[cell]
        apart = self._apart(*map(arrays.type_of, refs))
        unboxed = [type_of(v) for v in refs if type(v) is not Ref]
        narrower = [Narrower(t, apart, is_unboxed=True, in_loop=self.loop) for t in unboxed]
        widening.record(self.m, content, narrower)
        return Ref(cell, (), arrays.type_of(content if type(content) is Var else refs[0]))

    def _real_view(self, k: int, value: Value) -> Any:
        """A view of an array that is left to Python, in a cell of its own."""
        if type(value) is not Ref or not value.path or not self.is_escaped(k, value.cell):
            return value
        with self.on(k):
            view = arrays.real_view(self.m, expect(Escaped, self.m.get(value.cell)), value.path)
        cell = self.m.cell("array", Escaped(value.type, view))
        cell.site, cell.is_copy = value.cell.site, value.cell.is_copy
        self.m.heap.link_all(cell, value.cell, self.site)
        self.changed |= k == 0
        return Ref(cell, (), value.type)

    def _detached(self, k: int, value: Value) -> Ref:
        """An array in a cell of its own. A view of one that the side has published stays real."""
        m = self.m
        with self.on(k):
            copy = arrays.detach(m, value, self.site)
            if type(value) is not Ref or not value.path or self.is_old(value.cell):
                return copy
            if identities.is_visible(m, value.cell):
                real = identities.publish(m, self._if_chosen(k, value), False)
                m.heap.add(identities.slot(m, copy.cell), real)
        return copy

    def _if_chosen(self, k: int, value: Value) -> Value:
        """The alternative in hand, or `None` on the paths where it is only a placeholder."""
        for flags, is_first in reversed(self.alternatives):
            if type(flag := flags[k]) is Var:
                value = Choice(flag, value, None) if is_first else Choice(flag, None, value)
        return value

    def is_escaped(self, k: int, cell: Cell) -> bool:
        return type(self.content_on(k, cell)) is Escaped

    def _cell(self, x: Any, y: Any, name: str = "") -> Cell:
        sources = [c for c in (x, y) if c is not DEAD]
        first = sources[0]
        if first is sources[-1] and self.is_old(first):
            return first
        if (x, y) in self.merged:
            return self.merged[x, y]
        if len(sources) == 1 and (known := self._merged_otherwise(x, y)):
            return known
        if self.loop and x is not DEAD and x.born >= self.start and x not in self.contents:
            cell = x
        else:
            cell = Cell(first.kind, first.site, first.cls, name or first.name)
            self.m.heap.add(cell, DEAD)
            cell.layout, self.changed = first.layout, True
        layout = arrays.common_layout([c.layout for c in (cell, *sources)])
        self.changed |= layout != cell.layout
        cell.layout = layout
        if cell.kind == "items" and not cell.cls and any(c.cls for c in sources):
            cell.cls, self.changed = dynamic_lists.SHARED, True
        cell.home = nowhere if any(c.home for c in (cell, *sources)) else None
        self.merged[x, y], self.contents[cell] = cell, DEAD
        cell.is_copy = any(c.is_copy for c in (cell, *sources))
        self.contents[cell] = self._content(cell, x, y)
        aliases.merge_real_objects(self, cell, x, y)
        return cell

    def _content(self, cell: Cell, x: Any, y: Any) -> Value:
        p, q = self.content_on(0, x), self.content_on(1, y)
        if type(p) is Poison or type(q) is Poison:
            self.changed |= type(p) is not Poison
            return p if type(p) is Poison else q
        if cell.kind == "array" and Escaped not in (type(p), type(q)):
            return self._operand(p, q, cell.name)
        if cell.kind == "array" and not self._alike(p, q):
            self.m.refuse(
                "two arrays join here, and code that is not transformed then keeps the result.",
                "Give that code a copy.",
            )
        if cell.kind == "list":
            return self._list(cell, p, q)
        if cell.kind == "object" and cell.step is None and type(p) is type(q) is Fields:
            p, q = self._with_same_keys(p, q)
        if cell.kind in ("dict", "object") and not self._alike(p, q):
            self.m.refuse(
                f"which {'keys' if cell.kind == 'dict' else 'attributes'} "
                f"{f'`{cell.name}`' if cell.name else 'this'} has depends on the data.",
                "Give it all of them before the loop or branch.",
            )
        if cell.kind == "object" and type(p) is Fields and type(q) is Fields:
            values = zip(p.keys, p.values, q.values, strict=True)
            return Fields(p.keys, tuple(self.value(v, w, key) for key, v, w in values))
        return self.value(p, q, cell.name)

    def _with_same_keys(self, p: Fields, q: Fields) -> tuple[Fields, Fields]:
        """An attribute that only one side has assigned is unbound on the other."""
        keys = tuple(dict.fromkeys((*p.keys, *q.keys)))
        self.changed |= keys != p.keys
        first, second = (dict.fromkeys(keys, UNBOUND) | side.items() for side in (p, q))
        return Fields.of(first), Fields.of(second)

    def _list(self, cell: Cell, p: Any, q: Any) -> Value:
        pair = [p, q]
        if Columns not in map(type, pair) and self._alike(p, q):
            return self.value(p, q, cell.name)
        self.changed |= type(p) is not Columns
        held = [x for side in pair if type(side) is tuple for x in side if type(x) is Ref]
        if cell.step is not None and len({x.type for x in held}) > 1:
            dynamic_lists.refuse_unlike(self.m)  # the caller's items would change their dtypes
        for k in sorted((0, 1), key=lambda k: pair[k] == ()):
            if type(pair[k]) is tuple:
                with self.on(k):
                    like = pair[1 - k] if type(pair[1 - k]) is Columns else None
                    try:
                        pair[k] = dynamic_lists.from_items(self.m, pair[k], self.site, like)
                    except Split:  # an item is a choice, under a flag that only this side sees
                        dynamic_lists.refuse_unlike(self.m)
        lists = [c for c in pair if c is not DEAD]
        dynamic_lists.require_alike(self.m, lists[0].pattern, lists[-1].pattern)
        p, q = pair
        pattern = self.value(_part(p, "pattern"), _part(q, "pattern"), cell.name)
        items = self._cell(_part(p, "items"), _part(q, "items"))
        items.name = cell.name
        version = lists[0].version
        if version is not lists[-1].version and not (self.loop and version == self.start):
            version, self.changed = self.start, True  # no item taken before now is in its place
        return Columns(pattern, items, version, lists[0].site or lists[-1].site)

    def operands(self, k: int, fill: Callable[[Phi], Operand] | None = None) -> list[Operand]:
        """What side `k` gives for each phi, written at the end of that side."""
        with self.m.into(self.sides[k].nodes):
            return [
                fill(phi)
                if fill and phi.operands[k] is DEAD
                else coerce(self.m, phi.operands[k], phi.var.type)
                for phi in self.phis.values()
            ]


def coerce(m: Machine, operand: Operand, kind: Type) -> Operand:
    return m.undefined(kind) if operand is DEAD else dynamic_lists.convert(m, operand, kind)


def _part(value: Value, name: str) -> Value:
    return DEAD if value is DEAD else getattr(value, name)


def _fixed(operand: Operand) -> bool:
    return type(operand) is not Var or operand.fixed


def _is_table(value: Value) -> bool:
    return type(value) is Fields


def _same_route(x: Ref, y: Ref) -> bool:
    """Whether two paths differ at most in the values of integers."""

    def route(value: Value) -> Any:
        parts = decompose(value)
        if parts is None:
            return int if is_number(value) and type_of(value) != BOOL else value
        if type(value) is View and value.op is TRANSPOSE:
            return value.args
        return parts[0], [route(part) for part in parts[1]]

    return x.type == y.type and route(x.path) == route(y.path)


def _describe(value: Value) -> str:
    if isinstance(value, Marker) or value is None:
        return str(value).lower()
    if is_array(value):
        return "array" if arrays.type_of(value).rank else "number"
    return "first"
