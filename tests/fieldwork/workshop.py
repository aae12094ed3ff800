"""Paper, welds, lifts, bicycles, loudspeakers, vision, video, language, dialysis and hip joints."""

import math
from collections import Counter, defaultdict, namedtuple
from dataclasses import dataclass, replace

import numpy as np
from scipy import fft, linalg, ndimage, optimize, signal, special
from scipy.spatial.transform import Rotation

from fieldwork import case

rng = np.random.default_rng(88213)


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


# Welding: heat-affected-zone hardness from the cooling time of a moving source on a plate.


def plate_temperature(t, y, power, speed, preheat, thickness):
    conductivity, diffusivity = 0.032, 6.5  # W/mm/K, mm2/s
    xi = -speed * t
    images = 2 * thickness * np.arange(-8, 9)
    R = np.sqrt(xi[:, None] ** 2 + y**2 + images**2)
    field = np.exp(-speed * (R + xi[:, None]) / (2 * diffusivity)) / R
    return preheat + power / (2 * np.pi * conductivity) * field.sum(axis=1)


@case(
    (
        {"volts": 26.0, "amps": 240.0, "speed": 5.5, "preheat": 75.0},
        {"C": 0.16, "Si": 0.35, "Mn": 1.4, "Cr": 0.08, "Ni": 0.05, "Mo": 0.02},
    ),
    15.0,
)
def haz_hardness(procedure, thickness):
    arc, steel = procedure
    t = np.geomspace(0.05, 200, 400)
    cycle = plate_temperature(
        t, 4.5, 0.8 * arc["volts"] * arc["amps"], arc["speed"], arc["preheat"], thickness
    )
    hottest = np.argmax(cycle)
    t800, t500 = np.interp([800, 500], cycle[hottest:][::-1], t[hottest:][::-1])

    def equivalent(**divisors):
        return steel["C"] + sum(steel[element] / d for element, d in divisors.items())

    ce1 = equivalent(Si=24, Mn=6, Ni=12, Cr=8, Mo=4)
    ce2 = equivalent(Si=24, Mn=5, Ni=18, Cr=5, Mo=2.5)
    ce3 = equivalent(Mn=3.6, Ni=9, Cr=5, Mo=4)
    martensite = 884 * steel["C"] * (1 - 0.3 * steel["C"] ** 2) + 294
    bainite = 145 + 130 * np.tanh(2.65 * ce2 - 0.69)
    t_m, t_b = np.exp(10.6 * ce1 - 4.8), np.exp(6.2 * ce3 + 0.74)
    x = 4 * np.log((t500 - t800) / t_m) / np.log(t_b / t_m) - 2
    return (martensite + bainite) / 2 - (martensite - bainite) / 2.2 * np.arctan(x)


# Elevators: up-peak round trip with jerk-limited flights, and the wait in the lobby.


@dataclass(frozen=True)
class Lift:
    speed: float
    acceleration: float
    jerk: float
    door_time: float
    transfer_time: float

    def flight(self, d):
        v, a, j = self.speed, self.acceleration, self.jerk
        if d >= v**2 / a + v * a / j:
            return d / v + v / a + a / j
        if d >= 2 * a**3 / j**2:
            return a / j + math.sqrt((a / j) ** 2 + 4 * d / a)
        return (32 * d / j) ** (1 / 3)


def round_trip(lift, load, share, level):
    skip = np.exp(-load * share)
    total = 2 * load * lift.transfer_time
    stops_at = np.r_[1.0, 1 - skip]
    for i in range(len(level)):
        for k in range(i + 1, len(level)):
            leg = stops_at[i] * stops_at[k] * np.prod(skip[i : k - 1])
            total += leg * (lift.flight(level[k] - level[i]) + lift.door_time)
        if i > 0:
            highest = stops_at[i] * np.prod(skip[i:])
            total += highest * (lift.flight(level[i]) + lift.door_time)
    return total


