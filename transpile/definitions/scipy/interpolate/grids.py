"""Interpolation in several variables: on a rectangular grid, and among scattered points."""

from __future__ import annotations

import itertools
import math

import numpy as np
from scipy import interpolate, spatial

from transpile.definitions.scipy.interpolate.bspline import basis, inside, interpolating
from transpile.definitions.scipy.interpolate.ppoly import doubles, samples
from transpile.definitions.scipy.neighbours import blend, per_point
from transpile.definitions.stand_ins import is_fixed, stand_in, stands_for, steps
from transpile.ops.common import inexact, only
from transpile.ops.registry import (
    as_written,
    compile_time,
    defines,
    is_one,
    models,
    sharing,
    static,
    unsupported,
)

_DEGREES = {"slinear": 1, "cubic": 3, "quintic": 5}


def _coordinates(xi, rank):
    """One array for each axis of the grid."""
    if isinstance(xi, tuple) and len(xi) > 1:
        return np.broadcast_arrays(*[np.asarray(x, float) for x in xi])
    xi = np.asarray(xi[0] if isinstance(xi, tuple) else xi, float)
    xi = xi.reshape(-1, rank) if xi.ndim < 2 else xi
    if xi.shape[-1] != rank:
        raise ValueError("The requested sample points xi do not have the dimension of the grid.")
    return [xi[..., k] for k in steps(rank)]


def _cell(knots, x):
    k = np.searchsorted(knots[1:-1], x, "right")
    return k, (x - knots[k]) / (knots[k + 1] - knots[k])


def _linear_stencil(knots, x):
    if len(knots) == 1:
        return np.zeros((*x.shape, 2), int), np.full((*x.shape, 2), 0.5)
    k, share = _cell(knots, x)
    return np.stack([k, k + 1], -1), np.stack([1 - share, share], -1)


def _nearest(knots, x):
    k, share = _cell(knots, x)
    return k + (share > 0.5)


@stands_for(interpolate.RegularGridInterpolator)
class Grid:
    def __init__(self, grid, values, method, bounds_error, fill_value):
        self.grid, self.values, self.method = grid, values, method
        self.bounds_error, self.fill_value = bounds_error, fill_value

    def _recipe(self):
        return type(self), self.grid, self.values, self.method, self.bounds_error, self.fill_value

    def __call__(self, xi, method=None):
        grid, values, method = self.grid, self.values, self.method if method is None else method
        only("method", method, "linear", "nearest", self.method)
        axes = list(zip(grid, _coordinates(xi, len(grid)), strict=True))
        if method == "linear":
            y = blend(values, [_linear_stencil(knots, x) for knots, x in axes])
        elif method == "nearest":
            y = values[tuple([_nearest(knots, x) for knots, x in axes])]
            y = np.where(per_point(np.isnan(sum([x for _, x in axes])), y), np.nan, y)
        else:
            only("method", method, *_DEGREES)
            y = _on_spline(self, _DEGREES[method], [x for _, x in axes])
        outside = missing = False
        for knots, x in axes:
            outside, missing = outside | (x < knots[0]) | (x > knots[-1]), missing | np.isnan(x)
        if self.bounds_error:
            if np.any(outside | missing):
                raise ValueError("One of the requested xi is out of bounds.")
        elif self.fill_value is not None:
            y = np.where(per_point(outside, y), self.fill_value, y)
        return y if self.bounds_error else np.where(per_point(missing, y), np.nan, y)


def _on_spline(grid, k, points):
    """SciPy finds the coefficients only roughly, by iteration, so they must be its own."""
    if not is_fixed(*grid.grid, grid.values):
        unsupported(
            f"method={grid.method!r} has no derivative in the grid or its values.",
            "Use method='linear', or RectBivariateSpline.",
        )
    spline = as_written(getattr, object, getattr(grid, "_real", grid), "_spline")
    c = as_written(getattr, (doubles(grid.values).dtype, grid.values.ndim), spline, "c")
    knots = as_written(getattr, object, spline, "t")
    ts = [as_written((knots, "__getitem__"), (float, 1), j) for j in steps(len(points))]
    return blend(c, [basis(t, k, x) for t, x in zip(ts, points)])


