"""Attitude estimation, through AHRS."""

import ahrs
import numpy as np
from ahrs.common import orientation

from programs.published import near

LEVEL = np.array([1.0, 0.0, 0.0, 0.0])
FIELD = np.array([20.0, 2.0, 40.0])


@near(0.1, 0.2, 0.3, 0.5, 0.4, 9.7)
def ahrs_madgwick_step(s):
    return np.sum(ahrs.filters.Madgwick().updateIMU(LEVEL, s[:3], s[3:]))


@near(0.9, 0.2, 0.3, 0.1)
def ahrs_quaternion_class(q):
    return np.sum(ahrs.Quaternion(q).to_angles())


@near(0.5, 0.4, 9.7)
def ahrs_compass(a):
    return np.sum(orientation.ecompass(a, FIELD, representation="quaternion"))


@near(48.0, 500.0)
def ahrs_normal_gravity(p):
    return ahrs.utils.WGS().normal_gravity(p[0], p[1])


@near(0.5, 0.4, 9.7)
def ahrs_tilt(a):
    return np.sum(ahrs.filters.Tilt().estimate(a, FIELD))
