"""A normalising flow of affine coupling layers."""

import numpy as np


def network(layer, x):
    hidden = np.tanh(x @ layer["w1"] + layer["b1"])
    return hidden @ layer["w2"] + layer["b2"]


def couple(layer, x):
    half = x.shape[1] // 2
    kept, moved = x[:, :half], x[:, half:]
    out = network(layer, kept)
    shift, log_scale = out[:, :half], out[:, half:]
    moved = moved * np.exp(log_scale) + shift
    return np.concatenate([moved, kept], axis=1), log_scale.sum(axis=1)


def negative_log_likelihood(layers, x):
    log_determinant = np.zeros(len(x))
    for layer in layers:
        x, change = couple(layer, x)
        log_determinant += change
    return np.mean(0.5 * np.sum(x**2, axis=1) - log_determinant)


rng = np.random.default_rng(0)
SHAPES = {"w1": (2, 5), "b1": 5, "w2": (5, 4), "b2": 4}
LAYERS = [{k: rng.normal(size=s) / 3 for k, s in SHAPES.items()} for _ in range(4)]
CALL = (negative_log_likelihood, (LAYERS, rng.normal(size=(6, 4))))
