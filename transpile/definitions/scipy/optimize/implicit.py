"""The implicit function theorem, to any order. The compiler reads this as a user's code.

Where `residual(x) = 0` with the Jacobian `J`, each step `x - inv(J) @ residual(x)` with `J` held
constant leaves the value alone and makes one more order of the derivatives right.
"""

import operator

import numpy as np

import transpile_runtime as rt
from transpile.api.derivatives import grad, jvp
from transpile.api.jacobians import jacfwd
from transpile.api.solving import levels
from transpile.definitions.scipy.solutions import APPLY, SOLVED, carried, may_be_large, part
from transpile.staging.callbacks import (
    as_block,
    callback,
    moving_parts,
    optional_callback,
    outside,
    switches,
)

NO_ROOT = (
    "this root has no derivative: the solver did not converge, or the Jacobian there is singular, "
    "or the function jumps. Check the result, and try a better start or a tighter tolerance."
)
NO_MINIMUM = (
    "this minimum has no derivative: the solver did not converge, or the Hessian there is "
    "singular, or the function has a kink. Check the result, and try a tighter tolerance."
)


def _with_jacobian(residual, x, sparse=False):
    def both(x):
        value = residual(x)
        return value, value

    jacobian, value = jacfwd(both, has_aux=True, sparse=sparse)(x)
    return value, jacobian


def _with_diagonal(residual, x):
    """The Jacobian is NaN where a second direction shows that it is not diagonal."""
    probe = 2 + np.sin(np.arange(len(x)))
    value, diagonal = jvp(residual, (x,), (np.ones(len(x)),))
    other = jvp(residual, (x,), (probe,))[1]
    return value, np.where(np.isclose(other, diagonal * probe, 1e-8, 0), diagonal, np.nan)


def _total(value):
    return (
        sum(_total(item) for item in value) if isinstance(value, list) else np.sum(np.real(value))
    )


def zero_of(residual, x, rtol, atol, bounds=(None, None), elementwise=False, reason=NO_ROOT):
    """A model of the zero that is within the tolerances of `x`, a number or a vector.

    With bounds, the residual is a gradient, and the unknowns that it presses against them stay.
    """
    if not levels():
        return x
    here = as_block(residual, x)
    # A zero at a jump moves, though the residual may have no slope that says so. It must raise.
    deciding = moving_parts(here) if switches(here, 0, False) else ()
    system = _with_diagonal if elementwise else _with_jacobian
    rank, shape, (lower, upper) = x.ndim * (1 if elementwise else 2), x.shape, bounds
    dense, sparse = callback(lambda x: system(lambda x: here(x), x), x), None
    if rank == 2 and may_be_large(x):
        sparse = optional_callback(lambda x: _with_jacobian(lambda x: here(x), x, True), x)
    found = outside(None, rt.linearise, dense, sparse, x, rtol, atol, lower, upper)
    x = part(found, 0, x.ndim).reshape(shape)
    inverse = outside(None, operator.getitem, found, 1) if rank == 2 else part(found, 1, rank)
    ok = part(found, 3, 0, np.bool_)
    for _ in levels():
        r = here(x)
        for value in deciding:
            r = r + np.where(ok, 0.0, 1.0) * _total(value)
        if lower is not None:
            side = part(found, 2, x.ndim)
            r = np.where(side < 0, x - lower, np.where(side > 0, x - upper, r))
        step = APPLY(inverse, r, len(x), x.dtype) if rank == 2 else inverse * r
        x = carried(x, SOLVED(x - step, ok, reason))
    return x


def minimum_of(objective, x, success, bounds=(None, None)):
    """A model of the minimum at `x`. Solvers often report failure at one, for lack of precision."""
    rtol, atol = (1e-2, 1e-3) if success else (1e-5, 1e-7)
    return zero_of(grad(objective), x, rtol, atol, bounds, reason=NO_MINIMUM)
