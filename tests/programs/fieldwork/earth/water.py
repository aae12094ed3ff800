"""Oceans, coasts, rivers, lakes and soil water."""

import math
import warnings
from collections import namedtuple

import numpy as np
from scipy import linalg, sparse
from scipy.integrate import trapezoid
from scipy.interpolate import RegularGridInterpolator
from scipy.linalg import solve_banded
from scipy.sparse.linalg import spsolve

from programs.fieldwork import case, draws

# oceanography

ctd_depth = np.linspace(0.0, 1.0, 20) ** 1.3 * 2000.0
rng = draws(4, 0)
ctd_cast = {
    "theta": 1.8 + 21.0 * np.exp(-ctd_depth / 900.0) + rng.normal(0, 0.004, 20),
    "salt": 34.72 + 0.9 * np.exp(-ctd_depth / 350.0) - 0.3 * np.exp(-((ctd_depth / 900 - 1) ** 2)),
}


def sigma_theta(theta, salt):
    fresh = np.polyval(
        [6.536332e-9, -1.120083e-6, 1.001685e-4, -9.09529e-3, 6.793952e-2, 999.842594], theta
    )
    a = np.polyval([5.3875e-9, -8.2467e-7, 7.6438e-5, -4.0899e-3, 0.824493], theta)
    b = np.polyval([-1.6546e-6, 1.0227e-4, -5.72466e-3], theta)
    return fresh + a * salt + b * salt**1.5 + 4.8314e-4 * salt**2 - 1000.0


@case(ctd_cast, ctd_depth, 28.5)
def rossby_radius(cast, depth, latitude):
    """First baroclinic deformation radius (km) from one CTD cast."""
    sigma = sigma_theta(cast["theta"], cast["salt"])
    sigma = np.sort(sigma)  # remove overturns
    n2 = 9.81 / 1025.0 * np.gradient(sigma, depth)
    n2 = np.convolve(np.pad(n2, 1, mode="edge"), [0.25, 0.5, 0.25], mode="valid")
    n2 = n2.clip(min=1e-8)
    dz = np.diff(depth)
    stiffness = np.diag(1 / dz[:-1] + 1 / dz[1:])
    stiffness -= np.diag(1 / dz[1:-1], 1) + np.diag(1 / dz[1:-1], -1)
    mass = np.diag(n2[1:-1] * (dz[:-1] + dz[1:]) / 2)
    c_squared = linalg.eigh(mass, stiffness, eigvals_only=True)
    c1 = np.sqrt(c_squared[-1])
    omega = 7.2921e-5
    if abs(latitude) < 5:
        beta = 2 * omega * np.cos(np.deg2rad(latitude)) / 6.371e6
        return np.sqrt(c1 / (2 * beta)) / 1e3
    return c1 / abs(2 * omega * np.sin(np.deg2rad(latitude))) / 1e3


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


# Sediment transport: growth of a gravel delta in the backwater of a weir.
def backwater(bed, dx, q, cf, stage):
    def slope(h, s):
        fr2 = q**2 / (9.81 * h**3)
        return (s - cf * fr2) / (1 - fr2)

    depth = np.empty_like(bed)
    depth[-1] = stage - bed[-1]
    for i in range(len(bed) - 2, -1, -1):
        s = (bed[i] - bed[i + 1]) / dx
        k1 = slope(depth[i + 1], s)
        k2 = slope(depth[i + 1] - k1 * dx, s)
        depth[i] = depth[i + 1] - 0.5 * (k1 + k2) * dx
    return depth


@case(np.array([0.012, 0.0065, 0.047, 3.97, 6.8e-4]), np.linspace(0, 4000, 41), 5.0)
def weir_aggradation(theta, x, q):
    d50, cf, tau_crit, alpha, feed = theta
    dx, dt, porosity = x[1] - x[0], 0.2 * 86400, 0.35
    bed = 0.0012 * (x[-1] - x)
    initial = bed.copy()
    for _ in range(90):
        h = backwater(bed, dx, q, cf, stage=4.5)
        shields = cf * (q / h) ** 2 / (1.65 * 9.81 * d50)
        qb = alpha * np.maximum(shields - tau_crit, 0) ** 1.5 * np.sqrt(1.65 * 9.81 * d50**3)
        bed -= dt / (1 - porosity) * np.diff(qb, prepend=feed) / dx
    deposit = bed - initial
    return np.trapezoid(deposit * x, x) / np.trapezoid(deposit, x)


