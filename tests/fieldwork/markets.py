"""Macro, auctions, credit, trading, claims, marketing, recommenders, causes, supply, networks."""

import math
from collections import defaultdict, deque, namedtuple
from dataclasses import dataclass

import numpy as np
from scipy import integrate, linalg, signal, sparse, special, stats

from fieldwork import case

rng = np.random.default_rng(2)

# Macroeconomics: likelihood of a three-equation New Keynesian model

QUARTERS = signal.lfilter([1], [1, -0.7], rng.normal(0, [0.5, 0.25, 0.15], (60, 3)), axis=0)


def solve_rational_expectations(lead, now, lag):
    P = np.zeros_like(now)
    for _ in range(2000):
        P_new = -np.linalg.solve(lead @ P + now, lag)
        if np.max(np.abs(P_new - P)) < 1e-13:
            return P_new, -np.linalg.inv(lead @ P_new + now)
        P = P_new
    raise RuntimeError("no stable solution")


@case(
    dict(
        sigma=1.6,
        kappa=0.12,
        phi_pi=1.7,
        phi_y=0.25,
        rho_i=0.7,
        rho_d=0.8,
        rho_u=0.5,
        sd=np.array([0.2, 0.2, 0.15]),
    ),
    QUARTERS,
)
def new_keynesian(p, observed):
    y, pi, r, d, u = range(5)
    lead, now, lag = np.zeros((5, 5)), np.eye(5), np.zeros((5, 5))
    lead[y, [y, pi]] = -1, -1 / p["sigma"]
    now[y, [r, d]] = 1 / p["sigma"], -1
    lead[pi, pi] = -0.99
    now[pi, y], now[pi, u] = -p["kappa"], -1
    now[r, :2] = -(1 - p["rho_i"]) * np.array([p["phi_y"], p["phi_pi"]])
    lag[2:, 2:] = -np.diag([p["rho_i"], p["rho_d"], p["rho_u"]])
    T, impact = solve_rational_expectations(lead, now, lag)
    R = impact[:, 2:] * p["sd"]
    x, V = np.zeros(5), linalg.solve_discrete_lyapunov(T, R @ R.T)
    loglik = 0.0
    for obs in observed:
        surprise = obs - x[:3]
        S = V[:3, :3] + 0.01 * np.eye(3)
        loglik -= 0.5 * (np.linalg.slogdet(S)[1] + surprise @ np.linalg.solve(S, surprise))
        gain = np.linalg.solve(S, V[:3]).T
        x = T @ (x + gain @ surprise)
        V = T @ (V - gain @ V[:3]) @ T.T + R @ R.T
    return loglik


# Auctions: first-price timber sales with a reserve and an unknown number of rivals


def equilibrium_bids(values, win_prob):
    shading = integrate.cumulative_trapezoid(win_prob, values, initial=0) / win_prob
    return values - shading


@case(
    {"mu": 4.1, "sigma": 0.35, "reserve": 48.0, "entry": 0.55},
    np.sort(rng.lognormal(4.2, 0.17, 45)),
    8,
)
def timber_auction(par, winning_bids, potential):
    dist = stats.lognorm(par["sigma"], scale=np.exp(par["mu"]))
    values = np.linspace(par["reserve"], dist.ppf(0.9995), 300)
    F = dist.cdf(values)
    win_prob = np.zeros_like(values)
    for rivals in range(potential):
        win_prob += stats.binom.pmf(rivals, potential - 1, par["entry"]) * F**rivals
    bids = equilibrium_bids(values, win_prob)

    top_density = potential * par["entry"] * dist.pdf(values) * win_prob
    sold = integrate.simpson(top_density, x=values)
    revenue = integrate.simpson(bids * top_density, x=values)
    top_cdf = integrate.cumulative_trapezoid(top_density, values, initial=0)
    top_cdf /= top_cdf[-1]
    levels = np.array([0.1, 0.25, 0.5, 0.75, 0.9])
    gap = np.interp(levels, top_cdf, bids) - np.quantile(winning_bids, levels)
    return gap @ gap + 400 * (sold - 0.93) ** 2 + (revenue / sold - winning_bids.mean()) ** 2


