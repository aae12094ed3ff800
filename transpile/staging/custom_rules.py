"""A call of a function with a custom rule, as a node with a block for each part."""

from __future__ import annotations

import types
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

import transpile_runtime as rt
from transpile.frontend.calling import calls
from transpile.frontend.classes import objects
from transpile.frontend.flow import control
from transpile.frontend.flow.merge import Side
from transpile.frontend.model import arrays, containers, dynamic_lists, labelled, trees
from transpile.frontend.outside import opaque
from transpile.frontend.state.machine import Machine, Thrown
from transpile.frontend.state.strategies import Strategy
from transpile.frontend.state.values import (
    Cell,
    Choice,
    Closure,
    Escaped,
    Partial,
    Record,
    Ref,
    Value,
    is_array,
    is_cell,
    is_constant,
    is_opaque,
)
from transpile.ir import Array, Block, Operand, Var, array_type, expect, type_of
from transpile.ir.control import CUSTOM_JVP, CUSTOM_VJP
from transpile.ops import python
from transpile.ops.shapes import BROADCAST_TO
from transpile.staging.differentiation import matching
from transpile.staging.staged import as_data, like, varies
from transpile.transforms import linear
from transpile.transforms.linearity import depends

if TYPE_CHECKING:
    from transpile.staging.custom import Wrapped

Keywords = dict[str, Value]


def apart(
    m: Machine, run: Callable[[], Value], who: str, start: int, sources: dict[Cell, Cell]
) -> Side:
    """A path that may run any number of times, so that the heap cannot follow what it changes.

    Cells from before `start` are the caller's, as is the array in `sources` behind each parameter.
    """
    side = control.explore(m, run)
    for cell in side.changes:
        if (cell.born >= start and cell not in sources) or cell.kind == "real":
            continue
        if type(m.heap[cell]) is Escaped and side.changes[cell] is m.heap[cell]:
            continue
        if cell.kind == "variable" and cell.step is not None:
            m.retry(Strategy.LIVE.at((m.inputs.route(cell.step), cell.cls[2])))
        elif cell.kind in ("list", "dict", "object") or cell.step is not None:
            m.retry(Strategy.ESCAPE.at(cell.site))
        name = sources.get(cell, cell).name
        m.refuse(
            f"{who} writes to {f'`{name}`' if name else 'a value'}, which belongs to its caller.",
            "Work on a copy, and return what is new.",
            final=True,
        )
    return side


class _Layout:
    """The structure of a tree, by which others are taken apart and new ones are built."""

    def __init__(self, m: Machine, tree: Value, other: Value = None) -> None:
        """Where `tree` comes from unknown code, `other` says what it holds."""
        tree, other = m.resolve(tree), m.resolve(other)
        self.node = trees.level(m, other if is_opaque(tree) and other is not None else tree)
        twin = trees.level(m, other)
        items = self.node.items if self.node else []
        others = twin.items if twin and len(twin.items) == len(items) else [None] * len(items)
        self.children = [_Layout(m, *pair) for pair in zip(items, others, strict=True)]

    def parts(self, m: Machine, tree: Value, path: str) -> list[tuple[str, Value]]:
        """Each leaf with its path. `None` in place of a subtree stands for each of its leaves."""
        tree, node = m.resolve(tree), self.node
        if node is None:
            return [(path, tree)]
        if tree is None or node.kind is None:
            items: list[Value] = [None] * len(node.items)
        elif is_opaque(tree) and issubclass(node.kind, tuple | list):
            items = containers.unpack(m, tree, len(node.items))
        else:
            found = trees.level(m, tree)
            alike = found and (found.kind == node.kind or {found.kind, node.kind} == {tuple, list})
            if not found or not alike or sorted(found.labels) != sorted(node.labels):
                raise trees.StructureError(
                    path, trees._summary(m, 0, node), trees._summary(m, tree, found)
                )
            items = [found.items[found.labels.index(label)] for label in node.labels]
        rows = zip(self.children, items, node.labels, strict=True)
        return [part for child, item, label in rows for part in child.parts(m, item, path + label)]

    def leaves(self, m: Machine, tree: Value, path: str = "") -> list[Value]:
        return [leaf for _, leaf in self.parts(m, tree, path)]

    def build(self, leaves: Iterator[Value]) -> Value:
        if self.node is None:
            return next(leaves)
        return self.node.rebuild([child.build(leaves) for child in self.children])


