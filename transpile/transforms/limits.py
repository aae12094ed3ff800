"""Derivatives at the points where a rule is singular, though the whole function may be smooth.

An eigenvector turns at the rate `t / gap`, which has a pole where two values meet; and a length has
no slope at 0. There the rules leave a term out. What a result `y` then lacks is a mixed second
derivative, `D_split D_pole y`, in two displacements that the op's `Limit` gives: by l'Hôpital's
rule for the pole, and as the curvature in the length for the kink. That holds if the *residue*
`D_pole y` is 0, which says that `y` does not depend on the choice of a basis.

So the block counts the singular points that it meets. If there are any, a copy of it under forward
passes checks the residue and adds the term. The check needs a tangent at each point, which is a
*probe*: the derivative along one irregular direction in the inputs.

The term is exact only for the lowest order of derivative that needs it. For a higher one the copy
*parts* the values a little, and checks that no term is needed there either.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

import transpile.ops.kinks  # noqa: F401  (gives the ops their limits)
import transpile_runtime as rt
from transpile.errors import NoForwardMode, TranspileError
from transpile.frontend.calling.rules import inline
from transpile.graphs import reach
from transpile.ir import (
    Array,
    Block,
    Builder,
    Node,
    Op,
    Operand,
    Var,
    array_type,
    control,
    expect,
    type_of,
)
from transpile.ir.control import Map
from transpile.ir.nodes import clone, frozen
from transpile.ir.op import Limit, Singularity
from transpile.ir.types import BOOL, INT, ZEROS, can_vary
from transpile.library.ode.probes import irregular
from transpile.ops.elementwise import ADD, MULTIPLY, NEGATIVE, POWER, SUBTRACT, TO_PYTHON
from transpile.ops.registry import OPS
from transpile.ops.scalar_math import ROOT
from transpile.ops.shapes import COPY
from transpile.optimize import simplify
from transpile.origins import Call, Callee
from transpile.transforms import linear
from transpile.transforms.activity import find_active
from transpile.transforms.forward import forward
from transpile.transforms.linearity import influence, is_linear
from transpile.transforms.loops import replace_nodes
from transpile.transforms.repeating import can_repeat, silent
from transpile.transforms.signs import with_odd_products

# seed(x, h, direction): `x`, whose derivative in the scalar `h` is the direction.
SEED = Op("seed", elementwise=True, partials=lambda x, h, direction, out: (1, direction, 0))
IS_INVARIANT = Op("rt.is_invariant", rt.is_invariant, lambda *args: BOOL, constant=True)
PARTING = 1e-3  # of the split
_SCALAR = Array(np.dtype(float), 0)


def with_limits(block: Block, inputs: Sequence[Var], count: int, levels: int) -> Block:
    """The block, whose last `count` results have `levels` right derivatives or else raise."""
    block = with_odd_products(block, inputs, block.results[len(block.results) - count :])
    found = {_limit(node).singularity for node in _singular(_nodes(block))}
    for singularity in sorted(found, key=lambda s: s.order):
        if singularity.order <= levels and count:
            block = _Limits(block, inputs, count, levels, singularity).mended()
    return block


def _nodes(block: Block) -> list[Node]:
    """Every node but those of functions with a rule of their own."""
    found = []
    for node in block.nodes:
        found.append(node)
        if node.op not in (control.CUSTOM_JVP, control.CUSTOM_VJP, control.CLOSURE):
            found += [n for inner in node.blocks for n in _nodes(inner)]
    return found


def _singular(nodes: Sequence[Node]) -> list[Node]:
    """Those that may be singular. A choice, such as `maximum`, is smooth only in pairs."""
    able = [n for n in nodes if n.op.limit is not None and n.op.limit.reached is not None]
    negated = {node.result: node.args[0] for node in nodes if node.op is NEGATIVE}

    gaps = {node.result: frozenset(map(frozen, node.args)) for node in nodes if node.op is SUBTRACT}

    def sources(node: Node) -> set[Operand]:
        """Its operands, but for their signs."""
        unsigned = (negated.get(v, v) for v in node.operands)
        return {gaps.get(v, v) for v in unsigned}

    uses = Counter(v for node in able if _chooses(node) for v in sources(node))
    return [n for n in able if not _chooses(n) or any(uses[v] > 1 for v in sources(n))]


def _chooses(node: Node) -> bool:
    return node.op.elementwise and bool(node.op.discards)


def _limit(node: Node) -> Limit:
    assert node.op.limit is not None
    return node.op.limit


def _constant(b: Builder, x: Operand) -> Operand:
    varies = type(x) is Var and isinstance(x.type, Array) and can_vary(x.type)
    return b.node(control.STOP_GRADIENT, [x], [x.twin()])[0] if varies and type(x) is Var else x


def _apply(b: Builder, rule: Any, node: Node, out: Sequence[Operand], *first: Operand) -> Any:
    """One of a limit's rules, with the node's arguments as constants."""
    args = [_constant(b, x) for x in node.args]
    return inline(b, rule, *first, tuple(out) if len(out) > 1 else out[0], *args, **node.kwargs)


def _seeded(b: Builder, x: Var, h: Var, direction: Operand) -> Var:
    return x if direction is None else b.node(SEED, [x, h, direction], [x.twin()])[0]


def _with_slope_of(b: Builder, y: Operand, term: Operand) -> Operand:
    """`y`, to whose derivatives those of the term are added."""
    if type(term) is not Var:
        return y
    total, kind = b.emit(ADD, y, b.emit(SUBTRACT, term, _constant(b, term))), array_type(y)
    return b.emit(TO_PYTHON, total, type(ZEROS[kind.kind])) if kind.weak else total


class _Terms(NamedTuple):
    """For each output, its derivatives in the copy."""

    slopes: Sequence[Operand]  # along the probe
    residues: Sequence[Operand]  # D_pole
    missing: Sequence[Operand]  # D_split D_pole


class _Limits:
    """The mending of one kind of singularity in one block."""

    def __init__(
        self, block: Block, inputs: Sequence[Var], count: int, levels: int, singularity: Singularity
    ) -> None:
        self.block, self.singularity = block, singularity
        self.is_exact = levels == singularity.order
        self.others, self.outputs = block.results[:-count], block.results[-count:]
        self.active = find_active(block, inputs, self.outputs)
        self.inputs = [v for v in inputs if v in self.active]
        edges = influence(block)
        members = set(self.members(block, self.active))
        self.points = [node for node in _singular(_nodes(block)) if node in members]
        moving = reach(edges, [v for node in self.points for v in node.results])
        if singularity.order == 2:  # nothing is lost unless a length is curved afterwards
            later = (n for n in _nodes(block) if not self.active.isdisjoint(n.results))
            if all(_chooses(n) or is_linear(n, moving) for n in later):
                self.points = []
        # The term of one point is not followed through the pole of another.
        self.in_series = singularity.order == 1 and any(
            not moving.isdisjoint(node.operands) for node in self.points
        )

    def members(self, block: Block, active: set[Var]) -> list[Node]:
        return [
            node
            for node in _nodes(block)
            if node.op.limit is not None and node.op.limit.singularity is self.singularity
            if not active.isdisjoint(node.results) and not active.isdisjoint(node.operands)
        ]

    def mended(self) -> Block:
        if not self.points:
            return self.block
        b = Builder(self.points[0].origin)
        hits = self.counted(b, self.block, 0)
        place = self.points[0].origin
        around = (call for call in place.call.chain() if call.running) if place.call else iter(())
        b.origin = place._replace(call=next(around, None))  # that of the transform itself
        needed = [n for n in self.block.nodes if not self.active.isdisjoint(n.results)]
        part = silent(Block((), tuple(needed), self.outputs))
        try:
            if not can_repeat(part):  # then the only run of the block carries the terms
                return self.in_place(Builder(b.origin))
            cold = b.block((), lambda: self.completed(b, clone(part, {}), hits))
        except (NoForwardMode, TranspileError):
            cold = b.block((), lambda: self.refused(b))
        blocks = self.as_function(cold, b), Block((), (), self.outputs)
        kinds = [x.twin() if type(x) is Var else type_of(x) for x in self.outputs]
        outputs = b.node(control.COND, [b.emit(TO_PYTHON, hits, bool)], kinds, blocks=blocks)
        return simplify(Block(self.block.params, tuple(b.nodes), (*self.others, *outputs)))

    def as_function(self, block: Block, b: Builder) -> Block:
        """The block as one call, so that it is printed apart from the user's code."""
        callee = Callee(self.singularity.name, "", "", self.singularity, ())
        call = Call(callee, b.origin, kept=True)

        def move(inner: Builder, node: Node) -> bool:
            inner.add(node.replace(origin=b.origin._replace(call=call)))
            return True

        return replace_nodes(block, move)

    def counted(self, b: Builder, block: Block, hits: Operand) -> Operand:
        """Write the block's nodes, and add to `hits` for each singular point that they meet."""
        for node in block.nodes:
            inner = [n for part in node.blocks for n in _nodes(part) if n in self.points]
            b.origin = node.origin
            if inner and node.op in (control.COND, control.LOOP, control.MAP, control.CHECKPOINT):
                hits = self.counted_inside(b, node, hits)
                continue
            b.add(node)
            if node in self.points:
                wanted = tuple(v in self.active for v in node.results)
                is_hit = _apply(b, _limit(node).reached, node, node.results, wanted)
                hits = b.emit(ADD, hits, b.emit(TO_PYTHON, is_hit, int))
            elif inner:  # a recursion, in which any number may have been met
                hits = b.emit(ADD, hits, 2)
        return hits

    def counted_inside(self, b: Builder, node: Node, hits: Operand) -> Operand:
        carried = [Var(INT, "singular")] if node.op in (control.LOOP, control.MAP) else []
        start = carried[0] if carried else hits
        blocks = [
            b.block(
                (*part.params, *carried), lambda *_, p=part: (*p.results, self.counted(b, p, start))
            )
            for part in node.blocks
        ]
        args = (*node.args, hits) if node.op is control.LOOP else node.args
        if node.op is control.MAP:
            args = (*node.args[:2], (*Map.of(node).initial, hits))
        total = Var(INT, "singular")
        b.add(node.replace(args=args, blocks=tuple(blocks), results=(*node.results, total)))
        return total

    def refused(self, b: Builder) -> Sequence[Operand]:
        inline(b, _require, b.node(COPY, [False], [type_of(False)])[0], self.singularity.reason)
        return self.outputs

    def completed(self, b: Builder, copy: Block, hits: Operand) -> Sequence[Operand]:
        parting: Operand = None if self.is_exact else PARTING
        if self.is_exact and self.in_series:
            parting = b.emit(MULTIPLY, PARTING, b.emit(OPS[np.greater], hits, 1))
        return self.added(b, self.terms(b, copy, copy.results, parting))

    def in_place(self, b: Builder) -> Block:
        if self.in_series or not self.is_exact:
            raise TranspileError  # the values would have to be parted
        outputs = self.added(b, self.terms(b, self.block, self.outputs, None))
        return simplify(Block(self.block.params, tuple(b.nodes), (*self.others, *outputs)))

    def added(self, b: Builder, terms: _Terms) -> list[Operand]:
        """Check the residues, and give the outputs the derivatives of what is missing."""
        if not all(isinstance(type_of(y), Array) for y in self.outputs):
            raise TranspileError
        small, scales = [terms.residues], [terms.missing]
        if not self.is_exact:
            small, scales = [terms.residues, terms.missing], []
        check = b.emit(IS_INVARIANT, self.outputs, tuple(small), tuple(scales), (terms.slopes,))
        inline(b, _require, check, self.singularity.reason)
        if not self.is_exact:
            return list(self.outputs)
        return [_with_slope_of(b, y, x) for y, x in zip(self.outputs, terms.missing, strict=True)]

    def terms(
        self, b: Builder, block: Block, outputs: Sequence[Operand], parting: Operand
    ) -> _Terms:
        """Write the block under its forward passes."""
        count, probes = len(outputs), dict[Var, list[Operand]]()
        block = replace_nodes(block, _keep_rule)
        block = self.probed(block, find_active(block, self.inputs, outputs), probes)
        directions = {
            v: inline(b, _direction, _constant(b, v), 31 * k) for k, v in enumerate(self.inputs)
        }
        block = forward(block, directions, outputs)
        slopes = block.results[-count:]
        split, pole = [b.node(COPY, [np.float64(0)], [_SCALAR])[0] for _ in range(2)]
        changes: list[Var] = []

        def displace(b: Builder, node: Node) -> bool:
            if not node.results or node.result not in probes:
                return False
            given = tuple(_constant(b, t) for t in probes[node.result])
            out = b.node(node.op, node.args, [v.twin() for v in node.results], dict(node.kwargs))
            moved = given
            if self.is_exact:
                moved = tuple(
                    None if t is None else b.emit(SUBTRACT, x, _constant(b, x))
                    for x, t in zip(node.args, given, strict=True)
                )
                changes.extend(v for v in moved if type(v) is Var)
            rule, held = _limit(node).displacements, [_constant(b, x) for x in out]
            by_split, by_pole = _apply(b, rule, node, held, given, moved)
            first = by_split
            if not self.is_exact:  # the pole twice, since the basis may happen to hide it once
                first = by_pole
                turned = [
                    _seeded(b, expect(Var, x), split, d) for x, d in zip(held, first, strict=True)
                ]
                by_pole = _apply(b, rule, node, turned, given, moved)[1]
            for k, (v, x) in enumerate(zip(node.results, out, strict=True)):
                if by_split[k] is not None and parting is not None:
                    x = expect(
                        Var,
                        linear.fit(b, b.emit(ADD, x, b.emit(MULTIPLY, parting, by_split[k])), x),
                    )
                b.node(COPY, [_seeded(b, _seeded(b, x, split, first[k]), pole, by_pole[k])], [v])
            return True

        block = replace_nodes(replace_nodes(block, displace), _keep_rule)
        block = forward(block, {pole: np.float64(1)}, outputs, sparse=True)
        residues = block.results[-count:]
        block = forward(
            replace_nodes(block, _keep_rule), {split: np.float64(1)}, residues, sparse=True
        )
        missing = block.results[-count:]
        b.nodes += _linear_in(replace_nodes(block, _without_seed), changes, missing).nodes
        return _Terms(slopes, residues, missing)

    def probed(self, block: Block, active: set[Var], probes: dict[Var, list[Operand]]) -> Block:
        """The block, in which a forward pass will bind a probe for each argument of the members."""
        members = self.members(block, active)
        has_root = any(node.op is ROOT for node in members)
        by_result = {node.result for node in members}

        def leak(b: Builder, node: Node) -> bool:
            if has_root and _is_square(node) and not node.result.type.weak:  # type: ignore[union-attr]
                return _with_rule(b, node.args[0], node.results, lambda x: (x * x,), _square_rule)
            if not node.results or node.result not in by_result:
                return False
            args, probes[node.result] = [], []
            for x in node.args:
                pair = (
                    (x.twin(), linear.derivative_of(x))
                    if type(x) is Var and x in active
                    else (x, None)
                )
                if pair[1] is not None:
                    _with_rule(b, x, pair, lambda x: (x, np.zeros_like(x)[()]), _leak_rule)
                args.append(pair[0])
                probes[node.result].append(pair[1])
            b.add(node.replace(args=tuple(args)))
            return True

        return replace_nodes(block, leak)


