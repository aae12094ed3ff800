"""Inverses of Cholesky's factors, and systems and products with them, by triangular routines."""

from __future__ import annotations

from typing import TYPE_CHECKING

from transpile.backend.loops import nests
from transpile.backend.loops.array_rules import reshaped
from transpile.backend.loops.linalg_rules import LARGEST
from transpile.backend.loops.nests import FLOAT, Apply
from transpile.backend.loops.views import View, test
from transpile.definitions.numpy.linalg.decompositions import CHOLESKY
from transpile.definitions.numpy.linalg.systems import INV, SOLVE
from transpile.ir import Array, Block, Node, Var, type_of
from transpile.ops.products import MATMUL
from transpile.ops.shapes import TRANSPOSE
from transpile_runtime.native.libraries import word_for

if TYPE_CHECKING:
    from transpile.backend.loops.lowering import Lowering

MATRIX = Array(FLOAT, 2)


def find(block: Block) -> dict[Var, bool]:
    """The matrices that are triangular and regular, and whether each is lower."""
    found: dict[Var, bool] = {}
    for node in block.walk():
        if node.op is CHOLESKY and node.result.type == MATRIX and word_for("dtrmm"):
            found[node.result] = True
        elif node.op in (INV, TRANSPOSE) and node.args[0] in found:
            is_flipped = node.op is TRANSPOSE and tuple(node.args[1]) == (1, 0)
            found[node.result] = found[node.args[0]] != is_flipped
    return found


def applies(w: Lowering, node: Node) -> bool:
    """A product that skips the zeros also skips `0 * inf`, which only a derivative may."""
    if node.op is MATMUL and node.origin.backward:
        is_suited = all(type_of(x) == MATRIX for x in node.args)
        factors = node.args
    elif node.op in (INV, SOLVE):
        is_suited = type_of(node.args[-1]) in (MATRIX, Array(FLOAT, 1))
        factors = node.args[:1]
    else:
        return False
    sizes = (w.speculation.seen(w.values[x].shape[0]) for x in factors if x in w.triangles)
    return is_suited and any(n is not None and n > LARGEST for n in sizes)


def lower(w: Lowering, node: Node) -> View:
    first, last = node.args[0], node.args[-1]
    a, b = w.values[first], w.values[last]
    if node.op is INV:
        b = View(a.shape, FLOAT, lambda at: Apply("cast", (test("equal", *at),), FLOAT))
    if node.op is not MATMUL:
        return by_triangle(w, "solve_triangular", a, b, w.triangles[first])
    if first in w.triangles:
        return by_triangle(w, "multiply_triangular", a, b, w.triangles[first])
    return _flip(by_triangle(w, "multiply_triangular", _flip(b), _flip(a), not w.triangles[last]))


def _flip(x: View) -> View:
    return x.reindexed(x.shape[::-1], lambda at: at[::-1])


def by_triangle(w: Lowering, routine: str, a: View, b: View, is_lower: bool) -> View:
    """Call a routine that overwrites its right side, on a copy of `b`."""
    w.equate(a.shape[0], b.shape[0])
    w.at_least(b.size, 1)
    result = w.copy(b)
    columns = reshaped(w, result, (*result.shape, 1)[:2]).strided()
    w.add(nests.Request(routine, None, (w.in_memory(a).strided(), columns, is_lower), (columns,)))
    return result
