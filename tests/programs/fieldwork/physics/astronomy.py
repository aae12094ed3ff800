"""Stars, planets, galaxies and cosmology."""

import itertools
import math
import time
from collections import namedtuple
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from scipy import constants, integrate, interpolate, linalg, optimize, special, stats
from scipy.integrate import solve_ivp
from scipy.interpolate import CubicSpline

from programs.fieldwork import case, draws

# cosmology


class Cosmology:
    c = 299792.458

    def __init__(self, h, omega_m, omega_k, w0, wa):
        self.hubble_distance = self.c / (100 * h)
        self.om, self.ok, self.w0, self.wa = omega_m, omega_k, w0, wa
        self.orad = 4.18e-5 / h**2

    def efunc(self, z):
        x = 1 + z
        dark = x ** (3 * (1 + self.w0 + self.wa)) * np.exp(-3 * self.wa * z / x)
        ode = 1 - self.om - self.ok - self.orad
        return np.sqrt(self.orad * x**4 + self.om * x**3 + self.ok * x**2 + ode * dark)

    def transverse(self, chi):
        if self.ok == 0:
            return self.hubble_distance * chi
        root = np.sqrt(abs(self.ok))
        return self.hubble_distance * (np.sinh if self.ok > 0 else np.sin)(root * chi) / root


rng = draws(4, 73)
sn_z = np.sort(rng.uniform(0.02, 1.3, 36))
sn_mu = 43.16 + 5 * np.log10(sn_z * (1 + 0.78 * sn_z - 0.22 * sn_z**2)) + rng.normal(0, 0.1, 36)
sn_cov = 0.01 * np.eye(36) + 9e-4 * np.exp(-np.abs(np.subtract.outer(sn_z, sn_z)) / 0.2)


@case(dict(h=0.69, omega_m=0.3, omega_k=0.004, w0=-0.95, wa=-0.2), sn_z, sn_mu, sn_cov)
def supernova_cmb_chi2(params, z, mu, cov):
    cosmo = Cosmology(**params)
    grid = np.linspace(0, 1.05 * z.max(), 120)
    chi = CubicSpline(grid, integrate.cumulative_trapezoid(1 / cosmo.efunc(grid), grid, initial=0))
    residual = mu - 5 * np.log10((1 + z) * cosmo.transverse(chi(z))) - 25
    factor = linalg.cho_factor(cov)
    weighted = linalg.cho_solve(factor, np.column_stack([residual, np.ones_like(z)]))
    chi2 = residual @ weighted[:, 0] - weighted[:, 0].sum() ** 2 / weighted[:, 1].sum()
    chi_star, _ = integrate.quad(lambda s: np.exp(s) / cosmo.efunc(np.expm1(s)), 0, np.log(1091))
    shift = np.sqrt(cosmo.om) * cosmo.transverse(chi_star) / cosmo.hubble_distance
    return chi2 + ((shift - 1.7502) / 0.0046) ** 2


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
rng = draws(60417, 145)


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


# Meteoritics: single-body ablation of a fireball, fitted to camera heights and magnitudes.
FRAMES = np.arange(0.2, 4.3, 0.1)
rng = draws(7741, 2371)
FIREBALL_KM = 88 - 13.4 * FRAMES + 0.022 * FRAMES**4 + rng.normal(0, 0.1, FRAMES.size)
FIREBALL_MAG = -11 + 0.55 * (FRAMES - 3.8) ** 2 + rng.normal(0, 0.2, FRAMES.size)


def entry_equations(t, state, sigma, density):
    v, mass, height, gamma = state
    rho = 1.225 * np.exp(-height / 7160.0)
    area = 1.21 * (mass / density) ** (2 / 3)
    drag = 0.7 * rho * area * v**2
    turn = (9.7 / v - v / (6.371e6 + height)) * np.cos(gamma)
    return [9.7 * np.sin(gamma) - drag / mass, -sigma * drag * v, -v * np.sin(gamma), turn]


@case(
    dict(speed=18.6, mass=45.0, slope=46.0, ablation=0.014, density=3400.0, efficiency=0.045),
    FRAMES,
    FIREBALL_KM,
    FIREBALL_MAG,
)
def fireball_chi_square(body, t, height_km, magnitude):
    start = [1e3 * body["speed"], body["mass"], 88e3, np.radians(body["slope"])]
    args = (1e-6 * body["ablation"], body["density"])
    flight = integrate.solve_ivp(
        entry_equations, (0, t[-1]), start, t_eval=t, args=args, rtol=1e-10, atol=1e-10
    )
    v, mass, height, _ = flight.y
    dv, dm, *_ = entry_equations(t, flight.y, *args)
    power = -body["efficiency"] * (0.5 * v**2 * dm + mass * v * dv)
    lit = power > 1500.0
    light = -2.5 * np.log10(power[lit] / 1500.0) - magnitude[lit]
    return np.sum(((height / 1e3 - height_km) / 0.3) ** 2) + np.sum((light / 0.5) ** 2)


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
rng = draws(8, 41)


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


class Body:
    def __init__(self, name, mass, position, velocity):
        self.name, self.mass = name, mass
        self.position = np.array(position, dtype=float)
        self.velocity = np.array(velocity, dtype=float)
        self.force = np.zeros(2)


