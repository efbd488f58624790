"""Each notebook runs from the top in a kernel of its own, and what its text concludes holds."""

import os
import sys
from pathlib import Path

import pytest

nbclient = pytest.importorskip("nbclient")
nbformat = pytest.importorskip("nbformat")
pytestmark = pytest.mark.slow

NOTEBOOKS = Path(__file__).parents[1] / "docs/notebooks"
CONCLUSIONS = {
    "forecast": """
assert len(forecast) == 12 * 128 and at_risk.iloc[0] > 0.3
assert errors["model"][-1] < min(errors["last_value"][-1], errors["historical_average"][-1])
assert 0.87 < run.metrics["intervals"]["overall"]["coverage"] < 0.93
""",
    "diagnose": """
assert diagnosis.layers[0].verdict == "diagonal-sink"
assert stforecast.probe(cured, inputs).layers[0].diagonal_mass == 0
assert errors["cured"] < 0.9 * errors["plain"]
""",
}


@pytest.mark.parametrize("path", sorted(NOTEBOOKS.glob("*.ipynb")), ids=lambda path: path.stem)
def test_it_runs_and_its_conclusions_hold(path, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)  # for `!stforecast`
    notebook = nbformat.read(path, as_version=4)
    notebook.cells.append(nbformat.v4.new_code_cell(CONCLUSIONS[path.stem]))
    nbclient.execute(notebook, cwd=tmp_path)
