"""`RawKernel` for the double: the same CUDA text, compiled as C++ and run a thread at a time."""

import ctypes
import functools
import os
import re
import subprocess
import tempfile

import numpy as np

from device_double.arrays import ndarray

UNARY = "exp exp2 expm1 log log2 log10 log1p sqrt cbrt erf erfc floor ceil trunc rint fabs".split()
UNARY += [f"{a}{name}{h}" for a in ("", "a") for name in ("sin", "cos", "tan") for h in ("", "h")]
BINARY = "atan2 copysign fmod hypot pow".split()
# Including math.h would take five times as long as the rest of a kernel.
SHIM = "".join(
    f"inline {kind} {name}({params.format(kind)}) {{ return __builtin_{name}{suffix}({args}); }}\n"
    for names, params, args in ((UNARY, "{0} x", "x"), (BINARY, "{0} x, {0} y", "x, y"))
    for name in names
    for kind, suffix in (("double", ""), ("float", "f"))
)
SHIM += """
#define __global__
#define __device__
static struct { unsigned x; } threadIdx, blockIdx, blockDim = {1}, gridDim;
static const int warpSize = 1;
template <class T> T __shfl_down_sync(unsigned, T x, int) { return x; }
template <class T> void atomicAdd(T* place, T x) { *place += x; }
static double __longlong_as_double(long long x) { return *(double*)&x; }
"""
# Threads run last to first, so that a kernel that relies on their order goes wrong.
DRIVER = """
extern "C" void run(unsigned threads, void** args) {{
    gridDim.x = threads;
    for (blockIdx.x = threads; blockIdx.x--;) {name}({args});
}}
"""
launches = []  # (name, source) of each


@functools.cache
def _compiled(source, name):
    params = re.search(rf"void {name}\(([^)]*)\)", source)[1].split(",")
    kinds = [param.split() and " ".join(param.split()[:-1]) for param in params]
    args = ", ".join(f"*({kind}*)args[{k}]" for k, kind in enumerate(kinds))
    with tempfile.TemporaryDirectory() as folder:
        library = os.path.join(folder, "kernel.so")
        command = [
            *"g++ -std=c++17 -shared -fPIC -fwrapv -nostdlib -xc++ - -lm -o".split(),
            library,
        ]
        text = SHIM + source + DRIVER.format(name=name, args=args)
        done = subprocess.run(command, input=text, text=True, capture_output=True)
        assert done.returncode == 0, done.stderr
        return ctypes.CDLL(library).run, kinds


SIZES = {"bool": 1, "float": 4, "double": 8, "long long": 8, "int": 4}


class RawKernel:
    def __init__(self, code, name, options=()):
        self.code, self.name = code, name

    def __call__(self, grid, block, args):
        assert 0 < grid[0] < 2**31 and 0 < block[0] <= 1024 and block[0] % 32 == 0
        launches.append((self.name, self.code))
        run, kinds = _compiled(self.code, self.name)
        cells = []
        for x, kind in zip(args, kinds, strict=True):
            if "*" in kind:
                assert isinstance(x, ndarray) and x.host.flags.c_contiguous, kind
                element = kind.removeprefix("const ").partition("*")[0]
                assert x.host.itemsize == SIZES.get(element, x.host.itemsize), kind
                cells.append(np.array(x.host.ctypes.data, np.uintp))
            else:
                cells.append(np.array(x))
                assert cells[-1].shape == () and cells[-1].itemsize == SIZES[kind], kind
        pointers = (ctypes.c_void_p * len(cells))(*(cell.ctypes.data for cell in cells))
        run(grid[0] * block[0], pointers)
