"""One pass that folds constants, applies algebra, shares repeated work and hoists out of loops."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any, cast

import numpy as np

from transpile.ir import (
    Array,
    Block,
    Builder,
    Node,
    Opaque,
    Operand,
    Var,
    array_type,
    control,
    type_of,
    variables,
)
from transpile.ir.calls import repeated_calls
from transpile.ir.control import Loop
from transpile.ir.facts import Facts
from transpile.ir.nodes import NegativeOf, frozen, rename, substitute
from transpile.ir.types import BOOL, INT
from transpile.ir.verify import checked
from transpile.ops.elementwise import (
    ADD,
    CAST,
    MAX,
    MIN,
    MULTIPLY,
    NEGATIVE,
    NOT,
    SUBTRACT,
    TIMES,
    TO_PYTHON,
)
from transpile.ops.indexing import GETITEM
from transpile.ops.lists import APPEND, LIST_GET, NEW_LIST
from transpile.ops.python import FORMAT
from transpile.ops.registry import OPS
from transpile.ops.shapes import (
    BROADCAST_SIZE,
    BROADCAST_TO,
    COPY,
    DIM,
    SHAPE,
    SLICE_LENGTH,
    STACK,
    TRANSPOSE,
)
from transpile.ops.work import is_work
from transpile.optimize.algebra import is_value, rewrite
from transpile.optimize.dead import remove_dead
from transpile.optimize.first_turns import first_flags, with_filled_starts
from transpile.origins import Call, encloses

MOST_ROUNDS = 4
NEVER_RAISE = (DIM, SHAPE, BROADCAST_SIZE, SLICE_LENGTH, TRANSPOSE, MAX, MIN, NOT, NEGATIVE)


def simplify(block: Block, simplifier_for: Callable[[Block], Simplifier] | None = None) -> Block:
    block = remove_dead(block)
    for _ in range(MOST_ROUNDS):
        simplifier = (simplifier_for or _simplifier_for)(block)
        block = checked(remove_dead(simplifier.visit(block)))
        if not simplifier.again:
            break
    return block


def _simplifier_for(block: Block) -> Simplifier:
    return Simplifier(Facts(block), repeated_calls(block))


class Simplifier(Builder):
    """Each node that is added, by the pass or by a rewrite, is simplified first.

    No work moves into or out of a call that is to stay a function. Where the function has several
    calls, which are the `repeated` ones, no rewrite looks across its edge, so they stay alike.
    """

    def __init__(self, facts: Facts, repeated: Collection[Call] = ()) -> None:
        super().__init__()
        self.facts, self.repeated = facts, repeated
        self.mapping: dict[Var, Operand] = {}
        self.definers: dict[Var, Node] = {}
        self.scopes: list[dict[Any, dict[Call | None, tuple[Var, ...]]]] = [{}]
        self.settled: list[Var] = []  # the tests of the checks that have passed, in this block
        self.again = False  # whether another round could find more

    def emit(self, op: Any, /, *args: Operand, **kwargs: Operand) -> Any:
        return substitute(super().emit(op, *substitute(args, self.mapping), **kwargs), self.mapping)

    def block(self, params: Sequence[Var], body: Callable[..., Sequence[Operand]]) -> Block:
        self.scopes.append({})
        made = super().block(params, body)
        self.scopes.pop()
        return made

    def definer(self, x: Operand, *ops: Any) -> Any:
        """The node that computes an operand, if it has one of these ops."""
        node = self.definers.get(x) if type(x) is Var else None
        if node is None or node.op not in ops:
            return None
        if self.repeated and (there := node.origin.scope) is not (here := self.origin.scope):
            if (
                (there in self.repeated or here in self.repeated)
                and is_work(node)
                and not _is_filled(node)
            ):
                return None
        return node

    def replace(self, v: Var, x: Operand) -> None:
        x = self.mapping[v] = substitute(x, self.mapping)
        made = self.definers.get(x) if type(x) is Var else None
        if type(x) is Var and not (made and self.origin.backward > made.origin.backward):
            x.take_name(v)
            if v.made_by and v.made_by.op is COPY and v.primal is v:
                v.stands_for(x)
        if made and made.op is NEGATIVE and v.primal is not v:
            for magnitude in made.operands:
                if not magnitude.name and magnitude.source is None:
                    magnitude.source = NegativeOf("", v)

    def visit(self, block: Block, assume: dict[Var, Operand] | None = None) -> Block:
        self.scopes.append({})
        self.mapping.update(assume or {})
        outer, self.settled = self.settled, list(assume or ())
        with self.into([]) as nodes:
            for node in block.nodes:
                self.add(node)
        results = substitute(block.results, self.mapping)
        for v in self.settled:
            del self.mapping[v]
        self.settled = outer
        self.scopes.pop()
        return Block(block.params, tuple(nodes), results)

    def add(self, node: Node) -> None:
        node = node.substitute(self.mapping)
        self.origin = node.origin
        if node.op is control.COND:
            self.cond_node(node)
        elif node.op is control.LOOP:
            self.loop_node(node)
        elif node.op is control.CLOSURE and not node.reads:  # it must go on reading nothing
            outer, self.scopes = self.scopes, []
            self.keep(node.map_blocks(self.visit))
            self.scopes = outer
        elif control.is_structural(node) or node.op.effect or node.op is control.UNDEFINED:
            self.keep(node.map_blocks(self.visit))
        else:
            self.pure(node)

    def keep(self, node: Node) -> None:
        self.nodes.append(node)
        self.definers.update(dict.fromkeys(node.results, node))

    def rewritten(self, node: Node) -> Operand:
        if node.op is FORMAT and all(type(piece) is str for piece in node.args):
            return "".join(node.args)
        # Plain code has such a guard's first operand in its place, so that must keep its shape.
        is_guard = node.origin.fills_gaps and node.op is TIMES
        return None if is_guard else rewrite(self, node)

    def pure(self, node: Node) -> None:
        if node.results and node.result not in self.facts.shapes:
            self.facts.infer(node)
        found = self.rewritten(node) if node.results else None
        if found is not None:
            for v, x in zip(
                node.results,
                cast(Sequence[Operand], found) if len(node.results) > 1 else [found],
                strict=True,
            ):
                self.replace(v, x)
            return
        kinds = tuple(v.type for v in node.results)
        manner = node.origin.errstate, node.origin.fills_gaps
        key = node.op, frozen(node.args), frozen(dict(node.kwargs)), kinds, manner
        call = node.origin.call and node.origin.call.scope
        alike = (pair for scope in self.scopes for pair in scope.get(key, {}).items())
        earlier = next((results for maker, results in alike if _may_reuse(node, maker, call)), None)
        is_blank = (
            (node.op is NEW_LIST and not node.operands)
            or kinds == (Opaque(np.ndarray),)
            or (node.op is BROADCAST_TO and type(node.args[0]) is not Var)
        )
        if earlier is None or is_blank:  # each blank is there to be filled, and would need a copy
            self.scopes[-1].setdefault(key, {})[call] = node.results
            self.origin = node.origin
            self.keep(node)
        else:
            for v, x in zip(node.results, earlier, strict=True):
                self.replace(v, x)

    def inline(self, block: Block, results: Sequence[Var]) -> None:
        for node in block.nodes:
            self.add(node)
        for v, x in zip(results, block.results, strict=True):
            self.replace(v, x)
        self.again = True

    def cond_node(self, node: Node) -> None:
        test, blocks = node.args[0], node.blocks
        while True:
            inner = self.definer(test, NOT, TO_PYTHON)
            if inner is None or array_type(inner.args[0]).kind != "b":
                break
            test, blocks = inner.args[0], blocks[::-1] if inner.op is NOT else blocks
        test = substitute(test, self.mapping)
        if type(test) is not Var:
            self.inline(blocks[0 if test else 1], node.results)
            return
        results, last = node.results, self.nodes[-1] if self.nodes else None
        follows = last is not None and last.op is control.COND and last.args[0] is test
        if last and follows and last.results and last.origin.path == node.origin.path:
            self.nodes.pop()
            blocks = tuple(
                _in_turn(first, last.results, rename(second, self.mapping))
                for first, second in zip(last.blocks, blocks)
            )
            for block in blocks:  # sizes that were told by the first's results
                self.facts.visit(block)
            results, self.again = (*last.results, *results), True
        kind: Any = bool if test.type == BOOL else np.bool_
        then, otherwise = (
            self.visit(b, {test: kind(truth)}) for b, truth in zip(blocks, (True, False))
        )
        self.origin = node.origin
        kept: dict[Any, int] = {}
        for k, (v, x, y) in enumerate(zip(results, then.results, otherwise.results, strict=True)):
            same = self._either(test, v, x, y, then, otherwise)
            twin = kept.setdefault((frozen(x), frozen(y), v.type), k) if same is None else k
            if same is not None or twin != k:
                self.replace(v, results[twin] if same is None else same)
                self.again = True
        picked = list(kept.values())
        blocks = tuple(
            b.replace(results=tuple(b.results[k] for k in picked)) for b in (then, otherwise)
        )
        self.keep(
            node.replace(args=(test,), blocks=blocks, results=tuple(results[k] for k in picked))
        )
        for block, truth in ((then, False), (otherwise, True)):
            if block.nodes and block.nodes[-1].op is control.RAISE and test not in self.mapping:
                self.mapping[test] = kind(truth)
                self.settled.append(test)

    def _either(
        self, test: Var, v: Var, x: Operand, y: Operand, then: Block, otherwise: Block
    ) -> Operand:
        """What a branch's result is, if that can be said without the branch."""
        for value, block, other in ((x, then, y), (y, otherwise, x)):
            visible = block.defined.isdisjoint(variables(value))
            if visible and type_of(value) == v.type:
                if frozen(value) == frozen(other) or self.definer(other, control.UNDEFINED):
                    return value
        if (
            array_type(v).kind == "b"
            and array_type(v).rank == 0
            and Var not in (type(x), type(y))
            and x != y
        ):
            flag = test if x else self.emit(NOT, test)
            return (
                self.emit(TO_PYTHON, flag, bool)
                if v.type == BOOL
                else self.emit(CAST, flag, np.dtype(bool))
            )
        return None

    def loop_node(self, node: Node) -> None:
        loop = Loop.of(node)
        bounds = loop.start, loop.stop, loop.step
        empty = control.known_range(bounds) == range(0)
        if empty or (type(loop.go) is not Var and not loop.go):
            self.inline(Block((), (), (0, *loop.initial)), node.results)
            return
        runs = all(type(x) is int for x in bounds) and type(loop.go) is not Var  # at least once
        body, carried = self.visit(loop.body), []
        go_on = body.results[0] if type(body.results[0]) is Var else bool(body.results[0])
        fixed: dict[Var, Operand] = {}
        for v, first, new, last in zip(loop.carried, loop.initial, body.results[1:], loop.final):
            if new is v or (frozen(new) == frozen(first) and type_of(first) == v.type):
                fixed[v] = first
                self.replace(last, first)
                self.again = True
            else:
                carried.append((v, first, new, last))
                if runs and type(new) is not Var and type_of(new) == last.type:
                    self.replace(last, new)
                    self.again = True
        params, initial, updated, final = zip(*carried, strict=True) if carried else ((),) * 4
        body = rename(Block((), body.nodes, (go_on, *updated)), fixed)
        inside, staying = {loop.counter, *params}, []
        for inner in body.nodes:
            is_ours = inner.origin.scope is node.origin.scope
            can_move = cannot_raise(inner) or _is_only_indexed(inner, body)
            if is_ours and can_move and inside.isdisjoint(inner.operands):
                origin = inner.origin._replace(statement=node.origin.statement)
                self.pure(inner.substitute(self.mapping).replace(origin=origin))
            else:
                staying.append(inner)
                inside.update(inner.results)
        body = rename(Block((loop.counter, *params), tuple(staying), body.results), self.mapping)
        go = loop.go if type(loop.go) is Var else True
        node = node.replace(
            args=(go, *bounds, *initial), blocks=(body,), results=(loop.trips, *final)
        )
        self.origin = node.origin
        self.keep(filled := with_filled_starts(self, node))
        self.again |= filled is not node
        self.settle_flags(Loop.of(filled))
        self.skip_copies(Loop.of(filled))

    def skip_copies(self, loop: Loop) -> None:
        """A list to which a loop appends all the items of another is that other."""
        if not loop.counted or loop.reverse or frozen((loop.start, loop.step)) != frozen((0, 1)):
            return
        steps = (node for node in loop.body.nodes if node.op in (APPEND, LIST_GET))
        makers: dict[Operand, Node] = {node.result: node for node in steps}
        for v, first, new, last in zip(loop.carried, loop.initial, loop.updated, loop.final):
            start, grown = self.definer(first, NEW_LIST), makers.get(new)
            if not start or start.args[0] or not grown or grown.op is not APPEND:
                continue
            read = makers.get(grown.args[1]) if grown.args[0] is v else None
            if not read or read.op is not LIST_GET or read.args[1] is not loop.counter:
                continue
            source = read.args[0]
            is_whole = self.facts.shape(source)[0] == self.facts.value(loop.stop)
            if is_whole and source.type == last.type and source not in loop.body.defined:
                self.replace(last, source)
                self.again = True

    def settle_flags(self, loop: Loop) -> None:
        """After a loop, a flag for its first iteration says whether it has had none."""
        if not loop.counted or type(loop.step) is not int:
            return
        for flag in first_flags(loop):
            last = loop.final[loop.carried.index(flag)]
            high, low = (loop.stop, loop.start) if loop.step > 0 else (loop.start, loop.stop)
            if last.type == BOOL and last not in self.mapping:
                runs = self.emit(OPS[np.greater], self.emit(SUBTRACT, high, low), 0)
                self.replace(last, self.emit(NOT, runs))


