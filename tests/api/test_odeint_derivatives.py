"""The derivatives of `tp.odeint` are as accurate as its tolerances ask, or they raise."""

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

import transpile as tp

slow = pytest.mark.slow
both = pytest.mark.parametrize("adjoint", ["discrete", "continuous"])
METHODS = [("discrete", tp.grad), ("discrete", tp.jacfwd), ("continuous", tp.grad)]
every_method = pytest.mark.parametrize(
    ("adjoint", "derivative"),
    [pytest.param(*m, marks=slow if k else ()) for k, m in enumerate(METHODS)],
)
SPRING = np.array([[0.0, 1.0], [-4.0, -0.2]])
TIMES = np.array([0.0, 10.0])
# The response to cos(3 t), from a linear system that holds the force too.
DRIVEN = np.array([[0, 1, 0, 0], [-4, -0.2, 1, 0], [0, 0, 0, -3], [0, 0, 3, 0]])
RESPONSE = scipy.linalg.expm(10 * DRIVEN)[0, 2]


def forced(y, t, force):
    return np.array([y[1], -4.0 * y[0] - 0.2 * y[1] + force * np.cos(3.0 * t)])


@every_method
def test_a_system_at_rest(adjoint, derivative):
    def end(force):
        return tp.odeint(forced, np.zeros(2), TIMES, force, adjoint=adjoint)[-1, 0]

    for force in 0.0, 1e-12, 1.0:
        assert_allclose(derivative(end)(force), RESPONSE, atol=1e-7)


@slow
@every_method
def test_the_start_of_a_system_at_rest(adjoint, derivative):
    found = derivative(lambda y: tp.odeint(forced, y, TIMES, 0.0, adjoint=adjoint)[-1, 0])
    assert_allclose(found(np.zeros(2)), scipy.linalg.expm(10 * SPRING)[0], atol=1e-6)


@slow
@both
def test_curvature_where_the_first_derivative_is_at_rest_too(adjoint):
    def end(a):
        return tp.odeint(lambda y, t: forced(y, t, a * a), np.zeros(2), TIMES, adjoint=adjoint)

    assert_allclose(tp.hvp(lambda a: end(a)[-1, 0])(0.0, 1.0), 2 * RESPONSE, atol=1e-7)


@every_method
def test_a_strongly_damped_state(adjoint, derivative):
    def end(p):
        def slope(y, t):
            return -p[0] * (y - p[1] * np.cos(t))

        return tp.odeint(slope, p[2], [0.0, 0.5, 3.0], adjoint=adjoint)[-1]

    def exact(p):
        return p[1] * p[0] * (p[0] * np.cos(3.0) + np.sin(3.0)) / (p[0] ** 2 + 1)

    p = np.array([60.0, 2.0, 5.0])
    expected = [exact(p + 1e-30j * e).imag * 1e30 for e in np.eye(3)]
    assert_allclose(derivative(end)(p), expected, atol=3e-7)


@slow
def test_a_tiny_loss_has_a_gradient_of_the_same_relative_accuracy():
    def end(force):
        return 1e-12 * tp.odeint(forced, np.zeros(2), TIMES, force, adjoint="continuous")[-1, 0]

    assert_allclose(tp.grad(end)(0.0), 1e-12 * RESPONSE, rtol=1e-5)


def dosed(stop, adjoint):
    return tp.odeint(lambda y, t: -y + (1.0 if t < stop else 0.0), 0.0, [0, 2], adjoint=adjoint)[-1]


def slowed(start, adjoint):
    return tp.odeint(lambda y, t: 3.0 if y < 0 else 1.0, start - 1, [0, 2], adjoint=adjoint)[-1]


def stuck(force, adjoint):
    return tp.odeint(lambda v, t: force - 0.7 - np.sign(v), 0.0, [0, 2], adjoint=adjoint)[-1]


def stepped(rate, adjoint):
    return tp.odeint(lambda y, t: np.floor(3 * rate * t), 0.0, [0, 2], adjoint=adjoint)[-1]


