"""How `jit` shares work among threads and launches. The double watches for races as it runs."""

import numpy as np
import pytest

import transpile as tp
from support import devices
from support.device_double.streams import activity


@pytest.fixture(scope="module", params=devices.DEVICES)
def cp(request):
    with devices.device(request.param) as cupy:
        yield cupy


SLOW = pytest.mark.slow
DOUBLE = pytest.mark.parametrize("cp", ["double"], indirect=True)


def run(cp, g, *args):
    """The result on the host. Afterwards `activity` holds what the call alone did."""
    given = devices.moved(args, lambda x: devices.to_device(cp, x))
    activity.clear()
    result = g(*given)
    waits = activity.waits
    result = devices.moved(result, lambda x: x.get() if isinstance(x, cp.ndarray) else x)
    activity.waits = waits
    return result


def check_gradient(cp, f, x, *args, g=None):
    """Against the plain function's value and its complex step."""
    g = g or tp.jit(tp.value_and_grad(f))
    value, gradient = run(cp, g, x, *args)
    v = np.random.default_rng(1).normal(size=x.shape)
    np.testing.assert_allclose(value, f(x, *args), 1e-11)
    np.testing.assert_allclose(np.sum(gradient * v), f(x + 1e-30j * v, *args).imag * 1e30, 1e-9)
    return g


def folds(x, axis):
    y = x * x
    return np.sum(y, axis), np.max(y, axis), np.min(x, axis), np.any(y > 9, axis)


@pytest.mark.parametrize("axis", [0, 2, *(pytest.param(k, marks=SLOW) for k in (1, (0, 2), None))])
def test_reductions_over_any_axes_and_shape(cp, rng, axis):
    g = tp.jit(lambda x: folds(x, axis))
    for shape in [(5, 3, 7), (1, 1, 1), (2, 1, 9000), (9000, 2, 1), (70, 41, 3)]:
        x = rng.normal(size=shape)
        x[-1, 0, -1] = np.nan if shape[0] == 5 else 4
        for found, expected in zip(run(cp, g, x), folds(x, axis), strict=True):
            np.testing.assert_allclose(found, expected, 1e-12, strict=True)
    assert "Reduction(" in tp.source(g)


def test_a_sum_of_nothing_is_zero(cp):
    g = tp.jit(lambda x: np.sum(np.exp(x), axis=0) + 1)
    np.testing.assert_array_equal(run(cp, g, np.ones((0, 5))), np.ones(5))
    assert run(cp, g, np.ones((5, 0))).shape == (0,)


def test_a_float32_column_sum_keeps_its_digits(cp):
    x = np.full((200_000, 2), 1.1, np.float32)
    found = run(cp, tp.jit(lambda x: np.mean(x * x, axis=0)), x)
    np.testing.assert_allclose(found, np.full(2, 1.21, np.float32), 1e-6, strict=True)


def test_float32_examples_add_to_a_gradient_without_losing_digits(cp):
    def example(w, x):
        while x > 1:
            x = x / 2
        return w[int(x > 0.5)] * x

    def loss(w, xs):
        return np.sum(tp.vmap(example, (None, 0))(w, xs))

    g, xs = tp.jit(tp.grad(loss)), np.full(100_000, 1.1, np.float32)
    np.testing.assert_allclose(run(cp, g, np.ones(2, np.float32), xs), [0, 55_000], 1e-6)
    assert "a thread for each example" in tp.explain(g)


@DOUBLE
def test_long_rows_get_many_threads(cp):
    run(cp, tp.jit(lambda x: np.sum(x * x, axis=1)), np.ones((4, 50_000)))
    assert activity.kernels[0].threads >= 10_000


def heat(u, kappa, steps):
    u = u.copy()
    for _ in range(steps):
        middle = u[1:-1, 1:-1]
        middle += kappa * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * middle**2)
    return np.sum(u * u)


@DOUBLE
def test_a_stencil_takes_one_launch_each_way_and_gathers(cp, rng):
    u, kappa = rng.uniform(size=(24, 25)), rng.uniform(0, 0.1, (22, 23))
    g = check_gradient(cp, heat, u, kappa, 3)
    launches = len(activity.kernels)
    check_gradient(cp, heat, u, kappa, 4, g=g)
    assert len(activity.kernels) == launches + 2 and activity.waits == 0
    assert "add_to" not in tp.source(g)
    for rows in (2, 3):
        check_gradient(cp, heat, u[:rows], kappa[: rows - 2], 2, g=g)


def waves(u, forcing):
    before, total = u * 0.9, 0.0
    for t in range(len(forcing)):
        flux = u[1:] - u[:-1]
        after = 2 * u - before
        after[1:-1] += 0.1 * (flux[1:] - flux[:-1]) + forcing[t]
        after[0] = 0
        after[-1] = after[-2]
        before, u = u, after
        total = total + np.sum(u * np.roll(u, 3)) * t
    return total


