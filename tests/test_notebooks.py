"""The notebooks are saved with their outputs, and still run.

To save new outputs: jupyter execute --inplace notebooks/*.ipynb
"""

import json
import re
from pathlib import Path

import pytest

NOTEBOOKS = sorted((Path(__file__).resolve().parents[1] / "notebooks").glob("*.ipynb"))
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
    code = (
        "import sys, nbclient, nbformat\n"
        "nbclient.NotebookClient(nbformat.read(sys.argv[1], 4), timeout=280).execute()"
    )
    run_python("-c", code, path, IPYTHONDIR=str(tmp_path), JUPYTER_DATA_DIR=str(tmp_path))
