"""Alleles, viruses, bees, vines, salmon, burglary, tariffs, airline seats, chess and old towns."""

import math
import statistics
from collections import deque, namedtuple
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import integrate, interpolate, optimize, sparse, special, stats
from scipy.spatial.distance import cdist

from fieldwork import case

rng = np.random.default_rng(31958)


# Evolutionary genetics: selection on an allele from ancient DNA, Wright-Fisher hidden Markov model.


def wright_fisher_matrix(copies, s, h, mutation):
    p = np.arange(copies + 1) / copies
    q = 1 - p
    mean_fitness = p**2 * (1 + s) + 2 * p * q * (1 + h * s) + q**2
    selected = (p**2 * (1 + s) + p * q * (1 + h * s)) / mean_fitness
    mutated = selected * (1 - mutation) + (1 - selected) * mutation
    return stats.binom.pmf(np.arange(copies + 1)[None, :], copies, mutated[:, None])


@case(
    {"s": 0.07, "h": 0.6, "mutation": 4e-4, "damage": 0.015, "prior": (1.4, 9.0)},
    [(0, 14, 1), (12, 22, 4), (25, 18, 5), (33, 30, 13), (51, 26, 17), (64, 40, 33)],
)
def ancient_allele_likelihood(theta, samples):
    copies = 90
    transition = wright_fisher_matrix(copies, theta["s"], theta["h"], theta["mutation"])
    frequency = np.linspace(0, 1, copies + 1)
    called = frequency + theta["damage"] * (1 - 2 * frequency)
    belief = np.diff(special.betainc(*theta["prior"], np.linspace(0, 1, copies + 2)))
    loglik, now = 0.0, 0
    for generation, reads, derived in samples:
        belief = belief @ np.linalg.matrix_power(transition, generation - now)
        belief *= math.comb(reads, derived) * called**derived * (1 - called) ** (reads - derived)
        evidence = belief.sum()
        loglik += np.log(evidence)
        belief /= evidence
        now = generation
    return -loglik


# Virology: influenza in a host with an eclipse phase and interferon, fitted to censored titres.


def infection(y, t, beta, eclipse, death, production, clearance, interferon):
    target, *stages, infectious, virus, ifn = y
    k = len(stages) / eclipse
    infected = beta * target * virus
    inflow = [infected] + [k * e for e in stages[:-1]]
    return [
        -infected,
        *(gain - k * e for gain, e in zip(inflow, stages)),
        k * stages[-1] - death * infectious,
        production * infectious / (1 + interferon * ifn) - clearance * virus,
        infectious - 2.0 * ifn,
    ]


@case(
    np.log10([3.0e-5, 0.3, 2.6, 4.0e6, 4.5, 12.0, 0.08, 0.55]),
    np.arange(1.0, 9.0),
    np.maximum(rng.normal([2.6, 5.3, 5.0, 4.1, 3.0, 1.9, 0.8, 0.0], 0.5, (6, 8)), 0.7),
)
def influenza_titre_fit(log_params, days, titres):
    *rates, inoculum, sigma = 10**log_params
    y0 = np.zeros(7)
    y0[0], y0[-2] = 1.0, inoculum
    path = integrate.odeint(
        infection,
        y0,
        np.insert(days, 0, 0.0),
        args=tuple(rates),
        rtol=1e-12,
        atol=1e-18,
        mxstep=5000,
    )
    predicted = np.broadcast_to(np.log10(path[1:, -2]), titres.shape)
    detected = titres > 0.7
    loglik = stats.norm.logpdf(titres[detected], predicted[detected], sigma).sum()
    loglik += stats.norm.logcdf(0.7, predicted[~detected], sigma).sum()
    return -loglik


# Beekeeping: honey from one season of a colony carrying varroa, with a late-summer treatment.

Hive = namedtuple("Hive", "laying forager_loss nectar_per_bee mite_growth efficacy")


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


# Viticulture: vine water balance under deficit irrigation, and sugar at a fixed harvest date.

DOY = np.arange(91, 271)
VINTAGE = {
    "tmin": 7 + 8 * np.sin((DOY - 105) * np.pi / 190) + rng.normal(0, 1.5, DOY.size),
    "tmax": 20 + 12 * np.sin((DOY - 105) * np.pi / 190) + rng.normal(0, 2.2, DOY.size),
    "rain": rng.exponential(7, DOY.size) * (rng.random(DOY.size) < 0.12),
}


