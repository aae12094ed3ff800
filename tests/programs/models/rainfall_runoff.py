"""A catchment of snow, soil and a linear store."""

from dataclasses import dataclass

import numpy as np


@dataclass
class Catchment:
    melt_rate: float
    capacity: float
    shape: float
    recession: float


def snow(catchment, pack, rain, temperature):
    if temperature < 0:
        return pack + rain, 0.0
    melt = min(pack, catchment.melt_rate * temperature)
    return pack - melt, rain + melt


def soil(catchment, moisture, water):
    runoff = water * (moisture / catchment.capacity) ** catchment.shape
    return moisture + water - runoff, runoff


def efficiency(simulated, observed):
    spread = np.sum((observed - observed.mean()) ** 2)
    return 1 - np.sum((simulated - observed) ** 2) / spread


def misfit(catchment, rainfall, temperatures, observed):
    pack, moisture, store = 0.0, 40.0, 5.0
    flows = []
    for rain, temperature in zip(rainfall, temperatures):
        pack, water = snow(catchment, pack, rain, temperature)
        moisture, runoff = soil(catchment, moisture, water)
        store += runoff
        flows.append(catchment.recession * store)
        store -= flows[-1]
    return -efficiency(np.array(flows), observed)


rng = np.random.default_rng(0)
WEATHER = 5 * rng.random(15), rng.normal(1, 3, 15), rng.random(15)
CALL = (misfit, (Catchment(2.0, 120.0, 1.5, 0.2), *WEATHER))
