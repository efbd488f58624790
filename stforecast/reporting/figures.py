"""The report's figures. To add one, draw on `new_axes(...)` and put `Figure(title, axes)` in a section.

Nothing here uses pyplot or sets rcParams, since a report is written inside users' programs.
matplotlib is imported at the first figure, so that commands which draw none start sooner.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes

INK, SOFT, GRID, BLANK = "#1b2430", "#7b8694", "#e4e8ed", "#b9bfc7"
# Okabe and Ito's colours, which stay distinct for colour-blind readers.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", INK)
LINE_STYLES = {"-": "solid", "--": "dashed", ":": "dotted"}  # matplotlib's names, and those of page.css

LONGEST_LABEL = 27  # characters that fit beside an upright axis


@dataclass(frozen=True)
class Figure:
    title: str
    axes: "Axes"
    caption: str = ""

    def svg(self) -> str:
        from stforecast.reporting.svg import svg_content

        return svg_content(self.axes.figure)  # type: ignore[arg-type]

    def legend(self) -> list[tuple[str, str, str]]:
        """The name, colour and style of each line and band with a label. The page wraps them to fit."""
        from matplotlib.colors import to_hex

        keys: list[tuple[Any, Any, str]] = [
            *((line, line.get_color(), LINE_STYLES[str(line.get_linestyle())]) for line in self.axes.lines),
            *((band, band.get_facecolor(), "band") for band in self.axes.collections),
        ]
        return [
            (artist.get_label(), to_hex(colour), style)
            for artist, colour, style in keys
            if artist.get_label()
            and not artist.get_label().startswith("_child")  # matplotlib's label for what has none
        ]


def new_axes(x_label: str, y_label: str, width: int = 440, height: int = 250, grid: bool = True) -> "Axes":
    """Sizes are in points. The margins are fixed, since a layout engine takes longer than the drawing."""
    import matplotlib.figure

    figure = matplotlib.figure.Figure((width / 72, height / 72), dpi=72, frameon=False)
    figure.set_layout_engine("none")
    figure.subplots_adjust(left=20 / width, right=1 - 22 / width, bottom=46 / height, top=1 - 10 / height)
    axes = figure.add_subplot(xlabel=x_label, ylabel=y_label)
    style_axes(axes, grid)
    return axes


def style_axes(axes: "Axes", grid: bool = True) -> None:
    axes.set(facecolor="none", axisbelow=True)
    axes.spines[["left", "right", "top"]].set_visible(False)
    axes.spines["bottom"].set_color(SOFT)
    axes.tick_params(color=SOFT, left=False, pad=5, grid_color=GRID)
    axes.xaxis.grid(False)
    axes.yaxis.grid(grid)
    axes.locator_params(nbins=6, steps=[1, 2, 5, 10])
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_formatter("{x:,.6g}")


def shortened(name: str, longest: int) -> str:
    half = longest // 2
    return name if len(name) <= longest else f"{name[:half]}…{name[-half:]}"


def short_names(names: Sequence[str], longest: int) -> list[str]:
    """Names that would then look alike keep the part in which they differ."""
    alike: dict[str, list[str]] = {}
    for name in dict.fromkeys(names):
        alike.setdefault(shortened(name, longest), []).append(name)
    short: dict[str, str] = {}
    for label, group in alike.items():
        short |= _told_apart(group, longest) if len(group) > 1 else {group[0]: label}
    return [short[name] for name in names]


def _told_apart(names: Sequence[str], longest: int) -> dict[str, str]:
    """From a little before their first difference. Where that is not enough, they are numbered too."""
    first, last = min(names), max(names)  # all share as much as these two do
    shared = next(
        (at for at, pair in enumerate(zip(first, last, strict=False)) if pair[0] != pair[1]), len(first)
    )
    start = max(shared - longest // 3, 0)
    labels = [f"…{name[start : start + longest - 2]}…" for name in names]
    if len(set(labels)) < len(labels):
        labels = [f"{label} ({number})" for number, label in enumerate(labels, 1)]
    return dict(zip(names, labels, strict=True))


def axis_label(quantity: str, unit: str | None) -> str:
    """Without the quantity, which the figure's title gives, where both do not fit."""
    both = f"{quantity}, {unit}" if unit else quantity
    return shortened(unit if unit and len(both) > LONGEST_LABEL else both, LONGEST_LABEL)


def draw_line(axes: "Axes", x: ArrayLike, y: Any, label: str, colour: str, **style: Any) -> None:
    """Broken where `y` is NaN or None. A point between two gaps shows as a dot."""
    values = np.array(y, float)
    missing = np.pad(np.isnan(values), 1, constant_values=True)
    alone = missing[:-2] & missing[2:]
    axes.plot(x, values, label=label, color=colour, linewidth=2, marker="o", markevery=alone, **style)


def draw_bars(axes: "Axes", x: ArrayLike, heights: Any, hints: Sequence[str]) -> None:
    for bar, hint in zip(axes.bar(x, np.array(heights, float), color=COLOURS[0]), hints, strict=True):
        bar.set_url(hint)


def add_colour_bar(axes: "Axes", coloured: Any, ticks: Mapping[Any, str]) -> None:
    """Under `axes`, which give up the room for it."""
    figure, height = axes.figure, axes.figure.bbox.height
    figure.subplots_adjust(bottom=figure.subplotpars.bottom + 38 / height)
    frame = figure.add_axes((0.16, 21 / height, 0.74, 9 / height))
    bar = figure.colorbar(coloured, frame, orientation="horizontal")
    bar.set_ticks(list(ticks), labels=list(ticks.values()))
    frame.tick_params(length=0, pad=5)
    frame.spines[:].set_visible(False)
