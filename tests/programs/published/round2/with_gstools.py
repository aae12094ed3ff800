"""Covariance models and kriging, through GSTools."""

import gstools
import numpy as np
from gstools.tools import geometric

from programs.published import near, normal

LAGS = np.array([0.3, 0.9, 1.7, 2.4])
MODEL = gstools.Stable(dim=2, var=1.5, len_scale=2.0, anis=0.5, angles=0.3)


@near(1.5, 2.0)
def gstools_variogram_fit(p):
    return np.sum(gstools.Exponential(dim=1, var=p[0], len_scale=p[1]).variogram(LAGS))


@normal(2, 4)
def gstools_spatial_covariance(x):
    return np.sum(MODEL.cov_spatial(x))


@near(0.3, 0.5, 0.9)
def gstools_anisotropy(p):
    return np.sum(geometric.matrix_anisometrize(3, p, p[:2]) ** 3)


@near(0.4, 1.0, 2.5, 1.7)
def gstools_box_cox_likelihood(x):
    return gstools.normalizer.BoxCox(lmbda=0.4).loglikelihood(x)


@near([40.0, 50.0], [10.0, 20.0])
def gstools_points_on_sphere(x):
    return np.sum(geometric.latlon2pos(x))
