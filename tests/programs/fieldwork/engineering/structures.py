"""Bridges, dams, tunnels, slopes and laminates."""

import math
from collections import namedtuple

import numpy as np
from scipy import linalg, ndimage, optimize, sparse
from scipy.interpolate import PchipInterpolator
from scipy.sparse.linalg import spsolve

from programs.fieldwork import case, draws

# Concrete: curvature ductility of a reinforced beam section by fibre analysis


def concrete_stress(strain, fck):
    fcm = fck + 8
    peak = min(0.7 * fcm**0.31, 2.8) / 1000
    k = 1.05 * 22e3 * (fcm / 10) ** 0.3 * peak / fcm
    eta = np.clip(strain, 0, None) / peak
    return fcm * (k * eta - eta**2) / (1 + (k - 2) * eta)


def rebar_stress(strain, fy, modulus=200e3, hardening=0.008):
    if abs(strain) <= fy / modulus:
        return modulus * strain
    return math.copysign(fy + hardening * modulus * (abs(strain) - fy / modulus), strain)


@case(
    {
        "b": 300.0,
        "h": 550.0,
        "fck": 32.0,
        "fy": 500.0,
        "bars": [{"depth": 48.0, "area": 402.0}, {"depth": 495.0, "area": 1470.0}],
    },
    120e3,
)
def beam_section_ductility(section, axial):
    nodes, weights = np.polynomial.legendre.leggauss(12)
    deepest = max(bar["depth"] for bar in section["bars"])

    def resultants(neutral, curvature):
        y = neutral * (nodes + 1) / 2
        stress = concrete_stress(curvature * (neutral - y), section["fck"])
        forces = list(stress * section["b"] * weights * neutral / 2)
        depths = list(y)
        for bar in section["bars"]:
            strain = curvature * (neutral - bar["depth"])
            forces.append(bar["area"] * rebar_stress(strain, section["fy"]))
            depths.append(bar["depth"])
        return math.fsum(forces), np.dot(forces, section["h"] / 2 - np.array(depths))

    def limit_state(curvature_at):
        found = optimize.root_scalar(
            lambda c: resultants(c, curvature_at(c))[0] - axial,
            bracket=[20, 0.52 * deepest],
            xtol=1e-12,
        )
        curvature = curvature_at(found.root)
        return curvature, resultants(found.root, curvature)[1]

    phi_y, m_y = limit_state(lambda c: section["fy"] / 200e3 / (deepest - c))
    phi_u, m_u = limit_state(lambda c: 0.0035 / c)
    return phi_u / (phi_y * m_u / m_y)


# geotechnics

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


NODES = {"A": (0, 0), "B": (2, 0), "C": (4, 0), "D": (1, 1.5), "E": (3, 1.5)}
BARS = ["AB", "BC", "AD", "DB", "BE", "EC", "DE"]
rng = draws(0, 0)


@case(rng.uniform(1, 2, 7), {"B": (0, -10), "D": (2, 0)})
def truss(areas, loads, E=200.0):
    index = {name: k for k, name in enumerate(NODES)}
    size = 2 * len(NODES)
    K, f, weight = np.zeros((size, size)), np.zeros(size), 0
    for (start, end), area in zip(BARS, areas):
        d = np.subtract(NODES[end], NODES[start])
        length = np.hypot(*d)
        b = np.r_[-d, d] / length
        dofs = [2 * index[n] + k for n in (start, end) for k in range(2)]
        K[np.ix_(dofs, dofs)] += E * area / length * np.outer(b, b)
        weight += area * length
    for name, load in loads.items():
        f[2 * index[name] : 2 * index[name] + 2] = load
    free = np.setdiff1d(np.arange(size), [0, 1, 5])
    u = np.zeros(size)
    u[free] = np.linalg.solve(K[free][:, free], f[free])
    return f @ u + 0.01 * weight


# Dam safety: route the design flood through the reservoir, then check sliding at peak level.

STAGE = np.array([0.0, 10.0, 20.0, 30.0, 36.0, 40.0, 44.0, 50.0])  # m above the foundation
STORAGE = np.array([0.0, 0.9, 4.1, 10.8, 16.9, 22.0, 28.1, 39.5]) * 1e6  # m3


def route_flood(inflow, dt, sill, length, cd):
    volume = PchipInterpolator(STAGE, STORAGE)

    def spill(level):
        head = max(level - sill, 0.0)
        return cd * (length - 0.2 * head) * head**1.5

    levels = [sill - 0.8]
    for q0, q1 in zip(inflow[:-1], inflow[1:]):
        known = q0 + q1 + 2 * volume(levels[-1]) / dt - spill(levels[-1])
        levels.append(optimize.brentq(lambda z: 2 * volume(z) / dt + spill(z) - known, 20, 50))
    return max(levels)


