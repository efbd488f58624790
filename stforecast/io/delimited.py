"""CSV, TSV and their kin."""

import codecs
import csv
import io
import re
from collections import deque
from collections.abc import Iterator
from itertools import chain
from typing import IO

from stforecast.errors import InputError
from stforecast.io import limits
from stforecast.io.file import OpenFile, Pieces
from stforecast.io.limits import check_memory
from stforecast.io.sheet import Sheet

ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # what spreadsheets save
SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "pipe": "|", "space": " "}
WORKING_SPACE = 8  # bytes of memory for each byte of text
HEAD_BYTES, HEAD_LINES, SAMPLE_LETTERS = 2**20, 60, 2**12
FIRST_ROWS = 100


def read_delimited(opened: OpenFile) -> Sheet | Pieces[Sheet]:
    return Pieces(_in_pieces(opened)) if opened.options.scratch else read_text(opened)


def read_text(opened: OpenFile) -> Sheet:
    check_memory(WORKING_SPACE * opened.size, f"{opened.source}: reading it as text", "Save it as Parquet.")
    text, encoding = _decode(opened, opened.stream.read())
    separator, lines = _separator(opened, text), io.TextIOWrapper(io.BytesIO(text), "utf-8", newline="")
    return _sheet(opened, _records(opened.source, lines, separator), separator, encoding)


def _in_pieces(opened: OpenFile) -> Iterator[Sheet]:
    head = opened.stream.read(HEAD_BYTES)
    if not head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        head = head.rstrip(bytes(range(128, 256)))  # which may be half of a letter
    text, encoding = _decode(opened, head)
    if not opened.options.encoding and encoding != "utf_16":  # the first accent may come late
        encoding = "utf_8" if _is_utf8(opened.stream) else "cp1252"
    opened.stream.seek(0)
    lines = io.TextIOWrapper(opened.stream, "utf_8_sig" if encoding == "utf_8" else encoding, newline="")
    opened.resources.enter_context(lines)
    records, first = _records(opened.source, lines, separator := _separator(opened, text)), 0
    try:
        while len((sheet := _sheet(opened, _piece(records, first), separator, encoding, first)).widths):
            yield sheet
            first += len(sheet.widths)
    except UnicodeDecodeError:
        raise _not_text(opened.source) from None


def _piece(records: Iterator[list[str]], first: int) -> Iterator[list[str]]:
    """The first piece is long enough to show where the table starts."""
    cells = 0
    for row, record in enumerate(records, 1):
        yield record
        cells += len(record)
        if (cells >= limits.PIECE_CELLS or row >= limits.PIECE_ROWS) and first + row >= FIRST_ROWS:
            return


def _is_utf8(stream: IO[bytes]) -> bool:
    stream.seek(0)
    try:
        deque(codecs.iterdecode(iter(lambda: stream.read(HEAD_BYTES), b""), "utf_8"), maxlen=0)
    except UnicodeDecodeError:
        return False
    return True


def _sheet(
    opened: OpenFile, records: Iterator[list[str]], separator: str, encoding: str, first: int = 0
) -> Sheet:
    sheet = Sheet(opened.source, records, separator, first)
    if not opened.options.encoding and encoding == "cp1252":
        sheet.notes.append("Read the text as Windows-1252; --encoding names another encoding.")
    return sheet


def _decode(opened: OpenFile, raw: bytes) -> tuple[bytes, str]:
    """The text as UTF-8, and the encoding that it had."""
    from charset_normalizer import from_bytes

    try:
        choices = [codecs.lookup(opened.options.encoding).name] if opened.options.encoding else ENCODINGS
    except LookupError:
        raise InputError(f"--encoding: unknown encoding {opened.options.encoding!r}. Try cp1250.") from None
    # A table is mostly digits and punctuation, which the default threshold takes for noise.
    matches = from_bytes(raw, cp_isolation=choices, threshold=10, preemptive_behaviour=False)
    match = matches.best()
    if match and match.encoding == "cp1252":  # which fits any bytes, while text is seldom UTF-8 by chance
        match = next((each for each in matches if "utf_8" in each.could_be_from_charset), match)
    if match is None or re.search(rb"[\x01-\x08]", match.output()[:4096]):
        raise _not_text(opened.source)
    return match.output(), match.encoding


def _not_text(source: str) -> InputError:
    return InputError(
        f"{source}: it is not text, or its encoding is unusual. Give the file its format's own "
        "ending (.parquet, .h5, .npz, .xlsx, .gz), or save it as UTF-8, or give --encoding."
    )


def _separator(opened: OpenFile, text: bytes) -> str:
    if opened.options.separator:
        return SEPARATORS[opened.options.separator]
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


def _records(source: str, lines: IO[str], separator: str) -> Iterator[list[str]]:
    """DuckDB's and Arrow's readers cannot give a ragged row in its place; titles and footers are ragged."""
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
