"""Demography, surveys, exams, crime and archaeology."""

import math
from collections import defaultdict, namedtuple

import numpy as np
import scipy.linalg as sla
from scipy import interpolate, sparse, special, stats
from scipy.spatial.distance import cdist
from scipy.special import expit, logsumexp
from scipy.stats import beta, norm

from programs.fieldwork import case, draws

Poll = namedtuple("Poll", "state pollster days_out size share")
LEAN = np.array([-0.06, -0.03, -0.012, -0.004, 0.003, 0.011, 0.028, 0.07])
rng = draws(9, 6814, spare=4174598783)
POLLS = [
    Poll(
        k % 8,
        "ABC"[k % 3],
        int(rng.integers(2, 60)),
        int(rng.integers(500, 1500)),
        0.505 + LEAN[k % 8] + rng.normal(0, 0.015),
    )
    for k in range(36)
]


@case(
    {
        "house": {"A": 0.02, "B": -0.035, "C": 0.01},
        "half_life": 19.0,
        "swing": 0.015,
        "state_sd": 0.11,
        "range": 1.7,
        "national_sd": 0.07,
        "nonsampling": 0.05,
    },
    POLLS,
    LEAN,
    rng.normal(size=(8, 3)),
    [11, 16, 10, 19, 15, 6, 10, 14],
)
def electoral_college_odds(model, polls, lean, demographics, electors):
    """Chance of a majority, from poll averages pooled across demographically similar states."""
    by_state = defaultdict(list)
    for poll in polls:
        variance = 1 / (poll.size * poll.share * (1 - poll.share)) + model["nonsampling"] ** 2
        weight = 0.5 ** (poll.days_out / model["half_life"]) / variance
        by_state[poll.state].append(
            (special.logit(poll.share) - model["house"][poll.pollster], weight)
        )
    average, precision = np.zeros((2, len(lean)))
    for state, rows in by_state.items():
        values, weights = zip(*rows)
        average[state], precision[state] = np.average(values, weights=weights), math.fsum(weights)
    prior = special.logit(0.5 + lean) + model["swing"]
    K = model["state_sd"] ** 2 * np.exp(-cdist(demographics, demographics) / model["range"])
    gain = sla.solve(K + np.diag(1 / precision), K, assume_a="pos").T
    mean = prior + gain @ (average - prior)
    sd = np.sqrt(np.diagonal(K - gain @ K))
    shocks = stats.t.ppf((np.arange(25) + 0.5) / 25, df=5) * model["national_sd"]
    total, chances = sum(electors), []
    for shock in shocks:
        tally = np.zeros(total + 1)
        tally[0] = 1
        for votes, win in zip(electors, special.ndtr((mean + shock) / sd)):
            tally = (1 - win) * tally + win * np.roll(tally, votes)
        chances.append(tally[total // 2 + 1 :].sum())
    return np.mean(chances)


# Criminology: near-repeat burglary as a self-exciting point process.


def burglary_log(n=110):
    events = np.column_stack([rng.uniform(0, 170, n), rng.normal(0, 0.9, (n, 2))])
    repeats = events[rng.choice(n, 50)]
    repeats += np.column_stack([rng.exponential(4, 50), rng.normal(0, 0.08, (50, 2))])
    events = np.vstack([events, repeats])
    return events[events[:, 0].argsort()]


rng = draws(31958, 1604)


@case(
    {
        "background": 0.6,
        "bandwidth": 0.45,
        "branching": 0.3,
        "decay": 0.2,
        "reach": 0.1,
        "weekday": rng.normal(0, 0.2, 7),
    },
    burglary_log(),
)
def near_repeat_likelihood(p, events):
    t, xy = events[:, 0], events[:, 1:]
    horizon = int(np.ceil(t[-1]))
    d2 = cdist(xy, xy, "sqeuclidean")
    kernel = np.exp(-d2 / (2 * p["bandwidth"] ** 2)) / (2 * np.pi * p["bandwidth"] ** 2)
    np.fill_diagonal(kernel, 0)
    by_day = 7 * special.softmax(p["weekday"])
    baseline = p["background"] * by_day[t.astype(int) % 7] * kernel.sum(1) / (len(t) - 1)
    later, earlier = np.tril_indices(len(t), -1)
    lag = t[later] - t[earlier]
    near = lag < 60
    spatial = (1 + d2[later, earlier] / p["reach"] ** 2) ** -2 / (np.pi * p["reach"] ** 2)
    trigger = p["branching"] * p["decay"] * np.exp(-p["decay"] * lag) * spatial
    intensity = baseline + np.bincount(later[near], weights=trigger[near], minlength=len(t))
    expected = p["background"] * by_day[np.arange(horizon) % 7].sum()
    expected += p["branching"] * np.sum(1 - np.exp(-p["decay"] * np.minimum(horizon - t, 60)))
    return expected - np.log(intensity).sum()


# History: Bronze Age settlement sizes from travel costs, by a spatial interaction model.

rng = draws(31958, 2588, spare=4126049817)
SITES = rng.uniform(0, 120, (22, 2))


@case(
    {
        "returns": 0.85,
        "deterrence": 0.33,
        "km_per_hour": {"road": 4.2, "river": 7.5},
        "hours_per_100m": 0.17,
    },
    SITES,
    rng.uniform(250, 900, 22),
    np.abs(SITES[:, 1] - 60) < 18,
    rng.lognormal(1.6, 0.7, 22),
)
def settlement_hierarchy_fit(model, sites, altitude, on_river, hectares):
    km = cdist(sites, sites)
    pace = model["km_per_hour"]
    speed = np.where(np.outer(on_river, on_river), pace["river"], pace["road"])
    climb = np.maximum(np.subtract.outer(altitude, altitude).T, 0) / 100
    legs = km / speed + model["hours_per_100m"] * climb
    neighbours = np.zeros(km.shape, dtype=bool)
    np.put_along_axis(neighbours, np.argsort(km, axis=1)[:, 1:6], True, axis=1)
    roads = sparse.csr_array(np.where(neighbours | neighbours.T, legs, 0.0))
    hours = sparse.csgraph.shortest_path(roads, method="D")
    ease = np.exp(-model["deterrence"] * hours)
    size = np.ones(len(sites))
    for _ in range(150):
        flows = ease * size ** model["returns"]
        flows /= flows.sum(axis=1, keepdims=True)
        size += 0.5 * (flows.sum(axis=0) - size)
    predicted, surveyed = np.log(size + 0.05), np.log(hectares)
    log_rank = np.log(np.arange(1, len(sites) + 1))
    slopes = [np.polyfit(log_rank, np.sort(s)[::-1], 1)[0] for s in (predicted, surveyed)]
    return 1 - np.corrcoef(predicted, surveyed)[0, 1] + (slopes[0] - slopes[1]) ** 2


# Demography: cohort-component projection of the old-age dependency ratio


def life_table(mx, width=5):
    qx = width * mx / (1 + width / 2 * mx)
    lx = np.r_[1.0, np.cumprod(1 - np.minimum(qx[:-1], 1.0))]
    Lx = width * (lx + np.append(lx[1:], 0)) / 2
    Lx[-1] = lx[-1] / mx[-1]
    return Lx


@case(
    {
        "siler": (0.004, 0.9, 3e-4, 2.2e-5, 0.098),
        "improvement": 0.012,
        "tfr": 1.62,
        "mean_age": 30.8,
        "sd_age": 5.4,
        "migrants": 45.0,
    },
    np.interp(np.arange(19), [0, 6, 11, 18], [1400, 1750, 1850, 260]),
)
def dependency_ratio(assume, women):
    age = np.arange(len(women)) * 5 + 2.5
    a1, b1, a2, a3, b3 = assume["siler"]
    mx = a1 * np.exp(-b1 * age) + a2 + a3 * np.exp(b3 * age)
    fertility = stats.norm.pdf(age, assume["mean_age"], assume["sd_age"])
    fertility[(age < 15) | (age > 50)] = 0
    fertility *= assume["tfr"] / (5 * fertility.sum())
    arrivals = np.exp(-0.09 * (age - 21) - np.exp(-0.25 * (age - 21))) + 0.3 * np.exp(-0.1 * age)
    arrivals = 5 * assume["migrants"] * arrivals / arrivals.sum()
    for year in range(2025, 2075, 5):
        Lx = life_table(mx * (1 - assume["improvement"]) ** (year - 2025))
        survival = Lx[1:] / Lx[:-1]
        leslie = np.diag(survival, k=-1)
        leslie[-1, -2:] = Lx[-1] / (Lx[-2] + Lx[-1])
        leslie[0, :-1] = 0.4886 * Lx[0] / 2 * (fertility[:-1] + survival * fertility[1:])
        women = leslie @ (women + arrivals / 2) + arrivals / 2
    return 100 * women[age > 65].sum() / women[(age > 20) & (age < 65)].sum()


# Survey sampling: raked estimate of mean income and its jackknife error

rng = draws(3, 2416)
RESPONDENTS = {
    "age": rng.integers(0, 4, 180),
    "region": rng.integers(0, 3, 180),
    "psu": np.arange(180) % 12,
    "weight": rng.lognormal(4, 0.35, 180),
    "income": rng.lognormal(3.4, 0.5, 180),
}


def rake(weights, sample, margins):
    w = weights.copy()
    for sweep in range(100):
        worst = 0.0
        for variable, shares in margins.items():
            totals = np.bincount(sample[variable], weights=w, minlength=len(shares))
            factor = 10_000 * shares / shares.sum() / totals
            w *= factor[sample[variable]]
            worst = max(worst, np.abs(factor - 1).max())
        if worst < 1e-12:
            break
    return w


@case(
    {
        "margins": {
            "age": np.array([0.21, 0.33, 0.28, 0.18]),
            "region": np.array([0.42, 0.35, 0.23]),
        },
        "response": np.array([0.9, -0.25]),
        "trim": 1.9,
    },
    RESPONDENTS,
)
def raked_income(design, sample):
    y = sample["income"]
    w = sample["weight"] * (1 + np.exp(-design["response"][0] - design["response"][1] * np.log(y)))
    cap = design["trim"] * np.median(w)
    w[w > cap] = cap
    estimate = np.average(y, weights=rake(w, sample, design["margins"]))
    replicates = []
    for psu in np.unique(sample["psu"]):
        kept = rake(np.where(sample["psu"] == psu, 0.0, w), sample, design["margins"])
        replicates.append(kept @ y / kept.sum())
    return estimate + 1.645 * np.sqrt((len(replicates) - 1) * np.var(replicates))


# Archaeology: radiocarbon age-depth model of a shell midden

CAL_BP = np.arange(2600.0, 5001.0, 20.0)
rng = draws(3, 3274)
C14_CURVE = 0.88 * CAL_BP + 190 + 28 * np.sin(CAL_BP / 53) + rng.normal(0, 6, CAL_BP.size)
MIDDEN_DATES = [
    (12, "charcoal", 2985, 30),
    (31, "shell", 3520, 35),
    (48, "bone", 3390, 40),
    (66, "charcoal", 3440, 30),
    (83, "shell", 4010, 35),
    (104, "charcoal", 3905, 45),
    (117, "bone", 4120, 40),
]


@case(
    {
        "top": 3060.0,
        "log_rates": np.log([9.0, 11.5, 8.2, 10.4]),
        "reservoir": 365.0,
        "marine_diet": 0.3,
        "outlier": 0.05,
    },
    MIDDEN_DATES,
    CAL_BP,
    C14_CURVE,
)
def midden_chronology(model, dates, cal_bp, c14):
    curve = interpolate.CubicSpline(cal_bp, c14)
    contacts = np.array([0.0, 28.0, 60.0, 95.0, 125.0])
    durations = np.exp(model["log_rates"]) * np.diff(contacts)
    contact_ages = model["top"] + np.hstack([0, durations.cumsum()])
    age_at = interpolate.interp1d(contacts, contact_ages)
    marine = {"charcoal": 0.0, "shell": 1.0, "bone": model["marine_diet"]}
    logpost = stats.norm.logpdf(model["reservoir"], 380, 45)
    logpost += stats.beta.logpdf(model["marine_diet"], 3, 6)
    logpost -= np.sum(np.diff(model["log_rates"]) ** 2) / (2 * 0.4**2)
    for depth, material, measured, error in dates:
        expected = curve(age_at(depth)) + marine[material] * model["reservoir"]
        sd = np.sqrt(error**2 + 15**2 + (40 * marine[material]) ** 2)
        components = [
            stats.norm.logpdf(measured, expected, sd),
            stats.t.logpdf(measured, 4, loc=expected, scale=4 * sd),
        ]
        logpost += special.logsumexp(components, b=[1 - model["outlier"], model["outlier"]])
    return logpost


rng = draws(0, 1942, spare=1039787539)
RESPONSES = [
    {item: int(rng.integers(3)) for item in ("q1", "q2", "q3") if rng.random() < 0.8}
    for _ in range(10)
]


@case(
    {q: {"a": 1.0 + k / 5, "b": [-0.5, 0.4 + k / 9]} for k, q in enumerate(["q1", "q2", "q3"])},
    RESPONSES,
)
def graded_responses(items, responses, points=7):
    nodes, weights = np.polynomial.hermite_e.hermegauss(points)
    weights = weights / weights.sum()
    curves = {}
    for name, item in items.items():
        at_least = [special.expit(item["a"] * (nodes - b)) for b in item["b"]]
        stacked = np.vstack([np.ones(points), *at_least, np.zeros(points)])
        curves[name] = -np.diff(stacked, axis=0)
    total = 0.0
    for person in responses:
        if not person:
            continue
        likelihood = np.prod([curves[q][answer] for q, answer in person.items()], axis=0)
        total += np.log(np.average(likelihood, weights=weights))
    return total


# Education testing: three-parameter logistic calibration with a summed-score check

rng = draws(271828, 2938)
ability = rng.standard_normal(120)
item_difficulty = np.linspace(-1.6, 1.7, 12)
answers = (rng.random((120, 12)) < 0.2 + 0.8 * expit(ability[:, None] - item_difficulty)) * 1.0
answers[:40][rng.random((40, 12)) < 0.15] = np.nan


def lord_wingersky(correct):
    scores = np.ones((len(correct), 1))
    for p in correct.T:
        wrong = np.pad(scores * (1 - p)[:, None], ((0, 0), (0, 1)))
        scores = wrong + np.pad(scores * p[:, None], ((0, 0), (1, 0)))
    return scores


@case((rng.uniform(0.7, 1.3, 12), item_difficulty + 0.1, rng.uniform(0.15, 0.25, 12)), answers)
def calibration_objective(items, responses):
    a, b, c = items
    theta, weight = np.polynomial.hermite_e.hermegauss(15)
    weight /= weight.sum()
    P = c + (1 - c) * expit(a * np.subtract.outer(theta, b))
    right, wrong = responses == 1, responses == 0
    joint = right @ np.log(P).T + wrong @ np.log1p(-P).T + np.log(weight)
    marginal = logsumexp(joint, axis=1)
    posterior = np.exp(joint - marginal[:, None])
    eap = posterior @ theta
    reliability = eap.var() / (eap.var() + np.mean(posterior @ theta**2 - eap**2))
    complete = np.isfinite(responses).all(axis=1)
    observed = np.bincount(right[complete].sum(axis=1), minlength=len(a) + 1)
    expected = complete.sum() * weight @ lord_wingersky(P)
    chi_square = np.sum((observed - expected) ** 2 / expected)
    prior = beta.logpdf(c, 5, 17).sum() + norm.logpdf(np.log(a), scale=0.5).sum()
    return -marginal.sum() - prior + 0.5 * chi_square - 10 * reliability
