"""Keeping track of inlined calls, so that generated code can have the source's functions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any

import gast

from transpile.frontend import prelude
from transpile.frontend.model import arrays
from transpile.frontend.state.machine import Machine
from transpile.frontend.state.scopes import Definition
from transpile.frontend.state.values import (
    UNLOADED,
    Cell,
    Closure,
    Fields,
    Keywords,
    Ref,
    Value,
    is_cell,
    is_constant,
)
from transpile.frontend.syntax import assignments
from transpile.guards.paths import short_name
from transpile.ir import Block, Node, Var, expect
from transpile.ops.work import is_work
from transpile.origins import Call, Callee, Pass

# The operations that a call must have to stay a function. A user's of several statements needs 2.
LONG_EXPRESSION = 4  # a function of the user's that is one expression
LONG_DEFINITION = 8  # a definition of ours, where the user calls it
LONG_PART = 32  # a function that such a definition calls
LONG_STEP = 6  # an iteration of a loop that is unrolled at least so many times:
MANY_ITERATIONS = 3
# These are left out of a name.
PACKAGES = "np numpy scipy tp transpile nn self special linalg signal ndimage integrate".split()


class Tracked:
    """The call of the current frame. `caller` is the definition that has made it."""

    def __init__(
        self, m: Machine, closure: Closure, bound: Keywords, caller: Definition | None
    ) -> None:
        self.m, self.definition, self.bound = m, closure.definition, bound
        self.by_user = caller is not None and not caller.library
        self.call = self._record(closure, bound)
        self.views = self._read_views(bound) if self.call and not self.definition.library else []
        if not self.definition.library:
            for name, value in bound.items():
                assignments.give_name(m, value, name, self.call)
        elif self.call is not None:
            for name, value in bound.items():
                if var := self._variable(value):
                    var.call_it(name, self.call)
        if self.call is not None:
            m.origin = m.origin._replace(call=self.call)
        self.nodes, self.start = m.nodes, len(m.nodes)

    def _record(self, closure: Closure, bound: Keywords) -> Call | None:
        m, definition = self.m, self.definition
        is_syntax = definition.library and str(closure.module).startswith(prelude.__name__)
        # A built-in function that runs the user's code, as `sum` does a generator, is not shown.
        is_plain = (
            self.by_user and type(m.place) is gast.Call and all(map(_is_data, bound.values()))
        )
        if not m.reads_program or (is_syntax and not is_plain) or definition.is_generator:
            return None
        if definition.library and type(definition.node) is gast.Lambda and not is_plain:
            return None  # it has no name to go by
        spec = definition.node.args
        parameters = tuple(p.id for p in (*spec.posonlyargs, *spec.args, *spec.kwonlyargs))
        if definition.library:
            callee = Callee(self._public_name(), "", "", definition.node, parameters)
        else:
            place = f"{short_name(definition.file.name)}:{definition.node.lineno}"
            callee = Callee(definition.name, definition.owner, place, definition.node, parameters)
        constants: dict[str, Any] = {
            name: x for name, x in bound.items() if type(x) in (int, float)
        }
        return Call(callee, m.origin, _passes(m), running=True, constants=constants)

    def _read_views(self, bound: Keywords) -> list[Ref]:
        """The caller takes `x[1:]`, which the function would otherwise do at each use."""
        views = []
        for value in bound.values():
            if type(value) is Ref and value.path and value not in arrays.given_views:
                if type(whole := self.m.heap[value.cell]) is Var:
                    arrays.given_views[value] = whole, arrays.read(self.m, value)
                    views.append(value)
        return views

    def _public_name(self) -> str:
        """What the user calls a definition of ours: `norm_logpdf` for `stats.norm.logpdf`."""
        site = self.m.place
        function = site.func if self.by_user and type(site) is gast.Call else site
        if self.by_user and type(function) is gast.Name:
            return str(function.id)
        if not self.by_user or type(function) is not gast.Attribute:
            return self.definition.name.strip("_<>")
        owner = getattr(function.value, "attr", None) or getattr(function.value, "id", None)
        return f"{owner}_{function.attr}" if owner and owner not in PACKAGES else function.attr

    def _variable(self, value: Value) -> Var | None:
        held = self.m.heap[value.cell] if type(value) is Ref and not value.path else value
        return held if type(held) is Var else None

    def returns(self, result: Value) -> None:
        """Mark what the function returns without a name, before its caller gives it one."""
        m, name = self.m, self.definition.name
        for item in result if type(result) is tuple else [result]:
            made = self._variable(item)
            if made is None or made.name:
                continue
            if self.call is not None and item is result:  # the caller's names tell several apart
                made.call_it("", self.call)
            is_helper = not self.definition.library and len(m.active) > 1
            if is_helper and item is result and name.isidentifier():
                made.source = f"{name.strip('_')}_result", made

    def close(self) -> None:
        for view in self.views:
            del arrays.given_views[view]
        call = self.call
        if call is not None:
            call.running = False
            for name, value in self.bound.items():
                held = self.m.heap[value] if type(value) is Cell else None
                held = (
                    self.m.inputs.content_if_loaded(expect(Cell, value))
                    if held is UNLOADED
                    else held
                )
                if type(held) is Fields and not self.definition.library:
                    call.holders |= {key: name for key in held.keys if type(key) is str}
                elif type(held) is tuple and not self.definition.library:
                    call.holders |= {k: name for k, x in enumerate(held) if type(x) is Cell}
            is_helper = call.site.call is not None and not self.m.native
            call.kept = is_helper and _has_work(self.nodes[self.start :], self._least_work())

    def _least_work(self) -> int:
        if self.definition.library:
            return LONG_DEFINITION if self.by_user else LONG_PART
        statements = [s for s in self.definition.body if not _is_docstring(s)]
        is_expression = len(statements) == 1 and type(statements[0]) is gast.Return
        return LONG_EXPRESSION if is_expression else 2


@contextmanager
def iteration(m: Machine, loop: gast.AST, count: int) -> Iterator[None]:
    """One iteration of an unrolled loop counts as a call, so that all can share a function."""
    if count < MANY_ITERATIONS or m.in_library or m.native or m.origin.call is None:
        yield
        return
    definition, outer = m.frame.definition, m.origin.call
    place = f"{short_name(definition.file.name)}:{loop.lineno}"
    name = f"{definition.name.strip('_<>')}_step"
    callee = Callee(name, definition.owner, place, definition.node, (), is_step=True)
    call = Call(callee, m.origin, _passes(m), running=True)
    nodes, start = m.nodes, len(m.nodes)
    m.origin = m.origin._replace(call=call)
    try:
        yield
    finally:
        call.running, call.kept = False, _has_work(nodes[start:], LONG_STEP)
        m.origin = m.origin._replace(call=outer)


def _passes(m: Machine) -> tuple[Pass, ...]:
    return (Pass.BATCHED,) if "vmap" in m.transforms else ()


def _is_data(value: Value) -> bool:
    if type(value) is tuple:
        return all(map(_is_data, value))
    return type(value) is Ref or type(value) is Var or is_cell(value, "list") or is_constant(value)


def _is_docstring(statement: gast.AST) -> bool:
    return type(statement) is gast.Expr and type(statement.value) is gast.Constant


def _has_work(nodes: Sequence[Node], least: int) -> bool:
    work = filter(is_work, Block((), tuple(nodes), ()).walk())
    return len(list(islice(work, least))) == least
