"""Odd functions that are written as `sign(x) * g(abs(x))`.

At 0 both factors have the slope 0, though the product has that of `g`. It is computed as on one
side of 0 instead, where the two are `1` and `x`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from transpile.frontend.calling.rules import inline
from transpile.ir import Block, Builder, Node, Operand, Var, array_type
from transpile.ir.nodes import clone
from transpile.ops.elementwise import CAST, DIVIDE, MATH, MULTIPLY, NEGATIVE, TO_PYTHON
from transpile.ops.registry import OPS
from transpile.ops.shapes import COPY
from transpile.optimize import simplify
from transpile.transforms.activity import find_active
from transpile.transforms.loops import replace_nodes

SIGN = OPS[np.sign]
COPYSIGNS = (OPS[np.copysign], MATH["copysign"])
LENGTHS = (OPS[np.absolute], OPS[np.fabs], MATH["fabs"])


def with_odd_products(block: Block, inputs: Sequence[Var], outputs: Sequence[Operand]) -> Block:
    ops = {node.op for node in block.walk()}
    if ops.isdisjoint(LENGTHS) or ops.isdisjoint((SIGN, *COPYSIGNS)):
        return block
    active = find_active(block, inputs, outputs)
    definers = {v: node for node in block.walk() for v in node.results}

    def signed(y: Operand) -> tuple[Node, list[Node]] | None:
        """The sign of which this is a multiple, and the nodes from there."""
        node = definers.get(y) if type(y) is Var else None
        if node is None or node.op is SIGN:
            return None if node is None else (node, [])
        found = next(filter(None, map(signed, _factors(node))), None)
        return found and (found[0], [*found[1], node])

    def uncast(y: Any) -> Any:
        node = definers.get(y) if type(y) is Var else None
        return uncast(node.args[0]) if node and node.op in (CAST, TO_PYTHON) else y

    def is_multiple(y: Operand, x: Var) -> bool:
        y = uncast(y)
        node = definers.get(y) if type(y) is Var else None
        return y is x or (node is not None and any(is_multiple(f, x) for f in _factors(node)))

    def is_length(node: Node, x: Var) -> bool:
        return node.op in LENGTHS and _is_real(node.args[0]) and is_multiple(node.args[0], x)

    def sized(y: Operand, x: Var, seen: dict[Operand, list[Node]]) -> list[Node]:
        """The elementwise nodes from `abs(x)` to this. A threshold has no slope to lose."""
        node = definers.get(y) if type(y) is Var else None
        if node is None or not node.op.elementwise or node.op is OPS[np.maximum] or y is x:
            return []
        if y not in seen:
            before = dict.fromkeys(n for arg in node.args for n in sized(arg, x, seen))
            seen[y] = [*before, node] if before or is_length(node, x) else []
        return seen[y]

    def rewrite(b: Builder, node: Node) -> bool:
        if node.op not in (MULTIPLY, *COPYSIGNS) or node.result not in active:
            return False
        for size, other in node.args, node.args[::-1]:
            copies = node.op in COPYSIGNS
            sign, multiples = (node, []) if copies else signed(other) or (None, [])
            x = sign and uncast(sign.args[-1])
            if sign is None or x not in active or not _is_real(x) or not _is_real(node.result):
                continue
            lengths = sized(size, x, {})
            if not lengths or (copies and size is not node.args[0]):
                continue
            mapping = {
                n.result: _like(b, inline(b, _on_its_side, n.args[0]), n.result)
                for n in lengths
                if is_length(n, x)
            }
            mapping |= {} if copies else {sign.result: inline(b, _side, sign.args[0])}
            rest = [n for n in dict.fromkeys([*lengths, *multiples]) if n.result not in mapping]
            copy = clone(Block((), tuple(rest), (size, other)), mapping)
            b.nodes += copy.nodes
            found = inline(b, _with_sign if copies else _product, x, *copy.results)
            b.node(COPY, [_like(b, found, node.result)], node.results)
            return True
        return False

    return simplify(replace_nodes(block, rewrite))


def _factors(node: Node) -> tuple[Operand, ...]:
    """The operands of which a node's result is a multiple."""
    return node.args if node.op in (MULTIPLY, NEGATIVE) else node.args[: node.op is DIVIDE]


def _is_real(x: Operand) -> bool:
    return array_type(x).kind == "f"


def _like(b: Builder, x: Operand, v: Var) -> Operand:
    kind = array_type(v)
    return b.emit(TO_PYTHON, x, float) if kind.weak else b.emit(CAST, x, kind.dtype)


def _side(x: Any) -> Any:
    return np.where(np.signbit(x), -1, 1).astype(np.result_type(x))[()]


def _on_its_side(x: Any) -> Any:
    return _side(x) * x


def _product(x: Any, size: Any, sign: Any) -> Any:
    """Where the size does not vanish with `x` the product jumps, and stays 0."""
    return np.where((x == 0) & (size != 0), 0, sign)[()] * size


def _with_sign(x: Any, size: Any, sign: Any) -> Any:
    return np.where(size < 0, -size, size) * _side(sign)
