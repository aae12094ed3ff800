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
import sys
import threading
import types
import uuid
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import cloudpickle
import numpy as np

from transpile.api.transformed import Transformed
from transpile.packages import is_installed, is_library
from transpile.structure import REGISTRY
from transpile.wrapping import Wrapping

GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_lock = threading.RLock()
# What has been pickled, by the process that did it. A forked child inherits stale copies.
_named: weakref.WeakValueDictionary[tuple[int, str], Transformed] = weakref.WeakValueDictionary()
_classes: weakref.WeakKeyDictionary[type, int] = weakref.WeakKeyDictionary()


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
    """What `__reduce__` returns for a function that travels with its source: a snapshot."""
    if g.__module__ == "__main__" or not g._has_taken_the_name():
        outside = _Outside(g)
        state = dumps(g, outside=outside), outside.objects
        return copyreg.__newobj__, (type(g),), state, None, None, _fill  # type: ignore[attr-defined]
    token = vars(g).setdefault("_token", uuid.uuid4().hex)
    _named[os.getpid(), token] = g
    return _arrive, (token, dumps(g))


class _Outside:
    """What is left to the pickle around this one, so that the two go on sharing it.

    That is every array, and an object that has the function as an attribute, as a model may.
    """

    def __init__(self, g: Transformed) -> None:
        self.g, self.objects, self.places = g, list[object](), dict[int, int]()

    def place_of(self, obj: object) -> int | None:
        is_array = type(obj) is np.ndarray and not obj.dtype.hasobject
        if not is_array and not self._holds_the_function(obj):
            return None
        if id(obj) not in self.places:
            self.places[id(obj)] = len(self.objects)
            self.objects.append(obj)
        return self.places[id(obj)]

    def _holds_the_function(self, obj: object) -> bool:
        if isinstance(obj, type | types.ModuleType) or is_library(type(obj)):
            return False
        return any(value is self.g for value in getattr(obj, "__dict__", {}).values())


def _fill(g: Transformed, state: tuple[bytes, list[object]]) -> None:
    twin = loads(state[0], outside=state[1])
    _initialise(g, (twin._transform, twin.__wrapped__))


def _arrive(token: str, data: bytes) -> Any:
    """A module's own function comes back to its process as itself, as a plain one does."""
    return _named.get((os.getpid(), token)) or loads(data)


def dumps(contents: Any, reseed: bool = False, outside: _Outside | None = None) -> bytes:
    def attempt() -> bytes:
        file = io.BytesIO()
        pickler = _Pickler(file, reseed, outside)
        pickler.dump(contents)
        # The pickler remembers what it wrote, so these are the classes that the contents use.
        pickler.dump({cls: REGISTRY[cls] for cls in pickler.registered})
        return file.getvalue()

    try:
        with _users_modules_by_value():
            return attempt()
    except (TypeError, pickle.PicklingError):  # a module holds a lock, say; it must be imported
        return attempt()


def loads(data: bytes, number: int = 0, outside: Sequence[object] = ()) -> Any:
    unpickler = _Unpickler(data, number, outside)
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


def _is_users(name: str, module: Any) -> bool:
    """Whether this is Python source that was not installed, and so may be missing elsewhere."""
    if type(module) is not types.ModuleType or vars(module).get("__name__") != name:
        return False
    file = str(vars(module).get("__file__"))
    is_source = file.endswith(".py") and not is_installed(file)
    return is_source and not is_library(module)


class _Pickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO, reseed: bool, outside: _Outside | None) -> None:
        super().__init__(file)
        self.reseed, self.outside = reseed, outside
        self.texts: dict[str, str] = {}
        self.registered: list[type] = []

    def persistent_id(self, obj: object) -> int | None:
        return self.outside.place_of(obj) if self.outside else None

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, types.CodeType):
            name = obj.co_filename
            if name not in self.texts:
                self.texts[name] = "".join(linecache.getlines(name))
            return _code, (marshal.dumps(obj), self.texts[name])
        if isinstance(obj, Transformed):
            state = obj._transform, obj.__wrapped__
            return copyreg.__newobj__, (type(obj),), state, None, None, _initialise  # type: ignore[attr-defined]
        if isinstance(obj, Wrapping):  # `custom_jvp` and the like, which pickle by name
            return copyreg.__newobj__, (type(obj),), vars(obj)  # type: ignore[attr-defined]
        if self.reseed and type(obj) in GENERATORS:
            entropy = obj.randbytes(16) if type(obj) is random.Random else obj.bytes(16)
            return _generator, (type(obj), int.from_bytes(entropy))
        if isinstance(obj, type) and obj in REGISTRY and not is_library(obj):
            self.registered.append(obj)
        reduced = super().reducer_override(obj)
        if isinstance(obj, type) and isinstance(reduced, tuple) and len(reduced) == 6:
            _classes[obj] = os.getpid()
            return *reduced[:-1], functools.partial(_fill_class, reduced[-1])
        return reduced


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: bytes, number: int, outside: Sequence[object]) -> None:
        super().__init__(io.BytesIO(data))
        self.number, self.outside = number, outside

    def persistent_load(self, place: int) -> object:
        return self.outside[place]

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        return functools.partial(found, number=self.number) if found is _generator else found


def _fill_class(fill: Callable[[type, Any], Any], cls: type, state: Any) -> None:
    """In its own process a class is found again, and its attributes must not be put back."""
    if _classes.get(cls) != os.getpid():
        fill(cls, state)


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
