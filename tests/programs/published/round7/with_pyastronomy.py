"""Orbits and spectra, through PyAstronomy."""

import numpy as np
from PyAstronomy import pyasl

from programs.published import near

WAVES = np.linspace(5000.0, 5004.0, 41)


@near(1.3, 2.0, 0.4)
def pyastronomy_orbit(p):
    orbit = pyasl.KeplerEllipse(p[0], p[1], e=p[2], Omega=70.0, i=10.0, w=110.0)
    return np.sum(orbit.xyzPos(np.array([0.3, 0.9])))


@near(5.8, 0.5)
def pyastronomy_black_body(p):
    return np.log(pyasl.planck(1e3 * p[0], lam=1e-6 * p[1]))


@near(0.6, 0.3)
def pyastronomy_rotation(p):
    line = 1 - p[0] * np.exp(-(((WAVES - 5002) / p[1]) ** 2))
    return np.sum(pyasl.fastRotBroad(WAVES, line, 0.6, 30.0) ** 2)


@near(4.5, 6.5)
def pyastronomy_refraction(waves):
    return np.sum(pyasl.airtovac2(1e3 * waves)) / 1e3


@near(20.0, 35.0, 50.0, -10.0)
def pyastronomy_separation(p):
    return pyasl.getAngDist(*p) + pyasl.positionAngle(*p)
