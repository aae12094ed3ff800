"""The gradient of a stiff solve with 800 parameters, in units of the solve itself.

The exit status is 1 if one takes more than 10 solves.
"""

import sys
from functools import partial

import numpy as np
from measuring import Table, best_times, empty_cache
from scipy.integrate import odeint, solve_ivp

RNG = np.random.default_rng(0)
TIMES = np.linspace(0.0, 1.0, 21)
SOURCES, TARGETS = RNG.integers(0, 40, (2, 800))


def rod(t, u, rates):
    """Diffusion on 800 cells, each with a reaction rate of its own."""
    padded = np.concatenate([u[:1], u, u[-1:]])
    return 1e-2 * len(u) ** 2 * (padded[:-2] - 2 * u + padded[2:]) + rates * u * (1 - u)


def network(t, y, rates):
    """800 reactions among 40 species, at rates across six decades."""
    flows = rates * y[SOURCES] * (1 + y[TARGETS])
    return np.bincount(TARGETS, flows, len(y)) - np.bincount(SOURCES, flows, len(y))


PROBLEMS = {
    "rod": (rod, np.exp(-20 * np.linspace(0, 1, 800) ** 2), RNG.uniform(1, 3, 800)),
    "network": (network, RNG.uniform(0, 1, 40), 10 ** RNG.uniform(-3, 3, 800)),
}


def misfit(rates, slope, start, method, rtol):
    options = {"args": (rates,), "rtol": rtol, "atol": rtol / 100}
    if method == "odeint":
        states = odeint(slope, start, TIMES, tfirst=True, mxstep=10_000, **options)
    else:
        states = solve_ivp(slope, (0, 1), start, method, TIMES, **options).y
    return np.mean((states - 0.5) ** 2)


def milliseconds(problem, method, rtol):
    import transpile as tp

    slope, start, rates = PROBLEMS[problem]
    f = partial(misfit, slope=slope, start=start, method=method, rtol=rtol)
    g = tp.value_and_grad(f)
    exact = partial(misfit, slope=slope, start=start, method="odeint", rtol=1e-9)
    gradient = g(rates)[1]
    step = 1e-3 * rates * np.sign(gradient)
    difference = (exact(rates + step) - exact(rates - step)) / 2
    np.testing.assert_allclose(gradient @ step, difference, rtol=max(30 * rtol, 1e-4))
    return [1000 * time for time in best_times(lambda: f(rates), lambda: g(rates))]


def main():
    table = Table()
    with empty_cache():
        table.heading("ms", "solve", "gradient")
        for problem in PROBLEMS:
            for method in "BDF", "Radau", "LSODA", "odeint":
                for rtol in 1e-3, 1e-7:
                    table.row(
                        f"{problem}, {method}, {rtol=}", 10, milliseconds, problem, method, rtol
                    )
    return int(table.missed > 0)


if __name__ == "__main__":
    sys.exit(main())
