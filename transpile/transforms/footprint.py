"""How many bytes a block holds while it runs, as a formula in the sizes of its arrays.

The formula is an estimate from above. Most of it follows from shape inference. Where a size is
known only inside a loop or a branch, the meter adds integers to a copy of the block that carry it
out. Whatever else of that copy these do not need is dead code.
"""

from __future__ import annotations

import enum
import math
from collections import Counter
from collections.abc import Callable, Container, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from transpile.ir import (
    Array,
    Block,
    Builder,
    ListOf,
    Node,
    Op,
    Operand,
    Var,
    array_type,
    control,
    sizes,
    type_of,
    variables,
)
from transpile.ir.control import Loop, Map
from transpile.ir.sizes import Size, symbol, variables_of
from transpile.ir.types import INT
from transpile.ops.elementwise import MAX, TO_PYTHON
from transpile.ops.indexing import GETITEM, is_basic
from transpile.ops.lists import APPEND, LIST_GET, NEW_LIST, POP
from transpile.ops.memory import BYTES_OF
from transpile.ops.reductions import SUM
from transpile.ops.shapes import BROADCAST_TO, COPY, DIM
from transpile.ops.sizes import materialize
from transpile.transforms.replay import NOTE, NOTE_ARRAY
from transpile.transforms.rough_sizes import WithDraws, guessed, rounded, upper

# What Python needs for an object and for its place in a list, beside the elements of an array.
NUMBER_BYTES, ARRAY_BYTES = 72, 176
GUESSED_STEPS = 100  # of a `while` loop


class Held(enum.Enum):
    """The ways in which arrays are held, apart from lists."""

    WORK = enum.auto()  # by variables, which keep them for as long as the function runs
    PASSING = enum.auto()  # while one expression is computed
    LASTING = enum.auto()  # by a journal
    # The parts of the first two that have derivatives.
    ACTIVE_WORK = enum.auto()
    ACTIVE_PASSING = enum.auto()


WORK, LASTING = Held.WORK, Held.LASTING
IN_TURN = (Held.PASSING, Held.ACTIVE_PASSING)  # the largest counts, and not the sum


@dataclass
class Footprint:
    """The bytes that a block holds, in sizes that are in scope at its end."""

    # The most that is held under each key, over all the times that the block runs.
    peaks: dict[Hashable, Size] = field(default_factory=lambda: {WORK: 0})
    lists: dict[Var, Size] = field(default_factory=dict)  # the peak of each that the block starts

    @property
    def total(self) -> Size:
        return self.of(WORK, Held.PASSING) + sum(self.lists.values())

    def of(self, *keys: Hashable) -> Size:
        return sum(self.peaks.get(key, 0) for key in keys)

    def closed(self, active: Container[Var]) -> dict[Hashable, Size]:
        """The peaks as they count outside of the block, where its lists are like its arrays."""
        moving = sum(size for v, size in self.lists.items() if v in active)
        work = self.of(WORK) + sum(self.lists.values())
        return {**self.peaks, WORK: work, Held.ACTIVE_WORK: self.of(Held.ACTIVE_WORK) + moving}

    def add(self, peaks: Mapping[Hashable, Size]) -> None:
        for key, size in peaks.items():
            old = self.peaks.get(key, 0)
            self.peaks[key] = upper(old, size) if key in IN_TURN else old + size


