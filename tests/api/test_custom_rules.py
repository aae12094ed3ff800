"""Custom rules, `stop_gradient`, `checkpoint` and `check_grads`."""

import ctypes
import ctypes.util
import functools
import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import transpile as tp

X = np.array([0.3, -1.2, 2.0])


@tp.custom_jvp
def doubled_sine(x):
    """The sine, with a rule that claims twice its slope."""
    return np.sin(x)


@doubled_sine.defjvp
def doubled_sine_rule(primals, tangents):
    (x,), (t,) = primals, tangents
    return doubled_sine(x), 2 * np.cos(x) * t


@tp.custom_jvp
def growth(x):
    return np.exp(x)


@growth.defjvp
def growth_rule(primals, tangents):
    y = growth(*primals)
    return y, 3 * y * tangents[0]


@tp.custom_vjp
def clip_gradient(low, high, x):
    return x


clip_gradient.defvjp(
    lambda low, high, x: (x, (low, high)), lambda bounds, g: (None, None, np.clip(g, *bounds))
)


@tp.custom_vjp
def product(x, y):
    return np.sin(x) * y


def product_fwd(x, y):
    return product(x, y), {"cos": np.cos(x), "sin": np.sin(x), "y": y}


def product_bwd(saved, g):
    return 2 * saved["cos"] * g * saved["y"], saved["sin"] * g


product.defvjp(product_fwd, product_bwd)


def test_a_wrapper_is_the_plain_function():
    assert doubled_sine(0.5) == np.sin(0.5)
    assert doubled_sine.__name__ == "doubled_sine" and "twice" in doubled_sine.__doc__
    assert pickle.loads(pickle.dumps(doubled_sine)) is doubled_sine
    assert pickle.loads(pickle.dumps(tp.checkpoint(np.sin)))(0.5) == np.sin(0.5)
    assert tp.stop_gradient(X) is X


def test_a_jvp_rule_serves_both_modes():
    assert_allclose(tp.jvp(doubled_sine, (X,), (X,)), (np.sin(X), 2 * np.cos(X) * X))
    assert_allclose(tp.grad(doubled_sine, "x")(0.5), 2 * np.cos(0.5))
    assert_allclose(tp.grad(lambda x: doubled_sine(x).sum())(X), 2 * np.cos(X))


def test_a_rule_that_calls_its_function_holds_at_every_order():
    assert_allclose(tp.grad(tp.grad(tp.grad(growth)))(0.5), 27 * np.exp(0.5))
    assert_allclose(tp.jvp(tp.grad(growth), (0.5,), (1.0,))[1], 9 * np.exp(0.5))


@pytest.mark.parametrize("f", [doubled_sine, lambda x: product(x, 1.0)])
def test_rules_survive_batching(f):
    assert_allclose(tp.vmap(tp.grad(f))(X), 2 * np.cos(X))
    assert_allclose(tp.grad(lambda x: tp.vmap(f)(x).sum())(X), 2 * np.cos(X))


@pytest.mark.parametrize("f", [doubled_sine, lambda x: product(x, 1.0)])
def test_rules_in_loops_and_branches(f):
    def iterate(x, n):
        for i in range(n):
            if i != 1:
                x = f(x)
        return x

    expected = 8 * np.cos(0.5) * np.cos(np.sin(0.5)) * np.cos(np.sin(np.sin(0.5)))
    assert_allclose(tp.grad(iterate)(0.5, 4), expected)


def test_a_vjp_rule():
    assert_allclose(tp.grad(product, (0, 1))(0.5, 3.0), (6 * np.cos(0.5), np.sin(0.5)))
    assert_allclose(tp.grad(tp.grad(product))(0.5, 3.0), -6 * np.sin(0.5))
    assert_allclose(tp.hvp(product)(0.5, 1.0, 3.0), -6 * np.sin(0.5))
    clipped = tp.grad(lambda x: np.sum(clip_gradient(-1.0, 1.0, x) ** 2))(X)
    assert_allclose(clipped, np.clip(2 * X, -1, 1))


