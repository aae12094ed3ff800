"""Dams, avalanches, tides, lightning, the Sun, galaxies, nuclei, nematics, surfaces, photolysis."""

import itertools
import math
from collections import namedtuple
from dataclasses import dataclass

import numpy as np
from scipy import constants, integrate, linalg, optimize, special, stats
from scipy.interpolate import PchipInterpolator

from fieldwork import case

rng = np.random.default_rng(60417)


# Dam safety: route the design flood through the reservoir, then check sliding at peak level.

STAGE = np.array([0.0, 10.0, 20.0, 30.0, 36.0, 40.0, 44.0, 50.0])  # m above the foundation
STORAGE = np.array([0.0, 0.9, 4.1, 10.8, 16.9, 22.0, 28.1, 39.5]) * 1e6  # m3


def route_flood(inflow, dt, sill, length, cd):
    volume = PchipInterpolator(STAGE, STORAGE)

    def spill(level):
        head = max(level - sill, 0.0)
        return cd * (length - 0.2 * head) * head**1.5

    levels = [sill - 0.8]
    for q0, q1 in zip(inflow[:-1], inflow[1:]):
        known = q0 + q1 + 2 * volume(levels[-1]) / dt - spill(levels[-1])
        levels.append(optimize.brentq(lambda z: 2 * volume(z) / dt + spill(z) - known, 20, 50))
    return max(levels)


@case(
    {
        "sill": 37.0,
        "weir_length": 42.0,
        "cd": 2.1,
        "base": 33.0,
        "drain_efficiency": 0.55,
        "friction_deg": 44.0,
        "cohesion": 180.0,
    },
    np.interp(np.arange(31), [0, 4, 9, 12, 20, 30], [25, 140, 780, 640, 170, 40]),
)
def gravity_dam_sliding(dam, inflow):
    pool = route_flood(inflow, 3600.0, dam["sill"], dam["weir_length"], dam["cd"])
    base, tail, gamma_w = dam["base"], 3.5, 9.81
    outline = np.array([[0, 0], [base, 0], [6.0, 36.0], [6.0, 43.0], [0, 43.0]])
    x, y = outline.T
    weight = 23.5 * 0.5 * abs(x @ np.roll(y, -1) - y @ np.roll(x, -1))
    at_drains = tail + (1 - dam["drain_efficiency"]) * (pool - tail) * (base - 4.0) / base
    uplift = gamma_w * np.trapezoid([pool, at_drains, tail], [0.0, 4.0, base])
    thrust = 0.5 * gamma_w * (pool**2 - tail**2)
    friction = (weight - uplift) * math.tan(math.radians(dam["friction_deg"]))
    return (friction + dam["cohesion"] * base) / thrust


# Avalanche forecasting: settle a storm slab hour by hour and follow the skier stability index.


class SnowLayer:
    def __init__(self, mass, density, temperature):
        self.mass, self.density, self.temperature = mass, density, temperature

    @property
    def thickness(self):
        return self.mass / self.density

    def settle(self, stress, eta0, seconds):
        viscosity = eta0 * math.exp(0.021 * self.density - 0.08 * self.temperature)
        self.density *= 1 + stress / viscosity * seconds


@case(
    (3.6e6, 14.5e3, 1.73, 38.0, 1.25),
    np.clip(rng.normal(1.3, 1.2, 48), 0, None),
    -8 + 3 * np.sin(np.arange(48) * np.pi / 12),
    rng.gamma(4.0, 1.5, 48),
)
def storm_slab_danger(params, precipitation, air_temperature, wind):
    eta0, strength_scale, strength_power, slope_deg, lee_factor = params
    psi = math.radians(slope_deg)
    weak = SnowLayer(3.0, 170.0, -9.0)
    pack = [weak, SnowLayer(28.0, 130.0, -7.0)]
    indices = []
    for mm, temp, u in zip(precipitation, air_temperature, wind):
        if mm > 0.1:
            fresh = max(50.0, 109 + 6 * temp + 26 * math.sqrt(u))
            pack.append(SnowLayer(mm * (lee_factor if u > 6 else 1.0), fresh, temp))
        load = 0.0
        for layer in reversed(pack):
            layer.settle(9.81 * (load + layer.mass / 2) * math.cos(psi) ** 2, eta0, 3600)
            load += layer.mass
        depth = sum(layer.thickness for layer in pack[1:])
        shear = 9.81 * (load - weak.mass) * math.sin(psi) * math.cos(psi)
        strength = strength_scale * (weak.density / 917) ** strength_power
        indices.append(strength / (shear + 155.0 / depth))
    return float(np.mean(stats.norm.cdf((1.0 - np.array(indices[-12:])) / 0.3)))


