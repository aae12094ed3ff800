"""Derivatives of a root that was found in any way. The compiler reads this as a user's code.

Where `residual(x) = 0` with the Jacobian `J`, each step `x - solve(J, residual(x))` with `J` held
constant leaves the value alone and makes one more order of the derivatives right.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from transpile import structure
from transpile.api.custom import stop_gradient
from transpile.api.derivatives import vjp
from transpile.api.jacobians import jacrev
from transpile.api.solving import as_constant, levels, without_effects
from transpile.library.ode.probes import irregular
from transpile.library.ode.states import inexact, joined, split

RTOL, ATOL = 1e-4, 1e-6  # how far `x` may be from the root


def implicit(residual: Callable[[Any], Any], x: Any) -> Any:
    """Return `x`, a root of `residual`, with the derivatives of the implicit function theorem.

    `x` is a real number, array or tree, and `residual(x)` has as many elements. How `x` was found
    is not differentiated; the derivatives are in what `residual` closes over.

    Raises `RuntimeError` if `x` is no root, or for a derivative where the Jacobian is singular.
    """
    if not callable(residual):
        raise TypeError("implicit takes a function first, and then its root")
    leaves, layout = structure.flatten(stop_gradient(x))
    like = [inexact(leaf) for leaf in leaves]
    if len(like) == 0 or any(np.iscomplexobj(leaf) for leaf in like):
        raise TypeError("implicit needs real numbers in x. Split a complex one into its two parts.")
    is_number = len(like) == 1 and like[0].ndim == 0
    root = like[0].astype(np.float64)[()] if is_number else joined(like)
    eps = max([np.finfo(leaf.dtype).eps for leaf in like])

    def unflattened(vector: Any) -> list[Any]:
        return [vector.astype(like[0].dtype)] if is_number else split(vector, like)

    def equations(vector: Any) -> Any:
        parts = structure.flatten(residual(structure.unflatten(layout, unflattened(vector))))[0]
        found = joined([np.asarray(part) for part in parts])
        if np.iscomplexobj(found) or found.size != root.size:
            raise ValueError(
                f"implicit needs one real equation for each of the {root.size} unknown(s), but "
                f"residual returns {found.size} of type {found.dtype}"
            )
        return found.reshape(root.shape)[()]

    pure = without_effects(equations, (root,))[0] if levels() else None
    tolerance = max(RTOL, eps**0.5) * np.abs(root) + ATOL
    as_constant(lambda: _require_root(equations, root, tolerance))
    if not levels():
        return x
    if pure is None:
        raise TypeError("implicit has no derivative if its residual draws random numbers")
    changes = unflattened(_with_derivatives(pure, root, tolerance) - root)
    return structure.unflatten(layout, [leaf + change for leaf, change in zip(leaves, changes)])


def _require_root(equations: Any, root: Any, tolerance: Any) -> None:
    """The residual must be no more than what a move within the tolerance does to it."""
    move = tolerance * irregular(np.zeros_like(root), 0)
    value, ahead, behind = equations(root), equations(root + move), equations(root - move)
    reach = np.fmax(np.abs(ahead - value), np.abs(behind - value))
    if not np.all((np.abs(value) <= reach) | (value == 0)):
        raise RuntimeError(
            f"implicit was given an x that is no root: the residual there is as large as "
            f"{np.max(np.abs(value)):.3g}. Solve more accurately, or check that it converged."
        )


def _with_derivatives(equations: Any, root: Any, tolerance: Any) -> Any:
    value, diagonal, is_diagonal = as_constant(lambda: _linearised(equations, root))
    if is_diagonal:
        _require_regular(
            np.isfinite(diagonal) & (np.abs(value) < 10 * tolerance * np.abs(diagonal))
        )
        return _stepped(equations, root, lambda r: r / diagonal)
    jacobian = as_constant(lambda: jacrev(lambda vector: equations(vector))(root))
    _require_regular(np.isfinite(np.linalg.slogdet(jacobian)[1]))
    _require_regular(np.abs(np.linalg.solve(jacobian, value)) < 10 * np.max(tolerance))
    return _stepped(equations, root, lambda r: np.linalg.solve(jacobian, r))


def _linearised(equations: Any, root: Any) -> Any:
    """The residual; the sums of the Jacobian's columns; and whether it has only a diagonal."""
    value, pullback = vjp(lambda vector: equations(vector), root)
    diagonal = pullback(np.ones_like(root)[()])[0]
    if root.ndim == 0:
        return value, diagonal, True
    # Two positions differ in some bit, so one of these halves has the one without the other.
    probe, positions = irregular(np.zeros_like(root), 0), np.arange(len(root))
    is_diagonal, half = True, 0
    while is_diagonal and 1 << (half // 2) < len(root):
        chosen = (positions >> (half // 2)) % 2 == half % 2
        reached = pullback(np.where(chosen, probe, 0))[0]
        is_diagonal = bool(np.all(chosen | (reached == 0)))
        half += 1
    return value, diagonal, is_diagonal


def _require_regular(is_regular: Any) -> None:
    if not np.all(is_regular):
        raise RuntimeError(
            "this root has no derivative: the Jacobian of the residual is singular there, or the "
            "residual jumps, or x is far from the root."
        )


def _stepped(equations: Any, root: Any, solve: Any) -> Any:
    for _ in levels():
        value = equations(root)
        root = root - solve(value - stop_gradient(value))
    return root
