"""Data analysis, networks and decisions."""

import heapq
import math
import statistics
from collections import defaultdict
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from fieldwork import case, rng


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


@case(rng.normal(size=(12, 2)))
def k_means(points, k=3):
    centres, labels = points[:k].copy(), None
    for _ in range(20):
        distances = ((points[:, None] - centres[None]) ** 2).sum(-1)
        new = distances.argmin(1)
        if labels is not None and np.array_equal(new, labels):
            break
        labels = new
        for j in range(k):
            members = points[labels == j]
            if len(members):
                centres[j] = members.mean(0)
    return np.take_along_axis(distances, labels[:, None], 1).sum()


class Module:
    def __call__(self, x):
        return self.forward(x)


class Conv(Module):
    def __init__(self, kernel):
        self.kernel = kernel

    def forward(self, x):
        patches = np.lib.stride_tricks.sliding_window_view(x, self.kernel.shape)
        self.last = np.einsum("ijkl,kl->ij", patches, self.kernel)
        return self.last


class Pool(Module):
    def forward(self, x):
        h, w = x.shape
        return x.reshape(h // 2, 2, w // 2, 2).max(axis=(1, 3))


@case([rng.normal(size=(3, 3)), rng.normal(size=(2, 2))], rng.normal(size=(3, 8, 8)))
def small_network(kernels, images):
    layers = [Conv(kernels[0]), np.tanh, Pool(), Conv(kernels[1]), lambda x: x.ravel()]
    loss = 0
    for label, x in enumerate(images):
        for layer in layers:
            x = layer(x)
        loss -= np.log(special.softmax(x)[label])
        loss += 1e-3 * sum(np.abs(layer.last).sum() for layer in layers if hasattr(layer, "last"))
    return loss


class Offer(NamedTuple):
    price: float
    size: float
    plant: str


@case({"gas": [52.0, 40.0], "coal": [38.0, 55.0], "wind": [3.0, 21.0]}, [50.0, 90.0, 130.0])
def merit_order(plants, demands, cap=300.0):
    offers = sorted((Offer(*v, name) for name, v in plants.items()), key=attrgetter("price"))
    profit = defaultdict(float)
    for demand in demands:
        accepted = []
        for offer in offers:
            take = min(offer.size, demand)
            accepted.append(offer._replace(size=take))
            demand -= take
            if demand <= 0:
                price = offer.price
                break
        else:
            price = cap
        for offer in accepted:
            profit[offer.plant] += (price - offer.price) * offer.size
    return profit["wind"] + 0.5 * profit["coal"]


@case(rng.normal(size=(7, 2)))
def spanning_tree(points):
    n = len(points)
    edges = sorted(
        (math.dist(points[i], points[j]), i, j) for i in range(n) for j in range(i + 1, n)
    )
    parent = list(range(n))

    def find(i):
        while parent[i] != i:
            parent[i] = parent[parent[i]]
            i = parent[i]
        return i

    total = 0.0
    for length, i, j in edges:
        a, b = find(i), find(j)
        if a != b:
            parent[a] = b
            total += length
    return total


@case(rng.normal(size=(9, 2)))
def convex_hull(cloud):
    def cross(o, a, b):
        return (a[0] - o[0]) * (b[1] - o[1]) - (a[1] - o[1]) * (b[0] - o[0])

    def half(points):
        chain = []
        for p in points:
            while len(chain) > 1 and cross(chain[-2], chain[-1], p) <= 0:
                chain.pop()
            chain.append(p)
        return chain[:-1]

    points = sorted(map(tuple, cloud))
    hull = half(points) + half(reversed(points))
    return sum(cross(hull[0], a, b) for a, b in zip(hull[1:], hull[2:])) / 2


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


@case(rng.uniform(0.1, 1, 6))
def huffman(weights):
    p = weights / weights.sum()
    heap = [float(v) for v in p]
    heapq.heapify(heap)
    length = 0
    while len(heap) > 1:
        merged = heapq.heappop(heap) + heapq.heappop(heap)
        length += merged
        heapq.heappush(heap, merged)
    return length - stats.entropy(p, base=2)


RULES = [("S", "NP", "VP"), ("VP", "V", "NP"), ("NP", "D", "N"), ("NP", "NP", "NP")]
LEXICON = {"the": ["D"], "dog": ["N", "V"], "saw": ["V", "N"], "fish": ["NP", "N", "V"]}


@case(rng.uniform(0.2, 0.9, 4), "the dog saw fish fish")
def inside_probability(weights, sentence):
    words = sentence.split()
    n = len(words)
    chart = defaultdict(float)
    for i, word in enumerate(words):
        for tag in LEXICON[word]:
            chart[i, i + 1, tag] = 1 / len(LEXICON[word])
    for width in range(2, n + 1):
        for i in range(n - width + 1):
            j = i + width
            for k in range(i + 1, j):
                for w, (head, left, right) in zip(weights, RULES):
                    chart[i, j, head] += w * chart[i, k, left] * chart[k, j, right]
    return math.log(chart[0, n, "S"])


@case(rng.normal(size=4), rng.normal(0.001, 0.02, (30, 4)))
def rebalanced_portfolio(scores, returns, fee=0.002):
    target = np.exp(scores) / np.exp(scores).sum()
    holdings, wealth = target * 100, [100.0]
    for day, r in enumerate(returns, 1):
        holdings *= 1 + r
        total = holdings.sum()
        if day % 10 == 0 or np.abs(holdings / total - target).max() > 0.02:
            total -= fee * np.abs(holdings - total * target).sum()
            holdings = total * target
        wealth.append(total)
    wealth = np.asarray(wealth)
    drawdown = 1 - wealth / np.maximum.accumulate(wealth)
    daily = np.diff(np.log(wealth))
    return daily.mean() / daily.std(ddof=1) - drawdown.max()


@case({"rate": 0.3, "greed": 2.0}, [(int(rng.integers(3)), float(rng.random())) for _ in range(20)])
def bandit_choices(subject, trials, arms=3):
    values = [0.5 for _ in range(arms)]
    visits, nll, previous = [0] * arms, 0, -1
    for choice, reward in trials:
        logits = [subject["greed"] * v + 0.2 * (k == previous) for k, v in enumerate(values)]
        top = max(logits)
        nll -= logits[choice] - top - math.log(sum(math.exp(z - top) for z in logits))
        visits[choice] += 1
        values[choice] += subject["rate"] / visits[choice] ** 0.25 * (reward - values[choice])
        previous = choice
    return nll


EXPRESSION = ("+", ("*", "c0", ("sin", ("*", "c1", "x"))), ("/", "x", ("+", 2.5, "c2")))
OPERATIONS = {"+": np.add, "*": lambda a, b: a * b, "/": np.divide, "sin": np.sin}


def evaluate(node, scope):
    if isinstance(node, (int, float)):
        return node
    if isinstance(node, str):
        return scope[node]
    name, *children = node
    return OPERATIONS[name](*[evaluate(child, scope) for child in children])


@case(rng.normal(size=3), EXPRESSION, rng.normal(size=9), rng.normal(size=9))
def symbolic_regression(constants, expression, x, y):
    scope = {f"c{k}": c for k, c in enumerate(constants)}
    with np.errstate(all="ignore"):
        residual = evaluate(expression, dict(scope, x=x)) - y
    return special.huber(1.0, np.nan_to_num(residual)).mean()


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
