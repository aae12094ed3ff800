"""Letting go of each variable after its last use, so that the next array takes over its memory.

A `del` after every other line would make generated code hard to read, and changes no result. So the
statements are added to the syntax tree as the module is loaded. Loops are left alone: their next
iteration frees what they made.

Where the last use is an operand of arithmetic, the variable is cleared before that runs. NumPy then
sees an array that nothing else holds, and writes the result over it as it does with a temporary.

Under a debugger nothing is let go of, so that each variable can be looked at.
"""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterator
from typing import Any

OUT_OF_ORDER = (ast.IfExp, ast.comprehension, ast.Lambda, ast.Starred, ast.JoinedStr)
# Names in the loaded module that no source can spell.
IS_DEBUGGED, KEEPS = "<is debugged>", "<keeps>"


def _is_debugged() -> bool | None:
    if sys.version_info >= (3, 12) and sys.monitoring.get_tool(sys.monitoring.DEBUGGER_ID):
        return True
    return sys.gettrace() and True


NAMESPACE = {IS_DEBUGGED: _is_debugged, KEEPS: None}


def with_early_frees(module: ast.Module) -> ast.Module:
    """Only the first function hands operands over, since the others may work on single numbers.

    The result runs in a copy of `NAMESPACE`.
    """
    functions = [node for node in module.body if type(node) is ast.FunctionDef]
    for function in functions:
        function.body = _freeing(function.body, hands_over=function is functions[0])
    for first in functions[:1]:
        start = int(ast.get_docstring(first) is not None)
        ask = ast.Assign([ast.Name(KEEPS, ast.Store())], ast.Call(_read(IS_DEBUGGED), [], []))
        first.body[start:start] = [_at(s, first.body[start]) for s in (ast.Global([KEEPS]), ask)]
    return module


def _read(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def _at(node: Any, place: ast.AST) -> Any:
    return ast.fix_missing_locations(ast.copy_location(node, place))


def _names(node: ast.AST) -> Iterator[ast.Name]:
    return (inner for inner in ast.walk(node) if type(inner) is ast.Name)


def _freeing(body: list[ast.stmt], hands_over: bool) -> list[ast.stmt]:
    names = [list(_names(statement)) for statement in body]
    own = {name.id for row in names for name in row if type(name.ctx) is ast.Store}
    live: set[str] = set()
    for inner in (node for statement in body for node in ast.walk(statement)):
        if isinstance(inner, ast.FunctionDef | ast.Lambda):  # it may be called at any time
            own.difference_update(name.id for name in _names(inner))
    found: list[ast.stmt] = []
    for statement, row in zip(reversed(body), reversed(names), strict=True):
        dead = dict.fromkeys(name.id for name in row if name.id in own and name.id not in live)
        if dead and found:
            targets: list[ast.expr] = [ast.Name(name, ast.Store()) for name in dead]
            free = ast.Assign(targets, ast.Constant(None))
            found.append(_at(ast.If(ast.UnaryOp(ast.Not(), _read(KEEPS)), [free], []), statement))
        found.append(statement)
        is_assignment = type(statement) is ast.Assign
        bound = (name for target in getattr(statement, "targets", ()) for name in _names(target))
        live.difference_update(name.id for name in bound if type(name.ctx) is ast.Store)
        if hands_over and isinstance(statement, ast.Assign | ast.Return) and statement.value:
            _hand_over(statement.value, row, own - live)
        live.update(n.id for n in row if type(n.ctx) is ast.Load or not is_assignment)
    return found[::-1]


def _hand_over(value: ast.expr, names: list[ast.Name], dying: set[str]) -> None:
    """Write `(x, x := None)[0]` for the last `x`, where Python evaluates from left to right."""
    nodes = list(ast.walk(value))
    if any(isinstance(node, OUT_OF_ORDER) for node in nodes):
        return
    reads = (name for name in names if type(name.ctx) is ast.Load)
    in_value = set(nodes)
    ordered = sorted(reads, key=lambda n: (n not in in_value, n.lineno, n.col_offset))
    last = {name.id: name for name in ordered}
    for node in nodes:
        for side in ("left", "right") if type(node) is ast.BinOp else ():
            x = getattr(node, side)
            if type(x) is ast.Name and x.id in dying and last[x.id] is x:
                cleared = ast.NamedExpr(
                    ast.Name(x.id, ast.Store()), ast.BoolOp(ast.And(), [_read(KEEPS), _read(x.id)])
                )
                taken = ast.Subscript(
                    ast.Tuple([x, cleared], ast.Load()), ast.Constant(0), ast.Load()
                )
                setattr(node, side, _at(taken, x))
