"""Sensitivity analysis, through SALib."""

import numpy as np
from SALib.analyze import fast, sobol
from SALib.test_functions import Ishigami, Sobol_G
from SALib.util import scale_samples

from programs.published import near, normal

PROBLEM = {"num_vars": 2, "names": ["a", "b"], "bounds": [[0.0, 2.0], [-1.0, 1.0]]}


@normal(4, 3)
def salib_ishigami(x):
    return np.sum(Ishigami.evaluate(x))


@near([0.2, 0.7, 0.4], [0.9, 0.3, 0.6])
def salib_g_function(x):
    return np.sum(Sobol_G.evaluate(x, a=np.array([0.0, 1.0, 4.5])))


@near([0.2, 0.7], [0.9, 0.3])
def salib_scaled_samples(x):
    return np.sum(scale_samples(x.copy(), dict(PROBLEM)) ** 2)


@normal(3, 6)
def salib_first_order(y):
    return np.sum(sobol.first_order(y[0], y[1], y[2]))


@normal(65)
def salib_fourier_orders(y):
    return sum(fast.compute_orders(y, 65, 4, 8))
