"""Gait, populations, perception, language, music, speech, maps, surveys, sport, archaeology."""

import itertools
import math
from collections import Counter, namedtuple

import numpy as np
from scipy import fft, interpolate, linalg, signal, special, stats
from scipy.spatial.distance import cdist

from fieldwork import case

rng = np.random.default_rng(3)

# Biomechanics: EMG-driven Hill muscles against the measured ankle moment

GAIT_TIME = np.linspace(0, 1.1, 111)
ANKLE = 0.2 * np.sin(2 * np.pi * GAIT_TIME / 1.1) - 0.1 * np.sin(4 * np.pi * GAIT_TIME / 1.1)
PUSH_OFF = np.exp(-(((GAIT_TIME - 0.48) / 0.15) ** 2))
RAW_EMG = {name: (0.03 + 0.6 * PUSH_OFF) * rng.normal(size=111) for name in ("soleus", "gastroc")}
Muscle = namedtuple("Muscle", "f_max l_opt slack pennation arm")


def muscle_force(m, act, length, time):
    along = length - m.slack
    fibre = np.hypot(along, m.l_opt * np.sin(m.pennation))
    stretch = fibre / m.l_opt
    v = np.gradient(stretch, time) / 10
    fv = np.where(v < 0, (1 + v) / (1 + 4 * np.abs(v)), 1.5 - 0.5 / (1 + 10 * np.abs(v)))
    passive = np.expm1(4 * np.maximum(stretch - 1, 0) / 0.6) / np.expm1(4)
    return m.f_max * (act * np.exp(-((stretch - 1) ** 2) / 0.45) * fv + passive) * along / fibre


@case(
    {
        "muscles": {
            "soleus": Muscle(3500.0, 0.05, 0.25, 0.44, 0.046),
            "gastroc": Muscle(2200.0, 0.06, 0.39, 0.25, 0.05),
        },
        "tau": 0.045,
        "shape": -1.2,
    },
    GAIT_TIME,
    ANKLE,
    RAW_EMG,
    115 * PUSH_OFF,
)
def ankle_moment_error(subject, time, angle, emg, measured):
    rest_length = {"soleus": 0.295, "gastroc": 0.447}
    b, a = signal.butter(2, 6, fs=100)
    pole = np.exp(-(time[1] - time[0]) / subject["tau"])
    moment = 0
    for name, muscle in subject["muscles"].items():
        envelope = signal.filtfilt(b, a, np.abs(emg[name]))
        drive = signal.lfilter([1 - pole], [1, -pole], envelope)
        act = (np.exp(subject["shape"] * drive) - 1) / (np.exp(subject["shape"]) - 1)
        length = rest_length[name] + muscle.arm * angle
        moment += muscle.arm * muscle_force(muscle, act, length, time)
    return np.sqrt(np.mean((moment - measured) ** 2))


# Demography: cohort-component projection of the old-age dependency ratio


def life_table(mx, width=5):
    qx = width * mx / (1 + width / 2 * mx)
    lx = np.r_[1.0, np.cumprod(1 - np.minimum(qx[:-1], 1.0))]
    Lx = width * (lx + np.append(lx[1:], 0)) / 2
    Lx[-1] = lx[-1] / mx[-1]
    return Lx


@case(
    {
        "siler": (0.004, 0.9, 3e-4, 2.2e-5, 0.098),
        "improvement": 0.012,
        "tfr": 1.62,
        "mean_age": 30.8,
        "sd_age": 5.4,
        "migrants": 45.0,
    },
    np.interp(np.arange(19), [0, 6, 11, 18], [1400, 1750, 1850, 260]),
)
def dependency_ratio(assume, women):
    age = np.arange(len(women)) * 5 + 2.5
    a1, b1, a2, a3, b3 = assume["siler"]
    mx = a1 * np.exp(-b1 * age) + a2 + a3 * np.exp(b3 * age)
    fertility = stats.norm.pdf(age, assume["mean_age"], assume["sd_age"])
    fertility[(age < 15) | (age > 50)] = 0
    fertility *= assume["tfr"] / (5 * fertility.sum())
    arrivals = np.exp(-0.09 * (age - 21) - np.exp(-0.25 * (age - 21))) + 0.3 * np.exp(-0.1 * age)
    arrivals = 5 * assume["migrants"] * arrivals / arrivals.sum()
    for year in range(2025, 2075, 5):
        Lx = life_table(mx * (1 - assume["improvement"]) ** (year - 2025))
        survival = Lx[1:] / Lx[:-1]
        leslie = np.diag(survival, k=-1)
        leslie[-1, -2:] = Lx[-1] / (Lx[-2] + Lx[-1])
        leslie[0, :-1] = 0.4886 * Lx[0] / 2 * (fertility[:-1] + survival * fertility[1:])
        women = leslie @ (women + arrivals / 2) + arrivals / 2
    return 100 * women[age > 65].sum() / women[(age > 20) & (age < 65)].sum()


