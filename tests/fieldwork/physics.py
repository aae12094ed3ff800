"""Physics, chemistry and astronomy."""

import itertools
import math
from functools import reduce

import numpy as np
import scipy.constants as const
from numpy import cos, pi, sin
from scipy.linalg import eigh, expm
from scipy.special import erf

from fieldwork import case, rng


class Body:
    def __init__(self, name, mass, position, velocity):
        self.name, self.mass = name, mass
        self.position = np.array(position, dtype=float)
        self.velocity = np.array(velocity, dtype=float)
        self.force = np.zeros(2)


@case(np.array([10.0, 0.1, 0.2]))
def planets(masses, steps=25, h=0.01):
    bodies = []
    for k, mass in enumerate(masses):
        bodies.append(Body(f"body {k}", mass, [k, 0], [0, 3 / math.sqrt(k) if k else 0]))
    for _ in range(steps):
        for body in bodies:
            body.force[:] = 0
        for a, b in itertools.combinations(bodies, 2):
            r = b.position - a.position
            pull = a.mass * b.mass * r / np.linalg.norm(r) ** 3
            a.force += pull
            b.force -= pull
        for body in bodies:
            body.velocity += h * body.force / body.mass
            body.position += h * body.velocity
    return sum(0.5 * b.mass * b.velocity.dot(b.velocity) for b in bodies)


@case(np.array([95.0, 60.0, 110.0]), [1.0, 1.38, 2.3 + 0.01j, 1.38, 1.52])
def thin_film(thickness, indices, angle=0.3, polarisation="s"):
    reflectance = []
    for wavelength in np.arange(400, 701, 50):
        cosines = [np.sqrt(1 - (indices[0] * sin(angle) / n) ** 2 + 0j) for n in indices]
        if polarisation == "s":
            eta = [n * c for n, c in zip(indices, cosines)]
        else:
            eta = [n / c for n, c in zip(indices, cosines)]
        M = np.eye(2, dtype=complex)
        for j, d in enumerate(thickness, 1):
            delta = 2 * pi * indices[j] * d * cosines[j] / wavelength
            M = M @ np.array(
                [[cos(delta), -1j * sin(delta) / eta[j]], [-1j * eta[j] * sin(delta), cos(delta)]]
            )
        B, C = M.dot([1, eta[-1]])
        r = (eta[0] * B - C) / (eta[0] * B + C)
        reflectance.append(abs(r) ** 2)
    return np.mean(reflectance)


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
