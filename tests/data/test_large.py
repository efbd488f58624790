"""A source that is read in pieces gives what it gives when read whole, or a message."""

import dataclasses
import re
import warnings

import h5py
import numpy as np
import pandas as pd
import pytest
from exports import write_pandas_hdf5
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from stforecast.data import derived
from stforecast.errors import InputError, InputWarning
from stforecast.io.cache import View
from stforecast.reading.graphs.read import read_graph, read_locations

TIMES = {"start": "2024-01-01", "freq": "5min"}


def counts(steps=240, sensors=5, start="2024-03-01", freq="1h", seed=0):
    """With gaps and zeros. The ids sort otherwise as text than as numbers."""
    rng = np.random.default_rng(seed)
    values = rng.integers(0, 60, (steps, sensors)) * np.where(rng.random((steps, sensors)) < 0.1, np.nan, 0.5)
    index = pd.date_range(start, periods=steps, freq=freq, name="time")
    return pd.DataFrame(values, index, [str(97 + i) for i in range(sensors)])


def long(frame, by="time"):
    rows = frame.melt(var_name="sensor", value_name="flow", ignore_index=False).reset_index()
    return rows.sample(frac=1, random_state=0) if by is None else rows.sort_values(by, kind="stable")


def outcome(read, path, options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            series = read(path, **options)
        except InputError as error:
            return None, str(error)
    fields = {field.name: getattr(series, field.name) for field in dataclasses.fields(series)}
    return series, fields | {
        "values": np.nan_to_num(series.values, nan=-7).tolist(),
        "index": [*map(str, series.index), str(series.index.tz)],
        "notes": sorted(series.notes),
        "warnings": {str(each.message) for each in caught},
    }


@pytest.fixture
def alike(read, large):
    """Returns the series or, with `refused`, checks the one message."""

    def alike(path, refused=None, cells=150, **options):
        _, whole = outcome(read, path, options)
        with large(cells):
            series, in_pieces = outcome(read, path, options)
            assert in_pieces == whole == outcome(read, path, options)[1]  # again, from the cache
        if refused:
            assert re.search(refused, whole)
        else:
            assert View.of(series.values), whole
        return series

    return alike


def write_records(frame, path):
    """As pandas does with format="table"."""
    import pickle

    records = np.zeros(len(frame), [("index", "i8"), ("values_block_0", "f8", frame.shape[1])])
    records["index"], records["values_block_0"] = frame.index.as_unit("ns").asi8, frame
    with h5py.File(path, "w") as file:
        file["df/table"] = records
        names, axes = (np.bytes_(pickle.dumps(each, 0)) for each in ([*frame], [(1, [*frame])]))
        file["df"].attrs.update(pandas_type=b"frame_table", non_index_axes=axes)
        file["df/table"].attrs.update(index_kind=b"datetime64", values_block_0_kind=names)


def write_arrays(frame, path):
    with h5py.File(path, "w") as file:
        file.update(data=frame.to_numpy(), time=frame.index.as_unit("s").asi8, ids=np.array([*frame], "S"))


WRITERS = {
    "wide.csv": lambda frame, path: frame.to_csv(path),
    "wide.csv.gz": lambda frame, path: frame.to_csv(path),
    "utf16.txt": lambda frame, path: frame.to_csv(path, sep="\t", encoding="utf-16"),
    "german.csv": lambda frame, path: frame.to_csv(
        path, sep=";", decimal=",", date_format="%d.%m.%Y %H:%M", encoding="utf-8-sig"
    ),
    "transposed.csv": lambda frame, path: frame.T.to_csv(path),
    "wide.parquet": lambda frame, path: frame.to_parquet(path),
    "zoned.parquet": lambda frame, path: frame.tz_localize("Asia/Kolkata").to_parquet(path, row_group_size=7),
    "offset.csv": lambda frame, path: frame.tz_localize("Asia/Kolkata").to_csv(path),
    "wide.h5": lambda frame, path: write_pandas_hdf5(path, frame),
    "records.h5": write_records,
    "arrays.h5": write_arrays,
    "a.npz": lambda frame, path: np.savez_compressed(path, data=frame, time=frame.index, ids=[*frame]),
    "a.xlsx": lambda frame, path: frame.to_excel(path),
    "by-time.csv": lambda frame, path: long(frame).to_csv(path, index=False),
    "by-sensor.csv": lambda frame, path: long(frame, "sensor").to_csv(path, index=False),
    "by-sensor.parquet": lambda frame, path: long(frame, "sensor").to_parquet(path, index=False),
    "shuffled.parquet": lambda frame, path: long(frame, None).astype({"sensor": "category"}).to_parquet(path),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", WRITERS)
def test_each_format_and_layout(name, alike, tmp_path):
    WRITERS[name](frame := counts(), tmp_path / name)
    series = alike(tmp_path / name, zeros="real")
    np.testing.assert_array_equal(series.values[..., 0], frame)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"resample": "3h"}, {"drop_columns": "98"}, {"freq": "2h"}])
