"""Line shapes and models, through lmfit."""

import numpy as np
from lmfit import lineshapes, models

from programs.published import near

X = np.linspace(-2.0, 3.0, 7)
PEAK = models.GaussianModel()
SPECTRUM = models.LorentzianModel() + models.LinearModel()


@near(2.0, 0.4, 0.8, 0.3)
def lmfit_voigt(p):
    return np.sum(lineshapes.voigt(X, *p))


@near(2.0, 0.4, 0.8, 1.3)
def lmfit_skewed_gaussian(p):
    return np.sum(lineshapes.skewed_gaussian(X, *p))


@near(2.0, 0.4, 0.8)
def lmfit_model(p):
    return np.sum(PEAK.eval(x=X, amplitude=p[0], center=p[1], sigma=p[2]))


@near(2.0, 0.4, 0.8)
def lmfit_composite_model(p):
    return np.sum(
        SPECTRUM.eval(x=X, amplitude=p[0], center=p[1], sigma=p[2], slope=p[1], intercept=0.5)
    )


@near(2.0, 0.4, 0.8)
def lmfit_step(p):
    return np.sum(lineshapes.step(X, *p, form="erf"))
