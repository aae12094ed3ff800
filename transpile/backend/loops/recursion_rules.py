"""Recursive functions.

Arguments and results pass through homes that all calls share, as the values that a loop carries do.
A call takes its numbers out of them at once. An array stays where it is, so a tape or a board that
is handed down and back is never copied, unless a caller still needs it after a call.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from transpile.backend.loops import nests
from transpile.backend.loops.control_rules import Carried
from transpile.backend.loops.nests import Buffer
from transpile.backend.loops.views import View, over
from transpile.ir import Array, ListOf, Node, Var

if TYPE_CHECKING:
    from transpile.backend.loops.lowering import Lowering


class Function:
    """A recursive function whose body is being written."""

    def __init__(self, w: Lowering, node: Node) -> None:
        self.w, self.params = w, node.blocks[0].params
        self.result_keys = self._result_keys(node.results)  # each home is known by a variable
        extra = [v for v in self.result_keys if v not in self.params]
        self.keys = [*self.params, *extra]
        for v in extra:
            w.name = w.name_of(v, "result")
            w.bind(v, w.undefined(v))
        self.carried = Carried(w, node, self.keys, [*node.args, *extra])
        for holders in w.holders.values():
            holders[:] = [v for v in holders if v not in self.keys]
        self.statement = nests.Recursion(node.kwargs["label"].name, [], self._shared())

    def _result_keys(self, results: Sequence[Var]) -> list[Var]:
        """An array or a list comes back in the home of the first parameter that is like it."""
        unused, root = list(self.params), self.w.families.root
        keys = []
        for v in results:
            if isinstance(v.type, ListOf):
                alike = [u for u in unused if root(u) is root(v)]
            else:
                alike = [u for u in unused if u.type == v.type and isinstance(v.type, Array)]
                alike = alike if v.type.rank else []  # type: ignore[union-attr]
            keys.append(alike[0] if alike else v)
            unused = [u for u in unused if u is not keys[-1]]
        return keys

    def _shared(self) -> list[Buffer]:
        homes = self.carried.homes
        numbers = [*(home.value for home in homes if not home.shape), *self.carried.own]
        found = (a.buffer for x in numbers for a in nests.own_accesses(nests.Require(x)))
        arrays = (home.buffer for home in homes if home.buffer)
        return sorted({*found, *arrays}, key=lambda buffer: buffer.birth)

    def _homes(self, key: Var) -> list[View]:
        pairs = zip(self.carried.parts, self.carried.homes, strict=True)
        return [home for (v, _), home in pairs if v is key]

    def send(self, keys: Sequence[Var], values: Sequence[Any]) -> None:
        given = dict(zip(keys, values, strict=True))
        self.carried.update([given.get(key, tuple(self._homes(key))) for key in self.keys])

    def receive(self, keys: Sequence[Var], variables: Sequence[Var]) -> None:
        w = self.w
        for key, v in zip(keys, variables, strict=True):
            w.name = w.name_of(v)
            views = [self._taken(key, home) for home in self._homes(key)]
            w.bind(v, tuple(views) if isinstance(v.type, ListOf) else views[0])

    def _taken(self, key: Var, home: View) -> View:
        w = self.w
        if home.buffer is None:
            return w.variable(home.value, home.dtype)
        shape = tuple(w.natural(n) if n in self.carried.own else n for n in home.shape)
        view = over(home.buffer, shape)
        return w.copy(view) if (key, "outlives a call") in w.speculation.varying else view

    def call(self, node: Node) -> None:
        w = self.w
        for key in self.keys:
            if any(home.buffer and not w.is_free(home.buffer) for home in self._homes(key)):
                w.speculation.doubted.add((key, "outlives a call"))
        self.send(self.params, [w.operand(x) for x in node.args])
        w.add(nests.Recurse(self.statement))
        self.receive(self.result_keys, node.results)


def lower_recursive(w: Lowering, node: Node) -> None:
    function = w.function = Function(w, node)
    statement = function.statement
    with w.into(statement.body, conditional=True):
        function.receive(function.params, function.params)
        results = w.block(node.blocks[0], repeats=True)
        w.origin = node.origin
        function.send(function.result_keys, results)
    draws = (s for s in nests.walk(statement.body) if isinstance(s, nests.Draw))
    statement.shared += dict.fromkeys(draw.generator.buffer for draw in draws)
    w.add(statement)
    function.receive(function.result_keys, node.results)


def lower_recurse(w: Lowering, node: Node) -> None:
    assert w.function is not None
    w.function.call(node)
