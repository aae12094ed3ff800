"""Rewrites of a map's body that leave less for batching to know."""

from __future__ import annotations

from collections.abc import Container

from transpile.errors import TranspileError
from transpile.frontend.calling.rules import inline
from transpile.ir import Block, Builder, Node, Operand, Var, type_of, variables
from transpile.ir.control import CHECKPOINT, RAISE, STOP_GRADIENT, WRAPPERS
from transpile.ir.nodes import clone, rename, substitute
from transpile.ops.python import LITERAL, SINK
from transpile.ops.shapes import BROADCAST_SIZE, COPY


def expanded(block: Block, mapped: set[Var], unwrap: bool, uneven: Container[Var] = ()) -> Block:
    """Simpler ops for those with no batching rule, or with a result in `uneven`.

    With `unwrap`, what matters only to derivatives is left out.
    """
    builder = Builder()
    mapping: dict[Var, Operand] = {}
    for node in block.nodes:
        reached = not mapped.isdisjoint(node.reads)
        mapped.update(node.results if reached or node.has_effect else ())
        if node.blocks and (reached or node.has_effect):
            mapped.update(v for inner in node.blocks for v in inner.params)
        node = node.substitute(mapping).map_blocks(lambda inner: rename(inner, mapping))
        builder.origin = node.origin
        simpler = _simpler(node, reached, unwrap, uneven)
        if simpler is None:
            builder.add(node.map_blocks(lambda inner: expanded(inner, mapped, unwrap, uneven)))
            continue
        simpler = expanded(simpler, mapped, unwrap)
        builder.nodes += simpler.nodes
        mapping.update(zip(node.results, simpler.results, strict=True))
        for old, new in zip(node.results, simpler.results, strict=True):
            if type(new) is Var and new in simpler.defined and (old.name or old.source):
                new.name, new.source = old.name, old.source
    return Block(block.params, tuple(builder.nodes), substitute(block.results, mapping))


def _simpler(node: Node, reached: bool, unwrap: bool, uneven: Container[Var]) -> Block | None:
    op, builder = node.op, Builder(node.origin)
    if op in WRAPPERS and unwrap:
        return builder.block((), lambda: builder.splice(node.blocks[0], *node.args))
    if op is COPY or (op is STOP_GRADIENT and unwrap):
        return Block((), (), node.args) if type_of(node.args[0]) == node.result.type else None
    if not reached or op.expand is None or op.elementwise or op is BROADCAST_SIZE:
        return None
    if op.batch and node.result not in uneven:
        return None
    try:
        out = inline(builder, op.expand, *node.args, **node.kwargs)
    except TranspileError:
        return None
    results = tuple(out) if len(node.results) > 1 else (out,)
    if [type_of(r) for r in results] != [v.type for v in node.results]:
        return None
    return Block((), tuple(builder.nodes), results)


def keep_state_together(body: Block) -> tuple[Block, list[Node]]:
    """Wrap the span from a change of outside state to the last node that may read it.

    `np.random.seed(0)` and the draw after it must not have other examples' draws between them.
    """
    used = {v for node in body.walk() for v in node.operands}
    used.update(variables([body.results, [b.results for n in body.walk() for b in n.blocks]]))

    def stateful(node: Node) -> list[bool]:
        """For each effect in the node that the program can see, whether its result is used."""
        inner = [node, *(n for block in node.blocks for n in block.walk())]
        effects = [n for n in inner if n.op.effect and n.op not in (SINK, RAISE, LITERAL)]
        return [not used.isdisjoint(n.results) for n in effects]

    kinds = [stateful(node) for node in body.nodes]
    first = next((k for k, found in enumerate(kinds) if False in found), len(kinds))
    last = max((k for k, found in enumerate(kinds) if True in found), default=-1)
    if last < first:
        return body, []
    span, after = body.nodes[first : last + 1], body.nodes[last + 1 :]
    needed = set(Block((), after, body.results).free)
    leaving = tuple(v for node in span for v in node.results if v in needed)
    builder = Builder(span[0].origin)
    builder.node(CHECKPOINT, (), leaving, blocks=[clone(Block((), span, leaving), {})])
    return body.replace(nodes=(*body.nodes[:first], *builder.nodes, *after)), builder.nodes
