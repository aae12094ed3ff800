"""The rows for `scipy.stats`."""

import numpy as np
from scipy import stats

from support.op_table.rows import between, definite, integers, positive, real, real_row
from transpile.ops import families, registry

families.load("numpy")
families.load("scipy")

S, V, W, M, A = (), (5,), (3,), (5, 4), definite(3, 3)

# Shape parameters inside each distribution's domain.
CONTINUOUS = {
    **dict.fromkeys("norm cauchy laplace logistic expon uniform halfnorm halfcauchy".split(), ()),
    **dict.fromkeys("gumbel_r gumbel_l rayleigh maxwell levy wald".split(), ()),
    **dict.fromkeys("t gamma chi2 invgamma weibull_min pareto rice chi nakagami".split(), (2.6,)),
    **dict.fromkeys("skewnorm vonmises fisk lomax powerlaw truncexpon".split(), (2.6,)),
    **dict.fromkeys("lognorm invgauss gompertz exponnorm triang invweibull".split(), (0.6,)),
    **dict(genextreme=(-0.2,), genpareto=(0.2,), beta=(2.5, 1.5), f=(3.0, 6.0)),
    **dict.fromkeys("loggamma gennorm foldnorm".split(), (1.6,)),
    **dict.fromkeys("betaprime gengamma johnsonsu burr12".split(), (2.5, 1.5)),
    **dict(truncnorm=(-0.7, 1.4), loguniform=(0.3, 2.0)),
}


def continuous(dist, shapes):
    def density(x, loc, scale, *varied):
        return dist.pdf(x, *varied, loc, scale), dist(*varied, loc=loc, scale=scale).logpdf(x)

    def distribution(x, loc, scale, *varied):
        frozen = dist(*varied, loc, scale)
        return frozen.cdf(x), frozen.logcdf(x), frozen.sf(x), frozen.logsf(x)

    def quantiles(q, loc, scale, *varied):
        return dist.ppf(q, *varied, loc, scale), dist(*varied, loc, scale).isf(q)

    density.__name__, distribution.__name__ = f"{dist.name}.pdf", f"{dist.name}.cdf"
    quantiles.__name__ = f"{dist.name}.ppf"
    parameters = between(-0.5, 0.5), positive(), *[between(s - 0.1, s + 0.1) for s in shapes]
    real_row(density, real(6), *parameters)
    if (type(dist), "cdf") in registry.OBJECT_METHODS:
        real_row(distribution, between(-1, 3, 6), *parameters)
    if (type(dist), "ppf") in registry.OBJECT_METHODS:
        real_row(quantiles, between(0.05, 0.95, 4), *parameters, narrow=False)


for name, shapes in CONTINUOUS.items():
    continuous(getattr(stats, name), shapes)
real_row(
    lambda a, s: (stats.gamma(a, 1, s).mean(), stats.beta.std(a, s), stats.norm(a, s).entropy()),
    positive(4),
    positive(),
    narrow=False,
)
real_row(
    lambda c, a: (stats.t.interval(c, a), stats.gamma.freeze(a).median()),
    between(0.2, 0.8, 4),
    positive(),
    narrow=False,
)


def discrete(dist, *counts):
    def functions(k, p):
        k, frozen = k - 1, dist(*counts, p)
        return (
            frozen.pmf(k),
            dist.logpmf(k, *counts, p),
            frozen.cdf(k),
            frozen.logcdf(k),
            frozen.sf(k),
        )

    functions.__name__ = dist.name
    real_row(functions, integers(6, 9), between(0.1, 0.9))


discrete(stats.poisson)
discrete(stats.bernoulli)
discrete(stats.geom)
discrete(stats.binom, 3)
discrete(stats.nbinom, 2.5)
discrete(stats.skellam, 2.5)
real_row(
    lambda k, a: (stats.zipf.logpmf(k, a + 1), stats.logser.pmf(k, a / 3)),
    integers(6, 4),
    positive(),
)
real_row(
    lambda x, nc: (stats.ncx2.pdf(x, 3, nc), stats.ncx2.cdf(x, 3, nc)), positive(4), positive()
)
real_row(lambda k, n: stats.nbinom.cdf(k, n, 0.3), integers(6, 4), positive(4))
real_row(lambda k, a, b: stats.betabinom.pmf(k, 4, a, b), integers(6, 4), positive(4), positive())
real_row(lambda k, n: stats.nbinom.logpmf(k, n=n, p=0.3), integers(6, 4), positive(4))

