"""Eyes, hearing, labour, games, power markets, pensions, exams, maps, ciphers and schedules."""

import heapq
import math
import statistics
import string
from collections import Counter, namedtuple
from dataclasses import dataclass, field
from functools import cache, reduce
from graphlib import TopologicalSorter

import numpy as np
import scipy.signal as sig
from scipy import interpolate, optimize
from scipy.special import expit, log_softmax, logsumexp, softmax
from scipy.stats import beta, norm

from fieldwork import case

rng = np.random.default_rng(271828)


# Ophthalmology: retinal blur of an eye with an intraocular lens

Surface = namedtuple("Surface", "z radius conic index")


def refract(origin, ray, surface, n_before):
    c, q = 1 / surface.radius, 1 + surface.conic
    p = origin - np.array([0, 0, surface.z])
    metric = np.array([1, 1, q])
    a = c * (ray**2 * metric).sum(-1)
    b = c * (p * ray * metric).sum(-1) - ray[:, 2]
    d = c * (p**2 * metric).sum(-1) - 2 * p[:, 2]
    t = d / (-b + np.sqrt(b * b - a * d))
    normal = -c * (p + t[:, None] * ray) * metric
    normal[:, 2] += 1
    normal /= np.linalg.norm(normal, axis=-1, keepdims=True)
    ratio, cos_in = n_before / surface.index, np.sum(ray * normal, axis=-1)
    cos_out = np.sqrt(1 - ratio**2 * (1 - cos_in**2))
    return origin + t[:, None] * ray, ratio * ray + (cos_out - ratio * cos_in)[:, None] * normal


@case(
    {
        "cornea": (7.76, -0.21),
        "power": 21.0,
        "lens_conic": -6.0,
        "position": 4.9,
        "axial_length": 23.7,
    },
    4.5,
    3.0,
)
def retinal_blur(eye, pupil_mm, field_deg):
    radius, conic = eye["cornea"]
    lens_radius = 2000 * (1.47 - 1.336) / eye["power"]
    front = Surface(eye["position"], lens_radius, eye["lens_conic"], 1.47)
    surfaces = [
        Surface(0.0, radius, conic, 1.376),
        Surface(0.55, 0.83 * radius, -0.3, 1.336),
        front,
        front._replace(z=front.z + 0.9, radius=-lens_radius, conic=0.0, index=1.336),
    ]
    k = np.arange(90)
    rho, angle = pupil_mm / 2 * np.sqrt((k + 0.5) / 90), k * np.pi * (3 - 5**0.5)
    points = np.c_[rho * np.cos(angle), rho * np.sin(angle), np.zeros(90)]
    tilt = math.radians(field_deg)
    rays, n = np.tile([0, math.sin(tilt), math.cos(tilt)], (90, 1)), 1.0
    for surface in surfaces:
        points, rays = refract(points, rays, surface, n)
        n = surface.index
    spots = points[:, :2] + rays[:, :2] / rays[:, 2:] * (eye["axial_length"] - points[:, 2:])
    stiles_crawford = 10 ** (-0.05 * rho**2)
    return 1000 * np.sqrt(np.cov(spots.T, aweights=stiles_crawford).trace())


# Audiology: audibility of speech through a four-band compression hearing aid

sample_times = np.arange(2400) / 16000
speech = sig.lfilter([1], [1, -0.9], rng.standard_normal(2400))
speech *= 0.55 + 0.45 * np.sin(2 * np.pi * 14 * sample_times)
speech *= 0.036 / speech.std()
audiogram = {250: 25, 500: 30, 1000: 40, 2000: 50, 4000: 60, 8000: 70}


def level_db(x, axis=None):
    return 10 * np.log10(np.mean(x**2, axis=axis) / 20e-6**2)


