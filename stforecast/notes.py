"""What a reader tells of its work. Code looks at the kind of a note, never at its wording."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, auto


class NoteKind(Enum):
    # Of a file
    ENCODING = auto()
    SHEET = auto()
    ARRAY = auto()
    OBJECTS = auto()
    TITLES = auto()
    REMARKS = auto()
    LAST_SEPARATOR = auto()
    # Of a table's columns and cells
    LAYOUT = auto()
    HEADER = auto()
    TIME_COLUMN = auto()
    TIME_UNIT = auto()
    ID_COLUMNS = auto()
    VALUE_COLUMN = auto()
    DETAILS = auto()
    SURROUNDINGS = auto()
    HELPERS = auto()
    DECIMAL_MARK = auto()
    BLANK_ROWS = auto()
    TOTAL_ROW = auto()
    FLAGGED = auto()
    UNKNOWN_FLAGS = auto()
    # Of a folder
    FILES = auto()
    NAMES_FROM_PATHS = auto()
    ONE_SENSOR = auto()
    # Of the times
    DATE_ORDER = auto()
    TIME_SPELLING = auto()
    ZONE = auto()
    START = auto()
    MOVED = auto()
    RESAMPLED = auto()
    GAPS = auto()
    AHEAD = auto()
    CORRECTED = auto()
    # Of other sources
    KNOWN = auto()
    GRAPH = auto()
    UNUSED_COLUMNS = auto()


@dataclass(frozen=True)
class Note:
    kind: NoteKind
    text: str
    about: tuple[str, ...] = ()  # names that tell it from others of its kind

    @property
    def topic(self) -> tuple[NoteKind, tuple[str, ...]]:
        """Names with a number in them are ids, in which a folder's files differ as a matter of course."""
        return self.kind, tuple(name for name in self.about if not any(map(str.isdigit, name)))


class Notes:
    """In the order in which they were made, each once."""

    def __init__(self, notes: Iterable[Note] = ()) -> None:
        self._notes = dict.fromkeys(notes)

    def __iter__(self) -> Iterator[Note]:
        return iter(self._notes)

    def add(self, kind: NoteKind, text: str, about: Iterable[str] = ()) -> None:
        self.extend([Note(kind, text, tuple(about))])

    def extend(self, notes: Iterable[Note]) -> None:
        self._notes.update(dict.fromkeys(notes))

    def texts(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(note.text for note in self))

    def by_topic(self) -> list[list[Note]]:
        groups = defaultdict(list)
        for note in self:
            groups[note.topic].append(note)
        return list(groups.values())
