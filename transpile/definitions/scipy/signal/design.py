"""Designing filters with `scipy.signal`, and their frequency responses.

A design from constants is SciPy's own call. Only a cut-off that varies is written out.
"""

from __future__ import annotations

import numpy as np
from scipy import signal

from transpile.definitions.numpy.polynomial.coefficients import from_roots
from transpile.definitions.numpy.rearranging import at_least
from transpile.definitions.scipy.signal.filtering import coefficients, sections
from transpile.definitions.stand_ins import is_fixed, part
from transpile.ops.common import kind, only
from transpile.ops.registry import as_constant, as_written, defines, models, static, unsupported

_BANDS = {
    name: names.split()[0]
    for names in (
        "lowpass low l lp",
        "highpass high h hp",
        "bandpass band pass bp",
        "bandstop stop bands bs",
    )
    for name in names.split()
}
_RESULTS = {"ba": [(float, 1), (float, 1)], "sos": (float, 2)}


def _moved(z, p, k, band, edges):
    """The zeros, poles and gain of a prototype with its cut-off at 1, for other band edges."""
    missing, two_sided = len(p) - len(z), band in ("bandpass", "bandstop")
    if len(edges) != 1 + two_sided or edges[0] <= 0 or (two_sided and edges[0] >= edges[1]):
        raise ValueError("Wn must be one positive frequency, or two increasing ones for a band.")
    if band in ("highpass", "bandstop"):
        k, z, p = k * (np.prod(-z) / np.prod(-p)).real, np.append(1 / z, np.zeros(missing)), 1 / p
        missing = 0
    width = edges[1] - edges[0] if two_sided else edges[0]
    z, p, k = z * width, p * width, k * width**missing
    if not two_sided:
        return z, p, k

    def split(roots):
        spread = 1j * np.sqrt(edges[0] * edges[1] - roots**2 / 4)
        return np.concatenate([roots / 2 + spread, roots / 2 - spread])

    return np.append(split(z), np.zeros(missing)), split(p), k


def _paired(rows, roots):
    """Monic quadratics of the roots, which are paired as they are in these constant ones."""
    middle, single = -rows[:, 1] / rows[:, 0] / 2, rows[:, 2] == 0
    spread = np.where(single, middle, np.sqrt(middle**2 - rows[:, 2] / rows[:, 0] + 0j))
    r, s = [
        roots[np.argmin(abs(at[:, None] - roots), 1)] for at in (middle + spread, middle - spread)
    ]
    s = np.where(single, 0, s)
    return np.stack([np.ones(len(rows)), -(r + s).real, (r * s).real], axis=1)


def _design(function, prototype, shape, Wn, btype, analog, output, fs, **options):
    only("output", output, *_RESULTS)
    options = {"btype": btype, "analog": analog, "output": output, "fs": fs, **options}
    if is_fixed(Wn, fs):
        return as_written(function, _RESULTS[output], *shape, Wn, **options)
    only("btype", btype, *_BANDS)
    made = as_written(prototype, object, *shape, *[options[k] for k in options if k == "norm"])
    edges = np.asarray(at_least(Wn, 1), float)
    if not static(analog):
        edges = edges if fs is None else 2 * edges / fs
        if np.any(edges >= 1):
            raise ValueError("Digital filter critical frequencies must be below fs / 2.")
        edges = np.tan(np.pi / 2 * edges)
    z, p, k = part(made, 0, complex), part(made, 1, complex), part(made, 2, float)[0]
    z, p, k = _moved(z, p, k, _BANDS[btype], edges)
    if not static(analog):
        k = k * (np.prod(1 - z) / np.prod(1 - p)).real
        z, p = np.append((1 + z) / (1 - z), -np.ones(len(p) - len(z))), (1 + p) / (1 - p)
    if output == "ba":
        return k * from_roots(z).real, from_roots(p).real
    if static(analog):
        unsupported("analog sections have no derivative in the cut-off.", "Pass output='ba'.")
    like = as_constant(function, (float, 2), *shape, Wn, **options)
    sos = np.concatenate([_paired(like[:, :3], z), _paired(like[:, 3:], p)], axis=1)
    sos[0, :3] *= k
    return sos


@models(signal.butter)
def butter(N, Wn, btype="low", analog=False, output="ba", fs=None):
    return _design(signal.butter, signal.buttap, (N,), Wn, btype, analog, output, fs)


@models(signal.bessel)
def bessel(N, Wn, btype="low", analog=False, output="ba", norm="phase", fs=None):
    return _design(signal.bessel, signal.besselap, (N,), Wn, btype, analog, output, fs, norm=norm)


@models(signal.cheby1)
def cheby1(N, rp, Wn, btype="low", analog=False, output="ba", fs=None):
    return _design(signal.cheby1, signal.cheb1ap, (N, rp), Wn, btype, analog, output, fs)


@models(signal.cheby2)
def cheby2(N, rs, Wn, btype="low", analog=False, output="ba", fs=None):
    return _design(signal.cheby2, signal.cheb2ap, (N, rs), Wn, btype, analog, output, fs)


@models(signal.ellip)
def ellip(N, rp, rs, Wn, btype="low", analog=False, output="ba", fs=None):
    return _design(signal.ellip, signal.ellipap, (N, rp, rs), Wn, btype, analog, output, fs)


