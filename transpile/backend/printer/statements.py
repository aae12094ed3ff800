"""Print a gast module as `ruff format` would, and say where each line came from.

astor's generator gives the skeleton of statements. This adds comments, `match`, docstrings, gast's
own node classes, and line breaks that follow the structure of expressions.
"""

import inspect
import re
import warnings
from collections.abc import Sequence
from typing import Any

import gast

from transpile.backend.printer.expressions import (
    LAMBDA,
    NAMED,
    OPERATORS,
    YIELD,
    Expressions,
    Node,
    escape,
)
from transpile.backend.printer.layout import INDENT, WIDTH, Bare, Brackets, Items, Lines, Row, wrap

with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
    import astor  # it looks at `ast.Num`, which warns in Python 3.12 and 3.13

__all__ = ["Blank", "Comment", "expression_source", "to_source"]

_DEFINITIONS = (gast.FunctionDef, gast.AsyncFunctionDef, gast.ClassDef)
_IMPORTS = (gast.Import, gast.ImportFrom)
_EXPRESSIONS = Expressions()


class Comment(gast.stmt):
    """A line of comment. Any text is safe: it is put on one line, and cut to fit."""

    _fields = ("text",)

    def __init__(self, text: str = "") -> None:
        self.text = text


class Blank(gast.stmt):
    """An empty line. It is dropped at either end of a block, and after another."""

    _fields = ()


def to_source(module: Node) -> tuple[str, list[object | None]]:
    """Return the text, and for each line the `origin` of the innermost statement that has it."""
    generator = _Generator()
    generator.block(module.body, documented=True)
    generator.newline()
    return "".join([line + "\n" for line in generator.lines]), generator.origins


def expression_source(expression: Node) -> str:
    """Return the text of an expression, on one line."""
    return str(_EXPRESSIONS.text(expression))


def _comment(text: str, room: int) -> str:
    text = " ".join(text.split())
    if not text.isprintable():
        text = "".join(c if c.isprintable() else escape(c) for c in text)
    text = re.sub(r"coding(?=[:=])", "coding ", text)  # or it could declare the file's encoding
    text = f"# {text}".rstrip()
    return text if len(text) <= room else text[: max(room - 3, 2)].rstrip() + "..."


def _docstring(text: str, room: int) -> list[str]:
    text = text.encode(errors="backslashreplace").decode()  # Python 3.13 refuses surrogates here
    lines: list[str] = []
    for line in inspect.cleandoc(text).strip().split("\n"):
        units = [escape(character) for character in line.rstrip()]
        if '"""' in line or units[-1:] == ['"']:
            units = ['\\"' if unit == '"' else unit for unit in units]
        lines += [chunk.rstrip() for chunk in wrap(units, room - 3 * (not lines), room)]
    lines[0] = '"""' + " " * lines[0].startswith('"') + lines[0]
    if len(lines) == 1 and len(lines[0]) + 3 <= room:
        return [lines[0] + '"""']
    return [*lines, '"""']


def _is_text(statement: Node) -> bool:
    value: Node = statement.value if type(statement) is gast.Expr else None
    return type(value) is gast.Constant and type(value.value) is str