# Psychophysics: drift-diffusion fit to choices and response times for moving dots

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


# Linguistics: inside probabilities of a small treebank's sentences under a weighted grammar

GRAMMAR = {
    "S": {"NP VP": 0.1},
    "PP": {"P NP": 0.2},
    "P": {"with": 0.4, "in": 0.1},
    "NP": {"D N": 1.1, "NP PP": -0.3, "she": 0.2, "stars": -0.6},
    "VP": {"V NP": 0.9, "VP PP": 0.15, "slept": -0.5},
    "D": {"the": 0.7, "a": 0.2},
    "N": {"man": 0.5, "telescope": -0.2, "park": 0.1, "saw": -1.5},
    "V": {"saw": 0.8, "watched": 0.1},
}
CORPUS = [
    "she saw the man with a telescope",
    "the man slept in the park",
    "she watched stars",
    "she watched a man with the saw in the park",
    "she watched stars",
]


@case(GRAMMAR, CORPUS)
def grammar_perplexity(weights, corpus):
    rules = []
    for parent, options in weights.items():
        total = sum(map(math.exp, options.values()))
        rules += [(parent, rhs.split(), math.exp(w) / total) for rhs, w in options.items()]
    bits = tokens = 0
    for sentence, count in Counter(corpus).items():
        words = sentence.split()
        n = len(words)
        chart = {
            (i, i + 1): {parent: p for parent, rhs, p in rules if rhs == [word]}
            for i, word in enumerate(words)
        }
        for span in range(2, n + 1):
            for i in range(n - span + 1):
                cell = chart.setdefault((i, i + span), {})
                for mid in range(i + 1, i + span):
                    left, right = chart[i, mid], chart[mid, i + span]
                    for parent, rhs, p in rules:
                        if len(rhs) == 2 and rhs[0] in left and rhs[1] in right:
                            cell[parent] = cell.get(parent, 0.0) + p * left[rhs[0]] * right[rhs[1]]
        bits -= count * math.log2(chart[0, n]["S"])
        tokens += count * n
    return 2 ** (bits / tokens)


# Music analysis: roughness of a chorale in an unequal keyboard temperament

CHORALE = [
    ("C3 G3 E4 C5", 2),
    ("F3 A3 F4 D5", 1),
    ("D3 A3 F#4 C5", 1),
    ("G3 B3 D4 G4", 2),
    ("E3 G#3 D4 B4", 1),
    ("A2 A3 E4 C5", 1),
    ("G2 B3 F4 D5", 2),
    ("C3 G3 E4 C5", 4),
]
PITCH_CLASSES = "C C# D D# E F F# G G# A A# B".split()


def roughness(freqs, amps):
    order = freqs.argsort()
    freqs, amps = freqs[order], amps[order]
    scaled = np.subtract.outer(freqs, freqs) * 0.24 / (0.0207 * freqs + 18.96)
    scaled = np.tril(scaled, -1)
    return np.sum(np.outer(amps, amps) * (np.exp(-3.51 * scaled) - np.exp(-5.75 * scaled)))


@case(
    (np.array([10.3, 0.5, 3.4, 6.4, -3.4, 13.7, -1.5, 6.8, 2.4, 0.3, 10.1, -4.9]), 4e-4, 0.85),
    CHORALE,
)
def temperament_roughness(instrument, score):
    cents, stiffness, rolloff = instrument
    k = np.arange(1, 8)
    partials = k * np.sqrt(1 + stiffness * k**2)
    values, beats = [], []
    for chord, duration in score:
        midi = np.array(
            [PITCH_CLASSES.index(note[:-1]) + 12 * (int(note[-1]) + 1) for note in chord.split()]
        )
        f0 = 415 * np.exp2((midi - 69 + cents[midi % 12] / 100) / 12)
        values.append(roughness(np.kron(f0, partials), np.tile(rolloff**k, len(midi))))
        beats.append(duration)
    circle = cents[7 * np.arange(12) % 12]
    fifths = 700 + np.roll(circle, -1) - circle - 1200 * np.log2(3 / 2)
    return np.average(values, weights=beats) + 1e-3 * np.sum(fifths**2)


# Speech processing: copy synthesis of a vowel, scored by mel-cepstral distortion


