"""A language model of three identical transformer blocks."""

import numpy as np

from transpile import nn


def layer_norm(p, x):
    centred = x - x.mean(-1, keepdims=True)
    return p["gain"] * centred / np.sqrt(x.var(-1, keepdims=True) + 1e-5) + p["bias"]


def attention(p, x):
    q, k, v = np.split(x @ p["qkv"], 3, axis=-1)
    scores = q @ k.T / np.sqrt(k.shape[-1])
    scores = np.where(np.tri(len(x), dtype=bool), scores, -np.inf)
    return nn.softmax(scores) @ v @ p["proj"]


def block(p, x):
    x = x + attention(p, layer_norm(p["norm_1"], x))
    return x + nn.gelu(layer_norm(p["norm_2"], x) @ p["up"]) @ p["down"]


def loss(params, tokens):
    x = params["embedding"][tokens[:-1]]
    for p in params["blocks"]:
        x = block(p, x)
    log_p = nn.log_softmax(x @ params["embedding"].T)
    return -np.mean(log_p[np.arange(len(x)), tokens[1:]])


def initial(rng, width=4, layers=3):
    def weights(*shape):
        return rng.normal(size=shape) / 2

    def norm():
        return {"gain": np.ones(width), "bias": np.zeros(width)}

    blocks = [
        {
            "norm_1": norm(),
            "norm_2": norm(),
            "qkv": weights(width, 3 * width),
            "proj": weights(width, width),
            "up": weights(width, 8),
            "down": weights(8, width),
        }
        for _ in range(layers)
    ]
    return {"embedding": weights(5, width), "blocks": blocks}


CALL = (loss, (initial(np.random.default_rng(0)), np.array([0, 3, 1, 4, 2, 2])))
