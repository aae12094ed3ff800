"""The notebooks are saved with their outputs, and still run.

To save new outputs: jupyter execute --inplace notebooks/*.ipynb
"""

import json
import re
from pathlib import Path

import pytest

NOTEBOOKS = sorted((Path(__file__).resolve().parents[2] / "notebooks").glob("*.ipynb"))
EXECUTE = (
    "import sys, nbclient, nbformat\n"
    "nbclient.NotebookClient(nbformat.read(sys.argv[1], 4), timeout=280).execute()"
)
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


@each_notebook
def test_it_is_saved_with_a_plot_and_without_warnings_or_paths(path):
    cells = [c for c in json.loads(path.read_bytes())["cells"] if c["cell_type"] == "code"]
    assert [cell["execution_count"] for cell in cells] == list(range(1, len(cells) + 1))
    outputs = [output for cell in cells for output in cell["outputs"]]
    assert [output for output in outputs if output.get("data", {}).pop("image/png", None)]
    assert not re.search(r'"stderr"|"traceback"|/(tmp|home|root|Users)/', json.dumps(outputs))


@pytest.mark.slow
@each_notebook
def test_it_runs(path, run_python, tmp_path):
    pytest.importorskip("nbclient")
    run_python("-c", EXECUTE, path, IPYTHONDIR=str(tmp_path), JUPYTER_DATA_DIR=str(tmp_path))


@pytest.mark.slow
def test_a_function_is_edited_under_autoreload_in_a_kernel(run_python, tmp_path):
    nbformat = pytest.importorskip("nbformat")
    pytest.importorskip("nbclient")
    cells = [
        "%load_ext autoreload\n%autoreload 2\n"
        "import os, pathlib, time, transpile as tp\n"
        "def write(power):\n"
        "    text = f'import numpy\\n\\n\\ndef f(x):\\n    return x**{power}\\n'\n"
        "    pathlib.Path('model.py').write_text(text)\n"
        "    os.utime('model.py', (time.time() + 10 * power,) * 2)\n"
        "write(2)",
        "import model\ng = tp.grad(model.f)\nassert g(1.0) == 2",
        "write(3)",
        "assert g(1.0) == tp.grad(model.f)(1.0) == 3",
        "%time slope = tp.grad(lambda x: 2 * model.f(x))(1.0)\nassert slope == 6",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    nbformat.write(notebook, tmp_path / "edit.ipynb")
    run_python(
        "-c", EXECUTE, "edit.ipynb", IPYTHONDIR=str(tmp_path), JUPYTER_DATA_DIR=str(tmp_path)
    )
