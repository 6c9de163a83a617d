"""Remake docs/figures/report.png: the report's answers, beside two of its parts."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

ROOT = Path(__file__).parent.parent
LAYOUT = """
body { max-width: none; margin: 0 1.5em }
main { display: grid; grid-template-columns: 1fr 1fr; column-gap: 3em }
section:nth-of-type(-n+3), footer, pre, section ul, section > p:has(+ pre) { display: none }
"""

with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
    report = Path(folder, "report.html")
    subprocess.run(
        ["mahalo", "report", "examples/wine_typos.csv", "-o", report], cwd=ROOT, check=True
    )
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1250, "height": 600}, bypass_csp=True)
    page.goto(report.as_uri())
    page.add_style_tag(content=LAYOUT)
    page.screenshot(path=ROOT / "docs/figures/report.png", full_page=True)
