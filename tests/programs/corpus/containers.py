"""Lists, dicts, tuples and records, as arguments and as working storage."""

from collections import namedtuple
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from programs.corpus import case


def layers(rng, sizes):
    return [{"W": rng.normal(size=(m, n)), "b": rng.normal(size=n)} for m, n in pairwise(sizes)]


@case(
    args=lambda rng: (
        layers(rng, [3, 4, 4, 2]),
        rng.normal(size=(5, 3)),
        rng.integers(0, 2, size=5),
    )
)
def list_of_dicts_network(params, X, labels):
    h = X
    for layer in params[:-1]:
        h = np.tanh(h @ layer["W"] + layer["b"])
    logits = h @ params[-1]["W"] + params[-1]["b"]
    logp = logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))
    penalty = sum(np.sum(v**2) for layer in params for k, v in layer.items() if k != "b")
    return -logp[np.arange(len(labels)), labels].mean() + 1e-2 * penalty


@case(
    args=lambda rng: (
        {"gain": rng.normal(), "taps": rng.normal(size=3), "spare": np.ones(2), "n": 3, "tag": "a"},
    )
)
def dict_with_settings_and_unused_entry(config):
    def tap(i):
        return config["gain"] * config["taps"][i]

    return sum(np.sin(tap(i)) for i in range(config["n"])) + config.get("offset", 0.0)


Orbit = namedtuple("Orbit", "radius phase")


@case(args=lambda rng: (Orbit(rng.uniform(1, 2), rng.normal(size=3)),))
def namedtuple_argument(orbit):
    later = orbit._replace(phase=orbit.phase + orbit.radius**-1.5)
    radius, phase = later
    return np.sum(radius * np.cos(phase) * orbit[1])


@dataclass
class Material:
    modulus: float
    hardening: np.ndarray

    def stress(self, strain):
        return self.modulus * strain + self.hardening[0] * np.tanh(self.hardening[1] * strain)


@case(
    args=lambda rng: (
        np.linspace(0, 1, 5),
        Material(rng.uniform(1, 2), rng.uniform(0.5, 1, size=2)),
    ),
    wrt=(1,),
)
def dataclass_argument(strain, material):
    aged = replace(material, modulus=0.8 * material.modulus**2)
    return np.sum(material.stress(strain) * aged.stress(strain))


@case(args=lambda rng: (rng.uniform(0.4, 1.2),))
def list_grows_until_done(rate):
    population = [0.05]
    while population[-1] < 0.9:
        p = population[-1]
        population.append(p + rate * p * (1 - p))
    return np.mean(np.array(population) ** 2)


@case(args=lambda rng: (rng.normal(size=8), ["a", "b", "a", "c", "b", "a", "c", "c"]))
def group_by_into_dict(values, sites):
    groups = {}
    for site, v in zip(sites, values):
        groups.setdefault(site, []).append(v)
    means = {site: sum(vs) / len(vs) for site, vs in groups.items()}
    return sum((v - means[site]) ** 2 for site, v in zip(sites, values))


@case(args=lambda rng: (rng.normal(size=7),))
def filter_sort_and_unpack(x):
    gains = [v**2 for v in x if v > 0]
    lowest, *middle, highest = sorted(x)
    return sum(gains) + highest * lowest + max(middle) - min(abs(v) for v in middle)


@case(args=lambda rng: (rng.normal(size=3),))
def list_holds_the_same_array_twice(x):
    state = np.cos(x)
    history = []
    for _ in range(3):
        state *= x
        history.append(state)
        history.append(state.copy())
    return np.sum(np.stack(history) ** 2)


@case(args=lambda rng: ([rng.normal(size=n) for n in (2, 5, 3)], rng.normal()), wrt=(0, 1))
def list_of_uneven_arrays(trials, mean):
    return sum(np.log(1 + np.mean((t - mean) ** 2)) / len(t) for t in trials)


@case(args=lambda rng: (rng.normal(size=(rng.integers(2, 9), 2)), rng.normal(size=(2, 2))))
def sequences_of_different_lengths(sequence, W):
    h = np.zeros(2)
    for x in sequence:
        h = np.tanh(W @ h + x)
    return h.sum() + sequence.mean() / len(sequence)
