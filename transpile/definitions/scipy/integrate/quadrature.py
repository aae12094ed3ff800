"""Integrals of functions in `scipy.integrate`."""

from __future__ import annotations

import numpy as np
from scipy import integrate, special

from transpile.definitions.scipy.integrate.integrals import TIME, integral
from transpile.definitions.scipy.solutions import as_tuple, carried, constant_in, double, part, real
from transpile.ops.common import only
from transpile.ops.registry import static
from transpile.staging.callbacks import as_block, callback, outside, solver


def _number(x):
    return real(x).reshape(())


@solver(integrate.quad)
def quad(
    func,
    a,
    b,
    args=(),
    full_output=0,
    epsabs=1.49e-8,
    epsrel=1.49e-8,
    limit=50,
    points=None,
    weight=None,
    wvar=None,
    wopts=None,
    maxp1=50,
    limlst=50,
    complex_func=False,
):
    only("full_output", full_output, False)
    a, b, args = _number(a), _number(b), as_tuple(args)
    dtype = np.complex128 if static(complex_func) else np.float64
    convert = double if static(complex_func) else real
    f = as_block(lambda x: np.asarray(convert(func(x, *args)), dtype).reshape(()), TIME)
    options = {"epsabs": epsabs, "epsrel": epsrel, "limit": limit}
    if points is not None:
        options["points"] = points
    if weight is not None:
        options.update(weight=weight, wvar=wvar, wopts=wopts, maxp1=maxp1, limlst=limlst)
        model = integral(f, a, b, options, True)
        model = constant_in(model, (a, b, wvar), "the limits and `wvar`, given a weight")
    else:
        model = integral(f, a, b, options)
    found = outside(None, integrate.quad, callback(f), a, b, complex_func=complex_func, **options)
    number = complex if static(complex_func) else float
    return number(carried(part(found, 0, 0, dtype), model)), number(part(found, 1, 0, dtype))


@solver(integrate.quad_vec)
def quad_vec(
    f,
    a,
    b,
    epsabs=1e-200,
    epsrel=1e-8,
    norm="2",
    *,
    limit=10000,
    points=None,
    quadrature=None,
    args=(),
):
    a, b, args = _number(a), _number(b), as_tuple(args)
    g = as_block(lambda x: double(f(x, *args)), TIME)
    options = {"epsabs": epsabs, "epsrel": epsrel, "limit": limit, "points": points}
    found = outside(
        None, integrate.quad_vec, callback(g), a, b, norm=norm, quadrature=quadrature, **options
    )
    model = integral(g, a, b, options)
    return carried(part(found, 0, model.ndim, model.dtype), model), part(found, 1)


def _iterated(function, func, a, b, limits, args, epsabs, epsrel):
    """`func` takes the innermost variable first, and each of the limits the outermost."""
    options, count = {"epsabs": epsabs, "epsrel": epsrel, "limit": 50}, len(limits) // 2 + 1
    f = as_block(lambda *xs: _number(func(*xs, *args)), *[TIME] * count)

    def limit(g, outer):
        return as_block(lambda *xs: _number(g(*xs) if callable(g) else g), *[TIME] * outer)

    ends = [limit(g, k // 2 + 1) for k, g in enumerate(limits)]

    def model(a, b, outer):
        def inner(x):
            xs, k = (*outer, x), 2 * len(outer)
            return f(*xs[::-1]) if len(xs) == count else model(ends[k](*xs), ends[k + 1](*xs), xs)

        return integral(as_block(inner, TIME), a, b, options)

    given = [callback(g) for g in ends]
    found = outside(None, function, callback(f), a, b, *given, (), epsabs, epsrel)
    value = carried(part(found, 0), model(_number(a), _number(b), ()))
    return float(value), float(part(found, 1))


@solver(integrate.dblquad)
def dblquad(func, a, b, gfun, hfun, args=(), epsabs=1.49e-8, epsrel=1.49e-8):
    return _iterated(integrate.dblquad, func, a, b, (gfun, hfun), args, epsabs, epsrel)


@solver(integrate.tplquad)
def tplquad(func, a, b, gfun, hfun, qfun, rfun, args=(), epsabs=1.49e-8, epsrel=1.49e-8):
    return _iterated(integrate.tplquad, func, a, b, (gfun, hfun, qfun, rfun), args, epsabs, epsrel)


@solver(integrate.fixed_quad)
def fixed_quad(func, a, b, args=(), n=5):
    nodes, weights = outside(((np.float64, 1),) * 2, special.roots_legendre, n)
    if np.isinf(a) or np.isinf(b):
        raise ValueError("fixed_quad needs finite limits")
    values = func((b - a) * (nodes + 1) / 2 + a, *args)
    return (b - a) / 2 * np.sum(weights * values, axis=-1), None
