"""A pickle is a snapshot, and an entry belongs to the versions that shaped it."""

import functools
import os
import pickle
import textwrap

import numpy as np
import pytest

import transpile as tp

cloudpickle = pytest.importorskip("cloudpickle")


def test_a_pickle_is_a_snapshot():
    w = np.ones(1)
    saved = cloudpickle.dumps(tp.grad(lambda x: w[0] * x**2))
    w[0] = 5
    assert pickle.loads(saved)(1.0) == 2


def test_a_pickle_keeps_what_the_function_shares_with_its_owner():
    class Model:
        def __init__(self):
            self.rate = 1.0
            self.slope = tp.grad(lambda x: self.rate * x)

    w = np.ones(1)
    g = tp.grad(functools.partial(lambda w, x: w[0] * x, w))
    model, w, g = pickle.loads(cloudpickle.dumps((Model(), w, g)))
    model.rate, w[0] = 3.0, 5.0
    assert (model.slope(1.0), g(1.0)) == (3, 5)


def test_loading_a_pickle_leaves_the_users_classes_alone(write_module):
    user = write_module(
        """
        SCALE = 1.0

        class Model:
            version = 1
            def predict(self, x):
                return SCALE * x

        def f(x):
            return SCALE * x + 0 * Model().predict(x)
        """
    )
    saved = pickle.dumps(tp.grad(user.f))
    user.SCALE, user.Model.version = 3.0, 2
    assert pickle.loads(saved)(1.0) == 1
    assert (user.Model.version, user.Model().predict(1.0)) == (2, 3)


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_worker_sees_the_closure_as_it_was_sent(run_python, tmp_path):
    text = """
        import multiprocessing
        import cloudpickle
        import numpy as np
        import transpile as tp

        def make(w):
            return tp.grad(lambda x: w[0] * x**2)

        @tp.grad
        def named(x):
            return w[0] * x**2

        def call(g):
            return g(1.0)

        w = np.ones(1)
        for g in [make(w)] * 2 + [named] * 2:
            w[0] = 1
            with multiprocessing.get_context("fork").Pool(1) as pool:
                w[0] = 3
                print(pool.apply(call, (g,)))
    """
    (tmp_path / "script.py").write_text(textwrap.dedent(text))
    assert run_python("script.py").stdout.split() == ["6.0"] * 4


@pytest.mark.slow
@pytest.mark.parametrize("package", ["scipy", "physics"])
def test_another_version_of_a_library_generates_the_code_again(run_python, tmp_path, package):
    (tmp_path / "physics.py").write_text("def square(x):\n    return x * x")
    (tmp_path / "script.py").write_text(
        "import os, scipy, physics, transpile as tp\n"
        "from physics import square\n"
        "from scipy.special import erf\n"
        f"{package}.__version__ = os.environ['VERSION']\n"
        "tp.grad(lambda x: erf(square(x)))(1.0)\n"
        "print(tp.cache_info().hits)"
    )
    versions = ("1.15.0", "1.16.0", "1.15.0")
    assert [run_python("script.py", VERSION=v).stdout.strip() for v in versions] == ["0", "0", "1"]


@pytest.mark.skipif(os.name != "posix", reason="needs pwd")
def test_a_user_without_a_home(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    for name in ("HOME", "XDG_CACHE_HOME", "TRANSPILE_CACHE_DIR"):
        monkeypatch.delenv(name, raising=False)
    assert tp.grad(lambda x: x * x)(1.0) == 2
    assert not os.listdir(tmp_path)
