"""Every defined function gives the value, dtype, shape, error and view that its library gives."""

import numpy as np
import pytest
from scipy import linalg, signal, special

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


# Faults that are not mended yet, all on degenerate input. docs/limits.md names them.
FAULTS_ON_DATA = {
    linalg.lu_solve: "an infinity spreads further",
    signal.filtfilt: "an infinite denominator gives zeros",
    signal.freqresp: "a state-space system that is singular or not finite raises otherwise",
    signal.impulse: "a denominator that is zero or infinite",
    signal.step: "a denominator that is zero or infinite",
    signal.lfilter_zi: "a leading zero in the denominator gives NaN",
    signal.peak_widths: "minus infinity gives an IndexError",
    signal.savgol_filter: "a NaN near an end does not raise",
    signal.sosfilt_zi: "a pole at 1 gives NaN, and does not raise",
    signal.sosfiltfilt: "a pole at 1 gives NaN, and does not raise",
}
FAULTS_OF_FORM = dict.fromkeys([signal.impulse, signal.step], "boolean coefficients")


def each_function(faults):
    def marks(f):
        if f in faults:
            yield pytest.mark.xfail(reason=faults[f], raises=AssertionError, strict=True)
        if f not in QUICK:
            yield pytest.mark.slow

    swept = [f for f in sorted(CALLS, key=name) if CALLS[f]]
    params = [pytest.param(f, marks=list(marks(f)), id=name(f)) for f in swept]
    return pytest.mark.parametrize("function", params)


def test_each_function_is_known_when_it_is_imported_by_name():
    assert [name(f) for f in CALLS if not libraries.is_known(f)] == []


def test_no_definition_escapes():
    missing = [f for f in registry.DEFINITIONS if calls.is_swept(f) and not CALLS.get(f)]
    # These are made from a degree alone.
    polynomials = [f for f in missing if getattr(f, "__module__", "").endswith("_orthogonal")]
    assert {f.__name__ for f in missing if f not in polynomials} <= set(WITHOUT_ARRAYS)


@each_function(FAULTS_ON_DATA)
def test_awkward_data(function):
    assert checks.data_faults(CALLS[function][0], np.random.default_rng(0)) == []


@each_function(FAULTS_OF_FORM)
def test_dtypes_keywords_and_views(function):
    assert checks.form_faults(CALLS[function][0]) == []
