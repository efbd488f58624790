"""What a name says was measured: a flow, a speed, an occupancy or a travel time."""

import re

from stforecast.io.spelling import plain

SPEED_UNIT = re.compile(
    r"mph|kph|kmh|knots?|(?:km|m|mi|miles|kilomet\w+) ?(?:/|per|an) ?(?:h|hr|hour|s)", re.IGNORECASE
)
COUNT_UNIT = re.compile(
    r"veh|car|bike|bicycle|cyclist|pedestrian|passenger|people|trip|count|kfz", re.IGNORECASE
)


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


QUANTITIES = {
    "flow": word_set(
        "flow flows volume volumes vol count counts cnt vehicles intensity kfz anzahl debit intensidad "
        "intensiteit"
    ),
    "speed": word_set(
        "speed speeds velocity geschwindigkeit vitesse velocidad velocita snelheid mph kph kmh"
    ),
    "occupancy": word_set("occupancy occ density belegung occupation ocupacion"),
    "travel time": word_set("travel journey reisezeit reistijd"),
}
VEHICLE_CLASS = re.compile(r"(?:lkw|pkw|plz|lfw|mot|pm ?a|bus|lo ?a|lzg|sat|son)(?: r [12])?")  # BASt's
UNIT = re.compile(r"\b(?:\d+ (?:m|h|hr|mins?|minutes?|hours?)|(?:km|veh|kfz) h|m s)\b")
PERIOD = re.compile(r"(?<![a-z])(?:h|hr|hour|hourly|horaire|vph|mins?|minutes?|day|daily|per|rate)(?![a-z])")


def words_of(name: str) -> list[str]:
    """'WindSpeed10m' has the words wind and speed."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z\d])|(?<=\d)(?=[a-zA-Z])|(?<=[A-Z])(?=\d)", " ", name)
    return UNIT.sub("", plain(spaced)).split()


def quantity(name: str) -> str | None:
    """The word that says what was measured."""
    return next((word for word in words_of(name) if any(word in each for each in QUANTITIES.values())), None)


def measure_of(name: str) -> str | None:
    """Its key in QUANTITIES: flow, for 'Total Volume'."""
    if VEHICLE_CLASS.fullmatch(" ".join(words_of(name))):
        return "flow"
    return next((measure for measure, words in QUANTITIES.items() if quantity(name) in words), None)


def names_a_period(text: str) -> bool:
    """As `veh/h` and `Hourly flow` do."""
    return bool(PERIOD.search(plain(text)))


def measure_of_unit(unit: str) -> str | None:
    """The key in QUANTITIES that `--unit` speaks of, if it is plain."""
    if SPEED_UNIT.fullmatch(unit.strip()):
        return "speed"
    return "flow" if COUNT_UNIT.match(unit.strip()) else None