rng = draws(0, 1274, spare=1039787539)
FLOW = rng.uniform(0.5, 3, 40)
FLOW[[3, 17]] = np.nan


@case([60.0, 1.8, 0.2, 3.0], rng.exponential(4, 40), rng.normal(3, 5, 40), FLOW)
def catchment(params, rain, temperature, observed, warmup=5):
    capacity, shape, recession, melt_rate = params
    snow, soil, store = 0, capacity / 2, 0
    simulated = np.zeros(len(rain))
    for t, (P, T) in enumerate(zip(rain, temperature)):
        if T < 0:
            snow, water = snow + P, 0
        else:
            melt = min(snow, melt_rate * T)
            snow -= melt
            water = P + melt
        runoff = water * min(soil / capacity, 1) ** shape
        soil = max(soil + water - runoff - 0.1 * max(T, 0), 1e-3)
        store += runoff
        simulated[t] = recession * store
        store -= simulated[t]
    routed = np.convolve(simulated, [0.25, 0.5, 0.25], "same")[warmup:]
    observed = observed[warmup:]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        return 1 - np.nansum((routed - observed) ** 2) / np.nansum(
            (observed - np.nanmean(observed)) ** 2
        )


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


# Groundwater: pilot-point calibration of an unconfined aquifer between a river and a divide

Aquifer = namedtuple("Aquifer", "log_k recharge riverbed")
piezometers = {(2, 3): 21.4, (4, 9): 22.6, (6, 6): 21.9, (8, 11): 23.1, (9, 2): 21.0}
rng = draws(60417, 1112)


@case(Aquifer(rng.normal(1.1, 0.2, (3, 4)), 6e-4, 350.0), piezometers, {(5, 8): 300.0})
def water_table_misfit(aquifer, observed, wells, shape=(10, 12), dx=100.0, stage=20.0):
    ny, nx = shape
    pilots = RegularGridInterpolator((np.linspace(0, 1, 3), np.linspace(0, 1, 4)), aquifer.log_k)
    yy, xx = np.meshgrid(np.linspace(0, 1, ny), np.linspace(0, 1, nx), indexing="ij")
    conductivity = 10 ** pilots((yy, xx)).ravel()
    cell = np.arange(ny * nx).reshape(shape)
    a = np.concatenate([cell[:, :-1].ravel(), cell[:-1].ravel()])
    b = np.concatenate([cell[:, 1:].ravel(), cell[1:].ravel()])
    leakage = np.zeros(cell.size)
    leakage[cell[:, 0]] = aquifer.riverbed
    rhs = np.full(cell.size, aquifer.recharge * dx**2) + leakage * stage
    for location, rate in wells.items():
        rhs[cell[location]] -= rate
    head = np.full(cell.size, stage)
    for _ in range(60):
        trans = conductivity * head
        face = 2 * trans[a] * trans[b] / (trans[a] + trans[b])
        links = sparse.coo_matrix((face, (a, b)), shape=(cell.size, cell.size))
        links = links + links.T
        system = sparse.diags(np.asarray(links.sum(axis=1)).ravel() + leakage) - links
        previous, head = head, spsolve(system.tocsc(), rhs)
        if np.abs(head - previous).max() < 1e-10:
            break
    else:
        raise RuntimeError("Picard iteration did not converge")
    head = head.reshape(shape)
    misfit = sum((head[ij] - level) ** 2 for ij, level in observed.items()) / 0.1**2
    roughness = sum(np.square(np.diff(aquifer.log_k, axis=k)).sum() for k in (0, 1))
    return misfit + 5 * roughness


# Limnology: summer stratification of a small lake and its Schmidt stability


def fresh_water_density(t):
    return 1000 * (1 - (t + 288.9414) * (t - 3.9863) ** 2 / (508929.2 * (t + 68.12963)))


rng = draws(60417, 1992)
lake_weather = {
    "air": np.linspace(11, 22, 60) + rng.normal(0, 3, 60),
    "sun": rng.uniform(90, 290, 60),
    "wind": rng.uniform(1, 6, 60),
}


