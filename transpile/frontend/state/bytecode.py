"""Proof that a `def` or a lambda is the source of a code object: it compiles to the same thing.

Positions do not count, since notebooks and reloaders move code about.
"""

from __future__ import annotations
import __future__

import ast
import bisect
import copy
import dis
import re
import warnings
from collections import Counter
from inspect import CO_VARARGS, CO_VARKEYWORDS
from types import CodeType
from typing import Any

from transpile.guards.paths import nested

Function = ast.FunctionDef | ast.Lambda
# Whether these appear depends on line breaks, and on what the module imports.
PADDING = ("PUSH_NULL", "NOP", "EXTENDED_ARG", "NOT_TAKEN")
POSITION = ("lineno", "end_lineno", "col_offset", "end_col_offset")
MARIMO_PREFIX = re.compile(r"_cell_[a-zA-Z0-9]+(?=_)")


def has_columns(code: CodeType) -> bool:
    """False under `-X no_debug_ranges`."""
    return any(column is not None for _, _, column, _ in code.co_positions())


def owner_of(code: CodeType) -> str:
    """The class that the code is written in, which mangles its private names."""
    outer = code.co_qualname.split(".")[:-1]
    owners = [a for a, b in zip(outer, [*outer[1:], ""]) if "<locals>" not in (a, b)]
    return owners[-1] if owners else ""


def compiled(statements: list[ast.stmt], flags: int) -> list[CodeType]:
    """The code of each function in the statements."""
    flags = flags & __future__.annotations.compiler_flag | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.fix_missing_locations(ast.Module(statements, []))
            return nested(compile(module, "<twin>", "exec", flags, dont_inherit=True))
    except (SyntaxError, ValueError):
        return []


def is_source_of(node: Function, code: CodeType) -> bool:
    twin = _alone(node, code)
    if twin is None:
        return False
    everything = (code, *nested(code))
    if any(name.startswith("@py") for c in everything for name in c.co_varnames):
        return _without_asserts(twin, node) == _without_asserts(code, node)
    if any("TypeCheckMemo" in c.co_names for c in everything):
        return _only_adds(code, twin, node)
    if mean_the_same(twin, code):
        return True
    # IPython's autoreload compiles the function as `ast.unparse` lays it out.
    statement: Any = ast.parse(ast.unparse(node)).body[0]
    twin = _alone(statement.value if isinstance(node, ast.Lambda) else statement, code)
    return twin is not None and mean_the_same(twin, code)


def mean_the_same(first: CodeType, second: CodeType) -> bool:
    return _meaning(first) == _meaning(second)


def with_names_of(node: Function, code: CodeType) -> Function:
    """The function with the names that marimo gives to a cell's private variables."""
    names = [name for c in (code, *nested(code)) for name in (*c.co_names, *c.co_varnames)]
    private = {name[found.end() :]: name for name in names if (found := MARIMO_PREFIX.match(name))}
    if not private:
        return node
    node = copy.deepcopy(node)
    for part in ast.walk(node):
        if isinstance(part, ast.Name):
            part.id = private.get(part.id, part.id)
    return node


def _alone(node: Function, code: CodeType) -> CodeType | None:
    """The node compiled by itself, with the code's free variables and in the code's class."""
    bare = copy.copy(node)
    bare.args = arguments = copy.deepcopy(node.args)
    arguments.defaults, arguments.kw_defaults = [], [None] * len(arguments.kwonlyargs)
    for parameter in ast.walk(arguments):
        if isinstance(parameter, ast.arg):
            parameter.annotation = None
    statement: Any = ast.Expr(bare) if isinstance(bare, ast.Lambda) else bare
    if isinstance(bare, ast.FunctionDef):
        vars(bare).update(decorator_list=[], returns=None, type_params=[])
        if code.co_freevars and bare.name not in code.co_freevars:
            bare.name = "<function>"  # or else the name would be one more free variable
    name = getattr(bare, "name", "<lambda>")
    if owner := owner_of(code):
        holder: Any = ast.parse("class C: pass").body[0]
        holder.name, holder.body, statement = owner, [statement], holder
        if code.co_freevars and owner not in code.co_freevars:
            holder.name = f"_{owner}"  # which mangles alike
    if code.co_freevars:
        holder = ast.parse("def enclosing(): pass").body[0]
        holder.args.args = [ast.arg(free) for free in code.co_freevars]
        holder.body, statement = [statement], holder
    return next((c for c in compiled([statement], code.co_flags) if c.co_name == name), None)


