"""`tp.nn` and its initializers."""

import ast
import functools
import math

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import transpile as tp
from transpile import nn
from transpile.nn import initializers

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
SCALE, ALPHA = 1.0507009873554805, 1.6732632423543772
INF = np.inf
exact_gelu = functools.partial(nn.gelu, approximate=False)


def tanh_gelu(x):
    return 0.5 * x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


# (function, a formula that also takes complex numbers, values at -inf and inf, slopes there)
ELEMENTWISE = {
    "relu": (nn.relu, lambda x: x * (x.real > 0), (0, INF), (0, 1)),
    "leaky_relu": (
        nn.leaky_relu,
        lambda x: np.where(x.real < 0, x / 100, x),
        (-INF, INF),
        (0.01, 1),
    ),
    "hard_tanh": (
        nn.hard_tanh,
        lambda x: np.where(abs(x.real) > 1, np.sign(x.real), x),
        (-1, 1),
        (0, 0),
    ),
    "elu": (nn.elu, lambda x: np.where(x.real > 0, x, np.exp(x) - 1), (-1, INF), (0, 1)),
    "selu": (
        nn.selu,
        lambda x: SCALE * np.where(x.real > 0, x, ALPHA * (np.exp(x) - 1)),
        (-SCALE * ALPHA, INF),
        (0, SCALE),
    ),
    "sigmoid": (nn.sigmoid, lambda x: 1 / (1 + np.exp(-x)), (0, 1), (0, 0)),
    "softplus": (nn.softplus, lambda x: np.log(1 + np.exp(x)), (0, INF), (0, 1)),
    "log_sigmoid": (nn.log_sigmoid, lambda x: -np.log(1 + np.exp(-x)), (-INF, 0), (1, 0)),
    "silu": (nn.silu, lambda x: x / (1 + np.exp(-x)), (0, INF), (0, 1)),
    "gelu": (nn.gelu, tanh_gelu, (0, INF), (0, 1)),
    "exact_gelu": (exact_gelu, lambda x: x * special.ndtr(x), (0, INF), (0, 1)),
}
SMOOTH = ("sigmoid", "softplus", "log_sigmoid", "silu", "gelu", "exact_gelu")
ALONG_AN_AXIS = {"softmax": nn.softmax, "log_softmax": nn.log_softmax, "logsumexp": nn.logsumexp}
ALL = {name: row[0] for name, row in ELEMENTWISE.items()} | ALONG_AN_AXIS


def slope(f):
    return tp.grad(lambda x: np.sum(f(x)))


def derivatives(f, order):
    found = [f]
    for _ in range(order):
        found.append(tp.grad(found[-1]))
    return found


def by_cauchy(formula, x, order):
    """A derivative from the values on a circle around `x`."""
    turns = np.exp(2j * np.pi * np.arange(64) / 64)
    return math.factorial(order) * np.mean(formula(x + 0.25 * turns) / (0.25 * turns) ** order).real


@pytest.mark.parametrize("name", ELEMENTWISE)
def test_values_and_slopes(name):
    f, formula, ends, end_slopes = ELEMENTWISE[name]
    x = np.linspace(-12, 12, 96)
    assert_allclose(f(x), formula(x), rtol=1e-13, atol=2e-15)
    assert_allclose(slope(f)(x), formula(x + 1e-30j).imag * 1e30, rtol=1e-12, atol=1e-14)
    assert_allclose(f(np.array([-INF, INF, np.nan])), [*ends, np.nan])
    assert_allclose(
        slope(f)(np.array([-INF, -1e300, -1e4, 1e4, 1e300, INF])), np.repeat(end_slopes, 3)
    )


