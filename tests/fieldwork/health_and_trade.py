"""Microscopy, cytometry, herds, diet, sleep, property, commodities, adverts, search, servers."""

import bisect
import heapq
import itertools
import math
import statistics
from collections import Counter, defaultdict, deque, namedtuple
from dataclasses import dataclass

import numpy as np
from scipy import ndimage, optimize, special, stats
from scipy.integrate import odeint
from scipy.spatial.distance import cdist

from fieldwork import case

rng = np.random.default_rng(31975)


# Microscopy: pupil aberrations from a through-focus stack of a fluorescent bead

bead_planes = np.array([-0.6, -0.3, 0.0, 0.3, 0.6])
bead_r2 = np.add.outer(np.arange(-8, 8) ** 2, np.arange(-8, 8) ** 2)
bead_stack = rng.poisson(
    [12 + 900 / w * np.exp(-bead_r2 / (2 * w)) for w in 1.5 + 22 * bead_planes**2]
).astype(np.uint16)


def zernike(n, m, rho, theta):
    k = (n - abs(m)) // 2
    radial = (-1) ** k * rho ** abs(m) * special.eval_jacobi(k, abs(m), 0, 1 - 2 * rho**2)
    angular = np.cos(m * theta) if m >= 0 else np.sin(-m * theta)
    return math.sqrt((n + 1) * (2 if m else 1)) * radial * angular


