"""Gradient of two 3 x 3 convolution layers (8, 16 and 16 channels) on 16 images, in float32."""

import numpy as np

from .. import using


def convolve(images, kernel):
    height, width = images.shape[1] - 2, images.shape[2] - 2
    out = np.zeros((len(images), height, width, kernel.shape[3]), dtype=images.dtype)
    for i in range(3):
        for j in range(3):
            out += images[:, i : i + height, j : j + width] @ kernel[i, j]
    return out


def loss(params, images, targets):
    k1, b1, k2, b2 = params
    hidden = np.tanh(convolve(images, k1) + b1)
    return np.mean((convolve(hidden, k2) + b2 - targets) ** 2)


primal = loss


def inputs(rng, n=16):
    def normal(*shape):
        return rng.standard_normal(shape, np.float32)

    params = tuple(0.1 * normal(*shape) for shape in ((3, 3, 8, 16), (16,), (3, 3, 16, 16), (16,)))
    return params, normal(n, 32, 32, 8), normal(n, 28, 28, 16)


def with_transpile(tp, *args):
    return tp.grad(loss), args


def with_jax(*args):
    import jax
    import jax.numpy as jnp

    def native(images, kernel):
        layout = ("NHWC", "HWIO", "NHWC")
        return jax.lax.conv_general_dilated(images, kernel, (1, 1), "VALID", None, None, layout)

    def by_patches(images, kernel):
        height, width = images.shape[1] - 2, images.shape[2] - 2
        shifts = [images[:, i : i + height, j : j + width] for i in range(3) for j in range(3)]
        return jnp.concatenate(shifts, axis=-1) @ kernel.reshape(-1, kernel.shape[3])

    def loss_with(convolve):
        def loss(params, images, targets):
            k1, b1, k2, b2 = params
            hidden = jnp.tanh(convolve(images, k1) + b1)
            return jnp.mean((convolve(hidden, k2) + b2 - targets) ** 2)

        return loss

    yield "lax.conv", jax.grad(loss_with(native)), args
    yield "patches", jax.grad(loss_with(by_patches)), args
    yield "shifted products", jax.grad(using(jnp, loss)), args
