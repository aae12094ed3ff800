"""Chemical, food and paper processes."""

import math
from collections import OrderedDict, namedtuple
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import constants, stats
from scipy.interpolate import PchipInterpolator
from scipy.optimize import fsolve

from programs.fieldwork import case, draws

SOLUTES = {
    "uracil": (1.1, 2.0),
    "caffeine": (3.4, 8.1),
    "phenol": (3.3, 5.2),
    "acetophenone": (4.5, 6.3),
    "methylparaben": (5.1, 8.0),
    "toluene": (6.2, 6.4),
}


def elute(ln_kw, S, programme, t0, dwell, dt=0.05):
    """Follow a band along the column; gives retention time and k at the outlet."""
    position, t = 0.0, 0.0
    while True:
        phi = np.interp(t + dt / 2 - dwell - position * t0, *programme)
        k = math.exp(ln_kw - S * phi)
        step = dt / (t0 * (1 + k))
        if position + step >= 1:
            return t + dt * (1 - position) / step, k
        position += step
        t += dt


@case(([3.1, 5.3, 2.7], [0.08, 0.31, 0.52, 0.9], 1.13), SOLUTES)
def gradient_separation(method, solutes):
    """Chromatographic response function of a three-segment reversed-phase gradient."""
    durations, fractions, flow = method
    programme = np.concatenate(([0], np.cumsum(durations))), np.clip(fractions, 0, 1)
    t0, dwell = 1.5 / flow, 0.85 / flow
    u = 150 / (60 * t0)
    plates = 150 / (0.006 + 0.004 / u + 0.0021 * u)
    peaks = []
    for name, (ln_kw, S) in solutes.items():
        tr, k = elute(ln_kw, S, programme, t0, dwell)
        peaks.append({"name": name, "tr": tr, "width": 4 * t0 * (1 + k) / math.sqrt(plates)})
    peaks.sort(key=lambda peak: peak["tr"])
    resolutions = [
        2 * (b["tr"] - a["tr"]) / (a["width"] + b["width"]) for a, b in zip(peaks, peaks[1:])
    ]
    score = sum(math.log(min(rs, 8.0) / 1.5) for rs in resolutions)
    return score - 0.2 * max(0.0, peaks[-1]["tr"] - 8.0)


def monod(s, half_saturation):
    return s / (half_saturation + s)


@case(
    {"kla": 170.0, "recycle": 2.6, "srt": 11.0, "mu_h": 4.0, "mu_a": 0.6, "Y_h": 0.67},
    np.array([210.0, 32.0, 0.5, 0.0, 0.0, 0.0]),
)
def activated_sludge_cost(p, influent):
    """Steady state of an anoxic-aerobic plant; states are COD, NH4, NO3, O2, X_H and X_A."""
    Yh, Ya, volumes = p["Y_h"], 0.24, np.array([[1500.0], [3200.0]])
    stoichiometry = np.array(
        [
            [-1 / Yh, -0.08, 0, -(1 - Yh) / Yh, 1, 0],
            [-1 / Yh, -0.08, -(1 - Yh) / (2.86 * Yh), 0, 1, 0],
            [0, -0.08 - 1 / Ya, 1 / Ya, -(4.57 - Ya) / Ya, 0, 1],
            [0.9, 0.07, 0, 0, -1, 0],
            [0.9, 0.07, 0, 0, 0, -1],
        ]
    )

    def balance(y, q):
        c = y.reshape(2, 6)
        cod, nh, no, o2, xh, xa = c.T
        growth = p["mu_h"] * monod(cod, 20.0) * xh
        rates = np.array(
            [
                growth * monod(o2, 0.2),
                0.8 * growth * monod(no, 0.5) * monod(0.2, o2),
                p["mu_a"] * monod(nh, 1.0) * monod(o2, 0.4) * xa,
                0.3 * xh,
                0.05 * xa,
            ]
        )
        qr = q * p["recycle"]
        flux = np.vstack([q * (influent - c[0]) + qr * (c[1] - c[0]), (q + qr) * (c[0] - c[1])])
        flux[0, 4:] += (q - volumes.sum() / p["srt"]) * c[1, 4:]
        dc = flux / volumes + rates.T @ stoichiometry
        dc[1, 3] += p["kla"] * (8.5 - o2[1])
        return dc.ravel()

    y0 = [30, 9, 0.5, 0.01, 2500, 120, 3, 1, 7, 2, 2500, 120]
    steady, _, status, message = fsolve(balance, y0, args=(9000.0,), xtol=1e-11, full_output=True)
    if status != 1 or steady.min() < 0:
        raise RuntimeError(f"no physical steady state: {message}")
    cod, nh, no = steady[6:9]
    quality = (cod + 30 * nh + 10 * no) * 9.0
    return quality + 8.5 * volumes[1, 0] * p["kla"] / 1800 + 36 * p["recycle"]


