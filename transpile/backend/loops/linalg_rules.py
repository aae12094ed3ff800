"""Systems, inverses and determinants of small matrices. Others go to LAPACK."""

from __future__ import annotations

from typing import TYPE_CHECKING

from transpile.backend.loops import nests
from transpile.backend.loops.array_rules import converted, reshaped, rule
from transpile.backend.loops.formulas import Number
from transpile.backend.loops.nests import FLOAT, Apply, Index
from transpile.backend.loops.views import Unsupported, View, test
from transpile.definitions.numpy.linalg import decompositions, systems
from transpile.ir import Node, array_type
from transpile.ir.sizes import Size

if TYPE_CHECKING:
    from transpile.backend.loops.lowering import Lowering

LARGEST = 12  # rows


@rule(
    systems.INV,
    systems.SOLVE,
    systems.DET,
    systems.SLOGDET,
    systems.COFACTORS,
    decompositions.CHOLESKY,
)
def factorise(w: Lowering, node: Node, *args: View) -> list[View]:
    dtype = array_type(node.result).dtype
    if node.kwargs or dtype is None or dtype.kind != "f" or len(args[0].shape) < 2:
        raise Unsupported("this system")
    ranks = [min(len(x.shape), 2) for x in args]  # of one system's operands
    n = w.equate(*args[0].shape[-2:])
    n = w.equate(n, args[-1].shape[-ranks[-1]])
    batch = w.common_shape(*(x.shape[:-2] for x in args))

    def solved(at: Index) -> list[View]:
        own = (_one_of(x, batch, at, rank) for x, rank in zip(args, ranks, strict=True))
        wide = _small(w, node, n, [converted(w, x, FLOAT) for x in own])  # as in NumPy
        return [converted(w, x, dtype) for x in wide]

    if not batch:
        return w.small_or_called(node, test("less_equal", n, LARGEST), lambda: solved(()))
    # The loop fuses with its neighbours only if there is no such choice. It is right for any size.
    usual = w.speculation.seen(n)
    if usual is None or usual > LARGEST:
        raise Unsupported("a stack of large systems")
    stacks: list[View] = []

    def visit(at: Index) -> None:
        results = solved(at)
        if not stacks:
            stacks.extend(w.empty(dtype, (*batch, *x.shape)) for x in results)
        for stack, x in zip(stacks, results, strict=True):
            w.copy_into(_one_of(stack, batch, at, len(x.shape)), x)

    w.nest(batch, visit)
    if not stacks:
        raise Unsupported("an empty stack of systems")
    return stacks


def _one_of(stack: View, batch: Index, at: Index, rank: int) -> View:
    shape = stack.shape[len(stack.shape) - rank :]
    return stack.broadcast((*batch, *shape)).reindexed(shape, lambda inner: (*at, *inner))


def _small(w: Lowering, node: Node, n: Size, args: list[View]) -> list[View]:
    op, a, numbers = node.op, w.copy(args[0]), w.empty(FLOAT, (2,), "determinant")

    def run(kind: str, *arrays: View) -> list[Number]:
        operands = tuple(x.strided() for x in (*arrays, numbers))
        w.add(nests.Request(kind, None, operands, operands))
        return [Number(w.hold(numbers.at((k,)), FLOAT), FLOAT) for k in range(2)]

    if op is decompositions.CHOLESKY:
        least, _ = run("cholesky", a)
        w.require((least > 0).expr)
        return [a]
    if op is systems.SOLVE:
        b = w.copy(args[1])
    elif op in (systems.INV, systems.COFACTORS):
        b = w.build(FLOAT, (n, n), lambda at: Apply("cast", (test("equal", *at),), FLOAT))
    else:
        b = w.empty(FLOAT, (n, 0))
    det, exponent = run("eliminate", a, reshaped(w, b, (*b.shape, 1)[:2]))
    if op in (systems.DET, systems.COFACTORS):
        w.require(exponent.equals(0).expr)
    if op is systems.DET:
        return [w.variable(det.expr, FLOAT)]
    w.require(((abs(det) > 0) & exponent.equals(exponent)).expr)
    if op is systems.SLOGDET:
        sign, size = det.like(1).apply("copysign", det), abs(det).apply("log") + exponent
        return [w.variable(sign.expr, FLOAT), w.variable(size.expr, FLOAT)]
    if op is systems.COFACTORS:
        return [w.build(FLOAT, (n, n), lambda at: (det * Number(b.at(at[::-1]), FLOAT)).expr)]
    return [b]
