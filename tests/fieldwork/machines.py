"""Silencers, antennas, GNSS, robots, cars, traffic, photogrammetry, graphics, colour, radar."""

import heapq
import math
from collections import namedtuple
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy import linalg, ndimage, special
from scipy.integrate import odeint
from scipy.spatial.transform import Rotation

from fieldwork import case

rng = np.random.default_rng(6)

# ---- acoustics

SOUND_SPEED, GAS_DENSITY = 420.0, 0.8


def duct(k, length, radius):
    k = k + (1 - 1j) * 1.5e-3 * np.sqrt(k) / radius
    z = GAS_DENSITY * SOUND_SPEED / (np.pi * radius**2)
    cos, sin = np.cos(k * length), np.sin(k * length)
    return np.moveaxis(np.array([[cos, 1j * z * sin], [1j * sin / z, cos]]), -1, 0)


def helmholtz_branch(k, neck_length, neck_radius, volume):
    inertance = (neck_length + 1.7 * neck_radius) / (np.pi * neck_radius**2)
    impedance = GAS_DENSITY * SOUND_SPEED * (1j * k * inertance + 1 / (1j * k * volume)) + 6e3
    matrix = np.tile(np.eye(2, dtype=complex), (k.size, 1, 1))
    matrix[:, 1, 0] = 1 / impedance
    return matrix


def a_weighting(f):
    f2 = f**2
    poles = (f2 + 20.6**2) * np.sqrt((f2 + 107.7**2) * (f2 + 737.9**2)) * (f2 + 12194**2)
    return 20 * np.log10(12194**2 * f2**2 / poles) + 2.0


@case(
    [(0.4, 0.025), (0.35, 0.09), (0.15, 0.025), (0.04, 0.018, 2.5e-3), (0.22, 0.075), (0.3, 0.022)],
    np.geomspace(40.0, 1200.0, 160),
)
def tailpipe_noise(elements, freq):
    """A-weighted radiated sound power level of an exhaust line, by four-pole matrices."""
    k = 2 * np.pi * freq / SOUND_SPEED
    chain = reduce(
        np.matmul, [duct(k, *e) if len(e) == 2 else helmholtz_branch(k, *e) for e in elements]
    )
    outlet = elements[-1][1]
    x = 2 * k * outlet
    piston = 1 - 2 * special.j1(x) / x + 2j * special.struve(1, x) / x
    z_load = GAS_DENSITY * SOUND_SPEED / (np.pi * outlet**2) * piston
    source_flow = 2e-3 / (1 + (freq / 120.0) ** 2)
    transfer = chain[:, :, 0] * z_load[:, None] + chain[:, :, 1]
    outlet_flow = source_flow / (transfer[:, 1] + transfer[:, 0] / 3e5)
    level = 10 * np.log10(0.5 * np.abs(outlet_flow) ** 2 * z_load.real / 1e-12)
    return 10 * np.log10(np.sum(10 ** ((level + a_weighting(freq)) / 10)))


# ---- antenna design


def mutual_impedance(spacing):
    """Induced-EMF impedance of side-by-side half-wave dipoles; spacing in wavelengths."""
    diagonal = np.hypot(spacing, 0.5)
    si, ci = special.sici(2 * np.pi * np.array([spacing, diagonal + 0.5, diagonal - 0.5]))
    return complex(30 * (2 * ci[0] - ci[1] - ci[2]), -30 * (2 * si[0] - si[1] - si[2]))


