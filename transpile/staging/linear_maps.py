"""The derivative of a staged call as a linear map, applied to many vectors a block at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from transpile.api.memory import Memory
from transpile.errors import NoForwardMode, TranspileError
from transpile.frontend.calling.rules import inline
from transpile.ir import Block, Builder, Node, Operand, Var, array_type, control
from transpile.ir.facts import Facts
from transpile.ir.nodes import clone
from transpile.ir.sizes import Size, members, never_negative
from transpile.ir.types import INT
from transpile.ops.elementwise import ADD, SUBTRACT
from transpile.ops.memory import BLOCK_SIZE
from transpile.ops.shapes import BROADCAST_TO, RESHAPE
from transpile.ops.sizes import materialize
from transpile.optimize import simplify
from transpile.staging.batching import stack_rows
from transpile.staging.blocks import for_blocks, put_block
from transpile.staging.staged import StagedCall
from transpile.transforms import linear, replay
from transpile.transforms.activity import CUSTOM, find_active
from transpile.transforms.bounded import reverse_within
from transpile.transforms.footprint import Meter, estimate
from transpile.transforms.forward import forward
from transpile.transforms.library_values import use_models
from transpile.transforms.linearity import require_linear
from transpile.transforms.loops import replace_nodes, unwrap
from transpile.transforms.reverse import reverse
from transpile.transforms.rough_sizes import rounded
from transpile.transforms.survey import require, survey

# Where lists grow in a loop, each block repeats many Python steps, so large blocks pay.
LOOPING_BLOCK = 256_000_000
TERMS = 2  # a tangent is a sum of terms, so it takes about this many times its value's bytes


class LinearMap(NamedTuple):
    """A block from the derivatives of some values to those of others. It can run many times."""

    block: Block
    sources: Sequence[Operand]
    targets: Sequence[Operand]
    width: Operand  # how many vectors to apply it to at once


def flat_shape(b: Builder, x: Operand) -> tuple[Operand, ...]:
    """The shape that a batch gives to a value. One of unknown rank is a vector there."""
    return (inline(b, np.size, x),) if array_type(x).rank is None else linear.shape_of(b, x)


def size_of(b: Builder, values: Sequence[Operand]) -> Operand:
    """The number of their elements."""
    return inline(b, _elements, tuple(flat_shape(b, x) for x in values))


def _elements(shapes: Any) -> Any:
    return sum([math.prod(shape) for shape in shapes])


class Derivatives:
    """Writes the call once, with its effects, and its derivative in either mode.

    With `shared`, an inner transform has already answered for the bound, for one vector.
    """

    def __init__(self, staged: StagedCall, memory: Memory | None, shared: bool = False) -> None:
        self.m, self.staged, self.memory, self.shared = staged.m, staged, memory, shared
        self.block, self.inputs, self.outputs = staged.block, staged.inputs, staged.outputs
        self.active = find_active(self.block, self.inputs, self.outputs)
        self.facts = Facts(self.block)
        self.start: Var | None = None  # of the journal
        self.held: Operand = 0  # the bytes of one run, if there is a bound
        self.rest: Any = None  # what the call gives besides the outputs, once it has been written

    def _rules(self, op: Any) -> list[Node]:
        return [
            n for n in self.block.walk() if n.op is op and not self.active.isdisjoint(n.results)
        ]

    def has_columns(self) -> bool:
        """Whether forward mode serves. It would need two columns for a complex number."""
        # A function and its rule have different effects, so one cannot replay the other's.
        blocks = (b for node in self.block.walk() if node.op in CUSTOM for b in node.blocks)
        complex_input = any(array_type(x).kind == "c" for x in self.inputs)
        return not complex_input and not any(map(replay.has_effects, blocks))

    def has_forward_rules(self) -> bool:
        if not any(node.op is control.CUSTOM_VJP for node in self.block.walk()):
            return True
        try:
            forward(self.block, {x: linear.derivative_of(x) for x in self.inputs}, self.outputs)
        except NoForwardMode:
            return False
        return True

    def has_rows(self) -> bool:
        """Whether reverse mode serves, in one pass. A complex result would take two."""
        try:
            for node in self._rules(control.CUSTOM_JVP):
                require_linear(node)
        except TranspileError:
            return False
        return all(array_type(y).kind == "f" for y in self.outputs)

    def _size(self, values: Sequence[Operand]) -> Size:
        shapes = (self.facts.shape(x) or () for x in values)
        return sum(math.prod(rounded(self.facts, n) for n in shape) for shape in shapes)

    def is_tall(self) -> bool | None:
        """Whether there are about as many outputs as inputs or more, if that is known already."""
        if any(array_type(x).rank is None for x in (*self.inputs, *self.outputs)):
            return None
        columns, rows = self._size(self.inputs), self._size(self.outputs)
        if columns == 1 or never_negative(rows - columns) or columns in members(rows):
            return True
        return False if rows == 1 or never_negative(columns - rows) else None

    def run(self) -> None:
        """Write the call, so that `columns` and `rows` can run it again."""
        m, block = self.m, self.block
        self.block, self.start = block, start = replay.with_journal(m, block)
        if self.memory is not None:
            meter = Meter(block)
            total = meter.value(meter.measure(block).total)
            (self.held,), ran = survey(m, Block((), tuple(meter.nodes), (total,)))
            if ran:
                block = replay.replayed(block, start and replay.fork(m, start))
        self.rest = self.staged.leave(block.nodes)

    def _usual_width(self) -> Operand:
        spanned = [x for x in (*self.inputs, *self.outputs) if type(x) is Var]
        found = estimate(self.staged.block, self.active, self._size(spanned))
        seeds = 8 * self._size(self.inputs)
        each = materialize(self.m, TERMS * found.total + seeds)
        grows = any(node.op is control.LOOP for node in self.block.walk()) and found.lists
        return self.m.emit(BLOCK_SIZE, each, *([LOOPING_BLOCK] if grows else []))

    def tangents(self) -> Block:
        """From tangents of the inputs to those of the outputs, with all the code that it needs."""
        b = Builder(self.m.origin)
        again, tangents = self._again(b), {x: linear.derivative_of(x) for x in self.inputs}
        block = forward(again, tangents, again.results, sparse=True)
        slopes = block.results[len(again.results) :]
        return Block(tuple(tangents.values()), (*b.nodes, *block.nodes), slopes)

    def columns(self) -> LinearMap:
        m, slopes = self.m, self.tangents()
        if self.memory is None:
            width = self._usual_width()
        else:
            seeds = size_of(m, self.inputs)
            fixed, each = inline(m, _column_bytes, self.held, seeds, self.memory.copies)
            if not self.shared:
                require(m, self.memory, m.emit(ADD, fixed, each))
            width = m.emit(BLOCK_SIZE, each, m.emit(SUBTRACT, self.memory.bytes, fixed))
        return self._map(self._hoisted(slopes), self.inputs, self.outputs, width)

    def _again(self, b: Builder) -> Block:
        """The call without its effects, giving the outputs. The builder gets it ready to run."""
        block = self.block.replace(results=tuple(self.outputs))
        if self.start is None:
            return replay.replayed(block)
        return clone(replay.replayed(block, replay.fork(b, self.start)), {})

    def _hoisted(self, block: Block) -> Block:
        """Leave out of a linear block what is the same for every vector, and compute that here."""
        m, varying, staying = self.m, set(block.params), []
        for node in block.nodes:
            if node.has_effect or not varying.isdisjoint(node.reads):
                staying.append(node)
                varying.update(node.results)
            elif not self.block.defined.issuperset(node.results):
                m.add(node)
        return block.replace(nodes=tuple(staying))

    def rows(self, first: bool) -> LinearMap:
        """From cotangents of the outputs to those of the inputs.

        If `first`, its forward pass is the call itself, and `run` is not needed.
        """
        m = self.m
        block = self.block if first else clone(self._again(m), {})
        outputs = self.outputs if first else block.results
        if self.memory is None:
            nodes, backward = reverse(block, self.inputs, outputs, sparse=True, is_fused=m.native)
        else:
            # Every block of rows reads the same tapes, while it makes others from the checkpoints.
            memory = self.memory.held(2)
            bounded = reverse_within(
                memory, block, self.inputs, outputs, native=m.native, sparse=True
            )
            nodes, backward = bounded.linearized
        if first:
            self.rest = self.staged.leave(nodes)
        else:
            for node in self._plain(Block((), nodes, ())).nodes:
                m.add(node)
        if self.memory is None:
            width = self._usual_width()
        else:
            width = inline(m, _row_count, bounded.spare, bounded.each, size_of(m, outputs))
        return self._map(backward, self.outputs, self.inputs, width)

    def _plain(self, block: Block) -> Block:
        outermost = self.m.transforms.count("derivative") <= 1
        return replace_nodes(block, unwrap) if outermost else block

    def _map(
        self, block: Block, sources: Sequence[Operand], targets: Sequence[Operand], width: Operand
    ) -> LinearMap:
        if type(width) is Var:
            width.name = "block"
        return LinearMap(
            use_models(simplify(clone(self._plain(block), {}))), sources, targets, width
        )


def _column_bytes(held: int, inputs: int, copies: int) -> tuple[int, int]:
    return copies * held, copies * (TERMS * held + 8 * inputs)


def _row_count(spare: int, each: int, outputs: int) -> int:
    return 1 + spare // (each + 8 * outputs + 1)


def _flattened(b: Builder, linear_map: LinearMap) -> Block:
    """The map's block as the body of a batch, which takes and gives vectors for unknown ranks."""
    block, sources = linear_map.block, linear_map.sources

    def body(_: Var, *given: Var) -> list[Operand]:
        shaped = [
            b.emit(RESHAPE, v, linear.shape_of(b, x)) if array_type(x).rank is None else v
            for v, x in zip(given, sources, strict=True)
        ]
        results = b.splice(block, *shaped)
        return [b.emit(RESHAPE, x, (-1,)) if array_type(x).rank is None else x for x in results]

    params = [
        v.twin(type(v.type)(array_type(v).dtype, 1)) if array_type(v).rank is None else v.twin()  # type: ignore[call-arg,arg-type]
        for v in block.params
    ]
    return simplify(b.block([Var(INT), *params], body))


def apply_to(
    m: Any,
    linear_map: LinearMap,
    total: Operand,
    vectors: Callable[[Operand, Operand], Sequence[Var]],
    name: str = "jacobian",
) -> Sequence[Var]:
    """For each target, the stacked images of `total` vectors.

    `vectors(start, count)` writes a block of those: a batch for each source.
    """

    def images(start: Operand, count: Operand) -> Sequence[Var]:
        return stack_rows(m, count, vectors(start, count), _flattened(m, linear_map), once=True)[0]

    if type(total) is int:  # as many as there are numbers in the source
        return images(0, total)
    blanks = []
    for x in linear_map.targets:
        zero = linear.fit(m, 0, x, rank=False)
        blanks.append(m.emit(BROADCAST_TO, zero, (total, *flat_shape(m, x))))
        blanks[-1].name = name

    def fill(start: Var, count: Var, wholes: Sequence[Var]) -> list[Operand]:
        pairs = zip(wholes, images(start, count), strict=True)
        return [put_block(m, whole, start, count, part) for whole, part in pairs]

    return for_blocks(m, total, linear_map.width, blanks, fill)
