"""Logistics, geoscience, imaging, games and more."""

import bisect
import enum
import functools
import math
import operator
import time
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy import integrate, interpolate, linalg, ndimage, special, stats

from fieldwork import case, rng


@case({"reorder": 23.3, "target": 61.7}, rng.uniform(4, 16, 30))
def inventory(policy, demands, lead_time=3):
    stock, pipeline = 40.0, []
    costs = {"holding": 0.0, "shortage": 0.0, "ordering": 0.0}
    for day, demand in enumerate(demands):
        arrived = [q for due, q in pipeline if due == day]
        pipeline = [(due, q) for due, q in pipeline if due > day]
        stock += sum(arrived) - demand
        position = stock + sum(q for _, q in pipeline)
        if position < policy["reorder"]:
            quantity = policy["target"] - position
            pipeline.append((day + lead_time, quantity))
            costs["ordering"] += 20 + 0.5 * quantity
        costs["holding" if stock > 0 else "shortage"] += abs(stock) * (0.1 if stock > 0 else 2)
    worst = max(costs, key=costs.get)
    return (sum(costs.values()) + costs[worst]) / len(demands)


@case(np.array([1.0, 1.3, 0.8]), np.cumsum(rng.exponential(0.4, 25)), rng.exponential(1, 25))
def call_centre(speeds, arrivals, work):
    free_at = [0.0] * len(speeds)
    waits, busy = [], defaultdict(float)
    for arrival, amount in zip(arrivals, work):
        server = free_at.index(min(free_at))
        start = max(arrival, free_at[server])
        duration = amount / speeds[server]
        free_at[server] = start + duration
        busy[server] += duration
        waits.append(start - arrival)
    utilisation = np.array([busy[s] for s in sorted(busy)]) / max(free_at)
    return np.percentile(waits, 90) + np.mean(waits) + utilisation.std()


def ricker(t, frequency):
    a = (np.pi * frequency * (t - 1 / frequency)) ** 2
    return (1 - 2 * a) * np.exp(-a)


@case(rng.uniform(1.4, 1.8, (8, 9)), [(1, 2), (1, 6)])
def seismic_survey(velocity, shots, nt=20, h=0.2):
    padded = np.pad(velocity, 2, mode="edge")
    damping = np.ones_like(padded)
    for k in range(2):
        factor = 0.9 + 0.04 * k
        damping[k, :] *= factor
        damping[-k - 1, :] *= factor
        damping[:, [k, -k - 1]] *= factor
    misfit = 0
    for sz, sx in shots:
        old, now, new = (np.zeros(padded.shape) for _ in range(3))
        record = np.empty((nt, velocity.shape[1]))
        for it in range(nt):
            laplacian = sum(np.roll(now, s, axis) for s in (1, -1) for axis in (0, 1)) - 4 * now
            new[...] = damping * (2 * now - old + (padded * h) ** 2 * laplacian)
            new[sz + 2, sx + 2] += ricker(it * h, 0.8)
            old, now, new = now, new, old
            record[it] = now[2, 2:-2]
        misfit += 0.5 * np.linalg.norm(record, "fro") ** 2
    return misfit


def bilinear(image, x, y):
    x0, y0 = np.floor(x).astype(int), np.floor(y).astype(int)
    x0, y0 = np.clip(x0, 0, image.shape[1] - 2), np.clip(y0, 0, image.shape[0] - 2)
    fx, fy = x - x0, y - y0
    top = image[y0, x0] * (1 - fx) + image[y0, x0 + 1] * fx
    bottom = image[y0 + 1, x0] * (1 - fx) + image[y0 + 1, x0 + 1] * fx
    return top * (1 - fy) + bottom * fy


@case(np.array([0.11, 0.37, -0.23]), rng.random((12, 12)), rng.random((12, 12)))
def image_registration(pose, fixed, moving, levels=2):
    angle, *shift = pose
    c, s = np.cos(angle), np.sin(angle)
    score = 0.0
    for level in range(levels):
        a, b = (ndimage.gaussian_filter(im, 1)[:: 2**level, :: 2**level] for im in (fixed, moving))
        yy, xx = np.mgrid[: a.shape[0], : a.shape[1]]
        T = np.array([[c, -s, shift[0] / 2**level], [s, c, shift[1] / 2**level]])
        x, y = T @ np.vstack([xx.ravel(), yy.ravel(), np.ones(xx.size)])
        inside = (x >= 0) & (x < b.shape[1] - 1) & (y >= 0) & (y < b.shape[0] - 1)
        warped = bilinear(b, x[inside], y[inside])
        score += np.corrcoef(warped, a.flatten()[inside])[0, 1]
    return -score


