"""The series of `np.polynomial`, which are evaluated by the three-term recurrence of each basis."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.polynomial import chebyshev, hermite, hermite_e, laguerre, legendre, polynomial

from transpile.definitions.numpy.polynomial.coefficients import significant
from transpile.definitions.numpy.rearranging import at_least
from transpile.definitions.stand_ins import steps
from transpile.ops.common import inexact, only
from transpile.ops.registry import as_written, defines, models, static


def _define(value: Any, vander: Any, forward: Any, back: Any) -> None:
    """The basis is `p[k + 1] = forward(k, x) * p[k] - back(k) * p[k - 1]`, from `p[0] = 1`."""

    @models(value)
    def clenshaw(x, c, tensor=True):
        x, c = np.asarray(x) if isinstance(x, list | tuple) else x, inexact(at_least(c, 1))
        c = c[..., *[None] * np.ndim(x)] if static(tensor) and c.ndim > 1 else c
        total, later = c[-1] + 0 * x, 0 * (c[-1] + x)
        for k in range(len(c) - 2, -1, -1):
            if back is None:
                total = c[k] + x * total
            else:
                total, later = c[k] + forward(k, x) * total - back(k + 1) * later, total
        return total

    @models(vander)
    def basis(x, deg):
        x = inexact(at_least(x, 1))
        current, earlier = 0 * x + 1, np.zeros_like(x)  # NaN unless `x` is finite
        out = np.full((deg + 1, *x.shape), current)
        for k in range(deg):
            if back is None:
                current = x * current
            else:
                current, earlier = forward(k, x) * current - back(k) * earlier, current
            out[k + 1] = current
        return np.moveaxis(out, 0, -1)


_define(polynomial.polyval, polynomial.polyvander, None, None)
_define(chebyshev.chebval, chebyshev.chebvander, lambda k, x: min(k + 1, 2) * x, lambda k: 1)
_define(hermite.hermval, hermite.hermvander, lambda k, x: 2 * x, lambda k: 2 * k)
_define(hermite_e.hermeval, hermite_e.hermevander, lambda k, x: x, lambda k: k)
_define(
    legendre.legval,
    legendre.legvander,
    lambda k, x: (2 * k + 1) / (k + 1) * x,
    lambda k: k / (k + 1),
)
_define(
    laguerre.lagval,
    laguerre.lagvander,
    lambda k, x: (2 * k + 1 - x) / (k + 1),
    lambda k: k / (k + 1),
)


def trimmed(c):
    return significant(inexact(at_least(c, 1))[::-1])[::-1]


def added(a, b):
    a, b = inexact(at_least(a, 1)), inexact(at_least(b, 1))
    n = max(len(a), len(b))
    return np.pad(a, (0, n - len(a))) + np.pad(b, (0, n - len(b)))


def _mapped(function, c, *args):
    """A linear map of coefficients along the first axis, by what it makes of the identity."""
    matrix = as_written(function, (float, 2), np.eye(len(c)), *args)
    matrix = matrix.astype(c.real.dtype)[..., *[None] * (c.ndim - 1)]
    return np.sum(matrix * np.where(matrix == 0, 0, c), axis=1)  # a NaN does not spread by a zero


def _define_calculus(module: Any, prefix: str) -> None:
    names = "val vander der int fit add sub val2d grid2d".split()
    value, vander, der, integral, fit, add, sub, value2d, grid2d = (
        getattr(module, prefix + name) for name in names
    )
    defines(add)(lambda c1, c2: trimmed(added(c1, c2)))
    defines(sub)(lambda c1, c2: trimmed(added(c1, -inexact(c2))))
    models(grid2d)(lambda x, y, c: value(y, value(x, c)))
    models(value2d)(lambda x, y, c: value(y, value(x, c), False))

    @models(der)
    def derivative(c, m=1, scl=1, axis=0):
        c = np.moveaxis(inexact(at_least(c, 1)), axis, 0)
        return np.moveaxis(_mapped(der, c, m) * (1.0 * scl) ** m, 0, axis)

    @models(integral)
    def antiderivative(c, m=1, k=(), lbnd=0, scl=1, axis=0):
        c, k = np.moveaxis(inexact(at_least(c, 1)), axis, 0), at_least(k, 1)
        if m < 0 or len(k) > m:
            raise ValueError("The order is negative, or there are too many integration constants")
        for i in steps(m):
            c = _mapped(integral, c) * scl
            c[0] += (k[i] if i < len(k) else k.dtype.type(0)) - value(lbnd, c)
        return np.moveaxis(c, 0, axis)

    @models(fit)
    def fitted(x, y, deg, rcond=None, full=False, w=None):
        only("the rank of deg", np.ndim(deg), 0)
        x, y = inexact(x), inexact(y)
        rcond = len(x) * np.finfo(x.dtype).eps if rcond is None else rcond
        design, trailing = vander(x, deg), [None] * (y.ndim - 1)
        if w is not None:
            design, y = design * np.asarray(w)[:, None], y * np.asarray(w)[:, *trailing]
        scale = np.linalg.norm(design, axis=0)
        scale = np.where(scale == 0, 1, scale)
        c, *report = np.linalg.lstsq(design / scale, y, rcond)
        c = c / scale[:, *trailing]
        return (c, [*report, rcond]) if static(full) else c


BASES: dict[type, tuple[Any, str]] = {
    polynomial.Polynomial: (polynomial, "poly"),
    chebyshev.Chebyshev: (chebyshev, "cheb"),
    legendre.Legendre: (legendre, "leg"),
    laguerre.Laguerre: (laguerre, "lag"),
    hermite.Hermite: (hermite, "herm"),
    hermite_e.HermiteE: (hermite_e, "herme"),
}
for _module, _prefix in BASES.values():
    _define_calculus(_module, _prefix)
defines(polynomial.polymul)(lambda c1, c2: trimmed(np.convolve(trimmed(c1), trimmed(c2))))
