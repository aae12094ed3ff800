"""Forward mode: each active value gets a tangent, computed beside it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from itertools import product
from typing import Any, TypeGuard

import numpy as np

from transpile.errors import NoForwardMode
from transpile.frontend.calling.rules import inline
from transpile.graphs import reach
from transpile.ir import (
    Array,
    Block,
    Builder,
    Node,
    Operand,
    Type,
    Var,
    array_type,
    control,
    type_of,
    variables,
)
from transpile.ir.control import Loop, Map
from transpile.ir.facts import Facts
from transpile.ir.verify import checked
from transpile.ops.elementwise import ADD
from transpile.ops.indexing import ADD_AT, SETITEM
from transpile.ops.shapes import BROADCAST_TO, CONCATENATE, COPY, STACK
from transpile.origins import Call, Derived, Pass
from transpile.transforms import linear
from transpile.transforms.activity import find_active
from transpile.transforms.linear import derivative_of, fit, zeros_like
from transpile.transforms.missing import near_infinities


def forward(
    block: Block, tangents: Mapping[Var, Operand], outputs: Sequence[Operand], sparse: bool = False
) -> Block:
    """The block, with the tangents of `outputs` after its results.

    `sparse` says that the tangents hold structural zeros, as the columns of a Jacobian do.
    """
    active = find_active(block, tangents, outputs)
    sweep = Forward(active, Facts(block), tangents, _constant_calls(block, active))
    holed = _with_holes(block, active, tangents if sparse else ())
    sweep.guarded = holed | near_infinities(block, active)
    spoilers = [n for n in block.walk() if n.op.spoils and not active.isdisjoint(n.results)]

    def results() -> tuple[Operand, ...]:
        found = [sweep.full(y) for y in outputs]
        for node in spoilers[:1]:
            sweep.origin = node.origin._replace(call=None)
            for y, tangent in zip(outputs, found, strict=True):
                if isinstance(type_of(y), Array):
                    inline(sweep, _require_known, y, tangent, node.args[-1])
        return *block.results, *found

    return checked(sweep.through(block, block.params, results))


def _require_known(value: Any, tangent: Any, reason: str) -> None:
    if np.any(np.isnan(tangent) & ~np.isnan(value)):
        raise RuntimeError(reason)


def _with_holes(block: Block, active: set[Var], given: Iterable[Var]) -> set[Var]:
    """The values of which some elements may be constants, whose tangent stays zero."""

    def is_constant(x: Operand) -> bool:
        return active.isdisjoint(variables(x))

    holed, edges = list(given), defaultdict[Var, list[Var]](list)
    functions: dict[object, Block] = {}
    for node in block.walk():
        if control.is_structural(node):
            flows = control.flows(node, functions)
            holed += [v for x, v in flows if v in active and is_constant(x)]
        else:
            flows = list(product(node.operands, node.results))
            parts = node.args[0] if node.op in (STACK, CONCATENATE) else ()
            parts = node.args[::2] if node.op in (SETITEM, ADD_AT) else parts
            if any(map(is_constant, parts)) or (node.op.elementwise and node.op.discards):
                holed += active.intersection(node.results)
        for x, v in flows:
            if type(x) is Var and v in active:
                edges[x].append(v)
    return reach(edges, holed)


def _constant_calls(block: Block, active: set[Var]) -> set[Call]:
    """The calls that compute no tangent."""
    moving = {node.origin.call for node in block.walk() if not active.isdisjoint(node.results)}
    every = {node.origin.call for node in block.walk()}
    found = {outer for call in every if call for outer in call.chain()}
    return found.difference(*(call.chain() for call in moving if call))


class Forward(Builder):
    def __init__(
        self, active: set[Var], facts: Facts, tangents: Mapping[Var, Operand], constant: set[Call]
    ) -> None:
        super().__init__()
        self.calls = Derived(Pass.TANGENT, constant)
        self.active, self.facts, self.tangents = active, facts, dict(tangents)
        self.functions: dict[object, tuple[list[bool], list[bool]]] = {}
        self.guarded: set[Var] = set()  # where a zero must win over an infinity

    def has(self, x: Operand) -> TypeGuard[Var]:
        return any(v in self.tangents and v in self.active for v in variables(x))

    def full(self, x: Operand) -> Operand:
        """A tangent, with zeros written out."""
        if type(x) is list:
            return [self.full(item) for item in x]
        return self.tangents[x] if self.has(x) else zeros_like(self, x)

    def through(self, block: Block, params: Sequence[Var], results: Any) -> Block:
        def body(*_: Var) -> Any:
            for node in block.nodes:
                self.origin = self.calls.origin(node.origin)
                self.step(self.relabelled(node))
            return results()

        return self.block(params, body)

    def relabelled(self, node: Node) -> Node:
        """The node, as a part of the calls with tangents."""
        call = self.calls.origin(node.origin).call
        return (
            node
            if call is node.origin.call
            else node.replace(origin=node.origin._replace(call=call))
        )

    def unchanged(self, block: Block) -> Block:
        nodes = (self.relabelled(node).map_blocks(self.unchanged) for node in block.nodes)
        return block.replace(nodes=tuple(nodes))

    def introduce(self, names: Sequence[Var], flags: Sequence[bool] | None = None) -> list[Var]:
        """New variables for the tangents of the active ones."""
        flags = self.flags(names) if flags is None else flags
        made = {v: derivative_of(v) for v, flag in zip(names, flags, strict=True) if flag}
        self.tangents.update(made)
        return list(made.values())

    def flags(self, names: Sequence[Var]) -> list[bool]:
        return [v in self.active for v in names]

    def pick(self, operands: Sequence[Operand], flags: Sequence[bool]) -> list[Operand]:
        return [self.full(x) for x, flag in zip(operands, flags, strict=True) if flag]

    def step(self, node: Node) -> None:
        op = node.op
        recursive = op is control.RECURSE and node.kwargs["label"] in self.functions
        if not recursive and (self.active.isdisjoint(node.results) or not self.has(node.reads)):
            self.add(node.map_blocks(self.unchanged))
        elif not control.is_structural(node):
            self.add(node)
            self.primitive(node)
        elif op is control.CUSTOM_VJP:
            raise NoForwardMode(
                "can't apply forward-mode autodiff (jvp) to a custom_vjp function. "
                "Use reverse mode, or give the function a custom_jvp rule."
            )
        elif op is control.CUSTOM_JVP:
            self.custom(node)
        else:
            nested = {
                control.COND: self.cond_node,
                control.LOOP: self.loop_node,
                control.MAP: self.map_node,
            }
            self.add(nested.get(op, self.call)(node))

    def cond_node(self, node: Node) -> Node:
        flags = self.flags(node.results)
        blocks = tuple(
            self.through(b, (), lambda b=b: (*b.results, *self.pick(b.results, flags)))
            for b in node.blocks
        )
        return node.replace(blocks=blocks, results=(*node.results, *self.introduce(node.results)))

    def loop_node(self, node: Node) -> Node:
        loop = Loop.of(node)
        flags = self.flags(loop.carried)
        args = (*node.args, *self.pick(loop.initial, flags))
        params = (*loop.body.params, *self.introduce(loop.carried))
        body = self.through(
            loop.body, params, lambda: (*loop.body.results, *self.pick(loop.updated, flags))
        )
        return node.replace(
            args=args, blocks=(body,), results=(*node.results, *self.introduce(loop.final, flags))
        )

    def map_node(self, node: Node) -> Node:
        m = Map.of(node)
        items, sums, rows = self.flags(m.items), self.flags(m.accumulators), self.flags(m.stacked)
        args = (
            m.size,
            (*m.mapped, *self.pick(m.mapped, items)),
            (*m.initial, *self.pick(m.initial, sums)),
        )
        params = (
            m.counter,
            *m.items,
            *self.introduce(m.items),
            *m.accumulators,
            *self.introduce(m.accumulators),
        )
        body = self.through(
            m.body,
            params,
            lambda: (*m.rows, *self.pick(m.rows, rows), *m.updated, *self.pick(m.updated, sums)),
        )
        results = (*m.stacked, *self.introduce(m.stacked), *m.sums, *self.introduce(m.sums, sums))
        return node.replace(args=args, blocks=(body,), results=results)

    def call(self, node: Node) -> Node:
        """A recursive function, a call of one, or a checkpoint."""
        label = node.kwargs.get("label")
        if node.blocks:
            body = node.blocks[0]
            calls = [node, *(n for n in body.walk() if label and n.kwargs.get("label") is label)]
            outs = [
                any(flags) for flags in zip(*(self.flags(n.results) for n in calls), strict=True)
            ]
            self.functions[label] = self.flags(body.params), outs
        ins, outs = self.functions[label]
        args, blocks = (*node.args, *self.pick(node.args, ins)), []
        for b in node.blocks:
            params = (*b.params, *self.introduce(b.params))
            blocks.append(
                self.through(b, params, lambda b=b: (*b.results, *self.pick(b.results, outs)))
            )
        return node.replace(
            args=args,
            blocks=tuple(blocks),
            results=(*node.results, *self.introduce(node.results, outs)),
        )

    def custom(self, node: Node) -> None:
        given = self.splice(self.unchanged(node.blocks[1]), *node.args, *map(self.full, node.args))
        for v, value, tangent in zip(node.results, given, given[len(node.results) :]):
            self.node(COPY, [value], [v])
            if v in self.active:
                self.tangents[v] = tangent

    def primitive(self, node: Node) -> None:
        op = node.op
        if op.linear:
            args = [self.full(arg) if k in op.linear else arg for k, arg in enumerate(node.args)]
            args = [linear.derivative_type(a) if isinstance(a, Type) else a for a in args]
            results = self.introduce(node.results, [True] * len(node.results))
            self.node(op, args, results, dict(node.kwargs))
            return
        given = {k: self.full(arg) for k, arg in enumerate(node.args) if self.has(arg)}
        terms: list[Any]
        if op.partials is not None:
            slopes = linear.Slopes(self, node)
            terms = [slopes.scale(t, k, node.args[k] in self.guarded) for k, t in given.items()]
        else:
            terms = [linear.apply_rule(self, op.jvp, k, t, node) for k, t in given.items()]
        for j, v in enumerate(node.results):
            parts = [t if len(node.results) == 1 else t[j] for t in terms]
            parts = [part for part in parts if part is not None]
            if v in self.active and parts:
                total = fit(self, reduce(lambda a, b: self.emit(ADD, a, b), parts), v)
                if op.elementwise and self.may_be_smaller(node, list(given), len(parts)):
                    total = self.emit(BROADCAST_TO, total, linear.shape_of(self, v))
                linear.name_after(total, v)
                self.tangents[v] = total

    def may_be_smaller(self, node: Node, moving: list[int], terms: int) -> bool:
        """Whether the constant operands of an elementwise node may have stretched its result."""
        counted = moving if terms == len(moving) else []
        if all(
            k in counted or type(a) is not Var or getattr(a.type, "rank", 0) == 0
            for k, a in enumerate(node.args)
        ):
            return False
        shape = self.facts.shape(node.result)
        return array_type(node.result).rank is None or all(
            self.facts.shape(node.args[k]) != shape for k in counted
        )
