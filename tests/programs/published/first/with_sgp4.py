"""Satellite orbits, through the Python propagator of sgp4 as it is published."""

import numpy as np
from sgp4 import ext, propagation
from sgp4.model import WGS72, Satrec

from programs.published import case


def satellite(e):
    orbit = Satrec()
    orbit.sgp4init(WGS72, "i", 1, 25000.5, 3e-5, 0.0, 0.0, e[0], e[1], e[2], e[3], e[4] / 10, e[5])
    return orbit


ELEMENTS = np.array([0.02, 1.0, 0.9, 2.0, 0.62, 0.5])
STATION = satellite(ELEMENTS.tolist())


@case(args=lambda rng: (ELEMENTS * rng.uniform(0.98, 1.02, 6),))
def sgp4_position_from_elements(elements):
    _, r, _ = satellite(elements).sgp4_tsince(30.0)
    return (r[0] + 2 * r[1] - r[2]) / 1e3


@case(args=lambda rng: (rng.uniform(10.0, 80.0),))
def sgp4_position_in_time(minutes):
    r, _ = propagation.sgp4(STATION, minutes)
    return (r[0] + 2 * r[1] - r[2]) / 1e3


@case(args=lambda rng: (np.array([6.5, 1.2, 2.0, -1.5, 6.8, 2.5]) * rng.uniform(0.98, 1.02, 6),))
def sgp4_elements_from_state(state):
    elements = ext.rv2coe(list(1e3 * state[:3]), list(state[3:]), 398600.8)
    return elements[1] / 1e3 + elements[2] + elements[3] + elements[7]
