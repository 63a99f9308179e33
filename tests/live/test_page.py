"""The playground in a browser."""

import html
import re
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import minigrad as mg
from minigrad import nn, optim
from tests.chain.reading import HARD_NAMES
from tests.live.cases import CASES, XOR


def train(model, X, y, options, updates, start=0):
    X, y, optimizer = np.asarray(X), np.asarray(y), options["optimizer"]
    takes_logits = options["loss"] is nn.cross_entropy and hasattr(model, "logits")
    for update in range(start, start + updates):
        row = [update % len(X)]
        optimizer.zero_grad()
        options["loss"]((model.logits if takes_logits else model)(X[row]), y[row]).backward()
        optimizer.step()


def assert_same_weights(page, model, tolerance=1e-9):
    found = page.evaluate("playground.weights()")
    for name, p in model.named_parameters():
        np.testing.assert_allclose(found[name], np.ravel(p.data), rtol=0, atol=tolerance)


def numbers(page, selector):
    return [float(x.replace("−", "-")) for x in page.locator(selector).all_inner_texts()]


def opened(visit, name, width=1280):
    model, X, y, options = CASES[name]()
    return visit(mg.playground(model, X, y, **options), width), model, X, y, options


@pytest.mark.parametrize("name", CASES)
def test_100_updates_equal_pythons_and_every_step_shows_on_a_phone(visit, name):
    page, model, X, y, options = opened(visit, name, width=390)
    page.evaluate("playground.update(100)")
    train(model, X, y, options, 100)
    assert_same_weights(page, model)
    texts = page.evaluate(
        """() => [...steps.keys()].map(at => {
            go(at);
            return document.body.innerText + (document.documentElement.scrollWidth > 390 && "wide");
        })"""
    )
    assert not re.search("NaN|undefined|null|object|wide", "".join(texts))
    assert page.is_hidden("#problem")


def test_a_trained_optimizer_goes_on_at_an_edited_rate(visit):
    model, X, y, options = CASES["classes"]()
    train(model, X, y, options, len(X))
    page = visit(mg.playground(model, X, y, **options))
    page.fill("#rate", "0.05")
    page.evaluate("playground.update(5); playground.reset(); playground.update(20)")
    options["optimizer"].lr = 0.05
    train(model, X, y, options, 20)
    assert_same_weights(page, model)


def test_float32(visit):
    model, X, y, options = CASES["dropout"]()
    page = visit(mg.playground(model.astype(np.float32), X, y, **options))
    page.evaluate("playground.update(20)")
    train(model, np.float32(X), y, options, 20)
    assert_same_weights(page, model, 1e-5)


def test_the_chain_rule_of_a_clicked_weight_follows_edits(visit):
    page, model, *_ = opened(visit, "xor")
    page.locator("[data-weight='3']").click(force=True)
    assert "layers.0.weight[1, 1]" in page.inner_text("#chosen")
    page.fill("#weight", "−0.75")
    page.get_by_label("x₂").fill("0.5")
    first, second = model.layers
    first.weight.data[1, 1] = -0.75
    z1 = first([0, 0.5]).retain_grad()
    z2 = second(a1 := mg.sigmoid(z1)).retain_grad()
    nn.squared_error(mg.sigmoid(z2), [0]).backward()
    a, grad = a1.data[1], first.weight.grad[1, 1]
    expected = {
        2: [z2.grad[0], second.weight.data[0, 1], a * (1 - a), z1.grad[1]],
        3: [z1.grad[1], 0.5, grad],
        4: [-0.75, 2, grad, -0.75 - 2 * grad],
    }
    for line, values in expected.items():
        assert numbers(page, f".line:nth-child({line}) b") == pytest.approx(values, rel=1e-3)


def test_the_chain_rule_of_a_filter_adds_up(visit):
    page, model, X, y, options = opened(visit, "images")
    page.get_by_label("3.weight").focus()
    page.keyboard.press("ArrowRight")
    page.keyboard.press("ArrowDown")
    options["loss"](model(X[:1]), y[:1]).backward()
    d1, s1, d2, s2, rest, total = numbers(page, ".line:first-child b")
    assert total == pytest.approx(model[3].weight.grad[1, 0, 0, 0], rel=1e-3)
    assert d1 * s1 + d2 * s2 + rest == pytest.approx(total, rel=1e-2)


