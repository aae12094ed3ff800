"""Moving matrix products out of loops, where one large product beats many small ones.

A product inside a helper stays there, since the helper would otherwise be printed in pieces.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from transpile.backend.python.prepare import count_uses
from transpile.ir import (
    Block,
    Builder,
    ListOf,
    Node,
    Op,
    Operand,
    Var,
    array_type,
    control,
    type_of,
)
from transpile.ir.control import Loop
from transpile.ir.facts import Facts
from transpile.ir.sizes import never_negative
from transpile.ops.elementwise import MIN, MULTIPLY
from transpile.ops.indexing import ADD_AT, GETITEM
from transpile.ops.lists import APPEND, NEW_LIST, POP, STACK_LIST
from transpile.ops.products import MATMUL
from transpile.ops.shapes import TRANSPOSE
from transpile.optimize.algebra import is_everything
from transpile.optimize.dead import remove_dead
from transpile.transforms.loops import replace_nodes

# `rows @ matrix if len(rows) else rows`: a loop over no rows does not mind how long they are.
EACH_ROW = Op("np.matmul", shape=lambda facts, rows, matrix, _: MATMUL.shape(facts, rows, matrix))  # type: ignore[misc]


def move_products(block: Block, facts: Callable[[Block], Facts] = Facts) -> Block:
    loops = (node for node in block.walk() if node.op is control.LOOP)
    ops = {inner.op for node in loops for inner in node.blocks[0].nodes}
    if APPEND in ops and MATMUL in ops:
        block = _advance_row_products(block, facts)
    return _defer_outer_products(block) if POP in ops and ADD_AT in ops else block


def _advance_row_products(block: Block, facts_of: Callable[[Block], Facts]) -> Block:
    """`w @ xs[i]` in each step becomes one product before the loop.

    That keeps a row for each step, so it is done only in loops that fill a list or a tape anyway.
    """
    definers = {v: node for node in block.walk() for v in node.results}
    facts = cache(lambda: facts_of(block))

    def is_count(x: Operand) -> bool:
        made, size = definers.get(x) if type(x) is Var else None, facts().value(x)
        if made is not None and made.op is MIN:
            return all(map(is_count, made.args))
        return size is not None and never_negative(size)

    def table(loop: Loop, row: Operand, matrix: Operand) -> Var | None:
        """The array of which the loop takes this row."""
        taken = definers.get(row) if type(row) is Var else None
        if taken is None or taken.op is not GETITEM or array_type(row).rank != 1:
            return None
        rows, index = taken.args
        if len(index) != 1 or index[0] is not loop.counter or rows.type != type_of(matrix):
            return None
        if {rows, matrix} & loop.body.defined or array_type(rows).dtype not in ("f4", "f8"):
            return None
        return rows if is_count(loop.stop) else None

    def rewrite(b: Builder, node: Node) -> bool:
        if node.op is not control.LOOP or not any(n.op is APPEND for n in node.blocks[0].nodes):
            return False
        loop, steps = Loop.of(node), []
        if not loop.counted or (loop.start, loop.step) != (0, 1) or loop.body.has_effect:
            return False
        for step in loop.body.nodes:
            is_ours = step.origin.scope is node.origin.scope
            if step.op is MATMUL and is_ours and step.origin.errstate == node.origin.errstate:
                b.origin, (left, right) = step.origin, step.args
                if rows := table(loop, right, left):
                    right = b.emit(TRANSPOSE, left, (1, 0))
                if rows := rows or table(loop, left, right):
                    products = Var(rows.type, source=("{}_products", rows))
                    if facts().value(loop.stop) != facts().shape(rows)[0]:
                        rows = b.emit(GETITEM, rows, (slice(None, loop.stop),))
                    b.node(EACH_ROW, (rows, right, rows), [products])
                    step = step.replace(op=GETITEM, args=(products, (loop.counter,)))
            steps.append(step)
        b.add(node.replace(blocks=(loop.body.replace(nodes=tuple(steps)),)))
        return True

    return remove_dead(replace_nodes(block, rewrite))


def _defer_outer_products(block: Block) -> Block:
    """A sum of outer products over the steps of a backward loop becomes one product after it."""
    uses = count_uses(block)
    definers = {v: node for node in block.walk() for v in node.results}

    def factors(node: Node) -> tuple[Var, Var] | None:
        product = definers.get(node.args[2]) if type(node.args[2]) is Var else None
        if product is None or product.op is not MULTIPLY or len(product.operands) != 2:
            return None
        column, row = definers.get(product.args[0]), product.args[1]
        if column is None or column.op is not GETITEM or column.args[1][1:] != (None,):
            return None
        if not is_everything(column.args[1][:1]):
            return None
        vectors = array_type(column.args[0]).rank == array_type(row).rank == 1
        return (column.args[0], row) if vectors and array_type(column.result).rank == 2 else None

    def accumulator(loop: Loop, node: Node) -> int | None:
        """Which carried array the node adds to, if nothing else in the loop touches that."""
        if node.op is not ADD_AT or node.args[1] != (...,):
            return None
        for k, (v, new) in enumerate(zip(loop.carried, loop.updated, strict=True)):
            if v is node.args[0] and new is node.result and uses[v] == uses[new] == 1:
                return k
        return None

    def rewrite(b: Builder, node: Node) -> bool:
        if node.op is not control.LOOP or not any(n.op is POP for n in node.blocks[0].nodes):
            return False
        loop, inner, after = Loop.of(node), Builder(), []
        params, initial, updated, final = [], [], [], list(loop.final)
        same: dict[Var, Var] = {}
        for step in loop.body.nodes:
            inner.origin = step.origin
            k = accumulator(loop, step) if step.origin.scope is node.origin.scope else None
            if k is None or not step.origin.backward or not (pair := factors(step)):
                inner.add(step)
                continue
            lists = [Var(ListOf(v.type), source=("{}_rows", v)) for v in pair]
            params += lists
            initial += [
                b.node(NEW_LIST, ([], v.type), [xs.twin()])[0] for v, xs in zip(pair, lists)
            ]
            updated += [inner.node(APPEND, (xs, v), [xs.twin()])[0] for v, xs in zip(pair, lists)]
            same[step.result], final[k] = loop.carried[k], loop.final[k].twin()
            after.append((k, [xs.twin() for xs in lists], step.origin))
        if not after:
            return False
        results = (*(same.get(x, x) if type(x) is Var else x for x in loop.body.results), *updated)
        body = Block((*loop.body.params, *params), tuple(inner.nodes), results)
        outputs = (loop.trips, *final, *(xs for _, lists, _ in after for xs in lists))
        b.add(node.replace(args=(*node.args, *initial), blocks=(body,), results=outputs))
        for k, lists, b.origin in after:
            left, right = (b.emit(STACK_LIST, xs) for xs in lists)
            product = b.emit(MATMUL, b.emit(TRANSPOSE, left, (1, 0)), right)
            b.node(ADD_AT, (final[k], (...,), product), [loop.final[k]])
        return True

    return remove_dead(replace_nodes(block, rewrite))
