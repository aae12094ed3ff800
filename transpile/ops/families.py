"""Which module of this package describes what, so that a first call imports only what it needs."""

from __future__ import annotations

import importlib
import sys
from functools import cache
from typing import Any

# The part of NumPy that the compiler itself uses.
CORE = (
    *("elementwise", "partials", "shapes", "creation", "indexing", "reductions", "products"),
    *("lists", "constants", "scalar_math"),
)
# The rest of NumPy, with the names of the functions, methods and classes that each registers.
BY_NAME = {
    "rearranging": """
        asarray_chkfinite asfortranarray astype atleast_1d atleast_2d atleast_3d
        broadcast_arrays broadcast_shapes flip fliplr flipud matrix_transpose meshgrid pad
        repeat require resize roll rollaxis rot90 sliding_window_view squeeze tile
    """,
    "joining": """
        CClass IndexExpression MGridClass OGridClass RClass append array_split block
        column_stack delete dsplit dstack hsplit hstack insert row_stack split trim_zeros
        unstack vsplit vstack
    """,
    "diagonals": "diag diagflat diagonal eye fill_diagonal identity trace tri tril triu",
    "scans": "cumprod cumsum cumulative_prod cumulative_sum nancumprod nancumsum prod",
    "ufunc_methods": "accumulate at outer reduce reduceat",
    "selecting": """
        apply_along_axis apply_over_axes bincount choose compress copyto extract fromfunction
        fromiter piecewise place put put_along_axis putmask select take take_along_axis
    """,
    "positions": """
        diag_indices diag_indices_from isin ix_ ravel_multi_index tril_indices_from
        triu_indices_from unravel_index
    """,
    "sorting": """
        argpartition argsort digitize intersect1d lexsort partition searchsorted setdiff1d
        setxor1d sort sort_complex union1d unique unique_all unique_counts unique_inverse
        unique_values
    """,
    "statistics": """
        average corrcoef cov histogram histogram2d histogram_bin_edges histogramdd median
        nanargmax nanargmin nanmax nanmean nanmedian nanmin nanpercentile nanprod nanquantile
        nanstd nansum nanvar percentile ptp quantile std var
    """,
    "calculus": """
        convolve correlate diff ediff1d geomspace gradient interp linspace logspace trapezoid
        trapz unwrap
    """,
    "polynomials": """
        poly poly1d polyadd polyder polydiv polyfit polyint polymul polysub polyval roots vander
    """,
    "contractions": "cross einsum inner kron matvec multi_dot outer tensordot vdot vecdot vecmat",
    "linalg": "det inv lstsq matrix_power pinv slogdet solve tensorinv tensorsolve",
    "decompositions": "cholesky eig eigh eigvals eigvalsh qr svd svdvals",
    "norms": "cond matrix_norm matrix_rank norm vector_norm",
}
# Each of these is imported once the program has imported the library that it describes.
BY_LIBRARY = {
    "numpy.fft": ("fourier",),
    "numpy.polynomial": ("series", "series_objects"),
    "scipy": ("math_special",),
    "scipy.special": (
        "special",
        "special_bessel",
        "special_distributions",
        "special_elliptic",
        "special_polynomials",
    ),
    "scipy.linalg": (
        "scipy_linalg",
        "scipy_eigenvalues",
        "matrix_equations",
        "matrix_functions",
        "structured_matrices",
    ),
    "scipy.sparse": ("scipy_sparse", "sparse_building"),
    "scipy.sparse.linalg": ("scipy_sparse_linalg",),
    "scipy.stats": (
        "scipy_stats",
        "stats_inference",
        "stats_normal",
        "stats_gamma",
        "stats_elementary",
        "stats_discrete",
        "stats_multivariate",
    ),
    "scipy.fft": ("scipy_fft",),
    "scipy.signal": (
        "scipy_signal",
        "scipy_filtering",
        "scipy_designs",
        "scipy_spectra",
        "scipy_waves",
        "scipy_systems",
    ),
    "scipy.ndimage": ("scipy_ndimage", "scipy_warps"),
    "scipy.integrate": ("scipy_integrate", "scipy_quad", "scipy_ode"),
    "scipy.optimize": ("scipy_roots", "scipy_minimize"),
    "scipy.interpolate": ("scipy_ppoly", "scipy_bspline", "scipy_interp1d", "scipy_grids"),
    "scipy.spatial": ("scipy_geometry",),
    "scipy.spatial.transform": ("scipy_rotation",),
    "scipy.spatial.distance": ("scipy_distance",),
}
_HOMES: dict[str, list[str]] = {}
for _family, _names in BY_NAME.items():
    for _name in _names.split():
        _HOMES.setdefault(_name, []).append(_family)


@cache
def _import(*families: str) -> None:
    for family in families:
        importlib.import_module(f"transpile.ops.{family}")


def load_named(name: str = "") -> None:
    """Import the core rules, and those for whatever has this name in NumPy."""
    _import(*CORE, *_HOMES.get(name, ()))


def load(library: str) -> None:
    """Import the rules for a library and for its subpackages in use. All build on NumPy's."""
    _import(*CORE, *BY_NAME)
    for name in BY_LIBRARY:
        if name == library or (name.startswith(f"{library}.") and name in sys.modules):
            _import(*BY_LIBRARY[name])


def load_for(real: Any) -> None:
    """Import the rules that may describe a function or a class."""
    for part in real.__mro__ if isinstance(real, type) else (real,):
        if str(getattr(part, "__module__", "")).startswith(("numpy.fft", "numpy.polynomial")):
            load("numpy")
        load_named(str(getattr(part, "__name__", "")))
