"""What a library call that is kept as written may do. It is pure only if it is listed here.

A pure call reads its arguments and nothing else, so it may be dropped, moved, or tried on made-up
values while compiling. Any other may write to its arguments or keep them, and is never tried.
"""

from __future__ import annotations

import graphlib
import importlib
import inspect
import itertools
import types
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from transpile.frontend.state.values import Keywords, Value, is_constant
from transpile.ops import registry
from transpile.packages import package_of


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# The functions and classes of these modules are pure, but for those that draw or write.
MODULES = (
    *_names("math cmath statistics string re textwrap unicodedata ml_dtypes"),
    *(f"numpy.{name}" for name in _names("linalg fft polynomial dtypes lib._scimath_impl")),
    *(f"numpy.{name}" for name in _names("lib.scimath char strings _core.strings")),
    *(f"scipy.{name}" for name in _names("constants fft fftpack integrate interpolate linalg")),
    *(f"scipy.{name}" for name in _names("ndimage optimize signal sparse spatial special stats")),
)
BUT_MODULES = (
    "scipy.linalg.blas",
    "scipy.linalg.lapack",
    "scipy.stats.sampling",
    "scipy.stats.qmc",
)
BUILTINS = _names(
    """abs all any ascii bin bool bytes callable chr complex dict divmod float format frozenset hash
    hex int isinstance issubclass len list max min oct ord pow range repr round set slice sorted
    str sum tuple type"""
)
OPERATORS = _names(
    """abs add and_ attrgetter concat contains countOf eq floordiv ge getitem gt index indexOf inv
    invert is_ is_not itemgetter le length_hint lshift lt matmul methodcaller mod mul ne neg not_
    or_ pos pow rshift sub truediv truth xor"""
)
# NumPy's functions are listed by the registry of definitions. These are pure besides,
NUMPY = _names(
    """allclose array array_equal asanyarray asarray ascontiguousarray broadcast broadcast_shapes
    can_cast copy datetime64 dtype finfo iinfo isclose iscomplexobj isrealobj isscalar issubdtype
    __array_namespace_info__ matrix ndim poly1d result_type shape size timedelta64"""
)
# and these are not, though the registry knows them.
NUMPY_WRITERS = _names(
    """as_strided copyto fill_diagonal from_dlpack frombuffer nested_iters place put put_along_axis
    putmask"""
)
# Methods of arrays, and of the objects of the modules above.
METHODS = _names(
    """__call__ __getitem__ __len__ all antiderivative any apply argmax argmin argpartition argsort
    as_euler as_matrix as_quat as_rotvec asformat astype cdf choose clip compress conj conjugate
    copy count_neighbors count_nonzero cumprod cumsum deriv derivative diagonal dot entropy ev
    evaluate find_simplex flatten get_coeffs get_knots integ integral integrate interval inv isf
    item logcdf logpdf logpmf logsf magnitude max mean median min moment multiply nonzero pdf pmf
    power ppf prod query query_ball_point query_pairs ravel repeat reshape roots round searchsorted
    sf solve squeeze stats std sum support swapaxes take toarray tobytes tocoo tocsc tocsr todense
    tolil tolist trace transpose var outer reduce accumulate reduceat"""
)
# A function with such a parameter draws random numbers or uses a file.
IMPURE_PARAMETERS = _names("rng seed random_state file fname filename")
OUTPUTS = ("out", "output")
# Where `out` stands, in functions to which NumPy has not always given a signature.
OUT_POSITIONS: dict[Any, int] = {np.dot: 2, np.concatenate: 2}
COPYING = (
    graphlib.TopologicalSorter,
    itertools.combinations,
    itertools.combinations_with_replacement,
    itertools.permutations,
    itertools.product,
)
SHOWING = _names("print pp pprint warn debug info warning error critical exception log sleep")
SINK_PACKAGES = _names("logging warnings _warnings time pprint beartype")
PATCHING_PACKAGES = _names("unittest _pytest")


def is_patcher(real: Any) -> bool:
    """Whether a function or an object can change the user's state, given only names for it."""
    return real is importlib.reload or package_of(real) in PATCHING_PACKAGES


