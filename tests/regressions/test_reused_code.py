"""What a second call, a second process or an export must not take from the first."""

import enum
import runpy
import subprocess
import sys

import numpy as np
import pytest

import transpile as tp

GRID = np.zeros(4)
INNER = GRID[1:-1]
PRIOR = """
import dataclasses
import transpile as tp

@dataclasses.dataclass
class Settings:
    rate: float = {default}

def prior(s):
    return sum((getattr(s, f.name) - f.default) ** 2 for f in dataclasses.fields(s))

print(tp.value_and_grad(prior)(Settings(1.0))[0])
"""
MODEL = """
import numpy as np

IS_SQUARED = False

class Result:
    def __init__(self, value):
        self.value = value

def f(x):
    total = np.sum(x)
    return Result(total * total if IS_SQUARED else total)
"""


class Charge(enum.IntEnum):
    HELIUM = 2


@pytest.mark.slow
def test_an_edited_default_of_a_dataclass(tmp_path):
    script = tmp_path / "prior.py"
    for default in (2.0, 3.0):
        script.write_text(PRIOR.format(default=default))
        printed = subprocess.run([sys.executable, script], capture_output=True, check=True).stdout
        assert float(printed) == (1 - default) ** 2


def test_keys_that_are_equal_but_of_another_type():
    g = tp.jit(lambda table: np.array(list(table)))
    assert g({1: 0.5}).dtype == np.int64
    assert g({1.0: 0.5}).dtype == np.float64


def test_arithmetic_with_a_member_of_an_enum():
    assert tp.grad(lambda x: x * Charge.HELIUM)(1.0) == 2


def test_exported_constants_go_on_sharing_memory(tmp_path):
    def f(x):
        GRID[1:-1] = x
        return np.sum(INNER**2)

    x, path = np.array([1.0, 2.0]), tmp_path / "exported.py"
    name = tp.export(tp.jit(f), path, x)
    assert runpy.run_path(str(path))[name](x) == 5


def test_an_export_checks_the_flags_of_a_module_that_it_imports(tmp_path, monkeypatch):
    (tmp_path / "flagged_model.py").write_text(MODEL)
    monkeypatch.syspath_prepend(tmp_path)
    model = __import__("flagged_model")
    x, path = np.array([1.0, 4.0]), tmp_path / "exported.py"
    name = tp.export(tp.jit(model.f), path, x)
    exported = runpy.run_path(str(path))[name]
    assert exported(x).value == 5
    model.IS_SQUARED = True
    with pytest.raises(TypeError, match="IS_SQUARED"):
        exported(x)


def test_no_write_follows_a_floating_point_error():
    def f(row):
        row[0] = 5.0
        row[1] = 1 / row[2]
        row[2] = 7.0
        return row[0]

    rows = np.zeros((1, 3))
    with np.errstate(all="raise"), pytest.raises(FloatingPointError):
        tp.vmap(f)(rows)
    assert rows.tolist() == [[5, 0, 0]]
