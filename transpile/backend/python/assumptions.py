"""Taking sizes to be equal where they meet, if they are in the first call.

Either of two sizes that meet may be 1, so a derivative has to allow for a sum over each such axis.
That is rare, and hides the mathematics. Only sizes that follow from those of the inputs are assumed
equal, so a test can be made before the code starts. A call that fails it goes to the twin, which
assumes nothing (`cache/twins.py`). No assumption names a size that the program does not.
"""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

import transpile_runtime as rt
from transpile.backend.python.tapes import pushed_and_popped
from transpile.ir import (
    Array,
    Block,
    Builder,
    ListOf,
    Node,
    Op,
    Operand,
    Var,
    control,
    sizes,
    type_of,
)
from transpile.ir.calls import repeated_calls
from transpile.ir.facts import Facts
from transpile.ir.sizes import Atom, Poly, Size
from transpile.ir.types import BOOL, INT
from transpile.ops import python
from transpile.ops.elementwise import MAX, MIN
from transpile.ops.registry import OPS
from transpile.ops.shapes import BROADCAST_SIZE, DIM, LIKE, UNBROADCAST
from transpile.ops.sizes import materialize
from transpile.optimize.algebra import is_value
from transpile.optimize.simplifier import Simplifier, simplify

EQUAL, UNEQUAL, GREATER, AT_LEAST = (
    OPS[f] for f in (np.equal, np.not_equal, np.greater, np.greater_equal)
)
SPELLS_A_TEST = re.compile(r"\b(if|elif|while|assert|and|or|min|max)\b")
ARITHMETIC: dict[str, Any] = {
    "clamp": lambda n: max(n, 0),
    "floordiv": operator.floordiv,
    "slice": rt.slice_length,
}


def assume_sizes(block: Block, examples: Mapping[Var, Any]) -> tuple[Block, Assumptions] | None:
    """The simpler block, if there is one, and what it takes for granted."""
    outlives = any(node.op is control.CLOSURE and node.reads for node in block.walk())
    if outlives or not (clutter := _clutter(block)):
        return None
    assumed = Assumptions(block, examples)
    made = -1
    while made < len(assumed.tests):  # a size that is derived from others follows a round later
        made = len(assumed.tests)
        assumed.facts(block)
    simpler = simplify(block, lambda b: _Simplifier(assumed, b))
    return (simpler, assumed) if _clutter(simpler) < clutter else None


def _clutter(block: Block) -> int:
    def is_check(node: Node) -> bool:
        return node.op is control.RAISE and not node.origin.statement.startswith("raise")

    def is_for_empty(node: Node) -> bool:
        is_test = node.op is GREATER and node.result.type == BOOL and is_value(node.args[1], 0)
        return is_test and type_of(node.args[0]) == INT and _is_ours(node)

    return sum(
        node.op in (UNBROADCAST, BROADCAST_SIZE)
        or is_check(node)
        or is_for_empty(node)
        or (node.op is MIN and node.result.type == INT)
        for node in block.walk()
    )


class Assumptions:
    def __init__(self, block: Block, examples: Mapping[Var, Any]) -> None:
        self.params = block.params
        self.parts = [n for n in block.nodes if n.op is python.PART]
        self.examples = {v: examples[v] for v in block.params if v in examples}
        for node in self.parts:
            if node.args[0] in self.examples and node.result in examples:
                self.examples[node.result] = examples[node.result]
        self.order = {v: k for k, v in enumerate(self.examples)}
        self.tests: dict[tuple[Op, Size, Size], None] = {}
        self.same: dict[Size, Size] = {}
        self.pushed = {pop.results[1]: push.args[1] for push, pop in pushed_and_popped(block)}
        self.popped: dict[Var, Size] = {}  # the sizes that went over a tape
        self.seen: dict[Poly, int | None] = {}

    def facts(self, block: Block) -> Facts:
        return _Facts(self, block)

    def test(self) -> Block:
        """From the inputs to a tuple of flags, which must all be true."""
        b = Builder()
        flags = tuple(b.emit(op, materialize(b, m), materialize(b, n)) for op, m, n in self.tests)
        tables = {n.result: n.args[0] for n in self.parts if n.args[1] == "column"}
        nodes = (node.substitute(tables) for node in b.nodes)  # a column is as long as its table
        return simplify(Block(self.params, (*self.parts, *nodes), (flags,)))

    def example(self, size: Any) -> int | None:
        """What a size is in the first call, if the inputs alone decide that."""
        if not isinstance(size, Poly):
            return size if isinstance(size, int) else None
        if size not in self.seen:
            try:
                self.seen[size] = self._evaluate(size)
            except (LookupError, ArithmeticError, ValueError):
                self.seen[size] = None
        return self.seen[size]

    def _evaluate(self, size: Any) -> Any:
        if not isinstance(size, Poly):
            return size
        return sum(
            coefficient * math.prod(self._atom(atom) ** power for atom, power in monomial)
            for monomial, coefficient in size.terms.items()
        )

    def _atom(self, atom: Atom) -> int:
        kind, args = atom
        if kind == "broadcast":
            return rt.broadcast_size(*map(self._evaluate, args[0]))
        if kind not in ("dim", "int"):
            return int(ARITHMETIC[kind](*map(self._evaluate, args)))
        v, real = args[0], self.examples[args[0]]
        if kind == "int":
            return int(real)
        if isinstance(v.type, Array) and v.type.rank is not None:
            return int(np.shape(real)[args[1]])
        if isinstance(v.type, ListOf) and args[1] == 0:
            return len(real)
        raise LookupError

    def canonical(self, size: Any) -> Any:
        while size in self.same:
            size = self.same[size]
        return size

    def equal(self, m: Any, n: Any) -> bool:
        """Assume that two sizes are equal, if the first call bears that out."""
        m, n = self.canonical(m), self.canonical(n)
        if m == n:
            return True
        if self.example(m) is None or self.example(m) != self.example(n) or 1 in (m, n):
            return False
        first, second = sorted((m, n), key=self._complexity)
        self.same[second] = first
        self.tests[EQUAL, second, first] = None
        return True

    def _complexity(self, size: Size) -> tuple[Any, ...]:
        names = sizes.variables_of(size)
        return (
            _depth(size),
            any(isinstance(v.type, ListOf) for v in names),
            sorted(map(self.order.__getitem__, names)),
        )

    def holds(self, op: Op, m: Any, n: Any) -> bool:
        """Assume a comparison, if the first call bears it out."""
        if op is EQUAL:
            return self.equal(m, n)
        if None in (found := (self.example(m), self.example(n))) or not op(*found):
            return False
        self.tests[op, m, n] = None
        return True


