"""Every public function of NumPy is accounted for, tested, and listed in the docs."""

import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy
from scipy import special, stats

import solver_programs
import sparse_programs
from op_table import ROWS
from transpile.ops import families, registry

DOCS = Path(__file__).parents[1] / "docs"
script = runpy.run_path(str(DOCS / "make_functions.py"))
Status, survey = script["Status"], script["survey"]


@pytest.mark.parametrize("namespace", ["numpy", "numpy.linalg", "numpy.fft"])
def test_every_function_is_supported_or_refused_with_a_reason(namespace):
    unaccounted = (Status.UNKNOWN, Status.BATCHED)
    assert [name for name, (found, _) in survey(namespace).items() if found in unaccounted] == []


def test_every_method_of_an_array_is_supported_or_refused_with_a_reason():
    names = [name for name in dir(np.ones(1)) if name[0] != "_" and hasattr(np.ones((1, 1)), name)]
    assert [name for name in names if script["method_status"](name) is Status.UNKNOWN] == []


def test_every_special_ufunc_is_an_op():
    found = survey("scipy.special")
    ufuncs = [name for name in found if isinstance(getattr(special, name), np.ufunc)]
    assert len(ufuncs) > 200
    assert [name for name in ufuncs if found[name][0] is Status.UNKNOWN] == []


def _names(code):
    nested = (name for c in code.co_consts if hasattr(c, "co_names") for name in _names(c))
    return {*code.co_names, *nested}


def test_every_definition_has_a_row_in_the_table():
    for namespace in script["NAMESPACES"]:
        survey(namespace)
    called = set()
    for row in ROWS:
        function = getattr(row.function, "write", row.function)
        called |= _names(function.__code__) if function.__module__.startswith("op_table") else set()
        called.add(function.__name__)
    programs = *solver_programs.PROGRAMS, *sparse_programs.PROGRAMS.values()
    called |= {name for f in programs for name in _names(f.__code__)}
    deprecated = {"row_stack", "trapz"}
    assert {f.__name__ for f in registry.DEFINITIONS} - called - deprecated == set()


def test_a_distribution_inherits_no_definition_that_is_not_its_own():
    """The methods of `binom` would be wrong for its subclass `bernoulli`."""
    families.load("scipy")
    same_density = {"erlang"}
    for name, dist in vars(stats).items():
        if isinstance(dist, stats.rv_continuous | stats.rv_discrete) and name not in same_density:
            inherited = {m for cls, m in registry.OBJECT_METHODS if isinstance(dist, cls)}
            assert all((type(dist), m) in registry.OBJECT_METHODS for m in inherited), name


def test_the_page_of_functions_is_current():
    page = (DOCS / "functions.md").read_text(encoding="utf-8")
    if script["versions"]() not in page:
        pytest.skip(f"the page is not for NumPy {np.__version__} and SciPy {scipy.__version__}")
    assert page == script["page"](), "run docs/make_functions.py"


def test_each_family_is_imported_for_every_name_that_it_registers():
    script = """
import sys
from transpile.ops import families, registry
families.load_named()
tables = [t for name, t in vars(registry).items() if isinstance(t, dict | set) and name.isupper()]
tables = [t for t in tables if t is not registry.COMPILE_TIME and t is not registry.ON_OPERANDS]
assert not any(f"transpile.ops.{family}" in sys.modules for family in families.BY_NAME)
for family, names in families.BY_NAME.items():
    before = [dict(t) if isinstance(t, dict) else set(t) for t in tables]
    __import__(f"transpile.ops.{family}")
    for old, new in zip(before, tables):
        assert isinstance(old, set) or old.items() <= new.items(), f"{family} replaces a rule"
        for key in set(new) - set(old):
            key = key[0] if isinstance(key, tuple) else key
            assert getattr(key, "__name__", key) in names.split(), (family, key)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
