"""Code that computes a symbolic size."""

from __future__ import annotations

from functools import partial, reduce

import numpy as np

from transpile.ir import Builder, Op, Operand, type_of
from transpile.ir.sizes import Atom, Poly, Size, variables_of
from transpile.ir.types import INT
from transpile.ops.elementwise import ADD, FLOOR_DIVIDE, MAX, MULTIPLY, SUBTRACT, TO_PYTHON
from transpile.ops.reductions import SUM
from transpile.ops.registry import OPS
from transpile.ops.shapes import BROADCAST_SIZE, DIM, SLICE_LENGTH

# sized(x, *sizes): x, whose leading sizes are sure to be these. It is never printed.
SIZED = Op(
    "sized",
    lambda x, *sizes: x,
    lambda x, *sizes: type_of(x),
    lambda facts, x, *sizes: (*map(facts.value, sizes), *facts.shape(x)[len(sizes) :]),
    linear=(0,),
    vjp=(lambda g, out, x, *sizes: g,),
    expand=lambda x, *sizes: x,
    view=True,
)


def materialize(builder: Builder, size: Size | None) -> Operand:
    """A Python integer equal to the size. The size's variables must be in scope."""
    if not isinstance(size, Poly):
        return size
    total: Operand = 0
    for monomial, coefficient in sorted(size.terms.items(), key=lambda t: (t[1] < 0, not t[0])):
        factors = [
            _atom(builder, atom)
            for atom, power in sorted(monomial, key=lambda pair: _order(pair[0]))
            for _ in range(power)
        ]
        if abs(coefficient) != 1 or not factors:
            factors.insert(0, abs(coefficient))
        term = reduce(lambda a, b: builder.emit(MULTIPLY, a, b), factors)
        if type(total) is int and total == 0 and coefficient > 0:
            total = term
        else:
            total = builder.emit(ADD if coefficient > 0 else SUBTRACT, total, term)
    return total


def _order(part: Atom | Size) -> str:
    """A key that is the same in every process, so that the generated code is."""
    if isinstance(part, Atom):
        names = [getattr(a, "name", None) or _order(a) for a in part.args]
        return f"{part.kind} {names}"
    if isinstance(part, Poly):
        return f"{sorted(map(_order, part.atoms))} {sorted(v.name for v in variables_of(part))}"
    return str(part) if isinstance(part, int) else ""


def _atom(builder: Builder, atom: Atom) -> Operand:
    kind, args = atom
    if kind == "dim":
        return builder.emit(DIM, *args)
    if kind == "int":
        return args[0] if type_of(args[0]) == INT else builder.emit(TO_PYTHON, args[0], int)
    if kind == "count":
        return builder.emit(TO_PYTHON, builder.emit(SUM, args[0]), int)
    if kind == "undefined":
        return 0
    if kind in ("broadcast", "largest"):
        parts = [materialize(builder, part) for part in sorted(args[0], key=_order)]
        return reduce(partial(builder.emit, MAX if kind == "largest" else BROADCAST_SIZE), parts)
    if kind == "later":
        first = builder.emit(OPS[np.equal], args[0], materialize(builder, args[1]))
        return builder.cond(first, lambda: [1], lambda: [materialize(builder, args[2])])[0]
    operands = [materialize(builder, arg) for arg in args]
    if kind == "clamp":
        return builder.emit(MAX, *operands, 0)
    return builder.emit({"floordiv": FLOOR_DIVIDE, "slice": SLICE_LENGTH}[kind], *operands)
