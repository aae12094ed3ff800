"""Two rounds of message passing over a list of edges."""

import numpy as np


def relu(x):
    return np.maximum(x, 0)


def aggregate(messages, receivers, count):
    total = np.zeros((count, messages.shape[1]))
    np.add.at(total, receivers, messages)
    degree = np.bincount(receivers, minlength=count)
    return total / np.maximum(degree, 1)[:, None]


def layer(weights, h, senders, receivers):
    own, neighbour = weights
    pooled = aggregate(h[senders] @ neighbour, receivers, len(h))
    return relu(h @ own + pooled)


def loss(params, features, senders, receivers, targets):
    h = features
    for weights in params["layers"]:
        h = layer(weights, h, senders, receivers)
    return np.mean((h @ params["readout"] - targets) ** 2)


rng = np.random.default_rng(0)
PARAMS = {
    "layers": [tuple(rng.normal(size=(2, 3, 3))) for _ in range(2)],
    "readout": rng.normal(size=3),
}
CALL = (loss, (PARAMS, rng.normal(size=(5, 3)), *rng.integers(5, size=(2, 9)), rng.normal(size=5)))
