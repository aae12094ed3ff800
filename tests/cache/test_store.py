import errno
import inspect
import linecache
import os
import shutil
import stat
import subprocess
import sys
import textwrap
import traceback
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import pytest

from transpile.cache import folder, store

TEXT = "def f(x):\n    return 6 / x\n"
KERNEL = """from transpile_runtime.native import calls as nt


@nt.kernel()
def f(work, x: "float64"):
    nt.export(work, 0, (6 / x,))
"""
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and signals")
pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("TRANSPILE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(folder, "_spares", {})
    return tmp_path / "cache"


def python(code, *args):
    code = "import os, sys\nfrom transpile.cache import store\n" + textwrap.dedent(code)
    command = [sys.executable, "-W", "error::UserWarning", "-c", code, *args]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


def output(process):
    text = process.communicate(timeout=120)[0]
    assert process.returncode == 0
    return text.strip()


def files(root):
    return sorted(path for path in root.rglob("*") if path.is_file())


def test_variants_share_a_key():
    first = store.save("key", "f", TEXT, {"guards": (1, 2)})
    second = store.save("key", "f", TEXT, {"guards": [3]})
    store.save("other", "f", TEXT, {})
    assert first.meta == {"guards": [1, 2]}
    assert Path(first.path).read_text() == TEXT
    assert sorted(store.variants("key")) == sorted([first, second])
    assert list(store.variants("unknown")) == []
    assert store.load(first, {"extra": 1}).extra == 1


@pytest.mark.parametrize("name", ["<lambda>", "../../x", "é\n'\0", "", "a" * 999])
def test_any_name_stays_inside_the_cache(name, root):
    entry = store.save("key", name, TEXT, {})
    assert Path(entry.path).parent.parent == root
    assert list(store.variants("key")) == [entry]
    assert store.cache_info().entries == 1


DAMAGE = {
    "empty": lambda data: b"",
    "truncated": lambda data: data[: len(data) // 2],
    "garbled": lambda data: bytes(byte ^ 0xA5 for byte in data),
    "edited": lambda data: data.replace(b"6", b"7"),
}


@pytest.mark.parametrize("suffix", [".py", ".json"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_not_found_and_saving_mends_it(damage, suffix):
    entry = store.save("key", "f", TEXT, {"n": 6})
    path = Path(entry.path).with_suffix(suffix)
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    assert list(store.variants("key")) == []
    assert store.load(entry).f(2) == 3
    store.save("key", "f", TEXT, {"n": 6})
    assert list(store.variants("key")) == [entry]


@pytest.mark.usefixtures("own_linecache")
def test_source_outlives_a_deleted_folder(root):
    entry = store.save("key", "f", TEXT, {})
    f = store.load(entry).f
    shutil.rmtree(root)
    for forget in (linecache.checkcache, linecache.clearcache):
        forget()
        assert inspect.getsource(f) == TEXT
        with pytest.raises(ZeroDivisionError) as caught:
            f(0)
        assert "return 6 / x" in "".join(traceback.format_exception(caught.value))
    assert store.cache_info().entries == 0
    assert Path(store.save("key", "f", TEXT, {}).path).exists()


def works_with_one_warning(match):
    with pytest.warns(UserWarning, match=match) as caught:
        entries = [store.save(key, "f", TEXT, {}) for key in "abc"]
    assert len(caught) == 1
    for entry in entries:
        f = store.load(entry).f
        assert f(2) == 3
        assert inspect.getsource(f) == TEXT
    return entries


@pytest.mark.parametrize("below", ["", "sub"])
def test_a_file_in_place_of_the_folder(below, root, monkeypatch):
    root.write_text("mine")
    monkeypatch.setenv("TRANSPILE_CACHE_DIR", str(root / below))
    entries = works_with_one_warning("TRANSPILE_CACHE_DIR")
    assert list(store.variants("a")) == entries[:1]
    store.clear_cache()
    assert root.read_text() == "mine"


def test_a_full_disk(root, monkeypatch):
    def full(*paths):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "replace", full)
    works_with_one_warning("No space left")
    assert files(root) == []


@posix
@pytest.mark.parametrize("mode", [0o777, 0o770, 0o1777])
def test_a_folder_that_others_can_write_to_is_neither_read_nor_written(mode, root):
    entry = store.save("key", "f", TEXT, {})
    assert stat.S_IMODE(root.stat().st_mode) == 0o700
    assert stat.S_IMODE(os.stat(entry.path).st_mode) == 0o600
    root.chmod(mode)
    before = files(root)
    assert list(store.variants("key")) == []
    works_with_one_warning("other users can write")
    assert files(root) == before
    assert stat.S_IMODE(root.stat().st_mode) == mode


@posix
def test_another_users_folder_is_not_read(monkeypatch):
    store.save("key", "f", TEXT, {})
    monkeypatch.setattr(os, "geteuid", lambda other=os.geteuid() + 1: other)
    assert list(store.variants("key")) == []
    works_with_one_warning("another user")


def test_the_spare_folder_goes_with_the_process(root):
    root.touch()
    code = """
        import warnings
        warnings.simplefilter("ignore")
        print(store.save("key", "f", "", {}).path)
    """
    assert not Path(output(python(code))).parent.parent.exists()


RACE = """
for n in range(40):
    text = f"answer = {n}\\n" + "# padding\\n" * 2000
    entry = next(store.variants(str(n)), None) or store.save(str(n), "f", text, {"n": n})
    assert store.load(entry).answer == entry.meta["n"] == n
"""


def test_eight_processes_race(root):
    for process in [python(RACE) for _ in range(8)]:
        output(process)
    assert store.cache_info().entries == 40
    assert len(files(root)) == 80


def test_eight_threads_race(root):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: exec(RACE, {"store": store}), range(8)))
    assert len(files(root)) == 80


def test_clearing_while_others_write():
    with ThreadPoolExecutor(3) as pool, warnings.catch_warnings(action="ignore"):
        writers = [pool.submit(exec, RACE, {"store": store}) for _ in range(3)]
        while not all(writer.done() for writer in writers):
            store.clear_cache()
    assert [writer.result() for writer in writers] == [None] * 3


@posix
@pytest.mark.parametrize("suffix", [".json", ".py"])
def test_a_killed_writer_blocks_nobody(suffix, root):
    code = """
        replace = os.replace
        os.replace = lambda a, b: os.kill(os.getpid(), 9) if b.endswith(sys.argv[1]) else replace(a, b)
        store.save("key", "f", sys.argv[2], {})
    """  # noqa: E501
    with python(code, suffix, TEXT) as process:
        assert process.wait(60) == -9
    (left,) = root.rglob("*.tmp")
    assert list(store.variants("key")) == []
    os.utime(left, (0, 0))
    entry = store.save("key", "f", TEXT, {})
    assert list(store.variants("key")) == [entry]
    assert not left.exists()


@pytest.mark.parametrize("bound, value", [("MAX_BYTES", 128_000), ("MAX_ENTRIES", 96)])
def test_the_cache_stays_in_bounds(bound, value, monkeypatch):
    monkeypatch.setattr(folder, bound, value)
    for n in range(300):
        assert Path(store.save(str(n), "f", "#" * 1000, {}).path).exists()
    info = store.cache_info()
    assert value / 2 < (info.bytes if bound == "MAX_BYTES" else info.entries) <= value


def test_the_least_recently_used_entry_goes_first(root, monkeypatch):
    monkeypatch.setattr(folder, "MAX_ENTRIES", 2 * folder.SHARDS)
    used, _ = (store.save("key", "f", TEXT, {"n": n}) for n in range(2))
    for path in files(root):
        os.utime(path, (1, 1))
    store.load(used)
    store.save("key", "f", TEXT, {"n": 2})
    assert sorted(entry.meta["n"] for entry in store.variants("key")) == [0, 2]


def test_foreign_files_are_not_counted_evicted_or_cleared(root, monkeypatch):
    shard = Path(store.save("key", "f", TEXT, {}).path).parent
    (shard / "__pycache__").mkdir()
    foreign = [root / "a.py", shard / "b.py", shard / "b.json", shard / "__pycache__" / "c.nbc"]
    for path in foreign:
        path.write_text("mine")
    assert store.cache_info()[:3] == (str(root), 1, len(TEXT) + len("{}"))
    monkeypatch.setattr(folder, "MAX_BYTES", 0)
    store.save("key", "g", TEXT, {})
    store.clear_cache()
    assert files(root) == sorted(foreign)


def test_counters():
    before = store.cache_info()
    store.record_hit(), store.record_miss(), store.record_miss()
    assert store.cache_info()[3:] == (before.hits + 1, before.misses + 2)


def run_kernel(entry):
    """Return whether the machine code came from disk."""
    from transpile_runtime.native import compiler

    with mock.patch.object(compiler, "translate", wraps=compiler.translate) as spy:
        assert store.load(entry).f(2.0) == (3,)
    return not spy.called


def test_machine_code_is_cached_checked_counted_and_cleared(root):
    pytest.importorskip("llvmlite")
    entry = store.save("key", "f", KERNEL, {})
    size = store.cache_info().bytes
    assert [run_kernel(entry), run_kernel(entry)] == [False, True]
    (path,) = root.rglob("*.nbc")
    assert store.cache_info().bytes == size + path.stat().st_size
    for damage in DAMAGE.values():
        path.write_bytes(damage(path.read_bytes()))
        assert [run_kernel(entry), run_kernel(entry)] == [False, True]
    code = """
        f = store.load(next(store.variants("key"))).f
        print(*f(2.0), "transpile_runtime.native.compiler" in __import__("sys").modules)
    """
    assert output(python(code)) == "3.0 False"
    store.clear_cache()
    assert list(root.iterdir()) == []
    shutil.rmtree(root)
    assert not run_kernel(entry)
