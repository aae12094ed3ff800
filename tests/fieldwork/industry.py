"""Structures, ships, rotating machines, bearings, metal printing and process engineering."""

import math
from collections import namedtuple
from dataclasses import dataclass

import numpy as np
from scipy import linalg, ndimage, sparse
from scipy.integrate import simpson
from scipy.interpolate import PchipInterpolator
from scipy.optimize import brentq, fsolve
from scipy.sparse.linalg import spsolve

from fieldwork import case

rng = np.random.default_rng(7)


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


Hull = namedtuple("Hull", "length beam depth fullness kg")


def immersed_section(points, heel, waterline):
    """Area and transverse moment of the part of a heeled section that is under water."""
    c, s = np.cos(heel), np.sin(heel)
    pts = points @ np.array([[c, -s], [s, c]])
    wet = []
    for p, q in zip(pts, np.roll(pts, -1, axis=0)):
        if p[1] <= waterline:
            wet.append(p)
        if (p[1] - waterline) * (q[1] - waterline) < 0:
            wet.append(p + (q - p) * (waterline - p[1]) / (q[1] - p[1]))
    if len(wet) < 3:
        return 0.0, 0.0
    y, z = np.array(wet + wet[:1]).T
    cross = y[:-1] * z[1:] - y[1:] * z[:-1]
    return cross.sum() / 2, np.dot(y[:-1] + y[1:], cross) / 6


@case(Hull(42.0, 9.0, 4.6, 0.28, 3.1), 560.0)
def righting_lever_area(hull, displacement):
    """Area under the GZ curve up to 30 degrees, in metre-radians, at fixed trim."""
    x = np.linspace(-0.5, 0.5, 5) * hull.length
    height = np.array([0.0, 0.08, 0.3, 0.65, 1.0])
    sections = []
    for station in x:
        y = hull.beam / 2 * (1 - 0.8 * (2 * station / hull.length) ** 2) * height**hull.fullness
        starboard = np.column_stack([y, height * hull.depth])
        sections.append(np.vstack([starboard, starboard[:0:-1] * [-1, 1]]))

    def buoyancy(heel, waterline):
        return simpson([immersed_section(sec, heel, waterline) for sec in sections], x=x, axis=0)

    heels = np.deg2rad([0, 10, 20, 30])
    gz = np.zeros_like(heels)
    for i, heel in enumerate(heels[1:], start=1):
        wl = brentq(lambda t: 1.025 * buoyancy(heel, t)[0] - displacement, 0.2, hull.depth)
        volume, moment = buoyancy(heel, wl)
        gz[i] = moment / volume - hull.kg * np.sin(heel)
    return np.trapezoid(gz, heels)


@dataclass
class Impeller:
    r1_hub: float
    r1_tip: float
    r2: float
    b2: float
    backsweep: float
    clearance: float

    @property
    def inlet_area(self):
        return math.pi * (self.r1_tip**2 - self.r1_hub**2)


