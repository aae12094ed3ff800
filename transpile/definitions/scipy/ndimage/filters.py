"""The filters of `scipy.ndimage`."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import ndimage

from transpile.definitions.numpy.correlation import correlate_inside
from transpile.definitions.numpy.rearranging import at_least
from transpile.definitions.scipy.neighbours import (
    centred,
    extended,
    neighbourhoods,
    per_axis,
)
from transpile.definitions.stand_ins import steps
from transpile.ops.common import conj, kind, only, vector_on, with_size
from transpile.ops.elementwise import CAST
from transpile.ops.registry import models, static, unsupported
from transpile.ops.shapes import axes_of, axis_of

_PADDING = {
    "reflect": "symmetric",
    "mirror": "reflect",
    "nearest": "edge",
    "wrap": "wrap",
    "constant": "constant",
}


def _filter(image, kernel, mode, cval, flipped=0, skip_zeros=True):
    only("mode", mode, *_PADDING)
    if kind(image.dtype) in "bi" or (np.iscomplexobj(kernel) and not np.iscomplexobj(image)):
        unsupported("filters are supported for float images.", "Convert the image with astype.")
    if image.size == 0:
        return image
    widths = [centred(k, flipped) for k in kernel.shape]
    padded = extended(image, widths, _PADDING[static(mode)], cval)
    return CAST(correlate_inside(padded, kernel, skip_zeros), image.dtype)


def _on_axis(weights, axis, image):
    return at_least(vector_on(np.asarray(weights), axis, image.ndim), image.ndim)


@models(ndimage.correlate)
def correlate(input, weights, *, mode="reflect", cval=0.0):
    return _filter(np.asarray(input), conj(np.asarray(weights)), mode, cval)


@models(ndimage.convolve)
def convolve(input, weights, *, mode="reflect", cval=0.0):
    return _filter(np.asarray(input), np.flip(weights), mode, cval, 1)


@models(ndimage.correlate1d)
def correlate1d(input, weights, axis=-1, *, mode="reflect", cval=0.0):
    image = np.asarray(input)
    return _filter(image, conj(_on_axis(weights, axis, image)), mode, cval, skip_zeros=False)


@models(ndimage.convolve1d)
def convolve1d(input, weights, axis=-1, *, mode="reflect", cval=0.0):
    image = np.asarray(input)
    return _filter(image, np.flip(_on_axis(weights, axis, image)), mode, cval, 1, skip_zeros=False)


@models(ndimage.gaussian_filter1d)
def gaussian_filter1d(
    input, sigma, axis=-1, order=0, *, mode="reflect", cval=0.0, truncate=4.0, radius=None
):
    radius = int(truncate * sigma + 0.5) if radius is None else radius
    u = np.arange(-radius, radius + 1) / np.maximum(sigma, 1e-15)
    weights = np.exp(-0.5 * u**2)
    weights, earlier = weights / np.sum(weights), 0.0
    if static(order):
        plain = weights
        for k in steps(order):  # Hermite's recurrence
            weights, earlier = u * weights - k * earlier, weights
        weights = np.where(sigma > 1e-15, weights / np.maximum(sigma, 1e-15) ** order, plain)
    out = correlate1d(input, weights, axis, mode=mode, cval=cval)
    return out.reshape(np.shape(input))  # which the compiler can then see not to depend on sigma


@models(ndimage.uniform_filter1d)
def uniform_filter1d(input, size, axis=-1, *, mode="reflect", cval=0.0):
    return correlate1d(input, np.full(size, 1 / size), axis, mode=mode, cval=cval)


def _each_axis(filter1d, image, sizes, axes, options):
    image = np.asarray(image)
    axes = axes_of(axes, image.ndim)
    for k, axis in enumerate(axes):
        own = {name: per_axis(value, len(axes))[k] for name, value in options.items()}
        image = filter1d(image, per_axis(sizes, len(axes))[k], axis, **own)
    return image


@models(ndimage.gaussian_filter)
def gaussian_filter(input, sigma, order=0, *, axes=None, **options):
    return _each_axis(gaussian_filter1d, input, sigma, axes, {"order": order, **options})


@models(ndimage.uniform_filter)
def uniform_filter(input, size=3, *, axes=None, **options):
    return _each_axis(_uniform_or_none, input, size, axes, options)


def _uniform_or_none(input, size, axis, **options):
    return uniform_filter1d(input, max(size, 1), axis, **options)


def _partials(image, sigma, order, axes, smoothed, options):
    """The derivative along each of `axes`. Its mode serves for all the axes that it smooths."""
    modes = per_axis(options.get("mode", "reflect"), len(axes))
    orders = [[order * (j == k) for j in smoothed] for k in axes]
    return [
        gaussian_filter(image, sigma, orders[k], axes=smoothed, **{**options, "mode": modes[k]})
        for k in range(len(axes))
    ]


@models(ndimage.gaussian_laplace)
def gaussian_laplace(input, sigma, *, axes=None, **options):
    axes = axes_of(axes, np.ndim(input))
    return sum(_partials(input, sigma, 2, axes, axes, options))


@models(ndimage.gaussian_gradient_magnitude)
def gaussian_gradient_magnitude(input, sigma, *, axes=None, **options):
    """SciPy smooths along every axis, whichever it takes slopes along."""
    axes, every = axes_of(axes, np.ndim(input)), axes_of(None, np.ndim(input))
    return np.linalg.norm(np.stack(_partials(input, sigma, 1, axes, every, options)), axis=0)


@models(ndimage.laplace)
def laplace(input, **options):
    return sum([correlate1d(input, [1, -2, 1], k, **options) for k in range(np.ndim(input))])


def _edges(image, axis, smoothing, options):
    out = correlate1d(image, [-1, 0, 1], axis, **options)
    for k in range(out.ndim):
        if k != axis_of(axis, out.ndim):
            out = correlate1d(out, smoothing, k, **options)
    return out


models(ndimage.sobel)(lambda input, axis=-1, **options: _edges(input, axis, [1, 2, 1], options))
models(ndimage.prewitt)(lambda input, axis=-1, **options: _edges(input, axis, [1, 1, 1], options))


def _define_rank_filter(function: Any, pick: Any) -> None:
    @models(function)
    def rank_filter(input, size=None, footprint=None, *, mode="reflect", cval=0.0):
        only("mode", mode, *_PADDING)
        image = np.asarray(input)
        sizes = per_axis(size, image.ndim) if footprint is None else np.shape(footprint)
        near = neighbourhoods(image, sizes, _PADDING[static(mode)], cval)
        return pick(near if footprint is None else near[..., np.flatnonzero(footprint)])


_define_rank_filter(ndimage.maximum_filter, lambda near: np.max(near, axis=-1))
_define_rank_filter(ndimage.minimum_filter, lambda near: np.min(near, axis=-1))
_define_rank_filter(ndimage.median_filter, lambda near: np.sort(near)[..., near.shape[-1] // 2])


def _define_along_axis(function: Any, whole: Any) -> None:
    @models(function)
    def along_axis(input, size, axis=-1, **options):
        return whole(input, with_size((1,) * np.ndim(input), axis, size), **options)


_define_along_axis(ndimage.maximum_filter1d, ndimage.maximum_filter)
_define_along_axis(ndimage.minimum_filter1d, ndimage.minimum_filter)


@models(ndimage.center_of_mass)
def center_of_mass(input, labels=None, index=None):
    mass = np.asarray(input)
    if labels is not None:
        only("the rank of index", 0 if index is None else np.ndim(index), 0)
        mass = np.where(labels > 0 if index is None else labels == index, mass, 0)
    places = [vector_on(np.arange(n, dtype=float), k, mass.ndim) for k, n in enumerate(mass.shape)]
    return tuple([np.sum(mass * place) / np.sum(mass) for place in places])
