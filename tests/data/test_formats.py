"""Each file format, packed files and folders."""

import bz2
import gzip
import lzma
import zipfile

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest
from exports import write_pandas_hdf5

from stforecast.errors import InputError, InputWarning
from stforecast.io.formats import FORMATS
from stforecast.io.table import from_frame

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning", "error::FutureWarning")
TIMES = {"start": "2024-03-13 23:00", "freq": "5min"}


WRITERS = {
    "a.csv": lambda frame, path: frame.to_csv(path),
    "a.tsv": lambda frame, path: frame.to_csv(path, sep="\t"),
    "a.parquet": lambda frame, path: frame.to_parquet(path),
    "a.xlsx": lambda frame, path: frame.to_excel(path),
    "a.h5": lambda frame, path: write_pandas_hdf5(path, frame),
    "a.npz": lambda frame, path: np.savez(
        path, data=frame.to_numpy(), time=frame.index.to_numpy(), ids=list(frame.columns)
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_round_trip_plain_and_gzipped(name, speeds, tmp_path, save, read, assert_holds):
    WRITERS[name](speeds, tmp_path / name)
    assert_holds(read(tmp_path / name), speeds)
    assert_holds(read(save(gzip.compress((tmp_path / name).read_bytes()), f"[b] é{name.upper()}.gz")), speeds)


@pytest.mark.parametrize("name", ["a.parquet", "a.xlsx", "a.h5", "a.npz", "a.csv.gz"])
def test_a_cut_off_file_is_refused_by_name(name, speeds, tmp_path, save, read):
    WRITERS[name.removesuffix(".gz")](speeds, tmp_path / name)
    with pytest.raises(InputError, match=f"{name}: it is cut off"):
        read(save((tmp_path / name).read_bytes()[:-90], name))


@pytest.mark.parametrize("name", [*WRITERS, "a.npy", "a.pkl", "a.csv.gz", "a.zip"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "the file is empty"),
        (b"\n<!DOCTYPE html><html>Sign in</html>", "it is a web page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "it is a Git LFS pointer"),
        (bytes(range(256)), "it is (cut off, damaged|not text)"),
    ],
    ids=["empty", "web page", "pointer", "noise"],
)
def test_a_failed_download(name, content, cause, save, read):
    with pytest.raises(InputError, match=f"{name}: {cause}"):
        read(save(content, name))


def test_a_missing_file_suggests_its_neighbour(save, read):
    with pytest.raises(InputError, match=r"no such file. Did you mean .*data.csv"):
        read(save("x").with_name("dta.csv"))


def test_a_new_format_is_one_function_and_one_line(speeds, tmp_path, monkeypatch, read, assert_holds):
    speeds.reset_index().to_feather(tmp_path / "a.feather")
    with pytest.raises(InputError, match="feather files are not read"):
        read(tmp_path / "a.feather")
    monkeypatch.setitem(
        FORMATS, ".feather", lambda file: from_frame(pd.read_feather(file.stream), file.source)
    )
    assert_holds(read(tmp_path / "a.feather"), speeds)


def test_other_packings(speeds, tmp_path, save, read, assert_holds):
    text = speeds.to_csv().encode()
    assert_holds(read(save(bz2.compress(text), "a.csv.bz2")), speeds)
    assert_holds(read(save(lzma.compress(text), "a.csv.xz")), speeds)
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("export/a.csv", text)
        archive.writestr("__MACOSX/._a.csv", "x")
    assert_holds(read(tmp_path / "a.zip"), speeds)


def test_parquet_keeps_zones_and_channels(speeds, tmp_path, read, assert_holds):
    speeds = speeds.tz_localize("Asia/Kolkata")
    pd.concat({"flow": speeds * 2, "speed": speeds}, axis=1).swaplevel(axis=1).to_parquet(tmp_path / "a.pq")
    with pytest.raises(InputError, match=r"'flow', 'speed'\. Choose with --value-column"):
        read(tmp_path / "a.pq")
    series = read(tmp_path / "a.pq", value_column="speed")
    assert_holds(series, speeds)
    assert series.index[0].hour == 23


def test_a_workbook_with_a_cover_a_title_and_times_of_day(speeds, tmp_path, read, assert_holds):
    book = openpyxl.Workbook()
    book.active.append(["About this export"])
    sheet = book.create_sheet("March")
    sheet.append(["Speeds"])
    sheet.append([None, "Date", "Time", "0017", 773869, 9001.0])
    for time, row in speeds.iterrows():
        sheet.append([None, time.date(), time.time(), *(None if np.isnan(v) else v for v in row)])
    book.save(tmp_path / "a.xlsx")
    assert_holds(read(tmp_path / "a.xlsx"), speeds)
    book.copy_worksheet(sheet).title = "April"
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match=r"'March', 'April'\. Choose one with --table"):
        read(tmp_path / "a.xlsx")
    assert_holds(read(tmp_path / "a.xlsx", table="april"), speeds)


def test_hdf5_with_integer_ids_and_several_keys(speeds, tmp_path, read, assert_holds):
    speeds.columns = ["17", "773869", "9001"]
    write_pandas_hdf5(tmp_path / "a.h5", speeds, "speed", ids=int)
    write_pandas_hdf5(tmp_path / "a.h5", speeds * 2, "flow")
    with pytest.raises(InputError, match=r"'flow', 'speed'\. Choose one with --table"):
        read(tmp_path / "a.h5")
    assert_holds(read(tmp_path / "a.h5", table="/speed"), speeds)


def test_hdf5_whose_booleans_are_single_bits(speeds, tmp_path, read, assert_holds):
    """As PyTables 3.12 writes them. A column of them is no sensor."""
    one_bit = h5py.h5t.decode(bytes.fromhex("0300140000000100000000000100"))
    write_pandas_hdf5(tmp_path / "a.h5", speeds)
    with h5py.File(tmp_path / "a.h5", "a") as file:
        group, is_open = file["df"], np.uint8(np.arange(len(speeds)) % 2)[:, None]
        group.attrs["nblocks"] = 2
        del group["axis0"], group["block0_values"].attrs["transposed"]
        group["axis0"], group["block1_items"] = np.array([*speeds, "open"], "S"), np.array(["open"], "S")
        block = h5py.h5d.create(group.id, b"block1_values", one_bit, h5py.h5s.create_simple(is_open.shape))
        block.write(h5py.h5s.ALL, h5py.h5s.ALL, is_open, one_bit)
        for node in group["block0_values"].id, block:
            flag = h5py.h5a.create(node, b"transposed", one_bit, h5py.h5s.create(h5py.h5s.SCALAR))
            flag.write(np.ones((), np.uint8), one_bit)
    with pytest.warns(InputWarning, match="left out 'open'"):
        assert_holds(read(tmp_path / "a.h5"), speeds)


@pytest.mark.parametrize("name", ["a.h5", "a.npy", "a.npz"])
def test_a_bare_three_axis_array(name, speeds, tmp_path, read, assert_holds):
    values, path = np.stack([speeds * 2, speeds], axis=2), tmp_path / name
    if name == "a.h5":
        with h5py.File(path, "w") as file:
            file["traffic/raw"] = values
    else:
        (np.save if name == "a.npy" else np.savez_compressed)(path, values)
    with pytest.raises(InputError, match=r"found 30 rows of 3 sensors.*--start.*--freq"):
        read(path)
    assert_holds(read(path, **TIMES), speeds * 2, ids=False)
    series = read(path, **TIMES, value_column="1", input_columns=["0"])
    assert_holds(series, speeds, ids=False)
    np.testing.assert_array_equal(series.values, values[..., ::-1].astype(np.float32))
    with pytest.raises(InputError, match="no '2' for --value-column"):
        read(path, **TIMES, value_column="2")


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (np.ones((5, 12, 3, 2)), r"shape \(5, 12, 3, 2\)"),
        (np.array([["a"]]), "not numbers"),
        (np.ones(0), "shape"),
    ],
)
def test_an_array_that_is_no_readings(values, message, tmp_path, read):
    np.save(tmp_path / "a.npy", values)
    with pytest.raises(InputError, match=message):
        read(tmp_path / "a.npy", **TIMES)


