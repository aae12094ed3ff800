"""The code that finds which inputs of a linear block reach which of its results.

It is forward mode in another algebra. Each element has an integer label in place of a tangent (see
`transpile_runtime.sparsity.graph`). What moves elements moves labels, and what combines elements
joins them. Loops, branches and indices are the program's own, so the pattern is that of the call.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from transpile.frontend.calling.rules import inline
from transpile.graphs import reach
from transpile.ir import (
    Array,
    Block,
    Builder,
    ListOf,
    Node,
    Op,
    Operand,
    Type,
    Var,
    array_type,
    control,
    expect,
    type_of,
    variables,
)
from transpile.ir.control import Loop, Map
from transpile.ir.facts import Facts
from transpile.ir.types import OBJECT, ZEROS
from transpile.ops import indexing, lists, shapes
from transpile.ops.elementwise import WHERE
from transpile.ops.labels import (
    CONSTANT_LABELS,
    GRAPH,
    INPUT_LABELS,
    JOINED,
    JOINED_ALONG,
    JOINED_AT,
    JOINED_LISTS,
    JOINED_TO,
    LABEL,
    PATTERN_OF,
    PROBE,
)
from transpile.ops.products import MATMUL
from transpile.ops.reductions import SUM
from transpile.ops.sizes import SIZED
from transpile.optimize import simplify
from transpile.transforms import linear, replay, tapes
from transpile.transforms.activity import find_active
from transpile.transforms.batch.plan import is_regular
from transpile.transforms.forward import Forward
from transpile.transforms.linearity import FORM_ONLY
from transpile.transforms.loops import map_as_loop, replace_nodes, unwrap

# These only move the elements of their linear arguments.
MOVING = (
    *(indexing.GETITEM, indexing.SETITEM, SIZED),
    *(shapes.RESHAPE, shapes.TRANSPOSE, shapes.EXPAND_DIMS, shapes.BROADCAST_TO, shapes.LIKE),
    *(shapes.COPY, shapes.BARRIER, shapes.STACK, shapes.CONCATENATE),
    *(lists.NEW_LIST, lists.APPEND, lists.POP, lists.LIST_GET, lists.LIST_SET),
    *(lists.STACK_LIST, lists.UNSTACK),
)


class Finder(NamedTuple):
    """Two blocks that read the same variables."""

    pattern: Block  # gives the matrix
    path: Block  # gives all that this depends on besides integer inputs and the inputs' shapes


def _label_type(kind: Type) -> Type:
    if isinstance(kind, ListOf):
        return ListOf(_label_type(kind.item))
    return Array(LABEL, kind.rank if isinstance(kind, Array) else None)


def _labels_of(v: Var) -> Var:
    named = next((u for u in v.namesakes() if u.name), None)
    return Var(_label_type(v.type), source=("{}_labels", named) if named else ("labels", v))


class _Shape(NamedTuple):
    """Stands for a variable's sizes, where the variable stands for its values."""

    of: Var


def _decisions(node: Node) -> list[Var]:
    """What decides which way a structural node goes."""
    if node.op is control.LOOP:
        return variables((*node.args[:4], Loop.of(node).go_on))
    return list(node.operands) if node.op is control.COND else []


def _is_integral(kind: Type) -> bool:
    if isinstance(kind, ListOf):
        return _is_integral(kind.item)
    return isinstance(kind, Array) and kind.kind in "bi"


def _decided_by_data(block: Block, known: Iterable[Hashable] = ()) -> set[Hashable]:
    """The variables that may change while integer inputs and the shapes of all inputs do not."""
    edges: dict[Hashable, list[Hashable]] = defaultdict(list)
    functions: dict[object, Block] = {}
    sources: list[Hashable] = [v for v in block.free if not _is_integral(v.type)]
    sources += known
    for node in block.walk():
        sizes = [*map(_Shape, node.results)]
        if control.is_structural(node):
            for x, v in control.flows(node, functions):
                for u in variables(x):
                    edges[u].append(v)
                    edges[_Shape(u)].append(_Shape(v))
            for v in node.reads if node.op is control.ATTEMPT else _decisions(node):
                edges[v] += sizes
        else:
            op = node.op
            sources += sizes if op.effect else ()
            measured = op.elementwise or (op.shape is not None and not op.sized_by_data)
            for v in node.operands:
                edges[_Shape(v)] += sizes
                if op not in FORM_ONLY:
                    sizing = not measured or (_is_integral(v.type) and not op.elementwise)
                    edges[v] += sizes if sizing else node.results
        for size in sizes:
            edges[size].append(size.of)
    return reach(edges, sources)