@case((np.array([88.0, 114.0, 122.0, 123.0, 119.0]), 1.62e-7, 850.0), 0.033, 0.052)
def retort_thiamine_retention(process, radius, height):
    """Vitamin retention in a conduction-heated can, less a penalty for missing F0 = 6 min."""
    setpoints, diffusivity, h_surface = process
    schedule = PchipInterpolator([0, 420, 1100, 2100, 3000], setpoints)
    nr, nz, dt, conductivity = 8, 6, 20.0, 0.56
    dr, dz = radius / nr, height / 2 / nz
    r = (np.arange(nr) + 0.5)[:, None] * dr
    T = np.full((nr, nz), 65.0)
    log_loss = np.zeros_like(T)
    centre = []
    for t in np.arange(0, 4200, dt):
        medium = float(schedule(t)) if t < 3000 else 25.0
        G = np.pad(T, 1, mode="edge")
        for ghost, skin, step in ((G[-1, 1:-1], T[-1], dr), (G[1:-1, -1], T[:, -1], dz)):
            biot = h_surface * step / conductivity
            ghost += biot / (1 + biot / 2) * (medium - skin)
        radial = (r + dr / 2) * (G[2:, 1:-1] - T) - (r - dr / 2) * (T - G[:-2, 1:-1])
        axial = np.diff(G[1:-1], n=2, axis=1)
        T = T + diffusivity * dt * (radial / (r * dr**2) + axial / dz**2)
        log_loss += dt / 60 / 180.0 * 10 ** ((T - 121.1) / 26.0)
        centre.append(T[0, 0])
    f0 = np.sum(np.power(10.0, (np.asarray(centre) - 121.1) / 10)) * dt / 60
    retention = np.average(10**-log_loss, weights=np.broadcast_to(r, T.shape))
    if f0 < 6.0:
        retention -= 0.05 * (6.0 - f0) ** 2
    return 100 * retention


# Pipeline flow: pumping and heating cost of a hot crude line over hilly ground.
CHAINAGE = np.linspace(0, 180e3, 61)
rng = draws(30529, 0)
ELEVATION = 120 + np.cumsum(rng.normal(1.5, 14, 61))


def darcy_friction(reynolds, relative_roughness):
    if reynolds < 2300:
        return 64 / reynolds
    x = 7.0
    for _ in range(50):
        x, previous = -2 * math.log10(relative_roughness / 3.7 + 2.51 * x / reynolds), x
        if math.isclose(x, previous, rel_tol=1e-13):
            break
    return x**-2


@case(dict(bore=0.49, flow=0.31, inlet=62.0, u_wall=1.9, roughness=0.046), CHAINAGE, ELEVATION)
def hot_oil_running_cost(line, chainage, elevation):
    z1, z2 = (math.log10(math.log10(cst + 0.7)) for cst in (95.0, 17.0))
    walther = (z1 - z2) / math.log10(333.15 / 293.15)
    mass_flow, cp, temp = 890.0 * line["flow"], 1950.0, line["inlet"]
    drops = [0.0]
    for (x0, h0), (x1, h1) in pairwise(zip(chainage, elevation)):
        rho = 890.0 - 0.64 * (temp - 15)
        cst = 10**10 ** (z1 - walther * math.log10((temp + 273.15) / 293.15)) - 0.7
        v = mass_flow / (rho * math.pi * line["bore"] ** 2 / 4)
        f = darcy_friction(v * line["bore"] / (cst * 1e-6), 1e-3 * line["roughness"] / line["bore"])
        loss = f * (x1 - x0) / line["bore"] * rho * v * v / 2
        drops.append(drops[-1] + loss + rho * constants.g * (h1 - h0))
        ntu = line["u_wall"] * math.pi * line["bore"] * (x1 - x0) / (mass_flow * cp)
        temp = 8.0 + (temp - 8.0) * math.exp(-ntu) + loss / (rho * cp)
    discharge = max(max(drops) + 1.5e5, drops[-1] + 4e5)
    pump_kw = discharge * line["flow"] / 0.8 / 1e3
    heater_kw = mass_flow * cp * (line["inlet"] - 35) / 0.85 / 1e3
    return 0.11 * pump_kw + 0.025 * heater_kw


# Crystallisation: seeded batch cooling by a finite-volume population balance.
def van_leer(n):
    jumps = np.diff(np.pad(n, 1, mode="edge"))
    back, ahead = jumps[:-1], jumps[1:]
    product = back * ahead
    return np.divide(2 * product, back + ahead, out=np.zeros_like(n), where=product > 0)


