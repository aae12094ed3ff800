"""The root finders of `scipy.optimize`."""

from __future__ import annotations

import operator

import numpy as np
from scipy import optimize

from transpile.definitions.scipy.optimize.implicit import minimum_of, zero_of
from transpile.definitions.scipy.solutions import (
    Result,
    as_tuple,
    carried,
    part,
    real,
    without_derivative,
)
from transpile.ops.common import only
from transpile.ops.registry import static, unsupported
from transpile.staging.callbacks import as_block, callback, outside, solver

NUMBER = np.float64(0)
EPSILON = float(np.finfo(float).eps)


def applied(f, args, shape):
    """`f(x, *args)` in this shape. If `f` returns several things, `shape` is a list."""
    if isinstance(shape, list):
        return lambda x: tuple([real(y).reshape(s) for y, s in zip(f(x, *args), shape)])
    return lambda x: real(f(x, *args)).reshape(shape)


def optional(f, args, x, shape):
    """A derivative that the user may have given, as SciPy takes it."""
    return callback(applied(f, args, shape), x) if callable(f) else f


def without_callbacks(options):
    if any(callable(value) for value in options.values()):
        unsupported("a function among these options is not supported.", "Leave it out.")
    return options


def _scalar_root(f, x, rtol, atol):
    return carried(x, zero_of(lambda x: f(x), x, 1e-4 + 10 * rtol, 1e-12 + 10 * atol))


def _bracketed(method, f, a, b, args, full_output, **options):
    f = as_block(applied(f, as_tuple(args), ()), NUMBER)
    full_output = static(full_output)
    found = outside(None, method, callback(f), a, b, full_output=full_output, **options)
    x = _scalar_root(f, part(found, 0 if full_output else None), options["rtol"], options["xtol"])
    x = x if method is optimize.toms748 else float(x)
    return (x, Result(outside(None, operator.getitem, found, 1), x, root=x)) if full_output else x


def _define_bracketed(method):
    @solver(method)
    def bracketed(
        f, a, b, args=(), xtol=2e-12, rtol=4 * EPSILON, maxiter=100, full_output=False, disp=True
    ):
        return _bracketed(
            method, f, a, b, args, full_output, xtol=xtol, rtol=rtol, maxiter=maxiter, disp=disp
        )


for _method in (optimize.brentq, optimize.brenth, optimize.bisect, optimize.ridder):
    _define_bracketed(_method)


@solver(optimize.toms748)
def toms748(
    f, a, b, args=(), k=1, xtol=2e-12, rtol=4 * EPSILON, maxiter=100, full_output=False, disp=True
):
    options = {"k": k, "xtol": xtol, "rtol": rtol, "maxiter": maxiter, "disp": disp}
    return _bracketed(optimize.toms748, f, a, b, args, full_output, **options)


@solver(optimize.newton)
def newton(
    func,
    x0,
    fprime=None,
    args=(),
    tol=1.48e-8,
    maxiter=50,
    fprime2=None,
    x1=None,
    rtol=0.0,
    full_output=False,
    disp=True,
):
    x0, args, full_output = real(x0), tuple(args), static(full_output)

    def stretched(f):
        return as_block(lambda x: np.broadcast_to(real(f(x, *args)), x0.shape), x0)

    f = stretched(func) if x0.ndim else as_block(applied(func, args, ()), x0)
    first, second = [None if g is None else callback(stretched(g)) for g in (fprime, fprime2)]
    given = first, (), tol, maxiter, second, x1, rtol, full_output, disp
    found = outside(None, optimize.newton, callback(f), x0, *given)
    if x0.ndim == 0:
        x = _scalar_root(f, part(found, 0 if full_output else None), rtol, tol)
        return (
            (x, Result(outside(None, operator.getitem, found, 1), x, root=x)) if full_output else x
        )
    only("full_output", full_output, False)
    x = part(found, None, x0.ndim).reshape(x0.size)
    model = zero_of(lambda x: f(x.reshape(x0.shape)).ravel(), x, 1e-4, 10 * tol, elementwise=True)
    return carried(x, model).reshape(x0.shape)


