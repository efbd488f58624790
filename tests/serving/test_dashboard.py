"""The dashboard in real Chromium. The page's timers are wound on, so that no test waits for them."""

import threading
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist

from stforecast.serving import health
from stforecast.serving.replay import read_recording, start_replay

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=60_000)
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::stforecast.InputWarning")]
PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}
DESKTOP = {"viewport": {"width": 1280, "height": 800}}
DOTS = """async () => {
    await new Promise(requestAnimationFrame);
    const { dots } = await import('./dashboard/map.js');
    return [dots.radius, [...dots.xs].map((x, place) => [x, dots.ys[place]])];
}"""
BRIGHTNESS = """(map, points) => {
    const { data } = map.getContext('2d').getImageData(0, 0, map.width, map.height);
    const starts = points.map(([x, y]) => 4 * (Math.floor(y) * map.width + Math.floor(x)));
    return starts.map(at => data[at] + data[at + 1] + data[at + 2]);
}"""
CLIPPED = """() => [...document.querySelectorAll('section *:not(svg *)')].filter(it => {
    const own = it.getBoundingClientRect(), frame = it.closest('section').getBoundingClientRect();
    const isCut = getComputedStyle(it).overflowX == 'hidden' && it.scrollWidth > it.clientWidth;
    return own.width && (own.left < frame.left || own.right > frame.right || isCut);
}).map(it => it.outerHTML.slice(0, 150))"""


@pytest.fixture
def visit(chromium):
    """At its end, checks that the page asked nothing of any other address, and met no error."""
    requests, errors, servers, contexts = [], [], [], []

    def visit(server, view="", device=DESKTOP, login=""):
        contexts.append(chromium.new_context(**device))
        page = contexts[-1].new_page()
        page.clock.install()
        page.on("request", lambda request: requests.append(request.url.replace(login, "")))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: "Failed to load" in message.text or errors.append(message.text))
        page.goto(f"{server.url.replace('//', f'//{login}')}/#{view}")
        servers.append(server.url)
        expect(page.locator("#state")).not_to_have_text("Loading")
        return page

    yield visit
    for context in contexts:
        context.close()
    assert errors == [] and all(url.startswith(tuple(servers)) for url in requests)


@pytest.fixture
def recent(two_way, machine):
    """Up to 02:25 the first sensor is jammed, and the fourth has just sent 9999."""
    frame = two_way.frame[:60].copy()
    frame.iloc[26:, 0] *= 0.2
    frame.iloc[28, 3] = 9999
    machine.seconds = frame.index[29].tz_localize("UTC").timestamp()
    return frame


@pytest.fixture
def server(serve, two_way, recent):
    server = serve(two_way.run.path)
    server.feed(recent[:29])
    server.feed(recent[29:30])
    return server


def soon(page, selector, text):
    """Winds the page's clock on until it shows the text."""
    for _ in range(1000):
        if text in page.locator(selector).inner_text():
            return
        page.clock.fast_forward(400)
        page.wait_for_timeout(30)
    pytest.fail(f"{selector} shows {page.locator(selector).inner_text()!r}, not {text!r}")


def dots(page):
    """Their radius, and `[sensor, 2]`."""
    expect(page.locator("#scale")).not_to_be_empty()
    radius, points = page.evaluate(DOTS)
    return radius, np.array(points, float)


def pick(page, place, how="click"):
    x, y = dots(page)[1][place]
    getattr(page.locator("#map"), how)(position={"x": x, "y": y})


