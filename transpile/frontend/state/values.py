"""The values that the frontend computes with.

A value is a Python constant, an IR variable (a number, or an opaque object), a tuple or slice of
values, a `Cell` for a mutable object, or one of the immutable compounds here.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias, TypeGuard, final

import numpy as np

from transpile.frontend.state.strategies import Place, Request
from transpile.ir import Array, Op, Var, expect

# Any Python object may be a constant, so there is no narrower type. Code tests what a value is.
Value: TypeAlias = object
Keywords = dict[str, Value]
_serials = itertools.count()


class Marker:
    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return self.name


UNBOUND = Marker("unbound")  # a variable that has not been assigned
DEAD = Marker("dead")  # never looked at on this path, so it merges with anything
UNLOADED = Marker("unloaded")  # a part of the inputs that nothing has looked at yet


def now() -> int:
    """A moment, to tell older cells from newer ones."""
    return next(_serials)


class Cell:
    """The identity of something mutable. The heap holds its content, which is by `kind`:

    variable  a value
    array     an IR variable, or `Escaped`. With no rank or `cls`, it may be a number
    list      a tuple of values, or `Columns`
    dict      `Fields`; an `object` too, where `cls` is its class
    items     nothing: it stands for the mutable items of a `Columns`, which may be aliased
    real      the real object for another cell; see `outside/identities.py`
    """

    __slots__ = (
        "aliases",
        "born",
        "cls",
        "depth",
        "find_real",
        "home",
        "is_copy",
        "kind",
        "layout",
        "name",
        "on_write",
        "position",
        "site",
        "step",
    )

    def __init__(self, kind: str, site: Place, cls: Any = None, name: str = "") -> None:
        self.kind, self.site, self.cls, self.name = kind, site, cls, name
        self.born = now()
        self.depth = 0  # of the branches and loops around the place that made it
        # The cells that may be this one, each with the strategy that might tell.
        self.aliases: dict[Cell, Request | None] = {}
        self.step: int | None = None  # where it lies in the inputs, if it is the caller's
        # For an array: the inputs that must be C-contiguous for it to be, if that is known.
        self.layout: frozenset[int] | None = None
        self.is_copy = False  # made from what may be a view, which `aliases` leads back to
        self.on_write: tuple[Request, ...] = ()  # what a write to it calls for
        # For a part of another object: how to find its real object there. It may give `None`.
        self.find_real: Callable[[Any, Cell, Any], Any] | None = None
        self.position: Any = None  # for such an item too: a `dynamic_lists.Position`
        self.home: Any = None  # for an item taken from `Columns`: how to put it back

    def __repr__(self) -> str:
        return f"<{self.kind} {self.name}>"


@dataclass(frozen=True, eq=False)
class Compound:
    """An immutable value. Two merge if their first `STATIC` fields are equal."""

    STATIC: ClassVar[int] = 0


@dataclass(frozen=True, eq=False)
class View(Compound):
    """One step from an array to a view of it."""

    STATIC = 1
    op: Op
    args: tuple[Any, ...]  # operands, in the form that the op takes
    item: Value = None  # what it gave when it was taken, if that may be a number and so no view


@dataclass(frozen=True, eq=False)
class Ref:
    """An array: the content of a cell, seen through some views."""

    cell: Cell
    path: tuple[View, ...]
    type: Array


@dataclass(frozen=True, eq=False)
class Escaped(Compound):
    """The content of an array that unknown code can reach. Each access is an effect."""

    STATIC = 1
    type: Array
    buffer: Var


@dataclass(frozen=True, eq=False)
class Fields(Compound):
    """The content of a dict or an object."""

    STATIC = 1
    keys: tuple[Any, ...]
    values: tuple[Value, ...]

    @staticmethod
    def of(items: Mapping[Any, Value]) -> Fields:
        return Fields(tuple(items), tuple(items.values()))

    def items(self) -> dict[Any, Value]:
        return dict(zip(self.keys, self.values, strict=True))


@final
@dataclass(frozen=True, eq=False)
class Columns:
    """The content of a list whose length is known only at run time.

    `pattern` is the shape of an item, with a list in the place of each number or array.
    """

    pattern: Value
    items: Cell
    version: Any  # changes when an item is replaced or removed
    site: Request | None = None  # what would show the length


@dataclass(frozen=True, eq=False)
class Frozen(Compound):
    """A mutable object inside a pattern."""

    STATIC = 2
    kind: str
    cls: Any
    content: Value


@dataclass(frozen=True, eq=False)
class Option(Compound):
    """A constant inside a pattern that all the items share, so that it stays a constant."""

    STATIC = 1
    value: Value


@dataclass(frozen=True, eq=False)
class Record(Compound):
    """A named tuple."""

    STATIC = 1
    cls: Value
    items: tuple[Value, ...]


@dataclass(frozen=True, eq=False)
class External:
    """One of the user's functions, classes or modules, or an object of another library."""

    step: int
    real: Any