def _is_only_indexed(node: Node, block: Block) -> bool:
    """Whether the node makes a list from which the block takes items, and no more."""
    if node.op is not NEW_LIST or not node.args[0]:
        return False
    made, nodes = node.result, list(block.walk())
    returned = [block.results, *(inner.results for n in nodes for inner in n.blocks)]
    readers = (n for n in nodes if made in n.operands)
    return all(n.op is LIST_GET for n in readers) and made not in variables(returned)


def _is_filled(node: Node) -> bool:
    """Whether it is an array of one number other than zero, such as the cotangent of a sum."""
    return (
        node.op is BROADCAST_TO
        and array_type(node.args[0]).rank == 0
        and not is_value(node.args[0], 0)
    )


def _may_reuse(node: Node, maker: Call | None, call: Call | None) -> bool:
    """Whether a call may have the node's results from another. A caller may pass it a view."""
    if maker is call or (maker and call and call.follows(maker)):
        return True
    return (node.op.view or node.op is GETITEM) and encloses(maker, call)


def _in_turn(first: Block, names: Sequence[Var], second: Block) -> Block:
    """Two branches as one. The second reads the first's results under these names."""
    second = rename(second, dict(zip(names, first.results, strict=True)))
    return Block((), (*first.nodes, *second.nodes), (*first.results, *second.results))


def cannot_raise(node: Node) -> bool:
    """If so, the node may run even where its loop would not."""
    op = node.op
    if op is GETITEM:
        return all(
            part is None or part is ... or (type(part) is slice and not variables(part.step))
            for part in node.args[1]
        )
    if op is DIM and isinstance(kind := type_of(node.args[0]), Array) and kind.rank is None:
        return False  # it may lack the axis
    arrays = {v for v in node.operands if array_type(v).rank != 0}
    if op in (ADD, SUBTRACT, MULTIPLY, CAST):
        kind = array_type(node.result)
        if kind.kind in "iu" and not kind.has(np.int64) and INT in map(type_of, node.args):
            return False  # Python's integer may not fit
        return len(arrays) <= 1 and "raise" not in dict(node.origin.errstate).values()
    return op in NEVER_RAISE or (op is STACK and not arrays)
