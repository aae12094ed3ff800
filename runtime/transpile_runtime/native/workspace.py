"""The memory that a kernel reuses from call to call, and the requests that it makes of Python.

A kernel gets the address of a row of words, whose places are named below. It ends with the address
and capacity of each slot of memory.
"""

from __future__ import annotations

import ctypes
import struct
import weakref
from collections.abc import Callable
from contextvars import copy_context
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from transpile_runtime.native import threads

if TYPE_CHECKING:
    from transpile_runtime.native.calls import Kernel

SERVER = 0  # the `id` of the Python function that serves a request
THREADS = 1  # in the team
CANCELLED = 2  # the address of a word that is set to stop all threads of a call
FLAG = 3  # that word, in the workspace of the calling thread
REQUEST = 4  # four words: its kind, a number, and the address and length of a row of operands
ERROR = 8  # three words: the type, value and traceback of an exception that stopped the kernel
TEAM = 11  # its address
SPACES = 12  # the address of a row with that of each member's workspace, once a loop is shared
SPENT = 24  # the work done since the last look for a signal; not in a cache line with `FLAG`
FIRST_SLOT = 27
SPARE_SLOT = -1  # for a routine, until it returns
NOTHING, REPLACE, ENLARGE, CALL, MEASURE, FETCH, MULTIPLY, TRANSFORM, EXPORT, RECRUIT = range(10)
NORMS = ("backward", "ortho", "forward")  # of a Fourier transform
LONGEST_SIGNAL = 8192  # elements, that a kernel transforms by itself
MOST_LANES = 8  # float64 in a register
KEPT_BYTES = 1 << 28  # a workspace larger than this is freed after the call
KEPT_TABLE = 1 << 24  # bytes
LINE, PAGE = 64, 4096
STAGGER = 5 * LINE  # arrays that start at one place in their pages would compete for cache lines

_raise = ctypes.PYFUNCTYPE(None, *[ctypes.c_void_p] * 3)(("PyErr_Restore", ctypes.pythonapi))
_BASE = 4096
_MEMORY: Any = (ctypes.c_char * (1 << 60)).from_address(_BASE)  # arrays are views of this
_DTYPES = {ord(code): np.dtype(code) for code in "?bhilqBHILQfdFD"}


