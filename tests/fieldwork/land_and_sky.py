"""Irrigation, sediment, sea ice, permafrost, space weather, meteors, tunnels, sails, flight."""

import math
from collections import namedtuple
from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
from scipy import integrate, interpolate, linalg, optimize, special

from fieldwork import case

rng = np.random.default_rng(7741)


# Irrigation: FAO-56 root zone balance for maize under a fixed rotation.
SOWING = date(2021, 4, 26)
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


# Sea ice: Semtner zero-layer growth and melt against mass balance buoy thickness.
Floe = namedtuple("Floe", "k_ice k_snow albedo_dry albedo_wet ocean_flux snowfall")
ICE_DAYS = np.arange(300)
SHORTWAVE = np.maximum(0, 300 * np.cos(2 * np.pi * (ICE_DAYS - 263) / 365))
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


# Meteoritics: single-body ablation of a fireball, fitted to camera heights and magnitudes.
FRAMES = np.arange(0.2, 4.3, 0.1)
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


# Tunnelling: convergence-confinement design of a shotcrete ring in Mohr-Coulomb rock.
class RockMass:
    def __init__(self, cohesion, friction, modulus, stress, radius, poisson=0.28):
        s = math.sin(math.radians(friction))
        self.k = (1 + s) / (1 - s)
        self.ucs = 2 * cohesion * math.sqrt(self.k)
        self.p0, self.r0, self.nu = stress, radius, poisson
        self.compliance = radius * (1 + poisson) / modulus
        self.p_crit = (2 * stress - self.ucs) / (1 + self.k)

    def plastic_radius(self, p):
        ratio = 2 * (self.p0 * (self.k - 1) + self.ucs) / ((self.k - 1) * p + self.ucs)
        return self.r0 * max(1.0, (ratio / (1 + self.k)) ** (1 / (self.k - 1)))

    def closure(self, p):
        if p >= self.p_crit:
            return self.compliance * (self.p0 - p)
        spread = (self.plastic_radius(p) / self.r0) ** 2
        plastic = 2 * (1 - self.nu) * (self.p0 - self.p_crit) * spread
        return self.compliance * (plastic - (1 - 2 * self.nu) * (self.p0 - p))


@case([1.1, 29.0, 2400.0, 0.22, 3.0], [180.0, 260.0, 340.0, 410.0], 4.8)
def shotcrete_safety_factor(design, overburden, radius):
    cohesion, friction, modulus, thickness, unsupported = design
    inner = radius - thickness
    ring = radius**2 - inner**2
    stiffness = 12e3 * ring / (1.2 * radius * (0.6 * radius**2 + inner**2))
    capacity = 0.5 * 28.0 * ring / radius**2
    factors = []
    for cover in overburden:
        rock = RockMass(cohesion, friction, modulus, 0.026 * cover, radius)
        reach = rock.plastic_radius(0.0) / radius
        face = math.exp(-0.15 * reach) / 3
        share = 1 - (1 - face) * math.exp(-1.5 * unsupported / (radius * reach))
        installed = share * rock.closure(0.0)
        load = optimize.brentq(lambda p: rock.closure(p) - installed - p / stiffness, 0, rock.p0)
        factors.append(capacity / load)
    return min(factors)


# Sailing: velocity prediction, best upwind speed made good for a keelboat.
SAIL_LIFT = interpolate.PchipInterpolator([0, 15, 27, 50, 80, 180], [0, 0.9, 1.45, 1.5, 1.0, 0])
RESIDUARY = interpolate.CubicSpline(
    [0.0, 0.15, 0.25, 0.3, 0.35, 0.4, 0.45, 0.55], [0, 0.15, 1.1, 2.3, 4.8, 12.5, 29.0, 66.0]
)
Yacht = namedtuple("Yacht", ["lwl", "mass", "sail_area", "draft", "gm", "ce_height"])


def force_balance(unknowns, boat, tws, twa):
    speed, heel = unknowns
    along, across = tws * np.cos(twa) + speed, tws * np.sin(twa) * np.cos(heel)
    aws, awa = np.hypot(along, across), np.arctan2(across, along)
    cl = float(SAIL_LIFT(np.degrees(awa)))
    cd = 0.09 + 0.085 * cl**2
    q = 0.5 * 1.225 * aws**2 * boat.sail_area
    drive = q * (cl * np.sin(awa) - cd * np.cos(awa))
    side = q * (cl * np.cos(awa) + cd * np.sin(awa))
    q_water = 0.5 * 1025 * speed**2
    cf = 0.075 / (np.log10(0.7 * speed * boat.lwl / 1.19e-6) - 2) ** 2
    friction = q_water * cf * 2.9 * np.sqrt(boat.mass / 1025 * boat.lwl)
    waves = 9.81e-3 * boat.mass * RESIDUARY(speed / np.sqrt(9.81 * boat.lwl))
    induced = side**2 / (q_water * np.pi * (0.8 * boat.draft * np.cos(heel)) ** 2)
    righting = 9.81 * boat.mass * boat.gm * np.sin(heel)
    return [drive - friction - waves - induced, side * boat.ce_height - righting]


