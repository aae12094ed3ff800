"""The reflectance of a stack of thin films, by transfer matrices."""

import numpy as np


def film_matrix(index, thickness, wavelength):
    phase = 2 * np.pi * index * thickness / wavelength
    cos, sin = np.cos(phase), np.sin(phase)
    return np.array([[cos, 1j * sin / index], [1j * index * sin, cos]])


def reflectance(indices, thicknesses, wavelength, substrate):
    total = np.eye(2, dtype=complex)
    for index, thickness in zip(indices, thicknesses):
        total = total @ film_matrix(index, thickness, wavelength)
    b, c = total @ np.array([1, substrate])
    return abs((b - c) / (b + c)) ** 2


def mean_reflectance(thicknesses, indices, wavelengths):
    return sum(reflectance(indices, thicknesses, w, 1.52) for w in wavelengths) / len(wavelengths)


CALL = (
    mean_reflectance,
    (np.array([0.09, 0.12, 0.07]), np.array([1.38, 2.1, 1.6]), np.linspace(0.45, 0.65, 5)),
)
