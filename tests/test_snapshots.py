"""Generated code that has been read and accepted. To accept a change: UPDATE_SNAPSHOTS=1 pytest."""

import os
import re
from pathlib import Path

import numpy as np
import pytest

import transpile as tp
from corpus import CASES, applications, control_flow

SNAPSHOTS = {
    "thomas_grad": (applications.implicit_diffusion_by_thomas, "grad"),
    "wave_equation_grad": (applications.wave_equation_with_rotating_buffers, "grad"),
    "skip_and_stop_grad": (control_flow.skip_and_stop, "grad"),
    "series_vmap": (control_flow.series_until_small, "vmap"),
}


@pytest.mark.parametrize("name", SNAPSHOTS)
def test_generated_code_is_as_accepted(name):
    f, transform = SNAPSHOTS[name]
    case = CASES[f.__name__]
    args = case.args(np.random.default_rng(0))
    if transform == "grad":
        source = tp.source(tp.grad(f, case.wrt), *args)
    else:
        source = tp.source(tp.vmap(f), *(np.array([x]) for x in args))
    source = re.sub(r"\.py:\d+", ".py", source)
    path = Path(__file__).parent / "snapshots" / f"{name}.txt"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        path.write_text(source)
    assert source == path.read_text()
