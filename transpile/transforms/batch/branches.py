"""Branches. Each side runs on the examples that take it, and only if there are any."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from transpile.ir import Block, Node, Operand, Var, type_of
from transpile.ir.control import COND
from transpile.ir.facts import axes
from transpile.ir.nodes import clone
from transpile.ops.elementwise import WHERE
from transpile.ops.reductions import ANY, ARGMAX
from transpile.ops.registry import OPS
from transpile.ops.shapes import BROADCAST_TO
from transpile.transforms.batch import elementwise, one_by_one, sizes
from transpile.transforms.batch.lanes import INDICES, Batched, Value, held_as, named
from transpile.transforms.batch.plan import Form

if TYPE_CHECKING:
    from transpile.transforms.batch.batcher import Batcher


def branch(b: Batcher, node: Node) -> list[Value]:
    if (raising := b.plan.raising_side(node)) is not None:
        _check(b, node, raising)
        return b.run(node.blocks[1 - raising])
    if node in b.plan.divergent:
        return _part_ways(b, node)
    return _select(b, node) if node in b.plan.selected else _together(b, node)


def _negated(b: Batcher, test: Operand) -> Any:
    return b.emit(OPS[np.invert], test)


def _check(b: Batcher, node: Node, side: int) -> None:
    """If any example takes the side that raises, the first of them runs it."""
    fails = b.array(b.get(node.args[0]))
    fails = _negated(b, fails) if side else fails

    def report() -> list[Operand]:
        block = node.blocks[side].replace(results=())
        with b.scope():
            lane = b.emit(ARGMAX, fails)
            own = {v: one_by_one.example(b, b.get(v), lane) for v in block.free}
            b.add_as_is(clone(block, own))
        return []

    b.builder.cond(b.emit(ANY, fails), report, list)


def _select(b: Batcher, node: Node) -> list[Value]:
    for block in node.blocks:
        b.run(block)
    b.builder.origin = node.origin
    found = []
    for v, *sides in zip(node.results, *(block.results for block in node.blocks), strict=True):
        real = [side for side in sides if not b.plan.is_placeholder(side)] or sides[:1]
        if len(real) == 1:
            found.append(b.get(real[0]))
        else:
            found += elementwise.apply(b, WHERE, (node.args[0], *sides), [v])
    return found


def _origins(b: Batcher, node: Node) -> dict[Var, Var]:
    """For each mapped result that may be a value from outside, or an update of one: that value."""
    outside = set(node.reads)
    found = {v: b.plan.graph.origin(v, outside) for v in node.results}
    return {v: old for v, old in found.items() if old and b.plan.form(v) is not Form.SHARED}


def _held(b: Batcher, v: Var, value: Value, target: Batched | None) -> Operand:
    """What a block gives out for the variable."""
    if b.plan.form(v) is Form.SHARED:
        return value
    if target is not None:
        return b.write(target, value, sizes.is_exact(b, v)).var
    return b.compact(b.like(value, v)).var


def _together(b: Batcher, node: Node) -> list[Value]:
    targets = {}
    for v, old in _origins(b, node).items():
        if isinstance(b.get(old), Batched):
            kept = b.writable(node, old, v)
            if kept.home is not b.level or kept.form is Form.SUM:
                targets[v] = kept

    def side(block: Block) -> Block:
        def body() -> list[Operand]:
            values = b.run(block)
            b.builder.origin = node.origin
            return [_held(b, v, x, targets.get(v)) for v, x in zip(node.results, values)]

        with b.scope():
            return b.builder.block((), body)

    blocks = [side(block) for block in node.blocks]
    made = [v.twin(type_of(r)) for v, r in zip(node.results, blocks[0].results, strict=True)]
    b.builder.node(COND, [b.get(node.args[0])], made, blocks=blocks)
    return [
        b.updated(targets[v], var) if v in targets else b.holding(var, v)
        for v, var in zip(node.results, made, strict=True)
    ]


def _blank(b: Batcher, v: Var) -> tuple[Batched, bool]:
    """A batch for both sides to write into, and whether its shape is sure to be right."""
    kind: Any = v.type
    shape = sizes.expected_shape(b, v) if b.plan.form(v) is Form.DENSE else None
    if shape is None:
        b.shaped_by_example((axes(kind) or 0) - (b.plan.form(v) is not Form.DENSE))
        return b.like(b.builder.undefined(kind), v), False
    zero = b.cast(False, kind.dtype)
    made = b.builder.node(
        BROADCAST_TO, (zero, (b.level.size, *shape)), [v.twin(held_as(kind, Form.DENSE))]
    )
    return b.dense(made[0], kind), sizes.is_exact(b, v)


def _part_ways(b: Batcher, node: Node) -> list[Value]:
    test = b.array(b.get(node.args[0]))
    origins = _origins(b, node)
    origins = {v: old for v, old in origins.items() if not b.plan.is_placeholder(old)}
    current: dict[Var, Value] = {}
    exact = {v: sizes.is_exact(b, v) for v in node.results}
    for v in node.results:
        if v in origins:
            current[v] = b.writable(node, origins[v], v)
        elif b.plan.form(v) is Form.SHARED:
            current[v] = b.builder.undefined(v.type)
        else:
            current[v], exact[v] = _blank(b, v)
    fresh = set(node.results) - set(origins)

    for k, block in enumerate(node.blocks):
        changed = [
            (v, result)
            for v, result in zip(node.results, block.results, strict=True)
            if not b.plan.is_placeholder(result) and not (v in origins and result is origins[v])
        ]
        if not changed and not block.has_effect:
            continue
        name = ("taken", "rest")[k]
        lanes = named(b.call(np.flatnonzero, INDICES, _negated(b, test) if k else test), name)
        level = b.subset(lanes, name)

        def side(block: Block = block, changed: Any = changed) -> list[Operand]:
            # The other side has changed only its own rows, so these batches hold the old values.
            for v, old in reversed(origins.items()):
                if isinstance(b.get(old), Batched) and b.get(old).form is current[v].form:
                    b.env[old] = replace(current[v], type=old.type)
            b.run(block)
            b.builder.origin = node.origin
            values = [b.get(result) for _, result in changed]
            for (v, _), value in zip(changed, values, strict=True):
                b.prefetch(current[v], value)
            return [
                b.write(current[v], value, exact[v], v in fresh).var
                if isinstance(current[v], Batched)
                else value
                for (v, _), value in zip(changed, values, strict=True)
            ]

        before = [getattr(current[v], "var", current[v]) for v, _ in changed]
        any_taken = b.nonempty(level)
        with b.scope(level):
            blocks = b.builder.block((), side), Block((), (), tuple(before))
        made = [v.twin(type_of(old)) for (v, _), old in zip(changed, before, strict=True)]
        b.builder.node(COND, [any_taken], made, blocks=blocks)
        for (v, _), var in zip(changed, made, strict=True):
            current[v] = b.updated(current[v], var) if isinstance(current[v], Batched) else var
            fresh.discard(v)
    return [current[v] for v in node.results]
