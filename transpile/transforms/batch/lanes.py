"""Values that depend on the example, and moving them between sets of examples and forms."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import transpile_runtime as rt
from transpile.frontend.calling.rules import inline
from transpile.ir import Array, Builder, ListOf, Node, Op, Opaque, Operand, Type, Var, type_of
from transpile.ir.facts import axes
from transpile.ir.nodes import frozen, map_variables
from transpile.ir.sizes import is_undefined
from transpile.ir.types import BOOL, INT
from transpile.ops import lists
from transpile.ops.batch_helpers import HELPERS
from transpile.ops.creation import ARANGE
from transpile.ops.elementwise import CAST
from transpile.ops.indexing import GETITEM, SETITEM
from transpile.ops.shapes import BROADCAST_TO, DIM
from transpile.transforms.batch.plan import Form, Plan

INDICES = Array(np.dtype(np.intp), 1)
# To the backend, a `Ragged` or a `Lists` is a vector that is copied and updated like any other.
RAGGED = LISTS = Array(None, 1)
ALL = slice(None)


class Unbatchable(Exception):
    """The node has to run once for each example. With no node, it is the one at hand."""

    def __init__(self, node: Node | None = None) -> None:
        self.node = node


@dataclass(eq=False)
class Level:
    """A set of examples. `lanes` says which of the parent's each one is."""

    size: Operand
    parent: Level | None = None
    lanes: Operand = None
    name: str = ""
    # Set where each example of the parent stands for so many here: rows, or an inner map's items.
    lengths: Operand = None

    def outwards(self) -> Iterator[Level]:
        level: Level | None = self
        while level is not None:
            yield level
            level = level.parent


@dataclass(frozen=True, eq=False)
class Batched:
    """A value for each example of `home`, of which only the current level's may be valid."""

    var: Var
    form: Form
    home: Level | None  # `None` for an accumulator that is shared
    type: Any  # of one example
    items: Form | None = None  # for a list


Value = Any  # a `Batched`, or an operand that all examples share


def held_as(kind: Any, form: Form, items: Form | None = None) -> Type:
    """The type of a batch of this form."""
    if form is Form.DENSE:
        return Array(kind.dtype, kind.rank + 1)
    if form is Form.STEPS:
        assert items is not None
        return ListOf(held_as(kind.item, items))
    return {Form.PACKED: RAGGED, Form.LISTS: LISTS}.get(form) or ListOf(kind)


def type_for_one(value: Value) -> Any:
    return value.type if isinstance(value, Batched) else type_of(value)


def form_of(value: Value) -> Form:
    return value.form if isinstance(value, Batched) else Form.SHARED


def named(v: Any, name: str) -> Any:
    if type(v) is Var and not v.name and not v.source:
        v.name = name
    return v


