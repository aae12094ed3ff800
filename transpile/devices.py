"""CuPy in the user's program. Its functions are read as NumPy's, and its arrays as any others."""

from __future__ import annotations

import importlib
import sys
import types
from typing import Any

import numpy as np

import transpile_runtime as rt

MODULES = {"cupy": "numpy", "cupy.linalg": "numpy.linalg", "cupy.fft": "numpy.fft"}
MODULES["cupy.lib.stride_tricks"] = "numpy.lib.stride_tricks"


def is_device_array(real: Any) -> bool:
    return type(real) is getattr(sys.modules.get("cupy"), "ndarray", None)


def is_on_device(real: Any) -> bool:
    return is_device_array(real.data if isinstance(real, rt.Ragged) else real)


def has_device_arrays(inputs: Any) -> bool:
    return any(is_on_device(inputs.real(step)) for step in range(len(inputs.routes)))


def runs_on_device(inputs: Any) -> bool:
    return "cupy" in sys.modules and (inputs.calls_cupy or has_device_arrays(inputs))


def library_for(arrays: Any) -> tuple[Any, Any]:
    """What stands for `np` and for `rt` with these arrays."""
    if not any(map(is_device_array, arrays)):
        return np, rt
    from transpile_runtime.gpu import functions, helpers

    return functions, helpers


def array_module(*arrays: Any) -> Any:
    """`cupy.get_array_module`. The backend turns NumPy into CuPy where the arrays are CuPy's."""
    return np


def as_numpy(inputs: Any, real: Any) -> Any:
    """NumPy's or SciPy's version of one of CuPy's functions. Anything else is returned as it is."""
    cupy = sys.modules.get("cupy")
    if cupy is None or inputs is None or not callable(real):
        return real
    if real is cupy.get_array_module:
        return array_module
    if real is cupy.ndarray:
        return np.ndarray if has_device_arrays(inputs) else real
    home = getattr(real, "__module__", None) or type(real).__module__
    if not str(home).startswith("cupy"):
        return real
    scipy = {name: name.removeprefix("cupyx.") for name in sys.modules if _is_scipy(name)}
    for theirs, ours in (MODULES | scipy).items():
        for name, value in vars(sys.modules.get(theirs, types)).items():
            if value is real and hasattr(module := importlib.import_module(ours), name):
                inputs.calls_cupy = True
                return getattr(module, name)
    return real


def _is_scipy(name: str) -> bool:
    return name.startswith("cupyx.scipy.") and "._" not in name and "sparse" not in name
