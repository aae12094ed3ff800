"""Gravitational lenses, through lenstronomy."""

import numpy as np
from lenstronomy.LensModel.lens_model import LensModel
from lenstronomy.LightModel.light_model import LightModel
from lenstronomy.Util import param_util

from programs.published import near

X, Y = np.array([0.9, -0.4, 1.3]), np.array([0.5, 1.1, -0.7])
GALAXY = LensModel(["SIE", "SHEAR"])
LIGHT = LightModel(["SERSIC_ELLIPSE"])


def galaxy(p):
    mass = {"theta_E": p[0], "e1": p[1], "e2": 0.05, "center_x": 0.0, "center_y": 0.0}
    return [mass, {"gamma1": p[2], "gamma2": 0.01}]


@near(1.1, 0.1, 0.03)
def lenstronomy_ray_shooting(p):
    x, y = GALAXY.ray_shooting(X, Y, galaxy(p))
    return np.sum(x**2 + y**2)


@near(0.6, 0.1, 0.03)
def lenstronomy_magnification(p):
    return np.sum(GALAXY.magnification(X, Y, galaxy(p), diff=0.01))


@near(2.0, 0.8)
def lenstronomy_halo(p):
    return np.sum(LensModel(["NFW"]).kappa(X, Y, [{"Rs": p[0], "alpha_Rs": p[1]}]))


@near(3.0, 0.9, 2.0, 0.1)
def lenstronomy_brightness(p):
    source = {"amp": p[0], "R_sersic": p[1], "n_sersic": p[2], "e1": p[3], "e2": -0.1}
    return np.sum(LIGHT.surface_brightness(X, Y, [source]))


@near(0.2, -0.1)
def lenstronomy_ellipticity(e):
    angle, ratio = param_util.ellipticity2phi_q(e[0], e[1])
    return angle * ratio