@contextmanager
def _fewer_levels(m: Machine, count: int) -> Iterator[None]:
    """A rule takes the place of one derivative, so one fewer will be applied to its own code."""
    outer = m.transforms
    places = [k for k, kind in enumerate(outer) if kind == "derivative"][-count:]
    m.transforms = ["rule" if k in places else kind for k, kind in enumerate(outer)]
    try:
        yield
    finally:
        m.transforms = outer


def _zero(m: Machine, leaf: Value) -> Value:
    """The derivative that a rule is given for a leaf that has none."""
    if not is_array(leaf):
        return None
    return (
        0
        if arrays.type_of(leaf).weak
        else like(m, linear.zeros_like(m, arrays.read(m, leaf)), leaf)
    )


def _is_known(kind: Array) -> bool:
    return kind.dtype is not None and kind.rank is not None


def _converted(m: Machine, x: Operand, kind: Array, name: str) -> Operand:
    have = array_type(x)
    if _is_known(kind) and not _is_known(have):
        x = opaque.call(
            m,
            python.CALL,
            rt.expect,
            [x, kind.dtype, kind.rank],
            Array(kind.dtype, kind.rank, kind.rank == 0 and kind.has(np.float64)),
        )
    elif None not in (have.rank, kind.rank) and have.rank != kind.rank:
        raise ValueError(
            f"{name} has {have.rank} dimension(s), where the function's has {kind.rank}"
        )
    elif have.kind == "c" and kind.kind in "fib":
        raise TypeError(f"{name} is complex, but the function's is real")
    return dynamic_lists.convert(m, x, kind)


def _is_zero(m: Machine, x: Operand) -> bool:
    while (node := m.definers.get(x)) is not None and node.op is BROADCAST_TO:
        x = node.args[0]
    return isinstance(x, int | float | np.number) and x == 0


def _require_zero(tangent: Any) -> None:
    """The compiler reads this."""
    if np.any(np.abs(tangent) > 0):
        reason = "this custom_jvp rule gives a tangent that does not depend on those it is given."
        raise rt.Refused(reason, "Multiply each slope by the tangent of its argument.")


