"""Timing, peak memory and verdicts for the benchmarks that compare transpile with itself."""

import os
import tempfile
import tracemalloc
from contextlib import contextmanager
from time import perf_counter


def best_times(*calls, seconds=2.0):
    """The least time of each call. They take turns, at least three each, after one to warm up."""
    for call in calls:
        call()
    best, turns, end = [float("inf")] * len(calls), 0, perf_counter() + seconds
    while turns < 3 or perf_counter() < end:
        for i, call in enumerate(calls):
            start = perf_counter()
            call()
            best[i] = min(best[i], perf_counter() - start)
        turns += 1
    return best


def peak_bytes(call):
    """The most that one call has allocated at once, through Python or NumPy."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@contextmanager
def empty_cache():
    """Point transpile, which is yet to be imported, at a temporary folder."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TRANSPILE_CACHE_DIR"] = os.path.join(folder, "cache")
        yield folder


class Table:
    """Rows of two measurements, whose ratio has a limit. A failure spoils only its own row."""

    def __init__(self):
        self.missed = 0

    def heading(self, title, first, second):
        print(f"\n{title:44}{first:>14}{second:>14}{'ratio':>9}{'limit':>7}")

    def row(self, title, limit, measure, *args):
        try:
            first, second = measure(*args)
        except Exception as error:
            self.missed += 1
            print(f"  {title:42}failed: {type(error).__name__}: {error}".splitlines()[0])
            return
        ratio = second / first
        self.missed += ratio > limit
        over = "  OVER" * (ratio > limit)
        print(f"  {title:42}{first:14.4g}{second:14.4g}{ratio:9.3g}{limit:7}{over}", flush=True)
