"""What depends on the example in the body of a map, and how each such value is held."""

from __future__ import annotations

from enum import Enum, auto
from typing import Any

import numpy as np

from transpile.ir import Array, Block, ListOf, Node, Operand, Type, Var, sizes, type_of, variables
from transpile.ir.control import (
    COND,
    LOOP,
    MAP,
    RAISE,
    RECURSE,
    RECURSIVE,
    UNDEFINED,
    Loop,
    Map,
)
from transpile.ir.facts import axes
from transpile.ir.sizes import Atom, Size
from transpile.ir.types import INT
from transpile.ops import elementwise, lists
from transpile.ops.python import CALLS, SINK, Named
from transpile.ops.registry import OPS
from transpile.ops.shapes import DIM
from transpile.transforms.batch.graph import LIST_OPS, Graph, assigned_in, open_calls
from transpile.transforms.batch.uniformity import Evenness, Junction, Meetings


class Form(Enum):
    SHARED = auto()  # one value serves all examples
    DENSE = auto()  # an array with the batch first
    PACKED = auto()  # a `Ragged`, for arrays whose leading sizes differ
    EACH = auto()  # a list with any value for each example
    STEPS = auto()  # for lists that all examples change together: a list of batches
    LISTS = auto()  # for other lists: a `Lists`
    SUM = auto()  # an accumulator, which holds the sum over the examples


# Ops that cannot warn or raise, so that it does not show if an example runs them needlessly.
QUIET = frozenset(
    [
        *(OPS[f] for f in (np.equal, np.not_equal, np.less, np.less_equal, np.greater)),
        *(OPS[f] for f in (np.greater_equal, np.bitwise_and, np.bitwise_or, np.isnan, np.isfinite)),
        *(OPS[f] for f in (np.logical_and, np.logical_or, np.logical_not, np.negative)),
        *(elementwise.NOT, elementwise.MAX, elementwise.MIN, elementwise.WHERE, UNDEFINED, DIM),
    ]
)
DIVISIONS = [OPS[f] for f in (np.divide, np.floor_divide, np.remainder)]


def is_regular(kind: Type) -> bool:
    return isinstance(kind, Array) and kind.dtype is not None and kind.rank is not None


def _is_quiet(node: Node) -> bool:
    op = node.op
    if op is COND:
        return all(_is_quiet(n) for block in node.blocks for n in block.nodes)
    if not all(is_regular(v.type) for v in (*node.operands, *node.results)):
        return False
    kinds = {t.kind for t in map(type_of, node.args) if isinstance(t, Array)}
    if op in (elementwise.CAST, elementwise.TO_PYTHON):
        before, after = node.args[0], node.result.type
        return isinstance(after, Array) and (
            after.kind == "b" or np.can_cast(type_of(before).dtype, after.dtype)  # type: ignore[union-attr,arg-type]
        )
    if op in (elementwise.ADD, elementwise.SUBTRACT, elementwise.MULTIPLY):
        small = any(type(x) in (int, float) and 0 < abs(x) <= 1 for x in node.args)
        counts = kinds <= {"i"} and not (op is elementwise.MULTIPLY and node.result.type == INT)
        return counts or (small and "c" not in kinds)
    if op in DIVISIONS:
        exact = op is elementwise.DIVIDE or kinds == {"i"}
        return (
            exact and "c" not in kinds and type(node.args[1]) in (int, float) and node.args[1] >= 1
        )
    return op in QUIET or (op is OPS[np.absolute] and "c" not in kinds)


def must_repeat(node: Node) -> bool:
    """Whether the node itself has an effect that happens once for each example. A check has not."""
    function = node.args[0] if node.op is SINK else None
    checks = isinstance(function, Named) and function.module.startswith("transpile_runtime")
    return node.op.effect and node.op is not RAISE and not (checks and "require" in function.path)  # type: ignore[union-attr]


def always_raises(block: Block) -> bool:
    return any(
        node.op is RAISE or (node.op is COND and all(map(always_raises, node.blocks)))
        for node in block.nodes
    )


def form_of_array(kind: Type, uneven: list[bool]) -> Form:
    if not is_regular(kind) or any(uneven[1:]):
        return Form.EACH
    return Form.PACKED if any(uneven) else Form.DENSE