@pytest.mark.parametrize(
    "name",
    [
        n if n in ("relu", "elu", "softplus") else pytest.param(n, marks=pytest.mark.slow)
        for n in ELEMENTWISE
    ],
)
def test_fourth_order(name):
    f, formula, _, _ = ELEMENTWISE[name]
    points = (-3.0, 0.0, 1e-8, 0.5, 2.0) if name in SMOOTH else (-3.0, -0.5, 0.5, 2.0)
    for order, g in enumerate(derivatives(f, 4)):
        for x in points:
            assert_allclose(g(x), by_cauchy(formula, x, order), atol=1e-11)
        if order > 1:
            assert [g(x) for x in (-INF, -1e300, -1e4, 1e4, 1e300, INF)] == [0] * 6


def test_tails_keep_their_relative_accuracy():
    x = np.array([-300.0, -37.0, -20.0, -9.0, 9.0, 37.0, 300.0])
    assert_allclose(nn.sigmoid(x), special.expit(x), rtol=1e-14)
    assert_allclose(slope(nn.sigmoid)(x), special.expit(x) * special.expit(-x), rtol=1e-14)
    assert_allclose(nn.log_sigmoid(x), special.log_expit(x), rtol=1e-14)
    assert_allclose(slope(nn.log_sigmoid)(x), special.expit(-x), rtol=1e-14)
    assert_allclose(slope(nn.elu)(x), np.exp(np.minimum(x, 0)), rtol=1e-14)
    assert_allclose(exact_gelu(x), x * special.ndtr(x), rtol=1e-12)


@pytest.mark.parametrize(
    "dtype",
    [
        np.float16,
        pytest.param(ml_dtypes.bfloat16, marks=pytest.mark.slow),
        pytest.param(np.float32, marks=pytest.mark.slow),
    ],
)
@pytest.mark.parametrize("name", ALL)
def test_dtypes_are_kept_and_nothing_overflows(name, dtype):
    f, info = ALL[name], ml_dtypes.finfo(dtype)
    x = np.array([-4, -0.5, 0, 0.25, 3], dtype)
    for g in (f, slope(f)):
        assert g(x).dtype == g(np.array(0.5, dtype)).dtype == dtype
        assert_allclose(
            g(x).astype(float),
            g(x.astype(float)),
            rtol=4 * float(info.eps),
            atol=4 * float(info.eps),
        )
        assert not np.isnan(g(np.array([info.min, -100, 100, info.max], dtype))).any()


@pytest.mark.parametrize("name", ALL)
def test_empty_arrays(name):
    f = ALL[name] if name != "logsumexp" else functools.partial(nn.logsumexp, axis=-1)
    for shape in (9, 0), (0, 0), (5, 0, 8):
        x = np.zeros(shape, np.float32)
        assert f(x).shape == (shape[:-1] if name == "logsumexp" else shape)
        assert (slope(f)(x).shape, slope(f)(x).dtype, f(x).dtype) == (shape, x.dtype, x.dtype)


@pytest.mark.parametrize("axis", [0, pytest.param(-1, marks=pytest.mark.slow), (0, 1), None])
@pytest.mark.parametrize("name", ALONG_AN_AXIS)
def test_softmax_and_its_kin(name, axis, rng):
    x = rng.normal(size=(3, 4))
    f = functools.partial(ALONG_AN_AXIS[name], axis=axis)
    assert_allclose(f(x + 1000), getattr(special, name)(x + 1000, axis=axis), rtol=1e-12)
    tp.check_grads(f, (x,), order=2 if axis == -1 else 1)


def test_softmax_at_the_infinities():
    x = np.array([[-INF, 0, 0], [INF, 1e300, -INF], [np.nan, 0, 0]])
    assert_allclose(nn.softmax(x), [[0, 0.5, 0.5], [1, 0, 0], [np.nan] * 3])
    assert_allclose(nn.log_softmax(x[:2]), [[-INF, -np.log(2), -np.log(2)], [0, -INF, -INF]])
    assert_allclose(nn.logsumexp(x, 1), [np.log(2), INF, np.nan])
    assert_allclose(tp.grad(nn.logsumexp)(x[0]), [0, 0.5, 0.5])
    assert_allclose(tp.grad(nn.logsumexp)(x[1]), [1, 0, 0])
    assert nn.logsumexp([-INF, -INF]) == nn.logsumexp([]) == -INF
    assert nn.logsumexp(x, 1, keepdims=True).shape == (3, 1)


