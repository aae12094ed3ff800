"""Making functions of the calls that the frontend inlined.

Every pass has worked on one block, and has left the nodes of a call together. Here each such run
becomes a function of what it reads, which returns what is read after it. No node changes its place,
so the updates that `ownership` has allowed are still right: arrays are passed by reference.

What the backward pass of a call needs from its forward pass travels as one tuple, `saved`.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from transpile.backend.python.prepare import count_uses
from transpile.backend.python.tapes import APPEND_ROW, POP_ROW, RowsOf
from transpile.ir import Block, Node, Op, Var, control
from transpile.ir.calls import Path, common, moved_to
from transpile.ir.nodes import substitute
from transpile.ir.types import OBJECT
from transpile.ops import python
from transpile.ops.lists import NEW_LIST
from transpile.ops.work import is_work
from transpile.optimize.dead import remove_dead
from transpile.origins import Call

# Each is call(*args, function=...). Only the first may be folded into an expression.
PURE_CALL = Op("call_function")
EFFECTFUL_CALL = Op("call_function", effect=True)
CALLS = (PURE_CALL, EFFECTFUL_CALL)
PACK = Op("pack")  # pack(*values) -> the tuple of them
RESTORE = Op("restore")  # restore(saved) -> the values


@dataclass(eq=False)
class Function:
    """A run of nodes. Its parameters and results are the very variables that its caller has."""

    call: Call
    block: Block
    errstate: tuple[tuple[str, str], ...]  # that it is called under
    forward: Function | None = None  # whose `saved` it takes
    saves: bool = False  # its last result is a `saved`

    def __repr__(self) -> str:
        return repr(self.call)


class Signature(NamedTuple):
    """How a printed function is called."""

    title: str
    in_place: Mapping[int, int]  # by the position of a result: the argument that it is, updated


def function_of(node: Node) -> Function:
    function: Function = node.kwargs["function"]
    return function


def outline(block: Block) -> Block:
    """The block with a call in place of each run, from the innermost calls outwards."""
    deepest = max((len(node.origin.path) for node in block.walk()), default=0)
    if deepest:
        block = _without_strays(block, ())
    for depth in range(deepest, 0, -1):
        level = _Level(block, depth)
        block = level.visit(block, ())
        block = _Bundler(block, level.made).run() if len(level.made) > 1 else block
    return block


def _is_anchor(node: Node) -> bool:
    return is_work(node) and node.op not in (APPEND_ROW, POP_ROW)


def _without_strays(block: Block, around: Path) -> Block:
    """Give each size, copy and the like to a call of its neighbours', so that it splits no run."""
    nodes, before = [], around
    runs = [(is_anchor, list(run)) for is_anchor, run in groupby(block.nodes, _is_anchor)]
    for k, (is_anchor, run) in enumerate(runs):
        if is_anchor:
            nodes += [n.map_blocks(lambda b, n=n: _without_strays(b, n.origin.path)) for n in run]  # type: ignore[misc]
            before = run[-1].origin.path
            continue
        after = runs[k + 1][1][0].origin.path if k + 1 < len(runs) else around
        shared = common(before, after)
        for node in run:
            own = node.origin.path
            path = max(shared, common(own, before), common(own, after), key=len)
            if len(common(path, before)) == len(shared):  # the call before has ended
                before = shared
            nodes.append(moved_to(node, path))
    return block.replace(nodes=tuple(nodes))