# Credit risk: fair spread of a mezzanine tranche under a one-factor Gaussian copula


def loss_distribution(default_prob, units):
    dist = np.zeros((default_prob.shape[0], units.sum() + 1))
    dist[:, 0] = 1.0
    for q, k in zip(default_prob.T, units):
        hit = dist[:, :-k] * q[:, None]
        dist *= 1 - q[:, None]
        dist[:, k:] += hit
    return dist


@case(
    (np.array([0.004, 0.011, 0.032, 0.075]), 0.28, 0.41),
    rng.integers(0, 4, 24),
    rng.integers(1, 4, 24),
    (0.05, 0.12),
)
def tranche_spread(params, rating, units, tranche):
    hazard, rho, recovery = params
    attach, detach = tranche
    z, w = np.polynomial.hermite_e.hermegauss(24)
    w = w / math.sqrt(2 * math.pi)
    pool_loss = (1 - recovery) * np.arange(units.sum() + 1) / units.sum()
    written_down = np.clip(pool_loss - attach, 0, detach - attach) / (detach - attach)
    dates = np.arange(0.5, 5.01, 0.5)
    expected = [0.0]
    for t in dates:
        barrier = special.ndtri(1 - np.exp(-hazard[rating] * t))
        conditional = special.ndtr((barrier - math.sqrt(rho) * z[:, None]) / math.sqrt(1 - rho))
        expected.append(w @ loss_distribution(conditional, units) @ written_down)
    expected = np.asarray(expected)
    discount = np.exp(-0.035 * dates)
    protection = discount @ np.diff(expected)
    annuity = 0.5 * discount @ (1 - (expected[1:] + expected[:-1]) / 2)
    return 1e4 * protection / annuity


# Market microstructure: mutually exciting buy and sell orders with size marks

Trade = namedtuple("Trade", "time side size")
TAPE = [
    Trade(float(t), "BS"[s], int(q))
    for t, s, q in zip(
        rng.gamma(0.5, 1.2, 250).cumsum(), rng.integers(0, 2, 250), 100 * rng.geometric(0.4, 250)
    )
]


@dataclass
class OrderFlow:
    base: np.ndarray
    excitation: np.ndarray
    decay: float
    size_power: float

    def branching_ratio(self):
        return max(abs(np.linalg.eigvals(self.excitation)))


@case(OrderFlow(np.array([0.45, 0.4]), np.array([[0.32, 0.11], [0.14, 0.29]]), 3.5, 0.3), TAPE)
def hawkes_order_flow(flow, tape):
    close = tape[-1].time + 1.0
    memory = np.zeros(2)
    last, loglik = 0.0, -flow.base.sum() * close
    for trade in tape:
        side = 0 if trade.side == "B" else 1
        memory *= math.exp(-flow.decay * (trade.time - last))
        loglik += math.log(flow.base[side] + flow.excitation[side].dot(memory))
        mark = (trade.size / 250) ** flow.size_power
        memory[side] += flow.decay * mark
        remaining = 1 - math.exp(-flow.decay * (close - trade.time))
        loglik -= mark * remaining * flow.excitation[:, side].sum()
        last = trade.time
    return -loglik / len(tape) - 0.05 * math.log(1 - flow.branching_ratio())


# Insurance claims: cost of capital on retained claims, by Panjer recursion


def discretise_severity(mu, sigma, step, retention):
    edges = np.arange(step / 2, retention, step)
    cdf = 0.5 * special.erfc(-(np.log(edges) - mu) / (sigma * np.sqrt(2)))
    return np.diff(np.concatenate(([0.0], cdf, [1.0])))


def panjer_negbin(size, beta, severity, n):
    a = beta / (1 + beta)
    b = (size - 1) * a
    g = np.zeros(n)
    g[0] = (1 + beta * (1 - severity[0])) ** -size
    for s in range(1, n):
        j = np.arange(1, min(s, len(severity) - 1) + 1)
        g[s] = np.sum((a + b * j / s) * severity[j] * g[s - j]) / (1 - a * severity[0])
    return g


