"""A path to the content that it holds. A new format is one function, and one line in FORMATS."""

import bz2
import gzip
import lzma
import re
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import IO, Any

from stforecast.errors import InputError
from stforecast.io.arrays import NamedArrays, npz_cells, read_npy, read_npz
from stforecast.io.delimited import read_delimited
from stforecast.io.excel import Workbook
from stforecast.io.file import FileOptions, OpenFile, Pieces, refusing_damage
from stforecast.io.hdf5 import hdf5_cells, read_hdf5
from stforecast.io.limits import check_unpacked
from stforecast.io.parquet import parquet_cells, read_parquet
from stforecast.io.pickles import read_pickle
from stforecast.io.scratch import VARIABLE
from stforecast.io.sheet import Sheet
from stforecast.io.table import Array, Table

Content = Table | Array | Sheet | Workbook | NamedArrays | Pieces[Table] | Pieces[Sheet]

# A file with any other ending is delimited text.
FORMATS: dict[str, Callable[[OpenFile], Content]] = {
    **dict.fromkeys([".h5", ".hdf", ".hdf5"], read_hdf5),
    **dict.fromkeys([".parquet", ".pq"], read_parquet),
    **dict.fromkeys([".pkl", ".pickle"], read_pickle),
    **dict.fromkeys([".xlsx", ".xlsm"], Workbook),
    ".npy": read_npy,
    ".npz": read_npz,
}
# The formats whose size says little of how many cells they hold.
CELLS: dict[Callable[[OpenFile], Content], Callable[[Path], int]] = {
    read_hdf5: hdf5_cells,
    read_parquet: parquet_cells,
    read_npz: npz_cells,
}
USUAL_RATIO = 5  # of unpacked to packed size
PACKINGS: dict[str, Callable[[IO[bytes]], Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
SAVE_AS = "Save it as CSV, .xlsx or Parquet."
# The formats that are not read, and how to convert each.
UNREAD = {
    **dict.fromkeys([".xls", ".xlsb", ".ods", ".json", ".jsonl", ".geojson"], SAVE_AS),
    **dict.fromkeys([".mat", ".pt", ".feather", ".tar", ".arff"], SAVE_AS),
    ".xml": "Convert it to CSV, with SUMO's tools/xml/xml2csv.py or with pandas.read_xml.",
    ".tsf": "Convert it to CSV with a row for each time; convert_tsf_to_dataframe, which comes with the "
    "Monash forecasting archive, loads it.",
}
MARKUP = re.compile(rb"(?:\xef\xbb\xbf)?\s*<(?:!doctype|!--|html|head|body|\?xml)", re.IGNORECASE)
XML = re.compile(rb"(?:\xef\xbb\xbf)?\s*<\?xml(?!.*html)", re.IGNORECASE | re.DOTALL)
BLOCK = 2**20


@contextmanager
def open_file(path: Path, options: FileOptions) -> Iterator[Content]:
    """The content can be read only while the file is open."""
    with ExitStack() as resources:
        opened, name = _open(path, options, resources), Path(path.name.lower())
        with refusing_damage(opened.source):
            _check_start(opened)
            if name.suffix == ".zip":
                archive = resources.enter_context(zipfile.ZipFile(opened.stream))
                members = [m for m in archive.namelist() if not re.search(r"/$|(?:^|/)(?:\.|__MACOSX)", m)]
                member = opened.choose(members, [], "file")
                opened, name = _unpack(opened, archive.open(member)), Path(member.lower())
                opened = replace(opened, options=replace(options, part=None))
            elif name.suffix in PACKINGS:
                opened, name = _unpack(opened, PACKINGS[name.suffix](opened.stream)), Path(name.stem)
            if name.suffix in UNREAD and name.suffix not in FORMATS:
                raise InputError(f"{path}: {name.suffix} files are not read. {UNREAD[name.suffix]}")
            content = FORMATS.get(name.suffix, read_delimited)(opened)
        yield content


def float_bytes(path: Path) -> int:
    """About what the file's cells come to as float32, without reading them."""
    with suppress(Exception):  # reading it will name the fault
        if count := CELLS.get(FORMATS.get(ending := path.suffix.lower(), read_delimited)):
            return 4 * count(path)
        packed = ending in PACKINGS or ending == ".zip"
        # A cell of text may be as short as two bytes.
        return path.stat().st_size * (1 if ending in FORMATS else 2) * (USUAL_RATIO if packed else 1)
    return 0


def _open(path: Path, options: FileOptions, resources: ExitStack) -> OpenFile:
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"{path}: it is a folder or a pipe. Give the path of a file.")
        stream = resources.enter_context(path.open("rb"))
        return OpenFile(str(path), stream, path.stat().st_size, options, resources)
    except FileNotFoundError:
        close = get_close_matches(path.name, [other.name for other in path.parent.glob("*")], n=1)
        remedy = f"Did you mean {path.parent / close[0]}?" if close else "Check the path."
        raise InputError(f"{path}: no such file. {remedy}") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path and its permissions.") from None


def _unpack(packed: OpenFile, stream: IO[bytes]) -> OpenFile:
    """To disk, since most formats seek, and since a size is only known by unpacking."""
    folder = packed.options.scratch
    file = packed.resources.enter_context(tempfile.TemporaryFile(dir=folder))  # noqa: SIM115
    with stream:
        while block := stream.read(BLOCK):
            check_unpacked(packed.source, packed.stream.tell(), file.tell() + len(block))
            try:
                file.write(block)
                file.flush()
            except OSError as error:
                with suppress(OSError):  # closing tries the write once more
                    file.close()
                raise InputError(
                    f"{packed.source}: cannot unpack it ({error.strerror}). "
                    f"Set {VARIABLE if folder else 'TMPDIR'} to a roomy folder."
                ) from None
    size = file.tell()
    file.seek(0)
    _check_start(unpacked := replace(packed, stream=file, size=size))
    return unpacked


def _check_start(opened: OpenFile) -> None:
    start = opened.stream.read(512)
    opened.stream.seek(0)
    if not start:
        raise InputError(f"{opened.source}: the file is empty. Download or export it again.")
    if XML.match(start):
        raise InputError(f"{opened.source}: it is XML, which is not read. {UNREAD['.xml']}")
    if MARKUP.match(start) and not opened.source.lower().endswith(".xml"):
        raise InputError(f"{opened.source}: it is a web page, not data. Download the file itself.")
    if start.startswith(b"version https://git-lfs"):
        raise InputError(f"{opened.source}: it is a Git LFS pointer, not data. Run `git lfs pull`.")
