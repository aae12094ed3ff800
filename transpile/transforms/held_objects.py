"""Objects that are left to Python. A read of one sees what unknown code has written to it."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager

from transpile.ir import Node, Opaque, Var, variables
from transpile.ir.control import CUSTOM_VJP
from transpile.ops import python, registry

LOOKS = (python.Named("builtins", "getattr"), python.Named("operator", "getitem"))
ANY_ARRAY = "any array"  # since a write to elements may reach it under another name
Touch = tuple[Node, set[Hashable]]  # a node, and the objects that it is about


def _is_object(v: Var) -> bool:
    return isinstance(v.type, Opaque) and v.type.cls is not str


def _is_deferred(v: Var) -> bool:
    return registry.deferred(getattr(v.type, "cls", None) or object) is not None


def _writes_elements(node: Node) -> bool:
    function, *args = node.args
    if type(function) is not python.Named or function.module != "operator":
        return False
    if type(args[0]) is Var and args[0].type in (Opaque(list), Opaque(dict)):
        return False
    if function.path == "setitem":
        return type(args[1]) is not str
    return function.path in python.IN_PLACE


class HeldObjects:
    """Adds to a graph of dataflow a vertex for each state of each such object."""

    def __init__(self, connect: Callable[[Iterable[Hashable], Iterable[Hashable]], None]) -> None:
        self.connect = connect
        self.holds: dict[Var, set[Hashable]] = {}  # the objects that a variable may be or hold
        # For each that unknown code has returned: those that it is a part or a method of
        self.wholes: dict[Hashable, set[Hashable]] = {}
        self.needed_later: list[Touch] = []  # by a backward rule
        self.writes: list[Touch] = []
        self.overwritten: dict[
            Node, Node
        ] = {}  # for such a rule, a write that comes before it runs
        self.states: dict[Hashable, Hashable] = defaultdict(object)

    def held_by(self, variables: Iterable[Var]) -> set[Hashable]:
        return {held for v in filter(_is_object, variables) for held in self.holds.get(v, (v,))}

    def pass_on(self, sources: Iterable[Var], targets: Iterable[Var]) -> None:
        if held := self.held_by(sources):
            for v in filter(_is_object, targets):
                self.holds.setdefault(v, {v}).update(held)

    def visit(self, node: Node) -> None:
        held = self.held_by(node.operands)
        if node.op is CUSTOM_VJP:
            kept = (*node.blocks[2].free, *variables(node.blocks[1].results))
            self.needed_later.append((node, self.held_by(filter(_is_deferred, kept))))
        if node.op is python.UNKNOWN:
            reached = held.union(*(self.wholes.get(key, ()) for key in held))
            if _writes_elements(node):
                self.writes.append((node, reached))
                self._compare(self.needed_later, self.writes[-1:])
            for key in reached | {ANY_ARRAY} if _writes_elements(node) else reached:
                self._advance(key, node.operands)
            for v in filter(_is_object, node.results):
                self.holds[v] = {v}
                self.wholes[v] = reached if node.args[0] in LOOKS else set()
        elif held and not node.op.constant:
            self.pass_on(node.operands, node.results)
            if node.op in python.CALLS or node.op.effect:
                may_be_any = node.op not in python.CALLS or any(k in self.wholes for k in held)
                keys = held | {ANY_ARRAY} if may_be_any else held
                self.connect([self.states[key] for key in keys], node.results)

    @contextmanager
    def repeating(self, node: Node) -> Iterator[None]:
        """Around the visit of a body, whose reads come after the writes of its earlier runs."""
        first = {key: self._advance(key, ()) for key in (*self.held_by(node.reads), ANY_ARRAY)}
        rules, writes = len(self.needed_later), len(self.writes)
        yield
        self._compare(self.needed_later[rules:], self.writes[writes:])
        for key, state in first.items():
            self.connect([self.states[key]], [state])

    def _compare(self, rules: list[Touch], writes: list[Touch]) -> None:
        for (rule, needed), (write, reached) in itertools.product(rules, writes):
            if not needed.isdisjoint(reached):
                self.overwritten.setdefault(rule, write)

    def _advance(self, key: Hashable, given: Iterable[Var]) -> Hashable:
        before, self.states[key] = self.states[key], object()
        self.connect([before, *given], [self.states[key]])
        return self.states[key]
