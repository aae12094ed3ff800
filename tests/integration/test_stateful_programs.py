"""Random programs with state do what plain Python does. The package's command is the long mode."""

from collections import Counter

import pytest

import transpile as tp
from programs.stateful.check import MODES, check
from programs.stateful.oracle import case_for

MANY = [pytest.param(range(k, k + 50), marks=pytest.mark.slow) for k in range(10, 510, 50)]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("seeds", [range(10), *MANY], ids=str)
def test_programs_are_right_or_refused(seeds, mode, tmp_path):
    outcomes = {seed: check(tp, case_for(seed, mode), tmp_path) for seed in seeds}
    failed = {s: o.detail for s, o in outcomes.items() if o.status not in ("ok", "refused")}
    assert not failed
    assert Counter(o.status for o in outcomes.values())["refused"] <= len(seeds) / 5
