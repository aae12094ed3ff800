"""Biology, medicine and the environment."""

import logging
import math
import warnings
from collections import deque

import numpy as np
from scipy.linalg import expm
from scipy.special import gammaln, logsumexp

from fieldwork import case, rng

logger = logging.getLogger(__name__)


@case({"match": 2.0, "mismatch": -1.1, "gap": -1.7}, "GATTACAGT", "GCATGCT")
def soft_alignment(scores, a, b, temperature=0.5):
    rows, cols = len(a) + 1, len(b) + 1
    F = [[0] * cols for _ in range(rows)]
    for i in range(rows):
        F[i][0] = i * scores["gap"]
    for j in range(cols):
        F[0][j] = j * scores["gap"]
    for i, p in enumerate(a, 1):
        for j, q in enumerate(b, 1):
            s = scores["match"] if p == q else scores["mismatch"]
            options = [
                F[i - 1][j - 1] + s,
                F[i - 1][j] + scores["gap"],
                F[i][j - 1] + scores["gap"],
            ]
            F[i][j] = temperature * logsumexp(np.array(options) / temperature)
    return F[-1][-1]


TREE = (("human", "chimp"), ("mouse", ("cow", "whale")))
SEQUENCES = {"human": "ACGTA", "chimp": "ACGTT", "mouse": "AGGTC", "cow": "TCG-A", "whale": "TCGAA"}


@case({"kappa": 2.0, "lengths": rng.uniform(0.05, 0.4, 8)}, TREE, SEQUENCES)
def phylogeny(params, tree, sequences):
    Q = np.ones((4, 4))
    for i, j in [(0, 2), (1, 3)]:
        Q[i, j] = Q[j, i] = params["kappa"]
    np.fill_diagonal(Q, 0)
    Q -= np.diag(Q.sum(axis=1))
    lengths = iter(params["lengths"])

    def partial(node):
        if isinstance(node, str):
            return np.array(
                [[1.0 if c in (base, "-") else 0.0 for base in "ACGT"] for c in sequences[node]]
            )
        result = 1.0
        for child in node:
            result = result * (partial(child) @ expm(Q * next(lengths)).T)
        return result

    return np.log(partial(tree).mean(axis=1)).sum()


@case(np.log([1.1, 0.2, 12.0]), [(0.0, 100), (12.0, 100), (24.0, 50)], rng.uniform(2, 9, 8))
def pharmacokinetics(theta, doses, observed):
    ka, ke, volume = np.exp(theta)
    times = [1, 2, 4, 8, 13, 18, 25, 36]
    events = [(t, "dose", amount) for t, amount in doses]
    events += [(t, "sample", y) for t, y in zip(times, observed)]
    events.sort(key=lambda e: e[0])
    gut = central = now = 0.0
    residuals = []
    for t, kind, value in events:
        h = t - now
        a, e = math.exp(-ka * h), math.exp(-ke * h)
        central = central * e + gut * ka / (ka - ke) * (e - a)
        gut *= a
        now = t
        if kind == "dose":
            gut += value
        else:
            residuals.append(np.log(value) - np.log(central / volume))
    return np.square(residuals).sum()


@case({"r0": 2.4, "lockdown": 0.4, "dispersion": 8.0}, rng.poisson(20, 25))
def renewal_epidemic(p, cases, population=1e4):
    weights = np.array([0.1, 0.3, 0.3, 0.2, 0.1])
    recent = deque([10.0] * len(weights), maxlen=len(weights))
    susceptible, loglik = population, 0.0
    for day, y in enumerate(cases):
        R = p["r0"] * (p["lockdown"] if 7 <= day < 21 else 1)
        pressure = sum(w * i for w, i in zip(weights, reversed(recent)))
        new = susceptible * -np.expm1(-R * pressure / population)
        susceptible -= new
        recent.append(new)
        k = p["dispersion"]
        loglik += gammaln(y + k) - gammaln(k) - math.lgamma(y + 1)
        loglik += k * np.log(k / (k + new)) + y * np.log(new / (k + new))
        if day % 10 == 0:
            logger.debug("day %d: R=%.2f new=%.1f", day, R, new)
    return -loglik


class Neuron:
    C_m = 1.0
    E = dict(Na=50.0, K=-77.0, L=-54.4)

    def __init__(self, **conductances):
        self.g = conductances
        self.V, self.gates = -65.0, {"m": 0.05, "h": 0.6, "n": 0.32}

    def rates(self):
        V = self.V
        yield "m", 0.1 * (V + 40) / (1 - np.exp(-(V + 40) / 10)), 4 * np.exp(-(V + 65) / 18)
        yield "h", 0.07 * np.exp(-(V + 65) / 20), 1 / (1 + np.exp(-(V + 35) / 10))
        yield "n", 0.01 * (V + 55) / (1 - np.exp(-(V + 55) / 10)), 0.125 * np.exp(-(V + 65) / 80)

    def step(self, current, h):
        for name, alpha, beta in self.rates():
            self.gates[name] += h * (alpha * (1 - self.gates[name]) - beta * self.gates[name])
        m, hh, n = self.gates.values()
        opened = {"Na": m**3 * hh, "K": n**4, "L": 1}
        ionic = sum(self.g[ion] * opened[ion] * (self.V - self.E[ion]) for ion in self.g)
        self.V += h * (current - ionic) / self.C_m
        return self.V


@case({"Na": 120.0, "K": 36.0, "L": 0.3})
def hodgkin_huxley(conductances):
    cell = Neuron(**conductances)
    trace = np.array([cell.step(10 * (t > 0.5), 0.02) for t in np.arange(0, 4, 0.02)])
    spikes = np.flatnonzero((trace[:-1] < 0) & (trace[1:] >= 0))
    return trace[spikes[0] :].mean() if len(spikes) else trace.max()


FLOW = rng.uniform(0.5, 3, 40)
FLOW[[3, 17]] = np.nan


@case([60.0, 1.8, 0.2, 3.0], rng.exponential(4, 40), rng.normal(3, 5, 40), FLOW)
def catchment(params, rain, temperature, observed, warmup=5):
    capacity, shape, recession, melt_rate = params
    snow, soil, store = 0, capacity / 2, 0
    simulated = np.zeros(len(rain))
    for t, (P, T) in enumerate(zip(rain, temperature)):
        if T < 0:
            snow, water = snow + P, 0
        else:
            melt = min(snow, melt_rate * T)
            snow -= melt
            water = P + melt
        runoff = water * min(soil / capacity, 1) ** shape
        soil = max(soil + water - runoff - 0.1 * max(T, 0), 1e-3)
        store += runoff
        simulated[t] = recession * store
        store -= simulated[t]
    routed = np.convolve(simulated, [0.25, 0.5, 0.25], "same")[warmup:]
    observed = observed[warmup:]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        return 1 - np.nansum((routed - observed) ** 2) / np.nansum(
            (observed - np.nanmean(observed)) ** 2
        )