def test_forward_mode_through_a_vjp_rule_is_refused():
    with pytest.raises(TypeError, match=r"^can't apply forward-mode"):
        tp.jvp(product, (0.5, 3.0), (1.0, None))


def test_nondiff_arguments_keywords_and_defaults():
    @functools.partial(tp.custom_jvp, nondiff_argnums=(1,))
    def apply(x, f, scale=2.0):
        return scale * f(x)

    @apply.defjvp
    def rule(f, primals, tangents):
        x, scale = primals
        return apply(x, f, scale), 10 * scale * tangents[0] + f(x) * tangents[1]

    assert_allclose(tp.grad(lambda x: apply(x, np.sin))(0.5), 20)
    assert_allclose(tp.grad(lambda s: apply(0.5, scale=s, f=np.cos))(3.0), np.cos(0.5))

    @tp.custom_vjp(nondiff_argnums=(0,))
    def skip(f, x):
        return f(x)

    skip.defvjp(lambda f, x: (f(x), None), lambda f, _, g: (f(g),))
    assert_allclose(tp.grad(lambda x: skip(np.exp, x))(0.5), np.e)


def test_trees_with_integers_go_in_and_out():
    def plain(p):
        return {"sum": p["a"] + p["b"][0] * p["n"], "rest": (p["a"] ** 2, np.argmax(p["a"]))}

    by_jvp, by_vjp = tp.custom_jvp(plain), tp.custom_vjp(plain)
    by_jvp.defjvp(lambda p, t: (plain(*p), {"sum": 5 * t[0]["a"], "rest": None}))
    by_vjp.defvjp(
        lambda p: (plain(p), ()), lambda _, g: ({"a": 5 * g["sum"], "b": None, "n": None},)
    )

    def loss(p, f):
        out = f(p)
        return out["sum"][out["rest"][1]] + out["rest"][0].sum()

    for f in (by_jvp, by_vjp):
        found = tp.grad(loss)({"a": X, "b": [2.0], "n": 3}, f)
        assert_allclose(found["a"], [0, 0, 5])
        assert found["b"] == [0] and found["n"] is None


def test_a_function_without_source():
    routine = ctypes.CDLL(ctypes.util.find_library("m")).sinh
    routine.argtypes, routine.restype = [ctypes.c_double], ctypes.c_double
    by_jvp, by_vjp, by_value = (
        tp.custom_jvp(routine),
        tp.custom_vjp(routine),
        tp.custom_jvp(routine),
    )
    by_jvp.defjvp(lambda p, t: (by_jvp(*p), np.cosh(p[0]) * t[0]))
    by_value.defjvp(lambda p, t: (by_value(*p), np.sqrt(1 + by_value(*p) ** 2) * t[0]))
    by_vjp.defvjp(lambda x: (by_vjp(x), x), lambda x, g: (np.cosh(x) * g,))

    def square(x, f):
        return f(x) ** 2

    for f in (by_jvp, by_vjp, by_value):
        assert_allclose(tp.grad(square)(0.5, f), np.sinh(1.0))
        assert_allclose(tp.grad(tp.grad(square))(0.5, f), 2 * np.cosh(1.0))
        assert_allclose(tp.vmap(tp.grad(square), (0, None))(X, f), np.sinh(2 * X))


def test_a_function_without_source_returns_a_tuple():
    both = tp.custom_jvp(eval("lambda x: (np.sin(x), np.cos(x).sum())"))

    @both.defjvp
    def rule(primals, tangents):
        (x,), (t,) = primals, tangents
        return both(x), (np.cos(x) * t, -np.sin(x) @ t)

    found = tp.grad(lambda x: both(x)[0].sum() + both(x)[1])(X)
    assert_allclose(found, np.cos(X) - np.sin(X))


