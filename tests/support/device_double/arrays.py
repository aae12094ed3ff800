"""Arrays and ufuncs that differ from NumPy's wherever CuPy's documentation says that its do."""

import operator
import sys
import types

import numpy as np

from support.device_double import rules, streams

ATTRIBUTES = set()  # those of the real class


def bare(x):
    if type(x) in (tuple, list):
        return type(x)(map(bare, x))
    return x.host if isinstance(x, ndarray | ufunc) else x


def wrapped(x):
    if isinstance(x, tuple | list):
        return (list if type(x) is list else tuple)(map(wrapped, x))
    return ndarray(np.asarray(x)) if isinstance(x, np.ndarray | np.generic) else x


def computed(result, *operands):
    """The result as device arrays. Unless it is a view, it counts as an operation."""
    arrays = [x for x in bare(operands) if isinstance(x, np.ndarray)]
    if not isinstance(result, np.ndarray) or not any(
        np.may_share_memory(result, x) for x in arrays
    ):
        streams.operate()
    return wrapped(result)


def has_device(x):
    return any(map(has_device, x)) if isinstance(x, tuple | list) else isinstance(x, ndarray)


def refuse_host(x):
    if isinstance(x, np.ndarray):
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    for item in x if isinstance(x, tuple | list) else ():
        refuse_host(item)


def _index(a, index):
    """NumPy's index for CuPy's, in which integer arrays wrap around and a result stays an array."""
    parts = []
    for part in index if isinstance(index, tuple) else (index,):
        if isinstance(part, slice):
            part = slice(*(b if b is None else int(b) for b in (part.start, part.stop, part.step)))
        elif isinstance(part, list):
            part = np.array(part, None if part else int)
        parts.append(bare(part))
    widths = [
        0 if p is None or p is ... else np.ndim(p) if np.asarray(p).dtype == bool else 1
        for p in parts
    ]
    axis = 0
    for k, part in enumerate(parts):
        if isinstance(part, np.ndarray) and part.dtype.kind in "iu" and a.shape[axis]:
            parts[k] = np.atleast_1d(part % a.shape[axis]).reshape(part.shape)
        elif isinstance(part, np.ndarray) and part.dtype == bool:
            streams.wait()  # to learn how many are true
        axis += a.ndim - sum(widths) if part is ... else widths[k]
    return (*parts, *[...] * all(p is not ... for p in parts))


def _scatters(index):
    return any(isinstance(part, np.ndarray) for part in index)


