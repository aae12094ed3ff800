"""Pipelines, circuits, MEMS, quantum optics, neutrons, catalysis, crystals, beer, pills, stock."""

import math
from collections import defaultdict, namedtuple
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import constants, integrate, linalg, optimize, signal, sparse, special, stats
from scipy.sparse.linalg import spsolve

from fieldwork import case

rng = np.random.default_rng(30529)


# Pipeline flow: pumping and heating cost of a hot crude line over hilly ground.
CHAINAGE = np.linspace(0, 180e3, 61)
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


# Analog circuits: phase margin of a Miller-compensated two-stage amplifier by nodal analysis.
AMPLIFIER = [
    ("G", "gm1", 1, 0, 4),
    ("R", "r1", 1, 0),
    ("C", "c1", 1, 0),
    ("G", "gm2", 2, 0, 1),
    ("R", "r2", 2, 0),
    ("C", "cl", 2, 0),
    ("R", "rz", 1, 3),
    ("C", "cc", 3, 2),
]
SI_PREFIX = {"G": 1e-3, "R": 1e3, "C": 1e-12}


@case(dict(gm1=0.22, r1=480.0, c1=0.18, gm2=1.5, r2=62.0, cl=6.0, rz=0.9, cc=1.7), AMPLIFIER)
def miller_phase_margin(values, netlist):
    g, c = np.zeros((5, 5)), np.zeros((5, 5))
    for kind, name, a, b, *control in netlist:
        value = values[name] * SI_PREFIX[kind]
        if kind == "G":
            g[a, control[0]] += value
            g[b, control[0]] -= value
            continue
        matrix, y = (g, 1 / value) if kind == "R" else (c, value)
        matrix[np.ix_([a, b], [a, b])] += y * np.array([[1, -1], [-1, 1]])
    freq = np.logspace(1, 9, 241)
    y = g + 2j * np.pi * freq[:, None, None] * c
    gain = np.linalg.solve(y[:, 1:4, 1:4], -y[:, 1:4, 4:])[:, 1, 0]
    db = 20 * np.log10(np.abs(gain))
    phase = np.degrees(np.unwrap(np.angle(gain)))
    i = np.flatnonzero(db < 0)[0]
    return 180 + np.interp(0.0, db[[i, i - 1]], phase[[i, i - 1]])


# MEMS: quality factor of a biased clamped-clamped beam with squeeze-film damping.
@dataclass(frozen=True)
class Bridge:
    length: float
    width: float
    thickness: float
    gap: float
    stress: float
    bias: float


@case(Bridge(310.0, 24.0, 1.9, 2.1, 12.0, 22.0), 400.0)
def biased_bridge_quality(beam, ambient_pa):
    n, young, density = 24, 160e9, 2330.0
    w, t, gap = beam.width * 1e-6, beam.thickness * 1e-6, beam.gap * 1e-6
    h = beam.length * 1e-6 / (n + 1)
    d2 = (np.eye(n, k=1) - 2 * np.eye(n) + np.eye(n, k=-1)) / h**2
    d4 = d2 @ d2
    d4[[0, -1], [0, -1]] += 2 / h**4
    stiffness = young * w * t**3 / 12 * d4 - beam.stress * 1e6 * w * t * d2
    pull = 0.5 * constants.epsilon_0 * w * beam.bias**2 * (1 + 0.65 * gap / w)
    sag = np.zeros(n)
    for _ in range(30):
        tangent = stiffness - np.diag(2 * pull / (gap - sag) ** 3)
        update = np.linalg.solve(tangent, pull / (gap - sag) ** 2 - stiffness @ sag)
        sag += update
        if np.abs(update).max() < 1e-9 * gap:
            break
    else:
        raise RuntimeError("bias is beyond pull-in")
    eigenvalues, modes = linalg.eigh(tangent / (density * w * t), subset_by_index=[0, 0])
    knudsen = 6.8e-3 / ambient_pa / (gap - sag)
    damping = 1.81e-5 / (1 + 9.638 * knudsen**1.159) * (w / (gap - sag)) ** 3
    return density * w * t * np.sqrt(eigenvalues[0]) / np.average(damping, weights=modes[:, 0] ** 2)