@case(
    {
        "gaps": np.array([0.2, 0.16, 0.22, 0.26]),
        "reactance": np.array([55.0, 4.0, -48.0, -62.0, -70.0]),
    },
    50.0,
)
def yagi_figure_of_merit(design, z_line):
    """Realised forward gain in dBi, plus credit for front-to-rear ratio."""
    position = np.concatenate([[0.0], design["gaps"].cumsum()])
    n = position.size
    Z = np.zeros((n, n), dtype=np.complex128)
    for i, j in zip(*np.triu_indices(n, 1)):
        Z[i, j] = mutual_impedance(position[j] - position[i])
    Z = Z + Z.T
    np.fill_diagonal(Z, 73.08 + 1j * design["reactance"])
    drive = np.zeros(n)
    drive[1] = 1.0
    currents = linalg.solve(Z, drive, assume_a="sym")
    z_in = 1 / currents[1]
    mismatch = 1 - abs((z_in - z_line) / (z_in + z_line)) ** 2
    azimuth = np.radians(np.arange(0, 181, 3))
    array_factor = np.exp(2j * np.pi * np.outer(np.cos(azimuth), position)) @ currents
    gain = 120 * np.abs(array_factor) ** 2 / np.vdot(currents, Z @ currents).real
    gain_db = 10 * np.log10(gain * mismatch)
    front_to_rear = gain_db[0] - gain_db[azimuth > np.radians(110)].max()
    return gain_db[0] + 0.15 * min(front_to_rear, 25.0)


# ---- satellite navigation

GM_EARTH, EARTH_RATE, LIGHT = 3.986005e14, 7.2921151467e-5, 299792458.0
Ephemeris = namedtuple("Ephemeris", "sqrt_a ecc inclination node perigee mean_anomaly")
almanac = [
    Ephemeris(
        5153.6,
        0.004 + 0.002 * slot,
        0.96,
        1.047 * plane + 0.1,
        0.4,
        1.571 * slot + 0.52 * plane + 0.2,
    )
    for plane in range(6)
    for slot in range(4)
]


def satellite_ecef(eph, t):
    a = eph.sqrt_a**2
    E = M = eph.mean_anomaly + math.sqrt(GM_EARTH / a**3) * t
    while abs(error := E - eph.ecc * math.sin(E) - M) > 1e-13:
        E -= error / (1 - eph.ecc * math.cos(E))
    u = eph.perigee + math.atan2(math.sqrt(1 - eph.ecc**2) * math.sin(E), math.cos(E) - eph.ecc)
    r, node = a * (1 - eph.ecc * math.cos(E)), eph.node - EARTH_RATE * t
    x, y = r * math.cos(u), r * math.sin(u)
    y, z = y * math.cos(eph.inclination), y * math.sin(eph.inclination)
    return np.array(
        [x * math.cos(node) - y * math.sin(node), x * math.sin(node) + y * math.cos(node), z]
    )


