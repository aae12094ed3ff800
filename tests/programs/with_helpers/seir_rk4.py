"""An epidemic model, stepped by a generic Runge-Kutta helper."""

from dataclasses import dataclass

import numpy as np


@dataclass
class Rates:
    beta: float
    sigma: float
    gamma: float


def seir(state, rates):
    S, E, I, R = state
    infection = rates.beta * S * I
    onset = rates.sigma * E
    recovery = rates.gamma * I
    return np.array([-infection, infection - onset, onset - recovery, recovery])


def rk4_step(f, y, dt, *args):
    k1 = f(y, *args)
    k2 = f(y + dt / 2 * k1, *args)
    k3 = f(y + dt / 2 * k2, *args)
    k4 = f(y + dt * k3, *args)
    return y + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)


def misfit(theta, y, cases):
    rates = Rates(*np.exp(theta))
    total = 0.0
    for observed in cases:
        y = rk4_step(seir, y, 1.0, rates)
        total += (y[2] - observed) ** 2
    return total


CALL = (
    misfit,
    (np.log([0.5, 0.2, 0.1]), np.array([0.99, 0.0, 0.01, 0.0]), np.linspace(0.01, 0.2, 30)),
)
