"""Which arrays a loop should save, where arithmetic is fused and so costs less than memory.

The backward pass can work out cheap values again from the saved ones. Saving the fewest elements
is then a minimum cut, between the values that are costly and those that the backward pass reads.
"""

from __future__ import annotations

import math
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from transpile.ir import Node, Var, array_type
from transpile.ir.facts import Facts
from transpile.ops.elementwise import CAST, POWER, WHERE
from transpile.ops.indexing import GETITEM, is_basic
from transpile.ops.shapes import BROADCAST_TO
from transpile.transforms.activity import reach

ARITHMETIC = frozenset(
    getattr(np, name)
    for name in """add subtract multiply negative square absolute maximum minimum sign greater
    greater_equal less less_equal equal not_equal bitwise_and bitwise_or invert""".split()
)
GUESSED_SIZE = 100  # of an axis whose size is not a constant
SOURCE, SINK = "costly", "read"
Graph = dict[Hashable, dict[Hashable, float]]  # the capacity that is left on each edge


def is_cheap(node: Node, facts: Facts) -> bool:
    """Whether a fused loop does this in an instruction or two, from arrays about as large."""
    op = node.op
    if op is POWER:
        return type(node.args[1]) is int and 0 < node.args[1] <= 4
    if op is GETITEM and is_basic(node.args[1]):
        whole, part = (facts.shape(v) for v in (node.args[0], node.result))
        if whole is None or part is None:
            return False
        whole, part = ([n for n in shape if n != 1] for shape in (whole, part))
        return len(whole) == len(part) and all(type(m - n) is int for m, n in zip(whole, part))
    is_real = all(array_type(v).kind in "bif" for v in node.operands)
    return is_real and (op in (CAST, WHERE, BROADCAST_TO) or op.ufunc in ARITHMETIC)


def to_recompute(
    read: Sequence[Var], cheap_maker: Callable[[Var], Sequence[Var] | None], facts: Facts
) -> set[Var]:
    """`cheap_maker` gives the arrays from which one is cheaply made, or else `None`."""
    graph: Graph = defaultdict(lambda: defaultdict(float))
    seen, waiting = dict.fromkeys(read), list(read)
    for v in read:
        graph[v, "made"][SINK] = math.inf
    while waiting:
        v = waiting.pop()
        graph[v][v, "made"] = _bytes(v, facts)
        operands = cheap_maker(v)
        if operands is None:
            graph[SOURCE][v] = math.inf
        for x in operands or ():
            graph[x, "made"][v] = math.inf
            waiting += [] if x in seen else [x]
            seen[x] = None
    while path := _shortest_path(graph):
        flow = min(graph[a][b] for a, b in path)
        for a, b in path:
            graph[a][b] -= flow
            graph[b][a] += flow
    behind = _leading_to_sink(graph)  # of all the minimum cuts, this recomputes the least
    return {v for v in seen if v in behind}


def _bytes(v: Var, facts: Facts) -> int:
    sizes = (n if isinstance(n, int) else GUESSED_SIZE for n in facts.shape(v) or ())
    return np.dtype(array_type(v).dtype).itemsize * max(math.prod(sizes), 1)


def _shortest_path(graph: Graph) -> list[tuple[Hashable, Hashable]]:
    """The edges of a way from the source to the sink that has capacity left, if there is one."""
    before: dict[Hashable, Hashable] = {SOURCE: None}
    waiting: deque[Hashable] = deque([SOURCE])
    while waiting and SINK not in before:
        here = waiting.popleft()
        for there, capacity in graph[here].items():
            if capacity > 0 and there not in before:
                before[there] = here
                waiting.append(there)
    end: Hashable = SINK if SINK in before else SOURCE
    path = []
    while end is not SOURCE:
        path.append((before[end], end))
        end = before[end]
    return path


def _leading_to_sink(graph: Graph) -> set[Hashable]:
    sources: dict[Hashable, list[Hashable]] = defaultdict(list)
    for here, edges in graph.items():
        for there in (there for there, capacity in edges.items() if capacity > 0):
            sources[there].append(here)
    return reach(sources, [SINK])
