"""Which columns hold traffic, and which hold status codes, a site's details or the weather.

Only names decide, so that a few recent rows are read as the training data was. A street may be called
Snow Hill, so a name counts as the weather's only if each of its words belongs there.
"""

import re
import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Literal, TypeVar

from stforecast.data.quantities import QUANTITIES, quantity, word_set, words_of
from stforecast.errors import InputError
from stforecast.io.spelling import listed
from stforecast.io.table import Table, matches
from stforecast.notes import NoteKind, Notes
from stforecast.reading.tables import headings
from stforecast.reading.tables.flag_columns import COPY, LEADING, find_flags
from stforecast.reading.tables.given import Given, matching
from stforecast.reading.tables.readings import NothingToRead

T = TypeVar("T")


SURROUNDINGS = word_set(
    "temp temperature tmin tmax tavg dew dewpoint rain rainfall precip precipitation prcp snow "
    "snowfall wind windspeed gust humidity hum cloud clouds cloudcover visibility pressure sunshine "
    "fog weather holiday holidays event events weekend workday workingday season temperatur regen "
    "niederschlag schnee wetter feiertag ferien bewolkung sonnenstunden pluie neige meteo ferie "
    "temperatura lluvia viento festivo temperatuur neerslag seasons solar radiation irradiance uv"
)
DETAILS = word_set(
    "lanes points samples lat latitude lon lng longitude length limit district postmile interval"
)
STATUS = word_set("status flag quality qualitat qualitaet qc error errors valid validity version id etat")
QUALIFIERS = word_set(
    "total all mean avg average min max sum hourly horaire daily value index code number num no of n "
    "is per pct percent traffic carriageway lane time veh vph hour hr day"
)
WEATHER_QUALIFIERS = word_set(
    "air relative main description type cover depth point speed direction public school bank c f k mm "
    "cm m in hpa mph kph kmh"
)
WEATHER_UNIT = re.compile(r"[(\[ ](?:° ?[CF]|hPa|mbar|mm|(?:W|MJ)/m[2²]|[µμu]g/m[3³])[)\]]?$")
VEHICLES = word_set(
    "car cars auto autos bus buses truck trucks lorry lorries hgv hgvs lgv lgvs van vans taxi taxis bike "
    "bikes bicycle bicycles cyclists pedestrians motorcycle motorcycles motorbikes light heavy class pkw "
    "lkw krad"
)
SIDE = re.compile(
    r"\b(?:(?:r|richtung|dir|direction|lane|spur) \d+|[nsew]b|(?:north|south|east|west|in|out)(?:bound)?)\b"
)


def _alike(judge: Callable[[str], T], names: Iterable[str]) -> list[T]:
    """Names that differ only in their numbers, as those of a wide table do, are judged once."""
    once, number = lru_cache(judge), re.compile(r"\d\d+")
    return [once(number.sub("00", name)) for name in names]


def _only(name: str, nouns: frozenset[str], others: frozenset[str] = frozenset()) -> bool:
    words = words_of(name)
    return not nouns.isdisjoint(words) and all(
        word in nouns or word in others or word in QUALIFIERS for word in words
    )


def side_of(name: str) -> str | None:
    """What a name says besides its direction or lane, if it has one: 'kfz' for KFZ_R1."""
    rest, found = SIDE.subn("", " ".join(words_of(name)))
    return rest.strip() if found else None


def are_classes(names: Sequence[str]) -> bool:
    """Whether these columns divide one site's traffic by its kind, as CarCount and BusCount do."""
    others = QUANTITIES["flow"] | {"vehicle", "and", *map(str, range(20))}
    return len(names) > 1 and 2 * sum(_only(name, VEHICLES, others) for name in names[:100]) >= len(names)


def _role(name: str) -> Literal["status", "surroundings"] | None:
    words = [word for word in words_of(name) if word not in QUALIFIERS] or [""]
    if words[-1] in STATUS or words[0] in LEADING or _only(name, word_set("flags"), STATUS):
        return "status"
    if COPY.search(name) and _role(COPY.sub("", name)) == "status":
        return "status"
    if _only(name, DETAILS, QUANTITIES["speed"]) or (
        words[-1] in ("observed", "imputed") and not quantity(name)
    ):
        return "status"
    return (
        "surroundings" if _only(name, SURROUNDINGS, WEATHER_QUALIFIERS) or WEATHER_UNIT.search(name) else None
    )


def is_surroundings(name: str) -> bool:
    return _role(name) == "surroundings"


