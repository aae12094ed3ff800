"""Colour appearance, through colorspacious."""

import colorspacious
import numpy as np
from colorspacious import cspace_convert

from programs.published import near

PIXELS = [0.6, 0.4, 0.3], [0.2, 0.5, 0.7]


@near(*PIXELS)
def colorspacious_uniform_space(rgb):
    return np.sum(cspace_convert(rgb, "sRGB1", "CAM02-UCS"))


@near(*PIXELS)
def colorspacious_difference(rgb):
    return colorspacious.deltaE(rgb[0], rgb[1])


@near(*PIXELS)
def colorspacious_lab(rgb):
    return np.sum(colorspacious.basics.XYZ100_to_CIELab(100 * rgb, "D65"))


@near(*PIXELS)
def colorspacious_appearance(xyz):
    return np.sum(colorspacious.CIECAM02Space.sRGB.XYZ100_to_CIECAM02(60 * xyz).J)


@near(45.0)
def colorspacious_colour_blindness(p):
    return np.sum(colorspacious.machado_et_al_2009_matrix("deuteranomaly", p[0]) ** 2)
