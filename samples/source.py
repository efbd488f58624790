"""Where a sample comes from: a public GitHub repository, at one commit."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from stforecast.data import catalogue
from stforecast.errors import InputError

FILES = "https://raw.githubusercontent.com"
ARCHIVES = "https://github.com"


def samples_folder() -> Path:
    return catalogue.folder() / "samples"


def sources_folder() -> Path:
    return catalogue.folder() / "sources"


@dataclass(frozen=True)
class Source:
    repository: str  # OWNER/NAME
    commit: str  # in full, so that its files cannot change

    def file(self, path: str) -> Path:
        """A copy of one of its files, downloaded unless it is already there."""
        address = f"{FILES}/{self.repository}/{self.commit}/{quote(path)}"
        return _download(address, sources_folder() / self.repository / path)

    def archive(self) -> Path:
        """The whole repository as a zip file with one top folder, for a sample made of very many files."""
        address = f"{ARCHIVES}/{self.repository}/archive/{self.commit}.zip"
        return _download(address, sources_folder() / self.repository / f"{self.commit}.zip")


@dataclass(frozen=True)
class Sample:
    files: tuple[str, ...]  # what it writes, from the samples' folder
    make: Callable[[Path], None]  # is given an empty stand-in for that folder, with the subfolders made


def catalogue_file(dataset: str, name: str) -> Path:
    """A file whose address and hash the package's catalogue knows."""
    entry = catalogue.CATALOGUE[dataset]
    files = {file.name: file for file in entry.files}
    return catalogue.obtain(entry, files[name])


def _download(address: str, copy: Path) -> Path:
    if copy.is_file():
        return copy

    # Imported late, since every benchmark imports this module, and some measure memory.
    import pooch
    import requests

    pooch.get_logger().setLevel("WARNING")
    downloader = pooch.HTTPDownloader(timeout=catalogue.TIMEOUT)
    try:
        pooch.retrieve(address, None, copy.name, copy.parent, downloader=downloader)
    except requests.HTTPError as error:
        cause = f"answered {getattr(error.response, 'status_code', 'with an error')}"
    except requests.RequestException:
        cause = "could not be reached, or broke off"
    else:
        return copy
    raise InputError(f"{address} {cause}. Get the file another way, and put it at {copy}.")