@solver(optimize.root_scalar)
def root_scalar(
    f,
    args=(),
    method=None,
    bracket=None,
    fprime=None,
    fprime2=None,
    x0=None,
    x1=None,
    xtol=None,
    rtol=None,
    maxiter=None,
    options=None,
):
    args = as_tuple(args)
    count = 3 if fprime2 is True else 2 if fprime is True else 1
    g = as_block(applied(f, args, [()] * count if count > 1 else ()), NUMBER)
    first, second = optional(fprime, args, NUMBER, ()), optional(fprime2, args, NUMBER, ())
    given = method, bracket, first, second, x0, x1, xtol, rtol, maxiter, options
    found = outside(None, optimize.root_scalar, callback(g), (), *given)
    x = _scalar_root(
        lambda x: g(x)[0] if count > 1 else g(x),
        part(found, "root"),
        0 if rtol is None else rtol,
        1e-8 if xtol is None else xtol,
    )
    return Result(found, x, root=x)


@solver(optimize.fsolve)
def fsolve(
    func,
    x0,
    args=(),
    fprime=None,
    full_output=0,
    col_deriv=0,
    xtol=1.49012e-8,
    maxfev=0,
    band=None,
    epsfcn=None,
    factor=100,
    diag=None,
):
    x0, args, full_output = real(x0).ravel(), as_tuple(args), static(full_output)
    f = as_block(applied(func, args, x0.shape), x0)
    jacobian = optional(fprime, args, x0, x0.shape * 2)
    given = jacobian, full_output, col_deriv, xtol, maxfev, band, epsfcn, factor, diag
    found = outside(None, optimize.fsolve, callback(f), x0, (), *given)
    x = part(found, 0 if full_output else None, 1).reshape(x0.shape)
    atol = 1e-12 + 10 * xtol * np.max(np.abs(x))
    x = carried(x, zero_of(lambda x: f(x), x, 1e-4, atol + 1e-9 * np.max(np.abs(x0))))
    if not full_output:
        return x
    info, message = [outside(None, operator.getitem, found, k) for k in (1, 3)]
    return x, without_derivative(info, x, "`infodict`"), int(part(found, 2, 0, np.int64)), message


@solver(optimize.root)
def root(fun, x0, args=(), method="hybr", jac=None, tol=None, *, options=None):
    x0, args = real(x0), as_tuple(args)
    if static(method).lower() in ("hybr", "lm"):
        x0 = x0.ravel()
    n = x0.size
    fits = static(method).lower() == "lm"  # which takes more equations than unknowns too
    transposed = options is not None and static(options.get("col_deriv", False))
    values, slopes = (-1,) if fits else x0.shape, (n, -1) if transposed else (-1, n)
    shape = [values, slopes] if jac is True else values
    g = as_block(applied(fun, args, shape), x0, derivatives=int(fits))
    options = None if options is None else without_callbacks(options)
    given = method, optional(jac, args, x0, slopes), tol, None, options
    found = outside(None, optimize.root, callback(g), x0, (), *given)

    def residual(x):
        y = g(x.reshape(x0.shape))
        return np.ravel(y[0] if jac is True else y)

    x, success = part(found, "x", x0.ndim).reshape(n), part(found, "success", 0, np.bool_)
    if fits and len(part(found, "fun", 1)) > n:
        model = minimum_of(lambda x: np.sum(residual(x) ** 2), x, success)
    else:
        rtol, atol = (1e-3, 1e-4) if success else (1e-7, 1e-12)
        model = zero_of(lambda x: residual(x).reshape(n), x, rtol, atol)
    x = carried(x, model).reshape(x0.shape)
    return Result(found, x, x=x)


@solver(optimize.fixed_point)
def fixed_point(func, x0, args=(), xtol=1e-8, maxiter=500, method="del2"):
    start, args = real(x0), tuple(args)
    x0 = start + np.zeros_like(real(as_block(lambda x: real(func(x, *args)), start)(start)))
    f = as_block(applied(func, args, x0.shape), x0)
    found = outside(None, optimize.fixed_point, callback(f), x0, (), xtol, maxiter, method)
    x = part(found, None, x0.ndim).reshape(x0.size)
    model = zero_of(lambda x: x - np.ravel(f(x.reshape(x0.shape))), x, 1e-4 + 100 * xtol, xtol)
    return carried(x, model).reshape(x0.shape)
