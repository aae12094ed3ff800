"""The warnings for a derivative that misses a value because that is only compared."""

from __future__ import annotations

import warnings
from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from transpile.errors import Problem
from transpile.frontend.outside import opaque
from transpile.frontend.state.machine import Machine
from transpile.graphs import reach
from transpile.ir import Block, Node, Operand, Var, variables
from transpile.ir.control import LOOP, RECURSE, STOP_GRADIENT, Loop
from transpile.ops import python
from transpile.ops.registry import OPS
from transpile.transforms.activity import Dataflow, find_active
from transpile.transforms.linearity import influence, is_linear
from transpile.transforms.loops import replace_nodes

COMPARISONS = [OPS[f] for f in (np.less, np.less_equal, np.greater, np.greater_equal)]
ZERO = (
    "a differentiated value reaches the result only through comparisons such as this one, so the "
    "derivative in it is zero."
)
PARTIAL = (
    "a differentiated value steers this loop only through comparisons such as this one, so the "
    "derivative leaves out how it moves what the loop finds."
)
REMEDY = "If they search for a root, pass that to tp.implicit with its residual."


def warn_of_comparisons(
    m: Machine, block: Block, inputs: Sequence[Var], outputs: Sequence[Operand]
) -> None:
    """Write a warning if an input reaches the outputs, or a search, only through comparisons."""
    if not _comparisons(block):
        return
    for reason, find in (ZERO, _only_compared), (PARTIAL, _searches):
        if test := next(find(block, inputs, outputs), None):
            message = str(Problem(test.origin, reason, REMEDY))
            opaque.call(m, python.SINK, warnings.warn, [message], None)
            return


def _comparisons(block: Block) -> list[Node]:
    return [node for node in block.walk() if node.op in COMPARISONS]


def _only_compared(
    block: Block, inputs: Sequence[Var], outputs: Sequence[Operand]
) -> Iterator[Node]:
    active = find_active(block, inputs, outputs)
    # What the user holds constant is meant to be so.
    edges = influence(replace_nodes(block, lambda b, node: node.op is STOP_GRADIENT))
    compared, wanted = reach(edges, set(inputs) - active), variables(tuple(outputs))
    for test in _comparisons(block):
        if compared.intersection(test.operands) and reach(edges, test.results).intersection(wanted):
            yield test


def _searches(block: Block, inputs: Sequence[Var], outputs: Sequence[Operand]) -> Iterator[Node]:
    loops = [node for node in block.walk() if node.op is LOOP and _comparisons(node.blocks[0])]
    if loops:
        flow = Dataflow(block)
        varied = reach(flow.forward, inputs)
        needed = reach(flow.backward, variables(tuple(outputs)))
        for node in loops:
            if any(inner.op is RECURSE for inner in node.blocks[0].walk()):
                continue  # it cannot be analysed apart from its function
            yield from _narrowing_tests(node, varied, needed)


def _narrowing_tests(node: Node, varied: set[Hashable], needed: set[Hashable]) -> Iterator[Node]:
    """The tests by which a loop narrows a bracket, as in bisection or a golden section.

    The ends of a bracket are only mixed with each other. The tests alone say how.
    """
    loop, alone = Loop.of(node), Block((), (node,), ())
    flow = Dataflow(alone)
    found = reach(flow.backward, needed.intersection(loop.final))
    ends, given = found.intersection(loop.carried), varied.intersection(loop.body.free)
    if len(ends) < 2 or given & found:
        return
    from_ends, from_given = reach(flow.forward, ends), reach(flow.forward, given)
    if all(is_linear(n, from_ends) for n in loop.body.walk() if found.intersection(n.results)):
        edges = influence(loop.body)
        for test in reversed(_comparisons(loop.body)):  # earlier ones are in the residual
            sees_both = all(side.intersection(test.operands) for side in (from_ends, from_given))
            moved = reach(edges, test.results).intersection(variables(loop.updated))
            if sees_both and len(moved & found) >= 2:
                yield test
