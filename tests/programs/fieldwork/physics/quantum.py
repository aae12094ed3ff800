"""Quantum, nuclear, particle and plasma physics."""

import cmath
import itertools
import math
from collections import namedtuple
from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy import pi
from scipy import constants, integrate, linalg, optimize, signal, special, stats
from scipy.integrate import quad
from scipy.linalg import eigh, expm
from scipy.optimize import brentq
from scipy.special import erf

from programs.fieldwork import case, draws


@case({"t": 1.0, "onsite": np.array([0.3, -0.2])})
def band_structure(model, filling=0.5, kT=0.1):
    hops = {(0, 1, 0): model["t"], (1, 0, 1): 0.7 * model["t"], (0, 0, 1): 0.1}
    bands = []
    for k in np.linspace(-np.pi, np.pi, 8, endpoint=False):
        H = np.diag(model["onsite"]).astype(complex)
        for (i, j, cell), t in hops.items():
            H[i, j] -= t * np.exp(1j * k * cell)
            H[j, i] -= np.conj(t * np.exp(1j * k * cell))
        bands.extend(np.linalg.eigvalsh(H))
    energies = np.sort(bands)
    count = round(filling * len(energies))
    fermi = energies[count - 1 : count + 1].mean()
    return np.mean(energies * special.expit((fermi - energies) / kT))


# Nuclear structure: Woods-Saxon neutron levels and the BCS pairing gap of a tin isotope.


def neutron_levels(A, depth, r0, diffuseness, spin_orbit):
    h, hb2m = 0.15, 20.721
    r = h * np.arange(1, 100)
    f = special.expit((r0 * A ** (1 / 3) - r) / diffuseness)
    dfdr = -f * (1 - f) / diffuseness
    hopping = np.full(r.size - 1, -hb2m / h**2)
    levels = {}
    for l in range(7):
        for j in (l - 0.5, l + 0.5):
            if j < 0:
                continue
            ls = 0.5 * (j * (j + 1) - l * (l + 1) - 0.75)
            V = -depth * f + spin_orbit * r0**2 * ls * dfdr / r + hb2m * l * (l + 1) / r**2
            e = linalg.eigh_tridiagonal(V + 2 * hb2m / h**2, hopping, eigvals_only=True)
            for n, energy in enumerate(e[e < 0], start=1):
                levels[f"{n}{'spdfghi'[l]}{int(2 * j)}/2"] = (energy, j + 0.5)
    return levels


@case(np.array([45.5, 1.27, 0.67, 19.5, 0.21]), 120, 70)
def tin_pairing_gap(x, A, N):
    levels = neutron_levels(A, *x[:4])
    shell = sorted(levels.values())[:16]
    e, omega = map(np.array, zip(*shell))

    def equations(unknowns):
        gap, fermi = unknowns
        quasi = np.sqrt((e - fermi) ** 2 + gap**2)
        return [
            0.5 * x[4] * np.sum(omega / quasi) - 1,
            np.sum(omega * (1 - (e - fermi) / quasi)) - N,
        ]

    gap, fermi = optimize.fsolve(equations, [1.3, levels["2d3/2"][0]], xtol=1e-12)
    return np.hypot(levels["1h11/2"][0] - fermi, gap)


# nuclear reactors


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


# plasma physics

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


# particle physics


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


rng = draws(5, 992)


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


def bcs_gap(coupling, debye, kT):
    def gap_equation(delta):
        def kernel(u):
            return math.tanh(delta * math.cosh(u) / (2 * kT))

        return coupling * quad(kernel, 0, math.asinh(debye / delta), epsabs=1e-12)[0] - 1

    if gap_equation(1e-4) < 0:
        return 0.0
    return brentq(gap_equation, 1e-4, debye, xtol=1e-14)


BIAS = np.linspace(-4, 4, 41)
rng = draws(8, 0)


@case(
    [0.285, 23.7, 0.09, 4.2],
    BIAS,
    1
    + 0.5 * np.exp(-((np.abs(BIAS) - 1.8) ** 2))
    - 0.85 * np.exp(-(BIAS**2))
    + rng.normal(0, 0.01, BIAS.size),
)
def tunnelling_spectrum_chi2(theta, bias, didv):
    """Thermally smeared Dynes conductance of an NIS junction; energies in meV."""
    coupling, debye, broadening, temperature = theta
    kT = 1e3 * constants.k / constants.e * temperature
    delta = bcs_gap(coupling, debye, kT)
    E = np.linspace(-10, 10, 1201)
    z = E - 1j * broadening
    dos = np.abs(np.real(z / np.sqrt(z**2 - delta**2)))
    fermi = special.expit(-(E[None, :] - bias[:, None]) / kT)
    model = np.trapezoid(dos * fermi * (1 - fermi) / kT, E, axis=1)
    design = np.column_stack((model, bias))
    coef, *_ = np.linalg.lstsq(design, didv, rcond=None)
    return np.sum(np.square((didv - design @ coef) / 0.01)) / (len(bias) - 6)


PAULI = {
    "I": np.eye(2),
    "X": np.array([[0, 1], [1, 0]]),
    "Y": np.array([[0, -1j], [1j, 0]]),
    "Z": np.diag([1, -1]),
}


