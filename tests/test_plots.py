import io
import shutil
import subprocess
from functools import cache
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.font_manager import fontManager

import minigrad as mg
from minigrad import fonts, plots
from minigrad.estimators import BPRegressor


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_each_plot_is_labelled_and_shows_its_data():
    _, (a, b, c, d) = pyplot.subplots(1, 4)
    assert plots.loss_curve(mg.History([3, 2], [4, 5], best_epoch=1), a) is a
    assert plots.confusion_matrix([0, 0, 1], [0, 1, 1], ax=b) is b
    assert plots.roc_curve([0, 1, 1], [0.1, 0.1, 0.8], ax=c) is c
    assert plots.predicted_vs_true([1, 2], [[1], [3]], d) is d
    assert all(ax.get_xlabel() and ax.get_ylabel() and ax.get_title() for ax in (a, b, c, d))
    assert legend(a) == ["training", "validation", "kept: epoch 1"]
    assert a.lines[1].get_xydata().tolist() == [[1, 4], [2, 5]]
    assert {t.get_position(): t.get_text() for t in b.texts}[0, 1] == "0"
    assert legend(c) == ["1 (AUC 0.750)", "chance"]
    assert d.collections[0].get_offsets().tolist() == [[1, 1], [2, 3]]


def test_class_names_stay_text():
    names = sorted(["$5 to $10^", "_rare", r"$\bad$"])
    for ax in plots.roc_curve(names, np.eye(3)), plots.confusion_matrix(names, names):
        ax.figure.savefig(io.BytesIO())
    assert len(legend(plots.roc_curve(names, np.eye(3)))) == 4


def test_names_stay_text_in_latex():
    with pyplot.rc_context({"text.usetex": True}):
        (label,) = plots.confusion_matrix([0], [0], names=["a_b, 5%"]).get_yticklabels()
    assert label.get_text() == r"a{\ttfamily\char95}b, 5{\ttfamily\char37}"


def test_intervals_are_drawn_with_their_coverage():
    ax = plots.predicted_vs_true([1, 5], [1, 4], interval=[[0, 2], [3, 4.5]])
    assert legend(ax) == ["samples", "intervals, covering 50.0%", "predicted = true"]
    assert ax.collections[1].get_segments()[1].tolist() == [[5, 3], [5, 4.5]]


def test_targets_go_by_their_names():
    y = pd.DataFrame({"_a": [1, 2], "b": [3, 5]})
    assert legend(plots.predicted_vs_true(y, y))[:2] == ["_a", "b"]
    assert plots.predicted_vs_true(y.b, y.b).get_xlabel() == "true b"


# A glyph that is missing gives a warning when the figure is saved, and warnings are errors here.
needs_font = pytest.mark.skipif(
    not shutil.which("fc-list") or not subprocess.check_output(["fc-list", ":lang=zh-cn"]),
    reason="needs a Chinese font",
)
NAMES = ["优良", "温度 −5 ℃"]


@needs_font
@pytest.mark.parametrize("form", ["png", "svg", "pdf"])
def test_chinese_shows_and_no_setting_changes(form, caplog):
    before = pyplot.rcParams.copy()
    figure, (a, b, c) = pyplot.subplots(1, 3)
    plots.confusion_matrix(NAMES, NAMES, ax=a)
    plots.roc_curve(NAMES, [0, 1], ax=b)
    plots.predicted_vs_true([-1, 2], [-2, 1], c).set_title("预测", weight="bold")
    figure.savefig(io.BytesIO(), format=form)
    assert pyplot.rcParams.copy() == before
    assert not caplog.records


@needs_font
def test_chinese_shows_in_what_is_added_later():
    ax = plots.loss_curve(mg.History([3, 2], [4, 5]))
    ax.legend(["训练", "验证"])
    ax.figure.suptitle("损失")
    ax.figure.savefig(io.BytesIO(), bbox_inches="tight")


@needs_font
def test_chinese_shows_in_a_figure_of_ones_own():
    figure = pyplot.figure()
    figure.suptitle("损失")
    with pytest.warns(UserWarning, match="missing from"):
        figure.savefig(io.BytesIO())
    plots.show_chinese(figure)
    figure.savefig(io.BytesIO())


