"""The dashboard with 10,000 simulated sensors, in Chromium without a GPU: its answers, and its frames.

A folder may be given, in which the run is kept for the next time.
"""

import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import requests
from playwright.sync_api import Page, sync_playwright
from scipy import sparse

import stforecast
from benchmarks.common import command
from benchmarks.serving import processor_seconds
from stforecast.data.simulate import simulate

ROADS, SITES = 50, 100  # each site has a sensor for either direction
FRAMES, STEPS = 90, 6
WINDOW = {"width": 1440, "height": 900}
# Each does one frame's worth of a gesture, through the page's own view and controls.
GESTURES = {
    "pan": "changeView({ east: 8000 * Math.sin(frame / 15) })",
    "zoom": "changeView({ zoom: zoom * 2 ** Math.sin((Math.PI * frame) / frames) })",
    "slider": "step.value = (frame % 36) - 24; step.dispatchEvent(new Event('input'))",
}
PLAY = """async ([zoom, frames]) => {
    const { changeView } = await import('./dashboard/view.js');
    const times = [await new Promise(requestAnimationFrame)];
    for (let frame = 0; frame < frames; frame++) {
        GESTURE;
        times.push(await new Promise(requestAnimationFrame));
    }
    return times;
}"""


def network() -> tuple[pd.DataFrame, sparse.csr_array, pd.DataFrame]:
    """The readings, the graph and the locations of winding roads that cross a square of 50 km."""
    series = simulate(2 * ROADS * SITES, days=2)[0]
    random, along = np.random.default_rng(0), np.linspace(0, 0.45, SITES)
    carriageways = []
    for road in range(ROADS):
        across = 0.45 * road / ROADS + 0.01 * np.sin(30 * along + random.uniform(0, 6))
        places = 1 + 1j + (along + 1j * across if road % 2 else across + 1j * along)
        columns = {"latitude": places.imag, "longitude": places.real, "road": f"A{road + 1}"}
        sites = pd.DataFrame(columns).assign(name=[f"exit {site}" for site in range(SITES)])
        carriageways += [sites.assign(direction="outbound"), sites.assign(direction="inbound")[::-1]]
    starts = np.arange(len(series.sensors)).reshape(-1, SITES)[:, :-1].ravel()
    graph = sparse.csr_array((np.ones(len(starts)), (starts, starts + 1)), (len(series.sensors),) * 2)
    readings = pd.DataFrame(series.values[..., 0], series.index, series.sensors)
    return readings, graph, pd.concat(carriageways, ignore_index=True).assign(sensor=series.sensors)


def answers(url: str, readings: pd.DataFrame, server: psutil.Process) -> None:
    """Each snapshot follows a new step, so it includes the forecast and the scoring."""
    for first in range(0, len(readings) - STEPS, 48):
        rows = readings[:-STEPS][first : first + 48]
        requests.post(f"{url}/readings", rows.to_csv(float_format="%.1f")).raise_for_status()
    print(f"The first snapshot has {len(requests.get(f'{url}/dashboard/snapshot').content) / 1e6:.1f} MB")
    costs: dict[str, list[float]] = {"dashboard/snapshot": [], "outlook": [], "feed": []}
    sizes = {}
    for row in range(len(readings) - STEPS, len(readings)):
        requests.post(f"{url}/readings", readings[row : row + 1].to_csv()).raise_for_status()
        for route, each in costs.items():
            start = processor_seconds(server)
            sizes[route] = len(requests.get(f"{url}/{route}").content)
            each.append(processor_seconds(server) - start)
    for route, each in costs.items():
        print(f"  GET /{route:20}{sizes[route] / 1e6:6.2f} MB {1000 * statistics.mean(each):6.0f} ms of CPU")


def browser_seconds() -> float:
    """Of all Chromium's processes, since some of them paint."""
    children = psutil.Process().children(recursive=True)
    return sum(processor_seconds(each) for each in children if "chrom" in each.name())


def frames(page: Page) -> None:
    for zoom in 1, 3, 8:
        for name, gesture in GESTURES.items():
            page.evaluate(f"location.hash = 'zoom={zoom}'")
            page.wait_for_timeout(600)
            start = browser_seconds()
            times = np.diff(page.evaluate(PLAY.replace("GESTURE", gesture), [zoom, FRAMES]))
            used = 1000 * (browser_seconds() - start) / FRAMES
            median, slow = np.quantile(times, [0.5, 0.95])
            print(
                f"  zoom {zoom}, {name:7}{used:4.0f} ms of CPU a frame; {median:.0f} ms apart, 95% {slow:.0f}"
            )


def main(folder: Path, store: Path) -> None:
    warnings.simplefilter("ignore")
    readings, graph, locations = network()
    if not (folder / "metrics.json").exists():
        quick = {"train.epochs": 1, "train.steps_per_epoch": 4, "train.probe": False}
        stforecast.train(readings[:200], graph, folder, coordinates=locations, unit="mph", config=quick)
    arguments = command("serve", folder, "--port", 0, "--store", store)
    with (
        psutil.Popen(arguments, stdout=subprocess.PIPE, text=True) as server,
        sync_playwright() as playwright,
    ):
        try:
            url = re.search(r"http://[\d.:]+", server.stdout.readline())[0]
            answers(url, readings[:390], server)  # up to the second morning's rush
            browser = playwright.chromium.launch(
                executable_path=shutil.which("chromium"), args=["--disable-gpu"]
            )
            page = browser.new_page(viewport=WINDOW)
            start = time.perf_counter()
            page.goto(url)
            page.wait_for_selector("#scale:not(:empty)", timeout=120_000)
            print(f"The map is drawn after {time.perf_counter() - start:.1f} s")
            page.screenshot(path=folder.with_suffix(".png"))
            frames(page)
        finally:
            server.terminate()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1] if sys.argv[1:] else f"{temporary}/run"), Path(temporary, "store"))
