"""Soil, ice, ocean, radiation, volcanoes, reservoirs, cosmology, wind, buildings, water mains."""

import math
from collections import namedtuple
from dataclasses import dataclass

import numpy as np
from scipy import integrate, linalg, optimize, sparse, special
from scipy.interpolate import CubicSpline
from scipy.sparse.linalg import spsolve

from fieldwork import case

rng = np.random.default_rng(4)

# ---- geotechnics

Stratum = namedtuple("Stratum", "base unit_weight cohesion phi_deg")


def ground_level(x, height=9.0, run=16.0):
    return np.clip(x * height / run, 0.0, height)


@case(
    {
        "strata": [
            Stratum(5.2, 18.0, 6.0, 30.0),
            Stratum(1.1, 19.5, 14.0, 22.0),
            Stratum(-12.0, 20.5, 25.0, 27.0),
        ],
        "centre": (4.5, 17.0),
        "ru": 0.22,
    },
    30,
)
def bishop_slope(model, n_slices):
    """Factor of safety of a toe circle by Bishop's simplified method."""
    xc, yc = model["centre"]
    radius = math.hypot(xc, yc)
    x_exit = xc + math.sqrt(radius**2 - (yc - 9.0) ** 2)
    edges, width = np.linspace(0.0, x_exit, n_slices + 1, retstep=True)
    slices = []
    for x in 0.5 * (edges[1:] + edges[:-1]):
        alpha = math.asin((x - xc) / radius)
        y_slip = yc - radius * math.cos(alpha)
        top, stress = ground_level(x), 0.0
        for soil in model["strata"]:
            stress += soil.unit_weight * max(top - max(soil.base, y_slip), 0.0)
            top = min(top, soil.base)
            if y_slip >= soil.base:
                break
        slices.append((alpha, stress * width, soil.cohesion, math.tan(math.radians(soil.phi_deg))))
    alpha, weight, c, tan_phi = map(np.array, zip(*slices))
    driving = np.dot(weight, np.sin(alpha))
    fos, previous = 1.0, 0.0
    while abs(fos - previous) > 1e-12:
        m_alpha = np.maximum(np.cos(alpha) + np.sin(alpha) * tan_phi / fos, 0.2)
        resisting = (c * width + weight * (1 - model["ru"]) * tan_phi) / m_alpha
        previous, fos = fos, resisting.sum() / driving
    return fos


# ---- glaciology

RHO_ICE, GRAVITY, GLEN_N = 910.0, 9.81, 3
flowline_x = np.arange(0.0, 12000.0, 300.0)
flowline_bed = 3300.0 - 0.11 * flowline_x + 35.0 * np.sin(flowline_x / 900.0)


def mass_balance(surface, ela, gradient):
    return np.minimum(gradient * (surface - ela), 1.8)


@case((7e-17, 60.0, 0.006, 0.6), flowline_x, flowline_bed, 30)
def valley_glacier_volume(params, x, bed, years):
    """Ice volume (km^3) of a shallow-ice flowline after some decades of warming."""
    rate_factor, ela_shift, gradient, sliding = params
    dx, dt = x[1] - x[0], 0.1
    gamma = 2 * rate_factor * (RHO_ICE * GRAVITY) ** GLEN_N / (GLEN_N + 2)
    width = np.interp(x, [0, 3000, 12000], [1400, 900, 500])
    H = 130.0 * np.sqrt(np.clip(1 - ((x - 3600.0) / 3800.0) ** 2, 0, None))
    flux = np.zeros(len(x) + 1)
    for step in range(round(years / dt)):
        surface = bed + H
        slope = np.diff(surface) / dx
        H_face = np.where(slope < 0, H[:-1], H[1:])
        D = gamma * H_face**GLEN_N * (H_face**2 + 1e4 * sliding) * np.abs(slope) ** (GLEN_N - 1)
        flux[1:-1] = -D * slope * 0.5 * (width[1:] + width[:-1])
        ela = 2900.0 + ela_shift + 2.5 * step * dt
        H += dt * mass_balance(surface, ela, gradient)
        H -= dt * np.diff(flux) / (dx * width)
        H[H < 0] = 0.0
    return np.trapezoid(H * width, x) / 1e9


# ---- oceanography

ctd_depth = np.linspace(0.0, 1.0, 20) ** 1.3 * 2000.0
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


# ---- atmospheric radiation


def planck_wavenumber(nu, temperature):
    return 1.191042e-8 * nu**3 / np.expm1(1.4387769 * nu / temperature)


def saturation_pressure(temperature):
    celsius = temperature - 273.15
    return 611.2 * np.exp(17.62 * celsius / (243.12 + celsius))


