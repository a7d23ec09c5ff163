"""Remakes the manual's pictures from the reports that its tutorials write. Run `make pictures`."""

import io
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

from tests.support.doc_examples import run_command, run_page

DOCS = Path(__file__).resolve().parent

# The headline, the best items, the most divisive ones and the map.
EXCERPT = """
.summary, .brand, .findings, nav, main h2, .lede, .entries li:nth-child(n + 4),
#section-2 li:nth-child(n + 3), section:has(.status.rejected),
section:not(:has(.entries, #figure-items)), section > :not(.entries, :has(#figure-items)) { display: none; }
#appendix { margin: 0; border: 0; padding-top: 8px; } h2 { font-size: 38px; } main { padding-bottom: 12px; }
.entries li { padding: 8px 0; } .entries { margin-bottom: 12px; }
"""
# The summary, as far as its first table.
TOP = """
.brand, .shares ~ *, .shares tr:nth-child(n + 5) { display: none !important; }
.summary { padding-block: 28px; } h1 { font-size: 38px; }
"""
BEST = ".entries li:nth-child(n + 9) { display: none; } .entries li { padding: 8px 0; }"

# Each picture's report, the element to show, and a style that trims it.
PICTURES = {
    "demo.png": ("votes/report.html", "body", EXCERPT),
    "tutorials/crowd-sources.png": ("round-1/report.html", "#figure-sources", ""),
    "tutorials/crowd-forecast.png": ("round-2/report.html", "#figure-forecast", ""),
    "tutorials/judges-agreement.png": ("checked/report.html", "#figure-agreement", ""),
    "tutorials/judges-shares.png": ("checked/report.html", ".listing[data-title$='truly is']", ""),
    "tutorials/judges-systems.png": ("compared/report.html", "#figure-slices", ""),
    "tutorials/polis-top.png": ("town/report.html", ".summary", TOP),
    "tutorials/polis-map.png": ("town/report.html", "#figure-items", ""),
    "tutorials/forum-top.png": ("forum.html", "#section-1 .entries", BEST),
}


def write_reports() -> None:
    for tutorial in sorted((DOCS / "tutorials").glob("*.md")):
        run_page(tutorial)
    run_command("rank", "demo/votes.csv", "--out", "votes")


def take_screenshots() -> None:
    with sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-lcd-text"]
        )
        page = browser.new_page(viewport={"width": 960, "height": 600})
        for name, (report, element, style) in PICTURES.items():
            page.goto(Path(report).resolve().as_uri())
            page.wait_for_selector("body[data-drawn]")
            screenshot = page.locator(element).screenshot(style=f"nav {{ display: none; }} {style}")
            picture = Image.open(io.BytesIO(screenshot)).convert("RGB")
            picture.quantize(128, Image.Quantize.FASTOCTREE).save(DOCS / name, optimize=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        write_reports()
        take_screenshots()
