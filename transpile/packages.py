"""Which package an object comes from, and whether that is a library or the user's code."""

from __future__ import annotations

import functools
import importlib
import os
import site
import sys
import sysconfig
import types
from collections.abc import Iterable
from typing import Any

import numpy as np

OURS = ("transpile", "transpile_runtime")
# Packages with arrays or numbers of their own, whose Python is only a front for these.
UNREAD = frozenset(
    "numba ml_dtypes cupy cupyx dask pandas polars xarray torch jax jaxlib tensorflow".split()
)
# Calls into these, and into Python's own library, go by our definitions or stay as written. Unless
# it is `UNREAD`, their source is read where a derivative needs it. Other packages always are read.
FOREIGN = UNREAD | frozenset(
    "numpy scipy matplotlib sympy mpmath h5py tqdm rich IPython pytest _pytest pint beartype "
    "typeguard".split()
)


def package_of(real: Any) -> str:
    """The top-level package that a module, class or function belongs to."""
    name: Any
    if isinstance(real, types.ModuleType):
        name = real.__name__
    elif isinstance(real, types.FunctionType):
        name = real.__globals__.get("__name__")
    elif isinstance(real, np.ufunc):
        name = "numpy" if getattr(np, real.__name__, None) is real else "scipy"
    else:
        owner = getattr(real, "__objclass__", None) or getattr(real, "__self__", None)
        name = (
            getattr(real, "__module__", None) or type(real if owner is None else owner).__module__
        )
        if isinstance(owner, type | types.ModuleType):
            return package_of(owner)
        if isinstance(real, type) and name == "numpy" and vars(np).get(real.__name__) is not real:
            methods = [f for f in vars(real).values() if isinstance(f, types.FunctionType)]
            return package_of(methods[0]) if methods else name  # it only poses as NumPy's
    return "warnings" if name == "_py_warnings" else str(name).partition(".")[0]  # Python 3.14's


def is_library(real: Any) -> bool:
    package = package_of(real)
    if package in sys.stdlib_module_names:  # unless a file of the user's has that name
        file = getattr(sys.modules.get(package), "__file__", None)
        return file is None or file.startswith((sys.base_prefix, sys.base_exec_prefix))
    return package in FOREIGN or package in OURS


def version_of(package: str) -> str:
    """Text that changes when another release of a package is installed."""
    try:
        names = vars(importlib.import_module(package))
    except ImportError:
        return "missing"
    if isinstance(version := names.get("__version__"), str):
        return version
    file = str(names.get("__file__"))
    try:
        return str(os.stat(file).st_mtime_ns) if is_installed(file) else ""
    except OSError:  # it is in an archive
        return ""


def is_installed(file: str) -> bool:
    """The folder may be another environment's, which a `.pth` file or `PYTHONPATH` has added."""
    return file.startswith(_installed_folders()) or f"{os.sep}site-packages{os.sep}" in file


@functools.cache
def _installed_folders() -> tuple[str, ...]:
    folders = [sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib")]
    folders += [*site.getsitepackages(), site.getusersitepackages()]
    return tuple(os.path.join(folder, "") for folder in folders)


def versions_behind(objects: Iterable[object], modules: Iterable[str]) -> dict[str, str]:
    """The version of each package that these come from, other than Python's own and ours."""
    packages = {name.partition(".")[0] for name in modules}
    for real in objects:
        is_code = isinstance(real, types.ModuleType | types.FunctionType | np.ufunc | type)
        packages.update(map(package_of, [real] if is_code else type(real).__mro__))
    others = packages & sys.modules.keys() - sys.stdlib_module_names - {*OURS, "__main__"}
    return {name: version for name in sorted(others) if (version := version_of(name))}
