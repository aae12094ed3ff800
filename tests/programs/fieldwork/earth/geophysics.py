"""Rocks, geodesy and the Earth's field."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import integrate, optimize, signal, sparse, special
from scipy.integrate import cumulative_trapezoid
from scipy.interpolate import CubicSpline
from scipy.sparse.linalg import spsolve

from programs.fieldwork import case, draws

# volcanology


@dataclass
class Vent:
    radius: float
    velocity: float
    temperature: float
    gas_fraction: float
    entrainment: float


def standard_air(z):
    if z < 11000.0:
        T = 288.15 - 0.0065 * z
        return T, 101325.0 * (T / 288.15) ** 5.2559
    return 216.65, 22632.0 * math.exp(-(z - 11000.0) / 6341.6)


@case(Vent(14.0, 140.0, 1150.0, 0.04, 0.1), 1600.0)
def eruption_column_height(vent, summit):
    """Height (km) at which a steady top-hat ash plume comes to rest."""

    def mixture_density(gas_constant, gas, T, pressure):
        return 1 / ((1 - gas) / 2400.0 + gas * gas_constant * T / pressure)

    rho0 = mixture_density(462.0, vent.gas_fraction, vent.temperature, standard_air(summit)[1])
    q0 = rho0 * vent.velocity * vent.radius**2

    def rhs(t, y):
        z, q, momentum, heat = y
        T_air, pressure = standard_air(z)
        rho_air, air, u = pressure / (287.0 * T_air), q - q0, momentum / q
        T = heat / (1250.0 * q0 + 1004.0 * air)
        gas = air + vent.gas_fraction * q0
        rho = mixture_density((287.0 * air + 462.0 * (gas - air)) / gas, gas / q, T, pressure)
        inflow = 2 * vent.entrainment * rho_air * u * math.sqrt(abs(momentum) / rho)
        return [
            u,
            inflow,
            9.81 * q * (rho_air / rho - 1),
            1004.0 * T_air * inflow - 9.81 * momentum * rho_air / rho,
        ]

    def stalled(t, y):
        return y[2] / y[1] - 2.0

    stalled.terminal = True
    start = [summit, q0, q0 * vent.velocity, 1250.0 * q0 * vent.temperature]
    sol = integrate.solve_ivp(
        rhs, (0, 900), start, method="DOP853", events=stalled, rtol=1e-12, atol=1e-9
    )
    return (sol.y[0, -1] - summit) / 1000


# petroleum reservoirs


def corey_mobilities(sw, fluid):
    s = np.clip((sw - 0.18) / (1 - 0.18 - fluid["sor"]), 0, 1)
    return 0.4 * s ** fluid["nw"] / 0.5, 0.9 * (1 - s) ** fluid["no"] / fluid["mu_oil"]


rng = draws(4, 20)


@case([rng.normal(5.0, 0.6, (7, 7)), {"sor": 0.22, "nw": 2.4, "no": 2.0, "mu_oil": 3.5}], 8)
def five_spot_npv(model, n_reports):
    """Discounted value of a quarter five-spot waterflood, IMPES with upwinding."""
    log_perm, fluid = model
    perm = np.exp(log_perm).ravel()
    n = perm.size
    cell = np.arange(n).reshape(log_perm.shape)
    left = np.r_[cell[:, :-1].ravel(), cell[:-1, :].ravel()]
    right = np.r_[cell[:, 1:].ravel(), cell[1:, :].ravel()]
    pore_volume, rate, dt = 900.0, 40.0, 4.0
    source = np.zeros(n)
    source[[0, -1]] = rate, -rate
    sw = np.full(n, 0.2)
    npv = 0.0
    for report in range(n_reports):
        k = perm * sum(corey_mobilities(sw, fluid))
        trans = 2 / (1 / k[left] + 1 / k[right])
        links = sparse.coo_matrix((trans, (left, right)), shape=(n, n))
        links = links + links.T
        diagonal = np.asarray(links.sum(axis=1)).ravel()
        diagonal[0] += k[0]
        pressure = spsolve((sparse.diags(diagonal) - links).tocsc(), source)
        flux = trans * (pressure[left] - pressure[right])
        upstream = np.where(flux > 0, left, right)
        for _ in range(15):
            water, oil = corey_mobilities(sw, fluid)
            fw = water / (water + oil)
            moved = fw[upstream] * flux
            gain = np.bincount(right, moved, n) - np.bincount(left, moved, n)
            gain[0] += rate
            gain[-1] -= rate * fw[-1]
            sw = sw + dt * gain / pore_volume
            cash = rate * dt * (440.0 * (1 - fw[-1]) - 30.0 * fw[-1])
            npv += cash / 1.1 ** (report * 15 * dt / 365)
    return npv / 1e6


rng = draws(7741, 889)
# Space weather: geoelectric field over a layered earth and the current in a transformer neutral.
MAGNETOGRAM = np.cumsum(rng.normal(0, 14, (2, 720)), axis=1)


def surface_impedance(freq, resistivity, thickness):
    iwm = 2j * np.pi * freq * 4e-7 * np.pi
    z = np.sqrt(iwm * resistivity[-1])
    for rho, h in zip(resistivity[-2::-1], thickness[::-1]):
        intrinsic = np.sqrt(iwm * rho)
        t = np.tanh(np.sqrt(iwm / rho) * h)
        z = intrinsic * (z + intrinsic * t) / (intrinsic + z * t)
    return z


@case(
    (np.array([3.9, 2.4, 3.0, 1.9, 0.5]), np.array([15.0, 10.0, 125.0, 200.0]), (-62.0, 118.0)),
    MAGNETOGRAM,
    60.0,
)
def storm_neutral_current(model, b_nt, cadence):
    log_rho, thickness_km, (a, b) = model
    n = b_nt.shape[1]
    tapered = (b_nt - b_nt.mean(axis=1, keepdims=True)) * np.hanning(n)
    spectrum = np.fft.rfft(tapered * 1e-9, 2 * n)
    freq = np.fft.rfftfreq(2 * n, cadence)
    z = np.zeros(freq.size, dtype=complex)
    z[1:] = surface_impedance(freq[1:], 10**log_rho, 1e3 * thickness_km)
    north, east = np.fft.irfft(z * spectrum / (4e-7 * np.pi))[:, :n] * 1e3
    gic = a * east - b * north
    sustained = np.convolve(np.abs(gic), np.ones(5) / 5, mode="valid")
    return np.percentile(sustained, 99)


CORE_DEPTH = np.linspace(0.1, 15.9, 160)
rng = draws(8, 131)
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


# Geodesy: seven-parameter datum shift, residuals weighted in the local horizon frame

GRS80 = (6378137.0, 1 / 298.257222101)
rng = draws(60417, 1124)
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


def ricker(t, frequency):
    a = (np.pi * frequency * (t - 1 / frequency)) ** 2
    return (1 - 2 * a) * np.exp(-a)


rng = draws(0, 1566, spare=1039787539)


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
