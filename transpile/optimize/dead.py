"""Removing what no result and no effect needs, carried values and tapes included."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

from transpile.ir import Block, Node, Var, control, variables
from transpile.ir.control import Loop, Map


def remove_dead(block: Block) -> Block:
    return _Liveness(block).sweep(block, block.params, block.results)


class _Liveness:
    """A graph from each variable or node to what it needs."""

    def __init__(self, block: Block) -> None:
        self.needs: dict[Hashable, list[Hashable]] = defaultdict(list)
        self.roots: list[Hashable] = list(variables(block.results))
        self.functions: dict[object, Node] = {}
        self.visit(block, None)
        self.live = set(self.roots)
        while self.roots:
            for needed in self.needs.get(self.roots.pop(), ()):
                if needed not in self.live:
                    self.live.add(needed)
                    self.roots.append(needed)

    def visit(self, block: Block, parent: Node | None) -> None:
        needs = self.needs
        for v in block.params:
            needs[v].append(parent)
        for node in block.nodes:
            op = node.op
            needs[node].append(parent)
            for v in node.results:
                needs[v].append(node)
            if op is control.ATTEMPT:  # any of its nodes may be the one that raises
                needs[node] += node.blocks[0].walk()
                needs[node] += [v for inner in node.blocks[0].walk() for v in inner.results]
            if op.effect:
                self.roots.append(node)
            if op is control.COND:
                needs[node] += node.operands
                for k, v in enumerate(node.results):
                    needs[v] += variables([b.results[k] for b in node.blocks])
            elif op is control.LOOP:
                loop = Loop.of(node)
                needs[node] += variables((*node.args[:4], loop.go_on))
                self.carry(loop.carried, loop.initial, loop.updated, loop.final)
            elif op is control.MAP:
                m = Map.of(node)
                needs[node] += variables(m.size)
                self.carry(m.accumulators, m.initial, m.updated, m.sums)
                for v, x in zip((*m.items, *m.stacked), (*m.mapped, *m.rows), strict=True):
                    needs[v] += variables(x)
            elif op in (control.RECURSIVE, control.RECURSE):
                self.call(node)
            else:
                needs[node] += [*node.operands, *variables([b.results for b in node.blocks])]
            for inner in node.blocks:
                self.visit(inner, node)

    def carry(self, params: Any, initial: Any, updated: Any, final: Any) -> None:
        for v, first, new, last in zip(params, initial, updated, final, strict=True):
            self.needs[v] += variables((first, new))
            self.needs[last].append(v)

    def call(self, node: Node) -> None:
        if node.blocks:
            self.functions[node.kwargs["label"]] = node
        function = self.functions.get(node.kwargs["label"])
        if function is None:  # the function is around this block, so nothing of the call may go
            self.roots += [node, *node.operands]
            return
        body = function.blocks[0]
        if body.has_effect:
            self.roots.append(node)
        for k, (v, x) in enumerate(zip(node.results, body.results, strict=True)):
            self.needs[v].append((function, k))
            self.needs[function, k] += variables(x)
        for param, arg in zip(body.params, node.args, strict=True):
            self.needs[param] += variables(arg)

    def sweep(self, block: Block, params: Sequence[Var], results: Sequence[Any]) -> Block:
        nodes = tuple(self.prune(node) for node in block.nodes if node in self.live)
        return Block(tuple(params), nodes, tuple(results))

    def prune(self, node: Node) -> Node:
        op = node.op
        if not control.is_structural(node):
            return node

        def kept(items: Sequence[Any], by: Sequence[Hashable]) -> tuple[Any, ...]:
            return tuple(item for item, key in zip(items, by, strict=True) if key in self.live)

        if op is control.COND:
            blocks = tuple(self.sweep(b, (), kept(b.results, node.results)) for b in node.blocks)
            return node.replace(blocks=blocks, results=kept(node.results, node.results))
        if op is control.LOOP:
            loop = Loop.of(node)
            params, results = kept(loop.carried, loop.carried), kept(loop.updated, loop.carried)
            return node.replace(
                args=(*node.args[:4], *kept(loop.initial, loop.carried)),
                blocks=(self.sweep(loop.body, (loop.counter, *params), (loop.go_on, *results)),),
                results=(loop.trips, *kept(loop.final, loop.carried)),
            )
        if op is control.MAP:
            m = Map.of(node)
            params = (m.counter, *kept(m.items, m.items), *kept(m.accumulators, m.accumulators))
            results = (*kept(m.rows, m.stacked), *kept(m.updated, m.accumulators))
            return node.replace(
                args=(m.size, kept(m.mapped, m.items), kept(m.initial, m.accumulators)),
                blocks=(self.sweep(m.body, params, results),),
                results=(*kept(m.stacked, m.stacked), *kept(m.sums, m.accumulators)),
            )
        if op is control.RECURSIVE:
            self.functions[node.kwargs["label"]] = node  # copies of a function share its label
        if op in (control.RECURSIVE, control.RECURSE) and node.kwargs["label"] in self.functions:
            function = self.functions[node.kwargs["label"]]
            params, places = (
                function.blocks[0].params,
                [(function, k) for k in range(len(node.results))],
            )
            blocks = tuple(
                self.sweep(b, kept(params, params), kept(b.results, places)) for b in node.blocks
            )
            return node.replace(
                args=kept(node.args, params), blocks=blocks, results=kept(node.results, places)
            )
        return node.map_blocks(lambda b: self.sweep(b, b.params, b.results))
