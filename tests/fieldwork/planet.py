"""Snow, aquifers, geodesy, dating, geomagnetism, clouds, air quality, lakes, planets, radio sky."""

import math
from collections import namedtuple
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import constants, integrate, linalg, optimize, sparse, special, stats
from scipy.interpolate import RegularGridInterpolator
from scipy.sparse.linalg import spsolve

from fieldwork import case

rng = np.random.default_rng(60417)


# Snow hydrology: temperature-index snowpack in elevation bands, scored against a stream gauge

snow_days = np.arange(180)
station_temp = 4.0 - 9.0 * np.sin(np.pi * snow_days / 140) + rng.normal(0, 2.5, 180)
station_precip = rng.gamma(0.8, 9.0, 180) * (rng.random(180) < 0.4)
gauged_runoff = 0.8 + 9 * np.exp(-(((snow_days - 160) / 18) ** 2)) + rng.gamma(2, 0.2, 180)
hypsometry = np.array([[1200, 0.22], [1500, 0.34], [1800, 0.29], [2100, 0.15]])


def kling_gupta(sim, obs):
    r = np.corrcoef(sim, obs)[0, 1]
    return 1 - math.sqrt(
        (r - 1) ** 2 + (sim.std() / obs.std() - 1) ** 2 + (sim.mean() / obs.mean() - 1) ** 2
    )


@case(
    {"ddf": (1.8, 4.6), "t_snow": 0.9, "lapse": -0.0061, "catch": 1.15, "hold": 0.08, "k": 7.5},
    station_temp,
    station_precip,
    gauged_runoff,
)
def snowmelt_runoff_skill(par, temp, precip, observed):
    elevation, area = hypsometry.T
    ice = np.zeros(len(area))
    liquid = np.zeros_like(ice)
    winter, summer = par["ddf"]
    outflow = []
    for day, (t_station, p) in enumerate(zip(temp, precip)):
        t = t_station + par["lapse"] * (elevation - 1350.0)
        snow_fraction = np.clip((par["t_snow"] + 1 - t) / 2, 0, 1)
        ice += par["catch"] * p * snow_fraction
        liquid += p * (1 - snow_fraction)
        ddf = winter + (summer - winter) * (1 - math.cos(2 * math.pi * (day - 50) / 365)) / 2
        melt = np.minimum(ice, ddf * np.maximum(t, 0))
        cold = t < 0
        melt[cold] = -np.minimum(liquid[cold], -0.05 * ddf * t[cold])
        ice -= melt
        liquid += melt
        released = (liquid - par["hold"] * ice).clip(min=0)
        liquid -= released
        outflow.append(area @ released)
    unit_hydrograph = np.exp(-np.arange(40) / par["k"])
    unit_hydrograph /= unit_hydrograph.sum()
    flow = np.convolve(outflow, unit_hydrograph)[: len(observed)]
    return kling_gupta(flow[15:], observed[15:])


# Groundwater: pilot-point calibration of an unconfined aquifer between a river and a divide

Aquifer = namedtuple("Aquifer", "log_k recharge riverbed")
piezometers = {(2, 3): 21.4, (4, 9): 22.6, (6, 6): 21.9, (8, 11): 23.1, (9, 2): 21.0}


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


# Geodesy: seven-parameter datum shift, residuals weighted in the local horizon frame

GRS80 = (6378137.0, 1 / 298.257222101)
benchmarks = np.column_stack(
    [rng.uniform(47.4, 47.6, 9), rng.uniform(13.2, 13.5, 9), rng.uniform(200, 1900, 9)]
)
resurveyed = benchmarks + [-5.6e-4, -7.0e-4, 47.0] + rng.normal(0, [2e-6, 2e-6, 0.3], (9, 3))


