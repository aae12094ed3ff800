"""The team of threads that helps with parallel loops. `sharing` has the code that they run.

They are the system's own threads, which need no GIL, and are started again after `fork`.
"""

from __future__ import annotations

import ctypes
import os
import threading
from functools import cache

import numpy as np

# The team is a row of words for each member, far enough apart to share no cache line.
ROW = 16
UNCLAIMED, UNFINISHED = 0, 1  # how many of the member's own chunks are so
END = 2  # the number after that of its last chunk
BODY, CAPTURED, COUNT, CHUNKS, SPACES = 3, 4, 5, 6, 7  # the loop, and each member's workspace
MEMBERS = 8  # how many take part in it
ASLEEP, ALARM = 9, 10  # whether the member waits for its lock, and that lock
NUMBER = 11
# Member 0 is whichever thread has started the loop. Its row has these in place of the last three.
CALLERS = 9  # threads that want the team. Only the first gets it.
STARTED = 10

_word = ctypes.c_void_p
_allocate = ctypes.PYFUNCTYPE(_word, _word, _word)(("PyMem_RawCalloc", ctypes.pythonapi))
_new_lock = ctypes.PYFUNCTYPE(_word)(("PyThread_allocate_lock", ctypes.pythonapi))
_acquire = ctypes.PYFUNCTYPE(None, _word, ctypes.c_int)(("PyThread_acquire_lock", ctypes.pythonapi))
_spawn = ctypes.PYFUNCTYPE(None, _word, _word)(("PyThread_start_new_thread", ctypes.pythonapi))


@cache
def thread_count() -> int:
    """`TRANSPILE_NUM_THREADS` at first use, or else the usable cores, up to `OMP_NUM_THREADS`."""
    text = os.environ.get("TRANSPILE_NUM_THREADS", "").strip()
    if not text:
        affinity = getattr(os, "sched_getaffinity", None)
        cores = len(affinity(0)) if affinity else os.cpu_count() or 1
        outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
        return min(int(outermost) or cores, cores) if outermost.isdecimal() else cores
    if not text.isdecimal() or int(text) < 1:
        raise ValueError(f"TRANSPILE_NUM_THREADS must be a whole number above 0, not {text!r}")
    return int(text)


@cache
def lasting_word(value: int | None) -> int:
    """The address of a word with this value, which a member can read while Python shuts down."""
    address: int = _allocate(1, 8)
    _word.from_address(address).value = value
    return address


class Team:
    """Its memory is never freed, since a member may still look at it while Python shuts down."""

    def __init__(self, size: int) -> None:
        memory = _allocate((size + 1) * ROW, 8)
        self.address: int = memory + -memory % (8 * ROW)
        words = (ctypes.c_int64 * ROW * size).from_address(self.address)
        self.rows = np.ctypeslib.as_array(words)
        self.disband()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self.disband)

    def disband(self) -> None:
        self.rows[:] = 0
        self.starting = threading.Lock()

    def start(self, serve: int) -> None:
        """Have each member call the C function `serve` on its row.

        If the system has no thread to give, the others take that member's chunks.
        """
        with self.starting:
            if not self.rows[0, STARTED]:
                self.rows[0, STARTED] = True
                for number, row in enumerate(self.rows[1:], 1):
                    alarm = _new_lock()
                    _acquire(alarm, True)
                    row[NUMBER], row[ALARM] = number, alarm
                    _spawn(serve, row.ctypes.data)


team_of = cache(Team)
