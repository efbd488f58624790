"""A study of several data sets, from Python, and `report` of its runs."""

import json
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

import stforecast
from stforecast.reporting.page import report
from stforecast.reporting.repeat import repeat_command
from stforecast.runs.store.folder import RunFolder
from stforecast.studies.page import study_document
from stforecast.studies.summary import summarise

pytestmark = pytest.mark.slow
CONFIG = {"window": 7, "epochs": 1, "train.steps_per_epoch": 2, "probe": False}


class Constant(torch.nn.Module):
    def __init__(self, horizon, spread=1):
        super().__init__()
        self.level = torch.nn.Parameter(spread * torch.randn(horizon, 1))

    def forward(self, x):
        return self.level.expand(len(x), -1, x.shape[2])[..., None]


@pytest.fixture(scope="module")
def file(roads, tmp_path_factory):
    roads.frame.iloc[:, :3].to_csv(north := tmp_path_factory.mktemp("data") / "north.csv")
    return {
        "datasets": {
            "North": {"data": north, "config": {"unit": "mph"}},
            "south": {"data": roads.frame.iloc[:, 6:], "graph": np.eye(5, k=1)},
        },
        "config": CONFIG,
        "seeds": [0, 1],
        "variants": {"tts": {}, "constant": {"model": Constant}},
    }


@pytest.fixture(scope="module")
def study(file, tmp_path_factory):
    return stforecast.study(file, tmp_path_factory.mktemp("study"), progress=False)


@pytest.fixture(scope="module")
def tables(study):
    return {table.title: table for table in study_document(summarise(study._progress)).tables()}


def stored(study, dataset, variant, seed):
    return RunFolder(study.path / f"runs/{dataset}/{variant}/seed-{seed}")


def test_the_frame_has_every_figure_of_every_run(study):
    frame = study.scores()
    assert list(frame) == ["dataset", "variant", "seed", "metric", "step", "value"]
    assert len(frame) == 2 * 2 * 2 * 3 * 12 and not study.failures
    for (*run, metric), rows in frame.groupby(["dataset", "variant", "seed", "metric"]):
        assert list(rows["value"]) == stored(study, *run).metrics["test"]["model"][metric]
        assert list(rows["step"]) == list(range(1, 13))
    own = stforecast.load(stored(study, "North", "tts", 1).path).scores()
    rows = frame.query("dataset == 'North' and variant == 'tts' and seed == 1").reset_index(drop=True)
    pd.testing.assert_frame_equal(own, rows.assign(dataset="north"))


def test_the_papers_table_has_the_mean_and_deviation_at_steps_3_6_and_12(study, tables):
    table = tables["Test errors by data set and step"]
    expected = study.scores().groupby(["dataset", "variant", "step", "metric"])["value"].agg(["mean", "std"])
    assert table.flat_header[2::4] == [
        "step 3 (15 min): MAE",
        "step 6 (30 min): RMSE",
        "step 12 (60 min): MAPE %",
    ]
    models = [row for row in table.rows if row[1] in ("tts", "constant")]
    assert [row[0] for row in models] == ["North (mph)"] * 2 + ["south"] * 2
    columns = [(step, metric) for step in (3, 6, 12) for metric in ("mae", "rmse", "mape")]
    for dataset, variant, *cells in models:
        for cell, column in zip(cells, columns, strict=True):
            assert (cell.value, cell.sd) == pytest.approx(tuple(expected.loc[dataset[:5], variant, *column]))
    assert str(models[0][2]) in str(study)


def test_the_mean_rank_is_over_the_data_sets_and_needs_them_all(file, study, tmp_path):
    shutil.copytree(study.path, tmp_path / "out")
    maes = {"North": {"tts": 1, "constant": 2}, "south": {"tts": 3, "constant": 3}}
    for path in tmp_path.glob("out/runs/*/*/*/metrics.json"):
        metrics = json.loads(path.read_text())
        metrics["test"]["model"]["overall"]["mae"] = maes[path.parts[-4]][path.parts[-3]]
        path.write_text(json.dumps(metrics))
    again = stforecast.study(file, tmp_path / "out", progress=False)
    ranks = np.mean([stats.rankdata(list(each.values())) for each in maes.values()], 0)
    assert again.summary["mean_rank"] == dict(zip(maes["North"], ranks, strict=True))
    assert "tts has the best mean rank: 1.25 among 2 models" in str(again)
    for path in tmp_path.glob("out/runs/south/tts/*/metrics.json"):
        path.write_text("{")
    with pytest.warns(stforecast.InputWarning, match="tts on south, seed . failed"):
        assert stforecast.study(file, tmp_path / "out", progress=False).summary["mean_rank"] == {
            "constant": 1
        }


