"""Finding the code for a call: in memory, on disk, or by generating it."""

from __future__ import annotations

import ast
import functools
import hashlib
import importlib.metadata
import os
import sys
import threading
import types
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import transpile_runtime

from transpile.cache import paths, store

MOST_FUNCTIONS = 1024
MOST_VARIANTS = 64  # of one function, in memory
_tables: OrderedDict[Any, list[Variant]] = OrderedDict()
_lock = threading.RLock()


@dataclass
class Program:
    """A generated module, and all that it depends on."""

    name: str  # of the function to call
    text: str
    steps: Sequence[paths.Step]
    guards: dict[paths.Guard, Any]  # with what each observed
    parameters: Sequence[int]  # the steps that give the function's arguments
    origins: Sequence[Any]  # (file, line, function) or None, for each line
    functions: Sequence[Any]  # (file, first line, source) of each function of the user's
    notes: Sequence[Any]  # for `explain`


class Variant:
    """The code for one kind of call. `match(self, args, kwargs)` gives its arguments, or `None`."""

    def __init__(self, entry: store.Entry, observed: Sequence[Any], args: Any, kwargs: Any) -> None:
        self.entry = entry
        self.match = _matcher(entry.meta, observed, len(args), tuple(kwargs))

    @functools.cached_property
    def function(self) -> Callable[..., Any]:
        return getattr(store.load(self.entry), self.entry.meta["name"])

    def blame(self, error: BaseException) -> None:
        """Put the user's line into the traceback, under the generated line that stands for it."""
        step, last = error.__traceback__, None
        while step is not None:
            last = step if step.tb_frame.f_code.co_filename == self.entry.path else last
            step = step.tb_next
        origins = self.entry.meta["origins"]
        if last is not None and 0 < last.tb_lineno <= len(origins) and origins[last.tb_lineno - 1]:
            frame = _frame_at(*origins[last.tb_lineno - 1])
            last.tb_next = types.TracebackType(last.tb_next, frame.tb_frame, frame.tb_lasti, frame.tb_lineno)


def _frame_at(file: str, line: int, function: str) -> Any:
    tree = ast.parse("raise stand_in")
    for node in ast.walk(tree):
        node.lineno = node.end_lineno = line  # type: ignore[attr-defined]
        node.col_offset = node.end_col_offset = -1  # type: ignore[attr-defined]
    try:
        exec(compile(tree, file, "exec").replace(co_name=function), {"stand_in": LookupError})
    except LookupError as error:
        return error.__traceback__.tb_next  # type: ignore[union-attr]


def _walk(meta: dict[str, Any]) -> list[tuple[int, str] | str]:
    """Each step that is needed and each guard, as source, in an order that can be run."""
    steps, guards = ast.literal_eval(meta["steps"]), ast.literal_eval(meta["guards"])
    lines: list[Any] = []
    done: set[int] = {-1}

    def reach(number: int) -> None:
        if number not in done:
            parent, kind, key = steps[number]
            reach(parent)
            reach(key[1] if kind == "inherited" else -1)
            done.add(number)
            lines.append(f"v{number} = {paths.step_source(steps[number])}")

    for k, guard in enumerate(guards):
        reach(guard[0])
        reach(guard[2] if guard[1] in ("same", "overlaps") else -1)
        lines.append((k, guard[1], paths.guard_source(guard)))
    for number in meta["parameters"]:
        reach(number)
    return lines


def _matcher(meta: dict[str, Any], observed: Sequence[Any], count: int, keywords: Any) -> Any:
    lines, scope = [], dict(paths.HELPERS, keywords=keywords)
    for line in _walk(meta):
        if isinstance(line, str):
            lines.append(line)
            continue
        k, test, source = line  # type: ignore[misc]
        scope[f"expected{k}"] = observed[k]
        differs = "is not" if test in ("type", "identity", "code") else "!="
        if test == "value":
            subject = source.partition(", ")[2][:-1]
            scope[f"class{k}"], scope[f"expected{k}"] = observed[k]
            lines.append(f"if {subject} is not expected{k} and (type({subject}) is not class{k} or {subject} != expected{k}): return")
        else:
            lines.append(f"if ({source}) {differs} expected{k}: return")
    shape = f"len(args) != {count} or {'tuple(kwargs) != keywords' if keywords else 'kwargs'}"
    given = "".join(f"v{number}, " for number in meta["parameters"])
    body = "".join(f"        {line}\n" for line in (f"if {shape}: return", *lines, f"return ({given})"))
    exec(f"def match(self, args, kwargs):\n    try:\n{body}    except Exception:\n        return", scope)
    return scope["match"]


