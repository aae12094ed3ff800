"""Loops over examples that are there only for their sizes become loops over groups of one size."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import transpile_runtime as rt
from transpile.ir import Array, Block, Builder, ListOf, Node, Operand, Var
from transpile.ir.control import ATTEMPT, MAP, Map
from transpile.ir.nodes import clone
from transpile.ops.batch_helpers import HELPERS
from transpile.ops.indexing import GETITEM
from transpile.ops.lists import LIST_GET
from transpile.ops.python import CALLS
from transpile.ops.shapes import BROADCAST_TO, COPY, DIM
from transpile.transforms.batch.graph import open_calls
from transpile.transforms.batch.lanes import INDICES
from transpile.transforms.batch.plan import is_regular


def _is_size(item: Var) -> bool:
    return isinstance(item.type, Array) and item.type.rank == 0 and item.type.kind == "i"


def group(b: Builder, node: Node, lower: Callable[[Block], Block]) -> bool:
    """Write a map as dense code for each group of examples whose sizes and integers agree.

    Writes nothing if that would still loop over examples.
    """
    m = Map.of(node)
    inner = list(m.body.walk())
    if m.body.has_effect or open_calls(node) or any(n.op in (*CALLS, ATTEMPT) for n in inner):
        return False
    kinds = [getattr(v.type, "item", v.type) for v in (*m.stacked, *m.mapped)]
    keys = [x for x, v in zip(m.mapped, m.items) if isinstance(x.type, ListOf) or _is_size(v)]
    if not keys or not all(map(is_regular, kinds)) or any(m.counter in n.reads for n in inner):
        return False

    scratch = Builder(node.origin)

    def call(helper: Any, kind: Any, *args: Operand) -> Any:
        return scratch.node(HELPERS[helper], args, [kind])[0]

    groups = call(rt.size_groups, Var(ListOf(INDICES), "groups"), *keys)
    blanks = [
        call(rt.repeated, v.twin(), None, m.size)
        if isinstance(v.type, ListOf)
        else scratch.emit(BROADCAST_TO, t.dtype.type(0), (m.size, *[0] * (t.rank - 1)))  # type: ignore[union-attr,operator]
        for v, t in zip(m.stacked, kinds)
    ]

    def step(k: Var, *carried: Var) -> list[Operand]:
        lanes = scratch.emit(LIST_GET, groups, k)
        lanes.name = "group"
        shared, batches = dict[Var, Operand](), dict[Var, Operand]()
        for x, item in zip(m.mapped, m.items, strict=True):
            kind: Any = item.type
            if isinstance(x.type, ListOf):
                part = call(rt.take, x.type, x, lanes)
                dense = item.twin(Array(kind.dtype, kind.rank + 1))
                batches[item] = call(rt.stacked, dense, part, kind.dtype, kind.rank)
            elif _is_size(item):
                shared[item] = scratch.emit(GETITEM, x, (scratch.emit(GETITEM, lanes, (0,)),))
            else:
                batches[item] = scratch.emit(GETITEM, x, (lanes,))
        body = clone(m.body.replace(params=(m.counter, *batches, *m.accumulators)), shared)
        parts = [
            Var(Array(t.dtype, t.rank + isinstance(v.type, ListOf)))  # type: ignore[union-attr,operator]
            for v, t in zip(m.stacked, kinds)
        ]
        made = (*parts, *(v.twin() for v in m.sums))
        args = scratch.emit(DIM, lanes, 0), tuple(batches.values()), carried[len(parts) :]
        lowered = lower(Block((), (node.replace(args=args, results=made, blocks=(body,)),), made))
        scratch.nodes += lowered.nodes
        filled = [
            call(rt.put_each if isinstance(out.type, ListOf) else rt.put, out.twin(), out, lanes, x)
            for out, x in zip(carried[: len(parts)], lowered.results)
        ]
        return [*filled, *lowered.results[len(parts) :]]

    finals = scratch.loop(scratch.emit(DIM, groups, 0), [*blanks, *m.initial], step)
    written = Block((), tuple(scratch.nodes), ())
    if any(n.op is MAP for n in written.walk()):
        return False
    b.nodes += scratch.nodes
    for v, final in zip(node.results, finals, strict=True):
        b.node(COPY, [final], [v])
    return True
