"""Reactions, electrochemistry and spectra."""

import itertools
import math
from collections import namedtuple
from dataclasses import dataclass

import numpy as np
import scipy.constants as const
from scipy import constants, integrate, linalg, optimize, special, stats
from scipy.integrate import odeint, trapezoid
from scipy.interpolate import PchipInterpolator

from programs.fieldwork import case, draws

# Photochemistry: quantum yields of an azobenzene switch from absorbance under two LEDs.

NM = np.arange(320.0, 521.0, 4.0)


def band(centre, width):
    return np.exp(-4 * np.log(2) * ((NM - centre) / width) ** 2)


@case(
    {
        "phi": np.array([[0.13, 0.38], [0.27, 0.52]]),
        "log_k_thermal": -7.5,
        "conc_uM": 42.0,
        "power_mW": (1.9, 2.6),
    },
    np.array(
        [22000 * band(345, 55) + 600 * band(445, 80), 2200 * band(320, 70) + 1600 * band(435, 70)]
    ),
    np.array([0.93, 0.71, 0.53, 0.4, 0.31, 0.25, 0.25, 0.33, 0.41, 0.47, 0.52, 0.56]),
)
def photoswitch_residual(p, epsilon, measured):
    volume, total = 3e-3, p["conc_uM"] * 1e-6
    k_thermal = np.exp(p["log_k_thermal"])
    molar_energy = constants.h * constants.c * constants.N_A / (NM * 1e-9)

    def rate(t, y, photons, phi):
        partial = total * np.array([1 - y[0], y[0]])[:, None] * epsilon
        absorbance = partial.sum(axis=0)
        absorbed = partial @ (photons * (1 - 10.0**-absorbance) / absorbance)
        return [(phi[0] * absorbed[0] - phi[1] * absorbed[1]) / (volume * total) - k_thermal * y[0]]

    cis, trace = 0.0, []
    for led, power, phi in zip((365, 450), p["power_mW"], p["phi"]):
        spectrum = band(led, 16)
        photons = 1e-3 * power * spectrum / spectrum.sum() / molar_energy
        sol = integrate.solve_ivp(
            rate,
            (0, 250),
            [cis],
            t_eval=np.linspace(0, 250, 6),
            args=(photons, phi),
            rtol=1e-9,
            atol=1e-12,
        )
        trace.append(sol.y[0])
        cis = sol.y[0, -1]
    fraction = np.fromiter(itertools.chain(*trace), float)
    probe = np.argmin(np.abs(NM - 344))
    predicted = total * ((1 - fraction) * epsilon[0, probe] + fraction * epsilon[1, probe])
    return np.linalg.norm(predicted - measured)


ISOTOPES = {
    "C": [0.9893, 0.0107],
    "H": [0.999885, 0.000115],
    "N": [0.99636, 0.00364],
    "O": [0.99757, 0.00038, 0.00205],
    "S": [0.9499, 0.0075, 0.0425],
}
MZ = np.linspace(573.0, 578.5, 440)
rng = draws(9, 0)
SPECTRUM = rng.normal(30, 4, MZ.size) + sum(
    height * np.exp(-0.5 * ((MZ - 573.77 - 0.502 * k) / 0.04) ** 2)
    for k, height in enumerate([420, 390, 520, 760, 690, 410, 170, 55])
)


def isotope_envelope(formula, keep=10):
    envelope = np.array([1.0])
    for element, count in formula.items():
        for _ in range(count):
            envelope = np.convolve(envelope, ISOTOPES[element])[:keep]
    return envelope


