"""Save, find and run generated modules.

An entry's file name ends with the checksum of its key, text and metadata. So a damaged entry is
never found, and writers that race for one name write the same bytes.
"""

import ast
import contextlib
import hashlib
import json
import linecache
import os
import re
import sys
import types
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from typing import Any, NamedTuple

from transpile.cache import folder, freeing

hits = 0
misses = 0


class Entry(NamedTuple):
    path: str
    text: str
    meta: dict[str, Any]


class CacheInfo(NamedTuple):
    directory: str
    entries: int
    bytes: int
    hits: int
    misses: int


def record_hit() -> None:
    global hits
    hits += 1


def record_miss() -> None:
    global misses
    misses += 1


def _tag(key: str) -> str:
    return hashlib.sha256(key.encode(errors="surrogatepass")).hexdigest()[:12]


def _checksum(key: str, text: bytes, meta: bytes) -> str:
    digest = hashlib.sha256()
    for part in (key.encode(errors="surrogatepass"), text, meta):
        digest.update(b"%d:%b" % (len(part), part))
    return digest.hexdigest()[:16]


def _stem(path: str) -> str:
    return os.path.basename(path).removesuffix(".py")


def _meta_path(path: str) -> str:
    return path.removesuffix(".py") + ".json"


def variants(key: str) -> Iterator[Entry]:
    """Yield the undamaged entries that were saved under `key`."""
    tag = _tag(key)
    for root in filter(None, (folder.directory(), folder.existing_spare())):
        shard = folder.shard(root, int(tag, 16))
        try:
            folder.require_private(root)
            folder.require_private(shard)
            names = [name for name in os.listdir(shard) if tag in name and name.endswith(".py")]
        except OSError:
            continue  # `save` follows a miss, and says what is wrong
        for name in sorted(names):
            path = os.path.join(shard, name)
            text, meta = folder.read(path), folder.read(_meta_path(path))
            if text is None or meta is None:
                continue
            if name.endswith(f"-{tag}-{_checksum(key, text, meta)}.py"):
                yield Entry(path, text.decode(), json.loads(meta))


def save(key: str, name: str, text: str, meta: dict[str, Any]) -> Entry:
    """Store an entry. The result can be loaded even if nothing could be written.

    Its `meta` has been through JSON, as that of an entry from `variants` has.
    """
    tag, source, data = _tag(key), text.encode(), json.dumps(meta).encode()
    label = re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_")[:48] or "function"
    filename = f"{label}-{tag}-{_checksum(key, source, data)}.py"

    def write_under(root: str) -> str:
        shard = folder.shard(root, int(tag, 16))
        path = os.path.join(shard, filename)
        with contextlib.suppress(FileNotFoundError):  # removed meanwhile, as by `clear_cache`
            folder.make_private(root, shard)
            folder.write(_meta_path(path), data)
            folder.write(path, source)
            folder.trim(shard, keep=_stem(path))
            return path
        folder.make_private(root, shard)
        return path

    root = folder.directory()
    try:
        path = write_under(root)
    except OSError as error:
        folder.warn_once(root, error)
        try:
            path = write_under(folder.spare())
        except OSError:
            path = os.path.join(os.devnull, filename)  # can never name somebody else's file
    return Entry(path, text, json.loads(data))


class _Loader:
    """Gives `linecache` the text again after it has been cleared."""

    def __init__(self, text: str) -> None:
        self.text = text

    def get_source(self, name: str) -> str:
        return self.text


def load(entry: Entry, namespace: dict[str, Any] | None = None) -> types.ModuleType:
    """Run `entry.text` as a new module, whose globals start as a copy of `namespace`."""
    name = "transpile_" + _stem(entry.path).replace("-", "_")
    module = types.ModuleType(name)
    loader: Any = _Loader(entry.text)
    spec = ModuleSpec(name, loader, origin=entry.path)
    own = dict(__name__=name, __file__=entry.path, __loader__=loader, __spec__=spec)
    vars(module).update(namespace or {}, **own)
    lines = re.findall(r".*\n|.+", entry.text)
    linecache.cache[entry.path] = (len(entry.text), None, lines, entry.path)
    with contextlib.suppress(OSError):
        os.utime(_meta_path(entry.path))  # marks it as recently used
    source: str | ast.Module = entry.text
    if "transpile_runtime.native import" in entry.text:
        from transpile.cache import machine_code

        machine_code.adopt(entry.path)
    else:
        vars(module).update(freeing.NAMESPACE)
        source = freeing.with_early_frees(ast.parse(entry.text, entry.path))
    code = compile(source, entry.path, "exec", dont_inherit=True)
    sys.modules[name] = module
    exec(code, vars(module))
    return module


def unload(module: types.ModuleType) -> None:
    """Forget a module from `load`. Functions of it that are still held keep working."""
    if sys.modules.get(module.__name__) is module:
        sys.modules.pop(module.__name__, None)
        linecache.cache.pop(module.__file__ or "", None)


def _all_files(root: str) -> list[folder.StoredFile]:
    return [file for n in range(folder.SHARDS) for file in folder.own_files(folder.shard(root, n))]


def cache_info() -> CacheInfo:
    """Return the cache's `directory`, `entries` and `bytes`, and this process's counts.

    `hits` counts the functions that were loaded from disk, and `misses` those that were generated.
    """
    root = folder.directory()
    files = _all_files(root)
    entries = sum(file.path.endswith(".py") for file in files)
    return CacheInfo(root, entries, sum(file.size for file in files), hits, misses)


def clear_cache() -> None:
    """Remove the cache's entries, and nothing else in its folder."""
    for root in filter(None, (folder.directory(), folder.existing_spare())):
        for file in _all_files(root):
            folder.remove(file.path)
        for number in range(folder.SHARDS):
            shard = folder.shard(root, number)
            for place in (os.path.join(shard, "__pycache__"), shard):
                with contextlib.suppress(OSError):
                    os.rmdir(place)