def geodetic_to_ecef(lat, lon, h, ellipsoid=GRS80):
    a, f = ellipsoid
    e2 = f * (2 - f)
    phi, lam = np.radians([lat, lon])
    n = a / np.sqrt(1 - e2 * np.sin(phi) ** 2)
    return np.array(
        [
            (n + h) * np.cos(phi) * np.cos(lam),
            (n + h) * np.cos(phi) * np.sin(lam),
            (n * (1 - e2) + h) * np.sin(phi),
        ]
    )


def horizon_frame(xyz):
    a, f = GRS80
    e2, b = f * (2 - f), a * (1 - f)
    x, y, z = xyz
    p = math.hypot(x, y)
    u = math.atan2(z * a, p * b)
    phi = math.atan2(z + e2 / (1 - e2) * b * math.sin(u) ** 3, p - e2 * a * math.cos(u) ** 3)
    east = np.array([-y / p, x / p, 0.0])
    up = np.array([math.cos(phi) * x / p, math.cos(phi) * y / p, math.sin(phi)])
    return np.vstack([east, np.cross(up, east), up])


@case((np.array([577.3, 90.1, 463.9]), np.array([5.14, 1.47, 5.30]), 2.42), benchmarks, resurveyed)
def helmert_unit_weight_error(helmert, old, new):
    shift, arcseconds, ppm = helmert
    rx, ry, rz = np.deg2rad(arcseconds / 3600)
    rotation = np.eye(3) + np.array([[0, -rz, ry], [rz, 0, -rx], [-ry, rx, 0]])
    weight = np.diag(1 / np.array([0.15, 0.15, 0.4]) ** 2)
    vtpv = 0.0
    for source, target in zip(old, new):
        xyz = geodetic_to_ecef(*source, ellipsoid=(6377397.155, 1 / 299.1528128))
        moved = shift + (1 + ppm * 1e-6) * rotation.dot(xyz)
        v = horizon_frame(moved) @ (moved - geodetic_to_ecef(*target))
        vtpv += v @ weight @ v
    return math.sqrt(vtpv / (old.size - 7))


# Geochronology: upper concordia intercept of a York regression through discordant zircons

LAMBDA_235, LAMBDA_238 = 9.8485e-4, 1.55125e-4  # per Myr


def concordia(age):
    return np.expm1(LAMBDA_235 * age), np.expm1(LAMBDA_238 * age)


def york_fit(x, y, sx, sy, rho):
    wx, wy = sx**-2, sy**-2
    alpha = np.sqrt(wx * wy)
    slope, last = np.polyfit(x, y, 1)[0], np.inf
    while abs(slope - last) > 1e-14:
        w = wx * wy / (wx + slope**2 * wy - 2 * slope * rho * alpha)
        xbar, ybar = np.average(x, weights=w), np.average(y, weights=w)
        u, v = x - xbar, y - ybar
        beta = w * (u / wy + slope * v / wx - (slope * u + v) * rho / alpha)
        last, slope = slope, np.sum(w * beta * v) / np.sum(w * beta * u)
    return ybar - slope * xbar, slope


lead_loss = rng.uniform(0.03, 0.6, 12)
zircon_ratios = np.outer(1 - lead_loss, concordia(1850.0)) + np.outer(lead_loss, concordia(420.0))
zircon_ratios *= 1 + rng.normal(0, 0.003, (12, 2))


@case({"ratios": zircon_ratios, "bias": 1.004}, rng.uniform(0.004, 0.009, (12, 2)), 0.85)
def zircon_upper_intercept(run, relative_error, rho):
    corrected = run["ratios"] / run["bias"]
    sigma = corrected * relative_error
    intercept, slope = york_fit(*corrected.T, *sigma.T, rho)

    def gap(age):
        x, y = concordia(age)
        return y - (intercept + slope * x)

    tangent_age = np.log(LAMBDA_238 / (slope * LAMBDA_235)) / (LAMBDA_235 - LAMBDA_238)
    return optimize.brentq(gap, tangent_age, 4567.0, xtol=1e-11)


