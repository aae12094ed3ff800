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


def _is_on_device(real: Any) -> bool:
    return is_device_array(real.data if isinstance(real, rt.Ragged) else real)


def _is_on_host(real: Any) -> bool:
    """Whether it is, or is a list of, arrays in main memory. Single numbers are anywhere."""
    if isinstance(real, list):
        return bool(real) and _is_on_host(real[0])
    return (
        isinstance(array := real.data if isinstance(real, rt.Ragged) else real, np.ndarray)
        and array.ndim > 0
    )


def has_device_arrays(inputs: Any) -> bool:
    return any(_is_on_device(inputs.real(step)) for step in range(len(inputs.routes)))


def module_for(inputs: Any) -> Any:
    """The backend's module for a program that runs on the device, or `None`."""
    if "cupy" not in sys.modules or not (inputs.calls_cupy or has_device_arrays(inputs)):
        return None
    from transpile.backend.gpu import DeviceModule

    examples = {v: inputs.real(step) for step, v in inputs.variables.items()}
    return DeviceModule(host_arrays(inputs), examples)


def library_for(arrays: Any) -> tuple[Any, Any]:
    """What stands for `np` and for `rt` with these arrays."""
    if not any(map(is_device_array, arrays)):
        return np, rt
    from transpile_runtime import device, device_numpy

    return device_numpy, device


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


def host_arrays(inputs: Any) -> list[Any]:
    """The variables for NumPy arrays that must be copied to the device.

    Those are the function's constants. An argument is the caller's to move.
    """
    reals = {step: inputs.real(step) for step in inputs.variables}
    listed = {step for step, real in reals.items() if isinstance(real, list)}
    host = [
        step
        for step, real in reals.items()
        if _is_on_host(real)
        and (step not in listed or hasattr(inputs.variables[step].type, "item"))
    ]
    device = [step for step, real in reals.items() if _is_on_device(real)]
    written = {cell.step for cell in inputs.dirty if cell.kind == "array"}
    mixed = [step for step in host if step in written or (device and inputs.in_arguments(step))]
    if mixed:
        there = f"{_listed(inputs, device)} on the GPU" if device else "the function calls CuPy"
        raise TypeError(
            f"{_listed(inputs, mixed)} on the host (NumPy), but {there}. "
            "Move arrays to the device with cupy.asarray, or back with cupy.asnumpy."
        )
    host += [step for step, real in reals.items() if type(real) is np.ndarray and not real.ndim]
    return [inputs.variables[step] for step in host]


def _listed(inputs: Any, steps: list[int]) -> str:
    def path(step: int) -> str:
        parent, kind, key = inputs.routes[step]
        if parent < 0 or not inputs.in_arguments(step):
            return inputs.name(step) or "an array"
        return path(parent) + (f".{key}" if kind == "attribute" else f"[{key!r}]")

    return ", ".join(f"`{path(step)}`" for step in steps) + (" are" if steps[1:] else " is")
