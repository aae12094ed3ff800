"""Convolutions and linear filters of `scipy.signal`."""

from __future__ import annotations

import numpy as np
from scipy import signal

from transpile.definitions.numpy.correlation import correlate_inside
from transpile.definitions.numpy.scans import backwards
from transpile.definitions.scipy.neighbours import centred, extended
from transpile.ir import Array, Op, array_type
from transpile.ir.types import promote
from transpile.ops.common import conj, inexact, only, shifted
from transpile.ops.registry import models, static, unsupported
from transpile.ops.shapes import along, axes_of

_BOUNDARIES = {"fill": "constant", "wrap": "wrap", "symm": "symmetric"}


def _valid(large, small):
    for n, k in zip(large.shape, small.shape):
        if n < k:
            raise ValueError("For 'valid' mode, one must be at least as large as the other")
    return correlate_inside(large, np.flip(small))


def _convolve(a, kernel, mode, late=0, boundary="fill", fill=0):
    only("mode", mode, "full", "same", "valid")
    if static(mode) == "valid":
        if sum([n - k for n, k in zip(a.shape, kernel.shape)]) < 0:
            return _valid(kernel, a)
        return _valid(a, kernel)
    if static(mode) == "same":
        widths = [centred(k, late) for k in kernel.shape]
    else:
        widths = [(k - 1, k - 1) for k in kernel.shape]
    a = np.asarray(a, np.result_type(a, kernel))
    padded = extended(a, widths, _BOUNDARIES[static(boundary)], fill)
    return correlate_inside(padded, np.flip(kernel))


@models(signal.convolve)
def convolve(in1, in2, mode="full", method="auto"):
    return _convolve(np.asarray(in1), np.asarray(in2), mode)


@models(signal.correlate)
def correlate(in1, in2, mode="full", method="auto"):
    return _convolve(np.asarray(in1), conj(np.flip(in2)), mode)


@models(signal.convolve2d)
def convolve2d(in1, in2, mode="full", boundary="fill", fillvalue=0):
    return _convolve(np.asarray(in1), np.asarray(in2), mode, 0, boundary, fillvalue)


@models(signal.correlate2d)
def correlate2d(in1, in2, mode="full", boundary="fill", fillvalue=0):
    return _convolve(np.asarray(in1), conj(np.flip(in2)), mode, 1, boundary, fillvalue)


@models(signal.fftconvolve, signal.oaconvolve)
def fftconvolve(in1, in2, mode="full", axes=None):
    only("mode", mode, "full", "same", "valid")
    a, b = inexact(in1), inexact(in2)
    if a.ndim != b.ndim:
        raise ValueError("in1 and in2 should have the same dimensionality")
    axes = tuple(range(a.ndim)) if axes is None else axes_of(static(axes), a.ndim)
    lengths = [a.shape[k] + b.shape[k] - 1 for k in axes]
    real = not (np.iscomplexobj(a) or np.iscomplexobj(b))
    there, back = (np.fft.rfftn, np.fft.irfftn) if real else (np.fft.fftn, np.fft.ifftn)
    full = back(there(a, lengths, axes) * there(b, lengths, axes), lengths, axes)
    if static(mode) == "full":
        return full
    kept = a.shape
    if static(mode) == "valid":
        gaps = [abs(m - n) + 1 for m, n in zip(a.shape, b.shape)]
        kept = [gaps[k] if k in axes else full.shape[k] for k in range(a.ndim)]
    return full[tuple([slice((n - k) // 2, (n - k) // 2 + k) for n, k in zip(full.shape, kept)])]


def _transposed_filter(g, b, a, axis):
    return backwards(FILTER(b, a, backwards(g, axis), axis=axis), axis)


def _taps_cotangent(g, a, source, count, axis):
    """The cotangent of the numerator, for a filter that is applied to `source`."""
    back = _transposed_filter(g, np.ones(1, a.dtype), a, axis)
    n, taps = source.shape[axis], np.zeros(count, back.dtype)
    for k in range(min(count, n)):
        taps[k] = np.sum(back[along(axis, slice(k, None))] * source[along(axis, slice(n - k))])
    return taps


def _filter_loop(b, a, x, axis):
    if len(a) > 1 and a[0] == 0:
        raise ValueError("the filter coefficient a[0] must not be zero")
    y = np.zeros(x.shape, np.result_type(b, a, x))
    for i in range(x.shape[axis]):
        total = b[0] * x[along(axis, i)] + y[along(axis, i)]
        for k in range(1, min(len(b), i + 1)):
            total = total + b[k] * x[along(axis, i - k)]
        for k in range(1, min(len(a), i + 1)):
            total = total - a[k] * y[along(axis, i - k)]
        y[along(axis, i)] = total / a[0]
    return y


def _filter_batch(mapped, b, a, x, axis):
    if mapped[0] or mapped[1]:
        unsupported("lfilter takes one set of coefficients at a time.")
    return FILTER(b, a, x, axis=shifted(axis))


FILTER: Op = Op(
    "scipy.signal.lfilter",
    signal.lfilter,
    lambda b, a, x, axis: Array(promote(*map(array_type, (b, a, x))), array_type(x).rank),
    lambda facts, b, a, x, axis: facts.shape(x),
    pattern=lambda b, a, x, axis: np.cumsum(x, axis) + np.sum(b) + np.sum(a),
    jvp=(
        lambda t, y, b, a, x, axis: FILTER(t, a, x, axis=axis),
        lambda t, y, b, a, x, axis: -FILTER(t, a, y, axis=axis),
        lambda t, y, b, a, x, axis: FILTER(b, a, t, axis=axis),
    ),
    vjp=(
        lambda g, y, b, a, x, axis: _taps_cotangent(g, a, x, len(b), axis),
        lambda g, y, b, a, x, axis: -_taps_cotangent(g, a, y, len(a), axis),
        lambda g, y, b, a, x, axis: _transposed_filter(g, b, a, axis),
    ),
    batch=_filter_batch,
    expand=_filter_loop,
)
