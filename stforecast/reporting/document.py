"""What a report says, and writing it in the format that a file's ending names."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from stforecast.errors import InputError
from stforecast.io.writing import PICTURES, by_ending, write_whole
from stforecast.reporting import table_formats
from stforecast.reporting.figures import Figure
from stforecast.reporting.latex import all_as_latex, as_latex, latex_text
from stforecast.reporting.paths import with_paths_replaced
from stforecast.reporting.table import ReportTable
from stforecast.version import __version__

LONGEST_FILE_NAME = 120  # in bytes


@dataclass(frozen=True)
class Figures:
    """Side by side, where the screen is wide enough."""

    figures: Sequence[Figure]
    small: bool = False


@dataclass(frozen=True)
class Facts:
    title: str
    pairs: Sequence[tuple[str, object]]


@dataclass(frozen=True)
class Code:
    title: str
    text: str
    note: str = ""


@dataclass(frozen=True)
class CsvDownload:
    """A table too long to show."""

    name: str
    table: ReportTable


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence["Block"]
    folded: bool = False


Block = str | ReportTable | Figures | Facts | Code | CsvDownload | Section


@dataclass(frozen=True)
class Document:
    title: str
    lead: str
    warnings: Sequence[str]
    sections: Sequence[Section]
    sheet: ReportTable  # for CSV, which can hold only one table
    findings: Sequence[str] = ()  # paragraphs that follow the lead
    losses: Sequence[str] = ()  # to a baseline, which come before all else
    paths: Mapping[str, str] = field(default_factory=dict)  # what is written for each absolute one

    @property
    def opening(self) -> list[str]:
        return [*self.losses, self.lead, *self.findings, *self.warnings]

    def tables(self) -> list[ReportTable]:
        """Those that the page shows unfolded."""
        return list(_tables(self.sections))

    def figures(self) -> dict[str, Figure]:
        """All, each by a file name that is made of its sections' titles and its own."""
        named: dict[str, Figure] = {}
        for titles, figure in _figures(self.sections, ()):
            words = "-".join(re.findall(r"[^\W_]+", " ".join(titles).lower()))
            stem = words.encode()[-LONGEST_FILE_NAME:].decode(errors="ignore").strip("-")
            name, copies = stem, 1
            while name in named:
                copies += 1
                name = f"{stem}-{copies}"
            named[name] = figure
        return named


def _figures(blocks: Sequence[Block], titles: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Figure]]:
    for block in blocks:
        if isinstance(block, Figures):
            yield from (((*titles, figure.title), figure) for figure in block.figures)
        elif isinstance(block, Section):
            yield from _figures(block.blocks, (*titles, block.title))


def _tables(blocks: Sequence[Block]) -> Iterator[ReportTable]:
    for block in blocks:
        if isinstance(block, ReportTable):
            yield block
        elif isinstance(block, Section) and not block.folded:
            yield from _tables(block.blocks)


def as_html(document: Document) -> str:
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return templates.get_template("page.html").render(
        document=document,
        table_formats=table_formats,
        as_latex=as_latex,
        kind=lambda block: type(block).__name__,
        quote=quote,
        version=__version__,
    )


def _markdown(document: Document) -> str:
    title, *opening = map(table_formats.markdown_text, [document.title, *document.opening])
    return "\n\n".join([f"# {title}", *opening, "\n".join(map(table_formats.as_markdown, document.tables()))])


def _latex(document: Document) -> str:
    opening = [f"% {latex_text(line)}" for line in (document.title, *document.opening)]
    return "\n".join([*opening, "", *all_as_latex(document.tables())])


REPORT_FORMATS: dict[str, Callable[[Document], str]] = {
    ".html": as_html,
    ".md": _markdown,
    ".tex": _latex,
    ".csv": lambda document: table_formats.as_csv(document.sheet),
}


def check_figures(ending: str | None) -> None:
    if ending is not None and f".{ending}" not in PICTURES:
        raise InputError(f"--figures {ending}: choose one of {', '.join(each[1:] for each in PICTURES)}.")


def figures_folder(page: Path) -> Path:
    return page.with_name(f"{page.stem}-figures")


def write_document(document: Document, out: Path, figures: str | None = None) -> None:
    """With `figures`, an ending such as `pdf`, each figure also gets a file in the `figures_folder`."""
    check_figures(figures)
    document = with_paths_replaced(document, document.paths)
    write_whole(out, by_ending(out, REPORT_FORMATS)(document))
    if figures is not None:
        from stforecast.reporting.pictures import write_figure

        for name, figure in document.figures().items():
            write_figure(figure, figures_folder(out) / f"{name}.{figures}")
