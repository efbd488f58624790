"""Every command gives from the cache what it gives from memory."""

import numpy as np
import pandas as pd
import pytest

import stforecast
from stforecast.config import resolve
from stforecast.data import windows
from stforecast.io import cache
from stforecast.models.base import Task
from stforecast.reading.large import reading
from stforecast.training.plan import make_plan

pytestmark = pytest.mark.filterwarnings("ignore::stforecast.InputWarning")


@pytest.fixture
def faulty(roads, tmp_path):
    frame = roads.frame.copy()
    frame.iloc[[30, 1100, -1], 2], frame.iloc[200:300, 4], frame.iloc[500:600, 5] = 255, 0, 44
    frame.to_parquet(path := tmp_path / "speeds.parquet")
    return path


@pytest.mark.slow
def test_a_run_is_the_same_and_its_data_is_read_once(faulty, large, train_quickly, command, monkeypatch):
    def results():
        run = train_quickly(faulty)
        forecasts = [run.predict(faulty, status=True, at=at) for at in (None, "2024-01-03 08:00")]
        printed = [command(name, faulty, "--json").stdout for name in ("inspect", "health")]
        files = [(run.path / f"{name}.safetensors").read_bytes() for name in ("weights", "tables", "details")]
        scores = run.metrics, run.evaluate(), run.evaluate(faulty)
        return [*(each.to_csv() for each in forecasts), *printed, *files, *scores, run.loaded.record]

    spills, spill, in_memory = [], reading.Spill, results()
    monkeypatch.setattr(reading, "Spill", lambda *given: spills.append(given) or spill(*given))
    with large(2000):
        assert results() == in_memory
    assert len(spills) == 1


def test_new_data_for_a_run(trained, roads, large, tmp_path):
    """With other columns, a correction, and a sensor whose clock is ahead."""
    frame = roads.frame.iloc[:, :0:-1].rename_axis(columns="sensor")
    frame.to_parquet(wide := tmp_path / "wide.parquet")
    rows = frame.stack().rename("speed").reset_index()
    ahead = rows[-1:].assign(timestamp=frame.index[-1] + pd.Timedelta("1h"))
    pd.concat([rows, rows[-3:].assign(speed=20), ahead]).to_parquet(
        live := tmp_path / "live.parquet", index=False
    )
    scores, forecast = trained.evaluate(wide), trained.predict(live, status=True)
    with large(6000):
        assert trained.evaluate(wide) == scores
        pd.testing.assert_frame_equal(trained.predict(live, status=True), forecast)
        assert [each.describe() for each in cache.entries()] == [str(wide)]
        with pytest.raises(stforecast.InputError, match="its first row is at 2024-01-01"):
            trained.predict(live, at="2023-01-01")


def test_a_score_finds_the_last_readings_across_pieces(trained, faulty, command, tmp_path, monkeypatch):
    times = "2024-01-01 18:00", "2024-01-02 00:30", "2024-01-03 08:00"  # the second ends a long outage
    pd.concat(trained.predict(faulty, at=at) for at in times).to_csv(saved := tmp_path / "f.csv", index=False)
    whole = command("score", saved, "--data", faulty, "--below", 62, "--json").stdout
    monkeypatch.setattr(windows, "CHUNK_CELLS", 200)
    assert command("score", saved, "--data", faulty, "--below", 62, "--json").stdout == whole
    assert "jam_onset" in whole


def test_very_many_windows_are_thinned_but_for_the_test(trained, train_quickly, monkeypatch):
    monkeypatch.setattr(windows, "VALIDATION_CELLS", 150)
    monkeypatch.setattr(windows, "FEWEST_VALIDATED", 1)
    run, counts = train_quickly(probe=False), trained.metrics["protocol"]["windows"]
    details = run.loaded.folder.details
    assert details["val.model"].shape[1] == -(-counts["val"] // 11)
    assert details["test.model"].shape[1] == counts["test"]
    assert run.metrics["val"]["model"]["overall"]["mae"] == pytest.approx(
        min(epoch.val_mae for epoch in run.loaded.folder.training.epochs), 1e-2
    )


def test_a_year_of_largest_validates_at_every_hour_and_has_short_epochs():
    stride = windows.validation_stride(10_510, 8600)
    assert len(np.unique(np.arange(0, 10_510, stride) % 288)) == 288 and 10_510 // stride < 700
    assert windows.validation_stride(5640, 883) == 1  # PEMS07, the catalogue's largest
    assert all(count / windows.validation_stride(count, 100_000) >= 24 for count in range(24, 3000))
    plan = make_plan(resolve(), Task(sensors=8600, window=12, horizon=12, channels=1), 73_000)
    assert plan.steps_per_epoch * plan.batch_size < 2500
