"""Reverse mode.

The backward pass is written against the forward pass's variables. Where it then reads one that
lives inside a loop or a branch, `saving` recomputes that or has the forward pass save it.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeGuard, cast

from transpile.frontend import prelude
from transpile.frontend.calling.rules import inline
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
from transpile.ir.calls import Path, common, repeated_calls, rerooted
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
from transpile.ops.shapes import BARRIER, BROADCAST_TO, COPY, DIM, SHAPE, UNBROADCAST
from transpile.ops.tables import TABLE_ADD, TABLE_GET
from transpile.optimize.algebra import sum_to
from transpile.optimize.dead import remove_dead
from transpile.origins import Derived, Pass
from transpile.transforms import linear, missing, replay, tapes
from transpile.transforms.activity import find_active, find_whole
from transpile.transforms.boundaries import Boundaries
from transpile.transforms.linear import derivative_of, fit, zeros_like
from transpile.transforms.loops import map_as_loop, replace_nodes
from transpile.transforms.saving import Saver, Sweep
from transpile.transforms.tables import use_tables

Cotangents = dict[Var, Operand]
READS = {GETITEM: ADD_AT, LIST_GET: LIST_ADD, TABLE_GET: TABLE_ADD}  # with the transpose of each
# Writes the backward pass of a loop, and returns the nodes of its forward pass.
LoopRule = Callable[["Reverse", Node, Cotangents], list[Node]]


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
    whole: Sequence[Operand] | None = None,
    rules: Mapping[Var, LoopRule] | None = None,
    is_fused: bool = False,
) -> Linearized:
    """`onto` holds cotangents to add to. `sparse` says that the outputs' hold structural zeros.

    If only some do, `whole` has the others. `rules` reverse some loops, known by their counters.
    Code that `is_fused` saves less, and recomputes more.
    """
    block = replace_nodes(replay.record_checkpoints(block), _without_repeated_effects)
    block = use_tables(block)
    active = find_active(block, inputs, outputs)
    facts = facts or Facts()
    facts.visit(block)
    kept = set() if sparse else find_whole(block, active, outputs if whole is None else whole)
    sweep = Reverse(block, active, kept, facts, is_fused)
    sweep.rules.update(rules or {})
    params = [
        derivative_of(x) if type(x) is Var else Var(linear.derivative_type(type_of(x)))
        for x in outputs
    ]
    cotangents = dict(onto or {})
    for x, g in zip(outputs, params, strict=True):
        sweep.accumulate(cotangents, x, g)
    forward = sweep.run(block, cotangents)
    results = [sweep.full(cotangents, v) for v in inputs]
    backward, b = sweep.nodes, Builder(block.nodes[0].origin.place if block.nodes else None)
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
    """The backward pass runs a map's block again, which effects do not allow."""
    return node.op is control.MAP and _repeats_effects(node.blocks[0]) and map_as_loop(b, node)


