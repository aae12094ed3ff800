"""Aerodynamics, ecology, materials, text, networks and more."""

import copy
import itertools as it
import math
from collections import OrderedDict, namedtuple
from dataclasses import asdict, dataclass
from types import SimpleNamespace

import numpy as np
import numpy.linalg as la
from scipy import optimize, special, stats

from fieldwork import case, rng


@case({"chord": np.linspace(1.2, 0.6, 6), "twist": np.linspace(2.0, -1.0, 6)})
def lifting_line(wing, span=8.0, alpha=4.0):
    chord, twist = wing["chord"], np.deg2rad(wing["twist"] + alpha)
    N = chord.size
    theta = np.linspace(np.pi / 2, 0, N, endpoint=False)
    orders = range(1, 2 * N, 2)
    mu = np.pi * chord / (2 * span)
    lhs = np.column_stack([np.sin(n * theta) * (1 + n * mu / np.sin(theta)) for n in orders])
    A, *_ = la.lstsq(lhs, mu * twist, rcond=None)
    area = -np.trapezoid(chord, span * np.cos(theta)[::-1]) * -1
    aspect = span**2 / abs(area)
    lift = np.pi * aspect * A[0]
    delta = sum(n * (a / A[0]) ** 2 for n, a in zip(orders[1:], A[1:]))
    drag = 0.008 + lift**2 * (1 + delta) / (np.pi * aspect)
    return lift / drag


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


@dataclass
class Steel:
    E: float
    nu: float
    yield_stress: float
    hardening: float


def return_map(strain, state, E, nu, yield_stress, hardening):
    G, K = E / (2 * (1 + nu)), E / (3 * (1 - 2 * nu))
    elastic = strain - state["plastic"]
    deviator = 2 * G * (elastic - np.trace(elastic) / 3 * np.identity(3))
    equivalent = np.sqrt(1.5 * np.einsum("ij,ij", deviator, deviator))
    excess = equivalent - yield_stress - hardening * state["alpha"]
    if excess > 0:
        state = copy.deepcopy(state)
        step = excess / (3 * G + hardening)
        state["plastic"] += 1.5 * step * deviator / equivalent
        state["alpha"] += step
        deviator *= 1 - 3 * G * step / equivalent
    return deviator + K * np.trace(elastic) * np.eye(3), state


@case(Steel(200e3, 0.3, 250.0, 1500.0))
def cyclic_plasticity(material):
    state = dict(plastic=np.zeros((3, 3)), alpha=0)
    stresses = []
    for amplitude in 0.004 * np.sin(np.linspace(0.2, 7, 20)):
        strain = np.diag([amplitude, -0.4 * amplitude, -0.4 * amplitude])
        stress, state = return_map(strain, state, **asdict(material))
        stresses.append(stress)
    return np.ptp(np.array(stresses)[:, 0, 0]) + 1e3 * state["alpha"]


CORPUS = "the cat sat on the mat . the dog sat on the log . cats and dogs"


@case([rng.normal(size=(11, 3)), rng.normal(size=(11, 3))], CORPUS)
def skip_gram(tables, text, window=2):
    inputs, outputs = tables
    words = [w.strip(".,") for w in text.lower().split() if w != "."]
    ids = {}
    for word in words:
        ids.setdefault(word, len(ids))
    tokens = list(map(ids.__getitem__, words))
    sampler = np.random.default_rng(1)
    loss, pairs = 0.0, 0
    for i, centre in enumerate(tokens):
        context = tokens[max(0, i - window) : i] + tokens[i + 1 : i + 1 + window]
        for other in context:
            noise = sampler.choice(len(ids), size=2, replace=False)
            loss += np.logaddexp(0, -inputs[centre] @ outputs[other])
            loss += np.logaddexp(0, outputs[noise] @ inputs[centre]).sum()
            pairs += 1
    return loss / pairs


LINKS = {0: [1, 2], 1: [2], 2: [0, 3, 4], 3: [], 4: [0, 1]}


