"""The thread pool behind parallel kernels."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from transpile_runtime.native.threads import run_in_chunks, thread_count


@pytest.fixture(autouse=True)
def three_threads(monkeypatch):
    monkeypatch.setenv("TRANSPILE_NUM_THREADS", "3")
    thread_count.cache_clear()
    yield
    thread_count.cache_clear()


def threads_that_meet():
    barrier = threading.Barrier(3, timeout=20)

    def meet(start, stop):
        barrier.wait()
        return threading.get_ident()

    return set(run_in_chunks(meet, 3))


@pytest.mark.parametrize("count", [0, 1, 5, 64, 1001])
def test_ranges_tile_the_count_in_order(count):
    assert [i for part in run_in_chunks(range, count) for i in part] == list(range(count))


@pytest.mark.parametrize("text, count", [("2", 2), ("3,1", 3), ("64", 8), ("", 8), ("0", 8)])
def test_the_limit_of_openmp_is_respected(monkeypatch, text, count):
    monkeypatch.delenv("TRANSPILE_NUM_THREADS")
    monkeypatch.setenv("OMP_NUM_THREADS", text)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(8), raising=False)
    assert thread_count() == count


def test_the_caller_and_the_pool_work_at_once():
    assert len(threads_that_meet() - {threading.get_ident()}) == 2


def test_the_earliest_error_is_raised():
    def fail(start, stop):
        if stop > 40:
            raise IndexError(max(start, 40))

    for _ in range(50):
        with pytest.raises(IndexError, match="40"):
            run_in_chunks(fail, 100)


def test_nested_calls_from_several_threads():
    def outer(start, stop):
        return sum(run_in_chunks(lambda i, j: sum(range(start + i, start + j)), stop - start))

    with ThreadPoolExecutor(8) as pool:
        totals = list(pool.map(lambda n: sum(run_in_chunks(outer, n)), range(200)))
    assert totals == [sum(range(n)) for n in range(200)]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_gets_its_own_pool():
    threads_that_meet()
    if (child := os.fork()) == 0:
        signal.alarm(30)
        try:
            os._exit(len(threads_that_meet()))
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 3


@pytest.mark.parametrize("text", ["0", "-2", "many"])
def test_a_bad_thread_count_is_named(monkeypatch, text):
    monkeypatch.setenv("TRANSPILE_NUM_THREADS", text)
    with pytest.raises(ValueError, match="TRANSPILE_NUM_THREADS"):
        run_in_chunks(range, 10)
