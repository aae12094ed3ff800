"""Colour conversions, through colormath."""

import numpy as np
from colormath import chromatic_adaptation, color_appearance_models, color_diff_matrix
from colormath.color_conversions import convert_color
from colormath.color_objects import LabColor, LCHabColor, XYZColor, sRGBColor

from programs.published import near


@near(0.6, 0.4, 0.3)
def colormath_rgb_to_lab(rgb):
    return sum(convert_color(sRGBColor(*rgb), LabColor).get_value_tuple())


@near(0.3, 0.4, 0.2)
def colormath_hue(xyz):
    return convert_color(XYZColor(*xyz), LCHabColor).lch_h


@near(50.0, 20.0, -10.0)
def colormath_difference(lab):
    return color_diff_matrix.delta_e_cie2000(lab, np.array([[55.0, 10.0, 5.0]]))[0]


@near(0.3, 0.4, 0.2)
def colormath_adaptation(xyz):
    return sum(chromatic_adaptation.apply_chromatic_adaptation(*xyz, "d65", "d50"))


@near(19.0, 22.0, 15.0)
def colormath_appearance(xyz):
    white = 95.05, 100.0, 108.88
    return color_appearance_models.CIECAM02(*xyz, *white, 20.0, 318.3, 0.69, 1.0, 1.0).chroma
