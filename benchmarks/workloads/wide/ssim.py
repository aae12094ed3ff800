"""Gradient of an image restoration loss on 192 x 192 pixels: SSIM and total variation."""

import numpy as np
from scipy.signal import convolve2d

from .. import using

TAPS = np.exp(-0.5 * (np.arange(-3, 4) / 1.5) ** 2)
TAPS /= TAPS.sum()


def blur(image):
    padded = np.pad(image, len(TAPS) // 2, mode="reflect")
    return convolve2d(convolve2d(padded, TAPS[:, None], mode="valid"), TAPS[None, :], mode="valid")


def similarity(a, b):
    mean_a, mean_b = blur(a), blur(b)
    variance_a = blur(a * a) - mean_a**2
    variance_b = blur(b * b) - mean_b**2
    covariance = blur(a * b) - mean_a * mean_b
    luminance = (2 * mean_a * mean_b + 1e-4) / (mean_a**2 + mean_b**2 + 1e-4)
    structure = (2 * covariance + 9e-4) / (variance_a + variance_b + 9e-4)
    return np.mean(luminance * structure)


def restoration_loss(estimate, reference):
    image = np.clip(estimate, 0.0, 1.0)
    down, across = np.diff(image, axis=0)[:, :-1], np.diff(image, axis=1)[:-1]
    return 1 - similarity(image, reference) + 0.1 * np.mean(np.sqrt(down**2 + across**2 + 1e-6))


primal = restoration_loss


def inputs(rng, n=192):
    reference = blur(rng.random((n, n)))
    return reference + rng.normal(0, 0.2, (n, n)), reference


def with_transpile(tp, *args):
    return tp.grad(restoration_loss), args


def with_jax(*args):
    import jax
    import jax.numpy as jnp
    import jax.scipy.signal

    def shifted_sums(image, kernel, mode):
        rows, cols = np.subtract(image.shape, kernel.shape) + 1
        taps = np.ndenumerate(kernel[::-1, ::-1])
        return sum(tap * image[i : i + rows, j : j + cols] for (i, j), tap in taps)

    versions = {"convolve2d": jax.scipy.signal.convolve2d, "shifted sums": shifted_sums}
    for label, convolve in versions.items():
        yield label, jax.grad(using(jnp, restoration_loss, convolve2d=convolve)), args
