"""A diagnosis as plain text for a terminal, and as HTML for a notebook."""

import base64
import io
import textwrap
from html import escape

from tabulate import tabulate

from stforecast.diagnosis.show.figure import as_figure
from stforecast.diagnosis.show.sentences import (
    Passage,
    about_layer,
    about_skipped,
    about_whole_model,
    remarks,
)
from stforecast.diagnosis.show.tables import ProbeTable, brief_table, probe_tables
from stforecast.diagnosis.values import Measurements

_WIDTH = 100
_NAME_WIDTH = 24


def as_text(diagnosis: Measurements) -> str:
    parts = []
    # The passages give each name in full.
    short = _short_names([layer.name for layer in diagnosis.all_layers])
    for table in probe_tables(diagnosis):
        rows = [[short.get(name, name), *rest] for name, *rest in _rows(table)]
        parts.append(f"{_title(table)}\n{_laid_out(rows, 'plain')}")
    for passage in _passages(diagnosis):
        lines = [_indented(sentence) for sentence in passage.sentences]
        parts.append("\n".join([textwrap.fill(passage.heading, _WIDTH), *lines]))
    return "\n\n".join(parts)


def as_brief_text(diagnosis: Measurements) -> str:
    table = brief_table(diagnosis)
    lines = [_title(table), _laid_out(_rows(table), "plain")] if table.rows else []
    if diagnosis.note:
        lines.append(textwrap.fill(diagnosis.note, _WIDTH))
    return "\n".join(lines)


def as_html(diagnosis: Measurements) -> str:
    parts = []
    for table in probe_tables(diagnosis):
        parts.append(f"<p><b>{escape(_title(table))}</b></p>{_laid_out(_rows(table), 'html')}")
    for passage in _passages(diagnosis):
        items = "".join(f"<li>{escape(sentence)}</li>" for sentence in passage.sentences)
        parts.append(f"<p><b>{escape(passage.heading)}</b></p><ul>{items}</ul>")
    image = io.BytesIO()
    as_figure(diagnosis).savefig(image, format="png", dpi=80)
    encoded = base64.b64encode(image.getvalue()).decode()
    return f'<div>{"".join(parts)}<img alt="Heat maps" src="data:image/png;base64,{encoded}"></div>'


def _passages(diagnosis: Measurements) -> list[Passage]:
    passages = [Passage(remark, []) for remark in remarks(diagnosis)]
    passages += [about_layer(layer) for layer in diagnosis.all_layers]
    skipped = about_skipped(diagnosis)
    if skipped.sentences:
        passages.append(skipped)
    return [*passages, about_whole_model(diagnosis)]


def _title(table: ProbeTable) -> str:
    return f"{table.title} (in brackets: {table.brackets})" if table.brackets else table.title


def _rows(table: ProbeTable) -> list[list[str]]:
    """The headings come first."""
    rows = [[cell if isinstance(cell, str) else cell.text for cell in row.values()] for row in table.rows]
    return [list(table.rows[0]), *rows]


def _laid_out(rows: list[list[str]], form: str) -> str:
    # A module may be named 007 or 1e3. The form "html" escapes every cell.
    return tabulate(rows, headers="firstrow", tablefmt=form, disable_numparse=True)


def _short_names(names: list[str]) -> dict[str, str]:
    """Long names lose their middle, but no more of it than leaves them all different."""
    width = _NAME_WIDTH
    while len({_shortened(name, width) for name in names}) < len(set(names)):
        width += 1
    return {name: _shortened(name, width) for name in names}


def _shortened(name: str, width: int) -> str:
    if len(name) <= width:
        return name
    kept = (width - 3) // 2
    return f"{name[:kept].rstrip('.')}...{name[kept + 3 - width :].lstrip('.')}"


def _indented(sentence: str) -> str:
    return textwrap.fill(
        sentence,
        _WIDTH,
        break_on_hyphens=False,
        break_long_words=False,
        initial_indent="  ",
        subsequent_indent="    ",
    )