@case(
    {
        "sill": 37.0,
        "weir_length": 42.0,
        "cd": 2.1,
        "base": 33.0,
        "drain_efficiency": 0.55,
        "friction_deg": 44.0,
        "cohesion": 180.0,
    },
    np.interp(np.arange(31), [0, 4, 9, 12, 20, 30], [25, 140, 780, 640, 170, 40]),
)
def gravity_dam_sliding(dam, inflow):
    pool = route_flood(inflow, 3600.0, dam["sill"], dam["weir_length"], dam["cd"])
    base, tail, gamma_w = dam["base"], 3.5, 9.81
    outline = np.array([[0, 0], [base, 0], [6.0, 36.0], [6.0, 43.0], [0, 43.0]])
    x, y = outline.T
    weight = 23.5 * 0.5 * abs(x @ np.roll(y, -1) - y @ np.roll(x, -1))
    at_drains = tail + (1 - dam["drain_efficiency"]) * (pool - tail) * (base - 4.0) / base
    uplift = gamma_w * np.trapezoid([pool, at_drains, tail], [0.0, 4.0, base])
    thrust = 0.5 * gamma_w * (pool**2 - tail**2)
    friction = (weight - uplift) * math.tan(math.radians(dam["friction_deg"]))
    return (friction + dam["cohesion"] * base) / thrust


def quad_stiffness(nu):
    D = np.array([[1, nu, 0], [nu, 1, 0], [0, 0, (1 - nu) / 2]]) / (1 - nu**2)
    corners = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
    ke = np.zeros((8, 8))
    for xi, eta in corners / np.sqrt(3):
        B = np.zeros((3, 8))
        B[0, 0::2] = B[2, 1::2] = corners[:, 0] * (1 + corners[:, 1] * eta) / 2
        B[1, 1::2] = B[2, 0::2] = corners[:, 1] * (1 + corners[:, 0] * xi) / 2
        ke += B.T @ D @ B / 4
    return ke


rng = draws(7, 0)


@case(rng.uniform(0.35, 0.65, (6, 14)), 3.0, 4.0, 0.45)
def cantilever_compliance(x, penal, beta, volfrac):
    """SIMP compliance with a cone filter and a smoothed Heaviside projection."""
    nely, nelx = x.shape
    dy, dx = np.ogrid[-1:2, -1:2]
    cone = np.maximum(0, 1.5 - np.hypot(dx, dy))
    x_tilde = ndimage.convolve(x, cone / cone.sum(), mode="reflect")
    x_phys = (np.tanh(beta / 2) + np.tanh(beta * (x_tilde - 0.5))) / (2 * np.tanh(beta / 2))
    x_phys[0, -1] = 1.0  # solid pad under the load

    nodes = np.arange((nelx + 1) * (nely + 1)).reshape(nely + 1, nelx + 1)
    conn = np.stack([nodes[:-1, :-1], nodes[:-1, 1:], nodes[1:, 1:], nodes[1:, :-1]], axis=-1)
    edof = (2 * conn[..., None] + [0, 1]).reshape(-1, 8)
    iK, jK = np.repeat(edof, 8, axis=1).ravel(), np.tile(edof, 8).ravel()
    young = 1e-6 + (1 - 1e-6) * x_phys.ravel() ** penal
    sK = np.outer(young, quad_stiffness(0.3)).ravel()
    ndof = 2 * nodes.size
    K = sparse.coo_matrix((sK, (iK, jK)), shape=(ndof, ndof)).tocsc()

    free = np.setdiff1d(np.arange(ndof), np.r_[2 * nodes[:, 0], 2 * nodes[:, 0] + 1])
    f, u = np.zeros(ndof), np.zeros(ndof)
    f[2 * nodes[0, -1] + 1] = -1.0
    u[free] = spsolve(K[free, :][:, free], f[free])
    return f @ u + 1e4 * max(x_phys.mean() - volfrac, 0.0) ** 2


class Ply:
    def __init__(self, material, angle, thickness):
        E1, E2, G12, nu12 = (material[k] for k in ("E1", "E2", "G12", "nu12"))
        self.t = thickness
        self.Q = np.linalg.inv([[1 / E1, -nu12 / E1, 0], [-nu12 / E1, 1 / E2, 0], [0, 0, 1 / G12]])
        c, s = math.cos(math.radians(angle)), math.sin(math.radians(angle))
        self.T = np.array(
            [[c * c, s * s, c * s], [s * s, c * c, -c * s], [-2 * c * s, 2 * c * s, c * c - s * s]]
        )
        self.Qbar = self.T.T @ self.Q @ self.T

    def strength_ratio(self, strain, Xt, Xc, Yt, Yc, S):
        s1, s2, t12 = self.Q @ self.T @ strain
        F11, F22 = 1 / (Xt * Xc), 1 / (Yt * Yc)
        a = F11 * s1**2 + F22 * s2**2 + (t12 / S) ** 2 - math.sqrt(F11 * F22) * s1 * s2
        b = (1 / Xt - 1 / Xc) * s1 + (1 / Yt - 1 / Yc) * s2
        return (-b + math.sqrt(b * b + 4 * a)) / (2 * a)