def reading_columns(table: Table, free: list[int], given: Given, notes: Notes) -> list[int]:
    """Those of the `free` columns that may hold the readings to forecast."""
    if patterns := given.options.keep_columns:
        if not (free := matching(table.names, free, patterns)):
            raise NothingToRead(
                f"{table.source}: --keep-columns matches none of {listed(table.names)}. Correct it."
            )
        return _without_helpers(table, free, notes) if patterns == ("*",) else free
    roles = {
        i: role for i, role in zip(free, _alike(_role, (table.names[i] for i in free)), strict=True) if role
    }
    roles |= dict.fromkeys(_flags_among(table, free), "status")
    kept = [i for i in free if i not in roles]
    # With nothing else, the weather is to be forecast.
    if not roles or not any(table.kind(i) in ("number", "empty") for i in kept):
        return _without_helpers(table, free, notes)
    if names := [table.names[i] for i in sorted(roles) if roles[i] == "status"]:
        notes.add(
            NoteKind.DETAILS,
            f"Left out {listed(names)}: status or details, not readings (--keep-columns).",
            names,
        )
    if columns := [i for i in roles if roles[i] == "surroundings"]:
        _tell_of_surroundings(table, columns, notes)
    return _without_helpers(table, kept, notes)


def _tell_of_surroundings(table: Table, columns: list[int], notes: Notes) -> None:
    names = [table.names[column] for column in columns]
    numbers = [column for column in columns if table.kind(column) == "number"]
    example = shlex.quote(table.names[(numbers or columns)[0]])
    text = (
        f"Left out {listed(names)}: not traffic. To train with one as an input that is known ahead, "
        f"give --known-columns {example}"
    )
    if numbers:
        text += f"; to use only its past, give --input-columns {example}"
    notes.add(NoteKind.SURROUNDINGS, text + ".", names)


def _flags_among(table: Table, free: list[int]) -> set[int]:
    """Those that are plainly about other columns. One like "flow imputed" may hold the flows themselves."""
    flags = [] if table.channels else find_flags(table)
    columns = {flag.column for flag in flags if flag.about != frozenset()}
    return {i for i in columns.intersection(free) if not quantity(table.names[i])}


def _without_helpers(table: Table, free: list[int], notes: Notes) -> list[int]:
    """Without the row numbers, totals and calendar fields that a spreadsheet gathers."""

    def counts_rows(i: int) -> bool:
        whole = matches(cells := table.text(i), r"^\d+(?:\.0)?$")
        return bool(whole.all()) and (len(cells.unique()) == len(cells) or not table.names[i])

    counters = [i for i in table.named(headings.COUNTER, headings.TIME) if table.names[i] or i < 2]
    counters = [i for i in counters if i in free and counts_rows(i)]
    helpers = set(counters + table.named(headings.CALENDAR, headings.TOTAL)).intersection(free)
    kept = [i for i in free if i not in helpers]
    if not any(table.kind(i) in ("number", "empty") for i in kept):  # a lone "total" is the reading
        return [i for i in free if i not in counters or table.names[i]]
    if names := [table.names[i] for i in sorted(helpers) if table.names[i]]:
        notes.add(NoteKind.HELPERS, f"Left out {listed(names)}: not readings.", names)
    return kept


def _is_bare(name: str) -> bool:
    """Whether a name is that of a measure alone. In 'Volume N', N is north."""
    return _only(name, frozenset().union(*QUANTITIES.values())) and words_of(name)[-1] != "n"


def likely_target(names: Sequence[str]) -> str:
    """For an example in a message, as a shell takes it."""

    def merit(name: str) -> tuple[bool, ...]:
        is_whole = not {"all", "total"}.isdisjoint(words_of(name))
        return bool(quantity(name)), _is_bare(name), quantity(name) in QUANTITIES["flow"], is_whole

    return shlex.quote(max(names, key=merit))


def refuse_measures(source: str, names: Sequence[str], left_out: int) -> None:
    """Columns are no sensors if they measure different things, or if one is named for its measure alone.

    `left_out` counts the table's weather and status columns, of which one site's often has several.
    """
    words = {name: word for name, word in zip(names, _alike(quantity, names), strict=True) if word}
    kinds = {kind for kind, each in QUANTITIES.items() if each.intersection(words.values())}
    bare = any(_alike(_is_bare, words))
    mixed = (len(kinds) > 1 or (left_out > 1 and len(words) == 1)) and 4 * len(words) > len(names)
    if len(names) < 2 or not (bare or mixed or all(_role(name) == "surroundings" for name in names)):
        return
    ((word, count),) = Counter(words.values()).most_common(1) or [("", 0)]
    pattern = f"*{word}*" if count > 1 else "" if left_out else "*"  # which would bring those back
    raise InputError(
        f"{source}: {listed(names)} seem to be different measures, not sensors. Name the one to forecast, "
        f"as in --value-column {likely_target(names[:100])}, or the columns that are sensors, "
        + (f"as in --keep-columns {shlex.quote(pattern)}." if pattern else "each with --keep-columns.")
    )