@defines(interpolate.RegularGridInterpolator)
def regular_grid(points, values, method="linear", bounds_error=True, fill_value=np.nan):
    cls, grid, values = interpolate.RegularGridInterpolator, [], inexact(values)
    for axis in steps(len(points)):
        knots = np.asarray(points[axis], float)
        if knots[0] > knots[-1]:
            knots, values = knots[::-1], np.flip(values, axis)
        if len(knots) != values.shape[axis] or np.any(knots[1:] <= knots[:-1]):
            raise ValueError("The points must be strictly monotonic, and match the values.")
        grid.append(knots)
    made = stand_in(cls)(tuple(grid), values, static(method), bounds_error, fill_value)
    made._real = as_written(cls, object, made.grid, values, method) if method in _DEGREES else None
    return made


@models(interpolate.interpn)
def interpn(points, values, xi, method="linear", bounds_error=True, fill_value=np.nan):
    y = regular_grid(points, values, method, bounds_error, fill_value)(xi)
    # One point given by its coordinates comes back as a vector.
    return y[None] if y.ndim + len(points) == np.ndim(values) else y


@stands_for(interpolate.RectBivariateSpline)
class Bivariate:
    def __init__(self, tck, degrees, made):
        self.tck, self.degrees, self._made = tck, degrees, made

    def _recipe(self):
        return self._made

    def __call__(self, x, y, dx=0, dy=0, grid=True):
        (tx, ty, c), (kx, ky) = self.tck, static(self.degrees)
        x, y = np.asarray(x, float), np.asarray(y, float)
        if static(grid):
            x, y = x.reshape(-1, 1), y.reshape(1, -1)
            if np.any(x[1:] < x[:-1]) or np.any(y[:, 1:] < y[:, :-1]):
                raise ValueError("x and y must be increasing when `grid` is True")
        stencils = [
            basis(t, k, inside(at, t[k], t[len(t) - k - 1]), static(nu))
            for t, k, at, nu in ((tx, kx, x, dx), (ty, ky, y, dy))
        ]
        return blend(c.reshape(len(tx) - kx - 1, len(ty) - ky - 1), stencils)

    def ev(self, xi, yi, dx=0, dy=0):
        return self(xi, yi, dx, dy, False)


@defines(interpolate.RectBivariateSpline)
def rect_bivariate(x, y, z, bbox=(None,) * 4, kx=3, ky=3, s=0):
    cls, (kx, ky) = interpolate.RectBivariateSpline, static((kx, ky))
    args = np.array(x), np.array(y), np.array(z), bbox, kx, ky, s
    if is_fixed(*args):
        tck = as_written(getattr, [(float, 1)] * 3, as_written(cls, object, *args), "tck")
    else:
        only("s", s, 0)
        only("bbox", tuple(bbox), (None,) * 4)
        tx, c = interpolating(*samples(x, z, 0)[:2], kx)
        ty, c = interpolating(*samples(y, c, 1)[:2], ky)
        tck = tx, ty, c.T.ravel()
    return stand_in(cls)(tck, (kx, ky), (cls, *args))


@models(interpolate.bisplev)
def bisplev(x, y, tck, dx=0, dy=0):
    tx, ty, c, kx, ky = tck
    knots = np.asarray(tx, float), np.asarray(ty, float), np.asarray(c, float)
    z = Bivariate(knots, static((kx, ky)), None)(x, y, dx, dy)
    if np.ndim(x) and not is_one(len(x)):
        return z
    return z[0] if np.ndim(y) and not is_one(len(y)) else z[0, 0]


def _barycentric(points, values, x, fill_value):
    mesh = spatial.Delaunay(points)
    cell = mesh.find_simplex(x)
    corners = mesh.simplices[cell]
    origin = points[corners[..., 0]]
    edges = points[corners[..., 1:]] - origin[..., None, :]
    shares = np.linalg.solve(edges.mT, (x - origin)[..., None])[..., 0]
    weights = np.concatenate([1 - np.sum(shares, axis=-1, keepdims=True), shares], axis=-1)
    y = np.sum(per_point(weights, values[corners]) * values[corners], axis=cell.ndim)
    return np.where(per_point(cell < 0, y), fill_value, y)


@models(interpolate.griddata)
def griddata(points, values, xi, method="linear", fill_value=np.nan):
    only("method", method, "linear", "nearest")
    points, x = [
        np.stack(np.broadcast_arrays(*p), -1) if isinstance(p, tuple) else np.asarray(p)
        for p in (points, xi)
    ]
    if points.ndim != 2:
        unsupported("griddata is supported in two or more dimensions.", "Use interp1d.")
    points, x = np.asarray(points, float), np.asarray(x, float)
    x = x.reshape(-1, points.shape[1]) if x.ndim == 1 else x
    if method == "nearest":
        return doubles(values)[spatial.KDTree(points).query(x)[1]]
    return _barycentric(points, doubles(values), x, fill_value)


