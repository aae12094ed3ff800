"""Copying this library's functions and classes into another module, with all that they use."""

from __future__ import annotations

import ast
import builtins
import dis
import hashlib
import importlib.util
import pkgutil
import re
from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path
from typing import Any

import gast

from transpile.backend.printer.statements import to_source
from transpile.guards.paths import nested

RUNTIME = "transpile_runtime"
SUPPORT = "transpile.exporting.support"


def is_ours(module: str) -> bool:
    return module.partition(".")[0] in ("transpile", RUNTIME)


def _text_of(module: str) -> str | None:
    try:
        spec = importlib.util.find_spec(module)
    except ImportError:
        return None
    return Path(spec.origin).read_text(encoding="utf-8") if spec and spec.origin else None


class _WithoutAnnotations(ast.NodeTransformer):
    def visit_arg(self, node: ast.arg) -> Any:
        node.annotation = None
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> Any:
        node.returns = None
        return self.generic_visit(node)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        """In a class, an annotation may declare a field."""
        node.annotation = ast.copy_location(ast.Name("object", ast.Load()), node.annotation)
        return node


def _bindings(module: str) -> Iterator[tuple[str, Any]]:
    """Each global name with its statement. An import is cut down to that one name."""
    for node in ast.parse(_text_of(module) or "").body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name, node
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            targets = getattr(node, "targets", None) or [node.target]  # type: ignore[union-attr]
            names = (n for target in targets for n in ast.walk(target) if isinstance(n, ast.Name))
            yield from ((name.id, node) for name in names)
        elif isinstance(node, ast.Import):
            yield from ((a.asname or a.name.split(".")[0], ast.Import([a])) for a in node.names)
        elif isinstance(node, ast.ImportFrom):
            for a in node.names:
                yield a.asname or a.name, ast.ImportFrom(node.module, [a], 0)


def _global_reads(node: ast.stmt) -> set[tuple[str, int | None]]:
    """The global names that a statement reads, each with the line where it does."""
    code = compile(ast.Module([node], []), "", "exec", dont_inherit=True)
    return {
        (step.argval, step.positions and step.positions.lineno)
        for each in (code, *nested(code))
        for step in dis.get_instructions(each)
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")
    }


class Bundle:
    """The imports and the copied definitions of one module."""

    def __init__(self, taken: Iterable[str]) -> None:
        self.taken = {*taken, *dir(builtins)}
        self.imports: dict[str, None] = {}
        self.definitions: list[str] = []
        self.names: dict[tuple[str, str], str] = {}
        self.modules: dict[str, list[tuple[str, Any]]] = {}

    def fresh(self, wish: str) -> str:
        names = (wish if k == 1 else f"{wish}_{k}" for k in count(1))
        name = next(name for name in names if name not in self.taken)
        self.taken.add(name)
        return name

    def support(self, name: str) -> str:
        return self.copy(SUPPORT, name)

    def imported(self, module: str) -> str:
        """The name under which a module of somebody else's can be used."""
        if module == "numpy":
            self.imports["import numpy as np"] = None
            return "np"
        if (module, "") not in self.names:
            name = self.names[module, ""] = self.fresh(module.replace(".", "_"))
            self.imports[f"import {module}" + (f" as {name}" if name != module else "")] = None
        return self.names[module, ""]

    def dotted(self, module: str, path: list[str]) -> str:
        """What `module.a.b` is called here. `a` may be a module too."""
        while path[1:] and _text_of(f"{module}.{path[0]}") is not None:
            module, path = f"{module}.{path[0]}", path[1:]
        return ".".join([self.copy(module, path[0]), *path[1:]])

    def copy(self, module: str, name: str) -> str:
        """What a global of one of our modules is called here, once it has been copied."""
        if (module, name) not in self.names:
            if module not in self.modules:
                self.modules[module] = list(_bindings(module))
            found = [node for bound, node in self.modules[module] if bound == name]
            if not found:
                return name  # a builtin
            for node in found if isinstance(found[0], ast.Import) else found[-1:]:
                if isinstance(node, ast.Import | ast.ImportFrom):
                    self.names[module, name] = self._import(node, name)
                else:
                    self._define(module, node)
        return self.names[module, name]

    def _import(self, node: ast.Import | ast.ImportFrom, name: str) -> str:
        alias = node.names[0]
        if isinstance(node, ast.Import):
            top = alias.name if alias.asname else name
            if alias.name != top:
                self.imports[f"import {alias.name}"] = None
                self.imports[f"import {top}"] = None
                return self.names.setdefault((top, ""), top)
            return self.imported(top)
        home = node.module or ""
        if is_ours(home):
            return self.copy(home, alias.name)
        if (home, alias.name) not in self.names:
            own = self.names[home, alias.name] = self.fresh(alias.name)
            self.imports[
                f"from {home} import {alias.name}" + (f" as {own}" if own != alias.name else "")
            ] = None
        return self.names[home, alias.name]

    def _define(self, module: str, node: Any) -> None:
        own = {bound: self.fresh(bound) for bound, n in self.modules[module] if n is node}
        self.names.update({(module, bound): name for bound, name in own.items()})
        reads = _global_reads(_WithoutAnnotations().visit(node))
        for part in ast.walk(node):
            if isinstance(part, ast.Name) and (part.id, part.lineno) in reads:
                part.id = self.copy(module, part.id)
            elif isinstance(part, ast.Name) and not hasattr(node, "name"):
                part.id = own.get(part.id, part.id)
        if hasattr(node, "name"):
            node.name = own[node.name]
        self.definitions.append(to_source(gast.ast_to_gast(ast.Module([node], [])))[0])

    def whole(self, module: str) -> str:
        """An expression for a module of the runtime, copied whole with those that it imports.

        Kernels are compiled from the source of what they call, which must stay as it is.
        """
        home = module.rpartition(".")[0]
        siblings = pkgutil.iter_modules(importlib.import_module(home).__path__)
        sources: dict[str, str] = {}
        waiting = [f"{home}.{sibling.name}" for sibling in siblings]
        for name in waiting:
            if name not in (RUNTIME, *sources) and (text := _text_of(name)) is not None:
                sources[name] = text
                waiting.append(name.rpartition(".")[0])
                waiting += re.findall(rf"from ({RUNTIME}[\w.]+) import", text)
        sources = {name.partition(".")[2]: text for name, text in sources.items()}
        package = f"_kernels_{hashlib.sha256(repr(sources).encode()).hexdigest()[:8]}"
        items = "".join(
            f"    {name!r}: {_quoted(text.replace(RUNTIME, package))},\n"
            for name, text in sources.items()
        )
        loader, table = self.support("Package"), self.fresh("SOURCES")
        self.definitions.append(f"{table} = {{\n{items}}}\n")
        return f"{loader}({package!r}, {table}).load({module.partition('.')[2]!r})"


def _quoted(text: str) -> str:
    return repr(text) if "'''" in text else f"r'''{text}'''"
