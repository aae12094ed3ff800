"""The standard atmosphere, through Ambiance."""

import numpy as np
from ambiance import Atmosphere

from programs.published import near


@near(3.0, 15.0, 40.0)
def ambiance_density(km):
    return np.sum(Atmosphere(1e3 * km).density)


@near(3.0, 25.0)
def ambiance_speed_of_sound(km):
    return np.sum(Atmosphere(1e3 * km).speed_of_sound)


@near(8.0)
def ambiance_viscosity(km):
    return 1e5 * Atmosphere(1e3 * km[0]).kinematic_viscosity[0]


@near(50.0, 10.0)
def ambiance_pressure_altitude(kpa):
    return np.sum(Atmosphere.from_pressure(1e3 * kpa).h) / 1e3


@near(3.0, 15.0)
def ambiance_mean_free_path(km):
    return 1e7 * np.sum(Atmosphere(1e3 * km).mean_free_path)
