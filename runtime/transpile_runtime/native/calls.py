"""Calling native kernels. Generated code imports this as `nt`.

A kernel is a Python function over numbers and pointers, whose source `translator` compiles. The
functions that it calls, such as `nt.require`, are imported only when one is compiled.
"""

from __future__ import annotations

import ctypes
import importlib
import linecache
import logging
import os
import struct
import threading
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from types import FunctionType
from typing import Any

import numpy as np

from transpile_runtime.native import code
from transpile_runtime.native.workspace import Workspace

_ENTRY = ctypes.CFUNCTYPE(ctypes.c_int64)  # takes two pointers; declaring them doubles the time
_loading = threading.RLock()
SHORT = 16  # iterations of a loop that is worth unrolling
LONG = 48  # and of the loop around it
DEEPEST = 1000  # calls of a recursive function
UNFIT = (ValueError, MemoryError)  # from preparing a call that is then left to NumPy
_ROUTINES = (
    "primitives",
    "requests",
    "sharing",
    "arithmetic",
    "products",
    "linalg",
    "fourier",
    "draws",
    "images",
)
Calls = Callable[[], Sequence[Callable[..., Any]]]


def _renew_lock() -> None:
    global _loading
    _loading = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


class Kernel:
    """A compiled function and its reusable memory."""

    def __init__(
        self,
        function: Any,
        slots: int,
        calls: Calls,
        inner: Sequence[str],
        long: bool,
    ) -> None:
        self.inner, self.long, self.slots, self.calls = inner, long, slots, calls
        self.function: FunctionType = function
        path = function.__code__.co_filename
        linecache.checkcache(path)
        self.source = linecache.getlines(path, function.__globals__)  # now, before the file changes
        self.kinds: dict[str, str] = function.__annotations__
        self.pack = _packer(list(self.kinds.values()))
        self.entry: Callable[..., int] | None = None  # for the short lengths of the first call
        self.general: Callable[..., int] | None = None
        self.idle: list[Workspace] = []

    def __call__(self, *args: Any) -> tuple[Any, ...] | None:
        """Run it, and return the arrays that it exports, or `None` if it gave up.

        An array is passed as its `id`. It must be as `dense` leaves it, and outlive the call.
        """
        entry = self.entry = self.entry or self._load(self._short_lengths(args))
        try:
            words = self.pack(*args)
        except struct.error:  # an integer beyond 64 bits
            return None
        try:
            space = self.idle.pop()
        except IndexError:
            space = Workspace(self)
        status = entry(space.pointer, words)
        if status == code.OTHER_SIZES:
            self.general = self.general or self._load({})
            status = self.general(space.pointer, words)
        exports, space.exports = space.exports, ()
        if status:
            space.raise_interruption()
        if not space.oversized:
            self.idle.append(space)
        return None if status else exports

    def _short_lengths(self, args: tuple[Any, ...]) -> dict[str, int]:
        given = dict(zip(self.kinds, args, strict=True))
        sizes = (given[name] for name, kind in self.kinds.items() if kind == "int64")
        if not self.long and max(sizes, default=0) < LONG:
            return {}
        return {name: int(given[name]) for name in self.inner if 0 < given[name] <= SHORT}

    def _load(self, known: dict[str, int]) -> Callable[..., int]:
        try:
            with _loading:
                entry = _ENTRY(code.load(self.function, "".join(self.source), known))
        except Exception as error:
            message = f"jit could not compile {self.function.__name__}, so it runs in NumPy"
            warnings.warn(f"{message}: {error!r}", RuntimeWarning, stacklevel=4)
            return lambda work, words: 1
        entry.argtypes = None  # type: ignore[assignment]
        return entry


def _packer(kinds: list[str]) -> Callable[..., bytes]:
    """A function from a kernel's arguments to a word for each, or two for a complex number."""
    formats = [_FORMATS.get(kind, "q") for kind in kinds]
    pack = struct.Struct("".join(formats)).pack
    if "dd" not in formats:
        return pack

    def pack_parts(*args: Any) -> bytes:
        words = []
        for x, form in zip(args, formats, strict=True):
            words += [x.real, x.imag] if form == "dd" else [x]
        return pack(*words)

    return pack_parts


_FORMATS = {"float32": "d", "float64": "d", "complex64": "dd", "complex128": "dd"}


