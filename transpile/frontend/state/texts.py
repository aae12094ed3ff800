"""Where the text of a function may be found. Whatever comes from here is only a candidate."""

from __future__ import annotations

import ast
import contextlib
import linecache
import re
import sys
import threading
import warnings
from collections.abc import Iterator
from functools import cache
from types import CodeType
from typing import Any

_listening = threading.local()


def parse(text: str | bytes) -> list[ast.stmt]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text).body
    except (SyntaxError, ValueError):
        return []


def candidates(code: CodeType, namespace: dict[str, Any]) -> Iterator[str]:
    """Whatever may be the text that the code was compiled from, the likeliest first."""
    name = code.co_filename
    yield "".join(linecache.getlines(name, namespace))
    cached: Any = linecache.cache.get(name, ())
    if len(cached) > 1 and cached[1]:
        del linecache.cache[name]  # it may be older than the function
        yield "".join(linecache.getlines(name, namespace))
    if name.startswith("<frozen ") and "__file__" in namespace:
        yield "".join(linecache.getlines(namespace["__file__"]))
    if not name.startswith("<"):  # linecache splits a loader's text at form feeds too
        with contextlib.suppress(AttributeError, ImportError, KeyError, OSError, ValueError):
            yield namespace["__loader__"].get_source(namespace["__name__"]) or ""
        return
    if hasattr(linecache, "_getlines_from_code"):  # the prompt, since Python 3.13
        yield "".join(linecache._getlines_from_code(code))
    if name == "<string>" and sys.argv[:1] == ["-c"]:
        yield sys.orig_argv[-len(sys.argv)]
    if "IPython" in sys.modules and (shell := sys.modules["IPython"].get_ipython()):
        for cell in reversed(list(linecache.cache)):
            if cell.startswith("<") or "ipykernel" in cell:
                yield from _given_to_magics(shell, "".join(linecache.getlines(cell)))


def _given_to_magics(shell: Any, cell: str) -> Iterator[str]:
    """The code that `%time`, `%%prun` and the like compile. In the cell it is a string."""
    if "get_ipython()" not in cell:
        return
    for call in ast.walk(ast.Module(parse(cell), [])):
        match call:
            case ast.Call(
                ast.Attribute(attr="run_line_magic" | "run_cell_magic"),
                [_, ast.Constant(str(line)), *body],
            ):
                # The magic's own options come first, so the code may start at any word.
                pieces = [line[word.start() :] for word in re.finditer(r"\S+", line)]
                pieces += [str(part.value) for part in body if isinstance(part, ast.Constant)]
                for piece in pieces:
                    yield (python := shell.transform_cell(piece))
                    yield from _given_to_magics(shell, python)


def as_rewritten(code: CodeType, namespace: dict[str, Any]) -> Iterator[list[ast.stmt]]:
    """The statements that the module's loader hands to `compile`, if it is an import hook's."""
    loader = namespace.get("__loader__")
    if not hasattr(loader, "source_to_code") or type(loader).__module__.startswith("_frozen"):
        return
    _listen()
    _listening.sources = sources = list[Any]()
    try:
        with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
            hook: Any = loader
            hook.source_to_code(hook.get_data(code.co_filename), code.co_filename)
    finally:
        del _listening.sources
    for source in reversed(sources):
        if isinstance(source, ast.Module):
            yield source.body
        elif isinstance(source, str | bytes):
            yield parse(source)


@cache
def _listen() -> None:
    """An audit hook cannot be removed, so there is none until an import hook calls for it."""

    def hear(event: str, args: tuple[Any, ...]) -> None:
        if event == "compile" and hasattr(_listening, "sources"):
            _listening.sources.append(args[0])

    sys.addaudithook(hear)
