"""Moving out of a loop the costly work that no iteration changes.

The simplifier moves only what cannot raise. This moves the rest, out of loops that are known to
run. Done before a derivative is taken, it also leaves the backward loop just a sum of cotangents.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from transpile.ir import Array, Block, Node, Var, control
from transpile.ir.control import Loop
from transpile.ops.elementwise import ADD, MULTIPLY, NEGATIVE, SUBTRACT, WHERE
from transpile.ops.indexing import GETITEM
from transpile.ops.python import only_keeps_alive
from transpile.ops.shapes import BROADCAST_TO
from transpile.ops.work import is_work

# Alone, these are quicker to repeat in a fused loop than to read from an array of their own.
CHEAP = (ADD, SUBTRACT, MULTIPLY, NEGATIVE, WHERE, GETITEM, BROADCAST_TO)


def hoist(block: Block, runs: Callable[[Loop], bool | None]) -> Block:
    """`runs` says whether a loop has a first iteration. It is asked only where that matters."""
    nodes: list[Node] = []
    for node in block.nodes:
        node = node.map_blocks(lambda inner: hoist(inner, runs))
        moved = _worth_moving(_invariant(node.blocks[0])) if node.op is control.LOOP else []
        if moved and runs(Loop.of(node)):
            staying = tuple(inner for inner in node.blocks[0].nodes if inner not in moved)
            node = node.replace(blocks=(node.blocks[0].replace(nodes=staying),))
            nodes += moved
        nodes.append(node)
    return block if tuple(nodes) == block.nodes else block.replace(nodes=tuple(nodes))


def _invariant(body: Block) -> list[Node]:
    """After an effect or a check, only what no data can make fail may go first."""
    # `rt.needed` marks what fails because sizes do not fit.
    failing = {v for node in body.nodes if only_keeps_alive(node) for v in node.operands}
    changing: set[Var] = set(body.params)
    found, is_checked = [], False
    for node in body.nodes:
        on_arrays = all(isinstance(v.type, Array) for v in (*node.results, *node.reads))
        is_pure = on_arrays and not node.has_effect
        is_safe = not is_checked or (_is_total(node) and failing.isdisjoint(node.results))
        if is_pure and is_safe and changing.isdisjoint(node.reads):
            found.append(node)
        else:
            changing.update(node.results)
            is_checked |= node.has_effect
    return found


def _is_total(node: Node) -> bool:
    """Whether it has a result for any numbers. Python's own arithmetic, for one, may raise."""
    kinds = [v.type for v in node.results if isinstance(v.type, Array)]
    is_numpys = all(not kind.weak and kind.kind in "fcb" for kind in kinds)
    is_smooth = node.op.elementwise or node.op.view or bool(node.op.factors or node.op.linear)
    is_quiet = all(action == "ignore" for _, action in node.origin.errstate)
    return is_numpys and is_smooth and is_quiet and node.op is not GETITEM


def _worth_moving(invariant: Sequence[Node]) -> list[Node]:
    """The costly nodes, with those that they need."""
    needed: set[Var] = set()
    moved = []
    for node in reversed(invariant):
        is_costly = is_work(node) and not (node.op in CHEAP or node.op.view or node.op.updates)
        if is_costly or not needed.isdisjoint(node.results):
            moved.append(node)
            needed.update(node.reads)
    return moved[::-1]
