"""The special functions of `math`. They need SciPy to batch, and the gamma functions to derive."""

from __future__ import annotations

import math

import numpy as np

from transpile.ir.types import FLOAT
from transpile.ops.elementwise import MATH, elementwise
from transpile.ops.families import load
from transpile.ops.registry import OPS, primitive

_LIKE = {"erf": "erf", "erfc": "erfc", "gamma": "gamma", "lgamma": "gammaln"}
for _name in _LIKE:
    _function = getattr(math, _name)
    MATH[_name] = primitive(
        elementwise(f"math.{_name}", _function, infer=lambda x: FLOAT, on_python_numbers=True),
        _function,
    )
MATH["erf"].partials = lambda x, out: (2 / math.sqrt(math.pi) * np.exp(-(x**2)),)
MATH["erfc"].partials = lambda x, out: (-2 / math.sqrt(math.pi) * np.exp(-(x**2)),)

try:
    from scipy import special
except ImportError:
    pass
else:
    load("scipy.special")
    for _name, _like in _LIKE.items():
        MATH[_name].ufunc = getattr(special, _like)
        MATH[_name].partials = OPS[MATH[_name].ufunc].partials
