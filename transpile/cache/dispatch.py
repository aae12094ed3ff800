"""Finding the code for a call: in memory, on disk, or by generating it."""

from __future__ import annotations

import ast
import functools
import gc
import hashlib
import os
import sys
import threading
import types
import weakref
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

import transpile_runtime
from transpile.cache import guards, paths, store
from transpile.heap import keep_freed_pages
from transpile.records import mutable_record

MOST_FUNCTIONS = 1024
MOST_VARIANTS = 64  # of one function, in memory
_tables: OrderedDict[Any, list[Variant]] = OrderedDict()
_lock = threading.RLock()


@mutable_record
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
        self.entry, self.observed = entry, observed
        self.count, self.keywords = len(args), tuple(kwargs)

    @functools.cached_property
    def match(self) -> Callable[[Any, Any, Any], Any]:
        return guards.matcher(self.entry.meta, self.observed, self.count, self.keywords)

    @functools.cached_property
    def function(self) -> Callable[..., Any]:
        keep_freed_pages()
        module = store.load(self.entry)
        weakref.finalize(self, store.unload, module).atexit = False
        return getattr(module, self.entry.meta["name"])

    def blame(self, error: BaseException) -> None:
        """Put the user's line into the traceback, under the generated line that stands for it."""
        step, last = error.__traceback__, None
        while step is not None:
            last = step if step.tb_frame.f_code.co_filename == self.entry.path else last
            step = step.tb_next
        origins = self.entry.meta["origins"]
        if last is not None and 0 < last.tb_lineno <= len(origins) and origins[last.tb_lineno - 1]:
            frame = _frame_at(*origins[last.tb_lineno - 1])
            last.tb_next = types.TracebackType(
                last.tb_next, frame.tb_frame, frame.tb_lasti, frame.tb_lineno
            )


def _frame_at(file: str, line: int, function: str) -> Any:
    tree = ast.parse("raise stand_in")
    for node in ast.walk(tree):
        node.lineno = node.end_lineno = line  # type: ignore[attr-defined]
        node.col_offset = node.end_col_offset = -1  # type: ignore[attr-defined]
    try:
        exec(compile(tree, file, "exec").replace(co_name=function), {"stand_in": LookupError})
    except LookupError as error:
        return error.__traceback__.tb_next  # type: ignore[union-attr]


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
            return (
                *parts,
                getattr(g, "__code__", None) or (g if isinstance(g, np.ufunc) else type(g)),
            )


def variants_of(g: Any) -> list[Variant]:
    key = _identity(g)
    with _lock:
        table = _tables.setdefault(key, [])
        _tables.move_to_end(key)
        if len(_tables) > MOST_FUNCTIONS:
            _tables.popitem(last=False)
    return table


def _stamps(folder: str, found: list[str]) -> None:
    with os.scandir(folder) as listing:
        for item in listing:
            if item.name.endswith(".py"):
                status = item.stat()
                found.append(f"{item.name} {status.st_size} {status.st_mtime_ns}")
            elif item.name != "__pycache__" and item.is_dir():
                _stamps(item.path, found)


@functools.cache
def _versions() -> str:
    """Changes whenever a file of this library does, or the version of Python or NumPy."""
    roots = os.path.dirname(os.path.dirname(__file__)), os.path.dirname(transpile_runtime.__file__)
    stamps: list[str] = []
    for root in roots:
        _stamps(root, stamps)
    facts = sys.version, str(sys.flags.optimize), np.__version__, *roots, *sorted(stamps)
    return hashlib.sha256("\n".join(facts).encode(errors="replace")).hexdigest()


def _key(g: Any, args: Any, kwargs: Any) -> str:
    kinds = tuple((x.dtype.str, x.ndim) if isinstance(x, np.ndarray) else None for x in args)
    return paths.describe((_versions(), _identity(g), kinds, tuple(kwargs)))


def save(program: Program, key: str) -> store.Entry:
    meta = {
        "name": program.name,
        "steps": repr(list(program.steps)),
        "guards": repr(list(program.guards)),
        "walk": guards.walk(program.steps, list(program.guards), program.parameters),
        "observed": [paths.describe(value) for value in program.guards.values()],
        "parameters": list(program.parameters),
        "origins": list(program.origins),
        "functions": list(program.functions),
        "notes": list(program.notes),
    }
    store.record_miss()
    return store.save(key, program.name, program.text, meta)


@contextmanager
def collector_paused() -> Iterator[None]:
    """Importing and running the compiler make many objects, most of which stay."""
    collecting, importing = gc.isenabled(), "transpile.api.pipeline" not in sys.modules
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            # This makes every object old without a visit to each, but would undo the program's own
            # `freeze`. Python 3.12 starts with a few hundred objects frozen.
            if importing and gc.get_freeze_count() < 1000:
                gc.freeze()
                gc.unfreeze()
            gc.enable()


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
            if (observed := guards.observe(entry.meta, g, args, kwargs)) is not None:
                store.record_hit()
                break
        else:
            with collector_paused():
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
