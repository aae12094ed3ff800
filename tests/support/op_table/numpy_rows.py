"""The rows for NumPy, apart from its ufuncs."""

import numpy as np
from numpy import fft, linalg
from numpy.lib.stride_tricks import sliding_window_view
from numpy.polynomial import chebyshev, hermite, hermite_e, laguerre, legendre, polynomial

from support.op_table.rows import (
    between,
    definite,
    increasing,
    integers,
    mask,
    positive,
    real,
    real_row,
    row,
    with_nan,
    with_zeros,
)

S, V, W, M, T, SQUARE = (), (4,), (3,), (3, 4), (2, 3, 4), (3, 3)


def writing(write):
    """A function that returns what `write` makes of a copy of its first argument."""

    def written(a, *rest):
        a = a.copy()
        write(a, *rest)
        return a

    written.__name__ = "_".join(write.__code__.co_names)
    written.write = write
    return written


# Creation
row(lambda s: (np.full((2, 3), s), np.ones(2) * s + np.zeros(2), np.identity(2) * s), S)
row(lambda a, s: np.full_like(a, s) + np.ones_like(a) * a + np.zeros_like(a), M, S)
row(lambda a: np.empty(a.shape).shape + np.empty_like(a).shape + np.shape(a), M)
row(lambda a: a * np.ndim(a) * np.size(a) + np.eye(len(a), a.shape[1], 1) * np.tri(1, 1), M)
row(lambda s, v: np.array([[s, 1.0], [v[0], s * v[-1]]], ndmin=3), S, V)
real_row(lambda s: np.arange(s, s + 1.9, 0.5), S, looped=True)
row(lambda a, b: np.linspace(a, b, 5), S, S)
row(lambda a, b: np.linspace(a, b, 3, endpoint=False, retstep=True, axis=-1), V, S)
real_row(lambda a, b, base: np.logspace(a, b, 4, base=base), S, S, positive())
real_row(lambda a, b: np.geomspace(a, b, 4), positive(), positive(3))
row(np.meshgrid, V, W)
row(lambda a, b: np.meshgrid(a, b, a, indexing="ij", sparse=True), V, W)
real_row(lambda s: np.mgrid[0:s:3j, 0:2] + np.ogrid[0:s:3j, 0:2][0], S)
row(lambda s: np.fromfunction(lambda i, j: i * s + j, (2, 3)), S)
real_row(lambda v: np.fromiter((x * x for x in v), float), V)

# Shapes
row(lambda a: (np.reshape(a, (-1, 1)), a.reshape(-1, order="F"), np.ravel(a), a.flatten()), M)
row(lambda a: (np.transpose(a), a.transpose(1, 0, 2), np.permute_dims(a, (2, 0, 1)), a.mT), T)
row(lambda a: (np.moveaxis(a, 0, -1), np.swapaxes(a, 0, 1), np.rollaxis(a, 2, 1)), T)
row(lambda a: (np.matrix_transpose(a), linalg.matrix_transpose(a)), T)
row(lambda a: (np.expand_dims(a, (0, -1)), np.broadcast_to(a, (2, *a.shape))), M)
row(lambda a: (np.squeeze(a, 1), a.squeeze((1, -1))), (3, 1, 1))
row(lambda a: np.sum(np.squeeze(a) ** 2), (3, 1))
row(lambda s, v: (np.atleast_1d(s), np.atleast_2d(s, v), np.atleast_3d(v)), S, V)
row(lambda a, b: np.broadcast_arrays(a, b), (3, 1), V)
row(lambda a, b: np.ones(np.broadcast_shapes(a.shape, b.shape)) * a, (3, 1), V)
row(lambda a: (np.flip(a), np.flip(a, 1), np.flipud(a), np.fliplr(a)), T)
row(lambda a: (np.rot90(a), np.rot90(a, 2), np.rot90(a, -1, (2, 0)), np.rot90(a, 4)), T)
row(lambda a: (np.roll(a, 2), np.roll(a, -1, 0), np.roll(a, (1, 6), (0, -1))), M)
row(lambda a, k: np.roll(a, k, 1), M, integers(9))
row(lambda a: (np.repeat(a, 2), a.repeat(3, axis=0), np.repeat(a, [1, 0, 2], 0)), M)
row(lambda a: (np.tile(a, 2), np.tile(a, (2, 1, 3)), np.resize(a, (5, 3))), M)
row(lambda a: (sliding_window_view(a, 2, -1), sliding_window_view(a, (2, 3))), M)
row(lambda a: (np.asfortranarray(a), np.asarray_chkfinite(a), np.require(a), np.copy(a)), M)
row(lambda a: (np.astype(a, complex), a.astype(np.complex128), a.copy()), M)
row(lambda a, s: np.pad(a, ((1, 2), (0, 1)), constant_values=s), M, S)
row(lambda a: np.pad(a, 1, constant_values=((1, 2), (3, 4))), M)
row(lambda a: (np.pad(a, (2, 1), "edge"), np.pad(a, 5, "wrap")), M)
row(lambda a: (np.pad(a, (7, 1), "reflect"), np.pad(a, [(1, 7), (2, 0)], "symmetric")), M)
row(lambda a: np.pad(a, 2, "reflect", reflect_type="odd"), M, edges=False)
real_row(lambda a, s: np.pad(a, (2, 3), "linear_ramp", end_values=s), M, S)
real_row(lambda a: (np.pad(a, 1, "maximum"), np.pad(a, 2, "mean", stat_length=2)), M)
real_row(lambda a: (np.pad(a, 1, "minimum"), np.pad(a, 1, "median")), V)

