"""Rendering, vision, colour, maps and geometry."""

import math
from functools import reduce

import numpy as np
import numpy.linalg as la
from scipy import fft, linalg, ndimage, special
from scipy.spatial.transform import Rotation

from programs.fieldwork import case, draws


class Sphere:
    def __init__(self, centre, radius, albedo):
        self.centre, self.radius, self.albedo = np.asarray(centre), radius, albedo

    def intersect(self, origin, ray):
        offset = origin - self.centre
        b = offset @ ray
        disc = b * b - offset @ offset + self.radius**2
        if disc < 0:
            return None
        t = -b - np.sqrt(disc)
        return t if t > 1e-6 else None


def trace(scene, origin, ray, depth=0):
    hits = [(t, s) for s in scene if (t := s.intersect(origin, ray)) is not None]
    if not hits:
        return 0.2 + 0.1 * ray[1]
    t, sphere = min(hits, key=lambda hit: hit[0])
    point = origin + t * ray
    normal = (point - sphere.centre) / sphere.radius
    colour = sphere.albedo * max(0, normal @ [0.6, 0.6, -0.5])
    if depth < 2:
        colour += 0.3 * trace(scene, point, ray - 2 * (ray @ normal) * normal, depth + 1)
    return colour


@case(np.array([0.1, 0.9, 0.7]))
def ray_tracer(p, size=5):
    scene = [Sphere([p[0], 0, 3], p[1], p[2]), Sphere([1.2, 0.8, 2.2], 0.5, 0.4)]
    image = np.zeros((size, size))
    for i, y in enumerate(np.linspace(-0.5, 0.5, size)):
        for j, x in enumerate(np.linspace(-0.5, 0.5, size)):
            ray = np.array([x, y, 1])
            ray /= np.linalg.norm(ray)
            image[i, j] = trace(scene, np.zeros(3), ray)
    return ((image - 0.5) ** 2).mean()


rng = draws(0, 404)


@case(rng.normal(size=(9, 2)))
def convex_hull(cloud):
    def cross(o, a, b):
        return (a[0] - o[0]) * (b[1] - o[1]) - (a[1] - o[1]) * (b[0] - o[0])

    def half(points):
        chain = []
        for p in points:
            while len(chain) > 1 and cross(chain[-2], chain[-1], p) <= 0:
                chain.pop()
            chain.append(p)
        return chain[:-1]

    points = sorted(map(tuple, cloud))
    hull = half(points) + half(reversed(points))
    return sum(cross(hull[0], a, b) for a, b in zip(hull[1:], hull[2:])) / 2


# photogrammetry

rng = draws(6, 0)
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


# computer graphics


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


# colour science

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


def clip_polygon(polygon, a, b):
    def side(p):
        return (b[0] - a[0]) * (p[1] - a[1]) - (b[1] - a[1]) * (p[0] - a[0])

    out = []
    for p, q in zip(polygon, polygon[1:] + polygon[:1]):
        if side(p) >= 0:
            out.append(p)
        if side(p) * side(q) < 0:
            t = side(p) / (side(p) - side(q))
            out.append((p[0] + t * (q[0] - p[0]), p[1] + t * (q[1] - p[1])))
    return out


@case((0.3, 0.2, 0.5))
def overlap_of_boxes(pose):
    x, y, angle = pose
    square = [(-1, -1), (1, -1), (1, 1), (-1, 1)]
    c, s = math.cos(angle), math.sin(angle)
    polygon = [(x + c * u - s * v, y + s * u + c * v) for u, v in square]
    for k in range(len(square)):
        polygon = clip_polygon(polygon, square[k - 1], square[k])
        if not polygon:
            return 0.0
    xs, ys = map(np.array, zip(*polygon))
    area = 0.5 * abs(np.dot(xs, np.roll(ys, 1)) - np.dot(ys, np.roll(xs, 1)))
    return area / (8 - area)


# Cartography: Tissot distortion of an oblique equal-area map with a conformal adjustment