class Plan:
    """The analysis of one map node. The nodes in `alone` run once for each example."""

    def __init__(
        self,
        node: Node,
        facts: Meetings,
        alone: frozenset[Node] = frozenset(),
        *,
        once: bool = False,
        hopeful: bool = False,
    ) -> None:
        facts.look_at(node)
        self.facts, self.alone, self.once, self.graph = facts, set(alone), once, Graph(node)
        m = Map.of(node)
        self.mapped: set[Var] = {m.counter, *m.items}
        self.sizes = Evenness(facts, self.mapped, hopeful)
        self.sizes.inner = self.graph.inner
        self.divergent: set[Node] = set()  # examples may part ways in these
        self.selected: set[Node] = set()  # branches of which all examples run both sides
        self.scattered: set[Var] = set()  # the families of lists that have the form `LISTS`
        self._regions: dict[Var, Block] = {}
        self._entered: dict[object, Block] = {}

        for item, operand in zip(m.items, m.mapped, strict=True):
            if isinstance(type_of(operand), ListOf):
                self.sizes.uneven.add(Atom("dim", (item, 0)))
        self._add_junctions()
        state = None
        while state != (state := self._progress()):
            self._regions.clear()
            self._enter(m.body, m.body)
            self.sizes.settle()
            self.sizes.spread()

    def _progress(self) -> tuple[int, ...]:
        found: Any = (
            self.mapped,
            self.divergent,
            self.scattered,
            self.sizes.uneven,
            self.sizes.unsteady,
        )
        return tuple(map(len, found))

    # What emission asks

    def is_mapped(self, operand: Operand) -> bool:
        return any(v in self.mapped for v in variables(operand))

    def uneven(self, operand: Operand) -> list[bool]:
        """For each axis, whether its size depends on the example."""
        return [self.sizes.varies(size) for size in self.facts.shape(operand) or ()]

    def is_resized(self, v: Var) -> bool:
        """Whether the values that flow into the variable may differ in size."""
        return any(atom in self.sizes.unsteady for _, atom in self._own_atoms(v))

    def form(self, v: Var) -> Form:
        if v in self.graph.sums:
            return Form.SUM
        if v not in self.mapped:
            return Form.SHARED
        if isinstance(v.type, ListOf):
            return Form.LISTS if self.graph.family(v) in self.scattered else Form.STEPS
        return form_of_array(v.type, self.uneven(v))

    def item_form(self, v: Var) -> Form:
        """How the items of a mapped list are held."""
        assert isinstance(v.type, ListOf)
        atoms = [Atom("item", (self.graph.family(v), k)) for k in range(axes(v.type.item) or 0)]
        form = form_of_array(v.type.item, [atom in self.sizes.uneven for atom in atoms])
        return Form.EACH if form is Form.PACKED and self.form(v) is not Form.STEPS else form

    def raising_side(self, node: Node) -> int | None:
        """The side of a branch that no example comes out of, if it can be run for one alone."""
        sides = (k for k, block in enumerate(node.blocks) if always_raises(block))
        return next((k for k in sides if not any(map(open_calls, node.blocks[k].nodes))), None)

    # Junctions of sizes

    def _own_atoms(self, v: Var) -> list[tuple[int, Atom]]:
        atoms = ((k, Atom("dim", (v, k))) for k in range(len(self.facts.shape(v) or ())))
        return [(k, a) for k, a in atoms if sizes.atom_of(self.facts.shape(v)[k], "dim") == a]

    def _arrive(self, atom: Atom, size: Size | None, inner: set[Var]) -> None:
        self.sizes.junctions.setdefault(atom, Junction(inner)).arriving.append(size)

    def _add_junctions(self) -> None:
        graph, shape = self.graph, self.facts.shape
        repeating = (n for n in graph.nodes if n.op in (LOOP, RECURSIVE, MAP))
        inner = {n: assigned_in(n) for n in repeating}
        changing = set().union(*inner.values())
        for node, edges in graph.edges.items():
            owner = graph.recursions.get(node.kwargs["label"]) if node.op is RECURSE else node
            for source, target in edges:
                for k, atom in self._own_atoms(target):
                    size = (shape(source) or {k: None})[k]
                    self._arrive(atom, size, inner.get(owner, set()))  # type: ignore[arg-type]

        for m in (Map.of(node) for node in inner if node.op is MAP):
            for row, v in zip(m.rows, m.stacked, strict=True):
                for k, atom in self._own_atoms(v):
                    self._arrive(atom, (shape(row) or {k - 1: None})[k - 1] if k else None, set())

        def item_arrives(xs: Var, item: Any) -> None:
            for k in range((axes(xs.type) or 1) - 1):
                size = item[k] if item and k < len(item) else None
                self._arrive(Atom("item", (graph.family(xs), k)), size, changing)

        body = graph.node.blocks[0]
        for v in (*body.free, *body.params):
            if isinstance(v.type, ListOf):
                item_arrives(v, shape(v)[1:])
        for node in graph.nodes:
            op, made = node.op, list(node.results)
            if op in (lists.NEW_LIST, lists.APPEND, lists.LIST_SET):
                for item in node.args[0] if op is lists.NEW_LIST else node.args[-1:]:
                    item_arrives(node.result, shape(item))
            if op in (lists.POP, lists.LIST_GET, lists.STACK_LIST):
                family, shift = graph.family(node.args[0]), int(op is lists.STACK_LIST)
                for k, atom in self._own_atoms(made[-1]):
                    self._arrive(atom, sizes.symbol("item", family, k - shift), set())
            if op is MAP:
                made = [*Map.of(node).items, *Map.of(node).stacked]
            elif node in graph.edges or op is UNDEFINED:
                made = []
            elif op in LIST_OPS and op is not lists.UNSTACK:
                made = made[-1:] if op in (lists.POP, lists.LIST_GET) else []
            for v in made:
                if isinstance(v.type, ListOf):
                    item_arrives(v, shape(v)[1:])

    def _mix(self, variables: Any) -> None:
        for v in variables:
            for _, atom in self._own_atoms(v):
                if atom in self.sizes.junctions:
                    self.sizes.junctions[atom].mixes = True

    def _mix_items(self, xs: Var) -> None:
        for k in range(axes(xs.type) or 0):
            if junction := self.sizes.junctions.get(Atom("item", (self.graph.family(xs), k))):
                junction.mixes = True

    # One pass over the body. A *region* is a block whose examples may be fewer than those outside.

    def _map(self, variables: Any) -> None:
        self.mapped.update(v for v in variables if v not in self.graph.sums)

    def _scatter(self, variables: Any) -> None:
        for v in variables:
            if isinstance(v.type, ListOf):
                self.scattered.add(self.graph.family(v))
                self._mix_items(v)

    def _place(self, variables: Any, region: Block) -> None:
        for v in variables:
            if isinstance(v.type, ListOf) and v in self.mapped:
                if self._regions.setdefault(self.graph.family(v), region) is not region:
                    self._scatter([v])

    def _enter(self, block: Block, region: Block) -> None:
        self._place(block.params, region)
        if block is self.graph.node.blocks[0]:
            self._scatter(Map.of(self.graph.node).items)
        for node in block.nodes:
            if node.op is COND:
                self._branch(node, region)
            elif node.op is LOOP:
                self._loop(node, region)
            elif node.op in (RECURSIVE, RECURSE):
                self._recursion(node, region)
            elif node.op is MAP:
                self._inner_map(node)
            elif node.blocks:
                for inner in node.blocks:
                    self._follow(node)
                    self._enter(inner, region)
                if not self.is_shared(node):
                    self.alone.add(node)
            else:
                self._op(node)
            if node in self.alone:
                self._map(node.results)
                self._mix(node.results)
                self._scatter(node.results)
            self._place(node.results, region)

    def is_shared(self, node: Node) -> bool:
        """Whether running the node once, as it is, serves all examples."""
        if any(v in self.mapped or v in self.graph.sums for v in node.reads):
            return False
        nodes = [node, *(n for block in node.blocks for n in block.walk())]
        effect = not self.once and any(map(must_repeat, nodes))
        made = (v for n in nodes for v in n.results)
        return not effect and not (
            open_calls(node) or (node.op is not MAP and self.is_mapped([*made]))
        )

    def _follow(self, node: Node) -> None:
        self._map(target for source, target in self.graph.edges[node] if self.is_mapped(source))

    def _branch(self, node: Node, region: Block) -> None:
        if (raising := self.raising_side(node)) is not None:
            other = node.blocks[1 - raising]
            self._enter(other, region)
            self._map(v for v, r in zip(node.results, other.results) if self.is_mapped(r))
            return
        parts = self.is_mapped(node.args[0])
        if parts:
            (self.selected if self._can_select(node) else self.divergent).add(node)
        for block in node.blocks:
            self._enter(block, block if node in self.divergent else region)
        self._follow(node)
        if parts:
            for v, *sides in zip(node.results, *(block.results for block in node.blocks)):
                if not any(map(self.is_placeholder, sides)):
                    self._map([v])
            self._mix(node.results)
            self._scatter(v for v in node.results if v in self.mapped)

    def is_placeholder(self, operand: Operand) -> bool:
        node = self.graph.defs.get(operand) if type(operand) is Var else None
        return node is not None and node.op is UNDEFINED

    def _can_select(self, node: Node) -> bool:
        if not _is_quiet(node) or not self.graph.sums.isdisjoint(node.reads):
            return False
        nodes = [node, *(n for block in node.blocks for n in block.walk())]
        shapes = {self.facts.shape(v) for n in nodes for v in (*n.results, *n.reads)} - {()}
        if shapes and self.graph.has_placeholders:
            return False
        return len(shapes) <= 1 and all(is_regular(v.type) for n in nodes for v in n.results)

    def _loop(self, node: Node, region: Block) -> None:
        loop = Loop.of(node)
        if self.is_mapped((loop.go, loop.start, loop.stop, loop.step, loop.go_on)):
            self.divergent.add(node)
            self._map(node.results)
            self._mix(loop.final)
            self._scatter(loop.final)
            # A number stays shared inside if the examples that still run have run equally long.
            late = loop.reverse and loop.counted
            self._map(v for v in loop.carried if late or axes(v.type) != 0)
            self._mix(loop.carried if late else ())
            backwards = loop.reverse and not loop.counted and self.is_mapped(loop.stop)
            if backwards or self.is_mapped((loop.start, loop.step)):
                self._map([loop.counter])
        self._follow(node)
        self._enter(loop.body, loop.body if node in self.divergent else region)
        self._follow(node)

    def _recursion(self, node: Node, region: Block) -> None:
        label = node.kwargs["label"]
        if label not in self.graph.recursions:
            return self._map(node.results)
        self._follow(node)
        if node.op is RECURSIVE:
            self._entered[label] = node.blocks[0] if node in self.divergent else region
            self._enter(node.blocks[0], self._entered[label])
            self._follow(node)
        elif region is not self._entered[label]:
            self.divergent.add(self.graph.recursions[label])

    def _inner_map(self, node: Node) -> None:
        if not self.is_shared(node):
            m = Map.of(node)
            self._map([m.counter, *m.items, *node.results])
            self._scatter([*m.items, *node.results])
            for item, operand in zip(m.items, m.mapped, strict=True):
                if isinstance(type_of(operand), ListOf):
                    self.sizes.uneven.add(Atom("dim", (item, 0)))
            self._mix(m.stacked)
            self._enter(m.body, m.body)

    def _op(self, node: Node) -> None:
        op = node.op
        if op is DIM:
            if self.is_mapped(node.args[0]):
                shape = self.facts.shape(node.args[0])
                if shape is None or self.sizes.varies(shape[node.args[1]]):
                    self._map(node.results)
            return
        if not self.is_mapped(list(node.operands)) and (self.once or not must_repeat(node)):
            return
        self._map(node.results)
        if op in (lists.LIST_GET, lists.LIST_SET, lists.LIST_ADD) and self.is_mapped(node.args[1]):
            self._mix_items(node.args[0])
            if op is not lists.LIST_GET or node.args[0] in self.mapped:
                self._scatter([node.args[0]])
        if op in (lists.POP, lists.LIST_GET):
            self._scatter(node.results[-1:])
        elif op not in LIST_OPS or (op is lists.UNSTACK and any(self.uneven(node.args[0]))):
            self._scatter(node.results)
        if op not in LIST_OPS and self._sizes_depend_on_example(node):
            # Of a library's result, such as that of `np.argwhere`, it is the rows that are counted.
            rows_only = self.sizes.hopeful and op.shape is None
            own = (pair for v in node.results for pair in self._own_atoms(v))
            self.sizes.uneven.update(atom for k, atom in own if not (k and rows_only))

    def _sizes_depend_on_example(self, node: Node) -> bool:
        """For the sizes of a result that `Facts` knows nothing about."""
        op, given = node.op, [v for v in node.operands if v in self.mapped]
        if any(any(self.uneven(v)) for v in given):
            return True
        if any(axes(v.type) is None for v in given if not is_regular(v.type)):
            return not self.sizes.hopeful and not op.effect
        if op.batch is None and any(self.facts.value(v) is not None for v in given):
            return True
        if op in CALLS:
            function = node.args[0]
            return isinstance(function, Named) and function.sized_by_data
        shaped = any(self.facts.value(v) is not None for a in node.args if type(a) is tuple
                     for v in variables(a) if v in self.mapped)  # fmt: skip
        sure = op.shape is not None or op.sized_by_data
        return shaped or (not (op.batch or op.expand) and (sure or not self.sizes.hopeful))