def test_a_folder_of_daily_files(tmp_path, save, read, assert_holds):
    """No single file shows the order of day and month. A sensor joins late, and the columns move."""
    index = pd.date_range("2024-03-01", periods=72, freq="1h", name="time")
    frame = pd.DataFrame(np.arange(1.0, 217).reshape(72, 3), index, ["a", "b", "c"])
    for day, columns in [(1, "ab"), (2, "cba"), (3, "abc")]:
        part = frame.loc[f"2024-03-0{day}", list(columns)]
        part.to_csv(tmp_path / f"day{day}.csv{'.gz' * (day == 2)}", date_format="%d/%m/%Y %H:%M")
    for name, text in [("README.txt", "Hello"), (".DS_Store", "x"), ("roads.csv", "from,to,cost\na,b,1\n")]:
        save(text, name)
    frame.iloc[:24, 2] = np.nan
    assert_holds(read(tmp_path), frame)

    save("time,a\n02/03/2024 05:00,999\n", "late.csv")
    with pytest.raises(InputError, match=r"late.csv, row 2: .*999.*day2.csv.gz, row 7"):
        read(tmp_path)


def test_files_without_times_follow_in_natural_order(tmp_path, read):
    for day in 2, 10, 1:
        np.save(tmp_path / f"day{day}.npy", np.full((1, 2), day))
    assert read(tmp_path, **TIMES).values[:, 0, 0].tolist() == [1, 2, 10]


def test_a_folder_with_a_file_for_each_sensor(speeds, read, assert_holds, tmp_path):
    for sensor, ending in zip(speeds, ["csv", "csv.gz", "csv"], strict=True):
        speeds[sensor].dropna().rename("speed").to_csv(tmp_path / f"{sensor}.{ending}")
    assert_holds(read(tmp_path), speeds[["0017", "9001", "773869"]])


def test_an_empty_folder(tmp_path, read):
    with pytest.raises(InputError, match="no file of readings"):
        read(tmp_path)
