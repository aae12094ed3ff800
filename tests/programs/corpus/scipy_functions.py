"""The parts of SciPy that turn up in likelihoods and solvers."""

import numpy as np
import scipy.linalg
from scipy import optimize, special, stats
from scipy.special import expit, gammaln, logsumexp

from programs.corpus import case


@case(args=lambda rng: (rng.uniform(1, 4), rng.uniform(1, 3), rng.poisson(3, size=6)), wrt=(0, 1))
def negative_binomial_likelihood(size, mean, counts):
    p = size / (size + mean)
    choose = gammaln(counts + size) - gammaln(size) - gammaln(counts + 1)
    return np.sum(choose + size * np.log(p) + special.xlog1py(counts, -p))


@case(args=lambda rng: (rng.normal(size=3), rng.normal(size=3), rng.normal(size=7)), wrt=(0, 1))
def mixture_with_logsumexp(logits, means, data):
    weights = special.softmax(logits)
    per_component = -0.5 * (data[:, None] - means) ** 2
    return logsumexp(per_component, axis=1, b=weights).sum() + logsumexp(logits)


@case(args=lambda rng: (rng.normal(size=3), rng.normal(size=(6, 3)), rng.choice([-1, 1], size=6)))
def probit_and_logit(beta, X, y):
    margin = y * (X @ beta)
    return np.sum(special.log_ndtr(margin) + np.log(expit(margin)) + special.erf(margin / 2))


@case(args=lambda rng: (rng.uniform(0.5, 3, size=3),))
def bessel_and_incomplete_gamma(x):
    entropy = special.betaln(x[0], x[1]) - (x[0] - 1) * special.digamma(x[0])
    return entropy + np.log(special.i0(x[2])) + special.j1(x).sum() + special.gammainc(2.5, x[1])


@case(args=lambda rng: (rng.normal(), rng.uniform(0.5, 2), rng.uniform(0.2, 3, size=6)), wrt=(0, 1))
def frozen_and_plain_distributions(mu, sigma, data):
    prior = stats.norm(0, 5).logpdf(mu) + stats.gamma.logpdf(sigma, a=2.0, scale=1.5)
    censored = stats.norm.logcdf(0.0, mu, sigma)
    return prior + censored + np.sum(stats.t.logpdf(data, df=4, loc=mu, scale=sigma))


@case(
    args=lambda rng: (rng.normal(size=2), rng.normal(size=(2, 2)), rng.normal(size=(5, 2))),
    wrt=(0, 1),
)
def multivariate_normal_likelihood(mean, factor, data):
    return stats.multivariate_normal.logpdf(data, mean, factor @ factor.T + np.eye(2)).sum()


@case(args=lambda rng: (rng.normal(size=(3, 3)), rng.normal(size=3)), wrt=(0, 1))
def factor_then_solve(B, y):
    A = B @ B.T + np.eye(3)
    x = scipy.linalg.cho_solve(scipy.linalg.cho_factor(A), y)
    z = scipy.linalg.solve_triangular(A, y, lower=True)
    return x @ z


@case(args=lambda rng: (rng.uniform(0.2, 2, size=3), 1.5))
def markov_chain_by_matrix_exponential(rates, t):
    a, b, c = rates
    Q = np.array([[-a, a, 0], [b, -b - c, c], [0, 0, 0]])
    return np.log(scipy.linalg.expm(Q * t)[0, 2])


@case(args=lambda rng: (rng.uniform(1, 3),))
def root_from_a_compiled_solver(load):
    return load + optimize.brentq(lambda u: u**3 + u - load, 0.0, 5.0, xtol=1e-15) ** 2
