"""Which columns of a table are quality flags, and of which readings. Only names decide."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import takewhile

from stforecast.data.quantities import words_of
from stforecast.io.spelling import plain
from stforecast.io.table import Table
from stforecast.reading.tables import flag_codes
from stforecast.reading.tables.flag_codes import Codes

Words = tuple[str, ...]

# Where a name has several of these words, as "error flag" has, the first one here decides.
KEYWORDS = {
    **dict.fromkeys(["valid", "validity", "observed"], flag_codes.VALID),
    **dict.fromkeys(["imputed", "estimated", "interpolated", "missing"], flag_codes.IMPUTED),
    **dict.fromkeys(["invalid", "faulty", "error", "errors"], flag_codes.IMPUTED),
    "etat": flag_codes.STATE_OF_ROAD,
    **dict.fromkeys(["status", "flag", "flags", "quality", "qualitat", "qualitaet", "qc"], flag_codes.STATUS),
}
IN_PERCENT = {flag_codes.VALID: flag_codes.PERCENT_OBSERVED, flag_codes.IMPUTED: flag_codes.PERCENT_IMPUTED}
PERCENT = {"pct", "perc", "percent", "percentage"}
FLAG_WORDS = {*KEYWORDS, *PERCENT, "is", "has", "code", "index", "indicator"}
WHOLE_ROW = {"data", "row", "record", "reading", "measurement", "value"}
WHOLE_ROW |= {"sensor", "detector", "det", "station", "site", "loop", "lane", "device", "counter", "vds"}
LEADING = {"status", "qc", "etat"}  # no street's name begins so, as Quality Street's does
BAST_FLAG = re.compile(r"k (\w+ r[12])")
ANY_FLAG = re.compile(rf".*(?:{'|'.join(KEYWORDS)}).*|{BAST_FLAG.pattern}")
COPY = re.compile(r"\.\d+$")  # pandas tells equal names apart as status, status.1


@dataclass(frozen=True)
class Flag:
    column: int
    codes: Codes
    about: frozenset[int] | None  # columns; None for the whole row, and empty if its name does not show which


def find_flags(table: Table) -> list[Flag]:
    if not table.channels:
        return _flags_among(dict(enumerate(table.names))) if table.named(ANY_FLAG) else []
    if not any(ANY_FLAG.fullmatch(plain(channel)) for channel in set(table.channels)):
        return []
    by_sensor: dict[str, dict[int, str]] = defaultdict(dict)
    for column, (sensor, channel) in enumerate(zip(table.names, table.channels, strict=True)):
        by_sensor[sensor][column] = channel
    return [
        Flag(flag.column, flag.codes, frozenset(own) if flag.about is None else flag.about)
        for own in by_sensor.values()
        for flag in _flags_among(own)
    ]


def _flags_among(names: Mapping[int, str]) -> list[Flag]:
    words = {column: tuple(words_of(name)) for column, name in names.items()}
    subjects = _Subjects(names, words)
    copies = Counter(COPY.sub("", name) for name in names.values())
    flags = []
    for column, name in names.items():
        original = COPY.sub("", name)
        if copies[original] == 1:
            flag = _flag(column, name, words[column], subjects)
        else:  # each may belong to the column on its left or on its right
            flag = _flag(column, original, tuple(words_of(original)), subjects)
            flag = flag and Flag(column, flag.codes, frozenset())
        if flag:
            flags.append(flag)
    return flags


def _flag(column: int, name: str, words: Words, subjects: "_Subjects") -> Flag | None:
    bast = BAST_FLAG.fullmatch(plain(name))
    if bast:
        about = subjects.exactly(tuple(words_of(name[2:])), name)
        return Flag(column, flag_codes.BAST, about) if about else None

    leading = tuple(takewhile(FLAG_WORDS.__contains__, words))
    trailing = tuple(takewhile(FLAG_WORDS.__contains__, reversed(words)))
    if KEYWORDS.keys() & trailing:
        own, subject = trailing, words[: -len(trailing)]
        subject = subject[1:] if subject[:1] in [("is",), ("has",)] else subject
    elif KEYWORDS.keys() & leading:
        own, subject = leading, words[len(leading) :]
        numbered = "".join(subject).isdigit()
        if not (own[0] in LEADING or numbered or subjects.exactly(subject, name)):
            return None
    else:
        return None

    codes = next(codes for keyword, codes in KEYWORDS.items() if keyword in own)
    if codes is flag_codes.STATE_OF_ROAD:
        return Flag(column, codes, None)
    if "%" in name or PERCENT.intersection(own):
        codes = IN_PERCENT.get(codes, codes)
    elif words == ("observed",):
        codes = flag_codes.OBSERVED
    return Flag(
        column, codes, None if WHOLE_ROW.issuperset(subject) else subjects.meant(subject, name, column)
    )


class _Subjects:
    """The columns by their words, and by their first and last words."""

    def __init__(self, names: Mapping[int, str], words: Mapping[int, Words]) -> None:
        self.names = names
        self.whole: dict[Words, list[int]] = defaultdict(list)
        self.starting: dict[Words, list[int]] = defaultdict(list)
        self.ending: dict[Words, list[int]] = defaultdict(list)
        for column, own in words.items():
            self.whole[own].append(column)
            if own and own[-1] in KEYWORDS:  # another flag
                continue
            for count in range(1, len(own)):
                self.starting[own[:count]].append(column)
                self.ending[own[count:]].append(column)

    def exactly(self, subject: Words, flag_name: str) -> frozenset[int]:
        """Of ids that differ only in punctuation, as -E12 and E12 do, the longest that the flag spells."""
        columns = self.whole.get(subject, [])
        spelled = {column: len(self.names[column]) for column in columns if self.names[column] in flag_name}
        return frozenset([max(spelled, key=spelled.__getitem__)] if spelled else columns)

    def meant(self, subject: Words, flag_name: str, flag: int) -> frozenset[int]:
        """'71-status' is about '71' if there is such a column, else about '71 (in)', else about 'flow 71'."""
        return (
            self.exactly(subject, flag_name)
            or frozenset(self.starting.get(subject, ())) - {flag}
            or frozenset(self.ending.get(subject, ())) - {flag}
        )