class Reverse(Builder):
    """Writes the backward pass. Each method for a node returns that node's forward nodes."""

    def __init__(
        self, block: Block, active: set[Var], whole: set[Var], facts: Facts, is_fused: bool
    ) -> None:
        super().__init__()
        self.active, self.whole, self.facts = active, whole, facts
        self.masked = missing.masked(block, active) - whole
        self.backward = Derived(Pass.BACKWARD)
        self.saver = Saver(self, block, facts, self.backward, is_fused)
        self.repeated = repeated_calls(block)
        self.calls = Boundaries(self, self.saver.definers)
        self.around: Path = ()  # the calls that the current block is inside
        self.invariant: set[Var] = set()  # what the loops around it read from outside
        self.functions: dict[object, tuple[Label, Sequence[Var], list[bool], list[Var]]] = {}
        self.rules: dict[Var, LoopRule] = {}
        self.accumulators: set[Var] = set()  # cotangents that a loop or a map keeps adding to

    def add(self, node: Node) -> None:
        if node.op in (DIM, SHAPE, DTYPE):
            node = self.saver.query(node)
        self.nodes.append(node)

    def is_active(self, x: Operand) -> TypeGuard[Var]:
        return type(x) is Var and x in self.active

    def full(self, cotangents: Cotangents, v: Var) -> Operand:
        """A cotangent, with zeros written out."""
        if v not in cotangents:
            with self.calls.where_made(v):
                cotangents[v] = zeros_like(self, v)
            linear.name_after(cotangents[v], v)
        self.calls.pass_in(v)
        return cotangents[v]

    def accumulate(self, cotangents: Cotangents, x: Operand, g: Operand) -> None:
        if type(x) is list:
            for item, part in zip(x, cast(Sequence[Operand], g), strict=True):
                self.accumulate(cotangents, item, part)
        if not self.is_active(x) or g is None:
            return
        g = fit(self, g, x)
        if x not in self.invariant:
            self.calls.hold(cotangents, x)
        if x in cotangents:
            total = cotangents[x]
            if isinstance(x.type, ListOf):
                g = self.emit(ADD_LISTS, total, g)
            elif type(total) is Var and total in self.accumulators and array_type(x).rank:
                self.accumulators.add(g := self.emit(ADD_AT, total, (...,), g))
            else:
                g = self.emit(ADD, total, g)
        if type(g) is Var and g.primal is g:  # else it is another's too, and may not be all of this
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
        around = self.around
        for node in reversed(block.nodes):
            path = node.origin.path if self.repeated else ()
            shared = tuple(c for c in path if c.original in self.repeated and c not in around)
            self.leave_calls(shared, cotangents)
            if not any(v in cotangents for v in node.results) and not self.calls_back(node):
                forward.append(node)
                continue
            for call in shared[len(self.calls.open) :]:
                self.calls.enter(call, self.backward.origin(call.site))
            self.origin, self.around = self.backward.origin(node.origin), path
            forward += reversed(handlers.get(node.op, self.primitive)(node, cotangents))
        self.leave_calls((), cotangents)
        self.around = around
        return forward[::-1]

    def leave_calls(self, path: Path, cotangents: Cotangents) -> None:
        """End the backward pass of each open call that is not on the path."""
        while len(self.calls.open) > len(common(self.calls.path, path)):
            left = self.calls.open.pop()
            self.origin = left.site
            for x, total in left.held.items():
                part, cotangents[x] = cotangents[x], total
                self.accumulate(cotangents, x, part)
            for entry in self.calls.open[-1:]:
                entry.seen |= left.seen

    def entering(self, cotangents: Cotangents, targets: Sequence[Var]) -> None:
        """Get the cotangents ready that a branch or a loop will add to."""
        for v in targets:
            if array_type(v).rank == 0 and v not in self.invariant:
                self.calls.hold(cotangents, v)
            elif self.calls.pass_in(v):
                self.full(cotangents, v)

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
        for v, whole in zip(node.results, given, strict=True):
            linear.name_after(whole, v)
        g = given[0] if len(given) == 1 else tuple(given)
        moving = [k for k, a in enumerate(node.args) if not self.active.isdisjoint(variables(a))]
        if op is GETITEM and (back := inverse_index(node.args[1])) is not None:
            self.accumulate(cotangents, node.args[0], self.emit(GETITEM, g, back))
            return [node]
        if op in READS:
            whole = node.args[0]
            if node.origin.unpacks:
                self.calls.hold(cotangents, whole)
            if node.origin.unpacks and whole not in cotangents and array_type(whole).rank == 1:
                zero = fit(self, 0, whole, rank=False)
                cotangents[whole] = self.emit(BROADCAST_TO, zero, (node.origin.unpacks,))
            total = self.emit(READS[op], self.full(cotangents, whole), *node.args[1:], g)
            self.accumulators.add(total)
            linear.name_after(total, whole)
            cotangents[whole] = total
            return [node]
        slopes = linear.Slopes(self, node) if op.partials else None
        ruled = node
        if op.factors is not None and node.result in self.masked:
            ruled, g = missing.without_gaps(self, node, g)

        def part(k: int) -> Operand:
            if slopes:
                return slopes.scale(g, k, node.result not in self.whole)
            if op.vjp is not None or op.elementwise:
                return linear.apply_rule(self, op.vjp or op.jvp, k, g, ruled)
            return self.transposed(node, k, given)

        if not op.elementwise:  # what updates the cotangent itself comes after what reads it
            parts = {k: part(k) for k in reversed(moving)}
            for k in moving:
                self.accumulate(cotangents, node.args[k], parts[k])
        elif op is MULTIPLY and node.args[0] is node.args[1]:
            self.accumulate(cotangents, node.args[0], self.emit(MULTIPLY, 2, part(0)))
        else:
            for k in moving:
                if (term := part(k)) is not None:
                    self.accumulate(
                        cotangents, node.args[k], self.unbroadcast(term, node, node.args[k])
                    )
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
            block,
            inputs,
            [x for x, _ in pairs],
            facts=self.facts,
            is_fused=self.saver.is_fused,
            **options,
        )
        for node in rerooted(Block((), forward, ()), self.origin).nodes:
            self.add(node)
        return self.splice(rerooted(tapes.freeing(backward), self.origin), *(g for _, g in pairs))

    def inner(
        self, block: Block, cotangents: Cotangents, leaving: Any, wanted: Sequence[Var]
    ) -> Sweep:
        """Go back through an inner block, from some (result, what it becomes, cotangent)."""
        outer, self.calls = self.calls, Boundaries(self, self.saver.definers)
        with self.into([]) as backward, self.saver.nested():
            for x, v, g in leaving:
                self.hand_back(cotangents, x, v, g)
            origin = self.origin
            forward = self.run(block, cotangents)
            self.origin = backward[-1].origin._replace(call=origin.call) if backward else origin
            results = [self.full(cotangents, v) for v in wanted]
        self.calls = outer
        return Sweep(block, forward, backward, results)

    def cond_node(self, node: Node, cotangents: Cotangents) -> list[Node]:
        targets = self.captured(node)
        self.entering(cotangents, targets)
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
        if loop.counter in self.rules:
            return self.rules[loop.counter](self, node, cotangents)
        moving = [k for k, v in enumerate(loop.carried) if v in self.active]
        wanted = [*(loop.carried[k] for k in moving), *targets]
        initial = [self.full(cotangents, v) for v in (*(loop.final[k] for k in moving), *targets)]
        params = [derivative_of(v) for v in wanted]
        self.accumulators.update(params[len(moving) :])
        local: Cotangents = dict(zip(targets, params[len(moving) :], strict=True))
        leaving = [(loop.updated[k], loop.carried[k], g) for k, g in zip(moving, params)]
        counter = loop.counter.twin()
        outer, self.invariant = self.invariant, self.invariant.union(targets)
        sweep = self.inner(loop.body, local, leaving, wanted)
        self.invariant = outer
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
            Var(_row_type(type_of(cotangents[m.stacked[k]])), source=("d_{}", m.stacked[k]))
            for k in rows
        ]
        accumulators = [derivative_of(v) for v in targets]
        # The running sums are never looked at, so anything of their shape will do.
        constants: dict[Var, Operand] = {
            v: self.node(control.STOP_GRADIENT, [x], [v.type])[0]
            for v, x in zip(m.accumulators, m.initial)
        }
        body = clone(quiet(m.body).replace(params=(m.counter, *m.items)), constants)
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
        before = Builder(node.origin)
        journal = replay.journal_of(node.blocks[0])
        start = journal and replay.fork(before, journal)
        self.saver.learn(before.nodes)
        block = replay.replayed(node.blocks[0], start and replay.fork(self, start))
        sources = [*node.args, *block.free]
        again = [self.node(BARRIER, [x], [type_of(x)])[0] for x in sources]
        body = clone(
            block.replace(params=()),
            dict(zip((*block.params, *block.free), again, strict=True)),
        )
        moving = [k for k, x in enumerate(sources) if self.is_active(x)]
        pairs = [(x, cotangents[v]) for x, v in zip(body.results, node.results) if v in cotangents]
        sparse = any(v in cotangents and v not in self.whole for v in node.results)
        for k, g in zip(moving, self.pull(body, [again[k] for k in moving], pairs, sparse=sparse)):
            self.accumulate(cotangents, sources[k], g)
        return [*before.nodes, node]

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
        found = self.splice(rerooted(backward, self.origin), *args)
        for x, g in zip(node.args, found, strict=True):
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