def hargreaves(tmin, tmax, latitude):
    declination = 0.409 * np.sin(2 * np.pi * DOY / 365 - 1.39)
    sunset = np.arccos(-np.tan(latitude) * np.tan(declination))
    radiation = 37.6 * (
        sunset * np.sin(latitude) * np.sin(declination)
        + np.cos(latitude) * np.cos(declination) * np.sin(sunset)
    )
    return 0.0023 * 0.408 * radiation * ((tmin + tmax) / 2 + 17.8) * np.sqrt(tmax - tmin)


@case(
    {
        "soil_mm": 165.0,
        "base_temp": 9.6,
        "kc": np.array([0.15, 0.42, 0.62, 0.55]),
        "weekly_mm": rng.uniform(5, 16, 10),
        "veraison_gdd": 1050.0,
    },
    VINTAGE,
)
def vineyard_ripeness(block, weather):
    et0 = hargreaves(weather["tmin"], weather["tmax"], np.radians(43.4))
    hours = np.cos(np.linspace(0, 2 * np.pi, 24, endpoint=False))
    mean, swing = (weather["tmax"] + weather["tmin"]) / 2, (weather["tmax"] - weather["tmin"]) / 2
    hourly = mean[:, None] + np.outer(swing, hours)
    heat = (hourly.clip(block["base_temp"], 35) - block["base_temp"]).mean(axis=1)
    gdd = heat.cumsum()
    kc = interpolate.interp1d([0, 350, 900, 1700], block["kc"], fill_value="extrapolate")(gdd)
    supply = weather["rain"].copy()
    supply[75:145:7] += block["weekly_mm"]
    water, comfort = 0.9 * block["soil_mm"], np.ones(DOY.size)
    for d in range(DOY.size):
        comfort[d] = min(1.0, water / block["soil_mm"] / 0.4)
        water = min(water + supply[d] - (kc[d] * comfort[d] + 0.06) * et0[d], block["soil_mm"])
    ripening = special.expit((gdd - block["veraison_gdd"]) / 45)
    berry = 0.7 + 1.1 * np.average(comfort, weights=(1 - ripening) * (gdd > 400))
    loading = np.sum(ripening * heat * np.sqrt(comfort))
    brix = 5 + 36 * (1 - np.exp(-loading / 420)) / berry
    return brix - 0.01 * block["weekly_mm"].sum()


# Aquaculture: margin on a salmon pen whose size distribution grows under oxygen limits.


@dataclass
class PenPlan:
    smolts: float
    tgc: float
    ration: np.ndarray
    current: float
    weekly_mortality: float


def oxygen_saturation(temp, salinity=33.0):
    tk = (temp + 273.15) / 100
    ln_ml = -173.4292 + 249.6339 / tk + 143.3483 * np.log(tk) - 21.8492 * tk
    return 1.429 * np.exp(ln_ml + salinity * np.polyval([-0.0017, 0.014259, -0.033096], tk))


