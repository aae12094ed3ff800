"""A variational autoencoder made of layer objects."""

from dataclasses import dataclass

import numpy as np


@dataclass
class Dense:
    weight: np.ndarray
    bias: np.ndarray

    def __call__(self, x):
        return x @ self.weight + self.bias


@dataclass
class Autoencoder:
    hidden: Dense
    mean: Dense
    log_variance: Dense
    output: Dense

    def encode(self, x):
        h = np.tanh(self.hidden(x))
        return self.mean(h), self.log_variance(h)

    def decode(self, z):
        logits = self.output(z)
        return 1 / (1 + np.exp(-logits))


def divergence(mean, log_variance):
    terms = np.exp(log_variance) + mean**2 - 1 - log_variance
    return 0.5 * terms.sum(axis=1)


def negative_elbo(model, x, noise):
    mean, log_variance = model.encode(x)
    z = mean + np.exp(0.5 * log_variance) * noise
    error = np.sum((model.decode(z) - x) ** 2, axis=1)
    return np.mean(error + divergence(mean, log_variance))


rng = np.random.default_rng(0)
LAYERS = [Dense(rng.normal(size=s), np.zeros(s[1])) for s in ((6, 4), (4, 2), (4, 2), (2, 6))]
CALL = (negative_elbo, (Autoencoder(*LAYERS), rng.random((5, 6)), rng.normal(size=(5, 2))))
