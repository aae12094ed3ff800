"""Poses and quaternions, through Spatial Maths."""

import numpy as np
from spatialmath import SE3, Twist3, UnitQuaternion, base

from programs.published import near, normal


@near(0.3, 0.5, 0.9)
def spatialmath_composed_pose(p):
    return np.sum((SE3.Rx(p[0]) * SE3(p[1], 0.0, 1.0) * SE3.Rz(p[2])).inv().t)


@near(0.3, 0.5, 0.9)
def spatialmath_logarithm(p):
    return np.sum(base.trlog(base.rpy2r(p), twist=True))


@near(0.3, 0.5, 0.9)
def spatialmath_quaternion_rotation(p):
    return np.sum(UnitQuaternion.RPY(p) * np.array([1.0, 2.0, 3.0]))


@normal(6)
def spatialmath_twist(s):
    return np.sum(Twist3(s).exp().A)


@near(0.3, 0.5, 0.9)
def spatialmath_adjoint(p):
    return np.sum(base.tr2adjoint(base.transl(p) @ base.trotx(p[0])) ** 3)