def kernel(
    slots: int = 0,
    calls: Calls = tuple,
    inner: Sequence[str] = (),
    long: bool = False,
) -> Callable[[Callable[..., None]], Kernel]:
    """Make a kernel that keeps `slots` buffers, and refers to `calls()` by position.

    `inner` names the arguments that are the lengths of inner loops. Where the first call finds some
    of them short, and another size is large or the kernel is known to be `long`, the machine code
    is unrolled for those lengths. Code for any lengths is then compiled when a call needs it.
    """
    return lambda function: Kernel(function, slots, calls, inner, long)


def dense(x: Any, dtype: Any) -> Any:
    """`x` in C order, aligned, and in the machine's byte order."""
    x = np.ascontiguousarray(x)
    if x.dtype != dtype:
        x = _converted(x, dtype)
    return x if x.flags.aligned else x.copy()


def numbers(items: Sequence[Any], dtype: Any) -> Any:
    return _converted(np.array(items), dtype)


def _converted(x: Any, dtype: Any) -> Any:
    """Python's arithmetic may have made floats of integers, or complex numbers of floats."""
    if x.size and not np.can_cast(x.dtype, dtype):
        raise ValueError(f"an array of {x.dtype} is given for one of {dtype}")
    return x.astype(dtype, copy=False)


def pack(items: Sequence[Any], dtype: Any, rank: int) -> tuple[Any, Any]:
    """A list of arrays as all their elements, and a row for each: its offset, then its shape."""
    table = np.zeros((len(items), 1 + rank), np.int64)
    if not len(items):
        return np.empty(0, dtype), table
    table[:, 1:] = [np.shape(item) for item in items]
    table[1:, 0] = table[:-1, 1:].prod(axis=1).cumsum()
    return _converted(np.concatenate(items, axis=None), dtype), table


def unpack(elements: Any, table: Any) -> list[Any]:
    """The inverse of `pack`."""
    size = elements.itemsize
    return [np.ndarray(shape, elements.dtype, elements, at * size) for at, *shape in table.tolist()]


def listed(rows: Any, depth: int, weak: bool) -> Any:
    """Lists nested to this depth, of Python's numbers if `weak`."""
    if weak and isinstance(rows, np.ndarray):
        return rows.tolist()
    return [listed(row, depth - 1, weak) for row in rows] if depth else rows


def addresses(generators: Sequence[np.random.Generator]) -> Any:
    """Those of the generators' `bitgen_t`."""
    return np.array([g.bit_generator.ctypes.bit_generator.value for g in generators], np.int64)


def drawing(generators: list[np.random.Generator], kernel: Kernel, *args: Any) -> Any:
    """Call a kernel that draws. If it gives up, the generators are as they were."""
    sources = sorted((generator.bit_generator for generator in generators), key=id)
    if len(set(map(id, sources))) < len(sources):  # the kernel may draw from two in any order
        return None
    with ExitStack() as locks:
        for source in sources:
            locks.enter_context(source.lock)
        states = [source.state for source in sources]
        exported = kernel(*args)
    if exported is None:
        for source, state in zip(sources, states, strict=True):
            source.state = state
    return exported


def numpy_may_raise() -> bool:
    """Whether a floating-point error may now be an exception, which a `try` could catch."""
    actions = set(np.geterr().values())
    filters = (f for f in warnings.filters if issubclass(RuntimeWarning, f[2]))
    for action, message, _, module, line in filters if "warn" in actions else ():
        if action == "error":
            return True
        if not (message or module or line):
            break
    return not actions <= {"ignore", "warn", "print"}


def quietly(function: Callable[..., Any], *args: Any) -> Any:
    """Call the NumPy form of a kernel, which like the kernel gives no floating-point warnings."""
    logging.getLogger("transpile").info(
        "a kernel declined its inputs, so %s runs", function.__name__
    )
    with np.errstate(all="ignore"):
        return function(*args)


def __getattr__(name: str) -> Any:
    if name == "simd":
        return importlib.import_module("transpile_runtime.native.simd")
    for home in () if name.startswith("_") else _ROUTINES:
        found = vars(importlib.import_module(f"transpile_runtime.native.{home}"))
        if name in found:
            return found[name]
    raise AttributeError(name)
