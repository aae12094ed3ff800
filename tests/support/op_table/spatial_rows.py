"""The rows for `scipy.spatial`, for sampling images, and for polynomials as objects."""

from functools import partial

import numpy as np
from numpy import polynomial as npp
from numpy.polynomial import chebyshev, hermite, hermite_e, laguerre, legendre
from scipy import ndimage, spatial
from scipy.spatial import distance
from scipy.spatial.transform import Rotation, Slerp

from support.op_table.rows import between, definite, increasing, positive, real_row

row = partial(real_row, edges=False, narrow=False)
V, VS, IMAGE, AT = (3,), (4, 3), (5, 6), between(-4, 9, 2, 12)
TURN, TURNS = Rotation.from_rotvec([0.3, -1, 2]), Rotation.from_rotvec(np.eye(4, 3) - 0.4)
TREE, SLERP = spatial.KDTree(TURNS.as_rotvec()), Slerp([-4, 0, 1, 5], TURNS)
MODES = ("constant", "nearest", "mirror", "reflect", "grid-wrap", "grid-constant")
METRICS = ("correlation", "canberra", "braycurtis", "jensenshannon", "mahalanobis", "seuclidean")
SERIES, CROSS = npp.Legendre([1, 2, 3], [0, 3]), np.array([[0, 1, 0], [1, 1, 1], [0, 1, 1]])


def forms(r):
    return r.as_quat(), r.as_matrix(), r.as_rotvec(), r.as_euler("ZYX"), r.magnitude(), r.as_mrp()


def integrated(rates):
    attitude = Rotation.identity()
    for rate in rates:
        attitude = attitude * Rotation.from_rotvec(rate)
    return attitude.as_quat(canonical=True), [r.apply(rates[0]) for r in TURNS][2]


def springs(x):
    tree = spatial.cKDTree(x)
    i, j = tree.query_pairs(1.5, output_type="ndarray").T
    total = np.sum((x[i] - x[j]) ** 2) + np.sum(x[tree.query_ball_point(x[0], 1.0)] ** 2)
    for a, b in tree.query_pairs(1.0):
        total += x[a] @ x[b]
    return total


def hull(x):
    made = spatial.ConvexHull(x)
    return made.volume, made.area, np.sum(x[made.vertices] ** 2)


def series_calculus(p, x):
    return p(x), p.deriv(2)(x), p.integ(2, [1], 0.5)(x), (2 * p - p / 3 + 1)(x)


def poly1d_calculus(p, x):
    return p(x), np.polyder(p)(x), p.integ().coeffs, np.polyval(p * p - p + 1, x)


row(lambda v: forms(Rotation.from_rotvec(v)), VS)
row(lambda v: Rotation.from_rotvec(1e-4 * v, True).as_rotvec(True) * 1e4, V)
row(lambda q: forms(Rotation.from_quat(q).inv() * TURN), (4,))
row(lambda a: [Rotation.from_euler(s, a).as_quat() for s in ("xyz", "ZXZ")], VS)
row(lambda a: [Rotation.from_mrp(a).as_euler(s, True) for s in ("xzy", "yxy", "XYZ", "ZXZ")], VS)
row(lambda a, v: Rotation.from_euler("z", a, degrees=True).apply(v), (), VS)
row(lambda m: Rotation.from_matrix(m).as_quat(), definite(3, 3))
row(lambda v: Rotation.from_matrix(Rotation.from_rotvec(2 * v).as_matrix()).as_quat(), VS)
row(lambda v: (TURN.apply(v), TURNS.apply(v, inverse=True), TURNS[1].inv().apply(v[0])), VS)
row(integrated, VS)
row(lambda v, t: (Slerp([-4, 0, 1, 5], Rotation.from_rotvec(v))(t) * SLERP(t[0])).as_quat(), VS, V)
row(lambda a, b: spatial.distance_matrix(a, b), VS, (2, 3))
row(lambda a, b: [distance.cdist(a, b, m) for m in METRICS], positive(4, 3), positive(2, 3))
row(
    lambda u, v, m: (distance.mahalanobis(u, v, m), distance.minkowski(u, v, 3)),
    V,
    V,
    definite(3, 3),
)
row(
    lambda u, v: (distance.jensenshannon(u, v, 2), distance.correlation(u, v)),
    positive(3),
    positive(3),
)
row(lambda x: (TREE.query(x), TREE.query(x[0], 2, p=1, distance_upper_bound=3)), VS, looped=True)
row(lambda x: spatial.cKDTree(x, boxsize=3).query(x, k=3), between(0, 3, 6, 2), looped=True)
row(springs, (8, 2))
row(hull, (8, 2))
row(hull, (8, 3))
row(lambda x: np.sum(x[spatial.Delaunay(x).simplices] ** 2), (8, 2))

for order in (1, 3):
    row(
        lambda a, x, k=order: [ndimage.map_coordinates(a, x, order=k, mode=m) for m in MODES],
        IMAGE,
        AT,
    )
