"""`vmap` over Dask arrays, and functions that travel to workers."""

import collections
import copy
import importlib.util
import pickle
import subprocess
import sys
import time

import numpy as np
import pytest

import transpile as tp

da = pytest.importorskip("dask.array")


def loss(w, x):
    y = np.sum(w * x)
    while y > 1:
        y = y / 2
    return y * y


def slope(w, x):
    y, scale = np.sum(w * x), 1.0
    while y > 1:
        y, scale = y / 2, scale / 2
    return 2 * y * scale * x


@pytest.fixture
def data(rng):
    return rng.uniform(size=3), rng.uniform(0, 9, size=(22, 3))


@pytest.mark.parametrize(
    "build",
    [
        lambda: tp.vmap(tp.grad(loss), (None, 0)),
        pytest.param(lambda: tp.vmap(tp.jit(tp.grad(loss)), (None, 0)), marks=pytest.mark.slow),
        pytest.param(lambda: tp.jit(tp.vmap(tp.grad(loss), (None, 0))), marks=pytest.mark.slow),
    ],
    ids=["grad", "jit inside", "jit outside"],
)
def test_gradients_block_by_block(build, data):
    w, xs = data
    lazy = build()(w, da.from_array(xs, chunks=(5, 2)))
    assert lazy.chunks == ((5, 5, 5, 5, 2), (3,)) and lazy.dtype == np.float64
    expected = [slope(w, x) for x in xs]
    w[:] = 0  # after the call, which has taken it as it was
    np.testing.assert_allclose(lazy.compute(), expected)


def test_nothing_runs_until_it_is_asked_for(data):
    loaded, seen = [], []

    def note(x):
        seen.append(x[0])
        return x * 2, x[0]

    xs = da.from_array(data[1], chunks=(10, 3))
    xs = xs.map_blocks(lambda block: loaded.append(len(block)) or block, meta=data[1][:0])
    doubled, first = tp.vmap(note)(xs)
    assert loaded == seen == []
    da.compute(doubled[:10], first[:10])
    assert loaded == [10] and sorted(seen) == sorted(data[1][:10, 0])


Pair = collections.namedtuple("Pair", "left right")


def test_trees_axes_and_keywords(data):
    w, xs = data

    def f(pair, table, *, k):
        return {"outer": np.outer(pair.left, pair.right) * k, "rest": (table.sum(), None, "text")}

    pair = Pair(da.from_array(xs, chunks=4), da.from_array(xs.T, chunks=(3, 7)))
    g = tp.vmap(f, (Pair(0, -1), None), out_axes={"outer": 2, "rest": None})
    out = g(pair, da.from_array(w, chunks=1), k=np.arange(22))
    expected = np.stack([np.outer(x, x) * k for k, x in enumerate(xs)], axis=2)
    np.testing.assert_allclose(out["outer"].compute(), expected)
    np.testing.assert_allclose(out["rest"][0].compute(), w.sum())
    assert out["rest"][1:] == (None, "text")


def test_a_ragged_argument_beside_a_dask_array():
    rows = [np.arange(n, dtype=float) for n in (3, 0, 5, 1)]
    lazy = tp.vmap(lambda row, k: np.sum(row) * k, axis_size=4)(
        tp.ragged(rows), da.arange(4, chunks=3)
    )
    assert lazy.compute().tolist() == [0, 0, 20, 0]


def test_no_examples():
    assert tp.vmap(lambda x: x * 2)(da.zeros((0, 3))).compute().shape == (0, 3)


def test_a_shared_matrix_is_not_made_up():
    coloured = tp.vmap(lambda x, cov: np.linalg.cholesky(cov) @ x, (0, None))
    lazy = coloured(da.ones((4, 6), chunks=2), 4 * da.eye(6))
    assert lazy.shape == (4, 6)
    np.testing.assert_allclose(lazy.compute(), np.full((4, 6), 2))


def test_all_that_is_read_is_taken_at_the_call(write_module):
    user = write_module(
        """
        SCALE, TABLE = 1.0, {"shifts": [0.0, 0.0]}

        class Model:
            def __init__(self, w):
                self.w = w
            def __call__(self, x):
                return self.w[0] * x

        def power(x, n):
            return SCALE + sum(TABLE["shifts"]) if n == 0 else x * power(x, n - 1)
        """
    )
    model, results = user.Model(np.ones(1)), []
    for k in (1.0, 2.0, 3.0):
        model.w[0], user.SCALE, user.TABLE["shifts"][1] = 10 * k, 100 * k, 1000 * k
        g = tp.vmap(lambda x: k * x + model(x) + user.power(x, 2))
        results.append(g(da.ones(2, chunks=1)))
    assert [r.compute(scheduler="sync")[0] for r in results] == [1111, 2222, 3333]


def test_a_change_to_a_class_after_the_call_is_an_error():
    class Units:
        scale = 2.0

    lazy = tp.vmap(lambda x: Units.scale * x)(da.ones(2))
    assert lazy.compute().tolist() == [2, 2]
    Units.scale = 3.0
    with pytest.raises(RuntimeError, match="`scale`.* has changed since the call"):
        lazy.compute()


@pytest.mark.slow
def test_query_planning(run_python):
    pytest.importorskip("dask", minversion="2025.1.0")
    code = (
        "import dask.array as da, numpy as np, transpile as tp\n"
        "g = tp.vmap(lambda x, w, k: (x.sum() * k, w @ x), (0, None, 0), out_axes=(0, 1))\n"
        "total, mixed = g(da.ones((4, 3), chunks=2), da.ones((2, 3), chunks=1), np.arange(4))\n"
        "print(total.compute().tolist(), mixed.compute().shape)"
    )
    found = run_python("-c", code, DASK_ARRAY__QUERY_PLANNING="True").stdout
    assert found == "[0.0, 3.0, 6.0, 9.0] (2, 4)\n"


