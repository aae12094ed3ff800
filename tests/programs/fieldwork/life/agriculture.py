"""Crops, forests and farms."""

import math
from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
from scipy import interpolate, special

from programs.fieldwork import case, draws

# Plant physiology: a day's water-use efficiency of a layered canopy


def arrhenius(value25, energy, leaf_c):
    return value25 * np.exp(energy * (leaf_c - 25) / (298.15 * 8.314 * (leaf_c + 273.15)))


def smaller_root(curvature, a, b):
    return (a + b - np.sqrt((a + b) ** 2 - 4 * curvature * a * b)) / (2 * curvature)


hours = np.arange(6.5, 18.0)
rng = draws(90210, 8579)
weather = {
    "par": 1800 * np.sin(np.pi * (hours - 6) / 12) * rng.uniform(0.7, 1, hours.size),
    "air": 19 + 9 * np.sin(np.pi * (hours - 8) / 13),
    "vapour": np.full(hours.size, 1.25),
}


@case(dict(vcmax=72.0, jmax=128.0, g1=3.9, lai=3.6, extinction=0.55, boundary=1.4), weather, 415.0)
def water_use_efficiency(leaf, met, ca):
    depth = (np.arange(6) + 0.5)[:, None] * leaf["lai"] / 6
    light = 0.85 * leaf["extinction"] * met["par"] * np.exp(-leaf["extinction"] * depth)
    nitrogen = np.exp(-0.18 * depth)
    T = np.broadcast_to(met["air"], light.shape).copy()
    for _ in range(100):
        vpd = np.fmax(0.6108 * np.exp(17.27 * T / (T + 237.3)) - met["vapour"], 0.05)
        ci = ca * leaf["g1"] / (leaf["g1"] + np.sqrt(vpd))
        star = arrhenius(42.75, 37830, T)
        km = arrhenius(404.9, 79430, T) * (1 + 210 / arrhenius(278.4, 36380, T))
        vcmax = arrhenius(leaf["vcmax"], 58550, T) * nitrogen
        J = smaller_root(0.7, 0.36 * light, arrhenius(leaf["jmax"], 43540, T) * nitrogen)
        limits = [
            vcmax * (ci - star) / (ci + km),
            J / 4 * (ci - star) / (ci + 2 * star),
            0.5 * vcmax,
        ]
        net = np.minimum.reduce(limits) - 0.015 * vcmax
        gs = np.where(net > 0, 0.01 + 1.6 * net / (ca - ci), 0.01)
        water = vpd / 101.3 / (1 / gs + 1 / leaf["boundary"])
        updated = met["air"] + (0.3 * light - 15 - 44100 * water) / (2 * 29.3 * leaf["boundary"])
        if np.allclose(updated, T, rtol=0, atol=1e-11):
            break
        T = updated
    return net.sum() / (1000 * water.sum())


# Irrigation: FAO-56 root zone balance for maize under a fixed rotation.
SOWING = date(2021, 4, 26)
rng = draws(7741, 0)
WEATHER = {
    SOWING + timedelta(days=d): (
        4.2 + 2.6 * math.sin(math.pi * d / 140) + rng.normal(0, 0.6),
        rng.exponential(9.0) if rng.random() < 0.12 else 0.0,
    )
    for d in range(140)
}


@case(
    {"kc": [0.35, 1.18, 0.55], "theta_fc": 0.29, "theta_wp": 0.13, "zr_max": 1.1, "dose": 42.0},
    WEATHER,
)
def maize_water_productivity(p, weather):
    kc_ini, kc_mid, kc_end = p["kc"]
    depletion = applied = 0.0
    actual, potential = [], []
    for day, (et0, rain) in sorted(weather.items()):
        age = (day - SOWING).days
        kc = np.interp(age, [0, 25, 62, 108, 140], [kc_ini, kc_ini, kc_mid, kc_mid, kc_end])
        root = min(0.25 + (p["zr_max"] - 0.25) * age / 62, p["zr_max"])
        taw = 1000 * (p["theta_fc"] - p["theta_wp"]) * root
        raw = taw * np.clip(0.55 + 0.04 * (5 - kc * et0), 0.1, 0.8)
        water = rain if rain > 0.2 * et0 else 0.0
        if day.month in (6, 7, 8) and age % 10 == 0:
            water += 0.85 * p["dose"]
            applied += p["dose"]
        ks = 1.0 if depletion <= raw else (taw - depletion) / (taw - raw)
        potential.append(kc * et0)
        actual.append(ks * kc * et0)
        depletion = min(max(depletion - water + actual[-1], 0.0), taw)
    crop = 13.5e3
    for start, end, ky in [(0, 62, 0.4), (62, 82, 1.5), (82, 120, 0.5), (120, 140, 0.2)]:
        crop *= 1 - ky * (1 - sum(actual[start:end]) / sum(potential[start:end]))
    return crop / (10 * applied)