# Tides: M2 and M4 in a funnel-shaped estuary, compared with gauges by harmonic analysis.

OMEGA_M2 = 2 * np.pi / (12.4206 * 3600)


def harmonic_constants(t, series):
    columns = [np.ones_like(t)]
    for n in (1, 2):
        columns += [np.cos(n * OMEGA_M2 * t), np.sin(n * OMEGA_M2 * t)]
    coef, *_ = np.linalg.lstsq(np.column_stack(columns), series, rcond=None)
    return coef[1::2] - 1j * coef[2::2]


@case(
    {"manning": np.array([0.021, 0.026, 0.031]), "amplitude": 1.6, "convergence_km": 32.0},
    [4, 10, 17],
    np.array([[1.66, 1.79, 1.92], [0.04, 0.11, 0.2]])
    * np.exp(-1j * np.radians([[102, 121, 136], [130, 155, 180]])),
)
def estuary_tide_misfit(p, gauges, observed):
    nx, dx, steps = 20, 3000.0, 240
    dt = 2 * np.pi / OMEGA_M2 / steps
    faces = np.arange(nx + 1) * dx
    width = 4000 * np.exp(-faces / (1e3 * p["convergence_km"]))
    plan_area = 0.5 * (width[1:] + width[:-1]) * dx
    bed = np.linspace(12.0, 6.0, nx - 1)
    n = np.interp(faces[1:-1], [0, 30e3, 60e3], p["manning"])
    eta, u, flux = np.zeros(nx), np.zeros(nx - 1), np.zeros(nx + 1)
    flux[-1] = -120.0
    record = np.empty((3 * steps, len(gauges)))
    for k in range(3 * steps):
        depth = bed + 0.5 * (eta[1:] + eta[:-1])
        drag = 9.81 * n**2 * np.abs(u) / depth ** (4 / 3)
        u = (u - 9.81 * dt * np.diff(eta) / dx) / (1 + dt * drag)
        flux[1:-1] = u * depth * width[1:-1]
        eta -= dt * np.diff(flux) / plan_area
        eta[0] = p["amplitude"] * np.sin(OMEGA_M2 * (k + 1) * dt)
        record[k] = eta[gauges]
    t = dt * np.arange(1, 3 * steps + 1)
    modelled = harmonic_constants(t[-steps:], record[-steps:])
    return np.sqrt(0.5 * np.mean(np.abs(modelled - observed) ** 2))


# Lightning: peak vertical field of a return stroke, transmission-line model with decay.

Heidler = namedtuple("Heidler", "peak rise decay")


def base_current(t, terms):
    t = np.maximum(t, 0.0)
    total = np.zeros_like(t)
    for term in terms:
        eta = np.exp(-term.rise / term.decay * np.sqrt(2 * term.decay / term.rise))
        x = (t / term.rise) ** 2
        total += term.peak / eta * x / (1 + x) * np.exp(-t / term.decay)
    return total


@case([[Heidler(10.7, 0.25, 2.5), Heidler(6.5, 2.1, 230.0)], 130.0, 2000.0], 5000.0)
def return_stroke_field(stroke, distance):
    terms, speed, decay_height = stroke  # kA, microseconds and metres
    c = constants.c * 1e-6
    z = np.linspace(0, 900, 181)[:, np.newaxis]
    t = distance / c + np.linspace(0, 6, 241)
    R = np.hypot(distance, z)
    current = np.exp(-z / decay_height) * base_current(t - R / c - z / speed, terms)
    charge = integrate.cumulative_trapezoid(current, t, axis=1, initial=0)
    slope = np.gradient(current, t, axis=1)
    shape = 2 * z**2 - distance**2
    static = shape / R**5 * charge
    induction = shape / (c * R**4) * current
    radiation = -(distance**2) / (c**2 * R**3) * slope
    ez = integrate.simpson(static + induction + radiation, x=z.ravel(), axis=0)
    return np.abs(ez).max() * 1e-3 / (2 * np.pi * constants.epsilon_0)


# Solar physics: Milne-Eddington fit to Stokes profiles of Fe I 6302.5.


