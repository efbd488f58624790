import json
import re
import shlex
from pathlib import Path

import pytest

import stforecast

pytestmark = pytest.mark.slow


def test_the_manuals_model_sinks_and_the_advice_cures_it(train_quickly, command, roads, tmp_path):
    page = (Path(__file__).parents[2] / "docs/guides/diagnose.md").read_text()
    (tmp_path / "tied.py").write_text(re.search(r"```python\n(import torch\n.*?)```", page, re.DOTALL)[1])
    model = f"{tmp_path}/tied.py:Tied"
    run = train_quickly(model=model, probe=True, page=True)
    (layer,) = json.loads(command("probe", run.path, "--model", model, "--json").stdout)["layers"]
    assert (layer["name"], layer["verdict"]) == ("block", "diagonal-sink") and layer["sink_rate"][0] > 0.9
    assert "diagonal-sink" in (report := (run.path / "report.html").read_text())
    assert f"{layer['effect']['uniform']:+.1%}" in report and "What brings a sink" in report
    flags = shlex.split(layer["cure_flags"])
    command("train", roads.csv, "--model", model, "--out", tmp_path / "cured", *flags, *command.quick)
    (cured,) = stforecast.load(tmp_path / "cured", model).probe(effort=0.001).layers
    assert cured.verdict != "diagonal-sink" and cured.diagonal_mass == 0