@case(
    {"uptake": [0.06, 0.41], "ppm": 6.0, "sigma": 0.034, "gamma": 0.008},
    MZ,
    SPECTRUM,
    {"C": 50, "H": 75, "N": 13, "O": 16, "S": 1},
    1145.518,
    2,
    7,
)
def deuterium_uptake_residual(p, mz, counts, formula, mass, charge, amides):
    """Bimodal hydrogen-exchange fit; amplitudes and baseline are profiled out."""
    natural = isotope_envelope(formula)
    columns = [np.ones_like(mz)]
    for fraction in p["uptake"]:
        labelled = stats.binom.pmf(np.arange(amides + 1), amides, fraction)
        pattern = np.convolve(natural, labelled)
        centres = (mass + 1.0045 * np.arange(pattern.size)) / charge + 1.007276
        centres = centres * (1 + 1e-6 * p["ppm"])
        shapes = special.voigt_profile(mz[:, np.newaxis] - centres, p["sigma"], p["gamma"])
        columns.append(shapes.dot(pattern))
    weight = 1 / np.sqrt(np.maximum(counts, 1.0))
    _, misfit = optimize.nnls(np.transpose(columns) * weight[:, None], counts * weight)
    return misfit**2 / len(mz)


# Enzyme kinetics: global fit of progress curves with a slow-binding inhibitor

Rates = namedtuple("Rates", "kcat Km Kp kon koff decay")
read_times = np.linspace(0, 600, 16)
rng = draws(90210, 8515)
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


# batteries

nmc_ocv = PchipInterpolator(
    [0.2, 0.3, 0.45, 0.6, 0.75, 0.9, 0.97, 1.0], [4.35, 4.19, 3.98, 3.81, 3.72, 3.6, 3.42, 3.0]
)


def graphite_ocv(x):
    return 0.12 + 0.9 * np.exp(-45 * x) - 0.04 * np.tanh((x - 0.2) / 0.05) + 0.02 * (1 - x)


class Particle:
    def __init__(self, stoichiometry, radius, log_diffusivity, i0, capacity_ah, shells=10):
        faces = np.linspace(0, radius, shells + 1)
        self.volume = np.diff(faces**3) / 3
        self.link = 10**log_diffusivity * faces[1:-1] ** 2 / (radius / shells)
        self.x = np.full(shells, stoichiometry)
        self.i0, self.capacity = i0, 3600 * capacity_ah

    def discharge(self, current, dt):
        bands = np.zeros((3, self.x.size))
        bands[0, 1:] = bands[2, :-1] = -dt * self.link
        bands[1] = self.volume - bands[0] - bands[2]
        lithium = self.volume * self.x
        lithium[-1] -= current * dt / self.capacity * self.volume.sum()
        self.x = linalg.solve_banded((1, 1), bands, lithium)
        surface = min(max(1.5 * self.x[-1] - 0.5 * self.x[-2], 1e-4), 1 - 1e-4)
        exchange = self.i0 * math.sqrt(surface * (1 - surface))
        return surface, 0.05138 * math.asinh(current / (2 * exchange))


@case(
    {
        "anode": (0.88, 6e-6, -13.6, 7.0, 5.8),
        "cathode": (0.27, 5e-6, -14.0, 12.0, 8.2),
        "r_ohm": 0.018,
    },
    7.5,
    3.1,
)
def discharge_energy(cell, current, cutoff):
    """Watt-hours down to the cut-off voltage in a single-particle model."""
    anode, cathode = Particle(*cell["anode"]), Particle(*cell["cathode"])
    dt, volts = 20.0, []
    while not volts or volts[-1] > cutoff:
        x, eta_n = anode.discharge(current, dt)
        y, eta_p = cathode.discharge(-current, dt)
        volts.append(float(nmc_ocv(y)) + eta_p - graphite_ocv(x) - eta_n - current * cell["r_ohm"])
    last = volts.pop()
    fraction = (volts[-1] - cutoff) / (volts[-1] - last)
    area = np.trapezoid(volts, dx=dt) + fraction * dt * (volts[-1] + cutoff) / 2
    return current * area / 3600


# combustion

