"""Forces on 512 bodies, as the gradient of their softened potential: all pairs, broadcast."""

import numpy as np

from .. import using

SOFTENING = 0.01


def potential(positions, masses):
    offsets = positions[:, None, :] - positions[None, :, :]
    distances = np.sqrt(np.sum(offsets**2, axis=-1) + SOFTENING)
    return -0.5 * np.sum(masses[:, None] * masses[None, :] / distances)


primal = potential


def inputs(rng, n=512):
    return rng.normal(size=(n, 3)), rng.uniform(0.5, 1.5, n)


def with_transpile(tp, *args):
    return tp.grad(potential), args


def with_jax(*args):
    import jax
    import jax.numpy as jnp

    def by_coordinate(positions, masses):
        squares = sum((x[:, None] - x) ** 2 for x in positions.T)
        return -0.5 * jnp.sum(masses[:, None] * masses * jax.lax.rsqrt(squares + SOFTENING))

    def by_body(positions, masses):
        @jax.checkpoint
        def share(body):
            squares = sum((body[0][axis] - x) ** 2 for axis, x in enumerate(positions.T))
            return body[1] * jnp.sum(masses * jax.lax.rsqrt(squares + SOFTENING))

        return -0.5 * jnp.sum(jax.lax.map(share, (positions, masses)))

    yield "broadcast", jax.grad(using(jnp, potential)), args
    yield "by coordinate", jax.grad(by_coordinate), args
    yield "by body", jax.grad(by_body), args
