"""What a run makes of its own files, and of known inputs in UTC."""

import numpy as np
import pandas as pd
import pytest

from stforecast.errors import InputWarning

pytestmark = pytest.mark.filterwarnings("ignore::stforecast.InputWarning")
HOURS = pd.date_range("2024-07-01", periods=400, freq="1h", name="time")


def test_a_run_whose_ids_hold_an_apostrophe_knows_its_training_file(train_quickly, tmp_path, recwarn):
    table = pd.DataFrame({"time": HOURS, "sensor": "''-E12", "speed": 50.0 + HOURS.hour})
    table = pd.concat([table, table.assign(sensor="(7)", speed=30.0 + HOURS.hour)])
    table.to_csv(path := tmp_path / "speeds.csv", index=False)
    run = train_quickly(path)
    assert run.sensors == ("'-E12", "(7)")  # as an older run read a file with one apostrophe
    path.write_text(path.read_text().replace("''", "'"))
    run.evaluate()
    assert not [each for each in recwarn if "not at hand" in str(each.message)]


def test_known_inputs_in_utc_are_converted_to_the_runs_zone(train_quickly):
    zoned = HOURS.tz_localize("America/Denver")
    weather = pd.DataFrame({"rain": np.random.default_rng(0).integers(0, 2, 400)}, zoned)
    readings = pd.DataFrame({"a": 60.0 - 30 * weather.rain + zoned.hour})[:-24]
    run = train_quickly(readings, known=weather)
    found = run.predict(readings.tz_localize(None), known=weather.tz_convert("UTC"))
    np.testing.assert_allclose(found.forecast, run.predict(readings, known=weather).forecast)


def test_training_names_the_subdivisions_with_more_holidays(train_quickly):
    with pytest.warns(InputWarning, match="Easter Monday.*GB-ENG"):
        train_quickly(pd.DataFrame({"a": 50.0 + HOURS.hour}, HOURS), holidays="GB")


def test_a_plain_csv_is_read_though_training_named_another_separator(train_quickly, roads, tmp_path):
    roads.frame.to_csv(path := tmp_path / "speeds.csv", sep=";", encoding="utf-16")
    run = train_quickly(path, separator="semicolon", encoding="utf-16")
    pd.testing.assert_frame_equal(run.predict(roads.csv), run.predict(path))
