"""Systems, inverses and determinants of one small matrix. Any other goes to LAPACK."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from transpile.backend.native import loops
from transpile.backend.native.array_rules import converted, reshaped, rule
from transpile.backend.native.loops import Apply
from transpile.backend.native.scalars import Number
from transpile.backend.native.views import Unsupported, View, test
from transpile.ir import Node, array_type
from transpile.ops import decompositions, linalg

if TYPE_CHECKING:
    from transpile.backend.native.lowering import Lowering

LARGEST = 12  # rows
TINY = {4: 1e-30, 8: 1e-290}  # by item size: a determinant below this may have lost digits


@rule(
    linalg.INV, linalg.SOLVE, linalg.DET, linalg.SLOGDET, linalg.COFACTORS, decompositions.CHOLESKY
)
def factorise(w: Lowering, node: Node, *args: View) -> list[View]:
    dtype = array_type(node.result).dtype
    if node.kwargs or dtype is None or dtype.kind != "f" or len(args[0].shape) != 2:
        raise Unsupported("this system")
    if len(args[-1].shape) > 2:
        raise Unsupported("a stack of systems")
    n = w.equate(*args[0].shape)
    n = w.equate(n, args[-1].shape[0])
    return w.small_or_called(
        node, test("less_equal", n, LARGEST), lambda: _small(w, node, n, dtype, args)
    )


def _small(w: Lowering, node: Node, n: Any, dtype: Any, args: tuple[View, ...]) -> list[View]:
    op = node.op
    a, number = w.copy(converted(w, args[0], dtype)), w.empty(dtype, (1,), "determinant")

    def run(kind: str, *arrays: View) -> Number:
        operands = tuple(x.strided() for x in (*arrays, number))
        w.add(loops.Request(kind, None, operands, operands))
        return Number(w.hold(number.at((0,)), dtype), dtype)

    if op is decompositions.CHOLESKY:
        w.require((run("cholesky", a) > 0).expr)
        return [a]
    if op is linalg.SOLVE:
        b = w.copy(converted(w, args[1], dtype))
    elif op in (linalg.INV, linalg.COFACTORS):
        b = w.build(dtype, (n, n), lambda at: Apply("cast", (test("equal", *at),), dtype))
    else:
        b = w.empty(dtype, (n, 0))
    det = run("eliminate", a, reshaped(w, b, (*b.shape, 1)[:2]))
    if op is linalg.DET:
        return [w.build(dtype, (), lambda _: det.expr)]
    w.require(((abs(det) > TINY[dtype.itemsize]) & (abs(det) < math.inf)).expr)
    if op is linalg.SLOGDET:
        sign, size = det.like(1).apply("copysign", det), abs(det).apply("log")
        return [w.variable(sign.expr, dtype), w.variable(size.expr, dtype)]
    if op is linalg.COFACTORS:
        return [w.build(dtype, (n, n), lambda at: (det * Number(b.at(at[::-1]), dtype)).expr)]
    return [b]
