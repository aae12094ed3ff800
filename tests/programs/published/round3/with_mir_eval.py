"""Scores for music analysis, through mir_eval."""

import numpy as np
from mir_eval import alignment, beat, melody, util

from programs.published import near

BEATS = np.array([6.0, 7.0, 8.0, 9.0])
SOURCES = np.random.default_rng(0).normal(size=(1, 24))


@near(6.1, 7.2, 7.9, 9.1)
def mir_eval_cemgil(times):
    return beat.cemgil(BEATS, times, cemgil_sigma=0.3)[0]


@near(220.0, 440.0, 300.0)
def mir_eval_cents(f):
    return np.sum(melody.hz2cents(f))


@near(6.1, 7.2, 7.9, 9.1)
def mir_eval_alignment_error(times):
    return sum(alignment.absolute_error(BEATS, times))


@near([0.5, 1.0], [1.5, 2.5])
def mir_eval_durations(intervals):
    return np.sum(util.intervals_to_durations(intervals) ** 2)


@near(6.1, 7.2, 7.9, 9.1)
def mir_eval_perceived_synchrony(times):
    return alignment.karaoke_perceptual_metric(BEATS, times)
