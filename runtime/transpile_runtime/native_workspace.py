"""The memory that a kernel reuses from call to call, and the requests that it makes of Python.

A kernel gets the address of a row of words: the callback, how many chunks a parallel loop may
have, the two matrix products of BLAS or zeros, and then the address and capacity of each slot. A
request is a row of words too.
"""

from __future__ import annotations

import ctypes
import platform
import struct
import sys
import weakref
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from transpile_runtime import threads

if TYPE_CHECKING:
    from transpile_runtime.native import Kernel

CALLBACK, MOST_CHUNKS, SGEMM, DGEMM, FIRST_SLOT = range(5)
ENLARGE, CALL, MEASURE, FETCH, MULTIPLY, EXPORT, LAUNCH = range(7)
KEPT_BYTES = 1 << 28  # a workspace larger than this is freed after the call
LINE = 64

_CALLBACK = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * 4)
_BASE = 4096
_MEMORY: Any = (ctypes.c_char * (1 << 60)).from_address(_BASE)  # arrays are views of this
_DTYPES = {ord(code): np.dtype(code) for code in "?bhilqBHILQfd"}


def _address(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


@cache
def _gemm(letter: str) -> int:
    """The address of the matrix product in NumPy's BLAS, or 0. Kernels pass it 64-bit sizes."""
    names = [f"scipy_cblas_{letter}gemm64_", f"cblas_{letter}gemm64_"]
    if sys.platform == "linux" and platform.machine() in ("x86_64", "aarch64"):
        names.append(f"cblas_{letter}gemm")  # here a 32-bit argument takes the same place
    try:
        library = ctypes.CDLL(np._core._multiarray_umath.__file__)  # type: ignore[attr-defined]
    except (AttributeError, OSError):
        return 0
    found = (getattr(library, name) for name in names if hasattr(library, name))
    return _address(next(found, 0))


class Workspace:
    """One thread uses a workspace at a time."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = weakref.proxy(kernel)
        self.words = np.zeros(FIRST_SLOT + 2 * kernel.slots, np.int64)
        self.address: int = self.words.ctypes.data
        self.pointer = ctypes.byref(ctypes.c_char.from_address(self.address))
        self.blocks: dict[int, Any] = {}
        self.oversized = False
        self.exports: tuple[Any, ...] = ()
        self.held: dict[int, Any] = {}  # results that are measured and not yet fetched
        self.interruption: BaseException | None = None
        serve = weakref.WeakMethod(self._serve)
        self.callback = _CALLBACK(lambda *request: serve()(*request))  # type: ignore[misc]
        self.words[CALLBACK] = _address(self.callback)
        self.words[SGEMM], self.words[DGEMM] = _gemm("s"), _gemm("d")
        count = threads.thread_count()
        self.words[MOST_CHUNKS] = count * threads.CHUNKS_PER_THREAD if count > 1 else 1

    def _serve(self, request: int, number: int, address: int, length: int) -> int:
        """Zero if done. After an error the caller runs NumPy, which raises it properly."""
        try:
            words = struct.unpack_from(f"{length}q", _MEMORY, address - _BASE)
            if request == ENLARGE:
                self._enlarge(number, *words)
            elif request == LAUNCH:
                return self._launch(number, *words)
            else:
                with np.errstate(all="ignore"):
                    self._compute(request, number, _operands(words))
        except Exception:
            return 1
        except BaseException as interruption:
            self.interruption = interruption
            return 1
        return 0

    def _enlarge(self, slot: int, size: int, keep: int) -> None:
        """A tape grows in place and in small steps, so its peak stays close to what it holds."""
        place = self.words[FIRST_SLOT + 2 * slot :][:2]
        address, capacity = place.tolist()
        size = max(size, capacity * 9 // 8 + LINE)
        if keep and slot in self.blocks:
            block = self.blocks[slot]
            before = address - block.ctypes.data
            block.resize(size + LINE, refcheck=False)
        else:
            block = self.blocks[slot] = np.empty(size + LINE, np.uint8)
            before = capacity = 0
        base = block.ctypes.data
        start = -base % LINE
        if start != before:  # the allocator has moved the block to another alignment
            ctypes.memmove(base + start, base + before, capacity)
        place[:] = base + start, size
        self.oversized = sum(map(len, self.blocks.values())) > KEPT_BYTES

    def _compute(self, request: int, number: int, operands: list[Any]) -> None:
        if request == MULTIPLY:
            np.matmul(*operands)
        elif request == EXPORT:
            self.exports += tuple(np.array(x) for x in operands)
        elif request == FETCH:
            _deliver(self.held.pop(number), operands[1:])
        else:
            function: Callable[..., Any] = self.kernel.calls[number]
            count = function.__code__.co_argcount
            results = function(*operands[:count])
            results = results if isinstance(results, tuple) else (results,)
            if request == CALL:
                _deliver(results, operands[count:])
            else:
                self.held[number] = held = [np.array(x) for x in results]
                _deliver([[n for x in held for n in x.shape]], operands[count:])

    def _launch(self, number: int, chunks: int, count: int, arguments: int) -> int:
        kernel = self.kernel

        def run(first: int, last: int) -> bool:
            space = kernel.borrow()
            failed = any(
                kernel.parts[number](
                    space.address, k, count * k // chunks, count * (k + 1) // chunks, arguments
                )
                for k in range(first, last)
            )
            kernel.restore(space)
            return failed

        return any(threads.run_in_chunks(run, chunks))


def _deliver(results: Any, targets: list[Any]) -> None:
    for result, target in zip(results, targets, strict=True):
        if np.shape(result) != target.shape:
            raise ValueError("a result does not have the expected shape")
        np.copyto(target, result, casting="same_kind")


def _operands(words: tuple[int, ...]) -> list[Any]:
    """Each is (dtype, -1, bits) for a number, or (dtype, rank, address, *shape, *strides)."""
    operands: list[Any] = []
    at = 0
    while at < len(words):
        code, rank, word = words[at : at + 3]
        dtype, at = _DTYPES[code], at + 3
        if rank < 0:
            if dtype.kind == "f":
                operands += struct.unpack("d", struct.pack("q", word))
            else:
                operands.append(bool(word) if dtype.kind == "b" else word)
            continue
        shape, strides = words[at : at + rank], words[at + rank : at + 2 * rank]
        if 0 in shape:
            operands.append(np.empty(shape, dtype))
        else:
            operands.append(np.ndarray(shape, dtype, _MEMORY, word - _BASE, strides))
        at += 2 * rank
    return operands
