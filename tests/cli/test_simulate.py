import numpy as np
import pytest

from stforecast.data.options import ReadOptions
from stforecast.data.simulation.city import city_speeds
from stforecast.reading.read import read_series

pytestmark = pytest.mark.slow


def test_the_files_hold_the_city_and_may_be_written_again(command, tmp_path):
    arguments = "simulate", "--days", 3, "--out", tmp_path / "new/city"
    assert "simulated data, not real traffic" in command(*arguments).stdout
    command(*arguments)
    read, city = read_series(tmp_path / "new/city/speeds.csv", ReadOptions()), city_speeds(3)
    assert len(read.index) == 3 * 288
    assert read.sensors == city.sensors and read.index.equals(city.index)
    np.testing.assert_allclose(read.values, city.values, atol=0.051)


def test_a_users_own_file_is_never_replaced(command, tmp_path):
    (tmp_path / "roads.csv").write_text("mine")
    arguments = "simulate", "--days", 1, "--out"
    assert "roads.csv: another file has this name" in command.refused(*arguments, tmp_path)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("roads.csv", "mine")]
    assert "roads.csv" in command.refused(*arguments, tmp_path / "roads.csv")
