"""The minimisers and least-squares fits of `scipy.optimize`."""

from __future__ import annotations

import operator

import numpy as np
from scipy import optimize

import transpile_runtime as rt
from transpile.api.jacobians import jacfwd
from transpile.definitions.scipy.optimize.implicit import minimum_of
from transpile.definitions.scipy.optimize.roots import NUMBER, applied, optional, without_callbacks
from transpile.definitions.scipy.solutions import (
    Result,
    as_tuple,
    carried,
    double,
    part,
    real,
    without_derivative,
)
from transpile.ops.common import only
from transpile.ops.registry import CONSTANTS, static, unsupported
from transpile.staging.callbacks import as_block, callback, outside, parameter_count, solver

CONSTANTS.add(optimize.linear_sum_assignment)
NO_BOUNDS = None, None


def _spread(lower, upper, shape):
    return np.broadcast_to(real(lower), shape), np.broadcast_to(real(upper), shape)


def _from_pairs(bounds, shape):
    """The lower and the upper bounds, from a pair for each unknown."""
    if bounds is None:
        return NO_BOUNDS
    if not isinstance(bounds, list | tuple | np.ndarray):
        return _spread(bounds.lb, bounds.ub, shape)
    lower = [-np.inf if pair[0] is None else float(pair[0]) for pair in bounds]
    upper = [np.inf if pair[1] is None else float(pair[1]) for pair in bounds]
    return _spread(lower, upper, shape)


def _from_sides(bounds, shape):
    """The same, from a pair of arrays."""
    if bounds is None:
        return NO_BOUNDS
    lower, upper = (
        bounds if isinstance(bounds, list | tuple | np.ndarray) else (bounds.lb, bounds.ub)
    )
    return _spread(lower, upper, shape)


def _succeeded(found):
    return part(found, "success", 0, np.bool_)


def _stepped(block, jac, function, *examples):
    """The block for SciPy to call. With `jac="cs"` it calls the function on complex numbers too."""
    if not (isinstance(jac, str) and static(jac) == "cs"):
        return callback(block)
    on_complex = callback(function, *examples[:-1], examples[-1] + 0j)
    return outside(None, rt.by_dtype, callback(block), on_complex)


def _named(method):
    if callable(method):
        unsupported("a method of your own is not supported.", "Name one of SciPy's.")
    return method


@solver(optimize.minimize_scalar)
def minimize_scalar(fun, bracket=None, bounds=None, args=(), method=None, tol=None, options=None):
    f = as_block(applied(fun, as_tuple(args), ()), NUMBER, derivatives=1)
    given = bracket, bounds, (), _named(method), tol, options
    found = outside(None, optimize.minimize_scalar, callback(f), *given)
    x = part(found, "x")
    model = minimum_of(lambda x: f(x), x, _succeeded(found), _from_sides(bounds, ()))
    x = carried(x, model)
    return Result(found, x, x=x, fun=carried(part(found, "fun"), f(model)))


@solver(optimize.fminbound)
def fminbound(func, x1, x2, args=(), xtol=1e-5, maxfun=500, full_output=0, disp=1):
    f = as_block(applied(func, tuple(args), ()), NUMBER, derivatives=1)
    found = outside(None, optimize.fminbound, callback(f), x1, x2, (), xtol, maxfun, True, disp)
    x = part(found, 0)
    flag, count = [int(part(found, k, 0, np.int64)) for k in (2, 3)]
    model = minimum_of(lambda x: f(x), x, flag == 0, _spread(x1, x2, ()))
    x = carried(x, model)
    return (x, carried(part(found, 1), f(model)), flag, count) if static(full_output) else x


def _define_unbounded(method, tolerance):
    @solver(method)
    def unbounded(func, args=(), brack=None, tol=tolerance, full_output=0, **options):
        only("full_output", full_output, False)
        f = as_block(applied(func, tuple(args), ()), NUMBER, derivatives=1)
        x = part(outside(None, method, callback(f), (), brack, tol, **options), None)
        return carried(x, minimum_of(lambda x: f(x), x, True))


