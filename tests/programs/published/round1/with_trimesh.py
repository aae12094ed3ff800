"""Meshes and rigid motions, through trimesh."""

import numpy as np
import trimesh

from programs.published import near, normal

CORNERS = [0.1, 0.1, 0.1], [1.0, 0.2, 0.1], [0.2, 1.0, 0.3], [0.3, 0.2, 1.0]
FACES = np.array([[0, 2, 1], [0, 1, 3], [1, 2, 3], [0, 3, 2]])
POINTS = np.array(CORNERS)


@near(*CORNERS)
def trimesh_surface_area(vertices):
    return trimesh.Trimesh(vertices, FACES, process=False).area


@near(*CORNERS)
def trimesh_inertia(vertices):
    return np.trace(trimesh.triangles.mass_properties(vertices[FACES]).inertia)


@near(0.3, 0.5, 0.9)
def trimesh_rotated_points(angles):
    matrix = trimesh.transformations.euler_matrix(*angles)
    return np.sum(trimesh.transform_points(POINTS, matrix) ** 3)


@normal(4, 3)
def trimesh_closest_points(x):
    return np.sum((trimesh.triangles.closest_point(POINTS[FACES], x) - x) ** 2)


@normal(4, 3)
def trimesh_registration(x):
    return trimesh.registration.procrustes(POINTS + 0.1 * x, POINTS[::-1])[2]
