"""Rigid motions and cameras, through pytransform3d as it is published."""

import numpy as np
from pytransform3d import batch_rotations, camera, rotations, transformations
from pytransform3d.transform_manager import TransformManager

from programs.published import case

WEIGHTS = np.array([1.0, -2.0, 0.5, 0.8])
CORNERS = np.array([[0.1, 0.1, 4.0, 1.0], [-0.2, 0.1, 5.0, 1.0], [0.1, -0.3, 4.5, 1.0]])


@case(args=lambda rng: (rng.uniform(0.2, 0.8, (2, 6)),))
def pytransform3d_compose_twists(twists):
    first = transformations.transform_from_exponential_coordinates(twists[0])
    second = transformations.transform_from_exponential_coordinates(twists[1])
    both = transformations.concat(first, second)
    return np.sum(transformations.exponential_coordinates_from_transform(both) ** 2)


@case(args=lambda rng: (rng.uniform(0.2, 1.0, 4),))
def pytransform3d_slerp(q):
    return WEIGHTS @ rotations.quaternion_slerp(q, np.array([1.0, 0.0, 0.0, 0.0]), 0.3)


@case(args=lambda rng: (rng.uniform(0.2, 0.8, (3, 3)),))
def pytransform3d_batch_of_rotations(vectors):
    matrices = batch_rotations.matrices_from_compact_axis_angles(vectors)
    return np.sum(batch_rotations.quaternions_from_matrices(matrices) @ WEIGHTS)


@case(args=lambda rng: (rng.uniform(0.01, 0.05, 6),))
def pytransform3d_project_to_image(pose):
    rotation = rotations.matrix_from_compact_axis_angle(pose[:3])
    to_world = transformations.transform_from(rotation, pose[3:])
    pixels = camera.world2image(CORNERS, to_world, (0.036, 0.024), (640, 480), 0.05)
    return np.mean((pixels / 100) ** 2)


@case(args=lambda rng: (rng.uniform(0.2, 1.0, 2),))
def pytransform3d_chain_of_frames(joints):
    frames = TransformManager()
    for k, (child, parent) in enumerate([("arm", "base"), ("hand", "arm")]):
        turn = rotations.active_matrix_from_angle(k, joints[k])
        frames.add_transform(child, parent, transformations.transform_from(turn, [0.1, 0.5, 1.0]))
    return WEIGHTS @ frames.get_transform("hand", "base") @ CORNERS[0]
