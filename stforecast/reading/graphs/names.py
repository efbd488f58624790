"""What people call each sensor, from the further columns of a table of locations."""

import re

from stforecast.io.spelling import is_no_id, plain
from stforecast.io.table import Table

# Each pattern matches a whole heading, as `plain` gives it.
_ROAD = "(?:road|street|route|freeway|fwy|highway|hwy|motorway|corridor|strasse|rue|voie|weg|straat|calle)"
_THING = "(?:sensor|station|detector|site|link|segment|location|counter|camera|display|full|long)"
ROAD = re.compile(rf"{_ROAD} ?(?:name|naam|number|no)?|道路(?:名称)?|路名")
PLACES = (  # the best first
    re.compile(rf"(?:{_THING} ?)?(?:name|label|title)|nom|naam|nombre|nome|navn|libelle|bezeichnung"),
    re.compile("(?:站点|点位|路口|路段)?名称|名稱"),
    re.compile(rf"(?:{_THING} ?)?(?:description|desc)|beschreibung|omschrijving|descripcion"),
    re.compile("location|place|site|address|junction|intersection|cross street|standort|locatie|ubicacion"),
)
TRAVEL = re.compile(
    "(?:travel )?(?:direction|dir)(?: name| of travel)?|(?:fahrt)?richtung|richting|sens|sentido|方向"
)


def names_of_rows(table: Table, id_column: int | None) -> list[str]:
    """Such as "A1 northbound, Mill Lane", or "" where a row has none."""

    def cells(*patterns: re.Pattern[str], numbers: bool = False) -> list[str]:
        """Of each row, the first that is filled. A direction or a place that is a number is only a code."""
        found = [""] * len(table.rows)
        for column in table.named(*patterns):
            if column != id_column and (numbers or table.kind(column) != "number"):
                found = [earlier or text for earlier, text in zip(found, _texts(table, column), strict=True)]
        return found

    ids = [""] * len(table.rows) if id_column is None else _texts(table, id_column)
    rows = zip(cells(ROAD, numbers=True), cells(TRAVEL), cells(*PLACES), ids, strict=True)
    return [_name(*row) for row in rows]


def _texts(table: Table, column: int) -> list[str]:
    codes, texts = table.labels(column)
    texts = ["" if is_no_id(text) else text for text in texts]
    return [texts[code] for code in codes]


def _name(road: str, direction: str, place: str, sensor: str) -> str:
    """Nothing is said twice."""
    if direction and not road and not place:
        place = sensor
    if road and not _says(place, road):
        carriageway = road if _says(road, direction) else f"{road} {direction}"
        return f"{carriageway}, {place}" if place else carriageway
    if not place or _says(place, direction):
        return place
    return f"{place}, {direction}"


def _says(text: str, part: str) -> bool:
    return not part or f" {plain(part) or part} " in f" {plain(text)} "