# Joins and splits
row(lambda a, b: (np.concatenate([a, b], 1), np.concat((a, b), None)), M, (3, 2))
row(lambda a, b: (np.stack([a, b], -1), np.dstack([a, b]), np.hstack([a, b])), M, M)
row(lambda a, v: (np.vstack([a, v]), np.column_stack([a.T, v]), np.hstack([v, 1.0])), M, V)
row(lambda a, v: (np.append(a, v), np.append(a, [v], axis=0)), M, V)
row(lambda a, v, s: np.block([[a, a[:, :1]], [v, s]]), M, V, S)
row(lambda v, s: (np.r_[0.5, v, s, 0:3], np.c_[v, v**2], v[np.s_[1:]]), V, S)
row(lambda a: (np.split(a, 2, axis=1), np.split(a, [1, 3], -1), np.array_split(a, 3, 1)), M)
row(lambda a: (np.hsplit(a, [1]), np.vsplit(a, 2), np.dsplit(a, 2)), T)
row(lambda a: (np.delete(a, 1, 0), np.delete(a, [0, -1], 1), np.delete(a, slice(1, 3))), M)
row(lambda a, i: np.delete(a, i), V, integers(4))
row(lambda a, v: (np.insert(a, 1, v, 0), np.insert(v, [3, 0, 0], 2 * v[:3])), M, V)
row(lambda a, s: (np.insert(a, -1, s, 1), np.insert(a, [2], [s, 1.0])), M, S)
row(lambda v: np.trim_zeros(np.pad(v, 2)), V, looped=True, edges=False)

