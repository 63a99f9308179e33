"""Fixtures that open a saved page in Chromium, offline."""

import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

BROWSER = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--no-first-run"]


@pytest.fixture(scope="module")
def tab():
    if not BROWSER:
        pytest.skip("neither Chromium nor Chrome is on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=BROWSER, args=QUIET, chromium_sandbox=os.getuid() != 0
        )
        yield browser.new_page(offline=True, locale="en")


@pytest.fixture
def visit(tab, tmp_path):
    """Return a function that saves and opens a page. It may neither fail nor load anything."""
    requests, errors, urls = [], [], []
    listeners = {
        "request": lambda x: requests.append(x.url),
        "pageerror": lambda x: errors.append(x),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)

    def visit(page, width=1280):
        tab.set_viewport_size({"width": width, "height": 800})
        urls.append(page.save(tmp_path / f"{len(urls)}.html").as_uri())
        tab.goto(urls[-1])
        return tab

    yield visit
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert (requests, errors) == (urls, [])
