"""Lengths and their squares. A length has a kink at 0 and its square has none, to any order."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from transpile.ir import Node, Operand, array_type
from transpile.ops.elementwise import ADD, CAST, IMAG, MULTIPLY, POWER, REAL
from transpile.ops.registry import OPS
from transpile.ops.scalar_math import ROOT
from transpile.optimize.algebra import is_value, rule

if TYPE_CHECKING:
    from transpile.optimize.simplifier import Simplifier

ABS, HYPOT = OPS[np.absolute], OPS[np.hypot]


def _square(s: Simplifier, length: Operand) -> Operand:
    node = s.definer(length, ROOT, ABS, HYPOT)
    if node is None or any(array_type(x).kind not in "fc" for x in node.operands):
        return None
    if node.op is ROOT:
        return node.args[0]
    parts = node.args
    if array_type(parts[0]).kind == "c":
        parts = (s.emit(REAL, parts[0]), s.emit(IMAG, parts[0]))
    elif (dtype := array_type(length).dtype) is not None and node.op is HYPOT:
        parts = tuple(x if array_type(x).weak else s.emit(CAST, x, dtype) for x in parts)
    squares = [s.emit(POWER, x, 2) for x in parts]
    return squares[0] if len(squares) == 1 else s.emit(ADD, *squares)


@rule(POWER)
def _even_power(s: Simplifier, node: Node, x: Operand, power: Any) -> Operand:
    if type(power) not in (int, float) or power <= 0 or power % 2:
        return None
    square = _square(s, x)
    return square if square is None or power == 2 else s.emit(POWER, square, int(power) // 2)


@rule(MULTIPLY, OPS[np.square])
def _times_itself(s: Simplifier, node: Node, *args: Operand) -> Operand:
    return _square(s, args[0]) if args[0] is args[-1] else None


@rule(OPS[np.maximum])
def _never_negative(s: Simplifier, node: Node, a: Operand, b: Operand) -> Operand:
    """`maximum(abs(x), 0)` would put a second kink, and half a slope, on the first."""
    for x, zero in ((a, b), (b, a)):
        made = s.definer(x, ROOT, ABS, HYPOT, MULTIPLY, POWER, OPS[np.square])
        if made is None or not is_value(zero, 0) or array_type(x).kind != "f":
            continue
        is_square = is_value(made.args[1], 2) if made.op is POWER else made.args[0] is made.args[-1]
        if is_square or made.op is HYPOT:
            return x
    return None
