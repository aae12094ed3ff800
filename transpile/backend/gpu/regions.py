"""Which nodes kernels can hold, and gathering them into runs."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from transpile.backend.gpu import launches
from transpile.backend.gpu.expressions import TYPES
from transpile.backend.gpu.registers import IN_REGISTERS
from transpile.backend.gpu.serial import SMALL
from transpile.backend.loops import rewrites, scalars
from transpile.backend.loops.nests import INT
from transpile.definitions.numpy.contractions import EINSUM
from transpile.definitions.numpy.rearranging import ROLL
from transpile.ir import Array, Block, ListOf, Node, Opaque, Type, Var, array_type, control, sizes
from transpile.ir.facts import Facts
from transpile.ir.sizes import Atom, Size
from transpile.ops import creation, indexing, lists, reductions, shapes

SIZES = {shapes.DIM, shapes.BROADCAST_SIZE, shapes.SLICE_LENGTH}
ARRAYS = {shapes.BROADCAST_TO, shapes.RESHAPE, shapes.TRANSPOSE, shapes.UNBROADCAST, shapes.COPY}
ARRAYS |= {shapes.STACK, shapes.CONCATENATE, creation.ARANGE, ROLL}
ARRAYS |= {reductions.SUM, reductions.AMAX, reductions.AMIN, reductions.ANY, reductions.ALL}


class FirstCall:
    """The sizes in the first call, as far as they follow from those of its inputs."""

    def __init__(self, facts: Facts, examples: Mapping[Var, object]) -> None:
        self.facts, self.examples = facts, examples

    def size(self, size: Size | None) -> int | None:
        if not isinstance(size, sizes.Poly):
            return size
        total = 0
        for monomial, coefficient in size.terms.items():
            for atom, power in monomial:
                if (value := self._atom(atom)) is None:
                    return None
                coefficient *= value**power
            total += coefficient
        return total

    def _atom(self, atom: Atom) -> int | None:
        if atom.kind in ("dim", "int"):
            given = self.examples.get(atom.args[0])
            if atom.kind == "dim":
                return given.shape[atom.args[1]] if hasattr(given, "shape") else None
            return int(given) if isinstance(given, int | np.integer) else None
        if atom.kind not in ("clamp", "floordiv", "broadcast"):
            return None
        parts = [self.size(n) for n in (atom.args[0] if atom.kind == "broadcast" else atom.args)]
        known = [n for n in parts if n is not None]
        if len(known) < len(parts):
            return None
        if atom.kind == "floordiv":
            return known[0] // known[1] if known[1] else None
        return max(known[0], 0) if atom.kind == "clamp" else min(known) and max(known)

    def example(self, v: Var) -> object | None:
        """A value with the variable's sizes, or the integer that it is."""
        if not isinstance(v.type, Array) or v.type.rank is None:
            return None
        if not v.type.rank:
            return self.size(self.facts.value(v))
        shape = [self.size(n) for n in self.facts.shape(v)]
        known = [n for n in shape if n is not None and n >= 0]
        return np.broadcast_to(False, known) if len(known) == len(shape) else None


def is_plain(kind: Type) -> bool:
    """Whether it is an array or a number of a dtype that kernels have."""
    return isinstance(kind, Array) and kind.rank is not None and str(kind.dtype) in TYPES


def is_storable(kind: Type) -> bool:
    return is_plain(kind.item if isinstance(kind, ListOf) else kind)


def is_native(node: Node) -> bool:
    inside = Block((), (node,), ()).walk()
    computed = (v for n in inside if not n.has_effect or n.blocks for v in n.results)
    kinds = {v.type for v in computed if not isinstance(v.type, Opaque)}
    return all(map(is_storable, kinds)) and rewrites.is_native(node)


def _made_in(block: Block) -> list[Var]:
    """The new arrays that a block computes."""
    computed = (n for n in block.walk() if not (n.blocks or n.op.view or n.op.updates))
    made = (v for node in computed if node.op is not indexing.GETITEM for v in node.results)
    return [v for v in made if array_type(v).rank]


def is_scalar_map(node: Node, facts: Facts) -> bool:
    """Whether each example takes its own path, and computes with a few numbers at a time."""
    if node.op is not control.MAP or not node.results or not is_native(node):
        return False
    if has_lists((*node.reads, *node.results)):
        return False
    counts = (math.prod(facts.shape(v)) for v in _made_in(node.blocks[0]))
    small = all(isinstance(count, int) and count <= IN_REGISTERS for count in counts)
    return small and any(n.op in (control.COND, control.LOOP) for n in node.blocks[0].walk())