@every_method
@pytest.mark.parametrize(
    "f", [dosed, *(pytest.param(f, marks=slow) for f in (slowed, stuck, stepped))]
)
def test_a_jump_that_moves_raises(f, adjoint, derivative):
    with pytest.raises(RuntimeError, match=r"derivative.*jumps at t = "):
        derivative(f)(0.7, adjoint)


@slow
@every_method
def test_a_kink_and_a_jump_at_a_fixed_time_do_no_harm(adjoint, derivative):
    def end(p):
        def slope(y, t):
            clock, level, excess = y
            inflow = (p[0] if t < 1 else 0.0) + (1.0 if clock > 1.5 else 0.0)
            return [1.0, inflow, np.maximum(t - p[1], 0)]

        return np.sum(tp.odeint(slope, np.zeros(3), [0, 2], adjoint=adjoint)[-1])

    assert_allclose(derivative(end)(np.array([0.3, 0.7])), [1, -1.3], atol=1e-5)


@slow
@both
def test_the_start_time_moves_past_a_fixed_jump(adjoint):
    def end(t):
        return tp.odeint(lambda y, t: 3.0 if t < 1 else 1.0, 0.0, t, adjoint=adjoint)[-1]

    assert_allclose(tp.grad(end)(np.array([0.0, 2.0])), [-3, 1], atol=1e-6)


@slow
def test_curvature_across_a_kink_raises():
    def area(start):
        return tp.odeint(lambda y, t: np.maximum(t - start, 0), 0.0, [0, 2])[-1]

    with pytest.raises(RuntimeError, match="derivative"):
        tp.grad(tp.grad(area))(0.7)


@slow
@both
def test_func_may_count_its_calls_and_reuse_a_buffer(adjoint):
    def end(force, counts, out):
        def slope(y, t):
            counts["calls"] += 1
            out[0], out[1] = forced(y, t, force)
            return out

        return tp.odeint(slope, np.zeros(2), TIMES, adjoint=adjoint)[-1, 0]

    plain, differentiated = {"calls": 0}, {"calls": 0}
    end(0.0, plain, np.zeros(2))
    assert_allclose(tp.grad(end)(0.0, differentiated, np.zeros(2)), RESPONSE, atol=1e-7)
    assert differentiated == plain


@slow
def test_a_func_that_remembers_raises():
    def end(rate):
        seen = {"full": False}

        def slope(y, t):
            seen["full"] = seen["full"] or y > 1
            return -rate if seen["full"] else rate

        return tp.odeint(slope, 0.0, [0, 3])[-1]

    with pytest.raises(RuntimeError, match="derivative"):
        tp.grad(end)(0.7)


@tp.custom_vjp
def doubled(x):
    return 2 * x


doubled.defvjp(lambda x: (2 * x, None), lambda _, g: (2 * g,))


@slow
def test_a_func_with_only_a_reverse_rule():
    def end(force):
        return tp.odeint(lambda y, t: forced(y, t, doubled(force)), np.zeros(2), TIMES)[-1, 0]

    assert_allclose(tp.grad(end)(0.0), 2 * RESPONSE, atol=1e-7)


@slow
@every_method
def test_single_precision_is_not_taken_for_a_jump(adjoint, derivative):
    def end(rate):
        def slope(y, t):
            return -rate * y if y > 0 else y * 0

        return tp.odeint(slope, np.float32(1), [0, 2], rtol=1e-6, atol=1e-6, adjoint=adjoint)[-1]

    assert_allclose(derivative(end)(np.float32(0.5)), -2 / np.e, rtol=1e-4)


@slow
def test_more_steps_than_checkpoints_and_many_times():
    times = np.concatenate([[0.0], np.linspace(0, 300, 40), [300.0]])

    def total(w):
        ys = tp.odeint(lambda y, t: 1j * w * y, 1.0, times, adjoint="continuous")
        return np.sum(ys.real)

    assert_allclose(tp.grad(total)(1.0), -np.sum(times * np.sin(times)), rtol=1e-4)
