"""Adaptive and fibre optics, magnets, grains, rheology, enzymes, genes, plants, webs, sedation."""

import itertools
import math
from collections import defaultdict, deque, namedtuple
from dataclasses import dataclass, replace

import numpy as np
from numpy.fft import fft, fft2, fftfreq, fftshift, ifft
from scipy import ndimage, special, stats
from scipy.integrate import odeint, solve_ivp
from scipy.linalg import expm, solve_continuous_lyapunov
from scipy.optimize import brentq, nnls
from scipy.spatial import cKDTree

from fieldwork import case

rng = np.random.default_rng(90210)


# Adaptive optics: closed-loop long exposure behind a frozen phase screen


def von_karman_screen(n, pixel, outer_scale):
    f2 = np.add.outer(fftfreq(n, pixel) ** 2, fftfreq(n, pixel) ** 2)
    spectrum = 0.023 * (f2 + outer_scale**-2) ** (-11 / 6)
    white = rng.standard_normal((n, n)) + 1j * rng.standard_normal((n, n))
    return fft2(white * np.sqrt(spectrum) / (n * pixel)).real


@case(
    {"gain": 0.45, "leak": 0.97, "coupling": 0.22, "ridge": 0.02, "r0": 0.35, "stroke": 5.0},
    von_karman_screen(64, 2 / 24, 20.0),
)
def long_exposure_strehl(loop, screen, n=24, frames=14):
    y, x = np.mgrid[-1 : 1 : n * 1j, -1 : 1 : n * 1j]
    pupil = (np.hypot(x, y) <= 1) & (np.hypot(x, y) > 0.2)
    posts = [p for p in itertools.product(np.linspace(-1, 1, 7), repeat=2) if math.hypot(*p) < 1.2]
    influence = np.array(
        [loop["coupling"] ** (9 * ((x - a) ** 2 + (y - b) ** 2)) for a, b in posts]
    )
    lit = pupil.reshape(8, 3, 8, 3).mean(axis=(1, 3)) > 0.5

    def slopes(phase):
        return np.concatenate(
            [g.reshape(8, 3, 8, 3).mean(axis=(1, 3))[lit] for g in np.gradient(phase)]
        )

    poke = np.stack([slopes(mode) for mode in influence], axis=1)
    U, s, Vt = np.linalg.svd(poke, full_matrices=False)
    reconstructor = (Vt.T * (s / (s**2 + loop["ridge"] ** 2))) @ U.T
    command = np.zeros(len(posts))
    pending = deque([np.zeros(len(poke))], maxlen=2)
    image = np.zeros((2 * n, 2 * n))
    for frame in range(frames):
        sky = np.roll(screen, frame, axis=1)[:n, :n] * loop["r0"] ** (-5 / 6)
        residual = sky - np.tensordot(command, influence, axes=1)
        pending.append(slopes(residual))
        command = loop["leak"] * command + loop["gain"] * reconstructor @ pending[0]
        np.clip(command, -loop["stroke"], loop["stroke"], out=command)
        if frame >= 6:
            image += np.abs(fftshift(fft2(pupil * np.exp(1j * residual), s=image.shape))) ** 2
    image = ndimage.gaussian_filter(image / (frames - 6), 0.4)
    return image.max() / pupil.sum() ** 2


# Fibre optics: broadening of a pulse in a step-index fibre


def lp01(core, contrast, wavelength):
    B, C = np.array([0.6961663, 0.4079426, 0.8974794]), np.array([0.0684043, 0.1162414, 9.896161])
    n_clad = np.sqrt(1 + np.sum(B * wavelength**2 / (wavelength**2 - C**2)))
    k0, n_core = 2 * np.pi / wavelength, n_clad * (1 + contrast)
    V = k0 * core * np.sqrt(n_core**2 - n_clad**2)

    def mismatch(u):
        w = np.sqrt(V**2 - u**2)
        return u * special.j1(u) / special.j0(u) - w * special.kv(1, w) / special.kv(0, w)

    u = brentq(mismatch, 0.1, min(V, 2.4048) - 1e-6, xtol=1e-15)
    return np.sqrt((k0 * n_core) ** 2 - (u / core) ** 2) * 1e9, V


