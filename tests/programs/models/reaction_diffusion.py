"""The Gray-Scott equations on a periodic grid."""

import numpy as np


def laplacian(u):
    vertical = np.roll(u, 1, axis=0) + np.roll(u, -1, axis=0)
    horizontal = np.roll(u, 1, axis=1) + np.roll(u, -1, axis=1)
    return vertical + horizontal - 4 * u


def step(u, v, feed, kill):
    reaction = u * v**2
    du = 0.16 * laplacian(u) - reaction + feed * (1 - u)
    dv = 0.08 * laplacian(v) + reaction - (feed + kill) * v
    return u + du, v + dv


def misfit(rates, u, v, target, steps):
    for _ in range(steps):
        u, v = step(u, v, rates["feed"], rates["kill"])
    return np.mean((v - target) ** 2)


rng = np.random.default_rng(0)
CALL = (misfit, ({"feed": 0.04, "kill": 0.06}, *rng.random((3, 5, 5)), 6))
