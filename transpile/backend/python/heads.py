"""The heads of loops: `for x, y in zip(xs, ys)` and `for row in reversed(tape)`, for a count."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any, cast

from transpile.backend.python.prepare import ITEM, count_uses
from transpile.backend.python.tapes import APPEND_ROW, POP_ROW
from transpile.ir import Block, Builder, Node, Opaque, Operand, Var, array_type, control, type_of
from transpile.ir.control import Loop
from transpile.ir.facts import Facts
from transpile.ir.nodes import frozen
from transpile.ir.sizes import Size, symbol
from transpile.ops import python
from transpile.ops.elementwise import ADD
from transpile.ops.indexing import GETITEM
from transpile.ops.lists import APPEND, LIST_GET, NEW_LIST
from transpile.optimize.dead import remove_dead
from transpile.transforms.loops import replace_nodes

TAKES_ITEM = python.Named("operator", "getitem")
LENGTH = python.Named("builtins", "len")
MOST_IN_HEAD = 5  # variables, in a `zip` of a tape and other sequences


def _sequence(read: Node, counter: Var) -> Operand:
    """`xs`, if the node is `xs[i]`."""
    if read.op is python.CALL and read.args[0] == TAKES_ITEM and read.args[2] is counter:
        is_constant = type(read.args[1]) in (str, tuple) and len(read.operands) == 1
        return read.args[1] if is_constant or type_of(read.args[1]) == Opaque(str) else None
    index = {GETITEM: frozen((counter,)), LIST_GET: counter}
    is_item = read.op in index and frozen(read.args[1]) == index[read.op]
    return read.args[0] if is_item and type(read.args[0]) is Var else None


def _reads(head: Node) -> dict[Node, Operand]:
    """Each `xs[i]` of a loop from zero, with its `xs`, where that comes from outside the loop."""
    loop = Loop.of(head)
    if frozen((loop.start, loop.step)) != frozen((0, 1)) or loop.stop is None:
        return {}
    return {
        node: sequence
        for node in loop.body.nodes
        if (sequence := _sequence(node, loop.counter)) is not None
        if sequence not in loop.body.defined and node.origin.path == head.origin.path
    }


def find_items(block: Block, facts_of: Callable[[Block], Facts]) -> set[Var]:
    """The items that loops take from sequences which they go through to the end."""
    reads = [(head, n) for head in block.walk() if head.op is control.LOOP for n in _reads(head)]
    if not reads:
        return set()
    facts = facts_of(block)
    columns = (n for n in block.nodes if n.op is python.PART and n.args[1] == "column")
    tables: dict[Size, Var] = {symbol("dim", n.result, 0): n.args[0] for n in columns}

    calls = (n for n in block.walk() if n.op is python.CALL and n.args[0] == LENGTH)
    lengths: dict[Operand, Operand] = {n.result: n.args[1] for n in calls}  # of strings

    def is_whole(head: Node, read: Node) -> bool:
        count = facts.value(Loop.of(head).stop)
        if read.op is python.CALL and type(read.args[1]) is Var:
            return lengths.get(Loop.of(head).stop) is read.args[1]
        if read.op is python.CALL:
            return bool(len(read.args[1]) == count)
        shape = facts.shape(read.args[0])
        is_sequence = shape and (read.op is LIST_GET or array_type(read.args[0]).rank)
        return bool(is_sequence) and tables.get(shape[0], shape[0]) == tables.get(count, count)

    return {read.result for head, read in reads if is_whole(head, read)}


def _is_shifted_count(node: Node, head: Node) -> bool:
    """Whether the node is the `1 + i` of `enumerate(xs, 1)`."""
    loop = Loop.of(head)
    if node.op is not ADD or node.args[1] is not loop.counter or type(node.args[0]) is not int:
        return False
    is_from_zero = frozen((loop.start, loop.step)) == frozen((0, 1)) and loop.stop is not None
    return is_from_zero and bool(node.result.name)


def over_items(block: Block, items: Collection[Var]) -> Block:
    """Such a loop has no stop, and begins with its `ITEM` nodes. Only printing may follow."""
    uses = count_uses(block)

    def rewrite(b: Builder, node: Node) -> bool:
        if node.op is not control.LOOP:
            return False
        loop = Loop.of(node)
        reads = {n: xs for n, xs in _reads(node).items() if n.result in items}
        shift = next((n for n in loop.body.nodes if _is_shifted_count(n, node)), None)
        if uses[loop.counter] > len(reads):  # then only what the user has named is worth a place
            reads = {n: xs for n, xs in reads.items() if n.result.name and not loop.reverse}
        shift = shift if uses[loop.counter] == len(reads) + 1 else None
        if not reads and not shift:
            return False
        counter, start = (shift.result, shift.args[0]) if shift else (loop.counter, 0)
        stop = (
            None
            if reads
            else b.emit(ADD, loop.stop, start)
            if type(loop.stop) is Var
            else cast(int, loop.stop) + start
        )
        first = (n.replace(op=ITEM, args=(xs,)) for n, xs in reads.items())
        nodes = (*first, *(n for n in loop.body.nodes if n not in reads and n is not shift))
        body = Block((counter, *loop.carried), nodes, loop.body.results)
        b.add(node.replace(args=(loop.go, start, stop, 1, *loop.initial), blocks=(body,)))
        return True

    changed = replace_nodes(block, rewrite)
    return block if changed is block else remove_dead(changed)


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
