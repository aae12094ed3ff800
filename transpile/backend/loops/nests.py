"""The loop IR: statements that read and write single elements of buffers.

A number is a buffer of rank 0. Indices and sizes are polynomials over such numbers, so that equal
ones compare equal. Nothing here is particular to a processor.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from transpile.errors import Origin
from transpile.ir import Array, Block, Var
from transpile.ir.sizes import Atom, Poly, Size, symbol

BOOL, INT, FLOAT = np.dtype(bool), np.dtype(np.int64), np.dtype(np.float64)
Index = tuple[Size, ...]
UNNAMED = "?"  # starts the name of a buffer that the user has no name for
COUNTER = "?i"  # the name of a counter, for which any free letter will do
_births = itertools.count()


def now() -> int:
    """A number above the `birth` of every buffer so far."""
    return next(_births)


class Buffer(Var):
    """Elements in C order. An index has one part per axis, or is one position among them all."""

    __slots__ = ("birth", "dtype", "grows", "role", "room", "shape", "swapped")

    def __init__(self, dtype: Any, shape: Index = (), name: str = "", role: str = "local") -> None:
        super().__init__(Array(dtype, len(shape)), name)
        self.dtype, self.shape, self.birth = dtype, shape, now()
        self.role = role  # "local", "input" (never written) or "output"
        self.room: Size = 0  # a global number of elements that it must hold, whatever its shape
        self.grows = False  # whether `Allocate` statements give it more
        self.swapped = False  # `Swap` exchanges its memory with another's

    def address(self, index: Index) -> Size:
        return position(index, self.shape) if len(index) == len(self.shape) else index[0]


def position(index: Index, shape: Index) -> Size:
    """How many elements come before this one, in C order."""
    total: Size = 0
    for part, size in zip(index, shape, strict=True):
        total = total * size + part
    return total


def integer(buffer: Buffer, signed: bool = True) -> Poly:
    """The value of an int64 buffer of rank 0."""
    return symbol("int", buffer) if signed else symbol("dim", buffer, 0)


class Load(NamedTuple):
    buffer: Buffer
    at: Index = ()


class Apply(NamedTuple):
    """A function of numbers, named as in NumPy or C, and the dtype of its result."""

    name: str
    args: tuple[Any, ...]
    dtype: Any


Expr = Any  # a Load, an Apply, a size, or a Python float or bool


class Strided(NamedTuple):
    """An array inside a buffer, as it is handed to Python."""

    buffer: Buffer
    offset: Size
    shape: Index
    strides: Index
    at: tuple[Size | None, ...]  # the buffer's index, with None for the parts that vary


@dataclass(eq=False)
class Statement:
    origin: Origin = field(default_factory=Origin, kw_only=True)

    @property
    def bodies(self) -> tuple[list[Statement], ...]:
        return ()


@dataclass(eq=False)
class Store(Statement):
    buffer: Buffer
    at: Index
    value: Expr
    add: bool = False  # `+=`, with no promise about the order of the additions


@dataclass(eq=False)
class For(Statement):
    """A loop over `range(size)`. All such loops at one depth of nesting share their counter."""

    counter: Buffer
    size: Size
    body: list[Statement]
    sums: frozenset[Buffer] = frozenset()  # only ever added to, however that is written
    start: Size = 0  # these two are changed only after fusion
    step: int = 1
    over_lanes: bool = False  # whether it is sure to gain from vectors

    @property
    def bodies(self) -> tuple[list[Statement], ...]:
        return (self.body,)


@dataclass(eq=False)
class Loop(Statement):
    """A loop of the user's: over `range(*bounds)` if there are any, and while `go` if it is set."""

    counter: Buffer
    bounds: Index
    go: Load | None
    body: list[Statement]

    @property
    def bodies(self) -> tuple[list[Statement], ...]:
        return (self.body,)


@dataclass(eq=False)
class If(Statement):
    test: Expr
    then: list[Statement]
    otherwise: list[Statement]

    @property
    def bodies(self) -> tuple[list[Statement], ...]:
        return self.then, self.otherwise


@dataclass(eq=False)
class Require(Statement):
    """Give up unless the test holds. Later statements rely on it."""

    test: Expr
    is_urgent: bool = True  # if not, they are safe without it, and the kernel may give up later


@dataclass(eq=False)
class Allocate(Statement):
    """Make room for `count` elements. A buffer that grows keeps those that it has."""

    buffer: Buffer
    count: Size
    memory_of: Buffer | None = None  # one that has enough, and is not needed at the same time


@dataclass(eq=False)
class Swap(Statement):
    first: Buffer
    second: Buffer


@dataclass(eq=False)
class Request(Statement):
    """A call of one of the runtime's routines. "call" and "measure" have Python run a block."""

    kind: str
    block: Block | None
    inputs: tuple[Strided | Expr, ...]
    outputs: tuple[Strided, ...]


@dataclass(eq=False)
class Draw(Statement):
    """Set a number by a method of a random generator, whose element counts as written."""

    buffer: Buffer
    method: str
    generator: Load
    args: tuple[Expr, ...]