# atoms (C, H, O, N), then enthalpy (kJ/mol), entropy and cp (J/mol/K), all at 2000 K
BURNT_GAS = {
    "CO2": ((1, 0, 2, 0), -302.1, 309.3, 60.4),
    "CO": ((1, 0, 1, 0), -53.8, 258.7, 36.3),
    "H2O": ((0, 2, 1, 0), -169.0, 264.8, 51.2),
    "H2": ((0, 2, 0, 0), 53.0, 188.4, 34.3),
    "OH": ((0, 1, 1, 0), 92.7, 242.3, 34.7),
    "O2": ((0, 0, 2, 0), 59.2, 268.7, 37.7),
    "N2": ((0, 0, 0, 2), 56.1, 252.1, 36.0),
    "NO": ((0, 0, 1, 1), 148.2, 273.1, 36.6),
}


@case({"phi": 0.85, "t_inlet": 620.0, "pressure_bar": 12.0, "h2_blend": 0.2}, BURNT_GAS)
def equilibrium_nox(burner, thermo):
    """Dry NO (ppm at 15% O2) in an adiabatic methane/hydrogen flame, by element potentials."""
    atoms, h_ref, s_ref, cp = (np.array(column) for column in zip(*thermo.values()))
    ch4, h2 = 1 - burner["h2_blend"], burner["h2_blend"]
    o2 = (2 * ch4 + 0.5 * h2) / burner["phi"]
    elements = np.array([ch4, 4 * ch4 + 2 * h2, 2 * o2, 7.52 * o2])
    h_in = -74.87e3 * ch4 + (44 * ch4 + 29 * h2 + 4.76 * o2 * 29.8) * (burner["t_inlet"] - 298.15)

    def species_state(T):
        h = 1e3 * h_ref + cp * (T - 2000)
        g = (h - T * (s_ref + cp * np.log(T / 2000))) / (const.R * T)
        return h, g + np.log(burner["pressure_bar"])

    def moles(unknowns):
        *potentials, total, kilokelvin = unknowns
        h, g = species_state(1e3 * kilokelvin)
        return total * np.exp(atoms @ potentials - g), h

    def balance(unknowns):
        n, h = moles(unknowns)
        return np.hstack(
            [np.log(n @ atoms / elements), n.sum() / unknowns[4] - 1, (n @ h - h_in) / 1e6]
        )

    major = [list(thermo).index(name) for name in ("CO2", "H2O", "O2", "N2")]
    guess = np.array([ch4, 2 * ch4 + h2, o2 * (1 - burner["phi"]), 3.76 * o2])
    start = np.linalg.solve(
        atoms[major], np.log(guess / guess.sum()) + species_state(2300.0)[1][major]
    )
    solution = optimize.fsolve(balance, [*start, guess.sum(), 2.3], xtol=1e-11)
    products = dict(zip(thermo, moles(solution)[0]))
    del products["H2O"]
    dry = sum(products.values())
    return 1e6 * products["NO"] / dry * (20.9 - 15) / (20.9 - 100 * products["O2"] / dry)


FARADAY = constants.physical_constants["Faraday constant"][0]


def thomas(lower, diag, upper, rhs):
    diag, x = diag.copy(), rhs.copy()
    for i in range(1, len(x)):
        w = lower[i] / diag[i - 1]
        diag[i] -= w * upper[i - 1]
        x[i] -= w * x[i - 1]
    x[-1] /= diag[-1]
    for i in reversed(range(len(x) - 1)):
        x[i] = (x[i] - upper[i] * x[i + 1]) / diag[i]
    return x


def vertex(x, y, i):
    a, b, c = np.polyfit(x[i - 1 : i + 2] - x[i], y[i - 1 : i + 2], 2)
    return x[i] - b / (2 * a), c - b**2 / (4 * a)


