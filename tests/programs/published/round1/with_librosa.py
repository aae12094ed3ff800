"""Audio features, through librosa."""

import librosa
import numpy as np

from programs.published import near, normal


@near(220.0, 440.0, 1800.0)
def librosa_mel_scale(f):
    return np.sum(librosa.hz_to_mel(f)) + np.sum(librosa.A_weighting(f))


@normal(3, 4)
def librosa_decibels(x):
    return np.sum(librosa.power_to_db(x**2 + 0.1, ref=np.max))


@normal(64)
def librosa_spectrogram(y):
    return np.sum(np.abs(librosa.stft(y, n_fft=16, hop_length=8)))


@normal(64)
def librosa_loudness(y):
    return np.sum(librosa.feature.rms(y=y, frame_length=16, hop_length=8, dtype=np.float64))


@normal(9, 4)
def librosa_centroid(x):
    return np.sum(librosa.feature.spectral_centroid(S=x**2 + 0.1, sr=16))
