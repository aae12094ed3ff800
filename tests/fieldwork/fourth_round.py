"""Numerical methods, mechanics, estimation and the natural sciences."""

import cmath
import math
from collections import deque
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import linalg, special

from fieldwork import case, rng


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


def simpson(f, a, b, whole=None, tol=1e-4):
    def rule(a, b):
        return (b - a) / 6 * (f(a) + 4 * f((a + b) / 2) + f(b))

    if whole is None:
        whole = rule(a, b)
    middle = (a + b) / 2
    left, right = rule(a, middle), rule(middle, b)
    if abs(left + right - whole) < 15 * tol:
        return left + right
    return simpson(f, a, middle, left, tol / 2) + simpson(f, middle, b, right, tol / 2)


@case([1.4, 0.3])
def black_body(params):
    temperature, slope = params

    def radiance(frequency):
        return frequency**3 / math.expm1(frequency / temperature) * (1 + slope * frequency)

    bands = {"red": (0.5, 2.0), "blue": (2.0, 9.0)}
    flux = {name: simpson(radiance, *edges) for name, edges in bands.items()}
    return -2.5 * math.log10(flux["blue"] / flux["red"])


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


def fft(values):
    n = len(values)
    if n <= 1:
        return values
    even, odd = fft(values[0::2]), fft(values[1::2])
    turned = [cmath.exp(-2j * cmath.pi * k / n) * odd[k] for k in range(n // 2)]
    return [e + t for e, t in zip(even, turned)] + [e - t for e, t in zip(even, turned)]


@case(rng.normal(size=8))
def spectral_flatness(samples):
    n = len(samples)
    window = [0.54 - 0.46 * math.cos(2 * math.pi * k / (n - 1)) for k in range(n)]
    spectrum = fft([complex(s * w) for s, w in zip(samples, window)])
    power = [abs(z) ** 2 for z in spectrum[1 : n // 2]]
    return math.exp(sum(map(math.log, power)) / len(power)) / (sum(power) / len(power))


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


@case({"source": rng.random(9), "k": 1.5})
def multigrid(problem):
    u = np.zeros(9)
    for _ in range(2):
        u = v_cycle(u, problem["source"], problem["k"])
    return u.max()


@case(np.array([1.0, 0.3, 0.2]))
def regulator(weights, h=0.1):
    A = np.block([[np.eye(2), h * np.eye(2)], [np.zeros((2, 2)), np.eye(2)]])
    B = np.vstack((np.zeros((2, 2)), h * np.eye(2)))
    Q = linalg.block_diag(weights[0] * np.eye(2), weights[1] * np.eye(2))
    R = weights[2] * np.eye(2)
    P, gains = Q, deque()
    for _ in range(15):
        K = np.linalg.inv(R + B.T @ P @ B) @ B.T @ P @ A
        P = Q + A.T @ P @ (A - B @ K)
        gains.appendleft(K)
    x, effort = np.array([1.0, -1, 0, 0]), 0
    for K in gains:
        u = np.clip(-K @ x, -1.5, 1.5)
        effort += u @ u
        x = A @ x + B @ u
    return x @ x + 0.01 * effort


@case(np.array([0.8, 0.5, 0.7]), rng.normal(size=10))
def particle_filter(theta, observations, n=30):
    generator = np.random.default_rng(5)
    phi, q, r = theta
    particles = generator.normal(0, 1, n)
    log_w, evidence = np.full(n, -np.log(n)), 0
    for y in observations:
        particles = phi * particles + q * generator.normal(size=n)
        log_w = log_w - 0.5 * ((y - particles) / r) ** 2 - np.log(r)
        step = np.logaddexp.reduce(log_w)
        evidence += step
        log_w -= step
        w = np.exp(log_w)
        if 1 / np.sum(w**2) < n / 2:
            spokes = (generator.random() + np.arange(n)) / n
            particles = particles[np.searchsorted(np.cumsum(w), spokes).clip(max=n - 1)]
            log_w.fill(-np.log(n))
    return evidence


@case(np.array([0.8, 0.02]))
def lattice_boltzmann(params, nx=6, ny=5):
    tau, push = params
    velocities = [(0, 0), (1, 0), (0, 1), (-1, 0), (0, -1), (1, 1), (-1, 1), (-1, -1), (1, -1)]
    c, w = np.array(velocities), np.array([4 / 9] + [1 / 9] * 4 + [1 / 36] * 4)
    opposite = [velocities.index((-a, -b)) for a, b in velocities]
    wall = np.fromfunction(lambda x, y: (y == 0) | (y == ny - 1), (nx, ny))
    f = np.tile(w, (nx, ny, 1))
    for _ in range(8):
        rho = f.sum(-1, keepdims=True)
        u = f @ c / rho + [push, 0]
        cu = 3 * u @ c.T
        bounced = f[wall][:, opposite]
        f += (rho * w * (1 + cu + cu**2 / 2 - 1.5 * (u**2).sum(-1)[..., None]) - f) / tau
        f[wall] = bounced
        for i, shift in enumerate(velocities):
            f[:, :, i] = np.roll(f[:, :, i], shift, axis=(0, 1))
    return u[~wall, 0].mean()


@dataclass
class Surface:
    curvature: float
    thickness: float
    index: float = 1.0


@case([Surface(0.021, 4.0, 1.52), Surface(-0.018, 45.0)])
def lens_spot(surfaces):
    landings = []
    for height in (1.0, 3.0, 5.0):
        p, d, n = np.array([height, 0.0]), np.array([0.0, 1.0]), 1.0
        for s in surfaces:
            F, G = s.curvature * (p @ p) - 2 * p[1], d[1] - s.curvature * (p @ d)
            if (root := G**2 - s.curvature * F) < 0:
                break
            p = p + F / (G + root**0.5) * d
            normal, mu = [0, 1] - s.curvature * p, n / s.index
            cos_i = d @ normal
            d = mu * d + (math.sqrt(1 - mu**2 * (1 - cos_i**2)) - mu * cos_i) * normal
            p[1] -= s.thickness
            n = s.index
        else:
            landings.append(p[0] - p[1] * d[0] / d[1])
    return math.hypot(*landings)


@case({"t": 1.0, "onsite": np.array([0.3, -0.2])})
def band_structure(model, filling=0.5, kT=0.1):
    hops = {(0, 1, 0): model["t"], (1, 0, 1): 0.7 * model["t"], (0, 0, 1): 0.1}
    bands = []
    for k in np.linspace(-np.pi, np.pi, 8, endpoint=False):
        H = np.diag(model["onsite"]).astype(complex)
        for (i, j, cell), t in hops.items():
            H[i, j] -= t * np.exp(1j * k * cell)
            H[j, i] -= np.conj(t * np.exp(1j * k * cell))
        bands.extend(np.linalg.eigvalsh(H))
    energies = np.sort(bands)
    count = round(filling * len(energies))
    fermi = energies[count - 1 : count + 1].mean()
    return np.mean(energies * special.expit((fermi - energies) / kT))


def dihedral(a, b, c, d):
    u, v, w = b - a, c - b, d - c
    n1, n2 = np.cross(u, v), np.cross(v, w)
    return math.atan2(np.linalg.norm(v) * u.dot(n2), n1.dot(n2))


@case(rng.normal(size=(5, 3)), "CCOCN")
def force_field(xyz, elements):
    rest = {frozenset("C"): 1.54, frozenset("CO"): 1.43, frozenset("CN"): 1.47}
    terms = dict(bond=0.0, torsion=0.0, contact=0.0)
    for i in range(len(xyz) - 1):
        r0 = rest[frozenset(elements[i : i + 2])]
        terms["bond"] += (np.linalg.norm(xyz[i + 1] - xyz[i]) - r0) ** 2
    for i in range(len(xyz) - 3):
        terms["torsion"] += 1 + math.cos(3 * dihedral(*xyz[i : i + 4]))
    i, j = np.triu_indices(len(xyz), k=3)
    terms["contact"] = np.exp(-np.linalg.norm(xyz[i] - xyz[j], axis=-1)).sum()
    return math.fsum(terms.values())


@case(np.array([0.05, 0.4]))
def wright_fisher(params, size=8, generations=12):
    s, dominance = params
    fitness = {"AA": 1 + s, "Aa": 1 + dominance * s, "aa": 1}
    rows = []
    for copies in range(size + 1):
        p = copies / size
        q = 1 - p
        mean = p * p * fitness["AA"] + 2 * p * q * fitness["Aa"] + q * q * fitness["aa"]
        p = (p * p * fitness["AA"] + p * q * fitness["Aa"]) / mean
        rows.append([math.comb(size, k) * p**k * (1 - p) ** (size - k) for k in range(size + 1)])
    return np.linalg.matrix_power(np.array(rows), generations)[1, -1]


def minmod(a, b):
    return np.where(a * b <= 0, 0.0, np.where(abs(a) < abs(b), a, b))


@case(1 + rng.random(10))
def shallow_water(depth, end=0.2, g=9.81):
    U, t, dx = np.stack([depth, np.zeros_like(depth)]), 0.0, 0.5
    while t < end:
        V = np.pad(U, ((0, 0), (2, 2)), "wrap")
        slope = minmod(V[:, 1:-1] - V[:, :-2], V[:, 2:] - V[:, 1:-1])
        L, R = (V[:, 1:-1] + slope / 2)[:, :-1], (V[:, 1:-1] - slope / 2)[:, 1:]
        speed = np.max(np.abs(U[1] / U[0]) + np.sqrt(g * U[0]))
        FL, FR = (np.array([q, q**2 / h + g * h**2 / 2]) for h, q in (L, R))
        flux = (FL + FR - speed * (R - L)) / 2
        step = min(0.4 * dx / speed, end - t + 1e-12)
        U -= step / dx * np.diff(flux)
        t += step
    return np.var(U[0])


def rainflow(series):
    stack = []
    for value in series:
        if len(stack) >= 2 and (stack[-1] - stack[-2]) * (value - stack[-1]) > 0:
            stack[-1] = value
        else:
            stack.append(value)
        while len(stack) >= 4:
            a, b, c, d = stack[-4:]
            if abs(b - c) > min(abs(a - b), abs(c - d)):
                break
            yield abs(b - c), 1.0
            del stack[-3:-1]
    for a, b in zip(stack, stack[1:]):
        yield abs(a - b), 0.5


@case(rng.normal(size=25))
def fatigue(load, exponent=3):
    return sum(count * size**exponent for size, count in rainflow(load))


@case({"a": 1.3, "e": 0.3, "angles": (20.0, 40.0, 60.0)}, np.linspace(0, 3, 5))
def orbit_on_the_sky(elements, epochs):
    def turn(degrees, axis):
        c, s = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        match axis:
            case "x":
                return np.array([[1, 0, 0], [0, c, -s], [0, s, c]])
            case "z":
                return np.array([[c, -s, 0], [s, c, 0], [0, 0, 1]])

    a, e = elements["a"], elements["e"]
    frame = np.linalg.multi_dot([turn(*pair) for pair in zip(elements["angles"], "zxz")])
    M = np.mod(2 * np.pi * epochs / a**1.5, 2 * np.pi)
    E, todo = M.copy(), np.ones(M.shape, bool)
    while todo.any():
        step = (E[todo] - e * np.sin(E[todo]) - M[todo]) / (1 - e * np.cos(E[todo]))
        E[todo] -= step
        todo[todo] = np.abs(step) > 1e-13
    plane = a * np.array([np.cos(E) - e, np.sqrt(1 - e * e) * np.sin(E), 0 * E])
    return np.hypot(*(frame @ plane)[:2]).sum()