def _product(a: Any, b: Any) -> Any:
    """Like `a @ b`: a row of one, and a column of the other."""
    if a.ndim == 1 or b.ndim == 1:
        return np.sum(a, axis=-1) + np.sum(b, axis=0 if b.ndim == 1 else -2)
    return np.sum(a, axis=-1, keepdims=True) + np.sum(b, axis=-2, keepdims=True)


class _Labeller(Forward):
    def __init__(self, block: Block, graph: Var, seeds: dict[Var, Operand], selects: bool) -> None:
        super().__init__(find_active(block, seeds, block.results), Facts(block), seeds, set())
        self.graph = graph
        # `where` is followed only if its test is as structural as an index array is.
        self.changing = _decided_by_data(block) if selects else None

    def introduce(self, names: Sequence[Var], flags: Sequence[bool] | None = None) -> list[Var]:
        flags = self.flags(names) if flags is None else flags
        made = {v: _labels_of(v) for v, flag in zip(names, flags, strict=True) if flag}
        self.tangents.update(made)
        return list(made.values())

    def full(self, x: Operand) -> Operand:
        if type(x) is list:
            return [self.full(item) for item in x]
        if self.has(x):
            return self.tangents[expect(Var, x)]
        if isinstance(type_of(x), ListOf):
            return self.node(CONSTANT_LABELS, [x], [_labels_of(expect(Var, x))])[0]
        return self.spread(LABEL.type(0), x)

    def spread(self, labels: Operand, x: Operand) -> Operand:
        if array_type(x).rank == 0:
            return labels
        return self.emit(shapes.BROADCAST_TO, labels, linear.shape_of(self, x))

    def call_on_graph(self, op: Op, rank: int | None, *args: Operand, **kwargs: Operand) -> Var:
        return self.node(op, (self.graph, *args), [Array(LABEL, rank)], kwargs)[0]

    def join(self, a: Any, b: Operand) -> Var:
        if isinstance(type_of(a), ListOf):
            return self.node(JOINED_LISTS, (self.graph, a, b), [a.twin()])[0]
        ranks = array_type(a).rank, array_type(b).rank
        rank = None if None in ranks else max(ranks)  # type: ignore[type-var]
        return expect(Var, a) if a is b else self.call_on_graph(JOINED, rank, a, b)

    def primitive(self, node: Node) -> None:
        op = node.op
        if op in MOVING:
            args = [self.full(x) if k in op.linear else x for k, x in enumerate(node.args)]
            args = [_label_type(x) if isinstance(x, Type) else x for x in args]
            results = self.introduce(node.results, [True] * len(node.results))
            self.node(op, args, results, dict(node.kwargs))
            return
        for v, labels in zip(node.results, self._combined(node), strict=True):
            if v in self.active:
                self.tangents[v] = self.node(shapes.COPY, [labels], [_labels_of(v)])[0]

    def _combined(self, node: Node) -> Sequence[Operand]:
        op, args, rank = node.op, node.args, array_type(node.result).rank
        if op is SUM:
            return [self.call_on_graph(JOINED_ALONG, rank, self.full(args[0]), **node.kwargs)]
        if op is shapes.UNBROADCAST:
            return [self.call_on_graph(JOINED_TO, rank, self.full(args[0]), args[1])]
        if op is indexing.ADD_AT:
            return [self._added_at(self.full(args[0]), args[1], self.full(args[2]))]
        if op is lists.LIST_ADD:
            items = self.full(args[0])
            item = self.join(self.emit(lists.LIST_GET, items, args[1]), self.full(args[2]))
            return [self.emit(lists.LIST_SET, items, args[1], item)]
        if op is lists.ADD_LISTS:
            return [self.join(*map(self.full, args))]
        varying = [self.full(v) for v in node.operands if self.has(v)]
        if op is WHERE and self._is_structural(args[0]):
            found = self.emit(WHERE, args[0], self.full(args[1]), self.full(args[2]))
        elif op.elementwise:
            found = reduce(self.join, varying)
            moving = [k for k, x in enumerate(args) if self.has(x)]
            if not self.may_be_smaller(node, moving, len(moving)):
                return [found] * len(node.results)
        elif (simpler := self._simpler(node)) is not None:
            found = self._through(simpler, node)
            if not (op is MATMUL or op.pattern and op.shape):  # then it has the shape already
                return [found]
        else:  # every element may reach every other
            found = reduce(self.join, [self.call_on_graph(JOINED_ALONG, 0, x) for x in varying])
        return [self.spread(found, v) for v in node.results]

    def _is_structural(self, test: Operand) -> bool:
        return self.changing is not None and test not in self.changing

    def _added_at(self, a: Operand, index: Operand, values: Operand) -> Operand:
        old = self.emit(indexing.GETITEM, a, index)
        ranks = array_type(old).rank, array_type(values).rank
        if indexing.may_repeat(index) or None in ranks or ranks[0] < ranks[1]:  # type: ignore[operator]
            new = self.call_on_graph(JOINED_AT, ranks[0], a, index, values)
        else:
            new = self.join(old, values)
        return self.emit(indexing.SETITEM, a, index, new)

    def _simpler(self, node: Node) -> Block | None:
        """Other code whose result depends on the same elements of the node's operands."""
        rule = _product if node.op is MATMUL else node.op.pattern or node.op.expand
        ranks = [getattr(v.type, "rank", 0) for v in (*node.operands, *node.results)]
        if rule is None or None in ranks or len(node.results) > 1:
            return None
        b = Builder(node.origin)
        result = inline(b, rule, *node.args, **node.kwargs)
        block = Block((), tuple(b.nodes), (result,))
        return None if any(inner.op is node.op for inner in block.walk()) else block

    def _through(self, block: Block, node: Node) -> Operand:
        (result,) = block.results
        self.active |= find_active(block, [v for v in node.operands if self.has(v)], [result])
        self.facts.visit(block)
        if self.changing is not None:
            self.changing = _decided_by_data(block, self.changing)
        for inner in block.nodes:
            self.step(inner)
        return self.full(result)