def synthesise_vowel(formants, bandwidths, tilt, fs, n=1600):
    wave = np.zeros(n)
    wave[::67] = 1.0
    wave = signal.lfilter([1.0], [1.0, -tilt], wave)
    for f, bw in zip(formants, bandwidths):
        r = np.exp(-np.pi * bw / fs)
        a = np.array([1.0, -2 * r * np.cos(2 * np.pi * f / fs), r * r])
        wave = signal.lfilter([a.sum()], a, wave)
    return wave / np.abs(wave).max()


def mfcc(wave, fs, n_mels=20, n_fft=256):
    wave = np.append(wave[0], wave[1:] - 0.97 * wave[:-1])
    frames = np.lib.stride_tricks.sliding_window_view(wave, 200)[::80] * np.hamming(200)
    power = np.abs(fft.rfft(frames, n_fft)) ** 2
    corners = 700 * (10 ** np.linspace(0, np.log10(1 + fs / 1400), n_mels + 2) - 1)
    bins = fft.rfftfreq(n_fft, 1 / fs)
    bank = np.array([np.interp(bins, corners[m : m + 3], [0, 1, 0]) for m in range(n_mels)])
    return fft.dct(np.log(power @ bank.T + 1e-8), norm="ortho")[:, 1:13]


RECORDING = synthesise_vowel([730, 1090, 2440], [80, 90, 130], 0.94, 8000)


@case(
    {
        "formants": np.array([660.0, 1210.0, 2520.0]),
        "bandwidths": np.array([95.0, 110.0, 150.0]),
        "tilt": 0.9,
    },
    RECORDING + rng.normal(0, 0.003, 1600),
    8000,
)
def vowel_distortion(voice, recording, fs):
    difference = mfcc(synthesise_vowel(fs=fs, **voice), fs) - mfcc(recording, fs)
    return 10 / np.log(10) * np.sqrt(2 * (difference**2).sum(axis=1)).mean()


# Spatial statistics: restricted likelihood of an anisotropic Matern field of soil zinc

SITES = rng.uniform(0, 10, (45, 2))
LOG_ZINC = 6 - 0.1 * SITES[:, 0] + 0.5 * np.sin(SITES @ [0.7, 0.4]) + rng.normal(0, 0.15, 45)


def matern(h, nu):
    corr = np.ones_like(h)
    apart = h > 0
    x = np.sqrt(2 * nu) * h[apart]
    corr[apart] = 2 ** (1 - nu) / special.gamma(nu) * x**nu * special.kv(nu, x)
    return corr


@case(
    {"sill": 0.2, "nugget": 0.03, "ranges": np.array([2.1, 3.8]), "azimuth": 0.45},
    SITES,
    LOG_ZINC,
    1.2,
)
def soil_reml(cov, sites, z, smoothness):
    c, s = np.cos(cov["azimuth"]), np.sin(cov["azimuth"])
    coords = sites @ np.array([[c, -s], [s, c]]) / cov["ranges"]
    K = cov["sill"] * matern(cdist(coords, coords), smoothness)
    K[np.diag_indices_from(K)] += cov["nugget"]
    X = np.hstack([np.ones((len(z), 1)), sites])
    factor = linalg.cho_factor(K, lower=True)
    KiX = linalg.cho_solve(factor, X)
    information = X.T @ KiX
    resid = z - X @ np.linalg.solve(information, KiX.T @ z)
    logdet = 2 * np.log(factor[0].diagonal()).sum() + np.log(np.linalg.det(information))
    return 0.5 * (logdet + resid @ linalg.cho_solve(factor, resid))


# Survey sampling: raked estimate of mean income and its jackknife error

RESPONDENTS = {
    "age": rng.integers(0, 4, 180),
    "region": rng.integers(0, 3, 180),
    "psu": np.arange(180) % 12,
    "weight": rng.lognormal(4, 0.35, 180),
    "income": rng.lognormal(3.4, 0.5, 180),
}


def rake(weights, sample, margins):
    w = weights.copy()
    for sweep in range(100):
        worst = 0.0
        for variable, shares in margins.items():
            totals = np.bincount(sample[variable], weights=w, minlength=len(shares))
            factor = 10_000 * shares / shares.sum() / totals
            w *= factor[sample[variable]]
            worst = max(worst, np.abs(factor - 1).max())
        if worst < 1e-12:
            break
    return w


@case(
    {
        "margins": {
            "age": np.array([0.21, 0.33, 0.28, 0.18]),
            "region": np.array([0.42, 0.35, 0.23]),
        },
        "response": np.array([0.9, -0.25]),
        "trim": 1.9,
    },
    RESPONDENTS,
)
def raked_income(design, sample):
    y = sample["income"]
    w = sample["weight"] * (1 + np.exp(-design["response"][0] - design["response"][1] * np.log(y)))
    cap = design["trim"] * np.median(w)
    w[w > cap] = cap
    estimate = np.average(y, weights=rake(w, sample, design["margins"]))
    replicates = []
    for psu in np.unique(sample["psu"]):
        kept = rake(np.where(sample["psu"] == psu, 0.0, w), sample, design["margins"])
        replicates.append(kept @ y / kept.sum())
    return estimate + 1.645 * np.sqrt((len(replicates) - 1) * np.var(replicates))


