"""Lungs, bone, insects, breeding, neurons, choices, cities, taxes, bonds and handwriting."""

import bisect
import math
from collections import deque, namedtuple
from dataclasses import dataclass, field

import numpy as np
from scipy import interpolate, linalg, ndimage, optimize, special, stats
from scipy.spatial.distance import cdist

from fieldwork import case

rng = np.random.default_rng(91807)


# Respiratory physiology: the PaO2/FiO2 ratio of a lung with ventilation-perfusion mismatch.
def oxygen_content(po2, hb, p50):
    virtual = po2 * 26.8 / p50
    saturation = 1 / (23400 / (virtual**3 + 150 * virtual) + 1)
    return 1.34 * hb * saturation + 0.003 * po2


Patient = namedtuple("Patient", "log_sd shunt ventilation cardiac_output hb p50 pvo2")


@case(Patient(0.85, 0.06, 5.2, 5.6, 13.5, 27.2, 38.0), 0.28)
def oxygenation_ratio(pt, fio2):
    barometric, water_vapour = 760.0, 47.0
    inspired = fio2 * (barometric - water_vapour)
    z = np.linspace(-3, 3, 25)
    perfusion = special.softmax(-0.5 * z**2)
    ratio = np.exp(pt.log_sd * z)
    ratio *= pt.ventilation / (pt.cardiac_output * (1 - pt.shunt) * (perfusion @ ratio))
    venous = oxygen_content(pt.pvo2, pt.hb, pt.p50)

    def imbalance(po2):
        return ratio * (inspired - po2) - 8.63 * (oxygen_content(po2, pt.hb, pt.p50) - venous)

    alveolar = optimize.newton(imbalance, np.full(z.size, pt.pvo2), tol=1e-11, maxiter=100)
    capillary = perfusion @ oxygen_content(alveolar, pt.hb, pt.p50)
    arterial = (1 - pt.shunt) * capillary + pt.shunt * venous
    pao2 = optimize.brentq(lambda p: oxygen_content(p, pt.hb, pt.p50) - arterial, 10, inspired)
    return pao2 / fio2


# Bone mechanics: failure load of a femoral shaft from one calibrated CT slice.
CT_Y, CT_X = 0.8 * (np.indices((48, 48)) - 23.5)
CORTEX = (np.hypot(CT_X / 14, CT_Y / 16) < 1) & (np.hypot((CT_X - 1) / 8, (CT_Y + 1.5) / 9) > 1)
CT_SLICE = ndimage.gaussian_filter(1500.0 * CORTEX, 0.8) + rng.normal(0, 25, (48, 48))


@case(
    {"calibration": (0.00079, 0.012), "modulus": (10.5, 2.29), "offset": np.array([38.0, 11.0])},
    CT_SLICE,
    0.8,
)
def femoral_failure_load(p, hounsfield, pixel_mm):
    mask = ndimage.binary_opening(hounsfield > 300)
    slope, intercept = p["calibration"]
    coefficient, exponent = p["modulus"]
    ash = slope * hounsfield[mask] + intercept
    young = 1e3 * coefficient * ash**exponent
    xy = np.argwhere(mask)[:, ::-1] * pixel_mm
    xy = xy - np.average(xy, axis=0, weights=young)
    axial = young.sum() * pixel_mm**2
    bending = axial * np.cov(xy.T, aweights=young, bias=True)
    curvature = np.linalg.inv(bending) @ p["offset"]
    strain = -1 / axial - xy @ curvature
    utilisation = np.where(strain > 0, strain / 0.0073, -strain / 0.0104)
    worst = np.sort(utilisation)[-int(0.02 * mask.sum()) :]
    return 1e-3 / worst.mean()


# Insect ecology: moth trap catches from a distributed-delay phenology model.
SEASON = 11 + 12 * np.sin(np.pi * np.arange(168) / 190) + rng.normal(0, 2, 168)
TRAP_CATCH = rng.poisson(2 + 30 * np.exp(-(((np.arange(24) - 7) / 2.5) ** 2)) + np.arange(24))


class LifeStage:
    def __init__(self, duration, mortality, boxes=8):
        self.duration, self.mortality = duration, mortality
        self.boxes = np.zeros(boxes)

    def advance(self, recruits, heat):
        moving = self.boxes * min(len(self.boxes) * heat / self.duration, 1.0)
        self.boxes -= moving
        self.boxes[1:] += moving[:-1]
        self.boxes[0] += recruits
        self.boxes *= 1 - self.mortality
        return moving[-1]


