"""Neurons, perception and choice."""

import itertools
import math
from collections import namedtuple
from dataclasses import dataclass

import numpy as np
import scipy.signal as sig
from scipy import linalg, signal, special, stats

from programs.fieldwork import case, draws


# Neural coding: direction threshold of a normalised population with correlated noise.
@dataclass
class Population:
    preferred: np.ndarray
    gain: np.ndarray
    kappa: float = 2.2
    semisaturation: float = 0.15
    correlation: float = 0.18
    fano: float = 1.3

    def rates(self, direction):
        drive = np.exp(self.kappa * np.cos(direction - self.preferred)) / special.i0(self.kappa)
        return 1.5 + self.gain * drive / (self.semisaturation + drive.mean())


rng = draws(91807, 2716)


@case(Population(np.sort(rng.uniform(-np.pi, np.pi, 36)), rng.gamma(8, 1.2, 36)), 0.25)
def direction_threshold(cells, window):
    separation = np.angle(np.exp(1j * np.subtract.outer(cells.preferred, cells.preferred)))
    corr = cells.correlation * np.exp(-(separation**2) / 0.8)
    np.fill_diagonal(corr, 1.0)
    delta, thresholds = np.radians(2), []
    for direction in np.linspace(-np.pi, np.pi, 16, endpoint=False):
        below, above = (window * cells.rates(direction + s * delta) for s in (-1, 1))
        sd = np.sqrt(cells.fano * (below + above) / 2)
        slope = (above - below) / (2 * delta)
        fisher = slope @ linalg.solve(corr * np.outer(sd, sd), slope, assume_a="pos")
        thresholds.append(np.sqrt(2 / fisher) * special.ndtri(0.75))
    return np.degrees(stats.gmean(thresholds))


# Decision psychology: prospect theory values driving a diffusion model of choices and times.
GAMBLES = [
    dict(
        gain=int(rng.integers(10, 41)),
        loss=int(rng.integers(5, 21)),
        p=float(rng.choice([0.25, 0.5, 0.75])),
        accepted=bool(rng.random() < 0.55),
        rt=0.42 + rng.gamma(2.2, 0.3),
    )
    for _ in range(120)
]


def first_passage_density(t, drift, bound, start):
    u = t / bound**2
    if u <= 0:
        return 0.0
    if u < 0.35:
        images = [start + 2 * k for k in range(-3, 4)]
        f = sum(w * math.exp(-w * w / (2 * u)) for w in images) / math.sqrt(2 * math.pi * u**3)
    else:
        k = np.arange(1, 8)
        f = np.pi * np.sum(k * np.exp(-0.5 * (k * np.pi) ** 2 * u) * np.sin(k * np.pi * start))
    return f * math.exp(-drift * bound * start - drift**2 * t / 2) / bound**2


@case((0.86, 1.7, 0.68, 0.11, 1.75, 0.47, 0.33), GAMBLES)
def risky_choice_nll(params, trials):
    alpha, aversion, gamma, scaling, bound, bias, t0 = params

    def weight(p):
        return p**gamma / (p**gamma + (1 - p) ** gamma) ** (1 / gamma)

    nll = 0.0
    for trial in trials:
        value = weight(trial["p"]) * trial["gain"] ** alpha
        value -= aversion * weight(1 - trial["p"]) * trial["loss"] ** alpha
        drift, start = scaling * value, bias
        if trial["accepted"]:
            drift, start = -drift, 1 - start
        density = first_passage_density(trial["rt"] - t0, drift, bound, start)
        nll -= math.log(0.98 * density + 0.02 / 10)
    return nll


rng = draws(0, 604)


@case({"rate": 0.3, "greed": 2.0}, [(int(rng.integers(3)), float(rng.random())) for _ in range(20)])
def bandit_choices(subject, trials, arms=3):
    values = [0.5 for _ in range(arms)]
    visits, nll, previous = [0] * arms, 0, -1
    for choice, reward in trials:
        logits = [subject["greed"] * v + 0.2 * (k == previous) for k, v in enumerate(values)]
        top = max(logits)
        nll -= logits[choice] - top - math.log(sum(math.exp(z - top) for z in logits))
        visits[choice] += 1
        values[choice] += subject["rate"] / visits[choice] ** 0.25 * (reward - values[choice])
        previous = choice
    return nll


class Neuron:
    C_m = 1.0
    E = dict(Na=50.0, K=-77.0, L=-54.4)

    def __init__(self, **conductances):
        self.g = conductances
        self.V, self.gates = -65.0, {"m": 0.05, "h": 0.6, "n": 0.32}

    def rates(self):
        V = self.V
        yield "m", 0.1 * (V + 40) / (1 - np.exp(-(V + 40) / 10)), 4 * np.exp(-(V + 65) / 18)
        yield "h", 0.07 * np.exp(-(V + 65) / 20), 1 / (1 + np.exp(-(V + 35) / 10))
        yield "n", 0.01 * (V + 55) / (1 - np.exp(-(V + 55) / 10)), 0.125 * np.exp(-(V + 65) / 80)

    def step(self, current, h):
        for name, alpha, beta in self.rates():
            self.gates[name] += h * (alpha * (1 - self.gates[name]) - beta * self.gates[name])
        m, hh, n = self.gates.values()
        opened = {"Na": m**3 * hh, "K": n**4, "L": 1}
        ionic = sum(self.g[ion] * opened[ion] * (self.V - self.E[ion]) for ion in self.g)
        self.V += h * (current - ionic) / self.C_m
        return self.V


