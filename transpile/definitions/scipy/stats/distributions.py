"""How a distribution of `scipy.stats` gets its methods from the functions of its standard form.

Those functions take the point and the shape parameters. Location, scale, the support, invalid
parameters and freezing are dealt with here.
"""

from __future__ import annotations

import copy
import math
from typing import Any

import numpy as np
from scipy import stats

from transpile.ops.registry import (
    DEFINITIONS,
    MODELS,
    OBJECT_METHODS,
    as_written,
    class_of,
    is_static,
    static,
    unsupported,
)


def _masked(test, value, otherwise):
    return value if is_static(test) and test else np.where(test, value, otherwise)[()]


def _number(x):
    return x if is_static(x) and np.isscalar(x) else np.asarray(x, float)


def _arguments(names, args, keywords):
    """The parameters in order, as a distribution's methods take them."""
    given = {"loc": 0, "scale": 1, **dict(zip(names, args)), **keywords}
    missing = [name for name in names if name not in given]
    stray = [name for name in keywords if name not in names[len(args) :]]
    if missing or stray or len(args) > len(names):
        raise TypeError(f"this distribution has the parameters {', '.join(names)}")
    return [_number(given[name]) for name in names]


def positive(*parameters):
    valid = True
    for parameter in parameters:
        if not (is_static(parameter) and parameter > 0):
            valid = parameter > 0 if valid is True else valid & (parameter > 0)
    return valid


def _broadcast(out, *parameters):
    """A result takes the shape of the parameters that it does not depend on, too."""
    shapes = [np.shape(p) for p in parameters if np.ndim(p)]
    out = np.asarray(out, float)
    return np.broadcast_to(out, np.broadcast_shapes(out.shape, *shapes)) if shapes else out[()]


def _is_infinite(bound):
    return is_static(bound) and abs(bound) == np.inf


class FrozenUnivariate:
    """A distribution and its parameters, where the transformed function freezes one."""

    _stands_for = stats.distributions.rv_frozen

    def __init__(self, dist, args, kwds):
        self.dist, self.args, self.kwds = dist, args, kwds

    def _recipe(self):
        return copy.copy, as_written((self.dist, "freeze"), object, *self.args, **self.kwds)

    def rvs(self, size=None, random_state=None):
        return self.dist.rvs(*self.args, size=size, random_state=random_state, **self.kwds)

    def pdf(self, x):
        return self.dist.pdf(x, *self.args, **self.kwds)

    def logpdf(self, x):
        return self.dist.logpdf(x, *self.args, **self.kwds)

    def cdf(self, x):
        return self.dist.cdf(x, *self.args, **self.kwds)

    def logcdf(self, x):
        return self.dist.logcdf(x, *self.args, **self.kwds)

    def sf(self, x):
        return self.dist.sf(x, *self.args, **self.kwds)

    def logsf(self, x):
        return self.dist.logsf(x, *self.args, **self.kwds)

    def pmf(self, k):
        return self.dist.pmf(k, *self.args, **self.kwds)

    def logpmf(self, k):
        return self.dist.logpmf(k, *self.args, **self.kwds)

    def ppf(self, q):
        return self.dist.ppf(q, *self.args, **self.kwds)

    def isf(self, q):
        return self.dist.isf(q, *self.args, **self.kwds)

    def interval(self, confidence):
        return self.dist.interval(confidence, *self.args, **self.kwds)

    def mean(self):
        return self.dist.mean(*self.args, **self.kwds)

    def median(self):
        return self.dist.median(*self.args, **self.kwds)

    def var(self):
        return self.dist.var(*self.args, **self.kwds)

    def std(self):
        return self.dist.std(*self.args, **self.kwds)

    def entropy(self):
        return self.dist.entropy(*self.args, **self.kwds)


for _name in "pdf logpdf pmf logpmf cdf logcdf sf logsf ppf isf interval".split():
    OBJECT_METHODS[stats.distributions.rv_frozen, _name] = getattr(FrozenUnivariate, _name)


def _freeze(self, *args, **kwds):
    return FrozenUnivariate(self, args, kwds)


