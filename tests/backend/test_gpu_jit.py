"""`jit` on CuPy arrays. The double runs the kernels' own text, as C++."""

import numpy as np
import pytest

import transpile as tp
from support import devices


@pytest.fixture(scope="module", params=devices.DEVICES)
def cp(request):
    with devices.device(request.param) as cupy:
        yield cupy


@pytest.fixture
def launches(cp, monkeypatch):
    from transpile_runtime.gpu.kernels import Kernel, RowReduction

    found = []

    def watched(launch):
        def call(self, *args, **options):
            found.append(self)
            launch(self, *args, **options)

        return call

    for kind in (Kernel, RowReduction):
        monkeypatch.setattr(kind, "__call__", watched(kind.__call__))
    return found


def run(cp, g, *args):
    return devices.through_device(cp, g)(*args)


def test_a_chain_and_its_gradient_are_one_kernel(cp, launches, rng):
    x, y = rng.normal(size=(2, 700))
    g = tp.jit(tp.grad(lambda x, y: np.sum((np.tanh(x) - y) ** 2)))
    np.testing.assert_allclose(run(cp, g, x, y), 2 * (np.tanh(x) - y) / np.cosh(x) ** 2)
    assert len(launches) == 1 and "__global__ void" in tp.source(g)
    assert "is fused into a kernel" in tp.explain(g)
    assert run(cp, g, x[:0], y[:0]).shape == (0,)
    np.testing.assert_allclose(
        run(cp, g, x[::2], y[:1]), 2 * (np.tanh(x[::2]) - y[0]) / np.cosh(x[::2]) ** 2
    )


def reductions(x, scale):
    e = np.exp(x - np.max(x, axis=1, keepdims=True)) * scale
    return (
        e / e.sum(axis=1, keepdims=True),
        e.sum(axis=0),
        np.sum(e * x) / np.sum(e),
        np.argmax(x * x, axis=1),
    )


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_reductions(cp, launches, rng, dtype):
    args = rng.normal(size=(300, 7)).astype(dtype), np.array(1.5, dtype)
    for found, expected in zip(run(cp, tp.jit(reductions), *args), reductions(*args), strict=True):
        np.testing.assert_allclose(found, expected, rtol=100 * np.finfo(dtype).eps, strict=True)
    assert launches


def diffuse(u, steps):
    u = u.copy()
    for _ in range(steps):
        u[1:-1, 1:-1] += 0.1 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] - 3 * u[1:-1, 1:-1] ** 2)
    return np.sum(u * u)


def test_a_stencil_that_writes_what_it_reads(cp, rng):
    u, v = rng.uniform(size=(2, 6, 9))
    value, gradient = run(cp, tp.jit(tp.value_and_grad(diffuse)), u, 3)
    np.testing.assert_allclose(value, diffuse(u, 3))
    np.testing.assert_allclose(np.sum(gradient * v), diffuse(u + 1e-30j * v, 3).imag * 1e30)


def test_a_periodic_stencil_is_one_kernel(cp, launches, rng):
    def curl(u, k):
        return np.roll(u, 1, 1) * np.roll(u, -2, 0) - np.roll(u, k, 1)

    u = rng.normal(size=(5, 6))
    np.testing.assert_allclose(run(cp, tp.jit(curl), u, -8), curl(u, -8))
    assert len(launches) == 1


def halve(x, rate):
    while x.real > 1:
        x = x * rate if x.real > 4 else np.sqrt(x) - 0.1
    return x * x


def test_each_example_gets_a_thread(cp, launches, rng):
    xs, g = rng.uniform(0, 50, 600), tp.jit(tp.vmap(halve, (0, None)))
    np.testing.assert_allclose(run(cp, g, xs, 0.5), [halve(x, 0.5) for x in xs])
    assert len(launches) == 1 and "a thread for each example" in tp.explain(g)


@pytest.mark.parametrize("largest", [50, 1e60], ids=["in the kernel", "past the room of its tape"])
def test_gradients_of_examples_that_loop(cp, launches, largest):
    xs = np.linspace(0.5, largest, 40)
    found = run(cp, tp.jit(tp.vmap(tp.grad(halve), (0, None))), xs, 0.5)
    np.testing.assert_allclose(found, [halve(x + 1e-30j, 0.5).imag * 1e30 for x in xs])
    assert len(launches) == 1


def test_examples_add_to_a_shared_gradient(cp, launches):
    xs = np.linspace(0.5, 50, 40)
    g = tp.jit(tp.grad(lambda rate, xs: np.sum(tp.vmap(halve, (0, None))(xs, rate))))
    expected = sum(np.imag(halve(x, 0.51 + 1e-30j)) * 1e30 for x in xs)
    np.testing.assert_allclose(run(cp, g, 0.51, xs), expected)
    assert "a thread for each example" in tp.explain(g)


def test_an_example_s_error_is_raised(cp):
    def root(x):
        if x < 0:
            raise ValueError("negative")
        return np.sqrt(x)

    g = tp.jit(tp.vmap(root))
    np.testing.assert_allclose(run(cp, g, np.array([4.0, 9.0])), [2, 3])
    with pytest.raises(ValueError, match="negative"):
        run(cp, g, np.array([4.0, -9.0]))


def test_the_user_s_names_and_strings_stay_text(cp, launches):
    def double(new, threads, M_PI, größe):
        exp = np.exp(new) * threads * len('"""\\ ??/ */ \n')
        return exp + M_PI * größe

    args = np.arange(12.0).reshape(4, 3)
    np.testing.assert_allclose(run(cp, tp.jit(double), *args), double(*args))
    assert len(launches) == 1
