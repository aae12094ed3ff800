"""Electrodes, lasers, superconductors, stars, planets, black holes, ice, soil, fire and cells."""

import heapq
import itertools
import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import constants, signal, special
from scipy.integrate import cumulative_trapezoid, quad, solve_ivp
from scipy.interpolate import CubicSpline
from scipy.linalg import solve_banded
from scipy.optimize import brentq

from fieldwork import case

rng = np.random.default_rng(8)

FARADAY = constants.physical_constants["Faraday constant"][0]


def thomas(lower, diag, upper, rhs):
    diag, x = diag.copy(), rhs.copy()
    for i in range(1, len(x)):
        w = lower[i] / diag[i - 1]
        diag[i] -= w * upper[i - 1]
        x[i] -= w * x[i - 1]
    x[-1] /= diag[-1]
    for i in reversed(range(len(x) - 1)):
        x[i] = (x[i] - upper[i] * x[i + 1]) / diag[i]
    return x


def vertex(x, y, i):
    a, b, c = np.polyfit(x[i - 1 : i + 2] - x[i], y[i - 1 : i + 2], 2)
    return x[i] - b / (2 * a), c - b**2 / (4 * a)


@case({"E0": 0.213, "k0": 3.1e-3, "alpha": 0.46, "D": 7.2e-6, "Cdl": 2.2e-5}, 0.1, (0.125, -205.0))
def voltammogram_misfit(p, scan_rate, measured):
    """Peak separation and cathodic peak height of a quasi-reversible couple, 1 mM."""
    f = FARADAY / (constants.R * 298.15)
    down = np.linspace(0.55, -0.15, 141)
    E = np.append(down, down[-2::-1])
    dt = abs(E[1] - E[0]) / scan_rate
    x = np.r_[0, np.geomspace(3e-5, 6 * np.sqrt(p["D"] * dt * E.size), 29)]
    h = np.diff(x)
    lower, upper = np.zeros(x.size), np.zeros(x.size)
    lower[1:-1] = -2 * p["D"] * dt / (h[:-1] * (h[:-1] + h[1:]))
    upper[1:-1] = -2 * p["D"] * dt / (h[1:] * (h[:-1] + h[1:]))
    diag = 1 - lower - upper
    upper[0] = -1.0
    ox, current = np.ones(x.size), np.empty(E.size)
    for n, eta in enumerate(E - p["E0"]):
        k_red = p["k0"] * np.exp(-p["alpha"] * f * eta)
        k_ox = p["k0"] * np.exp((1 - p["alpha"]) * f * eta)
        diag[0] = 1 + h[0] * (k_red + k_ox) / p["D"]
        ox[0] = h[0] * k_ox / p["D"]
        ox = thomas(lower, diag, upper, ox)
        current[n] = -FARADAY * p["D"] * (ox[1] - ox[0]) / h[0]
    current += 1e6 * p["Cdl"] * scan_rate * np.sign(np.gradient(E))
    Epc, ipc = vertex(E, current, current.argmin())
    Epa, _ = vertex(E, current, current.argmax())
    return ((Epa - Epc - measured[0]) / 0.005) ** 2 + ((ipc - measured[1]) / 10) ** 2


class Cavity(NamedTuple):
    small_signal_gain: float
    saturation_energy: float
    gain_bandwidth: float
    gdd: float
    kerr: float
    modulation_depth: float
    output_coupling: float


