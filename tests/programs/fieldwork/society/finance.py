"""Options, bonds, credit, portfolios and insurance."""

import datetime as dt
import itertools
import itertools as it
import math
from collections import defaultdict, deque, namedtuple
from dataclasses import dataclass

import numpy as np
from scipy import interpolate, special, stats

from programs.fieldwork import case, draws


# Fixed income: a callable bond on a Black-Derman-Toy tree fitted to the par curve.
@case(
    {"par": np.array([4.35, 4.1, 3.95, 4.0, 4.12, 4.3]), "vol": 0.19, "oas": 0.0065},
    [0.5, 2, 3, 5, 7, 10],
    5.25,
    {6: 102.0, 10: 101.0, 14: 100.0},
)
def callable_bond_price(market, tenors, coupon, call_schedule):
    dt, periods = 0.5, 20
    par = interpolate.CubicSpline(tenors, market["par"] / 100, bc_type="natural")
    discounts = []
    for c in par(dt * np.arange(1, periods + 1)) * dt:
        discounts.append((1 - c * sum(discounts)) / (1 + c))
    tree, state_prices = deque(), np.ones(1)
    for i, target in enumerate(discounts):
        shape = np.exp(market["vol"] * np.sqrt(dt) * np.arange(-i, i + 1, 2))
        level = 0.04
        while True:
            df = 1 / (1 + level * shape * dt)
            error = state_prices @ df - target
            level += error / (state_prices @ (shape * dt * df**2))
            if abs(error) < 1e-13:
                break
        tree.appendleft((i, level * shape))
        state_prices = np.convolve(state_prices * df, [0.5, 0.5])
    value = np.full(periods + 1, 100.0)
    for i, rates in tree:
        value = (0.5 * (value[1:] + value[:-1]) + coupon * dt) / (1 + (rates + market["oas"]) * dt)
        strikes = [price for first, price in call_schedule.items() if i >= first]
        if strikes:
            value = np.minimum(value, strikes[-1])
    return value.item()


rng = draws(0, 474)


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


# Real estate: levered return on a multi-let office building with lease rollover

rng = draws(31975, 9030)
rent_roll = [
    dict(area=float(a), rent=float(r), expiry=int(e))
    for a, r, e in zip(rng.uniform(300, 1400, 7), rng.uniform(270, 340, 7), rng.integers(8, 70, 7))
]


