"""Writes functions.md from the registry of operations: `python docs/make_functions.py`."""

from __future__ import annotations

import enum
import importlib
import textwrap
from pathlib import Path
from typing import Any

import numpy as np
import scipy.stats

from transpile.frontend import prelude
from transpile.frontend.model import builtins, dtypes
from transpile.ops import families, registry

NAMESPACES = (
    *("numpy", "numpy.linalg", "numpy.fft", "numpy.lib.stride_tricks"),
    *(
        f"numpy.polynomial.{name}"
        for name in "polynomial chebyshev legendre laguerre hermite hermite_e".split()
    ),
    *(
        f"scipy.{name}"
        for name in "special linalg sparse sparse.linalg stats fft signal ndimage integrate "
        "optimize interpolate spatial spatial.distance".split()
    ),
)

INTRODUCTION = """\
# Supported functions

`python docs/make_functions.py` writes this page from the registry of functions.

Every function listed as *supported* works in both modes, to any order, and under `vmap`. A
method of an array is the function of its name, and the methods of ufuncs (`reduce`, `accumulate`,
`outer`, `at`, `reduceat`) are supported too. A *constant* function has the derivative zero.

Any other function, and any keyword that is not supported, runs as written. It is an error only
where a differentiated value flows through it to the result; `vmap` calls it once per example.
[Adding an operation](adding-an-op.md) shows how to teach the compiler a new one.

## Whose value it is

Where a function has no rule of its own, its derivatives come from a definition in simpler ones.
NumPy code still calls the library for the value, unless the definition does the same arithmetic.
`vmap` and `jit` compute the definition, so that they can batch and fuse it, and so do the methods
of interpolators and rotations. Tests hold each function's definition to the library on NaN,
infinities, tiny and huge numbers, narrow dtypes and every keyword. The two may differ in this:

- Where SciPy overflows or underflows on the way, as in the logarithm of a far tail, the definition
  may give the true, finite number.
- Where SciPy promises nothing: how far a NaN spreads in a convolution, or what a median filter
  makes of one.

A call of SciPy on nothing but small integers or booleans runs as written.

## Details

| function | detail |
| --- | --- |
| `eigh`, `eig`, `svd` | Where values are equal, see [singular points](api.md#singular-points). Complex vectors follow the phase that LAPACK gives them. |
| `svd`, `qr` with full matrices | Two or more columns that only complete the basis, or a complex one, count as vectors of equal values. |
| `eig`, `eigvals`, `roots` | For a real matrix the dtype of the result depends on the values, so `vmap` calls them once per example. |
| `pinv`, `lstsq` | The derivative holds the rank fixed. |
| `std`, `norm` | The slope is 0 where the result is 0. |
| `squeeze` without `axis`, `cov`, multivariate densities | The rank of the result depends on which sizes are 1, and the code is specialised on that. |
| `cross` | Vectors of 2 elements are supported where the shapes of the inputs tell that they have 2. |
| `sort`, `median`, `quantile` | Among equal elements, the derivative goes to the one that `argsort` puts in that place. |
| `overwrite_a` and the like | They allow the library to destroy an argument, which transformed code never does. |
| `scipy.linalg.eig` with `b` | `b` must not be singular. A result that depends on the phase of a complex eigenvector has no derivative, and raises. |
| `sqrtm`, `logm`, `fractional_matrix_power` | A singular matrix has no derivative. The dtype depends on the values, so `vmap` calls them once per example. |
| `solve_continuous_are`, `solve_discrete_are` | `q` and `r` count as symmetric, and so do their gradients. `e` is refused. |
| `eigh_tridiagonal` | It takes memory for all the eigenvectors. |
| `scipy.sparse` | A matrix of any format may be built from differentiated values, and has arithmetic, indexing, assignment and the common methods. Comparisons, `.indices`, `.indptr` and sparse arrays of one dimension are refused, and so are `.data` and `.nnz` after arithmetic. So is a write of a differentiated value to a matrix that is an argument or a global. |
| `scipy.sparse` from a dense array | Every element of a differentiated array counts as an entry, since a zero may have a derivative. |
| `np.matrix` from `todense` or `sum` | Convert it with `np.asarray`, `np.ravel`, `.A` or `.A1`; little else is supported on it. |
| `cg`, `gmres`, `bicgstab` | The derivative is that of the exact solution, by sparse LU factors, and raises if the iteration has not converged. A `LinearOperator` is refused as `A`. |
| interpolators | `interp1d`, `CubicSpline`, `PchipInterpolator`, `Akima1DInterpolator`, `CubicHermiteSpline`, `PPoly`, `BSpline`, the `UnivariateSpline` classes, `RegularGridInterpolator`, `RectBivariateSpline` and `RBFInterpolator` have a derivative in the points. One made inside the function also has it in its data, apart from smoothing (`s > 0`) and spline methods on a regular grid. |
| `Rotation`, `Slerp` | The `from_` and `as_` methods (but Davenport angles), `apply`, `inv`, `magnitude`, `*`, `**` and indexing. `from_matrix` has the derivative of the nearest rotation. |
| `KDTree`, `ConvexHull`, `Delaunay`, `find_peaks` | Indices are constant. The distances of `query`, the `volume` and `area` of a hull made inside the function, and the properties of peaks have derivatives. |
| `np.poly1d`, `Polynomial` and its kin | Calls, `deriv`, `integ`, `fit` and arithmetic. |
| `polymul`, sums in `np.polynomial`, `.coef` | Where NumPy drops a highest coefficient that is zero, the derivative raises `RuntimeError`. Calling a `Polynomial` or a `poly1d` is exact there. |
| an empty batch | A size that depends on the values, as for `find_peaks` or a trimmed polynomial, is 0, and such a dtype is float64. |
| filter designs | There is a derivative in the cut-off and in `fs`, for `output="ba"` and `"sos"`, but none in the ripple or the window. |
| `step`, `impulse`, `bode`, `freqresp` | The times or the frequencies must be given. A system is `(num, den)`, `(A, B, C, D)`, or an `lti` of these. |
| `map_coordinates`, `shift`, `zoom`, `rotate`, `affine_transform` | For real float images, in every mode but `"wrap"`. `rotate` takes one plane. |
| `scipy.special` | Degrees, counts, hypergeometric parameters and the orders of Bessel functions have no derivative, apart from the order of `kv` and `kve`. |
| `gammainc`, `betainc`, `stdtr`, `kv`, elliptic integrals | A derivative in a shape parameter, the order or the modulus is a quadrature over some hundred nodes for each element, good to about 10 digits. |
| `ive`, `jve`, `yve`, `airye`, `elliprd`, `elliprj` | Real arguments only. |
| `scipy.optimize`, `scipy.integrate` | [SciPy's solvers](solvers.md) says what is differentiated, how accurately, and what is refused. |
| `scipy.stats` | `nan_policy="omit"` only in `zscore` and `zmap`. `boxcox` and `yeojohnson` need `lmbda`. |
| `multinomial` | The last probability counts as one minus the others. |
"""  # noqa: E501


