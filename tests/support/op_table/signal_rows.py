"""The rows for the filters, spectra and waveforms of `scipy.signal`."""

from functools import partial

import numpy as np
from scipy import signal

from support.op_table import rows
from support.op_table.rows import between, positive, real

row = partial(rows.real_row, edges=False, narrow=False)
linear_row = partial(rows.row, edges=False, narrow=False)
X, XS, CUT, T = (40,), (31, 2), between(0.1, 0.4), np.linspace(0, 1, 9)
B, A = signal.butter(3, 0.3)
SOS, ORDER, RATE, EDGE = signal.butter(3, 0.3, output="sos"), 4, 100.0, 12.0
BANDS = (("low", 1), ("high", 1), ("band", np.array([1, 2])), ("bandstop", np.array([1, 2])))


def peak_properties(x):
    peaks, found = signal.find_peaks(x, height=-1, threshold=0, width=0, plateau_size=1)
    return x[peaks].sum(), [np.sum(value**2) for value in found.values()]


linear_row(lambda b, a, x, z: signal.lfilter(b, a, x, 0, z), (3,), positive(2), (5, 4), (2, 4))
row(lambda x, z: signal.lfilter(B, A, x, zi=z * signal.lfilter_zi(B, A)), (2,), ())
row(lambda b, a: signal.lfilter_zi(b, a), (4,), positive(3))
linear_row(lambda x: (signal.filtfilt(B, A, x, 0), signal.sosfiltfilt(SOS, x, 0)), XS)
row(
    lambda x: [signal.filtfilt(B, A, x, padtype=p, padlen=4) for p in ("even", "constant", None)], X
)
row(lambda x: signal.filtfilt(*signal.butter(ORDER, EDGE, fs=RATE), x), X)
row(lambda x, w: signal.filtfilt(*signal.butter(2, w), x), X, CUT, looped=True)
row(
    lambda x, w: signal.sosfiltfilt(signal.butter(3, [w, 0.6], "band", output="sos"), x),
    X,
    CUT,
    looped=True,
)
row(lambda x, z: (signal.sosfilt(SOS, x), signal.sosfilt(SOS, x, 0, z)), XS, (2, 2, 2))
row(lambda w: signal.sosfilt_zi(signal.butter(5, w, output="sos")), CUT, looped=True)
row(lambda x, d: [signal.savgol_filter(x, n, 2, 1, d, 0) for n in (5, 6)], XS, positive())
row(lambda x: signal.savgol_filter(x, 7, 3, mode="mirror"), X, narrow=True)
row(lambda x, m: (signal.medfilt(x, 5), signal.medfilt2d(m)), X, (4, 5))
linear_row(lambda x: (signal.detrend(x, 0), signal.detrend(x, type="constant")), XS, narrow=True)
row(lambda x: [signal.resample_poly(x, *rates) for rates in ((3, 2), (2, 6), (2, 2))], XS)
row(lambda h, x: signal.upfirdn(h, x, 2, 3), (5,), X, looped=True)
row(lambda x: (signal.decimate(x, 3), signal.decimate(x, 3, ftype="fir")), X)
row(lambda x: [signal.decimate(x, 2, 4, f, 0, False) for f in ("iir", "fir")], XS)
row(lambda w: [signal.butter(3, w * edges, band) for band, edges in BANDS], CUT)
row(
    lambda w: [signal.cheby2(3, 20, w * e, band, output="sos") for band, e in BANDS],
    CUT,
    looped=True,
)
row(lambda w: (signal.ellip(4, 1, 30, w, fs=3), signal.cheby1(2, 1, w, analog=True)), CUT)
row(lambda w: signal.bessel(3, w, norm="mag"), CUT)
row(lambda w, q: (signal.iirnotch(w, q), signal.iirpeak(w, q, 3)), CUT, positive())
row(lambda b, a, fs: signal.bilinear(b, a, float(fs)), (2,), positive(4), positive(), looped=True)
row(
    lambda w: [signal.firwin(9, w * e, pass_zero=z) for _, e in BANDS[1:3] for z in (True, False)],
    CUT,
)
row(lambda b, a, w: (signal.freqz(b, a, 8), signal.freqz(b, worN=w, fs=5)), (3,), positive(2), (4,))
row(lambda w: signal.sosfreqz(signal.butter(4, w, output="sos"), 6, True), CUT)
row(lambda b, a, w: signal.freqs(b, a, w), (2,), (3,), (4,))
row(lambda x: (signal.hilbert(x, axis=0), signal.hilbert(x, 6)), XS, narrow=True)
linear_row(lambda x: [signal.resample(x[:n], k) for n in (8, 9) for k in (6, 7, 8, 12)], XS)
row(lambda x, t: signal.resample(x, 5, t), X, X)
linear_row(lambda x, fs: signal.welch(x, fs, nperseg=16), X, positive())
row(lambda x: signal.welch(x, 2, "hamming", 7, 2, 9, "linear", axis=0, average="median"), XS)
row(lambda x, w: signal.welch(x, window=w, scaling="spectrum", return_onesided=False), X, (8,))
row(lambda x: (signal.periodogram(x, RATE), signal.periodogram(x, nfft=16, detrend=False)), X)
row(lambda x, y: (signal.csd(x, y[:30], nperseg=8), signal.coherence(x, y, nperseg=8)), X, X)
row(lambda x: [signal.spectrogram(x, nperseg=9, axis=0, mode=m) for m in ("psd", "magnitude")], XS)
row(lambda x: (signal.stft(x, RATE, nperseg=9), signal.stft(x, nperseg=8, boundary=None)), (2, 30))
row(lambda f, g: [signal.chirp(T, f, 2, g, m, 30) for m in ("linear", "quadratic")], (), ())
row(
    lambda f, g: [signal.chirp(T, f, 2, g, m) for m in ("logarithmic", "hyperbolic")],
    CUT,
    positive(),
)
row(
    lambda t, w: (signal.sawtooth(5 * t), signal.sawtooth(t, w), t * signal.square(t)),
    X,
    CUT,
    looped=True,
)
row(lambda t, f: signal.gausspulse(t, f, retquad=True, retenv=True), X, positive())
row(lambda s: signal.windows.gaussian(6, s, False) * signal.get_window("hann", 6), positive())
row(peak_properties, real(40))
row(lambda x: np.sum(signal.peak_widths(x, signal.find_peaks(x, distance=3)[0], 1)[0]), X)
row(lambda x: np.sum(x[signal.argrelextrema(x, np.greater)[0]] ** 2), X)