def _as_loops(b: Builder, node: Node) -> bool:
    """A map stays one if its examples share no sum, whose labels they would have to read."""
    shares = node.op is control.MAP and (Map.of(node).initial or node.has_effect)
    return unwrap(b, node) or bool(shares and map_as_loop(b, node))


def finder(block: Block, source: Operand, selects: bool) -> Finder:
    """For a linear block of one array, of the shape of `source`, that gives one array.

    With `selects`, the block reads the call's own inputs, so it shows which masks are fixed.
    """
    b, (given,) = Builder(block.nodes[0].origin if block.nodes else None), block.params
    size, shape = inline(b, np.size, source), linear.shape_of(b, source)
    (graph,) = b.node(GRAPH, [size], [Var(OBJECT, "graph")])
    (numbers,) = b.node(INPUT_LABELS, (graph, shape), [_labels_of(given)])
    # The block's own values are needed only if they decide something, and then zeros would not do.
    (values,) = b.node(PROBE, [size], [Array(np.dtype(float), 1)])
    values = expect(Var, linear.fit(b, b.emit(shapes.RESHAPE, values, shape), given, rank=False))
    b.node(shapes.COPY, [values], [given])
    body = replace_nodes(block.replace(params=()), _as_loops)
    labeller = _Labeller(body, graph, {given: numbers}, selects)
    labelled = labeller.through(body, (), lambda: [labeller.full(body.results[0])])
    b.nodes += labelled.nodes
    pattern = b.node(PATTERN_OF, (graph, *labelled.results), [OBJECT])
    whole = simplify(replay.needed_part(Block((), tuple(b.nodes), pattern), replay.keeps_place))
    return Finder(whole, _path(whole, graph))


def _flow(block: Block) -> dict[Hashable, list[Hashable]]:
    edges: dict[Hashable, list[Hashable]] = defaultdict(list)
    functions: dict[object, Block] = {}
    for node in block.walk():
        if control.is_structural(node):
            pairs = control.flows(node, functions)
        else:
            pairs = [(x, v) for x in node.operands for v in node.results]
        for x, v in pairs:
            for u in variables(x):
                edges[u].append(v)
    return edges