@case(Yacht(9.6, 5200.0, 62.0, 2.05, 1.25, 6.8), 5.5)
def upwind_vmg(boat, tws):
    guess, vmg = [3.0, 0.25], []
    for twa in np.deg2rad(np.arange(36, 58, 2)):
        guess = optimize.fsolve(force_balance, guess, args=(boat, tws, twa))
        vmg.append(guess[0] * np.cos(twa))
    best = int(np.clip(np.argmax(vmg), 1, len(vmg) - 2))
    left, mid, right = vmg[best - 1 : best + 2]
    return (mid - (right - left) ** 2 / (8 * (left - 2 * mid + right))) / 0.5144


# Aircraft performance: trip fuel of a narrow-body with step climbs.
def standard_atmosphere(h):
    if h < 11000:
        t = 288.15 - 0.0065 * h
        return 101325 * (t / 288.15) ** 5.2559, t
    return 22632 * math.exp(-(h - 11000) / 6341.6), 216.65


def fuel_per_metre(ac, mass, altitude, headwind):
    pressure, t = standard_atmosphere(altitude)
    mach, sweep = ac["mach"], math.cos(math.radians(ac["wing"]["sweep"]))
    qs = 0.7 * pressure * mach**2 * ac["wing"]["area"]
    cl = mass * 9.80665 / qs
    critical = 0.95 / sweep - 0.115 / sweep**2 - cl / (10 * sweep**3) - 0.108
    cd = ac["cd0"] + cl**2 / (math.pi * 0.8 * ac["wing"]["aspect"])
    if mach > critical:
        cd += 20 * (mach - critical) ** 4
    tsfc = 1e-5 * ac["tsfc"] * (1 + 1.2 * mach) * math.sqrt(t / 288.15)
    return tsfc * qs * cd / (mach * math.sqrt(1.4 * 287.05 * t) - headwind)


@case(
    {
        "wing": {"area": 122.6, "aspect": 9.5, "sweep": 25.0},
        "cd0": 0.021,
        "mach": 0.78,
        "tsfc": 0.96,
    },
    rng.normal(12, 9, 40),
    61500.0,
)
def trip_fuel(ac, headwinds, landing_mass):
    leg, mass, level = 110e3, landing_mass, 390
    for wind in reversed(headwinds):
        options = {fl: fuel_per_metre(ac, mass, fl * 30.48, wind) for fl in (level, level - 20)}
        level = min(options, key=options.get)
        halfway = mass + 0.5 * leg * options[level]
        mass += leg * fuel_per_metre(ac, halfway, level * 30.48, wind)
    return 1.05 * (mass / 0.975 - landing_mass)


# Launch trajectories: two-stage ascent with a pitch kick and linear tangent steering.
MU, R_EARTH = 3.986004e14, 6.378137e6


def ascent_rates(t, y, thrust, isp, pitch):
    r, v, mass = y[:2], y[2:4], y[4]
    radius = np.linalg.norm(r)
    up = r / radius
    east = np.array([-up[1], up[0]])
    air = v - 408.0 * east
    speed = np.linalg.norm(air)
    rho = 1.225 * np.exp((R_EARTH - radius) / 7500)
    cd = np.interp(speed / 310, [0, 0.8, 1.2, 3, 8], [0.3, 0.32, 0.62, 0.35, 0.22])
    angle = pitch(t)
    axis = air / speed if angle is None else np.sin(angle) * up + np.cos(angle) * east
    accel = (thrust * axis - 0.5 * rho * speed * cd * 10.5 * air) / mass - MU * up / radius**2
    return np.concatenate([v, accel, [-thrust / (9.80665 * isp)]])


@case(np.array([1.5, 0.42, -0.0013, 296.0, 346.0, 13.0]), [(7.4e6, 395e3), (9.5e5, 104e3)])
def insertion_error(x, stages):
    kick, tan0, tan_rate, isp1, isp2, payload = x
    (thrust1, fuel1), (thrust2, fuel2) = stages
    burn1, burn2 = 9.80665 * isp1 * fuel1 / thrust1, 9.80665 * isp2 * fuel2 / thrust2
    phases = [
        (25.0, thrust1, isp1, lambda t: np.radians(90 - kick * t / 25), 0.0),
        (burn1 - 25, thrust1, isp1, lambda t: None, 26e3),
        (burn2, thrust2, isp2, lambda t: np.arctan(tan0 + tan_rate * t), 0.0),
    ]
    y = np.array([R_EARTH, 0, 1.0, 408.0, 533e3 + 1e3 * payload])
    for duration, *engine, jettison in phases:
        times, h = np.linspace(0, duration, 40, endpoint=False, retstep=True)
        for t in times:
            k1 = ascent_rates(t, y, *engine)
            k2 = ascent_rates(t + h / 2, y + h / 2 * k1, *engine)
            k3 = ascent_rates(t + h / 2, y + h / 2 * k2, *engine)
            k4 = ascent_rates(t + h, y + h * k3, *engine)
            y = y + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        y[4] -= jettison
    r, v = y[:2], y[2:4]
    sma = 1 / (2 / np.linalg.norm(r) - v @ v / MU)
    ecc = np.linalg.norm((v @ v / MU - 1 / np.linalg.norm(r)) * r - (r @ v) * v / MU)
    perigee, apogee = (sma * (1 + np.array([-ecc, ecc])) - R_EARTH) / 1e3
    return math.hypot(perigee - 200, apogee - 420)
