"""What a file holds, before anything is known of its meaning: a table or an array."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from statistics import mode
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from stforecast.errors import InputError
from stforecast.io.place import Place, Where
from stforecast.io.spelling import MISSING, Kind, kind_of, label, plain
from stforecast.notes import Notes

SAMPLE = 15  # cells that decide what a column holds
BATCH = 2**19  # cells of text handled at once
_NUMBER = re.compile(r"\d\d+")
_MISSING = pa.array(sorted(MISSING))


@dataclass
class Table:
    """Columns are fetched one at a time, so that a large file is never held twice."""

    source: str
    names: list[str]  # "" for a column without one; positions from 0 if the table has no header
    rows: np.ndarray  # each row's number in the file, for messages
    column: Callable[[int], pa.Array]
    headed: bool = True
    channels: list[str] | None = None  # the second level of (sensor, channel) names
    numeric: frozenset[int] = frozenset()  # columns stored as numbers, known without fetching them
    block: Callable[[Sequence[int]], np.ndarray] | None = None  # numeric columns at once, as new float32
    stacked: Callable[[Sequence[int], np.ndarray], pa.Array] | None = None  # some rows of many text columns
    separator: str | None = None
    blank_rows: np.ndarray = field(default_factory=lambda: np.empty(0, int))  # numbers of dropped ",,," rows
    notes: Notes = field(default_factory=Notes)

    @property
    def typed(self) -> bool:
        """Whether its format keeps names apart from cells and numbers apart from text, as a CSV does not."""
        return self.block is not None

    @cached_property
    def plain_names(self) -> list[str]:
        return [plain(name) for name in self.names]

    def named(self, *patterns: str | re.Pattern[str]) -> list[int]:
        """The columns whose plain names match, those of the first pattern first."""
        matchers = [re.compile(pattern).fullmatch for pattern in patterns]
        found = (
            sorted(i for form in filter(match, self.forms) for i in self.forms[form]) for match in matchers
        )
        return list(dict.fromkeys(chain.from_iterable(found)))

    @cached_property
    def forms(self) -> dict[str, list[int]]:
        """The columns by their plain names with 00 for each longer number, of which a wide table has few."""
        forms = defaultdict(list)
        for i, name in enumerate(self.plain_names):
            forms[_NUMBER.sub("00", name)].append(i)
        return dict(forms)

    def where(self, row: int, column: int | None = None) -> Place:
        name = None if column is None else self.names[column] or str(column)
        return Place(self.source, int(self.rows[row]), name)

    def row_names(self) -> Where:
        """`where` without a hold on the cells, so that a folder's files are freed one by one."""
        source, rows = self.source, self.rows
        step = int(rows[1] - rows[0]) if len(rows) > 1 else 1
        starts = np.flatnonzero(np.diff(rows, prepend=-step) != step)  # of runs; a large file has few
        numbers = rows[starts] - step * starts
        return lambda row: Place(source, int(numbers[starts.searchsorted(row, "right") - 1] + step * row))

    def take(self, rows: np.ndarray) -> "Table":
        """Some of its rows, by their positions."""
        return replace(
            self, rows=self.rows[rows], column=lambda i: self.column(i).take(rows), block=None, stacked=None
        )

    def kind(self, column: int) -> Kind:
        """What most of the column's cells are."""
        if column in self.numeric:
            return "number"
        if column not in self.kinds:
            self.kinds[column] = _kind(self.column(column))
        return self.kinds[column]

    @cached_property
    def kinds(self) -> dict[int, Kind]:
        """Those found so far. Columns of plain numbers are found together, which is far quicker."""
        kinds: dict[int, Kind] = {}
        if self.stacked is None or not len(self.rows):
            return kinds
        rows = np.unique(np.linspace(0, len(self.rows) - 1, SAMPLE).astype(int))
        for first in range(0, len(self.names), size := BATCH // len(rows)):
            columns = range(first, min(first + size, len(self.names)))
            cells = lower_text(self.stacked(columns, rows))
            filled = cells.is_valid().to_numpy(zero_copy_only=False).reshape(-1, len(rows)).sum(1)
            numbers = matches(cells, r"^-?\d+(?:[.,]\d+)?$").reshape(-1, len(rows)).sum(1)
            clear = (numbers == filled) & ((3 * filled >= SAMPLE) | (len(rows) == len(self.rows)))
            kinds |= {columns[i]: "number" if filled[i] else "empty" for i in np.flatnonzero(clear).tolist()}
        return kinds

    def stack(self, columns: Sequence[int]) -> pa.Array:
        """The columns as text, one after the other."""
        if self.stacked:
            return self.stacked(columns, np.arange(len(self.rows)))
        return pa.concat_arrays([as_text(self.column(column)) for column in columns])

    def holding(self, kind: Kind) -> list[int]:
        return [i for i in range(len(self.names)) if self.kind(i) == kind]

    def text(self, column: int) -> pa.Array:
        return lower_text(self.column(column))

    def share(self, column: int, pattern: str) -> float:
        """Of the column's filled cells, those that match."""
        found = matches(self.text(column).drop_null(), pattern)
        return found.mean() if len(found) else 0

    def labels(self, column: int) -> tuple[np.ndarray, list[str]]:
        """The column as ids: a code for each row, and the text of each code, in order of appearance."""
        cells = self.column(column)
        coded = (as_text(cells) if pa.types.is_nested(cells.type) else cells).dictionary_encode("encode")
        texts = ["" if value != value else label(value) for value in coded.dictionary.to_pylist()]
        merged, ids = pd.factorize(np.array(texts, dtype=object))
        return merged[coded.indices.to_numpy()], list(ids)


@dataclass
class Array:
    source: str
    values: Any  # a NumPy array, or a scipy sparse matrix
    ids: list[str] | None = None
    stamps: pa.Array | None = None
    notes: Notes = field(default_factory=Notes)
    first: int = 0  # rows of the file before this piece

    def __post_init__(self) -> None:
        if self.values.dtype.kind not in "biuf":
            raise InputError(
                f"{self.source}: it holds {self.values.dtype.name}, not numbers. Save plain numbers."
            )

    @property
    def is_square(self) -> bool:
        """And without times, as a graph's matrix is."""
        shape = self.values.shape
        return len(shape) == 2 and shape[0] == shape[1] and self.stamps is None


def is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def as_text(cells: pa.Array) -> pa.Array:
    if pa.types.is_nested(cells.type) or pa.types.is_binary(cells.type):
        return pa.array([label(cell) for cell in cells.to_pylist()], pa.large_string())
    return cells.cast(pa.large_string())


def matches(cells: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(cells, pattern).fill_null(False).to_numpy(zero_copy_only=False)


def lower_text(cells: pa.Array) -> pa.Array:
    """Cells as trimmed lower-case text, null where they say that they are missing."""
    text = as_text(cells)
    if not pc.all(pc.string_is_ascii(text), min_count=0).as_py():
        text = pc.utf8_normalize(text, "NFKC")
    text = pc.utf8_lower(pc.utf8_trim(text, " \t\r\n\x00\ufeff\u200b"))
    return pc.if_else(pc.is_in(text, _MISSING), None, text)


def _kind(cells: pa.Array) -> Kind:
    if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        return "time"
    if len(filled := lower_text(spread(cells, 10 * SAMPLE)).drop_null()) < SAMPLE:
        filled = lower_text(cells).drop_null()
    return mode(map(kind_of, spread(filled, SAMPLE).to_pylist() or [""]))


def spread(cells: pa.Array, count: int) -> pa.Array:
    return cells if len(cells) <= count else cells.take(np.linspace(0, len(cells) - 1, count).astype(int))


def as_pandas(source: Any) -> Any:
    """An Arrow table, a Polars frame or the like as a DataFrame. Anything else stays as it is."""
    if hasattr(type(source), "__arrow_c_stream__") and hasattr(type(source), "schema"):
        return pa.table(source).to_pandas(integer_object_nulls=True)  # a float would round a long id
    return source


def from_frame(frame: pd.DataFrame, source: str, first: int = 0) -> Table:
    """The frame's columns, after those of its index unless that only counts rows.

    `first` rows of its file come before it.
    """
    if frame.columns.nlevels > 2:
        raise InputError(
            f"{source}: its columns have {frame.columns.nlevels} levels. Give them one (sensor) "
            "or two (sensor, channel)."
        )
    index = frame.index
    counts_rows = only_counts_rows(index)
    levels = [] if counts_rows else [index.get_level_values(level) for level in range(index.nlevels)]
    lead = len(levels)
    names = [label(level.name) for level in levels]
    names += [column_name(name) for name in frame.columns.get_level_values(0).tolist()]
    channels = [""] * lead + [label(pair[1]) for pair in frame] if frame.columns.nlevels == 2 else None

    def column(i: int) -> pa.Array:
        return to_arrow(levels[i] if i < lead else frame.iloc[:, i - lead])

    def block(columns: Sequence[int]) -> np.ndarray:
        whole = list(columns) == list(range(lead, len(names)))
        part = frame if whole else frame.iloc[:, [i - lead for i in columns]]
        with np.errstate(over="ignore", invalid="ignore"):
            return np.array(part.to_numpy(), dtype=np.float32, order="C")

    numeric = [isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in frame.dtypes]
    return Table(
        source,
        names,
        np.arange(first, first + len(frame)) + 1,
        column,
        headed=not _counts(frame.columns),
        channels=channels,
        numeric=frozenset(lead + i for i, yes in enumerate(numeric) if yes),
        block=block,
    )


def only_counts_rows(index: pd.Index) -> bool:
    return not index.name and _counts(index)


def _counts(labels: pd.Index) -> bool:
    return labels.dtype.kind in "iuf" and labels.equals(pd.RangeIndex(len(labels)))


def column_name(name: object) -> str:
    """pandas invents names for columns that had none."""
    text = label(name)
    return "" if text.startswith(("Unnamed: ", "__index_level_")) else text


def to_arrow(cells: pd.Series | pd.Index) -> pa.Array:
    if isinstance(cells.dtype, pd.PeriodDtype):
        cells = pd.PeriodIndex(cells).to_timestamp()
    if cells.dtype.kind == "m":  # a time of day, held as the time since midnight
        cells = (pd.Timestamp(0) + pd.TimedeltaIndex(cells)).strftime("%H:%M:%S")
    if isinstance(cells.dtype, pd.SparseDtype | pd.CategoricalDtype):
        cells = pd.Series(np.asarray(cells))
    if cells.dtype == object or cells.dtype.kind == "c":
        if pd.api.types.infer_dtype(cells) != "datetime" or len({getattr(c, "tzinfo", 0) for c in cells}) > 1:
            absent = np.asarray(cells.isna())
            return pa.array([label(cell) for cell in cells], pa.large_string(), mask=absent)
        cells = pd.DatetimeIndex(cells)
    return flatten(pa.array(cells, from_pandas=True))


def flatten(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.combine_chunks()
    if pa.types.is_float16(cells.type):
        return pa.array(cells.to_numpy(zero_copy_only=False).astype(np.float32))
    return cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells
