"""Running a block a second time, without its effects."""

from __future__ import annotations

from collections.abc import Sequence

from transpile.ir import Block, Node, variables
from transpile.ir.control import RAISE
from transpile.optimize.dead import remove_dead
from transpile.transforms.loops import replace_nodes


def unread_effects(block: Block) -> list[Node]:
    """The nodes that are there for their effects alone, apart from those that raise."""
    nodes = list(block.walk())
    results = [b.results for b in (block, *(inner for n in nodes for inner in n.blocks))]
    read = {v for n in nodes for v in n.operands}.union(variables(results))
    return [n for n in nodes if n.op.effect and n.op is not RAISE and read.isdisjoint(n.results)]


def silent(block: Block) -> Block:
    """The block without the effects whose results it does not use."""
    block = remove_dead(block)
    while unread := unread_effects(block):
        block = _without(block, unread)
    return block


def _without(block: Block, nodes: Sequence[Node]) -> Block:
    return remove_dead(replace_nodes(block, lambda b, node: node in nodes))


def can_repeat(block: Block) -> bool:
    return all(node.op is RAISE or not node.op.effect for node in block.walk())
