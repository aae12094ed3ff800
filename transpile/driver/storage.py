"""How many bytes the backward pass stores for each line, on given arguments.

No loop and no effect is run. A pure operation is, where only its result can tell a size.
"""

from __future__ import annotations

import copy
import math
import pkgutil
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import transpile_runtime as rt
from transpile.ir import Array, Block, Node, Operand, Var, array_type, control, type_of
from transpile.ir.control import Loop, Map
from transpile.ir.facts import Facts
from transpile.ir.nodes import TapeOf, map_variables
from transpile.ir.sizes import Atom, Size, terms_of
from transpile.ir.types import INT
from transpile.ops import python
from transpile.ops.lists import APPEND
from transpile.ops.memory import PLAN_LOOPS
from transpile.ops.shapes import DIM
from transpile.origins import Origin
from transpile.transforms.survey import only_counts
from transpile_runtime.memory import Needs, Schedule, in_units

MOST_TURNS = 4
SMALLEST = 10_000  # bytes. Outside of loops, smaller arrays are not worth a line.


class Stored(NamedTuple):
    origin: Origin
    text: str
    bytes: int  # as far as they are known
    kind: str = "stored"  # of note, in `explain`
    partial: bool = False  # there may be more bytes


class _Unknown(Exception):
    """It depends on what the program computes."""


class _Sizes:
    """The values of a block's sizes, from its inputs."""

    def __init__(self, block: Block, inputs: Mapping[Var, Any]) -> None:
        self.facts, self.inputs = Facts(block), inputs
        self.definers = {v: node for node in block.walk() for v in node.results}
        self.computed: dict[Node, Sequence[Any]] = {}
        loops = [Loop.of(node) for node in block.walk() if node.op is control.LOOP]
        # Where inference cannot tell, an array is taken to keep the shape that it enters a loop in.
        self.entering = {
            v: x
            for loop in loops
            for both in (loop.carried, loop.final)
            for v, x in zip(both, loop.initial, strict=True)
            if isinstance(v.type, Array)
        }

    def of(self, size: Size | None) -> int:
        if size is None:
            raise _Unknown
        return sum(
            count * math.prod(self._atom(atom) ** power for atom, power in monomial)
            for monomial, count in terms_of(size).items()
        )

    def _atom(self, atom: Atom) -> int:
        kind, args = atom
        if kind == "dim":
            return self._dim(*args)
        if kind == "int":
            return int(self.value(args[0]))
        if kind == "broadcast":
            return max(map(self.of, args[0]))
        if kind == "undefined":
            return 0
        if kind == "later":
            return self.of(args[2])
        if kind == "clamp":
            return max(self.of(args[0]), 0)
        if kind == "floordiv":
            return self.of(args[0]) // self.of(args[1])
        if kind == "slice":
            return rt.slice_length(self.of(args[0]), *(n and self.of(n) for n in args[1:]))  # type: ignore[arg-type]
        raise _Unknown

    def _dim(self, v: Var, axis: int) -> int:
        if v in self.inputs:
            return int(DIM(self.inputs[v], axis))
        if (node := self.definers.get(v)) is not None and node.op is control.COND:
            sides = [block.results[node.results.index(v)] for block in node.blocks]
            return max(self.of(self.facts.shape(x)[axis]) for x in sides)
        if v not in self.entering:
            return int(DIM(self.value(v), axis))
        return self.of(self.facts.shape(self.entering[v])[axis])

    def value(self, x: Operand) -> Any:
        """What an operand is, if it takes only pure operations to tell."""
        return map_variables(self._variable, x)

    def _variable(self, v: Var) -> Any:
        if v in self.inputs:
            return self.inputs[v]
        node = self.definers.get(v)
        if node is not None and node.op is DIM:
            return self.of(self.facts.shape(node.args[0])[node.args[1]])
        if node is None or node.has_effect:
            raise _Unknown
        if node not in self.computed:
            self.computed[node] = self._settled(node) if node.blocks else self._computed(node)
        return self.computed[node][node.results.index(v)]

    def _settled(self, node: Node) -> Sequence[Any]:
        """The results of a loop over sizes alone, if they soon stop changing."""
        if node.op is not control.LOOP or not only_counts(Block((), (node,), ())):
            raise _Unknown
        loop, steps = Loop.of(node), self.repeats(node)
        values = self.value(loop.initial)
        for _ in range(min(steps, MOST_TURNS)):
            turn = copy.copy(self)
            turn.inputs, turn.computed = {**self.inputs, **dict(zip(loop.carried, values))}, {}
            values, before = turn.value(loop.updated), values
        if steps > MOST_TURNS and values != before:
            raise _Unknown
        return steps, *values

    def _computed(self, node: Node) -> Sequence[Any]:
        function, (args, kwargs) = node.op.function, self.value((node.args, dict(node.kwargs)))
        if node.op in python.CALLS and type(args[0]) is python.Named:
            function, args = pkgutil.resolve_name(f"{args[0].module}:{args[0].path}"), args[1:]
        if function is None:
            raise _Unknown
        try:
            with warnings.catch_warnings(action="ignore"):
                found = function(*args, **kwargs)
        except Exception:  # the call itself will say what is wrong
            raise _Unknown from None
        return found if len(node.results) > 1 else [found]

    def bytes_of(self, x: Operand) -> int:
        kind, shape = type_of(x), self.facts.shape(x)
        if not isinstance(kind, Array) or kind.dtype is None or shape is None:
            raise _Unknown
        return kind.dtype.itemsize * math.prod(map(self.of, shape))

    def repeats(self, node: Node) -> int:
        """The most often that a node runs its blocks."""
        if node.op is control.MAP:
            return self.of(self.facts.value(Map.of(node).size))
        if node.op is control.LOOP and (loop := Loop.of(node)).stop is not None:
            bounds = loop.start, loop.stop, loop.step
            return len(range(*(self.of(self.facts.value(n)) for n in bounds)))
        if node.op in (control.LOOP, control.RECURSIVE):
            raise _Unknown
        return 1