def test_the_cost_is_the_mean_of_the_runs(study, tables):
    dataset, variant, *cells = tables["Cost"].rows[3]
    runs = [stored(study, dataset, variant, seed).training for seed in (0, 1)]
    means = np.mean([(run.seconds, 1e3 * run.forecast_seconds, run.step_bytes / 1e6) for run in runs], 0)
    assert [cell.value for cell in cells] == pytest.approx([12, 32, *means])
    assert (
        study.summary["datasets"]["south"]["variants"]["constant"]["step_bytes"]["mean"] == runs[0].step_bytes
    )


def test_report_of_the_same_runs_gives_the_same_tables(study, tables):
    paths = [
        stored(study, d, v, seed).path
        for d in ("North", "south")
        for v in ("tts", "constant")
        for seed in (0, 1)
    ]
    document = report([RunFolder.open(path) for path in paths])
    own = {table.title: table for table in document.tables()}
    for title, labels in ("Test MAE over all steps, by data set", 0), ("Test errors by data set and step", 1):
        assert [row[labels:] for row in own[title].rows] == [row[labels:] for row in tables[title].rows]
    assert [row[2:] for row in own["Cost"].rows] == [row[2:] for row in tables["Cost"].rows]
    assert not document.warnings


def test_a_constants_quantiles_are_marked_as_ours_wherever_they_are_scored(study, tables, command):
    scored = [
        table
        for title, table in tables.items()
        if any(word in title for word in ("interval", "regime", "jams"))
    ]
    assert len(scored) == 8
    for table in scored:
        (row,) = [row for row in table.rows if row[0].startswith("constant")]
        assert row[0] == "constant †" and "† The model forecasts one number" in table.caption
        assert not any(getattr(cell, "best", False) for cell in row)
    assert "interval score of constant" not in str(study)
    assert list(pd.read_csv(study.path / "report.csv")["quantiles by"]) == ["the model", "stforecast"] * 2
    for variant, is_ours in ("constant", True), ("tts", False):
        document = report([stored(study, "south", variant, 0)])
        opening = " ".join(document.opening)
        assert ("stforecast fitted" in opening) == is_ours != ("warning" in opening)
        assert ("not the model's own" in document.tables()[2].caption) == is_ours


def test_mistakes_in_the_call_are_named_before_anything_is_written(file, tmp_path):
    for options, cause in (
        ({"workers": 2}, "cannot import"),
        ({"workers": -1}, "a number"),
        ({"figures": "gif"}, "png"),
    ):
        with pytest.raises(stforecast.InputError, match=cause):
            stforecast.study(file, tmp_path / "out", **options)
    datasets = file["datasets"] | {"short": file["datasets"]["south"]["data"][:9]}
    with pytest.raises(stforecast.InputError, match="Data set 'short': the DataFrame"):
        stforecast.study(file | {"datasets": datasets}, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.filterwarnings("ignore::stforecast.InputWarning")
def test_a_stored_study_opens_with_the_figures_that_it_had(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parents[1] / "format-2/town", tmp_path / "town"))
    before = json.loads(Path("study/summary.json").read_text())["variants"]
    study = stforecast.study("study.yaml", "study", progress=False)
    for name, variant in study.summary["variants"].items():
        for key in "test", "val", "seconds", "runs", "parameters", "curves", "attention", "effect":
            assert variant[key] == before[name][key]
        assert variant["step_bytes"] is None
    assert set(study.scores()["dataset"]) == {"simulated-flows"}


def test_two_partials_of_one_class_are_two_models_and_neither_may_change(file, tmp_path):
    def with_spreads(*spreads):
        variants = {
            name: {"model": partial(Constant, spread=each)} for name, each in zip("ab", spreads, strict=True)
        }
        own = {
            "data": file["datasets"]["North"]["data"],
            "config": CONFIG,
            "seeds": [0],
            "variants": variants,
        }
        return stforecast.study(own, tmp_path, progress=False)

    assert with_spreads(1, 2).scores(overall=True).query("metric == 'mae'")["value"].nunique() == 2
    assert "model=model" in repeat_command(RunFolder(tmp_path / "runs/a/seed-0"))
    with pytest.raises(stforecast.InputError, match="spread was 2 and is now 3"):
        with_spreads(1, 3)