def test_the_page_answers_first_and_names_stay_whole_text(visit, server, two_way, recent):
    page, outlook = visit(server, "limit=62"), server.json("/outlook", limit=62)
    expect(page.locator("#headline")).to_have_text(outlook["headline"])
    assert page.locator("#state").inner_text() == "Live" and page.locator("#alerts").inner_text() == ""
    assert outlook["lists"]["about_to_jam"] and outlook["lists"]["jammed"][0]["name"] == two_way.names[0]
    for name, rows in outlook["lists"].items():
        shown = page.locator(f".{name} .what b").all_inner_texts()
        assert shown == [row["name"] for row in rows[: len(shown)]] and len(shown) >= min(len(rows), 3)
    first = outlook["lists"]["about_to_jam"][0]
    figure = page.locator(".about_to_jam .figure").first
    expect(figure).to_have_text(f"{first['chance']:.0%}at {first['at'][11:16]}")
    mae = server.json("/accuracy")["recent"]["model"]["overall"]["mae"]
    assert float(page.locator("#accuracy td").nth(1).inner_text()) == pytest.approx(mae, rel=0.01)
    assert page.locator("img").count() == 0 and page.evaluate(CLIPPED) == []

    page.locator("#health .row", has_text="Sent an impossible 9,999 at 02:20").click()
    expect(page.locator("#sensor-name")).to_have_text(two_way.names[3])
    assert max(map(float, page.locator("#chart .level").all_text_contents())) <= 100
    assert page.locator("#chart .left-out").all_text_contents() == ["\N{MULTIPLICATION SIGN}", "9,999"]

    server.feed(recent[30:31].assign(**{"sim-001": 0.0}))
    soon(page, "#health", "Sends zeros since 02:30")
    expect(page.locator("#health p")).to_have_text("11 detectors: 9 sound, 1 suspect, 1 at zero.")


def test_each_direction_is_seen_and_picked_on_a_map_with_a_true_scale(visit, server, two_way):
    page = visit(server)
    radius, points = dots(page)
    assert pdist(points[:10]).min() >= 2 * radius
    assert (points[:5, 1] > points[9:4:-1, 1]).all()  # eastbound lies to the south
    for place in 2, 7:  # at one site
        pick(page, place)
        expect(page.locator("#sensor-name")).to_have_text(two_way.names[place])
    spots = np.array([points[0], points[9], points[4] - [30, 0], points[4] - [30, -60]]).tolist()
    slow, fast, road, ground = page.locator("#map").evaluate(BRIGHTNESS, spots)
    assert slow < fast < road < ground
    expect(page.locator("#legend b")).to_have_text("Speed (mph)")

    def metres_between_sites():
        size, unit = page.locator("#scale").inner_text().split()
        pixels = np.diff(dots(page)[1][1:3, 0])[0]
        return (
            pixels
            / page.locator("#scale").bounding_box()["width"]
            * float(size)
            * (1000 if unit == "km" else 1)
        )

    assert metres_between_sites() == pytest.approx(two_way.spacing, rel=0.02)
    page.mouse.wheel(0, -250)
    page.wait_for_url("**zoom=2**")
    assert dots(page)[1][7] == pytest.approx(points[7], abs=2 * radius)  # it is under the pointer
    assert metres_between_sites() == pytest.approx(two_way.spacing, rel=0.02)


def test_sensors_in_one_place_are_spread_out(visit, server):
    spread = """async () => {
        const zeros = new Float32Array(200);
        const map = { points: zeros, kerbs: zeros, placed: [...Array(100).keys()] };
        return [...(await import('./dashboard/spread.js')).spread(map, 1, 5)];
    }"""
    offsets = np.reshape(visit(server).evaluate(spread), (100, 2))
    assert pdist(offsets).min() >= 10 and np.abs(offsets).max() < 90


def test_a_name_that_is_typed_whole_is_found_first(visit, server):
    server.live.served.names = tuple(f"A1, exit {each}" for each in (*range(30, 21, -1), 12, 2))
    page = visit(server)
    for typed, name in ("a1, exit 2", "A1, exit 2"), ("exit 1", "A1, exit 12"):
        page.locator("#find").fill(typed)
        page.keyboard.press("Enter")
        assert page.locator("#sensor-name").inner_text() == name


