"""Moist air, through PsychroLib."""

import psychrolib

from programs.published import near

psychrolib.SetUnitSystem(psychrolib.SI)


@near(25.0, 0.6)
def psychrolib_dew_point(p):
    return psychrolib.GetTDewPointFromRelHum(p[0], p[1])


@near(25.0, 18.0)
def psychrolib_humidity(p):
    return psychrolib.GetRelHumFromTWetBulb(p[0], p[1], 101325.0)


@near(25.0, 18.0)
def psychrolib_full_state(p):
    return sum(psychrolib.CalcPsychrometricsFromTWetBulb(p[0], p[1], 101325.0)) / 1e3


@near(25.0, 1.0)
def psychrolib_density(p):
    return psychrolib.GetMoistAirDensity(p[0], p[1] / 100, 101325.0)


@near(800.0, 15.0)
def psychrolib_sea_level_pressure(p):
    return psychrolib.GetSeaLevelPressure(92000.0, p[0], p[1]) / 1e3