@pytest.mark.parametrize("name", ["wide.csv", "shuffled.parquet"])
def test_flags_mean_the_same(name, options, alike, tmp_path):
    frame = counts().drop(counts().index[50:120])
    frame.iloc[[5, 160], 1] = -1, -2
    WRITERS[name](frame, tmp_path / name)
    lacking = "drop_columns" in options and "matches no column" * (name != "wide.csv")
    alike(tmp_path / name, lacking or ("freq" in options and "rows are 1h apart"), **options)


def test_many_columns_of_parquet_and_pieces_as_long_as_wide(alike, tmp_path):
    frame = counts(150, 70).astype({"99": "float16"}).assign(note="fine", **{"200": 3})
    frame.to_parquet(tmp_path / "a.parquet", row_group_size=60)
    assert len(alike(tmp_path / "a.parquet", cells=2000).sensors) == 71
    np.savez(tmp_path / "a.npz", data=np.asfortranarray(counts(30, 12)), ids=list("abcdefghijkl"))
    alike(tmp_path / "a.npz", cells=144, **TIMES)
    np.save(tmp_path / "a.npy", np.random.default_rng(0).random((50, 4, 3)))
    assert alike(tmp_path / "a.npy", value_column="2", input_columns=("0",), **TIMES).values.shape[2] == 2


@pytest.mark.parametrize("by", ["time", "sensor"])
def test_the_hour_that_autumn_repeats_is_told_by_each_sensors_rows(by, alike, tmp_path):
    frame = counts(60, 20, pd.Timestamp("2024-10-26 20:00", tz="Europe/Paris"), "15min")
    rows = long(frame, by).dropna()
    rows.assign(time=rows.time.dt.tz_localize(None)).to_parquet(path := tmp_path / "a.parquet", index=False)
    alike(path, timezone="Europe/Paris")
    alike(path, "If the clocks went back")


@settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, 10**6), st.integers(200, 900), st.sampled_from(["time", "sensor", None]))
def test_rows_that_are_late_repeated_or_empty(alike, tmp_path, seed, cells, by):
    rng = np.random.default_rng(seed)
    rows = long(counts(40, 18, seed=seed), by).sample(frac=0.9, random_state=seed).sort_index()
    rows = rows if by != "time" else rows.sort_values("time")
    again = rows.sample(30, random_state=seed).assign(flow=lambda some: some.flow + rng.integers(2, size=30))
    rows = pd.concat([rows, again, pd.DataFrame({"sensor": ["97"]})]).assign(speed=lambda all: all.flow * 2)
    rows["time"] += pd.to_timedelta(rng.choice([0, 0, 0, 0, 20], len(rows)), "s")
    rows.to_parquet(path := tmp_path / f"{seed}.parquet", index=False)
    alike(path, cells=cells, repeats="average", value_column="flow", input_columns=("speed",))


def test_what_only_late_rows_show_holds_for_the_first(alike, save):
    """The 13th of the month, a decimal comma, an accent and a sensor."""
    rows = long(counts(30, 6, "2024-03-01", "12h").round().fillna(1)).astype({"flow": int})
    text = rows.to_csv(sep=";", index=False, date_format="%m/%d/%Y %H:%M") + "03/15/2024 12:00;Sévres;1,5\n"
    series = alike(save(text.encode("cp1252")))
    assert (series.date_order, series.sensors[-1], series.values[-1, -1, 0]) == ("mdy", "Sévres", 1.5)


def test_a_decimal_mark_that_the_first_rows_show_holds_for_the_rest(alike, save):
    frame = counts(sensors=2).fillna(1).map("{:.3f}".format)
    frame.iloc[0, 0] = "1.25"
    assert alike(save(frame.to_csv(sep=";")), zeros="real").values.max() < 30
    frame.iloc[200, 1] = "1,25"
    alike(save(frame.to_csv(sep=";")), "row 202, column '98': '1,25' has a decimal comma")