@case(np.array([10.0, 0.1, 0.2]))
def planets(masses, steps=25, h=0.01):
    bodies = []
    for k, mass in enumerate(masses):
        bodies.append(Body(f"body {k}", mass, [k, 0], [0, 3 / math.sqrt(k) if k else 0]))
    for _ in range(steps):
        for body in bodies:
            body.force[:] = 0
        for a, b in itertools.combinations(bodies, 2):
            r = b.position - a.position
            pull = a.mass * b.mass * r / np.linalg.norm(r) ** 3
            a.force += pull
            b.force -= pull
        for body in bodies:
            body.velocity += h * body.force / body.mass
            body.position += h * body.velocity
    return sum(0.5 * b.mass * b.velocity.dot(b.velocity) for b in bodies)


# Planetary science: layered icy moon against mass, moment of inertia and fluid Love number

Layer = namedtuple("Layer", ["thickness_km", "density", "bulk_gpa"])


@case(
    [Layer(620.0, 5600.0, 130.0), Layer(810.0, 3300.0, 110.0), Layer(131.0, 1000.0, 9.0)],
    {"mass": (4.80e22, 5e20), "moi": (0.346, 0.005), "kf": (1.04, 0.03)},
)
def icy_moon_interior(layers, measured):
    G = constants.G

    def structure(r, state, layer):
        m, pressure, inertia, eta = state
        rho = layer.density * math.exp(pressure / (layer.bulk_gpa * 1e9))
        mean_rho = 3 * m / (4 * np.pi * r**3)
        return [
            4 * np.pi * r**2 * rho,
            -G * m * rho / r**2,
            8 / 3 * np.pi * r**4 * rho,
            (6 - 6 * rho / mean_rho * (eta + 1) - eta * (eta - 1)) / r,
        ]

    def shoot(central_gpa):
        r = 0.25 * layers[0].thickness_km * 1e3
        m = 4 / 3 * np.pi * r**3 * layers[0].density
        state = [m, central_gpa * 1e9, 0.4 * m * r**2, 0.0]
        tops = 1e3 * np.cumsum([layer.thickness_km for layer in layers])
        for layer, top in zip(layers, tops):
            sol = integrate.solve_ivp(
                structure,
                (r, top),
                state,
                args=(layer,),
                method="DOP853",
                first_step=(top - r) / 2,
                rtol=1e-6,
                atol=[1e15, 1e3, 1e27, 1e-6],
            )
            r, state = sol.t[-1], sol.y[:, -1]
        return r, state

    central = optimize.newton(lambda p: shoot(p)[1][1] / 1e9, 5.0, tol=1e-8)
    radius, (mass, _, inertia, eta) = shoot(central)
    model = dict(mass=mass, moi=inertia / (mass * radius**2), kf=(3 - eta) / (2 + eta))
    return sum(((model[key] - value) / sigma) ** 2 for key, (value, sigma) in measured.items())


# Radio astronomy: Gaussian components fitted to VLBI amplitudes and closure phases

rng = draws(60417, 2174)
station_uv = rng.normal(0, 60e6, (6, 2))
hour_angle = np.linspace(-0.9, 0.9, 14)
baselines = list(combinations(range(6), 2))
correlated = rng.normal(1.2, 0.2, (15, 14)) * np.exp(1j * rng.normal(0, 0.3, (15, 14)))
MAS = np.pi / 180 / 3.6e6


@case(
    {
        "components": np.array(
            [[1.3, 0.02, -0.01, 0.25], [0.4, 0.7, 0.45, 0.5], [0.15, 1.6, 1.2, 0.9]]
        ),
        "gains": rng.normal(1, 0.04, 6),
    },
    station_uv,
    correlated,
)
def vlbi_jet_model_fit(model, stations, data, noise=0.08):
    first, second = np.transpose(baselines)
    bx, by = (stations[first] - stations[second]).T[:, :, None]
    u = bx * np.sin(hour_angle) + by * np.cos(hour_angle)
    v = np.sin(0.7) * (by * np.sin(hour_angle) - bx * np.cos(hour_angle))
    vis = np.zeros(u.shape, dtype=complex)
    for flux, east, north, fwhm in model["components"]:
        taper = np.exp(-((np.pi * fwhm * MAS) ** 2) * (u**2 + v**2) / (4 * np.log(2)))
        vis += flux * taper * np.exp(-2j * np.pi * MAS * (u * east + v * north))
    gains = model["gains"]
    vis *= (gains[first] * gains[second])[:, np.newaxis]
    debiased = np.sqrt(np.abs(data) ** 2 - noise**2)
    chi2_amp = np.mean((np.abs(vis) - debiased) ** 2) / noise**2
    closure = []
    for j, k in combinations(range(1, len(stations)), 2):
        a, b, c = (baselines.index(pair) for pair in [(0, j), (j, k), (0, k)])
        predicted = np.angle(vis[a] * vis[b] * vis[c].conj())
        observed = np.angle(data[a] * data[b] * data[c].conj())
        variance = noise**2 * np.sum(np.abs(data[[a, b, c]]) ** -2, axis=0)
        closure.append(2 * (1 - np.cos(predicted - observed)) / variance)
    return chi2_amp + np.mean(closure) + np.sum(np.log(gains) ** 2) / 0.1**2


rng = draws(0, 1926, spare=1039787539)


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