def apply_gate(state, gate, wires):
    k = len(wires)
    gate = gate.reshape([2] * 2 * k)
    state = np.tensordot(gate, state, axes=(list(range(k, 2 * k)), wires))
    return np.moveaxis(state, range(k), wires)


rng = draws(0, 1455, spare=1039787539)


@case(rng.normal(size=(2, 3)), {"ZZI": -1.0, "IZZ": -1.0, "XII": 0.5, "IYY": 0.3})
def quantum_circuit(angles, hamiltonian):
    layers, n = angles.shape
    state = np.zeros(2**n, dtype=np.complex128)
    state[0] = 1
    state = state.reshape((2,) * n)
    cnot = np.eye(4)[[0, 1, 3, 2]]
    for layer in angles:
        for wire, theta in enumerate(layer):
            state = apply_gate(state, expm(-0.5j * theta * PAULI["Y"]), [wire])
        for wire in range(n - 1):
            state = apply_gate(state, cnot, [wire, wire + 1])
    psi = state.ravel()
    H = sum(c * reduce(np.kron, [PAULI[p] for p in word]) for word, c in hamiltonian.items())
    return np.vdot(psi, H @ psi).real


def boys(t):
    return 1.0 if t < 1e-12 else 0.5 * math.sqrt(pi / t) * erf(math.sqrt(t))


@case({"bond": 2.0, "exponents": np.array([0.3, 1.4])})
def hydrogen_ion(params):
    centres = [np.zeros(3), np.array([0, 0, params["bond"]])]
    basis = [(a, c) for c in centres for a in params["exponents"]]
    n = len(basis)
    S, H = np.zeros((n, n)), np.zeros((n, n))
    for i, (a, A) in enumerate(basis):
        for j, (b, B) in enumerate(basis[: i + 1]):
            p, mu = a + b, a * b / (a + b)
            r2 = np.sum((A - B) ** 2)
            P = (a * A + b * B) / p
            S[i, j] = S[j, i] = (pi / p) ** 1.5 * np.exp(-mu * r2)
            h = mu * (3 - 2 * mu * r2) * S[i, j]
            for C in centres:
                h -= 2 * pi / p * np.exp(-mu * r2) * boys(p * np.dot(P - C, P - C))
            H[i, j] = H[j, i] = h
    energies = eigh(H, S, eigvals_only=True)
    return energies[0] + 1 / params["bond"]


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
rng = draws(30529, 63)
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


# Accelerator physics: natural emittance and tune of a storage-ring cell


class Magnet:
    def __init__(self, length, k=0.0, angle=0.0):
        self.length, self.k, self.h = length, k, angle / length

    def slice(self, n):
        L, K = self.length / n, self.k + self.h**2
        if K == 0:
            return np.array([[1, L, 0], [0, 1, 0], [0, 0, 1]])
        root = math.sqrt(abs(K))
        if K > 0:
            C, S = math.cos(root * L), math.sin(root * L) / root
        else:
            C, S = math.cosh(root * L), math.sinh(root * L) / root
        return np.array([[C, S, self.h * (1 - C) / K], [-K * S, C, self.h * S], [0, 0, 1]])


@case({"kf": 1.15, "kd": -0.8, "gradient": -0.04, "drifts": [0.65, 0.8]}, 2.5, 24)
def ring_emittance(optics, energy_gev, cells, slices=6):
    d1, d2 = (Magnet(length) for length in optics["drifts"])
    bend = Magnet(1.5, optics["gradient"], math.pi / cells)
    half = [Magnet(0.2, optics["kf"]), d1, bend, d2, Magnet(0.2, optics["kd"])]
    line = [(m, m.slice(slices)) for m in half + half[::-1]]
    M = np.linalg.multi_dot([np.linalg.matrix_power(R, slices) for _, R in reversed(line)])
    mu = math.copysign(math.acos(np.trace(M[:2, :2]) / 2), M[0, 1])
    beta, alpha = M[0, 1] / math.sin(mu), (M[0, 0] - M[1, 1]) / (2 * math.sin(mu))
    twiss = np.array([[beta, -alpha], [-alpha, (1 + alpha**2) / beta]])
    eta = np.append(np.linalg.solve(np.eye(2) - M[:2, :2], M[:2, 2]), 1)
    I2 = I4 = I5 = chroma = 0.0
    for magnet, R in line:
        ds = magnet.length / slices
        for _ in range(slices):
            twiss, eta = R[:2, :2] @ twiss @ R[:2, :2].T, R @ eta
            chroma -= magnet.k * twiss[0, 0] * ds / (4 * math.pi)
            if magnet.h:
                curly_h = eta[:2] @ np.linalg.inv(twiss) @ eta[:2]
                I2 += magnet.h**2 * ds
                I4 += eta[0] * magnet.h * (magnet.h**2 + 2 * magnet.k) * ds
                I5 += curly_h * abs(magnet.h) ** 3 * ds
    emittance = 3.832e-13 * (energy_gev / 0.511e-3) ** 2 * I5 / (I2 - I4)
    fractional_tune = (cells * mu / math.tau) % 1
    return emittance * 1e9 + 40 * (fractional_tune - 0.22) ** 2 + 0.1 * (cells * chroma) ** 2