class Meter(Builder):
    """Writes a copy of a block, with the code that finds its footprint.

    Only the variables in `counted` count, if that is given, and then only for their elements: it is
    what each member of a batch adds. With a `guess`, that stands for each size that would take code
    inside a loop or a branch, and none is written.
    """

    def __init__(
        self, block: Block, counted: Container[Var] | None = None, guess: Size | None = None
    ) -> None:
        super().__init__(block.nodes[0].origin if block.nodes else None)
        self.facts, self.counted, self.guess = WithDraws(block), counted, guess
        self.dims: dict[tuple[Var, int], Operand] = {}  # sizes that are carried as integers
        self.weights: dict[Operand, Size] = {}  # the bytes that each list holds
        self.roots: dict[Operand, Operand] = {}  # the first version of a list
        self.bases: dict[Var, Var] = {}  # the array that a view keeps alive
        self.active: Container[Var] = ()  # for a subclass that asks about them
        self.uses = Counter(v for node in block.walk() for v in node.operands)
        self.uses.update(
            variables([block.results, [b.results for n in block.walk() for b in n.blocks]])
        )
        self.kept = {
            v
            for n in block.walk()
            if n.blocks
            for v in variables((n.args, [b.results for b in n.blocks]))
        }
        self.written = {node.args[0] for node in block.walk() if node.op.updates}
        self.excerpts = excerpts(block)

    def emit(self, op: Op, /, *args: Operand, **kwargs: Operand) -> Any:
        if op is DIM and args in self.dims:
            return self.dims[args]
        return super().emit(op, *args, **kwargs)

    def value(self, size: Size) -> Operand:
        return materialize(self, size)

    def counts(self, x: Operand) -> bool:
        return self.counted is None or (type(x) is Var and x in self.counted)

    def elements(self, x: Operand) -> Size:
        return math.prod(rounded(self.facts, n) for n in self.facts.shape(x))

    def bytes_of(self, x: Operand) -> Size:
        """The bytes of an array's elements, or all that a list holds."""
        kind = type_of(x)
        if isinstance(kind, ListOf):
            return self.weights.get(x, 0)
        if not isinstance(kind, Array) or not self.counts(x):
            return 0
        if kind.rank is None:
            return (
                8 * self.guess if self.guess is not None else symbol("int", self.emit(BYTES_OF, x))
            )
        return (8 if kind.dtype is None else kind.dtype.itemsize) * self.elements(x)

    def as_item(self, x: Operand) -> Size:
        """The bytes that a list holds for this item."""
        whole = self.bases.get(x, x) if type(x) is Var else x
        copied = type(x) is Var and (whole in self.written or x in self.excerpts)
        size = self.bytes_of(x if copied else whole)
        if self.counted is not None:
            return size
        return NUMBER_BYTES if getattr(type_of(x), "rank", None) == 0 else size + ARRAY_BYTES

    def measure(self, block: Block) -> Footprint:
        """Write the block's nodes here."""
        found, temporaries = Footprint(), dict[Var, Size]()
        for node in block.nodes:
            self.origin = node.origin
            if control.is_structural(node) and node.op not in (control.CLOSURE, control.ATTEMPT):
                found.add(self._structural(node))
            else:
                self._plain(node, block)
                if node.op in (NOTE, NOTE_ARRAY):
                    found.add({LASTING: self.as_item(node.args[1]) + ARRAY_BYTES})
                self._count(node, found, temporaries, repeated=bool(block.params))
            for v in node.results:
                if isinstance(v.type, ListOf):
                    root = self.roots.setdefault(v, v)
                    if root in block.defined:
                        found.lists[root] = upper(found.lists.get(root, 0), self.bytes_of(v))
        return found

    def _count(
        self, node: Node, found: Footprint, temporaries: dict[Var, Size], repeated: bool
    ) -> None:
        """Count a node's results. `temporaries` has the arrays that wait for their one use."""
        op, new = node.op, dict[Var, Size]()
        for v in node.results:
            if not isinstance(v.type, Array) or (v.type.rank == 0 and self.counted is None):
                continue  # one number is nothing, unless a batch has one for each member
            if _is_view(node) or op is COPY:
                size = temporaries.pop(node.args[0], 0) if type(node.args[0]) is Var else 0
            else:
                size = new[v] = 0 if op.updates else self.bytes_of(v)
            if v.is_named or self.uses[v] != 1 or v in self.written or v in self.kept:
                header = ARRAY_BYTES if self.counted is None else 0
                found.add({WORK: size + header, Held.ACTIVE_WORK: size if v in self.active else 0})
                # In a loop, the new array is made before the old one goes.
                new[v] = new.get(v, 0) if repeated else 0
            else:
                temporaries[v] = size
        if op.updates and isinstance(node.result.type, Array):
            new[node.result] = self.bytes_of(node.result)  # a copy, if the old version is needed
        held = temporaries | new
        found.add({Held.PASSING: sum(held.values())})
        # A term of a cotangent may be as large as an operand, whatever the size of the result.
        for v in () if op.updates or _is_view(node) else (*node.operands, *node.results):
            if v in self.active and array_type(v).rank:
                found.add({Held.ACTIVE_PASSING: self.bytes_of(v)})
        for v in node.operands:
            temporaries.pop(v, None)

    def _plain(self, node: Node, block: Block) -> None:
        op = node.op
        if op is DIM and node.args in self.dims:
            self.node(COPY, [self.dims[node.args]], node.results)
            return
        self.add(node)
        first = node.args[0] if node.args else None
        if _is_view(node) and type(first) is Var and self.bases.get(first, first) in block.defined:
            self.bases[node.result] = self.bases.get(first, first)
        for v in node.results:
            if isinstance(v.type, ListOf):
                self.weights[v] = self._weight(node, v)

    def _weight(self, node: Node, v: Var) -> Size:
        op = node.op
        if op is NEW_LIST:
            return sum(map(self.as_item, node.args[0]))
        old = node.args[0] if node.args else None
        if type(old) is not Var or not self.counts(v):
            return 0
        if (op.updates or op is COPY or op.view) and old.type == v.type and v is node.result:
            self.roots[v] = self.roots.get(old, old)
            if op is APPEND:
                return self.bytes_of(old) + self.as_item(node.args[1])
            return self.bytes_of(old) - (self.as_item(node.results[1]) if op is POP else 0)
        if op in (LIST_GET, POP):
            return 0  # the outer list holds it
        if isinstance(old.type, ListOf) and old in self.weights:
            return self.weights[old]
        length, *item = self.facts.shape(v)
        elements = math.prod(1 if n is None else rounded(self.facts, n) for n in item)
        shared = 0 if op.view else 8 * elements
        return length * (shared + (ARRAY_BYTES if self.counted is None else 0))

    def _structural(self, node: Node) -> Mapping[Hashable, Size]:
        if node.op is control.LOOP:
            return self._loop(node)
        if node.op is control.COND:
            return self._branch(node)
        if node.op is control.MAP:
            return self._map(node)
        if node.op in (control.RECURSIVE, control.RECURSE):
            return self._recursion(node)
        # A checkpoint or a function with a rule computes its first block.
        body = node.blocks[0]
        for v, x in zip(body.params, node.args, strict=True):
            self.node(COPY, [x], [v])
        found = self.measure(body)
        for v, x in zip(node.results, body.results, strict=True):
            self.node(COPY, [x], [v])
            if isinstance(v.type, ListOf):
                self.weights[v] = self.bytes_of(x)
        return found.closed(self.active)

    def _known_outside(
        self, size: Size, nodes: Sequence[Node], params: Sequence[Var]
    ) -> Size | None:
        """The size, if it can be told outside of the block that these make up."""
        hidden = {*params, *(v for node in nodes for v in node.results)}
        if hidden.isdisjoint(variables_of(size)):
            return size
        return None if self.guess is None else guessed(size, hidden, self.guess)

    def _own_dims(self, v: Var) -> list[int]:
        """The axes whose sizes shape inference could not tell."""
        shape = () if self.guess is not None else self.facts.shape(v) or ()
        return [k for k, size in enumerate(shape) if size == symbol("dim", v, k)]

    def _size_of(self, x: Operand, axis: int) -> Operand:
        return self.value(self.facts.shape(x)[axis])

    def _branch(self, node: Node) -> Mapping[Hashable, Size]:
        sides: list[tuple[list[Node], dict[Hashable, Size]]] = []
        for block in node.blocks:
            with self.into([]) as nodes:
                found = self.measure(block)
            leaving = found.closed(self.active)
            for v, x in zip(node.results, block.results, strict=True):
                if isinstance(v.type, ListOf):
                    leaving[v] = self.bytes_of(x)
                    if self.roots.get(x, x) not in block.defined:
                        self.roots[v] = self.roots.get(x, x)
            sides.append((nodes, leaving))
        extra: list[list[Operand]] = [[], []]
        results, peaks = list(node.results), dict[Hashable, Size]()

        def export(values: Iterable[Callable[[], Operand]]) -> Var:
            for (nodes, _), more, value in zip(sides, extra, values, strict=True):
                with self.into(nodes):
                    more.append(value())
            results.append(Var(INT, "size"))
            return results[-1]

        for key in sides[0][1] | sides[1][1]:
            inside = [leaving.get(key, 0) for _, leaving in sides]
            known = [self._known_outside(n, nodes, ()) for n, (nodes, _) in zip(inside, sides)]
            if known[0] is None or known[1] is None:
                size: Size = symbol("int", export(lambda n=n: self.value(n) for n in inside))  # type: ignore[misc]
            else:
                size = (
                    known[0] + known[1]
                    if key in (WORK, Held.ACTIVE_WORK)
                    else upper(known[0], known[1])
                )
            if type(key) is Var:
                self.weights[key] = size
            else:
                peaks[key] = size
        for k, v in enumerate(node.results):
            for axis in self._own_dims(v):
                given = [(block.results[k], axis) for block in node.blocks]
                self.dims[v, axis] = export(lambda x=x: self._size_of(*x) for x in given)  # type: ignore[misc]
        blocks = tuple(
            Block((), tuple(nodes), (*block.results, *more))
            for (nodes, _), block, more in zip(sides, node.blocks, extra, strict=True)
        )
        self.add(node.replace(blocks=blocks, results=tuple(results)))
        return peaks

    def step_peaks(self, loop: Loop, growth: Mapping[Var, Size]) -> Mapping[Hashable, Size]:
        """More to find the maximum of, over a loop's steps. `growth` is by list."""
        return {}

    def loop_peaks(self, loop: Loop) -> Mapping[Hashable, Size]:
        """More to find the maximum of, over the times that a loop runs."""
        return {}

    def _loop(self, node: Node) -> Mapping[Hashable, Size]:
        loop = Loop.of(node)
        rows = list(zip(loop.carried, loop.initial, loop.updated, loop.final, strict=True))
        lists = [row for row in rows if isinstance(row[0].type, ListOf)]
        # Each more that the loop carries: its parameter, first value, next value and result.
        extra: list[tuple[Var, Operand, Operand, Var]] = []
        held = {v: Var(INT, "held") for v, *_ in lists}
        for v, first, _, last in lists:
            self.roots[v] = self.roots[last] = self.roots.get(first, first)
            self.weights[v] = symbol("int", held[v])
        axes = [(row, axis) for row in rows for axis in self._own_dims(row[0])]
        self.dims |= {(row[0], axis): Var(INT, "size") for row, axis in axes}
        with self.into([]) as nodes:
            found = self.measure(loop.body)
            growth = {v: self.bytes_of(new) - self.bytes_of(v) for v, _, new, _ in lists}
            peaks = {**found.closed(self.active), **self.step_peaks(loop, growth)}
        params = (*loop.body.params, *held.values())

        def carry(param: Any, first: Operand, new: Callable[[], Operand]) -> Var:
            with self.into(nodes):
                extra.append((param, first, new(), param.twin()))
            return extra[-1][-1]

        def maximum(param: Var, first: Size, size: Size) -> Size:
            last = carry(param, self.value(first), lambda: self.emit(MAX, param, self.value(size)))
            return symbol("int", last)

        for (v, first, new, last), axis in axes:
            self.dims[last, axis] = carry(
                self.dims[v, axis],
                self._size_of(first, axis),
                lambda new=new, axis=axis: self._size_of(new, axis),  # type: ignore[misc]
            )
        for key, size in peaks.items():
            known, total = self._known_outside(size, nodes, params), Var(INT, "peak")
            if known is not None:
                peaks[key] = known * self.trips(loop) if key == LASTING else known
            else:
                peaks[key] = maximum(
                    total, 0, size + symbol("int", total) if key == LASTING else size
                )
        for v, first, new, last in lists:
            most = (
                maximum(held[v], self.bytes_of(first), self.bytes_of(new))
                if self.guess is None
                else 0
            )
            step = self._known_outside(growth[v], nodes, params)
            if step is not None:
                most = self.bytes_of(first) + upper(step, 0) * self.trips(loop)
            self.weights[last] = most
        more_params, more_initial, more_updated, more_final = zip(*extra) if extra else [()] * 4
        body = Block(
            (*loop.body.params, *more_params), tuple(nodes), (*loop.body.results, *more_updated)
        )
        args, results = (*node.args, *more_initial), (*node.results, *more_final)
        self.add(node.replace(args=args, blocks=(body,), results=results))
        return {**peaks, **self.loop_peaks(loop)}

    def trips(self, loop: Loop) -> Size:
        if not loop.counted:
            return symbol("int", loop.trips) if self.guess is None else GUESSED_STEPS
        start, stop, step = map(self.facts.value, (loop.start, loop.stop, loop.step))
        if isinstance(step, int) and step:
            span = stop - start if step > 0 else start - stop
            return sizes.clamp(sizes.floordiv(span + abs(step) - 1, abs(step)) or 0)
        return symbol("int", loop.trips)

    def _map(self, node: Node) -> Mapping[Hashable, Size]:
        """All the examples run at once."""
        parts = Map.of(node)
        with self.into([]) as nodes:
            found = self.measure(parts.body)
            each = found.total + sum(map(self.bytes_of, parts.rows))
            known = self._known_outside(each, nodes, parts.body.params)
            row = self.value(each) if known is None else 0
        if known is not None:
            self.add(node)
            return {WORK: known * rounded(self.facts, self.facts.value(parts.size))}
        column = Var(Array(INT.dtype, 1), "sizes")
        body = Block(parts.body.params, tuple(nodes), (*parts.rows, row, *parts.updated))
        self.add(node.replace(blocks=(body,), results=(*parts.stacked, column, *parts.sums)))
        return {WORK: symbol("int", self.emit(TO_PYTHON, self.emit(SUM, column), int))}

    def _recursion(self, node: Node) -> Mapping[Hashable, Size]:
        """Every call counts, as if none had returned."""
        total, blocks = Var(INT, "size"), []
        for block in node.blocks:
            with self.into([]) as nodes:
                found = self.measure(block)
                size = found.total + sum(map(self.bytes_of, variables(block.results)))
                if self.guess is None:
                    blocks.append(Block(block.params, (), (*block.results, self.value(size))))
            if self.guess is not None:
                self.add(node)
                return {WORK: self._known_outside(size, nodes, block.params) or 0}
            blocks[-1] = blocks[-1].replace(nodes=tuple(nodes))
        if self.guess is not None:
            return {}
        self.add(node.replace(blocks=tuple(blocks), results=(*node.results, total)))
        return {WORK: symbol("int", total)}