@case(
    {
        "price": 24.5e6,
        "market_rent": 325.0,
        "growth": 0.027,
        "renewal": 0.65,
        "void": 7.4,
        "exit_cap": 0.058,
        "debt": {"ltv": 0.6, "rate": 0.051},
    },
    rent_roll,
)
def office_levered_irr(deal, leases, hold=7):
    months = np.arange(12 * (hold + 1))
    market = deal["market_rent"] * (1 + deal["growth"]) ** (months / 12)
    income, capex = np.zeros(months.size), np.zeros(months.size)
    for lease in leases:
        area, end = lease["area"], lease["expiry"]
        income[:end] += area * lease["rent"] / 12 * 1.02 ** (months[:end] // 12)
        for start in range(end, months.size, 60):
            term = months[start : start + 60] - start
            relet = np.clip(term + 1 - deal["void"], 0, 1)
            occupancy = deal["renewal"] + (1 - deal["renewal"]) * relet
            income[start : start + 60] += area * market[start] / 12 * occupancy
            capex[start] += area * market[start] * (0.6 - 0.45 * deal["renewal"])
    noi = 0.91 * income.reshape(-1, 12).sum(axis=1)
    monthly = deal["debt"]["rate"] / 12
    annuity = monthly / (1 - (1 + monthly) ** -360)
    loan = min(deal["debt"]["ltv"] * deal["price"], noi[0] / 1.25 / (12 * annuity))
    balance = loan
    flows = [loan * 0.99 - deal["price"] * 1.045]
    for year in range(hold):
        for _ in range(12):
            balance -= loan * annuity - balance * monthly
        flows.append(noi[year] - capex[12 * year : 12 * year + 12].sum() - 12 * loan * annuity)
    flows[-1] += 0.985 * noi[hold] / deal["exit_cap"] - balance
    roots = np.roots(flows)
    rates = roots[np.isreal(roots) & (roots.real > 0)].real - 1
    return 100 * rates[np.argmin(np.abs(rates))]


# Commodity trading: gas storage valued by least-squares Monte Carlo

gas_forwards = 31 - 4.5 * np.cos(2 * np.pi * (np.arange(12) - 2) / 12) + rng.normal(0, 0.4, 12)


@case({"forwards": gas_forwards, "vol": 0.55, "reversion": 2.4, "fees": (0.35, 0.2), "rate": 0.04})
def gas_storage_value(market, paths=300, levels=7, lot=1e5):
    draws = np.random.default_rng(7).standard_normal((len(market["forwards"]), paths // 2))
    draws = np.hstack([draws, -draws])
    dt, kappa = 1 / 12, market["reversion"]
    persistence = np.exp(-kappa * dt)
    shock = market["vol"] * np.sqrt((1 - persistence**2) / (2 * kappa))
    factor = np.array(list(itertools.accumulate(shock * draws, lambda x, e: persistence * x + e)))
    spot = np.exp(factor)
    spot *= (market["forwards"] / spot.mean(axis=1))[:, None]
    inject, withdraw = market["fees"]
    value = np.zeros((paths, levels))
    for price in spot[::-1]:
        value *= np.exp(-market["rate"] * dt)
        basis = np.vander((price - price.mean()) / price.std(), 4)
        continuation = basis @ np.linalg.lstsq(basis, value, rcond=None)[0]
        updated = np.empty_like(value)
        for level in range(levels):
            moves = np.array([m for m in (-2, -1, 0, 1) if 0 <= level + m < levels])
            cash = -np.outer(price, moves) - np.where(moves > 0, inject, -withdraw) * moves
            best = np.argmax(cash + continuation[:, level + moves], axis=1)
            updated[:, level] = (cash + value[:, level + moves])[np.arange(paths), best]
        value = updated
    pnl = lot * value[:, 0] / 1e6
    shortfall = np.sort(pnl)[: paths // 20].mean()
    return pnl.mean() - 0.1 * (pnl.mean() - shortfall)


# Credit risk: fair spread of a mezzanine tranche under a one-factor Gaussian copula


def loss_distribution(default_prob, units):
    dist = np.zeros((default_prob.shape[0], units.sum() + 1))
    dist[:, 0] = 1.0
    for q, k in zip(default_prob.T, units):
        hit = dist[:, :-k] * q[:, None]
        dist *= 1 - q[:, None]
        dist[:, k:] += hit
    return dist


rng = draws(2, 229)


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


rng = draws(0, 1395, spare=1039787539)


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


# Pensions: downside funding level of a final-salary scheme

members = np.zeros(40, dtype=[("age", int), ("service", float), ("salary", float)])
rng = draws(271828, 2838)
members["age"] = rng.integers(28, 85, 40)
members["service"] = np.minimum(members["age"] - 24, 38) * rng.uniform(0.3, 1, 40)
members["salary"] = rng.lognormal(10.5, 0.3, 40)


@case(
    {
        "zero_rates": np.array([0.041, 0.038, 0.04, 0.044, 0.042]),
        "inflation": 0.028,
        "gompertz": (88.0, 9.5),
        "equity": 0.45,
        "contribution": 0.21,
    },
    members,
    6.5e6,
)
def funding_at_risk(basis, members, assets, retirement=65, horizon=8, paths=200):
    years = np.arange(70)
    curve = interpolate.CubicSpline([0, 5, 10, 25, 70], basis["zero_rates"], bc_type="natural")
    discount = (1 + curve(years)) ** -years
    mode, dispersion = basis["gompertz"]
    outgo, payroll = np.zeros(70), np.zeros(70)
    for age, service, salary in members:
        alive = np.exp(np.exp((age - mode) / dispersion) * (1 - np.exp(years / dispersion)))
        wait = max(retirement - age, 0)
        pay = salary * (1.01 + basis["inflation"]) ** years[: wait + 1]
        pension = pay[-1] * min(service + wait, 40) / 80
        increases = (1 + min(basis["inflation"], 0.05)) ** years[: 70 - wait]
        outgo[wait:] += pension * increases * alive[wait:]
        payroll[:wait] += pay[:-1] * alive[:wait]
    net = outgo - basis["contribution"] * payroll
    draws = np.random.default_rng(65).multivariate_normal(
        [0, 0], [[1, 0.2], [0.2, 1]], (horizon, paths)
    )
    fund = np.full(paths, assets)
    for year, shock in enumerate(draws):
        bonds = discount[year] / discount[year + 1] + 0.05 * shock[:, 1]
        shares = np.exp(0.06 + 0.17 * shock[:, 0])
        fund = (fund - net[year]) * (basis["equity"] * shares + (1 - basis["equity"]) * bonds)
    level = fund / (net[horizon:] @ discount[horizon:] / discount[horizon])
    return level[level <= np.percentile(level, 10)].mean() - 0.1 * level.std(ddof=1)


BRACKETS = ((0, 0.0), (12_000, 0.2), (50_000, 0.4), (float("inf"), None))


def income_tax(income):
    return sum(
        rate * (min(income, upper) - lower)
        for (lower, rate), (upper, _) in it.pairwise(BRACKETS)
        if income > lower
    )


def schedule(principal, rate, payment):
    month = 0
    while principal > 0:
        interest = principal * rate / 12
        paid = min(payment, principal + interest)
        principal -= paid - interest
        month += 1
        yield {"month": month, "interest": interest, "paid": paid, "left": round(principal, 2)}
        if paid < payment:
            return


@case({"salary": 61_000.0, "share": 0.31, "rate": 0.045})
def mortgage(plan, principal=60_000):
    payment = plan["share"] * (plan["salary"] - income_tax(plan["salary"])) / 12
    rows = list(schedule(principal, plan["rate"], payment))
    yearly = [
        sum(row["interest"] for row in year)
        for _, year in it.groupby(rows, key=lambda row: (row["month"] - 1) // 12)
    ]
    return sum(cost / 1.02**k for k, cost in enumerate(yearly)) + rows[-1]["paid"]