def unno_rachkovsky(dl, field, inclination, azimuth, vlos, doppler, eta0, damping, s0, s1):
    line, lande = 6302.5, 2.5
    split = 4.6686e-13 * line**2 * lande * field / doppler
    v = (dl - line * vlos / 2.998e5) / doppler
    blue, pi, red = (special.wofz(v + m * split + 1j * damping) for m in (1, 0, -1))
    sin2, cos = np.sin(inclination) ** 2, np.cos(inclination)
    linear = 0.5 * eta0 * (pi - 0.5 * (blue + red)) * sin2
    q, u = linear * np.cos(2 * azimuth), linear * np.sin(2 * azimuth)
    w = 0.5 * eta0 * (red - blue) * cos
    i = 1 + 0.5 * eta0 * (pi * sin2 + 0.5 * (blue + red) * (1 + cos**2)).real
    K = np.array(
        [
            [i, q.real, u.real, w.real],
            [q.real, i, w.imag, -u.imag],
            [u.real, -w.imag, i, q.imag],
            [w.real, u.imag, -q.imag, i],
        ]
    )
    stokes = s1 * np.linalg.inv(np.moveaxis(K, -1, 0))[:, :, 0]
    stokes[:, 0] += s0
    return stokes


OFFSETS = np.linspace(-0.35, 0.35, 57)
PENUMBRA = unno_rachkovsky(OFFSETS, 1450, 1.0, 0.5, 0.9, 0.031, 9.0, 0.25, 0.2, 0.8)


@case(
    {
        "atmosphere": dict(
            field=1300.0,
            inclination=0.9,
            azimuth=0.6,
            vlos=0.6,
            doppler=0.034,
            eta0=7.5,
            damping=0.3,
            s0=0.24,
            s1=0.77,
        ),
        "stray": 0.08,
    },
    PENUMBRA + rng.normal(0, 2e-3, PENUMBRA.shape),
)
def stokes_inversion_chi2(model, observed):
    synthetic = (1 - model["stray"]) * unno_rachkovsky(OFFSETS, **model["atmosphere"])
    synthetic[:, 0] += model["stray"] * (1 - 0.6 * np.exp(-((OFFSETS / 0.06) ** 2)))
    psf = np.exp(-0.5 * (np.arange(-4, 5) / 1.1) ** 2)
    psf /= psf.sum()
    padded = np.pad(synthetic, ((4, 4), (0, 0)), mode="edge")
    smeared = np.apply_along_axis(np.convolve, 0, padded, psf, mode="valid")
    sigma = np.array([1e-2, 2e-3, 2e-3, 3e-3])
    return np.sum(((smeared - observed) / sigma) ** 2) / (observed.size - 10)


# Galactic dynamics: radial actions of stream stars should clump in the right potential.


@dataclass
class MilkyWay:
    bulge_mass: float
    bulge_radius: float
    halo_mass: float
    halo_radius: float

    def potential(self, r):
        G = 4.30092e4  # kpc (km/s)^2 per 1e10 solar masses
        bulge = self.bulge_mass / (r + self.bulge_radius)
        return -G * (bulge + self.halo_mass * np.log1p(r / self.halo_radius) / r)


def radial_action(galaxy, x, v):
    r = np.linalg.norm(x)
    L = np.linalg.norm(np.cross(x, v))
    energy = 0.5 * v @ v + galaxy.potential(r)

    def vr2(s):
        return 2 * (energy - galaxy.potential(s)) - (L / s) ** 2

    peri = optimize.brentq(vr2, 0.05, r)
    apo = optimize.brentq(vr2, r, 500.0)
    mid, half = (apo + peri) / 2, (apo - peri) / 2
    value, _ = integrate.fixed_quad(
        lambda a: np.sqrt(vr2(mid + half * np.sin(a))) * np.cos(a), -np.pi / 2, np.pi / 2, n=20
    )
    return half * value / np.pi, L


@case(
    MilkyWay(6.5, 2.4, 58.0, 17.0),
    rng.normal([14.0, 3.0, 9.0], 1.2, (24, 3)),
    rng.normal([60.0, 170.0, 75.0], 9.0, (24, 3)),
)
def stream_action_entropy(galaxy, positions, velocities):
    actions = np.array([radial_action(galaxy, x, v) for x, v in zip(positions, velocities)])
    _, logdet = np.linalg.slogdet(np.cov(actions, rowvar=False))
    circular = np.sqrt(8.2 * (galaxy.potential(8.21) - galaxy.potential(8.19)) / 0.02)
    return 0.5 * logdet + 0.5 * ((circular - 232.0) / 15.0) ** 2


