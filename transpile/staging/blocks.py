"""Running a batch a block of examples at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from transpile.api.memory import Memory
from transpile.frontend.calling.rules import inline
from transpile.frontend.state.machine import Machine
from transpile.graphs import reach
from transpile.ir import (
    Array,
    Block,
    Builder,
    ListOf,
    Operand,
    Var,
    array_type,
    control,
    expect,
    type_of,
)
from transpile.ir.facts import Facts
from transpile.ir.nodes import clone
from transpile.ir.sizes import Size, symbol
from transpile.ir.types import INT
from transpile.ops.elementwise import ADD, MAX, MIN, SUBTRACT
from transpile.ops.indexing import GETITEM, SETITEM
from transpile.ops.lists import APPEND, LIST_GET, NEW_LIST, STACK_LIST, UNSTACK
from transpile.ops.memory import BLOCK_SIZE
from transpile.ops.registry import OPS
from transpile.ops.shapes import BROADCAST_TO, COPY, LIKE
from transpile.ops.sizes import materialize
from transpile.optimize import simplify
from transpile.transforms import linear, replay
from transpile.transforms.batch.plan import is_regular
from transpile.transforms.checkpointing import while_loop
from transpile.transforms.footprint import NUMBER_BYTES, Meter, estimate
from transpile.transforms.linearity import influence
from transpile.transforms.rough_sizes import guessed
from transpile.transforms.survey import only_counts, require, sizes_alone

Operands = Sequence[Operand]
# stack(size, operands, block) -> the stacked results of a map
Stack = Callable[[Operand, Operands, Block], Sequence[Var]]
GUESSED_ROW = 1000  # elements, in an example of a `Ragged`
SHARES = 32  # of a derivative's bound, of which a block of a batch inside it takes one
MARGIN = 2  # batched code also holds indices, masks, and copies for the examples on one path


@contextmanager
def sharing(m: Machine, memory: Memory | None) -> Iterator[None]:
    """Have the batches that are staged meanwhile run in blocks, which the bound can recompute."""
    outer = m.batch_bytes
    if memory is not None:
        m.batch_bytes = memory.bytes // (memory.copies * SHARES)
    try:
        yield
    finally:
        m.batch_bytes = outer


def for_blocks(
    b: Builder,
    total: Operand,
    width: Operand,
    initial: Sequence[Var],
    body: Callable[[Var, Var, Sequence[Var]], Operands],
    stop: Operand = None,
) -> tuple[Var, ...]:
    """`carried = body(start, count, carried)` for each block of `range(total)`."""

    def turn(start: Var, *carried: Var) -> Operands:
        count = b.emit(MIN, width, b.emit(SUBTRACT, total, start))
        count.name = "count"
        return True, *body(start, count, carried)

    block = b.block([Var(INT, "start"), *(v.twin() for v in initial)], turn)
    args = (True, 0, total if stop is None else stop, width, *initial)
    return b.node(control.LOOP, args, [Var(INT), *(v.twin() for v in initial)], blocks=[block])[1:]


def put_block(b: Builder, whole: Operand, start: Operand, count: Operand, part: Operand) -> Var:
    return b.emit(SETITEM, whole, (slice(start, b.emit(ADD, start, count)),), part)


def _take(b: Builder, batch: Var, start: Operand, count: Operand) -> Var:
    if isinstance(batch.type, Array):
        return b.emit(GETITEM, batch, (slice(start, b.emit(ADD, start, count)),))
    return _extended(b, b.emit(NEW_LIST, [], batch.type.item), batch, start, count)  # type: ignore[union-attr]


def _extended(b: Builder, items: Var, more: Var, start: Operand, count: Operand) -> Var:
    def step(k: Var, xs: Var) -> Operands:
        return [b.emit(APPEND, xs, b.emit(LIST_GET, more, b.emit(ADD, start, k)))]

    return b.loop(count, [items], step)[0]


class _Result:
    """One result of a batch, which is filled in block by block."""

    def __init__(self, b: Builder, size: Operand, like: Var, row_shape: Any) -> None:
        """`row_shape` has the sizes of an example's result, or `None` if they are not yet known."""
        self.b, self.size, self.like = b, size, like
        self.sized, self.listed = row_shape is not None, not is_regular(like.type)
        if self.listed:
            rows = like.type if isinstance(like.type, ListOf) else UNSTACK.infer(like)  # type: ignore[misc]
            self.blank = b.emit(NEW_LIST, [], rows.item)
        elif self.sized:
            self.blank = self._zeros((size, *(materialize(b, n) for n in row_shape)))
        else:
            self.blank = self._zeros((0,) * (array_type(like).rank or 0))
        self.blank.take_name(like)

    def _zeros(self, shape: Operand) -> Var:
        return self.b.emit(BROADCAST_TO, linear.fit(self.b, 0, self.like, rank=False), shape)

    def put(self, whole: Var, start: Var, count: Var, part: Var) -> Var:
        b = self.b
        if self.listed:
            rows = part if isinstance(part.type, ListOf) else b.emit(UNSTACK, part)
            return _extended(b, whole, rows, 0, count)
        if not self.sized:
            shape, so_far = (self.size, *linear.shape_of(b, part)[1:]), whole
            first = b.emit(OPS[np.equal], start, 0)
            (whole,) = b.cond(first, lambda: [self._zeros(shape)], lambda: [so_far])
            part = b.emit(LIKE, part, (count, *linear.shape_of(b, whole)[1:]), "a result of vmap")
        return put_block(b, whole, start, count, part)

    def finished(self, whole: Var) -> Var:
        stacks = self.listed and isinstance(self.like.type, Array)
        return self.b.emit(STACK_LIST, whole) if stacks else whole


