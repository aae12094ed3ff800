"""Aircraft performance, through OpenAP."""

import numpy as np
from openap import Drag, Emission, FuelFlow, Thrust, aero

from programs.published import near

DRAG, THRUST, FUEL, EMISSION = Drag("A320"), Thrust("A320"), FuelFlow("A320"), Emission("A320")


@near(130.0, 8000.0)
def openap_airspeed(p):
    return aero.tas2mach(aero.cas2tas(p[0], p[1]), p[1])


@near(60.0, 420.0, 31.0)
def openap_drag(p):
    return DRAG.clean(mass=1e3 * p[0], tas=p[1], alt=1e3 * p[2]) / 1e3


@near(280.0, 15.0, 2.0)
def openap_climb_thrust(p):
    return THRUST.climb(tas=p[0], alt=1e3 * p[1], roc=1e3 * p[2]) / 1e3


@near(60.0, 420.0, 33.0)
def openap_fuel_flow(p):
    return FUEL.enroute(mass=1e3 * p[0], tas=p[1], alt=1e3 * p[2])


@near(0.7, 420.0, 33.0)
def openap_emission(p):
    return np.sum(EMISSION.nox(p[0], tas=p[1], alt=1e3 * p[2]))
