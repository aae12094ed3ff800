"""Workloads on a GPU, beside JAX and PyTorch: python benchmarks/gpu.py [workload ...]

Each figure is the least time of a call and the wait for the device, once compiled. All but the
transformer are in float64. Every result is first compared with that of transpile's NumPy code.
A workload that has no size here runs at the size of the CPU benchmark.
"""

import argparse
import os
import statistics
import sys
from functools import partial

import numpy as np
import workloads
from contenders import convert
from measuring import best_times, empty_cache

SIZES = {"elementwise": 2**25, "heat": 2048, "mlp": 16384, "per_example": 16384, "kepler": 2**22}
SIZES |= {"rk4": 2000, "long_rows": 10**7, "transformer": 512}
COLUMNS = ("transpile", "jit", "jax", "torch")
TOLERANCES = {"float64": 1e-7, "float32": 1e-2}  # JAX multiplies float32 with 10 bits by default
TARGET = 1.0  # for jit over JAX, as a geometric mean


def why_not():
    try:
        import cupy
    except ImportError:
        return "CuPy is not installed; install the extra `cuda12` or `cuda13`"
    return None if cupy.cuda.is_available() else "there is no CUDA device"


def transpile_calls(workload, args, jit):
    import cupy

    import transpile as tp

    function, args = workload.with_transpile(tp, *args)
    function, args = tp.jit(function) if jit else function, convert(args, cupy.asarray)

    def call():
        out = function(*args)
        cupy.cuda.runtime.deviceSynchronize()
        return out

    yield call


def jax_calls(workload, args):
    import jax

    jax.config.update("jax_enable_x64", True)
    if jax.default_backend() != "gpu":
        raise ImportError("JAX has no GPU backend here")
    for label, function, given in workload.with_jax(*args):
        if label != "lax.map":  # one example after another, which takes minutes at these sizes
            compiled, given = jax.jit(function), jax.device_put(given)
            yield lambda compiled=compiled, given=given: jax.block_until_ready(compiled(*given))


def torch_calls(workload, args):
    import torch

    if not hasattr(workload, "with_torch"):
        raise ImportError("this workload is not written for it")
    if not torch.cuda.is_available():
        raise ImportError("PyTorch has no GPU backend here")

    def call(function, given):
        with torch.device("cuda"):
            out = function(*given)
        torch.cuda.synchronize()
        return out

    for _, function, given in workload.with_torch(*args):
        yield partial(call, function, convert(given, partial(torch.tensor, device="cuda")))


CALLS = {
    "transpile": partial(transpile_calls, jit=False),
    "jit": partial(transpile_calls, jit=True),
    "jax": jax_calls,
    "torch": torch_calls,
}


def on_host(tree):
    if isinstance(tree, dict):
        return on_host([tree[key] for key in sorted(tree)])
    if isinstance(tree, tuple | list):
        return [leaf for part in tree for leaf in on_host(part)]
    tree = tree.detach().cpu() if hasattr(tree, "detach") else tree
    return [np.asarray(tree.get() if hasattr(tree, "get") else tree)]


def measure(name):
    """The seconds of each contender that can run here, by its fastest way."""
    import transpile as tp

    workload = workloads.load(name)
    size = [SIZES[name]] if name in SIZES else []
    args = workload.inputs(np.random.default_rng(0), *size)
    function, given = workload.with_transpile(tp, *args)
    expected = on_host(function(*given))
    seconds = {}
    for contender in COLUMNS:
        try:
            calls = list(CALLS[contender](workload, args))
        except ImportError as error:
            print(f"{name}: {contender} is left out: {error}", file=sys.stderr)
            continue
        for call in calls:
            for found, wanted in zip(on_host(call()), expected, strict=True):
                tolerance = TOLERANCES[wanted.dtype.name]
                least = tolerance * np.max(abs(wanted))
                np.testing.assert_allclose(found, wanted, tolerance, least, err_msg=contender)
        seconds[contender] = min(best_times(*calls))
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"by default {', '.join(SIZES)}")
    names = parser.parse_args().workloads or list(SIZES)
    if unknown := set(names) - workloads.FOLDERS.keys():
        parser.error(f"unknown workload: {', '.join(sorted(unknown))}")
    if reason := why_not():
        print(f"Skipped: {reason}.")
        return 0
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # three libraries share the GPU
    ratios = []
    print(f"{'milliseconds':14}{''.join(f'{c:>11}' for c in COLUMNS)}{'jit / jax':>11}")
    with empty_cache():
        for name in names:
            seconds = measure(name)
            cells = [f"{1e3 * seconds[c]:.3g}" if c in seconds else "-" for c in COLUMNS]
            if "jax" in seconds:
                ratios.append(seconds["jit"] / seconds["jax"])
                cells.append(f"{ratios[-1]:.2f}")
            print(f"{name:14}{''.join(f'{cell:>11}' for cell in cells)}", flush=True)
    if not ratios:
        return 0
    mean = statistics.geometric_mean(ratios)
    print(f"jit / jax as a geometric mean: {mean:.2f} (the target is at most {TARGET})")
    return int(mean > TARGET)


if __name__ == "__main__":
    sys.exit(main())