# Indexing and selection
row(
    lambda a, i: (np.take(a, i), a.take(i - 2, 1), np.take(a, 3 * i, 0, mode="wrap")),
    M,
    integers(4, 5),
)
row(lambda a, i: np.take(a, 3 * i - 2, 0, mode="clip"), M, integers(4, 2, 2))
row(lambda a, i: np.take_along_axis(a, i, 1), M, integers(4, 3, 5))
row(writing(lambda a, i, v: np.put_along_axis(a, i, v, 1)), M, integers(4, 3, 2), (3, 2))
row(writing(lambda a, i, v: np.put(a, i, v)), M, integers(12, 5), (2,))
row(writing(lambda a, m, v: np.putmask(a, m, v)), M, mask(3, 4), (5,))
row(writing(lambda a, m, v: np.place(a, m, v)), M, mask(3, 4), (5,))
row(writing(lambda a, v, m: np.copyto(a, v, where=m)), M, V, mask(3, 4))
row(writing(lambda a, s: a.fill(s)), M, S)
row(lambda a, m: (np.compress(m, a, 0), a.compress(m), np.extract(m, a)), M, mask(3), looped=True)
row(lambda i, a, s: np.choose(i, [a, s, a**2]), integers(3, 4), V, S)
real_row(lambda a, s: np.select([a < -0.5, a < 0.5], [a**2, s], a), M, S)
real_row(lambda a, s: np.piecewise(a, [a < 0, a > 1], [lambda x: s * x, s, np.sqrt]), M, S)
row(lambda m, a, s: np.where(m, a, s), mask(3, 1), V, S)
real_row(
    lambda i, w: np.bincount(i, w, minlength=4), integers(3, 6), (6,), looped=True, edges=False
)
row(lambda a, s: np.apply_along_axis(lambda v: np.outer(v, v) * s, 1, a), T, S)
row(lambda a: np.apply_over_axes(np.sum, a, [0, 2]), T)
row(lambda a: (np.diagonal(a), a.diagonal(1, 2, 0), linalg.diagonal(a, offset=-1)), T)
row(lambda a: (np.trace(a), a.trace(1, 1, 2), linalg.trace(a)), T)
row(lambda a, v: (np.diag(a), np.diag(a, 1), np.diag(v), np.diag(v, -2), np.diagflat(a)), M, V)
row(lambda a: (np.tril(a), np.triu(a, 1), np.tril(a, -1)), T)
row(writing(lambda a, v: np.fill_diagonal(a, v)), M, (2,))
row(writing(lambda a, s: np.fill_diagonal(a, s, wrap=True)), (7, 2), S)

row(lambda a: (a[np.diag_indices_from(a)], a[np.diag_indices(len(a))]), SQUARE)
row(lambda a: (a[np.tril_indices_from(a, -1)], a[np.triu_indices_from(a)]), M)
row(lambda a, i: a[np.ix_([0, 2], i)], M, integers(4, 5))
row(
    lambda a, i: a[np.unravel_index(i, a.shape)] + a[np.unravel_index(i, a.shape, "F")],
    M,
    integers(12, 5),
)
row(lambda a, i: a.ravel()[np.ravel_multi_index((i, i + 3), a.shape, "wrap")], M, integers(3, 5))
row(lambda a, i, j: a * np.isin(i, j), V, integers(4, 4), integers(4, 2))

# Elementwise
real_row(lambda a, low: (np.clip(a, low, 0.7), a.clip(min=low), np.clip(a, None, low)), M, V)
real_row(lambda a: a * (np.round(a) + np.around(a, 1) + a.round(-1) + np.fix(a)), M)
row(lambda a: (np.sinc(a), np.sinc(a / 50), np.angle(a), np.angle(a, deg=True)), M)
real_row(lambda a: (np.i0(a), np.i0(8 * a) / np.exp(8 * abs(a))), M)
real_row(lambda beta: (np.kaiser(5, beta), np.kaiser(1, beta)), positive())
row(lambda a: (np.real(a), np.imag(a), a.conj(), a.real * a.imag), M)
real_row(lambda a: np.real_if_close(a), M)
row(lambda a: np.nan_to_num(a, nan=2.0), with_nan(3, 4))
row(lambda a, b: a * np.isclose(a, b, atol=1) + np.allclose(a, b) + np.array_equal(a, a), M, V)
real_row(lambda a: a * np.count_nonzero(a > 0, 0) + np.isposinf(a) + np.isneginf(a), M)
row(lambda a: a * np.isreal(a) + np.iscomplex(a), M)

