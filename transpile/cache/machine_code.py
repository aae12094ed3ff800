"""Keep the machine code of an entry's kernels next to it, with checksums."""

import contextlib
import hashlib
import os

from transpile.cache import folder
from transpile_runtime.native import code as native_code


def adopt(path: str) -> None:
    """Cache the kernels that are defined in the entry at `path`."""
    native_code.STORES[path] = ObjectFiles(path)


def _checksum(path: str, code: bytes) -> bytes:
    return hashlib.sha256(os.path.basename(path).encode() + code).digest()


class ObjectFiles:
    """One file for each kernel and processor: a checksum, then the object file."""

    def __init__(self, path: str) -> None:
        self.shard, filename = os.path.split(path)
        self.stem = filename.removesuffix(".py")
        self.folder = os.path.join(self.shard, "__pycache__")

    def _path(self, key: str) -> str:
        return os.path.join(self.folder, f"{self.stem}.{key}.nbc")

    def _require_private_shard(self) -> None:
        folder.require_private(os.path.dirname(self.shard))
        folder.require_private(self.shard)

    def read(self, key: str) -> bytes | None:
        try:
            self._require_private_shard()
            folder.require_private(self.folder)
        except OSError:
            return None
        data = folder.read(self._path(key)) or b""
        return data[32:] if data[:32] == _checksum(self._path(key), data[32:]) else None

    def write(self, key: str, code: bytes) -> None:
        with contextlib.suppress(OSError):
            self._require_private_shard()
            folder.make_private(self.folder)
            folder.write(self._path(key), _checksum(self._path(key), code) + code)
            folder.trim(self.shard, keep=self.stem)
