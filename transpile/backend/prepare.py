"""The last rewrites before printing, which only make the code read or run better as Python."""

from __future__ import annotations

from collections import Counter
from typing import Any

from transpile.backend.ownership import is_mutable
from transpile.ir import Array, Block, Builder, ListOf, Node, Var, control, variables
from transpile.ir.control import Loop
from transpile.ir.facts import Facts
from transpile.ir.nodes import rename
from transpile.ir.sizes import is_undefined
from transpile.ir.types import INT
from transpile.ops.elementwise import ADD
from transpile.ops.indexing import ADD_AT
from transpile.ops.shapes import BROADCAST_TO, COPY, DIM, LIKE, RESHAPE, SHAPE, UNBROADCAST
from transpile.optimize.dead import remove_dead
from transpile.transforms.loops import replace_nodes


def count_uses(block: Block) -> Counter[Var]:
    uses = Counter(variables(block.results))
    for node in block.walk():
        uses.update(node.operands)
        uses.update(v for inner in node.blocks for v in variables(inner.results))
    return uses


def count_explicitly(block: Block) -> Block:
    """Carry a loop's count as a variable where Python's loop does not give it."""
    uses = count_uses(block)

    def rewrite(b: Builder, node: Node) -> bool:
        if node.op is not control.LOOP:
            return False
        loop = Loop.of(node)
        endless = loop.stop is None
        if not uses[loop.trips] and not (endless and uses[loop.counter]):
            return False
        count = Var(INT, source=("steps", loop.trips))
        loop.trips.source = count.source
        body = rename(loop.body.replace(params=()), {loop.counter: count} if endless else {})
        with b.into(list(body.nodes)) as nodes:
            more = b.emit(ADD, count, 1)
        body = Block((*loop.body.params, count), tuple(nodes), (*body.results, more))
        b.add(
            node.replace(
                args=(*node.args, 0), blocks=(body,), results=(Var(INT), *loop.final, loop.trips)
            )
        )
        return True

    return replace_nodes(block, rewrite)


def name_shapes(block: Block) -> Block:
    """Say `h.shape` where an array that is at hand has the shape that a node needs."""
    facts, uses = Facts(block), count_uses(block)
    measured = Counter(n.args[0] for n in block.walk() if n.op in (DIM, SHAPE))
    changing = {n.args[0] for n in block.walk() if n.op.updates}
    changing.update(
        x
        for n in block.walk()
        if n.blocks
        for x in (*n.operands, *variables([b.results for b in n.blocks]))
    )

    def visit(inner: Block, outer: dict[Any, Var], given: Any) -> Block:
        holders, b = dict(outer), Builder()

        def offer(names: Any) -> None:
            for v in names:
                shape = facts.shape(v) if isinstance(v.type, Array) and v.type.rank else None
                at_hand = (
                    v in given
                    or (v.is_named and uses[v] > measured[v])
                    or uses[v] - measured[v] > 1
                )
                if (
                    shape
                    and at_hand
                    and (v not in changing or v in block.params)
                    and not any(map(is_undefined, shape))
                ):
                    holders.setdefault(shape, v)

        offer(given)
        for node in inner.nodes:
            b.origin = node.origin
            shape = node.args[1] if node.op in (BROADCAST_TO, UNBROADCAST, RESHAPE, LIKE) else None
            if (
                type(shape) is tuple
                and variables(shape)
                and not all(getattr(n, "name", True) for n in shape)
            ):
                if (holder := holders.get(tuple(map(facts.value, shape)))) is not None:
                    node = node.replace(args=(node.args[0], b.emit(SHAPE, holder), *node.args[2:]))
            b.add(node.map_blocks(lambda nested: visit(nested, holders, nested.params)))
            offer(node.results)
        return inner.replace(nodes=tuple(b.nodes))

    return remove_dead(visit(block, {}, block.params))


def without_needless_copies(block: Block) -> Block:
    """`a.copy()` and then `+= b` is `a + b`, where both have one type."""
    copies = {n.result: n for n in block.walk() if n.op is COPY}
    facts = Facts(block)

    def rewrite(b: Builder, node: Node) -> bool:
        if node.op is not ADD_AT or node.args[1] != (...,) or node.args[0] not in copies:
            return False
        original = copies[node.args[0]].args[0]
        shapes = [facts.shape(x) for x in (original, node.args[2])]
        fits = node.origin.backward or (
            None not in shapes and facts.broadcast(*shapes) == shapes[0]
        )
        if not fits or ADD.infer(original, node.args[2]) != node.result.type:  # type: ignore[misc]
            return False
        b.node(ADD, (original, node.args[2]), node.results)
        return True

    return remove_dead(replace_nodes(block, rewrite)) if copies else block


def holds_arrays(v: Var) -> bool:
    return isinstance(v.type, ListOf) and is_mutable(Var(v.type.item))
