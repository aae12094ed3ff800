"""Making a loop again of the like calls that an unrolled loop has left.

    x, saved_0 = layer_forward(layers[0], x)        for k in range(3):
    x, saved_1 = layer_forward(layers[1], x)            x, saved[k] = layer_forward(layers[k], x)
    x, saved_2 = layer_forward(layers[2], x)

Variables that differ from one step to the next become the items of a list, wherever they stand. So
the same statements run in the same order.
"""

from __future__ import annotations

import copy
import re
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import gast

from transpile.backend.printer.statements import Blank, Comment

Statement = Any
Expression = Any
FEWEST_STEPS = 3
LONGEST_STEP = 6  # statements
SIMPLE = (gast.Assign, gast.AugAssign, gast.Expr)
NUMBER = re.compile(r"_(\d+)(?=_|$)")
MADE_UP = re.compile(r"^saved|_\d+(_|$)")  # the names that no user has given


@dataclass(eq=False)
class _Family:
    """The variables that become one list."""

    name: str
    members: dict[int, str] = field(default_factory=dict)


class _Form(NamedTuple):
    """Code, taken apart into its variables and subscripts, and the rest."""

    shape: Hashable
    leaves: list[str | int]


def with_loops(function: Any, helpers: Collection[str], reserved: Collection[str]) -> Any:
    """`helpers` are the functions whose calls are worth a loop."""
    calls = Counter(n.id for n in gast.walk(function) if type(n) is gast.Name and n.id in helpers)
    nested = any(type(n) is gast.FunctionDef for s in function.body for n in gast.walk(s))
    if max(calls.values(), default=0) >= FEWEST_STEPS and not nested:
        function.body = _Roller(function, helpers, reserved).run()
    return function


