"""Populations, fisheries and food webs."""

import math
from collections import deque, namedtuple

import numpy as np
from scipy import special, stats
from scipy.integrate import solve_ivp

from programs.fieldwork import case, draws

rng = draws(91807, 2365)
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


def simulate_collar(n):
    travelling = np.arange(n) // 15 % 2 == 1
    step = rng.gamma(2.0, np.where(travelling, 0.6, 0.09))
    bearing = np.cumsum(rng.vonmises(0, np.where(travelling, 3.0, 0.3)))
    xy = np.cumsum(step[:, None] * np.c_[np.cos(bearing), np.sin(bearing)], axis=0)
    xy[rng.choice(n, 4, replace=False)] = np.nan
    return xy


rng = draws(9, 6050)


@case(
    {
        "mean": np.array([0.2, 1.1]),
        "sd": np.array([0.15, 0.8]),
        "kappa": np.array([0.4, 2.4]),
        "turn": np.array([0.3, -0.05]),
        "switch": np.array([[-2.1, 0.4, -0.2], [-1.8, -0.3, 0.5]]),
    },
    simulate_collar(140),
    np.arange(140) * 2.0 % 24,
)
def elk_movement_nll(par, track, hour):
    """Two-state hidden Markov model of steps and turns, with a daily cycle in switching."""
    moves = np.diff(track, axis=0)
    step = np.hypot(*moves.T)[1:]
    turn = np.diff(np.arctan2(moves[:, 1], moves[:, 0]))
    has_step, has_turn = ~np.isnan(step), np.isfinite(turn)
    density = np.ones((len(step), 2))
    for s in range(2):
        shape, scale = (par["mean"][s] / par["sd"][s]) ** 2, par["sd"][s] ** 2 / par["mean"][s]
        density[has_step, s] *= stats.gamma.pdf(step[has_step], a=shape, scale=scale)
        kappa = par["kappa"][s]
        von_mises = np.exp(kappa * np.cos(turn[has_turn] - par["turn"][s]))
        density[has_turn, s] *= von_mises / (2 * np.pi * special.i0(kappa))
    phase = 2 * np.pi * hour[1:-1] / 24
    covariates = np.c_[np.ones_like(phase), np.cos(phase), np.sin(phase)]
    leave = special.expit(covariates @ par["switch"].T)
    transitions = [np.array([[1 - a, a], [b, 1 - b]]) for a, b in leave]
    phi = np.linalg.solve((np.identity(2) - transitions[0] + 1).T, np.ones(2))
    nll = 0
    for Gamma, f in zip(transitions, density):
        phi = phi @ Gamma * f
        nll -= math.log(phi.sum())
        phi /= phi.sum()
    return nll


# Food webs: diversity of a harvested bioenergetic web

diet = {
    "zooplankton": ["diatoms", "flagellates"],
    "mussels": ["diatoms", "kelp"],
    "urchins": ["kelp"],
    "herring": ["zooplankton"],
    "crabs": ["mussels", "urchins"],
    "cod": ["herring", "crabs", "zooplankton"],
}
species = ["diatoms", "flagellates", "kelp", *diet]
rng = draws(90210, 8591)


@case(
    {
        "preference": rng.uniform(0.6, 1.4, 11),
        "mass_ratio": 40.0,
        "half": 0.5,
        "q": 1.3,
        "effort": {"herring": 0.02, "cod": 0.01},
    },
    rng.uniform(0.2, 0.7, 9),
)
def harvested_diversity(web, initial, horizon=12.0):
    n = len(species)
    links = [(species.index(a), species.index(b)) for a, prey in diet.items() for b in prey]
    W = np.zeros((n, n))
    W[tuple(zip(*links))] = web["preference"]
    eats = W.any(axis=1)
    W[eats] /= W[eats].sum(axis=1, keepdims=True)
    level = np.linalg.solve(np.eye(n) - W, np.ones(n))
    metabolism = 0.314 * (web["mass_ratio"] ** (level - 1)) ** -0.25 * eats
    efficiency = np.where(eats, 0.85, 0.45)
    fishing = np.array([web["effort"].get(name, 0.0) for name in species])

    def change(t, B):
        available = W * B ** web["q"]
        response = available / (web["half"] ** web["q"] + available.sum(axis=1))[:, None]
        flux = (6 * metabolism * B)[:, None] * response
        dB = flux.sum(axis=1) - flux.sum(axis=0) / efficiency - (metabolism + fishing) * B
        dB[~eats] += B[~eats] * (1 + 0.2 * np.sin(t / 2) - B[~eats] / 1.5)
        return dB

    run = solve_ivp(
        change,
        (0, horizon),
        initial,
        method="DOP853",
        rtol=1e-8,
        atol=1e-10,
        t_eval=np.linspace(horizon / 2, horizon, 12),
    )
    biomass = run.y.mean(axis=1)
    variability = stats.variation(run.y.sum(axis=0))
    return np.exp(stats.entropy(biomass)) - variability + 20 * fishing @ biomass


# Beekeeping: honey from one season of a colony carrying varroa, with a late-summer treatment.

Hive = namedtuple("Hive", "laying forager_loss nectar_per_bee mite_growth efficacy")
rng = draws(31958, 48)


