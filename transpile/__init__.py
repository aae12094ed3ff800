"""Readable derivative and batched source code for plain NumPy functions."""

from transpile import nn, tree
from transpile.api.custom import checkpoint, custom_jvp, custom_vjp, stop_gradient
from transpile.api.define import define
from transpile.api.derivatives import grad, hvp, jvp, value_and_grad, vjp
from transpile.api.jacobians import hessian, jacfwd, jacobian, jacrev
from transpile.api.jit import jit
from transpile.api.ragged import Ragged, ragged
from transpile.api.shapecheck import shapecheck
from transpile.api.specs import parse_spec
from transpile.api.vmap import vmap
from transpile.bridges import to_jax, to_torch
from transpile.cache.store import cache_info, clear_cache
from transpile.errors import ShapeError, TranspileError
from transpile.inspection.generated import explain, export, source
from transpile.library.gradient_check import check_grads
from transpile.library.implicit import implicit
from transpile.library.masking import mask
from transpile.library.ode.odeint import odeint
from transpile.library.scanning import scan

__all__ = [
    "Ragged",
    "ShapeError",
    "TranspileError",
    "cache_info",
    "check_grads",
    "checkpoint",
    "clear_cache",
    "custom_jvp",
    "custom_vjp",
    "define",
    "explain",
    "export",
    "grad",
    "hessian",
    "hvp",
    "implicit",
    "jacfwd",
    "jacobian",
    "jacrev",
    "jit",
    "jvp",
    "mask",
    "nn",
    "odeint",
    "parse_spec",
    "ragged",
    "scan",
    "shapecheck",
    "source",
    "stop_gradient",
    "to_jax",
    "to_torch",
    "tree",
    "value_and_grad",
    "vjp",
    "vmap",
]
