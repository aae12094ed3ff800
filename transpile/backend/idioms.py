"""Patterns that NumPy runs faster, and people read more easily, in another spelling."""

from __future__ import annotations

from functools import cached_property

import numpy as np

import transpile_runtime as rt
from transpile.backend.ownership import is_view
from transpile.backend.prepare import count_uses
from transpile.ir import Block, Builder, Node, Op, Operand, Var, array_type, control
from transpile.ir.facts import Facts
from transpile.ir.nodes import frozen
from transpile.ops import python
from transpile.ops.elementwise import ADD, MULTIPLY, NEGATIVE, SUBTRACT, TIMES
from transpile.ops.indexing import ADD_AT, GETITEM
from transpile.ops.registry import OPS
from transpile.optimize.dead import remove_dead
from transpile.transforms.loops import replace_nodes

WHERE_LARGER = Op("rt.where_larger", rt.where_larger, elementwise=True)
OUTER = Op("np.einsum", np.einsum)
ALL = slice(None)


def use_idioms(block: Block) -> Block:
    return remove_dead(replace_nodes(block, _Idioms(block).rewrite))


class _Idioms:
    def __init__(self, block: Block) -> None:
        self.definers = {v: node for node in block.walk() for v in node.results}
        self.owner = {v: b for n in block.walk() for b in n.blocks for v in b.defined}
        self.uses, self.block = count_uses(block), block

    @cached_property
    def facts(self) -> Facts:
        return Facts(self.block)

    def args(self, x: Operand, op: Op) -> tuple[Operand, ...]:
        """The operands that `x` is computed from, if it is by this op."""
        node = self.definers.get(x) if type(x) is Var else None
        return node.args if node is not None and node.op is op else ()

    def rewrite(self, b: Builder, node: Node) -> bool:
        if node.op is TIMES:
            return self.larger(b, node)
        if node.op is MULTIPLY:
            return self.outer(b, node)
        return node.op in (ADD, SUBTRACT) and node.origin.backward and self.in_place(b, node)

    def larger(self, b: Builder, node: Node) -> bool:
        """The slope of `maximum`: `(x > y) + (x == y) * 0.5`."""
        g, share = node.args
        above, half = self.args(share, ADD) or (None, None)
        pair, (equal, weight) = (
            self.args(above, OPS[np.greater]),
            self.args(half, MULTIPLY) or (None, 0),
        )
        tie = type(weight) is not Var and weight == 0.5 and self.args(equal, OPS[np.equal])
        if (
            not pair
            or frozen(pair) != frozen(tie)
            or not array_type(g).has(array_type(share).dtype)
        ):
            return False
        b.node(WHERE_LARGER, (g, *pair), node.results)
        return True

    def outer(self, b: Builder, node: Node) -> bool:
        """An outer product for each example. Broadcasting over short rows takes twice as long."""
        (x, columns), (y, rows) = (self.args(a, GETITEM) or (0, ()) for a in node.args)
        if frozen((columns, rows)) != frozen(((ALL, ALL, None), (ALL, None))):
            return False
        if x.type != y.type or array_type(x).rank != 2 or array_type(x).dtype not in ("f4", "f8"):
            return False
        b.node(OUTER, ("bi,bj->bij", x, y), node.results)
        return True

    def in_place(self, b: Builder, node: Node) -> bool:
        """`d_x += g`, where `d_x` is a new array that nothing else reads."""
        total, term = node.args
        if type(total) is not Var or not array_type(total).rank or total.type != node.result.type:
            return False
        made = self.definers.get(total)
        if made is None or control.is_structural(made) or made.op is python.PART or is_view(made):
            return False
        alone = self.uses[total] == 1 and self.owner.get(total) is self.owner.get(node.result)
        same_shape = self.facts.shape(total) == self.facts.shape(node.result)
        if not (alone and same_shape and total.is_named and len(made.results) == 1):
            return False
        if node.op is SUBTRACT:
            term = b.emit(NEGATIVE, term)
        b.node(ADD_AT, (total, (...,), term), node.results)
        return True
