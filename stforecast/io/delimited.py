"""CSV, TSV and their kin."""

import codecs
import csv
import io
import re
import tempfile
from collections.abc import Iterator
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

from stforecast.errors import InputError
from stforecast.io.limits import check_memory
from stforecast.io.opened import Opened
from stforecast.io.sheet import Sheet
from stforecast.io.table import Table

ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # what spreadsheets save
SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "pipe": "|", "space": " "}
WORKING_SPACE = 8  # bytes of memory for each byte of text
SAMPLE_BYTES, SAMPLE_LINES, SAMPLE_WIDTH = 2**22, 60, 500


def read_delimited(opened: Opened) -> Table:
    source, hints = opened.source, opened.hints
    check_memory(WORKING_SPACE * opened.size, f"{source}: reading it as text", "Save it as Parquet.")
    text, encoding = _decode(opened)
    separator = SEPARATORS[hints.separator] if hints.separator else _separator(text)
    table = Sheet(source, _records(source, text, separator), separator).table(hints)
    if not hints.encoding and encoding == "cp1252":
        table.notes.append("Read the text as Windows-1252; --encoding names another encoding.")
    return table


def _decode(opened: Opened) -> tuple[bytes, str]:
    """The text as UTF-8, and the encoding that it had."""
    from charset_normalizer import from_bytes

    try:
        choices = [codecs.lookup(opened.hints.encoding).name] if opened.hints.encoding else ENCODINGS
    except LookupError:
        raise InputError(f"--encoding: unknown encoding {opened.hints.encoding!r}. Try cp1250.") from None
    # A table is mostly digits and punctuation, which the default threshold takes for noise.
    match = from_bytes(
        opened.file.read(), cp_isolation=choices, threshold=10, preemptive_behaviour=False
    ).best()
    if match is None or re.search(rb"[\x01-\x08]", match.output()[:4096]):
        raise InputError(
            f"{opened.source}: it is not text, or its encoding is unusual. Give the file its format's own "
            "ending (.parquet, .h5, .npz, .xlsx, .gz), or save it as UTF-8, or give --encoding."
        )
    return match.output(), match.encoding


def _separator(text: bytes) -> str:
    head = re.sub(rb'"[^"]*"', b"x", text[:SAMPLE_BYTES]).splitlines()
    lines = [line[:SAMPLE_WIDTH].decode("ascii", "ignore") for line in head[:1000] if line.strip()]
    lines = [line for line in lines if not line.startswith("# ")][:SAMPLE_LINES]
    # Decimal commas are as many as the separators between them, and DuckDB prefers a comma in a tie.
    lines = [re.sub(r"(?<=\d),(?=\d)", ".", line) if re.search("[;\t|]", line) else line for line in lines]
    if not any(re.search("[,;\t|]", line) for line in lines[len(lines) // 2 :]):
        return (
            " "
            if lines and re.fullmatch(r"(?i)(?: *(?:[-+.\de]+|nan|inf)(?: |$)){2,} *", _whole(lines))
            else ","
        )
    with tempfile.TemporaryDirectory() as folder, _database().cursor() as database:
        sample = Path(folder, "sample.csv")
        sample.write_text("\n".join(lines).replace('"', "").replace("\0", "") + "\n")
        path = str(sample).replace("'", "''")
        query = f"from sniff_csv('{path}', all_varchar=true, null_padding=true, quote='', comment='')"
        return database.sql(f"select Delimiter {query}").fetchall()[0][0]


@cache
def _database() -> Any:
    import duckdb

    return duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})


def _whole(lines: list[str]) -> str:
    """The last line, without a number that the sample's width may have cut."""
    return lines[-1] if len(lines[-1]) < SAMPLE_WIDTH else lines[-1].rpartition(" ")[0]


def _records(source: str, text: bytes, separator: str) -> Iterator[list[str]]:
    """DuckDB's and Arrow's readers cannot give a ragged row in its place; titles and footers are ragged."""
    lines = io.TextIOWrapper(io.BytesIO(text), "utf-8", newline="")
    reader = csv.reader(chain(lines, ["\n", "\n"]), delimiter=separator, skipinitialspace=True)
    row = 0
    record: list[str] = []
    try:
        for row, record in enumerate(reader, 1):  # noqa: B007
            yield record
    except csv.Error:  # a cell past the module's size limit
        row, record = row + 1, [""]
    if record:  # an open quote has swallowed the empty lines that were added
        raise InputError(
            f"{source}, row {row}: a quote opens and never closes. Close it, or export it again."
        )