@dataclass(frozen=True, eq=False)
class Closure(Compound):
    """A function with source."""

    STATIC = 2
    definition: Any
    module: Any  # its globals
    cells: Fields
    defaults: Value  # a tuple, or the real function if they have not been read yet
    keyword_defaults: Fields
    wrapped: Value = None  # set by `functools.wraps`
    attributes: Cell | None = None  # an object, if the code around it assigns to any

    def variables(self) -> dict[str, Cell]:
        return {name: expect(Cell, cell) for name, cell in self.cells.items().items()}


@dataclass(frozen=True, eq=False)
class Partial(Compound):
    """A function with some arguments given. A bound method is one."""

    function: Value
    args: tuple[Value, ...]
    keywords: Fields = Fields((), ())


@dataclass(frozen=True)
class Intrinsic:
    """A function that the compiler carries out: `run(machine, *args, **kwargs)`."""

    run: Callable[..., Value]


@dataclass(frozen=True, eq=False)
class Lazy(Compound):
    """A range, an iterator or another small built-in object, by the name of its kind."""

    STATIC = 1
    kind: str
    parts: tuple[Any, ...]  # values, which the kind gives their meanings


@dataclass(frozen=True, eq=False)
class Unread:
    """A part of one of the caller's objects that nothing has looked at yet."""

    parent: int
    kind: str
    key: Any


@dataclass(frozen=True, eq=False)
class Stream:
    """A generator. `run(body, stop)` calls `body` on each item, until the cell `stop` is true.

    It keeps every value that it needs in a cell, where a join can find it.
    """

    run: Callable[[Callable[[Value], Any], Cell | None], None]
    used: Cell
    site: Place = None  # of the call of the user's generator function, which could stay as written


@dataclass(frozen=True, eq=False)
class Choice:
    """`first if flag else second`, where the two are too unlike to share variables."""

    flag: Var
    first: Value
    second: Value


@dataclass(frozen=True)
class Poison:
    """The content of a cell that may have been changed under another name."""

    writer: str
    site: Request | None  # what would tell
    interrupted: bool = False  # a statement in `try` was changing it when it failed
    handed_over: bool = False  # it is the position of an iterator that unread code was given


_NOT_CONSTANT = (Var, Ref, Cell, Compound, External, Choice, Intrinsic, Unread, Stream, Columns)


def decompose(value: Value) -> tuple[Any, tuple[Value, ...]] | None:
    """(what must be equal for two to merge, the parts), for immutable values that have parts."""
    if type(value) is tuple:
        return (tuple, len(value)), value
    if type(value) is slice:
        return (slice,), (value.start, value.stop, value.step)
    if isinstance(value, Compound):
        parts = tuple(vars(value).values())
        return (type(value), *parts[: value.STATIC]), parts[value.STATIC :]
    return None


def compose(key: Any, parts: Any) -> Value:
    return tuple(parts) if key[0] is tuple else key[0](*key[1:], *parts)


def opaque_class(value: Value) -> type | None:
    """The class of the object in an opaque variable, if that is known."""
    return getattr(value.type, "cls", None) if type(value) is Var else None


def is_number(value: Value) -> bool:
    """A constant number or a variable that holds a number or an array."""
    if type(value) is Var:
        return isinstance(value.type, Array)
    return type(value) in (bool, int, float, complex) or (
        isinstance(value, np.generic) and not isinstance(value, np.character)
    )


def is_array(value: Value) -> bool:
    return type(value) is Ref or is_number(value)


def is_opaque(value: Value) -> TypeGuard[Var]:
    return type(value) is Var and not isinstance(value.type, Array)


def is_unknown(value: Value) -> TypeGuard[Var | External]:
    """An object that only Python calls can do anything with."""
    return is_opaque(value) or type(value) is External


def is_cell(value: Value, kind: str) -> TypeGuard[Cell]:
    return type(value) is Cell and value.kind == kind


def is_lazy(value: Value, *kinds: str) -> TypeGuard[Lazy]:
    return type(value) is Lazy and value.kind in kinds


def may_be_unbound(value: Value) -> bool:
    if type(value) is Choice:
        return may_be_unbound(value.first) or may_be_unbound(value.second)
    return value is UNBOUND or value is DEAD


def is_constant(value: Value) -> bool:
    if type(value) is tuple or type(value) is slice:
        return all(map(is_constant, decompose(value)[1]))  # type: ignore[index]
    return not isinstance(value, _NOT_CONSTANT)


def same_constant(a: Value, b: Value) -> bool:
    if type(a) is not type(b) or not is_constant(a) or not is_constant(b):
        return a is b or (type(a) is Intrinsic and a == b)
    return a is b or (repr(a) == repr(b) and (a == b or a != a))
