"""Each method of each distribution gives SciPy's value: in the tails, at the ends and beyond."""

import numpy as np
import pytest
from scipy import stats
from scipy.integrate import quad

import transpile as tp
from support.op_table.stats_rows import CONTINUOUS
from transpile.ops import families, registry

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
families.load("numpy")
families.load("scipy")

CASES = [
    *CONTINUOUS.items(),
    *[("genextreme", (c,)) for c in (0.0, 0.01, 0.5, 1.0, -0.75)],
    *[("genpareto", (c,)) for c in (0.0, -0.5, -1.0, 1.5)],
    *[("truncnorm", ends) for ends in [(0.0, np.inf), (-np.inf, 1.0), (6.0, 9.0), (2.0, 1.0)]],
    *[("triang", (c,)) for c in (0.0, 1.0)],
    *[(name, (0.8,)) for name in "t gamma invgamma pareto fisk chi".split()],
    *[("t", (1.5,)), ("erlang", (3.0,)), ("f", (2.0, 1.5)), ("gamma", (-1.0,)), ("rice", (0.0,))],
    *[("poisson", (2.5,)), ("binom", (7.0, 0.3)), ("bernoulli", (0.3,)), ("geom", (0.3,))],
    *[("nbinom", (2.5, 0.3)), ("betabinom", (7.0, 2.0, 0.5)), ("skellam", (2.0, 0.7))],
    *[("hypergeom", (12.0, 7.0, 8.0)), ("zipf", (2.5,)), ("logser", (0.4,)), ("ncx2", (3.0, 1.5))],
]
POINTS = np.array([-4, -2, -1, -0.25, 0, 0.125, 0.5, 1, 2, 3, 7, np.nan])
CHANCES = np.array([-0.1, 0, 1e-6, 0.3, 0.5, 0.99, 1, 1.1])
QUICK = ("gamma", (2.6,)), ("geom", (0.3,))


@pytest.mark.parametrize(
    ("name", "shapes"),
    [pytest.param(*case, marks=() if case in QUICK else pytest.mark.slow) for case in CASES],
    ids=str,
)
def test_values(name, shapes):
    dist = getattr(stats, name)
    known = {method for cls, method in registry.OBJECT_METHODS if cls is type(dist)}
    methods = tuple(sorted(known - {"__call__", "freeze", "interval"}))
    scale = (2.0,) if isinstance(dist, stats.rv_continuous) else ()

    def everything(parameters):
        frozen, found = dist(*parameters), {}
        for method in methods:
            if method in ("mean", "median", "var", "std", "entropy"):
                found[method] = getattr(frozen, method)()
            else:
                x = CHANCES if method in ("ppf", "isf") else 1 + POINTS * (2 if scale else 1)
                found[method] = getattr(frozen, method)(x)
        return found

    parameters = np.array([*shapes, 1.0, *scale])
    expected = everything(parameters)
    found = tp.vmap(lambda *p: everything(p))(*parameters[:, None])
    if name == "skewnorm":  # SciPy's own integral is good to only 8 digits in the short tail
        tail = [quad(dist(*parameters).pdf, x - 9, x, epsabs=0)[0] for x in 1 + 2 * POINTS[:2]]
        expected["cdf"][:2], expected["logcdf"][:2] = tail, np.log(tail)
    for method in methods:
        # SciPy integrates for some entropies, and takes the logarithm of a cdf that is near 1.
        floor = 1e-7 if method == "entropy" else 1e-14 if method.startswith("log") else 1e-300
        np.testing.assert_allclose(found[method][0], expected[method], 1e-9, floor, err_msg=method)


def test_a_bound_at_infinity_adds_nothing():
    def likelihood(p):
        mu, sigma = p
        return stats.truncnorm.logpdf(0.7, -mu / sigma, (np.inf - mu) / sigma, mu, sigma)

    def by_hand(p):
        return stats.norm.logpdf(0.7, p[0], p[1]) - stats.norm.logcdf(p[0] / p[1])

    p = np.array([0.4, 1.3])
    np.testing.assert_allclose(tp.grad(likelihood)(p), tp.grad(by_hand)(p), rtol=1e-12)


def test_the_ends_of_a_range_have_no_slope():
    def f(p):
        return stats.gamma.cdf(np.inf, p, scale=p) + stats.beta.ppf([0, 1], p, 2).sum()

    assert tp.grad(f)(2.0) == 0


def test_an_extreme_value_law_is_smooth_where_its_shape_is_zero():
    z = 0.8
    slope = tp.grad(lambda c: stats.genextreme.logcdf(z, c))(0.0)
    np.testing.assert_allclose(slope, np.exp(-z) * z**2 / 2, rtol=1e-13)


@pytest.mark.slow
def test_what_no_derivative_reaches_keeps_all_its_methods():
    data = np.array([1.0, 2.0, 4.0, 3.5, 6.0])

    def f(x):
        law, density = stats.truncnorm(-1, 2), stats.gaussian_kde(data)
        total = law.stats("s") + law.support()[1] + law.expect(lambda z: z**2) + law.a
        total += stats.ttest_1samp(data, 1.0).confidence_interval().low
        total += stats.multivariate_normal([0, 1], np.eye(2)).entropy() + density.scotts_factor()
        total += stats.kstest(data, law.cdf).statistic + stats.kstest(data, stats.norm.cdf)[0]
        density.covariance_factor = lambda: 0.25
        density._compute_covariance()
        total += density(2.0)[0] + density.integrate_gaussian(0.0, 1.0)
        return x * total + 0 * density(x)[0]

    np.testing.assert_allclose(tp.grad(f)(1.0), f(1.0))


def test_a_result_unpacks_and_is_shown_as_scipys(capsys):
    x = np.array([1.0, 2.0, 4.0])

    def f(y):
        slope, intercept, *_ = fit = stats.linregress(x, y)
        print(fit)
        return slope + 0 * fit.stderr

    y = np.array([2.0, 1.0, 5.0])
    np.testing.assert_allclose(tp.grad(f)(y), (x - x.mean()) / (3 * x.var()))
    assert capsys.readouterr().out == f"{stats.linregress(x, y)}\n"


def test_ranks_are_constants():
    def f(x):
        return np.sum(x * stats.rankdata(x)) + stats.spearmanr(x, x**2).statistic

    np.testing.assert_array_equal(tp.grad(f)(np.array([3.0, 1.0, 2.0])), [3, 1, 2])


class Doubled(stats.gaussian_kde):
    def pdf(self, x):
        return 2 * self.evaluate(x)


DOUBLED = Doubled([0.0, 1.0, 3.0])


@pytest.mark.parametrize(
    "function",
    [
        pytest.param(lambda x: stats.skew(x, nan_policy="omit"), marks=pytest.mark.slow),
        pytest.param(lambda x: stats.boxcox(x)[0].sum(), marks=pytest.mark.slow),
        lambda x: stats.gamma(x[0]).expect(),
        lambda x: DOUBLED.pdf(x).sum(),
    ],
)
def test_what_is_not_handled_is_refused(function):
    with pytest.raises(tp.TranspileError, match="test_distributions.py"):
        tp.grad(function)(np.array([1.0, 2.0, 4.0]))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dist", [stats.gamma, stats.chi2, stats.weibull_min])
def test_a_density_of_zero_has_no_tangent_in_its_shape(dist):
    def density(shape):
        return dist.pdf(np.array([0.0, 1.5]), shape)

    differences = (density(4.0 + 1e-6) - density(4.0 - 1e-6)) / 2e-6
    np.testing.assert_allclose(tp.jvp(density, (4.0,), (1.0,))[1], differences, rtol=1e-6)
