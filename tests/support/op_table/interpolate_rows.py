"""The rows for `scipy.interpolate`."""

from functools import partial

import numpy as np
from scipy import interpolate as si

from support.op_table.rows import between, increasing, positive, real_row

row = partial(real_row, edges=False, narrow=False)
X, Y, AT, WIDE = increasing(7), (7,), between(-0.5, 0.4, 3), between(-3, 5, 2, 3)
KNOTS = np.array([-1.5, -0.9, -0.2, 0.1, 0.8, 1.4, 2.0])
VALUES, TABLE = np.sin(3 * KNOTS), np.cos(np.outer(KNOTS, 1 + KNOTS[:6]))
CUBIC, AKIMA = si.CubicSpline(KNOTS, TABLE.T, axis=1), si.Akima1DInterpolator(KNOTS, VALUES)
BSPLINE, TCK = si.make_interp_spline(KNOTS, TABLE), si.splrep(KNOTS, VALUES, s=0.1)
SMOOTH, CURVE = si.UnivariateSpline(KNOTS, VALUES, s=0.1), si.splprep([KNOTS, VALUES], s=0)[0]
LINES = si.interp1d(KNOTS, TABLE, axis=0, bounds_error=False, fill_value=(0, TABLE[0]))
CURVED, LINE = si.interp1d(KNOTS, VALUES, "cubic"), si.interp1d(KNOTS, VALUES)
GRID = si.RegularGridInterpolator((KNOTS, KNOTS[:6]), TABLE)
SMOOTH_GRID = si.RegularGridInterpolator((KNOTS, KNOTS[:6]), TABLE, "cubic")
SURFACE = si.RectBivariateSpline(KNOTS, KNOTS[:6], TABLE)
RADIAL = si.RBFInterpolator(TABLE[:, :2], VALUES)
KINDS = ("linear", "nearest", "nearest-up", "previous", "next", "zero", "slinear", 2, "cubic")


def calculus(f, at):
    return f(at, 1), f.derivative(2)(at), f.antiderivative()(at), f.integrate(at[0, 0], at[1, 1])


def fitpack_calculus(f, at):
    return f(at, 1), f.derivative()(at), f.antiderivative()(at), f.integral(at[0, 0], at[1, 1])


def periodic_spline(x, y, at):
    return calculus(si.CubicSpline(x, np.append(y[:-1], y[0]), bc_type="periodic"), at)


