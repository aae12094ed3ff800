"""Recover the four rates of a predator and prey model from noisy counts.

SciPy's trust-region Newton method gets the gradient and the Hessian-vector products of a misfit
that solves the differential equation.
"""

import numpy as np
from scipy.optimize import minimize

import transpile as tp

RATES = np.array([1.5, 1.0, 3.0, 1.0])
GUESS = np.array([1.3, 0.9, 2.6, 1.2])
START = np.array([1.0, 1.0])
TIMES = np.linspace(0.0, 10.0, 50)


def change(y, t, rates):
    prey, predators = y
    birth, hunting, death, feeding = rates
    return np.array([prey * (birth - hunting * predators), predators * (feeding * prey - death)])


def misfit(rates, counts):
    return np.mean((tp.odeint(change, START, TIMES, rates) - counts) ** 2)


def measure(noise=0.1):
    exact = tp.odeint(change, START, TIMES, RATES)
    return exact + noise * np.random.default_rng(0).standard_normal(exact.shape)


def fit(counts):
    return minimize(
        tp.value_and_grad(misfit),
        GUESS,
        args=(counts,),
        method="trust-ncg",
        jac=True,
        hessp=tp.hvp(misfit),
        options={"initial_trust_radius": 0.1},
    )


def main():
    result = fit(measure())
    print(f"{'':10}{'true':>8}{'guess':>8}{'found':>8}")
    for name, *row in zip(["birth", "hunting", "death", "feeding"], RATES, GUESS, result.x):
        print(f"{name:10}" + "".join(f"{value:8.3f}" for value in row))
    print(f"{result.nit} steps, root mean square misfit {np.sqrt(result.fun):.3f}")


if __name__ == "__main__":
    main()