def test_stepping_by_keyboard_makes_one_update(visit):
    page, model, X, y, options = opened(visit, "xor")
    phases = []
    for _ in range(10):
        page.keyboard.press("ArrowRight")
        phases.append(page.inner_text("[aria-pressed=true]"))
    assert phases == ["Forward"] * 4 + ["Error"] + ["Backward"] * 4 + ["Update"]
    assert_same_weights(page, model, 0)
    page.keyboard.press("ArrowRight")
    train(model, X, y, options, 1)
    assert_same_weights(page, model)
    assert page.input_value("#row") == "2"


def test_running_pausing_and_resetting(visit):
    page, model, X, y, options = opened(visit, "xor")
    page.keyboard.press("Space")
    page.wait_for_selector("#epochs:text-matches('^[0-9]{2,}$')")
    page.click("#run")
    assert "Train" in page.inner_text("#run")
    page.click("#reset")
    assert_same_weights(page, model, 0)
    page.click("#epoch")
    page.wait_for_selector("#epochs:text-is('1')")
    train(model, X, y, options, 4)
    assert_same_weights(page, model)


def test_the_quiz_hides_a_number_until_there_is_a_guess(visit):
    page, *_ = opened(visit, "xor")
    page.check("#quizzes")
    page.click("#next")
    assert page.inner_text("#position") == "step 1 of 10"
    assert page.inner_text(".result") == "?"
    assert "0.5" not in page.text_content("#network")
    for guess, verdict in ("0.5", "✓ Right. Score: 1 of 1"), ("0.6", "✗ It is 0.5. Score: 1 of 2"):
        page.keyboard.type(guess + "\n")
        assert (page.inner_text(".result"), page.inner_text("#verdict")) == ("0.5", verdict)
        page.keyboard.press("Enter")


def page_of(visit, model, X, y, loss=nn.squared_error, trained=None, width=1280):
    sgd = optim.SGD(trained or model.parameters(), 0.01)
    return visit(mg.playground(model, X, y, loss=loss, optimizer=sgd), width)


def line(weight):
    model = nn.Linear(1, 1, bias=False)
    model.weight.data[:] = weight
    return model


def test_the_quiz_neither_tells_the_error_nor_takes_a_lazy_guess(visit):
    page = page_of(visit, line(1), [[1]], [1 - 1e-7])
    page.check("#quizzes")
    assert page.inner_text("#loss") == "?"
    page.click("[data-word=backward]")
    page.keyboard.type("0\n")
    assert page.inner_text("#verdict").startswith("✗ It is 1e−7")

    page = page_of(visit, line(1), [[1]], [0.99])
    page.check("#quizzes")
    for guess, verdict in ("1", "✗ It is 0.9999."), ("０.９９９９", "✓"):
        page.click("[data-word=update]")
        page.keyboard.insert_text(guess)
        page.keyboard.press("Enter")
        assert page.inner_text("#verdict").startswith(verdict)


def test_large_and_close_numbers_keep_the_digits_that_matter(visit):
    page = page_of(visit, line(1), [[624_460], [1995]], [624_460.25, 1997], width=390)
    assert page.locator("#network .value").first.text_content() == "624460"
    assert numbers(page, ".line:first-child b") == [624_460, 624_460.25, -0.25]
    page.click("#later")
    assert "y = 1997" in page.text_content("#network")


def test_a_long_chinese_name_keeps_its_start(visit):
    X = pd.DataFrame({"房屋建筑面积以平方米计含公摊面积": [1.0, 2.0]})
    for width in 1280, 390:
        page = page_of(visit, line(1), X, [1, 2], width=width)
        name = page.locator("#network text", has_text="房屋").bounding_box()
        assert name["x"] >= page.locator("#network").bounding_box()["x"]


@pytest.mark.parametrize(
    ("X", "y", "title"),
    [
        (XOR[0], np.eye(2)[XOR[1]], "Decision boundary"),
        (XOR[0], np.arange(8.0).reshape(4, 2), "Fitted surface of y₁"),
        ([[5, 10]], [[0.01, 0.99]], "Output for this sample"),
    ],
)
def test_only_classes_have_a_boundary(visit, X, y, title):
    assert page_of(visit, nn.Linear(2, 2), X, y).inner_text("#outputTitle") == title


class Skip(nn.Module):
    def __init__(self):
        self.inner, self.last = nn.Linear(2, 2, rng=0), nn.Linear(2, 2, rng=1)

    def forward(self, x):
        return self.last(x + self.inner(x).tanh()).tanh()


