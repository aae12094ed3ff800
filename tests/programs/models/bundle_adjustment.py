"""The reprojection error of points in a camera."""

import numpy as np


def rotate(axis_angle, points):
    angle = np.linalg.norm(axis_angle)
    axis = axis_angle / angle
    along = np.outer(points @ axis, axis)
    return np.cos(angle) * (points - along) + np.sin(angle) * np.cross(axis, points) + along


def project(camera, points):
    local = rotate(camera["rotation"], points) + camera["translation"]
    plane = local[:, :2] / local[:, 2:]
    radius = np.sum(plane**2, axis=1, keepdims=True)
    return camera["focal"] * (1 + camera["distortion"] * radius) * plane


def huber(residuals, delta):
    size = np.abs(residuals)
    return np.where(size < delta, 0.5 * size**2, delta * (size - 0.5 * delta))


def error(camera, points, pixels):
    return np.sum(huber(project(camera, points) - pixels, 1.0))


rng = np.random.default_rng(0)
CAMERA = {
    "rotation": np.array([0.1, -0.2, 0.3]),
    "translation": np.array([0.0, 0.1, 5.0]),
    "focal": 2.0,
    "distortion": 0.05,
}
CALL = (error, (CAMERA, rng.normal(size=(6, 3)), rng.normal(size=(6, 2))))