class Status(enum.Enum):
    DIFFERENTIABLE = "Supported"
    PARTLY = "Differentiable in some arguments"
    CONSTANT = "Constant"
    BATCHED = "Batched, with no derivative"
    EFFECT = "Run as written, for their effect"
    REFUSED = "Refused"
    UNKNOWN = "Unknown"


def _status_of_op(op: Any) -> Status:
    results = "".join(kinds.partition("->")[2] for kinds in getattr(op.ufunc, "types", ["->d"]))
    if op.constant or set(results).isdisjoint("fdFD"):
        return Status.CONSTANT
    if op.partials is None and op.jvp is None:
        return Status.BATCHED
    return Status.PARTLY if op.jvp and None in op.jvp else Status.DIFFERENTIABLE


def status(function: Any) -> Status:
    if function in registry.REFUSED:
        return Status.REFUSED
    if function in registry.CONSTANTS or function in dtypes.FOLDED:
        return Status.CONSTANT
    if any(function in t for t in (registry.DEFINITIONS, builtins.INTRINSICS, prelude.FUNCTIONS)):
        return Status.DIFFERENTIABLE
    if function in registry.OPS:
        return _status_of_op(registry.OPS[function])
    effect = any(function is vars(np).get(name) for name in EFFECTS)
    return Status.EFFECT if effect else Status.UNKNOWN


