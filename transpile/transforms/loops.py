"""Rewriting nodes throughout a block, and the rewrites of structural nodes that passes share."""

from __future__ import annotations

from collections.abc import Callable

from transpile.ir import Array, Block, Builder, ListOf, Node, Operand, Var, control, type_of
from transpile.ir.control import Map
from transpile.ops.indexing import GETITEM
from transpile.ops.lists import APPEND, LIST_GET, NEW_LIST, STACK_LIST
from transpile.ops.shapes import COPY


def replace_nodes(block: Block, rewrite: Callable[[Builder, Node], bool]) -> Block:
    """Offer each node, innermost first, to `rewrite`, which writes its replacement or declines."""
    b = Builder()
    for node in block.nodes:
        node = node.map_blocks(lambda inner: replace_nodes(inner, rewrite))
        b.origin = node.origin
        if not rewrite(b, node):
            b.add(node)
    return block if tuple(b.nodes) == block.nodes else block.replace(nodes=tuple(b.nodes))


def bind(
    b: Builder, names: tuple[Var, ...] | list[Var], values: tuple[Operand, ...] | list[Operand]
) -> None:
    for v, value in zip(names, values, strict=True):
        b.node(COPY, [value], [v])


def unwrap(b: Builder, node: Node) -> bool:
    """Replace a node that matters only to derivatives by what it computes."""
    if node.op is control.STOP_GRADIENT:
        bind(b, node.results, node.args)
    elif node.op in control.WRAPPERS:
        bind(b, node.results, b.splice(node.blocks[0], *node.args))
    return node.op is control.STOP_GRADIENT or node.op in control.WRAPPERS


def map_as_loop(b: Builder, node: Node) -> bool:
    """Write a map as a loop over its examples."""
    if node.op is not control.MAP:
        return False
    m = Map.of(node)

    def body(i: Var, *carried: Var) -> list[Operand]:
        items = [
            b.emit(LIST_GET, x, i) if isinstance(type_of(x), ListOf) else b.emit(GETITEM, x, (i,))
            for x in m.mapped
        ]
        for item, v in zip(items, m.items, strict=True):
            item.name, item.source = v.name, v.source
        count = len(m.rows)
        out = b.splice(m.body, i, *items, *carried[count:])
        return [
            *(b.emit(APPEND, rows, row) for rows, row in zip(carried[:count], out)),
            *out[count:],
        ]

    lists = [b.emit(NEW_LIST, [], type_of(row)) for row in m.rows]
    for rows, v in zip(lists, m.stacked, strict=True):
        rows.source = "{}_rows", v
    final = b.loop(m.size, [*lists, *m.initial], body)
    for v, x in zip(node.results, final, strict=True):
        stacks = isinstance(v.type, Array) and v in m.stacked
        b.node(STACK_LIST if stacks else COPY, [x], [v])
    return True