@case(rng.uniform(0.5, 2, 5), LINKS)
def page_rank(appeal, links, damping=0.6):
    n = len(links)
    rank = {page: 1 / n for page in links}
    for _ in range(200):
        previous, rank = rank, dict.fromkeys(rank, (1 - damping) / n)
        for page, targets in links.items():
            targets = targets or list(links)
            total = sum(appeal[t] for t in targets)
            for t in targets:
                rank[t] += damping * previous[page] * appeal[t] / total
        if sum(abs(rank[p] - previous[p]) for p in rank) < 1e-13:
            break
    return -sum(r * math.log2(r) for r in rank.values())


Antoine = namedtuple("Antoine", "A B C")
MIXTURE = OrderedDict(
    pentane=Antoine(3.9892, 1070.617, -40.454),
    hexane=Antoine(4.00266, 1171.53, -48.784),
    octane=Antoine(4.04867, 1355.126, -63.633),
)


def bisection(f, low, high, tol=1e-3):
    if f(low) * f(high) > 0:
        raise ValueError(f"no sign change in [{low}, {high}]")
    while high - low > tol:
        middle = 0.5 * (low + high)
        low, high = (middle, high) if f(middle) * f(low) > 0 else (low, middle)
    return low


@case({"T": 350.0, "P": 1.05}, np.array([0.3, 0.4, 0.3]))
def flash_drum(conditions, feed):
    T, P = conditions["T"], conditions["P"]
    K = np.fromiter((10 ** (c.A - c.B / (T + c.C)) / P for c in MIXTURE.values()), float)

    def balance(beta):
        return np.sum(feed * (K - 1) / (1 + beta * (K - 1)))

    try:
        beta = bisection(balance, 0, 1)
    except ValueError:
        return float(balance(0) > 0)
    for _ in range(4):
        beta += balance(beta) / np.sum(feed * ((K - 1) / (1 + beta * (K - 1))) ** 2)
    vapour = K * feed / (1 + beta * (K - 1))
    return beta * dict(zip(MIXTURE, vapour))["pentane"]


class Car:
    count = 0

    def __init__(self, x, v, leader=None):
        self.x, self.v, self.leader = x, v, leader
        Car.count += 1

    def acceleration(self, p):
        free = 1 - (self.v / p.v0) ** 4
        if self.leader is None:
            return p.a * free
        closing = self.v - self.leader.v
        wanted = 2 + max(0, self.v * p.T + self.v * closing / (2 * math.sqrt(p.a * p.b)))
        return p.a * (free - (wanted / (self.leader.x - self.x - 5)) ** 2)


@case({"v0": 30.0, "T": 1.5, "a": 1.0, "b": 2.0})
def platoon(settings, n=4, h=0.25):
    p = SimpleNamespace(**settings)
    cars = []
    for k in range(n):
        cars.append(Car(-25.0 * k, 10.0 + k, cars[-1] if cars else None))
    for _ in range(40):
        pulls = [car.acceleration(p) for car in cars]
        for car, pull in zip(cars, pulls):
            car.v = max(0.0, car.v + h * pull)
            car.x += h * car.v
    return np.std([car.v for car in cars]) - cars[-1].x / 100


@case({"albedo": 0.3, "D": 0.55, "A": 210.0})
def energy_balance(climate, bands=10, B=2.0):
    edges = np.linspace(-1, 1, bands + 1)
    x = 0.5 * (edges[1:] + edges[:-1])
    h = np.diff(edges).item(0)
    sunlight = 340 * (1 - 0.48 * special.eval_legendre(2, x))
    T = 30 - 45 * x**2

    def tendency(T):
        flux = np.zeros_like(edges)
        flux[1:-1] = climate["D"] * (1 - edges[1:-1] ** 2) * np.ediff1d(T) / h
        albedo = np.select([T < -10, T < 0], [0.62, 0.45], default=climate["albedo"])
        return sunlight * (1 - albedo) - climate["A"] - B * T + np.diff(flux) / h

    for step in it.count():
        k1 = tendency(T)
        T = T + 0.005 * (k1 + tendency(T + 0.01 * k1))
        if step >= 80:
            break
    return T.mean()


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


