"""Sums that start from a number and go on with arrays, as `total = 0` before a loop does.

The frontend keeps the two forms apart under a flag, which is true in the first iteration alone.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from transpile.ir import Array, Block, Node, Operand, Var, array_type, control, type_of
from transpile.ir.control import Loop
from transpile.ir.sizes import is_undefined, never_negative
from transpile.ops.elementwise import ADD, MULTIPLY, SUBTRACT
from transpile.ops.indexing import ADD_AT
from transpile.ops.shapes import BROADCAST_TO
from transpile.ops.sizes import materialize
from transpile.optimize.algebra import is_everything

if TYPE_CHECKING:
    from transpile.optimize.simplifier import Simplifier

NEUTRAL = {ADD: 0, MULTIPLY: 1}


def first_flags(loop: Loop) -> list[Var]:
    """The carried variables that are true in the first iteration, and in no other."""
    rows = zip(loop.carried, loop.initial, loop.updated, strict=True)
    return [v for v, first, new in rows if first is True and new is False]


def with_filled_starts(s: Simplifier, node: Node) -> Node:
    """The loop, in which each such sum starts from an array of its number and needs no flag."""
    loop = Loop.of(node)
    flags, initial = first_flags(loop), dict(zip(loop.carried, loop.initial, strict=True))
    blanks = [v for v, first in initial.items() if s.definer(first, control.UNDEFINED)]
    nodes = list(loop.body.nodes)
    for k, branch in enumerate(nodes if flags and blanks else ()):
        if branch.op is not control.COND or not any(branch.args[0] is flag for flag in flags):
            continue
        first, later = branch.blocks
        if len(branch.results) != 1 or len(later.nodes) != 1:
            continue
        (step,) = later.nodes
        total, term = step.args[0], step.args[-1]
        if not any(total is v for v in blanks) or later.results[0] is not step.result:
            continue
        number = _start(first, step)
        if number is not None and (start := _filled(s, loop.body, number, total, term)):
            blanks.remove(total)
            initial[total], nodes[k] = start, step.replace(results=branch.results)
    if tuple(nodes) == loop.body.nodes:
        return node
    body = loop.body.replace(nodes=tuple(nodes))
    return node.replace(args=(*node.args[:4], *initial.values()), blocks=(body,))


def _start(first: Block, step: Node) -> Operand:
    """The number with which the first iteration takes the same step as the others, or `None`."""
    term, (result,) = step.args[-1], first.results
    op = ADD if step.op is ADD_AT and is_everything(step.args[1]) else step.op
    if op not in (ADD, SUBTRACT, MULTIPLY):
        return None
    if not first.nodes:
        return NEUTRAL.get(op) if result is term else None
    made = first.nodes[0]
    is_alike = made.op is op and made.result is result and made.args[1] is term
    return made.args[0] if is_alike and type(made.args[0]) in (int, float) else None


def _filled(s: Simplifier, body: Block, number: Operand, total: Var, term: Operand) -> Var | None:
    """The number in the shape of the term, if that is known before the loop."""
    kind, (shape,) = array_type(total), s.facts.outside(body, [term])
    if type_of(term) != Array(kind.dtype, kind.rank) or kind.dtype is None or kind.kind not in "fc":
        return None
    if not shape or not all(n is not None and never_negative(n) for n in shape):
        return None
    if any(map(is_undefined, shape)):
        return None
    sizes = tuple(materialize(s, n) for n in shape)
    start: Var = s.emit(BROADCAST_TO, np.dtype(kind.dtype).type(number), sizes)
    return start
