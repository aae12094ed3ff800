"""What `scipy.signal` does through the Fourier transform: spectra, envelopes and resampling."""

from __future__ import annotations

import numpy as np
from scipy import signal

from transpile.ops.common import cast, conj, inexact, only, squared, vector_on, with_size
from transpile.ops.registry import as_written, models, static
from transpile.ops.shapes import axis_of

_EXTENSIONS = {"zeros": "constant", "even": "reflect", "constant": "edge"}


@models(signal.hilbert)
def hilbert(x, N=None, axis=-1):
    x = inexact(x)
    if np.iscomplexobj(x):
        raise ValueError("x must be real.")
    n = x.shape[axis] if N is None else int(N)
    k = np.arange(n)
    weights = cast(1 + np.sign(k) * np.sign(n - 2 * k), x.dtype)
    return np.fft.ifft(np.fft.fft(x, n, axis) * vector_on(weights, axis, x.ndim), axis=axis)


@models(signal.resample)
def resample(x, num, t=None, axis=0):
    x = np.moveaxis(inexact(x), axis, -1)
    if np.iscomplexobj(x):
        y = resample(x.real, num, axis=-1) + 1j * resample(x.imag, num, axis=-1)
    else:
        n = x.shape[-1]
        k = np.arange(min(n, num) // 2 + 1)
        # The shorter signal's highest frequency is one bin there, and a pair in the longer.
        weights = np.where(2 * k == min(n, num), 2.0 ** np.sign(n - num), 1) * num / n
        y = np.fft.irfft(np.fft.rfft(x)[..., : len(k)] * cast(weights, x.dtype), num)
    y = np.moveaxis(y, -1, axis)
    return y if t is None else (y, t[0] + (t[1] - t[0]) * x.shape[-1] / num * np.arange(num))


def _window(window, size, x):
    """The window's values, for segments of `x` along its last axis."""
    if isinstance(window, str | tuple):
        size = min(256 if size is None else int(size), x.shape[-1])
        window = as_written(signal.get_window, (float, 1), window, size)
    elif len(window) > x.shape[-1] or (size is not None and size != len(window)):
        raise ValueError("The window is longer than the signal, or not of length nperseg.")
    only("the window being complex", np.iscomplexobj(window), False)
    return np.asarray(window, x.real.dtype)


class _Segments:
    """Overlapping segments of signals along their last axis, and how they are transformed."""

    def __init__(self, window, fs, overlap, nfft, detrend, one_sided, scaling):
        only("scaling", scaling, "density", "spectrum")
        self.window, self.fs, self.detrend, self.one_sided = window, fs, detrend, one_sided
        self.hop = len(window) - (len(window) // 2 if overlap is None else int(overlap))
        self.nfft = len(window) if nfft is None else int(nfft)
        if self.hop <= 0 or self.nfft < len(window):
            raise ValueError("noverlap must be less than nperseg, and nfft at least as large.")
        self.power = fs * np.sum(window**2) if scaling == "density" else np.sum(window) ** 2
        self.frequencies = fs * (np.fft.rfftfreq if one_sided else np.fft.fftfreq)(self.nfft)

    def spectra(self, x):
        """With an axis of segments, and then one of frequencies."""
        starts = np.arange(0, x.shape[-1] - len(self.window) + 1, self.hop)
        pieces = x[..., starts[:, None] + np.arange(len(self.window))]
        if callable(self.detrend):
            pieces = self.detrend(pieces)
        elif self.detrend:
            pieces = signal.detrend(pieces, type=self.detrend)
        return (np.fft.rfft if self.one_sided else np.fft.fft)(pieces * self.window, self.nfft)

    def density(self, products):
        if not self.one_sided:
            return cast(products / self.power, products.dtype)
        k = np.arange(len(self.frequencies))
        folded = np.where((k == 0) | (2 * k == self.nfft), 1, 2)
        return products * cast(folded / self.power, self.window.dtype)

    def in_time(self, values, axis, first):
        """(frequencies, times, values), with the time of the first segment in samples."""
        times = (first + self.hop * np.arange(values.shape[-2])) / self.fs
        return self.frequencies, times, np.moveaxis(values, -1, axis_of(axis, values.ndim - 1))


def _is_one_sided(wanted, *signals):
    return bool(static(wanted)) and not any(np.iscomplexobj(x) for x in signals)


def _averaged(products, average):
    only("average", average, "mean", "median")
    if average == "mean":
        return np.mean(products, axis=-2)
    if np.iscomplexobj(products):
        return _averaged(products.real, average) + 1j * _averaged(products.imag, average)
    k = np.arange(1, (products.shape[-2] - 1) // 2 * 2 + 2)
    bias = np.sum(np.where(k % 2, 1, -1) / k)
    return np.median(products, axis=-2) / cast(bias, products.dtype)


@models(signal.csd)
def csd(
    x,
    y,
    fs=1.0,
    window="hann",
    nperseg=None,
    noverlap=None,
    nfft=None,
    detrend="constant",
    return_onesided=True,
    scaling="density",
    axis=-1,
    average="mean",
):
    if x is y:
        return welch(
            x, fs, window, nperseg, noverlap, nfft, detrend, return_onesided, scaling, axis, average
        )
    x, y = np.moveaxis(inexact(x), axis, -1), np.moveaxis(inexact(y), axis, -1)
    n, one_sided = max(x.shape[-1], y.shape[-1]), _is_one_sided(return_onesided, x, y)
    x, y = [np.pad(a, with_size([(0, 0)] * a.ndim, -1, (0, n - a.shape[-1]))) for a in (x, y)]
    cut = _Segments(_window(window, nperseg, x), fs, noverlap, nfft, detrend, one_sided, scaling)
    products = _averaged(conj(cut.spectra(x)) * cut.spectra(y), average)
    return cut.frequencies, np.moveaxis(cut.density(products), -1, axis)


@models(signal.welch)
def welch(
    x,
    fs=1.0,
    window="hann",
    nperseg=None,
    noverlap=None,
    nfft=None,
    detrend="constant",
    return_onesided=True,
    scaling="density",
    axis=-1,
    average="mean",
):
    x, one_sided = np.moveaxis(inexact(x), axis, -1), _is_one_sided(return_onesided, x)
    cut = _Segments(_window(window, nperseg, x), fs, noverlap, nfft, detrend, one_sided, scaling)
    products = _averaged(squared(cut.spectra(x)), average)
    return cut.frequencies, np.moveaxis(cut.density(products), -1, axis)


@models(signal.periodogram)
def periodogram(
    x,
    fs=1.0,
    window="boxcar",
    nfft=None,
    detrend="constant",
    return_onesided=True,
    scaling="density",
    axis=-1,
):
    x = np.moveaxis(np.moveaxis(x, axis, 0)[:nfft], 0, axis)
    window = "boxcar" if window is None else window
    return welch(x, fs, window, x.shape[axis], 0, nfft, detrend, return_onesided, scaling, axis)


@models(signal.coherence)
def coherence(
    x, y, fs=1.0, window="hann", nperseg=None, noverlap=None, nfft=None, detrend="constant", axis=-1
):
    options = fs, window, nperseg, noverlap, nfft, detrend, True, "density", axis
    (frequencies, xx), yy = welch(x, *options), welch(y, *options)[1]
    return frequencies, squared(csd(x, y, *options)[1]) / xx / yy


@models(signal.spectrogram)
def spectrogram(
    x,
    fs=1.0,
    window=("tukey", 0.25),
    nperseg=None,
    noverlap=None,
    nfft=None,
    detrend="constant",
    return_onesided=True,
    scaling="density",
    axis=-1,
    mode="psd",
):
    only("mode", mode, "psd", "complex", "magnitude", "angle")
    x, one_sided = np.moveaxis(inexact(x), axis, -1), _is_one_sided(return_onesided, x)
    window = _window(window, nperseg, x)
    noverlap = len(window) // 8 if noverlap is None else noverlap
    cut = _Segments(window, fs, noverlap, nfft, detrend, one_sided, scaling)
    z = cut.spectra(x)
    z = cut.density(squared(z)) if mode == "psd" else cast(z / np.sqrt(cut.power), z.dtype)
    z = abs(z) if mode == "magnitude" else np.angle(z) if mode == "angle" else z
    return cut.in_time(z, axis, len(window) / 2)


@models(signal.stft)
def stft(
    x,
    fs=1.0,
    window="hann",
    nperseg=256,
    noverlap=None,
    nfft=None,
    detrend=False,
    return_onesided=True,
    boundary="zeros",
    padded=True,
    axis=-1,
    scaling="spectrum",
):
    only("boundary", boundary, *_EXTENSIONS, None)
    only("scaling", scaling, "spectrum", "psd")
    x, one_sided = np.moveaxis(inexact(x), axis, -1), _is_one_sided(return_onesided, x)
    window, scaling = _window(window, nperseg, x), "density" if scaling == "psd" else scaling
    cut, size = _Segments(window, fs, noverlap, nfft, detrend, one_sided, scaling), len(window)
    others = [(0, 0)] * (x.ndim - 1)
    if boundary is not None:
        x = np.pad(x, [*others, (size // 2, size // 2)], _EXTENSIONS[boundary])
    if static(padded):
        x = np.pad(x, [*others, (0, (size - x.shape[-1]) % cut.hop % size)])
    z = cut.spectra(x)
    return cut.in_time(cast(z / np.sqrt(cut.power), z.dtype), axis, 0 if boundary else size / 2)
