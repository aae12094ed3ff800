"""Python's integers have no limit, and a batch of them has 64 bits.

Arithmetic that cannot be shown to fit is checked, and done on Python's own integers if need be.
Such a *wide* batch may only be computed with: to store it or to return it is an `OverflowError`.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from transpile.ir import Node, Op, Var, array_type, variables
from transpile.ir.control import LOOP, Loop
from transpile.ir.types import INT
from transpile.ops.elementwise import MAX, MIN, OPERATORS, TO_PYTHON
from transpile.ops.registry import OPS
from transpile.ops.shapes import BROADCAST_SIZE, DIM, SLICE_LENGTH
from transpile.transforms.batch.graph import Graph

LARGEST = 2**63 - 1
COUNT = 2**31  # no size and no number of iterations reaches this
# A carried value stays below this, if it starts so and no iteration adds more than a `STRIDE`.
CARRIED, STRIDE = 2**53, 2**20


def _power(base: int, exponent: int) -> float:
    return math.inf if exponent > 64 else max(base, 1) ** exponent


# The largest magnitude of the result, from those of the operands.
BOUNDS: dict[Op, Callable[..., float]] = {
    OPS[np.add]: lambda a, b: a + b,
    OPS[np.subtract]: lambda a, b: a + b,
    OPS[np.multiply]: lambda a, b: a * b,
    OPS[np.power]: _power,
    OPS[np.left_shift]: lambda a, b: a * _power(2, b),
    OPS[np.right_shift]: lambda a, b: a,
    OPS[np.floor_divide]: lambda a, b: a,
    OPS[np.remainder]: lambda a, b: b,
    OPS[np.negative]: abs,
    OPS[np.absolute]: abs,
    MAX: max,
    MIN: max,
}
GROWING = [OPS[f] for f in (np.add, np.subtract, np.multiply, np.power, np.left_shift)]


class Integers:
    """Which nodes of a map's body need exact arithmetic, and which may give wide batches."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.bounds = graph, dict[Var, float]()
        self.exact: set[Node] = set()
        self.wide: set[Var] = set()
        self.counters = {
            v: Loop.of(n) for n in graph.nodes if n.op is LOOP for v in n.blocks[0].params[:1]
        }
        self.unbounded: set[Var] = set()  # the carried values that may grow faster
        carried = [(n, Loop.of(n)) for n in graph.nodes if n.op is LOOP]
        while growing := [
            v
            for _, loop in carried
            for v, first, new in zip(loop.carried, loop.initial, loop.updated, strict=True)
            if v.type == INT and v not in self.unbounded
            if max(self.bound(first), self.bound(new)) > CARRIED + STRIDE
        ]:
            self.unbounded.update(growing)
            self.bounds.clear()
        users = defaultdict(list)
        for node in graph.nodes:
            for v in node.operands:
                users[v].append(node)
        for node in filter(self.needs_exact, graph.nodes):
            self.exact.add(node)
            v = node.result
            if len(users[v]) == graph.uses[v] and all(map(_takes_wide, users[v])):
                self.wide.add(v)

    def needs_exact(self, node: Node) -> bool:
        if node.op.ufunc not in OPERATORS or node.result.type != INT or node.origin.backward:
            return False
        is_huge = any(type(x) is int and abs(x) > LARGEST for x in node.args)
        if is_huge or not self.wide.isdisjoint(node.operands):
            return True
        return node.op in GROWING and BOUNDS[node.op](*map(self.bound, node.args)) > LARGEST

    def bound(self, x: Any) -> Any:
        """The largest magnitude that an integer may have, where it fits."""
        if type(x) is not Var:
            return abs(x)
        if x not in self.bounds:
            self.bounds[x] = LARGEST  # for a recursion
            self.bounds[x] = min(self._bound(x), LARGEST)
        return self.bounds[x]

    def _bound(self, v: Var) -> float:
        kind, node = array_type(v), self.graph.defs.get(v)
        if kind.dtype is not None and kind.kind in "bi" and kind.dtype.itemsize < 8:
            return 1 if kind.kind == "b" else 2 ** (8 * kind.dtype.itemsize)
        if kind.kind == "f":
            return LARGEST - 1023  # the largest float that `int` is let to convert
        if v in self.counters:
            loop = self.counters[v]
            reach = self.bound(loop.start) + COUNT * self.bound(loop.step)
            return (
                reach
                if loop.stop is None
                else min(reach, max(map(self.bound, (loop.start, loop.stop))))
            )
        if node is None:
            is_carried = any(v in loop.carried for loop in self.counters.values())
            return CARRIED if is_carried and v not in self.unbounded else LARGEST
        if node.op in (DIM, SLICE_LENGTH, BROADCAST_SIZE) or (node.op is LOOP and v is node.result):
            return COUNT
        if node.op is TO_PYTHON or node.op.on_python_numbers:
            return self.bound(node.args[0])
        if node.op in BOUNDS and kind == INT:
            return BOUNDS[node.op](*map(self.bound, node.args))
        arriving = [x for x, target in self.graph.edges.get(node, ()) if target is v]
        return max(map(self.bound, arriving), default=LARGEST)


def _takes_wide(node: Node) -> bool:
    if not all(array_type(v).weak for v in variables(node.args)):
        return False
    return node.op.ufunc in OPERATORS or (node.op is TO_PYTHON and node.args[1] is float)
