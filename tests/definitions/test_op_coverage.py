"""Every public function of NumPy is accounted for, tested, and listed in the docs."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import scipy
from scipy import special, stats

from programs import solvers, sparse
from support.op_table import ROWS
from transpile.ops import families, registry

DOCS = Path(__file__).parents[2] / "docs"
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
        called |= (
            _names(function.__code__)
            if function.__module__.startswith("support.op_table")
            else set()
        )
        called.add(function.__name__)
    programs = *solvers.PROGRAMS, *sparse.PROGRAMS.values()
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
            inherited -= {"__call__", "freeze"}  # they only keep the parameters
            assert all((type(dist), m) in registry.OBJECT_METHODS for m in inherited), name


def test_the_page_of_functions_is_current():
    page = (DOCS / "functions.md").read_text(encoding="utf-8")
    if script["versions"]() not in page:
        pytest.skip(f"the page is not for NumPy {np.__version__} and SciPy {scipy.__version__}")
    assert page == script["page"](), "run docs/make_functions.py"


def test_definitions_are_imported_only_for_what_a_program_uses(run_python):
    script = """
import sys
import numpy as np
from transpile.ops import families, registry

def loaded(part):
    return f"transpile.definitions.{part}" in sys.modules

families.load_core()
families.load_for(np.sum)
assert not loaded("numpy")
families.load_for(np.interp)
assert np.interp in registry.DEFINITIONS and "scipy" not in sys.modules
from scipy import special
families.load_for(special.erf)
assert registry.OPS[special.erf].partials and not loaded("scipy.stats")
from scipy import ndimage
families.load_for(ndimage.sobel)
assert ndimage.sobel in registry.DEFINITIONS and "scipy.stats" not in sys.modules
"""
    run_python("-c", script)
