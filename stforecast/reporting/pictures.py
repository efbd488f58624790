"""A page's figure as a file of its own, for a paper or a slide."""

from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.collections import Collection
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from stforecast.io.pictures import write_picture
from stforecast.reporting.fans import BAND_ALPHA
from stforecast.reporting.figures import Figure, short_names
from stforecast.reporting.svg import FONT_SIZE, style_text
from stforecast.reporting.table import one_line

DPI = 300
LONGEST_NAME = 48  # in the legend
LEGEND_CHARACTERS = 50  # that fit across a figure
# Publishers refuse matplotlib's usual Type 3 fonts, and this is its only switch for TrueType.
SAVING: Any = {"pdf.fonttype": 42, "text.usetex": False}


def write_figure(figure: Figure, out: Path) -> None:
    """With the legend, which a page sets beside it. The title is left to the paper's caption."""
    canvas = figure.axes.figure
    assert isinstance(canvas, matplotlib.figure.Figure)
    with matplotlib.rc_context(SAVING):
        _add_legend(canvas, figure.legend())
        style_text(canvas)
        for artist in canvas.findobj():  # a page's hints, which would become links
            artist.set_url(None)
            if isinstance(artist, Collection):
                artist.set_urls([None])
        canvas.set_frameon(True)
        write_picture(canvas, out, dpi=DPI, bbox_inches="tight")


def _add_legend(canvas: matplotlib.figure.Figure, keys: list[tuple[str, str, Any]]) -> None:
    if not keys:
        return
    handles = [
        Patch(color=colour, alpha=BAND_ALPHA, linewidth=0)
        if style == "band"
        else Line2D([], [], color=colour, linestyle=style, linewidth=2)
        for _, colour, style in keys
    ]
    names = short_names([one_line(name) for name, *_ in keys], LONGEST_NAME)
    columns = max(LEGEND_CHARACTERS // (max(map(len, names)) + 6), 1)
    legend = canvas.legend(
        handles,
        [" "] * len(names),
        loc="upper center",
        bbox_to_anchor=(0.5, 0.02),
        ncols=columns,
        frameon=False,
        fontsize=FONT_SIZE,
    )
    for text, name in zip(legend.get_texts(), names, strict=True):  # it would drop one that starts with _
        text.set_text(name)
