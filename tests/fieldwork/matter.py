"""Batteries, flames, polymers, crystals, MRI, reactors, plasmas, particles, diodes and steel."""

import cmath
import itertools
import math
from collections import defaultdict, namedtuple
from dataclasses import dataclass, field

import numpy as np
import scipy.constants as const
from scipy import linalg, optimize, special, stats
from scipy.interpolate import PchipInterpolator

from fieldwork import case

rng = np.random.default_rng(5)

# ---- batteries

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


# ---- combustion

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


# ---- polymer physics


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


# ---- crystallography

FORM_FACTORS = {
    "Ti": ([9.76, 7.36, 1.70, 1.90], [7.85, 0.5, 35.6, 116.1], 1.28),
    "O": ([3.05, 2.29, 1.55, 0.87], [13.28, 5.70, 0.32, 32.91], 0.25),
}
two_theta = np.arange(24.0, 66.0, 0.1)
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


# ---- NMR / MRI


def rf_rotation(flip, phase):
    c2, s2, s = np.cos(flip / 2) ** 2, np.sin(flip / 2) ** 2, np.sin(flip)
    e = np.exp(1j * phase)
    return np.array(
        [
            [c2, e**2 * s2, -1j * e * s],
            [s2 / e**2, c2, 1j * s / e],
            [-0.5j * s / e, 0.5j * e * s, np.cos(flip)],
        ]
    )


def echo_train(flips, spacing, t1, t2):
    states = np.zeros((3, 2 * len(flips) + 1), complex)
    states[2, 0] = 1
    states = rf_rotation(np.pi / 2, np.pi / 2) @ states
    e1, e2 = np.exp(-0.5 * spacing / t1), np.exp(-0.5 * spacing / t2)

    def relax_and_dephase(omega):
        omega[:2] *= e2
        omega[2] *= e1
        omega[2, 0] += 1 - e1
        omega[0] = np.roll(omega[0], 1)
        omega[1] = np.roll(omega[1], -1)
        omega[1, -1] = 0
        omega[0, 0] = omega[1, 0].conjugate()

    for flip in flips:
        relax_and_dephase(states)
        states = rf_rotation(flip, 0.0).dot(states)
        relax_and_dephase(states)
        yield abs(states[0, 0])


@case((np.linspace(150.0, 105.0, 16), 9.5), {"white": (830.0, 70.0), "lesion": (1350.0, 130.0)})
def turbo_spin_echo_cost(protocol, tissues):
    """Trade lesion contrast against blurring and RF heating, by extended phase graphs."""
    degrees, spacing = protocol
    flips = np.deg2rad(degrees)
    signal = {
        name: np.array(list(echo_train(flips, spacing, *relaxation)))
        for name, relaxation in tissues.items()
    }
    centre = len(flips) // 2
    contrast = signal["lesion"][centre] - signal["white"][centre]
    psf = np.abs(np.fft.fftshift(np.fft.ifft(signal["white"], 64))) ** 2
    blur = np.sqrt(np.average((np.arange(64) - 32) ** 2, weights=psf))
    return -contrast + 0.01 * blur + 0.05 * np.square(flips).mean() / spacing


# ---- nuclear reactors


@dataclass
class TwoGroupData:
    diffusion: np.ndarray
    absorption: np.ndarray
    nu_fission: np.ndarray
    downscatter: float


def two_group(*values):
    return TwoGroupData(*np.reshape(values[:6], (3, 2)), values[6])


