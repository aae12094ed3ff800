"""Every transform on random programs. `python -m tests.programs.random` runs many more."""

from functools import cache
from pathlib import Path

import pytest

import transpile as tp
from programs.random import sizes
from programs.random.check import MODES, check
from programs.random.oracle import case_for, solve
from programs.random.program import Program
from support.kernels import smallest_loops_shared

cached_case = cache(case_for)
FOUND = sorted((Path(__file__).parents[1] / "programs" / "random" / "found").glob("*.txt"))
QUICK, SLOW = ("vmap_grad",), pytest.mark.slow


def check_seeds(mode, seeds, folder):
    if "jit" in mode:
        pytest.importorskip("llvmlite")
    outcomes = {seed: check(tp, cached_case(seed), mode, folder) for seed in seeds}
    report = "\n".join(
        f"python -m tests.programs.random --start {seed} --count 1 --modes {mode}\n{found.detail}"
        for seed, found in outcomes.items()
        if found.status != "ok"
    )
    statuses = [found.status for found in outcomes.values()]
    assert set(statuses) <= {"ok", "refused"}, report
    assert statuses.count("refused") <= max(1, 0.05 * len(seeds)), report


@pytest.mark.parametrize("mode", MODES)
def test_a_few_programs(mode, tmp_path):
    check_seeds(mode, range(3 if "jit" in mode else 12), tmp_path)


@pytest.mark.parametrize("path", FOUND, ids=lambda path: path.stem)
@pytest.mark.parametrize("mode", [m if m in QUICK else pytest.param(m, marks=SLOW) for m in MODES])
def test_programs_that_once_failed(mode, path, tmp_path):
    if "jit" in mode:
        pytest.importorskip("llvmlite")
    outcome = check(tp, solve(Program.read(path)), mode, tmp_path)
    assert outcome.status == "ok", outcome.detail


@pytest.mark.slow
@pytest.mark.parametrize("mode", MODES)
def test_many_programs(mode, tmp_path):
    check_seeds(mode, range(100, 140 if "jit" in mode else 300), tmp_path)


@pytest.mark.parametrize(
    "seeds", [range(20, 22), pytest.param(range(400, 440), marks=SLOW)], ids=["few", "many"]
)
@pytest.mark.parametrize("mode", ["jit", "jit_grad"])
def test_programs_cut_up_among_threads(mode, seeds, tmp_path):
    pytest.importorskip("llvmlite")
    with smallest_loops_shared():
        check_seeds(mode, seeds, tmp_path)


@pytest.mark.parametrize("seed", [n if n < 6 else pytest.param(n, marks=SLOW) for n in range(40)])
def test_computed_sizes(seed, tmp_path):
    sizes.check(tp, seed, tmp_path)
