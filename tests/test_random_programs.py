"""Every transform on random programs. `python -m tests.random_programs` runs many more."""

from functools import cache

import pytest

import transpile as tp
from random_programs.check import MODES, check
from random_programs.oracle import case_for

cached_case = cache(case_for)


def check_seeds(mode, seeds, folder):
    if "jit" in mode:
        pytest.importorskip("numba")
    outcomes = {seed: check(tp, cached_case(seed), mode, folder) for seed in seeds}
    report = "\n".join(
        f"python -m tests.random_programs --start {seed} --count 1 --modes {mode}\n{found.detail}"
        for seed, found in outcomes.items()
        if found.status != "ok"
    )
    statuses = [found.status for found in outcomes.values()]
    assert set(statuses) <= {"ok", "refused"}, report
    assert statuses.count("refused") <= max(1, 0.05 * len(seeds)), report


@pytest.mark.parametrize("mode", MODES)
def test_a_few_programs(mode, tmp_path):
    check_seeds(mode, range(3 if "jit" in mode else 12), tmp_path)


@pytest.mark.parametrize(("mode", "seed"), [("grad", 125), ("grad", 230), ("hvp", 280)])
def test_no_shape_is_taken_from_a_placeholder(mode, seed, tmp_path):
    assert check(tp, cached_case(seed), mode, tmp_path).status == "ok"


@pytest.mark.slow
@pytest.mark.parametrize("mode", MODES)
def test_many_programs(mode, tmp_path):
    check_seeds(mode, range(100, 140 if "jit" in mode else 300), tmp_path)
