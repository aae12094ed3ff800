"""Run the demo or the tests, in a `.venv` that is set up on first use.

python run.py demo
python run.py test [pytest arguments]
python run.py setup [extra]
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def run_python(*args):
    return subprocess.call([str(PYTHON), *args], cwd=ROOT)


def set_up(extra):
    """Install the project with this extra, unless it has been since pyproject.toml changed."""
    wanted = hashlib.sha256(os.fsencode(ROOT) + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    stamp = VENV / f"installed-{extra}"
    if PYTHON.exists() and stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing transpile[{extra}] in {VENV}. This is needed only once.", flush=True)
    if not PYTHON.exists() or run_python("-c", "import pip"):
        try:
            venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
        except (OSError, subprocess.CalledProcessError) as error:
            sys.exit(f"Cannot create {VENV}: {error}\nOn Debian and Ubuntu, install python3-venv.")
    pip = "-m", "pip", "--disable-pip-version-check"
    if run_python(*pip, "install", "--quiet", "--editable", f".[{extra}]"):
        sys.exit("The installation failed, for the reason that pip gives above.")
    # pip leaves an editable install without bytecode, which each first call would then wait for.
    run_python("-m", "compileall", "-q", "transpile", "runtime")
    stamp.write_text(wanted)


def main(command="", *args):
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"transpile needs Python 3.11 or later, and this is {sys.version.split()[0]}.")
    if command == "demo":
        set_up("jit")
        return run_python("examples/fit.py", *args)
    if command == "test":
        set_up("test")
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the cores go to test processes
        return run_python("-m", "pytest", "--numprocesses=auto", "--maxprocesses=8", *args)
    if command == "setup" and len(args) <= 1:
        set_up(args[0] if args else "dev")
        return 0
    print(__doc__)
    return 0 if command in ("-h", "--help") else 2


if __name__ == "__main__":
    try:
        sys.exit(main(*sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