class ndarray:
    __module__ = "cupy"
    __array_priority__ = 100
    __hash__ = None

    def __init__(self, host):
        if host.dtype.kind not in "biufc":
            raise ValueError(f"Unsupported dtype {host.dtype}")
        streams.refuse_in_capture("making an array")
        self.host = host

    def __array__(self, *args, **kwargs):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __array_ufunc__(self, function, method, *args, **kwargs):
        return getattr(ufunc(function), method)(*args, **kwargs)

    def __array_function__(self, function, kinds, args, kwargs):
        module = sys.modules.get(function.__module__.replace("numpy", "cupy"))
        found = getattr(module, function.__name__, None)
        return NotImplemented if found is None else found(*args, **kwargs)

    def __getattr__(self, name):
        if name not in ATTRIBUTES or name.startswith("_"):
            raise AttributeError(f"'ndarray' object has no attribute {name!r}")
        found = getattr(self.host, name)
        if name == "flags":
            return _Flags(found.c_contiguous, found.f_contiguous)
        if not isinstance(found, types.BuiltinMethodType):
            return wrapped(found)

        def method(*args, **kwargs):
            refuse_host(args)
            if name in ("reshape", "repeat", "transpose") and has_device(args):
                raise TypeError(f"{name} got a device array for an integer")
            if not {"initial", "where"}.isdisjoint(kwargs):
                raise TypeError(f"{name} got an unexpected keyword argument")
            with np.errstate(all="ignore"):
                result = found(*bare(args), **{k: bare(v) for k, v in kwargs.items()})
            if name in rules.WAITING:
                streams.wait()
            return computed(result, self)

        return method

    def get(self):
        streams.wait()
        return self.host.copy()

    def item(self):
        return self.get().item()

    def tolist(self):
        return self.get().tolist()

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())

    def __complex__(self):
        return complex(self.get())

    def __format__(self, spec):
        return format(self.get(), spec)

    def __repr__(self):
        return repr(self.get())

    def __len__(self):
        return len(self.host)

    def __iter__(self):
        return (self[k] for k in range(len(self)))

    def __getitem__(self, index):
        found = self.host[_index(self.host, index)]
        return computed(found.copy()) if has_device(index) else ndarray(found)

    def __setitem__(self, index, value):
        """Where an index repeats the first value stays, since CuPy promises nothing."""
        if not np.isscalar(value) and not isinstance(value, ndarray):
            raise TypeError(f"Unsupported type {type(value)}")
        streams.operate()
        given, index = bare(index if type(index) is tuple else (index,)), _index(self.host, index)
        if not _scatters(index):
            rules.refuse_overlapping_copy(self.host[index], bare(value))
            self.host[index] = bare(value)
            return
        rules.refuse_overlapping_scatter(self.host, bare(value), *given)
        places = np.arange(self.host.size).reshape(self.host.shape)[index]
        values = np.empty(places.shape, self.host.dtype)
        values[...] = bare(value)
        self.host.flat[places.ravel()[::-1]] = values.ravel()[::-1]


class _Flags:
    __slots__ = ("c_contiguous", "f_contiguous")

    def __init__(self, c, f):
        self.c_contiguous, self.f_contiguous = c, f


def _operator(function, reflected=False):
    def method(self, *others):
        refuse_host(others)
        if not all(isinstance(x, ndarray) or np.isscalar(x) for x in others):
            return NotImplemented
        streams.operate()
        with np.errstate(all="ignore"):
            made = function(*bare((*others, self) if reflected else (self, *others)))
        return self if made is self.host else wrapped(made)

    return method


for _name in "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift".split():
    setattr(ndarray, f"__{_name}__", _operator(getattr(operator, f"__{_name}__")))
    setattr(ndarray, f"__r{_name}__", _operator(getattr(operator, f"__{_name}__"), True))
    setattr(ndarray, f"__i{_name}__", _operator(getattr(operator, f"__i{_name}__")))
for _name in "eq ne lt le gt ge neg pos abs invert".split():
    setattr(ndarray, f"__{_name}__", _operator(getattr(operator, _name)))


class ufunc:
    __module__ = "cupy._core._kernel"

    def __init__(self, host):
        self.host, self.__name__ = host, f"cupy_{host.__name__}"

    def __call__(self, *args, **kwargs):
        if not set(kwargs) <= {"out", "dtype", "casting"}:
            raise TypeError(f"Wrong arguments {kwargs}")
        for x in args:
            if not isinstance(x, ndarray) and not np.isscalar(x):
                raise TypeError(f"Unsupported type {type(x)}")
        streams.operate()
        with np.errstate(all="ignore"):
            return wrapped(self.host(*bare(args), **{k: bare(v) for k, v in kwargs.items()}))

    def at(self, a, index, values):
        refuse_host(values)
        atomic = "efdiIL" if self.host is np.add else "fdiIL"
        if a.dtype not in map(np.dtype, atomic):
            raise TypeError(f"{self.__name__}.at does not support {a.dtype}")
        streams.operate()
        given, index = bare(index if type(index) is tuple else (index,)), _index(a.host, index)
        if _scatters(index):
            rules.refuse_overlapping_scatter(a.host, bare(values), *given)
        values = np.asarray(bare(values)).astype(a.dtype)
        if self.host is not np.add and a.dtype == np.float64:  # atomicMax calls fmaxf
            values = values.astype(np.float32)
        self.host.at(a.host, index, values)
