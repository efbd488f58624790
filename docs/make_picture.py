"""The README's picture: the top of a run's report, as Chromium draws it.

stforecast demo --out runs/demo
python docs/make_picture.py runs/demo docs/images/report.png
"""

import io
import shutil
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

from stforecast.reporting.page import write_report
from stforecast.runs.store.folder import RunFolder

WIDTH = 1080


def main(run: str, out: str) -> None:
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        report = Path(folder, "report.html")
        write_report([RunFolder.open(run)], report)
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(
            viewport={"width": WIDTH, "height": 800}
        )
        page.goto(report.as_uri())
        figures = page.locator(".figures").first.bounding_box()
        clip = {"x": 0, "y": 0, "width": WIDTH, "height": figures["y"] + figures["height"]}
        shot = page.screenshot(clip=clip, full_page=True)
    Image.open(io.BytesIO(shot)).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE).save(
        out, optimize=True
    )


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