class RuleCall:
    """One call of a function with a rule: the function and each part of the rule become a block."""

    def __init__(
        self, m: Machine, wrapped: Wrapped, args: Sequence[Value], kwargs: Keywords
    ) -> None:
        self.m, self.wrapped = m, wrapped
        self.rules = expect(tuple, m.force(wrapped.rules) or ())
        self.name = opaque.describe(m, objects.real_of(wrapped.function))
        if not self.rules:
            raise TypeError(
                f"{self.name} has no rule yet. Give it one with .def{wrapped.kind[-3:]}."
            )
        self.count, self.keywords = len(args), {}  # type: ignore[var-annotated]
        self.args = self.positional(list(args), kwargs)
        if wrapped.nondiff and wrapped.nondiff[-1] >= len(self.args):
            raise TypeError(
                f"nondiff_argnums has {wrapped.nondiff[-1]}, but {self.name} got "
                f"{len(self.args)} argument(s)"
            )
        self.nondiff = [self.args[k] for k in wrapped.nondiff]
        moving = tuple(x for k, x in enumerate(self.args) if k not in wrapped.nondiff)
        self.inputs = _Layout(m, moving)
        given = self.inputs.leaves(m, moving)
        self.leaves = [as_data(m, leaf) for leaf in given]
        self.labellers = [labelled.labeller(m, leaf) for leaf in given]
        self.operands = [arrays.read(m, leaf) for leaf in self.leaves if varies(leaf)]
        self.sources: dict[Cell, Cell] = {}  # the caller's array behind each parameter
        self.start = m.moment()

    def positional(self, args: list[Value], kwargs: Keywords) -> list[Value]:
        """A rule takes every argument by position, defaults included."""
        m, function = self.m, self.wrapped.function
        readable = type(function) in (Closure, Partial) or isinstance(
            objects.real_of(function), types.FunctionType
        )
        params = calls.signature(m, function).parameters.values() if readable or kwargs else ()
        for p in [p for p in params if p.kind <= p.POSITIONAL_OR_KEYWORD][len(args) :]:
            if p.name in kwargs:
                self.keywords[p.name] = len(args)
            args.append(
                kwargs[p.name] if p.name in kwargs else calls.default_of(m, function, p.name)
            )
        for key in kwargs.keys() - self.keywords.keys():
            raise TypeError(
                f"a rule takes its arguments by position, and {self.name} has none for {key!r}"
            )
        return args

    def arguments_from(self, params: Sequence[Var], other: Any = None) -> tuple[Value, ...]:
        """The differentiable arguments, with these variables where they vary."""
        m, remaining, made = self.m, iter(params), []
        for leaf in self.leaves:
            if not varies(leaf):
                made.append(other(m, leaf) if other else leaf)
            elif type(leaf) is Ref:
                made.append(arrays.fresh(m, next(remaining), arrays.layout_of(leaf)))
                self.sources.update({} if other else {expect(Ref, made[-1]).cell: leaf.cell})
            else:
                made.append(next(remaining))
        labelled_again = (label(leaf) for label, leaf in zip(self.labellers, made, strict=True))
        return expect(tuple, self.inputs.build(labelled_again))

    def arguments(self, params: Sequence[Var]) -> list[Value]:
        moving = iter(self.arguments_from(params))
        return [x if k in self.wrapped.nondiff else next(moving) for k, x in enumerate(self.args)]

    def params(self) -> list[Var]:
        return [x.twin() if type(x) is Var else Var(type_of(x)) for x in self.operands]

    def explore(self, run: Callable[[], Value], levels: int = 1) -> Side:
        with _fewer_levels(self.m, levels):
            return apart(self.m, run, f"{self.name} or its custom rule", self.start, self.sources)

    def resume(self, side: Side, run: Callable[[Any], Value]) -> Side:
        """The side, and then `run` on its value."""
        if not side.reached:
            return side
        side = control.explore(self.m, lambda: run(control.adopt(self.m, side)))
        if any(type(part) is Choice for part in side.value or ()):
            self.m.refuse(
                f"the structure of what {self.name} or its rule returns depends on the data.",
                "Return the same structure on every path.",
            )
        return side

    def block(self, params: Sequence[Var], side: Side, kinds: Sequence[Any]) -> Block:
        """The block for a side whose value is its results."""
        with self.m.into(side.nodes):
            results = side.value if side.reached else [self.m.undefined(kind) for kind in kinds]
        return Block(tuple(params), tuple(side.nodes), tuple(results))

    def pair(self, value: Value, what: str) -> tuple[Value, Value]:
        m, value = self.m, self.m.resolve(value)
        if not is_opaque(value) and (
            not (type(value) in (tuple, Record) or is_cell(value, "list"))
            or containers.length(m, value) != 2
        ):
            raise TypeError(
                f"the rule of {self.name} must return {what}, not {opaque.describe(m, value)}"
            )
        first, second = containers.unpack(m, value, 2)
        return first, second

    def write(self) -> Value:
        m, is_jvp = self.m, self.wrapped.kind == "custom_jvp"
        params, rule_params = self.params(), self.params()

        def plain() -> Value:
            args = self.arguments(params)
            named = {key: args[k] for key, k in self.keywords.items()}
            return calls.call(m, self.wrapped.function, args[: self.count], named)

        primal = self.explore(plain, len(m.transforms))
        if not primal.reached:
            m.splice(Block(tuple(params), tuple(primal.nodes), ()), *self.operands)
            raise Thrown(m.origin)
        tangents = [linear.derivative_of(v) for v in rule_params] if is_jvp else []

        def by_rule() -> Value:
            if not is_jvp:
                return self.pair(
                    calls.call(m, self.rules[0], self.arguments(rule_params)),
                    "(out, saved)",
                )
            given = [
                *self.nondiff,
                self.arguments_from(rule_params),
                self.arguments_from(tangents, _zero),
            ]
            return self.pair(calls.call(m, self.rules[0], given), "(out, out_tangent)")

        rule = self.explore(by_rule)
        self.learn_outputs(primal, rule, is_jvp)
        first = self.block(params, self.resume(primal, self.results), self.kinds)
        rest = (
            self.jvp_block(rule, [*rule_params, *tangents])
            if is_jvp
            else self.vjp_blocks(rule, rule_params)
        )
        op = CUSTOM_JVP if is_jvp else CUSTOM_VJP
        made = self.result(m.node(op, self.operands, self.kinds, blocks=[first, *rest]))
        for leaf, old in zip(self.outputs.leaves(m, made), self.found, strict=True):
            leaf = labelled.numbers(m, leaf)
            if type(leaf) is type(old) is Ref and (
                old.cell in self.sources or old.cell.born < self.start
            ):
                m.heap.link_all(leaf.cell, self.sources.get(old.cell, old.cell), None)
        return made

    def learn_outputs(self, primal: Side, rule: Side, is_jvp: bool) -> None:
        """The structure and types of the result. For unknown code, they are those in the rule."""
        m = self.m

        def look(value: Value) -> Value:
            others = control.adopt(m, rule)[: 1 + is_jvp] if rule.reached else ()
            layout = _Layout(m, value, next((x for x in others if not is_opaque(x)), None))
            returned = layout.leaves(m, value)
            for leaf in returned:
                labelled.require_labels_from_outside(m, leaf, primal.nodes, self.name)
            self.result_labellers = [labelled.labeller(m, leaf) for leaf in returned]
            found = [as_data(m, leaf) for leaf in returned]
            hints = [layout.leaves(m, other, "the rule's result") for other in others]
            kinds = []
            for leaf, *rest in zip(found, *hints, strict=True):
                if is_array(leaf):
                    known = [
                        arrays.type_of(x)
                        for x in (leaf, *rest)
                        if is_array(x) and _is_known(arrays.type_of(x))
                    ]
                    own = arrays.type_of(leaf)
                    kinds.append(
                        own if _is_known(own) or not known else linear.derivative_type(known[0])
                    )
                elif not is_constant(leaf):
                    raise TypeError(
                        f"{self.name} returns {opaque.describe(m, leaf)}, not a tree of numbers"
                    )
            seen.append((layout, found, kinds))
            return ()

        seen: list[Any] = []
        self.resume(primal, look)
        self.outputs, self.found, self.kinds = seen[0]
        if any(kinds != self.kinds for _, _, kinds in seen):
            m.refuse(
                f"the form of what {self.name} returns depends on the data.",
                "Give it one form on every path.",
            )

    def data(self, tree: Value, path: str) -> list[tuple[str, Value]]:
        """The parts of a tree that stand where the result has numbers."""
        parts = self.outputs.parts(self.m, tree, path)
        return [part for part, leaf in zip(parts, self.found, strict=True) if is_array(leaf)]

    def results(self, tree: Value) -> tuple[Operand, ...]:
        m = self.m
        return tuple(
            _converted(
                m, arrays.read(m, arrays.as_operand(m, labelled.numbers(m, leaf))), kind, path
            )
            for (path, leaf), kind in zip(
                self.data(tree, "the rule's result"), self.kinds, strict=True
            )
        )

    def result(self, operands: Sequence[Operand], others: bool = True) -> Value:
        remaining = iter(operands)
        return self.outputs.build(
            label(like(self.m, next(remaining), leaf))
            if is_array(leaf)
            else leaf
            if others
            else None
            for leaf, label in zip(self.found, self.result_labellers, strict=True)
        )

    def derivative(self, given: Value, primal: Operand, path: str) -> Operand:
        if given is None or not varies(primal):
            return linear.zeros_like(self.m, primal)
        return matching(self.m, labelled.numbers(self.m, given), primal, path)

    def jvp_block(self, rule: Side, params: list[Var]) -> list[Block]:
        def finish(value: tuple[Value, Value]) -> Value:
            results = self.results(value[0])
            parts = self.data(value[1], f"the tangent from the rule of {self.name}")
            for (path, t), x in zip(parts, results, strict=True):
                if not is_array(t):
                    continue
                tangent, so_far = arrays.read(self.m, t), Block((), tuple(self.m.nodes), ())
                moves = varies(t) and depends(so_far, params[len(self.operands) :], tangent)
                if moves and not varies(x):
                    raise TypeError(
                        f"{path} belongs to an integer or a bool, which has no derivative. "
                        "Make the function return floats, or the rule return None."
                    )
                if not moves and varies(x) and not _is_zero(self.m, tangent):
                    calls.call(self.m, _require_zero, [t])
            return (
                *results,
                *(self.derivative(t, x, path) for (path, t), x in zip(parts, results, strict=True)),
            )

        kinds = [*self.kinds, *map(linear.derivative_type, self.kinds)]
        return [self.block(params, self.resume(rule, finish), kinds)]

    def vjp_blocks(
        self, rule: Side, params: list[Var], live: list[Cell] | None = None
    ) -> list[Block]:
        """`live` are arrays that `bwd` reads and unread code may overwrite, so they are saved."""
        m, is_first, live = self.m, live is None, live or []
        written: list[Cell] = []  # such an array is the rule's own work space
        zeros = [linear.zeros_like(m, x) for x in self.operands]  # `bwd` may read no argument
        cotangents = [
            Var(linear.derivative_type(kind), source=("g", Var(kind))) for kind in self.kinds
        ]

        def keep(value: tuple[Value, Value]) -> Value:
            now = (Ref(cell, (), expect(Escaped, m.heap[cell]).type) for cell in live)
            return self.results(value[0]), (value[1], tuple(arrays.read(m, a) for a in now))

        side = self.resume(rule, keep)
        if not side.reached:
            return [
                self.block(params, side, self.kinds),
                Block(tuple(cotangents), (), tuple(zeros)),
            ]
        results, side.value = side.value
        side.hidden.update(params)
        forward, saved, restore = control.export(m, side, self.start)

        def pull() -> Value:
            residuals, snapshots = expect(tuple, restore())
            escaped = [m.heap[cell] for cell in live]
            for cell, snapshot in zip(live, snapshots, strict=True):
                m.heap[cell] = snapshot
            passed = [*self.nondiff, residuals, self.result(cotangents, False)]
            given = m.resolve(calls.call(m, self.rules[1], passed))
            count = len(self.inputs.children)
            if not is_opaque(given) and (
                not (type(given) is tuple or is_cell(given, "list"))
                or containers.length(m, given) != count
            ):
                raise TypeError(
                    f"the backward rule of {self.name} must return a tuple of {count} "
                    "cotangent(s), one for each differentiable argument"
                )
            parts = self.inputs.parts(
                m, given, f"the cotangent from the rule of {self.name} for argument "
            )
            parts = [part for part, leaf in zip(parts, self.leaves, strict=True) if varies(leaf)]
            pulled = tuple(
                self.derivative(g, zero, path) for (path, g), zero in zip(parts, zeros, strict=True)
            )
            written.extend(c for c, old in zip(live, snapshots) if m.heap[c] is not old)
            for cell, content in zip(live, escaped, strict=True):
                m.heap[cell] = content
            return pulled

        with m.watching_reads() as reads:
            backward = self.explore(pull)
        if written:
            return self.vjp_blocks(rule, params, [cell for cell in live if cell not in written])
        if is_first and (found := [cell for cell, held in reads.items() if type(held) is Escaped]):
            return self.vjp_blocks(rule, params, found)
        return [
            Block(tuple(params), forward.nodes, (*results, *forward.results)),
            self.block([*saved, *cotangents], backward, [type_of(zero) for zero in zeros]),
        ]
