"""Jacobians of the hand's position for 2000 poses of an arm with 7 joints."""

import numpy as np

from .. import using


def link(angle, offset, length, twist):
    c, s, ct, st = np.cos(angle), np.sin(angle), np.cos(twist), np.sin(twist)
    return np.array(
        [
            [c, -s * ct, s * st, length * c],
            [s, c * ct, -c * st, length * s],
            [0.0, st, ct, offset],
            [0.0, 0.0, 0.0, 1.0],
        ]
    )


def hand(angles, geometry):
    frame = np.eye(4)
    for k in range(len(angles)):
        frame = frame @ link(angles[k], geometry[k, 0], geometry[k, 1], geometry[k, 2])
    return frame[:3, 3]


def primal(poses, geometry):
    return np.array([hand(angles, geometry) for angles in poses])


def inputs(rng, poses=2000, joints=7):
    return rng.uniform(-2, 2, (poses, joints)), rng.uniform(0.1, 1.5, (joints, 3))


def with_transpile(tp, *args):
    return tp.vmap(tp.jacrev(hand), in_axes=(0, None)), args


def with_jax(*args):
    import jax

    for mode in (jax.jacrev, jax.jacfwd):
        yield mode.__name__, jax.vmap(mode(using(jax.numpy, hand)), in_axes=(0, None)), args