# Reductions and scans
row(lambda a: (np.sum(a), a.sum(1), np.sum(a, (0, -1), keepdims=True, initial=2)), T)
row(lambda a, m: (np.sum(a, 0, where=m), np.prod(a, 1, where=m, initial=2)), M, mask(4))
row(lambda a: (np.mean(a), a.mean(1), np.mean(a, (0, -1), keepdims=True)), T)
row(lambda a: (np.prod(a), a.prod(1), np.prod(a, (2, 0), keepdims=True)), T)
row(lambda a: (np.prod(a), np.prod(a, 0), np.cumprod(a, 1), np.cumprod(a)), with_zeros(3, 4))
real_row(lambda a: (np.max(a), a.min(1), np.amax(a, (0, 2)), np.amin(a, 0, keepdims=True)), T)
real_row(lambda a, m: (np.max(a, 0, initial=0.3, where=m), np.ptp(a, 1)), M, mask(3, 4))
real_row(lambda a: a * np.argmax(a) + np.argmin(a, 1, keepdims=True), M)
real_row(lambda a: a * np.any(a > 1, 0) + np.all(a > -2), M)
row(lambda a: (np.cumsum(a), a.cumsum(0), np.cumprod(a, -1), a.cumprod()), M)
row(lambda a: (np.var(a), a.var(1, ddof=1), np.std(a, (0, 2), keepdims=True)), T)
row(lambda a: np.var(a, 1, where=np.arange(a.shape[1]) != 1, correction=1), M)
row(lambda a, w: (np.average(a), np.average(a, 1, w, returned=True)), M, positive(4))
row(lambda a, w: np.average(a, (2, 0), w, keepdims=True), T, positive(4, 2))
row(lambda a: (np.nansum(a, 0), np.nanprod(a, 1), np.nanmean(a), np.nanmean(a, 0)), with_nan(3, 4))
row(lambda a: (np.nanvar(a, 1, ddof=1), np.nanstd(a)), with_nan(3, 4))
row(lambda a: (np.nancumsum(a, 0), np.nancumprod(a)), with_nan(3, 4))
real_row(
    lambda a: (np.nanmax(a, 0) * np.nanargmax(a), np.nanmin(a) * np.nanargmin(a)), with_nan(3, 4)
)
real_row(lambda a: (np.nanmedian(a, 1), np.nanquantile(a, [0.2, 0.7], 0)), with_nan(3, 4))
real_row(lambda a: np.nanpercentile(a, 30, keepdims=True), with_nan(3, 4))
row(lambda a: (np.add.reduce(a), np.multiply.reduce(a, 1), np.subtract.reduce(a, 1)), M)
real_row(lambda a: (np.logaddexp.reduce(a, None), np.hypot.reduce(a, 1, keepdims=True)), M)
real_row(lambda a: a * np.logical_or.reduce(a > 1) + np.logical_xor.reduce(a > 0), M)
real_row(lambda a: (np.maximum.accumulate(a, 1), np.logaddexp.accumulate(a)), M)
row(lambda a: (np.add.accumulate(a), np.divide.accumulate(a + 4, 1)), M)
row(lambda a, v: (np.multiply.outer(a, v), np.subtract.outer(v, v)), M, W)
row(writing(lambda a, i, v: np.add.at(a, (i, i), v)), M, integers(3, 5), (5,))
row(writing(lambda a, i, v: np.multiply.at(a, i, v)), M, integers(3, 5), V)
real_row(writing(lambda a, i, v: np.maximum.at(a, i, v)), V, integers(3, 5), (5,))
real_row(writing(lambda a, i, v: np.minimum.at(a, i, v)), M, integers(3, 5), V)
row(lambda a: (np.add.reduceat(a, [0, 3, 1], 1), np.multiply.reduceat(a, [0, 2])), M)

