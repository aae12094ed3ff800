"""Writing the backward pass of a helper alike for all its calls, so that they can share it.

Whether an argument has a cotangent yet depends on what follows the call. So a call sums its own
contributions, and its caller adds them to the rest. What is updated in place, as an array that is
indexed, is passed in instead, and the caller makes the first zeros.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from transpile.ir import Builder, Node, Operand, Var
from transpile.ir.calls import Path
from transpile.origins import Call, Origin


@dataclass
class OpenCall:
    call: Call
    site: Origin  # in the backward pass
    start: int  # where its backward pass begins among the builder's nodes
    seen: set[Var] = field(default_factory=set)
    held: dict[Var, Operand] = field(default_factory=dict)  # cotangents from after the call


class Boundaries:
    """The calls in one block that the backward pass has entered and not yet left."""

    def __init__(self, b: Builder, definers: Mapping[Var, Node]) -> None:
        self.b, self.definers = b, definers
        self.open: list[OpenCall] = []

    @property
    def path(self) -> Path:
        return tuple(entry.call for entry in self.open)

    def enter(self, call: Call, site: Origin) -> None:
        self.open.append(OpenCall(call, site, len(self.b.nodes)))

    def _given(self, x: Var) -> list[OpenCall]:
        """The open calls that have `x` from outside."""
        if not self.open:
            return []
        inside = self.definers[x].origin.path if x in self.definers else ()
        return [entry for entry in self.open if entry.call not in inside]

    def hold(self, cotangents: dict[Var, Operand], x: Var) -> None:
        """Put aside what `x` had before the innermost call, which is about to add to it."""
        if self._given(x) and x not in (entry := self.open[-1]).seen:
            entry.seen.add(x)
            if x in cotangents:
                entry.held[x] = cotangents.pop(x)

    def pass_in(self, x: Var) -> bool:
        """Let the open calls update the cotangent of `x` itself. Says whether there are any."""
        given = self._given(x)
        for entry in given:
            entry.seen.add(x)
        return bool(given)

    @contextmanager
    def where_made(self, x: Var) -> Iterator[None]:
        """Write before the calls that are given `x`."""
        given = self._given(x)
        if not given:
            yield
            return
        with self.b.into([]) as nodes:
            self.b.origin = given[0].site
            yield
        self.b.nodes[given[0].start : given[0].start] = nodes
        for entry in given:
            entry.start += len(nodes)
