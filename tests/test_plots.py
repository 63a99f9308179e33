import io

import numpy as np
from matplotlib import pyplot

import minigrad as mg
from minigrad import plots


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
