"""Gradient of a rainfall-runoff model's error with snow, soil and two stores, over 10,000 days."""

import numpy as np


def squared_error(params, rain, temperature, demand, gauged):
    melt_rate, capacity, shape, percolation, fast, slow = params
    snow, soil, upper, lower, error = 0.0, 50.0, 0.0, 10.0, 0.0
    for day in range(len(rain)):
        if temperature[day] < 0:
            snow += rain[day]
            water = 0.0
        else:
            melt = min(snow, melt_rate * temperature[day])
            snow -= melt
            water = rain[day] + melt
        recharge = water * (soil / capacity) ** shape
        soil += water - recharge - demand[day] * min(soil / (0.7 * capacity), 1.0)
        seeping = min(upper + recharge, percolation)
        upper += recharge - seeping
        lower += seeping
        flow = fast * upper + slow * lower
        upper, lower = (1 - fast) * upper, (1 - slow) * lower
        error += (flow - gauged[day]) ** 2
    return error / len(rain)


primal = squared_error


def inputs(rng, days=10_000):
    season = np.sin(2 * np.pi * np.arange(days) / 365)
    rain = rng.exponential(6, days) * (rng.random(days) < 0.4)
    temperature = 6 + 10 * season + 3 * rng.normal(size=days)
    params = np.array([3.0, 200.0, 2.2, 1.5, 0.2, 0.03])
    return params, rain, temperature, 1.5 + season, rng.gamma(2, 0.6, days)


def with_transpile(tp, *args):
    return tp.grad(squared_error), args


def with_jax(*args):
    import jax
    import jax.numpy as jnp

    def error(params, rain, temperature, demand, gauged):
        melt_rate, capacity, shape, percolation, fast, slow = params

        def day(stores, weather):
            (snow, soil, upper, lower), (rain, temperature, demand) = stores, weather
            melt = jnp.where(temperature < 0, -rain, jnp.minimum(snow, melt_rate * temperature))
            water = rain + melt
            recharge = water * (soil / capacity) ** shape
            soil += water - recharge - demand * jnp.minimum(soil / (0.7 * capacity), 1.0)
            seeping = jnp.minimum(upper + recharge, percolation)
            upper, lower = upper + (recharge - seeping), lower + seeping
            stores = snow - melt, soil, (1 - fast) * upper, (1 - slow) * lower
            return stores, fast * upper + slow * lower

        flows = jax.lax.scan(day, (0.0, 50.0, 0.0, 10.0), (rain, temperature, demand))[1]
        return jnp.mean((flows - gauged) ** 2)

    yield "scan", jax.grad(error), args
