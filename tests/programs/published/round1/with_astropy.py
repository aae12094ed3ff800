"""Models and statistics, through Astropy."""

import numpy as np
from astropy import stats
from astropy.modeling import models
from astropy.timeseries import LombScargle

from programs.published import near, normal

T = np.array([0.1, 0.7, 1.1, 1.9, 2.6, 3.0, 3.8, 4.7])


@near(2.0, 1.5, 0.8)
def astropy_gaussian_model(p):
    return np.sum((models.Gaussian1D(p[0], p[1], p[2])(T) - np.sin(T)) ** 2)


@near(1.0, 2.0, 3.0)
def astropy_sersic_profile(p):
    return np.sum(models.Sersic1D.evaluate(T, p[0], p[1], p[2]))


@normal(9)
def astropy_biweight(x):
    return stats.biweight_location(x) + stats.biweight_midvariance(x)


@normal(7)
def astropy_circular_statistics(x):
    return stats.circmean(x) + stats.circvar(x)


@normal(8)
def astropy_periodogram(y):
    return np.sum(LombScargle(T, y).power(np.array([0.2, 0.5, 0.9]), method="slow"))