def de_boor(i, k, t, knots):
    if k == 0:
        return 1.0 if knots[i] <= t < knots[i + 1] else 0.0
    value = 0.0
    if knots[i + k] > knots[i]:
        value += (t - knots[i]) / (knots[i + k] - knots[i]) * de_boor(i, k - 1, t, knots)
    if knots[i + k + 1] > knots[i + 1]:
        right = (knots[i + k + 1] - t) / (knots[i + k + 1] - knots[i + 1])
        value += right * de_boor(i + 1, k - 1, t, knots)
    return value


@case({"points": rng.normal(size=(5, 2)), "inner": [0.33, 0.71]})
def spline_length(curve, degree=2):
    knots = [0] * (degree + 1) + list(curve["inner"]) + [1] * (degree + 1)
    samples = []
    for t in np.linspace(0, 1, 12, endpoint=False):
        samples.append(sum(de_boor(i, degree, t, knots) * p for i, p in enumerate(curve["points"])))
    return la.norm(np.diff(samples, axis=0), axis=1).sum()


@case(np.array([1.0, 0.04, 0.1, -0.15]), 0.95)
def power_flow(x, power_factor):
    lines = [(0, 1, 0.02 + 0.06j), (0, 2, 0.08 + 0.24j), (1, 2, complex(0.06, 0.18 + x[1]))]
    Y = np.zeros((3, 3), complex)
    for a, b, z in lines:
        Y[a, a] += 1 / z
        Y[b, b] += 1 / z
        Y[a, b] = Y[b, a] = -1 / z
    S = np.array([0, x[2], x[3]]) * (1 + 1j * math.tan(math.acos(power_factor)))
    V = np.ones(3, dtype=complex) * x[0]
    change, sweeps = 1, 0
    while change > 1e-13:
        old = V.copy()
        for k in (1, 2):
            others = Y[k] @ V - Y[k, k] * V[k]
            V[k] = (np.conj(S[k] / V[k]) - others) / Y[k, k]
        change = max(abs(V - old))
        sweeps += 1
        assert sweeps < 500, "diverged"
    return 100 * (V * (Y @ V).conj()).sum().real + np.angle(V, deg=True).min()


@case(np.array([0.2, 0.1, -0.4]), rng.normal(size=(12, 1)), rng.poisson(2, 12), np.arange(12) % 3)
def mixed_model(theta, X, counts, groups):
    intercept, slope, sigma = *theta[:2], np.exp(theta[-1])
    start = optimize.minimize_scalar(lambda m: np.sum(np.exp(m) - counts * m)).x
    total = 0.0
    for g in set(groups.tolist()):
        (rows,) = np.where(groups == g)
        eta = start + intercept + slope * X[rows].squeeze(1)
        u = 0.0
        for _ in range(25):
            rate = np.exp(eta + u)
            curvature = rate.sum() + sigma**-2
            u += ((counts[rows] - rate).sum() - u / sigma**2) / curvature
        total += stats.poisson.logpmf(counts[rows], np.exp(eta + u)).sum()
        total += stats.norm.logpdf(u, scale=sigma) - 0.5 * np.log(curvature)
    return -total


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