_define_unbounded(optimize.brent, 1.48e-8)
_define_unbounded(optimize.golden, 2.0**-26)


@solver(optimize.fmin)
def fmin(func, x0, args=(), xtol=1e-4, ftol=1e-4, *, full_output=0, retall=0, **options):
    only("full_output", full_output, False)
    only("retall", retall, False)
    x0 = real(x0).ravel()
    f = as_block(applied(func, tuple(args), ()), x0, derivatives=1)
    found = outside(
        None, optimize.fmin, callback(f), x0, (), xtol, ftol, **without_callbacks(options)
    )
    x = part(found, None, 1).reshape(x0.shape)
    return carried(x, minimum_of(lambda x: f(x), x, True))


@solver(optimize.minimize)
def minimize(
    fun,
    x0,
    args=(),
    method=None,
    jac=None,
    hess=None,
    hessp=None,
    bounds=None,
    constraints=(),
    tol=None,
    *,
    options=None,
):
    if constraints is not None and not (isinstance(constraints, list | tuple) and not constraints):
        unsupported(
            "minimize has no derivative under `constraints`.",
            "Use bounds, eliminate the constraints, or solve their conditions with root.",
        )
    x0, args = np.atleast_1d(real(x0)), as_tuple(args)
    g = as_block(applied(fun, args, [(), x0.shape] if jac is True else ()), x0, derivatives=1)
    jac_given, hess = optional(jac, args, x0, x0.shape), optional(hess, args, x0, x0.shape * 2)
    product = None if hessp is None else callback(lambda x, v: real(hessp(x, v, *args)), x0, x0)
    options = None if options is None else without_callbacks(options)
    given = _named(method), jac_given, hess, product, bounds, (), tol, None, options
    if isinstance(hess, str):
        only("hess", hess, "2-point", "3-point")
    function = _stepped(g, jac, lambda x: double(fun(x, *args)).reshape(()), x0)
    found = outside(None, optimize.minimize, function, x0, (), *given)

    def objective(x):
        return g(x)[0] if jac is True else g(x)

    x = part(found, "x", 1).reshape(x0.shape)
    model = minimum_of(objective, x, _succeeded(found), _from_pairs(bounds, x0.shape))
    x = carried(x, model)
    return Result(found, x, x=x, fun=carried(part(found, "fun"), objective(model)))


# Least squares


def _cost(residuals, options):
    loss, scale = static(_named(options.get("loss", "linear"))), options.get("f_scale", 1.0)
    if loss == "linear":
        return np.sum(residuals**2) / 2
    z = (residuals / scale) ** 2
    if loss == "huber":
        terms = np.where(z <= 1, z, 2 * np.sqrt(np.maximum(z, 1)) - 1)
    elif loss == "soft_l1":
        terms = 2 * (np.sqrt(1 + z) - 1)
    else:
        terms = np.log1p(z) if loss == "cauchy" else np.arctan(z)
    return scale**2 * np.sum(terms) / 2


def _vector_of(f, args, kwargs, x0):
    return as_block(lambda x: np.ravel(real(f(x, *args, **kwargs))), x0, derivatives=1)


@solver(optimize.least_squares)
def least_squares(
    fun, x0, jac="2-point", bounds=None, method="trf", *, args=(), kwargs=None, **options
):
    x0, args, kwargs = np.atleast_1d(real(x0)), tuple(args), {} if kwargs is None else kwargs
    f = _vector_of(fun, args, kwargs, x0)
    given = callback(lambda x: real(jac(x, *args, **kwargs)), x0) if callable(jac) else jac
    limits = (-np.inf, np.inf) if bounds is None else bounds
    found = outside(
        None,
        optimize.least_squares,
        _stepped(f, jac, lambda x: np.ravel(double(fun(x, *args, **kwargs))), x0),
        x0,
        given,
        limits,
        method,
        **without_callbacks(options),
    )
    x, bounds = part(found, "x", 1).reshape(x0.shape), _from_sides(bounds, x0.shape)
    model = minimum_of(lambda x: _cost(f(x), options), x, _succeeded(found), bounds)
    x, residuals = carried(x, model), f(model)
    cost = carried(part(found, "cost"), _cost(residuals, options))
    return Result(found, x, x=x, cost=cost, fun=carried(part(found, "fun", 1), residuals))


