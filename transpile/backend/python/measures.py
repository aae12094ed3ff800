"""Saying sizes by the arrays that are at hand: `h.shape`, and `x.shape[1]`.

The simplifier has traced each size to its first cause, which a helper may not see at all.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby

from transpile.backend.python.prepare import count_uses, spread
from transpile.ir import Block, Builder, Node, Operand, Var, array_type, control, variables
from transpile.ir.facts import Facts, Sizes
from transpile.ir.nodes import map_variables
from transpile.ir.sizes import Size, is_undefined
from transpile.ir.types import INT
from transpile.ops.shapes import (
    BROADCAST_SIZE,
    BROADCAST_TO,
    DIM,
    LIKE,
    RESHAPE,
    SHAPE,
    UNBROADCAST,
)
from transpile.ops.work import is_work
from transpile.optimize.dead import remove_dead
from transpile.origins import Call, encloses


@dataclass
class _AtHand:
    """The arrays of each shape, and with each size, that each call has seen, in that order."""

    shapes: dict[tuple[Call | None, Sizes], tuple[Var, ...]] = field(default_factory=dict)
    sizes: dict[tuple[Call | None, Size], tuple[Var, ...]] = field(default_factory=dict)


def name_shapes(block: Block, facts: Callable[[Block], Facts]) -> Block:
    if not any(node.op in (DIM, BROADCAST_SIZE) for node in block.walk()):
        return remove_dead(block)
    return remove_dead(_Measurer(block, facts(block)).visit(block, _AtHand(), None))


class _Measurer:
    def __init__(self, block: Block, facts: Facts) -> None:
        nodes = list(block.walk())
        self.facts, self.uses = facts, count_uses(block)
        self.uses.subtract(n.args[0] for n in nodes if n.op in (DIM, SHAPE))
        self.definers = {v: n for n in nodes for v in n.results}
        self.gone: set[Var] = set()  # the arrays that may have been updated by now
        placeholders = [n.result for n in nodes if n.op is control.UNDEFINED]
        self.blanks = spread(block, placeholders, lambda n: True)  # zeros of their shape, too

    def offer(self, at_hand: _AtHand, call: Call | None, names: Iterable[Var], least: int) -> None:
        """`least` is how many uses an array needs, so that it has a name anyway."""
        for v in names:
            if not array_type(v).rank or v in self.blanks:
                continue
            shape = self.facts.shape(v)
            if self.uses[v] + v.is_named >= least and not any(map(is_undefined, shape)):
                at_hand.shapes[call, shape] = self.with_one(
                    at_hand.shapes.get((call, shape), ()), v
                )
                for size in shape:
                    at_hand.sizes[call, size] = self.with_one(
                        at_hand.sizes.get((call, size), ()), v
                    )

    def with_one(self, holders: tuple[Var, ...], v: Var) -> tuple[Var, ...]:
        """The first value is the best, and after it the latest array, which is still needed."""
        first = [u for u in holders[:1] if u not in self.gone and u.primal is u]
        return (*first, v)

    def choose(self, holders: tuple[Var, ...]) -> Var | None:
        return next((v for v in holders if v not in self.gone), None)

    def visit(self, block: Block, outer: _AtHand, call: Call | None) -> Block:
        at_hand, b = _AtHand(dict(outer.shapes), dict(outer.sizes)), Builder()
        self.offer(at_hand, call, block.params, 0)
        for scope, group in groupby(block.nodes, lambda node: node.origin.scope):
            run = Block((), tuple(group), ())
            if scope is not None:
                given = set(run.free)
                read = (v for node in run.walk() if is_work(node) for v in node.operands)
                shared = [v for v in read if v in given]
                for outer_call in (c for c in scope.chain() if c.kept):
                    outside = (v for v in shared if not encloses(outer_call, self.scope_of(v)))
                    self.offer(at_hand, outer_call, outside, 0)
            for node in run.nodes:
                self.step(b, node, at_hand)
        return block.replace(nodes=tuple(b.nodes))

    def step(self, b: Builder, node: Node, at_hand: _AtHand) -> None:
        b.origin, scope = node.origin, node.origin.scope
        if is_work(node):
            self.offer(at_hand, scope, node.operands, 2)
        node = self.measured(b, node, at_hand)
        self.gone.update(variables(node.args if node.blocks else node.args[: node.op.updates]))
        b.add(node.map_blocks(partial(self.visit, outer=at_hand, call=scope)))
        self.gone.update(variables([inner.results for inner in node.blocks]))
        self.offer(at_hand, scope, node.results, 2)

    def scope_of(self, v: Var) -> Call | None:
        return self.definers[v].origin.scope if v in self.definers else None

    def measured(self, b: Builder, node: Node, at_hand: _AtHand) -> Node:
        scope = node.origin.scope
        if node.op in (DIM, BROADCAST_SIZE) and (scope is not None or node.op is not DIM):
            value = self.facts.value(node.result)
            holder = self.choose(at_hand.sizes.get((scope, value), ()))
            if holder is not None:
                return node.replace(op=DIM, args=(holder, self.facts.shape(holder).index(value)))
        shape = node.args[1] if node.op in (BROADCAST_TO, UNBROADCAST, RESHAPE, LIKE) else None
        if type(shape) is tuple and not all(v.name for v in variables(shape)):
            holder = self.choose(
                at_hand.shapes.get((scope, tuple(map(self.facts.value, shape))), ())
            )
            if holder is not None:
                return node.replace(args=(node.args[0], b.emit(SHAPE, holder), *node.args[2:]))

        def size(v: Var) -> Operand:
            made = self.definers.get(v)
            if v.type != INT or v.name or made is None:
                return v
            is_written = made.op.elementwise and all(x.name for x in made.operands)  # as `n + 1`
            if is_written and made.origin.scope is scope:
                return v
            value = self.facts.value(v)
            holder = self.choose(at_hand.sizes.get((scope, value), ()))
            if holder is None or (made.op is DIM and scope is None):
                return v
            return b.emit(DIM, holder, self.facts.shape(holder).index(value))

        if not any(v.type == INT for v in node.operands):
            return node
        args, kwargs = map_variables(size, (node.args, dict(node.kwargs)))
        return node.replace(args=args, kwargs=kwargs)
