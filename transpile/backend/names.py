"""Naming variables: the user's names where they exist, and one name for a chain of updates."""

from __future__ import annotations

import keyword
import re
import unicodedata
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain, count

from transpile.backend.schedule import Schedule
from transpile.ir import Block, Node, Var, array_type, control, variables
from transpile.ir.control import Loop
from transpile.ir.types import INT
from transpile.ops import python

Span = tuple[int, int]
LONGEST = 32
# What rules call things, which would say nothing in generated code.
VAGUE = frozenset("made found result value best item".split())
# What to call a value that the user did not name, by its op. `{}` is its first operand's name.
NOUNS = {
    "add": "total",
    "subtract": "diff",
    "multiply": "product",
    "times": "product",
    "matmul": "product",
    "divide": "ratio",
    "over": "ratio",
    "floor_divide": "quotient",
    "negative": "minus_{}",
    "absolute": "abs_{}",
    "sum": "total",
    "where": "chosen",
    "cond": "chosen",
    "dim": "{}_size",
    "max": "largest",
    "min": "smallest",
    "shape": "{}_shape",
    "broadcast_size": "size",
    "slice_length": "size",
    "broadcast_to": "filled",
    "transpose": "{}_t",
    "stack": "stacked",
    "concatenate": "joined",
    "new_list": "items",
    "list_get": "item",
    "loop": "state",
    "format": "text",
    "call": "result",
    "literal": "result",
    "recurse": "result",
    "recursive": "result",
    "undefined": "value",
    "closure": "backward",
    **dict.fromkeys(
        ["reshape", "cast", "copy", "barrier", "like", "unbroadcast", "to_python"], "{}"
    ),
    **dict.fromkeys(["setitem", "add_at", "append", "pop", "list_set", "list_add"], "{}"),
    **{name: f"{name}_{{}}" for name in "exp log sqrt sin cos tan tanh sinh cosh sign".split()},
}


def identifier(text: str) -> str:
    """The nearest name to some text that Python accepts."""
    text = unicodedata.normalize("NFKC", text)
    text = "".join(c if f"_{c}".isidentifier() else "_" for c in text)
    text = text if text.isidentifier() else f"item_{text}" if text else "value"
    return f"{text}_" if keyword.iskeyword(text) or text == "__debug__" else text