# Sorting and statistics
real_row(lambda a: (np.sort(a), np.sort(a, 0), np.sort(a, None), np.sort_complex(a)), M)
real_row(writing(lambda a: a.sort(0)), M)
real_row(lambda a: (np.partition(a, 2), a * np.argpartition(a, 1, 0) + a.argsort()), (3, 7))
real_row(lambda a, i: a[np.lexsort((a, i))] * np.argsort(i, stable=True), V, integers(2, 4))
real_row(lambda k, a: a * np.searchsorted(k, a) + np.digitize(a, k, True), increasing(5), M)
real_row(lambda k, a: a * k.searchsorted(a, "right") + np.digitize(a, k[::-1]), increasing(5), M)
real_row(lambda a: np.unique(a, True, True, True), M, looped=True)
real_row(lambda a: (np.unique(a, axis=1).T, np.sort(np.unique_values(a))), M, looped=True)
real_row(lambda a: (np.unique_all(a), np.unique_counts(a), np.unique_inverse(a)), V, looped=True)
real_row(lambda a, b: (np.union1d(a, b), np.setxor1d(a, b)), V, W, looped=True)
real_row(lambda a: (np.intersect1d(a, a[1:]), np.setdiff1d(a, a[:1])), V, looped=True)
real_row(lambda a: (np.median(a), np.median(a, 1), np.median(a, (0, 2), keepdims=True)), T)
real_row(lambda a, q: (np.quantile(a, q, 1), np.percentile(a, 40)), M, between(0, 1, 2))
real_row(lambda a: [np.quantile(a, [0, 0.3, 1], method=m) for m in METHODS], (6,))
METHODS = (
    *("lower", "higher", "nearest", "midpoint", "inverted_cdf", "averaged_inverted_cdf"),
    *("closest_observation", "hazen", "weibull", "median_unbiased", "normal_unbiased"),
)
row(lambda a, v: (np.cov(a), np.cov(v), np.cov(v, v**2, bias=True)), M, V, edges=False)
row(
    lambda a, w: np.cov(a, rowvar=False, fweights=[1, 3, 2], aweights=w),
    M,
    positive(3),
    edges=False,
)
row(lambda a, v: (np.corrcoef(a), np.corrcoef(v, a[0])), M, V)
real_row(lambda a, w: np.histogram(a, 3, weights=w), (6,), (6,))
real_row(
    lambda a, w, k: np.histogram(a, k, None, True, w), (6,), positive(6), increasing(5), edges=False
)
real_row(lambda a: np.histogram_bin_edges(a, 3) + np.histogram(a, 4, (-1, 1))[0], (6,))
real_row(lambda a, w: np.histogram2d(a[0], a[1], (2, 3), weights=w), (2, 6), (6,), edges=False)
real_row(lambda a, w: np.histogramdd(a, (2, 3), density=True, weights=w), (6, 2), positive(6))

# Sampled functions and polynomials
row(lambda a, s: (np.diff(a), np.diff(a, 2, 0), np.diff(a, prepend=s, append=a)), M, S)
row(lambda a, s: np.ediff1d(a, s, [1.0, 2.0]), M, S)
row(lambda a, s: (np.gradient(a), np.gradient(a, s, axis=1, edge_order=2)), M, positive())
row(lambda a, k: np.gradient(a, 2, k, edge_order=2) + np.gradient(a, 2, k), M, increasing(4))
row(lambda a, k: (np.trapezoid(a, k), np.trapezoid(a, dx=k[0], axis=0)), M, increasing(4))
real_row(lambda a: (np.unwrap(4 * a), np.unwrap(a, axis=0, period=1.0)), M)
row(lambda x, k, y: np.interp(x, k, y), real(3, 4), increasing(5), (5,))
real_row(lambda x, k, y: np.interp(x, k, y, y[1], 2.0), S, increasing(5), (5,))
real_row(lambda x, k, y: np.interp(x, k, y, period=1.7), V, increasing(5), (5,))
for shapes in [((5,), (2,)), ((4,), (7,))]:
    row(lambda a, v: [np.convolve(a, v, mode) for mode in ("full", "same", "valid")], *shapes)
    row(lambda a, v: [np.correlate(a, v, mode) for mode in ("full", "same", "valid")], *shapes)
row(lambda p, x: (np.polyval(p, x), np.polyval([p[-1], 2, p[0]], x)), W, V)
row(lambda x: (np.vander(x), np.vander(x, 3, increasing=True)), V)
row(lambda p, q: (np.polyadd(p, q), np.polysub(q, p), np.polyder(p, 2)), V, W)
row(lambda p, s: (np.polyint(p), np.polyint(p, 2, [s, 1])), V, S)
row(lambda p, q: (np.polymul(p, q), np.polydiv(p, q + 2)[0]), V, W, looped=True)
real_row(lambda v, a: (np.poly(v), np.poly(a)), V, SQUARE, edges=False)
row(lambda p: np.roots(p), V, looped=True, edges=False)
real_row(lambda x, y: np.polyfit(x, y, 2), increasing(5), (5, 2))
real_row(lambda x, y, w: np.polyfit(x, y, 1, w=w, cov=True), increasing(5), (5,), positive(5))

