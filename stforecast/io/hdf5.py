"""HDF5: the frames that pandas writes, or bare arrays.

h5py reads them, because PyTables unpickles attributes, and pandas 3 fails on the official files.
"""

import datetime
import io
import re
from typing import Any

import numpy as np
import pandas as pd

from stforecast.errors import InputError
from stforecast.io.arrays import NamedArrays, check_layout
from stforecast.io.file import OpenFile
from stforecast.io.pickles import Unsafe, load_plain
from stforecast.io.spelling import label, shown
from stforecast.io.table import Table, from_frame


def read_hdf5(opened: OpenFile) -> Table | NamedArrays:
    import h5py

    source = opened.source
    nodes: dict[str, Any] = {}
    file = opened.resources.enter_context(h5py.File(opened.stream, "r"))
    file.visititems(nodes.__setitem__)  # which follows no link to another file
    arrays = {name: node for name, node in nodes.items() if isinstance(node, h5py.Dataset)}
    frames = [name for name, node in nodes.items() if _text(node, "pandas_type").startswith("frame")]
    if not frames:
        layouts = {name: (node.shape or (), _dtype(node)) for name, node in arrays.items()}
        return NamedArrays(opened, layouts, lambda name: _load(source, arrays[name]))
    key = opened.choose(frames, [], "key")
    stored = _StoredFrame(source, nodes[key], {name.removeprefix(key + "/"): a for name, a in arrays.items()})
    try:
        frame = stored.appendable() if "table" in stored.arrays else stored.fixed()
    except Unsafe as error:
        raise InputError(
            f"{source}: an attribute asks for {shown(error)}, and loading that could run code. "
            "Save the frame as Parquet."
        ) from None
    return from_frame(frame, source)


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
    values = np.asarray(node[()])
    return values.astype(values.dtype.newbyteorder("="), copy=False)


def _pickled(node: Any, attribute: str) -> Any:
    return load_plain(io.BytesIO(bytes(node.attrs[attribute])))


class _StoredFrame:
    def __init__(self, source: str, group: Any, arrays: dict[str, Any]) -> None:
        self.source, self.group, self.arrays = source, group, arrays

    def fixed(self) -> pd.DataFrame:
        """pandas' default layout: the row labels, the column order, and a block for each type."""
        blocks = []
        for block in range(int(self.group.attrs["nblocks"])):
            node = self.arrays[f"block{block}_values"]
            values = _load(self.source, node)
            values = values if node.attrs.get("transposed") else values.T
            blocks.append(_block(values, self._axis(f"block{block}_items"), _text(node, "value_type"), node))
        return _joined(blocks, self._axis("axis1"), self._axis("axis0"))

    def _axis(self, axis: str) -> pd.Index:
        def level(node: Any) -> pd.Index:
            name, cells = _text(node, "name"), _cells(_load(self.source, node), _text(node, "kind"), node)
            return pd.Index(cells, name="" if name == "N." else name)

        if _text(self.group, f"{axis}_variety") != "multi":
            return level(self.arrays[axis])
        depths = range(int(self.group.attrs[f"{axis}_nlevels"]))
        levels = [level(self.arrays[f"{axis}_level{i}"]) for i in depths]
        codes = [_load(self.source, self.arrays[f"{axis}_label{i}"]) for i in depths]
        if lacking := [levels[i].name for i in depths if (codes[i] < 0).any()]:
            raise InputError(f"{self.source}: some labels of {shown(lacking[0])} are missing. Fill them in.")
        return pd.MultiIndex.from_arrays([levels[i][codes[i]] for i in depths])

    def appendable(self) -> pd.DataFrame:
        """format="table": one record for each row, whose fields are the index and the blocks."""
        node = self.arrays["table"]
        records = _load(self.source, node)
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
    values = values.reshape(len(values), -1)
    if values.dtype.kind == "S" or kind.startswith("datetime64"):
        return pd.DataFrame(dict(enumerate(_cells(c, kind, node) for c in values.T))).set_axis(names, axis=1)
    return pd.DataFrame(values, columns=names, copy=False)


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