def test_wrong_calls():
    xs = da.ones((6, 2), chunks=2)

    def overwrite(x):
        x[0] = 0
        return x

    with pytest.raises(tp.ShapeError, match="`x` has 6 and `y` has 5"):
        tp.vmap(lambda x, y: x + y)(xs, np.ones(5))
    with pytest.raises(tp.ShapeError, match="compute_chunk_sizes"):
        tp.vmap(lambda x: x)(xs[xs[:, 0] > 0])
    with pytest.raises(tp.ShapeError, match="depends on the example"):
        tp.vmap(lambda x: x[x > 0])(xs)
    with pytest.raises(ValueError, match="depends on the example"):
        tp.vmap(lambda x: x * 2, out_axes=None)(xs)
    with pytest.raises(tp.TranspileError, match="writes to an argument"):
        tp.vmap(overwrite)(xs)
    with pytest.raises(TypeError, match=r"only tp\.vmap takes"):
        tp.grad(loss)(np.ones(2), xs)


USER = """
import dataclasses
import numpy as np
import transpile as tp

POWER = 3

@dataclasses.dataclass
class Params:
    w: np.ndarray

@tp.custom_jvp
def same(x):
    return x

@same.defjvp
def _(primals, tangents):
    return primals[0], tangents[0]

def helper(y):
    return same(y) ** POWER

def loss(params, x):
    return np.sum(helper(params.w * x))

@tp.grad
def decorated(x):
    return np.sum(helper(x))
"""


@pytest.fixture
def user(tmp_path, monkeypatch):
    """A module of the user's, which no other process can import or read."""
    path = tmp_path / "private_model.py"
    path.write_text(USER)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    monkeypatch.setitem(sys.modules, path.stem, module)
    spec.loader.exec_module(module)
    module.decorated(np.ones(1))
    path.unlink()
    return module


def test_a_pickle_holds_the_source(user, tmp_path):
    script = "import pickle, sys, numpy; print(pickle.load(sys.stdin.buffer)(numpy.full(1, 2.0)))"
    done = subprocess.run(
        [sys.executable, "-c", script], input=pickle.dumps(user.decorated), capture_output=True
    )
    assert done.stdout.strip() == b"[12.]", done.stderr
    assert pickle.loads(pickle.dumps(user.decorated)) is user.decorated
    assert copy.deepcopy(user.decorated) is user.decorated


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    distributed = pytest.importorskip("distributed")
    folder = tmp_path_factory.mktemp("workers")
    options = dict(host="127.0.0.1", dashboard_address=None, local_directory=str(folder))
    env = {"TRANSPILE_CACHE_DIR": str(folder / "cache")}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, env=env, **options) as cluster:
        with distributed.Client(cluster, set_as_default=False) as client:
            yield client


@pytest.mark.slow
def test_functions_travel_to_workers(client, user, data):
    w, xs = data
    assert not client.submit(importlib.util.find_spec, user.__name__).result()
    lazy = tp.vmap(tp.grad(user.loss), (None, 0))(user.Params(w), da.from_array(xs, chunks=(4, 3)))
    np.testing.assert_allclose(client.compute(lazy.w).result(), 3 * w**2 * xs**3)
    np.testing.assert_allclose(client.submit(user.decorated, w).result(), 3 * w**2)
    with_lambda = tp.grad(lambda x: np.sum(user.helper(x) * w))
    np.testing.assert_allclose(client.submit(with_lambda, w).result(), 3 * w**3)


@pytest.mark.slow
def test_a_notebook_s_function_travels(client, data):
    shell = pytest.importorskip("IPython.core.interactiveshell").InteractiveShell
    main = sys.modules["__main__"]
    try:
        notebook = shell()
        notebook.run_cell("import transpile as tp\n@tp.grad\ndef cube(x):\n    return x**3")
        assert client.submit(notebook.user_ns["cube"], 2.0).result() == 12
    finally:
        sys.modules["__main__"] = main


@pytest.mark.slow
def test_blocks_draw_different_numbers(client):
    def draws(seed):
        g = tp.vmap(lambda x, rng: x + rng.normal(), (0, None))
        return client.compute(g(da.zeros(12, chunks=3), np.random.default_rng(seed))).result()

    assert len(set(draws(0))) == 12
    np.testing.assert_array_equal(draws(1), draws(1))


@pytest.mark.slow
def test_a_worker_is_stopped_part_way(client, rng):
    import distributed

    def slowly(block):
        time.sleep(0.1)
        return block

    w, xs = rng.uniform(size=3), rng.uniform(0, 9, size=(80, 3))
    source = da.from_array(xs, chunks=(2, 3)).map_blocks(slowly, meta=xs[:0])
    blocks = client.persist(tp.vmap(tp.grad(loss), (None, 0))(w, source))
    futures = distributed.futures_of(blocks)
    first = next(distributed.as_completed(futures, loop=client.loop))
    (holder,) = client.who_has([first])[first.key]
    assert not all(future.done() for future in futures)
    nanny = next(n for n in client.cluster.workers.values() if n.worker_address == holder)
    client.sync(nanny.kill)
    np.testing.assert_allclose(client.compute(blocks).result(), [slope(w, x) for x in xs])
    assert holder not in client.scheduler_info()["workers"]
