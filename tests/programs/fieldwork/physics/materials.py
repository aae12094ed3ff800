"""Crystals, polymers, metals, magnets and grains."""

import copy
import itertools
import math
from collections import defaultdict
from dataclasses import asdict, dataclass

import numpy as np
from scipy import special, stats
from scipy.optimize import nnls
from scipy.spatial import cKDTree

from programs.fieldwork import case, draws


def dihedral(a, b, c, d):
    u, v, w = b - a, c - b, d - c
    n1, n2 = np.cross(u, v), np.cross(v, w)
    return math.atan2(np.linalg.norm(v) * u.dot(n2), n1.dot(n2))


rng = draws(0, 81)


@case(rng.normal(size=(5, 3)), "CCOCN")
def force_field(xyz, elements):
    rest = {frozenset("C"): 1.54, frozenset("CO"): 1.43, frozenset("CN"): 1.47}
    terms = dict(bond=0.0, torsion=0.0, contact=0.0)
    for i in range(len(xyz) - 1):
        r0 = rest[frozenset(elements[i : i + 2])]
        terms["bond"] += (np.linalg.norm(xyz[i + 1] - xyz[i]) - r0) ** 2
    for i in range(len(xyz) - 3):
        terms["torsion"] += 1 + math.cos(3 * dihedral(*xyz[i : i + 4]))
    i, j = np.triu_indices(len(xyz), k=3)
    terms["contact"] = np.exp(-np.linalg.norm(xyz[i] - xyz[j], axis=-1)).sum()
    return math.fsum(terms.values())


def rainflow(series):
    stack = []
    for value in series:
        if len(stack) >= 2 and (stack[-1] - stack[-2]) * (value - stack[-1]) > 0:
            stack[-1] = value
        else:
            stack.append(value)
        while len(stack) >= 4:
            a, b, c, d = stack[-4:]
            if abs(b - c) > min(abs(a - b), abs(c - d)):
                break
            yield abs(b - c), 1.0
            del stack[-3:-1]
    for a, b in zip(stack, stack[1:]):
        yield abs(a - b), 0.5


rng = draws(0, 106)


@case(rng.normal(size=25))
def fatigue(load, exponent=3):
    return sum(count * size**exponent for size, count in rainflow(load))


# Surface science: XPS doublet fit on a Shirley background.


def shirley(counts, tol=1e-12):
    low, high = counts[:5].mean(), counts[-5:].mean()
    background = np.full_like(counts, low)
    while True:
        area = np.cumsum(counts - background)
        updated = low + (high - low) * area / area[-1]
        if np.allclose(updated, background, rtol=tol, atol=0):
            return updated
        background = updated


def doniach_sunjic(energy, centre, gamma, alpha):
    x = centre - energy
    phase = np.pi * alpha / 2 + (1 - alpha) * np.arctan(x / gamma)
    return special.gamma(1 - alpha) * np.cos(phase) / (x**2 + gamma**2) ** ((1 - alpha) / 2)


BINDING = np.linspace(68.0, 80.0, 201)
rng = draws(60417, 528)
PT_4F = rng.poisson(
    600
    + 250 * special.expit(2 * (BINDING - 73))
    + 2600 * special.voigt_profile(BINDING - 71.2, 0.3, 0.25) * np.pi
    + 1950 * special.voigt_profile(BINDING - 74.53, 0.3, 0.25) * np.pi
).astype(float)


@case(
    {"metal": [2300.0, 71.15, 0.22, 0.09], "oxide": [260.0, 72.6, 0.5], "resolution": 0.28},
    BINDING,
    PT_4F,
)
def platinum_xps_deviance(fit, energy, counts):
    height, centre, gamma, alpha = fit["metal"]
    area, position, width = fit["oxide"]
    model = np.zeros(len(energy))
    for shift, ratio in ((0.0, 1.0), (3.33, 0.75)):
        model += ratio * height * doniach_sunjic(energy, centre + shift, gamma, alpha)
        model += ratio * area * special.voigt_profile(energy - position - shift, width, gamma)
    kernel = stats.norm.pdf(np.arange(-25, 26) * (energy[1] - energy[0]), scale=fit["resolution"])
    model = np.convolve(model, kernel / kernel.sum(), mode="same") + shirley(counts)
    return 2 * np.sum(special.xlogy(counts, counts / model) - counts + model) / len(counts)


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


