"""`einsum` as stacks of matrix products, or as one loop nest."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from transpile.backend.loops import rewrites
from transpile.backend.loops.array_rules import multiplied, reshaped
from transpile.backend.loops.indexing import as_size
from transpile.backend.loops.nests import Apply
from transpile.backend.loops.views import Unsupported, View, test
from transpile.definitions.numpy.contractions import EINSUM
from transpile.ir import Block, Builder, Node, array_type
from transpile.ir.sizes import Size

if TYPE_CHECKING:
    from transpile.backend.loops.lowering import Lowering

FEW_TERMS = 1 << 16  # for which a call of NumPy does not pay
REUSE = 32  # terms for each element of the operands, from which NumPy's order of products pays


def _lengths(w: Lowering, node: Node) -> dict[str, Size]:
    spec, *operands = node.args
    lengths: dict[str, Size] = {}
    for term, x in zip(spec.partition("->")[0].split(","), operands, strict=True):
        for label, n in zip(term, w.operand(x).shape, strict=True):
            lengths[label] = n if lengths.get(label, 1) == 1 else lengths[label]
    return lengths


def suits_loops(w: Lowering, node: Node) -> Apply:
    """A test of whether it is quick to go through all the terms of a contraction."""
    terms = math.prod(_lengths(w, node).values())
    elements = sum(w.operand(x).size for x in node.args[1:])
    if not w.speculation.fits(terms) or not w.speculation.fits(REUSE * elements):
        raise Unsupported("a large contraction")
    return test("less", terms, FEW_TERMS + REUSE * elements)


def in_pairs(w: Lowering, node: Node) -> Block | None:
    """A contraction of many operands as several, in the order that suited the first call."""
    spec, *operands = node.args
    inputs, output = spec.split("->")
    terms = inputs.split(",")
    seen = {label: w.speculation.seen(n) or 0 for label, n in _lengths(w, node).items()}
    if len(terms) < 3 or math.prod(seen.values()) < FEW_TERMS // 16:
        return None
    examples = (np.broadcast_to(0.0, [seen[label] for label in term]) for term in terms)
    _, *path = np.einsum_path(spec, *examples, optimize=("greedy", math.prod(seen.values())))[0]
    if len(path) == 1:
        return None
    b, waiting = Builder(node.origin), list(zip(terms, operands, strict=True))
    for places in path:
        taken, factors = zip(*(waiting.pop(k) for k in sorted(places, reverse=True)), strict=True)
        needed = output + "".join(term for term, _ in waiting)
        kept = "".join(dict.fromkeys(c for c in "".join(taken) if c in needed))
        kept, options = (kept, {}) if waiting else (output, node.kwargs)
        waiting.append((kept, b.emit(EINSUM, f"{','.join(taken)}->{kept}", *factors, **options)))
    kinds = {array_type(made.result).dtype for made in b.nodes}
    is_alike = kinds == {array_type(node.result).dtype} and all(map(rewrites.is_native, b.nodes))
    return Block((), tuple(b.nodes), (waiting[0][1],)) if is_alike else None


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