# Viticulture: vine water balance under deficit irrigation, and sugar at a fixed harvest date.

DOY = np.arange(91, 271)
rng = draws(31958, 865)
VINTAGE = {
    "tmin": 7 + 8 * np.sin((DOY - 105) * np.pi / 190) + rng.normal(0, 1.5, DOY.size),
    "tmax": 20 + 12 * np.sin((DOY - 105) * np.pi / 190) + rng.normal(0, 2.2, DOY.size),
    "rain": rng.exponential(7, DOY.size) * (rng.random(DOY.size) < 0.12),
}


def hargreaves(tmin, tmax, latitude):
    declination = 0.409 * np.sin(2 * np.pi * DOY / 365 - 1.39)
    sunset = np.arccos(-np.tan(latitude) * np.tan(declination))
    radiation = 37.6 * (
        sunset * np.sin(latitude) * np.sin(declination)
        + np.cos(latitude) * np.cos(declination) * np.sin(sunset)
    )
    return 0.0023 * 0.408 * radiation * ((tmin + tmax) / 2 + 17.8) * np.sqrt(tmax - tmin)


@case(
    {
        "soil_mm": 165.0,
        "base_temp": 9.6,
        "kc": np.array([0.15, 0.42, 0.62, 0.55]),
        "weekly_mm": rng.uniform(5, 16, 10),
        "veraison_gdd": 1050.0,
    },
    VINTAGE,
)
def vineyard_ripeness(block, weather):
    et0 = hargreaves(weather["tmin"], weather["tmax"], np.radians(43.4))
    hours = np.cos(np.linspace(0, 2 * np.pi, 24, endpoint=False))
    mean, swing = (weather["tmax"] + weather["tmin"]) / 2, (weather["tmax"] - weather["tmin"]) / 2
    hourly = mean[:, None] + np.outer(swing, hours)
    heat = (hourly.clip(block["base_temp"], 35) - block["base_temp"]).mean(axis=1)
    gdd = heat.cumsum()
    kc = interpolate.interp1d([0, 350, 900, 1700], block["kc"], fill_value="extrapolate")(gdd)
    supply = weather["rain"].copy()
    supply[75:145:7] += block["weekly_mm"]
    water, comfort = 0.9 * block["soil_mm"], np.ones(DOY.size)
    for d in range(DOY.size):
        comfort[d] = min(1.0, water / block["soil_mm"] / 0.4)
        water = min(water + supply[d] - (kc[d] * comfort[d] + 0.06) * et0[d], block["soil_mm"])
    ripening = special.expit((gdd - block["veraison_gdd"]) / 45)
    berry = 0.7 + 1.1 * np.average(comfort, weights=(1 - ripening) * (gdd > 400))
    loading = np.sum(ripening * heat * np.sqrt(comfort))
    brix = 5 + 36 * (1 - np.exp(-loading / 420)) / berry
    return brix - 0.01 * block["weekly_mm"].sum()


# Aquaculture: margin on a salmon pen whose size distribution grows under oxygen limits.


@dataclass
class PenPlan:
    smolts: float
    tgc: float
    ration: np.ndarray
    current: float
    weekly_mortality: float


def oxygen_saturation(temp, salinity=33.0):
    tk = (temp + 273.15) / 100
    ln_ml = -173.4292 + 249.6339 / tk + 143.3483 * np.log(tk) - 21.8492 * tk
    return 1.429 * np.exp(ln_ml + salinity * np.polyval([-0.0017, 0.014259, -0.033096], tk))


