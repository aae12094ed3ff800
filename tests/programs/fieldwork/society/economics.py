"""Markets, trade, taxes, labour and games."""

import bisect
import math
import statistics
from collections import defaultdict
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from scipy import integrate, linalg, optimize, signal, special, stats
from scipy.special import log_softmax, softmax
from scipy.stats import norm

from programs.fieldwork import case, draws


# Public finance: welfare under a revenue-neutral income tax reform with earnings responses.
@dataclass
class TaxSchedule:
    thresholds: list = field(default_factory=lambda: [12.57, 50.27, 125.14])
    rates: list = field(default_factory=lambda: [0.21, 0.39, 0.47])
    child_credit: float = 2.4
    elasticity: float = 0.25

    def marginal(self, income):
        band = bisect.bisect_right(self.thresholds, income)
        return self.rates[band - 1] if band else 0.0

    def liability(self, income, children):
        tops = self.thresholds[1:] + [math.inf]
        bands = zip(self.thresholds, tops, self.rates)
        tax = sum(rate * (min(income, top) - low) for low, top, rate in bands if income > low)
        return tax - max(0, children * self.child_credit - 0.05 * max(0, income - 40))


rng = draws(91807, 3444)
SURVEY = np.rec.fromarrays(
    [rng.lognormal(3.4, 0.8, 300), rng.poisson(0.9, 300), rng.uniform(0.5, 2, 300)],
    names="earnings,children,weight",
)


@case(TaxSchedule(), TaxSchedule([12.0, 48.0, 150.0], [0.2, 0.4, 0.45], 1.8), SURVEY)
def equivalent_income_after_reform(reform, current, survey):
    net, surplus = np.zeros(len(survey)), 0.0
    for i, (earned, children, weight) in enumerate(survey):
        retention = (1 - reform.marginal(earned)) / (1 - current.marginal(earned))
        income = earned * retention**reform.elasticity
        tax = reform.liability(income, children)
        net[i] = income - tax
        surplus += weight * (tax - current.liability(earned, children))
    equivalised = (net + surplus / survey.weight.sum()) / np.sqrt(1 + survey.children)
    order = equivalised.argsort()
    w = survey.weight[order] / survey.weight.sum()
    lorenz = np.cumsum(w * equivalised[order])
    gini = 1 - np.sum(w * (2 * lorenz - w * equivalised[order])) / lorenz[-1]
    return lorenz[-1] * (1 - gini)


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


# International trade: welfare after a tariff change, many sectors, solved in proportional changes.


def trade_flows(countries=6, sectors=3):
    flows = rng.lognormal(0, 0.6, (sectors, countries, countries))
    return flows + flows.transpose(0, 2, 1) + 18 * np.eye(countries)


rng = draws(31958, 2127)


@case(
    {
        "tariffs": rng.uniform(0.05, 0.25, (3, 5)),
        "retaliation": 0.6,
        "elasticity": np.array([7.5, 4.2, 2.8]),
    },
    trade_flows(),
)
def tariff_war_welfare(policy, flows):
    # flows[sector, importer, exporter]; country 0 is home
    theta = policy["elasticity"][:, None, None]
    tau = np.zeros_like(flows)
    tau[:, 0, 1:] = policy["tariffs"]
    tau[:, 1:, 0] = policy["retaliation"] * policy["tariffs"].mean(axis=0)
    shares = flows / flows.sum(axis=2, keepdims=True)
    income = flows.sum(axis=(0, 1))
    taste = flows.sum(axis=2) / flows.sum(axis=(0, 2))
    wage = np.ones(len(income))
    for iteration in range(2000):
        pull = shares * (wage * (1 + tau)) ** -theta
        access = pull.sum(axis=2)
        new_shares = pull / access[..., None]
        rebate = np.einsum("sn,sni->n", taste, new_shares * tau / (1 + tau))
        spending = wage * income / (1 - rebate)
        sales = np.einsum("sni,sn,n->i", new_shares / (1 + tau), taste, spending)
        excess = sales / (wage * income) - 1
        if abs(excess).max() < 1e-14:
            break
        wage *= 1 + 0.2 * excess
        wage /= wage @ income / income.sum()
    else:
        raise RuntimeError("wages did not converge")
    prices = np.prod(access ** (-taste / theta[:, :, 0]), axis=0)
    return 100 * (spending[0] / income[0] / prices[0] - 1)


