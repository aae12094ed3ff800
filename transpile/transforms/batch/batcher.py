"""Rewriting the body of a map to work on all the examples at once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from transpile.errors import TranspileError
from transpile.ir import (
    Block,
    Builder,
    ListOf,
    Node,
    Op,
    Operand,
    Var,
    array_type,
    type_of,
    variables,
)
from transpile.ir.control import COND, LOOP, MAP, RECURSE, RECURSIVE, STOP_GRADIENT, Map
from transpile.ir.nodes import rename
from transpile.ir.sizes import never_negative
from transpile.ops.creation import ARANGE
from transpile.ops.indexing import ADD_AT, GETITEM, SETITEM
from transpile.ops.python import CONSTANT_CALL
from transpile.ops.registry import OPS
from transpile.ops.shapes import BARRIER, BROADCAST_TO, COPY, DIM, RESHAPE
from transpile.transforms.batch import (
    branches,
    elementwise,
    indexing,
    lists,
    loops,
    one_by_one,
    packed,
    sizes,
    sums,
)
from transpile.transforms.batch.graph import ADDITIONS
from transpile.transforms.batch.integers import Integers
from transpile.transforms.batch.lanes import Batched, Lanes, Unbatchable, Value, form_of, named
from transpile.transforms.batch.plan import Form, Plan, is_regular

RULES: dict[Op, Callable[..., Any]] = {
    COND: branches.branch,
    LOOP: loops.loop,
    MAP: loops.inner_map,
    RECURSIVE: loops.recursive,
    RECURSE: loops.recurse,
    GETITEM: indexing.read,
    SETITEM: indexing.write,
    ADD_AT: indexing.write,
    **dict.fromkeys((STOP_GRADIENT, BARRIER, COPY), elementwise.unchanged),
    CONSTANT_CALL: indexing.nonzero,
    **sizes.RULES,
    **lists.RULES,
}


class Batcher(Lanes):
    """`lower` batches the maps in code that is kept. Without it, nothing may loop over examples."""

    def __init__(
        self, plan: Plan, builder: Builder, lower: Callable[[Block], Block] | None
    ) -> None:
        super().__init__(plan, builder, Map.of(plan.graph.node).size)
        self.lower, self.integers = lower, Integers(plan.graph)
        self.lacks_a_shape = False  # for a result of the empty batch
        self.calls: dict[object, Any] = {}

    def rewrite(self) -> list[Operand]:
        """Write the whole map, and return its results."""
        m = Map.of(self.plan.graph.node)
        self.env[m.counter] = self.dense(
            named(self.emit(ARANGE, m.size), "example"), m.counter.type
        )
        for item, batch in zip(m.items, m.mapped, strict=True):
            form = Form.EACH if isinstance(type_of(batch), ListOf) else Form.DENSE
            if form is Form.DENSE and not is_regular(item.type):
                form, batch = Form.EACH, one_by_one.as_list(self, batch, item.type)
            self.env[item] = self.like(self.here(batch, form, item.type), item)
        for v, start in zip(m.accumulators, m.initial, strict=True):
            self.env[v] = sums.started(self, start, v)
        self.needs_an_example = False
        with self.scope():
            whole = self.builder.block((), lambda: self._results(m))
        if not self.needs_an_example:
            self.builder.nodes += whole.nodes
            return list(whole.results)
        nothing = self.builder.block(
            (), lambda: [*map(self._no_rows, m.rows, m.stacked), *m.initial]
        )
        made = [v.twin() for v in (*m.stacked, *m.sums)]
        test = self.emit(OPS[np.greater], m.size, 0)
        return list(self.builder.node(COND, [test], made, blocks=[whole, nothing]))

    def _no_rows(self, row: Operand, result: Var) -> Operand:
        kind: Any = result.type
        if getattr(kind, "rank", None) is None:
            return self.builder.undefined(kind)
        shape = sizes.expected_shape(self, row, typical=True)
        self.lacks_a_shape |= shape is None
        shape = shape or (0,) * (kind.rank - 1)
        zero = np.dtype(kind.dtype).type(0)  # a float, where the data would decide the dtype
        return self.builder.node(BROADCAST_TO, (zero, (0, *shape)), [kind])[0]

    def _results(self, m: Map) -> list[Operand]:
        values = self.run(m.body)
        self.builder.origin = self.plan.graph.node.origin
        stacked = [self._stack(value, v) for value, v in zip(values, m.stacked)]
        totals = values[len(stacked) :]
        if any(form_of(total) is not Form.SUM for total in totals):
            raise Unbatchable(self.plan.graph.node)
        return [*stacked, *(total.var for total in totals)]

    def _stack(self, value: Value, result: Var) -> Var:
        if isinstance(result.type, ListOf):
            return self.convert(value, Form.EACH).var
        if not is_regular(result.type):
            self.shaped_by_example((array_type(result).rank or 0) - 1)
            return one_by_one.stack(self, value, result.type)
        return self.array(value)

    def run(self, block: Block) -> list[Value]:
        for node in block.nodes:
            self.builder.origin = node.origin
            if self.plan.is_shared(node):
                self._keep(node)
                continue
            start = len(self.builder.nodes)
            values = self._batch(node)
            self.builder.origin = node.origin
            for v, value in zip(node.results, values, strict=True):
                self.env[v] = self.like(value, v)
            self._name(node, self.builder.nodes[start:])
        return [self.get(result) for result in block.results]

    def _keep(self, node: Node) -> None:
        mapping = {v: self.env[v] for v in node.reads if v in self.env}
        kept = node.substitute(mapping).map_blocks(lambda block: rename(block, mapping))
        results = self.add_as_is(Block((), (kept,), node.results))
        self.env.update(zip(node.results, results, strict=True))

    def add_as_is(self, block: Block) -> tuple[Operand, ...]:
        """Write code that is for one example, or for all alike."""
        block = self.lower(block) if self.lower else block
        self.builder.nodes += block.nodes
        return block.results

    def _name(self, node: Node, written: list[Node]) -> None:
        """New variables take the names of those that they stand for."""
        new = {v for n in written if n.op is not DIM or node.op is DIM for v in n.results}
        for v in node.results:
            value = self.env[v]
            made = [value.var if isinstance(value, Batched) else value]
            made += [self._known.get(("rows", made[0]))] if form_of(value) is Form.PACKED else []
            for var in variables(made):
                if var in new and (v.name or v.source) and var is not v:
                    var.name, var.source = v.name, v.source
                    var.stands_for(v)
                    new.remove(var)

    def _batch(self, node: Node) -> Sequence[Value]:
        if node not in self.plan.alone:
            try:
                found = self._by_rule(node)
                return found if isinstance(found, list) else [found]
            except Unbatchable as failure:
                lockstep = any(self.plan.form(v) is Form.STEPS for v in node.results)
                if failure.node or node in self.plan.graph.edges or lockstep:
                    raise Unbatchable(failure.node or node) from None
        if self.lower is None:
            raise Unbatchable(node)
        return one_by_one.loop_over(self, node)

    def _by_rule(self, node: Node) -> Any:
        op = node.op
        if op in ADDITIONS and node.result in self.plan.graph.sums:
            return sums.add(self, node)
        if op in RULES:
            return RULES[op](self, node)
        forms = {self.plan.form(v) for v in (*node.operands, *node.results)}
        if op.effect or not forms <= {Form.SHARED, Form.DENSE, Form.PACKED}:
            raise Unbatchable
        if op.elementwise:
            return elementwise.batch(self, node)
        return packed.batch(self, node) if Form.PACKED in forms else self._by_own_rule(node)

    def _by_own_rule(self, node: Node) -> list[Value]:
        if node.op is RESHAPE and not self.plan.is_mapped(node.args[1]):
            x, shape = self.get(node.args)
            if all(never_negative(self.plan.facts.value(n)) for n in node.args[1]):
                return [self.dense(self.emit(RESHAPE, self.array(x), (self.level.size, *shape)))]
        return self.apply_rule(
            node, [self.get(arg) for arg in node.args], [v.type for v in node.results]
        )

    def _if_mapped(self, value: Value) -> Operand:
        return self.array(value) if isinstance(value, Batched) else None

    def apply_rule(self, node: Node, args: Sequence[Value], kinds: Sequence[Any]) -> list[Value]:
        """Use the op's own rule, on values that are shared or can be made dense."""
        hidden = [a for a in node.args if type(a) not in (Var, list)], list(node.kwargs.values())
        if node.op.batch is None or self.plan.is_mapped(hidden):
            raise Unbatchable

        def each(arg: Value, change: Callable[[Value], Any], group: type) -> Any:
            return group(map(change, arg)) if type(arg) is list else change(arg)

        mapped = tuple(each(arg, lambda x: isinstance(x, Batched), tuple) for arg in args)
        given = [each(arg, self.per_lane, list) for arg in args]
        try:
            with self.builder.into([]) as nodes:
                out = self.inline(node.op.batch, mapped, *given, **self.get(dict(node.kwargs)))
        except TranspileError:
            raise Unbatchable from None
        # The rule measures the batch on its operands, which `Facts` cannot tell to be one size.
        batches = variables([each(arg, self._if_mapped, list) for arg in args])
        measures = {
            n.result for n in nodes if n.op is DIM and n.args[0] in batches and not n.args[1]
        }
        kept = tuple(n for n in nodes if measures.isdisjoint(n.results))
        results = tuple(out) if isinstance(out, tuple | list) else (out,)
        written = rename(Block((), kept, results), dict.fromkeys(measures, self.level.size))
        self.builder.nodes += written.nodes
        made = written.results
        for v, kind in zip(made, kinds, strict=True):
            actual = array_type(v)
            assert actual.rank == kind.rank + 1, f"the batching rule of {node.op} gives {actual}"
        return [
            replace(self.dense(self.cast(v, kind.dtype)), type=kind)
            for v, kind in zip(made, kinds, strict=True)
        ]
