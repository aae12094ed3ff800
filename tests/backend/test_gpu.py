"""Transforms of functions on CuPy arrays. `-m gpu` runs these on a real GPU."""

import subprocess
import sys

import numpy as np
import pytest
from scipy import linalg, signal, spatial, special

import transpile as tp
from support import devices
from support.device_double.streams import activity


@pytest.fixture(scope="module", params=devices.DEVICES)
def cp(request):
    with devices.device(request.param) as cupy:
        yield cupy


def close(found, expected):
    np.testing.assert_allclose(found.get(), expected, rtol=1e-10, atol=1e-12)


def with_numpy(x):
    y = np.zeros(len(x))
    for i in range(len(x)):
        y[i] = x[i] * x[i]
    return np.sum(y + special.erf(x))


def slope_of_with_numpy(x):
    return 2 * x + 2 / np.sqrt(np.pi) * np.exp(-x * x)


X = np.array([0.3, -1.2, 2.0, 0.7])


def test_the_source_is_cupy_code(cp):
    g = tp.value_and_grad(with_numpy)
    value, gradient = g(cp.asarray(X))
    close(value, with_numpy(X))
    close(gradient, slope_of_with_numpy(X))
    text = tp.source(g)
    assert "cp.zeros(" in text and "from cupyx.scipy import special" in text
    assert type(g(X)[1]) is np.ndarray and "cupy" not in tp.source(g)


def test_the_function_may_say_cp(cp):
    from cupy import sin
    from cupyx.scipy.special import erf

    def f(x):
        y = cp.zeros_like(x)
        cp.add.at(y, cp.arange(len(x)), cp.exp(x))
        return cp.sum(y + sin(x) + erf(x)) + cp.linalg.norm(x) ** 2

    close(tp.grad(f)(cp.asarray(X)), np.exp(X) + np.cos(X) + slope_of_with_numpy(X))


def test_calling_cupy_is_enough_to_run_on_the_device(cp):
    close(tp.grad(lambda t: cp.sum(t * t * cp.arange(4)))(2.0), 24)


def test_code_that_asks_for_the_array_module_serves_both(cp):
    def f(x):
        xp = cp.get_array_module(x)
        return xp.sum(xp.sin(x)) * (2 if isinstance(x, cp.ndarray) else 1)

    close(tp.grad(f)(cp.asarray(X)), 2 * np.cos(X))
    assert type(tp.grad(f)(X)) is np.ndarray
    np.testing.assert_allclose(tp.grad(f)(X), np.cos(X))


def test_jacobians(cp):
    for transform in (tp.jacfwd, tp.jacrev):
        close(
            transform(lambda x: np.sin(x) * x[0])(cp.asarray(X))[1],
            [np.sin(X[1]), np.cos(X[1]) * X[0], 0, 0],
        )
    close(tp.hessian(lambda x: np.sum(x**3))(cp.asarray(X)), np.diag(6 * X))


def test_mixed_arguments_are_named(cp):
    def f(params, x):
        return np.sum(params["w"] * x + params["b"])

    with pytest.raises(TypeError, match=r"`params\['b'\]` is on the host.*`x`.* on the GPU"):
        tp.grad(f)({"w": cp.asarray(X), "b": X}, cp.asarray(X))


def test_constants_on_the_host_are_copied_at_each_call(cp):
    weights = X.copy()
    g = tp.grad(lambda x: np.sum(weights * x))
    close(g(cp.asarray(X)), X)
    weights *= 2
    close(g(cp.asarray(X)), 2 * X)


def test_a_write_to_a_constant_on_the_host_is_not_lost(cp):
    history = np.zeros(4)

    def f(x):
        history[:] = x
        return x

    with pytest.raises(TypeError, match="`history` is on the host"):
        tp.jit(f)(cp.asarray(X))


def test_what_cupy_lacks_is_refused_by_name(cp):
    def f(x):
        return np.sum(special.i0e(x) * special.hyp0f1(2.0, tp.stop_gradient(x)))

    with pytest.raises(
        tp.TranspileError, match=r"(?s)in f: CuPy has no scipy.special.hyp0f1.*return"
    ):
        tp.grad(f)(cp.asarray(X))