# Nuclear structure: Woods-Saxon neutron levels and the BCS pairing gap of a tin isotope.


def neutron_levels(A, depth, r0, diffuseness, spin_orbit):
    h, hb2m = 0.15, 20.721
    r = h * np.arange(1, 100)
    f = special.expit((r0 * A ** (1 / 3) - r) / diffuseness)
    dfdr = -f * (1 - f) / diffuseness
    hopping = np.full(r.size - 1, -hb2m / h**2)
    levels = {}
    for l in range(7):
        for j in (l - 0.5, l + 0.5):
            if j < 0:
                continue
            ls = 0.5 * (j * (j + 1) - l * (l + 1) - 0.75)
            V = -depth * f + spin_orbit * r0**2 * ls * dfdr / r + hb2m * l * (l + 1) / r**2
            e = linalg.eigh_tridiagonal(V + 2 * hb2m / h**2, hopping, eigvals_only=True)
            for n, energy in enumerate(e[e < 0], start=1):
                levels[f"{n}{'spdfghi'[l]}{int(2 * j)}/2"] = (energy, j + 0.5)
    return levels


@case(np.array([45.5, 1.27, 0.67, 19.5, 0.21]), 120, 70)
def tin_pairing_gap(x, A, N):
    levels = neutron_levels(A, *x[:4])
    shell = sorted(levels.values())[:16]
    e, omega = map(np.array, zip(*shell))

    def equations(unknowns):
        gap, fermi = unknowns
        quasi = np.sqrt((e - fermi) ** 2 + gap**2)
        return [
            0.5 * x[4] * np.sum(omega / quasi) - 1,
            np.sum(omega * (1 - (e - fermi) / quasi)) - N,
        ]

    gap, fermi = optimize.fsolve(equations, [1.3, levels["2d3/2"][0]], xtol=1e-12)
    return np.hypot(levels["1h11/2"][0] - fermi, gap)


# Liquid crystals: director tilt in a planar cell at a given voltage, and its transmission.

Nematic = namedtuple("Nematic", "k11 k33 eps_par eps_perp n_o n_e")


def relax_director(lc, volts, pretilt, nodes=41):
    h = 1.0 / (nodes - 1)
    theta = pretilt + 0.8 * np.sin(np.linspace(0, np.pi, nodes))
    d_eps = lc.eps_par - lc.eps_perp
    for _ in range(1000):
        s2 = np.sin(0.5 * (theta[1:] + theta[:-1])) ** 2
        k = lc.k11 + (lc.k33 - lc.k11) * s2  # pN
        eps = lc.eps_perp + d_eps * s2
        field = volts / (eps * h * np.sum(1 / eps))
        drive = 8.854 * d_eps * field**2 - (lc.k33 - lc.k11) * (np.diff(theta) / h) ** 2
        rhs = 0.25 * h**2 * (drive[1:] + drive[:-1]) * np.sin(2 * theta[1:-1])
        rhs[[0, -1]] += k[[0, -1]] * pretilt
        bands = np.zeros((3, nodes - 2))
        bands[0, 1:] = bands[2, :-1] = -k[1:-1]
        bands[1] = k[1:] + k[:-1]
        change = linalg.solve_banded((1, 1), bands, rhs) - theta[1:-1]
        theta[1:-1] += 0.6 * change
        if np.max(np.abs(change)) < 1e-13:
            break
    return theta


@case((Nematic(6.2, 8.2, 18.5, 7.0, 1.532, 1.706), 1.5, 4.8), [0.45, 0.55, 0.63], [0.2, 0.6, 0.2])
def nematic_cell_transmission(cell, wavelengths, weights):
    lc, volts, gap = cell
    theta = relax_director(lc, volts, np.deg2rad(2.0))
    n_eff = lc.n_o * lc.n_e / np.hypot(lc.n_o * np.cos(theta), lc.n_e * np.sin(theta))
    path = np.trapezoid(n_eff - lc.n_o, dx=gap / (len(theta) - 1))
    polariser, analyser = np.array([1, 1]) / np.sqrt(2), np.array([1, -1]) / np.sqrt(2)
    passed = []
    for lam in wavelengths:
        jones = np.diag([np.exp(2j * np.pi * path / lam), 1.0])
        passed.append(abs(analyser @ jones @ polariser) ** 2)
    return np.average(passed, weights=weights)


