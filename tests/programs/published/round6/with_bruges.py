"""Seismic reflection and rock physics, through Bruges."""

import numpy as np
from bruges import filters, reflection, rockphysics

from programs.published import near

ANGLES = np.array([5.0, 15.0, 25.0])
LAYERS = 2.4, 1.1, 2.2, 2.9, 1.6, 2.35


@near(*LAYERS)
def bruges_zoeppritz(p):
    return np.sum(np.real(reflection.zoeppritz_rpp(*p, ANGLES)) ** 2)


@near(*LAYERS)
def bruges_scattering_matrix(p):
    return np.sum(np.abs(reflection.scattering_matrix(*p, ANGLES)) ** 2)


@near(*LAYERS)
def bruges_shuey(p):
    return np.sum(np.real(reflection.shuey(*p, ANGLES)))


@near(25.0)
def bruges_ricker(p):
    wavelet, _ = filters.ricker(0.064, 0.004, p[0])
    return np.sum(wavelet**2)


@near(*[2.4 + 0.3 * np.sin(k) for k in range(12)])
def bruges_backus(vp):
    averaged = rockphysics.backus(vp, vp / 2, 2.2 + 0 * vp, 4.0, 1.0)
    return np.sum(averaged[0] ** 2)
