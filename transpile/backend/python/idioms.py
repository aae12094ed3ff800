"""Patterns that NumPy runs faster, and people read more easily, in another spelling."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

import transpile_runtime as rt
from transpile.backend.python.ownership import is_view
from transpile.backend.python.prepare import count_uses, without_markers
from transpile.ir import Block, Builder, Node, Op, Operand, Var, array_type, control, type_of
from transpile.ir.facts import Facts
from transpile.ir.nodes import frozen
from transpile.ops import python
from transpile.ops.elementwise import ADD, CAST, DIVIDE, MULTIPLY, NEGATIVE, SUBTRACT, TIMES, WHERE
from transpile.ops.indexing import ADD_AT, GETITEM, SETITEM
from transpile.ops.lists import LIST_ADD, LIST_GET, LIST_SET
from transpile.ops.reductions import SUM
from transpile.ops.registry import OPS
from transpile.ops.shapes import BARRIER, BROADCAST_TO, RESHAPE, STACK
from transpile.ops.tables import TABLE_ADD, TABLE_GET, TABLE_SET
from transpile.optimize.algebra import is_everything, is_value
from transpile.optimize.dead import remove_dead
from transpile.transforms.loops import replace_nodes

WHERE_LARGER = Op("rt.where_larger", rt.where_larger, elementwise=True, jumps=True)
SHARED = Op("rt.shared", rt.shared)
DIFF_TRANSPOSED = Op("rt.diff_transposed", rt.diff_transposed, linear=(0,))
OUTER = Op("np.einsum", np.einsum)
ALL = slice(None)
# For each op that adds to an item: those that write it and read it.
OVERWRITING = {LIST_ADD: (LIST_SET, LIST_GET), TABLE_ADD: (TABLE_SET, TABLE_GET)}


def use_idioms(block: Block, facts: Callable[[Block], Facts]) -> Block:
    return without_markers(remove_dead(replace_nodes(block, _Idioms(block, facts).rewrite)))


def _is_number_as_vector(node: Node) -> bool:
    """Whether it reads better as `np.array([x])`. A variable's `x[None]` is quicker."""
    ranks = array_type(node.args[0]).rank, array_type(node.result).rank
    if node.op is RESHAPE:
        return ranks == (0, 1) and frozen(node.args[1]) in (frozen((-1,)), frozen((1,)))
    return ranks == (0, 1) and not node.operands and frozen(node.args[1]) == frozen((None,))


