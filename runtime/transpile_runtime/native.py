"""Calling native kernels. Generated code imports this as `nt`.

A kernel is a Python function over numbers and pointers, which Numba compiles. Loading its machine
code from the cache needs only llvmlite. The functions that a kernel calls, such as `nt.require`,
are in `native_intrinsics`, and are imported when one is compiled.
"""

from __future__ import annotations

import ctypes
import importlib
import os
import struct
import threading
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from transpile_runtime import native_code
from transpile_runtime.native_workspace import Workspace

_ENTRY = ctypes.CFUNCTYPE(ctypes.c_int64)  # takes two pointers; declaring them doubles the time
_PART = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * 5)
_loading = threading.RLock()
SHORT = 16  # iterations of a loop that is worth unrolling
LONG = 48  # and of the loop around it


def _renew_lock() -> None:
    global _loading
    _loading = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


class Kernel:
    """A compiled function, the parts of it that threads share, and its reusable memory."""

    def __init__(
        self,
        function: Callable[..., None],
        slots: int,
        calls: Sequence[Callable[..., Any]],
        parts: Sequence[Callable[..., None]],
        inner: Sequence[str],
        long: bool,
    ) -> None:
        self.inner, self.long = inner, long
        self.functions, self.slots, self.calls = (function, *parts), slots, calls
        kinds = function.__annotations__.values()
        self.pack = struct.Struct("".join("d" if k in _FLOATS else "q" for k in kinds)).pack
        self.entry: Any = None
        self.parts: list[Any] = []
        self.idle: list[Workspace] = []

    def __call__(self, *args: Any) -> tuple[Any, ...] | None:
        """Run it, and return the arrays that it exports, or `None` if it gave up.

        An array is passed as its `id`. It must be as `dense` leaves it, and outlive the call.
        """
        if self.entry is None:
            self._load(args)
        try:
            words = self.pack(*args)
        except struct.error:  # an integer beyond 64 bits
            return None
        space = self.borrow()
        failed = self.entry(space.pointer, words)
        exports, space.exports = space.exports, ()
        if space.interruption is None and not space.oversized:
            self.idle.append(space)
        else:
            self.restore(space)
        return None if failed else exports

    def borrow(self) -> Workspace:
        try:
            return self.idle.pop()
        except IndexError:
            return Workspace(self)

    def restore(self, space: Workspace) -> None:
        if space.interruption is not None:
            raise space.interruption
        if not space.oversized:
            self.idle.append(space)

    def _load(self, args: tuple[Any, ...]) -> None:
        with _loading:
            if self.entry is None:
                kinds = self.functions[0].__annotations__
                given = dict(zip(kinds, args, strict=True))
                usual = {name: given[name] for name in self.inner if 0 < given[name] <= SHORT}
                sizes = (given[name] for name, kind in kinds.items() if kind == "int64")
                if not self.long and max(sizes, default=0) < LONG:
                    usual = {}
                try:
                    entry, *parts = native_code.load(self.functions, usual)
                except Exception as error:
                    name = self.functions[0].__name__
                    message = f"jit could not compile {name}, so it runs in NumPy: {error!r}"
                    warnings.warn(message, RuntimeWarning, stacklevel=4)
                    self.entry = lambda work, words: 1
                    return
                self.parts = [_PART(part) for part in parts]
                function = _ENTRY(entry)
                function.argtypes = None  # type: ignore[assignment]
                self.entry = function


_FLOATS = ("float32", "float64")


def kernel(
    slots: int = 0,
    calls: Sequence[Callable[..., Any]] = (),
    parts: Sequence[Callable[..., None]] = (),
    inner: Sequence[str] = (),
    long: bool = False,
) -> Callable[[Callable[..., None]], Kernel]:
    """Make a kernel that keeps `slots` buffers, and refers to `calls` and `parts` by position.

    `inner` names the arguments that are the lengths of inner loops. Where the first call finds some
    of them short, the machine code gets a second, unrolled path for those lengths, if another
    size is large or the kernel is known to be `long`.
    """
    return lambda function: Kernel(function, slots, calls, parts, inner, long)


def dense(x: Any, dtype: Any) -> Any:
    """`x` in C order, aligned, and in the machine's byte order."""
    x = np.ascontiguousarray(x, dtype)
    return x if x.flags.aligned else x.copy()


def pack(items: Sequence[Any], dtype: Any, rank: int) -> tuple[Any, Any]:
    """A list of arrays as all their elements, and a row for each: its offset, then its shape."""
    table = np.zeros((len(items), 1 + rank), np.int64)
    if not len(items):
        return np.empty(0, dtype), table
    table[:, 1:] = [item.shape for item in items]
    table[1:, 0] = table[:-1, 1:].prod(axis=1).cumsum()
    return np.concatenate(items, axis=None, dtype=dtype), table


def unpack(elements: Any, table: Any) -> list[Any]:
    """The inverse of `pack`."""
    size = elements.itemsize
    return [np.ndarray(shape, elements.dtype, elements, at * size) for at, *shape in table.tolist()]


def quietly(function: Callable[..., Any], *args: Any) -> Any:
    """Call the NumPy form of a kernel, which like the kernel gives no floating-point warnings."""
    with np.errstate(all="ignore"):
        return function(*args)


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    home = {"eliminate": "linalg", "cholesky": "linalg", "matmul": "products"}.get(
        name, "intrinsics"
    )
    return getattr(importlib.import_module(f"transpile_runtime.native_{home}"), name)
