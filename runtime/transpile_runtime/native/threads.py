"""Run a kernel that releases the GIL on all cores.

Plain threads, unlike OpenMP's, work after `fork` and when called from several threads.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from functools import cache
from queue import SimpleQueue
from typing import Any

CHUNKS_PER_THREAD = 4  # evens out chunks of unequal cost, and threads that start late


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


class Job:
    """The chunks of one call, which any thread may claim."""

    def __init__(
        self, kernel: Callable[[int, int], Any], count: int, chunks: int, cancel: Callable[[], None]
    ) -> None:
        self.kernel, self.count, self.cancel = kernel, count, cancel
        self.unclaimed = list(range(chunks - 1, -1, -1))
        self.results: list[Any] = [None] * chunks
        self.errors: dict[int, BaseException] = {}

    def work(self) -> None:
        chunks = len(self.results)
        while self.unclaimed:
            try:
                chunk = self.unclaimed.pop()
            except IndexError:
                return
            start, stop = self.count * chunk // chunks, self.count * (chunk + 1) // chunks
            try:
                self.results[chunk] = self.kernel(start, stop)
            except BaseException as error:
                self.fail(chunk, error)

    def fail(self, chunk: int, error: BaseException) -> None:
        self.errors[chunk] = error
        self.unclaimed.clear()
        self.cancel()


class Pool:
    """Threads that help with jobs. Each request for help has a lock, held by whoever helps."""

    def __init__(self) -> None:
        self.renew()

    def renew(self) -> None:
        self.requests: SimpleQueue[tuple[Job, threading.RLock]] = SimpleQueue()
        self.growing = threading.Lock()
        self.size = 0

    def grow(self, size: int) -> None:
        with self.growing:
            while self.size < size:
                try:
                    threading.Thread(target=self.serve, name="transpile", daemon=True).start()
                except RuntimeError:  # no more threads to be had: callers do the work themselves
                    return
                self.size += 1

    def serve(self) -> None:
        while True:
            job, helping = self.requests.get()
            if helping.acquire(blocking=False):
                try:
                    job.work()
                finally:
                    helping.release()
            del job

    def run(self, job: Job, helpers: int) -> None:
        if self.size < helpers:
            self.grow(helpers)
        locks = [threading.RLock() for _ in range(min(helpers, self.size))]
        try:
            for helping in locks:
                self.requests.put((job, helping))
            job.work()
        except BaseException as interruption:
            job.fail(-1, interruption)
        while locks:  # waits only for threads that have begun, and shuts out the rest
            try:
                locks[-1].acquire()
                locks.pop()
            except BaseException as interruption:  # they still use the caller's memory
                job.fail(-1, interruption)


POOL = Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=POOL.renew)


def run_in_chunks(
    kernel: Callable[[int, int], Any], count: int, cancel: Callable[[], None] = lambda: None
) -> list[Any]:
    """Call `kernel(start, stop)` on ranges that tile `range(count)`, and list their results.

    The ranges depend only on `count` and `thread_count()`, so a sum of the results is repeatable.
    If some raise, `cancel` is called, and the error of the earliest range is raised once no thread
    is in the kernel any more.
    """
    threads = thread_count()
    chunks = min(count, threads * CHUNKS_PER_THREAD)
    if chunks < 2 or threads == 1:
        return [kernel(0, count)]
    if chunks > threads:
        chunks -= chunks % threads
    job = Job(kernel, count, chunks, cancel)
    POOL.run(job, min(threads, chunks) - 1)
    if job.errors:
        raise job.errors[min(job.errors)]
    return job.results