# Magnetism: Jiles-Atherton loop of a steel core


def langevin(x):
    if abs(x) < 1e-3:
        return x / 3 - x**3 / 45, 1 / 3 - x**2 / 15
    return 1 / math.tanh(x) - 1 / x, 1 / x**2 - 1 / math.sinh(x) ** 2


@case([1.6e6, 1100.0, 420.0, 0.18, 1.3e-3], 5200.0, {"loss": 3100.0, "Hc": 360.0, "Br": 0.52})
def hysteresis_misfit(material, amplitude, datasheet, n=160):
    Ms, a, k, c, alpha = material

    def susceptibility(H, M, direction):
        shape, slope = langevin((H + alpha * M) / a)
        lag = Ms * shape - M
        irreversible = lag / (direction * k - alpha * lag) if lag * direction > 0 else 0.0
        return (irreversible + c * Ms / a * slope) / (1 + c)

    H = amplitude * np.sin(np.arange(int(2.25 * n) + 1) * 2 * np.pi / n) ** 3
    M = [0.0]
    for H0, H1 in itertools.pairwise(H):
        dH = H1 - H0
        middle = M[-1] + dH / 2 * susceptibility(H0, M[-1], np.sign(dH))
        M.append(M[-1] + dH * susceptibility(H0 + dH / 2, middle, np.sign(dH)))
    B = (4e-7 * np.pi * (H + M))[-n - 1 :]
    H = H[-n - 1 :]
    rising = slice(n // 2, None)
    i = np.flatnonzero((B[:-1] < 0) & (B[1:] >= 0))[0]
    model = {
        "loss": np.trapezoid(H, B),
        "Hc": H[i] - B[i] * (H[i + 1] - H[i]) / (B[i + 1] - B[i]),
        "Br": -np.interp(0.0, H[rising], B[rising]),
    }
    return sum(math.log(model[key] / value) ** 2 for key, value in datasheet.items())


# Granular matter: shear stress of a small packing of frictional discs

lattice = np.array([(i + 0.5 * (j % 2), j * 0.87) for j in range(6) for i in range(6)])
rng = draws(90210, 8366)
packing = (lattice + rng.normal(0, 0.025, lattice.shape)) % [6.0, 5.22]


@case(
    {"radii": rng.uniform(0.49, 0.56, 36), "stiffness": 900.0, "friction": 0.35, "damping": 0.2},
    packing,
    np.array([6.0, 5.22]),
)
def stress_ratio(grains, start, box, shear=0.04, dt=0.002, steps=80):
    radii = grains["radii"]
    i, j = cKDTree(start, boxsize=box).query_pairs(1.35, output_type="ndarray").T
    mass = np.pi * radii**2
    x, v, spin = start.copy(), np.zeros_like(start), np.zeros(len(start))
    for step in range(steps):
        d = x[i] - x[j]
        d -= box * np.round(d / box)
        d[:, 0] += shear * (step + 1) / steps * d[:, 1]
        distance = np.linalg.norm(d, axis=1)
        normal = d / distance[:, None]
        tangent = normal[:, ::-1] * [-1, 1]
        overlap = (radii[i] + radii[j] - distance).clip(min=0)
        dv = v[i] - v[j]
        closing = -np.einsum("ij,ij->i", dv, normal)
        fn = grains["stiffness"] * overlap**1.5 * (1 + grains["damping"] * closing)
        fn[fn < 0] = 0
        slip = np.einsum("ij,ij->i", dv, tangent) - radii[i] * spin[i] - radii[j] * spin[j]
        ft = -grains["friction"] * fn * np.tanh(slip / 0.3)
        contact = fn[:, None] * normal + ft[:, None] * tangent
        force = np.zeros_like(x)
        np.add.at(force, i, contact)
        np.subtract.at(force, j, contact)
        torque = -radii * (np.bincount(i, ft, len(x)) + np.bincount(j, ft, len(x)))
        v += dt * force / mass[:, np.newaxis]
        spin += dt * torque / (0.5 * mass * radii**2)
        x += dt * v
    stress = contact.T @ d / box.prod()
    minor, major = np.linalg.eigvalsh((stress + stress.T) / 2)
    return (major - minor) / (major + minor)


# Rheology: master curve and relaxation spectrum of a polymer melt

frequencies = np.logspace(-1, 2, 10)
sweeps = {}
for celsius in (150.0, 170.0, 190.0, 210.0):
    reduced = 1j * frequencies * 10 ** (-6.1 * (celsius - 170) / (135 + celsius - 170))
    modulus = 1.1e5 * reduced * 0.3 / (1 + (reduced * 0.3) ** 0.7) ** 1.2
    sweeps[celsius] = modulus * rng.lognormal(0, 0.015, 10)


@case({"C1": 5.7, "C2": 128.0, "log_tau": np.linspace(-2.6, 1.2, 6)}, frequencies, sweeps, 170.0)
def master_curve_error(fit, omega, sweeps, reference):
    shifted, moduli = [], []
    for T, G in sweeps.items():
        aT = 10 ** (-fit["C1"] * (T - reference) / (fit["C2"] + T - reference))
        shifted.extend(omega * aT)
        moduli.extend(G * (reference + 273.15) / (T + 273.15))
    order = np.argsort(shifted)
    w, G = np.asarray(shifted)[order], np.asarray(moduli)[order]
    tau = np.power(10.0, fit["log_tau"])
    wt = np.outer(w, tau)
    kernel = np.vstack([wt**2 / (1 + wt**2) / G.real[:, None], wt / (1 + wt**2) / G.imag[:, None]])
    strengths, misfit = nnls(kernel, np.ones(len(kernel)))
    viscosity = strengths @ tau
    plateau = np.mean(np.abs(G[:3]) / w[:3])
    roughness = np.sum(np.diff(np.angle(G)) ** 2)
    return misfit**2 / len(w) + np.log(viscosity / plateau) ** 2 + roughness


# polymer physics


def propagate(start, potential, k_squared, ds, steps):
    half_step, diffusion = np.exp(-0.5 * ds * potential), np.exp(-ds * k_squared)
    q = [start]
    for _ in range(steps):
        q.append(half_step * np.fft.irfft(diffusion * np.fft.rfft(half_step * q[-1])))
    return q


@case([15.0, 3.6, 1.1], 6, 8, 20)
def lamellar_free_energy(params, steps_a, steps_b, sweeps):
    """Self-consistent field free energy per chain of a diblock melt, in kT."""
    chi_n, period, asymmetry = params
    m, ds = 32, 1.0 / (steps_a + steps_b)
    k2 = (2 * np.pi * np.fft.rfftfreq(m, d=period / m)) ** 2
    w_a = -0.3 * chi_n * np.cos(2 * np.pi * np.arange(m) / m)
    w_b = -w_a
    for _ in range(sweeps):
        forward_a = propagate(np.ones(m), w_a, k2, ds, steps_a)
        forward_b = propagate(forward_a[-1], w_b, asymmetry * k2, ds, steps_b)
        back_b = propagate(np.ones(m), w_b, asymmetry * k2, ds, steps_b)
        back_a = propagate(back_b[-1], w_a, k2, ds, steps_a)
        Q = forward_b[-1].mean()
        phi_a = np.trapezoid(np.multiply(forward_a, back_a[::-1]), dx=ds, axis=0) / Q
        phi_b = np.trapezoid(np.multiply(forward_b, back_b[::-1]), dx=ds, axis=0) / Q
        energy = np.mean(chi_n * phi_a * phi_b - w_a * phi_a - w_b * phi_b) - np.log(Q)
        pressure = 0.5 * (w_a + w_b) + 12.0 * (phi_a + phi_b - 1)
        exchange = 0.5 * chi_n * (phi_b - phi_a)
        w_a = w_a + 0.12 * (pressure + exchange - w_a)
        w_b = w_b + 0.12 * (pressure - exchange - w_b)
    return energy


# crystallography

FORM_FACTORS = {
    "Ti": ([9.76, 7.36, 1.70, 1.90], [7.85, 0.5, 35.6, 116.1], 1.28),
    "O": ([3.05, 2.29, 1.55, 0.87], [13.28, 5.70, 0.32, 32.91], 0.25),
}
two_theta = np.arange(24.0, 66.0, 0.1)
rng = draws(5, 0)
rutile_counts = rng.poisson(
    60
    + sum(
        height / (1 + ((two_theta - centre) / 0.7) ** 2)
        for centre, height in [
            (27.44, 4000),
            (36.08, 1800),
            (39.19, 280),
            (41.24, 900),
            (44.05, 320),
            (54.32, 2300),
            (56.63, 680),
            (62.75, 350),
            (64.05, 330),
        ]
    )
)


def pseudo_voigt(offset, fwhm, eta):
    x2 = (2 * offset / fwhm) ** 2
    gauss = np.sqrt(np.log(2) / np.pi) * np.exp(-np.log(2) * x2)
    return 2 / fwhm * (eta / (np.pi * (1 + x2)) + (1 - eta) * gauss)


@case(
    {
        "strain": (0.002, 0.003),
        "x_oxygen": 0.303,
        "b_iso": {"Ti": 0.45, "O": 0.6},
        "caglioti": np.array([0.6, -0.15, 1.7]),
        "eta": 0.7,
    },
    two_theta,
    rutile_counts,
)
def rietveld_rwp(model, angles, counts):
    """Weighted profile R factor of rutile, with scale and background fitted linearly."""
    a, c = np.array([4.594, 2.959]) * np.add(1, model["strain"])
    u = model["x_oxygen"]
    sites = {
        "Ti": [(0, 0, 0), (0.5, 0.5, 0.5)],
        "O": [(u, u, 0), (-u, -u, 0), (0.5 + u, 0.5 - u, 0.5), (0.5 - u, 0.5 + u, 0.5)],
    }
    reciprocal_metric = np.linalg.inv(np.diag([a * a, a * a, c * c]))
    hkl = np.array([h for h in itertools.product(range(-3, 4), repeat=3) if any(h)])
    s = 0.5 * np.sqrt(np.einsum("ni,ij,nj->n", hkl, reciprocal_metric, hkl))
    visible = 1.5406 * s < np.sin(np.radians(35.5))
    hkl, s = hkl[visible], s[visible]
    F = np.zeros(len(s), dtype=complex)
    for element, positions in sites.items():
        amplitude, decay, constant = FORM_FACTORS[element]
        f = np.exp(-np.outer(s**2, decay)) @ amplitude + constant
        phases = np.exp(2j * np.pi * hkl @ np.transpose(positions))
        F += f * np.exp(-model["b_iso"][element] * s**2) * phases.sum(axis=1)
    theta = np.arcsin(1.5406 * s)
    lorentz = (1 + np.cos(2 * theta) ** 2) / (np.sin(theta) ** 2 * np.cos(theta))
    fwhm = np.sqrt(np.polyval(model["caglioti"], np.tan(theta)))
    peaks = pseudo_voigt(angles[:, None] - 2 * np.degrees(theta), fwhm, model["eta"])
    background = np.polynomial.chebyshev.chebvander((angles - 45) / 21, 2)
    design = np.c_[peaks @ (lorentz * abs(F) ** 2) / 1e4, background]
    sigma = np.sqrt(counts)
    coefficients, *_ = np.linalg.lstsq(design / sigma[:, None], counts / sigma, rcond=None)
    return 100 * np.sqrt(np.sum(((counts - design @ coefficients) / sigma) ** 2) / counts.sum())


# metallurgy

HARDENABILITY = {
    "pearlite": (-4.25, {"C": 4.12, "Mn": 1.07, "Si": 1.13, "Ni": 3.0, "Cr": 2.77, "Mo": 4.06}),
    "bainite": (-10.23, {"C": 10.18, "Mn": 0.85, "Ni": 0.55, "Cr": 0.9, "Mo": 0.36}),
}


def regression(steel, intercept, weights):
    return intercept + sum(weights.get(element, 0.0) * wt for element, wt in steel.items())


@case(({"C": 0.41, "Mn": 0.85, "Si": 0.25, "Ni": 0.12, "Cr": 0.95, "Mo": 0.2}, 7.5, 160.0), 850.0)
def quenched_hardness(heat, austenitising):
    """Vickers hardness after Newtonian cooling: Li kinetics, Scheil additivity, Maynier mixing."""
    steel, grain_size, time_constant = heat
    a1 = regression(steel, 727, dict(Mn=-10.7, Ni=-16.9, Si=29.1, Cr=16.9))
    bs = regression(steel, 637, dict(C=-58, Mn=-35, Ni=-15, Cr=-34, Mo=-41))
    ms = regression(steel, 539, dict(C=-423, Mn=-30.4, Ni=-17.7, Cr=-12.1, Mo=-7.5))
    regimes = [("pearlite", a1, bs, 3, 0.32, 27500), ("bainite", bs, ms, 1, 0.29, 27500)]
    nodes, weights = np.polynomial.legendre.leggauss(12)
    fractions, austenite = defaultdict(float), 1.0
    for phase, start, finish, order, grain_power, activation in regimes:
        alloying = math.exp(regression(steel, *HARDENABILITY[phase]))
        progress = 0.0
        for node, weight in zip(nodes, weights):
            T = finish + (start - finish) * (node + 1) / 2
            dwell = time_constant / (T - 30.0) * weight * (start - finish) / 2
            mobility = math.exp(-activation / (1.987 * (T + 273.15)))
            progress += dwell * 2 ** (grain_power * grain_size) * pow(start - T, order) * mobility
        fractions[phase] = austenite * -math.expm1(-2.2 * (progress / alloying) ** 2.3)
        austenite -= fractions[phase]
    fractions["martensite"] += austenite * (1 - math.exp(-0.011 * (ms - 30.0)))
    log_rate = math.log10(3600 * (min(700.0, austenitising) - 30.0) / time_constant)
    hardness = {
        "martensite": regression(steel, 127, dict(C=949, Si=27, Mn=11, Ni=8, Cr=16))
        + 21 * log_rate,
        "bainite": regression(steel, -323, dict(C=185, Si=330, Mn=153, Ni=65, Cr=144, Mo=191))
        + log_rate * regression(steel, 103, dict(C=-55, Si=-144, Mn=-55, Cr=-20, Mo=-26)),
        "pearlite": regression(steel, 42, dict(C=223, Si=53, Mn=30, Ni=12.6, Cr=7, Mo=19))
        + log_rate * regression(steel, 10, dict(Si=-19, Ni=4, Cr=8)),
    }
    return sum(share * hardness[phase] for phase, share in fractions.items())


rng = draws(0, 1462, spare=1039787539)


@case(rng.uniform(0, 4, size=(10, 2)))
def cell_list_energy(positions, box=4.0, cutoff=1.3):
    n_cells = int(box // cutoff)
    cells = {}
    for i, r in enumerate(positions):
        key = tuple((r % box / box * n_cells).astype(int))
        cells.setdefault(key, []).append(i)
    energy = 0.0
    for (cx, cy), members in cells.items():
        for dx, dy in itertools.product((-1, 0, 1), repeat=2):
            neighbours = cells.get(((cx + dx) % n_cells, (cy + dy) % n_cells), [])
            for i in members:
                for j in neighbours:
                    if j <= i:
                        continue
                    d = positions[i] - positions[j]
                    d -= box * np.round(d / box)
                    r = np.sqrt(d @ d)
                    if r < cutoff:
                        energy += (1 - r / cutoff) ** 2
    return energy


@dataclass
class Steel:
    E: float
    nu: float
    yield_stress: float
    hardening: float


def return_map(strain, state, E, nu, yield_stress, hardening):
    G, K = E / (2 * (1 + nu)), E / (3 * (1 - 2 * nu))
    elastic = strain - state["plastic"]
    deviator = 2 * G * (elastic - np.trace(elastic) / 3 * np.identity(3))
    equivalent = np.sqrt(1.5 * np.einsum("ij,ij", deviator, deviator))
    excess = equivalent - yield_stress - hardening * state["alpha"]
    if excess > 0:
        state = copy.deepcopy(state)
        step = excess / (3 * G + hardening)
        state["plastic"] += 1.5 * step * deviator / equivalent
        state["alpha"] += step
        deviator *= 1 - 3 * G * step / equivalent
    return deviator + K * np.trace(elastic) * np.eye(3), state


@case(Steel(200e3, 0.3, 250.0, 1500.0))
def cyclic_plasticity(material):
    state = dict(plastic=np.zeros((3, 3)), alpha=0)
    stresses = []
    for amplitude in 0.004 * np.sin(np.linspace(0.2, 7, 20)):
        strain = np.diag([amplitude, -0.4 * amplitude, -0.4 * amplitude])
        stress, state = return_map(strain, state, **asdict(material))
        stresses.append(stress)
    return np.ptp(np.array(stresses)[:, 0, 0]) + 1e3 * state["alpha"]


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
