import importlib
import linecache
import math
import os
import random
import subprocess
import sys
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import numpy as np
import pytest

os.environ.setdefault("TRANSPILE_VERIFY", "1")
_numbers = count()


def pytest_addoption(parser):
    add = parser.addoption
    add("--sample", type=int, default=0, metavar="N", help="run only N cases of each test")
    add("--share", type=float, default=0, help="run only this share of each test's cases, or N")
    add("--seed", default="", help="any text; it decides which cases those are")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    count, share, seed = map(config.getoption, ("sample", "share", "seed"))
    if not count and not share:
        return
    cases, kept = defaultdict(list), set()
    for item in items:
        cases[item.nodeid.partition("[")[0]].append(item)
    for name, group in cases.items():
        size = min(max(count, math.ceil(share * len(group))), len(group))
        kept.update(random.Random(f"{seed} {name}").sample(group, size))
    config.hook.pytest_deselected(items=[item for item in items if item not in kept])
    items[:] = [item for item in items if item in kept]


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory: pytest.TempPathFactory) -> Iterator[None]:
    """Keep the tests, and the processes that they start, out of the user's own cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRANSPILE_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def rng() -> np.random.Generator:
    return np.random.default_rng(0)


@pytest.fixture
def write_module(tmp_path, monkeypatch):
    """Write source (text to dedent, or bytes) to a file in `tmp_path`, and import it."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    names = []

    def write(source, name=None):
        names.append(name := name or f"written_{next(_numbers)}")
        data = source if isinstance(source, bytes) else textwrap.dedent(source).encode()
        (tmp_path / f"{name}.py").write_bytes(data)
        importlib.invalidate_caches()
        if name in sys.modules:
            return importlib.reload(sys.modules[name])
        return importlib.import_module(name)

    yield write
    for name in names:
        sys.modules.pop(name, None)


@pytest.fixture
def run_python(tmp_path):
    """Run Python in `tmp_path`, with a cache of its own there, and return the finished process."""

    def run(*args, status=0, **variables):
        found = [
            str(Path(p).resolve()) for p in os.environ.get("PYTHONPATH", "").split(os.pathsep) if p
        ]
        own = {"TRANSPILE_CACHE_DIR": str(tmp_path / "cache"), "PYTHONPATH": os.pathsep.join(found)}
        done = subprocess.run(
            [sys.executable, *map(str, args)],
            cwd=tmp_path,
            env=os.environ | own | variables,
            capture_output=True,
            encoding="utf-8",
            timeout=300,
        )
        assert done.returncode == status, done.stderr
        return done

    return run


@pytest.fixture
def own_linecache(monkeypatch):
    """A copy to clear. The source that attrs generates, for one, is kept nowhere else."""
    monkeypatch.setattr(linecache, "cache", dict(linecache.cache))
