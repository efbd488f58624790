"""A table as LaTeX that fits one column of a paper, and needs `booktabs` alone.

Nothing is scaled down. Long text is wrapped, columns that do not fit go into further panels below, and
what is too tall for a page goes on in a further float.
"""

import math
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from stforecast.reporting.table import Cell, Number, ReportTable, one_line

# All lengths are in points.
COLUMN_WIDTH = 229  # of `article` in two columns, which is narrower than IEEE's, ACM's and ICML's
PAGE_LINES = 54  # of 9.5 points, in the 550 of `article`
GAP = 5  # between two columns
WIDEST_TEXT, NARROWEST_TEXT = 180, 48  # of a column whose cells are wrapped
STYLE = (
    rf"\centering\sloppy\frenchspacing\fontsize{{8}}{{9.5}}\selectfont\setlength{{\tabcolsep}}{{{GAP / 2}pt}}"
)
# Upper bounds in Computer Modern at that size. Any other character is as wide as W.
WIDTHS = {
    **dict.fromkeys("il.,;:!'[]|", 2.4),
    **dict.fromkeys(" -", 2.85),
    **dict.fromkeys("frtjsI()", 3.4),
    **dict.fromkeys("acegoz0123456789", 4.26),
    **dict.fromkeys('bdhknpquvxyJS?$/*{}_^~`"\\†', 4.75),
    **dict.fromkeys("ABCDEFGHKLNOPQRTUVXYZw+=<>&@±", 6.7),
    **dict.fromkeys("m%#", 7.1),
}
WIDEST_CHARACTER = 8.8
BOLD, SMALL = 1.16, 0.87  # times as wide: bold type, and the 6 points of a standard deviation
MINUS = 3.8  # by which it is wider than a hyphen
ESCAPES = {
    **{character: rf"\{character}" for character in "#$%&_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # or the row above takes them as its options
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "±": r"$\pm$",
    "†": r"$\dagger$",
}


def latex_text(text: str) -> str:
    return re.sub(r"-(?=-)", "-{}", one_line(text).translate(str.maketrans(ESCAPES)))  # -- would be a dash


def all_as_latex(tables: Sequence[ReportTable]) -> list[str]:
    """Each with a label of its own."""
    labels: list[str] = []
    for table in tables:
        label, copies = _label(table), 1
        while label in labels:
            copies += 1
            label = f"{_label(table)}-{copies}"
        labels.append(label)
    return list(map(as_latex, tables, labels))


def _label(table: ReportTable) -> str:
    return "tab:" + "-".join(re.findall("[a-z0-9]+", table.title.lower()))


def as_latex(table: ReportTable, label: str | None = None) -> str:
    """The `label` for `\\ref` is by default made of the title."""
    layout = _Layout(table)
    note_lines = _lines(table.caption, COLUMN_WIDTH)
    caption_lines = 3 + _lines(table.title, COLUMN_WIDTH / 3)  # which the class sets in larger type
    room = max(PAGE_LINES - caption_lines - note_lines, PAGE_LINES // 3)
    floats: list[list[_Panel]] = [[]]
    for panel in layout.panels(room):
        if floats[-1] and sum(each.lines for each in [*floats[-1], panel]) > room:
            floats.append([])
        floats[-1].append(panel)
    parts = [r"% Needs \usepackage{booktabs}"]
    for panels in floats:
        parts += [r"\begin{table}[htbp]", STYLE]
        title, anchor = table.title, rf"\label{{{label or _label(table)}}}"
        if panels is not floats[0]:
            parts.append(r"\addtocounter{table}{-1}")
            title, anchor = f"{title} (continued)", ""
        parts.append(rf"\caption{{{_breakable(title, COLUMN_WIDTH / 3)}}}{anchor}")
        parts += [rf"\smallskip{chr(10)}{panel.tabular}\par" for panel in panels]
        if table.caption and panels is floats[-1]:
            parts.append(rf"\smallskip\raggedright {_breakable(table.caption, COLUMN_WIDTH)}")
        parts.append(r"\end{table}")
    return "\n".join(parts) + "\n"


@dataclass(frozen=True)
class _Panel:
    tabular: str
    lines: float  # its height, at most


class _Layout:
    """Which of a table's columns and rows stand together. Columns go by their places in the table."""

    def __init__(self, table: ReportTable) -> None:
        self.table = table
        self.numeric = table.numeric
        self.bands = list(table.bands or [""] * len(table.header))
        first = int(table.grouped)  # a group's name stands above its rows, and takes no column
        self.labels = list(range(first, table.label_count))  # in every panel
        self.others = list(range(table.label_count, len(table.header)))

    @cached_property
    def widths(self) -> list[float]:
        """Text gives up room, where that lets the whole table or a band's columns stand together."""
        widths = [self._natural_width(column) for column in range(len(self.table.header))]
        texts = [column for column in (*self.labels, *self.others) if not self.numeric[column]]
        for together in [self.others], self._band_columns(), [[column] for column in self.others]:
            for limit in range(WIDEST_TEXT, NARROWEST_TEXT - 1, -1):
                narrowed = [min(each, limit) if at in texts else each for at, each in enumerate(widths)]
                if all(self._fits(columns, narrowed) for columns in together):
                    return narrowed
        return narrowed

    def _natural_width(self, column: int) -> float:
        """A heading is wrapped to suit the cells."""
        heading = [*self.table.header[column].split(), *self.bands[column].split()[:1]]
        words = [min(_width(word), NARROWEST_TEXT) for word in heading]
        return max([*words, *(_cell_width(row[column]) for row in self.table.rows)], default=0)

    def _fits(self, columns: Sequence[int], widths: Sequence[float]) -> bool:
        return sum(widths[column] + GAP for column in (*self.labels, *columns)) - GAP <= COLUMN_WIDTH

    def _band_columns(self) -> list[list[int]]:
        """Those of each band. A column without a band is alone."""
        return [list(same) for _, same in groupby(self.others, lambda column: self.bands[column] or column)]

    def _columns_by_panel(self) -> list[list[int]]:
        panels: list[list[int]] = [[]]
        for band in self._band_columns():
            for columns in [band] if self._fits(band, self.widths) else [[column] for column in band]:
                if panels[-1] and not self._fits([*panels[-1], *columns], self.widths):
                    panels.append([])
                panels[-1] += columns
        return [[*self.labels, *columns] for columns in panels]

    def panels(self, most_lines: float) -> list[_Panel]:
        panels = []
        for columns in self._columns_by_panel():
            rows: list[Sequence[Cell]] = []
            for row in self.table.rows:
                if rows and self._height(columns, [*rows, row]) > most_lines:
                    panels.append(self._panel(columns, rows))
                    rows = []
                rows.append(row)
            panels.append(self._panel(columns, rows))
        return panels

    def _spans(self, columns: Sequence[int]) -> list[tuple[str, list[int], float]]:
        """Each band, with its columns and their width."""
        spans = [(band, list(same)) for band, same in groupby(columns, self.bands.__getitem__)]
        return [(band, under, sum(self.widths[at] + GAP for at in under) - GAP) for band, under in spans]

    def _row_groups(self, rows: Sequence[Sequence[Cell]]) -> list[tuple[str, list[Sequence[Cell]]]]:
        groups = groupby(rows, lambda row: str(row[0]) if self.table.grouped else "")
        return [(name, list(same)) for name, same in groups]

    def _height(self, columns: Sequence[int], rows: Sequence[Sequence[Cell]]) -> float:
        spans = self._spans(columns)
        width = sum(each for *_, each in spans)
        lines = 2.5 + max(_lines(band, each) for band, _, each in spans)  # the first are rules and spaces
        for row in self.table.header, *rows:
            texts = [_lines(str(row[at]), self.widths[at]) for at in columns if isinstance(row[at], str)]
            lines += max([1, *texts])
        return lines + sum(0.6 + _lines(name, width) for name, _ in self._row_groups(rows))

    def _panel(self, columns: Sequence[int], rows: Sequence[Sequence[Cell]]) -> _Panel:
        sides = "".join("r" if self.numeric[column] else "l" for column in columns)
        lines = [rf"\begin{{tabular}}{{@{{}}{sides}@{{}}}}", r"\toprule", *self._band_lines(columns)]
        lines.append(self._row(self.table.header, columns, "b"))
        whole = sum(self.widths[column] + GAP for column in columns) - GAP
        for name, members in self._row_groups(rows):
            lines.append(r"\midrule")
            if name:
                lines.append(rf"\multicolumn{{{len(columns)}}}{{@{{}}l@{{}}}}{{{_text(name, whole)}}} \\")
            lines += [self._row(row, columns, "t") for row in members]
        return _Panel("\n".join([*lines, r"\bottomrule", r"\end{tabular}"]), self._height(columns, rows))

    def _band_lines(self, columns: Sequence[int]) -> list[str]:
        cells, rules, first = [], [], 1
        for band, under, width in self._spans(columns):
            last = first + len(under) - 1
            side = "c@{}" if last == len(columns) else "c"
            text = _text(band, width, "b", r"\centering")
            cells.append(
                rf"\multicolumn{{{len(under)}}}{{{side}}}{{{text}}}" if band else " & " * (last - first)
            )
            rules += [rf"\cmidrule(l){{{first}-{last}}}"] if band else []
            first = last + 1
        return [" & ".join(cells) + r" \\", " ".join(rules)] if rules else []

    def _row(self, row: Sequence[Cell], columns: Sequence[int], anchor: str) -> str:
        cells = []
        for column in columns:
            cell, side = row[column], r"\raggedleft" if self.numeric[column] else r"\raggedright"
            cells.append(
                _text(cell, self.widths[column], anchor, side) if isinstance(cell, str) else _number(cell)
            )
        return " & ".join(cells) + r" \\"


def _number(number: Number) -> str:
    mean, deviation = number.value_text, number.sd_text
    text = re.sub(r"^-", "$-$", latex_text(mean))
    if number.best:
        text = rf"\textbf{{{text}}}"
    return rf"{text}{{\fontsize{{6}}{{6}}\selectfont$\pm${latex_text(deviation)}}}" if deviation else text


def _text(text: str, width: float, anchor: str = "t", side: str = r"\raggedright") -> str:
    """`anchor` is the line, at the top or the bottom, that is level with the rest of the row."""
    if _width(text) <= width:
        return latex_text(text)
    return rf"\parbox[{anchor}]{{{width:.1f}pt}}{{{side}\strut {_breakable(text, width)}\strut}}"


def _breakable(text: str, width: float) -> str:
    """A word that is wider than a line, as a path may be, can break after its marks and between them."""
    words = one_line(text).split()
    return " ".join(r"\allowbreak{}".join(map(latex_text, _pieces(word, width))) for word in words)


def _pieces(word: str, width: float) -> list[str]:
    if _width(word) <= width:
        return [word]
    pieces = []
    for part in re.findall(r"[^/\\_.,=:+-]*[/\\_.,=:+-]|[^/\\_.,=:+-]+", word):
        longest = len(part) if _width(part) <= width else max(int(width / WIDEST_CHARACTER), 1)
        pieces += textwrap.wrap(part, longest, break_on_hyphens=False)
    return pieces


def _lines(text: str, width: float) -> int:
    """Into which LaTeX breaks it, at most."""
    lines, used = 0, math.inf
    for word in one_line(text).split():
        used += WIDTHS[" "]
        for piece in _pieces(word, width):
            used += _width(piece)
            if used > width:
                lines, used = lines + 1, _width(piece)
    return lines


def _cell_width(cell: Cell) -> float:
    if isinstance(cell, str):
        return _width(cell)
    mean, deviation = cell.value_text, cell.sd_text
    width = (_width(mean) + MINUS * mean.startswith("-")) * (BOLD if cell.best else 1)
    return width + SMALL * _width(f"±{deviation}") if deviation else width


def _width(text: str) -> float:
    return sum(WIDTHS.get(character, WIDEST_CHARACTER) for character in one_line(text))
