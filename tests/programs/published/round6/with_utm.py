"""Map coordinates, through utm."""

import numpy as np
import utm

from programs.published import near


@near(51.2, 8.5)
def utm_easting(p):
    return utm.from_latlon(p[0], p[1])[0] / 1e5


@near(-33.9, 21.0)
def utm_southern_northing(p):
    return utm.from_latlon(p[0], p[1])[1] / 1e5


@near(50.0, 51.0, 52.0)
def utm_track(latitudes):
    east, north, _, _ = utm.from_latlon(latitudes, np.array([7.0, 8.0, 9.5]), 32, "U")
    return np.sum(np.hypot(np.diff(east), np.diff(north))) / 1e5


@near(3.9, 56.7)
def utm_inverse(p):
    return sum(utm.to_latlon(p[0] * 1e5, p[1] * 1e5, 32, "U"))


@near(51.2, 8.5)
def utm_round_trip(p):
    latitude, longitude = utm.to_latlon(*utm.from_latlon(p[0], p[1]))
    return latitude * longitude
