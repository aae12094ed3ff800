"""How values flow through the body of a map, whichever of them depend on the example."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Container, Iterator

from transpile.ir import Block, ListOf, Node, Operand, Var, variables
from transpile.ir.control import COND, MAP, RECURSE, UNDEFINED, Map, flows, is_structural
from transpile.ir.facts import axes
from transpile.ops import lists
from transpile.ops.elementwise import ADD, SUBTRACT
from transpile.ops.indexing import ADD_AT
from transpile.ops.shapes import DIM

ADDITIONS = (ADD, SUBTRACT, ADD_AT, lists.LIST_ADD, lists.ADD_LISTS)
LIST_OPS = (
    *(lists.NEW_LIST, lists.APPEND, lists.POP, lists.LIST_GET, lists.LIST_SET, lists.LIST_ADD),
    *(lists.ZEROS_LIKE_LIST, lists.ADD_LISTS, lists.STACK_LIST, lists.UNSTACK),
)


class Graph:
    """Definitions, edges, last uses, accumulators and families of lists."""

    def __init__(self, node: Node) -> None:
        self.node = node
        self.nodes = list(node.blocks[0].walk())
        self.inner = assigned_in(node)
        self.defs = {v: n for n in self.nodes for v in n.results}
        self.uses = Counter(v for n in self.nodes if n.op is not DIM for v in n.operands)
        self.uses.update(v for n in self.nodes for b in n.blocks for v in variables(b.results))
        self.functions: dict[object, Block] = {}
        self.edges = {n: self._edges(n) for n in self.nodes if is_structural(n)}
        self.recursions = {
            n.kwargs["label"]: n for n in self.nodes if n.blocks and "label" in n.kwargs
        }
        self.has_placeholders = any(n.op is UNDEFINED and axes(n.result.type) for n in self.nodes)

        # The variables that each one may be, or may be an update of.
        self.earlier: defaultdict[Var, list[Var]] = defaultdict(list)
        for n in self.nodes:
            for source, target in self.edges.get(n, ()):
                self.earlier[target] += variables(source)
            if n.op.updates:
                self.earlier[n.result] += variables(n.args[0])
        self.sums = self._accumulators()
        self._family: dict[Var, Var] = {}
        self._join_lists()
        self.last_uses: set[tuple[Node, Var]] = set()
        self._find_last_uses(node.blocks[0], set())

    def _edges(self, node: Node) -> list[tuple[Operand, Var]]:
        if node.op is MAP:
            m = Map.of(node)
            return list(zip((*m.initial, *m.updated, *m.initial), (*m.accumulators * 2, *m.sums)))
        if node.op is RECURSE and node.kwargs["label"] not in self.functions:
            return []
        return flows(node, self.functions)

    def _accumulators(self) -> set[Var]:
        sums = {v for n in (self.node, *self.nodes) if n.op is MAP for v in Map.of(n).accumulators}
        count = 0
        while count != len(sums):
            count = len(sums)
            for n in self.nodes:
                sums.update(t for s, t in self.edges.get(n, ()) if type(s) is Var and s in sums)
                if n.op in ADDITIONS and n.result not in sums:
                    if found := [v for v in n.operands if v in sums]:
                        sums.add(n.result)
                        self.earlier[n.result] = found
        return sums

    def family(self, v: Var) -> Var:
        """One variable that stands for all the versions of a list, and its like."""
        while (parent := self._family.get(v, v)) is not v:
            self._family[v] = v = self._family.get(parent, parent)
        return v

    def _join_lists(self) -> None:
        pairs = [(old, new) for new, olds in self.earlier.items() for old in olds]
        for n in self.nodes:
            if n.op in (lists.ZEROS_LIKE_LIST, lists.ADD_LISTS):
                pairs += [(v, n.result) for v in n.operands]
        for old, new in pairs:
            if isinstance(new.type, ListOf) and (a := self.family(old)) is not self.family(new):
                self._family[self.family(new)] = a

    def _find_last_uses(self, block: Block, given: set[Var]) -> None:
        needed = set(variables(block.results))
        for node in reversed(block.nodes):
            if node.op is not DIM:
                last = {v for v in node.reads if v not in needed}
                last = {v for v in last if v in given or v in block.defined}
                self.last_uses.update((node, v) for v in last)
                needed.update(node.reads)
                for inner in node.blocks:
                    self._find_last_uses(inner, last if node.op is COND else set())

    def history(self, v: Operand, stop: Container[Var]) -> Iterator[Var]:
        """The variable and its earlier versions, back to those in `stop`."""
        stack, seen = variables(v), set()
        while stack:
            if (v := stack.pop()) not in seen:
                seen.add(v)
                yield v
                if v not in stop:
                    stack += reversed(self.earlier.get(v, ()))

    def origin(self, v: Operand, among: Container[Var]) -> Var | None:
        """One of `among` that the variable may be, or may be an update of."""
        return next((old for old in self.history(v, among) if old in among), None)

    def is_updated(self, v: Operand, since: Container[Var]) -> bool:
        made = (self.defs.get(old) for old in self.history(v, since) if old not in since)
        return any(node is not None and node.op.updates for node in made)


def assigned_in(node: Node) -> set[Var]:
    """Every variable of the node's blocks, at any depth."""
    blocks = [*node.blocks, *(b for top in node.blocks for n in top.walk() for b in n.blocks)]
    return {v for block in blocks for v in block.defined}


def open_calls(node: Node) -> set[object]:
    """The labels of the recursions around the node that it calls."""
    nodes = [node, *(n for block in node.blocks for n in block.walk())]
    own = {n.kwargs.get("label") for n in nodes if n.blocks}
    return {n.kwargs["label"] for n in nodes if n.op is RECURSE} - own