for _base in (stats.rv_continuous, stats.rv_discrete):
    OBJECT_METHODS[_base, "__call__"] = OBJECT_METHODS[_base, "freeze"] = _freeze
DEFINITIONS[stats.rv_continuous.freeze] = _freeze  # for a distribution whose source is read


def _for_the_original(dist: Any, method: Any, any_support: bool) -> Any:
    """The method, refused for a subclass, and for an instance that was made with other options."""
    cls, ends = type(dist), (float(dist.a), float(dist.b))

    def checked(self, *args, **kwds):
        same_ends = any_support or (static(self.a), static(self.b)) == ends
        if class_of(self) is not cls or not same_ends or not math.isnan(static(self.badvalue)):
            unsupported(
                "this distribution is a changed copy of SciPy's.",
                "Write its formula out, or give it one with tp.custom_jvp.",
            )
        return method(self, *args, **kwds)

    return checked


def register(dist: Any, methods: dict[str, Any], any_support: tuple[str, ...] = ()) -> None:
    """`any_support` names the methods that read the support from the instance."""
    for name, method in methods.items():
        methods[name] = _for_the_original(dist, method, name in any_support)
    MODELS.update(methods.values())
    OBJECT_METHODS.update({(type(dist), name): method for name, method in methods.items()})


def _from_logarithm(log):
    """At an end of the support, the slope of the logarithm is infinite where the value is 0."""
    return np.where(log == -np.inf, 0, np.exp(log))[()]


def _completed(given: dict[str, Any]) -> dict[str, Any]:
    """With the functions that follow from those given."""

    def composed(outer: Any, inner: Any) -> Any:
        return lambda *args: outer(inner(*args))

    found = {}
    for name in ("pdf", "pmf", "cdf", "sf"):
        if name in given:
            found[f"log{name}"] = composed(np.log, given[name])
        elif f"log{name}" in given:
            found[name] = composed(_from_logarithm, given[f"log{name}"])
    if "var" in given:
        found["std"] = composed(np.sqrt, given["var"])
    if "ppf" in given:
        found["median"] = lambda *shapes: given["ppf"](0.5, *shapes)
    return found | given


# What each function is below and above the support.
_BEYOND = {
    **dict(cdf=(0.0, 1.0), sf=(1.0, 0.0), logcdf=(-np.inf, 0.0), logsf=(0.0, -np.inf)),
    **dict(pdf=(0.0, 0.0), pmf=(0.0, 0.0), logpdf=(-np.inf, -np.inf), logpmf=(-np.inf, -np.inf)),
}
# How each summary moves with the location and the scale.
_MOVED = {
    **dict.fromkeys(["mean", "median"], lambda value, loc, scale: loc + scale * value),
    "var": lambda value, loc, scale: scale**2 * value,
    "std": lambda value, loc, scale: scale * value,
    "entropy": lambda value, loc, scale: value + np.log(scale),
}


def _parameter_names(dist: Any, *others: str) -> tuple[str, ...]:
    return (*(dist.shapes or "").replace(",", " ").split(), *others)