def is_sink(function: Any) -> bool:
    """Whether a call only shows its arguments to someone, or tells the time."""
    return function is print or package_of(function) in SINK_PACKAGES


def filters_warnings(function: Any) -> bool:
    """Whether a call changes what later warnings do."""
    is_shown = getattr(function, "__name__", "") in SHOWING
    return package_of(function) == "warnings" and not is_shown


def copies_items(function: Any) -> bool:
    """Whether it makes a mutable object, and neither changes nor keeps the containers it reads."""
    return any(function is maker for maker in COPYING)


def is_random(function: Any) -> bool:
    owner = type(getattr(function, "__self__", None)).__module__
    return any(
        str(name).startswith(("numpy.random", "random", "_random"))
        for name in (owner, getattr(function, "__module__", ""))
    )


def is_pure(function: Any, args: Sequence[Value], kwargs: Keywords) -> bool:
    """Whether this call is. For a method, `args` begins with the object."""
    if not _is_listed(function):
        return False
    parameters = _parameters(function)
    if not IMPURE_PARAMETERS.isdisjoint(parameters) and not registry.DEFINITIONS.get(function):
        return False
    given = {**dict(zip(_positional(function), args, strict=False)), **kwargs}
    if getattr(function, "__name__", "").startswith("distance_transform"):
        given |= {"out": given.get("distances"), "output": given.get("indices")}
    return not any(_asks_to_write(name, value) for name, value in given.items())


def _is_listed(function: Any) -> bool:
    name, package = getattr(function, "__name__", ""), package_of(function)
    owner = getattr(function, "__self__", None)
    if package == "builtins":
        return name in BUILTINS or isinstance(owner, str | bytes | frozenset | int | float)
    if package in ("operator", "_operator"):
        return name in OPERATORS
    if isinstance(function, np.ufunc) or isinstance(owner, np.dtype):
        return True
    if package in ("numpy", "scipy") and _is_method(function):
        return name in METHODS and not is_random(function)
    module = f"{getattr(function, '__module__', None) or package}."
    if module.startswith(tuple(f"{listed}." for listed in MODULES)):
        is_fortran = type(function).__name__ == "fortran"
        return not is_fortran and not module.startswith(BUT_MODULES) and name != "rvs"
    if package != "numpy" or name in NUMPY_WRITERS or type(function).__hash__ is None:
        return False
    tables = registry.DEFINITIONS, registry.OPS, registry.CONSTANTS, registry.REFUSED
    is_scalar_class = isinstance(function, type) and issubclass(function, np.generic)
    return name in NUMPY or is_scalar_class or any(function in table for table in tables)


def _is_method(function: Any) -> bool:
    if isinstance(function, types.FunctionType):
        return "." in function.__qualname__.rpartition("<locals>.")[2]
    owner = getattr(function, "__self__", None)
    is_bound = owner is not None and not isinstance(owner, types.ModuleType)
    return is_bound or hasattr(function, "__objclass__")


def _asks_to_write(name: str, value: Value) -> bool:
    if name in OUTPUTS:
        return not is_constant(value)
    if name.startswith("overwrite") or name == "inplace":
        return value is not False
    return name == "copy" and value is not True


def _parameters(function: Any) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function).parameters
    except (TypeError, ValueError):
        return {}


def _positional(function: Any) -> list[str]:
    """The names of the parameters that can be given by position, as far as they are known."""
    if isinstance(function, np.ufunc):
        return [*[""] * function.nin, *["out"] * function.nout]
    if type(function).__hash__ is not None and function in OUT_POSITIONS:
        return [*[""] * OUT_POSITIONS[function], "out"]
    return [p.name for p in _parameters(function).values() if p.kind <= p.POSITIONAL_OR_KEYWORD]


def with_out_by_name(
    function: Any, args: Sequence[Value], kwargs: Keywords
) -> tuple[Sequence[Value], Keywords]:
    """The same call, in which `out` and all that follows it are keywords."""
    if len(args) < 2:
        return args, kwargs
    names = _positional(function)[: len(args)]
    if "out" not in names or len(names) < len(args) or names.count("out") > 1:
        return args, kwargs
    at = names.index("out")
    return args[:at], {**dict(zip(names[at:], args[at:], strict=True)), **kwargs}