@case(np.array([0.62, 0.58]))
def tennis_match(serve, games=3):
    @functools.lru_cache(maxsize=None)  # noqa: UP033
    def game(server, a=0, b=0):
        p = serve[server]
        if a == b == 3:
            return p**2 / (1 - 2 * p * (1 - p))
        if a == 4:
            return 1.0
        if b == 4:
            return 0.0
        return p * game(server, a + 1, b) + (1 - p) * game(server, a, b + 1)

    reach = defaultdict(float, {(0, 0): 1.0})
    for played in range(2 * games - 1):
        win = game(0) if played % 2 == 0 else 1 - game(1)
        for (a, b), chance in list(reach.items()):
            if a + b == played and max(a, b) < games:
                reach[a + 1, b] += chance * win
                reach[a, b + 1] += chance * (1 - win)
    return sum(chance for (a, _), chance in reach.items() if a == games)


class Phase(enum.Enum):
    BURN = enum.auto()
    COAST = enum.auto()
    DESCENT = enum.auto()


ALTITUDES = [0, 100, 300, 1000, 3000]
DENSITIES = [1.225, 1.213, 1.190, 1.112, 0.909]


def density(altitude):
    i = min(max(bisect.bisect(ALTITUDES, altitude), 1), len(ALTITUDES) - 1)
    w = (altitude - ALTITUDES[i - 1]) / (ALTITUDES[i] - ALTITUDES[i - 1])
    return (1 - w) * DENSITIES[i - 1] + w * DENSITIES[i]


@case({"thrust": 60.0, "drag": 0.002, "chute": 0.15})
def model_rocket(design, h=0.1):
    phase, t, z, v, mass, apogee = Phase.BURN, 0.0, 0.0, 0.0, 1.2, None
    while phase is not Phase.DESCENT or z > 0:
        area = design["chute" if phase == Phase.DESCENT else "drag"]
        force = -9.81 * mass - math.copysign(0.5 * density(z) * area * v**2, v)
        if phase is Phase.BURN:
            force += design["thrust"]
            mass -= 0.1 * h
            if t > 1.45:
                phase = Phase.COAST
        elif phase is Phase.COAST and v < 0:
            phase, apogee = Phase.DESCENT, z
        v += h * force / mass
        z += h * v
        t += h
    return apogee + v


class Quaternion(NamedTuple):
    w: float
    v: np.ndarray

    def __mul__(self, other):
        return Quaternion(
            self.w * other.w - np.dot(self.v, other.v),
            self.w * other.v + other.w * self.v + np.cross(self.v, other.v),
        )

    @classmethod
    def about(cls, axis, angle):
        return cls(np.cos(angle / 2), np.sin(angle / 2) * np.asarray(axis, float))

    def rotate(self, point):
        return (self * Quaternion(0.0, point) * Quaternion(self.w, -self.v)).v


@dataclass
class Joint:
    axis: tuple
    offset: np.ndarray
    limits: tuple = (-1.0, 1.0)
    children: list = field(default_factory=list)


ARM = [Joint(tuple(np.eye(3)[k % 3]), np.array([0.1 * k, 0, 0.4])) for k in range(5)]


@case(np.array([0.3, -1.2, 0.7, 0.1, 1.4]), ARM, np.array([0.5, 0.3, 1.0]))
def inverse_kinematics(angles, arm, goal):
    turns = [Quaternion.about(joint.axis, q) for joint, q in zip(arm, angles, strict=True)]
    tip, penalty = np.zeros(3), 0
    for k, joint in enumerate(arm):
        tip += functools.reduce(operator.mul, turns[: k + 1]).rotate(joint.offset)
        low, high = joint.limits
        penalty += max(0, low - angles[k], angles[k] - high) ** 2
    return math.dist(tip, goal) + 10 * penalty


@case({"Om": 0.31, "w": -0.95, "H0": 69.0}, np.sort(rng.uniform(0.05, 1, 8)), rng.normal(41, 2, 8))
def supernovae(cosmology, redshifts, moduli):
    Om, w, H0 = (cosmology[name] for name in ("Om", "w", "H0"))
    started = time.time()
    z = np.concatenate(([0], np.logspace(-2, 0.1, 40)))
    E = lambda z: np.sqrt(Om * (1 + z) ** 3 + (1 - Om) * (1 + z) ** (3 * (1 + w)))
    comoving = integrate.cumulative_trapezoid(1 / E(z), z, initial=0) * 299792.458 / H0
    distance = (1 + redshifts) * interpolate.interp1d(z, comoving)(redshifts)
    residual = moduli - (5 * np.log10(distance) + 25)
    covariance = 0.04 * linalg.toeplitz(0.3 ** np.arange(len(redshifts)))
    chi2 = residual @ linalg.solve(covariance, residual, assume_a="pos")
    if time.time() - started > 600:
        raise TimeoutError("the likelihood is too slow")
    return -0.5 * chi2 + stats.norm(70, 3).logpdf(H0) + stats.uniform.logpdf(Om, 0, 1)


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


