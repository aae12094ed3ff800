"""Rewrites of what loops save, which only pay when the loops run in Python."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from transpile.ir import Block, ListOf, Node, Op, Var, control, variables
from transpile.ir.nodes import rename
from transpile.ir.types import OBJECT
from transpile.ops.lists import APPEND, NEW_LIST, POP
from transpile.optimize.dead import remove_dead
from transpile.transforms.activity import reach

WIDEST = 7  # values in a row of a tape, so that it fits on a line
# append_row(tape, (a, b)), and pop_row(tape) -> (the rest, a, b)
APPEND_ROW = Op("append", updates=True)
POP_ROW = Op("pop", updates=True)


def merge_tapes(block: Block) -> Block:
    """Let the values that one block saves for another share a tape, as a tuple."""
    groups = _groups(block)
    replaced: dict[Node, Node | None] = {}
    skipped: dict[Var, Var] = {}
    for group in groups:
        leader, first = group[-1], min(group, key=lambda tape: tape.pop_order)
        for v in leader.versions:
            v.source = "tape", v
        for tape in group if len(group) > 1 else ():
            replaced[tape.push] = replaced[tape.pop] = None
            if tape is not leader:
                skipped |= {n.result: n.args[0] for n in (tape.push, tape.pop)}
        if len(group) > 1:
            row = tuple(tape.push.args[1] for tape in group)
            items = (tape.pop.results[1] for tape in group)
            replaced[leader.push] = leader.push.replace(
                op=APPEND_ROW, args=(leader.push.args[0], row)
            )
            replaced[first.pop] = leader.pop.replace(
                op=POP_ROW, results=(leader.pop.result, *items)
            )
            for v in leader.versions:
                v.type = ListOf(OBJECT)

    def visit(inner: Block) -> Block:
        kept = (replaced.get(node, node) for node in inner.nodes)
        nodes = tuple(node.map_blocks(visit) for node in kept if node is not None)
        return inner.replace(nodes=nodes)

    return remove_dead(rename(visit(block), skipped)) if replaced else block


class _Tape:
    def __init__(self, versions: Any, push: Node, pop: Node, places: dict[Node, Any]) -> None:
        self.versions, self.push, self.pop = versions, push, pop
        self.order, self.pop_order = places[push][1], places[pop][1]


def _groups(block: Block) -> list[list[_Tape]]:
    """The tapes that are filled in one place and emptied in one place, by those places."""
    edges: dict[Any, list[Any]] = defaultdict(list)
    places: dict[Node, tuple[Block, int]] = {}
    functions: dict[object, Block] = {}
    users: dict[Var, list[Node | None]] = defaultdict(list)

    def visit(inner: Block) -> None:
        for k, node in enumerate(inner.nodes):
            places[node] = inner, k
            plain = node.op in (control.COND, control.LOOP)
            pairs = control.flows(node, functions) if plain else []
            for v in () if plain else node.reads:
                users[v].append(node)
            for x, v in [(node.args[0], node.result)] if node.op in (APPEND, POP) else pairs:
                if type(x) is Var and isinstance(x.type, ListOf):
                    edges[x].append(v)
                    edges[v].append(x)
            for nested in node.blocks if plain else ():
                visit(nested)

    visit(block)
    for v in variables(block.results):
        users[v].append(None)
    starts = {n.result: n for n in places if n.op is NEW_LIST}
    groups: dict[Any, list[_Tape]] = defaultdict(list)
    for start, node in starts.items():
        if node.args[0] or (start.source or "_")[0] != "{}_tape":
            continue
        versions: Any = reach(edges, [start])
        used = [n for v in versions for n in users[v]]
        push, pop = ([n for n in used if n and n.op is op] for op in (APPEND, POP))
        if len(used) == 2 and push and pop and sum(v in starts for v in versions) == 1:
            key = places[node][0], places[push[0]][0], places[pop[0]][0]
            groups[key].append(_Tape(versions, push[0], pop[0], places))
    ordered = (sorted(group, key=lambda tape: tape.order) for group in groups.values())
    return [group[k : k + WIDEST] for group in ordered for k in range(0, len(group), WIDEST)]