@case(
    dict(
        t_min=8.5,
        t_max=34.0,
        durations=[9.0, 27.0, 19.0, 14.0],
        fecundity=1.6,
        trap=0.035,
        mortality=[0.03, 0.025, 0.008, 0.06],
        dispersion=4.0,
    ),
    SEASON,
    TRAP_CATCH,
)
def moth_trap_likelihood(p, temperature, catches):
    def briere(t):
        return t * (t - p["t_min"]) * math.sqrt(p["t_max"] - t) if p["t_min"] < t < 32 else 0.0

    egg, larva, pupa, adult = stages = list(map(LifeStage, p["durations"], p["mortality"]))
    pupa.boxes[0] = 400.0
    flying = np.zeros(len(temperature))
    for day, t in enumerate(temperature):
        heat = briere(t) / briere(25.0)
        flow = p["fecundity"] * heat * adult.boxes[1:].sum()
        for stage in stages:
            flow = stage.advance(flow, heat)
        flying[day] = adult.boxes.sum() * (t > 13)
    expected = 0.5 + p["trap"] * flying.reshape(-1, 7).sum(axis=1)
    k = p["dispersion"]
    return -stats.nbinom.logpmf(catches, k, k / (k + expected)).sum()


# Animal breeding: REML for weaning weight with correlated direct and maternal effects.
PEDIGREE = [(None, None)] * 14 + [
    (2 * int(rng.integers(i // 4)), 2 * int(rng.integers(i // 3)) + 1) for i in range(14, 70)
]
WEANING_KG = 230 + 14 * (np.arange(14, 70) % 2 == 0) + rng.normal(0, 22, 56)


def relationship_matrix(pedigree):
    a = np.eye(len(pedigree))
    for i, (sire, dam) in enumerate(pedigree):
        if sire is not None:
            a[i, :i] = a[:i, i] = 0.5 * (a[sire, :i] + a[dam, :i])
            a[i, i] += 0.5 * a[sire, dam]
    return a


@case(np.array([11.0, -2.5, 7.5, 5.6]), PEDIGREE, WEANING_KG)
def maternal_model_reml(theta, pedigree, y):
    factor = np.zeros((2, 2))
    factor[np.tril_indices(2)] = theta[:3]
    calves = [i for i, (sire, _) in enumerate(pedigree) if sire is not None]
    identity = np.eye(len(pedigree))
    z = np.hstack([identity[calves], identity[[pedigree[i][1] for i in calves]]])
    x = np.column_stack([np.ones(len(y)), np.array(calves) % 2])
    v = z @ np.kron(factor @ factor.T, relationship_matrix(pedigree)) @ z.T
    v[np.diag_indices_from(v)] += np.exp(theta[3])
    chol = linalg.cho_factor(v, lower=True)
    vinv_x = linalg.cho_solve(chol, x)
    information = x.T @ vinv_x
    residual = y - x @ np.linalg.solve(information, vinv_x.T @ y)
    logdet = 2 * np.log(np.diag(chol[0])).sum() + np.linalg.slogdet(information)[1]
    return 0.5 * (logdet + residual @ linalg.cho_solve(chol, residual))


# Neural coding: direction threshold of a normalised population with correlated noise.
@dataclass
class Population:
    preferred: np.ndarray
    gain: np.ndarray
    kappa: float = 2.2
    semisaturation: float = 0.15
    correlation: float = 0.18
    fano: float = 1.3

    def rates(self, direction):
        drive = np.exp(self.kappa * np.cos(direction - self.preferred)) / special.i0(self.kappa)
        return 1.5 + self.gain * drive / (self.semisaturation + drive.mean())


@case(Population(np.sort(rng.uniform(-np.pi, np.pi, 36)), rng.gamma(8, 1.2, 36)), 0.25)
def direction_threshold(cells, window):
    separation = np.angle(np.exp(1j * np.subtract.outer(cells.preferred, cells.preferred)))
    corr = cells.correlation * np.exp(-(separation**2) / 0.8)
    np.fill_diagonal(corr, 1.0)
    delta, thresholds = np.radians(2), []
    for direction in np.linspace(-np.pi, np.pi, 16, endpoint=False):
        below, above = (window * cells.rates(direction + s * delta) for s in (-1, 1))
        sd = np.sqrt(cells.fano * (below + above) / 2)
        slope = (above - below) / (2 * delta)
        fisher = slope @ linalg.solve(corr * np.outer(sd, sd), slope, assume_a="pos")
        thresholds.append(np.sqrt(2 / fisher) * special.ndtri(0.75))
    return np.degrees(stats.gmean(thresholds))


# Decision psychology: prospect theory values driving a diffusion model of choices and times.
GAMBLES = [
    dict(
        gain=int(rng.integers(10, 41)),
        loss=int(rng.integers(5, 21)),
        p=float(rng.choice([0.25, 0.5, 0.75])),
        accepted=bool(rng.random() < 0.55),
        rt=0.42 + rng.gamma(2.2, 0.3),
    )
    for _ in range(120)
]


def first_passage_density(t, drift, bound, start):
    u = t / bound**2
    if u <= 0:
        return 0.0
    if u < 0.35:
        images = [start + 2 * k for k in range(-3, 4)]
        f = sum(w * math.exp(-w * w / (2 * u)) for w in images) / math.sqrt(2 * math.pi * u**3)
    else:
        k = np.arange(1, 8)
        f = np.pi * np.sum(k * np.exp(-0.5 * (k * np.pi) ** 2 * u) * np.sin(k * np.pi * start))
    return f * math.exp(-drift * bound * start - drift**2 * t / 2) / bound**2


@case((0.86, 1.7, 0.68, 0.11, 1.75, 0.47, 0.33), GAMBLES)
def risky_choice_nll(params, trials):
    alpha, aversion, gamma, scaling, bound, bias, t0 = params

    def weight(p):
        return p**gamma / (p**gamma + (1 - p) ** gamma) ** (1 / gamma)

    nll = 0.0
    for trial in trials:
        value = weight(trial["p"]) * trial["gain"] ** alpha
        value -= aversion * weight(1 - trial["p"]) * trial["loss"] ** alpha
        drift, start = scaling * value, bias
        if trial["accepted"]:
            drift, start = -drift, 1 - start
        density = first_passage_density(trial["rt"] - t0, drift, bound, start)
        nll -= math.log(0.98 * density + 0.02 / 10)
    return nll


# Urban planning: ridership of a new rail line, with doubly constrained commuting.
ZONES = rng.uniform(-9, 9, (24, 2))
WORKERS = rng.uniform(2e3, 9e3, 24)
JOBS = 1500 + 2e4 * np.exp(-np.linalg.norm(ZONES, axis=1) / 3)


@case(
    {
        "stations": np.array([[-7.0, -4.5], [-3.2, -1.4], [0.3, 0.4], [3.6, 2.7], [7.1, 5.2]]),
        "headway": 7.0,
        "decay": 0.075,
        "parking": 9.0,
    },
    ZONES,
    WORKERS,
    JOBS,
)
def rail_line_ridership(plan, zones, workers, jobs):
    stations = plan["stations"]
    chainage = np.concatenate(([0], np.linalg.norm(np.diff(stations, axis=0), axis=1).cumsum()))
    ride = 60 / 42 * np.abs(chainage[:, None] - chainage)
    access = 60 / 11 * cdist(zones, stations)
    paths = access[:, None, :, None] + ride + access[None, :, None, :]
    rail = paths.min(axis=(2, 3)) + plan["headway"] / 2
    car = 4 + 60 / 28 * cdist(zones, zones, "cityblock") + plan["parking"] * jobs / jobs.max()
    logsum = np.logaddexp(-0.09 * car, -0.09 * rail - 0.3)
    rail_share = np.exp(-0.09 * rail - 0.3 - logsum)
    trips = np.exp(plan["decay"] * logsum / 0.09)
    attractions = jobs * workers.sum() / jobs.sum()
    while not np.allclose(trips.sum(axis=1), workers, rtol=1e-11, atol=0):
        trips *= (workers / trips.sum(axis=1))[:, np.newaxis]
        trips *= attractions / trips.sum(axis=0)
    return (trips * rail_share).sum() / 1e3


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


# Handwriting recognition: CTC loss of a small recurrent net on a deslanted pen trace.
ALPHABET = "-aehlo"
PEN_T = np.linspace(0, 10 * np.pi, 90)
PEN = np.c_[0.3 * PEN_T + 0.7 * np.sin(PEN_T), (1 + 0.5 * np.sin(0.3 * PEN_T)) * -np.cos(PEN_T)]
PEN += rng.normal(0, 0.02, PEN.shape)
READER = {
    "slant": 0.12,
    "cell": [rng.normal(0, 0.3, (12, 12)), rng.normal(0, 0.2, (12, 12)), rng.normal(0, 0.1, 12)],
    "out": [rng.normal(0, 0.4, (12, len(ALPHABET))), rng.normal(0, 0.1, len(ALPHABET))],
}


def pen_features(points, slant):
    points = ndimage.gaussian_filter1d(points @ np.array([[1, 0], [-slant, 1]]), 1.0, axis=0)
    points = (points - points.mean(axis=0)) / points[:, 1].std()
    dx, dy = np.gradient(points, axis=0).T
    heading = np.arctan2(dy, dx)
    turn = np.gradient(np.unwrap(heading))
    return np.stack([points[:, 1], np.cos(heading), np.sin(heading), turn], axis=-1)


@case(READER, PEN, "hello")
def pen_trace_ctc(net, points, word):
    w_in, w_rec, bias = net["cell"]
    frames = pen_features(points, net["slant"]).reshape(-1, 12)
    hidden = [np.zeros(len(bias))]
    for frame in frames:
        hidden.append(np.tanh(frame @ w_in + hidden[-1] @ w_rec + bias))
    logp = special.log_softmax(np.vstack(hidden[1:]) @ net["out"][0] + net["out"][1], axis=1)
    labels = [ALPHABET.index(ch) for ch in "-" + "-".join(word) + "-"]
    alpha = np.full((len(logp), len(labels)), -np.inf)
    alpha[0, :2] = logp[0, labels[:2]]
    for t in range(1, len(logp)):
        for s, label in enumerate(labels):
            reach = 2 if s >= 2 and label != labels[s - 2] else 1
            alpha[t, s] = np.logaddexp.reduce(alpha[t - 1, max(s - reach, 0) : s + 1])
            alpha[t, s] += logp[t, label]
    return -special.logsumexp(alpha[-1, -2:]) / len(word)
