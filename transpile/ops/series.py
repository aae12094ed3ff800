"""Evaluating the series of `np.polynomial`, by the three-term recurrence of each basis."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.polynomial import chebyshev, hermite, hermite_e, laguerre, legendre, polynomial

from transpile.ops.common import inexact
from transpile.ops.rearranging import at_least
from transpile.ops.registry import defines, static


def _define(value: Any, vander: Any, forward: Any, back: Any) -> None:
    """The basis is `p[k + 1] = forward(k, x) * p[k] - back(k) * p[k - 1]`, from `p[0] = 1`."""

    @defines(value)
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

    @defines(vander)
    def basis(x, deg):
        x = inexact(at_least(x, 1))
        out = np.ones((deg + 1, *x.shape), x.dtype)
        current, earlier = np.ones_like(x), np.zeros_like(x)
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
