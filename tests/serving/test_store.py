"""A full disk, a damaged file, and the stores of the first release.

`store-1` holds what that release stored for the run and the simulated readings of `format-1`: 60 steps in
one post, 20 one by one, and then the post that each file's name tells of. None of it is ever written again.
"""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import stforecast
from stforecast.serving.database import StoreFailure
from stforecast.serving.store import Cells, Store

pytestmark = pytest.mark.filterwarnings("ignore::stforecast.InputWarning")
TESTS = Path(__file__).parents[1]
RUN = TESTS / "format-1/run"
DATA = pd.read_csv(TESTS / "format-1/simulated.csv", index_col=0, parse_dates=True)
MEDIANS = ["timestamp", "sensor", "step", "forecast", "status"]
PAGE = 4096


@pytest.fixture
def released(serve, tmp_path, machine):
    def released(name):
        (tmp_path / "store").mkdir()
        shutil.copy(TESTS / f"store-1/{name}.sqlite", tmp_path / "store/store.sqlite")
        return serve(RUN)

    return released


def test_a_store_of_the_release_opens_whole(released, serve):
    released("sound").close()
    server = serve(RUN)
    server.holds(DATA[:80].replace(0, np.nan))
    expected = pd.read_csv(TESTS / "store-1/forecast.csv")
    pd.testing.assert_frame_equal(pd.DataFrame(server.json("/forecast")), expected, atol=1e-3)
    scores = server.json("/accuracy")
    found = scores["forecasts"], scores["recent"]["model"]["overall"]["mae"], scores["stretch"]
    assert found == pytest.approx((20, 5.84175, 1.04366), rel=1e-4)  # as the release answered
    assert b"headline" in server.get("/dashboard/snapshot").content
    server.feed(DATA[80:81])
    assert server.present() == DATA.index[80] and server.json("/feed")["problems"] == []


@pytest.mark.parametrize(("name", "stored"), [("a-day-ahead", 82), ("a-day-ahead-last", 80)])
def test_one_whose_present_was_pushed_ahead_recovers(released, name, stored):
    server, real = released(name), DATA[:93].copy()
    if stored == 82:  # the sound feed had gone on
        assert server.present() == DATA.index[81]
    server.holds(DATA[:stored].replace(0, np.nan))
    server.feed(real[stored : stored + 1])
    assert server.present() == DATA.index[stored]
    real.iloc[92, 0] = np.nan  # where the misdated post had a 5
    stretch = server.json("/accuracy")["stretch"]
    server.play(real[stored + 1 : 90])
    assert server.json("/accuracy")["stretch"] != stretch
    server.play(real[90:])
    server.agrees(stforecast.load(RUN).predict(real, status=True), MEDIANS)


@pytest.mark.parametrize("name", ["a-year-ahead", "one-sensor-ahead"])
def test_one_that_a_misdated_post_had_emptied_takes_the_sound_feed_again(released, name):
    server = released(name)
    server.play(DATA[80:83])
    assert server.present() == DATA.index[82]
    server.play(DATA[83:90])
    server.agrees(stforecast.load(RUN).predict(DATA[80:90], status=True), MEDIANS)


def fill_disk(server, full=True):
    """SQLite then answers as it does to a full disk, where each write needs a new page of its journal."""
    store = server.live.store
    store.run(f"PRAGMA max_page_count = {1 if full else 10**6}")
    for table in ("readings", "forecasts") if full else ():
        store.run(
            f"CREATE TEMP TRIGGER full_{table} BEFORE INSERT ON main.{table} "
            "BEGIN INSERT INTO state VALUES ('filler', zeroblob(1000000)); END"
        )
    for table in () if full else ("readings", "forecasts"):
        store.run(f"DROP TRIGGER full_{table}")