@case((np.array([43.0, 39.5, 33.0, 22.0]), [9.5, 1.4, 3e5, 2.1], 1.2), 150.0)
def product_median_size(recipe, batch_minutes):
    setpoints, (kg, g, kb, b), seed_grams = recipe
    edges = np.linspace(0, 600, 61)
    size, dl = edges[:-1] + 5, 10.0
    grams = 0.52 * 1.29e-12 * size**3
    n = stats.lognorm.pdf(size, 0.25, scale=90)
    n = n * seed_grams / (n @ grams * dl)
    total = 285.0 + seed_grams
    times, dt = np.linspace(0, batch_minutes, 300, retstep=True)
    profile = np.interp(times, np.linspace(0, batch_minutes, 5), np.hstack([45.0, setpoints]))
    for temp in profile:
        solids = n @ grams * dl
        excess = max((total - solids) / np.polyval([0.055, 1.1, 112.0], temp) - 1, 0.0)
        growth = kg * excess**g
        flux = np.empty(edges.size)
        flux[0] = kb * excess**b * solids
        flux[1:] = growth * (n + 0.5 * (1 - growth * dt / dl) * van_leer(n))
        n -= dt / dl * np.diff(flux)
    undersize = np.cumsum(n * grams)
    d10, d50, d90 = np.interp([0.1, 0.5, 0.9], undersize / undersize[-1], edges[1:])
    return d50 - 40 * (d90 - d10) / d50


# Brewing: how far a pale ale recipe lands from its target strength, bitterness and colour.
@dataclass
class Recipe:
    malt_kg: dict
    hops: list
    mash_temp: float
    boil_off: float


MALTS = {"pale": (308, 3.0), "munich": (296, 9.0), "crystal": (275, 60.0)}


def fermentability(celsius, minutes=60):
    def arrhenius(k65, energy):
        return k65 * math.exp(-energy / 8.314 * (1 / (celsius + 273.15) - 1 / 338.15))

    alpha, beta, starch, dextrin, maltose = 1.0, 1.0, 1.0, 0.0, 0.0
    for _ in range(2 * minutes):
        cut = 0.5 * arrhenius(0.16, 6e4) * alpha * starch
        trimmed = 0.5 * arrhenius(0.065, 4e4) * beta * dextrin
        starch, dextrin = starch - cut, dextrin + 0.8 * cut - trimmed
        maltose += 0.2 * cut + trimmed
        alpha *= math.exp(-0.5 * arrhenius(0.004, 2.2e5))
        beta *= math.exp(-0.5 * arrhenius(0.032, 3.1e5))
    return maltose / (maltose + dextrin)


@case(
    Recipe({"pale": 4.3, "munich": 0.6, "crystal": 0.3}, [(22.0, 60.0), (30.0, 12.0)], 66.5, 3.6),
    {"abv": (5.4, 0.2), "ibu": (38.0, 3.0), "srm": (9.0, 1.0)},
)
def pale_ale_miss(recipe, targets):
    litres = 26.0 - recipe.boil_off
    points = 0.74 * sum(kg * MALTS[m][0] for m, kg in recipe.malt_kg.items()) / litres
    mcu = 8.345 * sum(kg * MALTS[m][1] for m, kg in recipe.malt_kg.items()) / litres
    og, fg = 1 + points / 1e3, 1 + points * (1 - 0.97 * fermentability(recipe.mash_temp)) / 1e3
    beer = {"abv": 76.08 * (og - fg) / (1.775 - og) * fg / 0.794, "srm": 1.4922 * mcu**0.6859}
    beer["ibu"] = math.fsum(
        1.65 * 0.000125 ** (og - 1) * -math.expm1(-0.04 * minutes) / 4.15 * 105 * grams / litres
        for grams, minutes in recipe.hops
    )
    return sum(((beer[k] - aim) / tolerance) ** 2 for k, (aim, tolerance) in targets.items())


# Pharmaceutics: f2 similarity of a polydisperse powder's dissolution to the reference product.
PULL_MINUTES = np.array([5, 10, 15, 20, 30, 45, 60])
rng = draws(30529, 3839)
REFERENCE_VESSELS = 100 * (1 - np.exp(-PULL_MINUTES / 17)) + rng.normal(0, 2, (12, 7))


