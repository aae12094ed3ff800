"""The output of wind turbines, through windpowerlib."""

import numpy as np
from windpowerlib import density, power_curves, power_output, wind_speed

from programs.published import near

SPEEDS = np.array([0.0, 3.0, 6.0, 9.0, 12.0, 25.0])
POWERS = np.array([0.0, 0.1, 0.6, 1.9, 3.0, 3.0])
WIND = 4.2, 7.4, 10.3


@near(*WIND)
def windpowerlib_profile(wind):
    return np.sum(wind_speed.logarithmic_profile(wind, 10, 100, np.full(3, 0.15)))


@near(*WIND)
def windpowerlib_hellman(wind):
    return np.sum(wind_speed.hellman(wind, 10, 100, 0.15))


@near(280.0, 290.0)
def windpowerlib_density(kelvin):
    return np.sum(density.barometric(np.array([1.0e5, 1.01e5]), 0, 100, kelvin))


@near(*WIND)
def windpowerlib_corrected_curve(wind):
    air = np.array([1.1, 1.2, 1.25])
    return np.sum(power_output.power_curve(wind, SPEEDS, POWERS, air, density_correction=True))


@near(*POWERS[1:] + 0.05)
def windpowerlib_wake_losses(powers):
    curve = power_curves.wake_losses_to_power_curve(SPEEDS[1:], powers, 0.9)
    return np.sum(curve["value"].to_numpy() ** 2)