def test_on_a_full_disk_nothing_is_acknowledged_and_all_is_answered(serve, trained, whole):
    server = serve()
    server.feed(whole[:10])
    fill_disk(server)
    server.agrees(trained.predict(whole[:10], status=True))
    refused = server.post("/readings", data=whole[10:20].to_csv())
    assert refused.status_code == 503 and "disk is full" in refused.json()["detail"]
    feed = server.json("/feed")
    assert feed["ready"] and feed["problem_kinds"] == ["store_unwritable"]
    assert "disk is full" in feed["problems"][0] and "restore" not in feed["problems"][0].lower()
    assert server.gauges()["problem", "store_unwritable"] == 1 and server.get("/healthz").ok
    assert b"disk is full" in server.get("/dashboard/snapshot").content
    assert server.present() == server.stored().index[-1] == whole.index[9]
    fill_disk(server, full=False)
    server.feed(whole[10:20])
    assert server.present() == whole.index[19] and server.json("/feed")["problems"] == []


def test_a_restart_writes_nothing_and_so_needs_no_space(serve, whole):
    server = serve()
    server.feed(whole[:10])
    server.close()
    assert serve().live.store._sql.total_changes == 0


def test_any_overwritten_page_is_refused_at_the_start(serve, trained, whole, command, tmp_path, monkeypatch):
    monkeypatch.setattr("uvicorn.Server.run", lambda *_: pytest.fail("it started"))

    with closing(Store(tmp_path / "store")) as store, store.transaction():
        steps, places = np.indices((3, 3000)).reshape(2, -1)  # a row spills over several pages
        store.write("readings", Cells(steps, 0 * steps, places, 1.0 + places))
    file = tmp_path / "store/store.sqlite"
    sound = file.read_bytes()
    for start in range(0, len(sound), PAGE):
        for filler in bytes(PAGE), np.random.default_rng(start).bytes(PAGE):
            file.write_bytes(sound[:start] + filler + sound[start + PAGE :])
            with pytest.raises(StoreFailure, match="is damaged"):
                Store(tmp_path / "store")
    assert "is damaged" in command.refused("serve", trained.path, "--port", 0, "--store", tmp_path / "store")


@pytest.mark.parametrize("harm", ["page", "reading"])
def test_damage_while_serving_is_named_and_unhealthy(serve, whole, tmp_path, harm):
    server, file = serve(), tmp_path / "store/store.sqlite"
    server.feed(whole[:300])
    server.live.store.run("PRAGMA wal_checkpoint(TRUNCATE)")
    with file.open("r+b") as opened:
        place = opened.read().index(whole.iloc[290].to_numpy("<f4").tobytes())
        opened.seek(place // PAGE * PAGE if harm == "page" else place)
        opened.write(bytes(PAGE if harm == "page" else 4))
    server.live.store.run("PRAGMA shrink_memory")
    for route in "/forecast", "/readings", "/sensors", "/healthz":
        answer = server.get(route)
        assert answer.status_code == 503 and "is damaged" in answer.json()["detail"]
    assert server.post("/readings", data=whole[300:301].to_csv()).status_code == 503
    feed = server.json("/feed")
    assert not feed["ready"] and feed["problem_kinds"] == ["store_damaged"]
    assert server.gauges()["problem", "store_damaged"] == 1
    assert b"is damaged" in server.get("/dashboard/snapshot").content


def test_a_store_of_a_later_format_is_left_alone(serve, tmp_path):
    serve().close()
    with closing(sqlite3.connect(tmp_path / "store/store.sqlite")) as sql, sql:
        sql.execute("UPDATE state SET json = json_set(json, '$.format', 99) WHERE name = 'layout'")
    with pytest.raises(stforecast.InputError, match="a later stforecast"):
        serve()


@pytest.mark.slow
def test_stored_speeds_are_not_read_in_another_unit(serve, train_quickly, whole, tmp_path):
    run = train_quickly(whole[:300], unit="mph").path

    def in_unit(unit):
        copy = shutil.copytree(run, tmp_path / str(len(unit)))
        (copy / "run.json").write_text((run / "run.json").read_text().replace('"mph"', f'"{unit}"'))
        return copy

    for each in run, in_unit("miles per hour"):
        serve(each).close()
    with pytest.raises(stforecast.InputError, match="are in mph"):
        serve(in_unit("km/h"))
