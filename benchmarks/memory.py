"""Peak memory of each workload's derivative, at its size and at ten times the work.

Each figure is from a fresh process whose only earlier call, at a tenth of the work, compiles
the code but leaves no tape large enough to reuse. The arguments are not counted; the results are.
The exit status is 1 if any grows faster than the work.
"""

import argparse
import inspect
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from measuring import Table, empty_cache, peak_bytes
from workloads import NAMES, load

# Work grows as this power of the first size that `inputs` takes; for the rest, in proportion.
POWERS = {"heat": 2, "soft_dtw": 2, "nbody": 2, "gauss_seidel": 2, "wave3d": 3}
LIMIT = 12.5  # ten, with room for grids whose interior grows faster than their side


def peak_megabytes(name, jit, work):
    import transpile as tp

    workload = load(name)
    size = list(inspect.signature(workload.inputs).parameters.values())[1].default

    def prepare(work):
        scaled = max(3, round(size * work ** (1 / POWERS.get(name, 1))))
        return workload.with_transpile(tp, *workload.inputs(np.random.default_rng(0), scaled))

    function, args = prepare(0.1)
    function = tp.jit(function) if jit else function
    function(*args)
    return peak_bytes(partial(function, *prepare(work)[1])) / 1e6


def at_both_sizes(name, jit):
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        return [pool.submit(peak_megabytes, name, jit, work).result() for work in (1, 10)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", metavar="NAME", default="", help="only workloads that contain NAME")
    pattern = parser.parse_args().k
    names = [name for name in NAMES if pattern in name]
    if not names:
        parser.error(f"no workload matches {pattern!r}; there are {', '.join(NAMES)}")
    table = Table()
    with empty_cache():
        for jit in (False, True):
            table.heading(f"peak MB, {'with' if jit else 'without'} jit", "its size", "10 x work")
            for name in names:
                table.row(name, LIMIT, at_both_sizes, name, jit)
    return int(table.missed > 0)


if __name__ == "__main__":
    sys.exit(main())
