"""Reverse mode.

The backward pass is written against the forward pass's variables. Where it then reads one that
lives inside a loop or a branch, `saving` recomputes that or has the forward pass save it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from transpile.frontend import prelude
from transpile.frontend.rules import inline
from transpile.ir import (
    Array,
    Block,
    Builder,
    ListOf,
    Node,
    Operand,
    Var,
    array_type,
    control,
    variables,
)
from transpile.ir.control import Label, Loop, Map
from transpile.ir.facts import Facts
from transpile.ir.nodes import clone, type_of
from transpile.ir.sizes import symbol
from transpile.ir.types import INT, can_vary
from transpile.ir.verify import checked
from transpile.ops.elementwise import ADD, DTYPE, MULTIPLY
from transpile.ops.indexing import ADD_AT, GETITEM, inverse_index
from transpile.ops.lists import ADD_LISTS, LIST_ADD, LIST_GET
from transpile.ops.python import SINK
from transpile.ops.shapes import BARRIER, COPY, DIM, SHAPE, UNBROADCAST
from transpile.optimize.algebra import sum_to
from transpile.optimize.dead import remove_dead
from transpile.transforms import linear, tapes
from transpile.transforms.activity import find_active, find_whole
from transpile.transforms.linear import derivative_of, fit, zeros_like
from transpile.transforms.loops import map_as_loop, replace_nodes
from transpile.transforms.saving import Saver, Sweep

Cotangents = dict[Var, Operand]


class Linearized(NamedTuple):
    forward: tuple[Node, ...]
    backward: Block  # from the outputs' cotangents to the inputs'; it reads the forward variables


def reverse(
    block: Block,
    inputs: Sequence[Var],
    outputs: Sequence[Operand],
    *,
    onto: Mapping[Var, Operand] | None = None,
    facts: Facts | None = None,
    sparse: bool = False,
) -> Linearized:
    """`onto` holds cotangents to add to. `sparse` says that the outputs' hold structural zeros."""
    block = replace_nodes(block, _without_repeated_effects)
    active = find_active(block, inputs, outputs)
    facts = facts or Facts()
    facts.visit(block)
    sweep = _Reverse(block, active, set() if sparse else find_whole(block, outputs), facts)
    params = [
        derivative_of(x) if type(x) is Var else Var(linear.derivative_type(type_of(x)))
        for x in outputs
    ]
    cotangents = dict(onto or {})
    for x, g in zip(outputs, params, strict=True):
        sweep.accumulate(cotangents, x, g)
    forward = sweep.run(block, cotangents)
    results = [sweep.full(cotangents, v) for v in inputs]
    backward, b = sweep.nodes, Builder(block.nodes[0].origin if block.nodes else None)
    state = tapes.start(b, tapes.tapes_in(forward))
    tapes.thread(b, sweep.saver.with_queries(forward, [*block.params, *block.free, *inputs]), state)
    with b.into([]) as threaded:
        tapes.thread(b, backward, state)
    checked(Block((*block.params, *params), (*b.nodes, *threaded), tuple(results)))
    return Linearized(tuple(b.nodes), Block(tuple(params), tuple(threaded), tuple(results)))


def _repeats_effects(block: Block) -> bool:
    return any(node.op.effect and node.op is not control.RAISE for node in quiet(block).walk())


def quiet(block: Block) -> Block:
    """The block, for a second run that prints nothing."""
    read = {v for node in block.walk() for v in node.reads}.union(variables(block.results))
    read.update(variables([inner.results for node in block.walk() for inner in node.blocks]))
    return remove_dead(
        replace_nodes(block, lambda b, n: n.op is SINK and read.isdisjoint(n.results))
    )


def _without_repeated_effects(b: Builder, node: Node) -> bool:
    """The backward pass runs a map's or a checkpoint's block again, which effects do not allow."""
    if node.op is control.MAP and _repeats_effects(node.blocks[0]):
        map_as_loop(b, node)
    elif node.op is control.CHECKPOINT and _repeats_effects(node.blocks[0]):
        for v, value in zip(node.results, b.splice(node.blocks[0], *node.args), strict=True):
            b.node(COPY, [value], [v])
    else:
        return False
    return True


