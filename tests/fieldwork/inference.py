"""Spectra, communication, reliability, design, learning, imaging, tracking and polling."""

import itertools
import math
from collections import defaultdict, deque, namedtuple
from dataclasses import dataclass
from functools import reduce

import numpy as np
import scipy.linalg as sla
import scipy.sparse as sp
from scipy import ndimage, optimize, special, stats
from scipy.spatial.distance import cdist

from fieldwork import case

rng = np.random.default_rng(9)

ISOTOPES = {
    "C": [0.9893, 0.0107],
    "H": [0.999885, 0.000115],
    "N": [0.99636, 0.00364],
    "O": [0.99757, 0.00038, 0.00205],
    "S": [0.9499, 0.0075, 0.0425],
}
MZ = np.linspace(573.0, 578.5, 440)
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


def saleh_amplifier(x, backoff_db):
    drive = x * 10 ** (-backoff_db / 20)
    r = np.abs(drive)
    gain, rotation = 2.16 * r / (1 + 1.15 * r**2), 4.0 * r**2 / (1 + 9.1 * r**2)
    return gain * np.exp(1j * (np.angle(drive) + rotation))


@case(
    {"rolloff": 0.31, "backoff": 7.5, "predistort": np.array([0.07, -0.21]), "timing": 0.06},
    np.array([1, 0, 0, 0.22 - 0.15j, 0, 0, 0, 0.08j]),
    26.0,
)
def link_error_vector(tx, channel, snr_db, sps=4, taps=9):
    """EVM (dB) of 16-QAM through a tube amplifier, multipath and a least-squares equaliser."""
    gen = np.random.default_rng(2718)
    symbols = gen.choice([-3, -1, 1, 3], (256, 2)) @ np.array([1, 1j]) / math.sqrt(10)
    t = np.arange(-6 * sps, 6 * sps + 1) / sps

    def rrc(t, b):
        top = (1 - b) * np.sinc((1 - b) * t) + 4 * b / np.pi * np.cos(np.pi * (1 + b) * t)
        pulse = top / (1 - (4 * b * t) ** 2)
        return pulse / np.sqrt(np.mean(pulse**2) * len(t) / sps)

    train = np.zeros(len(symbols) * sps, complex)
    train[::sps] = symbols
    x = np.convolve(train, rrc(t, tx["rolloff"]), "same")
    x = x * (1 + complex(*tx["predistort"]) * np.abs(x) ** 2)
    y = np.convolve(saleh_amplifier(x, tx["backoff"]), channel)[: len(x)]
    y += 10 ** (-snr_db / 20) * (gen.standard_normal(len(y)) + 1j * gen.standard_normal(len(y)))
    samples = np.convolve(y, rrc(t - tx["timing"], tx["rolloff"]), "same")[::sps]
    X = np.lib.stride_tricks.sliding_window_view(samples, taps)
    wanted = symbols[taps // 2 : -(taps // 2)]
    w = np.linalg.solve(X.conj().T @ X + 1e-3 * np.eye(taps), X.conj().T @ wanted)
    return 10 * np.log10(np.mean(np.abs(X @ w - wanted) ** 2) / np.var(wanted))


def blahut_arimoto(W, cost, price, tol=1e-13):
    p = np.ones(len(W)) / len(W)
    for _ in range(2000):
        divergence = special.rel_entr(W, p @ W).sum(axis=1)
        updated = special.softmax(np.log(p) + divergence - price * cost)
        converged = np.allclose(updated, p, rtol=0, atol=tol)
        p = updated
        if converged:
            break
    return p


@case((np.array([-2.9, -0.95, 1.05, 3.1]), np.array([-2.1, -1.0, 0.1, 0.9, 2.2]), 0.55), 0.04)
def quantised_channel_capacity(link, price):
    """Bits per use of a Gaussian channel with a coarse ADC and a price on transmit power."""
    levels, thresholds, noise = link
    edges = np.concatenate([[-np.inf], np.sort(thresholds), [np.inf]])
    spread = noise * np.sqrt(1 + 0.05 * levels**2)
    cdf = np.array([stats.norm.cdf(edges, loc=x, scale=s) for x, s in zip(levels, spread)])
    W = 0.995 * np.diff(cdf) + 0.005 / (len(edges) - 1)
    p = blahut_arimoto(W, levels**2, price)
    joint = p[:, None] * W
    h_input = stats.entropy(p, base=2)
    h_output = stats.entropy(joint.sum(axis=0), base=2)
    h_joint = -np.sum(joint * np.log2(joint))
    return h_input + h_output - h_joint


Component = namedtuple("Component", ["failure_rate", "repair_hours"])


@case(
    {
        "units": {
            "pump_a": Component(2.1e-4, 30.0),
            "pump_b": Component(3.4e-4, 42.0),
            "grid": Component(1.1e-4, 6.0),
            "diesel": Component(9e-4, 55.0),
            "valve": Component(2e-6, 12.0),
        },
        "beta": 0.06,
        "load_share": 1.8,
    },
    [{"pump_a", "pump_b"}, {"grid", "diesel"}, {"valve"}],
    8760.0,
)
def cooling_loss_probability(plant, cut_sets, mission):
    """Markov model with one repair crew, load sharing and common-cause pump failure."""
    units, pumps = plant["units"], frozenset({"pump_a", "pump_b"})
    index = {"lost": 0, frozenset(): 1}
    rates = defaultdict(float)
    queue = deque([frozenset()])
    while queue:
        down = queue.popleft()
        moves = []
        for name, unit in units.items():
            if name not in down:
                stress = plant["load_share"] if name in pumps and down & pumps else 1.0
                moves.append((down | {name}, stress * unit.failure_rate))
        if not down & pumps:
            shared = math.sqrt(math.prod(units[name].failure_rate for name in sorted(pumps)))
            moves.append((down | pumps, plant["beta"] * shared))
        if down:
            quickest = min(down, key=lambda name: units[name].repair_hours)
            moves.append((down - {quickest}, 1 / units[quickest].repair_hours))
        for state, rate in moves:
            if any(cut <= state for cut in cut_sets):
                state = "lost"
            elif state not in index:
                index[state] = len(index)
                queue.append(state)
            rates[index[down], index[state]] += rate
    Q = np.zeros((len(index), len(index)))
    for (i, j), rate in rates.items():
        Q[i, j] = rate
    np.fill_diagonal(Q, -Q.sum(axis=1))
    return math.log10(sla.expm(Q * mission)[1, 0])


def emax_sensitivities(dose, emax, ed50, hill):
    occupancy = dose**hill / (ed50**hill + dose**hill)
    slope = emax * occupancy * (1 - occupancy)
    return np.c_[np.ones(len(dose)), occupancy, -slope * hill / ed50, slope * np.log(dose / ed50)]


@case(
    (np.array([1.5, 11.0, 27.0, 62.0, 145.0]), np.array([0.4, -0.1, 0.15, -0.3, 0.35])),
    np.log([12.0, 25.0, 1.4]),
    np.array([[0.09, 0.03, 0], [0.03, 0.25, -0.02], [0, -0.02, 0.06]]),
)
def dose_finding_design(design, prior_mean, prior_cov, patients=240):
    """Bayesian compound criterion: D-optimality against the worst prediction variance."""
    doses, logits = design
    allocation = patients * np.exp(logits - special.logsumexp(logits))
    nodes, weights = np.polynomial.hermite_e.hermegauss(3)
    weights = weights / weights.sum()
    root = np.linalg.cholesky(prior_cov)
    grid = np.logspace(0, np.log10(150), 20)
    utility = 0.0
    for idx in itertools.product(range(3), repeat=3):
        theta = np.exp(prior_mean + root @ nodes[list(idx)])
        F = emax_sensitivities(doses, *theta)
        completers = allocation * (1 - 0.25 * special.expit((doses - 110) / 20))
        information = F.T @ np.diag(completers / 6.5**2) @ F
        sign, logdet = np.linalg.slogdet(information)
        if sign <= 0:
            return -np.inf
        G = emax_sensitivities(grid, *theta)
        variance = np.einsum("ij,jk,ik->i", G, np.linalg.inv(information), G)
        utility += weights[list(idx)].prod() * (logdet / 4 - 0.3 * np.log(variance.max()))
    return utility


def dense_layers(*sizes):
    return [
        (rng.normal(0, m**-0.5, (m, n)), rng.normal(0, 0.05, n))
        for m, n in itertools.pairwise(sizes)
    ]


def mlp(layers, x):
    *hidden, (W_out, b_out) = layers
    return reduce(lambda h, layer: np.tanh(h @ layer[0] + layer[1]), hidden, x) @ W_out + b_out


ROLLOUT = {
    "obs": rng.normal(size=(65, 5)),
    "actions": rng.normal(0, 0.7, (64, 2)),
    "rewards": rng.normal(0.3, 1, 64),
    "done": rng.random(64) < 0.08,
    "values": rng.normal(0, 0.5, 65),
    "logp": rng.normal(-2.4, 0.3, 64),
}


@case(
    {
        "actor": dense_layers(5, 16, 16, 2),
        "critic": dense_layers(5, 16, 1),
        "log_std": np.array([-0.2, -0.35]),
    },
    ROLLOUT,
)
def ppo_loss(net, batch, gamma=0.99, lam=0.95, clip=0.2):
    steps = len(batch["rewards"])
    advantage, running = np.zeros(steps), 0.0
    for t in range(steps - 1, -1, -1):
        alive = 1.0 - batch["done"][t]
        delta = batch["rewards"][t] + gamma * alive * batch["values"][t + 1] - batch["values"][t]
        advantage[t] = running = delta + gamma * lam * alive * running
    old_values = batch["values"][:-1]
    returns = advantage + old_values
    advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)

    obs = batch["obs"][:-1]
    policy = stats.norm(mlp(net["actor"], obs), np.exp(net["log_std"]))
    ratio = np.exp(policy.logpdf(batch["actions"]).sum(-1) - batch["logp"])
    surrogate = np.minimum(ratio * advantage, ratio.clip(1 - clip, 1 + clip) * advantage)
    values = mlp(net["critic"], obs).squeeze(-1)
    clipped = old_values + np.clip(values - old_values, -clip, clip)
    value_loss = np.maximum((values - returns) ** 2, (clipped - returns) ** 2).mean()
    return -surrogate.mean() + 0.25 * value_loss - 0.01 * policy.entropy().sum(-1).mean()


