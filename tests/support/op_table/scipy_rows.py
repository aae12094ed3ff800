"""The rows for SciPy and for `math`."""

import math

import numpy as np
import scipy.linalg as sl
import scipy.sparse
from scipy import fft, integrate, ndimage, signal, special
from scipy.sparse.linalg import spsolve
from scipy.spatial import distance

from support.op_table.rows import definite, increasing, integers, positive, real_row, row

S, V, W, M, T, SQUARE = (), (4,), (3,), (3, 4), (2, 3, 4), (3, 3)

real_row(lambda x: (math.erf(x), math.erfc(x), math.gamma(x), math.lgamma(x)), positive())
real_row(
    lambda x, y: (math.log(x), math.log(x, y + 1), math.hypot(x, y, 2)), positive(), positive()
)

real_row(
    lambda n, x: (special.polygamma(n, x), special.zeta(n + 2, x)), integers(3, 4), positive(4)
)
row(lambda a: (special.logsumexp(a).real, special.logsumexp(a, (0, 2), keepdims=True).real), T)
real_row(lambda a, b: special.logsumexp(a, 1, b), M, positive(4))
real_row(lambda a, b: special.logsumexp(a, 0, b, return_sign=True), V, M, edges=False)
real_row(lambda a: (special.softmax(a), special.softmax(a, 0), special.log_softmax(a, -1)), M)
real_row(lambda a: (special.multigammaln(a + 1, 3), special.factorial(a)), positive(4))
real_row(lambda n, k: special.comb(n + 3, k), positive(4), positive(4))
real_row(lambda a: special.lambertw(a), positive(4))
if hasattr(special, "softplus"):
    real_row(special.softplus, V)


def signless(w, v):
    """The signs that SciPy's default driver gives to eigenvectors jump under small changes."""
    return w, v * v[:1]


A = definite(3, 3)
for b in [W, M]:
    row(lambda a, b: (sl.solve(a, b), sl.solve(a, b, assume_a="pos")), A, b, edges=False)
    row(lambda a, b: (sl.solve_triangular(a, b), sl.solve_triangular(a, b, "C", True)), A, b)
    row(lambda a, b: (sl.cho_solve(sl.cho_factor(a), b), sl.cho_solve((a, True), b)), A, b)
    row(lambda a, b: [sl.lu_solve(sl.lu_factor(a[::-1]), b, trans) for trans in (0, 1, 2)], A, b)
row(lambda a, b: sl.solve(a, b, lower=True, assume_a="sym"), A, W)
real_row(lambda a, b: sl.solve(a, b, transposed=True), A, W)
row(lambda a, b: sl.solve_triangular(a, b, 1, unit_diagonal=True), A, W)
for b in [(5,), (5, 2)]:
    row(lambda ab, b: sl.solve_banded((2, 1), ab + 4 * np.eye(4, 1, -1, ab.dtype), b), (4, 5), b)
row(lambda a: (sl.cholesky(a), sl.cholesky(a, lower=True), sl.inv(a), sl.det(a)), A)
row(sl.lu_factor, (4, 4), edges=False)
row(sl.expm, SQUARE)
row(sl.expm, (2, 3, 3))
row(lambda a: (signless(*sl.eigh(a)), signless(*sl.eigh(a, lower=False)), sl.eigvalsh(a)), A)
row(lambda a, b: (sl.eigh(a, b), sl.eigvalsh(a, b, lower=False)), SQUARE, A)
real_row(lambda a: sl.eigh(a, subset_by_index=(1, 2)), A, edges=False)
row(lambda a, v, s: sl.block_diag(a, v, s), M, V, S)
row(lambda c, r: (sl.toeplitz(c), sl.toeplitz(c, r), sl.hankel(c, r), sl.circulant(c)), V, W)
row(lambda a: (sl.svd(a, False), sl.svdvals(a), sl.qr(a, mode="economic")), (4, 3))
row(lambda a, b: (sl.pinv(a), sl.norm(a, 1), sl.lstsq(a, b)[0]), (4, 3), V, narrow=False)

DENSE = np.array([[1.0, 0, 2, 0], [0, 0, -1, 0], [3, 0, 0, 0.5]])
SPARSE, MATRIX = scipy.sparse.csr_array(DENSE), scipy.sparse.coo_matrix(DENSE)
SYSTEM = scipy.sparse.csc_array(DENSE[:, :3] + 5 * np.eye(3))
row(lambda v, w: (SPARSE @ v, w @ SPARSE, SPARSE.T @ w, SPARSE.dot(v), MATRIX * v), V, W)
row(lambda a: (SPARSE @ a.T, a.T @ MATRIX), M)
row(
    lambda v: scipy.sparse.diags([1.0, -2.0], [0, 1], (3, len(v))) @ v,
    V,
    edges=False,
    narrow=False,
    looped=True,
)
real_row(lambda v: np.sum(((SPARSE.T @ SPARSE + scipy.sparse.eye(4)) @ v) ** 2), V)
row(lambda w: (2 * SYSTEM / 3 - SYSTEM.T).tocsr().dot(w), W, narrow=False, looped=True)
row(lambda b: spsolve(SYSTEM, b), W)


