"""Baselines of spectra, through pybaselines."""

import numpy as np
from pybaselines import Baseline, utils

from programs.published import near

X = np.linspace(0, 1, 24)
SPECTRUM = 1 + X + 2 * np.exp(-(((X - 0.5) / 0.08) ** 2)) + 0.1 * np.sin(40 * X)


@near(*SPECTRUM)
def pybaselines_polynomial(y):
    return np.sum(Baseline(X).poly(y, poly_order=2)[0] ** 2)


@near(*SPECTRUM)
def pybaselines_modified_polynomial(y):
    return np.sum(Baseline(X).modpoly(y, poly_order=1, max_iter=5)[0] ** 2)


@near(*SPECTRUM)
def pybaselines_asymmetric_least_squares(y):
    return np.sum(Baseline(X).asls(y, lam=100.0, max_iter=4)[0] ** 2)


@near(*SPECTRUM)
def pybaselines_peak_clipping(y):
    return np.sum(Baseline(X).snip(y, max_half_window=4)[0] ** 2)


@near(2.0, 0.4, 0.1)
def pybaselines_gaussian(p):
    return np.sum(utils.gaussian(X, *p))
