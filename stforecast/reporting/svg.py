"""SVG elements, colour scales and a pair of axes. Every text and attribute is escaped here."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike

WIDTH = 440  # with 13-unit text, this reads at about 11 px on a phone
INK, SOFT, RULE, BLANK = "#1b2430", "#7b8694", "#e4e8ed", "#b9bfc7"
# Okabe and Ito's colours, which stay distinct for colour-blind readers.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", INK)
DASHES = {"solid": "none", "dashed": "6 4", "dotted": "2 3"}
# Stops of colour scales, as red, green and blue.
RISING = ((250, 224, 120), (240, 150, 60), (200, 60, 70), (110, 30, 110), (30, 20, 70))
DIVERGING = ((20, 75, 150), (125, 175, 215), (255, 255, 255), (240, 150, 115), (165, 20, 40))

Ticks = Sequence[tuple[float, str]]


def tag(name: str, *children: str, **attributes: object) -> Markup:
    pairs = Markup("").join(
        Markup(' {}="{}"').format(
            key.replace("_", "-"), f"{value:.1f}" if isinstance(value, float) else value
        )
        for key, value in attributes.items()
    )
    return Markup("<{0}{1}>{2}</{0}>").format(name, pairs, Markup("").join(children))


def picture(label: str, height: int, parts: Iterable[str], width: int = WIDTH) -> Markup:
    return tag("svg", *parts, viewBox=f"0 0 {width} {height}", role="img", aria_label=label)


def text(content: str, x: float, y: float, anchor: str = "middle") -> Markup:
    return tag("text", content, x=x, y=y, text_anchor=anchor)


def upright(content: str, x: float, y: float) -> Markup:
    return tag("text", content, text_anchor="middle", transform=f"translate({x:.0f} {y:.0f}) rotate(-90)")


def rule(x1: float, y1: float, x2: float, y2: float, colour: str = RULE, width: float = 1) -> Markup:
    return tag("line", x1=x1, y1=y1, x2=x2, y2=y2, stroke=colour, stroke_width=width)


def shades(shares: ArrayLike, stops: Sequence[Sequence[int]]) -> np.ndarray:
    """Shares from 0 to 1, clipped, to `[..., red, green or blue]`."""
    places = np.linspace(0, 1, len(stops))
    channels = [np.interp(np.asarray(shares, float), places, channel) for channel in zip(*stops, strict=True)]
    return np.stack(channels, -1).round().astype(np.uint8)


def shade(share: float, stops: Sequence[Sequence[int]]) -> str:
    return f"#{shades(share, stops).tobytes().hex()}"


def colour_bar(
    stops: Sequence[Sequence[int]], labels: Sequence[str], x: float, y: float, width: float
) -> Markup:
    """`labels` are spread evenly from one end to the other."""
    # Steps of flat colour, since a gradient's id would clash between the figures of one page.
    count = 33
    cells = [
        tag(
            "rect",
            x=x + width * at / count,
            y=y,
            width=width / count + 0.6,
            height=9,
            fill=shade(at / (count - 1), stops),
        )
        for at in range(count)
    ]
    marks = [text(label, x + width * at / (len(labels) - 1), y + 24) for at, label in enumerate(labels)]
    return tag("g", *cells, *marks)


def round_ticks(low: float, high: float, most: int = 5, whole: bool = False) -> list[tuple[float, str]]:
    """Round values that enclose the range."""
    rough = (high - low or abs(high) or 1) / most
    power = 10.0 ** math.floor(math.log10(rough))
    step = max(next(power * each for each in (1, 2, 5, 10) if power * each >= rough * 0.999), whole)
    first = math.floor(low / step + 1e-9)
    last = max(math.ceil(high / step - 1e-9), first + 1)
    return [(at * step, f"{at * step:,.6g}") for at in range(first, last + 1)]


class Axes:
    """A plot's frame. Its y axis encloses `values`; x runs over `span`."""

    HEIGHT, TOP, BOTTOM, RIGHT = 250, 10, 206, WIDTH - 20

    def __init__(
        self, span: tuple[float, float], values: ArrayLike, x_ticks: Ticks, x_label: str, y_label: str
    ) -> None:
        known = np.asarray(values, float)
        known = known[np.isfinite(known)] if np.isfinite(known).any() else np.zeros(1)
        y_ticks = round_ticks(float(known.min()), float(known.max()))
        self.span = span if span[1] > span[0] else (span[0] - 1, span[0] + 1)
        self.range = y_ticks[0][0], y_ticks[-1][0]
        self.left = 30 + 8 * max(len(label) for _, label in y_ticks)
        self.label = f"{y_label} by {x_label}"
        self.parts = [
            text(x_label, (self.left + self.RIGHT) / 2, self.HEIGHT - 5),
            upright(y_label, 12, (self.TOP + self.BOTTOM) / 2),
        ]
        for value, label in y_ticks:
            y = float(self.y(value))
            self.parts += [rule(self.left, y, self.RIGHT, y), text(label, self.left - 7, y + 4, "end")]
        for value, label in x_ticks:
            if self.span[0] <= value <= self.span[1]:
                x = float(self.x(value))
                self.parts += [
                    rule(x, self.BOTTOM, x, self.BOTTOM + 4, SOFT),
                    text(label, x, self.BOTTOM + 19),
                ]
        self.parts.append(rule(self.left, self.BOTTOM, self.RIGHT, self.BOTTOM, SOFT))

    def x(self, values: ArrayLike) -> np.ndarray:
        return np.interp(np.asarray(values, float), self.span, (self.left, self.RIGHT))

    def y(self, values: ArrayLike) -> np.ndarray:
        return np.interp(np.asarray(values, float), self.range, (self.BOTTOM, self.TOP))

    def line(self, xs: ArrayLike, ys: ArrayLike, colour: str, style: str = "solid") -> None:
        """Broken where `ys` is NaN or None. A point between two gaps shows as a dot."""
        moves, joined = [], False
        for x, y in zip(self.x(xs), self.y(ys), strict=True):
            if not math.isnan(y):
                moves.append(f"L{x:.1f} {y:.1f}" if joined else f"M{x:.1f} {y:.1f}h0")
            joined = not math.isnan(y)
        self.parts.append(
            tag(
                "path",
                d="".join(moves),
                fill="none",
                stroke=colour,
                stroke_width=6 if len(moves) == 1 else 2,
                stroke_dasharray=DASHES[style],
                stroke_linecap="round",
                stroke_linejoin="round",
            )
        )

    def band(self, xs: np.ndarray, lower: np.ndarray, upper: np.ndarray, colour: str) -> None:
        corners = zip(self.x([*xs, *xs[::-1]]), self.y([*lower, *upper[::-1]]), strict=True)
        points = " ".join(f"{x:.1f},{y:.1f}" for x, y in corners)
        self.parts.append(
            tag("polygon", points=points, fill=colour, stroke=colour, stroke_width=2, opacity=0.2)
        )

    def bar(self, start: float, stop: float, value: float, hint: str) -> None:
        (left, right), top = self.x([start, stop]), float(self.y(value))
        size = {"width": right - left, "height": self.BOTTOM - top}
        self.parts.append(tag("rect", tag("title", hint), x=left, y=top, fill=COLOURS[0], **size))

    def svg(self) -> Markup:
        return picture(self.label, self.HEIGHT, self.parts)
