"""Which arrays a loop should save, where arithmetic is fused and so costs less than memory.

The backward pass can work out cheap values again from the saved ones. Saving the fewest elements
is then a minimum cut, between the values that are costly and those that the backward pass reads.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from transpile.graphs import SINK, SOURCE, Network
from transpile.ir import Node, Var, array_type
from transpile.ir.facts import Facts
from transpile.ops.elementwise import CAST, POWER, WHERE
from transpile.ops.indexing import GETITEM, is_basic
from transpile.ops.shapes import BROADCAST_TO

ARITHMETIC = frozenset(
    getattr(np, name)
    for name in """add subtract multiply negative square absolute maximum minimum sign greater
    greater_equal less less_equal equal not_equal bitwise_and bitwise_or invert""".split()
)
GUESSED_SIZE = 100  # of an axis whose size is not a constant


def is_cheap(node: Node, facts: Facts) -> bool:
    """Whether a fused loop does this in an instruction or two, from arrays about as large."""
    op = node.op
    if op is POWER:
        return type(node.args[1]) is int and 0 < node.args[1] <= 4
    if op is GETITEM and is_basic(node.args[1]):
        if all(map(_trims, node.args[1])):
            return True
        whole, part = (facts.shape(v) for v in (node.args[0], node.result))
        if whole is None or part is None:
            return False
        whole, part = ([n for n in shape if n != 1] for shape in (whole, part))
        return len(whole) == len(part) and all(type(m - n) is int for m, n in zip(whole, part))
    is_real = all(array_type(v).kind in "bif" for v in node.operands)
    return is_real and (op in (CAST, WHERE, BROADCAST_TO) or op.ufunc in ARITHMETIC)


def _trims(part: object) -> bool:
    """Whether this part of an index takes a whole axis, but for a few elements at its ends."""
    if not isinstance(part, slice):
        return part is None or part is Ellipsis
    starts_early = part.start is None or (type(part.start) is int and part.start >= 0)
    stops_late = part.stop is None or (type(part.stop) is int and part.stop < 0)
    return starts_early and stops_late and part.step is None


def to_recompute(
    read: Sequence[Var], cheap_maker: Callable[[Var], Sequence[Var] | None], facts: Facts
) -> set[Var]:
    """`cheap_maker` gives the arrays from which one is cheaply made, or else `None`."""
    network = Network()
    seen, waiting = dict.fromkeys(read), list(read)
    for v in read:
        network.connect((v, "made"), SINK, math.inf)
    while waiting:
        v = waiting.pop()
        network.connect(v, (v, "made"), _bytes(v, facts))
        operands = cheap_maker(v)
        if operands is None:
            network.connect(SOURCE, v, math.inf)
        for x in operands or ():
            network.connect((x, "made"), v, math.inf)
            waiting += [] if x in seen else [x]
            seen[x] = None
    behind = network.sink_side()  # of all the minimum cuts, this recomputes the least
    return {v for v in seen if v in behind}


def _bytes(v: Var, facts: Facts) -> int:
    sizes = (n if isinstance(n, int) else GUESSED_SIZE for n in facts.shape(v) or ())
    return np.dtype(array_type(v).dtype).itemsize * max(math.prod(sizes), 1)
