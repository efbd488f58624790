import random
import re
import shutil
import subprocess

import pytest

from stforecast.reporting.document import REPORT_FORMATS
from stforecast.reporting.latex import all_as_latex, as_latex, latex_text
from stforecast.reporting.page import report
from stforecast.reporting.table import Number, ReportTable
from stforecast.runs.store.folder import RunFolder

has_programs = all(map(shutil.which, ["pdflatex", "kpsewhich", "pdftotext"]))
needs_latex = pytest.mark.skipif(
    not (has_programs and subprocess.run(["kpsewhich", "booktabs.sty"], capture_output=True).stdout),
    reason="needs pdflatex with booktabs, and pdftotext",
)


def compiled(tables, folder, options="twocolumn"):
    """The text of the pages. Nothing may stick out of a column or a page."""
    start = rf"\documentclass[{options}]{{article}}\usepackage{{booktabs}}\begin{{document}}"
    (folder / "paper.tex").write_text("\n".join([start, tables, r"\end{document}"]))
    result = subprocess.run(["pdflatex", "-halt-on-error", "paper"], cwd=folder, capture_output=True)
    log = (folder / "paper.log").read_text("latin-1")
    assert result.returncode == 0, log[-2000:]
    assert re.findall("Overfull.*|Float too large.*", log) == []
    return subprocess.check_output(["pdftotext", "-raw", "paper.pdf", "-"], cwd=folder, text=True)


def test_every_special_character_is_escaped():
    assert latex_text("[a]\\b{c}$_^#&%~<--\n>") == (
        r"{[}a{]}\textbackslash{}b\{c\}\$\_\textasciicircum{}\#\&\%\textasciitilde{}"
        r"\textless{}-{}- \textgreater{}"
    )


def test_bands_stand_over_their_columns_and_groups_over_their_rows():
    rows = [["LA", name, Number(-1, "d", sd=2, best=True), Number(22, "d")] for name in "ab"]
    table = ReportTable(
        ["data", "name", "MAE", "RMSE"], rows, "Errors", bands=["", "", "all", "all"], grouped=True
    )
    assert as_latex(table).splitlines()[5:13] == [
        r"\begin{tabular}{@{}lrr@{}}",
        r"\toprule",
        r" & \multicolumn{2}{c@{}}{all} \\",
        r"\cmidrule(l){2-3}",
        r"name & MAE & RMSE \\",
        r"\midrule",
        r"\multicolumn{3}{@{}l@{}}{LA} \\",
        r"a & \textbf{$-$1}{\fontsize{6}{6}\selectfont$\pm$2} & 22 \\",
    ]


@needs_latex
@pytest.mark.slow
def test_the_tables_of_a_study_and_of_runs_fit_a_column(study, runs, hourly, tmp_path):
    compared = [[runs[2]], runs, [hourly.both, hourly.alone]]
    tables = [REPORT_FORMATS[".tex"](report([*map(RunFolder, each)])) for each in compared]
    tables = "\n\\clearpage\n".join([(study / "report.tex").read_text(), *tables])
    for options in "12pt", "twocolumn":
        assert r"\input{f}" in compiled(tables, tmp_path, options)


@needs_latex
@pytest.mark.slow
def test_any_table_fits_and_loses_no_figure(tmp_path):
    rng, figures = random.Random(0), []

    def text():
        letters = rng.choice(["abcdefghijklmnopqrstuvwxyz  ", "MW@%mw", "AOQ0123/._-=,", "é<>&#_^~|{}[]*\\ "])
        return "".join(rng.choices(letters, k=rng.choice([1, 5, 12, 30, 70])))

    def number():
        figures.append(f"{len(figures)}.25")
        return Number(
            rng.choice([1, -1]) * float(figures[-1]), ".2f", rng.choice([None, 0.5]), rng.random() < 0.3
        )

    tables = []
    for _ in range(14):
        kinds = [text, text, *rng.choices([text, number, number, number], k=rng.choice([1, 4, 9]))]
        rows = [[kind() for kind in kinds] for _ in range(rng.choice([1, 4, 25]))]
        bands = [band for _ in kinds for band in [rng.choice(["", text()])] * 3][: len(kinds) - 2]
        table = ReportTable(
            [text() for _ in kinds], rows, text(), [text()], ["", "", *bands], rng.random() < 0.5
        )
        tables.append(as_latex(table))
    shown = compiled("\n\\clearpage\n".join(tables), tmp_path)
    assert {*figures} <= {*re.findall(r"(?=(\d+\.25))", shown)}


def test_each_table_has_one_label_of_its_own():
    long = ReportTable(["name", "MAE"], [["a", Number(1)]] * 90, "Test errors (\\input{f})")
    first, second = all_as_latex([long, long])
    assert first.count(r"\begin{table}") > 1
    assert re.findall(r"\\label\{(.*?)\}", first + second) == [
        "tab:test-errors-input-f",
        "tab:test-errors-input-f-2",
    ]
