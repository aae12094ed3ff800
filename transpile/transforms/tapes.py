"""Tapes: ordinary lists, one for each saved value, passed through the blocks that use them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from transpile.ir import Block, Builder, ListOf, Node, Op, Var, control
from transpile.ir.nodes import TapeOf
from transpile.ops.lists import APPEND, NEW_LIST, POP
from transpile.transforms.loops import replace_nodes

# These last only until `thread` turns each tape into a list that goes from block to block.
PUSH = Op("push", effect=True)  # push(value, tape=...)
TAKE = Op("take", effect=True)  # take(tape=...) -> the last value pushed and not yet taken


class Tape:
    def __init__(self, saved: Var) -> None:
        self.saved = saved

    def variable(self) -> Var:
        return Var(ListOf(self.saved.type), source=TapeOf("{}_tape", self.saved))


def tapes_in(nodes: Sequence[Node]) -> list[Tape]:
    inner = Block((), tuple(nodes), ()).walk()
    return list(dict.fromkeys(n.kwargs["tape"] for n in inner if n.op in (PUSH, TAKE)))


def start(b: Builder, tapes: Sequence[Tape]) -> dict[Tape, Var]:
    return {t: b.node(NEW_LIST, ([], t.saved.type), [t.variable()])[0] for t in tapes}


def thread(
    b: Builder, nodes: Sequence[Node], state: dict[Tape, Var], functions: Any = None
) -> None:
    """Write the nodes with real lists. `state` holds the current version of each tape."""
    functions = {} if functions is None else functions
    for node in nodes:
        b.origin = node.origin
        if node.op in (PUSH, TAKE):
            tape = node.kwargs["tape"]
            args, results = (state[tape], *node.args), (tape.variable(), *node.results)
            state[tape] = b.node(APPEND if node.op is PUSH else POP, args, results)[0]
            continue
        if node.op is control.RECURSIVE:
            functions[node.kwargs["label"]] = tapes_in([node])
        calls = [n for n in Block((), (node,), ()).walk() if n.op is control.RECURSE]
        shared = [t for n in calls for t in functions.get(n.kwargs["label"], ())]
        used = (
            list(dict.fromkeys([*shared, *tapes_in([node])])) if control.is_structural(node) else []
        )
        if not used:
            b.add(node)
            continue
        enters = node.op is not control.COND
        blocks = []
        for block in node.blocks:
            inner = {t: t.variable() if enters else state[t] for t in used}
            params = (*block.params, *(inner.values() if enters else ()))
            with b.into([]) as threaded:
                thread(b, block.nodes, inner, functions)
            blocks.append(Block(params, tuple(threaded), (*block.results, *inner.values())))
        args = (*node.args, *(state[t] for t in used if enters))
        state.update({t: t.variable() for t in used})
        b.add(
            node.replace(
                args=args, blocks=tuple(blocks), results=(*node.results, *(state[t] for t in used))
            )
        )


def freeing(backward: Block) -> Block:
    """The backward pass of recomputed code, whose tapes are emptied before the next are filled."""

    def mark(b: Builder, node: Node) -> bool:
        if node.op is control.LOOP:
            b.add(node.replace(kwargs={**node.kwargs, "frees": True}))
        return node.op is control.LOOP

    return replace_nodes(backward, mark)