@case({"core": 4.1, "contrast": 0.0036, "peak": 0.35, "width": 6.0, "chirp": -0.3}, 1.55, 5.0)
def output_pulse_width(link, wavelength, km, steps=40):
    omega0, offsets = 2 * np.pi * 299.792458 / wavelength, np.linspace(-360, 360, 7)
    betas, V = zip(
        *(
            lp01(link["core"], link["contrast"], 2 * np.pi * 299.792458 / (omega0 + d))
            for d in offsets
        )
    )
    cubic, quadratic = np.polyfit(offsets, np.array(betas) - betas[3], 5)[2:4]
    spot = link["core"] * (0.65 + 1.619 * V[3] ** -1.5 + 2.879 * V[3] ** -6)
    gamma = 2 * np.pi * 2.6e-8 / (wavelength * np.pi * spot**2) * 1e9
    t, dt = np.linspace(-160, 160, 512, endpoint=False, retstep=True)
    w = -2 * np.pi * fftfreq(t.size, dt)
    tau = t / link["width"]
    A = np.sqrt(link["peak"]) / np.cosh(tau) * np.exp(-0.5j * link["chirp"] * tau**2)
    dz = km / steps
    half = np.exp((1j * (quadratic * w**2 + cubic * w**3) - 0.023) * dz / 2)
    for _ in range(steps):
        A = ifft(half * fft(A))
        A *= np.exp(1j * gamma * dz * (A * A.conj()).real)
        A = ifft(half * fft(A))
    power = abs(A) ** 2
    centre = np.average(t, weights=power)
    return np.sqrt(np.average((t - centre) ** 2, weights=power))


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


# Enzyme kinetics: global fit of progress curves with a slow-binding inhibitor

Rates = namedtuple("Rates", "kcat Km Kp kon koff decay")
read_times = np.linspace(0, 600, 16)
wells = [
    {
        "S0": s,
        "I0": inhibitor,
        "E0": 0.01,
        "A340": 0.05
        + 0.0062 * s * (1 - np.exp(-read_times * 0.11 / (35 + s) / (1 + inhibitor)))
        + rng.normal(0, 0.002, 16),
    }
    for s, inhibitor in [(20.0, 0.0), (80.0, 0.0), (80.0, 0.5), (80.0, 2.0)]
]


def slow_binding(y, t, k, well):
    product, bound, active = y
    substrate = well["S0"] - product
    free = (active - bound) / (1 + substrate / k.Km + product / k.Kp)
    return [
        k.kcat * free * substrate / k.Km,
        k.kon * free * (well["I0"] - bound) - k.koff * bound,
        -k.decay * (active - bound),
    ]


@case(Rates(15.0, 27.0, 140.0, 0.02, 0.006, 2e-4), read_times, wells)
def progress_curve_deviance(k, times, wells):
    residuals = []
    for well in wells:
        path = odeint(
            slow_binding, [0, 0, well["E0"]], times, args=(k, well), rtol=1e-13, atol=1e-15
        )
        signal = 0.00622 * path[:, 0]
        design = np.column_stack([np.ones_like(times), times / times[-1]])
        drift, *_ = np.linalg.lstsq(design, well["A340"] - signal, rcond=None)
        residuals.append(well["A340"] - signal - design @ drift)
    residuals = np.ravel(residuals)
    loglik = stats.t.logpdf(residuals, df=4, scale=0.003).sum()
    prior = stats.norm.logpdf(np.log(k.koff / k.kon), loc=np.log(0.25), scale=1.0)
    return -2 * (loglik + prior)


# Gene regulation: noise in the output of an incoherent feed-forward loop


@dataclass(frozen=True)
class Promoter:
    basal: float
    maximal: float
    K: dict
    hill: float


