"""A Hessian-vector product of a cloth's stretching and bending energy, on 80 x 80 vertices."""

import numpy as np

from .. import using


def energy(points, edges, rest, faces, neighbours):
    lengths = np.linalg.norm(points[edges[:, 0]] - points[edges[:, 1]], axis=1)
    a, b, c = points[faces[:, 0]], points[faces[:, 1]], points[faces[:, 2]]
    normals = np.cross(b - a, c - a)
    normals = normals / np.linalg.norm(normals, axis=1, keepdims=True)
    bending = 1 - np.sum(normals[neighbours[:, 0]] * normals[neighbours[:, 1]], axis=1)
    return 50 * np.sum((lengths / rest - 1) ** 2) + np.sum(bending) + 9.8 * np.sum(points[:, 2])


primal = energy


def inputs(rng, n=80):
    grid = np.arange(n * n).reshape(n, n)
    corners = grid[:-1, :-1], grid[1:, :-1], grid[1:, 1:], grid[:-1, 1:]
    a, b, c, d = (corner.ravel() for corner in corners)
    faces = np.concatenate([np.stack([a, b, c], axis=1), np.stack([a, c, d], axis=1)])
    sides = {}
    for k, face in enumerate(faces.tolist()):
        for side in zip(face, face[1:] + face[:1], strict=True):
            sides.setdefault(tuple(sorted(side)), []).append(k)
    edges = np.array(list(sides))
    neighbours = np.array([pair for pair in sides.values() if len(pair) == 2])
    flat = np.stack([*np.divmod(grid.ravel(), n), np.zeros(n * n)], axis=1)
    rest = np.linalg.norm(flat[edges[:, 0]] - flat[edges[:, 1]], axis=1)
    return flat + 0.1 * rng.normal(size=flat.shape), edges, rest, faces, neighbours


def with_transpile(tp, points, *mesh):
    def product(points, direction, *mesh):
        return tp.jvp(lambda x: tp.grad(energy)(x, *mesh), (points,), (direction,))[1]

    return product, (points, np.cos(points), *mesh)


def with_jax(points, *mesh):
    import jax

    forces = jax.grad(using(jax.numpy, energy))

    def product(points, direction, *mesh):
        return jax.jvp(lambda x: forces(x, *mesh), (points,), (direction,))[1]

    yield "as written", product, (points, np.cos(points), *mesh)
