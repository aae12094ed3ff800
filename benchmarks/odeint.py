"""`tp.odeint` against JAX's, and the memory of its two adjoints.

The loss is that of examples/lotka_volterra.py, in float64 at the default tolerances, which both
libraries share. The exit status is 1 if JAX is faster or if the continuous adjoint's memory grows.
"""

import math
import sys
from functools import cache, partial

import numpy as np
from measuring import Table, best_times, empty_cache, peak_bytes

RATES = np.array([1.5, 1.0, 3.0, 1.0])
START, TIMES = np.array([1.0, 1.0]), np.linspace(0.0, 10.0, 50)
ADJOINTS = "discrete", "continuous"


def change(xp, y, t, rates):
    prey, predators = y
    birth, hunting, death, feeding = rates
    return xp.array([prey * (birth - hunting * predators), predators * (feeding * prey - death)])


def misfit(xp, odeint, rates, counts):
    return xp.mean((odeint(partial(change, xp), START, TIMES, rates) - counts) ** 2)


@cache
def jax_gradient(batch):
    import jax
    from jax.experimental.ode import odeint

    jax.config.update("jax_enable_x64", True)
    g = jax.grad(partial(misfit, jax.numpy, odeint))
    return jax.jit(jax.vmap(g, (0, None)) if batch else g)


def milliseconds(adjoint, batch):
    import transpile as tp

    rng = np.random.default_rng(0)
    counts = tp.odeint(partial(change, np), START, TIMES, RATES) + rng.normal(0, 0.1, (50, 2))
    rates = RATES * rng.uniform(0.8, 1.2, (batch, 4) if batch else 4)
    g = tp.grad(partial(misfit, np, partial(tp.odeint, adjoint=adjoint)))
    ours, theirs = tp.jit(tp.vmap(g, (0, None)) if batch else g), jax_gradient(batch)
    np.testing.assert_allclose(ours(rates, counts), theirs(rates, counts), rtol=1e-4, atol=1e-4)
    on_device = [sys.modules["jax"].device_put(x) for x in (rates, counts)]
    times = best_times(lambda: theirs(*on_device).block_until_ready(), lambda: ours(rates, counts))
    return [1000 * time for time in times]


def swing(y, t, stiffness):
    half = len(y) // 2
    return np.concatenate([y[half:], -stiffness * y[:half]])


def steps_until(end, y0):
    import transpile as tp

    calls = []
    tp.odeint(lambda y, t: calls.append(t) or swing(y, t, 1.0), y0, [0.0, end])
    return (len(calls) - 2) / 6


def megabytes(adjoint):
    import transpile as tp

    def last(stiffness, y0, end):
        ys = tp.odeint(swing, y0, np.array([0.0, end]), stiffness, adjoint=adjoint)
        return np.sum(ys[-1] ** 2)

    y0 = np.ones(1000)
    g = tp.jit(tp.grad(last))
    g(1.0, y0, 1.0)  # later calls reuse its workspace, so only what they need beyond it counts
    pace = 100.0 / steps_until(100.0, y0)
    return [peak_bytes(partial(g, 1.0, y0, steps * pace)) / 1e6 for steps in (1000, 10_000)]


def main():
    table = Table()
    with empty_cache():
        table.heading("ms for a gradient under jit", "JAX", "transpile")
        for adjoint in ADJOINTS:
            table.row(f"{adjoint}, one set of rates", 1, milliseconds, adjoint, 0)
            table.row(f"{adjoint}, 256 sets under vmap", 1, milliseconds, adjoint, 256)
        table.heading("MB beyond a short solve, 1,000 unknowns", "1,000 steps", "10,000 steps")
        table.row("continuous", 1.1, megabytes, "continuous")
        table.row("discrete", math.inf, megabytes, "discrete")
    return int(table.missed > 0)


if __name__ == "__main__":
    sys.exit(main())
