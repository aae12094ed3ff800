"""Finding the syntax tree of a function, and making sure that it is the code that was loaded."""

from __future__ import annotations
import __future__

import ast
import contextlib
import dis
import linecache
import sys
import warnings
from collections.abc import Iterable, Iterator
from functools import lru_cache
from types import CodeType
from typing import Any

import gast
from gast.ast3 import Ast3ToGAst

from transpile.cache.paths import nested


class NoSource(Exception):
    """(reason, remedy)"""


class File:
    """The text of a module or a notebook cell."""

    def __init__(self, name: str, text: str) -> None:
        self.name = name
        self.lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
        self._parsed: dict[tuple[int, int], list[ast.stmt]] = {}

    def statements(self, near: int | None = None) -> list[ast.stmt]:
        """The top-level statements: all, or those of the paragraph that has the line `near`."""
        lines, first, last = self.lines, 0, len(self.lines)
        if near is not None and near <= last:

            def begins(k: int) -> bool:
                return not lines[k - 1] and bool(lines[k][:1].strip())

            first = next(filter(begins, range(near - 1, 0, -1)), 0)
            last = next(filter(begins, range(near, last)), last)
        if (first, last) not in self._parsed:
            self._parsed[first, last] = _parse("\n" * first + "\n".join(lines[first:last]))
        return self._parsed[first, last] or ([] if near is None else self.statements())

    def row(self, code: CodeType) -> list[ast.stmt]:
        """The line of a lambda that is one row of a table, which may be long. Otherwise nothing."""
        number = code.co_firstlineno
        if code.co_name != "<lambda>" or ": lambda " not in (line := self.line(number)):
            return []
        whole = line.endswith(",") and {n for _, _, n in code.co_lines()} <= {number, None}
        return _parse("\n" * (number - 2) + f"{{\n{line}\n}}") if whole else []

    def line(self, number: int) -> str:
        return self.lines[number - 1] if 0 < number <= len(self.lines) else ""

    def column(self, number: int, offset: int) -> int:
        """The character at an offset that the parser counts in UTF-8 bytes."""
        line = self.line(number)
        return offset if line.isascii() else len(line.encode()[:offset].decode(errors="ignore"))


def _parse(text: str) -> list[ast.stmt]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text).body
    except (SyntaxError, ValueError):
        return []


_file = lru_cache(maxsize=128)(File)
_own_files: dict[str, File] = {}
_TWINS = {
    kind: twin
    for kind in vars(ast).values()
    if isinstance(kind, type) and issubclass(kind, ast.AST)
    if getattr(twin := getattr(gast, kind.__name__, None), "_fields", None) == kind._fields
    and (kind is ast.Constant or not hasattr(Ast3ToGAst, f"visit_{kind.__name__}"))
}


class _Converter(Ast3ToGAst):
    """gast's own, with a short cut for names and for the nodes that it only copies."""

    def _visit(self, node: Any) -> Any:
        kind = type(node)
        if kind is list:
            return [self._visit(item) for item in node]
        twin = gast.Name if kind is ast.Name else _TWINS.get(kind)
        if twin is None:
            return self.visit(node) if isinstance(node, ast.AST) else node
        new = twin.__new__(twin)
        parts = new.__dict__
        parts.update(node.__dict__)
        for name in kind._fields:
            parts[name] = self._visit(parts[name])
        if kind is ast.Name:
            new.annotation = new.type_comment = None
        return new


def _texts(code: CodeType, namespace: dict[str, Any]) -> Iterator[str]:
    """Whatever may be the text that the code was compiled from, the likeliest first."""
    name = code.co_filename
    yield "".join(linecache.getlines(name, namespace))
    cached: Any = linecache.cache.get(name, ())
    if len(cached) > 1 and cached[1]:
        del linecache.cache[name]  # it may be older than the function
        yield "".join(linecache.getlines(name, namespace))
    loader: Any = namespace.get("__loader__")
    if not name.startswith("<"):  # linecache splits a loader's text at form feeds too
        with contextlib.suppress(AttributeError, ImportError, KeyError, OSError, ValueError):
            yield loader.get_source(namespace["__name__"]) or ""
    elif hasattr(linecache, "_getlines_from_code"):  # the prompt, since Python 3.13
        yield "".join(linecache._getlines_from_code(code))
    if name == "<string>" and sys.argv[:1] == ["-c"]:
        yield sys.orig_argv[-len(sys.argv)]
    elif name.startswith("<timed") and (ipython := sys.modules.get("IPython")):
        for cell in reversed(ipython.get_ipython().history_manager.input_hist_raw):
            if cell.lstrip().startswith("%%time"):
                yield ipython.get_ipython().transform_cell(cell.lstrip().partition("\n")[2])


def _files(code: CodeType, namespace: dict[str, Any], trusted: bool) -> Iterator[File]:
    name = code.co_filename
    if trusted and name in _own_files:
        yield _own_files[name]
    for text in filter(None, _texts(code, namespace)):
        file = _file(name, text.removeprefix("\ufeff"))
        if trusted:
            _own_files[name] = file
        yield file


