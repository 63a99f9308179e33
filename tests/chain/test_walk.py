from unicodedata import normalize

import minigrad as mg
from tests.chain.reading import HARD_NAMES


def test_the_page_in_a_browser(worked, visit):
    def lit():
        return normalize("NFKC", page.locator(".node.current text").first.text_content())

    page = visit(mg.draw(worked["E"], wrt=worked["w1"]))
    assert (lit(), page.is_disabled("#previous")) == ("w1", True)
    assert not page.locator(".node text", has_text="0.01227").is_visible()
    steps = []
    while page.is_enabled("#next"):
        page.keyboard.press("ArrowRight")
        steps.append((page.inner_text("[aria-pressed=true]"), lit(), page.inner_text("#formula")))
    assert [step[0] for step in steps] == ["Forward"] * 7 + ["Backward"] * 9
    first, second = (formula for _, name, formula in steps[7:] if name == "h1")
    assert first.endswith("= 0.03420 so far")
    assert second.endswith("= 0.08551×0.4 − 0.007412×0.45\n= 0.03087")
    assert page.locator(".node text", has_text="0.01227").is_visible()
    page.click("#previous")
    assert lit() == "neth1"
    page.keyboard.press("ArrowLeft")
    assert lit() == "h1"
    page.click("#next")
    assert lit() == "neth1"

    for name in HARD_NAMES:
        x = mg.scalar(3.0, name)
        visit(mg.draw(x * x, wrt=x))
        assert (lit(), page.inner_text("#formula")) == (name, f"{name} = 3")
        assert page.locator("script").count() == 1


def test_on_a_phone_the_picture_stays_readable_and_follows_the_step(worked, visit):
    page = visit(mg.draw(worked["E"], wrt=worked["w1"]), width=390)
    page.click("#language")
    page.get_by_text("反向").click()
    box = page.locator(".node.current").bounding_box()
    assert 0 < box["x"] < box["x"] + 40 < box["x"] + box["width"] < 390
    assert page.evaluate("document.documentElement.scrollWidth") == 390
