"""Calls into published packages, against finite differences or a loop.

Each folder of `programs/published` pins its packages. A call whose package is missing is skipped.
"""

import ast
import importlib
from pathlib import Path

import numpy as np
import pytest

import transpile as tp
from programs import published
from support.corpus_checks import CHECKS

ROOT = Path(published.__file__).parent
MODES = {"first": ["grad", "vmap", "jit_grad"]}  # the later rounds have only the first of these
# Those whose derivative is refused, with some words of the reason.
REFUSED = {
    "sklearn_log_loss": "through sklearn",
    "control_frequency_response": "nditer has no derivative",
    "trimesh_surface_area": "through trimesh/caching",
    "empymod_half_space": "only for real arguments",
    "pyriemann_distance": "through pyriemann",
    "pyriemann_class_distances": "through pyriemann",
    "pyriemann_covariances": "through pyriemann",
    "ase_lennard_jones": "contains itself",
    "anastruct_deflection": "through anastruct",
    "impedance_circuit": "str has no derivative",
    "pyastronomy_black_body": "changed an argument",
    "sfs_point_source": "XyzComponents",
    "networkx_shortest_path": "depends on the data",
    "networkx_clustering": "depends on the data",
    "windpowerlib_wake_losses": "through windpowerlib|DataFrame",
}
for reason, names in {
    "MaskedArray": """pykalman_likelihood pykalman_smoother pykalman_square_root_filter
        pykalman_one_update""",
    "gufunc` has no derivative": "properscoring_ensemble properscoring_weighted_ensemble",
    "_ppoly.evaluate": "csaps_values csaps_smoothing csaps_weights csaps_curve",
    "the length of this list": "geomdl_tangent",
    "`format` has no derivative": "geomdl_interpolation",
    "c_einsum has no derivative": "skfem_energy",
    "an array of arrays": "sfs_wave_field sfs_plane_wave",
    "has not settled": "vollib_implied_volatility coloraide_gradient skrf_matching_circuit",
    r"`nan\w+` has no derivative": """empyrical_sharpe empyrical_sortino empyrical_calmar
        empyrical_alpha_and_beta empyrical_rolling_volatility""",
}.items():
    REFUSED |= dict.fromkeys(names.split(), reason)


def parameters():
    """From the source, since importing all the packages takes long."""
    for path in sorted(ROOT.glob("*/with_*.py")):
        module = f"{published.__name__}.{path.parent.name}.{path.stem}"
        for node in ast.parse(path.read_text(encoding="utf-8")).body:
            is_case = isinstance(node, ast.FunctionDef) and node.decorator_list
            for mode in MODES.get(path.parent.name, ["grad"]) if is_case else ():
                label = f"{path.parent.name}-{mode}-{node.name}"
                yield pytest.param(module, node.name, mode, id=label)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore", "error:jit could not compile")
@pytest.mark.parametrize("module, name, mode", list(parameters()))
def test_call(module, name, mode, monkeypatch):
    # As for users: a fault of ours on a path of a package leaves that path out, and is not raised.
    monkeypatch.delenv("TRANSPILE_VERIFY", raising=False)
    try:
        importlib.import_module(module)
    except ModuleNotFoundError as error:
        pytest.skip(f"{error.name} is not installed")
    case = published.CASES[name]
    if name in REFUSED and mode != "vmap":
        with pytest.raises(tp.TranspileError, match=REFUSED[name]):
            CHECKS[mode](case)
    elif name == "skyfield_kepler_propagation":  # it bisects, so its steps have another derivative
        with pytest.warns(UserWarning, match="(?s)kfun . dt.*tp.implicit"):
            tp.grad(case.f)(*case.args(np.random.default_rng(0)))
    else:
        CHECKS[mode](case)
