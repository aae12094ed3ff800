"""Likelihoods, smoothing and inference."""

import math
import statistics

import numpy as np
from scipy import linalg, optimize, special, stats
from scipy.linalg import cho_factor, cho_solve
from scipy.spatial.distance import cdist

from programs.fieldwork import case, draws

rng = draws(0, 132)


@case((0.4, 0.1, 0.3), list(10 + rng.random(24)))
def holt_winters(smoothing, series, period=4):
    alpha, beta, gamma = smoothing
    level = statistics.mean(series[:period])
    trend = (statistics.mean(series[period : 2 * period]) - level) / period
    seasons = {k: series[k] / level for k in range(period)}
    errors = []
    for t, y in enumerate(series[period:], period):
        season = seasons[t % period]
        errors.append(y - (level + trend) * season)
        previous, level = level, alpha * y / season + (1 - alpha) * (level + trend)
        trend += beta * (level - previous - trend)
        seasons[t % period] = gamma * y / level + (1 - gamma) * season
    return math.sqrt(sum(e**2 for e in errors) / len(errors))


rng = draws(0, 422)


@case({"mu": 0.4, "alpha": 0.5, "beta": 1.2}, np.cumsum(rng.exponential(1, 20)))
def hawkes(params, times):
    if any(value <= 0 for value in params.values()):
        return math.inf
    mu, alpha, beta = params.values()
    excitement, loglik, last = 0.0, 0.0, None
    for t in times:
        if last is not None:
            excitement = math.exp(-beta * (t - last)) * (1 + excitement)
        loglik += math.log(mu + alpha * excitement)
        last = t
    loglik -= mu * last + alpha / beta * np.sum(1 - np.exp(-beta * (last - times)))
    return -loglik


@case(rng.normal(size=(5, 2)), rng.normal(size=(6, 2)))
def sinkhorn(x, y, epsilon=0.8, weights=None):
    a, b = weights or (np.ones(len(z)) / len(z) for z in (x, y))
    cost = np.add.outer((x**2).sum(1), (y**2).sum(1)) - 2 * x @ y.T
    K = np.exp(-cost / epsilon)
    u, info = np.ones_like(a), {"errors": []}
    for k in range(1000):
        v = b / K.T.dot(u)
        u = a / K.dot(v)
        if k % 10 == 9:
            info["errors"].append(np.abs(v * (K.T @ u) - b).sum())
            if info["errors"][-1] < 1e-12:
                break
    return np.sum(np.diag(u) @ K @ np.diag(v) * cost)


rng = draws(0, 655)


@case(rng.normal(size=7), [[0, 1, 2, 4], [1, 2, 3, 5], [0, 2, 3, 6]])
def belief_propagation(channel, checks, rounds=3):
    messages = {(c, v): 0.0 for c, members in enumerate(checks) for v in members}
    belief = channel.copy()
    for _ in range(rounds):
        incoming = {(c, v): belief[v] - m for (c, v), m in messages.items()}
        for c, v in messages:
            product = np.prod([np.tanh(incoming[c, u] / 2) for u in checks[c] if u != v])
            messages[c, v] = 2 * np.arctanh(product)
        belief = channel.copy()
        for (_, v), m in messages.items():
            belief[v] += m
    return np.log1p(np.exp(-belief)).mean()


@case(rng.normal(size=12), rng.uniform(0.5, 2, 12))
def isotonic_calibration(scores, weights):
    blocks = []
    for y, w in zip(scores, weights):
        blocks.append({"mean": y, "weight": w, "count": 1})
        while len(blocks) > 1 and blocks[-2]["mean"] > blocks[-1]["mean"]:
            top = blocks.pop()
            below = blocks[-1]
            weight = below["weight"] + top["weight"]
            below["mean"] += top["weight"] / weight * (top["mean"] - below["mean"])
            below["weight"] = weight
            below["count"] += top["count"]
    fitted = np.repeat([b["mean"] for b in blocks], [b["count"] for b in blocks])
    return weights @ (fitted - scores) ** 2


class Kernel:
    def __add__(self, other):
        return Combined(np.add, self, other)

    def __mul__(self, other):
        return Combined(np.multiply, self, other)


class Combined(Kernel):
    def __init__(self, op, *parts):
        self.op, self.parts = op, parts

    def __call__(self, X):
        return self.op(*(k(X) for k in self.parts))


class RBF(Kernel):
    def __init__(self, scale):
        self.scale = np.atleast_1d(scale)

    def __call__(self, X):
        return np.exp(-0.5 * cdist(X / self.scale, X / self.scale, "sqeuclidean"))


rng = draws(0, 844)


@case(np.array([0.1, -0.3, 0.5, -1.0]), rng.normal(size=(8, 2)), rng.normal(size=8))
def gaussian_process(theta, X, y):
    *scales, noise = np.exp(theta)
    K = (RBF(scales[:2]) * RBF(3.0) + RBF(scales[2]))(X)
    K[np.diag_indices_from(K)] += noise
    try:
        factor = cho_factor(K, lower=True)
    except np.linalg.LinAlgError:
        return -np.inf
    alpha = cho_solve(factor, y)
    return -0.5 * y.dot(alpha) - np.log(np.diag(factor[0])).sum() - len(y) / 2 * np.log(2 * np.pi)


rng = draws(0, 888)