@case(
    PenPlan(1.6e5, 2.9, np.array([0.97, 0.95, 0.92, 0.9, 0.85]), 0.045, 0.0022),
    9.5 + 4.5 * np.sin(2 * np.pi * (np.arange(70) - 6) / 52),
)
def salmon_pen_margin(plan, sea_temperature):
    z, share = np.polynomial.hermite_e.hermegauss(11)
    weight = 130 * np.exp(0.16 * z)
    number = plan.smolts * share / share.sum()
    feed_kg = 0.0
    for week, temp in enumerate(sea_temperature):
        ration = plan.ration[week // 14]
        demand = np.dot(number, 61.6 * (weight / 1000) ** 0.67) * 1.03**temp * (1 + ration)
        saturation = 1 - demand / (plan.current * 500 * 3.6e6) / oxygen_saturation(temp)
        appetite = np.clip((saturation - 0.4) / (0.15 + 0.027 * temp), 0, 1)
        gain = plan.tgc * (1 + 0.06 * z) * ration * appetite * temp * 7 / 1000
        grown = (np.cbrt(weight) + gain) ** 3
        conversion = 0.85 + 0.07 * np.log(grown / 100) + 1.5 * max(ration - 0.88, 0) ** 2
        feed_kg += np.sum(number * (grown - weight) * conversion) / 1000
        density = number @ grown / 1000 / 30000
        number = number * np.exp(-plan.weekly_mortality * (1 + (density / 22) ** 4))
        weight = grown
    gutted = 0.84 * weight / 1000
    price = np.array([42.0, 55.0, 66.0, 71.0, 75.0])[np.digitize(gutted, [2, 3, 4, 5])]
    return (np.sum(number * gutted * price) - 17.5 * feed_kg - 19 * plan.smolts) / 1e6


# Criminology: near-repeat burglary as a self-exciting point process.


def burglary_log(n=110):
    events = np.column_stack([rng.uniform(0, 170, n), rng.normal(0, 0.9, (n, 2))])
    repeats = events[rng.choice(n, 50)]
    repeats += np.column_stack([rng.exponential(4, 50), rng.normal(0, 0.08, (50, 2))])
    events = np.vstack([events, repeats])
    return events[events[:, 0].argsort()]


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


# International trade: welfare after a tariff change, many sectors, solved in proportional changes.


def trade_flows(countries=6, sectors=3):
    flows = rng.lognormal(0, 0.6, (sectors, countries, countries))
    return flows + flows.transpose(0, 2, 1) + 18 * np.eye(countries)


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


# Airline revenue: seat control on one leg by dynamic programming, with customer choice.


@case(
    {
        "fares": [620.0, 410.0, 265.0, 170.0],
        "appeal": [1.9, 1.35, 0.8, 0.3],
        "price_scale": (420.0, 150.0),
        "requests": 34.0,
        "show_rate": 0.92,
    },
    14,
    60,
)
def single_leg_revenue(market, seats, periods):
    fares, limit = market["fares"], seats + 3
    arrival = market["requests"] / periods

    @cache
    def purchase_odds(t, open_classes):
        business = 0.15 + 0.6 * (t / periods) ** 2
        odds = [0.0] * open_classes
        for mix, scale in zip((business, 1 - business), market["price_scale"]):
            pulls = [
                math.exp(a - f / scale) for a, f in zip(market["appeal"], fares[:open_classes])
            ]
            for k, pull in enumerate(pulls):
                odds[k] += arrival * mix * pull / (1 + sum(pulls))
        return odds

    def bumping_cost(sold):
        shows = np.arange(seats + 1, sold + 1)
        return 900 * np.sum((shows - seats) * stats.binom.pmf(shows, sold, market["show_rate"]))

    value = [-bumping_cost(sold) if sold > seats else 0.0 for sold in range(limit + 1)]
    for t in range(periods - 1, -1, -1):
        for sold in range(limit):
            bid_price = value[sold] - value[sold + 1]
            value[sold] += max(
                sum(q * (fare - bid_price) for q, fare in zip(purchase_odds(t, n), fares))
                for n in range(len(fares) + 1)
            )
    return value[0]


# Chess ratings: tune Glicko-2 on a club's results by how well it predicts the next month.


def club_results(players=12, months=8):
    skill = rng.normal(0, 0.9, players)
    return [
        [
            (w, b, float(np.digitize(skill[w] - skill[b] + rng.logistic(0.15), [-0.5, 0.5])) / 2)
            for _ in range(3)
            for w, b in rng.permutation(players).reshape(-1, 2).tolist()
        ]
        for _ in range(months)
    ]


def attenuation(phi):
    return 1 / math.sqrt(1 + 3 * phi**2 / math.pi**2)


def glicko_update(mu, phi, sigma, games, tau):
    v = 1 / sum(g * g * e * (1 - e) for g, e, _ in games)
    surprise = sum(g * (score - e) for g, e, score in games)
    a = math.log(sigma**2)

    def f(x):
        spread = phi**2 + v + math.exp(x)
        return math.exp(x) * ((v * surprise) ** 2 - spread) / (2 * spread**2) - (x - a) / tau**2

    sigma = math.exp(optimize.brentq(f, a - 4, a + 4, xtol=1e-14) / 2)
    phi = (1 / (phi**2 + sigma**2) + 1 / v) ** -0.5
    return mu + phi**2 * surprise, phi, sigma


@case({"deviation": 240.0, "volatility": 0.14, "tau": 0.7, "white": 32.0}, club_results())
def glicko_forecast_loss(system, months):
    newcomer = (0.0, system["deviation"] / 173.7178, system["volatility"])
    edge = system["white"] / 173.7178
    table, losses = {}, []
    for games in months:
        cards = {}
        for white, black, score in games:
            (mw, pw, _), (mb, pb, _) = table.get(white, newcomer), table.get(black, newcomer)
            lead = mw - mb + edge
            p = special.expit(attenuation(math.hypot(pw, pb)) * lead)
            losses.append(-score * math.log(p) - (1 - score) * math.log(1 - p))
            for who, rival, sign, points in ((white, pb, 1, score), (black, pw, -1, 1 - score)):
                g = attenuation(rival)
                cards.setdefault(who, []).append((g, special.expit(sign * g * lead), points))
        table.update(
            {
                who: glicko_update(*table.get(who, newcomer), card, system["tau"])
                for who, card in cards.items()
            }
        )
    return statistics.fmean(losses)


# History: Bronze Age settlement sizes from travel costs, by a spatial interaction model.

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
