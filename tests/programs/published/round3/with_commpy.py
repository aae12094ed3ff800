"""Digital communications, through CommPy."""

import numpy as np
from commpy import filters, impairments, modulation, utilities

from programs.published import near, normal

MODEM = modulation.PSKModem(4)


@near(0.35, 1.03)
def commpy_raised_cosine(p):
    return np.sum(filters.rcosfilter(8, p[0], p[1], 4.0)[1] ** 2)


@near(0.6, 1.03)
def commpy_gaussian_filter(p):
    return np.sum(filters.gaussianfilter(8, p[0], p[1], 4.0)[1] ** 2)


@normal(2, 3)
def commpy_soft_decisions(y):
    return np.sum(MODEM.demodulate(y[0] + 1j * y[1], "soft", 1.0) ** 2)


@normal(5)
def commpy_frequency_offset(x):
    return np.sum(impairments.add_frequency_offset(x, 10.0, x[0]).real)


@normal(5)
def commpy_signal_power(x):
    return utilities.signal_power(utilities.upsample(x, 2).real)
