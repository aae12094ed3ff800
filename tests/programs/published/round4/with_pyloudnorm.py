"""Loudness, through pyloudnorm."""

import numpy as np
import pyloudnorm

from programs.published import near, normal

METER = pyloudnorm.Meter(8000, block_size=0.004)


@normal(96)
def pyloudnorm_loudness(y):
    return METER.integrated_loudness(0.1 * y)


@normal(96, 2)
def pyloudnorm_stereo(y):
    return pyloudnorm.Meter(8000, block_size=0.004).integrated_loudness(0.1 * y)


@near(4.0, 0.7, 1.5)
def pyloudnorm_shelf_filter(p):
    shelf = pyloudnorm.IIRfilter(p[0], p[1], 1e3 * p[2], 8000, "high_shelf")
    return np.sum(shelf.apply_filter(np.cos(np.arange(12.0))) ** 2)


@normal(8)
def pyloudnorm_peak(y):
    return np.sum(pyloudnorm.normalize.peak(y, -1.0) ** 2)


@normal(8)
def pyloudnorm_gain(y):
    return np.sum(pyloudnorm.normalize.loudness(0.1 * y, -20.0 + y[0], -23.0) ** 2)