def called(v: Var, origin: Origin | None = None) -> str:
    """A value in the user's words: its name, or else the expression at the place that made it."""
    if v.type == INT and not v.name:
        return "a size or an index"
    in_helpers = (name for call, name in v.aliases.items() if name and call.callee.place)
    if name := v.name or next(in_helpers, ""):
        return f"`{name}`"
    if origin and origin.span and (expression := origin.text[slice(*origin.span)].strip()):
        return f"a value of `{expression}`"
    return "a number" if array_type(v).rank == 0 else "an array"


def _tape_of(push: Node) -> tuple[TapeOf, tuple[str, ...]] | None:
    """The tape that a list is, or is a batch or a derivative of, and how its name comes from it."""
    patterns: list[str] = []
    for v in push.result.namesakes():
        if isinstance(v.source, TapeOf):
            return v.source, tuple(patterns)
        patterns += [v.source[0]] if v.source else []
    return None


def _pushes(block: Block, around: tuple[Node, ...] = ()) -> Iterator[tuple[Node, tuple[Node, ...]]]:
    for node in block.nodes:
        if node.op is APPEND and _tape_of(node):
            yield node, around
        for inner in node.blocks:
            yield from _pushes(inner, (*around, node))


def _taped(sizes: _Sizes, push: Node, around: tuple[Node, ...]) -> Stored:
    tape, patterns = _tape_of(push)  # type: ignore[misc]
    what = "a derivative of " * ("d_{}" in patterns) + called(tape.saved, push.origin)
    text = f"the backward pass stores {what}"
    try:
        each = sizes.bytes_of(push.args[1])
    except _Unknown:
        return Stored(push.origin, f"{text}, whose size depends on the data", 0, partial=True)
    try:
        count = math.prod(map(sizes.repeats, around))
    except _Unknown:
        return Stored(push.origin, f"{text}: {in_units(each)} at each step", each, partial=True)
    sure = all(
        n.op is not control.COND and (n.op is not control.LOOP or Loop.of(n).counted)
        for n in around
    )
    total = f"{'' if sure else 'up to '}{in_units(each * count)}"
    return Stored(
        push.origin, f"{text}: {total}, in {count:,} steps of {in_units(each)}", each * count
    )


def _kept(sizes: _Sizes, block: Block) -> Iterator[Stored]:
    """The arrays that the backward pass reads where the forward pass left them."""
    read = {
        v for node in block.nodes if node.origin.backward and node.op is not DIM for v in node.reads
    }
    for node in block.nodes:
        if node.origin.backward or node.op.view:
            continue
        for v in node.results:
            try:
                size = sizes.bytes_of(v) if v in read and v not in sizes.inputs else 0
            except _Unknown:
                continue
            if size >= SMALLEST:
                yield Stored(
                    node.origin,
                    f"the backward pass stores {called(v, node.origin)}: {in_units(size)}",
                    size,
                )


def _scheduled(sizes: _Sizes, plan: Node) -> Iterator[Stored]:
    """What `memory=` makes of each loop."""

    def in_order(loops: Any) -> Iterator[Var]:
        for loop in loops:
            yield loop
            yield from in_order(sizes.definers[loop].kwargs.get("inner", ()))

    try:
        fields = iter(sizes.value(plan.results[1:]))
    except _Unknown:
        return
    for loop in in_order(plan.args[1:]):
        needs: Needs = sizes.value(loop)
        schedule = Schedule(*(next(fields) for _ in Schedule._fields))
        if schedule.nested or schedule.length < needs.steps:
            size = schedule.slots * needs.state
            taped = (
                "its inner loops have their own"
                if schedule.nested
                else f"tapes {schedule.length:,} of its {needs.steps:,} steps at a time"
            )
            kept = f"up to {schedule.slots:,} checkpoints, {in_units(size)}"
            text = f"the loop keeps {kept}, and {taped}"
            yield Stored(sizes.definers[loop].origin, text, size, "recomputed")


def _merged(entries: Sequence[Stored]) -> Iterator[Stored]:
    """One entry for those that say the same of one line, as the calls of a helper do."""
    alike: dict[object, list[Stored]] = {}
    for entry in entries:
        alike.setdefault((entry.origin.file, entry.origin.line, entry.text), []).append(entry)
    for first, *others in alike.values():
        count = 1 + len(others)
        text = f"{first.text}, {count} times over" if others else first.text
        yield first._replace(text=text, bytes=count * first.bytes)


def stored(block: Block, inputs: Mapping[Var, Any]) -> list[Stored]:
    """What the block stores for these inputs. The bytes are those of the elements."""
    sizes = _Sizes(block, inputs)
    # A checkpointed loop is written twice. Only one copy holds its tape at a time.
    tapes: dict[object, Stored] = {}
    for push, around in reversed(list(_pushes(block))):
        tapes[_tape_of(push)] = _taped(sizes, push, around)
    found = list(_merged([*reversed(tapes.values()), *_kept(sizes, block)]))
    found += [
        entry for node in block.walk() if node.op is PLAN_LOOPS for entry in _scheduled(sizes, node)
    ]
    return found
