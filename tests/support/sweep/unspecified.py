"""The calls in which a library's result is an accident of its algorithm, or a fault of its own."""

import numpy as np
from scipy import interpolate, linalg, ndimage, signal, special, stats
from scipy.spatial import distance

NOT_FINITE = "a NaN", "infinity"
# By the endings of the descriptions of the data.
DATA = {
    # They compare values, so what becomes of a NaN depends on its place.
    **dict.fromkeys([signal.medfilt, signal.medfilt2d, ndimage.median_filter], ("a NaN",)),
    **dict.fromkeys([ndimage.maximum_filter, ndimage.maximum_filter1d], ("a NaN",)),
    **dict.fromkeys([ndimage.minimum_filter, ndimage.minimum_filter1d], ("a NaN",)),
    distance.chebyshev: ("a NaN",),
    # A coordinate that is no integer of C's is cast to one.
    ndimage.affine_transform: ("x1 with huge", "x2 with huge"),
    ndimage.shift: ("x1 with a NaN",),
    # SciPy's own squares underflow or overflow, and its coefficients below 1e-14 count as zeros.
    stats.linregress: ("x1 with tiny", "x0 with huge"),
    special.spherical_in: ("x1 with tiny",),
    **dict.fromkeys([signal.step, signal.impulse], ("x1 with tiny",)),
    # SciPy fails with an AttributeError.
    signal.bilinear: ("zeros",),
    # How far a NaN spreads depends on the method that SciPy picks, or on zeros that it pads with.
    **dict.fromkeys([signal.convolve, signal.correlate], NOT_FINITE),
    **dict.fromkeys([signal.upfirdn, signal.resample_poly], NOT_FINITE),
    # Weights below 1e-16 count as zeros.
    **dict.fromkeys([ndimage.convolve, ndimage.correlate], ("x1 with a NaN", "x1 with tiny")),
    # LAPACK scales such a matrix, and some builds do not scale the eigenvalues back.
    **dict.fromkeys([linalg.eig, linalg.eigvals], ("tiny", "huge")),
    # Any basis is one of eigenvectors.
    linalg.eigh: ("zeros",),
    # SciPy divides by a zero on a diagonal where we raise, or raises where we pivot.
    **dict.fromkeys([linalg.cho_solve, linalg.cho_solve_banded], ("a zero", "zeros", "ties")),
    # With pivoting, an infinite entry also spoils the other unknowns.
    linalg.lu_solve: ("x0 with zeros", "x0 with an infinity"),
    linalg.solve_toeplitz: ("a zero",),
    # FITPACK returns the knots that it had reached.
    interpolate.splprep: NOT_FINITE,
    interpolate.splrep: NOT_FINITE,
}
# These return memory that was never written, or take `out` and ignore it.
KEYWORDS = {
    interpolate.splint: ("full_output",),
    **dict.fromkeys([np.fft.hfft, np.fft.ifft2, np.fft.irfft2], ("out",)),
}