def find(code: CodeType, namespace: dict[str, Any], trusted: bool) -> tuple[File, Any]:
    """The file and the gast node of a function. The user's is checked against its bytecode."""
    name, found_text = code.co_filename, False
    for file in _files(code, namespace, trusted):
        found_text = not name.startswith("<")
        tops = (
            file.row(code) or file.statements(code.co_firstlineno) if trusted else file.statements()
        )
        for top in _around(tops, code):
            for node in _candidates(top, code):
                if trusted or _compiles_to(file, top, node, code):
                    return file, _Converter().visit(_bare(node) if trusted else node)
    if found_text:
        raise NoSource(
            f"{name} has changed since `{code.co_name}` was defined.",
            "Reload the module, or restart Python.",
        )
    raise NoSource(
        f"the source of `{code.co_name}` is not available (it comes from {name}).",
        "Define it in a file or a notebook cell.",
    )


def _bare(node: Any) -> Any:
    """A rule without its decorators and annotations, which are not read."""
    if type(node) is ast.Lambda:
        return node
    for parameter in (*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs):
        parameter.annotation = None
    return type(node)(**{**vars(node), "decorator_list": [], "returns": None})


def _first_line(node: Any) -> int:
    return min([node.lineno, *(d.lineno for d in getattr(node, "decorator_list", ()))])


def _around(nodes: Iterable[Any], code: CodeType) -> list[Any]:
    """The nodes that may hold the code's first line."""
    line = code.co_firstlineno
    return [n for n in nodes if not hasattr(n, "lineno") or _first_line(n) <= line <= n.end_lineno]


def _candidates(top: ast.stmt, code: CodeType) -> list[Any]:
    """The definitions in a statement that start where the code does, the innermost first."""
    if isinstance(top, ast.FunctionDef) and is_at(top, code):
        return [top]
    nodes = [top]
    for node in nodes:
        nodes += _around(ast.iter_child_nodes(node), code)
    return [
        n for n in nodes[::-1] if isinstance(n, ast.FunctionDef | ast.Lambda) and is_at(n, code)
    ]


def is_at(node: Any, code: CodeType) -> bool:
    """Whether the code has the name and the position of this `def` or lambda."""
    name = getattr(node, "name", "<lambda>")
    if name != code.co_name or _first_line(node) != code.co_firstlineno:
        return False
    if hasattr(node, "name"):
        return True
    start = node.body.lineno, node.body.col_offset
    end = node.body.end_lineno, node.body.end_col_offset
    spans: Any = [p for p in code.co_positions() if None not in p and p[2:] != (0, 0)]
    inside = [start <= (line, col) and (last, stop) <= end for line, last, col, stop in spans]
    return any(inside) or not spans


@lru_cache(maxsize=32)
def _compiled(file: File, top: ast.stmt, flags: int) -> list[CodeType]:
    """The code of each function in a statement. Imports affect how calls are compiled."""
    imports = [s for s in file.statements() if isinstance(s, ast.Import | ast.ImportFrom)]
    try:
        with warnings.catch_warnings(action="ignore"):
            return nested(compile(ast.Module([*imports, top], []), file.name, "exec", flags, True))
    except SyntaxError:
        return []


def _compiles_to(file: File, top: ast.stmt, node: Any, code: CodeType) -> bool:
    flags = code.co_flags & __future__.annotations.compiler_flag | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    twins = [c for c in _compiled(file, top, flags) if is_at(node, c)]
    if code in twins:
        return True
    # Notebooks compile a statement at a time, and pytest rewrites asserts.
    rewritten = any(n.startswith("@py") for c in (code, *nested(code)) for n in c.co_varnames)
    asserts = [n for n in ast.walk(node) if rewritten and isinstance(n, ast.Assert)]
    skip = {line for n in asserts for line in range(n.lineno, (n.end_lineno or 0) + 1)}
    return any(_meaning(twin, skip) == _meaning(code, skip) for twin in twins)


def _meaning(code: CodeType, skip: set[int]) -> list[Any]:
    """The instructions, apart from the details that depend on how the code was compiled."""
    found: list[Any] = [code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]]
    for step in dis.get_instructions(code):
        line = step.positions.lineno if step.positions else None
        name, value = step.opname.replace("METHOD", "ATTR").replace("_BORROW", ""), step.argval
        if line in skip or name in ("PUSH_NULL", "NOP", "EXTENDED_ARG", "NOT_TAKEN"):
            continue
        if isinstance(value, CodeType):
            found.append(_meaning(value, skip))
        elif step.opcode in dis.hasjrel:
            found += [] if skip else [(name, line)]
        elif not skip or ("FAST" not in name and "RETURN" not in name and value is not None):
            found.append(
                (name, repr(sorted(map(repr, value)) if type(value) is frozenset else value))
            )
        elif "FAST" in name:
            found += [v for v in (value if type(value) is tuple else [value]) if v[0] != "@"]
    return found