@case(
    {
        "fresh": two_group(1.42, 0.38, 0.0098, 0.092, 0.0068, 0.138, 0.0172),
        "burnt": two_group(1.44, 0.37, 0.0104, 0.089, 0.0052, 0.118, 0.0165),
        "water": two_group(1.3, 0.26, 0.0006, 0.019, 0.0, 0.0, 0.042),
    },
    ["burnt", "fresh", "burnt", "fresh", "water"],
    21.5,
)
def core_power_peaking(library, loading, pitch):
    """Peak-to-mean power of a half slab core from two-group diffusion theory."""
    cells = [library[name] for name in loading for _ in range(5)]
    n, h = len(cells), pitch / 5
    solvers = []
    for g in (0, 1):
        A = np.diag([h * (m.absorption[g] + (m.downscatter if g == 0 else 0)) for m in cells])
        for i, (west, east) in enumerate(itertools.pairwise(m.diffusion[g] for m in cells)):
            coupling = 2 * west * east / (h * (west + east))
            A[i, i] += coupling
            A[i + 1, i + 1] += coupling
            A[i, i + 1] = A[i + 1, i] = -coupling
        A[-1, -1] += 1 / (2 + 0.5 * h / cells[-1].diffusion[g])
        solvers.append(linalg.lu_factor(A))
    nu_fission = np.stack([m.nu_fission for m in cells], axis=1)
    scatter = np.array([m.downscatter for m in cells])
    source = np.ones(n) / n
    for _ in range(2000):
        fast = linalg.lu_solve(solvers[0], source)
        thermal = linalg.lu_solve(solvers[1], h * scatter * fast)
        fission = h * (nu_fission[0] * fast + nu_fission[1] * thermal)
        k_eff = fission.sum()
        source, previous = fission / k_eff, source
        if np.allclose(source, previous, rtol=0, atol=1e-12):
            break
    assemblies = source.reshape(-1, 5).sum(axis=1)
    fuelled = assemblies[[name != "water" for name in loading]]
    return fuelled.max() / fuelled.mean()


# ---- plasma physics

Population = namedtuple("Population", "density drift thermal_speed")


def dielectric(omega, k, populations):
    """Electrostatic permittivity of drifting Maxwellians, and its frequency derivative."""
    eps, slope = 1.0, 0.0
    for density, drift, vth in populations:
        scale = math.sqrt(2) * k * vth
        zeta = (omega - k * drift) / scale
        Z = 1j * math.sqrt(math.pi) * special.wofz(zeta)
        response = 1 + zeta * Z
        eps += density / (k * vth) ** 2 * response
        slope += density / (k * vth) ** 2 * (Z - 2 * zeta * response) / scale
    return eps, slope


@case([Population(0.96, -0.2, 1.0), Population(0.04, 5.2, 0.8)], np.linspace(0.16, 0.36, 21))
def bump_on_tail_growth(populations, wavenumbers):
    """Fastest Langmuir growth rate, in units of the plasma frequency."""
    bulk = max(populations, key=lambda p: p.density)
    omega = cmath.sqrt(bulk.density + 3 * (wavenumbers[0] * bulk.thermal_speed) ** 2)
    omega = 0.8 * omega + 0.06j
    rates = np.empty_like(wavenumbers)
    for i, k in enumerate(wavenumbers):
        for _ in range(50):
            eps, slope = dielectric(omega, k, populations)
            correction = eps / slope
            if abs(correction) > 0.05:
                correction *= 0.05 / abs(correction)
            omega -= correction
            if abs(correction) < 1e-13:
                break
        rates[i] = omega.imag
    peak = int(np.clip(rates.argmax(), 1, len(rates) - 2))
    parabola = np.polyfit(wavenumbers[peak - 1 : peak + 2], rates[peak - 1 : peak + 2], 2)
    return np.polyval(parabola, -parabola[1] / (2 * parabola[0]))


# ---- particle physics


def crystal_ball(x, mean, sigma, alpha, n):
    t = (x - mean) / sigma
    core = t > -alpha
    shape = np.empty_like(t)
    shape[core] = np.exp(-(t[core] ** 2) / 2)
    shape[~core] = np.exp(-(alpha**2) / 2) * (1 - alpha / n * (alpha + t[~core])) ** -n
    tail_area = n / alpha / (n - 1) * math.exp(-(alpha**2) / 2)
    core_area = math.sqrt(math.pi / 2) * (1 + math.erf(alpha / math.sqrt(2)))
    return shape / (sigma * (tail_area + core_area))


