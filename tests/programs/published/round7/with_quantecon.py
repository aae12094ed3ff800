"""Economic dynamics, through QuantEcon."""

import numpy as np
import quantecon

from programs.published import near

A = np.array([[0.5, 0.4], [0.3, 0.2]])


@near(*A)
def quantecon_lyapunov(a):
    return np.trace(quantecon.solve_discrete_lyapunov(a, np.eye(2)))


@near(1.0, 0.5)
def quantecon_regulator(p):
    problem = quantecon.LQ(p[0], np.diag([1.0, p[1]]), A, np.array([[1.0], [0.5]]), beta=0.95)
    return np.sum(problem.stationary_values()[1])


@near(0.3, 0.5)
def quantecon_kalman(p):
    system = quantecon.LinearStateSpace(A, p[0] * np.eye(2), np.eye(2), p[1] * np.eye(2))
    belief = quantecon.Kalman(system, np.array([1.0, -1.0]), np.eye(2))
    for observed in [0.8, -0.5], [0.3, 0.1], [0.4, 0.2]:
        belief.update(np.array(observed))
    return np.sum(belief.x_hat)


@near(0.5, 0.3)
def quantecon_spectrum(p):
    _, density = quantecon.ARMA(p[0], p[1], 1.0).spectral_density(res=16)
    return np.sum(density.real)


@near(1.0, 2.5, 4.0, 9.0, 1.7)
def quantecon_inequality(incomes):
    return quantecon.gini_coefficient(incomes) + np.sum(quantecon.lorenz_curve(incomes)[1])
