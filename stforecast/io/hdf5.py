"""HDF5: the frames that pandas writes, or bare arrays.

h5py reads them, because PyTables unpickles attributes, and pandas 3 fails on the official files.
"""

import datetime
import io
import math
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, repeat
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from stforecast.errors import InputError
from stforecast.io.arrays import NamedArrays, check_layout
from stforecast.io.file import OpenFile, Pieces
from stforecast.io.limits import piece_rows
from stforecast.io.pickles import Unsafe, load_plain
from stforecast.io.spelling import label, shown
from stforecast.io.table import Table, from_frame, only_counts_rows

ALL = slice(None)


def read_hdf5(opened: OpenFile) -> Table | NamedArrays | Pieces[Table]:
    import h5py

    source = opened.source
    nodes = _nodes(opened.resources.enter_context(h5py.File(opened.stream, "r")))
    arrays = {name: node for name, node in nodes.items() if isinstance(node, h5py.Dataset)}
    frames = [name for name, node in nodes.items() if _text(node, "pandas_type").startswith("frame")]
    if not frames:
        layouts = {name: (node.shape or (), _dtype(node)) for name, node in arrays.items()}

        def load(name: str) -> Any:
            sliced = opened.options.scratch and len(layouts[name][0]) > 1
            return _checked(source, arrays[name]) if sliced else _load(source, arrays[name])

        return NamedArrays(opened, layouts, load)
    key = opened.choose(frames, [], "key")
    stored = _StoredFrame(source, nodes[key], {name.removeprefix(key + "/"): a for name, a in arrays.items()})
    return Pieces(stored.pieces()) if opened.options.scratch else from_frame(stored.frame(ALL), source)


def hdf5_cells(path: Path) -> int:
    """Of its largest array, or group of arrays. A record of format="table" counts a cell for four bytes."""
    import h5py

    cells: Counter[str] = Counter()
    with path.open("rb") as stream, h5py.File(stream, "r") as file:
        for name, node in _nodes(file).items():
            if isinstance(node, h5py.Dataset):
                cells[name.rpartition("/")[0]] += node.nbytes // 4 if node.dtype.names else node.size or 0
    return max(cells.values())


def _nodes(file: Any) -> dict[str, Any]:
    nodes: dict[str, Any] = {}
    file.visititems(nodes.__setitem__)  # which follows no link to another file
    return nodes


def _text(node: Any, attribute: str) -> str:
    value = node.attrs.get(attribute)
    return label(value) if isinstance(value, str | bytes) else ""


def _dtype(node: Any) -> np.dtype:
    """h5py gives strings of any length as objects, which are no pickles."""
    import h5py

    return np.dtype("S64") if node.dtype.hasobject and h5py.check_string_dtype(node.dtype) else node.dtype


def _checked(source: str, node: Any) -> Any:
    if node.external or node.is_virtual:
        raise InputError(
            f"{source}: it points at other files for its data. Save the data in the file itself."
        )
    check_layout(source, (node.shape, _dtype(node)), in_memory=False)
    pipeline = node.id.get_create_plist()
    for code, _, _, name in map(pipeline.get_filter, range(pipeline.get_nfilters())):
        if code > 256 and code != 32000:  # plug-ins, but for h5py's own lzf
            raise InputError(f"{source}: it is packed with {label(name)}. Save it with complib='zlib'.")
    return node


def _load(source: str, node: Any, *part: slice) -> np.ndarray:
    """`part` slices its first axes."""
    _checked(source, node)
    spans = [range(size)[each] for size, each in zip(node.shape, chain(part, repeat(ALL)), strict=False)]
    shape = tuple(map(len, spans))
    check_layout(source, (shape, _dtype(node)))
    values = _unconverted(node, spans) if shape and _has_bits(node.id) else np.asarray(node[part])
    return values.astype(values.dtype.newbyteorder("="), copy=False)


def _has_bits(stored: Any) -> bool:
    """PyTables stores a boolean as a field of one bit in a byte, which h5py cannot convert."""
    from h5py import h5t

    kind = stored.get_type()
    same_layout = not stored.dtype.hasobject and stored.dtype.itemsize == kind.get_size()
    return same_layout and kind.detect_class(h5t.BITFIELD)


def _unconverted(node: Any, spans: list[range]) -> np.ndarray:
    from h5py import h5s

    shape = tuple(map(len, spans))
    in_file = node.id.get_space()
    in_file.select_hyperslab(tuple(span.start for span in spans), shape)
    values = np.empty(shape, node.dtype)
    node.id.read(h5s.create_simple(shape), in_file, values, node.id.get_type())
    return values.astype(bool) if values.dtype == np.uint8 else values


def _flag(node: Any, attribute: str) -> bool:
    if attribute not in node.attrs or not _has_bits(stored := node.attrs.get_id(attribute)):
        return bool(node.attrs.get(attribute))
    value = np.empty(stored.shape, stored.dtype)
    stored.read(value, stored.get_type())
    return bool(value)


def _pickled(node: Any, attribute: str) -> Any:
    return load_plain(io.BytesIO(bytes(node.attrs[attribute])))