@dataclass(eq=False)
class Recursion(Statement):
    """A function, and its first call. Each call has its own of what only the body touches."""

    name: str
    body: list[Statement]
    shared: list[Buffer]  # what a call may change for its caller

    @property
    def bodies(self) -> tuple[list[Statement], ...]:
        return (self.body,)


@dataclass(eq=False)
class Recurse(Statement):
    function: Recursion


@dataclass(eq=False)
class Launch(Statement):
    """A loop whose `count` iterations are cut into `chunks` pieces for threads."""

    loop: For  # over one piece
    piece: tuple[Buffer, Buffer, Buffer]  # its number, start and stop
    chunks: Size
    count: Size
    setup: list[Statement]  # what each piece does first
    finish: list[Statement]

    @property
    def bodies(self) -> tuple[list[Statement], ...]:
        return self.setup, [self.loop], self.finish


def walk(body: list[Statement]) -> Iterator[Statement]:
    for statement in body:
        yield statement
        for inner in statement.bodies:
            yield from walk(inner)


def parts(expr: Expr) -> Iterator[Expr]:
    """An expression and all those inside it, sizes too."""
    yield expr
    kind = type(expr)
    if kind is Apply:
        for arg in expr.args:
            yield from parts(arg)
    elif kind is Load:
        yield from expr.at
    elif kind is Strided:
        yield from (expr.offset, *expr.shape, *expr.strides)


def expressions(statement: Statement) -> tuple[Expr, ...]:
    """What a statement itself evaluates."""
    match statement:
        case Store():
            return (statement.value, *statement.at)
        case For():
            return statement.start, statement.size
        case Loop():
            return (*statement.bounds, statement.go)
        case If() | Require():
            return (statement.test,)
        case Allocate():
            return (statement.count,)
        case Request():
            return statement.inputs + tuple(
                size for x in statement.outputs for size in (x.offset, *x.shape, *x.strides)
            )
        case Draw():
            return statement.generator, *statement.args
        case Launch():
            return statement.chunks, statement.count
    return ()


def map_loads(expr: Expr, change: Callable[[Load], Expr]) -> Expr:
    if type(expr) is Apply:
        return Apply(expr.name, tuple(map_loads(arg, change) for arg in expr.args), expr.dtype)
    return change(expr) if type(expr) is Load else expr


def redirect(statement: Statement, change: Callable[[Load], Any]) -> None:
    """Change the elements that a statement itself reads and writes."""
    if isinstance(statement, Store):
        statement.buffer, statement.at = change(Load(statement.buffer, statement.at))
        statement.value = map_loads(statement.value, change)
    elif isinstance(statement, If | Require):
        statement.test = map_loads(statement.test, change)
    elif isinstance(statement, Request):
        statement.inputs = tuple(map_loads(x, change) for x in statement.inputs)
    elif isinstance(statement, Draw):
        statement.args = tuple(map_loads(x, change) for x in statement.args)


class Access(NamedTuple):
    buffer: Any
    at: tuple[Any, ...] | None  # None for any index, or for any value of one of its parts
    mode: str  # "read", "write" or "add"
    by_address: bool = False  # whether it depends on the buffer's layout


def own_accesses(statement: Statement) -> list[Access]:
    """What a statement touches, apart from its bodies. That includes the sizes of those buffers."""
    found: list[Access] = []
    sizes: list[Any] = []
    for expr in expressions(statement):
        for part in parts(expr):
            kind = type(part)
            if kind is Load:
                found.append(Access(part.buffer, part.at, "read"))
            elif kind is Strided:
                found.append(Access(part.buffer, part.at, "read", True))
            elif kind is Poly:
                sizes.append(part)
    match statement:
        case Store():
            found.append(
                Access(statement.buffer, statement.at, "add" if statement.add else "write")
            )
        case Allocate():
            found.append(Access(statement.buffer, None, "write"))
        case Swap():
            found += [Access(b, None, "write") for b in (statement.first, statement.second)]
        case Request():
            found += [Access(x.buffer, x.at, "write", True) for x in statement.outputs]
        case Draw(buffer, _, generator):
            found += [Access(buffer, (), "write"), Access(*generator, "write")]
        case Recursion(shared=shared) | Recurse(Recursion(shared=shared)):
            found += [Access(b, None, mode) for b in shared for mode in ("read", "write")]
    sizes += [size for access in found for size in access.buffer.shape if type(size) is Poly]
    return found + [Access(v, (), "read") for v in {v for size in sizes for v in size.variables}]


def accesses(body: list[Statement]) -> list[Access]:
    return [access for statement in walk(body) for access in own_accesses(statement)]


def _has_fixed_divisor(atom: Atom) -> bool:
    return atom.kind == "floordiv" and isinstance(atom.args[1], int) and atom.args[1] > 0


def is_computable(size: Any) -> bool:
    """Whether a size has only the kinds of atom that kernels use."""
    if not isinstance(size, Poly):
        return isinstance(size, int)
    return all(
        isinstance(atom.args[0], Buffer)
        if atom.kind in ("int", "dim")
        else is_computable(atom.args[0]) and (atom.kind == "clamp" or _has_fixed_divisor(atom))
        for atom in size.atoms
    )
