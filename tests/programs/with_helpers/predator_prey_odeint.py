"""A fit of the Lotka-Volterra equations through `tp.odeint`."""

import numpy as np

import transpile as tp


def lotka_volterra(y, t, rates):
    prey, predators = y
    birth, predation, death, growth = rates
    return np.array([prey * (birth - predation * predators), predators * (growth * prey - death)])


def misfit(rates, y0, times, counts):
    solution = tp.odeint(lotka_volterra, y0, times, rates)
    return np.sum((np.log(solution) - np.log(counts)) ** 2)


CALL = (
    misfit,
    (
        np.array([1.0, 0.5, 1.0, 0.3]),
        np.array([2.0, 1.0]),
        np.linspace(0, 5, 11),
        np.full((11, 2), 2.0),
    ),
)
