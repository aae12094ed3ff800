"""Generated code that has been read and accepted. To accept a change: UPDATE_SNAPSHOTS=1 pytest."""

import os
import re
from pathlib import Path

import numpy as np
import pytest

import transpile as tp
from programs.corpus import CASES, applications, control_flow
from programs.with_helpers import kalman_class, seir_rk4, shallow_water, transformer_blocks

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
    compare(name, source)


@pytest.mark.parametrize(
    ("program", "transform"),
    [
        (seir_rk4, "grad"),
        (seir_rk4, "vmap_grad"),
        (kalman_class, "grad"),
        (kalman_class, "jvp"),
        (shallow_water, "grad"),
        (transformer_blocks, "grad"),
    ],
)
def test_code_with_helpers_is_as_accepted(program, transform):
    f, (first, *rest) = program.CALL
    fixed = (None,) * len(rest)
    if transform == "jvp":
        source = tp.source(tp.jvp(f), (first, *rest), (first, *fixed))
    elif transform == "grad":
        source = tp.source(tp.grad(f), first, *rest)
    else:
        source = tp.source(tp.vmap(tp.grad(f), (0, *fixed)), first[None], *rest)
    compare(f"{program.__name__.rpartition('.')[2]}_{transform}", source)


def compare(name, source):
    source = re.sub(r"\.py:\d+", ".py", source)
    path = Path(__file__).parent / "snapshots" / f"{name}.txt"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        path.write_text(source)
    assert source == path.read_text()
