"""The pages in real Chromium."""

import csv
import io
import re
from urllib.parse import unquote

import numpy as np
import pytest

pytestmark = pytest.mark.slow

LAPTOP, PHONE, PAPER = 1280, 360, 688  # the last is A4 within its margins
# What sticks out of the screen, other than inside a box that scrolls, and labels that leave their figure.
CLIPPED = """() => [
    ...[...document.querySelectorAll('body *:not(.scroll *, svg *)')]
        .filter(it => it.getBoundingClientRect().right > innerWidth + 1),
    ...[...document.querySelectorAll('svg text')].filter(it => {
        const own = it.getBoundingClientRect(), frame = it.ownerSVGElement.getBoundingClientRect();
        return own.left < frame.left - 2 || own.right > frame.right + 2;
    }),
].map(it => it.outerHTML.slice(0, 150))"""
# What paper would lose: whatever is folded away, scrolls or passes the margin.
UNPRINTED = """() => [
    ...[...document.querySelectorAll('.fold > *')].filter(it => !it.checkVisibility()),
    ...[...document.querySelectorAll('pre, .scroll')]
        .filter(it => it.scrollWidth > it.clientWidth + 1),
].map(it => it.outerHTML.slice(0, 150))"""
SMALLEST_LABEL = """() => Math.min(...[...document.querySelectorAll('svg text')].map(it => {
    const scale = it.getScreenCTM();
    return parseFloat(getComputedStyle(it).fontSize) * Math.hypot(scale.a, scale.b);
}))"""


@pytest.fixture(scope="module")
def tab(chromium):
    return chromium.new_page(offline=True)


@pytest.fixture
def visit(tab):
    """Opens a page with everything unfolded, and checks what every page must hold to."""
    requests, complaints = [], []
    tab.on("request", lambda request: requests.append(request.url))
    tab.on(
        "console", lambda message: complaints.append(message.text)
    )  # a request that was blocked shows here

    def visit(path):
        tab.goto(path.as_uri())
        tab.emulate_media(media="print")
        tab.set_viewport_size({"width": PAPER, "height": 800})
        assert tab.evaluate(UNPRINTED) == []
        tab.emulate_media(media="screen")
        tab.evaluate("document.querySelectorAll('details').forEach(it => it.open = true)")
        for width in LAPTOP, PHONE:
            tab.set_viewport_size({"width": width, "height": 800})
            assert tab.evaluate("document.documentElement.scrollWidth") <= width
            assert tab.evaluate(CLIPPED) == []
            assert tab.evaluate(SMALLEST_LABEL) > 9.5
        assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
        assert complaints == []
        assert tab.locator("script, img").count() == 0
        return tab

    return visit


def test_the_page_that_training_writes(visit, trained):
    page = visit(trained.path / "report.html")
    titles = " / ".join(page.locator("figcaption, p.title").all_text_contents())
    for part in (
        "Test errors", "MAE at every step", "A typical", "largest single miss",
        "Error by sensor", "Error by time of day",
        "low readings", "Attention / uniform", "Sensitivity / uniform", "Training and cost", "To repeat it",
        "Reliability", "by regime", "Foreseeing jams",
    ):  # fmt: skip
        assert part in titles
    scores = trained.metrics["test"]["model"]
    shown = [float(cell) for cell in page.locator("tbody tr").first.locator(".number").all_text_contents()]
    assert shown[::3] == pytest.approx(
        [scores["mae"][0], scores["mae"][2], scores["overall"]["mae"]], abs=1e-3
    )


def test_odd_names_stay_text_among_several_runs(visit, command, runs, odd, tmp_path):
    command("report", runs[2], runs[0], runs[1], "--out", tmp_path / "several.html")
    page = visit(tmp_path / "several.html")
    assert page.locator("td").first.text_content() == odd
    assert odd in page.locator("summary").all_text_contents()
    assert any(hint.startswith(f"{odd}: ") for hint in page.locator("svg title").all_text_contents())
    download = unquote(page.locator("a[download]").first.get_attribute("href").partition(",")[2])
    assert f"'{odd}" in [row[0] for row in csv.reader(io.StringIO(download))]


def test_the_page_of_a_study(visit, study, odd):
    cells = visit(study / "report.html").locator("table").first.locator("td").all_text_contents()
    assert odd in cells and " ± " in cells[1]


def test_the_page_of_saved_predictions(visit, command, odd, tmp_path):
    np.savez(saved := tmp_path / f"{odd}.npz", prediction=np.ones((5, 12, 3)), target=np.full((5, 12, 3), 3))
    command("score", saved, "--out", tmp_path / "saved.html")
    assert visit(tmp_path / "saved.html").locator("td").all_text_contents()[:2] == [odd, "2.000"]


def test_8600_sensors_on_a_map_take_under_2_mb(visit, command, edited):
    command("report", run := edited(sensors=8600))
    assert (run / "report.html").stat().st_size < 2 * 10**6
    page = visit(run / "report.html")
    assert page.locator("[aria-label='Error on the map'] image").count() == 2  # the dots and the colour bar
    assert "Sensors with no location, not drawn: 1." in page.locator("main").text_content()


def test_odd_targets_and_units_stay_text(visit, command, hourly, tmp_path):
    command("report", hourly.both, hourly.alone, "--out", tmp_path / "targets.html")
    page = visit(tmp_path / "targets.html")
    assert f"Scores of {hourly.flow}" in page.locator("h2").all_text_contents()
    assert hourly.unit in page.locator(".finding").first.text_content()
    assert f"MAE, {hourly.unit}" in page.locator("svg text").all_text_contents()


def test_chinese_names_stay_inside_the_calendar_of_faults(visit, command, roads, tmp_path):
    names = ["二环路建国门桥北向南方向主路", "长安街东单路口"]
    roads.frame.iloc[:, :2].set_axis(names, axis=1).to_csv(tmp_path / "speeds.csv")
    command("health", tmp_path / "speeds.csv", "--out", tmp_path / "health.html")
    page = visit(tmp_path / "health.html")
    label = page.locator("svg text", has_text=names[0]).get_attribute("transform")
    start, _, length = map(float, re.findall(r"[\d.]+", label.replace("rotate(-0)", "")))
    assert start >= 0 and length >= 13 * len(names[0])  # each is as wide as the font is high