class _Idioms:
    def __init__(self, block: Block, facts: Callable[[Block], Facts]) -> None:
        self.facts_of = facts
        self.definers = {v: node for node in block.walk() for v in node.results}
        self.owner = {v: b for n in block.walk() for b in n.blocks for v in b.defined}
        self.uses, self.block = count_uses(block), block

    @cached_property
    def facts(self) -> Facts:
        return self.facts_of(self.block)

    def args(self, x: Operand, op: Op) -> tuple[Any, ...]:
        """The operands that `x` is computed from, if it is by this op."""
        node = self.definers.get(x) if type(x) is Var else None
        return node.args if node is not None and node.op is op else ()

    def rewrite(self, b: Builder, node: Node) -> bool:
        if node.op is TIMES:
            return self.larger(b, node)
        if node.op in (GETITEM, RESHAPE) and _is_number_as_vector(node):
            b.node(STACK, ([node.args[0]],), node.results)
            return True
        if node.op is GETITEM:
            return self.squeezed(b, node)
        if node.op is WHERE:
            return self.shared(b, node)
        if node.op is ADD_AT and self.differences(b, node):
            return True
        if node.op is ADD_AT or node.op in OVERWRITING:
            return self.overwritten(b, node)
        if node.op is MULTIPLY and node.origin.backward:  # `einsum` would report no overflow
            return self.outer(b, node)
        return node.op in (ADD, SUBTRACT) and node.origin.backward and self.in_place(b, node)

    def larger(self, b: Builder, node: Node) -> bool:
        """The slope of `maximum`: `(x > y) + (x == y) * 0.5`."""
        g, share = node.args
        above, half = self.args(share, ADD) or (None, None)
        pair, (equal, weight) = (
            self.args(above, OPS[np.greater]),
            self.args(half, MULTIPLY) or (None, 0),
        )
        tie = type(weight) is not Var and weight == 0.5 and self.args(equal, OPS[np.equal])
        if (
            not pair
            or frozen(pair) != frozen(tie)
            or not array_type(g).has(array_type(share).dtype)
        ):
            return False
        b.node(WHERE_LARGER, (g, *pair), node.results)
        return True

    def signed(self, x: Operand) -> tuple[Operand, bool]:
        """The operand without its sign, and whether that is a minus."""
        inner = self.args(x, NEGATIVE)
        return (inner[0], True) if inner else (x, False)

    def shared(self, b: Builder, node: Node) -> bool:
        """The cotangent of `max`: `where(ties, g / sum(ties), 0)`."""
        ties, share, rest = node.args
        share, is_negative = self.signed(share)
        g, divisor = self.args(share, DIVIDE) or (0, 0)
        cast = self.args(divisor, CAST)
        count = self.definers.get(cast[0]) if cast else None
        if count is None or count.op is not SUM or count.args[0] is not ties:
            return False
        axis, kind = count.kwargs.get("axis"), array_type(node.result)
        if not (node.origin.backward and is_value(rest, 0) and kind.rank and kind.kind == "f"):
            return False
        if not array_type(g).has(kind.dtype):
            return False
        if bool(count.kwargs.get("keepdims")) != (axis is not None):
            return False
        g = b.emit(NEGATIVE, g) if is_negative else g
        b.node(SHARED, (g, ties), node.results, {} if axis is None else {"axis": axis})
        return True

    def differences(self, b: Builder, node: Node) -> bool:
        """Zeros, with `g` added to `[1:]` and taken from `[:-1]`."""
        whole, index, term = node.args
        zeros, other_index, other = self.args(whole, ADD_AT) or (0, (), 0)
        zero, shape = self.args(zeros, BROADCAST_TO) or (1, ())
        if not (node.origin.backward and is_value(zero, 0) and self.uses[whole] == 1):
            return False
        axis, terms = len(index) - 1, {frozen(index): term, frozen(other_index): other}
        later, earlier = (
            terms.get(frozen((*[ALL] * axis, s))) for s in (slice(1, None), slice(-1))
        )
        if later is None or earlier is None or type_of(later) != node.result.type:
            return False
        (g, is_negative), (h, is_other_negative) = self.signed(later), self.signed(earlier)
        places = {(self.owner.get(v), self.definers[v].origin.path) for v in (whole, node.result)}
        if g is not h or is_negative == is_other_negative or len(places) > 1:
            return False
        b.node(DIFF_TRANSPOSED, (later, shape), node.results, {"axis": axis} if axis else {})
        return True

    def squeezed(self, b: Builder, node: Node) -> bool:
        """`x.sum(axis=1)` for `x.sum(axis=1, keepdims=True)[:, 0]`, and the reverse."""
        x, index = node.args
        sign = self.args(x, NEGATIVE)
        made = self.definers.get(sign[0] if sign else x) if type(x) is Var else None
        if made is None or made.op is not SUM or made.origin.path != node.origin.path:
            return False
        axis, rank = made.kwargs.get("axis"), array_type(made.args[0]).rank
        if self.uses[x] != 1 or self.uses[made.result] != 1 or type(axis) is not int or not rank:
            return False
        if self.owner.get(made.result) is not self.owner.get(node.result):
            return False
        keeps = bool(made.kwargs.get("keepdims"))
        wanted = (*[ALL] * (axis % rank), 0 if keeps else None)
        if not is_everything(index[len(wanted) :]) or frozen(index[: len(wanted)]) != frozen(
            wanted
        ):
            return False
        options = {**made.kwargs, "keepdims": True}
        if keeps:
            del options["keepdims"]
        total = Var(node.result.type) if sign else node.result
        b.add(made.replace(kwargs=options, results=(total,), origin=node.origin))
        self.definers[total], self.uses[total] = b.nodes[-1], self.uses[node.result]
        if sign:
            b.node(NEGATIVE, (total,), node.results)
        return True

    def overwritten(self, b: Builder, node: Node) -> bool:
        """`d_x[i] = g` for `d_x[i] = 0` and then `d_x[i] += g`, and nothing if `g` was `d_x[i]`."""
        write, read = OVERWRITING.get(node.op, (SETITEM, GETITEM))
        whole, *index, term = node.args
        cleared = self.args(whole, write)
        if not (cleared and node.origin.backward and is_value(cleared[-1], 0)):
            return False
        if self.uses[whole] != 1 or frozen(cleared[1:-1]) != frozen(tuple(index)):
            return False
        if self.owner.get(whole) is not self.owner.get(node.result):
            return False
        if read.infer(whole, *index) != type_of(term) or array_type(term).rank != 0:  # type: ignore[misc]
            return False
        if frozen(self.args(term, read)) == frozen(cleared[:-1]):
            b.node(BARRIER, cleared[:1], node.results)
        else:
            b.node(write, (*cleared[:-1], term), node.results)
        return True

    def outer(self, b: Builder, node: Node) -> bool:
        """An outer product for each example. Broadcasting over short rows takes twice as long."""
        (x, columns), (y, rows) = (self.args(a, GETITEM) or (0, ()) for a in node.args)
        if frozen((columns, rows)) != frozen(((ALL, ALL, None), (ALL, None))):
            return False
        if x.type != y.type or array_type(x).rank != 2 or array_type(x).dtype not in ("f4", "f8"):
            return False
        b.node(OUTER, ("bi,bj->bij", x, y), node.results)
        return True

    def in_place(self, b: Builder, node: Node) -> bool:
        """`d_x += g`, where `d_x` is a new array that nothing else reads."""
        total, term = node.args
        if type(total) is not Var or not array_type(total).rank or total.type != node.result.type:
            return False
        made = self.definers.get(total)
        if made is None or control.is_structural(made) or made.op is python.PART or is_view(made):
            return False
        if made.origin.statement == node.origin.statement:  # they make one expression
            return False
        alone = self.uses[total] == 1 and self.owner.get(total) is self.owner.get(node.result)
        same_shape = self.facts.shape(total) == self.facts.shape(node.result)
        if not (alone and same_shape and total.is_named and len(made.results) == 1):
            return False
        if node.op is SUBTRACT:
            term = b.emit(NEGATIVE, term)
        b.node(ADD_AT, (total, (...,), term), node.results)
        return True
