"""A finite-volume solver for shallow water, with a step that adapts to the wave speed."""

import numpy as np

GRAVITY = 9.81


def flux(h, hu):
    return hu, hu**2 / h + 0.5 * GRAVITY * h**2


def wave_speed(h, hu):
    return np.abs(hu / h) + np.sqrt(GRAVITY * h)


def rusanov(h, hu):
    mass, momentum = flux(h, hu)
    speed = wave_speed(h, hu)
    a = np.maximum(speed[:-1], speed[1:])
    mass_face = 0.5 * (mass[:-1] + mass[1:] - a * (h[1:] - h[:-1]))
    momentum_face = 0.5 * (momentum[:-1] + momentum[1:] - a * (hu[1:] - hu[:-1]))
    return mass_face, momentum_face


def reflect(h, hu):
    h[0], h[-1] = h[1], h[-2]
    hu[0], hu[-1] = -hu[1], -hu[-2]


def misfit(h, gauge, dx, end):
    hu = np.zeros_like(h)
    t = 0.0
    while t < end:
        reflect(h, hu)
        dt = min(0.4 * dx / wave_speed(h, hu).max(), end - t)
        mass_face, momentum_face = rusanov(h, hu)
        h[1:-1] -= dt / dx * np.diff(mass_face)
        hu[1:-1] -= dt / dx * np.diff(momentum_face)
        t += dt
    return np.sum((h - gauge) ** 2)


CALL = (misfit, (1 + 0.3 * np.exp(-(np.linspace(-2, 3, 20) ** 2)), np.ones(20), 0.1, 0.1))