@solver(optimize.leastsq)
def leastsq(func, x0, args=(), Dfun=None, full_output=False, **options):
    x0, args, full_output = real(x0).ravel(), as_tuple(args), static(full_output)
    f = _vector_of(func, args, {}, x0)
    jacobian = None if Dfun is None else callback(lambda x: real(Dfun(x, *args)), x0)
    found = outside(None, optimize.leastsq, callback(f), x0, (), jacobian, full_output, **options)
    x, flag = part(found, 0, 1).reshape(x0.shape), int(part(found, -1, 0, np.int64))
    x = carried(x, minimum_of(lambda x: _cost(f(x), {}), x, 1 <= flag <= 4))
    if not full_output:
        return x, flag
    covariance, info, message = [outside(None, operator.getitem, found, k) for k in (1, 2, 3)]
    covariance = without_derivative(covariance, x, "`cov_x`")
    return x, covariance, without_derivative(info, x, "`infodict`"), message, flag


@solver(optimize.curve_fit)
def curve_fit(
    f,
    xdata,
    ydata,
    p0=None,
    sigma=None,
    absolute_sigma=False,
    check_finite=None,
    bounds=None,
    method=None,
    jac=None,
    *,
    full_output=False,
    nan_policy=None,
    **options,
):
    only("full_output", full_output, False)
    only("nan_policy", nan_policy, None, "raise")
    xdata, ydata = real(xdata), real(ydata)
    count = parameter_count(f) - 1 if p0 is None else static(np.size(p0))
    example = np.zeros(count)

    def spread(f, convert=real):
        return lambda x, p: convert(f(x, *[p[k] for k in range(count)]))

    g = as_block(spread(f), xdata, example, derivatives=1)
    function = outside(
        None, rt.unpacking, _stepped(g, jac, spread(f, double), xdata, example), count
    )
    if callable(jac):
        jac = outside(None, rt.unpacking, callback(spread(jac), xdata, example), count)
    limits = (-np.inf, np.inf) if bounds is None else bounds
    given = xdata, ydata, p0, sigma, absolute_sigma, check_finite, limits, method, jac
    options = without_callbacks(options)
    found = outside(None, optimize.curve_fit, function, *given, nan_policy=nan_policy, **options)

    def residuals(p):
        r = np.ravel(g(xdata, p) - ydata)
        if sigma is None:
            return r
        s = real(sigma)
        return np.linalg.solve(np.linalg.cholesky(s), r) if s.ndim == 2 else r / s

    p, bounds = part(found, 0, 1).reshape(count), _from_sides(bounds, (count,))
    model = minimum_of(lambda p: _cost(residuals(p), options), p, True, bounds)
    covariance = part(found, 1, 2).reshape(count, count)
    if static(options.get("loss", "linear")) != "linear":
        return carried(p, model), covariance + without_derivative(0.0, model, "the covariance")
    jacobian, r = jacfwd(residuals)(model), residuals(model)
    variance = 1.0 if absolute_sigma else np.sum(r**2) / (len(r) - count)
    return carried(p, model), carried(covariance, variance * np.linalg.inv(jacobian.T @ jacobian))


@solver(optimize.nnls)
def nnls(A, b, maxiter=None):
    A, b = real(A), real(b)
    found = outside(None, optimize.nnls, A, b, maxiter=maxiter)
    x = part(found, 0, 1).reshape(A.shape[1])
    model = minimum_of(lambda x: _cost(A @ x - b, {}), x, True, _spread(0, np.inf, x.shape))
    return carried(x, model), carried(part(found, 1), np.linalg.norm(A @ model - b))
