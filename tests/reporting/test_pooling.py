"""What `report` says of several seeds."""

import shutil

import numpy as np
import pandas as pd
import pytest

import stforecast
from stforecast.reporting.document import REPORT_FORMATS
from stforecast.reporting.page import report
from stforecast.reporting.seeds import by_short_name, pool_seeds
from stforecast.runs.store.folder import RunFolder


@pytest.fixture
def run(stored, tmp_path):
    """A copy of a stored run, as if it had other settings and `factor` times its errors."""

    def copy(name, seed, clip=1, factor=1.0):
        folder = RunFolder(shutil.copytree(stored("run").path, tmp_path / name))
        train = folder.config.train.model_copy(update={"seed": seed, "clip": clip})
        folder.config = folder.config.model_copy(update={"train": train})
        folder.metrics["test"]["model"]["overall"]["mae"] *= factor
        folder.details["test.model"][0] *= factor
        return folder

    return copy


def test_the_headline_is_the_mean_of_the_seeds_and_the_csv_has_each(run, stored):
    mae = stored("run").scores.targets[0].model.mae
    document = report([run(f"a-{seed}", seed, factor=factor) for seed, factor in enumerate([0.5, 1, 1.2])])
    assert f"off by {0.9 * mae:.2f} on average" in document.findings[0]
    assert "mean of 3 seeds" in document.findings[0]
    name, *_, overall, _, _ = document.tables()[0].rows[0]
    assert name == "a" and overall.sd == pytest.approx(mae * np.std([0.5, 1, 1.2], ddof=1))
    sheet = pd.DataFrame(document.sheet.rows, columns=document.sheet.header).query("step == 'overall'")
    assert list(sheet["forecaster"][:3]) == ["a-0", "a-1", "a-2"] and set(sheet["model"][:3]) == {"a"}


@pytest.mark.slow
def test_one_run_and_two_groups_claim_only_what_was_tested_and_count_every_seed(run):
    factors = {"up": [1.0, 1.1, 1.2], "down": [0.8, 0.9, 1.0]}
    groups = [
        run(f"{name}/seed-{seed}", seed, clip, factor)
        for clip, (name, own) in enumerate(factors.items(), 2)
        for seed, factor in enumerate(own)
    ]
    document = report([run("alone/seed-0", 0), *groups])
    rows = document.tables()[1].rows
    assert [row[:4:3] for row in rows] == [["up", "3 and 1"], ["down", "3 and 1"]]
    assert [row[5].value for row in rows] == pytest.approx([10, -10], abs=1e-3)
    assert document.findings[1] == (
        "In error, up and down may differ from alone/seed-0 by chance alone. "
        "Only differences from alone/seed-0 were tested."
    )


@pytest.mark.parametrize(
    ("paths", "name"),
    [
        (["x/seed-0", "x/seed-1"], "x"),
        (["stid_s/0", "stid_s/1"], "stid_s"),
        (["width64-0", "width64-01"], "width64"),
        (["net10", "net11"], "net10 +1"),
        (["x", "x-1"], "x"),
    ],
)
def test_seeds_are_called_by_what_their_names_share(run, paths, name):
    assert list(pool_seeds(by_short_name([run(path, seed) for seed, path in enumerate(paths)]))) == [name]


def test_a_shared_name_is_never_another_models(run):
    runs = [run("x-0", 0), run("x-1", 1), run("x", 2, clip=2)]
    assert list(pool_seeds(by_short_name(runs))) == ["x-0 +1", "x"]


def test_report_from_python_takes_runs_and_folders(stored, tmp_path):
    page = stforecast.report(
        [stforecast.load(stored("run").path), str(stored("stid").path)], tmp_path / "a.md"
    )
    assert "The runs are run and stid." in page.read_text()
    with pytest.raises(stforecast.InputError, match="no run to report"):
        stforecast.report([])


@pytest.mark.parametrize("ending", [".tex", ".md", ".csv"])
def test_tables_of_several_runs_are_written_without_drawing_each_run(stored, tmp_path, monkeypatch, ending):
    runs = [stored("run"), stored("stid")]
    whole = REPORT_FORMATS[ending](report(runs))
    monkeypatch.delattr("stforecast.reporting.page._run_sections")
    written = stforecast.report([run.path for run in runs], tmp_path / f"tables{ending}")
    assert written.read_bytes().decode() == whole
