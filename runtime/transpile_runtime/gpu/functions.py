"""NumPy's functions on CuPy arrays, which generated code calls as `xp`.

CuPy's own functions mostly refuse numbers where they expect an array, and 0-d arrays where they
expect a count. These convert both, and supply the few functions that CuPy lacks.
"""

from __future__ import annotations

import builtins
import functools
import importlib
import inspect
import math
import types
from typing import Any

import cupy as cp
import cupyx
import numpy as np

from transpile_runtime.gpu.contractions import einsum
from transpile_runtime.gpu.host import on_host, unless_empty

# The parameters of CuPy's functions, by what they take. A first one that is no count is an array.
COUNTS = frozenset(
    "axis axes axis1 axis2 decimals k kth M minlength N n newshape num offset pad_width reps shape "
    "shift start step stop window_shape".split()
)
ARRAYS = frozenset("b v xp fp weights a2".split())
SEQUENCES = frozenset(["tup", "arrays"])
_TOLERANT = frozenset("iscomplexobj isrealobj isscalar ndim result_type shape can_cast".split())
_ASSOCIATIVE = frozenset(
    "maximum minimum fmax fmin logaddexp logaddexp2 hypot logical_and logical_or logical_xor "
    "bitwise_and bitwise_or bitwise_xor".split()
)
_ATOMIC = frozenset(map(np.dtype, "float16 float32 float64 int32 uint32 uint64".split()))
_ORDERED = "subtract divide power".split()
# CuPy lacks cases of these, or gives other values than NumPy and SciPy do.
_ON_HOST = {
    "numpy": "bartlett blackman hamming hanning kaiser roots",
    "scipy.interpolate": "LSQUnivariateSpline RegularGridInterpolator",
    "scipy.signal": "bessel butter cheby1 cheby2 ellip find_peaks iirfilter peak_widths zpk2sos",
    "scipy.spatial": "KDTree cKDTree",
}


def needs_elements(dotted: str) -> bool:
    """Whether CuPy's version of a function may fail on an empty array."""
    in_scipy = dotted.startswith("scipy.") and not dotted.startswith("scipy.special.")
    return in_scipy or dotted.endswith((".linalg.solve", ".argsort", "partition"))


def counterpart(dotted: str) -> Any:
    """CuPy's version of `numpy.a.b` or `scipy.a.b`, or `None`."""
    top, *rest = dotted.split(".")
    found: Any = cp
    if top == "scipy":
        try:
            found = importlib.import_module(".".join(["cupyx.scipy", *rest[:1]]))
        except ImportError:
            return None
        rest = rest[1:]
    for part in rest:
        found = getattr(found, part, None)
    return found


def parameters(function: Any, count: int) -> list[str]:
    """The names of a function's first parameters."""
    try:
        found = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return [""] * count
    names = [p.name for p in found if p.kind <= p.POSITIONAL_OR_KEYWORD]
    rest = "*" if builtins.any(p.kind is p.VAR_POSITIONAL for p in found) else ""
    return [*names, *[rest] * count][:count]


def _has_device_arrays(x: Any) -> bool:
    nested = isinstance(x, list | tuple)
    return builtins.any(map(_has_device_arrays, x)) if nested else isinstance(x, cp.ndarray)


def _count(x: Any) -> Any:
    if isinstance(x, list | tuple):
        return type(x)(map(_count, x))
    return x.tolist() if isinstance(x, cp.ndarray | np.generic) else x


def _converted(name: str, x: Any, first: bool) -> Any:
    if name in COUNTS:
        return _count(x)
    if name in SEQUENCES:
        return [asarray(item) for item in x]
    lift = first or name in ARRAYS or name == "*"
    numeric = isinstance(x, list | tuple | range | int | float | complex | np.generic)
    return asarray(x) if isinstance(x, np.ndarray) or (lift and numeric) else x


def _lenient(function: Any) -> Any:
    names = functools.cache(functools.partial(parameters, function))

    def call(*args: Any, **kwargs: Any) -> Any:
        pairs = enumerate(zip(names(len(args)), args))
        return function(
            *(_converted(name, x, k == 0) for k, (name, x) in pairs),
            **{name: _converted(name, x, False) for name, x in kwargs.items()},
        )

    return call


