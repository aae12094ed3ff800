"""Reference ellipsoids and normal gravity, through Boule."""

import boule
import numpy as np

from programs.published import near

PLACES = [10.0, 120.0], [45.0, -30.0], [100.0, 2500.0]


@near(*PLACES)
def boule_normal_gravity(places):
    return np.sum(boule.WGS84.normal_gravity(tuple(places))) / 1e5


@near(*PLACES)
def boule_spherical_coordinates(places):
    _, latitude, radius = boule.GRS80.geodetic_to_spherical(tuple(places))
    return np.sum(latitude + radius / 1e4)


@near(20.0, 55.0)
def boule_radii(latitude):
    earth = boule.WGS84
    return np.sum(earth.geocentric_radius(latitude) - earth.prime_vertical_radius(np.sin(latitude)))


@near(3.396, 0.00589)
def boule_own_ellipsoid(p):
    planet = boule.Ellipsoid(
        name="planet",
        semimajor_axis=1e6 * p[0],
        flattening=p[1],
        geocentric_grav_const=4.28e13,
        angular_velocity=7.09e-5,
    )
    return planet.gravity_pole + planet.gravity_equator


@near(*PLACES)
def boule_potential(places):
    return np.sum(boule.Moon2015.normal_gravity_potential(tuple(places))) / 1e4
