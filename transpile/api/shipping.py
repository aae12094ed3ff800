"""Sending functions, with their source, to processes that cannot see the user's files."""

from __future__ import annotations

import contextlib
import copyreg
import functools
import io
import linecache
import marshal
import os
import pickle
import random
import site
import sys
import sysconfig
import threading
import types
import uuid
import weakref
from collections.abc import Iterator
from typing import Any

import cloudpickle
import numpy as np

from transpile.api.transformed import Transformed
from transpile.frontend import libraries
from transpile.structure import REGISTRY

GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_lock = threading.RLock()
_sent: weakref.WeakValueDictionary[str, Transformed] = weakref.WeakValueDictionary()


class Parcel:
    """Contents that are pickled by value when they leave the process, and opened only on demand.

    So a scheduler that passes a parcel on needs neither the user's modules nor their imports.
    """

    def __init__(self, contents: Any, sealed: bytes | None = None) -> None:
        self.contents, self.sealed = contents, sealed

    def __reduce__(self) -> tuple[Any, ...]:
        if self.sealed is None:
            self.sealed = dumps(self.contents, reseed=True)
        return Parcel, (None, self.sealed)

    def open(self, number: int) -> Any:
        """The contents. Copies opened with different numbers draw different random numbers."""
        if self.contents is not None or self.sealed is None:
            return self.contents
        return loads(self.sealed, number)


def by_value(g: Transformed) -> tuple[Any, ...]:
    """What `__reduce__` returns for a function that travels with its source."""
    token = vars(g).setdefault("_token", uuid.uuid4().hex)
    _sent[token] = g
    return _arrive, (token, dumps(g))


def _arrive(token: str, data: bytes) -> Any:
    return _sent.get(token) or loads(data)


def dumps(contents: Any, reseed: bool = False) -> bytes:
    def attempt() -> bytes:
        file = io.BytesIO()
        pickler = _Pickler(file, reseed)
        pickler.dump(contents)
        # The pickler remembers what it wrote, so these are the classes that the contents use.
        pickler.dump({cls: REGISTRY[cls] for cls in pickler.registered})
        return file.getvalue()

    try:
        with _users_modules_by_value():
            return attempt()
    except (TypeError, pickle.PicklingError):  # a module holds a lock, say; it must be imported
        return attempt()


def loads(data: bytes, number: int = 0) -> Any:
    unpickler = _Unpickler(data, number)
    with _lock:
        contents = unpickler.load()
        for cls, functions in unpickler.load().items():
            REGISTRY.setdefault(cls, functions)
    return contents


@contextlib.contextmanager
def _users_modules_by_value() -> Iterator[None]:
    with _lock:
        already = cloudpickle.list_registry_pickle_by_value()
        modules = [
            module
            for name, module in list(sys.modules.items())
            if name not in already and _is_users(name, module)
        ]
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        try:
            yield
        finally:
            for module in modules:
                cloudpickle.unregister_pickle_by_value(module)


@functools.cache
def _installed() -> tuple[str, ...]:
    folders = [sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib")]
    folders += [*site.getsitepackages(), site.getusersitepackages()]
    return tuple(os.path.join(folder, "") for folder in folders)


def _is_users(name: str, module: Any) -> bool:
    """Whether this is Python source that was not installed, and so may be missing elsewhere."""
    if type(module) is not types.ModuleType or vars(module).get("__name__") != name:
        return False
    file = str(vars(module).get("__file__"))
    is_source = file.endswith(".py") and not file.startswith(_installed())
    return is_source and not libraries.is_library(module)


class _Pickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO, reseed: bool) -> None:
        super().__init__(file)
        self.reseed = reseed
        self.texts: dict[str, str] = {}
        self.registered: list[type] = []

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, types.CodeType):
            name = obj.co_filename
            if name not in self.texts:
                self.texts[name] = "".join(linecache.getlines(name))
            return _code, (marshal.dumps(obj), self.texts[name])
        if isinstance(obj, Transformed):
            state = obj._transform, obj.__wrapped__
            return copyreg.__newobj__, (type(obj),), state, None, None, _initialise  # type: ignore[attr-defined]
        if hasattr(type(obj), "__stage__"):  # `custom_jvp` and the like, which pickle by name
            return copyreg.__newobj__, (type(obj),), vars(obj)  # type: ignore[attr-defined]
        if self.reseed and type(obj) in GENERATORS:
            entropy = obj.randbytes(16) if type(obj) is random.Random else obj.bytes(16)
            return _generator, (type(obj), int.from_bytes(entropy))
        if isinstance(obj, type) and obj in REGISTRY and not libraries.is_library(obj):
            self.registered.append(obj)
        return super().reducer_override(obj)


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: bytes, number: int) -> None:
        super().__init__(io.BytesIO(data))
        self.number = number

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        return functools.partial(found, number=self.number) if found is _generator else found


def _initialise(g: Transformed, state: Any) -> None:
    Transformed.__init__(g, *state)


def _generator(cls: type, entropy: int, number: int) -> Any:
    if cls is random.Random:
        return cls(f"{entropy} {number}")
    return cls(np.random.PCG64([entropy, number]))


def _code(data: bytes, text: str) -> types.CodeType:
    code = marshal.loads(data)
    name = code.co_filename
    if text and "".join(linecache.getlines(name)) != text:
        linecache.cache[name] = (len(text), None, io.StringIO(text).readlines(), name)
    return _first_copy(code, name, code.co_linetable)


@functools.lru_cache(maxsize=4096)
def _first_copy(code: types.CodeType, *place: Any) -> types.CodeType:
    """Generated code is found again by the identity of the user's code."""
    return code