@case(
    {
        "gain": np.array([6.0, 14.0, 23.0, 29.0]),
        "ratio": np.array([1.4, 1.8, 2.2, 2.6]),
        "crossovers": np.array([600.0, 1400.0, 3100.0]),
        "knee": 48.0,
        "release": 0.05,
    },
    speech,
    audiogram,
)
def aided_audibility(aid, x, audiogram, fs=16000, block=32):
    edges = [150.0, *aid["crossovers"], 7000.0]
    attack, release = np.exp(-block / fs / 0.005), np.exp(-block / fs / aid["release"])
    output = np.zeros_like(x)
    for band, (gain, ratio) in enumerate(zip(aid["gain"], aid["ratio"])):
        sos = sig.butter(2, edges[band : band + 2], btype="bandpass", fs=fs, output="sos")
        y = sig.sosfilt(sos, x)
        envelope = level_db(y.reshape(-1, block), axis=1)
        for m in range(1, len(envelope)):
            memory = attack if envelope[m] > envelope[m - 1] else release
            envelope[m] = memory * envelope[m - 1] + (1 - memory) * envelope[m]
        applied = gain - np.maximum(envelope - aid["knee"], 0) * (1 - 1 / ratio)
        output += y * np.repeat(10 ** (applied / 20), block)
    f, density = sig.welch(output, fs, nperseg=256)
    centres = np.array([250, 500, 1000, 2000, 4000])
    importance = [0.0617, 0.1671, 0.2373, 0.2648, 0.2142]
    bands = [density[(f >= fc / 2**0.5) & (f < fc * 2**0.5)].sum() * f[1] for fc in centres]
    levels = 10 * np.log10(np.array(bands) / 20e-6**2)
    threshold = np.array([audiogram[fc] for fc in centres]) + [18, 11, 6, 8, 10]
    audible = np.clip((levels - threshold + 15) / 30, 0, 1)
    return np.dot(importance, audible) - 0.01 * max(level_db(output) - 70, 0)


# Labour economics: job search with benefits that run out, fitted to unemployment spells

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
class Offer:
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
            stack.append(Offer(cost * uplift, share * capacity, cost, ours))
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


# Pensions: downside funding level of a final-salary scheme

members = np.zeros(40, dtype=[("age", int), ("service", float), ("salary", float)])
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


# Education testing: three-parameter logistic calibration with a summed-score check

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


# Cartography: Tissot distortion of an oblique equal-area map with a conformal adjustment

outline = np.array(
    [
        (-9.5, 37.0),
        (3.0, 36.5),
        (16.0, 37.5),
        (27.5, 35.5),
        (30.5, 47.0),
        (31.0, 69.5),
        (17.0, 70.0),
        (4.5, 61.5),
        (-10.5, 57.0),
    ]
)


def inside(polygon, lon, lat):
    hit = np.zeros(lon.shape, bool)
    for (x0, y0), (x1, y1) in zip(polygon, np.roll(polygon, -1, axis=0)):
        hit ^= ((y0 > lat) != (y1 > lat)) & (lon < x0 + (lat - y0) * (x1 - x0) / (y1 - y0))
    return hit


def project(lam, phi, spec):
    lam0, phi0 = np.deg2rad(spec["centre"])
    cos_c = np.sin(phi0) * np.sin(phi) + np.cos(phi0) * np.cos(phi) * np.cos(lam - lam0)
    k = spec["scale"] * np.sqrt(2 / (1 + cos_c))
    x = k * np.cos(phi) * np.sin(lam - lam0)
    y = k * (np.cos(phi0) * np.sin(phi) - np.sin(phi0) * np.cos(phi) * np.cos(lam - lam0))
    z = x * spec["stretch"] + 1j * y / spec["stretch"]
    terms = [complex(re, im) for re, im in spec["series"]]
    return z + z**2 * reduce(lambda total, term: total * z + term, reversed(terms))


@case(
    {
        "centre": [10.0, 52.0],
        "scale": 0.998,
        "stretch": 1.004,
        "series": [(0.006, -0.004), (-0.02, 0.012), (0.01, 0.015)],
    },
    outline,
)
def map_distortion(spec, region, step=1e-3):
    lon, lat = np.meshgrid(np.arange(-11, 33, 2.0), np.arange(35, 72, 2.0))
    land = inside(region, lon, lat)
    lam, phi = np.radians(lon[land]), np.radians(lat[land])
    east = (project(lam + step, phi, spec) - project(lam - step, phi, spec)) / np.cos(phi)
    north = project(lam, phi + step, spec) - project(lam, phi - step, spec)
    jacobian = np.array([[east.real, north.real], [east.imag, north.imag]]) / (2 * step)
    a, b = np.linalg.svd(jacobian.transpose(2, 0, 1), compute_uv=False).T
    airy_kavrayskiy = np.average(np.log(a) ** 2 + np.log(b) ** 2, weights=np.cos(phi)) / 2
    angular = np.degrees(2 * np.arcsin((a - b) / (a + b)))
    return 100 * np.sqrt(airy_kavrayskiy) + 0.1 * angular.max() + np.ptp(a * b)