class Lanes:
    """Writes code for the examples of the current `level`."""

    def __init__(self, plan: Plan, builder: Builder, size: Operand) -> None:
        self.plan, self.builder, self.level = plan, builder, Level(size)
        self.env: ChainMap[Var, Value] = ChainMap()
        self._known: ChainMap[Any, Any] = ChainMap()
        # For a batch made by a write: the one written to, and the level whose rows may differ.
        self._written: dict[Var, tuple[Var, Level]] = {}
        self.needs_an_example = False

    def shaped_by_example(self, rank: int) -> None:
        """Note that so many sizes are read off the examples, which an empty batch cannot give."""
        guarded = any(level.parent and level.lengths is None for level in self.level.outwards())
        self.needs_an_example |= rank > 0 and not guarded

    def emit(self, op: Op, /, *args: Operand, **kwargs: Operand) -> Any:
        return self.builder.emit(op, *args, **kwargs)

    def call(self, helper: Callable[..., Any], kind: Type, /, *args: Any, **kwargs: Any) -> Var:
        return self.builder.node(HELPERS[helper], args, [kind], kwargs)[0]

    def inline(self, rule: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return inline(self.builder, rule, *args, **kwargs)

    def remember(self, key: Any, make: Callable[[], Any]) -> Any:
        """What `make` writes, written once where that is in scope."""
        if key not in self._known:
            self._known[key] = make()
        return self._known[key]

    @contextmanager
    def scope(self, level: Level | None = None) -> Iterator[None]:
        """For the nodes of an inner block."""
        saved = self.env, self._known
        self.env, self._known = self.env.new_child(), self._known.new_child()
        try:
            with self.at(level or self.level):
                yield
        finally:
            self.env, self._known = saved

    @contextmanager
    def at(self, level: Level) -> Iterator[None]:
        outer, self.level = self.level, level
        try:
            yield
        finally:
            self.level = outer

    def get(self, operand: Operand) -> Value:
        """What stands for an operand of the body."""
        return map_variables(lambda v: self.env.get(v, v), operand)

    def here(self, var: Var, form: Form, kind: Type, items: Form | None = None) -> Batched:
        return Batched(var, form, self.level, kind, items)

    def dense(self, var: Var, kind: Type | None = None) -> Batched:
        held: Any = var.type
        return self.here(var, Form.DENSE, kind or Array(held.dtype, held.rank - 1))

    def packed(self, data: Var, lengths: Operand) -> Batched:
        var = self.call(rt.packed, RAGGED, data, lengths)
        self._known["rows", var], self._known["lengths", var, self.level] = data, lengths
        return self.here(var, Form.PACKED, data.type)

    # Levels

    def subset(self, lanes: Var, name: str) -> Level:
        return Level(self.call(len, INT, lanes), self.level, lanes, name)

    def row_level(self, lengths: Operand, owners: Operand = None) -> Level:
        """A level with so many lanes for each of the current one's."""

        def make() -> Level:
            lanes = owners or named(self.call(rt.owners, INDICES, lengths), "owner")
            return Level(self.emit(DIM, lanes, 0), self.level, lanes, "rows", lengths)

        level: Level = self.remember(("row level", frozen(lengths), self.level), make)
        return level

    def lanes_in(self, home: Level | None, level: Level | None = None) -> Any:
        """Where the current examples are in a batch that lives at `home`."""
        level = level or self.level
        if level is home:
            return self.remember(
                ("all", level), lambda: named(self.emit(ARANGE, level.size), "lanes")
            )
        if level.parent is home:
            return level.lanes
        assert level.parent is not None, "a value is read outside of its level"
        return self.remember(
            ("lanes", level, home),
            lambda: named(
                self.emit(GETITEM, self.lanes_in(home, level.parent), (level.lanes,)), "lanes"
            ),
        )

    def owns(self, value: Value) -> bool:
        """Whether each current example has a row of its own in the batch."""
        for level in self.level.outwards() if isinstance(value, Batched) else ():
            if level is value.home or level.lengths is not None:
                return level is value.home
        return False

    def nonempty(self, level: Level) -> Operand:
        return self.call(len, BOOL, level.lanes)

    # Reading

    def rows(self, value: Batched) -> Var:
        """The data of a packed batch, for all the examples of its home."""
        kind = Array(value.type.dtype, value.type.rank)

        def make() -> Var:
            return self.builder.node(HELPERS[rt.rows], [value.var], [value.var.twin(kind)])[0]

        found: Var = self.remember(("rows", value.var), make)
        return found

    def lengths(self, value: Batched) -> Any:
        def make() -> Var:
            lanes = () if value.home is self.level else (self.lanes_in(value.home),)
            return named(self.call(rt.lengths, INDICES, value.var, *lanes), "lengths")

        return self.remember(("lengths", value.var, self.level), make)

    def compact(self, value: Value) -> Value:
        """The value with only the current examples."""
        if not isinstance(value, Batched) or value.home is self.level:
            return value
        if value.form is Form.STEPS:
            return self.convert(value, Form.EACH)
        if value.form is Form.SUM:
            raise Unbatchable(self.plan.graph.node)

        def gather() -> Var:
            result = Var(value.var.type, source=(f"{{}}_{self.level.name}", value.var))
            near = self._known.get((value.var, self.level.parent))
            batch, lanes = (
                (near, self.level.lanes) if near else (value.var, self.lanes_in(value.home))
            )
            if value.form is Form.DENSE:
                return self.builder.node(GETITEM, (batch, (lanes,)), [result])[0]
            return self.builder.node(HELPERS[rt.take], (batch, lanes), [result])[0]

        return replace(value, var=self.remember((value.var, self.level), gather), home=self.level)

    def array(self, value: Value) -> Var:
        """An array with a row for each current example."""
        return self.convert(value, Form.DENSE).var

    def per_lane(self, value: Value) -> Operand:
        """The same, but a shared value stays as it is."""
        return self.array(value) if isinstance(value, Batched) else value

    def shape(self, v: Operand, start: int = 0) -> tuple[Operand, ...]:
        return tuple(self.emit(DIM, v, k) for k in range(start, axes(type_of(v)) or 0))

    def padded(self, v: Var, rank: int) -> Var:
        """A batch of arrays, with new axes after the first that make each of this rank."""
        missing = rank + 1 - (axes(v.type) or 0)
        return self.emit(GETITEM, v, (ALL, *[None] * missing)) if missing > 0 else v

    def cast(self, v: Operand, dtype: Any) -> Any:
        kind: Any = type_of(v)
        return v if kind.has(dtype) and not kind.weak else self.emit(CAST, v, dtype)

    # Changing form

    def like(self, value: Value, v: Var) -> Value:
        """The value in the form that the plan has for a variable. It may stay where it lives."""
        form = self.plan.form(v)
        if form in (Form.SHARED, Form.SUM):
            if form is not form_of(value):
                raise Unbatchable(self.plan.graph.node)
            return value
        items = self.plan.item_form(v) if isinstance(v.type, ListOf) else None
        if form is not form_of(value):
            value = self.convert(value, form, items)
        return value if value.type == v.type else replace(value, type=v.type)

    def convert(self, value: Value, form: Form, items: Form | None = None) -> Batched:
        """The value in this form, with only the current examples."""
        if form_of(value) is Form.SUM:
            raise Unbatchable(self.plan.graph.node)
        if form_of(value) is not Form.STEPS:
            value = self.compact(value)
        if form_of(value) is form:
            found: Batched = value
            return found
        key = value.var if isinstance(value, Batched) else frozen(value)
        kind = type_for_one(value)
        var = self.remember((key, form, self.level), lambda: self._convert(value, form, items))
        if form_of(value) is Form.EACH:
            self._known[var, Form.EACH, self.level] = value.var
        return self.here(var, form, kind, items)

    def _convert(self, value: Value, form: Form, items: Form | None) -> Var:
        kind, have, size = type_for_one(value), form_of(value), self.level.size
        held = held_as(kind, form, items)
        if form is Form.EACH:
            if have is Form.SHARED:
                return self.call(rt.repeated, held, value, size)
            if have is Form.STEPS:
                return self.call(rt.unzip, held, value.var, self.lanes_in(value.home))
            return self.call(rt.each, held, value.var)
        if have is Form.SHARED and form in (Form.DENSE, Form.PACKED) and self.plan.divergent:
            blank = any(map(is_undefined, self.plan.facts.shape(value)))
            self.shaped_by_example((kind.rank - (form is Form.PACKED)) * blank)
        if form is Form.DENSE and have is Form.SHARED:
            shape = (size, *self.shape(value))
            one = self.cast(value, kind.dtype) if type(value) is Var else value
            return self.emit(BROADCAST_TO, one, shape)  # type: ignore[no-any-return]
        if form is Form.DENSE:
            self.shaped_by_example(kind.rank)
            return self.call(rt.stacked, held, value.var, kind.dtype, kind.rank)
        if form is Form.PACKED:
            self.shaped_by_example((kind.rank - 1) * (have is Form.EACH))
            var = self.array(value) if have is Form.SHARED else value.var
            args = var, kind.dtype, kind.rank
            return self.builder.node(HELPERS[rt.pack], args, [var.twin(held)])[0]
        assert items is not None
        if form is Form.STEPS:
            if have is not Form.SHARED:
                raise Unbatchable(self.plan.graph.node)
            return self._steps(value, items)
        layout = (kind.item.dtype, kind.item.rank) if items is Form.DENSE else ()
        if have is Form.SHARED and self._is_empty(value):
            return self.call(rt.new_lists, held, size, *layout)
        return self.call(rt.as_lists, held, self.convert(value, Form.EACH).var, *layout)

    def _is_empty(self, xs: Var) -> bool:
        return bool(self.plan.facts.shape(xs)[0] == 0)

    def _steps(self, xs: Var, items: Form) -> Var:
        assert isinstance(xs.type, ListOf)
        made: Var = self.emit(lists.NEW_LIST, [], held_as(xs.type.item, items))

        def step(i: Var, steps: Var) -> Sequence[Operand]:
            with self.scope():
                item = self.convert(self.emit(lists.LIST_GET, xs, i), items)
                return [self.emit(lists.APPEND, steps, item.var)]

        if self._is_empty(xs):
            return made
        return self.builder.loop(self.emit(DIM, xs, 0), [made], step)[0]

    # Writing

    def updated(self, old: Batched, var: Var) -> Batched:
        """A batch that differs from `old` only for the current examples."""
        self._written[var] = old.var, self.level
        var.source = var.source or ("{}", old.var)
        return replace(old, var=var)

    def _descends(self, var: Var, old: Var) -> bool:
        while var is not old and var in self._written:
            var, level = self._written[var]
            if self.level not in level.outwards():
                return False
        return var is old

    def write(
        self, target: Batched, value: Value, exact: bool = True, fresh: bool = False
    ) -> Batched:
        """The target, with this value for the current examples.

        Unless `exact`, their shapes may differ from those that the target holds.
        """
        if isinstance(value, Batched) and self._descends(value.var, target.var):
            return replace(target, var=value.var)
        if target.form is Form.SUM:
            raise Unbatchable(self.plan.graph.node)
        if target.home is self.level:
            return self.convert(value, target.form, target.items)
        lanes = self.lanes_in(target.home)
        if target.form is Form.DENSE and (exact or target.type.rank == 0):
            return self.updated(
                target, self.emit(SETITEM, target.var, (lanes,), self.per_lane(value))
            )
        part = self.convert(value, target.form, target.items).var
        is_copied = target.form is Form.EACH and not isinstance(target.type, Opaque)
        helper = rt.put_each if is_copied else rt.put
        keywords = {"fresh": True} if fresh and target.form is Form.DENSE else {}
        return self.updated(
            target, self.call(helper, target.var.type, target.var, lanes, part, **keywords)
        )

    def writable(self, node: Node, operand: Operand, like: Var, in_place: bool = True) -> Value:
        """The batch in which a node changes its operand.

        It stays among the other examples if nothing else needs it, so that a write costs O(1).
        """
        value = self.like(self.get(operand), like)
        if form_of(value) in (Form.SHARED, Form.SUM):
            return value
        last = type(operand) is Var and (node, operand) in self.plan.graph.last_uses
        stays = in_place and last and self.owns(value) and axes(like.type)
        if stays and value.form is Form.DENSE and self.plan.is_resized(like):
            stays = False  # the other examples keep the old size
        return value if stays else self.compact(value)

    def prefetch(self, target: Value, value: Value) -> None:
        """Read a value that is about to be written, before any other write can overtake it."""
        if isinstance(value, Batched) and not self._descends(value.var, target.var):
            self.compact(value)

    def holding(self, var: Var, v: Var) -> Value:
        """The value of `v`, where `var` holds it in the planned form for the current examples."""
        if (form := self.plan.form(v)) is Form.SHARED:
            return var
        items = self.plan.item_form(v) if isinstance(v.type, ListOf) else None
        return self.here(var, form, v.type, items)