# Sports analytics: online football ratings judged by ranked probability score

CLUBS = ["Ashby", "Brigg", "Corby", "Diss", "Ely", "Frome", "Goole", "Hythe"]
FIXTURES = list(itertools.permutations(CLUBS, 2))
RESULTS = [
    (*FIXTURES[i], int(rng.poisson(1.55)), int(rng.poisson(1.15)))
    for i in rng.permutation(len(FIXTURES))
]


def scoreline_matrix(home_rate, away_rate, rho):
    goals = np.arange(9)
    grid = np.outer(stats.poisson.pmf(goals, home_rate), stats.poisson.pmf(goals, away_rate))
    grid[0, 0] *= 1 - home_rate * away_rate * rho
    grid[0, 1] *= 1 + home_rate * rho
    grid[1, 0] *= 1 + away_rate * rho
    grid[1, 1] *= 1 - rho
    return grid / grid.sum()


@case({"base": 0.14, "home": 0.27, "rho": -0.08, "step": 0.045, "memory": 0.96}, RESULTS)
def football_forecast_score(hp, results):
    attack, defence = dict.fromkeys(CLUBS, 0.0), dict.fromkeys(CLUBS, 0.0)
    scores = []
    for home, away, hg, ag in results:
        lam = np.exp(hp["base"] + hp["home"] + attack[home] - defence[away])
        mu = np.exp(hp["base"] + attack[away] - defence[home])
        grid = scoreline_matrix(lam, mu, hp["rho"])
        forecast = [np.tril(grid, -1).sum(), np.trace(grid), np.triu(grid, 1).sum()]
        happened = [hg > ag, hg == ag, hg < ag]
        scores.append(np.sum((np.cumsum(forecast) - np.cumsum(happened)) ** 2) / 2)
        for side, opponent, surprise in ((home, away, hg - lam), (away, home, ag - mu)):
            nudge = hp["step"] * np.tanh(surprise / 2) * 2
            attack[side] = hp["memory"] * attack[side] + nudge
            defence[opponent] = hp["memory"] * defence[opponent] - nudge
    return sum(scores) / len(scores)


# Archaeology: radiocarbon age-depth model of a shell midden

CAL_BP = np.arange(2600.0, 5001.0, 20.0)
C14_CURVE = 0.88 * CAL_BP + 190 + 28 * np.sin(CAL_BP / 53) + rng.normal(0, 6, CAL_BP.size)
MIDDEN_DATES = [
    (12, "charcoal", 2985, 30),
    (31, "shell", 3520, 35),
    (48, "bone", 3390, 40),
    (66, "charcoal", 3440, 30),
    (83, "shell", 4010, 35),
    (104, "charcoal", 3905, 45),
    (117, "bone", 4120, 40),
]


@case(
    {
        "top": 3060.0,
        "log_rates": np.log([9.0, 11.5, 8.2, 10.4]),
        "reservoir": 365.0,
        "marine_diet": 0.3,
        "outlier": 0.05,
    },
    MIDDEN_DATES,
    CAL_BP,
    C14_CURVE,
)
def midden_chronology(model, dates, cal_bp, c14):
    curve = interpolate.CubicSpline(cal_bp, c14)
    contacts = np.array([0.0, 28.0, 60.0, 95.0, 125.0])
    durations = np.exp(model["log_rates"]) * np.diff(contacts)
    contact_ages = model["top"] + np.hstack([0, durations.cumsum()])
    age_at = interpolate.interp1d(contacts, contact_ages)
    marine = {"charcoal": 0.0, "shell": 1.0, "bone": model["marine_diet"]}
    logpost = stats.norm.logpdf(model["reservoir"], 380, 45)
    logpost += stats.beta.logpdf(model["marine_diet"], 3, 6)
    logpost -= np.sum(np.diff(model["log_rates"]) ** 2) / (2 * 0.4**2)
    for depth, material, measured, error in dates:
        expected = curve(age_at(depth)) + marine[material] * model["reservoir"]
        sd = np.sqrt(error**2 + 15**2 + (40 * marine[material]) ** 2)
        components = [
            stats.norm.logpdf(measured, expected, sd),
            stats.t.logpdf(measured, 4, loc=expected, scale=4 * sd),
        ]
        logpost += special.logsumexp(components, b=[1 - model["outlier"], model["outlier"]])
    return logpost
