"""Glaciers, snow, sea ice and permafrost."""

import math
from collections import namedtuple
from dataclasses import dataclass

import numpy as np
from scipy import linalg, special, stats

from programs.fieldwork import case, draws

# glaciology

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


rng = draws(60417, 0)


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


# Sea ice: Semtner zero-layer growth and melt against mass balance buoy thickness.
Floe = namedtuple("Floe", "k_ice k_snow albedo_dry albedo_wet ocean_flux snowfall")
ICE_DAYS = np.arange(300)
SHORTWAVE = np.maximum(0, 300 * np.cos(2 * np.pi * (ICE_DAYS - 263) / 365))
rng = draws(7741, 302)
AIR = 259 + 15 * np.cos(2 * np.pi * (ICE_DAYS - 290) / 365) + rng.normal(0, 2, 300)
BUOY = 0.6 + 1.3 * np.sin(np.pi * ICE_DAYS[::10] / 430) + rng.normal(0, 0.03, 30)


@case(Floe(2.03, 0.31, 0.82, 0.58, 3.5, 0.0011), SHORTWAVE, AIR, BUOY)
def buoy_thickness_misfit(floe, shortwave, air, buoy):
    sigma, t_base, t_melt, day = 5.67e-8, 271.35, 273.15, 86400.0
    ice, snow, ts = 0.6, 0.02, 260.0
    record = []
    for sw, ta in zip(shortwave, air):
        albedo = floe.albedo_wet + (floe.albedo_dry - floe.albedo_wet) * snow / (snow + 0.02)
        conductance = 1 / (ice / floe.k_ice + snow / floe.k_snow)

        def net(t):
            radiation = (1 - albedo) * sw + sigma * (0.85 * ta**4 - 0.98 * t**4)
            return radiation + 9.0 * (ta - t) + conductance * (t_base - t)

        step = 1.0
        while abs(step) > 1e-9:
            step = net(ts) / (4 * 0.98 * sigma * ts**3 + 9.0 + conductance)
            ts += step
        if ts > t_melt:
            ts = t_melt
            energy = net(ts) * day
            melted = min(snow, energy / 1.1e8)
            snow -= melted
            ice -= (energy - melted * 1.1e8) / 3.0e8
        else:
            snow += floe.snowfall
        ice += (conductance * (t_base - ts) - floe.ocean_flux) * day / 3.0e8
        record.append(ice)
    return np.sqrt(np.mean((np.array(record)[::10] - buoy) ** 2))


# Permafrost: active layer depth from heat conduction with an apparent heat capacity.
@dataclass
class Ground:
    porosity: np.ndarray
    k_mineral: float
    curve_width: float
    n_thaw: float
    n_freeze: float


TUNDRA_AIR = -8 - 19 * np.cos(2 * np.pi * np.arange(244) / 122) + rng.normal(0, 1.5, 244)


@case(Ground(np.array([0.75, 0.45, 0.32]), 2.6, 0.9, 0.88, 0.55), TUNDRA_AIR)
def active_layer_depth(ground, air):
    faces = np.r_[0, np.geomspace(0.08, 12, 32)]
    z, dz = 0.5 * (faces[1:] + faces[:-1]), np.diff(faces)
    phi = ground.porosity[np.digitize(z, [0.2, 1.5])]
    surface = np.where(air > 0, ground.n_thaw * air, ground.n_freeze * air)
    temp = np.full(z.size, -4.0)
    warmest = np.full(z.size, -np.inf)
    for step, top in enumerate(surface):
        liquid = special.expit((temp + 1) / ground.curve_width)
        k = ground.k_mineral ** (1 - phi) * 0.57 ** (phi * liquid) * 2.2 ** (phi * (1 - liquid))
        capacity = 2.0e6 * (1 - phi) + phi * (1.9e6 + 2.3e6 * liquid)
        capacity += 3.34e8 * phi * liquid * (1 - liquid) / ground.curve_width
        g = 2 / (dz[:-1] / k[:-1] + dz[1:] / k[1:])
        storage = capacity * dz / (3 * 86400)
        bands = np.zeros((3, z.size))
        bands[0, 1:] = bands[2, :-1] = -g
        bands[1] = storage + np.append(g, 0) + np.insert(g, 0, k[0] / z[0])
        rhs = storage * temp
        rhs[0] += k[0] / z[0] * top
        rhs[-1] += 0.06
        temp = linalg.solve_banded((1, 1), bands, rhs)
        if step >= len(air) // 2:
            np.maximum(warmest, temp, out=warmest)
    i = np.argmax(warmest < 0)
    return z[i - 1] + (z[i] - z[i - 1]) * warmest[i - 1] / (warmest[i - 1] - warmest[i])


# Snow hydrology: temperature-index snowpack in elevation bands, scored against a stream gauge

snow_days = np.arange(180)
rng = draws(60417, 0)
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