def test_the_view_is_made_by_keyboard_and_kept_in_the_address(visit, server, two_way, recent):
    page = visit(server)
    page.locator("#find").press_sequentially("LODZ")
    page.keyboard.press("Enter")
    expect(page.locator("#sensor-name")).to_have_text(two_way.names[2])
    for key in "Escape", "Tab", "ArrowDown", "Tab", "6", "2", "Tab", "ArrowRight", "+":
        page.keyboard.press(key)
    before = two_way.names.index(page.locator("#sensor-name").inner_text())
    page.keyboard.press("ArrowRight")
    place = before + (1 if before < 5 else -1)
    expect(page.locator("#sensor-name")).to_have_text(two_way.names[place])
    page.locator("#step").press("Home")
    expect(page.locator("#shown-time")).to_have_text("01:50, 35 min ago")
    page.keyboard.press("End")
    page.wait_for_url("**step=3**")
    points = dots(page)[1]

    page.reload()
    (row,) = server.json("/forecast", sensor=recent.columns[place], step=3, below=62)
    expect(page.locator("#figures")).to_contain_text(f"At 02:40{row['forecast']:.0f} mph")
    expect(page.locator("#figures")).to_contain_text(f"{row['p_below']:.0%} jammed")
    expect(page.locator("#legend b")).to_have_text("Chance of a jam (%)")
    np.testing.assert_allclose(dots(page)[1][:, 0], points[:, 0], atol=1)

    page.locator(".jammed .row").first.focus()
    server.feed(recent[30:31])
    soon(page, "#present", "02:30")
    page.keyboard.press("Enter")
    expect(page.locator("#sensor-name")).to_have_text(two_way.names[0])


def test_an_address_with_a_password_and_another_runs_view(visit, serve, two_way, recent):
    server = serve(two_way.run.path, token="sesame-seed")
    server.play(recent[:30], 30)
    view = "sensor=gone&channel=rain&colour=constructor&step=99&zoom=x&list=none"
    page = visit(server, view, login="anyone:sesame-seed@")
    soon(page, "#state", "Live")
    expect(page.locator("#shown-time")).to_have_text("02:40, in 15 min")
    expect(page.locator("#sensor")).to_be_hidden()
    page.locator(".tiles button").click()
    page.wait_for_url("**sensor=sim-010**")


def test_a_hung_server_and_a_proxys_error_show_at_the_top(visit, server, monkeypatch):
    page, feed, released = visit(server), health.feed, threading.Event()
    monkeypatch.setattr(health, "feed", lambda live: released.wait(120) and feed(live))
    try:
        soon(page, "#alerts", "The server does not answer. This page still shows 02:25")
        expect(page.locator("#state")).to_have_text("No answer")
    finally:
        released.set()
    for route, status in ("**/feed?*", 502), ("**/feed?*", 200), ("**/snapshot?*", 504):
        soon(page, "#state", "Live")
        page.route(route, lambda asked, _, status=status: asked.fulfill(status=status, body="<h1>Sorry</h1>"))
        server.live.revision += 1
        soon(page, "#alerts", "The server does not answer")
        page.unroute(route)
    soon(page, "#state", "Live")


def test_a_moment_that_cannot_be_drawn_is_not_passed_over(visit, server, recent):
    page = visit(server)
    page.evaluate("addEventListener('unhandledrejection', event => event.preventDefault())")
    page.locator("#rule").evaluate("part => part.remove()")
    server.feed(recent[30:31])
    soon(page, "#alerts", "The page could not be drawn")


def test_a_paused_page_keeps_one_moment_whatever_the_server_does(visit, serve, server, two_way, recent):
    page, forecasts = visit(server, "sensor=sim-004"), server.json("/forecast", step=3)
    page.locator("#pause").click()
    server.feed(0.5 * recent[30:33])
    soon(page, "#alerts", "The page stays at 02:25, and newer readings have come")

    def shows(place):
        pick(page, place)
        expect(page.locator("#sensor-name")).to_have_text(two_way.names[place])
        expect(page.locator("#figures")).to_contain_text(f"Now, 02:25{int(recent.iloc[29, place] + 0.5)} mph")
        expect(page.locator("#figures")).to_contain_text(f"At 02:40{forecasts[place]['forecast']:.0f} mph")
        expect(page.locator("#present")).to_contain_text("02:25")

    shows(5)
    server.close()
    soon(page, "#alerts", "does not answer")
    shows(0)

    restarted = serve(two_way.run.path, port=urlsplit(server.url).port)
    restarted.feed(0.5 * recent[33:34])
    soon(page, "#state", "Paused")
    shows(5)
    page.locator("#pause").click()
    soon(page, "#present", "02:45")
    expect(page.locator("#figures")).to_contain_text(f"Now, 02:45{recent.iloc[33, 5] / 2:.0f} mph")


