"""`python -m samples`, against a local server and small source files put in place by hand."""

import ast
import io
import os
import pickle
import re
import subprocess
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from stforecast.data import catalogue
from stforecast.data.options import ReadOptions
from stforecast.reading.read import read_series

ROOT = Path(__file__).parents[1]
with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(ROOT)
    from samples import __main__ as program
    from samples import metr_la, muenster, pems04, source
    from samples.copies import copies
    from samples.published import beijing_subway, hzmetro, yinchuan
    from samples.registry import SAMPLES
    from samples.source import Sample, Source
    from samples.windows import join_windows

TOY = Source("city/counts", "c0ffee")
BODY = b"time,a\n2024-01-01,1\n"
MADE = {file for sample in SAMPLES.values() for file in sample.files}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        self.send_response(404 if "absent" in self.path else 200)
        self.send_header("Content-Length", str(len(BODY)))
        self.end_headers()
        self.wfile.write(BODY[:5] if "cut" in self.path else BODY)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch, tmp_path):
    """It stands in for GitHub, and the catalogue's files are those in `tmp_path`."""
    monkeypatch.setenv(catalogue.FOLDER_VARIABLE, str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(catalogue, "obtain", lambda entry, file: tmp_path / file.name)
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked = []
        for host in "FILES", "ARCHIVES":
            monkeypatch.setattr(source, host, f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def toys(monkeypatch):
    toys = {name: copies({f"{name}/a.csv": (TOY, f"{name} 1.csv")}) for name in ("absent", "cut", "good")}
    monkeypatch.setattr(program, "SAMPLES", toys)
    return toys


def by_hand(origin, path):
    """Where a source file goes that is not to be downloaded."""
    copy = source.sources_folder() / origin.repository / path
    copy.parent.mkdir(parents=True, exist_ok=True)
    return copy


def files_in(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def made(name):
    program.main([name])
    assert files_in(source.samples_folder()) == sorted(SAMPLES[name].files)
    return source.samples_folder()


def windows(steps, length):
    """Inputs and targets, each `[window, step, ...]`."""
    both = np.stack([steps[first : first + 2 * length] for first in range(len(steps) - 2 * length + 1)])
    return both[:, :length], both[:, length:]


def with_time_of_day(steps):
    return np.stack([steps, np.full(steps.shape, 0.5)], axis=-1)


def test_a_sample_is_made_once(toys, server, tmp_path):
    program.main(["good"])
    assert server.asked == ["/city/counts/c0ffee/good%201.csv"]
    assert (tmp_path / "samples/good/a.csv").read_bytes() == BODY
    (tmp_path / "samples/good/a.csv").write_text("edited")
    program.main(["good"])
    assert (tmp_path / "samples/good/a.csv").read_text() == "edited"


def test_an_archive_is_that_of_the_commit(server):
    assert TOY.archive().read_bytes() == BODY and server.asked == ["/city/counts/archive/c0ffee.zip"]


def test_a_failed_download_says_where_to_put_the_file_and_the_others_go_on(toys, tmp_path, capsys):
    with pytest.raises(SystemExit, match=r"python -m samples absent cut$"):
        program.main(["all"])
    absent, cut = capsys.readouterr().err.splitlines()
    assert "answered 404" in absent and "broke off" in cut
    assert files_in(tmp_path) == ["samples/good/a.csv", "sources/city/counts/good 1.csv"]
    Path(re.search(r"put it at (.*)\.$", absent)[1]).write_text("by hand")
    program.main(["absent"])
    assert (tmp_path / "samples/absent/a.csv").read_text() == "by hand"


@pytest.mark.parametrize(("stop", "ending"), [(KeyboardInterrupt, KeyboardInterrupt), (KeyError, SystemExit)])
def test_a_stop_leaves_no_file(stop, ending, toys, tmp_path):
    def make(folder):
        (folder / "a.csv").write_text("half")
        assert not (tmp_path / "samples/a.csv").exists()  # or a kill would leave it
        raise stop

    toys["stopped"] = Sample(("a.csv",), make)
    with pytest.raises(ending):
        program.main(["stopped"])
    assert not files_in(tmp_path)


def test_a_sample_that_lacks_one_file_is_made_again(toys, tmp_path):
    toys["two"] = copies({"a.csv": (TOY, "good.csv"), "b.csv": (TOY, "good.csv")})
    program.main(["two"])
    (tmp_path / "samples/b.csv").unlink()
    program.main(["two"])
    assert files_in(tmp_path / "samples") == ["a.csv", "b.csv"]


def test_without_a_name_it_lists_and_a_wrong_name_makes_nothing(toys, server, capsys):
    program.main([])
    assert re.search(r"^good\n +\S+a\.csv$", capsys.readouterr().out, re.MULTILINE)
    with pytest.raises(SystemExit):
        program.main(["good", "god"])
    assert "god: no such sample" in capsys.readouterr().err and not server.asked


def test_windows_with_a_gap_are_refused():
    inputs, targets = windows(np.arange(20), 3)
    assert join_windows(inputs, targets).tolist() == list(range(20))
    with pytest.raises(ValueError, match="do not follow"):
        join_windows(np.delete(inputs, 4, 0), np.delete(targets, 4, 0))


def test_metr_la(tmp_path):
    sensors, speeds = [str(700 + number) for number in range(11)], np.arange(1.0, 311).reshape(31, 10)
    by_hand(metr_la.WEEK, "data/los_speed.csv").write_text(",".join(sensors) + "\n" + "60," * 10 + "60\n")
    renamed = ",".join(["0.0", "0.0.1", "6.1", *(f"6.1.{repeat}" for repeat in range(1, 9))])
    by_hand(metr_la.FIRST_DAYS, "METR-LA.csv").write_text(renamed + "\n" + "50," * 10 + "50\n")
    inputs, targets = windows(with_time_of_day(speeds), 3)
    for split, part in {"train": slice(13), "val": slice(13, 17), "test": slice(17, None)}.items():
        np.savez(by_hand(metr_la.TEN_SENSORS, f"data/METR-LA/{split}.npz"), x=inputs[part], y=targets[part])
    for name in metr_la.GRAPH_FILES:
        (tmp_path / name).touch()

    folder = made("metr-la")
    first_days = pd.read_csv(folder / "metr-la/first-days.csv", index_col=0)
    assert first_days.loc["2012-03-01 00:00:00"].tolist() == [0, 0] + 9 * [6.1]
    series = read_series(folder / "metr-la/ten-sensors.h5", ReadOptions())
    assert list(series.sensors) == sensors[:10] and series.index[1] == pd.Timestamp("2012-03-01 00:05")
    np.testing.assert_array_equal(series.values[..., 0], speeds)


def test_muenster_counts_only_whole_hours():
    with zipfile.ZipFile(by_hand(muenster.SOURCE, f"{muenster.SOURCE.commit}.zip"), "w") as archive:
        archive.writestr("top/README.md", "")
        for file in [*muenster.RAW, "300037405/2023-12.csv"]:
            quarters = pd.date_range(Path(file).stem, periods=7, freq="15min", name="Datetime")
            archive.writestr(f"top/{file}", pd.DataFrame({"total": 3, "channel": 1}, quarters).to_csv())
    folder = made("muenster")
    assert pd.read_parquet(folder / "muenster/hourly.parquet").sum().to_dict() == {
        "100031297": 36,
        "100034980": 36,
    }
    new_stations = pd.read_parquet(folder / "muenster/new-stations.parquet")
    assert new_stations["300037405"].dropna().to_dict() == {pd.Timestamp("2023-12-01"): 12}


def test_hzmetro():
    counts = np.arange(25 * 73 * 3 * 2, dtype="float32").reshape(25, 73, 3, 2)
    for split, days in {"train": counts[:18], "val": counts[18:20], "test": counts[20:]}.items():
        inputs, targets = zip(*(windows(day, 4) for day in days), strict=True)
        arrays = {"x": np.concatenate(inputs), "y": np.concatenate(targets)}
        by_hand(hzmetro.SOURCE, f"data/hangzhou/{split}.pkl").write_bytes(pickle.dumps(arrays, 3))
    tracks = np.array([[1, 1, 0], [1, 1, 0], [0, 0, 1]])
    by_hand(hzmetro.SOURCE, "data/hangzhou/graph_hz_conn.pkl").write_bytes(pickle.dumps(tracks, 3))

    folder = made("hzmetro")
    table, edges = pd.read_parquet(folder / hzmetro.TABLE), pd.read_csv(folder / hzmetro.EDGES)
    assert table.loc["2019-01-21 05:45", "2_out"] == counts[20, 1, 2, 1]
    assert table.loc["2019-01-21 05:15"].isna().all()
    assert edges["to"][edges["from"] == "0_in"].tolist() == ["1_in", "0_out"] and len(edges) == 10


def test_beijing_subway():
    entries = np.arange(2 * 1800).reshape(2, 1800)
    files = {"data/inflowdata/in_15min.csv": entries, "data/outflowdata/out_15min.csv": entries + 1}
    for path, matrix in (files | {"adjacency.csv": 1 - np.eye(2)}).items():
        np.savetxt(by_hand(beijing_subway.SOURCE, path), matrix, delimiter=",")
    table = pd.read_parquet(made("beijing-subway") / beijing_subway.TABLE)
    assert table.loc["2016-03-07 05:00"].tolist() == [360, 2160, 361, 2161]  # the second Monday


def test_m_dense(tmp_path):
    (tmp_path / "sp_data.csv").write_text("1.5 2\n3 4\n")
    table = pd.read_parquet(made("m-dense") / "published/m-dense.parquet")
    assert table.loc["2018-01-01 01:00"].to_dict() == {"0": 3, "1": 4}


def test_yinchuan():
    flows = np.arange(17 * 3).reshape(17, 3)
    inputs, targets = windows(with_time_of_day(flows).astype(object), 2)
    for split, part in {"val": slice(5), "test": slice(5, None)}.items():
        np.savez(by_hand(yinchuan.SOURCE, f"{yinchuan.FOLDER}/{split}.npz"), x=inputs[part], y=targets[part])
    by_hand(yinchuan.SOURCE, f"{yinchuan.FOLDER}/adjacent.csv").write_text("src_FID,nbr_FID\n2,0\n")

    folder = made("yinchuan")
    table = pd.read_parquet(folder / yinchuan.TABLE)
    assert table.to_numpy().tolist() == flows.tolist() and str(table.index[-1]) == "2021-08-31 23:55:00"
    assert (folder / yinchuan.EDGES).read_text().split() == ["from,to,weight", "0,2,1.0", "2,0,1.0"]


@pytest.mark.parametrize("name", ["hzmetro", "yinchuan"])
def test_no_pickle_runs_code(name, tmp_path, capsys):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    by_hand(hzmetro.SOURCE, "data/hangzhou/train.pkl").write_bytes(pickle.dumps(Trap()))
    np.savez(by_hand(yinchuan.SOURCE, f"{yinchuan.FOLDER}/val.npz"), x=np.array([Trap()]))
    with pytest.raises(SystemExit):
        program.main([name])
    assert "mkdir" in capsys.readouterr().err and not (tmp_path / "ran").exists()


def test_pems04(tmp_path):
    readings = np.random.default_rng(0).random((1000, 67, 3))
    np.savez(tmp_path / "PEMS04.npz", data=readings)
    (tmp_path / "PEMS04.csv").touch()
    folder = made("pems04")
    np.testing.assert_array_equal(np.load(folder / "pems04/PEMS04_first694.npz")["data"], readings[:694])
    cut_off = (folder / "pems04/truncated.npz").read_bytes()
    assert len(cut_off) == pems04.CUT_AT and not zipfile.is_zipfile(io.BytesIO(cut_off))


def named_files():
    """In the studies, and in the benchmarks' strings, whose fields become `*`."""
    for study in ROOT.glob("configs/studies/*.yaml"):
        yield from re.findall(r"datasets/samples/([\w./-]+)", study.read_text())
    for script in ROOT.glob("benchmarks/*.py"):
        for node in ast.walk(ast.parse(script.read_text())):
            if isinstance(node, ast.Constant | ast.JoinedStr):
                text = re.sub(r"\{.*?\}", "*", ast.unparse(node)).removeprefix("f").strip("'")
                is_data = re.fullmatch(r"[\w-]+/[\w./*-]+\.(csv|h5|npz|parquet|pkl|txt)", text)
                if is_data and not text.startswith("runs/"):
                    yield text


def test_every_file_that_a_study_or_benchmark_names_is_a_sample():
    named = set(named_files())
    assert len(named) > 10
    assert not [file for file in named if not any(Path(each).match(file) for each in MADE)]


def test_each_file_has_one_sample_and_each_sample_is_in_the_manual():
    assert len(MADE) == sum(len(sample.files) for sample in SAMPLES.values())
    page = (ROOT / "docs/results/samples.md").read_text()
    assert not [name for name in SAMPLES if f"`{name}`" not in page]


def test_a_benchmark_without_its_file_gives_the_command(monkeypatch):
    monkeypatch.delenv("STFORECAST_SAMPLES", raising=False)
    script = "from benchmarks.common import WEEK, run; run('inspect', WEEK)"
    result = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 1 and result.stderr.endswith("python -m samples metr-la\n")
