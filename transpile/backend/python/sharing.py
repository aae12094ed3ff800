"""One function for the calls that compute alike.

Two runs are alike if they differ only in their variables, and in single numbers that they are given
or that stand in their arithmetic. Each number that differs becomes a parameter.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from transpile.backend.python.outlining import CALLS, PACK, RESTORE, Function, function_of
from transpile.ir import Array, Block, Builder, Node, Operand, Var, control, type_of, variables
from transpile.ir.calls import repeated_calls
from transpile.ir.control import Loop
from transpile.ir.nodes import frozen, map_variables
from transpile.ops.indexing import ADD_AT, GETITEM, SETITEM
from transpile.ops.lists import APPEND, LIST_ADD, LIST_GET, LIST_SET
from transpile.ops.shapes import STACK
from transpile.origins import Call, Pass
from transpile.transforms.loops import replace_nodes

Change = Callable[[Operand], Operand]
WITH_ANY_NUMBER = frozenset(
    [GETITEM, SETITEM, ADD_AT, STACK, APPEND, LIST_GET, LIST_SET, LIST_ADD, control.LOOP, *CALLS]
)


def share(block: Block, maybe_arrays: set[Var]) -> Block:
    """`maybe_arrays` learns each variable that stands for one of its own in another call."""
    return _Sharer(block, maybe_arrays).run()


def in_one_order(block: Block) -> Block:
    """Sort what each loop in a function with several calls carries, since that varies by chance."""
    repeated = repeated_calls(block)

    def rewrite(b: Builder, node: Node) -> bool:
        if node.op is not control.LOOP or node.origin.scope not in repeated:
            return False
        loop = Loop.of(node)
        rows = zip(loop.carried, loop.initial, loop.updated, loop.final, strict=True)
        ordered = sorted(rows, key=lambda row: (row[0].primal is not row[0], row[0].primal.name))
        carried, initial, updated, final = zip(*ordered, strict=True) if ordered else ((),) * 4
        body = Block((loop.counter, *carried), loop.body.nodes, (loop.go_on, *updated))
        args, results = (*node.args[:4], *initial), (loop.trips, *final)
        b.add(node.replace(args=args, blocks=(body,), results=results))
        return True

    return replace_nodes(block, rewrite) if repeated else block


class _Sharer:
    def __init__(self, block: Block, maybe_arrays: set[Var]) -> None:
        self.block, self.maybe_arrays = block, maybe_arrays
        self.by_height: dict[int, list[Function]] = defaultdict(list)
        # What a call becomes: the function that it shares, its arguments and its results.
        self.calls: dict[Function, tuple[Function, tuple[Operand, ...], tuple[Var, ...]]] = {}
        self.order: dict[Call, int] = {}  # of the calls in the source
        self.collect(block)
        functions = (f for level in self.by_height.values() for f in level)
        self.backward = {
            f.forward: f for f in functions if f.forward and f.block.nodes[0].op is RESTORE
        }

    def collect(self, block: Block) -> int:
        """The depth of the calls in a block."""
        height = 0
        for node in block.walk():
            if node.op in CALLS:
                self.order.setdefault(function_of(node).call.original, len(self.order))
                below = self.collect(function_of(node).block)
                self.by_height[below].append(function_of(node))
                height = max(height, below + 1)
        return height

    def run(self) -> Block:
        for height in sorted(self.by_height):
            functions = sorted(self.by_height[height], key=lambda f: self.order[f.call.original])
            counts = Counter((f.call.callee, f.call.passes) for f in functions)
            groups: dict[Hashable, list[_Form]] = defaultdict(list)
            for function in functions:
                function.block = self.redirected(function.block)
            self.save_alike([f for f in functions if counts[f.call.callee, f.call.passes] > 1])
            for function in functions:
                form = _Form(function)
                is_alone = counts[function.call.callee, function.call.passes] == 1
                groups[function if is_alone else form.key()].append(form)
            for group in groups.values():
                self.merge(group)
        for shared, _, _ in self.calls.values():
            shared.forward = shared.forward and self.calls.get(shared.forward, [shared.forward])[0]
        return self.redirected(self.block)

    def save_alike(self, functions: Sequence[Function]) -> None:
        """Forward functions that differ only in what they save all save what any of them does."""
        groups: dict[Hashable, list[tuple[Function, list[Operand]]]] = defaultdict(list)
        for function in functions:
            backward, block = self.backward.get(function), function.block
            if backward and backward not in self.calls and block.nodes[-1].op is PACK:
                form = _Form(replace(function, block=block.replace(nodes=block.nodes[:-1])))
                groups[form.key()].append((function, [*form.arrays, *form.numbers, *form.own]))
        for group in groups.values():
            packs = [function.block.nodes[-1].args for function, _ in group]
            places = [{frozen(x): k for k, x in reversed(list(enumerate(row)))} for _, row in group]
            saved = [[place.get(v, -1) for v in pack] for place, pack in zip(places, packs)]
            union = sorted({k for row in saved for k in row})
            if union[0] < 0 or all(set(row) == set(union) for row in saved):
                continue
            if any(len(set(row)) < len(row) for row in saved):
                continue
            if any(type(row[k]) is not Var for _, row in group for k in union):
                continue
            for (function, row), own in zip(group, saved, strict=True):
                *nodes, pack = function.block.nodes
                pack = pack.replace(args=tuple(row[k] for k in union))
                function.block = function.block.replace(nodes=(*nodes, pack))
                backward = self.backward[function]
                restore, *nodes = backward.block.nodes
                taken = dict(zip(own, restore.results, strict=True))
                results = tuple(taken.get(k) or Var(type_of(row[k])) for k in union)
                restore = restore.replace(results=results)
                backward.block = backward.block.replace(nodes=(restore, *nodes))

    def redirected(self, block: Block) -> Block:
        nodes = []
        for node in block.nodes:
            if node.op in CALLS:
                shared, args, results = self.calls[function_of(node)]
                node = node.replace(args=args, kwargs={"function": shared}, results=results)
            nodes.append(node.map_blocks(self.redirected))
        return block.replace(nodes=tuple(nodes))

    def merge(self, group: Sequence[_Form]) -> None:
        model = group[0]
        given = {v: [form.arrays[k] for form in group] for k, v in enumerate(model.arrays)}
        parameters: dict[Hashable, Var] = {}
        filling: list[Operand] = []
        for numbers in zip(*(form.numbers for form in group), strict=True):
            first, key = numbers[0], frozen(numbers)
            if type(first) is not Var and len(set(key[1:])) == 1:
                filling.append(first)
                continue
            if key not in parameters:
                parameters[key] = _parameter(numbers, group)
                given[parameters[key]] = list(numbers)
            filling.append(parameters[key])
        for v, values in given.items():
            if any(type(x) is Var and x in self.maybe_arrays for x in values):
                self.maybe_arrays.add(v)
        for twins in zip(*(form.own for form in group), strict=True):
            if not self.maybe_arrays.isdisjoint(twins):
                self.maybe_arrays.add(twins[0])

        wanted = [set(form.function.block.results) for form in group]
        places = [
            k
            for k in range(len(model.own))
            if any(form.own[k] in results for form, results in zip(group, wanted, strict=True))
        ]
        if Pass.BACKWARD in model.function.call.passes and not model.function.saves:
            place = _places(model.function)
            places.sort(key=lambda k: place(model.own[k]))
        fill = iter(filling)
        body = model.with_numbers(lambda _: next(fill))
        function, results = model.function, tuple(model.own[k] for k in places)
        params = _in_order(list(given), function, results)
        function.block = Block(params, body.nodes, results)
        for n, form in enumerate(group):
            args = tuple(given[v][n] for v in params)
            self.calls[form.function] = function, args, tuple(form.own[k] for k in places)


class _Form:
    """A function taken apart into its own variables, the numbers in it, and the rest."""

    def __init__(self, function: Function) -> None:
        self.function, block = function, function.block
        self.scalars = {v for v in block.params if isinstance(v.type, Array) and v.type.rank == 0}
        self.arrays = [v for v in block.params if v not in self.scalars]
        self.own = [v for node in block.walk() for v in _defined_by(node)]
        self.numbers: list[Operand] = []
        self.blank = self.with_numbers(self._take)

    def _take(self, number: Operand) -> Operand:
        self.numbers.append(number)
        return type_of(number)

    def with_numbers(self, change: Change) -> Block:
        def variable(v: Var) -> Operand:
            return change(v) if v in self.scalars else v

        def number(x: Operand) -> Operand:
            if isinstance(x, tuple | list):
                return type(x)(map(number, x))
            return change(x) if type(x) in (int, float, np.float64) else map_variables(variable, x)

        def visit(block: Block, results: Sequence[Operand]) -> Block:
            nodes = []
            for node in block.nodes:
                args = (
                    tuple(map(number, node.args))
                    if _takes_any_number(node)
                    else map_variables(variable, node.args)
                )
                kwargs = map_variables(variable, dict(node.kwargs))
                blocks = tuple(visit(inner, inner.results) for inner in node.blocks)
                nodes.append(Node(node.op, args, kwargs, node.results, blocks, node.origin))
            return Block(block.params, tuple(nodes), map_variables(variable, tuple(results)))

        return visit(self.function.block, ())

    def key(self) -> Hashable:
        """Equal for functions that are alike."""
        order = {v: k for k, v in enumerate((*self.arrays, *self.own))}
        labels: dict[object, int] = {}

        def of(x: Any) -> object:
            kind = type(x)
            if kind is Var:
                return Var, order[x]
            if kind is tuple or kind is list:
                return kind, *map(of, x)
            if kind is slice:
                return kind, of((x.start, x.stop, x.step))
            if kind is dict:
                return kind, of(tuple(x.items()))
            if kind is object or kind is control.Label:
                return kind, labels.setdefault(x, len(labels))
            return x if kind is Function or kind is Array else (kind, frozen(x))

        def visit(block: Block) -> Hashable:
            nodes = tuple(
                (n.op, of((n.args, n.kwargs, n.results)), n.origin.errstate, *map(visit, n.blocks))
                for n in block.nodes
            )
            return nodes, of(block.results)

        function = self.function
        types = tuple(v.type for v in order)
        return (
            function.call.callee,
            function.call.passes,
            function.errstate,
            types,
            visit(self.blank),
        )


def _defined_by(node: Node) -> list[Var]:
    return [*node.results, *(v for block in node.blocks for v in block.params)]


def _takes_any_number(node: Node) -> bool:
    """Whether a variable would do for each number among the node's operands."""
    return node.op.elementwise or node.op in WITH_ANY_NUMBER