class Workspace:
    """One thread uses a workspace at a time. Those that help it have one each, which it keeps."""

    def __init__(self, kernel: Kernel, leader: Workspace | None = None) -> None:
        self.kernel: Any = leader.kernel if leader else weakref.proxy(kernel)
        self.leader = weakref.proxy(leader or self)
        self.helpers: list[Workspace] = []
        self.words = np.zeros(FIRST_SLOT + 2 * kernel.slots, np.int64)
        self.address: int = self.words.ctypes.data
        self.pointer = ctypes.byref(ctypes.c_char.from_address(self.address))
        self.blocks: dict[int, Any] = {}
        self.bytes, self.oversized = 0, False
        self.exports: tuple[Any, ...] = ()
        self.held: dict[int, Any] = {}  # results that are measured and not yet fetched
        self.tables: dict[Callable[..., Any], tuple[list[int], tuple[Any, ...]]] = {}
        self.server = partial(Workspace._serve, weakref.proxy(self))
        self.words[SERVER], self.words[CANCELLED] = id(self.server), self.leader.address + 8 * FLAG
        self.team: threads.Team = leader.team if leader else threads.team_of(threads.thread_count())
        self.words[THREADS], self.words[TEAM] = len(self.team.rows), self.team.address

    def raise_interruption(self) -> None:
        """Raise what stopped the kernel from outside, such as a `KeyboardInterrupt`."""
        for space in (self, *self.helpers):
            if space.words[ERROR]:
                _raise(*space.words[ERROR : ERROR + 3].tolist())

    def _serve(self) -> None:
        """Clears the request if it is done. If not, the caller runs NumPy, which raises."""
        request, number, address, length = self.words[REQUEST:ERROR].tolist()
        if request in (REPLACE, ENLARGE):
            action = partial(self._enlarge, number, length, request == ENLARGE)
        elif request == RECRUIT:
            action = partial(self._recruit, address)
        else:
            operands = _operands(struct.unpack_from(f"{length}q", _MEMORY, address - _BASE))
            # In a context of its own, so that Ctrl-C cannot leave NumPy's warnings switched off.
            action = partial(copy_context().run, self._compute, request, number, operands)
        if _succeeds(action):
            self.words[REQUEST] = NOTHING

    def _enlarge(self, slot: int, size: int, keep: bool) -> None:
        """A tape grows in place and in small steps, so its peak stays close to what it holds."""
        place = self.words[FIRST_SLOT + 2 * slot :][:2]
        address, capacity = place.tolist()
        size = max(size, capacity * 9 // 8 + LINE)
        self.leader.bytes += size - capacity
        period = PAGE if size > 8 * PAGE else LINE
        if keep and slot in self.blocks:
            block = self.blocks[slot]
            before = address - block.ctypes.data
            block.resize(size + period, refcheck=False)
        else:
            block = self.blocks[slot] = np.empty(size + period, np.uint8)
            before = capacity = 0
        base = block.ctypes.data
        start = (slot * STAGGER - base) % period
        if start != before:  # the allocator has moved the block to another alignment
            ctypes.memmove(base + start, base + before, capacity)
        place[:] = base + start, size
        self.leader.oversized = self.leader.bytes > KEPT_BYTES

    @np.errstate(all="ignore")
    def _compute(self, request: int, number: int, operands: list[Any]) -> None:
        if request == MULTIPLY:
            np.matmul(*operands)
        elif request == TRANSFORM:
            _transform(*operands)
        elif request == EXPORT:
            self.exports += tuple(np.array(x) for x in operands)
        elif request == FETCH:
            _deliver(self.held[number], operands[1:])
            del self.held[number]
        else:
            function: Callable[..., Any] = self.kernel.calls()[number]
            count = function.__code__.co_argcount
            results = self._results(function, operands[:count])
            if request == CALL:
                _deliver(results, operands[count:])
            else:
                self.held[number] = held = [x if _is_own(x) else np.array(x) for x in results]
                _deliver([[n for x in held for n in x.shape]], operands[count:])

    def _results(self, function: Callable[..., Any], args: list[Any]) -> tuple[Any, ...]:
        """What depends only on integers, such as a table of indices, is kept for the next call."""
        is_table = all(type(x) is int for x in args)
        if is_table and self.tables.get(function, (None,))[0] == args:
            return self.tables[function][1]
        results = function(*args)
        results = results if isinstance(results, tuple) else (results,)
        if is_table and sum(np.asarray(x).nbytes for x in results) < KEPT_TABLE:
            self.tables[function] = args, results
        return results

    def _recruit(self, serve: int) -> None:
        self.helpers = [Workspace(self.kernel, self) for _ in self.team.rows[1:]]
        self.addresses = np.array([space.address for space in (self, *self.helpers)], np.int64)
        for space in (self, *self.helpers):
            space.words[SPACES] = self.addresses.ctypes.data
        self.team.start(serve)


def _transform(source: Any, target: Any, n: int, sign: int, norm: int) -> None:
    complexes = np.iscomplexobj(source) and np.iscomplexobj(target)
    functions: Any = (np.fft.fft, np.fft.ifft) if complexes else (np.fft.rfft, np.fft.irfft)
    functions[sign < 0](source, n, 1, NORMS[norm], out=target)


def _succeeds(action: Callable[[], None]) -> bool:
    """An exception that does not come again is from a signal handler, and is let through."""
    try:
        action()
    except Exception as error:
        try:
            action()
        except Exception as again:
            if type(again) is type(error):
                return False
        raise
    return True


def _is_own(x: Any) -> bool:
    """Whether it is no view of the kernel's memory, which may change."""
    return isinstance(x, np.ndarray) and x.base is None


def _deliver(results: Any, targets: list[Any]) -> None:
    for result, target in zip(results, targets, strict=True):
        if np.shape(result) != target.shape:
            raise ValueError("a result does not have the expected shape")
        np.copyto(target, result, casting="same_kind")


@lru_cache(maxsize=256)  # the arrays own no memory, and a loop often asks for the same ones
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
            elif dtype.kind == "c":
                operands.append(complex(*struct.unpack("2d", struct.pack("2q", word, words[at]))))
                at += 1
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