@case({"Na": 120.0, "K": 36.0, "L": 0.3})
def hodgkin_huxley(conductances):
    cell = Neuron(**conductances)
    trace = np.array([cell.step(10 * (t > 0.5), 0.02) for t in np.arange(0, 4, 0.02)])
    spikes = np.flatnonzero((trace[:-1] < 0) & (trace[1:] >= 0))
    return trace[spikes[0] :].mean() if len(spikes) else trace.max()


# EEG analysis: a spatial filter tuned for alpha power and locking to a flicker

EEG_TIME = np.arange(512) / 128
rng = draws(1, 1792)
EEG_EPOCHS = rng.normal(0, 4, (6, 8, 512)) + 0.4 * rng.normal(size=(6, 8, 512)).cumsum(-1)
EEG_EPOCHS += np.linspace(-1, 3, 8)[:, None] * np.sin(2 * np.pi * 10 * EEG_TIME + 0.6)


@case(
    {"weights": np.linspace(-0.6, 1, 8) + rng.normal(0, 0.2, 8), "centre": 10.3, "width": 1.8},
    EEG_EPOCHS,
    128,
)
def alpha_entrainment(p, epochs, fs):
    epochs = signal.detrend(epochs - epochs.mean(axis=1, keepdims=True))
    w = p["weights"] / np.linalg.norm(p["weights"])
    source = np.einsum("c,ect->et", w, epochs)

    freqs, psd = signal.welch(source, fs=fs, nperseg=128)
    psd = psd.mean(axis=0)
    alpha = (freqs >= 8) & (freqs <= 13)
    flanks = (freqs >= 2) & (freqs <= 40) & ~alpha
    aperiodic = np.polyfit(np.log10(freqs[flanks]), np.log10(psd[flanks]), 1)
    excess = np.log10(psd[alpha]) - np.polyval(aperiodic, np.log10(freqs[alpha]))

    f = np.fft.rfftfreq(source.shape[1], 1 / fs)
    gain = np.exp(-0.5 * ((f - p["centre"]) / p["width"]) ** 2)
    narrow = np.fft.irfft(np.fft.rfft(source) * gain)
    phase = np.angle(signal.hilbert(narrow))[:, fs // 2 : -fs // 2]
    flicker = 2 * np.pi * 10 * EEG_TIME[fs // 2 : -fs // 2]
    plv = np.abs(np.exp(1j * (phase - flicker)).mean(axis=1))
    return np.trapezoid(excess, freqs[alpha]) + np.arctanh(plv).mean()


# Psychophysics: drift-diffusion fit to choices and response times for moving dots

rng = draws(3, 226)
COHERENCE = rng.choice([0.032, 0.064, 0.128, 0.256, 0.512], 120)
DOT_TRIALS = list(
    zip(
        COHERENCE.tolist(),
        rng.random(120) < special.expit(14 * COHERENCE),
        (0.36 + rng.gamma(2.2, 0.2 / (1 + 2 * COHERENCE))).tolist(),
    )
)


def wiener_density(t, drift, bound, start):
    u = t / bound**2
    if u < 0.25:
        terms = (
            (start + 2 * k) * math.exp(-((start + 2 * k) ** 2) / (2 * u)) for k in range(-3, 4)
        )
        f = sum(terms) / math.sqrt(2 * math.pi * u**3)
    else:
        f = 0.0
        for k in itertools.count(1):
            size = math.pi * k * math.exp(-((k * math.pi) ** 2) * u / 2)
            f += size * math.sin(k * math.pi * start)
            if size < 1e-15:
                break
    return f * math.exp(-drift * bound * start - drift**2 * t / 2) / bound**2


@case([8.5, 0.92, 1.45, 0.52, 0.29, 0.02], DOT_TRIALS)
def motion_discrimination(x, trials):
    gain, exponent, bound, bias, t0, lapse = x
    nll = 0
    for coherence, correct, rt in trials:
        drift, start = gain * pow(coherence, exponent), bias
        if correct:
            drift, start = -drift, 1 - start
        density = wiener_density(rt - t0, drift, bound, start) if rt > t0 else 0
        nll -= math.log((1 - lapse) * density + lapse / (2 * 3.0))
    return nll


# Ophthalmology: retinal blur of an eye with an intraocular lens

Surface = namedtuple("Surface", "z radius conic index")


def refract(origin, ray, surface, n_before):
    c, q = 1 / surface.radius, 1 + surface.conic
    p = origin - np.array([0, 0, surface.z])
    metric = np.array([1, 1, q])
    a = c * (ray**2 * metric).sum(-1)
    b = c * (p * ray * metric).sum(-1) - ray[:, 2]
    d = c * (p**2 * metric).sum(-1) - 2 * p[:, 2]
    t = d / (-b + np.sqrt(b * b - a * d))
    normal = -c * (p + t[:, None] * ray) * metric
    normal[:, 2] += 1
    normal /= np.linalg.norm(normal, axis=-1, keepdims=True)
    ratio, cos_in = n_before / surface.index, np.sum(ray * normal, axis=-1)
    cos_out = np.sqrt(1 - ratio**2 * (1 - cos_in**2))
    return origin + t[:, None] * ray, ratio * ray + (cos_out - ratio * cos_in)[:, None] * normal


@case(
    {
        "cornea": (7.76, -0.21),
        "power": 21.0,
        "lens_conic": -6.0,
        "position": 4.9,
        "axial_length": 23.7,
    },
    4.5,
    3.0,
)
def retinal_blur(eye, pupil_mm, field_deg):
    radius, conic = eye["cornea"]
    lens_radius = 2000 * (1.47 - 1.336) / eye["power"]
    front = Surface(eye["position"], lens_radius, eye["lens_conic"], 1.47)
    surfaces = [
        Surface(0.0, radius, conic, 1.376),
        Surface(0.55, 0.83 * radius, -0.3, 1.336),
        front,
        front._replace(z=front.z + 0.9, radius=-lens_radius, conic=0.0, index=1.336),
    ]
    k = np.arange(90)
    rho, angle = pupil_mm / 2 * np.sqrt((k + 0.5) / 90), k * np.pi * (3 - 5**0.5)
    points = np.c_[rho * np.cos(angle), rho * np.sin(angle), np.zeros(90)]
    tilt = math.radians(field_deg)
    rays, n = np.tile([0, math.sin(tilt), math.cos(tilt)], (90, 1)), 1.0
    for surface in surfaces:
        points, rays = refract(points, rays, surface, n)
        n = surface.index
    spots = points[:, :2] + rays[:, :2] / rays[:, 2:] * (eye["axial_length"] - points[:, 2:])
    stiles_crawford = 10 ** (-0.05 * rho**2)
    return 1000 * np.sqrt(np.cov(spots.T, aweights=stiles_crawford).trace())


# Audiology: audibility of speech through a four-band compression hearing aid

sample_times = np.arange(2400) / 16000
rng = draws(271828, 0)
speech = sig.lfilter([1], [1, -0.9], rng.standard_normal(2400))
speech *= 0.55 + 0.45 * np.sin(2 * np.pi * 14 * sample_times)
speech *= 0.036 / speech.std()
audiogram = {250: 25, 500: 30, 1000: 40, 2000: 50, 4000: 60, 8000: 70}


def level_db(x, axis=None):
    return 10 * np.log10(np.mean(x**2, axis=axis) / 20e-6**2)


@case(
    {
        "gain": np.array([6.0, 14.0, 23.0, 29.0]),
        "ratio": np.array([1.4, 1.8, 2.2, 2.6]),
        "crossovers": np.array([600.0, 1400.0, 3100.0]),
        "knee": 48.0,
        "release": 0.05,
    },
    speech,
    audiogram,
)
def aided_audibility(aid, x, audiogram, fs=16000, block=32):
    edges = [150.0, *aid["crossovers"], 7000.0]
    attack, release = np.exp(-block / fs / 0.005), np.exp(-block / fs / aid["release"])
    output = np.zeros_like(x)
    for band, (gain, ratio) in enumerate(zip(aid["gain"], aid["ratio"])):
        sos = sig.butter(2, edges[band : band + 2], btype="bandpass", fs=fs, output="sos")
        y = sig.sosfilt(sos, x)
        envelope = level_db(y.reshape(-1, block), axis=1)
        for m in range(1, len(envelope)):
            memory = attack if envelope[m] > envelope[m - 1] else release
            envelope[m] = memory * envelope[m - 1] + (1 - memory) * envelope[m]
        applied = gain - np.maximum(envelope - aid["knee"], 0) * (1 - 1 / ratio)
        output += y * np.repeat(10 ** (applied / 20), block)
    f, density = sig.welch(output, fs, nperseg=256)
    centres = np.array([250, 500, 1000, 2000, 4000])
    importance = [0.0617, 0.1671, 0.2373, 0.2648, 0.2142]
    bands = [density[(f >= fc / 2**0.5) & (f < fc * 2**0.5)].sum() * f[1] for fc in centres]
    levels = 10 * np.log10(np.array(bands) / 20e-6**2)
    threshold = np.array([audiogram[fc] for fc in centres]) + [18, 11, 6, 8, 10]
    audible = np.clip((levels - threshold + 15) / 30, 0, 1)
    return np.dot(importance, audible) - 0.01 * max(level_db(output) - 70, 0)
