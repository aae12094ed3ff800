"""Keeping infinities and NaNs that the program gets rid of out of its derivatives.

Elementwise rules multiply so that a zero wins. A matrix product cannot, so where the program masks
the gaps in its data, such a rule is given operands without them.
"""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import numpy as np

from transpile.frontend.calling.rules import inline
from transpile.graphs import reach
from transpile.ir import Block, Builder, Node, Operand, Var, array_type, control, variables
from transpile.ops import python
from transpile.ops.elementwise import CAST, DIVIDE, MULTIPLY, POWER, TIMES, WHERE
from transpile.ops.indexing import GETITEM, SETITEM
from transpile.ops.products import MATMUL

OVERFLOWING = (np.exp, np.exp2, np.expm1, np.cosh, np.sinh)
ARITHMETIC = (np.add, np.subtract, np.multiply, np.negative, np.power, np.square, np.sqrt)
ROOTS = (np.sqrt, np.cbrt, np.power, np.float_power)
GAP_TESTS = (np.isnan, np.isfinite, np.isinf)


def _overflows(node: Node) -> bool:
    exponential = node.op is POWER and type(node.args[0]) is not Var
    return exponential or node.op.ufunc in OVERFLOWING


def near_infinities(block: Block, active: set[Var]) -> set[Var]:
    """The values that have an infinite derivative, or meet one, where the program has none."""
    return _overflowing_divisors(block) | _products_under_roots(block, active)


def _products_under_roots(block: Block, active: set[Var]) -> set[Var]:
    """The way from a factor of data to a root, as in `sqrt(2 * d * t)`, which is 0 for any `d`."""
    ways: dict[Operand, set[Var]] = {}
    found: set[Var] = set()
    for node in block.walk():
        if not node.op.elementwise or active.isdisjoint(node.results):
            continue
        factors = {MULTIPLY: node.operands, DIVIDE: variables(node.args[0])}.get(node.op, ())
        is_root = node.op.ufunc in ROOTS and type(node.args[-1]) is not int
        if any(v in ways or (v not in active and not array_type(v).weak) for v in factors):
            ways[node.result] = {node.result}.union(*(ways.get(v, ()) for v in factors))
        elif is_root and not (type(node.args[-1]) is float and node.args[-1] >= 1):
            found.update(ways.get(node.args[0], ()))
    return found


def _overflowing_divisors(block: Block) -> set[Var]:
    """The way from each exponential to a division by it, as in `1 / (1 + exp(-x))`.

    Where it overflows the quotient is 0, and so is its derivative.
    """
    ways: dict[Var, set[Var]] = {}
    found: set[Var] = set()
    for node in block.walk():
        before = set().union(*(ways.get(v, ()) for v in node.operands))
        if node.op is DIVIDE:
            found.update(*(ways.get(v, ()) for v in variables(node.args[1])))
        elif node.op.ufunc is np.reciprocal or _is_negative_power(node):
            found.update(before)
        elif _overflows(node) or (before and node.op.ufunc in ARITHMETIC):
            ways[node.result] = {node.result, *before}
    return found


def _is_negative_power(node: Node) -> bool:
    return node.op is POWER and isinstance(node.args[1], int | float) and node.args[1] < 0


def _masks(node: Node) -> list[Var]:
    """The boolean arrays by which a node throws elements away."""
    chooser = (
        node.args[0] if node.op is WHERE else node.args[1] if node.op in (GETITEM, SETITEM) else ()
    )
    return [v for v in variables(chooser) if array_type(v).kind == "b"]


def _tests_for_gaps(node: Node) -> bool:
    """A definition of ours looks for infinities only to take a limit, as `softmax` does."""
    is_ours = node.origin.call is not None and not node.origin.call.callee.place
    return node.op.ufunc in GAP_TESTS and not (is_ours and node.op.ufunc is np.isinf)


def masked(block: Block, active: set[Var]) -> set[Var]:
    """What leads to a mask that may stand for gaps: it tests for them, or comes from outside.

    So does the product of a table of data and a vector, if an index or the data pick from it.
    """
    sources: dict[Var, list[Var]] = defaultdict(list)
    computed: set[Var] = set()  # from comparisons and patterns alone
    functions: dict[object, Block] = {}
    gapped: list[Var] = []
    picking: list[Node] = []
    fitted: set[Var] = set()
    for node in block.walk():
        if control.is_structural(node):
            for source, target in control.flows(node, functions):
                sources[target] += variables(source)
            continue
        flags = [v for v in node.operands if array_type(v).kind == "b"]
        unread = node.op in python.CALLS or node.op is python.PART
        if not _tests_for_gaps(node) and not unread and computed.issuperset(flags):
            computed.update(node.results)
        if not computed.issuperset(_masks(node)):
            gapped += node.operands
        if node.op in (GETITEM, SETITEM, WHERE):
            picking.append(node)
        if node.op is MATMUL and array_type(node.result).rank == 1 and node.args[0] not in active:
            fitted.add(node.result)
        for v in node.results:
            sources[v] += node.operands

    def is_by_data(node: Node) -> bool:
        return node.op is not WHERE or active.isdisjoint(reach(sources, variables(node.args[0])))

    picked = [v for node in picking if fitted and is_by_data(node) for v in node.operands]
    return reach(sources, gapped) | (fitted & reach(sources, picked))


def _filled(x: Any) -> Operand:
    return np.where(np.isfinite(x), x, 1)


def _spoiled(g: Any, out: Any) -> Operand:
    """A cotangent that asks for a result with a gap gets a gap."""
    return TIMES(g, CAST(np.where(np.isfinite(out), 1, np.nan), out.dtype))


def without_gaps(b: Builder, node: Node, g: Operand) -> tuple[Node, Operand]:
    """The node and the cotangent for its reverse rule, which must multiply no zero by a NaN."""
    factors, origin = node.op.factors or (), b.origin
    b.origin = origin._replace(fills_gaps=True)
    args = tuple(
        inline(b, _filled, x) if k in factors and array_type(x).kind in "fc" else x
        for k, x in enumerate(node.args)
    )
    filled = node.replace(args=args, results=(inline(b, _filled, node.result),))
    g, b.origin = inline(b, _spoiled, g, node.result), origin
    return filled, g
