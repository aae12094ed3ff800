"""Going back through a loop by the rows of its tape."""

from __future__ import annotations

from typing import Any

from transpile.backend.python.prepare import ITEM, count_uses
from transpile.backend.python.tapes import APPEND_ROW, POP_ROW
from transpile.ir import Block, Builder, Node, Operand, Var, control
from transpile.ir.control import Loop
from transpile.ops.lists import APPEND, NEW_LIST
from transpile.optimize.dead import remove_dead
from transpile.transforms.loops import replace_nodes

MOST_IN_HEAD = 5  # variables, in a `zip` of a tape and other sequences


def over_rows(block: Block) -> Block:
    """Let a backward loop be `for row in reversed(tape)`, so that it needs no count.

    Such a loop has no stop, and has its tape's `row`. Only printing may follow.
    """
    definers = {v: node for node in block.walk() for v in node.results}
    uses = count_uses(block)

    def has_one_row_a_step(tape: Operand, row: object) -> bool:
        filler = definers.get(tape) if type(tape) is Var else None
        if filler is None or filler.op is not control.LOOP:
            return False
        loop = Loop.of(filler)
        first = loop.initial[loop.final.index(tape)]
        start = definers.get(first) if type(first) is Var else None
        is_pushed = any(node.kwargs.get("row") is row for node in loop.body.nodes)
        return is_pushed and start is not None and start.op is NEW_LIST

    def rewrite(b: Builder, node: Node) -> bool:
        if node.op is not control.LOOP or "frees" in node.kwargs:
            return False
        loop = Loop.of(node)
        pop = next((n for n in loop.body.nodes if n.op is POP_ROW), None)
        if pop is None or pop.args[0] not in loop.carried or loop.go is not True:
            return False
        if loop.go_on is not True:
            return False
        items = sum(n.op is ITEM for n in loop.body.nodes)
        if items and items + len(pop.results) > MOST_IN_HEAD:
            return False
        k = loop.carried.index(pop.args[0])
        grows = any(n.op in (APPEND, APPEND_ROW) for n in loop.body.walk())  # as the tape shrinks
        if grows or uses[loop.counter] or uses[loop.trips] or uses[loop.final[k]]:
            return False
        if loop.updated[k] is not pop.result or not has_one_row_a_step(
            loop.initial[k], pop.kwargs["row"]
        ):
            return False

        def others(items: tuple[Any, ...]) -> tuple[Any, ...]:
            return (*items[:k], *items[k + 1 :])

        nodes = (n.replace(args=(loop.initial[k],)) if n is pop else n for n in loop.body.nodes)
        body = Block(
            (loop.counter, *others(loop.carried)), tuple(nodes), (True, *others(loop.updated))
        )
        args, results = (True, 0, None, 1, *others(loop.initial)), (loop.trips, *others(loop.final))
        b.add(
            node.replace(
                args=args, kwargs={**node.kwargs, **pop.kwargs}, blocks=(body,), results=results
            )
        )
        return True

    changed = replace_nodes(block, rewrite)
    return block if changed is block else remove_dead(changed)
