"""Circuits, motors, devices and power."""

import cmath
import math
from dataclasses import dataclass, field, replace

import numpy as np
import scipy.constants as const
import scipy.sparse as sp
from scipy import constants, linalg, optimize, special
from scipy.sparse.linalg import spsolve

from programs.fieldwork import case, draws

# Electric motors: duty-weighted efficiency of a cage induction motor with self-heating


@dataclass(frozen=True)
class InductionMotor:
    r1: float
    x1: float
    r2: float
    x2: float
    xm: float
    r_core: float

    def at_temperature(self, celsius):
        return replace(self, r1=self.r1 * (235 + celsius) / 255, r2=self.r2 * (225 + celsius) / 245)

    def operate(self, slip, volts=400 / math.sqrt(3)):
        rotor = complex(self.r2 / slip, self.x2)
        shunt = 1 / (1 / self.r_core + 1 / (1j * self.xm) + 1 / rotor)
        i1 = volts / (self.r1 + 1j * self.x1 + shunt)
        i2 = i1 * shunt / rotor
        shaft = 3 * abs(i2) ** 2 * self.r2 * (1 - slip) / slip - 110 * (1 - slip) ** 2.5
        return shaft, 3 * volts * abs(i1) * math.cos(cmath.phase(i1))


@case(
    InductionMotor(0.42, 0.95, 0.31, 1.25, 38.0, 620.0),
    [(0.25, 900), (0.5, 2100), (0.75, 2600), (1.0, 1100)],
)
def induction_motor_efficiency(motor, duty, rated=11e3, ambient=40.0, kelvin_per_watt=0.062):
    delivered = drawn = 0.0
    for load, hours in duty:
        winding = ambient
        for _ in range(50):
            hot = motor.at_temperature(winding)
            breakdown = hot.r2 / math.hypot(hot.r1, hot.x1 + hot.x2)
            slip = optimize.brentq(
                lambda s: hot.operate(s)[0] - load * rated, 1e-5, 0.7 * breakdown, xtol=1e-15
            )
            shaft, electrical = hot.operate(slip)
            previous, winding = winding, ambient + kelvin_per_watt * (electrical - shaft)
            if math.isclose(winding, previous, rel_tol=1e-12):
                break
        delivered += hours * shaft
        drawn += hours * electrical
    return 100 * delivered / drawn


# Power electronics: periodic steady state of a synchronous boost converter


@case({"L": 47e-6, "C": 68e-6, "duty": 0.58, "fsw": 150e3, "esr": 0.018, "rds": 0.022}, 20.0, 16.0)
def boost_loss_and_ripple(design, vin, load, samples=24):
    L, C, esr = design["L"], design["C"], design["esr"]
    series = design["rds"] + 3.5 * np.sqrt(L)
    share = load / (load + esr)
    on = np.array([[-series / L, 0], [0, -share / (load * C)]])
    off = np.array([[-(series + share * esr) / L, -share / L], [share / C, -share / (load * C)]])
    source = np.array([[vin / L], [0.0]])
    period = 1 / design["fsw"]
    phases = [
        (on, design["duty"] * period, [0, share]),
        (off, (1 - design["duty"]) * period, [share * esr, share]),
    ]
    steps = [
        linalg.expm(np.block([[A, source], [np.zeros((1, 3))]]) * span / samples)
        for A, span, _ in phases
    ]
    cycle = np.linalg.matrix_power(steps[1], samples) @ np.linalg.matrix_power(steps[0], samples)
    state = np.append(np.linalg.solve(np.eye(2) - cycle[:2, :2], cycle[:2, 2]), 1.0)
    time, current, vout, start = [], [], [], 0.0
    for step, (_, span, output) in zip(steps, phases):
        trace = [state]
        for _ in range(samples):
            trace.append(step @ trace[-1])
        state, trace = trace[-1], np.array(trace)
        time.extend(np.linspace(start, start + span, samples + 1))
        current.extend(trace[:, 0])
        vout.extend(trace[:, :2] @ output)
        start += span
    conduction = series * np.trapezoid(np.square(current), time) / period
    switching = 0.5 * np.mean(vout) * (max(current) * 18e-9 + min(current) * 12e-9) / period
    flux_swing = L * np.ptp(current) / (18 * 52e-6)
    core = 3.2 * design["fsw"] ** 1.46 * (flux_swing / 2) ** 2.75 * 3e-6
    return conduction + switching + core + 4.0 * np.ptp(vout)