@dataclass
class AttentionLayer:
    weight: np.ndarray
    att_src: np.ndarray
    att_dst: np.ndarray

    @classmethod
    def initialise(cls, n_in, heads, n_out):
        return cls(
            rng.normal(0, n_in**-0.5, (n_in, heads, n_out)), *rng.normal(0, 0.4, (2, heads, n_out))
        )

    def forward(self, x, src, dst):
        h = np.tensordot(x, self.weight, axes=1)
        score = (h * self.att_src).sum(-1)[src] + (h * self.att_dst).sum(-1)[dst]
        score = np.where(score > 0, score, 0.2 * score)
        top = np.full(h.shape[:2], -np.inf)
        np.maximum.at(top, dst, score)
        alpha = np.exp(score - top[dst])
        heads = []
        for k in range(h.shape[1]):
            total = np.bincount(dst, weights=alpha[:, k], minlength=len(x))
            A = sp.csr_array((alpha[:, k] / total[dst], (dst, src)), shape=(len(x), len(x)))
            heads.append(A @ h[:, k])
        return np.concatenate(heads, axis=1)


@case(
    [AttentionLayer.initialise(8, 3, 4), AttentionLayer.initialise(12, 1, 3)],
    rng.normal(size=(30, 8)),
    rng.integers(0, 30, (70, 2)),
    rng.integers(0, 3, 30),
    np.arange(30) % 3 != 0,
)
def graph_attention_loss(layers, features, edges, labels, train_mask):
    loops = np.tile(np.arange(len(features)), (2, 1)).T
    src, dst = np.unique(np.vstack([edges, edges[:, ::-1], loops]), axis=0).T
    dropout = np.random.RandomState(7)
    h = features
    for layer in layers[:-1]:
        h = layer.forward(h, src, dst)
        h[h < 0] = np.expm1(h[h < 0])
        h = h * dropout.binomial(1, 0.8, h.shape) / 0.8
    log_prob = special.log_softmax(layers[-1].forward(h, src, dst), axis=1)
    nll = -np.take_along_axis(log_prob, labels[:, None], axis=1)[train_mask].mean()
    return nll + 5e-4 * sum(np.sum(w**2) for layer in layers for w in vars(layer).values())


