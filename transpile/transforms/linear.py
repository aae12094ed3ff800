"""What forward and reverse mode share: the types, zeros and names of derivatives, and scaling."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from transpile.frontend.calling.rules import inline
from transpile.ir import Array, Builder, ListOf, Node, Operand, Type, Var, array_type, type_of
from transpile.ir.nodes import substitute
from transpile.ir.op import ForEach
from transpile.ops.elementwise import (
    CAST,
    DIVIDE,
    DTYPE,
    MULTIPLY,
    NEGATIVE,
    OVER,
    REAL,
    TIMES,
    WHERE,
)
from transpile.ops.lists import ZEROS_LIKE_LIST
from transpile.ops.shapes import BROADCAST_TO, DIM, SHAPE, UNBROADCAST

ARITHMETIC = (np.add, np.subtract, np.multiply, np.divide)


def derivative_type(kind: Type) -> Type:
    """The type of a tangent or cotangent, which is never a Python number."""
    if isinstance(kind, ListOf):
        return ListOf(derivative_type(kind.item))
    assert isinstance(kind, Array), kind
    return Array(kind.dtype, kind.rank)


def derivative_of(v: Var) -> Var:
    return Var(derivative_type(v.type), source=("d_{}", v))


def name_after(derivative: Operand, v: Var) -> None:
    if type(derivative) is Var:
        derivative.take_name(Var(v.type, source=("d_{}", v)))


def shape_of(b: Builder, x: Operand) -> Any:
    rank = array_type(x).rank
    return b.emit(SHAPE, x) if rank is None else tuple(b.emit(DIM, x, k) for k in range(rank))


def zeros_like(b: Builder, x: Operand) -> Operand:
    if isinstance(type_of(x), ListOf):
        return b.node(ZEROS_LIKE_LIST, [x], [derivative_type(type_of(x))])[0]
    zero = fit(b, 0, x, rank=False)
    return zero if array_type(x).rank == 0 else b.emit(BROADCAST_TO, zero, shape_of(b, x))


def fit(b: Builder, x: Operand, like: Operand, rank: bool = True) -> Operand:
    """A contribution, in the type of the derivative of `like`."""
    if isinstance(type_of(like), ListOf):
        return x
    have, want = array_type(x), array_type(like)
    if rank and have.rank is None and want.rank is not None:
        x = b.emit(UNBROADCAST, x, shape_of(b, like))
    if want.dtype is None:
        return b.emit(CAST, x, b.emit(DTYPE, like))
    if type(x) is not Var:
        return want.dtype.type(x if want.kind == "c" else np.asarray(x).real)
    if have.kind == "c" and want.kind != "c":
        return fit(b, b.emit(REAL, x), like, False)
    return x if have.has(want.dtype) and not have.weak else b.emit(CAST, x, want.dtype)


def _widened(b: Builder, node: Node) -> Sequence[Operand]:
    """A ufunc's operands for a rule, in which `-y` or `log(y)` must not wrap or round."""
    op, out = node.op, array_type(node.result)
    if op.ufunc is None or op.ufunc in ARITHMETIC or op.discards or len(node.args) < 2:
        return node.args

    def widened(x: Operand, is_base: bool) -> Operand:
        kind = array_type(x)
        if kind.weak or kind.dtype is None or out.dtype is None:
            return x
        if is_base and out.kind == "c":
            dtype = out.dtype
        elif kind.kind in "biu":
            dtype = np.dtype(np.int64 if np.can_cast(kind.dtype, np.int64) else float)
        else:
            dtype = out.dtype if kind.kind == out.kind else kind.dtype
        return x if dtype == kind.dtype else b.emit(CAST, x, dtype)

    return [widened(x, k == 0 and op.ufunc is np.power) for k, x in enumerate(node.args)]


def apply_rule(b: Builder, rules: Any, position: int, given: Operand, node: Node) -> Any:
    """A `jvp` or `vjp` rule for one argument of a node."""
    out = node.result if len(node.results) == 1 else node.results
    rule = (rules.rule, position) if isinstance(rules, ForEach) else (rules[position],)
    return inline(b, *rule, given, out, *_widened(b, node), **node.kwargs)


class Slopes:
    """The partial derivatives of an elementwise node."""

    def __init__(self, b: Builder, node: Node) -> None:
        args = _widened(b, node)
        self.b, count = b, len(b.nodes)
        self.values: Sequence[Operand] = inline(b, node.op.partials, *args, node.result)
        made = b.nodes[count:]
        # A rule casts a Python number before it divides. Beside a tangent there is no need.
        plain = {n.result: n.args[0] for n in made if n.op is CAST and array_type(n.args[0]).weak}
        self.quotients = {n.result: substitute(n.args, plain) for n in made if n.op is DIVIDE}
        self.selects = bool(node.op.discards)

    def scale(self, g: Operand, position: int, guarded: bool) -> Operand | None:
        """`g` times a partial; `None` if that is zero. If `guarded`, the zeros of `g` stay zero."""
        b, slope = self.b, self.values[position]
        if type(slope) is Var and slope in self.quotients:
            above, below = self.quotients[slope]
            return b.emit(
                OVER if guarded and type(below) is Var else DIVIDE,
                self._times(g, above, guarded),
                below,
            )
        return None if type(slope) is not Var and slope == 0 else self._times(g, slope, guarded)

    def _times(self, g: Operand, slope: Operand, guarded: bool) -> Operand:
        b = self.b
        if type(slope) is not Var and np.isfinite(np.asarray(slope)):
            return (
                g
                if slope == 1
                else b.emit(NEGATIVE, g)
                if slope == -1
                else b.emit(MULTIPLY, slope, g)
            )
        if array_type(slope).kind == "b":
            return b.emit(WHERE, slope, g, 0)
        return b.emit(TIMES if guarded or self.selects else MULTIPLY, g, slope)