def _log(r2):
    return np.log(np.where(r2 == 0, 1, r2))


def _odd_power(r2, power):
    return np.where(r2 == 0, 0, np.where(r2 == 0, 1, r2) ** (power / 2))


# Each kernel as a function of the squared distance, and the least degree of its polynomial.
_KERNELS = {
    "linear": (lambda r2: -_odd_power(r2, 1), 0),
    "thin_plate_spline": (lambda r2: r2 * _log(r2) / 2, 1),
    "cubic": (lambda r2: _odd_power(r2, 3), 1),
    "quintic": (lambda r2: -_odd_power(r2, 5), 2),
    "multiquadric": (lambda r2: -np.sqrt(1 + r2), 0),
    "inverse_multiquadric": (lambda r2: 1 / np.sqrt(1 + r2), 0),
    "inverse_quadratic": (lambda r2: 1 / (1 + r2), 0),
    "gaussian": (lambda r2: np.exp(-r2), 0),
}


@compile_time
def _monomials(variables: int, degree: int) -> np.ndarray:
    """The exponents of each monomial, in SciPy's order."""
    picks = itertools.combinations_with_replacement
    factors = [f for total in range(degree + 1) for f in picks(range(variables), total)]
    return np.array([[f.count(v) for v in range(variables)] for f in factors], int).reshape(
        -1, variables
    )


def _features(rbf, x):
    squares = np.sum((rbf.epsilon * (x[:, None] - rbf.y)) ** 2, axis=-1)
    monomials = np.prod(((x - rbf._shift) / rbf._scale)[:, None] ** rbf.powers, axis=-1)
    return np.concatenate([_KERNELS[static(rbf.kernel)][0](squares), monomials], axis=1)


@stands_for(interpolate.RBFInterpolator)
class Radial:
    def __init__(self, y, d, smoothing, kernel, epsilon, degree):
        self._made = (type(self), y, d, None, smoothing, kernel, epsilon, degree)
        self.y, self.kernel, self.epsilon, self.neighbors = y, kernel, epsilon, None
        self.d_shape, self.d_dtype = d.shape[1:], float
        self.powers = _monomials(y.shape[1], degree)
        low, high, n = np.min(y, axis=0), np.max(y, axis=0), len(y)
        self._shift, self._scale = (high + low) / 2, np.where(high == low, 1, (high - low) / 2)
        top = _features(self, y)
        system = np.zeros((top.shape[1], top.shape[1]))
        system[:n], system[n:, :n] = top, top[:, n:].T
        system[:n, :n] += np.eye(n) * smoothing
        d = d.reshape(n, math.prod(self.d_shape))
        self._coeffs = np.linalg.solve(system, np.pad(d, ((0, len(system) - n), (0, 0))))

    def _recipe(self):
        return self._made

    def __call__(self, x):
        only("neighbors", self.neighbors, None)
        if self.d_dtype is complex:
            unsupported("RBFInterpolator is supported for real values.", "Interpolate each part.")
        x = np.asarray(x, float)
        if x.ndim != 2 or x.shape[1] != self.y.shape[1]:
            raise ValueError("`x` must be a matrix with a column for each dimension.")
        return (_features(self, x) @ self._coeffs).reshape(len(x), *self.d_shape)


@defines(interpolate.RBFInterpolator)
def rbf(y, d, neighbors=None, smoothing=0.0, kernel="thin_plate_spline", epsilon=None, degree=None):
    only("neighbors", neighbors, None)
    only("kernel", kernel, *_KERNELS)
    only("the dtype of d", doubles(d).dtype, np.dtype(float))
    if epsilon is None and kernel not in ("linear", "thin_plate_spline", "cubic", "quintic"):
        raise ValueError("`epsilon` must be specified for this kernel.")
    degree, epsilon = (
        _KERNELS[kernel][1] if degree is None else degree,
        1.0 if epsilon is None else epsilon,
    )
    cls = stand_in(interpolate.RBFInterpolator)
    return cls(
        sharing(np.array(y, float), y), doubles(d), smoothing, kernel, epsilon, static(degree)
    )