def test_a_graph_replays_the_steps_of_a_loop(cp, rng):
    u, forcing = rng.uniform(size=600), rng.normal(size=66) / 100
    g = check_gradient(cp, waves, u, forcing)
    assert "which a CUDA graph replays" in tp.explain(g)
    if activity.kernels:  # on the double
        assert activity.submissions < len(activity.kernels) / 2 and activity.waits <= 1
    check_gradient(cp, waves, u, forcing[:49], g=g)
    check_gradient(cp, waves, u, forcing[:2], g=g)


def damped(u, steps):
    for _ in range(steps):
        if np.sum(u * u).real > 150:
            u = u * 0.8
        else:
            u = u + 0.2 * np.sin(u)
    return np.sum(u**3)


def test_a_branch_in_a_counted_loop_does_not_wait_at_each_step(cp, rng):
    u = rng.uniform(size=600)
    g = tp.jit(damped)
    np.testing.assert_allclose(run(cp, g, u, 7), damped(u, 7))
    assert activity.waits <= 1
    check_gradient(cp, damped, u, 7)


def recurrent(w, xs):
    h = np.zeros((xs.shape[1], len(w)))
    for t in range(len(xs)):
        h = np.tanh(h @ w + xs[t] * np.exp(-xs[t - 1]))
    return np.sum(h * h)


def test_a_loop_with_large_products_does_not_wait(cp, rng):
    check_gradient(cp, recurrent, rng.normal(size=(30, 30)) / 5, rng.normal(size=(4, 20, 30)))
    assert activity.waits == 0


def filtered(a, ys):
    mean, cov, total = np.zeros(len(a)), np.eye(len(a)), 0.0
    for y in ys:
        mean, cov = a @ mean, a @ cov @ a.T + np.eye(len(a))
        gain = np.linalg.solve(cov + np.eye(len(a)), cov)
        total = total + np.log(np.linalg.det(cov)) + np.sum((y - mean) ** 2)
        mean, cov = mean + gain @ (y - mean), cov - gain @ cov
    return total


def test_a_recurrence_over_small_matrices_takes_launches_only_around_it(cp, rng):
    a, ys = rng.normal(size=(3, 3)), rng.normal(size=(9, 3))
    g = check_gradient(cp, filtered, a, ys)
    work = len(activity.kernels) + activity.operations
    check_gradient(cp, filtered, a, ys[:4], g=g)
    assert len(activity.kernels) + activity.operations == work and activity.waits <= 2
    assert "runs in one thread" in tp.explain(g)


@SLOW
def test_a_recurrence_that_was_small_takes_large_matrices_too(cp, rng):
    g = check_gradient(cp, filtered, rng.normal(size=(2, 2)), rng.normal(size=(3, 2)))
    check_gradient(cp, filtered, rng.normal(size=(14, 14)) / 4, rng.normal(size=(3, 14)), g=g)


def test_a_recurrence_raises_what_python_raises(cp):
    def running(x, n):
        total = 0.0
        for i in range(n):
            total = total * 0.5 + x[i * i]
        return total

    g, x = tp.jit(running), np.arange(10.0)
    np.testing.assert_allclose(run(cp, g, x, 4), running(x, 4))
    with pytest.raises(IndexError):
        run(cp, g, x, 5)


def test_a_while_loop_over_numbers_is_one_kernel(cp):
    def root(a):
        x = a[0]
        while abs(x * x - a[0]).real > 1e-12:
            x = (x + a[0] / x) / 2
        return x

    np.testing.assert_allclose(run(cp, tp.jit(tp.grad(root)), np.array([4.0])), [0.25])
    assert activity.waits <= 2


def halved_until_small(x):
    while x[0].real > 1:
        x = np.array([x[0] / 2, np.sin(x[1])])
    return np.sum(np.cumsum(x) ** 2)  # CuPy's own, between the loop and its adjoint


@SLOW
def test_a_tape_passes_from_one_kernel_to_another(cp):
    g = check_gradient(cp, halved_until_small, np.array([9.0, 1.0]))
    waits = activity.waits
    check_gradient(cp, halved_until_small, np.array([9e9, 1.0]), g=g)
    assert activity.waits == waits
    check_gradient(cp, halved_until_small, np.array([0.5, 1.0]), g=g)


def clipped(x, k, scale):
    y = x * scale
    for _ in range(3):
        y[y > 1] = 0.5
        y = y * 1.5 + x[k]
    return y if np.sum(y) > 0 else -y


@SLOW
def test_masks_and_numbers_on_the_device_need_no_wait(cp, rng):
    g, x = tp.jit(clipped), rng.normal(size=100)
    for k in (np.argmin(x), np.argmax(x)):
        args = x, np.array(k), np.array(1.5)
        np.testing.assert_allclose(run(cp, g, *args), clipped(*args))
        assert activity.waits <= 1


@DOUBLE
def test_a_transpose_goes_to_a_product_as_a_view(cp, rng):
    x, w = rng.normal(size=(40, 30)), rng.normal(size=(40, 5))
    found = run(cp, tp.jit(lambda x, w: np.exp(2 * x).T @ w + x.T @ w), x, w)
    np.testing.assert_allclose(found, np.exp(2 * x).T @ w + x.T @ w)
    assert [launch.bytes for launch in activity.kernels] == [2 * x.nbytes]
