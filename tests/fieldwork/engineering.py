"""Structures, circuits, robots, fluids and graphics."""

import heapq
import math
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import spsolve

from fieldwork import case, rng

NODES = {"A": (0, 0), "B": (2, 0), "C": (4, 0), "D": (1, 1.5), "E": (3, 1.5)}
BARS = ["AB", "BC", "AD", "DB", "BE", "EC", "DE"]


@case(rng.uniform(1, 2, 7), {"B": (0, -10), "D": (2, 0)})
def truss(areas, loads, E=200.0):
    index = {name: k for k, name in enumerate(NODES)}
    size = 2 * len(NODES)
    K, f, weight = np.zeros((size, size)), np.zeros(size), 0
    for (start, end), area in zip(BARS, areas):
        d = np.subtract(NODES[end], NODES[start])
        length = np.hypot(*d)
        b = np.r_[-d, d] / length
        dofs = [2 * index[n] + k for n in (start, end) for k in range(2)]
        K[np.ix_(dofs, dofs)] += E * area / length * np.outer(b, b)
        weight += area * length
    for name, load in loads.items():
        f[2 * index[name] : 2 * index[name] + 2] = load
    free = np.setdiff1d(np.arange(size), [0, 1, 5])
    u = np.zeros(size)
    u[free] = np.linalg.solve(K[free][:, free], f[free])
    return f @ u + 0.01 * weight


NETLIST = """
R1 1 2
R2 2 0
D1 2 3
R3 3 0
"""


@case({"R1": 100.0, "R2": 470.0, "R3": 220.0, "D1": 0.05})
def diode_circuit(values, supply=3.0):
    parts = []
    for line in NETLIST.strip().splitlines():
        name, a, b = line.split()
        parts.append((name, int(a), int(b)))
    n = max(max(a, b) for _, a, b in parts) + 1
    v = np.array([0, supply, 1.5, 1.0])
    for _ in range(50):
        J, residual = np.zeros((n, n)), np.zeros(n)
        for name, a, b in parts:
            drop = v[a] - v[b]
            if name[0] == "R":
                current, g = drop / values[name], 1 / values[name]
            elif name.startswith("D"):
                g = 1e-8 * math.exp(drop / values[name]) / values[name]
                current = g * values[name] - 1e-8
            residual[[a, b]] += current, -current
            J[[a, a, b, b], [a, b, a, b]] += g * np.array([1, -1, -1, 1])
        step = np.linalg.solve(J[2:, 2:], -residual[2:])
        v[2:] += np.clip(step, -0.1, 0.1)
        if np.allclose(step, 0, atol=1e-13):
            break
    else:
        raise RuntimeError("no convergence")
    return v[3]


@dataclass
class PID:
    kp: float
    ki: float
    kd: float
    limit: float = 4.0

    def __post_init__(self):
        self.reset()

    def reset(self):
        self._integral, self._last = 0.0, None

    def __call__(self, error, h):
        slope = 0.0 if self._last is None else (error - self._last) / h
        self._last = error
        raw = self.kp * error + self.ki * self._integral + self.kd * slope
        if abs(raw) < self.limit:
            self._integral += error * h
        return float(np.clip(raw, -self.limit, self.limit))


@case(np.array([5.0, 1.0, 0.6]))
def tuned_controller(gains, h=0.05):
    controller = PID(*gains)
    A, B = np.array([[0, 1], [-1, -0.4]]), np.array([[0], [1]])
    x = np.zeros((2, 1))
    log = {"t": [], "y": [], "u": []}
    for k in range(60):
        u = controller(1 - x[0, 0], h)
        x = x + h * (A @ x + B * u)
        for key, value in zip(log, (k * h, x[0, 0], u)):
            log[key].append(value)
    t, y, u = (np.asarray(log[key]) for key in "tyu")
    return np.trapezoid(t * np.abs(1 - y), t) + 1e-3 * np.sum(np.diff(u) ** 2)


@case(rng.uniform(0.5, 2, (4, 4)))
def heat_sink(conductivity):
    ny, nx = conductivity.shape
    rows, cols, vals = [], [], []

    def number(i, j):
        return i * nx + j

    for i, j in np.ndindex(ny, nx):
        diagonal = 0.0
        for di, dj in ((0, 1), (1, 0), (0, -1), (-1, 0)):
            if 0 <= i + di < ny and 0 <= j + dj < nx:
                k = 2 / (1 / conductivity[i, j] + 1 / conductivity[i + di, j + dj])
                rows.append(number(i, j))
                cols.append(number(i + di, j + dj))
                vals.append(-k)
                diagonal += k
            elif di == -1:
                diagonal += 2 * conductivity[i, j]
        rows += [number(i, j)]
        cols += [number(i, j)]
        vals += [diagonal]
    A = sp.coo_matrix((vals, (rows, cols)), shape=(nx * ny,) * 2).tocsr()
    return spsolve(A, np.ones(nx * ny)).max()


class Sphere:
    def __init__(self, centre, radius, albedo):
        self.centre, self.radius, self.albedo = np.asarray(centre), radius, albedo

    def intersect(self, origin, ray):
        offset = origin - self.centre
        b = offset @ ray
        disc = b * b - offset @ offset + self.radius**2
        if disc < 0:
            return None
        t = -b - np.sqrt(disc)
        return t if t > 1e-6 else None


def trace(scene, origin, ray, depth=0):
    hits = [(t, s) for s in scene if (t := s.intersect(origin, ray)) is not None]
    if not hits:
        return 0.2 + 0.1 * ray[1]
    t, sphere = min(hits, key=lambda hit: hit[0])
    point = origin + t * ray
    normal = (point - sphere.centre) / sphere.radius
    colour = sphere.albedo * max(0, normal @ [0.6, 0.6, -0.5])
    if depth < 2:
        colour += 0.3 * trace(scene, point, ray - 2 * (ray @ normal) * normal, depth + 1)
    return colour


@case(np.array([0.1, 0.9, 0.7]))
def ray_tracer(p, size=5):
    scene = [Sphere([p[0], 0, 3], p[1], p[2]), Sphere([1.2, 0.8, 2.2], 0.5, 0.4)]
    image = np.zeros((size, size))
    for i, y in enumerate(np.linspace(-0.5, 0.5, size)):
        for j, x in enumerate(np.linspace(-0.5, 0.5, size)):
            ray = np.array([x, y, 1])
            ray /= np.linalg.norm(ray)
            image[i, j] = trace(scene, np.zeros(3), ray)
    return ((image - 0.5) ** 2).mean()


ROADS = [(0, 1), (0, 2), (1, 2), (1, 3), (2, 3), (2, 4), (3, 5), (4, 5), (3, 4)]


@case(rng.uniform(1, 5, 9), ROADS)
def shortest_paths(times, roads, source=0):
    graph = {}
    for (a, b), time in zip(roads, times):
        graph.setdefault(a, []).append((b, time))
        graph.setdefault(b, []).append((a, 1.1 * time))
    distance = {node: math.inf for node in graph}
    distance[source] = 0.0
    waiting, done = [(0.0, source)], set()
    while waiting:
        d, node = heapq.heappop(waiting)
        if node in done:
            continue
        done.add(node)
        for other, time in graph[node]:
            if d + time < distance[other]:
                distance[other] = d + time
                heapq.heappush(waiting, (distance[other], other))
    return sum(distance.values()) / len(distance)