@case(Impeller(0.022, 0.062, 0.105, 0.0085, 35.0, 3.5e-4), 38000.0, 1.15, 18)
def compressor_efficiency(imp, rpm, mdot, blades, T01=293.15, p01=101325.0):
    """Mean-line total-to-total efficiency of a centrifugal impeller."""
    cp, R, gamma = 1005.0, 287.05, 1.4
    k = gamma / (gamma - 1)
    omega = rpm * math.pi / 30
    rho1 = p01 / (R * T01)
    for _ in range(25):
        c1 = mdot / (rho1 * imp.inlet_area)
        rho1 = p01 / (R * T01) * (1 - c1**2 / (2 * cp * T01)) ** (k - 1)
    u2, w1 = omega * imp.r2, math.hypot(c1, omega * imp.r1_tip)
    beta2 = math.radians(imp.backsweep)
    slip = 1 - math.sqrt(math.cos(beta2)) / blades**0.7
    rho2, previous = 1.5 * rho1, 0.0
    while abs(rho2 - previous) > 1e-12:
        cm2 = mdot / (rho2 * 2 * math.pi * imp.r2 * imp.b2)
        ct2 = slip * u2 - cm2 * math.tan(beta2)
        work, w2 = u2 * ct2, math.hypot(cm2, u2 - ct2)
        ratio = imp.r1_tip / imp.r2
        loading = 0.75 * work / u2**2 * w2 / w1 / (blades / math.pi * (1 - ratio) + 2 * ratio)
        losses = {
            "blade loading": 0.05 * (1 - w2 / w1 + loading) ** 2 * u2**2,
            "skin friction": 0.012 * imp.r2 / imp.b2 * ((w1 + w2) / 2) ** 2,
            "clearance": 0.3 * imp.clearance / imp.b2 * work,
            "separation": 0.5 * (w1 - 1.4 * w2) ** 2 if w1 > 1.4 * w2 else 0.0,
        }
        useful = work - sum(losses.values())
        T02 = T01 + work / cp
        T2 = T02 - (cm2**2 + ct2**2) / (2 * cp)
        p2 = p01 * (1 + useful / (cp * T01)) ** k * (T2 / T02) ** k
        previous, rho2 = rho2, p2 / (R * T2)
    disc_friction = 0.002 * (rho1 + rho2) / 2 * imp.r2**2 * u2**3 / (4 * mdot)
    return useful / (work + disc_friction)


def shaft_element(L, d, E=211e9, rho=7810.0):
    k = np.array(
        [
            [12, 6 * L, -12, 6 * L],
            [6 * L, 4 * L**2, -6 * L, 2 * L**2],
            [-12, -6 * L, 12, -6 * L],
            [6 * L, 2 * L**2, -6 * L, 4 * L**2],
        ]
    )
    m = np.array(
        [
            [156, 22 * L, 54, -13 * L],
            [22 * L, 4 * L**2, 13 * L, -3 * L**2],
            [54, 13 * L, 156, -22 * L],
            [-13 * L, -3 * L**2, -22 * L, 4 * L**2],
        ]
    )
    return E * np.pi * d**4 / 64 / L**3 * k, rho * np.pi * d**2 / 4 * L / 420 * m


@case((np.array([0.05, 0.062, 0.066, 0.052]), [(8e6, 9e3), (1.1e7, 7e3)], 2.5e5), 0.28, 620.0)
def rotor_log_decrement(design, element_length, speed):
    """Log decrement of the first forward whirl mode, in complex coordinates."""
    diameters, bearings, cross_coupling = design
    n = 2 * (len(diameters) + 1)
    M, K, C = np.zeros((n, n)), np.zeros((n, n), complex), np.zeros((n, n), complex)
    for e, d in enumerate(diameters):
        dofs = np.ix_(range(2 * e, 2 * e + 4), range(2 * e, 2 * e + 4))
        ke, me = shaft_element(element_length, d)
        K[dofs] += ke
        M[dofs] += me
    for dof, (kb, cb) in zip((0, n - 2), bearings):
        K[dof, dof] += kb
        C[dof, dof] += cb
    for node, mass, polar in [(1, 18.0, 0.21), (2, 31.0, 0.48)]:
        M[2 * node, 2 * node] += mass
        M[2 * node + 1, 2 * node + 1] += polar / 2
        C[2 * node + 1, 2 * node + 1] -= 1j * speed * polar
    K[4, 4] -= 1j * cross_coupling
    lu = linalg.cho_factor(M)
    A = np.block(
        [[np.zeros((n, n)), np.eye(n)], [-linalg.cho_solve(lu, K), -linalg.cho_solve(lu, C)]]
    )
    roots = linalg.eigvals(A)
    forward = roots[roots.imag > 0.5 * np.abs(roots)]
    first = forward[np.argmin(forward.imag)]
    return -2 * np.pi * first.real / first.imag