@case(
    (Lift(2.5, 1.0, 1.4, 5.6, 1.1), rng.uniform(45, 85, 12)),
    np.r_[0.0, 5.2 + 3.7 * np.arange(12)],
    4,
)
def up_peak_waiting_time(design, level, cars):
    lift, population = design
    arrivals = 0.12 * population.sum() / 300
    share = population / population.sum()
    load = optimize.newton(
        lambda p: arrivals * round_trip(lift, p, share, level) / cars - p, 10.0, tol=1e-11
    )
    interval = load / arrivals
    utilisation = load / 17
    return interval * (0.4 if utilisation < 0.5 else 0.4 + (1.8 * utilisation - 0.9) ** 2)


# Bicycles: time over a hilly time-trial course for a pacing plan, with anaerobic reserve.

COURSE_KM = np.linspace(0, 16, 161)


@case(
    {
        "watts": rng.uniform(275, 335, 8),
        "cda": 0.235,
        "crr": 0.0038,
        "mass": 79.0,
        "wind": np.array([2.2, -1.4]),
    },
    120 + 28 * np.sin(COURSE_KM / 1.3) + 9 * np.sin(COURSE_KM * 2.1),
    np.cumsum(rng.normal(0, 0.15, 160)),
)
def time_trial_pacing(rider, elevation, heading):
    critical_power, w_prime = 295.0, 21000.0
    ds = np.diff(COURSE_KM) * 1000
    slope = np.arctan2(np.diff(elevation), ds)
    rho = 1.225 * np.exp(-elevation[1:] / 8500)
    power = np.repeat(rider["watts"], len(ds) // len(rider["watts"]))
    tailwind = np.stack([np.sin(heading), np.cos(heading)], axis=1) @ rider["wind"]
    resistance = rider["mass"] * 9.81 * (np.sin(slope) + rider["crr"] * np.cos(slope))
    v, clock, reserve = 6.0, 0.0, [w_prime]
    for i, step in enumerate(ds):
        drag, inertia = 0.5 * rho[i] * rider["cda"], (rider["mass"] + 1.2) / (2 * step)
        w = tailwind[i]
        roots = np.roots(
            [
                drag + inertia,
                -2 * drag * w,
                drag * w**2 + resistance[i] - inertia * v**2,
                -0.975 * power[i],
            ]
        )
        v_next = min(roots[np.isreal(roots)].real.max(), 19.5)
        dt = 2 * step / (v + v_next)
        excess = power[i] - critical_power
        if excess > 0:
            reserve.append(reserve[-1] - excess * dt)
        else:
            reserve.append(w_prime - (w_prime - reserve[-1]) * np.exp(excess * dt / w_prime))
        v, clock = v_next, clock + dt
    return clock + 1e-6 * max(0.0, 12000 - min(reserve)) ** 2


# Loudspeakers: flatness of a vented two-way system with a passive crossover.

Driver = namedtuple("Driver", "re le bl mms cms rms sd")
WOOFER = Driver(5.8, 0.55e-3, 7.1, 14e-3, 1.15e-3, 1.5, 136e-4)
TWEETER = Driver(4.7, 0.04e-3, 3.0, 0.38e-3, 0.13e-3, 0.9, 7.5e-4)


def parallel(*impedances):
    return 1 / sum(1 / z for z in impedances)


def drive(unit, s, acoustic_load=0.0):
    mechanical = s * unit.mms + unit.rms + 1 / (s * unit.cms) + unit.sd**2 * acoustic_load
    electrical = unit.re + s * unit.le + unit.bl**2 / mechanical
    return electrical, unit.bl * unit.sd / (electrical * mechanical)


@case({"litres": 19.0, "tuning": 42.0, "low": (0.9, 8.2), "high": (5.6, 0.33, 3.3), "offset": 22.0})
def two_way_flatness(design):
    f = np.logspace(np.log10(30), np.log10(18000), 240)
    s = 2j * np.pi * f
    compliance = design["litres"] * 1e-3 / (1.2 * 343**2)
    wb = 2 * np.pi * design["tuning"]
    box = parallel(1 / (s * compliance), s / (wb**2 * compliance), 7 / (wb * compliance))
    z_woofer, u_woofer = drive(WOOFER, s, box)
    z_tweeter, u_tweeter = drive(TWEETER._replace(rms=1.6), s)
    l1, c1 = design["low"]
    c2, l2, pad = design["high"]
    shunt = parallel(z_woofer, 1e6 / (s * c1))
    low = shunt / (shunt + s * l1 * 1e-3 + 0.3) * u_woofer * box * s * compliance
    low *= np.exp(-s * design["offset"] * 1e-3 / 343)
    shunt = parallel(z_tweeter + pad, s * l2 * 1e-3 + 0.2)
    high = shunt / (shunt + 1e6 / (s * c2)) * z_tweeter / (z_tweeter + pad) * u_tweeter
    pressure = 2.83 * 1.2 * s * (low - high) / (2 * np.pi)
    spl = 20 * np.log10(np.abs(pressure) / 20e-6)
    smooth = signal.savgol_filter(spl, 11, 2)
    delay_ms = -1e3 * np.gradient(np.unwrap(np.angle(pressure)), 2 * np.pi * f)
    passband = smooth[f > 55]
    return passband.std() + 0.1 * np.ptp(passband) + 0.05 * delay_ms[f < 100].max()


# Computer vision: photometric error of a direct RGB-D alignment over an image pyramid.

SCENE = ndimage.gaussian_filter(rng.uniform(0, 255, (56, 72)), 1.8)


def halve(image):
    h, w = image.shape
    return image.reshape(h // 2, 2, w // 2, 2).mean(axis=(1, 3))


@case(
    {
        "rotvec": np.array([0.011, -0.018, 0.007]),
        "shift": np.array([-0.03, 0.012, 0.02]),
        "focal": 61.0,
        "exposure": (1.03, -2.5),
    },
    SCENE[4:52, 4:68],
    SCENE[4:52, 6:70] + rng.normal(0, 0.6, (48, 64)),
    2.0 + ndimage.gaussian_filter(rng.normal(0, 2.0, (48, 64)), 5),
)
def direct_alignment_error(state, reference, frame, depth):
    T = np.eye(4)
    T[:3, :3] = Rotation.from_rotvec(state["rotvec"]).as_matrix()
    T[:3, 3] = state["shift"]
    gain, bias = state["exposure"]
    cost = 0.0
    for level in range(3):
        h, w = reference.shape
        f = state["focal"] / 2**level
        K = np.array([[f, 0, (w - 1) / 2], [0, f, (h - 1) / 2], [0, 0, 1]])
        strength = np.hypot(ndimage.sobel(reference, 0), ndimage.sobel(reference, 1))
        rows, cols = np.nonzero(strength > np.median(strength))
        rays = np.linalg.solve(K, np.vstack([cols, rows, np.ones_like(rows)]))
        points = np.vstack([rays * depth[rows, cols], np.ones(len(rows))])
        projected = K @ (T @ points)[:3]
        u, v = projected[:2] / projected[2]
        seen = (u > 0) & (u < w - 1) & (v > 0) & (v < h - 1)
        warped = ndimage.map_coordinates(frame, [v[seen], u[seen]], order=1)
        residual = gain * warped + bias - reference[rows[seen], cols[seen]]
        cost += special.huber(2.0, residual).mean()
        reference, frame, depth = halve(reference), halve(frame), halve(depth)
    return cost


# Video coding: modelled rate-distortion cost of a sub-pel filter and a quantiser matrix.

PAN = ndimage.gaussian_filter(rng.normal(128, 160, (48, 64)), 1.3)


def blocks(plane, n=8):
    h, w = plane.shape
    return plane.reshape(h // n, n, w // n, n).swapaxes(1, 2).reshape(-1, n, n)


@case(
    [
        np.array([-0.9, 4.2, -10.6, 39.5]),
        16 + 1.5 * np.add.outer(np.arange(8.0), np.arange(8.0)),
        21.0,
    ],
    PAN,
    ndimage.shift(PAN, (0, -1.5), mode="nearest") + rng.normal(0, 3, PAN.shape),
)
def inter_frame_rd_cost(settings, previous, current):
    half_taps, matrix, qp = settings
    taps = np.concatenate([half_taps, half_taps[::-1]])
    half_pel = ndimage.correlate1d(previous, taps / taps.sum(), axis=1, mode="nearest")
    source = blocks(current)
    candidates = np.stack(
        [
            blocks(np.roll(plane, -dx, axis=1))
            for plane in (previous, half_pel)
            for dx in range(-1, 4)
        ]
    )
    errors = source - np.clip(candidates, 0, 255)
    hadamard = linalg.hadamard(8)
    satd = np.abs(hadamard @ errors @ hadamard).sum(axis=(2, 3))
    residual = errors[satd.argmin(axis=0), np.arange(len(source))]
    coefficients = fft.dctn(residual, axes=(1, 2), norm="ortho")
    scale = np.abs(coefficients).mean(axis=0)
    step = 2 ** ((qp - 4) / 6) * matrix / 16
    k = np.arange(1, 25).reshape(-1, 1, 1)
    edges = np.exp(-(k - 1 / 6) * step / scale)
    p_zero, p_level = 1 - edges[0], -np.diff(edges, axis=0) / 2
    bits = (special.entr(p_zero) + 2 * special.entr(p_level).sum(axis=0)) / np.log(2)
    centroid = scale - step / 6 - step / np.expm1(step / scale)
    levels = k[:-1] * step
    distortion = 2 * scale**2 - np.sum(2 * p_level * levels * (levels + 2 * centroid), axis=0)
    return distortion.mean() + 0.85 * 2 ** ((qp - 12) / 3) * bits.mean()


# Natural language modelling: held-out perplexity of a Kneser-Ney trigram with a decaying cache.


def sample_text(length, vocabulary=60):
    zipf = 1 / np.arange(1, vocabulary + 1)
    ids = [0]
    for draw in rng.choice(vocabulary, length, p=zipf / zipf.sum()):
        ids.append((7 * ids[-1] + draw) % vocabulary if rng.random() < 0.6 else draw)
    return [f"w{i}" for i in ids]


class KneserNey:
    def __init__(self, tokens, discounts):
        self.discounts = discounts
        self.vocabulary = len(set(tokens)) + 1
        self.followers = defaultdict(Counter)
        grams = Counter(zip(tokens, tokens[1:], tokens[2:]))
        for _ in range(3):
            for gram, count in grams.items():
                self.followers[gram[:-1]][gram[-1]] = count
            grams = Counter(gram[1:] for gram in grams)

    def prob(self, word, context):
        lower = self.prob(word, context[1:]) if context else 1 / self.vocabulary
        seen = self.followers.get(context)
        if not seen:
            return lower
        d = self.discounts[len(context)]
        held_back = sum(d[min(c, 3) - 1] for c in seen.values())
        kept = seen[word] - d[min(seen[word], 3) - 1] if word in seen else 0.0
        return (kept + held_back * lower) / seen.total()


@case(
    {
        "discounts": [[0.5, 0.9, 1.3], [0.65, 1.05, 1.4], [0.8, 1.15, 1.5]],
        "cache_weight": 0.08,
        "cache_decay": 0.93,
    },
    sample_text(1500),
    sample_text(160),
)
def cached_trigram_perplexity(hyper, train, held_out):
    model = KneserNey(train, hyper["discounts"])
    cache, log_probs = {held_out[1]: 1.0}, []
    for i in range(2, len(held_out)):
        word = held_out[i]
        recent = cache.get(word, 0.0) / sum(cache.values())
        static = model.prob(word, tuple(held_out[i - 2 : i]))
        log_probs.append(math.log2(static + hyper["cache_weight"] * (recent - static)))
        cache = {w: weight * hyper["cache_decay"] for w, weight in cache.items()}
        cache[word] = cache.get(word, 0.0) + 1.0
    return 2 ** (-math.fsum(log_probs) / len(log_probs))


# Dialysis: standard weekly Kt/V from two-pool urea kinetics in the periodic steady state.


@dataclass
class Prescription:
    blood_flow: float  # mL/min
    dialysate_flow: float
    koa: float
    minutes: float
    ultrafiltration: float

    def clearance(self):
        qb, qd = 0.86 * self.blood_flow, self.dialysate_flow
        e = math.exp(self.koa / qb * (1 - qb / qd))
        diffusive = qb * (e - 1) / (e - qb / qd)
        return diffusive + self.ultrafiltration * (1 - diffusive / qb)


@case(
    (
        Prescription(350.0, 600.0, 950.0, 235.0, 9.0),
        {"litres": 38.0, "transfer": 620.0, "renal": 1.1, "generation": 6.4},
    ),
    (2, 2, 3),
)
def standard_weekly_ktv(inputs, gaps_in_days):
    rx, patient = inputs
    outer, inner = 1000 * patient["litres"] * np.array([1 / 3, 2 / 3])
    kc = patient["transfer"]

    def propagator(dialyser, minutes):
        A = np.zeros((3, 3))
        A[0] = np.array([-(kc + dialyser + patient["renal"]), kc, patient["generation"]]) / outer
        A[1, :2] = kc / inner, -kc / inner
        return linalg.expm(A * minutes)

    after_weekend = replace(rx, ultrafiltration=1.4 * rx.ultrafiltration)
    cycles = []
    for session, days in zip((after_weekend, rx, rx), gaps_in_days):
        on = propagator(session.clearance(), session.minutes)
        cycles.append(propagator(0.0, 1440 * days - session.minutes) @ on)
    week = np.linalg.multi_dot(cycles[::-1])
    state = np.append(np.linalg.solve(np.eye(2) - week[:2, :2], week[:2, 2]), 1.0)
    predialysis = []
    for cycle in cycles:
        predialysis.append(state[0])
        state = cycle.dot(state)
    return 10080 * patient["generation"] / np.mean(predialysis) / (outer + inner)


# Orthopaedics: wear of a polyethylene hip cup over one gait cycle, on an elastic foundation.

GAIT = np.linspace(0, 2 * np.pi, 24, endpoint=False)


@case(
    {
        "head_radius": 16.0,
        "clearance": 0.09,
        "liner": 7.5,
        "modulus": 850.0,
        "cup_angles": np.array([43.0, 17.0]),
        "body_weight": 780.0,
    },
    np.column_stack(
        [0.25 * np.sin(GAIT), np.full(24, 0.3), 0.4 + 2.1 * np.clip(np.sin(GAIT), 0, None) ** 0.5]
    ),
    np.column_stack([6 * np.sin(GAIT + 0.8), 23 * np.cos(GAIT), 7 * np.sin(GAIT)]),
)
def hip_cup_wear(implant, load_bw, joint_angles):
    R, nu = implant["head_radius"], 0.45
    polar, azimuth = np.meshgrid((np.arange(14) + 0.5) * np.pi / 28, np.arange(28) * np.pi / 14)
    normals = np.dstack(
        [np.sin(polar) * np.cos(azimuth), np.sin(polar) * np.sin(azimuth), np.cos(polar)]
    ).reshape(-1, 3)
    area = R**2 * np.sin(polar).ravel() * (np.pi / 28) * (np.pi / 14)
    cup = Rotation.from_euler("xz", implant["cup_angles"] * [-1, 1], degrees=True)
    normals = cup.apply(normals)
    stiffness = implant["modulus"] * (1 - nu) / ((1 + nu) * (1 - 2 * nu) * implant["liner"])
    turns = np.radians(np.roll(joint_angles, -1, axis=0) - joint_angles)
    depth = np.zeros(len(area))
    for force, turn in zip(load_bw * implant["body_weight"], turns):
        offset = force / np.linalg.norm(force) * (implant["clearance"] + 0.03)
        for _ in range(40):
            overlap = normals @ offset - implant["clearance"]
            pressure = stiffness * np.where(overlap > 0, overlap, 0.0)
            imbalance = force - (pressure * area) @ normals
            if np.linalg.norm(imbalance) < 1e-9:
                break
            touching = normals[overlap > 0]
            tangent = np.einsum("n,ni,nj->ij", stiffness * area[overlap > 0], touching, touching)
            offset += np.linalg.solve(tangent, imbalance)
        sliding = R * np.linalg.norm(np.cross(turn, normals), axis=1)
        depth += 2.0e-9 * (1 + pressure) ** -0.4 * pressure * sliding
    return 1e6 * (depth @ area + 100 * depth.max())
