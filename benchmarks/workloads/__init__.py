"""One folder per set, and one module per workload. Each defines:

primal          the plain NumPy function, as a user would write it
inputs(rng)     its arguments
with_transpile  (tp, *inputs) -> (function, arguments); timed as it is and under `tp.jit`
with_jax, with_torch, with_autograd
                (*inputs) -> any number of (label, function, arguments); the fastest counts
AGREEMENT       optional: replaces the tolerance that goes with the dtype

The harness applies `jax.jit` and moves arguments to the peer's array type before timing.
"""

import importlib
import types
from pathlib import Path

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
# Other kinds of work, averaged apart so that tuning to one set shows. JAX is their only peer.
ADDED = ("nbody", "kalman", "gauss_seidel", "wave3d", "bundle", "convolution")
WIDE = (
    *("transformer", "vorticity", "gaussian_process", "hierarchical", "lee_carter", "power_flow"),
    *("hyperelastic", "hmm", "barrier_greeks", "repressilator", "lennard_jones", "ssim"),
)
FIELDS = (
    *("garch", "quantum_circuit", "rendering", "sinkhorn"),
    *("robot_arm", "graph_network", "survival", "neurons"),
)
LATER = (
    *("runoff", "mixed_logit", "phylogeny", "synthesiser"),
    *("tomography", "cloth", "lattice_boltzmann", "spectroscopy"),
)
NAMES = CORE + ADDED  # those whose first size can be scaled, and that the GPU's checks use
SETS = {"core": CORE, "added": ADDED, "wide": WIDE, "fields": FIELDS, "later": LATER}
SETS["all"] = CORE + ADDED + WIDE + FIELDS + LATER
FOLDERS = {path.stem: path.parent.name for path in Path(__file__).parent.glob("*/[a-z]*.py")}


def load(name):
    return importlib.import_module(f"{__name__}.{FOLDERS[name]}.{name}")


def using(xp, function, **names):
    """`function`, and the others in its module, with `np` bound to `xp` and `names` rebound."""
    scope = dict(function.__globals__)
    for name, value in function.__globals__.items():
        if isinstance(value, types.FunctionType) and value.__globals__ is function.__globals__:
            scope[name] = types.FunctionType(value.__code__, scope, name, value.__defaults__)
    scope.update(np=xp, **names)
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