def disc_sinogram(discs, angles, n):
    s = np.arange(n) - (n - 1) / 2
    sinogram = np.zeros((len(angles), n))
    for x, y, radius, mu in discs:
        offset = s - 0.6 - (x * np.cos(angles) + y * np.sin(angles))[:, None]
        sinogram += 2 * mu * np.sqrt(np.clip(radius**2 - offset**2, 0, None))
    return sinogram


VIEWS = np.linspace(0, np.pi, 36, endpoint=False)
COUNTS = rng.poisson(2e4 * np.exp(-disc_sinogram([(0, 0, 15, 0.03), (5, -4, 4, 0.06)], VIEWS, 48)))


@case(
    {"centre": 0.43, "tilt": 0.013, "hardening": np.array([0.08, 0.015]), "cutoff": 0.36},
    COUNTS,
    VIEWS,
    2e4,
)
def reconstruction_artefacts(calib, counts, angles, flat_field):
    """Total variation and negativity of a filtered back-projection, for scanner calibration."""
    n = counts.shape[1]
    proj = -np.log(counts / flat_field)
    proj = proj + calib["hardening"][0] * proj**2 + calib["hardening"][1] * proj**3
    freq = np.fft.rfftfreq(2 * n)
    ramp = freq / (1 + (freq / calib["cutoff"]) ** 8)
    filtered = np.fft.irfft(np.fft.rfft(proj, n=2 * n, axis=1) * ramp, axis=1)[:, :n]
    axis = np.arange(n) - (n - 1) / 2
    X, Y = np.meshgrid(axis, axis)
    image = np.zeros((n, n))
    for row, theta in zip(filtered, angles + calib["tilt"]):
        s = X * np.cos(theta) + Y * np.sin(theta) + calib["centre"]
        image += np.interp(s, axis, row, left=0.0, right=0.0)
    image *= np.pi / len(angles)
    smooth = ndimage.gaussian_filter(image, sigma=0.8)
    gy, gx = np.gradient(smooth)
    inside = X**2 + Y**2 < (n / 2 - 3) ** 2
    variation = np.sqrt(gx**2 + gy**2 + 1e-8)[inside].sum()
    negativity = np.sum(np.minimum(image[inside], 0) ** 2)
    return (variation + 200 * negativity) / image[inside].sum()


