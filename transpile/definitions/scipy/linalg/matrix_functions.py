"""Roots, logarithms, powers and trigonometric functions of a matrix."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.linalg

from transpile.definitions.numpy.linalg.systems import matrices
from transpile.definitions.scipy.linalg.basic import EXPM, frechet, single, wide
from transpile.definitions.scipy.linalg.matrix_equations import SYLVESTER
from transpile.ir import Array, Op
from transpile.ops.common import same_shape
from transpile.ops.registry import defines


def _principal(function: Any, jvp: Any, vjp: Any) -> Op:
    """A function whose value at a real matrix is complex if an eigenvalue is negative."""
    name = f"scipy.linalg.{function.__name__}"
    return Op(name, function, lambda *args: Array(None, 2), same_shape, jvp=jvp, vjp=vjp)


def _root_change(root, t):
    root = np.asarray(root, complex)
    return SYLVESTER(root, root, np.asarray(t, complex))


SQRTM = _principal(
    scipy.linalg.sqrtm,
    (lambda t, root, a: _root_change(root, t),),
    (lambda g, root, a: _root_change(root.T, g),),
)
defines(scipy.linalg.sqrtm)(lambda A: SQRTM(single(A)))


def _log_change(log, t):
    """The change in a logarithm, for the change `t` in its exponential.

    Square roots bring the matrix near the identity, where a series in commutators is enough.
    """
    log, t = np.asarray(log, complex), np.asarray(t, complex)
    for _ in range(max(int(np.frexp(np.linalg.norm(log, 1))[1]) + 6, 0)):
        log = log / 2
        root = EXPM(log)
        t = 2 * _root_change(root, t)
    inverse = EXPM(-log / 2)
    term = total = inverse @ t @ inverse
    for weight in (-1 / 24, 7 / 5760, -31 / 967680):  # of z / (2 sinh(z / 2))
        term = log @ term - term @ log
        term = log @ term - term @ log
        total = total + weight * term
    return total


LOGM = _principal(
    scipy.linalg.logm,
    (lambda t, log, a: _log_change(log, t),),
    (lambda g, log, a: _log_change(log.T, g),),
)
defines(scipy.linalg.logm)(lambda A: LOGM(single(A)))


def _power_change(log, power, t):
    return frechet(power * np.asarray(log, complex), power * _log_change(log, t))


POWER = _principal(
    scipy.linalg.fractional_matrix_power,
    (
        lambda t, out, a, power: _power_change(LOGM(a), power, t),
        lambda t, out, a, power: t * (LOGM(a) @ out),
    ),
    (
        lambda g, out, a, power: _power_change(LOGM(a).T, power, g),
        lambda g, out, a, power: np.sum(g * (LOGM(a) @ out)),
    ),
)
defines(scipy.linalg.fractional_matrix_power)(lambda A, t: POWER(single(A), t))


def _hyperbolic(a):
    up, down = EXPM(matrices(wide(a))), EXPM(-matrices(wide(a)))
    return (up + down) / 2, (up - down) / 2


def _circular(a):
    a = matrices(wide(a))
    if np.iscomplexobj(a):
        even, odd = _hyperbolic(1j * a)
        return even, -1j * odd
    turn = EXPM(1j * a)
    return turn.real, turn.imag


defines(scipy.linalg.cosm)(lambda A: _circular(A)[0])
defines(scipy.linalg.sinm)(lambda A: _circular(A)[1])
defines(scipy.linalg.tanm)(lambda A: scipy.linalg.solve(*_circular(A)))
defines(scipy.linalg.coshm)(lambda A: _hyperbolic(A)[0])
defines(scipy.linalg.sinhm)(lambda A: _hyperbolic(A)[1])
defines(scipy.linalg.tanhm)(lambda A: scipy.linalg.solve(*_hyperbolic(A)))
