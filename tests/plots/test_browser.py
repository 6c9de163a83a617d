"""The report in a real browser."""

import base64
import shutil
from pathlib import Path
from xml.etree import ElementTree

import polars as pl
import pytest
from playwright.sync_api import sync_playwright

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
NAMES = ["<script>alert(1)</script>", "$x^$", "温度"]
CLASSES = ["<img src=x onerror=alert(2)>", "_$y$ & {{ 7 * 7 }}"]


@pytest.mark.skipif(CHROMIUM is None, reason="chromium is not on PATH")
def test_the_page_is_self_contained_fits_a_phone_and_keeps_names_as_text(run, rng):
    values = rng.normal(size=(500, 3))
    values[:, 1] += 3 * values[:, 0]
    values[250:] += 9
    values[0, 1] += 30
    frame = pl.DataFrame(values, schema=NAMES, orient="row")
    frame.with_columns(kind=pl.Series(sorted(CLASSES * 250))).write_csv("t.csv")
    pl.read_csv("t.csv").with_columns(pl.col(NAMES) + 50).write_csv("old.csv")
    run("mahalo report t.csv --label kind --against old.csv -o report.html")
    address, events = Path("report.html").resolve().as_uri(), []

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page()
        for event in ("console", "pageerror", "requestfailed"):
            page.on(event, lambda what: events.append(str(what)))
        page.on("request", lambda request: events.append(request.url))
        page.on("dialog", lambda dialog: (events.append(dialog.message), dialog.dismiss()))
        page.goto(address)
        assert events == [address]
        assert page.locator("script").count() == 0
        assert set(NAMES + CLASSES) <= set(page.locator("td, th").all_inner_texts())
        images = page.evaluate("[...document.images].map(image => [image.naturalWidth, image.src])")
        for width in (1280, 360):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width

    assert len(images) >= 2
    assert all(width > 0 for width, _ in images)
    drawings = [ElementTree.fromstring(base64.b64decode(url.split(",")[1])) for _, url in images]
    drawn = {text.text for drawing in drawings for text in drawing.findall(".//{*}text")}
    assert {*NAMES, CLASSES[1]} <= drawn
    assert not any(drawing.findall(".//{*}script") for drawing in drawings)
