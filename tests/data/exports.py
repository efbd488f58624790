"""Small tables in the manner of agencies' exports, and the flags that a message suggests."""

import re
import shlex

import h5py
import numpy as np
import pandas as pd

HOURS = pd.date_range("2024-03-13", periods=72, freq="1h")
QUARTERS = pd.date_range("2024-03-13", periods=288, freq="15min")


def lines(text):
    return text.replace(" / ", "\n") + "\n"


def remedies(message):
    """Each flag of a message with its value, as a shell would pass them."""
    found = re.findall(r"--([a-z-]+) ('[^']*'|[\w+*]+)", str(message))
    return [{flag.replace("-", "_"): shlex.split(value)[0]} for flag, value in found]


def assert_counts(series, index, sensors=1):
    """Sensor s reads 1000 s + n + 1 at step n."""
    assert list(series.index) == list(index)
    expected = np.arange(len(index))[:, None] + 1 + 1000 * np.arange(sensors)
    np.testing.assert_array_equal(series.values[..., 0], expected)


def beside(name):
    return pd.DataFrame({name: 7.5, "Main St": np.arange(1.0, 73), "Quay": np.arange(1001.0, 1073)}, HOURS)


def write_pandas_hdf5(path, frame, key="df", ids="S"):
    """The official files' layout, which pandas 0.15 wrote."""
    with h5py.File(path, "a") as file:
        group = file.create_group(key)
        group.attrs.update(pandas_type=np.bytes_("frame"), nblocks=1)
        for name in "axis0", "block0_items":
            group[name] = np.array(list(frame.columns)).astype(ids)
        group["axis1"] = frame.index.as_unit("ns").asi8
        group["axis1"].attrs["kind"] = np.bytes_("datetime64")
        group["block0_values"] = frame.to_numpy()
        group["block0_values"].attrs["transposed"] = 1
