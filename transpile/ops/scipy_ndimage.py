"""The linear filters of `scipy.ndimage`."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from transpile.ops.common import conj, kind, only, vector_on
from transpile.ops.elementwise import CAST
from transpile.ops.filters import centred, correlate_inside, extended
from transpile.ops.rearranging import at_least
from transpile.ops.registry import defines, static, unsupported
from transpile.ops.shapes import axes_of, axis_of

_PADDING = {
    "reflect": "symmetric",
    "mirror": "reflect",
    "nearest": "edge",
    "wrap": "wrap",
    "constant": "constant",
}


def _filter(image, kernel, mode, cval, flipped=0):
    only("mode", mode, *_PADDING)
    if kind(image.dtype) in "bi" or (np.iscomplexobj(kernel) and not np.iscomplexobj(image)):
        unsupported("filters are supported for float images.", "Convert the image with astype.")
    if image.size == 0:
        return image
    widths = [centred(k, flipped) for k in kernel.shape]
    padded = extended(image, widths, _PADDING[static(mode)], cval)
    return CAST(correlate_inside(padded, kernel), image.dtype)


def _on_axis(weights, axis, image):
    return at_least(vector_on(np.asarray(weights), axis, image.ndim), image.ndim)


@defines(ndimage.correlate)
def correlate(input, weights, *, mode="reflect", cval=0.0):
    return _filter(np.asarray(input), conj(np.asarray(weights)), mode, cval)


@defines(ndimage.convolve)
def convolve(input, weights, *, mode="reflect", cval=0.0):
    return _filter(np.asarray(input), np.flip(weights), mode, cval, 1)


@defines(ndimage.correlate1d)
def correlate1d(input, weights, axis=-1, *, mode="reflect", cval=0.0):
    return correlate(input, _on_axis(weights, axis, np.asarray(input)), mode=mode, cval=cval)


@defines(ndimage.convolve1d)
def convolve1d(input, weights, axis=-1, *, mode="reflect", cval=0.0):
    return convolve(input, _on_axis(weights, axis, np.asarray(input)), mode=mode, cval=cval)


@defines(ndimage.gaussian_filter1d)
def gaussian_filter1d(
    input, sigma, axis=-1, *, mode="reflect", cval=0.0, truncate=4.0, radius=None
):
    radius = int(truncate * sigma + 0.5) if radius is None else radius
    weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / np.maximum(sigma, 1e-15)) ** 2)
    return correlate1d(input, weights / np.sum(weights), axis, mode=mode, cval=cval)


@defines(ndimage.uniform_filter1d)
def uniform_filter1d(input, size, axis=-1, *, mode="reflect", cval=0.0):
    return correlate1d(input, np.full(size, 1 / size), axis, mode=mode, cval=cval)


def _each_axis(filter1d, image, sizes, axes, options):
    image = np.asarray(image)
    for k, axis in enumerate(axes_of(axes, image.ndim)):
        image = filter1d(image, sizes[k] if np.ndim(sizes) else sizes, axis, **options)
    return image


@defines(ndimage.gaussian_filter)
def gaussian_filter(input, sigma, *, axes=None, **options):
    return _each_axis(gaussian_filter1d, input, sigma, axes, options)


@defines(ndimage.uniform_filter)
def uniform_filter(input, size=3, *, axes=None, **options):
    return _each_axis(uniform_filter1d, input, size, axes, options)


@defines(ndimage.laplace)
def laplace(input, **options):
    return sum([correlate1d(input, [1, -2, 1], k, **options) for k in range(np.ndim(input))])


@defines(ndimage.sobel)
def sobel(input, axis=-1, **options):
    out = correlate1d(input, [-1, 0, 1], axis, **options)
    for k in range(out.ndim):
        if k != axis_of(axis, out.ndim):
            out = correlate1d(out, [1, 2, 1], k, **options)
    return out
