"""The IR: pure operations on SSA variables, in nested blocks.

An *operand* is a `Var`, a Python constant, or a tuple, list, dict or slice of operands, so a node
reads like the NumPy call that it stands for.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeVar

from transpile.ir.types import Array, Type, type_of_constant
from transpile.origins import Call, Origin

if TYPE_CHECKING:
    from transpile.ir.op import Op

Operand: TypeAlias = object  # any Python constant is one, so code must test what it has


T = TypeVar("T")


class TapeOf(NamedTuple):
    """The `source` of a tape. It asks for a name like any other, and says what is saved there."""

    pattern: str
    saved: Var


class NegativeOf(NamedTuple):
    """The `source` of a value that is a cotangent but for its sign, which sums have absorbed."""

    pattern: str
    negated: Var


class Var:
    """A value that is assigned once. Two variables are equal only if they are the same."""

    __slots__ = ("_aliases", "_first", "fixed", "made_by", "name", "source", "type")

    def __init__(self, type: Type, name: str = "", source: tuple[str, Var] | None = None) -> None:
        self.type = type
        self.name = name  # the user's name for it, if it has one
        self.source = source  # else perhaps (pattern, variable): ("d_{}", x) asks for `d_x`
        self.fixed = False  # a hint that no differentiated or mapped input reaches it
        self.made_by: Node | None = None  # the node that first had it as a result, to name it by
        self._first: Var | None = None
        self._aliases: dict[Call, str] | None = None

    def twin(self, type: Type | None = None) -> Var:
        """A new variable that asks for the same name."""
        source = self.source or (None if self.name else ("{}", self))
        made = Var(type or self.type, self.name, source)
        made._first = self.first
        return made

    @property
    def first(self) -> Var:
        """The variable that all its twins come from."""
        v = self
        while v._first is not None:
            v = v._first
        return v

    def stands_for(self, other: Var) -> None:
        """Count as the other's twin from now on, so that a derivative is called after that."""
        if self._first is None and other.first is not self:
            for call, name in self.aliases.items():
                other.call_it(name, call)
            self._first = other.first

    @property
    def aliases(self) -> Mapping[Call, str]:
        """What each call that has seen the value calls it. Empty text is for a bare result."""
        return self.first._aliases or {}

    def call_it(self, name: str, call: Call) -> None:
        first = self.first
        first._aliases = first._aliases or {}
        first._aliases.setdefault(call, name)

    def namesakes(self) -> Iterator[Var]:
        """This variable, then each that the last one's name is made from."""
        v = self
        yield v
        while not v.name and v.source is not None and "{}" in v.source[0]:
            v = v.source[1]
            yield v

    @property
    def primal(self) -> Var:
        """The value that this is a derivative of, or else itself."""
        line = list(self.namesakes())
        return line[-1] if any(v.source and v.source[0] == "d_{}" for v in line[:-1]) else self

    @property
    def is_named(self) -> bool:
        """Whether the user has a name for it, or for the value that it is a derivative of."""
        return any(v.name for v in self.namesakes())

    @property
    def _merit(self) -> tuple[bool, ...]:
        derived = any(v.source and v.source[0].startswith("d_{") for v in self.namesakes())
        return bool(self.name), self.is_named, derived, self.source is not None

    def take_name(self, other: Var) -> None:
        """Ask for the other's name, if that is the better one."""
        if other.first is not self.first:
            for call, name in other.aliases.items():
                self.call_it(name, call)
        if not self.name and other._merit > self._merit and self not in other.namesakes():
            self.name, self.source = other.name, other.source

    def __repr__(self) -> str:
        return f"{self.name or '%'}.{id(self) >> 4 & 0xFFFF:x}"


@dataclass(frozen=True, eq=False)
class Node:
    op: Op
    args: tuple[Any, ...]  # operands, each in the form that the op takes there
    kwargs: Mapping[str, Any]
    results: tuple[Var, ...]
    blocks: tuple[Block, ...] = ()
    origin: Origin = field(default_factory=Origin)
    # Set on code that is kept as written: why it was not understood, and what to write instead.
    refusal: Any = None

    @cached_property
    def operands(self) -> tuple[Var, ...]:
        """The variables in `args` and `kwargs`, with repeats."""
        found: list[Var] = []
        _collect(self.args, found)
        if self.kwargs:
            _collect(tuple(self.kwargs.values()), found)
        return tuple(found)

    @cached_property
    def reads(self) -> tuple[Var, ...]:
        """The operands, and what the inner blocks read from outside."""
        if not self.blocks:
            return self.operands
        return tuple(dict.fromkeys([*self.operands, *(v for b in self.blocks for v in b.free)]))

    @cached_property
    def has_effect(self) -> bool:
        return self.op.effect or any(block.has_effect for block in self.blocks)

    @property
    def result(self) -> Var:
        return self.results[0]

    def replace(self, **changes: Any) -> Node:
        return replace(self, **changes)

    def map_blocks(self, change: Callable[[Block], Block]) -> Node:
        if not self.blocks or (blocks := tuple(map(change, self.blocks))) == self.blocks:
            return self
        return self.replace(blocks=blocks)

    def substitute(self, mapping: Mapping[Var, Operand]) -> Node:
        """This node, reading other operands. Inner blocks are left as they are."""
        if mapping.keys().isdisjoint(self.operands):
            return self
        args, kwargs = substitute((self.args, dict(self.kwargs)), mapping)
        return Node(self.op, args, kwargs, self.results, self.blocks, self.origin, self.refusal)


