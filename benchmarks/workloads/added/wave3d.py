"""Gradient in the wave speed of 30 leapfrog steps on 48**3 cells: a 3-D stencil in place."""

import numpy as np

STEPS = 30
DT = 0.4


def laplacian(u):
    return (
        u[2:, 1:-1, 1:-1]
        + u[:-2, 1:-1, 1:-1]
        + u[1:-1, 2:, 1:-1]
        + u[1:-1, :-2, 1:-1]
        + u[1:-1, 1:-1, 2:]
        + u[1:-1, 1:-1, :-2]
        - 6.0 * u[1:-1, 1:-1, 1:-1]
    )


def misfit(speed, pulse, observed):
    courant = (DT * speed) ** 2
    before, now = pulse.copy(), pulse.copy()
    for _ in range(STEPS):
        before[1:-1, 1:-1, 1:-1] = (
            2.0 * now[1:-1, 1:-1, 1:-1] - before[1:-1, 1:-1, 1:-1] + courant * laplacian(now)
        )
        before, now = now, before
    return np.sum((now - observed) ** 2)


primal = misfit


def inputs(rng, n=48):
    inside = (n - 2,) * 3
    pulse = np.pad(rng.normal(size=inside), 1)
    return rng.uniform(0.8, 1.2, inside), pulse, rng.normal(size=(n, n, n))


def with_transpile(tp, *args):
    return tp.grad(misfit), args


def with_jax(*args):
    import jax
    import jax.numpy as jnp

    def misfit_with(advance, unroll=1):
        def loss(speed, pulse, observed):
            courant = (DT * speed) ** 2

            def step(state, _):
                return (state[1], advance(*state, courant)), None

            (_, now), _ = jax.lax.scan(step, (pulse, pulse), length=STEPS, unroll=unroll)
            return jnp.sum((now - observed) ** 2)

        return loss

    def update(before, now, courant):
        return (2.0 * now - before).at[1:-1, 1:-1, 1:-1].add(courant * laplacian(now))

    def pad(before, now, courant):
        return 2.0 * now - before + jnp.pad(courant * laplacian(now), 1)

    yield "at[].add", jax.grad(misfit_with(update)), args
    yield "pad", jax.grad(misfit_with(pad)), args
    yield "pad, unroll 2", jax.grad(misfit_with(pad, unroll=2)), args
