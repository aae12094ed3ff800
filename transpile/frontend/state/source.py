"""Finding the syntax tree of a function, and making sure that it is the code that was loaded."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from functools import lru_cache
from types import CodeType
from typing import Any

import gast
from gast.ast3 import Ast3ToGAst

from transpile.frontend.state import bytecode, forwarding, texts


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
            self._parsed[first, last] = texts.parse("\n" * first + "\n".join(lines[first:last]))
        return self._parsed[first, last] or ([] if near is None else self.statements())

    def row(self, code: CodeType) -> list[ast.stmt]:
        """The line of a lambda that is one row of a table, which may be long. Otherwise nothing."""
        number = code.co_firstlineno
        if code.co_name != "<lambda>" or ": lambda " not in (line := self.line(number)):
            return []
        whole = line.endswith(",") and {n for _, _, n in code.co_lines()} <= {number, None}
        return texts.parse("\n" * (number - 2) + f"{{\n{line}\n}}") if whole else []

    def line(self, number: int) -> str:
        return self.lines[number - 1] if 0 < number <= len(self.lines) else ""

    def column(self, number: int, offset: int) -> int:
        """The character at an offset that the parser counts in UTF-8 bytes."""
        line = self.line(number)
        return offset if line.isascii() else len(line.encode()[:offset].decode(errors="ignore"))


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
            parts[name] = self._visit(parts.get(name))
        if kind is ast.Name:
            new.annotation = new.type_comment = None
        return new


def _files(code: CodeType, namespace: dict[str, Any], trusted: bool) -> Iterator[File]:
    name = code.co_filename
    if trusted and name in _own_files:
        yield _own_files[name]
    for text in filter(None, texts.candidates(code, namespace)):
        file = _file(name, text.removeprefix("\ufeff"))
        if trusted:
            _own_files[name] = file
        yield file


def find(code: CodeType, namespace: dict[str, Any], trusted: bool) -> tuple[File, Any]:
    """The file and the gast node of a function. The user's is checked against its bytecode."""
    name, found_text = code.co_filename, False
    for file in _files(code, namespace, trusted):
        found_text = not name.startswith("<")
        if trusted:
            tops = file.row(code) or file.statements(code.co_firstlineno)
            for node in (n for top in _around(tops, code) for n in _candidates(top, code)):
                if _is_told_by_position(node, code) or bytecode.is_source_of(node, code):
                    return file, _Converter().visit(_bare(node))
        elif node := _in_place(file, code) or _anywhere(file.statements(), code):
            return file, _Converter().visit(node)
    for statements in texts.as_rewritten(code, namespace) if found_text else ():
        if node := _anywhere(statements, code):
            return file, _Converter().visit(node)
    for text in forwarding.guesses(code):
        file = _file(name, text)
        if node := _anywhere(file.statements(), code):
            return file, _Converter().visit(node)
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


def _is_told_by_position(node: Any, code: CodeType) -> bool:
    return hasattr(node, "name") or bytecode.has_columns(code)


@lru_cache(maxsize=32)
def _compiled(file: File, top: ast.stmt, flags: int) -> list[CodeType]:
    imports = [s for s in file.statements() if isinstance(s, ast.Import | ast.ImportFrom)]
    return bytecode.compiled([*imports, top], flags)  # imports affect how calls are compiled


def _in_place(file: File, code: CodeType) -> Any:
    """The function at the code's position, if the statement around it gives this very code."""
    for top in _around(file.statements(), code):
        for node in _candidates(top, code):
            if _is_told_by_position(node, code) and code in _compiled(file, top, code.co_flags):
                return node
    return None


def _anywhere(statements: list[ast.stmt], code: CodeType) -> Any:
    """The nearest function that has the code's name and its meaning."""
    wanted = bytecode.MARIMO_PREFIX.sub("", code.co_name)
    nodes = [
        node
        for node in ast.walk(ast.Module(statements, []))
        if isinstance(node, bytecode.Function) and getattr(node, "name", "<lambda>") == wanted
    ]
    nodes.sort(key=lambda n: (not is_at(n, code), abs(_first_line(n) - code.co_firstlineno)))
    renamed = (bytecode.with_names_of(node, code) for node in nodes)
    return next((node for node in renamed if bytecode.is_source_of(node, code)), None)


def number_among(node: Any, codes: list[CodeType]) -> int:
    """Which of the codes is that of this gast node."""
    plain = gast.gast_to_ast(node)
    nearest = sorted(range(len(codes)), key=lambda k: not is_at(node, codes[k]))
    named = [k for k in nearest if codes[k].co_name == getattr(node, "name", "<lambda>")]
    return next((k for k in named if bytecode.is_source_of(plain, codes[k])), nearest[0])
