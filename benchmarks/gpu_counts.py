"""What `jit` asks of a GPU, counted on the test double: python benchmarks/gpu_counts.py

This needs CuPy and g++, but no device. Every result is first compared with that of NumPy code.
A launch is one of our kernels or one call of CuPy's, which may itself launch several.
"""

import pathlib
import sys
from dataclasses import replace

import numpy as np
from measuring import empty_cache
from workloads import load
from workloads.core import heat

import transpile as tp

sys.path.append(str(pathlib.Path(__file__).parents[1] / "tests"))
from support import device_double, devices
from support.device_double.streams import activity


def count(name, *size):
    """What the device is asked to do in one call of a workload."""
    workload = load(name)
    function, args = workload.with_transpile(tp, *workload.inputs(np.random.default_rng(0), *size))
    with device_double.installed() as cp:
        given = devices.moved(args, lambda x: devices.to_device(cp, x))
        activity.clear()
        result = tp.jit(function)(*given)
        counted = replace(activity)
        found = tp.tree.leaves(devices.moved(result, cp.asnumpy))
    expected = tp.tree.leaves(function(*args))
    for actual, wanted in zip(found, expected, strict=True):
        tolerance = np.sqrt(np.finfo(wanted.dtype).eps) * np.max(abs(wanted))
        np.testing.assert_allclose(actual, wanted, 0, tolerance)
    return counted


def launches(counted):
    return len(counted.kernels) + counted.operations


def rows():
    """Each count, with the least and the most that it should be."""
    n, steps = 128, heat.STEPS
    counted = count("heat", n)
    moved = sum(kernel.bytes for kernel in counted.kernels)
    yield "heat: launches for a step forward and back", launches(counted) / steps, None, 3
    yield "heat: of these, made by the host", counted.submissions / steps, None, None
    yield "heat: passes over the field for a step", moved / (8 * n * n) / steps, None, None
    yield "heat: waits", counted.waits, None, 2
    for name in ("rk4", "kalman", "soft_dtw", "lstm", "transformer"):
        counted = count(name)
        yield f"{name}: launches", launches(counted), None, None
        yield f"{name}: waits", counted.waits, None, 2
    threads = max(kernel.threads for kernel in count("long_rows").kernels)
    yield "long_rows: threads for 4 rows of 1e7", threads, 10_000, None


def main():
    missed = False
    with empty_cache():
        for label, value, least, most in rows():
            target = f"at least {least}" if least else f"at most {most}" if most else ""
            misses = bool(least and value < least or most and value > most)
            print(f"{label:46}{round(value, 2):>10}  {target}{'  MISSED' if misses else ''}")
            missed |= misses
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