@case(np.array([9.0, 1.3, 2.9, 1.05]), 5.0, 150.0)
def retained_claims_cost(theta, step, retention):
    size, beta, mu, sigma = theta
    pmf = panjer_negbin(size, beta, discretise_severity(mu, sigma, step, retention), 500)
    amounts = step * np.arange(pmf.size)
    mean = pmf @ amounts
    k = np.argmax(pmf.cumsum() >= 0.99)
    tvar = amounts[k] + pmf[k:] @ (amounts[k:] - amounts[k]) / 0.01
    d = (math.log(retention) - mu) / sigma
    ceded = math.exp(mu + sigma**2 / 2) * stats.norm.sf(d - sigma) - retention * stats.norm.sf(d)
    return float(mean + 0.06 * (tvar - mean) + 1.35 * size * beta * ceded)


# Marketing mix: adstock and saturation, with the linear effects profiled out

SPEND = {
    name: rng.gamma(shape, 30 / shape, 104)
    for name, shape in [("tv", 0.9), ("search", 6.0), ("social", 2.5)]
}
SHELF_PRICE = 4.5 - 0.6 * (rng.random(104) < 0.2)
SALES = 900 - 70 * SHELF_PRICE + 9 * np.sqrt(sum(SPEND.values())) + rng.normal(0, 12, 104)


def adstock(spend, retention, delay, length=8):
    weights = retention ** ((np.arange(length) - delay) ** 2)
    return np.convolve(spend, weights / weights.sum())[: len(spend)]


def hill(x, half, slope):
    return 1 / (1 + (x / half) ** -slope)


@case(
    {
        "tv": [0.7, 1.2, 35.0, 1.8],
        "search": [0.2, 0.1, 25.0, 1.1],
        "social": [0.45, 0.5, 30.0, 1.4],
    },
    SPEND,
    SHELF_PRICE,
    SALES,
)
def media_mix(curves, spend, price, sales):
    week = np.arange(len(sales))
    media = [hill(adstock(spend[name], *c[:2]), *c[2:]) for name, c in curves.items()]
    seasons = [f(2 * np.pi * k * week / 52.18) for k in (1, 2) for f in (np.sin, np.cos)]
    X = np.column_stack(media + seasons + [np.log(price), week / 52, np.ones(len(week))])
    train = week < 88
    coef, *_ = np.linalg.lstsq(X[train], sales[train], rcond=None)
    error = sales - X @ coef
    nrmse = np.sqrt(np.mean(error[train] ** 2)) / np.ptp(sales)
    mape = np.mean(np.abs(error[~train] / sales[~train]))
    effect = np.abs(coef[:3] * X[:, :3].sum(axis=0))
    budget = np.array([spend[name].sum() for name in curves])
    return nrmse + mape + 0.1 * np.linalg.norm(effect / effect.sum() - budget / budget.sum())


# Recommender systems: pairwise ranking loss of graph-smoothed embeddings

CLICKS = np.array([(user, item) for user in range(15) for item in rng.choice(20, 5, replace=False)])


def normalised_graph(clicks, n_users, n_items):
    R = sparse.csr_matrix((np.ones(len(clicks)), tuple(clicks.T)), shape=(n_users, n_items))
    A = sparse.bmat([[None, R], [R.T, None]], format="csr")
    scale = sparse.diags(np.maximum(np.asarray(A.sum(axis=1)).ravel(), 1) ** -0.5)
    return scale @ A @ scale