def test_softplus():
    assert nn.softplus(0) == nn.softplus(0.0) == np.log(2)
    assert nn.softplus(np.float32(89)) == 89
    assert_array_equal(slope(nn.softplus)(np.array([0, INF, -INF, np.nan])), [0.5, 1, 0, np.nan])


def test_relu():
    chain = derivatives(nn.relu, 3)
    assert [g(1.0) for g in chain] == [1, 1, 0, 0] and [g(-1.0) for g in chain] == [0] * 4
    assert chain[1](0.0) == 0
    nodes = list(ast.walk(ast.parse(tp.source(slope(nn.relu), np.ones(3)))))
    assert sum(isinstance(node, ast.Compare) for node in nodes) == 1
    calls = [ast.unparse(node.func) for node in nodes if isinstance(node, ast.Call)]
    products = sum(isinstance(node, ast.BinOp) for node in nodes)
    assert set(calls) <= {"np.where", "np.float64"} and calls.count("np.where") + products == 1


def test_options():
    assert nn.elu(1e4) == 1e4
    assert_allclose(nn.elu(-1.0, alpha=2.0), 2 * np.expm1(-1))
    assert_allclose(tp.grad(nn.leaky_relu, (0, 1))(-2.0, 0.2), (0.2, -2))
    assert_allclose(nn.SELU(2.0, 0.5)(np.array([-1.0, 3.0])), [np.expm1(-1), 6])
    assert nn.elu(np.float32(-1), np.float64(2)).dtype == np.float32


def test_selu_in_place():
    x = np.array([-1.0, 2.0])
    expected = np.array([SCALE * ALPHA * np.expm1(-1), 2 * SCALE])

    def f(x, layer):
        y = 1 * x
        layer(y)
        return np.sum(y * y)

    found = tp.grad(f)(x, nn.SELU(inplace=True))
    assert_allclose(found, 2 * expected * [SCALE * ALPHA / np.e, SCALE])
    assert nn.selu(x, inplace=True) is x
    assert_allclose(x, expected)


def test_selu_errors():
    for x in (1, np.arange(3)):
        with pytest.raises(TypeError, match="floats"):
            nn.selu(x)
    for options in ({"scale": 1.0}, {"alpha": -0.1}):
        with pytest.raises(ValueError, match=next(iter(options))):
            nn.SELU(**options)
        with pytest.raises(ValueError, match=next(iter(options))):
            tp.grad(nn.selu)(1.0, **options)


def test_one_hot():
    assert_array_equal(nn.one_hot([2, -1, 3, 0], 3), [[0, 0, 1], [0, 0, 0], [0, 0, 0], [1, 0, 0]])
    assert nn.one_hot(1, 2).dtype == float and nn.one_hot([[1]], 2, bool).dtype == bool
    for dtype in (bool, np.uint8, np.float32):
        assert_array_equal(nn.one_hot(np.array([1, 0], dtype), 2), [[0, 1], [1, 0]])
    pick = tp.vmap(tp.grad(lambda x, k: x @ nn.one_hot(k, len(x))))
    assert_array_equal(pick(np.ones((2, 3)), np.array([2, 0])), [[0, 0, 1], [1, 0, 0]])


@pytest.mark.slow
@pytest.mark.parametrize("name", ALL)
def test_under_vmap_and_jit(name, rng):
    x, f = 3 * rng.normal(size=(3, 5)), ALL[name]
    g = tp.grad(lambda x: np.sum(np.sin(f(x))))
    expected = [g(row) for row in x]
    assert_allclose(tp.vmap(g)(x), expected, atol=1e-14)
    assert_allclose(tp.jit(tp.vmap(g))(x), expected, atol=1e-14)


