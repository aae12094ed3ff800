"""The corpus and the op table on device arrays. `-m gpu` runs them on a real GPU."""

import dataclasses
import importlib
import pkgutil
import re

import pytest

import transpile as tp
from programs import corpus
from support import corpus_checks, devices
from support.corpus_checks import CHECKS, applies, of_x_alone
from support.op_table import ROWS, checks

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

for module in pkgutil.iter_modules(corpus.__path__):
    importlib.import_module(f"programs.corpus.{module.name}")


@pytest.fixture(scope="module", params=devices.DEVICES)
def cp(request):
    with devices.device(request.param) as cupy:
        yield cupy


@pytest.fixture(autouse=True)
def on_device(cp, monkeypatch):
    devices.send_all_calls_through(cp, monkeypatch)

    def bound_on_device(case, args):
        """A function may write to the arguments that are bound, so they go to the device too."""
        sent = devices.moved(args, lambda x: devices.to_device(cp, x))
        return of_x_alone(case, sent)[0], of_x_alone(case, args)[1]

    monkeypatch.setattr(corpus_checks, "of_x_alone", bound_on_device)


def some_quick(every, params):
    return [
        pytest.param(*values, id=name, marks=[pytest.mark.slow] if k % every else [])
        for k, (name, *values) in enumerate(params)
    ]


# What the tables need and CuPy 14.2 or the test double lacks. Any other refusal fails.
LACKING = {
    "numpy": "polynomial",
    "scipy": "interpolate optimize sparse spatial",
    "scipy.linalg": """eig eigh eigh_tridiagonal fractional_matrix_power logm polar solve_banded
        solve_continuous_are solve_discrete_are solve_discrete_lyapunov solve_sylvester sqrtm""",
    "scipy.special": """betaincc betainccinv chndtr chndtrix eval_gegenbauer hankel1 hankel2 hyp0f1
        hyp1f1 iv ive jv kv ndtri_exp owens_t spherical_in spherical_jn spherical_kn stdtr stdtrit
        yv""",
}
PREFIXES = tuple(f"{home}.{name}." for home, names in LACKING.items() for name in names.split())
REFUSAL = re.compile(r"\S+\.py:\d+, in \S+: CuPy(?: has no|'s version of) ([\w.]+)")


def names_only_what_is_lacking(error):
    """Whether each of its problems gives a line, and a function from the list."""
    found = [REFUSAL.match(problem) for problem in str(error).split("\n\n")]
    return all(match and f"{match[1]}.".startswith(PREFIXES) for match in found)


CASES = [(f"{mode}-{name}", case, mode) for name, case in corpus.CASES.items() for mode in CHECKS]


@pytest.mark.parametrize("case, mode", some_quick(53, CASES))
def test_corpus(case, mode):
    if not applies(case, mode):
        pytest.skip("the mode does not apply to this program")
    try:
        CHECKS[mode](case)
    except tp.TranspileError as error:
        is_for_cupy = "CuPy" in str(error)
        assert names_only_what_is_lacking(error) if is_for_cupy else case.may_refuse, error


def up_to_sign(row):
    """cuSOLVER gives eigenvectors and singular vectors other signs than LAPACK does."""
    function = row.function
    if not re.search(r"\b(eigh|svd)\b", str(row)):
        return row

    def squares(*args):
        return [x * x for x in checks.leaves(function(*args))]

    return dataclasses.replace(row, function=squares)


@pytest.mark.parametrize("check", [checks.check_first_order, checks.check_batching])
@pytest.mark.parametrize("row", some_quick(67, [(str(row), row) for row in ROWS]))
def test_op_table(row, check):
    try:
        check(up_to_sign(row))
    except tp.TranspileError as error:
        assert names_only_what_is_lacking(error), error
