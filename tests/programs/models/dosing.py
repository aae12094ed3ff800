"""Concentrations after repeated doses, fitted over a list of patients."""

import math


def concentration(t, dose, absorption, elimination, volume):
    if t <= 0:
        return 0.0
    scale = dose * absorption / (volume * (absorption - elimination))
    return scale * (math.exp(-elimination * t) - math.exp(-absorption * t))


def individual(population, weight):
    size = weight / 70
    clearance = population["clearance"] * size**0.75
    volume = population["volume"] * size
    return clearance / volume, volume


def misfit(population, patients, dose_times):
    total = 0.0
    for weight, dose, time, measured in patients:
        elimination, volume = individual(population, weight)
        predicted = 0.0
        for given in dose_times:
            predicted += concentration(
                time - given, dose, population["absorption"], elimination, volume
            )
        total += math.log(predicted / measured) ** 2
    return total


PATIENTS = [(55.0 + 3 * k, 100.0, 2.0 + k, 2.5) for k in range(20)]
CALL = (misfit, ({"clearance": 4.0, "volume": 30.0, "absorption": 1.2}, PATIENTS, [0.0, 8.0, 16.0]))
