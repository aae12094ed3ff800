"""Ephemerides, through PyMeeus."""

from pymeeus import Coordinates
from pymeeus.Angle import Angle
from pymeeus.Earth import Earth
from pymeeus.Epoch import Epoch
from pymeeus.Moon import Moon
from pymeeus.Sun import Sun

from programs.published import near


def moment(days):
    return Epoch(2451545.0 + 2000 * float(days[0]))


@near(113.0, 28.0)
def pymeeus_ecliptic(p):
    return float(Coordinates.equatorial2ecliptical(Angle(p[0]), Angle(p[1]), Angle(23.44))[0])


@near(1.3)
def pymeeus_nutation(days):
    return 3600 * float(Coordinates.nutation_longitude(moment(days)))


@near(1.3)
def pymeeus_moon_distance(days):
    return Moon.geocentric_ecliptical_pos(moment(days / 1.5))[2] / 1e4


@near(1.3)
def pymeeus_sun_longitude(days):
    return float(Sun.true_longitude_coarse(moment(days))[0])


@near(2.3, 48.8)
def pymeeus_distance_on_earth(p):
    return Earth().distance(Angle(p[0]), Angle(p[1]), Angle(77.1), Angle(38.9))[0] / 1e5
