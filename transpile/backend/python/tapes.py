"""Rewrites of what loops save, which only pay when the loops run in Python."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from transpile.graphs import reach
from transpile.ir import Block, ListOf, Node, Op, Var, control, variables
from transpile.ir.calls import Path, common, moved_to, sink
from transpile.ir.nodes import TapeOf, rename
from transpile.ir.types import OBJECT
from transpile.ops.lists import APPEND, NEW_LIST, POP
from transpile.ops.work import is_work
from transpile.optimize.dead import remove_dead

# append_row(tape, (a, b), row=...), and pop_row(tape, row=...) -> (the rest, a, b). Both have the
# same `row`, which is any object.
APPEND_ROW = Op("append", updates=True)
POP_ROW = Op("pop", updates=True)


class RowsOf(TapeOf):
    """The `source` of a tape that is filled in one place and emptied in one. `saved` is its own."""


def merge_tapes(block: Block) -> Block:
    """Let the values that one block saves for another share a tape, as a tuple."""
    replaced: dict[Node, Node | None] = {}
    skipped: dict[Var, Var] = {}
    block = _begun_inside(block)
    groups = _groups(block)
    for group in groups:
        leader, first = group[-1], min(group, key=lambda tape: tape.pop_order)
        for tape in group:
            replaced[tape.push] = replaced[tape.pop] = None
            if tape is not leader:
                skipped |= {n.result: n.args[0] for n in (tape.push, tape.pop)}
        pushed, row = tuple(tape.push.args[1] for tape in group), {"row": object()}
        popped = (leader.pop.result, *(tape.pop.results[1] for tape in group))
        replaced[leader.push] = leader.push.replace(
            op=APPEND_ROW, args=(leader.push.args[0], pushed), kwargs=row
        )
        replaced[first.pop] = leader.pop.replace(op=POP_ROW, results=popped, kwargs=row)
        source = RowsOf("{}_tape", group[0].pop.results[1].twin())
        for v in leader.versions:
            v.source, v.type = source, ListOf(OBJECT)

    def visit(inner: Block, around: Path) -> Block:
        kept = (replaced.get(node, node) for node in inner.nodes)
        nodes = [n.map_blocks(lambda b, n=n: visit(b, n.origin.path)) for n in kept if n]  # type: ignore[misc]
        starts = {n for n in nodes if n.op is NEW_LIST and n.result in tapes}
        return inner.replace(nodes=tuple(_started_late(_after_calls(nodes, around), starts)))

    tapes = {v for group in groups for tape in group for v in tape.versions}
    return remove_dead(rename(visit(block, ()), skipped)) if replaced else block


def pushed_and_popped(block: Block) -> list[tuple[Node, Node]]:
    """The two ends of each tape that is filled in one place and emptied in one."""
    return [(tape.push, tape.pop) for group in _groups(block) for tape in group]


def _is_tape(v: Var) -> bool:
    """Whether it is a tape, or the tangent of one."""
    return any(isinstance(u.source, TapeOf) for u in v.namesakes())


def _begun_inside(block: Block) -> Block:
    """Make each empty tape in the block that fills it, which would otherwise copy it."""
    empty = {n.result: n for n in block.walk() if n.op is NEW_LIST and not n.args[0]}

    def visit(inner: Block) -> Block:
        nodes: list[Node] = []
        for node in inner.nodes:
            given = (v for v in node.operands if v in empty and v not in inner.defined)
            own = {v: v.twin() for v in given if node.op is control.LOOP and _is_tape(v)}
            nodes += [
                empty[v].replace(results=(new,), origin=node.origin) for v, new in own.items()
            ]
            nodes.append(node.substitute(own).map_blocks(visit))
        return inner if tuple(nodes) == inner.nodes else inner.replace(nodes=tuple(nodes))

    changed = visit(block) if empty else block
    return block if changed is block else remove_dead(changed)


def _after_calls(nodes: list[Node], around: Path) -> list[Node]:
    """Push each row when the helper that its last value comes from has returned."""
    found: list[Node] = []
    waiting: list[Node] = []
    inside: Path = around
    has_calls = any(len(node.origin.path) > len(around) for node in nodes)
    updates = {node.args[0]: k for k, node in enumerate(nodes) if node.op.updates and has_calls}
    for k, node in enumerate(nodes):
        if node.op is APPEND_ROW:
            waiting.append(moved_to(node, around))
            continue
        path = node.origin.path
        goes_on = len(common(inside, path)) > len(around) or (
            len(inside) > len(around) and not is_work(node)
        )
        # If an array is copied to be updated, and not to be pushed, a helper can save it.
        goes_on |= any(updates.get(v, -1) >= k for push in waiting for v in variables(push.args[1]))
        if not goes_on or node.op is control.RAISE or any(n.result in node.reads for n in waiting):
            found += waiting
            waiting = []
        found.append(moved_to(node, around) if node.op is POP_ROW else node)
        inside = path if is_work(node) and node.op is not POP_ROW else inside
    return [*found, *waiting]


def _started_late(nodes: list[Node], starts: set[Node]) -> list[Node]:
    """Begin each tape where the loop that fills it does."""
    users = {v: node for node in reversed(nodes) for v in node.reads} if starts else {}
    moved = {n: n.replace(origin=users[n.result].origin) for n in starts if n.result in users}
    return sink([moved.get(node, node) for node in nodes], set(moved.values()))


class _Tape:
    def __init__(self, versions: Any, push: Node, pop: Node, places: dict[Node, Any]) -> None:
        self.versions, self.push, self.pop = versions, push, pop
        self.order, self.pop_order = places[push][1], places[pop][1]


def _groups(block: Block) -> list[list[_Tape]]:
    """The tapes that are filled in one place and emptied in one place, by those places."""
    edges: dict[Any, list[Any]] = defaultdict(list)
    places: dict[Node, tuple[object, int]] = {}
    functions: dict[object, Block] = {}
    users: dict[Var, list[Node | None]] = defaultdict(list)

    def visit(inner: Block) -> None:
        stretch = object()  # of the block, in which no recursive call pushes or pops
        for k, node in enumerate(inner.nodes):
            plain = node.op in (control.COND, control.LOOP, control.RECURSIVE, control.RECURSE)
            if functions and any(n.op is control.RECURSE for n in Block((), (node,), ()).walk()):
                stretch = object()
            places[node] = stretch, k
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
        versions: Any = () if node.args[0] else reach(edges, [start])
        if not any(map(_is_tape, versions)):
            continue
        used = [n for v in versions for n in users[v]]
        push, pop = ([n for n in used if n and n.op is op] for op in (APPEND, POP))
        if len(used) == 2 and push and pop and sum(v in starts for v in versions) == 1:
            key = places[node][0], places[push[0]][0], places[pop[0]][0]
            groups[key].append(_Tape(versions, push[0], pop[0], places))
    return [sorted(group, key=lambda tape: tape.order) for group in groups.values()]
