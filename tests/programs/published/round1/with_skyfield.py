"""Positional astronomy, through Skyfield."""

import numpy as np
from skyfield import earthlib, elementslib, keplerlib, nutationlib
from skyfield.api import load, wgs84
from skyfield.units import Distance, Velocity

from programs.published import near

NOW = load.timescale().utc(2020, 5, 1)


@near(12.0, 10.0, 1010.0)
def skyfield_refraction(p):
    return earthlib.refract(p[0], p[1], p[2])


@near(42.0, -71.0, 40.0)
def skyfield_observer_position(p):
    return np.sum(wgs84.latlon(p[0], p[1], elevation_m=p[2]).at(NOW).position.km)


@near(7000.0, 300.0, 900.0, 0.4, 7.2, 1.5)
def skyfield_osculating_elements(s):
    orbit = elementslib.OsculatingElements(
        Distance(km=s[:3]), Velocity(km_per_s=s[3:]), NOW, 398600.0
    )
    return orbit.eccentricity + orbit.inclination.radians


@near(1.0, 0.1, 0.2, 0.1, 0.9, 0.3)
def skyfield_kepler_propagation(s):
    return np.sum(keplerlib.propagate(s[:3], s[3:], 0.0, np.array([0.5, 1.0]), 1.0)[0])


@near(1.3)
def skyfield_nutation(days):
    return sum(nutationlib.iau2000b(2451545.0 + 1000 * days[0])) / 1e7
