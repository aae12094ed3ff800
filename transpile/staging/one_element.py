"""The code for one element of a result, where the elements share only a few parameters.

That is the form of a model that is fitted to data. Each row of its Jacobian is then the gradient of
one element's code, and all the rows together cost a few evaluations of the model.

An element's code has the same nodes as the whole, with size 1 along the axes of the result.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from transpile.ir import Block, Node, Operand, Var, array_type, control, variables
from transpile.ir.control import Loop
from transpile.ir.facts import Facts
from transpile.ir.sizes import variables_of
from transpile.ops.indexing import ADD_AT, GETITEM, SETITEM, is_basic, is_known, is_mask, layout
from transpile.ops.lists import LIST_GET
from transpile.ops.models import MODELLED
from transpile.ops.products import MATMUL
from transpile.ops.shapes import (
    BROADCAST_TO,
    CONCATENATE,
    COPY,
    DIM,
    LIKE,
    STACK,
    TRANSPOSE,
    axes_of,
)

# For each axis of an array: the axis of the result that it runs along, or `None`.
Along = tuple[int | None, ...]


class Datum(NamedTuple):
    """An array that is computed beforehand, of which each element's code is given its own part."""

    whole: Var
    along: Along


class Pointwise(NamedTuple):
    block: Block  # from a part of each datum to the element. It reads the inputs
    data: list[Datum]


class _Mixes(Exception):
    """An element may depend on the work for other elements, or on too much that all share."""


def one_element(
    block: Block, inputs: Sequence[Var], result: Var, active: set[Var], facts: Facts
) -> Pointwise | None:
    cutter = _Cutter(block, inputs, active, facts)
    try:
        cutter.trace(result, tuple(range(array_type(result).rank or 0)))
    except _Mixes:
        return None
    body = cutter.cut(block, [result], [cutter.along[result]])
    return Pointwise(body.replace(params=tuple(cutter.parts.values())), list(cutter.parts))