def simulated(system, u, start):
    _, y, states = signal.lsim(system, u, T + 1, start, interp=False)
    return np.sum(y**2) + np.sum(states**2)


def oscillator(k):
    return np.array([[0, 1], [-k, -0.3]]), np.array([[0.0], [1]]), np.array([[k, 0]]), np.eye(1)


row(lambda b, a: (signal.step((b, a), T=T), signal.lti(b, a).impulse(T=T)), (2,), positive(3))
row(lambda k, u: signal.lsim(signal.TransferFunction([k], [1, 0.4, k]), u, T)[1], positive(), (9,))
row(lambda k, u, x: simulated(oscillator(k), u, x), positive(), (9,), (2,))
row(lambda k: (signal.bode(([1], [1, k, 2]), T), signal.freqresp(oscillator(k), T)), positive())
row(
    lambda k, h: [signal.cont2discrete(oscillator(k), h * 1, m) for m in ("zoh", "tustin")], (), CUT
)
row(lambda a: [np.sum(p**3) for p in signal.cont2discrete(([1, 2], a), 0.1)[:2]], positive(3))
row(lambda k, u: (signal.dlsim((*oscillator(k), 0.1), u), signal.dlsim((B, A, 1), u)), CUT, (9,))
row(lambda k: signal.StateSpace(*oscillator(k)).step(T=T), positive())
row(lambda b, a: [np.sum(np.sin(m)) for m in signal.tf2ss(b, a)], (2,), positive(4))
row(
    lambda w: (signal.iirfilter(2, [w, 0.6]), signal.iirfilter(3, w, 1, 30, "hp", ftype="ellip")),
    CUT,
)
row(lambda x: np.sum(signal.peak_prominences(x, signal.find_peaks(x)[0], 7)[0] ** 2), X)
if hasattr(signal, "freqz_sos"):
    row(lambda w: signal.freqz_sos(SOS, w, fs=3), (4,))
row(lambda b, a: signal.impulse((b, a), T=T), (2,), positive(3))