@case({"t_surface": 289.0, "lapse": 6.4e-3, "rh": 0.72, "co2": 415.0, "cloud": [0.35, 1.6]})
def outgoing_longwave(state):
    """Top-of-atmosphere flux from a band model with one grey cloud deck."""
    nu = np.arange(20.0, 2000.0, 20.0)
    p_half = np.geomspace(2e3, 1e5, 26)
    p = np.sqrt(p_half[1:] * p_half[:-1])
    air_mass = np.diff(p_half) / 9.81
    T = np.maximum(state["t_surface"] * (p / 1e5) ** (287.0 * state["lapse"] / 9.81), 208.0)
    q = 0.622 * state["rh"] * saturation_pressure(T) / p
    q[p < 1.5e4] = 3e-6
    k_h2o = 130 * np.exp(-np.abs(nu - 150) / 56) + 8 * np.exp(-np.abs(nu - 1500) / 40)
    k_co2 = 500 * np.exp(-np.abs(nu - 667.5) / 10.2)
    tau = np.outer(q * air_mass, k_h2o) + np.outer(1.52e-6 * state["co2"] * air_mass, k_co2)
    tau *= (p / 5e4)[:, np.newaxis]
    source = planck_wavenumber(nu[None, :], T[:, None])
    surface = planck_wavenumber(nu, state["t_surface"])

    def upward_flux(layer_tau):
        from_top = np.vstack([np.zeros_like(nu), np.cumsum(layer_tau, axis=0)])
        transmission = 2 * special.expn(3, from_top)
        emitted = np.einsum("kn,kn->n", source, -np.diff(transmission, axis=0))
        return np.pi * integrate.simpson(emitted + surface * transmission[-1], x=nu)

    cover, cloud_tau = state["cloud"]
    cloudy = tau.copy()
    cloudy[np.searchsorted(p, 5.5e4)] += cloud_tau
    return (1 - cover) * upward_flux(tau) + cover * upward_flux(cloudy)


# ---- volcanology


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


# ---- petroleum reservoirs


def corey_mobilities(sw, fluid):
    s = np.clip((sw - 0.18) / (1 - 0.18 - fluid["sor"]), 0, 1)
    return 0.4 * s ** fluid["nw"] / 0.5, 0.9 * (1 - s) ** fluid["no"] / fluid["mu_oil"]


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


# ---- cosmology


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


# ---- wind energy

polar_alpha = np.array([-90, -20, -10, 0, 6, 10, 14, 18, 30, 50, 90.0])
polar_cl = np.array([0, -0.7, -0.7, 0.42, 1.08, 1.38, 1.46, 1.3, 1.0, 0.9, 0])
polar_cd = np.array([1.5, 0.2, 0.018, 0.006, 0.009, 0.015, 0.05, 0.14, 0.45, 1.0, 1.5])
Blade = namedtuple("Blade", ["chord", "twist", "tip_speed_ratio"])


def blade_element(phi, r, chord, twist, speed_ratio, tip):
    alpha = np.degrees(phi) - twist
    cl, cd = np.interp(alpha, polar_alpha, polar_cl), np.interp(alpha, polar_alpha, polar_cd)
    sin, cos = math.sin(phi), math.cos(phi)
    cn, ct = cl * cos + cd * sin, cl * sin - cd * cos
    solidity = 3 * chord / (2 * math.pi * r)
    F = 2 / math.pi * math.acos(math.exp(-1.5 * (tip - r) / (r * sin)))
    k, kp = solidity * cn / (4 * F * sin**2), solidity * ct / (4 * F * sin * cos)
    if k <= 2 / 3:
        a = k / (1 + k)
    else:  # Buhl's correction for heavily loaded annuli
        g = 2 * F * k
        a = (g - 10 / 9 + F - math.sqrt(g - F * (4 / 3 - F))) / (g - 25 / 9 + 2 * F)
    return sin / (1 - a) - cos * (1 - kp) / speed_ratio, a, ct


@case(Blade(np.linspace(4.4, 1.6, 8), np.array([13.0, 10, 7.2, 5, 3.4, 2.1, 1, 0.2]), 7.4), 63.0)
def annual_energy(blade, tip):
    """Yearly yield (GWh) of a 5 MW rotor by blade-element momentum theory."""
    radii = np.linspace(0.2, 0.95, len(blade.chord)) * tip
    winds = np.arange(3.5, 15.0, 1.0)
    power = []
    for wind in winds:
        omega = min(blade.tip_speed_ratio * wind / tip, 1.267)
        torque = []
        for r, chord, twist in zip(radii, blade.chord, blade.twist):
            args = (r, chord, twist, omega * r / wind, tip)
            phi = optimize.brentq(lambda p: blade_element(p, *args)[0], 0.01, 1.5, xtol=1e-14)
            _, a, ct = blade_element(phi, *args)
            torque.append(0.5 * 1.225 * (wind * (1 - a) / math.sin(phi)) ** 2 * chord * ct * r)
        power.append(min(0.944 * 3 * omega * np.trapezoid(torque, radii), 5e6))
    exceedance = np.exp(-((np.append(winds - 0.5, 25.0) / 9.2) ** 2.1))
    return -8766 * np.dot(power, np.diff(exceedance)) / 1e9


# ---- building physics


@dataclass(frozen=True)
class WallLayer:
    thickness: float
    conductivity: float
    heat_capacity: float

    @property
    def resistance(self):
        return self.thickness / self.conductivity


