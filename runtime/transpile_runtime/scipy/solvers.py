"""Running SciPy's solvers on generated functions, and the numerical work behind their derivatives.

Nothing here is differentiated. SciPy is imported where it is needed.
"""

from __future__ import annotations

import copy
import inspect
import math
from typing import Any

import numpy as np

from transpile_runtime.arrays import copy_items

LARGEST_DENSE = 100  # unknowns, above which a Jacobian is sparse if it can be


def bound(function: Any, dtypes: Any, *captured: Any, **attributes: Any) -> Any:
    """A generated function with its first arguments given. It takes the others in any form."""

    def call(*args: Any) -> Any:
        return function(*captured, *[np.array(x, dtype)[()] for x, dtype in zip(args, dtypes)])

    vars(call).update(attributes, bound_to=(function, dtypes, *captured))
    return call


def with_own_data(functions: Any) -> list[Any]:
    """Results of `bound`, or `None`, over copies of their data, for calls after it has changed."""
    given = {id(x): x for f in functions if f for x in f.bound_to}
    own = {key: copy_items(x) for key, x in given.items()}
    return [f and bound(*(own[id(x)] for x in f.bound_to)) for f in functions]


def by_dtype(for_real: Any, for_complex: Any) -> Any:
    """A function that SciPy may also call with a complex step."""
    return lambda *args: (for_complex if any(map(np.iscomplexobj, args)) else for_real)(*args)


def apply_linear(operator: Any, x: Any, size: int, dtype: Any, transposed: bool = False) -> Any:
    """A linear map along the last axis. It has `forward` and `backward`, on a matrix's rows."""
    rows = x.reshape(math.prod(x.shape[:-1]), x.shape[-1])
    found = operator.backward(rows) if transposed else operator.forward(rows)
    return np.asarray(found, dtype).reshape(*x.shape[:-1], size)


def irregular(size: int) -> Any:
    """Numbers of either sign between a half and 1, with no symmetry."""
    k = np.arange(size)
    wave = np.sin(1.0 + 0.7 * k * (k + 2.0))
    return (wave + np.copysign(1.0, wave)) / 2


def unpacking(function: Any, count: int) -> Any:
    """A function of some data and a vector, as one that takes the vector's elements."""

    def call(data: Any, *elements: Any) -> Any:
        return function(data, elements)

    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    names = [inspect.Parameter(f"x{k}", kind) for k in range(count + 1)]
    vars(call)["__signature__"] = inspect.Signature(names)
    return call


def found(result: Any, key: Any, dtype: Any) -> Any:
    """A new array or number from an attribute or an item of a result, or from all of it."""
    if key is not None:
        result = getattr(result, key) if isinstance(key, str) else result[key]
    return np.array(result, dtype)[()]


def amended(result: Any, fields: dict[str, Any]) -> Any:
    """A copy of an object, or a function itself, with these attributes."""
    result = copy.copy(result)
    for name, value in fields.items():
        setattr(result, name, value)
    return result


def depending(value: Any, *sources: Any) -> Any:
    """A value that depends on the sources in a way that no derivative can follow."""
    return value


def solved(x: Any, ok: Any, reason: str, always: bool = False) -> Any:
    """A tangent or cotangent of a solution, which has none unless it is `ok`."""
    if np.any(np.logical_not(ok) & (always | (x != 0))):
        raise RuntimeError(reason)
    return x


# Equations


class Inverse:
    """The inverse of a dense or sparse Jacobian, as a linear map. It is 0 unless `is_regular`."""

    def __init__(self, jacobian: Any) -> None:
        from scipy import sparse
        from scipy.sparse.linalg import splu

        self.rows = _largest(abs(jacobian), 1)
        balanced = jacobian / self.rows[:, None]
        self.columns = _largest(abs(balanced), 0)
        balanced = balanced / self.columns
        scales = np.append(self.rows, self.columns)
        self.is_regular = bool(np.all((scales > 0) & (scales < np.inf)))
        if not self.is_regular:
            return
        try:
            if sparse.issparse(jacobian):
                factors = splu(sparse.csc_array(balanced))
                self.solve = lambda b, transposed: factors.solve(b, "T" if transposed else "N")
            else:
                inverse = np.linalg.inv(balanced)
                self.solve = lambda b, transposed: (inverse.T if transposed else inverse) @ b
        except (RuntimeError, np.linalg.LinAlgError):  # what each raises for a singular matrix
            self.is_regular = False
            return
        growth = np.max(np.abs(self.solve(irregular(len(self.rows)), False)), initial=0)
        self.is_regular = growth < 1e13

    def forward(self, b: Any) -> Any:
        return self.solve((b / self.rows).T, False).T / self.columns if self.is_regular else 0 * b

    def backward(self, b: Any) -> Any:
        return self.solve((b / self.columns).T, True).T / self.rows if self.is_regular else 0 * b