outline = np.array(
    [
        (-9.5, 37.0),
        (3.0, 36.5),
        (16.0, 37.5),
        (27.5, 35.5),
        (30.5, 47.0),
        (31.0, 69.5),
        (17.0, 70.0),
        (4.5, 61.5),
        (-10.5, 57.0),
    ]
)


def inside(polygon, lon, lat):
    hit = np.zeros(lon.shape, bool)
    for (x0, y0), (x1, y1) in zip(polygon, np.roll(polygon, -1, axis=0)):
        hit ^= ((y0 > lat) != (y1 > lat)) & (lon < x0 + (lat - y0) * (x1 - x0) / (y1 - y0))
    return hit


def project(lam, phi, spec):
    lam0, phi0 = np.deg2rad(spec["centre"])
    cos_c = np.sin(phi0) * np.sin(phi) + np.cos(phi0) * np.cos(phi) * np.cos(lam - lam0)
    k = spec["scale"] * np.sqrt(2 / (1 + cos_c))
    x = k * np.cos(phi) * np.sin(lam - lam0)
    y = k * (np.cos(phi0) * np.sin(phi) - np.sin(phi0) * np.cos(phi) * np.cos(lam - lam0))
    z = x * spec["stretch"] + 1j * y / spec["stretch"]
    terms = [complex(re, im) for re, im in spec["series"]]
    return z + z**2 * reduce(lambda total, term: total * z + term, reversed(terms))


@case(
    {
        "centre": [10.0, 52.0],
        "scale": 0.998,
        "stretch": 1.004,
        "series": [(0.006, -0.004), (-0.02, 0.012), (0.01, 0.015)],
    },
    outline,
)
def map_distortion(spec, region, step=1e-3):
    lon, lat = np.meshgrid(np.arange(-11, 33, 2.0), np.arange(35, 72, 2.0))
    land = inside(region, lon, lat)
    lam, phi = np.radians(lon[land]), np.radians(lat[land])
    east = (project(lam + step, phi, spec) - project(lam - step, phi, spec)) / np.cos(phi)
    north = project(lam, phi + step, spec) - project(lam, phi - step, spec)
    jacobian = np.array([[east.real, north.real], [east.imag, north.imag]]) / (2 * step)
    a, b = np.linalg.svd(jacobian.transpose(2, 0, 1), compute_uv=False).T
    airy_kavrayskiy = np.average(np.log(a) ** 2 + np.log(b) ** 2, weights=np.cos(phi)) / 2
    angular = np.degrees(2 * np.arcsin((a - b) / (a + b)))
    return 100 * np.sqrt(airy_kavrayskiy) + 0.1 * angular.max() + np.ptp(a * b)


def de_boor(i, k, t, knots):
    if k == 0:
        return 1.0 if knots[i] <= t < knots[i + 1] else 0.0
    value = 0.0
    if knots[i + k] > knots[i]:
        value += (t - knots[i]) / (knots[i + k] - knots[i]) * de_boor(i, k - 1, t, knots)
    if knots[i + k + 1] > knots[i + 1]:
        right = (knots[i + k + 1] - t) / (knots[i + k + 1] - knots[i + 1])
        value += right * de_boor(i + 1, k - 1, t, knots)
    return value


rng = draws(0, 2239, spare=1659446282)


@case({"points": rng.normal(size=(5, 2)), "inner": [0.33, 0.71]})
def spline_length(curve, degree=2):
    knots = [0] * (degree + 1) + list(curve["inner"]) + [1] * (degree + 1)
    samples = []
    for t in np.linspace(0, 1, 12, endpoint=False):
        samples.append(sum(de_boor(i, degree, t, knots) * p for i, p in enumerate(curve["points"])))
    return la.norm(np.diff(samples, axis=0), axis=1).sum()


# Computer vision: photometric error of a direct RGB-D alignment over an image pyramid.

rng = draws(88213, 181)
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