PRIOR, COUNTS = stats.gamma(2.0, scale=1.5), stats.poisson(3.0)
CLOUD, SIMPLEX = stats.multivariate_normal([1, 2, 3], np.eye(3) + 0.5), stats.dirichlet([1, 2, 3])
real_row(lambda x: (PRIOR.logpdf(x), PRIOR.cdf(x), x * COUNTS.pmf(2)), positive(4))
real_row(lambda x: (CLOUD.logpdf(x), SIMPLEX.pdf(x / x.sum(dtype=float))), positive(3))
for x in [W, (5, 3)]:
    real_row(lambda x, m, c: np.sum(stats.multivariate_normal.logpdf(x, m, c)), x, W, A)
real_row(lambda x, m, c: np.sum(stats.multivariate_normal(m, c).pdf(x)), (5, 3), W, positive(3))
real_row(lambda x, a: stats.dirichlet(a).logpdf(x / x.sum(dtype=float)), positive(3), positive(3))
real_row(lambda p, q: (stats.entropy(p), stats.entropy(p, q, 2, 1)), positive(3, 4), positive(3, 4))

real_row(
    lambda x, m, c, df: np.sum(stats.multivariate_t(m, c, df).logpdf(x)),
    (5, 3),
    W,
    A,
    positive(),
    narrow=False,
    edges=False,
)
real_row(
    lambda x, c, df: (
        stats.wishart.logpdf(x @ x.T, df[()], c),
        stats.invwishart(df[()], c).pdf(x @ x.T),
    ),
    A,
    A,
    between(3, 5),
    narrow=False,
    edges=False,
)
real_row(
    lambda p: stats.multinomial.logpmf([[1, 0, 4], [2, 2, 1], [1, 1, 1]], 5, p / p.sum()),
    positive(3),
    narrow=False,
    edges=False,
)


def sample_row(function, *recipes):
    real_row(function, *recipes, edges=False, narrow=False)


sample_row(lambda a: (stats.zscore(a), stats.zscore(a, None, 1), stats.zmap(a[0], a)), M)
sample_row(lambda a: (stats.skew(a), stats.skew(a, 1, False), stats.sem(a, None)), M)
sample_row(lambda a: (stats.kurtosis(a, None), stats.kurtosis(a, 0, False, False)), M)
sample_row(lambda a: (stats.moment(a, 3), stats.moment(a, [1, 2], 1, center=0.5)), M)
sample_row(lambda a, w: (stats.gmean(a), stats.hmean(a, 1, weights=w)), positive(*M), positive(4))
sample_row(lambda a: (stats.variation(a, ddof=1), stats.trim_mean(a, 0.25)), positive(*M))
sample_row(lambda a: (stats.iqr(a), stats.iqr(a, 0, (10, 80), "normal")), M)
sample_row(lambda a: stats.median_abs_deviation(a, 1, scale="normal"), M)
sample_row(lambda a: (stats.circmean(a), stats.circvar(a, 5, 1), stats.circstd(a, 9, axis=0)), M)
sample_row(lambda a, p: (stats.boxcox(a, p), stats.yeojohnson(a - 1.5, p)), positive(5), S)
sample_row(lambda u, v, w: stats.wasserstein_distance(u, v, w), V, W, positive(5))
sample_row(lambda u, v: stats.energy_distance(u, v), V, W)
sample_row(lambda x, y: (*stats.pearsonr(x, y), stats.pearsonr(x, y, alternative="less")[1]), V, V)
sample_row(lambda x, y: (*stats.linregress(x, y), stats.linregress(x, y).intercept_stderr), V, V)
sample_row(
    lambda a, b: (*stats.ttest_ind(a, b), *stats.ttest_ind(a, b, equal_var=False)), M, (3, 4)
)
sample_row(lambda a, b: (*stats.ttest_rel(a, b, 1), stats.ttest_1samp(a, b[0, 0]).pvalue), M, M)
sample_row(lambda a, x: (stats.gaussian_kde(a)(x), stats.gaussian_kde(a, "silverman").pdf(x)), V, W)
sample_row(
    lambda a, x, h, w: stats.gaussian_kde(a, float(h), w).logpdf(x),
    (2, 5),
    (2, 3),
    positive(),
    positive(5),
)
DENSITY = stats.gaussian_kde([0.3, -1.0, 0.5, 2.0])
sample_row(lambda x: (DENSITY(x), DENSITY.integrate_box_1d(-np.inf, x[0])), V)
sample_row(lambda p, q: stats.entropy(p, q) + stats.entropy(q, p), positive(3, 4), positive(4))