def _parameters(code: CodeType) -> tuple[Any, ...]:
    stars = code.co_flags & (CO_VARARGS | CO_VARKEYWORDS)
    count = code.co_argcount + code.co_kwonlyargcount + stars.bit_count()
    return code.co_varnames[:count], code.co_posonlyargcount, code.co_argcount, stars


def _instructions(code: CodeType) -> list[dis.Instruction]:
    return [step for step in dis.get_instructions(code) if step.opname not in PADDING]


def _operation(step: dis.Instruction) -> tuple[str, str]:
    name, value = step.opname.replace("METHOD", "ATTR").replace("_BORROW", ""), step.argval
    return name, repr(sorted(map(repr, value)) if type(value) is frozenset else value)


def _meaning(code: CodeType) -> list[Any]:
    """The instructions, apart from the details that depend on how the code was compiled."""
    steps = _instructions(code)
    offsets = [step.offset for step in steps]

    def number(offset: int) -> int:
        return bisect.bisect_left(offsets, offset)

    handlers: Any = dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]
    guarded = {k: number(h.target) for h in handlers for k in range(number(h.start), number(h.end))}
    found: list[Any] = [_parameters(code), guarded]
    for step in steps:
        if isinstance(step.argval, CodeType):
            found.append(_meaning(step.argval))
        elif step.opcode in dis.hasjrel:
            found.append((step.opname, number(step.argval)))
        else:
            found.append(_operation(step))
    return found


def _without_asserts(code: CodeType, node: Function) -> list[Any]:
    """What pytest leaves as it was. Its code for an `assert` changes the jumps and returns too."""
    asserts = [n for n in ast.walk(node) if isinstance(n, ast.Assert)]
    skipped = {line for n in asserts for line in range(n.lineno, (n.end_lineno or 0) + 1)}
    found: list[Any] = [_parameters(code)]
    for step in _instructions(code):
        value = step.argval
        if step.positions and step.positions.lineno in skipped or step.opcode in dis.hasjrel:
            continue
        if isinstance(value, CodeType):
            found.append(_without_asserts(value, node))
        elif "FAST" in step.opname:
            names = value if type(value) is tuple else [value]
            found += [name for name in names if not name.startswith("@")]
        elif "RETURN" not in step.opname and value is not None:
            found.append(_operation(step))
    return found


def _only_adds(code: CodeType, twin: CodeType, node: Function) -> bool:
    """Whether the code is the twin's with typeguard's checks, which take no room in the source."""

    def steps(outer: CodeType) -> list[dis.Instruction]:
        return [step for c in (outer, *nested(outer)) for step in _instructions(c)]

    def counted(outer: CodeType) -> Counter[Any]:
        found: Counter[Any] = Counter()
        for step in steps(outer):
            if "FAST" in step.opname:  # two may share an instruction
                found.update(step.argval if type(step.argval) is tuple else [step.argval])
            elif step.opcode in dis.hasjrel:
                found[step.positions, step.opname] += 1
            elif "RETURN" not in step.opname and not isinstance(step.argval, CodeType | None):
                found[step.positions, _operation(step)] += 1
        return found

    places: set[Any] = {step.positions for step in steps(twin)}
    places |= {tuple(getattr(n, field, 0) for field in POSITION) for n in ast.walk(node)}
    elsewhere = {step.positions for step in steps(code)} - places
    deleted = any(place.col_offset != place.end_col_offset for place in filter(None, elsewhere))
    return _parameters(code) == _parameters(twin) and not deleted and counted(twin) <= counted(code)
