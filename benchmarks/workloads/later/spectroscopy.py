"""Jacobian of a transmission spectrum at 2000 wavenumbers, in the parameters of 15 lines."""

import numpy as np

from .. import using


def transmission(lines, wavenumbers):
    """Each row of `lines` is a pseudo-Voigt profile's centre, width, strength and mixture."""
    centre, width, strength, mixture = lines.T
    offset = (wavenumbers[:, None] - centre) / width
    profile = mixture / (1 + offset**2) + (1 - mixture) * np.exp(-np.log(2) * offset**2)
    return np.exp(-profile @ strength)


primal = transmission


def inputs(rng, points=2000, count=15):
    lines = rng.uniform([0, 1, 0.1, 0], [100, 4, 1, 1], (count, 4))
    return lines, np.linspace(0, 100, points)


def with_transpile(tp, *args):
    return tp.jacobian(transmission), args


def with_jax(*args):
    import jax

    spectrum = using(jax.numpy, transmission)
    at_one_point = jax.grad(lambda lines, wavenumber: spectrum(lines, wavenumber[None])[0])
    yield "jacfwd", jax.jacfwd(spectrum), args
    yield "vmap of grad", jax.vmap(at_one_point, (None, 0)), args