class _Generator(astor.SourceGenerator):
    def __init__(self) -> None:
        super().__init__(INDENT)
        self.write = self._write
        self.lines: list[str] = []
        self.origins: list[object | None] = []
        self.origin: object | None = None
        self.parts: list[str] = []

    # What astor's visitors call

    def _write(self, *items: Any) -> None:
        for item in items:
            if isinstance(item, str):
                self.parts.append(item)
            elif isinstance(item, gast.expr):
                self.parts.append(_EXPRESSIONS.whole(item))
            elif isinstance(item, gast.AST):
                self.visit(item)
            else:
                item()

    def newline(self, node: Node = None, extra: int = 0) -> None:
        if not self.parts:
            return
        indent = INDENT * self.indentation
        lines = Lines(indent)
        lines.put(Row(*self.parts), indent, enclosed=False)
        self.parts = []
        self._emit([*lines.done, lines.current], self.origin)

    def body(self, statements: Sequence[Node], documented: bool = False) -> None:
        self.newline()
        self.indentation += 1
        self.block(statements, documented)
        if all(isinstance(statement, Comment | Blank) for statement in statements):
            self._emit([INDENT * self.indentation + "pass"], self.origin)
        self.indentation -= 1

    def _emit(self, lines: list[str], origin: object | None) -> None:
        self.lines += lines
        self.origins += [origin] * len(lines)

    def block(self, statements: Sequence[Node], documented: bool = False) -> None:
        """Print statements, with the empty lines that belong between them."""
        outer, indent = self.origin, INDENT * self.indentation
        around_definition = 1 if self.indentation else 2
        leads_definition = [isinstance(statement, _DEFINITIONS) for statement in statements]
        for i in reversed(range(len(statements) - 1)):
            leads_definition[i] |= type(statements[i]) is Comment and leads_definition[i + 1]
        previous, gap = None, 0
        for statement, leads in zip(statements, leads_definition):
            if type(statement) is Blank:
                gap = max(gap, 1)
                continue
            if leads and (type(previous) is not Comment or gap):
                gap = around_definition
            elif type(previous) in _IMPORTS and type(statement) not in _IMPORTS:
                gap = max(gap, not self.indentation)
            if previous is not None:
                self._emit([""] * gap, None)
            self.origin = getattr(statement, "origin", None)
            gap = around_definition * isinstance(statement, _DEFINITIONS)
            if documented and _is_text(statement):
                lines = _docstring(statement.value.value, WIDTH - len(indent))
                self._emit([line and indent + line for line in lines], self.origin)
                gap = int(not self.indentation)
            else:
                self.visit(statement)
                self.newline()
            previous, documented = statement, documented and type(statement) is Comment
        self.origin = outer

    # Simple statements

    def visit_Comment(self, node: Comment) -> None:
        self.write(_comment(node.text, WIDTH - len(INDENT) * self.indentation))

    def visit_Expr(self, node: Node) -> None:
        context = LAMBDA if type(node.value) is gast.NamedExpr else YIELD
        self.parts.append(_EXPRESSIONS.whole(node.value, context))

    def visit_Assign(self, node: Node) -> None:
        for target in node.targets:
            self.parts += (_EXPRESSIONS.target(target), " = ")
        self.parts.append(_EXPRESSIONS.whole(node.value, bare_tuple=True))

    def visit_AugAssign(self, node: Node) -> None:
        symbol = OPERATORS[type(node.op)][0]
        self.write(_EXPRESSIONS.text(node.target), f" {symbol}= ", node.value)

    def visit_AnnAssign(self, node: Node) -> None:
        self.write(_EXPRESSIONS.text(node.target), ": ", _EXPRESSIONS.text(node.annotation))
        self.conditional_write(" = ", getattr(node, "value", None))

    def visit_Return(self, node: Node) -> None:
        self.write("return")
        if getattr(node, "value", None) is not None:
            self.write(" ", _EXPRESSIONS.whole(node.value, bare_tuple=True))

    def visit_Assert(self, node: Node) -> None:
        self.write("assert ", node.test)
        self.conditional_write(", ", getattr(node, "msg", None))

    def visit_Raise(self, node: Node) -> None:
        self.write("raise")
        if self.conditional_write(" ", getattr(node, "exc", None)):
            self.conditional_write(" from ", getattr(node, "cause", None))

    def visit_Delete(self, node: Node) -> None:
        targets = [_EXPRESSIONS.text(target) for target in node.targets]
        self.write("del ", Bare(Items(targets, is_display=True)))

    def _declare(self, keyword: str, names: Sequence[str]) -> None:
        room = WIDTH - len(INDENT) * self.indentation - len(keyword)
        for chunk in wrap([part for name in names for part in (name + ",", " ")], room, room):
            if chunk.strip():
                self.statement(None, keyword, chunk.strip(", "))

    def visit_Global(self, node: Node) -> None:
        self._declare("global ", node.names)

    def visit_Nonlocal(self, node: Node) -> None:
        self._declare("nonlocal ", node.names)

    def visit_ImportFrom(self, node: Node) -> None:
        module = "." * (getattr(node, "level", 0) or 0) + (node.module or "")
        names = [a.name + (f" as {a.asname}" if a.asname else "") for a in node.names]
        self.write(f"from {module} import ", Bare(Items(names, is_display=True)))

    # Compound statements

    def visit_If(self, node: Node) -> None:
        keyword = "if "
        while True:
            self.write(keyword, _EXPRESSIONS.whole(node.test, NAMED), ":")
            self.body(node.body)
            orelse = getattr(node, "orelse", [])
            if len(orelse) != 1 or type(orelse[0]) is not gast.If:
                break
            node, keyword = orelse[0], "elif "
            self.origin = getattr(node, "origin", None)
        self.else_body(orelse)

    def visit_For(self, node: Node, is_async: bool = False) -> None:
        target = _EXPRESSIONS.target(node.target)
        self.write(("async " if is_async else "") + "for ", target, " in ", node.iter, ":")
        self.body(node.body)
        self.else_body(getattr(node, "orelse", []))

    def visit_While(self, node: Node) -> None:
        self.write("while ", _EXPRESSIONS.whole(node.test, NAMED), ":")
        self.body(node.body)
        self.else_body(getattr(node, "orelse", []))

    def visit_With(self, node: Node, is_async: bool = False) -> None:
        items = []
        for item in node.items:
            manager, name = _EXPRESSIONS.text(item.context_expr), item.optional_vars
            items.append(Row(manager, " as ", _EXPRESSIONS.text(name)) if name else manager)
        managers = items[0] if len(items) == 1 else Bare(Items(items, is_display=True))
        self.write(("async " if is_async else "") + "with ", managers, ":")
        self.body(node.body)

    def visit_TryStar(self, node: Node) -> None:
        self.write("try:")
        self.body(node.body)
        for handler in node.handlers:
            self.write("except* ", handler.type)
            self.conditional_write(" as ", handler.name)
            self.write(":")
            self.body(handler.body)
        self.else_body(node.orelse)
        if node.finalbody:
            self.write("finally:")
            self.body(node.finalbody)

    def visit_Match(self, node: Node) -> None:
        self.write("match ", node.subject, ":")
        self.body(node.cases)

    def visit_match_case(self, node: Node) -> None:
        self.write("case ", _EXPRESSIONS.whole(node.pattern, LAMBDA))
        self.conditional_write(" if ", node.guard)
        self.write(":")
        self.body(node.body)

    def _definition(self, node: Node, keyword: str, *header: str) -> None:
        for decorator in getattr(node, "decorator_list", ()):
            self.statement(node, "@", _EXPRESSIONS.text(decorator))
        self.statement(node, keyword, node.name, self._type_parameters(node), *header, ":")
        self.body(node.body, documented=True)

    def _type_parameters(self, node: Node) -> str:
        items = []
        for parameter in getattr(node, "type_params", None) or ():
            stars = {"TypeVarTuple": "*", "ParamSpec": "**"}.get(type(parameter).__name__, "")
            items.append(stars + parameter.name)
            for lead, field in ((": ", "bound"), (" = ", "default_value")):
                if value := getattr(parameter, field, None):
                    items[-1] += lead + _EXPRESSIONS.text(value)
        return f"[{', '.join(items)}]" if items else ""

    def visit_TypeAlias(self, node: Node) -> None:
        self.write("type ", node.name, self._type_parameters(node), " = ", node.value)

    def visit_FunctionDef(self, node: Node, is_async: bool = False) -> None:
        parameters = Items(_EXPRESSIONS.parameters(node.args), is_display=False)
        returns = getattr(node, "returns", None)
        result = " -> " + _EXPRESSIONS.text(returns) if returns else ""
        self._definition(
            node, ("async " if is_async else "") + "def ", Brackets("(", parameters, ")"), result
        )

    def visit_ClassDef(self, node: Node) -> None:
        bases = _EXPRESSIONS.arguments(node.bases, node.keywords)
        self._definition(node, "class ", bases if bases.inner else "")
