"""A table as plain text, Markdown, LaTeX and CSV. In each, a name stays text."""

import csv
import io
import itertools
import re
import textwrap

from stforecast.reporting.table import UNDEFINED, Cell, Number, Table, inert

WIDTH = 100  # of notes in a terminal
LATEX = {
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
}


def as_text(table: Table) -> str:
    rows = [table.header, *([_line(str(cell)) for cell in row] for row in table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    bands, last = [], -1
    for band, size in spans(table):
        last += size
        room = sum(widths[last - size + 1 : last + 1]) + 2 * (size - 1)
        widths[last] += max(len(band) - room, 0)
        bands.append(band.center(room, "-") if band and size > 1 else band.rjust(room))
    pads = [str.rjust if numeric else str.ljust for numeric in table.numeric]
    lines = [
        "  ".join(pad(cell, width) for pad, cell, width in zip(pads, row, widths, strict=True)).rstrip()
        for row in rows
    ]
    return "\n".join(
        filter(None, [_line(table.title), "  ".join(bands).rstrip(), *lines, *map(wrapped, table.notes)])
    )


def wrapped(text: str) -> str:
    """For a terminal. A path or a name is never split."""
    return textwrap.fill(_line(text), WIDTH, break_long_words=False, break_on_hyphens=False)


def as_markdown(table: Table) -> str:
    def cell(content: Cell) -> str:
        text = markdown_text(str(content))
        return f"**{text}**" if isinstance(content, Number) and content.best else text

    rule = ["---:" if numeric else ":---" for numeric in table.numeric]
    rows = [map(cell, table.flat_header), rule, *(map(cell, row) for row in table.rows)]
    body = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    parts = [f"**{markdown_text(table.title)}**", body, markdown_text(table.caption)]
    return "\n\n".join(filter(None, parts)) + "\n"


def markdown_text(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$#]|:(?=//)|(?<=www)\.", r"\\\g<0>", _line(text))


def as_latex(table: Table) -> str:
    def cell(content: Cell) -> str:
        if isinstance(content, str):
            return latex_text(content)
        text = re.sub(r"^-", "$-$", latex_text(str(content)))
        return rf"\textbf{{{text}}}" if content.best else text

    def row(cells: list[str]) -> str:
        return " & ".join(cells) + r" \\"

    bands, rules, column = [], [], 1
    for band, size in spans(table):
        bands.append(rf"\multicolumn{{{size}}}{{c}}{{{latex_text(band)}}}")
        rules += [rf"\cmidrule(lr){{{column}-{column + size - 1}}}"] if band else []
        column += size
    lines = [
        r"% Needs \usepackage{booktabs}",
        r"\begin{table*}",
        r"\centering\footnotesize\setlength{\tabcolsep}{3pt}",
        rf"\caption{{{latex_text(f'{table.title}. {table.caption}')}}}",
        rf"\begin{{tabular}}{{{''.join('r' if numeric else 'l' for numeric in table.numeric)}}}",
        r"\toprule",
        *([row(bands), " ".join(rules)] if bands else []),
        row([cell(name) for name in table.header]),
        r"\midrule",
        *(row([cell(each) for each in cells]) for cells in table.rows),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


def latex_text(text: str) -> str:
    return re.sub(r"-(?=-)", "-{}", _line(text).translate(str.maketrans(LATEX)))  # -- would become a dash


def as_csv(table: Table) -> str:
    """A column of means has its standard deviations in the next."""
    columns: list[list[str]] = []
    for at, name in enumerate(table.flat_header):
        cells = [row[at] for row in table.rows]
        columns.append([inert(name), *(inert(c) if isinstance(c, str) else _whole(c.value) for c in cells)])
        deviations = [cell.sd if isinstance(cell, Number) else None for cell in cells]
        if any(each is not None for each in deviations):
            columns.append([inert(f"{name} sd"), *map(_whole, deviations)])
    csv.writer(text := io.StringIO()).writerows(zip(*columns, strict=True))
    return text.getvalue()


def spans(table: Table) -> list[tuple[str, int]]:
    """Each band, and how many columns it lies over."""
    return [(band, len(list(same))) for band, same in itertools.groupby(table.bands)]


def _whole(value: float | None) -> str:
    return UNDEFINED if value is None else str(value)


def _line(text: str) -> str:
    """A line break would end a row, and a control character could command a terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text).strip()