# Macroeconomics: likelihood of a three-equation New Keynesian model

rng = draws(2, 0)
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


# Labour economics: job search with benefits that run out, fitted to unemployment spells

rng = draws(271828, 2457)
spells = np.minimum(rng.geometric(0.13, 150), 24)
accepted_wages = np.where(spells < 24, rng.lognormal(0.2, 0.22, 150), np.nan)


@case(
    {"mu": 0.02, "sigma": 0.31, "offers": 0.42, "benefit": 0.55, "assistance": 0.2, "noise": 0.12},
    spells,
    accepted_wages,
)
def search_model_likelihood(theta, duration, wage, discount=0.97, entitlement=12):
    mu, sigma = theta["mu"], theta["sigma"]
    scale = discount * theta["offers"] / (1 - discount)

    def option_value(w):
        z = (mu - np.log(w)) / sigma
        return np.exp(mu + sigma**2 / 2) * norm.cdf(z + sigma) - w * norm.cdf(z)

    exhausted = optimize.newton(
        lambda w: w - theta["assistance"] - scale * option_value(w), 1.0, tol=1e-13
    )
    reservation = np.full(duration.max(), exhausted)
    for month in reversed(range(entitlement)):
        later = reservation[month + 1]
        flow = theta["benefit"] + scale * option_value(later)
        reservation[month] = (1 - discount) * flow + discount * later
    hazard = theta["offers"] * norm.sf(np.log(reservation), mu, sigma)
    survival = np.concatenate(([1.0], np.cumprod(1 - hazard)))
    found = ~np.isnan(wage)
    t, observed = duration[found] - 1, np.log(wage[found])
    variance = sigma**2 + theta["noise"] ** 2
    posterior = mu + sigma**2 / variance * (observed - mu)
    spread = sigma * theta["noise"] / np.sqrt(variance)
    exits = (
        np.log(theta["offers"] * survival[t])
        + norm.logpdf(observed, mu, np.sqrt(variance))
        + norm.logcdf((posterior - np.log(reservation[t])) / spread)
    )
    return -(exits.sum() + np.log(survival[duration[~found]]).sum()) / len(duration)


# Game theory: logit equilibrium of a three-player all-pay contest with inequity aversion


def contest_payoffs(prizes, bids):
    offers = np.stack(np.meshgrid(bids, bids, bids, indexing="ij"))
    winners = offers == offers.max(axis=0)
    return np.reshape(prizes, (3, 1, 1, 1)) * winners / winners.sum(axis=0) - offers


def expected_payoffs(utility, mix):
    return np.array(
        [
            np.einsum("abc,b,c->a", utility[0], mix[1], mix[2]),
            np.einsum("abc,a,c->b", utility[1], mix[0], mix[2]),
            np.einsum("abc,a,b->c", utility[2], mix[0], mix[1]),
        ]
    )


@case(
    {"precision": 0.7, "envy": 0.25, "guilt": 0.1, "joy": np.array([0.6, 0.9, 0.4])},
    np.array([8.0, 6.5, 5.0]),
    rng.multinomial(120, [0.38, 0.2, 0.14, 0.12, 0.1, 0.06], size=3),
)
def quantal_response_fit(taste, prizes, choices):
    money = contest_payoffs(prizes, np.arange(choices.shape[1]))
    gaps = money[None, :] - money[:, None]
    utility = contest_payoffs(prizes + taste["joy"], np.arange(choices.shape[1]))
    utility -= taste["envy"] * np.maximum(gaps, 0).sum(axis=1) / 2
    utility -= taste["guilt"] * np.maximum(-gaps, 0).sum(axis=1) / 2
    mix = np.full(choices.shape, 1 / choices.shape[1])
    for precision in np.linspace(0, taste["precision"], 4)[1:]:
        for _ in range(500):
            reply = softmax(precision * expected_payoffs(utility, mix), axis=1)
            gap = np.abs(reply - mix).max()
            mix += 0.5 * (reply - mix)
            if gap < 1e-13:
                break
        else:
            raise RuntimeError(f"lost the principal branch at precision {precision:.3f}")
    return -np.sum(choices * log_softmax(precision * expected_payoffs(utility, mix), axis=1))


