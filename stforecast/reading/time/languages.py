"""Dates with the names of months and weekdays in another language, such as 'lun. 1 janv. 2018'."""

import pyarrow as pa
import pyarrow.compute as pc

from stforecast.io.spelling import MONTHS, plain

LANGUAGES = ("de", "fr", "es", "it", "nl", "pt", "da", "sv", "nb", "fi", "pl", "cs")
MONTH_WORD = r"[\pL\pM]{3,}"  # before version 26, Arrow normalises an accent into a mark of its own
_DAY = r"^(?P<day>\d\d?)[-./ ]*(?:de )?"
_WEEKDAY = r"^[\pL\pM-]+[.,]* (\d\d?[-./ ]+(?:\pL|\d\d?[-./]))"


def in_english(text: pa.Array) -> pa.Array:
    """Without weekdays. Months stay as they are unless every language that has all of them agrees."""
    text = pc.replace_substring_regex(text, _WEEKDAY, r"\1")
    found = pc.extract_regex(text, rf"{_DAY}(?P<month>{MONTH_WORD})")
    words = found.drop_null().field("month").unique().to_pylist()
    if not 0 < len(words) <= 3 * len(MONTHS):
        return text
    readings = {tuple(_month(plain(word), language) for word in words) for language in LANGUAGES}
    if len(complete := [months for months in readings if all(months)]) == 1:
        for word, month in zip(words, complete[0], strict=True):
            text = pc.replace_substring_regex(text, rf"{_DAY}{word}[-./ ]+(?:de )?", rf"\1 {month} ")
    return text


def _month(word: str, language: str) -> str | None:
    from babel.dates import get_month_names

    found = {
        MONTHS[number - 1]
        for width in ("abbreviated", "wide")
        for context in ("format", "stand-alone")
        for number, name in get_month_names(width, context, language).items()
        if plain(name).startswith(word)
    }
    return found.pop() if len(found) == 1 else None