@case(np.array([0.55, 24.0, 8e-8, 0.07]), lake_weather)
def lake_schmidt_stability(theta, weather, depth=18, dt=86400.0):
    extinction, exchange, mixing, albedo = theta
    faces = np.arange(depth + 1.0)
    z = faces[:-1] + 0.5
    area = np.interp(faces, [0, 4, 10, 18], [1.0, 0.78, 0.41, 0.02])
    volume = 0.5 * (area[1:] + area[:-1])
    absorbed = -np.diff(area * np.exp(-extinction * faces))
    temp = np.full(depth, 6.0)
    for air, sun, wind in zip(weather["air"], weather["sun"], weather["wind"]):
        heat = (1 - albedo) * sun * absorbed
        heat[0] += exchange * (air - temp[0]) - 60
        temp += heat * dt / (4.186e6 * volume)
        for k in range(1, depth):
            if fresh_water_density(temp[k - 1]) > fresh_water_density(temp[k]):
                temp[: k + 1] = np.average(temp[: k + 1], weights=volume[: k + 1])
        n2 = np.maximum(9.81e-3 * np.diff(fresh_water_density(temp)), 7.5e-5)
        d = mixing * (1 + 0.1 * wind**2) * n2**-0.43 * area[1:-1] * dt
        bands = np.zeros((3, depth))
        bands[0, 1:] = bands[2, :-1] = -d
        bands[1] = volume + np.pad(d, (1, 0)) + np.pad(d, (0, 1))
        temp = linalg.solve_banded((1, 1), bands, volume * temp)
    centre = np.average(z, weights=volume)
    return 9.81 * np.sum((z - centre) * (fresh_water_density(temp) - 1000) * volume)


# Coastal engineering: wave transformation and longshore transport over a barred beach


def wavenumber(omega, h, g=9.81):
    k = omega**2 / g / np.sqrt(np.tanh(omega**2 * h / g))
    for _ in range(30):
        t = np.tanh(k * h)
        dk = (g * k * t - omega**2) / (g * t + g * k * h * (1 - t**2))
        k -= dk
        if np.max(np.abs(dk)) < 1e-13:
            break
    return k


SeaState = namedtuple("SeaState", "Hrms period angle tide gamma")
chainage = np.linspace(520.0, 12.0, 128)
seabed = -0.11 * chainage ** (2 / 3) + 1.1 * np.exp(-(((chainage - 170) / 35) ** 2))


@case(SeaState(1.4, 8.5, 17.0, 0.35, 0.52), chainage, seabed)
def longshore_drift(sea, x, bed):
    rho, g = 1025.0, 9.81
    omega = 2 * np.pi / sea.period
    h = np.maximum(sea.tide - bed, 0.05)
    k = wavenumber(omega, h)
    c = omega / k
    cg = 0.5 * c * (1 + 2 * k * h / np.sinh(2 * k * h))
    theta = np.arcsin(np.sin(np.radians(sea.angle)) * c / c[0])
    H, loss = np.empty_like(h), np.zeros_like(h)
    flux = rho * g * sea.Hrms**2 / 8 * cg[0] * np.cos(theta[0])
    for i in range(len(x)):
        H[i] = math.sqrt(8 * flux / (rho * g * cg[i] * math.cos(theta[i])))
        ratio = H[i] / (sea.gamma * h[i])
        breaking = min(1.0, ratio**2 * (1 - (1 + ratio**2) ** -2.5))
        loss[i] = 3 * math.sqrt(math.pi) / 16 * rho * g / sea.period * H[i] ** 3 / h[i] * breaking
        if i + 1 < len(x):
            flux *= math.exp(-loss[i] * (x[i] - x[i + 1]) / flux)
    orbital = omega * H / (2 * np.sinh(k * h))
    current = loss * np.sin(theta) / c / (rho * 0.01 * orbital * 2 / np.pi)
    stirring = np.hypot(current, math.sqrt(0.018 / 0.003) * orbital)
    load = 1.2e-3 * current * np.clip(stirring - 0.38, 0, None) ** 2.4
    return trapezoid(load[::-1], x[::-1]) * 3600
