"""Transforms in three dimensions, through Pyrr."""

import numpy as np
from pyrr import Quaternion, Vector3, geometric_tests, matrix44, quaternion

from programs.published import near

POINT = np.array([1.0, 2.0, 3.0])


@near(0.3, 0.5, 0.7)
def pyrr_rotated_point(angles):
    return quaternion.apply_to_vector(quaternion.create_from_eulers(angles), POINT)[0]


@near(2.0, 3.0, 4.0)
def pyrr_camera(eye):
    view = matrix44.create_look_at(eye, np.zeros(3), np.array([0.0, 1.0, 0.0]))
    lens = matrix44.create_perspective_projection(45.0, 1.5, 0.1, 50.0)
    return matrix44.apply_to_vector(matrix44.multiply(view, lens), POINT / 4)[0]


@near(0.3, 0.5, 0.7)
def pyrr_slerp(angles):
    ends = quaternion.create_from_eulers(angles), quaternion.create_from_x_rotation(1.5)
    return quaternion.slerp(*ends, 0.3)[1]


@near(0.5, 0.2, 0.1)
def pyrr_closest_point(point):
    segment = np.array([[-1.0, 0.0, 1.0], [2.0, 1.0, 0.5]])
    return np.sum(geometric_tests.point_closest_point_on_line_segment(point, segment) ** 2)


@near(0.3, 0.5, 0.7)
def pyrr_objects(angles):
    return (Quaternion.from_eulers(angles) * Vector3(POINT)).x