wiring = {"X": {}, "Y": {"X": +1}, "Z": {"X": +1, "Y": -1, "Z": -1}}


def transcription(promoter, inputs, protein):
    activity, sensitivity = 1.0, {}
    for source, sign in inputs.items():
        bound = special.expit(sign * promoter.hill * np.log(protein[source] / promoter.K[source]))
        activity *= bound
        sensitivity[source] = sign * promoter.hill * (1 - bound) / protein[source]
    induced = promoter.maximal * activity
    return promoter.basal + induced, {s: induced * v for s, v in sensitivity.items()}


@case(
    {
        "X": Promoter(0.05, 0.4, {}, 1.0),
        "Y": Promoter(0.02, 0.9, {"X": 260.0}, 2.1),
        "Z": Promoter(0.03, 2.2, {"X": 120.0, "Y": 380.0, "Z": 500.0}, 1.7),
    },
    0.2,
    2.5,
    0.025,
)
def reporter_noise(promoters, mrna_decay, translation, dilution):
    genes = list(wiring)
    n, burst = len(genes), translation / mrna_decay
    total = 0.0
    for inducer in (0.3, 1.0, 3.0):
        cell = {**promoters, "X": replace(promoters["X"], maximal=promoters["X"].maximal * inducer)}
        protein = dict.fromkeys(genes, 100.0)
        for _ in range(400):
            rates = {g: transcription(cell[g], wiring[g], protein) for g in genes}
            target = {g: rates[g][0] * burst / dilution for g in genes}
            if all(math.isclose(protein[g], target[g], rel_tol=1e-13) for g in genes):
                break
            protein = {g: 0.3 * protein[g] + 0.7 * target[g] for g in genes}
        A = np.kron([[-mrna_decay, 0], [translation, -dilution]], np.eye(n))
        for row, gene in enumerate(genes):
            for source, slope in rates[gene][1].items():
                A[row, n + genes.index(source)] = slope
        events = [2 * rates[g][0] for g in genes] + [2 * dilution * p for p in protein.values()]
        covariance = solve_continuous_lyapunov(A, -np.diag(events))
        total += np.sqrt(covariance[-1, -1]) / protein["Z"]
    return total / 3


# Plant physiology: a day's water-use efficiency of a layered canopy


def arrhenius(value25, energy, leaf_c):
    return value25 * np.exp(energy * (leaf_c - 25) / (298.15 * 8.314 * (leaf_c + 273.15)))


def smaller_root(curvature, a, b):
    return (a + b - np.sqrt((a + b) ** 2 - 4 * curvature * a * b)) / (2 * curvature)


hours = np.arange(6.5, 18.0)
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


# Food webs: diversity of a harvested bioenergetic web

diet = {
    "zooplankton": ["diatoms", "flagellates"],
    "mussels": ["diatoms", "kelp"],
    "urchins": ["kelp"],
    "herring": ["zooplankton"],
    "crabs": ["mussels", "urchins"],
    "cod": ["herring", "crabs", "zooplankton"],
}
species = ["diatoms", "flagellates", "kelp", *diet]


