"""Statistics, machine learning and signals."""

import math
from collections import Counter

import numpy as np
from scipy import signal, special
from scipy.linalg import cho_factor, cho_solve
from scipy.spatial.distance import cdist

from fieldwork import case, rng


def layer_norm(x, eps=1e-5):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + eps)


def attention(x, qkv, out, n_head):
    q, k, v = (np.split(part, n_head, axis=-1) for part in np.split(x @ qkv, 3, axis=-1))
    mask = (1 - np.tri(x.shape[0], dtype=x.dtype)) * -1e10
    heads = [
        special.softmax(a @ b.T / np.sqrt(a.shape[-1]) + mask, axis=-1) @ c
        for a, b, c in zip(q, k, v)
    ]
    return np.hstack(heads) @ out


BLOCKS = [
    {"attn": {"qkv": rng.normal(size=(4, 12)), "out": rng.normal(size=(4, 4))}, "mlp": np.eye(4)}
    for _ in range(2)
]


@case({"embed": rng.normal(size=(7, 4)), "blocks": BLOCKS}, [1, 4, 2, 6, 0, 3], 2)
def small_transformer(params, tokens, n_head):
    inputs, targets = tokens[:-1], tokens[1:]
    x = params["embed"][inputs] + np.sin(np.outer(range(len(inputs)), 0.1 ** np.arange(4)))
    for block in params["blocks"]:
        x = x + attention(layer_norm(x), **block["attn"], n_head=n_head)
        x = x + np.maximum(0, layer_norm(x) @ block["mlp"])
    logits = layer_norm(x) @ params["embed"].T
    return -special.log_softmax(logits, axis=1)[range(len(targets)), targets].mean()


class Kernel:
    def __add__(self, other):
        return Combined(np.add, self, other)

    def __mul__(self, other):
        return Combined(np.multiply, self, other)


class Combined(Kernel):
    def __init__(self, op, *parts):
        self.op, self.parts = op, parts

    def __call__(self, X):
        return self.op(*(k(X) for k in self.parts))


class RBF(Kernel):
    def __init__(self, scale):
        self.scale = np.atleast_1d(scale)

    def __call__(self, X):
        return np.exp(-0.5 * cdist(X / self.scale, X / self.scale, "sqeuclidean"))


@case(np.array([0.1, -0.3, 0.5, -1.0]), rng.normal(size=(8, 2)), rng.normal(size=8))
def gaussian_process(theta, X, y):
    *scales, noise = np.exp(theta)
    K = (RBF(scales[:2]) * RBF(3.0) + RBF(scales[2]))(X)
    K[np.diag_indices_from(K)] += noise
    try:
        factor = cho_factor(K, lower=True)
    except np.linalg.LinAlgError:
        return -np.inf
    alpha = cho_solve(factor, y)
    return -0.5 * y.dot(alpha) - np.log(np.diag(factor[0])).sum() - len(y) / 2 * np.log(2 * np.pi)


SENTENCES = [
    [("the", "D"), ("dog", "N"), ("runs", "V")],
    [("dogs", "N"), ("run", "V")],
    [("the", "D"), ("run", "N"), ("ends", "V"), ("the", "D"), ("day", "N")],
]


@case({"emit": rng.normal(size=(3, 3)), "move": rng.normal(size=(3, 3))}, SENTENCES)
def tagger(weights, sentences):
    counts = Counter(word for sentence in sentences for word, _ in sentence)
    vocabulary = {w: i + 1 for i, w in enumerate(sorted(w for w, n in counts.items() if n > 1))}
    tags = ["D", "N", "V"]
    loss = 0
    for sentence in sentences:
        words, labels = zip(*sentence)
        emissions = weights["emit"][[vocabulary.get(w.lower(), 0) for w in words]]
        gold = [tags.index(label) for label in labels]
        score = sum(emissions[t, y] for t, y in enumerate(gold))
        score += sum(weights["move"][a, b] for a, b in zip(gold[:-1], gold[1:]))
        alpha = emissions[0]
        for row in emissions[1:]:
            alpha = special.logsumexp(alpha[:, np.newaxis] + weights["move"], axis=0) + row
        loss += special.logsumexp(alpha) - score
    return loss / len(sentences)


@case(
    np.array([0.3, -0.2]),
    rng.normal(size=(15, 2)),
    rng.integers(1, 7, 15),
    rng.random(15) < 0.7,
    np.array(list("abaabbababbaaab")),
)
def cox_model(beta, X, time, event, strata, ties="efron"):
    total = 0.0
    for stratum in np.unique(strata):
        rows = strata == stratum
        x, t, e = X[rows], time[rows], event[rows]
        risk = np.exp(x.dot(beta))
        for when in np.unique(t[e]):
            died = (t == when) & e
            d = int(died.sum())
            at_risk = risk[t >= when].sum()
            total += np.log(risk[died]).sum()
            if ties == "efron":
                total -= sum(np.log(at_risk - k / d * risk[died].sum()) for k in range(d))
            else:
                total -= d * np.log(at_risk)
    return -total + 0.05 * np.linalg.norm(beta, 1)


def peaking(frequency, gain_db, q, rate):
    A, w = 10 ** (gain_db / 40), 2 * math.pi * frequency / rate
    alpha = math.sin(w) / (2 * q)
    b = np.array([1 + alpha * A, -2 * math.cos(w), 1 - alpha * A])
    a = np.array([1 + alpha / A, -2 * math.cos(w), 1 - alpha / A])
    return b / a[0], a / a[0]


@case([(300.0, 4.0, 0.7), (1500.0, -3.0, 1.2)], rng.normal(size=128), rng.normal(size=128))
def equaliser(bands, audio, target, rate=8000):
    for band in bands:
        audio = signal.lfilter(*peaking(*band, rate), audio)

    def spectrogram(x, size):
        window = signal.get_window("hann", size)
        frames = [x[k : k + size] * window for k in range(0, len(x) - size + 1, size // 2)]
        return 20 * np.log10(np.abs(np.fft.rfft(frames)) + 1e-3)

    errors = [np.abs(spectrogram(audio, n) - spectrogram(target, n)).mean() for n in (16, 64)]
    return sum(errors) / len(errors)


GAMES = [("ann", "bo", 1), ("bo", "cy", 0.5), ("cy", "ann", 0), ("di", "ann", 1), ("bo", "di", 0)]


@case({"k": 24.0, "home": 30.0, "decay": 0.98}, GAMES * 5)
def elo_ratings(settings, games, verbose=False):
    ratings, played, losses = {}, Counter(), []
    for home, away, result in games:
        for player in (home, away):
            if player not in ratings:
                ratings[player] = 1500
            played[player] += 1
        gap = ratings[home] + settings["home"] - ratings[away]
        expected = 1 / (1 + 10 ** (-gap / 400))
        losses.append(-result * math.log(expected) - (1 - result) * math.log(1 - expected))
        change = settings["k"] * (result - expected)
        ratings[home] += change * settings["decay"] ** played[home]
        ratings[away] -= change * settings["decay"] ** played[away]
    if verbose:
        for name, rating in sorted(ratings.items(), key=lambda kv: -kv[1]):
            print(f"{name:10s}{rating:7.1f}")
    return sum(losses) / len(losses)
