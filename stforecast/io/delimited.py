"""CSV, TSV and their kin."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import IO, NamedTuple

from stforecast.errors import InputError
from stforecast.io import limits
from stforecast.io.file import OpenFile, Pieces
from stforecast.io.limits import check_memory
from stforecast.io.sheet import Sheet
from stforecast.io.spelling import kind_of
from stforecast.notes import NoteKind

# What spreadsheets save. Text is seldom UTF-8 by chance, while Windows-1252 fits nearly any bytes.
ENCODINGS = ("utf-8-sig", "utf-16", "cp1252")
SEPARATORS = {"semicolon": ";", "tab": "\t", "pipe": "|", "comma": ",", "space": " "}
CONTROL_CODES = re.compile(r"[\x01-\x08]")  # no text has them
WORKING_SPACE = 8  # bytes of memory for each byte of text
BLOCK = 2**20  # bytes or letters that are read at once
HEAD_LINES, HEAD_LETTERS, HEAD_CELLS = 60, 2**12, 12  # that show the separator
FIRST_ROWS = 100


class Dialect(NamedTuple):
    encoding: str
    separator: str


def read_delimited(opened: OpenFile) -> Sheet | Pieces[Sheet]:
    return Pieces(_in_pieces(opened)) if opened.options.scratch else read_text(opened)


def read_text(opened: OpenFile) -> Sheet:
    check_memory(WORKING_SPACE * opened.size, f"{opened.source}: reading it as text", "Save it as Parquet.")
    dialect, records = _open_records(opened)
    return _sheet(opened, records, dialect, first=0)


def _in_pieces(opened: OpenFile) -> Iterator[Sheet]:
    dialect, records = _open_records(opened)
    first = 0
    while True:
        sheet = _sheet(opened, _piece(records, first), dialect, first)
        if not len(sheet.widths):
            return
        yield sheet
        first += len(sheet.widths)


def _piece(records: Iterator[list[str]], first: int) -> Iterator[list[str]]:
    """The first piece is long enough to show where the table starts."""
    cells = 0
    for row, record in enumerate(records, 1):
        yield record
        cells += len(record)
        if (cells >= limits.PIECE_CELLS or row >= limits.PIECE_ROWS) and first + row >= FIRST_ROWS:
            return


def _sheet(opened: OpenFile, records: Iterator[list[str]], dialect: Dialect, first: int) -> Sheet:
    sheet = Sheet(opened.source, records, dialect.separator, first)
    if not opened.options.encoding and dialect.encoding == "cp1252":
        sheet.notes.add(
            NoteKind.ENCODING, "Read the text as Windows-1252; --encoding names another encoding."
        )
    return sheet


def _open_records(opened: OpenFile) -> tuple[Dialect, Iterator[list[str]]]:
    encoding = _encoding(opened)
    opened.stream.seek(0)
    text = opened.resources.enter_context(io.TextIOWrapper(opened.stream, encoding, newline=""))
    head = text.read(BLOCK)
    text.seek(0)
    if CONTROL_CODES.search(head[:HEAD_LETTERS]):
        raise _not_text(opened.source)
    separator = SEPARATORS[opened.options.separator] if opened.options.separator else _separator(head)
    return Dialect(encoding, separator), _records(opened.source, text, separator)


def _encoding(opened: OpenFile) -> str:
    """The first that fits the whole file, since its first accent may come late."""
    for encoding in [_codec(opened.options.encoding)] if opened.options.encoding else ENCODINGS:
        if _decodes(opened.stream, encoding):
            return encoding
    raise _not_text(opened.source)


def _codec(name: str) -> str:
    try:
        codec = io.TextIOWrapper(io.BytesIO(), name).encoding  # which refuses codecs like zip, too
    except LookupError:
        raise InputError(f"--encoding: unknown encoding {name!r}. Try cp1250.") from None
    return "utf-8-sig" if codecs.lookup(codec).name == "utf-8" else codec


def _decodes(stream: IO[bytes], encoding: str) -> bool:
    """UTF-16 fits only a file that starts with its byte order mark."""
    stream.seek(0)
    decoder = codecs.getincrementaldecoder(encoding)()
    try:
        while block := stream.read(BLOCK):
            decoder.decode(block)
        decoder.decode(b"", final=True)
    except UnicodeError:
        return False
    return True


def _not_text(source: str) -> InputError:
    return InputError(
        f"{source}: it is not text, or its encoding is unusual. Give the file its format's own "
        "ending (.parquet, .h5, .npz, .xlsx, .gz), or save it as UTF-8, or give --encoding."
    )


def _separator(head: str) -> str:
    """The mark that cuts the rows into the most numbers and times.

    Sniffers go by how regular a mark is, and decimal commas are as regular as the semicolons between them.
    """
    lines = [line for line in head.splitlines() if line.strip() and not line.startswith("# ")][:HEAD_LINES]
    body = lines[len(lines) // 2 : -1] or lines  # without titles, and without a footer or a cut-off line

    def merit(mark: str) -> tuple[bool, int, bool, bool]:
        rows = [next(_reader([line[:HEAD_LETTERS]], mark)) for line in body]
        cuts_most = 2 * sum(len(row) > 1 for row in rows) > len(rows)
        kinds = [kind_of(cell) for row in rows for cell in row[:HEAD_CELLS]]
        readable = len(kinds) - kinds.count("text")
        # Spaces lie within cells too, so they come last. A table of one column counts as a CSV.
        return cuts_most and mark != " ", readable, cuts_most, mark == "," and not cuts_most

    return max(SEPARATORS.values(), key=merit)


def _reader(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _records(source: str, lines: IO[str], separator: str) -> Iterator[list[str]]:
    """DuckDB's and Arrow's readers cannot give a ragged row in its place; titles and footers are ragged."""
    row = 0
    record: list[str] = []
    try:
        for row, record in enumerate(_reader(chain(lines, ["\n", "\n"]), separator), 1):  # noqa: B007
            yield record
    except csv.Error:  # a cell past the module's size limit
        row, record = row + 1, [""]
    if record:  # an open quote has swallowed the empty lines that were added
        raise InputError(
            f"{source}, row {row}: a quote opens and never closes. Close it, or export it again."
        )
