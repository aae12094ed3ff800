"""Gradient of an image loss in the centres and radii of 12 soft spheres, on 128 x 128 pixels."""

import numpy as np

from .. import using

LIGHT = np.array([0.48, 0.6, -0.64])


def render(centres, radii, colours, rays):
    image, clear = np.zeros(rays.shape), np.ones(rays.shape[:2])
    for centre, radius, colour in zip(centres, radii, colours):
        along = rays @ centre
        miss = np.sum(centre**2) - along**2
        cover = 1 / (1 + np.exp(np.minimum(20 * (miss - radius**2), 50.0)))
        depth = along - np.sqrt(np.maximum(radius**2 - miss, 1e-6))
        normal = (depth[..., None] * rays - centre) / radius
        shade = 0.2 + np.maximum(normal @ LIGHT, 0.0)
        image = image + (clear * cover * shade)[..., None] * colour
        clear = clear * (1 - cover)
    return image


def image_loss(scene, colours, rays, target):
    return np.mean((render(*scene, colours, rays) - target) ** 2)


primal = image_loss


def inputs(rng, spheres=12, n=128):
    x, y = np.meshgrid(*[np.linspace(-0.5, 0.5, n)] * 2)
    rays = np.stack([x, y, np.ones_like(x)], axis=-1)
    rays /= np.linalg.norm(rays, axis=-1, keepdims=True)
    centres = np.column_stack([rng.normal(size=(spheres, 2)), np.linspace(4, 8, spheres)])
    scene = centres, rng.uniform(0.4, 0.9, spheres)
    return scene, rng.random((spheres, 3)), rays, rng.random((n, n, 3))


def with_transpile(tp, *args):
    return tp.grad(image_loss), args


def with_jax(*args):
    import jax

    yield "as written", jax.grad(using(jax.numpy, image_loss)), args