@models(signal.iirfilter)
def iirfilter(
    N, Wn, rp=None, rs=None, btype="band", analog=False, ftype="butter", output="ba", fs=None
):
    only("ftype", ftype, "butter", "bessel", "cheby1", "cheby2", "ellip")
    ripples = {"cheby1": (rp,), "cheby2": (rs,), "ellip": (rp, rs)}.get(ftype, ())
    return getattr(signal, ftype)(N, *ripples, Wn, btype, analog, output, fs=fs)


def _resonator(w0, Q, fs):
    angle = 2 * np.pi * w0 / fs
    if angle < 0 or angle > np.pi:
        raise ValueError("w0 should be such that 0 < w0 < 1")
    gain = 1 / (1 + np.tan(angle / Q / 2))
    return gain, np.array([1.0, -2 * gain * np.cos(angle), 2 * gain - 1])


@models(signal.iirnotch)
def iirnotch(w0, Q, fs=2.0):
    gain, a = _resonator(w0, Q, fs)
    return np.array([gain, a[1], gain]), a


@models(signal.iirpeak)
def iirpeak(w0, Q, fs=2.0):
    gain, a = _resonator(w0, Q, fs)
    return (1 - gain) * np.array([1.0, 0.0, -1.0]), a


def trimmed(p):
    p = coefficients(p)
    return p[np.argmax(p != 0) :]


@defines(signal.bilinear)
def bilinear(b, a, fs=1.0):
    b, a = trimmed(b), trimmed(a)
    order = max(len(a), len(b)) - 1
    images = np.zeros((order + 1, order + 1))  # of each power of s, the highest first
    for k in range(order + 1):
        images[k] = (2 * fs) ** (order - k) * np.poly(np.where(np.arange(order) < k, -1.0, 1.0))
    b, a = b @ images[order + 1 - len(b) :], a @ images[order + 1 - len(a) :]
    b = b / a[0]
    return b[np.argmax(np.append(~(abs(b[:-1]) <= 1e-14), True)) :], a / a[0]


@models(signal.firwin)
def firwin(numtaps, cutoff, *, width=None, window="hamming", pass_zero=True, scale=True, fs=None):
    options = {"width": width, "window": window, "pass_zero": pass_zero, "scale": scale, "fs": fs}
    if is_fixed(cutoff, fs):
        return as_written(signal.firwin, (float, 1), numtaps, cutoff, **options)
    only("width", width, None)
    edges = np.asarray(at_least(cutoff, 1), float) / (1 if fs is None else fs / 2)
    from_zero = static(pass_zero) in (True, "lowpass", "bandstop")
    to_end = (len(edges) + from_zero) % 2
    if np.any(np.diff(edges, prepend=0, append=1) <= 0) or (to_end and numtaps % 2 == 0):
        raise ValueError("Invalid cutoff frequencies, or an even filter that passes fs / 2.")
    edges = np.concatenate([np.zeros(int(from_zero)), edges, np.ones(to_end)])
    lag = np.arange(numtaps) - (numtaps - 1) / 2
    lowpasses = edges[:, None] * np.sinc(edges[:, None] * lag)
    h = np.sum(lowpasses[1::2] - lowpasses[::2], axis=0)
    h = h * as_written(signal.get_window, (float, 1), window, numtaps, False)
    if not static(scale):
        return h
    centre = 0.0 if from_zero else 1.0 if edges[1] == 1 else (edges[0] + edges[1]) / 2
    return h / np.sum(h * np.cos(np.pi * centre * lag))


def _frequencies(worN, whole, fs, include_nyquist=False):
    """The frequencies in the units of `fs`, and a delay of one sample at each."""
    worN = 512 if worN is None else worN
    if np.ndim(worN) or kind(np.result_type(worN)) != "i":
        w = np.asarray(at_least(worN, 1), float)
        return w, np.exp(-1j * (2 * np.pi * w / fs))
    turns = np.linspace(0, 1 if whole else 0.5, worN, endpoint=include_nyquist and not whole)
    return turns * fs, np.exp(-2j * np.pi * turns)


def _in_powers(c, z):
    only("the rank of the coefficients", c.ndim, 1)
    return np.polyval(c[::-1], z)


@models(signal.freqz)
def freqz(b, a=1, worN=512, whole=False, *, fs=2 * np.pi, include_nyquist=False):
    w, delay = _frequencies(worN, whole, fs, static(include_nyquist))
    return w, _in_powers(coefficients(b), delay) / _in_powers(coefficients(a), delay)


@models(signal.sosfreqz, getattr(signal, "freqz_sos", signal.sosfreqz))
def sosfreqz(sos, worN=512, whole=False, fs=2 * np.pi):
    sos, (w, delay) = sections(sos), _frequencies(worN, whole, fs)
    delays = np.stack([np.ones_like(delay), delay, delay * delay], axis=-1)
    return w, np.prod((delays @ sos[:, :3].T) / (delays @ sos[:, 3:].T), axis=-1)


@defines(signal.freqs, aliasing=True)  # it returns the frequencies that it was given
def freqs(b, a, worN=200):
    if worN is None or (np.ndim(worN) == 0 and kind(np.result_type(worN)) == "i"):
        w = as_written(signal.findfreqs, (float, 1), b, a, 200 if worN is None else worN)
    else:
        w = at_least(worN, 1)
    return w, np.polyval(coefficients(b), 1j * w) / np.polyval(coefficients(a), 1j * w)
