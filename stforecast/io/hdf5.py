"""HDF5: the frames that pandas writes, or bare arrays.

h5py reads them, because PyTables unpickles attributes, and pandas 3 fails on the official files.
"""

import datetime
import io
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from stforecast.errors import InputError
from stforecast.io.arrays import check_layout, pick_array
from stforecast.io.opened import Opened
from stforecast.io.pickles import Unsafe, load_plain
from stforecast.io.spelling import label, shown
from stforecast.io.table import Array, Table, to_arrow

Column = tuple[tuple[str, ...], Any]  # its name at each level, and its cells


def read_hdf5(opened: Opened) -> Table | Array:
    import h5py

    source = opened.source
    with h5py.File(opened.file, "r") as file:
        nodes: dict[str, Any] = {}
        file.visititems(nodes.__setitem__)  # which follows no link to another file
        arrays = {name: node for name, node in nodes.items() if isinstance(node, h5py.Dataset)}
        frames = [name for name, node in nodes.items() if _text(node, "pandas_type").startswith("frame")]
        if not frames:
            layouts = {name: (node.shape or (), _dtype(node)) for name, node in arrays.items()}
            return pick_array(opened, layouts, lambda name: _load(source, arrays[name]))
        key = opened.choose(frames, [], "key")
        frame = _Frame(source, nodes[key], {name.removeprefix(key + "/"): a for name, a in arrays.items()})
        try:
            return _table(source, frame.appendable() if "table" in frame.arrays else frame.fixed())
        except Unsafe as error:
            raise InputError(
                f"{source}: an attribute asks for {shown(error)}, and loading that could run code. "
                "Save the frame as Parquet."
            ) from None


def _text(node: Any, attribute: str) -> str:
    value = node.attrs.get(attribute)
    return label(value) if isinstance(value, str | bytes) else ""


def _dtype(node: Any) -> np.dtype:
    """h5py gives strings of any length as objects, which are no pickles."""
    import h5py

    return np.dtype("S64") if node.dtype.hasobject and h5py.check_string_dtype(node.dtype) else node.dtype


def _load(source: str, node: Any) -> np.ndarray:
    if node.external or node.is_virtual:
        raise InputError(
            f"{source}: it points at other files for its data. Save the data in the file itself."
        )
    check_layout(source, (node.shape, _dtype(node)))
    pipeline = node.id.get_create_plist()
    for code, _, _, name in map(pipeline.get_filter, range(pipeline.get_nfilters())):
        if code > 256 and code != 32000:  # plug-ins, but for h5py's own lzf
            raise InputError(f"{source}: it is packed with {label(name)}. Save it with complib='zlib'.")
    return np.asarray(node[()])


def _pickled(node: Any, attribute: str) -> Any:
    return load_plain(io.BytesIO(bytes(node.attrs[attribute])))


class _Frame:
    def __init__(self, source: str, group: Any, arrays: dict[str, Any]) -> None:
        self.source, self.group, self.arrays = source, group, arrays

    def fixed(self) -> list[Column]:
        """pandas' default layout: the row labels, the column order, and a block for each type."""
        order = list(zip(*(map(label, cells) for _, cells in self._axis("axis0")), strict=True))
        columns: list[Column] = []
        for block in range(int(self.group.attrs["nblocks"])):
            names = zip(*(map(label, cells) for _, cells in self._axis(f"block{block}_items")), strict=True)
            node = self.arrays[f"block{block}_values"]
            values = _load(self.source, node)
            values = values.T if node.attrs.get("transposed") and values.ndim == 2 else np.atleast_2d(values)
            kind = _text(node, "value_type")
            columns += [(name, _cells(row, kind, node)) for name, row in zip(names, values, strict=True)]
        place = {name: i for i, name in enumerate(order)}
        index = [((name,), cells) for name, cells in self._axis("axis1")]
        return index + sorted(columns, key=lambda column: place[column[0]])

    def _axis(self, axis: str) -> list[tuple[str, Any]]:
        """The name and labels of each level."""

        def level(node: Any) -> tuple[str, Any]:
            name = _text(node, "name")
            return "" if name == "N." else name, _cells(_load(self.source, node), _text(node, "kind"), node)

        if _text(self.group, f"{axis}_variety") != "multi":
            return [level(self.arrays[axis])]
        levels = []
        for i in range(int(self.group.attrs[f"{axis}_nlevels"])):
            name, cells = level(self.arrays[f"{axis}_level{i}"])
            codes = _load(self.source, self.arrays[f"{axis}_label{i}"])
            if (codes < 0).any():
                raise InputError(f"{self.source}: some labels of {shown(name)} are missing. Fill them in.")
            levels.append((name, cells[codes]))
        return levels

    def appendable(self) -> list[Column]:
        """format="table": one record for each row, whose fields are the index and the blocks."""
        node = self.arrays["table"]
        records = _load(self.source, node)
        index = _cells(records["index"], _text(node, "index_kind"))
        if found := re.search(
            r"(?s)Vindex\n(?:(?!Vvalues_block).)*?Vtz\np\d+\n(c.*)", _text(self.group, "info")
        ):
            index = index.tz_localize("UTC").tz_convert(_zone(found[1]))
        columns: list[Column] = []
        for field in (records.dtype.names or ())[1:]:
            if _text(node, f"{field}_meta") == "category":
                raise InputError(f"{self.source}: it has categorical columns. Save the frame as Parquet.")
            names, kind = _pickled(node, f"{field}_kind"), _text(node, f"{field}_dtype")
            rows = records[field].reshape(len(records), -1).T
            columns += [((label(name),), _cells(row, kind)) for name, row in zip(names, rows, strict=True)]
        place = {label(name): i for i, name in enumerate(_pickled(self.group, "non_index_axes")[0][1])}
        return [(("",), index), *sorted(columns, key=lambda column: place[column[0][0]])]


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


def _table(source: str, columns: list[Column]) -> Table:
    rows = len(columns[0][1])
    if any(np.shape(cells) != (rows,) for _, cells in columns):
        raise ValueError("its columns differ in length")
    if columns[0][0] == ("",) and np.array_equal(columns[0][1], np.arange(rows)):  # it only counts rows
        columns = columns[1:]
    depth = max(len(name) for name, _ in columns)
    if depth > 2:
        raise InputError(
            f"{source}: its columns have {depth} levels. Give them (sensor) or (sensor, channel)."
        )
    numeric = frozenset(i for i, (_, cells) in enumerate(columns) if cells.dtype.kind in "iuf")

    def column(i: int) -> pa.Array:
        cells = columns[i][1]
        return to_arrow(pd.Index(cells.astype(cells.dtype.newbyteorder("=")) if i in numeric else cells))

    def block(picked: Sequence[int]) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):
            return np.stack([columns[i][1] for i in picked], axis=1, dtype=np.float32, casting="unsafe")

    return Table(
        source,
        [name[0] for name, _ in columns],
        np.arange(1, rows + 1),
        column,
        channels=[(*name, "")[1] for name, _ in columns] if depth == 2 else None,
        numeric=numeric,
        block=block,
    )
