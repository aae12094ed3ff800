"""Lines, planes and spheres, through scikit-spatial."""

import numpy as np
from skspatial.objects import Line, Plane, Sphere, Triangle, Vector

from programs.published import normal

CLOUD = np.array(
    [[1.0, 0.0, 1.0], [0.0, 1.0, 1.2], [-1.0, 0.1, 0.9], [0.0, 0.0, 2.0], [0.2, -1.0, 1.1]]
)


@normal(3)
def skspatial_angle(v):
    return Vector(v).angle_between([1.0, 2.0, 3.0])


@normal(3, 3)
def skspatial_distance_to_plane(p):
    return Plane.from_points(p[0], p[1], p[2]).distance_point([1.0, 2.0, 3.0])


@normal(3, 3)
def skspatial_triangle(p):
    return Triangle(p[0], p[1], p[2]).area()


@normal(2, 3)
def skspatial_intersection(p):
    return Plane([0.0, 0.0, 1.0], [0.2, 0.1, 1.0]).intersect_line(Line(p[0], p[1]))[0]


@normal(5, 3)
def skspatial_fitted_sphere(noise):
    return Sphere.best_fit(CLOUD + 0.05 * noise).radius
