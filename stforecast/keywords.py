"""The flags that Python functions take as `**options`. Each group also has those of its base."""

# `python docs/make_reference.py` writes this file from the settings, where each option is declared.

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, TypedDict


class ReadingKeywords(TypedDict, total=False):
    start: str | None
    """Time of the first row, for a file without timestamps: 2018-01-01T00:00."""
    freq: str | None
    """Interval between rows, such as 5min or 1h. Default: from the timestamps."""
    zeros: Literal["missing", "real", "largest"] | None
    """Whether every zero is an outage or a reading; largest is LargeST's rule. Default: a speed's zeros are
    outages, and a count's are readings unless a dead detector sent them."""
    screen: bool
    """Leave out impossible readings, such as a speed of 255, and those of a dead or frozen detector."""
    time_column: str | None
    """Column of timestamps or of steps from --start, or DATE+TIME for a pair."""
    sensor_column: str | None
    """Column of sensor ids in a long table."""
    value_column: str | Sequence[str] | None
    """Column to forecast, or FIRST+SECOND for several. An array's channels count from 0."""
    input_columns: Sequence[str]
    """Further columns or channels that the model reads but does not forecast."""
    known_columns: Sequence[str]
    """Columns that hold covariates, such as the weather, and no readings."""
    keep_columns: Sequence[str]
    """Take readings only from the columns that match, such as 'Lane * Flow'. Default: all but status codes, a
    site's details and the weather."""
    drop_columns: Sequence[str]
    """Leave out the columns that match, such as '*-status'."""
    repeats: Literal["refuse", "average"] | None
    """What to do with different readings for one sensor and time. Default: refuse."""
    resample: str | None
    """Average the readings over a longer interval, such as 15min."""
    timezone: str | None
    """Zone of the road's local time, such as Europe/Paris."""
    date_order: Literal["dmy", "mdy", "ymd"] | None
    """Order of day, month and year, where a date like 01/02/2024 leaves it open."""
    time_unit: Literal["hours", "minutes", "seconds", "hhmm", "hhmmss", "steps"] | None
    """Of a time of day that is one number, or of a column that counts from --start."""
    decimal: Literal["point", "comma"] | None
    """Decimal mark, where a number like 1,234 leaves it open."""
    table: str | None
    """Excel sheet, HDF5 key or .npz array, where a file holds several."""
    header: Literal["yes", "no"] | None
    """Whether the first row of a matrix without times holds sensor ids."""
    transpose: bool
    """The rows of a matrix or an array are sensors, and its columns are steps."""
    separator: Literal["comma", "semicolon", "tab", "pipe", "space"] | None
    """What lies between the cells of a text file. Default: from the file."""
    encoding: str | None
    """Of a text file that is not UTF-8, UTF-16 or Windows-1252, such as cp1250."""


class GraphKeywords(ReadingKeywords, total=False):
    graph_match: Literal["id", "position"]
    """Pair the graph's sensors with the data's by id or by order. A graph without ids matches by position."""
    graph_kind: Literal["auto", "weights", "distances"]
    """Whether the graph's numbers are weights or distances."""
    graph_threshold: float | None
    """Drop a weight made from a distance if it is under this. Default: 0.1, but pems03, pems04, pems07 and
    pems08 keep every link."""
    graph_neighbours: int
    """Nearest sensors to link each one with, given coordinates."""
    graph_absent: Literal["auto", "isolate"]
    """isolate accepts a graph that lacks many of the data's sensors, left unlinked."""
    graph_column: str | None
    """Column of weights or distances, where an edge list has several."""
    graph_table: str | None
    """Excel sheet, HDF5 key or .npz array, where the graph's file holds several."""
    graph_decimal: Literal["point", "comma"] | None
    """Decimal mark of the graph's file, where a number like 1,234 leaves it open."""


class TrainingKeywords(GraphKeywords, total=False):
    attention: Literal["sdpa", "clock", "clock-causal"]
    """How one step scores another."""
    diagonal: Literal["none", "mask", "dropout", "penalty"]
    """What is done to a step's attention to itself."""
    spare_key: bool
    """Give each head a learned key with no value, to cure a position sink."""
    cure_layers: Sequence[str]
    """A layer to cure, by its name in the probe or a glob; NAME:1+3 cures those heads alone. Default: all
    temporal layers."""
    epochs: int
    """Passes over the training windows; 0 leaves the pretrained model as it is."""
    seed: int
    """Seed of everything random."""
    batch_size: int | None
    """Windows a step, on each device. Default: by the size of the network."""
    learning_rate: float
    """Peak rate of AdamW or Adam."""
    window: int
    """Steps that the model reads."""
    horizon: int
    """Steps that it forecasts."""
    probe: bool
    """Probe the model's attention during and after training."""
    history: str
    """How far back the model also reads, such as 7d, or none. auto is on where the horizon is six hours or
    more."""
    holidays: str | Path | None
    """A country or subdivision, such as US or DE-NW, or a file of dates."""
    unit: str | None
    """Of the readings, for reports: mph, say. For several targets, join theirs with +."""


class UpdateKeywords(GraphKeywords, total=False):
    epochs: int
    """Passes over the training windows; 0 leaves the pretrained model as it is."""
    seed: int
    """Seed of everything random."""
    batch_size: int | None
    """Windows a step, on each device. Default: by the size of the network."""
    learning_rate: float
    """Peak rate of AdamW or Adam."""
    probe: bool
    """Probe the model's attention during and after training."""


class ForecastKeywords(GraphKeywords, total=False):
    unit: str | None
    """Of the readings, for reports: mph, say. For several targets, join theirs with +."""
    history: str
    """How far back the model also reads, such as 7d, or none. auto is on where the horizon is six hours or
    more."""


class PretrainingKeywords(GraphKeywords, total=False):
    weights: str | Path | None
    """Go on from this file, or from `shipped`. Default: from nothing."""
    hold_out: bool
    """If false, the held-out networks are trained on too."""
    steps: int
    """Steps of training."""
    seed: int
    """Seed of everything random."""
    learning_rate: float
    """Peak rate of AdamW."""
    muon_rate: float
    """Peak rate of Muon."""
    weight_decay: float
    """Decoupled weight decay."""
    dropout: float
    """In the feed-forward layers."""
    median_weight: float
    """The median's extra share of the loss."""
    device: Literal["auto", "cpu", "cuda"]
    """auto takes a GPU if there is one."""
    compile: Literal["auto"] | bool
    """auto compiles the network for a long run on a CPU."""
    workers: int | None
    """Processes that simulate and draw batches. Default: up to 14 for a GPU."""
