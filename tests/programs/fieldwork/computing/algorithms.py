"""Numerical methods and graphs."""

import heapq
import math
from functools import partial

import numpy as np
from scipy import linalg, stats

from programs.fieldwork import case, draws

ROADS = [(0, 1), (0, 2), (1, 2), (1, 3), (2, 3), (2, 4), (3, 5), (4, 5), (3, 4)]
rng = draws(0, 23)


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


def rk4(f, y, t, h):
    k1 = f(t, y)
    k2 = f(t + h / 2, y + h / 2 * k1)
    k3 = f(t + h / 2, y + h / 2 * k2)
    return y + h / 6 * (k1 + 2 * k2 + 2 * k3 + f(t + h, y + h * k3))


def swing(t, state, *, length, damping=0.0):
    angle, speed = state
    return np.array([speed, -9.81 / length * math.sin(angle) - damping * speed])


@case({"length": 1.3, "damping": 0.2})
def pendulum_period(params):
    f = partial(swing, **params)
    state, t, h, crossings = np.array([1.0, 0.0]), 0.0, 0.05, []
    while len(crossings) < 3:
        new = rk4(f, state, t, h)
        if np.sign(new[0]) != np.sign(state[0]):
            crossings.append(t + h * state[0] / (state[0] - new[0]))
        state, t = new, t + h
    first, _, last = crossings
    return last - first


@case(rng.normal(size=(4, 4)), rng.normal(size=4))
def gaussian_elimination(A, b):
    M = np.c_[A, b].tolist()
    n, sign = len(M), 1
    for col in range(n):
        pivot = max(range(col, n), key=lambda r: abs(M[r][col]))
        if M[pivot][col] == 0:
            raise ZeroDivisionError("singular")
        if pivot != col:
            M[col], M[pivot] = M[pivot], M[col]
            sign = -sign
        for r in range(col + 1, n):
            factor = M[r][col] / M[col][col]
            M[r] = [u - factor * v for u, v in zip(M[r], M[col])]
    x = [0] * n
    for r in range(n - 1, -1, -1):
        x[r] = (M[r][n] - sum(M[r][c] * x[c] for c in range(r + 1, n))) / M[r][r]
    return sign * sum(v * v for v in x)


def smooth(u, f, k, sweeps):
    for _ in range(sweeps):
        for start in (1, 2):
            u[start:-1:2] = (u[start - 1 : -2 : 2] + u[start + 1 :: 2] + f[start:-1:2] / k) / 2


def v_cycle(u, f, k):
    smooth(u, f, k, 2)
    if u.size > 3:
        residual = np.zeros_like(u)
        residual[1:-1] = f[1:-1] + k * np.diff(u, 2)
        coarse = v_cycle(np.zeros(u.size // 2 + 1), 4 * residual[::2], k)
        u += np.interp(np.arange(u.size) / 2, np.arange(coarse.size), coarse)
    smooth(u, f, k, 1)
    return u


rng = draws(0, 60)


@case({"source": rng.random(9), "k": 1.5})
def multigrid(problem):
    u = np.zeros(9)
    for _ in range(2):
        u = v_cycle(u, problem["source"], problem["k"])
    return u.max()


rng = draws(0, 390)


@case(rng.normal(size=(7, 2)))
def spanning_tree(points):
    n = len(points)
    edges = sorted(
        (math.dist(points[i], points[j]), i, j) for i in range(n) for j in range(i + 1, n)
    )
    parent = list(range(n))

    def find(i):
        while parent[i] != i:
            parent[i] = parent[parent[i]]
            i = parent[i]
        return i

    total = 0.0
    for length, i, j in edges:
        a, b = find(i), find(j)
        if a != b:
            parent[a] = b
            total += length
    return total


# Network science: reweighting links for robustness while holding back contagion

rng = draws(2, 3310, spare=3683912935)
LINKS = sorted(
    {(i, (i + 1) % 18) for i in range(18)}
    | {(i, (i + int(rng.integers(2, 8))) % 18) for i in range(18)}
)


def pagerank(A, damping=0.85):
    walk = A / A.sum(axis=1, keepdims=True)
    rank, change = np.full(len(A), 1 / len(A)), 1.0
    while change > 1e-13:
        previous, rank = rank, damping * rank @ walk + (1 - damping) / len(A)
        change = np.linalg.norm(rank - previous, 1)
    return rank


@case(rng.uniform(0.5, 2.0, len(LINKS)), LINKS, 18)
def link_robustness(weights, links, n):
    A = np.zeros((n, n))
    for (i, j), w in zip(links, weights):
        A[i, j] = A[j, i] = w
    spectrum = np.linalg.eigvalsh(np.diag(A.sum(0)) - A)
    kirchhoff = n * np.sum(1 / spectrum[1:])
    threshold = 1 / linalg.eigh(A, eigvals_only=True)[-1]
    dist = np.full((n, n), np.inf)
    dist[A > 0] = 1 / A[A > 0]
    np.fill_diagonal(dist, 0.0)
    for k in range(n):
        dist = np.minimum(dist, dist[:, [k]] + dist[[k], :])
    efficiency = np.mean(1 / dist[~np.eye(n, dtype=bool)])
    evenness = stats.entropy(pagerank(A), base=n)
    return efficiency + evenness + 2 * threshold + 0.3 * spectrum[1] - 0.1 * np.log(kirchhoff)


PAGE_LINKS = {0: [1, 2], 1: [2], 2: [0, 3, 4], 3: [], 4: [0, 1]}
rng = draws(0, 2181)


@case(rng.uniform(0.5, 2, 5), PAGE_LINKS)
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
