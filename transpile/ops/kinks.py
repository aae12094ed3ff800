"""The curvature that the rules lose at a kink. `transforms/limits.py` puts it back.

At 0 a length `r` has the slope 0, so the term `f''(r) dr**2` vanishes, though `dr**2` is smooth.
It is the product of a constant `size` and of `square / size`. The size is that of `dr` along the
probe, so that lengths of proportional vectors keep their ratio.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from transpile.ir.op import Limit, Singularity
from transpile.ops.common import squared
from transpile.ops.elementwise import MATH
from transpile.ops.registry import OPS
from transpile.ops.scalar_math import ROOT

KINK = Singularity(
    order=2,
    name="at_a_kink",
    reason="a length or an absolute value is 0 here, and this derivative does not exist or cannot "
    "be found. Write the smooth function without it, as with `x @ x` for `norm(x) ** 2`.",
)


def _displacements(at_kink: Any, probed: Any, square: Any, factor: float = 1.0) -> Any:
    size = np.sqrt(np.where(probed > 0, probed, 1))
    return (np.where(at_kink, factor * size, 0),), (
        np.where(at_kink, factor * square / (2 * size), 0),
    )


def _total_square(parts: Any) -> Any:
    return sum([squared(np.asarray(x)) for x in parts if x is not None])


def _of_length(probes: Any, changes: Any, out: Any, *args: Any) -> Any:
    return _displacements(out == 0, _total_square(probes), _total_square(changes))


def _of_root(probes: Any, changes: Any, out: Any, square: Any) -> Any:
    """The probe of a square that is 0 is the square of a probe."""
    return _displacements(out == 0, probes[0], changes[0])


def _gap_square(pair: Any) -> Any:
    first, second = [0 if x is None else x for x in pair]
    return (first - second) ** 2


def _of_extreme(sign: float) -> Any:
    """The larger of two numbers is their mean and half their distance."""
    return lambda probes, changes, out, a, b: _displacements(
        a == b, _gap_square(probes), _gap_square(changes), sign / 2
    )


def _is_zero(wanted: Any, out: Any, *args: Any) -> Any:
    return np.any(out == 0)


def _is_tie(wanted: Any, out: Any, a: Any, b: Any) -> Any:
    return np.any(a == b)


for _length in (np.absolute, np.fabs, np.hypot, math.fabs):
    OPS[_length].limit = Limit(KINK, _is_zero, _of_length)
MATH["hypot"].limit = OPS[np.hypot].limit
ROOT.limit = Limit(KINK, _is_zero, _of_root)
for _ufunc, _sign in {np.maximum: 1.0, np.fmax: 1.0, np.minimum: -1.0, np.fmin: -1.0}.items():
    OPS[_ufunc].limit = Limit(KINK, _is_tie, _of_extreme(_sign))
