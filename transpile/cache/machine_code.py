"""Keep the machine code of an entry's `cache=True` kernels, with checksums.

Numba's own cache trusts its files, shares an unlocked index between processes, and raises if the
folder is full or gone. So the kernels of entries, and no other functions, get this one instead.
"""

import contextlib
import hashlib
import os
import pickle
import sys
import types
from typing import Any

import numba
from numba.core import caching, compiler, dispatcher, serialize

from transpile.cache import folder

_entries: set[str] = set()
_numba_cache = dispatcher.FunctionCache


def adopt(path: str) -> None:
    """Take over the caching of the kernels that are defined in the entry at `path`."""
    _entries.add(path)
    dispatcher.FunctionCache = _cache_for  # Numba has no setting for the class of a cache


def _cache_for(function: types.FunctionType) -> Any:
    if function.__code__.co_filename not in _entries:
        return _numba_cache(function)
    return caching.NullCache() if function.__closure__ else KernelCache(function)


def _checksum(path: str, payload: bytes) -> bytes:
    return hashlib.sha256(os.path.basename(path).encode() + payload).digest()


class KernelCache(caching.NullCache):
    """One file for each signature and processor: a checksum, then Numba's pickled result."""

    def __init__(self, function: types.FunctionType) -> None:
        self.shard, filename = os.path.split(function.__code__.co_filename)
        self.stem = filename.removesuffix(".py")
        self.kernel = function.__qualname__, function.__code__.co_firstlineno

    @property
    def cache_path(self) -> str:
        return os.path.join(self.shard, "__pycache__")

    def _path(self, signature: Any, codegen: Any) -> str:
        versions = numba.__version__, sys.version
        key = repr((self.kernel, str(signature), codegen.magic_tuple(), versions))
        digest = hashlib.sha256(key.encode()).hexdigest()[:16]
        return os.path.join(self.cache_path, f"{self.stem}.{digest}.nbc")

    def _require_private_shard(self) -> None:
        folder.require_private(os.path.dirname(self.shard))
        folder.require_private(self.shard)

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        path = self._path(signature, context.codegen())
        try:
            self._require_private_shard()
            folder.require_private(self.cache_path)
        except OSError:
            return None
        data = folder.read(path) or b""
        if data[:32] != _checksum(path, data[32:]):
            return None
        saved_for, parts = pickle.loads(data[32:])
        return compiler.CompileResult._rebuild(context, *parts) if saved_for == signature else None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.lifted or result.library.has_dynamic_globals:
            return  # such code holds addresses in this process
        path = self._path(signature, result.codegen)
        payload = serialize.dumps((signature, result._reduce()))
        with contextlib.suppress(OSError):
            self._require_private_shard()
            folder.make_private(self.cache_path)
            folder.write(path, _checksum(path, payload) + payload)
            folder.trim(self.shard, keep=self.stem)