@pytest.mark.parametrize("wrap", [lambda f: f, tp.jit])
def test_the_last_write_to_a_repeated_index_stays_and_gets_the_gradient(cp, wrap):
    def f(x, index):
        y = np.zeros(3)
        y[index] = x
        return np.sum(y * y)

    # 5 wraps around to 2, as in CuPy.
    value, gradient = wrap(tp.value_and_grad(f))(cp.asarray(X), cp.asarray([0, 2, 0, 5]))
    close(value, X[2] ** 2 + X[3] ** 2)
    close(gradient, [0, 0, 2 * X[2], 2 * X[3]])


@pytest.mark.parametrize("wrap", [lambda f: f, tp.jit])
def test_an_index_out_of_range_wraps_in_both_passes(cp, wrap):
    g = wrap(tp.value_and_grad(lambda x, index: np.sum(x[index] ** 2)))
    value, gradient = g(cp.asarray(X), cp.asarray([1, 5, 3]))
    close(value, 2 * X[1] ** 2 + X[3] ** 2)
    close(gradient, [0, 4 * X[1], 0, 2 * X[3]])


def test_an_element_keeps_its_value_when_the_array_changes(cp):
    def f(x):
        y = x * 1
        first = y[0]
        y[0] = y[1]
        y[1] = first
        return y[0] + 10 * y[1] ** 2

    value, gradient = tp.value_and_grad(f)(cp.asarray(X))
    close(value, f(X))
    close(gradient, [20 * X[0], 1, 0, 0])


def test_updating_a_number_leaves_the_array_that_it_came_from(cp):
    def f(x, steps):
        total = first = x[0] * 2
        for i in range(steps):
            total += x[i]
        return total * first

    close(tp.value_and_grad(f)(cp.asarray(X), 3)[0], f(X, 3))


def test_scalar_gradients_share_no_memory(cp):
    a, b = tp.grad(lambda a, b: np.sin(a + b), (0, 1))(cp.asarray(1.0), cp.asarray(2.0))
    a *= 0
    close(b, np.cos(3))


def test_a_count_on_the_device_bounds_a_loop(cp):
    def f(x):
        total = 0.0
        for i in range(np.sum(x > 0)):
            total = total + x[i] ** 2
        return total

    close(tp.grad(f)(cp.asarray(X)), [*(2 * X[:3]), 0])


def test_ragged_rows_stay_on_the_device_and_apart(cp):
    rows = [np.array([1e300, np.nan]), np.array([1.0, 2.0, 3.0]), np.array([4.0])]
    batch = tp.ragged([cp.asarray(row) for row in rows])
    sums, tops = tp.vmap(lambda x: (np.sum(x), np.max(x)))(batch)
    close(sums, [np.nan, 6, 4])
    close(tops, [np.nan, 3, 4])
    close(tp.vmap(lambda x: x * 2)(batch)[1], 2 * rows[1])


def test_random_draws_are_numpy_s(cp):
    found = tp.grad(lambda x, rng: np.sum(x * rng.normal(size=4)))(
        cp.asarray(X), np.random.default_rng(1)
    )
    close(found, np.random.default_rng(1).normal(size=4))


def layer(w, x):
    h = np.maximum(x @ w, 0)
    h = np.where(h > 1, np.sqrt(h), h)
    return np.mean(special.logsumexp(h, axis=1) * h[:, 0])


DOUBLE = pytest.mark.parametrize("cp", ["double"], indirect=True)


@DOUBLE
@pytest.mark.parametrize("wrap", [lambda f: f, tp.jit])
def test_nothing_goes_to_the_host_without_control_flow(cp, wrap, rng):
    w, x = rng.normal(size=(3, 2)), rng.normal(size=(5, 3))
    activity.clear()
    found = wrap(tp.grad(layer))(cp.asarray(w), cp.asarray(x))
    assert activity.waits == 0
    step = 1e-6 * np.eye(6).reshape(6, 3, 2)
    expected = [(layer(w + h, x) - layer(w - h, x)) / 2e-6 for h in step]
    np.testing.assert_allclose(found.get().ravel(), expected, atol=1e-7)


