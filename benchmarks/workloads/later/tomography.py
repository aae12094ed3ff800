"""Gradient of a sinogram's misfit, with total variation: a 96 x 96 image from 48 angles."""

import numpy as np

from .. import using


def project(image, angle):
    """Sums along parallel rays, by bilinear interpolation."""
    n = len(image)
    line = np.linspace(-0.35 * n, 0.35 * n, n)
    x = n / 2 - 0.5 + np.cos(angle) * line[:, None] - np.sin(angle) * line
    y = n / 2 - 0.5 + np.sin(angle) * line[:, None] + np.cos(angle) * line
    i, j = np.clip(np.floor(x), 0, n - 2).astype(int), np.clip(np.floor(y), 0, n - 2).astype(int)
    u, v = x - i, y - j
    near = (1 - v) * image[i, j] + v * image[i, j + 1]
    far = (1 - v) * image[i + 1, j] + v * image[i + 1, j + 1]
    return np.sum((1 - u) * near + u * far, axis=1)


def variation(image):
    down, along = np.diff(image, axis=0)[:, :-1], np.diff(image, axis=1)[:-1]
    return np.sum(np.sqrt(down**2 + along**2 + 1e-4))


def objective(image, angles, sinogram):
    misfit = 0.0
    for angle, measured in zip(angles, sinogram, strict=True):
        misfit += np.sum((project(image, angle) - measured) ** 2)
    return misfit + 0.1 * variation(image)


primal = objective


def inputs(rng, n=96, views=48):
    return rng.random((n, n)), np.linspace(0.01, np.pi, views), n * rng.random((views, n))


def with_transpile(tp, *args):
    return tp.grad(objective), args


def with_jax(*args):
    import jax
    import jax.numpy as jnp

    one_view, penalty = using(jnp, project), using(jnp, variation)

    def mapped(image, angles, sinogram):
        views = jax.vmap(one_view, (None, 0))(image, angles)
        return jnp.sum((views - sinogram) ** 2) + 0.1 * penalty(image)

    def scanned(image, angles, sinogram):
        views = jax.lax.map(jax.checkpoint(lambda angle: one_view(image, angle)), angles)
        return jnp.sum((views - sinogram) ** 2) + 0.1 * penalty(image)

    yield "vmap", jax.grad(mapped), args
    yield "map", jax.grad(scanned), args