def _keep_rule(b: Builder, node: Node) -> bool:
    """A forward pass uses up a custom rule. Write one that leaves the node for the next pass."""
    if node.op is not control.CUSTOM_JVP:
        return False
    count, plain, rule = len(node.args), *node.blocks

    def renewed(*params: Var) -> list[Operand]:
        again = Block(params[:count], (node.replace(args=params[:count]),), node.results)
        return [*b.splice(again, *params[:count]), *b.splice(rule, *params)[len(node.results) :]]

    b.add(node.replace(blocks=(plain, b.block([v.twin() for v in rule.params], renewed))))
    return True


def _with_rule(b: Builder, x: Var, results: Sequence[Any], plain: Any, rule: Any) -> bool:
    """Write a function of `x` that has a forward rule of its own."""
    first = b.block([x.twin()], lambda x: inline(b, plain, x))
    second = b.block([x.twin(), linear.derivative_of(x)], lambda x, t: inline(b, rule, x, t))
    b.node(control.CUSTOM_JVP, [x], results, blocks=[first, second])
    return True


def _leak_rule(x: Any, t: Any) -> Any:
    """The tangent comes out as a value."""
    return x, t, t, np.zeros_like(t)[()]


def _is_square(node: Node) -> bool:
    if node.op is POWER:
        squares = type(node.args[1]) in (int, float) and node.args[1] == 2
    else:
        squares = node.op is OPS[np.square] or (
            node.op is MULTIPLY and node.args[0] is node.args[1]
        )
    return squares and type_of(node.args[0]) == node.result.type and can_vary(node.result.type)


def _square_rule(x: Any, t: Any) -> Any:
    """At 0 the probe goes on to second order, so that the root of a sum of squares has one."""
    return x * x, np.where(x == 0, t * t, 2 * x * t)[()]


def _without_seed(b: Builder, node: Node) -> bool:
    if node.op is SEED:
        b.node(COPY, node.args[:1], node.results)
    return node.op is SEED


def _linear_in(block: Block, sources: Sequence[Var], outputs: Sequence[Operand]) -> Block:
    """The block, where all else that the outputs are computed from counts as constant.

    The sources are 0, so no other derivative of the outputs is needed.
    """
    path = find_active(block, sources, outputs)

    def hold(b: Builder, node: Node) -> bool:
        if node.blocks or path.isdisjoint(node.results) or path.isdisjoint(node.operands):
            return False
        b.add(node.substitute({v: _constant(b, v) for v in node.operands if v not in path}))
        return True

    return replace_nodes(block, hold)


# These are read by the frontend.


def _direction(x: Any, seed: int) -> Any:
    if isinstance(x, list):
        return [_direction(item, seed + 7 * k) for k, item in enumerate(x)]
    return irregular(x, seed)


def _require(condition: Any, reason: str) -> None:
    if not condition:
        raise RuntimeError(reason)
