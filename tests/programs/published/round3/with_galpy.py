"""Galactic dynamics, through galpy."""

import numpy as np
from galpy import potential
from galpy.util import coords

from programs.published import near

HALO = potential.NFWPotential(a=2.0, normalize=0.35)
DISC = potential.MiyamotoNagaiPotential(a=0.4, b=0.04, normalize=0.6)


@near(1.0, 0.2)
def galpy_potential(p):
    return potential.evaluatePotentials([HALO, DISC], p[0], p[1])


@near(1.2, 0.5, 0.1)
def galpy_rotation_curve(p):
    return potential.MiyamotoNagaiPotential(amp=p[0], a=p[1], b=p[2]).vcirc(1.3)


@near(1.1)
def galpy_epicycle_frequency(p):
    return potential.epifreq([HALO, DISC], p[0])


@near(40.0, 20.0, 2.0)
def galpy_galactic_position(p):
    return np.sum(coords.lbd_to_XYZ(p[0], p[1], p[2], degree=True))


@near(1.0, 0.3)
def galpy_density(p):
    return DISC.dens(p[0], p[1]) + HALO.zforce(p[0], p[1])
