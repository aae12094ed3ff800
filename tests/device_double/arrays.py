"""Arrays and ufuncs that differ from NumPy's wherever CuPy's documentation says that its do."""

import operator
import sys
import types

import numpy as np

ATTRIBUTES = set()  # those of the real class
transfers = []  # the size of each array that has gone to the host


def bare(x):
    if type(x) in (tuple, list):
        return type(x)(map(bare, x))
    return x.host if isinstance(x, ndarray) else x


def wrapped(x):
    if isinstance(x, tuple | list):
        return (list if type(x) is list else tuple)(map(wrapped, x))
    return ndarray(np.asarray(x)) if isinstance(x, np.ndarray | np.generic) else x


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
        axis += a.ndim - sum(widths) if part is ... else widths[k]
    return (*parts, *[...] * all(p is not ... for p in parts))


class ndarray:
    __module__ = "cupy"
    __array_priority__ = 100
    __hash__ = None

    def __init__(self, host):
        if host.dtype.kind not in "biufc":
            raise ValueError(f"Unsupported dtype {host.dtype}")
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
                return wrapped(found(*bare(args), **{k: bare(v) for k, v in kwargs.items()}))

        return method

    def get(self):
        transfers.append(self.host.size)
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
        return ndarray(found.copy() if has_device(index) else found)

    def __setitem__(self, index, value):
        """Where an index repeats the first value stays, since CuPy promises nothing."""
        if not np.isscalar(value) and not isinstance(value, ndarray):
            raise TypeError(f"Unsupported type {type(value)}")
        index = _index(self.host, index)
        if not any(isinstance(part, np.ndarray) for part in index):
            self.host[index] = bare(value)
            return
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
        with np.errstate(all="ignore"):
            return wrapped(self.host(*bare(args), **{k: bare(v) for k, v in kwargs.items()}))

    def at(self, a, index, values):
        refuse_host(values)
        atomic = "efdiIL" if self.host is np.add else "fdiIL"
        if a.dtype not in map(np.dtype, atomic):
            raise TypeError(f"{self.__name__}.at does not support {a.dtype}")
        self.host.at(a.host, _index(a.host, index), np.asarray(bare(values)).astype(a.dtype))