class _Level:
    """Outlines the calls that are inside `depth - 1` others."""

    def __init__(self, block: Block, depth: int) -> None:
        self.depth, self.uses = depth, count_uses(block)
        self.made: list[Node] = []

    def visit(self, block: Block, around: Path) -> Block:
        def call_of(node: Node) -> Call | None:
            path = node.origin.path
            if len(path) < self.depth:
                return None
            call = path[self.depth - 1]
            return None if any(call.original is outer.original for outer in around) else call

        nodes: list[Node] = []
        for call, group in groupby(block.nodes, call_of):
            run = [self.inside(node, around) for node in group]
            nodes += [self.called(call, run)] if call and _can_be_function(run) else run
        return block if tuple(nodes) == block.nodes else block.replace(nodes=tuple(nodes))

    def inside(self, node: Node, around: Path) -> Node:
        return node.map_blocks(lambda inner: self.visit(inner, (*around, *node.origin.path)))

    def called(self, call: Call, run: Sequence[Node]) -> Node:
        body = Block((), tuple(run), ())
        inside = count_uses(body)
        results = tuple(v for node in run for v in node.results if self.uses[v] > inside[v])
        states = {node.origin.errstate for node in body.walk()}
        errstate = states.pop() if len(states) == 1 else ()
        writes = any(node.op.updates or node.op is python.STORE for node in body.walk())
        function = Function(call, Block(body.free, body.nodes, results), errstate)
        origin = call.site._replace(
            errstate=errstate, backward=run[-1].origin.backward or call.site.backward
        )
        op = EFFECTFUL_CALL if writes or body.has_effect else PURE_CALL
        self.made.append(Node(op, body.free, {"function": function}, results, (), origin))
        return self.made[-1]


def _can_be_function(run: Sequence[Node]) -> bool:
    """Whether the run is worth a function, returns, and calls no function that is around it."""
    if any(node.op is control.RAISE for node in run):
        return False
    nodes = list(Block((), tuple(run), ()).walk())
    defined = {node.kwargs["label"] for node in nodes if node.op is control.RECURSIVE}
    if any(node.op is control.RECURSE and node.kwargs["label"] not in defined for node in nodes):
        return False
    return sum(map(_is_anchor, nodes)) > 1


class _Tape(NamedTuple):
    """A tape before and after the forward call, and before and after the backward call."""

    empty: Var
    filled: Var
    given: Var
    emptied: Var


