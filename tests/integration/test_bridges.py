"""`to_jax` and `to_torch`, held to each framework's own checks by finite differences."""

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose

import transpile as tp

pytestmark = pytest.mark.slow  # the frameworks take seconds to import
U, RATE = np.array([0.3, 0.9, -0.4, 0.6]), np.array(0.2)


def diffuse(u, rate, steps=3):
    """It writes to its argument."""
    for _ in range(steps):
        for i in range(1, len(u) - 1):
            u[i] += rate * np.sin(u[i - 1] - 2 * u[i] + u[i + 1])
    return u


def of_a_tree(params, x, *, label):
    h = np.tanh(params["w"] * x + params["layers"][0])
    if h.sum() > 0:
        h = h * h
    return {"loss": h.sum(), "rest": (h[::-1], np.argmax(h), label)}


def turn(z):
    return z * np.conj(z[::-1]) + np.exp(z)


def decay(rate):
    return tp.odeint(lambda y, t, k: -k * y, np.ones(1), np.array([0.0, 1.0]), rate)[-1, 0]


def cases(bridge, array):
    def through_tree(w, b):
        out = bridge(of_a_tree)({"w": w, "layers": [b]}, array(U), label="text")
        assert out["rest"][2] == "text"
        return out["loss"], out["rest"][0]

    return {
        "writes": (bridge(diffuse), (U, RATE)),
        "tree": (through_tree, (U + 1, RATE)),
        "complex": (bridge(turn), (U[:2] + 1j * U[2:],)),
    }


CASES = pytest.mark.parametrize("case", ["writes", "tree", "complex"])


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def jax():
    jax = pytest.importorskip("jax")
    jax.config.update("jax_enable_x64", True)
    yield jax
    jax.config.update("jax_enable_x64", False)


@CASES
def test_torch_checks_both_modes_to_second_order(torch, case):
    f, args = cases(tp.to_torch, torch.tensor)[case]
    args = [torch.tensor(x, requires_grad=True) for x in args]
    assert torch.autograd.gradcheck(f, args, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(f, args, check_fwd_over_rev=True)


def test_torch_func(torch):
    def cubes(x):
        return np.sum(x**3)

    f, x, func = tp.to_torch(cubes), torch.tensor(U), torch.func
    assert_allclose(func.vmap(func.grad(f))(torch.stack([x, 2 * x])), [3 * U**2, 12 * U**2])
    for outer in (func.jacfwd, func.jacrev):
        for inner in (func.jacfwd, func.jacrev):
            assert_allclose(outer(inner(f))(x), np.diag(6 * U))


def test_torch_keeps_its_inputs_and_float32(torch):
    u = torch.tensor(U, dtype=torch.float32, requires_grad=True)
    out = tp.to_torch(diffuse)(u, 0.2, steps=2)
    assert out.dtype == torch.float32 and torch.equal(u, torch.tensor(U, dtype=torch.float32))
    assert_allclose(out.detach(), diffuse(U.copy(), 0.2, 2), rtol=1e-6)
    same = tp.to_torch(lambda x: x)(u)
    same += 1
    same.sum().backward()
    assert u[0] == np.float32(U[0]) and u.grad.tolist() == [1, 1, 1, 1]


def test_torch_runs_a_random_function_once(torch, rng):
    x = torch.ones(3, dtype=torch.float64, requires_grad=True)
    noisy = tp.to_torch(lambda x: x * rng.normal(size=3))
    (out := noisy(x)).sum().backward()
    assert torch.equal(x.grad, out)
    with pytest.raises(RuntimeError, match="another result"):
        torch.func.jvp(noisy, (x,), (x,))


@CASES
@pytest.mark.parametrize("under", ["nothing", "jit", "vmap"])
def test_jax_checks_both_modes_to_second_order(jax, case, under):
    from jax.test_util import check_grads

    f, args = cases(tp.to_jax, jax.numpy.asarray)[case]
    if under == "vmap":
        args = [np.stack([x, -0.7 * x]) for x in args]
    g = getattr(jax, under, lambda f: f)(lambda *xs: f(*map(jax.numpy.asarray, xs)))
    check_grads(g, tuple(args), order=2)


def test_jax_hessian_with_a_shared_argument(jax):
    f = tp.to_jax(lambda w, x: np.sum((w * x) ** 3))
    xs = np.stack([U, U + 1])
    hessian = jax.jit(jax.hessian(lambda w: jax.vmap(f, (None, 0))(w, xs).sum()))
    assert_allclose(hessian(U), np.diag(6 * U * (xs**3).sum(axis=0)))


def test_jax_in_single_precision_and_through_a_solver(jax):
    jax.config.update("jax_enable_x64", False)
    slope = jax.jit(jax.grad(tp.to_jax(decay)))(0.5)
    assert slope.dtype == np.float32
    assert_allclose(slope, -np.exp(-0.5), rtol=1e-5)


def test_a_function_that_calls_a_solver(torch, jax):
    def root(c, *, power):
        return scipy.optimize.brentq(lambda y: y**power - c, 0, 3)

    slope = jax.jit(jax.grad(lambda c: tp.to_jax(root)(c, power=3)))
    c = torch.tensor(8.0, dtype=torch.float64, requires_grad=True)
    tp.to_torch(root)(c, power=3).backward()
    assert_allclose([slope(8.0), c.grad], 1 / 12)


def test_torch_hands_over_its_own_memory(torch):
    x = torch.ones(3)
    assert tp.to_torch(lambda y: y.ctypes.data)(x).item() == x.data_ptr()


def test_jax_refuses_what_it_would_get_wrong(jax, rng):
    x = jax.numpy.asarray(U)
    with pytest.raises(RuntimeError, match="another result"):
        jax.grad(tp.to_jax(lambda x: np.sum(x * rng.normal(size=4))))(x)
    positive = tp.to_jax(lambda x: x[x > 0])
    assert_allclose(positive(x), U[U > 0])
    with pytest.raises(tp.ShapeError, match="known only once it has run"):
        jax.jit(positive)(x)


def test_an_operand_without_a_derivative_is_not_written_to(torch, jax):
    u, rate = torch.tensor(U), torch.tensor(0.2, dtype=torch.float64, requires_grad=True)
    tp.to_torch(diffuse)(u, rate).sum().backward()
    slope = (diffuse(U.copy(), 0.2 + 1e-6).sum() - diffuse(U.copy(), 0.2 - 1e-6).sum()) / 2e-6
    assert_allclose(rate.grad, slope, rtol=1e-6)
    assert torch.equal(u, torch.tensor(U))
    found = jax.grad(lambda r: tp.to_jax(diffuse)(jax.numpy.asarray(U), r).sum())(0.2)
    assert_allclose(found, slope, rtol=1e-4)
