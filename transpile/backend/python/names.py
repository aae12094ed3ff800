"""Naming variables: the user's names where they exist, and one name for a chain of updates."""

from __future__ import annotations

import keyword
import unicodedata
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, count

from transpile.backend.python.schedule import Schedule, updates_of
from transpile.backend.python.wishes import Wishes
from transpile.ir import Block, Node, Var, control, variables
from transpile.ir.control import Loop
from transpile.ir.nodes import TapeOf

Span = tuple[int, int]
LONGEST = 32


def identifier(text: str) -> str:
    """The nearest name to some text that Python accepts."""
    text = unicodedata.normalize("NFKC", text)
    text = "".join(c if f"_{c}".isidentifier() else "_" for c in text)
    text = text if text.isidentifier() else f"item_{text}" if text else "value"
    return f"{text}_" if keyword.iskeyword(text) or text == "__debug__" else text


class Names:
    """Two variables share a name only if they are never needed at the same time."""

    def __init__(
        self, block: Block, schedule: Schedule, reserved: set[str], wishes: Wishes
    ) -> None:
        self.schedule, self.wishes = schedule, wishes
        self.spans: dict[Var, list[Span]] = defaultdict(list)
        self.born: dict[Var, tuple[int, int]] = {}
        self.groups: dict[Var, list[Var]] = {}
        self.pairs: list[tuple[Var, Var, bool]] = []  # (one, another, whether they must be one)
        self.flags: dict[Node, Var] = {}  # whether a loop goes on
        self.depths = dict(_tape_depths(block, 0))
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
        self.reserved = reserved
        self.taken: dict[str, list[Span]] = defaultdict(list)
        self.tried: dict[str, int] = {}
        order = sorted(self.spans, key=self.born.__getitem__)
        groups = {id(self.groups[v]): self.groups[v] for v in order}.values()
        self.wishes.meet(order)
        self.spare = next(name for k in count(1) if (name := "_" * k) not in reserved)
        leaders = {self.leader(group, block.params): group for group in groups}
        # The user's names come first, and a derivative is called after its value.
        for v in sorted(
            leaders,
            key=lambda v: (
                v.primal is not v,
                max(self.depths.get(u, 0) for u in leaders[v]),  # `tape` before `inner_tape`
                v.primal is v and not v.is_named,
                v not in block.params,
            ),
        ):
            self.give_name(v, leaders[v])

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
                updates = dict(updates_of(node, self.schedule.signatures))
                self.define(updates, live)
                self.use(updates.values(), live)
                self.define([v for v in node.results if v not in updates], live)
                for inner in node.blocks:  # a function, with names of its own
                    self.use(self.outside(inner), live)
                    self.define(inner.params, self.walk(inner, live, variables(inner.results)))
                self.pairs += [(old, new, True) for new, old in updates.items()]
                self.pairs += [(given, back, False) for given, back in _tapes_through(node)]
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
        self.wishes.counters.add(loop.counter)
        self.wishes.stops.update(variables(loop.stop))
        flag = self.flags[node] = Var(loop.trips.type, source=("going", loop.trips))
        self.define(loop.final, live)
        self.use(self.outside(loop.body), live)
        self.use([*loop.carried, flag], live)
        self.define([*loop.carried, flag], live)
        if self.schedule.uses[loop.counter]:  # so that no inner loop takes its name
            self.use([loop.counter], live)
        self.walk(loop.body, live, variables(loop.body.results))
        taken = [v for n in self.schedule.items.get(node, ()) for v in n.results[n.op.updates :]]
        self.define([loop.counter, *taken], live)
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
        if (
            not needed
            and a.is_named
            and b.is_named
            and self.wishes.called(a) != self.wishes.called(b)
        ):
            return
        if len(first) < len(second):
            first, second = second, first
        if not _overlap(self.spans[first[0]], self.spans[second[0]]):
            for span in self.spans[second[0]]:
                insort(self.spans[first[0]], span)
            first += second
            self.groups.update(dict.fromkeys(second, first))

    # What to call things

    def leader(self, group: list[Var], params: tuple[Var, ...]) -> Var:
        """The variable that a group is called after."""

        def rank(v: Var) -> tuple[bool, ...]:
            node = self.schedule.definers.get(v)
            vague = node is None or node.op is control.UNDEFINED
            return v not in params, not v.is_named, not v.source, vague

        return min(group, key=lambda v: (rank(v), self.born[v]))

    def give_name(self, leader: Var, group: list[Var]) -> None:
        made = self.schedule.definers.get(leader)
        if made and len(group) == 1 and len(made.results) > 1 and not self.schedule.uses[leader]:
            self.names[leader] = self.spare
            return
        spans = self.spans[group[0]]
        wishes = [wish if wish.strip("_") else "value" for wish in self.wishes.of(leader)]
        if leader.primal is leader and not isinstance(leader.source, TapeOf):
            at = len(wishes) if leader.is_named else 0
            wishes[at:at] = self.wishes.of_list(group)
        wishes = [identifier(wish)[: None if leader.is_named else LONGEST] for wish in wishes]
        is_counter = leader in self.wishes.counters
        if is_counter and not self.schedule.uses[leader]:
            wishes = ["_"]

        def is_free(name: str) -> bool:
            return name not in self.reserved and not _overlap(self.taken[name], spans)

        free = [wish for wish in wishes if is_free(wish)]
        is_new = leader.primal is leader and leader.first not in self.wishes.settled
        if (
            is_new and not leader.is_named and not leader.first.name and not is_counter
        ):  # one meaning for a name of ours
            free.sort(key=lambda wish: bool(self.taken[wish]))
        name = (
            free[0]
            if free
            else self.numbered(wishes[-1 if leader.primal is not leader else 0], is_free)
        )
        for span in spans:
            insort(self.taken[name], span)
        self.names.update(dict.fromkeys(group, name))
        self.wishes.settled.update(
            (v.first, name) for v in group if (v.primal is v) == (leader.primal is leader)
        )

    def numbered(self, wish: str, is_free: Callable[[str], bool]) -> str:
        recent = max(self.tried.get(wish, 0) - 8, 2)  # so that a thousand like values stay linear
        for k in chain(range(2, min(recent, 8)), count(recent)):
            if is_free(name := f"{wish.rstrip('_')}_{k}"):
                break
        self.tried[wish] = max(self.tried.get(wish, 0), k)
        return name


def _tapes_through(node: Node) -> list[tuple[Var, Var]]:
    """The tapes that a recursive call is given, each with itself as it is returned."""
    if node.op not in (control.RECURSIVE, control.RECURSE):
        return []
    tapes = [v for v in node.operands if isinstance(v.source, TapeOf)]
    return [(v, back) for v in tapes for back in node.results if back.source == v.source]


def _tape_depths(block: Block, depth: int) -> Iterator[tuple[Var, int]]:
    """How many blocks are around each write to a tape."""
    for node in block.nodes:
        if node.op.updates and isinstance(node.result.source, TapeOf):
            yield node.result, depth
        for inner in node.blocks:
            yield from _tape_depths(inner, depth + 1)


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
