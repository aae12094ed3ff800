"""The choice of backend. Each but NumPy's is imported only by a program that needs it."""

from __future__ import annotations

from typing import Any

import numpy as np

import transpile_runtime as rt
from transpile.backend.python.module import Module
from transpile.devices import is_on_device, runs_on_device
from transpile.driver import passes
from transpile.driver.naming import name_inputs
from transpile.frontend.outside.inputs import Inputs
from transpile.ir import Block, Var
from transpile.transforms.library_values import use_libraries, use_models


def _examples(inputs: Inputs) -> dict[Var, Any]:
    return {v: inputs.real(step) for step, v in inputs.variables.items()}


def module_for(inputs: Inputs) -> Module:
    """An empty module of NumPy code or, where the program has CuPy's arrays, of CuPy code."""
    if not runs_on_device(inputs):
        return Module(passes.for_printing)
    from transpile.backend.gpu import DeviceModule

    return DeviceModule(passes.for_printing, _host_arrays(inputs), _examples(inputs))


def with_kernels(block: Block, module: Any, inputs: Inputs, jit: bool) -> Block:
    """The program as the module's backend runs it. Under `jit`, regions of it become kernels."""
    name_inputs(inputs, block)
    if runs_on_device(inputs):
        return module.prepare(use_models(block), fused=jit)
    if not jit:
        module.first_call = {} if inputs.any_rank else _examples(inputs)
        return use_libraries(block)
    from transpile.backend.cpu import compile_native

    return compile_native(use_models(block), module, _examples(inputs))


def _is_on_host(real: Any) -> bool:
    """Whether it is, or is a list of, arrays in main memory. Single numbers are anywhere."""
    if isinstance(real, list):
        return bool(real) and _is_on_host(real[0])
    return (
        isinstance(array := real.data if isinstance(real, rt.Ragged) else real, np.ndarray)
        and array.ndim > 0
    )


def _host_arrays(inputs: Inputs) -> list[Any]:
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
    device = [step for step, real in reals.items() if is_on_device(real)]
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


def _listed(inputs: Inputs, steps: list[int]) -> str:
    names = ", ".join(f"`{inputs.expression(step)}`" for step in steps)
    return f"{names} are" if len(steps) > 1 else f"{names} is"
