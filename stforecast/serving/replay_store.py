"""The store of a replay that is given none. It lets a replay go on after a restart."""

import json
from collections.abc import Iterator
from pathlib import Path

from stforecast.errors import InputError
from stforecast.io.writing import writable
from stforecast.serving.database import FILE, lock_store
from stforecast.serving.served import version_of

LABEL = "replay.json"  # what is being played. It also shows that the folder is ours to empty


class ReplayStore:
    def __init__(self, run: Path, data: str) -> None:
        self.folder = Path(f"{run.absolute()}-replay")
        self._label = self.folder / LABEL
        source = Path(data)
        changed = source.stat().st_mtime_ns if source.exists() else None
        self._playing = json.dumps(
            [version_of(run), source.resolve() if changed else data, changed], default=str
        )

    def prepare(self) -> None:
        """Empties it, unless it holds this very replay, unfinished."""
        lock = lock_store(self.folder)
        try:
            if (self.folder / FILE).exists() and not self._label.exists():
                raise InputError(f"{self.folder}: it holds a store that is no replay's. Choose a --store.")
            with writable(self.folder):
                if self._label.exists() and self._label.read_text() != self._playing:
                    for file in self.folder.glob(f"{FILE}*"):
                        file.unlink()
                self._label.write_text(self._playing)
        finally:
            lock.release()

    def watching(self, turns: Iterator[None]) -> Iterator[None]:
        """After the last of the `turns`, the next start begins anew."""
        yield from turns
        self._label.write_text(json.dumps(None))