# Surface science: XPS doublet fit on a Shirley background.


def shirley(counts, tol=1e-12):
    low, high = counts[:5].mean(), counts[-5:].mean()
    background = np.full_like(counts, low)
    while True:
        area = np.cumsum(counts - background)
        updated = low + (high - low) * area / area[-1]
        if np.allclose(updated, background, rtol=tol, atol=0):
            return updated
        background = updated


def doniach_sunjic(energy, centre, gamma, alpha):
    x = centre - energy
    phase = np.pi * alpha / 2 + (1 - alpha) * np.arctan(x / gamma)
    return special.gamma(1 - alpha) * np.cos(phase) / (x**2 + gamma**2) ** ((1 - alpha) / 2)


BINDING = np.linspace(68.0, 80.0, 201)
PT_4F = rng.poisson(
    600
    + 250 * special.expit(2 * (BINDING - 73))
    + 2600 * special.voigt_profile(BINDING - 71.2, 0.3, 0.25) * np.pi
    + 1950 * special.voigt_profile(BINDING - 74.53, 0.3, 0.25) * np.pi
).astype(float)


@case(
    {"metal": [2300.0, 71.15, 0.22, 0.09], "oxide": [260.0, 72.6, 0.5], "resolution": 0.28},
    BINDING,
    PT_4F,
)
def platinum_xps_deviance(fit, energy, counts):
    height, centre, gamma, alpha = fit["metal"]
    area, position, width = fit["oxide"]
    model = np.zeros(len(energy))
    for shift, ratio in ((0.0, 1.0), (3.33, 0.75)):
        model += ratio * height * doniach_sunjic(energy, centre + shift, gamma, alpha)
        model += ratio * area * special.voigt_profile(energy - position - shift, width, gamma)
    kernel = stats.norm.pdf(np.arange(-25, 26) * (energy[1] - energy[0]), scale=fit["resolution"])
    model = np.convolve(model, kernel / kernel.sum(), mode="same") + shirley(counts)
    return 2 * np.sum(special.xlogy(counts, counts / model) - counts + model) / len(counts)


# Photochemistry: quantum yields of an azobenzene switch from absorbance under two LEDs.

NM = np.arange(320.0, 521.0, 4.0)


def band(centre, width):
    return np.exp(-4 * np.log(2) * ((NM - centre) / width) ** 2)


@case(
    {
        "phi": np.array([[0.13, 0.38], [0.27, 0.52]]),
        "log_k_thermal": -7.5,
        "conc_uM": 42.0,
        "power_mW": (1.9, 2.6),
    },
    np.array(
        [22000 * band(345, 55) + 600 * band(445, 80), 2200 * band(320, 70) + 1600 * band(435, 70)]
    ),
    np.array([0.93, 0.71, 0.53, 0.4, 0.31, 0.25, 0.25, 0.33, 0.41, 0.47, 0.52, 0.56]),
)
def photoswitch_residual(p, epsilon, measured):
    volume, total = 3e-3, p["conc_uM"] * 1e-6
    k_thermal = np.exp(p["log_k_thermal"])
    molar_energy = constants.h * constants.c * constants.N_A / (NM * 1e-9)

    def rate(t, y, photons, phi):
        partial = total * np.array([1 - y[0], y[0]])[:, None] * epsilon
        absorbance = partial.sum(axis=0)
        absorbed = partial @ (photons * (1 - 10.0**-absorbance) / absorbance)
        return [(phi[0] * absorbed[0] - phi[1] * absorbed[1]) / (volume * total) - k_thermal * y[0]]

    cis, trace = 0.0, []
    for led, power, phi in zip((365, 450), p["power_mW"], p["phi"]):
        spectrum = band(led, 16)
        photons = 1e-3 * power * spectrum / spectrum.sum() / molar_energy
        sol = integrate.solve_ivp(
            rate,
            (0, 250),
            [cis],
            t_eval=np.linspace(0, 250, 6),
            args=(photons, phi),
            rtol=1e-9,
            atol=1e-12,
        )
        trace.append(sol.y[0])
        cis = sol.y[0, -1]
    fraction = np.fromiter(itertools.chain(*trace), float)
    probe = np.argmin(np.abs(NM - 344))
    predicted = total * ((1 - fraction) * epsilon[0, probe] + fraction * epsilon[1, probe])
    return np.linalg.norm(predicted - measured)