@case(
    {
        "preference": rng.uniform(0.6, 1.4, 11),
        "mass_ratio": 40.0,
        "half": 0.5,
        "q": 1.3,
        "effort": {"herring": 0.02, "cod": 0.01},
    },
    rng.uniform(0.2, 0.7, 9),
)
def harvested_diversity(web, initial, horizon=12.0):
    n = len(species)
    links = [(species.index(a), species.index(b)) for a, prey in diet.items() for b in prey]
    W = np.zeros((n, n))
    W[tuple(zip(*links))] = web["preference"]
    eats = W.any(axis=1)
    W[eats] /= W[eats].sum(axis=1, keepdims=True)
    level = np.linalg.solve(np.eye(n) - W, np.ones(n))
    metabolism = 0.314 * (web["mass_ratio"] ** (level - 1)) ** -0.25 * eats
    efficiency = np.where(eats, 0.85, 0.45)
    fishing = np.array([web["effort"].get(name, 0.0) for name in species])

    def change(t, B):
        available = W * B ** web["q"]
        response = available / (web["half"] ** web["q"] + available.sum(axis=1))[:, None]
        flux = (6 * metabolism * B)[:, None] * response
        dB = flux.sum(axis=1) - flux.sum(axis=0) / efficiency - (metabolism + fishing) * B
        dB[~eats] += B[~eats] * (1 + 0.2 * np.sin(t / 2) - B[~eats] / 1.5)
        return dB

    run = solve_ivp(
        change,
        (0, horizon),
        initial,
        method="DOP853",
        rtol=1e-8,
        atol=1e-10,
        t_eval=np.linspace(horizon / 2, horizon, 12),
    )
    biomass = run.y.mean(axis=1)
    variability = stats.variation(run.y.sum(axis=0))
    return np.exp(stats.entropy(biomass)) - variability + 20 * fishing @ biomass


# Anaesthesia: depth of hypnosis under a propofol and remifentanil plan


class Compartments:
    def __init__(self, volumes, clearances, ke0, dt):
        (v1, v2, v3), (cl, q2, q3) = volumes, clearances
        system = np.zeros((5, 5))
        system[0] = [-(cl + q2 + q3) / v1, q2 / v1, q3 / v1, 0, 1 / v1]
        system[1, :2] = q2 / v2, -q2 / v2
        system[2, [0, 2]] = q3 / v3, -q3 / v3
        system[3, 0], system[3, 3] = ke0, -ke0
        self.transition = expm(system * dt)[:4]
        self.state = np.zeros(4)

    def infuse(self, rate):
        self.state = self.transition @ np.append(self.state, rate)
        return self.state[3]


@case(
    {
        "propofol": np.array([110.0, 14.0, 10.0, 8.0]),
        "remi": np.array([45.0, 16.0, 13.0, 9.0]),
        "ke0": 0.456,
        "c50": (4.47, 19.3),
        "steepness": 1.43,
        "synergy": 1.1,
    },
    {"age": 58, "weight": 81.0, "height": 176.0},
    [0.0, 1.0, 8.0, 18.0, 30.0],
)
def hypnosis_score(plan, patient, changes, dt=0.25):
    age, kg, cm = patient["age"], patient["weight"], patient["height"]
    lean = 1.1 * kg - 128 * (kg / cm) ** 2
    clearance = 1.89 + 0.0456 * (kg - 77) - 0.0681 * (lean - 59) + 0.0264 * (cm - 177)
    pumps = {
        "propofol": Compartments(
            (4.27, 18.9 - 0.391 * (age - 53), 238.0),
            (clearance, 1.29 - 0.024 * (age - 53), 0.836),
            plan["ke0"],
            dt,
        ),
        "remi": Compartments((5.1, 9.0, 5.42), (2.45, 1.5, 0.056), 0.47, dt),
    }
    t = np.arange(0, 45, dt)
    effect = defaultdict(list)
    for phase in np.searchsorted(changes, t, side="right") - 1:
        for drug, pump in pumps.items():
            effect[drug].append(pump.infuse(plan[drug][phase] if phase < 4 else 0.0))
    up, ur = (np.divide(effect[drug], c50) for drug, c50 in zip(pumps, plan["c50"]))
    potency = (up + ur + plan["synergy"] * up * ur) ** plan["steepness"]
    bis = np.convolve(97.4 / (1 + potency), np.ones(3) / 3, mode="same")
    surgery = (t > 3) & (t < changes[-1])
    error = (bis[surgery] - 50) / 50 * 100
    wobble = np.median(np.abs(error - np.median(error)))
    k = next(k for k in range(len(t)) if t[k] > changes[-1] and bis[k] > 75)
    waking = t[k] - dt * (bis[k] - 75) / (bis[k] - bis[k - 1]) - changes[-1]
    return np.median(np.abs(error)) + wobble + waking