# Cryptanalysis: a relaxed key for a substitution cipher, scored by a bigram model

ALPHABET = string.ascii_lowercase + " "
corpus = (
    "the convoy will leave the harbour at first light and keep close to the northern shore "
    "until the weather clears when the escort joins them they are to make for the open sea "
    "at their best speed and send no signal except in the gravest danger a dozen quiet "
    "boats will follow with the remaining stores and the wounded from the garrison"
)
secret = str.maketrans(ALPHABET, "".join(rng.permutation(list(ALPHABET))))
intercept = "the stores are to reach the garrison when the weather clears".translate(secret)


def bigram_model(text, smoothing):
    counts = np.full((27, 27), smoothing)
    for (first, second), n in Counter(zip(text, text[1:])).items():
        counts[ALPHABET.index(first), ALPHABET.index(second)] += n
    return counts.sum(axis=1) / counts.sum(), counts / counts.sum(axis=1)[:, None]


@case(
    {"key": rng.normal(0, 0.5, (27, 27)), "temperature": 0.8, "smoothing": 0.1}, intercept, corpus
)
def decipherment_bits(guess, ciphertext, corpus):
    belief, transition = bigram_model(corpus, guess["smoothing"])
    log_key = guess["key"] / guess["temperature"]
    for _ in range(15):
        log_key -= logsumexp(log_key, axis=0, keepdims=True)
        log_key -= logsumexp(log_key, axis=1, keepdims=True)
    key = np.exp(log_key)
    bits = 0.0
    for symbol in map(ALPHABET.index, ciphertext):
        belief = belief * key[:, symbol]
        evidence = belief.sum()
        bits -= math.log2(evidence)
        belief = (belief / evidence) @ transition
    vagueness = -(key * log_key).sum() / 27
    return bits / len(ciphertext) + 0.05 * vagueness


# Scheduling: cost of a crashed maintenance shutdown with two crews

jobs = {
    "isolate": (6.0, []),
    "scaffold": (9.5, []),
    "drain": (7.3, ["isolate"]),
    "open": (5.2, ["drain", "scaffold"]),
    "valves": (13.7, ["isolate"]),
    "inspect": (8.4, ["open"]),
    "pump": (16.1, ["drain"]),
    "weld": (12.6, ["inspect"]),
    "wiring": (10.9, ["scaffold"]),
    "close": (4.8, ["weld", "valves"]),
    "restart": (5.5, ["close", "pump", "wiring"]),
}


@case({name: float(rng.uniform(0.05, 0.5)) for name in jobs}, jobs, 2, {"pump": 36, "restart": 48})
def shutdown_cost(overtime, jobs, crews, due):
    duration = {name: hours / (1 + overtime[name]) ** 0.7 for name, (hours, _) in jobs.items()}

    @cache
    def tail(name):
        after = [tail(other) for other, (_, needs) in jobs.items() if name in needs]
        return duration[name] + max(after, default=0.0)

    order = TopologicalSorter({name: needs for name, (_, needs) in jobs.items()})
    order.prepare()
    clock, ready, running, finish = 0.0, [], [], {}
    while order.is_active():
        for name in order.get_ready():
            heapq.heappush(ready, (-tail(name), name))
        while ready and len(running) < crews:
            _, name = heapq.heappop(ready)
            heapq.heappush(running, (clock + duration[name], name))
        clock, name = heapq.heappop(running)
        finish[name] = clock
        order.done(name)
    labour = sum(duration[name] * 0.4 * (1 + 1.5 * extra) for name, extra in overtime.items())
    lateness = sum(max(0.0, finish[name] - limit) ** 1.5 for name, limit in due.items())
    idle = crews * clock - sum(duration.values())
    return 2.2 * clock + labour + 0.8 * lateness + 0.25 * idle