def _depth(size: Any) -> int:
    if not isinstance(size, Poly):
        return 0
    parts = (x for a in size.atoms for x in (a.args[0] if a.kind == "broadcast" else a.args))
    inner = max(map(_depth, parts), default=0)
    return 2 * (inner // 2 + 1) + (size.atom is None)


class _Facts(Facts):
    def __init__(self, assumed: Assumptions, block: Block) -> None:
        self.assumed = assumed
        super().__init__(block)

    def shape(self, operand: Operand) -> Any:
        shape = super().shape(operand)
        return shape and tuple(map(self.assumed.canonical, shape))

    def value(self, operand: Operand) -> Any:
        popped = self.assumed.popped.get(operand) if type(operand) is Var else None
        return self.assumed.canonical(super().value(operand) if popped is None else popped)

    def meet(self, m: Size, n: Size) -> Size:
        assumed = self.assumed
        if assumed.equal(m, n):
            return assumed.canonical(m)
        if isinstance(m, Poly) and isinstance(n, Poly):
            for known, other in ((m, n), (n, m)):
                is_open = assumed.example(other) is None and not sizes.is_undefined(other)
                if is_open and assumed.holds(UNEQUAL, known, 1):
                    return known
        return super().meet(m, n)

    def equate(self, m: Size, n: Size) -> Size:
        return self.assumed.canonical(m) if self.assumed.equal(m, n) else super().equate(m, n)

    def assign(self, v: Var, shape: Sequence[Any] | None) -> None:
        """A slice that is within bounds is as long as its bounds say."""
        for size in shape or ():
            if atom := sizes.atom_of(size, "clamp"):
                self.assumed.equal(size, atom.args[0])
            elif (atom := sizes.atom_of(size, "slice")) and atom.args[3] is None:
                n, start, stop, _ = atom.args
                self.assumed.equal(size, (n if stop is None else stop) - start)
        super().assign(v, shape)

    def join(self, m: Any, n: Any) -> Any:
        return super().join(self.assumed.canonical(m), self.assumed.canonical(n))

    def infer(self, node: Node) -> None:
        super().infer(node)
        assumed, op = self.assumed, node.op
        if op in (UNBROADCAST, LIKE):
            have, want = (self.shape(x) or () for x in (node.args[0], node.result))
            for m, n in zip(have[::-1], want[::-1], strict=False):
                assumed.equal(m, n)
        elif op in (MIN, MAX) and node.result.type == INT and _is_ours(node):
            m, n = map(self.value, node.args)
            if assumed.equal(m, n) if op is MIN else n == 0 and assumed.holds(AT_LEAST, m, 0):
                assumed.equal(self.value(node.result), m)
                self.values[node.result] = m
        elif len(node.results) == 2 and node.results[1] in assumed.pushed:
            size = self.value(assumed.pushed[node.results[1]])
            if node.results[1].type == INT and assumed.example(size) is not None:
                assumed.popped[node.results[1]] = size


def _is_ours(node: Node) -> bool:
    """A test that the user wrote stays, whatever is known of it."""
    return node.origin.backward or not SPELLS_A_TEST.search(node.origin.statement)


class _Simplifier(Simplifier):
    def __init__(self, assumed: Assumptions, block: Block) -> None:
        super().__init__(assumed.facts(block), repeated_calls(block))
        self.assumed = assumed

    def rewritten(self, node: Node) -> Operand:
        if node.op is DIM and node.args[0] in self.assumed.examples:
            return None  # `len(x)` stays that, and does not become `len(y)`
        if node.results and node.result.type == BOOL and not _is_ours(node):
            return None
        return super().rewritten(node)

    def keep(self, node: Node) -> None:
        super().keep(node)
        for v in node.results:
            if v in self.assumed.popped:
                self.replace(v, materialize(self, self.facts.value(v)))

    def cond_node(self, node: Node) -> None:
        """Our checks of sizes pass, and our special cases for empty arrays do not arise."""
        test = self.definers.get(node.args[0]) if type(node.args[0]) is Var else None
        if test and test.op in (EQUAL, UNEQUAL, GREATER) and _is_ours(node):
            truth = self.outcome(test, node)
            if truth is not None:
                self.again = True
                node = node.replace(args=(truth,))
        super().cond_node(node)

    def outcome(self, test: Node, branch: Node) -> bool | None:
        m, n = map(self.facts.value, test.args)
        if test.result.type != BOOL or m is None or n is None:
            return None
        raises = [bool(b.nodes) and b.nodes[-1].op is control.RAISE for b in branch.blocks]
        if test.op is not GREATER and raises[test.op is EQUAL]:
            return test.op is EQUAL if self.assumed.equal(m, n) else None
        return test.op is not EQUAL if n == 0 and self.assumed.holds(GREATER, m, 0) else None
