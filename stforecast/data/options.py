"""How to read readings and graphs. Light, because `--help` imports it."""

from typing import Literal

from pydantic import Field, field_validator

from stforecast.settings import Settings

USUAL_THRESHOLD = 0.1  # DCRNN's


class ReadOptions(Settings):
    """What a file of readings cannot say for itself."""

    start: str | None = Field(
        default=None, description="Time of the first row, for a file without timestamps: 2018-01-01T00:00."
    )
    freq: str | None = Field(
        default=None, description="Interval between rows, such as 5min or 1h. Default: from the timestamps."
    )
    zeros: Literal["missing", "real", "largest"] | None = Field(
        default=None,
        description="Whether every zero is an outage or a reading; largest is LargeST's rule. Default: a "
        "speed's zeros are outages, and a count's are readings unless a dead detector sent them.",
    )
    screen: bool = Field(
        default=True,
        description="Leave out impossible readings, such as a speed of 255, and those of a dead or frozen "
        "detector.",
    )
    time_column: str | None = Field(
        default=None, description="Column of timestamps or of steps from --start, or DATE+TIME for a pair."
    )
    sensor_column: str | None = Field(default=None, description="Column of sensor ids in a long table.")
    value_column: str | tuple[str, ...] | None = Field(
        default=None,
        description="Column to forecast, or FIRST+SECOND for several. An array's channels count from 0.",
    )
    input_columns: tuple[str, ...] = Field(
        default=(), description="Further columns or channels that the model reads but does not forecast."
    )
    known_columns: tuple[str, ...] = Field(
        default=(), description="Columns that hold covariates, such as the weather, and no readings."
    )
    keep_columns: tuple[str, ...] = Field(
        default=(),
        description="Take readings only from the columns that match, such as 'Lane * Flow'. "
        "Default: all but status codes, a site's details and the weather.",
    )
    drop_columns: tuple[str, ...] = Field(
        default=(), description="Leave out the columns that match, such as '*-status'."
    )
    repeats: Literal["refuse", "average"] | None = Field(
        default=None,
        description="What to do with different readings for one sensor and time. Default: refuse.",
    )
    resample: str | None = Field(
        default=None, description="Average the readings over a longer interval, such as 15min."
    )
    timezone: str | None = Field(
        default=None, description="Zone of the road's local time, such as Europe/Paris."
    )
    date_order: Literal["dmy", "mdy", "ymd"] | None = Field(
        default=None, description="Order of day, month and year, where a date like 01/02/2024 leaves it open."
    )
    time_unit: Literal["hours", "minutes", "seconds", "hhmm", "hhmmss", "steps"] | None = Field(
        default=None,
        description="Of a time of day that is one number, or of a column that counts from --start.",
    )
    decimal: Literal["point", "comma"] | None = Field(
        default=None, description="Decimal mark, where a number like 1,234 leaves it open."
    )
    table: str | None = Field(
        default=None, description="Excel sheet, HDF5 key or .npz array, where a file holds several."
    )
    header: Literal["yes", "no"] | None = Field(
        default=None, description="Whether the first row of a matrix without times holds sensor ids."
    )
    transpose: bool = Field(
        default=False, description="The rows of a matrix or an array are sensors, and its columns are steps."
    )
    separator: Literal["comma", "semicolon", "tab", "pipe", "space"] | None = Field(
        default=None, description="What lies between the cells of a text file. Default: from the file."
    )
    encoding: str | None = Field(
        default=None, description="Of a text file that is not UTF-8, UTF-16 or Windows-1252, such as cp1250."
    )

    @property
    def averages(self) -> bool:
        """Whether several readings may become one."""
        return self.resample is not None or self.repeats == "average"

    @field_validator("value_column")
    @classmethod
    def _one_name_as_text(cls, names: str | tuple[str, ...] | None) -> str | tuple[str, ...] | None:
        return names if not isinstance(names, tuple) or len(names) > 1 else next(iter(names), None)

    @field_validator("input_columns", "known_columns", "keep_columns", "drop_columns", mode="before")
    @classmethod
    def _one_name_as_a_list(cls, names: object) -> object:
        return (names,) if isinstance(names, str | int) else names


class GraphOptions(Settings):
    """What a graph file cannot say for itself."""

    match: Literal["id", "position"] = Field(
        default="id",
        description="Pair the graph's sensors with the data's by id or by order. "
        "A graph without ids matches by position.",
    )
    kind: Literal["auto", "weights", "distances"] = Field(
        default="auto", description="Whether the graph's numbers are weights or distances."
    )
    threshold: float | None = Field(
        default=None,
        ge=0,
        lt=1,
        description="Drop a weight made from a distance if it is under this. "
        f"Default: {USUAL_THRESHOLD}, but pems03, pems04, pems07 and pems08 keep every link.",
    )
    neighbours: int = Field(
        default=8, ge=1, le=100, description="Nearest sensors to link each one with, given coordinates."
    )
    absent: Literal["auto", "isolate"] = Field(
        default="auto",
        description="isolate accepts a graph that lacks many of the data's sensors, left unlinked.",
    )
    column: str | None = Field(
        default=None, description="Column of weights or distances, where an edge list has several."
    )
    table: str | None = Field(
        default=None, description="Excel sheet, HDF5 key or .npz array, where the graph's file holds several."
    )
    decimal: Literal["point", "comma"] | None = Field(
        default=None,
        description="Decimal mark of the graph's file, where a number like 1,234 leaves it open.",
    )

    @property
    def least_weight(self) -> float:
        return USUAL_THRESHOLD if self.threshold is None else self.threshold
