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
from transpile.ops.elementwise import CAST, DIVIDE, MULTIPLY, NEGATIVE
from transpile.ops.registry import OPS
from transpile.ops.shapes import COPY
from transpile.optimize import simplify
from transpile.transforms.activity import find_active
from transpile.transforms.loops import replace_nodes

SIGN, COPYSIGN, ABS = OPS[np.sign], OPS[np.copysign], OPS[np.absolute]


def with_odd_products(block: Block, inputs: Sequence[Var], outputs: Sequence[Operand]) -> Block:
    ops = {node.op for node in block.walk()}
    if ABS not in ops or ops.isdisjoint((SIGN, COPYSIGN)):
        return block
    active = find_active(block, inputs, outputs)
    definers = {v: node for node in block.walk() for v in node.results}

    def signed(y: Operand) -> tuple[Node, list[Node]] | None:
        """The sign of which this is a multiple, and the nodes from there."""
        node = definers.get(y) if type(y) is Var else None
        if node is None or node.op is SIGN:
            return None if node is None else (node, [])
        factors = {MULTIPLY: node.args, NEGATIVE: node.args}.get(node.op, ())
        found = next(
            filter(None, map(signed, node.args[:1] if node.op is DIVIDE else factors)), None
        )
        return found and (found[0], [*found[1], node])

    def sized(y: Operand, x: Var, seen: dict[Operand, list[Node]]) -> list[Node]:
        """The elementwise nodes from `abs(x)` to this. A threshold has no slope to lose."""
        node = definers.get(y) if type(y) is Var else None
        if node is None or not node.op.elementwise or node.op is OPS[np.maximum] or y is x:
            return []
        if y not in seen:
            before = dict.fromkeys(n for arg in node.args for n in sized(arg, x, seen))
            seen[y] = [*before, node] if before or (node.op is ABS and node.args[0] is x) else []
        return seen[y]

    def rewrite(b: Builder, node: Node) -> bool:
        if node.op not in (MULTIPLY, COPYSIGN) or node.result not in active:
            return False
        for size, other in node.args, node.args[::-1]:
            sign, multiples = (node, []) if node.op is COPYSIGN else signed(other) or (None, [])
            x = sign and sign.args[-1]
            if sign is None or x not in active or not _is_real(x) or not _is_real(node.result):
                continue
            lengths = sized(size, x, {})
            if not lengths or (node.op is COPYSIGN and size is not node.args[0]):
                continue
            side = inline(b, _side, x)
            mapping = {
                n.result: b.emit(MULTIPLY, side, x)
                for n in lengths
                if n.op is ABS and n.args[0] is x
            }
            mapping |= {} if sign is node else {sign.result: side}
            rest = [n for n in dict.fromkeys([*lengths, *multiples]) if n.result not in mapping]
            copy = clone(Block((), tuple(rest), (size, other)), mapping)
            b.nodes += copy.nodes
            rule = _with_sign if node.op is COPYSIGN else _product
            found = b.emit(CAST, inline(b, rule, x, *copy.results), array_type(node.result).dtype)
            b.node(COPY, [found], node.results)
            return True
        return False

    return simplify(replace_nodes(block, rewrite))


def _is_real(x: Operand) -> bool:
    return array_type(x).kind == "f" and not array_type(x).weak


def _side(x: Any) -> Any:
    return np.where(np.signbit(x), -1, 1).astype(x.dtype)[()]


def _product(x: Any, size: Any, sign: Any) -> Any:
    """Where the size does not vanish with `x` the product jumps, and stays 0."""
    return np.where((x == 0) & (size != 0), 0, sign * size)[()]


def _with_sign(x: Any, size: Any, sign: Any) -> Any:
    return np.where(size < 0, -size, size) * _side(sign)
