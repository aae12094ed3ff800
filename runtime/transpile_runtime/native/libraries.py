"""Finding the C functions that kernels call, in Python and in what NumPy has loaded.

Sharing NumPy's BLAS matters. With a second library, the idle threads of each slow the other.
"""

from __future__ import annotations

import ctypes
import platform
import re
import sys
from functools import cache

import numpy as np


@cache
def word_for(name: str) -> ctypes.c_void_p:
    """A word that holds the function's address, or 0 if there is none."""
    if name.startswith("Py"):
        return _first(ctypes.pythonapi, [name])
    if name == "yield":
        system = ctypes.CDLL("kernel32" if sys.platform == "win32" else None)
        return _first(system, ["sched_yield", "SwitchToThread"])
    if name.startswith("random_"):  # NumPy's manual reaches these in the same way
        return _first(ctypes.CDLL(np.random._generator.__file__), [name])  # type: ignore[attr-defined]
    if name.startswith("special_"):
        _, count, function = name.split("_", 2)
        return _special(function, int(count))
    spellings = [f"scipy_cblas_{name}64_", f"cblas_{name}64_"]  # kernels pass sizes in 64 bits
    if sys.platform == "linux" and platform.machine() in ("x86_64", "aarch64"):
        spellings.append(f"cblas_{name}")  # here a 32-bit argument takes the same place
    try:
        numpy = ctypes.CDLL(np._core._multiarray_umath.__file__)  # type: ignore[attr-defined]
    except (AttributeError, OSError):
        return ctypes.c_void_p()
    return _first(numpy, spellings)


def _special(function: str, count: int) -> ctypes.c_void_p:
    """The variant for `count` floats, among those that SciPy exports to Cython."""
    from scipy.special import cython_special

    text, pointer = ctypes.c_char_p, ctypes.c_void_p
    is_named = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, text)(
        ("PyCapsule_IsValid", ctypes.pythonapi)
    )
    content = ctypes.PYFUNCTYPE(pointer, ctypes.py_object, text)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    signature = f"double ({'double, ' * count}int __pyx_skip_dispatch)".encode()
    for key, capsule in cython_special.__pyx_capi__.items():
        if re.fullmatch(rf"(__pyx_fuse_[\d_]*\d)?{function}", key) and is_named(capsule, signature):
            return pointer(content(capsule, signature))
    return pointer()


def _first(library: ctypes.CDLL, names: list[str]) -> ctypes.c_void_p:
    found = (getattr(library, name) for name in names if hasattr(library, name))
    return ctypes.c_void_p(ctypes.cast(next(found, 0), ctypes.c_void_p).value)
