"""The dashboard's picture, as Chromium draws it. Run it a minute or two after `make serve` has started.

python docs/make_dashboard_picture.py http://127.0.0.1:8000 docs/images/dashboard.png
"""

import io
import shutil
import sys

from PIL import Image
from playwright.sync_api import sync_playwright


def main(address: str, out: str) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1400, "height": 860})
        page.goto(address)
        page.locator("#lists .row").first.click()
        shot = page.screenshot()
    picture = Image.open(io.BytesIO(shot)).convert("RGB")
    picture.quantize(256, Image.Quantize.FASTOCTREE).save(out, optimize=True)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