def clip_polygon(polygon, a, b):
    def side(p):
        return (b[0] - a[0]) * (p[1] - a[1]) - (b[1] - a[1]) * (p[0] - a[0])

    out = []
    for p, q in zip(polygon, polygon[1:] + polygon[:1]):
        if side(p) >= 0:
            out.append(p)
        if side(p) * side(q) < 0:
            t = side(p) / (side(p) - side(q))
            out.append((p[0] + t * (q[0] - p[0]), p[1] + t * (q[1] - p[1])))
    return out


@case((0.3, 0.2, 0.5))
def overlap_of_boxes(pose):
    x, y, angle = pose
    square = [(-1, -1), (1, -1), (1, 1), (-1, 1)]
    c, s = math.cos(angle), math.sin(angle)
    polygon = [(x + c * u - s * v, y + s * u + c * v) for u, v in square]
    for k in range(len(square)):
        polygon = clip_polygon(polygon, square[k - 1], square[k])
        if not polygon:
            return 0.0
    xs, ys = map(np.array, zip(*polygon))
    area = 0.5 * abs(np.dot(xs, np.roll(ys, 1)) - np.dot(ys, np.roll(xs, 1)))
    return area / (8 - area)


@dataclass
class Battery:
    capacity: float
    power: float
    charge: float = 0.0
    cycles: list = field(default_factory=list)

    def exchange(self, wanted):
        limited = sorted([-self.power, wanted, self.power])[1]
        before = self.charge
        self.charge = min(self.capacity, max(0.0, before + limited))
        self.cycles.append(abs(self.charge - before))
        return self.charge - before

    @property
    def wear(self):
        return sum(depth**1.5 for depth in self.cycles) / self.capacity


TARIFF = {range(7): 0.1, range(7, 17): 0.2, range(17, 24): 0.35}


@case({"panels": 4.3, "capacity": 6.1, "power": 1.7}, rng.uniform(0.3, 2, 48))
def home_energy(system, load):
    battery = Battery(system["capacity"], system["power"])
    bill = 0
    for t, demand in enumerate(load):
        _, hour = divmod(t, 24)
        surplus = system["panels"] * max(math.sin(math.pi * (hour - 6) / 12), 0) - demand
        grid = battery.exchange(surplus) - surplus
        price = next(p for hours, p in TARIFF.items() if hour in hours)
        bill += grid * (price if grid > 0 else 0.05)
    return bill + 0.1 * battery.wear


class Adam:
    def __init__(self, params, lr, betas=(0.9, 0.999)):
        self.params, self.lr, self.betas, self.t = params, lr, betas, 0
        self.state = {k: [np.zeros_like(v), np.zeros_like(v)] for k, v in params.items()}

    def step(self, grads):
        self.t += 1
        b1, b2 = self.betas
        for key, g in grads.items():
            m, v = self.state[key]
            m *= b1
            m += (1 - b1) * g
            v[:] = b2 * v + (1 - b2) * g**2
            self.params[key] -= (
                self.lr * m / (1 - b1**self.t) / (np.sqrt(v / (1 - b2**self.t)) + 1e-8)
            )


@case({"log_lr": -2.0, "decay": 0.05}, rng.normal(size=(20, 3)), rng.normal(size=(20, 1)))
def tuning_a_learning_rate(hyper, X, y, epochs=3, batch_size=5):
    shuffler = np.random.RandomState(0)
    params = {"W": 0.1 * shuffler.randn(X.shape[1], 1), "b": np.zeros(1)}
    optimiser = Adam(params, lr=np.exp(hyper["log_lr"]))
    for _epoch in range(epochs):
        order = shuffler.permutation(15)
        for batch in np.array_split(order, len(order) // batch_size):
            error = X[batch] @ params["W"] + params["b"] - y[batch]
            gradient = X[batch].T @ error / len(batch) + hyper["decay"] * params["W"]
            optimiser.step({"W": gradient, "b": error.mean(axis=0)})
    return float(np.mean((X[15:] @ params["W"] + params["b"] - y[15:]) ** 2))
