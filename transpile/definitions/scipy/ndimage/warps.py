"""Sampling an image between its pixels: `map_coordinates`, and the transforms made of it."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from transpile.definitions.scipy.neighbours import blend, per_axis
from transpile.definitions.stand_ins import steps
from transpile.ir import Op
from transpile.ops.common import cast, kind, only, same_shape, same_type, shifted, vector_on
from transpile.ops.registry import as_written, models, static, unsupported
from transpile.ops.shapes import axis_of

# How each mode continues the spline's coefficients.
_SYMMETRIES = {
    "constant": "mirror",
    "grid-constant": "mirror",
    "mirror": "mirror",
    "nearest": "reflect",
    "reflect": "reflect",
    "grid-mirror": "reflect",
    "grid-wrap": "grid-wrap",
}
_MARGIN = 12  # SciPy pads an image by this much where no symmetry continues it


def _transposed_prefilter(g, out, a, order, axis, mode):
    n = g.shape[axis]
    if mode == "mirror":  # symmetric, once the end pixels count for a half
        weights = vector_on(np.where(np.arange(n) % max(n - 1, 1), 1, 0.5), axis, g.ndim)
        return weights * PREFILTER(g / weights, order, axis, mode=mode)
    if mode == "reflect" and n < 2 * _MARGIN:  # SciPy's is symmetric only on a long axis
        matrix = as_written(ndimage.spline_filter1d, (float, 2), np.eye(n), order, 0, mode=mode)
        return np.moveaxis(np.moveaxis(g, axis, -1) @ matrix, -1, axis)
    return PREFILTER(g, order, axis, mode=mode)


# From an image in float64 to the coefficients of the spline through it.
PREFILTER: Op = Op(
    "scipy.ndimage.spline_filter1d",
    ndimage.spline_filter1d,
    same_type,
    same_shape,
    linear=(0,),
    vjp=(_transposed_prefilter,),
    batch=lambda mapped, a, order, axis, mode: PREFILTER(a, order, shifted(axis), mode=mode),
)


@models(ndimage.spline_filter)
def spline_filter(input, order=3, *, mode="mirror"):
    only("order", order, 3, 2, 4, 5)
    only("mode", mode, *_SYMMETRIES)
    only("the image being complex", np.iscomplexobj(input), False)
    c = np.asarray(input, float)
    for axis in steps(c.ndim):
        c = PREFILTER(c, static(order), axis, mode=_SYMMETRIES[mode])
    return c


def _folded(index, n, mode):
    if mode == "grid-wrap":
        return index % n
    if mode in ("nearest", "grid-constant"):
        return np.clip(index, 0, n - 1)
    if mode in ("reflect", "grid-mirror"):
        return np.minimum(index % (2 * n), (-1 - index) % (2 * n))
    period = max(2 * n - 2, 1)
    return np.minimum(index % period, -index % period)


def _stencil(x, n, order, mode):
    """The pixels around each coordinate, and the uniform B-splines that weigh them."""
    x = x if order % 2 else x + 0.5
    cell = np.floor(x)
    if order == 1 and mode == "constant":  # the last pixel has a slope only towards the image
        cell = np.minimum(cell, n - 2)
    u, weights = x - cell, [np.ones_like(x)]
    for d in steps(1, order + 1):
        rising = [0, *[(u + (d - 1 - j)) * w for j, w in enumerate(weights)]]
        falling = [*[(j + 1 - u) * w for j, w in enumerate(weights)], 0]
        weights = [(a + b) / d for a, b in zip(rising, falling)]
    index = cell.astype(int)[..., None] + np.arange(-(order // 2), order + 1 - order // 2)
    return _folded(index, n, mode), np.stack(weights, -1)


def _sampled(image, coordinates, *, order=3, mode="constant", cval=0.0, prefilter=True):
    only("order", order, 3, 1, 0, 2, 4, 5)
    only("mode", mode, *_SYMMETRIES)
    order, c, margin = static(order), np.asarray(image), 0
    if order == 0:  # a tie that is reflected would round the other way
        only("with order=0, mode", mode, "constant", "nearest", "grid-constant", "grid-wrap")
    if kind(c.dtype) != "f":
        unsupported("this is supported for real float images.", "Convert the image with astype.")
    if order > 1 and static(prefilter):
        if mode in ("nearest", "grid-constant"):
            margin = _MARGIN
            c = (
                np.pad(c, margin, "edge")
                if mode == "nearest"
                else np.pad(c, margin, constant_values=cval)
            )
        c = spline_filter(c, order, mode=mode)
    if mode == "grid-constant":
        c, margin = np.pad(c, 1, constant_values=cval), margin + 1
    axes = list(zip(coordinates, c.shape, strict=True))
    y = blend(c, [_stencil(x + margin, n, order, mode) for x, n in axes])
    if mode == "constant":
        for x, n in axes:
            y = np.where((x < 0) | (x > n - 1), cval, y)
    return cast(y, np.asarray(image).dtype)


@models(ndimage.map_coordinates)
def map_coordinates(input, coordinates, **options):
    coordinates = np.asarray(coordinates, float)
    if coordinates.ndim < 2 or len(coordinates) != np.ndim(input):
        raise RuntimeError("invalid shape for coordinate array")
    return _sampled(input, [coordinates[k] for k in steps(np.ndim(input))], **options)


def _pixels(shape):
    return [vector_on(np.arange(n, dtype=float), k, len(shape)) for k, n in enumerate(shape)]


def _aligned(coordinates):
    """With the same rank, so that the stencils line up."""
    return [x[*[None] * (len(coordinates) - x.ndim)] for x in coordinates]


@models(ndimage.shift)
def shift(input, shift, **options):
    moves = zip(_aligned(_pixels(np.shape(input))), per_axis(shift, np.ndim(input)))
    return _sampled(input, [x - move for x, move in moves], **options)


@models(ndimage.zoom)
def zoom(input, zoom, *, grid_mode=False, **options):
    old = np.shape(input)
    new = [int(np.rint(n * factor)) for n, factor in zip(old, per_axis(zoom, len(old)))]
    axes = list(zip(_aligned(_pixels(new)), old, new))
    if static(grid_mode):
        return _sampled(input, [(x + 0.5) * (n / m) - 0.5 for x, n, m in axes], **options)
    return _sampled(input, [x * ((n - 1) / max(m - 1, 1)) for x, n, m in axes], **options)


@models(ndimage.affine_transform)
def affine_transform(input, matrix, offset=0.0, output_shape=None, **options):
    rank, matrix = np.ndim(input), np.asarray(matrix, float)
    shape = np.shape(input) if output_shape is None else per_axis(output_shape, rank)
    pixels, offset = _aligned(_pixels(shape)), np.array(per_axis(offset, rank), float)
    if matrix.ndim == 1:
        coordinates = [(x + offset[k] / matrix[k]) * matrix[k] for k, x in enumerate(pixels)]
        return _sampled(input, coordinates, **options)
    if matrix.shape[1] == rank + 1:
        offset = matrix[:rank, rank]
    coordinates = [
        sum([matrix[k, j] * x for j, x in enumerate(pixels)], offset[k]) for k in steps(rank)
    ]
    return _sampled(input, coordinates, **options)


def _turn(degrees):
    """The matrix of a rotation, which is exact for quarter turns."""
    quarters = np.rint(degrees / 90)
    p, q = np.rint(np.cos(np.pi / 2 * quarters)), np.rint(np.sin(np.pi / 2 * quarters))
    rest = np.deg2rad(degrees - 90 * quarters)
    c, s = p * np.cos(rest) - q * np.sin(rest), q * np.cos(rest) + p * np.sin(rest)
    return np.array([[c, s], [-s, c]])


@models(ndimage.rotate)
def rotate(input, angle, axes=(1, 0), reshape=True, **options):
    if np.ndim(input) != 2 or axis_of(axes[0], 2) == axis_of(axes[1], 2):
        unsupported("rotate is supported for one plane.", "Rotate each plane, in a loop.")
    matrix, old = _turn(np.float64(angle)), np.array(np.shape(input))
    new = (abs(matrix) @ old + 0.5).astype(int) if static(reshape) else old
    offset = (old - 1) / 2 - matrix @ ((new - 1) / 2)
    return affine_transform(input, matrix, offset, new, **options)