def test_definitions_inside_transformed_code():
    def f(x, k):
        @tp.custom_jvp
        def inner(u):
            return u * u

        @inner.defjvp
        def rule(primals, tangents):
            return inner(*primals), k * tangents[0]

        outer = tp.custom_vjp(np.sin)
        outer.defvjp(lambda u: tp.vjp(np.cos, u), lambda pullback, g: pullback(g))
        return outer(tp.checkpoint(inner)(x))

    assert_allclose(tp.grad(f)(0.5, 7.0), -7 * np.sin(0.25))
    with pytest.raises(tp.TranspileError, match="closes over `k`"):
        tp.grad(f, 1)(0.5, 7.0)


def test_a_rule_on_a_method_and_a_replaced_rule():
    class Scaled:
        factor = 4.0

        @tp.custom_jvp(nondiff_argnums=(0,))
        def apply(self, x):
            return self.factor * x

    g = tp.grad(lambda x, model: model.apply(x))
    with pytest.raises(TypeError, match="defjvp"):
        g(1.0, Scaled())
    Scaled.apply.defjvp(lambda self, p, t: (self.apply(*p), -self.factor * t[0]))
    assert g(1.0, Scaled()) == -4
    Scaled.apply.defjvp(lambda self, p, t: (self.apply(*p), 9 * t[0]))
    assert g(1.0, Scaled()) == 9


def test_the_effects_of_a_rule_happen_once():
    log, counts = [], {"bwd": 0}

    def fwd(x):
        log.append("fwd")
        return x, None

    def bwd(_, g):
        counts["bwd"] += 1
        log.append(float(g))
        return (g,)

    spy = tp.custom_vjp(lambda x: x)
    spy.defvjp(fwd, bwd)
    assert tp.grad(lambda x: spy(x) ** 2)(3.0) == 6
    assert log == ["fwd", 6.0] and counts == {"bwd": 1}


@pytest.mark.parametrize(
    ("bwd", "error", "words"),
    [
        (lambda _, g: g, TypeError, "tuple of 1"),
        (lambda _, g: (g[:2],), ValueError, "shape"),
        (lambda _, g: (g.sum(),), ValueError, "dimension"),
    ],
)
def test_a_wrong_cotangent_is_an_error(bwd, error, words):
    f = tp.custom_vjp(np.sin)
    f.defvjp(lambda x: (np.sin(x), None), bwd)
    with pytest.raises(error, match=words):
        tp.grad(lambda x: f(x).sum())(X)


def test_a_tangent_for_an_integer_result_is_an_error():
    step = tp.custom_jvp(lambda x: 1 if x > 0 else 0)
    step.defjvp(lambda p, t: (step(*p), t[0]))
    with pytest.raises(TypeError, match="return floats"):
        tp.grad(lambda x: 2.0 * step(x))(1.0)


def test_a_write_to_an_argument_is_refused():
    @tp.custom_jvp
    def double(x):
        x *= 2
        return x

    double.defjvp(lambda p, t: (double(*p), 2 * t[0]))
    with pytest.raises(tp.TranspileError, match="writes to"):
        tp.grad(lambda x: double(x).sum() + x.sum())(X)


def test_float32_stays_float32():
    value, slope = tp.jvp(doubled_sine, (np.float32(X),), (np.float32(X),))
    assert value.dtype == slope.dtype == np.float32


def test_stop_gradient():
    def f(x):
        held = tp.stop_gradient({"x": x, "n": 2})
        return np.sum(x ** held["n"] * held["x"])

    assert_allclose(tp.grad(f)(X), 2 * X * X)
    assert_allclose(tp.hvp(f)(X, np.ones(3)), 2 * X)
    assert_allclose(tp.jvp(f, (X,), (np.ones(3),))[1], 2 * X @ X)
    assert_allclose(tp.vmap(tp.grad(f))(X), 2 * X * X)
    assert_allclose(tp.grad(lambda x: x * np.spacing(tp.stop_gradient(x)))(1.0), np.spacing(1.0))