class _Bundler:
    """Gives each backward function one argument for all that its forward function has for it."""

    def __init__(self, block: Block, calls: Sequence[Node]) -> None:
        self.block, self.calls = block, calls
        self.uses: Counter[Var] = count_uses(block)
        self.changed: dict[Node, Node] = {}
        self.same: dict[Var, Var] = {}  # tapes that no longer go through a call
        self.places: dict[Node, tuple[Block, int]] = {}
        pushes: dict[object, Node] = {}
        self.rows: dict[Var, tuple[Node, Node, Var]] = {}  # by what is popped: push, pop, pushed
        for inner in _blocks(block):
            for k, node in enumerate(inner.nodes):
                self.places[node] = inner, k
                if node.op is APPEND_ROW:
                    pushes[node.kwargs["row"]] = node
        for pop in self.places:
            if pop.op is POP_ROW and (push := pushes.get(pop.kwargs["row"])):
                pairs = zip(pop.results[1:], push.args[1], strict=True)
                self.rows |= {v: (push, pop, x) for v, x in pairs if type(x) is Var}

    def run(self) -> Block:
        passes: dict[Call, list[Node]] = defaultdict(list)
        for node in filter(self.places.__contains__, self.calls):
            earlier = passes[function_of(node).call.original]
            for forward in reversed(earlier):
                if not function_of(forward).saves and self.bundle(forward, node):
                    earlier.remove(forward)
                    break
            else:
                earlier.append(node)

        def visit(block: Block) -> Block:
            nodes = (self.changed.get(n, n).substitute(self.same) for n in block.nodes)
            results = substitute(block.results, self.same)
            return Block(block.params, tuple(n.map_blocks(visit) for n in nodes), results)

        block = visit(self.block) if self.changed else self.block
        return remove_dead(block) if self.same else block

    def links(
        self, forward: Node, backward: Node
    ) -> tuple[dict[Var, Var], tuple[Node, Node] | None]:
        """The arguments that the forward call has, by its variables; and the row they are in."""
        has = {*forward.args, *forward.results}
        links = {v: v for v in backward.args if v in has}
        if not links.keys().isdisjoint(forward.results):
            return links, None
        block, position = self.places[forward]
        row = None
        for v in backward.args:
            if v in self.rows and self.rows[v][2] in has:
                push, pop, pushed = self.rows[v]
                follows = self.places[push][0] is block and self.places[push][1] > position
                if follows and row in (None, (push, pop)):
                    row, links[v] = (push, pop), pushed
        return links, row or self.row_between(forward, backward)

    def row_between(self, forward: Node, backward: Node) -> tuple[Node, Node] | None:
        """A row that is pushed after the one call and popped before the other, in their blocks."""
        (first, made), (second, used) = self.places[forward], self.places[backward]
        for push, pop, _ in self.rows.values():
            if self.places[push][0] is first and self.places[pop][0] is second:
                if self.places[push][1] > made and self.places[pop][1] < used:
                    return push, pop
        return None

    def bundle(self, forward: Node, backward: Node) -> bool:
        first, second = function_of(forward), function_of(backward)
        if not second.call.follows(first.call):
            return False
        links, row = self.links(forward, backward)
        tapes = self.own_tapes(forward, backward, row) if row else []
        is_needed = tapes or not set(forward.results).isdisjoint(links.values())
        if len(links) + len(tapes) < 2 - bool(tapes) or not is_needed:
            return False
        order = {v: k for k, v in enumerate((*first.block.params, *first.block.results))}
        taken = sorted(links, key=lambda v: order[links[v]])
        made = Var(OBJECT)
        given = made.twin() if row else made
        self.uses.subtract(taken)
        if row:
            self.shorten(*row, taken, made, given)

        self.uses.update([made, given])

        # A tape that only this call fills is begun anew by each call, and is saved like the rest.
        for tape in tapes:
            self.same |= {tape.filled: tape.empty, tape.emptied: tape.given}
        start = first.block.nodes[0].origin._replace(call=first.call, errstate=first.errstate)
        begun = [Node(NEW_LIST, ([], OBJECT), {}, (tape.empty,), (), start) for tape in tapes]
        args = tuple(v for v in forward.args if all(v is not tape.empty for tape in tapes))
        results = (*(v for v in forward.results if self.uses[v] and v not in self.same), made)
        items = (*(links[v] for v in taken), *(tape.filled for tape in tapes))
        last = first.block.nodes[-1].origin._replace(call=first.call, errstate=first.errstate)
        pack = made.made_by = Node(PACK, items, {}, (made,), (), last)
        first.block = Block(args, (*begun, *first.block.nodes, pack), results)
        first.saves, second.forward = True, first
        self.changed[forward] = forward.replace(args=args, results=results)

        items = (*taken, *(tape.given for tape in tapes))
        args = (given, *(v for v in backward.args if v not in items))
        results = tuple(v for v in backward.results if v not in self.same)
        start = second.block.nodes[0].origin
        start = start._replace(call=second.call, statement="", errstate=second.errstate)
        restore = Node(RESTORE, (given,), {}, items, (), start)
        second.block = Block(args, (restore, *second.block.nodes), results)
        self.changed[backward] = backward.replace(args=args, results=results)
        return True

    def own_tapes(self, forward: Node, backward: Node, row: tuple[Node, Node]) -> list[_Tape]:
        """The tapes that go through both calls, each of which runs once for each row."""
        if self.places[backward][0] is not self.places[row[1]][0]:
            return []
        versions: dict[Var, list[Var]] = defaultdict(list)
        places = forward.args, forward.results, backward.args, backward.results
        for k, names in enumerate(places):
            for v in names:
                if type(v.source) is RowsOf and len(versions[v.source.saved]) == k:
                    versions[v.source.saved].append(v)
        return [_Tape(*found) for found in versions.values() if len(found) == len(places)]

    def shorten(self, push: Node, pop: Node, taken: Sequence[Var], made: Var, given: Var) -> None:
        """Put a `saved` in a row of a tape, in place of the items that nothing else reads."""
        now_push, now_pop = self.changed.get(push, push), self.changed.get(pop, pop)
        items = list(zip(now_push.args[1], now_pop.results[1:], strict=True))
        gone = [(x, v) for x, v in items if v in taken and not self.uses[v]]
        self.uses.subtract(x for x, _ in gone)
        pushed, popped = zip(*(item for item in items if item not in gone), (made, given))
        self.changed[push] = now_push.replace(args=(push.args[0], pushed))
        self.changed[pop] = now_pop.replace(results=(pop.result, *popped))


def _blocks(block: Block) -> Iterator[Block]:
    yield block
    for node in block.walk():
        yield from node.blocks
