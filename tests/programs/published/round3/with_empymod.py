"""Electromagnetic soundings, through empymod."""

import empymod
import numpy as np
from empymod import kernel, utils

from programs.published import near

SOURCE, RECEIVER = [0.0, 0.0, 1.0], [20.0, 5.0, 3.0]


@near(2.0)
def empymod_full_space(p):
    return 1e6 * empymod.analytical(SOURCE, RECEIVER, p[0], 100.0, verb=0).real


@near(2.0)
def empymod_half_space(p):
    return 1e6 * empymod.analytical(SOURCE, RECEIVER, p[0], 100.0, solution="dhs", verb=0).real


@near(20.0, 5.0)
def empymod_offsets(p):
    offset, angle = utils.get_off_ang([np.zeros(1), np.zeros(1)], [p[:1], p[1:]], 1, 1, 0)
    return np.sum(offset * angle)


@near(0.4, 0.9)
def empymod_angle_factor(angles):
    return np.sum(kernel.angle_factor(angles, 11, False, False))


@near(2.0, 3.0)
def empymod_model_parameters(p):
    ones = np.ones(2)
    found = utils.check_frequency(np.array([10.0]), p, ones, ones, ones, ones, ones, 0)
    return np.sum(np.abs(found[1]))