def sines(x, w, n):
    for _ in range(n):
        x = np.sin(w * x)
    return x


def test_checkpoint_changes_no_derivative():
    def f(x, w):
        y = x.copy()

        @tp.checkpoint
        def stage(n):
            y[:] = sines(y, w, n)

        for n in range(len(x)):
            stage(n)
        return y.sum()

    tp.check_grads(f, (X, 0.7), order=2)
    assert_allclose(tp.vmap(tp.grad(f), (0, None))(X[None], 0.7)[0], tp.grad(f)(X, 0.7))


def test_checkpoint_stores_less():
    def f(x, stage, n):
        for _ in range(n):
            x = stage(x, 0.9, n)
        return x.sum()

    peaks, x = [], np.ones(2000)
    for stage in (sines, tp.checkpoint(sines)):
        tp.grad(f)(x, stage, 1)
        tracemalloc.start()
        tp.grad(f)(x, stage, 20)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] / 4


def test_checkpoint_has_its_effects_once(capsys):
    @tp.checkpoint
    def noisy(x):
        print("ran")
        return np.sin(np.sin(x))

    assert_allclose(tp.grad(noisy)(0.5), np.cos(np.sin(0.5)) * np.cos(0.5))
    assert capsys.readouterr().out == "ran\n"


def test_check_grads_accepts_right_derivatives():
    def f(p, n):
        p["x"][0] *= p["z"].real
        return np.sin(p["x"]) ** n, p["z"] ** 2, n

    point = {"x": X.copy(), "z": 0.5 + 1j}
    assert tp.check_grads(f, (point, 2), order=2) is None
    assert_allclose(point["x"], X)
    assert tp.check_grads(np.tanh, (np.float32(X),)) is None


@pytest.mark.parametrize("mode", ["fwd", "rev"])
def test_check_grads_finds_wrong_ones(mode):
    with pytest.raises(AssertionError, match=f"order 1 \\({mode}\\)"):
        tp.check_grads(doubled_sine, (X,), modes=(mode,))

    def right_once(x):
        return x * tp.stop_gradient(x) * 2 - tp.stop_gradient(x) ** 2

    tp.check_grads(right_once, (0.5,), modes=(mode,))
    with pytest.raises(AssertionError, match="order 2"):
        tp.check_grads(right_once, (0.5,), order=2, modes=(mode,))


def until_small(t):
    total = 0 * t
    while np.max(np.abs(t)) > 1e-12:
        total, t = total + t, t / 2
    return total


@pytest.mark.parametrize(
    "slope",
    [lambda t: t * t, lambda t: t * (t @ t), lambda t: 2 * t if t.any() else t, until_small],
)
def test_reverse_mode_refuses_a_rule_that_is_not_linear(slope):
    f = tp.custom_jvp(lambda x: 2 * x)
    f.defjvp(lambda p, t: (f(*p), slope(t[0])))
    assert_allclose(tp.jvp(f, (X,), (X,))[1], slope(X))
    with pytest.raises(tp.TranspileError, match="not linear"):
        tp.grad(lambda x: f(x).sum())(X)


def test_a_linear_rule_may_loop_solve_and_join():
    def plain(x):
        y = np.linalg.solve(np.eye(3) + np.outer(X, X), x)
        for i in range(1, len(y)):
            y[i] += y[i - 1] / 3
        z = np.where(X > 0, np.cumsum(y), np.fft.fft(y).real) - np.mean(y)
        return np.concatenate([z.reshape(-1, 1).T @ np.diag(X), [np.einsum("i,i->i", X, y)]])

    f = tp.custom_jvp(plain)
    f.defjvp(lambda p, t: (f(*p), plain(*t)))
    tp.check_grads(f, (X,))
