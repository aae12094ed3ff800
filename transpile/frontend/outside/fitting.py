"""Guards that the sizes of the inputs fit wherever the program needs them to.

Passes take it for granted that they do, and drop operations whose results are not needed. So the
conditions are tested before the call, which leaves no code. If one fails, other code is generated,
in which the operations that need it are kept, to raise at their own lines.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

import transpile_runtime as rt
from transpile.frontend.state import libraries
from transpile.frontend.state.machine import OUTSIDE, Machine
from transpile.ir import Block, ListOf, Node, Var, sizes
from transpile.ir.control import Loop, known_range
from transpile.ir.facts import Facts
from transpile.ir.sizes import Atom, Poly, Size
from transpile.ir.types import INT
from transpile.ops import python
from transpile.ops.indexing import GETITEM
from transpile.ops.lists import LIST_GET
from transpile.ops.shapes import DIM


class Condition(NamedTuple):
    sizes: frozenset[Size]
    may_be_one: bool  # otherwise they must all be equal


class _Conditions(Facts):
    def __init__(self) -> None:
        super().__init__()
        self.found: dict[Condition, list[Node]] = defaultdict(list)

    def meet(self, m: Size, n: Size) -> Size:
        both = sizes.members(m) | sizes.members(n)
        if both != sizes.members(m) and both != sizes.members(n):
            self._need(Condition(both, True))
        return super().meet(m, n)

    def equate(self, m: Size, n: Size) -> Size:
        if m != n:
            self._need(Condition(frozenset([m, n]), False))
        return super().equate(m, n)

    def _need(self, condition: Condition) -> None:
        if self.node is not None and not self.node.origin.backward:
            self.found[condition].append(self.node)


class _NotFromInputs(Exception):
    pass


class _Source:
    """Sizes as the source of a step, with `{k}` for the steps that it reads."""

    def __init__(self, m: Machine) -> None:
        self.m = m
        self.steps: dict[int, int] = {}

    def test(self, condition: Condition) -> str:
        parts = self._sizes(condition.sizes)
        equal = " == ".join(parts)
        return f"({equal} or len({_but_one(parts)}) < 2)" if condition.may_be_one else equal

    def _sizes(self, sizes: Iterable[Size]) -> list[str]:
        """In an order that is the same in every process, so that they all write one entry."""

        def order(size: Size) -> tuple[str, list[int]]:
            alone = _Source(self.m)
            return alone.size(size), list(alone.steps)

        return [self.size(size) for size in sorted(sizes, key=order)]

    def size(self, size: Size | None) -> str:
        if not isinstance(size, Poly):
            return repr(size)
        terms = []
        for monomial, coefficient in size.terms.items():
            factors = sorted(self._atom(atom) for atom, power in monomial for _ in range(power))
            has_number = coefficient != 1 or not factors
            terms.append(" * ".join([str(coefficient), *factors] if has_number else factors))
        return " + ".join(sorted(terms))

    def _atom(self, atom: Atom) -> str:
        kind, args = atom
        if kind == "dim":
            whole = self._input(args[0])
            return f"len({whole})" if type(args[0].type) is ListOf else f"{whole}.shape[{args[1]}]"
        if kind == "int":
            return self._input(args[0])
        if kind == "broadcast":
            return f"max({_but_one(self._sizes(args[0]))}, default=1)"
        forms = {
            "clamp": "max({}, 0)",
            "floordiv": "(({}) // (({}) or 1))",
            "slice": "len(range({})[{}:{}:{}])",
        }
        if kind not in forms:
            raise _NotFromInputs
        return forms[kind].format(*map(self.size, args))

    def _input(self, var: Var) -> str:
        step = self.m.inputs.step_of.get(var)
        if step is None:
            raise _NotFromInputs
        return f"{{{self.steps.setdefault(step, len(self.steps))}}}"


def _but_one(parts: list[str]) -> str:
    return "{{" + ", ".join(parts) + "}} - {{1}}"


def _holds(m: Machine, condition: Condition, test: str) -> bool:
    source = _Source(m)
    text = source.test(condition)
    try:
        step = m.inputs.step(-1, "call", (text, tuple(source.steps), 0))
    except ValueError:  # a slice with a step of zero, for which the program raises by itself
        return True
    return bool(m.inputs.observe(step, test))


def _is_from_inputs(m: Machine, condition: Condition) -> bool:
    try:
        _Source(m).test(condition)
    except _NotFromInputs:
        return False
    return True


def learn_so_far(m: Machine, facts: Facts, reads: Sequence[Var] = ()) -> None:
    """Infer the sizes in all the code so far, and of the variables that the next code reads."""
    bindings = {binding.result: binding for binding in m.bindings}

    def bind(variables: Sequence[Var]) -> None:
        for v in variables:
            if v in bindings:
                infer(bindings.pop(v))

    def infer(node: Node) -> None:
        bind(node.reads)
        facts.infer(node)

    for earlier in [n for nodes in (*m.open, m.nodes) for n in nodes]:
        infer(earlier)
    bind(reads)


def guarded(m: Machine, block: Block, is_whole: bool = False) -> Block:
    """A block that has just been read, ready to be simplified. It is the program if `is_whole`."""
    if not m.reads_program or m.inputs.any_rank:
        return block
    facts = _Conditions()
    if not is_whole:
        learn_so_far(m, facts, block.free)
        facts.found.clear()
    facts.visit(block)
    always = set(block.nodes) if m.frame is OUTSIDE else set()
    widest: dict[Condition, list[Node]] = {}
    for condition in sorted(facts.found, key=lambda c: -len(c.sizes)):
        if _is_from_inputs(m, condition):
            covering = (c for c in widest if c.may_be_one and condition.sizes < c.sizes)
            cover = next(covering, condition) if condition.may_be_one else condition
            widest.setdefault(cover, []).extend(facts.found[condition])
    failing: set[Node] = set()
    for condition, nodes in widest.items():
        test = "may fit" if always.isdisjoint(facts.found[condition]) else "must fit"
        if not _holds(m, condition, test):
            failing.update(nodes)
    return _keeping(block, failing) if failing else block


def loop_runs(
    m: Machine, block: Block, is_whole: bool, test: str = "may fit"
) -> Callable[[Loop], bool | None]:
    """Tells whether a loop runs at all, or `None`. It adds a guard if the inputs decide that."""

    @functools.cache
    def facts() -> Facts:
        found = Facts()
        if not is_whole:
            learn_so_far(m, found, block.free)
        found.visit(block)
        return found

    def runs(loop: Loop) -> bool | None:
        if loop.go is not True or loop.stop is None:
            return loop.go is True or None
        if (steps := known_range((loop.start, loop.stop, loop.step))) is not None:
            return bool(steps)
        start, stop = facts().value(loop.start), facts().value(loop.stop)
        if type(loop.step) is not int:
            return None
        return _is_less(m, start, stop, test) if loop.step > 0 else _is_less(m, stop, start, test)

    return runs


def is_positive(m: Machine, count: Var) -> bool | None:
    """`count > 0` behind a guard, or `None` if the inputs do not decide that."""
    if m.inputs.any_rank:
        return None
    facts = Facts()
    learn_so_far(m, facts, [count])
    return _is_less(m, 0, facts.value(count), "may fit")


def is_past_end(m: Machine, node: Node) -> bool:
    """Whether a node surely takes an item beyond the end, if need be behind a guard."""
    if node.op not in (GETITEM, LIST_GET) or m.inputs.any_rank:
        return False
    index = node.args[1][0] if node.op is GETITEM and node.args[1] else node.args[1]
    if type(index) is not Var or type(items := node.args[0]) is not Var or index.type != INT:
        return False
    facts, length = Facts(), m.emit(DIM, items, 0)
    learn_so_far(m, facts, [index, length])
    place, end = facts.value(index), facts.value(length)
    return place is not None and (place == end or _is_less(m, place, end, "may fit") is False)


def _is_less(m: Machine, first: Size | None, second: Size | None, test: str) -> bool | None:
    if first is None or second is None:
        return None
    source = _Source(m)
    try:
        text = f"{source.size(first)} < {source.size(second)}"
    except _NotFromInputs:
        return None
    step = m.inputs.step(-1, "call", (text, tuple(source.steps), 0))
    m.inputs.observe(step, test)
    return bool(m.inputs.real(step))


def _keeping(block: Block, kept: Collection[Node]) -> Block:
    nodes = []
    for node in block.nodes:
        nodes.append(node.map_blocks(lambda inner: _keeping(inner, kept)))
        if node in kept:
            args = libraries.find_name(rt.needed), *node.results
            nodes.append(Node(python.SINK, args, {}, (), (), node.origin))
    return block.replace(nodes=tuple(nodes))
