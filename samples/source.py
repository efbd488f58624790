"""Where a sample comes from: a public GitHub repository, at one commit."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import pooch

from stforecast.data import catalogue


def samples_folder() -> Path:
    return catalogue.folder() / "samples"


@dataclass(frozen=True)
class Source:
    repository: str  # OWNER/NAME
    commit: str  # in full, so that its files cannot change

    def file(self, path: str) -> Path:
        """A copy of one of its files, downloaded unless it is already there."""
        copy = catalogue.folder() / "sources" / self.repository / path
        if not copy.is_file():
            address = f"https://raw.githubusercontent.com/{self.repository}/{self.commit}/{quote(path)}"
            downloader = pooch.HTTPDownloader(timeout=catalogue.TIMEOUT)
            pooch.retrieve(address, None, copy.name, copy.parent, downloader=downloader)
        return copy


@dataclass(frozen=True)
class Sample:
    files: tuple[str, ...]  # what it writes, from the samples' folder
    make: Callable[[Path], None]  # is given that folder
