"""A matplotlib figure as the inside of a page's `<svg>`."""

import io
import re
import unicodedata
from typing import Any

from markupsafe import Markup
from matplotlib.backends.backend_mixed import MixedModeRenderer
from matplotlib.backends.backend_svg import RendererSVG
from matplotlib.figure import Figure
from matplotlib.text import Text

FONT_SIZE = 13  # as in page.css. In a figure 440 wide, this reads at about 10 px on a phone
CHARACTER_WIDTH = 0.62 * FONT_SIZE
RASTER_DPI = 216
ANCHORS = {"left": ("start", 0), "center": ("middle", 0.5), "right": ("end", 1)}
LINK = re.compile(r"""<a [^>]*?xlink:href=(["'])([^>]*?)\1[^>]*>""")  # as matplotlib writes an artist's url


def text_width(text: str) -> float:
    """Chinese, Japanese and Korean characters are square."""
    square = sum(unicodedata.east_asian_width(character) in "WF" for character in text)
    return FONT_SIZE * square + CHARACTER_WIDTH * (len(text) - square)


class PageRenderer(RendererSVG):
    """Leaves text to the browser, which has a font for every script, and can search and speak it.

    matplotlib's own switch for that, `svg.fonttype`, is global to the user's program.
    """

    def get_text_width_height_descent(self, s: str, prop: Any, ismath: Any) -> tuple[float, float, float]:
        return text_width(s), FONT_SIZE, 0.2 * FONT_SIZE

    def draw_text(
        self, gc: Any, x: float, y: float, s: str, prop: Any, angle: float, ismath: Any = 0, mtext: Any = None
    ) -> None:
        anchor, share = ANCHORS[mtext.get_horizontalalignment() if mtext else "left"]
        place = f"translate({x:.1f} {y:.1f}) rotate({-angle:g}) translate({share * text_width(s):.1f})"
        self.writer.element("text", s, {"text-anchor": anchor, "transform": place})

    def open_group(self, s: str, gid: str | None = None) -> None:
        self.writer.start("g")  # with no id, since each figure of a page would have the same ones


def style_text(figure: Figure) -> None:
    """Users' names stay text, and the labels of the upright axis get their room."""
    for text in figure.findobj(Text):
        text.set(fontsize=FONT_SIZE, parse_math=False, usetex=False)
    if labels := figure.axes[0].get_yticklabels():
        widest = max(text_width(label.get_text()) for label in labels)
        figure.subplots_adjust(left=(32 + widest) / figure.bbox.width)


def svg_content(figure: Figure) -> Markup:
    """An artist's `url` becomes the hint that shows under the pointer."""
    style_text(figure)
    svg, (width, height) = io.StringIO(), figure.get_size_inches()
    no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
    vector = PageRenderer(72 * width, 72 * height, svg, image_dpi=RASTER_DPI, metadata=no_metadata)
    figure.draw(MixedModeRenderer(figure, width, height, RASTER_DPI, vector))  # type: ignore[arg-type]
    vector.finalize()
    content = svg.getvalue().partition("<svg")[2].partition(">")[2].rpartition("</svg>")[0]
    return Markup(LINK.sub(r"<a><title>\2</title>", content))