def test_a_formula_leaves_out_no_part_of_a_layer(visit):
    model = Skip()
    page = page_of(visit, model, *XOR, nn.cross_entropy, model.last.parameters())
    page.get_by_label("inner.weight").click()
    assert "the optimizer does not hold it" in page.inner_text("#lines")
    assert "Linear + skip" in page.text_content("#network")
    page.click("#next")
    assert "Linear(" not in page.text_content("#lines")
    page.click("[data-word=error]")
    page.click("#previous")
    assert "softmax∘tanh(" in page.text_content("#lines")


class Threshold(nn.Module):
    def __init__(self):
        self.w, self.theta = nn.Parameter([[1.0, 2.0]]), nn.Parameter(0.25)

    def forward(self, x):
        return x @ self.w - self.theta


def test_a_threshold_that_units_share(visit):
    page = page_of(visit, Threshold(), [[1]], [[0, 0]])
    page.get_by_label("theta").click()
    assert numbers(page, ".line:nth-child(2) b") == [0.75, 1.75, -2.5]
    page.click("[data-word=forward]")
    assert numbers(page, ".line b") == [1, 1, 0.25, 0.75]
    assert "−θ" in page.text_content(".line")


def test_a_missing_slope_is_not_called_divergence(visit):
    model = nn.Sequential(line(1), lambda h: np.where(h > 0, np.sqrt(abs(h)), 0))
    page = page_of(visit, model, [[1], [0]], [2, 0])
    page.evaluate("playground.update(2)")
    assert "no finite slope" in page.inner_text("#problem")


def test_divergence_and_bad_edits_are_told(visit):
    page, *_ = opened(visit, "curve")
    page.fill("#rate", "1e30")
    page.click("#run")
    page.wait_for_selector("#problem:has-text('diverged')")
    assert "Train" in page.inner_text("#run")

    page, model, X, y, options = opened(visit, "sentences")
    for label, text in ("class", "2"), ("x₁", "7"), ("x₂", "0.5"), ("Rate η", "fast"):
        page.get_by_label(label).fill(text)
        assert page.get_by_label(label).get_attribute("aria-invalid") == "true"
    page.evaluate("playground.update()")
    train(model, X, y, options, 1)
    assert_same_weights(page, model)


def test_names_stay_text_in_both_languages_and_in_a_notebook(visit):
    names = [*HARD_NAMES, "</script><script>throw 1</script>", "$script {} $&"]
    model = nn.Linear(len(names), 1)
    X, sgd = pd.DataFrame(np.eye(len(names)), columns=names), optim.SGD(model.parameters(), 0.1)
    made = mg.playground(model, X, np.ones(len(X)), loss=nn.mse_loss, optimizer=sgd)
    page = visit(made)
    page.click("#language")
    assert page.inner_text("#reset") == "重置"
    assert page.locator("#fields span").all_text_contents() == ["目标值", *names]
    assert page.locator("script").count() == 1

    def save(path):
        path.write_text(f"<meta charset=utf-8>{made._repr_html_()}", "utf-8")
        return path

    assert html.escape(made.html) in made._repr_html_()
    cell = visit(SimpleNamespace(save=save)).frame_locator("iframe")
    cell.locator("#next").click()
    assert cell.locator("#position").inner_text() == "step 1 of 4"


FORMULAS = [
    lambda h: np.log1p(np.expm1(h) ** 2) + np.arctan(h) * np.cos(h) - np.sqrt(abs(h) + 1),
    lambda h: mg.softplus(h) + mg.relu(h) + np.clip(h, -0.2, 0.3) + np.minimum(h, h[:, ::-1]),
    lambda h: mg.log_softmax(h) + mg.logsumexp(h) + h.std() + h.min() + np.linalg.norm(h),
    lambda h: (
        np.pad(h, 1)[1:2, :4] + np.roll(h, 1) + np.tril(h.T @ h).sum(0) + np.tile(h, 2)[:, 2:6]
    ),
    lambda h: (
        np.einsum("bi,bj->bij", h, h).mean(1) + np.stack([h, h * h]).max(0) + h[:, [0, 0, 1, 3]]
    ),
]


def test_the_ops_of_a_users_own_layers(visit):
    def layer(h):
        return np.tanh(sum(formula(h) for formula in FORMULAS) / 9)

    model = nn.Sequential(nn.Linear(2, 4), layer, nn.Linear(4, 1))
    options = {"loss": nn.mse_loss, "optimizer": optim.SGD(model.parameters(), 0.05)}
    page = visit(mg.playground(model, *XOR, **options))
    page.evaluate("playground.update(100)")
    train(model, *XOR, options, 100)
    assert_same_weights(page, model)
