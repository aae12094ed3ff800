"""A small cluster of atoms under velocity Verlet."""

import numpy as np


def forces(positions, epsilon, sigma):
    offsets = positions[:, None, :] - positions[None, :, :]
    squared = np.sum(offsets**2, axis=-1) + np.eye(len(positions))
    sixth = (sigma**2 / squared) ** 3
    strength = 24 * epsilon * (2 * sixth**2 - sixth) / squared
    return np.sum(strength[:, :, None] * offsets, axis=1)


def verlet(positions, velocities, epsilon, sigma, dt):
    velocities = velocities + 0.5 * dt * forces(positions, epsilon, sigma)
    positions = positions + dt * velocities
    velocities = velocities + 0.5 * dt * forces(positions, epsilon, sigma)
    return positions, velocities


def gyration(positions):
    centred = positions - positions.mean(axis=0)
    return np.sqrt(np.mean(np.sum(centred**2, axis=1)))


def misfit(theta, positions, target, steps):
    epsilon, sigma = theta
    velocities = np.zeros_like(positions)
    for _ in range(steps):
        positions, velocities = verlet(positions, velocities, epsilon, sigma, 0.01)
    return (gyration(positions) - target) ** 2


CALL = (misfit, (np.array([1.0, 0.9]), np.vstack([np.eye(3), np.zeros(3)]), 0.7, 10))
