"""Every defined function gives the value, dtype, shape, error and view that its library gives."""

import numpy as np
import pytest
from scipy import special

from support.sweep import calls, checks
from transpile.frontend.state import libraries
from transpile.ops import registry

CALLS = calls.recorded_calls()
QUICK = np.average, special.logsumexp
# They take no array, or only one that a function of the user's gets. The op table has them.
WITHOUT_ARRAYS = (
    "log hypot zeros empty ones eye tri identity broadcast_shapes diag_indices fromfunction "
    "fromiter row_stack trapz get_window issparse freeze"
).split()


def name(function):
    module = getattr(function, "__module__", "ufunc")
    return f"{module.partition('._')[0]}.{function.__name__}"


each_function = pytest.mark.parametrize(
    "function",
    [
        pytest.param(f, marks=() if f in QUICK else pytest.mark.slow, id=name(f))
        for f in sorted(CALLS, key=name)
        if CALLS[f]
    ],
)


def test_each_function_is_known_when_it_is_imported_by_name():
    assert [name(f) for f in CALLS if not libraries.is_known(f)] == []


def test_no_definition_escapes():
    missing = [f for f in registry.DEFINITIONS if calls.is_swept(f) and not CALLS.get(f)]
    # These are made from a degree alone.
    polynomials = [f for f in missing if getattr(f, "__module__", "").endswith("_orthogonal")]
    assert {f.__name__ for f in missing if f not in polynomials} <= set(WITHOUT_ARRAYS)


@each_function
def test_awkward_data(function):
    assert checks.data_faults(CALLS[function][0], np.random.default_rng(0)) == []


@each_function
def test_dtypes_keywords_and_views(function):
    assert checks.form_faults(CALLS[function][0]) == []
