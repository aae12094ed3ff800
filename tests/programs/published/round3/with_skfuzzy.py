"""Fuzzy sets and clusters, through scikit-fuzzy."""

import numpy as np
import skfuzzy

from programs.published import near, normal

GRID = np.linspace(0.05, 9.95, 12)
CENTRES = np.array([[0.0, 0.0], [1.0, 1.0]])


@near(2.3, 5.1, 8.2)
def skfuzzy_triangle(p):
    return np.sum(skfuzzy.trimf(GRID, p) ** 2)


@near(4.0, 1.5)
def skfuzzy_centroid(p):
    return skfuzzy.defuzz(GRID, skfuzzy.gaussmf(GRID, p[0], p[1]), "centroid")


@near(2.0, 3.0, 5.0)
def skfuzzy_membership(p):
    return skfuzzy.interp_membership(GRID, skfuzzy.gbellmf(GRID, *p), 3.3)


@normal(2, 5)
def skfuzzy_cluster_weights(x):
    start = np.full((2, 5), 0.5)
    return np.sum(skfuzzy.cmeans_predict(x, CENTRES, 2.0, 1e-9, 5, init=start)[0] ** 2)


@normal(2, 3, 3)
def skfuzzy_composition(r):
    return np.sum(skfuzzy.maxprod_composition(r[0] ** 2, r[1] ** 2))
