"""Dividing the code inside `try` into an attempt, and a replay through which derivatives pass.

The attempt is the code as it stands, and the only place where its effects happen. It records the
results of these. If it succeeds, the replay computes the same values again from the records.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from transpile.ir import Block, Builder, Node, Var, array_type, variables
from transpile.ir.control import ATTEMPT, COND, LOOP, RAISE, UNDEFINED
from transpile.ops.indexing import GETITEM, SETITEM, is_basic, is_known


class Division(NamedTuple):
    """The two halves define the same variables, so the attempt must be cloned."""

    attempt: list[Node]
    replay: list[Node]
    recorded: list[Var]


def divide(nodes: Sequence[Node]) -> Division:
    parts = _divide(nodes, {v for node in nodes for v in node.results}, False)
    return parts._replace(attempt=_with_small_writes(parts.attempt, set(parts.recorded)))


def _with_small_writes(nodes: Sequence[Node], needed: set[Var]) -> list[Node]:
    """A write that is only tried goes to a copy of its own elements, and not of the whole array."""
    result: list[Node] = []
    for node in reversed(nodes):
        made = [node]
        if node.op is COND:
            places = [k for k, v in enumerate(node.results) if v in needed]
            sides = [(b.nodes, tuple(b.results[k] for k in places)) for b in node.blocks]
            blocks = tuple(
                Block((), tuple(_with_small_writes(inner, set(variables(results)))), results)
                for inner, results in sides
            )
            made = [node.replace(results=tuple(node.results[k] for k in places), blocks=blocks)]
        elif node.op is SETITEM and node.result not in needed:
            made = _small_write(node)
        needed.update(v for part in made for v in part.reads)
        result += reversed(made)
    return result[::-1]


def _small_write(node: Node) -> list[Node]:
    """Nodes that raise what this one raises."""
    array, index, value = node.args
    if not is_known(index) or not (is_basic(index) or array_type(value).rank in (0, 1)):
        return [node]
    b = Builder(node.origin)
    part = b.emit(GETITEM, array, index)
    whole, given = array_type(array), array_type(value)
    if array_type(part).rank:
        b.emit(SETITEM, part, (...,), value)
    elif array_type(part).rank is None:
        return [node]
    elif not (given.rank == 0 and given.kind == "f" and whole.has(np.float64)):
        b.emit(SETITEM, b.emit(GETITEM, array, (*index, None)), (0,), value)
    return b.nodes


def _divide(nodes: Sequence[Node], wanted: set[Var], in_loop: bool) -> Division:
    parts = []
    for node in reversed(nodes):
        if wanted.isdisjoint(node.results):
            parts.append(Division([node], [], []))
        else:
            parts.append(_divide_node(node, wanted, in_loop))
            wanted.update(v for again in parts[-1].replay for v in again.reads)
    parts.reverse()
    return Division(
        [node for part in parts for node in part.attempt],
        [node for part in parts for node in part.replay],
        [v for part in parts for v in part.recorded],
    )


def _divide_node(node: Node, wanted: set[Var], in_loop: bool) -> Division:
    if node.op is COND:
        return _divide_branch(node, in_loop)
    if node.op is LOOP:
        (body,) = node.blocks
        inner = _divide(body.nodes, set(variables(body.results)), True)
        if not inner.recorded:
            return Division([node], [node.replace(blocks=(_with(body, inner.replay),))], [])
    elif not _acts(node) and (node.op is not ATTEMPT or in_loop):
        return Division([node], [node], [])
    return Division([node], [], [v for v in node.results if v in wanted])


def _divide_branch(node: Node, in_loop: bool) -> Division:
    """What a side records becomes a further result of the branch."""
    sides = [_divide(b.nodes, set(variables(b.results)), in_loop) for b in node.blocks]
    recorded = [v for side in sides for v in side.recorded]
    attempts = []
    for block, side in zip(node.blocks, sides, strict=True):
        blanks = {v: v.twin() for v in recorded if v not in side.recorded}
        fillers = [Node(UNDEFINED, (), {}, (blank,), (), node.origin) for blank in blanks.values()]
        results = (*block.results, *(blanks.get(v, v) for v in recorded))
        attempts.append(Block((), (*side.attempt, *fillers), results))
    replays = (_with(block, side.replay) for block, side in zip(node.blocks, sides, strict=True))
    return Division(
        [node.replace(results=(*node.results, *recorded), blocks=tuple(attempts))],
        [node.replace(blocks=tuple(replays))],
        recorded,
    )


def _with(block: Block, nodes: Sequence[Node]) -> Block:
    return block.replace(nodes=tuple(nodes))


def _acts(node: Node) -> bool:
    inside = Block((), (node,), ()).walk() if node.has_effect else ()
    return any(inner.op.effect and inner.op is not RAISE for inner in inside)


def quietly(node: Node) -> Node:
    """The node without floating-point warnings, which the attempt has given or filtered."""
    origin = node.origin._replace(errstate=(("all", "ignore"),))
    return node.replace(origin=origin).map_blocks(lambda b: _with(b, [*map(quietly, b.nodes)]))