def _parameter(numbers: Sequence[Operand], group: Sequence[_Form]) -> Var:
    """A parameter for what the calls have in one place."""
    for x in numbers:
        if type(x) is Var:
            made = x.twin()
            for form in group:
                if form.function.call.as_read in x.aliases:
                    made.call_it(
                        x.aliases[form.function.call.as_read], group[0].function.call.as_read
                    )
            return made
    calls = [form.function.call.as_read for form in group]
    names = (
        name
        for name in calls[0].constants
        if all(call.constants.get(name) == x for call, x in zip(calls, numbers, strict=True))
    )
    return Var(type_of(numbers[0]), next(names, "constant"))


def _in_order(params: list[Var], function: Function, results: Sequence[Var]) -> tuple[Var, ...]:
    """As in the source's signature, then by first use. Each tangent follows its value.

    A backward pass takes its cotangents, what was saved, other values, then the sums it adds to.
    """
    returned = {v.primal.first for v in results if v.primal is not v}

    def group(v: Var) -> int:
        if Pass.BACKWARD not in function.call.passes:
            return 0
        if v.primal is not v:
            return 3 if v.primal.first in returned else 0
        return 1 if function.forward and v is function.block.params[0] else 2

    place = _places(function)
    return tuple(sorted(params, key=lambda v: (group(v), place(v), v.primal is not v)))


def _places(function: Function) -> Callable[[Var], int]:
    """Gives the position of a value, or of the value that a derivative belongs to."""
    call, parameters = function.call.as_read, function.call.callee.parameters
    used = [v.primal.first for v in (*function.block.params, *variables(function.block.results))]
    is_backward = Pass.BACKWARD in function.call.passes
    order = {v: k for k, v in enumerate(dict.fromkeys(used[::-1] if is_backward else used))}

    def place(v: Var) -> int:
        name = v.primal.aliases.get(call)
        if name in parameters:
            return parameters.index(name)
        return len(parameters) + order.get(v.primal.first, len(order))

    return place
