"""Kernels on several threads, after `fork`, and from the cache."""

import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import transpile as tp

pytest.importorskip("llvmlite")

PROGRAM = """
import os, sys
import numpy as np
import transpile as tp

@tp.jit
def f(x):
    return np.sum(np.exp(x) * x)

x = np.linspace(0, 1, 400_000)
assert np.isclose(f(x), np.sum(np.exp(x) * x))
"""


def run(tmp_path, ending):
    path = tmp_path / "program.py"
    path.write_text(PROGRAM + textwrap.dedent(ending))
    environment = {
        **os.environ,
        "TRANSPILE_NUM_THREADS": "3",
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    environment["TRANSPILE_CACHE_DIR"] = str(tmp_path / "cache")
    done = subprocess.run(
        [sys.executable, path], env=environment, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_runs_kernels_and_a_second_process_compiles_nothing(tmp_path):
    ending = """
        if (child := os.fork()) == 0:
            os._exit(int(not np.isclose(f(2 * x), np.sum(np.exp(2 * x) * 2 * x))))
        print(os.waitpid(child, 0)[1], "transpile_runtime.native.compiler" in sys.modules)
    """
    assert run(tmp_path, ending) == ["0", "True"]
    assert run(tmp_path, ending) == ["0", "False"]


def test_rules_do_not_depend_on_what_is_imported_first(tmp_path):
    path = tmp_path / "program.py"
    path.write_text(
        "import numpy as np, transpile as tp, transpile.backend.cpu.compiler\n"
        "print(*tp.grad(lambda x: np.cumprod(x)[-1])(np.array([2.0, 3.0])))\n"
    )
    environment = {**os.environ, "TRANSPILE_CACHE_DIR": str(tmp_path / "cache")}
    printed = subprocess.check_output([sys.executable, path], env=environment, text=True)
    assert printed.split() == ["3.0", "2.0"]


def smooth(x, scale):
    for _ in range(3):
        x = np.tanh(x * scale)
    return np.sum(np.sin(x[:, None] * x[:20]), axis=0)


def test_threads_that_call_at_once_get_their_own_results(rng):
    f, xs = tp.jit(smooth), [rng.normal(size=n) for n in rng.integers(20, 20_000, 24)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(f, xs, range(1, 25)))
    for scale, (x, result) in enumerate(zip(xs, results, strict=True), 1):
        np.testing.assert_allclose(result, smooth(x, scale), rtol=1e-9, atol=1e-9)


def halvings(x, table):
    steps = 0
    while x > 1:
        x, steps = x / 2, steps + 1
    return table[steps]


def test_a_bad_index_in_one_example_of_many_is_an_index_error():
    f, x = tp.jit(tp.vmap(halvings, in_axes=(0, None))), np.linspace(1, 1000, 50_000)
    np.testing.assert_array_equal(f(x, np.arange(11.0)), np.ceil(np.log2(x)))
    x[-7] = 1e9
    with pytest.raises(IndexError):
        f(x, np.arange(11.0))


def test_the_team_needs_no_object_that_python_frees_as_it_shuts_down(tmp_path):
    ending = """
        import ctypes
        from transpile_runtime.native import libraries

        libraries.word_for.cache_clear()
        in_their_place = [ctypes.c_void_p(1) for _ in range(1000)]
        print(all(np.isclose(f(x), np.sum(np.exp(x) * x)) for _ in range(20)))
    """
    assert run(tmp_path, ending) == ["True"]
