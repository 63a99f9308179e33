import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

import minigrad as mg
from tests.chain.reading import HARD_NAMES

BROWSER = (
    shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
)
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--no-first-run"]


@pytest.mark.skipif(not BROWSER, reason="neither Chromium nor Chrome is on PATH")
def test_the_page_in_a_browser(worked, tmp_path):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=BROWSER, args=QUIET, chromium_sandbox=os.getuid() != 0
        )
        page, requests, errors = browser.new_page(offline=True), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", errors.append)

        def visit(picture):
            requests.clear()
            page.goto(url := picture.save(tmp_path / "walk.html").as_uri())
            assert requests == [url]

        def lit():
            return page.locator(".node.current text").first.text_content()

        visit(mg.draw(worked["E"], wrt=worked["w1"]))
        assert (lit(), page.is_disabled("#previous")) == ("w1", True)
        assert not page.locator(".node text", has_text="0.01227").is_visible()
        steps = []
        while page.is_enabled("#next"):
            page.keyboard.press("ArrowRight")
            steps.append(
                (page.inner_text("#position").split()[0], lit(), page.inner_text("#formula"))
            )
        assert [step[0] for step in steps] == ["forward"] * 7 + ["backward"] * 9
        first, second = (formula for _, name, formula in steps[7:] if name == "h1")
        assert first.endswith("= 0.03420 so far")
        assert second.endswith("= 0.08551×0.4 − 0.007412×0.45\n= 0.03087")
        assert page.locator(".node text", has_text="0.01227").is_visible()
        page.click("#previous")
        assert lit() == "net_h1"
        page.keyboard.press("ArrowLeft")
        assert lit() == "h1"
        page.click("#next")
        assert lit() == "net_h1"

        for name in HARD_NAMES:
            x = mg.scalar(3.0, name)
            visit(mg.draw(x * x, wrt=x))
            assert (lit(), page.inner_text("#formula")) == (name, f"{name} = 3")
            assert page.locator("script").count() == 1
        assert not errors
