"""Elementwise functions that keep their digits in the far tails, and are quiet there."""

from __future__ import annotations

import math
from typing import Any

import numpy as np


@np.errstate(all="ignore")
def sech(x: Any) -> Any:
    """`1 / cosh(x)`. Its square is the slope of `tanh`, which `1 - tanh(x)**2` rounds to zero."""
    if type(x) is np.ndarray and x.size > 500 and x.dtype == np.float64:  # `exp` is twice as quick
        twice_cosh = np.exp(x)
        twice_cosh += 1 / twice_cosh
        return np.divide(2, twice_cosh, out=twice_cosh)
    cosh = np.cosh(x)
    if cosh.dtype.kind == "c":
        return np.where(np.isinf(cosh), 0, 1 / cosh)[()]
    return np.divide(1, cosh, out=cosh) if type(cosh) is np.ndarray else 1 / cosh


def logistic(x: Any) -> Any:
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-x))


def quiet_log1p(x: Any) -> Any:
    with np.errstate(divide="ignore"):
        return np.log1p(x)


def normal_hazard(u: Any) -> Any:
    """`pdf(u) / sf(u)` for the normal distribution."""
    from scipy import special

    with np.errstate(divide="ignore"):
        return math.sqrt(2 / math.pi) / special.erfcx(u / math.sqrt(2))
