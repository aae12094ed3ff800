"""Letting a loop run natively that adds to a list, inside one that stays in Python.

A kernel converts each list that it is given, which on every turn would take quadratic time. So the
inner loop starts with an empty list, whose items are then added to the long one.
"""

from __future__ import annotations

from collections.abc import Callable

from transpile.ir import Block, Builder, ListOf, Node, Operand, Var, control, variables
from transpile.ir.control import Loop
from transpile.ops.lists import APPEND, LIST_GET, NEW_LIST
from transpile.ops.shapes import DIM


def start_empty(
    block: Block, is_native: Callable[[Node], bool], empty: set[Operand], repeated: bool = False
) -> Block:
    """The new lists are added to `empty`."""
    b = Builder()
    for node in block.nodes:
        b.origin = node.origin
        if node.op in (control.MAP, control.ATTEMPT) or not node.blocks:
            b.add(node)
        elif not is_native(node) or (repeated and node.op is control.COND):
            inside = repeated or node.op is control.LOOP
            blocks = tuple(start_empty(inner, is_native, empty, inside) for inner in node.blocks)
            b.add(node.replace(blocks=blocks))
        elif repeated and node.op is control.LOOP and _only_pushes(node):
            _with_own_lists(b, node, empty)
        else:
            b.add(node)
    return block.replace(nodes=tuple(b.nodes))


def _only_pushes(node: Node) -> bool:
    """Whether the loop has lists from outside, and nothing in it depends on what they hold."""
    loop = Loop.of(node)
    if any(isinstance(v.type, ListOf) for v in loop.body.free):
        return False
    lists = [k for k, v in enumerate(loop.carried) if isinstance(v.type, ListOf)]
    return bool(lists) and all(_grows(loop.body, 1 + k, loop.carried[k]) for k in lists)


def _grows(block: Block, place: int, now: Var) -> bool:
    """Whether one result of the block is this list with items added, and nothing else reads it."""
    earlier: set[Var] = set()
    for node in block.nodes:
        if not earlier.isdisjoint(node.reads):
            return False
        if now in node.reads:
            earlier.add(now)
            if (longer := _longer(node, now)) is None:
                return False
            now = longer
    given = [v for v in variables(block.results) if v is now or v in earlier]
    return block.results[place] is now and len(given) == 1


def _longer(node: Node, items: Var) -> Var | None:
    """The result that is the list with more items, if the node has no other use for it."""
    if node.op is APPEND and node.args[0] is items:
        return node.result
    if node.op is control.COND:
        sides = enumerate(node.results)
        return next((v for k, v in sides if all(_grows(b, k, items) for b in node.blocks)), None)
    if node.op is control.LOOP and items not in node.blocks[0].free:
        loop = Loop.of(node)
        places = [k for k, x in enumerate(loop.initial) if x is items]
        if len(places) == 1 and _grows(loop.body, 1 + places[0], loop.carried[places[0]]):
            return loop.final[places[0]]
    return None


def _with_own_lists(b: Builder, node: Node, empty: set[Operand]) -> None:
    loop = Loop.of(node)
    initial, final, joins = list(loop.initial), list(loop.final), []
    unfilled = {n.result for n in b.nodes if n.op is NEW_LIST and not n.args[0]}
    for k, v in enumerate(loop.final):
        if isinstance(v.type, ListOf) and initial[k] in unfilled:
            empty.add(initial[k])
        elif isinstance(v.type, ListOf):
            initial[k], final[k] = b.emit(NEW_LIST, [], v.type.item), v.twin()
            empty.add(initial[k])
            joins.append((loop.initial[k], final[k], v))
    b.add(node.replace(args=(*node.args[:4], *initial), results=(loop.trips, *final)))
    for old, new, whole in joins:

        def push(i: Var, items: Var, new: Var = new) -> list[Var]:
            return [b.emit(APPEND, items, b.emit(LIST_GET, new, i))]

        b.loop(b.emit(DIM, new, 0), [old], push)
        b.nodes[-1] = b.nodes[-1].replace(results=(b.nodes[-1].results[0], whole))
