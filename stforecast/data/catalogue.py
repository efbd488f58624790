"""The published data sets: where each file comes from, and how published tables use it."""

import hashlib
import os
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from stforecast.errors import InputError

FOLDER_VARIABLE = "STFORECAST_DATASETS"
TIMEOUT = 30  # seconds of silence

_GITHUB = "https://raw.githubusercontent.com"
_DCRNN = f"{_GITHUB}/liyaguang/DCRNN/602afd9d767d3aa1c9b3eac51710d6aeee12c227/data/sensor_graph"
_ASTGNN = f"{_GITHUB}/guoshnBJTU/ASTGNN/9c2e19b98c4cedf1f35214d8789685b6381b3aad/data"
_DRIVE = "https://drive.usercontent.google.com/download?id={}&export=download&confirm=t"
_METR_LA = f"{_GITHUB}/deepkashiwa20/DL-Traff-Graph/ccc038aeef05ffd43fab42e0752c8f94b90163a7/METRLA"
_CRANN = f"{_GITHUB}/rdemedrano/crann_traffic/67fbab8f702bd273a6054361fe6ca873c8450748/data"
_PEMS_BAY = "https://zenodo.org/records/4263971/files"
SHA256 = {
    "metr-la.h5": "64784b76d6fb8ec9bff4b6decafb354da2bb37840468fdccee5044e511277c05",
    "adj_mx.pkl": "a35687c6e15aa228dc45027b0ed2a0ea0f4ec78f573deb992c595092d12f61b3",
    "graph_sensor_locations.csv": "eb8ea96e07358b45d0e4ba3b89c2673fa20c54af50150249e627389e749ade6f",
    "pems-bay.h5": "65d69fb0a2323dba9867179eb7af47c8b814186bc459ff0a4937d21614153c8f",
    "adj_mx_bay.pkl": "116275f5704d0d492018e14c047f7ae5004385b450aa907f88424055a4a97370",
    "graph_sensor_locations_bay.csv": "276ee01059610774d4e59572507f7e32eaac21f1f5882fcd9e3d7d426a4b7a6c",
    "PEMS03.npz": "34859517425eded66a0014db63de54b95d0428c38890741a1710ed4d3b043de8",
    "PEMS03.csv": "b978bc1fee8172ac0bb02e6478f0376b68d172ee88c0c3121c60241e42c89fc6",
    "PEMS03.txt": "553bd79618c1e7eb195b467b5a3114d44c5adb43f7ab8b19789fd9dfaa43c439",
    "PEMS04.npz": "95a3c9b720fffdb85f0330d09bfab41b0b3cad0ca86c0d7d5f3accacb4ac999a",
    "PEMS04.csv": "68ffaa80447eb34428a9999dc28363c61406ec0fd714686d0582d2386ac6f5f7",
    "PEMS07.npz": "a07887e610aa986276209bc9384d14ed7858fdcad1ded67f53dca19eb828600b",
    "PEMS07.csv": "f7d127ebf976f1e2d93dc7d7275cef6d8c4c1828c7c8bfbaf3ee1254491314f1",
    "PEMS08.npz": "e1d03ce74e9fb79149e6e7c37c680214822c4a285baa2f42278cacabcd25c075",
    "PEMS08.csv": "859d68e7583ed4e6016588eaaca494d3ece286dae361614c5c1833017f87eaa7",
    "sp_data.csv": "f1e473c3387347cb44b9500d75d970892258e252d1acfc8fffb7d166580ae2ac",
}


@dataclass(frozen=True)
class Download:
    name: str
    sha256: str
    addresses: tuple[str, ...]  # tried in order


@dataclass(frozen=True)
class Dataset:
    name: str
    readings: Download
    graph: Download | None
    split: tuple[float, float]  # train and test
    locations: Download | None = None
    ids: Download | None = None  # one id a line, for an array whose graph names its sensors
    start: str | None = None
    freq: str = "5min"
    zeros: str = "missing"  # as published tables take them
    unit: str | None = None
    header: str | None = None  # of a matrix without times
    close_gaps: bool = False  # published tables use the rows as they are, across a skipped hour
    unweighted: bool = False  # the graph lists adjacent sensors only, and its authors weigh each link 1

    @property
    def files(self) -> list[Download]:
        return [file for file in (self.readings, self.graph, self.locations, self.ids) if file]


def _file(name: str, folder: str = _DCRNN, drive: str | None = None) -> Download:
    return Download(name, SHA256[name], (f"{folder}/{name}", *([_DRIVE.format(drive)] if drive else [])))


