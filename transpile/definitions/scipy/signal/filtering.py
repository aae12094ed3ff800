"""Applying filters with `scipy.signal`: recursive, zero-phase, smoothing and resampling ones."""

from __future__ import annotations

import math

import numpy as np
from scipy import ndimage, signal

import transpile_runtime as rt
from transpile.definitions.numpy.calculus import CONVOLVE_EACH
from transpile.definitions.numpy.rearranging import at_least, finite
from transpile.definitions.numpy.scans import backwards
from transpile.definitions.scipy.neighbours import neighbourhoods, per_axis
from transpile.definitions.scipy.signal.convolution import FILTER
from transpile.ops.common import cast, inexact, only, with_size
from transpile.ops.registry import as_written, models, static
from transpile.ops.shapes import along, axis_of


def coefficients(c):
    return inexact(at_least(c, 1))


def _normalised(b, a):
    """Equally long, and with `a[0] == 1`."""
    b, a = coefficients(b), coefficients(a)
    n = max(len(b), len(a))
    return np.pad(b, (0, n - len(b))) / a[0], np.pad(a, (0, n - len(a))) / a[0]


def _from_state(b, a, x, state):
    """The output and the final state, along the last axis. A state acts as one more input."""
    (b, a), n, order = _normalised(b, a), x.shape[-1], state.shape[-1]
    if order != len(a) - 1:
        raise ValueError("Unexpected shape for zi")
    pending = np.zeros(with_size(x.shape, -1, n + order), np.result_type(b, a, x, state))
    pending[..., :order] = state
    y = FILTER(b, a, x, axis=-1) + FILTER(np.ones(1, a.dtype), a, pending[..., :n], axis=-1)
    for k in range(1, order + 1):
        start = max(n - k, 0)
        pending[..., start + k : n + k] += b[k] * x[..., start:] - a[k] * y[..., start:]
    return y, pending[..., n:]


@models(signal.lfilter)
def lfilter(b, a, x, axis=-1, zi=None):
    x = inexact(x)
    axis = axis_of(axis, x.ndim)
    if zi is None:
        return FILTER(coefficients(b), coefficients(a), x, axis=axis)
    y, state = _from_state(b, a, np.moveaxis(x, axis, -1), np.moveaxis(zi, axis, -1))
    return np.moveaxis(y, -1, axis), np.moveaxis(state, -1, axis)


def _gain(b, a):
    """The output at rest for an input of 1, of each filter along the last axis."""
    if np.any(a[..., 0] == 0):
        raise rt.Refused("a filter's denominator starts with a zero.", "Remove that coefficient.")
    total = np.sum(a / a[..., :1], axis=-1)
    if np.any(total == 0):
        raise np.linalg.LinAlgError("Singular matrix")
    return np.sum(b / a[..., :1], axis=-1) / total


@models(signal.lfilter_zi)
def lfilter_zi(b, a):
    gain, (b, a) = _gain(coefficients(b), coefficients(a)), _normalised(b, a)
    return np.cumsum((b - a * gain)[:0:-1])[::-1]


def sections(sos):
    sos = inexact(at_least(sos, 2))
    if sos.shape[1] != 6 or np.any(sos[:, 3] != 1):
        raise ValueError("sos must have the shape (n_sections, 6), with ones in sos[:, 3]")
    return sos


def _cascade(sos, x, axis):
    x = cast(x, np.result_type(sos, x))
    for section in sos:
        x = FILTER(section[:3], section[3:], x, axis=axis)
    return x


@models(signal.sosfilt)
def sosfilt(sos, x, axis=-1, zi=None):
    sos, x = sections(sos), inexact(x)
    axis = axis_of(axis, x.ndim)
    if zi is None:
        return _cascade(sos, x, axis)
    states = np.array(np.moveaxis(zi, axis + 1, -1), np.result_type(sos, x, np.asarray(zi)))
    x = cast(np.moveaxis(x, axis, -1), states.dtype)
    for k in range(len(sos)):
        x, states[k] = _from_state(sos[k, :3], sos[k, 3:], x, states[k])
    return np.moveaxis(x, -1, axis), np.moveaxis(states, -1, axis + 1)