row(lambda x, y, at: calculus(si.CubicSpline(x, y), at), X, Y, WIDE)
row(lambda x, y, at: si.CubicSpline(x, y, 1, "natural", False)(at), X, (2, 7, 3), WIDE)
row(lambda x, y, v: si.CubicSpline(x, y, bc_type=((2, v), (2, 1.0)))(KNOTS), X, Y, ())
row(lambda x, y, v: si.CubicSpline(x, y, bc_type=((1, v), "not-a-knot"))(KNOTS), X, (7, 2), (2,))
row(lambda x, y: [si.CubicSpline(x[:n], y[:n])(0.3) for n in (2, 3, 4)], X, Y)
row(periodic_spline, X, Y, WIDE)
row(lambda x, y, at: si.PchipInterpolator(x, y)(at), X, (7, 4), WIDE)
row(lambda y, at: si.pchip_interpolate(KNOTS, y, at, der=1), Y, WIDE)
row(lambda x, y, at: si.Akima1DInterpolator(x, y)(at), X, Y, WIDE)
row(lambda x, y, at: si.Akima1DInterpolator(x, y, method="makima")(at), X, (7, 2), AT)
row(lambda x, y, d, at: si.CubicHermiteSpline(x, y, d)(at), X, Y, Y, WIDE)
row(lambda c, at: si.PPoly(c, KNOTS)(at), (3, 6), WIDE)
row(lambda at: (calculus(CUBIC, at), AKIMA(at)), WIDE)
row(lambda at: calculus(BSPLINE, at), WIDE)
row(lambda at: fitpack_calculus(SMOOTH, at), WIDE)
row(lambda x, y, at: calculus(si.make_interp_spline(x, y), at), X, Y, WIDE)
row(lambda x, y, at: [si.make_interp_spline(x, y, k)(at) for k in (0, 1, 2, 5)], X, (7, 2), AT)
row(lambda x, y, at: si.make_interp_spline(x, y, bc_type="natural", axis=1)(at), X, (2, 7), AT)
row(lambda y, v: si.make_interp_spline(KNOTS, y, bc_type=([(1, v)], [(2, 1)]))(0.3), Y, ())
row(lambda t, c, at: calculus(si.BSpline(t, c, 2, "periodic"), at), X, (4,), WIDE)
row(lambda c, at: calculus(si.BSpline(KNOTS, c, 2, False), at), (4,), WIDE)
row(lambda y: si.make_lsq_spline(KNOTS, y, [-2, -2, 0, 3, 3], 1).c, Y)
row(lambda x, y: (si.splrep(x, y), si.splrep(x, y, k=2), si.splrep(x, y, t=x[3:4]))[0][0], X, Y)
row(lambda x, y, at: [si.splev(at, si.splrep(x, y, k=k)) for k in (1, 2, 3)], X, Y, WIDE)
row(lambda at: [si.splev(at, TCK, nu, ext) for nu in (0, 1) for ext in (0, 1, 3)], WIDE)
row(lambda at: (si.splev(at, CURVE), si.splev(at, si.splrep(KNOTS, VALUES, s=0.2))), AT)
row(lambda at: (si.splint(at[0], 9, TCK), si.splev(at, si.splder(TCK))), AT)
row(lambda x, y, at: fitpack_calculus(si.UnivariateSpline(x, y, s=0), at), X, Y, WIDE)
row(lambda x, y, at: si.InterpolatedUnivariateSpline(x, y, k=4, ext="const")(at), X, Y, WIDE)
row(lambda y, w, at: si.LSQUnivariateSpline(KNOTS, y, [0.0], w)(at), Y, positive(7), AT)
row(lambda x, y, at: [si.interp1d(x, y, kind)(at) for kind in KINDS], X, Y, AT)
row(
    lambda y, at: [si.interp1d(KNOTS, y, k, fill_value="extrapolate")(at) for k in KINDS],
    (2, 7),
    WIDE,
)
row(lambda y, at: si.interp1d(-KNOTS, y, bounds_error=False, fill_value=(y[0], 2))(at), Y, WIDE)
row(lambda at, wide: (LINES(wide), CURVED(at), LINE(at[0])), AT, WIDE)
row(lambda at: (GRID(at), GRID((at[0, 0], at[1, 1])), GRID(at[0], "nearest")), between(-1, 1, 3, 2))
row(lambda at: SMOOTH_GRID(at), between(-1, 1, 3, 2))
row(lambda at: si.interpn((KNOTS, KNOTS[:6]), TABLE, at, "cubic"), between(-1, 1, 3, 2))
row(
    lambda x, v, at: si.RegularGridInterpolator((x, -x), v, "linear", False, None)(at),
    X,
    (7, 7, 2),
    (4, 2),
)
row(lambda v, at: si.interpn([KNOTS] * 3, v, at, bounds_error=False, fill_value=0), (7, 7, 7), WIDE)
row(lambda v, at: si.interpn((KNOTS, KNOTS), v, (at[0], at[1])), (7, 7), AT)
row(lambda x, y: (SURFACE(x, x[0]), SURFACE.ev(y, y.T[0, 0], dx=1)), X, between(-1, 1, 2, 3))
row(lambda x, z, at: si.RectBivariateSpline(x, KNOTS, z, ky=2)(at, at, grid=False), X, (7, 7), WIDE)
row(lambda at: si.RectBivariateSpline(KNOTS, KNOTS[:6], TABLE, s=0.5).ev(at, 0.2), AT)
row(lambda c, at: si.bisplev(at[0], at[1], [*SURFACE.tck[:2], c, 3, 3]), (TABLE.size,), AT)
row(lambda y, d, at: (si.RBFInterpolator(y, d)(at), RADIAL(at)), (7, 2), Y, (3, 2))
row(
    lambda d, e: si.RBFInterpolator(TABLE, d, None, 0.1, "gaussian", e)(TABLE / 2),
    (7, 2),
    positive(),
)
row(
    lambda p, v, x: si.griddata(3 * p, v, (x, x[0]), fill_value=0),
    (9, 2),
    (9,),
    (2, 3),
    looped=True,
)
row(lambda p, v, x: si.griddata((p, KNOTS), v, x, "nearest"), Y, Y, (3, 2), looped=True)
row(lambda p, at: np.array(si.splev(at, si.splprep([p[0], p[1]], s=0)[0], 1)), (2, 7), AT)
row(lambda at: np.array(si.splev(at, si.splprep([KNOTS, VALUES], s=0.1)[0])), AT)
row(lambda ys: sum(f(0.3) for f in [si.interp1d(KNOTS, y, "cubic") for y in ys]), (3, 7))
row(lambda y, at: si.splev(at, si.splantider(si.splrep(KNOTS, y), 2)), Y, WIDE)