class _Roller:
    def __init__(self, function: Any, helpers: Collection[str], reserved: Collection[str]) -> None:
        self.body, self.helpers = function.body, helpers
        names = [n.id for n in _in_order(function) if type(n) is gast.Name]
        self.position = {name: k for k, name in reversed(list(enumerate(names)))}
        self.taken = {*names, *reserved}
        everywhere = Counter(n for s in gast.walk(function) for n in _assigned(s))
        outermost = (n for s in self.body if type(s) is gast.Assign for n in _assigned(s))
        self.free = {n for n in outermost if everywhere[n] == 1 and MADE_UP.search(n)}
        self.variables = set(everywhere)
        self.slots: dict[str, tuple[_Family, int]] = {}
        self.counter = self.fresh("k")

    def fresh(self, wish: str) -> str:
        while wish in self.taken:
            wish += "s" if len(wish) > 1 and not wish.endswith("s") else "_"
        self.taken.add(wish)
        return wish

    def run(self) -> list[Statement]:
        places = [k for k, s in enumerate(self.body) if type(s) not in (Comment, Blank)]
        forms = [self.form(self.body[k]) for k in places]
        body: list[Statement] = []
        done = at = 0
        while at < len(places):
            period, steps = max(
                ((p, self.steps(forms, at, p)) for p in range(1, LONGEST_STEP + 1)),
                key=lambda run: run[0] * len(run[1]) * (len(run[1]) >= FEWEST_STEPS),
            )
            first = self.body[places[at] : places[min(at + period, len(places)) - 1] + 1]
            calls = any(getattr(n, "id", "") in self.helpers for s in first for n in gast.walk(s))
            if len(steps) < FEWEST_STEPS or not calls or not (loop := self.loop(first, steps)):
                at += 1
                continue
            body += [*self.body[done : places[at]], loop]
            at += period * len(steps)
            done = places[at - 1] + 1
        if not done:
            return list(self.body)
        return self.declared([_rebuilt(s, self.with_items) for s in [*body, *self.body[done:]]])

    def form(self, code: Any) -> _Form:
        leaves: list[str | int] = []

        def blank(node: Any) -> Any:
            if (leaf := self.leaf(node)) is None:
                return None
            leaves.append(leaf)
            return _name(type(leaf).__name__)

        if isinstance(code, gast.stmt) and not isinstance(code, SIMPLE):
            return _Form(object(), [])
        return _Form(gast.dump(_rebuilt(code, blank)), leaves)

    def leaf(self, node: Any) -> str | int | None:
        if type(node) is gast.Name and node.id in self.variables:
            return str(node.id)
        return node.value if type(node) is gast.Constant and type(node.value) is int else None

    def steps(self, forms: Sequence[_Form], start: int, period: int) -> list[list[str | int]]:
        """The leaves of each step, for as long as the steps follow one pattern."""
        shapes, steps = [form.shape for form in forms[start : start + period]], list[Any]()
        for at in range(start, len(forms) - period + 1, period):
            if [form.shape for form in forms[at : at + period]] != shapes:
                break
            steps.append([leaf for form in forms[at : at + period] for leaf in form.leaves])
            if not all(map(self.is_regular, zip(*steps[-3:], strict=True))):
                return steps[:-1]
        return steps

    def is_regular(self, column: Sequence[Any]) -> bool:
        if len(set(column)) == 1:
            return True
        if type(column[0]) is int:
            return _stride(column) in (1, -1)
        return len(set(column)) == len(column) and self.free.issuperset(column)

    def loop(self, first: list[Statement], steps: list[list[Any]]) -> Statement | None:
        if (found := self.counted(steps)) is None:
            return None
        counts, leaves = found
        bounds = [min(counts)] * (min(counts) != 0) + [max(counts) + 1]
        source = _call("range", *map(_number, bounds))
        source = _call("reversed", source) if counts[0] > counts[1] else source
        body = [self.filled(s, leaves) for s in first]
        return gast.For(_name(self.counter), source, body, [], None)

    def filled(self, code: Any, leaves: Iterator[Expression]) -> Any:
        if type(code) in (Comment, Blank):
            return code
        return _rebuilt(code, lambda node: None if self.leaf(node) is None else next(leaves))

    def counted(self, steps: list[list[Any]]) -> tuple[list[int], Iterator[Expression]] | None:
        """The counter's value in each step, and each leaf in terms of it."""
        columns = list(zip(*steps, strict=True))
        varying = list(dict.fromkeys(c for c in columns if len(set(c)) > 1))
        if not varying:
            return None
        known = [found for column in varying if (found := self.indices(column))]
        known = known or [n for column in varying if _stride(n := _numbers(column)) in (1, -1)]
        ascends = known or self.position[varying[0][0]] < self.position[varying[0][-1]]
        counts = known[0] if known else list(range(len(steps)))[:: 1 if ascends else -1]
        slots = dict(self.slots)
        for column in varying:
            indices = self.indices(column) or counts
            if _stride(indices) != _stride(counts) or _stride(counts) not in (1, -1):
                return None
            if type(column[0]) is str and not _enter(slots, column, indices):
                return None
        self.slots = slots
        for name, (family, index) in slots.items():
            family.members[index] = name
        for family in dict.fromkeys(family for family, _ in slots.values()):
            if not family.name:
                index, first = next(iter(family.members.items()))
                stem = NUMBER.sub("", first)
                for other in (
                    sorted(self.free - slots.keys()) if _numbers([first]) == [index] else ()
                ):
                    if NUMBER.sub("", other) == stem and len(number := _numbers([other])) == 1:
                        if family.members.setdefault(number[0], other) == other:
                            self.slots[other] = family, number[0]
                self.taken -= {stem} & set(family.members.values())
                family.name = self.fresh(stem)

        def leaf(column: Sequence[Any]) -> Expression:
            if len(set(column)) == 1:
                return _number(column[0]) if type(column[0]) is int else _name(column[0])
            index = _plus(_name(self.counter), self.indices(column)[0] - counts[0])
            return index if type(column[0]) is int else _item(self.slots[column[0]][0], index)

        return counts, map(leaf, columns)

    def indices(self, column: Sequence[Any]) -> list[int]:
        """What a column's place in each step must be, if that is settled."""
        if type(column[0]) is int:
            return list(column)
        known = [(k, self.slots[name][1]) for k, name in enumerate(column) if name in self.slots]
        if len(known) < 2:
            return []
        (j, first), (k, second) = known[:2]
        return [first + (second - first) // (k - j) * (n - j) for n in range(len(column))]

    def with_items(self, node: Any) -> Any:
        """The code, reading lists in place of their members."""
        if type(node) is gast.Subscript and getattr(node, "is_item", False):
            return node
        if type(node) is gast.Name and node.id in self.slots:
            family, index = self.slots[node.id]
            return _item(family, _number(index))
        if type(node) is gast.List and (rolled := self.display(node.elts)):
            return rolled
        if type(node) is gast.Call and getattr(node.func, "attr", "") == "refuse_nan":
            names = (self.slots[x.id][0].name if x.id in self.slots else x.id for x in node.args)
            if all(type(x) is gast.Name for x in node.args):
                return gast.Call(node.func, [*map(_name, dict.fromkeys(names))], [])
        if type(node) is gast.Tuple:
            return gast.Tuple(self.starred(node.elts), node.ctx)
        return None

    def whole(self, items: Sequence[Expression]) -> _Family | None:
        """The list that these items begin with, all of it."""
        family = self.slots.get(getattr(items[0], "id", ""), [None])[0]
        names = [getattr(x, "id", "") for x in items[: len(family.members) if family else 0]]
        return family if family and dict(enumerate(names)) == family.members else None

    def starred(self, items: Sequence[Expression]) -> list[Expression]:
        """Only one star, so that the tuple may be a target too."""
        found = [_rebuilt(item, self.with_items) for item in items]
        for k in range(len(items)):
            if family := self.whole(items[k:]):
                star = gast.Starred(_name(family.name), gast.Load())
                return [*found[:k], star, *found[k + len(family.members) :]]
        return found

    def display(self, items: Sequence[Expression]) -> Expression | None:
        if len(items) < FEWEST_STEPS:
            return None
        if (family := self.whole(items)) and len(family.members) == len(items):
            return _call("list", _name(family.name))
        steps = self.steps([*map(self.form, items)], 0, 1)
        varying = [column for column in zip(*steps) if len(set(column)) > 1]
        in_order = list(range(len(items)))
        for column in varying:
            places = [self.slots.get(name, (None, None)) for name in column]
            if places != [(places[0][0], k) for k in in_order]:
                return None
        if len(steps) < len(items) or not (found := self.counted(steps)):
            return None
        source = gast.comprehension(_name(self.counter), _call("range", _number(len(items))), [], 0)
        return gast.ListComp(_rebuilt(self.filled(items[0], found[1]), self.with_items), [source])

    def declared(self, body: list[Statement]) -> list[Statement]:
        """Each list is made before its first use, unless that makes it."""
        waiting = {family.name: family for family, _ in self.slots.values()}
        found: list[Statement] = []
        for statement in body:
            given = set(_assigned(statement))
            for name in [n.id for n in gast.walk(statement) if type(n) is gast.Name]:
                if (family := waiting.pop(name, None)) and name not in given:
                    blank = gast.List([gast.Constant(None, None)], gast.Load())
                    value = gast.BinOp(blank, gast.Mult(), _number(max(family.members) + 1))
                    found.append(gast.Assign([_name(name)], value, None))
            found.append(statement)
        return found


def _enter(slots: dict[str, tuple[_Family, int]], names: Sequence[str], indices: list[int]) -> bool:
    """Give the variables these places in one list, unless they or the places are spoken for."""
    family = next((slots[name][0] for name in names if name in slots), None) or _Family("")
    used = {index: name for name, (other, index) in slots.items() if other is family}
    for name, index in zip(names, indices, strict=True):
        if index < 0 or used.get(index, name) != name:
            return False
        if slots.setdefault(name, (family, index)) != (family, index):
            return False
    return True


def _numbers(names: Sequence[str]) -> list[int]:
    """Those that the names hold, if each has one."""
    found = [NUMBER.findall(name) for name in names]
    return [int(n) for (n,) in found] if all(len(n) == 1 for n in found) else []


def _stride(numbers: Sequence[int]) -> int | None:
    strides = {b - a for a, b in zip(numbers, numbers[1:])}
    return strides.pop() if len(strides) == 1 else None


def _assigned(node: Any) -> Iterator[str]:
    """The variables that a statement, a comprehension or a signature binds."""
    stack = list(node.args if type(node) is gast.arguments else getattr(node, "targets", ()))
    stack += [node.target] if hasattr(node, "target") else []
    while stack:
        if type(target := stack.pop()) is gast.Name:
            yield target.id
        elif type(target) in (gast.Tuple, gast.Starred):
            stack += getattr(target, "elts", None) or [target.value]


def _in_order(node: Any) -> Iterator[Any]:
    yield node
    for child in gast.iter_child_nodes(node):
        yield from _in_order(child)


def _rebuilt(code: Any, change: Callable[[Any], Any]) -> Any:
    """A copy, with each node for which `change` gives another replaced. Nodes may be shared."""
    if type(code) is list:
        return [_rebuilt(item, change) for item in code]
    if not isinstance(code, gast.AST):
        return code
    if (changed := change(code)) is not None:
        return changed
    made = copy.copy(code)
    for name, value in gast.iter_fields(code):
        setattr(made, name, _rebuilt(value, change))
    return made


def _name(text: str) -> Expression:
    return gast.Name(text, gast.Load(), None, None)


def _number(value: int) -> Expression:
    return gast.Constant(value, None)


def _call(function: str, *args: Expression) -> Expression:
    return gast.Call(_name(function), list(args), [])


def _plus(x: Expression, n: int) -> Expression:
    return gast.BinOp(x, gast.Add() if n > 0 else gast.Sub(), _number(abs(n))) if n else x


def _item(family: _Family, index: Expression) -> Expression:
    made = gast.Subscript(_name(family.name), index, gast.Load())
    made.is_item = True  # the list may have the name of one of its members
    return made
