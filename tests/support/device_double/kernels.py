"""`RawKernel` for the double: the same CUDA text, compiled as C++ and run by `device.cpp`."""

import ctypes
import functools
import itertools
import pathlib
import re
import subprocess
import tempfile

import numpy as np

from support.device_double import streams
from support.device_double.arrays import ndarray
from support.device_double.streams import Launch, activity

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
#define __shared__
#define __launch_bounds__(threads)
#define UNWATCHED __attribute__((no_sanitize_thread))
struct Dim { unsigned x, y; };
extern "C" {
    Dim thread_index(), block_index(), block_dim(), grid_dim();
    void __syncthreads(), touch_atomically(void*);
}
#define threadIdx thread_index()
#define blockIdx block_index()
#define blockDim block_dim()
#define gridDim grid_dim()
template <class T> UNWATCHED void atomicAdd(T* place, T x) { touch_atomically(place); *place += x; }
inline double __longlong_as_double(long long x) { return *(double*)&x; }
"""
ENTRY = 'extern "C" UNWATCHED void run(void** args) {{ {name}({args}); }}'
WATCHED = "-fsanitize=thread --param=tsan-distinguish-volatile=1 "
WATCHED += "--param=tsan-instrument-func-entry-exit=0 -fwrapv -nostdlib"
DTYPES = {
    "bool": "?",
    "signed char": "b",
    "short": "h",
    "int": "i",
    "long long": "q",
    "unsigned char": "B",
    "unsigned short": "H",
    "unsigned int": "I",
    "float": "f",
    "double": "d",
}
_folder = tempfile.TemporaryDirectory()
_numbers = itertools.count()


class _Array(ctypes.Structure):
    _fields_ = [(name, ctypes.c_long) for name in "start size itemsize reads writes".split()]


def _library(source, *options):
    path = f"{_folder.name}/{next(_numbers)}.so"
    command = [*"g++ -std=c++17 -pipe -shared -fPIC -xc++ - -xnone -o".split(), path, *options]
    done = subprocess.run(command, input=source, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr
    return ctypes.CDLL(path)


@functools.cache
def _device():
    source = pathlib.Path(__file__).with_name("device.cpp").read_text()
    device = _library(source, "-O1", "-U_FORTIFY_SOURCE")
    device.launch.restype = ctypes.c_char_p
    return device


@functools.cache
def _compiled(source, name):
    """The kernel's entry, and the type of each of its parameters."""
    params = re.search(rf"\b{name}\(([^)]*)\)", source)[1].replace("__restrict__", "").split(",")
    kinds = [" ".join(param.split()[:-1]) for param in params]
    args = ", ".join(f"*({kind}*)args[{k}]" for k, kind in enumerate(kinds))
    text = SHIM + source + ENTRY.format(name=name, args=args)
    return _library(text, *WATCHED.split(), _device()._name, "-lm").run, kinds


def _argument(x, kind):
    """The bytes that CuPy passes: a pointer, or a number as its own type has it."""
    dtype = np.dtype(DTYPES[re.sub(r"const |volatile |\*", "", kind)])
    if "*" not in kind:
        assert np.isscalar(x) and np.array(x).dtype == dtype, f"{x!r} for {kind}"
        return np.array(x)
    assert isinstance(x, ndarray) and x.host.flags.c_contiguous and x.dtype == dtype, kind
    return np.array(x.host.ctypes.data, np.uintp)


class RawKernel:
    def __init__(self, code, name, options=()):
        self.code, self.name, self.loaded = code, name, False

    def __call__(self, grid, block, args, *, shared_mem=0):
        width, height = (*grid, 1)[:2]
        assert 0 < width < 2**31 and 0 < height < 2**16 and 0 < block[0] <= 1024
        if not self.loaded:
            streams.refuse_in_capture("loading a kernel")
            self.loaded = True
        run, kinds = _compiled(self.code, self.name)
        cells = [_argument(x, kind) for x, kind in zip(args, kinds, strict=True)]
        arrays = [(x.host, kind) for x, kind in zip(args, kinds) if "*" in kind]
        for (a, kind), (b, _) in itertools.permutations(arrays, 2):
            assert "const" in kind or not np.may_share_memory(a, b), "an output has an alias"

        def execute():
            pointers = (ctypes.c_void_p * len(cells))(*(cell.ctypes.data for cell in cells))
            watched = (_Array * len(arrays))(
                *((a.ctypes.data, a.size, a.itemsize) for a, _ in arrays)
            )
            fault = _device().launch(
                run, pointers, watched, len(arrays), width, height, block[0], shared_mem
            )
            assert fault is None, f"in {self.name}, {fault.decode()}"
            moved = sum((a.reads + a.writes) * a.itemsize for a in watched)
            activity.kernels.append(Launch(self.code, width * height * block[0], moved))

        streams.get_current_stream().submit(execute)