@case({"E0": 0.213, "k0": 3.1e-3, "alpha": 0.46, "D": 7.2e-6, "Cdl": 2.2e-5}, 0.1, (0.125, -205.0))
def voltammogram_misfit(p, scan_rate, measured):
    """Peak separation and cathodic peak height of a quasi-reversible couple, 1 mM."""
    f = FARADAY / (constants.R * 298.15)
    down = np.linspace(0.55, -0.15, 141)
    E = np.append(down, down[-2::-1])
    dt = abs(E[1] - E[0]) / scan_rate
    x = np.r_[0, np.geomspace(3e-5, 6 * np.sqrt(p["D"] * dt * E.size), 29)]
    h = np.diff(x)
    lower, upper = np.zeros(x.size), np.zeros(x.size)
    lower[1:-1] = -2 * p["D"] * dt / (h[:-1] * (h[:-1] + h[1:]))
    upper[1:-1] = -2 * p["D"] * dt / (h[1:] * (h[:-1] + h[1:]))
    diag = 1 - lower - upper
    upper[0] = -1.0
    ox, current = np.ones(x.size), np.empty(E.size)
    for n, eta in enumerate(E - p["E0"]):
        k_red = p["k0"] * np.exp(-p["alpha"] * f * eta)
        k_ox = p["k0"] * np.exp((1 - p["alpha"]) * f * eta)
        diag[0] = 1 + h[0] * (k_red + k_ox) / p["D"]
        ox[0] = h[0] * k_ox / p["D"]
        ox = thomas(lower, diag, upper, ox)
        current[n] = -FARADAY * p["D"] * (ox[1] - ox[0]) / h[0]
    current += 1e6 * p["Cdl"] * scan_rate * np.sign(np.gradient(E))
    Epc, ipc = vertex(E, current, current.argmin())
    Epa, _ = vertex(E, current, current.argmax())
    return ((Epa - Epc - measured[0]) / 0.005) ** 2 + ((ipc - measured[1]) / 10) ** 2


REACTIONS = [
    ({"A": 1, "B": 1}, {"C": 1}, 4.0e3),
    ({"C": 1}, {"A": 1, "B": 1}, 6.0e3),
    ({"C": 2}, {"D": 1}, 5.0e3),
]


@case([8.0, 3.0, 5.0], {"A": 1.0, "B": 0.8})
def reaction_network(prefactors, initial, temperature=320.0):
    species = sorted({s for left, right, _ in REACTIONS for s in (*left, *right)})
    c = {s: initial.get(s, 0.0) for s in species}
    t, h = 0.0, 0.02
    while t < 0.99:
        change = dict.fromkeys(species, 0.0)
        for A, (reactants, products, Ea) in zip(prefactors, REACTIONS):
            rate = A * np.exp(-Ea / (const.R * temperature))
            for s, order in reactants.items():
                rate *= c[s] ** order
            for s, count in reactants.items():
                change[s] -= count * rate
            for s, count in products.items():
                change[s] += count * rate
        c = {s: c[s] + h * change[s] for s in c}
        t += h
    return c["D"] / initial["A"]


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


# Solar cells: silicon cell with a two-layer coating, from optics to maximum power

nm = np.linspace(350, 1150, 81)
sunlight = nm**-5 / np.expm1(constants.h * constants.c / (nm * 1e-9 * constants.k * 5778))
sunlight *= 790 / trapezoid(sunlight, nm)
silicon = 3.5 + 1.9 * np.exp(-(nm - 350) / 110) + 1j * 0.6 * np.exp(-(nm - 350) / 85)


def reflectance(layers, substrate, wavelength):
    M = np.tile(np.eye(2, dtype=complex), (len(wavelength), 1, 1))
    for n, d in layers:
        phase = 2 * np.pi * n * d / wavelength
        layer = np.array(
            [[np.cos(phase), -1j * np.sin(phase) / n], [-1j * n * np.sin(phase), np.cos(phase)]]
        )
        M = M @ np.moveaxis(layer, -1, 0)
    B = M[:, 0, 0] + M[:, 0, 1] * substrate
    C = M[:, 1, 0] + M[:, 1, 1] * substrate
    return np.abs((B - C) / (B + C)) ** 2