@case(
    {
        "angles": [5.0, 42.0, -48.0, 85.0],
        "t": [0.25, 0.125, 0.125, 0.19],
        "material": {"E1": 138e3, "E2": 9.2e3, "G12": 5.6e3, "nu12": 0.31},
    },
    np.array([180.0, 45.0, 30.0, 22.0, -6.0, 3.0]),
    {"Xt": 1900.0, "Xc": 1300.0, "Yt": 52.0, "Yc": 210.0, "S": 85.0},
)
def first_ply_failure(layup, loads, allowables):
    """Tsai-Wu reserve factor of a symmetric laminate (N, mm, MPa)."""
    half = [Ply(layup["material"], a, t) for a, t in zip(layup["angles"], layup["t"])]
    plies = half + half[::-1]
    z = np.cumsum([0.0] + [p.t for p in plies])
    z -= z[-1] / 2
    A, B, D = (
        sum(p.Qbar * (z[k + 1] ** n - z[k] ** n) / n for k, p in enumerate(plies))
        for n in (1, 2, 3)
    )
    eps0, kappa = np.split(np.linalg.solve(np.block([[A, B], [B, D]]), loads), 2)
    return min(
        ply.strength_ratio(eps0 + face * kappa, **allowables)
        for k, ply in enumerate(plies)
        for face in z[k : k + 2]
    )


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


# Bridge engineering: fatigue of a continuous girder under a five-axle lorry


def beam_stiffness(EI, L):
    return (
        EI
        / L**3
        * np.array(
            [
                [12, 6 * L, -12, 6 * L],
                [6 * L, 4 * L**2, -6 * L, 2 * L**2],
                [-12, -6 * L, 12, -6 * L],
                [6 * L, 2 * L**2, -6 * L, 4 * L**2],
            ]
        )
    )


def reservoir_ranges(history):
    top = int(np.argmax(history))
    s = np.concatenate([history[top:], history[: top + 1]])
    s = s[np.r_[True, np.abs(np.diff(s)) > 1e-9]]
    turning = np.r_[True, np.diff(np.sign(np.diff(s))) != 0, True]
    stack, ranges = [], []
    for value in s[turning]:
        stack.append(value)
        while len(stack) >= 3 and abs(stack[-1] - stack[-2]) >= abs(stack[-2] - stack[-3]):
            ranges.append(abs(stack[-2] - stack[-3]))
            del stack[-3:-1]
    return ranges


@case(
    {"spans": np.array([28.0, 41.0, 30.5]), "depth": np.array([1.35, 1.6, 1.4]), "flange": 0.018},
    [(0.0, 70e3), (3.2, 150e3), (8.4, 90e3), (9.7, 90e3), (11.0, 90e3)],
)
def girder_fatigue_damage(girder, axles, per_span=6, lorries=2e7):
    lengths = np.repeat(girder["spans"] / per_span, per_span)
    depth = np.repeat(girder["depth"], per_span)
    inertia = girder["flange"] * depth**2 / 2 + 0.014 * depth**3 / 12
    x = np.insert(np.cumsum(lengths), 0, 0.0)
    ndof = 2 * len(x)
    K = np.zeros((ndof, ndof))
    for e, (I, L) in enumerate(zip(inertia, lengths)):
        K[2 * e : 2 * e + 4, 2 * e : 2 * e + 4] += beam_stiffness(210e9 * I, L)
    free = np.setdiff1d(np.arange(ndof), np.arange(0, ndof, 2 * per_span))
    U = np.zeros((ndof, len(x)))
    U[free] = linalg.solve(K[np.ix_(free, free)], np.eye(ndof)[free, ::2], assume_a="pos")
    e = per_span + per_span // 2
    influence = beam_stiffness(210e9 * inertia[e], lengths[e])[1] @ U[2 * e : 2 * e + 4]
    front = np.linspace(-1.0, x[-1] + 12.0, 160)
    moment = sum(P * np.interp(front - back, x, influence, left=0, right=0) for back, P in axles)
    stress = 0.55 * moment * depth[e] / (2 * inertia[e]) / 1e6
    knee = 0.737 * 71.0
    damage = 0.0
    for ds in reservoir_ranges(stress):
        slope = 3 if ds > knee else 5
        damage += lorries / (5e6 * (knee / ds) ** slope)
    return damage
