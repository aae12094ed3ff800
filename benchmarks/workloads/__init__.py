"""One module per workload. Each defines:

primal          the plain NumPy function, as a user would write it
inputs(rng)     its arguments
with_transpile  (tp, *inputs) -> (function, arguments); timed as it is and under `tp.jit`
with_jax, with_torch, with_autograd
                (*inputs) -> any number of (label, function, arguments); the fastest counts

The harness applies `jax.jit` and moves arguments to the peer's array type before timing.
"""

import types

CORE = (
    "rosenbrock",
    "mlp",
    "gmm",
    "lstm",
    "heat",
    "soft_dtw",
    "rk4",
    "elementwise",
    "per_example",
    "kepler",
    "ragged_rnn",
)
# Other kinds of work, averaged apart so that tuning to the core set shows. JAX is their only peer.
ADDED = ("nbody", "kalman", "gauss_seidel", "wave3d", "bundle", "convolution")
NAMES = CORE + ADDED


def using(xp, function):
    """`function`, and the others in its module, with the name `np` bound to `xp`."""
    scope = {**function.__globals__, "np": xp}
    for name, value in function.__globals__.items():
        if isinstance(value, types.FunctionType) and value.__globals__ is function.__globals__:
            scope[name] = types.FunctionType(value.__code__, scope, name)
    return scope[function.__name__]


def torch_grad(function, value=False):
    """Gradient in the first argument (a tensor or a tuple of them) by PyTorch's eager tape."""
    import torch

    def gradient(wrt, *rest):
        leaves = wrt if isinstance(wrt, tuple) else (wrt,)
        for leaf in leaves:
            leaf.requires_grad_()
        out = function(wrt, *rest)
        grads = torch.autograd.grad(out, leaves)
        return (out, grads) if value else grads

    return gradient


def dense_layers(rng, sizes):
    """`(w1, b1, w2, b2, ...)` for a network with these layer sizes."""
    params = []
    for n_in, n_out in zip(sizes[:-1], sizes[1:], strict=True):
        params += [rng.normal(size=(n_in, n_out)) / n_in**0.5, 0.1 * rng.normal(size=n_out)]
    return tuple(params)