def test_outages_and_an_old_forecast_show_at_the_top(visit, server, recent, machine):
    page = visit(server, "sensor=sim-001")
    server.feed(recent.iloc[30:32, 3:])
    soon(page, "#figures", "Last read, 02:25")
    server.feed(recent.iloc[32:35, 3:])
    soon(page, "#alerts", "Many detectors are out. 3 of 11 sensors have no recent reading")
    expect(page.locator("#headline")).to_contain_text("8 reporting sensors")
    server.feed(recent.iloc[35:50, 9:])
    soon(page, "#alerts", "9 of 11 sensors have no sound reading")
    machine.wait("20min")
    soon(page, "#alerts", "The feed has not moved on for 20 min")
    expect(page.locator("#state")).to_have_text("Old")


def test_a_phone_from_an_empty_store_to_the_end_of_a_replay(visit, serve, two_way, recent, tmp_path):
    server = serve(two_way.run.path)
    page = visit(server, device=PHONE)
    soon(page, "#alerts", "no readings yet")
    recent[:12].to_csv(tmp_path / "short.csv")
    page.route("**/feed?*", lambda asked: asked.abort())  # `Live` is for one thread at a time
    soon(page, "#alerts", "does not answer")
    recording = read_recording(two_way.run.loaded.folder, str(tmp_path / "short.csv"))
    list(start_replay(server.live, recording, knows=False))
    page.unroute("**/feed?*")
    soon(page, "#alerts", "The replay has ended")
    expect(page.locator("#present")).to_contain_text("00:55")

    pick(page, 7, "tap")
    expect(page.locator("#sensor-name")).to_have_text(two_way.names[7])
    for part in "#sensor-name", "#chart", "#state":
        expect(page.locator(part)).to_be_in_viewport(ratio=0.99)
    page.wait_for_url("**sensor=sim-007")
    page.locator("summary").tap()
    expect(page.locator("#table tbody tr")).to_have_count(3)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360 and page.evaluate(CLIPPED) == []
    page.locator("#close").tap()
    page.locator(".tiles button").tap()
    expect(page.locator("#sensor-name")).to_have_text("sim-010")


def test_counts_with_several_targets_and_no_map(visit, serve, request):
    folder = request.config.rootpath / "tests/format-2/town"
    server = serve(folder / "context")
    assert server.post(
        "/readings", data=pd.read_csv(folder / "simulated-long.csv")[:-30].to_csv(index=False)
    ).ok
    assert server.post("/known", data=(folder / "simulated-rain.csv").read_bytes()).ok
    page = visit(server)
    expect(page.locator("#headline")).to_have_text(server.json("/outlook")["headline"])
    expect(page.locator("#lists h2").first).to_contain_text("Unusually busy")
    expect(page.locator("#map")).to_be_hidden()
    page.locator(".tiles button", has_text="quay").click()
    page.locator("#colour").select_option("reading")
    expect(page.locator("#legend b")).to_have_text("Count (per 60 min)")
    for part in ".pair b", ".limit:has(input)", "#chart":
        expect(page.locator(part).first).to_contain_text("per 60 min")
    page.locator("#channel").select_option("speed")
    soon(page, "#lists", "About to jam")
    speed = server.json("/forecast", sensor="quay", step=3)[1]["forecast"]
    assert float(page.locator(".pair b").last.inner_text()) == pytest.approx(speed, abs=0.5)
