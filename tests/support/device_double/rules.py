"""What CuPy's functions refuse and NumPy's take, as read in its source or seen on a GPU."""

import contextlib

import numpy as np

# The size of their result depends on data, or they test their input.
WAITING = {"nonzero", "flatnonzero", "argwhere", "unique", "compress", "extract", "bincount"}
WAITING |= {"histogram", "unravel_index", "quantile", "percentile", "nanmax", "nanmin", "delete"}


def _require(condition, message):
    if not condition:
        raise ValueError(f"CuPy refuses this: {message}")


def refuse_empty(dotted, args):
    by_library = dotted.startswith(("scipy.linalg.", "scipy.signal.", "numpy.linalg.solve"))
    if by_library or dotted in ("numpy.argsort", "numpy.argpartition", "numpy.partition"):
        _require(all(x.size for x in args if isinstance(x, np.ndarray)), "an operand is empty")


_linalg = ["ignore"]


@contextlib.contextmanager
def errstate(*, linalg=None):
    _linalg.append(linalg or _linalg[-1])
    try:
        yield
    finally:
        _linalg.pop()


def factoring(function, dotted):
    """Unless `errstate` asks for the error, a matrix with no Cholesky factor gives NaN."""

    def quiet(a, *options, **keywords):
        try:
            return function(a, *options, **keywords)
        except np.linalg.LinAlgError:
            return np.full_like(a, np.nan)

    return quiet if dotted == "numpy.linalg.cholesky" and _linalg[-1] == "ignore" else function


def _solve(a, b):
    _require(b.ndim == 1 or a.shape[:-1] == b.shape[:-1], "stacks of systems do not broadcast")


def _solve_triangular(a, b, *options, **keywords):
    _require(a.shape[:-1] == b.shape[: a.ndim - 1], "stacks of systems do not broadcast")
    _require(a.ndim > 2 or b.ndim <= 2, "one matrix takes no stack of right sides")
    _require(0 not in a.shape[:-2], "an empty stack is taken for one matrix")
    _require(np.result_type(a, b) == a.dtype, "the right side is cast to the matrix's dtype")


def _one_matrix(a, *options, **keywords):
    _require(a.ndim == 2, "it takes one matrix, not a stack")


def _lu_solve(factors, b, *options, **keywords):
    _require(factors[0].ndim == 2 and b.ndim <= 2, "it takes one system, not a stack")


def _interp(x, *table, **keywords):
    _require(x.flags.c_contiguous, "x is not contiguous")


def _copyto(target, source, *options, **keywords):
    refuse_overlapping_copy(target, source)


def refuse_overlapping_copy(target, source):
    """Between dense arrays of one layout CuPy calls cudaMemcpyAsync. Its ufuncs do copy first."""
    if not isinstance(source, np.ndarray) or source.ctypes.data == target.ctypes.data:
        return
    alike = source.size == target.size and source.dtype == target.dtype
    if alike and source.flags.c_contiguous and target.flags.c_contiguous:
        _require(not np.may_share_memory(target, source), "a copy between overlapping memory")


def refuse_overlapping_scatter(target, *operands):
    """The threads of a scatter would read what others write."""
    for x in operands:
        overlaps = isinstance(x, np.ndarray) and np.shares_memory(target, x)
        _require(not overlaps, "a scatter reads the array that it writes")


CHECKS = {
    "numpy.copyto": _copyto,
    "numpy.interp": _interp,
    "numpy.linalg.lstsq": _one_matrix,
    "numpy.linalg.solve": _solve,
    "scipy.linalg.expm": _one_matrix,
    "scipy.linalg.lu": _one_matrix,
    "scipy.linalg.lu_factor": _one_matrix,
    "scipy.linalg.lu_solve": _lu_solve,
    "scipy.linalg.solve_triangular": _solve_triangular,
}
