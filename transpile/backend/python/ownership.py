"""Inserting the copies after which every update can be done in place.

A use that *consumes* a value may overwrite it. That needs the value to be the program's own, and
nothing to read it afterwards. Where only a view or a list still holds it, that holder is given a
copy instead, which is how a tape comes to save a row and not the matrix.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import transpile_runtime as rt
from transpile.backend.python.tapes import APPEND_ROW, POP_ROW
from transpile.ir import Array, Block, Builder, ListOf, Node, Op, Opaque, Var, array_type, control
from transpile.ir.nodes import map_variables, substitute, variables
from transpile.ops import python
from transpile.ops.indexing import GETITEM, is_basic, is_known
from transpile.ops.lists import (
    ADD_LISTS,
    APPEND,
    LIST_ADD,
    LIST_GET,
    LIST_SET,
    NEW_LIST,
    POP,
    UNSTACK,
    ZEROS_LIKE_LIST,
)
from transpile.ops.shapes import BROADCAST_TO, COPY, DIM, RESHAPE, SHAPE, TRANSPOSE, UNBROADCAST
from transpile.ops.tables import TABLE_ADD, TABLE_SET
from transpile.transforms.footprint import excerpts

# (the node that has it as an operand, or the block that has it as a result; which of the
# variables there it is). `None` in the second place stands for a view node's result.
Use = tuple[Any, int | None]
REARRANGING = (RESHAPE, TRANSPOSE, UNBROADCAST)
DEEP_COPY = Op("rt.copy_items", rt.copy_items)
WITH_OWN_ROWS = frozenset(
    [NEW_LIST, APPEND, POP, LIST_SET, LIST_ADD, ADD_LISTS, ZEROS_LIKE_LIST, TABLE_SET, TABLE_ADD]
)


def is_mutable(v: Var) -> bool:
    return isinstance(v.type, ListOf) or (isinstance(v.type, Array) and v.type.rank != 0)


def is_view(node: Node) -> bool:
    if node.op is GETITEM:
        return is_basic(node.args[1]) or not is_known(node.args[1])
    if node.op is UNBROADCAST and None not in (
        ranks := [array_type(v).rank for v in (node.args[0], node.result)]
    ):
        return ranks[0] == ranks[1]
    if node.op is BROADCAST_TO:
        return array_type(node.args[0]).rank != 0
    return node.op.view or node.op is python.CALL


def insert_copies(block: Block) -> Block:
    """The block's results are new objects too: they share memory with nothing."""
    analysis = _Ownership(block)
    moved = _measure_early(block, analysis.wanted)
    analysis = analysis if moved is block else _Ownership(moved)
    analysis.check(moved, set())
    return analysis.rewrite(moved)


def _measure_early(block: Block, wanted: set[Var]) -> Block:
    """Take the sizes of an array that will be consumed as soon as it exists."""
    early: dict[Var, list[Node]] = defaultdict(list)
    for node in block.walk():
        if node.op in (DIM, SHAPE) and node.args[0] in wanted:
            early[node.args[0]].append(node)
    moved = {node for nodes in early.values() for node in nodes}
    same: dict[Var, Var] = {}
    for v, nodes in early.items():
        distinct: dict[Any, Node] = {}
        for node in sorted(nodes, key=lambda node: not node.result.name):
            same[node.result] = distinct.setdefault((node.op, *node.args[1:]), node).result
        early[v] = list(distinct.values())

    def measures(arrays: tuple[Var, ...], beside: Node | None) -> list[Node]:
        """One that leaves the backward pass takes its neighbour's place in the comments."""
        found = [n for v in arrays for n in early.get(v, ())]
        if beside is None or beside.origin.backward:
            return found
        return [n.replace(origin=beside.origin) if n.origin.backward else n for n in found]

    def visit(inner: Block, given: tuple[Var, ...]) -> Block:
        staying = [node for node in inner.nodes if node not in moved]
        nodes = measures(given, staying[0] if staying else None)
        for node in staying:
            nodes.append(node.substitute(same).map_blocks(lambda b: visit(b, b.params)))
            nodes += measures(node.results, node)
        return Block(inner.params, tuple(nodes), substitute(inner.results, same))

    return visit(block, (*block.params, *block.free)) if moved else block