weather_hours = np.arange(96)
outdoor_air = 3 + 5 * np.sin(2 * np.pi * (weather_hours - 9) / 24) + rng.normal(0, 0.5, 96)
facade_sun = np.maximum(0, 420 * np.sin(2 * np.pi * (weather_hours - 6) / 24) - 120)
cavity_wall = [
    WallLayer(0.015, 0.5, 1.3e6),
    WallLayer(0.14, 0.9, 1.6e6),
    WallLayer(0.12, 0.036, 4e4),
    WallLayer(0.1, 0.77, 1.4e6),
]


@case({"wall": cavity_wall, "ach": 0.6, "g_value": 0.55, "u_window": 1.3}, outdoor_air, facade_sun)
def heating_demand(room, t_out, sun):
    """Heat (kWh) a proportional thermostat delivers over three days, after one of warm-up."""
    wall_area, window_area, volume = 48.0, 7.0, 90.0
    capacity, resistance = [5 * 1206.0 * volume], [0.13]
    for layer in room["wall"]:
        capacity.append(layer.heat_capacity * layer.thickness * wall_area)
        resistance[-1] += layer.resistance / 2
        resistance.append(layer.resistance / 2)
    n = len(capacity)
    K, B = np.zeros((n, n)), np.zeros((n, 2))
    for i, r in enumerate(resistance[:-1]):
        K[i : i + 2, i : i + 2] += wall_area / r * np.array([[1, -1], [-1, 1]])
    B[0] = 0.335 * room["ach"] * volume + room["u_window"] * window_area, 1.0
    B[-1, 0] = wall_area / (resistance[-1] + 0.04)
    K[np.diag_indices(n)] += B[:, 0]
    system = np.block([[-K, B], [np.zeros((2, n + 2))]])
    system[:n] /= np.array(capacity)[:, None]
    step = linalg.expm(900.0 * system)[:n]
    T = np.linspace(19.0, 5.0, n)
    delivered = []
    for hour, (ambient, irradiance) in enumerate(zip(t_out, sun)):
        setpoint = 21.0 if 6 <= hour % 24 < 22 else 16.0
        for _ in range(4):
            heater = float(np.clip(600.0 * (setpoint - T[0]), 0.0, 1800.0))
            gains = heater + 120.0 + room["g_value"] * window_area * irradiance
            T = step @ np.concatenate((T, [ambient, gains]))
            delivered.append(heater)
    return math.fsum(delivered[96:]) * 0.25 / 1000


# ---- water networks

MAINS = [
    ("tower", "A", 900),
    ("A", "B", 650),
    ("A", "C", 500),
    ("B", "D", 520),
    ("C", "D", 700),
    ("C", "E", 450),
    ("D", "F", 480),
    ("E", "F", 720),
    ("works", "F", 1500),
]
JUNCTIONS = {
    "A": (22, 0.012),
    "B": (27, 0.02),
    "C": (20, 0.016),
    "D": (31, 0.024),
    "E": (25, 0.014),
    "F": (29, 0.018),
}


def head_loss(flow, length, diameter, roughness):
    velocity = flow / (np.pi * diameter**2 / 4)
    reynolds = np.abs(velocity) * diameter / 1.14e-6
    turbulent = 0.25 / np.log10(roughness / (3.7 * diameter) + 5.74 / reynolds**0.9) ** 2
    friction = np.where(reynolds < 2000, 64 / reynolds, turbulent)
    return friction * length / diameter * velocity * np.abs(velocity) / 19.62


@case(
    (
        np.array([0.3, 0.2, 0.2, 0.15, 0.12, 0.15, 0.1, 0.1, 0.2]),
        4e-4,
        {"tower": 68.0, "works": 62.0},
    ),
    MAINS,
    JUNCTIONS,
)
def network_resilience(design, pipes, junctions):
    """Todini's resilience index, with flows from the global gradient algorithm."""
    diameter, roughness, sources = design
    column = {name: j for j, name in enumerate(junctions)}
    elevation, demand = np.array(list(junctions.values())).T
    length = np.array([pipe[2] for pipe in pipes], dtype=float)
    incidence, fixed = np.zeros((len(pipes), len(column))), np.zeros(len(pipes))
    for i, (start, end, _) in enumerate(pipes):
        for node, sign in ((start, -1), (end, 1)):
            if node in sources:
                fixed[i] += sign * sources[node]
            else:
                incidence[i, column[node]] = sign
    flow = 0.3 * np.pi * diameter**2 / 4
    for _ in range(60):
        loss = head_loss(flow, length, diameter, roughness)
        conductance = flow / (2 * loss)
        free = flow - conductance * (loss + fixed)
        head = np.linalg.solve((incidence.T * conductance) @ incidence, incidence.T @ free - demand)
        flow, old = free - conductance * (incidence @ head), flow
        if np.linalg.norm(flow - old, np.inf) < 1e-13:
            break
    else:
        raise RuntimeError("hydraulics did not balance")
    required = elevation + 20.0
    return demand @ (head - required) / (-fixed @ flow - demand @ required)
