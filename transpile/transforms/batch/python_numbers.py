"""Checks for where Python numbers raise or grow, and the arrays that stand for them would not."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from transpile.ir import Array, Node, type_of
from transpile.ops.elementwise import MATH, TO_PYTHON
from transpile.ops.registry import OPS
from transpile.transforms.batch.plan import DIVISIONS

if TYPE_CHECKING:
    from transpile.transforms.batch.batcher import Batcher


def _divisor(a: Any, b: Any) -> None:
    if np.any(b == 0):
        raise ZeroDivisionError("division by zero")


def _power(a: Any, b: Any) -> None:
    if np.any((a == 0) & (b < 0)):
        raise ZeroDivisionError("zero cannot be raised to a negative power")


def _domain(outside: Any) -> None:
    if np.any(outside):
        raise ValueError("math domain error")


def _finite(x: Any, cls: Any = int) -> None:
    if not np.all(np.abs(x) < np.float64(2.0**63)):
        if np.any(np.isnan(x)):
            raise ValueError("cannot convert float NaN to integer")
        raise OverflowError("cannot convert a float this large to an integer under vmap")


def _fits(value: Any) -> None:
    if np.any(np.abs(value) >= 2.0**63):
        raise OverflowError("an int that differs by example outgrew 64 bits; make it a float")


DOMAINS = {
    MATH["sqrt"]: lambda x: _domain(x < 0),
    **{MATH[name]: lambda x: _domain(x <= 0) for name in ("log", "log2", "log10")},
    MATH["log1p"]: lambda x: _domain(x <= -1),
    **{MATH[name]: lambda x: _domain(np.abs(x) > 1) for name in ("asin", "acos")},
    MATH["acosh"]: lambda x: _domain(x < 1),
    MATH["atanh"]: lambda x: _domain(np.abs(x) >= 1),
}
GROWTH = {
    OPS[np.multiply]: lambda a, b: _fits(1.0 * a * b),
    OPS[np.power]: lambda a, b: _fits((1.0 * a) ** b),
    OPS[np.left_shift]: lambda a, b: _fits(a * 2.0**b),
    OPS[np.add]: lambda a, b: _fits(1.0 * a + b),
}


def check(b: Batcher, node: Node) -> None:
    """Write the test that makes an elementwise node fail as it would for one example."""
    op, args = node.op, node.args
    kinds: list[Any] = [type_of(arg) for arg in args]
    result: Any = node.results[0].type
    if node.origin.backward or not result.weak:
        return
    rule: Any = None
    constant = [type(arg) in (int, float) for arg in args]
    if op in DOMAINS:
        rule = DOMAINS[op]
    elif op in DIVISIONS and not (constant[1] and args[1]):
        rule = _divisor
    elif result.kind == "i" and op in GROWTH:
        rule = GROWTH[op] if _may_grow(b, node) else None
    elif op is OPS[np.power] and not any(c and x > 0 for c, x in zip(constant, args)):
        rule = _power
    elif result.kind == "i" and isinstance(kinds[0], Array) and kinds[0].kind == "f":
        rule = _finite if op is TO_PYTHON or op in MATH.values() else None
    if rule is not None:
        b.inline(rule, *(b.per_lane(b.get(arg)) for arg in args))


def _may_grow(b: Batcher, node: Node) -> bool:
    """Whether an integer may get large: as a power, or by feeding on itself in a loop."""
    if node.op in (OPS[np.power], OPS[np.left_shift]):
        return True
    graph = b.plan.graph
    repeated = [v for v in node.operands if graph.earlier.get(v)]
    return len(repeated) > (node.op is OPS[np.add])
