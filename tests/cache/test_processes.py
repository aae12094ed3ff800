"""The cache from end to end, pickling, and memory."""

import gc
import pickle
import sys
import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

import transpile as tp
from transpile.cache import dispatch

X = np.array([0.5, 1.5])
PROGRAM = """\
import dataclasses, sys
import numpy as np
import transpile as tp
from helper import h

@dataclasses.dataclass
class Model:
    w: np.ndarray
    kind: str

def loss(model, x, k=2.0):
    return np.sum(h(model.w * x)) * k if model.kind in {"a", "b"} else 0.0

batched = tp.vmap(tp.grad(loss, "x"), (None, 0))
print(batched(Model(np.ones(1), "a"), np.full((1, 1), 3.0)).item(), tp.jvp(h, (3.0,), (1.0,))[1])
print(*tp.cache_info()[3:], "transpile.frontend" in sys.modules)
"""


def test_a_second_process_generates_nothing_until_a_helper_is_edited(tmp_path, run_python):
    (tmp_path / "main.py").write_text(PROGRAM)
    for power, counts in [(2, "0 2 True"), (2, "2 0 False"), (3, "0 2 True"), (2, "2 0 False")]:
        (tmp_path / "helper.py").write_text(f"def h(x):\n    return x**{power}\n")
        slope = power * 3.0 ** (power - 1)
        assert run_python("-B", "main.py").stdout == f"{2 * slope} {slope}\n{counts}\n"


@pytest.mark.slow
def test_eight_processes_race(tmp_path, run_python):
    (tmp_path / "main.py").write_text(PROGRAM)
    (tmp_path / "helper.py").write_text("def h(x):\n    return x**2\n")
    with ThreadPoolExecutor(8) as pool:
        outputs = [done.stdout for done in pool.map(run_python, ["main.py"] * 8)]
    assert all(output.startswith("12.0 6.0\n") for output in outputs)
    assert len(list(tmp_path.glob("cache/*/*.py"))) == 2


def cube(x):
    return np.sum(x**3)


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TRANSPILE_CACHE_DIR", str(tmp_path / "cache"))
    dispatch._tables.clear()


def test_eight_threads_generate_once(empty_cache):
    before, barrier = tp.cache_info().misses, threading.Barrier(8)

    def call(k):
        barrier.wait()
        return tp.grad(cube)(k * X)

    with ThreadPoolExecutor(8) as pool:
        assert_allclose(list(pool.map(call, range(8))), [3 * (k * X) ** 2 for k in range(8)])
    assert tp.cache_info().misses == before + 1


@pytest.mark.parametrize("damage", [lambda t: t.replace("3", "4"), lambda t: t[:40], lambda t: ""])
def test_a_damaged_entry_is_generated_again(empty_cache, damage):
    source = tp.source(tp.grad(cube), X)
    with open(source.path, "r+", encoding="utf-8") as file:
        assert file.read() == source
        file.truncate(0), file.seek(0), file.write(damage(source))
    dispatch._tables.clear()
    assert_allclose(tp.grad(cube)(X), 3 * X**2)
    with open(source.path, encoding="utf-8") as file:
        assert file.read() == source


def test_clearing_leaves_functions_working(empty_cache):
    g = tp.grad(cube)
    tp.source(g, X)
    tp.clear_cache()
    assert tp.cache_info().entries == 0
    assert_allclose(g(X), 3 * X**2)


@tp.grad
def decorated(x):
    return np.sum(x**3)


class Model:
    k = 2.0

    @tp.grad(argnums="x")
    def slope(self, x):
        return self.k * cube(x)


@pytest.mark.parametrize("g, k", [(decorated, 3), (tp.vmap(tp.grad(cube)), 3), (Model().slope, 6)])
def test_pickling(g, k):
    g(X)
    assert_allclose(pickle.loads(pickle.dumps(g))(X), k * X**2)


def test_a_spawned_pool(tmp_path, run_python):
    (tmp_path / "main.py").write_text(
        "import multiprocessing, transpile as tp\n"
        "def cube(x):\n    return x**3\n"
        "@tp.grad\ndef slope(x):\n    return x**2\n"
        "if __name__ == '__main__':\n"
        "    with multiprocessing.get_context('spawn').Pool(2) as pool:\n"
        "        print(*pool.map(slope, [1.0, 2.0]), *pool.map(tp.grad(tp.grad(cube)), [1.0, 2.0]))"
    )
    assert run_python("main.py").stdout == "2.0 4.0 6.0 12.0\n"


def growth(call):
    """Bytes that 20,000 calls leave allocated."""
    call(0), gc.collect()
    tracemalloc.start()
    try:
        for k in range(20_000):
            call(k)
        gc.collect()
        return tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()


def test_memory_is_flat_over_calls():
    assert growth(lambda k: decorated(X * k)) < 50_000


def test_memory_is_flat_over_fresh_closures():
    def call(k):
        weights = np.full(2, float(k))
        assert tp.grad(lambda x: np.sum(weights * x))(X)[0] == k

    before = tp.cache_info().misses
    assert growth(call) < 50_000
    assert tp.cache_info().misses == before + 1


def test_the_first_call_keeps_no_data_alive():
    def call():
        weights, x = np.ones(2), np.ones(2)
        tp.grad(lambda x: np.sum(np.sin(weights * x)))(x)
        return weakref.ref(weights), weakref.ref(x)

    references = call()
    gc.collect()
    assert [reference() for reference in references] == [None, None]


def test_forgotten_code_is_unloaded(empty_cache):
    g = tp.grad(lambda x: 5 * x)
    g(1.0)
    path = tp.source(g).path

    def loaded():
        return any(vars(m).get("__file__") == path for m in list(sys.modules.values()) if m)

    assert loaded()
    del g
    dispatch._tables.clear()
    gc.collect()
    assert not loaded()