def has_lists(found: Sequence[Var]) -> bool:
    return any(isinstance(v.type, ListOf) for v in found)


def has_fusable_steps(node: Node, first_call: FirstCall | None) -> bool:
    """For a loop or a branch: whether threads can share each, or by `first_call` one run all."""
    if not node.results or not is_native(node):
        return False
    steps = [n for n in Block((), (node,), ()).walk() if not n.blocks and not n.has_effect]
    on_arrays = [
        n
        for n in steps
        if any(array_type(v).rank for v in (*n.operands, *n.results))
        if not has_lists((*n.operands, *n.results)) and n.op is not control.UNDEFINED
    ]
    others = [n for n in on_arrays if not is_fusable(n, repeated=False)]
    if not others:
        return True
    arrays = [v for n in others for v in (*n.operands, *n.results) if array_type(v).rank]
    examples = [first_call.example(v) if first_call else None for v in arrays]
    return first_call is not None and all(x is None or np.size(x) <= SMALL for x in examples)  # type: ignore[arg-type]


def is_fusable(node: Node, repeated: bool) -> bool:
    """`repeated` says that it is in a loop that stays in Python."""
    op, kinds = node.op, [v.type for v in (*node.operands, *node.results)]
    if node.blocks or not all(map(is_plain, kinds)) or not rewrites.is_native(node):
        return False
    if array_type(node.result).weak:  # the host needs it
        whole = all(kind == Array(INT, 0, True) for kind in kinds)
        return op in SIZES or (whole and op.elementwise)
    if scalars.function_of(op):
        return True
    if op in (indexing.GETITEM, indexing.SETITEM, indexing.ADD_AT):
        return _is_fusable_index(node, repeated)
    expansion = None if rewrites.has_rule(op) or op is EINSUM else rewrites.expansion(node)
    return all(is_fusable(n, repeated) for n in expansion.nodes) if expansion else op in ARRAYS


def _is_fusable_index(node: Node, repeated: bool) -> bool:
    index = node.args[1]
    if any(map(indexing.is_mask, index)):
        return _is_masked_fill(node)
    if node.op is not indexing.GETITEM and indexing.may_repeat(index):
        if node.op is indexing.SETITEM or array_type(node.result).dtype not in launches.ATOMIC:
            return False
    # A kernel copies what it updates, which in a loop pays only if it writes much of it.
    sliced = all(type(part) is slice or part is ... for part in index)
    return node.op is indexing.GETITEM or sliced or not repeated


def _is_masked_fill(node: Node) -> bool:
    """`a[mask] = number`, for which CuPy would wait to count the mask."""
    if node.op is indexing.GETITEM or len(node.args[1]) != 1:
        return False
    a, (mask,), value = node.args
    return array_type(mask).rank == array_type(a).rank != 0 and array_type(value).rank == 0


def with_late_lists(nodes: Sequence[Node]) -> list[Node]:
    """The nodes, with each new empty list right before its first use."""
    waiting = {n.result: n for n in nodes if n.op is lists.NEW_LIST and not n.operands}
    moved, done = set(waiting.values()), []
    for node in nodes:
        if node not in moved:
            done += [waiting.pop(v) for v in node.reads if v in waiting]
            done.append(node)
    return [*done, *waiting.values()]


def runs(
    nodes: Sequence[Node], joins: Callable[[Node, set[Var]], bool]
) -> Iterator[Node | list[Node]]:
    """Runs of the nodes that can join one, given what it has made so far, and the others between.

    Another node goes before the open run where it can, and an append after it.
    """
    run: list[Node] = []
    after: list[Node] = []
    made: set[Var] = set()
    read: set[Var] = set()
    for node in nodes:
        is_late = any(v in appended.results for appended in after for v in node.reads)
        if not is_late and joins(node, made):
            run.append(node)
            made.update(node.results)
            read.update(node.reads)
            continue
        depends = is_late or not made.isdisjoint(node.reads)
        if depends and node.op is lists.APPEND:
            after.append(node)
            continue
        # An update that went first would need a copy of what the run is still to read.
        overwrites = (node.op.updates or node.blocks) and not read.isdisjoint(node.operands)
        if depends or overwrites or node.has_effect or any(n.has_effect for n in run):
            yield from _closed(run, after)
            run, after, made, read = [], [], set(), set()
            if is_late and joins(node, made):
                run, made, read = [node], set(node.results), set(node.reads)
                continue
        yield node
    yield from _closed(run, after)


def _closed(run: list[Node], after: list[Node]) -> Iterator[Node | list[Node]]:
    if run:
        yield run
    yield from after
