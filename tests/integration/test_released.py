"""What release 0.1.0 pickled or exported still opens, and gives the same answers."""

import importlib
import pickle
import runpy
import sys
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import transpile as tp

FOLDER = Path(__file__).resolve().parents[1] / "released"
FILES = {
    name: pickle.loads((FOLDER / f"{name}.pickle").read_bytes()) for name in ("plain", "by_value")
}
FUNCTIONS = [name for name in FILES["plain"] if name not in ("rows", "structure")]


@pytest.fixture
def model(monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    return importlib.import_module("released_model")


def check(function, row):
    _, args, expected = row
    found = function(*args)
    for part, wanted in zip(found, expected) if type(expected) is tuple else [(found, expected)]:
        assert_allclose(part, wanted)


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("file", FILES)
def test_a_pickled_function(model, file, name):
    if file == "by_value":
        pytest.importorskip("cloudpickle")
        if sys.version_info[:2] != (3, 11):
            pytest.skip("a function that is pickled by value holds the bytecode of Python 3.11")
    row, function = model.functions()[name], pickle.loads(FILES[file][name])
    assert type(function) is type(row[0])
    assert vars(function).get("_transform") == vars(row[0]).get("_transform")
    check(function, row)


def test_a_pickled_ragged_and_structure(model):
    rows = pickle.loads(FILES["plain"]["rows"])
    assert rows.lengths.tolist() == [1, 0, 3] and rows[2].tolist() == model.X.tolist()
    assert_allclose(tp.vmap(model.cubes)(rows), [0.125, 0, 7.125])
    assert tp.tree.unflatten(pickle.loads(FILES["plain"]["structure"]), [3, 4]) == {"a": (3, 4)}


@pytest.mark.parametrize("name", ["grad", "hessian", "ragged", "mask"])
def test_an_export_runs_and_can_be_replaced(model, tmp_path, name):
    path = tmp_path / "old.py"
    path.write_bytes((FOLDER / f"{name}_export.txt").read_bytes())
    row, module = model.functions()[name], runpy.run_path(str(path))
    check(module[module["__all__"][0]], row)
    new = tp.export(row[0], path, *row[1])
    check(runpy.run_path(str(path))[new], row)