@needs_font
def test_a_chosen_font_stays_first_and_may_lack_the_minus_sign():
    with pyplot.rc_context({"font.family": "cmss10"}):
        ax = plots.confusion_matrix(NAMES, NAMES)
    ax.figure.savefig(io.BytesIO())
    assert ax.get_yticklabels()[1].get_fontfamily()[0] == "cmss10"


@needs_font
def test_a_font_is_found_that_came_after_matplotlibs_list(monkeypatch):
    own = [font for font in fontManager.ttflist if "mpl-data" in font.fname]
    monkeypatch.setattr(fontManager, "ttflist", own)
    monkeypatch.setattr(fonts, "_chinese_family", cache(fonts._chinese_family.__wrapped__))
    ax = plots.confusion_matrix(NAMES, NAMES)
    ax.figure.savefig(io.BytesIO())
    assert "mpl-data" not in fontManager.findfont(ax.title.get_fontfamily()[-1])


def slopes_of(columns, spread, categorical=()):
    frame = pd.DataFrame(columns)
    frame.attrs = {"spread": dict(zip(frame, spread, strict=True)), "categorical": categorical}
    frame.attrs["outputs"] = ["y"]
    return SimpleNamespace(sensitivity=lambda X, reach: frame), None


def bars(ax):
    """For each input from the top, the lengths that are rising, falling and a category's."""
    lengths = np.transpose([part.datavalues for part in ax.containers]).tolist()
    return dict(zip([x.get_text() for x in ax.get_yticklabels()], lengths, strict=True))


def test_sensitivity_ranks_inputs_and_shows_their_direction():
    columns = {"none": np.nan, "peak": [1, 1, 1, -1], "kind": [3, -3] * 2, "$": [-5, np.nan] * 2}
    ax = plots.sensitivity(*slopes_of(columns, [1, 8, 1, 0.1], ["kind"]))
    expected = {"peak": [6, 2, 0], "kind": [0, 0, 3], r"\$": [0, 0.5, 0], "none": [0, 0, 0]}
    assert [*bars(ax).items()] == [*expected.items()]
    assert ax.yaxis_inverted()
    assert [text.get_text() for text in ax.texts] == ["8", "3", "0.5", "0"]
    assert legend(ax) == ["more raises it", "more lowers it", "category"]


def test_sensitivity_is_the_same_in_any_unit():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 2)), columns=["a", "b"])
    y = X.a - 3 * X.b
    for table in X, X * [1e-3, 1e3]:
        found = bars(plots.sensitivity(BPRegressor((), alpha=0).fit(table, y), table))
        assert found["a"] == pytest.approx([np.std(X.a), 0, 0], rel=1e-3)
        assert found["b"] == pytest.approx([0, 3 * np.std(X.b), 0], rel=1e-3)


@pytest.mark.parametrize(("inputs", "note"), [(20, ""), (21, "top 20 of 21 inputs")])
def test_sensitivity_says_if_it_leaves_inputs_out(inputs, note):
    ax = plots.sensitivity(*slopes_of(np.ones((2, inputs)), range(inputs)))
    assert list(bars(ax)) == [str(inputs - 1 - k) for k in range(20)]
    assert ax.get_ylabel() == note


def test_sensitivity_is_that_of_one_output():
    X = pd.DataFrame({"x": [1, 2, 3, 5]})
    model = BPRegressor((), alpha=0).fit(X, {"up": X.x, "down": -X.x})
    for output in None, "sideways":
        with pytest.raises(ValueError, match="as with output='up'"):
            plots.sensitivity(model, X, output)
    assert legend(plots.sensitivity(model, X, "down")) == ["more lowers it"]


def test_an_idle_input_gets_a_short_bar_from_a_blend():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(200, 3)), columns=["curve", "slope", "idle"])
    y = 3 * np.sin(X.curve) + X.slope + rng.normal(0, 0.7, 200)
    found = bars(plots.sensitivity(BPRegressor(random_state=0).fit(X, y), X))
    assert sum(found["idle"]) < sum(found["slope"]) / 4
