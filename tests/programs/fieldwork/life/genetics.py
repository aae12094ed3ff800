"""Genes, evolution, proteins and cells."""

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, special, stats
from scipy.linalg import expm, solve_continuous_lyapunov
from scipy.special import logsumexp

from programs.fieldwork import case, draws

rng = draws(91807, 2602)
# Animal breeding: REML for weaning weight with correlated direct and maternal effects.
PEDIGREE = [(None, None)] * 14 + [
    (2 * int(rng.integers(i // 4)), 2 * int(rng.integers(i // 3)) + 1) for i in range(14, 70)
]
WEANING_KG = 230 + 14 * (np.arange(14, 70) % 2 == 0) + rng.normal(0, 22, 56)


def relationship_matrix(pedigree):
    a = np.eye(len(pedigree))
    for i, (sire, dam) in enumerate(pedigree):
        if sire is not None:
            a[i, :i] = a[:i, i] = 0.5 * (a[sire, :i] + a[dam, :i])
            a[i, i] += 0.5 * a[sire, dam]
    return a


@case(np.array([11.0, -2.5, 7.5, 5.6]), PEDIGREE, WEANING_KG)
def maternal_model_reml(theta, pedigree, y):
    factor = np.zeros((2, 2))
    factor[np.tril_indices(2)] = theta[:3]
    calves = [i for i, (sire, _) in enumerate(pedigree) if sire is not None]
    identity = np.eye(len(pedigree))
    z = np.hstack([identity[calves], identity[[pedigree[i][1] for i in calves]]])
    x = np.column_stack([np.ones(len(y)), np.array(calves) % 2])
    v = z @ np.kron(factor @ factor.T, relationship_matrix(pedigree)) @ z.T
    v[np.diag_indices_from(v)] += np.exp(theta[3])
    chol = linalg.cho_factor(v, lower=True)
    vinv_x = linalg.cho_solve(chol, x)
    information = x.T @ vinv_x
    residual = y - x @ np.linalg.solve(information, vinv_x.T @ y)
    logdet = 2 * np.log(np.diag(chol[0])).sum() + np.linalg.slogdet(information)[1]
    return 0.5 * (logdet + residual @ linalg.cho_solve(chol, residual))


@case(np.array([0.05, 0.4]))
def wright_fisher(params, size=8, generations=12):
    s, dominance = params
    fitness = {"AA": 1 + s, "Aa": 1 + dominance * s, "aa": 1}
    rows = []
    for copies in range(size + 1):
        p = copies / size
        q = 1 - p
        mean = p * p * fitness["AA"] + 2 * p * q * fitness["Aa"] + q * q * fitness["aa"]
        p = (p * p * fitness["AA"] + p * q * fitness["Aa"]) / mean
        rows.append([math.comb(size, k) * p**k * (1 - p) ** (size - k) for k in range(size + 1)])
    return np.linalg.matrix_power(np.array(rows), generations)[1, -1]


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


@case({"match": 2.0, "mismatch": -1.1, "gap": -1.7}, "GATTACAGT", "GCATGCT")
def soft_alignment(scores, a, b, temperature=0.5):
    rows, cols = len(a) + 1, len(b) + 1
    F = [[0] * cols for _ in range(rows)]
    for i in range(rows):
        F[i][0] = i * scores["gap"]
    for j in range(cols):
        F[0][j] = j * scores["gap"]
    for i, p in enumerate(a, 1):
        for j, q in enumerate(b, 1):
            s = scores["match"] if p == q else scores["mismatch"]
            options = [
                F[i - 1][j - 1] + s,
                F[i - 1][j] + scores["gap"],
                F[i][j - 1] + scores["gap"],
            ]
            F[i][j] = temperature * logsumexp(np.array(options) / temperature)
    return F[-1][-1]


TREE = (("human", "chimp"), ("mouse", ("cow", "whale")))
SEQUENCES = {"human": "ACGTA", "chimp": "ACGTT", "mouse": "AGGTC", "cow": "TCG-A", "whale": "TCGAA"}
rng = draws(0, 1198, spare=1039787539)


@case({"kappa": 2.0, "lengths": rng.uniform(0.05, 0.4, 8)}, TREE, SEQUENCES)
def phylogeny(params, tree, sequences):
    Q = np.ones((4, 4))
    for i, j in [(0, 2), (1, 3)]:
        Q[i, j] = Q[j, i] = params["kappa"]
    np.fill_diagonal(Q, 0)
    Q -= np.diag(Q.sum(axis=1))
    lengths = iter(params["lengths"])

    def partial(node):
        if isinstance(node, str):
            return np.array(
                [[1.0 if c in (base, "-") else 0.0 for base in "ACGT"] for c in sequences[node]]
            )
        result = 1.0
        for child in node:
            result = result * (partial(child) @ expm(Q * next(lengths)).T)
        return result

    return np.log(partial(tree).mean(axis=1)).sum()


# Evolutionary genetics: selection on an allele from ancient DNA, Wright-Fisher hidden Markov model.


def wright_fisher_matrix(copies, s, h, mutation):
    p = np.arange(copies + 1) / copies
    q = 1 - p
    mean_fitness = p**2 * (1 + s) + 2 * p * q * (1 + h * s) + q**2
    selected = (p**2 * (1 + s) + p * q * (1 + h * s)) / mean_fitness
    mutated = selected * (1 - mutation) + (1 - selected) * mutation
    return stats.binom.pmf(np.arange(copies + 1)[None, :], copies, mutated[:, None])


@case(
    {"s": 0.07, "h": 0.6, "mutation": 4e-4, "damage": 0.015, "prior": (1.4, 9.0)},
    [(0, 14, 1), (12, 22, 4), (25, 18, 5), (33, 30, 13), (51, 26, 17), (64, 40, 33)],
)
def ancient_allele_likelihood(theta, samples):
    copies = 90
    transition = wright_fisher_matrix(copies, theta["s"], theta["h"], theta["mutation"])
    frequency = np.linspace(0, 1, copies + 1)
    called = frequency + theta["damage"] * (1 - 2 * frequency)
    belief = np.diff(special.betainc(*theta["prior"], np.linspace(0, 1, copies + 2)))
    loglik, now = 0.0, 0
    for generation, reads, derived in samples:
        belief = belief @ np.linalg.matrix_power(transition, generation - now)
        belief *= math.comb(reads, derived) * called**derived * (1 - called) ** (reads - derived)
        evidence = belief.sum()
        loglik += np.log(evidence)
        belief /= evidence
        now = generation
    return -loglik


def honeycomb(rows, cols):
    index, cells = {}, []
    side = math.sqrt(2 / (3 * math.sqrt(3)))
    for r, c in itertools.product(range(rows), range(cols)):
        corners = [
            (2 * c + r % 2 + dx, 3 * r + dy)
            for dx, dy in [(1, -1), (1, 1), (0, 2), (-1, 1), (-1, -1), (0, -2)]
        ]
        cells.append([index.setdefault(corner, len(index)) for corner in corners])
    return np.array(list(index)) * side * [math.sqrt(3) / 2, 0.5], np.array(cells)


rng = draws(8, 490)


@case(
    {
        "target_area": rng.uniform(0.85, 1.2, 16),
        "contractility": 0.04,
        "tension": 0.06,
        "myosin": 0.09,
    },
    *honeycomb(4, 4),
    [5, 6],
)
def apical_constriction(tissue, vertices, cells, active):
    """Vertex model of an epithelium: area of the myosin-rich cells relative to the others."""
    pos = vertices.copy()
    gamma = np.full(len(cells), tissue["contractility"])
    gamma[active] += tissue["myosin"]
    following, preceding = np.roll(cells, -1, axis=1), np.roll(cells, 1, axis=1)
    for _ in range(160):
        x, y = np.moveaxis(pos[cells], -1, 0)
        area = 0.5 * np.sum(x * pos[following, 1] - y * pos[following, 0], axis=1)
        edge = pos[following] - pos[cells]
        length = np.linalg.norm(edge, axis=-1, keepdims=True)
        cortex = gamma * length.sum(axis=(1, 2)) + tissue["tension"] / 2
        pull = cortex[:, None, None] * edge / length
        chord = pos[following] - pos[preceding]
        outward = 0.5 * np.dstack((chord[..., 1], -chord[..., 0]))
        pressure = tissue["target_area"] - area
        force = np.zeros_like(pos)
        np.add.at(force, cells, pull + pressure[:, None, None] * outward)
        np.subtract.at(force, following, pull)
        pos += 0.02 * force
    return area[active].mean() / np.median(np.delete(area, active))


# Genomics: HKY + gamma likelihood of an alignment on a fixed tree

rng = draws(1, 716)
ANCESTOR = rng.choice(list("ACGT"), 150, p=[0.3, 0.2, 0.2, 0.3])
ALIGNMENT = {
    name: "".join(np.where(rng.random(150) < d, rng.choice(list("ACGT-"), 150), ANCESTOR))
    for name, d in [("human", 0.04), ("chimp", 0.05), ("mouse", 0.2), ("rat", 0.22)]
}
BRANCHES = {"human": 0.03, "chimp": 0.04, "mouse": 0.13, "rat": 0.16, "primates": 0.05}


@case(
    {"kappa": 2.4, "shape": 0.8, "freq": np.array([0.2, -0.1, -0.2, 0.15]), "t": BRANCHES},
    ALIGNMENT,
    ("root", [("primates", [("human", []), ("chimp", [])]), ("mouse", []), ("rat", [])]),
)
def phylogeny_loglik(model, alignment, tree):
    pi = special.softmax(model["freq"])
    Q = np.tile(pi, (4, 1))
    for i, j in [(0, 2), (2, 0), (1, 3), (3, 1)]:
        Q[i, j] *= model["kappa"]
    np.fill_diagonal(Q, 0)
    Q -= np.diag(Q.sum(axis=1))
    Q /= -pi @ np.diag(Q)
    rates = stats.gamma.ppf((np.arange(4) + 0.5) / 4, model["shape"])
    rates /= rates.mean()
    code = dict(zip("ACGT", np.eye(4)), **{"-": np.ones(4)})

    def prune(node, rate):
        name, children = node
        if not children:
            return np.array([code[base] for base in alignment[name]])
        partial = 1.0
        for child in children:
            P = linalg.expm(Q * rate * model["t"][child[0]])
            partial = partial * (prune(child, rate) @ P.T)
        return partial

    per_site = np.mean([prune(tree, r) @ pi for r in rates], axis=0)
    return np.log(per_site).sum()


# Protein structure: backbone built from torsions and scored against a template


def place_atom(a, b, c, length, angle, torsion):
    bc = (c - b) / np.linalg.norm(c - b)
    n = np.cross(b - a, bc)
    n /= np.linalg.norm(n)
    local = [-np.cos(angle), np.sin(angle) * np.cos(torsion), np.sin(angle) * np.sin(torsion)]
    return c + length * np.column_stack([bc, np.cross(n, bc), n]) @ local


def kabsch_rmsd(mobile, target):
    p, q = mobile - mobile.mean(0), target - target.mean(0)
    u, _, vt = np.linalg.svd(p.T @ q)
    if np.linalg.det(u @ vt) < 0:
        u[:, -1] *= -1
    return np.sqrt(((p @ u @ vt - q) ** 2).sum() / len(p))


TURN = np.radians(100) * np.arange(13)
TEMPLATE_CA = np.c_[2.3 * np.cos(TURN), 2.3 * np.sin(TURN), 1.5 * np.arange(13)]


@case(rng.normal([-62.0, -43.0], 12.0, (12, 2)), TEMPLATE_CA)
def backbone_refinement(torsions, template):
    atoms = [np.array([-0.53, 1.36, 0.0]), np.zeros(3), np.array([1.525, 0.0, 0.0])]
    for phi, psi in np.deg2rad(torsions):
        for length, angle, chi in ((1.329, 116.2, psi), (1.458, 121.7, np.pi), (1.525, 111.2, phi)):
            atoms.append(place_atom(*atoms[-3:], length, math.radians(angle), chi))
    xyz = np.array(atoms)
    i, j = np.triu_indices(len(xyz), k=5)
    gaps = np.linalg.norm(xyz[i] - xyz[j], axis=1)
    clash = np.sum((4.0 - gaps[gaps < 4.0]) ** 2)
    rama = np.sum(1 - np.cos(np.deg2rad(torsions - [-63, -42])))
    return kabsch_rmsd(xyz[1::3], template) + 0.2 * clash + 0.5 * rama
