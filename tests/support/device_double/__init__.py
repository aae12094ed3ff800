"""A test double for CuPy that computes with NumPy, and is as strict as CuPy or stricter.

It has only the names that the installed CuPy has, and binds each call to CuPy's own signature.
"""

import ast
import contextlib
import functools
import importlib.util
import inspect
import pathlib
import sys
import types

import numpy as np

from support.device_double import arrays, rules, streams
from support.device_double.arrays import bare, computed, has_device, ndarray, ufunc
from support.device_double.kernels import RawKernel

PACKAGES = ("special", "fft", "ndimage", "stats")
NEED_CUDA = ("linalg", "signal")  # to be imported at all
TAKE_NO_ARRAY = {"arange", "empty", "eye", "full", "identity", "linspace", "logspace", "ones"}
TAKE_NO_ARRAY |= {"tri", "zeros", "indices", "fftfreq", "rfftfreq", "hanning", "hamming"}
TAKE_NO_ARRAY |= {"tril_indices", "triu_indices", "diag_indices", "blackman", "bartlett", "kaiser"}
TAKE_NO_ARRAY |= {"frombuffer"}
ONLY_LOOK = {"iscomplexobj", "isrealobj", "isscalar", "ndim", "result_type", "shape", "can_cast"}
ONLY_LOOK |= {"may_share_memory"}
BY_ELEMENT = {"polygamma", "sph_harm_y"}  # their `n` is an array
INTEGERS = {"axis", "shape", "n", "N", "M", "k", "num", "repeats", "reps", "start", "stop", "step"}


def _spoiled(x):
    """New memory holds values that will show if they are read."""
    x[...] = np.nan if x.dtype.kind in "fc" else x.dtype == bool or np.iinfo(x.dtype).max // 2
    return x


def _function(real, host, dotted):
    name, check = host.__name__, rules.CHECKS.get(dotted)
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
                return args[0] if made is args[0].host else computed(made, args[0])
            return computed(made.copy())
        arrays.refuse_host((args, tuple(kwargs.values())))
        if any(has_device(given.get(key)) for key in INTEGERS) and name not in BY_ELEMENT:
            raise TypeError(f"{name} got a device array for an integer")
        first = next((x for x in args if not isinstance(x, str)), None)
        items = first if isinstance(first, list | tuple) else [first]
        takes_array = name not in TAKE_NO_ARRAY and next(iter(given), None) not in INTEGERS
        if takes_array and not all(isinstance(x, ndarray) for x in items):
            raise TypeError(f"{name} needs a device array, not {type(first).__name__}")
        args, kwargs = bare(args), {key: bare(x) for key, x in kwargs.items()}
        if check:
            check(*args, **kwargs)
        rules.refuse_empty(dotted, args)
        if name in rules.WAITING:
            streams.wait()
        with np.errstate(all="ignore"):
            result = rules.factoring(host, dotted)(*args, **kwargs)
        if name in ("empty", "empty_like"):
            return ndarray(_spoiled(result))
        return computed(result, *args)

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
            setattr(module, name, _function(theirs, ours, f"{host.__name__}.{name}"))
    return module


def _build():
    made = {}
    real = importlib.import_module("cupy")
    arrays.ATTRIBUTES.update(dir(real.ndarray))
    cupy = _module(real, np, made)
    vars(cupy).update(ndarray=ndarray, ufunc=ufunc, RawKernel=RawKernel, newaxis=None)
    cupy.cuda = types.SimpleNamespace(
        Stream=streams.Stream, get_current_stream=streams.get_current_stream
    )
    cupy.asnumpy = lambda x: x.get() if isinstance(x, ndarray) else np.asarray(x)
    cupy.get_array_module = lambda *xs: cupy if has_device(xs) else np
    made["cupyx"], made["cupyx.scipy"] = map(types.ModuleType, ("cupyx", "cupyx.scipy"))
    made["cupyx"].scipy, made["cupyx"].__path__ = made["cupyx.scipy"], []
    made["cupyx.scipy"].__path__, made["cupyx"].errstate = [], rules.errstate
    for name in (*PACKAGES, *NEED_CUDA):
        read = _declarations if name in NEED_CUDA else importlib.import_module
        theirs, ours = read(f"cupyx.scipy.{name}"), importlib.import_module(f"scipy.{name}")
        setattr(made["cupyx.scipy"], name, _module(theirs, ours, made))
    return made


def _declarations(package):
    """A package's functions without their bodies, from its source."""
    folder = pathlib.Path(importlib.util.find_spec(package).origin).parent
    parsed = functools.cache(lambda name: ast.parse((folder / f"{name}.py").read_text()).body)
    module = types.ModuleType(package)
    for line in parsed("__init__"):
        if isinstance(line, ast.ImportFrom) and line.module.rpartition(".")[0] == package:
            names = {alias.name for alias in line.names}
            for node in parsed(line.module.rpartition(".")[2]):
                if isinstance(node, ast.FunctionDef) and node.name in names:
                    node.args.defaults = [ast.Constant(None) for _ in node.args.defaults]
                    exec(f"def {node.name}({ast.unparse(node.args)}): ...", vars(module))
    return module


_made = {}
OURS = ("transpile_runtime.gpu", "transpile.backend.gpu")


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
