"""Splines and NURBS, through geomdl."""

from geomdl import NURBS, BSpline, fitting, operations

from programs.published import near

POLYGON = [0.1, 0.2], [1.0, 2.0], [3.0, 2.5], [4.0, 0.3]
KNOTS = [0.0, 0.0, 0.0, 0.5, 1.0, 1.0, 1.0]


def curve(points, cls=BSpline.Curve):
    made = cls()
    made.degree, made.ctrlpts, made.knotvector = 2, points.tolist(), KNOTS
    return made


@near(*POLYGON)
def geomdl_point(points):
    return sum(curve(points).evaluate_single(0.3))


@near(*POLYGON)
def geomdl_tangent(points):
    return operations.tangent(curve(points), 0.3)[1][0]


@near(*POLYGON)
def geomdl_rational_derivative(points):
    return sum(curve(points, NURBS.Curve).derivatives(0.3, 1)[1])


@near(*POLYGON)
def geomdl_interpolation(points):
    return sum(fitting.interpolate_curve(points.tolist(), 2).evaluate_single(0.3))


@near(*POLYGON)
def geomdl_inserted_knot(points):
    refined = operations.insert_knot(curve(points), [0.3], [1])
    return sum(refined.ctrlpts[2])
