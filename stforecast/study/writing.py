"""A study's results as files, and as text."""

import json

from stforecast.io.writing import write_whole
from stforecast.reporting.document import REPORT_FORMATS, write_document
from stforecast.reporting.table_formats import as_text, wrapped
from stforecast.study.page import study_document
from stforecast.study.progress import Progress
from stforecast.study.summary import summarise

SUMMARY = "summary.json"


def write_results(progress: Progress) -> str:
    """Returns the tables as text."""
    out, summary = progress.design.out, summarise(progress)
    write_whole(out / SUMMARY, json.dumps(summary, indent=1, allow_nan=False) + "\n")
    document = study_document(summary)
    for ending in REPORT_FORMATS:
        write_document(document, out / f"report{ending}")
    return "\n\n".join(
        [
            *map(as_text, document.tables()),
            *map(wrapped, document.warnings),
            f"The study is in {out}; open report.html there.",
        ]
    )
