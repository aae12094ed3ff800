"""Shape inference: the symbolic sizes of every array, and the values of integers."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np

from transpile.ir import control, sizes
from transpile.ir.control import Loop, Map
from transpile.ir.nodes import Block, Node, Operand, Var, array_type, type_of
from transpile.ir.sizes import UNDEFINED_SIZE, Size, is_undefined, symbol, variables_of
from transpile.ir.types import Array, ListOf, Type

# A list has the shape (length, *shape of its items), with `None` where the items may differ.
Sizes = tuple[Any, ...]


def axes(kind: Type) -> int | None:
    """How many sizes a value of this type has, if that is known."""
    if type(kind) is Array:
        return kind.rank
    return 1 + (axes(kind.item) or 0) if isinstance(kind, ListOf) else None


class Facts:
    """What holds for the sizes in a block whenever it runs without an error.

    Subclasses change what happens where sizes meet: see `meet` and `equate`.
    """

    def __init__(self, block: Block | None = None) -> None:
        self.shapes: dict[Var, Sizes] = {}
        self.values: dict[Var, Size] = {}
        self.node: Node | None = None  # the one being looked at
        self._returns: dict[object, list[Sizes | None]] = {}
        self._calls: dict[object, list[Node]] = {}
        if block is not None:
            self.visit(block)

    def shape(self, operand: Operand) -> Any:
        """The operand's sizes, or `None` if not even their number is known."""
        if type(operand) is not Var:
            return () if isinstance(type_of(operand), Array) else None
        if operand not in self.shapes:
            self.assign(operand, None)
        return self.shapes.get(operand)

    def value(self, operand: Operand) -> Any:
        """The size that an integer is equal to. `None` for anything else."""
        if type(operand) is not Var:
            return int(operand) if isinstance(operand, int | np.integer) else None
        if operand in self.values:
            return self.values[operand]
        kind = operand.type
        is_integer = isinstance(kind, Array) and kind.rank == 0 and kind.kind == "i"
        return symbol("int", operand) if is_integer else None

    def meet(self, m: Size, n: Size) -> Size:
        """The size of an axis along which two arrays broadcast."""
        return sizes.broadcast(m, n)

    def equate(self, m: Size, n: Size) -> Size:
        """Called for sizes that an operation needs to be equal."""
        return n if isinstance(n, int) or is_undefined(m) else m

    def broadcast(self, *shapes: Sizes) -> Sizes:
        shapes = tuple(filter(len, shapes))
        if len(shapes) < 2:
            return tuple(shapes[0]) if shapes else ()
        result = []
        for column in zip_longest(*(shape[::-1] for shape in shapes), fillvalue=1):
            size = column[0]
            for other in column[1:]:
                size = self.meet(size, other)
            result.append(size)
        return tuple(result[::-1])

    def join(self, m: Any, n: Any) -> Any:
        """The size of something that has either, or `None`."""
        if is_undefined(m) and is_undefined(n):
            return UNDEFINED_SIZE
        if is_undefined(m) or is_undefined(n):
            return n if is_undefined(m) else m
        return m if m == n else None

    def assign(self, v: Var, shape: Sequence[Any] | None) -> None:
        """Record a shape. Each unknown size gets a symbol of its own."""
        count = axes(v.type)
        if count is None:
            return
        if shape is None or len(shape) != count:
            shape = (None,) * count
        found = list(shape)
        for k in range(1 if type(v.type) is ListOf else count):
            if found[k] is None or sizes.is_unwieldy(found[k]):
                found[k] = symbol("dim", v, k)
        self.shapes[v] = tuple(found)

    def visit(self, block: Block) -> None:
        for node in block.nodes:
            self.infer(node)

    def infer(self, node: Node) -> None:
        """Learn about the results of one node, given what is known of its operands."""
        self.node = node
        op = node.op
        shapes: Any = None
        if control.is_structural(node):
            shapes = self._structural(node)
        elif op is control.UNDEFINED:
            length = (0,) if isinstance(node.result.type, ListOf) else ()
            count = (axes(node.result.type) or 0) - len(length)
            shapes = [(*length, *(UNDEFINED_SIZE,) * count)]
        elif not node.results or None in [axes(v.type) for v in node.operands]:
            pass
        elif op.shape is not None:
            shapes = op.shape(self, *node.args, **node.kwargs)
            shapes = shapes if isinstance(shapes, list) else [shapes]
        elif op.elementwise or op is control.STOP_GRADIENT:
            known = [self.shape(arg) or () for arg in node.args]
            shapes = [self.broadcast(*known)] * len(node.results)
        for v, shape in zip(node.results, shapes or [None] * len(node.results), strict=True):
            self.assign(v, shape)
        if op.value is not None:
            self.values.pop(node.result, None)
            # A narrower integer may wrap around.
            if self.value(node.result) is not None and array_type(node.result).has(np.int64):
                value = op.value(self, *node.args)
                if value is not None and not sizes.is_unwieldy(value):
                    self.values[node.result] = value

    def _structural(self, node: Node) -> list[Sizes | None]:
        op = node.op
        if op is control.LOOP:
            return self._loop(node)
        if op is control.MAP:
            return self._map(node)
        if op is control.RECURSIVE:
            return self._recursive(node)
        if op is control.RECURSE:
            self._calls.setdefault(node.kwargs["label"], []).append(node)
            return self._returns.get(node.kwargs["label"], [])
        if op in control.WRAPPERS:
            for param, arg in zip(node.blocks[0].params, node.args, strict=True):
                self.assign(param, self.shape(arg))
        for block in node.blocks:
            self.visit(block)
        if op is control.CLOSURE:
            return [None]
        leaving = self.outside(node.blocks[0], node.blocks[0].results)
        if op is control.COND:
            return self._join_all(leaving, self.outside(node.blocks[1], node.blocks[1].results))
        return [None, *leaving] if op is control.ATTEMPT else leaving

    def outside(self, block: Block, results: Iterable[Operand]) -> list[Sizes | None]:
        """Shapes as seen from outside, where the block's own variables mean nothing."""
        return [self._without(block.defined, self.shape(result)) for result in results]

    @staticmethod
    def _without(hidden: frozenset[Var], shape: Sizes | None) -> Sizes | None:
        if shape is None:
            return None
        return tuple(size if hidden.isdisjoint(variables_of(size)) else None for size in shape)

    def _join_all(
        self, first: Sequence[Sizes | None], second: Sequence[Sizes | None]
    ) -> list[Sizes | None]:
        return [
            None if a is None or b is None else tuple(map(self.join, a, b))
            for a, b in zip(first, second, strict=True)
        ]

    def _loop(self, node: Node) -> list[Sizes | None]:
        loop = Loop.of(node)
        shapes = [self.shape(operand) for operand in loop.initial]
        # Every list starts with an unknown length, so that one pass usually settles the rest.
        for k, v in enumerate(loop.carried):
            if isinstance(v.type, ListOf):
                shapes[k] = (None, *shapes[k][1:])
        while True:
            for v, shape in zip(loop.carried, shapes, strict=True):
                self.assign(v, shape)
            self.visit(loop.body)
            after = self.outside(loop.body, loop.updated)
            joined = [
                None
                if old is None or new is None or len(old) != len(new)  # the rank may be unknown
                else tuple(
                    m if m == raw else self._join_carried(loop, m, n)
                    for m, n, raw in zip(old, new, self.shape(result), strict=True)
                )
                for old, new, result in zip(shapes, after, loop.updated, strict=True)
            ]
            if joined == shapes:
                break
            shapes = joined
        self.values.pop(loop.trips, None)
        if loop.counted and loop.step == 1:
            self.values[loop.trips] = sizes.clamp(self.value(loop.stop) - self.value(loop.start))
        final = [self._without(loop.body.defined, shape) for shape in shapes]
        for k, (v, shape) in enumerate(zip(loop.carried, final, strict=True)):
            if isinstance(v.type, ListOf) and shape is not None:
                growth = self.shape(loop.updated[k])[0] - self.shape(v)[0]
                if loop.body.defined.isdisjoint(variables_of(growth)):
                    length = self.shape(loop.initial[k])[0] + growth * self.value(loop.trips)
                    final[k] = (length, *shape[1:])
        return [(), *final]

    def _join_carried(self, loop: Loop, m: Any, n: Any) -> Any:
        """Broadcasting may stretch a carried array in the first iteration, and then no more."""
        joined = self.join(m, n)
        if joined is not None or m is None or n is None or loop.reverse:
            return joined
        for size in sizes.members(m):
            if (later := sizes.atom_of(size, "later")) and later.args[0] is loop.counter:
                return m if later.args[2] == n else None
        if sizes.members(m) <= sizes.members(n) and m != 1:
            return sizes.broadcast(m, symbol("later", loop.counter, self.value(loop.start), n))
        return None

    def _map(self, node: Node) -> list[Sizes | None]:
        m = Map.of(node)
        for item, operand in zip(m.items, m.mapped, strict=True):
            self.assign(item, (self.shape(operand) or ())[1:])
        sums = [self.shape(operand) for operand in m.initial]
        for v, shape in zip(m.accumulators, sums, strict=True):
            self.assign(v, shape)
        self.visit(m.body)
        rows = self.outside(m.body, m.rows)
        return [*((self.value(m.size), *(row or ())) for row in rows), *sums]

    def _recursive(self, node: Node) -> list[Sizes | None]:
        label, body = node.kwargs["label"], node.blocks[0]
        shapes = [self.shape(arg) for arg in node.args]
        returns: list[Sizes | None] = [
            None if (n := axes(v.type)) is None else (UNDEFINED_SIZE,) * n for v in node.results
        ]
        while True:
            self._returns[label], self._calls[label] = returns, []
            for v, shape in zip(body.params, shapes, strict=True):
                self.assign(v, shape)
            self.visit(body)
            inner = body.defined.union(*(b.defined for n in body.walk() for b in n.blocks))
            entering = shapes
            for call in self._calls[label]:
                given = [self._without(inner, self.shape(arg)) for arg in call.args]
                entering = self._join_all(entering, given)
            leaving = self._join_all(returns, self.outside(body, body.results))
            if (entering, leaving) == (shapes, returns):
                return returns
            shapes, returns = entering, leaving
