"""Which values need a derivative, and which of those have all their elements used."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from contextlib import nullcontext
from typing import TypeVar

from transpile.errors import Problem, refuse_all
from transpile.graphs import reach
from transpile.ir import Block, Node, Opaque, Operand, Var, control, variables
from transpile.ir.control import Loop, Map
from transpile.ir.op import ForEach
from transpile.ir.types import can_vary
from transpile.ops import python
from transpile.ops.indexing import SETITEM, may_repeat
from transpile.ops.lists import POP
from transpile.transforms.held_objects import HeldObjects
from transpile.transforms.missing import near_infinities

T = TypeVar("T")
CUSTOM = (control.CUSTOM_JVP, control.CUSTOM_VJP)


class Dataflow:
    """How small changes flow. What unknown code was once given, it may give back later."""

    def __init__(self, block: Block) -> None:
        self.forward: dict[Hashable, list[Hashable]] = defaultdict(list)
        self.backward: dict[Hashable, list[Hashable]] = defaultdict(list)
        self.functions: dict[object, Block] = {}
        self.outside: Hashable = object()
        self.leaves: list[Node] = []
        self.held = HeldObjects(self.connect)
        self.visit(block)

    def connect(self, sources: Iterable[Hashable], targets: Iterable[Hashable]) -> None:
        for target in targets:
            if not isinstance(target, Var) or can_vary(target.type):
                for source in sources:
                    self.forward[source].append(target)
                    self.backward[target].append(source)

    def visit(self, block: Block) -> None:
        for node in block.nodes:
            if node.op in CUSTOM or not control.is_structural(node):
                self.leaves.append(node)
                if not node.op.constant:
                    self.connect(node.reads, node.results)
                if node.op is python.UNKNOWN:
                    self.connect([self.outside, *node.operands], [node])
                    self.connect([node], node.results)
                    self.outside = node
                self.held.visit(node)
                continue
            self.leaves += [node] if node.op is control.ATTEMPT else []
            flows = [(variables(x), [v]) for x, v in control.flows(node, self.functions)]
            for sources, targets in flows:
                self.connect(sources, targets)
                self.held.pass_on(sources, targets)
            before = self.outside = self._new_moment()
            with nullcontext() if node.op is control.COND else self.held.repeating(node):
                for inner in node.blocks:
                    self.visit(inner)
            for sources, targets in flows if self.held.holds else ():
                self.held.pass_on(sources, targets)
            if node.op is not control.COND:
                self.connect([self.outside], [before])

    def _new_moment(self) -> Hashable:
        moment = object()
        self.connect([self.outside], [moment])
        return moment


def find_active(block: Block, inputs: Iterable[Var], outputs: Iterable[Operand]) -> set[Var]:
    """The variables that depend on the inputs, and on which the outputs depend.

    Refuses the block if a derivative would have to pass through something that has none.
    """
    graph = Dataflow(block)
    varied = reach(graph.forward, inputs)
    active = varied & reach(graph.backward, variables(tuple(outputs)))
    refuse_all(
        Problem(
            write.origin,
            "this changes a matrix that a backward rule will read, and needs as it was.",
            "Change a copy of it.",
        )
        for rule, write in graph.held.overwritten.items()
        if not active.isdisjoint(rule.results)
    )
    problems = [
        (node, problem)
        for node in graph.leaves
        if not active.isdisjoint(node.results)
        for problem in _problems(node, active)
    ]
    # What happens to a value after it has been lost to unknown code is no news.
    lost = reach(
        graph.forward,
        [v for node, _ in problems for v in node.results if isinstance(v.type, Opaque)],
    )
    causes = [
        p
        for node, p in problems
        if node.refusal or (lost.isdisjoint(node.operands) and not _only_wraps(node))
    ]
    refuse_all(p for node, p in problems if p in causes and not active.isdisjoint(node.operands))
    if causes:  # these only may depend on what was given to unknown code, so that call is the cause
        given = [n for n in graph.leaves if n in active and not varied.isdisjoint(n.operands)]
        if found := [p for node in given for p in node.refusal or ()]:
            refuse_all([*found, causes[0].with_resort(None)])
    refuse_all(causes or [p for _, p in problems[:1]])
    return {v for v in active if isinstance(v, Var)}


def _only_wraps(node: Node) -> bool:
    return node.op in (python.LITERAL, python.FORMAT, python.EFFECT, python.CALL)


def _closed_over(block: Block) -> set[Var]:
    """What a block reads from outside, other than for its shape or as a constant."""
    nodes = list(block.walk())
    results = [b.results for b in (block, *(inner for n in nodes for inner in n.blocks))]
    read = {v for n in nodes if not n.op.constant for v in n.operands}
    return read.union(variables(results)).intersection(block.free)


def _problems(node: Node, active: set[Hashable]) -> Iterator[Problem]:
    op, origin = node.op, node.origin
    moving = [k for k, arg in enumerate(node.args) if active.intersection(variables(arg))]
    if op in CUSTOM:
        for v in {v for block in node.blocks for v in _closed_over(block) if v in active}:
            yield Problem(
                origin,
                f"a function with a custom rule closes over `{v.name or 'a value'}`, which is "
                "differentiated.",
                "Pass it as an argument, so that the rule can give its derivative.",
            )
    elif op is control.ATTEMPT:
        yield Problem(
            origin,
            "inside `try` or `with`, this computes a differentiated value in a loop or a recursion "
            "that also uses the results of its own effects.",
            "Move the effects, or the loop, out of the `try` or `with`.",
        )
    elif (op in python.CALLS or op.effect) and active.isdisjoint(node.operands):
        yield Problem(
            origin,
            "this value comes from code that is not transformed, after a differentiated value was "
            "stored or passed there, so it may depend on that.",
            "Pass the value as an argument or a result, or wrap what is stored in "
            "tp.stop_gradient.",
        )
    elif node.refusal:
        yield from node.refusal
    elif active.intersection(variables(dict(node.kwargs))) or not all(
        _has_rule(node, k) for k in moving
    ):
        kept = op in (*python.CALLS, python.LITERAL, python.FORMAT)
        what = (
            "code that is not transformed" if kept else re.sub("^special", "scipy.special", op.name)
        )
        name = next(
            (f"`{v.name}`" for v in node.operands if v.name and v in active), "its argument"
        )
        yield Problem(
            origin,
            f"{what} has no derivative, and {name} is differentiated.",
            f"Give it one with tp.custom_jvp, or wrap {name} in tp.stop_gradient if it should "
            "count as a constant.",
            culprit=op.function,
        )


def _has_rule(node: Node, position: int) -> bool:
    op = node.op
    if op.partials is not None or position in op.linear or isinstance(op.jvp, ForEach):
        return True
    return op.jvp is not None and position < len(op.jvp) and op.jvp[position] is not None


def find_whole(block: Block, active: set[Var], outputs: Iterable[Operand]) -> set[Var]:
    """The variables of which no element is thrown away on the way to the outputs.

    The cotangent of any other may hold zeros that must stay zero, whatever slope they meet.
    """
    whole: set[Var] = set()

    def visit(inner: Block, results: Iterable[Operand]) -> set[Var]:
        kept = set(variables(tuple(results)))
        for node in reversed(inner.nodes):
            flags = [v in kept for v in node.results]
            if node.op is control.COND:
                first, second = (visit(b, _picked(b.results, flags)) for b in node.blocks)
                kept |= first & second
            elif node.op is control.LOOP:
                kept |= in_loop(Loop.of(node), flags[1:])
            elif node.op is control.MAP:
                used = visit(node.blocks[0], _picked(node.blocks[0].results, flags))
                parts = Map.of(node)
                kept |= used | set(
                    variables(_picked(parts.mapped, [v in used for v in parts.items]))
                )
            elif control.is_structural(node):
                for each in node.blocks:
                    visit(each, each.results if all(flags) else ())
                kept.update(node.operands if all(flags) and node.op in control.WRAPPERS else ())
            elif (
                any(f and can_vary(v.type) for f, v in zip(flags, node.results))
                and not node.op.constant
            ):
                repeats = node.op is SETITEM and may_repeat(node.args[1])
                used_args = [a for k, a in enumerate(node.args) if k not in node.op.discards]
                is_dropped = node.op is POP and not all(flags)
                kept.update(() if repeats or is_dropped else variables(used_args))
        whole.difference_update(inner.defined)
        whole.update(kept & inner.defined)
        return kept

    def in_loop(loop: Loop, flags: list[bool]) -> set[Var]:
        filled = _filled_once(loop)
        while True:
            used = visit(loop.body, _picked(loop.updated, flags))
            now = [
                f and (v in used or v in filled) for f, v in zip(flags, loop.carried, strict=True)
            ]
            if now == flags:
                return set(variables(_picked(loop.initial, [v in used for v in loop.carried])))
            flags = now

    visit(block, outputs)
    return whole - near_infinities(block, active)


def _picked(items: Iterable[Operand], flags: Iterable[bool]) -> list[Operand]:
    return [item for item, flag in zip(items, flags, strict=False) if flag]


def _filled_once(loop: Loop) -> set[Var]:
    """The carried arrays whose only change is a write at the counter, which no later one undoes."""
    writes = {node.result: node for node in loop.body.nodes if node.op is SETITEM}
    return {
        v
        for v, new in zip(loop.carried, loop.updated, strict=True)
        if type(new) is Var and new in writes and writes[new].args[0] is v
        if any(part is loop.counter for part in writes[new].args[1])
    }