def simulate_collar(n):
    travelling = np.arange(n) // 15 % 2 == 1
    step = rng.gamma(2.0, np.where(travelling, 0.6, 0.09))
    bearing = np.cumsum(rng.vonmises(0, np.where(travelling, 3.0, 0.3)))
    xy = np.cumsum(step[:, None] * np.c_[np.cos(bearing), np.sin(bearing)], axis=0)
    xy[rng.choice(n, 4, replace=False)] = np.nan
    return xy


@case(
    {
        "mean": np.array([0.2, 1.1]),
        "sd": np.array([0.15, 0.8]),
        "kappa": np.array([0.4, 2.4]),
        "turn": np.array([0.3, -0.05]),
        "switch": np.array([[-2.1, 0.4, -0.2], [-1.8, -0.3, 0.5]]),
    },
    simulate_collar(140),
    np.arange(140) * 2.0 % 24,
)
def elk_movement_nll(par, track, hour):
    """Two-state hidden Markov model of steps and turns, with a daily cycle in switching."""
    moves = np.diff(track, axis=0)
    step = np.hypot(*moves.T)[1:]
    turn = np.diff(np.arctan2(moves[:, 1], moves[:, 0]))
    has_step, has_turn = ~np.isnan(step), np.isfinite(turn)
    density = np.ones((len(step), 2))
    for s in range(2):
        shape, scale = (par["mean"][s] / par["sd"][s]) ** 2, par["sd"][s] ** 2 / par["mean"][s]
        density[has_step, s] *= stats.gamma.pdf(step[has_step], a=shape, scale=scale)
        kappa = par["kappa"][s]
        von_mises = np.exp(kappa * np.cos(turn[has_turn] - par["turn"][s]))
        density[has_turn, s] *= von_mises / (2 * np.pi * special.i0(kappa))
    phase = 2 * np.pi * hour[1:-1] / 24
    covariates = np.c_[np.ones_like(phase), np.cos(phase), np.sin(phase)]
    leave = special.expit(covariates @ par["switch"].T)
    transitions = [np.array([[1 - a, a], [b, 1 - b]]) for a, b in leave]
    phi = np.linalg.solve((np.identity(2) - transitions[0] + 1).T, np.ones(2))
    nll = 0
    for Gamma, f in zip(transitions, density):
        phi = phi @ Gamma * f
        nll -= math.log(phi.sum())
        phi /= phi.sum()
    return nll