def test_titles_remarks_and_blank_rows_between_pieces(alike, save):
    lines = counts(300, 3).fillna(1).to_csv(index=False).splitlines()
    for row in 95, 96, 97, 98, 99, 100, 149, 150, 151, 299, 300:
        lines[row] = ",,"
    text = "\n".join(
        ["Counts of March", "", *lines[:200], lines[0], *lines[200:], "# the end"] + ["# really"] * 160
    )
    assert len(alike(save(text), header="yes", **TIMES).index) == 298


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("2024-03-09 07:00:00,1,offline,3,", "row 201, column '98': 'offline' is not a number"),
        ("2024-03-09 07:00:00,1,2", "row 201: it has 3 cells"),
        ("2024-03-09 07:00:00,1,inf,3,", "row 201: the reading of sensor '98' is infinite"),
        ("2024-03-01 07:00:00,100,2,3,", r"row 201: sensor '97' reads 100.0 at .* in row 9\."),
        ("2042-03-09 07:00:00,1,2,3,", "row 201: 2042-03-09 07:00:00 is .* days from the other rows"),
        (",1,2,3,", "row 201: it has no time"),
        ('2024-03-09 07:00:00,"1,2,3,', "row 201: a quote opens"),
        ("2024-03-09 07:00:00,1,2,3,4", "holds '4' but has no name"),
    ],
)
def test_a_fault_in_a_late_piece_is_named_by_its_row(line, message, alike, save):
    lines = counts(sensors=3).fillna(1).assign(**{"": None}).to_csv().splitlines()
    lines[200] = line
    alike(save("\n".join(lines)), message)


MISLEADING = {
    "a road before the station": (
        lambda rows: rows.assign(road="A1", station="s" + rows.sensor)[["time", "road", "station", "flow"]],
        "s97",
    ),
    "ids under an unknown name": (
        lambda rows: rows.assign(street="Rue " + rows.sensor).drop(columns="sensor"),
        "Rue 97",
    ),
    "a site gains a detector": (
        lambda rows: (
            rows.assign(site="at " + rows.sensor.replace("98", "97"), detector="d" + rows.sensor)
            .query("sensor != '98' or time > '2024-03-06'")
            .sort_values("time")[["time", "site", "detector", "flow"]]
        ),
        "d98",
    ),
    "one direction after the other": (
        lambda rows: pd.concat([rows.assign(direction="N"), rows.assign(direction="S", flow=rows.flow + 3)]),
        "97+S",
    ),
    "a side that starts late": (
        lambda rows: rows.assign(out=rows.flow.where(rows.index > 170)).rename(columns={"flow": "in"}),
        "97+out",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("kind", MISLEADING)
def test_the_first_rows_do_not_decide_the_roles_of_a_long_tables_columns(kind, suffix, alike, tmp_path):
    change, sensor = MISLEADING[kind]
    table = change(long(counts().fillna(1) + 1, "sensor").reset_index(drop=True))
    getattr(table, f"to_{suffix}")(path := tmp_path / f"a.{suffix}", index=False)
    assert sensor in alike(path, cells=400).sensors
    alike(path, cells=400, repeats="average")


def test_directions_that_never_share_a_time(alike, read, tmp_path):
    north = long(counts().fillna(1) + 1).assign(direction="N", **{"wind direction": ["E", "W"] * 600})
    south = north.assign(direction="S", time=north.time + pd.Timedelta("20s"))
    pd.concat([north, south]).to_csv(path := tmp_path / "a.csv", index=False)
    assert len(alike(path, cells=500, resample="2h").sensors) == 10
    pd.concat([north, south.assign(time=north.time + pd.Timedelta("240h"))]).to_csv(path, index=False)
    with pytest.warns(InputWarning, match=r"give --sensor-column sensor\+direction\.") as caught:
        read(path, resample="2h")
    assert len(caught) == 1 and len(read(path, resample="2h", sensor_column="sensor+direction").sensors) == 10


def test_pieces_that_suggest_different_things_are_refused(read, large, tmp_path, advice):
    clock = pd.DataFrame({"day": "2024-03-01", "time": np.arange(0, 7200, 300).repeat(20)})
    clock.assign(sensor=[*range(20)] * 24, flow=1).to_csv(tmp_path / "seconds.csv", index=False)
    rows = long(counts()).assign(height=lambda rows: rows.sensor.astype(int)).reset_index(drop=True)
    rows.assign(flow=rows.flow[300:]).to_parquet(tmp_path / "outage.parquet")
    counts().assign(comment=[""] * 239 + ["roadworks"]).to_csv(tmp_path / "comment.csv")
    counts().assign(late=["offline"] * 100 + [7] * 140).to_csv(tmp_path / "offline.csv")
    with large():
        assert {"time_unit": "seconds"} in advice(tmp_path / "seconds.csv")
        assert read(tmp_path / "seconds.csv", time_unit="seconds").freq == pd.Timedelta("5min")
        assert advice(tmp_path / "outage.parquet") == [{"value_column": "flow"}]
        assert advice(tmp_path / "comment.csv") == [{"drop_columns": "comment"}]
        with pytest.raises(InputError, match="'late': from about here it has numbers"):
            read(tmp_path / "offline.csv")


def test_ids_that_change_their_spelling_between_files_get_a_warning(alike, read, tmp_path):
    counts()[:100].to_csv(tmp_path / "1.csv")
    counts()[100:].rename(columns={"97": "097"}).to_csv(tmp_path / "2.csv")
    alike(tmp_path)
    with pytest.warns(InputWarning, match="'97', '097' look alike"):
        read(tmp_path)


def test_directions_and_times_of_day_across(alike, tmp_path):
    rows = long(counts(), "sensor")[::-1].rename(columns={"flow": "flow in"}).assign(**{"flow out": 2})
    rows.to_parquet(tmp_path / "sides.parquet", index=False)
    assert alike(tmp_path / "sides.parquet", cells=1200).sensors[:2] == ("97+flow in", "97+flow out")
    days = pd.DataFrame(counts(126, 24).to_numpy(), columns=[str(hour) for hour in range(1, 25)])
    days.insert(0, "date", pd.date_range("2024-03-01", periods=42).repeat(3))
    days.insert(0, "site", list("abc") * 42)
    days.to_csv(tmp_path / "across.csv", index=False)
    assert alike(tmp_path / "across.csv", cells=26).values.shape == (42 * 24, 3, 1)


FOLDERS = {
    "months": lambda frame: {"2.csv": frame[100:].iloc[:, ::-1], "1.csv": frame[:101].iloc[:, :3]},
    "districts": lambda frame: {"north.csv": frame.iloc[:, :2], "south.csv": frame.iloc[:, 2:]},
    "stations": lambda frame: {f"{name}.csv": frame[name].rename("count") for name in frame},
    "long": lambda frame: {"a.csv": long(frame[:99].iloc[:, 2:]), "b.csv": long(frame[99:], "sensor")},
    "single": lambda frame: {"a.csv": frame, "places.csv": pd.DataFrame({"lat": [34.1], "lon": [9.5]})},
}


@pytest.mark.parametrize("kind", FOLDERS)
def test_folders(kind, alike, tmp_path):
    for name, table in FOLDERS[kind](counts()).items():
        table.to_csv(tmp_path / name, index=kind != "long")
    assert sorted(alike(tmp_path, cells=1000 if kind == "long" else 150).sensors) == sorted(counts())


def test_a_folder_of_several_formats(alike, tmp_path):
    counts()[:100].to_parquet(tmp_path / "1.parquet")
    counts()[100:].to_csv(tmp_path / "2.csv")
    assert len(alike(tmp_path).index) == 240


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "cells", "options"),
    [
        ("metr-la/ten-sensors.h5", 50_000, {}),
        ("caltrans/d04_text_station_5min_2026_04_02.txt", 100_000, {}),
        ("paris/comptages-routiers-permanents-washington.csv", 20_000, {"value_column": "Débit horaire"}),
    ],
)
def test_real_files(name, cells, options, shared, alike):
    alike(shared / name, cells=cells, **options)


