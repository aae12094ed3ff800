"""The waveforms of `scipy.signal`, and the peaks that it finds in one."""

from __future__ import annotations

import operator

import numpy as np
from scipy import signal

from transpile.definitions.stand_ins import part
from transpile.ops.common import only
from transpile.ops.registry import CONSTANTS, as_constant, as_written, models, static

CONSTANTS.update([signal.argrelextrema, signal.argrelmax, signal.argrelmin, signal.square])
CONSTANTS.update([signal.correlation_lags, signal.unit_impulse])


@models(signal.chirp)
def chirp(t, f0, t1, f1, method="linear", phi=0, vertex_zero=True):
    only("method", method, "linear", "quadratic", "logarithmic", "hyperbolic")
    t, f0, f1 = np.asarray(t), 1.0 * f0, 1.0 * f1
    if method == "linear":
        turns = f0 * t + (f1 - f0) / t1 * t**2 / 2
    elif method == "quadratic":
        bend = (f1 - f0) / t1**2 / 3
        turns = f0 * t + bend * t**3 if vertex_zero else f1 * t + bend * ((t1 - t) ** 3 - t1**3)
    elif f0 * f1 == 0 or (method == "logarithmic" and f0 * f1 < 0):
        raise ValueError("For this chirp, f0 and f1 must be nonzero, or have the same sign.")
    elif method == "logarithmic":
        u = np.log(f1 / f0) / t1 * t
        turns = (
            f0 * t * np.where(u == 0, 1 + u / 2 + u**2 / 6, np.expm1(u) / np.where(u == 0, 1, u))
        )
    else:
        u = (f0 - f1) / (f1 * t1) * t
        ratio = np.log(abs(1 + u)) / np.where(u == 0, 1, u)
        turns = f0 * t * np.where(u == 0, 1 - u / 2 + u**2 / 3, ratio)
    return np.cos(2 * np.pi * turns + np.pi / 180 * phi)


@models(signal.sawtooth)
def sawtooth(t, width=1):
    share = np.asarray(t, float) % (2 * np.pi) / (2 * np.pi)
    rising = share < width
    y = 2 * np.where(rising, share, 1 - share) / np.where(rising, width, 1 - width) - 1
    return np.where((width < 0) | (width > 1), np.nan, y)


@models(signal.gausspulse)
def gausspulse(t, fc=1000, bw=0.5, bwr=-6, *, retquad=False, retenv=False):
    only("the cutoff time", isinstance(t, str), False)
    if fc < 0 or bw <= 0 or bwr >= 0:
        raise ValueError("fc must be >= 0, bw > 0 and bwr < 0.")
    t = np.asarray(t)
    envelope = np.exp(5 * (np.pi * fc * bw * t) ** 2 / (bwr * np.log(10)))
    found = [envelope * np.cos(2 * np.pi * fc * t)]
    found += [envelope * np.sin(2 * np.pi * fc * t)] if static(retquad) else []
    found += [envelope] if static(retenv) else []
    return tuple(found) if len(found) > 1 else found[0]


@models(signal.windows.gaussian)
def gaussian(M, std, sym=True):
    centre = (M - 1) / 2 if sym or M == 1 else M / 2
    return np.exp(-0.5 * ((np.arange(M) - centre) / std) ** 2)


@models(signal.get_window)
def get_window(window, Nx, fftbins=True):
    return as_written(signal.get_window, (float, 1), window, Nx, fftbins)


@models(signal.peak_prominences)
def peak_prominences(x, peaks, wlen=None):
    x, kinds = np.asarray(x, float), [(float, 1), (int, 1), (int, 1)]
    _, left, right = as_constant(signal.peak_prominences, kinds, x, peaks, wlen)
    return x[np.asarray(peaks, int)] - np.maximum(x[left], x[right]), left, right


def _crossing(x, heights, place, side):
    """`place`, where the signal passes each height, from the sample outside it and the next."""
    outer = np.where(np.isnan(place), 0, side * np.floor(side * place)).astype(int)
    below = x[outer] < heights
    rise = x[np.where(below, outer + side, outer)] - x[outer]
    share = np.where(below, (heights - x[outer]) / np.where(below, rise, 1), 0)
    return np.where(np.isnan(place), np.nan, outer + side * share)


@models(signal.peak_widths)
def peak_widths(x, peaks, rel_height=0.5, prominence_data=None, wlen=None):
    x = np.asarray(x, float)
    data = peak_prominences(x, peaks, wlen) if prominence_data is None else prominence_data
    _, _, left, right = as_constant(
        signal.peak_widths, [(float, 1)] * 4, x, peaks, rel_height, data
    )
    heights = x[np.asarray(peaks, int)] - data[0] * rel_height
    left, right = _crossing(x, heights, left, 1), _crossing(x, heights, right, -1)
    return right - left, heights, left, right


@models(signal.find_peaks)
def find_peaks(
    x,
    height=None,
    threshold=None,
    distance=None,
    prominence=None,
    width=None,
    wlen=None,
    rel_height=0.5,
    plateau_size=None,
):
    x, found = np.asarray(x, float), {}
    options = height, threshold, distance, prominence, width, wlen, rel_height, plateau_size
    made = as_constant(signal.find_peaks, object, x, *options)
    peaks = as_constant(operator.getitem, (int, 1), made, 0)
    if plateau_size is not None:
        for name in ("plateau_sizes", "left_edges", "right_edges"):
            found[name] = part(as_written(operator.getitem, object, made, 1), name, int)
    if height is not None:
        found["peak_heights"] = x[peaks]
    if threshold is not None:
        found["left_thresholds"] = x[peaks] - x[peaks - 1]
        found["right_thresholds"] = x[peaks] - x[peaks + 1]
    if prominence is not None or width is not None:
        data = peak_prominences(x, peaks, wlen)
        found.update(zip(("prominences", "left_bases", "right_bases"), data))
        if width is not None:
            widths = peak_widths(x, peaks, rel_height, data)
            found.update(zip(("widths", "width_heights", "left_ips", "right_ips"), widths))
    return peaks, found
