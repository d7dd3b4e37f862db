"""The pictures of docs/report.md and the start page. It needs Playwright and Chromium."""

import re
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

from playwright.sync_api import sync_playwright

from steelyard.cli import run

DOCS = Path(__file__).resolve().parents[1]


def first_screen():
    assert run(["demo"]) == 0
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1080, "height": 720})
        page.goto(Path("steelyard-demo/report.html").resolve().as_uri())
        card = page.locator("table").first.locator("xpath=../..").bounding_box()
        clip = {"x": 0, "y": 0, "width": 1080, "height": card["y"] + card["height"] + 12}
        page.screenshot(path=DOCS / "images" / "report.png", clip=clip, full_page=True)


def plots():
    namespace = {}
    for block in re.findall(r"(?s)```python\n(.*?)```", (DOCS / "report.md").read_text("utf-8")):
        exec(block, namespace)
    namespace["figure"].savefig(DOCS / "images" / "report-plots.png", dpi=90)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        first_screen()
        plots()