def _largest(magnitudes: Any, axis: int) -> Any:
    if isinstance(magnitudes, np.ndarray):
        return magnitudes.max(axis, initial=0)
    return magnitudes.max(axis).toarray().ravel()


def _newton(system: Any, x: Any, lower: Any, upper: Any) -> Any:
    """Newton's step, the Jacobian and its inverse, and a sign for each active bound.

    A Jacobian of rank 0 or 1 is a diagonal, and so is its inverse.
    """
    from scipy import sparse

    residual, jacobian = system(x)
    side = np.zeros(np.shape(x))
    if lower is not None:
        curvature = jacobian.diagonal() if jacobian.ndim == 2 else jacobian
        above = (residual < 0) & ((x - upper) * curvature > residual) & np.isfinite(upper)
        below = (residual > 0) & ((x - lower) * curvature < residual) & np.isfinite(lower)
        side = np.where(below | (lower == upper), -1.0, above)
        residual = np.where(side < 0, x - lower, np.where(side > 0, x - upper, residual))
        if sparse.issparse(jacobian):
            jacobian = sparse.diags_array(1 - abs(side)) @ jacobian + sparse.diags_array(abs(side))
        elif jacobian.ndim == 2:
            jacobian = np.where(side[:, None] != 0, np.eye(len(x)), jacobian)
        else:
            jacobian = np.where(side != 0, 1.0, jacobian)
    if jacobian.ndim < 2:
        step = np.where(np.isfinite(jacobian), residual / jacobian, np.nan)[()]
        return step, jacobian, 1 / jacobian, side
    inverse = Inverse(jacobian)
    return inverse.forward(residual) if inverse.is_regular else x * np.nan, jacobian, inverse, side


def _is_steady(inverse: Any, jacobian: Any) -> bool:
    """Whether the inverse of an earlier Jacobian is nearly that of this one."""
    if jacobian.ndim < 2:
        return bool(np.all(np.abs(inverse * jacobian - 1) < 0.3))
    drift = irregular(jacobian.shape[0])
    for _ in range(2):  # the square, so that the units of the unknowns matter less
        drift = inverse.forward(jacobian @ (drift / inverse.columns)) * inverse.columns - drift
    return bool(np.max(np.abs(drift), initial=0) < 0.1)


def linearise(dense: Any, sparse: Any, x: Any, rtol: Any, atol: Any, lower: Any, upper: Any) -> Any:
    """Refine `x` to a regular zero. `dense` gives a residual and its Jacobian, as may `sparse`.

    Returns the zero, the inverse Jacobian and the active bounds there, and whether there is such a
    zero within the tolerances. Newton's steps must shrink, and barely change the Jacobian.
    """

    def system(x: Any) -> Any:
        if sparse is None or np.size(x) <= LARGEST_DENSE:
            return dense(x)
        residual, jacobian = sparse(x)
        return residual, jacobian.toarray() if 4 * jacobian.nnz > len(x) ** 2 else jacobian

    with np.errstate(all="ignore"):
        step, jacobian, inverse, side = _newton(system, x, lower, upper)
        ok = bool(np.all(np.abs(step) <= rtol * np.abs(x) + atol))
        first, size = np.max(np.abs(step), initial=0), np.max(np.abs(x), initial=0)
        zero, before = x, inverse
        for _ in range(3):
            if not ok or np.all(np.abs(step) <= 1e-14 * np.abs(zero)):
                break
            zero = zero - step if lower is None else np.clip(zero - step, lower, upper)
            step, jacobian, inverse, side = _newton(system, zero, lower, upper)
            shrinks = np.max(np.abs(step)) <= 0.5 * first + 1e-8 * size + 1e-6 * atol
            ok = shrinks and _is_steady(before, jacobian)
        if ok:
            return zero, inverse, side, True
        nothing = Inverse(np.zeros((1, 1))) if jacobian.ndim == 2 else np.zeros_like(inverse)
    return x, nothing, side, False
