"""`Polynomial`, `Chebyshev` and the other classes of `np.polynomial`."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.polynomial import Polynomial

from transpile.definitions.numpy.polynomial.series import BASES, added, trimmed
from transpile.definitions.numpy.rearranging import at_least
from transpile.definitions.stand_ins import stand_in, stands_for
from transpile.ops.common import inexact, is_dense, only
from transpile.ops.registry import (
    CLASS_METHODS,
    as_written,
    compile_time,
    defines,
    is_stand_in,
    unsupported,
)


@compile_time
def _function(cls: type, name: str) -> Any:
    module, prefix = BASES[cls]
    return getattr(module, prefix + name)


def _affine(domain, window):
    """The offset and the scale that take the domain to the window."""
    scale = (window[1] - window[0]) / (domain[1] - domain[0])
    return window[0] - scale * domain[0], scale


def _all(series):
    return series._all if is_stand_in(series) else series.coef


def _like(series, coef):
    trims = is_stand_in(series) and series._trims
    return stand_in(type(series))(coef, series.domain, series.window, trims)


def _result(series, coef):
    """Of arithmetic, after which NumPy drops the highest coefficients that are zero."""
    return stand_in(type(series))(coef, series.domain, series.window, True)


def _product(series, coef):
    multiply = np.convolve if type(series) is Polynomial else _function(type(series), "mul")
    return multiply(_all(series), coef)


def _operand(series, other):
    if not isinstance(other, type(series)):
        return inexact(at_least(other, 1))
    if np.any(series.domain != other.domain) or np.any(series.window != other.window):
        raise TypeError("Domains or windows differ")
    return _all(other)


@stands_for(*BASES)
class Series:
    """It keeps the zeros that NumPy drops, since their derivatives need not be zero."""

    def __init__(self, coef, domain, window, trims=False):
        self._all, self.domain, self.window, self._trims = coef, domain, window, trims

    @property
    def coef(self):
        return trimmed(self._all) if self._trims else self._all

    @coef.setter
    def coef(self, coef):
        self._all, self._trims = np.asarray(coef), False

    def _recipe(self):
        return type(self), self.coef, self.domain, self.window

    def __call__(self, arg):
        if not is_dense(arg):
            unsupported("a series is supported on numbers and arrays.", "Evaluate each in turn.")
        offset, scale = _affine(self.domain, self.window)
        return _function(type(self), "val")(offset + scale * np.asarray(arg), _all(self))

    def __iter__(self):
        return iter(self.coef)

    def __len__(self):
        return len(self.coef)

    def degree(self):
        return len(self.coef) - 1

    def mapparms(self):
        return _affine(self.domain, self.window)

    def roots(self):
        if type(self) is not Polynomial:
            unsupported("only a Polynomial's roots have a derivative.", "Convert it first.")
        offset, scale = self.mapparms()
        return (np.sort(np.roots(self.coef[::-1])) - offset) / scale

    def deriv(self, m=1):
        return _like(self, _function(type(self), "der")(_all(self), m, self.mapparms()[1]))

    def integ(self, m=1, k=(), lbnd=None):
        offset, scale = self.mapparms()
        start = 0 if lbnd is None else offset + scale * lbnd
        return _like(self, _function(type(self), "int")(_all(self), m, k, start, 1 / scale))

    def convert(self, domain=None, kind=None, window=None):
        cls = type(self) if kind is None else kind
        if type(self) is not Polynomial or cls is not Polynomial:
            real = as_written(type(self), type(self), self.coef, self.domain, self.window)
            real = as_written((real, "convert"), cls, domain, kind, window)
            return _made(
                cls,
                as_written(getattr, (np.result_type(_all(self), self.domain), 1), real, "coef"),
                domain,
                window,
            )
        made, (offset, scale) = _made(cls, _all(self), domain, window), self.mapparms()
        shift, stretch = _affine(made.window, made.domain)
        c = np.zeros(len(_all(self)), np.result_type(_all(self), scale))
        for k in range(len(c) - 1, -1, -1):
            c = (offset + scale * shift) * c + scale * stretch * np.append(0, c[:-1])
            c[0] += _all(self)[k]
        return _result(made, c)

    def __neg__(self):
        return _like(self, -_all(self))

    def __add__(self, other):
        return _result(self, added(_all(self), _operand(self, other)))

    def __sub__(self, other):
        return _result(self, added(_all(self), -_operand(self, other)))

    def __rsub__(self, other):
        return _result(self, added(-_all(self), _operand(self, other)))

    def __mul__(self, other):
        if is_dense(other) and np.ndim(other) == 0:
            return _result(self, _all(self) * other)
        return _result(self, _product(self, _operand(self, other)))

    def __truediv__(self, other):
        return _result(self, _all(self) / other)

    def __pow__(self, other):
        if other < 0 or other != int(other):
            raise ValueError("Power must be a non-negative integer.")
        c = np.ones(1, _all(self).dtype)
        for _ in range(int(other)):
            c = _product(self, c)
        return _result(self, c)

    __radd__, __rmul__ = __add__, __mul__


def _made(cls, coef, domain=None, window=None):
    coef = np.array(inexact(at_least(coef, 1)))
    if coef.ndim != 1 or len(coef) == 0:
        raise ValueError("Coefficient array is empty, or not 1-d")
    domain, window = (
        cls.domain if domain is None else domain,
        cls.window if window is None else window,
    )
    return stand_in(cls)(coef, np.array(inexact(domain)), np.array(inexact(window)))


def _fit(cls, x, y, deg, domain=None, rcond=None, full=False, w=None, window=None):
    only("full", full, False)
    x = inexact(x)
    if domain is None:
        domain = np.array([np.min(x), np.max(x)])
    elif isinstance(domain, list) and len(domain) == 0:
        domain = None
    made = _made(cls, 0.0, domain, window)
    offset, scale = made.mapparms()
    return _like(made, _function(cls, "fit")(offset + scale * x, y, deg, rcond, False, w))


def _basis(cls, deg, domain=None, window=None):
    return _made(cls, np.eye(deg + 1)[deg], domain, window)


def _define(cls: type) -> None:
    defines(cls)(lambda coef, domain=None, window=None: _made(cls, coef, domain, window))
    CLASS_METHODS[cls, "fit"], CLASS_METHODS[cls, "basis"] = _fit, _basis


for _cls in BASES:
    _define(_cls)