class _Trail(tapes.Tape):
    """A list that is filled as a tape is, and that no backward pass reads."""

    def variable(self) -> Var:
        return Var(ListOf(self.saved.type), source=("{}_path", self.saved))


def _steering(block: Block, graph: Var) -> set[Var]:
    """The values that steer the labels, and that data can change."""
    labels, changing = reach(_flow(block), [graph]), _decided_by_data(block)
    functions: dict[object, Block] = {}

    def steering(node: Node) -> Iterator[Var]:
        if control.is_structural(node):
            yield from _decisions(node)
            pairs = control.flows(node, functions)
            yield from (u for x, v in pairs if v in labels for u in variables(x))
        else:
            yield from node.operands

    return {
        v
        for node in block.walk()
        if not labels.isdisjoint(node.results)
        for v in steering(node)
        if v in changing and v not in labels
    }


def _has_columns(node: Node, noted: set[Var]) -> bool:
    """Whether each example of a map has just one number for each of the noted variables."""
    for inner in Block((), (node,), ()).walk():
        for block in inner.blocks:
            own = {v for n in block.walk() for v in n.results}.union(block.params) & noted
            is_plain = inner is node or inner.op is control.COND
            if any(not is_plain or not is_regular(v.type) or array_type(v).rank for v in own):
                return False
    return True


def _with_noted(block: Block, noted: set[Var]) -> tuple[Block, list[Var]]:
    """The block, and its variables for those that are noted in it or in its branches."""
    b, found = Builder(), [v for v in block.params if v in noted]
    for node in block.nodes:
        if node.op is control.COND:
            sides = [_with_noted(side, noted) for side in node.blocks]
            every = [v for _, own in sides for v in own]
            blocks = [
                side.replace(results=(*side.results, *(v if v in own else _zero(v) for v in every)))
                for side, own in sides
            ]
            more = [v.twin() for v in every]
            node = node.replace(blocks=tuple(blocks), results=(*node.results, *more))
            found += more
        b.add(node)
        found += [v for v in node.results if v in noted]
    return block.replace(nodes=tuple(b.nodes)), found


def _zero(like: Var) -> Operand:
    kind = array_type(like)
    assert kind.dtype is not None
    return ZEROS[kind.kind] if kind.weak else kind.dtype.type(0)


def _with_columns(b: Builder, node: Node, noted: set[Var]) -> list[Var]:
    """Write the map with one more result for each noted variable in it, and return those."""
    body, found = _with_noted(node.blocks[0], noted)
    columns = [Var(Array(array_type(v).dtype, 1)) for v in found]
    body = body.replace(results=(*found, *body.results))
    b.add(node.replace(blocks=(body,), results=(*columns, *node.results)))
    return columns


def _path(block: Block, graph: Var) -> Block:
    """The code that lists each value by which data steers the labels: a test, an index, a size."""
    noted = _steering(block, graph)
    if any(node.op is control.MAP and not _has_columns(node, noted) for node in block.walk()):
        block = replace_nodes(block, map_as_loop)
        noted = _steering(block, graph)

    def noting(inner: Block, given: Sequence[Var]) -> Block:
        b = Builder()

        def push(names: Iterable[Var]) -> None:
            for v in names:
                b.node(tapes.PUSH, [v], (), {"tape": _Trail(v)})

        push(v for v in given if v in noted)
        for node in inner.nodes:
            b.origin = node.origin
            if node.op is control.MAP:
                push(_with_columns(b, node, noted))
            else:
                b.add(node.map_blocks(lambda nested: noting(nested, nested.params)))
            push(v for v in node.results if v in noted)
        return inner.replace(nodes=tuple(b.nodes))

    b, nodes = Builder(block.nodes[0].origin), noting(block, block.free).nodes
    state = tapes.start(b, tapes.tapes_in(nodes))
    tapes.thread(b, nodes, state)
    path = Block((), tuple(b.nodes), tuple(state.values()))
    least = replay.needed_part(path)
    return replay.needed_part(path, replay.keeps_place) if least.has_effect else least
