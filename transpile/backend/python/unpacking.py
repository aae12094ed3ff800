"""Printing `a, b, c = x` as it was written, and its cotangent as one array."""

from __future__ import annotations

from collections.abc import Callable
from itertools import groupby

import numpy as np

from transpile.backend.python.prepare import count_uses
from transpile.ir import Block, Node, Op, Operand, Var, array_type, control, type_of
from transpile.ir.facts import Facts
from transpile.ir.nodes import frozen
from transpile.ir.sizes import Size
from transpile.ir.types import Array
from transpile.ops.indexing import ADD_AT, GETITEM
from transpile.ops.registry import OPS
from transpile.ops.shapes import BROADCAST_TO, STACK, TRANSPOSE
from transpile.optimize.dead import remove_dead

# unpack(sequence) -> its items. It raises if there are more or fewer, so it is never dropped.
UNPACK = Op("unpack", effect=True, view=True)
LEADING = (frozen(()), frozen((slice(None),)))


def restore_unpackings(block: Block, facts: Callable[[Block], Facts]) -> Block:
    if not any(node.origin.unpacks for node in block.walk()):
        return block
    return remove_dead(_Unpacker(block, facts(block)).visit(block, {}))


class _Unpacker:
    def __init__(self, block: Block, facts: Facts) -> None:
        self.facts, self.uses = facts, count_uses(block)
        self.definers = {v: node for node in block.walk() for v in node.results}

    def visit(self, block: Block, outer: dict[Size, int]) -> Block:
        """`outer` has the sizes that have passed a check."""
        known, nodes = dict(outer), []
        for (count, _), run in groupby(block.nodes, lambda n: (n.origin.unpacks, n.origin.path)):
            if count:
                nodes += self.unpacking(list(run), count, known)
            else:
                nodes += [node.map_blocks(lambda inner: self.visit(inner, known)) for node in run]
        return block.replace(nodes=tuple(nodes))

    def unpacking(self, run: list[Node], count: int, known: dict[Size, int]) -> list[Node]:
        reads: dict[Var, dict[int, Node]] = {}
        found: list[Node] = []
        for node in run:
            if (size := self.size_checked_by(node, count)) is not None:
                known[size] = count
            elif node.op is GETITEM and (k := self.position(node, count, known)) is not None:
                reads.setdefault(node.args[0], {}).setdefault(k, node)
        done: set[Var] = set()
        for node in run:
            whole = node.args[0] if node.op is GETITEM else None
            if type(whole) is not Var or node not in reads.get(whole, {}).values():
                found.append(self.as_array(node, count, known) if node.op is ADD_AT else node)
            elif whole not in done:
                done.add(whole)
                if found and self.size_checked_by(found[-1], count) == self.facts.shape(whole)[-1]:
                    found.pop()  # Python makes the same check
                items = reads[whole]
                if array_type(whole).rank == 2:
                    found.append(
                        Node(TRANSPOSE, (whole, (1, 0)), {}, (Var(whole.type),), (), node.origin)
                    )
                    whole = found[-1].result
                results = (
                    items[k].result if k in items else Var(node.result.type) for k in range(count)
                )
                found.append(Node(UNPACK, (whole,), {}, tuple(results), (), node.origin))
        return found

    def size_checked_by(self, node: Node, count: int) -> Size | None:
        if node.op is not control.COND or node.results or node.blocks[1].nodes:
            return None
        test, then = self.definers.get(node.args[0]), node.blocks[0].nodes
        if (
            test is None
            or test.op is not OPS[np.not_equal]
            or not then
            or then[-1].op is not control.RAISE
        ):
            return None
        size: Size | None = self.facts.value(test.args[0])
        return size if self.facts.value(test.args[1]) == count else None

    def position(self, node: Node, count: int, known: dict[Size, int]) -> int | None:
        """Which element of a vector of this length, or of a batch of them, the node is about."""
        whole, index = node.args[:2]
        if not index or array_type(whole).rank != len(index) or frozen(index[:-1]) not in LEADING:
            return None
        size, k = self.facts.shape(whole)[-1], index[-1]
        return k if type(k) is int and known.get(size, size) == count and 0 <= k < count else None

    def as_array(self, last: Node, count: int, known: dict[Size, int]) -> Node:
        """`np.array([a, b, 0])`, for zeros to which `a` and `b` are added."""
        dtype = array_type(last.result).dtype
        items: dict[int, Operand] = {}
        node: Node | None = last
        while node is not None and node.op is ADD_AT and node.origin.unpacks:
            k, value = self.position(node, count, known), node.args[2]
            if k is None or k in items or type_of(value) != Array(dtype, 0):
                return last
            items[k] = value
            node = self.definers.get(node.args[0]) if self.uses[node.args[0]] == 1 else None
        if (
            dtype is None
            or array_type(last.result).rank != 1
            or node is None
            or node.op is not BROADCAST_TO
        ):
            return last
        if type(node.args[0]) is Var or node.args[0] != 0:
            return last
        row = [items.get(k, dtype.type(0)) for k in range(count)]
        return last.replace(op=STACK, args=(row,))
