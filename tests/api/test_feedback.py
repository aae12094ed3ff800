"""What the library says while it compiles, and `jvp(f)` and `vjp(f)` as transformed functions."""

import io
import logging
import runpy
import time

import numpy as np
import pytest
from numpy.testing import assert_allclose

import transpile as tp
from transpile_runtime import progress

X = np.array([0.5, 1.5])


def test_the_log_names_the_guard_that_missed(caplog, write_module):
    user = write_module(
        """
        MODE = "square"

        def helper(y):
            return y * y if MODE == "square" else y

        def loss(params, x):
            return (helper(params["w"]) * x).sum()
        """
    )
    g = tp.grad(user.loss)

    def said(*args):
        caplog.clear()
        with caplog.at_level(logging.INFO, "transpile"):
            g(*args)
        return "\n".join(caplog.messages)

    assert said({"w": X}, X).startswith("generating code for grad(loss) took")
    assert said({"w": X + 1}, X) == ""
    assert "the type of `x` is float, and was numpy.ndarray" in said({"w": X}, 1.0)
    assert "the rank of `params['w']` is 2, and was 1" in said({"w": X[None]}, 1.0)
    user.MODE = "plain"
    assert "`MODE` is 'plain', and was 'square'" in said({"w": X[None]}, 1.0)
    user.helper = lambda y: 2 * y
    assert "`helper` has other code" in said({"w": X[None]}, 1.0)


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_long_compilation_shows_one_line(monkeypatch, is_terminal):
    screen = type("Screen", (io.StringIO,), {"isatty": lambda self: is_terminal})()
    monkeypatch.setattr("sys.stderr", screen)
    monkeypatch.setattr(progress, "PAUSE", 3600)
    monkeypatch.setattr(progress, "_latest", None)
    with progress.step("generating code"):
        assert screen.getvalue() == ""
    monkeypatch.setattr(progress, "PATIENCE", 0)
    for kernel in "ab":
        with progress.step(f"compiling {kernel}"):
            while is_terminal and not screen.getvalue().endswith("\n"):
                time.sleep(0.001)
    line = "transpile: still compiling a (it is done only once) ...\n"
    assert screen.getvalue() == (line if is_terminal else "")


def wave(x, k):
    return np.sin(k * x)


@pytest.mark.parametrize("outer", [lambda g: g, pytest.param(tp.jit, marks=pytest.mark.slow)])
def test_jvp_and_vjp_as_transformed_functions(tmp_path, outer):
    def both_ways(g, *args):
        assert "cos" in tp.source(g, *args) and "wave" in tp.explain(g, *args)
        name = tp.export(g, tmp_path / "out.py", *args)
        return g(*args), runpy.run_path(str(tmp_path / "out.py"))[name](*args)

    for value, slope in both_ways(outer(tp.jvp(wave)), (X, 2.0), [X, None]):
        assert_allclose([value, slope], [np.sin(2 * X), 2 * np.cos(2 * X) * X])
    for value, pullback in both_ways(outer(tp.vjp(wave)), X, 2.0):
        assert_allclose([value, pullback(X)[0]], [np.sin(2 * X), 2 * np.cos(2 * X) * X])


def test_jvp_and_vjp_as_decorators_and_inside_a_function():
    @tp.vjp(has_aux=True)
    def square(x):
        return x * x, "aux"

    value, pullback, aux = square(3.0)
    assert (value, pullback(1.0), aux) == (9, (6,), "aux")
    assert tp.grad(lambda x: tp.jvp(lambda y: y**3)((x,), (1.0,))[1])(2.0) == 12
    assert "def wave_jvp" in tp.source(tp.jvp(wave)) and "def wave_vjp" in tp.source(tp.vjp(wave))


@pytest.mark.parametrize("args", [(X,), (X, X), ((X, 1.0), (X,))], ids=["one", "arrays", "short"])
def test_wrong_calls_of_a_jvp(args):
    with pytest.raises(TypeError, match="jvp.* tangents"):
        tp.jvp(wave)(*args)


def test_vmap_says_what_an_array_of_objects_is():
    with pytest.raises(ValueError, match="`name`, which is an array of objects or text"):
        tp.vmap(lambda name: len(name))(np.array(["a", "b"], object))


def test_an_overlap_names_both_inputs():
    problem = np.array([1.0, 2.0]), np.ones(2)

    def objective(x):
        x[0] = x[1]
        return np.sum((x - problem[0]) ** 2)

    with pytest.raises(tp.TranspileError, match=r"in objective: `x` .* with `problem\[0\]`"):
        tp.grad(objective)(problem[0])
