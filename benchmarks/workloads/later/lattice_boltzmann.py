"""Gradient of the flow through a porous channel in its porosity: D2Q9, 64 x 32 cells, 40 steps."""

import numpy as np

from .. import using

VELOCITIES = [(0, 0), (1, 0), (0, 1), (-1, 0), (0, -1), (1, 1), (-1, 1), (-1, -1), (1, -1)]
CX, CY = np.array(VELOCITIES, float).T[:, :, None, None]
WEIGHTS = np.array([16, 4, 4, 4, 4, 1, 1, 1, 1])[:, None, None] / 36


def step(f, porosity):
    density = f.sum(axis=0)
    ux = porosity * np.sum(CX * f, axis=0) / density + 1e-3
    uy = porosity * np.sum(CY * f, axis=0) / density
    along = CX * ux + CY * uy
    balance = WEIGHTS * density * (1 + 3 * along + 4.5 * along**2 - 1.5 * (ux**2 + uy**2))
    f = f + 1.2 * (balance - f)
    return np.stack([np.roll(f[k], shift, axis=(0, 1)) for k, shift in enumerate(VELOCITIES)])


def flow(porosity, f):
    for _ in range(40):
        f = step(f, porosity)
    return np.mean(np.sum(CX * f, axis=0))


primal = flow


def inputs(rng, length=64, width=32):
    return 0.8 + 0.2 * rng.random((length, width)), WEIGHTS * np.ones((length, width))


def with_transpile(tp, *args):
    return tp.grad(flow), args


def with_jax(*args):
    import jax
    import jax.numpy as jnp

    def through(advance):
        def scanned(porosity, f):
            f = jax.lax.scan(lambda f, _: (advance(f, porosity), None), f, length=40)[0]
            return jnp.mean(jnp.sum(CX * f, axis=0))

        return jax.grad(scanned)

    yield "scan", through(using(jnp, step)), args
    yield "recomputed", through(jax.checkpoint(using(jnp, step))), args
