"""Photovoltaic models, through pvlib as it is published."""

import numpy as np
import pvlib

from programs.published import case

ZENITH = np.array([62.0, 45.0, 31.0, 38.0, 57.0])
AZIMUTH = np.array([100.0, 125.0, 170.0, 222.0, 252.0])
DNI = np.array([520.0, 730.0, 860.0, 800.0, 610.0])
DHI = np.array([90.0, 110.0, 120.0, 115.0, 95.0])
GHI = DNI * np.cos(np.radians(ZENITH)) + DHI


@case(args=lambda rng: (np.array([25.0, 6.84]) * rng.uniform(0.9, 1.1, 2),))
def pvlib_cell_temperature_fit(u):
    predicted = pvlib.temperature.faiman(GHI, 22.0, 2.5, u0=u[0], u1=u[1])
    return np.mean((predicted - 40.0) ** 2)


@case(args=lambda rng: (np.array([1.526, 4.0, 0.002]) * rng.uniform(0.95, 1.05, 3),))
def pvlib_incidence_modifier(glass):
    return np.sum(pvlib.iam.physical(ZENITH, n=glass[0], K=glass[1], L=100 * glass[2] ** 2))


@case(args=lambda rng: (np.array([30.0, 185.0]) + rng.uniform(-3, 3, 2),))
def pvlib_plane_of_array_perez(panel):
    parts = pvlib.irradiance.get_total_irradiance(
        panel[0], panel[1], ZENITH, AZIMUTH, DNI, GHI, DHI, dni_extra=1367.0, model="perez"
    )
    return np.sum(parts["poa_global"])


@case(args=lambda rng: (np.array([800.0, 40.0]) * rng.uniform(0.9, 1.1, 2),))
def pvlib_single_diode_current(weather):
    diode = pvlib.pvsystem.calcparams_desoto(
        weather[0], weather[1], 0.004539, 2.6373, 5.114, 8.196e-10, 381.68, 1.065
    )
    volts = np.linspace(5.0, 45.0, 6)
    return np.sum(volts * pvlib.pvsystem.i_from_v(volts, *diode))


@case(args=lambda rng: (np.array([3.0, 300.0]) * rng.uniform(0.9, 1.1, 2),))
def pvlib_clear_sky(site):
    airmass = pvlib.atmosphere.get_absolute_airmass(
        pvlib.atmosphere.get_relative_airmass(ZENITH), pvlib.atmosphere.alt2pres(site[1])
    )
    return np.sum(pvlib.clearsky.ineichen(ZENITH, airmass, site[0], altitude=site[1])["ghi"])


@case(args=lambda rng: (np.array([10.0, 175.0, 0.45]) * rng.uniform(0.97, 1.03, 3),))
def pvlib_tracker_angle(layout):
    result = pvlib.tracking.singleaxis(
        ZENITH, AZIMUTH, axis_tilt=layout[0], axis_azimuth=layout[1], gcr=layout[2]
    )
    return np.sum(np.cos(np.radians(result["aoi"])))
