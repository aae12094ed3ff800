"""Functions that SciPy itself writes in Python, as it is published."""

import numpy as np
from scipy import linalg, signal, spatial, stats

from programs.published import case

SHAPE = np.array([[0.0, 0.0], [1.0, 0.2], [0.3, 1.1], [1.2, 1.3]])
SAMPLE = np.array([0.4, 1.3, 0.8, 2.1, 0.6, 1.7, 1.1])


@case(args=lambda rng: (SHAPE + rng.normal(scale=0.2, size=(4, 2)),))
def scipy_procrustes_disparity(points):
    return spatial.procrustes(SHAPE, points)[2]


@case(args=lambda rng: (rng.normal(size=6),))
def scipy_energy_distance(draws):
    return stats.energy_distance(draws, SAMPLE)


@case(args=lambda rng: (rng.uniform(0.5, 1.5, 3),))
def scipy_exponentiated_weibull_likelihood(p):
    return stats.exponweib.nnlf((p[0], p[1], 0.0, p[2]), SAMPLE)


@case(args=lambda rng: (rng.uniform(0.5, 1.5, 2),))
def scipy_discretised_oscillator(p):
    system = (
        np.array([[0.0, 1.0], [-p[0], -p[1]]]),
        np.array([[0.0], [1.0]]),
        np.eye(2),
        np.zeros((2, 1)),
    )
    A, B, *_ = signal.cont2discrete(system, 0.3, method="bilinear")
    return np.sum(A**2) + np.sum(B)


@case(args=lambda rng: (rng.normal(size=(4, 2)),))
def scipy_angles_between_subspaces(basis):
    return np.sum(linalg.subspace_angles(basis, SHAPE))
