"""An exported gradient is right for every program of the corpus."""

import copy
import importlib
import pkgutil
import re
import runpy

import pytest

import transpile as tp
from programs import corpus
from support.corpus_checks import Example

for module in pkgutil.iter_modules(corpus.__path__):
    importlib.import_module(f"programs.corpus.{module.name}")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "name", [name for name, c in corpus.CASES.items() if "grad" not in c.may_refuse]
)
def test_exported_gradient(name, tmp_path):
    case, path = corpus.CASES[name], tmp_path / "out.py"
    example = Example(case, 0)
    g = tp.grad(case.f, case.wrt if len(case.wrt) > 1 else case.wrt[0])
    title = tp.export(g, path, *example.args)
    assert not re.search(r"^\s*(import|from) transpile", path.read_text("utf-8"), re.MULTILINE)
    example.check_gradient(runpy.run_path(str(path))[title](*copy.deepcopy(example.args)))
