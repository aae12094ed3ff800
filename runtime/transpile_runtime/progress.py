"""Telling the user about compilation: in the log, and with one line if it takes long."""

from __future__ import annotations

import contextlib
import gc
import logging
import sys
import threading
import time
from collections.abc import Iterator

PATIENCE = 3.0  # seconds
PAUSE = 0.5  # seconds; steps that follow each other more closely are one compilation
ALLOCATIONS = 200_000  # between two runs of the garbage collector, while compiling
log = logging.getLogger("transpile")


class _Compilation:
    def __init__(self) -> None:
        self.began = self.ended = time.monotonic()
        self.shown = False

    def show(self, what: str) -> None:
        if not self.shown:
            self.shown = True
            print(
                f"transpile: still {what} (it is done only once) ...", file=sys.stderr, flush=True
            )


_latest: _Compilation | None = None


def _has_a_reader() -> bool:
    """Whether this is a terminal or a notebook."""
    in_notebook = type(sys.stderr).__module__.startswith(("ipykernel", "marimo"))
    with contextlib.suppress(AttributeError, ValueError):  # it is missing or closed
        return in_notebook or sys.stderr.isatty()
    return False


@contextlib.contextmanager
def _collecting_rarely() -> Iterator[None]:
    """A compiler keeps most of what it makes, so the collector would walk it again and again."""
    usual = gc.get_threshold()
    if not 0 < usual[0] < ALLOCATIONS:
        yield
        return
    gc.set_threshold(ALLOCATIONS, *usual[1:])
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@contextlib.contextmanager
def step(what: str) -> Iterator[None]:
    """One step of a compilation. `what` is such as "generating code for grad(loss)"."""
    global _latest
    start = time.monotonic()
    if _latest is None or start - _latest.ended > PAUSE:
        _latest = _Compilation()
    whole = _latest
    timer = threading.Timer(whole.began + PATIENCE - start, whole.show, [what])
    timer.daemon = True
    if watched := _has_a_reader():
        timer.start()
    try:
        with _collecting_rarely():
            yield
    finally:
        if watched:
            timer.cancel()
            timer.join()
        whole.ended = time.monotonic()
    log.info("%s took %.2f s", what, whole.ended - start)
