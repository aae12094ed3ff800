"""`einsum` as a stack of matrix products, or as one loop nest."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from transpile.backend.loops.array_rules import multiplied, reshaped
from transpile.backend.loops.indexing import as_size
from transpile.backend.loops.nests import Apply
from transpile.backend.loops.views import Unsupported, View, test
from transpile.ir import Node, array_type
from transpile.ir.sizes import Size

if TYPE_CHECKING:
    from transpile.backend.loops.lowering import Lowering

FEW_TERMS = 1 << 16  # for which a call of NumPy does not pay
REUSE = 32  # terms for each element of the operands, from which NumPy's order of products pays


def suits_loops(w: Lowering, node: Node) -> Apply:
    """A test of whether it is quick to go through all the terms of a contraction."""
    spec, *operands = node.args
    views = [w.operand(x) for x in operands]
    lengths: dict[str, Size] = {}
    for term, x in zip(spec.partition("->")[0].split(","), views, strict=True):
        for label, n in zip(term, x.shape, strict=True):
            lengths[label] = n if lengths.get(label, 1) == 1 else lengths[label]
    terms, elements = math.prod(lengths.values()), sum(x.size for x in views)
    if not w.speculation.fits(terms) or not w.speculation.fits(REUSE * elements):
        raise Unsupported("a large contraction")
    return test("less", terms, FEW_TERMS + REUSE * elements)


def is_product(spec: str) -> bool:
    """Whether each of two operands has axes of its own, and all others are shared or summed."""
    inputs, output = spec.split("->")
    if inputs.count(",") != 1:
        return False
    left, right = map(set, inputs.split(","))
    return bool(left - right and right - left) and (left ^ right) <= set(output)


def _arranged(x: View, term: str, labels: str) -> View:
    shape = [x.shape[term.index(label)] for label in labels]
    if term == labels:
        return x
    return x.reindexed(shape, lambda at: [at[labels.index(label)] for label in term])


def contract(w: Lowering, node: Node) -> View:
    spec, *operands = node.args
    inputs, output = spec.split("->")
    (left, right), (a, b) = inputs.split(","), map(w.operand, operands)
    sizes: dict[str, Size] = dict(zip(left, a.shape, strict=True))
    for label, n in zip(right, b.shape, strict=True):
        sizes[label] = w.meet(sizes.get(label, n), n)
    for label, n in zip(output, w.operand(node.kwargs.get("shape") or ()), strict=False):
        wanted = as_size(w, n)
        if w.speculation.stretches(wanted, sizes[label]) != w.speculation.stretches(
            sizes[label], wanted
        ):
            raise Unsupported("a contraction whose result is broadcast")
        sizes[label] = w.equate(sizes[label], wanted)
    batch = "".join(c for c in output if c in left and c in right)
    rows = "".join(c for c in left if c not in right)
    columns = "".join(c for c in right if c not in left)
    inner = "".join(c for c in left if c not in output)

    def matrices(x: View, term: str, down: str, along: str) -> View:
        x = _arranged(x.broadcast(tuple(sizes[c] for c in term)), term, batch + down + along)
        lengths = (math.prod(sizes[c] for c in group) for group in (*batch, down, along))
        return reshaped(w, x, tuple(lengths))

    factors = matrices(a, left, rows, inner), matrices(b, right, inner, columns)
    product = multiplied(w, *factors, array_type(node.result).dtype)
    labels = batch + rows + columns
    return _arranged(reshaped(w, product, tuple(sizes[c] for c in labels)), labels, output)