def toy_dimuons(n_signal, n_background):
    mass = np.append(rng.normal(3.097, 0.03, n_signal), rng.uniform(2.75, 3.45, n_background))
    muons = np.zeros((len(mass), 2), dtype=[("pt", "f8"), ("eta", "f8"), ("phi", "f8")])
    muons["pt"] = 4 + rng.exponential(3, muons.shape)
    muons["eta"] = rng.uniform(-2.2, 2.2, (len(mass), 1))
    muons["phi"][:, 1] = np.arccos(1 - mass**2 / (2 * muons["pt"].prod(axis=1)))
    return muons


@case(
    {
        "shape": [3.09, 0.034, 1.4, 4.0],
        "yields": [290.0, 215.0],
        "slope": 0.6,
        "pt_scale": np.array([1.001, 0.998, 1.003]),
    },
    toy_dimuons(300, 200),
)
def jpsi_mass_nll(pars, muons):
    """Extended unbinned likelihood with a constrained momentum scale per detector region."""
    eta, phi = muons["eta"], muons["phi"]
    pt = muons["pt"] * pars["pt_scale"][np.digitize(np.abs(eta), [0.9, 1.6])]
    p = np.stack([pt * np.cos(phi), pt * np.sin(phi), pt * np.sinh(eta)], axis=-1)
    energy = np.sqrt((p**2).sum(-1) + 0.105658**2)
    mass = np.sqrt(energy.sum(1) ** 2 - np.linalg.norm(p.sum(1), axis=-1) ** 2)
    low, high = 2.6, 3.6
    mass = mass[(mass > low) & (mass < high)]
    n_sig, n_bkg = pars["yields"]
    background = stats.expon(loc=low, scale=1 / pars["slope"])
    density = n_sig * crystal_ball(mass, *pars["shape"])
    density += n_bkg * background.pdf(mass) / background.cdf(high)
    constraint = stats.norm.logpdf(pars["pt_scale"], 1.0, 0.002).sum()
    return n_sig + n_bkg - np.log(density).sum() - constraint


# ---- semiconductor devices


@dataclass
class MosStack:
    oxide_nm: float = 3.2
    log_doping: float = 17.3
    flatband: float = -0.85
    temperature: float = 300.0
    implant: dict = field(default_factory=lambda: {"peak": 8e17, "range": 22.0, "straggle": 12.0})


@case(MosStack(), 1.2)
def mos_inversion_charge(stack, gate_voltage):
    """Electron sheet density (1e12 / cm^2) under the gate from the nonlinear Poisson equation."""
    T = stack.temperature
    vt = const.k * T / const.e
    gap = 1.17 - 4.73e-4 * T**2 / (T + 636)
    ni = 2.8e19 * (T / 300) ** 1.5 * np.exp(-gap / (2 * vt))
    depth_nm = np.insert(np.logspace(-1.3, 2.5, 59), 0, 0.0)
    dx = np.ediff1d(depth_nm) * 1e-7
    box = (np.append(dx, 0) + np.append(0, dx)) / 2
    implant = stack.implant
    acceptors = 10**stack.log_doping + implant["peak"] * np.exp(
        -0.5 * ((depth_nm - implant["range"]) / implant["straggle"]) ** 2
    )
    eps0 = const.epsilon_0 / 100 / const.e
    link, c_ox = 11.7 * eps0 / dx, 3.9 * eps0 / (stack.oxide_nm * 1e-7)
    psi = -vt * np.arcsinh(acceptors / (2 * ni))
    bulk = psi[-1]
    for bias in np.linspace(0, gate_voltage - stack.flatband, 5)[1:]:
        update = np.inf
        while np.max(np.abs(update)) > 1e-11:
            n, p = ni * np.exp(psi / vt), ni * np.exp(-psi / vt)
            displacement = link * np.diff(psi)
            residual = box * (p - n - acceptors)
            residual[:-1] += displacement
            residual[1:] -= displacement
            residual[0] += c_ox * (bias + bulk - psi[0])
            diagonal = box * (n + p) / vt + np.r_[c_ox, link] + np.r_[link, 0]
            update = linalg.solveh_banded([np.r_[0, -link], diagonal], residual)
            psi += vt * np.sign(update) * np.log1p(np.abs(update) / vt)
    return np.inner(box, ni * np.exp(psi / vt)) / 1e12


# ---- metallurgy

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