@models(signal.sosfilt_zi)
def sosfilt_zi(sos):
    sos = inexact(sos)
    if sos.ndim != 2 or sos.shape[1] != 6:
        raise ValueError("sos must be shape (n_sections, 6)")
    passed = np.sum(sos[:-1, :3], axis=1) / np.sum(sos[:-1, 3:], axis=1)
    levels = np.concatenate([np.ones(1, passed.dtype), np.cumprod(passed)])
    sos, gains = sos / sos[:, 3:4], _gain(sos[:, :3], sos[:, 3:])
    terms = levels[:, None] * (sos[:, :3] - sos[:, 3:] * gains[:, None])
    return np.stack([terms[:, 1] + terms[:, 2], terms[:, 2]], axis=1)


def _there_and_back(run, gain, x, axis, padtype, edge):
    """Each pass starts at rest on its first value, so it filters the departure from that."""
    only("padtype", padtype, "odd", "even", "constant", None)
    edge, n = 0 if padtype is None else edge, x.shape[axis]
    if n <= edge:
        raise ValueError("The length of the input vector x must be greater than padlen.")
    y = x
    if padtype is not None:
        first, last = x[along(axis, slice(1))], x[along(axis, slice(n - 1, n))]
        before = x[along(axis, slice(edge, 0, -1))]
        after = x[along(axis, slice(-2, -edge - 2, -1))]
        if padtype == "odd":
            before, after = 2 * first - before, 2 * last - after
        elif padtype == "constant":
            before, after = np.broadcast_to(first, before.shape), np.broadcast_to(last, after.shape)
        y = np.concatenate([before, x, after], axis)
    for _ in (0, 1):
        rest = y[along(axis, slice(1))]
        y = backwards(run(y - rest) + gain * rest, axis)
    return y[along(axis, slice(edge, edge + n))]


@models(signal.filtfilt)
def filtfilt(b, a, x, axis=-1, padtype="odd", padlen=None, method="pad"):
    only("method", method, "pad")
    b, a, x = coefficients(b), coefficients(a), inexact(x)
    axis, edge = axis_of(axis, x.ndim), 3 * max(len(a), len(b)) if padlen is None else padlen
    gain = _gain(b, a)
    return _there_and_back(lambda y: FILTER(b, a, y, axis=axis), gain, x, axis, padtype, edge)


@models(signal.sosfiltfilt)
def sosfiltfilt(sos, x, axis=-1, padtype="odd", padlen=None):
    sos, x = sections(sos), inexact(x)
    if padlen is None:
        padlen = 3 * (2 * len(sos) + 1 - min(np.sum(sos[:, 2] == 0), np.sum(sos[:, 5] == 0)))
    axis, gain = axis_of(axis, x.ndim), np.prod(_gain(sos[:, :3], sos[:, 3:]))
    return _there_and_back(lambda y: _cascade(sos, y, axis), gain, x, axis, padtype, padlen)


def _single_or_double(x):
    x = inexact(x)
    return np.asarray(x, float) if x.dtype.itemsize == 2 else x


@models(signal.savgol_filter)
def savgol_filter(
    x, window_length, polyorder, deriv=0, delta=1.0, axis=-1, mode="interp", cval=0.0
):
    x, size = _single_or_double(x), window_length
    weights = as_written(signal.savgol_coeffs, (float, 1), size, polyorder, deriv)
    if static(mode) != "interp":
        return ndimage.convolve1d(x, weights / delta**deriv, axis, mode=mode, cval=cval)
    x, half = np.moveaxis(x, axis, -1), size // 2
    if size > x.shape[-1]:
        raise ValueError("If mode is 'interp', window_length must be at most the size of x.")
    # The filter is linear, so its effect on the identity is the fit that it makes at the ends.
    fit = as_written(signal.savgol_filter, (float, 2), np.eye(size), size, polyorder, deriv)
    y = ndimage.convolve1d(x, weights, mode="constant")
    y[..., :half] = finite(x[..., :size]) @ fit[:, :half]
    y[..., x.shape[-1] - half :] = finite(x[..., -size:]) @ fit[:, size - half :]
    return np.moveaxis(cast(y / delta**deriv, x.dtype), -1, axis)