NETLIST = """
R1 1 2
R2 2 0
D1 2 3
R3 3 0
"""


@case({"R1": 100.0, "R2": 470.0, "R3": 220.0, "D1": 0.05})
def diode_circuit(values, supply=3.0):
    parts = []
    for line in NETLIST.strip().splitlines():
        name, a, b = line.split()
        parts.append((name, int(a), int(b)))
    n = max(max(a, b) for _, a, b in parts) + 1
    v = np.array([0, supply, 1.5, 1.0])
    for _ in range(50):
        J, residual = np.zeros((n, n)), np.zeros(n)
        for name, a, b in parts:
            drop = v[a] - v[b]
            if name[0] == "R":
                current, g = drop / values[name], 1 / values[name]
            elif name.startswith("D"):
                g = 1e-8 * math.exp(drop / values[name]) / values[name]
                current = g * values[name] - 1e-8
            residual[[a, b]] += current, -current
            J[[a, a, b, b], [a, b, a, b]] += g * np.array([1, -1, -1, 1])
        step = np.linalg.solve(J[2:, 2:], -residual[2:])
        v[2:] += np.clip(step, -0.1, 0.1)
        if np.allclose(step, 0, atol=1e-13):
            break
    else:
        raise RuntimeError("no convergence")
    return v[3]


rng = draws(0, 7)


@case(rng.uniform(0.5, 2, (4, 4)))
def heat_sink(conductivity):
    ny, nx = conductivity.shape
    rows, cols, vals = [], [], []

    def number(i, j):
        return i * nx + j

    for i, j in np.ndindex(ny, nx):
        diagonal = 0.0
        for di, dj in ((0, 1), (1, 0), (0, -1), (-1, 0)):
            if 0 <= i + di < ny and 0 <= j + dj < nx:
                k = 2 / (1 / conductivity[i, j] + 1 / conductivity[i + di, j + dj])
                rows.append(number(i, j))
                cols.append(number(i + di, j + dj))
                vals.append(-k)
                diagonal += k
            elif di == -1:
                diagonal += 2 * conductivity[i, j]
        rows += [number(i, j)]
        cols += [number(i, j)]
        vals += [diagonal]
    A = sp.coo_matrix((vals, (rows, cols)), shape=(nx * ny,) * 2).tocsr()
    return spsolve(A, np.ones(nx * ny)).max()


# antenna design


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


# semiconductor devices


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


@case(np.array([1.0, 0.04, 0.1, -0.15]), 0.95)
def power_flow(x, power_factor):
    lines = [(0, 1, 0.02 + 0.06j), (0, 2, 0.08 + 0.24j), (1, 2, complex(0.06, 0.18 + x[1]))]
    Y = np.zeros((3, 3), complex)
    for a, b, z in lines:
        Y[a, a] += 1 / z
        Y[b, b] += 1 / z
        Y[a, b] = Y[b, a] = -1 / z
    S = np.array([0, x[2], x[3]]) * (1 + 1j * math.tan(math.acos(power_factor)))
    V = np.ones(3, dtype=complex) * x[0]
    change, sweeps = 1, 0
    while change > 1e-13:
        old = V.copy()
        for k in (1, 2):
            others = Y[k] @ V - Y[k, k] * V[k]
            V[k] = (np.conj(S[k] / V[k]) - others) / Y[k, k]
        change = max(abs(V - old))
        sweeps += 1
        assert sweeps < 500, "diverged"
    return 100 * (V * (Y @ V).conj()).sum().real + np.angle(V, deg=True).min()
