"""Names in scripts that matplotlib's own font lacks."""

import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.image import imread

from stforecast import InputWarning
from stforecast.io.pictures import write_picture
from stforecast.reporting import figures
from stforecast.reporting.figures import draw_line, new_axes
from stforecast.reporting.pictures import write_figure

pytestmark = pytest.mark.filterwarnings("error:Glyph")  # matplotlib's warning that it drew a box


@pytest.fixture(autouse=True)
def installed(monkeypatch):
    """The fonts of the machine: none, until a test adds one."""
    paths = []
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: paths)
    monkeypatch.setattr(font_manager.fontManager, "ttflist", [*font_manager.fontManager.ttflist])
    return paths


def font_of_squares(path, family, characters):
    pen = TTGlyphPen(None)
    pen.moveTo((0, 0))
    for corner in (0, 900), (900, 900), (900, 0):
        pen.lineTo(corner)
    pen.closePath()
    font = FontBuilder(1000)
    font.setupGlyphOrder([".notdef", "square"])
    font.setupCharacterMap(dict.fromkeys(map(ord, characters), "square"))
    font.setupGlyf({".notdef": TTGlyphPen(None).glyph(), "square": pen.glyph()})
    font.setupHorizontalMetrics({".notdef": (1000, 0), "square": (1000, 0)})
    font.setupHorizontalHeader(ascent=900, descent=-100)
    font.setupNameTable({"familyName": family, "styleName": "Regular", "psName": "Squares"})
    font.setupOS2()
    font.setupPost()
    font.save(path)
    return str(path)


def test_a_name_is_drawn_with_an_installed_font_that_has_it(installed, tmp_path):
    (tmp_path / "broken.ttf").write_text("no font")
    installed += [str(tmp_path / "broken.ttf"), font_of_squares(tmp_path / "a.ttf", "Squares", "东单")]
    (tmp_path / "a.png.key.md").write_text("of an earlier picture")
    figure = Figure((3, 2), dpi=72)
    figure.text(0.1, 0.3, "东单", fontsize=50)
    write_picture(figure, tmp_path / "a.png")
    ink = (1 - imread(tmp_path / "a.png")[..., 0]).sum()
    assert ink == pytest.approx(2 * 45**2, rel=0.05)
    assert not (tmp_path / "a.png.key.md").exists()


def test_without_one_names_are_numbered_with_a_key(installed, tmp_path):
    installed.append(font_of_squares(tmp_path / "boxes.ttf", "LastResort", "东单西서울역"))
    figure = Figure((3, 2))
    axes = figure.add_subplot(title="东单 against 서울 역")
    axes.set_yticks(range(3), ["东单", "Straße", "G4西"])
    with pytest.warns(InputWarning, match="3 names.*a.svg.key.md"):
        write_picture(figure, tmp_path / "a.svg")
    assert [label.get_text() for label in axes.get_yticklabels()] == ["[1]", "Straße", "[2]"]
    assert axes.get_title() == "[1] against [3]"
    assert (tmp_path / "a.svg.key.md").read_text() == "    [1] 东单\n    [2] G4西\n    [3] 서울 역\n"


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::stforecast.InputWarning")
def test_the_calendar_a_fan_chart_and_a_papers_figure_all_do_so(command, train_quickly, roads, tmp_path):
    roads.frame.iloc[:, :2].set_axis(["东单", "西单"], axis=1).to_csv(data := tmp_path / "speeds.csv")
    run = train_quickly(data, tmp_path / "run", epochs=1)
    command("health", data, "--out", tmp_path / "health.png")
    command("predict", run.path, data, "--out", tmp_path / "fans.pdf")
    for name in "health.png", "fans.pdf":
        assert (tmp_path / f"{name}.key.md").read_text().split() == ["[1]", "东单", "[2]", "西单"]
    axes = new_axes("x", "y")
    draw_line(axes, [0, 1], [0, 1], "模型", "red")
    write_figure(figures.Figure("", axes), tmp_path / "paper.png")
    assert (tmp_path / "paper.png.key.md").read_text().split() == ["[1]", "模型"]
