"""Finding the code for a call: in memory, on disk, or by generating it."""

from __future__ import annotations

import ast
import functools
import hashlib
import linecache
import os
import sys
import threading
import types
import weakref
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import transpile_runtime
from transpile.allocator import keep_freed_pages
from transpile.cache import store, twins
from transpile.errors import Origin
from transpile.guards import matching, paths
from transpile.packages import version_of
from transpile.wrapping import Wrapping, unwrapped

MOST_FUNCTIONS = 1024
MOST_VARIANTS = 64  # of one function, in memory
_tables: OrderedDict[Any, list[Variant]] = OrderedDict()
_lock = threading.RLock()


@dataclass(eq=False)
class Program:
    """A generated module, and all that it depends on."""

    name: str  # of the function to call
    text: str
    steps: Sequence[paths.Step]
    guards: dict[paths.Guard, Any]  # with what each observed
    parameters: Sequence[int]  # the steps that give the function's arguments
    origins: Sequence[Any]  # for each line: (file, line, function, its callers), or None
    functions: Sequence[Any]  # (file, first line, source) of each function of the user's
    notes: Sequence[Any]  # for `explain`
    versions: dict[str, str]  # of the packages that shaped the code
    shared: Sequence[int]  # the steps to objects that the code changes, or hands to unknown code
    replays: bool  # if the code raises it has changed nothing, though the plain function would have
    twin: dict[str, Any] | None = None  # the same with every guard, and when it runs: see `twins`


class Variant:
    """The code for one kind of call. `match(self, args, kwargs)` gives its arguments, or `None`."""

    def __init__(self, entry: store.Entry, observed: Sequence[Any], args: Any, kwargs: Any) -> None:
        self.entry, self.observed = entry, observed
        self.count, self.keywords = len(args), tuple(kwargs)

    @functools.cached_property
    def match(self) -> Callable[[Any, Any, Any], Any]:
        return matching.matcher(self.entry.meta, self.observed, self.count, self.keywords)

    @functools.cached_property
    def function(self) -> Callable[..., Any]:
        keep_freed_pages()
        module = store.load(self.entry)
        weakref.finalize(self, store.unload, module).atexit = False
        function = getattr(module, self.entry.meta["name"])
        if self.entry.meta["twin"]:
            function = twins.with_twin(function, weakref.proxy(self))
        return _undoing_draws(function) if self.entry.meta["replays"] else function

    @functools.cached_property
    def careful(self) -> Variant:
        """The twin that has every guard, and assumes nothing of sizes."""
        return Variant(twins.careful_entry(self.entry), self.observed, range(self.count), ())

    @functools.cached_property
    def sizes_fit(self) -> Callable[..., bool] | None:
        return twins.size_test(self.entry)

    def entry_for(self, inputs: Any) -> store.Entry:
        """The code that a call starts with."""
        fits = self.sizes_fit is None or self.sizes_fit(*inputs)
        return self.entry if fits else self.careful.entry

    def take_care(self) -> None:
        """From now on, run only the twin."""
        with _lock:
            self.entry, self.function = self.careful.entry, self.careful.function

    def blame(self, error: BaseException) -> Origin:
        """Put the user's lines into the traceback, each under the generated line for it.

        Returns the last of them.
        """
        origins, step = self.entry.meta["origins"], error.__traceback__
        has_twin = "careful" in vars(self) and self.careful.entry is not self.entry
        last = self.careful.blame(error) if has_twin else Origin()
        while step is not None:
            following = step.tb_next
            is_generated = step.tb_frame.f_code.co_filename == self.entry.path
            if is_generated and 0 < step.tb_lineno <= len(origins) and origins[step.tb_lineno - 1]:
                file, line, function, callers = origins[step.tb_lineno - 1]
                last = Origin(file, line, function, linecache.getline(file, line).rstrip())
                for place in [(file, line, function), *callers]:
                    frame = _frame_at(*place)
                    step.tb_next = types.TracebackType(
                        step.tb_next, frame.tb_frame, frame.tb_lasti, frame.tb_lineno
                    )
            step = following
        return last


def _undoing_draws(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function, which sets the generators among its arguments back if it raises."""

    def run(*inputs: Any) -> Any:
        generators = [x.bit_generator for x in inputs if type(x) is np.random.Generator]
        states = [generator.state for generator in generators]
        try:
            return function(*inputs)
        except Exception:
            for generator, state in zip(generators, states, strict=True):
                generator.state = state
            raise

    return run


def _frame_at(file: str, line: int, function: str) -> Any:
    tree = ast.parse("raise anything")
    for node in ast.walk(tree):
        node.lineno = node.end_lineno = line  # type: ignore[attr-defined]
        node.col_offset = node.end_col_offset = -1  # type: ignore[attr-defined]
    try:
        exec(compile(tree, file, "exec").replace(co_name=function), {"anything": LookupError})
    except LookupError as error:
        return error.__traceback__.tb_next  # type: ignore[union-attr]


def _identity(g: Any) -> tuple[Any, ...]:
    """What two transformed functions must share to share code. It keeps no closure alive."""
    *layers, inner = unwrapped(g)
    parts = [layer._cache_key() for layer in layers if isinstance(layer, Wrapping)]
    code = getattr(inner, "__code__", None)
    return *parts, code or (inner if isinstance(inner, np.ufunc) else type(inner))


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
        "walk": matching.walk(program.steps, list(program.guards), program.parameters),
        "observed": [paths.describe(value) for value in program.guards.values()],
        "parameters": list(program.parameters),
        "origins": list(program.origins),
        "twin": program.twin,
        "functions": list(program.functions),
        "notes": list(program.notes),
        "versions": program.versions,
        "shared": list(program.shared),
        "replays": program.replays,
    }
    store.record_miss()
    return store.save(key, program.name, program.text, meta)


def _is_current(entry: store.Entry) -> bool:
    return all(version_of(name) == then for name, then in entry.meta["versions"].items())


def find(g: Any, args: Any, kwargs: Any, generate: Callable[[], Program]) -> tuple[Variant, Any]:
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
            observed = matching.observe(entry.meta, g, args, kwargs)
            if observed is not None and _is_current(entry):
                store.record_hit()
                break
        else:
            program = generate()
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
