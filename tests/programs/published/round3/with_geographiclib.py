"""Geodesics, through GeographicLib."""

from geographiclib.geodesic import Geodesic

from programs.published import near

EARTH = Geodesic.WGS84


@near(40.6, -73.8)
def geographiclib_distance(p):
    return EARTH.Inverse(p[0], p[1], 51.6, -0.5)["s12"] / 1e5


@near(45.0, 3.0)
def geographiclib_destination(p):
    return EARTH.Direct(40.6, -73.8, p[0], 1e6 * p[1])["lat2"]


@near(3.0)
def geographiclib_waypoint(p):
    return EARTH.Line(40.6, -73.8, 45.0).Position(1e6 * p[0])["lon2"]


@near(6.4, 0.3)
def geographiclib_other_ellipsoid(p):
    return Geodesic(1e6 * p[0], p[1] / 100).Direct(40.6, -73.8, 45.0, 3e6)["lat2"]


@near(45.0, 20.0)
def geographiclib_arc(p):
    return EARTH.ArcDirect(40.6, -73.8, p[0], p[1])["s12"] / 1e5