row(lambda x, c: (polynomial.polyval(x, c), chebyshev.chebval(x, c), legendre.legval(x, c)), W, V)
row(
    lambda x, c: (hermite.hermval(x, c), hermite_e.hermeval(x, c), laguerre.lagval(x, c)), W, (4, 2)
)
row(
    lambda x: (polynomial.polyvander(x, 3), chebyshev.chebvander(x, 3), legendre.legvander(x, 3)), V
)
row(lambda x: (hermite.hermvander(x, 3), hermite_e.hermevander(x, 3), laguerre.lagvander(x, 3)), V)

# Products
for shapes in [(V, V), (M, V), (W, M), (M, (4, 2)), (T, V), (W, T), (T, (4, 2)), ((2, 3), T)]:
    row(lambda a, b: (a @ b, np.dot(a, b)), *shapes)
row(lambda a, b: (np.matmul(a, b), linalg.matmul(a, b)), (2, 1, 3, 4), (5, 4, 2))
row(lambda a, b, s: (a.dot(b), np.dot(a, s), np.inner(a, s)), T, (5, 4, 2), S)
row(lambda a, b: (np.inner(a, b), np.inner(b, a), np.inner(b, b[0]), np.vdot(a[0], b)), T, M)
row(lambda a, b: (np.outer(a, b), linalg.outer(b, b), np.kron(a, b), np.kron(a, a.T)), M, W)
row(
    lambda a, b: (np.tensordot(a, b), np.tensordot(a, b, 0), linalg.tensordot(a, b.T, axes=1)), T, M
)
row(lambda a, b: np.tensordot(a, b, ([2, 0], [0, 2])), T, (4, 5, 2))
row(lambda a, b: (np.vecdot(a, b), linalg.vecdot(a, b, axis=-2), np.vecdot(a, b[0])), T, M)
row(
    lambda a, b: (np.cross(a, b), linalg.cross(b, a), np.cross(a.T, b, axisa=0, axisc=0)), (4, 3), W
)
row(lambda a, v: (linalg.multi_dot([a, a.T, a]), linalg.multi_dot([v, a.T, a, v])), M, V)
row(lambda a: (np.einsum("ii", a), np.einsum("ii->i", a), np.einsum("ji", a)), SQUARE)
row(lambda a, b: (np.einsum("ij,kj", a, b), np.einsum("ij,kl->il", a, b)), M, (2, 4))
row(lambda a, b, s: np.einsum("...ij,...j,->...i", a, b, s, optimize=True), T, (5, 1, 4), S)
row(lambda a, b: (np.einsum("ij,ij->i", a, b), np.einsum("ij,ij->", a, b)), M, (3, 1))
row(lambda a, b: np.einsum("iij,jk,ik->k", a, b, b), (3, 3, 3), M)
row(lambda a, b: np.einsum(a, [0, 1], b, [..., 1], [..., 0]), M, T)

# Linear algebra
for shapes in [(SQUARE, W), (SQUARE, M), ((2, 3, 3), W), ((2, 3, 3), M), (SQUARE, T)]:
    row(linalg.solve, definite(*shapes[0]), shapes[1])
for shape in [SQUARE, (2, 3, 3)]:
    row(lambda a: (linalg.inv(a), linalg.det(a), linalg.slogdet(a)), definite(*shape))
    row(lambda a: (linalg.cholesky(a), linalg.cholesky(a, upper=True)), definite(*shape))
    row(lambda a: (linalg.eigh(a), linalg.eigh(a, "U")), definite(*shape))
    row(lambda a: (linalg.eigvalsh(a), linalg.eigvalsh(a, "U")), shape)
    row(lambda a: (linalg.eig(a), linalg.eigvals(a)), shape, looped=True)
