"""Batching: a map over examples becomes code that works on all of them at once.

`plan` finds what depends on the example, and `batcher` rewrites each node to match.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from transpile.errors import Origin
from transpile.ir import Array, Block, Builder, ListOf, Node, Operand, Var, array_type, type_of
from transpile.ir.control import MAP, WRAPPERS, Map
from transpile.ir.nodes import clone, rename, substitute
from transpile.ir.verify import checked
from transpile.ops.batch_helpers import LANE_OPS
from transpile.ops.shapes import LIKE
from transpile.ops.sizes import SIZED
from transpile.optimize import simplify
from transpile.transforms.batch import groups, one_by_one
from transpile.transforms.batch.batcher import Batcher
from transpile.transforms.batch.lanes import Unbatchable
from transpile.transforms.batch.plan import Form, Plan
from transpile.transforms.batch.prepare import expanded, keep_state_together
from transpile.transforms.batch.uniformity import Meetings
from transpile.transforms.loops import replace_nodes

__all__ = ["lower_maps", "sizes_in", "vectorize"]


def _prepared(node: Node, unwrap: bool) -> Node:
    """A copy of the map, in ops that batching knows."""
    body = clone(node.blocks[0], {})
    return node.replace(blocks=(expanded(body, set(body.params), unwrap),))


def _facts(before: Sequence[Node]) -> Meetings:
    return Meetings(Block((), tuple(before), ()))


class Sizes(NamedTuple):
    """What the sizes in a map depend on."""

    # For each axis of each row, whether its size can depend on the example. A row that all
    # examples share has `None`.
    uneven: list[list[bool] | None]
    # The (array, axis) around the map whose size counts as equal to another where examples meet
    # again. That is false if it is 1, and only some of them broadcast it.
    relied_on: list[tuple[Var, int]]


def sizes_in(builder: Builder, node: Node) -> Sizes:
    node = _prepared(_with_kept_shapes(node), unwrap=True)
    plan = Plan(node, _facts(builder.nodes), hopeful=True)
    uneven = [plan.uneven(row) if plan.is_mapped(row) else None for row in Map.of(node).rows]
    atoms = plan.sizes.broadcast_by_some()
    arrays = [*Map.of(node).mapped, *node.blocks[0].free]
    shapes = {v: plan.facts.shape(v) or () for v in arrays if isinstance(type_of(v), Array)}
    axes = [(v, k) for v, shape in shapes.items() for k, n in enumerate(shape) if n in atoms]
    return Sizes(uneven, axes)


def _with_kept_shapes(node: Node) -> Node:
    return node.map_blocks(lambda body: replace_nodes(body, _keep_shape))


def _keep_shape(b: Builder, node: Node) -> bool:
    """Say it with an op that batching does not drop."""
    whole = node.op is SIZED and len(node.args) - 1 == array_type(node.result).rank
    if whole:
        b.node(LIKE, (node.args[0], node.args[1:], ""), node.results)
    return whole


def vectorize(builder: Builder, node: Node, *, once: bool = False) -> tuple[Operand, ...] | None:
    """Write a map in ordinary ops that can be differentiated, or write nothing and return `None`.

    With `once`, an effect whose operands all examples share happens once.
    """
    if any(isinstance(v.type, ListOf) for v in node.results):
        return None
    node = _prepared(node, unwrap=False)
    plan = Plan(node, _facts(builder.nodes), once=once)
    simple = (Form.SHARED, Form.DENSE, Form.STEPS, Form.SUM)
    if plan.divergent or plan.alone or any(plan.form(v) not in simple for v in plan.mapped):
        return None
    if any(n.op in (MAP, *WRAPPERS) and not plan.is_shared(n) for n in plan.graph.nodes):
        return None
    scratch = Builder(node.origin)
    batcher = Batcher(plan, scratch, None)
    try:
        results = batcher.rewrite()
    except Unbatchable:
        return None
    if any(n.op in LANE_OPS for n in Block((), tuple(scratch.nodes), ()).walk()):
        return None
    for made in scratch.nodes:
        builder.add(made)
    return tuple(results)


def lower_maps(block: Block, note: Callable[[Origin, str, str], Any] | None = None) -> Block:
    """Batch every map. Those that remain hold the few nodes that must run once per example."""
    if not _has_map(block):
        return block
    block = simplify(checked(_Lowering().block(block)))
    if _has_map(block):
        block = simplify(checked(one_by_one.fuse(block)))

        def by_size(b: Builder, node: Node) -> bool:
            grouped = node.op is MAP and groups.group(b, node, _Lowering().block)
            for inner in node.blocks[0].nodes if grouped and note else ():
                note(inner.origin, "grouped", "runs once for each group of examples of one size")  # type: ignore[misc]
            return grouped

        block = simplify(checked(replace_nodes(block, by_size)))
        if note is not None:
            one_by_one.report(block, note)
    return block


def _has_map(block: Block) -> bool:
    return any(node.op is MAP for node in block.walk())


class _Lowering:
    def __init__(self) -> None:
        self.facts = Meetings()

    def block(self, block: Block) -> Block:
        if not _has_map(block):
            return block
        nodes: list[Node] = []
        mapping: dict[Var, Operand] = {}
        for node in block.nodes:
            node = node.substitute(mapping).map_blocks(lambda inner: rename(inner, mapping))
            made, results = self._map(node) if node.op is MAP else self._other(node)
            nodes += made
            mapping.update((v, r) for v, r in zip(node.results, results) if v is not r)
            self.facts.visit(Block((), tuple(made), ()))
        return Block(block.params, tuple(nodes), substitute(block.results, mapping))

    def _other(self, node: Node) -> tuple[list[Node], Sequence[Operand]]:
        if any(map(_has_map, node.blocks)):
            self.facts.infer(node)
            node = node.map_blocks(self.block)
        return [node], node.results

    def _map(self, node: Node) -> tuple[list[Node], Sequence[Operand]]:
        prepared = _prepared(node, unwrap=True)
        body = prepared.blocks[0]
        if rich := [n for n in body.walk() if n.op.expand and n.op.batch]:
            plan = Plan(prepared, self.facts)
            forms = {n.result: set(map(plan.form, (*n.operands, *n.results))) for n in rich}
            ragged = {v for v in forms if Form.PACKED in forms[v] and Form.EACH not in forms[v]}
            body = expanded(body, set(body.params), True, ragged)
        body, alone = keep_state_together(body)
        prepared = prepared.replace(blocks=(body,))
        while prepared not in alone:
            builder = Builder(node.origin)
            plan = Plan(prepared, self.facts, frozenset(alone))
            batcher = Batcher(plan, builder, self.block)
            try:
                results = batcher.rewrite()
            except Unbatchable as failure:
                alone.append(prepared if failure.node in (None, *alone) else failure.node)  # type: ignore[arg-type]
                continue
            if batcher.lacks_a_shape and (sized := _with_kept_shapes(node)) is not node:
                return self._map(sized)
            for v, result in zip(node.results, results, strict=True):
                if (
                    v.name
                    and type(result) is Var
                    and any(result in made.results for made in builder.nodes)
                ):
                    result.name = result.name or v.name
            return builder.nodes, results
        return self._other(node)
