"""The cache on disk: where it is, whether it can be trusted, and keeping it within its size.

    DIRECTORY/entries-1f/loss_grad-KEY-CHECKSUM.py
                         loss_grad-KEY-CHECKSUM.json
                         __pycache__/loss_grad-KEY-CHECKSUM.KERNEL.nbc

The key picks one of `SHARDS` folders, each with an even share of the bounds, so that no look-up or
save reads the whole cache. Nothing is locked: files appear by renaming, and may go at any time.
"""

import atexit
import contextlib
import os
import re
import stat
import time
import warnings
from collections.abc import Iterator
from typing import NamedTuple

SHARDS = 32
MAX_BYTES = 512 * 2**20
MAX_ENTRIES = 8192
ABANDONED_AFTER = 3600  # seconds, for a temporary file

OWN_FILE = re.compile(
    r"(?P<stem>\w+-[0-9a-f]{12}-[0-9a-f]{16})\.(py|json|.+\.(nbc|nbi|pyc))(\.[0-9a-f]{16}\.tmp)?",
    re.ASCII,
)

_warned: set[str] = set()
_spares: dict[int, str] = {}  # by process, since a forked child must not remove its parent's


def directory() -> str:
    if chosen := os.environ.get("TRANSPILE_CACHE_DIR"):
        return os.path.abspath(os.path.expanduser(chosen))
    import platformdirs

    with contextlib.suppress(RuntimeError):
        if os.path.isabs(found := platformdirs.user_cache_dir("transpile", appauthor=False)):
            return found
    return spare()  # the user has no home, as in some containers


def shard(root: str, number: int) -> str:
    return os.path.join(root, f"entries-{number % SHARDS:02x}")


def require_private(path: str) -> None:
    """Raise OSError unless `path` is a folder that only this user can write to."""
    status = os.stat(path)
    if not stat.S_ISDIR(status.st_mode):
        raise NotADirectoryError("it is not a folder")
    if not hasattr(os, "geteuid"):  # Windows has access lists, which the mode does not show
        return
    if status.st_uid != os.geteuid():
        raise PermissionError("it belongs to another user")
    if status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise PermissionError("other users can write to it; `chmod go-w` stops that")


def make_private(*paths: str) -> None:
    for path in paths:
        if not os.path.exists(path):
            os.makedirs(path, mode=0o700, exist_ok=True)
        require_private(path)


def warn_once(root: str, error: OSError) -> None:
    if root not in _warned:
        _warned.add(root)
        warnings.warn(
            f"transpile cannot use the cache folder {root!r}: {error}. Generated code is kept for "
            "this process only. Set TRANSPILE_CACHE_DIR to choose another folder.",
            stacklevel=2,
        )


def existing_spare() -> str | None:
    return _spares.get(os.getpid())


def spare() -> str:
    """A private folder that lasts as long as this process, for when the cache is unusable."""
    if (path := existing_spare()) is None:
        import tempfile

        path = tempfile.mkdtemp(prefix="transpile-")
        atexit.register(_remove_spare, path, os.getpid())
        path = _spares.setdefault(os.getpid(), path)
    return path


def _remove_spare(path: str, owner: int) -> None:
    if os.getpid() == owner:
        import shutil

        shutil.rmtree(path, ignore_errors=True)


def read(path: str) -> bytes | None:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return None


def write(path: str, data: bytes, mode: int = 0o600) -> None:
    """Make `path` hold `data`, all at once."""
    if read(path) == data:
        return
    temporary = f"{path}.{os.urandom(8).hex()}.tmp"
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(data)
        os.replace(temporary, path)
    except BaseException:
        remove(temporary)
        raise


def remove(path: str) -> None:
    with contextlib.suppress(OSError):
        os.unlink(path)


class StoredFile(NamedTuple):
    path: str
    stem: str
    size: int
    modified: float


def own_files(folder: str) -> Iterator[StoredFile]:
    """The files in a shard that belong to entries, whole or not."""
    for place in (folder, os.path.join(folder, "__pycache__")):
        with contextlib.suppress(OSError), os.scandir(place) as listing:
            for item in listing:
                if (match := OWN_FILE.fullmatch(item.name)) and not item.is_dir():
                    with contextlib.suppress(OSError):
                        status = item.stat(follow_symlinks=False)
                        yield StoredFile(item.path, match["stem"], status.st_size, status.st_mtime)


def trim(folder: str, keep: str) -> None:
    """Remove a shard's least recently used entries, other than `keep`, until it is in bounds."""
    entries: dict[str, list[StoredFile]] = {}
    size, abandoned = 0, time.time() - ABANDONED_AFTER
    for file in own_files(folder):
        if file.modified < abandoned and file.path.endswith(".tmp"):
            remove(file.path)
        else:
            entries.setdefault(file.stem, []).append(file)
            size += file.size
    count = len(entries)
    entries.pop(keep, None)
    for files in sorted(entries.values(), key=lambda files: max(f.modified for f in files)):
        if size <= MAX_BYTES // SHARDS and count <= MAX_ENTRIES // SHARDS:
            break
        for file in files:
            remove(file.path)
            size -= file.size
        count -= 1