@case(
    {"site": (47.4, 8.5, 430.0), "ura": 0.9, "multipath": (0.13, 0.53), "orbits": almanac},
    (0.0, 1800.0, 3600.0),
    7.0,
)
def vertical_protection_level(setup, epochs, mask_deg):
    """Mean slope-based RAIM vertical protection level (m) over a few epochs."""
    lat, lon = np.radians(setup["site"][:2])
    height = setup["site"][2]
    up = np.array([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
    east = np.array([-np.sin(lon), np.cos(lon), 0.0])
    to_enu = np.vstack([east, np.cross(up, east), up])
    normal = 6378137.0 / np.sqrt(1 - 6.69438e-3 * up[2] ** 2)
    receiver = (normal * np.array([1, 1, 1 - 6.69438e-3]) + height) * up
    levels = []
    for t in epochs:
        rows = []
        for eph in setup["orbits"]:
            flight = math.dist(satellite_ecef(eph, t), receiver) / LIGHT
            los = to_enu @ (satellite_ecef(eph, t - flight) - receiver)
            los /= np.linalg.norm(los)
            elevation = math.degrees(math.asin(los[2]))
            if elevation < mask_deg:
                continue
            multipath = setup["multipath"][0] + setup["multipath"][1] * math.exp(-elevation / 10)
            troposphere = 0.12 * 1.001 / math.sqrt(0.002001 + los[2] ** 2)
            rows.append(np.append(-los, 1.0) / math.hypot(setup["ura"], multipath, troposphere))
        G = np.asarray(rows)
        S = np.linalg.pinv(G)
        slopes = np.abs(S[2]) / np.sqrt(1 - np.diag(G @ S))
        levels.append(5.2 * slopes.max() + 3.29 * np.sqrt((S @ S.T)[2, 2]))
    return np.mean(levels)


# ---- robotics


class Link(NamedTuple):
    a: float
    alpha: float
    d: float
    mass: float

    def transform(self, theta):
        ct, st, ca, sa = np.cos(theta), np.sin(theta), np.cos(self.alpha), np.sin(self.alpha)
        return np.array(
            [
                [ct, -st * ca, st * sa, self.a * ct],
                [st, ct * ca, -ct * sa, self.a * st],
                [0, sa, ca, self.d],
                [0, 0, 0, 1],
            ]
        )


def arm_frames(links, q):
    frames = [np.identity(4)]
    for link, angle in zip(links, q):
        frames.append(frames[-1] @ link.transform(angle))
    return np.array(frames)


def point_jacobian(frames, point, n_joints):
    J = np.zeros((3, len(frames) - 1))
    J[:, :n_joints] = np.cross(frames[:n_joints, :3, 2], point - frames[:n_joints, :3, 3]).T
    return J


@case(
    [
        Link(0.05, 1.57, 0.33, 4.2),
        Link(0.42, 0.02, 0.03, 5.5),
        Link(0.36, -0.03, -0.02, 2.6),
        Link(0.14, 1.55, 0.08, 1.1),
    ],
    [(0.6, 0.1, 0.5), (0.5, 0.35, 0.3), (0.3, 0.5, 0.65)],
    2.0,
)
def pick_and_place_effort(links, waypoints, payload):
    """Holding torque and dexterity at waypoints reached by damped least-squares IK."""
    q = np.array([0.1, 0.9, -1.2, -0.3])
    cost = 0.0
    for target in waypoints:
        for _ in range(100):
            frames = arm_frames(links, q)
            tool = frames[-1, :3, 3]
            J = point_jacobian(frames, tool, len(links))
            error = np.subtract(target, tool)
            if error @ error < 1e-24:
                break
            q += np.clip(J.T @ np.linalg.solve(J @ J.T + 1e-3 * np.eye(3), error), -0.3, 0.3)
        torque = 9.81 * payload * J[2]
        for i, link in enumerate(links, start=1):
            centre = frames[i - 1 : i + 1, :3, 3].mean(axis=0)
            torque += 9.81 * link.mass * point_jacobian(frames, centre, i)[2]
        singular = np.linalg.svd(J, compute_uv=False)
        cost += np.sum((torque / [60, 90, 45, 12]) ** 2) + 0.05 * singular[0] / singular[-1]
    return cost


# ---- vehicle dynamics


@dataclass
class Tyre:
    B: float
    C: float
    mu: float
    E: float

    def lateral_force(self, slip, load):
        x = self.B * slip
        peak = self.mu * load * (1 - 0.1 * (load / 4000.0 - 1))
        return peak * math.sin(self.C * math.atan(x - self.E * (x - math.atan(x))))


@dataclass
class Car:
    mass: float
    yaw_inertia: float
    front_length: float
    cg_height: float
    roll_share: float
    tyres: tuple


@case(
    Car(1480.0, 2450.0, 1.18, 0.54, 0.58, (Tyre(9.0, 1.4, 1.0, -0.5), Tyre(11.5, 1.4, 1.05, -0.4))),
    25.0,
    2.7,
)
def lane_change_sideslip(car, speed, wheelbase):
    """RMS body slip angle (degrees) during a sine steer, with lateral load transfer."""
    arms = (car.front_length, car.front_length - wheelbase)
    static = [9.81 * car.mass * abs(arm) / wheelbase / 2 for arm in reversed(arms)]

    def motion(state, t):
        v, yaw_rate, *forces = state
        steer = math.radians(3.0) * math.sin(math.pi * t)
        transfer = sum(forces) * car.cg_height / 1.56
        lag = []
        for axle, share in enumerate((car.roll_share, 1 - car.roll_share)):
            slip = (steer if axle == 0 else 0.0) - math.atan2(v + arms[axle] * yaw_rate, speed)
            loads = [max(static[axle] + side * share * transfer, 0.0) for side in (-1, 1)]
            steady = sum(car.tyres[axle].lateral_force(slip, load) for load in loads)
            lag.append((steady - forces[axle]) * speed / 0.6)
        front, rear = forces[0] * math.cos(steer), forces[1]
        return [
            (front + rear) / car.mass - speed * yaw_rate,
            (arms[0] * front + arms[1] * rear) / car.yaw_inertia,
            *lag,
        ]

    history = odeint(motion, np.zeros(4), np.linspace(0, 1.5, 61), rtol=1e-13, atol=1e-12)
    beta = np.rad2deg(np.arctan(history[:, 0] / speed))
    return np.sqrt(np.mean(beta**2))


# ---- traffic

# (from, to): free-flow minutes, capacity in vehicles per hour
ROADS = {
    (0, 1): (6, 1800),
    (0, 2): (9, 2200),
    (1, 2): (2, 900),
    (1, 3): (8, 1400),
    (2, 3): (5, 1100),
    (2, 4): (7, 1600),
    (3, 4): (3, 800),
    (3, 5): (6, 1900),
    (4, 5): (5, 1500),
}


def shortest_times(costs, destination):
    best, queue = {}, [(0.0, destination)]
    while queue:
        minutes, node = heapq.heappop(queue)
        if node in best:
            continue
        best[node] = minutes
        for (tail, head), cost in costs.items():
            if head == node and tail not in best:
                heapq.heappush(queue, (minutes + cost, tail))
    return best


@case(
    {
        "trips": {0: 2300.0, 1: 650.0, 2: 480.0},
        "tolls": {(1, 3): 1.5, (2, 4): 0.8},
        "bpr": (0.15, 4.0),
        "dispersion": 0.45,
    },
    ROADS,
    5,
)
def commute_vehicle_hours(scenario, roads, centre):
    """Total travel time at logit equilibrium: Dial's loading with successive averages."""
    alpha, beta = scenario["bpr"]
    flow = dict.fromkeys(roads, 0.0)

    def travel_time(road):
        free_flow, capacity = roads[road]
        return free_flow * (1 + alpha * (flow[road] / capacity) ** beta)

    for iteration in range(1, 31):
        cost = {road: travel_time(road) + 3.0 * scenario["tolls"].get(road, 0.0) for road in roads}
        to_go = shortest_times(cost, centre)
        weight, node_weight = {}, {centre: 1.0}
        order = sorted(to_go, key=to_go.get)[1:]
        for node in order:
            exits = [road for road in roads if road[0] == node and to_go[road[1]] < to_go[node]]
            for road in exits:
                detour = cost[road] + to_go[road[1]] - to_go[node]
                weight[road] = math.exp(-scenario["dispersion"] * detour) * node_weight[road[1]]
            node_weight[node] = sum(weight[road] for road in exits)
        through = {node: scenario["trips"].get(node, 0.0) for node in to_go}
        for node in reversed(order):
            for road in (r for r in roads if r[0] == node):
                loaded = through[node] * weight.get(road, 0.0) / node_weight[node]
                through[road[1]] += loaded
                flow[road] += (loaded - flow[road]) / iteration
    return sum(flow[road] * travel_time(road) for road in roads) / 60


# ---- photogrammetry

ground_points = rng.uniform([-15, -20, 0], [55, 20, 9], (14, 3))
stations = np.array([[0.0, 0.5, 80.0], [20.0, -0.4, 81.0], [40.0, 0.3, 79.5]])
tie_rays = ground_points - stations[:, None]
tie_pixels = -3600 * tie_rays[..., :2] / tie_rays[..., 2:] + rng.normal(0, 0.4, (3, 14, 2))
tie_pixels[0, 3] = tie_pixels[2, 8] = np.nan


def undistort(xy, k1, k2):
    ideal = xy
    for _ in range(8):
        r2 = np.sum(ideal**2, axis=-1, keepdims=True)
        ideal = xy / (1 + k1 * r2 + k2 * r2**2)
    return ideal


@case(
    {
        "opk": rng.normal(0, 0.04, (3, 3)),
        "drift": rng.normal(0, 0.1, (3, 3)),
        "focal": 3550.0,
        "principal": np.array([1.5, -2.0]),
        "radial": (-0.004, 0.002),
    },
    tie_pixels,
    stations,
    {j: ground_points[j] for j in (0, 5, 11)},
)
def aerial_block_misfit(block, pixels, gnss, control):
    """Robust reprojection error of intersected tie points, plus ground control misclosure."""
    rotations = Rotation.from_euler("xyz", block["opk"], degrees=True).as_matrix()
    image = undistort(np.nan_to_num(pixels - block["principal"]) / block["focal"], *block["radial"])
    seen = ~np.isnan(pixels).any(axis=2)
    cameras = np.array(
        [
            np.diag([1, 1, -1]) @ R.T @ np.hstack([np.eye(3), -c[:, None]])
            for R, c in zip(rotations, gnss + block["drift"])
        ]
    )
    total = 0.0
    for j in range(pixels.shape[1]):
        views = np.flatnonzero(seen[:, j])
        A = np.concatenate([np.outer(image[i, j], cameras[i, 2]) - cameras[i, :2] for i in views])
        X = np.linalg.svd(A)[2][-1]
        X = X / X[3]
        projected = cameras[views] @ X
        residual = block["focal"] * (projected[:, :2] / projected[:, [2]] - image[views, j])
        total += special.pseudo_huber(3.0, np.hypot(*residual.T)).sum()
        if j in control:
            total += 0.5 * np.sum((X[:3] - control[j]) ** 2) / 0.1**2
    return total / np.count_nonzero(seen)


# ---- computer graphics


def normalize(v):
    return v / np.linalg.norm(v, axis=-1, keepdims=True)


def ggx_specular(normal, view, light, roughness):
    half = normalize(view + light)
    nl, nv, nh = (np.clip((normal * w).sum(-1), 1e-4, 1) for w in (light, view, half))
    a2, k = roughness**4, (roughness + 1) ** 2 / 8
    distribution = a2 / (np.pi * (nh**2 * (a2 - 1) + 1) ** 2)
    fresnel = 0.04 + 0.96 * (1 - (half * view).sum(-1)) ** 5
    return distribution * fresnel / (4 * (nl * (1 - k) + k) * (nv * (1 - k) + k)), nl


@case(
    {
        "spheres": [
            {
                "centre": np.array([-0.55, 0.03, 3.1]),
                "radius": 0.72,
                "roughness": 0.35,
                "albedo": np.array([0.75, 0.2, 0.12]),
            },
            {
                "centre": np.array([0.6, -0.17, 3.7]),
                "radius": 0.85,
                "roughness": 0.6,
                "albedo": np.array([0.15, 0.4, 0.7]),
            },
        ],
        "lamp": np.array([2.0, 3.0, -0.5]),
        "power": 70.0,
    },
    ndimage.gaussian_filter(rng.uniform(0.1, 0.7, (24, 24, 3)), (2, 2, 0)),
)
def render_loss(scene, photo):
    """Ray-cast two glossy spheres, add bloom, tone-map and compare with a photograph."""
    rows, cols, _ = photo.shape
    u, v = np.meshgrid(np.linspace(-0.5, 0.5, cols), np.linspace(0.5, -0.5, rows))
    rays = normalize(np.dstack([u, v, np.ones_like(u)]))
    depth = np.full((rows, cols), np.inf)
    radiance = np.broadcast_to([0.05, 0.06, 0.09], photo.shape).copy()
    for sphere in scene["spheres"]:
        centre = sphere["centre"]
        along = rays @ centre
        discriminant = along**2 - centre.dot(centre) + sphere["radius"] ** 2
        t = along - np.sqrt(np.maximum(discriminant, 0))
        hit = (discriminant > 0) & (t < depth)
        depth[hit] = t[hit]
        points = rays[hit] * t[hit, None]
        to_lamp = scene["lamp"] - points
        specular, cosine = ggx_specular(
            normalize(points - centre), -rays[hit], normalize(to_lamp), sphere["roughness"]
        )
        irradiance = scene["power"] * cosine / np.einsum("ij,ij->i", to_lamp, to_lamp)
        brdf = sphere["albedo"] / np.pi + specular[:, None]
        radiance[hit] = brdf * irradiance[:, None] + 0.04 * sphere["albedo"]
    radiance += 0.15 * ndimage.gaussian_filter(radiance, sigma=(1.5, 1.5, 0))
    mapped = radiance / (1 + radiance)
    srgb = np.where(mapped <= 0.0031308, 12.92 * mapped, 1.055 * mapped ** (1 / 2.4) - 0.055)
    return ((srgb - photo) ** 2).mean()


# ---- colour science

WAVELENGTHS = np.arange(400, 701, 10)


def lobe(peak, below, above):
    return np.exp(-0.5 * ((WAVELENGTHS - peak) / np.where(WAVELENGTHS < peak, below, above)) ** 2)


OBSERVER = np.array(
    [
        1.056 * lobe(599.8, 37.9, 31)
        + 0.362 * lobe(442, 16, 26.7)
        - 0.065 * lobe(501.1, 20.4, 26.2),
        0.821 * lobe(568.8, 46.9, 40.5) + 0.286 * lobe(530.9, 16.3, 31.1),
        1.217 * lobe(437, 11.8, 36) + 0.681 * lobe(459, 26, 13.8),
    ]
)
PIGMENT_K = np.array([9 * lobe(430, 60, 38), 7 * lobe(535, 48, 30), 12 * lobe(630, 50, 80)])


def cielab(reflectance, kelvin):
    lamp = (560 / WAVELENGTHS) ** 5 / np.expm1(1.4388e7 / (WAVELENGTHS * kelvin))
    ratio = OBSERVER @ (lamp * reflectance) / (OBSERVER @ lamp)
    fx, fy, fz = np.where(ratio > (6 / 29) ** 3, np.cbrt(ratio), ratio * 841 / 108 + 4 / 29)
    return 116 * fy - 16, 500 * (fx - fy), 200 * (fy - fz)


def delta_e_cmc(standard, batch, lightness_weight=2.0):
    (L1, a1, b1), (L2, a2, b2) = standard, batch
    C1, C2 = np.hypot(a1, b1), np.hypot(a2, b2)
    hue = np.degrees(np.arctan2(b1, a1)) % 360
    if 164 <= hue <= 345:
        T = 0.56 + abs(0.2 * special.cosdg(hue + 168))
    else:
        T = 0.36 + abs(0.4 * special.cosdg(hue + 35))
    F = np.sqrt(C1**4 / (C1**4 + 1900))
    SL = 0.511 if L1 < 16 else 0.040975 * L1 / (1 + 0.01765 * L1)
    SC = 0.0638 * C1 / (1 + 0.0131 * C1) + 0.638
    dH2 = max((a1 - a2) ** 2 + (b1 - b2) ** 2 - (C1 - C2) ** 2, 0)
    return np.sqrt(
        ((L1 - L2) / (lightness_weight * SL)) ** 2
        + ((C1 - C2) / SC) ** 2
        + dH2 / (SC * (F * T + 1 - F)) ** 2
    )


@case(np.array([0.11, 0.025, 0.06]), 0.14 + 0.2 * lobe(520, 40, 45), {6500: 1.0, 2856: 0.5})
def paint_match(recipe, standard, illuminants):
    """Colour difference of a Kubelka-Munk tint from its standard, under two illuminants."""
    white = 1 - recipe.sum()
    k_over_s = (0.01 * white + recipe @ PIGMENT_K) / (white + recipe @ [0.3, 0.15, 0.1])
    internal = 1 + k_over_s - np.sqrt(k_over_s * (k_over_s + 2))
    measured = 0.04 + 0.96 * 0.4 * internal / (1 - 0.6 * internal)  # Saunderson
    return sum(
        weight * delta_e_cmc(cielab(standard, kelvin), cielab(measured, kelvin))
        for kelvin, weight in illuminants.items()
    )


# ---- radar tracking


def simulate_plots(n_scans):
    heading = 2.4 + 0.09 * np.clip(np.arange(n_scans) - 10, 0, 9)
    path = 9000 - 3000j + np.cumsum(2.0 * 160 * np.exp(1j * heading))
    return np.column_stack([np.abs(path), np.angle(path)]) + rng.normal(0, [25, 4e-3], (n_scans, 2))


class ModeFilter:
    F = np.kron([[1, 2.0], [0, 1]], np.eye(2))

    def __init__(self, accel, R):
        self.Q, self.R = accel**2 * np.kron([[4.0, 4.0], [4.0, 4.0]], np.eye(2)), R

    def step(self, x, P, plot):
        x, P = self.F @ x, self.F @ P @ self.F.T + self.Q
        r = np.hypot(x[0], x[1])
        H = np.array([[x[0] / r, x[1] / r, 0, 0], [-x[1] / r**2, x[0] / r**2, 0, 0]])
        innovation = plot - [r, np.arctan2(x[1], x[0])]
        innovation[1] = (innovation[1] + np.pi) % (2 * np.pi) - np.pi
        S = H @ P @ H.T + self.R
        S_inv = np.linalg.inv(S)
        K = np.linalg.multi_dot([P, H.T, S_inv])
        self.x, self.P = x + K @ innovation, P - K @ S @ K.T
        return -0.5 * (innovation @ S_inv @ innovation + np.linalg.slogdet(2 * np.pi * S)[1])


@case(
    {"accel": [0.6, 7.0], "sigma": np.array([30.0, 5e-3]), "stay": (0.93, 0.85)}, simulate_plots(28)
)
def imm_track_score(tuning, plots):
    """Negative log-likelihood of range/bearing plots under an interacting multiple model filter."""
    quiet, agile = tuning["stay"]
    switching = np.array([[quiet, 1 - quiet], [1 - agile, agile]])
    modes = [ModeFilter(a, np.diag(tuning["sigma"] ** 2)) for a in tuning["accel"]]
    first, second = (r * np.array([np.cos(b), np.sin(b)]) for r, b in plots[:2])
    for mode in modes:
        mode.x = np.hstack([second, (second - first) / 2.0])
        mode.P = linalg.block_diag(50.0**2 * np.eye(2), 35.0**2 * np.eye(2))
    probability, score = np.array([0.8, 0.2]), 0.0
    for plot in plots[2:]:
        predicted = probability @ switching
        mixing = switching * probability[:, None] / predicted
        means, covariances = np.array([m.x for m in modes]), np.array([m.P for m in modes])
        log_weight = np.log(predicted)
        for j, mode in enumerate(modes):
            x = mixing[:, j] @ means
            spread = (means - x)[:, :, None] * (means - x)[:, None, :]
            log_weight[j] += mode.step(x, np.tensordot(mixing[:, j], covariances + spread, 1), plot)
        score -= special.logsumexp(log_weight)
        probability = special.softmax(log_weight)
    return score