EFFECTS = set(
    "save savez savez_compressed savetxt load loadtxt genfromtxt fromfile fromregex geterr seterr "
    "geterrcall seterrcall getbufsize setbufsize printoptions get_printoptions set_printoptions "
    "get_include info show_config show_runtime".split()
)


def survey(namespace: str) -> dict[str, tuple[Status, str]]:
    """What the compiler makes of each public function of a module, and why if it refuses."""
    module = importlib.import_module(namespace)
    families.load("numpy")
    families.load("scipy")
    public = getattr(module, "__all__", None) or [n for n in vars(module) if n[0] != "_"]
    members = {
        name: getattr(module, name) for name in sorted(public) if name != "test" and name[0] != "_"
    }
    return {
        name: (status(member), registry.REFUSED.get(member, ""))
        for name, member in members.items()
        if hasattr(member, "__name__") and callable(member) and not isinstance(member, type)
    }


def method_status(name: str) -> Status:
    """The same for an attribute or a method of `np.ndarray`."""
    families.load("numpy")
    if name in registry.REFUSED_METHODS:
        return Status.REFUSED
    if name in ("shape", "ndim", "size", "dtype", "itemsize"):
        return Status.CONSTANT
    if name == "flat" or any(
        name in t for t in (registry.ATTRIBUTES, registry.METHODS, prelude.ARRAY)
    ):
        return Status.DIFFERENTIABLE
    return status(vars(np)[name]) if callable(vars(np).get(name)) else Status.UNKNOWN


def distributions() -> dict[str, list[str]]:
    families.load("scipy")
    found = {
        name: sorted(m for cls, m in registry.OBJECT_METHODS if cls is type(member))
        for name, member in sorted(vars(scipy.stats).items())
    }
    hidden = ("__call__", "freeze")
    return {n: [m for m in methods if m not in hidden] for n, methods in found.items() if methods}


def paragraph(heading: str, names: list[str]) -> str:
    listed = ", ".join(f"`{name}`" for name in sorted(names))
    return textwrap.fill(f"**{heading}:** {listed}", 100, break_on_hyphens=False) + "\n"


def versions() -> str:
    numpy, other = (".".join(m.__version__.split(".")[:2]) for m in (np, scipy))
    return f"The lists below are for NumPy {numpy} and SciPy {other}.\n"


def page() -> str:
    parts = [INTRODUCTION, versions()]
    for namespace in NAMESPACES:
        found = survey(namespace)
        parts.append(f"## `{namespace}`\n")
        for kind in list(Status)[:-2]:
            if names := [name for name, (s, _) in found.items() if s is kind]:
                parts.append(paragraph(kind.value, names))
        refused = [f"| `{n}` | {why} |" for n, (s, why) in found.items() if s is Status.REFUSED]
        if refused:
            parts.append("\n".join(["| refused | because |", "| --- | --- |", *refused, ""]))
    rows = [f"| `{name}` | {why} |" for name, why in sorted(registry.REFUSED_METHODS.items())]
    parts.append("## Attributes and methods of arrays\n\nAll are supported, apart from these.\n")
    parts.append("\n".join(["| refused | because |", "| --- | --- |", *rows, ""]))
    rows = [f"| `{name}` | {', '.join(methods)} |" for name, methods in distributions().items()]
    parts.append("## Distributions in `scipy.stats`\n\nThey may be frozen or not.\n")
    parts.append("\n".join(["| distribution | methods |", "| --- | --- |", *rows, ""]))
    return "\n".join(parts)


if __name__ == "__main__":
    Path(__file__).with_name("functions.md").write_text(page(), encoding="utf-8")
