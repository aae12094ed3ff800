"""Colour spaces and appearance models, through colour-science as it is published."""

import colour
import numpy as np

from programs.published import case


def pixels(rng):
    return (rng.uniform(0.2, 0.8, (2, 3)),)


def tristimulus(rng):
    return (np.array([0.2065, 0.122, 0.0514]) * rng.uniform(0.9, 1.1, 3),)


@case(args=pixels)
def colour_srgb_to_lab(rgb):
    return np.sum(colour.XYZ_to_Lab(colour.sRGB_to_XYZ(rgb)) ** 2)


@case(args=lambda rng: (np.array([50.0, 20.0, -30.0]) + rng.uniform(-3, 3, 3),))
def colour_difference_2000(lab):
    return colour.delta_E(lab, np.array([60.0, 10.0, -10.0]), method="CIE 2000")


@case(args=tristimulus)
def colour_oklab(xyz):
    return np.sum(colour.XYZ_to_Oklab(xyz) ** 2)


@case(args=tristimulus)
def colour_appearance_ciecam02(xyz):
    seen = colour.XYZ_to_CIECAM02(100 * xyz, np.array([95.05, 100.0, 108.88]), 318.31, 20.0)
    return seen.J + seen.C


@case(args=pixels)
def colour_hdr_transfer_function(signal):
    return np.sum(colour.models.eotf_ST2084(signal))
