"""`tp.odeint`, against SciPy, closed forms and finite differences."""

import functools
import re
import runpy
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import scipy.integrate
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal

import transpile as tp

slow = pytest.mark.slow
both = pytest.mark.parametrize("adjoint", ["discrete", "continuous"])
both_slowly = pytest.mark.parametrize(
    "adjoint", ["discrete", pytest.param("continuous", marks=slow)]
)
T = np.linspace(0.0, 2.0, 5)
Y0 = np.array([np.pi - 0.1, 0.0])


def pendulum(xp, y, t, damping, gravity):
    angle, speed = y
    return [speed, -damping * speed - gravity * xp.sin(angle)]


def driven(y, t, a):
    return np.stack([a * np.sin(t) * y[1], np.cos(t * y[0]) - y[1]])


def decay(y, t, rate):
    return -rate * y


def reference(func, y0, t, *args):
    return scipy.integrate.odeint(func, y0, t, args, rtol=1e-12, atol=1e-12)


def check(f, args, adjoint, order):
    modes = ("fwd", "rev") if adjoint == "discrete" else ("rev",)
    tp.check_grads(f, args, order=order, modes=modes, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("t", [T, 3 - T, np.linspace(0, 5, 400), [0, 0, 1, 1, 2], [1, 1], [3]])
@pytest.mark.parametrize(
    ("func", "args"), [(functools.partial(pendulum, np), (0.25, 9.8)), (driven, (0.7,))]
)
def test_it_agrees_with_scipy(func, args, t):
    ys = tp.odeint(func, Y0, t, *args)
    assert_array_equal(ys[0], Y0)
    assert_allclose(ys, reference(func, Y0, t, *args), atol=2e-6, rtol=1e-6)


def test_the_error_follows_the_tolerance():
    t = np.linspace(0, 3, 200)
    for tolerance in 1e-4, 1e-8, 1e-12:
        ys = tp.odeint(lambda y, t: y * np.cos(t), 1.0, t, rtol=tolerance, atol=tolerance)
        assert tolerance / 100 < np.abs(ys - np.exp(np.sin(t))).max() < 100 * tolerance


def test_func_is_called_only_between_the_times():
    seen = []
    tp.odeint(lambda y, t: seen.append(t) or -y, 1.0, [0.5, 0.75])
    assert min(seen) == 0.5 and max(seen) == pytest.approx(0.75, abs=1e-15)


def test_the_forms_of_a_state():
    assert_allclose(tp.odeint(decay, 2, T, 0.5), 2 * np.exp(-T / 2), rtol=1e-7)
    assert_allclose(tp.odeint(decay, 2.0, T, 1j), 2 * np.exp(-1j * T), rtol=1e-7)
    assert tp.odeint(decay, np.ones((2, 0)), T, 0.5).shape == (5, 2, 0)
    narrow = tp.odeint(decay, np.ones((2, 3), np.float32), T, 0.5)
    assert narrow.dtype == np.float32
    assert_allclose(narrow[:, 1, 2], np.exp(-T / 2), rtol=1e-6)
    angle, speed = tp.odeint(functools.partial(pendulum, np), list(Y0), T, 0.25, 9.8)
    expected = reference(functools.partial(pendulum, np), Y0, T, 0.25, 9.8)
    assert_allclose(np.transpose([angle, speed]), expected, atol=2e-6)


def test_a_tree_is_matched_by_key_at_any_depth():
    def func(y, t):
        return ({"b": np.array([-y[0]["b"][0], 0]), "a": 1j * y[0]["a"]},)

    (found,) = tp.odeint(func, ({"a": 1.0, "b": np.ones(2)},), T)
    assert_allclose(found["a"], np.exp(1j * T), rtol=1e-7)
    assert_allclose(found["b"][:, 0], np.exp(-T), rtol=1e-6)
    assert found["b"].dtype == float


def test_func_may_reuse_a_buffer_and_write_to_the_state():
    out, y0 = np.zeros(2), np.array([0.0, 1.0])

    def func(y, t):
        y[0] *= -1
        out[:] = y[::-1]
        return out

    assert_allclose(tp.odeint(func, y0, T)[:, 0], np.sin(T), atol=1e-7)
    assert_array_equal(y0, [0, 1])


@both_slowly
def test_every_first_derivative_has_its_closed_form(adjoint):
    def f(y0, t, rate, captured):
        ys = tp.odeint(lambda y, t, k: -k * y * t * captured[0], y0, t, rate, adjoint=adjoint)
        return np.sum(ys)

    for t in (T + 0.5, 2.5 - T):
        spent = (t**2 - t[0] ** 2) / 2
        ys = 1.5 * np.exp(-0.6 * spent)
        d_t = -0.6 * t * ys
        d_t[0] += 0.6 * t[0] * ys.sum()
        found = tp.grad(f, (0, 1, 2, 3))(1.5, t, 0.3, [2.0, 5.0])
        expected = ys.sum() / 1.5, d_t, -2 * ys @ spent, [-0.3 * ys @ spent, 0]
        for x, y in zip(found, expected, strict=True):
            assert_allclose(x, y, rtol=1e-5)


@slow
@both
def test_a_damped_pendulum_to_second_order(adjoint):
    def f(y0, t, damping, gravity):
        return tp.odeint(
            functools.partial(pendulum, np),
            y0,
            t,
            damping,
            gravity,
            rtol=1e-11,
            atol=1e-11,
            adjoint=adjoint,
        )

    check(f, ([np.pi - 0.1, 0.0], T / 2, 0.25, 9.8), adjoint, 2)


@slow
@both
def test_dependence_on_time_to_second_order(adjoint):
    def f(y0, t, a):
        def func(y, t):
            return driven(y, t, a)

        return tp.odeint(func, y0, t, rtol=1e-11, atol=1e-11, adjoint=adjoint)

    check(f, (Y0, T + 0.5, 0.7), adjoint, 2)


@slow
@both
def test_complex_decay_to_second_order(adjoint):
    def f(y0, t, rate):
        return tp.odeint(decay, y0, t, rate, rtol=1e-11, atol=1e-11, adjoint=adjoint)

    point = np.array([1 + 2j, -0.5j]), T, 0.3 + 2j
    assert_allclose(f(*point), point[0] * np.exp(-point[2] * T[:, None]), atol=1e-9)
    check(f, point, adjoint, 2)
    check(f, (1.5, T, 0.3 + 2j), adjoint, 1)


@both_slowly
def test_the_hessian_has_its_closed_form(adjoint):
    def f(v):
        return tp.odeint(decay, v[0], v[2:], v[1], adjoint=adjoint)[-1]

    def exact(v):
        return v[0] * np.exp(-v[1] * (v[3] - v[2]))

    v, direction = np.array([1.5, 0.7, 0.2, 1.4]), np.array([1.0, -2.0, 0.5, 3.0])
    ahead, behind = (
        np.array([exact(v + h * direction + 1e-30j * e).imag * 1e30 for e in np.eye(4)])
        for h in (1e-5, -1e-5)
    )
    assert_allclose(tp.hvp(f)(v, direction), (ahead - behind) / 2e-5, atol=1e-4)


@slow
@both
def test_the_gradient_of_a_tree(adjoint, rng):
    def f(y0, rates):
        def func(y, t):
            return {
                "small": -rates["a"] * y["small"],
                "large": y["small"] - rates["b"] * y["large"],
            }

        return tp.odeint(func, y0, T, adjoint=adjoint)

    y0 = {"large": rng.normal(size=(2, 1, 3)), "small": np.array(0.5)}
    assert f(y0, {"a": 1.0, "b": 2.0})["large"].shape == (5, 2, 1, 3)
    check(f, (y0, {"a": 0.4, "b": rng.random(3)}), adjoint, 1)


@slow
@both
def test_a_linear_system_with_a_list_of_matrices(adjoint, rng):
    def f(layers):
        def func(y, t):
            for w in layers:
                y = w @ y
            return y

        return tp.odeint(func, Y0, T, adjoint=adjoint)[-1, 0]

    a, b = rng.normal(size=(3, 2)), rng.normal(size=(2, 3))
    d_product = scipy.linalg.expm_frechet(2 * (b @ a).T, 2 * np.outer([1, 0], Y0))[1]
    d_a, d_b = tp.grad(f)([a, b])
    assert_allclose(d_a, b.T @ d_product, atol=1e-6, rtol=1e-5)
    assert_allclose(d_b, d_product @ a.T, atol=1e-6, rtol=1e-5)


@slow
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_rejected_step_that_is_not_finite_adds_nothing_to_the_gradient():
    def f(w, watch):
        def func(y, t):
            watch(y[0])
            return -(w @ np.sqrt(y) ** 2)

        return tp.odeint(func, np.ones(1), [0.0, 9.0], rtol=1e-3, atol=1e-3)[-1, 0]

    seen, w = [], np.array([[1.0]])
    f(w, seen.append)
    assert np.isnan(seen).any()
    found = tp.grad(f)(w, lambda y: None)
    assert_allclose(found, [[-9 * np.exp(-9)]], atol=2e-3)


@slow
def test_the_effects_of_func_happen_once_under_grad():
    def f(k, seen):
        return tp.odeint(lambda y, t: (seen.append(float(t)), -k * y)[1], 1.0, T)[-1]

    plain, differentiated = [], []
    f(0.5, plain)
    assert_allclose(tp.grad(f)(0.5, differentiated), -2 / np.e, rtol=1e-6)
    assert_allclose(differentiated, plain)


@slow
@both
@pytest.mark.parametrize("compiled", [lambda f: f, tp.jit], ids=["numpy", "jit"])
def test_each_example_takes_its_own_steps(compiled, adjoint):
    def f(p, y0):
        return np.sum(tp.odeint(functools.partial(pendulum, np), y0, T, *p, adjoint=adjoint) ** 2)

    ps, y0s = np.array([[0.25, 9.8], [3.0, 0.1], [0.0, 30.0]]), np.array([Y0, Y0 / 2, Y0 / 3])
    values, gradients = zip(*map(tp.value_and_grad(f), ps, y0s), strict=True)
    assert_allclose(values, [*map(f, ps, y0s)], rtol=1e-13)
    found = compiled(tp.vmap(tp.value_and_grad(f)))(ps, y0s)
    assert_allclose(found[0], values, rtol=1e-13)
    assert_allclose(found[1], gradients, rtol=1e-13, atol=1e-13 * np.abs(gradients).max())
    found = compiled(tp.grad(lambda ps: np.sum(tp.vmap(f)(ps, y0s))))(ps)
    assert_allclose(found, gradients, rtol=1e-13, atol=1e-13 * np.abs(gradients).max())


def test_the_continuous_adjoint_is_reverse_only():
    with pytest.raises(TypeError, match=r"^can't apply forward-mode"):
        tp.jvp(lambda k: tp.odeint(decay, 1.0, T, k, adjoint="continuous"), (0.5,), (1.0,))


@slow
def test_the_continuous_adjoint_stores_nothing_for_each_step():
    def f(w, end):
        ys = tp.odeint(
            lambda y, t: 1j * w * y,
            np.ones(50),
            [0, end],
            rtol=1e-6,
            atol=1e-6,
            adjoint="continuous",
        )
        return ys[-1, 0].real

    g, peaks = tp.grad(f), []
    g(1.0, 1.0)
    for end in 10.0, 100.0:
        tracemalloc.start()
        found = g(1.0, end)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert_allclose(found, -end * np.sin(end), rtol=1e-3)
    assert peaks[1] < 1.1 * peaks[0]


def troubled(y0, t, max_steps):
    return tp.odeint(lambda y, t: y * y + 0 * np.sqrt(5 - t), y0, t, max_steps=max_steps)[-1]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "run",
    [
        troubled,
        tp.grad(troubled),
        pytest.param(tp.jit(troubled), marks=slow),
        pytest.param(
            lambda y0, *rest: tp.vmap(troubled, (0, None, None))(np.array([-1.0, y0]), *rest),
            marks=slow,
        ),
    ],
    ids=["plain", "grad", "jit", "vmap"],
)
def test_each_failure_says_which_and_when(run):
    def time_of(error, words, y0, t, max_steps=100_000):
        with pytest.raises(error, match=words) as caught:
            run(y0, np.array(t, float), max_steps)
        return float(re.search(r"at t = ([-+.\de]+)\b", str(caught.value))[1])

    assert time_of(ValueError, "not monotonic", 0.1, [0, 1, 2, 1.5]) == 2
    assert time_of(RuntimeError, "finite", 0.5, [0, 3]) == pytest.approx(2)
    assert time_of(RuntimeError, "finite", -1.0, [1, 6]) == pytest.approx(5)
    assert time_of(RuntimeError, "finite", np.nan, [1, 2]) == 1
    assert 0 < time_of(RuntimeError, "too many steps", -1.0, [0, 4], 3) < 4


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"t": []}, "at least one time"),
        ({"t": [[0, 1]]}, "vector"),
        ({"t": [0, np.nan]}, r"t\[1\] = nan"),
        ({"adjoint": "other"}, "adjoint"),
        ({"rtol": -1}, "rtol"),
        ({"y0": ()}, "y0"),
        ({"func": lambda y, t: y[:1]}, "shape"),
        ({"func": lambda y, t: y[:1], "y0": [1.0, 2.0]}, "1 items"),
    ],
)
def test_bad_arguments(change, words):
    with pytest.raises(ValueError, match=words):
        tp.odeint(**{"func": lambda y, t: y, "y0": Y0, "t": T} | change)


@slow
def test_the_example_recovers_its_rates():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "lotka_volterra.py"))
    result = example["fit"](example["measure"]())
    assert result.success and result.nhev > 0
    assert_allclose(result.x, example["RATES"], rtol=0.02)