@case(0.1 * rng.normal(size=5))
def phase_retrieval(coefficients, n=16):
    y, x = np.ogrid[-1 : 1 : n * 1j, -1 : 1 : n * 1j]
    r, angle = np.hypot(x, y), np.arctan2(y, x)
    pupil = r <= 1

    def zernike(order, m):
        radial = sum(
            (-1) ** k
            * math.comb(order - k, k)
            * math.comb(order - 2 * k, (order - abs(m)) // 2 - k)
            * r ** (order - 2 * k)
            for k in range((order - abs(m)) // 2 + 1)
        )
        return radial * (np.cos if m >= 0 else np.sin)(abs(m) * angle)

    modes = ((order, m) for order in it.count(1) for m in range(-order, order + 1, 2))
    phase = sum(c * zernike(*mode) for c, mode in zip(coefficients, modes))
    field = np.pad(pupil * np.exp(2j * np.pi * phase), n // 2)
    psf = np.abs(np.fft.fftshift(np.fft.fft2(field))) ** 2
    psf /= psf.sum()
    peak = np.unravel_index(psf.argmax(), psf.shape)
    return psf[peak] - np.sum(psf * np.log(psf + 1e-12))


GRID = ["S..#", ".#..", "...G"]
MOVES = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}


@case(rng.normal(size=(3, 4, 4)))
def grid_world(logits, discount=0.9):
    cells = [(i, j) for i, row in enumerate(GRID) for j, c in enumerate(row) if c != "#"]
    index = {cell: k for k, cell in enumerate(cells)}
    P, reward = np.zeros((len(cells), len(cells))), np.zeros(len(cells))
    for (i, j), k in index.items():
        if GRID[i][j] == "G":
            continue
        policy = np.exp(logits[i, j] - logits[i, j].max())
        policy /= policy.sum()
        for chance, (di, dj) in zip(policy, MOVES.values()):
            target = (i + di, j + dj) if (i + di, j + dj) in index else (i, j)
            P[k, index[target]] += chance
            reward[k] += chance * (10 if GRID[target[0]][target[1]] == "G" else -1)
    return la.solve(np.eye(len(cells)) - discount * P, reward)[index[0, 0]]


@case(
    {"mean": np.array([[-1.0], [1.2]]), "stay": 1.0}, [rng.normal(size=(n, 1)) for n in (5, 9, 3)]
)
def viterbi_training(model, sequences):
    stay = 1 / (1 + np.exp(-model["stay"]))
    log_move = np.log([[stay, 1 - stay], [1 - stay, stay]])
    scores = []
    for sequence in sequences:
        emit = -0.5 * ((sequence[:, None, :] - model["mean"]) ** 2).sum(axis=2)
        best, back = emit[0], []
        for e in emit[1:]:
            candidates = best[:, None] + log_move
            back.append(candidates.argmax(axis=0))
            best = candidates.max(axis=0) + e
        path = [int(best.argmax())]
        while back:
            path.insert(0, back.pop()[path[0]])
        moves = log_move[path[:-1], path[1:]].sum()
        scores.append((emit[np.arange(len(path)), path].sum() + moves) / len(sequence))
    return -np.mean(scores)


TASKS = {"dig": [], "pour": ["dig"], "frame": ["pour"], "pipe": ["dig"], "roof": ["frame", "pipe"]}


@case({name: 1.0 + 0.37 * k for k, name in enumerate(TASKS)})
def critical_path(spending, deadline=9.0):
    duration = {task: 2 + 3 / (1 + money) for task, money in spending.items()}
    finish = {}
    remaining = set(TASKS)
    while remaining:
        ready = [t for t in sorted(remaining) if all(p in finish for p in TASKS[t])]
        for task in ready:
            finish[task] = duration[task] + max((finish[p] for p in TASKS[task]), default=0)
            remaining.remove(task)
    late = max(finish.values()) - deadline
    return sum(spending.values()) + (5 * late**2 if late > 0 else 0)


@case({"kv": np.array([2.0, 1.1, 0.6]), "flow": 1.3})
def distillation_control(design, trays=5):
    results = SimpleNamespace(purity=[], effort=0)
    x = np.linspace(0.9, 0.1, trays)
    errors = np.zeros(3)
    for minute in range(30):
        feed = {0: 0.5, 10: 0.6, 20: 0.45}.get(minute, None) or feed  # noqa: F821
        errors = np.append(0.92 - x[0], errors[:-1])
        reflux = np.clip(design["flow"] + design["kv"].dot(errors), 0.5, 3).item()
        y = 2.5 * x / (1 + 1.5 * x)
        dx = np.empty(trays)
        dx[0] = (reflux + 0.5) * (y[1] - x[0])
        for k in range(1, trays - 1):
            dx[k] = reflux * (x[k - 1] - x[k]) + (reflux + 0.5) * (y[k + 1] - y[k])
        dx[-1] = (reflux + 1) * (x[-2] - x[-1]) + (reflux + 0.5) * (x[-1] - y[-1])
        dx[trays // 2] += feed - x[trays // 2]
        x += 0.1 * dx
        results.purity.append(x[0])
        results.effort += reflux**2
    return np.mean(results.purity[-10:]) - 1e-3 * results.effort