# Quantum optics: photon blockade in a driven cavity, g2 seen through detector jitter.
Cavity = namedtuple("Cavity", "coupling kappa gamma detuning drive")


def dissipator(c):
    one, n = np.eye(len(c)), c.conj().T @ c
    return np.kron(c, c.conj()) - 0.5 * (np.kron(n, one) + np.kron(one, n.T))


@case(Cavity(8.0, 1.6, 0.7, 7.6, 0.45), 5, 0.12)
def measured_antibunching(p, n_fock, jitter):
    a = np.kron(np.diag(np.sqrt(np.arange(1, n_fock)), 1), np.eye(2))
    sm = np.kron(np.eye(n_fock), [[0, 1], [0, 0]])
    dim, number = 2 * n_fock, a.T @ a
    ham = p.detuning * (number + sm.T @ sm) + p.coupling * (a.T @ sm + sm.T @ a)
    ham = ham + p.drive * (a + a.T)
    liouvillian = -1j * (np.kron(ham, np.eye(dim)) - np.kron(np.eye(dim), ham.T))
    liouvillian += sum(dissipator(np.sqrt(r) * op) for r, op in [(p.kappa, a), (p.gamma, sm)])
    system = liouvillian.copy()
    system[0] = np.eye(dim).ravel()
    rho = linalg.solve(system, np.eye(dim**2)[0]).reshape(dim, dim)
    photons = np.trace(number @ rho).real
    delays = np.linspace(0, 4 * jitter, 25)
    step = linalg.expm(liouvillian * delays[1])
    state, g2 = (a @ rho @ a.T).flatten(), []
    for _ in delays:
        g2.append(np.einsum("ij,ji", number, state.reshape(dim, dim)).real / photons**2)
        state = step @ state
    response = np.exp(-0.5 * (delays / jitter) ** 2)
    return integrate.simpson(response * g2, x=delays) / integrate.simpson(response, x=delays)


# Neutron scattering: quasi-elastic spectra of confined water, jump diffusion plus rotation.
QENS_Q = np.linspace(0.4, 1.8, 8)
QENS_E = np.linspace(-1.5, 1.5, 201)
VANADIUM = special.voigt_profile(QENS_E[80:121], 0.028, 0.003)
QENS_WIDTH = 0.03 + 0.09 * QENS_Q[:, None] ** 2
QENS_COUNTS = rng.poisson(20 + 900 * QENS_WIDTH / np.pi / (QENS_E**2 + QENS_WIDTH**2))


def lorentzian(energy, hwhm):
    return hwhm / np.pi / (energy**2 + hwhm**2)


