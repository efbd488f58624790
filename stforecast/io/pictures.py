"""Writing a matplotlib figure as a file in which every name is legible, whatever its script."""

import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

from stforecast.errors import warn
from stforecast.io.spelling import counted
from stforecast.io.writing import writable, write_whole

KEY_ENDING = ".key.md"  # which the reader of a folder of data passes over
SEE_THE_KEY = (
    f"A number in brackets stands for a name. The key is in the {KEY_ENDING} file beside this picture."
)
PLACEHOLDER_FONT = re.compile(r"last ?resort", re.IGNORECASE)  # it has a box for every character


def write_picture(figure: Figure, out: Path, **saving: Any) -> None:
    """Letters that the figure's font lacks come from another that is installed.

    A name that none can draw becomes a number, with the key in a file beside `out`.
    `saving` is as for `savefig`.
    """
    lacking = _use_installed_fonts(_texts(figure))
    key = _number_names(figure, lacking) if lacking else {}
    if key:
        inches = figure.get_tightbbox()
        place = figure.transFigure.inverted().transform(figure.dpi_scale_trans.transform(inches.min))
        figure.text(place[0], place[1], f"\n{SEE_THE_KEY}", verticalalignment="top", fontsize=9)
        saving["bbox_inches"] = "tight"
    content = io.BytesIO()
    figure.savefig(content, format=out.suffix.lower()[1:], facecolor="white", **saving)
    write_whole(out, content.getvalue())
    _write_key(key, out)


def _texts(figure: Figure) -> list[Text]:
    ticks = [label for axes in figure.axes for label in (*axes.get_xticklabels(), *axes.get_yticklabels())]
    return [text for text in [*figure.findobj(Text), *ticks] if not text.get_text().isascii()]


def _use_installed_fonts(texts: list[Text]) -> set[str]:
    """Returns the characters that no font has."""
    lacking: set[str] = set()
    for text in texts:
        own = font_manager.get_font(font_manager.findfont(text.get_fontproperties()))
        characters = set(text.get_text()) - {"\n"}
        lacking |= characters - _drawn_by(own, characters)
    if not lacking:
        return lacking
    families = []
    # The font with most of them first, so that one name is not set in several.
    fonts = [(path, font.family_name, _drawn_by(font, lacking)) for path, font in _installed_fonts()]
    for path, family, drawn in sorted(fonts, key=lambda each: -len(each[2])):
        if drawn & lacking:
            font_manager.fontManager.addfont(path)  # its own list is from the day that it was installed
            families.append(family)
            lacking -= drawn
    for text in texts:
        text.set_fontfamily([*text.get_fontfamily(), *families])
    return lacking


def _drawn_by(font: FT2Font, characters: set[str]) -> set[str]:
    return {each for each in characters if font.get_char_index(ord(each))}


def _installed_fonts() -> Iterator[tuple[str, FT2Font]]:
    """Those that matplotlib can draw with."""
    for path in sorted(font_manager.findSystemFonts()):
        try:
            font = FT2Font(path)
        except (OSError, RuntimeError):
            continue
        if font.scalable and not PLACEHOLDER_FONT.search(font.family_name):
            yield path, font


def _number_names(figure: Figure, lacking: set[str]) -> dict[str, str]:
    """Puts a number in place of each run of words with a `lacking` character. Returns them by name."""
    word = rf"\S*[{re.escape(''.join(sorted(lacking)))}]\S*"
    name = re.compile(rf"{word}(?: {word})*")
    key: dict[str, str] = {}

    def numbered(text: Text) -> str:
        return name.sub(lambda found: key.setdefault(found[0], f"[{len(key) + 1}]"), text.get_text())

    for axes in figure.axes:
        for axis in axes.yaxis, axes.xaxis:  # which would write their labels anew when they are drawn
            labels = axis.get_ticklabels()
            if any(name.search(label.get_text()) for label in labels):
                axis.set_ticks(axis.get_ticklocs(), [numbered(label) for label in labels])
    for text in _texts(figure):
        text.set_text(numbered(text))
    return key


def _write_key(key: dict[str, str], picture: Path) -> None:
    """An earlier picture's key would now mislead, so it goes."""
    out = picture.with_name(picture.name + KEY_ENDING)
    if not key:
        with writable(out):
            out.unlink(missing_ok=True)
        return
    # Indented lines are plain text in Markdown, whatever they hold.
    write_whole(out, "".join(f"    {number} {name}\n" for name, number in key.items()))
    warn(
        f"{picture}: no installed font can draw {counted(len(key), 'name')} in it, so it has numbers. "
        f"The key is in {out}. For the names themselves, install a font of their script, such as Noto's."
    )