@case(
    PenPlan(1.6e5, 2.9, np.array([0.97, 0.95, 0.92, 0.9, 0.85]), 0.045, 0.0022),
    9.5 + 4.5 * np.sin(2 * np.pi * (np.arange(70) - 6) / 52),
)
def salmon_pen_margin(plan, sea_temperature):
    z, share = np.polynomial.hermite_e.hermegauss(11)
    weight = 130 * np.exp(0.16 * z)
    number = plan.smolts * share / share.sum()
    feed_kg = 0.0
    for week, temp in enumerate(sea_temperature):
        ration = plan.ration[week // 14]
        demand = np.dot(number, 61.6 * (weight / 1000) ** 0.67) * 1.03**temp * (1 + ration)
        saturation = 1 - demand / (plan.current * 500 * 3.6e6) / oxygen_saturation(temp)
        appetite = np.clip((saturation - 0.4) / (0.15 + 0.027 * temp), 0, 1)
        gain = plan.tgc * (1 + 0.06 * z) * ration * appetite * temp * 7 / 1000
        grown = (np.cbrt(weight) + gain) ** 3
        conversion = 0.85 + 0.07 * np.log(grown / 100) + 1.5 * max(ration - 0.88, 0) ** 2
        feed_kg += np.sum(number * (grown - weight) * conversion) / 1000
        density = number @ grown / 1000 / 30000
        number = number * np.exp(-plan.weekly_mortality * (1 + (density / 22) ** 4))
        weight = grown
    gutted = 0.84 * weight / 1000
    price = np.array([42.0, 55.0, 66.0, 71.0, 75.0])[np.digitize(gutted, [2, 3, 4, 5])]
    return (np.sum(number * gutted * price) - 17.5 * feed_kg - 19 * plan.smolts) / 1e6


# Forestry: individual-tree growth, a low thinning, and the land expectation value


class Stand:
    def __init__(self, dbh, stems):
        self.dbh = np.array(dbh)
        self.stems = np.full(len(dbh), stems / len(dbh))

    @property
    def basal_area(self):
        return np.pi * (self.dbh / 200) ** 2 * self.stems

    def grow(self, b, years=5):
        order = np.argsort(-self.dbh)
        ba = self.basal_area[order]
        larger = np.empty_like(ba)
        larger[order] = np.cumsum(ba) - ba
        log_inc = b[0] + b[1] * np.log(self.dbh) - b[2] * self.dbh - b[3] * larger
        self.dbh += years * np.exp(log_inc) * ba.sum() ** -0.2
        self.stems *= special.expit(5.2 + 0.04 * self.dbh - 0.05 * larger) ** years

    def fell(self, share):
        height = 1.3 + (self.dbh / (1.4 + 0.165 * self.dbh)) ** 2
        volume = 0.46 * self.basal_area * height * share
        price = np.interp(self.dbh, [8, 16, 24, 40], [8, 22, 54, 62])
        self.stems = self.stems * (1 - share)
        return np.dot(volume, price)


rng = draws(1, 108)


@case((np.array([-1.25, 0.55, 0.028, 0.018]), 0.35, 0.025), 6 + 8 * rng.weibull(2.6, 40))
def spruce_rotation(params, cruise_dbh):
    growth, intensity, rate = params
    stand = Stand(cruise_dbh, stems=1700)
    cash = {0: -1400.0}
    for age in range(30, 80, 5):
        stand.grow(growth)
        if age in (40, 55):
            qmd = np.sqrt(np.average(stand.dbh**2, weights=stand.stems))
            cash[age] = stand.fell(np.clip(intensity * (qmd / stand.dbh) ** 2, 0, 0.9)) - 250
    cash[75] = stand.fell(1.0) - 500
    npv = sum(amount / (1 + rate) ** age for age, amount in cash.items())
    return npv / (1 - (1 + rate) ** -75)


# Crop modelling: water-limited wheat yield with a tipping-bucket soil


@dataclass
class Cultivar:
    rue: float = 1.45
    sla: float = 0.021
    extinction: float = 0.55
    tt_anthesis: float = 905.0
    tt_fill: float = 640.0
    uptake: float = 0.07


WHEAT_WEATHER = list(
    zip(
        np.linspace(8, 21, 140) + rng.normal(0, 2, 140),
        rng.uniform(9, 24, 140),
        rng.exponential(7, 140) * (rng.random(140) < 0.22),
    )
)


@case(Cultivar(), WHEAT_WEATHER, [28.0, 42.0, 55.0])
def wheat_yield(cv, weather, capacity):
    water = [0.8 * c for c in capacity]
    tt, lai, grain, stem = 0.0, 0.08, 0.0, 2.0
    for tmean, radiation, rain in weather:
        for i, cap in enumerate(capacity):
            water[i] += rain
            rain = max(water[i] - cap, 0.0)
            water[i] -= rain
        cover = 1 - math.exp(-cv.extinction * lai)
        pet = 0.0135 * (tmean + 17.8) * radiation / 2.45
        water[0] -= 0.5 * pet * (1 - cover) * (water[0] / capacity[0]) ** 2
        supply = [cv.uptake * w for w in water]
        transpired = min(sum(supply), pet * cover)
        water = [w - transpired * s / sum(supply) for w, s in zip(water, supply)]
        growth = cv.rue * radiation * transpired / pet
        tt += max(tmean, 0.0)
        if tt < cv.tt_anthesis:
            to_leaf = 0.6 * (1 - tt / cv.tt_anthesis)
            lai += cv.sla * to_leaf * growth
            stem += (1 - to_leaf) * growth
        else:
            stage = (tt - cv.tt_anthesis) / cv.tt_fill
            if stage >= 1:
                break
            moved = 0.008 * stem * (1 - stage)
            stem -= moved
            grain += growth * (1 - stage**4) + moved
            lai *= 1 - 0.12 * stage
    return grain / 100 / 0.86
