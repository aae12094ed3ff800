"""Deciding what the forward pass saves for the backward pass, and what that recomputes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from transpile.graphs import reach
from transpile.ir import Block, Builder, Node, Operand, Var, array_type, control, variables
from transpile.ir.calls import common, lift, moved_to, sink
from transpile.ir.facts import Facts
from transpile.ir.nodes import rename
from transpile.ir.sizes import atom_of, is_undefined, variables_of
from transpile.ir.types import can_vary
from transpile.ops.elementwise import CAST, NOT, OPERATORS, TO_PYTHON
from transpile.ops.indexing import GETITEM, POSITION, is_basic
from transpile.ops.lists import LIST_GET
from transpile.ops.partials import PARTIALS
from transpile.ops.shapes import BROADCAST_SIZE, COPY, DIM, SLICE_LENGTH
from transpile.ops.sizes import materialize
from transpile.optimize.dead import remove_dead
from transpile.origins import Call, Derived, Origin
from transpile.transforms import recomputing
from transpile.transforms.tapes import PUSH, TAKE, Tape

CHEAP = (CAST, TO_PYTHON, NOT, DIM, POSITION, BROADCAST_SIZE, SLICE_LENGTH, COPY)
DEEPEST = 12  # operations in a chain that is recomputed


class Sweep(NamedTuple):
    """An inner block, once reverse mode has gone through it."""

    block: Block
    forward: list[Node]
    backward: list[Node]
    cotangents: list[Operand]


class Saver:
    def __init__(
        self, builder: Builder, block: Block, facts: Facts, backward: Derived, is_fused: bool
    ) -> None:
        self.builder, self.facts, self.backward = builder, facts, backward
        self.is_fused = is_fused
        self.definers: dict[Var, Node] = {}
        self.forward = {*block.params, *block.free}
        self.changing: set[Any] = set()  # arrays and lists that a loop updates in place
        self.placeholders: set[Any] = set()  # what may be undefined, and so of any size
        self.blanks: set[Any] = set()  # those of them that no operation has yet looked at
        self.queries: dict[Var, dict[Any, Node]] = defaultdict(dict)
        self.depth = 0  # of the blocks around the current one
        self.learn(block.nodes)
        self.outermost = {*block.defined, *block.free}
        self.changing -= self.outermost  # one copy of these serves every iteration

    def learn(self, nodes: Sequence[Node]) -> None:
        onward: dict[Var, list[Var]] = defaultdict(list)
        versions: dict[Var, list[Var]] = defaultdict(list)  # of one array or list, both ways
        passed: dict[Var, list[Var]] = defaultdict(list)
        functions: dict[object, Block] = {}
        updated, undefined = [], []
        for node in Block((), tuple(nodes), ()).walk():
            self.definers.update(dict.fromkeys(node.results, node))
            self.forward.update(node.results, *(block.params for block in node.blocks))
            if control.is_structural(node):
                edges = same = [(x, v) for x, v in control.flows(node, functions) if type(x) is Var]
            else:
                edges = [(x, v) for x in node.operands for v in node.results]
                same = edges[:1] if node.op.updates or node.op.view else []
                updated += [node.args[0]] if node.op.updates else []
                undefined += [node.result] if node.op is control.UNDEFINED else []
            for x, v in edges:
                onward[x].append(v)
                if control.is_structural(node) or node.op in (COPY, CAST):
                    passed[x].append(v)
            for x, v in same:
                if array_type(x).rank != 0 and array_type(v).rank != 0:
                    versions[x].append(v)
                    versions[v].append(x)
        self.changing |= reach(versions, updated)
        self.placeholders |= reach(onward, undefined)
        self.blanks |= reach(passed, undefined)

    @contextmanager
    def nested(self) -> Iterator[None]:
        self.depth += 1
        yield
        self.depth -= 1

    def query(self, node: Node) -> Node:
        """Move a look at a forward variable's size or dtype to where that variable is made."""
        subject = node.args[0]
        if type(subject) is not Var or subject not in self.forward:
            return node
        if node.op is DIM and array_type(subject).rank is None:
            return node  # the axis may exist only in the branch that asks
        asked, key = self.queries[subject], (node.op, *node.args[1:])
        if key not in asked:
            call = self.definers[subject].origin.call if subject in self.definers else None
            origin = node.origin._replace(backward=False, call=call)
            asked[key] = node.replace(results=(node.result.twin(),), origin=origin)
            self.definers[asked[key].result] = asked[key]
        return node.replace(op=COPY, args=(asked[key].result,))

    def with_queries(self, nodes: Iterable[Node], given: Iterable[Var]) -> list[Node]:
        def about(names: Iterable[Var]) -> list[Node]:
            return [query for v in names for query in self.queries.pop(v, {}).values()]

        found = about(given)
        for node in nodes:
            found += [node, *about(node.results)]
        return found

    def close(
        self,
        sweep: Sweep,
        known: dict[Var, Operand],
        exported: dict[Var, Var] | None = None,
        in_branch: bool = False,
    ) -> tuple[Block, Block]:
        """The forward and the backward block, the second reading none of the first's variables.

        Saved values go on tapes; or, if `exported` is given, are entered there instead.
        """
        b, mapping = self.builder, dict(known)
        block, forward, backward, results = sweep
        body = remove_dead(Block((), tuple(backward), tuple(results)))
        local = {*block.params, *(v for node in forward for v in node.results)}
        local |= {query.result for v in local for query in self.queries.get(v, {}).values()}
        needed = [v for v in body.free if v in local]
        invariant, pushes = self._invariant(forward), []
        is_taped = exported is None and self.is_fused
        again = self._arrays_to_recompute(needed, local - invariant) if is_taped else set()
        at_hand = {*needed, *(x for v in again for x in self.definers[v].operands)} & local
        asker = {v: n.origin.scope for n in body.walk() for v in n.operands if v in at_hand}

        holders = {
            (size, self._scope(v)): (v, axis)
            for v in reversed(needed)
            if array_type(v).rank and v not in self.placeholders
            for axis, size in enumerate(self.facts.shape(v))
        }

        def can_have(v: Var, depth: int) -> bool:
            return v not in local or v in known or v in at_hand or is_cheap(v, depth)

        def is_cheap(v: Var, depth: int = 0) -> bool:
            if v in again:
                return True
            if v not in invariant and self._scope(v) and v in self.definers and can_vary(v.type):
                # A helper has a tuple of saved values anyway, and one more is quicker than a chain.
                if at_hand.intersection(self.definers[v].operands) and (depth or v.name):
                    return False
            return v in invariant or self._is_cheap(v, depth, can_have, in_branch)

        def measure(node: Node) -> Operand:
            """A size from an array that is saved anyway, or else from what is known outside."""
            size = self.facts.shape(node.args[0])[node.args[1]]
            if size is None or is_undefined(size):
                return None
            key = size, asker.get(node.result, node.origin.scope)
            if key in holders and not (isinstance(size, int) or atom_of(size, "dim")):
                holder, axis = holders[key]
                obtain(holder)
                return b.emit(DIM, mapping[holder], axis)
            if not all(v in known for v in variables_of(size) & local):
                return None
            with b.into([]) as nodes:
                computed = materialize(b, size)
            block = rename(Block((), tuple(nodes), (computed,)), known)
            b.nodes += block.nodes
            return block.results[0]

        def obtain(v: Var) -> None:
            if v in mapping or v not in local:
                return
            node = self.definers.get(v)
            is_size = node is not None and node.op is DIM and self.facts.shape(node.args[0])
            if node is not None and is_size and (size := measure(node)) is not None:
                mapping[v] = size
            elif exported is not None:
                mapping[v] = exported[v] = v.twin()
            elif node is not None and is_cheap(v):
                for operand in node.operands:
                    obtain(operand)
                call = self.backward.origin(node.origin).call
                origin = b.origin._replace(errstate=node.origin.errstate, call=call)
                mapping[v] = v.twin()
                b.add(node.substitute(mapping).replace(results=(mapping[v],), origin=origin))
            else:
                tape = {"tape": Tape(v)}
                origin = node.origin if node else b.origin.place
                origin = origin._replace(backward=False)
                pushes.append(Node(PUSH, (v,), tape, (), (), origin))
                mapping[v] = b.node(TAKE, (), [v.twin()], tape)[0]

        with b.into([]) as first:
            for v in needed:
                obtain(v)
        body = rename(body, mapping)
        nodes = self._with_pushes(self.with_queries(forward, block.params), pushes, block.params)
        return block.replace(nodes=tuple(nodes)), _with_recomputed(first, body, b.origin)

    def _arrays_to_recompute(self, needed: Sequence[Var], varying: set[Var]) -> set[Var]:
        def arrays(names: Iterable[Var]) -> list[Var]:
            return [v for v in names if v in varying and array_type(v).rank]

        def cheap_maker(v: Var) -> list[Var] | None:
            node = self.definers.get(v)
            if node is None or node.blocks or v in self.placeholders:
                return None
            is_look = node.op in (GETITEM, LIST_GET) and node.args[0] not in self.changing
            if is_look and node.args[0] not in varying and not arrays(node.operands):
                return []
            return arrays(node.operands) if recomputing.is_cheap(node, self.facts) else None

        return recomputing.to_recompute(arrays(needed), cheap_maker, self.facts)

    def _scope(self, v: Var) -> Call | None:
        return self.definers[v].origin.scope if v in self.definers else self.builder.origin.scope

    def _invariant(self, nodes: Sequence[Node]) -> set[Var]:
        """What a block computes from values that no loop changes. Saving it would be a waste."""
        found: set[Var] = set()
        for node in nodes:
            plain = (
                len(node.results) == 1 and not node.op.effect and not control.is_structural(node)
            )
            if plain and all(v in found or v in self.outermost for v in node.operands):
                found.add(node.result)
        return found

    @staticmethod
    def _with_pushes(nodes: list[Node], pushes: list[Node], params: Sequence[Var]) -> list[Node]:
        """Each value is saved as soon as it exists, before an update can overwrite it."""
        if any(n.op is control.RECURSE for n in Block((), tuple(nodes), ()).walk()):
            return [*nodes, *pushes]  # above what the inner calls save, since it is taken first
        by_value = {push.args[0]: push for push in pushes}
        found = [by_value[v] for v in params if v in by_value]
        for node in nodes:
            found += [node, *(by_value[v] for v in node.results if v in by_value)]
        return found

    def _is_cheap(
        self, v: Var, depth: int, can_have: Callable[[Var, int], bool], in_branch: bool
    ) -> bool:
        """Whether recomputing a value costs less than saving it, and saves nothing else.

        A branch would need a tape of its own, which no function of NumPy's on one number is worth.
        """
        node = self.definers.get(v)
        if node is None or depth > DEEPEST or len(node.results) != 1 or node.blocks:
            return False
        op = node.op
        if op is control.UNDEFINED:
            return True
        looks = (
            op is LIST_GET
            or (op is GETITEM and is_basic(node.args[1]))
            or (op.view and op.put and op is not GETITEM)
        )
        if looks or op is DIM:
            if node.args[0] in self.changing:
                return False
        else:
            is_arithmetic = op.ufunc in OPERATORS and op.ufunc is not np.power
            is_function = in_branch and op.ufunc in PARTIALS
            if array_type(v).rank != 0 or not (op in CHEAP or is_arithmetic or is_function):
                return False
        return all(can_have(operand, depth + 1) for operand in node.operands)

    def close_branches(self, node: Node, sweeps: Sequence[Sweep]) -> tuple[Node, list[Block]]:
        """What an outermost branch must save becomes one more of its results."""
        exports: list[Any] = [None if self.depth else {} for _ in sweeps]
        closed = [self.close(sweep, {}, table, True) for sweep, table in zip(sweeps, exports)]
        extra = [(k, v, out) for k, table in enumerate(exports) for v, out in (table or {}).items()]
        blocks = []
        for k, (block, _) in enumerate(closed):
            b = Builder(node.origin)
            more = [v if side == k else b.undefined(v.type) for side, v, _ in extra]
            blocks.append(Block((), (*block.nodes, *b.nodes), (*block.results, *more)))
        self.placeholders.update(out for _, _, out in extra)
        self.forward.update(out for _, _, out in extra)
        results = (*node.results, *(out for _, _, out in extra))
        backward = [block for _, block in closed]
        return node.replace(blocks=tuple(blocks), results=results), backward


def _with_recomputed(first: list[Node], body: Block, here: Origin) -> Block:
    """A backward block with the nodes that get its values. A helper recomputes its own."""
    around = here.path
    users: dict[Var, list[Node]] = defaultdict(list)
    for node in body.nodes:
        for v in node.reads:
            users[v].append(node)
    results, floating = set(variables(body.results)), set()
    for k, node in reversed(list(enumerate(first))):
        path = around if node.op is TAKE or results.intersection(node.results) else node.origin.path
        reading = users[node.result]
        for user in reading:
            path = common(path, user.origin.path)
        if len(path) > len(around) and reading:
            place = reading[0].origin._replace(errstate=node.origin.errstate, statement="")
            first[k] = moved_to(node.replace(origin=place), path)
            floating.add(first[k])
        elif node.origin.call is not here.call:
            first[k] = node.replace(origin=node.origin._replace(call=here.call))
        for v in node.reads:
            users[v].append(first[k])
    nodes = [*first, *body.nodes]
    return body.replace(nodes=tuple(lift(sink(nodes, floating), floating) if floating else nodes))
