"""The last rewrites before printing, which only make the code read or run better as Python."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import product
from typing import Any

import numpy as np

import transpile_runtime as rt
from transpile.backend.python.ownership import is_mutable
from transpile.graphs import reach
from transpile.ir import (
    Block,
    Builder,
    ListOf,
    Node,
    Op,
    Var,
    array_type,
    control,
    type_of,
    variables,
)
from transpile.ir.control import Loop
from transpile.ir.facts import Facts
from transpile.ir.nodes import rename, substitute
from transpile.ir.types import BOOL, INT, Type
from transpile.ops import python
from transpile.ops.elementwise import ADD, AT_POLE, CAST, NOT, OVER, TIMES, TO_PYTHON, WHERE
from transpile.ops.indexing import ADD_AT, GETITEM
from transpile.ops.lists import (
    APPEND,
    LIST_ADD,
    LIST_GET,
    LIST_SET,
    NEW_LIST,
    POP,
    UNSTACK,
    ZEROS_LIKE_LIST,
)
from transpile.ops.products import MATMUL
from transpile.ops.reductions import SUM
from transpile.ops.shapes import BARRIER, BROADCAST_TO, COPY
from transpile.ops.sizes import SIZED
from transpile.ops.tables import TABLE_ADD, TABLE_GET, TABLE_SET
from transpile.optimize.dead import remove_dead
from transpile.transforms.loops import replace_nodes

OR_ZERO = Op("rt.or_zero", rt.or_zero, view=True)
ITEM = Op("item")  # item(sequence): the one for this iteration. See `heads.py`
MARKERS = (AT_POLE, BARRIER, SIZED)
PASSING = (NEW_LIST, APPEND, POP, LIST_GET, LIST_SET, COPY)  # their operands come out as they are
OF_NUMBERS = (CAST, MATMUL, SUM, TIMES, OVER, ZEROS_LIKE_LIST, UNSTACK)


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


def _flows(block: Block, through: Callable[[Node], bool]) -> Iterator[tuple[Var, Var]]:
    """Each variable, with one that it flows to across blocks or through the chosen nodes."""
    functions: dict[object, Block] = {}
    for node in block.walk():
        if control.is_structural(node):
            yield from ((x, v) for x, v in control.flows(node, functions) if type(x) is Var)
        elif through(node):
            yield from product(node.operands, node.results)


def spread(block: Block, seeds: Iterable[Var], through: Callable[[Node], bool]) -> set[Any]:
    """The seeds, and what they flow to."""
    edges: dict[Any, list[Any]] = defaultdict(list)
    for x, v in _flows(block, through):
        edges[x].append(v)
    return reach(edges, seeds)


def with_exact_flags(block: Block) -> Block:
    """`a and b` is NumPy's truth value or Python's, so it is converted unless it is only tested."""

    def is_flag(node: Node) -> bool:
        kinds = [array_type(v) for v in node.results]
        return node.op is control.COND and [(k.kind, k.rank) for k in kinds] == [("b", 0)]

    def looks_at(node: Node) -> Sequence[Var]:
        if node.op is control.CLOSURE:
            return variables(node.blocks[0].results)
        is_test = control.is_structural(node) or node.op in (NOT, CAST, TO_PYTHON, *PASSING)
        return () if is_test else variables(node.args[1:]) if node.op is WHERE else node.operands

    if not any(map(is_flag, block.walk())):
        return block
    sources: dict[Any, list[Any]] = defaultdict(list)
    for x, v in _flows(block, lambda node: node.op in PASSING):
        sources[v].append(x)
    seen = [*variables(block.results), *(v for node in block.walk() for v in looks_at(node))]
    exact = reach(sources, seen)

    def rewrite(b: Builder, node: Node) -> bool:
        if not is_flag(node) or node.result not in exact:
            return False
        b.add(node.replace(results=(truth := Var(node.result.type),)))
        op, kind = (TO_PYTHON, bool) if truth.type == BOOL else (CAST, np.dtype(bool))
        b.node(op, (truth, kind), node.results)
        return True

    return replace_nodes(block, rewrite)


def maybe_arrays(block: Block) -> set[Var]:
    """The values of rank 0 that may be 0-d arrays, which `+=` would change in place."""

    def gives_number(node: Node) -> bool:
        element = node.op is ITEM or (node.op is GETITEM and ... not in node.args[1])
        return element or node.op.ufunc is not None or node.op in OF_NUMBERS

    def passes(node: Node) -> bool:
        is_of_list = node.op is ITEM and isinstance(type_of(node.args[0]), ListOf)
        return is_of_list or node.op in (*PASSING, LIST_ADD, TABLE_GET, TABLE_SET, TABLE_ADD)

    plain = [n for n in block.walk() if not control.is_structural(n) and not passes(n)]
    seeds = [*block.params, *(v for n in plain if not gives_number(n) for v in n.results)]
    return spread(block, [v for v in seeds if not _is_python_number(v.type)], passes)


def _is_python_number(kind: Type) -> bool:
    """Or a list of such."""
    return (
        _is_python_number(kind.item) if isinstance(kind, ListOf) else getattr(kind, "weak", False)
    )


def fill_placeholders(block: Block) -> Block:
    """A placeholder is empty, but counts as having the shape of what it stands in for."""
    seeds = [n.result for n in block.walk() if n.op is control.UNDEFINED and is_mutable(n.result)]
    blank = spread(block, seeds, lambda n: n.op in PASSING) if seeds else set()

    def rewrite(b: Builder, node: Node) -> bool:
        x = node.args[0] if node.op is BROADCAST_TO else None
        if type(x) is not Var or x not in blank or not array_type(x).rank:
            return False
        (filled,) = b.node(OR_ZERO, (x,), [x.twin()])
        b.add(node.replace(args=(filled, *node.args[1:])))
        return True

    return replace_nodes(block, rewrite) if blank else block


def without_markers(block: Block) -> Block:
    """Drop the nodes that only told another pass something."""
    same: dict[Var, Any] = {}

    def visit(inner: Block) -> Block:
        nodes = []
        for node in (n.substitute(same) for n in inner.nodes):
            if node.op in MARKERS:
                same[node.result] = node.args[0]
            else:
                nodes.append(node.map_blocks(visit))
        return Block(inner.params, tuple(nodes), substitute(inner.results, same))

    return remove_dead(visit(block)) if any(n.op in MARKERS for n in block.walk()) else block


def without_needless_uses(block: Block) -> Block:
    """`rt.needed(x)` keeps the code for `x`, and so does any other use of that in its block."""
    marks = set(filter(python.only_keeps_alive, block.nodes))
    read = (
        {v for node in block.nodes if node not in marks for v in node.operands} if marks else set()
    )
    kept = (n for n in block.nodes if n not in marks or not read.issuperset(n.operands))
    nodes = tuple(node.map_blocks(without_needless_uses) for node in kept)
    return block if nodes == block.nodes else block.replace(nodes=nodes)


def without_needless_copies(block: Block) -> Block:
    """`a.copy()` and then `+= b` is `a + b`, where both have one type."""
    copies = {n.result: n for n in block.walk() if n.op is COPY}
    facts = cache(lambda: Facts(block))

    def rewrite(b: Builder, node: Node) -> bool:
        if node.op is not ADD_AT or node.args[1] != (...,) or node.args[0] not in copies:
            return False
        original = copies[node.args[0]].args[0]
        if ADD.infer(original, node.args[2]) != node.result.type:  # type: ignore[misc]
            return False
        if not node.origin.backward:
            shapes = [facts().shape(x) for x in (original, node.args[2])]
            if None in shapes or facts().broadcast(*shapes) != shapes[0]:
                return False
        b.node(ADD, (original, node.args[2]), node.results)
        return True

    return remove_dead(replace_nodes(block, rewrite)) if copies else block


def holds_arrays(v: Var) -> bool:
    return isinstance(v.type, ListOf) and is_mutable(Var(v.type.item))
