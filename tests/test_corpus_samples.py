"""The makers of the corpus, on a few rows written by hand. Nothing is downloaded."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy import nan
from numpy.testing import assert_array_equal

from stforecast.training.pretraining.recipe import CHAIN, resolve_pretraining

ROOT = Path(__file__).parents[1]
with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(ROOT)
    from samples.corpus import CORPUS, aarhus, england, muenster, pems, tables, taiwan, yorkshire
    from samples.source import Source

RECIPE = ROOT / "configs/pretraining/corpus.yaml"


@pytest.fixture
def made_from(tmp_path, monkeypatch):
    """Makes a sample from the given text, which stands for each of its sources, and reads its first file."""

    def make(name, text):
        source = tmp_path / "source.csv"
        source.write_text(text, encoding="utf-8")
        monkeypatch.setattr(Source, "file", lambda self, path: source)
        (tmp_path / "corpus").mkdir()
        CORPUS[name].make(tmp_path)
        return pd.read_parquet(tmp_path / CORPUS[name].files[0])

    return make


def test_every_file_of_the_recipe_has_a_maker():
    networks = resolve_pretraining(RECIPE, {}).networks
    named = {file for network in networks for file in (network.data, network.graph)} - {None, CHAIN}
    assert named
    assert named <= {f"datasets/samples/{file}" for sample in CORPUS.values() for file in sample.files}


def test_a_table_is_written_on_a_regular_index(tmp_path):
    times = pd.to_datetime(["2024-01-01 02:00", "2024-01-01 00:00"])
    tables.write_table(pd.DataFrame({7: [3, 1]}, times), "1h", tmp_path / "table.parquet")
    assert_array_equal(pd.read_parquet(tmp_path / "table.parquet")["7"], [1, nan, 3])


def test_zeros_are_readings_unless_they_last_all_day():
    counts = pd.DataFrame({"a": [0, 4, 0, 0]}, pd.date_range("2024-01-01", periods=4, freq="12h"))
    assert_array_equal(tables.without_dead_days(counts)["a"], [0, 4, nan, nan])


def test_aarhus_links_lead_on_and_never_back():
    columns = ["REPORT_ID", "POINT_1_NAME", "POINT_2_NAME", "DISTANCE_IN_METERS"]
    links = pd.DataFrame([[1, "a", "b", 100], [2, "b", "a", 100], [3, "b", "c", 300]], columns=columns)
    assert aarhus.edges_among(links).to_numpy().tolist() == [[1, 3, 200]]


def test_bonn_keeps_the_counters_and_the_filled_copy_of_an_hour(made_from):
    lines = [
        "Zeitraum;;",
        ";;",
        "Time;5.10 BN - Weg;Nordbrücke",
        "02.03.2023 03:00;;",
        "02.03.2023 03:00;4;9",
    ]
    assert made_from("bonn", "\n".join(lines)).to_dict() == {"5.10": {pd.Timestamp("2023-03-02 03:00"): 4}}


def test_englands_estimated_flows_are_missing():
    rows = pd.DataFrame({"flow": [8, 8.5, 8]} | {name: [2, 2, nan] for name in england.LENGTH_CLASSES})
    assert_array_equal(england.measured_flows(rows), [8, nan, nan])


def test_englands_readings_are_estimates_if_repeated_at_the_same_time_of_day():
    speeds = pd.Series(np.arange(3.0 * 96))
    speeds.iloc[106:109] = [10, 11, 12]  # as a day before
    speeds.iloc[116:118] = [20, 21]  # too few
    speeds.iloc[200:203] = [30, 31, 32]  # at another time
    assert np.flatnonzero(england.without_repeats(speeds, 3).isna()).tolist() == [10, 11, 12, 106, 107, 108]


def test_england_keeps_the_first_link_of_a_detector():
    table = pd.DataFrame({"a": [1, 2, nan], "copy": [1, 2, 3], "b": [4, 5, nan]})
    assert list(england.without_copies(table)) == ["a", "b"]


def test_muenster_leaves_out_short_lines_and_impossible_counts():
    text = "Name;0:00\nshort;1;2;\nwhole;-3;;5001;0;" + "7;" * 20
    counts = muenster.counts_on(pd.Timestamp("2015-01-01"), text)
    assert list(counts) == ["whole"]
    assert_array_equal(counts["whole"], [nan, nan, nan, 0] + [7] * 20)


def test_what_caltrans_imputed_is_missing():
    rows = pd.DataFrame({"time": [0, 1, 2], "sensor": 9, "speed": [61, 62, 63], "% Observed": [50, 40, 0]})
    assert_array_equal(pems.measured(rows, "speed")[9], [61, nan, nan])
    assert_array_equal(pems.measured(rows, "speed", least_percent=1)[9], [61, 62, nan])


def test_stockholms_speeds_become_kilometres_an_hour(made_from):
    speeds = made_from("stockholm", "date;speed;flow\n2018-10-01 00:00:00;20.01;300\n")
    assert speeds.to_numpy().tolist() == [[72, 72]]


def test_taiwans_speed_is_the_mean_over_the_vehicles_that_were_timed():
    classes = [("b", 31, 100, 3), ("b", 32, 80, 1), ("b", 41, 0, 2), ("c", 31, 151, 1), ("d", 31, 0, 0)]
    rows = pd.DataFrame([("2024/05/01 00:00", "a", *each) for each in classes], columns=taiwan.COLUMNS)
    assert_array_equal(taiwan.all_vehicles(rows)[["flow", "speed"]], [[6, 95], [1, nan], [0, nan]])


def test_an_hour_without_vehicles_in_taiwan_is_an_outage():
    flows = pd.Series([0] * 11 + [5] * 12 + [0] * 12)
    assert_array_equal(taiwan.without_outages(flows), [0] * 11 + [5] * 12 + [nan] * 12)


def test_taiwans_gantries_are_put_in_driving_order():
    ordered = ["01F0029N-01F0017N", "01F0017N-01F0005N", "05FR113S-05F0439S", "05F0287S-05F0309S"]
    turning = ["01F0532S-01F0532N", "01F0099S-03F0116S"]
    assert taiwan.in_driving_order(sorted(ordered + turning)) == ordered


def test_a_blank_hour_in_yorkshire_is_zero():
    counts = yorkshire.hourly(pd.DataFrame({"00:00": [nan], "01:00": [2]}, ["2021-02-03"]))
    assert counts.to_dict() == {pd.Timestamp("2021-02-03 00:00"): 0, pd.Timestamp("2021-02-03 01:00"): 2}
