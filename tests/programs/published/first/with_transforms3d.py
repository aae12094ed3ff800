"""Rotations and affine maps, through transforms3d as it is published."""

import numpy as np
from transforms3d import affines, axangles, euler, quaternions

from programs.published import case

POINT = np.array([0.3, -1.2, 0.7])
WEIGHTS = np.array([1.0, -2.0, 0.5])


def angles(rng):
    return (rng.uniform(0.2, 1.0, 3),)


@case(args=angles)
def transforms3d_euler_round_trip(a):
    matrix = euler.euler2mat(a[0], a[1], a[2], "sxyz")
    return WEIGHTS @ np.array(euler.mat2euler(matrix, "rzxz"))


@case(args=lambda rng: (rng.uniform(0.2, 1.0, 4),))
def transforms3d_rotate_by_quaternion(q):
    return WEIGHTS @ quaternions.rotate_vector(POINT, q / quaternions.qnorm(q))


@case(args=lambda rng: (rng.uniform(0.2, 1.0, 4),))
def transforms3d_axis_angle_to_quaternion(p):
    q = quaternions.mat2quat(axangles.axangle2mat(p[:3], p[3]))
    return q[0] + WEIGHTS @ q[1:]


@case(args=lambda rng: (np.eye(4) + rng.uniform(-0.2, 0.2, (4, 4)),))
def transforms3d_decompose_affine(matrix):
    shift, rotation, zoom, shear = affines.decompose44(matrix)
    return WEIGHTS @ (shift + rotation @ POINT + zoom + shear)


@case(args=angles)
def transforms3d_compose_affine(a):
    matrix = affines.compose(a, quaternions.quat2mat(euler.euler2quat(*a)), 1 + a)
    return WEIGHTS @ (matrix @ np.append(POINT, 1.0))[:3]