@case(Cavity(0.42, 55.0, 14.0, -0.021, 1.6e-3, 0.06, 0.12), 150)
def mode_locked_pulse_width(cavity, round_trips):
    """RMS duration (ps) of a soliton laser's pulse by the split-step Haus model."""
    n, window = 256, 12.0
    t = (np.arange(n) - n // 2) * window / n
    w = 2 * np.pi * np.fft.fftfreq(n, d=window / n)
    half_dispersion = np.exp(0.25j * cavity.gdd * w**2)
    lineshape = 1 / (1 + (w / cavity.gain_bandwidth) ** 2)
    field = (8 / np.cosh(t / 0.4)).astype(np.complex128)
    for _ in range(round_trips):
        energy = np.vdot(field, field).real * window / n
        gain = cavity.small_signal_gain / (1 + energy / cavity.saturation_energy)
        field = np.fft.ifft(np.fft.fft(field) * half_dispersion * np.exp(gain * lineshape / 2))
        power = abs(field) ** 2
        absorber = cavity.modulation_depth / (1 + power / 120.0)
        field *= np.exp(1j * cavity.kerr * power - absorber / 2)
        field = np.fft.ifft(np.fft.fft(field) * half_dispersion)
        field *= np.sqrt(1 - cavity.output_coupling)
    intensity = (field * field.conj()).real
    intensity /= intensity.sum()
    centre = t @ intensity
    return float(np.sqrt((t - centre) ** 2 @ intensity))


def bcs_gap(coupling, debye, kT):
    def gap_equation(delta):
        def kernel(u):
            return math.tanh(delta * math.cosh(u) / (2 * kT))

        return coupling * quad(kernel, 0, math.asinh(debye / delta), epsabs=1e-12)[0] - 1

    if gap_equation(1e-4) < 0:
        return 0.0
    return brentq(gap_equation, 1e-4, debye, xtol=1e-14)


BIAS = np.linspace(-4, 4, 41)


@case(
    [0.285, 23.7, 0.09, 4.2],
    BIAS,
    1
    + 0.5 * np.exp(-((np.abs(BIAS) - 1.8) ** 2))
    - 0.85 * np.exp(-(BIAS**2))
    + rng.normal(0, 0.01, BIAS.size),
)
def tunnelling_spectrum_chi2(theta, bias, didv):
    """Thermally smeared Dynes conductance of an NIS junction; energies in meV."""
    coupling, debye, broadening, temperature = theta
    kT = 1e3 * constants.k / constants.e * temperature
    delta = bcs_gap(coupling, debye, kT)
    E = np.linspace(-10, 10, 1201)
    z = E - 1j * broadening
    dos = np.abs(np.real(z / np.sqrt(z**2 - delta**2)))
    fermi = special.expit(-(E[None, :] - bias[:, None]) / kT)
    model = np.trapezoid(dos * fermi * (1 - fermi) / kT, E, axis=1)
    design = np.column_stack((model, bias))
    coef, *_ = np.linalg.lstsq(design, didv, rcond=None)
    return np.sum(np.square((didv - design @ coef) / 0.01)) / (len(bias) - 6)


@case((2.4e9, 2.02), 0.0112)
def white_dwarf_redshift(star, observed_radius):
    """Gravitational redshift (km/s) of a cold white dwarf, with a radius constraint."""
    central_density, mu_e = star
    compton = constants.hbar / (constants.m_e * constants.c)
    rho0 = mu_e * constants.m_u / (3 * np.pi**2 * compton**3)
    enthalpy_scale = constants.m_e * constants.c**2 / (mu_e * constants.m_u)
    M_sun, R_sun = 1.98841e30, 6.957e8

    def structure(r, state):
        mass, y = state
        density = rho0 * max(y * y - 1, 0.0) ** 1.5
        gravity = constants.G * mass * M_sun / (r * R_sun) ** 2
        return [4 * np.pi * r**2 * density * R_sun**3 / M_sun, -gravity * R_sun / enthalpy_scale]

    def surface(r, state):
        return state[1] - 1.0001

    surface.terminal = True
    surface.direction = -1
    r0 = 1e-6
    start = [
        4 / 3 * np.pi * (r0 * R_sun) ** 3 * central_density / M_sun,
        np.sqrt(1 + np.cbrt(central_density / rho0) ** 2),
    ]
    sol = solve_ivp(
        structure, (r0, 0.1), start, method="DOP853", events=surface, rtol=1e-12, atol=1e-14
    )
    radius, mass = sol.t_events[0][0], sol.y_events[0][0, 0]
    redshift = constants.G * mass * M_sun / (radius * R_sun * constants.c) / 1e3
    return redshift + 0.5 * ((radius - observed_radius) / 5e-4) ** 2


def eccentric_anomaly(M, e):
    E = M + e * np.sin(M)
    for _ in range(50):
        step = (E - e * np.sin(E) - M) / (1 - e * np.cos(E))
        E -= step
        if np.all(np.abs(step) < 1e-13):
            break
    return E


def covered_area(R, p, z):
    """Overlap of a disc of radius R with the planet at each separation z."""
    area = np.zeros_like(z)
    area[z <= abs(R - p)] = np.pi * min(R, p) ** 2
    partial = (z > abs(R - p)) & (z < R + p)
    d = z[partial]
    k0 = np.arccos((d**2 + p**2 - R**2) / (2 * d * p))
    k1 = np.arccos((d**2 + R**2 - p**2) / (2 * d * R))
    area[partial] = p**2 * k0 + R**2 * k1 - d * R * np.sin(k1)
    return area


EPOCHS = np.linspace(-0.11, 0.11, 90)


@case(
    dict(
        t0=0.002,
        period=3.52,
        rp=0.118,
        a=8.8,
        b=0.45,
        ecc=0.07,
        omega=1.1,
        u=(0.36, 0.24),
        jitter=4e-4,
    ),
    EPOCHS,
    1 - 0.015 * np.exp(-((EPOCHS / 0.056) ** 6)) + rng.normal(0, 5e-4, 90),
    5e-4,
)
def transit_log_likelihood(planet, time, flux, flux_err):
    e, w = planet["ecc"], planet["omega"]
    E_transit = 2 * np.arctan(np.sqrt((1 - e) / (1 + e)) * np.tan((np.pi / 2 - w) / 2))
    M = E_transit - e * np.sin(E_transit) + 2 * np.pi * (time - planet["t0"]) / planet["period"]
    E = eccentric_anomaly(np.mod(M, 2 * np.pi), e)
    f = 2 * np.arctan2(np.sqrt(1 + e) * np.sin(E / 2), np.sqrt(1 - e) * np.cos(E / 2))
    sin_i = np.sqrt(1 - (planet["b"] / planet["a"] * (1 + e * np.sin(w)) / (1 - e**2)) ** 2)
    z = planet["a"] * (1 - e * np.cos(E)) * np.sqrt(1 - (np.sin(w + f) * sin_i) ** 2)
    edges = np.sin(np.linspace(0, np.pi / 2, 26))
    mu = np.sqrt(1 - ((edges[1:] + edges[:-1]) / 2) ** 2)
    u1, u2 = planet["u"]
    brightness = 1 - u1 * (1 - mu) - u2 * (1 - mu) ** 2
    hidden = np.diff([covered_area(R, planet["rp"], z) for R in edges[1:]], axis=0, prepend=0)
    model = 1 - brightness @ hidden / (brightness @ np.diff(np.pi * edges**2))
    variance = flux_err**2 + planet["jitter"] ** 2
    return -0.5 * np.sum((flux - model) ** 2 / variance + np.log(2 * np.pi * variance))


@dataclass(frozen=True)
class Binary:
    m1: float
    m2: float
    chi1: float
    chi2: float

    def strain(self, f):
        total = self.m1 + self.m2
        eta = self.m1 * self.m2 / total**2
        chi_eff = (self.m1 * self.chi1 + self.m2 * self.chi2) / total
        beta = 113 / 12 * chi_eff - 19 / 6 * eta * (self.chi1 + self.chi2)
        v = (np.pi * total * 4.925491e-6 * f) ** (1 / 3)
        pn = [
            1,
            0,
            3715 / 756 + 55 / 9 * eta,
            4 * beta - 16 * np.pi,
            15293365 / 508032 + 27145 / 504 * eta + 3085 / 72 * eta**2,
        ]
        series = np.polynomial.polynomial.polyval(v, pn)
        series += np.pi * (38645 / 756 - 65 / 9 * eta) * (1 + 3 * np.log(v * 6**0.5)) * v**5
        taper = 0.5 * special.erfc((v - 6**-0.5) / 0.01)
        return taper * f ** (-7 / 6) * np.exp(1j * (3 / (128 * eta * v**5) * series - np.pi / 4))


@case(Binary(19.0, 12.1, 0.24, 0.11), Binary(21.4, 11.8, 0.28, 0.05))
def template_mismatch(template, source):
    """One minus the overlap, maximised over time, phase and a small grid of spins."""
    n, rate = 8192, 2048.0
    freqs = np.fft.rfftfreq(n, 1 / rate)
    band = np.flatnonzero((freqs >= 25) & (freqs < 400))
    f = freqs[band]
    x = f / 215
    psd = x**-4.14 - 5 / x**2 + 111 * (1 - x**2 + x**4 / 2) / (1 + x**2 / 2)

    def whiten(h):
        white = h / np.sqrt(psd)
        return white / np.linalg.norm(white)

    data = whiten(source.strain(f))
    best = 0.0
    for shift in (-0.04, 0.0, 0.04):
        trial = replace(template, chi1=template.chi1 + shift)
        integrand = np.zeros(n, dtype=complex)
        integrand[band] = data * np.conj(whiten(trial.strain(f)))
        snr = np.abs(np.fft.ifft(integrand, norm="forward"))
        left, top, right = snr.take(snr.argmax() + np.arange(-1, 2), mode="wrap")
        best = max(best, top - (right - left) ** 2 / (8 * (left - 2 * top + right)))
    return 1 - best


CORE_DEPTH = np.linspace(0.1, 15.9, 160)
CORE_D18O = (
    4.1
    + 0.5 * np.sin(CORE_DEPTH * 1.57)
    + 0.25 * np.cos(CORE_DEPTH * 3.83)
    + rng.normal(0, 0.08, 160)
)


@case(
    {
        "sed_rate": np.array([3.8, 4.4, 4.1, 3.6, 4.2]),
        "tau": 16.0,
        "asymmetry": 0.55,
        "obliquity": 0.7,
        "mixing": 7.0,
    },
    CORE_DEPTH,
    CORE_D18O,
)
def orbital_tuning_score(p, depth, d18o):
    """Correlation of a benthic record with an Imbrie ice model on a trial age scale."""
    age = np.arange(520.0, -1.0, -1.0)
    precession = np.sin(2 * np.pi * age / 23.7) + 0.8 * np.sin(2 * np.pi * age / 19.0 + 1.2)
    forcing = -(precession + p["obliquity"] * np.cos(2 * np.pi * (age - 9) / 41.0))
    forcing = (forcing - forcing.mean()) / forcing.std()
    ice = [0.0]
    for target in forcing[:-1]:
        if target > ice[-1]:
            rate = (1 - p["asymmetry"]) / p["tau"]
        else:
            rate = (1 + p["asymmetry"]) / p["tau"]
        ice.append(ice[-1] - (target - ice[-1]) * math.expm1(-rate))
    memory = np.exp(-np.mean(p["sed_rate"]) / p["mixing"])
    mixed = signal.lfilter([1 - memory], [1, -memory], ice)

    tie_depths = np.linspace(0, 16, len(p["sed_rate"]))
    log_rate = CubicSpline(tie_depths, np.log(p["sed_rate"]), bc_type="natural")
    sample_age = 2.5 + cumulative_trapezoid(100 * np.exp(-log_rate(depth)), depth, initial=0)
    predicted = CubicSpline(age[::-1], mixed[::-1])(sample_age)
    r = np.corrcoef(signal.detrend(d18o), predicted)[0, 1]
    return np.arctanh(r) - 2.0 * np.mean(log_rate(depth, 1) ** 2)


class VanGenuchten:
    def __init__(self, theta_r, theta_s, alpha, n, Ks):
        self.theta_r, self.span = theta_r, theta_s - theta_r
        self.alpha, self.n, self.m, self.Ks = alpha, n, 1 - 1 / n, Ks

    def __call__(self, head):
        suction = self.alpha * np.abs(np.minimum(head, -1e-6))
        Se = (1 + suction**self.n) ** -self.m
        K = self.Ks * np.sqrt(Se) * (1 - (1 - Se ** (1 / self.m)) ** self.m) ** 2
        dSe = self.alpha * (self.n - 1) * suction ** (self.n - 1) * Se ** (1 + 1 / self.m)
        return self.theta_r + self.span * Se, K, self.span * dSe


@case(
    ([0.065, 0.41, 0.045, 1.7, 3.4], [0.078, 0.43, 0.03, 1.5, 1.1]),
    np.repeat([0.25, 0.6, 0.1, 0.0], 2),
)
def root_zone_storage(horizons, rain, dt=0.25, dz=2.5):
    """Water (cm) in the top 15 cm after a storm, from the mixed form of Richards' equation."""
    depth = dz * (np.arange(24) + 0.5)
    soil = VanGenuchten(*np.where(depth[:, None] < 20, horizons[0], horizons[1]).T)
    head = np.full(depth.shape, -90.0)
    for inflow in rain:
        theta_old = soil(head)[0]
        for _ in range(60):
            theta, K, capacity = soil(head)
            K_face = 0.5 * (K[1:] + K[:-1])
            flux = np.hstack([inflow, K_face * (1 - np.diff(head) / dz), K[-1]])
            residual = (theta_old - theta) / dt - np.diff(flux) / dz
            ab = np.zeros((3, head.size))
            ab[0, 1:] = ab[2, :-1] = -K_face / dz**2
            ab[1] = capacity / dt - ab.sum(axis=0)
            correction = solve_banded((1, 1), ab, residual)
            head += correction
            if np.linalg.norm(correction, np.inf) < 1e-9:
                break
    return soil(head)[0][depth < 15].sum() * dz


def rothermel(load, moisture, sigma=1800.0, bed_depth=1.2, extinction=0.22):
    """No-wind spread rate (ft/min) and packing ratio of a single-class fuel bed."""
    bulk = load / bed_depth
    relative = bulk / 32 / (3.348 * sigma**-0.8189)
    A = 133 * sigma**-0.7913
    gamma = sigma**1.5 / (495 + 0.0594 * sigma**1.5) * relative**A * np.exp(A * (1 - relative))
    damping = np.polyval([-3.52, 5.11, -2.59, 1], min(moisture / extinction, 1))
    xi = np.exp((0.792 + 0.681 * sigma**0.5) * (bulk / 32 + 0.1)) / (192 + 0.2595 * sigma)
    sink = bulk * np.exp(-138 / sigma) * (250 + 1116 * moisture)
    return gamma * 0.944 * load * 8000 * damping * 0.417 * xi / sink, bulk / 32


@case(
    {"load": rng.uniform(0.06, 0.14, (14, 14)), "moisture": 0.08, "wind": (3.2, 1.4)},
    60 * np.outer(np.sin(np.linspace(0, 2.6, 14)), np.linspace(0.4, 1.5, 14)),
    (3, 2),
    90.0,
)
def burned_area(fire, elevation, ignition, minutes, cell=100.0):
    """Acres burned by minimum travel time, with elliptical spread about the wind."""
    r0, packing = rothermel(fire["load"], fire["moisture"])
    mph, heading = math.hypot(*fire["wind"]), math.atan2(fire["wind"][1], fire["wind"][0])
    eccentricity = math.sqrt(1 - (1 + 0.25 * mph) ** -2)
    phi_wind = 0.0021 * (88 * mph) ** 1.44 * (packing / 0.0072) ** -0.375
    arrival = np.full(elevation.shape, np.inf)
    arrival[ignition] = 0.0
    front = [(0.0, ignition)]
    while front:
        t, (i, j) = heapq.heappop(front)
        if t > arrival[i, j]:
            continue
        for di, dj in itertools.product((-1, 0, 1), repeat=2):
            to = (i + di, j + dj)
            if to == (i, j) or not all(0 <= k < n for k, n in zip(to, arrival.shape)):
                continue
            run = cell * math.hypot(di, dj)
            upslope = max(elevation[to] - elevation[i, j], 0) / run
            rate = r0[to] * (1 + phi_wind[to] + 5.275 * packing[to] ** -0.3 * upslope**2)
            rate *= (1 - eccentricity) / (1 - eccentricity * math.cos(math.atan2(dj, di) - heading))
            if (reached := t + run / rate) < arrival[to]:
                arrival[to] = reached
                heapq.heappush(front, (reached, to))
    return special.expit((minutes - arrival) / 8.0).sum() * cell**2 / 43560


def honeycomb(rows, cols):
    index, cells = {}, []
    side = math.sqrt(2 / (3 * math.sqrt(3)))
    for r, c in itertools.product(range(rows), range(cols)):
        corners = [
            (2 * c + r % 2 + dx, 3 * r + dy)
            for dx, dy in [(1, -1), (1, 1), (0, 2), (-1, 1), (-1, -1), (0, -2)]
        ]
        cells.append([index.setdefault(corner, len(index)) for corner in corners])
    return np.array(list(index)) * side * [math.sqrt(3) / 2, 0.5], np.array(cells)


@case(
    {
        "target_area": rng.uniform(0.85, 1.2, 16),
        "contractility": 0.04,
        "tension": 0.06,
        "myosin": 0.09,
    },
    *honeycomb(4, 4),
    [5, 6],
)
def apical_constriction(tissue, vertices, cells, active):
    """Vertex model of an epithelium: area of the myosin-rich cells relative to the others."""
    pos = vertices.copy()
    gamma = np.full(len(cells), tissue["contractility"])
    gamma[active] += tissue["myosin"]
    following, preceding = np.roll(cells, -1, axis=1), np.roll(cells, 1, axis=1)
    for _ in range(160):
        x, y = np.moveaxis(pos[cells], -1, 0)
        area = 0.5 * np.sum(x * pos[following, 1] - y * pos[following, 0], axis=1)
        edge = pos[following] - pos[cells]
        length = np.linalg.norm(edge, axis=-1, keepdims=True)
        cortex = gamma * length.sum(axis=(1, 2)) + tissue["tension"] / 2
        pull = cortex[:, None, None] * edge / length
        chord = pos[following] - pos[preceding]
        outward = 0.5 * np.dstack((chord[..., 1], -chord[..., 0]))
        pressure = tissue["target_area"] - area
        force = np.zeros_like(pos)
        np.add.at(force, cells, pull + pressure[:, None, None] * outward)
        np.subtract.at(force, following, pull)
        pos += 0.02 * force
    return area[active].mean() / np.median(np.delete(area, active))
