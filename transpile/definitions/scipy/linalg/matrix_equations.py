"""The equations of Sylvester, Lyapunov and Riccati, and the polar decomposition.

The derivative of each solution solves a linear equation of the same family.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.linalg

from transpile.definitions.numpy.rearranging import at_least, finite
from transpile.definitions.scipy.linalg.basic import single
from transpile.definitions.scipy.linalg.checks import checking
from transpile.ir import Op
from transpile.ops.common import adjoint, conj, only, same_shape, same_type
from transpile.ops.registry import defines, static


def alike(*given, least=np.float32):
    """One matrix for each argument, all in one dtype."""
    found = [single(at_least(a, 2)) for a in given]
    return [np.asarray(a, np.result_type(least, *found)) for a in found]


SYLVESTER: Op = Op(
    "scipy.linalg.solve_sylvester",
    scipy.linalg.solve_sylvester,
    same_type,
    lambda facts, a, b, q: facts.shape(q),
    jvp=(
        lambda t, x, a, b, q: -SYLVESTER(a, b, t @ x),
        lambda t, x, a, b, q: -SYLVESTER(a, b, x @ t),
        lambda t, x, a, b, q: SYLVESTER(a, b, t),
    ),
    vjp=(
        lambda g, x, a, b, q: -(SYLVESTER(a.T, b.T, g) @ x.T),
        lambda g, x, a, b, q: -(x.T @ SYLVESTER(a.T, b.T, g)),
        lambda g, x, a, b, q: SYLVESTER(a.T, b.T, g),
    ),
)
defines(scipy.linalg.solve_sylvester)(lambda a, b, q: SYLVESTER(*alike(a, b, q)))


@defines(scipy.linalg.solve_continuous_lyapunov, scipy.linalg.solve_lyapunov)
def solve_continuous_lyapunov(a, q):
    a, q = alike(finite(a), finite(q))
    return SYLVESTER(a, adjoint(a), q)


def _lyapunov_cotangent(g, x, a, q):
    d_q = LYAPUNOV(a.T, g)
    return d_q @ conj(a) @ x.T + conj(d_q.T @ a @ x)


LYAPUNOV: Op = Op(
    "scipy.linalg.solve_discrete_lyapunov",
    scipy.linalg.solve_discrete_lyapunov,
    same_type,
    same_shape,
    jvp=(
        lambda t, x, a, q: LYAPUNOV(a, t @ x @ adjoint(a) + a @ x @ adjoint(t)),
        lambda t, x, a, q: LYAPUNOV(a, t),
    ),
    vjp=(_lyapunov_cotangent, lambda g, x, a, q: LYAPUNOV(a.T, g)),
)


@defines(scipy.linalg.solve_discrete_lyapunov)
def solve_discrete_lyapunov(a, q, method=None):
    only("method", method, None, "direct", "bilinear")
    return LYAPUNOV(*alike(a, q, least=float))


def _riccati(function: Any, discrete: bool) -> None:
    def tangent(position):
        def rule(t, x, a, b, q, r, e=None, s=None):
            weight, right = (r + adjoint(b) @ x @ b, x @ a) if discrete else (r, x)
            pull = adjoint(b) @ right
            gain = np.linalg.solve(weight, pull if s is None else pull + adjoint(s))
            closed = a - b @ gain
            if position < 2:
                half = (adjoint(closed) @ x if discrete else x) @ (-(t @ gain) if position else t)
            elif position < 4:
                half = (t if position == 2 else adjoint(gain) @ t @ gain) / 2
            else:
                half = -(t @ gain)
            if discrete:
                return LYAPUNOV(adjoint(closed), half + adjoint(half))
            return -SYLVESTER(adjoint(closed), closed, half + adjoint(half))

        return rule

    rules = tuple(None if position == 4 else tangent(position) for position in range(6))
    op = Op(f"scipy.linalg.{function.__name__}", function, same_type, same_shape, jvp=rules)

    @defines(function)
    def solve(a, b, q, r, e=None, s=None, balanced=True):
        only("e", e, None)
        only("balanced", balanced, True)
        if s is None:
            return op(*alike(a, b, q, r, least=float))
        a, b, q, r, s = alike(a, b, q, r, s, least=float)
        return op(a, b, q, r, None, s)


_riccati(scipy.linalg.solve_continuous_are, False)
_riccati(scipy.linalg.solve_discrete_are, True)


def _polar_tangent(t, out, a):
    """For a matrix that is not wide. Equal singular values, as a rotation has, do no harm."""
    u, p = out
    inner = adjoint(u) @ t
    turn = SYLVESTER(p, p, inner - adjoint(inner))
    d_u = u @ turn
    if a.shape[0] > a.shape[1]:
        d_u = d_u + (t - u @ inner) @ np.linalg.inv(p)
    return d_u, inner - turn @ p


POLAR = Op(
    "scipy.linalg.polar",
    scipy.linalg.polar,
    lambda a: (same_type(a),) * 2,
    lambda facts, a: [facts.shape(a), facts.shape(a)[1:] * 2],
    jvp=(_polar_tangent,),
)


@defines(scipy.linalg.polar)
def polar(a, side="right"):
    only("side", side, "right", "left")
    a = single(a)
    u = POLAR(a)[0] if a.shape[0] >= a.shape[1] else POLAR(a.T)[0].T
    return u, adjoint(u) @ a if static(side) == "right" else a @ adjoint(u)


@checking(scipy.linalg.orthogonal_procrustes, "A", "B")
def orthogonal_procrustes(A, B, check_finite=True):
    A, B = alike(A, B)
    if A.shape != B.shape:
        raise ValueError("the shapes of A and B differ")
    rotation, stretch = POLAR(adjoint(A) @ B)
    return rotation, np.trace(stretch).real