def estimate(block: Block, counted: Container[Var], guess: Size) -> Footprint:
    """What some variables hold, in sizes that are known after the block without more code."""
    meter = Meter(block, counted, guess)
    found = meter.measure(block)
    hidden = {v for node in meter.nodes for v in node.results} - block.defined
    lists = {v: guessed(size, hidden, guess) for v, size in found.lists.items()}
    return Footprint({WORK: guessed(found.of(WORK, Held.PASSING), hidden, guess)}, lists)


def excerpts(block: Block) -> set[Var]:
    """The views of a small part of an array that each step of a loop makes anew.

    A list takes a copy of one, since the view would keep the whole array alive.
    """
    found: set[Var] = set()

    def visit(inner: Block, renewed: set[Var]) -> None:
        for node in inner.nodes:
            base = node.args[0] if _is_view(node) else None
            if type(base) is not Var:
                renewed.update(node.results if renewed else ())
            elif base in renewed:
                renewed.update(node.results)
                if base in found or (node.op is GETITEM and not _keeps_most(node.args[1])):
                    found.update(node.results)
            for nested in node.blocks:
                visit(nested, set(nested.params) if node.op is control.LOOP else renewed)

    visit(block, set())
    return found


def _keeps_most(index: Any) -> bool:
    """Whether a basic index drops only a fixed number of elements at the ends of each axis."""

    def trims(part: Any) -> bool:
        if type(part) is not slice:
            return part is None or part is Ellipsis
        first, last = (part.stop, part.start) if part.step == -1 else (part.start, part.stop)
        return (
            part.step in (None, 1, -1)
            and (first is None or (type(first) is int and first >= 0))
            and (last is None or (type(last) is int and last < 0))
        )

    return all(map(trims, index))


def _is_view(node: Node) -> bool:
    if node.op is GETITEM:
        return is_basic(node.args[1])
    if node.op is BROADCAST_TO:  # of a number, it is a new array
        return getattr(type_of(node.args[0]), "rank", None) != 0
    return node.op.view
