"""Gradient in the initial field of 20 pseudo-spectral steps of 2-D turbulence on 64 x 64 points."""

import numpy as np

from .. import using

STEPS = 20
DT = 0.01
VISCOSITY = 1e-3


def wavenumbers(n):
    kx = np.fft.fftfreq(n, 1 / n)[:, None]
    ky = np.fft.rfftfreq(n, 1 / n)[None, :]
    return kx, ky, kx**2 + ky**2, (np.abs(kx) < n / 3) & (np.abs(ky) < n / 3)


def tendency(w_hat, kx, ky, k2, dealias):
    psi_hat = w_hat / np.where(k2 == 0, 1.0, k2)
    u = np.fft.irfft2(1j * ky * psi_hat)
    v = np.fft.irfft2(-1j * kx * psi_hat)
    w_x = np.fft.irfft2(1j * kx * w_hat)
    w_y = np.fft.irfft2(1j * ky * w_hat)
    return -np.fft.rfft2(u * w_x + v * w_y) * dealias - VISCOSITY * k2 * w_hat


def midpoint_step(w_hat, grid):
    half = w_hat + 0.5 * DT * tendency(w_hat, *grid)
    return w_hat + DT * tendency(half, *grid)


def mismatch(w0, observed):
    grid = wavenumbers(len(w0))
    w_hat = np.fft.rfft2(w0)
    for _ in range(STEPS):
        w_hat = midpoint_step(w_hat, grid)
    return np.mean((np.fft.irfft2(w_hat) - observed) ** 2)


primal = mismatch


def inputs(rng, n=64):
    smooth = np.exp(-wavenumbers(n)[2] / 100)
    return tuple(5 * np.fft.irfft2(smooth * np.fft.rfft2(rng.normal(size=(n, n)))) for _ in "ab")


def with_transpile(tp, *args):
    return tp.grad(mismatch), args


def with_jax(*args):
    import jax
    import jax.numpy as jnp

    step = using(jnp, midpoint_step)

    def loss(w0, observed):
        grid = wavenumbers(len(w0))
        w_hat = jax.lax.fori_loop(0, STEPS, lambda _, w: step(w, grid), jnp.fft.rfft2(w0))
        return jnp.mean((jnp.fft.irfft2(w_hat) - observed) ** 2)

    yield "fori_loop", jax.grad(loss), args