FAN_IN, FAN_OUT = 3 * 3 * 40, 3 * 3 * 100


@pytest.mark.parametrize("family", ["normal", "uniform"])
@pytest.mark.parametrize(
    ("name", "variance"),
    [("he", 2 / FAN_IN), ("lecun", 1 / FAN_IN), ("glorot", 2 / (FAN_IN + FAN_OUT))],
)
def test_scaled_initializers_have_their_distribution(name, variance, family):
    w = getattr(initializers, f"{name}_{family}")(dtype=np.float32)(0, (3, 3, 40, 100))
    law = stats.truncnorm(-2, 2) if family == "normal" else stats.uniform(-1, 2)
    units = w.ravel() * law.std() / np.sqrt(variance)
    assert w.dtype == np.float32 and stats.kstest(units, law.cdf).pvalue > 0.01
    assert_allclose(abs(units).max(), law.support()[1], rtol=2e-3)


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("distribution", ["normal", "truncated_normal", "uniform"])
def test_variance_scaling_with_named_axes(distribution, dtype):
    init = initializers.variance_scaling(3.0, "fan_out", distribution, (2, 3), 1, 0)
    assert_allclose(np.var(init(1, (7, 50, 10, 20, 2), dtype)), 3 / 100, rtol=0.02)


def test_plain_initializers_and_seeds():
    assert (
        stats.kstest(initializers.uniform(2.0)(0, (5000,)), stats.uniform(0, 2).cdf).pvalue > 0.01
    )
    assert stats.kstest(initializers.normal(2.0)(0, 5000), stats.norm(0, 2).cdf).pvalue > 0.01
    assert_array_equal(initializers.zeros(0, (2,)), [0, 0])
    assert_array_equal(initializers.ones(0, (2,), np.float16), np.ones(2, np.float16), strict=True)
    init, rng = initializers.he_normal(), np.random.default_rng(5)
    assert_array_equal(init(5, (2, 2)), init(rng, (2, 2)))
    assert (init(5, (2, 2)) != init(rng, (2, 2))).all()
    assert init(0, (0, 3), dtype=ml_dtypes.bfloat16).dtype == ml_dtypes.bfloat16


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("shape", [(4, 4), (3, 5), (5, 3), (2, 3, 4)])
def test_orthogonal(shape, dtype):
    w = initializers.orthogonal(2.0)(0, shape, dtype)
    assert w.shape == shape
    assert_allclose(np.linalg.svd(w.reshape(-1, shape[-1]), compute_uv=False), 2)
    w = initializers.orthogonal(column_axis=0)(0, shape, dtype)
    assert_allclose(np.linalg.svd(w.reshape(shape[0], -1), compute_uv=False), 1)


@pytest.mark.parametrize(
    ("window", "centre"), [((3,), (1,)), ((3, 4), (1, 1)), ((1, 2, 5), (0, 0, 2))]
)
def test_delta_orthogonal(window, centre):
    w = initializers.delta_orthogonal()(0, (*window, 2, 3))
    assert_allclose(w[centre] @ w[centre].T, np.eye(2), atol=1e-15)
    assert np.count_nonzero(w) == 6


def test_initializers_refuse_bad_requests():
    for init in (initializers.he_normal(), initializers.orthogonal()):
        with pytest.raises(ValueError, match="at least 2"):
            init(0, (3,))
    for shape in (2, 2), (1,) * 6, (3, 4, 2):
        with pytest.raises(ValueError, match="delta_orthogonal"):
            initializers.delta_orthogonal()(0, shape)
    with pytest.raises(ValueError, match="mode"):
        initializers.variance_scaling(1.0, "fan", "normal")
    with pytest.raises(TypeError, match="dtype"):
        initializers.normal()(0, (2,), int)
