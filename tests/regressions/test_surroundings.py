"""What the code depends on besides the function: versions, source positions and rounding."""

import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest
from numpy.testing import assert_allclose

import transpile as tp

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture
def run(tmp_path):
    """Run a script in a new process with its own cache, and return the last line that it prints."""

    def run(text, *flags, unset=(), timeout=120, **variables):
        script = tmp_path / "script.py"
        script.write_text(textwrap.dedent(text))
        env = {**os.environ, "TRANSPILE_CACHE_DIR": str(tmp_path / "cache"), **variables}
        env = {name: value for name, value in env.items() if name not in unset}
        command = [sys.executable, *flags, str(script)]
        done = subprocess.run(
            command, cwd=tmp_path, env=env, text=True, capture_output=True, timeout=timeout
        )
        assert done.returncode == 0, done.stderr[-1500:]
        return done.stdout.splitlines()[-1]

    return run


@pytest.mark.slow
def test_another_version_of_scipy_generates_the_code_again(run):
    text = """
        import os
        import numpy as np
        import scipy
        from scipy.spatial.transform import Rotation
        scipy.__version__ = os.environ["VERSION"]
        import transpile as tp

        def angle(m):
            return Rotation.from_matrix(m).as_rotvec()[0]

        tp.grad(angle)(np.eye(3))
        print(tp.cache_info().hits)
    """
    run(text, VERSION="1.13.0")
    assert run(text, VERSION="1.17.1") == "0"


def test_two_lambdas_on_a_line_without_column_positions(run):
    text = """
        import transpile as tp
        double, triple = (lambda x: 2 * x), (lambda x: 3 * x)
        print(tp.grad(double)(1.0))
    """
    assert run(text, "-X", "no_debug_ranges") == "2.0"


def test_a_native_determinant_whose_pivots_cancel():
    pytest.importorskip("numba")

    def total(a):
        s = 0.0
        for k in range(1, 3):
            s += np.linalg.det(k * a)
        return s

    a = np.diag([1e200, 1e200, 1e-200, 1e-200])
    assert_allclose(tp.jit(total)(a), total(a))
