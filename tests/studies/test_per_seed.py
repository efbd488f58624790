"""The findings' per-seed results give the tables that the study itself gave."""

import importlib
from pathlib import Path

import pytest

import stforecast
from stforecast.studies.design import read_design

ROOT = Path(__file__).parents[2]


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    return lambda name: importlib.import_module(f"experiments.{name}")


@pytest.mark.slow
def test_seeds_that_are_recorded_apart_give_the_studys_own_difference(script, roads, tmp_path, monkeypatch):
    per_seed, out = script("per_seed"), tmp_path / "small"
    monkeypatch.setattr(per_seed, "RESULTS", tmp_path)
    file = {
        "data": str(roads.csv),
        "seeds": [0, 1],
        "grid_seeds": [0],
        "config": {"epochs": 1, "train.steps_per_epoch": 4, "protocol.train": 0.6, "protocol.test": 0.3},
        "variants": {"plain": {}, "fast": {"grid": {"train.learning_rate": [0.01, 0.1]}}},
    }
    expected = stforecast.study(file, out, progress=False).summary["variants"]["fast"]
    per_seed.record(read_design(file | {"seeds": [1], "grid_seeds": [1]}, out))
    with pytest.raises(SystemExit, match="one seed of plain"):
        per_seed.runs_by_variant("small")
    per_seed.record(read_design(file | {"seeds": [0]}, out))
    per_seed.record(read_design(file | {"seeds": [0]}, out))

    assert len(per_seed.all_runs("small")) == 5
    runs = per_seed.runs_by_variant("small")
    assert [run.test_mae for run in runs["fast"]] == pytest.approx(
        expected["test"]["overall"]["mae"]["values"], rel=1e-5
    )
    found = script("differences").difference(runs["fast"], runs["plain"], comparisons=1)
    assert (found.low, found.high) == pytest.approx(
        (expected["difference"]["low"], expected["difference"]["high"]), abs=1e-3
    )