@case(Hive(1650.0, 0.11, 0.16, 0.024, 0.88), rng.beta(5, 2, 200))
def colony_season_value(hive, flying_weather):
    brood = deque([350.0] * 21, maxlen=21)
    house, foragers, honey, mites, harvested = 9000.0, 3000.0, 7000.0, 90.0, 0.0
    for day, weather in enumerate(flying_weather):
        season = math.sin(math.pi * (day + 25) / 245) ** 2
        bloom = 0.15 + sum(
            size * math.exp(-(((day - peak) / spread) ** 2))
            for peak, spread, size in ((45, 14, 1.0), (105, 20, 1.3))
        )
        care = house**2 / (house**2 + 5000.0**2) * honey / (honey + 600)
        infested = -math.expm1(-0.6 * mites / sum(list(brood)[9:]))
        emerging = brood[-1] * (1 - 0.7 * infested)
        brood.appendleft(hive.laying * season * care)
        recruiting = max(0.0, 0.2 - 0.65 * foragers / (house + foragers)) * house
        house += emerging - recruiting - 0.004 * house
        foragers += recruiting - hive.forager_loss * weather * foragers
        honey += hive.nectar_per_bee * foragers * weather * bloom
        honey -= 0.007 * (house + foragers) + 0.018 * sum(list(brood)[3:9])
        mites *= 1 + hive.mite_growth * min(1.0, sum(brood) / 15000)
        if day in (70, 135) and honey > 12000:
            harvested += honey - 12000
            honey = 12000.0
        if day == 140:
            mites *= 1 - hive.efficacy
    bees = house + foragers
    winters = 1 / (1 + math.exp(100 * mites / bees - 3 - (bees - 8000) / 4000))
    feed = max(0.0, 18000 - honey)
    return 11.0 * harvested / 1000 - 1.5 * feed / 1000 + 180 * winters


# Fisheries: statistical catch-at-age assessment conditioned on landings

LANDINGS = np.array([210, 260, 340, 420, 510, 560, 530, 450, 380, 300, 260, 240], dtype=float)
rng = draws(1, 0)
SURVEY_INDEX = np.linspace(3.1, 1.7, 12) * rng.lognormal(0, 0.12, 12)
AGE_SAMPLES = rng.multinomial(120, [0.03, 0.12, 0.22, 0.21, 0.15, 0.1, 0.06, 0.11], size=12)


def solve_baranov(catch, biomass, sel, M):
    F = catch / (biomass @ sel)
    for _ in range(50):
        Z = M + F * sel
        predicted = np.sum(biomass * F * sel / Z * (1 - np.exp(-Z)))
        if abs(predicted / catch - 1) < 1e-13:
            break
        F = min(F * catch / predicted, 3.0)
    return F


@case(
    {"log_R0": 7.6, "h": 0.72, "M": 0.22, "a50": 2.8, "devs": rng.normal(0, 0.2, 12)},
    LANDINGS,
    SURVEY_INDEX,
    AGE_SAMPLES,
)
def cod_assessment(par, landings, index, age_samples):
    nyears, nages = age_samples.shape
    ages = np.arange(1, nages + 1)
    weight = 1e-5 * (85 * (1 - np.exp(-0.24 * (ages + 0.3)))) ** 3
    fecundity = weight * np.array([0, 0.1, 0.5, 0.9, 1, 1, 1, 1])
    sel = 1 / (1 + np.exp(-np.log(19) * (ages - par["a50"]) / 1.6))
    R0, h, M = np.exp(par["log_R0"]), par["h"], par["M"]
    N = np.zeros((nyears + 1, nages))
    N[0] = R0 * np.exp(-M * (ages - 1))
    N[0, -1] /= 1 - np.exp(-M)
    ssb0 = N[0] @ fecundity
    nll = 0.5 * np.sum((par["devs"] / 0.5) ** 2)
    for y in range(nyears):
        F = solve_baranov(landings[y], N[y] * weight, sel, M) * sel
        survivors = N[y] * np.exp(-M - F)
        caught = (N[y] - survivors) * F / (F + M)
        nll -= 0.3 * age_samples[y] @ np.log(caught / caught.sum())
        ssb = N[y] @ fecundity
        N[y + 1, 0] = 4 * h * R0 * ssb / (ssb0 * (1 - h) + ssb * (5 * h - 1))
        N[y + 1, 0] *= np.exp(par["devs"][y] - 0.125)
        N[y + 1, 1:] = survivors[:-1]
        N[y + 1, -1] += survivors[-1]
    resid = np.log(index / (N[:-1] @ (weight * sel)))
    return nll + nyears * np.log(resid.std())


HISTORIES = ["10110", "11000", "01011", "00101", "10000", "01110", "00010"]


@case(np.array([0.8, -0.2, 0.1]), HISTORIES)
def capture_recapture(logits, histories):
    survival = special.expit(logits[0])
    T = len(histories[0])
    detection = [special.expit(logits[1] + logits[2] * t) for t in range(T)]

    def never_again(t):
        if t == T - 1:
            return 1
        return 1 - survival + survival * (1 - detection[t + 1]) * never_again(t + 1)

    total = 0
    for history in histories:
        first, last = history.find("1"), history.rfind("1")
        for t in range(first + 1, last + 1):
            seen = int(history[t])
            total += math.log(survival * (detection[t] if seen else 1 - detection[t]))
        total += math.log(never_again(last))
    return -total