def shifted(u, to):
    u = 2 * u
    u[1:] = u[:-1].copy()
    return u


def added_to_itself(x, to):
    y = np.sin(x)
    np.add.at(y, to, y.copy())
    return y


def permuted_in_place(x, to):
    y = x * x
    y[to] = y.copy()
    return y


def shifted_in_a_branch(x, to):
    y = x * x
    y[1:] = (y[:-1] if to[0] else x[1:]).copy()
    return y


def indexed_by_itself(x, to):
    order = to + 0
    order[order.copy()] = np.arange(4)
    return x[order]


@pytest.mark.parametrize("wrap", [lambda f: f, pytest.param(tp.jit, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "f", [shifted, added_to_itself, permuted_in_place, shifted_in_a_branch, indexed_by_itself]
)
def test_a_write_does_not_read_what_it_overwrites(cp, f, wrap):
    to, weights = np.array([1, 2, 3, 0]), np.arange(1.0, 5.0)
    g = wrap(tp.value_and_grad(lambda x, to: f(x, to) @ weights))
    value, gradient = g(cp.asarray(X), cp.asarray(to))
    close(value, f(X, to) @ weights)
    close(gradient, [f(X + 1e-30j * v, to).imag @ weights * 1e30 for v in np.eye(4)])


def test_stacks_of_systems_broadcast(cp, rng):
    a, b = np.eye(3) + rng.uniform(size=(5, 3, 3)), rng.normal(size=(3, 2))
    solve = tp.vmap(lambda a, b: np.linalg.solve(a, b), (0, None))
    close(solve(cp.asarray(a), cp.asarray(b)), np.linalg.solve(a, b))
    close(solve(cp.asarray(a), cp.asarray(b[:, 0])), np.linalg.solve(a, b[:, 0]))


def test_a_triangular_system_keeps_a_complex_right_side(cp, rng):
    a, b = np.eye(3) + rng.uniform(size=(3, 3)), rng.normal(size=3) * (1 + 2j)
    found = tp.vjp(lambda a, b: linalg.solve_triangular(a, b), cp.asarray(a), cp.asarray(b))[0]
    close(found, np.linalg.solve(np.triu(a), b))


def test_the_methods_of_scipy_s_objects_run_on_the_host(cp):
    tree = spatial.KDTree([[0.0, 0.0], [1.0, 2.0]])
    g = tp.grad(lambda x: tree.query(x)[0] ** 2)
    close(g(cp.asarray([0.9, 1.5])), [-0.2, -1])


@DOUBLE
def test_the_double_refuses_what_cupy_gets_wrong(cp):
    x, to, stack = cp.asarray(X), cp.asarray([1, 2, 3, 0]), cp.ones((5, 4, 4))
    for wrong in (
        lambda: x.__setitem__(slice(1, None), x[:-1]),
        lambda: x.__setitem__(to, x),
        lambda: cp.add.at(x, to, x),
        lambda: cp.linalg.solve(stack, x[:, None]),
    ):
        with pytest.raises(ValueError, match="CuPy refuses"):
            wrong()
    x[::-1] = x  # a ufunc does this, and copies first
    close(x, X[::-1])


@DOUBLE
@pytest.mark.parametrize(
    "body, fault",
    [
        ("x[0] += 1;", "two threads race"),
        ("if (threadIdx.x < 3) x[threadIdx.x] = x[threadIdx.x + 1];", "two threads race"),
        ("x[threadIdx.x] = 1;", "out of bounds"),
        ("if (threadIdx.x) __syncthreads();", "only some threads"),
        ("shared_memory[threadIdx.x] = shared_memory[0];", "two threads race"),
    ],
)
def test_the_double_stops_a_faulty_kernel(cp, body, fault):
    source = "extern __shared__ long long shared_memory[];"
    source += f'extern "C" __global__ void faulty(double* x) {{ {body} }}'
    with pytest.raises(AssertionError, match=fault):
        cp.RawKernel(source, "faulty")((1,), (32,), (cp.asarray(X),), shared_mem=256)


@DOUBLE
def test_the_double_is_strict(cp):
    x = cp.asarray(X)
    for wrong in (
        lambda: np.asarray(x),
        lambda: x + X,
        lambda: cp.sum(1.0),
        lambda: range(x.argmax()),
    ):
        with pytest.raises(TypeError):
            wrong()
    with pytest.raises(TypeError, match="initial"):
        cp.sum(x, initial=1)


def test_numpy_code_imports_neither_cupy_nor_dask(tmp_path):
    script = tmp_path / "plain.py"
    script.write_text(
        "import sys, numpy as np, transpile as tp\n"
        "tp.vmap(tp.grad(lambda x: np.sum(x * x)))(np.ones((2, 2)))\n"
        "words = 'cupy', 'dask', 'cloudpickle', 'gpu'\n"
        "assert not [name for name in sys.modules if any(word in name for word in words)]\n"
    )
    subprocess.run([sys.executable, script], check=True)


@pytest.mark.slow
def test_cupy_without_a_driver_does_no_harm(tmp_path):
    pytest.importorskip("cupy")
    script = tmp_path / "plain.py"
    script.write_text(
        "import cupy, numpy as np, transpile as tp\n"
        "assert tp.grad(lambda x: np.sum(x * x))(np.ones(1)).tolist() == [2]\n"
    )
    subprocess.run([sys.executable, script], check=True)


def test_an_adjoint_adds_to_a_slice_without_assigning_it_to_itself(cp):
    g = tp.grad(lambda u: np.sum(u[1:] * u[:-1]))
    close(g(cp.asarray(X)), np.append(X[1:], 0) + np.append(0, X[:-1]))
    assert "out=d_u[" in tp.source(g) and "] +=" not in tp.source(g)


def test_an_adjoint_adds_to_the_column_that_a_device_integer_picks(cp):
    def f(table, columns):
        return sum(np.sum(np.tanh(table[:, k])) for k in columns)

    table = np.outer(X, X)
    found = tp.grad(f)(cp.asarray(table), cp.asarray(np.array([2, 0, 2])))
    close(found, np.array([1, 0, 2, 0]) / np.cosh(table) ** 2)


def test_a_try_sees_the_errors_of_linear_algebra(cp):
    def f(a):
        try:
            return np.sum(np.linalg.cholesky(a))
        except np.linalg.LinAlgError:
            return np.sum(a**2)

    indefinite = np.array([[1.0, 2.0], [2.0, 1.0]])
    close(tp.grad(f)(cp.asarray(indefinite)), 2 * indefinite)


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("ufunc", [np.maximum, np.minimum])
def test_a_scattered_extreme_keeps_its_digits_and_its_nan(cp, ufunc):
    def f(a, places, values):
        a = a.copy()
        ufunc.at(a, places, values)
        return a

    args = X, np.array([0, 0, 1, 1, 2]), np.array([np.pi, -np.e, 0.1, np.nan, 2 + 1e-9])
    np.testing.assert_array_equal(tp.jit(f)(*map(cp.asarray, args)).get(), f(*args))


def test_an_empty_batch_does_not_reach_the_libraries(cp):
    def f(x):
        return signal.lfilter([1.0, 0.5], [1.0, -0.3], x), linalg.solve_triangular(np.eye(4), x)

    assert [y.shape for y in tp.vmap(f)(cp.zeros((0, 4)))] == [(0, 4), (0, 4)]


@pytest.mark.parametrize(
    "spec", ["bqhd,bkhd->bhqk", "ijk,lkj->li", "ij,kl->li", "iij,jk->ik", "bij,bj->bi"]
)
def test_contractions(cp, rng, spec):
    def f(a, b):
        return np.einsum(spec, a, b), a @ np.ones((a.shape[-1], 2))

    terms = spec.partition("->")[0].split(",")
    args = [rng.normal(size=[2 + ord(label) % 5 for label in term]) for term in terms]
    for found, expected in zip(tp.jvp(f, *[tuple(map(cp.asarray, args))] * 2)[0], f(*args)):
        close(found, expected)


def test_a_window_has_double_precision(cp):
    close(tp.grad(lambda x: x @ np.hanning(len(x)))(cp.ones(500)), np.hanning(500))
