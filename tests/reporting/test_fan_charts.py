import numpy as np
import pandas as pd
import pytest

import stforecast
from stforecast.reporting import fan_charts


@pytest.fixture
def draw(command, monkeypatch, tmp_path):
    """Runs `predict` for a picture. Returns its figure, and what was printed."""
    figures, figure = [], fan_charts.FanCharts.figure
    monkeypatch.setattr(
        fan_charts.FanCharts, "figure", lambda *given: figures.append(figure(*given)) or figures[-1]
    )

    def draw(*arguments, ending="svg"):
        printed = command("predict", *arguments, "--out", tmp_path / f"fan.{ending}").stdout
        return figures[-1], printed

    return draw


def titles(figure):
    return [axes.get_title("left") for axes in figure.axes]


def test_a_fan_shows_the_recent_readings_and_then_the_tables_figures(draw, hourly, odd, tmp_path):
    at = pd.Timestamp("2024-04-02 06:00")
    figure, _ = draw(hourly.both, hourly.csv, "--at", at, "--sensor", odd, "--sensor", "A", ending="png")
    assert (tmp_path / "fan.png").read_bytes().startswith(b"\x89PNG")
    assert titles(figure)[2:] == ["a", "a"] and titles(figure)[0].startswith("=1+1 <img")
    assert [axes.get_ylabel() for axes in figure.axes[2:]] == [f"{hourly.flow}\n{hourly.unit}", "speed\nmph"]
    table = stforecast.load(hourly.both).predict(hourly.csv, at=at, quantiles=[0.25, 0.75], sensor="a")
    table, axes = table[table["channel"] == "speed"], figure.axes[3]
    lines = {line.get_label(): line for line in axes.lines}
    assert lines["readings"].get_ydata() == pytest.approx(
        hourly.frame["speed"][:, "a"][:at][-12:].to_numpy(), abs=0.01
    )
    assert lines["forecast"].get_xydata() == pytest.approx(np.stack([[12, 13, 14], table["forecast"]], 1))
    for band, bounds in zip(axes.collections, (["lower", "upper"], ["q0.25", "q0.75"]), strict=True):
        drawn = pd.DataFrame(band.get_paths()[0].vertices).groupby(0)[1].agg(["min", "max"])
        assert drawn.to_numpy() == pytest.approx(table[bounds].to_numpy())
    assert {tick.get_text(): tick.get_position()[0] for tick in axes.get_xticklabels()}["06:00"] == 11


def test_without_sensors_it_draws_those_likeliest_to_pass_the_limit(draw, trained, roads, tmp_path):
    figure, printed = draw(trained.path, roads.csv, "--below", 55, ending="pdf")
    chances = trained.predict(roads.csv, below=55).groupby("sensor", sort=False)["p_below"].max().nlargest(6)
    assert titles(figure) == list(chances.index) and "6 of 11 sensors likeliest to read below 55" in printed
    assert f"{chances.iloc[0]:.0%}" in figure.axes[0].get_title("right")
    assert (tmp_path / "fan.pdf").read_bytes().startswith(b"%PDF")


def test_a_stored_run_has_its_one_band_and_a_silent_sensor_is_marked(draw, stored, tmp_path):
    run = stored("run")
    recent = pd.read_csv(run.path.with_name("simulated.csv"), index_col=0)[-7:]
    recent.assign(**{recent.columns[1]: np.nan}).to_csv(tmp_path / "recent.csv")
    figure, _ = draw(run.path, tmp_path / "recent.csv", "--sensor", recent.columns[1])
    assert titles(figure) == [f"{recent.columns[1]}\n(silent)"] and len(figure.axes[0].collections) == 1
    assert "simulated" in figure.get_suptitle()


def test_sensor_also_picks_the_rows_of_a_table(command, trained, roads, tmp_path):
    command(
        "predict", trained.path, roads.csv, "--sensor", trained.sensors[4], "--out", tmp_path / "one.parquet"
    )
    whole = trained.predict(roads.csv)
    expected = whole[whole["sensor"] == trained.sensors[4]].reset_index(drop=True)
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "one.parquet"), expected, check_dtype=False)


def test_mistakes_get_one_message_and_no_file(command, trained, roads, tmp_path, monkeypatch):
    def refused(out, *sensors):
        flags = [part for each in sensors for part in ("--sensor", each)]
        return command.refused("predict", trained.path, roads.csv, "--out", tmp_path / out, *flags)

    monkeypatch.setattr(fan_charts, "MOST_SENSORS", 2)
    assert f"Did you mean {trained.sensors[0]}" in refused("fan.png", trained.sensors[0] + "x")
    assert "holds 2 sensors, not 3" in refused("fan.png", *trained.sensors[:3])
    assert ".json, .png" in refused("fan.jpg")
    assert not list(tmp_path.iterdir())