@case(
    {
        "users": rng.normal(0, 0.5, (15, 4)),
        "items": rng.normal(0, 0.5, (20, 4)),
        "bias": rng.normal(0, 0.1, 20),
    },
    CLICKS,
)
def graph_ranking_loss(weights, clicks, layers=3, reg=1e-3):
    n_users, n_items = len(weights["users"]), len(weights["items"])
    graph = normalised_graph(clicks, n_users, n_items)
    stack = [np.vstack([weights["users"], weights["items"]])]
    for _ in range(layers):
        stack.append(graph @ stack[-1])
    users, items = np.split(np.stack(stack).mean(axis=0), [n_users])
    scores = users @ items.T + weights["bias"]
    seen = defaultdict(set)
    for user, item in clicks.tolist():
        seen[user].add(item)
    sampler = np.random.default_rng(7)
    losses = []
    for user, liked in seen.items():
        candidates = sampler.choice(sorted(set(range(n_items)) - liked), (len(liked), 3))
        hardest = scores[user, candidates].max(axis=1)
        losses.extend(np.logaddexp(0, hardest - scores[user, sorted(liked)]))
    return np.mean(losses) + reg * sum(np.square(w).sum() for w in weights.values())


# Causal inference: doubly robust effect under an assumed hidden confounder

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


# Supply chains: simulated cost of base-stock levels in a serial chain


class Stage:
    def __init__(self, level, lead_time, holding):
        self.level, self.holding = level, holding
        self.stock, self.owed = level, 0.0
        self.pipeline = deque([0.0] * lead_time)

    def ship(self, order):
        self.stock += self.pipeline.popleft()
        self.owed += order
        sent = min(self.stock, self.owed)
        self.stock -= sent
        self.owed -= sent
        return sent


@case(
    {"levels": [58.3, 71.6, 93.1], "mean": 20.4, "cv": 0.35, "capacity": 26.7},
    (2, 3, 4),
    (1.0, 0.6, 0.3),
    9.0,
)
def base_stock_cost(plan, lead_times, holding, backorder_cost):
    chain = [Stage(*spec) for spec in zip(plan["levels"], lead_times, holding)]
    spread = math.sqrt(math.log1p(plan["cv"] ** 2))
    shocks = np.random.default_rng(2019).standard_normal(180)
    demand = plan["mean"] * np.exp(spread * shocks - spread**2 / 2)
    queue, costs = 0.0, []
    for sold in demand:
        shipped = [stage.ship(sold) for stage in chain]
        queue += sold
        made = min(queue, plan["capacity"])
        queue -= made
        for stage, inbound in zip(chain, shipped[1:] + [made]):
            stage.pipeline.append(inbound)
        costs.append(backorder_cost * chain[0].owed + sum(s.holding * s.stock for s in chain))
    return math.fsum(costs[20:]) / len(costs[20:])


# Network science: reweighting links for robustness while holding back contagion

LINKS = sorted(
    {(i, (i + 1) % 18) for i in range(18)}
    | {(i, (i + int(rng.integers(2, 8))) % 18) for i in range(18)}
)


def pagerank(A, damping=0.85):
    walk = A / A.sum(axis=1, keepdims=True)
    rank, change = np.full(len(A), 1 / len(A)), 1.0
    while change > 1e-13:
        previous, rank = rank, damping * rank @ walk + (1 - damping) / len(A)
        change = np.linalg.norm(rank - previous, 1)
    return rank


@case(rng.uniform(0.5, 2.0, len(LINKS)), LINKS, 18)
def link_robustness(weights, links, n):
    A = np.zeros((n, n))
    for (i, j), w in zip(links, weights):
        A[i, j] = A[j, i] = w
    spectrum = np.linalg.eigvalsh(np.diag(A.sum(0)) - A)
    kirchhoff = n * np.sum(1 / spectrum[1:])
    threshold = 1 / linalg.eigh(A, eigvals_only=True)[-1]
    dist = np.full((n, n), np.inf)
    dist[A > 0] = 1 / A[A > 0]
    np.fill_diagonal(dist, 0.0)
    for k in range(n):
        dist = np.minimum(dist, dist[:, [k]] + dist[[k], :])
    efficiency = np.mean(1 / dist[~np.eye(n, dtype=bool)])
    evenness = stats.entropy(pagerank(A), base=n)
    return efficiency + evenness + 2 * threshold + 0.3 * spectrum[1] - 0.1 * np.log(kirchhoff)