@case(
    np.array([0.3, -0.2]),
    rng.normal(size=(15, 2)),
    rng.integers(1, 7, 15),
    rng.random(15) < 0.7,
    np.array(list("abaabbababbaaab")),
)
def cox_model(beta, X, time, event, strata, ties="efron"):
    total = 0.0
    for stratum in np.unique(strata):
        rows = strata == stratum
        x, t, e = X[rows], time[rows], event[rows]
        risk = np.exp(x.dot(beta))
        for when in np.unique(t[e]):
            died = (t == when) & e
            d = int(died.sum())
            at_risk = risk[t >= when].sum()
            total += np.log(risk[died]).sum()
            if ties == "efron":
                total -= sum(np.log(at_risk - k / d * risk[died].sum()) for k in range(d))
            else:
                total -= d * np.log(at_risk)
    return -total + 0.05 * np.linalg.norm(beta, 1)


# Causal inference: doubly robust effect under an assumed hidden confounder

rng = draws(2, 2298, spare=3683912935)
COVARIATES = rng.normal(size=(200, 3))
TREATED = rng.random(200) < special.expit(COVARIATES @ [0.7, -0.4, 0.2])
EARNINGS = 1.5 * TREATED + COVARIATES @ [1.0, 0.5, -0.8] + rng.normal(size=200)


def fit_logit(X, y, offset, ridge):
    beta = np.zeros(X.shape[1])
    while True:
        p = special.expit(X @ beta + offset)
        hessian = (X.T * (p * (1 - p))) @ X + ridge * np.identity(len(beta))
        step = linalg.solve(hessian, X.T @ (y - p) - ridge * beta, assume_a="pos")
        beta += step
        if np.allclose(step, 0, atol=1e-11):
            return special.expit(X @ beta + offset)


@case((0.4, 0.6, 2.0), COVARIATES, TREATED, EARNINGS)
def effect_lower_bound(assumed, covariates, treated, outcome):
    on_treatment, on_outcome, ridge = assumed
    hidden = np.random.default_rng(11).normal(size=len(outcome)) + on_treatment * (treated - 0.5)
    X = np.insert(covariates, 0, 1.0, axis=1)
    propensity = fit_logit(X, treated, on_treatment * hidden, ridge).clip(0.05, 0.95)
    adjusted = outcome - on_outcome * hidden
    influence = np.zeros(len(outcome))
    for sign, arm, prob in [(1, treated, propensity), (-1, ~treated, 1 - propensity)]:
        fitted = X @ np.linalg.pinv(X[arm]) @ adjusted[arm]
        fitted[arm] += (adjusted - fitted)[arm] / prob[arm]
        influence += sign * fitted
    return influence.mean() - 1.96 * influence.std(ddof=1) / np.sqrt(len(influence))


# Spatial statistics: restricted likelihood of an anisotropic Matern field of soil zinc

rng = draws(3, 2281)
SITES = rng.uniform(0, 10, (45, 2))
LOG_ZINC = 6 - 0.1 * SITES[:, 0] + 0.5 * np.sin(SITES @ [0.7, 0.4]) + rng.normal(0, 0.15, 45)


def matern(h, nu):
    corr = np.ones_like(h)
    apart = h > 0
    x = np.sqrt(2 * nu) * h[apart]
    corr[apart] = 2 ** (1 - nu) / special.gamma(nu) * x**nu * special.kv(nu, x)
    return corr


@case(
    {"sill": 0.2, "nugget": 0.03, "ranges": np.array([2.1, 3.8]), "azimuth": 0.45},
    SITES,
    LOG_ZINC,
    1.2,
)
def soil_reml(cov, sites, z, smoothness):
    c, s = np.cos(cov["azimuth"]), np.sin(cov["azimuth"])
    coords = sites @ np.array([[c, -s], [s, c]]) / cov["ranges"]
    K = cov["sill"] * matern(cdist(coords, coords), smoothness)
    K[np.diag_indices_from(K)] += cov["nugget"]
    X = np.hstack([np.ones((len(z), 1)), sites])
    factor = linalg.cho_factor(K, lower=True)
    KiX = linalg.cho_solve(factor, X)
    information = X.T @ KiX
    resid = z - X @ np.linalg.solve(information, KiX.T @ z)
    logdet = 2 * np.log(factor[0].diagonal()).sum() + np.log(np.linalg.det(information))
    return 0.5 * (logdet + resid @ linalg.cho_solve(factor, resid))


rng = draws(0, 2249, spare=1659446282)


@case(np.array([0.2, 0.1, -0.4]), rng.normal(size=(12, 1)), rng.poisson(2, 12), np.arange(12) % 3)
def mixed_model(theta, X, counts, groups):
    intercept, slope, sigma = *theta[:2], np.exp(theta[-1])
    start = optimize.minimize_scalar(lambda m: np.sum(np.exp(m) - counts * m)).x
    total = 0.0
    for g in set(groups.tolist()):
        (rows,) = np.where(groups == g)
        eta = start + intercept + slope * X[rows].squeeze(1)
        u = 0.0
        for _ in range(25):
            rate = np.exp(eta + u)
            curvature = rate.sum() + sigma**-2
            u += ((counts[rows] - rate).sum() - u / sigma**2) / curvature
        total += stats.poisson.logpmf(counts[rows], np.exp(eta + u)).sum()
        total += stats.norm.logpdf(u, scale=sigma) - 0.5 * np.log(curvature)
    return -total