@dataclass(frozen=True, eq=False)
class Block:
    """Nodes in order. A block may read any variable of the blocks around it."""

    params: tuple[Var, ...]
    nodes: tuple[Node, ...]
    results: tuple[Operand, ...]

    @cached_property
    def defined(self) -> frozenset[Var]:
        """The parameters, and the results of this block's own nodes."""
        return frozenset([*self.params, *(v for node in self.nodes for v in node.results)])

    @cached_property
    def free(self) -> tuple[Var, ...]:
        """What the block reads from outside, in order of first use."""
        read = [*(v for node in self.nodes for v in node.reads), *variables(self.results)]
        return tuple(v for v in dict.fromkeys(read) if v not in self.defined)

    @cached_property
    def has_effect(self) -> bool:
        return any(node.has_effect for node in self.nodes)

    def replace(self, **changes: Any) -> Block:
        return replace(self, **changes)

    def walk(self) -> Iterator[Node]:
        """Every node, inner ones too, each before its blocks."""
        pending = list(self.nodes[::-1])
        while pending:
            yield (node := pending.pop())
            for block in reversed(node.blocks):
                pending += block.nodes[::-1]

    def __str__(self) -> str:
        def declare(names: tuple[Var, ...]) -> str:
            return ", ".join(f"{v}: {v.type}" for v in names)

        lines = [f"block({declare(self.params)}):"]
        for node in self.nodes:
            parts = [*map(repr, node.args), *(f"{k}={v!r}" for k, v in node.kwargs.items())]
            lines.append(f"  {declare(node.results)} = {node.op.name}({', '.join(parts)})")
            lines += [f"    {line}" for block in node.blocks for line in str(block).splitlines()]
        return "\n".join([*lines, f"  -> {self.results}"])


def expect(cls: type[T], value: object) -> T:
    """A value whose class follows from where it comes from."""
    assert isinstance(value, cls), (cls, value)
    return value


def _collect(operand: Iterable[Any], found: list[Var]) -> None:
    for item in operand:
        kind = type(item)
        if kind is Var:
            found.append(item)
        elif kind is tuple or kind is list:
            _collect(item, found)
        elif kind is slice:
            _collect((item.start, item.stop, item.step), found)
        elif kind is dict:
            _collect(item.items(), found)


def variables(operand: Operand) -> list[Var]:
    found: list[Var] = []
    _collect((operand,), found)
    return found


def map_variables(change: Callable[[Var], Any], operand: Any) -> Any:
    kind = type(operand)
    if kind is Var:
        return change(operand)
    if kind is tuple or kind is list:
        return kind([map_variables(change, item) for item in operand])
    if kind is slice:
        return slice(*map_variables(change, (operand.start, operand.stop, operand.step)))
    if kind is dict:
        return dict(map_variables(change, pair) for pair in operand.items())
    return operand


def substitute(operand: Operand, mapping: Mapping[Var, Operand]) -> Any:
    return map_variables(lambda v: mapping.get(v, v), operand)


def frozen(operand: Any) -> Any:
    """A hashable key that is equal only for interchangeable operands: `1`, `1.0`, `True` differ."""
    kind = type(operand)
    if kind is Var or kind is str or operand is None:
        return operand
    if kind is tuple or kind is list:
        return (kind, *map(frozen, operand))
    if kind is slice:
        return (kind, frozen(operand.start), frozen(operand.stop), frozen(operand.step))
    if kind is dict:
        return (kind, *((key, frozen(item)) for key, item in operand.items()))
    return (kind, repr(operand))


def type_of(operand: Operand) -> Type:
    return operand.type if type(operand) is Var else type_of_constant(operand)


def array_type(operand: Operand) -> Array:
    """The type of an operand that is used as an array."""
    kind = type_of(operand)
    return kind if isinstance(kind, Array) else Array(None, None)


def clone(block: Block, mapping: dict[Var, Operand]) -> Block:
    """A copy with new variables throughout. `mapping` replaces free ones, and learns the new."""

    def fresh(names: tuple[Var, ...]) -> tuple[Var, ...]:
        twins = {v: v.twin() for v in names}
        mapping.update(twins)
        return tuple(twins[v] for v in names)

    params, nodes = fresh(block.params), []
    for node in block.nodes:
        blocks = tuple(clone(inner, mapping) for inner in node.blocks)
        nodes.append(node.substitute(mapping).replace(blocks=blocks, results=fresh(node.results)))
    return Block(params, tuple(nodes), substitute(block.results, mapping))


def rename(block: Block, mapping: Mapping[Var, Operand]) -> Block:
    """The block, reading other operands in place of some free variables."""
    if not any(v in mapping for v in block.free):
        return block
    nodes = (n.substitute(mapping).map_blocks(lambda b: rename(b, mapping)) for n in block.nodes)
    return Block(block.params, tuple(nodes), substitute(block.results, mapping))
