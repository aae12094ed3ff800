"""A stand-in for CuPy that computes with NumPy, and is as strict as CuPy or stricter.

It has only the names that the installed CuPy has, and binds each call to CuPy's own signature.
"""

import contextlib
import importlib
import inspect
import sys
import types

import numpy as np

from device_double import arrays
from device_double.arrays import bare, has_device, ndarray, ufunc, wrapped
from device_double.kernels import RawKernel

PACKAGES = ("special", "linalg", "fft", "signal", "ndimage", "stats")
TAKE_NO_ARRAY = {"arange", "empty", "eye", "full", "identity", "linspace", "logspace", "ones"}
TAKE_NO_ARRAY |= {"tri", "zeros", "indices", "fftfreq", "rfftfreq", "hanning", "hamming"}
TAKE_NO_ARRAY |= {"tril_indices", "triu_indices", "diag_indices", "blackman", "bartlett", "kaiser"}
ONLY_LOOK = {"iscomplexobj", "isrealobj", "isscalar", "ndim", "result_type", "shape", "can_cast"}
INTEGERS = {"axis", "shape", "n", "N", "M", "k", "num", "repeats", "reps", "start", "stop", "step"}


def _function(real, host):
    name = host.__name__
    try:
        signature = inspect.signature(real)
    except ValueError:
        signature = None

    def function(*args, **kwargs):
        given = signature.bind(*args, **kwargs).arguments if signature else {}
        if name in ONLY_LOOK:
            return host(*bare(args), **kwargs)
        if name in ("array", "asarray", "asanyarray", "ascontiguousarray"):
            if isinstance(args[0], list | tuple) and has_device(args[0]):
                raise TypeError("Implicit conversion to a NumPy array is not allowed.")
            made = host(*bare(args), **kwargs)
            if isinstance(args[0], ndarray):
                return args[0] if made is args[0].host else ndarray(made)
            return ndarray(made.copy())
        arrays.refuse_host((args, tuple(kwargs.values())))
        if any(has_device(given.get(key)) for key in INTEGERS) and name != "polygamma":
            raise TypeError(f"{name} got a device array for an integer")
        first = next((x for x in args if not isinstance(x, str)), None)
        items = first if isinstance(first, list | tuple) else [first]
        if name not in TAKE_NO_ARRAY and not all(isinstance(x, ndarray) for x in items):
            raise TypeError(f"{name} needs a device array, not {type(first).__name__}")
        with np.errstate(all="ignore"):
            return wrapped(host(*bare(args), **{k: bare(v) for k, v in kwargs.items()}))

    function.__name__ = function.__qualname__ = name
    function.__module__ = "cupy"
    if signature:
        function.__signature__ = signature
    return function


def _module(real, host, made):
    module = made[real.__name__] = types.ModuleType(real.__name__)
    module.__path__ = []
    for name in dir(host):
        theirs = vars(real).get(name)
        if name.startswith("_") or theirs is None or name in ("testing", "random", "polynomial"):
            continue
        ours = getattr(host, name)
        if theirs is ours or not (callable(ours) or isinstance(ours, types.ModuleType)):
            setattr(module, name, theirs)
        elif isinstance(ours, types.ModuleType):
            setattr(module, name, _module(theirs, ours, made))
        elif isinstance(ours, np.ufunc) and ours.signature is None:
            setattr(module, name, ufunc(ours))
        elif not isinstance(ours, type) and hasattr(ours, "__name__"):
            setattr(module, name, _function(theirs, ours))
    return module


def _build():
    made = {}
    real = importlib.import_module("cupy")
    arrays.ATTRIBUTES.update(dir(real.ndarray))
    cupy = _module(real, np, made)
    vars(cupy).update(ndarray=ndarray, ufunc=ufunc, RawKernel=RawKernel, newaxis=None)
    cupy.asnumpy = lambda x: x.get() if isinstance(x, ndarray) else np.asarray(x)
    cupy.get_array_module = lambda *xs: cupy if has_device(xs) else np
    made["cupyx"], made["cupyx.scipy"] = map(types.ModuleType, ("cupyx", "cupyx.scipy"))
    made["cupyx"].scipy, made["cupyx"].__path__ = made["cupyx.scipy"], []
    made["cupyx.scipy"].__path__ = []
    for name in PACKAGES:
        with contextlib.suppress(ImportError):  # some need CUDA's libraries to be imported at all
            theirs = importlib.import_module(f"cupyx.scipy.{name}")
            ours = importlib.import_module(f"scipy.{name}")
            setattr(made["cupyx.scipy"], name, _module(theirs, ours, made))
    return made


_made = {}
OURS = ("transpile_runtime.device", "transpile.backend.gpu")


def _swap(modules):
    """Put these in place of CuPy and of the modules that have imported it. Returns the old ones."""
    old = {n: sys.modules.pop(n) for n in list(sys.modules) if n.startswith(("cupy", *OURS))}
    for name in old:
        parent, _, child = name.rpartition(".")
        vars(sys.modules.get(parent, types.SimpleNamespace())).pop(child, None)
    sys.modules.update(modules)
    return old


@contextlib.contextmanager
def installed():
    """Have `import cupy` give the double."""
    if not _made:
        _made.update(_build())
    real = _swap(_made)
    try:
        yield _made["cupy"]
    finally:
        _made.update(_swap(real))