row(lambda a, b: (linalg.det(a @ b), linalg.det(a[:, :1] @ b[:1])), (3, 2), (2, 3))
row(lambda a: [linalg.matrix_power(a, n) for n in (0, 1, 5, -2)], definite(3, 3))
row(lambda a, n: linalg.matrix_power(a, n - 2), definite(3, 3), integers(6))
for shape in [SQUARE, M, (4, 3), (2, 5, 2)]:
    row(lambda a: (linalg.svd(a, False), linalg.svdvals(a), linalg.svd(a, compute_uv=False)), shape)
    row(lambda a: (linalg.qr(a), linalg.qr(a, "r")), shape)
    row(linalg.pinv, shape)
real_row(linalg.svd, M, edges=False)
real_row(lambda a: linalg.qr(a, "complete"), (4, 3), edges=False)
row(lambda a: linalg.svd(a).U[:, : a.shape[1]], (5, 2))
row(lambda a: (linalg.svd(a, hermitian=True), linalg.pinv(a, hermitian=True)), SQUARE)
row(lambda a, b: linalg.pinv(a @ b, 1e-5), (4, 2), (2, 3))
row(lambda a, b: linalg.lstsq(a, b), (5, 3), (5, 2), looped=True)
row(lambda a, b: linalg.lstsq(a, b, rcond=None)[0], M, W)
row(lambda a: (linalg.norm(a), linalg.norm(a, axis=1), linalg.norm(a, 1, (2, 0), True)), T)
row(lambda v: [linalg.norm(v, p) for p in (0, 1, 2, 3, -1.5, np.inf, -np.inf)], V)
row(lambda a: [linalg.norm(a, p) for p in ("fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf)], M)
row(lambda a, p: (linalg.vector_norm(a, ord=p, axis=(0, 1)), linalg.matrix_norm(a)), T, positive())
row(lambda a: (linalg.cond(a), linalg.cond(a, 1) * linalg.matrix_rank(a)), definite(3, 3))
row(lambda a: linalg.tensorinv(a.reshape(-1, 2, 2), 1), definite(4, 4))
row(lambda a, b: linalg.tensorsolve(a.reshape(-1, 2, 2), b), definite(4, 4), V)

# Fourier transforms
for shape in [M, (4, 5)]:
    row(
        lambda a: (fft.fft(a), fft.ifft(a, axis=0), fft.fft(a, 6, norm="ortho"), fft.ifft(a, 2)),
        shape,
    )
    real_row(lambda a: (fft.rfft(a), fft.rfft(a, 6, 0, "forward"), fft.ihfft(a)), shape)
    row(lambda a: (fft.irfft(a), fft.irfft(a, 3, norm="ortho"), fft.hfft(a, 11, 0)), shape)
    row(lambda a: (fft.fftshift(a), fft.ifftshift(a), fft.fftshift(a, 1)), shape)
row(lambda a: (fft.fft2(a), fft.ifft2(a, (2, 5)), fft.fftn(a), fft.ifftn(a, axes=(2, 0))), T)
real_row(lambda a: (fft.rfft2(a), fft.rfftn(a, (3, 5), (2, 0))), T)
row(lambda a: (fft.irfft2(a), fft.irfftn(a, (3, 5), (2, 0), "ortho")), T, edges=False)
real_row(lambda d: (fft.fftfreq(5, d), fft.fftfreq(4, d), fft.rfftfreq(5, d)), positive())

if np.lib.NumpyVersion(np.__version__) >= "2.2.0":
    row(lambda a: np.unstack(a, axis=1), M)
    row(lambda a: np.cumulative_sum(a, axis=1, include_initial=True), M)
    row(lambda v: np.cumulative_prod(v, include_initial=True), V)
    row(lambda a, v: (np.matvec(a, v), np.vecmat(v, a.mT), np.matvec(a, v[0])), T, (2, 4))

CUBIC = np.poly1d([1.0, 0.0, -2.0, 3.0])
row(lambda x: CUBIC(x), V)
real_row(lambda a: np.min(a, 0), M)
row(lambda c, d: (polynomial.polyadd(c, d), polynomial.polysub(c, d)), V, W, looped=True)
row(lambda c, d: polynomial.polymul(c, d), V, W, looped=True)
row(lambda c: (polynomial.polyder(c), polynomial.polyint(c)), V, edges=False)
real_row(lambda x, y: polynomial.polyfit(x, y, 2), increasing(5), (5,), edges=False)
