"""`score` takes zeros as training does."""

import json

import numpy as np
import pytest
from counts import as_long, quiet_nights
from numpy.lib.stride_tricks import sliding_window_view

COUNTS = quiet_nights()
COUNTS.loc["2024-01-09 09:00":"2024-01-09 16:45", "b"] = 0  # dead
DEAD = 32
ZEROS = int((COUNTS == 0).sum().sum())


def mae(command, *arguments):
    return json.loads(command("score", *arguments, "--json").stdout)["overall"]["mae"]


@pytest.mark.parametrize("scaled", [False, True])
def test_an_error_at_a_zero_count_is_an_error(command, tmp_path, scaled):
    counts = sliding_window_view(COUNTS.to_numpy("float32"), 4, axis=0).swapaxes(1, 2)
    target = (
        (counts - np.float32(31.7)) / np.float32(9.3) * np.float32(9.3) + np.float32(31.7)
        if scaled
        else counts
    )
    np.savez(path := tmp_path / "saved.npz", prediction=counts + 10 * (counts == 0), target=target)
    zeros = (counts == 0).sum()
    assert mae(command, path) == pytest.approx(10 * zeros / counts.size, rel=1e-4)
    sound = 10 * (zeros - 4 * DEAD) / (counts.size - 4 * DEAD)
    assert mae(command, path, "--freq", "15min") == pytest.approx(sound, rel=1e-4)
    assert mae(command, path, "--zeros", "missing") == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize("with_targets", [False, True])
def test_a_table_is_scored_without_the_dead_detectors_zeros(command, tmp_path, with_targets):
    table = as_long(COUNTS, "target").assign(step=1).sample(frac=1, random_state=0)
    table["forecast"] = table["target"] + 10 * (table["target"] == 0)
    COUNTS.to_csv(tmp_path / "counts.csv")
    (table if with_targets else table.drop(columns="target")).to_csv(path := tmp_path / "f.csv", index=False)
    data = () if with_targets else ("--data", tmp_path / "counts.csv")
    assert mae(command, path, *data) == pytest.approx(10 * (ZEROS - DEAD) / (COUNTS.size - DEAD))
    assert mae(command, path, *data, "--zeros", "real") == pytest.approx(10 * ZEROS / COUNTS.size)


def test_an_impossible_reading_in_the_data_is_no_target(command, roads, tmp_path):
    frame = roads.frame.fillna(60)
    as_long(frame, "forecast").assign(step=1).to_csv(path := tmp_path / "f.csv", index=False)
    frame.iloc[500, 0], frame.iloc[600, 1] = 255, 0
    frame.to_csv(tmp_path / "speeds.csv")
    assert mae(command, path, "--data", tmp_path / "speeds.csv") == pytest.approx(0, abs=1e-4)
    assert mae(command, path, "--data", tmp_path / "speeds.csv", "--no-screen") > 0.01