@case(
    {
        "coating": [(1.42, 98.0), (2.25, 61.0)],
        "wafer_um": 170.0,
        "Rs": 0.7,
        "Rsh": 2500.0,
        "log_J0": -12.3,
        "ideality": 1.06,
    },
    nm,
    sunlight,
    silicon,
)
def cell_efficiency(cell, wavelength, irradiance, index, T=298.15):
    alpha = 4 * np.pi * index.imag / (wavelength * 1e-3)
    absorbed = 1 - np.exp(-2.6 * alpha * cell["wafer_um"])
    eqe = 0.95 * (1 - reflectance(cell["coating"], index, wavelength)) * absorbed
    photons = irradiance * wavelength * 1e-9 / (constants.h * constants.c)
    Jph = constants.e * trapezoid(eqe * photons, wavelength) * 1e-4
    J0, Rs, Rsh = 10 ** cell["log_J0"], cell["Rs"], cell["Rsh"]
    nVt = cell["ideality"] * constants.k * T / constants.e

    def current(V):
        scale = nVt * (Rs + Rsh)
        z = Rs * Rsh * J0 / scale * np.exp(Rsh * (Rs * (Jph + J0) + V) / scale)
        return (Rsh * (Jph + J0) - V) / (Rs + Rsh) - nVt / Rs * special.lambertw(z).real

    Voc = nVt * np.log(Jph / J0 + 1)
    best = optimize.minimize_scalar(
        lambda V: -V * current(V), bounds=(0, Voc), method="bounded", options={"xatol": 1e-10}
    )
    return -best.fun / 0.1 * 100


# Fuel cells: fit of a PEM polarisation curve with Springer's membrane


@dataclass
class Membrane:
    thickness_cm: float
    log_exchange: float
    transfer: float
    limiting: float
    contact: float
    humidity: float


def water_uptake(activity):
    if activity <= 1:
        return np.polyval([36.0, -39.85, 17.81, 0.043], activity)
    return 14 + 1.4 * (min(activity, 3) - 1)


load_points = np.array([0.02, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1.0, 1.2, 1.4])
rng = draws(4417, 0)
cell_volts = 0.78 - 0.033 * np.log(load_points) - 0.17 * load_points + rng.normal(0, 0.003, 10)


@case(Membrane(0.005, -11.0, 0.85, 1.9, 0.035, 0.72), load_points, cell_volts, 353.15, 1.5)
def polarisation_misfit(mea, currents, measured, T, pressure):
    F, R = 96485.33, 8.31446
    t = T - 273.15
    p_sat = 10 ** (-2.1794 + 0.02953 * t - 9.1837e-5 * t**2 + 1.4454e-7 * t**3)
    p_h2 = pressure - mea.humidity * p_sat
    p_o2 = 0.21 * p_h2
    nernst = 1.229 - 8.5e-4 * (T - 298.15) + R * T / (2 * F) * math.log(p_h2 * math.sqrt(p_o2))
    nodes, weights = np.polynomial.legendre.leggauss(6)
    volts = []
    for j in currents:
        anode, cathode = water_uptake(mea.humidity), water_uptake(mea.humidity + 0.45 * j)
        peclet = 2.5 / 22 * j / F * mea.thickness_cm / (1.8e-3 * 3.8e-6)
        water = anode + (cathode - anode) * np.expm1(peclet * (nodes + 1) / 2) / np.expm1(peclet)
        sigma = (0.005139 * water - 0.00326) * math.exp(1268 * (1 / 303 - 1 / T))
        resistance = mea.thickness_cm / 2 * weights.dot(1 / sigma) + mea.contact
        j0 = math.exp(mea.log_exchange) * p_o2
        activation = R * T / (mea.transfer * F) * math.asinh((j + 0.002) / (2 * j0))
        transport = -0.045 * math.log1p(-j / mea.limiting)
        volts.append(nernst - activation - j * resistance - transport)
    return 1000 * np.sqrt(np.mean(np.square(np.array(volts) - measured)))
