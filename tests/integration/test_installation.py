"""The main job, from the checkout and from the installed package."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
pytestmark = pytest.mark.slow


def check_demo(output):
    assert "def misfit_grad(" in output and "grad + vmap + jit" in output
    slope, differences = re.search(
        r"direction: (\S+) \(finite differences: (\S+)\)", output
    ).groups()
    assert float(slope) == pytest.approx(float(differences), rel=1e-6)
    assert float(re.search(r"(\S+) after", output)[1]) < 1e-6


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(
        command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=900
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def clone(tmp_path):
    """A new repository with the files of this one."""
    if not shutil.which("git") or not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in listed.split("\0"):
        if (ROOT / name).is_file():
            (tmp_path / "clone" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, tmp_path / "clone" / name)
    author = "-c", "user.name=test", "-c", "user.email=test@example.invalid"
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Copy"]):
        run("git", *author, *command, cwd=tmp_path / "clone")
    return tmp_path / "clone"


def test_the_demo_in_a_fresh_clone(clone):
    check_demo(run(sys.executable, "run.py", "demo", cwd=clone))
    assert run("git", "status", "--porcelain", cwd=clone) == ""


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_installed_outside_the_checkout(origin, clone, tmp_path):
    venv.create(tmp_path / "env", with_pip=True)
    scripts = Path(sysconfig.get_path("scripts", "venv", {"base": str(tmp_path / "env")}))
    pip = scripts / "python", "-m", "pip", "--quiet"
    wanted = [f"git+{clone.as_uri()}", "llvmlite"]  # older pip takes no extras with a local git URL
    if origin == "wheel":
        run(*pip, "wheel", "--no-deps", clone, cwd=tmp_path)
        wanted = [f"{next(tmp_path.glob('transpile-*.whl'))}[jit]"]
    run(*pip, "install", "--no-compile", *wanted, cwd=tmp_path)
    shutil.copy(clone / "examples/fit.py", tmp_path)
    clone.rename(tmp_path / "gone")

    check_demo(run(scripts / "python", "fit.py", cwd=tmp_path))
    command = scripts / "transpile", "grad", "fit.py:misfit", "f64[2]", "f64[3]", "f64[3]", "1"
    assert "Wrote misfit_grad" in run(*command, "--output", "out.py", cwd=tmp_path)
    assert list((tmp_path / "env").glob("**/site-packages/transpile/py.typed"))