def _observe(meta: dict[str, Any], g: Any, args: Any, kwargs: Any) -> list[Any] | None:
    """What a stored entry's guards see in this call, if it is what they saw when it was made."""
    scope, observed = {**paths.HELPERS, "self": g, "args": args, "kwargs": kwargs}, []
    try:
        for line in _walk(meta):
            if isinstance(line, str):
                exec(line, scope)
                continue
            observed.append(eval(line[-1], scope))
            if paths.describe(observed[-1]) != meta["observed"][line[0]]:
                return None
    except Exception:
        return None
    return observed


def _identity(g: Any) -> tuple[Any, ...]:
    """What two transformed functions must share to share code. It keeps no closure alive."""
    parts = []
    while True:
        if hasattr(type(g), "__stage__") and hasattr(g, "__wrapped__"):
            parts.append(repr(getattr(g, "_transform", type(g))))
            g = g.__wrapped__
        elif isinstance(g, functools.partial | types.MethodType):
            g = g.func if isinstance(g, functools.partial) else g.__func__
        else:
            return (*parts, getattr(g, "__code__", None) or (g if isinstance(g, np.ufunc) else type(g)))


def variants_of(g: Any) -> list[Variant]:
    key = _identity(g)
    with _lock:
        table = _tables.setdefault(key, [])
        _tables.move_to_end(key)
        if len(_tables) > MOST_FUNCTIONS:
            _tables.popitem(last=False)
    return table


@functools.cache
def _versions() -> str:
    """Changes whenever this library's source does, or the version of something that it runs on."""
    digest = hashlib.sha256(f"{sys.version} {sys.flags.optimize} {np.__version__}".encode())
    for root in (os.path.dirname(os.path.dirname(__file__)), os.path.dirname(transpile_runtime.__file__)):
        for folder, inner, files in os.walk(root):
            inner[:] = sorted(name for name in inner if name != "__pycache__")
            for name in sorted(name for name in files if name.endswith(".py")):
                with open(os.path.join(folder, name), "rb") as file:
                    digest.update(file.read())
    return digest.hexdigest()


@functools.cache
def _numba_version() -> str:
    try:
        return importlib.metadata.version("numba")
    except importlib.metadata.PackageNotFoundError:
        return ""


def _key(g: Any, args: Any, kwargs: Any) -> str:
    identity = _identity(g)
    kinds = [f"{type(x).__name__} {getattr(x, 'dtype', '')} {getattr(x, 'ndim', '')}" if isinstance(x, np.ndarray) else "" for x in args]
    native = _numba_version() if "Jit()" in identity else ""
    return paths.describe((_versions(), native, identity, tuple(kinds), tuple(kwargs)))


def save(program: Program, key: str) -> store.Entry:
    meta = {
        "name": program.name,
        "steps": repr(list(program.steps)),
        "guards": repr(list(program.guards)),
        "observed": [paths.describe(value) for value in program.guards.values()],
        "parameters": list(program.parameters),
        "origins": list(program.origins),
        "functions": list(program.functions),
        "notes": list(program.notes),
    }
    store.record_miss()
    return store.save(key, program.name, program.text, meta)


def find(g: Any, args: Any, kwargs: Any) -> tuple[Variant, Any]:
    """The variant for a call, and the arguments for its function."""
    for variant in tuple(g._variants):
        if (inputs := variant.match(g, args, kwargs)) is not None:
            return variant, inputs
    with _lock:
        for variant in g._variants:  # another thread may have made it meanwhile
            if (inputs := variant.match(g, args, kwargs)) is not None:
                return variant, inputs
        key = _key(g, args, kwargs)
        for entry in store.variants(key):
            if (observed := _observe(entry.meta, g, args, kwargs)) is not None:
                store.record_hit()
                break
        else:
            from transpile.api.pipeline import generate

            program = generate(g, args, kwargs)
            entry, observed = save(program, key), list(program.guards.values())
        variant = Variant(entry, observed, args, kwargs)
        g._variants[:] = [variant, *g._variants[: MOST_VARIANTS - 1]]
    inputs = variant.match(g, args, kwargs)
    if inputs is None:
        raise RuntimeError("the function's inputs changed while its code was being generated")
    return variant, inputs


def _after_fork() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
