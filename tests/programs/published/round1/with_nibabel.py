"""Coordinates of brain images, through NiBabel."""

import nibabel
import numpy as np
from nibabel import affines, eulerangles, quaternions

from programs.published import near, normal

VOXELS = np.array([[1.0, 2.0, 3.0], [4.0, 0.5, 2.0]])


@near(0.3, 0.5, 0.9)
def nibabel_rigid_motion(p):
    affine = affines.from_matvec(eulerangles.euler2mat(*p), p)
    return np.sum(affines.apply_affine(affine, VOXELS) ** 3)


@near(0.3, 0.5, 0.9)
def nibabel_quaternion(p):
    return np.sum(quaternions.mat2quat(eulerangles.euler2mat(*p)))


@near(0.3, 0.5, 0.9)
def nibabel_obliquity(p):
    affine = affines.from_matvec(eulerangles.euler2mat(*p) * p)
    return np.sum(affines.obliquity(affine)) + np.sum(affines.voxel_sizes(affine))


@near(0.3, 0.5, 0.9)
def nibabel_angle_and_axis(p):
    angle, axis = eulerangles.euler2angle_axis(*p)
    return angle * axis[0]


@normal(2, 2, 2)
def nibabel_image_data(x):
    return np.sum(nibabel.Nifti1Image(x, np.eye(4)).get_fdata() ** 2)
