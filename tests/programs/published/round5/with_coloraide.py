"""Colour spaces, through ColorAide."""

from coloraide import Color

from programs.published import near


@near(0.6, 0.4, 0.3)
def coloraide_oklch(rgb):
    return sum(Color("srgb", rgb.tolist()).convert("oklch").coords())


@near(0.6, 0.4, 0.3)
def coloraide_difference(rgb):
    return Color("srgb", rgb.tolist()).delta_e(Color("srgb", [0.2, 0.5, 0.7]), method="2000")


@near(0.6, 0.4, 0.3)
def coloraide_contrast(rgb):
    return Color("srgb", rgb.tolist()).contrast(Color("srgb", [1.0, 1.0, 1.0]))


@near(0.6, 0.4, 0.3)
def coloraide_mix(rgb):
    return Color("srgb", rgb.tolist()).mix(Color("srgb", [0.2, 0.5, 0.7]), 0.3)[0]


@near(0.6, 0.4, 0.3)
def coloraide_gradient(rgb):
    ramp = Color.interpolate([Color("srgb", rgb.tolist()), "blue"], space="lab")
    return ramp(0.3)[0]