class _Batch:
    def __init__(self, b: Builder, stack: Stack, size: Operand, operands: Operands) -> None:
        self.b, self.stack, self.size, self.operands = b, stack, size, operands

    def example(self, block: Block) -> Block:
        """The block as a function of the example's number alone."""
        b, (k, *items) = Builder(self.b.origin), block.params
        for item, x in zip(items, self.operands, strict=True):
            row = (
                b.emit(LIST_GET, x, k)
                if isinstance(type_of(x), ListOf)
                else b.emit(GETITEM, x, (k,))
            )
            b.node(COPY, [row], [item])
        return Block((k,), (*b.nodes, *block.nodes), block.results)

    def _results(self, block: Block) -> list[_Result]:
        with self.b.into([]):  # only for the types
            likes = self.stack(self.size, self.operands, clone(block, {}))
        example = self.example(block)
        shapes = Facts(example).outside(example, example.results)
        known = [None if shape is None or None in shape else shape for shape in shapes]
        return [_Result(self.b, self.size, *pair) for pair in zip(likes, known, strict=True)]

    def _parts(self, block: Block, start: Var, count: Var) -> Sequence[Var]:
        return self.stack(
            count, [_take(self.b, expect(Var, x), start, count) for x in self.operands], block
        )

    def in_blocks(self, block: Block, width: Operand) -> list[Var]:
        results = self._results(block)

        def fill(start: Var, count: Var, wholes: Sequence[Var]) -> Operands:
            rows = zip(results, wholes, self._parts(block, start, count), strict=True)
            return [result.put(whole, start, count, part) for result, whole, part in rows]

        if type(width) is Var:
            width.name = "block"
        stop = self.b.emit(MAX, self.size, 1)  # an empty batch has shapes too
        wholes = for_blocks(self.b, self.size, width, [r.blank for r in results], fill, stop)
        return [result.finished(whole) for result, whole in zip(results, wholes, strict=True)]

    def adaptively(self, metered: Block, room: Callable[[Operand], Operand]) -> list[Var]:
        """Start with one example, and size each block by the largest example so far.

        The block's last result is the example's bytes.
        """
        b, results = self.b, self._results(metered.replace(results=metered.results[:-1]))

        def fill(start: Var, width: Var, most: Var, *wholes: Var) -> Operands:
            count = b.emit(MIN, width, b.emit(SUBTRACT, self.size, start))
            *parts, sizes = self._parts(metered, start, count)
            most = inline(b, _largest, sizes, most)
            width = inline(b, _next_width, width, b.emit(BLOCK_SIZE, most, room(most)))
            rows = zip(results, wholes, parts, strict=True)
            filled = [result.put(whole, start, count, part) for result, whole, part in rows]
            return b.emit(ADD, start, b.emit(MAX, count, 1)), width, most, *filled

        counters = Var(INT, "start"), Var(INT, "block"), Var(INT, "largest")
        blanks, stop = [result.blank for result in results], b.emit(MAX, self.size, 1)
        wholes = while_loop(
            b,
            [*counters, *blanks],
            (0, 1, 0, *blanks),
            lambda start, *_: b.emit(OPS[np.less], start, stop),
            fill,
        )[len(counters) :]
        return [result.finished(whole) for result, whole in zip(results, wholes, strict=True)]