# Energy markets: a generator's day-ahead margin in a merit-order auction


@dataclass
class DayOffer:
    price: float
    volume: float
    cost: float = field(compare=False)
    ours: bool = False


fleet = [
    ("nuclear", 1200.0, 0.33, False),
    ("coal", 900.0, 0.39, False),
    ("coal", 600.0, 0.35, True),
    ("gas", 800.0, 0.57, True),
    ("gas", 850.0, 0.51, False),
    ("gas", 700.0, 0.36, True),
    ("oil", 900.0, 0.32, False),
]
demand = 3900 + 950 * np.sin((np.arange(24) - 9) * np.pi / 12) + rng.normal(0, 70, 24)
wind_speed = 8.5 * rng.weibull(2.2, 24)


@case(
    {
        "fuel": {"nuclear": 3.1, "coal": 13.0, "gas": 34.0, "oil": 58.0},
        "carbon": 68.0,
        "markup": 0.12,
        "wind_mw": 1100.0,
        "elasticity": 3.5,
    },
    fleet,
    demand,
    wind_speed,
)
def day_ahead_margin(market, fleet, demand, wind_speed):
    emissions = {"coal": 0.34, "gas": 0.2, "oil": 0.27}
    stack = []
    for fuel, capacity, efficiency, ours in fleet:
        cost = (market["fuel"][fuel] + market["carbon"] * emissions.get(fuel, 0)) / efficiency
        for tranche, share in enumerate((0.5, 0.3, 0.2)):
            uplift = 1 + tranche * (market["markup"] if ours else 0.05)
            stack.append(DayOffer(cost * uplift, share * capacity, cost, ours))
    stack.sort(key=lambda offer: offer.price)
    wind = market["wind_mw"] * np.piecewise(
        wind_speed,
        [(wind_speed > 3) & (wind_speed < 12), wind_speed >= 12],
        [lambda v: (v**3 - 27) / (12**3 - 27), 1.0, 0.0],
    )
    margins = []
    for residual in demand - wind:
        supplied, accepted, price = 0.0, [], 0.0
        for offer in stack:
            wanted = residual - market["elasticity"] * (offer.price - 80) - supplied
            if wanted <= 0:
                price = 80 + (residual - supplied) / market["elasticity"]
                break
            taken = min(wanted, offer.volume)
            accepted.append((offer, taken))
            supplied, price = supplied + taken, offer.price
            if taken < offer.volume:
                break
        margins.append(math.fsum((price - o.cost) * mw for o, mw in accepted if o.ours))
    return (sum(margins) + 4 * statistics.fmean(sorted(margins)[:6])) / 1e3


rng = draws(0, 2186)
TRIPS = [
    {"chosen": str(rng.choice(["car", "bus"])), "car": rng.random(2), "bus": rng.random(2)}
    | ({"rail": rng.random(2)} if k % 3 else {})
    for k in range(9)
]


@case({"beta": np.array([-1.0, -0.5]), "asc": {"bus": -0.3, "rail": 0.2}, "nest": 0.7}, TRIPS)
def nested_logit(params, trips):
    nests = {"private": (["car"], 1.0), "public": (["bus", "rail"], params["nest"])}
    loglik = 0.0
    for trip in trips:
        V = {
            mode: params["asc"].get(mode, 0) + params["beta"] @ attributes
            for mode, attributes in trip.items()
            if mode != "chosen"
        }
        inclusive = {}
        for name, (modes, scale) in nests.items():
            inclusive[name] = scale * special.logsumexp([V[m] / scale for m in modes if m in V])
            if trip["chosen"] in modes:
                within = (V[trip["chosen"]] - inclusive[name]) / scale
                own = name
        loglik += within + inclusive[own] - special.logsumexp(list(inclusive.values()))
    return loglik
