"""Bundle adjustment: the 2 x 9 and 2 x 3 Jacobians of 10,000 reprojection errors.

A camera is a rotation vector, a translation, a focal length and two radial distortions.
"""

import numpy as np


def rotate(rotation, point):
    angle_squared = np.dot(rotation, rotation)
    if angle_squared < 1e-16:
        return point + np.cross(rotation, point)
    angle = np.sqrt(angle_squared)
    axis = rotation / angle
    cos, sin = np.cos(angle), np.sin(angle)
    return cos * point + sin * np.cross(axis, point) + (1.0 - cos) * np.dot(axis, point) * axis


def reprojection_error(camera, point, observed):
    seen = rotate(camera[:3], point) + camera[3:6]
    image = -seen[:2] / seen[2]
    radius_squared = np.sum(image**2)
    distortion = 1.0 + radius_squared * (camera[7] + camera[8] * radius_squared)
    return camera[6] * distortion * image - observed


def primal(*batch):
    return np.array([reprojection_error(*row) for row in zip(*batch, strict=True)])


def inputs(rng, n=10_000):
    centre, spread = [0, 0, 0, 0, 0, -10, 500, 0, 0], [0.3, 0.3, 0.3, 1, 1, 1, 20, 0.01, 0.001]
    return rng.normal(centre, spread, (n, 9)), rng.normal(size=(n, 3)), rng.normal(size=(n, 2))


def with_transpile(tp, *args):
    return tp.vmap(tp.jacrev(reprojection_error, (0, 1))), args


def with_jax(*args):
    import jax
    import jax.numpy as jnp

    def coefficients(angle_squared):
        """Of the point, the cross product and the dot product, with no branch."""
        small = angle_squared < 1e-16
        safe = jnp.where(small, 1.0, angle_squared)
        angle = jnp.sqrt(safe)
        cos = jnp.where(small, 1.0, jnp.cos(angle))
        return cos, jnp.where(small, 1.0, jnp.sin(angle) / angle), (1.0 - cos) / safe

    def over_arrays(camera, point, observed):
        r = camera[:3]
        a, b, c = coefficients(jnp.sum(r * r))
        seen = a * point + b * jnp.cross(r, point) + c * jnp.sum(r * point) * r + camera[3:6]
        image = -seen[:2] / seen[2]
        radius = jnp.sum(image**2)
        return camera[6] * (1.0 + radius * (camera[7] + camera[8] * radius)) * image - observed

    def over_scalars(camera, p, observed):
        r = camera[:3]
        a, b, c = coefficients(sum(x * x for x in r))
        along = c * sum(r[i] * p[i] for i in range(3))
        x, y, z = (
            a * p[i]
            + b * (r[i - 2] * p[i - 1] - r[i - 1] * p[i - 2])
            + along * r[i]
            + camera[3 + i]
            for i in range(3)
        )
        x, y = -x / z, -y / z
        radius = x * x + y * y
        scale = camera[6] * (1.0 + radius * (camera[7] + camera[8] * radius))
        return jnp.stack([scale * x - observed[0], scale * y - observed[1]])

    def scalar_jacobians(camera, point, observed):
        blocks = jax.jacrev(over_scalars, (0, 1))(list(camera), list(point), observed)
        return tuple(jnp.stack(columns, axis=-1) for columns in blocks)

    yield "jacfwd", jax.vmap(jax.jacfwd(over_arrays, (0, 1))), args
    yield "jacrev", jax.vmap(jax.jacrev(over_arrays, (0, 1))), args
    yield "jacrev over scalars", jax.vmap(scalar_jacobians), args