def _largest(sizes: Any, least: int) -> int:
    return int(np.max(sizes, initial=least))


def _next_width(width: int, fitting: int) -> int:
    return min(4 * width, fitting)


def _metered(block: Block, counted: set[Var] | None = None, margin: int = 1) -> Block:
    """The block, with the bytes that it holds as one more result."""
    meter = Meter(block, counted)
    total = meter.measure(block).total + sum(map(meter.bytes_of, block.results))
    size = meter.value(margin * total)
    return Block(block.params, tuple(meter.nodes), (*block.results, size))


def _bytes_alone(metered: Block) -> Block:
    return sizes_alone(metered.replace(results=metered.results[-1:]))


def stack_within(
    b: Builder, memory: Memory | int, stack: Stack, size: Operand, operands: Operands, block: Block
) -> Sequence[Var]:
    """What `stack` gives, from blocks of examples that fit the bound.

    A plain number of bytes is only a wish, which one example may exceed.
    """
    most_bytes = memory if isinstance(memory, int) else memory.bytes
    batch = _Batch(b, stack, size, operands)
    example = batch.example(block)
    drawn = (v for node in replay.effects(block) for v in node.results)
    own = {v for v in reach(influence(block), [*block.params, *drawn]) if type(v) is Var}

    def room(each: Operand, shared: Operand = 0) -> Operand:
        if isinstance(memory, int):
            return memory
        require(b, memory, b.emit(ADD, shared, each))
        return b.emit(SUBTRACT, memory.bytes, shared)

    whole, each = _bytes_alone(_metered(example)), _bytes_alone(_metered(example, own, MARGIN))
    if only_counts(whole) and example.params[0] not in whole.replace(params=()).free:
        (shared,), (part,) = b.splice(whole, 0), b.splice(each, 0)
        return batch.in_blocks(block, b.emit(BLOCK_SIZE, part, room(part, shared)))
    # The examples differ. Each is taken to hold all that one alone would, shared arrays too.
    metered = _metered(block, margin=MARGIN)
    if replay.has_effects(block):  # they cannot run beforehand
        return batch.adaptively(simplify(metered), room)
    sizing = simplify(clone(metered.replace(results=metered.results[-1:]), {}))
    guess = sum(map(_elements_of_one, operands)) or 1
    fitting = b.emit(
        BLOCK_SIZE, materialize(b, _working_bytes(batch.example(sizing), guess)), most_bytes
    )
    most = inline(b, _largest, batch.in_blocks(sizing, fitting)[0], 0)
    return batch.in_blocks(block, b.emit(BLOCK_SIZE, most, room(most)))


def _elements_of_one(batch: Operand) -> Size:
    if type(batch) is not Var or not is_regular(batch.type):
        return GUESSED_ROW
    return math.prod(symbol("dim", batch, k) for k in range(1, array_type(batch).rank or 0))


def _working_bytes(example: Block, guess: Size) -> Size:
    """A guess at what an example holds, from what is known before it runs."""
    everything = {v for node in example.walk() for v in node.results}
    total = MARGIN * estimate(example, everything, guess).total + NUMBER_BYTES * len(everything)
    return guessed(total, set(example.defined), guess)
