"""A sample whose files are kept just as they were published."""

import shutil
from collections.abc import Mapping
from pathlib import Path

from samples.source import Sample, Source


def copies(originals: Mapping[str, tuple[Source, str]]) -> Sample:
    """`originals` gives, for each of the sample's files, a repository and the path there."""

    def make(folder: Path) -> None:
        for file, (source, path) in originals.items():
            shutil.copyfile(source.file(path), folder / file)

    return Sample(tuple(originals), make)
