"""Finance, economics and insurance."""

import datetime as dt
import math
from collections import defaultdict, namedtuple
from dataclasses import dataclass

import numpy as np
from scipy import stats

from fieldwork import case, rng


@case({"spot": 100.0, "vol": 0.25, "rate": 0.03}, 105.0, 1.0)
def american_put(market, strike, expiry, steps=30, style="american"):
    if style not in {"american", "european"}:
        raise ValueError(f"unknown style {style!r}")
    h = expiry / steps
    up = math.exp(market["vol"] * math.sqrt(h))
    down = 1 / up
    p = (math.exp(market["rate"] * h) - down) / (up - down)
    assert 0 < p < 1, "arbitrage"
    discount = math.exp(-market["rate"] * h)
    prices = [[0.0 for _ in range(i + 1)] for i in range(steps + 1)]
    for i in range(steps + 1):
        for j in range(i + 1):
            prices[i][j] = market["spot"] * up**j * down ** (i - j)
    values = [max(strike - s, 0) for s in prices[-1]]
    for i in reversed(range(steps)):
        values = [discount * (p * hi + (1 - p) * lo) for lo, hi in zip(values, values[1:])]
        if style == "american":
            values = [max(v, strike - s) for v, s in zip(values, prices[i])]
    return values[0]


class Curve:
    def __init__(self):
        self.times, self.logs = [0.0], [0.0]

    def add(self, t, factor):
        self.times.append(t)
        self.logs.append(math.log(factor))

    def __call__(self, t):
        return np.exp(np.interp(t, self.times, self.logs))


Flow = namedtuple("Flow", ["date", "amount"])
TODAY = dt.date(2024, 1, 2)


@case(
    np.array([0.030, 0.032, 0.035, 0.036, 0.038]),
    [Flow(dt.date(2025 + k, 3, 15), 4.0 + 100 * (k == 3)) for k in range(4)],
)
def bootstrapped_bond(swap_rates, flows):
    curve, annuity = Curve(), 0
    for year, rate in enumerate(swap_rates, start=1):
        factor = (1 - rate * annuity) / (1 + rate)
        curve.add(year, factor)
        annuity += factor
    value = 0.0
    for flow in flows:
        if flow.date <= TODAY:
            continue
        value += flow.amount * curve((flow.date - TODAY).days / 365.25)
    return value


@case(np.array([0.0, -2.0, 0.1, 0.8, 6.0]), rng.normal(size=60))
def garch_likelihood(params, returns):
    mu, log_omega, alpha, beta, nu = params
    if alpha + beta >= 1 or min(alpha, beta) < 0:
        return np.inf
    resid = returns - mu
    n = resid.shape[0]
    sigma2 = np.empty_like(resid)
    sigma2[0] = resid.var()
    for t in range(1, n):
        shock = resid[t - 1] ** 2
        if resid[t - 1] < 0:
            shock *= 1.2
        sigma2[t] = np.exp(log_omega) + alpha * shock + beta * sigma2[t - 1]
    scale = np.sqrt(sigma2 * (nu - 2) / nu)
    ll = stats.t.logpdf(resid, df=nu, scale=scale)
    if not np.isfinite(ll).all():
        return 1e10
    return -ll.sum()


@dataclass(frozen=True)
class Economy:
    beta: float
    gamma: float
    alpha: float


def utility(c, gamma):
    return np.log(c) if gamma == 1 else (c ** (1 - gamma) - 1) / (1 - gamma)


@case(Economy(0.7, 1.5, 0.35))
def value_iteration(economy, n=12, tol=1e-11, max_iter=200):
    grid = np.linspace(0.05, 0.5, n)
    consumption = grid[:, None] ** economy.alpha - grid[None, :]
    feasible = consumption > 0
    reward = np.full((n, n), -np.inf)
    reward[feasible] = utility(consumption[feasible], economy.gamma)
    v, error, i = np.zeros(n), np.inf, 0
    while error > tol and i < max_iter:
        v_new = (reward + economy.beta * v).max(axis=1)
        error = np.abs(v_new - v).max()
        v = v_new
        i += 1
    if i == max_iter:
        print("Failed to converge!")
    return v.mean()


POLICIES = [
    {"age": 40 + 3 * k, "term": 5 + k, "sum": 1e3 * (k + 1), "kind": ["term", "endowment"][k % 2]}
    for k in range(12)
]


@case({"a": 5e-4, "b": 7e-5, "c": 1.09, "interest": 0.04}, POLICIES)
def life_reserves(basis, policies):
    def death_rate(age):
        return 1 - math.exp(-(basis["a"] + basis["b"] * basis["c"] ** age))

    v = 1 / (1 + basis["interest"])
    by_kind = defaultdict(float)
    for policy in policies:
        alive, value = 1.0, 0.0
        for t in range(policy["term"]):
            q = death_rate(policy["age"] + t)
            value += alive * q * v ** (t + 1)
            alive *= 1 - q
        if policy["kind"] == "endowment":
            value += alive * v ** policy["term"]
        by_kind[policy["kind"]] += policy["sum"] * value
    loadings = {"term": 1.1, "endowment": 1.03}
    return sum(loadings[kind] * total for kind, total in by_kind.items())


@case((0.04, 1.5, 0.3, -0.6))
def heston_monte_carlo(params, paths=200, steps=12, seed=7):
    theta, kappa, xi, rho = params
    generator = np.random.default_rng(seed)
    h = 1.0 / steps
    S = np.zeros((steps + 1, paths))
    S[0] = 100
    v = np.full(paths, theta)
    for t in range(1, steps + 1):
        z1, z2 = generator.standard_normal((2, paths))
        z2 = rho * z1 + np.sqrt(1 - rho**2) * z2
        vol = np.sqrt(np.maximum(v, 1e-8) * h)
        S[t] = S[t - 1] * np.exp(-0.5 * vol**2 + vol * z1)
        v += kappa * (theta - v) * h + xi * vol * z2
    knocked_out = (S > 140).any(axis=0)
    payoff = np.clip(S[1:].mean(0) - 100, 0, None)
    payoff[knocked_out] = 0
    return payoff.mean()
