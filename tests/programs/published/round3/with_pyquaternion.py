"""Quaternions, through pyquaternion."""

import numpy as np
from pyquaternion import Quaternion

from programs.published import near, normal

TURN = Quaternion(axis=[1.0, 2.0, 0.5], angle=0.7)


@normal(4)
def pyquaternion_rotate(q):
    return np.sum(Quaternion(q).rotate(np.array([1.0, 2.0, 3.0])))


@near(0.3, 0.5, 0.9, 1.2)
def pyquaternion_from_axis(p):
    return np.sum((Quaternion(axis=p[:3], angle=p[3]) * TURN).rotation_matrix)


@near(0.3, 0.5, 0.9, 0.2)
def pyquaternion_slerp(q):
    return Quaternion.slerp(Quaternion(q), Quaternion(TURN), 0.3).angle


@near(0.3, 0.5, 0.9, 0.2)
def pyquaternion_distance(q):
    return Quaternion.distance(Quaternion(q).unit, TURN)


@near(0.3, 0.5, 0.9)
def pyquaternion_integrate(rate):
    attitude = Quaternion()
    attitude.integrate(rate, 0.1)
    return sum(attitude.yaw_pitch_roll)