Poll = namedtuple("Poll", "state pollster days_out size share")
LEAN = np.array([-0.06, -0.03, -0.012, -0.004, 0.003, 0.011, 0.028, 0.07])
POLLS = [
    Poll(
        k % 8,
        "ABC"[k % 3],
        int(rng.integers(2, 60)),
        int(rng.integers(500, 1500)),
        0.505 + LEAN[k % 8] + rng.normal(0, 0.015),
    )
    for k in range(36)
]


@case(
    {
        "house": {"A": 0.02, "B": -0.035, "C": 0.01},
        "half_life": 19.0,
        "swing": 0.015,
        "state_sd": 0.11,
        "range": 1.7,
        "national_sd": 0.07,
        "nonsampling": 0.05,
    },
    POLLS,
    LEAN,
    rng.normal(size=(8, 3)),
    [11, 16, 10, 19, 15, 6, 10, 14],
)
def electoral_college_odds(model, polls, lean, demographics, electors):
    """Chance of a majority, from poll averages pooled across demographically similar states."""
    by_state = defaultdict(list)
    for poll in polls:
        variance = 1 / (poll.size * poll.share * (1 - poll.share)) + model["nonsampling"] ** 2
        weight = 0.5 ** (poll.days_out / model["half_life"]) / variance
        by_state[poll.state].append(
            (special.logit(poll.share) - model["house"][poll.pollster], weight)
        )
    average, precision = np.zeros((2, len(lean)))
    for state, rows in by_state.items():
        values, weights = zip(*rows)
        average[state], precision[state] = np.average(values, weights=weights), math.fsum(weights)
    prior = special.logit(0.5 + lean) + model["swing"]
    K = model["state_sd"] ** 2 * np.exp(-cdist(demographics, demographics) / model["range"])
    gain = sla.solve(K + np.diag(1 / precision), K, assume_a="pos").T
    mean = prior + gain @ (average - prior)
    sd = np.sqrt(np.diagonal(K - gain @ K))
    shocks = stats.t.ppf((np.arange(25) + 0.5) / 25, df=5) * model["national_sd"]
    total, chances = sum(electors), []
    for shock in shocks:
        tally = np.zeros(total + 1)
        tally[0] = 1
        for votes, win in zip(electors, special.ndtr((mean + shock) / sd)):
            tally = (1 - win) * tally + win * np.roll(tally, votes)
        chances.append(tally[total // 2 + 1 :].sum())
    return np.mean(chances)