class _Cutter:
    def __init__(self, block: Block, inputs: Sequence[Var], active: set[Var], facts: Facts) -> None:
        self.inputs, self.active, self.facts = inputs, active, facts
        self.before = {*block.defined, *block.free} - active
        self.few = {v for x in inputs for n in facts.shape(x) or () for v in variables_of(n)}
        self.makers: dict[Var, Node] = {}
        self.sources: dict[Var, list[Operand]] = defaultdict(list)
        for node in block.walk():
            inner = (v for each in node.blocks for v in each.params)
            self.makers |= dict.fromkeys((*node.results, *inner), node)
            for x, v in control.flows(node, {}) if node.op in (control.COND, control.LOOP) else ():
                self.sources[v].append(x)
        self.along: dict[Var, Along] = {}  # of all that an element's code computes
        self.needs: dict[Node, list[Any]] = {}  # the same for a node's arguments, in their form
        self.parts: dict[Datum, Var] = {}

    def fitted(self, x: Operand, along: Along) -> Along:
        """What an operand runs along, if it is broadcast to something that runs along these."""
        if type(x) is not Var or all(k is None for k in along):
            return ()
        shape = self.facts.shape(x)
        if shape is None:
            raise _Mixes
        own = tuple(None if n == 1 else k for n, k in zip(shape[::-1], (*along[::-1], None)))[::-1]
        return own if any(k is not None for k in own) else ()

    def trace(self, result: Var, along: Along) -> None:
        waiting: list[tuple[Operand, Along]] = [(result, along)]
        while waiting:
            x, along = waiting.pop()
            along = self.fitted(x, along)
            for v in variables(x):
                if v in self.before or self.along.get(v) == along:
                    continue
                if v in self.along or (along and (v in self.inputs or v is not x)):
                    raise _Mixes
                self.along[v] = along
                waiting += self.needed_for(v, along) if v not in self.inputs else []
        loops = {node for v, node in self.makers.items() if node.blocks and v in self.along}
        for loop in (Loop.of(node) for node in loops if node.op is control.LOOP):
            if not any(self.along.get(v) for v in loop.carried):
                raise _Mixes
        if not self.along.get(result):
            raise _Mixes

    def needed_for(self, v: Var, along: Along) -> list[tuple[Operand, Along]]:
        node = self.makers[v]
        if node.op is control.COND:
            return [(node.args[0], ()), *((x, along) for x in self.sources[v])]
        if node.op is control.LOOP:
            steering = (*node.args[:4], Loop.of(node).go_on)
            return [(steering, ()), *((x, along) for x in self.sources[v])]
        if node.op is MODELLED:
            return [(node.args[0], along)]
        if control.is_structural(node) or node.op.effect or len(node.results) > 1:
            raise _Mixes
        if not along:
            if not self.is_cheap(node):
                raise _Mixes
            return [(x, ()) for x in node.operands]
        self.needs[node] = self.arguments(node, along)
        pairs = zip(node.args, self.needs[node], strict=True)
        return [
            (dict(node.kwargs), ()),
            *(pair for arg, need in pairs for pair in _pairs(arg, need)),
        ]

    def is_cheap(self, node: Node) -> bool:
        """Whether each element can repeat this work, which they share."""
        is_look = node.op.view or node.op in (DIM, LIST_GET)
        if is_look and node.result not in self.active:
            return True
        shapes = [self.facts.shape(v) for v in (node.result, *node.operands)]
        sizes = (n for shape in shapes for n in shape or ())
        return None not in shapes and all(self.few.issuperset(variables_of(n)) for n in sizes)

    def arguments(self, node: Node, along: Along) -> list[Any]:
        """What each argument runs along; a list of those for one that has several parts."""
        op, args = node.op, node.args
        if op.elementwise or op in (COPY, control.STOP_GRADIENT):
            return [along] * len(args)
        if op in (BROADCAST_TO, LIKE) and type(args[1]) is tuple:
            return [along, *[()] * len(args[1:])]
        if op in (STACK, CONCATENATE):
            axis = node.kwargs.get("axis", 0) % len(along)
            if along[axis] is not None:
                raise _Mixes
            return [
                [along if op is CONCATENATE else along[:axis] + along[axis + 1 :]] * len(args[0])
            ]
        if (rank := array_type(args[0]).rank) is None:
            raise _Mixes
        if op is TRANSPOSE:
            return [tuple(along[args[1].index(k)] for k in range(rank)), ()]
        if op.by_rows is not None:  # a reduction
            gone = () if node.kwargs.get("keepdims") else axes_of(node.kwargs.get("axis"), rank)
            kept = iter(along)
            return [tuple(None if k in gone else next(kept) for k in range(rank))]
        if op is MATMUL:
            return _factors(along, rank, array_type(args[1]).rank)
        if op is GETITEM and is_known(args[1]):
            return _indexed(args[1], rank, along)
        if op in (SETITEM, ADD_AT) and is_basic(args[1]):
            return [along, (), _written(args[1], along)]
        raise _Mixes

    def part(self, x: Any, need: Any) -> Operand:
        if type(need) is list:
            return type(x)(map(self.part, x, need))
        if type(x) is not Var or x not in self.before or not (along := self.fitted(x, need)):
            return x
        return self.parts.setdefault(Datum(x, along), x.twin())

    def cut(self, block: Block, results: Sequence[Operand], needs: Sequence[Along]) -> Block:
        wanted = (node for node in block.nodes if self.is_wanted(node))
        nodes = tuple(map(self.node, wanted))
        return Block((), nodes, tuple(map(self.part, results, needs)))

    def is_wanted(self, node: Node) -> bool:
        return any(v in self.along for v in node.results)

    def node(self, node: Node) -> Node:
        if node.op is control.LOOP:
            return self.loop(node)
        if node.op is control.COND:
            kept = [k for k, v in enumerate(node.results) if v in self.along]
            needs = [self.along[node.results[k]] for k in kept]
            blocks = (self.cut(b, [b.results[k] for k in kept], needs) for b in node.blocks)
            return node.replace(blocks=tuple(blocks), results=tuple(node.results[k] for k in kept))
        if node.op is MODELLED:
            return node.replace(op=COPY, args=(self.part(node.args[0], self.along[node.result]),))
        if node not in self.needs:
            return node
        args = list(map(self.part, node.args, self.needs[node]))
        if node.op in (BROADCAST_TO, LIKE):
            args[1] = tuple(
                n if k is None else 1 for n, k in zip(node.args[1], self.along[node.result])
            )
        return node.replace(args=tuple(args))

    def loop(self, node: Node) -> Node:
        loop = Loop.of(node)
        kept = [k for k, v in enumerate(loop.carried) if v in self.along]
        needs = [self.along[loop.carried[k]] for k in kept]
        body = self.cut(loop.body, [loop.go_on, *(loop.updated[k] for k in kept)], [(), *needs])
        initial = map(self.part, (loop.initial[k] for k in kept), needs)
        return node.replace(
            args=(*node.args[:4], *initial),
            blocks=(body.replace(params=(loop.counter, *(loop.carried[k] for k in kept))),),
            results=(loop.trips, *(loop.final[k] for k in kept)),
        )


def _pairs(arg: Any, need: Any) -> list[tuple[Operand, Along]]:
    return list(zip(arg, need, strict=True)) if type(need) is list else [(arg, need)]


def _factors(along: Along, left: int, right: int | None) -> list[Any]:
    """What the operands of a matrix product run along, given their ranks."""
    if right is None:
        raise _Mixes
    stack = along[: len(along) - (left > 1) - (right > 1)]
    return [
        (*stack, along[len(stack)], None) if left > 1 else (),
        (*stack, None, along[-1]) if right > 1 else (),
    ]


def _indexed(index: Any, rank: int, along: Along) -> list[Any]:
    """What an array and the parts of its index run along."""
    whole: list[int | None] = [None] * rank
    picking = []
    for axis, k in zip(layout(index, rank), along, strict=True):
        if axis.kind == "fancy":
            picking.append(k)
        elif k is not None and axis.part != slice(None):
            raise _Mixes
        elif k is not None:
            whole[axis.source] = k
    if any(map(is_mask, index)) and any(k is not None for k in picking):
        raise _Mixes
    return [tuple(whole), [tuple(picking) if type(part) is Var else () for part in index]]


def _written(index: Any, along: Along) -> Along:
    """What the value in `a[index] = value` runs along, given what `a` does."""
    axes = layout(index, len(along))
    found = tuple(along[axis.source] if axis.part == slice(None) else None for axis in axes)
    if set(found) - {None} != set(along) - {None}:
        raise _Mixes
    return found