# Geomagnetism: Gauss coefficients against observatory declination, inclination and intensity

gauss_g = np.array(
    [[0, 0, 0, 0], [-29405, -1451, 0, 0], [-2500, 2982, 1677, 0], [1363, -2381, 1236, 526.0]]
)
gauss_h = np.array([[0, 0, 0, 0], [0, 4653, 0, 0], [0, -2992, -735, 0], [0, -82, 242, -543.0]])
observatories = np.rec.fromarrays(
    [
        rng.uniform(25, 75, 20),
        rng.uniform(0, 360, 20),
        rng.normal(0, 9, 20),
        rng.normal(58, 9, 20),
        rng.normal(48000, 4000, 20),
    ],
    names="colat,lon,dec,inc,total",
)


def schmidt_legendre(nmax, theta):
    c, s = np.cos(theta), np.sin(theta)
    P, dP = {(0, 0): np.ones_like(theta)}, {(0, 0): np.zeros_like(theta)}
    for n in range(1, nmax + 1):
        k = 1.0 if n == 1 else math.sqrt(1 - 0.5 / n)
        P[n, n] = k * s * P[n - 1, n - 1]
        dP[n, n] = k * (s * dP[n - 1, n - 1] + c * P[n - 1, n - 1])
        for m in range(n):
            lower, norm = math.sqrt((n - 1) ** 2 - m**2), math.sqrt(n**2 - m**2)
            P[n, m] = ((2 * n - 1) * c * P[n - 1, m] - lower * P.get((n - 2, m), 0)) / norm
            dP[n, m] = (
                (2 * n - 1) * (c * dP[n - 1, m] - s * P[n - 1, m]) - lower * dP.get((n - 2, m), 0)
            ) / norm
    return P, dP


@case([gauss_g, gauss_h], observatories)
def main_field_misfit(model, obs):
    g, h = model
    theta, phi = np.radians(obs.colat), np.radians(obs.lon)
    P, dP = schmidt_legendre(len(g) - 1, theta)
    X, Y, Z = np.zeros((3, len(obs)))
    for n, m in zip(*np.tril_indices(len(g))):
        if n == 0:
            continue
        term = (g[n, m] - 1j * h[n, m]) * np.exp(1j * m * phi)
        X += term.real * dP[n, m]
        Y += m * term.imag * P[n, m] / np.sin(theta)
        Z -= (n + 1) * term.real * P[n, m]
    H = np.hypot(X, Y)
    d_dec = (np.degrees(np.arctan2(Y, X)) - obs.dec + 180) % 360 - 180
    d_inc = np.degrees(np.arctan2(Z, H)) - obs.inc
    residuals = np.r_[d_dec / 6, d_inc / 5, (np.hypot(H, Z) - obs.total) / 3000]
    degree = np.arange(len(g))
    core_power = (degree + 1) * (g**2 + h**2).sum(1) * (6371.2 / 3485) ** (2 * degree + 4)
    return special.huber(1.5, residuals).sum() + 1e-10 * core_power[2:].sum()


# Cloud microphysics: drizzle formation by collision and coalescence (Kovetz-Olund bins)


def fall_speed(r):
    return np.piecewise(
        r,
        [r < 40e-6, r >= 600e-6],
        [lambda r: 1.19e8 * r**2, lambda r: 201 * np.sqrt(r), lambda r: 8e3 * r],
    )