row(lambda a, x: [ndimage.map_coordinates(a, x, order=k) for k in (0, 2, 5)], (7,), positive(1, 4))
row(lambda a, s: (ndimage.shift(a, s), ndimage.shift(a, s[0], order=1, cval=2)), IMAGE, (2,))
row(
    lambda a: (
        ndimage.zoom(a, 1.7),
        ndimage.zoom(a, (2, 0.5), order=1, mode="nearest", grid_mode=True),
    ),
    IMAGE,
    narrow=True,
)
row(
    lambda a, t: (ndimage.rotate(a, 30 * t, reshape=False), ndimage.rotate(a, 90, order=1)),
    IMAGE,
    (),
)
row(lambda a, m, t: ndimage.affine_transform(a, m, t, (3, 4), mode="nearest"), IMAGE, (2, 2), (2,))
row(lambda a, m: ndimage.affine_transform(a, m, order=1, mode="mirror"), IMAGE, (2, 3))
row(lambda a: (ndimage.maximum_filter(a, (2, 3)), ndimage.median_filter(a, 2, mode="wrap")), IMAGE)
row(
    lambda a: (ndimage.minimum_filter(a, footprint=CROSS), ndimage.maximum_filter1d(a, 4, 0)), IMAGE
)
row(lambda a: (ndimage.center_of_mass(a), ndimage.prewitt(a)), positive(5, 6))
row(
    lambda a, s: (ndimage.gaussian_laplace(a, 1 * s), ndimage.gaussian_filter(a, (s, 0), (3, 0))),
    IMAGE,
    positive(),
)
row(lambda a: ndimage.gaussian_gradient_magnitude(a, 1.2, mode="nearest"), IMAGE)

row(lambda c, x: series_calculus(npp.Polynomial(c), x), (4,), V)
row(lambda c, d, x: series_calculus(npp.Chebyshev(c, d), x), (4,), increasing(2), V)
row(lambda x: series_calculus(SERIES, x), V)
row(lambda x, y: npp.Polynomial.fit(x, y, 2).convert().coef, (6,), (6,), looped=True)
row(lambda x, y, w: npp.Hermite.fit(x, y, 2, [-3, 3], w=w)(x), (6,), (6,), positive(6))
row(lambda c: (npp.Polynomial(c) ** 2 * npp.Polynomial([0, 1])).coef, V, looped=True)
row(lambda x, y: npp.chebyshev.chebder(npp.chebyshev.chebfit(x, y, 2)), (6,), (6, 2))
row(lambda x, y, c: (npp.polynomial.polyval2d(x, y, c), npp.legendre.leggrid2d(x, y, c)), V, V, VS)
row(lambda c, x: poly1d_calculus(np.poly1d(c), x), (4,), V, looped=True)
row(lambda v: [(Rotation.from_rotvec(2 * v) ** k).as_quat() for k in (0.5, -1)], VS)
row(lambda c, x: [k(c, [0, 2])(x) for k in (npp.HermiteE, npp.Laguerre, npp.Legendre)], (4,), V)
row(lambda a, b: (chebyshev.chebadd(a, b), chebyshev.chebsub(a, b)), V, (4,), looped=True)
row(lambda c, s: (chebyshev.chebder(c, 2, s), chebyshev.chebint(c, 2, [1, s], s, 2, 1)), VS, ())
row(lambda x, y, c: (chebyshev.chebval2d(x, y, c), chebyshev.chebgrid2d(x, y, c)), V, V, VS)
row(lambda x, y, w: chebyshev.chebfit(x, y, 2, w=w), (6,), (6, 2), positive(6))
row(lambda a, b: (hermite.hermadd(a, b), hermite.hermsub(a, b)), V, (4,), looped=True)
row(lambda c, s: (hermite.hermder(c, 2, s), hermite.hermint(c, 2, [1, s], s, 2, 1)), VS, ())
row(lambda x, y, c: (hermite.hermval2d(x, y, c), hermite.hermgrid2d(x, y, c)), V, V, VS)
row(lambda x, y, w: hermite.hermfit(x, y, 2, w=w), (6,), (6, 2), positive(6))
row(lambda a, b: (hermite_e.hermeadd(a, b), hermite_e.hermesub(a, b)), V, (4,), looped=True)
row(lambda c, s: (hermite_e.hermeder(c, 2, s), hermite_e.hermeint(c, 2, [1, s], s, 2, 1)), VS, ())
row(lambda x, y, c: (hermite_e.hermeval2d(x, y, c), hermite_e.hermegrid2d(x, y, c)), V, V, VS)
row(lambda x, y, w: hermite_e.hermefit(x, y, 2, w=w), (6,), (6, 2), positive(6))
row(lambda a, b: (laguerre.lagadd(a, b), laguerre.lagsub(a, b)), V, (4,), looped=True)
row(lambda c, s: (laguerre.lagder(c, 2, s), laguerre.lagint(c, 2, [1, s], s, 2, 1)), VS, ())
row(lambda x, y, c: (laguerre.lagval2d(x, y, c), laguerre.laggrid2d(x, y, c)), V, V, VS)
row(lambda x, y, w: laguerre.lagfit(x, y, 2, w=w), (6,), (6, 2), positive(6))
row(lambda a, b: (legendre.legadd(a, b), legendre.legsub(a, b)), V, (4,), looped=True)
row(lambda c, s: (legendre.legder(c, 2, s), legendre.legint(c, 2, [1, s], s, 2, 1)), VS, ())
row(lambda x, y, c: (legendre.legval2d(x, y, c), legendre.leggrid2d(x, y, c)), V, V, VS)
row(lambda x, y, w: legendre.legfit(x, y, 2, w=w), (6,), (6, 2), positive(6))
row(lambda x, y, c: npp.polynomial.polygrid2d(x, y, c), V, (2,), VS)
row(lambda u, v: (distance.braycurtis(u, v), distance.canberra(u, v)), V, V)
row(lambda u, v, w: distance.seuclidean(u, v, w), V, V, positive(3))
row(lambda a, b: [spatial.minkowski_distance(a, b, p) for p in (1, 2, 3, np.inf)], VS, V)
row(lambda x, y: spatial.KDTree(x).query(y, [1, 3]), (6, 3), VS, looped=True)
row(lambda a: ndimage.minimum_filter1d(a, 4, 0, mode="constant", cval=0.1), IMAGE)
row(lambda a: [ndimage.spline_filter(a, 4, mode=m) for m in MODES], IMAGE)