class _Ownership:
    def __init__(self, block: Block) -> None:
        self.definers: dict[Var, Node] = {}
        self.sources: dict[Var, list[tuple[Use, Var]]] = defaultdict(list)  # of merged variables
        self.carried: dict[Var, Var] = {}  # by a loop's result
        self.count: Counter[Var] = Counter()
        self.functions: dict[object, Block] = {}
        self.consuming: set[Use] = set()
        self.wanted: set[Var] = set()
        self.holders: dict[Var, list[tuple[Use | None, Var]]] = defaultdict(list)
        self.copies: set[Use] = set()
        # The rows of these are written in place too, so none may be shared, and a copy is deep.
        self.tables = {n.result.type for n in block.walk() if n.op in (TABLE_SET, TABLE_ADD)}
        self.successors: dict[Var, list[Var]] = defaultdict(list)
        self.excerpts = excerpts(block)
        pending: list[tuple[Use, Var]] = []
        self.visit(block, pending)
        self.want(pending, through_loops=True)
        returned: list[tuple[Use, Var]] = [
            ((block, k), v) for k, v in enumerate(variables(block.results))
        ]
        self.want(returned, through_loops=False)
        for target, sources in self.sources.items():
            for use, v in sources:
                self.successors[v].append(target)
                if target not in self.wanted:
                    self.holders[v].append((use, target))
        for last, param in self.carried.items():
            self.holders[param].append((None, last))

    def visit(self, block: Block, pending: list[tuple[Use, Var]]) -> None:
        self.count.update(variables(block.results))
        for node in block.nodes:
            self.definers.update(dict.fromkeys(node.results, node))
            self.count.update(node.operands)
            if control.is_structural(node):
                self.connect(node)
                if node.op is control.CLOSURE:
                    pending += [
                        ((node.blocks[0], k), v)
                        for k, v in enumerate(variables(node.blocks[0].results))
                    ]
                for inner in node.blocks:
                    self.visit(inner, pending)
                continue
            op, uses = node.op, [((node, k), v) for k, v in enumerate(node.operands)]
            keeps = op in (python.CALL, python.EFFECT, python.UNKNOWN) and any(
                isinstance(v.type, Opaque) for v in node.results
            )
            if op is python.LITERAL or keeps or (op is python.UNKNOWN and not node.results):
                pending += uses
            elif op.updates:
                pending.append(uses[0])
                self.holders[node.args[0]].extend(
                    (None, v) for v in node.results if isinstance(node.args[0].type, ListOf)
                )
            if op in (APPEND, APPEND_ROW, LIST_SET, NEW_LIST):
                for use, v in uses[op is not NEW_LIST :]:
                    if node.result.type in self.tables:
                        pending.append((use, v))
                    elif v in self.excerpts:
                        self.copies.add(use)
                    else:
                        self.holders[v].append((use, node.result))
            elif op is LIST_GET and node.args[0].type in self.tables:
                self.holders[node.args[0]].append(((node, None), node.result))
            elif op in (LIST_GET, UNSTACK):
                self.holders[node.args[0]].append(
                    (uses[0][0] if op is UNSTACK else None, node.result)
                )
            elif is_view(node):
                for _, v in uses if op is python.CALL else uses[: type(node.args[0]) is Var]:
                    self.holders[v].extend(((node, None), result) for result in node.results)

    def connect(self, node: Node) -> None:
        op = node.op

        def flow(place: Any, operands: Any, targets: Any) -> None:
            """The last operands of a node or results of a block go to these variables."""
            number = len(variables(operands)) - 1
            for x, target in zip(operands[::-1], targets[::-1], strict=False):
                self.sources[target] += [((place, number), x)] if type(x) is Var else []
                number -= len(variables(x))

        if op is control.CLOSURE:
            return  # what it reads was made its own by `LITERAL` nodes
        if op is control.LOOP:
            body = node.blocks[0]
            flow(node, node.args, body.params[1:])
            flow(body, body.results, body.params[1:])
            self.carried.update(zip(node.results[1:], body.params[1:], strict=True))
        elif op in (control.RECURSIVE, control.RECURSE):
            body = self.functions[node.kwargs["label"]] = (
                node.blocks[0] if node.blocks else self.functions[node.kwargs["label"]]
            )
            flow(node, node.args, body.params)
            flow(body, body.results, node.results)
        else:
            for inner in node.blocks:
                flow(inner, inner.results, node.results[op is control.ATTEMPT :])

    def want(self, pending: list[tuple[Use, Var]], through_loops: bool) -> None:
        """Mark consuming uses. What is merged into a consumed variable is consumed too."""
        while pending:
            use, v = pending.pop()
            if not is_mutable(v):
                continue
            self.consuming.add(use)
            param = self.carried.get(v)
            if v in self.wanted or (
                param
                and not through_loops
                and param not in self.wanted
                and not self.is_renewed(param)
            ):
                continue
            self.wanted.add(v)
            node = self.definers.get(v)
            if param is not None:
                pending.append(((None, None), param))
            elif (
                node is not None
                and node.op in REARRANGING
                and is_view(node)
                and self.count[node.args[0]] == 1
            ):
                pending.append(((node, 0), node.args[0]))
            pending += self.sources.get(v, ())

    def is_renewed(self, param: Var) -> bool:
        """Whether a carried array is a new one in every iteration, which nothing else uses."""
        nodes = [(self.definers.get(v), v) for _, v in self.sources[param]]
        return all(
            n and not control.is_structural(n) and not is_view(n) and self.count[v] == 1
            for n, v in nodes
        )

    def is_owned(self, v: Var) -> bool:
        node = self.definers.get(v)
        if v in self.sources or v in self.carried:
            return v in self.wanted
        if v.type in self.tables and (node is None or node.op not in WITH_OWN_ROWS):
            return False
        if (
            node is None
            or node.op is python.PART
            or (node.op in (POP, POP_ROW) and v is not node.result)
        ):
            return False
        return (
            (node, 0) in self.consuming
            and node.op in REARRANGING
            or node.op is UNSTACK
            or not is_view(node)
        )

    def check(self, block: Block, after: set[Var]) -> None:
        """Going backwards, decide on each consuming use. `after` is what is read later."""
        live = set(after)
        self.consume(block, variables(block.results), live, also=())
        for node in reversed(block.nodes):
            live.difference_update(node.results)
            inside = [v for inner in node.blocks for v in inner.free]
            repeats = node.op is not control.COND
            for inner in node.blocks:
                self.check(inner, live.union(inside) if repeats else live)
            live.update(inside)
            if node.op is python.STORE:
                self.release(node.args[1], live, set())
            self.consume(node, node.operands, live, also=node.operands if node.blocks else ())

    def consume(self, place: Any, used: Any, live: set[Var], also: Any) -> None:
        numbers = [k for k in range(len(used)) if (place, k) in self.consuming]
        if isinstance(place, Block) or also:
            live.update(v for k, v in enumerate(used) if k not in numbers)
        lists = {v for v in used if isinstance(v.type, ListOf)}  # their items outlast this use
        for k in reversed(numbers):
            v = used[k]
            if v in live or not self.is_owned(v):
                self.copies.add((place, k))
            else:
                self.release(v, live, lists - {v})
            live.add(v)
        live.update(used)

    def release(self, v: Any, live: set[Var], lists: set[Var]) -> None:
        """Give a copy to each holder of `v` that is still needed."""
        needed = [
            use
            for use, holder in self.holders.get(v, ())
            # Without a use, the holder is what `v` itself becomes, or an item of it.
            if use is not None and use not in self.copies
            if any(w in live or w in lists for w in self.reachable(holder))
        ]
        self.copies.update(needed)

    def reachable(self, start: Var) -> Iterator[Var]:
        seen, stack = {start}, [start]
        while stack:
            v = stack.pop()
            if is_mutable(v) or isinstance(v.type, Opaque):
                yield v
                following = [w for use, w in self.holders.get(v, ()) if use not in self.copies]
                if isinstance(v.type, ListOf):  # its items go wherever it does
                    following += self.successors.get(v, ())
                stack += [w for w in following if w not in seen]
                seen.update(following)

    def copier(self, v: Var) -> Op:
        return DEEP_COPY if v.type in self.tables else COPY

    def rewrite(self, block: Block) -> Block:
        b = Builder(block.nodes[-1].origin if block.nodes else None)

        def copied(place: Any, operand: Any) -> Any:
            numbers = iter(range(1 << 30))

            def visit(v: Var) -> Var:
                wanted = (place, next(numbers)) in self.copies
                return (
                    b.node(self.copier(v), [v], [Var(v.type)])[0] if wanted and is_mutable(v) else v
                )

            return map_variables(visit, operand)

        for node in block.nodes:
            b.origin = node.origin
            args, kwargs = copied(node, (node.args, dict(node.kwargs)))
            changed = node.replace(args=args, kwargs=kwargs).map_blocks(self.rewrite)
            if (node, None) not in self.copies:
                b.add(changed)
                continue
            views = [Var(v.type) for v in node.results]
            b.add(changed.replace(results=tuple(views)))
            for view, v in zip(views, node.results, strict=True):
                b.node(self.copier(v), [view], [v])
        b.origin = b.origin.place
        results = copied(block, block.results)
        return Block(block.params, tuple(b.nodes), results)