@case(np.array([24.0, 1.8, 0.21, 6.2, 3.1]), PULL_MINUTES, REFERENCE_VESSELS)
def dissolution_similarity(x, pulls, reference):
    median_um, gsd, solubility, diffusivity, disintegration = x
    dose, volume, density, dt = 50.0, 900.0, 1300.0, 0.25
    cuts = np.geomspace(2, 250, 21)
    share = np.diff(stats.norm.cdf(np.log(cuts / median_um) / np.log(gsd)))
    share /= share.sum()
    r0 = 0.5e-4 * np.sqrt(cuts[1:] * cuts[:-1])
    radius, released, profile = r0.copy(), 0.0, {}
    for step in range(1, int(pulls[-1] / dt) + 1):
        wetted = 1 - np.exp(-((step * dt / disintegration) ** 1.5))
        left = radius > 0
        film = np.minimum(radius[left], 30e-4)
        drive = solubility - dose * released / volume
        radius[left] -= dt * 60e-6 * diffusivity * wetted * drive / (density * film)
        radius = radius.clip(min=0)
        released = 1 - np.dot(share, (radius / r0) ** 3)
        profile[step * dt] = 100 * released
    test, mean = np.array([profile[t] for t in pulls]), reference.mean(axis=0)
    keep = np.cumsum(mean > 85) <= 1
    return 50 * np.log10(100 / np.sqrt(1 + np.mean((test - mean)[keep] ** 2)))


Antoine = namedtuple("Antoine", "A B C")
MIXTURE = OrderedDict(
    pentane=Antoine(3.9892, 1070.617, -40.454),
    hexane=Antoine(4.00266, 1171.53, -48.784),
    octane=Antoine(4.04867, 1355.126, -63.633),
)


def bisection(f, low, high, tol=1e-3):
    if f(low) * f(high) > 0:
        raise ValueError(f"no sign change in [{low}, {high}]")
    while high - low > tol:
        middle = 0.5 * (low + high)
        low, high = (middle, high) if f(middle) * f(low) > 0 else (low, middle)
    return low


@case({"T": 350.0, "P": 1.05}, np.array([0.3, 0.4, 0.3]))
def flash_drum(conditions, feed):
    T, P = conditions["T"], conditions["P"]
    K = np.fromiter((10 ** (c.A - c.B / (T + c.C)) / P for c in MIXTURE.values()), float)

    def balance(beta):
        return np.sum(feed * (K - 1) / (1 + beta * (K - 1)))

    try:
        beta = bisection(balance, 0, 1)
    except ValueError:
        return float(balance(0) > 0)
    for _ in range(4):
        beta += balance(beta) / np.sum(feed * ((K - 1) / (1 + beta * (K - 1))) ** 2)
    vapour = K * feed / (1 + beta * (K - 1))
    return beta * dict(zip(MIXTURE, vapour))["pentane"]


# Paper making: sheet moisture through the steam-heated dryer section.

ANTOINE = (16.3872, 3885.70, 230.170)  # kPa and degrees C


def vapour_pressure(celsius):
    a, b, c = ANTOINE
    return math.exp(a - b / (celsius + c))


def steam_temperature(kpa):
    a, b, c = ANTOINE
    return b / (a - math.log(kpa)) - c


@case(
    {
        "steam_kpa": [160.0, 290.0, 410.0, 380.0],
        "speed": 14.0,
        "contact": 0.52,
        "mass_transfer": 0.021,
        "press_solids": 0.46,
    },
    (6, 10, 14, 10),
    0.080,
)
def dryer_section_cost(machine, cylinders, basis_weight):
    moisture = 1 / machine["press_solids"] - 1
    temp, steam_heat, pocket = 45.0, 0.0, 19.0
    for pressure, count in zip(machine["steam_kpa"], cylinders):
        shell = steam_temperature(pressure)
        for _ in range(count):
            for length, on_cylinder in ((3.6, True), (1.6, False)):
                dt = length / machine["speed"] / 6
                for _ in range(6):
                    activity = 1 - math.exp(
                        -47.58 * moisture**1.877 - 0.10085 * temp * moisture**1.0585
                    )
                    surface = min(activity * vapour_pressure(temp), 98.0)
                    k = machine["mass_transfer"] * (0.6 if on_cylinder else 2.0)
                    molar = 101.3 / (8.314 * (temp + 273.15))
                    flux = k * 18.02 * molar * math.log((101.3 - pocket) / (101.3 - surface))
                    heat = 0.0
                    if on_cylinder:
                        heat = machine["contact"] * (0.5 + 0.6 * moisture) * (shell - temp)
                    capacity = basis_weight * (1.34 + 4.19 * moisture)
                    temp += dt * (heat - flux * (2501 - 2.4 * temp)) / capacity
                    moisture -= dt * flux / basis_weight
                    steam_heat += heat * dt
    reel_percent = 100 * moisture / (1 + moisture)
    return 9.0 * steam_heat / basis_weight / 1000 + 0.4 * (reel_percent - 7.0) ** 2
