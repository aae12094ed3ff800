"""Thin films, through tmm."""

import numpy as np
import tmm

from programs.published import near


def stack(p):
    return [1.0, p[0], 1.5 + 0.1j, 1.0], [np.inf, 100 * p[1], 50.0, np.inf]


@near(2.2, 1.0)
def tmm_reflectance(p):
    return tmm.coh_tmm("s", *stack(p), 0.3, 600.0)["R"]


@near(2.2, 1.0)
def tmm_ellipsometry(p):
    return tmm.ellips(*stack(p), 0.9, 600.0)["psi"]


@near(2.2, 1.0)
def tmm_absorption(p):
    return tmm.absorp_in_each_layer(tmm.coh_tmm("p", *stack(p), 0.3, 600.0))[2]


@near(2.2, 1.0)
def tmm_incoherent(p):
    return tmm.inc_tmm("s", *stack(p), ["i", "c", "c", "i"], 0.3, 600.0)["T"]


@near(2.2, 1.0)
def tmm_unpolarised(p):
    return tmm.unpolarized_RT(*stack(p), 0.3, 600.0)["T"]