def continuous(dist: Any, valid: Any = positive, support: Any = None, **functions: Any) -> None:
    """`support` gives its two ends and a point inside, if they depend on the shape parameters."""
    names = _parameter_names(dist, "loc", "scale")
    closed = type(dist)._support_mask is not stats.rv_continuous._open_support_mask

    def bounds(self, shapes):
        if support is not None:
            return support(*shapes)
        start, end = float(static(self.a)), float(static(self.b))
        middle = start + min(end - start, 1) / 2 if start > -np.inf else min(end - 0.5, 0.0)
        return start, end, middle

    def checked(out, scale, shapes):
        return _masked(positive(scale), _masked(valid(*shapes), out, np.nan), np.nan)

    def evaluate(name: str, function: Any) -> Any:
        density, (under, over) = name.endswith("pdf"), _BEYOND[name]

        def method(self, x, *args, **kwds):
            *shapes, loc, scale = _arguments(names, args, kwds)
            z, (low, high, inside) = (np.asarray(x, float) - loc) / scale, bounds(self, shapes)
            below, above = (z < low, z > high) if density and closed else (z <= low, z >= high)
            # Infinity is a common edge of a bin, where the formulas have no slope.
            open_below, open_above = density and _is_infinite(low), density and _is_infinite(high)
            z = z if open_below else np.where(below, inside, z)
            z = z if open_above else np.where(above, inside, z)
            out = function(z, *shapes)
            if density:
                out = out / scale if name == "pdf" else out - np.log(scale)
            out = out if open_below else np.where(below, under, out)[()]
            out = out if open_above else np.where(above, over, out)[()]
            return checked(out, scale, shapes)

        return method

    def quantile(name: str, function: Any) -> Any:
        guards_itself = isinstance(function, np.ufunc)

        def method(self, q, *args, **kwds):
            *shapes, loc, scale = _arguments(names, args, kwds)
            q = np.asarray(q, float)
            q = q if guards_itself else np.where((q < 0) | (q > 1), np.nan, q)
            return checked(loc + scale * function(q, *shapes), scale, shapes)

        return method

    def summary(name: str, function: Any) -> Any:
        moved = _MOVED[name]

        def method(self, *args, **kwds):
            *shapes, loc, scale = _arguments(names, args, kwds)
            value = function(*[np.asarray(shape, float) for shape in shapes])
            return checked(_broadcast(moved(value, loc, scale), loc, *shapes), scale, shapes)

        return method

    def interval(self, confidence, *args, **kwds):
        confidence = np.asarray(confidence, float)
        if np.any((confidence < 0) | (confidence > 1)):
            raise ValueError("alpha must be between 0 and 1 inclusive")
        low, high = (1 - confidence) / 2, (1 + confidence) / 2
        return ppf(self, low, *args, **kwds), ppf(self, high, *args, **kwds)

    methods = {
        name: (evaluate if name in _BEYOND else summary if name in _MOVED else quantile)(name, f)
        for name, f in _completed(functions).items()
    }
    if ppf := methods.get("ppf"):
        methods["interval"] = interval
    register(dist, methods, ("pdf", "logpdf") if support is None else ())


def symmetric(dist: Any, cdf: Any, ppf: Any, logcdf: Any = None, **functions: Any) -> None:
    log = logcdf or (lambda *args: np.log(cdf(*args)))
    continuous(
        dist,
        cdf=cdf,
        logcdf=log,
        ppf=ppf,
        sf=lambda z, *shapes: cdf(-z, *shapes),
        logsf=lambda z, *shapes: log(-z, *shapes),
        isf=lambda q, *shapes: -ppf(q, *shapes),
        median=lambda *shapes: 0.0,
        **{"mean": lambda *shapes: 0.0, **functions},
    )


def discrete(dist: Any, valid: Any = positive, support: Any = None, **functions: Any) -> None:
    """`support` gives the least and the greatest integer, if they depend on the parameters."""
    names, ends = _parameter_names(dist, "loc"), (float(dist.a), float(dist.b))
    bounds = support or (lambda *shapes: ends)

    def evaluate(name: str, function: Any) -> Any:
        mass, (under, over) = name.endswith("pmf"), _BEYOND[name]

        def method(self, k, *args, **kwds):
            *shapes, loc = _arguments(names, args, kwds)
            k, (low, high) = np.floor(given := np.asarray(k, float) - loc), bounds(*shapes)
            below, above = ((k < low) | (k < given), k > high) if mass else (k < low, k >= high)
            inside = 0 if _is_infinite(low) else np.floor(low)
            out = function(np.where(below | above, inside, k), *shapes)
            out = out if mass else np.where(above, over, out)
            out = np.where(below | above if mass else below, under, out)
            return _masked(valid(*shapes), out[()], np.nan)

        return method

    def summary(name: str, function: Any) -> Any:
        moved = _MOVED[name]

        def method(self, *args, **kwds):
            *shapes, loc = _arguments(names, args, kwds)
            value = function(*[np.asarray(shape, float) for shape in shapes])
            return _masked(valid(*shapes), _broadcast(moved(value, loc, 1), loc, *shapes), np.nan)

        return method

    methods = {
        name: (evaluate if name in _BEYOND else summary)(name, function)
        for name, function in _completed(functions).items()
    }
    register(dist, methods)
