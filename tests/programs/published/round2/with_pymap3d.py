"""Geodesy, through PyMap3D."""

import pymap3d
from pymap3d import los, lox, vincenty

from programs.published import near


@near(42.0, -82.0, 200.0)
def pymap3d_local_frame(p):
    return sum(pymap3d.geodetic2enu(p[0], p[1], p[2], 41.0, -81.0, 100.0)) / 1e5


@near(660.0, -4700.0, 4250.0)
def pymap3d_geodetic_position(p):
    latitude, longitude, height = pymap3d.ecef2geodetic(*(1e3 * p))
    return latitude + longitude + height / 1e5


@near(42.0, -82.0)
def pymap3d_vincenty_distance(p):
    return vincenty.vdist(p[0], p[1], 30.0, -60.0)[0] / 1e5


@near(42.0, -82.0)
def pymap3d_rhumb_line(p):
    return lox.loxodrome_inverse(p[0], p[1], 30.0, -60.0)[0] / 1e5


@near(40.0, 25.0)
def pymap3d_line_of_sight(p):
    return los.lookAtSpheroid(42.0, -82.0, 2e5, p[0], p[1])[2] / 1e5