for shapes in [((5,), (2,)), ((5, 6), (2, 3)), ((2, 3), (5, 4))]:
    row(lambda a, k: [signal.convolve(a, k, mode) for mode in MODES], *shapes, edges=False)
    row(lambda a, k: [signal.correlate(a, k, mode) for mode in MODES], *shapes, edges=False)
    row(lambda a, k: [signal.fftconvolve(a, k, mode) for mode in MODES], *shapes, edges=False)
MODES = ("full", "same", "valid")
for kernel in [(1, 3), (4, 2)]:
    row(
        lambda a, k: [signal.fftconvolve(a, k, m, axes=1) for m in MODES],
        (4, 6),
        kernel,
        edges=False,
    )
row(lambda a, k: signal.oaconvolve(a, k), V, W, edges=False)
row(lambda a, k: [signal.convolve2d(a, k, m, "symm") for m in MODES], (5, 6), (2, 3), edges=False)
row(lambda a, k: [signal.correlate2d(a, k, m, "wrap") for m in MODES], (5, 6), (2, 3), edges=False)
row(lambda b, a, x: signal.lfilter(b, a, x, 0), W, positive(2), (5, 4), edges=False)

real_row(
    lambda a, k: (ndimage.convolve(a, k), ndimage.correlate(a, k, mode="wrap")),
    M,
    (2, 3),
    edges=False,
)
real_row(
    lambda a, k: (ndimage.convolve1d(a, k, 0), ndimage.correlate1d(a, k, mode="mirror")), M, (2,)
)
real_row(
    lambda a, s: (ndimage.gaussian_filter(a, s[()]), ndimage.gaussian_filter1d(a, s)), M, positive()
)
real_row(lambda a: (ndimage.uniform_filter(a, (2, 3)), ndimage.uniform_filter1d(a, 3, 0)), M)
real_row(lambda a: (ndimage.laplace(a, mode="constant", cval=1), ndimage.sobel(a, 0)), M)

for n in (2, 3, 9):
    row(lambda y, dx: integrate.romb(y, dx, 0), (n, 2), (), narrow=False, edges=False)
for n in (2, 5, 6):
    real_row(
        lambda y, x: (
            integrate.cumulative_simpson(y, x=x),
            integrate.cumulative_simpson(y.T, dx=x[1] - x[0], axis=0, initial=x[0]),
        ),
        (3, n),
        increasing(n),
        narrow=False,
        edges=False,
    )
    for shape in [(n,), (3, n)]:  # for a 1 x 1 matrix, SciPy 1.18 gives an empty result
        row(
            lambda y, x: (integrate.simpson(y, x=x), integrate.simpson(y, dx=x[0])),
            shape,
            increasing(n),
            narrow=False,
            edges=len(shape) == 1,
        )
row(lambda y, x: integrate.cumulative_trapezoid(y, x, initial=0), M, increasing(4))
row(lambda y: integrate.trapezoid(y, axis=0), M)

row(lambda a: (fft.fft(a, workers=1), fft.irfftn(a), fft.fftshift(a)), M, edges=False)
row(lambda a: (fft.ifft(a), fft.irfft(a), fft.fft2(a), fft.ifft2(a), fft.hfft(a)), M, edges=False)
row(lambda a: (fft.irfft2(a), fft.fftn(a), fft.ifftn(a), fft.ifftshift(a)), M, edges=False)
real_row(lambda a: (fft.rfft(a), fft.rfft2(a), fft.rfftn(a), fft.ihfft(a)), M, edges=False)
real_row(lambda d: (fft.fftfreq(5, d), fft.rfftfreq(5, d)), positive(), narrow=False)
row(lambda a: (fft.dct(a), fft.idct(a, axis=0), fft.dct(a, 3, 5, norm="forward")), M)
row(lambda a: (fft.dst(a), fft.idst(a, 3), fft.dstn(a, norm="ortho"), fft.idstn(a)), M)
row(lambda a: (fft.dctn(a, norm="ortho"), fft.idctn(a, axes=0)), M)

METRICS = ("euclidean", "sqeuclidean", "cityblock", "chebyshev", "cosine")
real_row(lambda a, b: [distance.cdist(a, b, metric) for metric in METRICS], M, (2, 4), edges=False)
real_row(lambda a: distance.squareform(distance.pdist(a, "minkowski", p=3)), M, edges=False)
real_row(lambda a: distance.squareform(a, checks=False), SQUARE, edges=False)
real_row(lambda u, v: (distance.euclidean(u, v), distance.sqeuclidean(u, v)), V, V, narrow=False)
real_row(lambda u, v: (distance.cityblock(u, v), distance.chebyshev(u, v)), V, V)
real_row(lambda u, v: distance.cosine(u, v), V, V)