class _StoredFrame:
    def __init__(self, source: str, group: Any, arrays: dict[str, Any]) -> None:
        self.source, self.group, self.arrays = source, group, arrays

    def frame(self, rows: slice) -> pd.DataFrame:
        try:
            return self.appendable(rows) if "table" in self.arrays else self.fixed(rows)
        except Unsafe as error:
            raise InputError(
                f"{self.source}: an attribute asks for {shown(error)}, and loading that could run code. "
                "Save the frame as Parquet."
            ) from None

    def pieces(self) -> Iterator[Table]:
        size, first, counts = piece_rows(self.frame(slice(1)).shape[1]), 0, False
        while len(frame := self.frame(slice(first, first + size))) or not first:
            counts = counts if first else only_counts_rows(frame.index)
            yield from_frame(frame.reset_index(drop=True) if counts else frame, self.source, first)
            first += size

    def fixed(self, rows: slice) -> pd.DataFrame:
        """pandas' default layout: the row labels, the column order, and a block for each type."""
        blocks = []
        for block in range(int(self.group.attrs["nblocks"])):
            node = self.arrays[f"block{block}_values"]
            by_row = _flag(node, "transposed")
            values = _load(self.source, node, rows) if by_row else _load(self.source, node, ALL, rows).T
            blocks.append(_block(values, self._axis(f"block{block}_items"), _text(node, "value_type"), node))
        return _joined(blocks, self._axis("axis1", rows), self._axis("axis0"))

    def _axis(self, axis: str, part: slice = ALL) -> pd.Index:
        def level(node: Any, part: slice = ALL) -> pd.Index:
            name = _text(node, "name")
            cells = _cells(_load(self.source, node, part), _text(node, "kind"), node)
            return pd.Index(cells, name="" if name == "N." else name)

        if _text(self.group, f"{axis}_variety") != "multi":
            return level(self.arrays[axis], part)
        depths = range(int(self.group.attrs[f"{axis}_nlevels"]))
        levels = [level(self.arrays[f"{axis}_level{i}"]) for i in depths]
        codes = [_load(self.source, self.arrays[f"{axis}_label{i}"], part) for i in depths]
        if lacking := [levels[i].name for i in depths if (codes[i] < 0).any()]:
            raise InputError(f"{self.source}: some labels of {shown(lacking[0])} are missing. Fill them in.")
        return pd.MultiIndex.from_arrays([levels[i][codes[i]] for i in depths])

    def appendable(self, rows: slice) -> pd.DataFrame:
        """format="table": one record for each row, whose fields are the index and the blocks."""
        node = self.arrays["table"]
        records = _load(self.source, node, rows)
        index = pd.Index(_cells(records["index"], _text(node, "index_kind")), name="")
        if found := re.search(
            r"(?s)Vindex\n(?:(?!Vvalues_block).)*?Vtz\np\d+\n(c.*)", _text(self.group, "info")
        ):
            index = index.tz_localize("UTC").tz_convert(_zone(found[1]))
        blocks = []
        for field in (records.dtype.names or ())[1:]:
            if _text(node, f"{field}_meta") == "category":
                raise InputError(f"{self.source}: it has categorical columns. Save the frame as Parquet.")
            names = pd.Index(map(label, _pickled(node, f"{field}_kind")))
            blocks.append(_block(records[field], names, _text(node, f"{field}_dtype")))
        return _joined(blocks, index, pd.Index(map(label, _pickled(self.group, "non_index_axes")[0][1])))


def _block(values: np.ndarray, names: pd.Index, kind: str, node: Any = None) -> pd.DataFrame:
    values = values.reshape(len(values), math.prod(values.shape[1:]))
    if values.dtype.kind == "S" or kind.startswith("datetime64"):
        return pd.DataFrame(dict(enumerate(_cells(c, kind, node) for c in values.T))).set_axis(names, axis=1)
    return pd.DataFrame(values.astype(bool) if kind == "bool" else values, columns=names, copy=False)


def _joined(blocks: list[pd.DataFrame], index: pd.Index, columns: pd.Index) -> pd.DataFrame:
    if any(len(block) != len(index) for block in blocks):
        raise ValueError("its columns differ in length")
    frame = pd.concat(blocks, axis=1)
    frame.index = index
    return (frame if frame.columns.equals(columns) else frame[columns]).rename(columns=label)


def _cells(values: np.ndarray, kind: str, node: Any = None) -> Any:
    if values.dtype.kind == "S":
        return np.array([label(cell) for cell in values.tolist()], object)
    if not (found := re.match(r"datetime64(?:\[(\w+))?", kind)):
        return values
    times = pd.DatetimeIndex(values.astype(np.int64).view(f"datetime64[{found[1] or 'ns'}]"))
    zone = "" if node is None else _text(node, "tz")
    if zone in ("", "N."):
        return times
    return times.tz_localize("UTC").tz_convert(_zone(zone) if "\n" in zone else zone)


def _zone(pickled: str) -> str | datetime.timezone:
    """A zone's name or offset, picked from the text of its pickle."""
    if found := re.match(r"cdatetime\ntimezone\n.*\n\(cdatetime\ntimedelta\n.*\n\(I(-?\d)\nI(\d+)", pickled):
        return datetime.timezone(datetime.timedelta(int(found[1]), int(found[2])))
    if found := re.match(r"(?s)(?:cpytz|.{0,40}czoneinfo)\n.*?(?:\(V([\w/+-]+)\np\d+\nI|_(UTC)\n)", pickled):
        return found[1] or found[2]
    raise Unsafe(".".join(pickled[1:].split()[:2]))
