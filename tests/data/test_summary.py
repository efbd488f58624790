import json

import numpy as np
import pandas as pd
import pytest

from stforecast.reading.graphs.read import read_graph
from stforecast.reading.summary import summarise


def test_summary(read):
    index = pd.date_range("2024-01-01", periods=96, freq="30min")
    frame = pd.DataFrame(
        np.random.default_rng(0).uniform(30, 70, (96, 4)), index, ["a", "dead", "stuck", "d"]
    )
    frame["dead"] = 0.0
    frame.iloc[10:34, 2] = 65  # 12 hours
    frame.iloc[10:13, 3] = 65
    series = read(frame.drop(index[50]))
    graph = read_graph(np.eye(4) + np.diag([1, 1, 0], 1), series.sensors)
    summary = summarise(series, graph)
    found = json.loads(json.dumps(summary.to_dict(), allow_nan=False))
    expected = {"steps": 96, "sensors": 4, "freq_seconds": 1800, "missing": 99, "edges": 2, "directed": True}
    expected |= {"dead": ["dead"], "stuck": ["stuck"], "isolated": ["d"], "zero_count": 95}
    assert {key: found[key] for key in expected} == expected
    assert found["mean"] == pytest.approx(frame.drop(index=index[50], columns="dead").to_numpy().mean())
    rows = dict(summary.rows())
    assert rows["Missing"] == "99 cells (25.8%)" and "1 of 96 steps have no row" in rows["Assumed"]


def test_faults_are_summarised_and_the_dead_are_dated(roads, read):
    frame = roads.frame.interpolate()
    frame.loc["2024-01-02 07:00":, "sim-001"] = frame.loc["2024-01-04 07:00":, "sim-002"] = np.nan
    frame.loc["2024-01-02":"2024-01-04 20:00", "sim-003"] = np.nan  # it came back
    frame.iloc[9, 4] = 65535
    summary = summarise(read(frame))
    assert summary.dead_since == {"sim-001": "2024-01-02 07:00"}
    rows = dict(summary.rows())
    assert rows["Dead sensors"] == "'sim-001' since 2024-01-02 07:00"
    assert "65535 from 'sim-004' at 2024-01-01 00:45" in rows["Impossible"]
    assert rows["Faults"].startswith("silent: 3 periods at 3 sensors")


@pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning", "error::FutureWarning")
def test_nothing_observed_and_no_graph(speeds, read):
    summary = summarise(read(speeds[:3] * np.nan), None)
    assert (summary.mean, summary.edges, summary.missing, summary.stuck) == (None, None, 9, [])
    assert dict(summary.rows())["Readings"] == "none observed"
