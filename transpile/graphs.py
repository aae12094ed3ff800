"""What can be reached in a directed graph, and its minimum cut."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Mapping
from typing import TypeVar

T = TypeVar("T")
SOURCE, SINK = "source", "sink"


def reach(edges: Mapping[T, Iterable[T]], start: Iterable[T]) -> set[T]:
    found = set(start)
    stack = list(found)
    while stack:
        for target in edges.get(stack.pop(), ()):
            if target not in found:
                found.add(target)
                stack.append(target)
    return found


class Network:
    def __init__(self) -> None:
        self.left: dict[Hashable, dict[Hashable, float]] = defaultdict(lambda: defaultdict(float))

    def connect(self, start: Hashable, end: Hashable, capacity: float) -> None:
        self.left[start][end] += capacity

    def sink_side(self) -> set[Hashable]:
        """The fewest vertices that a minimum cut between `SOURCE` and `SINK` leaves to the sink."""
        while path := self._shortest_path():
            flow = min(self.left[a][b] for a, b in path)
            for a, b in path:
                self.left[a][b] -= flow
                self.left[b][a] += flow
        sources: dict[Hashable, list[Hashable]] = defaultdict(list)
        for here, edges in self.left.items():
            for there in (there for there, capacity in edges.items() if capacity > 0):
                sources[there].append(here)
        return reach(sources, [SINK])

    def _shortest_path(self) -> list[tuple[Hashable, Hashable]]:
        """The edges of a way to the sink that has capacity left, if there is one."""
        before: dict[Hashable, Hashable] = {SOURCE: None}
        waiting: deque[Hashable] = deque([SOURCE])
        while waiting and SINK not in before:
            here = waiting.popleft()
            for there, capacity in self.left[here].items():
                if capacity > 0 and there not in before:
                    before[there] = here
                    waiting.append(there)
        end: Hashable = SINK if SINK in before else SOURCE
        path = []
        while end is not SOURCE:
            path.append((before[end], end))
            end = before[end]
        return path
