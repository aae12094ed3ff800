"""Adding to cotangents where a person would: inside the branch, or by building the list."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

from transpile.backend.python.prepare import count_uses
from transpile.ir import Block, Builder, ListOf, Node, Operand, Var, array_type, control, type_of
from transpile.ir.control import Loop
from transpile.ir.facts import Facts
from transpile.ir.nodes import frozen
from transpile.ops.elementwise import ADD, SUBTRACT
from transpile.ops.indexing import ADD_AT
from transpile.ops.lists import APPEND, LIST_ADD, NEW_LIST, ZEROS_LIKE_LIST
from transpile.ops.shapes import BROADCAST_TO
from transpile.ops.tables import TABLE_ADD
from transpile.optimize.algebra import is_value
from transpile.optimize.dead import remove_dead
from transpile.transforms.loops import replace_nodes


def add_in_branches(block: Block) -> Block:
    """`if c: d_x[i] += g`, for a branch that gives `g` or zero, which is then added."""
    if not any(node.op is control.COND and node.origin.backward for node in block.walk()):
        return block
    return remove_dead(_sunk(block, count_uses(block)))


def _sunk(block: Block, uses: Counter[Var]) -> Block:
    nodes: list[Node] = []
    places: dict[Var, int] = {}
    for node in block.nodes:
        term = _term(node)
        k = places.get(term) if term is not None and uses[term] == 1 else None
        if k is not None and _can_move(node, nodes[k:], uses):
            nodes[k] = _with_addition(nodes[k], node, uses)
        else:
            k = len(nodes)
            nodes.append(node)
        places.update(dict.fromkeys(node.results, k))
    inner = (node.map_blocks(lambda side: _sunk(side, uses)) for node in nodes)
    return block.replace(nodes=tuple(inner))


def _term(node: Node) -> Var | None:
    """What the node adds to a cotangent, which keeps its type and its shape."""
    is_sum = node.op in (ADD, SUBTRACT) and array_type(node.result).rank == 0
    if not node.origin.backward or not (is_sum or node.op in (ADD_AT, LIST_ADD, TABLE_ADD)):
        return None
    total, term = node.args[0], node.args[-1]
    is_kept = type(total) is Var and total.type == node.result.type
    return term if is_kept and type(term) is Var else None


def _can_move(addition: Node, since: list[Node], uses: Counter[Var]) -> bool:
    """Whether the addition can go to the end of the branch that these nodes begin with."""
    branch, total, term = since[0], addition.args[0], addition.args[-1]
    if branch.op is not control.COND or branch.origin.path != addition.origin.path:
        return False
    if not branch.origin.backward or branch.origin.errstate != addition.origin.errstate:
        return False
    k = branch.results.index(term)
    if not any(_may_be_zero(side.results[k], side) for side in branch.blocks):
        return False
    later = {v for node in since for v in node.results} - {term}
    if total in branch.results and uses[total] == 1:
        later.remove(total)
    is_read = any(total in node.reads for node in since)
    return later.isdisjoint(addition.operands) and not is_read


def _maker(x: Operand, side: Block) -> Node | None:
    return next((node for node in side.nodes if any(x is v for v in node.results)), None)


def _is_zero(x: Operand, side: Block) -> bool:
    made = _maker(x, side)
    return is_value(made.args[0] if made and made.op is BROADCAST_TO else x, 0)


def _may_be_zero(x: Operand, side: Block) -> bool:
    made = _maker(x, side)
    if made is None or made.op is not control.COND:
        return _is_zero(x, side)
    k = made.results.index(x)
    return any(_may_be_zero(inner.results[k], inner) for inner in made.blocks)


def _with_addition(branch: Node, addition: Node, uses: Counter[Var]) -> Node:
    """The branch, in which the sum takes the place of the term, and of the total if it has that."""
    taken = [k for k, v in enumerate(branch.results) if v in addition.operands]
    sides = []
    for side in branch.blocks:
        given = {branch.results[k]: side.results[k] for k in taken}
        origin = side.nodes[-1].origin if side.nodes else addition.origin
        origin = addition.origin._replace(statement=origin.statement)
        added = addition.substitute(given).replace(results=(addition.result.twin(),), origin=origin)
        others = [x for k, x in enumerate(side.results) if k not in taken]
        if _is_zero(added.args[-1], side):
            sides.append(side.replace(results=(*others, added.args[0])))
        else:
            sides.append(Block((), (*side.nodes, added), (*others, added.result)))
            uses[added.result] = 1
    results = [v for k, v in enumerate(branch.results) if k not in taken]
    return branch.replace(results=(*results, addition.result), blocks=tuple(sides))


def fill_lists(block: Block, facts_of: Callable[[Block], Facts]) -> Block:
    """`[g(i) for i in range(n)]`, for `n` zeros to each of which a loop adds its `g(i)`."""
    zeros = {node.result for node in block.walk() if node.op is ZEROS_LIKE_LIST}
    if not zeros:
        return block
    facts, uses = facts_of(block), count_uses(block)

    def rewrite(b: Builder, node: Node) -> bool:
        loop = Loop.of(node) if node.op is control.LOOP else None
        if loop is None or len(loop.initial) != 1 or loop.initial[0] not in zeros:
            return False
        if not loop.counted or frozen((loop.start, loop.step)) != frozen((0, 1)):
            return False
        if not loop.body.nodes or loop.body.has_effect:
            return False
        items, last = loop.carried[0], loop.body.nodes[-1]
        if last.op is not LIST_ADD or last.args[:2] != (items, loop.counter) or uses[items] != 1:
            return False
        kind = type_of(last.args[2])
        if last.result is not loop.updated[0] or ListOf(kind) != items.type:
            return False
        if facts.shape(loop.initial[0])[0] != facts.value(loop.stop):
            return False
        (empty,) = b.node(NEW_LIST, ([], kind), [loop.final[0].twin()])
        grown = last.replace(op=APPEND, args=(items, last.args[2]))
        body = loop.body.replace(nodes=(*loop.body.nodes[:-1], grown))
        b.add(node.replace(args=(*node.args[:4], empty), kwargs={}, blocks=(body,)))
        return True

    return remove_dead(replace_nodes(block, rewrite))
