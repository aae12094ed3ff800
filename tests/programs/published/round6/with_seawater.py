"""The state of the ocean, through seawater."""

import numpy as np
import seawater

from programs.published import near

SALINITY = np.array([34.5, 34.8, 35.0, 34.9])
PRESSURE = np.array([0.0, 250.0, 500.0, 1000.0])
TEMPERATURE = 18.0, 12.0, 8.0, 4.0


@near(*TEMPERATURE)
def seawater_density(t):
    return np.sum(seawater.dens(SALINITY, t, PRESSURE) - 1000)


@near(*TEMPERATURE)
def seawater_potential_density(t):
    return np.sum(seawater.pden(SALINITY, t, PRESSURE, 0) - 1000)


# In tens of degrees, since smaller steps drown in the rounding of densities near 1000.
@near(1.8, 1.2, 0.8, 0.4)
def seawater_buoyancy(tens):
    return 1e5 * np.sum(seawater.bfrq(SALINITY, 10 * tens, PRESSURE, 30.0)[0])


@near(1.8, 1.2, 0.8, 0.4)
def seawater_geopotential(tens):
    return np.sum(seawater.gpan(SALINITY, 10 * tens, PRESSURE))


@near(*TEMPERATURE)
def seawater_conductivity(t):
    return np.sum(seawater.cndr(SALINITY, t, PRESSURE))