def _pems(name: str, start: str) -> Dataset:
    readings, graph = (_file(name + ending, f"{_ASTGNN}/{name}") for ending in (".npz", ".csv"))
    ids = _file(f"{name}.txt", f"{_ASTGNN}/{name}") if f"{name}.txt" in SHA256 else None
    return Dataset(name.lower(), readings, graph, (0.6, 0.2), ids=ids, start=start, unweighted=True)


def _dcrnn(readings: Download, ending: str, close_gaps: bool = False) -> Dataset:
    graph, locations = _file(f"adj_mx{ending}.pkl"), _file(f"graph_sensor_locations{ending}.csv")
    name = Path(readings.name).stem
    return Dataset(name, readings, graph, (0.7, 0.2), locations, unit="mph", close_gaps=close_gaps)


_ENTRIES = [
    _dcrnn(_file("metr-la.h5", _METR_LA, "1pAGRfzMx6K9WWsfDcD1NMbIif0T0saFC"), ""),
    _dcrnn(_file("pems-bay.h5", _PEMS_BAY, "1wD-mHlqAb2mtHOe_68fZvDh1LpDegMMq"), "_bay", close_gaps=True),
    _pems("PEMS03", "2018-09-01"),
    _pems("PEMS04", "2018-01-01"),
    _pems("PEMS07", "2017-05-01"),
    _pems("PEMS08", "2016-07-01"),
    Dataset(
        "m-dense",
        _file("sp_data.csv", _CRANN),
        None,
        (0.7, 0.2),
        start="2018-01-01",
        freq="1h",
        zeros="real",
        header="no",
    ),
]
CATALOGUE = {entry.name: entry for entry in _ENTRIES}


def folder() -> Path:
    return Path(os.environ.get(FOLDER_VARIABLE) or "datasets").expanduser()


def _named(name: str) -> Dataset | None:
    return CATALOGUE.get(name.strip().lower().replace("_", "-"))


def entry_of(source: object) -> Dataset | None:
    """The entry that `source` names. A file or folder of that name comes first."""
    entry = _named(str(source)) if isinstance(source, str | Path) else None
    return entry if entry and not Path(str(source)).exists() else None


def refuse_near_miss(name: str) -> None:
    if "." not in name and "/" not in name and (close := get_close_matches(name.lower(), CATALOGUE, 1, 0.7)):
        raise InputError(f"{name}: no such file or data set. Did you mean {close[0]}?")


def fetch(name: str) -> list[Path]:
    """Every file of a data set, downloaded unless it is already there."""
    if (entry := _named(name)) is None:
        raise InputError(f"{name}: no such data set. The catalogue has {', '.join(CATALOGUE)}.")
    return [obtain(entry, file) for file in entry.files]


def obtain(entry: Dataset, file: Download) -> Path:
    """A copy that was fetched before or put there by hand, or else a new one."""
    copies = folder() / entry.name / file.name, folder() / file.name
    if (path := next(filter(Path.is_file, copies), None)) is None:
        return _download(entry, file)
    # pooch would replace a file whose hash differs, and it may be the user's only copy.
    try:
        with path.open("rb") as stream:
            digest = hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check its permissions.") from None
    if digest != file.sha256:
        raise InputError(
            f"{path}: it is not the published file, as its SHA-256 differs. It may be cut off or edited. "
            f"Move it out of {folder()}, and the published file will be downloaded. "
            + _how_to_use(entry, file)
        )
    return path


def _how_to_use(entry: Dataset, file: Download) -> str:
    if file is entry.graph:
        return "To use a graph of your own, give its path to --graph."
    if file is entry.locations:
        return "To use locations of your own, give their path to --coordinates."
    return f"To use readings of your own, give their path in place of the name {entry.name}."


def _download(entry: Dataset, file: Download) -> Path:
    import pooch
    import requests

    pooch.get_logger().setLevel("WARNING")
    target, failures = folder() / entry.name, []
    downloader = pooch.HTTPDownloader(progressbar=True, timeout=TIMEOUT)
    for address in file.addresses:
        try:
            pooch.retrieve(address, f"sha256:{file.sha256}", file.name, target, downloader=downloader)
            return target / file.name
        except requests.HTTPError as error:
            failures.append(f"{address} answered {getattr(error.response, 'status_code', 'with an error')}")
        except requests.RequestException:
            failures.append(f"{address} could not be reached, or broke off")
        except ValueError:
            failures.append(f"{address} sent something with another SHA-256, such as a web page")
        except OSError as error:
            raise InputError(
                f"{target}: cannot write there ({error.strerror}). Set {FOLDER_VARIABLE} to another folder."
            ) from None
        finally:
            if target.is_dir() and not any(target.iterdir()):
                target.rmdir()
    raise InputError(
        f"{entry.name}: could not download {file.name}: {'; '.join(failures)}. "
        f"Get the file another way, and put it at {folder() / file.name}. {_how_to_use(entry, file)}"
    )