class _Ufunc:
    def __init__(self, name: str, ufunc: Any) -> None:
        self.name, self.ufunc = name, ufunc

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        arrays = (asarray(x) if isinstance(x, list | tuple | np.ndarray) else x for x in args)
        return self.ufunc(*arrays, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return _lenient(getattr(self.ufunc, name))

    def reduce(self, a: Any, axis: Any = 0, **kwargs: Any) -> Any:
        methods = {"add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min"}
        methods |= {"logical_or": "any", "logical_and": "all"}
        if self.name not in methods:
            return self.ufunc.reduce(asarray(a), axis, **kwargs)
        return getattr(asarray(a), methods[self.name])(axis=axis, **kwargs)

    def accumulate(self, a: Any, axis: int = 0) -> Any:
        """CuPy has this only for sums and products. Each pass doubles every element's reach."""
        if self.name in ("add", "multiply"):
            return (cp.cumsum if self.name == "add" else cp.cumprod)(asarray(a), axis)
        if self.name not in _ASSOCIATIVE:
            return on_host(f"numpy.{self.name}.accumulate")(a, axis)
        done, reach = cp.moveaxis(asarray(a), axis, 0), 1
        done = done.astype(self.ufunc(done[:0], done[:0]).dtype)
        while reach < len(done):
            done[reach:] = self.ufunc(done[:-reach], done[reach:])
            reach *= 2
        return cp.moveaxis(done, 0, axis)

    def reduceat(self, a: Any, starts: Any, axis: int = 0) -> Any:
        """For rising starts.

        CuPy has this only for `add`, as differences of a running sum, by which one large or NaN
        element spoils the segments after it. Here each pass doubles the reach of every element.
        """
        done = cp.moveaxis(a, axis, 0).astype(self.reduce(cp.ones(1, a.dtype)).dtype)
        places = cp.arange(len(done))
        segment = cp.searchsorted(starts, places, side="right")
        longest = int((places - starts[segment - 1]).max()) + 1 if len(starts) else 0
        reach = 1
        while reach < longest:
            same = (segment[reach:] == segment[:-reach]).reshape(-1, *[1] * (done.ndim - 1))
            done[:-reach] = cp.where(same, self.ufunc(done[:-reach], done[reach:]), done[:-reach])
            reach *= 2
        return cp.moveaxis(done[starts], 0, axis)

    def at(self, a: Any, index: Any, values: Any) -> None:
        """CuPy has this for the dtypes that the device can update atomically."""
        values = asarray(values)
        if self.name in ("maximum", "minimum") and a.dtype.kind == "f":
            self._extreme_at(a, index, values)
        elif a.dtype in _ATOMIC or self.name != "add":
            self.ufunc.at(a, index, values)
        elif a.dtype.kind == "c":
            total = cp.zeros((2, *a.shape), a.real.dtype)
            self.ufunc.at(total[0], index, values.real)
            self.ufunc.at(total[1], index, values.imag)
            a += total[0] + 1j * total[1]
        else:
            whole = a.dtype.kind in "biu"
            total = cp.zeros(a.shape, np.uint64 if whole else np.float32)
            self.ufunc.at(
                total, index, values.astype(np.int64).astype(np.uint64) if whole else values
            )
            a += total.astype(a.dtype)

    def _extreme_at(self, a: Any, index: Any, values: Any) -> None:
        """CuPy compares in float32 and skips NaN, so the values compete by their ranks."""
        shape = a[index].shape
        values = cp.broadcast_to(values, shape).astype(a.dtype).ravel()
        if not values.size:
            return
        order = cp.argsort(values if self.name == "maximum" else -values)
        ranks = (cp.argsort(order) + 1).astype(np.uint64)
        best = cp.zeros(a.shape, np.uint64)
        cp.maximum.at(best, index, ranks.reshape(shape))
        winners = values[order[best.astype(np.intp) - 1]]
        a[...] = cp.where(best > 0, self.ufunc(a, winners), a)


class _Namespace:
    def __init__(self, dotted: str) -> None:
        self._dotted = dotted

    def __getattr__(self, name: str) -> Any:
        found = vars(self)[name] = _adapted(f"{self._dotted}.{name}")
        return found


def _adapted(dotted: str) -> Any:
    name = dotted.rpartition(".")[2]
    found = SUPPLIED.get(dotted) or EXTENDED.get(dotted) or counterpart(dotted)
    if isinstance(found, types.ModuleType) or dotted in _ON_HOST:
        return _Namespace(dotted)
    if found is None:
        raise AttributeError(f"CuPy has no {dotted}")
    if isinstance(found, cp.ufunc):
        return _Ufunc(name, found)
    as_it_is = dotted in SUPPLIED or name in _TOLERANT or found is getattr(np, name, None)
    if isinstance(found, type) or not callable(found):
        return found
    found = found if as_it_is else _lenient(found)
    return unless_empty(dotted, found) if needs_elements(dotted) else found


def __getattr__(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    globals()[name] = _Namespace(name) if name == "scipy" else _adapted(f"numpy.{name}")
    return globals()[name]


def array(x: Any, dtype: Any = None, **kwargs: Any) -> Any:
    """Numbers and device arrays may be mixed in nested lists."""
    if isinstance(x, list | tuple) and _has_device_arrays(x):
        x = cp.stack([asarray(item) for item in x])
    return cp.array(x, dtype, **kwargs)


def asarray(x: Any, dtype: Any = None, **kwargs: Any) -> Any:
    if isinstance(x, str):  # an option that library code looks over
        return np.asarray(x, dtype, **kwargs)
    return array(x, dtype) if isinstance(x, list | tuple) else cp.asarray(x, dtype, **kwargs)


class _Objects(np.ndarray):
    """An array of Python objects. It is on the host, and is indexed from the device."""

    def __getitem__(self, index: Any) -> Any:
        return super().__getitem__(index.get() if isinstance(index, cp.ndarray) else index)

    def __setitem__(self, index: Any, value: Any) -> None:
        super().__setitem__(index.get() if isinstance(index, cp.ndarray) else index, value)


def _maker(name: str) -> Any:
    def make(shape: Any, dtype: Any = float, **kwargs: Any) -> Any:
        if np.dtype(dtype).hasobject:
            return getattr(np, name)(_count(shape), dtype).view(_Objects)
        return getattr(cp, name)(_count(shape), dtype, **kwargs)

    return make


def _fromiter(items: Any, dtype: Any, count: int = -1) -> Any:
    if np.dtype(dtype).hasobject:
        return np.fromiter(items, dtype, count).view(_Objects)
    return array(list(items)[: None if count < 0 else count], dtype)


def _repeat(a: Any, repeats: Any, axis: int | None = None) -> Any:
    """Before version 14, CuPy takes no counts from the device."""
    a, repeats = asarray(a), repeats if isinstance(repeats, int) else asarray(repeats)
    if isinstance(repeats, int) or repeats.size == 1:
        return cp.repeat(a, repeats if isinstance(repeats, int) else int(repeats.sum()), axis)
    a, axis = (a.ravel(), 0) if axis is None else (a, axis)
    if repeats.shape != (a.shape[axis],) or (repeats < 0).any():
        raise ValueError("repeat needs one count that is not negative for each element")
    ends = cp.cumsum(repeats)
    return a.take(cp.searchsorted(ends, cp.arange(int(repeats.sum())), side="right"), axis)


def _split(a: Any, sections: Any, axis: int = 0) -> Any:
    return cp.split(a, _count(sections), axis)


def _solve(a: Any, b: Any) -> Any:
    """CuPy broadcasts the stacks of a system only where `b` is one vector."""
    a, b = asarray(a), asarray(b)
    if b.ndim < 2 or a.ndim < 2:
        return cp.linalg.solve(a, b)
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return cp.linalg.solve(*(cp.broadcast_to(x, stack + x.shape[-2:]) for x in (a, b)))


def _solve_triangular(a: Any, b: Any, *options: Any, **keywords: Any) -> Any:
    """CuPy casts `b` to the dtype of `a`, even from complex to real."""
    a, b = asarray(a), asarray(b)
    solve = counterpart("scipy.linalg.solve_triangular")
    return solve(a.astype(np.result_type(a.dtype, b.dtype), copy=False), b, *options, **keywords)


def _expm(a: Any) -> Any:
    """CuPy takes one matrix at a time."""
    a, expm = asarray(a), counterpart("scipy.linalg.expm")
    if a.ndim == 2:
        return expm(a)
    return cp.stack([_expm(matrix) for matrix in a]) if len(a) else a.copy()


def _interp(x: Any, *table: Any, **options: Any) -> Any:
    return _lenient(cp.interp)(asarray(x).copy(), *table, **options)  # it must be contiguous


def _polygamma(n: Any, x: Any) -> Any:
    return counterpart("scipy.special.polygamma")(asarray(n), asarray(x))


def _sph_harm_y(n: Any, m: Any, polar: Any, azimuth: Any) -> Any:
    """CuPy gives NaN for an order beyond the degree."""
    n, m, polar, azimuth = map(asarray, (n, m, polar, azimuth))
    return cp.where(abs(m) > n, 0, counterpart("scipy.special.sph_harm_y")(n, m, polar, azimuth))


def _zeta(x: Any, q: Any = None) -> Any:
    """CuPy's is Hurwitz's alone."""
    if q is None:
        return counterpart("scipy.special.zetac")(asarray(x)) + 1
    return counterpart("scipy.special.zeta")(asarray(x), asarray(q))


def _spline_filter1d(a: Any, order: int = 3, axis: int = -1, *rest: Any, **options: Any) -> Any:
    """SciPy and CuPy start the recursion differently, which shows only on a short axis."""
    dotted = "scipy.ndimage.spline_filter1d"
    function = on_host(dotted) if a.shape[axis] < 24 else counterpart(dotted)
    return function(a, order, axis, *rest, **options)


def _as_numpy_types(x: Any) -> Any:
    """From version 2.5, NumPy's eigenvalues are complex even where all are real. CuPy's are not."""
    return x.astype(np.result_type(x.dtype, np.linalg.eigvals(np.ones((1, 1), np.float32))))


def _errstate(linalg: str | None = None, **modes: str) -> Any:
    """A device raises no floating-point errors, and those of linear algebra only when asked."""
    return cupyx.errstate(linalg=linalg)


def _extreme(name: str, pairwise: str) -> Any:
    def extreme(a: Any, axis: Any = None, *, keepdims: bool = False, initial: Any = None) -> Any:
        if initial is None:
            return getattr(a, name)(axis=axis, keepdims=keepdims)
        if not a.size:
            return cp.full(a.sum(axis=axis, keepdims=keepdims).shape, initial, a.dtype)
        found = getattr(a, name)(axis=axis, keepdims=keepdims)
        return getattr(cp, pairwise)(found, initial).astype(a.dtype)

    return extreme


# What CuPy has, with keywords that it lacks; and what it does not have, or takes less readily.
EXTENDED = {"numpy.max": _extreme("max", "maximum"), "numpy.min": _extreme("min", "minimum")}
SUPPLIED: dict[str, Any] = {
    **{
        f"numpy.{name}.accumulate": _Ufunc(name, getattr(cp, name)).accumulate
        for name in (*_ASSOCIATIVE, *_ORDERED)
    },
    **{
        f"{home}.{name}": on_host(f"{home}.{name}")
        for home, names in _ON_HOST.items()
        for name in names.split()
    },
    "numpy.array": array,
    "numpy.asarray": asarray,
    "numpy.asanyarray": asarray,
    "numpy.einsum": einsum,
    "numpy.empty": _maker("empty"),
    "numpy.zeros": _maker("zeros"),
    "numpy.errstate": _errstate,
    "numpy.fromiter": _fromiter,
    "numpy.interp": _interp,
    "numpy.linalg.eig": lambda a: tuple(map(_as_numpy_types, cp.linalg.eig(a))),
    "numpy.linalg.eigvals": lambda a: _as_numpy_types(cp.linalg.eigvals(a)),
    "numpy.linalg.solve": _solve,
    "numpy.linalg.svdvals": lambda a: cp.linalg.svd(a, compute_uv=False),
    "numpy.memmap": np.memmap,
    "numpy.repeat": _repeat,
    "numpy.size": lambda a, axis=None: math.prod(cp.shape(a)) if axis is None else a.shape[axis],
    "numpy.split": _split,
    "scipy.linalg.expm": _expm,
    "scipy.linalg.solve_triangular": _solve_triangular,
    "scipy.ndimage.spline_filter1d": _spline_filter1d,
    "scipy.special.polygamma": _polygamma,
    "scipy.special.zeta": _zeta,
    "scipy.special.sph_harm_y": _sph_harm_y,
}
