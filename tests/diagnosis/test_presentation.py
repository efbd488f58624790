"""The reader of a diagnosis's JSON, and what the terminal, the figure and the page have in common."""

import json
import math
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from stforecast.diagnosis import draw, probe
from stforecast.diagnosis.result import read_diagnosis
from stforecast.errors import InputError
from stforecast.reporting.attention import attention_blocks
from stforecast.reporting.document import Section
from stforecast.reporting.table import Number, ReportTable
from stforecast.runs.store.folder import RunFolder

from .planted import STEPS, WIDTH, Around, Model, attend, windows

FORMAT_1 = Path(__file__).parents[1] / "format-1"


@pytest.fixture(scope="module")
def diagnosis():
    torch.manual_seed(0)
    model, x = Model(bias=8 * torch.eye(STEPS)), windows()
    forecast = model(x).detach()
    targets = forecast + 0.1 * torch.randn_like(forecast)
    return probe(model, x, targets=targets, adjacency=torch.eye(5).roll(1, 1), lengths=[STEPS, 14])


def test_what_is_read_back_is_what_was_written(diagnosis):
    read = read_diagnosis(json.loads(json.dumps(diagnosis.to_dict())))
    assert read.to_dict() == diagnosis.to_dict()
    assert str(read) == str(diagnosis)
    assert read.layers[0].size == (STEPS, STEPS)
    assert read.layers[0].sweep == diagnosis.layers[0].sweep
    np.testing.assert_array_equal(read.forecast.hops.upstream, diagnosis.forecast.hops.upstream)


def test_figures_that_are_not_finite_are_read_back_and_shown():
    x = windows()
    x[0, 0, 0] = math.nan
    diagnosis = probe(Model(), x)
    read = read_diagnosis(diagnosis.to_dict())
    assert math.isnan(read.layers[0].entropy)
    assert str(read) == str(diagnosis)
    assert "nan" not in [str(cell) for cell in attention_blocks(read)[0].rows[0]]


def test_the_page_has_the_terminals_tables_and_sentences(diagnosis):
    text = " ".join(str(diagnosis).split())
    blocks = attention_blocks(diagnosis)
    tables = [block for block in blocks if isinstance(block, ReportTable)]
    assert len(tables) == 4
    for table in tables:
        assert table.title in text
        first_figure = next(cell for cell in table.rows[0] if isinstance(cell, Number))
        assert f" {first_figure} (" in text
    sections = [block for block in blocks if isinstance(block, Section)]
    for section in sections:
        assert " ".join(f"{section.title} {section.blocks[0]}".split()) in text
    panels = [panel.get_suptitle() for panel in diagnosis.figure().subfigs]
    assert panels == [section.title for section in sections]


def test_the_pages_tables_keep_their_figures_whole(diagnosis):
    table = attention_blocks(diagnosis)[0]
    cells = dict(zip(table.flat_header, table.rows[0], strict=True))
    assert cells["diagonal mass: model"].value == diagnosis.layers[0].diagonal_mass


@pytest.mark.parametrize("file", sorted(FORMAT_1.glob("*/probe.json")), ids=lambda file: file.parent.name)
def test_a_run_of_format_1_has_todays_fields(file):
    stored = json.loads(file.read_text())["layers"]
    found = RunFolder(file.parent).probe
    for layer, expected in zip(found.layers, stored, strict=True):
        assert layer.diagonal_mass == expected["diagonal_mass"]
        assert layer.size == np.shape(expected["attention"])
        assert layer.mean_sink_rate is None
    assert "nan" not in str(found)
    assert found.table()["diagonal_mass"].tolist() == [layer["diagonal_mass"] for layer in stored]
    assert found.table("head")["median_effect"].isna().all()


def test_the_table_has_a_row_for_each_layer_or_head(diagnosis):
    time, space = diagnosis.all_layers
    table = diagnosis.table()
    assert table[["layer", "over", "keys"]].to_numpy().tolist() == [
        ["time", "step", STEPS],
        ["space", "sensor", 5],
    ]
    row = table.set_index("layer").loc["time"]
    assert (row["verdict"], row["cure_flags"]) == ("diagonal-sink", "--diagonal mask")
    assert (row["effect_low"], row["effect_high"]) == time.effect_interval["uniform"]
    assert (row["effect"], row["self_effect"]) == (time.effect["uniform"], time.effect["self"])
    assert table["diagonal_sensitivity"].isna().tolist() == [False, True]
    heads = diagnosis.table(by="head")
    assert heads["head"].tolist() == [0, 1, 0, 1]
    assert heads["median_effect"].tolist() == [*time.head_median_effect, *space.head_median_effect]
    assert read_diagnosis(diagnosis.to_dict()).table().equals(table)
    with pytest.raises(InputError, match="'layer' or 'head'"):
        diagnosis.table("sensor")


def test_a_model_without_attention_has_an_empty_table_with_the_same_columns(diagnosis):
    table = probe(Around(lambda m, x: 2 * x), windows(), jacobians=False).table()
    assert table.empty and table.dtypes.equals(diagnosis.table().dtypes)


def test_long_names_stay_apart_wherever_they_differ():
    parts = [("encoder", 0, "self"), ("decoder", 0, "self"), ("decoder", 1, "self"), ("decoder", 1, "source")]
    names = [f"the_{stack}_stack_of_layers_{n}_attention_sublayer_{kind}" for stack, n, kind in parts]
    model = torch.nn.Sequential()
    for name in names:
        model.add_module(name, Around(lambda m, x: attend(x)))
    text = str(probe(model, torch.randn(2, STEPS, WIDTH), jacobians=False))
    shown = [line.split()[0] for line in text.splitlines()[2:6]]
    assert len(set(shown)) == len(names) and max(map(len, shown)) < len(names[0])


def test_a_field_of_the_wrong_kind_is_named(diagnosis, tmp_path):
    document = diagnosis.to_dict()
    document["layers"][0]["attention"] = "text"
    with pytest.raises(InputError, match=r"at layers\.0\.attention"):
        draw(document)
    run = shutil.copytree(FORMAT_1 / "run", tmp_path / "run")
    (run / "probe.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match=r"probe\.json: the run is damaged.*layers\.0\.attention"):
        _ = RunFolder(run).probe


@pytest.mark.slow
def test_a_stored_diagnosis_is_read_and_shown_without_torch():
    code = (
        "import sys; from stforecast.runs.store.folder import RunFolder;"
        "from stforecast.reporting.attention import attention_blocks;"
        "attention_blocks(RunFolder(sys.argv[1]).probe); print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code, FORMAT_1 / "run"], text=True) == "False\n"
