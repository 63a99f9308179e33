import enum

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn import metrics as peer

import minigrad as mg
from minigrad import metrics

ROWS = 12


def labels(classes):
    return arrays(int, ROWS, elements=st.integers(0, classes - 1), fill=st.nothing())


@given(
    st.sampled_from([(ROWS,), (ROWS, 2)]).flatmap(
        lambda s: arrays("u1", (2, *s), elements=st.integers(1, 200), fill=st.nothing())
    )
)
def test_errors(pair):
    y, p = pair.astype(float)
    assume(np.ptp(y, axis=0).all())
    ours = [f(*pair) for f in (metrics.mae, metrics.mse, metrics.rmse, metrics.mape, metrics.r2)]
    mse, mape = peer.mean_squared_error(y, p), peer.mean_absolute_percentage_error(y, p)
    assert ours == pytest.approx(
        [peer.mean_absolute_error(y, p), mse, mse**0.5, 100 * mape, peer.r2_score(y, p)]
    )


@given(labels(3), labels(4), st.booleans())
def test_labels(y, p, as_text):
    assume(len({*y, *p}) > 1)
    y, p = (np.array(["b", "a", "dd", "c"], object)[x] if as_text else x for x in (y, p))
    assert metrics.accuracy(y, p) == peer.accuracy_score(y, p)
    assert np.array_equal(metrics.confusion_matrix(y, p), peer.confusion_matrix(y, p))
    order = sorted({*y, *p}, reverse=True)
    assert np.array_equal(
        metrics.confusion_matrix(y, p, order), peer.confusion_matrix(y, p, labels=order)
    )


@given(labels(2), labels(5))
def test_roc_with_ties(y, scores):
    assume(np.ptp(y))
    expected = peer.roc_curve(y, scores, drop_intermediate=False)
    np.testing.assert_allclose(metrics.roc_curve(y, scores), expected)
    for given_scores in scores, np.c_[scores], np.c_[-scores, scores]:
        assert metrics.roc_auc(y, given_scores) == pytest.approx(peer.roc_auc_score(y, scores))


@given(labels(3), st.tuples(labels(3), labels(3), labels(3)))
def test_auc_of_each_class_against_the_rest(y, columns):
    assume(len(set(y)) == 3)
    scores = mg.softmax(np.column_stack(columns))
    assert metrics.roc_auc(y, scores) == pytest.approx(
        peer.roc_auc_score(y, scores, multi_class="ovr")
    )


def test_a_column_of_tracked_outputs_is_matched_row_by_row():
    assert metrics.mae(pd.Series([1, 2], [5, 3]), mg.Tensor([[1.0], [2.0]], True)) == 0


@pytest.mark.parametrize(
    ("score", "y", "p", "message"),
    [
        (metrics.mape, [1, 0], [1, 1], "divides by the true values.*row 1"),
        (metrics.r2, [0.1] * 3, [1, 2, 3], "all equal"),
        (metrics.roc_auc, [1, 1], [0.2, 0.4], "need samples of both"),
        (metrics.roc_auc, [0, 1], np.eye(3)[:2], "for 3 classes, but there are 2"),
        (metrics.roc_curve, [0, 1, 2], [1, 2, 3], "positive="),
        (metrics.mse, [1, 2], [1, np.nan], "y_pred has nan in row 1"),
        (metrics.mse, [1, 2], [1, 2, 3], "shape"),
        (metrics.mse, [], [], "row for each sample"),
        (metrics.accuracy, [0, 1], [0.2, 0.9], "probabilities"),
        (metrics.accuracy, [0, 1], ["0", "1"], "never be equal"),
        (metrics.accuracy, pd.Series(["a", None]), ["a", "a"], "among its text, in row 1"),
    ],
)
def test_an_undefined_score_says_why(score, y, p, message):
    with pytest.raises(ValueError, match=message):
        score(y, p)


def test_bands_are_labels_in_the_order_of_their_edges():
    y, p = (pd.cut(pd.Series(x), [0, 5, 10, 20]) for x in ([1, 7, 15, 15], [1, 7, 7, 15]))
    for predicted in p, p.astype(str).to_numpy():  # as a classifier predicts them
        assert metrics.accuracy(y, predicted) == 0.75
        assert metrics.confusion_matrix(y, predicted).tolist() == [[1, 0, 0], [0, 1, 0], [0, 1, 1]]
    scores = np.eye(3)[y.cat.codes]
    assert metrics.roc_auc(y, scores, y.cat.categories) == 1
    assert metrics.roc_curve(y, scores[:, 1], y[1])[1][1] == 1
    with pytest.raises(ValueError, match="sort differently"):
        metrics.roc_auc(y, scores)
    assert metrics.roc_auc(pd.cut([1, 7], [0, 5, 9]), [0.2, 0.6]) == 1


@pytest.mark.parametrize(
    "pair",
    [
        pd.period_range("2024", periods=2, freq="M"),
        pd.date_range("2024", periods=2),
        pd.date_range("2024", periods=2).date,
        pd.array([False, True]),
        pd.array(["a", "b"]),
        np.array([b"a", b"b"]),
        np.array(list(enum.Enum("Size", "L S"))),
    ],
)
def test_other_types_of_label(pair):
    y, p = pair[[0, 0, 1]], pair[[0, 1, 1]]
    assert metrics.confusion_matrix(y, p).tolist() == [[1, 1], [0, 1]]
    assert metrics.roc_auc(y, [0.1, 0.2, 0.3]) == 1


def test_several_targets_of_different_types():
    y = pd.DataFrame({"big": [True, False], "city": ["Oslo", "Rome"]})
    assert metrics.accuracy(y, np.array([[1, "Oslo"], [1, "Rome"]], object)) == 0.5


def test_rows_and_columns_in_another_order_are_noticed():
    y = pd.DataFrame({"a": [0, 1], "b": [3, 4]})
    for score in metrics.mae, metrics.accuracy, metrics.roc_auc:
        with pytest.warns(UserWarning, match="same index in different orders"):
            score(y["a"], y["a"][::-1])
    with pytest.raises(ValueError, match="in the order of"):
        metrics.mae(y, y[["b", "a"]])
    with pytest.raises(ValueError, match="masked in row 1"):
        metrics.mae(np.ma.masked_equal([1, -999], -999), [1, 2])


def test_coverage():
    assert metrics.coverage([1, 2, 3, 4], [[1, 2], [1, 2], [1, 2], [5, 6]]) == 0.5
    assert metrics.coverage([[1, 9]], [[[0, 2], [0, 2]]]) == 0.5
    with pytest.raises(ValueError, match=r"shape \(3, 2\), not \(2, 3\)"):
        metrics.coverage([1, 2, 3], [[0, 0, 0], [4, 4, 4]])
    with pytest.raises(ValueError, match="high end first in row 1"):
        metrics.coverage([1, 2], [[0, 2], [3, 1]])
