"""Gradient of a spectral loss at three resolutions, for one second of 24 harmonics at 16 kHz."""

import numpy as np

from .. import using


def spectrogram(signal, width):
    starts = np.arange(0, len(signal) - width + 1, width // 4)
    frames = signal[starts[:, None] + np.arange(width)] * np.hanning(width)
    return np.log(np.abs(np.fft.rfft(frames, axis=1)) ** 2 + 1)


def spectral_loss(params, target):
    pitch, amplitudes, decays = params
    time = np.arange(len(target)) / 16_000
    phases = 2 * np.pi * np.cumsum(pitch)[:, None] / 16_000 * np.arange(1, len(amplitudes) + 1)
    signal = np.sum(amplitudes * np.exp(-decays * time[:, None]) * np.sin(phases), axis=1)
    loss = 0.0
    for width in (128, 512, 2048):
        loss += np.mean((spectrogram(signal, width) - spectrogram(target, width)) ** 2)
    return loss


primal = spectral_loss


def inputs(rng, samples=16_000, harmonics=24):
    pitch = 220 + 3 * np.sin(np.arange(samples) / 500)
    return (pitch, rng.random(harmonics), 3 * rng.random(harmonics)), rng.normal(size=samples)


def with_transpile(tp, *args):
    return tp.grad(spectral_loss), args


def with_jax(*args):
    import jax

    yield "as written", jax.grad(using(jax.numpy, spectral_loss)), args
