"""Classes that are defined inside the function.

Each is made for real at compile time, with values of the frontend for members.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import gast

from transpile.frontend.state import libraries
from transpile.frontend.state.machine import Machine
from transpile.frontend.state.scopes import loaded
from transpile.frontend.state.values import UNBOUND, Value, is_constant
from transpile.frontend.syntax import assignments, expressions
from transpile.ir import expect


def run_class(m: Machine, s: Any) -> None:
    bases = [m.resolve(expressions.evaluate(m, base)) for base in s.bases]
    if (
        s.decorator_list
        or s.keywords
        or not all(libraries.is_local(b) or b is object for b in bases)
    ):
        _refuse(m, s, "has a decorator, or a base from outside")
    outer, own = m.frame, m.variable(UNBOUND, "__class__")
    m.frame = replace(outer, cells={"__class__": own}, parent=outer)
    members: dict[str, Value] = {}
    try:
        for part in s.body:
            if not loaded(part).isdisjoint(members):
                _refuse(m, part, "defines one member by another")
            members.update(_members(m, part))
    finally:
        m.frame = outer
    made = type(
        s.name,
        tuple(expect(type, base) for base in bases),
        {**members, "__module__": "__main__", "__local__": True},
    )
    m.heap[own] = made
    assignments.bind_name(m, s.name, made)


def _members(m: Machine, s: Any) -> list[tuple[str, Value]]:
    if type(s) is gast.FunctionDef:
        member: Any = expressions.function(m, s)
        for node in reversed(s.decorator_list):
            decorator: Any = expressions.evaluate(m, node)
            if decorator not in (property, staticmethod, classmethod):
                _refuse(m, node, "has a decorated method")
            member = decorator(member)
        return [(s.name, member)]
    if type(s) is gast.Assign and all(type(target) is gast.Name for target in s.targets):
        value = expressions.evaluate(m, s.value)
        if is_constant(value):
            return [(target.id, value) for target in s.targets]
    if type(s) is not gast.Pass and not (type(s) is gast.Expr and type(s.value) is gast.Constant):
        _refuse(m, s, "holds more than methods and constants")
    return []


def _refuse(m: Machine, node: Any, reason: str) -> None:
    expressions.point_at(m, node)
    m.refuse(f"this class is defined inside the function, and {reason}.", "Define it outside.")