class _Reverse(Builder):
    """Writes the backward pass. Each method for a node returns that node's forward nodes."""

    def __init__(self, block: Block, active: set[Var], whole: set[Var], facts: Facts) -> None:
        super().__init__()
        self.active, self.whole, self.facts = active, whole, facts
        self.saver = Saver(self, block, facts)
        self.functions: dict[object, tuple[Label, Sequence[Var], list[bool], list[Var]]] = {}
        self.accumulators: set[Var] = set()  # cotangents that a loop or a map keeps adding to

    def add(self, node: Node) -> None:
        if node.op in (DIM, SHAPE, DTYPE):
            node = self.saver.query(node)
        self.nodes.append(node)

    def is_active(self, x: Operand) -> bool:
        return type(x) is Var and x in self.active

    def full(self, cotangents: Cotangents, v: Var) -> Operand:
        """A cotangent, with zeros written out."""
        if v not in cotangents:
            cotangents[v] = zeros_like(self, v)
            linear.name_after(cotangents[v], v)
        return cotangents[v]

    def accumulate(self, cotangents: Cotangents, x: Operand, g: Operand) -> None:
        if type(x) is list:
            for item, part in zip(x, g, strict=True):
                self.accumulate(cotangents, item, part)
        if not self.is_active(x) or g is None:
            return
        g = fit(self, g, x)
        if x in cotangents:
            total = cotangents[x]
            if isinstance(x.type, ListOf):
                g = self.emit(ADD_LISTS, total, g)
            elif type(total) is Var and total in self.accumulators and array_type(x).rank:
                self.accumulators.add(g := self.emit(ADD_AT, total, (...,), g))
            else:
                g = self.emit(ADD, total, g)
        linear.name_after(g, x)
        cotangents[x] = g

    def hand_back(self, cotangents: Cotangents, x: Operand, v: Var, g: Operand) -> None:
        """Give `x` the cotangent of `v`, which control flow made of it.

        A placeholder is empty, but counts as having the sizes of the array that it stands in for.
        If `v` has to be measured, its cotangent is then empty, and cannot be added to that of `x`.
        """
        if self.is_active(x) and x in self.saver.blanks and isinstance(x.type, Array):
            sizes = self.facts.shape(x) or ()
            measured = all(size == symbol("dim", x, k) for k, size in enumerate(sizes))
            if not measured and sizes != self.facts.shape(v):
                g = inline(self, _unless_empty, fit(self, g, x), zeros_like(self, x))
        self.accumulate(cotangents, x, g)

    def run(self, block: Block, cotangents: Cotangents) -> list[Node]:
        handlers: dict[Any, Any] = {
            control.COND: self.cond_node,
            control.LOOP: self.loop_node,
            control.MAP: self.map_node,
            control.RECURSIVE: self.recursive,
            control.RECURSE: self.recursive,
            control.CHECKPOINT: self.checkpoint,
            control.CUSTOM_JVP: self.custom_jvp,
            control.CUSTOM_VJP: self.custom_vjp,
        }
        forward: list[Node] = []
        for node in reversed(block.nodes):
            self.origin = node.origin._replace(backward=True)
            if any(v in cotangents for v in node.results) or self.calls_back(node):
                forward += reversed(handlers.get(node.op, self.primitive)(node, cotangents))
            else:
                forward.append(node)
        return forward[::-1]

    def calls_back(self, node: Node) -> bool:
        """Whether the node holds a recursive call, whose tapes must be unwound in any case."""
        inner = Block((), (node,), ()).walk() if self.functions else ()
        return any(n.op is control.RECURSE and n.kwargs["label"] in self.functions for n in inner)

    def captured(self, node: Node) -> list[Var]:
        own = [v for block in node.blocks for v in block.free if v in self.active]
        inner = [n for block in node.blocks for n in block.walk() if n.op is control.RECURSE]
        shared = [v for n in inner for v in self.functions.get(n.kwargs["label"], [[]] * 4)[3]]
        return list(dict.fromkeys([*own, *shared]))

    def primitive(self, node: Node, cotangents: Cotangents) -> list[Node]:
        op = node.op
        given = [self.full(cotangents, v) if can_vary(v.type) else None for v in node.results]
        g = given[0] if len(given) == 1 else tuple(given)
        moving = [k for k, a in enumerate(node.args) if not self.active.isdisjoint(variables(a))]
        if op is GETITEM and (back := inverse_index(node.args[1])) is not None:
            self.accumulate(cotangents, node.args[0], self.emit(GETITEM, g, back))
            return [node]
        if op in (GETITEM, LIST_GET):
            whole = node.args[0]
            total = self.emit(
                ADD_AT if op is GETITEM else LIST_ADD, self.full(cotangents, whole), node.args[1], g
            )
            self.accumulators.add(total)
            linear.name_after(total, whole)
            cotangents[whole] = total
            return [node]
        slopes = linear.Slopes(self, node) if op.partials else None
        parts = {}
        for k in reversed(moving):  # what updates the cotangent itself comes after what reads it
            if slopes:
                parts[k] = slopes.scale(g, k, node.result not in self.whole)
            elif op.vjp is not None or op.elementwise:
                parts[k] = linear.apply_rule(self, op.vjp or op.jvp, k, g, node)
            else:
                parts[k] = self.transposed(node, k, given)
        if op is MULTIPLY and node.args[0] is node.args[1]:
            moving, parts = [0], {0: self.emit(MULTIPLY, 2, parts[0])}
        for k in moving:
            if op.elementwise and parts[k] is not None:
                parts[k] = self.unbroadcast(parts[k], node, node.args[k])
            self.accumulate(cotangents, node.args[k], parts[k])
        return [node]

    def unbroadcast(self, g: Operand, node: Node, x: Var) -> Operand:
        if all(a is x or getattr(type_of(a), "rank", 0) == 0 for a in node.args):
            return g
        summed = sum_to(self, g, self.facts.shape(node.result), self.facts.shape(x))
        return self.emit(UNBROADCAST, g, linear.shape_of(self, x)) if summed is None else summed

    def transposed(self, node: Node, position: int, given: list[Operand]) -> Operand:
        """The cotangent from a `jvp` rule, which is linear in its tangent."""
        arg = node.args[position]
        zeros = [
            self.node(COPY, [zeros_like(self, x)], [linear.derivative_type(type_of(x))])[0]
            for x in (arg if type(arg) is list else [arg])
        ]
        b = Builder(self.origin)
        out = linear.apply_rule(
            b, node.op.jvp, position, zeros if type(arg) is list else zeros[0], node
        )
        triples = zip(out if len(given) > 1 else [out], node.results, given, strict=True)
        pairs = [(fit(b, t, v), g) for t, v, g in triples if t is not None and g is not None]
        found = self.pull(Block((), tuple(b.nodes), ()), zeros, pairs)
        return list(found) if type(arg) is list else found[0]

    def pull(
        self, block: Block, inputs: Sequence[Var], pairs: Any, **options: Any
    ) -> Sequence[Operand]:
        """Run a block here, forward and then backward from some (output, cotangent) pairs."""
        forward, backward = reverse(
            block, inputs, [x for x, _ in pairs], facts=self.facts, **options
        )
        for node in forward:
            self.add(node)
        return self.splice(backward, *(g for _, g in pairs))

    def inner(
        self, block: Block, cotangents: Cotangents, leaving: Any, wanted: Sequence[Var]
    ) -> Sweep:
        """Go back through an inner block, from some (result, what it becomes, cotangent)."""
        with self.into([]) as backward, self.saver.nested():
            for x, v, g in leaving:
                self.hand_back(cotangents, x, v, g)
            origin = self.origin
            forward = self.run(block, cotangents)
            self.origin = backward[-1].origin if backward else origin
            return Sweep(block, forward, backward, [self.full(cotangents, v) for v in wanted])

    def cond_node(self, node: Node, cotangents: Cotangents) -> list[Node]:
        targets = self.captured(node)
        sweeps = []
        for block in node.blocks:
            pairs = zip(block.results, node.results)
            leaving = [(x, v, cotangents[v]) for x, v in pairs if v in cotangents]
            local = {v: cotangents[v] for v in targets if v in cotangents}
            sweeps.append(self.inner(block, local, leaving, targets))
        node, blocks = self.saver.close_branches(node, sweeps)
        found = self.node(control.COND, node.args, [*map(derivative_of, targets)], blocks=blocks)
        cotangents.update(zip(targets, found, strict=True))
        return [node]

    def loop_node(self, node: Node, cotangents: Cotangents) -> list[Node]:
        loop, targets = Loop.of(node), self.captured(node)
        moving = [k for k, v in enumerate(loop.carried) if v in self.active]
        wanted = [*(loop.carried[k] for k in moving), *targets]
        initial = [self.full(cotangents, v) for v in (*(loop.final[k] for k in moving), *targets)]
        params = [derivative_of(v) for v in wanted]
        self.accumulators.update(params[len(moving) :])
        local: Cotangents = dict(zip(targets, params[len(moving) :], strict=True))
        leaving = [(loop.updated[k], loop.carried[k], g) for k, g in zip(moving, params)]
        counter = loop.counter.twin()
        sweep = self.inner(loop.body, local, leaving, wanted)
        body, backward = self.saver.close(sweep, {loop.counter: counter})
        bounds = loop.start, loop.stop, loop.step
        if not loop.counted:
            bounds = inline(self, _visited, *bounds, loop.trips, loop.reverse)
        block = Block((counter, *params), backward.nodes, (True, *backward.results))
        results: list[Any] = [INT, *map(derivative_of, wanted)]
        options = {} if loop.reverse else {"reverse": True}
        final = self.node(control.LOOP, (True, *bounds, *initial), results, options, [block])[1:]
        cotangents.update(zip(targets, final[len(moving) :], strict=True))
        for k, g in zip(moving, final, strict=False):
            self.hand_back(cotangents, loop.initial[k], loop.carried[k], g)
        return [node.replace(blocks=(body,))]

    def recursive(self, node: Node, cotangents: Cotangents) -> list[Node]:
        label, blocks = node.kwargs["label"], []
        if node.blocks:
            body = node.blocks[0]
            calls = [node, *(n for n in body.walk() if n.kwargs.get("label") is label)]
            outs = [
                not self.active.isdisjoint(vs)
                for vs in zip(*(n.results for n in calls), strict=True)
            ]
            name = Label(f"{label.name}_backward")
            self.functions[label] = name, body.params, outs, self.captured(node)
        name, ins, outs, targets = self.functions[label]
        outputs = [v for v, flag in zip(node.results, outs, strict=True) if flag]
        args = [self.full(cotangents, v) for v in (*outputs, *targets)]
        if node.blocks:
            params = [derivative_of(v) for v in (*outputs, *targets)]
            local: Cotangents = dict(zip(targets, params[len(outputs) :], strict=True))
            leaving = zip((x for x, flag in zip(body.results, outs) if flag), outputs, params)
            wanted = [*(v for v in body.params if v in self.active), *targets]
            body, backward = self.saver.close(self.inner(body, local, leaving, wanted), {})
            node, blocks = node.replace(blocks=(body,)), [backward.replace(params=tuple(params))]
            del self.functions[label]
        inputs = [x for x, v in zip(node.args, ins, strict=True) if v in self.active]
        entering = [v for v in ins if v in self.active]
        kinds = [
            *(linear.derivative_type(type_of(x)) for x in inputs),
            *map(derivative_of, targets),
        ]
        found = self.node(node.op, args, kinds, {"label": name}, blocks)
        cotangents.update(zip(targets, found[len(inputs) :], strict=True))
        for x, v, g in zip(inputs, entering, found, strict=False):
            self.hand_back(cotangents, x, v, g)
        return [node]

    def map_node(self, node: Node, cotangents: Cotangents) -> list[Node]:
        m, targets = Map.of(node), self.captured(node)
        rows = [k for k, v in enumerate(m.stacked) if v in cotangents]
        sums = [k for k, v in enumerate(m.sums) if v in cotangents]
        initial = tuple(self.full(cotangents, v) for v in targets)
        mapped = (*m.mapped, *(cotangents[m.stacked[k]] for k in rows))
        given = [
            Var(_row_type(cotangents[m.stacked[k]].type), source=("d_{}", m.stacked[k]))
            for k in rows
        ]
        accumulators = [derivative_of(v) for v in targets]
        # The running sums are never looked at, so anything of their shape will do.
        stand_ins = {
            v: self.node(control.STOP_GRADIENT, [x], [v.type])[0]
            for v, x in zip(m.accumulators, m.initial)
        }
        body = clone(quiet(m.body).replace(params=(m.counter, *m.items)), stand_ins)
        for old, new in zip(m.items, body.params[1:], strict=True):
            self.facts.assign(new, self.facts.outside(m.body, [old])[0])
        moving = [k for k, v in enumerate(m.items) if v in self.active]
        pairs = [
            *((body.results[k], g) for k, g in zip(rows, given)),
            *((body.results[len(m.rows) + k], cotangents[m.sums[k]]) for k in sums),
        ]
        inputs = [*(body.params[1 + k] for k in moving), *targets]
        sparse = not self.whole.issuperset(m.stacked[k] for k in rows)
        onto = dict(zip(targets, accumulators, strict=True))
        params = (*body.params, *given, *accumulators)
        block = self.block(
            params,
            lambda *_: self.pull(body.replace(params=()), inputs, pairs, onto=onto, sparse=sparse),
        )
        results = [*(derivative_of(m.mapped[k]) for k in moving), *map(derivative_of, targets)]
        found = self.node(control.MAP, (m.size, mapped, initial), results, blocks=[block])
        cotangents.update(zip(targets, found[len(moving) :], strict=True))
        for k, g in zip(moving, found, strict=False):
            self.accumulate(cotangents, m.mapped[k], g)
        for k in sums:
            self.accumulate(cotangents, m.initial[k], cotangents[m.sums[k]])
        return [node]

    def checkpoint(self, node: Node, cotangents: Cotangents) -> list[Node]:
        block = node.blocks[0]
        sources = [*node.args, *block.free]
        again = [self.node(BARRIER, [x], [type_of(x)])[0] for x in sources]
        body = clone(
            quiet(block).replace(params=()),
            dict(zip((*block.params, *block.free), again, strict=True)),
        )
        moving = [k for k, x in enumerate(sources) if self.is_active(x)]
        pairs = [(x, cotangents[v]) for x, v in zip(body.results, node.results) if v in cotangents]
        sparse = any(v in cotangents and v not in self.whole for v in node.results)
        for k, g in zip(moving, self.pull(body, [again[k] for k in moving], pairs, sparse=sparse)):
            self.accumulate(cotangents, sources[k], g)
        return [node]

    def custom_jvp(self, node: Node, cotangents: Cotangents) -> list[Node]:
        from transpile.transforms.linearity import require_linear

        require_linear(node)
        b, count = Builder(node.origin), len(node.results)
        zeros = [
            b.node(COPY, [zeros_like(b, x)], [linear.derivative_type(type_of(x))])[0]
            for x in node.args
        ]
        with b.into([]) as nodes:
            given = b.splice(node.blocks[1], *node.args, *zeros)
        pairs = [(t, cotangents[v]) for t, v in zip(given[count:], node.results) if v in cotangents]
        sparse = any(v in cotangents and v not in self.whole for v in node.results)
        forward, backward = reverse(
            Block((), tuple(nodes), ()), zeros, [t for t, _ in pairs], sparse=sparse
        )
        b.nodes += forward
        return self.custom(b, node, given, backward, [g for _, g in pairs], cotangents)

    def custom_vjp(self, node: Node, cotangents: Cotangents) -> list[Node]:
        b = Builder(node.origin)
        given = b.splice(node.blocks[1], *node.args)
        args = [*given[len(node.results) :], *(self.full(cotangents, v) for v in node.results)]
        return self.custom(b, node, given, node.blocks[2], args, cotangents)

    def custom(
        self, b: Builder, node: Node, given: Any, backward: Block, args: Any, cotangents: Cotangents
    ) -> list[Node]:
        for v, value in zip(node.results, given, strict=False):
            b.node(COPY, [value], [v])
        self.saver.learn(b.nodes)
        for x, g in zip(node.args, self.splice(backward, *args), strict=True):
            self.accumulate(cotangents, x, g)
        return b.nodes


def _row_type(kind: Any) -> Any:
    if isinstance(kind, ListOf):
        return kind.item
    return Array(kind.dtype, None if kind.rank is None else kind.rank - 1)


def _unless_empty(g: Any, zeros: Any) -> Any:
    return g if g.size > 0 else zeros


def _visited(start: int, stop: int, step: int, trips: int, backwards: bool) -> tuple[int, int, int]:
    """The part of its range that a loop went through."""
    if backwards:
        return start + (prelude.range_length(start, stop, step) - trips) * step, stop, step
    return start, start + trips * step, step
