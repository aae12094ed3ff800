"""The corpus and the op table on device arrays. `-m gpu` runs them on a real GPU."""

import importlib
import pkgutil

import pytest

import corpus
import devices
import transpile as tp
from corpus_checks import CHECKS, applies
from op_table import ROWS, checks

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

for module in pkgutil.iter_modules(corpus.__path__):
    importlib.import_module(f"corpus.{module.name}")


@pytest.fixture(scope="module", params=devices.DEVICES)
def cp(request):
    with devices.device(request.param) as cupy:
        yield cupy


@pytest.fixture(autouse=True)
def on_device(cp, monkeypatch):
    devices.send_all_calls_through(cp, monkeypatch)


def some_quick(every, params):
    return [
        pytest.param(*values, id=name, marks=[pytest.mark.slow] if k % every else [])
        for k, (name, *values) in enumerate(params)
    ]


def is_missing_from_cupy(error):
    return "CuPy has no " in str(error) or "CuPy's version of " in str(error)


CASES = [(f"{mode}-{name}", case, mode) for name, case in corpus.CASES.items() for mode in CHECKS]


@pytest.mark.parametrize("case, mode", some_quick(53, CASES))
def test_corpus(case, mode):
    if not applies(case, mode):
        pytest.skip("the mode does not apply to this program")
    try:
        CHECKS[mode](case)
    except tp.TranspileError as error:
        if is_missing_from_cupy(error):
            pytest.skip(str(error).splitlines()[0])
        if not case.may_refuse:
            raise


@pytest.mark.parametrize("check", [checks.check_first_order, checks.check_batching])
@pytest.mark.parametrize("row", some_quick(67, [(str(row), row) for row in ROWS]))
def test_op_table(row, check):
    try:
        check(row)
    except tp.TranspileError as error:
        if not is_missing_from_cupy(error):
            raise
        pytest.skip(str(error).splitlines()[0])