@case({"lwc": 1.1e-3, "r_mean": 11e-6, "shape": 6.0, "r_collect": 14e-6, "turbulence": 1.3})
def drizzle_reflectivity(cloud, nbins=32, dt=5.0, minutes=15):
    r = np.geomspace(2e-6, 1.5e-3, nbins)
    mass = 4 / 3 * np.pi * 1000 * r**3
    nu = cloud["shape"]
    n = stats.gamma.pdf(r, nu, scale=cloud["r_mean"] / nu) * np.gradient(r)
    n *= cloud["lwc"] / np.dot(n, mass)

    v = fall_speed(r)
    big, small = np.maximum.outer(r, r), np.minimum.outer(r, r)
    efficiency = np.tanh((big / (2 * cloud["r_collect"])) ** 2) * (1 - np.exp(-small / 5e-6))
    kernel = np.pi * (big + small) ** 2 * np.abs(v[:, None] - v) * efficiency
    kernel *= cloud["turbulence"]

    merged = np.add.outer(mass, mass).ravel()
    lo = np.clip(np.searchsorted(mass, merged) - 1, 0, nbins - 2)
    upper = np.minimum((merged - mass[lo]) / np.diff(mass)[lo], 1.0)
    for _ in range(int(minutes * 60 / dt)):
        collisions = kernel * np.outer(n, n) * dt
        gain = 0.5 * collisions.ravel()
        n = n - collisions.sum(axis=1)
        np.add.at(n, lo, gain * (1 - upper))
        np.add.at(n, lo + 1, gain * upper)
        n[n < 0] = 0.0
    return 10 * np.log10(np.sum(n * (2e3 * r) ** 6))


# Air quality: 98th-percentile hourly concentration around two stacks


@dataclass
class Stack:
    x: float
    y: float
    height: float
    emission: float
    gas_temp: float
    volume_flow: float

    def plume_height(self, wind, air_temp):
        flux = 9.81 / math.pi * self.volume_flow * (1 - air_temp / self.gas_temp)
        rise = 21.425 * flux**0.75 if flux < 55 else 38.71 * flux**0.6
        return self.height + rise / wind


BRIGGS_RURAL = {
    "B": (0.16, 0.12, 0.0, 0.07),
    "C": (0.11, 0.08, 2e-4, 0.10),
    "D": (0.08, 0.06, 1.5e-3, 0.15),
}
met_hours = list(
    zip(
        2 + 4 * rng.weibull(2, 96),
        rng.vonmises(0.5, 1.5, 96),
        rng.normal(285, 5, 96),
        rng.choice(list("BCD"), 96),
    )
)


@case(
    [Stack(-120.0, 60.0, 45.0, 22.0, 410.0, 38.0), Stack(210.0, -90.0, 70.0, 55.0, 435.0, 210.0)],
    met_hours,
    rng.uniform(-1000, 3500, (30, 2)),
)
def stack_design_concentration(stacks, met, receptors, mixing_height=900.0):
    conc = np.zeros((len(met), len(receptors)))
    for hour, (u10, heading, air_temp, stability) in enumerate(met):
        ay, az, bz, exponent = BRIGGS_RURAL[stability]
        c, s = math.cos(heading), math.sin(heading)
        for stack in stacks:
            along, across = np.array([[c, s], [-s, c]]) @ (receptors - (stack.x, stack.y)).T
            downwind = np.flatnonzero(along > 50)
            if downwind.size == 0:
                continue
            x, y = along[downwind], across[downwind]
            u = u10 * (stack.height / 10) ** exponent
            h = min(stack.plume_height(u, air_temp), mixing_height)
            sy, sz = ay * x / np.sqrt(1 + 1e-4 * x), az * x / np.sqrt(1 + bz * x)
            vertical = sum(
                np.exp(-0.5 * ((h + 2 * k * mixing_height) / sz) ** 2) for k in (-1, 0, 1)
            )
            lateral = np.exp(-0.5 * (y / sy) ** 2)
            conc[hour, downwind] += stack.emission * lateral * vertical / (np.pi * u * sy * sz)
    return 1e6 * np.percentile(conc, 98, axis=0).max()


# Limnology: summer stratification of a small lake and its Schmidt stability


def fresh_water_density(t):
    return 1000 * (1 - (t + 288.9414) * (t - 3.9863) ** 2 / (508929.2 * (t + 68.12963)))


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
