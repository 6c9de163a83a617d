"""Remake docs/figures/report.png: the report's opening and columns, beside its suspect cells."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

ROOT = Path(__file__).parent.parent
LAYOUT = """
body { display: grid; grid-template: auto 1fr / 1fr 1fr; column-gap: 3em; max-width: none }
main { display: contents }
#cells { grid-area: 1 / 2 / 3 }
#cells h2 { margin-top: 0; border: 0 }
section:not(#columns, #cells), nav, footer, pre { display: none }
"""

with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
    report = Path(folder, "report.html")
    subprocess.run(["mahalo", "report", "examples/clinic.csv", "-o", report], cwd=ROOT, check=True)
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1600, "height": 600}, bypass_csp=True)
    page.goto(report.as_uri())
    page.add_style_tag(content=LAYOUT)
    page.screenshot(path=ROOT / "docs/figures/report.png", full_page=True)