class Names:
    """Two variables share a name only if they are never needed at the same time."""

    def __init__(self, block: Block, schedule: Schedule, reserved: set[str]) -> None:
        self.schedule = schedule
        self.spans: dict[Var, list[Span]] = defaultdict(list)
        self.born: dict[Var, tuple[int, int]] = {}
        self.groups: dict[Var, list[Var]] = {}
        self.pairs: list[tuple[Var, Var, bool]] = []  # (one, another, whether they must be one)
        self.flags: dict[Node, Var] = {}  # whether a loop goes on
        self.counters: set[Var] = set()
        self.stops: set[Var] = set()
        self.time = 0  # counts down, from the end of the function
        closures = [node.blocks[0] for node in block.walk() if node.op is control.CLOSURE]
        lasting = [*variables(block.results), *(v for inner in closures for v in inner.free)]
        self.define(block.params, self.walk(block, {}, lasting))
        for v in self.spans:
            self.spans[v] = _disjoint(self.spans[v])
            self.groups[v] = [v]
        self.pairs.reverse()
        for a, b, needed in sorted(self.pairs, key=lambda pair: not pair[2]):
            self.join(a, b, needed)
        self.names: dict[Var, str] = {}
        taken: dict[str, list[Span]] = defaultdict(list)
        tried: dict[str, int] = {}
        order = sorted(self.spans, key=self.born.__getitem__)
        for v in order:
            group = self.groups[v]
            if v in self.names:
                continue
            spans, wish = self.spans[group[0]], self.wish(group, block.params)
            recent = max(tried.get(wish, 0) - 8, 0)  # so that a thousand like values stay linear
            for k in chain(range(min(recent, 8)), count(recent)):
                name = wish if k == 0 else f"{wish.rstrip('_')}_{k + 1}"
                if name not in reserved and not _overlap(taken[name], spans):
                    break
            tried[wish] = max(tried.get(wish, 0), k)
            for span in spans:
                insort(taken[name], span)
            self.names.update(dict.fromkeys(group, name))
        self.spare = "__"  # for the items of a tuple that nothing uses
        while self.spare in reserved or taken.get(self.spare):
            self.spare += "_"

    def __getitem__(self, v: Var) -> str:
        return self.names[v]

    # Lifetimes. `live` maps each variable that is still needed to the time until which it is.

    def tick(self) -> int:
        self.time -= 1
        return self.time

    def use(self, operands: Iterable[Var], live: dict[Var, int]) -> None:
        now = self.tick()
        for v in self.schedule.leaves(operands):
            live.setdefault(v, now)

    def define(self, results: Iterable[Var], live: dict[Var, int]) -> None:
        now = self.tick()
        for k, v in enumerate(results):
            self.spans[v].append((now, live.pop(v, now)))
            self.born[v] = now, k

    def pause(self, live: dict[Var, int]) -> None:
        now = self.tick()
        for v, until in live.items():
            self.spans[v].append((now, until))

    def walk(self, block: Block, live: dict[Var, int], results: Iterable[Var]) -> dict[Var, int]:
        self.use(results, live)
        for node in reversed(self.schedule.statements(block)):
            if node.op is control.LOOP:
                self.loop(node, live)
            elif node.op in (control.COND, control.ATTEMPT):
                self.branches(node, live)
            else:
                self.define(node.results, live)
                for inner in node.blocks:  # a function, with names of its own
                    self.use(self.outside(inner), live)
                    self.define(inner.params, self.walk(inner, live, variables(inner.results)))
                if node.op.updates:
                    self.pairs.append((node.args[0], node.result, True))
                self.use(node.operands, live)
        return live

    def outside(self, block: Block) -> list[Var]:
        return self.schedule.leaves(block.free)

    def branches(self, node: Node, live: dict[Var, int]) -> None:
        """What else is needed after the node stays live throughout, so it is left alone."""
        after = {v: live.pop(v) for v in node.results if v in live}
        self.pause(after)
        before: dict[Var, int] = {}
        targets = node.results[node.op is control.ATTEMPT :]
        for block in reversed(node.blocks):
            inner = dict.fromkeys(after, self.tick())
            self.define(node.results, inner)
            self.walk(block, inner, variables(block.results))
            self.pause(inner)
            before.update(inner)
            self.pairs += [(x, v, False) for x, v in zip(block.results, targets) if type(x) is Var]
        now = self.tick()
        for v in before:
            live.setdefault(v, now)
        self.use(node.operands, live)

    def loop(self, node: Node, live: dict[Var, int]) -> None:
        loop = Loop.of(node)
        self.counters.add(loop.counter)
        self.stops.update(variables(loop.stop))
        flag = self.flags[node] = Var(loop.trips.type, source=("going", loop.trips))
        self.define(loop.final, live)
        self.use(self.outside(loop.body), live)
        self.use([*loop.carried, flag], live)
        self.define([*loop.carried, flag], live)
        self.walk(loop.body, live, variables(loop.body.results))
        self.define([loop.counter], live)
        self.use([*loop.carried, flag, *variables(node.args[1:4])], live)
        self.define([*loop.carried, flag], live)
        self.use(node.operands, live)
        for v, first, new, last in zip(loop.carried, loop.initial, loop.updated, loop.final):
            self.pairs += [(x, v, False) for x in (first, new) if type(x) is Var]
            self.pairs.append((v, last, True))

    def join(self, a: Var, b: Var, needed: bool) -> None:
        first, second = self.groups.get(a), self.groups.get(b)
        if first is None or second is None or first is second:
            return
        if not needed and a.is_named and b.is_named and self.called(a) != self.called(b):
            return
        if len(first) < len(second):
            first, second = second, first
        if not _overlap(self.spans[first[0]], self.spans[second[0]]):
            for span in self.spans[second[0]]:
                insort(self.spans[first[0]], span)
            first += second
            self.groups.update(dict.fromkeys(second, first))

    # What to call things

    def wish(self, group: list[Var], params: tuple[Var, ...]) -> str:
        def rank(v: Var) -> tuple[bool, ...]:
            node = self.schedule.definers.get(v)
            vague = node is None or node.op is control.UNDEFINED
            return v not in params, not v.is_named, not v.source, vague

        best = min(group, key=lambda v: (rank(v), self.born[v]))
        if best in self.counters and not self.schedule.uses[best]:
            return "_"
        name = self.called(best)
        return identifier("value" if name == "_" else name)[: None if best.name else LONGEST]

    def called(self, v: Var, depth: int = 0) -> str:
        line = list(v.namesakes())
        last = line[-1]
        name = last.name or (last.source[0] if last.source else "")
        if not last.name and (len(name) < 4 or name in VAGUE):
            name = ""
        if not name:
            kin = [last.source[1]] if last.source else []
            made = next((u for u in (*kin, *line[::-1]) if u in self.schedule.definers), None)
            name = "i" if v in self.counters else self.noun(made, depth) if made else "value"
            name = name.removeprefix("d_") if made is not last and len(line) > 1 else name
        for u in reversed(line[:-1]):
            name = u.source[0].format(name)  # type: ignore[index]
        return re.sub(r"^(d_){2,}", lambda match: "d" * (len(match[0]) // 2) + "_", name)

    def noun(self, v: Var, depth: int) -> str:
        node = self.schedule.definers[v]
        kind, operands = node.op.name.rpartition(".")[2], node.operands
        first = self.called(operands[0], depth + 1) if operands and depth < 3 else ""
        if v.type == INT and node.op.elementwise:
            return "size" if kind == "max" else "stop" if v in self.stops else "index"
        if kind == "pop" and v is not node.result:
            return "saved"
        if kind == "getitem":
            index = [
                p.name if type(p) is Var else str(p) if type(p) is int and p >= 0 else ""
                for p in node.args[1]
            ]
            return "_".join(
                [first, *(index if all(index) else ["part" if array_type(v).rank else "item"])]
            )
        if array_type(v).kind == "b" and node.op.elementwise:
            return "mask" if array_type(v).rank else "test"
        if node.op in python.CALLS and isinstance(node.args[0], python.Named):
            return f"{node.args[0].path.rpartition('.')[2]}_result"
        return NOUNS.get(kind, kind).format(first).strip("_") or "value"


def _disjoint(spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, stop in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], stop)
        else:
            merged.append((start, stop))
    return merged


def _overlap(taken: list[Span], spans: list[Span]) -> bool:
    for start, stop in spans:
        k = bisect_left(taken, (start, start))
        if (k < len(taken) and taken[k][0] <= stop) or (k and taken[k - 1][1] >= start):
            return True
    return False
