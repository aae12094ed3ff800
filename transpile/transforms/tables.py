"""Making a read or a write of one item cost one item: not a row of a table, nor a whole list."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from transpile.ir import Array, Block, Builder, ListOf, Node, Operand, Type, Var, control, variables
from transpile.ir.nodes import frozen
from transpile.ops.elementwise import CAST, TO_PYTHON
from transpile.ops.lists import LIST_GET, LIST_SET, NEW_LIST
from transpile.ops.registry import OPS
from transpile.ops.shapes import DIM
from transpile.ops.tables import TABLE_GET, TABLE_SET
from transpile.transforms.loops import replace_nodes


class _Row(NamedTuple):
    table: Var
    at: Operand


def is_table(kind: Type) -> bool:
    item = kind.item.item if isinstance(kind, ListOf) and isinstance(kind.item, ListOf) else None
    return isinstance(item, Array) and item.rank == 0 and item.dtype is not None


def use_tables(block: Block) -> Block:
    return _by_cells(_listed_once(block))


def _listed_once(block: Block) -> Block:
    """Make a list before the loop that only picks from it, if its items are there by then."""
    made = {n.result for n in block.walk() if n.op is NEW_LIST and variables(n.args)}
    picked = {n.args[0] for n in block.walk() if n.op is LIST_GET and n.args[0] in made}
    for node in block.walk() if picked else ():
        picked.difference_update(variables([inner.results for inner in node.blocks]))
        picked.difference_update(node.operands if node.op not in (LIST_GET, DIM) else ())

    def split(body: Block, inside: set[Var], moved: list[Node]) -> Block:
        listed = {v for n in body.nodes if n.op is NEW_LIST and n.result in picked for v in n.reads}
        nodes = []
        for node in body.nodes:
            converts = node.op in (CAST, TO_PYTHON) and node.result in listed
            is_list = node.op is NEW_LIST and node.result in picked
            if (converts or is_list) and inside.isdisjoint(node.reads):
                moved.append(node)
                continue
            if node.op is control.COND:
                node = node.map_blocks(lambda side: split(side, inside, moved))
            inside.update(node.results)
            nodes.append(node)
        return body.replace(nodes=tuple(nodes))

    def rewrite(b: Builder, node: Node) -> bool:
        if node.op is not control.LOOP:
            return False
        moved: list[Node] = []
        body = split(node.blocks[0], set(node.blocks[0].params), moved)
        for early in moved:
            b.add(early.replace(origin=node.origin))
        b.add(node.replace(blocks=(body,)) if moved else node)
        return True

    return replace_nodes(block, rewrite) if picked else block


def _by_cells(block: Block) -> Block:
    """Find `table[i][j]`. The nodes that took the rows stay, for whatever else reads them."""
    if not any(node.op is LIST_GET and is_table(node.args[0].type) for node in block.walk()):
        return block
    rows: dict[Var, _Row] = {}  # of tables that have not changed since
    writes: dict[Var, Node] = {}  # by the changed row
    definers: dict[Var, Node] = {}

    def is_place_of(x: Operand, row: _Row) -> bool:
        """Whether `x` is the row's index, or that modulo the table's length."""
        made = definers.get(x) if type(x) is Var else None
        if made is None or made.op is not OPS[np.remainder]:
            return bool(frozen(x) == frozen(row.at))
        size = definers.get(made.args[1]) if type(made.args[1]) is Var else None
        is_length = size is not None and size.op is DIM and size.args[0] is row.table
        return frozen(x) == frozen(row.at) or (is_length and frozen(made.args[0]) == frozen(row.at))

    nodes = []
    for node in block.nodes:
        node, whole = node.map_blocks(_by_cells), next(iter(node.operands), None)
        definers.update(dict.fromkeys(node.results, node))
        taken: dict[Var, _Row] = {}
        if node.op is LIST_GET and is_table(node.args[0].type):
            taken[node.result] = _Row(*node.args)
        elif node.op is LIST_GET and whole in rows:
            node = node.replace(op=TABLE_GET, args=(*rows[node.args[0]], node.args[1]))
        elif node.op is LIST_SET and whole in rows:
            writes[node.result] = node
        elif node.op is LIST_SET and type(new := node.args[2]) is Var and new in writes:
            old, column, x = writes[new].args
            if old in rows and rows[old].table is whole and is_place_of(node.args[1], rows[old]):
                taken[new] = _Row(node.result, rows[old].at)
                node = node.replace(op=TABLE_SET, args=(*rows[old], column, x))
        if node.op.updates or node.blocks:
            changed = set(node.reads if node.blocks else node.operands[:1])
            rows = {v: row for v, row in rows.items() if row.table not in changed}
        rows |= taken
        nodes.append(node)
    return block.replace(nodes=tuple(nodes))
