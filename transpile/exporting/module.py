"""The text of an exported module, and putting it in its file."""

from __future__ import annotations

import ast
import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

import gast

from transpile.backend.printer.statements import to_source
from transpile.cache import folder
from transpile.cache.dispatch import Variant
from transpile.exporting.bundle import Bundle, is_ours
from transpile.exporting.wrapper import EntryPoint


def _stamp(body: bytes) -> bytes:
    checksum = hashlib.sha256(body.replace(b"\r\n", b"\n")).hexdigest()[:16]
    return (
        f"# Written by transpile.export, which replaces it only if unedited ({checksum}).".encode()
    )


def save(path: str, text: str) -> None:
    """Write the file all at once, unless that would destroy something of the user's."""
    target = os.path.realpath(path)
    if os.path.isdir(target):
        raise IsADirectoryError(f"cannot export to {path}: it is a folder. Give a file's name.")
    if not os.path.isdir(os.path.dirname(target)):
        raise FileNotFoundError(f"cannot export to {path}: its folder does not exist.")
    if os.path.exists(target):
        old = folder.read(target) if os.path.isfile(target) else None
        first, _, rest = (old or b"").partition(b"\n")
        if old != b"" and first.rstrip(b"\r") != _stamp(rest):
            raise FileExistsError(
                f"cannot export to {path}: the file there has been edited, or was not written by "
                "export. Remove it, or choose another name."
            )
    body = text.encode()
    folder.write(target, _stamp(body) + b"\n" + body, mode=0o666)


def _chains(node: Any, roots: dict[str, str]) -> Iterator[tuple[Any, list[str]]]:
    """Each longest expression `root.a.b`, with its parts."""
    parts, inner = list[str](), node
    while isinstance(inner, ast.Attribute):
        parts, inner = [inner.attr, *parts], inner.value
    if parts and isinstance(inner, ast.Name) and inner.id in roots:
        yield node, [inner.id, *parts]
    else:
        for child in ast.iter_child_nodes(node):
            yield from _chains(child, roots)


def _detached(text: str, tree: ast.Module, bundle: Bundle, setup: list[str]) -> str:
    """The generated functions, with what they take from this library copied into the bundle."""
    roots, last = {}, 0
    for node in tree.body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            (alias,), last = node.names, node.end_lineno or 0
            if isinstance(node, ast.ImportFrom) and is_ours(node.module or ""):
                copied = bundle.whole(f"{node.module}.{alias.name}")
                setup.append(f"{alias.asname or alias.name} = {copied}\n")
            elif isinstance(node, ast.Import) and is_ours(alias.name):
                top = alias.name.partition(".")[0]
                roots[alias.asname or top] = alias.name if alias.asname else top
            else:
                bundle.imports[ast.unparse(node)] = None
    lines = text.encode().split(b"\n")
    edits = [(n, bundle.dotted(roots[root], path)) for n, (root, *path) in _chains(tree, roots)]
    for n, name in sorted(edits, key=lambda edit: -edit[0].col_offset):
        line = lines[n.lineno - 1]
        lines[n.lineno - 1] = line[: n.col_offset] + name.encode() + line[n.end_col_offset :]
    return b"\n".join(lines[last:]).decode().lstrip("\n")


def _tidy(source: str) -> str:
    return to_source(gast.ast_to_gast(ast.parse(source)))[0]


def _names(tree: ast.Module) -> Iterator[str]:
    for node in ast.walk(tree):
        for field in ("id", "arg", "name", "asname"):
            if isinstance(name := getattr(node, field, None), str):
                yield name.partition(".")[0]


def standalone(g: Any, owner: Sequence[Any], variant: Variant) -> str:
    """A module in which a function with the entry's name takes the arguments of `g`."""
    _, text, meta = variant.entry
    name, text = meta["name"], meta["twin"]["text"] if meta.get("twin") else text
    tree = ast.parse(text)
    bundle = Bundle(["np", *_names(tree)])
    wrapper = EntryPoint(g, owner, variant, bundle)
    bundle.taken.update(parameter.name for parameter in wrapper.parameters)
    inner, setup = bundle.fresh(f"_{name}"), list[str]()
    generated = _detached(text, tree, bundle, setup)
    generated = re.sub(rf"^def {name}\(", f"def {inner}(", generated, count=1, flags=re.MULTILINE)
    main = next(node for node in tree.body if getattr(node, "name", "") == name)
    doc = ast.get_docstring(main) or ""  # type: ignore[arg-type]
    public, checks = map(_tidy, wrapper.write(name, inner, doc))
    constants = "".join(map(_tidy, wrapper.constants))
    imports = sorted(bundle.imports, key=lambda line: (line.startswith("from"), line))
    head = "\n".join([_tidy(repr(doc)), *imports, f'\n__all__ = ["{name}"]\n'])
    # Python needs the helpers first only if the module calls them as it loads.
    needed_early = setup or any(
        helper in constants for helper in bundle.names.values() if helper != "np"
    )
    own = [constants, *setup, public, generated, checks]
    parts = [*bundle.definitions, *own] if needed_early else [*own, *bundle.definitions]
    return "\n\n".join(filter(None, [head, *parts]))