def test_a_folder_as_largest_publishes_it(shared, alike, tmp_path):
    """An imitation: its ids and locations are real, and its flows and weights are not."""
    meta = pd.read_csv(shared / "largest/gla_meta.csv")[:30]
    meta.to_csv(tmp_path / "ca_meta.csv", index=False)
    flows = counts(96, 30, "2017-12-31 20:00", "5min").set_axis(meta.ID.astype(str), axis=1).round()
    for year in "2017", "2018":
        write_pandas_hdf5(tmp_path / f"ca_his_raw_{year}.h5", flows.loc[year], key="t")
    weights = np.eye(30) + 0.5 * np.eye(30, k=1)
    np.save(tmp_path / "ca_rn_adj.npy", weights)
    (tmp_path / "process_ca_his.ipynb").write_text("{}")

    series = alike(tmp_path, cells=600, resample="15min", zeros="real")
    np.testing.assert_allclose(series.values[..., 0], flows.resample("15min").mean(), 1e-6)
    assert (read_graph(tmp_path / "ca_rn_adj.npy", series.sensors).adjacency.toarray() == weights).all()
    places = read_locations(tmp_path / "ca_meta.csv", series.sensors).coordinates
    assert (places == meta[["Lat", "Lng"]]).all(axis=None)


def test_sensors_come_in_bands(monkeypatch):
    monkeypatch.setattr(derived, "BAND_CELLS", 900)
    values, some = np.arange(300 * 7.0).reshape(300, 7), np.array([6, 0, 2, 3])
    assert (np.concatenate([*derived.by_sensor(values)]) == values.T).all()
    assert (np.concatenate([*derived.by_sensor(values, some)]) == values.T[some]).all()
