"""Python's own tools on transformed functions and on generated code."""

import cProfile
import inspect
import io
import pdb
import pstats
import pydoc
import sys
import traceback
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import transpile as tp

X = np.array([0.0, 1.5])


def energy(x, i=0):
    """The energy of x."""
    root = np.sqrt(x)
    return np.sum(root) * x[i]


def test_inspect_and_help():
    g = tp.vmap(tp.grad(energy))
    assert inspect.getsource(g) == inspect.getsource(energy)
    assert inspect.signature(g) == inspect.signature(energy)
    text = pydoc.render_doc(g, renderer=pydoc.plaintext)
    assert "energy(x, i=0)" in text and "The energy of x." in text


def frames_of(error):
    return [(frame.name, frame.line) for frame in traceback.extract_tb(error.__traceback__)]


def test_a_traceback_has_the_generated_line_and_then_the_users():
    with pytest.raises(IndexError) as caught:
        tp.grad(energy)(X + 1, 5)
    generated, written = frames_of(caught.value)[-2:]
    assert generated[0] == "energy_grad" and "[i]" in generated[1]
    assert written == ("energy", "return np.sum(root) * x[i]")
    assert "x[i]" in "".join(traceback.format_exception(caught.value))
    assert "x[i]" in str(caught.getrepr())


def test_errstate_finds_the_line_behind_an_infinite_slope():
    with np.errstate(all="raise"), pytest.raises(FloatingPointError) as caught:
        tp.grad(energy)(X, 1)
    assert frames_of(caught.value)[-1] == ("energy", "root = np.sqrt(x)")


def test_getsource_of_the_running_code():
    g, seen = tp.grad(energy), []
    source = tp.source(g, X + 1)
    sys.setprofile(
        lambda frame, *_: frame.f_code.co_name == "energy_grad" and seen.append(frame.f_code)
    )
    try:
        g(X + 1)
    finally:
        sys.setprofile(None)
    assert inspect.getsourcefile(seen[0]) == source.path
    assert source.endswith(inspect.getsource(seen[0]))


def test_pdb_stops_in_generated_code():
    g, out = tp.grad(energy), io.StringIO()
    source = tp.source(g, X + 1)
    commands = (
        f"tbreak {source.path}:{source.count(chr(10))}\ncontinue\nlonglist\np root\ncontinue\n"
    )
    tracer = sys.gettrace()
    pdb.Pdb(stdin=io.StringIO(commands), stdout=out, nosigint=True, readrc=False).runcall(g, X + 1)
    sys.settrace(tracer)
    assert "def energy_grad" in out.getvalue()
    assert repr(np.sqrt(X + 1)) in out.getvalue()


def test_a_profile_names_the_generated_function():
    g = tp.grad(energy)
    path = tp.source(g, X + 1).path
    with cProfile.Profile() as profile:
        g(X + 1)
    assert pstats.Stats(profile).get_stats_profile().func_profiles["energy_grad"].file_name == path


def test_source_runs_nothing_and_follows_the_latest_call(capsys):
    def f(x):
        print("ran")
        return np.sum(x * x)

    g = tp.grad(f)
    single, unknown = tp.source(g, np.float32(X)), tp.source(g)
    assert capsys.readouterr().out == ""
    g(np.float32(X))
    assert tp.source(g).path == single.path != unknown.path


def test_source_says_when_it_needs_arguments():
    with pytest.raises(tp.TranspileError, match="Pass example arguments"):
        tp.source(tp.grad(lambda p: np.sum(p.weights)))
    with pytest.raises(TypeError, match="takes a transformed function"):
        tp.source(energy)


def test_no_folder_is_crowded():
    root = Path(__file__).resolve().parents[2]
    files = [f for top in ("transpile", "runtime", "tests") for f in (root / top).rglob("[!_]*.py")]
    assert [folder for folder, n in Counter(f.parent for f in files).items() if n > 25] == []
