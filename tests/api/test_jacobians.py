import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import transpile as tp
from support.large import peak_bytes

MODES = [tp.jacfwd, tp.jacrev, tp.jacobian]
X = np.array([0.3, -1.2, 0.7])
A = np.arange(6.0).reshape(2, 3) / 5


@pytest.mark.parametrize("jacobian", MODES)
def test_closed_forms(jacobian):
    g = jacobian(lambda A, x: np.sin(A @ x), argnums=(0, 1))
    by_A, by_x = g(A, X)
    slope = np.cos(A @ X)
    assert_allclose(by_x, slope[:, None] * A, strict=True)
    assert_allclose(by_A, np.diag(slope)[:, :, None] * X, strict=True)
    assert "once per example" not in str(tp.explain(g, A, X))
    assert jacobian(np.sin)(0.5) == pytest.approx(np.cos(0.5))
    assert jacobian(np.sin)(np.ones(0)).shape == (0, 0)
    assert jacobian(lambda x: 2.0 * x)(X.astype(np.float32)).dtype == np.float32


@pytest.mark.parametrize("jacobian", MODES)
def test_trees_and_aux(jacobian):
    def f(p):
        return {"y": p["x"] * p["s"], "z": (p["s"] ** 2,)}, "note"

    got, aux = jacobian(f, has_aux=True)({"x": X, "s": 2.0, "n": 3})
    assert aux == "note" and got["y"]["n"] is None
    assert_allclose(got["y"]["x"], 2 * np.eye(3))
    assert_allclose(got["y"]["s"], X)
    assert_allclose(got["z"][0]["x"], np.zeros(3), strict=True)
    assert got["z"][0]["s"] == 4


def squares(x):
    y = x.copy()
    for i in range(1, len(y)):
        if y[i] > 0:
            y[i] *= y[i - 1] ** 2
    return y


@pytest.mark.parametrize("jacobian", MODES)
def test_loops_writes_and_vmap(jacobian):
    want = np.array([[1, 0, 0], [0, 1, 0], [0, 2 * X[1] * X[2], X[1] ** 2]])
    assert_allclose(jacobian(squares)(X), want)
    both = np.array([X, -np.abs(X)])
    assert_allclose(tp.vmap(jacobian(squares))(both), [want, np.eye(3)])
    whole = jacobian(tp.vmap(squares))(both)
    assert_allclose(whole[0, :, 0], want)
    assert not whole[0, :, 1].any()


@pytest.mark.parametrize("jacobian", [*MODES, tp.hessian])
def test_effects_happen_once(jacobian, capsys):
    def f(x):
        print("once")
        return np.sum(x**3) * x

    jacobian(f)(X)
    assert capsys.readouterr().out == "once\n"


@pytest.mark.parametrize("jacobian", MODES)
def test_another_outputs_infinite_slope_does_not_spread(jacobian):
    with np.errstate(all="ignore"):
        got = jacobian(np.sqrt)(np.array([0.0, 4.0]))
    assert got.tolist() == [[np.inf, 0], [0, 0.25]]


@pytest.mark.parametrize("jacobian", MODES)
def test_complex(jacobian):
    z = X + 0.5j
    assert_allclose(jacobian(lambda z: z**2)(z), np.diag(2 * z))
    assert_allclose(jacobian(lambda x: np.exp(1j * x))(X), np.diag(1j * np.exp(1j * X)))
    assert_allclose(jacobian(lambda z: np.abs(z) ** 2)(z), np.diag(2 * z.conj()))


def test_hessian():
    assert_allclose(tp.hessian(lambda x: np.sum((A @ x) ** 2))(X), 2 * A.T @ A)
    (xx, xs), (sx, ss) = tp.hessian(lambda x, s: s**2 * (x @ x), (0, 1))(X, 3.0)
    assert_allclose(xx, 18 * np.eye(3))
    assert_allclose([xs, sx], [12 * X, 12 * X])
    assert ss == pytest.approx(2 * X @ X)
    assert tp.hessian(lambda x: np.sum(squares(x)))(X)[1, 1] == pytest.approx(2 * X[2])


def test_nothing_to_differentiate():
    with pytest.raises(TypeError, match="float"):
        tp.jacobian(np.sin)(np.arange(3))


def decay(p, t):
    return p[0] * np.exp(-p[1] * t) + p[2]


def test_jacobian_takes_the_cheaper_mode():
    """Neither a tall nor a wide one needs memory for a square of its longer side."""
    t = np.linspace(0, 1, 3000)
    tall, wide = tp.jacobian(decay), tp.jacobian(lambda t, p: decay(p, t)[: len(p)] * np.sum(t))
    slope = np.exp(-X[1] * t)
    assert_allclose(tall(X, t), np.stack([slope, -X[0] * t * slope, t**0], axis=1))
    assert_allclose(wide(t, X)[:, -1], decay(X, t)[:3])
    assert peak_bytes(tall, X, t) < 1e6
    assert peak_bytes(wide, t, X) < 1e6
    assert tall(X.astype(np.float32), t[:2]).dtype == tall(X.astype(np.float32), t).dtype


def test_large_ones_run_in_blocks():
    def energy(x):
        return np.sum(np.cos(x[:, None] - x))

    x = np.linspace(0, 1, 200)
    pairs, hessian = np.cos(x[:, None] - x), tp.hessian(energy)
    assert_allclose(hessian(x), 2 * (pairs - np.diag(pairs.sum(axis=1))))
    assert peak_bytes(hessian, x) < 20e6  # all columns at once take 64 MB for each temporary

    def f(p):
        return {"sums": np.cos(p["x"][:, None] - p["y"].ravel()).sum(axis=1), "s": p["s"] ** 2}

    p = {"x": x, "s": 2.0, "y": x.reshape(50, 4) + 1}
    slopes = np.sin(x[:, None] - x - 1)
    for jacobian in MODES:
        got = jacobian(f)(p)
        assert_allclose(got["sums"]["x"], -np.diag(slopes.sum(axis=1)))
        assert_allclose(got["sums"]["y"], slopes.reshape(200, 50, 4))
        assert got["s"]["s"] == 4 and not got["s"]["y"].any()


@pytest.mark.parametrize("jacobian", MODES)
def test_ranks_that_are_known_only_at_run_time(jacobian):
    def f(x, load):
        return np.sin(np.sum(x**2) * load())

    for data in (A, X, np.float32(2)):
        load = itertools.repeat(data).__next__
        expected = (data * np.cos(X @ X * data))[..., None] * 2 * X
        assert_allclose(jacobian(f)(X, load), expected, strict=True)


def test_jacobian_falls_back_on_the_mode_that_the_rules_allow():
    @tp.custom_vjp
    def doubled(x):
        return 2 * x

    doubled.defvjp(lambda x: (2 * x, None), lambda saved, g: (2 * g,))
    assert_allclose(tp.jacobian(lambda x: doubled(x[0] * A[0]))(X[:1]), 2 * A[:1].T)
