"""The position of the sun, through Pysolar."""

import datetime

from pysolar import radiation, solar, util

from programs.published import near

NOON = datetime.datetime(2015, 6, 1, 16, 0, tzinfo=datetime.UTC)


@near(42.0, -71.0)
def pysolar_altitude(p):
    return solar.get_altitude(p[0], p[1], NOON)


@near(42.0, -71.0)
def pysolar_azimuth(p):
    return solar.get_azimuth(p[0], p[1], NOON)


@near(42.0, -71.0, 300.0)
def pysolar_position(p):
    return sum(solar.get_position(p[0], p[1], NOON, elevation=p[2]))


@near(42.0, -71.0)
def pysolar_diffuse_light(p):
    return util.diffuse_underclear(p[0], p[1], NOON)


@near(50.0)
def pysolar_direct_light(altitude):
    return radiation.get_radiation_direct(NOON, altitude[0])
