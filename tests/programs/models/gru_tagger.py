"""A recurrent tagger with gated units."""

import numpy as np


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def gate(p, x, h):
    return p["w"] @ x + p["u"] @ h + p["b"]


def cell(params, x, h):
    update = sigmoid(gate(params["update"], x, h))
    reset = sigmoid(gate(params["reset"], x, h))
    candidate = np.tanh(gate(params["candidate"], x, reset * h))
    return (1 - update) * h + update * candidate


def cross_entropy(logits, label):
    shifted = logits - logits.max()
    return np.log(np.sum(np.exp(shifted))) - shifted[label]


def loss(params, xs, labels):
    h = np.zeros(len(params["update"]["b"]))
    total = 0.0
    for x, label in zip(xs, labels):
        h = cell(params, x, h)
        total += cross_entropy(params["out"] @ h, label)
    return total / len(xs)


rng = np.random.default_rng(0)
PARAMS = {
    name: {"w": rng.normal(size=(4, 3)), "u": rng.normal(size=(4, 4)), "b": np.zeros(4)}
    for name in ("update", "reset", "candidate")
}
CALL = (
    loss,
    (PARAMS | {"out": rng.normal(size=(2, 4))}, rng.normal(size=(5, 3)), np.array([0, 1, 1, 0, 1])),
)