@case(
    {
        "zernike": rng.normal(0, 0.2, 5),
        "offset": np.array([0.03, -0.02, 0.05]),
        "photons": 6000.0,
        "background": 11.0,
        "blur": 0.7,
    },
    bead_stack,
    bead_planes,
)
def bead_phase_retrieval(fit, stack, planes, na=1.2, wavelength=0.52, pixel=0.1, size=32):
    ky, kx = np.meshgrid(*2 * [np.fft.fftfreq(size, pixel)], indexing="ij")
    rho, theta = np.hypot(kx, ky) * wavelength / na, np.arctan2(ky, kx)
    aperture = rho <= 1
    kz = np.sqrt(np.maximum((1.33 / wavelength) ** 2 - kx**2 - ky**2, 0))
    basis = [zernike(n, m, rho, theta) for n, m in [(2, -2), (2, 2), (3, -1), (3, 1), (4, 0)]]
    x0, y0, z0 = fit["offset"]
    phase = np.tensordot(fit["zernike"], basis, axes=1) - 2 * np.pi * (kx * x0 + ky * y0)
    defocus = 2 * np.pi * kz * (planes - z0).reshape(-1, 1, 1)
    pupil = aperture * np.exp(1j * (phase + defocus))
    psf = np.abs(np.fft.fftshift(np.fft.ifft2(pupil), axes=(-2, -1))) ** 2
    psf /= psf.sum(axis=(1, 2), keepdims=True)
    kernel = np.exp(-0.5 * (np.arange(-3, 4) / fit["blur"]) ** 2)
    for axis in (1, 2):
        psf = ndimage.convolve1d(psf, kernel / kernel.sum(), axis=axis, mode="wrap")
    crop = slice(size // 2 - 8, size // 2 + 8)
    expected = fit["photons"] * psf[:, crop, crop] + fit["background"]
    return 2 * special.kl_div(stack, expected).mean()


# Flow cytometry: spillover compensation judged by a mixture fit on the arcsinh scale

true_spill = np.array([[1, 0.16, 0.02], [0.04, 1, 0.21], [0.01, 0.06, 1]])
phenotypes = np.array([[60, 50, 40], [5200, 70, 2400], [4800, 3900, 60.0]])
cell_signal = phenotypes[rng.choice(3, 600, p=[0.3, 0.45, 0.25])] * rng.lognormal(0, 0.3, (600, 3))
cytometer_events = {
    "fluor": cell_signal @ true_spill + rng.normal(0, 45, (600, 3)),
    "fsc_a": rng.normal(9e4, 1.2e4, 600),
    "fsc_h": rng.normal(8e4, 7e3, 600),
}


@case(
    {
        "spill": np.array([0.15, 0.025, 0.05, 0.19, 0.012, 0.07]),
        "cofactor": np.array([150.0, 180.0, 160.0]),
    },
    cytometer_events,
)
def compensated_mixture_likelihood(panel, events, em_steps=4):
    ratio = events["fsc_a"] / events["fsc_h"]
    singlets = np.abs(ratio - np.median(ratio)) < 2.5 * stats.median_abs_deviation(ratio)
    spill = np.eye(3)
    spill[~np.eye(3, dtype=bool)] = panel["spill"]
    compensated = np.linalg.solve(spill.T, events["fluor"][singlets].T).T
    scaled = np.arcsinh(compensated / panel["cofactor"])
    nearest = cdist(scaled, np.arcsinh(phenotypes / panel["cofactor"])).argmin(axis=1)
    membership = np.eye(len(phenotypes))[nearest]
    for _ in range(em_steps):
        log_joint = np.empty_like(membership)
        for k, w in enumerate(membership.T):
            mean = w @ scaled / w.sum()
            cov = np.cov(scaled, rowvar=False, aweights=w, bias=True) + 1e-4 * np.eye(3)
            log_joint[:, k] = np.log(w.mean()) + stats.multivariate_normal(mean, cov).logpdf(scaled)
        evidence = special.logsumexp(log_joint, axis=1, keepdims=True)
        membership = np.exp(log_joint - evidence)
    log_jacobian = -0.5 * np.log(compensated**2 + panel["cofactor"] ** 2).sum(axis=1).mean()
    return -(evidence.mean() + log_jacobian - np.linalg.slogdet(spill)[1])


# Veterinary epidemiology: between-farm transmission kernel of a foot-and-mouth outbreak

Farm = namedtuple("Farm", "east north cattle sheep infected culled")
outbreak = []
for farm_id in range(60):
    onset = 1.5 * farm_id + rng.uniform(0, 1) if farm_id < 18 else math.inf
    outbreak.append(
        Farm(
            *rng.normal(0, 3 if farm_id < 18 else 7, 2),
            int(rng.integers(5, 250)),
            int(rng.integers(0, 700)),
            onset,
            onset + rng.uniform(8, 12),
        )
    )


@case(
    {
        "beta": 2e-5,
        "kernel": (1.4, 2.3),
        "cattle_ratio": (5.7, 2.4),
        "herd_power": 0.55,
        "spark": 2e-4,
        "ban": 0.45,
    },
    outbreak,
)
def farm_outbreak_likelihood(theta, farms, latent=3.0, ban_day=14.0, last_day=45.0):
    d0, tail = theta["kernel"]
    susceptible, infectious = (
        {
            farm: ratio * farm.cattle ** theta["herd_power"] + farm.sheep ** theta["herd_power"]
            for farm in farms
        }
        for ratio in theta["cattle_ratio"]
    )
    sources = sorted((f for f in farms if math.isfinite(f.infected)), key=lambda f: f.infected)
    loglik = 0.0
    for farm in farms:
        if farm is sources[0]:
            continue
        at_risk_until = min(farm.infected, last_day)
        hazard, exposure = theta["spark"], theta["spark"] * at_risk_until
        for source in sources:
            start, stop = source.infected + latent, min(source.culled, at_risk_until)
            if start >= at_risk_until:
                break
            km = math.dist(farm[:2], source[:2])
            rate = theta["beta"] * susceptible[farm] * infectious[source] / (1 + (km / d0) ** tail)
            restricted = max(0.0, stop - max(start, ban_day))
            exposure += rate * (stop - start - (1 - theta["ban"]) * restricted)
            if farm.infected < source.culled:
                hazard += rate * (theta["ban"] if farm.infected > ban_day else 1)
        loglik -= exposure
        if farm.infected < last_day:
            loglik += math.log(hazard)
    return -loglik


# Nutrition: half a year of body composition on a meal plan, with protein quality and iron

FOODS = {  # per 100 g: protein, fat, carbohydrate, lysine (g), iron, vitamin C, phytate (mg)
    "oats": (13.2, 6.5, 57.6, 0.55, 4.3, 0, 900),
    "lentils": (9.0, 0.4, 12.2, 0.63, 3.3, 1.5, 270),
    "rice": (2.7, 0.3, 27.8, 0.10, 0.2, 0, 40),
    "yoghurt": (3.5, 3.3, 4.7, 0.31, 0.1, 0.5, 0),
    "broccoli": (2.4, 0.4, 3.9, 0.14, 0.7, 65, 15),
    "bread": (12.4, 3.5, 36.7, 0.33, 2.5, 0, 520),
    "olive oil": (0, 100, 0, 0, 0.6, 0, 0),
    "egg": (12.6, 10.6, 1.1, 0.90, 1.2, 0, 0),
}
NUTRIENTS = ("protein", "fat", "carbohydrate", "lysine", "iron", "vitamin_c", "phytate")


@case(
    {
        "breakfast": {"oats": 70.0, "yoghurt": 220.0},
        "lunch": {"bread": 150.0, "egg": 110.0, "olive oil": 12.0},
        "dinner": {"rice": 260.0, "lentils": 210.0, "broccoli": 160.0, "olive oil": 18.0},
    },
    {"fat": 29.0, "lean": 52.0, "activity": 1.55, "goal": 73.0},
)
def meal_plan_penalty(plan, client):
    daily = Counter()
    for foods in plan.values():
        meal = defaultdict(float)
        for food, grams in foods.items():
            for nutrient, content in zip(NUTRIENTS, FOODS[food]):
                meal[nutrient] += content * grams / 100
        inhibition = 10 ** (-0.3 * math.log10(1 + meal["phytate"]))
        enhancement = 1 + 0.01 * meal["vitamin_c"] * (1 + math.log10(1 + meal["phytate"]) / 3)
        meal["absorbed_iron"] = 0.22 * meal["iron"] * min(1.0, inhibition * enhancement)
        daily.update(meal)
    kcal = 4 * (daily["protein"] + daily["carbohydrate"]) + 9 * daily["fat"]

    def balance(body, day):
        fat, lean = body
        resting = 370 + 21.6 * lean + 3.2 * fat
        adaptation = 0.14 * (kcal - 2400) * (1 - np.exp(-day / 14))
        surplus = 0.9 * kcal - 0.9 * client["activity"] * resting - adaptation
        to_lean = 2.0 / (2.0 + fat)
        return [(1 - to_lean) * surplus / 9440, to_lean * surplus / 1816]

    course = odeint(
        balance, [client["fat"], client["lean"]], np.arange(0, 183, 14), rtol=1e-11, atol=1e-11
    )
    weight = course.sum(axis=1)
    usable_protein = daily["protein"] * min(1, daily["lysine"] / daily["protein"] / 0.057)
    protein_risk = stats.norm.sf(usable_protein / weight.mean(), loc=0.8, scale=0.12)
    iron_risk = stats.lognorm.sf(daily["absorbed_iron"], 0.4, scale=1.4)
    return (weight[-1] - client["goal"]) ** 2 / 4 + 10 * protein_risk + 5 * iron_risk


# Sleep science: two-process model against a week of diary bed and rise times


@dataclass
class Sleeper:
    tau_wake: float
    tau_sleep: float
    upper: float
    lower: float
    amplitude: float
    acrophase: float

    def threshold(self, hour, asleep):
        angle = 2 * math.pi * (hour - self.acrophase) / 24
        drive = sum(a * math.sin(k * angle) for k, a in enumerate((0.97, 0.22, 0.07, 0.03), 1))
        return (self.lower if asleep else self.upper) + self.amplitude * drive

    def relax(self, pressure, hours, asleep):
        if asleep:
            return pressure * math.exp(-hours / self.tau_sleep)
        return 1 - (1 - pressure) * math.exp(-hours / self.tau_wake)


def sleep_transitions(person, hour, pressure, step=0.1):
    asleep = False
    while True:
        gap = pressure - person.threshold(hour, asleep)
        ahead = person.relax(pressure, step, asleep)
        next_gap = ahead - person.threshold(hour + step, asleep)
        if gap * next_gap < 0:
            part = step * gap / (gap - next_gap)
            hour, pressure = hour + part, person.relax(pressure, part, asleep)
            asleep = not asleep
            yield hour
        else:
            hour, pressure = hour + step, ahead


sleep_diary = 24 * np.arange(7)[:, None] + [23.2, 31.1] + rng.normal(0, 0.4, (7, 2))


@case(Sleeper(18.2, 4.2, 0.64, 0.17, 0.11, 9.3), sleep_diary)
def sleep_diary_misfit(person, diary):
    events = itertools.islice(sleep_transitions(person, 8.0, 0.12), diary.size)
    predicted = np.fromiter(events, float).reshape(-1, 2)
    duration_error = np.diff(predicted).ravel() - np.diff(diary).ravel()
    midsleep, reported = (
        stats.circmean(x.mean(axis=1), high=12, low=-12) for x in (predicted, diary)
    )
    return np.sqrt(np.mean(duration_error**2)) + (midsleep - reported) ** 2


# Real estate: levered return on a multi-let office building with lease rollover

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


# Online advertising: paced first-price bidding through a day, with saturating frequency

auction_log = {
    "segment": rng.integers(0, 4, 1200),
    "hour": np.sort(rng.integers(0, 24, 1200)),
    "user": rng.integers(0, 250, 1200),
    "pctr": rng.beta(2, 160, 1200),
    "floor": rng.choice([0.2, 0.8, 1.5], 1200),
}


@case(
    {
        "cpc": np.array([0.31, 0.24, 0.42, 0.19]),
        "shade": 0.82,
        "gain": (0.9, 0.25),
        "landscape": np.array([[1.0, 0.6], [0.8, 0.5], [1.3, 0.7], [0.6, 0.55]]),
    },
    auction_log,
    1.6,
)
def paced_campaign_reach(policy, log, budget):
    kp, ki = policy["gain"]
    schedule = np.cumsum(np.bincount(log["hour"], minlength=24)) / len(log["hour"])
    won = np.zeros(len(log["hour"]))
    recent = deque(maxlen=4)
    spent, throttle = 0.0, 0.0
    for hour in range(24):
        rows = np.nonzero(log["hour"] == hour)[0]
        segment = log["segment"][rows]
        bid = 1e3 * policy["cpc"].take(segment) * log["pctr"][rows]
        bid *= policy["shade"] * 2 * special.expit(throttle)
        mu, sigma = policy["landscape"][segment].T
        win = 0.5 * special.erfc((mu - np.log(bid)) / (sigma * np.sqrt(2)))
        win[bid < log["floor"][rows]] = 0
        cost = np.inner(win, bid) / 1e3
        if spent + cost > budget:
            won[rows] = win * (budget - spent) / cost
            spent = budget
            break
        won[rows] = win
        spent += cost
        recent.append(schedule[hour] - spent / budget)
        throttle += 4 * kp * recent[-1] + ki * sum(recent)
    frequency = np.bincount(log["user"], weights=won)
    effective_reach = stats.poisson.sf(1, frequency[frequency > 0]).sum()
    return effective_reach + 5 * np.dot(won, log["pctr"]) - 20 * spent


# Information retrieval: BM25F field weights tuned with an NDCG-weighted pairwise loss

vocabulary = [f"term{i}" for i in range(70)]
zipf = 1 / np.arange(2, 72) / np.sum(1 / np.arange(2, 72))
documents = [
    {
        field: rng.choice(vocabulary, rng.integers(lo, hi), p=zipf).tolist()
        for field, lo, hi in [("title", 3, 8), ("body", 25, 90)]
    }
    for _ in range(40)
]
judgements = {
    " ".join(rng.choice(vocabulary[3:30], 3, replace=False)): rng.choice(
        4, 40, p=[0.65, 0.2, 0.1, 0.05]
    )
    for _ in range(6)
}


def build_postings(docs):
    postings = defaultdict(lambda: defaultdict(dict))
    for doc_id, doc in enumerate(docs):
        for field, tokens in doc.items():
            for term, count in Counter(tokens).items():
                postings[term][doc_id][field] = count
    return postings


@case(
    {
        "k1": 1.3,
        "boost": {"title": 2.6, "body": 0.9},
        "b": {"title": 0.45, "body": 0.75},
        "temperature": 0.8,
    },
    documents,
    judgements,
)
def bm25f_ranking_loss(params, docs, qrels, depth=15):
    postings = build_postings(docs)
    mean_length = {f: statistics.fmean(len(d[f]) for d in docs) for f in params["boost"]}
    losses = []
    for query, grades in qrels.items():
        scores = defaultdict(float)
        for term in query.split():
            df = len(postings[term])
            idf = math.log1p((len(docs) - df + 0.5) / (df + 0.5))
            for doc_id, counts in postings[term].items():
                tf = sum(
                    params["boost"][f]
                    * n
                    / (1 + params["b"][f] * (len(docs[doc_id][f]) / mean_length[f] - 1))
                    for f, n in counts.items()
                )
                scores[doc_id] += idf * tf * (params["k1"] + 1) / (params["k1"] + tf)
        ids, top = zip(*heapq.nlargest(depth, scores.items(), key=lambda hit: hit[1]))
        gain = np.exp2(grades[list(ids)]) - 1
        discount = 1 / np.log2(np.arange(len(ids)) + 2)
        ideal = (np.exp2(np.sort(grades)[::-1][: len(ids)]) - 1) @ discount
        swap = np.subtract.outer(gain, gain).clip(0) * np.abs(np.subtract.outer(discount, discount))
        margin = np.subtract.outer(top, top) / params["temperature"]
        losses.append(np.sum(swap * np.logaddexp(0, -margin)) / ideal)
    return sum(losses) / len(losses)


# Computer systems performance: tail latency of a cached two-tier service replaying a trace

request_trace = list(
    zip(
        np.cumsum(rng.exponential(1.0, 500)).tolist(),
        rng.lognormal(-0.18, 0.6, 500).tolist(),
        rng.random(500).tolist(),
    )
)


class WorkerPool:
    def __init__(self, workers):
        self.free_at = [0.0] * workers
        self.busy = 0.0

    def submit(self, now, service):
        done = max(now, self.free_at[0]) + service
        heapq.heapreplace(self.free_at, done)
        self.busy += service
        return done


def lru_hit_ratio(capacity, skew, objects=2000):
    popularity = np.arange(1, objects + 1) ** -skew
    popularity /= popularity.sum()
    (age,) = optimize.fsolve(
        lambda t: np.sum(-np.expm1(-popularity * t)) - capacity, capacity, xtol=1e-12
    )
    return popularity @ -np.expm1(-popularity * age)


@case(
    {
        "rps": 620.0,
        "cpu_ms": 4.4,
        "db_ms": 7.5,
        "cache_items": 400.0,
        "skew": 0.9,
        "contention": 0.015,
    },
    request_trace,
)
def service_tail_latency(system, trace, slo_ms=25.0):
    miss = 1 - lru_hit_ratio(system["cache_items"], system["skew"])
    app, database = WorkerPool(4), WorkerPool(3)
    in_flight, queries, latencies = [], [], []
    for tick, work, luck in trace:
        arrival = 1e3 * tick / system["rps"]
        del in_flight[: bisect.bisect(in_flight, arrival)]
        slowdown = 1 + system["contention"] * len(in_flight)
        done = app.submit(arrival, system["cpu_ms"] * work * slowdown)
        bisect.insort(in_flight, done)
        queries.append((done, arrival, 2 * luck * miss * system["db_ms"]))
    for ready, arrival, service in sorted(queries):
        latencies.append(database.submit(ready, service) - arrival)
    median, p99 = np.quantile(latencies[50:], [0.5, 0.99])
    utilisation = app.busy / (4 * max(app.free_at))
    return p99 / slo_ms + 0.2 * median / slo_ms - math.log(utilisation)