@models(signal.medfilt, signal.medfilt2d)
def medfilt(volume, kernel_size=None):
    volume = at_least(volume, 1)
    sizes = per_axis(3 if kernel_size is None else kernel_size, volume.ndim)
    if math.prod(sizes) % 2 == 0:
        raise ValueError("Each element of kernel_size should be odd.")
    return np.sort(neighbourhoods(volume, sizes, "constant", 0))[..., math.prod(sizes) // 2]


@models(signal.detrend)
def detrend(data, axis=-1, type="linear", *, overwrite_data=False):
    only("type", type, "linear", "l", "constant", "c")
    data = inexact(data) if type in ("constant", "c") else finite(_single_or_double(data))
    level = data - np.mean(data, axis, keepdims=True)
    if type in ("constant", "c"):
        return level
    level, n = np.moveaxis(level, axis, -1), data.shape[axis]
    ramp = cast(np.arange(n) - (n - 1) / 2, data.real.dtype)
    slope = level @ ramp / max(n * (n * n - 1) / 12, 0.5)
    return np.moveaxis(level - slope[..., None] * ramp, -1, axis)


def _resampled(h, x, up, down, axis, start, count):
    """Every `down`th sample from `start` on, of `x` stuffed with zeros and then filtered."""
    x = np.moveaxis(x, axis, -1)
    length = max(start + count * down, x.shape[-1] * up)
    stuffed = np.zeros(with_size(x.shape, -1, length), x.dtype)
    stuffed[..., : x.shape[-1] * up : up] = x
    y = np.convolve(stuffed, h) if x.ndim == 1 else CONVOLVE_EACH(stuffed, h, "full")
    return np.moveaxis(y[..., start : start + count * down : down], -1, axis)


@models(signal.upfirdn)
def upfirdn(h, x, up=1, down=1, axis=-1):
    h, x = inexact(h), inexact(x)
    return _resampled(h, x, up, down, axis, 0, ((x.shape[axis] - 1) * up + len(h) - 1) // down + 1)


_BACKGROUNDS = {"mean": np.mean, "median": np.median, "minimum": np.min, "maximum": np.max}


def _continued(x, width, mode, cval):
    """The signal on the last axis, with so many more samples at each end."""
    only("padtype", mode, "constant", "line", "edge", "wrap", "symmetric", "reflect")
    if mode == "line":
        first, last, steps = x[..., :1], x[..., -1:], np.arange(1, width + 1, dtype=x.dtype)
        rise = steps * (last - first) / (x.shape[-1] - 1)
        return np.concatenate([first - rise[..., ::-1], x, last + rise], axis=-1)
    widths = ((0, 0),) * (x.ndim - 1) + ((width, width),)
    return (
        np.pad(x, widths, constant_values=cval) if mode == "constant" else np.pad(x, widths, mode)
    )


@models(signal.resample_poly)
def resample_poly(x, up, down, axis=0, window=("kaiser", 5.0), padtype="constant", cval=None):
    x, common = inexact(x), np.gcd(int(up), int(down))
    up, down = int(int(up) // common), int(int(down) // common)
    if isinstance(window, str | tuple):
        rate = max(up, down, 2)
        h = cast(signal.firwin(20 * rate + 1, 1 / rate, window=window), x.dtype)
    else:
        h = inexact(window)
    if up == down:
        return cast(x, np.result_type(h, x))
    start, count = (len(h) - 1) // 2, -(-x.shape[axis] * up // down)
    if padtype == "constant" and cval is None:
        return _resampled(h * up, x, up, down, axis, start, count)
    if padtype in _BACKGROUNDS:
        level = _BACKGROUNDS[padtype](x, axis=axis, keepdims=True)
        return _resampled(h * up, x - level, up, down, axis, start, count) + level
    longer = _continued(np.moveaxis(x, axis, -1), len(h), padtype, cval)
    y = _resampled(h * up, longer, up, down, -1, start + len(h) * up, count)
    return np.moveaxis(y, -1, axis)


@models(signal.decimate)
def decimate(x, q, n=None, ftype="iir", axis=-1, zero_phase=True):
    only("ftype", ftype, "iir", "fir")
    x = inexact(x)
    if ftype == "fir":
        h = cast(signal.firwin((20 * q if n is None else n) + 1, 1 / q), x.dtype)
        start = (len(h) - 1) // 2 if zero_phase else 0
        return _resampled(h, x, 1, q, axis, start, -(-x.shape[axis] // q))
    sos = cast(signal.cheby1(8 if n is None else n, 0.05, 0.8 / q, output="sos"), x.dtype)
    y = sosfiltfilt(sos, x, axis) if static(zero_phase) else sosfilt(sos, x, axis)
    return y[along(axis_of(axis, x.ndim), slice(None, None, q))]
