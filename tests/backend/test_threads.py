"""The team of threads behind parallel kernels."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import transpile as tp
from support.kernels import agree_natively
from transpile_runtime.native.threads import thread_count

pytest.importorskip("llvmlite")


@pytest.fixture(autouse=True)
def three_threads(monkeypatch):
    monkeypatch.setenv("TRANSPILE_NUM_THREADS", "3")
    thread_count.cache_clear()
    yield
    thread_count.cache_clear()


@pytest.mark.parametrize("text, count", [("2", 2), ("3,1", 3), ("64", 8), ("", 8), ("0", 8)])
def test_the_limit_of_openmp_is_respected(monkeypatch, text, count):
    monkeypatch.delenv("TRANSPILE_NUM_THREADS")
    monkeypatch.setenv("OMP_NUM_THREADS", text)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(8), raising=False)
    assert thread_count() == count


def diffused(u, kappa):
    u = u.copy()
    for _ in range(4):
        around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
        u[1:-1, 1:-1] += kappa * (around - 4 * u[1:-1, 1:-1])
    return u


def smeared(x):
    out = np.zeros((len(x) + 3, x.shape[1]))
    out[:-3] += x * x
    out[1:-2] += 2 * x
    out[3:] -= x
    return out


def test_the_light_loops_of_a_time_step_are_shared_if_the_grid_is_large(rng):
    f, args = tp.jit(diffused), (rng.normal(size=(302, 302)), rng.uniform(size=(300, 300)) / 5)
    np.testing.assert_allclose(f(*args), diffused(*args), rtol=1e-12, atol=1e-12)
    assert tp.source(f, *args).count("nt.shared") >= 2


def test_chunks_that_add_to_each_others_rows_lose_nothing(rng):
    f = tp.jit(smeared)
    assert "for phase in range(2)" in tp.source(f, np.ones((400, 400)))
    for rows in [400, 1, 2, 5, 6, 11, 12, 13, 19, 37] * 3:
        x = rng.integers(-9, 9, (rows, 160_000 // rows)).astype(float)
        np.testing.assert_array_equal(f(x), smeared(x))


def products(a, b):
    c = a @ b
    return c, np.tanh(c) @ b.T, a.T @ (c + 1)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_products_of_any_shape(dtype, rng):
    shapes = [(3000, 17, 9), (9, 3000, 17), (17, 9, 3000), (2, 700, 1), (131, 129, 67), (5, 0, 40)]
    for m, k, n in [*shapes, *rng.integers(1, 150, (30, 3))]:
        a, b = (rng.integers(-3, 4, shape).astype(dtype) for shape in ((m, k), (k, n)))
        agree_natively(products, a, b, tolerance=1e-10 if dtype is np.float64 else 1e-4)


def energy(x):
    return np.sum(np.exp(x) * x)


def test_a_sum_is_the_same_whoever_takes_its_chunks(rng):
    f, x = tp.jit(energy), rng.normal(size=300_000)
    first = f(x)
    time.sleep(0.02)  # the team falls asleep
    with ThreadPoolExecutor(4) as pool:  # and most of these calls find it busy
        assert set(pool.map(f, [x] * 200)) == {first}
    assert first == pytest.approx(energy(x), rel=1e-12)


@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="needs Linux to count threads")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_starts_its_own_team(rng):
    f, x = tp.jit(energy), rng.normal(size=300_000)
    first = f(x)
    if (child := os.fork()) == 0:
        signal.alarm(30)
        try:
            before = len(os.listdir("/proc/self/task"))  # other libraries start some after a fork
            os._exit(len(os.listdir("/proc/self/task")) - before if f(x) == first else 0)
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 2


@pytest.mark.parametrize("text", ["0", "-2", "many"])
def test_a_bad_thread_count_is_named(monkeypatch, text):
    monkeypatch.setenv("TRANSPILE_NUM_THREADS", text)
    with pytest.raises(ValueError, match="TRANSPILE_NUM_THREADS"):
        thread_count()
