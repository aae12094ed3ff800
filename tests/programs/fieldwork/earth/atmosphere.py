"""Radiation, clouds, weather, fire and air quality."""

import heapq
import itertools
import itertools as it
import math
from collections import namedtuple
from dataclasses import dataclass

import numpy as np
from scipy import constants, integrate, optimize, special, stats

from programs.fieldwork import case, draws

# atmospheric radiation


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


# wind energy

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


rng = draws(8, 294)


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
rng = draws(60417, 1340)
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


@case({"albedo": 0.3, "D": 0.55, "A": 210.0})
def energy_balance(climate, bands=10, B=2.0):
    edges = np.linspace(-1, 1, bands + 1)
    x = 0.5 * (edges[1:] + edges[:-1])
    h = np.diff(edges).item(0)
    sunlight = 340 * (1 - 0.48 * special.eval_legendre(2, x))
    T = 30 - 45 * x**2

    def tendency(T):
        flux = np.zeros_like(edges)
        flux[1:-1] = climate["D"] * (1 - edges[1:-1] ** 2) * np.ediff1d(T) / h
        albedo = np.select([T < -10, T < 0], [0.62, 0.45], default=climate["albedo"])
        return sunlight * (1 - albedo) - climate["A"] - B * T + np.diff(flux) / h

    for step in it.count():
        k1 = tendency(T)
        T = T + 0.005 * (k1 + tendency(T + 0.01 * k1))
        if step >= 80:
            break
    return T.mean()
