"""Giving a function's variables the names that its own source has for them."""

from __future__ import annotations

from collections.abc import Mapping

from transpile.ir import Block, Node, Var
from transpile.ir.nodes import NegativeOf, TapeOf, substitute
from transpile.origins import Call, Origin


class Scope:
    """New variables for one function, which ask for the names that its source has for them."""

    def __init__(self, call: Call | None, given: Mapping[Var, str]) -> None:
        self.call, self.given = call, given
        self.twins: dict[Var, Var] = {}
        self.calls: dict[Call, Call] = {}
        self.outermost = call and call.again(call.site.place, call.passes)

    def keep_names(self, names: tuple[Var, ...]) -> None:
        self.given = {**self.given, **{v.first: v.name for v in names if v.name}}

    def twin(self, v: Var) -> Var:
        if v in self.twins:
            return self.twins[v]
        made = self.twins[v] = v.twin()
        if v.source:
            pattern, other = v.source[0], self.twin(v.source[1])
            marks = [mark for mark in (TapeOf, NegativeOf) if isinstance(v.source, mark)]
            made.source = marks[0](pattern, other) if marks else (pattern, other)
        else:
            made.source = None
        own = [name for call, name in v.aliases.items() if self.is_own(call)]
        if v.first in self.given and v.primal is v:
            made.name = self.given[v.first]
        elif own and own[0]:
            made.name = own[0]
        elif own:
            made.name, made.source = "", ("result", made)
        elif v.name and v.aliases and not any(map(self.is_inside, v.aliases)):
            made.name, made.source = "", (v.name, made)  # only other functions have a name for it
        return made

    def is_inside(self, call: Call) -> bool:
        """Whether the call is this function, or is written out in it."""
        return call.scope is (self.call and self.call.as_read)

    def is_own(self, call: Call) -> bool:
        if self.call is None:
            return _function(call).site.call is None
        return _function(call) is _function(self.call.as_read)

    def renamed(self, block: Block) -> Block:
        params = tuple(map(self.twin, block.params))
        nodes = []
        for node in block.nodes:
            args, kwargs = substitute((node.args, dict(node.kwargs)), self.twins)
            blocks, results = (
                tuple(map(self.renamed, node.blocks)),
                tuple(map(self.twin, node.results)),
            )
            nodes.append(Node(node.op, args, kwargs, results, blocks, self.origin(node.origin)))
        return Block(params, tuple(nodes), substitute(block.results, self.twins))

    def origin(self, origin: Origin) -> Origin:
        """The place, with only the calls that are inlined in this function."""
        call = origin.call
        if self.call is None or call is None:
            return origin
        if not self.call.callee.place and origin.statement == self.call.site.statement:
            origin = origin._replace(statement="")  # a definition of ours has no lines to show
        if call.original is self.call:
            return origin._replace(call=self.outermost)
        if call not in self.calls:
            self.calls[call] = call.again(self.origin(call.site), call.passes)
        return origin._replace(call=self.calls[call])


def _function(call: Call) -> Call:
    """The call whose variables the steps of its unrolled loops have too."""
    while call.callee.is_step and call.site.call is not None:
        call = call.site.call
    return call