@case(np.array([0.62, 48e-6, 0.028, 0.04]), 0.025, 3000.0)
def journal_bearing_friction(p, radius, rpm):
    """Friction coefficient from the Reynolds equation, by red-black SOR with cavitation."""
    ecc, clearance, viscosity, width = p
    nt, nz = 36, 11
    theta, dt = np.linspace(0, 2 * np.pi, nt + 1, retstep=True)
    dz = width / radius / (nz - 1)
    H = (1 + ecc * np.cos(theta))[:, None]
    Hf = 0.5 * (H[1:] + H[:-1])
    aE, aW, aZ = Hf[1:] ** 3 / dt**2, Hf[:-1] ** 3 / dt**2, H[1:-1] ** 3 / dz**2
    wedge = np.diff(Hf, axis=0) / dt
    P = np.zeros((nt + 1, nz))
    inner = P[1:-1, 1:-1]
    red = np.indices(inner.shape).sum(axis=0) % 2 == 0
    for sweep in range(600):
        old = P.copy()
        for colour in (red, ~red):
            new = aE * P[2:, 1:-1] + aW * P[:-2, 1:-1] + aZ * (P[1:-1, 2:] + P[1:-1, :-2]) - wedge
            new /= aE + aW + 2 * aZ
            inner[colour] = np.clip(inner + 1.55 * (new - inner), 0, None)[colour]
        if np.abs(P - old).max() < 1e-13:
            break
    else:
        raise RuntimeError("pressure field did not converge")
    U = rpm * np.pi / 30 * radius
    pressure = 6 * viscosity * U * radius / clearance**2 * P
    line_load = np.trapezoid(pressure, dx=dz * radius, axis=1)
    load = np.hypot(*(np.trapezoid(line_load * f(theta), radius * theta) for f in (np.cos, np.sin)))
    h = clearance * H
    shear = viscosity * U / h + h / 2 * np.gradient(pressure, dt * radius, axis=0)
    return np.trapezoid(np.trapezoid(shear, dx=dz * radius), dx=dt * radius) / load


@case(
    {
        "power": np.array([195.0, 185.0, 180.0, 172.0]),
        "speed": 0.9,
        "hatch": 95e-6,
        "spot": 42e-6,
        "absorptivity": 0.38,
    },
    1.2e-3,
    70e-6,
)
def melt_depth_uniformity(scan, track_length, target_depth):
    """Powder-bed melt depth under each track of a serpentine scan, by Gaussian heat pulses."""
    k, rho_c, T0, T_melt = 24.0, 4.9e6, 353.0, 1690.0
    alpha = k / rho_c
    per_track = 80
    dt = track_length / scan["speed"] / per_track
    along = (np.arange(per_track) + 0.5) / per_track * track_length
    pulses = []
    for i, power in enumerate(scan["power"]):
        xs = along if i % 2 == 0 else along[::-1]
        start = i * (per_track * dt + 2e-4)
        pulses.extend((x, i * scan["hatch"], start + j * dt, power * dt) for j, x in enumerate(xs))
    px, py, pt, energy = np.transpose(pulses)
    z = np.linspace(0, 220e-6, 34)
    depths = []
    for i in range(len(scan["power"])):
        times = pt[i * per_track + per_track // 2] + dt * (np.arange(0, 40, 2) + 0.5)
        age = np.subtract.outer(times, pt)
        fired = age > 0
        var_z = 2 * alpha * np.where(fired, age, 1.0)
        var_xy = var_z + scan["spot"] ** 2 / 4
        r2 = (px - track_length / 2) ** 2 + (py - i * scan["hatch"]) ** 2
        surface = fired * energy * np.exp(-r2 / (2 * var_xy)) / (var_xy * np.sqrt(var_z))
        rise = np.einsum("tp,tpz->tz", surface, np.exp(-(z**2) / (2 * var_z[:, :, None])))
        peak = T0 + 2 * scan["absorptivity"] / (rho_c * (2 * np.pi) ** 1.5) * rise.max(axis=0)
        depths.append(np.interp(T_melt, peak[::-1], z[::-1]))
    relative = np.array(depths) / target_depth
    return np.std(relative, ddof=1) + (relative.mean() - 1) ** 2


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
