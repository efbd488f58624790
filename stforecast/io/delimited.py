"""CSV, TSV and their kin."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from itertools import chain

from stforecast.errors import InputError
from stforecast.io.file import OpenFile
from stforecast.io.limits import check_memory
from stforecast.io.sheet import Sheet

ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # what spreadsheets save
SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "pipe": "|", "space": " "}
WORKING_SPACE = 8  # bytes of memory for each byte of text
HEAD_BYTES, HEAD_LINES, SAMPLE_LETTERS = 2**20, 60, 2**12


def read_delimited(opened: OpenFile) -> Sheet:
    source, options = opened.source, opened.options
    check_memory(WORKING_SPACE * opened.size, f"{source}: reading it as text", "Save it as Parquet.")
    text, encoding = _decode(opened)
    separator = SEPARATORS[options.separator] if options.separator else _separator(text)
    sheet = Sheet(source, _records(source, text, separator), separator)
    if not options.encoding and encoding == "cp1252":
        sheet.notes.append("Read the text as Windows-1252; --encoding names another encoding.")
    return sheet


def _decode(opened: OpenFile) -> tuple[bytes, str]:
    """The text as UTF-8, and the encoding that it had."""
    from charset_normalizer import from_bytes

    try:
        choices = [codecs.lookup(opened.options.encoding).name] if opened.options.encoding else ENCODINGS
    except LookupError:
        raise InputError(f"--encoding: unknown encoding {opened.options.encoding!r}. Try cp1250.") from None
    # A table is mostly digits and punctuation, which the default threshold takes for noise.
    matches = from_bytes(opened.stream.read(), cp_isolation=choices, threshold=10, preemptive_behaviour=False)
    match = matches.best()
    if match and match.encoding == "cp1252":  # which fits any bytes, while text is seldom UTF-8 by chance
        match = next((each for each in matches if "utf_8" in each.could_be_from_charset), match)
    if match is None or re.search(rb"[\x01-\x08]", match.output()[:4096]):
        raise InputError(
            f"{opened.source}: it is not text, or its encoding is unusual. Give the file its format's own "
            "ending (.parquet, .h5, .npz, .xlsx, .gz), or save it as UTF-8, or give --encoding."
        )
    return match.output(), match.encoding


def _separator(text: bytes) -> str:
    from clevercsv import Detector

    head = text[:HEAD_BYTES].decode(errors="ignore").replace("\0", "").splitlines()
    lines = [line for line in head if line.strip() and not line.startswith("# ")][:HEAD_LINES]
    # Decimal commas are as regular as the separators between them, and a title can tip the balance.
    lines = [re.sub(r"(?<=\d),(?=\d)", ".", line) if re.search("[;\t|]", line) else line for line in lines]
    # A title's or a footer's punctuation separates nothing, and a space does only where no other mark could.
    body = "\n".join(lines[len(lines) // 2 : -1] or lines)
    marks = [mark for mark in ";\t|," if mark in body] or [" " if re.search(r"\d +\S", body) else ","]
    dialect = Detector().detect("\n".join(lines[:-1] or lines)[:SAMPLE_LETTERS], marks)
    return (dialect and dialect.delimiter) or marks[0]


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