@case(
    {
        "D": 0.21,
        "tau": 1.2,
        "Dr": 0.16,
        "radius": 0.98,
        "bound": 0.08,
        "msd": 0.2,
        "scale": np.full(8, 950.0),
        "background": np.array([19.0, 0.6]),
    },
    QENS_Q,
    QENS_E,
    VANADIUM,
    QENS_COUNTS,
)
def qens_deviance(p, q, energy, resolution, counts):
    hbar = 0.6582
    kernel = resolution / resolution.sum()
    translation = hbar * p["D"] * q**2 / (1 + p["D"] * q**2 * p["tau"])
    sqw = np.zeros(counts.shape)
    for order in range(4):
        weight = (2 * order + 1) * special.spherical_jn(order, q * p["radius"]) ** 2
        width = translation + hbar * order * (order + 1) * p["Dr"]
        sqw += weight[:, None] * lorentzian(energy, width[:, None])
    sqw *= 1 - p["bound"]
    sqw[:, energy.size // 2] += p["bound"] / (energy[1] - energy[0])
    smeared = signal.fftconvolve(sqw, kernel[None, :], mode="same", axes=1)
    model = (p["scale"] * np.exp(-p["msd"] * q**2 / 3))[:, None] * smeared
    model += np.polynomial.polynomial.polyval(energy, p["background"])
    return 2 * np.sum(model - counts + special.xlogy(counts, counts / model)) / counts.size


# Catalysis: microkinetic CO oxidation and its apparent activation energy.
STOICHIOMETRY = np.array([[1, 0, -1], [0, 2, -1]])


def turnover(energies, temperature, p_co, p_o2):
    kt = constants.value("Boltzmann constant in eV/K") * temperature
    prefactor = constants.k * temperature / constants.h

    def rates(theta):
        co, o = theta
        free = 1 - co - o
        off_co = prefactor * np.exp((energies["CO"] + energies["repulsion"] * co) / kt)
        off_o = prefactor * np.exp(2 * energies["O"] / kt)
        barrier = energies["TS"] - energies["CO"] - energies["O"]
        return np.array(
            [
                2e8 * p_co * free - off_co * co,
                1e7 * p_o2 * free**2 - off_o * o**2,
                prefactor * np.exp(-barrier / kt) * co * o,
            ]
        )

    def balance(theta, t=None):
        return STOICHIOMETRY @ rates(theta)

    relaxed = integrate.odeint(balance, [0.3, 0.1], [0, 0.05], mxstep=5000)[-1]
    return rates(optimize.root(balance, relaxed, tol=1e-13).x)[-1]


@case({"CO": -1.22, "O": -1.05, "TS": -1.38, "repulsion": 0.32}, np.linspace(560, 620, 4))
def apparent_activation_energy(energies, temperatures):
    tof = [turnover(energies, t, 0.01, 0.1) for t in temperatures]
    slope, _ = np.polyfit(1 / temperatures, np.log(tof), 1)
    return -slope * constants.R / 1e3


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


# Logistics: weekly cost of a pallet network with congested hubs and safety stock at depots.
LANES = [(0, 1), (0, 2), (1, 2), (1, 3), (1, 4), (2, 4), (2, 5), (3, 6), (4, 6), (4, 7), (5, 7)]
LANE_KM = rng.uniform(90, 420, len(LANES))
DEPOT_DEMAND = np.r_[0, rng.uniform(40, 160, 7)]


@case(
    {
        "preference": rng.normal(0.3, 0.5, len(LANES)),
        "docks": np.linspace(1100, 420, 8),
        "service": np.linspace(0.85, 0.92, 8),
    },
    LANES,
    LANE_KM,
    DEPOT_DEMAND,
)
def distribution_network_cost(plan, lanes, km, demand):
    source, sink = np.array(lanes).T
    pull = np.exp(plan["preference"])
    split = pull / np.bincount(sink, weights=pull)[sink]
    routing = sparse.csc_matrix((split, (source, sink)), shape=(8, 8))
    throughput = spsolve(sparse.identity(8, format="csc") - routing, demand)
    pallets = split * throughput[sink]
    load = throughput / plan["docks"]
    dwell = 0.25 + 0.5 * load / (1 - load)
    lead = defaultdict(float)
    for (i, j), fraction, distance in zip(lanes, split, km):
        lead[j] += fraction * (dwell[i] + distance / 600)
    cost = np.sum(1.4 * km * (pallets / 33 + 0.5)) + 2.5 * plan["docks"].sum()
    for depot, days in lead.items():
        spread = 0.35 * demand[depot] * math.sqrt((days + 7) / 7)
        z = stats.norm.ppf(min(plan["service"][depot], 0.999))
        shortage = spread * (stats.norm.pdf(z) - z * stats.norm.sf(z))
        cost += 6.0 * (z * spread + throughput[depot] * days / 7) + 140.0 * shortage
    return cost
